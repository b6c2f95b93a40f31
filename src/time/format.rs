//! The format of a time column that holds text or a number.

use jiff::fmt::strtime::BrokenDownTime;
use serde::{Deserialize, Serialize};

use super::{Timestamp, Unit, instant};
use crate::error::{Error, Result};

const DEFAULT: &str = "%Y-%m-%d";
/// PostgreSQL's and Java's patterns, longest first.
const PATTERNS: [(&str, &str); 15] = [
    ("YYYY", "%Y"),
    ("yyyy", "%Y"),
    ("HH24", "%H"),
    ("hh24", "%H"),
    ("HH:mm", "%H:%M"),
    ("YY", "%y"),
    ("MM", "%m"),
    ("mm", "%m"),
    ("DD", "%d"),
    ("dd", "%d"),
    ("HH", "%H"),
    ("MI", "%M"),
    ("mi", "%M"),
    ("SS", "%S"),
    ("ss", "%S"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeFormat(String);

impl TimeFormat {
    /// The format as strftime spells it, or `None` if it is the default.
    pub fn read(written: &str) -> Result<Option<String>> {
        let format = if written.contains('%') {
            written.to_owned()
        } else {
            as_strftime(written)
        };
        if Self(format.clone()).finest_unit().is_none() {
            return Err(
                Error::invalid(format!("`{written}` is not a format of dates or times"))
                    .hint("write it as '%Y-%m-%d'"),
            );
        }
        Ok((format != DEFAULT).then_some(format))
    }

    /// A number has none of the format's separators.
    pub fn new(format: Option<&str>, is_number: bool) -> Self {
        let mut format = format.unwrap_or(DEFAULT).to_owned();
        if is_number {
            format.retain(|ch| ch == '%' || ch.is_ascii_alphabetic());
        }
        Self(format)
    }

    pub fn parse(&self, text: &str) -> Result<Timestamp> {
        self.parse_exactly(text)
            .or_else(|| self.parse_iso(text))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "the time column holds `{text}`, which does not have the format {}",
                    self.0
                ))
                .hint("give the format, as in time_column (ds, '%Y%m%d')")
            })
    }

    /// A format with no month or no day means the first.
    fn parse_exactly(&self, text: &str) -> Option<Timestamp> {
        let mut parts = BrokenDownTime::parse(&self.0, text).ok()?;
        if let Ok(timestamp) = parts.to_timestamp() {
            return Some(timestamp);
        }
        parts.set_month(parts.month().or(Some(1))).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
        parts.to_datetime().ok().map(instant)
    }

    /// Under the default format a date may have a time after it.
    fn parse_iso(&self, text: &str) -> Option<Timestamp> {
        if self.0 != DEFAULT {
            return None;
        }
        text.parse().ok().or_else(|| text.parse().ok().map(instant))
    }

    /// The shortest interval that the format can tell from the next.
    pub fn finest_unit(&self) -> Option<Unit> {
        let sample = Timestamp::from_second(1_000_001_100).ok()?;
        let read_back = self
            .parse(&BrokenDownTime::from(sample).to_string(&self.0).ok()?)
            .ok()?;
        [
            Unit::FiveMinute,
            Unit::Hour,
            Unit::Day,
            Unit::Month,
            Unit::Year,
        ]
        .into_iter()
        .find(|unit| unit.floor(sample) == read_back)
    }
}

/// Translates `PATTERNS`, as `YYYY-MM` to `%Y-%m`.
fn as_strftime(written: &str) -> String {
    let mut format = String::new();
    let mut rest = written;
    while let Some(next) = rest.chars().next() {
        if let Some((pattern, directive)) = PATTERNS
            .iter()
            .find(|(pattern, _)| rest.starts_with(pattern))
        {
            format.push_str(directive);
            rest = &rest[pattern.len()..];
        } else {
            format.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    format
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_either_spelling_of_a_format() {
        for (written, text, expected, unit) in [
            ("%Y%m%d", "20260104", "2026-01-04T00:00:00Z", Unit::Day),
            (
                "DD/MM/YYYY",
                "04/01/2026",
                "2026-01-04T00:00:00Z",
                Unit::Day,
            ),
            (
                "yyyy-MM-dd HH:mm:ss",
                "2026-01-04 09:30:00",
                "2026-01-04T09:30:00Z",
                Unit::FiveMinute,
            ),
            (
                "%Y-%m-%d-%H",
                "2026-01-04-09",
                "2026-01-04T09:00:00Z",
                Unit::Hour,
            ),
            ("%Y-%m", "2026-02", "2026-02-01T00:00:00Z", Unit::Month),
            ("%s", "1767225600", "2026-01-01T00:00:00Z", Unit::FiveMinute),
            (
                "YYYY-MM-DD",
                "2026-01-04 09:30:00",
                "2026-01-04T09:30:00Z",
                Unit::Day,
            ),
        ] {
            let format = TimeFormat::new(TimeFormat::read(written).unwrap().as_deref(), false);
            assert_eq!(
                (
                    format.parse(text).unwrap().to_string().as_str(),
                    format.finest_unit()
                ),
                (expected, Some(unit))
            );
        }
        assert!(
            TimeFormat::read("soon").is_err()
                && TimeFormat::new(None, false).parse("2026-02-30").is_err()
        );
    }
}
