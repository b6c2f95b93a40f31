//! Dates the rows of a source that no one date or timestamp column chooses: their time is text, a number or computed,
//! or is tested only after they are deduplicated.
//!
//! The dates may be rough, so they tell which intervals a rewritten file has lost, while its changes still reach all.
//! Where they are exact, they also place the rows of a merged table that selects them.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, binary_expr, cast, lit, try_cast, when,
};

use crate::engine::analysis::changes::source_readers::Reader;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::aggregates::without_extreme;
use crate::engine::analysis::conditions::bounds::{BatchTime, bound, conjuncts, is_only_about};
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{
    columns_of, conditions_of, definition, is_grouping_set, is_over, named, nodes_where, replace, substitute,
};
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::functions::without_casts;
use crate::model::{Column, Type};
use crate::snapshot::FileStamp;
use crate::time::{Interval, IntervalSet, Unit};

const TIME: &str = "time of the row";
/// A number below each of these counts seconds, milliseconds or microseconds since 1970, each with so many microseconds.
const EPOCH_UNITS: [(f64, f64); 3] = [(1e11, 1e6), (1e14, 1e3), (1e17, 1.0)];
/// A smaller number spells a date, as 20260131 does.
const LEAST_EPOCH: f64 = 1e8;

pub struct Dating<'r> {
    engine: &'r Engine,
    reader: Reader<'r>,
    unit: Unit,
    /// What the query compares with the batch's time, in the source's columns.
    value: Expr,
    of: DataType,
    /// Whether the source's conditions are on that value alone.
    pub is_exact: bool,
}

impl<'a> Conditions<'a> {
    /// `None` also where the reader has a column to go by.
    pub fn dating(&self, reader: &Reader<'a>, among: &IntervalSet) -> Option<Dating<'a>> {
        let last = self.last_of(among.span().filter(|_| reader.time.is_none())?);
        self.dating_in(&self.outline_with_time(last)?, reader, last)
    }

    fn dating_in(
        &self,
        (outline, time): &(Outline, BatchTime),
        reader: &Reader<'a>,
        last: Interval,
    ) -> Option<Dating<'a>> {
        let mut values = Vec::new();
        for node in nodes_where(&outline.plan, |node| matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_))) {
            let compared = conditions_of(&node).iter().flat_map(|test| compared_with(time, test)).collect::<Vec<_>>();
            let traced = compared.into_iter().flat_map(|value| in_leaves(value, &node, without_extreme));
            for (value, leaf) in traced.filter(|(_, leaf)| outline.scans_below(leaf) == [Some(&reader.input)]) {
                values.extend(value.get_type(leaf.schema()).ok().map(|of| (value, of)));
            }
        }
        let (value, of) = values.into_iter().min_by_key(|(_, of)| !of.is_temporal())?;
        let condition = self.at(&reader.input, last)?;
        let is_exact = [&condition.exact, &condition.upper].iter().all(|test| is_only_about(test, &value));
        Some(Dating {
            engine: self.engine,
            reader: reader.clone(),
            unit: self.snapshot.model.unit,
            value,
            of,
            is_exact,
        })
    }

    /// The model's column that holds the computed time by which just one interval reads each of a source's rows.
    pub fn column_of_dates(&self, reader: &Reader<'a>, last: Interval) -> Option<&'a Column> {
        let bound = self.outline_with_time(last)?;
        let dating = self.dating_in(&bound, reader, last).filter(|dating| dating.is_exact)?;
        let plan = &bound.0.plan;
        let around = IntervalSet::from(last).extend(dating.unit, 1, 1);
        let has_union = !nodes_where(plan, |node| matches!(node, LogicalPlan::Union(_))).is_empty();
        if has_union || self.reach_of_dates(&dating, last, &around) != last.into() {
            return None;
        }
        let is_that = |value: &Expr| match &in_leaves(value.clone(), plan, Expr::clone)[..] {
            [(value, leaf)] => {
                without_casts(value) == without_casts(&dating.value)
                    && bound.0.scans_below(leaf) == [Some(&reader.input)]
            }
            _ => false,
        };
        let mut columns = self.snapshot.query_columns().iter().zip(columns_of(plan));
        columns.find(|(column, value)| column.of.is_temporal() && is_that(value)).map(|(column, _)| column)
    }

    /// The part of `among` that reads a source's rows of `span`. Nothing if they cannot be dated.
    pub fn reach_of_rows(&self, reader: &Reader<'a>, span: Interval, among: &IntervalSet) -> IntervalSet {
        match reader.time {
            Some(time) => self.reach_of_span(&reader.input, time, span, among),
            None => {
                self.dating(reader, among).map(|dating| self.reach_of_dates(&dating, span, among)).unwrap_or_default()
            }
        }
    }

    /// The part of `among` that reads rows of those dates, or else that they lie in.
    pub fn reach_of_dates(&self, dating: &Dating, span: Interval, among: &IntervalSet) -> IntervalSet {
        if !dating.is_exact {
            return self.snapshot.model.whole_periods(&IntervalSet::from(span).widen(dating.unit).intersect(among));
        }
        let on_time = |part: &Expr| {
            let (_, op, limit) = bound(part).filter(|(value, ..)| **value == dating.value)?;
            Some(binary_expr(named(TIME), op, dating.time_of(limit.clone()).ok()?))
        };
        self.reach_by(&dating.reader.input, (&time_column(), span), among, &|test| replace(test, on_time))
    }
}

