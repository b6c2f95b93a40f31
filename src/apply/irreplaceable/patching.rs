//! Takes late rows into intervals that cannot be built again because a look-up has changed.
//!
//! A patch must be applied just once, so it is made from what has come since the stored rows were last valid.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::View;
use crate::engine::{BeforeLateRows, Input, Layout, Rows};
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
    /// As much of `times` as is stale and can be patched.
    pub fn patch(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        new: &mut NewFiles,
    ) -> Result<Patched> {
        let times = times.intersect(&table.stale).intersect(&table.inputs.outdated).without(&table.inputs.late);
        let times = self.reading_no_lost_rows(snapshot, table, &times);
        let mut patched = Patched::default();
        let Some(layout) = times.span().and_then(|_| self.conditions(snapshot).layout(table)) else {
            return Ok(patched);
        };
        for (saved, times) in self.last_valid(snapshot, table, &times)? {
            let times = times.intersect(&saved.valid()).without(&saved.inputs.late);
            if let Some(input) = self.before_late_rows(snapshot, [&saved, table], &times) {
                let more = self.patch_from(snapshot, table, (&layout, &input), new)?;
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
        (layout, input): (&Layout, &BeforeLateRows),
        new: &mut NewFiles,
    ) -> Result<Patched> {
        let Some(span) = input.times.span() else { return Ok(Patched::default()) };
        let as_it_was =
            |view: &mut View| (view.earlier, view.earlier_files) = (input.tables.clone(), input.files.clone());
        let before = self.recompute(snapshot, table, &input.times, &as_it_was, new);
        let after = self.recompute(snapshot, table, &input.times, &|_| {}, new);

        let engine = self.context.engine;
        let conditions = self.conditions(snapshot);
        let model = conditions.by_time(table);
        let compared = conditions.steady_columns(table);
        let rows = |files: &[DataFile]| engine.scan(table, files)?.within(&model.kind, span);
        let time = snapshot.model.kind.time_column().map(|time| (time, span));
        let mut write = |rows: Rows| new.write(table, &rows, time);
        let added = write(rows(&after.files)?.beyond(rows(&before.files)?, &compared)?)?;
        let removed = write(rows(&before.files)?.beyond(rows(&after.files)?, &compared)?)?;
        let left = write(rows(&table.files)?.beyond(rows(&removed)?, &compared)?)?;
        let mut result = rows(&[left, added].concat())?;
        let mut conflicts = rows(&removed)?.beyond(rows(&table.files)?, &compared)?;
        if let Layout::Groups(groups) = layout {
            [result, conflicts] = groups.add_up(result, conflicts)?;
        }
        let conflicts = snapshot.model.whole_periods(&engine.intervals_of(&model, conflicts)?);
        let times = before.done.intersect(&after.done).intersect(&input.times).without(&conflicts);
        let files = write(result.during(&model.kind, &times)?)?;
        Ok(Patched { times, files })
    }

    /// A late file may be a lost one that has come again, so that its rows are stored already.
    fn reading_no_lost_rows(&self, snapshot: &Snapshot, table: &Manifest, times: &IntervalSet) -> IntervalSet {
        let Some(until) = table.inputs.lost_until.or(table.inputs.orphaned.span().map(Interval::end)) else {
            return times.clone();
        };
        let conditions = self.conditions(snapshot);
        let intervals = times.batches(snapshot.model.unit, Some(1));
        let reading = intervals.filter(|interval| conditions.reads_before(table, *interval, until) != Some(false));
        times.without(&table.inputs.whole_batches(&reading.collect()))
    }

    fn before_late_rows(
        &self,
        snapshot: &Snapshot,
        [saved, table]: [&Manifest; 2],
        times: &IntervalSet,
    ) -> Option<BeforeLateRows> {
        let conditions = self.conditions(snapshot);
        let mut input = conditions.files_before_late_rows(saved, table, times)?;
        for (timed, _) in conditions.timed_inputs(table) {
            let Input::Table(name) = timed else { continue };
            let [last_read, read] = [saved, table].map(|table| table.reads.get(&name)?.as_ref());
            let last_read = last_read?;
            let now = self.staging.manifest(&read?.version).ok()?;
            let then = match &last_read.behind {
                Some(revision) => self.revision(revision).ok()??,
                None => Arc::clone(self.context.state.ledger.get(&last_read.version).ok()?),
            };
            // Rows that a dropped key had ruled out are no late rows.
            let dropped = |table: &Manifest| -> u32 {
                table.inputs.counted.get(&name).into_iter().flatten().map(|source| source.keys_dropped).sum()
            };
            if dropped(saved) != dropped(table) {
                return None;
            }
            if then.files != now.files {
                // A refund may be one of a row that the look-up now hides.
                input.times = input.times.without(&conditions.with_rows_removed(&then, &now, times).ok()?);
                input.tables.push(Some(then).filter(|then| then.model == name)?);
            }
        }
        (!input.files.is_empty() || !input.tables.is_empty()).then_some(input)
    }
}
