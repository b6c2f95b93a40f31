//! Keeps a deduplicated row from counting twice when the file of one version has gone and another version comes.

use std::collections::BTreeMap;

use crate::apply::new_files::NewFiles;
use crate::apply::staging::Refresh;
use crate::apply::{Event, Work};
use crate::engine::{Losers, Rows, Versions};
use crate::error::{Error, Remark, Result};
use crate::model::{Model, Window};
use crate::plan::Task;
use crate::snapshot::{Arrival, DataFile, Manifest};
use crate::time::{Interval, IntervalSet};

/// The versions that lose.
#[derive(Default)]
pub struct Superseded<'e> {
    losers: Option<Losers<'e>>,
    /// The irreplaceable intervals that have some.
    pub stored: IntervalSet,
    /// And the others.
    pub new: IntervalSet,
}

/// The model's query down to its sources, and how it chooses versions.
struct Search<'e> {
    versions: Versions,
    query: Rows<'e>,
    batch: Interval,
}

impl<'a> Work<'a> {
    /// `None` unless the model keeps rows that a version from another interval may replace. It also notes how the files come.
    pub fn versions(&self, task: &Task, table: &mut Manifest, batch: Interval) -> Option<Versions> {
        let conditions = self.conditions(&task.snapshot);
        let is_possible = !task.is_whole()
            && !task.snapshot.model.kind.has_history()
            && table.inputs.versions.arrival != Arrival::Extracts
            && conditions.reads_files();
        let versions = is_possible.then(|| conditions.versions(batch)).flatten()?;
        if table.inputs.all_sources().any(|source| source.files.len() > 1 && versions.sources.contains(&source.paths)) {
            table.inputs.versions.arrival = Arrival::Drops;
        }
        (!conditions.keeps_copies(&table.done.union(&batch.into()))).then_some(versions)
    }

