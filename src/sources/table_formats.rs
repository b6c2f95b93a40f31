//! Tells the files of a Delta or Iceberg table from plain Parquet files. Only its log says which of
//! them count, so reading them all would bring back rows that were deleted or replaced.

use std::collections::{BTreeSet, HashSet};

use super::files::SourceFile;
use super::{Sources, once};
use crate::error::{Error, Result};
use crate::model::FileFormat;
use crate::storage::{Address, ListedFile, map_concurrently};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TableFormat {
    Delta,
    Iceberg,
}

impl TableFormat {
    /// The folder of its log, below the table's.
    fn log(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Iceberg => "metadata",
        }
    }

    fn error(self, pattern: &str, table: &str) -> Error {
        let name = match self {
            Self::Delta => "a Delta",
            Self::Iceberg => "an Iceberg",
        };
        Error::invalid(format!(
            "`{pattern}` names files of {name} table, `{}`, whose log alone says which rows are \
             still in it",
            table.trim_end_matches('/')
        ))
        .hint(
            "export the table to plain Parquet files, or list its current files by name, without a \
             glob",
        )
    }
}

/// Whether the file in a log's folder shows that it is one. Any folder may be called `metadata`.
fn is_log_entry(log: &str, name: &str) -> bool {
    log == TableFormat::Delta.log()
        || (log == TableFormat::Iceberg.log() && name.contains(".metadata.json"))
}

/// The folders among `objects` that hold a log, where those are all that lies below `folder`.
pub fn logs_among(folder: &str, objects: &[ListedFile]) -> HashSet<String> {
    let log = |object: &ListedFile| {
        let (parent, name) = object.path.rsplit_once('/')?;
        is_log_entry(parent.rsplit('/').next()?, name).then(|| format!("{folder}{parent}"))
    };
    objects.iter().filter_map(log).collect()
}

impl Sources {
    /// `listed` is a folder of a store with all the logs below it, which spares a request for each
    /// partition.
    pub fn refuse_table_formats(
        &self,
        pattern: &str,
        files: &[SourceFile],
        listed: Option<(&str, &HashSet<String>)>,
    ) -> Result<()> {
        let data = files
            .iter()
            .filter(|file| FileFormat::of_path(&file.label) == Some(FileFormat::Parquet));
        let paths: Vec<String> = data.map(|file| file.address.to_string()).collect();
        let candidates: Vec<_> = paths
            .iter()
            .flat_map(|path| tables_around(path))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let check = |(table, format): &(&str, TableFormat)| {
            let log = format!("{table}{}", format.log());
            let is_table = match listed {
                Some((folder, logs)) if table.starts_with(folder) => logs.contains(&log),
                _ => once(&self.logs, log.clone(), || Ok(self.is_log(&log, *format)))?,
            };
            let shown = table
                .strip_prefix(&format!("{}/", self.project.display()))
                .filter(|shown| !shown.is_empty());
            if is_table {
                Err(format.error(pattern, shown.unwrap_or(table)))
            } else {
                Ok(())
            }
        };
        map_concurrently(&candidates, check).map(drop)
    }

    /// Keys that may read the files need not be allowed to list the folders above them.
    fn is_log(&self, folder: &str, format: TableFormat) -> bool {
        let address: Result<Address> = self.stores.address(&self.project, folder);
        let entries = address
            .and_then(|address| address.list(1))
            .unwrap_or_default();
        entries
            .iter()
            .any(|entry| is_log_entry(format.log(), &entry.path))
    }
}

/// The folders, each with its last slash, that would make this a data file if they were a table's.
fn tables_around(path: &str) -> Vec<(&str, TableFormat)> {
    let mut tables = Vec::new();
    // A log's checkpoints are no data files.
    if path.contains("/_delta_log/") {
        return tables;
    }
    let start = path.find("://").map_or(0, |scheme| scheme + 3);
    for (slash, _) in path.match_indices('/').filter(|(slash, _)| *slash >= start) {
        let (folder, below) = path.split_at(slash + 1);
        tables.push((folder, TableFormat::Delta));
        if below.starts_with("data/") {
            tables.push((folder, TableFormat::Iceberg));
        }
    }
    tables
}
