//! Builds one model, batch by batch.

use std::sync::Arc;
use std::time::Instant;

use super::books::Progress;
use super::files::NewFiles;
use super::{BuiltModel, Event, Work};
use crate::engine::Rows;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::Window;
use crate::plan::Task;
use crate::project::Stage;
use crate::snapshot::{Cadence, DataFile, Fill, Inputs, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

/// With how far it goes if it is partial.
type Batch = (Interval, Option<Timestamp>);

impl Work<'_> {
    pub(super) fn perform(&self, task: &Task, built: &mut BuiltModel) -> Result<()> {
        task.fault.clone().map_or(Ok(()), Err)?;
        self.books.prepare(task)?;
        if task.has_work() && (self.context.must_stop)() {
            return Ok(());
        }
        self.replay_statements(task)?;
        let digests = if task.has_work() { task.audit_digests()? } else { Vec::new() };
        if task.computes_rows() {
            self.log(task, |_| ())?;
        }
        if !task.computes_rows() {
            task.batches().try_for_each(|(interval, _)| self.pass_over(task, interval, &digests))?;
            return self.audit_stored_rows(task, &digests);
        }
        self.tell(Event::Building { model: built.model.clone() });
        let mut batches = task.batches().peekable();
        let table = self.books.manifest(&task.version)?;
        let mut inputs = table.inputs.clone();
        if !task.is_whole() {
            self.context.engine.catch_up(&mut inputs, &task.snapshot, &table.done)?;
        }
        // While a table goes over its past again it holds older rows than readers have, so that is one commit.
        let past_until = table.built_until().filter(|_| matches!(table.cadence, Cadence::InOrder { .. }));
        let past: Vec<Batch> =
            std::iter::from_fn(|| batches.next_if(|(batch, _)| Some(batch.start()) < past_until)).collect();
        let commits = Some(past).filter(|past| !past.is_empty()).into_iter().chain(batches.map(|batch| vec![batch]));
        let mut inputs = Some(inputs);
        for batches in commits.take_while(|_| !(self.context.must_stop)()) {
            self.commit_batches(task, &batches, inputs.take(), &digests, built)?;
        }
        self.audit_stored_rows(task, &digests)
    }

    /// Records an interval for which no rows are computed: one of a view, which is audited, or of an empty backfill.
    fn pass_over(&self, task: &Task, interval: Interval, digests: &[Digest]) -> Result<()> {
        let audits = digests.iter().copied().collect();
        let mut fill = Fill { interval, files: None, inputs: None, audits, empty: task.empty, partial_until: None };
        if task.empty {
            // No audit ran, so rows that are there from before have been through no more than they had.
            let manifest = self.books.manifest(&task.version)?;
            fill.audits.retain(|audit| manifest.files.is_empty() || manifest.audits.contains(audit));
        } else {
            self.audit(task, 0..digests.len(), Window { interval, now: self.context.engine.now }, None)?;
        }
        self.books.record(task, fill, Progress::default(), &self.committer)
    }

    /// Builds batches that follow each other, and records them as one. The task's first come with `inputs`: the record of
    /// what the table was made from, brought up to date.
    fn commit_batches(
        &self,
        task: &Task,
        batches: &[Batch],
        inputs: Option<Inputs>,
        digests: &[Digest],
        built: &mut BuiltModel,
    ) -> Result<()> {
        let (Some((first, _)), Some((last, partial_until))) = (batches.first(), batches.last()) else { return Ok(()) };
        let mut table = Manifest::clone(&*self.books.manifest(&task.version)?);
        if task.afresh && inputs.is_some() {
            (table.files, table.done) = Default::default();
        }
        let (engine, mut inputs) = (self.context.engine, inputs.unwrap_or_else(|| table.inputs.clone()));
        let (mut new, mut events, mut total) = (NewFiles::new(self), Vec::new(), 0);
        for (interval, _) in batches.iter().copied() {
            let began = Instant::now();
            let window = Window { interval, now: engine.now };
            // Files that cannot be listed fail the build too, which says where.
            let read =
                || engine.inputs(&task.snapshot, window, &self.books.view(Some(&built.model))).unwrap_or_default();
            let whole = task.is_whole().then(read);
            if whole.as_ref().is_some_and(|now| inputs.prove_unchanged(now)) && table.stale.is_empty() {
                return self.keep_unchanged(task, &table, (interval, *partial_until), digests, built);
            }
            let (files, rows) = self.build(task, window, &table, &mut new)?;
            inputs = whole.unwrap_or_else(|| engine.add_inputs(std::mem::take(&mut inputs), read()));
            new.discard_all_but(&files);
            (table.files, table.done, total) = (files, table.done.union(&interval.into()), total + rows);
            let (model, seconds) = (built.model.clone(), began.elapsed().as_secs_f64());
            events.push(Event::Built { model, interval: (!task.is_whole()).then_some(interval), rows, seconds });
        }
        let (interval, audits) = (first.hull(*last), digests.iter().copied().collect());
        (built.rows, built.intervals) = (built.rows + total, built.intervals.union(&IntervalSet::from(interval)));
        let bytes = new.bytes_among(&table.files);
        let run = self.note(task, |run| {
            (run.rows, run.intervals, run.bytes) = (built.rows, built.intervals.clone(), run.bytes + bytes)
        });
        let fill = Fill {
            interval,
            files: Some(new.keep(table.files)),
            inputs: Some(inputs),
            audits,
            empty: false,
            partial_until: *partial_until,
        };
        self.books.record(task, fill, Progress { events, run: Some(run) }, &self.committer)
    }

    /// The audits still run, as they may read the clock or other models.
    fn keep_unchanged(
        &self,
        task: &Task,
        table: &Manifest,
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
        built.unchanged = true;
        let fill = Fill {
            interval,
            files: None,
            inputs: None,
            audits: digests.iter().copied().collect(),
            empty: false,
            partial_until,
        };
        let events = vec![Event::Unchanged { model: built.model.clone() }];
        let run = Some(self.note(task, |run| run.intervals = interval.into()));
        self.books.record(task, fill, Progress { events, run }, &self.committer)
    }

    /// Computes and audits one batch. Returns the files of `table` with it, and the number of its rows.
    fn build(&self, task: &Task, window: Window, table: &Manifest, new: &mut NewFiles) -> Result<(Vec<DataFile>, u64)> {
        let (engine, model) = (self.context.engine, &task.snapshot.model);
        let failed = |error: Error| {
            let batch = task.batch_suffix(window.interval);
            model.locate(error).context(format_args!("{}{batch}", model.name))
        };
        let with = |files| Arc::new(Manifest { files, ..table.clone() });
        let _turn = model.has_statements().then(|| self.statement_turn.lock());
        let stage = if table.done.is_empty() { Stage::Creating } else { Stage::Evaluating };
        let mut view = self.books.view(Some(&model.name));
        view.candidate = (model.has_statements() || model.reads_itself)
            .then(|| with(table.files.clone()))
            .map(|own| [own.clone(), own]);
        self.run_model_statements(model, &model.pre_statements, window, stage, &view)?;

        let time_column = model.kind.time_column();
        let mut order = model.columns_in(&[&model.partitioned_by[..], &model.clustered_by].concat(), &table.columns)?;
        order.retain(|position| {
            time_column.is_none_or(|time| !table.columns[*position].name.eq_ignore_ascii_case(time))
        });
        let rows = engine.evaluate(&task.snapshot, window, &view);
        let rows = rows.and_then(|rows| rows.padded_to(&table.columns, model.dialect)?.sorted_by(&order));
        let time = time_column.map(|column| (column, window.interval));
        let batch = with(rows.and_then(|rows| new.write(table, &rows, time)).map_err(failed)?);
        let files = match time_column {
            Some(_) => {
                new.outside(table, &model.kind, window.interval).map(|others| [others, batch.files.clone()].concat())
            }
            None if model.kind.is_merged() => self.merge(model, window, table, &batch.files, new),
            None => Ok(batch.files.clone()),
        };
        let whole = with(files.map_err(failed)?);

        // A merge changes rows of any time, so its audits see them all.
        view.candidate = Some([whole.clone(), if time_column.is_some() { batch.clone() } else { whole.clone() }]);
        self.audit(task, 0..model.audits.len(), window, view.candidate.clone())?;
        self.run_model_statements(model, &model.post_statements, window, stage, &view)?;

        let files =
            if task.is_whole() { whole.files.clone() } else { new.compact(&whole, time_column).map_err(failed)? };
        Ok((files, batch.rows()))
    }

    /// The files of `table` once `rows` are added to `kept`.
    pub(super) fn write_plain(&self, table: &Manifest, rows: &Rows, kept: &[DataFile]) -> Result<Vec<DataFile>> {
        let mut new = NewFiles::new(self);
        let files = [kept, &new.write(table, rows, None)?].concat();
        let files = new.compact(&Manifest { files, ..table.clone() }, None)?;
        Ok(new.keep(files))
    }
}
