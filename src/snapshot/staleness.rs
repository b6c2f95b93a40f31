//! What a change to its input does to a table's finished intervals, and why each is built again.
//!
//! An interval that the change reaches becomes either stale, to be built again by the next run, or
//! late: it keeps its rows and is reported, as under `on_late_data warn`.

use serde::{Deserialize, Serialize};

use super::{Cadence, Inputs, Manifest};
use crate::model::Model;
use crate::secrets::hide;
use crate::time::{Interval, IntervalSet, Timestamp};

const MAX_REASONS: usize = 20;
/// The reason given when the user has asked for the rows to change.
pub const RESTATED: &str = "restated";
/// The reason given when taking a change in would have dropped irreplaceable rows.
pub const WITHHELD: &str = "a change waits for input that has gone";

/// Why some intervals are stale, or lack a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub intervals: IntervalSet,
    pub why: String,
}

/// A change to one input, as one reader sees it.
#[derive(Clone, Debug, Default)]
pub struct InputChange {
    pub why: String,
    /// The intervals that read a row which came, went or changed.
    pub reached: IntervalSet,
    /// The change may remove a key from a batch. Merging the batch again would leave that key in
    /// the table.
    pub takes_keys: bool,
    /// The times for which the input had no rows yet. They are built again even in a model that
    /// keeps its history.
    pub gap: IntervalSet,
}

impl Manifest {
    pub fn mark_stale(&mut self, times: &IntervalSet, why: &str) {
        let times = &self.inputs.whole_batches(times);
        let newly_stale = times.intersect(&self.valid());
        self.stale = self.stale.union(&newly_stale);
        self.changed = self.changed.union(&newly_stale);
        self.add_reason(&times.intersect(&self.stale), why);
    }

    /// The intervals keep their rows, and are reported until they are built again.
    pub fn mark_late(&mut self, times: &IntervalSet, why: &str) {
        self.inputs.late = self.inputs.late.union(times);
        self.inputs.revalued = self.inputs.revalued.without(times);
        self.add_reason(times, why);
    }

    /// Marks `times` as late because a file was rewritten. Only in `thinned` may the file have
    /// fewer rows than before.
    pub fn mark_corrected(&mut self, times: &IntervalSet, thinned: &IntervalSet, why: &str) {
        let in_doubt = self
            .inputs
            .late
            .without(&self.inputs.revalued)
            .union(thinned);
        self.mark_late(times, why);
        self.inputs.revalued = self
            .inputs
            .revalued
            .union(times)
            .without(&in_doubt)
            .intersect(&self.inputs.late);
    }

    /// Marks what the change makes stale. Returns the intervals that it reaches but that keep their
    /// rows, now marked late.
    pub fn take_in(&mut self, change: &InputChange, model: &Model) -> IntervalSet {
        let reached = change.reached.intersect(&self.done);
        if reached.is_empty() || (model.kind.has_history() && model.disable_restatement) {
            return IntervalSet::default();
        }
        let frozen = if model.keeps_finished_intervals() {
            &self.done
        } else {
            &self.inherited
        };
        let frozen = frozen.without(&change.gap);
        let rebuilds_from_empty =
            change.takes_keys && frozen.is_empty() && self.inputs.irreplaceable().is_empty();
        let redo = match self.cadence {
            Cadence::InOrder { replays: true, .. } if !rebuilds_from_empty => {
                let frozen_until = frozen.span().map_or(Timestamp::MIN, Interval::end);
                let after_frozen = IntervalSet::between(frozen_until, Timestamp::MAX);
                self.cadence.downstream(&reached.intersect(&after_frozen))
            }
            Cadence::InOrder { .. } if frozen.is_empty() => self.done.clone(),
            Cadence::InOrder { .. } => IntervalSet::default(),
            _ => reached.without(&frozen),
        };
        self.mark_stale(&redo, &change.why);
        let taken_in = reached.intersect(&redo);
        self.inputs.taken_in = self.inputs.taken_in.union(&taken_in);
        if change.takes_keys && !rebuilds_from_empty {
            self.inputs.retracted = self.inputs.retracted.union(&taken_in);
        }
        let withheld = reached.without(&redo);
        self.mark_late(&withheld, &change.why);
        withheld
    }

