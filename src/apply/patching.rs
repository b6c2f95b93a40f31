//! Takes late rows into intervals that cannot be built again because a look-up has changed.
//!
//! A patch may be applied only once, so it is made only from what this command has found.

use std::collections::HashMap;
use std::sync::Arc;

use super::Work;
use super::books::View;
use super::files::NewFiles;
use crate::engine::{EarlierFiles, Input, Layout, Rows};
use crate::error::Result;
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

/// Stored rows with the late ones worked in.
#[derive(Default)]
pub(super) struct Patched {
    pub times: IntervalSet,
    /// They may have rows of other times too.
    pub files: Vec<DataFile>,
}

/// The inputs that are read by time and have changed, as they were.
struct Earlier {
    files: HashMap<Vec<String>, EarlierFiles>,
    tables: Vec<Arc<Manifest>>,
}

impl Work<'_> {
    /// As much of `kept` as is stale and can be patched.
    pub(super) fn patch(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        kept: &IntervalSet,
        new: &mut NewFiles,
    ) -> Result<Patched> {
        let times = kept.intersect(&table.stale).intersect(&table.inputs.outdated);
        let saved = if times.is_empty() { None } else { self.before_command(table)? };
        let Some(saved) = saved else { return Ok(Patched::default()) };
        let times = times.intersect(&saved.valid()).without(&saved.inputs.late).without(&table.inputs.late);
        let (times, conditions) = (self.reading_no_lost_rows(snapshot, table, &times), self.conditions(snapshot));
        let (Some(span), Some(layout), Some(earlier)) =
            (times.span(), conditions.layout(table), self.before_late_rows(snapshot, &saved, table))
        else {
            return Ok(Patched::default());
        };
        let as_it_was =
            |view: &mut View| (view.earlier, view.earlier_files) = (earlier.tables.clone(), earlier.files.clone());
        let before = self.recompute(snapshot, table, &times, &as_it_was, new);
        let after = self.recompute(snapshot, table, &times, &|_| {}, new);

        let (engine, model, compared) =
            (self.context.engine, conditions.by_time(table), conditions.steady_columns(table));
        let rows = |files: &[DataFile]| engine.scan(table, files)?.within(&model.kind, span);
        let mut write =
            |rows: Rows| new.write(table, &rows, snapshot.model.kind.time_column().map(|time| (time, span)));
        let added = write(rows(&after.files)?.beyond(rows(&before.files)?, &compared)?)?;
        let removed = write(rows(&before.files)?.beyond(rows(&after.files)?, &compared)?)?;
        let mut files = [write(rows(&table.files)?.beyond(rows(&removed)?, &compared)?)?, added].concat();
        let mut conflicts = rows(&removed)?.beyond(rows(&table.files)?, &compared)?;
        if let Layout::Groups(groups) = layout {
            let [sums, others] = groups.add_up(rows(&files)?, conflicts)?;
            (files, conflicts) = (write(sums)?, others);
        }
        let conflicts = snapshot.model.whole_periods(&engine.intervals_of(&model, conflicts)?);
        Ok(Patched { times: times.intersect(&before.done).intersect(&after.done).without(&conflicts), files })
    }

    /// A late file may be a lost one that has come again, so that its rows are stored already.
    fn reading_no_lost_rows(&self, snapshot: &Snapshot, table: &Manifest, times: &IntervalSet) -> IntervalSet {
        let Some(until) = table.inputs.lost_until.or(table.inputs.orphaned.span().map(Interval::end)) else {
            return times.clone();
        };
        let conditions = self.conditions(snapshot);
        let intervals = times.batches(snapshot.model.unit, Some(1));
        intervals.filter(|interval| conditions.reads_before(table, *interval, until) == Some(false)).collect()
    }

    /// `None` if that would not show all that has made the table stale, or would show a loss too.
    fn before_late_rows(&self, snapshot: &Snapshot, saved: &Manifest, table: &Manifest) -> Option<Earlier> {
        let (conditions, mut tables) = (self.conditions(snapshot), Vec::new());
        let is_timed = |name: &&_| !conditions.is_look_up(&Input::Table(Clone::clone(*name)), &table.done);
        for name in table.reads.keys().filter(is_timed) {
            let Some(read) = &table.reads[name] else { continue };
            let (last_read, now) = (saved.reads.get(name)?.as_ref()?, self.books.manifest(&read.version).ok()?);
            let then = match &last_read.behind {
                Some(revision) => self.revision(revision).ok()??,
                None => self.context.state.ledger.get(&last_read.version).ok()?.clone(),
            };
            // What a single source has lost is placed in time, and so left out already.
            let has_one_source = table.inputs.counted.get(name).is_some_and(|sources| sources.len() == 1);
            if then.model != *name || (then.inputs.losses != now.inputs.losses && !has_one_source) {
                return None;
            }
            tables.extend((then.files != now.files).then_some(then));
        }
        let files = conditions.files_before_late_rows(saved, table)?;
        (!files.is_empty() || !tables.is_empty()).then_some(Earlier { files, tables })
    }
}
