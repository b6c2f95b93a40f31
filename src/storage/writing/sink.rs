//! Cuts a stream of rows into files of tens of megabytes.
//!
//! A small result becomes one file. A large one is spread over lanes that are encoded side by side:
//! slices of time where there is a time column, so that replacing an interval later touches few
//! files, and otherwise the query's partitions. Nothing is sorted, but without slices the files
//! hold the partitions one after the other.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_record_batch};
use parking_lot::Mutex;
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;

use super::encoding;
use super::file::{FileWriter, integers, micros_per_value};
use crate::error::{Error, Result};
use crate::model::Column;
use crate::snapshot::DataFile;
use crate::storage::Warehouse;
use crate::time::Interval;

/// Each lane has buffers of its own for every column.
const LANES: RangeInclusive<u64> = 8..=16;
const INPUT_BYTES_PER_LANE: u64 = 48 << 20;
const FILE_BYTES: usize = 64 << 20;
/// Rows are held back until they take this much memory, to see whether one file will do.
const SMALL_BYTES: usize = 8 << 20;
const SMALL_BYTES_WITH_TIME: usize = 48 << 20;
const HELD_BATCH_ROWS: usize = 8192;

pub struct TableSink {
    warehouse: Warehouse,
    directory: String,
    columns: Arc<[Column]>,
    /// The time column's position, and the span of its values.
    time: Option<(usize, Interval)>,
    memory: usize,
    /// The rows of each partition, until together they prove the result large.
    held: Vec<Mutex<HeldRows>>,
    held_bytes: AtomicUsize,
    /// Chosen from the first rows.
    properties: OnceLock<WriterProperties>,
    lanes: Vec<Mutex<Option<FileWriter>>>,
    /// The files that are full, each with its lane.
    finished: Mutex<Vec<(usize, DataFile)>>,
    /// The paths of all files. They are removed on drop, unless `finish` has handed them over.
    created: Mutex<Vec<String>>,
}

#[derive(Default)]
struct HeldRows {
    /// Copies the rows, so that a few of them cannot pin the large buffers that they were cut from.
    coalescer: Option<BatchCoalescer>,
    batches: Vec<RecordBatch>,
}

impl TableSink {
    /// `memory` is what the sink may hold, and `input_bytes` the size of what its query reads.
    pub fn new(
        warehouse: &Warehouse,
        directory: &str,
        columns: &[Column],
        time: Option<(usize, Interval)>,
        memory: usize,
        input_bytes: u64,
    ) -> Self {
        let lanes = (input_bytes / INPUT_BYTES_PER_LANE).clamp(*LANES.start(), *LANES.end());
        Self {
            warehouse: warehouse.clone(),
            directory: directory.to_owned(),
            columns: columns.into(),
            time,
            memory,
            held: vec![Mutex::default()],
            held_bytes: AtomicUsize::new(0),
            properties: OnceLock::new(),
            lanes: (0..lanes).map(|_| Mutex::new(None)).collect(),
            finished: Mutex::default(),
            created: Mutex::default(),
        }
    }

    /// For merging small files, which spreading would only cut up again.
    pub fn in_one_lane(mut self) -> Self {
        self.lanes.truncate(1);
        self
    }

    pub fn for_partitions(mut self, count: usize) -> Self {
        self.held.resize_with(count, Mutex::default);
        if self.time.is_none() && self.lanes.len() > 1 {
            self.lanes
                .resize_with(self.lanes.len().max(count), Mutex::default);
        }
        self
    }

    fn is_large(&self) -> bool {
        let small = if self.time.is_some() {
            SMALL_BYTES_WITH_TIME
        } else {
            SMALL_BYTES
        }
        .min(self.memory / 2);
        self.held_bytes.load(Ordering::Relaxed) > small
    }

    /// May be called from several threads, each with its own `partition`.
    pub fn write(&self, partition: usize, batch: RecordBatch) -> Result<()> {
        let mut held = self.held[partition].lock();
        if !self.is_large() {
            self.held_bytes
                .fetch_add(held.push(batch)?, Ordering::Relaxed);
            return Ok(());
        }
        for earlier in held.take()? {
            self.spread(partition, &earlier)?;
        }
        self.spread(partition, &batch)
    }

    /// The files, in order. No rows make no file.
    pub fn finish(&self) -> Result<Vec<DataFile>> {
        for (partition, held) in self.held.iter().enumerate() {
            for batch in held.lock().take()? {
                if self.is_large() {
                    self.spread(partition, &batch)?;
                } else {
                    self.append(0, &batch)?;
                }
            }
        }
        let open = self
            .lanes
            .iter()
            .enumerate()
            .filter_map(|(lane, writer)| Some((lane, writer.lock().take()?)));
        let close = |(lane, writer)| Ok((lane, self.close(writer)?));
        let closed = open
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(close)
            .collect::<Result<Vec<_>>>()?;
        self.created.lock().clear();
        let mut files = [std::mem::take(&mut *self.finished.lock()), closed].concat();
        files.sort_by_key(|(lane, _)| *lane);
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }

