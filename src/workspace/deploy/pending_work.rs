//! What a run would do now, and what is left waiting. It changes nothing.

use std::collections::BTreeSet;

use serde::Serialize;

use super::late_data;
use super::late_data::{Finding, Late};
use super::signals::Signals;
use crate::engine::{Engine, Models};
use crate::error::{Error, Remark, Result};
use crate::model::{Metric, Model};
use crate::name::{EnvName, ModelName};
use crate::plan;
use crate::plan::{Agenda, Outlook, RunOptions, Task, Wait};
use crate::project::Selection;
use crate::snapshot::StateView;
use crate::state::{Leased, Reader};
use crate::time::{IntervalSet, Timestamp};
use crate::workspace::inspect::catalogs::Applied;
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
    pub late_data: Vec<Late>,
    /// Whether a signal waits for something that no clock can foresee.
    #[serde(skip)]
    pub awaits_outside: bool,
}

pub struct Survey {
    pub state: Leased<StateView>,
    pub tasks: Vec<Task>,
    pub outlooks: Vec<Outlook>,
    pub pending: PendingWork,
    pub awaits_query: bool,
}

impl Workspace {
    /// What each model lacks, and what that waits for. Changes nothing.
    pub fn check_intervals(&self, request: &RunRequest) -> Result<(PendingWork, Vec<Outlook>)> {
        let engine = self.engine(Self::clock(request.span.execution_time.as_ref()));
        let survey = self.survey(request, &BTreeSet::new(), self.reader()?, &engine)?;
        self.remark(survey.pending.late_data.iter().map(|late| late.remark()));
        Error::all(survey.tasks.iter().filter_map(|task| task.fault.clone()))?;
        Ok((survey.pending, survey.outlooks))
    }

