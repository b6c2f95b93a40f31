//! The log of plans, runs and reverts.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::VersionId;
use crate::name::EnvName;
use crate::time::Timestamp;

/// Counts up from 1, in the order in which operations took the writer lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OpId(pub u64);

impl OpId {
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for OpId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Plan,
    Run,
    Revert,
    Import,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Still running, or killed.
    Unfinished,
    Success,
    Failure,
    NothingToDo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub id: OpId,
    pub kind: OperationKind,
    pub environment: EnvName,
    /// By the wall clock.
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub execution_time: Timestamp,
    pub outcome: Outcome,
    pub summary: String,
    pub error: Option<String>,
    /// Whether it switched the environment, which is what a revert can take back.
    pub promoted: bool,
    /// The versions that the environment already served and whose rows or stale marks the promotion changed.
    pub moved: BTreeSet<VersionId>,
}

impl Operation {
    pub fn begin(
        id: OpId,
        kind: OperationKind,
        environment: EnvName,
        execution_time: Timestamp,
        wall: Timestamp,
    ) -> Self {
        Self {
            id,
            kind,
            environment,
            started_at: wall,
            finished_at: None,
            execution_time,
            outcome: Outcome::Unfinished,
            summary: String::new(),
            error: None,
            promoted: false,
            moved: BTreeSet::new(),
        }
    }
}
