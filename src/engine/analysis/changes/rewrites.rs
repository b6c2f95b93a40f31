//! What a source file that was written over means for finished intervals: a correction, an export
//! that has rolled on, or an extract of other rows. Its old rows are known only by their counts and
//! a few ids.

use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::lost_input::grouping::RowGrouping;
use crate::snapshot::{FileStamp, InputChange, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

/// Gives the finished intervals that read a source's rows of a span of time. For `None`, it gives
/// them all.
pub type ReachOfTimes<'r> = &'r dyn Fn(Option<Interval>) -> IntervalSet;

pub struct RewrittenFile<'r> {
    pub old: &'r FileStamp,
    pub new: &'r FileStamp,
    pub is_only_file: bool,
    /// The new file is known to have every id of the old one.
    pub has_all_rows: bool,
    /// Whether the times of its old rows tell just which intervals read them. Otherwise any may
    /// have changed.
    pub is_placed: bool,
    /// The intervals that read one of the new rows.
    pub reached: IntervalSet,
}

pub fn reach_of_all(reach: ReachOfTimes, times: &IntervalSet) -> IntervalSet {
    times
        .iter()
        .flat_map(|span| Vec::from_iter(reach(Some(span)).iter()))
        .collect()
}

impl Conditions<'_> {
    /// Whether each source row only replaces the stored row with its key, and changes no other.
    pub fn merges_row_by_row(&self) -> bool {
        self.snapshot.model.kind.replaces_by_key()
            && (self.grouping() == RowGrouping::None || self.gathers_versions())
    }

    /// Marks in `table` what follows from the rewrite. Returns whether there is something to
    /// report.
    pub fn follow_rewrite(
        &self,
        table: &mut Manifest,
        rewrite: RewrittenFile,
        reach: ReachOfTimes,
    ) -> bool {
        let RewrittenFile {
            old,
            new,
            is_placed,
            ..
        } = rewrite;
        let model = &self.snapshot.model;
        // This goes by the marks of earlier rewrites, so it comes before any new ones.
        let has_rolled_on = rewrite.has_rolled_on(table);
        let why = format!("{} was rewritten", new.path);
        let (reached, has_reported_loss) = rewrite.mark_dropped_days(table, reach, &why);
        let is_news = has_reported_loss || !reached.is_empty();

        let gained = old.fewer_than(new).map(|times| reach_of_all(reach, &times));
        table.resume_restatement(gained.as_ref().unwrap_or(&reached), &why, model);
        let fewer = new.fewer_than(old);
        rewrite.mark_lost_rows(
            table,
            reach,
            fewer.clone().unwrap_or_default(),
            model.restates_late_data,
        );
        if model.restates_late_data {
            let change = InputChange {
                why,
                reached,
                takes_keys: model.kind.is_merged(),
                ..InputChange::default()
            };
            table.take_in(&change, model);
            return is_news;
        }

        // The next export may no longer have the rows that came, so they cannot wait for a
        // restatement.
        let gained = gained.unwrap_or_default();
        let lost = table.inputs.irreplaceable();
        let late_rows = if has_rolled_on {
            gained.intersect(&reached).without(&lost)
        } else {
            IntervalSet::default()
        };
        let beside_lost = self.merged_beside_lost(&rewrite, &gained, &lost);
        let fewer = match fewer {
            _ if rewrite.has_all_rows => IntervalSet::default(),
            Some(times) if is_placed => reach_of_all(reach, &times),
            _ => reached.clone(),
        };
        let corrected = reached
            .without(&late_rows.without(&fewer))
            .without(&beside_lost);
        table.mark_corrected(&corrected, &fewer, &why);
        let change = InputChange {
            why: format!("late rows in {}", new.path),
            reached: late_rows.union(&beside_lost),
            ..InputChange::default()
        };
        table.take_in(&change, model);
        is_news
    }

    /// The part of `lost` that takes the file's new rows. A merge loses no row, so it takes them
    /// for the days whose earlier rows are gone too.
    fn merged_beside_lost(
        &self,
        rewrite: &RewrittenFile,
        gained: &IntervalSet,
        lost: &IntervalSet,
    ) -> IntervalSet {
        let beside_lost = if rewrite.new.replaces(rewrite.old) {
            rewrite.reached.intersect(lost)
        } else {
            gained.intersect(lost)
        };
        if !beside_lost.is_empty() && !self.merges_row_by_row() {
            return IntervalSet::default();
        }
        beside_lost
    }
}

