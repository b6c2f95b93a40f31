//! What the loss of a look-up's files means for the rows that were joined to them, such as orders to their payments.
//!
//! No condition ties such a file to an interval. It counts as being behind every one up to its last day. Whether it is
//! behind a later one is tried when that is built again.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::grouping::Grouping;
use crate::engine::analysis::changes::impact::ParentChange;
use crate::engine::analysis::changes::listing::still_gone;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::outline::planned_source;
use crate::model::Kind;
use crate::snapshot::{Change, FileStamp, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Conditions<'_> {
    /// Gives each file of `now` its times, and notes those that are lost since `before`. One of `readers` names the source.
    pub fn date_look_up(&self, readers: &[&Snapshot], before: Option<&SourceRead>, now: &mut SourceRead) {
        let planned = planned_source(readers, &now.paths);
        let earlier = before.map_or(&[][..], |before| &before.files);
        let known: HashMap<_, _> = earlier.iter().filter_map(|file| Some((file.content?, file.time?))).collect();
        let by_first_date = |file: &FileStamp| {
            let (planned, dialect) = planned?;
            let column = planned.1.iter().find(|column| column.of.is_temporal())?;
            self.engine.file_rows(planned, file, dialect).ok()?.span_in(column).ok()?
        };
        let engine_now = self.engine.now;
        now.files.par_iter_mut().for_each(|file| {
            let as_before = file.content.and_then(|content| known.get(&content).copied());
            file.time = as_before.or_else(|| by_first_date(file)).or_else(|| until_it_came(file, engine_now));
        });
        if let Some(before) = before {
            now.gone = lost_files(before, now, engine_now);
            now.has_lost_a_file =
                before.has_lost_a_file || !still_gone(before, now, |_| false, Clone::clone).is_empty();
        }
    }

    /// The same as `follow_look_up`, for the sources behind a parent that is built whole.
    pub fn follow_looked_up_parent(&self, table: &mut Manifest, parent: &ParentChange) -> IntervalSet {
        let mut lost = IntervalSet::default();
        for before in table.inputs.counted.get(&parent.new.model).cloned().unwrap_or_default() {
            if let Some(now) = parent.sources.iter().flatten().find(|now| now.paths == before.paths) {
                lost = lost.union(&self.follow_look_up(table, &before, now));
            }
        }
        lost
    }

    /// Marks the intervals that may hold rows which the source has lost, and frees those whose files are back.
    /// Returns the former, as far as they had no mark yet.
    pub fn follow_look_up(&self, table: &mut Manifest, before: &SourceRead, now: &SourceRead) -> IntervalSet {
        let model = &self.snapshot.model;
        let done = table.done.clone();
        let marked = table.inputs.irreplaceable();
        let gone = beyond(&now.gone, &before.gone);
        if model.kind.has_history() || (self.keeps_copies(&done) && !self.gathers_all_files(before, &gone)) {
            return IntervalSet::default();
        }
        let up_to = |end: Option<Timestamp>| {
            IntervalSet::between(Timestamp::UNIX_EPOCH, end.unwrap_or(Timestamp::MIN))
                .widen(model.unit)
                .intersect(&done)
        };
        let behind = |files: &[&FileStamp]| {
            up_to(files.iter().filter_map(|file| file.time).map(Interval::end_of_last_day).max())
        };
        let back = behind(&beyond(&before.gone, &now.gone));
        let has_no_other_loss = |source: &SourceRead| source.paths == now.paths || source.gone.is_empty();
        if !back.is_empty() && table.inputs.all_sources().all(has_no_other_loss) {
            let freed = if now.gone.is_empty() { done.clone() } else { back.without(&behind(&beyond(&now.gone, &[]))) };
            table.inputs.orphaned = table.inputs.orphaned.without(&freed);
            let why = "its files are back".to_owned();
            let reached = freed.intersect(&table.inputs.late);
            table.inputs.joined = table.inputs.joined.without(&reached);
            table.take_in(&Change { why, reached, ..Change::default() }, model);
        }
        let dropped_until = dropped_until(before, now);
        if !gone.is_empty()
            || dropped_until.is_some()
            || now.has_dropped_keys(before)
            || has_only_some_left(before, now)
        {
            table.inputs.joined = done.clone();
        }
        // A dimension whose oldest row was updated seems to roll on too, so a table by time range waits for the trial.
        let orphaned = behind(&gone);
        let overwritten = up_to(dropped_until.filter(|_| model.kind.is_merged()));
        table.inputs.orphaned = table.inputs.orphaned.union(&orphaned);
        table.inputs.overwritten = table.inputs.overwritten.union(&overwritten);
        let lost = orphaned.union(&overwritten);
        table.inputs.lose(lost.union(&up_to(dropped_until)).span());
        lost.without(&marked)
    }

    /// For a model with no filter on its time: whether it sums or partitions a folder of drops, and not one extract.
    fn gathers_all_files(&self, before: &SourceRead, gone: &[&FileStamp]) -> bool {
        let kind = &self.snapshot.model.kind;
        let has_lost_some = gone.len() < before.files.len() && !(gone.is_empty() && before.gone.is_empty());
        has_lost_some && kind.is_merged() && (*kind == Kind::Partition || self.grouping() == Grouping::Sums)
    }
}

