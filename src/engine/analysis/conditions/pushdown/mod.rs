//! Carries the tests that hold a batch's time down a plan, to the scans whose rows they choose.
//!
//! A test passes a node only if rows that fail it can make no difference above. Where it cannot
//! pass, the columns that it reads are still marked as *timed*, so that their table is not taken
//! for a look-up.
//!
//! This file walks down the plan, with a rule for each kind of node. The others help it:
//!
//! - `facts`: the tests that a node's rows are known to pass, carried up from below.
//! - `links`: what follows for one table from a comparison with another's column.
//! - `subqueries`: the same for `IN`, `EXISTS` and correlated subqueries.
//! - `windows`: which tests may pass a window function.
//! - `time_columns`: which columns stand for a time, though they may be numbers or text.

mod facts;
mod links;
mod subqueries;
mod time_columns;
mod windows;

use std::collections::HashSet;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, Join, JoinType, LogicalPlan, TableScan, Unnest, cast, lit,
};
pub use time_columns::{CalendarKeys, TimeColumns, TimeKey, is_name_of_time, may_be_key};

use self::subqueries::search_for_null;
use super::aggregates;
use super::bounds::{BatchTime, conjuncts, rejects_nulls};
use crate::engine::analysis::plans::{
    aggregate_values, columns_of, contains, definition, has_grouping_sets, input_schema,
    is_date_or_timestamp, is_in_schema, is_subquery, join_conditions, named, replace, substitute,
};

/// Which of a node's rows the plan above it needs.
#[derive(Clone, Default)]
pub struct RowFilter {
    pub tests: Vec<Expr>,
    /// The columns of the tests that could not be carried this far.
    pub timed: HashSet<Column>,
}

/// The filter that reaches each scan, with the scan's name.
pub fn push_down(
    plan: &LogicalPlan,
    time: &BatchTime,
    times: &TimeColumns,
) -> Vec<(String, RowFilter)> {
    Pushdown {
        time,
        times,
        passes_extremes: false,
        scans: Vec::new(),
    }
    .down(plan)
}

/// As `push_down`, for a caller that wants only the tests. A bound on a group's `min` or `max`
/// counts as one on its rows.
pub fn push_down_bounds(plan: &LogicalPlan, time: &BatchTime) -> Vec<(String, RowFilter)> {
    Pushdown {
        time,
        times: &TimeColumns::default(),
        passes_extremes: true,
        scans: Vec::new(),
    }
    .down(plan)
}

impl RowFilter {
    /// Gives up on `test`, and marks its columns as timed.
    fn block(&mut self, test: &Expr) {
        self.timed.extend(test.column_refs().into_iter().cloned());
    }

    /// Rewrites the filter for a node's input. The node's columns are `schema`, and are computed by
    /// `values`.
    fn through(&self, schema: &DFSchema, values: &[Expr]) -> Self {
        let mut below = Self::default();
        for test in &self.tests {
            match substitute(test, schema, values) {
                test if contains(&test, needs_other_rows) => below.block(&test),
                test if test.any_column_refs() => below.tests.push(test),
                _ => {}
            }
        }
        for column in &self.timed {
            below.block(&substitute(&column.clone().into(), schema, values));
        }
        below
    }

    /// Blocks the tests that may not pass.
    fn keep(self, may_pass: impl Fn(&Expr) -> bool) -> Self {
        let (tests, blocked): (Vec<_>, Vec<_>) = self.tests.into_iter().partition(may_pass);
        let mut kept = Self {
            tests,
            timed: self.timed,
        };
        for test in &blocked {
            kept.block(test);
        }
        kept
    }

    fn block_all(self) -> Self {
        self.keep(|_| false)
    }

    /// The part that reads only the columns of `schema`.
    fn within(self, schema: &DFSchema) -> Self {
        let mut kept = self.keep(|test| is_in_schema(test, schema));
        kept.timed.retain(|column| schema.has_column(column));
        kept
    }
}

struct Pushdown<'a> {
    time: &'a BatchTime,
    times: &'a TimeColumns,
    /// Whether a bound on a group's `min` or `max` counts as one on its rows.
    passes_extremes: bool,
    scans: Vec<(String, RowFilter)>,
}

