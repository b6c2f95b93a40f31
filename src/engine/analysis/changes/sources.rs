//! What has happened to a model's source files since it read them, and what that does to its finished intervals.
//!
//! A file that is new or has only grown brings late rows. One that is rewritten is left to `rewrites`.
//! One that has gone leaves rows that cannot be built again.

use serde::Serialize;

use super::delta::Delta;
use super::differing::FileTrial;
use super::impact::InputDelta;
use super::listing::{FileStatus, Listing, forget_oldest, take_same};
use super::rewrites::{Rewrite, reach_of_all};
use super::source_readers::Reader;
use crate::engine::Engine;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::Input;
use crate::engine::analysis::lost_input::look_ups::beyond;
use crate::error::Result;
use crate::secrets::hide;
use crate::snapshot::{Change, FileStamp, Manifest, SourceRead};
use crate::time::{Interval, IntervalSet};

/// The files that differ from those that finished intervals were built from.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FileChanges {
    /// Added or changed.
    pub files: Vec<String>,
    pub removed: Vec<String>,
    /// Some of `files` had rows whose times are not known.
    pub unplaced: bool,
    /// The intervals of a table with history that lack their rows. It takes none in.
    #[serde(skip)]
    pub missed: IntervalSet,
    /// The new and changed files with rows whose time is NULL.
    #[serde(skip)]
    pub undated: Vec<String>,
    /// A warning for each file that has gone with rows which no interval has read yet, and that is not waited for.
    #[serde(skip)]
    pub unread: Vec<String>,
}

impl FileChanges {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.removed.is_empty()
    }
}

