//! How a table's intervals depend on each other, which decides how much a change makes it build
//! again.

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::model::Kind;
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cadence {
    /// Each build replaces every row.
    Whole,
    /// Each interval can be built, and built again, by itself.
    Intervals { unit: Unit, lookback: u32 },
    /// Each interval builds on those before it.
    InOrder {
        unit: Unit,
        /// Whether the table can be replayed: building its intervals again from some point on, on
        /// top of the stored rows, gives what building them once would have. An SCD2 table cannot.
        replays: bool,
    },
}

impl Cadence {
    pub fn of(snapshot: &Snapshot) -> Self {
        let model = &snapshot.model;
        let unit = model.unit;
        match &model.kind {
            Kind::TimeRange { .. } if model.reads_itself => Self::InOrder {
                unit,
                replays: true,
            },
            Kind::TimeRange { .. } => Self::Intervals {
                unit,
                lookback: model.lookback,
            },
            Kind::UniqueKey {
                when_matched,
                merge_filter,
                ..
            } => Self::InOrder {
                unit,
                replays: when_matched.is_empty() && merge_filter.is_none() && !model.reads_itself,
            },
            Kind::Partition => Self::InOrder {
                unit,
                replays: !model.reads_itself,
            },
            Kind::Unmanaged | Kind::Scd2(_) => Self::InOrder {
                unit,
                replays: false,
            },
            Kind::Full
            | Kind::View
            | Kind::MaterializedView
            | Kind::Embedded
            | Kind::External
            | Kind::Audit
            | Kind::Seed { .. } => Self::Whole,
        }
    }

    pub fn replays(self) -> bool {
        matches!(self, Self::InOrder { replays: true, .. })
    }

    /// Whether the model is by key or by partition, and can be replayed.
    pub fn replays_merges(self, kind: &Kind) -> bool {
        kind.is_merged() && self.replays()
    }

    /// What must be built again to restate `times`.
    pub fn own(self, times: &IntervalSet) -> IntervalSet {
        match self {
            Self::Intervals { unit, .. } => times.widen(unit),
            Self::InOrder { .. } if !times.is_empty() => Interval::ALL.into(),
            _ => times.clone(),
        }
    }

    /// What must be built again when a parent changes at `times`.
    pub fn downstream(self, times: &IntervalSet) -> IntervalSet {
        match (self, times.span()) {
            (Self::Intervals { unit, lookback }, _) => times.widen(unit).extend(unit, 0, lookback),
            (
                Self::InOrder {
                    unit,
                    replays: true,
                },
                Some(span),
            ) => IntervalSet::between(unit.floor(span.start()), Timestamp::MAX),
            _ => self.own(times),
        }
    }
}
