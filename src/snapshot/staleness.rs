//! What a change to its input does to a table's finished intervals, and why each is built again.

use serde::{Deserialize, Serialize};

use super::{Cadence, Inputs, Manifest};
use crate::model::{Kind, Model};
use crate::secrets::hide;
use crate::time::{Interval, IntervalSet, Timestamp};

const MAX_REASONS: usize = 20;
/// The reason that says that the user asked for the rows to change.
pub const RESTATED: &str = "restated";
/// The reason that says that a change was to be taken in, but would have cost rows.
pub const WITHHELD: &str = "a change waits for input that has gone";

/// Why some intervals are stale, or lack a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub intervals: IntervalSet,
    pub why: String,
}

/// A change to one input, as one reader sees it.
#[derive(Clone, Debug, Default)]
pub struct Change {
    pub why: String,
    /// The intervals that read a row which came, went or changed.
    pub reached: IntervalSet,
    /// It may take a key out of a batch, which no merge can follow.
    pub takes_keys: bool,
    /// The times for which the input had no rows yet. No history is worth keeping that was built from a gap.
    pub gap: IntervalSet,
}

impl Manifest {
    pub fn mark_stale(&mut self, times: &IntervalSet, why: &str) {
        let times = &self.inputs.whole_batches(times);
        let newly = times.intersect(&self.valid());
        self.stale = self.stale.union(&newly);
        self.changed = self.changed.union(&newly);
        self.explain(&times.intersect(&self.stale), why);
    }

    /// The intervals keep their rows, and are reported until they are built again.
    pub fn mark_late(&mut self, times: &IntervalSet, why: &str) {
        self.inputs.late = self.inputs.late.union(times);
        self.inputs.revalued = self.inputs.revalued.without(times);
        self.explain(times, why);
    }

    /// The same for a rewritten file, which is known to have no fewer rows but for `thinned`.
    pub fn mark_corrected(&mut self, times: &IntervalSet, thinned: &IntervalSet, why: &str) {
        let in_doubt = self.inputs.late.without(&self.inputs.revalued).union(thinned);
        self.mark_late(times, why);
        self.inputs.revalued = self.inputs.revalued.union(times).without(&in_doubt).intersect(&self.inputs.late);
    }

    /// Marks what the change makes stale. Returns the intervals that are to keep their rows all the same.
    pub fn take_in(&mut self, change: &Change, model: &Model) -> IntervalSet {
        let reached = change.reached.intersect(&self.done);
        if reached.is_empty() || (model.kind.has_history() && model.disable_restatement) {
            return IntervalSet::default();
        }
        let kept = if model.keeps_finished_intervals() { &self.done } else { &self.inherited }.without(&change.gap);
        let starts_again = change.takes_keys && kept.is_empty() && self.inputs.irreplaceable().is_empty();
        let redo = match self.cadence {
            Cadence::InOrder { replays: true, .. } if !starts_again => {
                let after_kept =
                    IntervalSet::between(kept.span().map_or(Timestamp::MIN, Interval::end), Timestamp::MAX);
                self.cadence.downstream(&reached.intersect(&after_kept))
            }
            Cadence::InOrder { .. } if kept.is_empty() => self.done.clone(),
            Cadence::InOrder { .. } => IntervalSet::default(),
            _ => reached.without(&kept),
        };
        self.mark_stale(&redo, &change.why);
        let taken_in = reached.intersect(&redo);
        self.inputs.taken_in = self.inputs.taken_in.union(&taken_in);
        if change.takes_keys && !starts_again {
            self.inputs.retracted = self.inputs.retracted.union(&taken_in);
        }
        let withheld = reached.without(&redo);
        self.mark_late(&withheld, &change.why);
        withheld
    }

    /// The finished intervals that lack a correction which nobody has asked for yet.
    pub fn uncorrected(&self) -> IntervalSet {
        let restated = self.reasons.iter().filter(|reason| [RESTATED, WITHHELD].contains(&reason.why.as_str()));
        restated.fold(self.inputs.late.clone(), |late, reason| late.without(&reason.intervals))
    }

