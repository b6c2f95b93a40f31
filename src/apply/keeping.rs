//! Keeps the stored rows that a build which nobody asked for by name would lose: one for lookback, for late rows, or
//! for a parent's change. It warns, and goes on.

use super::Work;
use super::files::NewFiles;
use crate::error::Result;
use crate::model::{Kind, MatchAction, Matched, Model, Window};
use crate::plan::Task;
use crate::snapshot::{Cadence, DataFile, Manifest, WITHHELD};
use crate::sql::quote_name;
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// The times that a plan builds again because the user said so. It stops, where a run would keep their rows.
    fn asked_for(&self, task: &Task) -> IntervalSet {
        if self.plan.is_some() { task.redo.clone() } else { IntervalSet::default() }
    }

    /// The files of a batch by time range, with the stored rows in place of its own wherever it falls short of them.
    /// Also returns those intervals.
    pub(super) fn keep_lost_intervals(
        &self,
        task: &Task,
        batch: Interval,
        table: &Manifest,
        computed: Result<Vec<DataFile>>,
        new: &mut NewFiles,
    ) -> Result<(Vec<DataFile>, IntervalSet)> {
        let (engine, model, inputs) = (self.context.engine, &task.snapshot.model, &table.inputs);
        let past = table.done.union(&inputs.irreplaceable()).intersect(&batch.into()).without(&self.asked_for(task));
        let Some(time_column) = model.kind.time_column().filter(|_| !past.is_empty()) else {
            return Ok((computed?, IntervalSet::default()));
        };
        let conditions = self.conditions(&task.snapshot);
        // The first must come back row for row. In the others values may change, but there may not be fewer rows.
        let exact = past.intersect(&inputs.irreplaceable());
        let counted = match conditions.reads_only_outside() {
            true => past.clone(),
            false => past.intersect(&table.uncorrected().union(&inputs.overwritten)),
        };
        let files = match computed {
            Err(error) if error.is_missing_file() && exact == batch.into() => Vec::new(),
            computed => computed?,
        };
        let copies = past.intersect(&inputs.outdated);
        let Some(span) = past.span().filter(|_| [&exact, &counted, &copies].iter().any(|times| !times.is_empty()))
        else {
            return Ok((files, IntervalSet::default()));
        };
        let rows = |files: &[DataFile], times| engine.scan(table, files)?.within(&model.kind, times);
        let shortfall =
            |compared: &[_]| engine.shortfall(model, rows(&table.files, span)?, Some(rows(&files, span)?), compared);
        let mut kept = IntervalSet::default();
        if !exact.is_empty() || !counted.is_empty() {
            let found = shortfall(&conditions.steady_columns(table))?;
            kept = found.lacking.intersect(&exact);
            // With as many rows in all, they have moved from one interval to another.
            if found.net < 0 {
                kept = kept.union(&found.fewer.intersect(&counted));
            }
        }
        let copied = if copies.is_empty() { Vec::new() } else { conditions.copied_columns(table) };
        if !copied.is_empty() {
            kept = kept.union(&shortfall(&copied)?.lacking.intersect(&copies));
        }
        if kept.is_empty() {
            return Ok((files, kept));
        }
        self.tell_of_kept_rows(task, &kept, &super::irreplaceable::cause(table, &kept));
        let mut spliced = Vec::new();
        for (times, from) in [(&kept, &table.files), (&IntervalSet::from(batch).without(&kept), &files)] {
            for range in times.iter() {
                spliced.extend(new.write(table, &rows(from, range)?, Some((time_column, range)))?);
            }
        }
        Ok((spliced, kept))
    }

    /// A merged table whose input is not what it was does not start again from no rows.
    pub(super) fn keep_merged_rows(&self, task: &mut Task, table: &mut Manifest) {
        let at_risk = table.inputs.irreplaceable().union(&table.uncorrected());
        if !task.afresh || at_risk.is_empty() || !self.asked_for(task).is_empty() {
            return;
        }
        if let Cadence::InOrder { replays: false, .. } = table.cadence {
            let withheld = std::mem::take(&mut table.stale).without(&table.inputs.late);
            table.mark_late(&withheld, WITHHELD);
            task.take_aim(table);
        }
        task.afresh = false;
    }

    /// The batch cut where the past ends, if the past is to be put together with rows whose files have gone.
    pub(super) fn replay_apart(&self, task: &Task, stored: &Manifest, batch: Interval) -> Option<[Interval; 2]> {
        let mark = stored.built_until().filter(|_| task.snapshot.model.kind.is_merged())?;
        let [past, new] = [Interval::new(batch.start(), mark)?, Interval::new(mark, batch.end())?];
        (!stored.inputs.orphaned.is_empty()).then_some([past, new])
    }

    /// Going over the past without some of its files may have put older rows in the place of theirs. This takes the
    /// stored ones back: those that are later, or all where nothing tells.
    pub(super) fn keep_gathered_rows(
        &self,
        task: &Task,
        stored: &Manifest,
        replayed: Interval,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<()> {
        let orphaned = stored.inputs.orphaned.intersect(&replayed.into());
        let (model, engine) = (&task.snapshot.model, self.context.engine);
        if orphaned.is_empty() || stored.files.is_empty() || model.kind.has_history() || stored.files == table.files {
            return Ok(());
        }
        let time = self.conditions(&task.snapshot).copy_of_time(&stored.inputs, &stored.done);
        let kind = match (&model.kind, time) {
            (Kind::UniqueKey { when_matched, merge_filter, .. }, _)
                if !when_matched.is_empty() || merge_filter.is_some() =>
            {
                return Ok(());
            }
            (Kind::UniqueKey { key, .. }, Some(time)) => {
                let when_matched =
                    vec![Matched { condition: is_to_stay(&time, &orphaned), action: MatchAction::SetAll }];
                Kind::UniqueKey { key: key.clone(), when_matched, merge_filter: None }
            }
            (kind, _) => {
                let compared = self.conditions(&task.snapshot).steady_columns(stored);
                let [before, after] = [stored, &*table].map(|table| engine.scan(table, &table.files));
                if !engine.shortfall(model, before?, Some(after?), &compared)?.lacking.is_empty() {
                    let cause = super::irreplaceable::cause(stored, &orphaned);
                    self.tell_of_kept_rows(task, &orphaned, &format!("{cause}, so late rows only add keys"));
                    table.inputs.late = table.inputs.late.union(&orphaned.intersect(&stored.stale));
                }
                kind.clone()
            }
        };
        // Written again, since a merge takes its batch's files into the table, and these may be there already.
        let gathered = new.write(table, &engine.scan(stored, &stored.files)?, None)?;
        let window = Window { interval: replayed, now: engine.now };
        table.files = self.merge(&Model { kind, ..model.clone() }, window, table, &gathered, new)?;
        Ok(())
    }
}

/// A stored row, which is the merge's `source`, stays if it is the later one, or as late and from a file that has gone.
fn is_to_stay(time: &str, orphaned: &IntervalSet) -> String {
    let time = quote_name(time);
    let within = |range: Interval| {
        let [start, end] = [range.start(), range.end()].map(|at| at.strftime("%Y-%m-%d %H:%M:%S"));
        let at = format!("CAST(source.{time} AS TIMESTAMP)");
        format!("({at} >= TIMESTAMP '{start}' AND {at} < TIMESTAMP '{end}')")
    };
    let is_orphaned = orphaned.iter().map(within).collect::<Vec<_>>().join(" OR ");
    format!("source.{time} > target.{time} OR (source.{time} = target.{time} AND ({is_orphaned}))")
}
