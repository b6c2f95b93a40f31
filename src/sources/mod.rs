//! Files outside the warehouse as tables: `read_parquet`, `read_csv`, `read_json` and seeds.
//!
//! Types are found from all of a source's values, never from a sample, so a late surprise loses no
//! row. A plan fixes them: an applied model reads its sources with the planned columns, and a value
//! that does not fit is an error.

mod column_errors;
mod csv;
mod dates;
mod encoding;
mod file_digests;
mod files;
mod growing;
mod json;
mod listing;
mod numbers;
mod options;
mod parquet;
mod path_columns;
mod request;
mod stream;
mod table_formats;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use datafusion::catalog::TableProvider;
pub use encoding::decode_text;
use parking_lot::Mutex;
pub use parquet::table::{ParquetTable, arrow_schema, bounds};
pub use stream::{Emit, StreamedFile, table_of};

use self::file_digests::FileDigests;
use self::files::SourceFile;
use self::options::ReadOptions;
use self::request::{SourceRequest, holds, wider};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Column, FileFormat, Setting, Source};
use crate::snapshot::FileStamp;
use crate::sql::NameCase;
use crate::storage::{FooterCache, Stores};

type Memo<T> = Arc<OnceLock<Result<T>>>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct TableKey {
    source: Source,
    fold_names: bool,
    expected: Vec<Column>,
    is_planned: bool,
}

/// What a kind of source has to answer. Each has a folder of its own, and an arm in `kind_of`.
trait SourceKind {
    /// The columns, and a scan of the rows.
    fn open(&self, request: &SourceRequest) -> Result<SourceTable>;

    /// A digest that changes whenever the file's rows may have.
    fn version(&self, file: &SourceFile) -> Result<Digest> {
        file.digest_of_first(file.bytes)
    }

    /// The rows of one file that came or grew, read as they are within the `whole` source.
    fn open_delta(&self, whole: &SourceRequest, file: SourceFile) -> Result<SourceTable> {
        self.open(&SourceRequest {
            files: &[file],
            ..*whole
        })
    }
}

fn kind_of(format: FileFormat) -> &'static dyn SourceKind {
    match format {
        FileFormat::Parquet => &parquet::Parquet,
        FileFormat::Csv => &csv::Csv,
        FileFormat::Json => &json::Json,
    }
}

/// Makes a column of a name and the SQL of a type, as the options `types` and `columns` give them.
pub type ColumnParser<'a> = &'a dyn Fn(&str, &str) -> Result<Column>;

/// How a query wants a source read.
#[derive(Clone, Copy)]
pub struct SourceQuery<'a> {
    pub source: &'a Source,
    pub dialect: Dialect,
    /// The columns as declared or as applied.
    pub expected: &'a [Column],
    /// Whether the rows must have exactly those.
    pub is_planned: bool,
    pub parse_column: ColumnParser<'a>,
}

impl SourceQuery<'_> {
    fn options(&self) -> Result<ReadOptions> {
        let options =
            ReadOptions::read(self.source.format, &self.source.options, self.parse_column)?;
        Ok(ReadOptions {
            is_planned: self.is_planned,
            ..options
        })
    }

    fn folds_names(&self) -> bool {
        match self.dialect.syntax().names {
            NameCase::FoldedToLower => true,
            NameCase::Ignored => false,
        }
    }
}

/// The sources of one command. It lists and inspects each once.
pub struct Sources {
    pub project: PathBuf,
    stores: Arc<Stores>,
    footers: Arc<FooterCache>,
    listings: Mutex<HashMap<Vec<String>, Memo<Vec<SourceFile>>>>,
    tables: Mutex<HashMap<TableKey, Memo<SourceTable>>>,
    /// The paths that a query has read, and that keep their listing for the rest of the command.
    queried: Mutex<HashSet<Vec<String>>>,
    spellings: Mutex<HashMap<(Source, bool), Memo<csv::Spellings>>>,
    /// Whether each folder holds the log of a Delta or Iceberg table.
    logs: Mutex<HashMap<String, Memo<bool>>>,
    /// Shared with forks: it outlasts a command, as each entry says which state of a file it is
    /// for.
    digests: Arc<FileDigests>,
}

#[derive(Clone)]
pub struct SourceTable {
    pub columns: Vec<Column>,
    /// Scans the rows, and is told of the query's filters.
    pub provider: Arc<dyn TableProvider>,
    pub bytes: u64,
    /// By the column's name.
    pub faults: Vec<(String, Error)>,
}

impl Sources {
    pub fn new(project: PathBuf, stores: Arc<Stores>) -> Self {
        Self {
            project,
            stores,
            footers: Arc::default(),
            listings: Mutex::default(),
            tables: Mutex::default(),
            queried: Mutex::default(),
            spellings: Mutex::default(),
            logs: Mutex::default(),
            digests: Arc::default(),
        }
    }

