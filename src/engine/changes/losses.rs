//! Tells the rows that a parent which is built whole has lost with its input from those that it now leaves out.
//!
//! The old input is gone, so nothing can prove either. In doubt a row counts as lost, and its readers keep it.

use super::conditions::Conditions;
use super::delta::{Comparison, Delta, net_rows};
use super::impact::{Impact, InputDelta};
use crate::error::Result;
use crate::model::Column;
use crate::name::ModelName;
use crate::snapshot::Manifest;
use crate::time::{Interval, IntervalSet, Timestamp};

impl Conditions<'_> {
    /// Whether every row that left an interval is in another, as after a date was put right.
    pub(super) fn has_only_moved(&self, changed: &InputDelta, among: &IntervalSet) -> Result<bool> {
        let timed = self.columns(changed.input, among);
        let others: Vec<Column> =
            changed.columns.iter().filter(|column| !timed.contains(&column.name)).cloned().collect();
        let filter = self.hull(changed.input, among);
        let comparison = Comparison { by: &[], compared: &others, tells_removals: true, filter };
        let differences = changed.delta.differences(self.engine, &comparison)?;
        Ok(net_rows(&differences).iter().all(|net| *net > 0))
    }

    /// Marks the intervals that keep their rows although the parent, whose files were rewritten, has fewer for them.
    pub(super) fn note_overwritten(
        &self,
        table: &mut Manifest,
        changed: &InputDelta,
        impact: &Impact,
        [old, new]: [&Manifest; 2],
    ) -> Result<IntervalSet> {
        let is_replaced = impact.rows_gone > old.rows() / 2;
        let rolled_off = if is_replaced { None } else { self.rolled_off(changed, &impact.shrunk, [old, new])? };
        let mut kept = match &rolled_off {
            // As with `WHERE status = 'paid'` and a refund.
            Some(rolled_off) if self.chooses_rows(&new.model) => rolled_off.clone(),
            _ => impact.shrunk.clone(),
        };
        if self.snapshot.model.restates_late_data {
            let delta = Delta { old: None, new: Some(self.engine.scan(new, &new.files)?) };
            kept = kept.without(&self.impact(&InputDelta { delta, ..*changed }, &kept, false)?.reached);
        }
        table.inputs.overwritten = table.inputs.overwritten.union(&kept);
        if let Some(rolled_off) = rolled_off {
            table.mark_late(&kept.without(&rolled_off), &format!("rows have gone from {}", new.model));
        }
        Ok(kept)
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

    /// Whether values decide which rows the model has, in it or in those above it that keep nothing either.
    fn chooses_rows(&self, name: &ModelName) -> bool {
        let (mut reached, mut next) = (vec![name], 0);
        while let Some(name) = reached.get(next) {
            next += 1;
            let Some(model) = self.models.get(name).filter(|each| !each.model.kind.is_incremental()) else { continue };
            if !model.lineage.rows.inputs.is_empty() && model.model.routine().is_none() {
                return true;
            }
            let unseen: Vec<_> = model.parents.iter().filter(|parent| !reached.contains(parent)).collect();
            reached.extend(unseen);
        }
        false
    }
}
