//! What an incremental model reads of each input for a batch, and so which of its intervals a row belongs to.
//!
//! The conditions come from the model's own plan for real intervals, and are evaluated on the rows that changed.
//! Whatever cannot be worked out or evaluated counts as met.

pub mod aggregates;
pub mod batch_time;
pub mod bounds;
mod calendars;
pub mod models;
mod moving_bounds;
pub mod outline;
pub mod pushdown;
mod reach;
mod watermarks;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use self::bounds::{BatchTime, Edge, Literals};
use self::models::{Input, Models};
use self::outline::{Outline, empty_table};
use self::pushdown::{CalendarKeys, Demand, TimeColumns, push_down};
use self::watermarks::with_watermarks;
use super::changes::keys::deciding_columns;
use super::plans::columns_of;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::model::{Column, Kind, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::Snapshot;
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

/// Past this many intervals, a range that may be reached is taken whole.
const MAX_INTERVALS_BOUND: usize = 4096;

pub struct Conditions<'a> {
    pub engine: &'a Engine,
    pub models: &'a Models,
    pub snapshot: &'a Snapshot,
    reading: Reading,
    /// The literals and inputs of a made-up batch. `None` if the model has no plan, as one in Python has not.
    made_up: OnceCell<Option<(Literals, HashSet<Input>)>>,
    bound: RefCell<HashMap<(Timestamp, Timestamp), Rc<Batch>>>,
    /// Of the parts of the query that make their own rows.
    pub series_keys: RefCell<HashMap<LogicalPlan, CalendarKeys>>,
}

/// How the query is bound.
#[derive(Clone, Copy)]
enum Reading {
    AsItIs,
    HeldStill,
    DownToSources,
}

/// What one interval reads.
#[derive(Default)]
struct Batch {
    scans: HashMap<Input, Vec<Demand>>,
    time: BatchTime,
    is_known: bool,
}

/// The rows of one input that one interval reads.
#[derive(Clone)]
pub struct Condition {
    pub exact: Expr,
    /// Also met by all the rows of later intervals.
    pub lower: Expr,
    /// Also met by all the rows of earlier intervals.
    pub upper: Expr,
}

impl Condition {
    /// A row is read if it passes all the tests of one of `scans`.
    fn of(scans: &[Vec<Expr>], time: &BatchTime) -> Option<Self> {
        let combined = |part: &dyn Fn(&Expr) -> Option<Expr>| {
            let all = |tests: &Vec<Expr>| tests.iter().filter_map(part).reduce(Expr::and).unwrap_or(lit(true));
            scans.iter().map(all).reduce(Expr::or)
        };
        Some(Self {
            exact: combined(&|test| Some(test.clone()))?,
            lower: combined(&|test| time.half(test, Edge::Lower))?,
            upper: combined(&|test| time.half(test, Edge::Upper))?,
        })
    }
}

impl Batch {
    /// The tests of each scan. Where one of them chooses rows by the batch's time, another that does not is no look-up:
    /// it reads all that had come by then, as for a customer's first order.
    fn timed_scans(&self, input: &Input) -> Vec<Vec<Expr>> {
        let is_timed = |scan: &&Demand| !scan.tests.is_empty() || !scan.timed.is_empty();
        let (timed, others): (Vec<_>, Vec<_>) = self.scans.get(input).into_iter().flatten().partition(is_timed);
        let tests = |scan: &Demand| {
            if others.is_empty() {
                scan.tests.clone()
            } else {
                scan.tests.iter().filter_map(|test| self.time.half(test, Edge::Upper)).collect()
            }
        };
        timed.into_iter().map(tests).collect()
    }

    fn has_timed_input(&self) -> bool {
        self.scans.keys().any(|input| !self.timed_scans(input).is_empty())
    }
}

impl<'a> Conditions<'a> {
    pub fn new(engine: &'a Engine, models: &'a Models, snapshot: &'a Snapshot) -> Self {
        let (made_up, bound, series_keys) = Default::default();
        Self { engine, models, snapshot, reading: Reading::AsItIs, made_up, bound, series_keys }
    }

    /// The conditions apart from the bounds that move: the clock and each watermark stand at a made-up time.
    pub fn held_still(&self) -> Self {
        Self { reading: Reading::HeldStill, ..Self::new(self.engine, self.models, self.snapshot) }
    }

