//! What is kept of the rows that a model deduplicates, to know a later version of one whose file has gone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::KeySet;
use crate::time::{IntervalSet, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VersionKeys {
    pub arrival: Arrival,
    /// The intervals whose keys are known. There are none if the model selects its key.
    pub recorded: IntervalSet,
    /// Those for which looking for them has failed.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub failed: IntervalSet,
    /// By the start of each recorded one that has any.
    pub keys: BTreeMap<Timestamp, KeySet>,
}

/// How the files come. Once it is known it stays, however many there are at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival {
    #[default]
    Unknown,
    /// The query chooses among the rows of them all.
    Drops,
    /// One at a time. Each is deduplicated by itself, and the table is their history.
    Extracts,
}

impl From<Arrival> for VersionKeys {
    fn from(arrival: Arrival) -> Self {
        Self { arrival, ..Self::default() }
    }
}

impl VersionKeys {
    pub fn keys_in(&self, times: &IntervalSet) -> impl Iterator<Item = (&Timestamp, &KeySet)> {
        times.iter().flat_map(|range| self.keys.range(range.start()..range.end()))
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
