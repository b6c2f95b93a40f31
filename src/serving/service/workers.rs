//! The threads that take queries from the queue, write their results to files, and record how they
//! ended.

use std::io::{BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::SignedDuration;

use super::QueryService;
use super::executions::Job;
use crate::engine::{ExportFormat, ResultFile};
use crate::error::{Code, Error, Result};
use crate::functions::QueryDeadline;
use crate::hash::{Digest, random_id};
use crate::semantic::Compiled;
use crate::snapshot::serving::{CacheEntry, ExecutionProgress, QueryResult};
use crate::state::ServeLogChange;
use crate::storage::NewFile;
use crate::time::Timestamp;

const FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(5);
const MAX_RESULT_BYTES: u64 = 1 << 30;

impl QueryService {
    /// Executes queued queries until the service stops.
    pub fn work(&self) {
        while let Some((key, job, started_at)) = self.start_next() {
            let _span =
                tracing::debug_span!("query", fingerprint = %job.prepared.question.fingerprint)
                    .entered();
            let answer = catch_unwind(AssertUnwindSafe(|| self.execute(&job)));
            self.finish(
                key,
                &job,
                started_at,
                answer.unwrap_or_else(|_| Err(Error::bug("the engine panicked"))),
            );
        }
    }

    fn start_next(&self) -> Option<(Digest, Arc<Job>, Timestamp)> {
        let mut executions = self.executions.lock();
        executions.idle_workers += 1;
        self.work_added.wait_while(&mut executions, |executions| {
            executions.queue.is_empty() && !self.is_stopping()
        });
        executions.idle_workers -= 1;
        let key = executions.queue.pop_front()?;
        let now = self.now();
        executions.counts.running += 1;
        let execution = executions.all.get_mut(&key)?;
        self.log.send(execution.advance(ExecutionProgress {
            started_at: Some(now),
            ..ExecutionProgress::default()
        }));
        Some((key, execution.job.clone(), now))
    }

    fn finish(&self, key: Digest, job: &Job, started_at: Timestamp, answer: Result<QueryResult>) {
        let now = self.now();
        let seconds = now.duration_since(started_at).as_secs_f64();
        match &answer {
            Ok(answer) => tracing::debug!(
                rows = answer.rows,
                bytes = answer.bytes,
                seconds,
                "executed"
            ),
            Err(error) => tracing::debug!(kind = ?error.kind(), seconds, "failed"),
        }
        let id = answer.as_ref().ok().map(|answer| answer.id.clone());
        let error = answer
            .as_ref()
            .err()
            .map(|error| error.clone().unplaced().to_string());
        let timed_out = answer
            .as_ref()
            .is_err_and(|error| error.code() == Code::TimedOut);
        let course = ExecutionProgress {
            started_at: Some(started_at),
            ended_at: Some(now),
            answer: id.clone(),
            error,
            timed_out,
        };
        let lifetime = if id.is_some() {
            job.ttl
        } else {
            Some(FAILURE_MEMORY)
        };
        let entry = job.truth.map(|truth| CacheEntry {
            environment: self.env.clone(),
            fingerprint: job.prepared.question.fingerprint,
            truth,
            revisions: job.prepared.revisions(&job.served),
            course: course.clone(),
            expires_at: lifetime.and_then(|ttl| now.checked_add(ttl).ok()),
        });
        let mut executions = self.executions.lock();
        let counts = &mut executions.counts;
        counts.running -= 1;
        counts.executed += 1;
        counts.failed += u64::from(id.is_none() && !job.cancel.is_cancelled());
        // After a cancellation, the key may be that of another execution.
        let Some(execution) = executions
            .all
            .get_mut(&key)
            .filter(|_| !job.cancel.is_cancelled())
        else {
            self.engine
                .warehouse
                .discard(id.map(|id| QueryResult::path(&id)).as_deref());
            return;
        };
        let mut notes = Vec::new();
        notes.extend(answer.ok().map(ServeLogChange::Answer));
        notes.extend(entry.map(ServeLogChange::Cached));
        notes.extend(execution.advance(course));
        let receipt = self.log.send(notes);
        drop(executions);
        if let Err(error) = receipt.wait() {
            self.warn(format!("the end of a query was not recorded: {error}"));
        }
        self.executions.lock().all.remove(&key);
        self.work_ended.notify_all();
    }

    fn execute(&self, job: &Job) -> Result<QueryResult> {
        let halt = QueryDeadline::new(job.cancel.clone(), self.settings.timeout.unsigned_abs());
        let engine = self.engine.fork(job.now, Some(halt));
        let question = &job.prepared.question;
        let id = random_id()?;
        let query = Compiled {
            sql: question.sql.clone(),
            parameters: question.parameters.clone(),
            is_relative: false,
        };
        let most = self.settings.max_rows;
        let (rows, ..) = job.served.rows(&engine, &query, &question.ask)?;
        let rows = rows.limit(most.saturating_add(1).try_into().unwrap_or(usize::MAX))?;
        let path = QueryResult::path(&id);
        let write = || {
            let mut file = SizeLimitedFile {
                file: BufWriter::new(self.answer_file(&id).create()?),
                bytes: 0,
            };
            rows.export(ExportFormat::Parquet, &mut file)?;
            let count = ResultFile::open(file.file.get_ref().handle()?)?.rows();
            if count > most {
                return Err(Error::invalid(format!(
                    "the result has more than the limit of {most} rows"
                ))
                .hint("add a LIMIT"));
            }
            file.file.get_mut().finish()?;
            engine.warehouse.sync([path.as_str()])?;
            let columns = rows.columns()?;
            let sql = query.sql.clone();
            let created_at = self.now();
            Ok(QueryResult {
                id: id.clone(),
                rows: count,
                bytes: file.bytes,
                columns,
                sql,
                created_at,
            })
        };
        write().inspect_err(|_| engine.warehouse.discard([path.as_str()]))
    }
}

struct SizeLimitedFile {
    file: BufWriter<NewFile>,
    bytes: u64,
}

impl Write for SizeLimitedFile {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.bytes + bytes.len() as u64 > MAX_RESULT_BYTES {
            return Err(std::io::Error::other(format!(
                "it is larger than the limit of {} GiB",
                MAX_RESULT_BYTES >> 30
            )));
        }
        self.file
            .write(bytes)
            .inspect(|written| self.bytes += *written as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}
