//! Arithmetic on integers and decimals that fails where it would wrap, and on floats with each
//! dialect's checks.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::binary;
use arrow::datatypes::*;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;
use crate::functions::cast::{divide_rounding, to_text};
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::types::{HUGEINT, decimal_limit, decimal_shape, power_of_ten, type_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Truncates integers, and rounds decimals as PostgreSQL does.
    Divide,
    /// Truncates.
    IntegerDivide,
    Remainder,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%"][self as usize]
    }

    fn noun(self) -> &'static str {
        [
            "addition",
            "subtraction",
            "multiplication",
            "division",
            "integer division",
            "remainder",
        ][self as usize]
    }

    fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::IntegerDivide | Self::Remainder)
    }

    /// Both sides have the type `returns`, except that decimals keep their own precision and scale.
    pub fn expr(self, left: Expr, right: Expr, returns: DataType, dialect: Dialect) -> Expr {
        let lenient = dialect.rules().numbers.lenient_arithmetic;
        Kernel::Arithmetic { op: self, lenient }.apply(vec![left, right], returns)
    }

    pub fn kernel_name(self, lenient: bool, returns: &DataType) -> String {
        let differs = lenient && (self.divides() || returns.is_floating());
        format!(
            "{}{}",
            self.noun().replace(' ', "_"),
            if differs { "_lenient" } else { "" }
        )
    }

    pub fn run(self, call: &KernelCall, lenient: bool) -> Result<ArrayRef> {
        ArithmeticBatch {
            op: self,
            call,
            lenient,
        }
        .run()
    }
}

struct ArithmeticBatch<'a> {
    op: Arithmetic,
    call: &'a KernelCall<'a>,
    /// As in DuckDB: exact division by zero gives NULL, and floats may become infinite.
    lenient: bool,
}

