//! Makes commits durable, in order, on a thread of its own. Those that are ready together share one
//! round of syncs and one transaction, and the models that wait for them go on meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::{ApplyContext, Event, catalog_files};
use crate::error::{Code, Error, Remark, Result};
use crate::name::ModelName;
use crate::snapshot::{ModelRun, Operation, Outcome, StateView, VersionId};
use crate::state::Commit;

/// Between promotions, the catalog files are written at most this often.
const CATALOG_PERIOD: Duration = Duration::from_secs(1);
/// A sync costs the disk the same for one small commit as for many, so the first waits this long
/// for others.
const GATHERING: Duration = Duration::from_millis(20);

pub struct CommitRequest {
    pub commit: Commit,
    /// The files that the commit names for the first time.
    pub sync: Vec<String>,
    /// Files to remove once it has replaced them.
    pub discard: Vec<String>,
    /// Emitted once the commit is durable.
    pub events: Vec<Event>,
    /// Set for a promotion: the served versions whose rows it changes.
    pub moved: Option<BTreeSet<VersionId>>,
}

impl From<Commit> for CommitRequest {
    fn from(commit: Commit) -> Self {
        Self {
            commit,
            sync: Vec::new(),
            discard: Vec::new(),
            events: Vec::new(),
            moved: None,
        }
    }
}

enum CommitterMessage {
    Commit(Box<CommitRequest>),
    /// Answered once all that came before is durable.
    Flush(Sender<()>),
    Finish(Outcome, Option<String>),
}

pub struct Committer<'a> {
    messages: Sender<CommitterMessage>,
    thread: ScopedJoinHandle<'a, Result<()>>,
}

impl<'a> Committer<'a> {
    pub fn start(
        scope: &'a Scope<'a, '_>,
        context: &'a ApplyContext<'a>,
        operation: Operation,
    ) -> Self {
        let (messages, inbox) = channel();
        Self {
            messages,
            thread: scope.spawn(move || CommitterThread::new(context, operation).run(&inbox)),
        }
    }

    /// Fails once an earlier commit has, which stops the work. `finish` then gives the cause.
    pub fn send(&self, request: CommitRequest) -> Result<()> {
        self.messages
            .send(CommitterMessage::Commit(Box::new(request)))
            .map_err(|_| stopped())
    }

    pub fn flush(&self) -> Result<()> {
        let (done, wait) = channel();
        self.messages
            .send(CommitterMessage::Flush(done))
            .map_err(|_| stopped())?;
        wait.recv().map_err(|_| stopped())
    }

    pub fn finish(self, outcome: Outcome, error: Option<&Error>) -> Result<()> {
        // If the thread has ended, joining it says why.
        let _ = self.messages.send(CommitterMessage::Finish(
            outcome,
            error.map(Error::to_string),
        ));
        self.thread
            .join()
            .unwrap_or_else(|_| Err(Error::bug("the committer panicked")))
    }
}

fn stopped() -> Error {
    Error::new(Code::Unavailable, "stopped, because a commit failed")
}

struct CommitterThread<'a> {
    context: &'a ApplyContext<'a>,
    /// Written with each transaction.
    operation: Operation,
    /// The state as of the last transaction, from which the catalog files are made.
    durable: StateView,
    published_at: Instant,
    /// The latest record of each model, for the operation's totals.
    runs: BTreeMap<ModelName, ModelRun>,
}

/// The messages that share one transaction.
#[derive(Default)]
struct CommitRound {
    requests: Vec<CommitRequest>,
    flush: Option<Sender<()>>,
}

impl<'a> CommitterThread<'a> {
    fn new(context: &'a ApplyContext<'a>, operation: Operation) -> Self {
        Self {
            context,
            operation,
            durable: context.state.clone(),
            published_at: Instant::now(),
            runs: BTreeMap::new(),
        }
    }

