//! Running: one pass over what is due, a look at what it would do, and pausing models.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::catalogs::Applied;
use super::late_data::{self, Late};
use super::signals::Signals;
use super::{Span, Workspace};
use crate::apply::{Context, Herald, Report};
use crate::engine::Engine;
use crate::error::{Error, Remark, Result};
use crate::model::{Metric, Model};
use crate::name::{EnvName, ModelName};
use crate::notify::Topic;
use crate::plan::{self, Agenda, Outlook, RunOptions, Task, Wait};
use crate::project::Selection;
use crate::snapshot::{Environment, OpId, Outcome, StateView, no_environment};
use crate::state::{Reader, WriterLock};
use crate::time::{IntervalSet, Timestamp, show};

#[derive(Clone, Debug, Default)]
pub struct RunRequest {
    pub env: Option<EnvName>,
    pub span: Span,
    pub select: Vec<String>,
    pub no_auto_upstream: bool,
    pub ignore_cron: bool,
    pub ignore_signals: bool,
    pub skip_janitor: bool,
    pub stop_on_env_update: bool,
}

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
pub struct Prospect {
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

pub struct Ran {
    /// `None` if it was not worth recording.
    pub report: Option<Report>,
    pub prospect: Prospect,
    /// The plan or revert whose models it ran.
    pub applied_by: OpId,
    pub stopped_by_update: bool,
}

/// What the scheduler adds to a run.
pub(super) struct Pass<'a> {
    pub now: Timestamp,
    /// Passed over as if paused, until their time to try again.
    pub resting: &'a BTreeSet<ModelName>,
    pub stop: &'a AtomicBool,
    pub records_idle: bool,
    /// The plan or revert that the last pass ran.
    pub applied_by: Option<OpId>,
}

struct Survey {
    state: StateView,
    tasks: Vec<Task>,
    prospect: Prospect,
    awaits_query: bool,
}

impl Workspace {
    /// Reads no model file. A failed build is in the report.
    pub fn run(&self, request: &RunRequest) -> Result<Ran> {
        let (now, resting, stop) =
            (Self::clock(request.span.execution_time.as_ref()), BTreeSet::new(), AtomicBool::new(false));
        self.pass(request, &Pass { now, resting: &resting, stop: &stop, records_idle: true, applied_by: None })
    }

    /// A run that cannot begin has no operation to tell of its failure, so that is told here.
    pub(super) fn pass(&self, request: &RunRequest, pass: &Pass) -> Result<Ran> {
        self.work_off(request, pass).inspect_err(|error| {
            let mut herald =
                Herald::new(&self.config.audience, &self.events, &self.env_or_default(request.env.clone()), None);
            herald.announce(Topic::RunFailure, Self::wall(), error.to_string(), Vec::new());
        })
    }

