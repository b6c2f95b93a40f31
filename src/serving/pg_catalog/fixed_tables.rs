//! The tables of PostgreSQL's catalog that say nothing about the data. Most have no rows.
//!
//! `record.py` writes `fixed_tables.json` from a real database.

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::Grid;
use crate::model::{Column, Type};

static TABLES: LazyLock<HashMap<String, FixedTable>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("fixed_tables.json")).expect("record.py wrote it")
});

#[derive(Deserialize)]
struct FixedTable {
    columns: IndexMap<String, ColumnType>,
    rows: Vec<Vec<Value>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ColumnType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Text,
}

impl From<ColumnType> for Type {
    fn from(of: ColumnType) -> Self {
        match of {
            ColumnType::Boolean => Self::Boolean,
            ColumnType::SmallInt => Self::Int(16),
            ColumnType::Integer => Self::Int(32),
            ColumnType::BigInt => Self::Int(64),
            ColumnType::Real => Self::Float,
            ColumnType::Text => Self::Text,
        }
    }
}

pub fn fixed_table(name: &str) -> Option<Grid> {
    let table = TABLES.get(name)?;
    let columns = table
        .columns
        .iter()
        .map(|(name, of)| Column::new(name, Type::from(*of)));
    Some(Grid {
        columns: columns.collect(),
        rows: table.rows.clone(),
    })
}

pub fn has_fixed_rows(name: &str) -> bool {
    TABLES.get(name).is_some_and(|table| !table.rows.is_empty())
}
