//! What a source file that was written over means for finished intervals: a correction, an export that has rolled on,
//! or an extract of other rows. Its old rows are known only by their counts and a few ids.

use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::lost_input::grouping::Grouping;
use crate::snapshot::{Change, FileStamp, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

/// The finished intervals that read a source's rows of some times. With no times, all of them.
pub type Reach<'r> = &'r dyn Fn(Option<Interval>) -> IntervalSet;

pub struct Rewrite<'r> {
    pub old: &'r FileStamp,
    pub new: &'r FileStamp,
    pub is_only_file: bool,
    pub has_all_rows: bool,
    /// Whether the times of its old rows tell just which intervals read them. Otherwise any may have changed.
    pub is_placed: bool,
    /// The intervals that read one of the new rows.
    pub reached: IntervalSet,
}

pub fn reach_of_all(reach: Reach, times: &IntervalSet) -> IntervalSet {
    times.iter().flat_map(|span| Vec::from_iter(reach(Some(span)).iter())).collect()
}

impl Conditions<'_> {
    /// Whether a row of its source takes the place of the one with its key, and changes no other.
    pub fn merges_row_by_row(&self) -> bool {
        self.snapshot.model.kind.replaces_by_key() && (self.grouping() == Grouping::None || self.gathers_versions())
    }

    /// Returns whether there is something to report.
    pub fn follow_rewrite(&self, table: &mut Manifest, rewrite: Rewrite, reach: Reach) -> bool {
        let has_rolled_on = rewrite.has_rolled_on(table);
        let Rewrite { old, new, is_only_file, has_all_rows, is_placed, reached: with_rows } = rewrite;
        let model = &self.snapshot.model;
        let why = format!("{} was rewritten", new.path);
        let old_time = old.time.filter(|_| is_placed || new.rows.is_some());
        // With no times to go by, an interval for which the source has no row left has lost those that it had.
        if !is_placed && is_only_file && old_time.is_none() {
            table.inputs.overwritten = table.inputs.overwritten.union(&reach(None).without(&with_rows));
        }
        let mut reached = with_rows.union(&reach(old.time.filter(|_| is_placed)));
        let mut is_news = false;
        let covered = || new.time.map(|time| reach(Some(time))).unwrap_or_default();
        if let Some(rolled_off) = old_time.filter(|_| !new.redates(old)).and_then(|old| rolled_off(old, new.time)) {
            let left = reach(Some(rolled_off));
            table.inputs.overwritten = table.inputs.overwritten.union(&left);
            table.inputs.lose(Some(rolled_off).filter(|_| !left.is_empty()));
            // A rolling export, or an extract that each day's replaces, is no news. Otherwise it may be a correction.
            if is_only_file || new.time.map(Interval::end) > table.built_until() {
                table.inputs.late = table.inputs.late.without(&left);
            } else if !left.is_empty() {
                table.mark_late(&left, &why);
                is_news = true;
            }
            if is_placed {
                reached = reached.intersect(&covered());
            }
        }
        if !is_placed && old_time.is_some() {
            reached = reached.without(&table.inputs.overwritten.without(&covered()));
        }
        is_news |= !reached.is_empty();
        let gained = old.fewer_than(new).map(|times| reach_of_all(reach, &times));
        table.resume_restatement(gained.as_ref().unwrap_or(&reached), &why, model);
        let fewer = new.fewer_than(old);
        let thinned = thinned(old, new, fewer.clone().unwrap_or_default(), model.restates_late_data);
        table.inputs.lose(thinned.span());
        table.inputs.overwritten = table.inputs.overwritten.union(&reach_of_all(reach, &thinned));
        if model.restates_late_data {
            table.take_in(&Change { why, reached, takes_keys: model.kind.is_merged(), ..Change::default() }, model);
            return is_news;
        }
        // The next export may no longer have these rows, so they cannot wait for a restatement.
        let gained = gained.unwrap_or_default();
        let lost = table.inputs.irreplaceable();
        let mut late_rows =
            if has_rolled_on { gained.intersect(&reached).without(&lost) } else { IntervalSet::default() };
        // A merge loses no row, so it takes them for the days whose earlier rows are gone too.
        let mut beside_lost = if new.replaces(old) { with_rows } else { gained }.intersect(&lost);
        if !beside_lost.is_empty() && !self.merges_row_by_row() {
            beside_lost = IntervalSet::default();
        }
        let fewer = match fewer {
            _ if has_all_rows => IntervalSet::default(),
            Some(times) if is_placed => reach_of_all(reach, &times),
            _ => reached.clone(),
        };
        table.mark_corrected(&reached.without(&late_rows.without(&fewer)).without(&beside_lost), &fewer, &why);
        late_rows = late_rows.union(&beside_lost);
        table.take_in(
            &Change { why: format!("late rows in {}", new.path), reached: late_rows, ..Change::default() },
            model,
        );
        is_news
    }
}

impl Rewrite<'_> {
    /// A file that begins and ends later may also have had its dates put right, so that takes one more sign.
    fn has_rolled_on(&self, table: &Manifest) -> bool {
        let Some((old, new)) = self.old.time.zip(self.new.time) else { return false };
        let is_later = old.start() < new.start() && old.end() < new.end() && !self.new.redates(self.old);
        let is_redated = self.new.continues(self.old) && old.end() <= new.start();
        let has_done_so_before = !table.inputs.overwritten.is_empty();
        self.new.replaces(self.old) || (is_later && (has_done_so_before || (self.is_only_file && !is_redated)))
    }
}

/// The start of a file's old span that its new one has moved on from.
fn rolled_off(old: Interval, new: Option<Interval>) -> Option<Interval> {
    Interval::new(old.start(), new.map_or(Timestamp::MAX, Interval::start).min(old.end()))
}

/// The times for which an export that has moved on has fewer rows. A file that covers the times that it did before was
/// corrected. With `restates`, so was one that has only lost some rows of its later days.
pub fn thinned(old: &FileStamp, new: &FileStamp, fewer: IntervalSet, restates: bool) -> IntervalSet {
    if !new.has_moved_on_from(old) || new.redates(old) {
        return IntervalSet::default();
    }
    let later_days = new.rows.iter().map(|rows| rows.days().without(&new.up_to_first_day()));
    later_days.filter(|_| restates && !new.replaces(old)).fold(fewer, |fewer, later| fewer.without(&later))
}
