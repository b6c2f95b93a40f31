//! Finding our own files. Only names of the form that we give are ever listed, so that nothing of
//! the user's is removed, even from a directory that is shared.

use super::{ListedFile, Warehouse};
use crate::error::Result;
use crate::snapshot::serving::RESULTS;

/// No directory of a model has a dot in its name, so these names cannot collide with one.
pub const OWNER_FILE: &str = "owner.json";
/// The folder of the state's copy.
pub const COPIES: &str = "state.copy";
pub const SPARE_OWNER_FILE: &str = "state.copy/spare.json";
/// How a catalog file of ours starts.
pub const CATALOG_MARK: &str = "-- Written by vulcan";
/// `<schema>/<table>/<version>/<file>`, or one less without the virtual layer.
const DATA_DEPTH: usize = 4;

impl Warehouse {
    pub fn data_files(&self) -> Result<Vec<ListedFile>> {
        let mut files = self.root.list(DATA_DEPTH)?;
        // Another warehouse may lie inside this one's directory.
        let foreign = files
            .iter()
            .filter_map(|file| file.path.strip_suffix(OWNER_FILE));
        let foreign: Vec<String> = foreign
            .filter(|folder| folder.ends_with('/'))
            .map(str::to_owned)
            .collect();
        files.retain(|file| {
            file.path.split('/').count() >= DATA_DEPTH - 1
                && is_ours(&file.path, ".parquet")
                && !foreign.iter().any(|folder| file.path.starts_with(folder))
        });
        Ok(files)
    }

    /// The results of the API's queries.
    pub fn result_files(&self) -> Result<Vec<ListedFile>> {
        self.files_in(RESULTS, |path| is_ours(path, ".parquet"))
    }

    pub fn copy_files(&self) -> Result<Vec<ListedFile>> {
        self.files_in(COPIES, |path| is_ours(path, ".records"))
    }

    /// The pairs of `.json` and `.sql` files in `catalog/` whose `.sql` says that we wrote it, but
    /// for those in `kept`.
    pub fn catalog_files(&self, kept: &[String]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for ListedFile { path, .. } in self.files_in("catalog", |_| true)? {
            if let Some(stem) = path.strip_suffix(".sql")
                && !kept.contains(&path)
                && self.root.join(&path).starts_with(CATALOG_MARK)?
            {
                found.extend([format!("{stem}.json"), path.clone()]);
            }
        }
        Ok(found)
    }

    fn files_in(&self, folder: &str, test: impl Fn(&str) -> bool) -> Result<Vec<ListedFile>> {
        let files = self
            .root
            .join(folder)
            .list(1)?
            .into_iter()
            .filter(|file| test(&file.path));
        Ok(files
            .map(|file| ListedFile {
                path: format!("{folder}/{}", file.path),
                ..file
            })
            .collect())
    }
}

fn is_ours(path: &str, extension: &str) -> bool {
    let id = path
        .rsplit('/')
        .next()
        .and_then(|name| name.strip_suffix(extension));
    id.is_some_and(|id| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
