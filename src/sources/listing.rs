//! Finds the files that a source's paths or globs name, on the disk or in an object store.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};

use super::files::SourceFile;
use super::{Sources, growing, table_formats};
use crate::error::{Error, Result};
use crate::model::Source;
use crate::storage::{Address, ListedFile, is_url, map_concurrently};

const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

impl Sources {
    /// In order. Each pattern must name at least one.
    pub fn find(&self, patterns: &[String]) -> Result<Vec<SourceFile>> {
        let mut files = Vec::new();
        for pattern in patterns
            .iter()
            .map(|pattern| pattern.strip_prefix("file://").unwrap_or(pattern))
        {
            files.extend(if is_url(pattern) {
                self.objects(pattern)
            } else {
                self.on_disk(pattern)
            }?);
        }
        Ok(files)
    }

    /// `path` is no glob.
    pub fn file(&self, path: &str) -> Result<Option<SourceFile>> {
        if !is_url(path) {
            return self.local_file(path.to_owned(), &self.project.join(path));
        }
        let address = self.stores.address(&self.project, path)?;
        Ok(address
            .describe()?
            .map(|listed| self.source_file(path.to_owned(), address, listed)))
    }

    fn source_file(
        &self,
        label: String,
        address: Address,
        ListedFile {
            bytes,
            modified,
            etag,
            ..
        }: ListedFile,
    ) -> SourceFile {
        let address = address.pinned_to(etag.clone());
        let footers = self.footers.clone();
        SourceFile {
            label,
            address,
            bytes,
            modified,
            etag,
            footers,
            content: None,
            pinned: None,
        }
    }

    fn local_file(&self, label: String, path: &Path) -> Result<Option<SourceFile>> {
        let Some((pinned, bytes)) = growing::pin(path)? else {
            return Ok(None);
        };
        let file = self.source_file(label, Address::Local(path.to_owned()), pinned.listed());
        Ok(Some(SourceFile {
            bytes,
            pinned: Some(Arc::new(pinned)),
            ..file
        }))
    }

    fn objects(&self, pattern: &str) -> Result<Vec<SourceFile>> {
        // First, because it refuses a URL that holds a password, which the errors below would
        // quote.
        self.stores.address(&self.project, pattern)?;
        let Some(wildcard) = pattern.find(Source::WILDCARDS) else {
            let none = || {
                Error::no_file(pattern)
                    .hint("a folder's files are named with a glob, as in 'folder/**/*.parquet'")
            };
            return self.file(pattern)?.map(|file| vec![file]).ok_or_else(none);
        };
        let (folder, below) =
            pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob =
            Pattern::new(&with_file_names(below)).map_err(|cause| invalid_glob(pattern, cause))?;
        let address = self.stores.address(&self.project, folder)?;
        // The store is asked the same for any depth but the first.
        let is_deep = below.contains('/') || below.contains("**");
        let all = address.list(if is_deep { usize::MAX } else { 1 })?;
        let mut found = matching_files(&address, &all, &glob)?;
        found.sort_by(|left, right| Path::new(&left.path).cmp(Path::new(&right.path)));
        let file = |object: ListedFile| {
            self.source_file(
                format!("{folder}{}", object.path),
                address.join(&object.path),
                object,
            )
        };
        let files: Vec<SourceFile> = found.into_iter().map(file).collect();
        let inside = format!("{address}/");
        let logs = table_formats::logs_among(&inside, &all);
        self.refuse_table_formats(pattern, &files, is_deep.then_some((&inside, &logs)))?;
        if files.is_empty() {
            Err(Error::no_file(pattern))
        } else {
            Ok(files)
        }
    }

    fn on_disk(&self, pattern: &str) -> Result<Vec<SourceFile>> {
        let project = &self.project;
        let exact = self.project.join(pattern);
        if exact.is_dir() {
            return Err(
                Error::invalid(format!("`{pattern}` is a directory")).hint(format!(
                    "name its files with a glob, as in '{}/**/*.parquet'",
                    pattern.trim_end_matches('/')
                )),
            );
        }
        let is_glob = !exact.is_file();
        let paths = if is_glob {
            matching_paths(project, pattern)?
        } else {
            vec![exact]
        };
        let mut files = Vec::with_capacity(paths.len());
        for path in &paths {
            let shown = if Path::new(pattern).is_absolute() {
                path
            } else {
                path.strip_prefix(project).unwrap_or(path)
            };
            files.extend(self.local_file(shown.to_string_lossy().into_owned(), path)?);
        }
        if is_glob {
            self.refuse_table_formats(pattern, &files, None)?;
        }
        if files.is_empty() {
            Err(no_match(project, pattern))
        } else {
            Ok(files)
        }
    }
}

/// Consoles, Hadoop and s3fs mark a folder with an empty object, which is no file.
fn matching_files(
    folder: &Address,
    objects: &[ListedFile],
    glob: &Pattern,
) -> Result<Vec<ListedFile>> {
    let parents: HashSet<&Path> = objects
        .iter()
        .flat_map(|object| Path::new(&object.path).ancestors().skip(1))
        .collect();
    let is_marker = |object: &ListedFile| {
        let path = object.path.as_str();
        let is_known =
            path.is_empty() || path.ends_with("_$folder$") || parents.contains(Path::new(path));
        // A listing drops the slash that ends the marker of an empty folder, and leaves a name that
        // no object has.
        Ok::<_, Error>(is_known || !folder.join(path).exists()?)
    };
    let (empty, full): (Vec<&ListedFile>, Vec<&ListedFile>) = objects
        .iter()
        .filter(|object| glob.matches_with(&object.path, MATCHING))
        .partition(|object| object.bytes == 0);
    let empty_files =
        map_concurrently(
            &empty,
            |object| Ok((!is_marker(object)?).then_some(*object)),
        )?;
    Ok(full
        .into_iter()
        .chain(empty_files.into_iter().flatten())
        .cloned()
        .collect())
}

fn matching_paths(project: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let inside =
        Path::new(&Pattern::escape(&project.to_string_lossy())).join(with_file_names(pattern));
    let found = glob::glob_with(&inside.to_string_lossy(), MATCHING)
        .map_err(|cause| invalid_glob(pattern, cause))?;
    let listed = found.map(|path| {
        path.map_err(|cause| {
            let path = cause.path().to_owned();
            Error::io("list", &path, cause.into())
        })
    });
    Ok(listed
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .filter(|path| path.is_file())
        .collect())
}

/// `**` alone matches only folders.
fn with_file_names(pattern: &str) -> String {
    if Path::new(pattern).ends_with("**") {
        format!("{}/*", pattern.trim_end_matches('/'))
    } else {
        pattern.to_owned()
    }
}

fn invalid_glob(pattern: &str, cause: glob::PatternError) -> Error {
    Error::invalid(format!("`{pattern}` is not a valid glob: {}", cause.msg))
}

fn no_match(project: &Path, pattern: &str) -> Error {
    let folder = Path::new(pattern).parent().unwrap_or(Path::new(""));
    let beside = std::fs::read_dir(project.join(folder))
        .into_iter()
        .flatten()
        .flatten();
    Error::no_file(pattern)
        .suggest(
            pattern,
            beside.map(|entry| {
                folder
                    .join(entry.file_name())
                    .to_string_lossy()
                    .into_owned()
            }),
        )
        .hint("paths are relative to the project's folder")
}
