//! What a run would do now, and what is left waiting. It changes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::late_data::{self, Finding, LateData};
use super::plan_request::chosen;
use super::signals::Signals;
use crate::apply::EngineAnalyzer;
use crate::engine::{Engine, Models};
use crate::error::{Error, Remark, Result};
use crate::name::{EnvName, ModelName};
use crate::plan::{self, Build, Outlook, RunOptions, RunPlan, Task, Wait};
use crate::project::Selection;
use crate::snapshot::{Environment, Snapshot, StateView};
use crate::state::{Leased, StateReader};
use crate::time::{IntervalSet, Timestamp};
use crate::workspace::inspect::catalogs::AppliedCatalog;
use crate::workspace::{RunRequest, Workspace};

/// Why a run had nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Idle {
    UpToDate,
    NotScheduled,
    Paused,
    BlockedBySignals,
    NoModelSelected,
}

/// What is left waiting, and until when.
#[derive(Debug, Serialize)]
pub struct PendingWork {
    /// Given if there was nothing to do.
    pub reason: Option<Idle>,
    /// By the clock that models see.
    pub next_due: Option<Timestamp>,
    pub waiting: Vec<Outlook>,
    pub late_data: Vec<LateData>,
    /// Whether a signal waits for something that no clock can foresee.
    #[serde(skip)]
    pub awaits_outside: bool,
}

/// All that a run needs to begin.
pub struct Survey {
    pub state: Leased<StateView>,
    pub tasks: Vec<Task>,
    pub outlooks: Vec<Outlook>,
    pub pending: PendingWork,
    /// Whether a signal waits for a query, which the run's own work may satisfy.
    pub awaits_query: bool,
}

impl Workspace {
    /// What each model lacks, and what that waits for. Changes nothing.
    pub fn check_intervals(&self, request: &RunRequest) -> Result<(PendingWork, Vec<Outlook>)> {
        let engine = self.engine(Self::clock(request.span.execution_time.as_ref()));
        let survey = self.survey(request, &BTreeSet::new(), self.reader()?, &engine)?;
        self.remark(survey.pending.late_data.iter().map(LateData::remark));
        Error::all(survey.tasks.iter().filter_map(|task| match &task.build {
            Build::Fail(error) => Some(error.clone()),
            _ => None,
        }))?;
        Ok((survey.pending, survey.outlooks))
    }

    /// Looks at the sources, asks the signals, and plans a run. `resting` are the models that wait
    /// for a retry.
    pub(super) fn survey(
        &self,
        request: &RunRequest,
        resting: &BTreeSet<ModelName>,
        reader: StateReader,
        engine: &Engine,
    ) -> Result<Survey> {
        let env = self.env_or_default(request.env.clone());
        let mut state = reader.view()?;
        let environment = state.environment(&env)?.clone();
        let snapshots = state.snapshots_of(&environment)?;
        let mut options = self.run_options(request, &env, &snapshots, &reader, engine.now)?;
        options.resting = resting.clone();

        let models = Models::new(snapshots.values(), &state, &env);
        let findings = look_at_sources(&state, &environment, &options, &models, engine)?;
        late_data::record(&findings, &mut state.ledger)?;
        for (model, error) in findings.iter().filter_map(Finding::fault) {
            options.source_errors.insert(model.clone(), error);
        }

        let catalog = AppliedCatalog::new(self, engine, reader, env.clone(), None);
        let signals = Signals::new(engine, &catalog);
        let ask_signal = |model: &_, signal: &_, asked: &_| {
            if request.ignore_signals {
                Ok(IntervalSet::default())
            } else {
                signals.unready(model, signal, asked)
            }
        };
        let analyzer = EngineAnalyzer {
            engine,
            models: &models,
        };
        let RunPlan {
            tasks,
            outlooks,
            warnings,
        } = plan::schedule_run(&state, &environment, &options, &analyzer, &ask_signal)?;
        self.remark(findings.iter().flat_map(Finding::warnings));
        self.remark(
            warnings
                .iter()
                .map(|error| Remark::Warning(error.to_string())),
        );

        let waiting = still_waiting(&outlooks);
        let has_work = tasks.iter().any(Task::has_work);
        let pending = PendingWork {
            reason: (!has_work).then(|| idle_reason(&options, &outlooks, &waiting)),
            next_due: next_due(&outlooks, signals.delayed_until.get()),
            waiting,
            late_data: self.late_data_left_by_run(&tasks, &findings, &state, &env, engine)?,
            awaits_outside: signals.awaits_outside.get(),
        };
        Ok(Survey {
            state,
            tasks,
            outlooks,
            pending,
            awaits_query: signals.awaits_query.get(),
        })
    }

