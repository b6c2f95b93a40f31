//! Performs one task: brings one model's table up to date, commit by commit.

use std::sync::Arc;

use super::staging::{BatchOutcome, Candidate};
use super::{BuiltModel, Event, Work};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::plan::{Build, Task};
use crate::snapshot::{BatchRecord, Cadence, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

/// A batch's interval and, if that is not over yet, the time up to which it has rows.
pub(super) type PlannedBatch = (Interval, Option<Timestamp>);

impl Work<'_> {
    pub(super) fn perform(&self, task: &Task, built: &mut BuiltModel) -> Result<()> {
        if let Build::Fail(error) = &task.build {
            return Err(error.clone());
        }
        self.staging.prepare(task)?;
        if (self.context.must_stop)() {
            return Ok(());
        }
        let task = &self.follow_parents(task)?;
        self.replay_statements(task)?;
        let before = self.staging.manifest(&task.version)?;
        let audit_digests = if task.has_work() {
            task.audit_digests()?
        } else {
            Vec::new()
        };
        if task.computes_rows() {
            self.log_run(task, |run| run.reasons = task.reasons.clone())?;
            self.emit(Event::Building {
                model: built.model.clone(),
            });
            let computed = self.compute_batches(task, &before, &audit_digests, built);
            self.emit(Event::Ended {
                model: built.model.clone(),
            });
            computed?;
        } else {
            for (interval, _) in task.batches() {
                self.record_without_rows(task, interval, &audit_digests)?;
            }
        }
        self.guard_rows(task, &before)?;
        self.audit_stored_rows(task, &audit_digests)
    }

    /// Whether the task builds intervals that have not ended by the real clock.
    pub(super) fn builds_future(&self, task: &Task) -> bool {
        task.intervals
            .span()
            .is_some_and(|span| span.end() > (self.context.wall)())
    }

    fn compute_batches(
        &self,
        task: &Task,
        table: &Manifest,
        audit_digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        if self.builds_future(task)
            && matches!(table.cadence, Cadence::InOrder { replays: false, .. })
        {
            let error = format!(
                "{} cannot take an interval back, so it is not built for a time that has not come",
                table.model
            );
            return Err(
                Error::invalid(error).hint("give an --execution-time that is not in the future")
            );
        }
        let mut batches = task.batches().peekable();
        // While a table replays its past it holds older rows than readers have, so the whole replay
        // is one commit.
        let mut past = Vec::new();
        if let (Cadence::InOrder { .. }, Some(built_until)) = (table.cadence, table.built_until()) {
            while let Some(batch) = batches.next_if(|(interval, _)| interval.start() < built_until)
            {
                past.push(batch);
            }
        }
        self.commit_batches(task, &past, task.starts_afresh(), audit_digests, built)?;
        for batch in batches {
            if (self.context.must_stop)() {
                break;
            }
            self.commit_batches(task, &[batch], false, audit_digests, built)?;
        }
        Ok(())
    }

    /// Records an interval for which no rows are computed: one of a view, which is audited, or of
    /// an empty backfill.
    fn record_without_rows(
        &self,
        task: &Task,
        interval: Interval,
        audit_digests: &[Digest],
    ) -> Result<()> {
        let mut fill = BatchRecord {
            empty: task.marks_done(),
            ..fill_without_files(task, interval, audit_digests)
        };
        if task.marks_done() {
            // No audit ran, so rows that are there from before have been through no more than they
            // had.
            let manifest = self.staging.manifest(&task.version)?;
            fill.audits
                .retain(|audit| manifest.files.is_empty() || manifest.audits.contains(audit));
        } else {
            self.audit(task, 0..audit_digests.len(), self.window(interval), None)?;
        }
        self.staging
            .record(task, fill, BatchOutcome::default(), &self.committer)
    }

    /// Marks a table that is built whole as done, because nothing that it reads has changed. The
    /// audits still run, as they may read the clock or other models.
    pub(super) fn record_unchanged(
        &self,
        task: &Task,
        table: Manifest,
        (interval, partial_until): PlannedBatch,
        audit_digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        let candidate = Candidate::whole(Arc::new(table.clone()));
        self.audit(
            task,
            0..audit_digests.len(),
            self.window(interval),
            Some(candidate),
        )?;
        tracing::debug!("nothing that it reads has changed");
        built.unchanged = true;
        let fill = BatchRecord {
            files: Some(table.files),
            inputs: Some(table.inputs),
            partial_until,
            ..fill_without_files(task, interval, audit_digests)
        };
        let events = vec![Event::Unchanged {
            model: built.model.clone(),
        }];
        let run = Some(self.update_run(task, |run| run.intervals = interval.into()));
        self.staging
            .record(task, fill, BatchOutcome { events, run }, &self.committer)
    }
}

/// A fill that only says that `interval` is done and audited.
pub(super) fn fill_without_files(
    task: &Task,
    interval: Interval,
    audit_digests: &[Digest],
) -> BatchRecord {
    BatchRecord {
        interval,
        thinned: IntervalSet::default(),
        files: None,
        inputs: None,
        audits: audit_digests.iter().copied().collect(),
        lacks: task.lacks.clone(),
        empty: false,
        partial_until: None,
    }
}
