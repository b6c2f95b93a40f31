//! Follows each changed file of a source that a model reads by time: one that has gone, come,
//! grown, moved, come back or been rewritten.

use super::differing::FileTrial;
use super::listing::{FileStatus, SourceListing, forget_oldest, take_same};
use super::rewrites::{RewrittenFile, reach_of_all};
use super::source_readers::SourceReader;
use super::sources::FileChanges;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::reach::union_all;
use crate::engine::analysis::lost_input::dating::RowDating;
use crate::error::Result;
use crate::secrets::hide;
use crate::snapshot::{FileStamp, InputChange, Manifest, SourceRead};
use crate::time::{Interval, IntervalSet};

/// One changed source that is read by time, while its files are being followed.
struct TimedSource<'s, 'a> {
    /// The finished intervals that have read it.
    done: &'s IntervalSet,
    /// `None` where the paths hold the batch's time.
    reader: Option<SourceReader<'a>>,
    dating: Option<RowDating<'a>>,
    /// Whether a file's path gives its rows values, by the option `filename` or a `key=value`
    /// folder.
    has_path_columns: bool,
    had_one_file: bool,
    /// If a later export under another name has replaced its only file: the times of the rows that
    /// the new one lacks.
    missing_from_new_export: Option<IntervalSet>,
}

impl<'a> Conditions<'a> {
    /// Follows a source that the model reads by time: first the files that have gone, then the
    /// others.
    pub(super) fn follow_timed_files(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        listing: &mut SourceListing,
        done: &IntervalSet,
        trial: &mut Option<FileTrial>,
        changes: &mut FileChanges,
    ) -> Result<()> {
        let model = &self.snapshot.model;
        let timed = self.timed_source(source, listing, done)?;
        let mut exported_again = None;
        for file in listing.gone.drain(..) {
            exported_again = self.follow_gone_file(table, source, &timed, file, trial, changes);
        }
        for (file, status) in &mut listing.files {
            if matches!(status, FileStatus::Same) {
                continue;
            }
            let (mut change, has_all_rows) =
                self.read_changed_file(&timed, file, status, changes)?;
            if let Some(trial) = trial.as_mut()
                && matches!(status, FileStatus::New | FileStatus::Grown(_))
            {
                change.reached = trial.reached_by_late_rows(&source.paths, &change.reached, table);
            }
            self.explain_change(&timed, file, status, exported_again.as_ref(), &mut change);
            self.follow_returned_file(table, source, &timed, file, &mut change);
            let is_news = if let FileStatus::Rewritten(old) = status {
                changes.unplaced |= old.time.is_none() && source.batch.is_none();
                let is_placed = timed
                    .reader
                    .as_ref()
                    .is_none_or(|reader| reader.time.is_some());
                let rewrite = RewrittenFile {
                    old,
                    new: file,
                    is_only_file: timed.had_one_file,
                    has_all_rows,
                    is_placed,
                    reached: change.reached,
                };
                self.follow_rewrite(table, rewrite, &|time| self.reach_by_dates(&timed, time))
            } else {
                if matches!(status, FileStatus::Grown(_)) {
                    table.resume_restatement(&change.reached, &change.why, model);
                }
                table.take_in(&change, model);
                !change.reached.is_empty()
            };
            if is_news {
                changes.files.push(hide(&file.path));
            }
        }
        self.follow_latest_file(table, &timed, source, listing);
        changes.files.dedup();
        forget_oldest(&mut source.gone);
        Ok(())
    }

    /// Follows a bound on the source's own latest row, by the times of its files before and now.
    fn follow_latest_file(
        &self,
        table: &mut Manifest,
        timed: &TimedSource,
        before: &SourceRead,
        now: &SourceListing,
    ) {
        let Some(SourceReader {
            input,
            time: Some(time),
            ..
        }) = &timed.reader
        else {
            return;
        };
        let old = before
            .files
            .iter()
            .filter_map(|file| file.time)
            .reduce(Interval::hull);
        let new = now
            .files
            .iter()
            .filter_map(|(file, _)| file.time)
            .reduce(Interval::hull);
        self.follow_latest_row(table, input, time, || Some([old?, new?]));
    }