impl ArithmeticBatch<'_> {
    fn run(&self) -> Result<ArrayRef> {
        macro_rules! integers {
            ($ty:ty) => {
                self.integers::<$ty>()
            };
        }
        downcast_integer! {
            self.call.returns => (integers),
            DataType::Decimal128(precision, scale) => self.decimals(*precision, *scale),
            DataType::Float32 => self.floats::<Float32Type>(f32::NAN),
            _ => self.floats::<Float64Type>(f64::NAN),
        }
    }

    fn integers<T: ArrowPrimitiveType>(&self) -> Result<ArrayRef> {
        match self.op {
            Arithmetic::Add => self.each::<T>(|a, b| a.add_checked(b).ok()),
            Arithmetic::Subtract => self.each::<T>(|a, b| a.sub_checked(b).ok()),
            Arithmetic::Multiply => self.each::<T>(|a, b| a.mul_checked(b).ok()),
            Arithmetic::Divide | Arithmetic::IntegerDivide => {
                self.each::<T>(|a, b| a.div_checked(b).ok())
            }
            Arithmetic::Remainder => {
                self.each::<T>(|a, b| (!b.is_zero()).then(|| a.mod_wrapping(b)))
            }
        }
    }

    fn floats<T: ArrowPrimitiveType<Native: Into<f64>>>(&self, nan: T::Native) -> Result<ArrayRef> {
        match self.op {
            Arithmetic::Add => self.each_float::<T>(nan, T::Native::add_wrapping),
            Arithmetic::Subtract => self.each_float::<T>(nan, T::Native::sub_wrapping),
            Arithmetic::Multiply => self.each_float::<T>(nan, T::Native::mul_wrapping),
            Arithmetic::Divide | Arithmetic::IntegerDivide => {
                self.each_float::<T>(nan, T::Native::div_wrapping)
            }
            Arithmetic::Remainder => self.each_float::<T>(nan, T::Native::mod_wrapping),
        }
    }

    /// The processor gives 0 / 0 a negative NaN, which Arrow sorts first, where SQL sorts every NaN
    /// last.
    fn each_float<T: ArrowPrimitiveType<Native: Into<f64>>>(
        &self,
        nan: T::Native,
        op: impl Fn(T::Native, T::Native) -> T::Native,
    ) -> Result<ArrayRef> {
        let compute = |a, b| {
            let result: T::Native = op(a, b);
            if result.into().is_nan() { nan } else { result }
        };
        if self.lenient && self.op != Arithmetic::IntegerDivide {
            return self.each::<T>(|a, b| Some(compute(a, b)));
        }
        let finite = |value: T::Native| value.into().is_finite();
        let divides = self.op.divides();
        self.each::<T>(|a, b| {
            let result = compute(a, b);
            let overflowed = !finite(result) && finite(a) && finite(b);
            if divides && b.into() == 0.0 || overflowed {
                None
            } else {
                Some(result)
            }
        })
    }

    fn decimals(&self, precision: u8, scale: i8) -> Result<ArrayRef> {
        let scale_of = |side: usize| {
            decimal_shape(self.call.args[side].values.data_type()).map_or(0, |shape| shape.1)
        };
        let left = scale_of(0);
        let right = scale_of(1);
        let limit = decimal_limit(precision, scale);
        let fits = move |value: &i128| value.unsigned_abs() < limit;
        let factors = (power_of_ten(scale - left), power_of_ten(scale - right));
        let aligned = |a, b| Some((product(a, factors.0)?, product(b, factors.1)?));
        match self.op {
            Arithmetic::Add => self.each::<Decimal128Type>(|a, b| {
                aligned(a, b)
                    .and_then(|(a, b)| a.checked_add(b))
                    .filter(fits)
            }),
            Arithmetic::Subtract => self.each::<Decimal128Type>(|a, b| {
                aligned(a, b)
                    .and_then(|(a, b)| a.checked_sub(b))
                    .filter(fits)
            }),
            Arithmetic::Remainder => self
                .each::<Decimal128Type>(|a, b| aligned(a, b).and_then(|(a, b)| a.checked_rem(b))),
            Arithmetic::IntegerDivide => self.each::<Decimal128Type>(i128::checked_div),
            Arithmetic::Multiply if left + right == scale => {
                self.each::<Decimal128Type>(|a, b| product(a, b).filter(fits))
            }
            Arithmetic::Multiply => {
                let excess = power_of_ten(left + right - scale);
                self.each::<Decimal128Type>(|a, b| scaled_ratio(a, b, excess).filter(fits))
            }
            Arithmetic::Divide => self
                .each::<Decimal128Type>(|a, b| quotient((a, left), (b, right), scale).filter(fits)),
        }
    }

    /// Runs over all slots without looking at NULLs, and goes back over them only if something
    /// failed.
    fn each<T: ArrowPrimitiveType>(
        &self,
        op: impl Fn(T::Native, T::Native) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let left = &self.call.args[0];
        let right = &self.call.args[1];
        if [left, right]
            .iter()
            .any(|side| side.constant && side.values.is_null(0))
        {
            return Ok(new_null_array(self.call.returns, self.call.rows));
        }
        let a = left.values.as_primitive::<T>();
        let b = right.values.as_primitive::<T>();
        let mut failed = false;
        let mut compute = |a, b| {
            let result = op(a, b);
            failed |= result.is_none();
            result.unwrap_or_default()
        };
        let values: Vec<_> = match (left.constant, right.constant) {
            (false, true) => a.values().iter().map(|a| compute(*a, b.value(0))).collect(),
            (true, false) => b.values().iter().map(|b| compute(a.value(0), *b)).collect(),
            _ => a
                .values()
                .iter()
                .zip(b.values())
                .map(|(a, b)| compute(*a, *b))
                .collect(),
        };
        let mut nulls = NullBuffer::union(
            a.nulls().filter(|_| !left.constant),
            b.nulls().filter(|_| !right.constant),
        );
        if failed {
            let is_valid = |row: usize| {
                let a = a.value(left.index(row));
                let b = b.value(right.index(row));
                let has_inputs = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                if has_inputs && op(a, b).is_none() {
                    self.fail_unless_null(row, b.is_zero())?;
                    return Ok(false);
                }
                Ok(has_inputs)
            };
            nulls = Some((0..values.len()).map(is_valid).collect::<Result<_>>()?);
        }
        Ok(Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls)
                .with_data_type(self.call.returns.clone()),
        ))
    }

    /// For a row without a result: the error that says why, or `Ok` if the dialect makes it NULL.
    fn fail_unless_null(&self, row: usize, by_zero: bool) -> Result<()> {
        if by_zero && self.op.divides() {
            return if self.lenient {
                Ok(())
            } else {
                Err(failure("division by zero"))
            };
        }
        let [a, b] = [0, 1]
            .map(|side| &self.call.args[side])
            .map(|side| to_text::value(&side.values, side.index(row), Dialect::DuckDb));
        let ty = type_name(self.call.returns);
        let op = self.op;
        Err(failure(format!(
            "overflow in {ty} {}: {a} {} {b}",
            op.noun(),
            op.symbol()
        )))
    }
}

#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// `a * b / divisor`, rounded, with no overflow on the way.
fn scaled_ratio(a: i128, b: i128, divisor: i128) -> Option<i128> {
    if let Some(product) = product(a, b) {
        return (divisor != 0).then(|| divide_rounding(product, divisor));
    }
    wide_ratio(
        i256::from_i128(a).checked_mul(i256::from_i128(b))?,
        i256::from_i128(divisor),
    )
}

fn wide_ratio(dividend: i256, divisor: i256) -> Option<i128> {
    let doubled = dividend.checked_mul(i256::from(2))?.checked_div(divisor)?;
    doubled
        .checked_add(doubled.signum())?
        .checked_div(i256::from(2))?
        .to_i128()
}

