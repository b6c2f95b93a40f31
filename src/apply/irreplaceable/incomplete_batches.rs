//! Handles a batch that reads earlier days whose input is lost, as a month-to-date query may.
//!
//! Such a batch must not replace a stored partition or sum that was made from those days. Where
//! nothing can be kept, it is built from the input that is there, with a warning.

use super::explanations::loss_cause;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Conditions, RowGrouping};
use crate::error::Result;
use crate::model::{Kind, Model, ShortBatch, Window};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::sql::quote_name;
use crate::time::{Interval, IntervalSet, Timestamp};

impl Work<'_> {
    /// Returns the batch with the stored rows that it lacks, or else without the keys or partitions
    /// that it would spoil.
    pub fn complete_batch(
        &self,
        task: &Task,
        window: Window,
        table: &Manifest,
        batch: Vec<DataFile>,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let model = &task.snapshot.model;
        let Some(until) = self.end_of_lost_days_before(model, table, window.interval) else {
            return Ok(batch);
        };
        let conditions = self.conditions(&task.snapshot);
        let reads_lost = conditions.reads_before(table, window.interval, until);
        let is_partition = model.kind == Kind::Partition;
        if !reads_lost.unwrap_or(is_partition) {
            return Ok(batch);
        }
        let warn = |result: &str| self.warn_of_lost_days(model, table, window.interval, result);
        let grouping = conditions.grouping();
        if !table.cadence.replays_merges(&model.kind)
            || (!is_partition && grouping != RowGrouping::Sums)
        {
            warn("it may lack rows");
            return Ok(batch);
        }
        let time = column_that_dates_rows(model, table, &conditions, grouping)?;
        // With nothing to go by, a batch is taken to bring its partitions whole, as a snapshot
        // does.
        if reads_lost.is_none() && time.is_none() {
            return Ok(batch);
        }
        let until = match table.inputs.gone_until() {
            // With no filter on its time, a sum has also read the rows of days that were not due.
            Some(gone_until) if !is_partition => gone_until.max(until),
            _ => until,
        };
        let short = ShortBatch {
            model,
            columns: &table.columns,
            at_risk: is_before(time.as_deref(), until),
            window,
        };
        let lacking_rows = short.lacking(&conditions.steady_columns(table))?;
        let lacking = self.write_merge_query(model, &lacking_rows, table, &batch, new_files)?;
        if lacking.iter().all(|file| file.rows == 0) {
            // A new row may just make up for a lost one, and a new key has no stored row to fall
            // short of.
            if !is_partition && time.is_none() {
                warn("it may lack rows");
            }
            return Ok(batch);
        }
        if grouping == RowGrouping::None {
            warn("it keeps the rows that it had from them");
            return Ok([batch, lacking].concat());
        }
        warn(&format!(
            "its stored {} stay as they were",
            if is_partition { "partitions" } else { "keys" }
        ));
        self.write_merge_query(model, &short.others()?, table, &batch, new_files)
    }

    /// Where the lost input ends, if `batch` comes after it. A replay of the lost days themselves
    /// is for `merged_replay`.
    fn end_of_lost_days_before(
        &self,
        model: &Model,
        table: &Manifest,
        batch: Interval,
    ) -> Option<Timestamp> {
        let lost = table.inputs.irreplaceable().span()?;
        let is_new = table
            .built_until()
            .is_some_and(|built_until| built_until <= batch.start());
        let is_later =
            model.kind.is_merged() && lost.end() <= batch.start() && !self.may_drop_rows(table);
        if model.kind.has_history() || !(is_new || is_later) {
            return None;
        }
        Some(
            table
                .inputs
                .lost_until
                .map_or(lost.end(), |until| until.min(lost.end())),
        )
    }

    fn warn_of_lost_days(&self, model: &Model, table: &Manifest, batch: Interval, result: &str) {
        let name = &model.name;
        let cause = loss_cause(table, &table.inputs.irreplaceable());
        let times = IntervalSet::from(batch);
        self.warn_of_late_data(format!(
            "{name} reads for {times} earlier days whose input is lost ({cause}), so {result}; to \
             keep such days, gather the files in a model by time range, and read that"
        ));
    }
}

/// The column that tells whether a stored row may have been made from the lost days.
fn column_that_dates_rows(
    model: &Model,
    table: &Manifest,
    conditions: &Conditions,
    grouping: RowGrouping,
) -> Result<Option<String>> {
    let partitioned_by = model.columns_in(&model.partitioned_by, &table.columns)?;
    if model.kind != Kind::Partition {
        // A sum by key may have any time, such as that of its last row, so only a period in its key
        // tells.
        let Some(period) = conditions.period_in_key() else {
            return Ok(None);
        };
        return Ok(conditions.is_daily_copy(&table.done).then_some(period));
    }
    if grouping == RowGrouping::None
        && let Some(time) = conditions.time_copy(table)
    {
        return Ok(Some(time.column));
    }
    let mut partition_columns = partitioned_by
        .iter()
        .map(|position| &table.columns[*position]);
    Ok(partition_columns
        .find(|column| column.of.is_temporal())
        .map(|column| column.name.clone()))
}

/// SQL for whether a row may be from before `until`.
fn is_before(time_column: Option<&str>, until: Timestamp) -> String {
    let Some(column) = time_column else {
        return "TRUE".to_owned();
    };
    format!(
        "CAST({} AS TIMESTAMP) < TIMESTAMP '{}'",
        quote_name(column),
        until.strftime("%Y-%m-%d %H:%M:%S%.6f")
    )
}
