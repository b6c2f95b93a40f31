//! From a submission to its result. Identical statements share one execution of their query.
//!
//! Notes are sent to the log under the lock of the executions, so the log has them in their true order.
//! An execution is forgotten only once its end is durable, so an identical query always finds it or its cache entry.

use std::collections::{HashMap, VecDeque};

use std::io::{BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::SignedDuration;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Prepared, Service, StatementDetails};
use crate::engine::{Export, ResultFile};
use crate::error::{Code, Error, Result};
use crate::functions::Halt;
use crate::hash::{Digest, Hasher, random_id};
use crate::model::Column;
use crate::semantic::Compiled;
use crate::serving::served::Served;
use crate::snapshot::serving::{Answer, Ask, CacheEntry, Counts, Course, Statement, Status, Strategy};
use crate::state::{Leased, Note};
use crate::storage::NewFile;
use crate::time::Timestamp;

const FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(5);
const MAX_WAITING: usize = 10_000;
const MAX_RESULT_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Submission {
    /// Passes over the cache.
    pub renew: bool,
    pub retry_on_recent_failure: bool,
    pub ttl_minutes: Option<u32>,
    pub meta: Value,
}

#[derive(Default)]
pub struct Executions {
    all: HashMap<Digest, Execution>,
    queue: VecDeque<Digest>,
    idle_workers: usize,
    counts: Counts,
}

struct Execution {
    job: Arc<Job>,
    /// Those that wait for it.
    statements: Vec<Statement>,
    course: Course,
}

struct Job {
    /// The statement that began it.
    primary: String,
    prepared: Arc<Prepared>,
    served: Leased<Arc<Served>>,
    now: Timestamp,
    truth: Option<Digest>,
    ttl: Option<SignedDuration>,
    cancel: CancellationToken,
}

impl Execution {
    fn advance(&mut self, course: Course) -> Vec<Note> {
        for waiting in &mut self.statements {
            waiting.follow(&course);
        }
        self.course = course;
        self.statements.iter().cloned().map(Note::Statement).collect()
    }
}

impl Service {
    /// Returns once the request is on record.
    pub fn submit(&self, ask: &Ask, submission: Submission) -> Result<StatementDetails> {
        self.submit_with_columns(ask, submission).map(|(details, _)| details)
    }

    pub fn submit_with_columns(&self, ask: &Ask, submission: Submission) -> Result<(StatementDetails, Vec<Column>)> {
        let served = self.served()?;
        let now = self.now();
        let prepared = self.prepare(&served, ask, now)?;
        let truth = self.truth(&prepared, &served, now);
        let ttl = submission.ttl_minutes.map(|ttl| SignedDuration::from_mins(ttl.into()));
        let is_usable = |course: &Course| {
            let is_young = course.ended_at.zip(ttl).is_none_or(|(ended, ttl)| ended.duration_until(now) < ttl);
            let has_rows = course.answer.as_ref().is_some_and(|id| self.answer_file(id).may_exist());
            !submission.renew
                && is_young
                && (has_rows || (course.error.is_some() && !submission.retry_on_recent_failure))
        };
        let cached = || {
            let entry = self.log.read()?.cache_entry(&self.env, prepared.question.fingerprint)?;
            let entry =
                entry.filter(|entry| Some(entry.truth) == truth && entry.expires_at.is_none_or(|end| now < end));
            Ok::<_, Error>(entry.map(|entry| entry.course).filter(is_usable))
        };
        let mut statement = Statement {
            id: Statement::new_id(now)?,
            question: prepared.id,
            truth,
            strategy: Strategy::FromCache,
            status: Status::Accepted,
            submitted_at: now,
            course: Course::default(),
            primary: None,
            ttl_minutes: submission.ttl_minutes,
            meta: submission.meta.clone(),
        };

        let early = cached()?;
        let mut executions = self.executions.lock();
        let under_way = truth.and_then(|truth| executions.all.get_mut(&truth));
        let just_ended =
            under_way.as_ref().map(|execution| execution.course.clone()).filter(|course| course.ended_at.is_some());
        match (early.map_or_else(cached, |hit| Ok(Some(hit)))?.or(just_ended.filter(is_usable)), under_way) {
            (Some(course), _) => statement.follow(&course),
            (None, Some(execution)) if execution.course.ended_at.is_none() => {
                if execution.statements.len() >= MAX_WAITING {
                    return Err(busy(format!("{MAX_WAITING} requests are waiting for this query")));
                }
                statement.strategy = Strategy::AwaitPrimary;
                statement.primary = Some(execution.job.primary.clone());
                statement.status = execution.statements.first().map_or(Status::Queued, |waiting| waiting.status);
                statement.follow(&execution.course);
                execution.statements.push(statement.clone());
            }
            (None, ended) => {
                let key = truth
                    .filter(|_| ended.is_none())
                    .unwrap_or_else(|| Hasher::new("alone").text(&statement.id).finish());
                let waiting = executions.queue.len().checked_sub(executions.idle_workers);
                if self.is_stopping() || waiting.is_some_and(|waiting| waiting as u64 >= self.settings.max_queue) {
                    return Err(busy("the queue is full".to_owned()));
                }
                statement.strategy = Strategy::Execute;
                statement.status = if waiting.is_some() { Status::Queued } else { Status::Accepted };
                let primary = statement.id.clone();
                let prepared = prepared.clone();
                let cancel = CancellationToken::new();
                let job = Arc::new(Job { primary, prepared, served, now, truth, ttl, cancel });
                executions
                    .all
                    .insert(key, Execution { job, statements: vec![statement.clone()], course: Course::default() });
                executions.queue.push_back(key);
                self.work_added.notify_one();
            }
        }
        tracing::debug!(query = %prepared.question.fingerprint, strategy = ?statement.strategy, "submitted");
        executions.counts.submitted[statement.strategy as usize] += 1;
        let receipt = self
            .log
            .send(vec![Note::Asked(prepared.id, prepared.question.clone()), Note::Statement(statement.clone())]);
        drop(executions);
        receipt.wait()?;
        Ok((
            StatementDetails { statement, question: prepared.question.clone(), answer: None },
            prepared.columns.clone(),
        ))
    }

