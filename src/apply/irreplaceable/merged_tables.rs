//! Builds a merged table that has lost some of its input, so that it cannot start again from no rows.

use super::joined_losses::Suspects;
use super::patching::Patched;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::dialect::Dialect;
use crate::engine::Grouping;
use crate::error::{Error, Result};
use crate::model::{Kind, MatchAction, Matched, Model, ShortBatch, Window};
use crate::plan::Task;
use crate::snapshot::{Cadence, DataFile, Manifest, WITHHELD};
use crate::sql::quote_name;
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// A merged table whose input is not what it was does not start again from no rows.
    pub fn keep_merged_rows(&self, task: Task, table: &mut Manifest) -> Task {
        let at_risk = table.inputs.irreplaceable().union(&table.uncorrected());
        let has_lost_others = table.cadence.replays()
            && !self.named_window(&task).is_empty()
            && !table.inputs.overwritten.without(&self.named_window(&task)).is_empty();
        let is_asked_for = !self.asked_for(&task).is_empty() && (self.may_drop(table) || !has_lost_others);
        if !task.starts_afresh() || at_risk.is_empty() || is_asked_for {
            return task;
        }
        if let Cadence::InOrder { replays: false, .. } = table.cadence {
            let withheld = std::mem::take(&mut table.stale).without(&table.inputs.late);
            table.mark_late(&withheld, WITHHELD);
            return task.replanned_for(table).keeping_rows();
        }
        task.keeping_rows()
    }

    /// Marks the intervals that a merged table is about to go over again, and whose rows need what a joined source has lost.
    pub fn note_joined_losses(&self, task: &Task, table: &mut Manifest) -> Result<()> {
        if !table.cadence.replays_merges(&task.snapshot.model.kind) {
            return Ok(());
        }
        let times = task.intervals.intersect(&table.inputs.joined).without(&table.inputs.irreplaceable());
        let times = times.without(&self.asked_for(task));
        let suspects = Suspects { lacking: times.clone(), differing: times };
        let lost = self.lost_in_joins(&task.snapshot, table, &suspects, false)?;
        table.inputs.keep(&lost);
        // It was to start again, which may have been for keys that have left.
        if task.starts_afresh() && !lost.is_empty() {
            table.inputs.retracted = table.inputs.retracted.union(&table.stale.intersect(&table.inputs.taken_in));
        }
        Ok(())
    }

    /// Whether the user has given up the table's irreplaceable rows.
    pub fn may_drop(&self, table: &Manifest) -> bool {
        self.plan.is_some_and(|plan| plan.allow_destructive.contains(&table.model))
    }

    /// The intervals whose input has gone, but for those that the user means to change.
    pub fn lost_intervals(&self, task: &Task, stored: &Manifest) -> IntervalSet {
        stored.inputs.orphaned.union(&stored.inputs.overwritten.without(&self.named_window(task)))
    }

    /// The part of a restatement for which the user gave times.
    pub fn named_window(&self, task: &Task) -> IntervalSet {
        let windows = self.plan.iter().flat_map(|plan| plan.restated.values());
        let named = windows.filter(|window| **window != Interval::ALL.into()).flat_map(IntervalSet::iter);
        named.collect::<IntervalSet>().widen(task.snapshot.model.unit).intersect(&self.asked_for(task))
    }

    /// Whether a batch of the past has nothing to give, as its path names files that have gone.
    pub fn has_lost_its_files(&self, task: &Task, stored: &Manifest, batch: Interval, error: &Error) -> bool {
        let is_lost = || IntervalSet::from(batch).without(&self.lost_intervals(task, stored)).is_empty();
        stored.cadence.replays_merges(&task.snapshot.model.kind) && error.is_missing_file() && is_lost()
    }

    /// A batch may read earlier days too. If their input has gone, it replaces no partition or sum that came of it.
    pub fn complete_batch(
        &self,
        task: &Task,
        window: Window,
        table: &Manifest,
        batch: Vec<DataFile>,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let model = &task.snapshot.model;
        let lost = table.inputs.irreplaceable();
        let is_new = table.built_until().is_some_and(|mark| mark <= window.interval.start());
        // Going over the lost days themselves is left to `keep_gathered_rows`.
        let is_later =
            |span: &Interval| model.kind.is_merged() && span.end() <= window.interval.start() && !self.may_drop(table);
        let Some(span) = lost.span().filter(|span| (is_new || is_later(span)) && !model.kind.has_history()) else {
            return Ok(batch);
        };
        let conditions = self.conditions(&task.snapshot);
        let until = table.inputs.lost_until.map_or(span.end(), |until| until.min(span.end()));
        let reads_lost = conditions.reads_before(table, window.interval, until);
        let warn = |what: &str| {
            let name = &model.name;
            let cause = super::cause(table, &lost);
            let times = IntervalSet::from(window.interval);
            self.warn_of_late_data(format!(
                "{name} reads for {times} earlier days whose input is lost ({cause}), so {what}; to keep such days, gather \
                 the files in a model by time range, and read that"
            ));
        };
        let is_partition = model.kind == Kind::Partition;
        if !reads_lost.unwrap_or(is_partition) {
            return Ok(batch);
        }
        let grouping = conditions.grouping();
        if !table.cadence.replays_merges(&model.kind) || (!is_partition && grouping != Grouping::Sums) {
            warn("it may lack rows");
            return Ok(batch);
        }
        // A sum by key may have any time, such as that of its last row.
        let partitioned_by = model.columns_in(&model.partitioned_by, &table.columns)?;
        let partition_time = partitioned_by.iter().map(|at| &table.columns[*at]).find(|column| column.of.is_temporal());
        let own_time = conditions.time_copy(table).filter(|_| grouping == Grouping::None).map(|time| time.column);
        let time = if is_partition {
            own_time.or(partition_time.map(|column| column.name.clone()))
        } else {
            conditions.period_in_key().filter(|_| conditions.keeps_copies(&table.done))
        };
        let is_placed = time.is_some();
        // With no filter on its time, it has also read the rows of days that were not due.
        let until = table.inputs.gone_until().filter(|_| !is_partition).map_or(until, |gone| gone.max(until));
        // With nothing to go by, a batch is taken to bring its partitions whole, as a snapshot does.
        if reads_lost.is_none() && time.is_none() {
            return Ok(batch);
        }
        let at_risk = time.map_or("TRUE".to_owned(), |time| {
            format!(
                "CAST({} AS TIMESTAMP) < TIMESTAMP '{}'",
                quote_name(&time),
                until.strftime("%Y-%m-%d %H:%M:%S%.6f")
            )
        });
        let short = ShortBatch { model, columns: &table.columns, at_risk, window };
        let lacking =
            self.write_from_both((model, &short.lacking(&conditions.steady_columns(table))?), table, &batch, new)?;
        if lacking.iter().all(|file| file.rows == 0) {
            // A new row may just make up for a lost one, and a new key has no stored row to fall short of.
            if !is_partition && !is_placed {
                warn("it may lack rows");
            }
            return Ok(batch);
        }
        if grouping == Grouping::None {
            warn("it keeps the rows that it had from them");
            return Ok([batch, lacking].concat());
        }
        warn(&format!("its stored {} stay as they were", if is_partition { "partitions" } else { "keys" }));
        self.write_from_both((model, &short.others()?), table, &batch, new)
    }

    /// The batch cut where the past ends, if the past is to be put together with rows whose input has gone.
    pub fn replay_apart(&self, task: &Task, stored: &Manifest, batch: Interval) -> Option<[Interval; 2]> {
        let mark = stored.built_until().filter(|_| task.snapshot.model.kind.is_merged())?;
        let [past, new] = [Interval::new(batch.start(), mark)?, Interval::new(mark, batch.end())?];
        (!self.lost_intervals(task, stored).is_empty()).then_some([past, new])
    }

    /// Going over the past without some of its input may have put older rows, or parts of sums and partitions, in the
    /// place of the stored ones. This takes those back: the later ones, or all where nothing tells.
    pub fn keep_gathered_rows(
        &self,
        task: &Task,
        stored: &Manifest,
        replayed: Interval,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<()> {
        let mut lost = self.lost_intervals(task, stored).intersect(&replayed.into());
        let model = &task.snapshot.model;
        let engine = self.context.engine;
        if lost.is_empty() || stored.files.is_empty() || !stored.cadence.replays() || stored.files == table.files {
            return Ok(());
        }
        let conditions = self.conditions(&task.snapshot);
        let (_, is_copy) = self.copied_columns(&task.snapshot, stored, &lost, false);
        // A daily extract is there to overwrite the rows that it has, unless each day has its own.
        if conditions.keeps_copies(&stored.done) && stored.inputs.orphaned.is_empty() && !is_copy {
            return Ok(());
        }
        let time = conditions.time_copy(stored);
        let window = Window { interval: replayed, now: engine.now };
        if let Some(kind) = time.as_ref().and_then(|time| time.as_time_range())
            && conditions.has_time_in_key(stored)
        {
            let back = self.back_in_other_files(task, stored, &lost, new)?;
            table.inputs.renew(&back);
            lost = lost.without(&back);
            lost = lost.without(&self.patch_merged_rows(task, stored, (&kind, &lost), table, new)?);
            if lost.is_empty() {
                return Ok(());
            }
        }
        let has_other_labels = self.drop_new_labels(task, stored, (&lost, window), table, new)?;
        let lacks_joined_rows = !lost.intersect(&stored.inputs.joined).without(&stored.inputs.orphaned).is_empty();
        let stored = &self.without_replaced_versions(task, stored, replayed, table, new)?;
        if let Kind::UniqueKey { key, .. } = &model.kind
            && conditions.grouping() != Grouping::Sums
            && !has_other_labels
            && !lacks_joined_rows
            && !is_copy
        {
            lost = lost.intersect(&stored.inputs.orphaned);
            if let Some(time) = &time {
                let condition = is_to_stay(&time.column, &lost);
                let when_matched = vec![Matched { condition, action: MatchAction::SetAll }];
                let kind = Kind::UniqueKey { key: key.clone(), when_matched, merge_filter: None };
                let gathered = self.rows_of(stored, None, table, new)?;
                let files = self.merge(&Model { kind, ..model.clone() }, window, table, &gathered, new)?;
                if conditions.grouping() == Grouping::Picks || stored.inputs.outdated.is_empty() {
                    self.report_tied_versions(task, (&time.column, &lost.intersect(&stored.stale)), table, &files)?;
                }
                table.files = files;
                return Ok(());
            }
            if lost.is_empty() {
                return Ok(());
            }
        }
        let kind = time.and_then(|time| time.as_time_range());
        let gathered = self.rows_of(stored, kind.as_ref().map(|kind| (kind, &lost)), table, new)?;
        let [before, after] = [&gathered, &table.files].map(|files| engine.scan(table, files));
        let after = match &kind {
            Some(kind) => after?.during(kind, &lost)?,
            None => after?,
        };
        let found = engine.shortfall(model, before?, Some(after), &conditions.steady_columns(stored))?;
        let is_masked = conditions.grouping() == Grouping::Sums
            && found.gaining.is_empty()
            && !stored.inputs.orphaned_beside_other_rows().intersect(&lost).intersect(&stored.stale).is_empty();
        if found.lacking.is_empty() && !has_other_labels && !is_masked {
            return Ok(());
        }
        let cause = super::cause(stored, &lost);
        self.tell_of_kept_rows(
            task,
            &lost,
            &if has_other_labels || is_copy { cause } else { format!("{cause}, so late rows only add keys") },
        );
        let withheld = if kind.is_some() { lost } else { replayed.into() };
        // The keys that a look-up has gained since were not there on those days.
        if is_copy {
            let others = kind.map(|kind| engine.scan(table, &table.files)?.outside(&kind, &withheld)).transpose()?;
            table.files = others.map(|rows| new.write(table, &rows, None)).transpose()?.unwrap_or_default();
        }
        table.inputs.hold_back(&withheld.intersect(&stored.stale));
        table.files = self.merge(model, window, table, &gathered, new)?;
        Ok(())
    }

    /// The part of `lost` whose stored rows other files give, as when those of a month were joined into one.
    fn back_in_other_files(
        &self,
        task: &Task,
        stored: &Manifest,
        lost: &IntervalSet,
        new: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let inputs = &stored.inputs;
        let conditions = self.conditions(&task.snapshot);
        let files = inputs.all_sources().flat_map(|source| &source.files);
        let covered = files.filter_map(|file| file.time).collect::<IntervalSet>();
        let [covered, other_rows] =
            [covered, inputs.orphaned_beside_other_rows()].map(|times| times.widen(task.snapshot.model.unit));
        let times = lost.intersect(&inputs.orphaned).intersect(&covered).without(&other_rows).without(&inputs.joined);
        // Where the query picks, a lost row may have ruled out one that is yet to come.
        if times.is_empty() || conditions.scans_unless_picking().is_none() {
            return Ok(IntervalSet::default());
        }
        let engine = self.context.engine;
        let model = conditions.by_time(stored);
        let again = self.recompute(&task.snapshot, stored, &times, &|_| {}, new);
        let [before, after] =
            [stored, &again].map(|table| engine.scan(table, &table.files)?.during(&model.kind, &times));
        let found = engine.shortfall(&model, before?, Some(after?), &conditions.steady_columns(stored))?;
        Ok(times.intersect(&again.done).without(&inputs.whole_batches(&found.differing())))
    }

    /// Returns the part of `lost` that now has its stored rows with the late ones worked in. `kind` places the rows.
    fn patch_merged_rows(
        &self,
        task: &Task,
        stored: &Manifest,
        (kind, lost): (&Kind, &IntervalSet),
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let Patched { times, files } = self.patch(&task.snapshot, stored, lost, new)?;
        if !times.is_empty() {
            self.tell_of_kept_rows(task, &times, &super::cause(stored, &times));
            let patched = self.rows_of(&Manifest { files, ..stored.clone() }, Some((kind, &times)), table, new)?;
            let others = self.context.engine.scan(table, &table.files)?.outside(kind, &times)?;
            table.files = [new.write(table, &others, None)?, patched].concat();
            table.inputs.late = table.inputs.late.without(&times);
        }
        Ok(times)
    }

    /// New files for `table`, with the rows of `from`: all, or those that a kind by time range places in some times.
    /// They are written again, since a merge takes its batch's files into the table, and these may be there already.
    pub fn rows_of(
        &self,
        from: &Manifest,
        times: Option<(&Kind, &IntervalSet)>,
        table: &Manifest,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let rows = self.context.engine.scan(from, &from.files)?.padded_to(&table.columns, Dialect::DuckDb)?;
        match times {
            Some((kind, times)) => new.write(table, &rows.during(kind, times)?, None),
            None => new.write(table, &rows, None),
        }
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
    let is_orphaned = orphaned.iter().map(within).chain(["FALSE".to_owned()]).collect::<Vec<_>>().join(" OR ");
    format!("source.{time} > target.{time} OR (source.{time} = target.{time} AND ({is_orphaned}))")
}
