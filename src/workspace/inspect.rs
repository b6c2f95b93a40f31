//! Commands that only look: they take no lock, and create nothing.

use std::path::PathBuf;

use serde::Serialize;
use sqlparser::ast::{Ident, Query, TableAlias, TableFactor};

use super::catalogs::{Applied, Local};
use super::{AsOf, Workspace};
use crate::engine::{Limits, Rows};
use crate::error::{Error, Result};
use crate::model::{Kind, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::project::{Definitions, Outlines, Project};
use crate::snapshot::{Environment, OpId, VersionId};
use crate::sql::{Dialect, Fragment, file_path, name_parts, parse_query, starts_with_word, visit_tables};
use crate::storage::is_url;
use crate::time::{Interval, TimeSpec, Timestamp};

const MAX_EXPANSIONS: usize = 1000;

/// `--start`, `--end` and `--execution-time`.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub start: Option<TimeSpec>,
    pub end: Option<TimeSpec>,
    pub execution_time: Option<TimeSpec>,
}

/// Which models `render` writes out in the place of their names.
pub enum Expand {
    All,
    Only(Vec<ModelName>),
}

#[derive(Serialize)]
pub struct EnvironmentInfo {
    pub name: EnvName,
    pub models: usize,
    pub operation: OpId,
    pub updated_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub finalized: bool,
}

#[derive(Serialize)]
pub struct Table {
    pub model: ModelName,
    pub environment: EnvName,
    pub version: VersionId,
    pub directory: String,
    /// Only these are live: the directory also holds replaced files, and a clone's older files lie elsewhere.
    pub files: Vec<String>,
}

#[derive(Serialize)]
pub struct Info {
    pub project: PathBuf,
    pub gateway: Option<String>,
    pub dialect: Dialect,
    pub models: usize,
    pub external_models: usize,
    pub audits: usize,
    pub warehouse: String,
    pub state: PathBuf,
    /// `None` before the first plan, or if the state was not looked at.
    pub environments: Option<Vec<EnvName>>,
    pub memory_limit: usize,
    pub threads: usize,
}