    /// The work stops when the last statement that waits for it is cancelled.
    pub fn cancel(&self, id: &str) -> Result<StatementDetails> {
        let mut executions = self.executions.lock();
        let found = executions.all.iter_mut().filter(|(_, execution)| execution.course.ended_at.is_none()).find_map(
            |(key, execution)| {
                let waiting =
                    execution.statements.remove(execution.statements.iter().position(|waiting| waiting.id == id)?);
                Some((waiting, execution.statements.is_empty().then_some(*key)))
            },
        );
        let mut notes = Vec::new();
        if let Some((mut statement, abandoned)) = found {
            if let Some(execution) = abandoned.and_then(|key| executions.all.remove(&key)) {
                execution.job.cancel.cancel();
            }
            executions.queue.retain(|key| Some(*key) != abandoned);
            statement.status = Status::Cancelled;
            statement.course.ended_at = Some(self.now());
            notes.push(Note::Statement(statement));
        }
        let receipt = self.log.send(notes);
        drop(executions);
        self.work_ended.notify_all();
        let details = receipt.wait().and_then(|()| self.details(id))?;
        if details.statement.status == Status::Cancelled {
            Ok(details)
        } else {
            Err(Error::conflict("the statement has ended already"))
        }
    }

    /// Returns once the statement has ended.
    pub fn wait_for(&self, id: &str) -> Result<StatementDetails> {
        let mut executions = self.executions.lock();
        let is_under_way = |executions: &mut Executions| {
            executions.all.values().flat_map(|execution| &execution.statements).any(|waiting| waiting.id == id)
        };
        self.work_ended.wait_while(&mut executions, is_under_way);
        let receipt = self.log.send(Vec::new());
        drop(executions);
        receipt.wait().and_then(|()| self.details(id))
    }

    pub fn counts(&self) -> Counts {
        let executions = self.executions.lock();
        Counts { queued: executions.queue.len(), ..executions.counts }
    }

    /// A worker's life.
    pub fn work(&self) {
        while let Some((key, job, started_at)) = self.start_next() {
            let _span = tracing::debug_span!("query", fingerprint = %job.prepared.question.fingerprint).entered();
            let answer = catch_unwind(AssertUnwindSafe(|| self.execute(&job)));
            self.finish(key, &job, started_at, answer.unwrap_or_else(|_| Err(Error::bug("the engine panicked"))));
        }
    }

    /// Fails the work in hand, and lets the workers end.
    pub fn stop(&self) -> Result<()> {
        let mut executions = self.executions.lock();
        self.is_stopping.store(true, Ordering::Relaxed);
        executions.queue.clear();
        for (_, execution) in executions.all.drain() {
            execution.job.cancel.cancel();
        }
        let receipt = self.log.send(Vec::new());
        drop(executions);
        let failed = receipt.wait().and_then(|()| self.fail_pending());
        self.work_added.notify_all();
        self.work_ended.notify_all();
        failed
    }

    pub(super) fn fail_pending(&self) -> Result<()> {
        let log = self.log.read()?;
        let mut notes = Vec::new();
        for mut statement in log.pending_statements()? {
            if log.question(statement.question)?.environment == self.env {
                let error = Some("the server stopped before the query ended; submit it again".to_owned());
                statement.follow(&Course { error, ended_at: Some(self.now()), ..statement.course.clone() });
                notes.push(Note::Statement(statement));
            }
        }
        self.log.send(notes).wait()
    }

