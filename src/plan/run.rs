//! What a run does: every interval that is due or stale, from the applied state alone.

use std::collections::BTreeSet;

use super::Task;
use super::schedule::{Goal, Schedule};
use crate::error::Result;
use crate::name::ModelName;
use crate::project::in_order;
use crate::snapshot::{Environment, StateView};
use crate::time::Timestamp;

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub now: Timestamp,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub ignore_cron: bool,
    /// If given, only these are built.
    pub only: Option<BTreeSet<ModelName>>,
    pub wait_for_parents: bool,
}

/// One task for each model, parents first.
pub fn schedule_run(state: &StateView, environment: &Environment, options: &RunOptions) -> Result<Vec<Task>> {
    let (now, prod_versions) = (options.now, state.prod_versions());
    let mut schedule = Schedule::new(&state.ledger, now);
    for (name, snapshot) in &in_order(&state.snapshots_of(environment)?)? {
        let (entry, model) = (&environment.entries[name], &snapshot.model);
        let mut task = schedule.blank(snapshot, entry.version.clone(), entry.start);
        let (reads, manifest) = (schedule.reads(snapshot), state.ledger.get(&entry.version)?);
        let diverges = |version| state.ledger.get(version).is_ok_and(|parent| parent.diverges());
        // A version that prod uses, or could come to use, takes no rows from another environment's previews.
        let is_ours = environment.name.is_prod()
            || (!prod_versions.contains(&entry.version)
                && (manifest.preview.is_some() || !reads.values().flatten().any(diverges)));
        if is_ours && Schedule::is_built(snapshot) {
            task.reads = Some(reads);
            task.prepare(&mut schedule.ledger)?;
            if options.only.as_ref().is_none_or(|only| only.contains(name)) {
                let due = if options.ignore_cron { model.last_end(now, now) } else { model.due_until(now)? };
                let until = options.end.map_or(due, |end| due.min(model.unit.floor(end)));
                task.intervals = schedule.missing(
                    &task,
                    Goal {
                        from: options.start,
                        until,
                        ahead_from: Timestamp::MAX,
                        wait_for_parents: options.wait_for_parents,
                    },
                )?;
            }
        }
        schedule.add(task)?;
    }
    Ok(schedule.tasks)
}
