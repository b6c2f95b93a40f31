//! What is kept of the rows that a model deduplicates, to know a later version of one whose file
//! has gone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::KeySet;
use crate::time::{IntervalSet, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VersionKeys {
    pub arrival: Arrival,
    /// The intervals whose keys are known. There are none if the model selects its key.
    pub recorded: IntervalSet,
    /// The intervals whose keys could not be recorded.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub failed: IntervalSet,
    /// The keys of each recorded interval that has any, by its start.
    pub keys: BTreeMap<Timestamp, KeySet>,
}

/// The keys of the versions that leave no row in the table, as a deletion does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tombstones {
    pub sets: Vec<KeySet>,
    /// The end of the rows of the files that have gone. It outlasts the marks of a loss, which go
    /// with the stored rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_until: Option<Timestamp>,
}

/// How a source's files are delivered. Once that is known it stays, however many files there are
/// later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival {
    #[default]
    Unknown,
    /// Files of changes. The query deduplicates across them all.
    Drops,
    /// Whole extracts, one at a time. Each is deduplicated by itself, and the table is their
    /// history.
    Extracts,
}

impl From<Arrival> for VersionKeys {
    fn from(arrival: Arrival) -> Self {
        Self {
            arrival,
            ..Self::default()
        }
    }
}

impl Tombstones {
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    pub fn note_gone(&mut self, until: Option<Timestamp>) {
        if !self.is_empty() {
            self.gone_until = self.gone_until.max(until);
        }
    }
}

impl VersionKeys {
    pub fn keys_in(&self, times: &IntervalSet) -> impl Iterator<Item = (&Timestamp, &KeySet)> {
        times
            .iter()
            .flat_map(|range| self.keys.range(range.start()..range.end()))
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
