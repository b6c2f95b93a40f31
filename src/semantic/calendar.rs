//! Buckets of time, and the dates that a query names, in its own time zone.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span};
use serde::{Deserialize, Serialize};

use crate::dialect::{BucketFunction, Dialect, ZoneConversion};
use crate::error::{Error, Result};
use crate::sql::quote_text;
use crate::time::Timestamp;

/// A Monday that begins a year, so that weeks and months are counted from where people expect.
const ORIGIN: &str = "CAST('2001-01-01' AS TIMESTAMP)";
const LONGEST_PERIOD: i32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grain {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

/// A length of time, such as `7 days`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Period {
    pub count: i32,
    pub grain: Grain,
}

/// Half-open, in local time.
pub type DateRange = (DateTime, DateTime);

/// The time zone and the clock of one query.
#[derive(Clone)]
pub struct Calendar {
    zone: TimeZone,
    now: Timestamp,
    /// Whether a date was asked for that moves with the clock.
    pub is_relative: bool,
}

impl Grain {
    pub const ALL: [Self; 8] = [
        Self::Second,
        Self::Minute,
        Self::Hour,
        Self::Day,
        Self::Week,
        Self::Month,
        Self::Quarter,
        Self::Year,
    ];

    pub fn name(self) -> &'static str {
        [
            "second", "minute", "hour", "day", "week", "month", "quarter", "year",
        ][self as usize]
    }

    fn floor(self, at: DateTime) -> Result<DateTime, jiff::Error> {
        let day = at.date();
        let time = |minute, second| Time::new(at.hour(), minute, second, 0);
        Ok(match self {
            Self::Second => day.to_datetime(time(at.minute(), at.second())?),
            Self::Minute => day.to_datetime(time(at.minute(), 0)?),
            Self::Hour => day.to_datetime(time(0, 0)?),
            Self::Day => day.into(),
            Self::Week => Self::Day.add(
                day.into(),
                -i64::from(day.weekday().to_monday_zero_offset()),
            )?,
            Self::Month => day.first_of_month().into(),
            Self::Quarter => Self::Month.add(
                day.first_of_month().into(),
                -i64::from((day.month() - 1) % 3),
            )?,
            Self::Year => day.first_of_year().into(),
        })
    }

    fn add(self, at: DateTime, count: i64) -> Result<DateTime, jiff::Error> {
        let span = Span::new();
        at.checked_add(match self {
            Self::Second => span.try_seconds(count),
            Self::Minute => span.try_minutes(count),
            Self::Hour => span.try_hours(count),
            Self::Day => span.try_days(count),
            Self::Week => span.try_weeks(count),
            Self::Month => span.try_months(count),
            Self::Quarter => span.try_months(count * 3),
            Self::Year => span.try_years(count),
        }?)
    }
}

impl FromStr for Grain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|grain| grain.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                Error::invalid(format!("`{text}` is not a granularity")).hint(format!(
                    "use one of: {}",
                    Self::ALL.map(Self::name).join(", ")
                ))
            })
    }
}

impl Period {
    pub fn interval(self) -> String {
        let (count, grain) = if self.grain == Grain::Quarter {
            (self.count * 3, Grain::Month)
        } else {
            (self.count, self.grain)
        };
        format!("INTERVAL '{count} {}s'", grain.name())
    }

    /// Months have their average length, so this is only good for telling the longer of two
    /// periods.
    pub(super) fn seconds(self) -> i64 {
        const MONTH: i64 = 2_629_800;
        i64::from(self.count)
            * [1, 60, 3600, 86_400, 604_800, MONTH, 3 * MONTH, 12 * MONTH][self.grain as usize]
    }

    /// Whether each such period lies within one `other`, as a day does in a month and a week does
    /// not.
    pub(super) fn nests_in(self, other: Self) -> bool {
        let unit = if self.grain < Grain::Month && other.grain >= Grain::Month {
            Grain::Day
        } else {
            other.grain
        };
        self == other || Self::from(unit).seconds().checked_rem(self.seconds()) == Some(0)
    }

