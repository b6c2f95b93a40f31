//! Tells the rows that a parent which is built whole has lost with its input from those that it now leaves out.
//!
//! The old input is gone, and only the counts of its rows are left. In doubt a row counts as lost, and its readers keep it.

use super::conditions::Conditions;
use super::delta::{Comparison, Delta, net_rows};
use super::impact::{Impact, InputDelta, ParentChange};
use crate::error::Result;
use crate::model::{Column, Source};
use crate::name::ModelName;
use crate::snapshot::{CountedSource, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

impl Conditions<'_> {
    /// Whether every row that left an interval is in another, as after a date was put right.
    fn has_only_moved(&self, changed: &InputDelta, among: &IntervalSet) -> Result<bool> {
        let timed = self.columns(changed.input, among);
        let others: Vec<Column> =
            changed.columns.iter().filter(|column| !timed.contains(&column.name)).cloned().collect();
        let filter = self.hull(changed.input, among);
        let comparison = Comparison { by: &[], compared: &others, tells_removals: true, filter };
        let differences = changed.delta.differences(self.engine, &comparison)?;
        Ok(net_rows(&differences).iter().all(|net| *net > 0))
    }

    /// Marks the intervals that keep their rows although the parent, whose input was overwritten, has lost some of them.
    pub(super) fn note_overwritten(
        &self,
        table: &mut Manifest,
        (changed, impact): (&InputDelta, &Impact),
        old: &Manifest,
        parent: &ParentChange,
    ) -> Result<IntervalSet> {
        let new = parent.new;
        let by_counts = self.lost_by_counts(table, (changed, impact), parent);
        let suspected = by_counts.union(&impact.shrunk);
        if suspected.is_empty() || self.has_only_moved(changed, &table.done)? {
            return Ok(IntervalSet::default());
        }
        let is_replaced = impact.rows_gone > old.rows() / 2;
        let rolled_off = self.rolled_off(changed, &suspected, [old, new])?;
        let mut kept = by_counts;
        // A filter on the clock drops rows that no source has lost.
        if self.is_below(&new.model, |model| model.lineage.rows.volatile) {
            kept = kept.union(rolled_off.as_ref().filter(|_| !is_replaced).unwrap_or(&impact.shrunk));
        }
        if self.snapshot.model.restates_late_data {
            let delta = Delta { old: None, new: Some(self.engine.scan(new, &new.files)?) };
            kept = kept.without(&self.impact(&InputDelta { delta, ..*changed }, &kept, false)?.reached);
        }
        table.inputs.overwritten = table.inputs.overwritten.union(&kept);
        if let Some(rolled_off) = rolled_off.filter(|_| !is_replaced) {
            table.mark_late(&kept.without(&rolled_off), &format!("rows have gone from {}", new.model));
        }
        Ok(kept)
    }

    /// The intervals that the parent's change reaches because a source has fewer rows for them, or may have.
    fn lost_by_counts(
        &self,
        table: &Manifest,
        (changed, impact): (&InputDelta, &Impact),
        parent: &ParentChange,
    ) -> IntervalSet {
        let name = &parent.new.model;
        let reads_outside = self.is_below(name, |model| model.model.routine().is_some() && model.parents.is_empty());
        let Some(now) = parent.sources.as_ref().filter(|_| !reads_outside) else { return impact.shrunk.clone() };
        let Some(before) = table.inputs.counted.get(name) else {
            return if now.is_empty() { IntervalSet::default() } else { impact.shrunk.clone() };
        };
        let time = self.time_column(changed.input, changed.columns, &table.done);
        let is_copy = self.origins(name, &table.done).iter().all(|origin| origin.is_copy);
        let lost_from = |before: &CountedSource| {
            let of_another_day = || now.iter().find(|now| Source::are_like(&now.paths, &before.paths));
            let now = now.iter().find(|now| now.paths == before.paths).or_else(of_another_day)?;
            if now.files == before.files {
                return Some(IntervalSet::default());
            }
            let (before, now, time) = (before.rows.as_ref()?, now.rows.as_ref()?, time?);
            let until = table.built_until()?;
            // With as many rows in all, they have moved from one day to another.
            let among = if before.before(until) == now.before(until) { &impact.shrunk } else { &impact.reached };
            let fewer = before.fewer_in(now);
            // A time that is computed is most often the same day in another zone, or its week or month.
            let near = if is_copy { fewer } else { fewer.extend(Unit::Day, 1, 1) };
            let reach = |span| self.reach_of_span(changed.input, time, span, among).iter().collect::<Vec<_>>();
            let lost: IntervalSet = near.iter().flat_map(reach).collect();
            Some(if is_copy || near.is_empty() { lost } else { lost.union(&impact.shrunk) })
        };
        let lost = before.iter().map(|source| lost_from(source).unwrap_or_else(|| impact.shrunk.clone()));
        lost.fold(IntervalSet::default(), |all, lost| all.union(&lost))
    }

    /// The part of `among` that read the times before the parent's first row. `None` if no one column gives its times.
    fn rolled_off(
        &self,
        changed: &InputDelta,
        among: &IntervalSet,
        [old, new]: [&Manifest; 2],
    ) -> Result<Option<IntervalSet>> {
        let Some(time) = self.time_column(changed.input, changed.columns, among) else { return Ok(None) };
        let first = |table: &Manifest| -> Result<Timestamp> {
            Ok(self.engine.scan(table, &table.files)?.span_in(time)?.map_or(Timestamp::MAX, Interval::start))
        };
        let Some(before) = Interval::new(first(old)?, first(new)?) else { return Ok(Some(IntervalSet::default())) };
        // The day that it now begins with may have been cut in two.
        let edge = before.end().checked_add(jiff::SignedDuration::from_micros(1)).unwrap_or(Timestamp::MAX);
        Ok(Interval::new(before.start(), edge).map(|span| self.reach_of_span(changed.input, time, span, among)))
    }

    /// Whether the model is such a one, or any above it that keeps nothing either.
    fn is_below(&self, name: &ModelName, is_such: impl Fn(&Snapshot) -> bool) -> bool {
        let (mut reached, mut next) = (vec![name], 0);
        while let Some(name) = reached.get(next) {
            next += 1;
            let Some(model) = self.models.get(name).filter(|each| !each.model.kind.is_incremental()) else { continue };
            if is_such(model) {
                return true;
            }
            let unseen: Vec<_> = model.parents.iter().filter(|parent| !reached.contains(parent)).collect();
            reached.extend(unseen);
        }
        false
    }
}
