//! The warehouse: Parquet files that never change, and the catalog files beside them.
//!
//! A file is written under a name that is never used again, and means nothing until a manifest names it.

mod encoding;
mod file;
mod intervals;
mod listing;
mod sink;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

pub use file::footer_range;
pub use intervals::{decode_intervals, stored_type};
pub use listing::CATALOG_MARK;
pub use sink::TableSink;

use crate::error::{Error, Result};

const OWNER_FILE: &str = "owner";
/// A journalling file system serves concurrent syncs with one write to its log.
const CONCURRENT_SYNCS: usize = 16;

#[derive(Clone, Debug)]
pub struct Warehouse {
    root: PathBuf,
}

impl Warehouse {
    /// `root` is absolute, and need not exist yet.
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Ties the warehouse to one state. To a second state, the first one's files would be orphans to clean up.
    pub fn claim(&self, state_id: &str) -> Result<()> {
        if self.check_owner(state_id)? {
            return Ok(());
        }
        self.replace(OWNER_FILE, state_id).and_then(|()| sync_directory(&self.root))
    }

    /// Fails if another state owns the warehouse. False if none does.
    pub fn check_owner(&self, state_id: &str) -> Result<bool> {
        match self.read(OWNER_FILE)? {
            Some(owner) if owner.trim() != state_id => Err(Error::conflict(format!(
                "the warehouse {} belongs to another state",
                self.root.display()
            ))
            .hint(
                "put that state back or import it, choose another `warehouse`, or delete the directory to start afresh",
            )),
            owner => Ok(owner.is_some()),
        }
    }

    pub fn read(&self, relative: &str) -> Result<Option<String>> {
        let path = self.path(relative);
        match std::fs::read(&path) {
            Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io("read", &path, cause)),
        }
    }

    /// A reader sees the old text or the new, never a part.
    pub fn replace(&self, relative: &str, text: &str) -> Result<()> {
        let (path, draft) = (self.path(relative), self.path(&format!("{relative}.new")));
        let write = || {
            std::fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            let mut file = std::fs::File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_data()?;
            std::fs::rename(&draft, &path)
        };
        write().map_err(|cause| Error::io("write", &path, cause))
    }

    /// Makes the files durable, with the directory entries that lead to them.
    pub fn sync<'a>(&self, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let files: Vec<PathBuf> = files.into_iter().map(|file| self.path(file)).collect();
        let above_root = self.root.parent().unwrap_or(&self.root);
        let folders =
            files.iter().flat_map(|file| file.ancestors().skip(1).take_while(|folder| folder.starts_with(above_root)));
        let folders: BTreeSet<&Path> = folders.collect();
        let targets: Vec<(&Path, bool)> = files
            .iter()
            .map(|file| (file.as_path(), true))
            .chain(folders.into_iter().map(|folder| (folder, false)))
            .collect();
        let sync_each = |targets: &[(&Path, bool)]| {
            targets.iter().try_for_each(|(path, is_file)| if *is_file { sync_file(path) } else { sync_directory(path) })
        };
        std::thread::scope(|scope| {
            let shares = targets.chunks(targets.len().div_ceil(CONCURRENT_SYNCS).max(1));
            let threads: Vec<_> = shares.map(|share| scope.spawn(move || sync_each(share))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|_| Err(Error::bug("a sync panicked"))))
        })
    }

    /// For files that no manifest ever named. One that cannot be removed is left to the janitor.
    pub fn discard<'a>(&self, files: impl IntoIterator<Item = &'a str>) {
        files.into_iter().for_each(|file| _ = std::fs::remove_file(self.path(file)));
    }
}

fn sync_file(path: &Path) -> Result<()> {
    let file = std::fs::OpenOptions::new().append(true).open(path);
    file.and_then(|file| file.sync_data()).map_err(|cause| Error::io("sync", path, cause))
}

fn sync_directory(path: &Path) -> Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    std::fs::File::open(path).and_then(|folder| folder.sync_all()).map_err(|cause| Error::io("sync", path, cause))
}
