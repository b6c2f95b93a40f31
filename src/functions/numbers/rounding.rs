//! ROUND, TRUNC, FLOOR and CEIL on every numeric type.

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::functions::cast::{divide_rounding, fit};
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::types::{decimal_shape, power_of_ten, type_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    /// Halves go to the even neighbour. Only for floats.
    Even,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    pub fn name(self) -> &'static str {
        ["round", "round_even", "trunc", "floor", "ceil"][self as usize]
    }

    /// `returns` is the type of `value`, except that a decimal may have another scale.
    pub fn expr(self, value: Expr, digits: Expr, returns: DataType) -> Expr {
        Kernel::Round { mode: self }.apply(vec![value, digits], returns)
    }

    pub fn run(self, call: &KernelCall) -> Result<ArrayRef> {
        let values = call.array(0)?;
        let digits = call.array(1)?;
        let digits = digits.as_primitive::<Int64Type>();
        let Some(((_, from), (_, to))) =
            decimal_shape(values.data_type()).zip(decimal_shape(call.returns))
        else {
            let doubles = cast(&values, &DataType::Float64)?;
            let rounded = binary::<_, _, _, Float64Type>(
                doubles.as_primitive::<Float64Type>(),
                digits,
                |value, digits| self.float(value, digits),
            )?;
            return Ok(cast(&rounded, call.returns)?);
        };
        let units = if values.data_type().is_integer() {
            cast(&values, &DataType::Decimal128(38, 0))?
        } else {
            values
        };
        let rounded: Decimal128Array = binary(
            units.as_primitive::<Decimal128Type>(),
            digits,
            |value, digits| {
                let digits = digits.clamp(-100, from.min(to).into());
                let dropped = i64::from(from) - digits;
                if dropped > 38 {
                    0
                } else {
                    self.divide(value, power_of_ten(dropped))
                        .saturating_mul(power_of_ten(i64::from(to) - digits))
                }
            },
        )?;
        let nulls = rounded.null_count();
        let fitted = fit(rounded, call.returns)?;
        if fitted.null_count() > nulls {
            return Err(failure(format!(
                "overflow in {}: a result does not fit in {}",
                self.name(),
                type_name(call.returns)
            )));
        }
        Ok(fitted)
    }

    fn divide(self, value: i128, unit: i128) -> i128 {
        match self {
            Self::Nearest | Self::Even => divide_rounding(value, unit),
            Self::TowardZero => value / unit,
            Self::Down => value.div_euclid(unit),
            Self::Up => value.div_euclid(unit) + i128::from(value % unit != 0),
        }
    }

    fn float(self, value: f64, digits: i64) -> f64 {
        let whole = [
            f64::round,
            f64::round_ties_even,
            f64::trunc,
            f64::floor,
            f64::ceil,
        ][self as usize];
        let unit = 10_f64.powi(digits.unsigned_abs().min(400) as i32);
        match if digits < 0 {
            whole(value / unit) * unit
        } else {
            whole(value * unit) / unit
        } {
            rounded if rounded.is_finite() => rounded,
            _ if digits < 0 && value.is_finite() => 0.0,
            _ => value,
        }
    }
}
