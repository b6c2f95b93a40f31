//! What an operation did to each model, and what its checks found. Kept for `activity_ttl`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{OpId, Operation, OperationKind, Outcome};
use crate::hash::Digest;
use crate::name::{EnvName, ModelName};
use crate::time::{IntervalSet, Timestamp};

/// What one operation did to one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelRun {
    pub op: OpId,
    pub model: ModelName,
    pub outcome: ModelOutcome,
    pub started_at: Timestamp,
    /// The intervals of the batches that passed their audits.
    pub intervals: IntervalSet,
    pub rows: u64,
    /// The size of the files that were written and kept.
    pub bytes: u64,
    pub seconds: f64,
    pub audits: Vec<AuditResult>,
    pub error: Option<String>,
    /// Why finished intervals were built again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<super::Reason>,
}

impl ModelRun {
    pub fn begin(op: OpId, model: &ModelName, started_at: Timestamp) -> Self {
        Self {
            op,
            model: model.clone(),
            outcome: ModelOutcome::Running,
            started_at,
            intervals: IntervalSet::default(),
            rows: 0,
            bytes: 0,
            seconds: 0.0,
            audits: Vec::new(),
            error: None,
            reasons: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelOutcome {
    Running,
    /// Its process ended, or its run had to stop, first.
    Interrupted,
    Built,
    /// It was due, and nothing that it reads had changed.
    Unchanged,
    /// It computed no rows, as a view does not, but audits ran.
    Audited,
    Failed,
    /// A model above it failed.
    Skipped,
}

/// One audit, over all of a model's batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditResult {
    pub name: String,
    /// Its position among the model's audits.
    pub position: usize,
    pub blocking: bool,
    pub failing_rows: u64,
    /// The first failing rows, each value as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<serde_json::Map<String, serde_json::Value>>,
}

impl AuditResult {
    pub fn finding(&self) -> String {
        let rows = if self.failing_rows == 1 {
            "row"
        } else {
            "rows"
        };
        format!(
            "found {} {rows}{}",
            self.failing_rows,
            if self.blocking {
                ""
            } else {
                ", and does not block"
            }
        )
    }
}

/// An operation's models, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// The models that it set out to build.
    pub due: u64,
    pub built: u64,
    pub failed: u64,
    pub skipped: u64,
    /// The models that had failed before, and were not tried.
    pub resting: u64,
    pub rows: u64,
    pub bytes: u64,
    pub seconds: f64,
    /// The models that a plan added, changed or removed.
    pub affected: u64,
    /// The names that a plan pointed at another snapshot or version.
    pub virtual_updates: u64,
}

impl Totals {
    pub fn with_runs<'a>(self, runs: impl Iterator<Item = &'a ModelRun> + Clone) -> Self {
        let count = |outcome| runs.clone().filter(|run| run.outcome == outcome).count() as u64;
        Self {
            built: count(ModelOutcome::Built),
            failed: count(ModelOutcome::Failed),
            skipped: count(ModelOutcome::Skipped),
            rows: runs.clone().map(|run| run.rows).sum(),
            bytes: runs.clone().map(|run| run.bytes).sum(),
            seconds: runs.fold(0.0, |sum, run| sum + run.seconds),
            ..self
        }
    }
}

/// One model's checks and profiles, as one operation found them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub op: OpId,
    pub environment: EnvName,
    pub model: ModelName,
    pub at: Timestamp,
    pub checks: Vec<CheckResult>,
    pub profiles: Vec<Statistic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub rule: String,
    pub dimension: Option<String>,
    pub outcome: CheckOutcome,
    pub value: Option<f64>,
    /// What was found, in words.
    pub message: String,
    /// Offending rows, each value as text.
    pub samples: Vec<serde_json::Map<String, serde_json::Value>>,
}

impl CheckResult {
    /// The message, followed by the rule unless that is the name of the check.
    pub fn finding(&self) -> String {
        if self.name == self.rule {
            self.message.clone()
        } else {
            format!("{} ({})", self.message, self.rule)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Pass,
    Warn,
    Fail,
    /// It could not be measured.
    Error,
}

impl CheckOutcome {
    pub const ALL: [Self; 4] = [Self::Pass, Self::Warn, Self::Fail, Self::Error];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
            Self::Error => "error",
        }
    }

    /// As in "5 passed, 1 failed".
    pub fn summary(inspections: &[Inspection]) -> String {
        let mut parts = Vec::new();
        for (outcome, words) in
            Self::ALL
                .into_iter()
                .zip(["passed", "warned", "failed", "could not run"])
        {
            let checks = inspections.iter().flat_map(|inspection| &inspection.checks);
            let count = checks.filter(|check| check.outcome == outcome).count();
            if count > 0 || outcome == Self::Pass {
                parts.push(format!("{count} {words}"));
            }
        }
        parts.join(", ")
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Error)
    }
}

/// One figure of a profile. A figure about the whole table has no column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistic {
    pub column: Option<String>,
    pub name: String,
    pub value: serde_json::Value,
}

/// Where a model's checks stand in an environment. It is all the history that judging them needs,
/// and never grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trends {
    pub environment: EnvName,
    pub model: ModelName,
    /// The execution time of the last checks.
    pub checked_as_of: Timestamp,
    /// By the check's name.
    pub checks: BTreeMap<String, Trend>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// What is measured. The values of another metric or filter are no history for this one.
    pub measure: Digest,
    /// The rows that `value` was measured on. Measuring them again adds nothing to `earlier`.
    pub rows: Digest,
    pub outcome: CheckOutcome,
    pub value: Option<f64>,
    /// Oldest first.
    pub earlier: Vec<f64>,
}

/// What all the operations of one kind have done in an environment. It outlives their records, as
/// counters must.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperationCounters {
    pub environment: EnvName,
    pub kind: OperationKind,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub totals: Totals,
    pub last_at: Timestamp,
    /// Stays set through operations that try nothing, or that pass over the failed models.
    pub last_failed: bool,
}

impl OperationCounters {
    /// The tally `before`, with one more finished operation counted.
    pub fn after(before: Option<Self>, operation: &Operation) -> Self {
        let Operation {
            environment,
            kind,
            outcome,
            totals: more,
            ..
        } = operation;
        let (mut outcomes, sum, had_failed) = before
            .map(|tally| (tally.outcomes, tally.totals, tally.last_failed))
            .unwrap_or_default();
        *outcomes.entry(*outcome).or_default() += 1;
        let totals = Totals {
            due: sum.due + more.due,
            built: sum.built + more.built,
            failed: sum.failed + more.failed,
            skipped: sum.skipped + more.skipped,
            resting: sum.resting + more.resting,
            rows: sum.rows + more.rows,
            bytes: sum.bytes + more.bytes,
            seconds: sum.seconds + more.seconds,
            affected: sum.affected + more.affected,
            virtual_updates: sum.virtual_updates + more.virtual_updates,
        };
        Self {
            environment: environment.clone(),
            kind: *kind,
            outcomes,
            totals,
            last_at: operation.finished_at.unwrap_or(operation.started_at),
            last_failed: *outcome == Outcome::Failure
                || (had_failed && (*outcome == Outcome::NothingToDo || more.resting > 0)),
        }
    }
}

/// Records of activity, to be stored together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub model_runs: Vec<ModelRun>,
    pub inspections: Vec<Inspection>,
    pub trends: Vec<Trends>,
    pub tallies: Vec<OperationCounters>,
}
