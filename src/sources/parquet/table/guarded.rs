//! DataFusion's Parquet source, for files that may be damaged: whatever stops the decoder is an
//! error that names the file.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use datafusion_datasource::morsel::{Morsel, MorselPlan, MorselPlanner, Morselizer};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;
use parquet::errors::ParquetError;

use super::FileReaders;
use crate::functions::external;
use crate::storage::{ParquetFile, without_panic};

pub(super) struct GuardedSource {
    pub inner: Arc<dyn FileSource>,
    pub files: Arc<FileReaders>,
}

impl GuardedSource {
    fn around(&self, inner: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self {
            inner,
            files: self.files.clone(),
        })
    }
}

impl FileSource for GuardedSource {
    fn create_morselizer(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Box<dyn Morselizer>> {
        let inner = self.inner.create_morselizer(store, config, partition)?;
        Ok(Box::new(GuardedMorselizer {
            inner,
            files: self.files.clone(),
        }))
    }

    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        self.inner.create_file_opener(store, config, partition)
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, rows: usize) -> Arc<dyn FileSource> {
        self.around(self.inner.with_batch_size(rows))
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.inner.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_extra(style, f)
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.inner.reorder_files(files)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        options: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let mut pushed = self.inner.try_pushdown_filters(filters, options)?;
        pushed.updated_node = pushed.updated_node.map(|inner| self.around(inner));
        Ok(pushed)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        known: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        Ok(self
            .inner
            .try_pushdown_sort(order, known)?
            .map(|inner| self.around(inner)))
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self
            .inner
            .try_pushdown_projection(projection)?
            .map(|inner| self.around(inner)))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }
}

#[derive(Debug)]
struct GuardedMorselizer {
    inner: Box<dyn Morselizer>,
    files: Arc<FileReaders>,
}

impl Morselizer for GuardedMorselizer {
    fn plan_file(&self, listed: PartitionedFile) -> Result<Box<dyn MorselPlanner>> {
        let file = Arc::new(self.files.find(&listed)?.clone());
        Ok(Box::new(GuardedStep {
            inner: self.inner.plan_file(listed)?,
            file,
        }))
    }
}

/// A planner or a morsel of one file.
#[derive(Debug)]
struct GuardedStep<T> {
    inner: T,
    file: Arc<ParquetFile>,
}

impl MorselPlanner for GuardedStep<Box<dyn MorselPlanner>> {
    fn plan(self: Box<Self>) -> Result<Option<MorselPlan>> {
        let Self { inner, file } = *self;
        let Some(mut plan) = guarded(&file, || inner.plan())? else {
            return Ok(None);
        };
        let morsels = plan.take_morsels().into_iter().map(|inner| {
            Box::new(GuardedStep {
                inner,
                file: file.clone(),
            }) as _
        });
        let planners = plan.take_ready_planners().into_iter().map(|inner| {
            Box::new(GuardedStep {
                inner,
                file: file.clone(),
            }) as _
        });
        let mut next = MorselPlan::new()
            .with_morsels(morsels.collect())
            .with_planners(planners.collect());
        if let Some(mut pending) = plan.take_pending_planner() {
            next.set_pending_planner(async move {
                let ready =
                    std::future::poll_fn(|context| polled(&file, || pending.poll_unpin(context)));
                let inner = ready.await?;
                Ok(Box::new(GuardedStep { inner, file }) as Box<dyn MorselPlanner>)
            });
        }
        Ok(Some(next))
    }
}

impl Morsel for GuardedStep<Box<dyn Morsel>> {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let mut batches = self.inner.into_stream();
        let file = self.file;
        let next = move |context: &mut std::task::Context<'_>| {
            polled(&file, || {
                batches.poll_next_unpin(context).map(Option::transpose)
            })
            .map(Result::transpose)
        };
        futures::stream::poll_fn(next).boxed()
    }
}

fn polled<T>(file: &ParquetFile, poll: impl FnOnce() -> Poll<Result<T>>) -> Poll<Result<T>> {
    let outcome = guarded(file, || match poll() {
        Poll::Ready(ready) => ready.map(Poll::Ready),
        Poll::Pending => Ok(Poll::Pending),
    });
    outcome.map_or_else(|error| Poll::Ready(Err(error)), |poll| poll.map(Ok))
}

fn guarded<T>(file: &ParquetFile, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let decoded = without_panic(decode).map_err(|panic| external(file.unreadable(panic)))?;
    decoded.map_err(|error| {
        decoder_fault(&error).map_or(error, |cause| external(file.unreadable(cause)))
    })
}

/// A scan also computes the query's expressions and waits for the store, whose errors are not the
/// file's.
fn decoder_fault(error: &DataFusionError) -> Option<String> {
    match error.find_root() {
        DataFusionError::ParquetError(cause) => match cause.as_ref() {
            ParquetError::External(inner) if inner.is::<crate::error::Error>() => None,
            cause => Some(cause.to_string()),
        },
        DataFusionError::ArrowError(cause, _) => match cause.as_ref() {
            ArrowError::ParquetError(cause) => Some(cause.clone()),
            _ => None,
        },
        _ => None,
    }
}
