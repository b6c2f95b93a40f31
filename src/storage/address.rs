//! Where a file is, on a disk or in an object store, and what can be done to it in either. The
//! methods block.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;

use super::local;
use super::remote::RemoteObject;
use crate::error::{Error, ErrorKind, Result};
use crate::time::Timestamp;

#[derive(Clone)]
pub enum Address {
    /// Absolute.
    Local(PathBuf),
    Remote(RemoteObject),
}

/// What a listing says of one file.
#[derive(Clone, Debug)]
pub struct ListedFile {
    /// Relative to the folder that was listed.
    pub path: String,
    pub bytes: u64,
    pub modified: Timestamp,
    pub etag: Option<String>,
}

/// A small file as it was read. `swap` replaces the file only if it is still the same.
#[derive(Clone)]
pub struct FileVersion {
    pub content: Bytes,
    pub(super) tag: object_store::UpdateVersion,
}

/// A file that is being written. One for an object store gathers in a temporary file, and is sent
/// when it is finished.
pub struct NewFile {
    file: File,
    address: Address,
}

impl Address {
    pub fn join(&self, relative: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(relative)),
            Self::Remote(object) => Self::Remote(object.join(relative)),
        }
    }

    /// Reading an object fails from then on, unless it has this tag.
    pub fn pinned_to(self, etag: Option<String>) -> Self {
        match self {
            Self::Remote(object) => Self::Remote(object.pinned_to(etag)),
            local => local,
        }
    }

    /// With a scheme, also if it is local.
    pub fn url(&self) -> String {
        match self {
            Self::Local(path) => format!("file://{}", path.display()),
            Self::Remote(object) => object.to_string(),
        }
    }

    pub fn describe(&self) -> Result<Option<ListedFile>> {
        unless_missing(match self {
            Self::Local(path) => local::describe(path, String::new()),
            Self::Remote(object) => object.describe(),
        })
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.describe()?.is_some())
    }

    /// True also if that cannot be told, so that reading it gives the error.
    pub fn may_exist(&self) -> bool {
        self.exists().unwrap_or(true)
    }

    pub fn read_small(&self) -> Result<Option<FileVersion>> {
        unless_missing(match self {
            Self::Local(path) => local::read_small(path),
            Self::Remote(object) => object.read_small(),
        })
    }

    /// Fewer bytes come back where the file ends sooner.
    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        match self {
            Self::Local(path) => Ok(local::read_ranges(path, &[range])?.swap_remove(0)),
            Self::Remote(object) => object.read_range(range),
        }
    }

    /// A disk is read on the calling thread, which is quicker than handing over to another.
    pub async fn read_ranges(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        match self {
            Self::Local(path) => local::read_ranges(path, &ranges),
            Self::Remote(object) => object.read_ranges(ranges).await,
        }
    }

    pub fn starts_with(&self, text: &str) -> Result<bool> {
        Ok(unless_missing(self.read_range(0..text.len() as u64))?
            .is_some_and(|start| start == text))
    }

    /// `bytes` is the file's size.
    pub fn stream(&self, bytes: u64) -> Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Local(_) => Box::new(self.open()?),
            Self::Remote(object) => Box::new(object.stream(bytes)),
        })
    }

    /// The file itself, or a temporary copy of an object.
    pub fn open(&self) -> Result<File> {
        let failed = |cause| self.failed("read", cause);
        match self {
            Self::Local(path) => File::open(path).map_err(failed),
            Self::Remote(object) => {
                let mut copy = tempfile::tempfile().map_err(failed)?;
                std::io::copy(&mut object.stream(object.describe()?.bytes), &mut copy)
                    .map_err(failed)?;
                copy.rewind().map_err(failed)?;
                Ok(copy)
            }
        }
    }

    /// The name must never have been used.
    pub fn create(&self) -> Result<NewFile> {
        let file = match self {
            Self::Local(path) => local::create(path),
            Self::Remote(_) => tempfile::tempfile(),
        };
        Ok(NewFile {
            file: file.map_err(|cause| self.failed("create", cause))?,
            address: self.clone(),
        })
    }

    /// Replaces the file durably. A reader sees the old content or the new, never a part.
    pub fn replace(&self, content: Bytes) -> Result<()> {
        match self {
            Self::Local(path) => local::replace(path, &content),
            Self::Remote(object) => object.replace(content),
        }
    }

    /// As `replace`, if the file is still as it was `seen`. If it is not, nothing changes and the
    /// answer is `None`.
    pub fn swap(&self, seen: Option<&FileVersion>, content: Bytes) -> Result<Option<FileVersion>> {
        match self {
            Self::Local(path) => local::swap(path, seen, content),
            Self::Remote(object) => object.swap(seen, content),
        }
    }

    /// The files under a folder, down to `depth` levels.
    pub fn list(&self, depth: usize) -> Result<Vec<ListedFile>> {
        match self {
            Self::Local(path) => local::list(path, depth),
            Self::Remote(object) => object.list(depth),
        }
    }

    /// A URL that lets anyone download the file for a time, where the store and the credentials can
    /// make one.
    pub fn signed_url(&self, lifetime: Duration) -> Option<String> {
        if let Self::Remote(object) = self {
            object.signed_url(lifetime)
        } else {
            None
        }
    }

    pub fn failed(&self, action: &str, cause: std::io::Error) -> Error {
        Error::io(action, self.to_string().as_ref(), cause)
    }
}

impl NewFile {
    /// For reading back what was written.
    pub fn handle(&self) -> Result<File> {
        self.file
            .try_clone()
            .map_err(|cause| self.address.failed("read", cause))
    }

    /// An object is durable afterwards; a local file once it has been synced.
    pub fn finish(&mut self) -> Result<()> {
        match &self.address {
            Address::Local(_) => Ok(()),
            Address::Remote(object) => object.upload(&mut self.file),
        }
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}

pub(super) fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => write!(f, "{}", path.display()),
            Self::Remote(object) => write!(f, "{object}"),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
