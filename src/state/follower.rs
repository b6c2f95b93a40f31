//! A reader that keeps the state open, for a process that asks it thousands of times a second.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use redb::ReadOnlyDatabase;

use super::lease::identity;
use super::{Lease, Reader, builder};
use crate::error::Result;

pub struct Follower {
    path: PathBuf,
    /// With what tells that file from another that takes its name.
    open: Mutex<Option<(u64, Arc<ReadOnlyDatabase>)>>,
    lease: Mutex<Weak<Lease>>,
}

impl Follower {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default(), lease: Mutex::default() }
    }

    /// Shared where it can be, as each holds a file open.
    pub fn lease(&self) -> Arc<Lease> {
        let mut shared = self.lease.lock();
        let lease =
            shared.upgrade().filter(|lease| lease.is_current()).unwrap_or_else(|| Lease::take(&self.path).into());
        *shared = Arc::downgrade(&lease);
        lease
    }

    /// Sees the last commit of any process.
    pub fn read(&self) -> Result<Reader> {
        let kept = identity(self.path.metadata()).and_then(|file| {
            let mut open = self.open.lock();
            if open.as_ref().is_none_or(|(known, _)| *known != file) {
                *open = builder().open_read_only(&self.path).ok().map(|database| (file, Arc::new(database)));
            }
            Reader::sharing(open.as_ref()?.1.clone()).inspect_err(|_| *open = None).ok()
        });
        kept.map_or_else(|| Reader::open(&self.path), Ok)
    }
}
