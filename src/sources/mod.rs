//! Files outside the warehouse as tables: `read_parquet`, `read_csv`, `read_json` and seeds.
//!
//! Types are found from all of a source's values, never from a sample, so a late surprise loses no row. A plan fixes
//! them: an applied model reads its sources with the planned columns, and a value that does not fit is an error.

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
mod stream;
mod table_formats;

pub use file_digests::FileDigests;
pub use stream::{Emit, StreamedFile, table_of};

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use self::column_errors::{Faults, lacking};
use self::files::SourceFile;
use self::options::Options;
use crate::dialect::Dialect;
use crate::engine::{Engine, Fit, Rows, scan_of};
use crate::error::{Error, Result};
use crate::model::{Column, Format, Kind, Model, Setting, Source, Type, find_column, unused_name};
use crate::sql::NameCase;
use crate::storage::{Footers, Stores};
use bytes::Bytes;
use datafusion::catalog::TableProvider;
pub use encoding::decode_text;
use parking_lot::Mutex;

type Once<T> = Arc<OnceLock<Result<T>>>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct TableKey {
    source: Source,
    fold_names: bool,
    expected: Vec<Column>,
    is_planned: bool,
}

pub struct Sources {
    pub project: PathBuf,
    stores: Arc<Stores>,
    footers: Arc<Footers>,
    listings: Mutex<HashMap<Vec<String>, Once<Vec<SourceFile>>>>,
    tables: Mutex<HashMap<TableKey, Once<SourceTable>>>,
    /// The paths that a query has read, and that keep their listing for the rest of the command.
    queried: Mutex<HashSet<Vec<String>>>,
    spellings: Mutex<HashMap<(Source, bool), Once<csv::Spellings>>>,
    /// Whether each folder holds the log of a Delta or Iceberg table.
    logs: Mutex<HashMap<String, Once<bool>>>,
}

#[derive(Clone)]
struct SourceTable {
    columns: Vec<Column>,
    provider: Arc<dyn TableProvider>,
    bytes: u64,
    /// By the column's name.
    faults: Vec<(String, Error)>,
}

/// What a reader of any format is given.
struct Request<'a> {
    files: &'a [SourceFile],
    options: &'a Options,
    /// Unquoted names are lower case in this dialect, so plain headers are lowered to match.
    fold_names: bool,
    /// The columns as declared or as applied. They settle what the values leave open, such as an empty column's type.
    expected: &'a [Column],
    /// Where `files` are only some of the source's: how all of them spell their values.
    siblings: Option<&'a dyn Fn() -> Result<csv::Spellings>>,
}

impl Sources {
    pub fn new(project: PathBuf, stores: Arc<Stores>) -> Self {
        let (footers, listings, tables, queried, spellings, logs) = Default::default();
        Self { project, stores, footers, listings, tables, queried, spellings, logs }
    }

    fn list(&self, paths: &[String]) -> Result<Vec<SourceFile>> {
        once(&self.listings, paths.to_vec(), || self.find(paths))
    }

    /// Before the first query of the paths, forgets what is known of them if one of their files was replaced.
    /// A file that has only grown stays as it was listed, so that all batches see the same rows.
    pub fn notice_replacements(&self, paths: &[String]) {
        let mut queried = self.queried.lock();
        if !queried.insert(paths.to_vec()) {
            return;
        }
        let listed = self.listings.lock().get(paths).and_then(|cell| cell.get().cloned());
        if listed.is_some_and(|files| files.is_ok_and(|files| files.iter().any(SourceFile::is_replaced))) {
            self.listings.lock().remove(paths);
            self.tables.lock().retain(|key, _| key.source.paths != paths);
        }
    }
}

fn once<K: Eq + std::hash::Hash, T: Clone>(
    cache: &Mutex<HashMap<K, Once<T>>>,
    key: K,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let cell = cache.lock().entry(key).or_default().clone();
    cell.get_or_init(make).clone()
}

impl Engine {
    /// The command itself may have written a source, by `COPY` or in Python, and what follows is to read that.
    pub fn expect_replaced_sources(&self) {
        self.sources.queried.lock().clear();
    }

