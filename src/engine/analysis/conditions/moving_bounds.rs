//! Bounds on an input's time that move by themselves: with the clock, or with a watermark such as
//! the latest row.
//!
//! An upper one, as in `day < current_date - 1`, lets rows of finished intervals through later,
//! like late rows. A lower one, as in `day >= current_date - 30`, leaves the stored rows as the
//! only copy, like an export that rolls on.

use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::FieldRef;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};

use super::Conditions;
use super::bounds::{BatchTime, BoundSide};
use super::models::{ModelInput, Models};
use super::outline::Outline;
use super::pushdown::push_down_bounds;
use super::reach::{compile, union_all};
use super::watermarks::{TableOf, with_watermarks};
use crate::engine::analysis::plans::{for_each_node, is_date_or_timestamp};
use crate::error::Result;
use crate::model::{Bindings, Column, Window};
use crate::snapshot::{InputChange, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond};

/// How far a bound is looked for, since the latest row may be of the year 9999.
const STEPS_PAST_TABLE: i64 = 20_000;
const LATER_ROW: &str = "a later row lets more of its rows through";

/// What a bound moves with, and where that stands.
enum Anchor {
    Clock(Timestamp),
    /// The latest time in the input that it bounds, which is known without running a query.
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
            Self::Watermarks(values) => {
                Self::Watermarks(values.iter().map(|value| value.and(Some(at))).collect())
            }
        }
    }
}

/// Which times the moving bounds let through, for one position of their anchor.
struct Horizon {
    /// Consecutive hours or days.
    steps: Vec<Interval>,
    /// For each step, whether a row at its first instant passes, and one at its last.
    passes: Vec<[bool; 2]>,
}

impl Horizon {
    /// `None` if the test cannot be evaluated. All its columns get the same time.
    fn evaluate(bound: &MovingTest, steps: &[Interval]) -> Option<Self> {
        let edges = steps
            .iter()
            .flat_map(|step| [step.start(), minus_microsecond(step.end())]);
        let edges =
            TimestampMicrosecondArray::from_iter_values(edges.map(Timestamp::as_microsecond));
        let mut columns = Vec::new();
        for column in &bound.columns {
            columns.push((
                column.name().clone(),
                arrow::compute::cast(&edges, column.data_type()).ok()?,
            ));
        }
        let rows = RecordBatch::try_from_iter(columns).ok()?;
        let test = compile(&bound.test, &rows).ok()?;
        let verdicts = test
            .evaluate(&rows)
            .ok()?
            .into_array(rows.num_rows())
            .ok()?;
        let verdicts: Vec<bool> = verdicts
            .as_boolean_opt()?
            .iter()
            .map(|passes| passes == Some(true))
            .collect();
        Some(Self {
            steps: steps.to_vec(),
            passes: verdicts.as_chunks().0.to_vec(),
        })
    }

    /// The times before the first row that passes.
    fn shut_out(&self) -> Option<Interval> {
        let first = self.passes.iter().position(|edges| edges.contains(&true))?;
        let end = if self.passes[first][0] {
            self.steps[first].start()
        } else {
            self.steps[first].end()
        };
        Interval::new(self.steps[0].start(), end)
    }

    /// The steps in which a row passes that did not pass `earlier`.
    fn let_through_since(&self, earlier: &Self) -> IntervalSet {
        let steps = self
            .steps
            .iter()
            .zip(self.passes.iter().zip(&earlier.passes));
        let opened =
            steps.filter(|(_, (now, then))| now.iter().zip(*then).any(|(now, then)| *now && !then));
        opened.map(|(step, _)| *step).collect()
    }
}

/// What the scans of one input ask of its rows because of an anchor.
struct MovingTest {
    test: Expr,
    /// The input's dates and timestamps. The test reads no other column.
    columns: Vec<FieldRef>,
}

impl Models {
    /// Whether the clock may decide which rows the model reads. A view's time variables are the
    /// clock's.
    pub fn follows_clock(&self, snapshot: &Snapshot) -> bool {
        let reads_it = |reader: &&Snapshot| {
            reader.lineage.rows.volatile
                || (!reader.model.kind.is_stored() && mentions_time_variable(reader))
        };
        snapshot.model.routine().is_none() && self.with_views(snapshot).iter().any(reads_it)
    }
}

