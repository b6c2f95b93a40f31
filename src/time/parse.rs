//! Dates and durations as people write them in models, in the config and on the command line.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, Span};
use serde::{Deserialize, Serialize};

use super::{Timestamp, Unit, civil, instant};
use crate::error::{Error, Result};

/// A date, an instant, or a time relative to the clock such as `2 weeks ago`. The text is known to
/// parse.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeSpec(String);

enum DayOrInstant {
    /// A whole day: as an end, it includes that day.
    Day(Timestamp),
    Instant(Timestamp),
}

impl TimeSpec {
    pub fn as_start(&self, now: Timestamp) -> Timestamp {
        match resolve(&self.0, now) {
            Some(DayOrInstant::Day(at) | DayOrInstant::Instant(at)) => at,
            None => now,
        }
    }

    /// Whether a span from here to `end` is empty whatever the clock says.
    pub fn is_after(&self, end: &Self) -> bool {
        [Timestamp::UNIX_EPOCH, Unit::Year.add(Timestamp::MAX, -1000)]
            .into_iter()
            .all(|now| self.as_start(now) >= end.as_end(now))
    }

    /// The first instant that is no longer included.
    pub fn as_end(&self, now: Timestamp) -> Timestamp {
        match resolve(&self.0, now) {
            Some(DayOrInstant::Day(day)) => Unit::Day.add(day, 1),
            // 23:59:59 is how people write the end of a day.
            Some(DayOrInstant::Instant(at)) if at.as_second().rem_euclid(3600) == 3599 => {
                Unit::Hour.ceil(at)
            }
            Some(DayOrInstant::Instant(at)) => at,
            None => now,
        }
    }
}

impl FromStr for TimeSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match resolve(text.trim(), Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(Self(text.trim().to_owned())),
            None => Err(Error::invalid(format!("`{text}` is not a date or a time"))
                .hint("write 2026-01-31, '2026-01-31 09:30:00', yesterday or '2 weeks ago'")),
        }
    }
}

impl fmt::Display for TimeSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn resolve(text: &str, now: Timestamp) -> Option<DayOrInstant> {
    let day = |date: Date| DayOrInstant::Day(instant(date.into()));
    let lower = text.to_lowercase();
    match lower.as_str() {
        "now" => return Some(DayOrInstant::Instant(now)),
        "today" => return Some(DayOrInstant::Day(Unit::Day.floor(now))),
        "yesterday" => return Some(DayOrInstant::Day(Unit::Day.add(now, -1))),
        "tomorrow" => return Some(DayOrInstant::Day(Unit::Day.add(now, 1))),
        _ => {}
    }
    if let Some(span) = offset_from_now(&lower) {
        let moved = civil(now).checked_add(span).ok()?;
        let whole_days =
            span.get_hours() == 0 && span.get_minutes() == 0 && span.get_seconds() == 0;
        return Some(if whole_days {
            day(moved.date())
        } else {
            DayOrInstant::Instant(instant(moved))
        });
    }
    let as_date = |format: &&str| {
        Date::strptime(format, text)
            .ok()
            .filter(|date| date.year() >= 1000)
    };
    let formats = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y%m%d",
        "%b %d %Y",
        "%B %d %Y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%d %b %Y",
    ];
    if let Some(date) = formats.iter().find_map(as_date) {
        return Some(day(date));
    }
    if text.len() >= 12 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Timestamp::from_millisecond(text.parse().ok()?)
            .ok()
            .map(DayOrInstant::Instant);
    }
    let zoned = text.parse::<Timestamp>().ok();
    zoned
        .or_else(|| text.parse::<DateTime>().ok().map(instant))
        .map(DayOrInstant::Instant)
}

/// `2 weeks ago` or `in 3 days`.
fn offset_from_now(text: &str) -> Option<Span> {
    if let Some(back) = text.strip_suffix(" ago").and_then(parse_span) {
        return Some(-back);
    }
    text.strip_prefix("in ").and_then(parse_span)
}

/// `2 weeks` or `an hour`.
fn parse_span(text: &str) -> Option<Span> {
    let counted = text
        .strip_prefix("a ")
        .or_else(|| text.strip_prefix("an "))
        .map(|unit| format!("1 {unit}"));
    counted
        .as_deref()
        .unwrap_or(text)
        .parse()
        .ok()
        .filter(|span: &Span| !span.is_negative())
}

/// `in 1 week`, `7 days`, `90 minutes`. Months and years count from 1970.
pub fn parse_duration(text: &str) -> Result<SignedDuration> {
    let lower = text.trim().to_lowercase();
    let epoch = civil(Timestamp::UNIX_EPOCH);
    let end = parse_span(lower.strip_prefix("in ").unwrap_or(&lower))
        .and_then(|span| epoch.checked_add(span).ok());
    end.map(|end| end.duration_since(epoch)).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a length of time"))
            .hint("write it as '2 hours' or '1 week'")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_as_an_end_includes_its_day() {
        let now = "2026-03-31T09:30:00Z".parse().unwrap();
        for (text, start, end) in [
            ("2026-01-04", "2026-01-04T00:00:00Z", "2026-01-05T00:00:00Z"),
            ("Jan 4 2026", "2026-01-04T00:00:00Z", "2026-01-05T00:00:00Z"),
            (
                "2026-01-04 00:00:00",
                "2026-01-04T00:00:00Z",
                "2026-01-04T00:00:00Z",
            ),
            (
                "2026-01-04 23:59:59",
                "2026-01-04T23:59:59Z",
                "2026-01-05T00:00:00Z",
            ),
            (
                "2026-01-04T09:30:00+02:00",
                "2026-01-04T07:30:00Z",
                "2026-01-04T07:30:00Z",
            ),
            ("yesterday", "2026-03-30T00:00:00Z", "2026-03-31T00:00:00Z"),
            (
                "2 weeks ago",
                "2026-03-17T00:00:00Z",
                "2026-03-18T00:00:00Z",
            ),
            (
                "a month ago",
                "2026-02-28T00:00:00Z",
                "2026-03-01T00:00:00Z",
            ),
            (
                "3 hours ago",
                "2026-03-31T06:30:00Z",
                "2026-03-31T06:30:00Z",
            ),
        ] {
            let spec: TimeSpec = text.parse().unwrap();
            assert_eq!(
                [spec.as_start(now).to_string(), spec.as_end(now).to_string()],
                [start, end],
                "{text}"
            );
        }
    }

    #[test]
    fn what_could_mean_two_dates_or_none_is_refused() {
        for text in ["03/04/2026", "2026-02-30", "soon", "", "26-01-04"] {
            assert!(text.parse::<TimeSpec>().is_err(), "{text}");
        }
    }
}
