//! Instants, intervals and schedules. Everything is UTC; only a cron may name another zone.

mod cron;
mod format;
mod interval;
mod parse;
mod unit;

pub use cron::Cron;
pub use format::TimeFormat;
pub use interval::{Interval, IntervalSet};
pub use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
pub use parse::{TimeSpec, parse_duration};
pub use unit::Unit;

/// The host's rules may be newer, so they come first. It may have none, or only some.
pub fn zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name)
        .or_else(|_| TimeZoneDatabase::bundled().get(name))
        .ok()
}

pub fn civil(instant: Timestamp) -> DateTime {
    Offset::UTC.to_datetime(instant)
}

/// Saturates, because `end '9999-12-31'` is a common way to say "never".
fn instant(civil: DateTime) -> Timestamp {
    Offset::UTC
        .to_timestamp(civil)
        .unwrap_or(if civil.year() < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
}

/// `2026-01-04 09:30:00`, or only the date at midnight.
pub fn show(instant: Timestamp) -> String {
    let format = if Unit::Day.floor(instant) == instant {
        "%Y-%m-%d"
    } else {
        "%Y-%m-%d %H:%M:%S"
    };
    instant.strftime(format).to_string()
}

pub fn minus_microsecond(instant: Timestamp) -> Timestamp {
    instant
        .checked_sub(jiff::SignedDuration::from_micros(1))
        .unwrap_or(instant)
}