    /// Resolves the request's selectors and times, and reads what the planner needs of the state's
    /// other records.
    fn run_options(
        &self,
        request: &RunRequest,
        env: &EnvName,
        snapshots: &BTreeMap<ModelName, Arc<Snapshot>>,
        reader: &StateReader,
        now: Timestamp,
    ) -> Result<RunOptions> {
        let (start, end) = request.span.bounds(now)?;
        let selection = Selection::of_snapshots(&self.config.root, snapshots.values());
        let mut only = selection.select_if_any(&request.select, &mut |unknown| {
            self.remark([Remark::Warning(unknown.to_string())])
        })?;
        let forced = chosen(&selection, "--force", &request.force)?;
        if let Some(only) = &mut only {
            only.extend(forced.iter().cloned());
            if !request.no_auto_upstream {
                *only = selection.with_ancestors(only);
            }
        }
        let paused: BTreeSet<ModelName> = reader.paused(env)?;
        if let Some(name) = forced.intersection(&paused).next() {
            return Err(Error::invalid(format!("{name} is paused"))
                .hint(format!("run `vulcan resume {name}` first")));
        }
        let mut last_checked = HashMap::new();
        for (name, snapshot) in snapshots {
            if RunOptions::checks_freshness(&snapshot.model)
                && let Some(trends) = reader.trends_of(env, name)?
            {
                last_checked.insert(name.clone(), trends.checked_as_of);
            }
        }
        Ok(RunOptions {
            now,
            wall: Self::wall(),
            start,
            end,
            ignore_cron: request.ignore_cron,
            only,
            wait_for_parents: !request.no_auto_upstream,
            paused,
            resting: BTreeSet::new(),
            forced,
            last_checked,
            source_errors: BTreeMap::new(),
        })
    }

    fn late_data_left_by_run(
        &self,
        tasks: &[Task],
        findings: &[Finding],
        state: &StateView,
        env: &EnvName,
        engine: &Engine,
    ) -> Result<Vec<LateData>> {
        let mut left: Vec<LateData> = findings
            .iter()
            .filter_map(|finding| finding.late_data(state, env))
            .collect();
        left.retain(|late| !late.is_taken_in_by(tasks));
        // With a listing of its own, as a hook or a model may yet write files that a build is to
        // see.
        let engine = engine.fork(engine.now, None);
        for task in tasks
            .iter()
            .filter(|task| task.is_whole() && task.aim.is_some() && !task.computes_rows())
        {
            left.extend(late_data::behind_whole(
                state.ledger.get(&task.version)?,
                env,
                &engine,
            ));
        }
        for late in &mut left {
            late.name_gateway(self.config.chosen_gateway.as_deref());
        }
        Ok(left)
    }
}

/// Looks at the files behind the chosen tables. Outside prod, prod's are left to prod.
fn look_at_sources(
    state: &StateView,
    environment: &Environment,
    options: &RunOptions,
    models: &Models,
    engine: &Engine,
) -> Result<Vec<Finding>> {
    let prod_versions = state.prod_versions();
    let mut tables = Vec::new();
    for (name, entry) in &environment.entries {
        let is_chosen = options.only.as_ref().is_none_or(|only| only.contains(name));
        let may_write = environment.name.is_prod() || !prod_versions.contains(&entry.version);
        if is_chosen && may_write {
            tables.push((
                state.snapshot(entry)?.as_ref(),
                state.ledger.get(&entry.version)?,
            ));
        }
    }
    late_data::remember_stamps(state, engine);
    Ok(late_data::find(&tables, models, engine))
}

/// The earliest time at which a model is due, or a signal's delay ends.
fn next_due(outlooks: &[Outlook], delayed_until: Option<Timestamp>) -> Option<Timestamp> {
    let due = outlooks.iter().filter_map(|outlook| outlook.next_due);
    due.chain(delayed_until).min()
}

/// The outlooks without what this run builds.
fn still_waiting(outlooks: &[Outlook]) -> Vec<Outlook> {
    let mut waiting = outlooks.to_vec();
    for outlook in &mut waiting {
        outlook
            .missing
            .retain(|missing| missing.waits != Wait::Nothing);
    }
    waiting.retain(|outlook| !outlook.missing.is_empty());
    waiting
}

fn idle_reason(options: &RunOptions, outlooks: &[Outlook], waiting: &[Outlook]) -> Idle {
    let waits = || {
        waiting
            .iter()
            .flat_map(|outlook| &outlook.missing)
            .map(|missing| &missing.waits)
    };
    let all_paused = !outlooks.is_empty()
        && outlooks
            .iter()
            .all(|outlook| options.paused.contains(&outlook.model));
    if options.only.as_ref().is_some_and(BTreeSet::is_empty) {
        Idle::NoModelSelected
    } else if waits().any(|wait| matches!(wait, Wait::Signal { .. })) {
        Idle::BlockedBySignals
    } else if all_paused || waits().any(|wait| matches!(wait, Wait::Resume | Wait::Retry)) {
        Idle::Paused
    } else if waits().any(|wait| matches!(wait, Wait::Cron { .. })) {
        Idle::NotScheduled
    } else {
        Idle::UpToDate
    }
}
