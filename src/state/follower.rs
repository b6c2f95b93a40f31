//! A reader that keeps the state open, for a process that asks it thousands of times a second.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use redb::ReadOnlyDatabase;

use super::lease::{Lease, identity};
use super::{StateReader, builder};
use crate::error::Result;
use crate::sql::macros::RunnerHandle;

pub struct Follower {
    path: PathBuf,
    runner: RunnerHandle,
    /// The open database, with its file's identity, which shows when another file has taken its
    /// name.
    open: Mutex<Option<(u64, Arc<ReadOnlyDatabase>)>>,
    lease: Mutex<Weak<Lease>>,
}

impl Follower {
    pub fn new(path: PathBuf, runner: RunnerHandle) -> Self {
        Self {
            path,
            runner,
            open: Mutex::default(),
            lease: Mutex::default(),
        }
    }

    /// Shared where it can be, as each holds a file open.
    fn lease(&self) -> Arc<Lease> {
        let mut shared = self.lease.lock();
        if let Some(lease) = shared.upgrade()
            && lease.is_current()
        {
            return lease;
        }
        let lease = Arc::new(Lease::take(&self.path));
        *shared = Arc::downgrade(&lease);
        lease
    }

    /// Sees the last commit of any process.
    pub fn read(&self) -> Result<StateReader> {
        match self.read_kept_open() {
            Some(reader) => Ok(reader),
            None => StateReader::open(&self.path, self.runner.clone()),
        }
    }

    fn read_kept_open(&self) -> Option<StateReader> {
        if !self.path.exists() {
            return None;
        }
        let lease = self.lease();
        let file = identity(self.path.metadata())?;
        let mut open = self.open.lock();
        if open.as_ref().is_none_or(|(known, _)| *known != file) {
            *open = builder()
                .open_read_only(&self.path)
                .ok()
                .map(|database| (file, Arc::new(database)));
        }
        let Ok(reader) = StateReader::sharing(open.as_ref()?.1.clone()) else {
            *open = None;
            return None;
        };
        Some(reader.for_queries(self.runner.clone(), lease))
    }
}
