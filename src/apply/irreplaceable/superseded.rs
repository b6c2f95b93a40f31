//! Keeps a deduplicated row from counting twice when the file of one version has gone and another
//! version comes.

use super::explanations::{loss_cause, recovery_hint};
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::RefreshScope;
use crate::engine::{Losers, Rows, Versions};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::plan::Task;
use crate::snapshot::{Arrival, DataFile, Manifest};
use crate::time::{Interval, IntervalSet};

/// The versions that lose to another of the same key.
#[derive(Default)]
pub struct Superseded<'e> {
    losers: Option<Losers<'e>>,
    /// The irreplaceable intervals that have some.
    pub stored: IntervalSet,
    /// The other intervals that have some.
    pub new: IntervalSet,
}

/// The model's query down to its sources, and how it chooses versions.
struct VersionSearch<'e> {
    versions: Versions,
    query: Rows<'e>,
    batch: Interval,
}

impl<'a> Work<'a> {
    /// How the query chooses versions. `None` unless the model keeps rows that a version from
    /// another interval may replace. It also notes in `table` if a source has several files at
    /// once.
    pub fn deduplicated_versions(
        &self,
        task: &Task,
        table: &mut Manifest,
        batch: Interval,
    ) -> Option<Versions> {
        let conditions = self.conditions(&task.snapshot);
        let is_possible = !task.is_whole()
            && !task.snapshot.model.kind.has_history()
            && table.inputs.versions.arrival != Arrival::Extracts
            && conditions.reads_files();
        if !is_possible {
            return None;
        }
        let versions = conditions.versions(batch)?;
        if table
            .inputs
            .all_sources()
            .any(|source| source.files.len() > 1 && versions.sources.contains(&source.paths))
        {
            table.inputs.versions.arrival = Arrival::Drops;
        }
        if conditions.is_daily_copy(&table.done.union(&batch.into())) {
            return None;
        }
        Some(versions)
    }

