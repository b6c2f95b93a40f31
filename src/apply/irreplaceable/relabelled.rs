//! Keeps a replay from counting rows twice when part of their key is looked up, as the region in
//! `(day, region)` is.
//!
//! Once the look-up has changed, the replay gives the same rows under a new key, and a merge would
//! keep the old one too.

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
        new_files: &mut NewFiles,
    ) -> Result<()> {
        let snapshot = &task.snapshot;
        let model = &task.snapshot.model;
        let lost = self.lost_intervals(task, table);
        // A rewritten file that has fewer rows may have lost the key.
        let thinned = table.uncorrected().without(&table.inputs.revalued);
        let times = table
            .done
            .intersect(&replayed.into())
            .without(&lost)
            .without(&thinned);
        let Some(unlabelled) = self.by_key_without_labels(task, table, &times) else {
            return Ok(());
        };
        // A key that an earlier interval gives too, apart from its label, may have come from there.
        let mut earlier = table
            .done
            .intersect(&IntervalSet::between(Timestamp::MIN, replayed.start()));
        if self.conditions(snapshot).has_time_in_key(table) {
            earlier = IntervalSet::default();
        } else if !lost.intersect(&replayed.into()).is_empty() {
            return Ok(());
        }
        let columns = table.columns.clone();
        let window = self.window(replayed);
        let [by_key, by_unlabelled] =
            [model, &unlabelled].map(|model| ShortBatch::of(model, &columns, window));
        let replayed_rows = self.recompute(snapshot, table, &times, new_files);
        let old = self.write_merge_query(
            model,
            &by_key.relabelled(&by_unlabelled)?,
            table,
            &replayed_rows.files,
            new_files,
        )?;
        if has_no_rows(&old) {
            return Ok(());
        }
        let earlier_rows = self.recompute(snapshot, table, &earlier, new_files);
        if !earlier
            .without(&earlier_rows.done.without(&lost))
            .is_empty()
        {
            self.warn_of_late_data(format!(
                "{} cannot tell which of its rows came from {times}, so a key whose look-up has \
                 changed stays beside the new one; make the column by which it chooses its rows \
                 part of the key",
                model.name
            ));
            return Ok(());
        }
        let old = self.write_merge_query(
            model,
            &by_unlabelled.others()?,
            &earlier_rows,
            &old,
            new_files,
        )?;
        table.files =
            self.write_merge_query(model, &by_key.unmatched(&[])?, table, &old, new_files)?;
        Ok(())
    }

    /// The rows of `lost` stay under their old labels, so this takes out the keys that a replay has
    /// put beside them. Returns whether there were any.
    pub fn drop_new_labels(
        &self,
        task: &Task,
        stored: &Manifest,
        lost: &IntervalSet,
        window: Window,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<bool> {
        let Some(unlabelled) = self.by_key_without_labels(task, stored, lost) else {
            return Ok(false);
        };
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let placed = conditions
            .has_time_in_key(stored)
            .then(|| conditions.by_time(stored).kind);
        let stored_rows = self.copy_to_new_files(
            stored,
            placed.as_ref().map(|kind| (kind, lost)),
            table,
            new_files,
        )?;
        let columns = table.columns.clone();
        let [by_key, by_unlabelled] =
            [model, &unlabelled].map(|model| ShortBatch::of(model, &columns, window));
        let added = self.write_merge_query(
            model,
            &by_key.relabelled(&by_unlabelled)?,
            table,
            &stored_rows,
            new_files,
        )?;
        if has_no_rows(&added) {
            return Ok(false);
        }
        table.files =
            self.write_merge_query(model, &by_key.unmatched(&[])?, table, &added, new_files)?;
        Ok(true)
    }

    /// The model, keyed by only the columns that are not looked up. `None` unless the labels may
    /// have changed for `times`.
    fn by_key_without_labels(
        &self,
        task: &Task,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Option<Model> {
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let outdated = times.intersect(&table.inputs.outdated);
        if !table.cadence.replays_merges(&model.kind) || outdated.is_empty() {
            return None;
        }
        let whole_key = model.kind.key().unwrap_or(&model.partitioned_by);
        let looked_up = conditions.looked_up_columns(table);
        let is_unlabelled = |part: &&String| {
            model
                .columns_in(&[String::clone(part)], &looked_up)
                .is_ok_and(|found| found.is_empty())
        };
        let key: Vec<String> = whole_key.iter().filter(is_unlabelled).cloned().collect();
        if key.is_empty() || key.len() == whole_key.len() {
            return None;
        }
        // The keys of a daily copy are meant to outlive the look-up's.
        let is_copy = conditions.read_no_input(&key)
            && self.has_rows_of_look_ups_alone(&task.snapshot, table, &outdated, &looked_up);
        let kind = Kind::UniqueKey {
            key,
            when_matched: Vec::new(),
            merge_filter: None,
        };
        (!is_copy).then(|| Model {
            kind,
            ..model.clone()
        })
    }
}

fn has_no_rows(files: &[DataFile]) -> bool {
    files.iter().all(|file| file.rows == 0)
}
