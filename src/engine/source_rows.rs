//! Sources and seeds as rows that a query can read.

use bytes::Bytes;

use super::rows::Fit;
use super::scan::scan_of;
use super::{Engine, Rows};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Column, Kind, Model, Source};
use crate::snapshot::FileStamp;
use crate::sources::{Seed, SourceQuery, SourceTable};

impl Engine {
    /// The source's `columns` that no query could read, each with the reason.
    pub fn source_faults(
        &self,
        source: &Source,
        dialect: Dialect,
        columns: &[Column],
    ) -> Vec<(String, Error)> {
        self.open_source(source, dialect, columns, false)
            .map(|table| table.faults)
            .unwrap_or_default()
    }

    pub fn source_columns(
        &self,
        source: &Source,
        dialect: Dialect,
        expected: &[Column],
    ) -> Result<Vec<Column>> {
        Ok(self.open_source(source, dialect, expected, false)?.columns)
    }

    pub(super) fn source_rows<'e>(
        &'e self,
        source: &Source,
        dialect: Dialect,
        expected: &[Column],
    ) -> Result<Rows<'e>> {
        let table = self.open_source(source, dialect, expected, false)?;
        Ok(self
            .rows_in(&source.to_string(), &table)?
            .with_subtypes_of(&table.columns))
    }

    /// The rows with exactly the `planned` columns.
    pub(super) fn planned_source_rows<'e>(
        &'e self,
        source: &Source,
        dialect: Dialect,
        planned: &[Column],
    ) -> Result<Rows<'e>> {
        let table = self.open_source(source, dialect, planned, true)?;
        let rows = self.rows_in(&source.to_string(), &table)?;
        if table.columns == planned {
            Ok(rows.with_subtypes_of(planned))
        } else {
            rows.conform(planned, Fit::Lossless)
        }
    }

    /// The rows in the first `stamp.bytes` of one of the source's files.
    pub(super) fn file_rows<'e>(
        &'e self,
        (source, planned): &(Source, Vec<Column>),
        stamp: &FileStamp,
        dialect: Dialect,
    ) -> Result<Rows<'e>> {
        let parse_column = &|name: &str, sql: &str| self.option_column(name, sql);
        let query = SourceQuery {
            source,
            dialect,
            expected: planned,
            is_planned: true,
            parse_column,
        };
        match self.sources.open_delta(query, stamp)? {
            Some(table) => self.rows_in(&stamp.path, &table),
            None => self.planned_source_rows(source, dialect, planned),
        }
    }

    pub(super) fn seed_rows<'e>(
        &'e self,
        model: &Model,
        bytes: Bytes,
        expected: &[Column],
    ) -> Result<Rows<'e>> {
        self.read_seed(model, bytes, expected, &[])
    }

    /// The error of a seed whose cast has failed, with its line. A cast knows no lines, so the seed
    /// is read again with the types given to the reader.
    pub(super) fn misfit_in_seed(
        &self,
        model: &Model,
        bytes: Bytes,
        declared: &[Column],
    ) -> Option<Error> {
        let error = self
            .read_seed(model, bytes, declared, declared)
            .and_then(|rows| rows.sample(0))
            .err();
        error.filter(|error| {
            error.problems()[0]
                .place
                .as_ref()
                .is_some_and(|place| place.line > 0)
        })
    }

    fn read_seed<'e>(
        &'e self,
        model: &Model,
        bytes: Bytes,
        expected: &[Column],
        types: &[Column],
    ) -> Result<Rows<'e>> {
        let Kind::Seed { path, options, .. } = &model.kind else {
            return Err(Error::bug("only a seed has a seed file"));
        };
        let seed = Seed {
            path,
            bytes,
            options,
            types,
        };
        let table = seed.open(expected, &|name, sql| self.option_column(name, sql))?;
        Ok(Rows::named_by_schema(
            self,
            scan_of(path, table.provider)?,
            0,
        ))
    }

    fn open_source(
        &self,
        source: &Source,
        dialect: Dialect,
        expected: &[Column],
        is_planned: bool,
    ) -> Result<SourceTable> {
        let parse_column = &|name: &str, sql: &str| self.option_column(name, sql);
        self.sources.open(SourceQuery {
            source,
            dialect,
            expected,
            is_planned,
            parse_column,
        })
    }

    /// The `read_*` functions are DuckDB's, and so are the types in their options.
    fn option_column(&self, name: &str, sql: &str) -> Result<Column> {
        self.parse_column(name, sql, Dialect::DuckDb)
    }

    fn rows_in<'e>(&'e self, name: &str, table: &SourceTable) -> Result<Rows<'e>> {
        Ok(Rows::named_by_schema(
            self,
            scan_of(name, table.provider.clone())?,
            table.bytes,
        ))
    }

    /// Whether a path or a glob names a file.
    pub fn has_file(&self, path: &str) -> Result<bool> {
        self.sources.has_file(path)
    }

    pub fn expect_replaced_sources(&self) {
        self.sources.expect_replacements()
    }

    pub fn remember_stamps<'a>(&self, stamps: impl Iterator<Item = &'a FileStamp>) {
        self.sources.remember_stamps(stamps)
    }
}
