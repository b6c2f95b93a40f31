//! Builds the batches of one commit on a private copy of the manifest, and then hands that to the
//! staging area.
//!
//! That is usually one batch. A replay, in which a table builds its finished intervals again in
//! order, may have many.

use std::sync::Arc;
use std::time::Instant;

use super::batch::{BuiltBatch, in_batch, single_intervals};
use super::build::{PlannedBatch, fill_without_files};
use super::new_files::NewFiles;
use super::staging::BatchOutcome;
use super::{BuiltModel, Event, Work};
use crate::engine::Conditions;
use crate::error::{ErrorKind, Result};
use crate::hash::Digest;
use crate::model::Window;
use crate::name::EnvName;
use crate::plan::Task;
use crate::snapshot::{BatchRecord, DataFile, Inputs, Losses, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

struct PendingCommit<'w> {
    work: &'w Work<'w>,
    task: &'w Task,
    conditions: Conditions<'w>,
    /// From the start of the first batch to the end of the last.
    span: Interval,
    /// The table before this commit.
    stored: Arc<Manifest>,
    /// The table with the batches so far.
    table: Manifest,
    /// The files that the first batch started from, once the keys that have left were taken out.
    initial_files: Vec<DataFile>,
    new_files: NewFiles<'w>,
    /// The other finished intervals that have lost rows to a later version.
    thinned: IntervalSet,
    rows: u64,
    events: Vec<Event>,
}

impl Work<'_> {
    /// Builds batches that follow each other, and records them as one. With `afresh` they start
    /// from no rows.
    pub(super) fn commit_batches(
        &self,
        task: &Task,
        batches: &[PlannedBatch],
        afresh: bool,
        audit_digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        let (Some(&(first, _)), Some(&(last, partial_until))) = (batches.first(), batches.last())
        else {
            return Ok(());
        };
        let model = &task.snapshot.model;
        let mut commit = PendingCommit::begin(self, task, first.hull(last), afresh)?;
        let built_until = commit.stored.built_until();
        // A stack, with the next batch on top.
        let mut pending: Vec<Interval> = batches
            .iter()
            .rev()
            .map(|(interval, _)| *interval)
            .collect();
        while let Some(interval) = pending.pop() {
            if let Some(parts) = commit.required_split(interval) {
                pending.extend(parts.into_iter().rev());
                continue;
            }
            let _span = tracing::debug_span!("batch", %interval).entered();
            let began = Instant::now();
            let window = self.window(interval);
            let is_unchanged = commit.record_inputs(window)?;
            if is_unchanged {
                return self.record_unchanged(
                    task,
                    commit.table,
                    (interval, partial_until),
                    audit_digests,
                    built,
                );
            }
            let is_replay = model.kind.is_merged() && built_until > Some(interval.start());
            let batch =
                match self.build_batch(task, window, &mut commit.table, &mut commit.new_files) {
                    // Intervals that were first merged one by one may hold a key once in each.
                    Err(error)
                        if is_replay
                            && error.kind() == ErrorKind::Invalid
                            && model.unit.count(interval) > 1 =>
                    {
                        pending.extend(single_intervals(interval, model.unit).into_iter().rev());
                        continue;
                    }
                    batch => batch?,
                };
            commit.add_batch(interval, &batch);
            let ends_replay = is_replay
                && pending
                    .last()
                    .is_none_or(|next| Some(next.start()) >= built_until);
            if ends_replay && !afresh {
                commit.finish_replay(first.hull(interval), interval)?;
            }
            commit.end_batch(interval, batch.rows, began);
        }
        commit.finish(partial_until, audit_digests, built)
    }

    /// What a table that is built whole, and its ancestors of that kind, have lost of their
    /// sources.
    fn losses(
        &self,
        task: &Task,
        table: &Manifest,
        read: &Inputs,
        window: Window,
    ) -> Result<Losses> {
        let state = self.context.state;
        let served = [&self.environment.name, &EnvName::prod()]
            .into_iter()
            .find_map(|env| {
                state
                    .ledger
                    .get(
                        &state
                            .environments
                            .get(env)?
                            .entries
                            .get(&table.model)?
                            .version,
                    )
                    .ok()
            });
        // A new version has read nothing yet, so it is compared with the one that is served.
        let before = match served {
            Some(served) if table.done.is_empty() => &served.inputs,
            _ => &table.inputs,
        };
        let mut losses =
            self.conditions(&task.snapshot)
                .losses(before, read, window, state.next_op);
        for parent in table.reads.values().flatten() {
            losses = losses.latest(self.staging.manifest(&parent.version)?.inputs.losses);
        }
        Ok(losses)
    }
}

impl<'w> PendingCommit<'w> {
    fn begin(work: &'w Work<'w>, task: &'w Task, span: Interval, afresh: bool) -> Result<Self> {
        let stored = work.staging.manifest(&task.version)?;
        let mut table = Manifest::clone(&stored);
        let conditions = work.conditions(&task.snapshot);
        if afresh {
            table.files = Vec::new();
            table.done = IntervalSet::default();
            table.inputs.renew(&Interval::ALL.into());
        }
        let mut new_files = NewFiles::new(work);
        work.clear_retracted(task, span, &mut table, &mut new_files)?;
        work.clear_relabelled(task, span, &mut table, &mut new_files)?;
        let initial_files = table.files.clone();
        Ok(Self {
            work,
            task,
            conditions,
            span,
            stored,
            table,
            initial_files,
            new_files,
            thinned: IntervalSet::default(),
            rows: 0,
            events: Vec::new(),
        })
    }