/// A quotient in units of 10^-`scale`, from two unscaled values with their scales. It is rounded
/// where PostgreSQL rounds it, which aims at 16 significant digits, by an estimate in groups of
/// four.
fn quotient(
    (dividend, dividend_scale): (i128, i8),
    (divisor, divisor_scale): (i128, i8),
    scale: i8,
) -> Option<i128> {
    // The position of a number's first group of four digits, and that group.
    let leading_group = |value: i128, scale: i8| {
        let Some(magnitude) = value.unsigned_abs().checked_ilog10() else {
            return (0, 0);
        };
        let weight = (magnitude as i32 - i32::from(scale)).div_euclid(4);
        let shift = weight * 4 + i32::from(scale);
        (
            weight,
            value.saturating_abs() / power_of_ten(shift) * power_of_ten(-shift),
        )
    };
    let (dividend_weight, dividend_group) = leading_group(dividend, dividend_scale);
    let (divisor_weight, divisor_group) = leading_group(divisor, divisor_scale);
    let weight = dividend_weight - divisor_weight - i32::from(dividend_group <= divisor_group);
    let kept = (16 - 4 * weight)
        .max(dividend_scale.max(divisor_scale).into())
        .clamp(0, scale.into());
    let shift = kept + i32::from(divisor_scale) - i32::from(dividend_scale);
    let rounded = if shift <= 38 {
        scaled_ratio(
            dividend,
            power_of_ten(shift),
            product(divisor, power_of_ten(-shift))?,
        )?
    } else {
        let widened =
            i256::from_i128(dividend).checked_mul(i256::from(10).checked_pow(shift as u32)?)?;
        wide_ratio(widened, i256::from_i128(divisor))?
    };
    product(rounded, power_of_ten(i32::from(scale) - kept))
}

/// `-x`, or `abs(x)` if only negative values are to be turned.
pub fn negate(value: Expr, ty: DataType, only_negatives: bool) -> Expr {
    Kernel::Negate { only_negatives }.apply(vec![value], ty)
}

pub fn run_negate(call: &KernelCall, only_negatives: bool) -> Result<ArrayRef> {
    fn turn<T: ArrowPrimitiveType>(array: &ArrayRef, only_negatives: bool) -> Result<ArrayRef> {
        let turned = array
            .as_primitive::<T>()
            .try_unary::<_, T, _>(|value| match value {
                _ if only_negatives && !value.is_lt(T::Native::ZERO) => Ok(value),
                _ => value.neg_checked().map_err(|_| {
                    failure(format!(
                        "overflow in {} negation: {value:?}",
                        type_name(array.data_type())
                    ))
                }),
            })?;
        Ok(Arc::new(turned.with_data_type(array.data_type().clone())))
    }

    let array = &call.args[0].values;
    macro_rules! turn {
        ($ty:ty) => {
            turn::<$ty>(array, only_negatives)
        };
    }
    downcast_integer! {
        call.returns => (turn),
        DataType::Float32 => turn!(Float32Type),
        DataType::Float64 => turn!(Float64Type),
        _ => turn!(Decimal128Type),
    }
}

/// An average from an exact sum and a count.
pub fn mean(sum: Expr, count: Expr) -> Expr {
    Kernel::MeanOfSum.apply(vec![sum, count], DataType::Float64)
}

pub fn run_mean(call: &KernelCall) -> Result<ArrayRef> {
    let sums = call.array(0)?;
    let counts = call.array(1)?;
    let unit = power_of_ten(decimal_shape(sums.data_type()).map_or(0, |shape| shape.1)) as f64;
    let sums = sums.as_primitive::<Decimal128Type>();
    let counts = counts.as_primitive::<Int64Type>();
    let means: Float64Array = binary(sums, counts, |sum, count| {
        sum as f64 / (count as f64 * unit)
    })?;
    Ok(Arc::new(means))
}

/// A bitwise operator or a shift on HUGEINTs.
pub fn wide_bits(op: String, left: Expr, right: Expr) -> Expr {
    Kernel::HugeIntBits { op }.apply(vec![left, right], HUGEINT)
}

pub fn run_wide_bits(call: &KernelCall, op: String) -> Result<ArrayRef> {
    let compute = |x: i128, y: i128| match (op.as_str(), u32::try_from(y).ok()) {
        ("&", _) => Ok(x & y),
        ("|", _) => Ok(x | y),
        (">>", by) => Ok(by.and_then(|by| x.checked_shr(by)).unwrap_or(0)),
        ("<<", by) => by
            .and_then(|by| x.checked_shl(by).filter(|shifted| shifted >> by == x))
            .ok_or_else(|| failure("overflow in <<")),
        _ => Ok(x ^ y),
    };
    let left = call.array(0)?;
    let right = call.array(1)?;
    let pairs = left
        .as_primitive::<Decimal128Type>()
        .iter()
        .zip(right.as_primitive::<Decimal128Type>());
    let results = pairs.map(|(x, y)| x.zip(y).map(|(x, y)| compute(x, y)).transpose());
    Ok(Arc::new(
        results
            .collect::<Result<Decimal128Array>>()?
            .with_data_type(HUGEINT),
    ))
}
