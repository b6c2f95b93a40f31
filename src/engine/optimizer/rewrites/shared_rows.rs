//! The rows of a part that several readers share: in memory while there is room, and then on disk.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    SpillManager, execute_stream_partitioned,
};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

type Computed = Result<Arc<Vec<Partition>>, Arc<DataFusionError>>;

pub struct SharedRows {
    plan: Arc<dyn ExecutionPlan>,
    /// Any reader drives it, so it goes on when the first one needs no more rows.
    computed: Mutex<Option<Shared<BoxFuture<'static, Computed>>>>,
    /// Finding them again for each reader would double the work with each shared part in a chain.
    statistics: OnceLock<Arc<Statistics>>,
}

struct Partition {
    held: Vec<RecordBatch>,
    _reservation: MemoryReservation,
    spills: Arc<SpillManager>,
    /// The rows after those that are held.
    spilled: Option<Arc<dyn SpillFile>>,
}

impl SharedRows {
    pub fn new(plan: Arc<dyn ExecutionPlan>) -> Self {
        Self {
            plan,
            computed: Mutex::default(),
            statistics: OnceLock::new(),
        }
    }

    fn statistics(&self) -> Result<&Statistics> {
        if let Some(known) = self.statistics.get() {
            return Ok(known);
        }
        let found = StatisticsContext::new().compute(self.plan.as_ref(), &StatisticsArgs::new())?;
        Ok(self.statistics.get_or_init(|| found))
    }

    fn computed(&self, context: Arc<TaskContext>) -> Shared<BoxFuture<'static, Computed>> {
        let plan = self.plan.clone();
        let compute = async move {
            let streams = execute_stream_partitioned(plan, context.clone())?;
            let tasks = streams.into_iter().map(|rows| {
                let task = SpawnedTask::spawn(Partition::collect(rows, context.clone()));
                async {
                    task.join_unwind()
                        .await
                        .map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
                }
            });
            Ok(Arc::new(try_join_all(tasks).await?))
        };
        self.computed
            .lock()
            .get_or_insert_with(|| compute.boxed().shared())
            .clone()
    }
}

impl fmt::Debug for SharedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl Partition {
    async fn collect(
        mut rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let reservation = MemoryConsumer::new("SharedRows")
            .with_can_spill(true)
            .register(context.memory_pool());
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let spills = Arc::new(SpillManager::new(
            context.runtime_env(),
            metrics,
            rows.schema(),
        ));
        let mut held = Vec::new();
        let mut file = None;
        while let Some(batch) = rows.try_next().await? {
            if file.is_none() && reservation.try_grow(batch.get_array_memory_size()).is_err() {
                file = Some(spills.create_in_progress_file("rows that are read twice")?);
            }
            match &mut file {
                Some(file) => _ = file.append_batch(&batch)?,
                None => held.push(batch),
            }
        }
        let spilled = file.map(|mut file| file.finish()).transpose()?.flatten();
        Ok(Self {
            held,
            _reservation: reservation,
            spills,
            spilled,
        })
    }

    fn read(&self) -> Result<impl futures::Stream<Item = Result<RecordBatch>> + use<>> {
        let spilled = self
            .spilled
            .clone()
            .map(|file| self.spills.read_spill_as_stream(file, None))
            .transpose()?;
        Ok(stream::iter(self.held.clone())
            .map(Ok)
            .chain(stream::iter(spilled).flatten()))
    }
}

/// One reader of shared rows.
#[derive(Debug)]
pub struct SharedExec {
    rows: Arc<SharedRows>,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl SharedExec {
    pub fn new(rows: Arc<SharedRows>, columns: Vec<usize>, schema: SchemaRef) -> Self {
        let partitioning =
            Partitioning::UnknownPartitioning(rows.plan.output_partitioning().partition_count());
        let known = EquivalenceProperties::new(schema);
        let properties = Arc::new(PlanProperties::new(
            known,
            partitioning,
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Self {
            rows,
            columns,
            properties,
        }
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.rows.plan.name())
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "SharedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let computed = self.rows.computed(context);
        let columns = self.columns.clone();
        let schema = self.schema();
        let batches = stream::once(async move {
            computed.await.map_err(DataFusionError::Shared)?[partition].read()
        });
        let projected = batches.try_flatten().map(move |batch| {
            let batch = batch?.project(&columns)?;
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                batch.columns().to_vec(),
                &rows,
            )?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            projected,
        )))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(
            self.rows
                .statistics()?
                .clone()
                .project(Some(&self.columns))
                .to_inexact(),
        ))
    }
}
