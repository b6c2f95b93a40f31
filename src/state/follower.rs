//! A reader that keeps the state open, for a process that asks it thousands of times a second.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use redb::ReadOnlyDatabase;

use super::{Reader, builder};
use crate::error::Result;

pub struct Follower {
    path: PathBuf,
    /// With what tells that file from another that takes its name.
    open: Mutex<Option<(u64, Arc<ReadOnlyDatabase>)>>,
}

impl Follower {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default() }
    }

    /// Sees the last commit of any process.
    pub fn read(&self) -> Result<Reader> {
        let kept = identity(&self.path).and_then(|file| {
            let mut open = self.open.lock();
            if open.as_ref().is_none_or(|(known, _)| *known != file) {
                *open = builder().open_read_only(&self.path).ok().map(|database| (file, Arc::new(database)));
            }
            Reader::sharing(open.as_ref()?.1.clone()).inspect_err(|_| *open = None).ok()
        });
        kept.map_or_else(|| Reader::open(&self.path), Ok)
    }
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<u64> {
    std::fs::metadata(path).ok().as_ref().map(std::os::unix::fs::MetadataExt::ino)
}

/// Elsewhere a file that is open cannot be replaced, so it is not kept open.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<u64> {
    None
}
