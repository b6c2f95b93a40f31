//! Carries the conditions that hold a batch's time down a plan, to the scans that they choose rows of.
//!
//! A condition passes a node only if rows that fail it can make no difference above. Where it cannot pass, the
//! columns that it reads still count as timed, so that their table is not taken for a look-up.

mod facts;
mod links;
mod subqueries;
mod time_columns;

use std::collections::HashSet;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, Join, JoinType, LogicalPlan, Window, WindowFrameBound, WindowFunctionDefinition, cast,
    lit,
};

use self::subqueries::search_for_null;
use super::aggregates;
use super::bounds::{BatchTime, Edge, conjuncts, is_only_about, rejects_nulls};
use crate::binder::{UNTIL, stem_of};
use crate::engine::analysis::plans::{
    columns_of, contains, input_schema, is_grouping_set, is_moment, is_over, is_subquery, join_conditions, named,
    origin, replace, substitute,
};

pub use time_columns::{CalendarKeys, Key, TimeColumns, is_name_of_time, may_be_key};

/// Window functions that see no row after the end of their frame.
const WITHIN_FRAME: [&str; 7] = ["lag", "row_number", "rank", "dense_rank", "first_value", "last_value", "nth_value"];

/// What is asked of a node's rows.
#[derive(Clone, Default)]
pub struct Demand {
    pub tests: Vec<Expr>,
    /// Columns that a condition reads which is not among `tests`.
    pub timed: HashSet<Column>,
}

/// Each scan by its name, with conditions on its columns.
pub fn push_down(plan: &LogicalPlan, time: &BatchTime, times: &TimeColumns) -> Vec<(String, Demand)> {
    Walk { time, times, passes_extremes: false, scans: Vec::new() }.down(plan)
}

/// The same for its tests alone, where a bound on a group's `min` or `max` counts as one on its rows.
pub fn push_down_bounds(plan: &LogicalPlan, time: &BatchTime) -> Vec<(String, Demand)> {
    Walk { time, times: &TimeColumns::default(), passes_extremes: true, scans: Vec::new() }.down(plan)
}

impl Demand {
    fn block(&mut self, test: &Expr) {
        self.timed.extend(test.column_refs().into_iter().cloned());
    }

    /// The same in terms of a node's input, where the node's columns are `values`.
    fn through(&self, schema: &DFSchema, values: &[Expr]) -> Self {
        let mut below = Self::default();
        for test in &self.tests {
            match substitute(test, schema, values) {
                test if contains(&test, is_beyond_row) => below.block(&test),
                test if test.any_column_refs() => below.tests.push(test),
                _ => {}
            }
        }
        for column in &self.timed {
            below.block(&substitute(&column.clone().into(), schema, values));
        }
        below
    }

    fn keep(self, may_pass: impl Fn(&Expr) -> bool) -> Self {
        let (tests, blocked): (Vec<_>, Vec<_>) = self.tests.into_iter().partition(may_pass);
        let mut kept = Self { tests, timed: self.timed };
        for test in blocked.iter() {
            kept.block(test);
        }
        kept
    }

    fn within(self, schema: &DFSchema) -> Self {
        let mut kept = self.keep(|test| is_over(test, schema));
        kept.timed.retain(|column| schema.has_column(column));
        kept
    }
}

struct Walk<'a> {
    time: &'a BatchTime,
    times: &'a TimeColumns,
    passes_extremes: bool,
    scans: Vec<(String, Demand)>,
}

