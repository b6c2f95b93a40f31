//! The only user of DataFusion: it types queries, traces their lineage and runs them.
//!
//! One `Engine` serves one command. It has one clock, and lists and inspects each source once.
//! Its methods block, so callers are plain threads.

mod binder;
mod branches;
mod catalog;
mod changes;
mod dated_sources;
mod declared;
mod describe;
mod error;
mod export;
mod folded_time;
mod functions;
mod given;
mod grid;
mod inputs;
mod left_out;
mod lineage;
mod lossless;
mod memory;
mod pg_tables;
mod plan_words;
mod python;
mod restraint;
mod results;
mod row_order;
mod rows;
mod sample;
mod scan;
mod sources;
mod text;
mod tuning;
mod wire;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use binder::{Clock, is_aggregate};
pub use catalog::{Catalog, EarlierFiles, Reading, Relation};
pub use changes::{
    BeforeLateRows, Conditions, Differing, EarlierInput, FileChanges, Grouping, Input, Layout, Losers, Models,
    ParentChange, Ranking, Sizes, Versions, Winners,
};

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
pub use describe::{Described, Shape};
pub use export::Export;
pub use grid::{Grid, cell_text, spelled_as};
pub use left_out::LeftOut;
use parking_lot::RwLock;
pub use pg_tables::pg_table;
pub use restraint::{Halt, restrain_thread};
pub use results::{Page, PageFormat, ResultFile};
pub use rows::Rows;
pub use sample::Sample;
pub use sources::decode_text;
pub use text::to_text;
pub use wire::{WIRE_TYPES, WireType, text_of_binary, type_modifier, wire_rows, wire_type, wire_type_name};

use crate::error::{Error, Result};
use crate::model::Type;
use crate::sql::{Dialect, parse_data_type, tokenize};
use crate::storage::Warehouse;
use crate::time::Timestamp;

/// Planning recurses once per level of a query and of the views under it. Untouched stack costs no memory.
pub const STACK_BYTES: usize = 256 << 20;
/// Of the machine's or the cgroup's memory, when the config sets no limit.
const DEFAULT_MEMORY_SHARE: f64 = 0.6;
/// Of the limit. The rest is for rows on their way into files.
const QUERY_MEMORY_SHARE: f64 = 0.8;
/// Unbounded, one sort's merge takes all the memory that the others need for theirs.
const SPILLS_MERGED_AT_ONCE: usize = 8;
/// A batch that is spread over slices of time must still give each a good share.
const LARGE_BATCH_ROWS: usize = 16_384;
const AMPLE_MEMORY_PER_THREAD: usize = 512 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory: usize,
    pub threads: usize,
    /// Its threads make no huge values, as its queries are those of clients.
    pub restrained: bool,
}

impl Limits {
    pub fn new(memory: Option<usize>, threads: Option<usize>) -> Self {
        Self {
            memory: memory.unwrap_or_else(|| (machine_memory() as f64 * DEFAULT_MEMORY_SHARE) as usize),
            threads: threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
            restrained: false,
        }
    }

    /// What each of the tables that are being written at once may hold.
    pub fn memory_per_sink(self) -> usize {
        (self.memory as f64 * (1.0 - QUERY_MEMORY_SHARE)) as usize / self.threads.max(1)
    }
}

