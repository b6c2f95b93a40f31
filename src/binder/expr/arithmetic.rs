//! The types of `+`, `-`, `*`, `/`, `//` and `%`.

use arrow::datatypes::DataType::{self, *};

use crate::binder::StatementBinder;
use crate::binder::scope::TypedExpr;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, common_kind};
use crate::error::{Error, Result};
use crate::functions::numbers::arithmetic::{Arithmetic, negate};
use crate::functions::types::{
    INTERVAL, NUMERIC_SCALE, TIME, TIMESTAMP, decimal_shape, timestamptz, type_name,
};

impl StatementBinder<'_> {
    pub fn arithmetic(
        &self,
        op: Arithmetic,
        left: TypedExpr,
        right: TypedExpr,
    ) -> Result<TypedExpr> {
        if self.is_unknown([&left, &right]) {
            return Ok(self.unknown(vec![left, right]));
        }
        let adapts = |value: &TypedExpr| {
            value.ty.is_numeric() || value.ty.is_null() || value.kind == ValueKind::Untyped
        };
        if !adapts(&left)
            || !adapts(&right)
            || left.kind == ValueKind::Untyped && right.kind == ValueKind::Untyped
        {
            return self.temporal_arithmetic(op, left, right);
        }
        let left = self.as_number(left, &right.ty)?;
        let right = self.as_number(right, &left.ty)?;
        let common = self.common_type(&[&left, &right], CoercionContext::Choice, op.symbol())?;
        let are_integers = left.is_integer() && right.is_integer();
        let ty = match (op, &common) {
            (_, Float32)
                if self.rules().coercion.real_meets_others_as_double && left.ty != right.ty =>
            {
                Float64
            }
            (_, Float32) => Float32,
            (Arithmetic::Divide, _) if self.rules().numbers.division_gives_double => Float64,
            (Arithmetic::IntegerDivide, _) if !are_integers => Float64,
            (_, Decimal128(..)) => return self.decimal_arithmetic(op, left, right, are_integers),
            _ => common,
        };
        let left = self.cast(left, &ty)?.expr;
        let right = self.cast(right, &ty)?.expr;
        Ok(TypedExpr::new(
            op.expr(left, right, ty.clone(), self.dialect),
            ty,
        ))
    }

    /// Gives a NULL or a quoted literal the type of the number beside it.
    fn as_number(&self, value: TypedExpr, other: &DataType) -> Result<TypedExpr> {
        match other {
            _ if value.ty.is_numeric() => Ok(value),
            Decimal128(..) if self.has_numeric() => self.numeric(value),
            _ => self.cast(value, if other.is_numeric() { other } else { &Int32 }),
        }
    }

    fn decimal_arithmetic(
        &self,
        op: Arithmetic,
        left: TypedExpr,
        right: TypedExpr,
        are_integers: bool,
    ) -> Result<TypedExpr> {
        let shape = |side: &TypedExpr| decimal_shape(&side.ty).unwrap_or((38, 0));
        let (left_precision, left_scale) = shape(&left);
        let (right_precision, right_scale) = shape(&right);
        let widest = left_precision.max(right_precision);
        let finest = left_scale.max(right_scale);
        let whole_digits =
            (left_precision as i8 - left_scale).max(right_precision as i8 - right_scale);
        let aligned = (whole_digits + finest) as u8;
        let (mut precision, mut scale) = match op {
            _ if are_integers && !self.has_numeric() => (38, 0),
            Arithmetic::Add | Arithmetic::Subtract => (aligned + 1, finest),
            Arithmetic::Remainder | Arithmetic::IntegerDivide => (aligned, finest),
            Arithmetic::Multiply => (left_precision + right_precision, left_scale + right_scale),
            Arithmetic::Divide => (38, finest.max(NUMERIC_SCALE)),
        };
        if self.has_numeric() {
            scale = scale.min(finest.max(NUMERIC_SCALE));
        } else if scale > 38 {
            return Err(Error::invalid(format!(
                "the product needs {scale} decimals, and at most 38 fit"
            ))
            .hint("cast to DOUBLE"));
        } else if precision > 18 && widest <= 18 && scale < 18 && op != Arithmetic::Remainder {
            // DuckDB stays within 64 bits when the inputs do.
            precision = 18;
        }
        let ty = Decimal128(precision.min(38), scale);
        let kind = if op == Arithmetic::Divide {
            ValueKind::Numeric
        } else {
            common_kind([&left, &right], &ty)
        };
        let left = self.cast(left, &Decimal128(left_precision, left_scale))?;
        let right = self.cast(right, &Decimal128(right_precision, right_scale))?;
        Ok(TypedExpr {
            expr: op.expr(left.expr, right.expr, ty.clone(), self.dialect),
            ty,
            kind,
        })
    }

    fn temporal_arithmetic(
        &self,
        op: Arithmetic,
        mut left: TypedExpr,
        mut right: TypedExpr,
    ) -> Result<TypedExpr> {
        if left.kind == ValueKind::Jsonb && op == Arithmetic::Subtract {
            return Ok(self
                .overloaded("jsonb_delete", vec![left, right])?
                .with_kind(ValueKind::Jsonb));
        }
        if op == Arithmetic::Subtract && right.kind == ValueKind::Untyped && left.ty.is_temporal() {
            right = self.cast(right, &left.ty)?;
        } else if op == Arithmetic::Subtract
            && left.kind == ValueKind::Untyped
            && matches!(right.ty, Date32 | Timestamp(..))
        {
            left = self.cast(left, &right.ty)?;
        }
        if self.rules().coercion.times_pass_for_intervals
            && !(op == Arithmetic::Add && (left.ty == Date32 || right.ty == Date32))
        {
            // PostgreSQL takes a time of day for a length where nothing else fits.
            if right.ty == TIME
                && left.ty != TIME
                && !(op == Arithmetic::Add && left.ty == INTERVAL)
            {
                right = self.cast(right, &INTERVAL)?;
            } else if left.ty == TIME
                && (right.ty.is_numeric() || matches!(right.ty, Timestamp(..)))
            {
                left = self.cast(left, &INTERVAL)?;
            }
        }
        let commutes = matches!(op, Arithmetic::Add | Arithmetic::Multiply);
        let rank = |value: &TypedExpr| match value.ty {
            Date32 => 3,
            Timestamp(..) | Time64(_) => 2,
            Interval(_) => 1,
            _ => 0,
        };
        if commutes && rank(&left) < rank(&right) {
            std::mem::swap(&mut left, &mut right);
        }
        if left.ty == Date32 && right.ty == INTERVAL {
            left = self.cast(left, &TIMESTAMP)?;
        }
        let is_in_utc = self.rules().times.times_keep_zone
            && (left.kind == ValueKind::InUtc || right.kind == ValueKind::InUtc);
        match self.overloaded(op.symbol(), vec![left, right])? {
            moment if is_in_utc && moment.ty == TIMESTAMP => self.cast(moment, &timestamptz()),
            time if is_in_utc && time.ty == TIME => Ok(time.with_kind(ValueKind::InUtc)),
            other => Ok(other),
        }
    }

    /// `-x`.
    pub fn negate(&self, value: TypedExpr) -> Result<TypedExpr> {
        match &value.ty {
            Null => Ok(value),
            Interval(_) => self.overloaded("*", vec![value, TypedExpr::literal(-1_i64)]),
            ty if ty.is_numeric() => {
                Ok(value.with_expr(negate(value.expr.clone(), ty.clone(), false)))
            }
            ty => Err(Error::invalid(format!(
                "- needs a number, not {}",
                type_name(ty)
            ))),
        }
    }

    pub fn abs(&self, value: TypedExpr) -> Result<TypedExpr> {
        match &value.ty {
            Null => Ok(value),
            ty if ty.is_numeric() => {
                Ok(value.with_expr(negate(value.expr.clone(), ty.clone(), true)))
            }
            ty => Err(Error::invalid(format!(
                "abs needs a number, not {}",
                type_name(ty)
            ))),
        }
    }
}
