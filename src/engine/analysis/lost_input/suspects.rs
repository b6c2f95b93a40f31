//! Finds the intervals that may have lost rows, from what has happened to the source files behind a
//! parent that is built whole. `parents` then checks them against the parent's rows.

use super::row_counts::Tie;
use crate::engine::analysis::changes::impact::{Impact, InputDelta, ParentChange};
use crate::engine::analysis::changes::listing::{FileStatus, Listing};
use crate::engine::analysis::changes::rewrites::thinned;
use crate::engine::analysis::conditions::Conditions;
use crate::model::Source;
use crate::name::ModelName;
use crate::snapshot::{FileStamp, Manifest, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

/// The intervals that may have been changed by a loss.
#[derive(Default)]
pub struct Suspected {
    /// Files have gone.
    pub orphaned: IntervalSet,
    pub overwritten: IntervalSet,
    /// The part of those that even `on_late_data restate` takes for no correction, as an export has moved on from them.
    pub left_behind: IntervalSet,
    /// A joined source has rolled on, so a row that comes may be as wrong as one that goes.
    pub frozen: IntervalSet,
    /// A joined source has lost rows, which later intervals may have read too.
    pub has_lost_joined_rows: bool,
    /// The times of the input's lost rows, where they are those by which the model reads it.
    pub times: IntervalSet,
}

impl Conditions<'_> {
    pub(super) fn suspect(
        &self,
        table: &Manifest,
        (changed, impact): (&InputDelta, &Impact),
        old: &Manifest,
        parent: &ParentChange,
    ) -> Suspected {
        let name = &parent.new.model;
        let before = old.inputs.losses;
        let now = parent.new.inputs.losses;
        let counted = parent.sources.as_ref().and_then(|sources| match table.inputs.counted.get(name) {
            None if sources.is_empty() => Some((&[][..], sources)),
            counted => Some((counted?.as_slice(), sources)),
        });
        let mut found = Suspected::default();
        if before.files_gone != now.files_gone && counted.is_none() {
            found.orphaned = impact.reached.clone();
        }
        let reads_outside = || {
            self.keeping_nothing(name).iter().any(|above| above.model.routine().is_some() && above.parents.is_empty())
        };
        if before.overwritten != now.overwritten && (counted.is_none() || reads_outside()) {
            found.overwritten = impact.shrunk.clone();
        }
        let (before, now) = counted.map_or((&[][..], &[][..]), |(before, now)| (before, now.as_slice()));
        for source in before.iter().filter(|_| !impact.reached.is_empty()) {
            let of_another_day = || now.iter().find(|now| Source::are_like(&now.paths, &source.paths));
            match now.iter().find(|now| now.paths == source.paths).or_else(of_another_day) {
                Some(now) => self.suspect_source(table, (changed, impact), name, [source, now], &mut found),
                None => found.overwritten = found.overwritten.union(&impact.shrunk),
            }
        }
        found
    }

    fn suspect_source(
        &self,
        table: &Manifest,
        (changed, impact): (&InputDelta, &Impact),
        parent: &ModelName,
        [before, now]: [&SourceRead; 2],
        found: &mut Suspected,
    ) {
        let (rewritten, gone) = self.rewritten_and_gone(before, now);
        let tie = self.counter(parent, &now.paths, &table.done).map(|counter| counter.tie());
        let time = self.time_column(changed.input, changed.columns, &table.done);
        let reach = |times: &IntervalSet, among: &IntervalSet| -> IntervalSet {
            let Some(time) = time else { return if times.is_empty() { times } else { among }.clone() };
            let spans = times.iter().map(|span| self.reach_of_span(changed.input, time, span, among));
            spans.fold(IntervalSet::default(), |all, reached| all.union(&reached))
        };
        // A running total has lost more than the days of the rows themselves.
        let behind = self.down_to_sources();
        let with_readers = |times: &IntervalSet, among: &IntervalSet| {
            let further = times.iter().map(|span| behind.reach_behind(parent, &now.paths, span, among));
            let own = if tie == Some(Tie::Dated) { IntervalSet::default() } else { reach(times, among) };
            further.fold(own, |all, reached| all.union(&reached))
        };
        for file in &gone {
            found.orphaned = found.orphaned.union(&match (&file.rows, tie) {
                (Some(rows), Some(Tie::Copied | Tie::Dated)) => with_readers(&rows.days(), &impact.reached),
                (Some(_), Some(_)) if self.snapshot.model.kind.time_column().is_some() => {
                    found.has_lost_joined_rows = true;
                    // A day later, as it may be in another zone.
                    let slack = i64::from(tie == Some(Tie::Computed));
                    let end = file.time.map_or(Timestamp::MIN, |time| Unit::Day.add(time.end_of_last_day(), slack));
                    reach(&IntervalSet::between(Timestamp::UNIX_EPOCH, end), &impact.reached)
                }
                _ => impact.reached.clone(),
            });
        }
        if matches!(tie, Some(Tie::Copied | Tie::Dated)) {
            let fewer = rewritten.iter().filter_map(|[old, new]| new.fewer_than(old));
            let lost = gone.iter().filter_map(|file| file.time.map(IntervalSet::from)).chain(fewer);
            found.times = lost.fold(found.times.clone(), |all, times| all.union(&times));
        }
        found.has_lost_joined_rows |= now.has_dropped_keys(before);
        let until = table.built_until().unwrap_or(Timestamp::MIN);
        let total = |side: usize| -> u64 {
            rewritten.iter().filter_map(|pair| pair[side].rows.as_ref()).map(|rows| rows.before(until)).sum()
        };
        let are_as_many = total(0) == total(1);
        for [old, new] in &rewritten {
            let (Some(fewer), Some(tie)) = (new.fewer_than(old), tie) else {
                found.overwritten = found.overwritten.union(&impact.shrunk);
                continue;
            };
            // With as many rows in all, they have moved from one day to another, unless the file has rolled on.
            let rolled = fewer.intersect(&new.up_to_first_day());
            let has_rolled = old.time.map(Interval::start) < new.time.map(Interval::start) || new.time.is_none();
            let among = if are_as_many && !has_rolled && !new.replaces(old) { &impact.shrunk } else { &impact.reached };
            found.overwritten = found.overwritten.union(&match tie {
                _ if fewer.is_empty() => continue,
                Tie::Copied | Tie::Dated => with_readers(&fewer, among),
                // It is most often the same day in another zone, or its week or month.
                Tie::Computed => reach(&fewer.extend(Unit::Day, 1, 1), among).union(&impact.shrunk),
                Tie::Unrelated => impact.shrunk.clone(),
            });
            if tie != Tie::Unrelated && self.snapshot.model.restates_late_data {
                found.left_behind = found.left_behind.union(&with_readers(&thinned(old, new, fewer, true), among));
            }
            let Some(rolled) = rolled.span().filter(|_| tie == Tie::Unrelated && has_rolled) else { continue };
            found.has_lost_joined_rows = true;
            // A dimension whose oldest row was updated seems to roll on too, but it keeps its keys.
            let is_left_to_trial = self.snapshot.model.kind.time_column().is_some() && !now.has_dropped_keys(before);
            if time.is_some() && !is_left_to_trial {
                // What is joined to a row, such as its payment, is no earlier than the row.
                let earlier = IntervalSet::between(Timestamp::UNIX_EPOCH, rolled.end());
                found.frozen = found.frozen.union(&reach(&earlier, &impact.reached));
            }
        }
    }

    /// The files that were rewritten, each before and after, and those that have gone.
    fn rewritten_and_gone(&self, before: &SourceRead, now: &SourceRead) -> (Vec<[FileStamp; 2]>, Vec<FileStamp>) {
        // Where the path holds the date, a day's export takes the place of the last.
        if before.paths != now.paths && before.files.len() == now.files.len() {
            let pairs = before.files.iter().zip(&now.files).filter(|(old, new)| !old.has_same_content(new));
            return (pairs.map(|(old, new)| [old.clone(), new.clone()]).collect(), Vec::new());
        }
        if let ([old], [new]) = (&before.files[..], &now.files[..])
            && old.path != new.path
            && !old.has_same_content(new)
            && new.continues(old)
        {
            return (vec![[old.clone(), new.clone()]], Vec::new());
        }
        let mut listing = Listing::compare(self.engine, before, now.files.clone());
        listing.follow_moves(false);
        let rewritten = listing.files.into_iter().filter_map(|(new, status)| match status {
            FileStatus::Rewritten(old) => Some([old, new]),
            _ => None,
        });
        (rewritten.collect(), listing.gone)
    }
}
