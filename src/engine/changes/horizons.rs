//! Bounds on an input's time that move by themselves: with the clock, or with the input's latest row.
//!
//! An upper one, as in `day < current_date - 1`, lets rows of finished intervals through later, like late rows. A lower
//! one, as in `day >= current_date - 30`, leaves the stored rows as the only copy, like an export that rolls on.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Projection, binary_expr, lit,
};

use super::aggregates::definition;
use super::bounds::{Literals, is_moment, replace};
use super::conditions::Conditions;
use super::outline::{Input, Models, Outline};
use super::pushdown::{Demand, columns_of, push_down};
use crate::error::Result;
use crate::model::{Bindings, Column, Window};
use crate::snapshot::{Change, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond};

/// How far a bound is looked for, since the latest row may be of the year 9999.
const STEPS_PAST_TABLE: i64 = 20_000;

#[derive(Clone, Copy)]
enum Anchor {
    Clock,
    LatestRow,
}

/// Which rows the bounds let through, at both edges of each of some consecutive hours or days.
struct Horizon {
    steps: Vec<Interval>,
    passes: Vec<[bool; 2]>,
}

impl Horizon {
    /// The times before the first row that passes.
    fn shut_out(&self) -> Option<Interval> {
        let first = self.passes.iter().position(|edges| edges.contains(&true))?;
        let end = if self.passes[first][0] { self.steps[first].start() } else { self.steps[first].end() };
        Interval::new(self.steps[0].start(), end)
    }

    fn let_through_since(&self, earlier: &Self) -> IntervalSet {
        let steps = self.steps.iter().zip(self.passes.iter().zip(&earlier.passes));
        let opened = steps.filter(|(_, (now, then))| now.iter().zip(*then).any(|(now, then)| *now && !then));
        opened.map(|(step, _)| *step).collect()
    }
}

impl Models {
    /// Whether the clock may decide which rows the model reads. A view's time variables are the clock's.
    pub fn follows_clock(&self, snapshot: &Snapshot) -> bool {
        let names_time = |view: &Snapshot| {
            view.model.variables_mentioned().unwrap_or_default().iter().any(|name| Bindings::is_time_variable(name))
        };
        let reads_it =
            |reader: &&Snapshot| reader.lineage.rows.volatile || (!reader.model.kind.is_stored() && names_time(reader));
        snapshot.model.routine().is_none() && self.with_views(snapshot).iter().any(reads_it)
    }
}

