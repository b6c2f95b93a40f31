//! Floats, where DataFusion gives wrong values: their NaN, their two zeros, and their aggregates.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, Volatility, create_udaf};

use crate::functions::kernel::{Kernel, KernelCall};

/// Flips the bits of negative floats, so that all order as integers. It is its own inverse.
fn reflect(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// A DOUBLE as a BIGINT of the same rank, NaN last. DataFusion's grouped MIN and MAX lose NaN and
/// the infinities.
pub fn to_rank(value: Expr) -> Expr {
    Kernel::RankOfDouble.apply(vec![value], DataType::Int64)
}

pub fn run_to_rank(call: &KernelCall) -> Result<ArrayRef> {
    let rank =
        |value: f64| reflect(if value.is_nan() { value.abs() } else { value }.to_bits() as i64);
    Ok(Arc::new(
        call.args[0]
            .values
            .as_primitive::<Float64Type>()
            .unary::<_, Int64Type>(rank),
    ))
}

pub fn from_rank(rank: Expr) -> Expr {
    Kernel::DoubleOfRank.apply(vec![rank], DataType::Float64)
}

pub fn run_from_rank(call: &KernelCall) -> Result<ArrayRef> {
    Ok(Arc::new(
        call.args[0]
            .values
            .as_primitive::<Int64Type>()
            .unary::<_, Float64Type>(|rank| f64::from_bits(reflect(rank) as u64)),
    ))
}

/// The same values with one zero and one NaN, so that those which are equal in SQL have the same
/// bits.
pub fn normalized(values: &ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Arc::new(
            floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        );
    }
    match values.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(
            floats.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        None => values.clone(),
    }
}

/// The name of `is_nan` in every dialect.
pub const IS_NAN: &str = "is_not_a_number";
pub const WITHOUT_NEGATIVE_ZERO: &str = "without negative zero";

/// Takes a value of any type, and is false for those that are no floats.
pub fn is_nan(value: Expr) -> Expr {
    Kernel::IsNan.apply(vec![value], DataType::Boolean)
}

pub fn run_is_nan(call: &KernelCall) -> Result<ArrayRef> {
    let values = call.array(0)?;
    if !values.data_type().is_floating() {
        return Ok(Arc::new(BooleanArray::new(
            BooleanBuffer::new_unset(call.rows),
            None,
        )));
    }
    let doubles = arrow::compute::cast(&values, &DataType::Float64)?;
    Ok(Arc::new(BooleanArray::from_unary(
        doubles.as_primitive::<Float64Type>(),
        f64::is_nan,
    )))
}

/// SUM over a frame that slides. Subtracting the rows that leave would keep their rounding errors
/// for good.
pub fn sliding_sum() -> Arc<AggregateUDF> {
    let accumulator =
        Arc::new(|_: AccumulatorArgs| Ok(Box::new(SlidingSum::default()) as Box<dyn Accumulator>));
    let input = vec![DataType::Float64];
    let state = Arc::new(Vec::new());
    Arc::new(create_udaf(
        "sliding_sum",
        input,
        Arc::new(DataType::Float64),
        Volatility::Immutable,
        accumulator,
        state,
    ))
}

/// A queue as two stacks, so that each sum holds only rows that are still in the frame.
#[derive(Debug, Default)]
struct SlidingSum {
    newer: Vec<f64>,
    newer_sum: f64,
    /// For each older row, the oldest last: the sum of it and the older rows that came after it.
    older_sums: Vec<f64>,
}

impl Accumulator for SlidingSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older_sums.is_empty() {
                let running = |sum: &mut f64, value: f64| {
                    *sum += value;
                    Some(*sum)
                };
                self.older_sums
                    .extend(self.newer.drain(..).rev().scan(0.0, running));
                self.newer_sum = 0.0;
            }
            self.older_sums.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let any = !self.newer.is_empty() || !self.older_sums.is_empty();
        Ok(ScalarValue::Float64(any.then(|| {
            self.older_sums.last().unwrap_or(&0.0) + self.newer_sum
        })))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.newer.capacity() + self.older_sums.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame has no partial state")
    }
}
