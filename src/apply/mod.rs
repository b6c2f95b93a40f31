//! Does what a plan or a run decided: builds, audits, commits, promotes and cleans up. It holds the writer lock.
//!
//! Every batch takes one path: write new files, audit them, sync them, then one transaction that names them.
//! A crash anywhere on it leaves only orphans.

mod alerts;
mod analyzer;
mod audits;
mod build;
pub mod catalog_files;
mod committer;
mod exports;
mod irreplaceable;
mod janitor;
mod journal;
mod merge;
mod new_files;
mod pool;
mod quality;
mod staging;
mod staleness;
mod statement_replay;
mod statements;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::committer::Committer;
use self::journal::Journal;
use self::staging::Staging;
use crate::config::targets::{Audience, Topic};
use crate::engine::{Engine, Models};
use crate::error::{Error, Remark, Result};
use crate::hash::Digest;
use crate::name::{EnvName, ModelName};
use crate::plan::{Plan, Revert, Task};
use crate::project::Hook;
use crate::snapshot::{Environment, Inspection, OpId, Operation, OperationKind, Outcome, StateView, Totals};
use crate::state::{Commit, Writer};
use crate::time::{Interval, IntervalSet, Timestamp};
pub use alerts::Notifier;
pub use analyzer::EngineAnalyzer;
pub use audits::failing_rows;
use bytes::Bytes;
pub use janitor::Swept;
use parking_lot::Mutex;
pub use quality::Inspector;
use serde::Serialize;

/// What happens on the way, for whoever is watching.
#[derive(Clone, Debug)]
pub enum Event {
    Remark(Remark),
    /// The work begins, with this many batches to compute.
    Started {
        batches: u64,
    },
    Building {
        model: ModelName,
    },
    /// `interval` is given for an incremental model.
    Built {
        model: ModelName,
        interval: Option<Interval>,
        rows: u64,
        seconds: f64,
    },
    /// It is due, and nothing that it reads has changed.
    Unchanged {
        model: ModelName,
    },
    /// The model's work has ended, well or not.
    Ended {
        model: ModelName,
    },
    Finished,
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Debug, Serialize)]
pub struct Report {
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
    /// As `skipped`, with those that had no rows to compute.
    #[serde(skip)]
    untried: HashSet<ModelName>,
}

impl Report {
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
            match later.built.iter_mut().find(|built| built.model == before.model) {
                Some(built) => {
                    (built.rows, built.intervals) = (built.rows + before.rows, built.intervals.union(&before.intervals))
                }
                None => later.built.insert(0, before),
            }
        }
        later.checks.splice(..0, self.checks);
        later.error = Error::all(self.error.into_iter().chain(later.error)).err();
        later.outcome = [Outcome::Failure, Outcome::Success]
            .into_iter()
            .find(|outcome| [self.outcome, later.outcome].contains(outcome))
            .unwrap_or(later.outcome);
        later
    }

    fn built_models(&self) -> HashSet<ModelName> {
        self.built.iter().map(|built| built.model.clone()).collect()
    }

    /// The tasks that had work, and did it.
    fn completed<'t>(&self, tasks: &'t [Task]) -> Vec<&'t Task> {
        let ended_well = |name| !self.failed.contains(name) && !self.untried.contains(name);
        let built = self.built_models();
        let had_work = |task: &Task| task.has_work() || built.contains(task.snapshot.name());
        tasks.iter().filter(|task| had_work(task) && ended_well(task.snapshot.name())).collect()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct BuiltModel {
    pub model: ModelName,
    pub intervals: IntervalSet,
    pub rows: u64,
    #[serde(skip)]
    pub unchanged: bool,
}

/// What every operation works with.
pub struct Context<'a> {
    pub engine: &'a Engine,
    pub writer: &'a Writer,
    /// As read under the lock.
    pub state: &'a StateView,
    pub project: &'a Path,
    pub events: &'a Events,
    pub audience: &'a Audience,
    pub wall: fn() -> Timestamp,
    /// The corrections to source files that were found on the way here, to be announced.
    pub late_data: &'a [String],
    /// Asked before each commit's work begins. Once true it stays true, and the rest is left for another operation.
    pub must_stop: &'a (dyn Fn() -> bool + Sync),
}

/// One operation under way.
struct Work<'a> {
    context: &'a Context<'a>,
    environment: &'a Environment,
    tasks: &'a [Task],
    /// The plan that is being applied, if it is one.
    plan: Option<&'a Plan>,
    models: Models,
    staging: Staging<'a>,
    /// The warnings of late data and of rows that were kept, for one notification.
    late_data: Mutex<Vec<String>>,
    journal: Journal,
    notifier: Mutex<Notifier>,
    committer: Committer<'a>,
    /// Statements share their tables, so those of one model run at a time.
    statement_turn: Mutex<()>,
    /// Each file that a plan of prod has exported, with the one that was there before.
    replaced_exports: Mutex<HashMap<PathBuf, Option<tempfile::TempPath>>>,
}

