//! What SQL knows about a column beyond its stored values.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::sql::quote_text;

/// That of a list is that of its elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subtype {
    #[default]
    Plain,
    Json,
    Jsonb,
    /// In lower case, with hyphens.
    Uuid,
    /// With its labels in their order.
    Enum(Arc<[String]>),
    Collated(Collation),
    /// A TIME that a file gives in UTC, which DuckDB calls TIMETZ.
    InUtc,
    /// A BLOB of well-known binary.
    Geometry,
    /// A DECIMAL(38,0) that is no HUGEINT.
    Decimal,
    /// A Parquet source's TIMESTAMP that was found, not declared. It becomes a TIMESTAMP_NS if a
    /// file needs that.
    WholeMicroseconds,
    /// One for each field of a struct, or for the keys and the values of a map.
    Fields(Arc<[Subtype]>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collation {
    pub ignores_case: bool,
    pub ignores_accents: bool,
}

impl Subtype {
    pub fn of_fields(fields: impl IntoIterator<Item = Self>) -> Self {
        let fields: Arc<[Self]> = fields.into_iter().collect();
        if fields.iter().all(Self::is_plain) {
            Self::Plain
        } else {
            Self::Fields(fields)
        }
    }

    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    pub fn field(&self, index: usize) -> &Self {
        match self {
            Self::Fields(fields) => fields.get(index).unwrap_or(&Self::Plain),
            _ => &Self::Plain,
        }
    }
}

/// Lineage hashes this.
impl fmt::Display for Subtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain => f.write_str("VARCHAR"),
            Self::Json => f.write_str("JSON"),
            Self::Jsonb => f.write_str("JSONB"),
            Self::Uuid => f.write_str("UUID"),
            Self::InUtc => f.write_str("TIME WITH TIME ZONE"),
            Self::Geometry => f.write_str("GEOMETRY"),
            Self::Decimal => f.write_str("DECIMAL(38,0)"),
            Self::WholeMicroseconds => f.write_str("TIMESTAMP"),
            Self::Enum(labels) => {
                write!(
                    f,
                    "ENUM({})",
                    labels
                        .iter()
                        .map(|label| quote_text(label))
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Self::Collated(Collation {
                ignores_case,
                ignores_accents,
            }) => {
                let case = if *ignores_case { " NOCASE" } else { "" };
                write!(
                    f,
                    "COLLATE{case}{}",
                    if *ignores_accents { " NOACCENT" } else { "" }
                )
            }
            Self::Fields(fields) => {
                write!(
                    f,
                    "({})",
                    fields
                        .iter()
                        .map(Self::to_string)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
        }
    }
}
