//! All that other programs may use. Each name here is a promise: add, but never change or remove.

mod error;
mod threads;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
pub use error::{Error, ErrorKind};
use parking_lot::Mutex;

use self::threads::{DropOnOwnThread, on_deep_stack};
use crate::apply;
use crate::apply::Event;
use crate::config::Location;
use crate::error::Remark;
use crate::time::TimeSpec;
use crate::workspace::{PlanRequest, Planned, RunRequest, Span, Workspace};

/// A project's folder, with its default gateway.
///
/// It may be shared between threads, and used beside the command line and the server: writers take
/// the same lock, and readers take none. Every method blocks.
pub struct Project {
    workspace: DropOnOwnThread<Workspace>,
    execution_time: Option<TimeSpec>,
    warnings: Arc<Mutex<BTreeSet<String>>>,
}

/// What applying the project's files to an environment would do.
#[must_use = "a plan changes nothing until it is applied"]
pub struct Plan<'a> {
    project: &'a Project,
    planned: DropOnOwnThread<Planned>,
}

/// What a plan or a run has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The names of the models that computed rows.
    pub built: Vec<String>,
}

impl Project {
    /// Reads the config in `folder`. Each plan reads the models anew.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let warnings = Arc::new(Mutex::new(BTreeSet::new()));
        let location = Location {
            root: folder.as_ref().into(),
            ..Location::default()
        };
        let noted = warnings.clone();
        let events = Arc::new(move |event| {
            if let Event::Remark(Remark::Warning(text) | Remark::Notice(text)) = event {
                noted.lock().insert(text);
            }
        });
        let workspace = on_deep_stack(|| Workspace::open(&location, events))?;
        Ok(Self {
            workspace: DropOnOwnThread::new(workspace),
            execution_time: None,
            warnings,
        })
    }

    /// Sets the time that models and queries take to be now, as `--execution-time` does.
    pub fn set_execution_time(&mut self, time: &str) -> Result<(), Error> {
        self.execution_time = Some(time.parse()?);
        Ok(())
    }

    /// Works out what `vulcan plan ENVIRONMENT` would do, with its unit tests and its linter. It
    /// changes nothing.
    pub fn plan(&self, environment: &str) -> Result<Plan<'_>, Error> {
        let request = PlanRequest {
            env: Some(environment.parse()?),
            span: self.span(),
            ..PlanRequest::default()
        };
        let planned = on_deep_stack(|| self.workspace.plan(&request))?;
        self.warnings.lock().extend(planned.warnings());
        Ok(Plan {
            project: self,
            planned: DropOnOwnThread::new(planned),
        })
    }

    /// Builds the intervals that are due, as `vulcan run ENVIRONMENT` does.
    ///
    /// If a model fails, so does this, once the models that do not need it are built.
    pub fn run(&self, environment: &str) -> Result<Report, Error> {
        let request = RunRequest {
            env: Some(environment.parse()?),
            span: self.span(),
            ..RunRequest::default()
        };
        Report::from_applied(on_deep_stack(|| self.workspace.run(&request))?.report)
    }

    /// Runs a query in the project's dialect on the last commit, and gathers all its rows in
    /// memory.
    ///
    /// There is always at least one batch, so that a result with no rows has a schema.
    pub fn query(&self, environment: &str, sql: &str) -> Result<Vec<RecordBatch>, Error> {
        let env = environment.parse()?;
        let time = self.execution_time.as_ref();
        Ok(on_deep_stack(|| {
            self.workspace
                .query(sql, Some(env), None, time, |rows| rows.batches())
        })?)
    }

    /// The warnings and notices that the command line would have printed, since this was last
    /// called.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut *self.warnings.lock())
            .into_iter()
            .collect()
    }

    fn span(&self) -> Span {
        Span {
            execution_time: self.execution_time.clone(),
            ..Span::default()
        }
    }
}

impl Plan<'_> {
    /// Whether there is nothing to change and nothing to build.
    pub fn is_empty(&self) -> bool {
        self.planned.plan.is_empty()
    }

    /// The names of the models that are added, removed or modified, directly or not.
    pub fn changed_models(&self) -> Vec<String> {
        self.planned
            .plan
            .changes
            .iter()
            .map(|change| change.model.to_string())
            .collect()
    }

    /// The names of the models that will compute rows.
    pub fn models_to_build(&self) -> Vec<String> {
        self.planned
            .plan
            .backfills()
            .map(|task| task.snapshot.name().to_string())
            .collect()
    }

    /// Builds what the plan says, and switches the environment over in one transaction.
    ///
    /// It fails with [`ErrorKind::Conflict`] if what the plan was made from has changed since.
    pub fn apply(self) -> Result<Report, Error> {
        let planned = self.planned.into_inner();
        Report::from_applied(on_deep_stack(|| self.project.workspace.apply(planned))?)
    }
}

impl Report {
    fn from_applied(report: Option<apply::OperationReport>) -> Result<Self, Error> {
        match report {
            Some(apply::OperationReport {
                error: Some(error), ..
            }) => Err(error.into()),
            Some(report) => Ok(Self {
                built: report
                    .built
                    .iter()
                    .map(|built| built.model.to_string())
                    .collect(),
            }),
            None => Ok(Self::default()),
        }
    }
}
