//! The first stage of a GROUP BY on one integer or date with a narrow range, which finds each row's
//! group in an array. A hash table of as many groups is ten times the size, and misses the
//! processor's cache on every row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::statistics;
use crate::engine::optimizer::rules::PhysicalPlan;

const MAX_SPAN: usize = 1 << 24;
const UNSEEN: u32 = u32::MAX;

#[derive(Clone, Debug)]
struct DenseGroups {
    aggregate: Arc<AggregateExec>,
    key: usize,
    least: i64,
    span: usize,
}

pub fn replace(node: &PhysicalPlan, partitions: usize) -> Option<PhysicalPlan> {
    let aggregate = node.downcast_ref::<AggregateExec>()?;
    let [(key, _)] = aggregate.group_expr().expr() else {
        return None;
    };
    let key = key.downcast_ref::<Column>()?.index();
    let key_type = aggregate.input().schema().field(key).data_type().clone();
    let is_plain = *aggregate.mode() == AggregateMode::Partial
        && (key_type.is_signed_integer() || key_type == DataType::Date32)
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && !aggregate.group_expr().has_grouping_set()
        && aggregate.limit_options().is_none()
        && aggregate
            .aggr_expr()
            .iter()
            .all(|each| each.groups_accumulator_supported() && each.order_bys().is_empty());
    if !is_plain {
        return None;
    }
    let input = statistics(aggregate.input())?;
    let number =
        |bound: Option<&ScalarValue>| i64::try_from(bound?.cast_to(&DataType::Int64).ok()?).ok();
    let keys = input.column_statistics.get(key)?;
    let least = number(keys.min_value.get_value())?;
    let greatest = number(keys.max_value.get_value())?;
    let span = usize::try_from(greatest.checked_sub(least)?)
        .ok()?
        .saturating_add(1);
    // Where keys seldom repeat, DataFusion does better by skipping this stage.
    if span > MAX_SPAN.min(input.num_rows.get_value()? / partitions / 2) {
        return None;
    }
    Some(Arc::new(DenseGroups {
        aggregate: Arc::new(aggregate.clone()),
        key,
        least,
        span,
    }))
}

/// Accumulators rely on groups being numbered in the order of their first rows.
struct Numbering {
    least: i64,
    in_range: Vec<u32>,
    /// NULL, and the keys that the statistics did not foresee.
    strays: HashMap<Option<i64>, u32>,
    keys: Vec<Option<i64>>,
}

impl Numbering {
    #[inline]
    fn group_of(&mut self, key: Option<i64>) -> usize {
        let offset = key.and_then(|key| usize::try_from(key.checked_sub(self.least)?).ok());
        let group = match offset.and_then(|offset| self.in_range.get_mut(offset)) {
            Some(group) => group,
            None => self.strays.entry(key).or_insert(UNSEEN),
        };
        if *group == UNSEEN {
            *group = self.keys.len() as u32;
            self.keys.push(key);
        }
        *group as usize
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.in_range[..])
            + (self.keys.capacity() + 2 * self.strays.capacity()) * size_of::<Option<i64>>()
    }
}

impl DenseGroups {
    /// Takes rows until the input or the memory ends, and gives the state of their groups.
    async fn gather(
        &self,
        input: &mut SendableRecordBatchStream,
        memory: &MemoryReservation,
    ) -> Result<RecordBatch> {
        let functions = self.aggregate.aggr_expr();
        let mut accumulators: Vec<Box<dyn GroupsAccumulator>> = functions
            .iter()
            .map(|function| function.create_groups_accumulator())
            .collect::<Result<_>>()?;
        let mut numbering = Numbering {
            least: self.least,
            in_range: vec![UNSEEN; self.span],
            strays: HashMap::new(),
            keys: Vec::new(),
        };
        while let Some(batch) = input.try_next().await? {
            let keys = cast(batch.column(self.key), &DataType::Int64)?;
            let groups: Vec<usize> = keys
                .as_primitive::<Int64Type>()
                .iter()
                .map(|key| numbering.group_of(key))
                .collect();
            let evaluate =
                |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&batch)?.into_array(batch.num_rows());
            for ((function, filter), accumulator) in functions
                .iter()
                .zip(self.aggregate.filter_expr())
                .zip(&mut accumulators)
            {
                let filter = filter.as_ref().map(evaluate).transpose()?;
                let filter: Option<&BooleanArray> = filter.as_ref().map(AsArray::as_boolean);
                let arguments = function
                    .expressions()
                    .iter()
                    .map(evaluate)
                    .collect::<Result<Vec<_>>>()?;
                accumulator.update_batch(&arguments, &groups, filter, numbering.keys.len())?;
            }
            let bytes =
                numbering.bytes() + accumulators.iter().map(|each| each.size()).sum::<usize>();
            let is_full = memory.try_resize(bytes).is_err() || numbering.keys.len() > 2 * MAX_SPAN;
            if is_full && !numbering.keys.is_empty() {
                break;
            }
        }
        let schema = self.schema();
        if numbering.keys.is_empty() {
            return Ok(RecordBatch::new_empty(schema));
        }
        let mut columns: Vec<ArrayRef> = vec![cast(
            &Int64Array::from(numbering.keys),
            schema.field(0).data_type(),
        )?];
        for accumulator in &mut accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

impl DisplayAs for DenseGroups {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for DenseGroups {
    fn name(&self) -> &str {
        "DenseGroupsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        self.aggregate.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        let plain = datafusion::physical_plan::replace_children_if_necessary(
            self.aggregate.clone(),
            children,
        )?;
        let same = |aggregate: &AggregateExec| {
            Arc::new(Self {
                aggregate: Arc::new(aggregate.clone()),
                ..*self
            }) as PhysicalPlan
        };
        Ok(plain.downcast_ref().map(same).unwrap_or(plain))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new(self.name())
            .with_can_spill(true)
            .register(context.memory_pool());
        if memory.try_grow(self.span * size_of::<u32>()).is_err() {
            return self.aggregate.execute(partition, context);
        }
        let schema = self.schema();
        let batch_rows = context.session_config().batch_size();
        let rows = self.aggregate.input().execute(partition, context)?.fuse();
        let input: SendableRecordBatchStream = Box::pin(RecordBatchStreamAdapter::new(
            self.aggregate.input().schema(),
            rows,
        ));
        let states = stream::try_unfold(
            (self.clone(), input, memory),
            move |(plan, mut input, memory)| async move {
                let state = plan.gather(&mut input, &memory).await?;
                let rows = state.num_rows();
                let slices = (0..rows)
                    .step_by(batch_rows)
                    .map(move |at| Ok(state.slice(at, batch_rows.min(rows - at))));
                Result::<_>::Ok((rows > 0).then(|| (stream::iter(slices), (plan, input, memory))))
            },
        );
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            schema,
            states.try_flatten(),
        )))
    }
}
