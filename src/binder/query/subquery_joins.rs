//! Turns the subqueries of expressions into joins, except for the shapes that DataFusion plans well
//! itself.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::utils::{split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, JoinType, LogicalPlan, Operator, Subquery, binary_expr, lit,
};

use super::decorrelate::outer_columns;
use crate::binder::calls::aggregates::count_rows;
use crate::binder::expr::subquery::{exists, has_subquery, subquery_of};
use crate::binder::nodes::{
    all_columns, case, contains, distinct, extend, filter, project, replace,
};
use crate::binder::scope::{TypedExpr, as_outer, column};
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::copy_size::has_lists;
use crate::functions::nested::only_row;

/// The stem of the column that is set where a subquery has a row.
pub const EXISTS: &str = "exists";
/// The stem of the column that holds a subquery's value.
pub const SUBQUERY: &str = "subquery";

impl StatementBinder<'_> {
    /// Keeps the rows for which `condition` holds. Tests without subqueries go first, to leave
    /// those less to do.
    pub fn filter_rows(
        &mut self,
        input: LogicalPlan,
        condition: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let Some(condition) = condition else {
            return Ok(input);
        };
        if !has_subquery(&condition) {
            return filter(input, [condition]);
        }
        let (tests, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(condition)
            .into_iter()
            .partition(has_subquery);
        let mut plan = filter(input, plain)?;
        for mut test in tests {
            plan = match as_semi_join(&test, &plan)? {
                Some(test) => filter(plan, [test])?,
                None => filter(self.lift_subqueries(plan, [&mut test], true)?, [test])?,
            };
        }
        Ok(plan)
    }

    /// Joins to `input` the subqueries in `exprs` that DataFusion cannot run, and makes `exprs`
    /// read those columns. `in_projection` says that `exprs` stand in a projection or a filter, the
    /// only places where it runs correlated ones.
    pub fn lift_subqueries<'e>(
        &mut self,
        mut input: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
        in_projection: bool,
    ) -> Result<LogicalPlan> {
        for expr in exprs.into_iter().filter(|expr| has_subquery(expr)) {
            self.lift(&mut input, expr, in_projection)?;
        }
        Ok(input)
    }

    fn lift(
        &mut self,
        input: &mut LogicalPlan,
        expr: &mut Expr,
        in_projection: bool,
    ) -> Result<()> {
        replace(expr, |part| match part {
            Expr::ScalarSubquery(rows)
                if rows.outer_ref_columns.is_empty() && (in_projection || is_list(rows)) =>
            {
                Ok(None)
            }
            Expr::ScalarSubquery(rows) if in_projection && is_keyed_aggregate(rows, input) => {
                Ok(None)
            }
            Expr::ScalarSubquery(rows) => self.join_value(input, rows).map(Some),
            // DataFusion's `not` folds itself into an EXISTS.
            Expr::Exists(test) => {
                let found = self.join_existence(input, &test.subquery)?;
                Ok(Some(if test.negated { !found } else { found }))
            }
            Expr::SetComparison(test) => {
                let mut probe = (*test.expr).clone();
                self.lift(input, &mut probe, false)?;
                let mut answer = self.three_valued(input, probe, test)?;
                self.lift(input, &mut answer, in_projection)?;
                Ok(Some(answer))
            }
            _ => Ok(None),
        })
    }

    /// ANY is true if a row passes, else NULL if the test is NULL for one, else false.
    fn three_valued(
        &mut self,
        input: &mut LogicalPlan,
        probe: Expr,
        test: &SetComparison,
    ) -> Result<Expr> {
        let rows = &*test.subquery.subquery;
        let mut probes = Vec::new();
        for probe in probes_of(&probe, rows) {
            if probe.try_as_col().is_some() {
                probes.push(probe);
                continue;
            }
            let name = self.fresh_name("probe");
            *input = extend(input.clone(), [probe.alias(&name)])?;
            probes.push(column(&name));
        }
        let typed = |expr: Expr, plan: &LogicalPlan| -> Result<TypedExpr> {
            Ok(TypedExpr::new(expr.clone(), expr.get_type(plan.schema())?))
        };
        let outer = probes.iter().map(|probe| {
            Ok(TypedExpr {
                expr: as_outer(probe.clone(), input)?,
                ..typed(probe.clone(), input)?
            })
        });
        let inner = all_columns(rows)
            .into_iter()
            .map(|column| typed(column, rows));
        let passes = self.compare_rows(
            outer.collect::<Result<_>>()?,
            test.op,
            inner.collect::<Result<_>>()?,
        )?;
        let any = |condition: Expr| filter(rows.clone(), [condition]).map(exists);
        let is_unknown = match (&probes[..], &all_columns(rows)[..]) {
            ([probe], [value]) => {
                any(value.clone().is_null())?.or(probe.clone().is_null().and(exists(rows.clone())))
            }
            _ => any(passes.clone().is_null())?,
        };
        Ok(case(
            [
                (any(passes)?, lit(true)),
                (is_unknown, lit(ScalarValue::Boolean(None))),
            ],
            Some(lit(false)),
        ))
    }

    fn join_value(&mut self, input: &mut LogicalPlan, rows: &Subquery) -> Result<Expr> {
        let mut plan = (*rows.subquery).clone();
        let mut value = all_columns(&plan).remove(0);
        let name = self.fresh_name(SUBQUERY);
        let count = self.fresh_name("count");
        if plan.max_rows().is_some_and(|rows| rows <= 1) {
            plan = project(plan, vec![value.alias(&name)])?;
            value = column(&name);
        } else {
            let ty = value.get_type(plan.schema())?;
            let calls = vec![
                first_value_udaf().call(vec![value]).alias(&name),
                count_rows().alias(&count),
            ];
            plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), Vec::new(), calls)?);
            value = only_row(column(&name), column(&count), ty);
        }
        *input = self.dependent_join(input.clone(), plan, JoinType::Left, None)?;
        Ok(value)
    }

    fn join_existence(&mut self, input: &mut LogicalPlan, rows: &Subquery) -> Result<Expr> {
        let name = self.fresh_name(EXISTS);
        let found = distinct(project(
            (*rows.subquery).clone(),
            vec![lit(true).alias(&name)],
        )?);
        *input = self.dependent_join(input.clone(), found, JoinType::Left, None)?;
        Ok(column(&name).is_not_null())
    }

    pub fn lateral_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        on: Option<Expr>,
    ) -> Result<LogicalPlan> {
        match kind {
            JoinType::Inner => {
                let pairs = self.dependent_join(left, right, kind, None)?;
                self.filter_rows(pairs, on)
            }
            JoinType::Right | JoinType::Full => Err(Error::invalid(
                "the right side of a RIGHT or FULL join cannot read the left side",
            )),
            _ if on.as_ref().is_some_and(has_subquery) => {
                Err(unsupported("a subquery in the ON of an outer lateral join"))
            }
            _ => self.dependent_join(left, right, kind, on),
        }
    }
}

