//! Whether a change to a merged model's input can take a key out of its batches. That matters
//! because merging the batch again would not remove the stored row.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, Expr, Join, JoinType, LogicalPlan, Window};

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
            keeps_every_key(window, &keys, &deciding) && below(&window.input, &[], &deciding)
        }
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Left if !reads_from(&join.right, &deciding) => {
                below(&join.left, &[], &deciding)
            }
            JoinType::Inner | JoinType::LeftSemi => {
                deciding.extend(join_conditions(join));
                below(&join.left, &[], &deciding) && below(&join.right, &[], &deciding)
            }
            _ => false,
        },
        LogicalPlan::EmptyRelation(_) | LogicalPlan::Values(_) => true,
        _ => false,
    }
}

fn reads_from(input: &LogicalPlan, exprs: &[Expr]) -> bool {
    columns_in(exprs)
        .iter()
        .any(|column| input.schema().has_column(column))
}

/// Both sides of each of the join's equalities, and its filter.
fn join_conditions(join: &Join) -> impl Iterator<Item = Expr> {
    let sides = join.on.iter().flat_map(|(left, right)| [left, right]);
    sides.chain(&join.filter).cloned()
}

/// Whether each of the window's functions that `deciding` reads only ranks the rows of a key.
fn keeps_every_key(window: &Window, keys: &[Expr], deciding: &[Expr]) -> bool {
    let read = columns_in(deciding);
    let columns = window.schema.columns();
    let added = &columns[window.input.schema().fields().len()..];
    added
        .iter()
        .zip(&window.window_expr)
        .all(|(column, function)| {
            !read.contains(column) || ranks_within_key(function, keys, &window.input)
        })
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
