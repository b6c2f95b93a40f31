//! A window aggregate that collects its frame as lists and reduces them at once, so that no row
//! carries a list.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility,
};

use crate::functions::copy_size::{bytes_in, has_lists};
use crate::functions::nested::lambda::LambdaBody;
use crate::functions::query_limits::allow_value;
use crate::functions::scalar::into_lists;
use crate::functions::types::list_of;

/// `body` reads the list of each argument as `$0`, `$1` ...
pub fn reduce_frame(body: Expr, returns: DataType) -> Arc<AggregateUDF> {
    let body = Arc::new(LambdaBody::new(body));
    let name = format!("reduce_frame({})", body.digest());
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(ReduceFrame {
        name,
        body,
        returns,
        signature,
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ReduceFrame {
    name: String,
    body: Arc<LambdaBody>,
    returns: DataType,
    signature: Signature,
}

impl AggregateUDFImpl for ReduceFrame {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let types = args
            .expr_fields
            .iter()
            .map(|field| field.data_type().clone())
            .collect();
        Ok(Box::new(FrameRows {
            body: self.body.clone(),
            types,
            batches: VecDeque::new(),
            result: None,
        }))
    }
}

#[derive(Debug)]
struct FrameRows {
    body: Arc<LambdaBody>,
    types: Vec<DataType>,
    /// The arguments, oldest rows first. No batch is empty.
    batches: VecDeque<Vec<ArrayRef>>,
    /// The last result, which holds until the frame changes.
    result: Option<ScalarValue>,
}

impl Accumulator for FrameRows {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if !values[0].is_empty() {
            self.batches.push_back(values.to_vec());
            self.result = None;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = values[0].len();
        while leaving > 0
            && let Some(batch) = self.batches.pop_front()
        {
            let staying = batch[0].len().saturating_sub(leaving);
            if staying > 0 {
                self.batches.push_front(
                    batch
                        .iter()
                        .map(|values| values.slice(leaving, staying))
                        .collect(),
                );
            }
            leaving -= batch[0].len() - staying;
            self.result = None;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if let Some(result) = &self.result {
            return Ok(result.clone());
        }
        if self.batches.len() > 1 {
            let column = |index: usize| {
                concat(
                    &self
                        .batches
                        .iter()
                        .map(|batch| batch[index].as_ref())
                        .collect::<Vec<_>>(),
                )
            };
            self.batches = [(0..self.types.len())
                .map(column)
                .collect::<Result<_, _>>()?]
            .into();
        }
        let rows = self.batches.front().map_or(0, |batch| batch[0].len());
        let lists = match self.batches.front() {
            Some(batch) => batch
                .iter()
                .map(|values| into_lists(values.clone(), &[Some(values.len())]))
                .collect::<Result<_>>()?,
            None => self
                .types
                .iter()
                .map(|ty| new_null_array(&list_of(ty.clone()), 1))
                .collect(),
        };
        let result = self.body.run(lists)?;
        // Each row of the frame may get a copy of a list.
        allow_value(
            bytes_in(&result, 0..1).saturating_mul(if has_lists(result.data_type()) {
                rows
            } else {
                1
            }),
        )?;
        Ok(self
            .result
            .insert(ScalarValue::try_from_array(&result, 0)?)
            .clone())
    }

    fn size(&self) -> usize {
        self.batches
            .iter()
            .flatten()
            .map(|values| values.get_array_memory_size())
            .sum()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame has no partial state")
    }
}
