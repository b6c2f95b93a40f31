//! What the loss of a look-up's files means for the rows that were joined to them, such as orders to their payments.
//!
//! No condition ties such a file to an interval. What is joined to a row is taken to be no earlier than the row, so a
//! file may be behind every interval up to its last day.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::conditions::Conditions;
use super::impact::ParentChange;
use super::sources::forget_oldest;
use crate::snapshot::{Change, FileStamp, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond};

impl Conditions<'_> {
    /// Gives each file of `now` its times, and notes those that are lost since `before`. One of `readers` names the source.
    pub(super) fn date_look_up(&self, readers: &[&Snapshot], before: Option<&SourceRead>, now: &mut SourceRead) {
        let planned = readers.iter().find_map(|reader| {
            Some((reader.sources.iter().find(|(source, _)| source.paths == now.paths)?, reader.model.dialect))
        });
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
        }
    }

    /// The same as `follow_look_up`, for the sources behind a parent that is built whole.
    pub(super) fn follow_looked_up_parent(&self, table: &mut Manifest, parent: &ParentChange) -> IntervalSet {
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
    pub(super) fn follow_look_up(&self, table: &mut Manifest, before: &SourceRead, now: &SourceRead) -> IntervalSet {
        let (model, done, marked) = (&self.snapshot.model, table.done.clone(), table.inputs.irreplaceable());
        if model.kind.has_history() || self.keeps_copies(&done) {
            return IntervalSet::default();
        }
        let up_to = |end: Option<Timestamp>| {
            IntervalSet::between(Timestamp::UNIX_EPOCH, end.unwrap_or(Timestamp::MIN))
                .widen(model.unit)
                .intersect(&done)
        };
        let behind = |files: &[&FileStamp]| up_to(files.iter().filter_map(|file| file.time).map(end_of_last_day).max());
        let back = behind(&beyond(&before.gone, &now.gone));
        let inputs = &table.inputs;
        let mut others = inputs.sources.iter().chain(inputs.counted.values().flatten());
        if !back.is_empty() && others.all(|other| other.paths == now.paths || other.gone.is_empty()) {
            let freed = back.without(&behind(&beyond(&now.gone, &[])));
            table.inputs.orphaned = table.inputs.orphaned.without(&freed);
            let (why, reached) = ("its files are back".to_owned(), freed.intersect(&table.inputs.late));
            table.take_in(&Change { why, reached, ..Change::default() }, model);
        }
        let orphaned = behind(&beyond(&now.gone, &before.gone));
        let overwritten = up_to(rolled_on_to(before, now));
        table.inputs.orphaned = table.inputs.orphaned.union(&orphaned);
        table.inputs.overwritten = table.inputs.overwritten.union(&overwritten);
        let lost = orphaned.union(&overwritten);
        table.inputs.lose(lost.span());
        lost.without(&marked)
    }
}

/// The times of a file that has no date or timestamp.
fn until_it_came(file: &FileStamp, now: Timestamp) -> Option<Interval> {
    Interval::new(Timestamp::MIN, file.modified.min(now))
}

fn end_of_last_day(time: Interval) -> Timestamp {
    Unit::Day.add(minus_microsecond(time.end()), 1)
}

pub(super) fn beyond<'f>(files: &'f [FileStamp], others: &[FileStamp]) -> Vec<&'f FileStamp> {
    let known: HashSet<_> = others.iter().map(|file| (&file.path, file.content)).collect();
    files.iter().filter(|file| !known.contains(&(&file.path, file.content))).collect()
}

/// The files that have gone, are not back, and have no later export in their place.
fn lost_files(before: &SourceRead, now: &SourceRead, today: Timestamp) -> Vec<FileStamp> {
    let paths: HashSet<_> = now.files.iter().map(|file| &file.path).collect();
    let contents: HashSet<_> = now.files.iter().filter_map(|file| file.content).collect();
    let new = beyond(&now.files, &before.files);
    let is_replaced = |old: &FileStamp| match dates(old) {
        Some(time) => successor(time, &new).is_some(),
        None => !new.is_empty() && new.len() == now.files.len(),
    };
    let missing = before.files.iter().filter(|file| !paths.contains(&file.path) && !is_replaced(file));
    let lost = before.gone.iter().chain(missing);
    let lost = lost.filter(|file| file.content.is_none_or(|content| !contents.contains(&content)));
    let dated = |file: &FileStamp| FileStamp { time: file.time.or_else(|| until_it_came(file, today)), ..file.clone() };
    let mut lost = lost.map(dated).collect();
    forget_oldest(&mut lost);
    lost
}

/// Where an export begins that has dropped its first days. One that shares no day with the last is a new snapshot.
fn rolled_on_to(before: &SourceRead, now: &SourceRead) -> Option<Timestamp> {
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
fn dates(file: &FileStamp) -> Option<Interval> {
    file.time.filter(|time| time.start() > Timestamp::MIN)
}
