//! Unary and binary operators, and LIKE.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, not};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::equality::sortable;
use super::records::row_fields;
use crate::binder::scope::{NameScope, TypedExpr};
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, collation_among};
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::numbers::arithmetic::{Arithmetic, wide_bits};
use crate::functions::types::{BLOB, HUGEINT, TEXT, element_of, type_name};

pub fn comparison(op: &BinaryOperator) -> Option<Operator> {
    Some(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}

impl StatementBinder<'_> {
    pub fn binary(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        let left = self.expr(left, scope)?;
        let right = self.expr(right, scope)?;
        if !left.ty.is_nested() || *op != BinaryOperator::StringConcat {
            return self.operate(left, op, right);
        }
        self.without_repeats(vec![left, right], |sides| {
            self.operate(sides[0].clone(), op, sides[1].clone())
        })
    }

    pub fn operate(
        &self,
        left: TypedExpr,
        op: &BinaryOperator,
        right: TypedExpr,
    ) -> Result<TypedExpr> {
        use BinaryOperator::*;
        if let Some(op) = comparison(op) {
            return self.compare(left, op, right).map(TypedExpr::boolean);
        }
        let negated = |test: TypedExpr| Ok(TypedExpr::boolean(not(self.condition(test, "NOT")?)));
        let function = match op {
            And => return self.connect(left, "AND", Expr::and, right),
            Or => return self.connect(left, "OR", Expr::or, right),
            Plus => return self.arithmetic(Arithmetic::Add, left, right),
            Minus => return self.arithmetic(Arithmetic::Subtract, left, right),
            Multiply => return self.arithmetic(Arithmetic::Multiply, left, right),
            Divide => return self.arithmetic(Arithmetic::Divide, left, right),
            DuckIntegerDivide => return self.arithmetic(Arithmetic::IntegerDivide, left, right),
            Modulo => return self.arithmetic(Arithmetic::Remainder, left, right),
            BitwiseAnd => return self.bitwise(left, Operator::BitwiseAnd, right),
            BitwiseOr => return self.bitwise(left, Operator::BitwiseOr, right),
            PGBitwiseXor => return self.bitwise(left, Operator::BitwiseXor, right),
            PGBitwiseShiftLeft | PGBitwiseShiftRight => return self.shift_bits(left, op, right),
            StringConcat => return self.concatenate(left, right),
            PGLikeMatch | PGILikeMatch => {
                return self
                    .like(left, right, None, *op == PGILikeMatch)
                    .map(TypedExpr::boolean);
            }
            PGNotLikeMatch => return negated(self.operate(left, &PGLikeMatch, right)?),
            PGNotILikeMatch => return negated(self.operate(left, &PGILikeMatch, right)?),
            PGRegexNotMatch => return negated(self.operate(left, &PGRegexMatch, right)?),
            PGRegexNotIMatch => return negated(self.operate(left, &PGRegexIMatch, right)?),
            PGRegexMatch if self.rules().text.tilde_matches_anywhere => "regexp_like",
            PGRegexMatch => "regexp_full_match",
            PGRegexIMatch if self.rules().text.tilde_matches_anywhere => {
                return self.call("regexp_like", vec![left, right, TypedExpr::text("i")]);
            }
            ArrowAt => return self.operate(right, &AtArrow, left),
            AtArrow if left.is_json() || right.is_json() => "jsonb_contains",
            AtArrow => "list_has_all",
            PGOverlap => "list_has_any",
            PGExp | BitwiseXor => "power",
            PGStartsWith => "starts_with",
            Arrow | LongArrow | HashArrow | HashLongArrow | Question | QuestionAnd
            | QuestionPipe | HashMinus => {
                return self.call(&op.to_string(), vec![left, right]);
            }
            Custom(name) if name == "GLOB" => "glob",
            Custom(name) if name == "IN" => return self.call("contains", vec![right, left]),
            Overlaps => return self.overlaps(&left, &right),
            _ => return Err(unsupported(format!("the operator {op}"))),
        };
        self.call(function, vec![left, right])
    }

    /// AND or OR.
    fn connect(
        &self,
        left: TypedExpr,
        word: &str,
        join: fn(Expr, Expr) -> Expr,
        right: TypedExpr,
    ) -> Result<TypedExpr> {
        let left = self.condition(left, word)?;
        let right = self.condition(right, word)?;
        Ok(TypedExpr::boolean(join(left, right)))
    }

    /// `<<` or `>>`. The result has the type of `left`.
    fn shift_bits(
        &self,
        left: TypedExpr,
        op: &BinaryOperator,
        right: TypedExpr,
    ) -> Result<TypedExpr> {
        if left.ty == HUGEINT {
            return self.on_hugeints(op.to_string(), left, right);
        }
        let ty = if left.ty.is_null() {
            DataType::Int32
        } else {
            left.ty.clone()
        };
        self.cast(self.overloaded(&op.to_string(), vec![left, right])?, &ty)
    }

    pub fn unary(
        &mut self,
        op: UnaryOperator,
        operand: &ast::Expr,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        if op == UnaryOperator::Minus
            && let ast::Expr::Value(literal) = operand
            && let ast::Value::Number(digits, _) = &literal.value
        {
            return self.number(&format!("-{digits}"));
        }
        let value = self.expr(operand, scope)?;
        match op {
            UnaryOperator::Not => Ok(TypedExpr::boolean(not(self.condition(value, "NOT")?))),
            UnaryOperator::Minus => self.negate(value),
            UnaryOperator::Plus if value.ty.is_numeric() || value.ty.is_null() => Ok(value),
            UnaryOperator::BitwiseNot => {
                self.bitwise(value, Operator::BitwiseXor, self.number("-1")?)
            }
            UnaryOperator::PGAbs => self.abs(value),
            UnaryOperator::PGSquareRoot => self.call("sqrt", vec![value]),
            UnaryOperator::PGCubeRoot => self.call("cbrt", vec![value]),
            UnaryOperator::PGPostfixFactorial => self.call("factorial", vec![value]),
            _ => Err(unsupported(format!(
                "the operator {op} on {}",
                type_name(&value.ty)
            ))),
        }
    }

    pub fn bitwise(&self, left: TypedExpr, op: Operator, right: TypedExpr) -> Result<TypedExpr> {
        match self.common_type(&[&left, &right], CoercionContext::Choice, &op.to_string())? {
            DataType::Null => Ok(self.unknown(vec![left, right])),
            ty if ty.is_integer() => Ok(TypedExpr::new(
                binary_expr(self.cast(left, &ty)?.expr, op, self.cast(right, &ty)?.expr),
                ty,
            )),
            HUGEINT => self.on_hugeints(op.to_string(), left, right),
            ty => Err(Error::invalid(format!(
                "{op} needs integers, not {}",
                type_name(&ty)
            ))),
        }
    }

    fn on_hugeints(&self, op: String, left: TypedExpr, right: TypedExpr) -> Result<TypedExpr> {
        let left = self.cast(left, &HUGEINT)?.expr;
        let right = self.cast(right, &HUGEINT)?.expr;
        Ok(TypedExpr::new(wide_bits(op, left, right), HUGEINT))
    }

    fn concatenate(&self, left: TypedExpr, right: TypedExpr) -> Result<TypedExpr> {
        if self.is_unknown([&left, &right]) {
            return Ok(self.unknown(vec![left, right]));
        }
        if element_of(&left.ty).or(element_of(&right.ty)).is_some() {
            return self.concatenate_lists(left, right);
        }
        // A quoted literal takes the type of the other side.
        let are_both = |wanted: &dyn Fn(&TypedExpr) -> bool| {
            (wanted(&left) || wanted(&right))
                && [&left, &right]
                    .iter()
                    .all(|side| wanted(side) || side.kind == ValueKind::Untyped)
        };
        if are_both(&|side| side.kind == ValueKind::Jsonb) {
            return Ok(self
                .overloaded("jsonb_concat", vec![left, right])?
                .with_kind(ValueKind::Jsonb));
        }
        if are_both(&|side| side.ty == BLOB) {
            return self.overloaded("||", vec![left, right]);
        }
        if self.rules().coercion.concatenation_needs_text
            && ![&left, &right]
                .iter()
                .any(|side| side.ty == TEXT || side.ty.is_null())
        {
            return Err(Error::invalid(format!(
                "cannot apply || to {} and {}",
                type_name(&left.ty),
                type_name(&right.ty)
            )));
        }
        let kind = collation_among([&left, &right]).unwrap_or(ValueKind::Plain);
        let left = self.cast(left, &TEXT)?.expr;
        let right = self.cast(right, &TEXT)?.expr;
        Ok(TypedExpr::new(binary_expr(left, Operator::StringConcat, right), TEXT).with_kind(kind))
    }

    /// DataFusion's LIKE always escapes with a backslash, so the pattern is respelled for it.
    pub fn like(
        &self,
        value: TypedExpr,
        pattern: TypedExpr,
        escape: Option<TypedExpr>,
        ignore_case: bool,
    ) -> Result<Expr> {
        let value = self.coerce(value, &TEXT, "the left side of LIKE")?;
        let pattern = self.coerce(pattern, &TEXT, "a LIKE pattern")?;
        let kind = collation_among([&value, &pattern]).unwrap_or(ValueKind::Plain);
        let value = sortable(value.with_kind(kind.clone()));
        let pattern = sortable(pattern.with_kind(kind));
        let escape = escape.unwrap_or_else(|| TypedExpr::text(self.rules().text.like_escape));
        let pattern = self.overloaded("like pattern", vec![pattern, escape])?;
        Ok(Expr::Like(Like::new(
            false,
            Box::new(value.expr),
            Box::new(pattern.expr),
            None,
            ignore_case,
        )))
    }

    fn overlaps(&self, left: &TypedExpr, right: &TypedExpr) -> Result<TypedExpr> {
        let mut ends = Vec::new();
        for period in [left, right] {
            let Some(Ok([start, end])) = row_fields(period).map(<[TypedExpr; 2]>::try_from) else {
                return Err(Error::invalid(
                    "OVERLAPS needs a start and an end on each side",
                ));
            };
            let is_length = matches!(end.ty, DataType::Interval(_));
            let end = if is_length {
                self.arithmetic(Arithmetic::Add, start.clone(), end)?
            } else {
                end
            };
            ends.extend([start, end]);
        }
        self.call("periods overlap", ends)
    }
}
