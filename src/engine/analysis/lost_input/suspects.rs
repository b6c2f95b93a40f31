//! Finds the intervals that may have lost rows, from what has happened to the source files behind a
//! parent that is built whole. `parents` then checks them against the parent's rows.

use super::row_counts::TimeRelation;
use crate::engine::analysis::changes::impact::{Impact, InputDelta, ParentChange};
use crate::engine::analysis::changes::listing::{FileStatus, SourceListing};
use crate::engine::analysis::changes::rewrites::times_with_lost_rows;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::reach::union_all;
use crate::model::{Column, Source};
use crate::name::ModelName;
use crate::snapshot::{FileStamp, Manifest, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

/// The intervals that may have been changed by a loss.
#[derive(Default)]
pub struct SuspectedLosses {
    /// These have read files that have gone.
    pub orphaned: IntervalSet,
    /// These have read rows that a rewritten file no longer has.
    pub overwritten: IntervalSet,
    /// The part of `overwritten` that an export has moved on from, which even `on_late_data
    /// restate` takes for no correction.
    pub left_behind: IntervalSet,
    /// These take no change at all: a joined source has rolled on, so a row that comes may be as
    /// wrong as one that goes.
    pub frozen: IntervalSet,
    /// A joined source has lost rows, which later intervals may have read too.
    pub has_lost_joined_rows: bool,
    /// The times of the input's lost rows, where they are those by which the model reads it.
    pub times: IntervalSet,
}

/// One source behind the parent, while its losses are looked for.
struct SourceBehindParent<'s> {
    conditions: &'s Conditions<'s>,
    /// The same model's conditions, down to the sources.
    behind: &'s Conditions<'s>,
    parent: &'s ModelName,
    /// The parent, as the model's input.
    input: &'s ModelInput,
    /// The parent's column by which the model chooses its rows.
    time: Option<&'s Column>,
    impact: &'s Impact,
    before: &'s SourceRead,
    now: &'s SourceRead,
    relation: Option<TimeRelation>,
}

impl Conditions<'_> {
    pub(super) fn suspect(
        &self,
        table: &Manifest,
        changed: &InputDelta,
        impact: &Impact,
        old: &Manifest,
        parent: &ParentChange,
    ) -> SuspectedLosses {
        let name = &parent.new.model;
        let before = old.inputs.losses;
        let now = parent.new.inputs.losses;
        // The sources before and after, if their rows were counted both times.
        let counted: Option<(&[SourceRead], &[SourceRead])> =
            match (table.inputs.counted.get(name), &parent.sources) {
                (Some(before), Some(now)) => Some((before.as_slice(), now.as_slice())),
                (None, Some(now)) if now.is_empty() => Some((&[], &[])),
                _ => None,
            };
        let mut found = SuspectedLosses::default();
        if before.files_gone != now.files_gone && counted.is_none() {
            found.orphaned = impact.reached.clone();
        }
        let reads_outside = || {
            self.non_incremental_from(name)
                .iter()
                .any(|above| above.model.routine().is_some() && above.parents.is_empty())
        };
        if before.overwritten != now.overwritten && (counted.is_none() || reads_outside()) {
            found.overwritten = impact.shrunk.clone();
        }
        let Some((before, now)) = counted else {
            return found;
        };
        if impact.reached.is_empty() {
            return found;
        }
        for source in before {
            let of_another_day = || {
                now.iter()
                    .find(|now| Source::are_like(&now.paths, &source.paths))
            };
            match now
                .iter()
                .find(|now| now.paths == source.paths)
                .or_else(of_another_day)
            {
                Some(now) => {
                    self.suspect_source(table, changed, impact, name, [source, now], &mut found)
                }
                None => found.overwritten = found.overwritten.union(&impact.shrunk),
            }
        }
        found
    }

    fn suspect_source(
        &self,
        table: &Manifest,
        changed: &InputDelta,
        impact: &Impact,
        parent: &ModelName,
        [before, now]: [&SourceRead; 2],
        found: &mut SuspectedLosses,
    ) {
        let (rewritten, gone) = self.rewritten_and_gone(before, now);
        let behind = self.down_to_sources();
        let source = SourceBehindParent {
            conditions: self,
            behind: &behind,
            parent,
            input: changed.input,
            relation: self
                .counter(parent, &now.paths, &table.done)
                .map(|counter| counter.relation()),
            time: self.time_column(changed.input, changed.columns, &table.done),
            impact,
            before,
            now,
        };
        for file in &gone {
            source.suspect_gone_file(file, found);
        }
        if matches!(
            source.relation,
            Some(TimeRelation::Copied | TimeRelation::Dated)
        ) {
            let fewer = rewritten
                .iter()
                .filter_map(|[old, new]| new.fewer_than(old));
            let lost = gone
                .iter()
                .filter_map(|file| file.time.map(IntervalSet::from))
                .chain(fewer);
            found.times = found.times.union(&union_all(lost));
        }
        found.has_lost_joined_rows |= now.has_dropped_keys(before);
        let until = table.built_until().unwrap_or(Timestamp::MIN);
        let count = |file: &FileStamp| file.rows.as_ref().map_or(0, |rows| rows.before(until));
        let old_rows: u64 = rewritten.iter().map(|[old, _]| count(old)).sum();
        let new_rows: u64 = rewritten.iter().map(|[_, new]| count(new)).sum();
        for [old, new] in &rewritten {
            source.suspect_rewritten_file(old, new, old_rows == new_rows, found);
        }
    }

    /// The files that were rewritten, each before and after, and those that have gone.
    fn rewritten_and_gone(
        &self,
        before: &SourceRead,
        now: &SourceRead,
    ) -> (Vec<[FileStamp; 2]>, Vec<FileStamp>) {
        // Where the path holds the date, a day's export takes the place of the last.
        if before.paths != now.paths && before.files.len() == now.files.len() {
            let pairs = before
                .files
                .iter()
                .zip(&now.files)
                .filter(|(old, new)| !old.has_same_content(new));
            return (
                pairs.map(|(old, new)| [old.clone(), new.clone()]).collect(),
                Vec::new(),
            );
        }
        if let ([old], [new]) = (&before.files[..], &now.files[..])
            && old.path != new.path
            && !old.has_same_content(new)
            && new.continues(old)
        {
            return (vec![[old.clone(), new.clone()]], Vec::new());
        }
        let mut listing = SourceListing::compare(self.engine, before, now.files.clone());
        listing.follow_moves(false);
        let rewritten = listing
            .files
            .into_iter()
            .filter_map(|(new, status)| match status {
                FileStatus::Rewritten(old) => Some([old, new]),
                _ => None,
            });
        (rewritten.collect(), listing.gone)
    }
}

