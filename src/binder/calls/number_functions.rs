//! Numeric functions whose types depend on their arguments.

use arrow::datatypes::DataType::{self, *};
use datafusion::logical_expr::Operator;

use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::scope::TypedExpr;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::ValueKind;
use crate::error::Result;
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::numbers::rounding::Rounding;
use crate::functions::registry::NumberFn;
use crate::functions::types::*;

impl StatementBinder<'_> {
    pub fn number_function(
        &self,
        function: NumberFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let are_exact = args.iter().all(|arg| decimal_shape(&arg.ty).is_some());
        Ok(Some(match (function, args) {
            (NumberFn::Pi, []) => TypedExpr::literal(std::f64::consts::PI),
            (NumberFn::Abs, [value]) => self.abs(value.clone())?,
            (NumberFn::Operator(op), [left, right]) => {
                self.arithmetic(op, left.clone(), right.clone())?
            }
            (NumberFn::Div, [left, right]) => self.whole_quotient(left, right)?,
            (NumberFn::Factorial, [_]) => {
                self.cast(self.overloaded(name, args.to_vec())?, &HUGEINT)?
            }
            (NumberFn::TrimScale, [value]) => {
                self.numeric(value.clone())?.with_kind(ValueKind::Numeric)
            }
            (NumberFn::Xor, [left, right]) => {
                self.bitwise(left.clone(), Operator::BitwiseXor, right.clone())?
            }
            (NumberFn::Round, [value, digits @ ..]) if digits.len() <= 1 => {
                self.round(Rounding::Nearest, value, digits.first())?
            }
            (NumberFn::Trunc, [value, digits @ ..]) if digits.len() <= 1 => {
                self.round(Rounding::TowardZero, value, digits.first())?
            }
            (NumberFn::RoundEven, [value, digits]) => self.round(
                Rounding::Even,
                &self.cast(value.clone(), &Float64)?,
                Some(digits),
            )?,
            (NumberFn::Floor, [value]) => self.round(Rounding::Down, value, None)?,
            (NumberFn::Ceil, [value]) => self.round(Rounding::Up, value, None)?,
            (NumberFn::SignAsTinyInt, [_]) => {
                self.cast(self.overloaded(name, args.to_vec())?, &Int8)?
            }
            (NumberFn::SignAsNumber, [value]) => {
                let ty = if matches!(value.ty, Decimal128(..)) {
                    Decimal128(1, 0)
                } else {
                    Float64
                };
                self.cast(self.overloaded(name, args.to_vec())?, &ty)?
            }
            (NumberFn::InCommonType, [left, right]) => {
                let value = self.overloaded(name, args.to_vec())?;
                self.cast(
                    value,
                    &self.common_type(&[left, right], CoercionContext::Choice, name)?,
                )?
            }
            (NumberFn::NumericForNumeric, _)
                if are_exact && args.iter().any(|arg| !arg.ty.is_integer()) =>
            {
                self.numeric(self.overloaded(name, args.to_vec())?)?
            }
            (NumberFn::NumericLog, [_, _]) if are_exact => {
                self.numeric(self.overloaded(name, args.to_vec())?)?
            }
            _ => return Ok(None),
        }))
    }

    /// `div`: the quotient of two NUMERICs, without its fraction.
    fn whole_quotient(&self, left: &TypedExpr, right: &TypedExpr) -> Result<TypedExpr> {
        let left = self.numeric(left.clone())?;
        let right = self.numeric(right.clone())?;
        let remainder = self.arithmetic(Arithmetic::Remainder, left.clone(), right.clone())?;
        let multiple = self.arithmetic(Arithmetic::Subtract, left, remainder)?;
        let quotient = self.arithmetic(Arithmetic::Divide, multiple, right)?;
        self.cast(quotient, &HUGEINT)
    }

    fn round(
        &self,
        mode: Rounding,
        value: &TypedExpr,
        digits: Option<&TypedExpr>,
    ) -> Result<TypedExpr> {
        let has_numeric = self.has_numeric();
        let value = match &value.ty {
            Float32 if !has_numeric => value.clone(),
            Decimal128(..) if has_numeric || !value.is_integer() => value.clone(),
            ty if ty.is_integer() && has_numeric && digits.is_some() => {
                self.numeric(value.clone())?
            }
            _ if value.is_integer()
                && !has_numeric
                && matches!(mode, Rounding::Nearest | Rounding::TowardZero) =>
            {
                value.clone()
            }
            _ => self
                .coerce(value.clone(), &Float64, "the value to round")
                .map_err(|_| wrong_arguments(mode.name(), std::slice::from_ref(value)))?,
        };
        let digits = match digits {
            Some(digits) => self.coerce(digits.clone(), &Int64, "the number of decimals")?,
            None => TypedExpr::literal(0_i64),
        };
        let mode = if self.rules().numbers.rounds_doubles_to_even
            && value.ty == Float64
            && mode == Rounding::Nearest
            && digits.as_integer() == Some(0)
        {
            Rounding::Even
        } else {
            mode
        };
        let (ty, kind): (DataType, _) = match (&value.ty, digits.as_integer()) {
            (Decimal128(precision, scale), Some(digits)) => {
                let kept = digits.clamp(0, if has_numeric { 38 } else { (*scale).into() }) as i8;
                let precision = if has_numeric {
                    (*precision as i8 - scale + kept + 1).min(38) as u8
                } else {
                    *precision
                };
                let ty = Decimal128(precision, kept);
                let kind = ValueKind::of_number(&ty, [&value]);
                (ty, kind)
            }
            (Decimal128(_, scale), None) if has_numeric => {
                (Decimal128(38, *scale), ValueKind::Numeric)
            }
            (ty, _) => (ty.clone(), ValueKind::of_number(ty, [&value])),
        };
        Ok(TypedExpr {
            expr: mode.expr(value.expr, digits.expr, ty.clone()),
            ty,
            kind,
        })
    }
}
