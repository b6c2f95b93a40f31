//! What the loss of a look-up's files means for the rows that were joined to them, such as orders
//! to their payments.
//!
//! No condition ties such a file to an interval, so every interval up to its last day counts as
//! having read it. Whether a later one has is tried when that is built again.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::grouping::RowGrouping;
use crate::engine::analysis::changes::impact::ParentChange;
use crate::engine::analysis::changes::listing::still_gone;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::outline::planned_source;
use crate::model::Kind;
use crate::snapshot::{FileStamp, InputChange, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Conditions<'_> {
    /// Gives each file of `now` its times, and records the files that are lost since `before`. One
    /// of `readers` names the source.
    pub fn date_look_up(
        &self,
        readers: &[&Snapshot],
        before: Option<&SourceRead>,
        now: &mut SourceRead,
    ) {
        let planned = planned_source(readers, &now.paths);
        let earlier = before.map_or(&[][..], |before| &before.files);
        let known: HashMap<_, _> = earlier
            .iter()
            .filter_map(|file| Some((file.content?, file.time?)))
            .collect();
        let by_first_date = |file: &FileStamp| {
            let (planned, dialect) = planned?;
            let column = planned.1.iter().find(|column| column.of.is_temporal())?;
            self.engine
                .file_rows(planned, file, dialect)
                .ok()?
                .span_in(column)
                .ok()?
        };
        let engine_now = self.engine.now;
        now.files.par_iter_mut().for_each(|file| {
            let as_before = file
                .content
                .and_then(|content| known.get(&content).copied());
            file.time = as_before
                .or_else(|| by_first_date(file))
                .or_else(|| until_it_came(file, engine_now));
        });
        if let Some(before) = before {
            now.gone = lost_files(before, now, engine_now);
            now.has_lost_a_file = before.has_lost_a_file
                || !still_gone(before, now, |_| false, Clone::clone).is_empty();
        }
    }

    /// The same as `follow_look_up`, for the sources behind a parent that is built whole.
    pub fn follow_looked_up_parent(
        &self,
        table: &mut Manifest,
        parent: &ParentChange,
    ) -> IntervalSet {
        let mut lost = IntervalSet::default();
        for before in table
            .inputs
            .counted
            .get(&parent.new.model)
            .cloned()
            .unwrap_or_default()
        {
            if let Some(now) = parent
                .sources
                .iter()
                .flatten()
                .find(|now| now.paths == before.paths)
            {
                lost = lost.union(&self.follow_look_up(table, &before, now));
            }
        }
        lost
    }

    /// Marks the intervals that may hold rows which the source has lost, and frees those whose
    /// files are back. Returns the intervals that have become irreplaceable by it.
    pub fn follow_look_up(
        &self,
        table: &mut Manifest,
        before: &SourceRead,
        now: &SourceRead,
    ) -> IntervalSet {
        let model = &self.snapshot.model;
        let already_lost = table.inputs.irreplaceable();
        let gone = files_not_in(&now.gone, &before.gone);
        if model.kind.has_history()
            || (self.is_daily_copy(&table.done) && !self.gathers_all_files(before, &gone))
        {
            return IntervalSet::default();
        }
        self.free_for_returned_files(table, before, now);
        let dropped_until = dropped_until(before, now);
        if !gone.is_empty()
            || dropped_until.is_some()
            || now.has_dropped_keys(before)
            || has_only_some_left(before, now)
        {
            table.inputs.joined = table.done.clone();
        }
        let orphaned = self.done_up_to_last_day(table, &gone);
        let dropped = self.done_until(table, dropped_until);
        // A dimension whose oldest row was updated seems to roll on too. So a table by time range
        // is not marked yet, and the next build of each interval tries whether it has lost rows.
        let overwritten = if model.kind.is_merged() {
            dropped.clone()
        } else {
            IntervalSet::default()
        };
        table.inputs.orphaned = table.inputs.orphaned.union(&orphaned);
        table.inputs.overwritten = table.inputs.overwritten.union(&overwritten);
        let lost = orphaned.union(&overwritten);
        table.inputs.lose(lost.union(&dropped).span());
        lost.without(&already_lost)
    }

    /// Frees the intervals whose files are back, unless another source has lost files too.
    fn free_for_returned_files(&self, table: &mut Manifest, before: &SourceRead, now: &SourceRead) {
        let back = self.done_up_to_last_day(table, &files_not_in(&before.gone, &now.gone));
        let has_no_other_loss =
            |source: &SourceRead| source.paths == now.paths || source.gone.is_empty();
        if back.is_empty() || !table.inputs.all_sources().all(has_no_other_loss) {
            return;
        }
        let still_gone: Vec<_> = now.gone.iter().collect();
        let freed = if still_gone.is_empty() {
            table.done.clone()
        } else {
            back.without(&self.done_up_to_last_day(table, &still_gone))
        };
        table.inputs.orphaned = table.inputs.orphaned.without(&freed);
        let why = "its files are back".to_owned();
        let reached = freed.intersect(&table.inputs.late);
        table.inputs.joined = table.inputs.joined.without(&reached);
        table.take_in(
            &InputChange {
                why,
                reached,
                ..InputChange::default()
            },
            &self.snapshot.model,
        );
    }

    /// The finished intervals that count as having read one of `files`.
    fn done_up_to_last_day(&self, table: &Manifest, files: &[&FileStamp]) -> IntervalSet {
        let end = files
            .iter()
            .filter_map(|file| file.time)
            .map(Interval::end_of_last_day)
            .max();
        self.done_until(table, end)
    }

    fn done_until(&self, table: &Manifest, end: Option<Timestamp>) -> IntervalSet {
        let Some(end) = end else {
            return IntervalSet::default();
        };
        IntervalSet::between(Timestamp::UNIX_EPOCH, end)
            .widen(self.snapshot.model.unit)
            .intersect(&table.done)
    }

    /// For a model with no filter on its time: whether it sums or partitions a folder of drops, and
    /// not one extract.
    fn gathers_all_files(&self, before: &SourceRead, gone: &[&FileStamp]) -> bool {
        let kind = &self.snapshot.model.kind;
        let has_lost_some =
            gone.len() < before.files.len() && !(gone.is_empty() && before.gone.is_empty());
        has_lost_some
            && kind.is_merged()
            && (*kind == Kind::Partition || self.grouping() == RowGrouping::Sums)
    }
}

