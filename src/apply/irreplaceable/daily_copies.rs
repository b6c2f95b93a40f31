//! Tells a daily copy of look-ups, such as each day's stock, from facts that are only labelled by them.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::View;
use crate::engine::{EarlierFiles, Input};
use crate::error::Result;
use crate::model::Column;
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// Marks the intervals that a merged table is about to go over again, and that today's look-ups would overwrite.
    pub fn note_outdated_copies(&self, task: &Task, table: &mut Manifest) -> Result<()> {
        let engine = self.context.engine;
        let snapshot = &task.snapshot;
        let times = task.intervals.intersect(&table.inputs.outdated).without(&table.inputs.irreplaceable());
        let times = times.without(&self.asked_for(task));
        let Some(span) = times.span().filter(|_| table.cadence.replays_merges(&snapshot.model.kind)) else {
            return Ok(());
        };
        let (copied, true) = self.copied_columns(snapshot, table, &times, false) else { return Ok(()) };
        let model = self.conditions(snapshot).by_time(table);
        let mut scratch = NewFiles::new(self);
        let again = self.recompute(snapshot, table, &times, &|_| {}, &mut scratch);
        let [stored, again] =
            [&*table, &again].map(|table| engine.scan(table, &table.files)?.within(&model.kind, span));
        let found = engine.shortfall(&model, stored?, Some(again?), &copied)?;
        // Where the rows cannot be placed, those of other intervals are lacking in any case.
        let changed = if model.kind.time_column().is_some() { found.lacking } else { found.gaining };
        table.inputs.keep(&changed.intersect(&times));
        Ok(())
    }

    /// Those that hold how look-ups stood in each of `times`, and whether the model has rows of look-ups alone.
    pub fn copied_columns(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        before_plan: bool,
    ) -> (Vec<Column>, bool) {
        let conditions = self.conditions(snapshot);
        let mut copied = if times.is_empty() { Vec::new() } else { conditions.copied_columns(table) };
        if copied.is_empty() {
            return (copied, false);
        }
        let looked_up = conditions.looked_up_columns(table);
        let alone = self.rows_of_look_ups_alone(snapshot, table, times, before_plan);
        let counting = conditions.counting_columns(table);
        let is_count = |column: &Column| counting.contains(column) && has_counts(&alone, column);
        copied.retain(|column| looked_up.contains(column) || is_count(column));
        if !copied.is_empty() && has_values(&alone, &copied) {
            return (copied, true);
        }
        // What is only joined to the batch's own rows is a label, unless it is a number, such as the day's stock.
        copied.retain(|column| column.of.arrow().is_numeric() && conditions.has_time_of_batch());
        (copied, false)
    }

    /// Whether the last of `times` has values in `columns` with no input but its look-ups, as a daily copy of them has.
    pub fn has_rows_of_look_ups_alone(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        columns: &[Column],
    ) -> bool {
        has_values(&self.rows_of_look_ups_alone(snapshot, table, times, false), columns)
    }

    /// Only the statistics of its files are left.
    fn rows_of_look_ups_alone(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        before_plan: bool,
    ) -> Manifest {
        let last = times.span().map(|span| Interval::ending_at(span.end(), snapshot.model.unit)).into_iter().collect();
        let conditions = self.conditions(snapshot);
        let mut timed = conditions.timed_inputs(table);
        timed.retain(|(input, _)| !conditions.is_list_of_days(input));
        let emptied = |view: &mut View| {
            view.before_plan = before_plan;
            for (input, _) in &timed {
                match input {
                    Input::Files(paths) => {
                        let none = EarlierFiles { paths: paths.clone(), is_emptied: true, ..EarlierFiles::default() };
                        view.earlier_files.insert(paths.clone(), none);
                    }
                    Input::Table(name) => {
                        let read = table.reads.get(name).and_then(Option::as_ref);
                        let parent = read.and_then(|read| self.staging.manifest(&read.version).ok());
                        view.earlier.extend(
                            parent.map(|parent| Arc::new(Manifest { files: Vec::new(), ..Manifest::clone(&parent) })),
                        );
                    }
                }
            }
        };
        self.recompute(snapshot, table, &last, &emptied, &mut NewFiles::new(self))
    }
}

/// In doubt it has, as when it could not be built.
fn has_values(table: &Manifest, columns: &[Column]) -> bool {
    let nulls = |file: &DataFile, column: &Column| file.stats.get(&column.name).map_or(0, |stats| stats.nulls);
    table.done.is_empty() || table.files.iter().any(|file| columns.iter().any(|column| nulls(file, column) < file.rows))
}

fn has_counts(table: &Manifest, column: &Column) -> bool {
    let is_zero = |file: &DataFile| file.stats.get(&column.name).is_some_and(|stats| stats.range == Some((0, 0)));
    !table.files.iter().all(is_zero)
}
