//! Which rows of each input an incremental model reads for an interval, and so which intervals a
//! changed row belongs to. With `WHERE day BETWEEN @start_date - 6 AND @end_date`, a row of 10
//! January belongs to 10 to 16 January.
//!
//! `Conditions` is the entry point. For one interval it takes these steps:
//!
//! - `outline` binds the query over empty tables, which it finds in `models`.
//! - `bounds` picks out the literals that come from the batch's time.
//! - `pushdown` carries the tests with those literals down to the scans. `aggregates` and
//!   `calendars` help it through grouping and through joins by a date's key.
//! - `reach` evaluates the resulting `ReadCondition` on the rows that changed.
//!
//! An input that no such test reaches is a *look-up*. Whatever cannot be worked out or evaluated
//! counts as met, so a mistake costs a rebuild and never a row.
//!
//! `moving_bounds` and `watermarks` follow bounds that move with the clock or with the data.
//! `batch_time` is for models that stamp their rows with the batch's time.

pub mod aggregates;
pub mod batch_time;
pub mod bounds;
mod calendars;
pub mod models;
mod moving_bounds;
pub mod outline;
pub mod pushdown;
pub mod reach;
mod watermarks;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use self::bounds::{BatchTime, BoundSide, LiteralCounts};
use self::models::{ModelInput, Models};
use self::outline::{Outline, empty_table};
use self::pushdown::{CalendarKeys, RowFilter, TimeColumns, push_down};
use self::watermarks::with_watermarks;
use super::changes::keys::deciding_columns;
use super::plans::columns_of;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::model::{Column, Kind, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::Snapshot;
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

/// Once so many intervals have been bound, a search stops narrowing, and takes each range that is
/// left as reached.
const MAX_INTERVALS_BOUND: usize = 4096;

/// How one model reads its inputs. It caches each interval that it has bound the query for.
pub struct Conditions<'a> {
    pub engine: &'a Engine,
    pub models: &'a Models,
    pub snapshot: &'a Snapshot,
    mode: OutlineMode,
    /// The literals and inputs of a made-up batch. `None` if the model has no plan, as one in
    /// Python has not.
    made_up: OnceCell<Option<(LiteralCounts, HashSet<ModelInput>)>>,
    reads_by_interval: RefCell<HashMap<(Timestamp, Timestamp), Rc<BatchReads>>>,
    /// Caches the calendar keys of the parts of the query that make their own rows, such as a
    /// series.
    pub series_keys: RefCell<HashMap<LogicalPlan, CalendarKeys>>,
}

/// How the query is bound.
#[derive(Clone, Copy)]
enum OutlineMode {
    /// At the engine's clock, as a build would.
    Actual,
    /// The clock and each watermark stand at a made-up time.
    HeldStill,
    /// As `HeldStill`, with the queries of FULL models in the place of their tables.
    DownToSources,
}

/// What one interval reads.
#[derive(Default)]
struct BatchReads {
    scans: HashMap<ModelInput, Vec<RowFilter>>,
    time: BatchTime,
    /// False if the query could not be bound.
    is_known: bool,
}

/// A test for the rows of one input that one interval reads.
#[derive(Clone)]
pub struct ReadCondition {
    pub exact: Expr,
    /// Also met by all the rows of later intervals.
    pub lower: Expr,
    /// Also met by all the rows of earlier intervals.
    pub upper: Expr,
}

impl ReadCondition {
    /// A row is read if it passes all the tests of one of `scans`. `None` if there is no scan.
    fn for_scans(scans: &[Vec<Expr>], time: &BatchTime) -> Option<Self> {
        let combined = |part: &dyn Fn(&Expr) -> Option<Expr>| {
            let all = |tests: &Vec<Expr>| {
                tests
                    .iter()
                    .filter_map(part)
                    .reduce(Expr::and)
                    .unwrap_or(lit(true))
            };
            scans.iter().map(all).reduce(Expr::or)
        };
        Some(Self {
            exact: combined(&|test| Some(test.clone()))?,
            lower: combined(&|test| time.half(test, BoundSide::Lower))?,
            upper: combined(&|test| time.half(test, BoundSide::Upper))?,
        })
    }
}

