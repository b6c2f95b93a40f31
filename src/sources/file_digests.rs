//! The version of each source file: its *stamp*, with a digest of its bytes.

use std::collections::HashMap;

use jiff::SignedDuration;
use parking_lot::Mutex;

use super::files::SourceFile;
use super::{Memo, Sources, kind_of, once};
use crate::error::Result;
use crate::hash::Digest;
use crate::model::FileFormat;
use crate::snapshot::FileStamp;
use crate::storage::{Address, map_concurrently};
use crate::time::Timestamp;

/// Some file systems keep times to two seconds, so a younger file could change again and keep its
/// stamp.
const TOO_RECENT: SignedDuration = SignedDuration::from_secs(2);
/// A server sees ever new states of its files.
const MAX_DIGESTS_KEPT: usize = 1 << 20;

/// A file's path, size, status change time and entity tag.
type FileState = (String, u64, Option<Timestamp>, Option<String>);

/// The digests of the files that have been read for one, here or by an earlier command.
#[derive(Default)]
pub struct FileDigests(Mutex<HashMap<FileState, Memo<Digest>>>);

fn state_of(file: &FileStamp) -> Option<FileState> {
    let is_vouched_for = file.changed.is_some() || file.etag.is_some();
    is_vouched_for.then(|| {
        (
            file.path.clone(),
            file.bytes,
            file.changed,
            file.etag.clone(),
        )
    })
}

impl Sources {
    /// Spares reading these files again while they stay as they are.
    pub fn remember_stamps<'a>(&self, stamps: impl Iterator<Item = &'a FileStamp>) {
        let mut digests = self.digests.0.lock();
        for (state, content) in stamps.filter_map(|file| state_of(file).zip(file.content)) {
            digests
                .entry(state)
                .or_default()
                .get_or_init(|| Ok(content));
        }
    }

    /// From the one listing that this command makes of the paths.
    pub fn stamps(&self, paths: &[String]) -> Result<Vec<FileStamp>> {
        let mut digests = self.digests.0.lock();
        if digests.len() > MAX_DIGESTS_KEPT {
            digests.clear();
        }
        drop(digests);
        map_concurrently(&self.list(paths)?, |file| self.stamp(file))
    }

    fn stamp(&self, file: &SourceFile) -> Result<FileStamp> {
        let mut stamp = FileStamp {
            path: file.label.clone(),
            bytes: file.bytes,
            modified: file.modified,
            etag: file.etag.clone(),
            changed: settled_change_time(file),
            content: None,
            time: None,
            rows: None,
            ids: None,
            succession: None,
            key_set: None,
        };
        let read =
            || kind_of(FileFormat::of_path(&file.label).unwrap_or(FileFormat::Csv)).version(file);
        stamp.content =
            Some(state_of(&stamp).map_or_else(read, |state| once(&self.digests.0, state, read))?);
        Ok(stamp)
    }

    /// Whether the file starts with all that it held before.
    pub fn has_only_grown(&self, old: &FileStamp, new: &FileStamp) -> bool {
        let start = || self.file(&new.path).ok()??.digest_of_first(old.bytes).ok();
        old.bytes < new.bytes && old.content.is_some() && start() == old.content
    }
}

/// `None` if the file is no longer as it was listed, or could change and keep this time.
fn settled_change_time(file: &SourceFile) -> Option<Timestamp> {
    let Address::Local(path) = &file.address else {
        return None;
    };
    let status = std::fs::metadata(path)
        .ok()
        .filter(|status| status.len() == file.bytes)?;
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        Timestamp::new(status.ctime(), status.ctime_nsec().try_into().ok()?).ok()?
    };
    #[cfg(not(unix))]
    let changed = Timestamp::try_from(status.modified().ok()?).ok()?;
    (changed.duration_until(Timestamp::now()) > TOO_RECENT).then_some(changed)
}