/// The times of a file that has no date or timestamp.
fn until_it_came(file: &FileStamp, now: Timestamp) -> Option<Interval> {
    Interval::new(Timestamp::MIN, file.modified.min(now))
}

pub fn beyond<'f>(files: &'f [FileStamp], others: &[FileStamp]) -> Vec<&'f FileStamp> {
    let known: HashSet<_> = others.iter().map(|file| (&file.path, file.content)).collect();
    files.iter().filter(|file| !known.contains(&(&file.path, file.content))).collect()
}

/// The files that have gone, are not back, and have no later export in their place.
fn lost_files(before: &SourceRead, now: &SourceRead, today: Timestamp) -> Vec<FileStamp> {
    let new = beyond(&now.files, &before.files);
    let is_replaced = |old: &FileStamp| match dates(old) {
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

/// Then a new file that covers the dates of one that went may be no export of the same rows.
fn has_only_some_left(before: &SourceRead, now: &SourceRead) -> bool {
    let paths: HashSet<_> = now.files.iter().map(|file| &file.path).collect();
    let left = before.files.iter().filter(|file| paths.contains(&file.path)).count();
    0 < left && left < before.files.len()
}

/// The end of the days that an export has dropped, as it rolled on or was overwritten with the rows of other days.
fn dropped_until(before: &SourceRead, now: &SourceRead) -> Option<Timestamp> {
    let new = beyond(&now.files, &before.files);
    let replaced = beyond(&before.files, &now.files).into_iter().filter_map(dates);
    let overwritten = replaced.filter(|old| now.has_dropped_keys(before) && successor(*old, &new).is_none());
    rolled_on_to(before, now).max(overwritten.map(Interval::end_of_last_day).max())
}

/// Where an export begins that has dropped its first days.
pub fn rolled_on_to(before: &SourceRead, now: &SourceRead) -> Option<Timestamp> {
    let new = beyond(&now.files, &before.files);
    let start = |old: &FileStamp| {
        let old = dates(old)?;
        successor(old, &new).filter(|start| *start > old.start())
    };
    beyond(&before.files, &now.files).into_iter().filter_map(start).max()
}

/// The earliest start among the files that go on from within `old`.
fn successor(old: Interval, new: &[&FileStamp]) -> Option<Timestamp> {
    let going_on = new.iter().filter_map(|file| dates(file)).filter(|new| new.start() < old.end());
    going_on.filter(|new| new.end() >= old.end() || new.start() <= old.start()).map(Interval::start).min()
}

/// Its times, if a column has given them.
pub fn dates(file: &FileStamp) -> Option<Interval> {
    file.time.filter(|time| time.start() > Timestamp::MIN)
}
