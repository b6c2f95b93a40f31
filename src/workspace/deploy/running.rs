//! Running: one pass over what is due.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use super::pending_work::{PendingWork, Survey};
use crate::apply::{Context, Notifier, Report};
use crate::config::targets::Topic;
use crate::error::{Remark, Result};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{OpId, Outcome, no_environment};
use crate::state::WriterLock;
use crate::time::{Timestamp, show};
use crate::workspace::{Span, Workspace};

#[derive(Clone, Debug, Default)]
pub struct RunRequest {
    pub env: Option<EnvName>,
    pub span: Span,
    pub select: Vec<String>,
    pub no_auto_upstream: bool,
    pub ignore_cron: bool,
    pub force: Vec<String>,
    pub ignore_signals: bool,
    pub skip_janitor: bool,
    pub stop_on_env_update: bool,
}

pub struct Ran {
    /// `None` if it was not worth recording.
    pub report: Option<Report>,
    pub pending: PendingWork,
    /// The plan or revert whose models it ran.
    pub applied_by: OpId,
    pub stopped_by_update: bool,
}

/// What the scheduler adds to a run.
pub struct Pass<'a> {
    pub now: Timestamp,
    /// Passed over as if paused, until their time to try again.
    pub resting: &'a BTreeSet<ModelName>,
    pub stop: &'a AtomicBool,
    pub records_idle: bool,
    /// The plan or revert that the last pass ran.
    pub applied_by: Option<OpId>,
}

impl Workspace {
    /// Reads no model file. A failed build is in the report.
    pub fn run(&self, request: &RunRequest) -> Result<Ran> {
        let now = Self::clock(request.span.execution_time.as_ref());
        let resting = BTreeSet::new();
        let stop = AtomicBool::new(false);
        self.pass(request, &Pass { now, resting: &resting, stop: &stop, records_idle: true, applied_by: None })
    }

    /// A run that cannot begin has no operation to tell of its failure, so that is told here.
    pub fn pass(&self, request: &RunRequest, pass: &Pass) -> Result<Ran> {
        self.work_off(request, pass).inspect_err(|error| {
            let mut notifier =
                Notifier::new(&self.config.audience, &self.events, &self.env_or_default(request.env.clone()), None);
            notifier.announce(Topic::RunFailure, Self::wall(), error, Vec::new());
        })
    }

    /// One clock and one listing of each source, for as many operations as it takes: it ends one to let a waiting
    /// command in, and begins another if its own work may have satisfied a signal.
    fn work_off(&self, request: &RunRequest, pass: &Pass) -> Result<Ran> {
        let env = self.env_or_default(request.env.clone());
        let engine = self.engine(pass.now);
        let path = &self.config.state;
        if !path.exists() {
            return self.config.check_ownership().and(Err(no_environment(&env, [].iter())));
        }
        let mut report: Option<Report> = None;
        let mut applied_by = pass.applied_by;
        let mut resting = pass.resting.clone();
        let mut request = request.clone();
        loop {
            let writer = self.writer(WriterLock::acquire_for_run(path, |holder| self.tell_of_waiting(holder))?)?;
            let Survey { state, tasks, pending, awaits_query, .. } =
                self.survey(&request, &resting, writer.read()?, &engine)?;
            let environment = state.environment(&env)?;
            let stopped_by_update =
                request.stop_on_env_update && applied_by.replace(environment.op).is_some_and(|op| op != environment.op);
            let corrections = pending.late_data.iter().filter(|late| late.is_new_correction());
            let corrections: Vec<String> = corrections.map(ToString::to_string).collect();
            let is_behind = tasks.iter().any(|task| task.is_behind);
            let has_tasks = tasks.iter().any(|task| task.has_work() || (task.checks_anyway && report.is_none()));
            let has_work = (has_tasks || is_behind || !corrections.is_empty()) && !stopped_by_update;
            if report.is_none() && (has_work || pass.records_idle) {
                self.remark(pending.late_data.iter().map(|late| late.remark()));
                self.remark(clock_ahead(pass.now));
            }
            let has_yielded = AtomicBool::new(false);
            let must_stop = || {
                let is_wanted = has_yielded.load(Ordering::Relaxed) || WriterLock::is_wanted(path);
                has_yielded.fetch_or(is_wanted, Ordering::Relaxed) || is_wanted || pass.stop.load(Ordering::Relaxed)
            };
            let context =
                Context { must_stop: &must_stop, late_data: &corrections, ..self.context(&engine, &writer, &state) };
            if has_work || (report.is_none() && pass.records_idle) {
                let latest = context.run(environment, &tasks, resting.len())?;
                let has_built = !latest.built.is_empty();
                // Changes that were only looked at may have left intervals to build.
                let has_looked = is_behind && latest.outcome == Outcome::NothingToDo;
                if !has_yielded.load(Ordering::Relaxed) {
                    request.force.clear();
                }
                resting.extend(latest.failed.iter().cloned());
                report = Some(report.into_iter().fold(latest, |later, earlier| earlier.followed_by(later)));
                let goes_on = has_yielded.load(Ordering::Relaxed) || (awaits_query && has_built) || has_looked;
                if goes_on && !pass.stop.load(Ordering::Relaxed) {
                    continue;
                }
            }
            if report.is_some()
                && !request.skip_janitor
                && !stopped_by_update
                && let Err(error) = context.tidy_after_run(self.config.retention)
            {
                self.remark([Remark::Warning(format!("the janitor failed, which does not affect the run: {error}"))]);
            }
            let reason =
                pending.reason.filter(|_| report.as_ref().is_none_or(|report| report.outcome == Outcome::NothingToDo));
            return Ok(Ran {
                report,
                pending: PendingWork { reason, ..pending },
                applied_by: environment.op,
                stopped_by_update,
            });
        }
    }
}

fn clock_ahead(now: Timestamp) -> Option<Remark> {
    (now > Workspace::wall()).then(|| {
        Remark::Warning(format!(
            "the execution time {} is in the future; a run at an earlier time builds the intervals since then again",
            show(now)
        ))
    })
}
