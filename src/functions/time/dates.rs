//! Arithmetic on dates and intervals, and the date functions of fixed types.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Decimal128Type, IntervalMonthDayNanoType};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use super::calendar::*;
use super::date_parts::DatePart;
use super::zones::{duckdb_zone, postgres_zone, time_zone};
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::scalar::{Overload, scalar};
use crate::functions::types::HUGEINT;

pub fn interval_length(interval: Expr) -> Expr {
    Kernel::IntervalLength.apply(vec![interval], HUGEINT)
}

pub fn run_interval_length(call: &KernelCall) -> Result<ArrayRef> {
    let intervals = call.args[0]
        .values
        .as_primitive::<IntervalMonthDayNanoType>();
    Ok(Arc::new(
        intervals
            .unary::<_, Decimal128Type>(|span| SqlInterval::from(span).length())
            .with_data_type(HUGEINT),
    ))
}

pub fn overloads() -> Vec<Overload> {
    [operators(), constructors(), conversions()]
        .into_iter()
        .flatten()
        .collect()
}

fn operators() -> Vec<Overload> {
    vec![
        scalar!("+", |date: Date, days: i64| -> Date {
            date.plus_days(days)?
        }),
        scalar!("+", |date: Date, time: Time| -> Timestamp {
            combine(date, time)?
        }),
        scalar!("+", |start: Timestamp, step: SqlInterval| -> Timestamp {
            start.plus(step)?
        }),
        scalar!("+", |start: Instant, step: SqlInterval| -> Instant {
            Instant(start.0.plus(step)?)
        }),
        scalar!("+", |start: Time, step: SqlInterval| -> Time {
            start.plus(step.micros)
        }),
        scalar!("+", |start: SqlInterval,
                      step: SqlInterval|
         -> SqlInterval { start.plus(step)? }),
        scalar!("-", |date: Date, days: i64| -> Date {
            date.plus_days(days.saturating_neg())?
        }),
        scalar!("-", |end: Date, start: Date| -> i64 {
            i64::from(end.0) - i64::from(start.0)
        })
        .duckdb(),
        scalar!("-", |end: Date, start: Date| -> i32 {
            if !end.is_finite() || !start.is_finite() {
                return Err(out_of_range("difference"));
            }
            end.0
                .checked_sub(start.0)
                .ok_or_else(|| out_of_range("difference"))?
        })
        .postgres(),
        scalar!("-", |end: Timestamp, start: Timestamp| -> SqlInterval {
            end.since(start)?
        }),
        scalar!("-", |end: Time, start: Time| -> SqlInterval {
            SqlInterval::new(0, 0, (end.0 - start.0).into())?
        })
        .postgres(),
        scalar!("-", |end: Timestamp, step: SqlInterval| -> Timestamp {
            end.plus(step.times(-1)?)?
        }),
        scalar!("-", |end: Instant, step: SqlInterval| -> Instant {
            Instant(end.0.plus(step.times(-1)?)?)
        }),
        scalar!("-", |end: Time, step: SqlInterval| -> Time {
            end.plus(-step.micros)
        }),
        scalar!("-", |end: SqlInterval, step: SqlInterval| -> SqlInterval {
            end.plus(step.times(-1)?)?
        }),
        scalar!("*", |span: SqlInterval, factor: i64| -> SqlInterval {
            span.times(factor)?
        }),
        scalar!("*", |span: SqlInterval, factor: f64| -> SqlInterval {
            span.scaled(|field| field * factor)?
        }),
        scalar!("/", |span: SqlInterval, by: f64| -> Option<SqlInterval> {
            if by == 0.0 {
                None
            } else {
                Some(span.scaled(|field| field / by)?)
            }
        })
        .duckdb(),
        scalar!("/", |span: SqlInterval, by: f64| -> SqlInterval {
            if by == 0.0 {
                return Err(failure("division by zero"));
            }
            span.scaled(|field| field / by)?
        })
        .postgres(),
        scalar!("periods overlap", |a: Timestamp,
                                    b: Timestamp,
                                    c: Timestamp,
                                    d: Timestamp|
         -> bool {
            a.min(b) == c.min(d) || a.min(b) < c.max(d) && c.min(d) < a.max(b)
        }),
    ]
}