    pub fn survey(
        &self,
        request: &RunRequest,
        resting: &BTreeSet<ModelName>,
        reader: Reader,
        engine: &Engine,
    ) -> Result<Survey> {
        let env = self.env_or_default(request.env.clone());
        let now = engine.now;
        let mut state = reader.view()?;
        let environment = &state.environment(&env)?.clone();
        let (start, end) = request.span.bounds(now)?;
        let snapshots = state.snapshots_of(environment)?;
        let selection = Selection::of_snapshots(&self.config.root, snapshots.values());
        let selected = selection
            .select_if_any(&request.select, &mut |unknown| self.remark([Remark::Warning(unknown.to_string())]))?;
        let forced = super::planning::chosen(&selection, "--force", &request.force)?;
        let only = selected
            .map(|selected| &selected | &forced)
            .map(|selected| if request.no_auto_upstream { selected } else { selection.with_ancestors(&selected) });
        let paused: BTreeSet<ModelName> = reader.paused(&env)?;

        if let Some(name) = forced.intersection(&paused).next() {
            return Err(Error::invalid(format!("{name} is paused")).hint(format!("run `vulcan resume {name}` first")));
        }

        let prod_versions = state.prod_versions();
        let mut tables = Vec::new();
        for (name, entry) in
            environment.entries.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only.contains(*name)))
        {
            let is_ours = env.is_prod() || !prod_versions.contains(&entry.version);
            tables.extend(is_ours.then_some((snapshots[name].as_ref(), state.ledger.get(&entry.version)?)));
        }
        let models = Models::new(snapshots.values(), &state, &env);
        late_data::remember_stamps(&state, engine);
        let findings = late_data::find(&tables, &models, engine);
        for finding in findings.iter() {
            finding.record(&mut state.ledger).map(drop)?;
        }
        let mut late_data: Vec<Late> = findings.iter().filter_map(|finding| finding.late(&state, &env)).collect();

        let is_unmatched = only.as_ref().is_some_and(BTreeSet::is_empty);
        let options = RunOptions {
            now,
            start,
            end,
            ignore_cron: request.ignore_cron,
            only,
            wait_for_parents: !request.no_auto_upstream,
            paused,
            resting: resting.clone(),
            forced,
            wall: Self::wall(),
        };
        let catalog = Applied::new(self, engine, reader, env, None);
        let signals = Signals::new(engine, &catalog);
        let gate = |model: &_, signal: &_, asked: &_| {
            if request.ignore_signals { Ok(IntervalSet::default()) } else { signals.unready(model, signal, asked) }
        };
        let Agenda { mut tasks, outlooks } = plan::schedule_run(&state, environment, &options, engine, &models, &gate)?;
        let chosen: BTreeSet<&ModelName> = outlooks.iter().map(|outlook| &outlook.model).collect();
        for task in tasks.iter_mut().filter(|task| chosen.contains(task.snapshot.name())) {
            task.checks_anyway = is_freshness_due(&task.snapshot.model, &catalog.reader, &environment.name, now)?;
        }

        self.remark(findings.iter().flat_map(Finding::warnings));
        for (model, error) in findings.iter().filter_map(Finding::fault) {
            let is_active = !options.paused.contains(model) && !options.resting.contains(model);
            // A build that needs the file fails on it by itself.
            match tasks.iter_mut().find(|task| task.snapshot.name() == model && is_active && !task.has_work()) {
                Some(task) => task.fault = Some(error),
                None => self.remark([Remark::Warning(error.to_string())]),
            }
        }
        late_data.retain(|late| !late.is_taken_in_by(&tasks));
        // With a listing of its own, as a hook or a model may yet write files that a build is to see.
        let onlooker = engine.fork(now, None);
        for task in tasks.iter().filter(|task| task.is_whole() && task.aim.is_some() && !task.computes_rows()) {
            late_data.extend(late_data::behind_whole(state.ledger.get(&task.version)?, &environment.name, &onlooker));
        }
        for late in late_data.iter_mut() {
            late.name_gateway(self.config.chosen_gateway.as_deref());
        }
        let still_waiting = |outlook: &Outlook| {
            let missing: Vec<_> =
                outlook.missing.iter().filter(|missing| missing.waits != Wait::Nothing).cloned().collect();
            (!missing.is_empty()).then(|| Outlook { missing, ..outlook.clone() })
        };
        let waiting: Vec<Outlook> = outlooks.iter().filter_map(still_waiting).collect();
        let waits_for = |test: fn(&Wait) -> bool| {
            waiting.iter().flat_map(|outlook| &outlook.missing).any(|missing| test(&missing.waits))
        };
        let all_paused = !outlooks.is_empty() && outlooks.iter().all(|outlook| options.paused.contains(&outlook.model));
        let reason = match () {
            () if is_unmatched => Idle::NoModelSelected,
            () if waits_for(|wait| matches!(wait, Wait::Signal { .. })) => Idle::BlockedBySignals,
            () if all_paused || waits_for(|wait| matches!(wait, Wait::Resume | Wait::Retry)) => Idle::Paused,
            () if waits_for(|wait| matches!(wait, Wait::Cron { .. })) => Idle::NotScheduled,
            () => Idle::UpToDate,
        };
        let next_due = outlooks.iter().filter_map(|outlook| outlook.next_due).chain(signals.delayed_until.get()).min();
        let reason = (!tasks.iter().any(Task::has_work)).then_some(reason);
        let pending =
            PendingWork { reason, next_due, waiting, late_data, awaits_outside: signals.awaits_outside.get() };
        let awaits_query = signals.awaits_query.get();
        Ok(Survey { state, tasks, outlooks, pending, awaits_query })
    }
}

/// Rows age most when none are built, so their freshness is checked at each cron tick whatever else happens.
fn is_freshness_due(model: &Model, reader: &Reader, env: &EnvName, now: Timestamp) -> Result<bool> {
    if !model.checks.iter().any(|check| matches!(check.metric, Metric::Freshness { .. })) {
        return Ok(false);
    }
    let last = reader.trends_of(env, &model.name)?.map(|trends| trends.checked_as_of);
    Ok(last < Some(model.last_tick(now)?))
}
