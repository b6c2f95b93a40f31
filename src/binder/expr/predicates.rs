//! The forms of expression whose value is a boolean: IS NULL, BETWEEN, IN, EXISTS, LIKE and so on.

use datafusion::logical_expr::{Expr, Operator, not};
use sqlparser::ast;

use super::records::row_fields;
use crate::binder::scope::{Env, Typed};
use crate::binder::{Planner, unsupported};
use crate::error::{Error, Result};

impl Planner<'_> {
    /// The forms whose value is a boolean. Any other form is refused here.
    pub(super) fn test(&mut self, expr: &ast::Expr, env: &Env) -> Result<Typed> {
        use ast::Expr as Sql;
        let test = match expr {
            Sql::IsNull(value) => self.null_test(value, Expr::is_null, env)?,
            Sql::IsNotNull(value) => self.null_test(value, Expr::is_not_null, env)?,
            Sql::IsTrue(value) => self.predicate(value, env, "IS TRUE")?.is_true(),
            Sql::IsNotTrue(value) => self.predicate(value, env, "IS NOT TRUE")?.is_not_true(),
            Sql::IsFalse(value) => self.predicate(value, env, "IS FALSE")?.is_false(),
            Sql::IsNotFalse(value) => self.predicate(value, env, "IS NOT FALSE")?.is_not_false(),
            Sql::IsUnknown(value) => self.predicate(value, env, "IS UNKNOWN")?.is_null(),
            Sql::IsNotUnknown(value) => self.predicate(value, env, "IS NOT UNKNOWN")?.is_not_null(),
            Sql::IsDistinctFrom(left, right) => self.comparison_of(left, Operator::IsDistinctFrom, right, env)?,
            Sql::IsNotDistinctFrom(left, right) => self.comparison_of(left, Operator::IsNotDistinctFrom, right, env)?,
            Sql::Between { expr, negated, low, high } => {
                let value = self.expr(expr, env)?;
                let low = self.expr(low, env)?;
                let high = self.expr(high, env)?;
                negated_if(*negated, self.between(value, low, high)?)
            }
            Sql::InList { expr, list, negated } => {
                let value = self.expr(expr, env)?;
                let list = self.unpacked(list, env)?;
                negated_if(*negated, self.in_list(value, list)?)
            }
            Sql::InSubquery { expr, subquery, negated } => {
                let value = self.expr(expr, env)?;
                negated_if(*negated, self.any_row(value, Operator::Eq, subquery, env)?)
            }
            Sql::Exists { subquery, negated } => negated_if(*negated, self.exists(subquery, env)?),
            Sql::AnyOp { left, compare_op, right, .. } => self.quantified(left, compare_op, right, false, env)?,
            Sql::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true, env)?,
            Sql::Like { negated, any: false, expr: value, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr: value, pattern, escape_char } => {
                let value = self.expr(value, env)?;
                let pattern = self.expr(pattern, env)?;
                let escape = escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
                negated_if(*negated, self.like(value, pattern, escape, matches!(expr, Sql::ILike { .. }))?)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => {
                let mut args = self.exprs([&**expr, pattern], env)?;
                args.extend(escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?);
                let test = self.call("similar to", args)?;
                negated_if(*negated, self.condition(test, "SIMILAR TO")?)
            }
            Sql::Wildcard(_) | Sql::QualifiedWildcard(..) => return Err(Error::invalid("`*` is not allowed here")),
            Sql::Lambda(_) => return Err(Error::invalid("a lambda is allowed only in a list function that takes one")),
            other => return Err(unsupported(format!("the expression `{other}`"))),
        };
        Ok(Typed::boolean(test))
    }

    fn comparison_of(&mut self, left: &ast::Expr, op: Operator, right: &ast::Expr, env: &Env) -> Result<Expr> {
        let left = self.expr(left, env)?;
        let right = self.expr(right, env)?;
        self.compare(left, op, right)
    }

    fn between(&self, value: Typed, low: Typed, high: Typed) -> Result<Expr> {
        let test = self.without_repeats(vec![value, low, high], |args| {
            let is_above = self.compare(args[0].clone(), Operator::GtEq, args[1].clone())?;
            let is_below = self.compare(args[0].clone(), Operator::LtEq, args[2].clone())?;
            Ok(Typed::boolean(is_above.and(is_below)))
        });
        Ok(test?.expr)
    }

    /// In PostgreSQL a row is NULL, or not NULL, when all of its fields are.
    fn null_test(&mut self, expr: &ast::Expr, test: fn(Expr) -> Expr, env: &Env) -> Result<Expr> {
        let value = self.expr(expr, env)?;
        if self.rules().queries.rows_are_null_by_fields
            && let Some(fields) = row_fields(&value)
            && let Some(all_fields) = fields.into_iter().map(|field| test(field.expr)).reduce(Expr::and)
        {
            return Ok(all_fields);
        }
        Ok(test(value.expr))
    }
}

fn negated_if(negated: bool, test: Expr) -> Expr {
    if negated { not(test) } else { test }
}