    /// The source's `columns` that no query could read, each with the reason.
    pub fn source_faults(&self, source: &Source, dialect: Dialect, columns: &[Column]) -> Vec<(String, Error)> {
        self.source(source, dialect, columns, false).map(|table| table.faults).unwrap_or_default()
    }

    pub fn source_columns(&self, source: &Source, dialect: Dialect, expected: &[Column]) -> Result<Vec<Column>> {
        Ok(self.source(source, dialect, expected, false)?.columns)
    }

    pub fn source_rows<'e>(&'e self, source: &Source, dialect: Dialect, expected: &[Column]) -> Result<Rows<'e>> {
        let table = self.source(source, dialect, expected, false)?;
        Ok(Rows::named_by_schema(self, scan_of(&source.to_string(), table.provider)?, table.bytes)
            .with_subtypes_of(&table.columns))
    }

    /// The rows with exactly the `planned` columns.
    pub fn planned_source_rows<'e>(
        &'e self,
        source: &Source,
        dialect: Dialect,
        planned: &[Column],
    ) -> Result<Rows<'e>> {
        let table = self.source(source, dialect, planned, true)?;
        let rows = Rows::named_by_schema(self, scan_of(&source.to_string(), table.provider)?, table.bytes);
        if table.columns == planned { Ok(rows.with_subtypes_of(planned)) } else { rows.conform(planned, Fit::Lossless) }
    }

    pub fn seed_rows<'e>(&'e self, model: &Model, bytes: Bytes, expected: &[Column]) -> Result<Rows<'e>> {
        self.read_seed(model, bytes, expected, &[])
    }

    /// A cast knows no lines, so a seed whose cast has failed is read again, with the types given to the reader.
    pub fn misfit_in_seed(&self, model: &Model, bytes: Bytes, declared: &[Column]) -> Option<Error> {
        let error = self.read_seed(model, bytes, declared, declared).and_then(|rows| rows.sample(0)).err();
        error.filter(|error| error.problems()[0].place.as_ref().is_some_and(|place| place.line > 0))
    }

    fn read_seed<'e>(&'e self, model: &Model, bytes: Bytes, expected: &[Column], types: &[Column]) -> Result<Rows<'e>> {
        let Kind::Seed { path, options, .. } = &model.kind else {
            return Err(Error::bug("only a seed has a seed file"));
        };
        let mut options = self.source_options(Format::Csv, options)?;
        options.header = Some(true);
        options.of_seed = true;
        options.types.extend_from_slice(types);
        let files = [SourceFile::in_memory(path, bytes)];
        let table =
            csv::open(&Request { files: &files, options: &options, fold_names: true, expected, siblings: None })?;
        Ok(Rows::named_by_schema(self, scan_of(path, table.provider)?, 0))
    }

    fn source_options(&self, format: Format, given: &BTreeMap<String, Setting>) -> Result<Options> {
        Options::read(format, given, &|name, sql| self.parse_column(name, sql, Dialect::DuckDb))
    }

    fn source(&self, source: &Source, dialect: Dialect, expected: &[Column], is_planned: bool) -> Result<SourceTable> {
        let tables = &self.sources.tables;
        let fold_names = dialect.syntax().names == NameCase::FoldedToLower;
        let key = TableKey { source: source.clone(), fold_names, expected: expected.to_vec(), is_planned };
        // Usually the files are as expected, and the pass that found their types need not be repeated.
        for earlier in [Vec::new(), expected.to_vec()] {
            let earlier = TableKey { expected: earlier, is_planned: false, ..key.clone() };
            let inspected = tables.lock().get(&earlier).and_then(|cell| cell.get().cloned());
            if let Some(table) = inspected.and_then(Result::ok).filter(|table| table.columns == expected) {
                return Ok(table);
            }
        }
        once(tables, key, || {
            let options = self.source_options(source.format, &source.options)?;
            let options = Options { is_planned, ..options };
            let files = self.sources.list(&source.paths)?;
            Request { files: &files, options: &options, fold_names, expected, siblings: None }.open(source.format)
        })
    }
}

