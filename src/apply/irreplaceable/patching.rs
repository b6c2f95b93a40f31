//! Takes late rows into intervals that cannot be built again because a look-up has changed.
//!
//! The query is run without the late rows and with them, and the difference, the patch, is applied
//! to the stored rows. It must be applied just once, so it is made from what has come since the
//! stored rows were last valid.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::StagedCatalog;
use crate::engine::{BeforeLateRows, ModelInput, PatchLayout, Rows};
use crate::error::Result;
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

/// Stored rows with the late ones worked in.
#[derive(Default)]
pub struct Patched {
    pub times: IntervalSet,
    pub files: Vec<DataFile>,
}

impl Work<'_> {
    /// Patches as much of `times` as is stale and can be patched exactly.
    pub fn patch(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        new_files: &mut NewFiles,
    ) -> Result<Patched> {
        let times = times
            .intersect(&table.stale)
            .intersect(&table.inputs.outdated)
            .without(&table.inputs.late);
        let times = self.reading_no_lost_rows(snapshot, table, &times);
        let mut patched = Patched::default();
        if times.is_empty() {
            return Ok(patched);
        }
        let Some(layout) = self.conditions(snapshot).layout(table) else {
            return Ok(patched);
        };
        for (saved, times) in self.last_valid_revisions(snapshot, table, &times)? {
            let times = times.intersect(&saved.valid()).without(&saved.inputs.late);
            if let Some(input) = self.before_late_rows(snapshot, &saved, table, &times) {
                let more = self.patch_from(snapshot, table, &layout, &input, new_files)?;
                patched.times = patched.times.union(&more.times);
                patched.files.extend(more.files);
            }
        }
        Ok(patched)
    }

    fn patch_from(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        layout: &PatchLayout,
        input: &BeforeLateRows,
        new_files: &mut NewFiles,
    ) -> Result<Patched> {
        let Some(span) = input.times.span() else {
            return Ok(Patched::default());
        };
        let as_it_was = |catalog: &mut StagedCatalog| {
            catalog.earlier = input.tables.clone();
            catalog.earlier_files = input.files.clone();
        };
        let before = self.recompute_from(snapshot, table, &input.times, &as_it_was, new_files);
        let after = self.recompute(snapshot, table, &input.times, new_files);

        let engine = self.context.engine;
        let conditions = self.conditions(snapshot);
        let model = conditions.by_time(table);
        let compared = conditions.steady_columns(table);
        let rows = |files: &[DataFile]| engine.scan(table, files)?.within(&model.kind, span);
        let time = snapshot.model.kind.time_column().map(|time| (time, span));
        let mut write = |rows: Rows| new_files.write(table, &rows, time);
        let added = write(rows(&after.files)?.except_all(rows(&before.files)?, &compared)?)?;
        let removed = write(rows(&before.files)?.except_all(rows(&after.files)?, &compared)?)?;
        let left = write(rows(&table.files)?.except_all(rows(&removed)?, &compared)?)?;
        let mut result = rows(&[left, added].concat())?;
        // Rows that the patch removes but the table lacks: there the patch would not be exact.
        let mut conflicts = rows(&removed)?.except_all(rows(&table.files)?, &compared)?;
        if let PatchLayout::Groups(groups) = layout {
            [result, conflicts] = groups.add_up(result, conflicts)?;
        }
        let conflicts = snapshot
            .model
            .whole_periods(&engine.intervals_of(&model, conflicts)?);
        let times = before
            .done
            .intersect(&after.done)
            .intersect(&input.times)
            .without(&conflicts);
        let files = write(result.during(&model.kind, &times)?)?;
        Ok(Patched { times, files })
    }

    /// The part of `times` that reads no lost input. Elsewhere a late file may be a lost one, whose
    /// rows are stored already.
    fn reading_no_lost_rows(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
    ) -> IntervalSet {
        let Some(until) = table.inputs.lost_until.or(table
            .inputs
            .orphaned
            .span()
            .map(Interval::end))
        else {
            return times.clone();
        };
        let conditions = self.conditions(snapshot);
        let intervals = times.batches(snapshot.model.unit, Some(1));
        let reading = intervals
            .filter(|interval| conditions.reads_before(table, *interval, until) != Some(false));
        times.without(&table.inputs.whole_batches(&reading.collect()))
    }

    /// The input as `saved` had read it. `None` if it is no longer there, or no late rows have come
    /// since.
    fn before_late_rows(
        &self,
        snapshot: &Snapshot,
        saved: &Manifest,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Option<BeforeLateRows> {
        let conditions = self.conditions(snapshot);
        let mut input = conditions.files_before_late_rows(saved, table, times)?;
        for (timed, _) in conditions.timed_inputs(table) {
            let ModelInput::Table(name) = timed else {
                continue;
            };
            let last_read = saved.reads.get(&name)?.as_ref()?;
            let read = table.reads.get(&name)?.as_ref()?;
            let now = self.staging.manifest(&read.version).ok()?;
            let then = match &last_read.behind {
                Some(revision) => self.revision(revision).ok()??,
                None => Arc::clone(self.context.state.ledger.get(&last_read.version).ok()?),
            };
            // Rows that a dropped key had ruled out are no late rows.
            let dropped = |table: &Manifest| -> u32 {
                table
                    .inputs
                    .counted
                    .get(&name)
                    .into_iter()
                    .flatten()
                    .map(|source| source.keys_dropped)
                    .sum()
            };
            if dropped(saved) != dropped(table) {
                return None;
            }
            if then.files != now.files {
                // A refund may be one of a row that the look-up now hides.
                input.times = input
                    .times
                    .without(&conditions.with_rows_removed(&then, &now, times).ok()?);
                if then.model != name {
                    return None;
                }
                input.tables.push(then);
            }
        }
        (!input.files.is_empty() || !input.tables.is_empty()).then_some(input)
    }
}
