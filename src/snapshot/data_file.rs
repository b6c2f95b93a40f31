//! A manifest's record of one Parquet file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hash::Digest;
use crate::model::{Column, Type};
use crate::time::Interval;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Relative to the warehouse, or in a cloned state a URL.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub checksum: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<FooterChecksum>,
    /// The times of its rows, in a table that has a time column.
    pub time: Option<Interval>,
    pub stats: BTreeMap<String, ColumnStats>,
    /// Set once the table's columns have changed: those of this file that still count, with the
    /// types that it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<Column>>,
    /// For each of `columns` that was renamed since, the name that it has in the file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stored_as: BTreeMap<String, String>,
}

/// A checksum of a file from `start` to its end, where the checksums of the rest are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FooterChecksum {
    pub start: u64,
    pub checksum: Digest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    pub nulls: u64,
    /// The least and greatest value of an integer, date or timestamp column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<(i64, i64)>,
}

impl DataFile {
    /// Whether `new_type` holds every value that the file has in `column`. Small integers fit a
    /// DOUBLE, which matters because a CSV column of whole numbers is BIGINT until its first
    /// fraction comes.
    pub(super) fn values_fit(&self, column: &Column, new_type: &Type) -> bool {
        if column.of.fits(new_type) {
            return true;
        }
        if (&column.of, new_type) != (&Type::Int(64), &Type::Double) {
            return false;
        }
        let Some(stats) = self.stats.get(&column.name) else {
            return false;
        };
        let is_exact = |value: i64| value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
        stats.nulls == self.rows
            || stats
                .range
                .is_some_and(|(least, greatest)| is_exact(least) && is_exact(greatest))
    }
}
