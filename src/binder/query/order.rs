//! The end of a query: DISTINCT, ORDER BY and LIMIT.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, Limit, LogicalPlan, Sort, SortExpr, Window, lit};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, LimitClause, OrderByKind, OrderByOptions};

use super::star::call_of;
use crate::binder::expr::equality::{equality_key, sortable};
use crate::binder::expr::place;
use crate::binder::expr::subquery::has_subquery;
use crate::binder::nodes::{all_columns, extend, filter, project};
use crate::binder::scope::{Env, Named, Relation, Typed, column, position_in};
use crate::binder::{Planner, refuse};
use crate::error::{Code, Error, Result};
use crate::sql::PERCENT;

#[derive(Default)]
pub struct Ending<'q> {
    pub order_by: Option<&'q OrderByKind>,
    skip: Option<RowCount>,
    fetch: Option<RowCount>,
    with_ties: bool,
}

#[derive(Clone)]
enum RowCount {
    Constant(i64),
    /// A BIGINT that is known only when the query runs.
    Computed(Typed),
    /// A DOUBLE.
    Percent(Typed),
}

#[derive(Clone)]
pub struct SortKey {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    /// A NULL inside a list or a struct is the greatest value, wherever the key's own NULLs go. Arrow puts both alike.
    fn sorts(self) -> Vec<SortExpr> {
        if !self.value.ty.is_nested() || self.nulls_first != self.ascending {
            return vec![SortExpr::new(sortable(self.value).expr, self.ascending, self.nulls_first)];
        }
        let nulls = SortExpr::new(self.value.expr.clone().is_null(), !self.nulls_first, false);
        vec![nulls, SortExpr::new(sortable(self.value).expr, self.ascending, !self.ascending)]
    }
}

pub fn sorts(keys: impl IntoIterator<Item = SortKey>) -> Vec<SortExpr> {
    keys.into_iter().flat_map(SortKey::sorts).collect()
}

