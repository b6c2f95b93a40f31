//! The time that a query's rolling windows move along, with the buckets and the range that the
//! query gives it.

use crate::semantic::expression::Sql;
use crate::semantic::{Period, RollingWindow};

/// The column with the start of a bucket.
pub const BUCKET: &str = "\"#bucket\"";
/// The column with its end, where the buckets differ in length.
pub const BUCKET_END: &str = "\"#bucket_end\"";
/// Stands for the time in the SQL of `Buckets`.
pub const TIME: &str = "\"#time\"";
pub const MICROSECOND: &str = "INTERVAL '1 microsecond'";

pub struct TimeAxis {
    /// A local TIMESTAMP.
    pub time: Sql,
    pub buckets: Option<Buckets>,
    pub range: Option<AxisRange>,
}

pub struct Buckets {
    pub period: Period,
    /// The start of the bucket that holds `TIME`.
    pub start_of_time: String,
    /// The keys that describe a bucket: the position of each, and its SQL about `TIME`.
    pub keys: Vec<(usize, Sql)>,
    /// The periods that those keys name.
    pub periods: Vec<Period>,
}

/// The times that a query asks for. They select the buckets of a rolling measure, and the rows of
/// any other.
pub struct AxisRange {
    pub spans: Vec<TimeSpan>,
    /// What else a bucket must pass, as SQL about `BUCKET`.
    pub bucket_tests: Vec<String>,
    /// The range as a condition on rows.
    pub rows_within: Sql,
    /// False if a condition had too many spans to be among `spans`.
    pub is_complete: bool,
}

/// Half-open. Each end is SQL for a TIMESTAMP, or is open.
#[derive(Clone, Default)]
pub struct TimeSpan {
    pub start: Option<String>,
    pub end: Option<String>,
}

impl Buckets {
    /// The buckets that the one key at `position` makes.
    pub fn of_key(position: usize, time: &Sql, period: Period, start_of_time: String) -> Self {
        let keys = vec![(position, time.map(|_| start_of_time.clone()))];
        Self {
            period,
            start_of_time,
            keys,
            periods: vec![period],
        }
    }

    /// The finer of the two, described by the keys of both.
    pub fn merge(self, other: Self) -> Self {
        let (mut finer, coarser) = if other.period.seconds() < self.period.seconds() {
            (other, self)
        } else {
            (self, other)
        };
        finer.keys.extend(coarser.keys);
        finer.periods.extend(coarser.periods);
        finer
    }
}

impl TimeSpan {
    pub fn intersect(&self, other: &Self) -> Self {
        Self {
            start: extreme(
                "greatest",
                [&self.start, &other.start]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect(),
            ),
            end: extreme(
                "least",
                [&self.end, &other.end]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect(),
            ),
        }
    }

    /// `edge`, or NULL if the span is empty.
    fn unless_empty(&self, edge: &str) -> String {
        match (&self.start, &self.end) {
            (Some(start), Some(end)) => format!("CASE WHEN {start} < {end} THEN {edge} END"),
            _ => edge.to_owned(),
        }
    }

    fn meets_bucket(&self, period: Period) -> String {
        let bucket = Self {
            start: Some(BUCKET.to_owned()),
            end: Some(format!("{BUCKET} + {}", period.interval())),
        };
        let shared = self.intersect(&bucket);
        format!(
            "{} < {}",
            shared.start.unwrap_or_default(),
            shared.end.unwrap_or_default()
        )
    }
}

impl AxisRange {
    /// SQL for whether the bucket at `BUCKET` overlaps the range.
    pub fn meets_bucket(&self, period: Period) -> String {
        let met: Vec<String> = self
            .spans
            .iter()
            .map(|span| span.meets_bucket(period))
            .collect();
        let others: String = self
            .bucket_tests
            .iter()
            .map(|test| format!(" AND {test}"))
            .collect();
        format!("({}){others}", met.join(" OR "))
    }
}

impl TimeAxis {
    /// What the window is counted from. Without buckets, the range is the one bucket.
    pub fn anchor(&self, window: RollingWindow) -> Option<String> {
        if let Some(buckets) = &self.buckets {
            let end = format!("{BUCKET} + {}", buckets.period.interval());
            return Some(if window.from_start {
                BUCKET.to_owned()
            } else {
                end
            });
        }
        let edge = |span: &TimeSpan| {
            if window.from_start {
                span.start.clone()
            } else {
                span.end.clone()
            }
        };
        let spans = &self.range.as_ref()?.spans;
        if let [only] = &spans[..] {
            return edge(only);
        }
        let edges = spans
            .iter()
            .map(|span| Some(span.unless_empty(&edge(span)?)))
            .collect::<Option<_>>()?;
        extreme(
            if window.from_start {
                "least"
            } else {
                "greatest"
            },
            edges,
        )
    }
}

pub fn reads_bucket(sql: &Sql) -> bool {
    sql.text.contains(BUCKET) || sql.text.contains(BUCKET_END)
}

/// SQL for the `least` or the `greatest` of the times. `None` if there are none.
pub fn extreme(function: &str, mut times: Vec<String>) -> Option<String> {
    if times.len() > 1 {
        Some(format!("{function}({})", times.join(", ")))
    } else {
        times.pop()
    }
}