impl Span {
    pub(super) fn bounds(&self, now: Timestamp) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let (start, end) =
            (self.start.as_ref().map(|start| start.as_start(now)), self.end.as_ref().map(|end| end.as_end(now)));
        if start.zip(end).is_some_and(|(start, end)| start >= end) {
            return Err(Error::invalid("--start is not before --end"));
        }
        Ok((start, end))
    }

    /// By default, all of the model's intervals that are due.
    pub(super) fn window(&self, model: &Model, now: Timestamp) -> Result<Window> {
        let (start, end) = self.bounds(now)?;
        let end = end.map_or_else(|| model.due_until(now), Ok)?;
        let first = start
            .or(model.start.as_ref().map(|start| model.unit.floor(start.as_start(now))))
            .unwrap_or(Timestamp::UNIX_EPOCH);
        let fallback = Interval::ending_at(if start.is_some() { model.unit.add(first, 1) } else { end }, model.unit);
        Ok(Window { interval: Interval::new(first, end).unwrap_or(fallback), now })
    }
}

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
        let _lease = self.lease();
        let (text, dialect, reader) = (Fragment::whole("query", sql), self.config.defaults.dialect(), self.reader()?);
        let past = as_of.map(|as_of| as_of.operation(&reader)).transpose()?;
        let engine = self.engine(
            past.as_ref().filter(|_| time.is_none()).map_or_else(|| Self::clock(time), |past| past.execution_time),
        );
        let catalog =
            Applied::new(self, &engine, reader, env.clone().unwrap_or_else(EnvName::prod), past.map(|past| past.id));
        env.map(|env| catalog.require_environment(&env)).transpose()?;
        let tokens = text.tokens(dialect)?;
        if let Some(verb) = ["insert", "update", "delete", "create", "drop", "alter", "copy"]
            .iter()
            .find(|verb| starts_with_word(&tokens, verb))
        {
            return Err(Error::invalid(format!("only queries can be run here, not {}", verb.to_uppercase()))
                .hint("tables change by a plan or a run"));
        }
        let rows = parse_query(tokens, dialect).and_then(|query| engine.query(&query, dialect, &catalog));
        let rows = rows.map_err(|error| text.locate(error))?;
        // The files are chosen, and a slow reader of the rows should not hold old pages of the state.
        drop(catalog);
        with(rows)
    }

    /// The rows that the local definition gives, with nothing stored.
    pub fn evaluate<T>(&self, name: &ModelName, span: &Span, with: impl FnOnce(Rows) -> Result<T>) -> Result<T> {
        let _lease = self.lease();
        let mut definitions = Definitions::read(&self.config)?;
        let name = definitions.find(name)?.name.clone();
        definitions.keep_ancestry_of(&name);
        let (state, engine) = (self.reader()?.view()?, self.engine(Self::clock(span.execution_time.as_ref())));
        let project = Project::without_hooks(definitions, &state, &engine)?;
        let snapshot = &project.snapshots[&name];
        let rows = engine.evaluate(
            snapshot,
            span.window(&snapshot.model, engine.now)?,
            &Local { project: &project, state: &state, engine: &engine },
        )?;
        with(rows).map_err(|error| snapshot.model.locate(error))
    }

    /// The local definition's query, with its variables filled in.
    pub fn render(&self, name: &ModelName, span: &Span, expand: &Expand) -> Result<(Query, Dialect)> {
        let mut definitions = Definitions::read(&self.config)?;
        let engine = self.engine(Self::wall());
        let informed = Outlines::new(&self.config, &definitions, &engine, None).informed_models();
        definitions.models.extend(informed.into_iter().map(|model| (model.name.clone(), model)));
        let model = definitions.find(name)?;
        let window = span.window(model, Self::clock(span.execution_time.as_ref()))?;
        let expanded: Option<Vec<&ModelName>> = match expand {
            Expand::All => None,
            Expand::Only(names) => {
                Some(names.iter().map(|name| Ok(&definitions.find(name)?.name)).collect::<Result<_>>()?)
            }
        };
        let wanted = |parent: &Model| {
            parent.query.is_some() && expanded.as_ref().is_none_or(|names| names.contains(&&parent.name))
        };
        Ok((inlined(model, window, &definitions, &wanted, &mut 0)?, model.dialect))
    }

    pub fn environments(&self) -> Result<Vec<EnvironmentInfo>> {
        let describe = |environment: Environment| EnvironmentInfo {
            models: environment.entries.len(),
            operation: environment.op,
            updated_at: environment.updated_at,
            expires_at: environment.expires_at,
            finalized: environment.finalized,
            name: environment.name,
        };
        let mut all: Vec<_> = self.reader()?.environments()?.into_iter().map(describe).collect();
        all.sort_by_key(|environment| !environment.name.is_prod());
        Ok(all)
    }

    /// With `in_prod`, a preview is refused: prod would never use its directory.
    pub fn table(&self, name: &ModelName, env: Option<EnvName>, in_prod: bool) -> Result<Table> {
        let (env, engine) = (self.env_or_default(env), self.engine(Self::wall()));
        let catalog = Applied::new(self, &engine, self.reader()?, env.clone(), None);
        let Some((entry, env)) = catalog.entry(name, &env)? else {
            return Err(catalog.require_environment(&env)?.names.unknown(name));
        };
        let (kind, manifest) =
            (catalog.reader.snapshot(entry.snapshot)?.model.kind.clone(), catalog.reader.manifest(&entry.version)?);
        let model = manifest.model.clone();
        if !kind.is_stored() {
            return Err(Error::invalid(format!("{model} is of kind {kind}, so it has no files of its own"))
                .hint("`vulcan render` shows its query"));
        }
        if in_prod && manifest.preview.is_some() {
            return Err(Error::invalid(format!(
                "{model} is a preview in `{env}`; its table in prod is made when the change is applied there"
            )));
        }
        let files = manifest.files.iter().map(|file| engine.warehouse.shown(&file.path)).collect();
        // In a cloned state, a table that has had no build lies in the origin.
        let borrowed = manifest.files.last().filter(|_| manifest.files.iter().all(|file| is_url(&file.path)));
        let directory =
            borrowed.and_then(|file| file.path.rsplit_once('/')).map_or(&*manifest.directory, |(folder, _)| folder);
        Ok(Table {
            model,
            environment: env,
            version: entry.version,
            directory: engine.warehouse.shown(directory),
            files,
        })
    }

    /// With `check_state`, also opens the state and sees that the warehouse is its own.
    pub fn info(&self, check_state: bool) -> Result<Info> {
        let (config, mut definitions) = (&self.config, Definitions::read(&self.config)?);
        self.remark(std::mem::take(&mut definitions.remarks));
        definitions.check()?;
        let reader = if check_state { self.reader()? } else { Default::default() };
        if check_state {
            self.custody()?;
        }
        let count = |kind| definitions.models.values().filter(|model| model.kind == kind).count();
        let external_models = count(Kind::External);
        let limits = Limits::new(config.memory_limit, config.threads);
        Ok(Info {
            project: config.root.clone(),
            gateway: config.gateway.clone(),
            dialect: config.defaults.dialect(),
            models: definitions.models.len() - external_models - count(Kind::Audit),
            external_models,
            audits: definitions.audits,
            warehouse: config.warehouse.root.to_string(),
            state: config.state.clone(),
            environments: reader.exists().then(|| reader.environment_names()).transpose()?,
            memory_limit: limits.memory,
            threads: limits.threads,
        })
    }
}

fn inlined(
    model: &Model,
    window: Window,
    definitions: &Definitions,
    wanted: &dyn Fn(&Model) -> bool,
    count: &mut usize,
) -> Result<Query> {
    *count += 1;
    if *count > MAX_EXPANSIONS {
        return Err(Error::invalid(format!("expanding takes more than {MAX_EXPANSIONS} queries"))
            .hint("name the models to expand"));
    }
    let (mut query, mut failure) = (model.render(window)?, None);
    visit_tables(&mut query, model.dialect, &mut |table| {
        let TableFactor::Table { name, alias, args: None, .. } = table else { return };
        let name = ModelName::from_parts(&name_parts(name, model.dialect)).ok().filter(|_| file_path(name).is_none());
        let Some(parent) =
            name.and_then(|name| definitions.find(&name).ok()).filter(|parent| failure.is_none() && wanted(parent))
        else {
            return;
        };
        let own_name =
            TableAlias { explicit: true, name: Ident::new(parent.name.table()), columns: Vec::new(), at: None };
        match inlined(parent, window, definitions, wanted, count) {
            Ok(inner) => {
                *table = TableFactor::Derived {
                    lateral: false,
                    subquery: Box::new(inner),
                    alias: alias.take().or(Some(own_name)),
                    sample: None,
                }
            }
            Err(error) => failure = Some(error),
        }
    });
    failure.map_or(Ok(query), Err)
}
