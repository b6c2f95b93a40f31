//! Rows that a file had for an interval which was not due yet, and that went with the file before it was.

use std::collections::HashSet;

use super::conditions::Conditions;
use crate::name::ModelName;
use crate::secrets::hide;
use crate::snapshot::{FileStamp, Manifest, SourceRead};
use crate::time::{Interval, IntervalSet, Unit, minus_microsecond};

impl Conditions<'_> {
    /// A warning for each such file of `before`. The source is the model's own, or else one behind `parent`.
    pub fn unread_rows(
        &self,
        table: &Manifest,
        parent: Option<&ModelName>,
        [before, now]: [&SourceRead; 2],
    ) -> Vec<String> {
        let Some(mark) = table.built_until() else { return Vec::new() };
        // In another zone, the next interval's rows may begin before it does. A far later date is a placeholder.
        let to_come = Unit::Day.add(mark, -1)..Unit::Year.add(mark, 100);
        let may_be_unread =
            |old: &&FileStamp| old.rows.is_some() && old.time.is_some_and(|time| to_come.contains(&time.end()));
        let present: HashSet<_> = now.files.iter().filter_map(|file| file.content).collect();
        let is_lost = |old: &&FileStamp| {
            old.content.is_some_and(|content| !present.contains(&content))
                && !now.files.iter().any(|file| file.may_have_last_rows_of(old))
        };
        let (model, behind) = (&self.snapshot.model, self.down_to_sources());
        let warning = |old: &FileStamp| {
            let end = old.time?.end();
            let last_row = Interval::new(minus_microsecond(end), end)?;
            let around = IntervalSet::from(last_row).widen(Unit::Day).extend(Unit::Day, 1, 1).widen(model.unit);
            let reached = match parent {
                Some(parent) => behind.reach_behind(parent, &now.paths, last_row, &around),
                None => self.reach_of_rows(&self.reader(now, &around)?, last_row, &around),
            };
            let first = model.period_at(reached.span().filter(|reached| mark <= reached.start())?.start());
            Some(format!(
                "{} lacks the rows that {} had for {}, as they went before that was due; \
                 keep a file until all its intervals are built, or put it back under a new name",
                model.name,
                hide(&old.path),
                IntervalSet::from(first)
            ))
        };
        before.files.iter().filter(may_be_unread).filter(is_lost).filter_map(warning).collect()
    }
}
