//! Bounds on an input's time that move by themselves: with the clock, or with the input's latest row.
//!
//! An upper one, as in `day < current_date - 1`, lets rows of finished intervals through later, like late rows. A lower
//! one, as in `day >= current_date - 30`, leaves the stored rows as the only copy, like an export that rolls on.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Projection, lit};

use super::aggregates::definition;
use super::bounds::{Literals, replace};
use super::conditions::{Condition, Conditions, one_row};
use super::outline::{Input, Models, Outline};
use super::pushdown::{Demand, columns_of, push_down};
use crate::error::Result;
use crate::model::{Bindings, Column, Window};
use crate::snapshot::{Change, Manifest, Snapshot};
use crate::time::{Interval, Timestamp, minus_microsecond};

/// The year 2286.
const LAST_SECOND_SEARCHED: i64 = 10_000_000_000;

#[derive(Clone, Copy)]
enum Anchor {
    Clock,
    LatestRow,
}

/// The times that the bounds let through. An edge is `None` where there is no such bound.
#[derive(Default)]
struct Horizon {
    start: Option<Timestamp>,
    end: Option<Timestamp>,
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
            let start = self.horizon(&input, time, Anchor::Clock, self.engine.now).start;
            self.note_shut_out(table, (&input, time), start);
        }
    }

    /// Marks the intervals that have rows which the clock has let through since the last one ended.
    pub fn follow_clock(&self, table: &mut Manifest) {
        let Some(then) = table.built_until() else { return };
        for (input, time) in self.inputs_under_clock(table) {
            let ends = [then, self.engine.now].map(|at| self.horizon(&input, time, Anchor::Clock, at).end);
            self.take_in_let_through(table, (&input, time), ends, "the clock lets more of its rows through");
        }
    }

    /// `spans` gives the times of the input's rows, before and after a change.
    pub(super) fn follow_latest_row(
        &self,
        table: &mut Manifest,
        (input, time): (&Input, &Column),
        spans: impl FnOnce() -> Option<[Interval; 2]>,
    ) {
        let says_max =
            |reader: &&Snapshot| reader.model.query.iter().any(|sql| sql.text.to_lowercase().contains("max"));
        let is_bounded = || {
            let Horizon { start, end } = self.horizon(input, time, Anchor::LatestRow, self.engine.now);
            start.or(end).is_some()
        };
        if !self.models.with_views(self.snapshot).iter().any(says_max) || !is_bounded() {
            return;
        }
        let Some(spans) = spans() else { return };
        let [old, new] = spans.map(|span| self.horizon(input, time, Anchor::LatestRow, minus_microsecond(span.end())));
        self.note_shut_out(table, (input, time), new.start);
        self.take_in_let_through(table, (input, time), [old.end, new.end], "a later row lets more of its rows through");
    }

    fn inputs_under_clock(&self, table: &Manifest) -> Vec<(Input, &Column)> {
        if !self.models.follows_clock(self.snapshot) {
            return Vec::new();
        }
        self.timed_inputs(table).into_iter().filter_map(|(input, time)| Some((input, time?))).collect()
    }

    fn note_shut_out(&self, table: &mut Manifest, (input, time): (&Input, &Column), start: Option<Timestamp>) {
        let Some(before) = start.and_then(|start| Interval::new(Timestamp::UNIX_EPOCH, start)) else { return };
        let shut_out = self.at_made_up_clock().reach_of_span(input, time, before, &table.done);
        if !shut_out.is_empty() {
            table.inputs.overwritten = table.inputs.overwritten.union(&shut_out);
            table.inputs.lose(Some(before));
        }
    }

    fn take_in_let_through(
        &self,
        table: &mut Manifest,
        (input, time): (&Input, &Column),
        [then, now]: [Option<Timestamp>; 2],
        why: &str,
    ) {
        let model = &self.snapshot.model;
        let moved = then.zip(now).and_then(|(then, now)| Interval::new(then, now));
        let Some(moved) = moved.filter(|_| !model.kind.has_history()) else { return };
        let reached = self.reach_of_span(input, time, moved, &table.done);
        table.take_in(&Change { why: why.to_owned(), reached, ..Change::default() }, model);
    }

    /// As it is when the anchor stands `at` that time. What cannot be worked out is no bound.
    fn horizon(&self, input: &Input, time: &Column, anchor: Anchor, at: Timestamp) -> Horizon {
        let Some(Condition { lower, upper, .. }) = self.bounds(input, time, anchor, at) else {
            return Horizon::default();
        };
        let passes = |test: &Expr, at| one_row(time, at).map_or(true, |row| self.passes(&row, test));
        Horizon { start: first_time(|at| passes(&lower, at)), end: first_time(|at| !passes(&upper, at)) }
    }

    fn bounds(&self, input: &Input, time: &Column, anchor: Anchor, at: Timestamp) -> Option<Condition> {
        let made_up = Window::made_up(0);
        let outline = |at| -> Result<Outline> {
            let now = if let Anchor::Clock = anchor { at } else { self.engine.now };
            let outline = Outline::of(self.engine, self.models, self.snapshot, Window { now, ..made_up })?;
            if let Anchor::Clock = anchor { Ok(outline) } else { with_latest_row(outline, input, at) }
        };
        let Outline { plan, inputs, .. } = outline(at).ok()?;
        let moving = Literals::of(&plan).beyond(&Literals::of(&outline(made_up.now).ok()?.plan));
        let on_time = |(_, mut scan): (String, Demand)| {
            scan.tests.retain(|test| test.column_refs().iter().all(|column| column.name == time.name));
            scan.tests
        };
        let scans = push_down(&plan, &moving).into_iter().filter(|(name, _)| inputs.get(name) == Some(input));
        Condition::of(&scans.map(on_time).collect::<Vec<_>>(), &moving)
    }
}

/// The second from which on `holds` is true. `None` if it always is, or never.
fn first_time(holds: impl Fn(Timestamp) -> bool) -> Option<Timestamp> {
    let holds = |second| Timestamp::from_second(second).is_ok_and(&holds);
    let (mut before, mut after) = (0, LAST_SECOND_SEARCHED);
    if holds(before) || !holds(after) {
        return None;
    }
    while after - before > 1 {
        let middle = before.midpoint(after);
        if holds(middle) { after = middle } else { before = middle }
    }
    Timestamp::from_second(after).ok()
}

/// The outline with `latest` in the place of each `max` of a time over all of `input`.
fn with_latest_row(outline: Outline, input: &Input, latest: Timestamp) -> Result<Outline> {
    let reads_input = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::TableScan(scan) if outline.inputs.get(scan.table_name.table()) == Some(input)))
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
    let value = |(function, field): (&Expr, &arrow::datatypes::FieldRef)| {
        let is_max = matches!(function.clone().unalias(), Expr::AggregateFunction(call) if call.func.name() == "max");
        latest.cast_to(field.data_type()).ok().filter(|_| is_max && field.data_type().is_temporal()).map(lit)
    };
    let values = aggregate.aggr_expr.iter().zip(aggregate.schema.fields()).map(value);
    values.collect::<Option<_>>().filter(|_| aggregate.group_expr.is_empty())
}
