//! Makes a merged table that has lost input replay its past, since rebuilding it from empty would
//! drop rows.

use super::joined_losses::Suspects;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::ReadFrom;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::model::Kind;
use crate::plan::Task;
use crate::snapshot::{Cadence, DataFile, Manifest, WITHHELD};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// Returns the task, changed to keep the stored rows if it was to start from none and that
    /// could lose some.
    pub fn prevent_rebuild_from_empty(&self, task: Task, table: &mut Manifest) -> Task {
        let at_risk = table.inputs.irreplaceable().union(&table.uncorrected());
        let window = self.restated_window(&task);
        let has_losses_outside_window = table.cadence.replays()
            && !window.is_empty()
            && !table.inputs.overwritten.without(&window).is_empty();
        let is_requested = !self.requested_times(&task).is_empty()
            && (self.may_drop_rows(table) || !has_losses_outside_window);
        if !task.starts_afresh() || at_risk.is_empty() || is_requested {
            return task;
        }
        if let Cadence::InOrder { replays: false, .. } = table.cadence {
            let withheld = std::mem::take(&mut table.stale).without(&table.inputs.late);
            table.mark_late(&withheld, WITHHELD);
            return task.replanned_for(table).keeping_rows();
        }
        task.keeping_rows()
    }

    /// Marks as irreplaceable the intervals about to be replayed whose rows need what a joined
    /// source has lost.
    pub fn note_joined_losses(&self, task: &Task, table: &mut Manifest) -> Result<()> {
        if !table.cadence.replays_merges(&task.snapshot.model.kind) {
            return Ok(());
        }
        let times = task
            .intervals
            .intersect(&table.inputs.joined)
            .without(&table.inputs.irreplaceable());
        let times = times.without(&self.requested_times(task));
        let suspects = Suspects::all(times);
        let lost = self.lost_in_joins(&task.snapshot, table, &suspects, ReadFrom::Staged)?;
        table.inputs.keep(&lost);
        // The table can no longer be rebuilt from empty, which may have been the way to drop keys
        // that have left.
        if task.starts_afresh() && !lost.is_empty() {
            table.inputs.retracted = table
                .inputs
                .retracted
                .union(&table.stale.intersect(&table.inputs.taken_in));
        }
        Ok(())
    }

    /// Whether the batch replays only days whose input is lost. It is then no error if its path
    /// names no file.
    pub fn replays_only_lost_days(&self, task: &Task, stored: &Manifest, batch: Interval) -> bool {
        stored.cadence.replays_merges(&task.snapshot.model.kind)
            && IntervalSet::from(batch)
                .without(&self.lost_intervals(task, stored))
                .is_empty()
    }

    /// Cuts a batch into its finished and its new part, if stored rows must be put back between the
    /// two.
    pub fn split_at_end_of_replay(
        &self,
        task: &Task,
        stored: &Manifest,
        batch: Interval,
    ) -> Option<[Interval; 2]> {
        if !task.snapshot.model.kind.is_merged() || self.lost_intervals(task, stored).is_empty() {
            return None;
        }
        let built_until = stored.built_until()?;
        Some([
            Interval::new(batch.start(), built_until)?,
            Interval::new(built_until, batch.end())?,
        ])
    }

    /// Copies rows of `from` into new files for `table`: all, or those in `times`, which a kind by
    /// time range places. A merge adds its batch's files to the table, so it must not be given
    /// files that may be there already.
    pub fn copy_to_new_files(
        &self,
        from: &Manifest,
        times: Option<(&Kind, &IntervalSet)>,
        table: &Manifest,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let rows = self
            .scan(from)?
            .padded_to(&table.columns, Dialect::DuckDb)?;
        match times {
            Some((kind, times)) => new_files.write(table, &rows.during(kind, times)?, None),
            None => new_files.write(table, &rows, None),
        }
    }
}
