//! From a submission to its result. A flight is one execution, and its riders are the statements that wait for it.
//!
//! Notes are sent to the log under the lock of the flights, so the log has them in the order in which things happened.
//! A flight is forgotten only once its end is durable, so an identical query always finds it or its cache entry.

use std::collections::{HashMap, VecDeque};

use std::io::{BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::SignedDuration;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Prepared, Service, Told};
use crate::engine::{Export, ResultFile};
use crate::error::{Code, Error, Remark, Result};
use crate::functions::Halt;
use crate::hash::{Digest, Hasher, random_id};
use crate::model::Column;
use crate::semantic::Compiled;
use crate::serving::served::Served;
use crate::snapshot::serving::{Answer, Ask, CacheEntry, Counts, Course, Statement, Status, Strategy};
use crate::state::{Lease, Note};
use crate::storage::NewFile;
use crate::time::Timestamp;
use crate::workspace::Workspace;

const FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(5);
const MAX_RIDERS: usize = 10_000;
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
pub struct Flights {
    all: HashMap<Digest, Flight>,
    queue: VecDeque<Digest>,
    idle_workers: usize,
    counts: Counts,
}

struct Flight {
    job: Arc<Job>,
    riders: Vec<Statement>,
    course: Course,
}

struct Job {
    /// The statement that began it.
    primary: String,
    prepared: Arc<Prepared>,
    served: Arc<Served>,
    _lease: Arc<Lease>,
    now: Timestamp,
    truth: Option<Digest>,
    ttl: Option<SignedDuration>,
    cancel: CancellationToken,
}

impl Flight {
    fn advance(&mut self, course: Course) -> Vec<Note> {
        for rider in &mut self.riders {
            rider.follow(&course);
        }
        self.course = course;
        self.riders.iter().cloned().map(Note::Statement).collect()
    }
}

impl Service {
    /// Returns once the request is on record.
    pub fn submit(&self, ask: &Ask, submission: Submission) -> Result<Told> {
        self.submit_with_columns(ask, submission).map(|(told, _)| told)
    }

    pub fn submit_with_columns(&self, ask: &Ask, submission: Submission) -> Result<(Told, Vec<Column>)> {
        let lease = self.state.lease();
        let served = self.served()?;
        let now = Workspace::wall();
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
        let mut flights = self.flights.lock();
        let under_way = truth.and_then(|truth| flights.all.get_mut(&truth));
        let just_ended =
            under_way.as_ref().map(|flight| flight.course.clone()).filter(|course| course.ended_at.is_some());
        match (early.map_or_else(cached, |hit| Ok(Some(hit)))?.or(just_ended.filter(is_usable)), under_way) {
            (Some(course), _) => statement.follow(&course),
            (None, Some(flight)) if flight.course.ended_at.is_none() => {
                if flight.riders.len() >= MAX_RIDERS {
                    return Err(busy(format!("{MAX_RIDERS} requests are waiting for this query")));
                }
                statement.strategy = Strategy::AwaitPrimary;
                statement.primary = Some(flight.job.primary.clone());
                statement.status = flight.riders.first().map_or(Status::Queued, |rider| rider.status);
                statement.follow(&flight.course);
                flight.riders.push(statement.clone());
            }
            (None, ended) => {
                let key = truth
                    .filter(|_| ended.is_none())
                    .unwrap_or_else(|| Hasher::new("alone").text(&statement.id).finish());
                let waiting = flights.queue.len().checked_sub(flights.idle_workers);
                if self.is_stopping() || waiting.is_some_and(|waiting| waiting as u64 >= self.settings.max_queue) {
                    return Err(busy("the queue is full".to_owned()));
                }
                statement.strategy = Strategy::Execute;
                statement.status = if waiting.is_some() { Status::Queued } else { Status::Accepted };
                let primary = statement.id.clone();
                let prepared = prepared.clone();
                let cancel = CancellationToken::new();
                let job = Arc::new(Job { primary, prepared, served, now, truth, ttl, cancel, _lease: lease });
                flights.all.insert(key, Flight { job, riders: vec![statement.clone()], course: Course::default() });
                flights.queue.push_back(key);
                self.work_added.notify_one();
            }
        }
        flights.counts.submitted[statement.strategy as usize] += 1;
        let receipt = self
            .log
            .send(vec![Note::Asked(prepared.id, prepared.question.clone()), Note::Statement(statement.clone())]);
        drop(flights);
        receipt.wait()?;
        Ok((Told { statement, question: prepared.question.clone(), answer: None }, prepared.columns.clone()))
    }