fn make_date(year: i64, month: i64, day: i64) -> Result<Date> {
    Date::new(year, month, day)
        .ok_or_else(|| failure(format!("there is no date {year}-{month}-{day}")))
}

fn make_time(hour: i64, minute: i64, second: f64) -> Result<Time> {
    match Time::new(hour, minute, (second * 1e6).round() as i64) {
        Some(time) if second.is_finite() => Ok(time),
        _ => Err(failure(format!(
            "there is no time {hour}:{minute}:{second}"
        ))),
    }
}

fn combine(date: Date, time: Time) -> Result<Timestamp> {
    date.at(time.0).ok_or_else(|| out_of_range("timestamp"))
}

fn from_epoch(count: i64, unit: i64) -> Result<Timestamp> {
    count
        .checked_mul(unit)
        .map(Timestamp)
        .ok_or_else(|| out_of_range("timestamp"))
}

fn constructors() -> Vec<Overload> {
    vec![
        scalar!("make_date", |year: i64, month: i64, day: i64| -> Date {
            make_date(year, month, day)?
        }),
        scalar!("make_date", |days: i64| -> Date {
            Date(0).plus_days(days)?
        })
        .duckdb(),
        scalar!("make_time", |hour: i64, minute: i64, second: f64| -> Time {
            make_time(hour, minute, second)?
        }),
        scalar!("make_timestamp", |year: i64,
                                   month: i64,
                                   day: i64,
                                   hour: i64,
                                   minute: i64,
                                   second: f64|
         -> Timestamp {
            combine(
                make_date(year, month, day)?,
                make_time(hour, minute, second)?,
            )?
        }),
        scalar!("make_timestamptz", |year: i64,
                                     month: i64,
                                     day: i64,
                                     hour: i64,
                                     minute: i64,
                                     second: f64|
         -> Instant {
            Instant(combine(
                make_date(year + i64::from(year < 0), month, day)?,
                make_time(hour, minute, second)?,
            )?)
        }),
        scalar!("make_timestamptz", |year: i64,
                                     month: i64,
                                     day: i64,
                                     hour: i64,
                                     minute: i64,
                                     second: f64,
                                     zone: &str|
         -> Instant {
            Instant(
                combine(
                    make_date(year + i64::from(year < 0), month, day)?,
                    make_time(hour, minute, second)?,
                )?
                .to_utc(&time_zone(zone)?),
            )
        }),
        scalar!("make_timestamp", |micros: i64| -> Timestamp {
            Timestamp(micros)
        })
        .duckdb(),
        scalar!("epoch_ms, make_timestamp_ms", |millis: i64| -> Timestamp {
            from_epoch(millis, 1000)?
        })
        .duckdb(),
        scalar!("to_timestamp", |seconds: f64| -> Instant {
            let micros = (seconds * 1e6).round_ties_even();
            if micros.is_nan() || micros.abs() >= i64::MAX as f64 {
                return Err(out_of_range("timestamp"));
            }
            Instant(Timestamp(micros as i64))
        }),
        scalar!("last_day", |moment: Timestamp| -> Option<Date> {
            let (year, month, _) = moment.date().civil();
            if moment.is_finite() {
                Date::new(year, month, days_in_month(year, month))
            } else {
                None
            }
        })
        .duckdb(),
        scalar!("age", |end: Timestamp,
                        start: Timestamp|
         -> Option<SqlInterval> { age(end, start)? }),
        scalar!("justify_hours", |span: SqlInterval| -> SqlInterval {
            justify(span, Justify::Hours)?
        })
        .postgres(),
        scalar!("justify_days", |span: SqlInterval| -> SqlInterval {
            justify(span, Justify::Days)?
        })
        .postgres(),
        scalar!("justify_interval", |span: SqlInterval| -> SqlInterval {
            justify(span, Justify::Both)?
        })
        .postgres(),
    ]
}