    /// Works out how the source is read, and pairs the renamed files in `listing`.
    fn timed_source<'s>(
        &self,
        source: &SourceRead,
        listing: &mut SourceListing,
        done: &'s IntervalSet,
    ) -> Result<TimedSource<'s, 'a>> {
        let reader = self.reader(source, done);
        let dating = reader.as_ref().and_then(|reader| self.dating(reader, done));
        let has_path_columns = reader
            .as_ref()
            .is_some_and(|reader| reader.planned.0.options.contains_key("filename"))
            || listing.gone.iter().any(|file| file.path.contains('='));
        listing.follow_moves(has_path_columns);
        let missing_from_new_export = self.follow_new_name(reader.as_ref(), listing)?;
        Ok(TimedSource {
            done,
            reader,
            dating,
            has_path_columns,
            had_one_file: source.files.len() == 1,
            missing_from_new_export,
        })
    }

    /// The finished intervals that read the source's rows of `time`.
    fn reach_in(&self, timed: &TimedSource, time: Option<Interval>) -> IntervalSet {
        self.reach_of_file(timed.reader.as_ref(), time, timed.done)
    }

    /// As `reach_in`, but by the rows' computed dates where no column gives their time.
    fn reach_by_dates(&self, timed: &TimedSource, time: Option<Interval>) -> IntervalSet {
        match (&timed.dating, time) {
            (Some(dating), Some(time)) => self.reach_of_dates(dating, time, timed.done),
            _ => self.reach_in(timed, time),
        }
    }

    /// Marks the intervals that have lost the file's rows. If a new export has replaced it, returns
    /// the intervals that are to be built again from that.
    fn follow_gone_file(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        timed: &TimedSource,
        file: FileStamp,
        trial: &mut Option<FileTrial>,
        changes: &mut FileChanges,
    ) -> Option<IntervalSet> {
        let reach = |time| self.reach_in(timed, time);
        let missing = timed.missing_from_new_export.as_ref();
        let (mut orphaned, lost) = match missing {
            Some(times) => (reach_of_all(&reach, times), times.span()),
            None => (reach(file.time), file.time.or(timed.done.span())),
        };
        table
            .inputs
            .tombstones
            .note_gone(lost.map(Interval::end_of_last_day));
        if let Some(trial) = trial {
            orphaned = trial.reached_by_loss(&source.paths, &orphaned);
        }
        let exported_again = missing
            .is_some()
            .then(|| reach(file.time).without(&orphaned));
        if orphaned.is_empty() {
            return exported_again;
        }
        // The rows that a later export has for such a day take the place of the stored ones.
        let is_replaced = missing.is_some() && self.merges_row_by_row();
        let marks = if is_replaced {
            &mut table.inputs.overwritten
        } else {
            &mut table.inputs.orphaned
        };
        *marks = marks.union(&orphaned);
        let exact_times = match missing {
            Some(times) => times.span(),
            None if timed.dating.is_none() => file.time,
            None => None,
        };
        table.inputs.lose(exact_times.or(orphaned.span()));
        changes.removed.push(hide(&file.path));
        source.gone.push(FileStamp {
            key_set: None,
            ..file
        });
        exported_again
    }

    /// Records the times, counts and ids of a new or changed file. Returns what its new rows reach,
    /// and whether it is known to have every row that it had before.
    fn read_changed_file(
        &self,
        timed: &TimedSource<'_, 'a>,
        file: &mut FileStamp,
        status: &FileStatus,
        changes: &mut FileChanges,
    ) -> Result<(InputChange, bool)> {
        if let Some(dating) = &timed.dating
            && file.rows.is_none()
        {
            dating.count(file, status.rewritten());
        }
        let Some(reader) = &timed.reader else {
            return Ok((
                InputChange {
                    reached: timed.done.clone(),
                    ..InputChange::default()
                },
                false,
            ));
        };
        let change = self.late_rows(reader, file, status, timed.done, changes)?;
        let has_all_rows = timed.had_one_file
            && self.follow_ids(reader, timed.dating.as_ref(), file, status.rewritten());
        Ok((change, has_all_rows))
    }

    /// Gives `change` its reason. A moved file or a new export also reaches the intervals of the
    /// file that it replaces.
    fn explain_change(
        &self,
        timed: &TimedSource,
        file: &FileStamp,
        status: &FileStatus,
        exported_again: Option<&IntervalSet>,
        change: &mut InputChange,
    ) {
        let is_merged = self.snapshot.model.kind.is_merged();
        if let FileStatus::Moved(old) = status {
            change.why = format!("{} was moved to {}", old.path, file.path);
            change.reached = change.reached.union(&self.reach_in(timed, old.time));
            change.takes_keys = is_merged;
        } else if let Some(exported_again) = exported_again {
            change.why = format!("{} is a new export", file.path);
            change.reached = change.reached.union(exported_again);
            change.takes_keys = is_merged;
        } else {
            change.why = format!("late rows in {}", file.path);
        }
    }

    /// If `file` is one that had gone, frees the intervals that lacked only it. Those that have
    /// late rows waiting are added to `change`.
    fn follow_returned_file(
        &self,
        table: &mut Manifest,
        source: &mut SourceRead,
        timed: &TimedSource,
        file: &FileStamp,
        change: &mut InputChange,
    ) {
        let Some(gone) = take_same(&mut source.gone, file) else {
            return;
        };
        let is_merged = self.snapshot.model.kind.is_merged();
        let still_gone = union_all(
            source
                .gone
                .iter()
                .map(|file| self.reach_in(timed, file.time)),
        );
        if timed.has_path_columns && gone.path != file.path {
            change.reached = change.reached.union(&self.reach_in(timed, gone.time));
        } else if !is_merged {
            change.reached = change
                .reached
                .without(&table.inputs.orphaned.without(&table.inputs.late));
        }
        let back = table.inputs.whole_batches(&self.reach_in(timed, gone.time));
        let away = table.inputs.whole_batches(&still_gone);
        let waiting = table.inputs.regain(&back.without(&away));
        change.takes_keys |= is_merged && !waiting.is_empty();
        change.reached = change.reached.union(&waiting);
    }

    /// If a later export under another name has replaced a source's only file, returns the times of
    /// the rows that the new one lacks.
    fn follow_new_name(
        &self,
        reader: Option<&SourceReader>,
        listing: &mut SourceListing,
    ) -> Result<Option<IntervalSet>> {
        let ([old], [(new, FileStatus::New)]) = (&listing.gone[..], &mut listing.files[..]) else {
            return Ok(None);
        };
        let Some(
            reader @ SourceReader {
                time: Some(time), ..
            },
        ) = reader
        else {
            return Ok(None);
        };
        if self.gathers_versions() {
            return Ok(None);
        }
        let rows = self.engine.file_rows(reader.planned, new, reader.dialect)?;
        self.engine
            .summarize_rows(&rows, time, self.snapshot.model.unit, new, Some(old))?;
        Ok(if new.continues(old) {
            new.fewer_than(old)
        } else {
            None
        })
    }
}
