//! Does what a plan or a run decided: builds, audits, commits, promotes and cleans up. It holds the
//! writer lock.
//!
//! Every batch takes one path: write new files, audit them, sync them, then one transaction that
//! names them. A crash anywhere on it leaves only files that nothing names. To follow that path,
//! read in this order:
//!
//! 1. `commands` has the steps of a plan, a run and a revert. `operation` logs each and sets up its
//!    `Work`.
//! 2. `pool` runs the tasks side by side, one for each model.
//! 3. `build` performs one task, once `staleness` has found the intervals that its parents' changes
//!    reach.
//! 4. `pending_commit` gathers the batches of one commit. `batch` computes each, with `merge` and
//!    `audits`.
//! 5. `staging` holds the tables as the operation sees them, and `committer` makes them durable.
//!
//! `irreplaceable` protects rows whose input has gone, at several points on that path. A first
//! reading can skip it.

mod alerts;
mod analyzer;
mod audits;
mod batch;
mod build;
pub mod catalog_files;
mod commands;
mod committer;
mod events;
mod exports;
mod irreplaceable;
mod janitor;
mod journal;
mod merge;
mod new_files;
mod operation;
mod pending_commit;
mod pool;
mod quality;
mod report;
mod staging;
mod staleness;
mod statement_replay;
mod statements;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub use self::alerts::Notifier;
pub use self::analyzer::EngineAnalyzer;
pub use self::audits::failing_rows;
use self::committer::Committer;
pub use self::events::{Event, Events};
pub use self::janitor::Swept;
use self::journal::Journal;
pub use self::quality::Inspector;
pub use self::report::{BuiltModel, OperationReport};
use self::staging::Staging;
use crate::config::targets::Audience;
use crate::engine::{Conditions, Engine, Models, Rows};
use crate::error::{Remark, Result};
use crate::model::Window;
use crate::plan::{Plan, Task};
use crate::snapshot::{Environment, Manifest, Snapshot, StateView};
use crate::state::Writer;
use crate::time::{Interval, Timestamp};

/// What every operation works with.
pub struct ApplyContext<'a> {
    pub engine: &'a Engine,
    pub writer: &'a Writer,
    /// As read under the lock.
    pub state: &'a StateView,
    pub project: &'a Path,
    pub events: &'a Events,
    pub audience: &'a Audience,
    /// The real clock. The execution time is `engine.now`.
    pub wall: fn() -> Timestamp,
    /// The corrections to source files that were found on the way here, to be announced.
    pub late_data: &'a [String],
    /// Asked before each commit's work begins. Once true it stays true, and the rest is left for
    /// another operation.
    pub must_stop: &'a (dyn Fn() -> bool + Sync),
}

/// One operation under way. Its threads share it, and most files here add methods to it.
struct Work<'a> {
    context: &'a ApplyContext<'a>,
    environment: &'a Environment,
    tasks: &'a [Task],
    /// The plan that is being applied, if it is one.
    plan: Option<&'a Plan>,
    models: Models,
    staging: Staging<'a>,
    /// The warnings of late data and of rows that were kept, for one notification.
    late_data: Mutex<Vec<String>>,
    journal: Journal,
    notifier: Mutex<Notifier>,
    committer: Committer<'a>,
    /// Statements share their tables, so only one model runs its statements at a time.
    statement_lock: Mutex<()>,
    /// Each file that a plan of prod has exported, with the one that was there before.
    replaced_exports: Mutex<HashMap<PathBuf, Option<tempfile::TempPath>>>,
}

impl<'a> Work<'a> {
    fn emit(&self, event: Event) {
        (self.context.events)(event);
    }

    fn warn(&self, text: String) {
        self.emit(Event::Remark(Remark::Warning(text)));
    }

    fn notice(&self, text: String) {
        self.emit(Event::Remark(Remark::Notice(text)));
    }

    /// The analysis of how the model's query reads its inputs.
    fn conditions<'s>(&'s self, snapshot: &'s Snapshot) -> Conditions<'s> {
        Conditions::new(self.context.engine, &self.models, snapshot)
    }

    /// The interval, as of the execution time.
    fn window(&self, interval: Interval) -> Window {
        Window {
            interval,
            now: self.context.engine.now,
        }
    }

    /// All the rows of the table. Nothing is read until they are used.
    fn scan(&self, table: &Manifest) -> Result<Rows<'a>> {
        self.context.engine.scan(table, &table.files)
    }
}
