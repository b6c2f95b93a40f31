//! Tells a daily copy of look-ups, such as each day's stock, from facts that are only labelled by
//! them.
//!
//! The test is to run the query with no facts: only a daily copy still has values.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::{ReadFrom, StagedCatalog};
use crate::engine::{EarlierFiles, ModelInput};
use crate::error::Result;
use crate::model::Column;
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

#[derive(Default)]
pub struct CopiedColumns {
    pub columns: Vec<Column>,
    /// The model has rows that are made of look-ups alone.
    pub is_daily_copy: bool,
}

impl Work<'_> {
    /// Marks as irreplaceable the days of a merged daily copy that a replay would fill from today's
    /// look-ups.
    pub fn note_outdated_copies(&self, task: &Task, table: &mut Manifest) -> Result<()> {
        let snapshot = &task.snapshot;
        if !table.cadence.replays_merges(&snapshot.model.kind) {
            return Ok(());
        }
        let times = task
            .intervals
            .intersect(&table.inputs.outdated)
            .without(&table.inputs.irreplaceable());
        let times = times.without(&self.requested_times(task));
        let Some(span) = times.span() else {
            return Ok(());
        };
        let copied = self.copied_columns(snapshot, table, &times, ReadFrom::Staged);
        if !copied.is_daily_copy {
            return Ok(());
        }
        let model = self.conditions(snapshot).by_time(table);
        let mut scratch = NewFiles::new(self);
        let again = self.recompute(snapshot, table, &times, &mut scratch);
        let before = self.scan(table)?.within(&model.kind, span)?;
        let after = self.scan(&again)?.within(&model.kind, span)?;
        let found = self
            .context
            .engine
            .shortfall(&model, before, Some(after), &copied.columns)?;
        // Where the rows cannot be placed in time, those of other intervals are lacking in any
        // case.
        let changed = if model.kind.time_column().is_some() {
            found.lacking
        } else {
            found.gaining
        };
        table.inputs.keep(&changed.intersect(&times));
        Ok(())
    }

    /// The columns that record how look-ups stood in each of `times`.
    pub fn copied_columns(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        read_from: ReadFrom,
    ) -> CopiedColumns {
        let conditions = self.conditions(snapshot);
        let mut copied = if times.is_empty() {
            Vec::new()
        } else {
            conditions.copied_columns(table)
        };
        if copied.is_empty() {
            return CopiedColumns::default();
        }
        let looked_up = conditions.looked_up_columns(table);
        let alone = self.rows_of_look_ups_alone(snapshot, table, times, read_from);
        let counting = conditions.counting_columns(table);
        let is_count = |column: &Column| counting.contains(column) && has_counts(&alone, column);
        copied.retain(|column| looked_up.contains(column) || is_count(column));
        if !copied.is_empty() && has_values(&alone, &copied) {
            return CopiedColumns {
                columns: copied,
                is_daily_copy: true,
            };
        }
        // What is only joined to the batch's own rows is a label, unless it is a number, such as
        // the day's stock.
        copied.retain(|column| column.of.arrow().is_numeric() && conditions.has_time_of_batch());
        CopiedColumns {
            columns: copied,
            is_daily_copy: false,
        }
    }

    /// Whether the last of `times` has values in `columns` with no input but its look-ups, as a
    /// daily copy of them has.
    pub fn has_rows_of_look_ups_alone(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        columns: &[Column],
    ) -> bool {
        has_values(
            &self.rows_of_look_ups_alone(snapshot, table, times, ReadFrom::Staged),
            columns,
        )
    }

    /// Builds the last of `times` with every input by time emptied. The files are removed, so only
    /// their statistics are of use.
    fn rows_of_look_ups_alone(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        read_from: ReadFrom,
    ) -> Manifest {
        let last = times
            .span()
            .map(|span| Interval::ending_at(span.end(), snapshot.model.unit))
            .into_iter()
            .collect();
        let conditions = self.conditions(snapshot);
        let mut timed = conditions.timed_inputs(table);
        timed.retain(|(input, _)| !conditions.is_plain_calendar(input));
        let emptied = |catalog: &mut StagedCatalog| {
            catalog.read_from = read_from;
            for (input, _) in &timed {
                match input {
                    ModelInput::Files(paths) => {
                        let none = EarlierFiles {
                            paths: paths.clone(),
                            is_emptied: true,
                            ..EarlierFiles::default()
                        };
                        catalog.earlier_files.insert(paths.clone(), none);
                    }
                    ModelInput::Table(name) => {
                        let read = table.reads.get(name).and_then(Option::as_ref);
                        if let Some(read) = read
                            && let Ok(parent) = self.staging.manifest(&read.version)
                        {
                            catalog.earlier.push(Arc::new(Manifest {
                                files: Vec::new(),
                                ..Manifest::clone(&parent)
                            }));
                        }
                    }
                }
            }
        };
        self.recompute_from(snapshot, table, &last, &emptied, &mut NewFiles::new(self))
    }
}

/// Whether any of the columns has a value other than NULL. True in doubt, as when the table could
/// not be built.
fn has_values(table: &Manifest, columns: &[Column]) -> bool {
    let nulls = |file: &DataFile, column: &Column| {
        file.stats.get(&column.name).map_or(0, |stats| stats.nulls)
    };
    table.done.is_empty()
        || table
            .files
            .iter()
            .any(|file| columns.iter().any(|column| nulls(file, column) < file.rows))
}

fn has_counts(table: &Manifest, column: &Column) -> bool {
    let is_zero = |file: &DataFile| {
        file.stats
            .get(&column.name)
            .is_some_and(|stats| stats.range == Some((0, 0)))
    };
    !table.files.iter().all(is_zero)
}
