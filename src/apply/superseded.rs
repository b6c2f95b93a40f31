//! Keeps a deduplicated row from counting twice when the file of one version has gone and a batch brings another.

use super::Work;
use super::files::NewFiles;
use crate::engine::Rows;
use crate::error::Result;
use crate::model::Model;
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet};

/// The intervals that have lost a version of a row.
#[derive(Default)]
pub(super) struct Superseded {
    /// Those whose irreplaceable one has given way.
    pub stored: IntervalSet,
    /// Those whose new one is left out, since nothing tells which wins.
    pub held_back: IntervalSet,
}

impl Superseded {
    pub fn add(&mut self, more: &Self) {
        self.stored = self.stored.union(&more.stored);
        self.held_back = self.held_back.union(&more.held_back);
    }
}

impl Work<'_> {
    /// For a merged table that has gone over its lost days, and has then taken back their stored rows.
    pub(super) fn drop_superseded_in_replay(
        &self,
        task: &Task,
        replayed: Interval,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<Superseded> {
        let (lost, mut files) = (table.inputs.orphaned.intersect(&replayed.into()), table.files.clone());
        let found = self.drop_superseded(task, (replayed, &mut files), &lost, table, new)?;
        table.files = files;
        Ok(found)
    }

    /// Takes the versions that lose out of `batch` and `table`. `lost` are the times whose files have gone.
    pub(super) fn drop_superseded(
        &self,
        task: &Task,
        (interval, batch): (Interval, &mut Vec<DataFile>),
        lost: &IntervalSet,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<Superseded> {
        let (engine, model) = (self.context.engine, &task.snapshot.model);
        // With one file at a time, each is an extract that is deduplicated by itself, and the table is their history.
        let is_folder = table.inputs.all_sources().any(|source| !source.gone.is_empty() && source.files.len() > 1);
        let Some(span) = lost.span().filter(|_| is_folder && !model.kind.has_history()) else {
            return Ok(Superseded::default());
        };
        let conditions = self.conditions(&task.snapshot);
        let Some(versions) = conditions.versions().filter(|_| !conditions.keeps_copies(&table.done)) else {
            return Ok(Superseded::default());
        };
        let by_time = Model { kind: versions.kind_by_time(&model.kind), ..model.clone() };
        let (kind, between) = (&by_time.kind, IntervalSet::from(span).without(lost));
        let fresh = engine.scan(table, batch)?.outside(kind, lost)?;
        let kept = engine.scan(table, &table.files)?.within(kind, span)?.outside(kind, &between)?;
        let (name, cause) = (&model.name, super::irreplaceable::cause(table, lost));
        let Some(losers) = versions.losers(fresh, kept)? else {
            let times = IntervalSet::from(interval).without(lost);
            if !times.without(&table.done).is_empty() {
                self.warn_of_late_data(format!(
                    "{name} deduplicates the rows of {times} without those of {lost} ({cause}), and has no key to \
                     compare them by; gather the rows in a model by that key, and read that"
                ));
            }
            return Ok(Superseded::default());
        };
        let times_of = |rows: Rows| engine.intervals_of(&by_time, rows);
        let times = times_of(losers.rows())?;
        if times.is_empty() {
            return Ok(Superseded::default());
        }
        let found = Superseded { stored: times.intersect(lost), held_back: times_of(losers.undecided()?)? };
        if !found.held_back.is_empty() {
            self.warn_of_late_data(format!(
                "{name} leaves out rows of {} that it has in an earlier version ({cause}); select the columns by \
                 which it orders the versions, so that it can tell which one wins",
                found.held_back
            ));
        }
        let mut without_losers = |files: &[DataFile], times: &IntervalSet| -> Result<Vec<DataFile>> {
            let mut left = Vec::new();
            for file in files {
                if times.intersect(&file.time.unwrap_or(Interval::ALL).into()).is_empty() {
                    left.push(file.clone());
                    continue;
                }
                let rows = losers.taken_out_of(engine.scan(table, std::slice::from_ref(file))?)?;
                let rows = rows.padded_to(&table.columns, model.dialect)?;
                left.extend(new.write(table, &rows, model.kind.time_column().zip(file.time))?);
            }
            Ok(left)
        };
        (*batch, table.files) = (without_losers(batch, &times)?, without_losers(&table.files, &found.stored)?);
        Ok(found)
    }
}