    /// The finished intervals that lack a correction which nobody has asked for yet.
    pub fn uncorrected(&self) -> IntervalSet {
        let mut late = self.inputs.late.clone();
        for reason in &self.reasons {
            if reason.why == RESTATED || reason.why == WITHHELD {
                late = late.without(&reason.intervals);
            }
        }
        late
    }

    /// Retries a restatement that was held up by overwritten input, which now has rows for `times`
    /// again. From here on it counts as a correction, so it must not leave fewer rows.
    pub fn resume_restatement(&mut self, times: &IntervalSet, why: &str, model: &Model) {
        let Some(restated) = self
            .reasons
            .iter_mut()
            .find(|reason| reason.why == RESTATED)
        else {
            return;
        };
        let reached = restated
            .intervals
            .intersect(times)
            .intersect(&self.inputs.late)
            .intersect(&self.inputs.overwritten);
        restated.intervals = restated.intervals.without(&reached);
        // A merged table does not count its rows, and only some of them may be back.
        if !model.kind.is_merged() {
            self.inputs.overwritten = self.inputs.overwritten.without(&reached);
        }
        self.take_in(
            &InputChange {
                why: why.to_owned(),
                reached,
                ..InputChange::default()
            },
            model,
        );
    }

    /// Rows that were built together are stale, late or lost together.
    pub fn widen_marks_to_batches(&mut self) {
        let Inputs {
            built_together: Some(batches),
            late,
            orphaned,
            overwritten,
            outdated,
            joined,
            ..
        } = &mut self.inputs
        else {
            return;
        };
        for marks in [
            &mut self.stale,
            late,
            orphaned,
            overwritten,
            outdated,
            joined,
        ] {
            *marks = marks.with_whole(batches);
        }
    }

    /// What must be built again to restate `times`. A merged table is rebuilt from empty, unless it
    /// has irreplaceable rows.
    pub fn to_restate(&self, times: &IntervalSet) -> IntervalSet {
        match self.cadence {
            Cadence::InOrder { replays: true, .. } if !self.inputs.irreplaceable().is_empty() => {
                self.cadence.downstream(times)
            }
            cadence => cadence.own(times),
        }
    }

    /// The reasons that apply within `times`. For a table that is built whole, each applies to all
    /// of them.
    pub fn reasons_for(&self, times: &IntervalSet) -> Vec<Reason> {
        let mut reasons = Vec::new();
        for reason in &self.reasons {
            let intervals = if self.cadence == Cadence::Whole {
                times.clone()
            } else {
                reason.intervals.intersect(times)
            };
            if !intervals.is_empty() {
                reasons.push(Reason {
                    intervals,
                    why: reason.why.clone(),
                });
            }
        }
        reasons
    }

    pub(super) fn forget_settled_reasons(&mut self) {
        let open = self.stale.union(&self.inputs.late);
        for reason in &mut self.reasons {
            reason.intervals = reason.intervals.intersect(&open);
        }
        self.reasons.retain(|reason| !reason.intervals.is_empty());
    }

    fn add_reason(&mut self, times: &IntervalSet, why: &str) {
        if times.is_empty() {
            return;
        }
        let why = hide(why);
        match self.reasons.iter_mut().find(|reason| reason.why == why) {
            Some(reason) => reason.intervals = reason.intervals.union(times),
            None => self.reasons.push(Reason {
                intervals: times.clone(),
                why,
            }),
        }
        if self.reasons.len() > MAX_REASONS {
            self.reasons.remove(0);
        }
    }
}
