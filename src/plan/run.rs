//! What a run does: every interval that is due or stale and that nothing holds back, from the
//! applied state alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::schedule::{Goal, Schedule};
use super::{Analyzer, Build, Missing, Outlook, Task, Wait};
use crate::error::{Error, Result};
use crate::model::{CheckMetric, Model, Signal};
use crate::name::ModelName;
use crate::project::in_order;
use crate::snapshot::{Cadence, Environment, Manifest, Reads, Snapshot, StateView, VersionId};
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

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
    /// For the models with a check of freshness, the execution time at which that last ran.
    pub last_checked: HashMap<ModelName, Timestamp>,
    /// The models whose source files could not be searched for late rows, each with the reason.
    pub source_errors: BTreeMap<ModelName, Error>,
}

/// Gives the part of some intervals that one of a model's signals does not let through.
pub type AskSignal<'a> = &'a dyn Fn(&Model, &Signal, &IntervalSet) -> Result<IntervalSet>;

pub struct RunPlan {
    /// One for each model, parents first.
    pub tasks: Vec<Task>,
    /// One for each chosen model that has anything to build, ever.
    pub outlooks: Vec<Outlook>,
    /// Those of the options' `source_errors` that no task fails with.
    pub warnings: Vec<Error>,
}

struct RunPlanner<'a> {
    state: &'a StateView,
    environment: &'a Environment,
    options: &'a RunOptions,
    ask_signal: AskSignal<'a>,
    prod_versions: HashSet<&'a VersionId>,
    schedule: Schedule<'a>,
    outlooks: Vec<Outlook>,
    /// Those that no task has taken yet.
    source_errors: BTreeMap<ModelName, Error>,
    /// For a model that is held back and has no intervals to show it, the time from which its
    /// readers must wait.
    held_from: HashMap<ModelName, Timestamp>,
}

pub fn schedule_run(
    state: &StateView,
    environment: &Environment,
    options: &RunOptions,
    analyzer: &dyn Analyzer,
    ask_signal: AskSignal,
) -> Result<RunPlan> {
    let mut planner = RunPlanner {
        state,
        environment,
        options,
        ask_signal,
        prod_versions: state.prod_versions(),
        schedule: Schedule::new(&state.ledger, options.now, analyzer),
        outlooks: Vec::new(),
        source_errors: options.source_errors.clone(),
        held_from: HashMap::new(),
    };
    for snapshot in in_order(&state.snapshots_of(environment)?)?.values() {
        planner.add_task(snapshot)?;
    }
    let warnings = planner.source_errors.into_values().collect();
    Ok(RunPlan {
        tasks: planner.schedule.tasks,
        outlooks: planner.outlooks,
        warnings,
    })
}

impl RunOptions {
    pub fn checks_freshness(model: &Model) -> bool {
        model
            .checks
            .iter()
            .any(|check| matches!(check.metric, CheckMetric::Freshness { .. }))
    }
}