/// The times to assume for a file with no date or timestamp: all up to its arrival.
fn until_it_came(file: &FileStamp, now: Timestamp) -> Option<Interval> {
    Interval::new(Timestamp::MIN, file.modified.min(now))
}

/// The `files` that `others` lack, by path and content.
pub fn files_not_in<'f>(files: &'f [FileStamp], others: &[FileStamp]) -> Vec<&'f FileStamp> {
    let known: HashSet<_> = others
        .iter()
        .map(|file| (&file.path, file.content))
        .collect();
    files
        .iter()
        .filter(|file| !known.contains(&(&file.path, file.content)))
        .collect()
}

/// The files that have gone, are not back, and have no later export in their place.
fn lost_files(before: &SourceRead, now: &SourceRead, today: Timestamp) -> Vec<FileStamp> {
    let new = files_not_in(&now.files, &before.files);
    let is_replaced = |old: &FileStamp| match known_times(old) {
        Some(time) => successor(time, &new).is_some(),
        None => !new.is_empty() && new.len() == now.files.len(),
    };
    let dated = |file: &FileStamp| FileStamp {
        time: file.time.or_else(|| until_it_came(file, today)),
        key_set: None,
        ..file.clone()
    };
    still_gone(before, now, is_replaced, dated)
}

/// Whether some files have gone and others stayed. A new file that covers the dates of one that
/// went may then be no export of the same rows.
fn has_only_some_left(before: &SourceRead, now: &SourceRead) -> bool {
    let paths: HashSet<_> = now.files.iter().map(|file| &file.path).collect();
    let left = before
        .files
        .iter()
        .filter(|file| paths.contains(&file.path))
        .count();
    0 < left && left < before.files.len()
}

/// The end of the days that an export has dropped, as it rolled on or was overwritten with the rows
/// of other days.
fn dropped_until(before: &SourceRead, now: &SourceRead) -> Option<Timestamp> {
    let new = files_not_in(&now.files, &before.files);
    let replaced = files_not_in(&before.files, &now.files)
        .into_iter()
        .filter_map(known_times);
    let overwritten =
        replaced.filter(|old| now.has_dropped_keys(before) && successor(*old, &new).is_none());
    rolled_on_to(before, now).max(overwritten.map(Interval::end_of_last_day).max())
}

/// Where an export begins that has dropped its first days.
pub fn rolled_on_to(before: &SourceRead, now: &SourceRead) -> Option<Timestamp> {
    let new = files_not_in(&now.files, &before.files);
    let start = |old: &FileStamp| {
        let old = known_times(old)?;
        successor(old, &new).filter(|start| *start > old.start())
    };
    files_not_in(&before.files, &now.files)
        .into_iter()
        .filter_map(start)
        .max()
}

/// The earliest start among the `new` files that may be a later export of the times `old`.
fn successor(old: Interval, new: &[&FileStamp]) -> Option<Timestamp> {
    let going_on = new
        .iter()
        .filter_map(|file| known_times(file))
        .filter(|new| new.start() < old.end());
    going_on
        .filter(|new| new.end() >= old.end() || new.start() <= old.start())
        .map(Interval::start)
        .min()
}

/// The file's times, if a column has given them and they are not only assumed.
pub fn known_times(file: &FileStamp) -> Option<Interval> {
    file.time.filter(|time| time.start() > Timestamp::MIN)
}
