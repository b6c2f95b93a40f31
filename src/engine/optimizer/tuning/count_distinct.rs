//! COUNT(DISTINCT) of integers by group. It gathers pairs and sorts them now and then, which takes
//! a third of the memory of a hash set and reads it in order. Its state is that of DataFusion's own
//! function.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::engine::optimizer::rules::PhysicalPlan;

const RECENT_BITS: u32 = 13;
const SORTED_FROM_PAIRS: usize = 1 << 20;

pub fn replace(node: &PhysicalPlan, _: usize) -> Option<PhysicalPlan> {
    let aggregate = node
        .downcast_ref::<AggregateExec>()
        .filter(|aggregate| !aggregate.group_expr().is_empty())?;
    let replacement = |function: &Arc<AggregateFunctionExpr>| {
        let [argument] = <[_; 1]>::try_from(function.expressions()).ok()?;
        let schema = aggregate.input_schema();
        let is_integer = argument.data_type(&schema).ok()?.is_signed_integer();
        let is_count_distinct = function.is_distinct() && *function.fun() == *count_udaf();
        if !is_integer || !is_count_distinct || !function.order_bys().is_empty() {
            return None;
        }
        let builder = AggregateExprBuilder::new(
            Arc::new(AggregateUDF::new_from_impl(CountDistinct(count_udaf()))),
            vec![argument],
        );
        builder
            .schema(schema)
            .alias(format!("count_distinct({})", function.name()))
            .distinct()
            .build()
            .ok()
            .map(Arc::new)
    };
    if aggregate
        .aggr_expr()
        .iter()
        .all(|function| replacement(function).is_none())
    {
        return None;
    }
    let functions: Vec<_> = aggregate
        .aggr_expr()
        .iter()
        .map(|function| replacement(function).unwrap_or_else(|| function.clone()))
        .collect();
    Some(Arc::new(aggregate.with_new_aggr_exprs(functions)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CountDistinct(Arc<AggregateUDF>);

impl AggregateUDFImpl for CountDistinct {
    fn name(&self) -> &str {
        "count_distinct"
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Pairs::new(
            arguments.expr_fields[0].data_type().clone(),
        )))
    }
}

/// The pairs of a group and a value, as two parallel lists. They may repeat until they are sorted.
struct Pairs {
    value_type: DataType,
    group_count: usize,
    groups: Vec<u32>,
    values: Vec<i64>,
    /// Keeps out most repetitions, so that a few values in many rows are not sorted again and
    /// again.
    recent: Vec<Option<(u32, i64)>>,
    sort_at: usize,
}

impl Pairs {
    fn new(value_type: DataType) -> Self {
        let recent = vec![None; 1 << RECENT_BITS];
        Self {
            value_type,
            group_count: 0,
            groups: Vec::new(),
            values: Vec::new(),
            recent,
            sort_at: SORTED_FROM_PAIRS,
        }
    }

    #[inline]
    fn add(&mut self, group: usize, value: i64) {
        let hash =
            (value as u64 ^ (group as u64).rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let pair = (group as u32, value);
        if self.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize].replace(pair) != Some(pair) {
            self.groups.push(pair.0);
            self.values.push(value);
        }
    }

    fn end_batch(&mut self, group_count: usize) {
        self.group_count = group_count;
        if self.values.len() > self.sort_at {
            let (counts, values) = self.take(EmitTo::All);
            self.keep(&counts, values);
        }
    }

    /// The number of distinct values of each group, and those values, group after group.
    fn take(&mut self, emit: EmitTo) -> (Vec<usize>, Vec<i64>) {
        let Self {
            groups,
            values,
            group_count,
            ..
        } = std::mem::replace(self, Self::new(self.value_type.clone()));
        let mut ends = vec![0; group_count + 1];
        for group in &groups {
            ends[*group as usize + 1] += 1;
        }
        for group in 1..ends.len() {
            ends[group] += ends[group - 1];
        }
        let mut sorted = vec![0; values.len()];
        for (group, value) in groups.into_iter().zip(values) {
            sorted[ends[group as usize]] = value;
            ends[group as usize] += 1;
        }
        let mut counts = Vec::with_capacity(group_count);
        let mut start = 0;
        let mut kept = 0;
        for end in ends.into_iter().take(group_count) {
            sorted[start..end].sort_unstable();
            let before = kept;
            for at in start..end {
                if kept == before || sorted[kept - 1] != sorted[at] {
                    sorted[kept] = sorted[at];
                    kept += 1;
                }
            }
            counts.push(kept - before);
            start = end;
        }
        sorted.truncate(kept);
        if let EmitTo::First(first) = emit {
            let later = counts.split_off(first);
            self.keep(&later, sorted.split_off(counts.iter().sum()));
        }
        (counts, sorted)
    }

    fn keep(&mut self, counts: &[usize], values: Vec<i64>) {
        self.groups = (0..)
            .zip(counts)
            .flat_map(|(group, count)| std::iter::repeat_n(group, *count))
            .collect();
        self.group_count = counts.len();
        self.sort_at = SORTED_FROM_PAIRS.max(3 * values.len());
        self.values = values;
    }

    fn as_lists(
        &self,
        counts: impl IntoIterator<Item = usize>,
        values: Vec<i64>,
    ) -> Result<Vec<ArrayRef>> {
        let item = Field::new_list_field(self.value_type.clone(), true);
        let values = cast(&Int64Array::from(values), &self.value_type)?;
        Ok(vec![Arc::new(ListArray::try_new(
            item.into(),
            OffsetBuffer::from_lengths(counts),
            values,
            None,
        )?)])
    }
}

/// NULL where the filter does not hold.
fn counted(values: &ArrayRef, filter: Option<&BooleanArray>) -> Result<Vec<Option<i64>>> {
    let passes = |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    let values = cast(values, &DataType::Int64)?;
    Ok(values
        .as_primitive::<Int64Type>()
        .iter()
        .enumerate()
        .map(|(row, value)| value.filter(|_| passes(row)))
        .collect())
}

impl GroupsAccumulator for Pairs {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        for (group, value) in groups.iter().zip(counted(&values[0], filter)?) {
            if let Some(value) = value {
                self.add(*group, value);
            }
        }
        self.end_batch(count);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let lists = states[0].as_list::<i32>();
        let values = cast(lists.values(), &DataType::Int64)?;
        let values = values.as_primitive::<Int64Type>().values();
        let offsets = lists.value_offsets();
        for (row, group) in groups
            .iter()
            .enumerate()
            .filter(|(row, _)| lists.is_valid(*row))
        {
            for value in values[offsets[row] as usize..offsets[row + 1] as usize].iter() {
                self.add(*group, *value);
            }
        }
        self.end_batch(count);
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(
            self.take(emit).0.into_iter().map(|count| count as i64),
        )))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (counts, values) = self.take(emit);
        self.as_lists(counts, values)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = counted(&values[0], filter)?;
        self.as_lists(
            values.iter().map(|value| usize::from(value.is_some())),
            values.iter().flatten().copied().collect(),
        )
    }

    /// Capacity that was never written to takes no memory.
    fn size(&self) -> usize {
        self.values.len() * (size_of::<u32>() + size_of::<i64>()) + size_of_val(&self.recent[..])
    }
}