impl SourceBehindParent<'_> {
    fn suspect_gone_file(&self, file: &FileStamp, found: &mut SuspectedLosses) {
        let reached = &self.impact.reached;
        let orphaned = match (&file.rows, self.relation) {
            (Some(rows), Some(TimeRelation::Copied | TimeRelation::Dated)) => {
                self.reach_in_source(&rows.days(), reached)
            }
            (Some(_), Some(relation)) if self.is_by_time_range() => {
                found.has_lost_joined_rows = true;
                // A computed time may be a day later, as in another zone.
                let slack = i64::from(relation == TimeRelation::Computed);
                let end = file.time.map_or(Timestamp::MIN, |time| {
                    Unit::Day.add(time.end_of_last_day(), slack)
                });
                self.reach_in_parent(&IntervalSet::between(Timestamp::UNIX_EPOCH, end), reached)
            }
            _ => reached.clone(),
        };
        found.orphaned = found.orphaned.union(&orphaned);
    }

    /// `are_as_many` says that the source's rewritten files together have as many rows as before.
    fn suspect_rewritten_file(
        &self,
        old: &FileStamp,
        new: &FileStamp,
        are_as_many: bool,
        found: &mut SuspectedLosses,
    ) {
        let Impact {
            reached, shrunk, ..
        } = self.impact;
        let (Some(fewer), Some(relation)) = (new.fewer_than(old), self.relation) else {
            found.overwritten = found.overwritten.union(shrunk);
            return;
        };
        if fewer.is_empty() {
            return;
        }
        let rolled_off = fewer.intersect(&new.up_to_first_day());
        let has_rolled =
            old.time.map(Interval::start) < new.time.map(Interval::start) || new.time.is_none();
        // With as many rows in all, they have moved from one day to another, unless the file has
        // rolled on.
        let among = if are_as_many && !has_rolled && !new.replaces(old) {
            shrunk
        } else {
            reached
        };
        let overwritten = match relation {
            TimeRelation::Copied | TimeRelation::Dated => self.reach_in_source(&fewer, among),
            // It is most often the same day in another zone, or its week or month.
            TimeRelation::Computed => self
                .reach_in_parent(&fewer.extend(Unit::Day, 1, 1), among)
                .union(shrunk),
            TimeRelation::Unrelated => shrunk.clone(),
        };
        found.overwritten = found.overwritten.union(&overwritten);
        if relation != TimeRelation::Unrelated && self.conditions.snapshot.model.restates_late_data
        {
            let left_behind =
                self.reach_in_source(&times_with_lost_rows(old, new, fewer, true), among);
            found.left_behind = found.left_behind.union(&left_behind);
        }
        if relation == TimeRelation::Unrelated
            && has_rolled
            && let Some(rolled_off) = rolled_off.span()
        {
            self.suspect_joined_rows(rolled_off, found);
        }
    }

    /// For a joined export that has dropped the times `rolled_off`.
    fn suspect_joined_rows(&self, rolled_off: Interval, found: &mut SuspectedLosses) {
        found.has_lost_joined_rows = true;
        // A dimension whose oldest row was updated seems to roll on too, but it keeps its keys.
        let is_left_to_trial = self.is_by_time_range() && !self.now.has_dropped_keys(self.before);
        if self.time.is_some() && !is_left_to_trial {
            // What is joined to a row, such as its payment, is no earlier than the row.
            let earlier = IntervalSet::between(Timestamp::UNIX_EPOCH, rolled_off.end());
            found.frozen = found
                .frozen
                .union(&self.reach_in_parent(&earlier, &self.impact.reached));
        }
    }

    fn is_by_time_range(&self) -> bool {
        self.conditions.snapshot.model.kind.time_column().is_some()
    }

    /// The part of `among` that reads the parent's rows of `times`.
    fn reach_in_parent(&self, times: &IntervalSet, among: &IntervalSet) -> IntervalSet {
        match self.time {
            Some(time) => union_all(
                times
                    .iter()
                    .map(|span| self.conditions.reach_of_span(self.input, time, span, among)),
            ),
            None if times.is_empty() => IntervalSet::default(),
            None => among.clone(),
        }
    }

    /// The part of `among` that reads the source's rows of `times`. Behind a running total, that is
    /// more than the days of the rows themselves.
    fn reach_in_source(&self, times: &IntervalSet, among: &IntervalSet) -> IntervalSet {
        let in_parent = if self.relation == Some(TimeRelation::Dated) {
            IntervalSet::default()
        } else {
            self.reach_in_parent(times, among)
        };
        let further = times.iter().map(|span| {
            self.behind
                .reach_behind(self.parent, &self.now.paths, span, among)
        });
        in_parent.union(&union_all(further))
    }
}
