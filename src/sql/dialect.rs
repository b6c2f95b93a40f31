//! The SQL dialects, and how each one matches names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sqlparser::ast::Ident;

use crate::error::{Error, Result};

/// `"#duckdb"('a / b')` is an expression in DuckDB's dialect inside SQL of another. Only the semantic layer writes it.
pub const IN_DUCKDB: &str = "\"#duckdb\"";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    DuckDb,
    Postgres,
    DataFusion,
}

impl Dialect {
    /// The name that an identifier gives to a column or an alias.
    pub fn spell(self, ident: &Ident) -> String {
        if self == Self::DuckDb || ident.quote_style.is_some() {
            ident.value.clone()
        } else {
            ident.value.to_ascii_lowercase()
        }
    }

    /// Whether two spelled names are the same name. DuckDB ignores case even inside quotes.
    pub fn same_name(self, left: &str, right: &str) -> bool {
        if self == Self::DuckDb { left.eq_ignore_ascii_case(right) } else { left == right }
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Names match as the database itself matches them, so the settings of SQLMesh's own parser say nothing here.
        match text.split(',').next().unwrap_or(text).trim().to_lowercase().as_str() {
            "duckdb" | "" => Ok(Self::DuckDb),
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "datafusion" => Ok(Self::DataFusion),
            other => Err(Error::invalid(format!("the dialect `{other}` is not supported"))
                .hint("the dialects are duckdb, postgres and datafusion")),
        }
    }
}

/// Fingerprints hash this.
impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DuckDb => "duckdb",
            Self::Postgres => "postgres",
            Self::DataFusion => "datafusion",
        })
    }
}