/// The difference in calendar fields. A missing day is borrowed from the month of the earlier time.
fn age(end: Timestamp, start: Timestamp) -> Result<Option<SqlInterval>> {
    if !end.is_finite() || !start.is_finite() {
        return Ok(None);
    }
    let earlier = start.min(end);
    let later = start.max(end);
    let (from_year, from_month, from_day) = earlier.date().civil();
    let (to_year, to_month, to_day) = later.date().civil();
    let micros = later.time().0 - earlier.time().0;
    let days = to_day - from_day - i64::from(micros < 0);
    let months = (to_year - from_year) * 12 + to_month - from_month - i64::from(days < 0);
    let days = if days < 0 {
        days + days_in_month(from_year, from_month)
    } else {
        days
    };
    SqlInterval::new(months.into(), days.into(), micros.rem_euclid(DAY).into())?
        .times(if end < start { -1 } else { 1 })
        .map(Some)
}

#[derive(Clone, Copy, PartialEq)]
enum Justify {
    /// Turns 24 hours into a day.
    Hours,
    /// Turns 30 days into a month.
    Days,
    Both,
}

fn justify(span: SqlInterval, fields: Justify) -> Result<SqlInterval> {
    let hours = fields != Justify::Days;
    let days = fields != Justify::Hours;
    let day = i128::from(DAY);
    let months = i128::from(span.months);
    let mut whole_days = i128::from(span.days) + if days { months * 30 } else { 0 };
    let mut micros = i128::from(span.micros);
    if hours {
        let total = whole_days * day + micros;
        whole_days = total / day;
        micros = total % day;
    }
    if days {
        SqlInterval::new(whole_days / 30, whole_days % 30, micros)
    } else {
        SqlInterval::new(months, whole_days, micros)
    }
}

/// The start of the bucket of `width` that holds `moment`, on a grid through `origin`.
fn bucket(width: SqlInterval, moment: Timestamp, origin: Option<Timestamp>) -> Result<Timestamp> {
    let month = |moment: Timestamp| moment.date().month_number();
    match width {
        _ if !moment.is_finite() => Ok(moment),
        SqlInterval {
            months: 1..,
            days: 0,
            micros: 0,
        } => {
            let first = month(moment)
                - (month(moment) - origin.map_or(2000 * 12, month)).rem_euclid(width.months.into());
            combine(
                make_date(first.div_euclid(12), first.rem_euclid(12) + 1, 1)?,
                Time(0),
            )
        }
        SqlInterval { months: 0, .. } if width.length() > 0 => {
            // The default origin is Monday, 2000-01-03.
            let into = (i128::from(moment.0)
                - i128::from(origin.map_or(10_959 * DAY, |origin| origin.0)))
            .rem_euclid(width.length());
            (i128::from(moment.0) - into)
                .try_into()
                .map(Timestamp)
                .map_err(|_| out_of_range("timestamp"))
        }
        _ => Err(failure(
            "a bucket's width must be positive, and either months or days and less",
        )),
    }
}

fn shifted(width: SqlInterval, moment: Timestamp, offset: SqlInterval) -> Result<Timestamp> {
    bucket(width, moment.plus(offset.times(-1)?)?, None)?.plus(offset)
}

fn bin(width: SqlInterval, moment: Timestamp, origin: Timestamp) -> Result<Timestamp> {
    if width.months != 0 {
        Err(failure("date_bin cannot step by months"))
    } else {
        bucket(width, moment, Some(origin))
    }
}

fn round_seconds(micros: i64, digits: i64) -> i64 {
    let unit = 10_i64.pow(6 - digits.clamp(0, 6) as u32);
    match micros.checked_add(unit / 2) {
        Some(shifted) if Timestamp(micros).is_finite() => shifted - shifted.rem_euclid(unit),
        _ => micros,
    }
}

