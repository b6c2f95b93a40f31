//! A key that is partly looked up, as `(day, region)` is, comes out otherwise once the look-up has changed. A merge that
//! goes over the past again would then keep the old key beside the new one, and count its rows twice.

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::error::Result;
use crate::model::{Kind, Model, ShortBatch, Window};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Work<'_> {
    /// Takes out the stored keys that `replayed` is about to give under other labels.
    pub fn clear_relabelled(
        &self,
        task: &Task,
        replayed: Interval,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<()> {
        let snapshot = &task.snapshot;
        let model = &task.snapshot.model;
        let lost = self.lost_intervals(task, table);
        // A rewritten file that has fewer rows may have lost the key.
        let thinned = table.uncorrected().without(&table.inputs.revalued);
        let times = table.done.intersect(&replayed.into()).without(&lost).without(&thinned);
        let Some(own) = self.by_own_key(task, table, &times) else { return Ok(()) };
        // Keys that share the rest with an earlier interval's may have come from there.
        let mut earlier = table.done.intersect(&IntervalSet::between(Timestamp::MIN, replayed.start()));
        if self.conditions(snapshot).has_time_in_key(table) {
            earlier = IntervalSet::default();
        } else if !lost.intersect(&replayed.into()).is_empty() {
            return Ok(());
        }
        let columns = table.columns.clone();
        let window = Window { interval: replayed, now: self.context.engine.now };
        let [by_key, by_own] = [model, &own].map(|model| ShortBatch::of(model, &columns, window));
        let given = self.recompute(snapshot, table, &times, &|_| {}, new);
        let old = self.write_from_both((model, &by_key.relabelled(&by_own)?), table, &given.files, new)?;
        if has_no_rows(&old) {
            return Ok(());
        }
        let given_earlier = self.recompute(snapshot, table, &earlier, &|_| {}, new);
        if !earlier.without(&given_earlier.done.without(&lost)).is_empty() {
            self.warn_of_late_data(format!(
                "{} cannot tell which of its rows came from {times}, so a key whose look-up has changed stays beside \
                 the new one; make the column by which it chooses its rows part of the key",
                model.name
            ));
            return Ok(());
        }
        let old = self.write_from_both((model, &by_own.others()?), &given_earlier, &old, new)?;
        table.files = self.write_from_both((model, &by_key.unmatched(&[])?), table, &old, new)?;
        Ok(())
    }

    /// The rows of `lost` stay under their old labels, so this takes out the keys that a replay has put beside them.
    /// Returns whether there were any.
    pub fn drop_new_labels(
        &self,
        task: &Task,
        stored: &Manifest,
        (lost, window): (&IntervalSet, Window),
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<bool> {
        let Some(own) = self.by_own_key(task, stored, lost) else { return Ok(false) };
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let placed = conditions.has_time_in_key(stored).then(|| conditions.by_time(stored).kind);
        let gathered = self.rows_of(stored, placed.as_ref().map(|kind| (kind, lost)), table, new)?;
        let columns = table.columns.clone();
        let [by_key, by_own] = [model, &own].map(|model| ShortBatch::of(model, &columns, window));
        let added = self.write_from_both((model, &by_key.relabelled(&by_own)?), table, &gathered, new)?;
        if has_no_rows(&added) {
            return Ok(false);
        }
        table.files = self.write_from_both((model, &by_key.unmatched(&[])?), table, &added, new)?;
        Ok(true)
    }

    /// The model with the part of its key that is not looked up. `None` unless the rest may have changed for `times`.
    fn by_own_key(&self, task: &Task, table: &Manifest, times: &IntervalSet) -> Option<Model> {
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let outdated = times.intersect(&table.inputs.outdated);
        if !table.cadence.replays_merges(&model.kind) || outdated.is_empty() {
            return None;
        }
        let whole = model.kind.key().unwrap_or(&model.partitioned_by);
        let looked_up = conditions.looked_up_columns(table);
        let is_own =
            |part: &&String| model.columns_in(&[String::clone(part)], &looked_up).is_ok_and(|found| found.is_empty());
        let key: Vec<String> = whole.iter().filter(is_own).cloned().collect();
        if key.is_empty() || key.len() == whole.len() {
            return None;
        }
        // The keys of a daily copy are meant to outlive the look-up's.
        let is_copy = conditions.read_no_input(&key)
            && self.has_rows_of_look_ups_alone(&task.snapshot, table, &outdated, &looked_up);
        let kind = Kind::UniqueKey { key, when_matched: Vec::new(), merge_filter: None };
        (!is_copy).then(|| Model { kind, ..model.clone() })
    }
}

fn has_no_rows(files: &[DataFile]) -> bool {
    files.iter().all(|file| file.rows == 0)
}
