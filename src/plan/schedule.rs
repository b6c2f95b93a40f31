//! Turns "build this far" into tasks, for plans and runs alike.
//!
//! Each task is played on a copy of the ledger as it is made, so that later ones see what it fills and makes stale.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Task;
use crate::error::Result;
use crate::hash::Digest;
use crate::model::Kind;
use crate::name::ModelName;
use crate::snapshot::{Cadence, Fill, Ledger, Reads, Snapshot, VersionId};
use crate::time::{Interval, IntervalSet, Timestamp};

/// How far to build one model.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub from: Option<Timestamp>,
    pub until: Timestamp,
    /// How far the environment has got. Rows past it came with a reused version.
    pub ahead_from: Timestamp,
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
    positions: HashMap<ModelName, usize>,
    /// What reading each view means, as it is passed through.
    view_reads: HashMap<ModelName, Reads>,
}

impl<'a> Schedule<'a> {
    pub fn new(before: &'a Ledger, now: Timestamp) -> Self {
        Self {
            before,
            ledger: before.clone(),
            tasks: Vec::new(),
            now,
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
            redo_reaches_readers: false,
            intervals: IntervalSet::default(),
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

    /// Gives the prepared task what it must build to meet the goal.
    pub fn aim(&self, task: &mut Task, goal: Goal) -> Result<()> {
        let (model, manifest) = (&task.snapshot.model, self.ledger.get(&task.version)?);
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
                && manifest.built_until().is_none_or(|mark| mark <= begun)
        };
        let is_news = |until: &Timestamp| manifest.partial_until < Some(*until) || !manifest.stale.is_empty();
        let partial_until = goal.partial_until.filter(|until| may_be_partial && is_under_way(until) && is_news(until));
        let mut intervals = self.missing(task, goal)?;
        if task.is_whole() && partial_until.is_some() {
            intervals = self.whole_span(task, goal)?;
        }
        let first_built = manifest.done.span().map(|done| done.start().max(model.unit.floor(task.start)));
        task.afresh = model.kind.is_merged()
            && !self.lacking(task)?.intersect(&intervals).intersect(&manifest.done).is_empty()
            && self.lacking(task)?.span().zip(first_built).is_some_and(|(lacking, first)| lacking.start() <= first);
        (task.intervals, task.partial_until) = (intervals, partial_until);
        Ok(())
    }

    /// The intervals that the prepared task must build to meet the goal.
    pub fn missing(&self, task: &Task, goal: Goal) -> Result<IntervalSet> {
        let (model, manifest) = (&task.snapshot.model, self.ledger.get(&task.version)?);
        if !Task::is_ever_built(&task.snapshot) {
            return Ok(IntervalSet::default());
        }
        let unit = model.unit;
        if task.is_whole() {
            let is_due =
                |mark| mark < goal.until && task.start < goal.until && !matches!(model.kind, Kind::Seed { .. });
            if manifest.stale.is_empty() && !manifest.built_until().is_none_or(is_due) {
                return Ok(IntervalSet::default());
            }
            return self.whole_span(task, goal);
        }
        let own = self.own_span(task);
        let wanted = IntervalSet::between(goal.from.map_or(Timestamp::MIN, |from| unit.floor(from)), goal.until);
        // What this schedule makes stale, it builds again, also outside its window.
        let stale_before = self.before.get(&task.version).map(|before| before.stale.clone()).unwrap_or_default();
        let caused = manifest.stale.without(&stale_before).union(&manifest.stale.intersect(&task.redo));

        let missing = wanted.without(&manifest.valid()).union(&caused).widen(unit).intersect(&own);
        let ready = if goal.wait_for_parents && !model.allow_partials {
            self.covered_by_parents(&task.snapshot)?.narrow(unit).intersect(&own)
        } else {
            own
        };
        let ready = ready.without(goal.held.unwrap_or(&IntervalSet::default()));
        // A reused version can be ahead of its ancestors. A FULL parent hides their gap, and its refresh marks nothing.
        let ahead = manifest.done.intersect(&IntervalSet::between(goal.ahead_from, Timestamp::MAX));
        let ready = if ahead.is_empty() {
            ready
        } else {
            ready.without(&ahead.without(&self.covered_through_whole_parents(&task.snapshot)?.narrow(unit)).widen(unit))
        };
        let missing = match manifest.cadence {
            Cadence::InOrder { .. } => self.in_order(task, &missing, &ready)?,
            _ => missing.intersect(&ready),
        };
        let looked_back = missing.without(&manifest.done).extend(unit, model.lookback, 0).intersect(&manifest.done);
        Ok(missing.union(&looked_back.intersect(&ready)))
    }

    fn whole_span(&self, task: &Task, goal: Goal) -> Result<IntervalSet> {
        let unit = task.snapshot.model.unit;
        let last = Interval::ending_at(
            goal.until.max(self.ledger.get(&task.version)?.built_until().unwrap_or(goal.until)),
            unit,
        );
        Ok(IntervalSet::between(unit.floor(task.start).min(last.start()), last.end()))
    }

    fn own_span(&self, task: &Task) -> IntervalSet {
        let model = &task.snapshot.model;
        IntervalSet::between(model.unit.floor(task.start), model.last_end(Timestamp::MAX, self.now))
    }

    /// All that a model which takes its intervals in order has yet to take: what it lacks, and everything after that.
    fn lacking(&self, task: &Task) -> Result<IntervalSet> {
        let (manifest, own) = (self.ledger.get(&task.version)?, self.own_span(task));
        let mut lacking = own.without(&manifest.valid()).widen(task.snapshot.model.unit);
        if let Cadence::InOrder { replays: false, .. } = manifest.cadence
            && let Some(good) =
                manifest.valid().span().filter(|good| lacking.span().is_some_and(|gaps| gaps.start() < good.end()))
        {
            // What came after a gap is mixed into the rows, so the gap is closed by starting again, or never.
            let after = IntervalSet::between(good.end(), Timestamp::MAX);
            lacking = if manifest.restatement_disabled { lacking.intersect(&after) } else { own.clone() };
        }
        Ok(IntervalSet::between(lacking.span().map_or(Timestamp::MAX, Interval::start), Timestamp::MAX).intersect(&own))
    }

    /// One unbroken run from the first interval that is lacking. One that goes back must catch up again with what the
    /// table has, or readers would lose rows.
    fn in_order(&self, task: &Task, missing: &IntervalSet, ready: &IntervalSet) -> Result<IntervalSet> {
        let (lacking, mark) = (self.lacking(task)?, self.ledger.get(&task.version)?.built_until());
        let (Some(asked), Some(lacking)) = (missing.span(), lacking.span()) else { return Ok(IntervalSet::default()) };
        let caught_up = mark.unwrap_or(Timestamp::MIN).min(lacking.end());
        let possible = ready.intersect(&IntervalSet::between(lacking.start(), asked.end().max(caught_up)));
        Ok(possible.iter().take(1).filter(|run| run.start() == lacking.start() && run.end() >= caught_up).collect())
    }

    /// The times at which every time-range parent has its rows, or never will have any.
    fn covered_by_parents(&self, snapshot: &Snapshot) -> Result<IntervalSet> {
        Ok(self
            .gaps_of_parents(snapshot)?
            .iter()
            .fold(Interval::ALL.into(), |covered, (_, gaps)| covered.without(gaps)))
    }

    /// The time-range parents that lack some of `times`.
    pub fn lagging_parents(&self, snapshot: &Snapshot, times: &IntervalSet) -> Result<Vec<ModelName>> {
        let gaps = if times.is_empty() { Vec::new() } else { self.gaps_of_parents(snapshot)? };
        Ok(gaps.into_iter().filter(|(_, gaps)| !gaps.intersect(times).is_empty()).map(|(name, _)| name).collect())
    }

    fn gaps_of_parents(&self, snapshot: &Snapshot) -> Result<Vec<(ModelName, IntervalSet)>> {
        let parents = self.reads(snapshot).into_keys().filter_map(|name| self.task(&name));
        let gaps = |parent: &Task| {
            Ok((
                parent.snapshot.name().clone(),
                self.own_span(parent).without(&self.ledger.get(&parent.version)?.valid()),
            ))
        };
        parents.filter(|parent| parent.snapshot.model.kind.time_column().is_some()).map(gaps).collect()
    }

    fn covered_through_whole_parents(&self, snapshot: &Snapshot) -> Result<IntervalSet> {
        let (mut covered, mut seen) = (IntervalSet::from(Interval::ALL), BTreeSet::new());
        let mut pending = vec![snapshot];
        while let Some(child) = pending.pop() {
            let parents = child.parents.iter().filter(|name| seen.insert(*name)).filter_map(|name| self.task(name));
            for parent in parents.filter(|parent| parent.is_whole()) {
                covered = covered.intersect(&self.covered_by_parents(&parent.snapshot)?);
                pending.push(&parent.snapshot);
            }
        }
        Ok(covered)
    }

    /// Plays the prepared task's batches, and keeps it.
    pub fn add(&mut self, task: Task) -> Result<&mut Task> {
        if !task.intervals.is_empty() {
            let audits: BTreeSet<Digest> = task.audit_digests()?.into_iter().collect();
            for interval in task.intervals.iter() {
                let fill = Fill {
                    interval,
                    files: None,
                    inputs: None,
                    audits: audits.clone(),
                    empty: task.empty,
                    partial_until: None,
                };
                self.ledger.fill(&task.version, fill)?;
            }
        }
        let (name, position) = (task.snapshot.name().clone(), self.tasks.len());
        if !task.snapshot.model.kind.is_stored() {
            self.view_reads.insert(name.clone(), self.reads(&task.snapshot));
        }
        self.positions.insert(name, position);
        self.tasks.push(task);
        Ok(&mut self.tasks[position])
    }
}