    fn properties(&self, batch: &RecordBatch) -> &WriterProperties {
        self.properties
            .get_or_init(|| encoding::properties(&self.columns, batch))
    }

    /// Appends each row to its lane.
    fn spread(&self, partition: usize, batch: &RecordBatch) -> Result<()> {
        // The encodings are chosen from a whole batch, and not from one lane's rows.
        self.properties(batch);
        let (time_column, span) = match self.time {
            Some(time) if self.lanes.len() > 1 => time,
            _ => return self.append(partition % self.lanes.len(), batch),
        };
        let rows = self.rows_by_lane(batch, time_column, span)?;
        let mut lanes: Vec<_> = rows
            .into_iter()
            .enumerate()
            .filter(|(_, rows)| !rows.is_empty())
            .collect();
        while !lanes.is_empty() {
            // A lane that another partition is writing to is left for later.
            let free = lanes
                .iter()
                .position(|(lane, _)| !self.lanes[*lane].is_locked());
            let (lane, rows) = lanes.swap_remove(free.unwrap_or(0));
            if rows.len() == batch.num_rows() {
                return self.append(lane, batch);
            }
            self.append(
                lane,
                &take_record_batch(batch, &UInt32Array::from(rows)).map_err(arrow_failed)?,
            )?;
        }
        Ok(())
    }

    /// For each lane, the numbers of the rows that lie in its slice of `span`.
    fn rows_by_lane(
        &self,
        batch: &RecordBatch,
        time_column: usize,
        span: Interval,
    ) -> Result<Vec<Vec<u32>>> {
        let of = &self.columns[time_column].of;
        let times = integers(batch.column(time_column), of)
            .ok_or_else(|| Error::bug("the time column holds no times"))?;
        let scale = micros_per_value(of);
        let first = span.start().as_microsecond() / scale;
        let end = span.end().as_microsecond() / scale;
        let count = self.lanes.len() as i64;
        let slice = (end - first) / count + 1;
        let mut rows = vec![Vec::new(); self.lanes.len()];
        for (row, time) in times.values().iter().enumerate() {
            rows[(time.saturating_sub(first) / slice).clamp(0, count - 1) as usize]
                .push(row as u32);
        }
        Ok(rows)
    }

    fn append(&self, position: usize, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut lane = self.lanes[position].lock();
        let writer = match &mut *lane {
            Some(writer) => writer,
            empty => {
                let row_group_bytes = (self.memory / self.lanes.len()).clamp(1 << 20, FILE_BYTES);
                let writer = FileWriter::create(
                    &self.warehouse,
                    &self.directory,
                    self.columns.clone(),
                    self.properties(batch).clone(),
                    row_group_bytes,
                )?;
                self.created.lock().push(writer.relative_path().to_owned());
                empty.insert(writer)
            }
        };
        writer.write(batch)?;
        if let Some(full) = lane.take_if(|writer| writer.bytes() >= FILE_BYTES) {
            let file = self.close(full)?;
            self.finished.lock().push((position, file));
        }
        Ok(())
    }

    fn close(&self, writer: FileWriter) -> Result<DataFile> {
        writer.finish(self.time.map(|(index, _)| index))
    }
}

impl Drop for TableSink {
    fn drop(&mut self) {
        self.warehouse
            .discard(self.created.get_mut().iter().map(String::as_str));
    }
}

impl HeldRows {
    /// Returns how many bytes it has grown by.
    fn push(&mut self, batch: RecordBatch) -> Result<usize> {
        let coalescer = self
            .coalescer
            .get_or_insert_with(|| BatchCoalescer::new(batch.schema(), HELD_BATCH_ROWS));
        coalescer.push_batch(batch).map_err(arrow_failed)?;
        let mut bytes = 0;
        while let Some(full) = coalescer.next_completed_batch() {
            bytes += full.get_array_memory_size();
            self.batches.push(full);
        }
        Ok(bytes)
    }

    fn take(&mut self) -> Result<Vec<RecordBatch>> {
        if let Some(mut coalescer) = self.coalescer.take() {
            coalescer.finish_buffered_batch().map_err(arrow_failed)?;
            self.batches.extend(coalescer.next_completed_batch());
        }
        Ok(std::mem::take(&mut self.batches))
    }
}

fn arrow_failed(cause: arrow::error::ArrowError) -> Error {
    Error::bug(format!("cannot arrange rows for writing: {cause}"))
}
