//! Whether a change to a merged model's input can take a key out of its batches. That matters
//! because merging the batch again would not remove the stored row.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan};

use crate::engine::analysis::plans::{
    aggregate_values, columns_of, contains, has_grouping_sets, is_subquery, origin, substitute,
};

/// For each scan, by its name, the columns that decide which values of `keys` the plan gives.
/// `None` if even a new row may take a key away, as under `NOT EXISTS` or `HAVING`.
pub fn deciding_columns(
    plan: &LogicalPlan,
    keys: &[Expr],
) -> Option<HashMap<String, BTreeSet<String>>> {
    let mut scans = HashMap::new();
    visit(plan, keys.to_vec(), keys.to_vec(), &mut scans).then_some(scans)
}

/// Adds the `deciding` columns to `scans`. Returns false if they cannot be followed.
#[recursive::recursive]
fn visit(
    plan: &LogicalPlan,
    keys: Vec<Expr>,
    mut deciding: Vec<Expr>,
    scans: &mut HashMap<String, BTreeSet<String>>,
) -> bool {
    let through = |exprs: &[Expr], values: &[Expr]| -> Vec<Expr> {
        exprs
            .iter()
            .map(|expr| substitute(expr, plan.schema(), values))
            .collect()
    };
    let mut below = |input: &LogicalPlan, values: &[Expr], deciding: &[Expr]| {
        let deciding = through(deciding, values);
        let is_of_many_rows =
            |expr: &Expr| is_subquery(expr) || matches!(expr, Expr::AggregateFunction(_));
        !deciding.iter().any(|expr| contains(expr, is_of_many_rows))
            && visit(input, through(&keys, values), deciding, scans)
    };
    match plan {
        LogicalPlan::TableScan(scan) => {
            let read_here = columns_in(&deciding)
                .into_iter()
                .filter(|column| plan.schema().has_column(column));
            scans
                .entry(scan.table_name.table().to_owned())
                .or_default()
                .extend(read_here.map(|column| column.name.clone()));
            true
        }
        LogicalPlan::Projection(projection) => {
            below(&projection.input, &projection.expr, &deciding)
        }
        LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => plan
            .inputs()
            .into_iter()
            .all(|input| below(input, &columns_of(input), &deciding)),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => below(&sort.input, &[], &deciding),
        LogicalPlan::Filter(filter) => {
            deciding.push(filter.predicate.clone());
            below(&filter.input, &[], &deciding)
        }
        LogicalPlan::Aggregate(aggregate) if !has_grouping_sets(aggregate) => {
            below(&aggregate.input, &aggregate_values(aggregate), &deciding)
        }
        LogicalPlan::Window(window) => {
            let read = columns_in(&deciding);
            let added = plan.schema().columns();
            let mut functions = added[window.input.schema().fields().len()..]
                .iter()
                .zip(&window.window_expr);
            functions.all(|(column, function)| {
                !read.contains(column) || ranks_within_key(function, &keys, &window.input)
            }) && below(&window.input, &[], &deciding)
        }
        LogicalPlan::Join(join) => {
            let reads_right = columns_in(&deciding)
                .iter()
                .any(|column| join.right.schema().has_column(column));
            match join.join_type {
                JoinType::Left if !reads_right => below(&join.left, &[], &deciding),
                JoinType::Inner | JoinType::LeftSemi => {
                    deciding.extend(
                        join.on
                            .iter()
                            .flat_map(|(left, right)| [left.clone(), right.clone()]),
                    );
                    deciding.extend(join.filter.clone());
                    below(&join.left, &[], &deciding) && below(&join.right, &[], &deciding)
                }
                _ => false,
            }
        }
        LogicalPlan::EmptyRelation(_) | LogicalPlan::Values(_) => true,
        _ => false,
    }
}

/// Whether `function` ranks the rows of each key. Keeping the first rows of each key keeps every
/// key.
fn ranks_within_key(function: &Expr, keys: &[Expr], input: &LogicalPlan) -> bool {
    let Expr::WindowFunction(call) = function.clone().unalias() else {
        return false;
    };
    let partition: Vec<Expr> = call
        .params
        .partition_by
        .iter()
        .map(|key| origin(key, input))
        .collect();
    ["row_number", "rank", "dense_rank"].contains(&call.fun.name())
        && keys
            .iter()
            .all(|key| partition.contains(&origin(key, input)))
}

fn columns_in(exprs: &[Expr]) -> HashSet<&Column> {
    exprs.iter().flat_map(Expr::column_refs).collect()
}