impl Dating<'_> {
    /// A file stays undated if the value cannot be computed, as on a row that the query leaves out.
    pub fn count(&self, file: &mut FileStamp, earlier: Option<&FileStamp>) {
        if let Ok(rows) = self.dated_rows(file) {
            _ = self.engine.take_census(&rows, (&time_column(), self.unit), file, earlier);
        }
    }

    fn dated_rows(&self, file: &FileStamp) -> Result<Rows<'_>> {
        let rows = self.engine.file_rows(self.reader.planned, file, self.reader.dialect)?;
        let values = columns_of(&rows.plan).into_iter().chain([self.time_of(self.value.clone())?.alias(TIME)]);
        let plan = LogicalPlanBuilder::from(rows.plan).project(values)?.build()?;
        Ok(Rows::named_by_schema(self.engine, plan, rows.input_bytes))
    }

    /// `value` is the rows' own, or one that it is compared with. NULL where it names no time.
    fn time_of(&self, value: Expr) -> Result<Expr> {
        let timestamp = |value: Expr| try_cast(value, Type::Timestamp.arrow());
        let spelled = |value: Expr| timestamp(try_cast(cast(value, DataType::Utf8), DataType::Date32));
        if !self.of.is_numeric() {
            let time = timestamp(value.clone());
            return Ok(if self.of.is_temporal() {
                time
            } else {
                when(time.clone().is_null(), spelled(value)).otherwise(time)?
            });
        }
        let number = cast(value.clone(), DataType::Float64);
        let since_1970 = |micros: f64| timestamp(try_cast(number.clone() * lit(micros), DataType::Int64));
        let mut time = when(number.clone().lt(lit(LEAST_EPOCH)), spelled(value));
        for (limit, micros) in EPOCH_UNITS {
            time = time.when(number.clone().lt(lit(limit)), since_1970(micros));
        }
        Ok(time.otherwise(since_1970(1e-3))?)
    }
}

fn time_column() -> Column {
    Column::new(TIME, Type::Timestamp)
}

pub fn compared_with(time: &BatchTime, test: &Expr) -> Vec<Expr> {
    let mut values = Vec::new();
    let mut look = |part: &Expr| {
        values.extend(bound(part).filter(|(.., limit)| time.is_in(limit)).map(|(value, ..)| value.clone()));
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitor cannot fail.
    for part in conjuncts(test).iter() {
        _ = part.apply(&mut look);
    }
    values
}

/// `value` in the columns of each leaf that it is made from alone. `of_rows` says what an aggregate is in its rows.
#[recursive::recursive]
fn in_leaves(value: Expr, plan: &LogicalPlan, of_rows: fn(&Expr) -> Expr) -> Vec<(Expr, &LogicalPlan)> {
    let (value, node) = definition(value, plan);
    if node.inputs().is_empty() {
        let names: Vec<Expr> = node.schema().fields().iter().map(|field| named(field.name())).collect();
        return vec![(substitute(&value, node.schema(), &names), node)];
    }
    let below = |input| {
        let made = match node {
            LogicalPlan::Union(_) => columns_of(input),
            LogicalPlan::Distinct(Distinct::On(first)) => first.select_expr.clone(),
            LogicalPlan::Aggregate(groups) if !groups.group_expr.iter().any(is_grouping_set) => {
                groups.group_expr.iter().chain(&groups.aggr_expr).map(of_rows).collect()
            }
            _ => columns_of(node),
        };
        let value = substitute(&value, node.schema(), &made);
        if value.any_column_refs() && is_over(&value, input.schema()) {
            in_leaves(value, input, of_rows)
        } else {
            Vec::new()
        }
    };
    node.inputs().into_iter().flat_map(below).collect()
}