    /// The same, with the FULL models above taken for views, so that the conditions reach the files behind them.
    pub fn down_to_sources(&self) -> Self {
        Self { reading: Reading::DownToSources, ..Self::new(self.engine, self.models, self.snapshot) }
    }

    /// Whether the input is read with no condition that holds the batch's time.
    pub fn is_look_up(&self, input: &Input, among: &IntervalSet) -> bool {
        self.at_edges(input, among).is_empty()
    }

    /// Whether some scan of the input has no condition that could be carried down to it.
    pub fn is_vague(&self, input: &Input, among: &IntervalSet) -> bool {
        let Some(span) = among.span() else { return false };
        self.batch(self.last_of(span)).scans.get(input).into_iter().flatten().any(|scan| scan.tests.is_empty())
    }

    pub fn has_exact_condition(&self, input: &Input, among: &IntervalSet) -> bool {
        !self.is_look_up(input, among) && !self.is_vague(input, among)
    }

    /// Whether all that the model reads is looked up, so that each interval is a copy of how things stood then.
    pub fn keeps_copies(&self, among: &IntervalSet) -> bool {
        let Some(last) = among.span().map(|span| self.last_of(span)) else { return false };
        let batch = self.batch(last);
        let Some((_, at_any_time)) = self.made_up() else { return false };
        let is_looked_up = |input: &Input| at_any_time.contains(input) && self.at(input, last).is_none();
        batch.is_known && batch.scans.keys().all(is_looked_up)
    }

    fn made_up(&self) -> Option<&(Literals, HashSet<Input>)> {
        let bind = || {
            let outline = self.outline(Window::made_up(0).interval).ok()?;
            Some((Literals::of(&outline.plan), outline.inputs.into_values().collect()))
        };
        self.made_up.get_or_init(bind).as_ref()
    }

    /// The columns that the conditions on `input` read.
    pub fn columns(&self, input: &Input, among: &IntervalSet) -> BTreeSet<String> {
        let conditions = self.at_edges(input, among);
        conditions
            .iter()
            .flat_map(|condition| condition.exact.column_refs())
            .map(|column| column.name.clone())
            .collect()
    }

