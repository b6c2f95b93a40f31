//! Keeps the janitor from removing files under a query of ours, however short the retention.
//!
//! A reader shares a lock on a file. Having forgotten some files, the janitor moves that file
//! aside: later readers cannot know the forgotten ones, and once it can lock the old file, the
//! earlier readers are gone.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::side_file;
use crate::error::{Error, Result};
use crate::hash::random_id;

/// How long the janitor waits for earlier readers.
const PATIENCE: Duration = Duration::from_secs(2);
const CURRENT: &str = "current";

/// A value that was read from the state. The data files that it names stay for as long as it lives.
#[derive(Clone)]
pub struct Leased<T> {
    value: T,
    _lease: Option<Arc<Lease>>,
}

impl<T> Leased<T> {
    pub(super) fn new(value: T, lease: Option<Arc<Lease>>) -> Self {
        Self {
            value,
            _lease: lease,
        }
    }

    /// Hands the value over, and keeps the files until `work` has ended.
    pub fn consume<R>(self, work: impl FnOnce(T) -> R) -> R {
        work(self.value)
    }

    /// For a value that is kept for long, and through which no file is read without the writer
    /// lock.
    pub fn release(self) -> T {
        self.value
    }
}

impl<T> Deref for Leased<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Leased<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub(super) struct Lease {
    path: PathBuf,
    file: Option<File>,
}

impl Lease {
    /// To be taken before the state is read. Where it cannot be, as on a read-only disk, reading
    /// goes on without.
    pub fn take(state: &Path) -> Self {
        let folder = side_file(state, "readers");
        loop {
            let path = folder.join(CURRENT);
            let create = || {
                _ = std::fs::create_dir(&folder);
                super::lock::open(&path).ok()
            };
            let file = File::open(&path)
                .ok()
                .or_else(create)
                .filter(|file| file.lock_shared().is_ok());
            let lease = Self { path, file };
            if lease.file.is_none() || lease.is_current() {
                return lease;
            }
        }
    }

    pub(super) fn is_current(&self) -> bool {
        self.file
            .as_ref()
            .is_some_and(|file| identity(file.metadata()) == identity(self.path.metadata()))
    }

    /// Whether all readers that began before now have ended, or do so soon.
    pub fn outlast_readers(state: &Path) -> Result<bool> {
        let folder = side_file(state, "readers");
        let deadline = Instant::now() + PATIENCE;
        let failed = |cause| Error::io("lock", &folder, cause);
        if folder.join(CURRENT).exists() {
            std::fs::rename(folder.join(CURRENT), folder.join(random_id()?)).map_err(failed)?;
        }
        let earlier = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        for entry in earlier.filter(|entry| entry.file_name() != CURRENT) {
            let file = File::open(entry.path()).map_err(failed)?;
            while file.try_lock().is_err() {
                if Instant::now() > deadline {
                    return Ok(false);
                }
                std::thread::sleep(PATIENCE / 100);
            }
            std::fs::remove_file(entry.path()).map_err(failed)?;
        }
        Ok(true)
    }
}

/// What tells a file from another that takes its name.
#[cfg(unix)]
pub fn identity(file: std::io::Result<std::fs::Metadata>) -> Option<u64> {
    file.ok().as_ref().map(std::os::unix::fs::MetadataExt::ino)
}

/// Elsewhere a file that is open cannot be replaced.
#[cfg(not(unix))]
pub fn identity(_: std::io::Result<std::fs::Metadata>) -> Option<u64> {
    None
}
