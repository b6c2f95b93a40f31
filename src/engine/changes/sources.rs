//! What has happened to a model's source files since it read them, and what that does to its finished intervals.
//!
//! A file that is new or has only grown brings late rows. One that is rewritten is a correction, whose old rows are
//! known only by their span of time. One that has gone leaves rows that cannot be built again.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::Serialize;

use super::conditions::Conditions;
use super::delta::Delta;
use super::impact::InputDelta;
use super::outline::{Input, Outline};
use crate::engine::Engine;
use crate::error::Result;
use crate::model::{Column, Format, Source, Window};
use crate::secrets::hide;
use crate::snapshot::{Change, FileStamp, Inputs, Losses, Manifest, OpId, SourceRead};
use crate::sql::Dialect;
use crate::time::{Interval, IntervalSet, Timestamp};

/// Of the batches whose paths hold their time. It bounds the manifest, and what an idle run has to list.
const BATCHES_WATCHED: usize = 500;
/// Older ones are remembered by their times alone.
const GONE_FILES_KEPT: usize = 1000;

/// The files that differ from those that finished intervals were built from.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FileChanges {
    /// Added or changed.
    pub files: Vec<String>,
    pub removed: Vec<String>,
    /// Some of `files` had rows whose times are not known.
    pub unplaced: bool,
}

/// One source's files as they are, beside its record.
#[derive(Default)]
struct Listing {
    /// Each with what it was before, unless it is new.
    files: Vec<(FileStamp, Fate)>,
    gone: Vec<FileStamp>,
}

enum Fate {
    Same,
    New,
    Grown(FileStamp),
    Rewritten(FileStamp),
    /// To another path, where the path gives its rows values.
    Moved(FileStamp),
}

/// How a model reads one source.
struct Reader<'a> {
    input: Input,
    planned: &'a (Source, Vec<Column>),
    dialect: Dialect,
    /// The date or timestamp column by which its rows are chosen, if there is just one.
    time: Option<&'a Column>,
}

impl Listing {
    fn of(engine: &Engine, source: &SourceRead) -> Result<Self> {
        let listed =
            engine.stamps(&source.paths).or_else(|error| error.is_missing_file().then(Vec::new).ok_or(error))?;
        Ok(Self::compare(engine, source, listed))
    }

    fn compare(engine: &Engine, source: &SourceRead, listed: Vec<FileStamp>) -> Self {
        let mut known: HashMap<&str, &FileStamp> = source.files.iter().map(|file| (file.path.as_str(), file)).collect();
        let mut files = Vec::with_capacity(listed.len());
        for file in listed {
            files.push(match known.remove(file.path.as_str()) {
                None => (file, Fate::New),
                Some(old) if old.has_same_content(&file) => (FileStamp { time: old.time, ..file }, Fate::Same),
                Some(old) if engine.has_only_grown(old, &file) => (file, Fate::Grown(old.clone())),
                Some(old) => (file, Fate::Rewritten(old.clone())),
            });
        }
        let gone = source.files.iter().filter(|file| known.contains_key(file.path.as_str())).cloned().collect();
        Self { files, gone }
    }

    fn changed(&self) -> impl Iterator<Item = &(FileStamp, Fate)> {
        self.files.iter().filter(|(_, fate)| !matches!(fate, Fate::Same))
    }

    fn is_unchanged(&self) -> bool {
        self.gone.is_empty() && self.changed().next().is_none()
    }

    /// A file that has only been given another name is the same file.
    fn follow_moves(&mut self, has_path_columns: bool) {
        for (file, fate) in self.files.iter_mut().filter(|(_, fate)| matches!(fate, Fate::New)) {
            if let Some(old) = take_same(&mut self.gone, file) {
                file.time = old.time;
                *fate = if has_path_columns { Fate::Moved(old) } else { Fate::Same };
            }
        }
    }
}

fn take_same(files: &mut Vec<FileStamp>, wanted: &FileStamp) -> Option<FileStamp> {
    let position = files.iter().position(|file| file.content.is_some() && file.content == wanted.content)?;
    Some(files.remove(position))
}