impl Request<'_> {
    fn open(&self, format: Format) -> Result<SourceTable> {
        if format != Format::Parquet {
            for file in self.files {
                file.require_text(self.options.encoding)?;
            }
        }
        match format {
            Format::Parquet => parquet::open(self),
            Format::Csv => csv::open(self),
            Format::Json => json::open(self),
        }
    }

    /// The names of a file's columns as queries see them: trimmed, never empty and never alike.
    fn column_names<'n>(&self, written: impl Iterator<Item = &'n str>) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for (index, name) in written.map(str::trim).enumerate() {
            let is_plain = name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
            let name = match name {
                "" => format!("column{index}"),
                _ if self.options.normalize_names => {
                    let words =
                        name.split(|ch: char| !ch.is_alphanumeric() && ch != '_').filter(|word| !word.is_empty());
                    words.collect::<Vec<_>>().join("_").to_lowercase()
                }
                _ if self.fold_names && is_plain => name.to_ascii_lowercase(),
                _ => name.to_owned(),
            };
            names.push(unused_name(&name, names.iter()));
        }
        names
    }

    /// One list of columns for all files, which are matched by name.
    fn unite(
        &self,
        each_file: &[Vec<Column>],
        common: impl Fn(&Type, &Type) -> Type,
        faults: &mut Faults,
    ) -> Vec<Column> {
        let mut united: Vec<Column> = Vec::new();
        for column in each_file.iter().flatten() {
            match find_column(&united, &column.name) {
                Some(index) => united[index].of = common(&united[index].of, &column.of),
                None => united.push(column.clone()),
            }
        }
        if self.options.is_planned {
            let is_gone = |planned: &&Column| find_column(&united, &planned.name).is_none();
            let gone = self.expected.iter().filter(is_gone).filter(|planned| !self.is_in_path(&planned.name));
            united.extend(gone.cloned().collect::<Vec<_>>());
        }
        // A file with no record in it has no header either, and lacks nothing.
        let with_columns = self.files.iter().zip(each_file).filter(|(_, columns)| !columns.is_empty());
        for (file, columns) in with_columns.filter(|_| !self.options.union_by_name) {
            for missing in united.iter().filter(|column| find_column(columns, &column.name).is_none()) {
                faults.add(&missing.name, lacking(&file.label, &missing.name));
            }
        }
        united
    }

    /// The column as the plan fixed it, unless the call itself gives its type.
    fn planned(&self, name: &str) -> Option<&Column> {
        let is_fixed = self.options.is_planned && find_column(&self.options.types, name).is_none();
        find_column(self.expected, name).filter(|_| is_fixed).map(|index| &self.expected[index])
    }

    /// The type to read a column of text as, given the narrowest that holds its values.
    fn settle(&self, name: &str, found: Type) -> Type {
        if let Some(index) = find_column(&self.options.types, name) {
            return self.options.types[index].of.clone();
        }
        match find_column(self.expected, name).map(|index| &self.expected[index].of) {
            _ if self.options.all_varchar => Type::Text,
            Some(expected) if self.options.is_planned || holds(expected, &found) => expected.clone(),
            _ => found.or_known(&Type::Text),
        }
    }

    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}

/// Whether text whose narrowest type is `found` can be read as `expected`.
fn holds(expected: &Type, found: &Type) -> bool {
    match (expected, found) {
        (Type::Text, _) | (Type::Double, Type::Int(64)) => true,
        (Type::Decimal(38, scale), Type::Decimal(_, needed)) => needed <= scale,
        (Type::Decimal(_, 1..), Type::Int(_) | Type::Double | Type::Decimal(..)) => true,
        _ => found.fits(expected),
    }
}

/// The narrowest type that holds the values of both, if they are of one family.
fn wider(left: &Type, right: &Type) -> Option<Type> {
    let whole = Type::Decimal(38, 0);
    match (left, right) {
        _ if left.fits(right) => Some(right.clone()),
        _ if right.fits(left) => Some(left.clone()),
        (Type::Int(_) | Type::UInt(_), Type::Float | Type::Double)
        | (Type::Float | Type::Double, Type::Int(_) | Type::UInt(_)) => Some(Type::Double),
        (Type::Decimal(_, left), Type::Decimal(_, right)) => Some(Type::Decimal(38, *left.max(right))),
        (Type::Decimal(_, scale), Type::Int(_) | Type::UInt(_))
        | (Type::Int(_) | Type::UInt(_), Type::Decimal(_, scale)) => Some(Type::Decimal(38, *scale)),
        _ => (left.fits(&whole) && right.fits(&whole)).then_some(whole),
    }
}