impl Pushdown<'_> {
    fn down(mut self, plan: &LogicalPlan) -> Vec<(String, RowFilter)> {
        self.visit(plan, RowFilter::default(), &[]);
        self.scans
    }

    /// `outer` are the facts about the row that a correlated subquery is run for. Their columns are
    /// named by `outer_name`.
    #[recursive::recursive]
    fn visit(&mut self, plan: &LogicalPlan, wanted: RowFilter, outer: &[Expr]) {
        let below = match plan {
            LogicalPlan::TableScan(scan) => return self.scan(scan, plan.schema(), wanted),
            LogicalPlan::Join(join) => return self.join(join, wanted, outer),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                for input in plan.inputs() {
                    self.visit(
                        input,
                        wanted.through(plan.schema(), &columns_of(input)),
                        outer,
                    );
                }
                return;
            }
            LogicalPlan::Projection(projection) => {
                let mut below = wanted.through(plan.schema(), &projection.expr);
                below.tests.extend(search_for_null(projection));
                below
            }
            LogicalPlan::Filter(filter) => self.filter(
                wanted,
                &conjuncts(&filter.predicate),
                &[&filter.input],
                outer,
            ),
            LogicalPlan::Aggregate(aggregate) if !has_grouping_sets(aggregate) => {
                let mut values = aggregate_values(aggregate);
                if self.passes_extremes {
                    values = values.iter().map(aggregates::without_extreme).collect();
                }
                self.aggregate(aggregate, wanted.through(plan.schema(), &values), outer)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys = grouping_set_to_exprlist(&aggregate.group_expr).unwrap_or_default();
                // The number of the grouping set stands between the keys and the aggregates.
                let values: Vec<Expr> = keys
                    .into_iter()
                    .chain([&lit(0)])
                    .chain(&aggregate.aggr_expr)
                    .cloned()
                    .collect();
                let blocked = wanted.through(plan.schema(), &values).block_all();
                self.aggregate(aggregate, blocked, outer).block_all()
            }
            LogicalPlan::Distinct(Distinct::On(first)) => wanted
                .through(plan.schema(), &first.select_expr)
                .block_all(),
            LogicalPlan::Window(window) => self.window(window, &wanted),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => wanted,
            LogicalPlan::Distinct(Distinct::All(_)) => wanted,
            LogicalPlan::Unnest(unnest) => through_unnest(unnest, &wanted),
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => wanted.block_all(),
            _ if wanted.tests.is_empty() && wanted.timed.is_empty() => wanted,
            _ => {
                let timed = plan
                    .inputs()
                    .into_iter()
                    .flat_map(|input| input.schema().columns())
                    .collect();
                RowFilter {
                    tests: Vec::new(),
                    timed,
                }
            }
        };
        self.subqueries(plan, &below);
        for input in plan.inputs() {
            self.visit(input, below.clone().within(input.schema()), outer);
        }
    }

    fn scan(&mut self, scan: &TableScan, schema: &DFSchema, mut wanted: RowFilter) {
        // A date dimension only grows by days to come, which is no reason to go over the past.
        if wanted.tests.is_empty()
            && self
                .times
                .is_date_dimension_read_by_key(schema, &wanted.timed)
        {
            wanted.timed.clear();
        }
        let names: Vec<Expr> = scan
            .source
            .schema()
            .fields()
            .iter()
            .map(|field| named(field.name()))
            .collect();
        self.scans.push((
            scan.table_name.table().to_owned(),
            wanted.through(schema, &names),
        ));
    }

    /// Adds what `conditions` ask of the rows of `inputs`, directly or by comparing columns.
    fn filter(
        &self,
        mut wanted: RowFilter,
        conditions: &[Expr],
        inputs: &[&LogicalPlan],
        outer: &[Expr],
    ) -> RowFilter {
        let schema = input_schema(inputs);
        // A flag may have been computed further down.
        let is_timed_flag = |condition: &Expr| match (condition, inputs) {
            (Expr::Column(_), [input]) => self.time.is_in(&definition(condition.clone(), input).0),
            _ => false,
        };
        let holds_time = |condition: &Expr| self.time.is_in(condition) || is_timed_flag(condition);
        let mut links = Vec::new();
        for condition in conditions {
            if contains(condition, is_subquery) {
                if self.time.is_in(condition) || self.has_timed_subquery(condition) {
                    wanted.timed.extend(self.compared_times(condition, &schema));
                }
            } else if holds_time(condition) && !condition.contains_outer() {
                wanted.tests.push(condition.clone());
            } else {
                let link = replace(condition, outer_as_column);
                if link.column_refs().len() > 1 {
                    links.push(link);
                }
            }
        }
        if links.is_empty() {
            return wanted;
        }
        let mut facts = [&wanted.tests, outer].concat();
        facts.extend(inputs.iter().flat_map(|input| self.facts(input)));
        self.follow_links(wanted, &links, facts, inputs, &schema)
    }

    /// Adds the tests that stand inside the aggregate functions. They choose rows only if the
    /// groups are chosen too, since a row that counts in no function still makes its group.
    fn aggregate(&self, aggregate: &Aggregate, mut asked: RowFilter, outer: &[Expr]) -> RowFilter {
        let input = aggregate.input.as_ref();
        let inside = self.filter(
            asked.clone(),
            &aggregates::comparisons(aggregate),
            &[input],
            outer,
        );
        let holds_time = |part: &Expr| aggregates::is_comparison(part) && self.time.is_in(part);
        for (column, value) in aggregates::computed_columns(aggregate) {
            if contains(&value, holds_time) {
                asked.block(&column);
            }
        }
        let is_chosen = |key: &Expr| {
            let key = key.clone().unalias();
            key.column_refs().iter().all(|column| {
                asked
                    .tests
                    .iter()
                    .any(|test| test.column_refs().contains(column))
            })
        };
        let are_groups_chosen = aggregate.group_expr.iter().all(is_chosen);
        if inside.tests.len() == asked.tests.len() && inside.timed.is_subset(&asked.timed) {
            return asked;
        }
        for test in &inside.tests[asked.tests.len()..] {
            asked.block(test);
        }
        asked.timed.extend(inside.timed);
        match aggregates::counted_if(aggregate) {
            Some(condition) if are_groups_chosen => {
                self.filter(asked, &conjuncts(&condition), &[input], outer)
            }
            _ => asked,
        }
    }

    fn join(&mut self, join: &Join, wanted: RowFilter, outer: &[Expr]) {
        let conditions = join_conditions(join);
        // Whether the left, and the right, keep rows that find no partner.
        let mut keeps_unmatched = match join.join_type {
            JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => [false, false],
            JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => [true, false],
            JoinType::Right | JoinType::RightAnti | JoinType::RightMark => [false, true],
            JoinType::Full => [true, true],
        };
        let sides = [join.left.as_ref(), join.right.as_ref()];
        // A test above that rejects the other side's NULLs removes those rows again.
        for (keeps, other) in keeps_unmatched.iter_mut().zip(sides.into_iter().rev()) {
            *keeps &= !wanted
                .tests
                .iter()
                .any(|test| rejects_nulls(test) && is_in_schema(test, other.schema()));
        }
        let of_pairs = self.filter(wanted.clone(), &conditions, &sides, outer);
        self.subqueries(&LogicalPlan::Join(join.clone()), &of_pairs);
        for (index, side) in sides.into_iter().enumerate() {
            let mut asked = if keeps_unmatched[index] {
                wanted.clone()
            } else {
                of_pairs.clone()
            };
            if keeps_unmatched[1 - index] {
                // A row that fails such a test still matters: without it, its partner is padded
                // with NULLs and may pass.
                asked = asked.keep(|test| rejects_nulls(test) || !wanted.tests.contains(test));
            }
            self.visit(side, asked.within(side.schema()), outer);
        }
    }
}