impl Engine {
    /// How the files behind a table that is built whole differ from those that it was built from.
    pub fn changed_files(&self, inputs: &Inputs) -> Result<FileChanges> {
        let mut changes = FileChanges::default();
        for source in &inputs.sources {
            let listing = Listing::of(self, source)?;
            changes.files.extend(listing.changed().map(|(file, _)| hide(&file.path)));
            changes.removed.extend(listing.gone.iter().map(|file| hide(&file.path)));
        }
        Ok(changes)
    }
}

impl<'a> Conditions<'a> {
    /// Brings the table's record up to the files as they are, and marks what follows from the difference.
    pub fn follow_sources(&self, table: &mut Manifest) -> Result<FileChanges> {
        let mut changes = FileChanges::default();
        self.take_in_corrections(table);
        for position in 0..table.inputs.sources.len() {
            let mut source = table.inputs.sources[position].clone();
            let mut listing = Listing::of(self.engine, &source)?;
            if !listing.is_unchanged() {
                self.follow_source(table, &mut source, &mut listing, &mut changes)?;
            }
            source.files = listing.files.into_iter().map(|(file, _)| file).collect();
            table.inputs.sources[position] = source;
        }
        Ok(changes)
    }

    /// Those that were only reported before the model had `on_late_data restate`.
    fn take_in_corrections(&self, table: &mut Manifest) {
        let model = &self.snapshot.model;
        let pending = table.uncorrected().without(&table.stale).without(&table.inputs.irreplaceable());
        if model.restates_late_data && !model.disable_restatement && table.inherited.is_empty() && !pending.is_empty() {
            table.inputs.late = table.inputs.late.without(&pending);
            let (why, takes_keys) = ("its input was corrected".to_owned(), model.kind.is_merged());
            table.take_in(&Change { why, reached: pending, takes_keys, ..Change::default() }, model);
        }
    }

    fn follow_source(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        listing: &mut Listing,
        changes: &mut FileChanges,
    ) -> Result<()> {
        let model = &self.snapshot.model;
        if model.kind.has_history() && !model.restates_late_data {
            return Ok(());
        }
        let done = source.batch.map_or(table.done.clone(), |batch| table.done.intersect(&batch.into()));
        if source.batch.is_none() && self.is_look_up(&Input::Files(source.paths.clone()), &done) {
            self.note_look_up(table);
            return Ok(());
        }
        let reader = self.reader(source, &done);
        let reach =
            |time: Option<Interval>| match (reader.as_ref().and_then(|reader| Some((reader, reader.time?))), time) {
                (Some((reader, column)), Some(time)) => self.reach_of_span(&reader.input, column, time, &done),
                _ => done.clone(),
            };
        let has_path_columns = reader.as_ref().is_some_and(|reader| reader.planned.0.options.contains_key("filename"))
            || listing.gone.iter().any(|file| file.path.contains('='));
        listing.follow_moves(has_path_columns);
        let is_only_file = source.files.len() == 1;
        for file in listing.gone.drain(..) {
            let orphaned = reach(file.time);
            if !orphaned.is_empty() {
                table.inputs.orphaned = table.inputs.orphaned.union(&orphaned);
                changes.removed.push(hide(&file.path));
                source.gone.push(file);
            }
        }
        for (file, fate) in listing.files.iter_mut().filter(|(_, fate)| !matches!(fate, Fate::Same)) {
            let mut change = match &reader {
                Some(reader) => self.late_rows(reader, file, fate, &done)?,
                None => Change { reached: done.clone(), ..Change::default() },
            };
            if let Fate::Rewritten(old) = fate {
                change.why = format!("{} was rewritten", file.path);
                change.reached = change.reached.union(&reach(old.time));
                changes.unplaced |= old.time.is_none() && source.batch.is_none();
                if let Some(rolled_off) = old.time.and_then(|old| rolled_off(old, file.time)) {
                    let left = reach(Some(rolled_off));
                    table.inputs.overwritten = table.inputs.overwritten.union(&left);
                    // A rolling export, or an extract that each day's replaces, is no news. Otherwise it may be a correction.
                    if is_only_file || file.time.map(Interval::end) > table.built_until() {
                        table.inputs.late = table.inputs.late.without(&left);
                    } else if !left.is_empty() {
                        table.mark_late(&left, &change.why);
                        changes.files.push(hide(&file.path));
                    }
                    change.reached =
                        change.reached.intersect(&file.time.map(|time| reach(Some(time))).unwrap_or_default());
                }
            } else if let Fate::Moved(old) = fate {
                change.why = format!("{} was moved to {}", old.path, file.path);
                (change.reached, change.takes_keys) = (change.reached.union(&reach(old.time)), model.kind.is_merged());
            } else {
                change.why = format!("late rows in {}", file.path);
            }
            if let Some(gone) = take_same(&mut source.gone, file) {
                let still_gone =
                    source.gone.iter().fold(IntervalSet::default(), |all, file| all.union(&reach(file.time)));
                if has_path_columns && gone.path != file.path {
                    change.reached = change.reached.union(&reach(gone.time));
                } else if !model.kind.is_merged() {
                    change.reached = change.reached.without(&table.inputs.orphaned.without(&table.inputs.late));
                }
                table.inputs.orphaned = table.inputs.orphaned.without(&reach(gone.time).without(&still_gone));
            }
            changes.files.extend((!change.reached.is_empty()).then(|| hide(&file.path)));
            match fate {
                Fate::Rewritten(_) if !model.restates_late_data => table.mark_late(&change.reached, &change.why),
                Fate::Rewritten(_) => {
                    _ = table.take_in(&Change { takes_keys: model.kind.is_merged(), ..change }, model)
                }
                _ => _ = table.take_in(&change, model),
            }
        }
        changes.files.dedup();
        forget_oldest(&mut source.gone);
        Ok(())
    }

