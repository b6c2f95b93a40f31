//! Finds the intervals in which a plan's draft would lose rows of prod for good.
//!
//! Where the draft falls short of the stored rows, that may be what the new code is meant to do. So
//! the applied code is run on today's input. If that does not give the rows back either, the source
//! has lost them.

use std::sync::Arc;

use super::RequiredMatch;
use super::joined_losses::Suspects;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::{ReadFrom, RefreshScope, StagedCatalog};
use crate::error::Result;
use crate::model::{Column, find_column};
use crate::plan::Task;
use crate::snapshot::{Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

/// A table as prod serves it.
pub(super) struct ServedTable<'a> {
    pub snapshot: &'a Arc<Snapshot>,
    pub table: Manifest,
    /// Its parents that are built whole must be computed again to see today's input.
    pub has_stale_parents: bool,
}

#[derive(Default)]
struct Mismatch {
    /// The intervals that lack some of the required rows.
    short: IntervalSet,
    /// Of those that must match row for row, the ones that differ at all, if only by more rows.
    differing: IntervalSet,
}

impl Work<'_> {
    /// What the marks on the served table ask of a draft. With no `task`, the model is being
    /// removed.
    pub(super) fn required_match(
        &self,
        ServedTable {
            snapshot, table, ..
        }: &ServedTable,
        task: Option<&Task>,
    ) -> RequiredMatch {
        let model = &snapshot.model;
        let inputs = &table.inputs;
        let mut required = RequiredMatch {
            exact: inputs.orphaned.clone(),
            ..RequiredMatch::default()
        };
        // A key's values are meant to be overwritten, unless each day has its own keys.
        let changed = inputs.overwritten.union(&inputs.outdated);
        let overwrites = model.kind.is_merged()
            && !self
                .copied_columns(snapshot, table, &changed, ReadFrom::Served)
                .is_daily_copy;
        if let (Some(plan), Some(task)) = (self.plan, task)
            && plan.restated_below.contains_key(&model.name)
        {
            let names_window = plan
                .restated
                .values()
                .all(|window| *window != Interval::ALL.into());
            if overwrites || (model.kind.is_merged() && names_window) {
                required.counted = inputs.overwritten.without(&self.restated_window(task));
            } else if !names_window {
                required.exact = inputs.irreplaceable();
                required.copied = inputs.outdated.clone();
                required.joined = inputs.joined.clone();
            }
            return required;
        }
        required.copied = inputs.outdated.clone();
        required.joined = inputs.joined.clone();
        // Such a model may read input that nothing watches, so any of its intervals may have lost
        // some.
        let is_opaque =
            model.routine().is_some() || model.has_statements() || snapshot.lineage.rows.volatile;
        let changed = if is_opaque {
            &table.done
        } else {
            &inputs
                .late
                .without(&inputs.revalued)
                .union(&inputs.outdated)
        };
        required.counted = changed
            .without(&table.stale)
            .without(&table.inherited)
            .union(&inputs.overwritten);
        if !overwrites || !table.cadence.replays() {
            required.exact = inputs.irreplaceable();
        }
        required
    }

    /// The intervals whose stored rows neither the draft has, nor the applied code can build again.
    pub(super) fn lost_by_draft(
        &self,
        served: &ServedTable,
        required: RequiredMatch,
        draft: Option<&Manifest>,
    ) -> Result<IntervalSet> {
        let ServedTable {
            snapshot, table, ..
        } = served;
        let mut required = required.within(&table.done);
        let copied = self
            .copied_columns(snapshot, table, &required.copied, ReadFrom::Served)
            .columns;
        if copied.is_empty() {
            required.copied = IntervalSet::default();
        }
        if required.all().is_empty() {
            return Ok(IntervalSet::default());
        }
        // A draft that cannot be compared, as with another key, is as good as none.
        let in_draft = self
            .mismatch(served, &required, &copied, draft)
            .unwrap_or_else(|_| Mismatch {
                short: required.all(),
                differing: required.joined.clone(),
            });

        let mut unmet = required.within(&in_draft.short);
        let short_in_joins = std::mem::take(&mut unmet.joined);
        let mut scratch = NewFiles::new(self);
        let mut lost = IntervalSet::default();
        if !unmet.all().is_empty() {
            let rebuilt = self.rebuild_as_applied(served, &unmet.all(), &mut scratch);
            lost = self
                .mismatch(served, &unmet, &copied, Some(&rebuilt))?
                .short;
        }
        if snapshot.model.kind.time_column().is_some() {
            // A lost file may have ruled rows out, as refunds do, and late rows may stand in for
            // lost ones.
            let grown = in_draft
                .differing
                .intersect(&required.exact)
                .without(&in_draft.short)
                .intersect(&table.inputs.orphaned);
            let back =
                self.rows_back_without_lost_files(snapshot, table, &grown, ReadFrom::Served)?;
            lost = lost.union(&back.with_extra_rows);
            let masked = self.masked_by_late_rows(
                snapshot,
                table,
                &required.exact.without(&lost),
                ReadFrom::Served,
            )?;
            lost = lost.union(&masked);
        }
        let differing_in_joins = in_draft
            .differing
            .intersect(&required.joined)
            .union(&short_in_joins);
        let suspects = Suspects {
            lacking: short_in_joins.without(&lost),
            differing: differing_in_joins.without(&lost),
        };
        Ok(lost.union(&self.lost_in_joins(snapshot, table, &suspects, ReadFrom::Served)?))
    }

    /// Where `other` does not match the served rows as required. `copied` are the columns that copy
    /// look-ups.
    fn mismatch(
        &self,
        served: &ServedTable,
        required: &RequiredMatch,
        copied: &[Column],
        other: Option<&Manifest>,
    ) -> Result<Mismatch> {
        let model = &served.snapshot.model;
        let table = &served.table;
        let mut mismatch = Mismatch::default();
        let Some(span) = required.all().span() else {
            return Ok(mismatch);
        };
        let time_column = model.kind.time_column();
        let other = other.filter(|other| {
            time_column.is_none_or(|time| find_column(&other.columns, time).is_some())
        });
        let rows = |table: &Manifest| self.scan(table)?.within(&model.kind, span);
        let shortfall = |compared: &[Column]| {
            self.context.engine.shortfall(
                model,
                rows(table)?,
                other.map(rows).transpose()?,
                compared,
            )
        };

        let row_for_row = required.exact.union(&required.joined);
        if !row_for_row.is_empty() {
            let found = shortfall(&self.conditions(served.snapshot).steady_columns(table))?;
            mismatch.short = found.lacking.intersect(&row_for_row);
            mismatch.differing = found.differing().intersect(&row_for_row);
        }
        if !required.copied.is_empty() {
            mismatch.short = mismatch
                .short
                .union(&shortfall(copied)?.lacking.intersect(&required.copied));
        }
        if !required.counted.is_empty() {
            let key = if model.kind.is_merged() {
                model.kind.key().unwrap_or(&model.partitioned_by)
            } else {
                &[]
            };
            let key: Vec<Column> = model
                .columns_in(key, &table.columns)?
                .into_iter()
                .map(|index| table.columns[index].clone())
                .collect();
            mismatch.short = mismatch
                .short
                .union(&shortfall(&key)?.lacking.intersect(&required.counted));
        }
        Ok(mismatch)
    }

    /// The rows that the applied code gives for `times` from today's input. A batch that fails
    /// gives none.
    fn rebuild_as_applied(
        &self,
        served: &ServedTable,
        times: &IntervalSet,
        scratch: &mut NewFiles,
    ) -> Manifest {
        let ServedTable {
            snapshot,
            table,
            has_stale_parents,
        } = served;
        let times = if snapshot.model.kind.is_merged() {
            &table.done
        } else {
            times
        };
        let refresh = if *has_stale_parents {
            RefreshScope::All
        } else {
            RefreshScope::ReplacedByPlan
        };
        let as_applied = |catalog: &mut StagedCatalog| {
            catalog.read_from = ReadFrom::Served;
            catalog.refresh = Some(refresh);
        };
        self.recompute_from(snapshot, table, times, &as_applied, scratch)
    }
}
