//! UNION, INTERSECT and EXCEPT.

use std::sync::Arc;

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Union};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::Planner;
use super::coerce::{Meeting, common_kind};
use super::nodes::{all_columns, distinct, join, not_distinct, project};
use super::query::first_token;
use super::scope::{Env, Kind, Named, Relation, Typed};
use crate::error::{Error, Result};

pub fn check_width(left: &Relation, right: &Relation, op: &str) -> Result<()> {
    let (left, right) = (left.columns.len(), right.columns.len());
    if left == right {
        Ok(())
    } else {
        Err(Error::invalid(format!("the sides of {op} have {left} and {right} columns")))
    }
}

/// The inputs of a Union need the same names, as the optimizer may let any one of them stand for it.
pub fn named_like(plan: LogicalPlan, model: &LogicalPlan) -> Result<LogicalPlan> {
    let renamed =
        all_columns(&plan).into_iter().zip(model.schema().fields()).map(|(column, field)| column.alias(field.name()));
    let renamed = renamed.collect();
    project(plan, renamed)
}

/// A long chain stays one node.
fn union(first: LogicalPlan, second: LogicalPlan) -> Result<LogicalPlan> {
    let second = Arc::new(named_like(second, &first)?);
    let mut inputs = if let LogicalPlan::Union(chain) = first { chain.inputs } else { vec![Arc::new(first)] };
    inputs.push(second);
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?))
}

impl Planner<'_> {
    pub(super) fn set_operation(
        &mut self,
        left: &SetExpr,
        op: SetOperator,
        quantifier: SetQuantifier,
        right: &SetExpr,
        outer: Option<&Env>,
    ) -> Result<Relation> {
        let (mut first, mut second) = (self.body(left, outer)?, self.body(right, outer)?);
        if first.open || second.open {
            return Ok(Relation { open: true, ..first });
        }
        if matches!(quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName) {
            self.align_by_name(&mut first.columns, &mut second.columns);
        }
        let (first, second) =
            self.align_types(first, second, &op.to_string()).map_err(|error| error.at(first_token(right)))?;
        let all = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        let plan = match op {
            SetOperator::Union => union(first.plan, second.plan)?,
            SetOperator::Intersect => self.matching_rows(first.plan, second.plan, JoinType::LeftSemi, all)?,
            SetOperator::Except | SetOperator::Minus => {
                self.matching_rows(first.plan, second.plan, JoinType::LeftAnti, all)?
            }
        };
        Ok(Relation::new(if all { plan } else { distinct(plan) }, first.columns))
    }

    fn align_by_name(&self, left: &mut Vec<Named>, right: &mut Vec<Named>) {
        let mut rest = std::mem::take(right);
        for column in left.iter() {
            let position = rest.iter().position(|other| self.dialect.same_name(&other.name, &column.name));
            right.push(
                position.map_or_else(|| Named::new(&column.name, Typed::null()), |position| rest.remove(position)),
            );
        }
        left.extend(rest.iter().map(|column| Named::new(&column.name, Typed::null())));
        right.extend(rest);
    }

    fn align_types(&mut self, mut left: Relation, mut right: Relation, op: &str) -> Result<(Relation, Relation)> {
        check_width(&left, &right, op)?;
        for (position, (one, other)) in left.columns.iter_mut().zip(&mut right.columns).enumerate() {
            for (side, plan) in [(&mut one.value, &left.plan), (&mut other.value, &right.plan)] {
                if let Some(literal) = quoted_literal(plan, position).filter(|_| self.is_postgres()) {
                    *side = literal;
                }
            }
            let ty = self.common_type(
                &[&one.value, &other.value],
                Meeting::SetOperation,
                &format!("the column `{}` of {op}", one.name),
            )?;
            let kind = common_kind([&one.value, &other.value], &ty);
            one.value = self.cast(one.value.clone(), &ty)?.of_kind(kind);
            other.value = self.cast(other.value.clone(), &ty)?;
        }
        let mut settled = |side: Relation| {
            let unchanged = side.columns.iter().map(|column| &column.value.expr).eq(&all_columns(&side.plan));
            if unchanged { Ok(side) } else { self.output(side.plan, side.columns) }
        };
        Ok((settled(left)?, settled(right)?))
    }

    /// With ALL, the n-th copy of a row matches only the n-th copy on the other side.
    fn matching_rows(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinType,
        all: bool,
    ) -> Result<LogicalPlan> {
        let columns = all_columns(&left);
        if all {
            let others = all_columns(&right);
            left = self.ranked(left, row_number_udwf(), columns.clone(), Vec::new())?.0;
            right = self.ranked(right, row_number_udwf(), others, Vec::new())?.0;
        }
        let same = not_distinct(all_columns(&left), all_columns(&right));
        project(join(left, right, kind, same)?, columns)
    }
}

/// A SELECT's column that is just a quoted literal. PostgreSQL gives it the other side's type.
fn quoted_literal(plan: &LogicalPlan, position: usize) -> Option<Typed> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    let Expr::Alias(alias) = projection.expr.get(position)? else { return None };
    Some(Typed::text(alias.expr.as_literal()?.try_as_str()??).of_kind(Kind::Untyped))
}
