//! From a submission to its result. Identical statements share one execution of their query.
//!
//! Notes are sent to the log under the lock of the executions, so the log has them in their true
//! order. An execution is forgotten only once its end is durable, so an identical query always
//! finds it or its cache entry.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::SignedDuration;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{PreparedQuery, QueryService, StatementDetails};
use crate::error::{Code, Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::Column;
use crate::serving::served::ServedEnvironment;
use crate::snapshot::serving::{
    Counts, ExecutionProgress, QueryRequest, StatementRecord, Status, Strategy,
};
use crate::state::{Leased, ServeLogChange};
use crate::time::Timestamp;

const MAX_WAITING: usize = 10_000;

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
    pub(super) all: HashMap<Digest, Execution>,
    pub(super) queue: VecDeque<Digest>,
    pub(super) idle_workers: usize,
    pub(super) counts: Counts,
}

pub(super) struct Execution {
    pub(super) job: Arc<Job>,
    /// Those that wait for it.
    pub(super) statements: Vec<StatementRecord>,
    pub(super) course: ExecutionProgress,
}

pub(super) struct Job {
    /// The statement that began it.
    pub(super) primary: String,
    pub(super) prepared: Arc<PreparedQuery>,
    pub(super) served: Leased<Arc<ServedEnvironment>>,
    pub(super) now: Timestamp,
    pub(super) truth: Option<Digest>,
    pub(super) ttl: Option<SignedDuration>,
    pub(super) cancel: CancellationToken,
}

impl Submission {
    fn ttl(&self) -> Option<SignedDuration> {
        self.ttl_minutes
            .map(|minutes| SignedDuration::from_mins(minutes.into()))
    }

    /// The record of a statement that has just been accepted.
    fn new_statement(
        &self,
        prepared: &PreparedQuery,
        truth: Option<Digest>,
        now: Timestamp,
    ) -> Result<StatementRecord> {
        Ok(StatementRecord {
            id: StatementRecord::new_id(now)?,
            question: prepared.id,
            truth,
            strategy: Strategy::FromCache,
            status: Status::Accepted,
            submitted_at: now,
            course: ExecutionProgress::default(),
            primary: None,
            ttl_minutes: self.ttl_minutes,
            meta: self.meta.clone(),
        })
    }
}

impl Executions {
    /// Takes a statement off the execution that it waits for, and cancels that if no other waits
    /// for it.
    fn withdraw(&mut self, id: &str) -> Option<StatementRecord> {
        let is_waiting =
            |execution: &Execution| execution.statements.iter().any(|waiting| waiting.id == id);
        let mut unfinished = self
            .all
            .iter_mut()
            .filter(|(_, execution)| execution.course.ended_at.is_none());
        let (&key, execution) = unfinished.find(|(_, execution)| is_waiting(execution))?;
        let position = execution
            .statements
            .iter()
            .position(|waiting| waiting.id == id)?;
        let statement = execution.statements.remove(position);
        if execution.statements.is_empty() {
            execution.job.cancel.cancel();
            self.all.remove(&key);
            self.queue.retain(|queued| *queued != key);
        }
        Some(statement)
    }
}

impl Execution {
    /// Lets the statement wait for this execution.
    fn join(&mut self, statement: &mut StatementRecord) -> Result<()> {
        if self.statements.len() >= MAX_WAITING {
            return Err(busy(format!(
                "{MAX_WAITING} requests are waiting for this query"
            )));
        }
        statement.strategy = Strategy::AwaitPrimary;
        statement.primary = Some(self.job.primary.clone());
        statement.status = self
            .statements
            .first()
            .map_or(Status::Queued, |waiting| waiting.status);
        statement.follow(&self.course);
        self.statements.push(statement.clone());
        Ok(())
    }
    pub(super) fn advance(&mut self, course: ExecutionProgress) -> Vec<ServeLogChange> {
        for waiting in &mut self.statements {
            waiting.follow(&course);
        }
        self.course = course;
        self.statements
            .iter()
            .cloned()
            .map(ServeLogChange::Statement)
            .collect()
    }
}

impl QueryService {
    /// Returns once the request is on record.
    pub fn submit(&self, ask: &QueryRequest, submission: Submission) -> Result<StatementDetails> {
        self.submit_with_columns(ask, submission)
            .map(|(details, _)| details)
    }

