//! Keeps planning linear. A filter or a sort that moves down through projections gets their
//! expressions in place of its columns, so it grows exponentially over a chain of CTEs that each
//! use the column twice. A fence stops it.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::functions::unmovable;

/// No condition with this many terms prunes a file.
const MOST_TERMS: usize = 64;

pub fn add(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(fenced(plan)?.0)
}

/// The fenced plan, and the number of terms that each of its columns has once the projections below
/// are filled in.
#[recursive::recursive]
fn fenced(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<usize>)> {
    let mut below = Vec::new();
    let plan = plan
        .map_subqueries(|subquery| add(subquery).map(Transformed::yes))?
        .data
        .map_children(|input| {
            let (input, terms) = fenced(input)?;
            below.push(terms);
            Ok(Transformed::yes(input))
        })?;
    let mut plan = plan.data;
    let width = plan.schema().fields().len();
    let terms = match &mut plan {
        LogicalPlan::Projection(node) => {
            let schema = node.input.schema();
            let mut terms = Vec::with_capacity(width);
            for (expr, name) in node.expr.iter_mut().zip(node.schema.columns()) {
                let mut written = 0;
                let mut filled_in = 0;
                expr.apply(|part| {
                    let position = part
                        .try_as_col()
                        .and_then(|column| schema.maybe_index_of_column(column));
                    written += usize::from(!matches!(part, Expr::Alias(_)));
                    filled_in += position.map_or(0, |position| below[0][position] - 1);
                    Ok(TreeNodeRecursion::Continue)
                })?;
                if written > 1 && filled_in > MOST_TERMS {
                    let fence = unmovable(expr.clone().unalias(), expr.get_type(schema)?);
                    *expr = fence.alias_qualified(name.relation, name.name);
                    written = 1;
                    filled_in = 0;
                }
                terms.push(written + filled_in);
            }
            terms
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => (0..width)
            .map(|position| below.iter().map(|terms| terms[position]).max().unwrap_or(1))
            .collect(),
        other => {
            let inputs = other.inputs();
            let passed_on = |column| {
                let mut sides = inputs.iter().zip(&below);
                sides
                    .find_map(|(input, terms)| {
                        Some(terms[input.schema().maybe_index_of_column(&column)?])
                    })
                    .unwrap_or(1)
            };
            other
                .schema()
                .columns()
                .into_iter()
                .map(passed_on)
                .collect()
        }
    };
    Ok((plan, terms))
}
