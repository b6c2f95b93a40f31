//! Keeps the open connections within the limit of open files, so that clients which stall cannot
//! lock others out.
//!
//! When there is no room for a new connection, the one that has kept the server waiting longest is
//! closed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

const WANTED_FILES: u64 = 1 << 16;
/// The state, the log, the listeners and the like.
const OWN_FILES: u64 = 24;
/// One for the socket, and the others for what is done on its behalf.
const FILES_PER_CONNECTION: u64 = 3;
const MIN_CONNECTIONS: u64 = 4;
const MAX_CONNECTIONS: u64 = 2048;
/// What a new connection gets to send its request, however many others are coming.
const HEAD_START: Duration = Duration::from_millis(50);

pub struct Connections {
    capacity: usize,
    open: Mutex<OpenConnections>,
    one_closed: Notify,
}

#[derive(Default)]
struct OpenConnections {
    all: HashMap<u64, OpenConnection>,
    next_id: u64,
}

struct OpenConnection {
    /// Since when the server has waited for the client. `None` while the server works for it.
    waiting_since: Option<Instant>,
    evicted: CancellationToken,
}

/// One connection's place, until it is dropped.
pub struct Slot {
    connections: Arc<Connections>,
    id: u64,
    evicted: CancellationToken,
}

impl Connections {
    /// Raises the process's limit of open files as far as it may.
    pub fn new() -> Arc<Self> {
        let files = rlimit::increase_nofile_limit(WANTED_FILES).unwrap_or(256);
        let capacity = (files.saturating_sub(OWN_FILES) / FILES_PER_CONNECTION)
            .clamp(MIN_CONNECTIONS, MAX_CONNECTIONS) as usize;
        Arc::new(Self {
            capacity,
            open: Mutex::default(),
            one_closed: Notify::new(),
        })
    }

    pub async fn accept(self: &Arc<Self>, listener: &TcpListener) -> (TcpStream, Slot) {
        let socket = loop {
            match listener.accept().await {
                Ok((socket, _)) => break socket,
                Err(cause) if cause.kind() == std::io::ErrorKind::ConnectionAborted => {}
                // Queries have taken the files that were left.
                Err(_) => self.make_room().await,
            }
        };
        while self.open.lock().all.len() >= self.capacity {
            self.make_room().await;
        }
        _ = socket.set_nodelay(true);
        let mut open = self.open.lock();
        let evicted = CancellationToken::new();
        let id = open.next_id;
        open.next_id += 1;
        open.all.insert(
            id,
            OpenConnection {
                waiting_since: Some(Instant::now()),
                evicted: evicted.clone(),
            },
        );
        (
            socket,
            Slot {
                connections: self.clone(),
                id,
                evicted,
            },
        )
    }

    /// Returns once a connection has closed, or a moment has passed.
    async fn make_room(&self) {
        let closed = self.one_closed.notified();
        self.evict_longest_waiting();
        _ = tokio::time::timeout(HEAD_START / 5, closed).await;
    }

    fn evict_longest_waiting(&self) {
        let open = self.open.lock();
        let waiting = open
            .all
            .values()
            .filter_map(|entry| Some((entry.waiting_since?, &entry.evicted)));
        if let Some((since, evicted)) = waiting.min_by_key(|(since, _)| *since)
            && since.elapsed() >= HEAD_START
        {
            evicted.cancel();
        }
    }
}

impl Slot {
    /// It is the client's turn: to send a request, or to read on.
    pub fn wait_for_client(&self) {
        self.set_waiting(Some(Instant::now()));
    }

    /// The connection stays open until the server waits for the client again.
    pub fn work_for_client(&self) {
        self.set_waiting(None);
    }

    /// Gives the place to another, for a connection that is limited elsewhere from now on.
    pub fn leave(&self) {
        self.connections.open.lock().all.remove(&self.id);
        self.connections.one_closed.notify_waiters();
    }

    /// The connection is to be closed once this returns.
    pub async fn evicted(&self) {
        self.evicted.cancelled().await;
    }

    fn set_waiting(&self, since: Option<Instant>) {
        if let Some(entry) = self.connections.open.lock().all.get_mut(&self.id) {
            entry.waiting_since = since;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.leave();
    }
}
