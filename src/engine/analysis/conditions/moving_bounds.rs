//! Bounds on an input's time that move by themselves: with the clock, or with a watermark such as the latest row.
//!
//! An upper one, as in `day < current_date - 1`, lets rows of finished intervals through later, like late rows. A lower
//! one, as in `day >= current_date - 30`, leaves the stored rows as the only copy, like an export that rolls on.

use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};

use super::Conditions;
use super::bounds::{Edge, Literals};
use super::models::{Input, Models};
use super::outline::Outline;
use super::pushdown::{Demand, push_down_bounds};
use super::reach::compile;
use super::watermarks::{TableOf, with_watermarks};
use crate::engine::analysis::plans::is_moment;
use crate::error::Result;
use crate::model::{Bindings, Column, Window};
use crate::snapshot::{Change, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond};

/// How far a bound is looked for, since the latest row may be of the year 9999.
const STEPS_PAST_TABLE: i64 = 20_000;
const LATER_ROW: &str = "a later row lets more of its rows through";

/// What a bound moves with, and where that stands.
enum Anchor {
    Clock(Timestamp),
    /// Of the input that it bounds. It is known without running a query.
    LatestRow(Timestamp),
    Watermarks(Vec<Option<Timestamp>>),
}

impl Anchor {
    fn latest(&self) -> Option<Timestamp> {
        match self {
            Self::Clock(at) | Self::LatestRow(at) => Some(*at),
            Self::Watermarks(values) => values.iter().flatten().max().copied(),
        }
    }

    fn moved_to(&self, at: Timestamp) -> Self {
        match self {
            Self::Clock(_) => Self::Clock(at),
            Self::LatestRow(_) => Self::LatestRow(at),
            Self::Watermarks(values) => Self::Watermarks(values.iter().map(|value| value.and(Some(at))).collect()),
        }
    }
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
        let reads_it =
            |reader: &&Snapshot| reader.lineage.rows.volatile || (!reader.model.kind.is_stored() && names_time(reader));
        snapshot.model.routine().is_none() && self.with_views(snapshot).iter().any(reads_it)
    }
}

