//! SUM of integers and decimals, in 128 bits, failing where it would wrap.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};

use crate::functions::cast::fit;
use crate::functions::kernel::failure;
use crate::functions::scalar::into_lists;
use crate::functions::types::{HUGEINT, list_of, type_name};

/// Sums any integer or decimal type into `returns`, which has the same scale.
pub fn checked_sum(returns: DataType) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(CheckedSum {
        returns,
        signature: Signature::any(1, Volatility::Immutable),
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum {
    returns: DataType,
    signature: Signature,
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let ty = if args.is_distinct {
            list_of(HUGEINT)
        } else {
            HUGEINT
        };
        Ok(vec![Arc::new(Field::new(
            format!("{}[sum]", args.name),
            ty,
            true,
        ))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let seen = args.is_distinct.then(HashMap::new);
        Ok(Box::new(RunningSum {
            returns: self.returns.clone(),
            sum: 0,
            count: 0,
            seen,
        }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(GroupedSums {
            returns: self.returns.clone(),
            sums: Vec::new(),
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

fn overflow(ty: &DataType) -> DataFusionError {
    failure(format!(
        "overflow in SUM: the total does not fit in {}",
        type_name(ty)
    ))
}

/// Calls `visit` with the row and the unscaled value of each slot that `valid` allows.
fn for_each(array: &ArrayRef, valid: Option<&NullBuffer>, mut visit: impl FnMut(usize, i128)) {
    macro_rules! visit_all {
        ($ty:ty) => {{
            let values = array.as_primitive::<$ty>().values();
            match valid.filter(|valid| valid.null_count() > 0) {
                Some(valid) => valid
                    .valid_indices()
                    .for_each(|row| visit(row, i128::from(values[row]))),
                None => values
                    .iter()
                    .enumerate()
                    .for_each(|(row, value)| visit(row, i128::from(*value))),
            }
        }};
    }
    downcast_integer! {
        array.data_type() => (visit_all),
        _ => visit_all!(Decimal128Type),
    }
}

fn valid_rows(array: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passed = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let passed = NullBuffer::union(passed.as_ref(), filter.and_then(Array::nulls));
    NullBuffer::union(array.nulls(), passed.as_ref())
}

fn finish(sums: Decimal128Array, returns: &DataType) -> Result<ArrayRef> {
    let nulls = sums.null_count();
    let fitted = fit(sums, returns)?;
    if fitted.null_count() == nulls {
        Ok(fitted)
    } else {
        Err(overflow(returns))
    }
}

#[derive(Debug)]
struct RunningSum {
    returns: DataType,
    sum: i128,
    count: i64,
    /// For DISTINCT: how often each value is in the frame.
    seen: Option<HashMap<i128, i64>>,
}

impl RunningSum {
    /// Adds the values, or takes them away if `sign` is -1.
    fn add(&mut self, array: &ArrayRef, sign: i64) -> Result<()> {
        let mut wrapped = false;
        for_each(array, array.nulls(), |_, value| {
            if let Some(seen) = &mut self.seen {
                let times = seen.entry(value).or_default();
                *times += sign;
                // Only a value's first copy is added, and only its last is taken away.
                if *times != sign.max(0) {
                    return;
                }
            }
            let (sum, overflowed) = if sign > 0 {
                self.sum.overflowing_add(value)
            } else {
                self.sum.overflowing_sub(value)
            };
            self.sum = sum;
            self.count += sign;
            wrapped |= overflowed;
        });
        if wrapped {
            Err(overflow(&self.returns))
        } else {
            Ok(())
        }
    }
}

impl Accumulator for RunningSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists
                .iter()
                .flatten()
                .try_for_each(|values| self.add(&values, 1)),
            None => self.add(&states[0], 1),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(seen) = &self.seen else {
            return Ok(vec![ScalarValue::Decimal128(
                (self.count > 0).then_some(self.sum),
                38,
                0,
            )]);
        };
        let values =
            Decimal128Array::from_iter_values(seen.keys().copied()).with_data_type(HUGEINT);
        Ok(vec![ScalarValue::try_from_array(
            &into_lists(Arc::new(values), &[Some(seen.len())])?,
            0,
        )?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(
            &finish(
                vec![(self.count > 0).then_some(self.sum)].into(),
                &self.returns,
            )?,
            0,
        )
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self
                .seen
                .as_ref()
                .map_or(0, |seen| seen.capacity() * size_of::<(i128, i64)>())
    }
}

/// Marks a group that has had no value. No decimal is this small.
const EMPTY: i128 = i128::MIN;

struct GroupedSums {
    returns: DataType,
    sums: Vec<i128>,
}

fn with_nulls(sums: Vec<i128>) -> Decimal128Array {
    let nulls = sums
        .contains(&EMPTY)
        .then(|| sums.iter().map(|sum| *sum != EMPTY).collect());
    Decimal128Array::new(sums.into(), nulls).with_data_type(HUGEINT)
}

impl GroupsAccumulator for GroupedSums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.sums.resize(count, EMPTY);
        let mut wrapped = false;
        for_each(
            &values[0],
            valid_rows(&values[0], filter).as_ref(),
            |row, value| {
                let slot = &mut self.sums[groups[row]];
                let (sum, overflowed) = if *slot == EMPTY {
                    (value, false)
                } else {
                    slot.overflowing_add(value)
                };
                wrapped |= overflowed | (sum == EMPTY);
                *slot = sum;
            },
        );
        if wrapped {
            Err(overflow(&self.returns))
        } else {
            Ok(())
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        finish(with_nulls(emit.take_needed(&mut self.sums)), &self.returns)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(with_nulls(emit.take_needed(&mut self.sums)))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let units = match values[0].as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => decimals.values().clone(),
            None => {
                let mut units = Vec::with_capacity(values[0].len());
                for_each(&values[0], None, |_, value| units.push(value));
                units.into()
            }
        };
        Ok(vec![Arc::new(
            Decimal128Array::new(units, valid_rows(&values[0], filter)).with_data_type(HUGEINT),
        )])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>()
    }
}
