//! CAST and TRY_CAST between all types. `Caster` builds the expression and converts the arrays.
//!
//! `conversions.rs` and `parsing.rs` work on arrays; `from_text.rs`, `time_from_text.rs` and
//! `to_text.rs` read and write single values. `lossless.rs` and `subtypes.rs` are stricter casts
//! for rows that come from outside SQL.

mod conversions;
pub mod cursor;
pub mod from_text;
mod geometry;
pub mod lossless;
mod parsing;
pub mod subtypes;
pub mod time_from_text;
pub mod to_text;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::{Cast, Expr};
use serde::{Deserialize, Serialize};

use super::types::*;
use crate::dialect::Dialect;
use crate::functions::kernel::{Kernel, KernelCall, cannot_convert};

/// How to convert.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caster {
    pub dialect: Dialect,
    /// Whether a value that does not fit is an error, and not NULL.
    pub strict: bool,
}

/// Whether Arrow's own cast gives what both databases give, and cannot fail.
fn arrow_casts_alike(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    if let (Some((from_min, from_max)), Some((to_min, to_max))) =
        (integer_range(from), integer_range(to))
    {
        return to_min <= from_min && from_max <= to_max;
    }
    match (from, to) {
        (Null, _) | (Float32, Float64) => true,
        (_, Float32 | Float64) if from.is_integer() => true,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (&HUGEINT, _) => false,
        (_, Decimal128(precision, scale)) => {
            decimal_shape(from).is_some_and(|(from_precision, from_scale)| {
                from_scale <= *scale
                    && from_precision as i8 - from_scale <= *precision as i8 - scale
            })
        }
        _ => false,
    }
}

/// Whether a cast between two canonical types exists.
pub fn can_cast(from: &DataType, to: &DataType, dialect: Dialect) -> bool {
    use DataType::*;
    match (from, to) {
        (Null | Utf8View, _) | (_, Utf8View) => true,
        (Boolean, other) | (other, Boolean) if other.is_numeric() => {
            !dialect.rules().types.booleans_cast_only_to_integer || *other == Int32
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) | (Timestamp(..), Time64(_)) => true,
        (Time64(_), Interval(_)) | (Interval(_), Time64(_)) => {
            dialect.rules().types.times_cast_to_intervals
        }
        (List(from), List(to)) => can_cast(from.data_type(), to.data_type(), dialect),
        (Struct(from), Struct(to)) => field_sources(from, to).is_some_and(|sources| {
            let fits = |(source, field): (Option<usize>, &FieldRef)| {
                source.is_none_or(|index| {
                    can_cast(from[index].data_type(), field.data_type(), dialect)
                })
            };
            sources.into_iter().zip(to).all(fits)
        }),
        (Struct(fields), Map(..)) => entry_of(to).is_some_and(|(_, value)| {
            !is_row(fields)
                && fields
                    .iter()
                    .all(|field| can_cast(field.data_type(), value, dialect))
        }),
        _ => match (entry_of(from), entry_of(to)) {
            (Some(from), Some(to)) => {
                can_cast(from.0, to.0, dialect) && can_cast(from.1, to.1, dialect)
            }
            _ => from == to || from.is_numeric() && to.is_numeric(),
        },
    }
}

/// For each field of `to`, the field of `from` that fills it: by name, or by position for a ROW.
pub fn field_sources(from: &Fields, to: &Fields) -> Option<Vec<Option<usize>>> {
    if is_row(from) || is_row(to) {
        return (from.len() == to.len()).then(|| (0..to.len()).map(Some).collect());
    }
    let source = |field: &FieldRef| {
        from.iter()
            .position(|source| source.name().eq_ignore_ascii_case(field.name()))
    };
    let sources: Vec<_> = to.iter().map(source).collect();
    if sources.iter().any(Option::is_some) {
        Some(sources)
    } else {
        None
    }
}

fn arrow_cast(array: &ArrayRef, to: &DataType, safe: bool) -> Result<ArrayRef> {
    Ok(cast_with_options(
        array,
        to,
        &CastOptions {
            safe,
            ..CastOptions::default()
        },
    )?)
}

/// Divides, rounding half away from zero.
pub fn divide_rounding(value: i128, divisor: i128) -> i128 {
    // 128-bit division is a library call; most values fit in a register.
    let (quotient, remainder) = match (i64::try_from(value), i64::try_from(divisor)) {
        (Ok(value), Ok(divisor)) if divisor > 0 => {
            ((value / divisor).into(), (value % divisor).into())
        }
        _ => (value / divisor, value % divisor),
    };
    let rounds_away = i128::unsigned_abs(remainder) * 2 >= divisor.unsigned_abs();
    quotient
        + if rounds_away {
            value.signum() * divisor.signum()
        } else {
            0
        }
}

/// A NULL of type `ty`, whatever `args` are.
pub fn typed_null(args: Vec<Expr>, ty: DataType) -> Expr {
    Kernel::TypedNull.apply(args, ty)
}