impl RunPlanner<'_> {
    fn add_task(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let options = self.options;
        let name = snapshot.name();
        let entry = &self.environment.entries[name];
        let table = self.state.ledger.get(&entry.version)?;
        let is_ever_built = Task::is_ever_built(snapshot);
        let is_chosen =
            is_ever_built && options.only.as_ref().is_none_or(|only| only.contains(name));
        let is_active = !options.paused.contains(name) && !options.resting.contains(name);

        let mut task = self
            .schedule
            .blank(snapshot, entry.version.clone(), entry.start);
        let reads = self.schedule.reads(snapshot);
        if is_ever_built && self.may_write(table, &reads) {
            if is_chosen && is_active {
                task.rewind_to = self.rewind_mark(&snapshot.model, table);
                self.restate(&mut task, table)?;
            }
            task.reads = Some(reads);
            task.prepare(&mut self.schedule.ledger)?;
        }
        if is_chosen {
            let outlook = self.choose_intervals(&mut task)?;
            self.outlooks.push(outlook);
            task.checks_anyway = self.is_freshness_due(&snapshot.model)?;
        }
        // A build that needs the file fails on it by itself.
        if is_active
            && !task.has_work()
            && let Some(error) = self.source_errors.remove(name)
        {
            task.build = Build::Fail(error);
        }
        self.schedule.simulate(&mut task)?;
        self.schedule.push(task);
        Ok(())
    }

    /// A version that prod uses, or could come to use, takes no rows from another environment's
    /// previews.
    fn may_write(&self, table: &Manifest, reads: &Reads) -> bool {
        if self.environment.name.is_prod() {
            return true;
        }
        if self.prod_versions.contains(&table.version) {
            return false;
        }
        let diverges = |version: &VersionId| {
            self.state
                .ledger
                .get(version)
                .is_ok_and(|parent| parent.diverges())
        };
        table.preview.is_some() || !reads.values().flatten().any(diverges)
    }

    /// Rows age most when none are built, so their freshness is checked at each cron tick whatever
    /// else happens.
    fn is_freshness_due(&self, model: &Model) -> Result<bool> {
        if !RunOptions::checks_freshness(model) {
            return Ok(false);
        }
        let tick = model.last_tick(self.options.now)?;
        Ok(self
            .options
            .last_checked
            .get(&model.name)
            .is_none_or(|last| *last < tick))
    }

    /// A slip in `--execution-time` would otherwise leave the model at rest until that time.
    fn rewind_mark(&self, model: &Model, table: &Manifest) -> Option<Timestamp> {
        let RunOptions { now, wall, .. } = *self.options;
        let can_rewind = !matches!(table.cadence, Cadence::InOrder { replays: false, .. });
        let ahead_from = if can_rewind {
            table.inputs.ahead_from
        } else {
            None
        };
        let is_in_future = table.built_until().is_some_and(|mark| mark > now.max(wall));
        let was_built_ahead = now <= wall && ahead_from.is_some();
        if !is_in_future && !was_built_ahead {
            return None;
        }
        let current = model.unit.floor(now);
        Some(ahead_from.map_or(current, |from| from.min(current)))
    }

    /// Marks what is forced, and what `auto_restatement_cron` asks for if it has ticked since it
    /// was last obeyed.
    fn restate(&self, task: &mut Task, table: &Manifest) -> Result<()> {
        let model = &task.snapshot.model;
        let now = self.options.now;
        let mut times = IntervalSet::default();
        if self.options.forced.contains(&model.name) && task.is_whole() {
            times = Interval::ALL.into();
            task.redo_reason = "forced";
        }
        if let (Some(cron), Some(last), Some(mark)) = (
            &model.auto_restatement_cron,
            table.restated_at,
            table.built_until(),
        ) && self.environment.name.is_prod()
            && !model.disable_restatement
            && cron.last_tick(now)? > last
        {
            let until = model.due_until(now)?.max(mark);
            let from = match model.auto_restatement_intervals {
                Some(count) => model.unit.add(until, -i64::from(count)),
                None => Timestamp::MIN,
            };
            times = times.union(&IntervalSet::between(from, until));
            task.restated_at = Some(now);
            task.redo_reason = "auto_restatement_cron";
        }
        task.redo = table.cadence.own(&times).intersect(&table.built());
        Ok(())
    }

    fn goal(&self, model: &Model, ignore_cron: bool) -> Result<Goal<'static>> {
        let RunOptions {
            now,
            start,
            end,
            wait_for_parents,
            ..
        } = *self.options;
        let tick = if ignore_cron {
            now
        } else {
            model.last_tick(now)?
        };
        let limit = end.map_or(tick, |end| tick.min(end));
        Ok(Goal {
            from: start,
            until: model.last_end(limit, now),
            wait_for_parents,
            partial_until: Some(limit),
            held: None,
        })
    }

    /// Gives the task what is due and ready, and says what the rest waits for.
    fn choose_intervals(&mut self, task: &mut Task) -> Result<Outlook> {
        let snapshot = task.snapshot.clone();
        let model = &snapshot.model;
        let table = self.schedule.ledger.get(&task.version)?.clone();
        let goal = self.goal(
            model,
            self.options.ignore_cron || self.options.forced.contains(&model.name),
        )?;
        let due = self.unbuilt(task, &table, goal)?;
        let ended = self.unbuilt(task, &table, self.goal(model, true)?)?;

        let stop = self.stop_reason(task);
        let mut holds = Vec::new();
        match &stop {
            Some(reason) => holds.push(Missing::new(Interval::ALL, reason.clone())),
            None => match self.holds(task, &due, &table) {
                Ok(found) => holds = found,
                Err(error) => task.build = Build::Fail(error),
            },
        }
        let held: IntervalSet = holds
            .iter()
            .flat_map(|hold| hold.intervals.iter())
            .collect();
        let held = held.intersect(&due);
        if stop.is_none() && (held.is_empty() || !task.is_whole()) {
            self.schedule.aim(
                task,
                Goal {
                    held: Some(&held),
                    ..goal
                },
            )?;
        }
        self.hold_back_readers(task, &table, &held);

        let mut causes = vec![
            Missing::new(task.all_intervals(), Wait::Nothing),
            Missing::new(
                ended.without(&due),
                Wait::Cron {
                    until: model.cron.next_tick(self.options.now),
                },
            ),
        ];
        causes.extend(holds);
        causes.push(Missing::new(
            Interval::ALL,
            self.other_wait(&snapshot, &due.without(&task.all_intervals()))?,
        ));
        let next_due = match stop {
            Some(Wait::Prod | Wait::Resume) => None,
            _ => self.next_due(task, &table, goal),
        };
        Ok(Outlook {
            model: model.name.clone(),
            missing: Missing::explain(due.union(&ended), causes),
            next_due,
        })
    }

    /// What the task would build if nothing held it back. A table that is built whole shows only
    /// what it has yet to cover.
    fn unbuilt(&self, task: &Task, table: &Manifest, goal: Goal) -> Result<IntervalSet> {
        let mut unhindered = task.clone();
        self.schedule.aim(
            &mut unhindered,
            Goal {
                wait_for_parents: false,
                ..goal
            },
        )?;
        let all = unhindered.all_intervals();
        if !task.is_whole() || all.is_empty() {
            return Ok(all);
        }
        let new = all.without(&table.done);
        Ok(if new.is_empty() {
            Interval::ending_at(goal.until, task.snapshot.model.unit).into()
        } else {
            new
        })
    }

    /// What keeps the task from building anything at all.
    fn stop_reason(&self, task: &Task) -> Option<Wait> {
        let name = task.snapshot.name();
        if task.reads.is_none() {
            Some(Wait::Prod)
        } else if self.options.paused.contains(name) {
            Some(Wait::Resume)
        } else if self.options.resting.contains(name) {
            Some(Wait::Retry)
        } else {
            None
        }
    }

    /// The parts of `due` that signals, and parents that are held themselves, hold back.
    fn holds(&self, task: &Task, due: &IntervalSet, table: &Manifest) -> Result<Vec<Missing>> {
        let model = &task.snapshot.model;
        let mut holds = Vec::new();
        let parents: Vec<&Task> = task
            .reads
            .iter()
            .flatten()
            .filter_map(|(name, _)| self.schedule.task(name))
            .collect();
        if self.options.wait_for_parents && !model.allow_partials {
            for name in parents.iter().map(|parent| parent.snapshot.name()) {
                if let Some(from) = self.held_from.get(name) {
                    let after = IntervalSet::between(*from, Timestamp::MAX).widen(model.unit);
                    holds.push(Missing::new(
                        after,
                        Wait::Parents {
                            models: vec![name.clone()],
                        },
                    ));
                }
            }
        }
        let asked = match due.span() {
            Some(span) if task.is_whole() => Interval::ending_at(span.end(), model.unit).into(),
            _ => due.clone(),
        };
        // What was let through once is not asked about again: the sign of it may be long gone.
        let asked = asked.without(&table.done);
        if asked.is_empty() {
            return Ok(holds);
        }
        // A view builds nothing, so its signals hold back its readers.
        let views = parents
            .iter()
            .map(|parent| &parent.snapshot.model)
            .filter(|parent| !parent.kind.is_stored());
        for owner in [model].into_iter().chain(views) {
            for signal in &owner.signals {
                let unready = (self.ask_signal)(owner, signal, &asked.widen(owner.unit))?;
                let unready = unready.widen(model.unit).intersect(&asked);
                holds.push(Missing::new(
                    unready,
                    Wait::Signal {
                        signal: signal.to_string(),
                    },
                ));
            }
        }
        Ok(holds)
    }

    /// A table with no time column shows its readers no gap, so the time from which it is held is
    /// noted for them.
    fn hold_back_readers(&mut self, task: &Task, table: &Manifest, held: &IntervalSet) {
        let model = &task.snapshot.model;
        let Some(held) = held.span() else { return };
        if task.reads.is_none() || model.kind.time_column().is_some() {
            return;
        }
        let mut from = held.start();
        if task.is_whole() {
            from = from.min(table.built_until().unwrap_or(Timestamp::MIN));
        }
        self.held_from.insert(model.name.clone(), from);
    }

    /// What the due intervals that are `left` wait for, where no signal, pause or cron explains it.
    fn other_wait(&self, snapshot: &Snapshot, left: &IntervalSet) -> Result<Wait> {
        let mut models = Vec::new();
        for (parent, held) in self.schedule.waits(snapshot, left)? {
            if !held.intersect(left).is_empty() {
                models.push(parent);
            }
        }
        Ok(if models.is_empty() {
            Wait::OtherIntervals
        } else {
            Wait::Parents { models }
        })
    }

    /// The earlier of the tick that makes the next interval due, and that of the next automatic
    /// restatement.
    fn next_due(&self, task: &Task, table: &Manifest, goal: Goal) -> Option<Timestamp> {
        let model = &task.snapshot.model;
        let now = self.options.now;
        let reached = goal
            .until
            .max(table.built_until().unwrap_or(goal.until))
            .max(model.unit.floor(task.start));
        let next_end = model.unit.add(reached, 1);
        let mut ticks = Vec::new();
        if next_end <= model.last_end(Timestamp::MAX, now) && model.kind.seed_content().is_none() {
            let not_before = if model.allow_partials {
                now
            } else {
                minus_microsecond(next_end).max(now)
            };
            ticks.extend(model.cron.next_tick(not_before));
        }
        if let Some(cron) = &model.auto_restatement_cron {
            ticks.extend(cron.next_tick(now));
        }
        ticks.into_iter().min()
    }
}