impl Conditions<'_> {
    /// Marks the intervals whose rows the clock now shuts out.
    pub fn note_rows_too_old(&self, table: &mut Manifest) {
        for (input, time) in self.inputs_under_clock(table) {
            if let Some([now]) = self.horizons(table, &input, [Anchor::Clock(self.engine.now)]) {
                self.note_shut_out(table, (&input, &time), &now);
            }
        }
    }

    /// Marks the intervals that have rows which the clock has let through since the last one ended. Returns those of a
    /// table with history, which cannot take them in.
    pub fn follow_clock(&self, table: &mut Manifest) -> IntervalSet {
        let mut missed = IntervalSet::default();
        let Some(then) = table.built_until() else { return missed };
        for (input, time) in self.inputs_under_clock(table) {
            if let Some(horizons) = self.horizons(table, &input, [then, self.engine.now].map(Anchor::Clock)) {
                let why = "the clock lets more of its rows through";
                missed = missed.union(&self.take_in_let_through(table, (&input, &time), &horizons, why));
            }
        }
        missed
    }

    /// The same for the input's latest row. `spans` gives the times of its rows, before and after a change.
    pub fn follow_latest_row(
        &self,
        table: &mut Manifest,
        (input, time): (&Input, &Column),
        spans: impl FnOnce() -> Option<[Interval; 2]>,
    ) {
        let is_bounded = self.models.may_have_watermarks(self.snapshot)
            && self.moving_test(input, &Anchor::LatestRow(self.engine.now)).is_some();
        let anchor = |span: Interval| Anchor::LatestRow(minus_microsecond(span.end()));
        let anchors = is_bounded.then(spans).flatten().map(|spans| spans.map(anchor));
        if let Some(horizons) = anchors.and_then(|anchors| self.horizons(table, input, anchors)) {
            self.note_shut_out(table, (input, time), &horizons[1]);
            self.take_in_let_through(table, (input, time), &horizons, LATER_ROW);
        }
    }

    /// The same for every watermark, of whichever table. It notes their values in `table`.
    pub fn follow_watermarks(&self, table: &mut Manifest, table_of: &TableOf) -> IntervalSet {
        let now = self.read_watermarks(table_of);
        let mut missed = IntervalSet::default();
        let then = std::mem::replace(&mut table.inputs.watermarks, now.clone());
        if then == now || !then.iter().map(Option::is_some).eq(now.iter().map(Option::is_some)) {
            return missed;
        }
        for (input, time) in self.inputs_by_time(table) {
            let anchors = [then.clone(), now.clone()].map(Anchor::Watermarks);
            let Some(horizons) = self.horizons(table, &input, anchors) else { continue };
            if horizons[0].shut_out() != horizons[1].shut_out() {
                self.note_shut_out(table, (&input, &time), &horizons[1]);
            }
            missed = missed.union(&self.take_in_let_through(table, (&input, &time), &horizons, LATER_ROW));
        }
        missed
    }

    /// Whether a model that is built whole has only recent rows, as with `day = @end_date` or `day >= max(day) - 7`.
    pub fn shuts_out_old_rows(&self) -> bool {
        let has_time = self.models.with_views(self.snapshot).into_iter().any(names_time);
        if !has_time && !self.models.may_have_watermarks(self.snapshot) {
            return false;
        }
        let outline = |which| {
            let now = Window::made_up(which).now;
            let outline =
                Outline::of(self.engine, self.models, self.snapshot, Window::since(Timestamp::UNIX_EPOCH, now));
            with_watermarks(outline?, &mut |_, _| Some(now))
        };
        let (Ok(earlier), Ok(later)) = (outline(0), outline(1)) else { return false };
        let moving = Literals::of(&later.plan).beyond(&Literals::of(&earlier.plan));
        let scans = push_down_bounds(&later.plan, &moving);
        let may_be_lower = |test: &Expr| {
            moving.half(test, Edge::Upper).is_none()
                || moving.half(test, Edge::Lower).is_some_and(|half| moving.is_in(&half))
        };
        scans.iter().flat_map(|(_, scan)| &scan.tests).any(may_be_lower)
    }

    pub fn has_bound_on_clock(&self, table: &Manifest) -> bool {
        let now = Anchor::Clock(self.engine.now);
        self.inputs_under_clock(table).iter().any(|(input, _)| self.moving_test(input, &now).is_some())
    }

    fn inputs_under_clock(&self, table: &Manifest) -> Vec<(Input, Column)> {
        if self.models.follows_clock(self.snapshot) { self.inputs_by_time(table) } else { Vec::new() }
    }

    fn inputs_by_time(&self, table: &Manifest) -> Vec<(Input, Column)> {
        let still = self.held_still();
        still.timed_inputs(table).into_iter().filter_map(|(input, time)| Some((input, time?.clone()))).collect()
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
        let model = &self.snapshot.model;
        let opened = now.let_through_since(then);
        let still = self.held_still();
        let reached = opened.iter().map(|span| still.reach_of_span(input, time, span, &table.done));
        let reached = reached.fold(IntervalSet::default(), |all, reached| all.union(&reached));
        if model.kind.has_history() {
            return reached;
        }
        table.take_in(&Change { why: why.to_owned(), reached, ..Change::default() }, model);
        IntervalSet::default()
    }

    /// From the table's first interval on, for each of the anchors. `None` if there is no such bound, or
    /// it cannot be worked out. A row's other dates and timestamps are taken to be near the one by which it is chosen.
    fn horizons<const N: usize>(&self, table: &Manifest, input: &Input, anchors: [Anchor; N]) -> Option<[Horizon; N]> {
        let tests: Vec<_> = anchors.iter().map(|anchor| self.moving_test(input, anchor)).collect::<Option<_>>()?;
        let unit = self.snapshot.model.unit.clamp(Unit::Hour, Unit::Day);
        let done = table.done.span()?;
        let end = done
            .end()
            .max(unit.add(anchors.iter().filter_map(Anchor::latest).max()?, 1))
            .min(unit.add(done.end(), STEPS_PAST_TABLE));
        let steps: Vec<Interval> = IntervalSet::between(done.start(), end).widen(unit).batches(unit, Some(1)).collect();
        let edges = steps.iter().flat_map(|step| [step.start(), minus_microsecond(step.end())]);
        let edges = TimestampMicrosecondArray::from_iter_values(edges.map(Timestamp::as_microsecond));
        let horizon = |(test, columns): &(Expr, Vec<FieldRef>)| {
            let values = |column: &FieldRef| {
                Some((column.name().clone(), arrow::compute::cast(&edges, column.data_type()).ok()?))
            };
            let rows = RecordBatch::try_from_iter(columns.iter().map(values).collect::<Option<Vec<_>>>()?).ok()?;
            let test = compile(test, &rows).ok()?;
            let verdicts = test.evaluate(&rows).and_then(|verdicts| verdicts.into_array(rows.num_rows())).ok()?;
            let verdicts: Vec<bool> = verdicts.as_boolean_opt()?.iter().map(|passes| passes == Some(true)).collect();
            Some(Horizon { steps: steps.clone(), passes: verdicts.as_chunks().0.to_vec() })
        };
        tests.iter().map(horizon).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// What every scan of the input asks of its dates and timestamps because of the anchor, and those columns.
    fn moving_test(&self, input: &Input, anchor: &Anchor) -> Option<(Expr, Vec<FieldRef>)> {
        let Outline { plan, inputs, .. } = self.outline_at(input, anchor).ok()?;
        let elsewhere = self.outline_at(input, &anchor.moved_to(Window::made_up(0).now)).ok()?;
        let moving = Literals::of(&plan).beyond(&Literals::of(&elsewhere.plan));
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
        let scans = push_down_bounds(&plan, &moving).into_iter().filter(|(name, _)| inputs.get(name) == Some(input));
        let of_scan = |(_, scan): (String, Demand)| {
            scan.tests.iter().filter_map(|test| part_of(test, &is_bound)).reduce(Expr::and)
        };
        let test = scans.map(of_scan).collect::<Option<Vec<_>>>()?.into_iter().reduce(Expr::or)?;
        Some((test, columns))
    }

    fn outline_at(&self, input: &Input, anchor: &Anchor) -> Result<Outline> {
        let now = if let Anchor::Clock(at) = anchor { *at } else { self.engine.now };
        let outline = Outline::of(self.engine, self.models, self.snapshot, Window { now, ..Window::made_up(0) })?;
        match anchor {
            Anchor::Clock(_) => Ok(outline),
            Anchor::LatestRow(at) => with_watermarks(outline, &mut |watermark, inputs| {
                (watermark.is_latest_row && watermark.reads(input, inputs)).then_some(*at)
            }),
            Anchor::Watermarks(values) => {
                let mut values = values.iter();
                with_watermarks(outline, &mut |_, _| *values.next()?)
            }
        }
    }
}

fn names_time(snapshot: &Snapshot) -> bool {
    snapshot.model.variables_mentioned().unwrap_or_default().iter().any(|name| Bindings::is_time_variable(name))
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
