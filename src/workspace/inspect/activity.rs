//! One operation in full, and whether one that has not ended is still going.

use serde::Serialize;

use crate::error::Result;
use crate::snapshot::{Inspection, ModelOutcome, ModelRun, OpId, Operation, Outcome};
use crate::state::{Reader, WriterLock};
use crate::workspace::{AsOf, Workspace};

/// The operation that is under way, if any. Every other unfinished one was interrupted.
pub struct Standing(Option<OpId>);

impl Standing {
    pub fn of(&self, operation: &Operation) -> Outcome {
        match operation.outcome {
            Outcome::Unfinished if self.0 == Some(operation.id) => Outcome::Running,
            Outcome::Unfinished => Outcome::Interrupted,
            ended => ended,
        }
    }

    pub fn of_model(&self, run: &ModelRun) -> ModelOutcome {
        if run.outcome == ModelOutcome::Running && self.0 != Some(run.op) {
            ModelOutcome::Interrupted
        } else {
            run.outcome
        }
    }
}

#[derive(Serialize)]
pub struct Account {
    #[serde(flatten)]
    pub operation: Operation,
    pub models: Vec<ModelRun>,
    pub checks: Vec<Inspection>,
}

impl Workspace {
    pub fn account(&self, id: OpId) -> Result<Account> {
        let reader = self.reader()?;
        let operation = AsOf::Operation(id).operation(&reader)?;
        let standing = self.standing(&reader)?;
        let mut models = reader.model_runs(Some(id))?;
        for run in models.iter_mut() {
            run.outcome = standing.of_model(run);
        }
        models.sort_by_key(|run| run.started_at);
        let operation = Operation { outcome: standing.of(&operation), ..operation };
        Ok(Account { operation, models, checks: reader.inspections(Some(id))? })
    }

    pub fn standing(&self, reader: &Reader) -> Result<Standing> {
        let is_open = |operation: &Operation| operation.outcome == Outcome::Unfinished;
        let Some(last) = reader.last_operation()?.filter(is_open) else { return Ok(Standing(None)) };
        // If the lock is free, it may have been given up since `reader` was opened.
        let was_running = WriterLock::is_held_by(&self.config.state, last.process)
            || self.reader()?.operation(last.id)?.is_some_and(|now| !is_open(&now));
        Ok(Standing(was_running.then_some(last.id)))
    }
}
