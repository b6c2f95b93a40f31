//! LIMIT, OFFSET and FETCH.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Window, lit};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, LimitClause, OrderByKind};

use super::star::call_arguments;
use crate::binder::expr::place;
use crate::binder::expr::subquery::has_subquery;
use crate::binder::nodes::{filter, limit, sort};
use crate::binder::scope::{BoundRelation, NameScope, TypedExpr, column};
use crate::binder::{StatementBinder, refuse, unsupported};
use crate::error::{Error, Result};
use crate::sql::PERCENT;

/// The clauses after a query's body: its ORDER BY, not yet bound, and the rows to skip and to
/// fetch.
#[derive(Default)]
pub struct OrderAndLimit<'q> {
    pub order_by: Option<&'q OrderByKind>,
    pub(super) skip: Option<RowCount>,
    pub(super) fetch: Option<RowCount>,
    with_ties: bool,
}

#[derive(Clone)]
pub(super) enum RowCount {
    Constant(i64),
    /// A BIGINT that is known only when the query runs.
    Computed(TypedExpr),
    /// A percentage of all rows, as a DOUBLE.
    Percent(TypedExpr),
}

impl StatementBinder<'_> {
    pub fn order_and_limit<'q>(&mut self, query: &'q ast::Query) -> Result<OrderAndLimit<'q>> {
        let (mut fetch, skip) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) if limit_by.is_empty() => (
                self.row_count(limit.as_ref(), "LIMIT")?,
                self.row_count(offset.as_ref().map(|offset| &offset.value), "OFFSET")?,
            ),
            Some(_) => return Err(unsupported("this form of LIMIT")),
        };
        if let Some(clause) = &query.fetch {
            refuse(&[
                (clause.percent, "FETCH with PERCENT"),
                (
                    clause.with_ties && query.order_by.is_none(),
                    "WITH TIES without ORDER BY",
                ),
            ])?;
            fetch = if clause.quantity.is_some() {
                self.row_count(clause.quantity.as_ref(), "FETCH")?
            } else {
                Some(RowCount::Constant(1))
            };
        }
        let with_ties = query.fetch.as_ref().is_some_and(|clause| clause.with_ties);
        Ok(OrderAndLimit {
            order_by: query.order_by.as_ref().map(|order| &order.kind),
            skip: skip.filter(|skip| !matches!(skip, RowCount::Constant(0))),
            fetch,
            with_ties,
        })
    }

    fn row_count(&mut self, expr: Option<&ast::Expr>, clause: &str) -> Result<Option<RowCount>> {
        let Some(expr) = expr else { return Ok(None) };
        let nothing = BoundRelation::one_row()?;
        if let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(share))]) =
            call_arguments(expr, PERCENT)
        {
            let share = self.expr(share, &NameScope::new(&nothing, None))?;
            let share =
                self.overloaded("as percentage", vec![self.cast(share, &DataType::Float64)?])?;
            return Ok(Some(RowCount::Percent(share)));
        }
        let value = self.expr(expr, &NameScope::new(&nothing, None))?;
        if has_subquery(&value.expr) {
            let count = self.overloaded(
                "not negative",
                vec![self.cast(value, &DataType::Int64)?, TypedExpr::text(clause)],
            )?;
            return Ok(Some(RowCount::Computed(count)));
        }
        match self
            .constant_integer(value, clause)
            .map_err(|error| error.at(place(expr)))?
        {
            Some(..0) => {
                Err(Error::invalid(format!("{clause} cannot be negative")).at(place(expr)))
            }
            count => Ok(count.map(RowCount::Constant)),
        }
    }

    pub(super) fn sort_and_limit(
        &mut self,
        mut plan: LogicalPlan,
        sorts: Vec<SortExpr>,
        order_and_limit: &OrderAndLimit,
    ) -> Result<LogicalPlan> {
        let skip = match order_and_limit.skip {
            None => 0,
            Some(RowCount::Constant(count)) => count,
            Some(_) => return self.limit_by_position(plan, sorts, order_and_limit),
        };
        let mut fetch = match order_and_limit.fetch {
            None => None,
            Some(RowCount::Constant(count)) => Some(count),
            Some(_) => return self.limit_by_position(plan, sorts, order_and_limit),
        };
        if order_and_limit.with_ties
            && let Some(count) = fetch.take()
        {
            let (ranked, rank) = self.add_ranking(plan, rank_udwf(), Vec::new(), sorts.clone())?;
            plan = filter(ranked, [rank.lt_eq(lit(count.saturating_add(skip) as u64))])?;
        }
        plan = sort(plan, sorts);
        Ok(if fetch.is_some() || skip > 0 {
            limit(plan, skip, fetch)
        } else {
            plan
        })
    }

    /// Numbers the rows and filters them, for a count that is not known before the query runs.
    fn limit_by_position(
        &mut self,
        plan: LogicalPlan,
        sorts: Vec<SortExpr>,
        order_and_limit: &OrderAndLimit,
    ) -> Result<LogicalPlan> {
        refuse(&[(
            order_and_limit.with_ties,
            "WITH TIES after a count that is no constant",
        )])?;
        let (plan, sorts) = if sorts.is_empty() {
            self.expose_order(plan)?
        } else {
            (plan, sorts)
        };
        let (mut plan, position) = self.add_ranking(plan, row_number_udwf(), Vec::new(), sorts)?;
        let mut counts = Vec::new();
        for count in [&order_and_limit.skip, &order_and_limit.fetch] {
            counts.push(match count {
                None => self.cast(TypedExpr::null(), &DataType::Int64)?,
                Some(RowCount::Constant(count)) => TypedExpr::literal(*count),
                Some(RowCount::Computed(count)) => count.clone(),
                Some(RowCount::Percent(share)) => {
                    let (counted, total) = self.add_row_count(plan)?;
                    plan = counted;
                    self.overloaded("percent of", vec![share.clone(), total])?
                }
            });
        }
        let skip = self.call(
            "coalesce",
            vec![counts[0].clone(), TypedExpr::literal(0_i64)],
        )?;
        let number = self
            .cast(
                TypedExpr::new(position.clone(), DataType::UInt64),
                &DataType::Int64,
            )?
            .expr
            - skip.expr;
        let is_kept = number
            .clone()
            .gt(lit(0_i64))
            .and(number.lt_eq(counts[1].expr.clone()).is_not_false());
        Ok(sort(
            self.filter_rows(plan, Some(is_kept))?,
            vec![position.sort(true, false)],
        ))
    }

    /// Adds a column with the number of all rows.
    pub fn add_row_count(&mut self, plan: LogicalPlan) -> Result<(LogicalPlan, TypedExpr)> {
        let call = WindowFunction::new(count_udaf(), vec![lit(1_i64)]);
        let name = self.fresh_name("count");
        let window = Window::try_new(vec![Expr::from(call).alias(&name)], Arc::new(plan))?;
        Ok((
            LogicalPlan::Window(window),
            TypedExpr::new(column(&name), DataType::Int64),
        ))
    }
}
