//! The statements of hooks, and those before and after a model's query.
//!
//! They can query, export, and keep plain tables of their own. A change to such a table is
//! expressed as a query for its new rows, made from the user's own tokens so that errors keep their
//! place.

mod reader;

use sqlparser::ast::Query;
use sqlparser::tokenizer::TokenWithSpan;

use super::{DeclaredColumn, FileFormat};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::name::ModelName;

pub enum Statement {
    Query(Box<Query>),
    Export {
        query: Box<Query>,
        path: String,
        format: FileFormat,
        header: bool,
        delimiter: u8,
        /// The statement runs outside prod, and prod would write the same file.
        is_prods: bool,
    },
    Create {
        table: ModelName,
        contents: Contents,
        replace: bool,
        if_absent: bool,
        temporary: bool,
    },
    /// With no `columns`, the query fills the table's in order.
    Insert {
        table: ModelName,
        columns: Vec<String>,
        query: Box<Query>,
    },
    /// UPDATE and DELETE: `query` gives the rows that remain. Its last columns are the new values
    /// for `updated`.
    Rewrite {
        table: ModelName,
        query: Box<Query>,
        updated: Vec<String>,
    },
    Alter {
        table: ModelName,
        change: Alteration,
    },
    Drop {
        table: ModelName,
        if_exists: bool,
    },
    /// With its first words.
    Skipped(String),
}

pub enum Contents {
    Columns(Vec<DeclaredColumn>),
    Query(Box<Query>),
}

pub enum Alteration {
    AddColumn {
        column: DeclaredColumn,
        if_absent: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
    },
}

impl Statement {
    pub fn read(tokens: &[TokenWithSpan], dialect: Dialect) -> Result<Self> {
        let start = tokens
            .first()
            .map_or(sqlparser::tokenizer::Span::empty(), |token| token.span);
        reader::StatementReader {
            rest: tokens,
            dialect,
        }
        .statement()
        .map_err(|error| error.at(start))
    }

    /// The table that it creates, changes or drops.
    pub fn target(&self) -> Option<&ModelName> {
        match self {
            Self::Create { table, .. }
            | Self::Insert { table, .. }
            | Self::Rewrite { table, .. }
            | Self::Alter { table, .. }
            | Self::Drop { table, .. } => Some(table),
            Self::Query(_) | Self::Export { .. } | Self::Skipped(_) => None,
        }
    }

    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Query(query)
            | Self::Export { query, .. }
            | Self::Create {
                contents: Contents::Query(query),
                ..
            }
            | Self::Insert { query, .. }
            | Self::Rewrite { query, .. } => Some(query),
            _ => None,
        }
    }
}