    fn start_next(&self) -> Option<(Digest, Arc<Job>, Timestamp)> {
        let mut executions = self.executions.lock();
        executions.idle_workers += 1;
        self.work_added.wait_while(&mut executions, |executions| executions.queue.is_empty() && !self.is_stopping());
        executions.idle_workers -= 1;
        let key = executions.queue.pop_front()?;
        let now = self.now();
        executions.counts.running += 1;
        let execution = executions.all.get_mut(&key)?;
        self.log.send(execution.advance(Course { started_at: Some(now), ..Course::default() }));
        Some((key, execution.job.clone(), now))
    }

    fn finish(&self, key: Digest, job: &Job, started_at: Timestamp, answer: Result<Answer>) {
        let now = self.now();
        let seconds = now.duration_since(started_at).as_secs_f64();
        match &answer {
            Ok(answer) => tracing::debug!(rows = answer.rows, bytes = answer.bytes, seconds, "executed"),
            Err(error) => tracing::debug!(kind = ?error.kind(), seconds, "failed"),
        }
        let id = answer.as_ref().ok().map(|answer| answer.id.clone());
        let error = answer.as_ref().err().map(|error| error.clone().unplaced().to_string());
        let course = Course { started_at: Some(started_at), ended_at: Some(now), answer: id.clone(), error };
        let entry = job.truth.map(|truth| CacheEntry {
            environment: self.env.clone(),
            fingerprint: job.prepared.question.fingerprint,
            truth,
            revisions: job.prepared.revisions(&job.served),
            course: course.clone(),
            expires_at: if id.is_some() { job.ttl } else { Some(FAILURE_MEMORY) }
                .and_then(|ttl| now.checked_add(ttl).ok()),
        });
        let mut executions = self.executions.lock();
        let counts = &mut executions.counts;
        counts.running = counts.running - 1;
        counts.executed = counts.executed + 1;
        counts.failed += u64::from(id.is_none() && !job.cancel.is_cancelled());
        // After a cancellation, the key may be that of another execution.
        let Some(execution) = executions.all.get_mut(&key).filter(|_| !job.cancel.is_cancelled()) else {
            return self.engine.warehouse.discard(id.map(|id| Answer::path(&id)).as_deref());
        };
        let notes =
            answer.ok().map(Note::Answer).into_iter().chain(entry.map(Note::Cached)).chain(execution.advance(course));
        let receipt = self.log.send(notes.collect());
        drop(executions);
        if let Err(error) = receipt.wait() {
            self.warn(format!("the end of a query was not recorded: {error}"));
        }
        self.executions.lock().all.remove(&key);
        self.work_ended.notify_all();
    }

    fn execute(&self, job: &Job) -> Result<Answer> {
        let halt = Halt::new(job.cancel.clone(), self.settings.timeout.unsigned_abs());
        let engine = self.engine.fork(job.now, Some(halt));
        let question = &job.prepared.question;
        let id = random_id()?;
        let query = Compiled { sql: question.sql.clone(), parameters: question.parameters.clone(), is_relative: false };
        let most = self.settings.max_rows;
        let rows = job
            .served
            .rows(&engine, &query, &question.ask)?
            .0
            .limit(most.saturating_add(1).try_into().unwrap_or(usize::MAX))?;
        let path = Answer::path(&id);
        let write = || {
            let mut file = Bounded { file: BufWriter::new(self.answer_file(&id).create()?), bytes: 0 };
            rows.export(Export::Parquet, &mut file)?;
            let count = ResultFile::open(file.file.get_ref().handle()?)?.rows();
            if count > most {
                return Err(
                    Error::invalid(format!("the result has more than the limit of {most} rows")).hint("add a LIMIT")
                );
            }
            file.file.get_mut().finish().and_then(|()| engine.warehouse.sync([path.as_str()]))?;
            let columns = rows.columns()?;
            let sql = query.sql.clone();
            let created_at = self.now();
            Ok(Answer { id: id.clone(), rows: count, bytes: file.bytes, columns, sql, created_at })
        };
        write().inspect_err(|_| engine.warehouse.discard([path.as_str()]))
    }
}

fn busy(why: String) -> Error {
    Error::new(Code::Unavailable, why).hint("try again shortly")
}

struct Bounded {
    file: BufWriter<NewFile>,
    bytes: u64,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.bytes + bytes.len() as u64 > MAX_RESULT_BYTES {
            return Err(std::io::Error::other(format!(
                "it is larger than the limit of {} GiB",
                MAX_RESULT_BYTES >> 30
            )));
        }
        self.file.write(bytes).inspect(|written| self.bytes += *written as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}
