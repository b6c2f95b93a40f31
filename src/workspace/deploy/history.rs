//! Looking back, and going back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::str::FromStr;

use super::late_data;
use crate::apply::{EngineAnalyzer, OperationReport};
use crate::engine::Models;
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName};
use crate::plan;
use crate::plan::{Revert, RevertTarget, past_retention};
use crate::project::Selection;
use crate::snapshot::{OpId, Operation, no_environment};
use crate::state::{StateReader, WriterLock};
use crate::time::{TimeSpec, Timestamp};
use crate::workspace::Workspace;

/// A point in the history: an operation's id, or a time by the wall clock.
#[derive(Clone, Debug)]
pub enum AsOf {
    Operation(OpId),
    Time(TimeSpec),
}

impl FromStr for AsOf {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse()
            .map(|id| Self::Operation(OpId(id)))
            .or_else(|_| text.parse().map(Self::Time))
    }
}

impl AsOf {
    /// For a time, the last operation that had ended by then. A date means the end of that day.
    pub fn operation(&self, reader: &StateReader) -> Result<Operation> {
        let found = match self {
            Self::Operation(id) => reader
                .operation(*id)?
                .ok_or_else(|| format!("there is no operation {id}")),
            Self::Time(time) => {
                let limit = time.as_end(Workspace::wall());
                // A time that is given to the second, as the history shows it, takes in that
                // second.
                let is_within = |at: Timestamp| {
                    at <= limit
                        || (limit.subsec_nanosecond() == 0 && at.as_second() == limit.as_second())
                };
                let had_ended = |operation: &Operation| {
                    is_within(operation.finished_at.unwrap_or(operation.started_at))
                };
                reader
                    .operations()?
                    .into_iter()
                    .rfind(had_ended)
                    .ok_or_else(|| format!("nothing had been applied by {time}"))
            }
        };
        found.map_err(|message| {
            Error::not_found(message)
                .hint("`vulcan history` lists the operations, with their times by the wall clock")
        })
    }
}

pub struct PlannedRevert {
    pub revert: Revert,
    lock: Option<WriterLock>,
}

impl Workspace {
    /// Newest first.
    pub fn history(&self, env: Option<&EnvName>) -> Result<Vec<Operation>> {
        let reader = self.reader()?;
        let mut all = reader.operations()?;
        let standing = self.standing(&reader)?;
        for operation in all.iter_mut() {
            operation.outcome = standing.of(operation);
        }
        if let Some(env) = env
            && all.iter().all(|operation| operation.environment != *env)
        {
            return Err(no_environment(
                env,
                all.iter().map(|operation| &operation.environment),
            ));
        }
        Ok(all
            .into_iter()
            .rev()
            .filter(|operation| env.is_none_or(|env| operation.environment == *env))
            .collect())
    }

    /// Undoes the promotions after `to`, or else the last one. Changes nothing yet.
    pub fn plan_revert(
        &self,
        env: Option<EnvName>,
        to: Option<OpId>,
        allow_destructive: &[String],
        hold_lock: bool,
    ) -> Result<PlannedRevert> {
        let env = self.env_or_default(env);
        let lock = if hold_lock && self.config.state.exists() {
            Some(self.lock("revert")?)
        } else {
            None
        };
        let reader = self.reader()?;
        let mut state = reader.view()?;
        let engine = self.engine(Self::wall());
        let current = state.environment(&env)?.clone();
        let deployed = state.snapshots_of(&current)?;
        let allow_destructive = Selection::of_snapshots(&self.config.root, deployed.values())
            .select(allow_destructive)?;
        late_data::note_losses(&mut state, &env, &engine)?;
        let to = match to {
            Some(id) => AsOf::Operation(id).operation(&reader)?.id,
            None => current.op.previous(),
        };
        let target = read_revert_target(&reader, &env, to, allow_destructive)?;
        let models = Models::new(target.snapshots.values(), &state, &env);
        let revert = plan::revert(
            &state,
            target,
            engine.now,
            &EngineAnalyzer {
                engine: &engine,
                models: &models,
            },
        )?;
        Ok(PlannedRevert { revert, lock })
    }

    pub fn revert(&self, planned: PlannedRevert) -> Result<OperationReport> {
        let writer = self.writer(match planned.lock {
            Some(lock) => lock,
            None => self.lock("revert")?,
        })?;
        let reader = writer.read()?;
        let engine = self.engine(Self::wall());
        // The files that the old revisions name may have been lost, or at a prompt removed by the
        // janitor.
        if let Some(missing) = engine
            .warehouse
            .missing(planned.revert.restored_files())?
            .first()
        {
            return Err(past_retention(
                &planned.revert.environment.name,
                planned.revert.environment.op,
            )
            .context(missing));
        }
        let state = reader.view()?;
        drop(reader);
        self.context(&engine, &writer, &state)
            .revert(&planned.revert)
    }
}

/// The environment as operation `to` left it, and what has happened to it since.
fn read_revert_target(
    reader: &StateReader,
    env: &EnvName,
    to: OpId,
    allow_destructive: BTreeSet<ModelName>,
) -> Result<RevertTarget> {
    let promotions = reader
        .operations()?
        .into_iter()
        .filter(|operation| operation.promoted && operation.environment == *env);
    let (earlier, undone): (Vec<_>, Vec<_>) = promotions.partition(|operation| operation.id <= to);
    let Some(first_undone) = undone.first() else {
        return Err(
            Error::invalid(format!("no plan has changed `{env}` since operation {to}"))
                .hint("a revert undoes plans, not runs"),
        );
    };
    let Some(environment) = reader.environment_as_of(env, to)? else {
        if let Some(operation) = earlier.last() {
            return Err(past_retention(env, operation.id));
        }
        let error = format!(
            "there is nothing to go back to: operation {} created `{env}`",
            first_undone.id
        );
        return Err(
            Error::invalid(error).hint("to change it, edit the models and run `vulcan plan`")
        );
    };
    let mut revisions = HashMap::new();
    let mut snapshots = BTreeMap::new();
    for (name, entry) in &environment.entries {
        if undone
            .iter()
            .any(|operation| operation.moved.contains(&entry.version))
        {
            revisions.insert(entry.version.clone(), reader.revisions(&entry.version)?);
        }
        snapshots.insert(name.clone(), reader.snapshot(entry.snapshot)?);
    }
    Ok(RevertTarget {
        environment,
        snapshots,
        undone,
        revisions,
        allow_destructive,
    })
}
