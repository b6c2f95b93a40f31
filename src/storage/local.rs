//! Files on a disk. They go through `std::fs`, since the local store of `object_store` cannot sync.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::address::{Listed, Seen, unless_missing};
use crate::error::{Error, Result};
use crate::time::Timestamp;

pub fn describe(path: &Path, listed_as: String) -> Result<Listed> {
    let metadata = path.metadata().map_err(|cause| Error::io("read", path, cause))?;
    let modified = metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or(Timestamp::MAX);
    Ok(Listed { path: listed_as, bytes: metadata.len(), modified, etag: None })
}

pub fn read_small(path: &Path) -> Result<Seen> {
    std::fs::read(path).map(|content| untagged(content.into())).map_err(|cause| Error::io("read", path, cause))
}

fn untagged(content: Bytes) -> Seen {
    Seen { content, tag: object_store::UpdateVersion { e_tag: None, version: None } }
}

pub fn read_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let read_all = || {
        let mut file = File::open(path)?;
        let end = file.metadata()?.len();
        let read = |range: &Range<u64>| {
            let length = range.end.min(end).saturating_sub(range.start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            (&file).take(length).read_to_end(&mut bytes).map(|_| bytes.into())
        };
        ranges.iter().map(read).collect::<io::Result<_>>()
    };
    read_all().map_err(|cause| Error::io("read", path, cause))
}

pub fn create(path: &Path) -> io::Result<File> {
    std::fs::create_dir_all(folder_of(path))?;
    File::options().read(true).write(true).create_new(true).open(path)
}

pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("new");
    let write = || {
        if !folder_of(path).exists() {
            create_folder(folder_of(path))?;
        }
        let mut file = File::create(&draft)?;
        file.write_all(content)?;
        file.sync_data()?;
        std::fs::rename(&draft, path)?;
        sync_folder(folder_of(path))
    };
    write().inspect_err(|_| _ = std::fs::remove_file(&draft)).map_err(|cause| Error::io("write", path, cause))
}

pub fn swap(path: &Path, seen: Option<&Seen>, content: Bytes) -> Result<Option<Seen>> {
    let lock = || {
        if seen.is_none() {
            create_folder(folder_of(path))?;
        }
        let folder = cfg!(unix).then(|| File::open(folder_of(path))).transpose()?;
        folder.as_ref().map(File::lock).transpose().map(|_| folder)
    };
    let _lock = lock().map_err(|cause| Error::io("write", path, cause))?;
    if unless_missing(read_small(path))?.as_ref().map(|now| &now.content) != seen.map(|seen| &seen.content) {
        return Ok(None);
    }
    replace(path, &content).map(|()| Some(untagged(content)))
}

/// What is removed meanwhile is passed over.
pub fn list(folder: &Path, depth: usize) -> Result<Vec<Listed>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).max_depth(depth) {
        let entry = unless_missing(entry.map_err(|cause| match cause.into_io_error() {
            Some(cause) => Error::io("list", folder, cause),
            None => Error::bug("a listing followed a link"),
        }))?;
        if let Some(entry) = entry.filter(|entry| entry.file_type().is_file()) {
            let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            found.extend(unless_missing(describe(entry.path(), relative.to_string_lossy().replace('\\', "/")))?);
        }
    }
    Ok(found)
}

pub fn remove(path: &Path) -> Result<()> {
    unless_missing(std::fs::remove_file(path).map_err(|cause| Error::io("remove", path, cause))).map(drop)
}

/// Those above `file`, up to `root`.
pub fn remove_empty_folders(file: &Path, root: &Path) {
    _ = file.ancestors().skip(1).take_while(|folder| folder.starts_with(root)).try_for_each(std::fs::remove_dir);
}

/// The file gets its name only when it is whole and synced, so a reader, or a crash, finds the old one or the new.
/// Errors call it `shown`.
pub fn replace_file(path: &Path, shown: &Path, fill: impl FnOnce(&mut std::fs::File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let failed = |cause| Error::io("write", shown, cause);
    std::fs::create_dir_all(folder).map_err(failed)?;
    let mut new =
        tempfile::Builder::new().prefix(".").make_in(folder, |path| std::fs::File::create_new(path)).map_err(failed)?;
    fill(new.as_file_mut())?;
    new.as_file().sync_data().map_err(failed)?;
    new.persist(path).map(drop).map_err(|failure| failed(failure.error))
}

/// An empty file that only its owner can open. What is no plain file, such as a pipe, keeps its mode.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create(true).truncate(true).open(path)?;
    keep_from_others(path);
    Ok(file)
}

/// Leaves a file that anyone can read to its owner alone. A mode that was narrowed to a group is a choice, and stays.
/// Only the owner can do this, and not on every file system, so a failure is passed over.
pub fn keep_from_others(path: &Path) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if path.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o007 != 0) {
            _ = std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600));
        }
    }
}

/// Durably, with the folders above it. One that is there may have been made by a thread or a process that did not sync it.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;

    folder.ancestors().skip(1).try_for_each(|above| match sync_folder(above) {
        Err(cause) if is_not_ours(&cause) => Ok(()),
        synced => synced,
    })
}

/// A folder that cannot be opened or synced at all was not made by us.
fn is_not_ours(cause: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    File::options().append(true).open(path)?.sync_data()
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