    /// `None` also if there is no file to choose from.
    fn search(&self, task: &Task, table: &mut Manifest, batch: Interval) -> Result<Option<Search<'a>>> {
        let Some(versions) = self.versions(task, table, batch) else { return Ok(None) };
        Ok(self.query_down_to_sources(task, batch)?.map(|query| Search { versions, query, batch }))
    }

    /// With the queries of FULL models in the place of their tables. `None` if a source has no file.
    pub fn query_down_to_sources(&self, task: &Task, batch: Interval) -> Result<Option<Rows<'a>>> {
        self.query_unless_files_are_gone(task, batch, Some(Refresh::FullQueries))
    }

    pub fn query_unless_files_are_gone(
        &self,
        task: &Task,
        batch: Interval,
        refresh: Option<Refresh>,
    ) -> Result<Option<Rows<'a>>> {
        let engine = self.context.engine;
        let mut view = self.staging.view(Some(task.snapshot.name()));
        view.refresh = refresh;
        match engine.evaluate(&task.snapshot, Window { interval: batch, now: engine.now }, &view) {
            Err(error) if error.is_missing_file() => Ok(None),
            query => query.map(Some),
        }
    }

    /// Holds the versions that the query chooses against those of `lost`, which it cannot see. It is an error if one
    /// should give way and cannot.
    pub fn find_superseded(
        &self,
        task: &Task,
        batch: Interval,
        lost: &IntervalSet,
        table: &mut Manifest,
    ) -> Result<Superseded<'a>> {
        let search = if lost.is_empty() { None } else { self.search(task, table, batch)? };
        match search {
            Some(search) => self.superseded(task, &search, [lost, &IntervalSet::default()], table),
            None => Ok(Superseded::default()),
        }
    }

    /// `gained` is the part of `lost` that has got new rows all the same.
    fn superseded(
        &self,
        task: &Task,
        search: &Search<'a>,
        [lost, gained]: [&IntervalSet; 2],
        table: &mut Manifest,
    ) -> Result<Superseded<'a>> {
        let engine = self.context.engine;
        let model = &task.snapshot.model;
        let Search { versions, query, batch } = search;
        // A version that the query leaves out, such as a refund, is in no batch.
        let times = table.valid().union(&(*batch).into()).without(lost).union(gained);
        let by_time = &versions.by_time;
        let mut found = Superseded::default();
        let kept = engine.scan(table, &table.files)?.during(&by_time.kind, lost)?;
        found.losers = versions.losers(query, &times, kept)?;
        // History that a forward-only change has kept would not follow even if its files were there.
        let following = lost.without(&table.inherited);
        let undecided = match &found.losers {
            Some(losers) => {
                let decided = engine.intervals_of(by_time, losers.rows(false)?)?;
                found.stored = decided.intersect(lost);
                found.new = decided.without(lost);
                engine.intervals_of(by_time, losers.rows(true)?)?
            }
            None => self.with_lost_keys(task, search, [&times, &following.without(gained)], table)?,
        };
        if found.stored.union(&found.new).union(&undecided).is_empty() {
            return Ok(found);
        }
        if table.inputs.versions.arrival == Arrival::Unknown {
            if self.are_extracts(model, (versions, found.losers.as_ref()), [lost, &(*batch).into()], table)? {
                table.inputs.versions = Arrival::Extracts.into();
                return Ok(Superseded::default());
            }
            table.inputs.versions.arrival = Arrival::Drops;
        }
        if undecided.is_empty() || model.keeps_finished_intervals() || following.is_empty() {
            if !found.stored.is_empty() {
                let text = format!("{} replaces rows of {} by their versions of other days", model.name, found.stored);
                self.tell(Event::Remark(Remark::Notice(text)));
            }
            return Ok(found);
        }
        let cause = super::cause(table, lost);
        let message = format!("a row of {undecided} would count twice, as {lost} keeps another version of it: {cause}");
        Err(Error::invalid(message).hint(format!(
            "{}; gather the rows in a model by their key before you archive them, or set `on_late_data warn` to keep \
             both versions",
            super::way_back(table)
        )))
    }

    /// The part of `times` that has a version with a key that counts in `lost`.
    fn with_lost_keys(
        &self,
        task: &Task,
        Search { versions, query, .. }: &Search,
        [times, lost]: [&IntervalSet; 2],
        table: &Manifest,
    ) -> Result<IntervalSet> {
        let record = &table.inputs.versions;
        let new = times.without(&table.done);
        let unknown = lost.without(&record.recorded);
        if !unknown.is_empty() && !new.is_empty() && record.arrival == Arrival::Drops {
            let name = task.snapshot.name();
            let cause = super::cause(table, &unknown);
            let text = format!(
                "{name} deduplicates the rows of {new} without those of {unknown}, whose keys are not known: {cause}"
            );
            if !unknown.intersect(&record.failed).is_empty() && !task.snapshot.model.keeps_finished_intervals() {
                let back = super::way_back(table);
                return Err(
                    Error::invalid(text).hint(format!("{back}, or set `on_late_data warn` to go on without them"))
                );
            }
            self.warn_of_late_data(text);
        }
        let kept: Vec<_> = record.keys_in(lost).map(|(_, keys)| keys).collect();
        if kept.is_empty() { Ok(IntervalSet::default()) } else { versions.with_keys_of(query, times, &kept) }
    }

    /// `files` less the versions that lose in `times`.
    pub fn without_superseded(
        &self,
        (model, table): (&Model, &Manifest),
        files: &[DataFile],
        (found, times): (&Superseded<'a>, &IntervalSet),
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let has_some = |file: &DataFile| !times.intersect(&file.time.unwrap_or(Interval::ALL).into()).is_empty();
        let Some(losers) = &found.losers else { return Ok(files.to_vec()) };
        let (affected, mut left): (Vec<_>, Vec<_>) = files.iter().cloned().partition(has_some);
        for file in &affected {
            let rows = losers.taken_out_of(self.context.engine.scan(table, std::slice::from_ref(file))?)?;
            let rows = rows.padded_to(&table.columns, model.dialect)?;
            left.extend(new.write(table, &rows, model.kind.time_column().zip(file.time))?);
        }
        Ok(left)
    }

    /// For a merged table that has gone over its lost days, and has then taken back their stored rows. Returns the
    /// intervals that lose a version.
    pub fn drop_superseded_in_replay(
        &self,
        task: &Task,
        (stored, replayed): (&Manifest, Interval),
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let lost = table.inputs.irreplaceable();
        let search =
            if lost.intersect(&replayed.into()).is_empty() { None } else { self.search(task, table, replayed)? };
        let Some(search) = search else { return Ok(IntervalSet::default()) };
        let engine = self.context.engine;
        let compared = self.conditions(&task.snapshot).steady_columns(stored);
        let [before, after] = [stored, table].map(|table| engine.scan(table, &table.files));
        let gained =
            engine.shortfall(&search.versions.by_time, before?, Some(after?), &compared)?.gaining.intersect(&lost);
        let found = self.superseded(task, &search, [&lost, &gained], table)?;
        let times = found.stored.union(&found.new.intersect(&replayed.into()));
        table.files = self.without_superseded((&task.snapshot.model, table), &table.files, (&found, &times), new)?;
        if table.inputs.versions.arrival == Arrival::Drops {
            self.report_waiting_versions(task, &search, &lost, table)?;
        }
        Ok(found.stored)
    }

    /// A version that comes for one of the `lost` days stays out, though it wins over a row of another.
    fn report_waiting_versions(
        &self,
        task: &Task,
        Search { versions, query, .. }: &Search<'a>,
        lost: &IntervalSet,
        table: &mut Manifest,
    ) -> Result<()> {
        let engine = self.context.engine;
        let by_time = &versions.by_time;
        let kept = engine.scan(table, &table.files)?.during(&by_time.kind, lost)?;
        let Some(losers) = versions.losers(query, lost, kept.clone())? else { return Ok(()) };
        let left = losers.taken_out_of(kept.clone())?;
        let waiting = engine.shortfall(by_time, kept, Some(left), &[])?.lacking.without(&table.inputs.late);
        self.tell_of_kept_rows(task, &waiting, &super::cause(table, &waiting));
        table.inputs.hold_back(&waiting);
        Ok(())
    }

    /// Notes the keys that count in each interval, for when its files have gone. `built` is what was just built.
    pub fn record_version_keys(&self, task: &Task, built: Interval, table: &mut Manifest) {
        let engine = self.context.engine;
        let lost = table.inputs.irreplaceable();
        let Some(versions) = self.versions(task, table, built).filter(|versions| !versions.has_key()) else { return };
        let mut times = table.valid().union(&built.into()).without(&lost);
        // A FULL parent may still have the rows of files that have gone.
        if engine.changed_files(table.inputs.all_sources()).ok().is_none_or(|changes| !changes.is_empty()) {
            times = times.without(&table.inputs.versions.recorded);
        }
        let query = self.query_down_to_sources(task, built).transpose();
        let record = &mut table.inputs.versions;
        let mut keys = match query.map(|query| versions.counted_keys(&query?, &times)) {
            Some(Ok(keys)) => keys,
            // The fault may lie in a row that no batch reads, and the rows are right for as long as their files stay.
            Some(Err(error)) => {
                record.failed = record.failed.union(&times);
                let text = format!(
                    "{} needs its files to stay, as the keys of its rows cannot be noted: {error}",
                    table.model
                );
                return self.tell(Event::Remark(Remark::Warning(text)));
            }
            None => return,
        };
        record.failed = record.failed.without(&times);
        let others: BTreeMap<_, _> =
            record.keys_in(&record.recorded.without(&times)).map(|(start, keys)| (*start, keys.clone())).collect();
        keys.extend(others);
        record.keys = keys;
        record.recorded = record.recorded.union(&times);
    }
}
