//! The log of operations: plans, runs, reverts, checks, imports and repairs.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Totals, VersionId};
use crate::name::EnvName;
use crate::time::Timestamp;

/// Counts up from 1, in the order in which operations took the writer lock.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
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
    Check,
    Repair,
}

impl OperationKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Run => "run",
            Self::Revert => "revert",
            Self::Import => "import",
            Self::Check => "check",
            Self::Repair => "repair",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// As stored. A reader tells from the writer lock which of the next two it is.
    Unfinished,
    Running,
    Interrupted,
    Success,
    Failure,
    NothingToDo,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Success => "success",
            Self::Failure => "failure",
            Self::NothingToDo => "nothing_to_do",
        }
    }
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
    /// The versions that the environment already served and whose rows or stale marks the promotion
    /// changed.
    pub moved: BTreeSet<VersionId>,
    pub totals: Totals,
    /// The id of the process.
    pub process: u32,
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
            totals: Totals::default(),
            process: std::process::id(),
        }
    }
}
