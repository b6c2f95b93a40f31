//! Warns of a timestamp that is compared with `@end_date`, which is midnight and so cuts off most
//! of the last day.

use std::sync::Arc;

use super::{Search, mentions};
use crate::engine::TableShape;
use crate::model::{Type, Window, find_column};
use crate::name::{ModelName, NameIndex};
use crate::plan::Task;
use crate::snapshot::{InputColumn, Snapshot};
use crate::time::Interval;

impl<'a> Search<'a> {
    pub(super) fn end_date_warning(&self, task: &'a Task) -> Option<String> {
        let snapshot = &*task.snapshot;
        let model = &snapshot.model;
        let project = self.local.project;
        let variable = ["end_ds", "end_date", "end_dt::date", "end_ts::date"];
        let variable = variable
            .into_iter()
            .find(|name| mentions(model, &[*name]))?;
        let inputs = &snapshot.lineage.rows.inputs;
        let type_of = |input: &InputColumn| self.column(snapshot, input).map(|column| &column.of);
        let is_text = |input: &InputColumn| type_of(input) == Some(&Type::Text);
        let is_parsed = mentions(model, &["timestamp", "strptime"]);
        let has_timestamps = is_parsed
            || inputs
                .iter()
                .any(|input| type_of(input).is_some_and(|of| of.is_timestamp()));
        if !has_timestamps && !inputs.iter().any(is_text) {
            return None;
        }
        let names = NameIndex::new(snapshot.parents.iter().chain([&model.name]));
        let shapes = |name: &ModelName| {
            Ok(Arc::new(TableShape::of(
                &project.snapshots[names.require(name)?],
            )))
        };
        let bounded = |window| {
            self.local
                .engine
                .timestamps_bounded_by_end_date(model, window, &shapes)
        };
        // A path that holds a date names no file at a made-up time.
        let first = Window {
            interval: Interval::ending_at(model.unit.add(task.start, 1), model.unit),
            now: self.local.engine.now,
        };
        let columns = bounded(Window::made_up(0))
            .or_else(|_| bounded(first))
            .ok()?;
        let holds_midnights = |name: &String| match inputs
            .iter()
            .find(|input| input.1.eq_ignore_ascii_case(name))
        {
            Some(input) if is_text(input) && !is_parsed => {
                !self.holds_times_of_day(snapshot, input)
            }
            Some(input) => self.is_truncated(snapshot, input),
            None => mentions(model, &["trunc"]) || !has_timestamps,
        };
        let column = columns.into_iter().find(|name| !holds_midnights(name))?;
        Some(format!(
            "{} compares the timestamp `{column}` with @{variable}, which is midnight, so the \
             later rows of each batch's last day are left out; compare it with @end_ts or @end_dt, \
             or cast it to DATE",
            model.name
        ))
    }

    /// For a column of text, by the source that it is a copy of.
    fn holds_times_of_day(&self, reader: &Snapshot, input: &InputColumn) -> bool {
        if let Some((parent, trace)) = self.parent(reader, input) {
            return trace.is_copy
                && trace
                    .inputs
                    .iter()
                    .any(|above| self.holds_times_of_day(parent, above));
        }
        let source = reader
            .sources
            .iter()
            .find(|(source, _)| source.to_string() == input.0);
        let Some((source, columns)) = source else {
            return false;
        };
        let Some(column) = find_column(columns, &input.1).map(|position| &columns[position]) else {
            return false;
        };
        self.local
            .engine
            .has_times_of_day((source, columns), column, reader.model.dialect)
            .unwrap_or(false)
    }

    /// Whether a model above seems to have cut the column down to whole days.
    fn is_truncated(&self, reader: &Snapshot, input: &InputColumn) -> bool {
        let Some((parent, trace)) = self.parent(reader, input) else {
            return false;
        };
        match trace.inputs.first() {
            Some(above) if trace.is_copy => self.is_truncated(parent, above),
            _ => mentions(&parent.model, &["trunc"]),
        }
    }
}
