//! Turns a plan that reads an outer row into one that does not.
//!
//! The distinct outer values, the domain, are joined in at the plan's leaves and carried up as
//! extra columns, which every grouping, window and limit on the way is split by. The result is
//! joined back on those columns.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullEquality};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, FetchType, Filter, Join, JoinType, Limit, LogicalPlan,
    Operator, SkipType, Union, Unnest, Window, binary_expr, lit,
};
use indexmap::IndexSet;

use crate::binder::nodes::{
    all_columns, case, contains, distinct, extend, filter, join, not_distinct, project, replace,
};
use crate::binder::scope::BoundRelation;
use crate::binder::{StatementBinder, unsupported};
use crate::error::Result;

/// The references to enclosing queries. A subquery that is still inside `plan` reads only `plan`
/// itself.
pub fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found = IndexSet::new();
    _ = plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if matches!(expr, Expr::OuterReferenceColumn(..)) {
                    found.insert(expr.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    found.into_iter().collect()
}

pub fn outer_columns(plan: &LogicalPlan) -> Vec<Column> {
    let column = |expr| {
        if let Expr::OuterReferenceColumn(_, column) = expr {
            Some(column)
        } else {
            None
        }
    };
    outer_references(plan)
        .into_iter()
        .filter_map(column)
        .collect()
}

/// The outer values for which a correlated plan is computed.
struct Domain {
    plan: LogicalPlan,
    /// The outer columns, in the order of the plan's.
    outer: Vec<Column>,
    /// Whether the plan is the outer rows themselves, and not their distinct values under new
    /// names.
    is_whole: bool,
}

impl Domain {
    fn keys(&self) -> Vec<Expr> {
        all_columns(&self.plan)
    }

    fn is_read_by(&self, plan: &LogicalPlan) -> bool {
        outer_columns(plan)
            .iter()
            .any(|column| self.outer.contains(column))
    }

    /// Makes `expr` read the domain in the place of the outer columns.
    fn substitute(&self, expr: &Expr) -> Result<Expr> {
        let mut expr = expr.clone();
        let keys = self.keys();
        replace(&mut expr, |part| match part {
            Expr::OuterReferenceColumn(_, column) => Ok(self
                .outer
                .iter()
                .position(|outer| outer == column)
                .map(|index| keys[index].clone())),
            _ => Ok(None),
        })?;
        Ok(expr)
    }

    /// If the filter equates each outer column with a value of its own input, those values can
    /// stand for the domain.
    fn equated(&self, node: &Filter) -> Option<Vec<Expr>> {
        if self.is_whole || self.is_read_by(&node.input) {
            return None;
        }
        let tests = split_conjunction(&node.predicate);
        let mut values = Vec::new();
        for (outer, key) in self.outer.iter().zip(self.keys()) {
            let value = tests
                .iter()
                .find_map(|test| value_equated_with(outer, test))?;
            values.push(named_as(value.clone(), &key));
        }
        Some(values)
    }

    /// `exprs`, substituted, under the names of `fields`.
    fn substitute_all(&self, exprs: &[Expr], fields: &[Expr]) -> Result<Vec<Expr>> {
        exprs
            .iter()
            .zip(fields)
            .map(|(expr, field)| Ok(named_as(self.substitute(expr)?, field)))
            .collect()
    }
}

/// The inner side of `test`, if that is `outer = inner` in either order.
fn value_equated_with<'e>(outer: &Column, test: &'e Expr) -> Option<&'e Expr> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = test
    else {
        return None;
    };
    for (one, other) in [(&**left, &**right), (&**right, &**left)] {
        let is_outer = matches!(one, Expr::OuterReferenceColumn(_, column) if column == outer);
        if is_outer && !other.contains_outer() && !other.is_volatile() {
            return Some(other);
        }
    }
    None
}

fn named_as(expr: Expr, field: &Expr) -> Expr {
    match field {
        Expr::Column(name) if expr != *field => expr
            .unalias()
            .alias_qualified(name.relation.clone(), &name.name),
        _ => expr,
    }
}

/// The smallest part of `plan` that has all of its values for `columns`. Leaving out the subqueries
/// that were joined in before keeps the plan from doubling with each one.
fn source_of<'p>(plan: &'p Arc<LogicalPlan>, columns: &[Column]) -> &'p Arc<LogicalPlan> {
    let is_left_join = |plan: &LogicalPlan| match plan {
        LogicalPlan::Join(node) => node.join_type == JoinType::Left,
        _ => false,
    };
    let below = match &**plan {
        LogicalPlan::Join(node) if node.join_type == JoinType::Left => &node.left,
        LogicalPlan::Filter(node) if is_left_join(&node.input) => &node.input,
        LogicalPlan::Projection(node)
            if columns
                .iter()
                .all(|column| node.expr.contains(&Expr::Column(column.clone()))) =>
        {
            &node.input
        }
        _ => return plan,
    };
    if columns
        .iter()
        .all(|column| below.schema().has_column(column))
    {
        source_of(below, columns)
    } else {
        plan
    }
}

