//! Turns "build this far" into tasks, for plans and runs alike.
//!
//! Each task is played on a copy of the ledger as it is made, so that later ones see what it fills
//! and makes stale.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::aim::Aim;
use super::{Analyzer, Build, QueryAnalysis, Task};
use crate::error::Result;
use crate::hash::Digest;
use crate::name::ModelName;
use crate::snapshot::{BatchRecord, Ledger, ParentRead, RESTATED, Reads, Snapshot, VersionId};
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
    pub analyzer: &'a dyn Analyzer,
    positions: HashMap<ModelName, usize>,
    /// What reading each view means, as it is passed through.
    view_reads: HashMap<ModelName, Reads>,
}

impl<'a> Schedule<'a> {
    pub fn new(before: &'a Ledger, now: Timestamp, analyzer: &'a dyn Analyzer) -> Self {
        Self {
            before,
            ledger: before.clone(),
            tasks: Vec::new(),
            now,
            analyzer,
            positions: HashMap::new(),
            view_reads: HashMap::new(),
        }
    }

    pub fn task(&self, name: &ModelName) -> Option<&Task> {
        self.tasks.get(*self.positions.get(name)?)
    }

    /// A task that does nothing yet. The model's parents must have been added.
    pub fn blank(&self, snapshot: &Arc<Snapshot>, version: VersionId, start: Timestamp) -> Task {
        let never_restated = self
            .ledger
            .get(&version)
            .ok()
            .is_none_or(|manifest| manifest.restated_at.is_none());
        let starts_restatement_clock =
            never_restated && snapshot.model.auto_restatement_cron.is_some();
        Task {
            snapshot: snapshot.clone(),
            version,
            start,
            now: self.now,
            after: snapshot
                .waits_for()
                .filter_map(|name| self.positions.get(name).copied())
                .collect(),
            create: None,
            reads: None,
            redo: IntervalSet::default(),
            redo_reason: RESTATED,
            rewind_to: None,
            build: if snapshot.model.kind.is_stored() {
                Build::Compute
            } else {
                Build::AuditOnly
            },
            aim: None,
            intervals: IntervalSet::default(),
            reasons: Vec::new(),
            may_redo: IntervalSet::default(),
            is_behind: false,
            lacks: IntervalSet::default(),
            partial_until: None,
            restated_at: if starts_restatement_clock {
                Some(self.now)
            } else {
                None
            },
            audits: Vec::new(),
            draft: false,
            preview: false,
            checks_anyway: false,
        }
    }

    /// The tables that the model reads, also through views.
    pub fn reads(&self, snapshot: &Snapshot) -> Reads {
        let mut reads = Reads::new();
        for parent in snapshot
            .parents
            .iter()
            .filter_map(|parent| self.task(parent))
        {
            let name = parent.snapshot.name();
            match self.view_reads.get(name) {
                None => _ = reads.insert(name.clone(), Some(parent.version.clone())),
                Some(behind_view) => {
                    reads.insert(name.clone(), None);
                    reads.extend(behind_view.clone());
                }
            }
        }
        reads
    }

    /// Gives the prepared task what it must build to meet the goal.
    pub fn aim(&self, task: &mut Task, goal: Goal) -> Result<()> {
        task.aim = Some(self.aim_at(task, goal)?);
        task.choose_intervals(self.ledger.get(&task.version)?);
        Ok(())
    }

    /// The intervals that the prepared task must build to meet the goal.
    pub fn missing(&self, task: &Task, goal: Goal) -> Result<IntervalSet> {
        Ok(task.missing(&self.aim_at(task, goal)?, self.ledger.get(&task.version)?))
    }

    fn aim_at(&self, task: &Task, goal: Goal) -> Result<Aim> {
        let model = &task.snapshot.model;
        let table = self.ledger.get(&task.version)?;
        let span = self.model_span(task);
        let mut ready = span.without(goal.held.unwrap_or(&IntervalSet::default()));
        if goal.wait_for_parents && !model.allow_partials && !task.is_whole() {
            let due = span
                .intersect(&IntervalSet::between(Timestamp::MIN, goal.until))
                .without(&table.valid());
            for (_, held) in self.waits(&task.snapshot, &due)? {
                ready = ready.without(&held);
            }
        }
        Ok(Aim {
            from: goal.from,
            until: goal.until,
            span,
            ready,
            partial_until: self.partial_until(task, goal, table.built_until()),
            stale_before: self
                .before
                .get(&task.version)
                .map(|before| before.stale.clone())
                .unwrap_or_default(),
        })
    }