    /// The date or timestamp among `columns` by which the rows of `input` are chosen, if the conditions read no other.
    pub fn time_column<'c>(&self, input: &Input, columns: &'c [Column], among: &IntervalSet) -> Option<&'c Column> {
        let timed = self.columns(input, among);
        columns
            .iter()
            .find(|column| timed.len() == 1 && timed.contains(&column.name))
            .filter(|time| time.of.is_temporal())
    }

    /// The columns of `input` that decide which keys a merged model gets. `None` if any change may take a key away.
    pub fn deciding(&self, input: &Input, interval: Interval) -> Option<BTreeSet<String>> {
        let model = &self.snapshot.model;
        let outline = self.outline(interval).ok()?;
        let positions =
            model.columns_in(model.kind.key().unwrap_or(&model.partitioned_by), self.snapshot.query_columns()).ok()?;
        let columns = columns_of(&outline.plan);
        let keys: Vec<Expr> = positions.into_iter().filter_map(|index| columns.get(index).cloned()).collect();
        let scans = deciding_columns(&outline.plan, &keys)?;
        let own = scans.into_iter().filter(|(name, _)| outline.inputs.get(name) == Some(input));
        Some(own.flat_map(|(_, columns)| columns).collect())
    }

    fn at_edges(&self, input: &Input, among: &IntervalSet) -> Vec<Condition> {
        let runs = self.runs(&among.span().into_iter().collect());
        runs.into_iter().rev().take(MAX_INTERVALS_BOUND).filter_map(|run| self.at(input, self.last_of(run))).collect()
    }

    /// `None` for a look-up.
    pub fn at(&self, input: &Input, interval: Interval) -> Option<Condition> {
        let batch = self.batch(interval);
        Condition::of(&batch.timed_scans(input), &batch.time).or_else(|| match input {
            Input::Table(name) => self.assumed(name, &batch, interval),
            Input::Files(_) if batch.is_known => None,
            Input::Files(_) => Condition::of(&[Vec::new()], &batch.time),
        })
    }

    /// A parent whose rows belong to intervals is taken to be read up to the batch's end where it is joined by key, and
    /// for the batch's time where it is read out of sight, as by Python or a statement. Out of sight, so is one that has
    /// the model's own time column.
    fn assumed(&self, name: &ModelName, batch: &Batch, interval: Interval) -> Option<Condition> {
        let model = &self.snapshot.model;
        let parent = self.models.get(name)?;
        let is_in_sight = batch.scans.contains_key(&Input::Table(name.clone()));
        let has_own_time = || model.kind.time_column().and_then(|time| find_column(&parent.columns, time)).is_some();
        let kind = match parent.model.kind {
            Kind::TimeRange { .. } if !is_in_sight || model.kind.is_merged() || batch.has_timed_input() => {
                &parent.model.kind
            }
            _ if !is_in_sight && has_own_time() => &model.kind,
            _ => return None,
        };
        let start = model.unit.add(interval.start(), if is_in_sight { 0 } else { -i64::from(model.lookback) });
        let table = Rows::named_by_schema(self.engine, empty_table("parent", &parent.columns).ok()?, 0);
        let plan = table.within(kind, Interval::new(start, interval.end())?).ok()?.plan;
        let time = Literals::of(&plan).beyond(&Literals::default());
        let (_, scan) = push_down(&plan, &time, &TimeColumns::default()).pop()?;
        let until_end = scan.tests.iter().filter_map(|test| time.half(test, Edge::Upper)).collect();
        Condition::of(&[if is_in_sight { until_end } else { scan.tests }], &time)
    }

    fn batch(&self, interval: Interval) -> Rc<Batch> {
        let bind = || {
            let (outline, time) = self.outline_with_time(interval)?;
            let mut batch = Batch { time, is_known: true, ..Batch::default() };
            for (name, demand) in push_down(&outline.plan, &batch.time, &self.time_columns(&outline, &batch.time)) {
                if let Some(input) = outline.inputs.get(&name) {
                    batch.scans.entry(input.clone()).or_default().push(demand);
                }
            }
            Some(batch)
        };
        self.bound
            .borrow_mut()
            .entry((interval.start(), interval.end()))
            .or_insert_with(|| bind().unwrap_or_default().into())
            .clone()
    }

    pub fn outline_with_time(&self, interval: Interval) -> Option<(Outline, BatchTime)> {
        let (literals, _) = self.made_up()?;
        let outline = self.outline(interval).ok()?;
        let time = Literals::of(&outline.plan).beyond(literals);
        let has_branches = self.models.with_views(self.snapshot).iter().any(|reader| reader.model.branches_on_time());
        Some((outline, if has_branches { time.without_constants() } else { time }))
    }

    fn outline(&self, interval: Interval) -> Result<Outline> {
        let engine = self.engine;
        let models = self.models;
        let snapshot = self.snapshot;
        let made_up = Window { interval, now: Window::made_up(1).now };
        let outline = match self.reading {
            Reading::AsItIs => return Outline::of(engine, models, snapshot, Window { interval, now: engine.now }),
            Reading::HeldStill => Outline::of(engine, models, snapshot, made_up)?,
            Reading::DownToSources => Outline::through_full_models(engine, models, snapshot, made_up)?,
        };
        with_watermarks(outline, &mut |_, _| Some(made_up.now))
    }

    /// Within each, the query has one shape.
    fn runs(&self, among: &IntervalSet) -> Vec<Interval> {
        let model = &self.snapshot.model;
        let cut = |range: Interval| model.runs(range, self.engine.now).unwrap_or_else(|_| vec![range]);
        among.widen(model.unit).iter().flat_map(cut).collect()
    }

    fn period_at(&self, at: Timestamp) -> Interval {
        self.snapshot.model.period_at(at)
    }

    fn first_of(&self, range: Interval) -> Interval {
        Interval::new(range.start(), self.period_at(range.start()).end().min(range.end())).unwrap_or(range)
    }

    pub fn last_of(&self, range: Interval) -> Interval {
        let period = self.period_at(minus_microsecond(range.end()));
        Interval::new(period.start().max(range.start()), range.end()).unwrap_or(range)
    }
}
