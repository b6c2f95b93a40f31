//! A query that keeps one version of each row, as `QUALIFY row_number() OVER (PARTITION BY id ...) = 1` does.
//!
//! It cannot see a version whose file has gone. The model's table still has that one, so the two are compared there.

use datafusion::common::{NullEquality, ScalarValue};
use datafusion::logical_expr::{
    Distinct, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SortExpr, Window as WindowNode, binary_expr,
    lit, when,
};

use super::aggregates::definition;
use super::bounds::{Literals, comparison, conjuncts};
use super::conditions::Conditions;
use super::outline::Outline;
use super::pushdown::{columns_of, is_grouping_set, is_over, named, substitute};
use crate::engine::Rows;
use crate::engine::functions::without_casts;
use crate::error::Result;
use crate::model::{Column, Kind, Type, Window};
use crate::sql::Dialect;

const IS_UNDECIDED: &str = "is undecided";

/// How the versions of a row are told apart by the model's own columns.
pub struct Versions {
    /// Another version may have another one.
    pub time: Column,
    /// `None` unless the model selects all of it.
    key: Option<Vec<Column>>,
    /// As far as the model selects it, each with whether the least value comes first.
    order: Vec<(Column, bool)>,
}

/// The versions that give way to one of another time, each by its key and time.
#[derive(Clone)]
pub struct Losers<'e>(Rows<'e>);

/// The node that chooses among the versions, with its expressions in the columns of `input`.
struct Choice<'p> {
    key: Vec<Expr>,
    order: Vec<SortExpr>,
    input: &'p LogicalPlan,
    /// The model's columns, as far as they come from there.
    values: Vec<Option<Expr>>,
}

impl Conditions<'_> {
    /// `None` unless versions that lie in different intervals, keys or partitions take each other's place.
    pub fn versions(&self) -> Option<Versions> {
        let (columns, now) = (self.snapshot.query_columns(), Window::made_up(0).now);
        let position = self.placing_column()?;
        let outline = |which| {
            let window = Window { now, ..Window::made_up(which) };
            Outline::through_full_models(self.engine, self.models, self.snapshot, window).ok()
        };
        let plan = outline(0)?.plan;
        let choice = find_choice(&plan, columns_of(&plan).into_iter().map(Some).collect(), position, Vec::new())?;
        // Then it chooses among one batch's rows, and other batches have their own.
        if Literals::of(&plan).beyond(&Literals::of(&outline(1)?.plan)).is_in_plan(choice.input) {
            return None;
        }
        let time = columns.get(position)?.clone();
        if choice
            .key
            .iter()
            .any(|part| choice.column_with(part, columns, Type::is_temporal).is_some_and(|(found, _)| found == time))
        {
            return None;
        }
        let key = choice.key.iter().map(|part| Some(choice.column_with(part, columns, Type::is_key_like)?.0));
        let mut order = Vec::new();
        for sort in choice.order.iter().filter(|sort| !choice.key.contains(&sort.expr)) {
            let Some((column, is_cast)) = choice.column_with(&sort.expr, columns, Type::is_temporal) else { break };
            order.push((column, sort.asc));
            // Versions of one day may still differ in their timestamps.
            if is_cast {
                break;
            }
        }
        Some(Versions { time, key: key.collect(), order })
    }
}

impl Versions {
    /// One by which `Rows::within` gives the rows of some times.
    pub fn kind_by_time(&self, own: &Kind) -> Kind {
        match own {
            Kind::TimeRange { .. } => own.clone(),
            _ => Kind::TimeRange { time_column: self.time.name.clone(), format: None },
        }
    }

    /// Where the order does not tell, the `kept` version wins, as it is the only copy. `None` with no key to go by.
    pub fn losers<'e>(&self, new: Rows<'e>, kept: Rows<'e>) -> Result<Option<Losers<'e>>> {
        let Some(key) = &self.key else { return Ok(None) };
        let (engine, bytes) = (new.engine, new.input_bytes + kept.input_bytes);
        let mut pairs = aliased(new, "new")?.join_detailed(
            aliased(kept, "kept")?.build()?,
            JoinType::Inner,
            (all_of("new", key), all_of("kept", key)),
            None,
            NullEquality::NullEqualsNull,
        )?;
        let [new_time, kept_time] = ["new", "kept"].map(|side| Expr::from(of(side, &self.time)));
        pairs = pairs.filter(new_time.clone().not_eq(kept_time.clone()))?;

        let mut new_wins = lit(ScalarValue::Boolean(None));
        for (column, is_ascending) in self.order.iter().rev() {
            let [new, kept] = ["new", "kept"].map(|side| Expr::from(of(side, column)));
            let comes_first = if *is_ascending { Operator::Lt } else { Operator::Gt };
            new_wins = when(new.clone().eq(kept.clone()), new_wins).otherwise(binary_expr(new, comes_first, kept))?;
        }
        let time = when(new_wins.clone(), kept_time).otherwise(new_time)?.alias(&self.time.name);
        let keys = key.iter().map(|column| Expr::from(of("new", column)).alias(&column.name));
        let plan = pairs.project(keys.chain([time, new_wins.is_null().alias(IS_UNDECIDED)]))?.build()?;
        Ok(Some(Losers(Rows::named_by_schema(engine, plan, bytes))))
    }
}

