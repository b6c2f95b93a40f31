//! All that is to be done for one model, and the batches that this makes.

use std::sync::Arc;

use super::aim::Aim;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::snapshot::{Cadence, Ledger, Manifest, Reads, Reason, Snapshot, VersionId};
use crate::time::{Interval, IntervalSet, Timestamp};

/// What is to be done for one model. Applying it does the same things in the same order as `Schedule` did.
#[derive(Clone)]
pub struct Task {
    pub snapshot: Arc<Snapshot>,
    pub version: VersionId,
    pub start: Timestamp,
    /// The time that the model sees.
    pub now: Timestamp,
    /// The tasks that must have succeeded first.
    pub after: Vec<usize>,
    /// The manifest to begin with, if the version is new.
    pub create: Option<Arc<Manifest>>,
    /// The parents to link the version to. `None` if it is prod's and this environment is not.
    pub reads: Option<Reads>,
    /// Marked stale first: a restatement, or the part of a forward-only change that is to take effect.
    pub redo: IntervalSet,
    /// Why, in a few words.
    pub redo_reason: &'static str,
    /// The times from here on were built for a clock that was ahead, and count as not built.
    pub rewind_to: Option<Timestamp>,
    /// `None` if the task is to build nothing.
    pub aim: Option<Aim>,
    pub intervals: IntervalSet,
    /// Why those of `intervals` that are built already are built again.
    pub reasons: Vec<Reason>,
    /// Further finished intervals that the parents' changes may reach. Only applying can tell.
    pub may_redo: IntervalSet,
    /// A parent has changed in a way that has yet to be held against the table.
    pub is_behind: bool,
    /// For a table that is built whole, as in its manifest.
    pub lacks: IntervalSet,
    /// The table starts again from no rows.
    pub afresh: bool,
    /// With `allow_partials`: the interval that is under way is built too, as it stands at this time.
    pub partial_until: Option<Timestamp>,
    /// To record as the version's last automatic restatement.
    pub restated_at: Option<Timestamp>,
    /// The intervals are recorded as done, with nothing computed.
    pub empty: bool,
    /// Positions in the model's audits of those that its stored rows have not been through.
    pub audits: Vec<usize>,
    /// Nothing of it is committed before promotion.
    pub draft: bool,
    pub preview: bool,
    /// Deciding what to build failed, and so does the task.
    pub fault: Option<Error>,
    /// Its checks run even if it builds nothing.
    pub checks_anyway: bool,
}

impl Task {
    /// Whether a model has anything to build, ever. A view has only its audits and checks to run.
    pub fn is_ever_built(snapshot: &Snapshot) -> bool {
        snapshot.model.kind.is_stored() || !snapshot.model.audits.is_empty() || snapshot.model.is_watched()
    }

    pub fn has_work(&self) -> bool {
        let has_marks = !self.redo.is_empty() || self.rewind_to.is_some();
        self.fault.is_some() || self.has_batches() || !self.audits.is_empty() || has_marks
    }

    fn has_batches(&self) -> bool {
        !self.intervals.is_empty() || self.partial_until.is_some()
    }

    pub fn computes_rows(&self) -> bool {
        self.has_batches() && !self.empty && self.snapshot.model.kind.is_stored()
    }

    pub fn is_whole(&self) -> bool {
        Cadence::of(&self.snapshot) == Cadence::Whole
    }

    /// Each batch, with how far it goes if it is partial.
    pub fn batches(&self) -> impl Iterator<Item = (Interval, Option<Timestamp>)> + '_ {
        let whole =
            self.intervals.batches(self.snapshot.model.unit, self.batch_size()).flat_map(|batch| self.runs(batch));
        let in_one = self.partial_until.filter(|_| self.is_whole());
        whole
            .map(move |interval| (interval, in_one))
            .chain(self.partial().map(|interval| (interval, self.partial_until)))
    }

    fn runs(&self, batch: Interval) -> Vec<Interval> {
        let runs = self.is_cut().then(|| self.snapshot.model.runs(batch, self.now).ok());
        runs.flatten().unwrap_or_else(|| vec![batch])
    }

    fn is_cut(&self) -> bool {
        !self.empty && self.snapshot.model.may_have_runs()
    }

    pub fn all_intervals(&self) -> IntervalSet {
        self.intervals.iter().chain(self.partial()).collect()
    }

    /// What follows the model's name in a message about one batch.
    pub fn batch_suffix(&self, batch: Interval) -> String {
        if self.is_whole() { String::new() } else { format!(", {batch}") }
    }

    /// The interval that is built although it is not over.
    pub fn partial(&self) -> Option<Interval> {
        let unit = self.snapshot.model.unit;
        self.partial_until.filter(|_| !self.is_whole()).map(|until| Interval::ending_at(unit.ceil(until), unit))
    }

    pub fn batch_count(&self) -> u64 {
        if self.is_cut() {
            return self.batches().count() as u64;
        }
        self.intervals.batch_count(self.snapshot.model.unit, self.batch_size()) + u64::from(self.partial().is_some())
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
        if self.restated_at.is_some() && ledger.get(&self.version)?.restated_at != self.restated_at {
            ledger.edit(&self.version)?.restated_at = self.restated_at;
        }
        if let Some(mark) = self.rewind_to {
            ledger.edit(&self.version)?.rewind(mark);
        }
        ledger.mark_stale(&self.version, &self.redo, self.redo_reason)
    }
}
