//! Runs a model's query over some of its past, only to see what rows that gives.

use std::sync::Arc;

use super::Work;
use super::books::View;
use super::files::NewFiles;
use crate::engine::{EarlierFiles, Input};
use crate::model::{Column, Window};
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// A table with the rows of `times` alone, from the input that `adjust` chooses. A batch that fails is not done in it.
    pub(super) fn recompute(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        adjust: &dyn Fn(&mut View),
        scratch: &mut NewFiles,
    ) -> Manifest {
        let (model, now) = (&snapshot.model, self.context.engine.now);
        let mut rebuilt = Manifest { files: Vec::new(), done: IntervalSet::default(), ..table.clone() };
        let mut pending = model.batches(times, now);
        pending.reverse();
        while let Some(interval) = pending.pop() {
            let (window, mut view) = (Window { interval, now }, self.books.view(Some(&model.name)));
            let own = Arc::new(if model.kind.is_merged() { &rebuilt } else { table }.clone());
            view.candidate = Some([own.clone(), own]);
            adjust(&mut view);
            let Ok(batch) = self.compute(snapshot, window, &rebuilt, &view, scratch) else { continue };
            match self.combine(model, window, &rebuilt, &batch, scratch) {
                Ok(files) => (rebuilt.files, rebuilt.done) = (files, rebuilt.done.union(&interval.into())),
                // Intervals that were first merged one by one may hold a key once in each.
                Err(_) if model.unit.count(interval) > 1 => {
                    let parts: Vec<_> = IntervalSet::from(interval).batches(model.unit, Some(1)).collect();
                    pending.extend(parts.into_iter().rev());
                }
                Err(_) => {}
            }
        }
        rebuilt
    }

    /// Those that hold how look-ups stood in each of `times`, and whether the model has rows of look-ups alone.
    pub(super) fn copied_columns(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        before_plan: bool,
    ) -> (Vec<Column>, bool) {
        let conditions = self.conditions(snapshot);
        let copied = if times.is_empty() { Vec::new() } else { conditions.copied_columns(table) };
        let is_copy =
            !copied.is_empty() && self.has_rows_of_look_ups_alone(snapshot, table, times, &copied, before_plan);
        // Facts take their days from a calendar too.
        (if is_copy || conditions.has_time_of_batch() { copied } else { Vec::new() }, is_copy)
    }

    /// Whether the last of `times` has values in `columns` with no input but its look-ups, as a daily copy of them has.
    pub(super) fn has_rows_of_look_ups_alone(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        columns: &[Column],
        before_plan: bool,
    ) -> bool {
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
                        let parent = read.and_then(|read| self.books.manifest(&read.version).ok());
                        view.earlier.extend(
                            parent.map(|parent| Arc::new(Manifest { files: Vec::new(), ..Manifest::clone(&parent) })),
                        );
                    }
                }
            }
        };
        let mut scratch = NewFiles::new(self);
        let alone = self.recompute(snapshot, table, &last, &emptied, &mut scratch);
        let nulls = |file: &DataFile, column: &Column| file.stats.get(&column.name).map_or(0, |stats| stats.nulls);
        alone.done.is_empty()
            || alone.files.iter().any(|file| columns.iter().any(|column| nulls(file, column) < file.rows))
    }
}
