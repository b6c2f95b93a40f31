//! What a run does: every interval that is due or stale and that nothing holds back, from the applied state alone.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::Task;
use super::schedule::{Goal, Schedule};
use crate::engine::{Engine, Models};
use crate::error::Result;
use crate::model::{Model, Signal};
use crate::name::ModelName;
use crate::project::in_order;
use crate::snapshot::{Cadence, Environment, Manifest, StateView};
use crate::time::{Interval, IntervalSet, Timestamp};

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub now: Timestamp,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub ignore_cron: bool,
    /// If given, only these are built.
    pub only: Option<BTreeSet<ModelName>>,
    pub wait_for_parents: bool,
    pub paused: BTreeSet<ModelName>,
    /// Those that have failed, and are not to be tried yet.
    pub resting: BTreeSet<ModelName>,
    /// Those to build now, whether they are due or not.
    pub forced: BTreeSet<ModelName>,
    pub wall: Timestamp,
}

/// Gives the part of some intervals that one of a model's signals does not let through.
pub type Gate<'a> = &'a dyn Fn(&Model, &Signal, &IntervalSet) -> Result<IntervalSet>;

/// What keeps an interval from being built.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum Wait {
    /// The next run builds it.
    Nothing,
    Cron {
        until: Option<Timestamp>,
    },
    Signal {
        signal: String,
    },
    Resume,
    Retry,
    Parents {
        models: Vec<ModelName>,
    },
    /// Those before it; or, with `lookback`, the new one that it is built with.
    OtherIntervals,
    /// The table is prod's, so only a run of prod builds it.
    Prod,
}

/// Where one model stands.
#[derive(Clone, Debug, Serialize)]
pub struct Outlook {
    pub model: ModelName,
    pub missing: Vec<Missing>,
    /// When the clock next gives it work.
    pub next_due: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    pub intervals: IntervalSet,
    pub waits: Wait,
}

pub struct Agenda {
    /// One for each model, parents first.
    pub tasks: Vec<Task>,
    /// One for each chosen model that has anything to build, ever.
    pub outlooks: Vec<Outlook>,
}

struct Runner<'a> {
    schedule: Schedule<'a>,
    options: &'a RunOptions,
    gate: Gate<'a>,
    /// For a model that is held back and has no intervals to show it, the time from which its readers must wait.
    held_from: HashMap<ModelName, Timestamp>,
}

pub fn schedule_run(
    state: &StateView,
    environment: &Environment,
    options: &RunOptions,
    engine: &Engine,
    models: &Models,
    gate: Gate,
) -> Result<Agenda> {
    let prod_versions = state.prod_versions();
    let schedule = Schedule::new(&state.ledger, engine, models);
    let mut runner = Runner { schedule, options, gate, held_from: HashMap::new() };
    let mut outlooks = Vec::new();
    for (name, snapshot) in &in_order(&state.snapshots_of(environment)?)? {
        let entry = &environment.entries[name];
        let mut task = runner.schedule.blank(snapshot, entry.version.clone(), entry.start);
        let reads = runner.schedule.reads(snapshot);
        let manifest = state.ledger.get(&entry.version)?;
        let diverges = |version| state.ledger.get(version).is_ok_and(|parent| parent.diverges());
        // A version that prod uses, or could come to use, takes no rows from another environment's previews.
        let is_ours = environment.name.is_prod()
            || (!prod_versions.contains(&entry.version)
                && (manifest.preview.is_some() || !reads.values().flatten().any(diverges)));
        let is_chosen = Task::is_ever_built(snapshot) && options.only.as_ref().is_none_or(|only| only.contains(name));
        if is_ours && Task::is_ever_built(snapshot) {
            if is_chosen && !options.paused.contains(name) && !options.resting.contains(name) {
                runner.restate(&mut task, manifest, environment.name.is_prod())?;
            }
            task.reads = Some(reads);
            task.prepare(&mut runner.schedule.ledger)?;
        }
        if is_chosen {
            outlooks.push(runner.aim(&mut task)?);
        }
        runner.schedule.add(task)?;
    }
    Ok(Agenda { tasks: runner.schedule.tasks, outlooks })
}

