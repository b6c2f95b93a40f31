//! Turns "build this far" into tasks, for plans and runs alike.
//!
//! Each task is played on a copy of the ledger as it is made, so that later ones see what it fills and makes stale.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::error::Result;
use crate::hash::Digest;
use crate::model::Kind;
use crate::name::ModelName;
use crate::snapshot::{Cadence, Fill, Ledger, Manifest, Reads, Snapshot, VersionId};
use crate::time::{Interval, IntervalSet, Timestamp};

/// What is to be done for one model. Applying it does the same things in the same order as `Schedule` did.
#[derive(Clone)]
pub struct Task {
    pub snapshot: Arc<Snapshot>,
    pub version: VersionId,
    pub start: Timestamp,
    /// The tasks that must have succeeded first.
    pub after: Vec<usize>,
    /// The manifest to begin with, if the version is new.
    pub create: Option<Arc<Manifest>>,
    /// The parents to link the version to. `None` if it is prod's and this environment is not.
    pub reads: Option<Reads>,
    /// Marked stale first: a restatement, or the part of a forward-only change that is to take effect.
    pub redo: IntervalSet,
    pub intervals: IntervalSet,
    /// The intervals are recorded as done, with nothing computed.
    pub empty: bool,
    /// Positions in the model's audits of those that its stored rows have not been through.
    pub audits: Vec<usize>,
    /// Nothing of it is committed before promotion.
    pub draft: bool,
    pub preview: bool,
}

impl Task {
    pub fn has_work(&self) -> bool {
        !self.intervals.is_empty() || !self.audits.is_empty() || !self.redo.is_empty()
    }

    pub fn computes_rows(&self) -> bool {
        !self.intervals.is_empty() && !self.empty && self.snapshot.model.kind.is_stored()
    }

    pub fn is_whole(&self) -> bool {
        Cadence::of(&self.snapshot) == Cadence::Whole
    }

    pub fn batches(&self) -> impl Iterator<Item = Interval> + '_ {
        self.intervals.batches(self.snapshot.model.unit, self.batch_size())
    }

    pub fn batch_count(&self) -> u64 {
        self.intervals.batch_count(self.snapshot.model.unit, self.batch_size())
    }

    fn batch_size(&self) -> Option<u32> {
        self.snapshot.model.batch_size.filter(|_| !self.is_whole() && !self.empty)
    }

    pub fn audit_digests(&self) -> Result<Vec<Digest>> {
        let model = &self.snapshot.model;
        model.audits.iter().map(|audit| audit.digest(model)).collect()
    }

    /// The steps that come before any batch.
    pub fn prepare(&self, ledger: &mut Ledger) -> Result<()> {
        if let Some(manifest) = self.create.as_ref().filter(|_| !ledger.contains(&self.version)) {
            ledger.put(Manifest::clone(manifest));
        }
        ledger.adopt(&self.version, &self.snapshot)?;
        if let Some(reads) = &self.reads {
            ledger.link(&self.version, &self.snapshot, reads)?;
        }
        ledger.mark_stale(&self.version, &self.redo)
    }
}

/// How far to build one model.
#[derive(Clone, Copy)]
pub struct Goal {
    pub from: Option<Timestamp>,
    pub until: Timestamp,
    /// How far the environment has got. Rows past it came with a reused version.
    pub ahead_from: Timestamp,
    pub wait_for_parents: bool,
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
        Task {
            snapshot: snapshot.clone(),
            version,
            start,
            after: snapshot.waits_for().filter_map(|name| self.positions.get(name).copied()).collect(),
            create: None,
            reads: None,
            redo: IntervalSet::default(),
            intervals: IntervalSet::default(),
            empty: false,
            audits: Vec::new(),
            draft: false,
            preview: false,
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

    /// Whether a model has anything to build, ever. A view has only its audits to run.
    pub fn is_built(snapshot: &Snapshot) -> bool {
        snapshot.model.kind.is_stored() || !snapshot.model.audits.is_empty()
    }

    /// The intervals that the prepared task must build to meet the goal.
    pub fn missing(&self, task: &Task, goal: Goal) -> Result<IntervalSet> {
        let (model, manifest) = (&task.snapshot.model, self.ledger.get(&task.version)?);
        if !Self::is_built(&task.snapshot) {
            return Ok(IntervalSet::default());
        }
        let unit = model.unit;
        if task.is_whole() {
            let is_due =
                |mark| mark < goal.until && task.start < goal.until && !matches!(model.kind, Kind::Seed { .. });
            if manifest.stale.is_empty() && !manifest.mark().is_none_or(is_due) {
                return Ok(IntervalSet::default());
            }
            let last = Interval::ending_at(goal.until.max(manifest.mark().unwrap_or(goal.until)), unit);
            return Ok(IntervalSet::between(unit.floor(task.start).min(last.start()), last.end()));
        }
        let own = IntervalSet::between(unit.floor(task.start), model.last_end(Timestamp::MAX, self.now));
        let wanted = IntervalSet::between(goal.from.map_or(Timestamp::MIN, |from| unit.floor(from)), goal.until);
        // What this schedule makes stale, it builds again, also outside its window.
        let stale_before = self.before.get(&task.version).map(|before| before.stale.clone()).unwrap_or_default();
        let caused = manifest.stale.without(&stale_before).union(&manifest.stale.intersect(&task.redo));

        let missing = wanted.without(&manifest.valid()).union(&caused).widen(unit).intersect(&own);
        let ready = if goal.wait_for_parents {
            self.covered_by_parents(&task.snapshot)?.narrow(unit).intersect(&own)
        } else {
            own
        };
        // A reused version can be ahead of its ancestors. A FULL parent hides their gap, and its refresh marks nothing.
        let ahead = manifest.done.intersect(&IntervalSet::between(goal.ahead_from, Timestamp::MAX));
        let ready = if ahead.is_empty() {
            ready
        } else {
            ready.without(&ahead.without(&self.covered_through_whole_parents(&task.snapshot)?.narrow(unit)).widen(unit))
        };
        let missing = missing.intersect(&ready);
        let looked_back = missing.without(&manifest.done).extend(unit, model.lookback, 0).intersect(&manifest.done);
        Ok(missing.union(&looked_back.intersect(&ready)))
    }

    /// The times at which every time-range parent has its rows, or never will have any.
    fn covered_by_parents(&self, snapshot: &Snapshot) -> Result<IntervalSet> {
        let mut covered = IntervalSet::from(Interval::ALL);
        for parent in self.reads(snapshot).keys().filter_map(|name| self.task(name)).filter(|parent| !parent.is_whole())
        {
            let model = &parent.snapshot.model;
            let own = IntervalSet::between(model.unit.floor(parent.start), model.last_end(Timestamp::MAX, self.now));
            covered = covered.without(&own.without(&self.ledger.get(&parent.version)?.valid()));
        }
        Ok(covered)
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
                self.ledger
                    .fill(&task.version, Fill { interval, files: None, audits: audits.clone(), empty: task.empty })?;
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
