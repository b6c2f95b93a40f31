//! Builds one model, batch by batch.

use std::sync::Arc;
use std::time::Instant;

use super::{BuiltModel, Event, Work};
use crate::engine::Rows;
use crate::error::{Error, Result};
use crate::model::{Window, find_column};
use crate::plan::Task;
use crate::snapshot::{DataFile, Fill, Manifest};
use crate::storage::TableSink;
use crate::time::{Interval, IntervalSet};

const SMALL_FILE_BYTES: u64 = 4 << 20;
const MERGED_FILE_BYTES: u64 = 32 << 20;
/// Small files are merged once there are this many, so that the cost is spread over as many commits.
const SMALL_FILES_TOLERATED: usize = 16;

/// Files that nothing names yet. They are removed unless they are kept.
struct NewFiles<'w> {
    work: &'w Work<'w>,
    paths: Vec<String>,
}

impl Drop for NewFiles<'_> {
    fn drop(&mut self) {
        self.work.context.engine.warehouse.discard(self.paths.iter().map(String::as_str));
    }
}

impl Work<'_> {
    pub(super) fn perform(&self, task: &Task, built: &mut BuiltModel) -> Result<()> {
        self.books.prepare(task)?;
        if task.computes_rows() {
            self.tell(Event::Building { model: built.model.clone() });
        }
        let digests = if task.has_work() { task.audit_digests()? } else { Vec::new() };
        for interval in task.batches() {
            let window = Window { interval, now: self.context.engine.now };
            let mut fill = Fill { interval, files: None, audits: digests.iter().copied().collect(), empty: task.empty };
            let mut event = None;
            if task.computes_rows() {
                let began = Instant::now();
                let (files, rows) = self.build(task, window)?;
                let (model, seconds) = (built.model.clone(), began.elapsed().as_secs_f64());
                event = Some(Event::Built { model, interval: (!task.is_whole()).then_some(interval), rows, seconds });
                fill.files = Some(files);
                (built.rows, built.intervals) = (built.rows + rows, built.intervals.union(&interval.into()));
            } else if task.empty {
                // No audit ran, so rows that are there from before have been through no more than they had.
                let manifest = self.books.manifest(&task.version)?;
                fill.audits.retain(|audit| manifest.files.is_empty() || manifest.audits.contains(audit));
            } else {
                self.audit(task, 0..digests.len(), window, None)?;
            }
            self.books.record(task, fill, event, &self.committer)?;
        }
        self.audit_stored_rows(task, &digests)
    }

    /// Computes and audits one batch. Returns the table's files with it, and the number of its rows.
    fn build(&self, task: &Task, window: Window) -> Result<(Vec<DataFile>, u64)> {
        let (engine, model) = (self.context.engine, &task.snapshot.model);
        let failed = |error: Error| {
            let batch = if task.is_whole() { String::new() } else { format!(", {}", window.interval) };
            model.locate(error).context(format_args!("{}{batch}", model.name))
        };
        let has_statements = !model.pre_statements.is_empty() || !model.post_statements.is_empty();
        let _turn = has_statements.then(|| self.statement_turn.lock());
        let mut view = self.books.view(Some(&model.name));
        self.run_model_statements(model, &model.pre_statements, window, &view)?;

        let table = self.books.manifest(&task.version)?;
        let time_column = model.kind.time_column();
        let mut new = NewFiles { work: self, paths: Vec::new() };
        let rows = engine
            .evaluate(&task.snapshot, window, &view)
            .and_then(|rows| rows.padded_to(&table.columns, model.dialect));
        let time = time_column.map(|column| (column, window.interval));
        let batch = rows.and_then(|rows| new.write(&table, &rows, time)).map_err(failed)?;
        let others =
            time_column.map(|column| new.outside(&table, column, window.interval)).transpose().map_err(failed)?;
        let files = [others.unwrap_or_default(), batch.clone()].concat();

        let with = |files| Arc::new(Manifest { files, ..Manifest::clone(&table) });
        let (whole, batch) = (with(files), with(batch));
        view.candidate = Some([whole.clone(), batch.clone()]);
        self.audit(task, 0..model.audits.len(), window, view.candidate.clone())?;
        self.run_model_statements(model, &model.post_statements, window, &view)?;

        let files =
            if time_column.is_some() { new.compact(&whole, time_column).map_err(failed)? } else { whole.files.clone() };
        Ok((new.keep(files), batch.rows()))
    }

    /// The files of `table` once `rows` are added to `kept`.
    pub(super) fn write_plain(&self, table: &Manifest, rows: &Rows, kept: &[DataFile]) -> Result<Vec<DataFile>> {
        let mut new = NewFiles { work: self, paths: Vec::new() };
        let files = [kept, &new.write(table, rows, None)?].concat();
        let files = new.compact(&Manifest { files, ..table.clone() }, None)?;
        Ok(new.keep(files))
    }
}