pub fn run_typed_null(call: &KernelCall) -> Result<ArrayRef> {
    Ok(new_null_array(call.returns, call.rows))
}

/// Whether the name is that of a cast's kernel. The start is checked too, as other kernels' names
/// may hold a user's words.
pub fn is_cast_kernel(name: &str) -> bool {
    name.split_once("_cast_to_")
        .is_some_and(|(start, _)| start.chars().all(|ch| ch.is_ascii_lowercase() || ch == '_'))
}

/// What `expr` is a cast of, by DataFusion or by one of our kernels.
pub fn cast_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast(cast) => Some(&cast.expr),
        Expr::ScalarFunction(call) if is_cast_kernel(call.name()) => call.args.first(),
        _ => None,
    }
}

pub fn without_casts(mut expr: &Expr) -> &Expr {
    while let Some(operand) = cast_operand(expr) {
        expr = operand;
    }
    expr
}

impl Caster {
    pub fn kernel_name(self, to: &DataType) -> String {
        format!(
            "{}_{}cast_to_{}",
            self.dialect,
            if self.strict { "" } else { "try_" },
            type_name(to)
        )
    }

    pub fn expr(self, expr: Expr, from: &DataType, to: &DataType) -> Expr {
        if from == to {
            return expr;
        }
        if let (DataType::Null, Ok(null)) = (from, ScalarValue::try_from(to)) {
            // Arrow cannot cast its NULL type to every other. The column stays an argument, for
            // lineage.
            return match expr {
                Expr::Literal(..) => Expr::Literal(null, None),
                _ => typed_null(vec![expr], to.clone()),
            };
        }
        if arrow_casts_alike(from, to) && expr.as_literal().is_none() {
            return Expr::Cast(Cast::new(Box::new(expr), to.clone()));
        }
        Kernel::Cast { caster: self }.apply(vec![expr], to.clone())
    }

    pub fn array(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = array.data_type();
        if from == to {
            return Ok(array.clone());
        }
        if array.logical_null_count() == array.len() {
            return Ok(new_null_array(to, array.len()));
        }
        if arrow_casts_alike(from, to) {
            return arrow_cast(array, to, false);
        }
        let source = to_canonical(array)?;
        let target = canonical(to);
        let result = if *source.data_type() == target {
            source.clone()
        } else {
            self.convert(&source, &target)?
        };
        if self.strict && result.null_count() > source.null_count() {
            let row = (0..source.len())
                .find(|row| result.is_null(*row) && source.is_valid(*row))
                .unwrap_or(0);
            let value = to_text::value(&source, row, self.dialect);
            let ty = type_name(to);
            let needs_zone = || {
                matches!(target, TIMESTAMP | TIMESTAMP_NS)
                    && time_from_text::needs_zone(&value, self.dialect)
            };
            let message = if from.is_numeric() {
                format!("overflow: cannot convert {value} to {ty}")
            } else if needs_zone() {
                format!(
                    "cannot convert '{value}' to {ty}, which has no zone; cast it to TIMESTAMPTZ"
                )
            } else {
                format!("cannot convert '{value}' to {ty}")
            };
            return Err(cannot_convert(message));
        }
        if target == *to {
            Ok(result)
        } else {
            arrow_cast(&result, to, false)
        }
    }
}

fn no_cast(from: &DataType, to: &DataType) -> DataFusionError {
    cannot_convert(format!(
        "cannot convert {} to {}",
        type_name(from),
        type_name(to)
    ))
}

/// Gives unscaled values their integer or decimal type. What is out of its range becomes NULL.
pub fn fit(units: Decimal128Array, to: &DataType) -> Result<ArrayRef> {
    macro_rules! narrow {
        ($integer:ty) => {
            Arc::new(units.unary_opt::<_, $integer>(|value| value.try_into().ok()))
        };
    }
    Ok(downcast_integer! {
        to => (narrow),
        _ => {
            let (precision, scale) = decimal_shape(to).unwrap_or((38, 0));
            let limit = decimal_limit(precision, scale);
            let fits = |value: &i128| value.unsigned_abs() < limit;
            let all_fit = units.values().iter().all(fits);
            let fitted = if all_fit {
                units
            } else {
                units.unary_opt(|value| Some(value).filter(fits))
            };
            Arc::new(fitted.with_data_type(to.clone()))
        }
    })
}

/// The same values in their canonical type.
pub fn to_canonical(array: &ArrayRef) -> Result<ArrayRef> {
    let to = canonical(array.data_type());
    match array.data_type() {
        from if *from == to => Ok(array.clone()),
        DataType::FixedSizeBinary(_) => {
            arrow_cast(&arrow_cast(array, &DataType::Binary, false)?, &to, false)
        }
        _ => arrow_cast(array, &to, false),
    }
}
