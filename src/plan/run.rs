//! What a run does: every interval that is due or stale, from the applied state alone.

use std::collections::BTreeSet;

use super::Task;
use super::schedule::{Goal, Schedule};
use crate::error::Result;
use crate::model::Model;
use crate::name::ModelName;
use crate::project::in_order;
use crate::snapshot::{Environment, Manifest, StateView};
use crate::time::{IntervalSet, Timestamp};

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
            let is_chosen = options.only.as_ref().is_none_or(|only| only.contains(name));
            if is_chosen
                && environment.name.is_prod()
                && let Some(times) = auto_restatement(model, manifest, now)?
            {
                (task.redo, task.restated_at) = (times, Some(now));
            }
            task.reads = Some(reads);
            task.prepare(&mut schedule.ledger)?;
            if is_chosen {
                let tick = if options.ignore_cron { now } else { model.last_tick(now)? };
                let limit = options.end.map_or(tick, |end| tick.min(end));
                let goal = Goal {
                    from: options.start,
                    until: model.last_end(limit, now),
                    ahead_from: Timestamp::MAX,
                    wait_for_parents: options.wait_for_parents,
                    partial_until: Some(limit),
                };
                schedule.aim(&mut task, goal)?;
            }
        }
        schedule.add(task)?;
    }
    Ok(schedule.tasks)
}

/// The times to build again, if `auto_restatement_cron` has ticked since that was last done.
fn auto_restatement(model: &Model, manifest: &Manifest, now: Timestamp) -> Result<Option<IntervalSet>> {
    let cron = model.auto_restatement_cron.as_ref().filter(|_| !model.disable_restatement);
    let (Some(cron), Some(last), Some(mark)) = (cron, manifest.restated_at, manifest.mark()) else { return Ok(None) };
    let until = model.due_until(now)?.max(mark);
    let from =
        model.auto_restatement_intervals.map_or(Timestamp::MIN, |count| model.unit.add(until, -i64::from(count)));
    let times = manifest.cadence.own(&IntervalSet::between(from, until)).intersect(&manifest.built());
    Ok((cron.last_tick(now)? > last).then_some(times))
}
