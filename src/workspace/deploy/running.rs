//! Running: one pass over what is due.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::late_data::{self, LateData};
use super::pending_work::{PendingWork, Survey};
use crate::apply::{ApplyContext, Notifier, OperationReport};
use crate::config::targets::Topic;
use crate::engine::Engine;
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

pub struct RunOutcome {
    /// `None` if it was not worth recording.
    pub report: Option<OperationReport>,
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

/// What one operation of a run hands to the next.
struct RunProgress {
    request: RunRequest,
    /// With those that have failed in this run.
    resting: BTreeSet<ModelName>,
    /// Of all its operations so far.
    report: Option<OperationReport>,
    applied_by: Option<OpId>,
}

impl RunProgress {
    fn add(&mut self, latest: OperationReport) {
        self.resting.extend(latest.failed.iter().cloned());
        self.report = Some(match self.report.take() {
            Some(earlier) => earlier.followed_by(latest),
            None => latest,
        });
    }

    /// Notes the plan or revert that the environment is at. Returns whether the run stops because
    /// that has changed.
    fn follow_update(&mut self, applied_by: OpId) -> bool {
        let earlier = self.applied_by.replace(applied_by);
        self.request.stop_on_env_update && earlier.is_some_and(|op| op != applied_by)
    }
}

impl Workspace {
    /// Reads no model file. A failed build is in the report.
    pub fn run(&self, request: &RunRequest) -> Result<RunOutcome> {
        let now = Self::clock(request.span.execution_time.as_ref());
        let resting = BTreeSet::new();
        let stop = AtomicBool::new(false);
        self.pass(
            request,
            &Pass {
                now,
                resting: &resting,
                stop: &stop,
                records_idle: true,
                applied_by: None,
            },
        )
    }

    /// A run that cannot begin has no operation to tell of its failure, so that is told here.
    pub(super) fn pass(&self, request: &RunRequest, pass: &Pass) -> Result<RunOutcome> {
        self.run_operations(request, pass).inspect_err(|error| {
            let mut notifier = Notifier::new(
                &self.config.audience,
                &self.events,
                &self.env_or_default(request.env.clone()),
                None,
            );
            notifier.announce(Topic::RunFailure, Self::wall(), error, Vec::new());
        })
    }

    /// One clock and one listing of each source, for as many operations as it takes: it ends one to
    /// let a waiting command in, and begins another if its own work may have satisfied a signal.
    fn run_operations(&self, request: &RunRequest, pass: &Pass) -> Result<RunOutcome> {
        let env = self.env_or_default(request.env.clone());
        let engine = self.engine(pass.now);
        if !self.config.state.exists() {
            self.config.check_ownership()?;
            return Err(no_environment(&env, [].iter()));
        }
        let mut progress = RunProgress {
            request: request.clone(),
            resting: pass.resting.clone(),
            report: None,
            applied_by: pass.applied_by,
        };
        loop {
            if let Some(outcome) = self.run_operation(&env, pass, &mut progress, &engine)? {
                return Ok(outcome);
            }
        }
    }

    /// Takes the writer lock, and builds what is due. `None` if another operation is to follow.
    fn run_operation(
        &self,
        env: &EnvName,
        pass: &Pass,
        progress: &mut RunProgress,
        engine: &Engine,
    ) -> Result<Option<RunOutcome>> {
        let path = &self.config.state;
        let writer = self.writer(WriterLock::acquire_for_run(path, |holder| {
            self.notice_waiting(holder)
        })?)?;
        let Survey {
            state,
            tasks,
            pending,
            awaits_query,
            ..
        } = self.survey(&progress.request, &progress.resting, writer.read()?, engine)?;
        let environment = state.environment(env)?;
        let stopped_by_update = progress.follow_update(environment.op);

        let is_first = progress.report.is_none();
        let corrections = late_data::new_corrections(&pending.late_data);
        let is_behind = tasks.iter().any(|task| task.is_behind);
        let has_tasks = tasks
            .iter()
            .any(|task| task.has_work() || (task.checks_anyway && is_first));
        let has_work = (has_tasks || is_behind || !corrections.is_empty()) && !stopped_by_update;

        let has_yielded = AtomicBool::new(false);
        let must_stop = || yields_lock(&has_yielded, path) || pass.stop.load(Ordering::Relaxed);
        let context = ApplyContext {
            must_stop: &must_stop,
            late_data: &corrections,
            ..self.context(engine, &writer, &state)
        };
        if has_work || (is_first && pass.records_idle) {
            if is_first {
                self.remark(pending.late_data.iter().map(LateData::remark));
                self.remark(clock_ahead(pass.now));
            }
            let latest = context.run(environment, &tasks, progress.resting.len())?;
            let may_have_satisfied_signal = awaits_query && !latest.built.is_empty();
            // Changes that were only looked at may have left intervals to build.
            let has_only_looked = is_behind && latest.outcome == Outcome::NothingToDo;
            let has_yielded = has_yielded.load(Ordering::Relaxed);
            if !has_yielded {
                progress.request.force.clear();
            }
            progress.add(latest);
            if (has_yielded || may_have_satisfied_signal || has_only_looked)
                && !pass.stop.load(Ordering::Relaxed)
            {
                return Ok(None);
            }
        }
        let outcome = RunOutcome {
            report: progress.report.take(),
            pending,
            applied_by: environment.op,
            stopped_by_update,
        };
        Ok(Some(self.finish_run(outcome, &progress.request, &context)))
    }

    /// Cleans up after a run that is on record. One that did something has no reason to be idle.
    fn finish_run(
        &self,
        mut outcome: RunOutcome,
        request: &RunRequest,
        context: &ApplyContext,
    ) -> RunOutcome {
        let Some(report) = &outcome.report else {
            return outcome;
        };
        if !request.skip_janitor && !outcome.stopped_by_update {
            self.tidy_after_run(context);
        }
        if report.outcome != Outcome::NothingToDo {
            outcome.pending.reason = None;
        }
        outcome
    }

    fn tidy_after_run(&self, context: &ApplyContext) {
        if let Err(error) = context.tidy_after_run(self.config.retention) {
            self.remark([Remark::Warning(format!(
                "the janitor failed, which does not affect the run: {error}"
            ))]);
        }
    }
}

/// Whether another command waits for the writer lock, or has done so during this operation.
fn yields_lock(has_yielded: &AtomicBool, state: &Path) -> bool {
    if !has_yielded.load(Ordering::Relaxed) && WriterLock::is_wanted(state) {
        has_yielded.store(true, Ordering::Relaxed);
    }
    has_yielded.load(Ordering::Relaxed)
}

fn clock_ahead(now: Timestamp) -> Option<Remark> {
    if now <= Workspace::wall() {
        return None;
    }
    Some(Remark::Warning(format!(
        "the execution time {} is in the future; a run at an earlier time builds the intervals \
         since then again",
        show(now)
    )))
}