/// Whether the subquery's value holds a list, which a join would copy for each row.
fn is_list(rows: &Subquery) -> bool {
    has_lists(rows.subquery.schema().field(0).data_type())
}

/// The values on the left of ANY: one for each column of the subquery.
fn probes_of(probe: &Expr, rows: &LogicalPlan) -> Vec<Expr> {
    match probe {
        _ if rows.schema().fields().len() == 1 => vec![probe.clone()],
        Expr::ScalarFunction(row) => row.args.clone(),
        Expr::Literal(ScalarValue::Struct(row), _) => row
            .columns()
            .iter()
            .filter_map(|field| ScalarValue::try_from_array(field, 0).ok())
            .map(lit)
            .collect(),
        _ => vec![probe.clone()],
    }
}

/// The correlated tests of a subquery, if they are all in its topmost filters and read only
/// `outer`. DataFusion loses track of their columns if those filters have subqueries of their own.
fn top_correlation<'p>(mut plan: &'p LogicalPlan, outer: &LogicalPlan) -> Option<Vec<&'p Expr>> {
    if !outer_columns(plan)
        .iter()
        .all(|column| outer.schema().has_column(column))
    {
        return None;
    }
    let mut tests = Vec::new();
    let mut is_nested = false;
    loop {
        plan = match plan {
            LogicalPlan::Projection(node) if !node.expr.iter().any(Expr::contains_outer) => {
                &node.input
            }
            LogicalPlan::Filter(node) if !outer_columns(plan).is_empty() => {
                let test = &node.predicate;
                is_nested |= has_subquery(test)
                    || contains(test, |expr| matches!(expr, Expr::InSubquery(_)));
                tests.extend(
                    split_conjunction(test)
                        .into_iter()
                        .filter(|test| test.contains_outer()),
                );
                &node.input
            }
            rest => return (outer_columns(rest).is_empty() && !is_nested).then_some(tests),
        };
    }
}

