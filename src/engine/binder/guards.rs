//! Lets one test protect the next, as in `d <> 0 AND n / d > 1`.
//!
//! DataFusion evaluates both sides of AND and OR on every row. Where the right side calls a function, which may fail,
//! it is put inside a CASE. Filters get this only in the physical plan, after their parts have been pushed down.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit};
use datafusion::physical_expr::expressions::{self, BinaryExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, conjunction, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use super::nodes::contains;

pub fn may_fail(expr: &Expr) -> bool {
    contains(expr, |expr| matches!(expr, Expr::ScalarFunction(_)))
}

/// `CASE TRUE WHEN ...`, which DataFusion does not turn back into AND and OR as it does another CASE of booleans.
pub fn lazy_case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(Some(Box::new(lit(true))), branches.collect(), otherwise.map(Box::new)))
}

/// A condition of which only the rows where it is true matter, as in WHEN.
#[recursive::recursive]
pub fn guarded(test: Expr) -> Expr {
    let Expr::BinaryExpr(both) = test else { return test };
    let calls = || may_fail(&both.right);
    match both.op {
        Operator::And if calls() => lazy_case([(guarded(*both.left), guarded(*both.right))], None),
        Operator::Or if calls() => lazy_case([(guarded(*both.left), lit(true))], Some(guarded(*both.right))),
        Operator::And | Operator::Or => binary_expr(guarded(*both.left), both.op, *both.right),
        _ => Expr::BinaryExpr(both),
    }
}

type Test = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub struct GuardFilters;

impl PhysicalOptimizerRule for GuardFilters {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let guarded = plan.transform_up(|node| {
            match node.downcast_ref::<FilterExec>().filter(|filter| calls(filter.predicate())) {
                Some(filter) => {
                    let filter = FilterExecBuilder::from(filter).with_predicate(guard(filter.predicate())?).build()?;
                    Ok(Transformed::yes(Arc::new(filter) as _))
                }
                None => Ok(Transformed::no(node)),
            }
        });
        Ok(guarded?.data)
    }

    fn name(&self) -> &str {
        "guard_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn calls(test: &Test) -> bool {
    test.exists(|expr| Ok(expr.downcast_ref::<ScalarFunctionExpr>().is_some())).unwrap_or(false)
}

/// The plain tests stay in the open as well, where Parquet pruning can see them.
#[recursive::recursive]
fn guard(test: &Test) -> Result<Test> {
    if let Some(either) =
        test.downcast_ref::<BinaryExpr>().filter(|either| *either.op() == Operator::Or && calls(either.right()))
    {
        return expressions::case(
            None,
            vec![(guard(either.left())?, expressions::lit(ScalarValue::from(true)))],
            Some(guard(either.right())?),
        );
    }
    let (calling, mut plain): (Vec<Test>, Vec<Test>) = split_conjunction(test).into_iter().cloned().partition(calls);
    if calling.len() + plain.len() == 1 || calling.is_empty() {
        return Ok(test.clone());
    }
    let mut steps: Vec<Test> = (!plain.is_empty())
        .then(|| Ok(conjunction(plain.clone())))
        .into_iter()
        .chain(calling.iter().map(guard))
        .collect::<Result<_>>()?;
    let last = steps.pop().unwrap_or_else(|| test.clone());
    plain.push(steps.into_iter().rev().try_fold(last, |rest, step| expressions::case(None, vec![(step, rest)], None))?);
    Ok(conjunction(plain))
}