    /// One clock and one listing of each source, for as many operations as it takes: it ends one to let a waiting
    /// command in, and begins another if its own work may have satisfied a signal.
    fn work_off(&self, request: &RunRequest, pass: &Pass) -> Result<Ran> {
        let (env, engine, path) = (self.env_or_default(request.env.clone()), self.engine(pass.now), &self.config.state);
        if !path.exists() {
            return self.custody().and(Err(no_environment(&env, [].iter())));
        }
        let (mut report, mut applied_by, mut resting): (Option<Report>, _, _) =
            (None, pass.applied_by, pass.resting.clone());
        loop {
            let writer = self.writer(WriterLock::acquire_for_run(path, |holder| self.tell_of_waiting(holder))?)?;
            let Survey { state, tasks, prospect, awaits_query } =
                self.survey(request, &resting, writer.read()?, &engine)?;
            let environment = state.environment(&env)?;
            let stopped_by_update =
                request.stop_on_env_update && applied_by.replace(environment.op).is_some_and(|op| op != environment.op);
            let has_work = tasks.iter().any(|task| task.has_work() || (task.checks_anyway && report.is_none()))
                && !stopped_by_update;
            if report.is_none() && (has_work || pass.records_idle) {
                self.remark(prospect.late_data.iter().map(|late| late.remark(true)));
                self.remark(built_past_now(&state, environment, pass.now));
            }
            let has_yielded = AtomicBool::new(false);
            let must_stop = || {
                let is_wanted = has_yielded.load(Ordering::Relaxed) || WriterLock::is_wanted(path);
                has_yielded.fetch_or(is_wanted, Ordering::Relaxed) || is_wanted || pass.stop.load(Ordering::Relaxed)
            };
            let context = Context { must_stop: &must_stop, ..self.context(&engine, &writer, &state) };
            if has_work || (report.is_none() && pass.records_idle) {
                let latest = context.run(environment, &tasks, resting.len())?;
                let has_built = !latest.built.is_empty();
                resting.extend(latest.failed.iter().cloned());
                report = Some(report.into_iter().fold(latest, |later, earlier| joined(earlier, later)));
                let goes_on = has_yielded.load(Ordering::Relaxed) || (awaits_query && has_built);
                if goes_on && !pass.stop.load(Ordering::Relaxed) {
                    continue;
                }
            }
            if report.is_some()
                && !request.skip_janitor
                && !stopped_by_update
                && let Err(error) = context.tidy_after_run(self.config.retention)
            {
                self.remark([Remark::Warning(format!("the janitor failed, which does not affect the run: {error}"))]);
            }
            let reason =
                prospect.reason.filter(|_| report.as_ref().is_none_or(|report| report.outcome == Outcome::NothingToDo));
            return Ok(Ran {
                report,
                prospect: Prospect { reason, ..prospect },
                applied_by: environment.op,
                stopped_by_update,
            });
        }
    }

    /// What each model lacks, and what that waits for. Changes nothing.
    pub fn check_intervals(&self, request: &RunRequest) -> Result<(Prospect, Vec<Outlook>)> {
        let _lease = self.lease();
        let engine = self.engine(Self::clock(request.span.execution_time.as_ref()));
        let (survey, outlooks) = self.look_ahead(request, &BTreeSet::new(), self.reader()?, &engine)?;
        self.remark(survey.prospect.late_data.iter().map(|late| late.remark(false)));
        Error::all(survey.tasks.iter().filter_map(|task| task.fault.clone()))?;
        Ok((survey.prospect, outlooks))
    }

    /// Returns the models that this changes.
    pub fn set_paused(&self, selectors: &[String], env: Option<EnvName>, paused: bool) -> Result<BTreeSet<ModelName>> {
        let env = self.env_or_default(env);
        if !self.config.state.exists() {
            return Err(no_environment(&env, [].iter()));
        }
        let writer = self.writer(self.lock(if paused { "pause" } else { "resume" })?)?;
        let (state, before) = (writer.read()?.view()?, writer.read()?.paused(&env)?);
        let snapshots = state.snapshots_of(state.environment(&env)?)?;
        let mut chosen = Selection::of_snapshots(&self.config.root, snapshots.values()).select(selectors)?;
        chosen.retain(|name| !paused || Task::is_ever_built(&snapshots[name]));
        if chosen.is_empty() {
            return Err(Error::not_found(format!("{} matches no model that a run builds", selectors.join(" "))));
        }
        chosen.retain(|name| before.contains(name) != paused);
        writer.set_paused(&env, &chosen, paused.then(Self::wall)).map(|()| chosen)
    }

    fn survey(
        &self,
        request: &RunRequest,
        resting: &BTreeSet<ModelName>,
        reader: Reader,
        engine: &Engine,
    ) -> Result<Survey> {
        self.look_ahead(request, resting, reader, engine).map(|(survey, _)| survey)
    }