impl Conditions<'_> {
    /// Marks the intervals whose rows the clock now shuts out.
    pub(super) fn note_rows_too_old(&self, table: &mut Manifest) {
        for (input, time) in self.inputs_under_clock(table) {
            if let Some([now]) = self.horizons(table, &input, Anchor::Clock, [self.engine.now]) {
                self.note_shut_out(table, (&input, &time), &now);
            }
        }
    }

    /// Marks the intervals that have rows which the clock has let through since the last one ended. Returns those of a
    /// table with history, which cannot take them in.
    pub fn follow_clock(&self, table: &mut Manifest) -> IntervalSet {
        let (mut missed, Some(then)) = (IntervalSet::default(), table.built_until()) else {
            return IntervalSet::default();
        };
        for (input, time) in self.inputs_under_clock(table) {
            if let Some(horizons) = self.horizons(table, &input, Anchor::Clock, [then, self.engine.now]) {
                let why = "the clock lets more of its rows through";
                missed = missed.union(&self.take_in_let_through(table, (&input, &time), &horizons, why));
            }
        }
        missed
    }

    /// The same for the input's latest row. `spans` gives the times of its rows, before and after a change.
    pub(super) fn follow_latest_row(
        &self,
        table: &mut Manifest,
        (input, time): (&Input, &Column),
        spans: impl FnOnce() -> Option<[Interval; 2]>,
    ) -> IntervalSet {
        let says_max =
            |reader: &&Snapshot| reader.model.query.iter().any(|sql| sql.text.to_lowercase().contains("max"));
        let is_bounded = self.models.with_views(self.snapshot).iter().any(says_max)
            && self.moving_test(input, Anchor::LatestRow, self.engine.now).is_some();
        let latest = is_bounded.then(spans).flatten().map(|spans| spans.map(|span| minus_microsecond(span.end())));
        let Some(horizons) = latest.and_then(|latest| self.horizons(table, input, Anchor::LatestRow, latest)) else {
            return IntervalSet::default();
        };
        self.note_shut_out(table, (input, time), &horizons[1]);
        self.take_in_let_through(table, (input, time), &horizons, "a later row lets more of its rows through")
    }

    fn inputs_under_clock(&self, table: &Manifest) -> Vec<(Input, Column)> {
        if !self.models.follows_clock(self.snapshot) {
            return Vec::new();
        }
        self.held_still()
            .timed_inputs(table)
            .into_iter()
            .filter_map(|(input, time)| Some((input, time?.clone())))
            .collect()
    }

    fn note_shut_out(&self, table: &mut Manifest, (input, time): (&Input, &Column), horizon: &Horizon) {
        let Some(times) = horizon.shut_out().filter(|_| !self.snapshot.model.kind.has_history()) else { return };
        let reached = self.held_still().reach_of_span(input, time, times, &table.done);
        if !reached.is_empty() {
            table.inputs.overwritten = table.inputs.overwritten.union(&reached);
            table.inputs.lose(Some(times));
        }
    }

    fn take_in_let_through(
        &self,
        table: &mut Manifest,
        (input, time): (&Input, &Column),
        [then, now]: &[Horizon; 2],
        why: &str,
    ) -> IntervalSet {
        let (model, opened) = (&self.snapshot.model, now.let_through_since(then));
        let still = self.held_still();
        let reached = opened.iter().map(|span| still.reach_of_span(input, time, span, &table.done));
        let reached = reached.fold(IntervalSet::default(), |all, reached| all.union(&reached));
        if model.kind.has_history() {
            return reached;
        }
        table.take_in(&Change { why: why.to_owned(), reached, ..Change::default() }, model);
        IntervalSet::default()
    }

    /// From the table's first interval on, with the anchor `at` each of those times. `None` if there is no such bound, or
    /// it cannot be worked out. A row's other dates and timestamps are taken to be near the one by which it is chosen.
    fn horizons<const N: usize>(
        &self,
        table: &Manifest,
        input: &Input,
        anchor: Anchor,
        at: [Timestamp; N],
    ) -> Option<[Horizon; N]> {
        let tests: Vec<_> = at.iter().map(|at| self.moving_test(input, anchor, *at)).collect::<Option<_>>()?;
        let (unit, done) = (self.snapshot.model.unit.clamp(Unit::Hour, Unit::Day), table.done.span()?);
        let end = done.end().max(unit.add(*at.iter().max()?, 1)).min(unit.add(done.end(), STEPS_PAST_TABLE));
        let steps: Vec<Interval> = IntervalSet::between(done.start(), end).widen(unit).batches(unit, Some(1)).collect();
        let edges = steps.iter().flat_map(|step| [step.start(), minus_microsecond(step.end())]);
        let edges = TimestampMicrosecondArray::from_iter_values(edges.map(Timestamp::as_microsecond));
        let horizon = |(test, columns): &(Expr, Vec<FieldRef>)| {
            let values = |column: &FieldRef| {
                Some((column.name().clone(), arrow::compute::cast(&edges, column.data_type()).ok()?))
            };
            let rows = RecordBatch::try_from_iter(columns.iter().map(values).collect::<Option<Vec<_>>>()?).ok()?;
            let schema = DFSchema::try_from(rows.schema()).ok()?;
            let test = self.engine.session().ok()?.serial.create_physical_expr(test.clone(), &schema).ok()?;
            let verdicts = test.evaluate(&rows).and_then(|verdicts| verdicts.into_array(rows.num_rows())).ok()?;
            let verdicts: Vec<bool> = verdicts.as_boolean_opt()?.iter().map(|passes| passes == Some(true)).collect();
            Some(Horizon { steps: steps.clone(), passes: verdicts.as_chunks().0.to_vec() })
        };
        tests.iter().map(horizon).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// What every scan of the input asks of its dates and timestamps because of the anchor, and those columns.
    fn moving_test(&self, input: &Input, anchor: Anchor, at: Timestamp) -> Option<(Expr, Vec<FieldRef>)> {
        let made_up = Window::made_up(0);
        let outline = |at| -> Result<Outline> {
            let now = if let Anchor::Clock = anchor { at } else { self.engine.now };
            let outline = Outline::of(self.engine, self.models, self.snapshot, Window { now, ..made_up })?;
            if let Anchor::Clock = anchor { Ok(outline) } else { with_latest_row(outline, Some(input), at) }
        };
        let Outline { plan, inputs, .. } = outline(at).ok()?;
        let moving = Literals::of(&plan).beyond(&Literals::of(&outline(made_up.now).ok()?.plan));
        let mut columns = Vec::new();
        let mut note_columns = |node: &LogicalPlan| {
            if let LogicalPlan::TableScan(scan) = node
                && inputs.get(scan.table_name.table()) == Some(input)
            {
                columns = scan.source.schema().fields().to_vec();
            }
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(&mut note_columns).ok()?;
        columns.retain(|column| is_moment(column.data_type()));
        let is_bound = |test: &Expr| {
            moving.is_in(test)
                && test.column_refs().iter().all(|read| columns.iter().any(|column| *column.name() == read.name))
        };
        let scans = push_down(&plan, &moving).into_iter().filter(|(name, _)| inputs.get(name) == Some(input));
        let of_scan = |(_, scan): (String, Demand)| {
            scan.tests.iter().filter_map(|test| part_of(test, &is_bound)).reduce(Expr::and)
        };
        let test = scans.map(of_scan).collect::<Option<Vec<_>>>()?.into_iter().reduce(Expr::or)?;
        Some((test, columns))
    }
}

/// The test as it is for a row whose other values leave it to the `wanted` parts.
#[recursive::recursive]
fn part_of(test: &Expr, wanted: &dyn Fn(&Expr) -> bool) -> Option<Expr> {
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let parts = [left, right].into_iter().filter_map(|side| part_of(side, wanted));
            parts.reduce(|left, right| binary_expr(left, *op, right))
        }
        _ => wanted(test).then(|| test.clone()),
    }
}

