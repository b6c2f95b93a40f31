//! The forms of expression whose value is a boolean: IS NULL, BETWEEN, IN, EXISTS, LIKE and so on.

use datafusion::logical_expr::{Expr, Operator, not};
use sqlparser::ast;

use super::records::row_fields;
use super::unsupported_expr;
use crate::binder::StatementBinder;
use crate::binder::scope::{NameScope, TypedExpr};
use crate::error::{Error, Result};

impl StatementBinder<'_> {
    /// The forms whose value is a boolean. Any other form is refused here.
    pub(super) fn boolean_expr(
        &mut self,
        expr: &ast::Expr,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        use ast::Expr as Sql;
        let test = match expr {
            Sql::IsNull(value) => self.null_test(value, Expr::is_null, scope)?,
            Sql::IsNotNull(value) => self.null_test(value, Expr::is_not_null, scope)?,
            Sql::IsTrue(value) => self.predicate(value, scope, "IS TRUE")?.is_true(),
            Sql::IsNotTrue(value) => self.predicate(value, scope, "IS NOT TRUE")?.is_not_true(),
            Sql::IsFalse(value) => self.predicate(value, scope, "IS FALSE")?.is_false(),
            Sql::IsNotFalse(value) => self.predicate(value, scope, "IS NOT FALSE")?.is_not_false(),
            Sql::IsUnknown(value) => self.predicate(value, scope, "IS UNKNOWN")?.is_null(),
            Sql::IsNotUnknown(value) => self
                .predicate(value, scope, "IS NOT UNKNOWN")?
                .is_not_null(),
            Sql::IsDistinctFrom(left, right) => {
                self.comparison_of(left, Operator::IsDistinctFrom, right, scope)?
            }
            Sql::IsNotDistinctFrom(left, right) => {
                self.comparison_of(left, Operator::IsNotDistinctFrom, right, scope)?
            }
            Sql::Between { .. }
            | Sql::InList { .. }
            | Sql::InSubquery { .. }
            | Sql::Exists { .. }
            | Sql::AnyOp { .. }
            | Sql::AllOp { .. } => self.membership_test(expr, scope)?,
            Sql::Like { .. } | Sql::ILike { .. } | Sql::SimilarTo { .. } => {
                self.pattern_test(expr, scope)?
            }
            Sql::Wildcard(_) | Sql::QualifiedWildcard(..) => {
                return Err(Error::invalid("`*` is not allowed here"));
            }
            Sql::Lambda(_) => {
                return Err(Error::invalid(
                    "a lambda is allowed only in a list function that takes one",
                ));
            }
            other => return Err(unsupported_expr(other)),
        };
        Ok(TypedExpr::boolean(test))
    }

    /// BETWEEN, IN, EXISTS, ANY and ALL.
    fn membership_test(&mut self, expr: &ast::Expr, scope: &NameScope) -> Result<Expr> {
        use ast::Expr as Sql;
        Ok(match expr {
            Sql::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let value = self.expr(expr, scope)?;
                let low = self.expr(low, scope)?;
                let high = self.expr(high, scope)?;
                negated_if(*negated, self.between(value, low, high)?)
            }
            Sql::InList {
                expr,
                list,
                negated,
            } => {
                let value = self.expr(expr, scope)?;
                let list = self.unpacked(list, scope)?;
                negated_if(*negated, self.in_list(value, list)?)
            }
            Sql::InSubquery {
                expr,
                subquery,
                negated,
            } => {
                let value = self.expr(expr, scope)?;
                let test = self.any_row(value, Operator::Eq, subquery, scope)?;
                negated_if(*negated, test)
            }
            Sql::Exists { subquery, negated } => {
                negated_if(*negated, self.exists(subquery, scope)?)
            }
            Sql::AnyOp {
                left,
                compare_op,
                right,
                ..
            } => self.quantified(left, compare_op, right, false, scope)?,
            Sql::AllOp {
                left,
                compare_op,
                right,
            } => self.quantified(left, compare_op, right, true, scope)?,
            other => return Err(unsupported_expr(other)),
        })
    }

    /// LIKE, ILIKE and SIMILAR TO.
    fn pattern_test(&mut self, expr: &ast::Expr, scope: &NameScope) -> Result<Expr> {
        use ast::Expr as Sql;
        Ok(match expr {
            Sql::Like {
                negated,
                any: false,
                expr: value,
                pattern,
                escape_char,
            }
            | Sql::ILike {
                negated,
                any: false,
                expr: value,
                pattern,
                escape_char,
            } => {
                let value = self.expr(value, scope)?;
                let pattern = self.expr(pattern, scope)?;
                let escape = escape_char
                    .as_ref()
                    .map(|escape| self.literal(&escape.value))
                    .transpose()?;
                let ignores_case = matches!(expr, Sql::ILike { .. });
                negated_if(*negated, self.like(value, pattern, escape, ignores_case)?)
            }
            Sql::SimilarTo {
                negated,
                expr,
                pattern,
                escape_char,
            } => {
                let mut args = self.exprs([&**expr, pattern], scope)?;
                if let Some(escape) = escape_char {
                    args.push(self.literal(&escape.value)?);
                }
                let test = self.call("similar to", args)?;
                negated_if(*negated, self.condition(test, "SIMILAR TO")?)
            }
            other => return Err(unsupported_expr(other)),
        })
    }

    fn comparison_of(
        &mut self,
        left: &ast::Expr,
        op: Operator,
        right: &ast::Expr,
        scope: &NameScope,
    ) -> Result<Expr> {
        let left = self.expr(left, scope)?;
        let right = self.expr(right, scope)?;
        self.compare(left, op, right)
    }

    fn between(&self, value: TypedExpr, low: TypedExpr, high: TypedExpr) -> Result<Expr> {
        let test = self.without_repeats(vec![value, low, high], |args| {
            let is_above = self.compare(args[0].clone(), Operator::GtEq, args[1].clone())?;
            let is_below = self.compare(args[0].clone(), Operator::LtEq, args[2].clone())?;
            Ok(TypedExpr::boolean(is_above.and(is_below)))
        });
        Ok(test?.expr)
    }

    /// In PostgreSQL a row is NULL, or not NULL, when all of its fields are.
    fn null_test(
        &mut self,
        expr: &ast::Expr,
        test: fn(Expr) -> Expr,
        scope: &NameScope,
    ) -> Result<Expr> {
        let value = self.expr(expr, scope)?;
        if self.rules().queries.rows_are_null_by_fields
            && let Some(fields) = row_fields(&value)
            && let Some(all_fields) = fields
                .into_iter()
                .map(|field| test(field.expr))
                .reduce(Expr::and)
        {
            return Ok(all_fields);
        }
        Ok(test(value.expr))
    }
}

fn negated_if(negated: bool, test: Expr) -> Expr {
    if negated { not(test) } else { test }
}