impl<'e> Losers<'e> {
    pub fn rows(&self) -> Rows<'e> {
        self.0.clone()
    }

    /// Those that might have won.
    pub fn undecided(&self) -> Result<Rows<'e>> {
        let plan = LogicalPlanBuilder::from(self.0.plan.clone()).filter(named(IS_UNDECIDED))?.build()?;
        Ok(Rows::named_by_schema(self.0.engine, plan, self.0.input_bytes))
    }

    pub fn taken_out_of(&self, rows: Rows<'e>) -> Result<Rows<'e>> {
        let mut columns = self.0.columns()?;
        columns.pop();
        let bytes = rows.input_bytes + self.0.input_bytes;
        let others = aliased(self.rows(), "losers")?.join_detailed(
            aliased(rows, "all")?.build()?,
            JoinType::RightAnti,
            (all_of("losers", &columns), all_of("all", &columns)),
            None,
            NullEquality::NullEqualsNull,
        )?;
        Ok(Rows::named_by_schema(self.0.engine, others.build()?, bytes))
    }
}

impl Choice<'_> {
    /// The model's column that holds `wanted`, or else a cast of it to a type that `will_do`, and whether it is such a cast.
    fn column_with(&self, wanted: &Expr, columns: &[Column], will_do: fn(&Type) -> bool) -> Option<(Column, bool)> {
        let traced = |expr: &Expr| definition(expr.clone(), self.input).0;
        let wanted = traced(wanted);
        let found = self.values.iter().zip(columns).filter_map(|(value, column)| {
            let value = traced(value.as_ref()?);
            let is_cast = value != wanted;
            (!is_cast || (will_do(&column.of) && *without_casts(&value) == wanted)).then(|| (column.clone(), is_cast))
        });
        found.min_by_key(|(_, is_cast)| *is_cast)
    }
}

/// Follows the value at position `time` down. `tests` are those that the rows of `plan` must pass further up.
#[recursive::recursive]
fn find_choice(plan: &LogicalPlan, values: Vec<Option<Expr>>, time: usize, mut tests: Vec<Expr>) -> Option<Choice<'_>> {
    let own_time = values.get(time)?.as_ref().filter(|time| time.any_column_refs())?;
    let (input, own_values) = match plan {
        LogicalPlan::Projection(node) => (node.input.as_ref(), node.expr.clone()),
        LogicalPlan::SubqueryAlias(node) => (node.input.as_ref(), columns_of(&node.input)),
        LogicalPlan::Distinct(Distinct::On(node)) => (node.input.as_ref(), node.select_expr.clone()),
        LogicalPlan::Aggregate(node) if !node.group_expr.iter().any(is_grouping_set) => {
            (node.input.as_ref(), [&node.group_expr[..], &node.aggr_expr].concat())
        }
        LogicalPlan::Join(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => {
            (plan.inputs().into_iter().find(|input| is_over(own_time, input.schema()))?, columns_of(plan))
        }
        _ => return None,
    };
    let below = |expr: &Expr| Some(substitute(expr, plan.schema(), &own_values)).filter(|e| is_over(e, input.schema()));
    let values: Vec<_> = values.iter().map(|value| below(value.as_ref()?)).collect();
    let chosen_by = match plan {
        LogicalPlan::Window(node) => first_of_each(node, &tests),
        LogicalPlan::Distinct(Distinct::On(node)) => {
            Some((node.on_expr.clone(), node.sort_expr.clone().unwrap_or_default()))
        }
        _ => None,
    };
    if let Some((key, order)) = chosen_by {
        return Some(Choice { key, order, input, values });
    }
    if let LogicalPlan::Filter(node) = plan {
        tests.extend(conjuncts(&node.predicate));
    }
    find_choice(input, values, time, tests.iter().filter_map(below).collect())
}

/// The partition and the order of a rank that one of `tests` requires to be 1.
fn first_of_each(node: &WindowNode, tests: &[Expr]) -> Option<(Vec<Expr>, Vec<SortExpr>)> {
    let ranks = node.schema.columns().into_iter().skip(node.input.schema().fields().len()).map(Expr::Column);
    let is_first = |rank: &Expr| {
        tests.iter().filter_map(comparison).any(|(left, op, right)| {
            let limit = without_casts(right).as_literal().map(ToString::to_string);
            without_casts(left) == rank
                && matches!(
                    (op, limit.as_deref()),
                    (Operator::Eq | Operator::LtEq, Some("1")) | (Operator::Lt, Some("2"))
                )
        })
    };
    let (_, function) = ranks.zip(&node.window_expr).find(|(rank, _)| is_first(rank))?;
    let Expr::WindowFunction(call) = function.clone().unalias() else { return None };
    let is_rank = ["row_number", "rank", "dense_rank"].contains(&call.fun.name());
    (is_rank && !call.params.partition_by.is_empty()).then_some((call.params.partition_by, call.params.order_by))
}

fn aliased(rows: Rows, side: &str) -> Result<LogicalPlanBuilder> {
    let columns = rows.columns()?;
    Ok(LogicalPlanBuilder::from(rows.padded_to(&columns, Dialect::DuckDb)?.plan).alias(side)?)
}

fn of(side: &str, column: &Column) -> datafusion::common::Column {
    datafusion::common::Column::new(Some(side), &column.name)
}

fn all_of(side: &str, columns: &[Column]) -> Vec<datafusion::common::Column> {
    columns.iter().map(|column| of(side, column)).collect()
}
