//! UNION, INTERSECT and EXCEPT.

use std::sync::Arc;

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Union};
use sqlparser::ast::{self, OrderByKind, SelectItem, SetExpr, SetOperator, SetQuantifier};

use super::first_token;
use crate::binder::StatementBinder;
use crate::binder::expr::equality::row_key;
use crate::binder::nodes::{all_columns, join, not_distinct, project};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr};
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, common_kind};
use crate::error::{Error, Result};
use crate::functions::json;
use crate::sql::output_name;

pub fn check_width(left: &BoundRelation, right: &BoundRelation, op: &str) -> Result<()> {
    let left = left.columns.len();
    let right = right.columns.len();
    if left == right {
        Ok(())
    } else {
        Err(Error::invalid(format!(
            "the sides of {op} have {left} and {right} columns"
        )))
    }
}

/// The inputs of a Union need the same names, as the optimizer may let any one of them stand for
/// it.
pub fn named_like(plan: LogicalPlan, model: &LogicalPlan) -> Result<LogicalPlan> {
    let renamed = all_columns(&plan)
        .into_iter()
        .zip(model.schema().fields())
        .map(|(column, field)| column.alias(field.name()));
    let renamed = renamed.collect();
    project(plan, renamed)
}

fn is_by_name(quantifier: SetQuantifier) -> bool {
    matches!(
        quantifier,
        SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName
    )
}

/// Adds to `first` if that is a Union already, so that a long chain stays one node.
fn union(first: LogicalPlan, second: LogicalPlan) -> Result<LogicalPlan> {
    let second = Arc::new(named_like(second, &first)?);
    let mut inputs = if let LogicalPlan::Union(chain) = first {
        chain.inputs
    } else {
        vec![Arc::new(first)]
    };
    inputs.push(second);
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?))
}

