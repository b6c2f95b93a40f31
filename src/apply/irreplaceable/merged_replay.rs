//! Puts back the stored rows of a merged table's lost days, after it has replayed them.
//!
//! A replay that lacks some of its input may have put older rows, or parts of sums and partitions,
//! in the place of the stored ones. Where a time column tells, the later row of each key stays.
//! Otherwise all the stored rows do.

use super::explanations::loss_cause;
use super::patching::Patched;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::ReadFrom;
use crate::engine::{Conditions, RowGrouping};
use crate::error::Result;
use crate::model::{Kind, MatchAction, Matched, Model, Window};
use crate::plan::Task;
use crate::snapshot::Manifest;
use crate::sql::quote_name;
use crate::time::{Interval, IntervalSet};

/// A replay that went over days whose input is lost.
struct LossyReplay<'r> {
    work: &'r Work<'r>,
    task: &'r Task,
    /// The table before the replay, less the versions that have been replaced by right.
    stored: Manifest,
    window: Window,
    lost: IntervalSet,
    is_daily_copy: bool,
    /// The replay gave some keys of the lost days under new labels.
    has_new_labels: bool,
    /// Some of the lost days lack only the rows that they were joined to.
    lacks_joined_rows: bool,
}

impl Work<'_> {
    /// `stored` is the table before the replay, and `table` the one after it.
    pub fn restore_rows_after_replay(
        &self,
        task: &Task,
        stored: &Manifest,
        replayed: Interval,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<()> {
        let mut lost = self
            .lost_intervals(task, stored)
            .intersect(&replayed.into());
        if lost.is_empty()
            || stored.files.is_empty()
            || !stored.cadence.replays()
            || stored.files == table.files
        {
            return Ok(());
        }
        let conditions = self.conditions(&task.snapshot);
        let is_daily_copy = self
            .copied_columns(&task.snapshot, stored, &lost, ReadFrom::Staged)
            .is_daily_copy;
        // A daily extract is there to overwrite the rows that it has, unless each day has its own.
        if conditions.is_daily_copy(&stored.done)
            && stored.inputs.orphaned.is_empty()
            && !is_daily_copy
        {
            return Ok(());
        }
        let time = conditions.time_copy(stored);
        let by_time = time.as_ref().and_then(|time| time.as_time_range());
        if let Some(kind) = &by_time
            && conditions.has_time_in_key(stored)
        {
            let back = self.back_in_other_files(task, stored, &lost, new_files)?;
            table.inputs.renew(&back);
            lost = lost.without(&back);
            lost =
                lost.without(&self.patch_merged_rows(task, stored, kind, &lost, table, new_files)?);
            if lost.is_empty() {
                return Ok(());
            }
        }
        let window = self.window(replayed);
        let has_new_labels = self.drop_new_labels(task, stored, &lost, window, table, new_files)?;
        let lacks_joined_rows = !lost
            .intersect(&stored.inputs.joined)
            .without(&stored.inputs.orphaned)
            .is_empty();
        let stored = self.without_replaced_versions(task, stored, replayed, table, new_files)?;
        let replay = LossyReplay {
            work: self,
            task,
            stored,
            window,
            lost,
            is_daily_copy,
            has_new_labels,
            lacks_joined_rows,
        };
        let time_column = time.as_ref().map(|time| time.column.as_str());
        replay.restore(&conditions, time_column, by_time.as_ref(), table, new_files)
    }

    /// The part of `lost` whose stored rows other files give, as when daily files were combined
    /// into one for the month.
    fn back_in_other_files(
        &self,
        task: &Task,
        stored: &Manifest,
        lost: &IntervalSet,
        new_files: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let inputs = &stored.inputs;
        let conditions = self.conditions(&task.snapshot);
        let files = inputs.all_sources().flat_map(|source| &source.files);
        let covered = files.filter_map(|file| file.time).collect::<IntervalSet>();
        let [covered, other_rows] = [covered, inputs.orphaned_beside_other_rows()]
            .map(|times| times.widen(task.snapshot.model.unit));
        let times = lost
            .intersect(&inputs.orphaned)
            .intersect(&covered)
            .without(&other_rows)
            .without(&inputs.joined);
        // Where the query deduplicates, a lost row may have ruled out one that is yet to come.
        if times.is_empty() || conditions.scans_unless_picking().is_none() {
            return Ok(IntervalSet::default());
        }
        let engine = self.context.engine;
        let model = conditions.by_time(stored);
        let again = self.recompute(&task.snapshot, stored, &times, new_files);
        let before = self.scan(stored)?.during(&model.kind, &times)?;
        let after = self.scan(&again)?.during(&model.kind, &times)?;
        let found = engine.shortfall(
            &model,
            before,
            Some(after),
            &conditions.steady_columns(stored),
        )?;
        Ok(times
            .intersect(&again.done)
            .without(&inputs.whole_batches(&found.differing())))
    }

    /// Returns the part of `lost` that now has its stored rows with the late ones worked in. `kind`
    /// places the rows.
    fn patch_merged_rows(
        &self,
        task: &Task,
        stored: &Manifest,
        kind: &Kind,
        lost: &IntervalSet,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let Patched { times, files } = self.patch(&task.snapshot, stored, lost, new_files)?;
        if !times.is_empty() {
            self.warn_of_kept_rows(task, &times, &loss_cause(stored, &times));
            let patched = self.copy_to_new_files(
                &Manifest {
                    files,
                    ..stored.clone()
                },
                Some((kind, &times)),
                table,
                new_files,
            )?;
            let others = self.scan(table)?.outside(kind, &times)?;
            table.files = [new_files.write(table, &others, None)?, patched].concat();
            table.inputs.late = table.inputs.late.without(&times);
        }
        Ok(times)
    }
}

