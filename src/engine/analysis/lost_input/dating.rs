//! Computes a time for the rows of a source that no one date or timestamp column chooses. Their
//! time is text, a number or an expression, or is tested only after they are deduplicated.
//!
//! The computed times may be rough. So they only tell which intervals a rewritten file has lost,
//! while its changes still reach all. Where they are exact, they also place the rows of a merged
//! table that selects them.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, binary_expr, cast, lit,
    try_cast, when,
};

use crate::engine::analysis::changes::source_readers::SourceReader;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::aggregates::without_extreme;
use crate::engine::analysis::conditions::bounds::{BatchTime, bound, conjuncts, is_only_about};
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{
    columns_of, conditions_of, definition, for_each_part, has_grouping_sets, is_in_schema, named,
    nodes_where, replace, substitute,
};
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::functions::without_casts;
use crate::model::{Column, Type};
use crate::snapshot::FileStamp;
use crate::time::{Interval, IntervalSet, Unit};

const TIME: &str = "time of the row";
/// A number below each limit counts seconds, milliseconds or microseconds since 1970. Beside the
/// limit stand the microseconds in that unit.
const EPOCH_UNITS: [(f64, f64); 3] = [(1e11, 1e6), (1e14, 1e3), (1e17, 1.0)];
/// A smaller number spells a date, as 20260131 does.
const LEAST_EPOCH: f64 = 1e8;

/// How to compute the time of a source's rows.
pub struct RowDating<'r> {
    engine: &'r Engine,
    reader: SourceReader<'r>,
    unit: Unit,
    /// What the query compares with the batch's time, in the source's columns.
    value: Expr,
    value_type: DataType,
    /// Whether the source's conditions are on that value alone.
    pub is_exact: bool,
}

impl<'a> Conditions<'a> {
    /// `None` if the time cannot be computed, or need not be because a column holds it.
    pub fn dating(&self, reader: &SourceReader<'a>, among: &IntervalSet) -> Option<RowDating<'a>> {
        if reader.time.is_some() {
            return None;
        }
        let last = self.last_of(among.span()?);
        let (outline, time) = self.outline_with_time(last)?;
        self.dating_in(&outline, &time, reader, last)
    }

    fn dating_in(
        &self,
        outline: &Outline,
        time: &BatchTime,
        reader: &SourceReader<'a>,
        last: Interval,
    ) -> Option<RowDating<'a>> {
        let mut values = Vec::new();
        for node in nodes_where(&outline.plan, |node| {
            matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_))
        }) {
            let compared = conditions_of(&node)
                .iter()
                .flat_map(|test| compared_with(time, test))
                .collect::<Vec<_>>();
            let traced = compared
                .into_iter()
                .flat_map(|value| in_leaves(value, &node, without_extreme));
            for (value, leaf) in traced {
                if outline.scanned_input(leaf) == Some(&reader.input)
                    && let Ok(value_type) = value.get_type(leaf.schema())
                {
                    values.push((value, value_type));
                }
            }
        }
        let (value, value_type) = values
            .into_iter()
            .min_by_key(|(_, value_type)| !value_type.is_temporal())?;
        let condition = self.at(&reader.input, last)?;
        let is_exact = [&condition.exact, &condition.upper]
            .iter()
            .all(|test| is_only_about(test, &value));
        Some(RowDating {
            engine: self.engine,
            reader: reader.clone(),
            unit: self.snapshot.model.unit,
            value,
            value_type,
            is_exact,
        })
    }

    /// The model's column that holds the computed time of a source's rows, if each row is read by
    /// just one interval.
    pub fn column_of_dates(&self, reader: &SourceReader<'a>, last: Interval) -> Option<&'a Column> {
        let (outline, time) = self.outline_with_time(last)?;
        let dating = self
            .dating_in(&outline, &time, reader, last)
            .filter(|dating| dating.is_exact)?;
        let plan = &outline.plan;
        let around = IntervalSet::from(last).extend(dating.unit, 1, 1);
        let has_union = !nodes_where(plan, |node| matches!(node, LogicalPlan::Union(_))).is_empty();
        if has_union || self.reach_of_dates(&dating, last, &around) != last.into() {
            return None;
        }
        let is_dated_value = |value: &Expr| match &in_leaves(value.clone(), plan, Expr::clone)[..] {
            [(value, leaf)] => {
                without_casts(value) == without_casts(&dating.value)
                    && outline.scanned_input(leaf) == Some(&reader.input)
            }
            _ => false,
        };
        let mut columns = self.snapshot.query_columns().iter().zip(columns_of(plan));
        columns
            .find(|(column, value)| column.of.is_temporal() && is_dated_value(value))
            .map(|(column, _)| column)
    }

    /// The part of `among` that reads a source's rows of `span`. Nothing if they cannot be dated.
    pub fn reach_of_rows(
        &self,
        reader: &SourceReader<'a>,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        match reader.time {
            Some(time) => self.reach_of_span(&reader.input, time, span, among),
            None => match self.dating(reader, among) {
                Some(dating) => self.reach_of_dates(&dating, span, among),
                None => IntervalSet::default(),
            },
        }
    }

    /// The part of `among` that reads rows whose computed time is in `span`. If that time is rough,
    /// it is the part that `span` lies in.
    pub fn reach_of_dates(
        &self,
        dating: &RowDating,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        if !dating.is_exact {
            return self
                .snapshot
                .model
                .whole_periods(&IntervalSet::from(span).widen(dating.unit).intersect(among));
        }
        let on_time = |part: &Expr| {
            let (_, op, limit) = bound(part).filter(|(value, ..)| **value == dating.value)?;
            Some(binary_expr(
                named(TIME),
                op,
                dating.time_of(limit.clone()).ok()?,
            ))
        };
        self.reach_by(&dating.reader.input, &time_column(), span, among, &|test| {
            replace(test, on_time)
        })
    }
}

