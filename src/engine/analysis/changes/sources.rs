//! What has happened to a model's source files since it read them, and what that does to its
//! finished intervals.
//!
//! A file that is new or has only grown brings late rows. One that has gone leaves rows that cannot
//! be built again. This file sorts the sources by how they are read: by time (`timed_files`), as a
//! look-up, or into a table with history.

use serde::Serialize;

use super::delta::Delta;
use super::differing::FileTrial;
use super::impact::InputDelta;
use super::listing::{FileStatus, SourceListing};
use super::rewrites::reach_of_all;
use super::source_readers::SourceReader;
use crate::engine::Engine;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::lost_input::look_ups::files_not_in;
use crate::error::Result;
use crate::secrets::hide;
use crate::snapshot::{FileStamp, InputChange, Manifest, SourceRead};
use crate::time::IntervalSet;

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
    /// A warning for each file that has gone with rows which no interval has read yet, and that is
    /// not waited for.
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
    pub fn changed_files<'s>(
        &self,
        sources: impl IntoIterator<Item = &'s SourceRead>,
    ) -> Result<FileChanges> {
        let mut changes = FileChanges::default();
        for source in sources {
            let listing = SourceListing::read(self, source)?;
            changes
                .files
                .extend(listing.changed().map(|(file, _)| hide(&file.path)));
            changes
                .removed
                .extend(listing.gone.iter().map(|file| hide(&file.path)));
        }
        Ok(changes)
    }
}

impl<'a> Conditions<'a> {
    /// Brings the table's record up to the files as they are, and marks what follows from the
    /// difference.
    pub fn follow_sources(&self, table: &mut Manifest) -> Result<FileChanges> {
        let mut changes = FileChanges::default();
        self.note_rows_too_old(table);
        self.take_in_corrections(table);
        let listings = table
            .inputs
            .sources
            .iter()
            .map(|source| SourceListing::read(self.engine, source));
        let listings = listings.collect::<Result<Vec<_>>>()?;
        let mut trial = FileTrial::new(self, table, &listings);
        for (position, mut listing) in listings.into_iter().enumerate() {
            let mut source = table.inputs.sources[position].clone();
            let has_changed = !listing.is_unchanged();
            if has_changed {
                self.follow_source(table, &mut source, &mut listing, &mut trial, &mut changes)?;
            }
            source.files = listing.files.into_iter().map(|(file, _)| file).collect();
            if has_changed {
                let noted = (table.built_until(), &mut table.inputs.unread);
                changes.unread.extend(self.note_unread_rows(
                    noted,
                    None,
                    [&table.inputs.sources[position], &source],
                ));
            }
            table.inputs.sources[position] = source;
        }
        Ok(changes)
    }

    /// Takes in the corrections that were only reported before the model had `on_late_data
    /// restate`.
    fn take_in_corrections(&self, table: &mut Manifest) {
        let model = &self.snapshot.model;
        let pending = table
            .uncorrected()
            .without(&table.stale)
            .without(&table.inputs.irreplaceable());
        if model.restates_late_data
            && !model.disable_restatement
            && table.inherited.is_empty()
            && !pending.is_empty()
        {
            table.inputs.late = table.inputs.late.without(&pending);
            let why = "its input was corrected".to_owned();
            let takes_keys = model.kind.is_merged();
            table.take_in(
                &InputChange {
                    why,
                    reached: pending,
                    takes_keys,
                    ..InputChange::default()
                },
                model,
            );
        }
    }

    fn follow_source(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        listing: &mut SourceListing,
        trial: &mut Option<FileTrial>,
        changes: &mut FileChanges,
    ) -> Result<()> {
        let model = &self.snapshot.model;
        let done = source.batch.map_or(table.done.clone(), |batch| {
            table.done.intersect(&batch.into())
        });
        if model.kind.has_history() && (!model.restates_late_data || model.disable_restatement) {
            self.note_missed_rows(source, listing, &done, changes)?;
            table.inputs.missed = table.inputs.missed.union(&changes.missed);
            return Ok(());
        }
        if source.batch.is_none()
            && self.is_look_up(&ModelInput::Files(source.paths.clone()), &done)
        {
            self.follow_looked_up_files(table, source, listing, changes);
            return Ok(());
        }
        self.follow_timed_files(table, source, listing, &done, trial, changes)
    }