    /// The start of the bucket that holds `time`, which is a TIMESTAMP.
    pub fn bucket(self, time: &str, dialect: Dialect) -> String {
        let months = match self.grain {
            Grain::Month => Some(self.count),
            Grain::Quarter => Some(self.count * 3),
            Grain::Year => Some(self.count * 12),
            _ => None,
        };
        match (dialect.rules().generated.buckets, months) {
            _ if self.count == 1 => format!("date_trunc('{}', {time})", self.grain.name()),
            (BucketFunction::TimeBucket, _) => {
                format!("time_bucket({}, {time}, {ORIGIN})", self.interval())
            }
            (BucketFunction::DateBinWithoutMonths, Some(months)) => {
                let since = format!(
                    "(date_part('year', {time}) - 2001) * 12 + date_part('month', {time}) - 1"
                );
                format!("({ORIGIN} + floor(({since}) / {months}) * {months} * INTERVAL '1 month')")
            }
            (BucketFunction::DateBin | BucketFunction::DateBinWithoutMonths, _) => {
                format!("date_bin({}, {time}, {ORIGIN})", self.interval())
            }
        }
    }
}

impl From<Grain> for Period {
    fn from(grain: Grain) -> Self {
        Self { count: 1, grain }
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let (count, unit) = text.trim().split_once(' ')?;
            let count = count
                .parse()
                .ok()
                .filter(|count| (-LONGEST_PERIOD..=LONGEST_PERIOD).contains(count))?;
            Some(Self {
                count,
                grain: unit.trim().trim_end_matches(['s', 'S']).parse().ok()?,
            })
        };
        read().ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a length of time")).hint("write it as `7 days`")
        })
    }
}

impl TryFrom<String> for Period {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}{}",
            self.count,
            self.grain.name(),
            if self.count == 1 { "" } else { "s" }
        )
    }
}

impl Calendar {
    pub fn utc() -> Self {
        Self {
            zone: TimeZone::UTC,
            now: Timestamp::UNIX_EPOCH,
            is_relative: false,
        }
    }

    pub fn new(zone: Option<&str>, now: Timestamp) -> Result<Self> {
        let zone = match zone {
            Some(name) if !name.eq_ignore_ascii_case("utc") => {
                crate::time::zone(name).ok_or_else(|| {
                    Error::invalid(format!("`{name}` is not a time zone"))
                        .hint("name one such as Europe/Berlin")
                })?
            }
            _ => TimeZone::UTC,
        };
        Ok(Self {
            zone,
            now,
            is_relative: false,
        })
    }

    /// SQL that converts `time`, a TIMESTAMP in UTC, to this zone.
    pub fn local(&self, time: &str, dialect: Dialect) -> String {
        let Some(zone) = self.zone.iana_name().filter(|name| *name != "UTC") else {
            return time.to_owned();
        };
        let zone = quote_text(zone);
        match dialect.rules().generated.local_time {
            ZoneConversion::ToLocalTime => format!(
                "CAST(to_local_time(({time} AT TIME ZONE 'UTC') AT TIME ZONE {zone}) AS TIMESTAMP)"
            ),
            ZoneConversion::TimezoneFunction => {
                format!("timezone({zone}, CAST({time} AS TIMESTAMPTZ))")
            }
        }
    }

    /// As `local`, for text. Text holds either a date, which is never shifted, or a time in UTC.
    pub fn local_of_text(&self, text: &str, dialect: Dialect) -> String {
        let time = format!("CAST({text} AS TIMESTAMP)");
        match self.local(&time, dialect) {
            same if same == time => time,
            local => format!(
                "CASE WHEN strpos(CAST({text} AS TEXT), ':') > 0 THEN {local} ELSE {time} END"
            ),
        }
    }