impl Planner<'_> {
    pub fn ending<'q>(&mut self, query: &'q ast::Query) -> Result<Ending<'q>> {
        let (mut fetch, skip) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => (
                self.row_count(limit.as_ref(), "LIMIT")?,
                self.row_count(offset.as_ref().map(|offset| &offset.value), "OFFSET")?,
            ),
            Some(_) => return Err(crate::binder::unsupported("this form of LIMIT")),
        };
        if let Some(clause) = &query.fetch {
            refuse(&[
                (clause.percent, "FETCH with PERCENT"),
                (clause.with_ties && query.order_by.is_none(), "WITH TIES without ORDER BY"),
            ])?;
            fetch = if clause.quantity.is_some() {
                self.row_count(clause.quantity.as_ref(), "FETCH")?
            } else {
                Some(RowCount::Constant(1))
            };
        }
        let with_ties = query.fetch.as_ref().is_some_and(|clause| clause.with_ties);
        Ok(Ending {
            order_by: query.order_by.as_ref().map(|order| &order.kind),
            skip: skip.filter(|skip| !matches!(skip, RowCount::Constant(0))),
            fetch,
            with_ties,
        })
    }

    fn row_count(&mut self, expr: Option<&ast::Expr>, clause: &str) -> Result<Option<RowCount>> {
        let Some(expr) = expr else { return Ok(None) };
        let nothing = Relation::one_row()?;
        if let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(share))]) = call_of(expr, PERCENT) {
            let share = self.expr(share, &Env::new(&nothing, None))?;
            let share = self.overloaded("as percentage", vec![self.cast(share, &DataType::Float64)?])?;
            return Ok(Some(RowCount::Percent(share)));
        }
        let value = self.expr(expr, &Env::new(&nothing, None))?;
        if has_subquery(&value.expr) {
            let count =
                self.overloaded("not negative", vec![self.cast(value, &DataType::Int64)?, Typed::text(clause)])?;
            return Ok(Some(RowCount::Computed(count)));
        }
        match self.constant_integer(value, clause) {
            Ok(Some(..0)) => Err(Error::invalid(format!("{clause} cannot be negative"))),
            count => count.map(|count| count.map(RowCount::Constant)),
        }
        .map_err(|error| error.at(place(expr)))
    }

    /// NULL sorts last, except that PostgreSQL counts it as the greatest value.
    fn sort_key(&self, value: Typed, options: OrderByOptions) -> SortKey {
        let ascending = options.asc.unwrap_or(true);
        SortKey {
            value,
            ascending,
            nulls_first: options.nulls_first.unwrap_or(self.rules().queries.nulls_first_when_descending && !ascending),
        }
    }

    /// The ORDER BY of an aggregate or a window.
    pub fn inner_order(&mut self, keys: &[ast::OrderByExpr], env: &Env) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| self.expr(&key.expr, env).map(|value| self.sort_key(value, key.options))).collect()
    }

    pub fn sort_keys(&mut self, ending: &Ending, columns: &[Named], env: &Env) -> Result<Vec<SortKey>> {
        match ending.order_by {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => {
                Ok(columns.iter().map(|column| self.sort_key(column.value.clone(), *options)).collect())
            }
            Some(OrderByKind::Expressions(keys)) => {
                let mut order = Vec::new();
                for key in keys {
                    let values = self.key_values(&key.expr, columns, env, "ORDER BY")?;
                    order.extend(values.into_iter().map(|value| self.sort_key(value, key.options)));
                }
                Ok(order)
            }
        }
    }

    /// What one item of ORDER BY or DISTINCT ON stands for.
    pub fn key_values(&mut self, key: &ast::Expr, columns: &[Named], env: &Env, clause: &str) -> Result<Vec<Typed>> {
        if let ast::Expr::Collate { expr, collation } = key {
            let value = self.output_or_expr(expr, columns, env, clause)?;
            return Ok(vec![self.collate(value, collation)?]);
        }
        Ok(match self.for_each_column(key, env)? {
            Some(each) => each.into_iter().map(|column| column.value).collect(),
            None => vec![self.output_or_expr(key, columns, env, clause)?],
        })
    }

    /// An output column by its name or position, or else an expression on the input.
    fn output_or_expr(&mut self, expr: &ast::Expr, columns: &[Named], env: &Env, clause: &str) -> Result<Typed> {
        if let ast::Expr::Identifier(name) = expr {
            let spelled = self.dialect.syntax().spell(name);
            if let Some(column) = position_in(&spelled).and_then(|position| columns.get(position)) {
                return Ok(column.value.clone());
            }
            let mut found =
                columns.iter().rev().filter(|column| self.dialect.syntax().same_name(&column.name, &spelled));
            if let Some(last) = found.next() {
                let aliased = env.aliases.iter().any(|alias| self.dialect.syntax().same_name(&alias.name, &spelled));
                if !aliased && found.any(|other| other.value.expr != last.value.expr) {
                    return Err(Error::new(Code::AmbiguousColumn, format!("`{spelled}` is ambiguous in {clause}"))
                        .at(name.span));
                }
                return Ok(last.value.clone());
            }
        }
        self.position_or_expr(expr, columns, env, clause)
    }

    pub fn position_or_expr(&mut self, expr: &ast::Expr, columns: &[Named], env: &Env, clause: &str) -> Result<Typed> {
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
    pub fn with_order(&self, plan: &Arc<LogicalPlan>) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
        // A LIMIT stays the node that it is, so that all its readers get the same rows.
        let sorted = if let LogicalPlan::Limit(limit) = &**plan { &limit.input } else { plan };
        if let LogicalPlan::Sort(sort) = &**sorted {
            let names: Vec<String> = sort.expr.iter().map(|_| self.fresh_name("order")).collect();
            let keys = || sort.expr.iter().zip(&names);
            let plan = extend(plan.clone(), keys().map(|(key, name)| key.expr.clone().alias(name)))?;
            return Ok(Some((plan, keys().map(|(key, name)| key.with_expr(column(name))).collect())));
        }
        let below = match &**plan {
            LogicalPlan::Projection(node) => &node.input,
            LogicalPlan::Filter(node) => &node.input,
            LogicalPlan::Limit(node) => &node.input,
            LogicalPlan::SubqueryAlias(node) => &node.input,
            _ => return Ok(None),
        };
        let Some((input, mut order)) = self.with_order(below)? else { return Ok(None) };
        let plan = match &**plan {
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
    pub fn inherit_order(&self, input: LogicalPlan, calls: &mut [Expr]) -> Result<LogicalPlan> {
        let orders: Vec<_> = calls.iter_mut().filter_map(unordered).collect();
        let ordered = if orders.is_empty() { None } else { self.with_order(&Arc::new(input.clone()))? };
        let Some((plan, keys)) = ordered else { return Ok(input) };
        for order in orders {
            order.clone_from(&keys);
        }
        Ok(plan)
    }

    /// Orders and limits a set operation, VALUES or a query in parentheses.
    pub fn order_result(&mut self, relation: Relation, ending: &Ending, outer: Option<&Env>) -> Result<Relation> {
        if ending.order_by.is_none() && ending.fetch.is_none() && ending.skip.is_none() {
            return Ok(relation);
        }
        let order = self.sort_keys(ending, &relation.columns, &Env::new(&relation, outer))?;
        for key in order.iter() {
            self.check_allowed(&key.value.expr, "this ORDER BY", false, false)?;
        }
        Ok(Relation { open: relation.open, ..self.finish(relation.plan, relation.columns, None, order, ending)? })
    }

    /// Computes the columns and any keys that are not among them, uses the keys, and drops those again.
    pub fn finish(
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
        let distinct_slots: Option<Vec<usize>> = distinct_on.as_ref().map(|keys| keys.iter().map(slot).collect());
        let Relation { mut plan, mut columns, .. } = self.output(input, columns)?;
        // A key may have another collation than the column that holds it.
        let held = |key: &Typed, slot: usize| key.like(columns[slot].value.expr.clone());
        let sorts = sorts(
            order.into_iter().zip(order_slots).map(|(key, slot)| SortKey { value: held(&key.value, slot), ..key }),
        );

        if whole_rows && columns.len() == width {
            plan = self.distinct_rows(plan, &columns)?;
        } else if let Some((keys, slots)) = distinct_on.zip(distinct_slots) {
            let keys = keys.iter().zip(slots).map(|(key, slot)| equality_key(held(key, slot))).collect();
            let (input, inherited) = self.with_order(&Arc::new(plan.clone()))?.unwrap_or((plan, Vec::new()));
            let (ranked, position) =
                self.ranked(input, row_number_udwf(), keys, [sorts.clone(), inherited].concat())?;
            plan = filter(ranked, [position.eq(lit(1_u64))])?;
        }
        plan = self.sort_and_limit(plan, sorts, ending)?;
        columns.truncate(width);
        if plan.schema().fields().len() > width {
            plan = project(plan, columns.iter().map(|column| column.value.expr.clone()).collect())?;
        }
        Ok(Relation::new(plan, columns))
    }

    fn sort_and_limit(&mut self, mut plan: LogicalPlan, sorts: Vec<SortExpr>, ending: &Ending) -> Result<LogicalPlan> {
        let constant = |count: &Option<RowCount>| match count {
            None => Some(None),
            Some(RowCount::Constant(count)) => Some(Some(*count)),
            Some(_) => None,
        };
        let (skip, mut fetch) = match constant(&ending.skip).zip(constant(&ending.fetch)) {
            Some((skip, fetch)) => (skip.unwrap_or(0), fetch),
            None => return self.limit_by_position(plan, sorts, ending),
        };
        if let Some(count) = fetch.take_if(|_| ending.with_ties) {
            let (ranked, rank) = self.ranked(plan, rank_udwf(), Vec::new(), sorts.clone())?;
            plan = filter(ranked, [rank.lt_eq(lit(count.saturating_add(skip) as u64))])?;
        }
        plan = sort(plan, sorts);
        Ok(if fetch.is_some() || skip > 0 { limit(plan, skip, fetch) } else { plan })
    }

    /// For a count that is not known before the query runs.
    fn limit_by_position(&mut self, plan: LogicalPlan, sorts: Vec<SortExpr>, ending: &Ending) -> Result<LogicalPlan> {
        refuse(&[(ending.with_ties, "WITH TIES after a count that is no constant")])?;
        let inherited = if sorts.is_empty() { self.with_order(&Arc::new(plan.clone()))? } else { None };
        let (plan, sorts) = inherited.unwrap_or((plan, sorts));
        let (mut plan, position) = self.ranked(plan, row_number_udwf(), Vec::new(), sorts)?;
        let mut counts = Vec::new();
        for count in [&ending.skip, &ending.fetch] {
            counts.push(match count {
                None => self.cast(Typed::null(), &DataType::Int64)?,
                Some(RowCount::Constant(count)) => Typed::literal(*count),
                Some(RowCount::Computed(count)) => count.clone(),
                Some(RowCount::Percent(share)) => {
                    let (counted, total) = self.counted(plan)?;
                    plan = counted;
                    self.overloaded("percent of", vec![share.clone(), total])?
                }
            });
        }
        let skip = self.call("coalesce", vec![counts[0].clone(), Typed::literal(0_i64)])?;
        let number = self.cast(Typed::new(position.clone(), DataType::UInt64), &DataType::Int64)?.expr - skip.expr;
        let is_kept = number.clone().gt(lit(0_i64)).and(number.lt_eq(counts[1].expr.clone()).is_not_false());
        Ok(sort(self.restrict(plan, Some(is_kept))?, vec![position.sort(true, false)]))
    }

    /// Adds a column with the number of all rows.
    pub fn counted(&mut self, plan: LogicalPlan) -> Result<(LogicalPlan, Typed)> {
        let call = WindowFunction::new(count_udaf(), vec![lit(1_i64)]);
        let name = self.fresh_name("count");
        let window = Window::try_new(vec![Expr::from(call).alias(&name)], Arc::new(plan))?;
        Ok((LogicalPlan::Window(window), Typed::new(column(&name), DataType::Int64)))
    }
}

pub fn sort(plan: LogicalPlan, sorts: Vec<SortExpr>) -> LogicalPlan {
    if sorts.is_empty() { plan } else { LogicalPlan::Sort(Sort { expr: sorts, input: Arc::new(plan), fetch: None }) }
}

pub fn limit(plan: LogicalPlan, skip: i64, fetch: Option<i64>) -> LogicalPlan {
    let skip = Some(Box::new(lit(skip)));
    let fetch = fetch.map(|count| Box::new(lit(count)));
    LogicalPlan::Limit(Limit { skip, fetch, input: Arc::new(plan) })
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
