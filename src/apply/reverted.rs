//! Keeps the rows that runs gathered after a plan which is reverted, where nothing could build them again.

use super::Work;
use super::files::NewFiles;
use crate::error::Result;
use crate::model::Model;
use crate::plan::{Revert, Task, with_gathered_rows};
use crate::snapshot::{Cadence, DataFile, Manifest, Snapshot};
use crate::time::IntervalSet;

impl Work<'_> {
    /// Gives each table by time range that a revert brings back the rows which it is to keep of the present one.
    pub(super) fn copy_gathered_rows(&self, revert: &Revert) -> Result<()> {
        for carried in &revert.carried {
            let (table, model) = (&carried.manifest, &revert.snapshots[&carried.manifest.model].model);
            if model.kind.time_column().is_some() {
                self.books.stage_files(&table.version, self.copy_rows(model, &carried.from, table, &carried.times)?)?;
            }
        }
        Ok(())
    }

    /// If input has gone since a revert dropped intervals, the table becomes what that revert would make of it now.
    pub(super) fn take_back_dropped_rows(&self, task: &Task) -> Result<()> {
        let (table, model) = (self.books.manifest(&task.version)?, &task.snapshot.model);
        if table.inputs.dropped.is_none() || task.reads.is_none() {
            return Ok(());
        }
        let Some(later) = self.dropped_table(&task.snapshot, &table)? else {
            let mut table = Manifest::clone(&table);
            table.inputs.dropped = None;
            return self.books.replace(task, table, &self.committer);
        };
        let times = later.done.without(&table.done);
        let lost = times.intersect(&later.inputs.irreplaceable());
        let Some(mut kept) = with_gathered_rows(model, &table, &later, &times).filter(|_| !lost.is_empty()) else {
            return Ok(());
        };
        kept.files = self.copy_rows(model, &later, &kept, &times)?;
        (kept.changed, kept.inputs.dropped) = (kept.changed.union(&times), None);
        self.tell_of_kept_rows(task, &lost, &super::irreplaceable::cause(&later, &lost));
        self.books.replace(task, kept, &self.committer)
    }

    /// The table from which a revert dropped intervals that `table` still lacks, marked with what its input has lost since.
    pub(super) fn dropped_table(&self, snapshot: &Snapshot, table: &Manifest) -> Result<Option<Manifest>> {
        let Some(dropped) = &table.inputs.dropped else { return Ok(None) };
        let later = self.revision(&dropped.table)?.filter(|later| !later.done.without(&table.done).is_empty());
        let Some(mut later) = later.map(|later| later.named_as(table)) else { return Ok(None) };
        let conditions = self.conditions(snapshot);
        // What only the reverted code read may go.
        let is_read = |paths: &Vec<String>| table.inputs.sources.iter().any(|source| source.paths == *paths);
        later.inputs.sources.retain(|source| source.batch.is_some() || is_read(&source.paths));
        conditions.follow_sources(&mut later)?;
        for (name, revision) in &dropped.parents {
            let Some(entry) = self.environment.entries.get(name).filter(|_| table.reads.contains_key(name)) else {
                continue;
            };
            let (Some(old), Ok(new)) = (self.revision(revision)?, self.books.manifest(&entry.version)) else {
                continue;
            };
            // A parent by time range takes back its own rows.
            if !matches!(new.cadence, Cadence::Intervals { .. }) && old.content_digest() != new.content_digest() {
                let change = self.parent_change(&conditions, &later, Some(&old), &new);
                conditions.follow_parent(&mut later, &change, &IntervalSet::clone);
            }
        }
        Ok(Some(later))
    }

    /// The files of a table by time range, with the rows that `from` has for `times`.
    fn copy_rows(
        &self,
        model: &Model,
        from: &Manifest,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Result<Vec<DataFile>> {
        let Some(time_column) = model.kind.time_column() else { return Ok(table.files.clone()) };
        let (mut table, mut new) = (table.clone(), NewFiles::new(self));
        for range in times.iter() {
            let rows = self.context.engine.scan(from, &from.files)?.within(&model.kind, range)?;
            let copied =
                new.write(&table, &rows.padded_to(&table.columns, model.dialect)?, Some((time_column, range)))?;
            table.files = [new.outside(&table, &model.kind, range)?, copied].concat();
        }
        Ok(new.keep(table.files))
    }
}
