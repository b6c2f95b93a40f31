//! Each model's record in `vulcan history`. Every step goes to the committer, so the record is
//! right even if the process is killed.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Work;
use crate::engine::Sample;
use crate::error::{Error, Result};
use crate::model::Audit;
use crate::name::ModelName;
use crate::plan::Task;
use crate::snapshot::{Activity, AuditResult, ModelOutcome, ModelRun};
use crate::state::Commit;

pub type Journal = Mutex<BTreeMap<ModelName, ModelRun>>;

impl From<ModelRun> for Commit {
    fn from(run: ModelRun) -> Self {
        Self {
            activity: Activity {
                model_runs: vec![run],
                ..Activity::default()
            },
            ..Self::default()
        }
    }
}

impl Work<'_> {
    /// Changes the model's record, and returns it to be committed.
    pub(super) fn update_run(&self, task: &Task, change: impl FnOnce(&mut ModelRun)) -> ModelRun {
        let model = task.snapshot.name();
        let now = (self.context.wall)();
        let mut journal = self.journal.lock();
        let run = journal
            .entry(model.clone())
            .or_insert_with(|| ModelRun::begin(self.context.state.next_op, model, now));
        if run.outcome == ModelOutcome::Running {
            run.seconds = now.duration_since(run.started_at).as_secs_f64().max(0.0);
        }
        change(run);
        run.clone()
    }

    /// Changes the model's record, and commits it.
    pub(super) fn log_run(&self, task: &Task, change: impl FnOnce(&mut ModelRun)) -> Result<()> {
        self.committer
            .send(Commit::from(self.update_run(task, change)).into())
    }

    /// `position` tells two uses of one audit apart.
    pub(super) fn note_audit(&self, task: &Task, position: usize, audit: &Audit, failing: &Sample) {
        let failing_rows = failing.total;
        tracing::debug!(audit = %audit.name, failing_rows, blocking = audit.blocking, "audited");
        let samples = failing.records();
        self.update_run(task, |run| {
            match run
                .audits
                .iter_mut()
                .find(|known| known.position == position)
            {
                Some(known) if known.failing_rows == 0 => {
                    known.failing_rows = failing_rows;
                    known.samples = samples;
                }
                Some(known) => known.failing_rows += failing_rows,
                None => run.audits.push(AuditResult {
                    name: audit.name.clone(),
                    position,
                    blocking: audit.blocking,
                    failing_rows,
                    samples,
                }),
            }
        });
    }

    /// A model that had nothing to build or to audit leaves no record.
    pub(super) fn log_end(
        &self,
        task: &Task,
        unchanged: bool,
        error: Option<&Error>,
    ) -> Result<()> {
        if error.is_none() && !self.journal.lock().contains_key(task.snapshot.name()) {
            return Ok(());
        }
        self.log_run(task, |run| {
            run.error = error.map(Error::to_string);
            run.outcome = match error {
                Some(_) => ModelOutcome::Failed,
                None if unchanged => ModelOutcome::Unchanged,
                None if run.intervals.is_empty() && !run.audits.is_empty() => ModelOutcome::Audited,
                // It had not begun when the run had to stop.
                None if run.intervals.is_empty() => ModelOutcome::Interrupted,
                None => ModelOutcome::Built,
            };
        })
    }
}