impl Runner<'_> {
    /// Marks what is forced, and what `auto_restatement_cron` asks for if it has ticked since it was last obeyed.
    fn restate(&self, task: &mut Task, manifest: &Manifest, in_prod: bool) -> Result<()> {
        let model = &task.snapshot.model;
        let now = self.options.now;
        // A slip in `--execution-time` would otherwise leave the model at rest until that time.
        let can_rewind = !matches!(manifest.cadence, Cadence::InOrder { replays: false, .. });
        let is_real = now <= self.options.wall;
        let ahead_from = manifest.inputs.ahead_from.filter(|_| can_rewind);
        if manifest.built_until().is_some_and(|mark| mark > now.max(self.options.wall))
            || (is_real && ahead_from.is_some())
        {
            task.rewind_to = ahead_from.into_iter().chain([model.unit.floor(now)]).min();
        }
        let mut times = IntervalSet::default();
        if self.options.forced.contains(&model.name) && task.is_whole() {
            times = Interval::ALL.into();
            task.redo_reason = "forced";
        }
        if let (Some(cron), Some(last), Some(mark)) =
            (&model.auto_restatement_cron, manifest.restated_at, manifest.built_until())
            && in_prod
            && !model.disable_restatement
            && cron.last_tick(now)? > last
        {
            let until = model.due_until(now)?.max(mark);
            let from = model
                .auto_restatement_intervals
                .map_or(Timestamp::MIN, |count| model.unit.add(until, -i64::from(count)));
            times = times.union(&IntervalSet::between(from, until));
            task.restated_at = Some(now);
            task.redo_reason = "auto_restatement_cron";
        }
        task.redo = manifest.cadence.own(&times).intersect(&manifest.built());
        Ok(())
    }

    fn goal(&self, model: &Model, ignore_cron: bool) -> Result<Goal<'static>> {
        let RunOptions { now, start, end, wait_for_parents, .. } = *self.options;
        let tick = if ignore_cron { now } else { model.last_tick(now)? };
        let limit = end.map_or(tick, |end| tick.min(end));
        let until = model.last_end(limit, now);
        let partial_until = Some(limit);
        Ok(Goal { from: start, until, wait_for_parents, partial_until, held: None })
    }

    /// Gives the task what is due and ready, and says what the rest waits for.
    fn aim(&mut self, task: &mut Task) -> Result<Outlook> {
        let snapshot = task.snapshot.clone();
        let model = &snapshot.model;
        let manifest = self.schedule.ledger.get(&task.version)?.clone();
        let goal = self.goal(model, self.options.ignore_cron || self.options.forced.contains(&model.name))?;
        // A table that is built whole shows only what it has yet to cover.
        let unbuilt = |goal: Goal| {
            let mut free = task.clone();
            self.schedule.aim(&mut free, Goal { wait_for_parents: false, ..goal })?;
            let all = free.all_intervals();
            let last = Interval::ending_at(goal.until, model.unit);
            let new = Some(all.without(&manifest.done)).filter(|new| !new.is_empty() || all.is_empty());
            Ok::<_, crate::error::Error>(if free.is_whole() { new.unwrap_or(last.into()) } else { all })
        };
        let due = unbuilt(goal)?;
        let ended = unbuilt(self.goal(model, true)?)?;

        let mut reasons = match &task.reads {
            None => vec![(Interval::ALL.into(), Wait::Prod)],
            Some(_) if self.options.paused.contains(&model.name) => vec![(Interval::ALL.into(), Wait::Resume)],
            Some(_) if self.options.resting.contains(&model.name) => vec![(Interval::ALL.into(), Wait::Retry)],
            Some(_) => self.holds(task, &due, &manifest).unwrap_or_else(|error| {
                task.fault = Some(error);
                Vec::new()
            }),
        };
        let held: IntervalSet =
            reasons.iter().flat_map(|(times, _)| times.intersect(&due).iter().collect::<Vec<_>>()).collect();
        let is_stopped = matches!(reasons.first(), Some((_, Wait::Prod | Wait::Resume | Wait::Retry)))
            || (task.is_whole() && !held.is_empty());
        if !is_stopped {
            self.schedule.aim(task, Goal { held: Some(&held), ..goal })?;
        }
        if let Some(first) = held.span().filter(|_| task.reads.is_some() && model.kind.time_column().is_none()) {
            let from = if task.is_whole() {
                manifest.built_until().unwrap_or(Timestamp::MIN).min(first.start())
            } else {
                first.start()
            };
            self.held_from.insert(model.name.clone(), from);
        }

        let left = due.without(&task.all_intervals());
        let waits = self.schedule.waits(&snapshot, &left)?.into_iter();
        let parents: Vec<_> =
            waits.filter(|(_, held)| !held.intersect(&left).is_empty()).map(|(name, _)| name).collect();
        reasons.insert(0, (task.all_intervals(), Wait::Nothing));
        reasons.insert(1, (ended.without(&due), Wait::Cron { until: model.cron.next_tick(self.options.now) }));
        let otherwise = if parents.is_empty() { Wait::OtherIntervals } else { Wait::Parents { models: parents } };
        let mut left = due.union(&ended);
        let mut missing = Vec::new();
        for (times, waits) in reasons.into_iter().chain([(Interval::ALL.into(), otherwise)]) {
            let intervals = left.intersect(&times);
            left = left.without(&intervals);
            missing.extend((!intervals.is_empty()).then_some(Missing { intervals, waits }));
        }
        let is_active = task.reads.is_some() && !self.options.paused.contains(&model.name);
        let next_due = self.next_due(task, &manifest, goal).filter(|_| is_active);
        Ok(Outlook { model: model.name.clone(), missing, next_due })
    }

    /// The parts of `due` that signals, and parents that are held themselves, hold back.
    fn holds(&self, task: &Task, due: &IntervalSet, manifest: &Manifest) -> Result<Vec<(IntervalSet, Wait)>> {
        let model = &task.snapshot.model;
        let mut holds = Vec::new();
        let waits_for_parents = self.options.wait_for_parents && !model.allow_partials;
        let parents: Vec<&Task> =
            task.reads.iter().flatten().filter_map(|(name, _)| self.schedule.task(name)).collect();
        for name in parents.iter().map(|parent| parent.snapshot.name()).filter(|_| waits_for_parents) {
            let after =
                self.held_from.get(name).map(|from| IntervalSet::between(*from, Timestamp::MAX).widen(model.unit));
            holds.extend(after.map(|after| (after, Wait::Parents { models: vec![name.clone()] })));
        }
        // What was let through once is not asked about again: the sign of it may be long gone.
        let asked = match due.span().filter(|_| task.is_whole()) {
            Some(span) => Interval::ending_at(span.end(), model.unit).into(),
            None => due.clone(),
        };
        let asked = asked.without(&manifest.done);
        // A view builds nothing, so its signals hold back its readers.
        let views = parents.iter().map(|parent| &parent.snapshot.model).filter(|parent| !parent.kind.is_stored());
        for owner in [model].into_iter().chain(views).filter(|_| !asked.is_empty()) {
            for signal in &owner.signals {
                let unready = (self.gate)(owner, signal, &asked.widen(owner.unit))?.widen(model.unit).intersect(&asked);
                holds.push((unready, Wait::Signal { signal: signal.to_string() }));
            }
        }
        Ok(holds)
    }

    fn next_due(&self, task: &Task, manifest: &Manifest, goal: Goal) -> Option<Timestamp> {
        let model = &task.snapshot.model;
        let now = self.options.now;
        let reached = goal.until.max(manifest.built_until().unwrap_or(goal.until)).max(model.unit.floor(task.start));
        let end = Some(model.unit.add(reached, 1)).filter(|end| *end <= model.last_end(Timestamp::MAX, now));
        let not_before = end
            .filter(|_| model.kind.seed_content().is_none())
            .map(|end| if model.allow_partials { now } else { crate::time::minus_microsecond(end).max(now) });
        let restated = model.auto_restatement_cron.as_ref().and_then(|cron| cron.next_tick(now));
        not_before.and_then(|after| model.cron.next_tick(after)).into_iter().chain(restated).min()
    }
}