    fn follow_looked_up_files(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        listing: &mut SourceListing,
        changes: &mut FileChanges,
    ) {
        self.note_look_up(table);
        if table.done.is_empty() {
            return;
        }
        let mut now = SourceRead {
            files: listing.files.drain(..).map(|(file, _)| file).collect(),
            ..source.clone()
        };
        let readers = self.models.with_views(self.snapshot);
        self.date_look_up(&readers, Some(source), &mut now);
        self.note_keys(&readers, Some(source), &mut now);
        if !self.follow_look_up(table, source, &now).is_empty() {
            changes.removed.extend(
                files_not_in(&now.gone, &source.gone)
                    .iter()
                    .map(|file| hide(&file.path)),
            );
        }
        listing.files = now
            .files
            .into_iter()
            .map(|file| (file, FileStatus::Same))
            .collect();
        source.gone = now.gone;
        source.keys_dropped = now.keys_dropped;
        source.has_lost_a_file = now.has_lost_a_file;
    }

    /// Notes the late rows that a table with history will never take in. A file that is rewritten
    /// or removed only counts if it has more rows for a finished day.
    fn note_missed_rows(
        &self,
        source: &SourceRead,
        listing: &mut SourceListing,
        done: &IntervalSet,
        changes: &mut FileChanges,
    ) -> Result<()> {
        if source.batch.is_none()
            && !self.has_exact_condition(&ModelInput::Files(source.paths.clone()), done)
        {
            return Ok(());
        }
        let reader = self.reader(source, done);
        listing.follow_moves(false);
        for (file, status) in listing
            .files
            .iter_mut()
            .filter(|(_, status)| !matches!(status, FileStatus::Same))
        {
            let reached = match (&reader, &*status) {
                (
                    Some(
                        reader @ SourceReader {
                            time: Some(time), ..
                        },
                    ),
                    FileStatus::Rewritten(old),
                ) => {
                    let rows = self
                        .engine
                        .file_rows(reader.planned, file, reader.dialect)?;
                    self.engine.summarize_rows(
                        &rows,
                        time,
                        self.snapshot.model.unit,
                        file,
                        Some(old),
                    )?;
                    let gained = old.fewer_than(file).unwrap_or_default();
                    reach_of_all(
                        &|days| self.reach_of_file(Some(reader), days, done),
                        &gained,
                    )
                }
                (_, FileStatus::Rewritten(_)) => continue,
                (Some(reader), _) => self.late_rows(reader, file, status, done, changes)?.reached,
                (None, _) => done.clone(),
            };
            if !reached.is_empty() {
                changes.files.push(hide(&file.path));
            }
            changes.missed = changes.missed.union(&reached);
        }
        Ok(())
    }

    /// Which of `done` read a row that the file has gained. It also notes the times of the file's
    /// rows.
    pub(super) fn late_rows(
        &self,
        reader: &SourceReader,
        file: &mut FileStamp,
        status: &FileStatus,
        done: &IntervalSet,
        changes: &mut FileChanges,
    ) -> Result<InputChange> {
        let rows = |file: &FileStamp| self.engine.file_rows(reader.planned, file, reader.dialect);
        let new = rows(file)?;
        if let Some(column) = reader.time {
            if file.rows.is_none() || matches!(status, FileStatus::Moved(_)) {
                let has_undated_rows = self.engine.summarize_rows(
                    &new,
                    column,
                    self.snapshot.model.unit,
                    file,
                    status.rewritten(),
                )?;
                if has_undated_rows {
                    changes.undated.push(hide(&file.path));
                }
            }
            if file.time.is_some_and(|time| {
                self.reach_of_span(&reader.input, column, time, done)
                    .is_empty()
            }) {
                return Ok(InputChange::default());
            }
        }
        // A file that was cut in mid-row cannot be read as it was, so all its rows count.
        let old = if let FileStatus::Grown(old) = status {
            rows(old).ok()
        } else {
            None
        };
        let mut columns = reader.planned.1.clone();
        let in_file = new.columns()?;
        columns.retain(|column| {
            in_file.contains(column) || self.columns(&reader.input, done).contains(&column.name)
        });
        let changed = InputDelta {
            input: &reader.input,
            delta: Delta {
                old,
                new: Some(new),
            },
            columns: &columns,
        };
        let reached = self.impact(&changed, done, false)?.reached;
        Ok(InputChange {
            takes_keys: self.takes_keys(&changed, &reached)?,
            reached,
            ..InputChange::default()
        })
    }
}
