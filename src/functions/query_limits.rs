//! What keeps a query from holding or killing the process: a way to halt it, and a bound on the
//! values that it makes.
//!
//! The memory pool counts what operators hold, but not what one call of a function such as `repeat`
//! returns.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Expr, Join, LogicalPlan, Volatility, create_udf};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use tokio_util::sync::CancellationToken;

use super::error::external;
use super::failure;
use crate::error::{Code, Error, Result};

const SERVER_MAX_BYTES: usize = 64 << 20;
const SERVER_MAX_COMPARISONS: usize = 1 << 28;

/// A call holds its arguments, its work and its result at once, beside what the operators hold.
const VALUES_PER_THREAD: usize = 2;
/// However small the limit, a batch of ordinary rows must pass.
const ALWAYS_ALLOWED_BYTES: usize = 32 << 20;

thread_local! {
    static SERVES_CLIENTS: Cell<bool> = const { Cell::new(false) };
    static LARGEST_VALUE: Cell<usize> = const { Cell::new(usize::MAX) };
    static COMPARISONS: Cell<usize> = const { Cell::new(0) };
}

/// Applies the server's tighter limits to this thread from now on, as it runs the queries of
/// clients.
pub fn apply_server_limits() {
    SERVES_CLIENTS.set(true);
}

/// From now on, a function that runs on this thread may return only its share of the memory for one
/// batch of rows.
pub fn limit_thread(memory_per_thread: usize) {
    LARGEST_VALUE.set((memory_per_thread / VALUES_PER_THREAD).max(ALWAYS_ALLOWED_BYTES));
}

/// Fails if an operator's output for one batch, of this size, is over the thread's share of the
/// memory.
pub fn allow_batch(bytes: usize) -> datafusion::error::Result<()> {
    if bytes <= LARGEST_VALUE.get() {
        return Ok(());
    }
    Err(DataFusionError::ResourcesExhausted(format!(
        "one batch of values would take {} MiB or more",
        bytes >> 20
    )))
}

/// Fails if a function's result for one batch, of this size, is over the thread's share or the
/// server's limit.
pub fn allow_value(bytes: usize) -> datafusion::error::Result<()> {
    if bytes > SERVER_MAX_BYTES && SERVES_CLIENTS.get() {
        return Err(failure(format!(
            "a function would make more than {} MiB of values at once",
            SERVER_MAX_BYTES >> 20
        )));
    }
    allow_batch(bytes)
}

/// Starts the count of `allow_comparing` again.
pub fn begin_batch() {
    COMPARISONS.set(0);
}

/// Counts the work of comparing each byte of one text with each of the other, and fails past the
/// server's limit. A call cannot be halted midway, so it must be refused beforehand.
pub fn allow_comparing(one: &str, other: &str) -> datafusion::error::Result<()> {
    COMPARISONS.set(
        COMPARISONS
            .get()
            .saturating_add(one.len().saturating_mul(other.len())),
    );
    if !SERVES_CLIENTS.get() || COMPARISONS.get() <= SERVER_MAX_COMPARISONS {
        return Ok(());
    }
    Err(failure(
        "the texts are too long to compare within the server's limits",
    ))
}

/// Ends a query when it is cancelled or has run too long.
#[derive(Clone)]
pub struct QueryDeadline {
    cancel: CancellationToken,
    began: Instant,
    time_limit: Duration,
}

impl QueryDeadline {
    pub fn new(cancel: CancellationToken, time_limit: Duration) -> Self {
        Self {
            cancel,
            began: Instant::now(),
            time_limit,
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(Error::new(Code::Unavailable, "the query was cancelled"));
        }
        if self.began.elapsed() < self.time_limit {
            return Ok(());
        }
        Err(Error::new(
            Code::TimedOut,
            format!(
                "the query took longer than the limit of {:?}",
                self.time_limit
            ),
        ))
    }

    /// Makes each join's condition check the halt, as a join may let no row through for hours.
    pub fn checked_in_joins(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let checked = |condition: Expr| {
            if condition.as_literal().is_some() {
                return condition;
            }
            // This cannot be a `Kernel`, which is plain data: the halt belongs to this process.
            let halt = self.clone();
            let run = move |args: &[ColumnarValue]| {
                halt.check().map_err(external)?;
                Ok(args[0].clone())
            };
            let test = create_udf(
                "unless halted",
                vec![DataType::Boolean],
                DataType::Boolean,
                Volatility::Immutable,
                Arc::new(run),
            );
            test.call(vec![condition])
        };
        let plan = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Join(join) => Ok(Transformed::yes(LogicalPlan::Join(Join {
                filter: join.filter.map(checked),
                ..join
            }))),
            other => Ok(Transformed::no(other)),
        });
        Ok(plan?.data)
    }
}

/// Makes joins, unnests and recursions yield after each batch that they make, so that they can be
/// halted. DataFusion yields only where it reads, and a join can go on for hours on one batch.
pub fn with_yield_points(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let multiplies = |node: &dyn ExecutionPlan| {
        ["Join", "Unnest", "Recursive"]
            .iter()
            .any(|kind| node.name().contains(kind))
    };
    let plan = plan.transform_up(|node| {
        if multiplies(node.as_ref()) {
            Ok(Transformed::yes(Arc::new(CooperativeExec::new(node)) as _))
        } else {
            Ok(Transformed::no(node))
        }
    });
    Ok(plan?.data)
}

/// Runs `work` until it ends or is halted. Then it is dropped, and dropping a query's stream ends
/// its tasks.
pub async fn unless_halted<T>(
    halt: Option<&QueryDeadline>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(halt) = halt else { return work.await };
    let halted = async {
        loop {
            _ = tokio::time::timeout(
                halt.time_limit.saturating_sub(halt.began.elapsed()),
                halt.cancel.cancelled(),
            )
            .await;
            if let Err(error) = halt.check() {
                return error;
            }
        }
    };
    tokio::select! {
        biased;
        error = halted => Err(error),
        ended = work => ended,
    }
}
