//! Finds rows that a file had for an interval which was not due yet, and that went with the file
//! before it was. See "Rows that are not due yet" in `docs/late-data.md`.

use crate::engine::analysis::changes::listing::is_among;
use crate::engine::analysis::conditions::Conditions;
use crate::name::ModelName;
use crate::secrets::hide;
use crate::snapshot::{FileStamp, SourceRead, UnreadRows};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond};

impl Conditions<'_> {
    /// Adds such rows of the files in `before` to `unread`, so that the model waits for them. The
    /// source is the model's own, or else one behind `parent`. A model that never waits gets a
    /// warning for each file instead.
    pub fn note_unread_rows(
        &self,
        (built_until, unread): (Option<Timestamp>, &mut Vec<UnreadRows>),
        parent: Option<&ModelName>,
        [before, now]: [&SourceRead; 2],
    ) -> Vec<String> {
        let Some(built_end) = built_until else {
            return Vec::new();
        };
        // In another zone, the next interval's rows may begin before it does. A far later date is a
        // placeholder.
        let to_come = Unit::Day.add(built_end, -1)..Unit::Year.add(built_end, 100);
        let is_present = is_among(&now.files);
        let may_be_unread = |old: &&FileStamp| {
            old.content.is_some()
                && !is_present(old)
                && old.time.is_some_and(|time| to_come.contains(&time.end()))
        };
        let model = &self.snapshot.model;
        let behind = self.down_to_sources();
        let first_reader = |time: Timestamp| {
            let row = instant(time)?;
            let around = IntervalSet::from(row)
                .widen(Unit::Day)
                .extend(Unit::Day, 1, 1)
                .widen(model.unit);
            let reached = match parent {
                Some(parent) => behind.reach_behind(parent, &now.paths, row, &around),
                None => self.reach_of_rows(&self.reader(now, &around)?, row, &around),
            };
            Some(
                model.period_at(
                    reached
                        .span()
                        .filter(|reached| built_end <= reached.start())?
                        .start(),
                ),
            )
        };
        let mut warnings = Vec::new();
        for old in before.files.iter().filter(may_be_unread) {
            let Some(time) = last_lost_row(old, &now.files) else {
                continue;
            };
            let Some(interval) = first_reader(time.start()) else {
                continue;
            };
            if !model.keeps_finished_intervals() {
                unread.push(UnreadRows {
                    paths: now.paths.clone(),
                    file: old.clone(),
                    time,
                    interval,
                });
                continue;
            }
            warnings.push(format!(
                "{} lacks the rows that {} had for {}, as they went before that was due; \
                 keep a file until all its intervals are built, or put it back under a new name",
                model.name,
                hide(&old.path),
                IntervalSet::from(interval)
            ));
        }
        warnings
    }
}

/// The time of the last row of `old` that none of `files` has, as exactly as it is known.
fn last_lost_row(old: &FileStamp, files: &[FileStamp]) -> Option<Interval> {
    let counts = old.rows.as_ref()?;
    if !files.iter().any(|file| file.may_have_last_rows_of(old)) {
        return instant(minus_microsecond(old.time?.end()));
    }
    // An export that overlaps the last one may still begin too late.
    let starts = files.iter().map(|file| {
        if file.redates(old) {
            None
        } else {
            file.time.map(Interval::start)
        }
    });
    counts.last_before(starts.min()??)
}

fn instant(at: Timestamp) -> Option<Interval> {
    Interval::new(
        at,
        at.checked_add(jiff::SignedDuration::from_micros(1)).ok()?,
    )
}