    /// Which of `done` read a row that the file has gained. It also notes the file's span of time.
    fn late_rows(&self, reader: &Reader, file: &mut FileStamp, fate: &Fate, done: &IntervalSet) -> Result<Change> {
        let rows = |file: &FileStamp| self.engine.file_rows(reader.planned, file, reader.dialect);
        let new = rows(file)?;
        if let Some(column) = reader.time {
            file.time = reader
                .span_by_statistics(self.engine, file)
                .map_or_else(|| new.span_in(column), |span| Ok(Some(span)))?;
            if file.time.is_some_and(|time| self.reach_of_span(&reader.input, column, time, done).is_empty()) {
                return Ok(Change::default());
            }
        }
        // A file that was cut in mid-row cannot be read as it was, so all its rows count.
        let old = if let Fate::Grown(old) = fate { rows(old).ok() } else { None };
        let mut columns = reader.planned.1.clone();
        let given = new.columns()?;
        columns.retain(|column| given.contains(column) || self.columns(&reader.input, done).contains(&column.name));
        let changed = InputDelta { input: &reader.input, delta: Delta { old, new: Some(new) }, columns: &columns };
        let reached = self.impact(&changed, done, false)?.reached;
        Ok(Change { takes_keys: self.takes_keys(&changed, &reached)?, reached, ..Change::default() })
    }

    /// The record of an incremental model once a batch that reads `now` is added to it.
    pub fn record(&self, inputs: &mut Inputs, now: Inputs, batch: Interval) {
        for mut source in now.sources {
            let is_same = |known: &&mut SourceRead| {
                known.paths == source.paths && known.batch.is_some() == source.batch.is_some()
            };
            if let Some(known) = inputs.sources.iter_mut().find(is_same) {
                known.batch = known.batch.zip(source.batch).map(|(earlier, batch)| earlier.hull(batch));
                continue;
            }
            // Files that cannot be read fail the build too, which says where.
            source.files = self.engine.stamps(&source.paths).unwrap_or_default();
            if let Some(reader) = self.reader(&source, &batch.into()) {
                let engine = self.engine;
                source.files.par_iter_mut().for_each(|file| file.time = reader.span_of(engine, file));
            }
            inputs.sources.push(source);
        }
        inputs.sources.sort_by_key(|source| std::cmp::Reverse(source.batch.map_or(Timestamp::MAX, Interval::end)));
        let unwatched =
            inputs.sources.drain(BATCHES_WATCHED.min(inputs.sources.len())..).filter_map(|source| source.batch);
        inputs.outdated = inputs.outdated.union(&unwatched.collect());
    }