    /// How far the task may build the interval that is under way, if at all.
    fn partial_until(
        &self,
        task: &Task,
        goal: Goal,
        built_until: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let model = &task.snapshot.model;
        if !model.allow_partials
            || !model.kind.is_stored()
            || model.kind.seed_content().is_some()
            || task.marks_done()
        {
            return None;
        }
        let until = goal.partial_until?;
        let begun = model.unit.floor(until);
        let is_within_span = task.start < until && begun < model.last_end(Timestamp::MAX, self.now);
        let is_held = goal
            .held
            .and_then(IntervalSet::span)
            .is_some_and(|held| held.end() > begun);
        let is_next = begun == goal.until && built_until.is_none_or(|mark| mark <= begun);
        (is_within_span && !is_held && is_next && begun < until).then_some(until)
    }

    /// From the model's `start` to its `end`.
    pub fn model_span(&self, task: &Task) -> IntervalSet {
        let model = &task.snapshot.model;
        IntervalSet::between(
            model.unit.floor(task.start),
            model.last_end(Timestamp::MAX, self.now),
        )
    }

    /// An upper bound on the finished intervals that the parents' changes reach, beyond those that
    /// the task builds.
    pub fn may_redo(&self, task: &Task) -> Result<IntervalSet> {
        let model = &task.snapshot.model;
        let table = self.ledger.get(&task.version)?;
        let finished = table.valid().without(&task.intervals);
        let is_rebuilt = task.is_whole() && !task.intervals.is_empty();
        if finished.is_empty() || is_rebuilt || model.disable_restatement || !model.kind.is_stored()
        {
            return Ok(IntervalSet::default());
        }
        let query = self.analyzer.analyze(&task.snapshot);
        let mut reached = IntervalSet::default();
        for (name, read) in &table.reads {
            if let (Some(read), Some(parent)) = (read, self.task(name)) {
                reached = reached.union(&self.reached_by(parent, read, task, &*query, &finished));
            }
        }
        Ok(table.cadence.own(&reached).intersect(&finished))
    }

    /// The part of the reader's `finished` intervals that one parent's changes may reach.
    fn reached_by(
        &self,
        parent: &Task,
        read: &ParentRead,
        reader: &Task,
        query: &dyn QueryAnalysis,
        finished: &IntervalSet,
    ) -> IntervalSet {
        let name = parent.snapshot.name();
        let is_switched = read
            .behind
            .as_ref()
            .is_some_and(|behind| behind.version != read.version);
        let before = self.before.get(&reader.version);
        let was_behind =
            before.is_ok_and(|before| before.changed_parents().any(|(known, ..)| known == name));
        let may_differ_anywhere = is_switched || was_behind;
        let mut changed = parent.may_redo.clone();
        if read.behind.is_some() {
            changed = changed.union(&parent.all_intervals());
        }
        if !may_differ_anywhere && changed.is_empty() {
            return IntervalSet::default();
        }
        if reader.is_whole() {
            return finished.clone();
        }
        if query.looks_up(name, finished) {
            return IntervalSet::default();
        }
        let has_time_column = parent.snapshot.model.kind.time_column().is_some();
        match changed.span() {
            Some(span) if !may_differ_anywhere && has_time_column => {
                query.intervals_reading_parent(name, span, finished)
            }
            _ => finished.clone(),
        }
    }

    /// Records the prepared task's intervals in the ledger, as applying will.
    pub fn simulate(&mut self, task: &mut Task) -> Result<()> {
        let was_behind = self
            .before
            .get(&task.version)
            .is_ok_and(|table| table.changed_parents().next().is_some());
        task.is_behind = task.reads.is_some() && was_behind;
        if task.aim.is_some() && task.is_whole() && task.snapshot.model.kind.is_stored() {
            task.lacks = self.lacks(&task.snapshot)?;
        }
        if task.intervals.is_empty() {
            return Ok(());
        }
        let audits: BTreeSet<Digest> = task.audit_digests()?.into_iter().collect();
        for interval in task.intervals.iter() {
            let fill = BatchRecord {
                thinned: IntervalSet::default(),
                interval,
                files: None,
                inputs: None,
                audits: audits.clone(),
                lacks: task.lacks.clone(),
                empty: task.marks_done(),
                partial_until: None,
            };
            self.ledger.fill(&task.version, fill)?;
        }
        Ok(())
    }

    /// Takes a task that is complete.
    pub fn push(&mut self, task: Task) {
        let name = task.snapshot.name().clone();
        if task.has_work() {
            tracing::debug!(
                model = %name,
                build = task.build.name(),
                intervals = %task.all_intervals(),
                draft = task.draft,
                "planned a task"
            );
        } else {
            tracing::debug!(model = %name, "nothing to build");
        }
        if !task.snapshot.model.kind.is_stored() {
            self.view_reads
                .insert(name.clone(), self.reads(&task.snapshot));
        }
        self.positions.insert(name, self.tasks.len());
        self.tasks.push(task);
    }
}