    /// For one more command, which lists the files anew.
    pub fn fork(&self) -> Self {
        Self {
            digests: self.digests.clone(),
            ..Self::new(self.project.clone(), self.stores.clone())
        }
    }

    pub fn open(&self, query: SourceQuery) -> Result<SourceTable> {
        let SourceQuery {
            source,
            expected,
            is_planned,
            ..
        } = query;
        let fold_names = query.folds_names();
        let key = TableKey {
            source: source.clone(),
            fold_names,
            expected: expected.to_vec(),
            is_planned,
        };
        // Usually the files are as expected, and the pass that found their types need not be
        // repeated.
        for earlier in [Vec::new(), expected.to_vec()] {
            let earlier = TableKey {
                expected: earlier,
                is_planned: false,
                ..key.clone()
            };
            let inspected = self
                .tables
                .lock()
                .get(&earlier)
                .and_then(|cell| cell.get().cloned());
            if let Some(Ok(table)) = inspected
                && table.columns == expected
            {
                return Ok(table);
            }
        }
        once(&self.tables, key, || {
            let options = query.options()?;
            let files = self.list(&source.paths)?;
            let request = SourceRequest {
                files: &files,
                options: &options,
                fold_names,
                expected,
                siblings: None,
            };
            kind_of(source.format).open(&request)
        })
    }

    /// The rows in the first `stamp.bytes` of one of the source's files. `None` where those are all
    /// that the source has.
    pub fn open_delta(&self, query: SourceQuery, stamp: &FileStamp) -> Result<Option<SourceTable>> {
        let SourceQuery {
            source, expected, ..
        } = query;
        let listed = self.list(&source.paths)?;
        let file = listed
            .iter()
            .find(|file| file.label == stamp.path)
            .ok_or_else(|| Error::no_file(&stamp.path))?;
        if listed.len() == 1 && file.bytes == stamp.bytes {
            return Ok(None);
        }
        let options = query.options()?;
        let fold_names = query.folds_names();
        let whole = SourceRequest {
            files: &listed,
            options: &options,
            fold_names,
            expected,
            siblings: None,
        };
        let siblings = || {
            once(&self.spellings, (source.clone(), fold_names), || {
                Ok(csv::spellings(&whole))
            })
        };
        let part = SourceFile {
            bytes: stamp.bytes,
            ..file.clone()
        };
        kind_of(source.format)
            .open_delta(
                &SourceRequest {
                    siblings: Some(&siblings),
                    ..whole
                },
                part,
            )
            .map(Some)
    }

    /// Whether a path or a glob names a file.
    pub fn has_file(&self, path: &str) -> Result<bool> {
        match self.list(&[path.to_owned()]) {
            Ok(_) => Ok(true),
            Err(error) if error.is_missing_file() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The command itself may have written a source, by `COPY` or in Python, and what follows is to
    /// read that.
    pub fn expect_replacements(&self) {
        self.queried.lock().clear();
    }

    fn list(&self, paths: &[String]) -> Result<Vec<SourceFile>> {
        once(&self.listings, paths.to_vec(), || self.find(paths))
    }

    /// Before the first query of the paths, forgets what is known of them if one of their files was
    /// replaced. A file that has only grown stays as it was listed, so that all batches see the
    /// same rows.
    pub fn notice_replacements(&self, paths: &[String]) {
        let mut queried = self.queried.lock();
        if !queried.insert(paths.to_vec()) {
            return;
        }
        let listed = self
            .listings
            .lock()
            .get(paths)
            .and_then(|cell| cell.get().cloned());
        if listed
            .is_some_and(|files| files.is_ok_and(|files| files.iter().any(SourceFile::is_replaced)))
        {
            self.listings.lock().remove(paths);
            self.tables
                .lock()
                .retain(|key, _| key.source.paths != paths);
        }
    }
}

fn once<K: Eq + std::hash::Hash, T: Clone>(
    cache: &Mutex<HashMap<K, Memo<T>>>,
    key: K,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let cell = cache.lock().entry(key).or_default().clone();
    cell.get_or_init(make).clone()
}

/// A CSV file with a header, whose bytes are in a snapshot.
pub struct Seed<'a> {
    pub path: &'a str,
    pub bytes: Bytes,
    pub options: &'a BTreeMap<String, Setting>,
    /// These overrule what the values suggest.
    pub types: &'a [Column],
}

impl Seed<'_> {
    pub fn open(self, expected: &[Column], parse_column: ColumnParser) -> Result<SourceTable> {
        let mut options = ReadOptions::read(FileFormat::Csv, self.options, parse_column)?;
        options.header = Some(true);
        options.is_seed = true;
        options.types.extend_from_slice(self.types);
        let files = [SourceFile::in_memory(self.path, self.bytes)];
        csv::open(&SourceRequest {
            files: &files,
            options: &options,
            fold_names: true,
            expected,
            siblings: None,
        })
    }
}