impl BatchReads {
    /// The tests of each scan of `input` that goes by the batch's time.
    ///
    /// If another scan of the same input does not, as for a customer's first order, that one counts
    /// as reading all earlier rows. So only the upper bounds are kept.
    fn timed_scans(&self, input: &ModelInput) -> Vec<Vec<Expr>> {
        let is_timed = |scan: &&RowFilter| !scan.tests.is_empty() || !scan.timed.is_empty();
        let (timed, others): (Vec<_>, Vec<_>) = self
            .scans
            .get(input)
            .into_iter()
            .flatten()
            .partition(is_timed);
        let tests = |scan: &RowFilter| {
            if others.is_empty() {
                scan.tests.clone()
            } else {
                scan.tests
                    .iter()
                    .filter_map(|test| self.time.half(test, BoundSide::Upper))
                    .collect()
            }
        };
        timed.into_iter().map(tests).collect()
    }

    fn has_timed_input(&self) -> bool {
        self.scans
            .keys()
            .any(|input| !self.timed_scans(input).is_empty())
    }
}

impl<'a> Conditions<'a> {
    pub fn new(engine: &'a Engine, models: &'a Models, snapshot: &'a Snapshot) -> Self {
        Self {
            engine,
            models,
            snapshot,
            mode: OutlineMode::Actual,
            made_up: OnceCell::new(),
            reads_by_interval: RefCell::default(),
            series_keys: RefCell::default(),
        }
    }

    /// The conditions apart from the bounds that move: the clock and each watermark stand at a
    /// made-up time.
    pub fn held_still(&self) -> Self {
        Self {
            mode: OutlineMode::HeldStill,
            ..Self::new(self.engine, self.models, self.snapshot)
        }
    }

    /// As `held_still`, with FULL ancestors taken for views, so that the conditions reach the files
    /// behind them.
    pub fn down_to_sources(&self) -> Self {
        Self {
            mode: OutlineMode::DownToSources,
            ..Self::new(self.engine, self.models, self.snapshot)
        }
    }

    /// Whether the input is read with no condition that holds the batch's time.
    pub fn is_look_up(&self, input: &ModelInput, among: &IntervalSet) -> bool {
        self.at_edges(input, among).is_empty()
    }

    /// Whether some scan of the input has no condition that could be carried down to it.
    pub fn has_untested_scan(&self, input: &ModelInput, among: &IntervalSet) -> bool {
        let Some(span) = among.span() else {
            return false;
        };
        self.batch(self.last_of(span))
            .scans
            .get(input)
            .into_iter()
            .flatten()
            .any(|scan| scan.tests.is_empty())
    }

    pub fn has_exact_condition(&self, input: &ModelInput, among: &IntervalSet) -> bool {
        !self.is_look_up(input, among) && !self.has_untested_scan(input, among)
    }

    /// Whether the model is a daily copy: all its inputs are look-ups, so each interval records how
    /// they stood when it was built.
    pub fn is_daily_copy(&self, among: &IntervalSet) -> bool {
        let Some(last) = among.span().map(|span| self.last_of(span)) else {
            return false;
        };
        let batch = self.batch(last);
        let Some((_, at_any_time)) = self.made_up() else {
            return false;
        };
        let is_looked_up =
            |input: &ModelInput| at_any_time.contains(input) && self.at(input, last).is_none();
        batch.is_known && batch.scans.keys().all(is_looked_up)
    }

    fn made_up(&self) -> Option<&(LiteralCounts, HashSet<ModelInput>)> {
        let bind = || {
            let outline = self.outline(Window::made_up(0).interval).ok()?;
            Some((
                LiteralCounts::in_plan(&outline.plan),
                outline.inputs.into_values().collect(),
            ))
        };
        self.made_up.get_or_init(bind).as_ref()
    }

    /// The columns that the conditions on `input` read.
    pub fn columns(&self, input: &ModelInput, among: &IntervalSet) -> BTreeSet<String> {
        let conditions = self.at_edges(input, among);
        conditions
            .iter()
            .flat_map(|condition| condition.exact.column_refs())
            .map(|column| column.name.clone())
            .collect()
    }