/// What an operation sets out to do.
struct Intent<'a> {
    kind: OperationKind,
    summary: String,
    totals: Totals,
    plan: Option<&'a Plan>,
}

impl From<OperationKind> for Intent<'_> {
    fn from(kind: OperationKind) -> Self {
        Self { kind, summary: String::new(), totals: Totals::default(), plan: None }
    }
}

impl Context<'_> {
    /// `seeds` are the files of the project's seeds.
    pub fn apply(&self, plan: &Plan, seeds: &HashMap<Digest, Bytes>) -> Result<Report> {
        plan.check_basis(self.state)?;
        let environment = Environment { op: self.state.next_op, ..plan.environment.clone() };
        let settings = &environment.settings;
        let served = self.state.environments.get(&environment.name).filter(|_| !plan.was_unfinalized);
        let is_switched = |task: &&Task| {
            served.and_then(|served| served.entries.get(task.snapshot.name()))
                != environment.entries.get(task.snapshot.name())
        };
        let virtual_updates = plan.tasks.iter().filter(is_switched).count() as u64;
        let totals = Totals { affected: plan.changes.len() as u64, virtual_updates, ..Totals::default() };
        let intent = Intent { kind: OperationKind::Plan, summary: plan.summary(), totals, plan: Some(plan) };
        self.operate(intent, &environment, &plan.tasks, seeds, |work, report| {
            work.run_hooks(Hook::BeforeAll, true)?;
            work.guard_removed_models()?;
            if environment.name.is_prod() {
                work.staging.stage(|ledger| ledger.restate(&plan.restated_below))?;
            }
            pool::run(work, &plan.tasks, report)?;

            let switched = plan.tasks.iter().filter(is_switched).map(|task| &task.snapshot.model);
            let updates: Vec<_> = switched.filter(|model| !model.on_virtual_update.is_empty()).collect();
            let finalized = updates.is_empty() && settings.after_all.is_empty();
            let snapshots = plan
                .tasks
                .iter()
                .map(|task| &task.snapshot)
                .filter(|snapshot| !self.state.snapshots.contains_key(&snapshot.id()));
            let snapshots: Vec<_> = snapshots.cloned().collect();
            let new_seeds = snapshots.iter().filter_map(|snapshot| snapshot.model.kind.seed_content());
            let seeds = new_seeds.filter_map(|content| Some((content, seeds.get(&content)?.clone())));
            let semantics = plan.semantics.encoded().map(|(fingerprint, bytes)| (fingerprint, bytes.into()));
            work.promote(Commit {
                blobs: seeds.chain(semantics).collect(),
                snapshots,
                environment: Some(Environment { finalized, ..environment.clone() }),
                ..Commit::default()
            })?;
            report.promoted = true;
            let built = report.built_models();
            let has_news = |task: &&Task| built.contains(task.snapshot.name()) || self.has_news_for_checks(plan, task);
            work.run_checks(plan.tasks.iter().filter(has_news), report);

            if !finalized {
                for model in updates {
                    work.run_virtual_update(model)?;
                }
                work.run_hooks(Hook::AfterAll, false)?;
                let environment = Some(Environment { finalized: true, ..environment.clone() });
                work.committer.send(Commit { environment, ..Commit::default() }.into())?;
            }
            Ok(())
        })
    }

    /// `resting` counts the models that have failed before, and are not tried.
    pub fn run(&self, environment: &Environment, tasks: &[Task], resting: usize) -> Result<Report> {
        let count = tasks.iter().filter(|task| task.computes_rows()).count();
        let summary = if count == 0 { String::new() } else { format!("{count} due") };
        let totals = Totals { resting: resting as u64, ..Totals::default() };
        self.operate(
            Intent { kind: OperationKind::Run, summary, totals, plan: None },
            environment,
            tasks,
            &HashMap::new(),
            |work, report| {
                if !tasks.iter().any(Task::has_work) {
                    // Whether a parent's changes leave anything to build is known only once they have been looked at.
                    for task in tasks.iter().filter(|task| task.is_behind) {
                        work.follow_parents(task).map(drop)?;
                    }
                    work.staging.save(&work.committer)?;
                    report.outcome = Outcome::NothingToDo;
                    work.run_checks(tasks.iter().filter(|task| task.checks_anyway), report);
                    return Ok(());
                }
                work.run_hooks(Hook::BeforeAll, false)?;
                let built = pool::run(work, tasks, report);
                work.staging.save(&work.committer)?;
                let completed = report.completed(tasks).into_iter().filter(|task| !task.checks_anyway);
                work.run_checks(completed.chain(tasks.iter().filter(|task| task.checks_anyway)), report);
                Error::all([built.err(), work.run_hooks(Hook::AfterAll, false).err()].into_iter().flatten())
            },
        )
    }

    pub fn revert(&self, revert: &Revert) -> Result<Report> {
        revert.check_basis(self.state)?;
        let environment = Environment { op: self.state.next_op, ..revert.environment.clone() };
        let intent = Intent { summary: revert.summary(), ..OperationKind::Revert.into() };
        self.operate(intent, &environment, &[], &HashMap::new(), |work, report| {
            work.stage_revert(revert)?;
            let snapshots = revert.snapshots.values().cloned().collect();
            work.promote(Commit { snapshots, environment: Some(environment.clone()), ..Commit::default() })?;
            report.promoted = true;
            Ok(())
        })
    }

    /// Logs the operation, runs `body` beside a committer, and logs how it ended. A failure of `body` is in the report.
    fn operate(
        &self,
        Intent { kind, summary, totals, plan }: Intent,
        environment: &Environment,
        tasks: &[Task],
        seeds: &HashMap<Digest, Bytes>,
        body: impl FnOnce(&Work, &mut Report) -> Result<()>,
    ) -> Result<Report> {
        let id = self.state.next_op;
        let name = environment.name.clone();
        let totals = Totals { due: tasks.iter().filter(|task| task.computes_rows()).count() as u64, ..totals };
        let has_work = tasks.iter().any(Task::has_work);
        let topics = alerts::topics(kind).filter(|_| has_work || kind != OperationKind::Run);
        let notifier = Mutex::new(Notifier::new(self.audience, self.events, &name, Some(id)));
        let operation = Operation {
            summary: summary.clone(),
            totals,
            ..Operation::begin(id, kind, name.clone(), self.engine.now, (self.wall)())
        };
        let (built, unchanged, failed, skipped, checks) = Default::default();
        let mut report = Report {
            id,
            environment: name,
            outcome: Outcome::Success,
            promoted: false,
            built,
            unchanged,
            failed,
            skipped,
            checks,
            error: None,
            untried: HashSet::new(),
        };
        // A revert has no tasks, and tries the code that it replaces.
        let served = if kind == OperationKind::Revert {
            self.state.snapshots_of(self.state.environment(&environment.name)?)?
        } else {
            Default::default()
        };
        let snapshots = tasks.iter().map(|task| &task.snapshot).chain(served.values());
        let models = Models::new(snapshots, self.state, &environment.name);
        std::thread::scope(|scope| {
            let staging = Staging::new(self, environment, tasks, seeds);
            let work = Work {
                context: self,
                environment,
                tasks,
                plan,
                models,
                staging,
                late_data: Mutex::new(self.late_data.to_vec()),
                journal: Journal::default(),
                notifier,
                committer: Committer::start(scope, self, operation),
                statement_turn: Default::default(),
                replaced_exports: Default::default(),
            };
            if has_work || kind == OperationKind::Check {
                // On record from the start, so that an operation that is killed shows as interrupted.
                work.committer.send(Commit::default().into())?;
            }
            if let Some([start, ..]) = topics {
                work.announce(start, summary.clone(), Vec::new());
            }
            report.error = body(&work, &mut report).err();
            if !report.promoted {
                report.error = Error::all(report.error.take().into_iter().chain(work.restore_exports().err())).err();
            }
            if report.error.is_some() {
                report.outcome = Outcome::Failure;
            }
            work.staging.discard_uncommitted();
            work.announce_faults(&report);
            let late_data = work.late_data.lock().join("\n");
            if !late_data.is_empty() {
                work.announce(Topic::LateData, late_data, Vec::new());
            }
            let finished = work.committer.finish(report.outcome, report.error.as_ref());
            // Whoever started a run tells of a failure that is returned.
            if let Some([_, end, failure]) = topics.filter(|_| finished.is_ok() || kind != OperationKind::Run) {
                let topic = if finished.is_ok() && report.error.is_none() { end } else { failure };
                let detail = finished.as_ref().map_or_else(Into::into, |()| report.account());
                work.notifier.lock().announce(topic, (self.wall)(), detail, Vec::new());
            }
            finished
        })?;
        self.write_metrics();
        Ok(report)
    }
}

impl Work<'_> {
    /// One transaction for the environment and every draft.
    fn promote(&self, commit: Commit) -> Result<()> {
        self.staging.promote(commit, &self.committer)?;
        self.committer.flush()?;
        tracing::debug!(environment = %self.environment.name, "promoted");
        Ok(())
    }

    fn tell(&self, event: Event) {
        (self.context.events)(event);
    }
}
