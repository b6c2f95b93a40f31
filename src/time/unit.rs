//! The length of a model's intervals, and calendar arithmetic in it. Results saturate at the ends
//! of time.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Interval, Timestamp, civil, instant};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    FiveMinute,
    QuarterHour,
    HalfHour,
    Hour,
    Day,
    Month,
    Year,
}

impl Unit {
    const ALL: [Self; 7] = [
        Self::FiveMinute,
        Self::QuarterHour,
        Self::HalfHour,
        Self::Hour,
        Self::Day,
        Self::Month,
        Self::Year,
    ];

    /// The longest unit that always fits into `seconds`, else the shortest.
    pub fn fitting(seconds: i64) -> Self {
        Self::ALL
            .into_iter()
            .rfind(|unit| unit.shortest_seconds() <= seconds)
            .unwrap_or(Self::FiveMinute)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::FiveMinute => "five_minute",
            Self::QuarterHour => "quarter_hour",
            Self::HalfHour => "half_hour",
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    fn shortest_seconds(self) -> i64 {
        match self {
            Self::FiveMinute => 300,
            Self::QuarterHour => 900,
            Self::HalfHour => 1800,
            Self::Hour => 3600,
            Self::Day => 86_400,
            Self::Month => 28 * 86_400,
            Self::Year => 365 * 86_400,
        }
    }

    /// The number of the unit that holds `at`.
    fn index(self, at: Timestamp) -> i64 {
        match self {
            Self::Year => civil(at).year().into(),
            Self::Month => i64::from(civil(at).year()) * 12 + i64::from(civil(at).month()) - 1,
            _ => (at.as_second() - i64::from(at.subsec_nanosecond() < 0))
                .div_euclid(self.shortest_seconds()),
        }
    }

    fn start_of(self, index: i64) -> Timestamp {
        let first_of = |year: i64, month: i64| {
            Some(instant(
                Date::new(year.try_into().ok()?, month.try_into().ok()?, 1)
                    .ok()?
                    .into(),
            ))
        };
        let start = match self {
            Self::Year => first_of(index, 1),
            Self::Month => first_of(index.div_euclid(12), index.rem_euclid(12) + 1),
            _ => Timestamp::from_second(index.saturating_mul(self.shortest_seconds())).ok(),
        };
        start.unwrap_or(if index < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
    }

    pub fn floor(self, at: Timestamp) -> Timestamp {
        self.add(at, 0)
    }

    pub fn ceil(self, at: Timestamp) -> Timestamp {
        if self.floor(at) == at {
            at
        } else {
            self.add(at, 1)
        }
    }

    /// The start of the unit `count` units after the one that holds `at`.
    pub fn add(self, at: Timestamp, count: i64) -> Timestamp {
        self.start_of(self.index(at).saturating_add(count))
    }

    /// How many units the interval touches.
    pub fn count(self, interval: Interval) -> u64 {
        self.index(self.ceil(interval.end()))
            .abs_diff(self.index(interval.start()))
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|unit| unit.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                Error::invalid(format!("`{text}` is not an interval unit")).hint(format!(
                    "the units are {}",
                    Self::ALL.map(Self::name).join(", ")
                ))
            })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_instant_lies_in_exactly_one_unit(
            micros in -4_000_000_000_000_000..4_000_000_000_000_000i64,
            unit in prop::sample::select(&Unit::ALL),
            count in 1..500i64,
        ) {
            let at = Timestamp::from_microsecond(micros).unwrap();
            let start = unit.floor(at);
            prop_assert!(start <= at && at < unit.add(start, 1));
            prop_assert_eq!(unit.ceil(start), start);
            prop_assert_eq!(unit.add(unit.add(start, count), -count), start);
            let span = Interval::new(start, unit.add(start, count)).unwrap();
            prop_assert_eq!(unit.count(span), count as u64);
        }
    }

    #[test]
    fn months_follow_the_calendar_and_the_ends_of_time_hold() {
        let at = |text: &str| text.parse::<Timestamp>().unwrap();
        assert_eq!(
            Unit::Month.add(at("2024-01-31T10:00:00Z"), 2),
            at("2024-03-01T00:00:00Z")
        );
        assert_eq!(Unit::Year.add(Timestamp::MAX, 5), Timestamp::MAX);
        assert_eq!(Unit::Day.add(Timestamp::MIN, -5), Timestamp::MIN);
    }
}