impl Engine {
    /// How the files behind a table that is built whole differ from those that it was built from.
    pub fn changed_files<'s>(&self, sources: impl IntoIterator<Item = &'s SourceRead>) -> Result<FileChanges> {
        let mut changes = FileChanges::default();
        for source in sources {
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
        self.note_rows_too_old(table);
        self.take_in_corrections(table);
        let listings = table.inputs.sources.iter().map(|source| Listing::of(self.engine, source));
        let listings = listings.collect::<Result<Vec<_>>>()?;
        let mut trial = FileTrial::of(self, table, &listings);
        for (position, mut listing) in listings.into_iter().enumerate() {
            let mut source = table.inputs.sources[position].clone();
            let has_changed = !listing.is_unchanged();
            if has_changed {
                self.follow_source(table, &mut source, &mut listing, &mut trial, &mut changes)?;
            }
            source.files = listing.files.into_iter().map(|(file, _)| file).collect();
            if has_changed {
                let noted = (table.built_until(), &mut table.inputs.unread);
                changes.unread.extend(self.note_unread_rows(noted, None, [&table.inputs.sources[position], &source]));
            }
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
            let why = "its input was corrected".to_owned();
            let takes_keys = model.kind.is_merged();
            table.take_in(&Change { why, reached: pending, takes_keys, ..Change::default() }, model);
        }
    }

    fn follow_source(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        listing: &mut Listing,
        trial: &mut Option<FileTrial>,
        changes: &mut FileChanges,
    ) -> Result<()> {
        let model = &self.snapshot.model;
        let done = source.batch.map_or(table.done.clone(), |batch| table.done.intersect(&batch.into()));
        if model.kind.has_history() && (!model.restates_late_data || model.disable_restatement) {
            self.note_missed_rows(source, listing, &done, changes)?;
            table.inputs.missed = table.inputs.missed.union(&changes.missed);
            return Ok(());
        }
        if source.batch.is_none() && self.is_look_up(&Input::Files(source.paths.clone()), &done) {
            self.follow_looked_up_files(table, source, listing, changes);
            return Ok(());
        }
        let reader = self.reader(source, &done);
        let reach = |time| self.reach_of_file(reader.as_ref(), time, &done);
        let dating = reader.as_ref().and_then(|reader| self.dating(reader, &done));
        let has_path_columns = reader.as_ref().is_some_and(|reader| reader.planned.0.options.contains_key("filename"))
            || listing.gone.iter().any(|file| file.path.contains('='));
        listing.follow_moves(has_path_columns);
        let is_only_file = source.files.len() == 1;
        let left_out = self.follow_new_name(reader.as_ref(), listing)?;
        let mut exported_again = None;
        for file in listing.gone.drain(..) {
            let mut orphaned = left_out.as_ref().map_or_else(|| reach(file.time), |times| reach_of_all(&reach, times));
            let lost = left_out.as_ref().map_or(file.time.or(done.span()), IntervalSet::span);
            table.inputs.tombstones.note_gone(lost.map(Interval::end_of_last_day));
            if let Some(trial) = trial {
                orphaned = trial.reached_by_loss(&source.paths, &orphaned);
            }
            exported_again = left_out.as_ref().map(|_| reach(file.time).without(&orphaned));
            if !orphaned.is_empty() {
                // The rows that a later export has for such a day take the place of the stored ones.
                let is_replaced = left_out.is_some() && self.merges_row_by_row();
                let marks = if is_replaced { &mut table.inputs.overwritten } else { &mut table.inputs.orphaned };
                *marks = marks.union(&orphaned);
                let time = file.time.filter(|_| dating.is_none());
                table.inputs.lose(left_out.as_ref().map_or(time, IntervalSet::span).or(orphaned.span()));
                changes.removed.push(hide(&file.path));
                source.gone.push(FileStamp { key_set: None, ..file });
            }
        }
        for (file, status) in listing.files.iter_mut().filter(|(_, status)| !matches!(status, FileStatus::Same)) {
            if let Some(dating) = dating.as_ref().filter(|_| file.rows.is_none()) {
                dating.count(file, status.rewritten());
            }
            let mut change = match &reader {
                Some(reader) => self.late_rows(reader, (file, status), &done, changes)?,
                None => Change { reached: done.clone(), ..Change::default() },
            };
            let has_all_rows = is_only_file
                && reader.iter().any(|reader| self.follow_ids((reader, dating.as_ref()), file, status.rewritten()));
            if let (Some(trial), FileStatus::New | FileStatus::Grown(_)) = (trial.as_mut(), &status) {
                change.reached = trial.reached_by_late_rows(&source.paths, &change.reached, table);
            }
            change.why = format!("late rows in {}", file.path);
            if let FileStatus::Moved(old) = status {
                change.why = format!("{} was moved to {}", old.path, file.path);
                change.reached = change.reached.union(&reach(old.time));
                change.takes_keys = model.kind.is_merged();
            } else if let Some(again) = &exported_again {
                change.why = format!("{} is a new export", file.path);
                change.reached = change.reached.union(again);
                change.takes_keys = model.kind.is_merged();
            }
            if let Some(gone) = take_same(&mut source.gone, file) {
                let still_gone =
                    source.gone.iter().fold(IntervalSet::default(), |all, file| all.union(&reach(file.time)));
                if has_path_columns && gone.path != file.path {
                    change.reached = change.reached.union(&reach(gone.time));
                } else if !model.kind.is_merged() {
                    change.reached = change.reached.without(&table.inputs.orphaned.without(&table.inputs.late));
                }
                let [back, away] = [&reach(gone.time), &still_gone].map(|times| table.inputs.whole_batches(times));
                let waiting = table.inputs.regain(&back.without(&away));
                change.takes_keys |= model.kind.is_merged() && !waiting.is_empty();
                change.reached = change.reached.union(&waiting);
            }
            let is_news = if let FileStatus::Rewritten(old) = status {
                changes.unplaced |= old.time.is_none() && source.batch.is_none();
                let is_placed = reader.as_ref().is_none_or(|reader| reader.time.is_some());
                let by_dates = |time: Option<Interval>| match dating.as_ref().zip(time) {
                    Some((dating, time)) => self.reach_of_dates(dating, time, &done),
                    None => reach(time),
                };
                let rewrite =
                    Rewrite { old, new: file, is_only_file, has_all_rows, is_placed, reached: change.reached };
                self.follow_rewrite(table, rewrite, &by_dates)
            } else {
                if matches!(status, FileStatus::Grown(_)) {
                    table.resume_restatement(&change.reached, &change.why, model);
                }
                table.take_in(&change, model);
                !change.reached.is_empty()
            };
            changes.files.extend(is_news.then(|| hide(&file.path)));
        }
        if let Some(Reader { input, time: Some(time), .. }) = &reader {
            let old = source.files.iter().filter_map(|file| file.time).reduce(Interval::hull);
            let new = listing.files.iter().filter_map(|(file, _)| file.time).reduce(Interval::hull);
            self.follow_latest_row(table, (input, time), || Some([old?, new?]));
        }
        changes.files.dedup();
        forget_oldest(&mut source.gone);
        Ok(())
    }

    /// If a source's only file has given way to a later export under another name: the times of the rows that this lacks.
    fn follow_new_name(&self, reader: Option<&Reader>, listing: &mut Listing) -> Result<Option<IntervalSet>> {
        let ([old], [(new, FileStatus::New)]) = (&listing.gone[..], &mut listing.files[..]) else { return Ok(None) };
        let Some((reader, time)) = reader.and_then(|reader| Some((reader, reader.time?))) else { return Ok(None) };
        if self.gathers_versions() {
            return Ok(None);
        }
        let rows = self.engine.file_rows(reader.planned, new, reader.dialect)?;
        self.engine.take_census(&rows, (time, self.snapshot.model.unit), new, Some(old))?;
        Ok(new.fewer_than(old).filter(|_| new.continues(old)))
    }

    fn follow_looked_up_files(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        listing: &mut Listing,
        changes: &mut FileChanges,
    ) {
        self.note_look_up(table);
        if table.done.is_empty() {
            return;
        }
        let mut now = SourceRead { files: listing.files.drain(..).map(|(file, _)| file).collect(), ..source.clone() };
        let readers = self.models.with_views(self.snapshot);
        self.date_look_up(&readers, Some(source), &mut now);
        self.note_keys(&readers, Some(source), &mut now);
        if !self.follow_look_up(table, source, &now).is_empty() {
            changes.removed.extend(beyond(&now.gone, &source.gone).iter().map(|file| hide(&file.path)));
        }
        listing.files = now.files.into_iter().map(|file| (file, FileStatus::Same)).collect();
        source.gone = now.gone;
        source.keys_dropped = now.keys_dropped;
        source.has_lost_a_file = now.has_lost_a_file;
    }

    /// For a table with history, a file that is rewritten or removed is no news, unless it has more rows for a finished day.
    fn note_missed_rows(
        &self,
        source: &SourceRead,
        listing: &mut Listing,
        done: &IntervalSet,
        changes: &mut FileChanges,
    ) -> Result<()> {
        if source.batch.is_none() && !self.has_exact_condition(&Input::Files(source.paths.clone()), done) {
            return Ok(());
        }
        let reader = self.reader(source, done);
        listing.follow_moves(false);
        for (file, status) in listing.files.iter_mut().filter(|(_, status)| !matches!(status, FileStatus::Same)) {
            let reached = match (&reader, &*status) {
                (Some(reader @ Reader { time: Some(time), .. }), FileStatus::Rewritten(old)) => {
                    let rows = self.engine.file_rows(reader.planned, file, reader.dialect)?;
                    self.engine.take_census(&rows, (time, self.snapshot.model.unit), file, Some(old))?;
                    reach_of_all(
                        &|days| self.reach_of_file(Some(reader), days, done),
                        &old.fewer_than(file).unwrap_or_default(),
                    )
                }
                (_, FileStatus::Rewritten(_)) => continue,
                (Some(reader), _) => self.late_rows(reader, (file, status), done, changes)?.reached,
                (None, _) => done.clone(),
            };
            changes.files.extend((!reached.is_empty()).then(|| hide(&file.path)));
            changes.missed = changes.missed.union(&reached);
        }
        Ok(())
    }

    /// Which of `done` read a row that the file has gained. It also notes the times of the file's rows.
    fn late_rows(
        &self,
        reader: &Reader,
        (file, status): (&mut FileStamp, &FileStatus),
        done: &IntervalSet,
        changes: &mut FileChanges,
    ) -> Result<Change> {
        let rows = |file: &FileStamp| self.engine.file_rows(reader.planned, file, reader.dialect);
        let new = rows(file)?;
        if let Some(column) = reader.time {
            if file.rows.is_none() || matches!(status, FileStatus::Moved(_)) {
                let has_undated_rows =
                    self.engine.take_census(&new, (column, self.snapshot.model.unit), file, status.rewritten())?;
                changes.undated.extend(has_undated_rows.then(|| hide(&file.path)));
            }
            if file.time.is_some_and(|time| self.reach_of_span(&reader.input, column, time, done).is_empty()) {
                return Ok(Change::default());
            }
        }
        // A file that was cut in mid-row cannot be read as it was, so all its rows count.
        let old = if let FileStatus::Grown(old) = status { rows(old).ok() } else { None };
        let mut columns = reader.planned.1.clone();
        let given = new.columns()?;
        columns.retain(|column| given.contains(column) || self.columns(&reader.input, done).contains(&column.name));
        let changed = InputDelta { input: &reader.input, delta: Delta { old, new: Some(new) }, columns: &columns };
        let reached = self.impact(&changed, done, false)?.reached;
        Ok(Change { takes_keys: self.takes_keys(&changed, &reached)?, reached, ..Change::default() })
    }
}
