//! Files on a disk. They go through `std::fs`, since the local store of `object_store` cannot sync.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::address::{FileVersion, ListedFile, unless_missing};
use crate::error::{Error, Result};
use crate::time::Timestamp;

pub fn describe(path: &Path, listed_as: String) -> Result<ListedFile> {
    let metadata = path
        .metadata()
        .map_err(|cause| Error::io("read", path, cause))?;
    let modified = metadata
        .modified()
        .ok()
        .and_then(|time| time.try_into().ok())
        .unwrap_or(Timestamp::MAX);
    Ok(ListedFile {
        path: listed_as,
        bytes: metadata.len(),
        modified,
        etag: None,
    })
}

pub fn read_small(path: &Path) -> Result<FileVersion> {
    std::fs::read(path)
        .map(|content| untagged(content.into()))
        .map_err(|cause| Error::io("read", path, cause))
}

fn untagged(content: Bytes) -> FileVersion {
    FileVersion {
        content,
        tag: object_store::UpdateVersion {
            e_tag: None,
            version: None,
        },
    }
}

pub fn read_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let read_all = || {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        read_ranges_of(&mut file, size, ranges)
    };
    read_all().map_err(|cause| Error::io("read", path, cause))
}

/// A range that reaches past `size` is cut short.
pub fn read_ranges_of(file: &mut File, size: u64, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let mut parts = Vec::with_capacity(ranges.len());
    for range in ranges {
        let length = range.end.min(size).saturating_sub(range.start);
        let mut part = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start))?;
        (&*file).take(length).read_to_end(&mut part)?;
        parts.push(part.into());
    }
    Ok(parts)
}

pub fn create(path: &Path) -> io::Result<File> {
    std::fs::create_dir_all(folder_of(path))?;
    File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(path)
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
    if let Err(cause) = write() {
        _ = std::fs::remove_file(&draft);
        return Err(Error::io("write", path, cause));
    }
    Ok(())
}

pub fn swap(
    path: &Path,
    seen: Option<&FileVersion>,
    content: Bytes,
) -> Result<Option<FileVersion>> {
    let failed = |cause| Error::io("write", path, cause);
    if seen.is_none() {
        create_folder(folder_of(path)).map_err(failed)?;
    }
    let _lock = lock_folder(folder_of(path)).map_err(failed)?;
    let current = unless_missing(read_small(path))?;
    if current.as_ref().map(|current| &current.content) != seen.map(|seen| &seen.content) {
        return Ok(None);
    }
    replace(path, &content)?;
    Ok(Some(untagged(content)))
}

/// The lock lasts until the result is dropped. Only Unix can open a folder, so elsewhere there is
/// none.
fn lock_folder(folder: &Path) -> io::Result<Option<File>> {
    if !cfg!(unix) {
        return Ok(None);
    }
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(Some(handle))
}

/// A file that is removed during the listing is passed over.
pub fn list(folder: &Path, depth: usize) -> Result<Vec<ListedFile>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).max_depth(depth) {
        let entry = unless_missing(entry.map_err(|cause| match cause.into_io_error() {
            Some(cause) => Error::io("list", folder, cause),
            None => Error::bug("a listing followed a link"),
        }))?;
        if let Some(entry) = entry
            && entry.file_type().is_file()
        {
            let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            found.extend(unless_missing(describe(
                entry.path(),
                relative.to_string_lossy().replace('\\', "/"),
            ))?);
        }
    }
    Ok(found)
}

pub fn remove(path: &Path) -> Result<()> {
    unless_missing(std::fs::remove_file(path).map_err(|cause| Error::io("remove", path, cause)))
        .map(drop)
}

/// Removes the empty folders above `file`, up to `root`.
pub fn remove_empty_folders(file: &Path, root: &Path) {
    for folder in file.ancestors().skip(1) {
        if !folder.starts_with(root) || std::fs::remove_dir(folder).is_err() {
            break;
        }
    }
}

/// The file gets its name only when it is whole and synced, so a reader, or a crash, finds the old
/// one or the new. Errors call it `shown`.
pub fn replace_file(
    path: &Path,
    shown: &Path,
    fill: impl FnOnce(&mut std::fs::File) -> Result<()>,
) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let failed = |cause| Error::io("write", shown, cause);
    std::fs::create_dir_all(folder).map_err(failed)?;
    let mut new = tempfile::Builder::new()
        .prefix(".")
        .make_in(folder, |path| std::fs::File::create_new(path))
        .map_err(failed)?;
    fill(new.as_file_mut())?;
    new.as_file().sync_data().map_err(failed)?;
    new.persist(path)
        .map(drop)
        .map_err(|failure| failed(failure.error))
}

/// An empty file that only its owner can open. What is no plain file, such as a pipe, keeps its
/// mode.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create(true).truncate(true).open(path)?;
    keep_from_others(path);
    Ok(file)
}

/// Leaves a file that anyone can read to its owner alone. A mode that was narrowed to a group is a
/// choice, and stays. Only the owner can do this, and not on every file system, so a failure is
/// passed over.
pub fn keep_from_others(path: &Path) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if path
            .metadata()
            .is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o007 != 0)
        {
            _ = std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600));
        }
    }
}

/// Creates the folder and those above it, durably. All are synced, since one that is already there
/// may have been made by a thread or a process that did not sync it.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for above in folder.ancestors().skip(1) {
        if let Err(cause) = sync_folder(above)
            && !is_not_ours(&cause)
        {
            return Err(cause);
        }
    }
    Ok(())
}

/// A folder that cannot be opened or synced at all was not made by us.
fn is_not_ours(cause: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        cause.kind(),
        PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported
    )
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    File::options().append(true).open(path)?.sync_data()
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(path)?.sync_all()
    } else {
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
