//! Lets one test protect the next, as in `d <> 0 AND n / d > 1`.
//!
//! DataFusion evaluates both sides of AND and OR on every row. Where the right side calls a
//! function, which may fail, it is left out for the rows that the left side decides. This comes
//! late, after the parts have been pushed down.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction as all_of, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr as Both, Expr, Join, JoinType, LogicalPlan, Operator, binary_expr, when,
};
use datafusion::physical_expr::expressions::{self, BinaryExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, conjunction, split_conjunction};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use crate::binder::{guarded, lazy_case, may_fail};
use crate::engine::optimizer::rules::{PhysicalPlan, Rewritten, rewrite_expressions};
use crate::functions::nested::lambda::BoundLambda;

/// For what DataFusion would compute ahead of the test that protects it.
pub fn before_optimizing(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
            rewrite_expressions(node, |part, _| in_filtered_arguments(part))
        }
        other => Ok(Transformed::no(other)),
    });
    in_join_keys(plan?.data)
}

fn in_filtered_arguments(mut call: Expr) -> Result<Transformed<Expr>> {
    let (args, filter) = match &mut call {
        Expr::AggregateFunction(call) => (&mut call.params.args, call.params.filter.as_deref()),
        Expr::WindowFunction(call) => (&mut call.params.args, call.params.filter.as_deref()),
        _ => return Ok(Transformed::no(call)),
    };
    let mut changed = false;
    if let Some(filter) = filter.filter(|filter| !filter.is_volatile()) {
        for arg in args.iter_mut().filter(|arg| may_fail(arg)) {
            *arg = lazy_case([(guarded(filter.clone()), std::mem::take(arg))], None);
            changed = true;
        }
    }
    Ok(Transformed::new_transformed(call, changed))
}

/// The keys of an outer join are computed for every row of their side, before the other tests of
/// ON.
fn in_join_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(join)
            if join.join_type != JoinType::Inner && join.filter.as_ref().is_some_and(may_fail) =>
        {
            let tests: Vec<Expr> = join
                .filter
                .iter()
                .cloned()
                .flat_map(split_conjunction_owned)
                .collect();
            let mut protected = Vec::new();
            for (position, test) in tests.iter().enumerate() {
                let protect = |key: &Expr| protected_key(key, &tests[..position], &join);
                protected.push(match test {
                    Expr::BinaryExpr(Both {
                        left,
                        op: Operator::Eq,
                        right,
                    }) => protect(left)?.eq(protect(right)?),
                    other => other.clone(),
                });
            }
            Ok(Transformed::yes(LogicalPlan::Join(Join {
                filter: all_of(protected),
                ..join
            })))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data)
}

/// A key that may fail is computed only for the rows that pass the `earlier` tests on its side.
fn protected_key(key: &Expr, earlier: &[Expr], join: &Join) -> Result<Expr> {
    let reads_only = |expr: &Expr, side: &DFSchema| {
        expr.any_column_refs()
            && expr
                .column_refs()
                .iter()
                .all(|column| side.has_column(column))
    };
    let sides = [join.left.schema(), join.right.schema()];
    let Some(side) = sides
        .into_iter()
        .find(|side| may_fail(key) && reads_only(key, side))
    else {
        return Ok(key.clone());
    };
    match all_of(
        earlier
            .iter()
            .filter(|test| reads_only(test, side))
            .cloned(),
    ) {
        Some(earlier) => when(guarded(earlier), key.clone()).end(),
        None => Ok(key.clone()),
    }
}

/// For everything but filters, which `in_filters` takes once files have been pruned by them.
pub fn in_values(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Filter(_) => Ok(Transformed::no(node)),
        other => rewrite_expressions(other, |part, _| short_circuit(part)),
    });
    Ok(plan?.data)
}

fn short_circuit(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::BinaryExpr(Both {
            left,
            op: op @ (Operator::And | Operator::Or),
            right,
        }) if may_fail(&right) => {
            let known = Expr::Column(Column::new_unqualified("left side"));
            let decides = if op == Operator::And {
                known.clone().is_false()
            } else {
                known.clone().is_true()
            };
            let body = lazy_case(
                [(decides, known.clone())],
                Some(binary_expr(known.clone(), op, *right)),
            );
            Ok(Transformed::yes(
                BoundLambda::new(&[known], body)?.call(vec![*left], DataType::Boolean),
            ))
        }
        other => Ok(Transformed::no(other)),
    }
}

type Predicate = Arc<dyn PhysicalExpr>;

pub fn in_filters(plan: PhysicalPlan) -> Rewritten<PhysicalPlan> {
    plan.transform_up(|node| {
        match node
            .downcast_ref::<FilterExec>()
            .filter(|filter| calls_or_divides(filter.predicate()))
        {
            Some(filter) => {
                let filter = FilterExecBuilder::from(filter)
                    .with_predicate(guard(filter.predicate())?)
                    .build()?;
                Ok(Transformed::yes(Arc::new(filter) as _))
            }
            None => Ok(Transformed::no(node)),
        }
    })
}

fn calls_or_divides(test: &Predicate) -> bool {
    let divides = |expr: &Predicate| {
        expr.downcast_ref::<BinaryExpr>()
            .is_some_and(|both| matches!(both.op(), Operator::Divide | Operator::Modulo))
    };
    test.exists(|expr| Ok(expr.downcast_ref::<ScalarFunctionExpr>().is_some() || divides(expr)))
        .unwrap_or(false)
}

/// Nests the tests that may fail in `CASE`, so that each sees only the rows that the earlier ones
/// leave. The plain tests also stay outside it, where Parquet pruning can see them.
#[recursive::recursive]
fn guard(test: &Predicate) -> Result<Predicate> {
    if let Some(either) = test
        .downcast_ref::<BinaryExpr>()
        .filter(|either| *either.op() == Operator::Or && calls_or_divides(either.right()))
    {
        return expressions::case(
            None,
            vec![(
                guard(either.left())?,
                expressions::lit(ScalarValue::from(true)),
            )],
            Some(guard(either.right())?),
        );
    }
    let (calling, mut plain): (Vec<Predicate>, Vec<Predicate>) = split_conjunction(test)
        .into_iter()
        .cloned()
        .partition(calls_or_divides);
    if calling.len() + plain.len() == 1 || calling.is_empty() {
        return Ok(test.clone());
    }
    let mut steps = Vec::new();
    if !plain.is_empty() {
        steps.push(conjunction(plain.clone()));
    }
    for test in &calling {
        steps.push(guard(test)?);
    }
    let mut nested = steps.pop().unwrap_or_else(|| test.clone());
    for step in steps.into_iter().rev() {
        nested = expressions::case(None, vec![(step, nested)], None)?;
    }
    plain.push(nested);
    Ok(conjunction(plain))
}