fn machine_memory() -> u64 {
    const IF_UNKNOWN: u64 = 4 << 30;
    let Ok(mut system) = sysinfo::System::new() else { return IF_UNKNOWN };
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        let process = sysinfo::ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(process, false, sysinfo::ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let cgroups = [own, system.cgroup_limits()].into_iter().flatten().map(|limits| limits.total_memory);
    cgroups.chain([system.total_memory()]).filter(|bytes| *bytes > 0).min().unwrap_or(IF_UNKNOWN)
}

pub struct Engine {
    pub warehouse: Warehouse,
    pub limits: Limits,
    /// The time that models see.
    pub now: Timestamp,
    sources: sources::Sources,
    /// Shared with forks: it outlasts a command, as each entry says which state of a file it is for.
    file_digests: Arc<sources::FileDigests>,
    /// Made on first use: a plan that finds nothing changed never needs it.
    session: Arc<OnceLock<Result<Session>>>,
    /// Held shared by each query, and alone by one that ran out of memory and tries again.
    memory_turn: Arc<RwLock<()>>,
    halt: Option<Halt>,
    python: Option<Arc<crate::python::Python>>,
    blobs: Option<Arc<changes::Blobs>>,
}

struct Session {
    runtime: tokio::runtime::Runtime,
    /// Splitting a tiny query costs more than it gains; tiny models run side by side instead.
    serial: SessionState,
    parallel: SessionState,
}

impl Engine {
    /// Sources are found relative to `project`.
    pub fn new(project: PathBuf, warehouse: Warehouse, limits: Limits, now: Timestamp) -> Self {
        let sources = sources::Sources::new(project, warehouse.stores.clone());
        Self {
            warehouse,
            limits,
            now,
            sources,
            file_digests: Arc::default(),
            session: Arc::default(),
            memory_turn: Arc::default(),
            halt: None,
            python: None,
            blobs: None,
        }
    }

    /// An engine for one more command, with its own clock and listings. The two share their threads and their memory.
    pub fn fork(&self, now: Timestamp, halt: Option<Halt>) -> Self {
        let (session, memory_turn) = (self.session.clone(), self.memory_turn.clone());
        Self {
            session,
            memory_turn,
            halt,
            file_digests: self.file_digests.clone(),
            python: self.python.clone(),
            blobs: self.blobs.clone(),
            ..Self::new(self.sources.project.clone(), self.warehouse.clone(), self.limits, now)
        }
    }

    fn session(&self) -> Result<&Session> {
        self.session.get_or_init(|| Session::new(self.limits)).as_ref().map_err(Error::clone)
    }

    fn binder<'a>(
        &'a self,
        dialect: Dialect,
        tables: &'a dyn binder::Tables,
        now: Timestamp,
    ) -> Result<binder::Binder<'a>> {
        Ok(binder::Binder { dialect, tables, state: &self.session()?.serial, now })
    }

    /// The type that `sql` names in the dialect.
    pub fn parse_type(&self, sql: &str, dialect: Dialect) -> Result<Type> {
        let parsed = tokenize(sql, dialect).and_then(|tokens| parse_data_type(tokens, dialect));
        let no_tables =
            describe::Typing::new(self, &|name| Err(Error::bug(format!("a type read {name}"))), dialect, &[]);
        let arrow = parsed.and_then(|parsed| self.binder(dialect, &no_tables, self.now)?.data_type(&parsed));
        Type::of(&arrow.map_err(Error::unplaced)?)
    }
}

impl Session {
    fn new(limits: Limits) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(limits.threads)
            .thread_stack_size(STACK_BYTES / 8)
            .on_thread_start(move || limits.restrained.then(restrain_thread).unwrap_or_default())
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
        options.time_zone = Some("UTC".to_owned());
        options.sort_spill_reservation_bytes =
            options.sort_spill_reservation_bytes.min(query_memory / 16 / limits.threads);
        let builder =
            SessionStateBuilder::new().with_config(config).with_runtime_env(environment).with_default_features();
        let mut builder = binder::configure(builder);
        tuning::install(&mut builder);
        let serial = builder.build();
        let mut parallel = serial.clone();
        parallel.config_mut().options_mut().execution.target_partitions = limits.threads;
        if limits.memory / limits.threads >= AMPLE_MEMORY_PER_THREAD {
            *parallel.config_mut() = parallel.config().clone().with_batch_size(LARGE_BATCH_ROWS);
        }
        Ok(Self { runtime, serial, parallel })
    }
}