/// Tests on the columns that are not unnested pass.
fn through_unnest(unnest: &Unnest, wanted: &RowFilter) -> RowFilter {
    let inputs = columns_of(&unnest.input);
    let values: Vec<Expr> = unnest
        .dependency_indices
        .iter()
        .map(|index| inputs[*index].clone())
        .collect();
    let is_unnested = |index: usize| {
        unnest
            .list_type_columns
            .iter()
            .any(|(list, _)| *list == index)
            || unnest.struct_type_columns.contains(&index)
    };
    let is_plain = |column: &&Column| {
        !unnest
            .input
            .schema()
            .maybe_index_of_column(column)
            .is_some_and(is_unnested)
    };
    wanted
        .through(&unnest.schema, &values)
        .keep(|test| test.column_refs().iter().all(is_plain))
}

/// A fact that says next to nothing, and only marks `column` as timed.
fn timed_marker(column: Column) -> Expr {
    Expr::from(column).is_not_null()
}

/// Whether one of `facts` reads `column` and no other, as a test on a day that is held as text
/// does.
fn is_tested_alone(column: &Column, facts: &[Expr]) -> bool {
    facts
        .iter()
        .any(|fact| fact.column_refs() == HashSet::from([column]))
}

/// The name that a column of the outer row has within a correlated subquery.
fn outer_name(column: &Column) -> Expr {
    named(&format!("outer {}", column.flat_name()))
}

/// Turns a reference to the outer row into a plain column.
fn outer_as_column(expr: &Expr) -> Option<Expr> {
    let Expr::OuterReferenceColumn(field, column) = expr else {
        return None;
    };
    // The cast tells the column's type, which the schema lacks.
    let data_type = field.data_type().clone();
    Some(if is_date_or_timestamp(&data_type) {
        cast(outer_name(column), data_type)
    } else {
        outer_name(column)
    })
}

fn time_typed_columns(expr: &Expr, schema: &DFSchema) -> Vec<Column> {
    let is_temporal = |column: &&Column| {
        schema
            .qualified_field_from_column(column)
            .is_ok_and(|(_, field)| is_date_or_timestamp(field.data_type()))
    };
    expr.column_refs()
        .into_iter()
        .filter(is_temporal)
        .cloned()
        .collect()
}

fn needs_other_rows(expr: &Expr) -> bool {
    is_subquery(expr)
        || matches!(
            expr,
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::OuterReferenceColumn(..)
        )
}