/// The outline with `latest` in the place of each `max` of a time over all of `input`, or of any table.
pub(super) fn with_latest_row(outline: Outline, input: Option<&Input>, latest: Timestamp) -> Result<Outline> {
    let reads_input = |node: &LogicalPlan| {
        Ok(
            matches!(node, LogicalPlan::TableScan(scan) if input.is_none() || outline.inputs.get(scan.table_name.table()) == input),
        )
    };
    let constant = |part: &Expr| {
        let Expr::ScalarSubquery(inner) = part else { return None };
        let (value, below) = definition(columns_of(&inner.subquery).pop()?, &inner.subquery);
        matches!(below, LogicalPlan::EmptyRelation(_)).then_some(value)
    };
    let plan = outline.plan.transform_up_with_subqueries(|node| {
        if let LogicalPlan::Aggregate(aggregate) = &node
            && let Some(values) = latest_values(aggregate, latest)
            && aggregate.input.exists(reads_input)?
        {
            let one_row = Arc::new(LogicalPlanBuilder::empty(true).build()?);
            let projection = Projection::try_new_with_schema(values, one_row, aggregate.schema.clone())?;
            return Ok(Transformed::yes(LogicalPlan::Projection(projection)));
        }
        node.map_expressions(|expr| Ok(Transformed::yes(replace(&expr, constant))))
    })?;
    Ok(Outline { plan: plan.data, ..outline })
}

fn latest_values(aggregate: &Aggregate, latest: Timestamp) -> Option<Vec<Expr>> {
    let latest = ScalarValue::TimestampMicrosecond(Some(latest.as_microsecond()), None);
    let value = |(function, field): (&Expr, &FieldRef)| {
        let is_max = matches!(function.clone().unalias(), Expr::AggregateFunction(call) if call.func.name() == "max");
        latest.cast_to(field.data_type()).ok().filter(|_| is_max && field.data_type().is_temporal()).map(lit)
    };
    let values = aggregate.aggr_expr.iter().zip(aggregate.schema.fields()).map(value);
    values.collect::<Option<_>>().filter(|_| aggregate.group_expr.is_empty())
}
