//! The format of a time column that holds text or a number.

use jiff::fmt::strtime::BrokenDownTime;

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

#[derive(Clone, Debug)]
pub struct TimeFormat(String);

impl TimeFormat {
    /// The format as strftime spells it, or `None` if it is the default.
    pub fn read(written: &str) -> Result<Option<String>> {
        let mut format = String::new();
        let mut rest = written;
        while let Some(next) = rest.chars().next() {
            let known = PATTERNS.iter().find(|(pattern, _)| !written.contains('%') && rest.starts_with(pattern));
            let (taken, given) =
                known.map_or((next.len_utf8(), &rest[..next.len_utf8()]), |(from, to)| (from.len(), to));
            format = format + given;
            rest = &rest[taken..];
        }
        if Self(format.clone()).finest_unit().is_none() {
            return Err(
                Error::invalid(format!("`{written}` is not a format of dates or times")).hint("write it as '%Y-%m-%d'")
            );
        }
        Ok((format != DEFAULT).then_some(format))
    }

    /// A number has none of the format's separators.
    pub fn new(format: Option<&str>, is_number: bool) -> Self {
        Self(
            format
                .unwrap_or(DEFAULT)
                .chars()
                .filter(|ch| !is_number || *ch == '%' || ch.is_ascii_alphabetic())
                .collect(),
        )
    }

    /// Under the default format a date may have a time after it.
    pub fn parse(&self, text: &str) -> Result<Timestamp> {
        let by_format = || {
            let mut parts = BrokenDownTime::parse(&self.0, text).ok()?;
            parts.to_timestamp().ok().or_else(|| {
                parts.set_month(parts.month().or(Some(1))).and(parts.set_day(parts.day().or(Some(1)))).ok()?;
                parts.to_datetime().ok().map(instant)
            })
        };
        let as_iso = || text.parse().ok().or_else(|| text.parse().ok().map(instant)).filter(|_| self.0 == DEFAULT);
        by_format().or_else(as_iso).ok_or_else(|| {
            Error::invalid(format!("the time column holds `{text}`, which does not have the format {}", self.0))
                .hint("give the format, as in time_column (ds, '%Y%m%d')")
        })
    }

    /// The shortest interval that the format can tell from the next.
    pub fn finest_unit(&self) -> Option<Unit> {
        let sample = Timestamp::from_second(1_000_001_100).ok()?;
        let read_back = self.parse(&BrokenDownTime::from(sample).to_string(&self.0).ok()?).ok()?;
        [Unit::FiveMinute, Unit::Hour, Unit::Day, Unit::Month, Unit::Year]
            .into_iter()
            .find(|unit| unit.floor(sample) == read_back)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_either_spelling_of_a_format() {
        for (written, text, expected, unit) in [
            ("%Y%m%d", "20260104", "2026-01-04T00:00:00Z", Unit::Day),
            ("DD/MM/YYYY", "04/01/2026", "2026-01-04T00:00:00Z", Unit::Day),
            ("yyyy-MM-dd HH:mm:ss", "2026-01-04 09:30:00", "2026-01-04T09:30:00Z", Unit::FiveMinute),
            ("%Y-%m-%d-%H", "2026-01-04-09", "2026-01-04T09:00:00Z", Unit::Hour),
            ("%Y-%m", "2026-02", "2026-02-01T00:00:00Z", Unit::Month),
            ("%s", "1767225600", "2026-01-01T00:00:00Z", Unit::FiveMinute),
            ("YYYY-MM-DD", "2026-01-04 09:30:00", "2026-01-04T09:30:00Z", Unit::Day),
        ] {
            let format = TimeFormat::new(TimeFormat::read(written).unwrap().as_deref(), false);
            assert_eq!(
                (format.parse(text).unwrap().to_string().as_str(), format.finest_unit()),
                (expected, Some(unit))
            );
        }
        assert!(TimeFormat::read("soon").is_err() && TimeFormat::new(None, false).parse("2026-02-30").is_err());
    }
}
