//! Types queries, traces their lineage and runs them, on DataFusion.
//!
//! One `Engine` serves one command. It has one clock, and lists and inspects each source once. Its
//! methods block, so callers are plain threads.
//!
//! - `catalog` binds a query to stored tables (`scan`), sources (`source_rows`), views and Python
//!   (`python`). `test_inputs` does so for unit tests. The result is `Rows`.
//! - `execution` runs `Rows` in the `session`, within its `memory`, after the `optimizer`.
//! - `output` turns them into text, files and messages.
//! - `analysis` reads plans: for columns and lineage, and for what a change of input means.

mod analysis;
mod catalog;
mod earlier_files;
mod execution;
mod memory;
mod optimizer;
mod output;
mod python;
mod rows;
mod scan;
mod session;
mod source_rows;
#[cfg(test)]
mod sql_tests;
mod test_inputs;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use analysis::changes::{Differing, FileChanges, ParentChange};
pub use analysis::conditions::Conditions;
pub use analysis::conditions::models::{ModelInput, Models};
pub use analysis::deduplication::ranking::Ranking;
pub use analysis::deduplication::tombstones::Winners;
pub use analysis::deduplication::{Losers, Versions};
pub use analysis::describe::{ModelDescription, TableShape};
pub use analysis::left_out::LeftOut;
pub use analysis::lost_input::earlier_input::EarlierInput;
pub use analysis::lost_input::grouping::RowGrouping;
pub use analysis::lost_input::patches::{BeforeLateRows, PatchLayout};
pub use analysis::lost_input::sizes::Sizes;
pub use catalog::{Catalog, QueryDependencies, ResolvedTable};
pub use earlier_files::EarlierFiles;
pub use output::export::ExportFormat;
pub use output::grid::{Grid, cell_text, spelled_as};
pub use output::results::{Page, PageFormat, ResultFile};
pub use output::sample::Sample;
pub use output::wire::{
    WIRE_TYPES, WireType, text_of_binary, type_modifier, wire_rows, wire_type, wire_type_name,
};
use parking_lot::RwLock;
pub use rows::Rows;

use self::analysis::lost_input::key_sets;
use self::analysis::query_tracing::TypingTables;
use self::session::EngineSession;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::QueryDeadline;
use crate::model::{Column, Type};
use crate::sql::{parse_data_type, tokenize};
use crate::storage::Warehouse;
use crate::time::Timestamp;
use crate::{binder, functions, sources};

/// Planning recurses once per level of a query and of the views under it. Untouched stack costs no
/// memory.
pub const STACK_BYTES: usize = 256 << 20;
/// The share of the machine's or the cgroup's memory to use when the config sets no limit.
const DEFAULT_MEMORY_SHARE: f64 = 0.6;
/// The share of the limit that queries get. The rest is for rows on their way into files.
const QUERY_MEMORY_SHARE: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory: usize,
    pub threads: usize,
    /// Whether functions refuse to make huge values, because the queries come from clients.
    pub restrained: bool,
}

impl Limits {
    pub fn new(memory: Option<usize>, threads: Option<usize>) -> Self {
        Self {
            memory: memory
                .unwrap_or_else(|| (machine_memory() as f64 * DEFAULT_MEMORY_SHARE) as usize),
            threads: threads
                .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
            restrained: false,
        }
    }

    /// Holds the functions that run on this thread to these limits.
    fn apply_to_thread(self) {
        functions::limit_thread(self.memory / self.threads.max(1));
        if self.restrained {
            functions::apply_server_limits();
        }
    }

    /// What each of the tables that are being written at once may hold.
    pub fn memory_per_sink(self) -> usize {
        (self.memory as f64 * (1.0 - QUERY_MEMORY_SHARE)) as usize / self.threads.max(1)
    }
}

fn machine_memory() -> u64 {
    const IF_UNKNOWN: u64 = 4 << 30;
    let Ok(mut system) = sysinfo::System::new() else {
        return IF_UNKNOWN;
    };
    system.refresh_memory();
    let of_process = sysinfo::get_current_pid().ok().and_then(|pid| {
        let process = sysinfo::ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(process, false, sysinfo::ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let cgroups = [of_process, system.cgroup_limits()]
        .into_iter()
        .flatten()
        .map(|limits| limits.total_memory);
    cgroups
        .chain([system.total_memory()])
        .filter(|bytes| *bytes > 0)
        .min()
        .unwrap_or(IF_UNKNOWN)
}

pub struct Engine {
    pub warehouse: Warehouse,
    pub limits: Limits,
    /// The time that models see.
    pub now: Timestamp,
    pub sources: sources::Sources,
    /// Made on first use: a plan that finds nothing changed never needs it.
    session: Arc<OnceLock<Result<EngineSession>>>,
    /// Held shared by each query, and alone by one that ran out of memory and tries again.
    memory_lock: Arc<RwLock<()>>,
    halt: Option<QueryDeadline>,
    python: Option<Arc<crate::python::Python>>,
    blobs: Option<Arc<key_sets::Blobs>>,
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
            session: Arc::default(),
            memory_lock: Arc::default(),
            halt: None,
            python: None,
            blobs: None,
        }
    }

    /// An engine for one more command, with its own clock and listings. The two share their threads
    /// and their memory.
    pub fn fork(&self, now: Timestamp, halt: Option<QueryDeadline>) -> Self {
        Self {
            session: self.session.clone(),
            memory_lock: self.memory_lock.clone(),
            halt,
            sources: self.sources.fork(),
            python: self.python.clone(),
            blobs: self.blobs.clone(),
            ..Self::new(
                self.sources.project.clone(),
                self.warehouse.clone(),
                self.limits,
                now,
            )
        }
    }

    fn session(&self) -> Result<&EngineSession> {
        self.limits.apply_to_thread();
        self.session
            .get_or_init(|| EngineSession::new(self.limits))
            .as_ref()
            .map_err(Error::clone)
    }

    fn binder<'a>(
        &'a self,
        dialect: Dialect,
        tables: &'a dyn binder::TableResolver,
        now: Timestamp,
    ) -> Result<binder::Binder<'a>> {
        Ok(binder::Binder {
            dialect,
            tables,
            state: &self.session()?.serial,
            now,
        })
    }

    /// The type that `sql` names in the dialect.
    pub fn parse_type(&self, sql: &str, dialect: Dialect) -> Result<Type> {
        Ok(self.parse_column("", sql, dialect)?.of)
    }

    /// A column of the type that `sql` names.
    pub fn parse_column(&self, name: &str, sql: &str, dialect: Dialect) -> Result<Column> {
        let parsed = tokenize(sql, dialect.syntax())
            .and_then(|tokens| parse_data_type(tokens, dialect.syntax()));
        let no_tables = TypingTables::new(
            self,
            &|name| Err(Error::bug(format!("a type read {name}"))),
            dialect,
            &[],
        );
        let typed = parsed.and_then(|parsed| {
            self.binder(dialect, &no_tables, self.now)?
                .data_type(&parsed)
        });
        let (arrow, subtype) = typed.map_err(Error::unplaced)?;
        Ok(Column {
            name: name.to_owned(),
            of: Type::of(&arrow)?,
            subtype,
        })
    }
}
