//! What all operations share: an entry in the history, a committer, notifications, and cleaning up
//! after a failure.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;

use super::alerts::OperationTopics;
use super::committer::Committer;
use super::journal::Journal;
use super::staging::Staging;
use super::{ApplyContext, Notifier, OperationReport, Work};
use crate::config::targets::Topic;
use crate::engine::Models;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::plan::{Plan, Task};
use crate::snapshot::{Environment, Operation, OperationKind, Outcome, Totals};
use crate::state::Commit;

/// What an operation sets out to do.
pub(super) struct Intent<'a> {
    pub kind: OperationKind,
    pub summary: String,
    pub totals: Totals,
    pub plan: Option<&'a Plan>,
}

impl From<OperationKind> for Intent<'_> {
    fn from(kind: OperationKind) -> Self {
        Self {
            kind,
            summary: String::new(),
            totals: Totals::default(),
            plan: None,
        }
    }
}

impl ApplyContext<'_> {
    /// Logs the operation, runs `body` beside a committer, and logs how it ended. A failure of
    /// `body` is in the report.
    pub(super) fn operate(
        &self,
        Intent {
            kind,
            summary,
            totals,
            plan,
        }: Intent,
        environment: &Environment,
        tasks: &[Task],
        seeds: &HashMap<Digest, Bytes>,
        body: impl FnOnce(&Work, &mut OperationReport) -> Result<()>,
    ) -> Result<OperationReport> {
        let id = self.state.next_op;
        let totals = Totals {
            due: tasks.iter().filter(|task| task.computes_rows()).count() as u64,
            ..totals
        };
        let has_work = tasks.iter().any(Task::has_work);
        let is_idle_run = kind == OperationKind::Run && !has_work;
        let topics = if is_idle_run {
            None
        } else {
            OperationTopics::for_kind(kind)
        };
        let notifier = Mutex::new(Notifier::new(
            self.audience,
            self.events,
            &environment.name,
            Some(id),
        ));
        let begun = Operation::begin(
            id,
            kind,
            environment.name.clone(),
            self.engine.now,
            (self.wall)(),
        );
        let operation = Operation {
            summary: summary.clone(),
            totals,
            ..begun
        };
        let mut report = OperationReport::new(id, environment.name.clone());
        let models = self.models_for(kind, environment, tasks)?;
        std::thread::scope(|scope| {
            let work = Work {
                context: self,
                environment,
                tasks,
                plan,
                models,
                staging: Staging::new(self, environment, tasks, seeds),
                late_data: Mutex::new(self.late_data.to_vec()),
                journal: Journal::default(),
                notifier,
                committer: Committer::start(scope, self, operation),
                statement_lock: Mutex::default(),
                replaced_exports: Mutex::default(),
            };
            if has_work || kind == OperationKind::Check {
                // On record from the start, so that an operation that is killed shows as
                // interrupted.
                work.committer.send(Commit::default().into())?;
            }
            if let Some(topics) = topics {
                work.announce(topics.start, summary, Vec::new());
            }
            report.error = body(&work, &mut report).err();
            work.finish(kind, topics, &mut report)
        })?;
        self.write_metrics();
        Ok(report)
    }

    /// The models whose queries the operation may analyse.
    fn models_for(
        &self,
        kind: OperationKind,
        environment: &Environment,
        tasks: &[Task],
    ) -> Result<Models> {
        // A revert has no tasks, and tries the code that it replaces.
        let served = if kind == OperationKind::Revert {
            self.state
                .snapshots_of(self.state.environment(&environment.name)?)?
        } else {
            Default::default()
        };
        let snapshots = tasks
            .iter()
            .map(|task| &task.snapshot)
            .chain(served.values());
        Ok(Models::new(snapshots, self.state, &environment.name))
    }
}

impl Work<'_> {
    /// Undoes what was not promoted, logs the outcome, and sends the last notifications.
    fn finish(
        self,
        kind: OperationKind,
        topics: Option<OperationTopics>,
        report: &mut OperationReport,
    ) -> Result<()> {
        if !report.promoted {
            let restored = self.restore_exports();
            report.error = Error::all(report.error.take().into_iter().chain(restored.err())).err();
        }
        if report.error.is_some() {
            report.outcome = Outcome::Failure;
        }
        self.staging.discard_uncommitted();
        self.announce_faults(report);
        let late_data = self.late_data.lock().join("\n");
        if !late_data.is_empty() {
            self.announce(Topic::LateData, late_data, Vec::new());
        }
        let finished = self.committer.finish(report.outcome, report.error.as_ref());
        let Some(topics) = topics else {
            return finished;
        };
        let (topic, detail) = match &finished {
            Ok(()) if report.error.is_none() => (topics.end, report.closing_message()),
            Ok(()) => (topics.failure, report.closing_message()),
            // Whoever started a run announces a failure that is returned.
            Err(_) if kind == OperationKind::Run => return finished,
            Err(error) => (topics.failure, error.into()),
        };
        self.notifier
            .lock()
            .announce(topic, (self.context.wall)(), detail, Vec::new());
        finished
    }
}