    pub fn submit_with_columns(
        &self,
        ask: &QueryRequest,
        submission: Submission,
    ) -> Result<(StatementDetails, Vec<Column>)> {
        let served = self.served()?;
        let now = self.now();
        let prepared = self.prepare(&served, ask, now)?;
        let truth = self.inputs_digest(&prepared, &served, now);

        let is_usable = |course: &ExecutionProgress| self.can_reuse(course, &submission, now);
        let cached = || -> Result<Option<ExecutionProgress>> {
            Ok(self.cached(&prepared, truth, now)?.filter(is_usable))
        };
        let mut statement = submission.new_statement(&prepared, truth, now)?;

        // A hit needs no lock. After a miss, an identical query may end before the lock is ours, so
        // look again.
        let mut reusable = cached()?;
        let mut executions = self.executions.lock();
        if reusable.is_none() {
            reusable = cached()?;
        }
        let identical = truth.and_then(|truth| executions.all.get_mut(&truth));
        match (reusable, identical) {
            (Some(course), _) => statement.follow(&course),
            (None, Some(execution)) if execution.course.ended_at.is_none() => {
                execution.join(&mut statement)?
            }
            (None, Some(ended)) if is_usable(&ended.course) => statement.follow(&ended.course),
            (None, ended) => {
                let key = match truth {
                    Some(truth) if ended.is_none() => truth,
                    _ => Hasher::new("alone").text(&statement.id).finish(),
                };
                let job = Job {
                    primary: statement.id.clone(),
                    prepared: prepared.clone(),
                    served,
                    now,
                    truth,
                    ttl: submission.ttl(),
                    cancel: CancellationToken::new(),
                };
                self.enqueue(&mut executions, key, job, &mut statement)?;
            }
        }
        tracing::debug!(
            query = %prepared.question.fingerprint,
            strategy = ?statement.strategy,
            "submitted"
        );
        executions.counts.submitted[statement.strategy as usize] += 1;
        let receipt = self.log.send(vec![
            ServeLogChange::Asked(prepared.id, prepared.question.clone()),
            ServeLogChange::Statement(statement.clone()),
        ]);
        drop(executions);
        receipt.wait()?;
        let details = StatementDetails {
            statement,
            question: prepared.question.clone(),
            answer: None,
        };
        Ok((details, prepared.columns.clone()))
    }

    /// The execution in the query's cache entry, if that has the same inputs and has not expired.
    fn cached(
        &self,
        prepared: &PreparedQuery,
        truth: Option<Digest>,
        now: Timestamp,
    ) -> Result<Option<ExecutionProgress>> {
        let fingerprint = prepared.question.fingerprint;
        let entry = self.log.read()?.cache_entry(&self.env, fingerprint)?;
        let entry = entry.filter(|entry| {
            Some(entry.truth) == truth && entry.expires_at.is_none_or(|end| now < end)
        });
        Ok(entry.map(|entry| entry.course))
    }

    /// Whether the result or the failure of an earlier execution may answer the submission.
    fn can_reuse(
        &self,
        course: &ExecutionProgress,
        submission: &Submission,
        now: Timestamp,
    ) -> bool {
        let is_young = course
            .ended_at
            .zip(submission.ttl())
            .is_none_or(|(ended, ttl)| ended.duration_until(now) < ttl);
        let has_rows = course
            .answer
            .as_ref()
            .is_some_and(|id| self.answer_file(id).may_exist());
        let repeats_failure = course.error.is_some() && !submission.retry_on_recent_failure;
        !submission.renew && is_young && (has_rows || repeats_failure)
    }

    fn enqueue(
        &self,
        executions: &mut Executions,
        key: Digest,
        job: Job,
        statement: &mut StatementRecord,
    ) -> Result<()> {
        let waiting = executions.queue.len().checked_sub(executions.idle_workers);
        if self.is_stopping()
            || waiting.is_some_and(|waiting| waiting as u64 >= self.settings.max_queue)
        {
            return Err(busy("the queue is full".to_owned()));
        }
        statement.strategy = Strategy::Execute;
        statement.status = if waiting.is_some() {
            Status::Queued
        } else {
            Status::Accepted
        };
        let execution = Execution {
            job: Arc::new(job),
            statements: vec![statement.clone()],
            course: ExecutionProgress::default(),
        };
        executions.all.insert(key, execution);
        executions.queue.push_back(key);
        self.work_added.notify_one();
        Ok(())
    }

    /// The work stops when the last statement that waits for it is cancelled.
    pub fn cancel(&self, id: &str) -> Result<StatementDetails> {
        let mut executions = self.executions.lock();
        let mut notes = Vec::new();
        if let Some(mut statement) = executions.withdraw(id) {
            statement.status = Status::Cancelled;
            statement.course.ended_at = Some(self.now());
            notes.push(ServeLogChange::Statement(statement));
        }
        let receipt = self.log.send(notes);
        drop(executions);
        self.work_ended.notify_all();
        receipt.wait()?;
        let details = self.details(id)?;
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
            executions
                .all
                .values()
                .flat_map(|execution| &execution.statements)
                .any(|waiting| waiting.id == id)
        };
        self.work_ended.wait_while(&mut executions, is_under_way);
        let receipt = self.log.send(Vec::new());
        drop(executions);
        receipt.wait()?;
        self.details(id)
    }

    pub fn counts(&self) -> Counts {
        let executions = self.executions.lock();
        Counts {
            queued: executions.queue.len(),
            ..executions.counts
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
                let error =
                    Some("the server stopped before the query ended; submit it again".to_owned());
                statement.follow(&ExecutionProgress {
                    error,
                    ended_at: Some(self.now()),
                    ..statement.course.clone()
                });
                notes.push(ServeLogChange::Statement(statement));
            }
        }
        self.log.send(notes).wait()
    }
}

fn busy(why: String) -> Error {
    Error::new(Code::Unavailable, why).hint("try again shortly")
}