fn conversions() -> Vec<Overload> {
    vec![
        scalar!("timezone", |zone: &str, moment: Instant| -> Timestamp {
            moment.0.to_local(&duckdb_zone(zone)?)
        })
        .duckdb(),
        scalar!("timezone", |zone: &str, moment: Timestamp| -> Instant {
            Instant(moment.to_utc(&duckdb_zone(zone)?))
        })
        .duckdb(),
        scalar!("timezone", |zone: &str, moment: Instant| -> Timestamp {
            moment.0.to_local(&postgres_zone(zone)?)
        })
        .postgres(),
        scalar!("timezone", |zone: &str, moment: Timestamp| -> Instant {
            Instant(moment.to_utc(&postgres_zone(zone)?))
        })
        .postgres(),
        scalar!("dayname", |moment: Timestamp| -> Option<&str> {
            moment.is_finite().then(|| moment.date().day_name())
        })
        .duckdb(),
        scalar!("monthname", |moment: Timestamp| -> Option<&str> {
            moment.is_finite().then(|| moment.date().month_name())
        })
        .duckdb(),
        scalar!("epoch_ms", |moment: Timestamp| -> Option<i64> {
            moment.is_finite().then_some(moment.0 / 1000)
        })
        .duckdb(),
        scalar!("epoch_us", |moment: Timestamp| -> Option<i64> {
            moment.is_finite().then_some(moment.0)
        })
        .duckdb(),
        scalar!("epoch_ns", |moment: Timestamp| -> Option<i64> {
            if moment.is_finite() {
                Some(from_epoch(moment.0, 1000)?.0)
            } else {
                None
            }
        })
        .duckdb(),
        scalar!("epoch_ms", |time: Time| -> i64 { time.0 / 1000 }).duckdb(),
        scalar!("epoch_us", |time: Time| -> i64 { time.0 }).duckdb(),
        scalar!("epoch_ns", |time: Time| -> i64 { time.0 * 1000 }).duckdb(),
        scalar!("epoch_us", |span: SqlInterval| -> i64 {
            span.length()
                .try_into()
                .map_err(|_| out_of_range("interval"))?
        })
        .duckdb(),
        scalar!("hours as days", |span: SqlInterval| -> SqlInterval {
            SqlInterval::new(
                0,
                span.length() / i128::from(DAY),
                span.length() % i128::from(DAY),
            )?
        }),
        scalar!("date part name", |name: &str| -> &str {
            DatePart::named(name)
                .ok_or_else(|| failure(format!("unknown date part '{name}'")))?
                .name()
        }),
        scalar!("epoch_ms", |span: SqlInterval| -> i64 {
            (span.length() / 1000) as i64
        })
        .duckdb(),
        scalar!("isfinite", |moment: Timestamp| -> bool {
            moment.is_finite()
        }),
        scalar!("isinf", |moment: Timestamp| -> bool { !moment.is_finite() }).duckdb(),
        scalar!("time_bucket", |width: SqlInterval, date: Date| -> Date {
            bucket(width, combine(date, Time(0))?, None)?.date()
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                moment: Timestamp|
         -> Timestamp {
            bucket(width, moment, None)?
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                moment: Instant|
         -> Instant {
            Instant(bucket(width, moment.0, None)?)
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                date: Date,
                                origin: Date|
         -> Date {
            bucket(width, combine(date, Time(0))?, origin.at(0))?.date()
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                moment: Timestamp,
                                origin: Timestamp|
         -> Timestamp {
            bucket(width, moment, Some(origin))?
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                moment: Instant,
                                origin: Instant|
         -> Instant {
            Instant(bucket(width, moment.0, Some(origin.0))?)
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                date: Date,
                                offset: SqlInterval|
         -> Date {
            shifted(width, combine(date, Time(0))?, offset)?.date()
        })
        .duckdb(),
        scalar!("time_bucket", |width: SqlInterval,
                                moment: Timestamp,
                                offset: SqlInterval|
         -> Timestamp {
            shifted(width, moment, offset)?
        })
        .duckdb(),
        scalar!("date_bin", |width: SqlInterval,
                             moment: Timestamp,
                             origin: Timestamp|
         -> Timestamp {
            bin(width, moment, origin)?
        })
        .postgres(),
        scalar!("date_bin", |width: SqlInterval,
                             moment: Instant,
                             origin: Instant|
         -> Instant {
            Instant(bin(width, moment.0, origin.0)?)
        })
        .postgres(),
        scalar!("round seconds", |moment: Timestamp,
                                  digits: i64|
         -> Timestamp {
            Timestamp(round_seconds(moment.0, digits))
        }),
        scalar!("round seconds", |moment: Instant, digits: i64| -> Instant {
            Instant(Timestamp(round_seconds(moment.0.0, digits)))
        }),
        scalar!("round seconds", |time: Time, digits: i64| -> Time {
            Time(round_seconds(time.0, digits))
        }),
    ]
}
