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

/// Of the versions that leave no row, as a deletion does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tombstones {
    pub sets: Vec<KeySet>,
    /// The end of the rows of the files that have gone. It outlasts the marks of a loss, which go with the stored rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_until: Option<Timestamp>,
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

impl Tombstones {
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    pub fn note_gone(&mut self, until: Option<Timestamp>) {
        self.gone_until = self.gone_until.max(until.filter(|_| !self.is_empty()));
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