impl Walk<'_> {
    fn down(mut self, plan: &LogicalPlan) -> Vec<(String, Demand)> {
        self.visit(plan, Demand::default(), &[]);
        self.scans
    }

    /// `outer` holds of the row that a correlated subquery is run for, with its columns as `outer_name` gives them.
    #[recursive::recursive]
    fn visit(&mut self, plan: &LogicalPlan, demand: Demand, outer: &[Expr]) {
        let below = match plan {
            LogicalPlan::TableScan(scan) => {
                let names: Vec<Expr> = scan.source.schema().fields().iter().map(|field| named(field.name())).collect();
                let mut demand = demand;
                // It grows by days to come, which is no reason to go over the past.
                if demand.tests.is_empty() && self.times.is_date_dimension_read_by_key(plan.schema(), &demand.timed) {
                    demand.timed.clear();
                }
                return self.scans.push((scan.table_name.table().to_owned(), demand.through(plan.schema(), &names)));
            }
            LogicalPlan::Join(join) => return self.join(join, demand, outer),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                for input in plan.inputs() {
                    self.visit(input, demand.through(plan.schema(), &columns_of(input)), outer);
                }
                return;
            }
            LogicalPlan::Projection(projection) => {
                let mut below = demand.through(plan.schema(), &projection.expr);
                below.tests.extend(search_for_null(projection));
                below
            }
            LogicalPlan::Filter(filter) => self.filter(demand, &conjuncts(&filter.predicate), &[&filter.input], outer),
            LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.iter().any(is_grouping_set) => {
                let mut values = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
                if self.passes_extremes {
                    values = values.iter().map(aggregates::without_extreme).collect();
                }
                self.aggregate(aggregate, demand.through(plan.schema(), &values), outer)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys = grouping_set_to_exprlist(&aggregate.group_expr).unwrap_or_default();
                // The number of the grouping set stands between the keys and the aggregates.
                let values: Vec<Expr> =
                    keys.into_iter().chain([&lit(0)]).chain(&aggregate.aggr_expr).cloned().collect();
                self.aggregate(aggregate, demand.through(plan.schema(), &values).keep(|_| false), outer).keep(|_| false)
            }
            LogicalPlan::Distinct(Distinct::On(first)) => {
                demand.through(plan.schema(), &first.select_expr).keep(|_| false)
            }
            LogicalPlan::Window(window) => self.window(window, &demand),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => demand,
            LogicalPlan::Distinct(Distinct::All(_)) => demand,
            LogicalPlan::Unnest(unnest) => {
                let inputs = columns_of(&unnest.input);
                let values: Vec<Expr> = unnest.dependency_indices.iter().map(|index| inputs[*index].clone()).collect();
                let is_unnested = |index: usize| {
                    unnest.list_type_columns.iter().any(|(list, _)| *list == index)
                        || unnest.struct_type_columns.contains(&index)
                };
                let is_plain =
                    |column: &&Column| !unnest.input.schema().maybe_index_of_column(column).is_some_and(is_unnested);
                demand.through(plan.schema(), &values).keep(|test| test.column_refs().iter().all(is_plain))
            }
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => demand.keep(|_| false),
            _ if demand.tests.is_empty() && demand.timed.is_empty() => demand,
            _ => {
                let timed = plan.inputs().into_iter().flat_map(|input| input.schema().columns()).collect();
                Demand { tests: Vec::new(), timed }
            }
        };
        self.subqueries(plan, &below);
        for input in plan.inputs() {
            self.visit(input, below.clone().within(input.schema()), outer);
        }
    }

    /// Adds what `conditions` ask of the rows of `inputs`, directly or by comparing columns.
    fn filter(&self, mut demand: Demand, conditions: &[Expr], inputs: &[&LogicalPlan], outer: &[Expr]) -> Demand {
        let schema = input_schema(inputs);
        // A flag may have been computed further down.
        let is_timed_flag = |condition: &Expr| match (condition, inputs) {
            (Expr::Column(_), [input]) => self.time.is_in(&aggregates::definition(condition.clone(), input).0),
            _ => false,
        };
        let holds_time = |condition: &Expr| self.time.is_in(condition) || is_timed_flag(condition);
        let mut links = Vec::new();
        for condition in conditions {
            if contains(condition, is_subquery) {
                if self.time.is_in(condition) || self.has_timed_subquery(condition) {
                    demand.timed.extend(self.compared_times(condition, &schema));
                }
            } else if holds_time(condition) && !condition.contains_outer() {
                demand.tests.push(condition.clone());
            } else {
                let link = replace(condition, |part| match part {
                    Expr::OuterReferenceColumn(field, column) => {
                        // The cast tells the column's type, which the schema lacks.
                        let of = field.data_type().clone();
                        Some(if is_moment(&of) { cast(outer_name(column), of) } else { outer_name(column) })
                    }
                    _ => None,
                });
                links.extend((link.column_refs().len() > 1).then_some(link));
            }
        }
        if links.is_empty() {
            return demand;
        }
        let mut facts = [&demand.tests, outer].concat();
        facts.extend(inputs.iter().flat_map(|input| self.facts(input)));
        self.follow_links(demand, &links, facts, (inputs, &schema))
    }

    /// Adds the conditions that stand inside the aggregates. They choose rows only if no row makes a group by itself.
    fn aggregate(&self, aggregate: &Aggregate, mut asked: Demand, outer: &[Expr]) -> Demand {
        let input = aggregate.input.as_ref();
        let inside = self.filter(asked.clone(), &aggregates::comparisons(aggregate), &[input], outer);
        let holds_time = |part: &Expr| aggregates::is_comparison(part) && self.time.is_in(part);
        for (column, _) in aggregates::computed_columns(aggregate).iter().filter(|(_, made)| contains(made, holds_time))
        {
            asked.block(column);
        }
        let is_chosen = |key: &Expr| {
            let key = key.clone().unalias();
            key.column_refs().iter().all(|column| asked.tests.iter().any(|test| test.column_refs().contains(column)))
        };
        let counted_if = aggregates::counted_if(aggregate).filter(|_| aggregate.group_expr.iter().all(is_chosen));
        if inside.tests.len() == asked.tests.len() && inside.timed.is_subset(&asked.timed) {
            return asked;
        }
        for test in inside.tests[asked.tests.len()..].iter() {
            asked.block(test);
        }
        asked.timed.extend(inside.timed);
        match counted_if {
            Some(condition) => self.filter(asked, &conjuncts(&condition), &[input], outer),
            None => asked,
        }
    }

    fn join(&mut self, join: &Join, demand: Demand, outer: &[Expr]) {
        let conditions = join_conditions(join);
        // Whether the left, and the right, keep rows that find no partner.
        let mut keeps_unmatched = match join.join_type {
            JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => [false, false],
            JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => [true, false],
            JoinType::Right | JoinType::RightAnti | JoinType::RightMark => [false, true],
            JoinType::Full => [true, true],
        };
        let sides = [join.left.as_ref(), join.right.as_ref()];
        for (keeps, other) in keeps_unmatched.iter_mut().zip(sides.into_iter().rev()) {
            *keeps &= !demand.tests.iter().any(|test| rejects_nulls(test) && is_over(test, other.schema()));
        }
        let of_pairs = self.filter(demand.clone(), &conditions, &sides, outer);
        self.subqueries(&LogicalPlan::Join(join.clone()), &of_pairs);
        for (index, side) in sides.into_iter().enumerate() {
            let mut asked = if keeps_unmatched[index] { demand.clone() } else { of_pairs.clone() };
            if keeps_unmatched[1 - index] {
                // A row that fails such a test still matters: without it, its partner is padded with NULLs and may pass.
                asked = asked.keep(|test| rejects_nulls(test) || !demand.tests.contains(test));
            }
            self.visit(side, asked.within(side.schema()), outer);
        }
    }

    /// A condition on the partition passes. So does an upper bound, where rows only look back along it.
    fn window(&self, window: &Window, demand: &Demand) -> Demand {
        let values = [&columns_of(&window.input)[..], &window.window_expr].concat();
        let asked = demand.through(&window.schema, &values);
        let mut below = Demand { tests: Vec::new(), timed: asked.timed };
        for test in asked.tests {
            let traced = origin(&test, &window.input);
            let is_on_partition = |function: &Expr| {
                let Expr::WindowFunction(call) = function.clone().unalias() else { return false };
                call.params.partition_by.iter().any(|key| is_only_about(&traced, &origin(key, &window.input)))
            };
            if window.window_expr.iter().all(is_on_partition) {
                below.tests.push(test);
                continue;
            }
            below.block(&test);
            let passes = |function: &Expr| is_on_partition(function) || looks_back(function, &traced, &window.input);
            if window.window_expr.iter().all(passes) {
                below.tests.extend(self.time.half(&test, Edge::Upper));
            }
        }
        below
    }
}