    /// The date or timestamp among `columns` by which the rows of `input` are chosen, if the
    /// conditions read no other.
    pub fn time_column<'c>(
        &self,
        input: &ModelInput,
        columns: &'c [Column],
        among: &IntervalSet,
    ) -> Option<&'c Column> {
        let timed = self.columns(input, among);
        if timed.len() != 1 {
            return None;
        }
        let column = columns.iter().find(|column| timed.contains(&column.name))?;
        column.of.is_temporal().then_some(column)
    }

    /// The columns of `input` that decide which keys a merged model gets. `None` if any change may
    /// take a key away.
    pub fn deciding(&self, input: &ModelInput, interval: Interval) -> Option<BTreeSet<String>> {
        let model = &self.snapshot.model;
        let outline = self.outline(interval).ok()?;
        let positions = model
            .columns_in(
                model.kind.key().unwrap_or(&model.partitioned_by),
                self.snapshot.query_columns(),
            )
            .ok()?;
        let columns = columns_of(&outline.plan);
        let keys: Vec<Expr> = positions
            .into_iter()
            .filter_map(|index| columns.get(index).cloned())
            .collect();
        let scans = deciding_columns(&outline.plan, &keys)?;
        let scans_of_input = scans
            .into_iter()
            .filter(|(name, _)| outline.inputs.get(name) == Some(input));
        Some(scans_of_input.flat_map(|(_, columns)| columns).collect())
    }

    /// The conditions of the last interval of each segment in the span of `among`, latest first.
    fn at_edges(&self, input: &ModelInput, among: &IntervalSet) -> Vec<ReadCondition> {
        let segments = self.segments(&among.span().into_iter().collect());
        segments
            .into_iter()
            .rev()
            .take(MAX_INTERVALS_BOUND)
            .filter_map(|segment| self.at(input, self.last_of(segment)))
            .collect()
    }

    /// The condition by which `interval` reads `input`. `None` for a look-up.
    pub fn at(&self, input: &ModelInput, interval: Interval) -> Option<ReadCondition> {
        let batch = self.batch(interval);
        if let Some(condition) = ReadCondition::for_scans(&batch.timed_scans(input), &batch.time) {
            return Some(condition);
        }
        match input {
            ModelInput::Table(name) => self.assumed_condition(name, &batch, interval),
            ModelInput::Files(_) if batch.is_known => None,
            // With no plan to go by, every row counts as read.
            ModelInput::Files(_) => ReadCondition::for_scans(&[Vec::new()], &batch.time),
        }
    }

    /// The condition to assume for a parent that no test of the query reaches.
    ///
    /// A parent by time range that is joined by key counts as read up to the batch's end. A parent
    /// that is not in the plan, because Python or a statement reads it, counts as read for the
    /// batch and its lookback, if it is by time range or has the model's time column.
    fn assumed_condition(
        &self,
        name: &ModelName,
        batch: &BatchReads,
        interval: Interval,
    ) -> Option<ReadCondition> {
        let model = &self.snapshot.model;
        let parent = self.models.get(name)?;
        let is_in_plan = batch.scans.contains_key(&ModelInput::Table(name.clone()));
        let has_time_column = || {
            model
                .kind
                .time_column()
                .and_then(|time| find_column(&parent.columns, time))
                .is_some()
        };
        let kind = match parent.model.kind {
            Kind::TimeRange { .. }
                if !is_in_plan || model.kind.is_merged() || batch.has_timed_input() =>
            {
                &parent.model.kind
            }
            _ if !is_in_plan && has_time_column() => &model.kind,
            _ => return None,
        };
        let start = model.unit.add(
            interval.start(),
            if is_in_plan {
                0
            } else {
                -i64::from(model.lookback)
            },
        );
        let table =
            Rows::named_by_schema(self.engine, empty_table("parent", &parent.columns).ok()?, 0);
        let plan = table
            .within(kind, Interval::new(start, interval.end())?)
            .ok()?
            .plan;
        let time = LiteralCounts::in_plan(&plan).except_all(&LiteralCounts::default());
        let (_, scan) = push_down(&plan, &time, &TimeColumns::default()).pop()?;
        if !is_in_plan {
            return ReadCondition::for_scans(&[scan.tests], &time);
        }
        let until_end = scan
            .tests
            .iter()
            .filter_map(|test| time.half(test, BoundSide::Upper))
            .collect();
        ReadCondition::for_scans(&[until_end], &time)
    }

    fn batch(&self, interval: Interval) -> Rc<BatchReads> {
        let mut cache = self.reads_by_interval.borrow_mut();
        let entry = cache.entry((interval.start(), interval.end()));
        entry
            .or_insert_with(|| Rc::new(self.find_reads(interval).unwrap_or_default()))
            .clone()
    }

    fn find_reads(&self, interval: Interval) -> Option<BatchReads> {
        let (outline, time) = self.outline_with_time(interval)?;
        let mut scans: HashMap<ModelInput, Vec<RowFilter>> = HashMap::new();
        for (name, filter) in push_down(&outline.plan, &time, &self.time_columns(&outline, &time)) {
            if let Some(input) = outline.inputs.get(&name) {
                scans.entry(input.clone()).or_default().push(filter);
            }
        }
        Some(BatchReads {
            scans,
            time,
            is_known: true,
        })
    }

    /// The plan for `interval`, and the literals in it that come from the batch's time.
    pub fn outline_with_time(&self, interval: Interval) -> Option<(Outline, BatchTime)> {
        let (literals, _) = self.made_up()?;
        let outline = self.outline(interval).ok()?;
        let time = LiteralCounts::in_plan(&outline.plan).except_all(literals);
        let has_branches = self
            .models
            .with_views(self.snapshot)
            .iter()
            .any(|reader| reader.model.branches_on_time());
        Some((
            outline,
            if has_branches {
                time.without_constants()
            } else {
                time
            },
        ))
    }

    /// The plan at a made-up time, for questions about the query's shape.
    pub(super) fn made_up_outline(&self) -> Result<Outline> {
        Outline::new(self.engine, self.models, self.snapshot, Window::made_up(0))
    }

    /// As `made_up_outline`, with the queries of FULL models in the place of their tables.
    pub(super) fn made_up_outline_through_full_models(&self) -> Result<Outline> {
        Outline::through_full_models(self.engine, self.models, self.snapshot, Window::made_up(0))
    }

    fn outline(&self, interval: Interval) -> Result<Outline> {
        let engine = self.engine;
        let models = self.models;
        let snapshot = self.snapshot;
        let made_up = Window {
            interval,
            now: Window::made_up(1).now,
        };
        let outline = match self.mode {
            OutlineMode::Actual => {
                return Outline::new(
                    engine,
                    models,
                    snapshot,
                    Window {
                        interval,
                        now: engine.now,
                    },
                );
            }
            OutlineMode::HeldStill => Outline::new(engine, models, snapshot, made_up)?,
            OutlineMode::DownToSources => {
                Outline::through_full_models(engine, models, snapshot, made_up)?
            }
        };
        with_watermarks(outline, &mut |_, _| Some(made_up.now))
    }

    /// Cuts `among` into *segments*: ranges within which the query has one shape, whatever its
    /// branches on the date.
    fn segments(&self, among: &IntervalSet) -> Vec<Interval> {
        let model = &self.snapshot.model;
        let cut = |range: Interval| {
            model
                .segments(range, self.engine.now)
                .unwrap_or_else(|_| vec![range])
        };
        among.widen(model.unit).iter().flat_map(cut).collect()
    }

    fn period_at(&self, at: Timestamp) -> Interval {
        self.snapshot.model.period_at(at)
    }

    /// The first period of `range`. A period is the intervals that are built together.
    fn first_of(&self, range: Interval) -> Interval {
        Interval::new(
            range.start(),
            self.period_at(range.start()).end().min(range.end()),
        )
        .unwrap_or(range)
    }

    pub fn last_of(&self, range: Interval) -> Interval {
        let period = self.period_at(minus_microsecond(range.end()));
        Interval::new(period.start().max(range.start()), range.end()).unwrap_or(range)
    }
}
