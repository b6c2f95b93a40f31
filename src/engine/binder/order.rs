//! The end of a query: DISTINCT, ORDER BY and LIMIT.

use std::sync::Arc;

use datafusion::functions_window::rank::rank_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, Limit, LogicalPlan, Sort, SortExpr, lit};
use sqlparser::ast::{self, LimitClause, OrderByKind, OrderByOptions};

use super::compare::sortable;
use super::expr::place;
use super::nodes::{all_columns, distinct, extend, filter, project};
use super::scope::{Env, Named, Relation, Typed, column};
use super::{Planner, refuse};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Ending<'q> {
    order_by: Option<&'q OrderByKind>,
    skip: i64,
    fetch: Option<i64>,
    with_ties: bool,
}

#[derive(Clone)]
pub struct SortKey {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn sort(self) -> SortExpr {
        SortExpr::new(sortable(self.value).expr, self.ascending, self.nulls_first)
    }
}

impl Planner<'_> {
    pub(super) fn ending<'q>(&mut self, query: &'q ast::Query) -> Result<Ending<'q>> {
        let (mut fetch, skip) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => (
                self.row_count(limit.as_ref(), "LIMIT")?,
                self.row_count(offset.as_ref().map(|offset| &offset.value), "OFFSET")?,
            ),
            Some(_) => return Err(super::unsupported("this form of LIMIT")),
        };
        if let Some(clause) = &query.fetch {
            refuse(&[
                (clause.percent, "FETCH with PERCENT"),
                (clause.with_ties && query.order_by.is_none(), "WITH TIES without ORDER BY"),
            ])?;
            fetch =
                if clause.quantity.is_some() { self.row_count(clause.quantity.as_ref(), "FETCH")? } else { Some(1) };
        }
        let with_ties = query.fetch.as_ref().is_some_and(|clause| clause.with_ties);
        Ok(Ending {
            order_by: query.order_by.as_ref().map(|order| &order.kind),
            skip: skip.unwrap_or(0),
            fetch,
            with_ties,
        })
    }

    fn row_count(&mut self, expr: Option<&ast::Expr>, clause: &str) -> Result<Option<i64>> {
        let Some(expr) = expr else { return Ok(None) };
        let value = self.expr(expr, &Env::new(&Relation::one_row()?, None))?;
        match self.constant_integer(value, clause) {
            Ok(Some(..0)) => Err(Error::invalid(format!("{clause} cannot be negative"))),
            count => count,
        }
        .map_err(|error| error.at(place(expr)))
    }

    /// NULL sorts last, except that PostgreSQL counts it as the greatest value.
    fn sort_key(&self, value: Typed, options: OrderByOptions) -> SortKey {
        let ascending = options.asc.unwrap_or(true);
        SortKey { value, ascending, nulls_first: options.nulls_first.unwrap_or(self.is_postgres() && !ascending) }
    }

    /// The ORDER BY of an aggregate or a window.
    pub(super) fn inner_order(&mut self, keys: &[ast::OrderByExpr], env: &Env) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| self.expr(&key.expr, env).map(|value| self.sort_key(value, key.options))).collect()
    }

    pub(super) fn sort_keys(&mut self, ending: &Ending, columns: &[Named], env: &Env) -> Result<Vec<SortKey>> {
        match ending.order_by {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => {
                Ok(columns.iter().map(|column| self.sort_key(column.value.clone(), *options)).collect())
            }
            Some(OrderByKind::Expressions(keys)) => {
                let mut order = Vec::new();
                for key in keys {
                    let values = match self.for_each_column(&key.expr, env)? {
                        Some(each) => each.into_iter().map(|(_, value)| value).collect(),
                        None => vec![self.output_or_expr(&key.expr, columns, env, "ORDER BY")?],
                    };
                    order.extend(values.into_iter().map(|value| self.sort_key(value, key.options)));
                }
                Ok(order)
            }
        }
    }

    /// An output column by its name or position, or else an expression on the input.
    pub(super) fn output_or_expr(
        &mut self,
        expr: &ast::Expr,
        columns: &[Named],
        env: &Env,
        clause: &str,
    ) -> Result<Typed> {
        if let ast::Expr::Identifier(name) = expr {
            let spelled = self.dialect.spell(name);
            let mut found = columns.iter().rev().filter(|column| self.dialect.same_name(&column.name, &spelled));
            if let Some(last) = found.next() {
                let aliased = env.aliases.iter().any(|alias| self.dialect.same_name(&alias.name, &spelled));
                if !aliased && found.any(|other| other.value.expr != last.value.expr) {
                    return Err(Error::invalid(format!("`{spelled}` is ambiguous in {clause}")).at(name.span));
                }
                return Ok(last.value.clone());
            }
        }
        self.position_or_expr(expr, columns, env, clause)
    }

    pub(super) fn position_or_expr(
        &mut self,
        expr: &ast::Expr,
        columns: &[Named],
        env: &Env,
        clause: &str,
    ) -> Result<Typed> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) = expr else {
            return self.expr(expr, env);
        };
        match digits.parse::<usize>().ok().and_then(|position| columns.get(position.checked_sub(1)?)) {
            Some(column) => Ok(column.value.clone()),
            None if env.scope.open => Ok(Typed::null()),
            None => {
                Err(Error::invalid(format!("{clause} {digits} is not a position from 1 to {}", columns.len()))
                    .at(*span))
            }
        }
    }

    /// If `plan` is an ordered subquery with only row-by-row work above it: the same plan with its sort keys as extra
    /// columns. DataFusion drops an order that nothing asks for, where both databases keep it.
    pub(super) fn with_order(&self, plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
        let below = match plan {
            LogicalPlan::Sort(sort) => {
                let names: Vec<String> = sort.expr.iter().map(|_| self.fresh_name("order")).collect();
                let keys = || sort.expr.iter().zip(&names);
                let plan = extend(plan.clone(), keys().map(|(key, name)| key.expr.clone().alias(name)))?;
                return Ok(Some((plan, keys().map(|(key, name)| key.with_expr(column(name))).collect())));
            }
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::SubqueryAlias(_) => plan.inputs()[0],
            _ => return Ok(None),
        };
        let Some((input, mut order)) = self.with_order(below)? else { return Ok(None) };
        let plan = match plan {
            LogicalPlan::Projection(node) => {
                project(input, node.expr.iter().cloned().chain(order.iter().map(|key| key.expr.clone())).collect())?
            }
            other => other.with_new_exprs(other.expressions(), vec![input])?,
        };
        for (key, column) in order.iter_mut().rev().zip(all_columns(&plan).into_iter().rev()) {
            key.expr = column;
        }
        Ok(Some((plan, order)))
    }

    /// Gives the calls that depend on the order of rows, and name none, the order of `input`.
    pub(super) fn inherit_order(&self, input: LogicalPlan, calls: &mut [Expr]) -> Result<LogicalPlan> {
        let orders: Vec<_> = calls.iter_mut().filter_map(unordered).collect();
        let ordered = if orders.is_empty() { None } else { self.with_order(&input)? };
        let Some((plan, keys)) = ordered else { return Ok(input) };
        orders.into_iter().for_each(|order| order.clone_from(&keys));
        Ok(plan)
    }

    /// Orders and limits a set operation, VALUES or a query in parentheses.
    pub(super) fn order_result(
        &mut self,
        relation: Relation,
        ending: &Ending,
        outer: Option<&Env>,
    ) -> Result<Relation> {
        if ending.order_by.is_none() && ending.fetch.is_none() && ending.skip == 0 {
            return Ok(relation);
        }
        let order = self.sort_keys(ending, &relation.columns, &Env::new(&relation, outer))?;
        order.iter().try_for_each(|key| self.check_allowed(&key.value.expr, "this ORDER BY", false, false))?;
        Ok(Relation { open: relation.open, ..self.finish(relation.plan, relation.columns, None, order, ending)? })
    }

    /// Computes the columns and any keys that are not among them, uses the keys, and drops those again.
    pub(super) fn finish(
        &mut self,
        input: LogicalPlan,
        mut columns: Vec<Named>,
        distinct_on: Option<Vec<Typed>>,
        order: Vec<SortKey>,
        ending: &Ending,
    ) -> Result<Relation> {
        let width = columns.len();
        let whole_rows =
            distinct_on.as_ref().is_some_and(|keys| keys.iter().eq(columns.iter().map(|column| &column.value)));
        let mut slot = |value: &Typed| {
            columns.iter().position(|column| column.value.expr == value.expr).unwrap_or_else(|| {
                columns.push(Named::new("key", value.clone()));
                columns.len() - 1
            })
        };
        let order_slots: Vec<usize> = order.iter().map(|key| slot(&key.value)).collect();
        let distinct_slots: Option<Vec<usize>> = distinct_on.map(|keys| keys.iter().map(slot).collect());
        let Relation { mut plan, mut columns, .. } = self.output(input, columns)?;
        let sorts: Vec<SortExpr> = order
            .into_iter()
            .zip(order_slots)
            .map(|(key, slot)| SortKey { value: columns[slot].value.clone(), ..key }.sort())
            .collect();

        if whole_rows && columns.len() == width {
            plan = distinct(plan);
        } else if let Some(slots) = distinct_slots {
            let keys = slots.into_iter().map(|slot| columns[slot].value.expr.clone()).collect();
            let (ranked, position) = self.ranked(plan, row_number_udwf(), keys, sorts.clone())?;
            plan = filter(ranked, [position.eq(lit(1_u64))])?;
        }
        let mut fetch = ending.fetch;
        if let Some(count) = fetch.take_if(|_| ending.with_ties) {
            let (ranked, rank) = self.ranked(plan, rank_udwf(), Vec::new(), sorts.clone())?;
            plan = filter(ranked, [rank.lt_eq(lit(count.saturating_add(ending.skip) as u64))])?;
        }
        if !sorts.is_empty() {
            plan = LogicalPlan::Sort(Sort { expr: sorts, input: Arc::new(plan), fetch: None });
        }
        if fetch.is_some() || ending.skip > 0 {
            let (skip, fetch) = (Some(Box::new(lit(ending.skip))), fetch.map(|count| Box::new(lit(count))));
            plan = LogicalPlan::Limit(Limit { skip, fetch, input: Arc::new(plan) });
        }
        columns.truncate(width);
        if plan.schema().fields().len() > width {
            plan = project(plan, columns.iter().map(|column| column.value.expr.clone()).collect())?;
        }
        Ok(Relation::new(plan, columns))
    }
}

/// The empty ORDER BY of a call whose result depends on the order of rows.
fn unordered(call: &mut Expr) -> Option<&mut Vec<SortExpr>> {
    let order = match call {
        Expr::AggregateFunction(call)
            if !call.params.distinct && matches!(call.func.name(), "array_agg" | "first_value" | "last_value") =>
        {
            &mut call.params.order_by
        }
        Expr::WindowFunction(call) if !call.fun.name().ends_with("rank") && call.fun.name() != "cume_dist" => {
            &mut call.params.order_by
        }
        _ => return None,
    };
    Some(order).filter(|order| order.is_empty())
}