/// Whether this is one aggregate of the rows whose keys equal the outer row's, and is NULL when
/// there are none.
fn is_keyed_aggregate(rows: &Subquery, outer: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(top) = &*rows.subquery else {
        return false;
    };
    let LogicalPlan::Aggregate(node) = &*top.input else {
        return false;
    };
    let is_key = |test: &&Expr| match test {
        Expr::BinaryExpr(test) if test.op == Operator::Eq => matches!(
            (&*test.left, &*test.right),
            (Expr::Column(_), Expr::OuterReferenceColumn(..))
                | (Expr::OuterReferenceColumn(..), Expr::Column(_))
        ),
        _ => false,
    };
    node.group_expr.is_empty()
        && !top
            .expr
            .iter()
            .chain(&node.aggr_expr)
            .any(|expr| expr.contains_outer() || has_subquery(expr))
        && top_correlation(&node.input, outer).is_some_and(|tests| tests.iter().all(is_key))
}

/// A whole test of WHERE as DataFusion takes it, if it is an EXISTS or an IN that it can turn into
/// a join.
fn as_semi_join(test: &Expr, input: &LogicalPlan) -> Result<Option<Expr>> {
    let (test, negated) = if let Expr::Not(inner) = test {
        (&**inner, true)
    } else {
        (test, false)
    };
    let Some(rows) = subquery_of(test) else {
        return Ok(None);
    };
    if top_correlation(&rows.subquery, input).is_none() {
        return Ok(None);
    }
    let correlated = !rows.outer_ref_columns.is_empty();
    Ok(match test {
        Expr::Exists(test) if correlated => Some(Expr::Exists(Exists::new(
            rows.clone(),
            negated != test.negated,
        ))),
        Expr::SetComparison(any)
            if any.op == Operator::Eq
                && any.expr.any_column_refs()
                && !any.expr.contains_outer()
                && !has_subquery(&any.expr) =>
        {
            match (rows.subquery.schema().fields().len(), negated) {
                (1, _) if !(negated && correlated) => Some(Expr::InSubquery(InSubquery::new(
                    any.expr.clone(),
                    rows.clone(),
                    negated,
                ))),
                (_, false) => {
                    let pairs = probes_of(&any.expr, &rows.subquery)
                        .into_iter()
                        .zip(all_columns(&rows.subquery));
                    let same = pairs.map(|(probe, value)| {
                        Ok(binary_expr(as_outer(probe, input)?, Operator::Eq, value))
                    });
                    Some(exists(filter(
                        (*rows.subquery).clone(),
                        same.collect::<Result<Vec<_>>>()?,
                    )?))
                }
                _ => None,
            }
        }
        _ => None,
    })
}
