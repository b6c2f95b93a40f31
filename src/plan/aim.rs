//! Which intervals a task builds, given its table as it stands.
//!
//! Planning works this out for the table that it foresees. Applying does so again, once the
//! parents' real changes have been held against the table.

use super::Task;
use crate::model::Kind;
use crate::snapshot::{Cadence, Manifest, Reason};
use crate::time::{Interval, IntervalSet, Timestamp};

/// What a task is to reach, and may take.
#[derive(Clone)]
pub struct Aim {
    pub from: Option<Timestamp>,
    pub until: Timestamp,
    /// From the model's `start` to its `end`.
    pub span: IntervalSet,
    /// The part of that which nothing holds back.
    pub ready: IntervalSet,
    /// How far the interval that is under way may be built.
    pub partial_until: Option<Timestamp>,
    /// What was stale before the command. What it makes stale itself, it builds also outside its
    /// window.
    pub stale_before: IntervalSet,
}

impl Task {
    /// The task that the planner would have made, had it known the table to be as it is now.
    pub fn replanned_for(&self, table: &Manifest) -> Self {
        let mut task = self.clone();
        task.choose_intervals(table);
        task
    }

    /// A task with no aim builds nothing.
    pub(super) fn choose_intervals(&mut self, table: &Manifest) {
        let Some(aim) = self.aim.clone() else { return };
        let is_news =
            |until: &Timestamp| table.partial_until < Some(*until) || !table.stale.is_empty();
        self.partial_until = aim.partial_until.filter(is_news);
        self.intervals = if self.is_whole() && self.partial_until.is_some() {
            self.whole_span(&aim, table)
        } else {
            self.missing(&aim, table)
        };
        self.set_afresh(self.must_start_again(&aim, table));

        self.reasons = table.reasons_for(&self.intervals.intersect(&table.built()));
        let looked_back = self.intervals.intersect(&table.valid());
        if !looked_back.is_empty() && !self.is_whole() && self.snapshot.model.lookback > 0 {
            self.reasons.push(Reason {
                intervals: looked_back,
                why: "lookback".to_owned(),
            });
        }
    }

    /// Whether a merged table is to be built again from its very first interval.
    fn must_start_again(&self, aim: &Aim, table: &Manifest) -> bool {
        let model = &self.snapshot.model;
        if !model.kind.is_merged() {
            return false;
        }
        let lacking = self.lacking(aim, table);
        let (Some(lacking_span), Some(done)) = (lacking.span(), table.done.span()) else {
            return false;
        };
        let first_built = done.start().max(model.unit.floor(self.start));
        let rebuilt = lacking.intersect(&self.intervals).intersect(&table.done);
        !rebuilt.is_empty() && lacking_span.start() <= first_built
    }

    pub(super) fn missing(&self, aim: &Aim, table: &Manifest) -> IntervalSet {
        let model = &self.snapshot.model;
        let unit = self.snapshot.model.unit;
        if !Self::is_ever_built(&self.snapshot) {
            return IntervalSet::default();
        }
        if self.is_whole() {
            let is_due = |mark| {
                mark < aim.until
                    && self.start < aim.until
                    && !matches!(model.kind, Kind::Seed { .. })
            };
            let is_built =
                table.stale.is_empty() && table.built_until().is_some_and(|mark| !is_due(mark));
            return if is_built {
                IntervalSet::default()
            } else {
                self.whole_span(aim, table)
            };
        }
        let wanted = IntervalSet::between(
            aim.from.map_or(Timestamp::MIN, |from| unit.floor(from)),
            aim.until,
        );
        let caused = table
            .stale
            .without(&aim.stale_before)
            .union(&table.stale.intersect(&self.redo));
        let missing = wanted
            .without(&table.valid())
            .union(&caused)
            .widen(unit)
            .intersect(&aim.span);
        let missing = match table.cadence {
            Cadence::InOrder { .. } => self.in_order(aim, table, &missing),
            _ => missing.intersect(&aim.ready),
        };
        let looked_back = missing
            .without(&table.done)
            .extend(unit, model.lookback, 0)
            .intersect(&table.done);
        missing.union(
            &table
                .inputs
                .whole_batches(&missing.union(&looked_back))
                .intersect(&aim.ready),
        )
    }

    fn whole_span(&self, aim: &Aim, table: &Manifest) -> IntervalSet {
        let unit = self.snapshot.model.unit;
        let last = Interval::ending_at(
            aim.until.max(table.built_until().unwrap_or(aim.until)),
            unit,
        );
        IntervalSet::between(unit.floor(self.start).min(last.start()), last.end())
    }

    /// All that a model which takes its intervals in order has yet to take: what it lacks, and
    /// everything after that.
    fn lacking(&self, aim: &Aim, table: &Manifest) -> IntervalSet {
        let mut lacking = aim
            .span
            .without(&table.valid())
            .widen(self.snapshot.model.unit);
        if let Cadence::InOrder { replays: false, .. } = table.cadence
            && let Some(good) = table.valid().span()
            && lacking.span().is_some_and(|gaps| gaps.start() < good.end())
        {
            // What came after a gap is mixed into the rows, so the gap is closed by starting again,
            // or never.
            let after = IntervalSet::between(good.end(), Timestamp::MAX);
            lacking = if table.restatement_disabled {
                lacking.intersect(&after)
            } else {
                aim.span.clone()
            };
        }
        IntervalSet::between(
            lacking.span().map_or(Timestamp::MAX, Interval::start),
            Timestamp::MAX,
        )
        .intersect(&aim.span)
    }

    /// One unbroken run from the first interval that is lacking. One that goes back must catch up
    /// again with what the table has, or readers would lose rows.
    fn in_order(&self, aim: &Aim, table: &Manifest, missing: &IntervalSet) -> IntervalSet {
        let (Some(asked), Some(lacking)) = (missing.span(), self.lacking(aim, table).span()) else {
            return IntervalSet::default();
        };
        let caught_up = table
            .built_until()
            .unwrap_or(Timestamp::MIN)
            .min(lacking.end());
        let possible = aim.ready.intersect(&IntervalSet::between(
            lacking.start(),
            asked.end().max(caught_up),
        ));
        possible
            .iter()
            .take(1)
            .filter(|run| run.start() == lacking.start() && run.end() >= caught_up)
            .collect()
    }
}