    /// The smaller batches in which `batch` must be built, if it cannot be built as one.
    fn required_split(&self, batch: Interval) -> Option<Vec<Interval>> {
        if let Some(parts) = self
            .work
            .split_at_end_of_replay(self.task, &self.stored, batch)
        {
            return Some(parts.into());
        }
        let is_past =
            !self.task.is_whole() && !self.stored.done.intersect(&batch.into()).is_empty();
        if is_past {
            self.conditions.cut_as_built(&self.stored, batch)
        } else {
            None
        }
    }

    /// Notes what the batch is about to read. Returns true if the table is built whole and none of
    /// that has changed.
    fn record_inputs(&mut self, window: Window) -> Result<bool> {
        let Self { work, task, .. } = *self;
        let catalog = work.staging.catalog(Some(task.snapshot.name()));
        // Files that cannot be listed fail the build too, which says where.
        let read = work
            .context
            .engine
            .inputs(&task.snapshot, window, &catalog)
            .unwrap_or_default();
        let table = &mut self.table;
        if !task.is_whole() {
            self.conditions
                .record(&mut table.inputs, read, window.interval);
            return Ok(false);
        }
        if table.inputs.prove_unchanged(&read) && table.stale.is_empty() {
            table.inputs.sources = read.sources;
            return Ok(true);
        }
        table.inputs = Inputs {
            losses: work.losses(task, table, &read, window)?,
            ..read
        };
        Ok(false)
    }

    fn add_batch(&mut self, interval: Interval, batch: &BuiltBatch) {
        self.thinned = self.thinned.union(&batch.thinned);
        self.table.done = self.table.done.union(&interval.into());
        self.conditions.note_batch(&mut self.table, interval);
    }

    /// Once a merged table has replayed its past, puts back the rows that the replay could not
    /// build.
    fn finish_replay(&mut self, replayed: Interval, last_batch: Interval) -> Result<()> {
        let Self { work, task, .. } = *self;
        let initial = Manifest {
            files: self.initial_files.clone(),
            ..Manifest::clone(&self.stored)
        };
        work.restore_rows_after_replay(
            task,
            &initial,
            replayed,
            &mut self.table,
            &mut self.new_files,
        )?;
        let thinned = work
            .drop_superseded_in_replay(
                task,
                &self.stored,
                replayed,
                &mut self.table,
                &mut self.new_files,
            )
            .map_err(|error| in_batch(task, last_batch, error))?;
        self.thinned = self.thinned.union(&thinned);
        Ok(())
    }

    /// Removes the batch's scratch files, and queues its event until the commit is durable.
    fn end_batch(&mut self, interval: Interval, rows: u64, began: Instant) {
        self.new_files
            .discard_all_but(&[&self.table.files[..], &self.initial_files].concat());
        self.rows += rows;
        let seconds = began.elapsed().as_secs_f64();
        tracing::debug!(rows, seconds, "built a batch");
        let model = self.task.snapshot.name().clone();
        let interval = if self.task.is_whole() {
            None
        } else {
            Some(interval)
        };
        self.events.push(Event::Built {
            model,
            interval,
            rows,
            seconds,
        });
    }

    fn finish(
        mut self,
        partial_until: Option<Timestamp>,
        audit_digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        self.new_files.discard_all_but(&self.table.files);
        self.complete_inputs();
        let Self {
            work,
            task,
            span,
            table,
            new_files,
            thinned,
            rows,
            events,
            ..
        } = self;
        built.rows += rows;
        built.intervals = built.intervals.union(&span.into());
        let bytes = new_files.bytes_among(&table.files);
        let run = work.update_run(task, |run| {
            run.rows = built.rows;
            run.intervals = built.intervals.clone();
            run.bytes += bytes;
        });
        let fill = BatchRecord {
            thinned,
            files: Some(new_files.keep(table.files)),
            inputs: Some(table.inputs),
            partial_until,
            ..fill_without_files(task, span, audit_digests)
        };
        work.staging.record(
            task,
            fill,
            BatchOutcome {
                events,
                run: Some(run),
            },
            &work.committer,
        )
    }

    /// Notes in the table's inputs what holds for the commit as a whole.
    fn complete_inputs(&mut self) {
        let Self {
            work, task, span, ..
        } = *self;
        let table = &mut self.table;
        table.inputs.settle(&span.into());
        table.inputs.taken_in = table.inputs.taken_in.union(&self.thinned);
        // Rows that another environment made by such a clock must not become prod's.
        let is_preview_of_future =
            work.context.engine.now > (work.context.wall)() && !work.environment.name.is_prod();
        if is_preview_of_future || (work.builds_future(task) && !task.is_whole()) {
            table
                .inputs
                .ahead_from
                .get_or_insert(self.stored.built_until().unwrap_or(span.start()));
        }
        if self.stored.done.is_empty() && !task.is_whole() {
            work.record_source_counts(&self.conditions, table);
            work.note_newer_input(task, table);
        }
        let is_last_commit = task
            .intervals
            .span()
            .is_some_and(|all| all.end() == span.end());
        if is_last_commit {
            work.record_version_keys(task, span, table);
        }
    }
}
