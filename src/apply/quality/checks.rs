//! Runs checks once an operation has built all that it will, since one may read any model, and
//! records what they find.

use rayon::prelude::*;

use super::Inspector;
use crate::apply::{ApplyContext, OperationReport, Work};
use crate::config::targets::Topic;
use crate::error::Result;
use crate::model::Measured;
use crate::plan::{Plan, Task};
use crate::snapshot::{Activity, CheckOutcome, Environment, Inspection, OperationKind, Trends};
use crate::state::Commit;

type CheckFindings = Vec<(Inspection, Trends)>;

impl ApplyContext<'_> {
    /// Whether the plan changes the model's rows or its checks.
    pub fn needs_checks(&self, plan: &Plan, task: &Task) -> bool {
        let base = plan
            .compared_with
            .as_ref()
            .and_then(|base| self.state.environments.get(base));
        let Some(entry) = base.and_then(|base| base.entries.get(task.snapshot.name())) else {
            return true;
        };
        let new = &task.snapshot.model;
        let has_same_checks = self.state.snapshot(entry).is_ok_and(|old| {
            let mut pairs = old.model.checks.iter().zip(&new.checks);
            (old.model.checks.len(), &old.model.profiles) == (new.checks.len(), &new.profiles)
                && pairs.all(|(old, new)| old.is_same(new))
        });
        task.has_work() || entry.version != task.version || !has_same_checks
    }

    /// An operation that only checks. Its outcome says whether `inspect` could run, not what it
    /// found.
    pub fn check(
        &self,
        environment: &Environment,
        inspect: impl FnOnce() -> Result<CheckFindings>,
    ) -> Result<OperationReport> {
        let seeds = Default::default();
        self.operate(
            OperationKind::Check.into(),
            environment,
            &[],
            &seeds,
            |work, report| work.record_checks(report, inspect),
        )
    }
}

impl Work<'_> {
    /// Checks never block, so whatever goes wrong here is a warning.
    pub fn run_checks<'t>(
        &self,
        tasks: impl Iterator<Item = &'t Task>,
        report: &mut OperationReport,
    ) {
        let watched: Vec<&Task> = tasks
            .filter(|task| task.snapshot.model.is_watched())
            .collect();
        if watched.is_empty() {
            return;
        }
        let context = self.context;
        let op = report.id;
        let recorded = self.record_checks(report, || {
            let reader = context.writer.read()?;
            let inspect = |task: &&Task| {
                let model = &task.snapshot.model;
                let manifest = self.staging.manifest(&task.version)?;
                let window = self.stored_window(task)?;
                let table = Measured {
                    model,
                    columns: &task.snapshot.columns,
                    window,
                };
                let inspector = Inspector {
                    engine: context.engine,
                    catalog: &self.staging.catalog(None),
                    table,
                    manifest: &manifest,
                };
                let (found, mut trends) =
                    inspector.inspect(&reader, &self.environment.name, op, (context.wall)())?;
                trends
                    .checks
                    .retain(|name, _| model.checks.iter().any(|check| check.name == *name));
                Ok((found, trends))
            };
            watched.par_iter().map(inspect).collect()
        });
        if let Err(error) = recorded {
            self.warn(format!("the checks could not be run: {error}"));
        }
        for found in &report.checks {
            let faults = found
                .profiles
                .iter()
                .filter(|figure| figure.name == "error");
            for fault in faults {
                self.warn(format!(
                    "cannot profile {}: {}",
                    found.model,
                    fault.value.as_str().unwrap_or_default()
                ));
            }
        }
    }

    fn record_checks(
        &self,
        report: &mut OperationReport,
        inspect: impl FnOnce() -> Result<CheckFindings>,
    ) -> Result<()> {
        self.announce(Topic::DqStart, String::new(), Vec::new());
        let (inspections, trends): (Vec<_>, Vec<_>) = inspect()?.into_iter().unzip();
        self.announce(
            Topic::DqEnd,
            CheckOutcome::summary(&inspections),
            Vec::new(),
        );
        report.checks.clone_from(&inspections);
        let activity = Activity {
            inspections,
            trends,
            ..Activity::default()
        };
        self.committer.send(
            Commit {
                activity,
                ..Commit::default()
            }
            .into(),
        )
    }
}
