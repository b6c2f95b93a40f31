//! Finding and removing our own files. Only names of the form that we give are ever listed, so that nothing of the
//! user's is removed, even from a directory that is shared.

use std::ops::RangeInclusive;
use std::path::Path;

use super::{OWNER_FILE, Warehouse};
use crate::error::{Error, Result};
use crate::snapshot::serving::RESULTS;
use crate::time::Timestamp;

/// `<schema>/<table>/<version>/<file>`, or one less without the virtual layer.
const DATA_DEPTHS: RangeInclusive<usize> = 3..=4;

pub struct Listed {
    pub path: String,
    pub bytes: u64,
    pub modified: Timestamp,
}

impl Warehouse {
    pub fn data_files(&self) -> Result<Vec<Listed>> {
        self.own_files(&self.root, DATA_DEPTHS)
    }

    /// The results of the API's queries.
    pub fn result_files(&self) -> Result<Vec<Listed>> {
        self.own_files(&self.path(RESULTS), 1..=1)
    }

    fn own_files(&self, folder: &Path, depths: RangeInclusive<usize>) -> Result<Vec<Listed>> {
        let is_ours = |name: &str| {
            name.strip_suffix(".parquet")
                .is_some_and(|id| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let mut found = Vec::new();
        // Another warehouse may lie inside this one's directory.
        let is_foreign = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && entry.file_type().is_dir() && entry.path().join(OWNER_FILE).is_file()
        };
        let walk =
            walkdir::WalkDir::new(folder).max_depth(*depths.end()).into_iter().filter_entry(|entry| !is_foreign(entry));
        for entry in walk.take_while(|_| folder.exists()) {
            let entry = entry.map_err(|cause| Error::io("list", &self.root, cause.into()))?;
            if depths.contains(&entry.depth())
                && entry.file_type().is_file()
                && is_ours(&entry.file_name().to_string_lossy())
            {
                let metadata = entry.metadata().map_err(|cause| Error::io("list", entry.path(), cause.into()))?;
                let modified = metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or(Timestamp::MAX);
                found.push(Listed { path: self.relative(entry.path()), bytes: metadata.len(), modified });
            }
        }
        Ok(found)
    }

    /// The pairs of `.sql` and `.json` files in `catalog/` whose `.sql` says that we wrote it.
    pub fn catalog_files(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for entry in std::fs::read_dir(self.path("catalog")).into_iter().flatten().flatten() {
            let path = self.relative(&entry.path());
            if let Some(stem) = path.strip_suffix(".sql")
                && self.read(&path)?.is_some_and(|sql| sql.starts_with(CATALOG_MARK))
            {
                found.extend([format!("{stem}.json"), path.clone()]);
            }
        }
        Ok(found)
    }

    /// Removes the file, and the directories that this leaves empty.
    pub fn remove(&self, relative: &str) -> Result<()> {
        let path = self.path(relative);
        match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                return Err(Error::io("remove", &path, cause));
            }
            _ => {}
        }
        let _ = path
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&self.root))
            .try_for_each(std::fs::remove_dir);
        Ok(())
    }

    /// Ends the tie to a state.
    pub fn release(&self) -> Result<()> {
        self.remove(OWNER_FILE)
    }

    fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().replace('\\', "/")
    }
}

/// How a catalog file of ours starts.
pub const CATALOG_MARK: &str = "-- Written by vulcan";
