//! Turns "build this far" into tasks, for plans and runs alike.
//!
//! Each task is played on a copy of the ledger as it is made, so that later ones see what it fills and makes stale.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Task;
use super::aim::Aim;
use crate::engine::{Conditions, Engine, Input, Models};
use crate::error::Result;
use crate::hash::Digest;
use crate::name::ModelName;
use crate::snapshot::{Fill, Ledger, Manifest, RESTATED, Reads, Snapshot, VersionId};
use crate::time::{IntervalSet, Timestamp};

/// How far to build one model.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub from: Option<Timestamp>,
    pub until: Timestamp,
    pub wait_for_parents: bool,
    /// How far a model with `allow_partials` may go.
    pub partial_until: Option<Timestamp>,
    /// The times that must wait, whatever the parents have.
    pub held: Option<&'a IntervalSet>,
}

pub struct Schedule<'a> {
    before: &'a Ledger,
    pub ledger: Ledger,
    pub tasks: Vec<Task>,
    now: Timestamp,
    /// Only to bind queries, which reads no file.
    engine: &'a Engine,
    models: &'a Models,
    positions: HashMap<ModelName, usize>,
    /// What reading each view means, as it is passed through.
    view_reads: HashMap<ModelName, Reads>,
}

impl<'a> Schedule<'a> {
    pub fn new(before: &'a Ledger, engine: &'a Engine, models: &'a Models) -> Self {
        Self {
            before,
            ledger: before.clone(),
            tasks: Vec::new(),
            now: engine.now,
            engine,
            models,
            positions: HashMap::new(),
            view_reads: HashMap::new(),
        }
    }

    pub fn task(&self, name: &ModelName) -> Option<&Task> {
        self.tasks.get(*self.positions.get(name)?)
    }

    /// A task that does nothing yet. The model's parents must have been added.
    pub fn blank(&self, snapshot: &Arc<Snapshot>, version: VersionId, start: Timestamp) -> Task {
        let never_restated = self.ledger.get(&version).ok().is_none_or(|manifest| manifest.restated_at.is_none());
        Task {
            snapshot: snapshot.clone(),
            version,
            start,
            now: self.now,
            after: snapshot.waits_for().filter_map(|name| self.positions.get(name).copied()).collect(),
            create: None,
            reads: None,
            redo: IntervalSet::default(),
            redo_reason: RESTATED,
            rewind_to: None,
            aim: None,
            intervals: IntervalSet::default(),
            reasons: Vec::new(),
            may_redo: IntervalSet::default(),
            is_behind: false,
            lacks: IntervalSet::default(),
            afresh: false,
            partial_until: None,
            restated_at: snapshot.model.auto_restatement_cron.as_ref().filter(|_| never_restated).map(|_| self.now),
            empty: false,
            audits: Vec::new(),
            draft: false,
            preview: false,
            fault: None,
            checks_anyway: false,
        }
    }

    pub fn reads(&self, snapshot: &Snapshot) -> Reads {
        let mut reads = Reads::new();
        for parent in snapshot.parents.iter().filter_map(|parent| self.task(parent)) {
            let through = self.view_reads.get(parent.snapshot.name());
            reads.insert(parent.snapshot.name().clone(), through.is_none().then(|| parent.version.clone()));
            reads.extend(through.cloned().unwrap_or_default());
        }
        reads
    }

    pub fn conditions<'s>(&'s self, snapshot: &'s Snapshot) -> Conditions<'s> {
        Conditions::new(self.engine, self.models, snapshot)
    }

    /// Gives the prepared task what it must build to meet the goal.
    pub fn aim(&self, task: &mut Task, goal: Goal) -> Result<()> {
        task.aim = Some(self.aim_at(task, goal)?);
        task.take_aim(self.ledger.get(&task.version)?);
        Ok(())
    }

    /// The intervals that the prepared task must build to meet the goal.
    pub fn missing(&self, task: &Task, goal: Goal) -> Result<IntervalSet> {
        Ok(task.missing(&self.aim_at(task, goal)?, self.ledger.get(&task.version)?))
    }

