//! `vulcan audit`: the audits as the files have them, on the rows that an environment has.

use bytes::Bytes;
use rayon::prelude::*;
use serde::Serialize;

use super::catalogs::AppliedCatalog;
use crate::apply::failing_rows;
use crate::engine::{Catalog, Engine, ResolvedTable, Sample};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Audit, BATCH_SCHEMA, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::project::Selection;
use crate::time::{Interval, Timestamp};
use crate::workspace::{Span, Workspace};

#[derive(Serialize)]
pub struct AuditReport {
    pub model: ModelName,
    pub audit: String,
    pub blocking: bool,
    pub failing_rows: u64,
    pub sample: Sample,
}

/// The environment, with one model's rows of some time as `@this_model`.
struct AuditCatalog<'a> {
    applied: AppliedCatalog<'a>,
    model: &'a Model,
    times: Option<Interval>,
}

impl Workspace {
    pub fn audit(
        &self,
        selectors: &[String],
        env: Option<EnvName>,
        span: &Span,
    ) -> Result<Vec<AuditReport>> {
        let definitions = self.checked_definitions()?;
        let env = self.env_or_default(env);
        let chosen = Selection::of_snapshots(&self.config.root, [])
            .with_definitions(&definitions)
            .select(selectors)?;
        let engine = self.engine(Self::clock(span.execution_time.as_ref()));
        let (start, end) = span.bounds(engine.now)?;
        let times = start.or(end).and(Interval::new(
            start.unwrap_or(Timestamp::MIN),
            end.unwrap_or(Timestamp::MAX),
        ));
        let reader = std::sync::Arc::new(self.reader()?);
        let is_audited = |model: &&Model| {
            !model.audits.is_empty() && (selectors.is_empty() || chosen.contains(&model.name))
        };
        let audit_model = |model: &Model| {
            let catalog = AuditCatalog {
                applied: AppliedCatalog::new(self, &engine, reader.clone(), env.clone(), None),
                model,
                times,
            };
            let window = catalog.window(&env, engine.now)?;
            Error::gather(
                model
                    .audits
                    .iter()
                    .map(|audit| catalog.run(audit, window, &engine)),
            )
        };
        let models: Vec<&Model> = definitions.models.values().filter(is_audited).collect();
        Ok(
            Error::gather(models.into_par_iter().map(audit_model).collect::<Vec<_>>())?
                .into_iter()
                .flatten()
                .collect(),
        )
    }
}

impl AuditCatalog<'_> {
    /// What `@start_*` and `@end_*` span: the times asked for, or else all that the table has.
    fn window(&self, env: &EnvName, now: Timestamp) -> Result<Window> {
        self.applied.require_environment(env)?;
        let (entry, _) = self.applied.entry(&self.model.name, env)?.ok_or_else(|| {
            Error::not_found(format!(
                "{} has no rows to audit: it is not in `{env}`",
                self.model.name
            ))
            .hint("apply it with `vulcan plan`")
        })?;
        let built = self
            .applied
            .reader
            .manifest(&entry.version)?
            .done
            .span()
            .filter(|_| self.model.kind.is_stored());
        let all = built.unwrap_or(Window::since(entry.start, now).interval);
        Ok(Window {
            interval: self
                .times
                .and_then(|times| times.overlap(all))
                .or(self.times)
                .unwrap_or(all),
            now,
        })
    }

    fn run(&self, audit: &Audit, window: Window, engine: &Engine) -> Result<AuditReport> {
        let sample = failing_rows(engine, audit, self.model, window, self)?;
        let model = self.model.name.clone();
        let blocking = audit.blocking;
        Ok(AuditReport {
            model,
            audit: audit.name.clone(),
            blocking,
            failing_rows: sample.total,
            sample,
        })
    }
}

impl Catalog for AuditCatalog<'_> {
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<ResolvedTable> {
        if name.schema() != Some(BATCH_SCHEMA) {
            return self.applied.resolve(name, scope);
        }
        Ok(
            match (self.applied.resolve(&self.model.name, scope)?, self.times) {
                (ResolvedTable::Stored(table), Some(times)) => {
                    ResolvedTable::Within(table, self.model.kind.clone(), times)
                }
                (whole, _) => whole,
            },
        )
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.applied.seed(content)
    }
}
