//! The files that a build writes: new rows, the stored rows around them, and small files merged.

use super::Work;
use crate::engine::Rows;
use crate::error::Result;
use crate::model::{Kind, Type, find_column};
use crate::snapshot::{DataFile, Manifest};
use crate::storage::TableSink;
use crate::time::{Interval, IntervalSet};

const SMALL_FILE_BYTES: u64 = 4 << 20;
const MERGED_FILE_BYTES: u64 = 32 << 20;
/// Small files are merged once there are this many, so that the cost is spread over as many
/// commits.
const SMALL_FILES_TOLERATED: usize = 16;

/// Files that nothing names yet. They are removed unless they are kept.
pub struct NewFiles<'w> {
    work: &'w Work<'w>,
    paths: Vec<String>,
}

impl Drop for NewFiles<'_> {
    fn drop(&mut self) {
        self.work
            .context
            .engine
            .warehouse
            .discard(self.paths.iter().map(String::as_str));
    }
}

impl<'w> NewFiles<'w> {
    pub fn new(work: &'w Work<'w>) -> Self {
        Self {
            work,
            paths: Vec::new(),
        }
    }

    /// The size of those of `files` that are new.
    pub fn bytes_among(&self, files: &[DataFile]) -> u64 {
        files
            .iter()
            .filter(|file| self.paths.contains(&file.path))
            .map(|file| file.bytes)
            .sum()
    }

    /// `time` names the time column, and the span of its values.
    pub fn write(
        &mut self,
        table: &Manifest,
        rows: &Rows,
        time: Option<(&str, Interval)>,
    ) -> Result<Vec<DataFile>> {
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
        let span = time.map(|(_, span)| span);
        let time =
            time.and_then(|(column, span)| Some((find_column(&table.columns, column)?, span)));
        let time = time.filter(|(index, _)| {
            matches!(
                table.columns[*index].of,
                Type::Date | Type::Timestamp | Type::TimestampTz
            )
        });
        let mut files = rows.write(|| {
            adjust(TableSink::new(
                &engine.warehouse,
                &table.directory,
                &table.columns,
                time,
                engine.limits.memory_per_sink(),
                rows.input_bytes,
            ))
        })?;
        // Text and nanoseconds have no range in a file's statistics.
        for file in files.iter_mut() {
            file.time = file.time.or(span);
        }
        self.paths
            .extend(files.iter().map(|file| file.path.clone()));
        Ok(files)
    }

    /// The table's rows outside `replaced`. Only the files that reach across one of its edges are
    /// rewritten.
    pub fn outside(
        &mut self,
        table: &Manifest,
        kind: &Kind,
        replaced: Interval,
    ) -> Result<Vec<DataFile>> {
        let span = |file: &DataFile| file.time.unwrap_or(Interval::ALL);
        let (mut files, overlapping): (Vec<_>, Vec<_>) = table
            .files
            .iter()
            .cloned()
            .partition(|file| span(file).overlap(replaced).is_none());
        let spans: IntervalSet = overlapping.iter().map(span).collect();
        // The rows before and those after get files of their own, so that no file spans the new
        // ones.
        for side in spans.without(&replaced.into()).iter() {
            let sources: Vec<DataFile> = overlapping
                .iter()
                .filter(|file| span(file).overlap(side).is_some())
                .cloned()
                .collect();
            let rows = self
                .work
                .context
                .engine
                .scan(table, &sources)?
                .within(kind, side)?;
            files.extend(self.write(
                table,
                &rows,
                kind.time_column().map(|column| (column, side)),
            )?);
        }
        Ok(files)
    }

    /// The table's files in time order, with neighbouring small ones merged if there are many.
    pub fn compact(
        &mut self,
        table: &Manifest,
        time_column: Option<&str>,
    ) -> Result<Vec<DataFile>> {
        let mut files = table.files.clone();
        files.sort_by_key(|file| file.time.map(Interval::start));
        let mut groups: Vec<Vec<DataFile>> = Vec::new();
        // A file that lacks a column must stay apart: that is how an SCD2 merge knows that its rows
        // have no value yet.
        let is_complete = |file: &DataFile| {
            file.columns
                .as_ref()
                .is_none_or(|own| own.len() == table.columns.len())
        };
        for file in files.iter().cloned() {
            let has_room = |group: &[DataFile]| {
                group
                    .iter()
                    .chain([&file])
                    .all(|file| file.bytes < SMALL_FILE_BYTES && is_complete(file))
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
        let mut compacted = Vec::new();
        for group in groups {
            if group.len() == 1 {
                compacted.extend(group);
                continue;
            }
            let span = group
                .iter()
                .filter_map(|file| file.time)
                .reduce(Interval::hull)
                .unwrap_or(Interval::ALL);
            let rows = self.work.context.engine.scan(table, &group)?;
            let time = time_column.map(|column| (column, span));
            compacted.extend(self.write_as(table, &rows, time, TableSink::in_one_lane)?);
        }
        Ok(compacted)
    }

    /// Hands over the new files that are among `files`. The rest were merged away.
    pub fn keep(mut self, files: Vec<DataFile>) -> Vec<DataFile> {
        self.paths
            .retain(|path| files.iter().all(|file| file.path != *path));
        files
    }

    /// Removes the new files that are not among `files`.
    pub fn discard_all_but(&mut self, files: &[DataFile]) {
        let unused = self
            .paths
            .extract_if(.., |path| files.iter().all(|file| file.path != *path))
            .collect();
        drop(Self {
            work: self.work,
            paths: unused,
        });
    }
}