impl NewFiles<'_> {
    /// `time` names the time column, and the span of its values.
    fn write(&mut self, table: &Manifest, rows: &Rows, time: Option<(&str, Interval)>) -> Result<Vec<DataFile>> {
        self.write_as(table, rows, time, |sink| sink)
    }

    fn write_as(
        &mut self,
        table: &Manifest,
        rows: &Rows,
        time: Option<(&str, Interval)>,
        adjust: fn(TableSink) -> TableSink,
    ) -> Result<Vec<DataFile>> {
        let engine = self.work.context.engine;
        let time = time.and_then(|(column, span)| Some((find_column(&table.columns, column)?, span)));
        let files = rows.write(|| {
            adjust(TableSink::new(
                &engine.warehouse,
                &table.directory,
                &table.columns,
                time,
                engine.limits.memory_per_sink(),
            ))
        })?;
        self.paths.extend(files.iter().map(|file| file.path.clone()));
        Ok(files)
    }

    /// The table's rows outside `replaced`. Only the files that reach across one of its edges are rewritten.
    fn outside(&mut self, table: &Manifest, time_column: &str, replaced: Interval) -> Result<Vec<DataFile>> {
        let span = |file: &DataFile| file.time.unwrap_or(Interval::ALL);
        let (mut files, overlapping): (Vec<_>, Vec<_>) =
            table.files.iter().cloned().partition(|file| span(file).overlap(replaced).is_none());
        let spans: IntervalSet = overlapping.iter().map(span).collect();
        // The rows before and those after get files of their own, so that no file spans the new ones.
        for side in spans.without(&replaced.into()).iter() {
            let sources: Vec<DataFile> =
                overlapping.iter().filter(|file| span(file).overlap(side).is_some()).cloned().collect();
            let rows = self.work.context.engine.scan(table, &sources)?.within(time_column, side)?;
            files.extend(self.write(table, &rows, Some((time_column, side)))?);
        }
        Ok(files)
    }

    /// The table's files in time order, with neighbouring small ones merged if there are many.
    fn compact(&mut self, table: &Manifest, time_column: Option<&str>) -> Result<Vec<DataFile>> {
        let mut files = table.files.clone();
        files.sort_by_key(|file| file.time.map(Interval::start));
        let mut groups: Vec<Vec<DataFile>> = Vec::new();
        for file in files.iter().cloned() {
            let has_room = |group: &[DataFile]| {
                group.iter().chain([&file]).all(|file| file.bytes < SMALL_FILE_BYTES)
                    && group.iter().map(|file| file.bytes).sum::<u64>() < MERGED_FILE_BYTES
            };
            match groups.last_mut() {
                Some(group) if has_room(group) => group.push(file),
                _ => groups.push(vec![file]),
            }
        }
        if files.len() - groups.len() < SMALL_FILES_TOLERATED {
            return Ok(files);
        }
        let merge = |group: Vec<DataFile>| {
            if group.len() == 1 {
                return Ok(group);
            }
            let span = group.iter().filter_map(|file| file.time).reduce(Interval::hull).unwrap_or(Interval::ALL);
            self.write_as(
                table,
                &self.work.context.engine.scan(table, &group)?,
                time_column.map(|column| (column, span)),
                TableSink::in_one_lane,
            )
        };
        Ok(groups.into_iter().map(merge).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Hands over the new files that are among `files`. The rest were merged away.
    fn keep(mut self, files: Vec<DataFile>) -> Vec<DataFile> {
        self.paths.retain(|path| files.iter().all(|file| file.path != *path));
        files
    }
}