impl LossyReplay<'_> {
    /// Restores the later row of each key where that can be told, and otherwise all stored rows.
    fn restore(
        mut self,
        conditions: &Conditions,
        time_column: Option<&str>,
        by_time: Option<&Kind>,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<()> {
        if let Kind::UniqueKey { key, .. } = &self.task.snapshot.model.kind
            && conditions.grouping() != RowGrouping::Sums
            && !self.has_new_labels
            && !self.lacks_joined_rows
            && !self.is_daily_copy
        {
            self.lost = self.lost.intersect(&self.stored.inputs.orphaned);
            if let Some(time_column) = time_column {
                return self.restore_later_rows(conditions, key, time_column, table, new_files);
            }
            if self.lost.is_empty() {
                return Ok(());
            }
        }
        self.restore_all_rows(conditions, by_time, table, new_files)
    }

    /// Merges the stored rows back in, each only where it wins over the replayed row of its key.
    fn restore_later_rows(
        &self,
        conditions: &Conditions,
        key: &[String],
        time_column: &str,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<()> {
        let Self {
            work,
            task,
            stored,
            lost,
            ..
        } = self;
        let when_matched = vec![Matched {
            condition: stored_row_wins(time_column, lost),
            action: MatchAction::SetAll,
        }];
        let kind = Kind::UniqueKey {
            key: key.to_vec(),
            when_matched,
            merge_filter: None,
        };
        let model = Model {
            kind,
            ..task.snapshot.model.clone()
        };
        let stored_rows = work.copy_to_new_files(stored, None, table, new_files)?;
        let files = work.merge(&model, self.window, table, &stored_rows, new_files)?;
        if conditions.grouping() == RowGrouping::Picks || stored.inputs.outdated.is_empty() {
            work.report_tied_versions(
                task,
                time_column,
                &lost.intersect(&stored.stale),
                table,
                &files,
            )?;
        }
        table.files = files;
        Ok(())
    }

    /// If the replay has lost any stored row, merges them all back in: those of the lost days, if
    /// `by_time` places them.
    fn restore_all_rows(
        &self,
        conditions: &Conditions,
        by_time: Option<&Kind>,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<()> {
        let Self {
            work,
            task,
            stored,
            lost,
            ..
        } = self;
        let model = &task.snapshot.model;
        let engine = work.context.engine;
        let stored_rows =
            work.copy_to_new_files(stored, by_time.map(|kind| (kind, lost)), table, new_files)?;
        let mut after = work.scan(table)?;
        if let Some(kind) = by_time {
            after = after.during(kind, lost)?;
        }
        let before = engine.scan(table, &stored_rows)?;
        let found = engine.shortfall(
            model,
            before,
            Some(after),
            &conditions.steady_columns(stored),
        )?;
        // Late rows may give the same sum as the lost ones.
        let is_masked = conditions.grouping() == RowGrouping::Sums
            && found.gaining.is_empty()
            && !stored
                .inputs
                .orphaned_beside_other_rows()
                .intersect(lost)
                .intersect(&stored.stale)
                .is_empty();
        if found.lacking.is_empty() && !self.has_new_labels && !is_masked {
            return Ok(());
        }
        let mut cause = loss_cause(stored, lost);
        if !self.has_new_labels && !self.is_daily_copy {
            cause += ", so late rows only add keys";
        }
        work.warn_of_kept_rows(task, lost, &cause);
        let withheld = if by_time.is_some() {
            lost.clone()
        } else {
            self.window.interval.into()
        };
        // The keys that a look-up has gained since were not there on those days.
        if self.is_daily_copy {
            table.files = match by_time {
                Some(kind) => {
                    new_files.write(table, &work.scan(table)?.outside(kind, &withheld)?, None)?
                }
                None => Vec::new(),
            };
        }
        table.inputs.hold_back(&withheld.intersect(&stored.stale));
        table.files = work.merge(model, self.window, table, &stored_rows, new_files)?;
        Ok(())
    }
}

/// SQL for whether the stored row, the merge's `source`, is the later one, or is as late and from a
/// file that has gone.
fn stored_row_wins(time: &str, orphaned: &IntervalSet) -> String {
    let time = quote_name(time);
    let within = |range: Interval| {
        let [start, end] = [range.start(), range.end()].map(|at| at.strftime("%Y-%m-%d %H:%M:%S"));
        let at = format!("CAST(source.{time} AS TIMESTAMP)");
        format!("({at} >= TIMESTAMP '{start}' AND {at} < TIMESTAMP '{end}')")
    };
    let is_orphaned = orphaned
        .iter()
        .map(within)
        .chain(["FALSE".to_owned()])
        .collect::<Vec<_>>()
        .join(" OR ");
    format!("source.{time} > target.{time} OR (source.{time} = target.{time} AND ({is_orphaned}))")
}