impl RewrittenFile<'_> {
    /// Marks as overwritten the intervals that read the part of `fewer` which is a loss.
    fn mark_lost_rows(
        &self,
        table: &mut Manifest,
        reach: ReachOfTimes,
        fewer: IntervalSet,
        restates: bool,
    ) {
        let lost_times = times_with_lost_rows(self.old, self.new, fewer, restates);
        table.inputs.lose(lost_times.span());
        let reached = reach_of_all(reach, &lost_times);
        table.inputs.overwritten = table.inputs.overwritten.union(&reached);
    }

    /// Marks as overwritten the intervals whose days the file no longer covers. Returns the
    /// intervals that the rewrite still reaches, and whether the loss is reported.
    fn mark_dropped_days(
        &self,
        table: &mut Manifest,
        reach: ReachOfTimes,
        why: &str,
    ) -> (IntervalSet, bool) {
        let Self {
            old,
            new,
            is_only_file,
            is_placed,
            ..
        } = *self;
        let old_time = if is_placed || new.rows.is_some() {
            old.time
        } else {
            None
        };
        // With no times to go by, an interval for which the source has no row left has lost its
        // rows.
        if !is_placed && is_only_file && old_time.is_none() {
            table.inputs.overwritten = table
                .inputs
                .overwritten
                .union(&reach(None).without(&self.reached));
        }
        let mut reached = self
            .reached
            .union(&reach(if is_placed { old.time } else { None }));
        let mut is_reported = false;
        let covered = || new.time.map(|time| reach(Some(time))).unwrap_or_default();
        if let Some(old_time) = old_time
            && !new.redates(old)
            && let Some(rolled_off) = rolled_off(old_time, new.time)
        {
            let dropped = reach(Some(rolled_off));
            table.inputs.overwritten = table.inputs.overwritten.union(&dropped);
            table
                .inputs
                .lose((!dropped.is_empty()).then_some(rolled_off));
            // A rolling export or a daily extract is no news. Anything else may be a correction.
            if is_only_file || new.time.map(Interval::end) > table.built_until() {
                table.inputs.late = table.inputs.late.without(&dropped);
            } else if !dropped.is_empty() {
                table.mark_late(&dropped, why);
                is_reported = true;
            }
            if is_placed {
                reached = reached.intersect(&covered());
            }
        }
        if !is_placed && old_time.is_some() {
            reached = reached.without(&table.inputs.overwritten.without(&covered()));
        }
        (reached, is_reported)
    }

    /// Whether the file is a rolling export or an extract. That it begins and ends later is not
    /// enough, since its dates may have been corrected.
    fn has_rolled_on(&self, table: &Manifest) -> bool {
        let Some((old, new)) = self.old.time.zip(self.new.time) else {
            return false;
        };
        let is_later =
            old.start() < new.start() && old.end() < new.end() && !self.new.redates(self.old);
        let is_redated = self.new.continues(self.old) && old.end() <= new.start();
        let has_done_so_before = !table.inputs.overwritten.is_empty();
        self.new.replaces(self.old)
            || (is_later && (has_done_so_before || (self.is_only_file && !is_redated)))
    }
}

/// The start of a file's old span that its new one has moved on from.
fn rolled_off(old: Interval, new: Option<Interval>) -> Option<Interval> {
    Interval::new(
        old.start(),
        new.map_or(Timestamp::MAX, Interval::start).min(old.end()),
    )
}

/// The part of `fewer`, the times for which `new` has fewer rows, that is a loss and no correction.
///
/// A file that covers the same times as before was corrected. With `restates`, so were the days
/// after its first for which it still has some rows.
pub fn times_with_lost_rows(
    old: &FileStamp,
    new: &FileStamp,
    fewer: IntervalSet,
    restates: bool,
) -> IntervalSet {
    if !new.has_moved_on_from(old) || new.redates(old) {
        return IntervalSet::default();
    }
    match &new.rows {
        Some(rows) if restates && !new.replaces(old) => {
            fewer.without(&rows.days().without(&new.up_to_first_day()))
        }
        _ => fewer,
    }
}