impl Conditions<'_> {
    /// Marks the intervals whose rows the clock now shuts out.
    pub fn note_rows_too_old(&self, table: &mut Manifest) {
        for (input, time) in self.inputs_under_clock(table) {
            if let Some([now]) = self.horizons(table, &input, [Anchor::Clock(self.engine.now)]) {
                self.note_shut_out(table, &input, &time, &now);
            }
        }
    }

    /// Marks as stale the intervals with rows that the clock has let through since the last build.
    /// A table with history cannot take those rows in, so its intervals are returned instead.
    pub fn follow_clock(&self, table: &mut Manifest) -> IntervalSet {
        let mut missed = IntervalSet::default();
        let Some(then) = table.built_until() else {
            return missed;
        };
        for (input, time) in self.inputs_under_clock(table) {
            if let Some(horizons) =
                self.horizons(table, &input, [then, self.engine.now].map(Anchor::Clock))
            {
                let why = "the clock lets more of its rows through";
                missed =
                    missed.union(&self.take_in_let_through(table, &input, &time, &horizons, why));
            }
        }
        missed
    }

    /// Marks what follows from a bound on the input's own latest row. `spans` gives the times of
    /// the input's rows before and after a change, and is called only if there is such a bound.
    pub fn follow_latest_row(
        &self,
        table: &mut Manifest,
        input: &ModelInput,
        time: &Column,
        spans: impl FnOnce() -> Option<[Interval; 2]>,
    ) {
        let is_bounded = self.models.may_have_watermarks(self.snapshot)
            && self
                .moving_test(input, &Anchor::LatestRow(self.engine.now))
                .is_some();
        if !is_bounded {
            return;
        }
        let Some(spans) = spans() else { return };
        let anchors = spans.map(|span| Anchor::LatestRow(minus_microsecond(span.end())));
        let Some(horizons) = self.horizons(table, input, anchors) else {
            return;
        };
        self.note_shut_out(table, input, time, &horizons[1]);
        self.take_in_let_through(table, input, time, &horizons, LATER_ROW);
    }

    /// As `follow_clock`, for the watermarks of any table. It records their new values in `table`.
    pub fn follow_watermarks(&self, table: &mut Manifest, table_of: &TableOf) -> IntervalSet {
        let now = self.read_watermarks(table_of);
        let mut missed = IntervalSet::default();
        let then = std::mem::replace(&mut table.inputs.watermarks, now.clone());
        if then == now
            || !then
                .iter()
                .map(Option::is_some)
                .eq(now.iter().map(Option::is_some))
        {
            return missed;
        }
        for (input, time) in self.inputs_by_time(table) {
            let anchors = [then.clone(), now.clone()].map(Anchor::Watermarks);
            let Some(horizons) = self.horizons(table, &input, anchors) else {
                continue;
            };
            if horizons[0].shut_out() != horizons[1].shut_out() {
                self.note_shut_out(table, &input, &time, &horizons[1]);
            }
            missed =
                missed.union(&self.take_in_let_through(table, &input, &time, &horizons, LATER_ROW));
        }
        missed
    }

    /// Whether a model that is built whole has only recent rows, as with `day = @end_date` or
    /// `day >= max(day) - 7`.
    pub fn shuts_out_old_rows(&self) -> bool {
        let has_time = self
            .models
            .with_views(self.snapshot)
            .into_iter()
            .any(mentions_time_variable);
        if !has_time && !self.models.may_have_watermarks(self.snapshot) {
            return false;
        }
        let outline = |which| {
            let now = Window::made_up(which).now;
            let outline = Outline::new(
                self.engine,
                self.models,
                self.snapshot,
                Window::since(Timestamp::UNIX_EPOCH, now),
            );
            with_watermarks(outline?, &mut |_, _| Some(now))
        };
        let (Ok(earlier), Ok(later)) = (outline(0), outline(1)) else {
            return false;
        };
        let moving = BatchTime::between(&later.plan, &earlier.plan);
        let scans = push_down_bounds(&later.plan, &moving);
        let may_be_lower = |test: &Expr| {
            moving.half(test, BoundSide::Upper).is_none()
                || moving
                    .half(test, BoundSide::Lower)
                    .is_some_and(|half| moving.is_in(&half))
        };
        scans
            .iter()
            .flat_map(|(_, scan)| &scan.tests)
            .any(may_be_lower)
    }

    pub fn has_bound_on_clock(&self, table: &Manifest) -> bool {
        let now = Anchor::Clock(self.engine.now);
        self.inputs_under_clock(table)
            .iter()
            .any(|(input, _)| self.moving_test(input, &now).is_some())
    }

    fn inputs_under_clock(&self, table: &Manifest) -> Vec<(ModelInput, Column)> {
        if self.models.follows_clock(self.snapshot) {
            self.inputs_by_time(table)
        } else {
            Vec::new()
        }
    }

    fn inputs_by_time(&self, table: &Manifest) -> Vec<(ModelInput, Column)> {
        let still = self.held_still();
        still
            .timed_inputs(table)
            .into_iter()
            .filter_map(|(input, time)| Some((input, time?.clone())))
            .collect()
    }

    fn note_shut_out(
        &self,
        table: &mut Manifest,
        input: &ModelInput,
        time: &Column,
        horizon: &Horizon,
    ) {
        if self.snapshot.model.kind.has_history() {
            return;
        }
        let Some(times) = horizon.shut_out() else {
            return;
        };
        let reached = self
            .held_still()
            .reach_of_span(input, time, times, &table.done);
        if !reached.is_empty() {
            table.inputs.overwritten = table.inputs.overwritten.union(&reached);
            table.inputs.lose(Some(times));
        }
    }

    fn take_in_let_through(
        &self,
        table: &mut Manifest,
        input: &ModelInput,
        time: &Column,
        [then, now]: &[Horizon; 2],
        why: &str,
    ) -> IntervalSet {
        let model = &self.snapshot.model;
        let opened = now.let_through_since(then);
        let still = self.held_still();
        let reached = union_all(
            opened
                .iter()
                .map(|span| still.reach_of_span(input, time, span, &table.done)),
        );
        if model.kind.has_history() {
            return reached;
        }
        table.take_in(
            &InputChange {
                why: why.to_owned(),
                reached,
                ..InputChange::default()
            },
            model,
        );
        IntervalSet::default()
    }

    /// The horizon of each anchor, from the table's first interval on. `None` if there is no such
    /// bound, or it cannot be worked out.
    fn horizons<const N: usize>(
        &self,
        table: &Manifest,
        input: &ModelInput,
        anchors: [Anchor; N],
    ) -> Option<[Horizon; N]> {
        let tests: Vec<_> = anchors
            .iter()
            .map(|anchor| self.moving_test(input, anchor))
            .collect::<Option<_>>()?;
        let unit = self.snapshot.model.unit.clamp(Unit::Hour, Unit::Day);
        let done = table.done.span()?;
        let latest = anchors.iter().filter_map(Anchor::latest).max()?;
        let end = done
            .end()
            .max(unit.add(latest, 1))
            .min(unit.add(done.end(), STEPS_PAST_TABLE));
        let steps: Vec<Interval> = IntervalSet::between(done.start(), end)
            .widen(unit)
            .batches(unit, Some(1))
            .collect();
        let horizons: Vec<_> = tests
            .iter()
            .map(|test| Horizon::evaluate(test, &steps))
            .collect::<Option<_>>()?;
        horizons.try_into().ok()
    }

    /// `None` unless every scan of the input has a bound that moves with the anchor.
    fn moving_test(&self, input: &ModelInput, anchor: &Anchor) -> Option<MovingTest> {
        let outline = self.outline_at(input, anchor).ok()?;
        let elsewhere = self
            .outline_at(input, &anchor.moved_to(Window::made_up(0).now))
            .ok()?;
        let moving = BatchTime::between(&outline.plan, &elsewhere.plan);
        let mut columns = Vec::new();
        for_each_node(&outline.plan, |node| {
            if let LogicalPlan::TableScan(scan) = node
                && outline.scanned_input(node) == Some(input)
            {
                columns = scan.source.schema().fields().to_vec();
            }
        });
        columns.retain(|column| is_date_or_timestamp(column.data_type()));
        let is_time = |name: &String| columns.iter().any(|column| column.name() == name);
        let is_bound = |test: &Expr| {
            moving.is_in(test) && test.column_refs().iter().all(|read| is_time(&read.name))
        };
        let mut by_scan = Vec::new();
        for (name, scan) in push_down_bounds(&outline.plan, &moving) {
            if outline.inputs.get(&name) == Some(input) {
                by_scan.push(
                    scan.tests
                        .iter()
                        .filter_map(|test| part_of(test, &is_bound))
                        .reduce(Expr::and)?,
                );
            }
        }
        let test = by_scan.into_iter().reduce(Expr::or)?;
        Some(MovingTest { test, columns })
    }

    fn outline_at(&self, input: &ModelInput, anchor: &Anchor) -> Result<Outline> {
        let now = if let Anchor::Clock(at) = anchor {
            *at
        } else {
            self.engine.now
        };
        let outline = Outline::new(
            self.engine,
            self.models,
            self.snapshot,
            Window {
                now,
                ..Window::made_up(0)
            },
        )?;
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

fn mentions_time_variable(snapshot: &Snapshot) -> bool {
    snapshot
        .model
        .variables_mentioned()
        .unwrap_or_default()
        .iter()
        .any(|name| Bindings::is_time_variable(name))
}

/// `test` with only its `wanted` parts, as it is for a row whose other values do not decide it.
#[recursive::recursive]
fn part_of(test: &Expr, wanted: &dyn Fn(&Expr) -> bool) -> Option<Expr> {
    match test {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::And | Operator::Or),
            right,
        }) => {
            let parts = [left, right]
                .into_iter()
                .filter_map(|side| part_of(side, wanted));
            parts.reduce(|left, right| binary_expr(left, *op, right))
        }
        _ => wanted(test).then(|| test.clone()),
    }
}