/// Whether each input row's results depend on no other row, so that the outer rows need not be
/// distinct.
fn is_row_wise(plan: &LogicalPlan, domain: &Domain) -> bool {
    let passes = matches!(
        plan,
        LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::SubqueryAlias(_)
    );
    !domain.is_read_by(plan)
        || passes && plan.inputs().iter().all(|input| is_row_wise(input, domain))
}

impl StatementBinder<'_> {
    /// Joins each row of `left` to the rows that `right` has for it.
    pub fn dependent_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        on: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let outer: Vec<Column> = outer_columns(&right)
            .into_iter()
            .filter(|column| left.schema().has_column(column))
            .collect();
        if outer.is_empty() {
            return join(left, right, kind, on);
        }
        let whole = Domain {
            outer: left.schema().columns(),
            plan: left,
            is_whole: true,
        };
        if kind == JoinType::Inner && is_row_wise(&right, &whole) {
            return filter(self.push_domain(&right, &whole)?, on);
        }
        let keys: Vec<Expr> = outer.iter().cloned().map(Expr::Column).collect();
        let mut left = Arc::new(whole.plan);
        if self.is_repetitive(source_of(&left, &outer))? {
            left = Arc::new(self.sealed_in_order(Arc::unwrap_or_clone(left))?);
        }
        let values = distinct(project(source_of(&left, &outer).clone(), keys.clone())?);
        let domain = self.renamed(&Domain {
            plan: values,
            outer,
            is_whole: false,
        })?;
        let right = self.push_domain(&right, &domain)?;
        join(
            left,
            right,
            kind,
            not_distinct(keys, domain.keys()).chain(on),
        )
    }

    /// A copy of the domain under new names, so that it can be joined to the first.
    fn renamed(&mut self, domain: &Domain) -> Result<Domain> {
        let keys = domain
            .keys()
            .into_iter()
            .map(|key| key.alias(self.fresh_name("outer")))
            .collect();
        Ok(Domain {
            plan: project(domain.plan.clone(), keys)?,
            outer: domain.outer.clone(),
            is_whole: false,
        })
    }

    /// A plan with the columns of `plan` and of the domain: the rows of `plan` for each row of the
    /// domain.
    #[recursive::recursive]
    fn push_domain(&mut self, plan: &LogicalPlan, domain: &Domain) -> Result<LogicalPlan> {
        if !domain.is_read_by(plan) {
            let is_one_row = *plan == BoundRelation::one_row()?.plan;
            return if is_one_row {
                Ok(domain.plan.clone())
            } else {
                join(domain.plan.clone(), plan.clone(), JoinType::Inner, None)
            };
        }
        let fields = all_columns(plan);
        match plan {
            LogicalPlan::Filter(node) => {
                let input = match domain.equated(node) {
                    Some(keys) => extend((*node.input).clone(), keys)?,
                    None => self.push_domain(&node.input, domain)?,
                };
                filter(input, [domain.substitute(&node.predicate)?])
            }
            LogicalPlan::Projection(node) => project(
                self.push_domain(&node.input, domain)?,
                [domain.substitute_all(&node.expr, &fields)?, domain.keys()].concat(),
            ),
            LogicalPlan::SubqueryAlias(node) => self.push_as(&node.input, &fields, domain),
            LogicalPlan::Sort(node) => self.push_domain(&node.input, domain),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                Ok(distinct(self.push_domain(input, domain)?))
            }
            LogicalPlan::Limit(node) => self.push_limit(node, domain),
            LogicalPlan::Aggregate(node) => self.push_aggregate(node, &fields, domain),
            LogicalPlan::Join(node) => self.push_join(node, domain),
            LogicalPlan::Window(node) => self.push_window(node, &fields, domain),
            LogicalPlan::Unnest(node) => {
                let input = Arc::new(self.push_domain(&node.input, domain)?);
                Ok(LogicalPlan::Unnest(Unnest::try_new(
                    input,
                    node.exec_columns.clone(),
                    node.options.clone(),
                )?))
            }
            LogicalPlan::Union(node) => {
                // A union drops qualifiers, which only a domain of our own making is sure not to
                // have.
                let inputs = node
                    .inputs
                    .iter()
                    .map(|input| self.push_as(input, &fields, domain).map(Arc::new));
                Ok(LogicalPlan::Union(Union::try_new_with_loose_types(
                    inputs.collect::<Result<_>>()?,
                )?))
            }
            _ => Err(unsupported("a recursive CTE that reads an outer query")),
        }
    }

    /// Like `push_domain`, and gives the columns of `plan` the names of `fields`.
    fn push_as(
        &mut self,
        plan: &LogicalPlan,
        fields: &[Expr],
        domain: &Domain,
    ) -> Result<LogicalPlan> {
        project(
            self.push_domain(plan, domain)?,
            [
                domain.substitute_all(&all_columns(plan), fields)?,
                domain.keys(),
            ]
            .concat(),
        )
    }

    fn push_window(
        &mut self,
        node: &Window,
        fields: &[Expr],
        domain: &Domain,
    ) -> Result<LogicalPlan> {
        let mut calls = domain.substitute_all(
            &node.window_expr,
            &fields[node.input.schema().fields().len()..],
        )?;
        for call in &mut calls {
            replace(call, |part| {
                let Expr::WindowFunction(call) = part else {
                    return Ok(None);
                };
                let mut call = call.clone();
                call.params.partition_by.extend(domain.keys());
                Ok(Some(Expr::WindowFunction(call)))
            })?;
        }
        Ok(LogicalPlan::Window(Window::try_new(
            calls,
            Arc::new(self.push_domain(&node.input, domain)?),
        )?))
    }

    fn push_limit(&mut self, node: &Limit, domain: &Domain) -> Result<LogicalPlan> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (node.get_skip_type()?, node.get_fetch_type()?)
        else {
            return Err(unsupported("a LIMIT that is not a constant"));
        };
        let (input, order) = match &*node.input {
            LogicalPlan::Sort(sort) => ((*sort.input).clone(), sort.expr.clone()),
            _ => self.expose_order(node.input.clone())?,
        };
        let input = self.push_domain(&input, domain)?;
        let kept = [all_columns(&node.input), domain.keys()].concat();
        let (ranked, position) =
            self.add_ranking(input, row_number_udwf(), domain.keys(), order)?;
        let mut tests = Vec::new();
        if let Some(fetch) = fetch {
            tests.push(
                position
                    .clone()
                    .lt_eq(lit(skip.saturating_add(fetch) as u64)),
            );
        }
        tests.push(position.gt(lit(skip as u64)));
        project(filter(ranked, tests)?, kept)
    }

    fn push_aggregate(
        &mut self,
        node: &Aggregate,
        fields: &[Expr],
        domain: &Domain,
    ) -> Result<LogicalPlan> {
        if matches!(node.group_expr[..], [Expr::GroupingSet(_)]) {
            return Err(unsupported(
                "ROLLUP, CUBE or GROUPING SETS in a correlated subquery",
            ));
        }
        let inner = self.renamed(domain)?;
        let results = &fields[node.group_expr.len()..];
        let groups = if node.group_expr.is_empty() {
            &inner
        } else {
            domain
        };
        let calls = groups.substitute_all(&node.aggr_expr, results)?;
        let input = Arc::new(self.push_domain(&node.input, groups)?);
        let grouped = LogicalPlan::Aggregate(Aggregate::try_new(
            input,
            [node.group_expr.clone(), groups.keys()].concat(),
            calls,
        )?);
        if !node.group_expr.is_empty() {
            return Ok(grouped);
        }
        // Without GROUP BY there is a row even for no input, and in it a count is 0.
        let counts = |expr: &Expr| match expr {
            Expr::AggregateFunction(call) => call.func.name() == "count",
            _ => false,
        };
        let values = node.aggr_expr.iter().zip(results).map(|(call, field)| {
            if contains(call, counts) {
                named_as(
                    case([(field.clone().is_null(), lit(0_i64))], Some(field.clone())),
                    field,
                )
            } else {
                field.clone()
            }
        });
        let values = values.chain(domain.keys()).collect();
        project(
            join(
                domain.plan.clone(),
                grouped,
                JoinType::Left,
                not_distinct(domain.keys(), inner.keys()),
            )?,
            values,
        )
    }

    fn push_join(&mut self, node: &Join, domain: &Domain) -> Result<LogicalPlan> {
        let (kept, other, kind) = match node.join_type {
            JoinType::Right => (&node.right, &node.left, JoinType::Left),
            JoinType::Inner if !domain.is_read_by(&node.left) => {
                (&node.right, &node.left, JoinType::Inner)
            }
            JoinType::Full => return Err(unsupported("a FULL JOIN that reads an outer query")),
            kind => (&node.left, &node.right, kind),
        };
        let equal = if node.null_equality == NullEquality::NullEqualsNull {
            Operator::IsNotDistinctFrom
        } else {
            Operator::Eq
        };
        let keys = node
            .on
            .iter()
            .map(|(left, right)| binary_expr(left.clone(), equal, right.clone()));
        let mut on: Vec<Expr> = keys
            .chain(node.filter.clone())
            .map(|test| domain.substitute(&test))
            .collect::<Result<_>>()?;
        let mut other = (**other).clone();
        if domain.is_read_by(&other) {
            let second = self.renamed(domain)?;
            other = self.push_domain(&other, &second)?;
            on.extend(not_distinct(domain.keys(), second.keys()));
        }
        join(self.push_domain(kept, domain)?, other, kind, on)
    }
}