/// Whether `function` sees no row that comes after its own in the column that `test` reads.
fn looks_back(function: &Expr, test: &Expr, input: &LogicalPlan) -> bool {
    let Expr::WindowFunction(call) = function.clone().unalias() else { return false };
    let Some(order) = call.params.order_by.first().filter(|order| order.asc) else { return false };
    let stays_in_frame = match &call.fun {
        WindowFunctionDefinition::AggregateUDF(_) => true,
        WindowFunctionDefinition::WindowUDF(function) => WITHIN_FRAME.contains(&function.name()),
    };
    let ends_here = !matches!(call.params.window_frame.end_bound, WindowFrameBound::Following(_));
    // ASOF JOIN looks at the next row only to tell until when this one holds.
    let is_asof = matches!(function, Expr::Alias(alias) if stem_of(&alias.name) == UNTIL);
    (is_asof || (stays_in_frame && ends_here)) && origin(&order.expr, input).column_refs() == test.column_refs()
}

/// A fact that says nothing still marks the column as timed.
fn marked(column: Column) -> Expr {
    Expr::from(column).is_not_null()
}

/// Whether one of `facts` is about that column alone, as about a day that is held as text or as a number.
fn is_subject(column: &Column, facts: &[Expr]) -> bool {
    facts.iter().any(|fact| fact.column_refs() == HashSet::from([column]))
}

fn outer_name(column: &Column) -> Expr {
    named(&format!("outer {}", column.flat_name()))
}

fn moments_in(expr: &Expr, schema: &DFSchema) -> Vec<Column> {
    let is_temporal = |column: &&Column| {
        schema.qualified_field_from_column(column).is_ok_and(|(_, field)| is_moment(field.data_type()))
    };
    expr.column_refs().into_iter().filter(is_temporal).cloned().collect()
}

fn is_beyond_row(expr: &Expr) -> bool {
    is_subquery(expr)
        || matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::OuterReferenceColumn(..))
}
