//! Small questions about DataFusion's logical plans and expressions, which all the analyses ask.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan};

use super::conditions::bounds::conjuncts;

pub fn contains(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|expr| Ok(wanted(expr))).unwrap_or(false)
}

/// `expr` with each outermost part that `replacement` knows replaced.
pub fn replace(expr: &Expr, replacement: impl Fn(&Expr) -> Option<Expr>) -> Expr {
    let replaced = expr.clone().transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    replaced.map_or_else(|_| expr.clone(), |replaced| replaced.data)
}

pub fn is_moment(of: &DataType) -> bool {
    matches!(of, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

/// Whether a value in the columns of `input` is a date or a timestamp.
pub fn is_time(value: &Expr, input: &LogicalPlan) -> bool {
    value.get_type(input.schema()).is_ok_and(|of| is_moment(&of))
}

/// Those in subqueries too.
pub fn nodes_where(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Vec<LogicalPlan> {
    let mut found = Vec::new();
    // The visitor cannot fail.
    _ = plan.apply_with_subqueries(|node| {
        found.extend(test(node).then(|| node.clone()));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

pub fn is_leaf(node: &LogicalPlan) -> bool {
    node.inputs().is_empty()
}

/// `expr` in the columns of the first node below that does more than compute, name, filter or sort, and that node.
#[recursive::recursive]
pub fn definition(expr: Expr, plan: &LogicalPlan) -> (Expr, &LogicalPlan) {
    match plan {
        LogicalPlan::Projection(node) => definition(substitute(&expr, plan.schema(), &node.expr), &node.input),
        LogicalPlan::SubqueryAlias(node) => {
            definition(substitute(&expr, plan.schema(), &columns_of(&node.input)), &node.input)
        }
        LogicalPlan::Filter(node) => definition(expr, &node.input),
        LogicalPlan::Sort(node) if node.fetch.is_none() => definition(expr, &node.input),
        _ => (expr, plan),
    }
}

/// `expr` in terms of the first node below that does more than name and add columns.
pub fn origin(expr: &Expr, plan: &LogicalPlan) -> Expr {
    match plan {
        LogicalPlan::Projection(projection) => {
            origin(&substitute(expr, plan.schema(), &projection.expr), &projection.input)
        }
        LogicalPlan::Window(window) => origin(expr, &window.input),
        _ => expr.clone(),
    }
}

/// `expr` with each column of `schema` replaced by the value at its position.
pub fn substitute(expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Expr {
    replace(expr, |part| Some(values.get(schema.maybe_index_of_column(part.try_as_col()?)?)?.clone().unalias()))
}

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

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

pub fn is_over(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs().iter().all(|column| schema.has_column(column))
}

pub fn input_schema(inputs: &[&LogicalPlan]) -> DFSchema {
    let mut schema = DFSchema::empty();
    for input in inputs.iter() {
        schema.merge(input.schema());
    }
    schema
}

/// Those of a join or a filter.
pub fn conditions_of(plan: &LogicalPlan) -> Vec<Expr> {
    match plan {
        LogicalPlan::Join(join) => join_conditions(join),
        LogicalPlan::Filter(filter) => conjuncts(&filter.predicate),
        _ => Vec::new(),
    }
}

pub fn join_conditions(join: &Join) -> Vec<Expr> {
    let keys = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    keys.chain(join.filter.iter().flat_map(conjuncts)).collect()
}
