//! Makes commits durable, in order, on a thread of its own. Those that are ready together share one round of syncs
//! and one transaction, and the models that wait for them go on meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::{Context, Event, catalog_files};
use crate::error::{Code, Error, Result};
use crate::snapshot::{Operation, Outcome, StateView, VersionId};
use crate::state::Commit;

const CATALOG_PERIOD: Duration = Duration::from_secs(1);
/// A sync costs the disk the same for one small commit as for many, so the first waits this long for company.
const GATHERING: Duration = Duration::from_millis(20);

pub struct Order {
    pub commit: Commit,
    /// The files that the commit names for the first time.
    pub sync: Vec<String>,
    /// Files to remove once it has replaced them.
    pub discard: Vec<String>,
    pub events: Vec<Event>,
    /// Makes it a promotion, with the served versions whose rows it changes.
    pub moved: Option<BTreeSet<VersionId>>,
}

impl From<Commit> for Order {
    fn from(commit: Commit) -> Self {
        Self { commit, sync: Vec::new(), discard: Vec::new(), events: Vec::new(), moved: None }
    }
}

enum Message {
    Commit(Box<Order>),
    /// Answered once all that came before is durable.
    Flush(Sender<()>),
    Finish(Outcome, Option<String>),
}

pub struct Committer<'a> {
    messages: Sender<Message>,
    thread: ScopedJoinHandle<'a, Result<()>>,
}

impl<'a> Committer<'a> {
    pub fn start(scope: &'a Scope<'a, '_>, context: &'a Context<'a>, operation: Operation) -> Self {
        let (messages, inbox) = channel();
        Self { messages, thread: scope.spawn(move || serve(context, operation, &inbox)) }
    }

    /// Fails once an earlier commit has, which stops the work. `finish` then gives the cause.
    pub fn send(&self, order: Order) -> Result<()> {
        self.messages.send(Message::Commit(Box::new(order))).map_err(|_| stopped())
    }

    pub fn flush(&self) -> Result<()> {
        let (done, wait) = channel();
        self.messages.send(Message::Flush(done)).ok().and_then(|()| wait.recv().ok()).ok_or_else(stopped)
    }

    pub fn finish(self, outcome: Outcome, error: Option<&Error>) -> Result<()> {
        // If the thread has ended, joining it says why.
        let _ = self.messages.send(Message::Finish(outcome, error.map(Error::to_string)));
        self.thread.join().unwrap_or_else(|_| Err(Error::bug("the committer panicked")))
    }
}

fn stopped() -> Error {
    Error::new(Code::Unavailable, "stopped, because a commit failed")
}

fn serve(context: &Context, mut operation: Operation, inbox: &Receiver<Message>) -> Result<()> {
    let warehouse = &context.engine.warehouse;
    let mut durable: StateView = context.state.clone();
    let mut published = Instant::now();
    let mut runs = BTreeMap::new();
    while let Ok(first) = inbox.recv() {
        let mut orders = Vec::new();
        let mut waiting = None;
        let deadline = Instant::now() + GATHERING;
        let mut next = Some(first);
        while let Some(message) = next.take() {
            match message {
                Message::Commit(order) => {
                    orders.push(*order);
                    next = inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
                }
                Message::Flush(done) => waiting = Some(done),
                Message::Finish(outcome, error) => {
                    operation.outcome = outcome;
                    operation.error = error;
                    operation.finished_at = Some((context.wall)());
                }
            }
        }
        for moved in orders.iter_mut().filter_map(|order| order.moved.take()) {
            operation.promoted = true;
            operation.moved = moved;
        }
        if operation.finished_at.is_some() && !operation.promoted {
            operation.totals.affected = 0;
            operation.totals.virtual_updates = 0;
        }
        let logged = orders.iter().flat_map(|order| &order.commit.activity.model_runs);
        runs.extend(logged.map(|run| (run.model.clone(), run.clone())));
        operation.totals = operation.totals.with_runs(runs.values());
        let replaced: BTreeSet<&str> = orders.iter().flat_map(|order| &order.discard).map(String::as_str).collect();
        warehouse.sync(
            orders.iter().flat_map(|order| &order.sync).map(String::as_str).filter(|path| !replaced.contains(path)),
        )?;
        context.writer.commit(
            &orders.iter().map(|order| &order.commit).collect::<Vec<_>>(),
            &operation,
            (context.wall)(),
        )?;
        tracing::debug!(operation = %operation.id, commits = orders.len(), "committed");
        warehouse.discard(replaced);

        let promotes = orders.iter().any(|order| order.commit.environment.is_some());
        for Order { commit, events, .. } in orders {
            for manifest in commit.manifests {
                durable.ledger.index(manifest);
            }
            durable.snapshots.extend(commit.snapshots.into_iter().map(|snapshot| (snapshot.id(), snapshot)));
            durable
                .environments
                .extend(commit.environment.map(|environment| (environment.name.clone(), environment.into())));
            for event in events {
                (context.events)(event);
            }
        }
        let is_last = operation.finished_at.is_some();
        if is_last || promotes || published.elapsed() >= CATALOG_PERIOD {
            // The commit stands whatever becomes of these files, and the next command repairs them.
            let publish = |()| catalog_files::publish(&durable, context.engine, context.project);
            if let Err(error) = context.writer.confirm_ownership().and_then(publish) {
                (context.events)(Event::Remark(crate::error::Remark::Warning(format!(
                    "the catalog files are out of date: {error}"
                ))));
            }
            published = Instant::now();
        }
        if let Some(done) = waiting {
            _ = done.send(());
        }
        if is_last {
            break;
        }
    }
    Ok(())
}
