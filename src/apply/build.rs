//! Builds one model, batch by batch.

use std::sync::Arc;
use std::time::Instant;

use super::new_files::NewFiles;
use super::staging::{Progress, View};
use super::{BuiltModel, Event, Work};
use crate::engine::Rows;
use crate::error::{Error, ErrorKind, Result};
use crate::hash::Digest;
use crate::model::{Model, Window};
use crate::name::EnvName;
use crate::plan::{Build, Task};
use crate::project::Stage;
use crate::snapshot::{Cadence, DataFile, Fill, Inputs, Losses, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp};

/// With how far it goes if it is partial.
type Batch = (Interval, Option<Timestamp>);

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
        let digests = if task.has_work() { task.audit_digests()? } else { Vec::new() };
        if task.computes_rows() {
            self.log(task, |run| run.reasons = task.reasons.clone())?;
            self.tell(Event::Building { model: built.model.clone() });
            let computed = self.compute_batches(task, &before, &digests, built);
            self.tell(Event::Ended { model: built.model.clone() });
            computed?;
        } else {
            for (interval, _) in task.batches() {
                self.pass_over(task, interval, &digests)?;
            }
        }
        self.guard_rows(task, &before)?;
        self.audit_stored_rows(task, &digests)
    }

    fn is_ahead(&self, task: &Task) -> bool {
        task.intervals.span().is_some_and(|span| span.end() > (self.context.wall)())
    }

    fn compute_batches(&self, task: &Task, table: &Manifest, digests: &[Digest], built: &mut BuiltModel) -> Result<()> {
        if self.is_ahead(task) && matches!(table.cadence, Cadence::InOrder { replays: false, .. }) {
            let error = format!(
                "{} cannot take an interval back, so it is not built for a time that has not come",
                table.model
            );
            return Err(Error::invalid(error).hint("give an --execution-time that is not in the future"));
        }
        let mut batches = task.batches().peekable();
        // While a table goes over its past again it holds older rows than readers have, so that is one commit.
        let mark = table.built_until().filter(|_| matches!(table.cadence, Cadence::InOrder { .. }));
        let past: Vec<Batch> =
            std::iter::from_fn(|| batches.next_if(|(batch, _)| Some(batch.start()) < mark)).collect();
        self.commit_batches(task, &past, task.starts_afresh(), digests, built)?;
        for batch in batches.take_while(|_| !(self.context.must_stop)()) {
            self.commit_batches(task, &[batch], false, digests, built)?;
        }
        Ok(())
    }

    /// Records an interval for which no rows are computed: one of a view, which is audited, or of an empty backfill.
    fn pass_over(&self, task: &Task, interval: Interval, digests: &[Digest]) -> Result<()> {
        let audits = digests.iter().copied().collect();
        let lacks = task.lacks.clone();
        let thinned = IntervalSet::default();
        let mut fill = Fill {
            interval,
            thinned,
            files: None,
            inputs: None,
            audits,
            lacks,
            empty: task.marks_done(),
            partial_until: None,
        };
        if task.marks_done() {
            // No audit ran, so rows that are there from before have been through no more than they had.
            let manifest = self.staging.manifest(&task.version)?;
            fill.audits.retain(|audit| manifest.files.is_empty() || manifest.audits.contains(audit));
        } else {
            self.audit(task, 0..digests.len(), Window { interval, now: self.context.engine.now }, None)?;
        }
        self.staging.record(task, fill, Progress::default(), &self.committer)
    }

    /// Builds batches that follow each other, and records them as one. With `afresh` they start from no rows.
    fn commit_batches(
        &self,
        task: &Task,
        batches: &[Batch],
        afresh: bool,
        digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        let (Some((first, _)), Some((last, partial_until))) = (batches.first(), batches.last()) else { return Ok(()) };
        let stored = self.staging.manifest(&task.version)?;
        let engine = self.context.engine;
        let mut table = Manifest::clone(&stored);
        let conditions = self.conditions(&task.snapshot);
        if afresh {
            (table.files, table.done) = Default::default();
            table.inputs.renew(&Interval::ALL.into());
        }
        let (mut new, mut events, mut total) = (NewFiles::new(self), Vec::new(), 0);
        self.clear_retracted(task, first.hull(*last), &mut table, &mut new)?;
        self.clear_relabelled(task, first.hull(*last), &mut table, &mut new)?;
        let cleared = table.files.clone();
        let mut thinned = IntervalSet::default();
        let mut pending: Vec<Interval> = batches.iter().rev().map(|(interval, _)| *interval).collect();
        while let Some(interval) = pending.pop() {
            let is_past = !task.is_whole() && !stored.done.intersect(&interval.into()).is_empty();
            let as_built = || is_past.then(|| conditions.cut_as_built(&stored, interval)).flatten();
            if let Some(parts) = self.replay_apart(task, &stored, interval).map(Vec::from).or_else(as_built) {
                pending.extend(parts.into_iter().rev());
                continue;
            }
            let _span = tracing::debug_span!("batch", %interval).entered();
            let began = Instant::now();
            let window = Window { interval, now: engine.now };
            // Files that cannot be listed fail the build too, which says where.
            let read =
                engine.inputs(&task.snapshot, window, &self.staging.view(Some(&built.model))).unwrap_or_default();
            if !task.is_whole() {
                conditions.record(&mut table.inputs, read, interval);
            } else if table.inputs.prove_unchanged(&read) && table.stale.is_empty() {
                table.inputs.sources = read.sources;
                return self.keep_unchanged(task, table, (interval, *partial_until), digests, built);
            } else {
                table.inputs = Inputs { losses: self.losses(task, &table, &read, window)?, ..read };
            }
            let is_replay = task.snapshot.model.kind.is_merged() && stored.built_until() > Some(interval.start());
            let (rows, superseded) = match self.build(task, window, &mut table, &mut new) {
                // Intervals that were first merged one by one may hold a key once in each.
                Err(error)
                    if is_replay
                        && error.kind() == ErrorKind::Invalid
                        && task.snapshot.model.unit.count(interval) > 1 =>
                {
                    let parts: Vec<_> =
                        IntervalSet::from(interval).batches(task.snapshot.model.unit, Some(1)).collect();
                    pending.extend(parts.into_iter().rev());
                    continue;
                }
                built => built?,
            };
            thinned = thinned.union(&superseded);
            table.done = table.done.union(&interval.into());
            conditions.note_batch(&mut table, interval);
            if is_replay && !afresh && pending.last().is_none_or(|next| Some(next.start()) >= stored.built_until()) {
                let cleared = Manifest { files: cleared.clone(), ..Manifest::clone(&stored) };
                self.keep_gathered_rows(task, &cleared, first.hull(interval), &mut table, &mut new)?;
                let superseded =
                    self.drop_superseded_in_replay(task, (&stored, first.hull(interval)), &mut table, &mut new);
                thinned = thinned.union(&superseded.map_err(|error| in_batch(task, interval, error))?);
            }
            new.discard_all_but(&[&table.files[..], &cleared].concat());
            total += rows;
            let model = built.model.clone();
            let seconds = began.elapsed().as_secs_f64();
            tracing::debug!(rows, seconds, "built a batch");
            events.push(Event::Built { model, interval: (!task.is_whole()).then_some(interval), rows, seconds });
        }
        new.discard_all_but(&table.files);
        table.inputs.settle(&first.hull(*last).into());
        table.inputs.taken_in = table.inputs.taken_in.union(&thinned);
        // Rows that another environment made by such a clock must not become prod's.
        let is_preview_of_future = engine.now > (self.context.wall)() && !self.environment.name.is_prod();
        if is_preview_of_future || (self.is_ahead(task) && !task.is_whole()) {
            table.inputs.ahead_from.get_or_insert(stored.built_until().unwrap_or(first.start()));
        }
        if stored.done.is_empty() && !task.is_whole() {
            self.record_source_counts(&conditions, &mut table);
            self.note_newer_input(task, &mut table);
        }
        if task.intervals.span().is_some_and(|all| all.end() == last.end()) {
            self.record_version_keys(task, first.hull(*last), &mut table);
        }
        let interval = first.hull(*last);
        let audits = digests.iter().copied().collect();
        built.rows = built.rows + total;
        built.intervals = built.intervals.union(&IntervalSet::from(interval));
        let bytes = new.bytes_among(&table.files);
        let run = self.note(task, |run| {
            (run.rows, run.intervals, run.bytes) = (built.rows, built.intervals.clone(), run.bytes + bytes)
        });
        let fill = Fill {
            interval,
            thinned,
            files: Some(new.keep(table.files)),
            inputs: Some(table.inputs),
            audits,
            lacks: task.lacks.clone(),
            empty: false,
            partial_until: *partial_until,
        };
        self.staging.record(task, fill, Progress { events, run: Some(run) }, &self.committer)
    }

    /// What a table that is built whole, and those above it, have lost of their sources.
    fn losses(&self, task: &Task, table: &Manifest, read: &Inputs, window: Window) -> Result<Losses> {
        let state = self.context.state;
        let served = [&self.environment.name, &EnvName::prod()]
            .into_iter()
            .find_map(|env| state.ledger.get(&state.environments.get(env)?.entries.get(&table.model)?.version).ok());
        let before = served.filter(|_| table.done.is_empty()).map_or(&table.inputs, |served| &served.inputs);
        let mut losses = self.conditions(&task.snapshot).losses(before, read, window, state.next_op);
        for parent in table.reads.values().flatten() {
            losses = losses.latest(self.staging.manifest(&parent.version)?.inputs.losses);
        }
        Ok(losses)
    }

    /// The audits still run, as they may read the clock or other models.
    fn keep_unchanged(
        &self,
        task: &Task,
        table: Manifest,
        (interval, partial_until): Batch,
        digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        let rows = Arc::new(table.clone());
        self.audit(
            task,
            0..digests.len(),
            Window { interval, now: self.context.engine.now },
            Some([rows.clone(), rows]),
        )?;
        tracing::debug!("nothing that it reads has changed");
        built.unchanged = true;
        let fill = Fill {
            interval,
            thinned: IntervalSet::default(),
            files: Some(table.files),
            inputs: Some(table.inputs),
            audits: digests.iter().copied().collect(),
            lacks: task.lacks.clone(),
            empty: false,
            partial_until,
        };
        let events = vec![Event::Unchanged { model: built.model.clone() }];
        let run = Some(self.note(task, |run| run.intervals = interval.into()));
        self.staging.record(task, fill, Progress { events, run }, &self.committer)
    }

    /// Computes and audits one batch, and works it into `table`. Returns its row count, and the other intervals that lose rows.
    fn build(
        &self,
        task: &Task,
        window: Window,
        table: &mut Manifest,
        new: &mut NewFiles,
    ) -> Result<(u64, IntervalSet)> {
        let model = &task.snapshot.model;
        let failed = |error| in_batch(task, window.interval, error);
        self.require_unread_rows(task, window.interval, table).map_err(failed)?;
        let _turn = model.has_statements().then(|| self.statement_turn.lock());
        let stage = if table.done.is_empty() { Stage::Creating } else { Stage::Evaluating };
        let mut view = self.staging.view(Some(&model.name));
        view.candidate = (model.has_statements() || model.reads_itself)
            .then(|| Arc::new(table.clone()))
            .map(|own| [own.clone(), own]);
        self.run_model_statements(model, &model.pre_statements, window, stage, &view)?;

        let time_column = model.kind.time_column();
        let computed = match self.compute(&task.snapshot, window, table, &view, new) {
            Err(error) if self.has_lost_its_files(task, table, window.interval, &error) => Ok(Vec::new()),
            computed => computed,
        };
        let (batch, kept) = self.keep_lost_intervals(task, window.interval, table, computed, new).map_err(failed)?;
        let batch = self.complete_batch(task, window, table, batch, new).map_err(failed)?;
        let mut batch = self.rank_against_stored(task, window.interval, table, batch, new).map_err(failed)?;
        let rebuilt = IntervalSet::from(window.interval).without(&kept.all());
        let lost = table.inputs.irreplaceable().union(&kept.irreplaceable);
        let lost = if model.kind.is_merged() { lost } else { lost.without(&rebuilt) };
        let superseded = self.find_superseded(task, window.interval, &lost, table).map_err(failed)?;
        let of_batch = superseded.stored.union(&superseded.new).intersect(&window.interval.into());
        batch = self.without_superseded((model, table), &batch, (&superseded, &of_batch), new).map_err(failed)?;
        table.files = self
            .without_superseded((model, table), &table.files, (&superseded, &superseded.stored), new)
            .map_err(failed)?;
        let revived =
            self.follow_deletions(task, (window.interval, &rebuilt), table, &mut batch, new).map_err(failed)?;
        let files = self.combine(model, window, table, &batch, new);
        let files = files.and_then(|files| self.fill_columns_from_past(&task.snapshot, table, files, new));
        let with = |files| Arc::new(Manifest { files, ..table.clone() });
        let batch = with(batch);
        let whole = with(files.map_err(failed)?);

        // A merge changes rows of any time, so its audits see them all.
        view.candidate = Some([whole.clone(), if time_column.is_some() { batch.clone() } else { whole.clone() }]);
        self.audit(task, 0..model.audits.len(), window, view.candidate.clone())?;
        self.run_model_statements(model, &model.post_statements, window, stage, &view)?;

        let files =
            if task.is_whole() { whole.files.clone() } else { new.compact(&whole, time_column).map_err(failed)? };
        table.files = files;
        if model.kind.is_merged() {
            table.inputs.late = table.inputs.late.without(&rebuilt.without(&self.lost_intervals(task, table)));
        } else {
            table.inputs.renew(&rebuilt.without(&revived));
            // What made them stale is still not in them.
            table.inputs.hold_back(&kept.all().intersect(&table.stale).without(&kept.patched));
            table.inputs.keep(&kept.irreplaceable);
        }
        Ok((batch.rows(), superseded.stored))
    }

    /// The files of one batch's own rows.
    pub(super) fn compute(
        &self,
        snapshot: &Snapshot,
        window: Window,
        table: &Manifest,
        view: &View,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let model = &snapshot.model;
        let time_column = snapshot.model.kind.time_column();
        let mut order = model.columns_in(&[&model.partitioned_by[..], &model.clustered_by].concat(), &table.columns)?;
        order.retain(|position| {
            time_column.is_none_or(|time| !table.columns[*position].name.eq_ignore_ascii_case(time))
        });
        let rows = self.context.engine.evaluate(snapshot, window, view)?;
        let rows = rows.padded_to(&table.columns, model.dialect)?.sorted_by(&order)?;
        let files = new.write(table, &rows, time_column.map(|column| (column, window.interval)));
        if model.routine().is_some() {
            self.context.engine.expect_replaced_sources();
        }
        files
    }

    /// The files of `table` with the batch in it.
    pub(super) fn combine(
        &self,
        model: &Model,
        window: Window,
        table: &Manifest,
        batch: &[DataFile],
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        match model.kind.time_column() {
            Some(_) => Ok([&new.outside(table, &model.kind, window.interval)?, batch].concat()),
            None if model.kind.is_merged() => self.merge(model, window, table, batch, new),
            None => Ok(batch.to_vec()),
        }
    }

    /// The files of `table` once `rows` are added to `kept`.
    pub(super) fn write_plain(&self, table: &Manifest, rows: &Rows, kept: &[DataFile]) -> Result<Vec<DataFile>> {
        let mut new = NewFiles::new(self);
        let files = [kept, &new.write(table, rows, None)?].concat();
        let files = new.compact(&Manifest { files, ..table.clone() }, None)?;
        Ok(new.keep(files))
    }
}

/// Says in which model and batch the error arose.
fn in_batch(task: &Task, batch: Interval, error: Error) -> Error {
    let model = &task.snapshot.model;
    model.locate(error).context(format_args!("{}{}", model.name, task.batch_suffix(batch)))
}
