//! A model that gives its rows the time of their batch, as with `@end_date AS day`.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::Conditions;
use super::outline::Outline;
use crate::engine::Rows;
use crate::engine::analysis::lost_input::merged::TimeCopy;
use crate::engine::analysis::lost_input::shortfall::times_in;
use crate::engine::analysis::plans::{columns_of, contains, definition, is_over, is_subquery, substitute};
use crate::error::Result;
use crate::model::Window;
use crate::snapshot::{Cadence, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp};

impl Conditions<'_> {
    /// The batches in which finished `times` are built again.
    pub fn past_batches(&self, table: &Manifest, times: &IntervalSet) -> Vec<Interval> {
        let batches = self.snapshot.model.batches(&table.inputs.whole_batches(times), self.engine.now);
        batches.into_iter().flat_map(|batch| self.cut_as_built(table, batch).unwrap_or_else(|| vec![batch])).collect()
    }

    /// The batches that have built `batch`, if they were several. In one, all their rows would get the same time.
    pub fn cut_as_built(&self, table: &Manifest, batch: Interval) -> Option<Vec<Interval>> {
        let model = &self.snapshot.model;
        let together = table.inputs.built_together.as_deref().unwrap_or_default();
        let from = |start| {
            let built = together.binary_search_by_key(&start, |built| built.start()).ok().map(|at| together[at]);
            let built = built.filter(|built| built.end() <= batch.end()).unwrap_or_else(|| model.period_at(start));
            Interval::new(start, built.end().min(batch.end()))
        };
        if from(batch.start()) == Some(batch) || !self.has_time_of_batch_in_key(batch) {
            return None;
        }
        Some(std::iter::successors(from(batch.start()), |part| from(part.end())).collect())
    }

    /// Notes a batch that is now part of the table.
    pub fn note_batch(&self, table: &mut Manifest, batch: Interval) {
        if table.inputs.built_together.is_none() && !self.gives_rows_time_of_batch(table) {
            return;
        }
        let together = table.inputs.built_together.get_or_insert_default();
        together.retain(|built| built.overlap(batch).is_none());
        if self.snapshot.model.unit.count(batch) > 1 {
            together.insert(together.partition_point(|built| built.start() < batch.start()), batch);
        }
    }

    /// Widens the table's marks to whole batches. Format 1 did not note those, so its rows must show them.
    pub fn follow_batches(&self, table: &mut Manifest) -> Result<()> {
        if table.inputs.built_together.is_none() && self.gives_rows_time_of_batch(table) {
            table.inputs.built_together = self.batches_shown_by_rows(table)?;
        }
        table.widen_marks_to_batches();
        Ok(())
    }

    /// Intervals with no rows count as built with their neighbour, which has the time of them all.
    fn batches_shown_by_rows(&self, table: &Manifest) -> Result<Option<Vec<Interval>>> {
        let (Some(model), Some(done)) = (self.by_placing_column(), table.done.span()) else { return Ok(None) };
        let with_rows = self.engine.intervals_of(&model, self.engine.scan(table, &table.files)?)?;
        let last = Interval::ending_at(done.end(), model.unit);
        let has_time_of_end = self.times_in(last.hull(done)).iter().flatten().any(|time| *time >= last.start());
        let (before, after) = if has_time_of_end { (0, 1) } else { (1, 0) };
        let with_neighbour =
            |gap: Interval| IntervalSet::from(gap).extend(model.unit, before, after).span()?.overlap(done);
        Ok(Some(table.done.without(&with_rows).without(&table.inherited).iter().filter_map(with_neighbour).collect()))
    }

    /// Whether rows that are chosen by their own time get that of the batch, so that one interval has those of several.
    fn gives_rows_time_of_batch(&self, table: &Manifest) -> bool {
        let Some(done) = table.done.span().filter(|_| table.cadence != Cadence::Whole) else { return false };
        self.has_time_of_batch_in_key(self.last_of(done))
            && (!self.timed_inputs(table).is_empty()
                || table.inputs.sources.iter().any(|source| source.batch.is_some()))
    }

    /// In its time column, key or partition, in whatever form.
    fn has_time_of_batch_in_key(&self, batch: Interval) -> bool {
        let Snapshot { model, lineage, .. } = self.snapshot;
        let is_copy = |position: &usize| lineage.columns.get(*position).is_some_and(|trace| trace.is_copy);
        let mut key = self.key_columns();
        key.retain(|position| !is_copy(position) || !model.embedded.is_empty());
        let own = self.constants_in(&key, batch).unwrap_or_default();
        !own.is_empty() && Some(own) != self.constants_in(&key, Window::made_up(0).interval)
    }

    /// What `batch_times` come to.
    fn times_in(&self, batch: Interval) -> Vec<Option<Timestamp>> {
        let value = |time: Expr| {
            let column = &self.snapshot.query_columns()[self.placing_column()?];
            let plan = LogicalPlanBuilder::empty(true).project([time.alias(&column.name)]).ok()?.build().ok()?;
            let rows = Rows::named_by_schema(self.engine, plan, 0).batches().ok()?;
            *times_in(rows.first()?.column(0), column, &self.by_placing_column()?.kind).ok()?.first()?
        };
        self.batch_times(batch).unwrap_or_default().into_iter().map(value).collect()
    }

    /// The column that has the batch's time and nothing else, if that lies within the batch, as far as `last` shows.
    pub fn copy_of_batch_time(&self, last: Interval) -> Option<TimeCopy> {
        let position =
            self.placing_column().filter(|_| self.time_trace().is_some_and(|time| time.inputs.is_empty()))?;
        let column = &self.snapshot.query_columns()[position];
        let has_own_time = |batch: Interval| {
            let times = self.times_in(batch);
            let own = batch.start()..batch.end();
            !times.is_empty() && times.iter().all(|time| time.is_some_and(|time| own.contains(&time)))
        };
        // The start of a month lies within one of its days too.
        let before = Interval::ending_at(last.start(), self.snapshot.model.unit);
        (has_own_time(last) && has_own_time(before)).then(|| TimeCopy { column: column.name.clone(), is_exact: true })
    }

    /// The constants that the column which places the rows has in `batch`, one for each branch that gives it one.
    pub fn batch_times(&self, batch: Interval) -> Option<Vec<Expr>> {
        self.constants_in(&[self.placing_column()?], batch)
    }

    fn constants_in(&self, positions: &[usize], batch: Interval) -> Option<Vec<Expr>> {
        let window = Some(Window { interval: batch, now: self.engine.now }).filter(|_| !positions.is_empty())?;
        let plan = Outline::of(self.engine, self.models, self.snapshot, window).ok()?.plan;
        let columns = columns_of(&plan);
        Some(positions.iter().flat_map(|position| constants(columns[*position].clone(), &plan)).collect())
    }
}

/// Those that `value` is in the branches of `plan`.
#[recursive::recursive]
pub fn constants(value: Expr, plan: &LogicalPlan) -> Vec<Expr> {
    let (value, node) = definition(value, plan);
    if !value.any_column_refs() {
        return Vec::from_iter(Some(value).filter(|value| !contains(value, is_subquery)));
    }
    let below = |input: &LogicalPlan| {
        let value = match node {
            LogicalPlan::Union(_) => substitute(&value, node.schema(), &columns_of(input)),
            LogicalPlan::Aggregate(groups) => substitute(&value, node.schema(), &groups.group_expr),
            LogicalPlan::Unnest(_) => return Vec::new(),
            _ => value.clone(),
        };
        if is_over(&value, input.schema()) { constants(value, input) } else { Vec::new() }
    };
    node.inputs().into_iter().flat_map(below).collect()
}
