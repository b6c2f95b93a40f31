//! The warehouse: Parquet files that never change, and the catalog files beside them, on a disk or
//! in an object store.
//!
//! A file is written under a name that is never used again, and means nothing until a manifest
//! names it.

mod address;
mod checksums;
mod foreign;
mod intervals;
mod listing;
mod local;
mod nested;
mod pinned_file;
mod reading;
mod remote;
mod writing;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

pub use address::{Address, FileVersion, ListedFile, NewFile};
pub use checksums::Checksummed;
pub use foreign::{ColumnMeaning, is_decoding, without_panic};
pub use intervals::{decode_intervals, stored_type, with_intervals_as};
pub use listing::{CATALOG_MARK, COPIES, OWNER_FILE, SPARE_OWNER_FILE};
pub use local::{create_folder, create_private, keep_from_others, replace_file, sync_folder};
pub use nested::{convert_parts, has_leaf};
pub use pinned_file::PinnedFile;
pub use reading::{FooterCache, LABEL_KEY, ParquetFile};
pub use remote::credentials::is_store_option;
pub use remote::stores::{StoreSettings, Stores, normalized};
pub use writing::encoding::without_float_bounds;
pub use writing::file::footer_range;
pub use writing::sink::TableSink;

use crate::error::{Error, Result};
use crate::snapshot::DataFile;

/// A journalling file system serves concurrent syncs with one write to its log, and a store answers
/// each request slowly.
const IO_THREADS: usize = 16;

#[derive(Clone)]
pub struct Warehouse {
    /// It need not exist yet.
    pub root: Address,
    pub stores: Arc<Stores>,
    footers: Arc<FooterCache>,
}

impl Warehouse {
    pub fn new(root: Address, stores: Arc<Stores>) -> Self {
        Self {
            root,
            stores,
            footers: Arc::default(),
        }
    }

    /// Where to read a file that a manifest names. A cloned state names its origin's files by URL.
    /// Everything that writes or removes starts from `root` instead, and so cannot reach those.
    pub fn locate(&self, path: &str) -> Result<Address> {
        if is_url(path) {
            self.stores.address(Path::new(""), path)
        } else {
            Ok(self.root.join(path))
        }
    }

    /// The path or URL that other tools open.
    pub fn shown(&self, path: &str) -> String {
        self.locate(path)
            .map_or_else(|_| path.to_owned(), |address| address.to_string())
    }

    /// The paths at which there is no file.
    pub fn missing<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeSet<String>> {
        let paths: Vec<&str> = BTreeSet::from_iter(paths).into_iter().collect();
        let found = map_concurrently(&paths, |path| self.locate(path)?.exists())?;
        Ok(paths
            .into_iter()
            .zip(found)
            .filter(|(_, found)| !found)
            .map(|(path, _)| path.to_owned())
            .collect())
    }

    pub fn parquet(&self, file: &DataFile) -> Result<ParquetFile> {
        Ok(ParquetFile::in_warehouse(
            self.locate(&file.path)?,
            file,
            self.footers.clone(),
        ))
    }

    /// Makes the files durable, with the directory entries that lead to them.
    pub fn sync<'a>(&self, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let Address::Local(root) = &self.root else {
            return Ok(());
        };
        let files: Vec<_> = files.into_iter().map(|file| root.join(file)).collect();
        let folders = files.iter().flat_map(|file| {
            file.ancestors()
                .skip(1)
                .take_while(|each| each.starts_with(root))
        });
        let folders: BTreeSet<&Path> = folders.collect();
        let targets: Vec<&Path> = files
            .iter()
            .map(AsRef::as_ref)
            .chain(folders.iter().copied())
            .collect();
        let sync = |path: &&Path| {
            let synced = if folders.contains(path) {
                local::sync_folder(path)
            } else {
                local::sync_file(path)
            };
            synced.map_err(|cause| Error::io("sync", path, cause))
        };
        map_concurrently(&targets, sync).map(drop)
    }

    /// For files that no manifest ever named. One that cannot be removed is left to the janitor.
    pub fn discard<'a>(&self, files: impl IntoIterator<Item = &'a str>) {
        // Empty folders stay, since another thread may be about to write into one.
        for file in files {
            _ = match self.root.join(file) {
                Address::Local(path) => local::remove(&path),
                Address::Remote(object) => object.remove(),
            };
        }
    }

    /// Removes the files, and the directories that this leaves empty.
    pub fn remove(&self, files: &[String]) -> Result<()> {
        match &self.root {
            Address::Local(root) => {
                for file in files {
                    let path = root.join(file);
                    local::remove(&path)?;
                    local::remove_empty_folders(&path, root);
                }
                Ok(())
            }
            Address::Remote(root) => {
                map_concurrently(files, |file| root.join(file).remove()).map(drop)
            }
        }
    }
}

pub fn is_url(path: &str) -> bool {
    path.contains("://")
}

/// Maps the items on several threads, keeping their order. For work that mostly waits for a disk or
/// a store.
pub fn map_concurrently<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let each = |share: &[T]| share.iter().map(&work).collect::<Result<Vec<R>>>();
    if items.len() < 2 {
        return each(items);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(IO_THREADS));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(move || each(share)))
            .collect();
        let mut results = Vec::with_capacity(items.len());
        for thread in threads {
            results.extend(
                thread
                    .join()
                    .unwrap_or_else(|_| Err(Error::bug("a read panicked")))?,
            );
        }
        Ok(results)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discarding_goes_on_after_a_file_that_stays() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("folder")).unwrap();
        std::fs::write(root.path().join("file"), "").unwrap();
        let stores = Stores::new(StoreSettings::default());
        Warehouse::new(Address::Local(root.path().to_owned()), stores.into())
            .discard(["folder", "file"]);
        assert!(!root.path().join("file").exists());
    }
}
