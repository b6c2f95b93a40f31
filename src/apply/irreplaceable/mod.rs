//! Protects stored rows that cannot be built again, because their input has gone or was
//! overwritten.
//!
//! `docs/lost-input.md` has the rules. The marks in `snapshot::Inputs` say which intervals may hold
//! such rows, and nothing here costs anything while a table has none. For a marked interval, the
//! usual test is to run the query again into scratch files (`recompute`) and see whether the stored
//! rows come back. If not, a plan stops and a run keeps them.
//!
//! | When | What happens | Where |
//! |---|---|---|
//! | Before a task | Intervals that need a lost join partner or look-up are marked | `joined_losses`, `daily_copies` |
//! | Before a batch | It fails if its rows went before they were due | `unread_rows` |
//! | After each query | The stored rows stay where the batch falls short | `protection`, which calls: |
//! | | Lost days stay, and take late rows where they can | `time_range`, `patching`, `incomplete_batches` |
//! | | A deduplicated row counts once, and stays deleted | `ranking`, `superseded`, `tombstones` |
//! | Before a replay | Keys that have left or have a new label are taken out | `retraction`, `relabelled` |
//! | After a replay | The stored rows of lost days are put back | `merged_replay` |
//! | After a task | A plan of prod stops if it would drop rows | `plan_guard`, `draft_comparison` |
//! | In a revert | The rows that runs have gathered since are kept | `reverted` |
//!
//! A *merged* table is one by key, by partition or SCD2. It *replays* when it builds finished
//! intervals again, in order, on top of its stored rows. It must do that once it has lost input, as
//! it cannot be rebuilt from empty (`merged_tables`).

mod daily_copies;
mod draft_comparison;
mod explanations;
mod extracts;
mod incomplete_batches;
mod joined_losses;
mod last_valid;
mod merged_replay;
mod merged_tables;
mod patching;
mod plan_guard;
mod protection;
mod ranking;
mod recompute;
mod relabelled;
mod retraction;
mod reverted;
mod superseded;
mod time_range;
mod tombstones;
mod unread_rows;
mod version_keys;

use super::Work;
use crate::model::Model;
use crate::name::EnvName;
use crate::plan::Task;
use crate::snapshot::Manifest;
use crate::time::{Interval, IntervalSet};

/// How closely newly built rows must match the stored ones, in which intervals, for nothing to
/// count as lost.
#[derive(Default)]
struct RequiredMatch {
    /// Row for row.
    exact: IntervalSet,
    /// With no fewer rows, or for a merged table, with every key.
    counted: IntervalSet,
    /// In the columns that are copies of look-ups.
    copied: IntervalSet,
    /// Row for row, unless what a joined source has lost is not the cause of the difference.
    joined: IntervalSet,
}

impl RequiredMatch {
    fn all(&self) -> IntervalSet {
        self.exact
            .union(&self.counted)
            .union(&self.copied)
            .union(&self.joined)
    }

    fn within(&self, times: &IntervalSet) -> Self {
        Self {
            exact: self.exact.intersect(times),
            counted: self.counted.intersect(times),
            copied: self.copied.intersect(times),
            joined: self.joined.intersect(times),
        }
    }
}

impl Work<'_> {
    /// The times that a plan builds again because the user said so. If they lose rows the plan
    /// stops, whereas elsewhere the rows are kept.
    fn requested_times(&self, task: &Task) -> IntervalSet {
        if self.plan.is_some() {
            task.redo.clone()
        } else {
            IntervalSet::default()
        }
    }

    /// The part of a restatement that the user named with `--start` or `--end`, and so means to
    /// change.
    fn restated_window(&self, task: &Task) -> IntervalSet {
        let windows = self.plan.iter().flat_map(|plan| plan.restated.values());
        let named = windows
            .filter(|window| **window != Interval::ALL.into())
            .flat_map(IntervalSet::iter);
        named
            .collect::<IntervalSet>()
            .widen(task.snapshot.model.unit)
            .intersect(&self.requested_times(task))
    }

    /// The intervals whose input has gone, or was overwritten outside the restated window.
    fn lost_intervals(&self, task: &Task, stored: &Manifest) -> IntervalSet {
        stored.inputs.orphaned.union(
            &stored
                .inputs
                .overwritten
                .without(&self.restated_window(task)),
        )
    }

    /// Whether the user has given up the table's irreplaceable rows, with
    /// `--allow-destructive-model`.
    fn may_drop_rows(&self, table: &Manifest) -> bool {
        self.plan
            .is_some_and(|plan| plan.allow_destructive.contains(&table.model))
    }

    /// The model's table in prod, as it was when this operation began.
    fn served_in_prod(&self, model: &Model) -> Option<&Manifest> {
        let state = self.context.state;
        let entry = state.environments.get(&EnvName::prod())?.entry_of(model)?;
        Some(state.ledger.get(&entry.version).ok()?.as_ref())
    }
}
