//! From a bound plan to one that runs; `physical_plan` lists the steps. They change no value, so
//! lineage and conditions do not see them.

mod chain;
mod constants;
mod fences;
mod input_order;
mod shared;
mod shared_rows;
mod short_circuits;
mod unsorted_windows;
mod wide_rows;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
pub use input_order::as_one;
pub use wide_rows::FittingRows;

use super::rules;
use crate::error::Result;
use crate::functions::{QueryDeadline, with_yield_points};

pub fn install(builder: &mut SessionStateBuilder) {
    rules::first_physical(builder, short_circuits::in_filters);
    rules::first_physical_with_options(builder, |plan, options| {
        match options.execution.target_partitions {
            1 => input_order::chain_unions(plan),
            _ => Ok(Transformed::no(plan)),
        }
    });
}

pub async fn physical_plan(
    plan: &LogicalPlan,
    state: &SessionState,
    halt: Option<&QueryDeadline>,
    fitting: &FittingRows,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (plan, shared) = shared::extract(plan)?;
    let plan = optimize(plan, state, halt)?;
    // A shared part is narrowed to what its readers want, so they are optimized before it and
    // planned after it.
    let mut parts = Vec::new();
    for table in shared.iter().rev() {
        if let Some(part) = table.narrowed()? {
            parts.push((table, optimize(part, state, halt)?));
        }
    }
    for (table, part) in parts.into_iter().rev() {
        table.fill_from(lower(&part, state, halt, fitting).await?);
    }
    lower(&plan, state, halt, fitting).await
}

fn optimize(
    plan: LogicalPlan,
    state: &SessionState,
    halt: Option<&QueryDeadline>,
) -> Result<LogicalPlan> {
    let plan = short_circuits::before_optimizing(constants::keep_single(plan)?)?;
    let mut plan = constants::keep_out_of_columns(state.optimize(&fences::add(plan)?)?, state)?;
    if state.config().target_partitions() == 1 {
        plan = unsorted_windows::sort_by_input(plan)?;
    }
    let plan = wide_rows::count_concatenations(short_circuits::in_values(plan)?)?;
    shared::note_readers(&plan)?;
    match halt {
        Some(halt) => halt.checked_in_joins(plan),
        None => Ok(plan),
    }
}

async fn lower(
    plan: &LogicalPlan,
    state: &SessionState,
    halt: Option<&QueryDeadline>,
    fitting: &FittingRows,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut plan = state
        .query_planner()
        .create_physical_plan(plan, state)
        .await?;
    if state.config().target_partitions() > 1 {
        plan = input_order::restore(plan)?;
    }
    let plan = wide_rows::check_repeats(plan, fitting)?;
    if halt.is_some() {
        with_yield_points(plan)
    } else {
        Ok(plan)
    }
}
