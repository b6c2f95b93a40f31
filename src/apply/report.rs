//! What an operation returns: the models that it built, and those that failed or were skipped.

use std::collections::HashSet;

use serde::Serialize;

use crate::error::Error;
use crate::name::{EnvName, ModelName};
use crate::plan::Task;
use crate::snapshot::{Inspection, OpId, Outcome};
use crate::time::IntervalSet;

#[derive(Debug, Serialize)]
pub struct OperationReport {
    pub id: OpId,
    pub environment: EnvName,
    pub outcome: Outcome,
    pub promoted: bool,
    pub built: Vec<BuiltModel>,
    /// Due, but marked done without computing, because nothing that they read has changed.
    pub unchanged: Vec<ModelName>,
    pub failed: Vec<ModelName>,
    /// Not tried, because a model above them failed.
    pub skipped: Vec<ModelName>,
    pub checks: Vec<Inspection>,
    #[serde(skip)]
    pub error: Option<Error>,
    /// The models in `skipped`, and those that were not tried and had no rows to compute.
    #[serde(skip)]
    pub(super) untried: HashSet<ModelName>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BuiltModel {
    pub model: ModelName,
    pub intervals: IntervalSet,
    pub rows: u64,
    #[serde(skip)]
    pub unchanged: bool,
}

impl OperationReport {
    pub(super) fn new(id: OpId, environment: EnvName) -> Self {
        Self {
            id,
            environment,
            outcome: Outcome::Success,
            promoted: false,
            built: Vec::new(),
            unchanged: Vec::new(),
            failed: Vec::new(),
            skipped: Vec::new(),
            checks: Vec::new(),
            error: None,
            untried: HashSet::new(),
        }
    }

    /// Two operations of one run, as one.
    pub fn followed_by(self, mut later: Self) -> Self {
        for (all, before) in [
            (&mut later.failed, self.failed),
            (&mut later.skipped, self.skipped),
            (&mut later.unchanged, self.unchanged),
        ] {
            all.retain(|name| !before.contains(name));
            all.splice(..0, before);
        }
        for before in self.built.into_iter().rev() {
            match later
                .built
                .iter_mut()
                .find(|built| built.model == before.model)
            {
                Some(built) => {
                    built.rows += before.rows;
                    built.intervals = built.intervals.union(&before.intervals);
                }
                None => later.built.insert(0, before),
            }
        }
        later.checks.splice(..0, self.checks);
        later.error = Error::all(self.error.into_iter().chain(later.error)).err();
        later.outcome = match (self.outcome, later.outcome) {
            (Outcome::Failure, _) | (_, Outcome::Failure) => Outcome::Failure,
            (Outcome::Success, _) => Outcome::Success,
            (_, outcome) => outcome,
        };
        later
    }

    pub(super) fn built_models(&self) -> HashSet<ModelName> {
        self.built.iter().map(|built| built.model.clone()).collect()
    }

    /// The tasks that had work, and did it.
    pub(super) fn completed<'t>(&self, tasks: &'t [Task]) -> Vec<&'t Task> {
        let ended_well = |name| !self.failed.contains(name) && !self.untried.contains(name);
        let built = self.built_models();
        let had_work = |task: &Task| task.has_work() || built.contains(task.snapshot.name());
        tasks
            .iter()
            .filter(|task| had_work(task) && ended_well(task.snapshot.name()))
            .collect()
    }
}