    fn look_ahead(
        &self,
        request: &RunRequest,
        resting: &BTreeSet<ModelName>,
        reader: Reader,
        engine: &Engine,
    ) -> Result<(Survey, Vec<Outlook>)> {
        let (env, now, state) = (self.env_or_default(request.env.clone()), engine.now, reader.view()?);
        let (environment, (start, end)) = (state.environment(&env)?, request.span.bounds(now)?);
        let snapshots = state.snapshots_of(environment)?;
        let selection = Selection::of_snapshots(&self.config.root, snapshots.values());
        let selected = selection
            .select_if_any(&request.select, &mut |unknown| self.remark([Remark::Warning(unknown.to_string())]))?;
        let only = selected
            .map(|selected| if request.no_auto_upstream { selected } else { selection.with_ancestors(&selected) });
        let paused: BTreeSet<ModelName> = reader.paused(&env)?;

        let (prod_versions, mut tables) = (state.prod_versions(), Vec::new());
        for (name, entry) in
            environment.entries.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only.contains(*name)))
        {
            let is_ours = env.is_prod() || !prod_versions.contains(&entry.version);
            tables.extend(is_ours.then_some((snapshots[name].as_ref(), state.ledger.get(&entry.version)?.as_ref())));
        }
        let mut late_data = late_data::find(&tables, &env, engine);
        late_data
            .iter_mut()
            .for_each(|late| late.automatic &= !paused.contains(&late.model) && !resting.contains(&late.model));
        let late: BTreeMap<ModelName, IntervalSet> = late_data
            .iter()
            .filter(|late| late.automatic)
            .map(|late| (late.model.clone(), late.safe.clone()))
            .collect();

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
            late,
        };
        let catalog = Applied::new(self, engine, reader, env, None);
        let signals = Signals::new(engine, &catalog);
        let gate = |model: &_, signal: &_, asked: &_| {
            if request.ignore_signals { Ok(IntervalSet::default()) } else { signals.unready(model, signal, asked) }
        };
        let Agenda { mut tasks, outlooks } = plan::schedule_run(&state, environment, &options, &gate)?;
        let chosen: BTreeSet<&ModelName> = outlooks.iter().map(|outlook| &outlook.model).collect();
        for task in tasks.iter_mut().filter(|task| chosen.contains(task.snapshot.name())) {
            task.checks_anyway = is_freshness_due(&task.snapshot.model, &catalog.reader, &environment.name, now)?;
        }

        late_data.retain(|late| late.automatic || !late.is_taken_in_by(&tasks));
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
        let prospect = Prospect { reason, next_due, waiting, late_data, awaits_outside: signals.awaits_outside.get() };
        let awaits_query = signals.awaits_query.get();
        Ok((Survey { state, tasks, prospect, awaits_query }, outlooks))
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

/// One run with a mistyped year would otherwise leave a model at rest in silence.
fn built_past_now(state: &StateView, environment: &Environment, now: Timestamp) -> Option<Remark> {
    let marks = environment
        .entries
        .iter()
        .filter_map(|(name, entry)| Some((state.ledger.get(&entry.version).ok()?.mark()?, name)));
    let (mark, name) = marks.max().filter(|(mark, _)| *mark > now)?;
    Some(Remark::Warning(format!(
        "{name} is built until {}, which is after now; it gets no work before then",
        show(mark)
    )))
}

/// Two operations of one run, as one.
fn joined(earlier: Report, mut later: Report) -> Report {
    for (all, before) in [
        (&mut later.failed, earlier.failed),
        (&mut later.skipped, earlier.skipped),
        (&mut later.unchanged, earlier.unchanged),
    ] {
        all.retain(|name| !before.contains(name));
        all.splice(..0, before);
    }
    for before in earlier.built.into_iter().rev() {
        match later.built.iter_mut().find(|built| built.model == before.model) {
            Some(built) => {
                (built.rows, built.intervals) = (built.rows + before.rows, built.intervals.union(&before.intervals))
            }
            None => later.built.insert(0, before),
        }
    }
    later.checks.splice(..0, earlier.checks);
    later.error = Error::all(earlier.error.into_iter().chain(later.error)).err();
    later.outcome = [Outcome::Failure, Outcome::Success]
        .into_iter()
        .find(|outcome| [earlier.outcome, later.outcome].contains(outcome))
        .unwrap_or(later.outcome);
    later
}