    /// Overwritten input has got rows of `times` back, so a restatement that it held up is tried again. From now on that
    /// counts as a correction, which may not leave fewer rows.
    pub fn resume_restatement(&mut self, times: &IntervalSet, why: &str, model: &Model) {
        let Some(restated) = self.reasons.iter_mut().find(|reason| reason.why == RESTATED) else { return };
        let reached =
            restated.intervals.intersect(times).intersect(&self.inputs.late).intersect(&self.inputs.overwritten);
        restated.intervals = restated.intervals.without(&reached);
        // A merged table does not count its rows, and only some of them may be back.
        if !model.kind.is_merged() {
            self.inputs.overwritten = self.inputs.overwritten.without(&reached);
        }
        self.take_in(&Change { why: why.to_owned(), reached, ..Change::default() }, model);
    }

    /// Rows that were built together are stale, late or lost together.
    pub fn widen_marks_to_batches(&mut self) {
        let Inputs { built_together: Some(batches), late, orphaned, overwritten, outdated, joined, .. } =
            &mut self.inputs
        else {
            return;
        };
        for marks in [&mut self.stale, late, orphaned, overwritten, outdated, joined] {
            *marks = marks.with_whole(batches);
        }
    }

    /// What must be built again to restate `times`. A merged table starts again, unless that would cost rows.
    pub fn to_restate(&self, times: &IntervalSet) -> IntervalSet {
        match self.cadence {
            Cadence::InOrder { replays: true, .. } if !self.inputs.irreplaceable().is_empty() => {
                self.cadence.downstream(times)
            }
            cadence => cadence.own(times),
        }
    }

    pub fn reasons_for(&self, times: &IntervalSet) -> Vec<Reason> {
        let within = |reason: &Reason| {
            let intervals =
                if self.cadence == Cadence::Whole { times.clone() } else { reason.intervals.intersect(times) };
            (!intervals.is_empty()).then(|| Reason { intervals, why: reason.why.clone() })
        };
        self.reasons.iter().filter_map(within).collect()
    }

    pub(super) fn forget_settled_reasons(&mut self) {
        let open = self.stale.union(&self.inputs.late);
        for reason in &mut self.reasons {
            reason.intervals = reason.intervals.intersect(&open);
        }
        self.reasons.retain(|reason| !reason.intervals.is_empty());
    }

    fn explain(&mut self, times: &IntervalSet, why: &str) {
        if times.is_empty() {
            return;
        }
        let why = hide(why);
        match self.reasons.iter_mut().find(|reason| reason.why == why) {
            Some(reason) => reason.intervals = reason.intervals.union(times),
            None => self.reasons.push(Reason { intervals: times.clone(), why }),
        }
        if self.reasons.len() > MAX_REASONS {
            self.reasons.remove(0);
        }
    }
}

impl Cadence {
    pub fn replays(self) -> bool {
        matches!(self, Self::InOrder { replays: true, .. })
    }

    /// Whether it is that of a model by key or by partition that can go over its past again.
    pub fn replays_merges(self, kind: &Kind) -> bool {
        kind.is_merged() && self.replays()
    }

    /// What must be built again to restate `times`.
    pub fn own(self, times: &IntervalSet) -> IntervalSet {
        match self {
            Self::Intervals { unit, .. } => times.widen(unit),
            Self::InOrder { .. } if !times.is_empty() => Interval::ALL.into(),
            _ => times.clone(),
        }
    }

    /// What must be built again when a parent changes at `times`.
    pub fn downstream(self, times: &IntervalSet) -> IntervalSet {
        match (self, times.span()) {
            (Self::Intervals { unit, lookback }, _) => times.widen(unit).extend(unit, 0, lookback),
            (Self::InOrder { unit, replays: true }, Some(span)) => {
                IntervalSet::between(unit.floor(span.start()), Timestamp::MAX)
            }
            _ => self.own(times),
        }
    }
}
