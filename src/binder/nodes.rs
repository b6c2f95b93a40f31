//! Builds and searches plan nodes, without the name resolution of DataFusion's builder: our names
//! are unique already.
//!
//! Several builders take an `Arc` as well as a plan. A plan that is read twice is computed once if
//! both readers hold the same `Arc`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{NullEquality, TableReference};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Case, Distinct, Expr, Filter, Join, JoinConstraint, JoinType, Limit, LogicalPlan, Operator,
    Projection, Sort, SortExpr, SubqueryAlias, Window, WindowUDF, binary_expr, lit,
};

use super::StatementBinder;
use super::scope::{BoundRelation, NamedExpr, column};
use crate::error::Result;

pub fn project(input: impl Into<Arc<LogicalPlan>>, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(
        exprs,
        input.into(),
    )?))
}

pub fn all_columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}

/// Adds columns.
pub fn extend(
    input: impl Into<Arc<LogicalPlan>>,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let input = input.into();
    let exprs = all_columns(&input).into_iter().chain(exprs).collect();
    project(input, exprs)
}

pub fn filter(
    input: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Ok(match conditions.into_iter().reduce(Expr::and) {
        Some(predicate) => LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(input))?),
        None => input,
    })
}

pub fn distinct(input: LogicalPlan) -> LogicalPlan {
    LogicalPlan::Distinct(Distinct::All(Arc::new(input)))
}

pub fn sort(plan: LogicalPlan, sorts: Vec<SortExpr>) -> LogicalPlan {
    if sorts.is_empty() {
        plan
    } else {
        LogicalPlan::Sort(Sort {
            expr: sorts,
            input: Arc::new(plan),
            fetch: None,
        })
    }
}

pub fn limit(plan: LogicalPlan, skip: i64, fetch: Option<i64>) -> LogicalPlan {
    let skip = Some(Box::new(lit(skip)));
    let fetch = fetch.map(|count| Box::new(lit(count)));
    LogicalPlan::Limit(Limit {
        skip,
        fetch,
        input: Arc::new(plan),
    })
}

pub fn join(
    left: impl Into<Arc<LogicalPlan>>,
    right: impl Into<Arc<LogicalPlan>>,
    kind: JoinType,
    on: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let left = left.into();
    let right = right.into();
    let mut on = on.into_iter().reduce(Expr::and);
    if on.is_none() && kind != JoinType::Inner {
        on = Some(lit(true));
    }
    let join = Join::try_new(
        left,
        right,
        Vec::new(),
        on,
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    );
    Ok(LogicalPlan::Join(join?))
}

pub fn not_distinct(left: Vec<Expr>, right: Vec<Expr>) -> impl Iterator<Item = Expr> {
    left.into_iter()
        .zip(right)
        .map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right))
}

pub fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches
        .into_iter()
        .map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(None, branches.collect(), otherwise.map(Box::new)))
}

pub fn contains(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|expr| Ok(wanted(expr))).unwrap_or(false)
}

/// Whether any node of the plan, or of its subqueries, is `wanted`.
pub fn has_node(plan: &LogicalPlan, wanted: impl Fn(&LogicalPlan) -> bool) -> bool {
    let look = |node: &LogicalPlan| {
        Ok(if wanted(node) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    plan.apply_with_subqueries(look)
        .is_ok_and(|ended| ended == TreeNodeRecursion::Stop)
}

pub fn has_aggregate(expr: &Expr) -> bool {
    contains(expr, |expr| matches!(expr, Expr::AggregateFunction(_)))
}

pub fn has_window(expr: &Expr) -> bool {
    contains(expr, |expr| matches!(expr, Expr::WindowFunction(_)))
}

/// Whether running `plan` twice may give other values.
pub fn is_volatile(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile)))
        .unwrap_or(false)
}

/// Replaces the outermost parts of `expr` for which `replacement` gives something.
pub fn replace(
    expr: &mut Expr,
    mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    let mut failure = None;
    let rewritten = std::mem::take(expr).transform_down(|expr| {
        Ok(match replacement(&expr) {
            Ok(Some(new)) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            Ok(None) => Transformed::no(expr),
            Err(error) => {
                failure = Some(error);
                Transformed::new(expr, false, TreeNodeRecursion::Stop)
            }
        })
    });
    *expr = rewritten?.data;
    match failure {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

impl StatementBinder<'_> {
    /// A relation of exactly these columns.
    pub fn output(
        &mut self,
        input: LogicalPlan,
        mut columns: Vec<NamedExpr>,
    ) -> Result<BoundRelation> {
        let input = self.lift_subqueries(
            input,
            columns.iter_mut().map(|column| &mut column.value.expr),
            true,
        )?;
        let mut exprs = Vec::with_capacity(columns.len());
        for named in &mut columns {
            let name = self.fresh_name(&named.name);
            let output = named.value.with_expr(column(&name));
            let computed = std::mem::replace(&mut named.value, output);
            exprs.push(computed.expr.alias(name));
        }
        Ok(BoundRelation::new(project(input, exprs)?, columns))
    }

    /// The same rows under column names that nothing else has, so that a query can be read twice.
    pub fn requalify(
        &mut self,
        plan: impl Into<Arc<LogicalPlan>>,
        mut columns: Vec<NamedExpr>,
        stem: &str,
    ) -> Result<BoundRelation> {
        let qualifier = TableReference::bare(self.fresh_name(stem));
        let plan = LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(plan.into(), qualifier)?);
        for (named, field) in columns.iter_mut().zip(all_columns(&plan)) {
            named.value = named.value.with_expr(field);
        }
        Ok(BoundRelation::new(plan, columns))
    }

    /// Adds a ranking function's UInt64 column.
    pub fn add_ranking(
        &mut self,
        input: LogicalPlan,
        function: Arc<WindowUDF>,
        partition_by: Vec<Expr>,
        order_by: Vec<SortExpr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let mut call = WindowFunction::new(function, Vec::new());
        let name = self.fresh_name("position");
        call.params.partition_by = partition_by;
        call.params.order_by = order_by;
        let window = Window::try_new(vec![Expr::from(call).alias(&name)], Arc::new(input))?;
        Ok((LogicalPlan::Window(window), column(&name)))
    }
}
