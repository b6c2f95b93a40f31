//! Takes out of a merged table that cannot start again the keys or partitions that have left its input.
//!
//! A merge takes no key out, so the intervals that keys may have left lose their rows before they are built again.

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Conditions, Grouping};
use crate::error::Result;
use crate::model::{Kind, Model, ShortBatch, Window};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Work<'_> {
    pub fn clear_retracted(
        &self,
        task: &Task,
        replayed: Interval,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<()> {
        let model = &task.snapshot.model;
        let retracted = table.inputs.retracted.without(&table.uncorrected()).union(&self.asked_for(task));
        let cleared = retracted.intersect(&replayed.into()).intersect(&table.done);
        let lost = self.lost_intervals(task, table).intersect(&cleared);
        if !table.inputs.retracted_from.is_empty() {
            table.inputs.hold_back(&lost.intersect(&table.inputs.retracted));
        }
        let cleared = cleared.without(&lost);
        if cleared.is_empty() || !table.cadence.replays_merges(&model.kind) {
            return Ok(());
        }
        let conditions = self.conditions(&task.snapshot);
        let before = table.clone();
        let window = Window { interval: replayed, now: self.context.engine.now };
        let columns = table.columns.clone();
        let short = ShortBatch::of(model, &columns, window);
        let by_time = conditions.time_copy(table).and_then(|time| time.as_time_range());
        if let Some(kind) = &by_time {
            let others = self.context.engine.scan(table, &table.files)?.outside(kind, &cleared)?;
            table.files = new.write(table, &others, None)?;
            table.inputs.overwritten = table.inputs.overwritten.without(&cleared);
        } else if let Some(given) = self.rows_once_given(task, table, &cleared, new)? {
            let compared = if is_known_by_key(&conditions, &model.kind, table, &cleared) {
                Vec::new()
            } else {
                conditions.steady_columns(table)
            };
            table.files = self.write_from_both((model, &short.unmatched(&compared)?), table, &given, new)?;
        } else {
            let has_time =
                conditions.time_copy(table).is_some() || conditions.ranking(replayed).is_some_and(|by| by.has_order());
            let advice = if has_time || conditions.keeps_copies(&table.done) {
                ""
            } else {
                "; select the column by which it chooses its rows"
            };
            self.warn_of_late_data(format!(
                "{} cannot tell which of its rows came from {cleared}, so a key that has left there stays{advice}",
                model.name
            ));
        }
        if table.rows() == before.rows() || conditions.has_time_in_key(table) {
            return Ok(());
        }
        // A key that has lost its latest row falls back on the one before.
        let earlier = table.done.intersect(&IntervalSet::between(Timestamp::MIN, replayed.start()));
        let earlier =
            earlier.without(&table.inherited).without(&table.inputs.late).without(&table.inputs.irreplaceable());
        let earlier = self.recompute(&task.snapshot, table, &earlier, &|_| {}, new);
        if earlier.rows() > 0 {
            let lacking = self.write_from_both((model, &short.others()?), table, &earlier.files, new)?;
            // A key that the table lacked already was deleted, which those rows may not show.
            let deleted = self.write_from_both((model, &short.others()?), &before, &lacking, new)?;
            let lacking = Manifest { files: lacking, ..table.clone() };
            table.files.extend(self.write_from_both((model, &short.unmatched(&[])?), &lacking, &deleted, new)?);
        }
        Ok(())
    }

    /// The files of `table` without the keys or partitions that `before` had and `after` lacks.
    pub fn without_keys_gone(
        &self,
        (model, window): (&Model, Window),
        table: &Manifest,
        [before, after]: [&Manifest; 2],
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let short = ShortBatch::of(model, &table.columns, window);
        let before = self.rows_of(before, None, table, new)?;
        let gone = self.write_from_both((model, &short.others()?), after, &before, new)?;
        self.write_from_both((model, &short.unmatched(&[])?), table, &gone, new)
    }

    /// The rows that `times` gave from the parents as they were. `None` if that input is no longer there.
    fn rows_once_given(
        &self,
        task: &Task,
        table: &Manifest,
        times: &IntervalSet,
        new: &mut NewFiles,
    ) -> Result<Option<Vec<DataFile>>> {
        let parents = table.inputs.retracted_from.values().map(|revision| self.revision(revision));
        let parents: Option<Vec<_>> = parents.collect::<Result<_>>()?;
        let Some(parents) = parents.filter(|parents| !parents.is_empty()) else { return Ok(None) };
        let given = self.recompute(&task.snapshot, table, times, &|view| view.earlier = parents.clone(), new);
        Ok(times.without(&given.done).is_empty().then_some(given.files))
    }
}

/// Whether a key that `cleared` once gave has no row that came of lost input. Its values may differ, as look-ups change.
fn is_known_by_key(conditions: &Conditions, kind: &Kind, table: &Manifest, cleared: &IntervalSet) -> bool {
    let is_later = table.inputs.irreplaceable().span().map(Interval::end) <= cleared.span().map(Interval::start);
    is_later && *kind != Kind::Partition && conditions.grouping() != Grouping::Sums
}
