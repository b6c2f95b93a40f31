//! The library's front door: one project with one gateway. It joins the layers, and supplies the
//! wall clock.

mod deploy;
mod inspect;
mod maintain;
mod span;

use std::sync::Arc;

pub use deploy::history::AsOf;
pub use deploy::pending_work::{Idle, PendingWork};
pub use deploy::plan_request::PlanRequest;
pub use deploy::planning::Planned;
pub use deploy::running::{RunOutcome, RunRequest};
pub use inspect::auditing::AuditReport;
pub use inspect::graph::Graph;
pub use inspect::lineage::{LineageReport, LineageStep};
pub use inspect::rendering::Expand;
pub use inspect::table_diff::{DiffRequest, TableDiff};
pub use inspect::testing::{DIFF_ROWS, TestRequest};
pub use inspect::{EnvironmentInfo, Info};
pub use maintain::verifying::Verified;
pub use span::Span;

use crate::apply::{ApplyContext, Event, Events};
use crate::config::{Config, Location, Remarked};
use crate::engine::{Engine, Limits};
use crate::error::{Remark, Result};
use crate::name::EnvName;
use crate::project::{Definitions, Project, Renames};
use crate::snapshot::{StateView, no_environment};
use crate::state::{Ownership, StateReader, Writer, WriterLock, read_blob};
use crate::storage::keep_from_others;
use crate::time::{TimeSpec, Timestamp};

pub struct Workspace {
    pub config: Config,
    events: Events,
}

impl Workspace {
    pub fn open(location: &Location, events: Events) -> Result<Self> {
        let events: Events = Arc::new(move |event| match event {
            Event::Remark(remark) => events(Event::Remark(remark.without_secrets())),
            other => events(other),
        });
        let Remarked {
            value: config,
            remarks,
        } = Config::load(location)?;
        let workspace = Self { config, events };
        workspace.remark(remarks);
        if workspace.config.is_clone {
            workspace.remark([Remark::Notice(format!(
                "this state is a clone, and writes only to {}",
                workspace.config.warehouse.root
            ))]);
        }
        Ok(workspace)
    }

    pub fn env_or_default(&self, env: Option<EnvName>) -> EnvName {
        env.unwrap_or_else(|| self.config.default_environment.clone())
    }

    fn remark(&self, remarks: impl IntoIterator<Item = Remark>) {
        for remark in remarks {
            (self.events)(Event::Remark(remark));
        }
    }

    /// Passes the remarks on to the user.
    fn show<T>(&self, remarked: Remarked<T>) -> T {
        self.remark(remarked.remarks);
        remarked.value
    }

    /// The time that models see.
    fn clock(execution_time: Option<&TimeSpec>) -> Timestamp {
        execution_time.map_or_else(Self::wall, |time| time.as_start(Self::wall()))
    }

    /// In whole microseconds, as SQL has it.
    fn wall() -> Timestamp {
        Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or_default()
    }

    fn engine(&self, now: Timestamp) -> Engine {
        let state = self.config.state.clone();
        Engine::new(
            self.config.root.clone(),
            self.config.warehouse.clone(),
            Limits::new(self.config.memory_limit, self.config.threads),
            now,
        )
        .with_python(self.config.python.clone())
        .with_blobs(Arc::new(move |blob| read_blob(&state, blob)))
    }

    fn reader(&self) -> Result<StateReader> {
        self.config.read_state()
    }

    /// Types the definitions, passing on what was remarked even if that fails.
    fn build(
        &self,
        definitions: &mut Definitions,
        state: &StateView,
        env: &EnvName,
        engine: &Engine,
    ) -> Result<Project> {
        let project = self.show(Project::build(definitions, state, env, engine))?;
        let renames = self.show(Renames::find(&project, state, env, engine)?);
        Ok(Project { renames, ..project })
    }

    /// The local files, typed as for prod.
    fn local_project(&self) -> Result<Project> {
        let definitions = Definitions::read(&self.config)?;
        let state = self.reader()?.view()?;
        self.build(
            &mut self.show(definitions),
            &state,
            &EnvName::prod(),
            &self.engine(Self::wall()),
        )
    }

    /// The local files, untyped. Fails if one cannot be read.
    fn checked_definitions(&self) -> Result<Definitions> {
        let definitions = self.show(Definitions::read(&self.config)?);
        definitions.check()?;
        Ok(definitions)
    }

    /// For changing an environment, so it makes no state where there is none.
    fn writer_for(&self, env: &EnvName, purpose: &str) -> Result<Writer> {
        if !self.config.state.exists() {
            return Err(no_environment(env, [].iter()));
        }
        self.writer(self.lock(purpose)?)
    }

    fn lock(&self, purpose: &str) -> Result<WriterLock> {
        let lock = WriterLock::acquire(&self.config.state, purpose, |holder| {
            self.notice_waiting(holder)
        })?;
        self.config.claim_home()?;
        keep_from_others(&self.config.state);
        Ok(lock)
    }

    fn notice_waiting(&self, holder: &str) {
        self.remark([Remark::Notice(format!("waiting for {holder} to finish"))]);
    }

    /// Opens the state for writing, once the warehouse is known to be its own.
    fn writer(&self, lock: WriterLock) -> Result<Writer> {
        let ownership = Ownership::read(&self.config.warehouse)?;
        ownership.check(&self.reader()?)?;
        self.writer_taking_over(lock, ownership)
    }

    fn writer_taking_over(&self, lock: WriterLock, ownership: Ownership) -> Result<Writer> {
        let events = self.events.clone();
        self.config.claim_home()?;
        Writer::open(
            lock,
            ownership,
            self.config.state_owner.clone(),
            self.config.macro_runner(),
            move |error| {
                events(Event::Remark(Remark::Warning(format!(
                    "the state's copy in the warehouse is out of date: {error}"
                ))))
            },
        )
    }

    fn context<'a>(
        &'a self,
        engine: &'a Engine,
        writer: &'a Writer,
        state: &'a StateView,
    ) -> ApplyContext<'a> {
        ApplyContext {
            engine,
            writer,
            state,
            project: &self.config.root,
            events: &self.events,
            audience: &self.config.audience,
            wall: Self::wall,
            late_data: &[],
            must_stop: &|| false,
        }
    }
}
