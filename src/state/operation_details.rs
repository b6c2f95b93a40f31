//! One operation in full, and whether one that has not ended is still going.

use std::path::Path;

use serde::Serialize;

use super::{StateReader, WriterLock};
use crate::error::Result;
use crate::snapshot::{Inspection, ModelOutcome, ModelRun, OpId, Operation, Outcome};

/// The operation that is under way, if any. Every other unfinished one was interrupted.
pub struct RunningOperation(Option<OpId>);

impl RunningOperation {
    /// `read_again` opens a later commit of the state at `path`.
    pub fn find(
        reader: &StateReader,
        path: &Path,
        read_again: impl FnOnce() -> Result<StateReader>,
    ) -> Result<Self> {
        let is_open = |operation: &Operation| operation.outcome == Outcome::Unfinished;
        let Some(last) = reader.last_operation()?.filter(is_open) else {
            return Ok(Self(None));
        };
        // If the lock is free, it may have been given up since `reader` was opened.
        let was_running = WriterLock::is_held_by(path, last.process)
            || read_again()?
                .operation(last.id)?
                .is_some_and(|now| !is_open(&now));
        Ok(Self(was_running.then_some(last.id)))
    }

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
pub struct OperationDetails {
    #[serde(flatten)]
    pub operation: Operation,
    pub models: Vec<ModelRun>,
    pub checks: Vec<Inspection>,
}

impl OperationDetails {
    pub fn read(
        reader: &StateReader,
        standing: &RunningOperation,
        operation: Operation,
    ) -> Result<Self> {
        let mut models = reader.model_runs(Some(operation.id))?;
        for run in &mut models {
            run.outcome = standing.of_model(run);
        }
        models.sort_by_key(|run| run.started_at);
        let checks = reader.inspections(Some(operation.id))?;
        Ok(Self {
            operation: Operation {
                outcome: standing.of(&operation),
                ..operation
            },
            models,
            checks,
        })
    }
}