impl StatementBinder<'_> {
    pub fn set_operation(
        &mut self,
        left: &SetExpr,
        op: SetOperator,
        quantifier: SetQuantifier,
        right: &SetExpr,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        // DuckDB finds one type for a whole chain of unions, so no value passes through a narrower
        // one.
        let mut left = left;
        let mut later = vec![right];
        while let SetExpr::SetOperation {
            left: earlier,
            op: SetOperator::Union,
            set_quantifier,
            right,
        } = left
            && (op, quantifier) == (SetOperator::Union, *set_quantifier)
            && !is_by_name(quantifier)
            && self.rules().queries.union_chain_has_one_type
        {
            left = earlier;
            later.push(right);
        }
        later.reverse();
        let mut branches = vec![self.body(left, outer)?];
        for branch in &later {
            branches.push(self.body(branch, outer)?);
        }
        if branches.len() > 2 {
            self.cast_to_common_types(&mut branches)?;
        }
        let mut combined = branches.remove(0);
        for (branch, written) in branches.into_iter().zip(later) {
            combined = self
                .combine(combined, op, quantifier, branch)
                .map_err(|error| error.at(first_token(written)))?;
        }
        Ok(combined)
    }

    /// Columns without a common type are left for `align_types` to report.
    fn cast_to_common_types(&self, branches: &mut [BoundRelation]) -> Result<()> {
        for position in 0..branches
            .iter()
            .map(|branch| branch.columns.len())
            .min()
            .unwrap_or(0)
        {
            let values: Vec<&TypedExpr> = branches
                .iter()
                .map(|branch| &branch.columns[position].value)
                .collect();
            let Ok(ty) = self.common_type(&values, CoercionContext::SetOperation, "UNION") else {
                continue;
            };
            for value in branches
                .iter_mut()
                .map(|branch| &mut branch.columns[position].value)
            {
                if !value.ty.is_null() && !value.ty.is_nested() {
                    let kind = ValueKind::of_number(&ty, [&*value]);
                    *value = if value.ty == ty {
                        value.clone()
                    } else {
                        self.cast(value.clone(), &ty)?.with_kind(kind)
                    };
                }
            }
        }
        Ok(())
    }

    fn combine(
        &mut self,
        mut first: BoundRelation,
        op: SetOperator,
        quantifier: SetQuantifier,
        mut second: BoundRelation,
    ) -> Result<BoundRelation> {
        if first.has_unknown_columns || second.has_unknown_columns {
            return Ok(BoundRelation {
                has_unknown_columns: true,
                ..first
            });
        }
        if is_by_name(quantifier) {
            self.align_by_name(&mut first.columns, &mut second.columns);
        }
        let (first, second) = self.align_types(first, second, &op.to_string())?;
        let all = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        let plan = match op {
            SetOperator::Union => union(first.plan, second.plan)?,
            SetOperator::Intersect => self.matching_rows(
                first.plan,
                second.plan,
                &first.columns,
                JoinType::LeftSemi,
                all,
            )?,
            SetOperator::Except | SetOperator::Minus => self.matching_rows(
                first.plan,
                second.plan,
                &first.columns,
                JoinType::LeftAnti,
                all,
            )?,
        };
        Ok(BoundRelation::new(
            if all {
                plan
            } else {
                self.distinct_rows(plan, &first.columns)?
            },
            first.columns,
        ))
    }

    /// In DuckDB, the ORDER BY after a set operation may name a column as any of its SELECTs writes
    /// it. This replaces such keys with their positions.
    pub fn keys_by_position(
        &self,
        keys: &OrderByKind,
        body: &SetExpr,
        result: &BoundRelation,
    ) -> OrderByKind {
        let mut keys = keys.clone();
        if self.rules().queries.union_sorts_by_expressions
            && let OrderByKind::Expressions(written) = &mut keys
        {
            for key in written {
                if let Some(position) = self.position_of_key(&key.expr, body, result) {
                    key.expr =
                        ast::Expr::value(ast::Value::Number((position + 1).to_string(), false));
                }
            }
        }
        keys
    }

    /// The column that a SELECT in `body` writes as `key`. `None` also for a key that names a
    /// column of `result`.
    fn position_of_key(
        &self,
        key: &ast::Expr,
        body: &SetExpr,
        result: &BoundRelation,
    ) -> Option<usize> {
        let selects = selects_in(body);
        let in_result = |name: &ast::Ident| {
            result
                .columns
                .iter()
                .position(|column| self.dialect.syntax().same_name(&column.name, &name.value))
        };
        let in_a_select = || {
            // The positions after a `*` are not known.
            let is_one_column = |item: &&SelectItem| {
                matches!(
                    item,
                    SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }
                )
            };
            let mut items = selects.iter().flat_map(|select| {
                select
                    .projection
                    .iter()
                    .take_while(is_one_column)
                    .enumerate()
            });
            let (position, item) = items.find(|(_, item)| self.is_written_as(item, key))?;
            match body {
                SetExpr::SetOperation { set_quantifier, .. } if is_by_name(*set_quantifier) => {
                    in_result(output_name(item)?)
                }
                _ => Some(position),
            }
        };
        match key {
            ast::Expr::Value(_) => None,
            ast::Expr::Identifier(name) if in_result(name).is_some() => None,
            ast::Expr::CompoundIdentifier(parts)
                if in_result(&parts[0]).is_none() && !selects.is_empty() =>
            {
                in_a_select().or_else(|| in_result(parts.last()?))
            }
            _ => in_a_select(),
        }
    }

    fn is_written_as(&self, item: &SelectItem, key: &ast::Expr) -> bool {
        if let ast::Expr::Identifier(name) = key
            && let Some(output) = output_name(item)
            && self.dialect.syntax().same_name(&output.value, &name.value)
        {
            return true;
        }
        match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => expr == key,
            _ => false,
        }
    }

    fn align_by_name(&self, left: &mut Vec<NamedExpr>, right: &mut Vec<NamedExpr>) {
        let mut rest = std::mem::take(right);
        for column in left.iter() {
            let position = rest
                .iter()
                .position(|other| self.dialect.syntax().same_name(&other.name, &column.name));
            right.push(position.map_or_else(
                || NamedExpr::new(&column.name, TypedExpr::null()),
                |position| rest.remove(position),
            ));
        }
        left.extend(
            rest.iter()
                .map(|column| NamedExpr::new(&column.name, TypedExpr::null())),
        );
        right.extend(rest);
    }

    fn align_types(
        &mut self,
        mut left: BoundRelation,
        mut right: BoundRelation,
        op: &str,
    ) -> Result<(BoundRelation, BoundRelation)> {
        check_width(&left, &right, op)?;
        for (position, (one, other)) in left.columns.iter_mut().zip(&mut right.columns).enumerate()
        {
            for (side, plan) in [
                (&mut one.value, &left.plan),
                (&mut other.value, &right.plan),
            ] {
                if self.rules().queries.union_literals_adapt
                    && let Some(literal) = quoted_literal(plan, position)
                {
                    *side = literal;
                }
            }
            if one.value.kind == ValueKind::Uuid || other.value.kind == ValueKind::Uuid {
                one.value = self.beside_uuid(one.value.clone())?;
                other.value = self.beside_uuid(other.value.clone())?;
            }
            if one.value.is_json() || other.value.is_json() {
                for (side, plan) in [
                    (&mut one.value, &left.plan),
                    (&mut other.value, &right.plan),
                ] {
                    if side.kind == ValueKind::Plain && is_json_literal(plan, position) {
                        side.kind = ValueKind::Json;
                    }
                }
            }
            let ty = self.common_type(
                &[&one.value, &other.value],
                CoercionContext::SetOperation,
                &format!("the column `{}` of {op}", one.name),
            )?;
            let kind = common_kind([&one.value, &other.value], &ty);
            one.value = self.cast(one.value.clone(), &ty)?.with_kind(kind);
            other.value = self.cast(other.value.clone(), &ty)?;
        }
        let mut settled = |side: BoundRelation| {
            let unchanged = side
                .columns
                .iter()
                .map(|column| &column.value.expr)
                .eq(&all_columns(&side.plan));
            if unchanged {
                Ok(side)
            } else {
                self.output(side.plan, side.columns)
            }
        };
        Ok((settled(left)?, settled(right)?))
    }

    /// INTERSECT as a semi join, or EXCEPT as an anti join. With ALL, the n-th copy of a row
    /// matches only the n-th copy on the other side.
    pub fn matching_rows(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        types: &[NamedExpr],
        kind: JoinType,
        all: bool,
    ) -> Result<LogicalPlan> {
        let columns = all_columns(&left);
        let mut left_key = row_key(&left, types);
        let mut right_key = row_key(&right, types);
        if all {
            for (side, key) in [(&mut left, &mut left_key), (&mut right, &mut right_key)] {
                let (ranked, copy) = self.add_ranking(
                    std::mem::take(side),
                    row_number_udwf(),
                    key.clone(),
                    Vec::new(),
                )?;
                *side = ranked;
                key.push(copy);
            }
        }
        let same = not_distinct(left_key, right_key);
        project(join(left, right, kind, same)?, columns)
    }
}

/// The SELECTs that a set operation combines, from left to right.
fn selects_in(body: &SetExpr) -> Vec<&ast::Select> {
    let mut selects = Vec::new();
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(select) => selects.push(&**select),
            SetExpr::Query(query) => pending.push(&query.body),
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**right, &**left]),
            _ => {}
        }
    }
    selects
}

/// A SELECT's column that is just a quoted literal. PostgreSQL gives it the other side's type.
fn quoted_literal(plan: &LogicalPlan, position: usize) -> Option<TypedExpr> {
    let LogicalPlan::Projection(projection) = plan else {
        return None;
    };
    let Expr::Alias(alias) = projection.expr.get(position)? else {
        return None;
    };
    Some(TypedExpr::text(alias.expr.as_literal()?.try_as_str()??).with_kind(ValueKind::Untyped))
}

fn is_json_literal(plan: &LogicalPlan, position: usize) -> bool {
    quoted_literal(plan, position).is_some_and(|literal| {
        literal
            .as_text()
            .is_some_and(|text| json::open(text).is_ok())
    })
}
