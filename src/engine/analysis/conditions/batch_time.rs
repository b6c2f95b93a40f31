//! Models that stamp their rows with the time of their batch, as with `@end_date AS day`.
//!
//! Their rows depend on how the intervals were cut into batches, so the table records its batches,
//! and is built again in the same ones.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::Conditions;
use super::outline::Outline;
use crate::engine::Rows;
use crate::engine::analysis::lost_input::merged::TimeCopy;
use crate::engine::analysis::lost_input::shortfall::times_in;
use crate::engine::analysis::plans::{
    columns_of, contains, definition, is_in_schema, is_subquery, substitute,
};
use crate::error::Result;
use crate::model::Window;
use crate::snapshot::{Cadence, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Conditions<'_> {
    /// The batches in which finished `times` are built again.
    pub fn past_batches(&self, table: &Manifest, times: &IntervalSet) -> Vec<Interval> {
        let batches = self
            .snapshot
            .model
            .batches(&table.inputs.whole_batches(times), self.engine.now);
        batches
            .into_iter()
            .flat_map(|batch| {
                self.cut_as_built(table, batch)
                    .unwrap_or_else(|| vec![batch])
            })
            .collect()
    }

    /// Cuts `batch` into the batches that first built it, since one batch would stamp all their
    /// rows with the same time. `None` if it needs no cutting.
    pub fn cut_as_built(&self, table: &Manifest, batch: Interval) -> Option<Vec<Interval>> {
        let model = &self.snapshot.model;
        let together = table.inputs.built_together.as_deref().unwrap_or_default();
        let batch_from = |start| {
            let built = together
                .binary_search_by_key(&start, |built| built.start())
                .ok()
                .map(|at| together[at]);
            let built = built
                .filter(|built| built.end() <= batch.end())
                .unwrap_or_else(|| model.period_at(start));
            Interval::new(start, built.end().min(batch.end()))
        };
        if batch_from(batch.start()) == Some(batch) || !self.has_time_of_batch_in_key(batch) {
            return None;
        }
        Some(
            std::iter::successors(batch_from(batch.start()), |part| batch_from(part.end()))
                .collect(),
        )
    }

    /// Notes a batch that is now part of the table.
    pub fn note_batch(&self, table: &mut Manifest, batch: Interval) {
        if table.inputs.built_together.is_none() && !self.gives_rows_time_of_batch(table) {
            return;
        }
        let together = table.inputs.built_together.get_or_insert_default();
        together.retain(|built| built.overlap(batch).is_none());
        if self.snapshot.model.unit.count(batch) > 1 {
            together.insert(
                together.partition_point(|built| built.start() < batch.start()),
                batch,
            );
        }
    }

    /// Widens the table's marks to whole batches. State format 1 did not record the batches, so
    /// they are then inferred from the rows.
    pub fn follow_batches(&self, table: &mut Manifest) -> Result<()> {
        if table.inputs.built_together.is_none() && self.gives_rows_time_of_batch(table) {
            table.inputs.built_together = self.batches_shown_by_rows(table)?;
        }
        table.widen_marks_to_batches();
        Ok(())
    }

    /// An interval with no rows counts as built with its neighbour, whose time its rows were
    /// stamped with.
    fn batches_shown_by_rows(&self, table: &Manifest) -> Result<Option<Vec<Interval>>> {
        let Some(model) = self.by_placing_column() else {
            return Ok(None);
        };
        let Some(done) = table.done.span() else {
            return Ok(None);
        };
        let with_rows = self
            .engine
            .intervals_of(&model, self.engine.scan(table, &table.files)?)?;
        let last = Interval::ending_at(done.end(), model.unit);
        let has_time_of_end = self
            .stamped_times(last.hull(done))
            .iter()
            .flatten()
            .any(|time| *time >= last.start());
        let (before, after) = if has_time_of_end { (0, 1) } else { (1, 0) };
        let with_neighbour = |gap: Interval| {
            IntervalSet::from(gap)
                .extend(model.unit, before, after)
                .span()?
                .overlap(done)
        };
        let without_rows = table.done.without(&with_rows).without(&table.inherited);
        Ok(Some(
            without_rows.iter().filter_map(with_neighbour).collect(),
        ))
    }

    /// Whether rows are chosen by their own time and then stamped with the batch's, so that one
    /// interval may hold the rows of several.
    fn gives_rows_time_of_batch(&self, table: &Manifest) -> bool {
        if table.cadence == Cadence::Whole {
            return false;
        }
        let Some(done) = table.done.span() else {
            return false;
        };
        self.has_time_of_batch_in_key(self.last_of(done))
            && (!self.timed_inputs(table).is_empty()
                || table
                    .inputs
                    .sources
                    .iter()
                    .any(|source| source.batch.is_some()))
    }

    /// Whether the batch's time is in the time column, the key or the partition, in whatever form.
    fn has_time_of_batch_in_key(&self, batch: Interval) -> bool {
        let Snapshot { model, lineage, .. } = self.snapshot;
        let is_copy = |position: &usize| {
            lineage
                .columns
                .get(*position)
                .is_some_and(|trace| trace.is_copy)
        };
        let mut key = self.key_columns();
        key.retain(|position| !is_copy(position) || !model.embedded.is_empty());
        let stamps = self.constants_in(&key, batch).unwrap_or_default();
        !stamps.is_empty() && Some(stamps) != self.constants_in(&key, Window::made_up(0).interval)
    }

    /// The values of `batch_times`. `None` stands for one that cannot be evaluated.
    fn stamped_times(&self, batch: Interval) -> Vec<Option<Timestamp>> {
        let stamps = self.batch_times(batch).unwrap_or_default();
        stamps
            .into_iter()
            .map(|stamp| self.evaluate_stamp(stamp))
            .collect()
    }

    fn evaluate_stamp(&self, stamp: Expr) -> Option<Timestamp> {
        let column = &self.snapshot.query_columns()[self.placing_column()?];
        let plan = LogicalPlanBuilder::empty(true)
            .project([stamp.alias(&column.name)])
            .ok()?
            .build()
            .ok()?;
        let rows = Rows::named_by_schema(self.engine, plan, 0).batches().ok()?;
        let times = times_in(
            rows.first()?.column(0),
            column,
            &self.by_placing_column()?.kind,
        )
        .ok()?;
        *times.first()?
    }

    /// The column that holds the batch's time and nothing else, if that time lies within the batch.
    /// This is tried on the interval `last` and the one before it.
    pub fn copy_of_batch_time(&self, last: Interval) -> Option<TimeCopy> {
        let position = self.placing_column()?;
        if !self.time_trace()?.inputs.is_empty() {
            return None;
        }
        let column = &self.snapshot.query_columns()[position];
        let is_stamped_within = |batch: Interval| {
            let times = self.stamped_times(batch);
            let range = batch.start()..batch.end();
            !times.is_empty()
                && times
                    .iter()
                    .all(|time| time.is_some_and(|time| range.contains(&time)))
        };
        // The start of a month lies within one of its days too.
        let before = Interval::ending_at(last.start(), self.snapshot.model.unit);
        (is_stamped_within(last) && is_stamped_within(before)).then(|| TimeCopy {
            column: column.name.clone(),
            is_exact: true,
        })
    }

    /// The constants in the `placing_column` for `batch`: one for each branch of a `UNION` that has
    /// a constant there.
    pub fn batch_times(&self, batch: Interval) -> Option<Vec<Expr>> {
        self.constants_in(&[self.placing_column()?], batch)
    }

    fn constants_in(&self, positions: &[usize], batch: Interval) -> Option<Vec<Expr>> {
        if positions.is_empty() {
            return None;
        }
        let window = Window {
            interval: batch,
            now: self.engine.now,
        };
        let plan = Outline::new(self.engine, self.models, self.snapshot, window)
            .ok()?
            .plan;
        let columns = columns_of(&plan);
        Some(
            positions
                .iter()
                .flat_map(|position| constants(columns[*position].clone(), &plan))
                .collect(),
        )
    }
}

/// The constant that `value` comes to in each branch of `plan`. Branches in which it reads rows are
/// left out.
#[recursive::recursive]
pub fn constants(value: Expr, plan: &LogicalPlan) -> Vec<Expr> {
    let (value, node) = definition(value, plan);
    if !value.any_column_refs() {
        return if contains(&value, is_subquery) {
            Vec::new()
        } else {
            vec![value]
        };
    }
    let below = |input: &LogicalPlan| {
        let value = match node {
            LogicalPlan::Union(_) => substitute(&value, node.schema(), &columns_of(input)),
            LogicalPlan::Aggregate(groups) => substitute(&value, node.schema(), &groups.group_expr),
            LogicalPlan::Unnest(_) => return Vec::new(),
            _ => value.clone(),
        };
        if is_in_schema(&value, input.schema()) {
            constants(value, input)
        } else {
            Vec::new()
        }
    };
    node.inputs().into_iter().flat_map(below).collect()
}
