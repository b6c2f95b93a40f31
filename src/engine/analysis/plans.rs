//! Small questions about DataFusion's logical plans and expressions, which all the analyses ask.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Join, LogicalPlan};

use super::conditions::bounds::conjuncts;

/// Whether `wanted` holds of `expr` or of any part of it.
pub fn contains(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|expr| Ok(wanted(expr))).unwrap_or(false)
}

/// Replaces the outermost parts of `expr` for which `replacement` returns a value.
pub fn replace(expr: &Expr, replacement: impl Fn(&Expr) -> Option<Expr>) -> Expr {
    let replaced = expr.clone().transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    replaced.map_or_else(|_| expr.clone(), |replaced| replaced.data)
}

pub fn is_date_or_timestamp(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)
    )
}

/// Whether a value in the columns of `input` is a date or a timestamp.
pub fn is_time(value: &Expr, input: &LogicalPlan) -> bool {
    value
        .get_type(input.schema())
        .is_ok_and(|data_type| is_date_or_timestamp(&data_type))
}

/// The nodes of `plan` and of its subqueries that pass `test`.
pub fn nodes_where(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Vec<LogicalPlan> {
    let mut found = Vec::new();
    for_each_node(plan, |node| {
        if test(node) {
            found.push(node.clone());
        }
    });
    found
}

/// Visits each node of `plan` and of its subqueries.
pub fn for_each_node(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan)) {
    // The visitor cannot fail.
    _ = plan.apply_with_subqueries(|node| {
        visit(node);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// Visits `expr` and each part of it. It does not enter subqueries.
pub fn for_each_part<'e>(expr: &'e Expr, mut visit: impl FnMut(&'e Expr)) {
    // The visitor cannot fail.
    _ = expr.apply(|part| {
        visit(part);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// Visits each part of the expressions of one node.
pub fn for_each_part_in_node(node: &LogicalPlan, mut visit: impl FnMut(&Expr)) {
    // The visitor cannot fail.
    _ = node.apply_expressions(|expr| {
        for_each_part(expr, &mut visit);
        Ok(TreeNodeRecursion::Continue)
    });
}

pub fn is_leaf(node: &LogicalPlan) -> bool {
    node.inputs().is_empty()
}

/// Follows `expr` down through projections, aliases, filters and sorts. Returns the first other
/// node, and `expr` rewritten in that node's columns.
#[recursive::recursive]
pub fn definition(expr: Expr, plan: &LogicalPlan) -> (Expr, &LogicalPlan) {
    match plan {
        LogicalPlan::Projection(node) => {
            definition(substitute(&expr, plan.schema(), &node.expr), &node.input)
        }
        LogicalPlan::SubqueryAlias(node) => definition(
            substitute(&expr, plan.schema(), &columns_of(&node.input)),
            &node.input,
        ),
        LogicalPlan::Filter(node) => definition(expr, &node.input),
        LogicalPlan::Sort(node) if node.fetch.is_none() => definition(expr, &node.input),
        _ => (expr, plan),
    }
}

/// Follows `expr` down through projections and windows, and rewrites it in the columns below them.
pub fn origin(expr: &Expr, plan: &LogicalPlan) -> Expr {
    match plan {
        LogicalPlan::Projection(projection) => origin(
            &substitute(expr, plan.schema(), &projection.expr),
            &projection.input,
        ),
        LogicalPlan::Window(window) => origin(expr, &window.input),
        _ => expr.clone(),
    }
}

/// `expr` with each column of `schema` replaced by the value at its position.
pub fn substitute(expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Expr {
    replace(expr, |part| {
        Some(
            values
                .get(schema.maybe_index_of_column(part.try_as_col()?)?)?
                .clone()
                .unalias(),
        )
    })
}

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}

/// A reference to the column `name`, with no table.
pub fn named(name: &str) -> Expr {
    Column::new_unqualified(name).into()
}

pub fn is_subquery(expr: &Expr) -> bool {
    subquery_of(expr).is_some()
}

pub fn subquery_of(expr: &Expr) -> Option<&LogicalPlan> {
    match expr {
        Expr::Exists(exists) => Some(&exists.subquery.subquery),
        Expr::InSubquery(within) => Some(&within.subquery.subquery),
        Expr::SetComparison(set) => Some(&set.subquery.subquery),
        Expr::ScalarSubquery(subquery) => Some(&subquery.subquery),
        _ => None,
    }
}

pub fn is_grouping_set(expr: &Expr) -> bool {
    matches!(expr, Expr::GroupingSet(_))
}

/// Whether it groups by `ROLLUP`, `CUBE` or `GROUPING SETS`.
pub fn has_grouping_sets(node: &Aggregate) -> bool {
    node.group_expr.iter().any(is_grouping_set)
}

/// The expression behind each column of an aggregate with no grouping sets.
pub fn aggregate_values(node: &Aggregate) -> Vec<Expr> {
    node.group_expr
        .iter()
        .chain(&node.aggr_expr)
        .cloned()
        .collect()
}

/// Whether `schema` has every column that `expr` reads.
pub fn is_in_schema(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs()
        .iter()
        .all(|column| schema.has_column(column))
}

/// The columns of all the `inputs` together.
pub fn input_schema(inputs: &[&LogicalPlan]) -> DFSchema {
    let mut schema = DFSchema::empty();
    for input in inputs.iter() {
        schema.merge(input.schema());
    }
    schema
}

/// The conjuncts of a join or a filter. Any other node has none.
pub fn conditions_of(plan: &LogicalPlan) -> Vec<Expr> {
    match plan {
        LogicalPlan::Join(join) => join_conditions(join),
        LogicalPlan::Filter(filter) => conjuncts(&filter.predicate),
        _ => Vec::new(),
    }
}

pub fn join_conditions(join: &Join) -> Vec<Expr> {
    let keys = join
        .on
        .iter()
        .map(|(left, right)| left.clone().eq(right.clone()));
    keys.chain(join.filter.iter().flat_map(conjuncts)).collect()
}
