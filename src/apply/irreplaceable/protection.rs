//! The steps between a batch's query and its merge, which keep the batch from dropping or doubling
//! irreplaceable rows.

use super::time_range::ProtectedIntervals;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::error::Result;
use crate::model::Window;
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::IntervalSet;

/// What those steps did to one batch.
pub struct Protection {
    kept: ProtectedIntervals,
    /// The rest of the batch, which has the query's own rows.
    rebuilt: IntervalSet,
    /// The intervals from which a tombstone kept a row out.
    held_by_tombstones: IntervalSet,
    /// The irreplaceable intervals that lost a row to a later version of it.
    pub thinned: IntervalSet,
}

impl Work<'_> {
    /// Returns the files to work into `table` in place of the `computed` ones. It may also take
    /// rows out of `table`.
    pub fn protect_stored_rows(
        &self,
        task: &Task,
        window: Window,
        table: &mut Manifest,
        computed: Result<Vec<DataFile>>,
        new_files: &mut NewFiles,
    ) -> Result<(Vec<DataFile>, Protection)> {
        let model = &task.snapshot.model;
        let interval = window.interval;
        let computed = match computed {
            Err(error)
                if error.is_missing_file()
                    && self.replays_only_lost_days(task, table, interval) =>
            {
                Ok(Vec::new())
            }
            computed => computed,
        };
        let (batch, kept) = self.keep_lost_intervals(task, interval, table, computed, new_files)?;
        let batch = self.complete_batch(task, window, table, batch, new_files)?;
        let batch = self.rank_against_stored(task, interval, table, batch, new_files)?;

        let rebuilt = IntervalSet::from(interval).without(&kept.all());
        let lost = table.inputs.irreplaceable().union(&kept.irreplaceable);
        let lost = if model.kind.is_merged() {
            lost
        } else {
            lost.without(&rebuilt)
        };
        let superseded = self.find_superseded(task, interval, &lost, table)?;
        let in_batch = superseded
            .stored
            .union(&superseded.new)
            .intersect(&interval.into());
        let mut batch =
            self.without_superseded(model, table, &batch, &superseded, &in_batch, new_files)?;
        table.files = self.without_superseded(
            model,
            table,
            &table.files,
            &superseded,
            &superseded.stored,
            new_files,
        )?;

        let held_by_tombstones =
            self.follow_deletions(task, interval, &rebuilt, table, &mut batch, new_files)?;
        Ok((
            batch,
            Protection {
                kept,
                rebuilt,
                held_by_tombstones,
                thinned: superseded.stored,
            },
        ))
    }

    /// Once the batch is in `table`, clears the marks of the intervals that were rebuilt, and marks
    /// those that were kept.
    pub fn update_marks(&self, task: &Task, table: &mut Manifest, protection: &Protection) {
        let Protection {
            kept,
            rebuilt,
            held_by_tombstones,
            ..
        } = protection;
        if task.snapshot.model.kind.is_merged() {
            table.inputs.late = table
                .inputs
                .late
                .without(&rebuilt.without(&self.lost_intervals(task, table)));
            return;
        }
        table.inputs.renew(&rebuilt.without(held_by_tombstones));
        // The change that made the kept intervals stale is still not in them.
        table
            .inputs
            .hold_back(&kept.all().intersect(&table.stale).without(&kept.patched));
        table.inputs.keep(&kept.irreplaceable);
    }
}
