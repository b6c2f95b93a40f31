//! What source files hold: a digest of their bytes, and their rows as they were.

use std::collections::HashMap;

use jiff::SignedDuration;
use parking_lot::Mutex;

use super::files::SourceFile;
use super::options::Options;
use super::{Once, Request, csv, once};
use crate::dialect::Dialect;
use crate::engine::{Engine, Rows, scan_of};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Format, Source};
use crate::snapshot::FileStamp;
use crate::sql::NameCase;
use crate::storage::{Address, side_by_side};
use crate::time::Timestamp;

/// Some file systems keep times to two seconds, so a younger file could change again and keep its stamp.
const TOO_RECENT: SignedDuration = SignedDuration::from_secs(2);
/// A server sees ever new states of its files.
const MAX_DIGESTS_KEPT: usize = 1 << 20;

/// A file's path, size, status change time and entity tag.
type FileState = (String, u64, Option<Timestamp>, Option<String>);

/// The digests of the files that have been read for one, here or by an earlier command.
#[derive(Default)]
pub struct FileDigests(Mutex<HashMap<FileState, Once<Digest>>>);

fn state_of(file: &FileStamp) -> Option<FileState> {
    let is_vouched_for = file.changed.is_some() || file.etag.is_some();
    is_vouched_for.then(|| (file.path.clone(), file.bytes, file.changed, file.etag.clone()))
}

impl Engine {
    /// Spares reading these files again while they stay as they are.
    pub fn remember_stamps<'a>(&self, stamps: impl Iterator<Item = &'a FileStamp>) {
        let mut digests = self.file_digests.0.lock();
        for (state, content) in stamps.filter_map(|file| state_of(file).zip(file.content)) {
            digests.entry(state).or_default().get_or_init(|| Ok(content));
        }
    }

    /// From the one listing that this engine makes of the paths.
    pub fn stamps(&self, paths: &[String]) -> Result<Vec<FileStamp>> {
        let mut digests = self.file_digests.0.lock();
        if digests.len() > MAX_DIGESTS_KEPT {
            digests.clear();
        }
        drop(digests);
        side_by_side(&self.sources.list(paths)?, |file| self.stamp(file))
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
        let read = || match &file.etag {
            // A query reads only parts of such an object, and it cannot grow.
            Some(etag) if Format::of_path(&file.label) == Some(Format::Parquet) => {
                Ok(Hasher::new("entity tag").text(etag).finish())
            }
            _ => digest_of(file, file.bytes),
        };
        stamp.content = Some(state_of(&stamp).map_or_else(read, |state| once(&self.file_digests.0, state, read))?);
        Ok(stamp)
    }

    /// Whether the file starts with all that it held before.
    pub fn has_only_grown(&self, old: &FileStamp, new: &FileStamp) -> bool {
        let start = || digest_of(&self.sources.file(&new.path).ok()??, old.bytes).ok();
        old.bytes < new.bytes && old.content.is_some() && start() == old.content
    }

    /// The rows in the first `stamp.bytes` of one of the source's files.
    pub fn file_rows<'e>(
        &'e self,
        (source, columns): &(Source, Vec<Column>),
        stamp: &FileStamp,
        dialect: Dialect,
    ) -> Result<Rows<'e>> {
        let listed = self.sources.list(&source.paths)?;
        let file = listed.iter().find(|file| file.label == stamp.path).ok_or_else(|| Error::no_file(&stamp.path))?;
        if listed.len() == 1 && file.bytes == stamp.bytes {
            return self.planned_source_rows(source, dialect, columns);
        }
        let options = self.source_options(source.format, &source.options)?;
        let options = Options { is_planned: true, ..options };
        let files = [SourceFile { bytes: stamp.bytes, ..file.clone() }];
        let fold_names = dialect.syntax().names == NameCase::FoldedToLower;
        let all = Request { files: &listed, options: &options, fold_names, expected: columns, siblings: None };
        let siblings = || once(&self.sources.spellings, (source.clone(), fold_names), || Ok(csv::spellings(&all)));
        let request = Request { files: &files, siblings: Some(&siblings), ..all };
        let table = request.open(source.format)?;
        Ok(Rows::named_by_schema(self, scan_of(&stamp.path, table.provider)?, table.bytes))
    }

    /// Whether a path or a glob names a file.
    pub fn has_file(&self, path: &str) -> Result<bool> {
        match self.sources.list(&[path.to_owned()]) {
            Err(error) if error.is_missing_file() => Ok(false),
            listed => listed.map(|_| true),
        }
    }
}

fn digest_of(file: &SourceFile, bytes: u64) -> Result<Digest> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(file.open_bytes(bytes)?).map_err(|cause| file.address.failed("read", cause))?;
    Ok(hasher.finalize().into())
}

/// `None` if the file is no longer as it was listed, or could change and keep this time.
fn settled_change_time(file: &SourceFile) -> Option<Timestamp> {
    let Address::Local(path) = &file.address else { return None };
    let status = std::fs::metadata(path).ok().filter(|status| status.len() == file.bytes)?;
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        Timestamp::new(status.ctime(), status.ctime_nsec().try_into().ok()?).ok()?
    };
    #[cfg(not(unix))]
    let changed = Timestamp::try_from(status.modified().ok()?).ok()?;
    (changed.duration_until(Timestamp::now()) > TOO_RECENT).then_some(changed)
}