    /// The ends of the calendar, which people use for "never", stay as they are.
    pub fn in_utc(&self, local: DateTime) -> DateTime {
        self.zone
            .to_timestamp(local)
            .map_or(local, crate::time::civil)
    }

    /// All that the text stands for: a day, an instant, or words such as `last 7 days`.
    pub fn range(&mut self, text: &str) -> Result<DateRange> {
        let text = text.trim();
        if let Some(range) = self.absolute_range(text) {
            return Ok(range);
        }
        self.is_relative = true;
        self.relative_range(&text.to_lowercase()).ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a date"))
                .hint("write 2026-01-31, 2026-01-31T09:30:00, today, last month or last 7 days")
        })
    }

    fn absolute_range(&self, text: &str) -> Option<DateRange> {
        let start = text
            .parse()
            .map(|instant| self.zone.to_datetime(instant))
            .or_else(|_| text.parse())
            .ok()?;
        // Clients end a day with 23:59:59.999.
        let length = match text.contains(':') {
            false => SignedDuration::from_hours(24),
            true if start.subsec_nanosecond() == 999_000_000 => SignedDuration::from_millis(1),
            true if start.nanosecond() != 0 => SignedDuration::from_nanos(1),
            true => SignedDuration::from_micros(1),
        };
        Some((start, start.saturating_add(length)))
    }

    fn relative_range(&self, text: &str) -> Option<DateRange> {
        let unit = |word: &str| word.trim_end_matches('s').parse::<Grain>().ok();
        let number = |word: &str| {
            word.parse::<u32>()
                .ok()
                .filter(|count| *count > 0)
                .map(i64::from)
        };
        let (grain, first, end) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["today"] => (Grain::Day, 0, 1),
            ["yesterday"] => (Grain::Day, -1, 0),
            ["tomorrow"] => (Grain::Day, 1, 2),
            ["this", grain] => (unit(grain)?, 0, 1),
            ["last", grain] => (unit(grain)?, -1, 0),
            ["next", grain] => (unit(grain)?, 1, 2),
            ["last", count, grain] => (unit(grain)?, -number(count)?, 0),
            ["next", count, grain] => (unit(grain)?, 1, number(count)? + 1),
            [count, grain, "ago"] => (unit(grain)?, -number(count)?, 1 - number(count)?),
            _ => return None,
        };
        let current = grain.floor(self.zone.to_datetime(self.now)).ok()?;
        Some((
            grain.add(current, first).ok()?,
            grain.add(current, end).ok()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_those_of_the_zone() {
        // A Sunday evening in UTC, and Monday in Tokyo.
        let mut tokyo =
            Calendar::new(Some("Asia/Tokyo"), "2026-05-17T20:00:00Z".parse().unwrap()).unwrap();
        for (text, expected) in [
            ("today", "2026-05-18T00:00:00 2026-05-19T00:00:00"),
            ("Last Week", "2026-05-11T00:00:00 2026-05-18T00:00:00"),
            ("this quarter", "2026-04-01T00:00:00 2026-07-01T00:00:00"),
            ("last 2 months", "2026-03-01T00:00:00 2026-05-01T00:00:00"),
            ("2026-01-31", "2026-01-31T00:00:00 2026-02-01T00:00:00"),
            (
                "2026-01-31T23:59:59.999",
                "2026-01-31T23:59:59.999 2026-02-01T00:00:00",
            ),
            (
                "2026-01-31T00:00:00Z",
                "2026-01-31T09:00:00 2026-01-31T09:00:00.000001",
            ),
        ] {
            assert_eq!(
                tokyo
                    .range(text)
                    .map(|(start, end)| format!("{start} {end}"))
                    .unwrap(),
                expected
            );
        }
        assert!(
            ["2026-02-30", "last 0 days", "last 4000000000 years", ""]
                .iter()
                .all(|text| tokyo.range(text).is_err())
        );
    }
}
