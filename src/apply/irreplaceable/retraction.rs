//! Takes out of a merged table the keys or partitions that have left its input, as by a refund.
//!
//! A merge takes no key out, and the table cannot be rebuilt from empty. So the intervals that keys
//! may have left lose their rows before they are replayed.

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Conditions, RowGrouping};
use crate::error::Result;
use crate::model::{Kind, Model, ShortBatch, Window};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Work<'_> {
    /// Takes out the rows of those intervals in `replayed` that keys may have left, or that are
    /// restated.
    pub fn clear_retracted(
        &self,
        task: &Task,
        replayed: Interval,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<()> {
        let model = &task.snapshot.model;
        let retracted = table
            .inputs
            .retracted
            .without(&table.uncorrected())
            .union(&self.requested_times(task));
        let cleared = retracted.intersect(&replayed.into()).intersect(&table.done);
        let lost = self.lost_intervals(task, table).intersect(&cleared);
        if !table.inputs.retracted_from.is_empty() {
            table
                .inputs
                .hold_back(&lost.intersect(&table.inputs.retracted));
        }
        let cleared = cleared.without(&lost);
        if cleared.is_empty() || !table.cadence.replays_merges(&model.kind) {
            return Ok(());
        }
        let conditions = self.conditions(&task.snapshot);
        let before = table.clone();
        let window = self.window(replayed);
        let columns = table.columns.clone();
        let short = ShortBatch::of(model, &columns, window);
        let by_time = conditions
            .time_copy(table)
            .and_then(|time| time.as_time_range());
        if let Some(kind) = &by_time {
            let others = self.scan(table)?.outside(kind, &cleared)?;
            table.files = new_files.write(table, &others, None)?;
            table.inputs.overwritten = table.inputs.overwritten.without(&cleared);
        } else if let Some(old_rows) =
            self.rows_from_earlier_parents(task, table, &cleared, new_files)?
        {
            let compared = if is_known_by_key(&conditions, &model.kind, table, &cleared) {
                Vec::new()
            } else {
                conditions.steady_columns(table)
            };
            table.files = self.write_merge_query(
                model,
                &short.unmatched(&compared)?,
                table,
                &old_rows,
                new_files,
            )?;
        } else {
            self.warn_of_keys_that_stay(model, &conditions, table, replayed, &cleared);
        }
        if table.rows() == before.rows() || conditions.has_time_in_key(table) {
            return Ok(());
        }
        self.restore_earlier_rows(task, &short, &before, table, new_files)
    }

    /// Gives each key that has lost its latest row the one that it had before. `before` is the
    /// table that still had it.
    fn restore_earlier_rows(
        &self,
        task: &Task,
        short: &ShortBatch,
        before: &Manifest,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<()> {
        let model = &task.snapshot.model;
        let earlier = table.done.intersect(&IntervalSet::between(
            Timestamp::MIN,
            short.window.interval.start(),
        ));
        let earlier = earlier
            .without(&table.inherited)
            .without(&table.inputs.late)
            .without(&table.inputs.irreplaceable());
        let earlier = self.recompute(&task.snapshot, table, &earlier, new_files);
        if earlier.rows() > 0 {
            let lacking =
                self.write_merge_query(model, &short.others()?, table, &earlier.files, new_files)?;
            // A key that the table lacked already was deleted, which those rows may not show.
            let deleted =
                self.write_merge_query(model, &short.others()?, before, &lacking, new_files)?;
            let lacking = Manifest {
                files: lacking,
                ..table.clone()
            };
            table.files.extend(self.write_merge_query(
                model,
                &short.unmatched(&[])?,
                &lacking,
                &deleted,
                new_files,
            )?);
        }
        Ok(())
    }

    fn warn_of_keys_that_stay(
        &self,
        model: &Model,
        conditions: &Conditions,
        table: &Manifest,
        replayed: Interval,
        cleared: &IntervalSet,
    ) {
        let has_time = conditions.time_copy(table).is_some()
            || conditions
                .ranking(replayed)
                .is_some_and(|by| by.has_order());
        let advice = if has_time || conditions.is_daily_copy(&table.done) {
            ""
        } else {
            "; select the column by which it chooses its rows"
        };
        self.warn_of_late_data(format!(
            "{} cannot tell which of its rows came from {cleared}, so a key that has left there \
             stays{advice}",
            model.name
        ));
    }

    /// The files of `table` without the keys or partitions that `before` had and `after` lacks.
    pub fn without_keys_gone(
        &self,
        model: &Model,
        window: Window,
        table: &Manifest,
        before: &Manifest,
        after: &Manifest,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let short = ShortBatch::of(model, &table.columns, window);
        let before = self.copy_to_new_files(before, None, table, new_files)?;
        let gone = self.write_merge_query(model, &short.others()?, after, &before, new_files)?;
        self.write_merge_query(model, &short.unmatched(&[])?, table, &gone, new_files)
    }

    /// The rows that `times` gave from the parents as they were. `None` if that input is no longer
    /// there.
    fn rows_from_earlier_parents(
        &self,
        task: &Task,
        table: &Manifest,
        times: &IntervalSet,
        new_files: &mut NewFiles,
    ) -> Result<Option<Vec<DataFile>>> {
        let parents = table
            .inputs
            .retracted_from
            .values()
            .map(|revision| self.revision(revision));
        let parents: Option<Vec<_>> = parents.collect::<Result<_>>()?;
        let Some(parents) = parents.filter(|parents| !parents.is_empty()) else {
            return Ok(None);
        };
        let old_rows = self.recompute_from(
            &task.snapshot,
            table,
            times,
            &|catalog| catalog.earlier = parents.clone(),
            new_files,
        );
        Ok(times
            .without(&old_rows.done)
            .is_empty()
            .then_some(old_rows.files))
    }
}

/// Whether the rows of `cleared` can be found by their key alone, because none of them came from
/// lost input. That is better than by all columns, whose values may have changed with a look-up.
fn is_known_by_key(
    conditions: &Conditions,
    kind: &Kind,
    table: &Manifest,
    cleared: &IntervalSet,
) -> bool {
    let is_later = table.inputs.irreplaceable().span().map(Interval::end)
        <= cleared.span().map(Interval::start);
    is_later && *kind != Kind::Partition && conditions.grouping() != RowGrouping::Sums
}
