//! All that is to be done for one model, and the batches that this makes.

use std::sync::Arc;

use super::aim::Aim;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::snapshot::{Cadence, Ledger, Manifest, Reads, Reason, Snapshot, VersionId};
use crate::time::{Interval, IntervalSet, Timestamp};

/// What is to be done for one model. Applying it does the same things in the same order as
/// `Schedule` did.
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
    /// Marked stale first: a restatement, or the part of a forward-only change that is to take
    /// effect.
    pub redo: IntervalSet,
    /// Why, in a few words.
    pub redo_reason: &'static str,
    /// The times from here on were built for a clock that was ahead, and count as not built.
    pub rewind_to: Option<Timestamp>,
    pub build: Build,
    /// Which intervals it is to reach. `None` if it is to build none.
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
    /// With `allow_partials`: the interval that is under way is built too, as it stands at this
    /// time.
    pub partial_until: Option<Timestamp>,
    /// To record as the version's last automatic restatement.
    pub restated_at: Option<Timestamp>,
    /// Positions in the model's audits of those that its stored rows have not been through.
    pub audits: Vec<usize>,
    /// Nothing of it is committed before promotion.
    pub draft: bool,
    pub preview: bool,
    /// Its checks run even if it builds nothing.
    pub checks_anyway: bool,
}

/// How a task's intervals are built.
#[derive(Clone, Debug, PartialEq)]
pub enum Build {
    /// The model's query is run, and its rows are worked into the table.
    Compute,
    /// The same, but a merged table starts again from no rows.
    ComputeAfresh,
    /// The model stores nothing, as a view, so only its audits run.
    AuditOnly,
    /// `--empty-backfill`: they count as done, with nothing computed. With `afresh`, computing
    /// would have started again.
    MarkDone { afresh: bool },
    /// Deciding what to build failed, and so does the task.
    Fail(Error),
}

impl Build {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::ComputeAfresh => "compute afresh",
            Self::AuditOnly => "audit only",
            Self::MarkDone { .. } => "mark done",
            Self::Fail(_) => "fail",
        }
    }
}

impl Task {
    /// Whether a model has anything to build, ever. A view has only its audits and checks to run.
    pub fn is_ever_built(snapshot: &Snapshot) -> bool {
        snapshot.model.kind.is_stored()
            || !snapshot.model.audits.is_empty()
            || snapshot.model.is_watched()
    }

    pub fn has_work(&self) -> bool {
        let has_marks = !self.redo.is_empty() || self.rewind_to.is_some();
        matches!(self.build, Build::Fail(_))
            || self.has_batches()
            || !self.audits.is_empty()
            || has_marks
    }

    fn has_batches(&self) -> bool {
        !self.intervals.is_empty() || self.partial_until.is_some()
    }

    pub fn computes_rows(&self) -> bool {
        self.has_batches() && !self.marks_done() && self.snapshot.model.kind.is_stored()
    }

    pub fn marks_done(&self) -> bool {
        matches!(self.build, Build::MarkDone { .. })
    }

    pub fn starts_afresh(&self) -> bool {
        matches!(
            self.build,
            Build::ComputeAfresh | Build::MarkDone { afresh: true }
        )
    }

    /// The same task for a table that must not start again from no rows.
    pub fn keeping_rows(mut self) -> Self {
        self.set_afresh(false);
        self
    }

    pub(super) fn set_afresh(&mut self, afresh: bool) {
        match self.build {
            Build::Compute | Build::ComputeAfresh => {
                self.build = if afresh {
                    Build::ComputeAfresh
                } else {
                    Build::Compute
                }
            }
            Build::MarkDone { .. } => self.build = Build::MarkDone { afresh },
            Build::AuditOnly | Build::Fail(_) => {}
        }
    }

    pub fn is_whole(&self) -> bool {
        Cadence::of(&self.snapshot) == Cadence::Whole
    }

    /// Each batch, with how far it goes if it is partial.
    pub fn batches(&self) -> impl Iterator<Item = (Interval, Option<Timestamp>)> + '_ {
        let batches = self
            .intervals
            .batches(self.snapshot.model.unit, self.batch_size());
        // A table that is built whole takes in the unfinished interval with its one batch.
        let reaches = if self.is_whole() {
            self.partial_until
        } else {
            None
        };
        let finished = batches
            .flat_map(|batch| self.segments(batch))
            .map(move |interval| (interval, reaches));
        finished.chain(
            self.partial()
                .map(|interval| (interval, self.partial_until)),
        )
    }

    /// Cuts a batch where the query changes, as at a branch on the date.
    fn segments(&self, batch: Interval) -> Vec<Interval> {
        if !self.is_cut() {
            return vec![batch];
        }
        self.snapshot
            .model
            .segments(batch, self.now)
            .unwrap_or_else(|_| vec![batch])
    }

    fn is_cut(&self) -> bool {
        !self.marks_done() && self.snapshot.model.may_have_segments()
    }

    pub fn all_intervals(&self) -> IntervalSet {
        self.intervals.iter().chain(self.partial()).collect()
    }

    /// What follows the model's name in a message about one batch.
    pub fn batch_suffix(&self, batch: Interval) -> String {
        if self.is_whole() {
            String::new()
        } else {
            format!(", {batch}")
        }
    }

    /// The interval that is built although it is not over.
    pub fn partial(&self) -> Option<Interval> {
        let unit = self.snapshot.model.unit;
        if self.is_whole() {
            return None;
        }
        self.partial_until
            .map(|until| Interval::ending_at(unit.ceil(until), unit))
    }

    pub fn batch_count(&self) -> u64 {
        if self.is_cut() {
            return self.batches().count() as u64;
        }
        self.intervals
            .batch_count(self.snapshot.model.unit, self.batch_size())
            + u64::from(self.partial().is_some())
    }

    fn batch_size(&self) -> Option<u32> {
        if self.is_whole() || self.marks_done() {
            None
        } else {
            self.snapshot.model.batch_size
        }
    }

    pub fn audit_digests(&self) -> Result<Vec<Digest>> {
        let model = &self.snapshot.model;
        model
            .audits
            .iter()
            .map(|audit| audit.digest(model))
            .collect()
    }

    /// The steps that come before any batch.
    pub fn prepare(&self, ledger: &mut Ledger) -> Result<()> {
        if let Some(manifest) = &self.create
            && !ledger.contains(&self.version)
        {
            ledger.put(Manifest::clone(manifest));
        }
        ledger.adopt(&self.version, &self.snapshot)?;
        if let Some(reads) = &self.reads {
            ledger.link(&self.version, &self.snapshot, reads)?;
        }
        if self.restated_at.is_some() && ledger.get(&self.version)?.restated_at != self.restated_at
        {
            ledger.edit(&self.version)?.restated_at = self.restated_at;
        }
        if let Some(mark) = self.rewind_to {
            ledger.edit(&self.version)?.rewind(mark);
        }
        ledger.mark_stale(&self.version, &self.redo, self.redo_reason)
    }
}