    fn aim_at(&self, task: &Task, goal: Goal) -> Result<Aim> {
        let model = &task.snapshot.model;
        let table = self.ledger.get(&task.version)?;
        let own = self.own_span(task);
        let may_be_partial =
            model.allow_partials && model.kind.is_stored() && model.kind.seed_content().is_none() && !task.empty;
        let is_under_way = |until: &Timestamp| {
            let begun = model.unit.floor(*until);
            let is_own = task.start < *until && begun < model.last_end(Timestamp::MAX, self.now);
            let is_held = goal.held.and_then(IntervalSet::span).is_some_and(|held| held.end() > begun);
            is_own
                && !is_held
                && begun == goal.until
                && begun < *until
                && table.built_until().is_none_or(|mark| mark <= begun)
        };
        let mut ready = own.without(goal.held.unwrap_or(&IntervalSet::default()));
        if goal.wait_for_parents && !model.allow_partials && !task.is_whole() {
            let due = own.intersect(&IntervalSet::between(Timestamp::MIN, goal.until)).without(&table.valid());
            ready = self.waits(&task.snapshot, &due)?.iter().fold(ready, |ready, (_, held)| ready.without(held));
        }
        Ok(Aim {
            from: goal.from,
            until: goal.until,
            own,
            ready,
            partial_until: goal.partial_until.filter(|until| may_be_partial && is_under_way(until)),
            stale_before: self.before.get(&task.version).map(|before| before.stale.clone()).unwrap_or_default(),
        })
    }

    pub fn own_span(&self, task: &Task) -> IntervalSet {
        let model = &task.snapshot.model;
        IntervalSet::between(model.unit.floor(task.start), model.last_end(Timestamp::MAX, self.now))
    }

    /// An upper bound on the finished intervals that the parents' changes reach, beyond those that the task builds.
    pub fn may_redo(&self, task: &Task) -> Result<IntervalSet> {
        let table = self.ledger.get(&task.version)?;
        let conditions = self.conditions(&task.snapshot);
        let is_rebuilt = task.is_whole() && !task.intervals.is_empty();
        let finished = if is_rebuilt { IntervalSet::default() } else { table.valid().without(&task.intervals) };
        let is_frozen = task.snapshot.model.disable_restatement || !task.snapshot.model.kind.is_stored();
        let mut reached = IntervalSet::default();
        for (name, read) in table.reads.iter().filter(|_| !finished.is_empty() && !is_frozen) {
            let (Some(read), Some(parent)) = (read, self.task(name)) else { continue };
            let was_behind = |before: &Arc<Manifest>| before.changed_parents().any(|(known, ..)| known == name);
            let is_switched = read.behind.as_ref().is_some_and(|behind| behind.version != read.version);
            let is_anywhere = is_switched || self.before.get(&task.version).is_ok_and(was_behind);
            let mut changed = parent.may_redo.clone();
            if read.behind.is_some() {
                changed = changed.union(&parent.all_intervals());
            }
            if !is_anywhere && changed.is_empty() {
                continue;
            }
            reached = reached.union(&match changed.span() {
                _ if task.is_whole() => finished.clone(),
                _ if conditions.is_look_up(&Input::Table(name.clone()), &finished) => IntervalSet::default(),
                Some(span) if !is_anywhere && parent.snapshot.model.kind.time_column().is_some() => {
                    conditions.reach_in_parent(name, span, &finished)
                }
                _ => finished.clone(),
            });
        }
        Ok(table.cadence.own(&reached).intersect(&finished))
    }

    /// Plays the prepared task's batches, and keeps it.
    pub fn add(&mut self, mut task: Task) -> Result<&mut Task> {
        let was_behind = |table: &Arc<Manifest>| table.changed_parents().next().is_some();
        task.is_behind = task.reads.is_some() && self.before.get(&task.version).is_ok_and(was_behind);
        if task.aim.is_some() && task.is_whole() && task.snapshot.model.kind.is_stored() {
            task.lacks = self.lacks(&task.snapshot)?;
        }
        if !task.intervals.is_empty() {
            let audits: BTreeSet<Digest> = task.audit_digests()?.into_iter().collect();
            for interval in task.intervals.iter() {
                let fill = Fill {
                    thinned: IntervalSet::default(),
                    interval,
                    files: None,
                    inputs: None,
                    audits: audits.clone(),
                    lacks: task.lacks.clone(),
                    empty: task.empty,
                    partial_until: None,
                };
                self.ledger.fill(&task.version, fill)?;
            }
        }
        let name = task.snapshot.name().clone();
        let position = self.tasks.len();
        if !task.snapshot.model.kind.is_stored() {
            self.view_reads.insert(name.clone(), self.reads(&task.snapshot));
        }
        self.positions.insert(name, position);
        self.tasks.push(task);
        Ok(&mut self.tasks[position])
    }
}
