//! DataFusion, set up with our limits, guards and tuning.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use super::optimizer::{guards, rewrites, rules, tuning};
use super::{Limits, QUERY_MEMORY_SHARE, STACK_BYTES, memory};
use crate::error::{Error, Result};

/// Unbounded, one sort's merge takes all the memory that the others need for theirs.
const SPILLS_MERGED_AT_ONCE: usize = 8;
/// A batch that is spread over slices of time must still give each a good share.
const LARGE_BATCH_ROWS: usize = 16_384;
const AMPLE_MEMORY_PER_THREAD: usize = 512 << 20;

/// Names the parts of the planner to leave out, with commas between them, to find the one that
/// gives a wrong result.
const DISABLE: &str = "VULCAN_DISABLE";
const OPTIMIZER: &str = "optimizer";
const HASH_JOINS: &str = "hash_joins";

pub struct EngineSession {
    pub runtime: tokio::runtime::Runtime,
    /// Splitting a tiny query costs more than it gains; tiny models run side by side instead.
    pub serial: SessionState,
    pub parallel: SessionState,
}

impl EngineSession {
    pub fn new(limits: Limits) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(limits.threads)
            .thread_stack_size(STACK_BYTES / 8)
            .on_thread_start(move || limits.apply_to_thread())
            .enable_time()
            .build()
            .map_err(|cause| Error::bug(format!("cannot start the engine's threads: {cause}")))?;
        let query_memory = (limits.memory as f64 * QUERY_MEMORY_SHARE) as usize;
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(memory::QueryMemory::new(query_memory)))
            .with_max_spill_merge_fan_in(SPILLS_MERGED_AT_ONCE)
            .with_max_temp_directory_size(u64::MAX)
            .build_arc()?;
        let mut config = SessionConfig::new().with_target_partitions(1);
        let options = &mut config.options_mut().execution;
        options.sort_spill_reservation_bytes = options
            .sort_spill_reservation_bytes
            .min(query_memory / 16 / limits.threads);
        let builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(environment);
        let serial = configured(builder, &std::env::var(DISABLE).unwrap_or_default())?;
        let mut parallel = serial.clone();
        let partitions = &mut parallel
            .config_mut()
            .options_mut()
            .execution
            .target_partitions;
        *partitions = limits.threads.max(*partitions);
        if limits.memory / limits.threads >= AMPLE_MEMORY_PER_THREAD {
            *parallel.config_mut() = parallel.config().clone().with_batch_size(LARGE_BATCH_ROWS);
        }
        Ok(Self {
            runtime,
            serial,
            parallel,
        })
    }
}

/// `disabled` is as the environment variable gives it.
pub fn configured(builder: SessionStateBuilder, disabled: &str) -> Result<SessionState> {
    let disabled: Vec<&str> = disabled
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    let known: Vec<&str> = [OPTIMIZER, HASH_JOINS]
        .into_iter()
        .chain(guards::names())
        .collect();
    if let Some(unknown) = disabled.iter().find(|name| !known.contains(name)) {
        let error = Error::invalid(format!(
            "{DISABLE} names `{unknown}`, which is no part of the planner"
        ));
        return Err(error.hint(format!("the parts are {}", known.join(", "))));
    }
    let mut builder = builder.with_default_features();
    let options = builder.config().get_or_insert_default().options_mut();
    options.execution.time_zone = Some("UTC".to_owned());
    // The logical and the physical plan may disagree on whether a CASE can be NULL, which harms
    // nothing.
    options.execution.skip_physical_aggregate_schema_check = true;
    if disabled.contains(&HASH_JOINS) {
        prefer_merge_joins(options);
    }
    rewrites::install(&mut builder);
    guards::install(&mut builder, &disabled)?;
    tuning::install(&mut builder)?;
    if disabled.contains(&OPTIMIZER) {
        rules::keep_only_needed(&mut builder)?;
    }
    Ok(builder.build())
}

pub fn prefer_merge_joins(options: &mut ConfigOptions) {
    options.optimizer.prefer_hash_join = false;
    // The planner considers a sort-merge join only when there are several partitions.
    options.execution.target_partitions = 2;
}
