//! Numeric functions whose types depend on their arguments.

use arrow::datatypes::DataType::{self, *};
use datafusion::logical_expr::Operator;

use super::wrong_arguments;
use crate::binder::Planner;
use crate::binder::scope::Typed;
use crate::binder::types::coerce::Meeting;
use crate::binder::types::kind::Kind;
use crate::error::Result;
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::numbers::rounding::Rounding;
use crate::functions::types::*;

impl Planner<'_> {
    pub fn number_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let exact = |value: &Typed| decimal_shape(&value.ty).is_some();
        Ok(Some(match (name, args) {
            ("pi", []) => Typed::literal(std::f64::consts::PI),
            ("abs", [value]) => self.negate(value.clone(), true)?,
            ("mod", [left, right]) => self.arithmetic(Arithmetic::Remainder, left.clone(), right.clone())?,
            ("add", [left, right]) => self.arithmetic(Arithmetic::Add, left.clone(), right.clone())?,
            ("subtract", [left, right]) => self.arithmetic(Arithmetic::Subtract, left.clone(), right.clone())?,
            ("multiply", [left, right]) => self.arithmetic(Arithmetic::Multiply, left.clone(), right.clone())?,
            ("divide", [left, right]) => self.arithmetic(Arithmetic::IntegerDivide, left.clone(), right.clone())?,
            ("div", [left, right]) if self.is_postgres() => {
                let left = self.numeric(left.clone())?;
                let right = self.numeric(right.clone())?;
                let whole = self.arithmetic(
                    Arithmetic::Subtract,
                    left.clone(),
                    self.arithmetic(Arithmetic::Remainder, left, right.clone())?,
                )?;
                self.cast(self.arithmetic(Arithmetic::Divide, whole, right)?, &HUGEINT)?
            }
            ("factorial", [_]) => self.cast(self.overloaded(name, args.to_vec())?, &HUGEINT)?,
            ("trim_scale", [value]) if self.is_postgres() => self.numeric(value.clone())?.of_kind(Kind::Numeric),
            ("xor", [left, right]) => self.bitwise(left.clone(), Operator::BitwiseXor, right.clone())?,
            ("round", [value, digits @ ..]) if digits.len() <= 1 => {
                self.round(Rounding::Nearest, value, digits.first())?
            }
            ("trunc", [value, digits @ ..]) if digits.len() <= 1 => {
                self.round(Rounding::TowardZero, value, digits.first())?
            }
            ("round_even" | "roundbankers", [value, digits]) => {
                self.round(Rounding::Even, &self.cast(value.clone(), &Float64)?, Some(digits))?
            }
            ("floor", [value]) => self.round(Rounding::Down, value, None)?,
            ("ceil" | "ceiling", [value]) => self.round(Rounding::Up, value, None)?,
            ("sign", [value]) => {
                let ty = if !self.is_postgres() {
                    Int8
                } else if matches!(value.ty, Decimal128(..)) {
                    Decimal128(1, 0)
                } else {
                    Float64
                };
                self.cast(self.overloaded(name, args.to_vec())?, &ty)?
            }
            ("gcd" | "lcm", [left, right]) if self.is_postgres() => self.cast(
                self.overloaded(name, args.to_vec())?,
                &self.common_type(&[left, right], Meeting::Choice, name)?,
            )?,
            // With a NUMERIC argument PostgreSQL gives a NUMERIC, which can be rounded to some decimals.
            ("sqrt" | "exp" | "ln" | "log" | "log10" | "power" | "pow", [_, ..])
                if self.is_postgres()
                    && args.iter().all(exact)
                    && (name == "log" && args.len() == 2 || args.iter().any(|arg| !arg.ty.is_integer())) =>
            {
                self.numeric(self.overloaded(name, args.to_vec())?)?
            }
            _ => return Ok(None),
        }))
    }

    fn round(&self, mode: Rounding, value: &Typed, digits: Option<&Typed>) -> Result<Typed> {
        let postgres = self.is_postgres();
        let value = match &value.ty {
            Float32 if !postgres => value.clone(),
            Decimal128(..) if postgres || !value.is_whole() => value.clone(),
            ty if ty.is_integer() && postgres && digits.is_some() => self.numeric(value.clone())?,
            _ if value.is_whole() && !postgres && matches!(mode, Rounding::Nearest | Rounding::TowardZero) => {
                value.clone()
            }
            _ => self
                .coerce(value.clone(), &Float64, "the value to round")
                .map_err(|_| wrong_arguments(mode.name(), std::slice::from_ref(value)))?,
        };
        let digits = digits.map_or(Ok(Typed::literal(0_i64)), |digits| {
            self.coerce(digits.clone(), &Int64, "the number of decimals")
        })?;
        let mode = if postgres && value.ty == Float64 && mode == Rounding::Nearest && digits.as_integer() == Some(0) {
            Rounding::Even
        } else {
            mode
        };
        let (ty, kind): (DataType, _) = match (&value.ty, digits.as_integer()) {
            (Decimal128(precision, scale), Some(digits)) => {
                let kept = digits.clamp(0, if postgres { 38 } else { (*scale).into() }) as i8;
                let precision = if postgres { (*precision as i8 - scale + kept + 1).min(38) as u8 } else { *precision };
                let ty = Decimal128(precision, kept);
                let kind = Kind::of_number(&ty, [&value]);
                (ty, kind)
            }
            (Decimal128(_, scale), None) if postgres => (Decimal128(38, *scale), Kind::Numeric),
            (ty, _) => (ty.clone(), Kind::of_number(ty, [&value])),
        };
        Ok(Typed { expr: mode.expr(value.expr, digits.expr, ty.clone()), ty, kind })
    }
}
