//! What a model lacks, and what each part of that waits for, as `check_intervals` shows it.

use serde::Serialize;

use crate::name::ModelName;
use crate::time::{IntervalSet, Timestamp};

/// What keeps an interval from being built.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum Wait {
    /// The next run builds it.
    Nothing,
    Cron {
        until: Option<Timestamp>,
    },
    Signal {
        signal: String,
    },
    Resume,
    Retry,
    Parents {
        models: Vec<ModelName>,
    },
    /// Those before it; or, with `lookback`, the new one that it is built with.
    OtherIntervals,
    /// The table is prod's, so only a run of prod builds it.
    Prod,
}

/// Where one model stands.
#[derive(Clone, Debug, Serialize)]
pub struct Outlook {
    pub model: ModelName,
    pub missing: Vec<Missing>,
    /// When the clock next gives it work.
    pub next_due: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    pub intervals: IntervalSet,
    pub waits: Wait,
}

impl Missing {
    pub(super) fn new(intervals: impl Into<IntervalSet>, waits: Wait) -> Self {
        Self {
            intervals: intervals.into(),
            waits,
        }
    }

    /// Gives each part of `unbuilt` to the first of `causes` that covers it.
    pub(super) fn explain(mut unbuilt: IntervalSet, causes: Vec<Self>) -> Vec<Self> {
        let mut missing = Vec::new();
        for cause in causes {
            let intervals = unbuilt.intersect(&cause.intervals);
            if !intervals.is_empty() {
                unbuilt = unbuilt.without(&intervals);
                missing.push(Self {
                    intervals,
                    waits: cause.waits,
                });
            }
        }
        missing
    }
}
