//! The one writer lock of a state. It is a lock of the operating system, so it ends with its process.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub struct WriterLock {
    _file: File,
    pub(super) state: PathBuf,
}

impl WriterLock {
    /// Waits for the lock. If it is held, `waiting` is first told by whom.
    pub fn acquire(state: &Path, purpose: &str, waiting: impl FnOnce(&str)) -> Result<Self> {
        let path = Self::path(state);
        let failed = |cause| Error::io("lock", &path, cause);
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        }
        let mut file = OpenOptions::new().create(true).write(true).truncate(false).open(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            Err(TryLockError::WouldBlock) => {
                let holder = std::fs::read_to_string(&path).ok().filter(|holder| !holder.is_empty());
                waiting(holder.as_deref().unwrap_or("another process"));
                file.lock().map_err(failed)?;
            }
        }
        let holder = format!("`vulcan {purpose}` (process {})", std::process::id());
        file.set_len(0).and_then(|()| file.write_all(holder.as_bytes())).map_err(failed)?;
        Ok(Self { _file: file, state: state.to_owned() })
    }

    fn path(state: &Path) -> PathBuf {
        state.with_extension("lock")
    }
}