    /// The work stops with its last rider.
    pub fn cancel(&self, id: &str) -> Result<Told> {
        let mut flights = self.flights.lock();
        let found =
            flights.all.iter_mut().filter(|(_, flight)| flight.course.ended_at.is_none()).find_map(|(key, flight)| {
                let rider = flight.riders.remove(flight.riders.iter().position(|rider| rider.id == id)?);
                Some((rider, flight.riders.is_empty().then_some(*key)))
            });
        let mut notes = Vec::new();
        if let Some((mut statement, abandoned)) = found {
            for flight in abandoned.and_then(|key| flights.all.remove(&key)) {
                flight.job.cancel.cancel();
            }
            flights.queue.retain(|key| Some(*key) != abandoned);
            statement.status = Status::Cancelled;
            statement.course.ended_at = Some(Workspace::wall());
            notes.push(Note::Statement(statement));
        }
        let receipt = self.log.send(notes);
        drop(flights);
        self.work_ended.notify_all();
        let told = receipt.wait().and_then(|()| self.tell(id))?;
        if told.statement.status == Status::Cancelled {
            Ok(told)
        } else {
            Err(Error::conflict("the statement has ended already"))
        }
    }

    /// Returns once the statement has ended.
    pub fn wait_for(&self, id: &str) -> Result<Told> {
        let mut flights = self.flights.lock();
        let is_under_way =
            |flights: &mut Flights| flights.all.values().flat_map(|flight| &flight.riders).any(|rider| rider.id == id);
        self.work_ended.wait_while(&mut flights, is_under_way);
        let receipt = self.log.send(Vec::new());
        drop(flights);
        receipt.wait().and_then(|()| self.tell(id))
    }

    pub fn counts(&self) -> Counts {
        let flights = self.flights.lock();
        Counts { queued: flights.queue.len(), ..flights.counts }
    }

    /// A worker's life.
    pub fn work(&self) {
        while let Some((key, job, started_at)) = self.take_off() {
            let answer = catch_unwind(AssertUnwindSafe(|| self.execute(&job)));
            self.land(key, &job, started_at, answer.unwrap_or_else(|_| Err(Error::bug("the engine panicked"))));
        }
    }

    /// Fails the work in hand, and lets the workers end.
    pub fn stop(&self) -> Result<()> {
        let mut flights = self.flights.lock();
        self.is_stopping.store(true, Ordering::Relaxed);
        flights.queue.clear();
        for (_, flight) in flights.all.drain() {
            flight.job.cancel.cancel();
        }
        let receipt = self.log.send(Vec::new());
        drop(flights);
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
                statement.follow(&Course { error, ended_at: Some(Workspace::wall()), ..statement.course.clone() });
                notes.push(Note::Statement(statement));
            }
        }
        self.log.send(notes).wait()
    }

    fn take_off(&self) -> Option<(Digest, Arc<Job>, Timestamp)> {
        let mut flights = self.flights.lock();
        flights.idle_workers += 1;
        self.work_added.wait_while(&mut flights, |flights| flights.queue.is_empty() && !self.is_stopping());
        flights.idle_workers -= 1;
        let key = flights.queue.pop_front()?;
        let now = Workspace::wall();
        flights.counts.running += 1;
        let flight = flights.all.get_mut(&key)?;
        self.log.send(flight.advance(Course { started_at: Some(now), ..Course::default() }));
        Some((key, flight.job.clone(), now))
    }

    fn land(&self, key: Digest, job: &Job, started_at: Timestamp, answer: Result<Answer>) {
        let now = Workspace::wall();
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
        let mut flights = self.flights.lock();
        let counts = &mut flights.counts;
        counts.running = counts.running - 1;
        counts.executed = counts.executed + 1;
        counts.failed += u64::from(id.is_none() && !job.cancel.is_cancelled());
        // After a cancellation, the key may be that of another flight.
        let Some(flight) = flights.all.get_mut(&key).filter(|_| !job.cancel.is_cancelled()) else {
            return self.engine.warehouse.discard(id.map(|id| Answer::path(&id)).as_deref());
        };
        let notes =
            answer.ok().map(Note::Answer).into_iter().chain(entry.map(Note::Cached)).chain(flight.advance(course));
        let receipt = self.log.send(notes.collect());
        drop(flights);
        if let Err(error) = receipt.wait() {
            self.workspace.remark([Remark::Warning(format!("the end of a query was not recorded: {error}"))]);
        }
        self.flights.lock().all.remove(&key);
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
            let created_at = Workspace::wall();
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
