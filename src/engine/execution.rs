//! Runs a query, and tries again with less memory if it runs out.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::physical_plan::{
    ExecutionPlan, SendableRecordBatchStream, displayable, execute_stream,
    execute_stream_partitioned,
};
use futures::StreamExt;
use tokio::task::JoinSet;

use super::optimizer::rewrites;
use super::optimizer::rewrites::FittingRows;
use super::rows::Rows;
use super::session::prefer_merge_joins;
use crate::binder;
use crate::dialect::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::functions::unless_halted;
use crate::snapshot::DataFile;
use crate::sources::arrow_schema;
use crate::storage::TableSink;

/// Below this much input, a query runs as one partition.
const PARALLEL_FROM_BYTES: u64 = 1 << 20;
/// The same limit for a query in which a value depends on the order of rows in a group. Beyond it
/// DuckDB keeps no order there either.
const PARALLEL_UNSORTED_FROM_BYTES: u64 = 16 << 20;
/// Merging spills holds a few batches of each, so a second try gets one row of batch for this much
/// of the limit.
const MEMORY_PER_FRUGAL_ROW: usize = 64 << 10;

impl<'e> Rows<'e> {
    /// Streams the rows into files. `new_sink` is called again if the first try runs out of memory.
    pub fn write(&self, new_sink: impl Fn() -> TableSink) -> Result<Vec<DataFile>> {
        self.run(&AtomicBool::new(true), async |plan, state| {
            let streams = execute_stream_partitioned(plan, state.task_ctx())?;
            let sink = Arc::new(new_sink().for_partitions(streams.len()));
            match <[_; 1]>::try_from(streams) {
                Ok([only]) => drain(only, |batch| sink.write(0, batch)).await?,
                Err(streams) => write_in_parallel(streams, &sink).await?,
            }
            sink.finish()
        })
    }

    /// All the rows under their columns' names, in at least one batch.
    pub fn batches(&self) -> Result<Vec<RecordBatch>> {
        let columns = self.columns()?;
        let mut batches = Vec::new();
        let schema = arrow_schema(&columns);
        self.clone()
            .padded_to(&columns, Dialect::DuckDb)?
            .for_each(|batch| {
                batches.push(RecordBatch::try_new(
                    schema.clone(),
                    batch.columns().to_vec(),
                )?);
                Ok(())
            })?;
        Ok(if batches.is_empty() {
            vec![RecordBatch::new_empty(schema)]
        } else {
            batches
        })
    }

    /// Hands over the rows in the query's order.
    pub fn for_each(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let may_repeat = AtomicBool::new(true);
        self.run(&may_repeat, async |plan, state| {
            let stream = execute_stream(rewrites::as_one(plan)?, state.task_ctx())?;
            drain(stream, |batch| {
                may_repeat.store(false, Ordering::Relaxed);
                each(batch)
            })
            .await
        })
    }

    /// The operators that would run, each above its inputs.
    pub fn explain(&self) -> Result<String> {
        self.run(&AtomicBool::new(false), async |plan, _| {
            Ok(displayable(plan.as_ref()).indent(false).to_string())
        })
    }

    /// Plans the query and calls `attempt`. While `may_repeat` holds, one that runs out of memory
    /// is tried again, alone. It gets smaller batches if a join would copy long lists into too many
    /// rows at once, and otherwise sort-merge joins, as hash joins cannot spill.
    fn run<T>(
        &self,
        may_repeat: &AtomicBool,
        mut attempt: impl AsyncFnMut(Arc<dyn ExecutionPlan>, &SessionState) -> Result<T>,
    ) -> Result<T> {
        let session = self.engine.session()?;
        let halt = self.engine.halt.as_ref();
        let fitting = FittingRows::default();
        let mut try_in = |state: &SessionState| {
            let work = async {
                attempt(
                    rewrites::physical_plan(&self.plan, state, halt, &fitting).await?,
                    state,
                )
                .await
            };
            session.runtime.block_on(unless_halted(halt, work))
        };
        let is_serial = self.input_bytes < PARALLEL_FROM_BYTES
            || self.input_bytes < PARALLEL_UNSORTED_FROM_BYTES
                && binder::has_unsorted_groups(&self.plan);
        let mut state = Cow::Borrowed(if is_serial {
            &session.serial
        } else {
            &session.parallel
        });
        let mut result = {
            let _lock = self.engine.memory_lock.read();
            try_in(&state)
        };
        let mut is_frugal = false;
        while result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Exhausted)
            && may_repeat.load(Ordering::Relaxed)
        {
            // Time that ran out is exhaustion too, and waiting to be alone would hold up every
            // other query.
            if let Some(halt) = halt {
                halt.check()?;
            }
            let fitting_rows = fitting.lock().take();
            let batch_rows = match fitting_rows {
                Some(rows) => rows,
                None if is_frugal => break,
                None => {
                    is_frugal = true;
                    prefer_merge_joins(state.to_mut().config_mut().options_mut());
                    (self.engine.limits.memory / MEMORY_PER_FRUGAL_ROW)
                        .clamp(64, 1024)
                        .min(state.config().batch_size())
                }
            };
            state
                .to_mut()
                .config_mut()
                .options_mut()
                .set("datafusion.execution.batch_size", &batch_rows.to_string())?;
            let _lock = self.engine.memory_lock.write();
            result = try_in(&state);
        }
        result
    }
}

async fn drain(
    mut stream: SendableRecordBatchStream,
    mut each: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    while let Some(batch) = stream.next().await.transpose()? {
        if batch.num_rows() > 0 {
            each(batch)?;
        }
    }
    Ok(())
}

/// Writes each partition in a task of its own. The first error stops the others.
async fn write_in_parallel(
    streams: Vec<SendableRecordBatchStream>,
    sink: &Arc<TableSink>,
) -> Result<()> {
    let mut tasks = JoinSet::new();
    for (partition, stream) in streams.into_iter().enumerate() {
        let sink = sink.clone();
        tasks.spawn(async move { drain(stream, |batch| sink.write(partition, batch)).await });
    }
    while let Some(joined) = tasks.join_next().await {
        let result =
            joined.unwrap_or_else(|cause| Err(Error::bug(format!("the engine failed: {cause}"))));
        if result.is_err() {
            tasks.shutdown().await;
            return result;
        }
    }
    Ok(())
}