impl RowDating<'_> {
    /// Records the file's times and row counts. It stays without them if the time cannot be
    /// computed, as on a row that the query leaves out.
    pub fn count(&self, file: &mut FileStamp, earlier: Option<&FileStamp>) {
        if let Ok(rows) = self.dated_rows(file) {
            _ = self
                .engine
                .summarize_rows(&rows, &time_column(), self.unit, file, earlier);
        }
    }

    fn dated_rows(&self, file: &FileStamp) -> Result<Rows<'_>> {
        let rows = self
            .engine
            .file_rows(self.reader.planned, file, self.reader.dialect)?;
        let values = columns_of(&rows.plan)
            .into_iter()
            .chain([self.time_of(self.value.clone())?.alias(TIME)]);
        let plan = LogicalPlanBuilder::from(rows.plan)
            .project(values)?
            .build()?;
        Ok(Rows::named_by_schema(self.engine, plan, rows.input_bytes))
    }

    /// `value` as a timestamp, or NULL where it names no time. It is the rows' value, or a limit
    /// that this is compared with.
    fn time_of(&self, value: Expr) -> Result<Expr> {
        let timestamp = |value: Expr| try_cast(value, Type::Timestamp.arrow());
        let spelled =
            |value: Expr| timestamp(try_cast(cast(value, DataType::Utf8), DataType::Date32));
        if !self.value_type.is_numeric() {
            let time = timestamp(value.clone());
            return Ok(if self.value_type.is_temporal() {
                time
            } else {
                when(time.clone().is_null(), spelled(value)).otherwise(time)?
            });
        }
        let number = cast(value.clone(), DataType::Float64);
        let since_1970 =
            |micros: f64| timestamp(try_cast(number.clone() * lit(micros), DataType::Int64));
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

/// The values that `test` compares with the batch's time.
pub fn compared_with(time: &BatchTime, test: &Expr) -> Vec<Expr> {
    let mut values = Vec::new();
    for conjunct in conjuncts(test) {
        for_each_part(&conjunct, |part| {
            if let Some((value, _, limit)) = bound(part)
                && time.is_in(limit)
            {
                values.push(value.clone());
            }
        });
    }
    values
}

/// `value` rewritten in the columns of each leaf that gives it by itself, with that leaf. `of_rows`
/// turns an aggregate into a value of the rows that it groups.
#[recursive::recursive]
fn in_leaves(
    value: Expr,
    plan: &LogicalPlan,
    of_rows: fn(&Expr) -> Expr,
) -> Vec<(Expr, &LogicalPlan)> {
    let (value, node) = definition(value, plan);
    if node.inputs().is_empty() {
        let names: Vec<Expr> = node
            .schema()
            .fields()
            .iter()
            .map(|field| named(field.name()))
            .collect();
        return vec![(substitute(&value, node.schema(), &names), node)];
    }
    let below = |input| {
        let made = match node {
            LogicalPlan::Union(_) => columns_of(input),
            LogicalPlan::Distinct(Distinct::On(first)) => first.select_expr.clone(),
            LogicalPlan::Aggregate(groups) if !has_grouping_sets(groups) => groups
                .group_expr
                .iter()
                .chain(&groups.aggr_expr)
                .map(of_rows)
                .collect(),
            _ => columns_of(node),
        };
        let value = substitute(&value, node.schema(), &made);
        if value.any_column_refs() && is_in_schema(&value, input.schema()) {
            in_leaves(value, input, of_rows)
        } else {
            Vec::new()
        }
    };
    node.inputs().into_iter().flat_map(below).collect()
}
