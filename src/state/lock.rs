//! The one writer lock of a state. It is a lock of the operating system, so it ends with its
//! process.
//!
//! Commands that a person waits for queue at a second file. A run looks there between commits, and
//! steps aside.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::side_file;
use crate::error::{Error, Result};

pub struct WriterLock {
    _file: File,
    pub(super) state: PathBuf,
}

impl WriterLock {
    /// Waits for the lock, ahead of any run. If it is held, `waiting` is first told by whom.
    pub fn acquire(state: &Path, purpose: &str, waiting: impl FnOnce(&str)) -> Result<Self> {
        Self::take(state, purpose, |holder| {
            waiting(holder);
            let queue = open(&queue_path(state))?;
            queue
                .lock_shared()
                .map_err(|cause| Error::io("lock", &queue_path(state), cause))?;
            Ok(Some(queue))
        })
    }

    /// As `acquire`, but behind whoever is queueing, and without asking another run to step aside.
    pub fn acquire_for_run(state: &Path, waiting: impl FnOnce(&str)) -> Result<Self> {
        if let Ok(queue) = File::open(queue_path(state)) {
            queue
                .lock()
                .map_err(|cause| Error::io("lock", &queue_path(state), cause))?;
        }
        Self::take(state, "run", |holder| {
            waiting(holder);
            Ok(None)
        })
    }

    /// Whether a command is queueing for the lock.
    pub fn is_wanted(state: &Path) -> bool {
        File::open(queue_path(state))
            .is_ok_and(|queue| matches!(queue.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Looking holds the lock for a moment if it is free, which a writer waits out.
    pub fn is_held_by(state: &Path, process: u32) -> bool {
        let path = side_file(state, "lock");
        File::open(&path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
            && std::fs::read_to_string(&path)
                .is_ok_and(|holder| holder.ends_with(&format!("(process {process})")))
    }

    /// What `waiting` returns is kept until the lock is ours.
    fn take(
        state: &Path,
        purpose: &str,
        waiting: impl FnOnce(&str) -> Result<Option<File>>,
    ) -> Result<Self> {
        let path = side_file(state, "lock");
        let failed = |cause| Error::io("lock", &path, cause);
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        }
        let mut file = open(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            Err(TryLockError::WouldBlock) => {
                let holder = std::fs::read_to_string(&path)
                    .ok()
                    .filter(|holder| !holder.is_empty());
                let _place_in_queue = waiting(holder.as_deref().unwrap_or("another process"))?;
                file.lock().map_err(failed)?;
            }
        }
        let holder = format!("`vulcan {purpose}` (process {})", std::process::id());
        match file
            .set_len(0)
            .and_then(|()| file.write_all(holder.as_bytes()))
        {
            // The janitor needs the lock on a full disk, and the name is only for those who wait.
            Err(cause) if !matches!(cause.kind(), StorageFull | QuotaExceeded) => {
                Err(failed(cause))
            }
            _ => Ok(Self {
                _file: file,
                state: state.to_owned(),
            }),
        }
    }
}

fn queue_path(state: &Path) -> PathBuf {
    side_file(state, "queue")
}

pub(super) fn open(path: &Path) -> Result<File> {
    let opened = OpenOptions::new()
        .create(true)
        .read(true)
        .write(true)
        .truncate(false)
        .open(path);
    opened.map_err(|cause| Error::io("lock", path, cause))
}
