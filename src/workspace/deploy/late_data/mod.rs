//! Finding source files that have changed behind what is built.

mod advice;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
pub use report::{LateData, behind_whole, new_corrections};

use super::left_out::expects_nulls;
use crate::engine::{Conditions, Engine, FileChanges, Models};
use crate::error::{Error, Remark, Result};
use crate::name::{EnvName, ModelName};
use crate::project::in_order;
use crate::snapshot::{Ledger, Manifest, Snapshot, StateView, VersionId};

/// A table whose sources have been looked at.
pub struct Finding {
    before: Arc<Manifest>,
    after: Manifest,
    changes: Result<FileChanges>,
    /// The query deals with NULL, so rows with no time are no surprise.
    expects_nulls: bool,
}

/// Looks at the files behind each incremental table. `models` are those that the snapshots read.
pub fn find(
    tables: &[(&Snapshot, &Arc<Manifest>)],
    models: &Models,
    engine: &Engine,
) -> Vec<Finding> {
    let follow = |(snapshot, before): &(&Snapshot, &Arc<Manifest>)| {
        let mut after = Manifest::clone(before);
        let changes = Conditions::new(engine, models, snapshot).follow_sources(&mut after);
        Finding {
            before: Arc::clone(before),
            after,
            changes,
            expects_nulls: expects_nulls(&snapshot.model),
        }
    };
    let is_watched = |(snapshot, table): &&(&Snapshot, &Arc<Manifest>)| {
        snapshot.model.kind.is_incremental()
            && (!table.inputs.sources.is_empty()
                || !table.inputs.late.is_empty()
                || models.follows_clock(snapshot))
    };
    tables.par_iter().filter(is_watched).map(follow).collect()
}

/// Brings what `state` knows of the environment's irreplaceable rows up to the files as they are.
pub fn note_losses(state: &mut StateView, env: &EnvName, engine: &Engine) -> Result<()> {
    let environment = state.environment(env)?.clone();
    let snapshots = state.snapshots_of(&environment)?;
    let mut tables = Vec::new();
    for (name, entry) in &environment.entries {
        tables.push((snapshots[name].as_ref(), state.ledger.get(&entry.version)?));
    }
    remember_stamps(state, engine);
    for Finding { after, .. } in find(
        &tables,
        &Models::new(snapshots.values(), state, env),
        engine,
    ) {
        // Only this is taken over: the rest of what was found stays to be found, and acted on, by a
        // run.
        let mut table = Manifest::clone(state.ledger.get(&after.version)?);
        table.inputs.orphaned = after.inputs.orphaned;
        table.inputs.overwritten = after.inputs.overwritten;
        table.inputs.joined = after.inputs.joined;
        state.ledger.index(table.into());
    }
    note_losses_to_come(state, &snapshots, env, engine)
}

/// A table that is built whole loses the rows of a file that has gone at its next build, before any
/// reader gets its turn.
fn note_losses_to_come(
    state: &mut StateView,
    snapshots: &BTreeMap<ModelName, Arc<Snapshot>>,
    env: &EnvName,
    engine: &Engine,
) -> Result<()> {
    let environment = state.environment(env)?.clone();
    let mut losing = BTreeSet::new();
    for (name, snapshot) in &in_order(snapshots)? {
        let mut table = Manifest::clone(state.ledger.get(&environment.entries[name].version)?);
        let has_losing_parent = snapshot
            .parents
            .iter()
            .any(|parent| losing.contains(parent));
        if !snapshot.model.kind.is_incremental() {
            let is_losing = engine
                .changed_files(&table.inputs.sources)
                .is_ok_and(|changes| !changes.removed.is_empty());
            if has_losing_parent || is_losing {
                losing.insert(name.clone());
            }
        } else if has_losing_parent {
            table.inputs.orphaned = table.done.clone();
            state.ledger.index(table.into());
        }
    }
    Ok(())
}

pub fn remember_stamps(state: &StateView, engine: &Engine) {
    engine.remember_stamps(
        state
            .ledger
            .iter()
            .flat_map(|table| &table.inputs.sources)
            .flat_map(|source| &source.files),
    );
}

/// Returns whether that changes what there is to build or to keep.
pub fn record(findings: &[Finding], ledger: &mut Ledger) -> Result<bool> {
    let mut matters = false;
    for finding in findings {
        matters |= finding.record(ledger)?;
    }
    Ok(matters)
}

impl Finding {
    fn record(&self, ledger: &mut Ledger) -> Result<bool> {
        if self.changes.is_err() || self.after == *self.before {
            return Ok(false);
        }
        let table = ledger.edit(&self.after.version)?;
        let changed = table
            .changed
            .union(&self.after.stale.without(&self.before.stale));
        *table = Manifest {
            changed,
            ..self.after.clone()
        };
        Ok(self.after.stale != self.before.stale
            || self.after.inputs.doubtful() != self.before.inputs.doubtful())
    }

    /// Whether the version's code may now give other rows than it has, and nothing would build
    /// them.
    pub fn casts_doubt_on(&self, version: &VersionId) -> bool {
        self.after.version == *version
            && self.after.inputs.doubtful() != self.before.inputs.doubtful()
    }

    /// A source that cannot be read is left as it was recorded, and looked at again by the next
    /// command.
    pub fn fault(&self) -> Option<(&ModelName, Error)> {
        let model = &self.before.model;
        let error = self.changes.as_ref().err()?;
        Some((
            model,
            error
                .clone()
                .context(format_args!("late data for {model} cannot be looked for")),
        ))
    }

    /// Warns of the rows that get into no interval.
    pub fn warnings(&self) -> Vec<Remark> {
        let Ok(FileChanges {
            undated, unread, ..
        }) = &self.changes
        else {
            return Vec::new();
        };
        let mut texts = unread.clone();
        if !undated.is_empty() && !self.expects_nulls {
            let model = &self.before.model;
            let files = report::listed(undated);
            texts.push(format!(
                "{model} drops the rows of {files} whose time is NULL, as they are in no interval"
            ));
        }
        texts.into_iter().map(Remark::Warning).collect()
    }
}
