//! How a model's rows are kept and refreshed.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Setting;
use crate::hash::Digest;

/// SQL in it is in the model's dialect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Full,
    View,
    /// Stored and refreshed as FULL is.
    MaterializedView,
    /// A view that takes the interval of whichever model reads it.
    Embedded,
    /// Files under a name. Like a view, it stores nothing.
    External,
    /// A standalone audit: a view of the rows that fail it.
    Audit,
    Seed {
        path: String,
        content: Digest,
        options: BTreeMap<String, Setting>,
    },
    TimeRange {
        time_column: String,
        /// How text or a number is read as time, as strftime spells it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        format: Option<String>,
    },
    UniqueKey {
        key: Vec<String>,
        when_matched: Vec<Matched>,
        merge_filter: Option<String>,
    },
    /// By the model's `partitioned_by`.
    Partition,
    Unmanaged,
    Scd2(Box<Scd2>),
}

/// `WHEN MATCHED AND condition THEN action`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matched {
    pub condition: String,
    pub action: MatchAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MatchAction {
    /// Each column with its new value.
    Set(Vec<(String, String)>),
    SetAll,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scd2 {
    pub key: Vec<String>,
    /// What makes a new version: a difference in these, in any column if there are none, or else a
    /// later `updated_at`.
    pub compared: Option<Vec<String>>,
    /// The column that says when a row changed. Without one, that is the execution time.
    pub updated_at: Option<String>,
    pub valid_from: String,
    pub valid_to: String,
    pub time_type: String,
    pub closes_deleted: bool,
    /// The first versions start when they changed, not in 1970.
    pub starts_at_change: bool,
}

impl Kind {
    /// Whether the model has rows of its own, rather than a query that readers run.
    pub fn is_stored(&self) -> bool {
        !matches!(
            self,
            Self::View | Self::Embedded | Self::External | Self::Audit
        )
    }

    pub fn is_incremental(&self) -> bool {
        self.is_merged() || self.time_column().is_some()
    }

    /// Whether a batch's row takes the place of the stored one with its key, whatever the two hold.
    pub fn replaces_by_key(&self) -> bool {
        matches!(
            self,
            Self::UniqueKey { when_matched, merge_filter: None, .. } if when_matched.is_empty()
        )
    }

    /// Whether a batch is worked into all the rows before it, rather than taking the place of its
    /// own interval.
    pub fn is_merged(&self) -> bool {
        match self {
            Self::UniqueKey { .. } | Self::Partition | Self::Unmanaged | Self::Scd2(_) => true,
            Self::Full
            | Self::View
            | Self::MaterializedView
            | Self::Embedded
            | Self::External
            | Self::Audit
            | Self::Seed { .. }
            | Self::TimeRange { .. } => false,
        }
    }

    /// Whether its rows record what the sources once held, so that no rebuild could bring them
    /// back.
    pub fn has_history(&self) -> bool {
        matches!(self, Self::Unmanaged | Self::Scd2(_))
    }

    /// Whether a table that was built as `old` can go on as this.
    pub fn continues(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::UniqueKey { key, .. }, Self::UniqueKey { key: old, .. }) => key == old,
            (Self::Scd2(new), Self::Scd2(old)) => {
                (&new.key, &new.valid_from, &new.valid_to)
                    == (&old.key, &old.valid_from, &old.valid_to)
            }
            _ => self == old,
        }
    }

    /// The key by which a batch is merged, unless that is the model's `partitioned_by`.
    pub fn key(&self) -> Option<&[String]> {
        match self {
            Self::UniqueKey { key, .. } => Some(key),
            Self::Scd2(scd2) => Some(&scd2.key),
            _ => None,
        }
    }

    pub fn seed_content(&self) -> Option<Digest> {
        match self {
            Self::Seed { content, .. } => Some(*content),
            _ => None,
        }
    }

    pub fn time_column(&self) -> Option<&str> {
        match self {
            Self::TimeRange { time_column, .. } => Some(time_column),
            _ => None,
        }
    }

    /// The columns that the table has beyond those of the query.
    pub fn added_columns(&self) -> Vec<&str> {
        if let Self::Scd2(scd2) = self {
            vec![&scd2.valid_from, &scd2.valid_to]
        } else {
            Vec::new()
        }
    }
}

/// Fingerprints hash this.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "FULL",
            Self::View | Self::MaterializedView => "VIEW",
            Self::Embedded => "EMBEDDED",
            Self::External => "EXTERNAL",
            Self::Audit => "AUDIT",
            Self::Seed { .. } => "SEED",
            Self::TimeRange { .. } => "INCREMENTAL_BY_TIME_RANGE",
            Self::UniqueKey { .. } => "INCREMENTAL_BY_UNIQUE_KEY",
            Self::Partition => "INCREMENTAL_BY_PARTITION",
            Self::Unmanaged => "INCREMENTAL_UNMANAGED",
            Self::Scd2(scd2) if scd2.compared.is_some() => "SCD_TYPE_2_BY_COLUMN",
            Self::Scd2(_) => "SCD_TYPE_2_BY_TIME",
        })
    }
}
