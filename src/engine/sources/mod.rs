//! Files outside the warehouse as tables: `read_parquet`, `read_csv`, `read_json` and seeds.
//!
//! Types are found from all of a source's values, never from a sample, so a late surprise loses no row.

mod csv;
mod dates;
mod files;
mod json;
mod listing;
mod numbers;
mod options;
mod parquet;
mod path_columns;
mod stamps;
mod stream;

pub(super) use stamps::FileDigests;
pub(super) use stream::{Emit, StreamedFile, table_of};

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use datafusion::catalog::TableProvider;
use files::SourceFile;
pub use files::decode_text;
use options::Options;
use parking_lot::Mutex;

use super::scan::scan_of;
use super::{Engine, Rows};
use crate::error::{Error, Result};
use crate::model::{Column, Format, Kind, Model, Source, Type, find_column, unused_name};
use crate::sql::Dialect;
use crate::storage::{Footers, Stores};

type Once<T> = Arc<OnceLock<Result<T>>>;
/// A source, whether its names are folded, and the columns that it is expected to have.
type TableKey = (Source, bool, Vec<Column>);

pub struct Sources {
    pub project: PathBuf,
    stores: Arc<Stores>,
    footers: Arc<Footers>,
    listings: Mutex<HashMap<Vec<String>, Once<Vec<SourceFile>>>>,
    tables: Mutex<HashMap<TableKey, Once<SourceTable>>>,
}

#[derive(Clone)]
struct SourceTable {
    columns: Vec<Column>,
    provider: Arc<dyn TableProvider>,
    bytes: u64,
}

/// What a reader of any format is given.
struct Request<'a> {
    files: &'a [SourceFile],
    options: &'a Options,
    /// Unquoted names are lower case in this dialect, so plain headers are lowered to match.
    fold_names: bool,
    /// The columns as declared or as applied. They settle what the values leave open, such as an empty column's type.
    expected: &'a [Column],
}

impl Sources {
    pub fn new(project: PathBuf, stores: Arc<Stores>) -> Self {
        Self { project, stores, footers: Arc::default(), listings: Mutex::default(), tables: Mutex::default() }
    }

    fn list(&self, paths: &[String]) -> Result<Vec<SourceFile>> {
        once(&self.listings, paths.to_vec(), || self.find(paths))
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
    pub fn source_columns(&self, source: &Source, dialect: Dialect, expected: &[Column]) -> Result<Vec<Column>> {
        Ok(self.source(source, dialect, expected)?.columns)
    }

    pub(super) fn source_rows<'e>(
        &'e self,
        source: &Source,
        dialect: Dialect,
        expected: &[Column],
    ) -> Result<Rows<'e>> {
        let table = self.source(source, dialect, expected)?;
        Ok(Rows::named_by_schema(self, scan_of(&source.to_string(), table.provider)?, table.bytes))
    }

    pub(super) fn seed_rows<'e>(&'e self, model: &Model, bytes: Bytes, expected: &[Column]) -> Result<Rows<'e>> {
        self.read_seed(model, bytes, expected, &[])
    }

    /// A cast knows no lines, so a seed whose cast has failed is read again, with the types given to the reader.
    pub(super) fn misfit_in_seed(&self, model: &Model, bytes: Bytes, declared: &[Column]) -> Option<Error> {
        let error = self.read_seed(model, bytes, declared, declared).and_then(|rows| rows.sample(0)).err();
        error.filter(|error| error.problems()[0].place.as_ref().is_some_and(|place| place.line > 0))
    }

    fn read_seed<'e>(&'e self, model: &Model, bytes: Bytes, expected: &[Column], types: &[Column]) -> Result<Rows<'e>> {
        let Kind::Seed { path, options, .. } = &model.kind else {
            return Err(Error::bug("only a seed has a seed file"));
        };
        let mut options = Options::read(Format::Csv, options, &|sql| self.parse_type(sql, Dialect::DuckDb))?;
        (options.header, options.of_seed) = (Some(true), true);
        options.types.extend_from_slice(types);
        let files = [SourceFile::in_memory(path, bytes)];
        let table = csv::open(&Request { files: &files, options: &options, fold_names: true, expected })?;
        Ok(Rows::named_by_schema(self, scan_of(path, table.provider)?, 0))
    }

    fn source(&self, source: &Source, dialect: Dialect, expected: &[Column]) -> Result<SourceTable> {
        let tables = &self.sources.tables;
        let fold_names = dialect != Dialect::DuckDb;

        let open = |expected: &[Column]| {
            once(tables, (source.clone(), fold_names, expected.to_vec()), || {
                let options =
                    Options::read(source.format, &source.options, &|sql| self.parse_type(sql, Dialect::DuckDb))?;
                let request =
                    Request { files: &self.sources.list(&source.paths)?, options: &options, fold_names, expected };
                match source.format {
                    Format::Parquet => parquet::open(&request),
                    Format::Csv => csv::open(&request),
                    Format::Json => json::open(&request),
                }
            })
        };
        // Usually the files are as expected, and the pass that found their types need not be repeated.
        let inspected =
            tables.lock().get(&(source.clone(), fold_names, Vec::new())).and_then(|cell| cell.get().cloned());
        inspected.and_then(Result::ok).filter(|table| table.columns == expected).map_or_else(|| open(expected), Ok)
    }
}

impl Request<'_> {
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
    fn unite(&self, each_file: &[Vec<Column>], common: impl Fn(&Type, &Type) -> Option<Type>) -> Result<Vec<Column>> {
        let mut united: Vec<Column> = Vec::new();
        for (file, columns) in self.files.iter().zip(each_file) {
            for column in columns {
                let Some(index) = find_column(&united, &column.name) else {
                    united.push(column.clone());
                    continue;
                };
                let earlier = &mut united[index].of;
                *earlier = common(earlier, &column.of).ok_or_else(|| {
                    let (name, of) = (&column.name, &column.of);
                    Error::invalid(format!("`{name}` is {of} in {}, but {earlier} in the files before it", file.label))
                })?;
            }
        }
        // A file with nothing in it has no header either, and lacks nothing.
        let with_columns = self.files.iter().zip(each_file).filter(|(_, columns)| !columns.is_empty());
        for (file, columns) in with_columns.filter(|_| !self.options.union_by_name) {
            if let Some(missing) = united.iter().find(|column| find_column(columns, &column.name).is_none()) {
                return Err(Error::invalid(format!(
                    "{} lacks the column `{}`, which other files have",
                    file.label, missing.name
                ))
                .hint("to read it as NULL there, add `union_by_name = true`"));
            }
        }
        Ok(united)
    }

    /// The type to read a column of text as, given the narrowest that holds its values.
    fn settle(&self, name: &str, found: Type) -> Type {
        if let Some(index) = find_column(&self.options.types, name) {
            return self.options.types[index].of.clone();
        }
        let is_number = |of: &Type| matches!(of, Type::Int(_) | Type::Double | Type::Decimal(..));
        match find_column(self.expected, name).map(|index| &self.expected[index].of) {
            _ if self.options.all_varchar => Type::Text,
            Some(expected) if *expected == Type::Text || found.fits(expected) => expected.clone(),
            Some(expected @ Type::Double) if found == Type::Int(64) => expected.clone(),
            Some(expected @ Type::Decimal(_, 1..)) if is_number(&found) => expected.clone(),
            _ => found.or_known(&Type::Text),
        }
    }

    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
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