    /// What a table that is built whole loses if operation `op` builds it from `now`, where it was built from `before`.
    pub fn losses(&self, before: &Inputs, now: &Inputs, window: Window, op: OpId) -> Losses {
        let mut losses = before.losses;
        for source in &before.sources {
            let same_paths = now.sources.iter().find(|now| now.paths == source.paths);
            let mut listing = same_paths.map(|now| Listing::compare(self.engine, source, now.files.clone()));
            listing.iter_mut().for_each(|listing| listing.follow_moves(false));
            if listing.as_ref().is_some_and(|listing| !listing.gone.is_empty()) {
                losses.files_gone = Some(op);
            }
            if listing.is_none_or(|listing| listing.changed().any(|(_, fate)| matches!(fate, Fate::Rewritten(_)))) {
                losses.overwritten = Some(op);
            }
        }
        if self.reads_only_outside() || self.keeps_rows_by_clock(window) {
            losses.overwritten = Some(op);
        }
        losses
    }

    /// Whether it is Python that reads no model, and so takes its rows from where we cannot look.
    pub fn reads_only_outside(&self) -> bool {
        self.snapshot.model.routine().is_some() && self.snapshot.parents.is_empty()
    }

    fn keeps_rows_by_clock(&self, window: Window) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let reads_clock =
            || Outline::of(self.engine, self.models, self.snapshot, window).is_ok_and(|plan| plan.reads_clock);
        readers.iter().any(|reader| reader.lineage.rows.volatile) && (self.names_execution_time() || reads_clock())
    }

    /// The part of `among` that reads rows of `times` from the model's source files.
    pub fn reach_in_sources(&self, inputs: &Inputs, times: &IntervalSet, among: &IntervalSet) -> IntervalSet {
        let readers = inputs.sources.iter().filter_map(|source| self.reader(source, among));
        let reach = |reader: Reader| {
            let spans = reader.time.into_iter().flat_map(|column| times.iter().map(move |span| (column, span)));
            spans.map(|(column, span)| self.reach_of_span(&reader.input, column, span, among)).collect::<Vec<_>>()
        };
        readers.flat_map(reach).fold(IntervalSet::default(), |all, reached| all.union(&reached))
    }

    /// The model's own column that holds the time by which it chooses the rows of its files.
    pub fn copy_of_time(&self, inputs: &Inputs, among: &IntervalSet) -> Option<String> {
        let time = inputs.sources.iter().find_map(|source| self.reader(source, among)?.time)?;
        let mut traced = self.snapshot.columns.iter().zip(&self.snapshot.lineage.columns);
        let copy = traced.find(|(_, trace)| trace.is_copy && trace.inputs.iter().all(|input| input.1 == time.name));
        copy.map(|(column, _)| column.name.clone())
    }

    /// `None` where the paths hold the batch's time, and so tell by themselves what belongs to it.
    fn reader(&self, source: &SourceRead, among: &IntervalSet) -> Option<Reader<'a>> {
        let readers = self.models.with_views(self.snapshot).into_iter().filter(|_| source.batch.is_none());
        let mut planned =
            readers.flat_map(|reader| reader.sources.iter().map(|planned| (planned, reader.model.dialect)));
        let (planned, dialect) = planned.find(|((planned, _), _)| planned.paths == source.paths)?;
        let input = Input::Files(source.paths.clone());
        let time = self.time_column(&input, &planned.1, among);
        Some(Reader { input, planned, dialect, time })
    }
}

impl Reader<'_> {
    fn span_by_statistics(&self, engine: &Engine, file: &FileStamp) -> Option<Interval> {
        let column = self.time.filter(|_| self.planned.0.format == Format::Parquet)?;
        engine.span_in_footer(&file.path, &column.name)
    }

    fn span_of(&self, engine: &Engine, file: &FileStamp) -> Option<Interval> {
        let column = self.time?;
        let by_rows = || engine.file_rows(self.planned, file, self.dialect).ok()?.span_in(column).ok()?;
        self.span_by_statistics(engine, file).or_else(by_rows)
    }
}

/// The start of a file's old span that its new one has moved on from.
fn rolled_off(old: Interval, new: Option<Interval>) -> Option<Interval> {
    Interval::new(old.start(), new.map_or(Timestamp::MAX, Interval::start).min(old.end()))
}

fn forget_oldest(gone: &mut Vec<FileStamp>) {
    while gone.len() > GONE_FILES_KEPT {
        let oldest = gone.remove(0);
        gone[0].time = oldest.time.zip(gone[0].time).map(|(oldest, next)| oldest.hull(next));
        gone[0].content = None;
    }
}
