//! The steps of a plan, a run and a revert.

use std::collections::HashMap;

use bytes::Bytes;

use super::operation::Intent;
use super::staging::ReadFrom;
use super::{ApplyContext, OperationReport, Work, pool};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::plan::{Plan, Revert, Task};
use crate::project::Hook;
use crate::snapshot::{Environment, OperationKind, Outcome, Totals};
use crate::state::Commit;

impl ApplyContext<'_> {
    /// `seeds` are the files of the project's seeds.
    pub fn apply(&self, plan: &Plan, seeds: &HashMap<Digest, Bytes>) -> Result<OperationReport> {
        plan.check_basis(self.state)?;
        let environment = Environment {
            op: self.state.next_op,
            ..plan.environment.clone()
        };
        let virtual_updates = self.switched_tasks(plan).len() as u64;
        let totals = Totals {
            affected: plan.changes.len() as u64,
            virtual_updates,
            ..Totals::default()
        };
        let intent = Intent {
            kind: OperationKind::Plan,
            summary: plan.summary(),
            totals,
            plan: Some(plan),
        };
        self.operate(intent, &environment, &plan.tasks, seeds, |work, report| {
            work.apply_plan(plan, seeds, report)
        })
    }

    /// `resting` counts the models that have failed before, and are not tried.
    pub fn run(
        &self,
        environment: &Environment,
        tasks: &[Task],
        resting: usize,
    ) -> Result<OperationReport> {
        let due = tasks.iter().filter(|task| task.computes_rows()).count();
        let summary = if due == 0 {
            String::new()
        } else {
            format!("{due} due")
        };
        let totals = Totals {
            resting: resting as u64,
            ..Totals::default()
        };
        let intent = Intent {
            kind: OperationKind::Run,
            summary,
            totals,
            plan: None,
        };
        self.operate(
            intent,
            environment,
            tasks,
            &HashMap::new(),
            |work, report| work.run_tasks(report),
        )
    }

    pub fn revert(&self, revert: &Revert) -> Result<OperationReport> {
        revert.check_basis(self.state)?;
        let environment = Environment {
            op: self.state.next_op,
            ..revert.environment.clone()
        };
        let intent = Intent {
            summary: revert.summary(),
            ..OperationKind::Revert.into()
        };
        self.operate(
            intent,
            &environment,
            &[],
            &HashMap::new(),
            |work, report| {
                work.stage_revert(revert)?;
                let snapshots = revert.snapshots.values().cloned().collect();
                work.promote(Commit {
                    snapshots,
                    environment: Some(environment.clone()),
                    ..Commit::default()
                })?;
                report.promoted = true;
                Ok(())
            },
        )
    }

    /// The tasks of the models that the plan points at another snapshot or version: all, if the
    /// last plan did not finish.
    fn switched_tasks<'p>(&self, plan: &'p Plan) -> Vec<&'p Task> {
        let served = if plan.was_unfinalized {
            None
        } else {
            self.state.environments.get(&plan.environment.name)
        };
        let is_switched = |task: &&Task| {
            let name = task.snapshot.name();
            served.and_then(|served| served.entries.get(name)) != plan.environment.entries.get(name)
        };
        plan.tasks.iter().filter(is_switched).collect()
    }
}

impl Work<'_> {
    fn apply_plan(
        &self,
        plan: &Plan,
        seeds: &HashMap<Digest, Bytes>,
        report: &mut OperationReport,
    ) -> Result<()> {
        let environment = self.environment;
        self.run_hooks(Hook::BeforeAll, ReadFrom::Served)?;
        self.guard_removed_models()?;
        if environment.name.is_prod() {
            self.staging
                .stage(|ledger| ledger.restate(&plan.restated_below))?;
        }
        pool::run(self, &plan.tasks, report)?;

        let switched = self
            .context
            .switched_tasks(plan)
            .into_iter()
            .map(|task| &task.snapshot.model);
        let virtual_updates: Vec<_> = switched
            .filter(|model| !model.on_virtual_update.is_empty())
            .collect();
        let finalized = virtual_updates.is_empty() && environment.settings.after_all.is_empty();
        self.promote(Commit {
            environment: Some(Environment {
                finalized,
                ..environment.clone()
            }),
            ..self.new_definitions(plan, seeds)
        })?;
        report.promoted = true;

        let built = report.built_models();
        let needs_checks = |task: &&Task| {
            built.contains(task.snapshot.name()) || self.context.needs_checks(plan, task)
        };
        self.run_checks(plan.tasks.iter().filter(needs_checks), report);

        if !finalized {
            for model in virtual_updates {
                self.run_virtual_update(model)?;
            }
            self.run_hooks(Hook::AfterAll, ReadFrom::Staged)?;
            let environment = Some(Environment {
                finalized: true,
                ..environment.clone()
            });
            self.committer.send(
                Commit {
                    environment,
                    ..Commit::default()
                }
                .into(),
            )?;
        }
        Ok(())
    }

    /// A commit of the snapshots that the state lacks, their seeds, and the semantic definitions.
    fn new_definitions(&self, plan: &Plan, seeds: &HashMap<Digest, Bytes>) -> Commit {
        let mut commit = Commit::default();
        for Task { snapshot, .. } in &plan.tasks {
            if self.context.state.snapshots.contains_key(&snapshot.id()) {
                continue;
            }
            commit.snapshots.push(snapshot.clone());
            if let Some(content) = snapshot.model.kind.seed_content()
                && let Some(bytes) = seeds.get(&content)
            {
                commit.blobs.push((content, bytes.clone()));
            }
        }
        if let Some((fingerprint, bytes)) = plan.semantics.encoded() {
            commit.blobs.push((fingerprint, bytes.into()));
        }
        commit
    }

    fn run_tasks(&self, report: &mut OperationReport) -> Result<()> {
        let tasks = self.tasks;
        let checked_anyway = tasks.iter().filter(|task| task.checks_anyway);
        if !tasks.iter().any(Task::has_work) {
            // Whether a parent's changes leave anything to build is known only once they have been
            // looked at.
            for task in tasks.iter().filter(|task| task.is_behind) {
                self.follow_parents(task)?;
            }
            self.staging.save(&self.committer)?;
            report.outcome = Outcome::NothingToDo;
            self.run_checks(checked_anyway, report);
            return Ok(());
        }
        self.run_hooks(Hook::BeforeAll, ReadFrom::Staged)?;
        let built = pool::run(self, tasks, report);
        self.staging.save(&self.committer)?;
        let completed = report
            .completed(tasks)
            .into_iter()
            .filter(|task| !task.checks_anyway);
        self.run_checks(completed.chain(checked_anyway), report);
        let after_all = self.run_hooks(Hook::AfterAll, ReadFrom::Staged);
        Error::all(built.err().into_iter().chain(after_all.err()))
    }

    /// Commits the environment and every draft in one transaction, and waits until that is durable.
    fn promote(&self, commit: Commit) -> Result<()> {
        self.staging.promote(commit, &self.committer)?;
        self.committer.flush()?;
        tracing::debug!(environment = %self.environment.name, "promoted");
        Ok(())
    }
}