    /// `None` also if there is no file to choose from.
    fn version_search(
        &self,
        task: &Task,
        table: &mut Manifest,
        batch: Interval,
    ) -> Result<Option<VersionSearch<'a>>> {
        let Some(versions) = self.deduplicated_versions(task, table, batch) else {
            return Ok(None);
        };
        Ok(self
            .query_down_to_sources(task, batch)?
            .map(|query| VersionSearch {
                versions,
                query,
                batch,
            }))
    }

    /// The model's query, with the queries of FULL models in the place of their tables. `None` if a
    /// source has no file.
    pub fn query_down_to_sources(&self, task: &Task, batch: Interval) -> Result<Option<Rows<'a>>> {
        self.query_unless_files_are_gone(task, batch, Some(RefreshScope::FullQueries))
    }

    pub fn query_unless_files_are_gone(
        &self,
        task: &Task,
        batch: Interval,
        refresh: Option<RefreshScope>,
    ) -> Result<Option<Rows<'a>>> {
        let engine = self.context.engine;
        let mut catalog = self.staging.catalog(Some(task.snapshot.name()));
        catalog.refresh = refresh;
        match engine.evaluate(&task.snapshot, self.window(batch), &catalog) {
            Err(error) if error.is_missing_file() => Ok(None),
            query => query.map(Some),
        }
    }

    /// Compares the versions that the query chooses with those stored in `lost`, which it cannot
    /// see. It is an error if one should give way and cannot.
    pub fn find_superseded(
        &self,
        task: &Task,
        batch: Interval,
        lost: &IntervalSet,
        table: &mut Manifest,
    ) -> Result<Superseded<'a>> {
        if lost.is_empty() {
            return Ok(Superseded::default());
        }
        match self.version_search(task, table, batch)? {
            Some(search) => {
                self.compare_versions(task, &search, lost, &IntervalSet::default(), table)
            }
            None => Ok(Superseded::default()),
        }
    }

    /// `gained` is the part of `lost` that has got new rows all the same.
    fn compare_versions(
        &self,
        task: &Task,
        search: &VersionSearch<'a>,
        lost: &IntervalSet,
        gained: &IntervalSet,
        table: &mut Manifest,
    ) -> Result<Superseded<'a>> {
        let engine = self.context.engine;
        let model = &task.snapshot.model;
        let VersionSearch {
            versions,
            query,
            batch,
        } = search;
        // A version that the query leaves out, such as a refund, is in no batch.
        let times = table
            .valid()
            .union(&(*batch).into())
            .without(lost)
            .union(gained);
        let by_time = &versions.by_time;
        let mut found = Superseded::default();
        let kept = engine
            .scan(table, &table.files)?
            .during(&by_time.kind, lost)?;
        found.losers = versions.losers(query, &times, kept)?;
        // History that a forward-only change has kept would not follow even if its files were
        // there.
        let following = lost.without(&table.inherited);
        let undecided = match &found.losers {
            Some(losers) => {
                let decided = engine.intervals_of(by_time, losers.rows(false)?)?;
                found.stored = decided.intersect(lost);
                found.new = decided.without(lost);
                engine.intervals_of(by_time, losers.rows(true)?)?
            }
            None => self.times_with_lost_keys(
                task,
                versions,
                query,
                &times,
                &following.without(gained),
                table,
            )?,
        };
        if found.stored.union(&found.new).union(&undecided).is_empty() {
            return Ok(found);
        }
        if table.inputs.versions.arrival == Arrival::Unknown {
            if self.are_extracts(model, versions, found.losers.as_ref(), lost, *batch, table)? {
                table.inputs.versions = Arrival::Extracts.into();
                return Ok(Superseded::default());
            }
            table.inputs.versions.arrival = Arrival::Drops;
        }
        if undecided.is_empty() || model.keeps_finished_intervals() || following.is_empty() {
            self.notice_replaced_rows(model, &found.stored);
            return Ok(found);
        }
        Err(counted_twice_error(table, &undecided, lost))
    }

    fn notice_replaced_rows(&self, model: &Model, times: &IntervalSet) {
        if !times.is_empty() {
            let name = &model.name;
            self.notice(format!(
                "{name} replaces rows of {times} by their versions of other days"
            ));
        }
    }

    /// `files` less the versions that lose in `times`.
    pub fn without_superseded(
        &self,
        model: &Model,
        table: &Manifest,
        files: &[DataFile],
        found: &Superseded<'a>,
        times: &IntervalSet,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let has_some = |file: &DataFile| {
            !times
                .intersect(&file.time.unwrap_or(Interval::ALL).into())
                .is_empty()
        };
        let Some(losers) = &found.losers else {
            return Ok(files.to_vec());
        };
        let (affected, mut left): (Vec<_>, Vec<_>) = files.iter().cloned().partition(has_some);
        for file in &affected {
            let rows = losers.taken_out_of(
                self.context
                    .engine
                    .scan(table, std::slice::from_ref(file))?,
            )?;
            let rows = rows.padded_to(&table.columns, model.dialect)?;
            left.extend(new_files.write(table, &rows, model.kind.time_column().zip(file.time))?);
        }
        Ok(left)
    }

    /// Takes the losing versions out of a merged table that has replayed its lost days and got
    /// their stored rows back. Returns the irreplaceable intervals that lose one.
    pub fn drop_superseded_in_replay(
        &self,
        task: &Task,
        stored: &Manifest,
        replayed: Interval,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let lost = table.inputs.irreplaceable();
        if lost.intersect(&replayed.into()).is_empty() {
            return Ok(IntervalSet::default());
        }
        let Some(search) = self.version_search(task, table, replayed)? else {
            return Ok(IntervalSet::default());
        };
        let engine = self.context.engine;
        let compared = self.conditions(&task.snapshot).steady_columns(stored);
        let gained = engine
            .shortfall(
                &search.versions.by_time,
                self.scan(stored)?,
                Some(self.scan(table)?),
                &compared,
            )?
            .gaining
            .intersect(&lost);
        let found = self.compare_versions(task, &search, &lost, &gained, table)?;
        let times = found.stored.union(&found.new.intersect(&replayed.into()));
        table.files = self.without_superseded(
            &task.snapshot.model,
            table,
            &table.files,
            &found,
            &times,
            new_files,
        )?;
        if table.inputs.versions.arrival == Arrival::Drops {
            self.report_waiting_versions(task, &search, &lost, table)?;
        }
        Ok(found.stored)
    }

    /// Warns of the versions that come for one of the `lost` days, and so stay out although they
    /// would win.
    fn report_waiting_versions(
        &self,
        task: &Task,
        VersionSearch {
            versions, query, ..
        }: &VersionSearch<'a>,
        lost: &IntervalSet,
        table: &mut Manifest,
    ) -> Result<()> {
        let engine = self.context.engine;
        let by_time = &versions.by_time;
        let kept = engine
            .scan(table, &table.files)?
            .during(&by_time.kind, lost)?;
        let Some(losers) = versions.losers(query, lost, kept.clone())? else {
            return Ok(());
        };
        let left = losers.taken_out_of(kept.clone())?;
        let waiting = engine
            .shortfall(by_time, kept, Some(left), &[])?
            .lacking
            .without(&table.inputs.late);
        self.warn_of_kept_rows(task, &waiting, &loss_cause(table, &waiting));
        table.inputs.hold_back(&waiting);
        Ok(())
    }
}

/// The `undecided` intervals have a row of which `lost` keeps another version.
fn counted_twice_error(table: &Manifest, undecided: &IntervalSet, lost: &IntervalSet) -> Error {
    let cause = loss_cause(table, lost);
    let message = format!(
        "a row of {undecided} would count twice, as {lost} keeps another version of it: {cause}"
    );
    Error::invalid(message).hint(format!(
        "{}; gather the rows in a model by their key before you archive them, or set \
         `on_late_data warn` to keep both versions",
        recovery_hint(table)
    ))
}
