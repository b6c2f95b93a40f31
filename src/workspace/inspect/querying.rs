//! Rows that are computed and not stored: of a query, or of a local definition.

use super::catalogs::{AppliedCatalog, LocalCatalog};
use crate::engine::Rows;
use crate::error::Result;
use crate::name::{EnvName, ModelName};
use crate::project::{Definitions, Project};
use crate::sql::{Fragment, parse_query, require_query};
use crate::time::TimeSpec;
use crate::workspace::{AsOf, Span, Workspace};

impl Workspace {
    /// Runs a query in the project's dialect, on one commit of the state.
    pub fn query<T>(
        &self,
        sql: &str,
        env: Option<EnvName>,
        as_of: Option<&AsOf>,
        time: Option<&TimeSpec>,
        with: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        let text = Fragment::whole("query", sql);
        let dialect = self.config.defaults.dialect();
        let reader = self.reader()?;
        let past = as_of.map(|as_of| as_of.operation(&reader)).transpose()?;
        let now = match &past {
            Some(past) if time.is_none() => past.execution_time,
            _ => Self::clock(time),
        };
        let engine = self.engine(now);
        let catalog = AppliedCatalog::new(
            self,
            &engine,
            reader,
            env.clone().unwrap_or_else(EnvName::prod),
            past.map(|past| past.id),
        );
        if let Some(env) = &env {
            catalog.require_environment(env)?;
        }
        let tokens = text.tokens(dialect.syntax())?;
        require_query(&tokens)?;
        let rows = parse_query(tokens, dialect.syntax())
            .and_then(|query| engine.query(&query, dialect, &catalog));
        let rows = catalog
            .reader
            .leased(rows.map_err(|error| text.locate(error))?);
        // The files are chosen, and a slow reader of the rows should not hold old pages of the
        // state.
        drop(catalog);
        rows.consume(with)
    }

    /// The rows that the local definition gives, with nothing stored.
    pub fn evaluate<T>(
        &self,
        name: &ModelName,
        span: &Span,
        with: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        let mut definitions = Definitions::read(&self.config)?.ignore_remarks();
        let name = definitions.find(name)?.name.clone();
        definitions.keep_ancestry_of(&name);
        let state = self.reader()?.view()?;
        let engine = self.engine(Self::clock(span.execution_time.as_ref()));
        let project = Project::without_hooks(definitions, &state, &engine)?;
        let snapshot = &project.snapshots[&name];
        let window = span.window(&snapshot.model, engine.now)?;
        let rows = engine.evaluate_unbatched(
            snapshot,
            window,
            &LocalCatalog {
                project: &project,
                state: &state,
                engine: &engine,
            },
        )?;
        with(rows).map_err(|error| snapshot.model.locate(error))
    }
}