    fn run(mut self, inbox: &Receiver<CommitterMessage>) -> Result<()> {
        while let Ok(first) = inbox.recv() {
            let CommitRound { requests, flush } = self.gather(first, inbox);
            self.update_totals(&requests);
            self.commit(&requests)?;
            let promotes = requests
                .iter()
                .any(|request| request.commit.environment.is_some());
            for request in requests {
                self.note_durable(request);
            }
            let is_last = self.operation.finished_at.is_some();
            if is_last || promotes || self.published_at.elapsed() >= CATALOG_PERIOD {
                self.publish_catalog();
            }
            if let Some(done) = flush {
                _ = done.send(());
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Takes commits until `GATHERING` has passed, or a message asks to flush or to finish.
    fn gather(
        &mut self,
        first: CommitterMessage,
        inbox: &Receiver<CommitterMessage>,
    ) -> CommitRound {
        let mut round = CommitRound::default();
        let deadline = Instant::now() + GATHERING;
        let mut next = Some(first);
        while let Some(message) = next.take() {
            match message {
                CommitterMessage::Commit(mut request) => {
                    if let Some(moved) = request.moved.take() {
                        self.operation.promoted = true;
                        self.operation.moved = moved;
                    }
                    round.requests.push(*request);
                    next = inbox
                        .recv_timeout(deadline.saturating_duration_since(Instant::now()))
                        .ok();
                }
                CommitterMessage::Flush(done) => round.flush = Some(done),
                CommitterMessage::Finish(outcome, error) => {
                    self.operation.outcome = outcome;
                    self.operation.error = error;
                    self.operation.finished_at = Some((self.context.wall)());
                }
            }
        }
        round
    }

    fn update_totals(&mut self, requests: &[CommitRequest]) {
        let operation = &mut self.operation;
        if operation.finished_at.is_some() && !operation.promoted {
            operation.totals.affected = 0;
            operation.totals.virtual_updates = 0;
        }
        for run in requests
            .iter()
            .flat_map(|request| &request.commit.activity.model_runs)
        {
            self.runs.insert(run.model.clone(), run.clone());
        }
        operation.totals = operation.totals.with_runs(self.runs.values());
    }

    /// Files are synced before the transaction names them, and removed only after it has replaced
    /// them.
    fn commit(&self, requests: &[CommitRequest]) -> Result<()> {
        let context = self.context;
        let warehouse = &context.engine.warehouse;
        let replaced: BTreeSet<&str> = requests
            .iter()
            .flat_map(|request| &request.discard)
            .map(String::as_str)
            .collect();
        let added = requests
            .iter()
            .flat_map(|request| &request.sync)
            .map(String::as_str);
        warehouse.sync(added.filter(|path| !replaced.contains(path)))?;
        let commits: Vec<&Commit> = requests.iter().map(|request| &request.commit).collect();
        context
            .writer
            .commit(&commits, &self.operation, (context.wall)())?;
        tracing::debug!(operation = %self.operation.id, commits = requests.len(), "committed");
        warehouse.discard(replaced);
        Ok(())
    }

    fn note_durable(&mut self, CommitRequest { commit, events, .. }: CommitRequest) {
        for manifest in commit.manifests {
            self.durable.ledger.index(manifest);
        }
        for snapshot in commit.snapshots {
            self.durable.snapshots.insert(snapshot.id(), snapshot);
        }
        if let Some(environment) = commit.environment {
            self.durable
                .environments
                .insert(environment.name.clone(), environment.into());
        }
        for event in events {
            (self.context.events)(event);
        }
    }

    /// A failure is only a warning: the commit stands, and the next command repairs these files.
    fn publish_catalog(&mut self) {
        let context = self.context;
        let publish = || {
            context.writer.confirm_ownership()?;
            catalog_files::publish(&self.durable, context.engine, context.project)
        };
        if let Err(error) = publish() {
            let text = format!("the catalog files are out of date: {error}");
            (context.events)(Event::Remark(Remark::Warning(text)));
        }
        self.published_at = Instant::now();
    }
}
