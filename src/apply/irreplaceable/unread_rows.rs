//! Holds back an interval whose rows were seen in a file that went before the interval was due.

use crate::apply::Work;
use crate::engine::{Conditions, ParentChange};
use crate::error::{Error, Result};
use crate::plan::Task;
use crate::snapshot::{Manifest, UnreadRows};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// Notes such rows for the files behind a parent that is built whole.
    pub fn note_unread_rows(
        &self,
        conditions: &Conditions,
        table: &mut Manifest,
        change: &ParentChange,
    ) {
        let parent = &change.new.model;
        let built_until = table.built_until();
        for before in table.inputs.counted.get(parent).into_iter().flatten() {
            let Some(now) = change
                .sources
                .iter()
                .flatten()
                .find(|now| now.paths == before.paths)
            else {
                continue;
            };
            let warnings = conditions.note_unread_rows(
                (built_until, &mut table.inputs.unread),
                Some(parent),
                [before, now],
            );
            for text in warnings {
                self.warn(text);
            }
        }
    }

    /// It is an error if `batch` would lack such rows, unless the user has given them up.
    pub fn require_unread_rows(
        &self,
        task: &Task,
        batch: Interval,
        table: &mut Manifest,
    ) -> Result<()> {
        let is_due = |rows: &UnreadRows| {
            rows.interval.start() < batch.end() && batch.start() < rows.interval.end()
        };
        let is_missing = |rows: &&UnreadRows| {
            is_due(rows)
                && !table
                    .inputs
                    .all_sources()
                    .any(|source| rows.may_be_in(source))
        };
        let is_given_up =
            self.may_drop_rows(table) || task.snapshot.model.keeps_finished_intervals();
        if !is_given_up && let Some(rows) = table.inputs.unread.iter().find(is_missing) {
            let path = &rows.file.path;
            let interval = IntervalSet::from(rows.interval);
            let recovery = if table.inputs.counted.is_empty() {
                "deliver them again"
            } else {
                "deliver them again and build the FULL model that reads them with \
                 `vulcan run --force`"
            };
            let message =
                format!("the rows that {path} had for {interval} went before that was due");
            return Err(Error::invalid(message).hint(format!(
                "{recovery}, and from now on keep rows until their interval is built; to go on \
                 without them, pass `--run --allow-destructive-model {}` to a plan",
                table.model
            )));
        }
        table.inputs.unread.retain(|rows| !is_due(rows));
        Ok(())
    }
}
