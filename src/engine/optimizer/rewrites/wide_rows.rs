//! Fails a query before an operator copies a long value into more rows than memory holds. The pool
//! sees a batch only once it is made.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

use crate::engine::optimizer::rules::{PhysicalPlan, rewrite_expressions};
use crate::functions::copy_size::{bytes_in, has_lists};
use crate::functions::text::strings;
use crate::functions::types::TEXT;
use crate::functions::{allow_batch, elements};

/// Where a check that fails leaves the size of batch with which it would have passed.
pub type FittingRows = Arc<parking_lot::Mutex<Option<usize>>>;

/// Puts our own kernel, which counts what it makes, in the place of `||`.
pub fn count_concatenations(plan: LogicalPlan) -> Result<LogicalPlan> {
    let counted = |part, schema: &DFSchema| {
        let is_text = |side: &Expr| side.get_type(schema).is_ok_and(|ty| ty == TEXT);
        match part {
            Expr::BinaryExpr(both)
                if both.op == Operator::StringConcat
                    && is_text(&both.left)
                    && is_text(&both.right) =>
            {
                Ok(Transformed::yes(strings::concatenate(
                    *both.left,
                    *both.right,
                )))
            }
            other => Ok(Transformed::no(other)),
        }
    };
    let plan = plan.transform_up_with_subqueries(|node| rewrite_expressions(node, counted));
    Ok(plan?.data)
}

/// Checks the lists that go into each join and unnest.
pub fn check_repeats(plan: PhysicalPlan, fitting: &FittingRows) -> Result<PhysicalPlan> {
    let plan = plan.transform_up(|node| {
        let inputs: Vec<PhysicalPlan> = node.children().into_iter().cloned().collect();
        let holds_lists = |input: &PhysicalPlan| {
            input
                .schema()
                .fields()
                .iter()
                .any(|field| has_lists(field.data_type()))
        };
        if !inputs.iter().any(holds_lists) {
            return Ok(Transformed::no(node));
        }
        let mut repeats = Vec::new();
        if let Some(unnest) = node.downcast_ref::<UnnestExec>() {
            let lists = unnest
                .list_column_indices()
                .iter()
                .map(|list| list.index_in_input_schema);
            repeats.push(Repeats::ForElements(lists.collect()));
        } else if node.name().contains("Join") {
            for other in inputs.iter().rev() {
                let statistics =
                    StatisticsContext::new().compute(other.as_ref(), &StatisticsArgs::new())?;
                repeats.push(Repeats::ForMatches(
                    statistics
                        .num_rows
                        .get_value()
                        .copied()
                        .unwrap_or(usize::MAX),
                ));
            }
        }
        let mut repeats = repeats.into_iter();
        node.map_children(|input| match repeats.next() {
            Some(repeats) if holds_lists(&input) => Ok(Transformed::yes(Arc::new(CheckRepeats {
                input,
                repeats,
                fitting: fitting.clone(),
            })
                as PhysicalPlan)),
            _ => Ok(Transformed::no(input)),
        })
    });
    Ok(plan?.data)
}

pub fn is_check(node: &PhysicalPlan) -> bool {
    node.is::<CheckRepeats>()
}

/// How often the next operator copies a row.
#[derive(Clone, Debug)]
enum Repeats {
    /// Once for each element of the longest list in these columns.
    ForElements(Vec<usize>),
    /// For up to this many rows of the other side, a batch at a time.
    ForMatches(usize),
}

impl Repeats {
    fn most_bytes(&self, batch: &RecordBatch, batch_rows: usize) -> usize {
        let unnested = if let Self::ForElements(lists) = self {
            &lists[..]
        } else {
            &[]
        };
        let copied = batch.columns().iter().enumerate();
        let copied = copied
            .filter(|(index, column)| has_lists(column.data_type()) && !unnested.contains(index));
        let widths = (0..batch.num_rows()).map(|row| {
            copied
                .clone()
                .map(|(_, column)| bytes_in(column, row..row + 1))
                .sum::<usize>()
        });
        match self {
            Self::ForMatches(rows) => widths
                .max()
                .unwrap_or(0)
                .saturating_mul(batch_rows.min(*rows)),
            Self::ForElements(lists) => {
                let lists = lists
                    .iter()
                    .filter_map(|index| batch.column(*index).as_list_opt::<i32>());
                let longest = |row| {
                    lists
                        .clone()
                        .map(|lists| elements(lists, row).len())
                        .max()
                        .unwrap_or(1)
                };
                widths
                    .enumerate()
                    .map(|(row, bytes)| bytes.saturating_mul(longest(row)))
                    .fold(0, usize::saturating_add)
            }
        }
    }
}

#[derive(Debug)]
struct CheckRepeats {
    input: PhysicalPlan,
    repeats: Repeats,
    fitting: FittingRows,
}

impl DisplayAs for CheckRepeats {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for CheckRepeats {
    fn name(&self) -> &str {
        "CheckRepeatsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            repeats: self.repeats.clone(),
            fitting: self.fitting.clone(),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let repeats = self.repeats.clone();
        let batch_rows = context.session_config().batch_size();
        let fitting = self.fitting.clone();
        let checked = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            let refused = match allow_batch(repeats.most_bytes(&batch, batch_rows)) {
                Ok(()) => return Ok(batch),
                Err(error) => error,
            };
            let mut smaller = std::iter::successors(Some(batch_rows / 2), |rows| Some(rows / 2))
                .take_while(|rows| *rows > 0);
            if let Some(rows) =
                smaller.find(|rows| allow_batch(repeats.most_bytes(&batch, *rows)).is_ok())
            {
                *fitting.lock() = Some(rows);
            }
            Err(refused)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            checked,
        )))
    }
}
