//! One version of a local file that another program may replace, rewrite or append to while we read
//! it.
//!
//! Whatever is read through here is of that version, or the read fails.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;

use super::ListedFile;
use super::local::read_ranges_of;
use crate::error::{Error, Result};
use crate::time::Timestamp;

/// An open file outlives being replaced, but a process may have only so many.
const MAX_HELD: usize = 32;
static HELD: AtomicUsize = AtomicUsize::new(0);

type Handle = Arc<Mutex<File>>;

pub struct PinnedFile {
    path: PathBuf,
    stamp: Stamp,
    held: Option<Handle>,
    /// The checksum of each prefix that was read to its end, by its length. They tell an append
    /// from a rewrite.
    checksums: Mutex<HashMap<u64, u32>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self {
            inode,
            bytes: metadata.len(),
            modified: metadata.modified().ok(),
        }
    }

    fn of_handle(handle: &Handle) -> io::Result<Self> {
        Ok(Self::of(&handle.lock().metadata()?))
    }
}

impl PinnedFile {
    /// The file as it is now. `None` if there is none.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let mut metadata = match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|cause| Error::io("read", path, cause))?,
        };
        let mut held = None;
        if metadata.is_file()
            && HELD.load(Ordering::Relaxed) < MAX_HELD
            && let Ok(file) = File::open(path)
        {
            metadata = file
                .metadata()
                .map_err(|cause| Error::io("read", path, cause))?;
            HELD.fetch_add(1, Ordering::Relaxed);
            held = Some(Arc::new(Mutex::new(file)));
        }
        Ok(Some(Self {
            path: path.to_owned(),
            stamp: Stamp::of(&metadata),
            held,
            checksums: Mutex::default(),
        }))
    }

    pub fn listed(&self) -> ListedFile {
        let modified = self
            .stamp
            .modified
            .and_then(|time| time.try_into().ok())
            .unwrap_or(Timestamp::MAX);
        ListedFile {
            path: String::new(),
            bytes: self.stamp.bytes,
            modified,
            etag: None,
        }
    }

    /// A text that tells this version from the others at its path.
    pub fn version(&self) -> String {
        format!("{:?}", self.stamp)
    }

    /// Whether the path now holds something else than the first `bytes` of this version, with or
    /// without more after.
    pub fn is_replaced(&self, bytes: u64) -> bool {
        let Ok(file) = File::open(&self.path) else {
            return false;
        };
        let handle = Arc::new(Mutex::new(file));
        let Ok(now) = Stamp::of_handle(&handle) else {
            return false;
        };
        if now == self.stamp {
            return false;
        }
        let known = self.checksums.lock().get(&bytes).copied();
        let has_grown = now.inode == self.stamp.inode && now.bytes > self.stamp.bytes;
        !has_grown || known.is_none() || known != checksum(&handle, bytes).ok()
    }

    /// A reader of the first `bytes`.
    pub fn stream(self: &Arc<Self>, bytes: u64) -> io::Result<impl Read + Send + use<>> {
        let handle = self.handle()?;
        // A reader that stops early never comes to the check at the end.
        if Stamp::of_handle(&handle)? != self.stamp {
            self.verify(&handle, bytes, checksum(&handle, bytes)?)?;
        }
        Ok(VerifiedStream {
            file: self.clone(),
            prefix: Prefix::new(handle, bytes),
        })
    }

    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read_all = || {
            let handle = self.handle()?;
            let mut file = handle.lock();
            let parts = read_ranges_of(&mut file, self.stamp.bytes, ranges)?;
            if Stamp::of(&file.metadata()?) == self.stamp {
                Ok(parts)
            } else {
                Err(changed())
            }
        };
        read_all().map_err(|cause| Error::io("read", &self.path, cause))
    }

    /// A handle of its own where it can have one, so that readers need not take turns.
    fn handle(&self) -> io::Result<Handle> {
        let opened =
            File::open(&self.path).and_then(|file| Ok((Stamp::of(&file.metadata()?), file)));
        match (opened, &self.held) {
            (Ok((now, file)), _) if now.inode == self.stamp.inode => Ok(Arc::new(Mutex::new(file))),
            (_, Some(held)) => Ok(held.clone()),
            (Ok(_), None) => Err(changed()),
            (Err(cause), None) => Err(cause),
        }
    }

    /// `read` is the checksum of the first `bytes`, as they have just been read.
    fn verify(&self, handle: &Handle, bytes: u64, read: u32) -> io::Result<()> {
        let known = self.checksums.lock().get(&bytes).copied();
        let is_same = match known {
            Some(known) => known == read,
            None => {
                let now = Stamp::of_handle(handle)?;
                now == self.stamp
                    || (now.bytes > self.stamp.bytes && checksum(handle, bytes)? == read)
            }
        };
        if !is_same {
            return Err(changed());
        }
        self.checksums.lock().insert(bytes, read);
        Ok(())
    }
}

impl Drop for PinnedFile {
    fn drop(&mut self) {
        if self.held.is_some() {
            HELD.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// The start of a file, read with a position of its own.
struct Prefix {
    handle: Handle,
    position: u64,
    bytes: u64,
    checksum: crc32fast::Hasher,
}

impl Prefix {
    fn new(handle: Handle, bytes: u64) -> Self {
        Self {
            handle,
            position: 0,
            bytes,
            checksum: crc32fast::Hasher::new(),
        }
    }
}

impl Read for Prefix {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.bytes - self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let mut file = self.handle.lock();
        file.seek(SeekFrom::Start(self.position))?;
        let read = file.read(&mut buffer[..wanted])?;
        if read == 0 {
            return Err(changed());
        }
        self.checksum.update(&buffer[..read]);
        self.position += read as u64;
        Ok(read)
    }
}

struct VerifiedStream {
    file: Arc<PinnedFile>,
    prefix: Prefix,
}

impl Read for VerifiedStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.prefix.read(buffer)?;
        let Prefix {
            handle,
            position,
            bytes,
            checksum,
        } = &self.prefix;
        if position == bytes {
            self.file
                .verify(handle, *bytes, checksum.clone().finalize())?;
        }
        Ok(read)
    }
}

fn checksum(handle: &Handle, bytes: u64) -> io::Result<u32> {
    let mut prefix = Prefix::new(handle.clone(), bytes);
    io::copy(&mut prefix, &mut io::sink())?;
    Ok(prefix.checksum.finalize())
}

fn changed() -> io::Error {
    io::Error::other("it was rewritten while it was being read; try again once it is complete")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(file: &Arc<PinnedFile>) -> io::Result<String> {
        io::read_to_string(file.stream(file.stamp.bytes)?)
    }

    #[test]
    fn a_read_gives_the_pinned_version_or_fails() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let other = folder.path().join("b");
        std::fs::write(&path, "one\n").unwrap();
        let file = Arc::new(PinnedFile::at(&path).unwrap().unwrap());
        assert_eq!(text(&file).unwrap(), "one\n");

        std::fs::write(&path, "one\ntw").unwrap();
        assert!(!file.is_replaced(4));
        assert_eq!(text(&file).unwrap(), "one\n");

        std::fs::write(&path, "three\nfour\n").unwrap();
        assert!(file.is_replaced(4) && text(&file).is_err());

        let file = Arc::new(PinnedFile::at(&path).unwrap().unwrap());
        std::fs::write(&other, "five\n").unwrap();
        std::fs::rename(&other, &path).unwrap();
        assert!(file.is_replaced(11));
        assert_eq!(
            text(&file).ok(),
            file.held.as_ref().map(|_| "three\nfour\n".to_owned())
        );
    }
}
