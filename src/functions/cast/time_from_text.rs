//! Dates, times and intervals from the spellings that a cast accepts.

use super::cursor::TextCursor;
use crate::dialect::Dialect;
use crate::functions::time::calendar::{
    Date, HOUR, MINUTE, MONTHS, SECOND, SqlInterval, Time, Timestamp,
};
use crate::functions::time::zones::{duckdb_zone, time_zone};

impl TextCursor<'_> {
    /// The number of the month whose name comes next: in full, or with `short` its first three
    /// letters.
    pub fn month(&mut self, short: bool) -> Option<i64> {
        Some(
            MONTHS
                .iter()
                .position(|name| self.eat(if short { &name[..3] } else { name }))?
                as i64
                + 1,
        )
    }

    /// The position in `names` of the name, or its first three letters, that comes next.
    pub fn name(&mut self, names: &[&str]) -> Option<i64> {
        names
            .iter()
            .position(|name| self.eat(name) || self.eat(&name[..3]))
            .map(|index| index as i64)
    }

    /// Digits after a decimal point, as microseconds.
    pub fn fraction(&mut self, round: bool) -> i64 {
        let digits = self
            .digits(usize::MAX)
            .bytes()
            .chain(std::iter::repeat(b'0'));
        let tenths = digits
            .take(7)
            .fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        (tenths + if round { 5 } else { 0 }) / 10
    }

    /// `+HH`, `+HHMM` or `+HH:MM[:SS]`, in microseconds.
    pub fn offset(&mut self) -> Option<i64> {
        let sign = if self.eat("-") {
            -1
        } else if self.eat("+") {
            1
        } else {
            return None;
        };
        let mut total = self.number(2)? * HOUR;
        for unit in [MINUTE, SECOND] {
            self.eat(":");
            total += self.number(2).unwrap_or(0) * unit;
        }
        Some(sign * total)
    }

    fn iso_date(&mut self, dialect: Dialect) -> Option<Date> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let first = self.digits(8);
        let year: i64 = first.parse().ok()?;
        if dialect.rules().input.loose_dates && first.len() == 8 {
            return Date::new(year / 10_000, year / 100 % 100, year % 100);
        }
        let separator = self.take_while(1, |byte| b"-/\\ .".contains(byte));
        let month = self.number(2)?;
        if separator.is_empty() || !self.eat(separator) {
            return None;
        }
        if dialect.rules().input.loose_dates {
            if first.len() <= 2 {
                return Date::new(self.year()?, year, month);
            }
            let day = self.number(2)?;
            return if sign * year > 0 {
                Date::new(year, month, day)
            } else {
                None
            };
        }
        if separator == "." || first.len() < 2 {
            return None;
        }
        let day = self.number(2)?;
        Date::new(
            if self.eat(" (BC)") {
                1 - year
            } else {
                sign * year
            },
            month,
            day,
        )
    }

    /// A year that may be cut to two digits.
    fn year(&mut self) -> Option<i64> {
        let digits = self.digits(6);
        let year: i64 = digits.parse().ok()?;
        Some(if digits.len() > 2 {
            year
        } else {
            year + if year < 70 { 2000 } else { 1900 }
        })
    }

    /// `March 9, 2024`, `9 Mar 2024` or `2024-Mar-09`.
    fn worded_date(&mut self) -> Option<Date> {
        let gap = |cursor: &mut Self| _ = cursor.take_while(3, |byte| b" ,-/".contains(byte));
        let leading = self.digits(4);
        gap(self);
        let month = self.name(&MONTHS)? + 1;
        gap(self);
        if leading.len() == 4 {
            return Date::new(leading.parse().ok()?, month, self.number(2)?);
        }
        let day = leading.parse().ok().or_else(|| self.number(2))?;
        gap(self);
        Date::new(self.year()?, month, day)
    }

    /// Minutes or seconds. In DuckDB the text may end before them.
    fn clock_field(&mut self, dialect: Dialect) -> Option<i64> {
        if self.rest.is_empty() && dialect.rules().input.cut_short_times {
            Some(0)
        } else {
            self.number(2)
        }
    }

    /// The `MM[:SS[.ffffff]]` after the hours of an interval.
    fn clock_interval(&mut self, hours: i64, dialect: Dialect) -> Option<SqlInterval> {
        let minutes = self.clock_field(dialect)?;
        let seconds = if self.eat(":") {
            self.clock_field(dialect)?
        } else {
            0
        };
        if minutes >= 60 || seconds >= 60 {
            return None;
        }
        let fraction = if self.eat(".") {
            self.fraction(dialect.rules().input.loose_intervals)
        } else {
            0
        };
        let rest = minutes * MINUTE + seconds * SECOND + fraction;
        SqlInterval::new(
            0,
            0,
            i128::from(hours) * i128::from(HOUR) + i128::from(rest),
        )
        .ok()
    }

    fn time(&mut self, dialect: Dialect) -> Option<Time> {
        let mut hour = self.number(2)?;
        if !self.eat(":") {
            return None;
        }
        let minute = self.clock_field(dialect)?;
        let second = if self.eat(":") {
            self.clock_field(dialect)?
        } else {
            0
        };
        let is_loose = dialect.rules().input.loose_times;
        let fraction = if self.eat(".") {
            self.fraction(is_loose)
        } else {
            0
        };
        if is_loose {
            self.skip_spaces();
            if let Some(half) = ["am", "pm"]
                .iter()
                .position(|half| !self.rest.contains('/') && self.eat(half))
            {
                if hour > 12 {
                    return None;
                }
                hour = hour % 12 + half as i64 * 12;
            }
        }
        if second >= 60 && !is_loose {
            return None;
        }
        Time::new(hour, minute, second * SECOND + fraction)
    }
}

/// A timestamp as written, and the same in UTC.
pub struct ParsedTimestamp {
    local: Timestamp,
    pub utc: Timestamp,
    /// DuckDB drops an offset where no zone is wanted, but not the name of a zone other than UTC.
    needs_zone: bool,
}

impl ParsedTimestamp {
    pub fn without_zone(self) -> Option<Timestamp> {
        (!self.needs_zone).then_some(self.local)
    }
}

/// `infinity`, `-infinity` or `epoch`.
pub fn special(text: &str) -> Option<Date> {
    let names = [
        ("infinity", Date::INFINITY),
        ("-infinity", Date(-Date::INFINITY.0)),
        ("epoch", Date(0)),
    ];
    names
        .into_iter()
        .find(|(name, _)| text.eq_ignore_ascii_case(name))
        .map(|(_, date)| date)
}

pub fn timestamp(text: &str, dialect: Dialect) -> Option<ParsedTimestamp> {
    let text = text.trim();
    let mut cursor = TextCursor::new(text);
    let mut date = cursor.iso_date(dialect);
    if date.is_none() {
        if let Some(moment) = special(text).and_then(|date| date.at(0)) {
            return Some(ParsedTimestamp {
                local: moment,
                utc: moment,
                needs_zone: false,
            });
        }
        if !dialect.rules().input.loose_dates {
            return None;
        }
        cursor = TextCursor::new(text);
        date = cursor.worded_date();
    }
    let mut time = Time(0);
    if !cursor.rest.is_empty() {
        if !cursor.eat("T") && !cursor.eat(" ") {
            return None;
        }
        cursor.skip_spaces();
        // JDBC writes a date with a zone, and no time.
        if !dialect.rules().input.loose_dates || !cursor.rest.starts_with(['+', '-']) {
            time = cursor.time(dialect)?;
        }
        cursor.skip_spaces();
    }
    let local = date?.at(time.0)?;
    let is_named = cursor.rest.starts_with(char::is_alphabetic);
    let is_utc = ["UTC", "Z"]
        .iter()
        .any(|name| cursor.rest.eq_ignore_ascii_case(name));
    let utc = match cursor.rest.bytes().next() {
        None => local,
        Some(b'+' | b'-') => {
            let offset = cursor.offset()?;
            if !cursor.rest.is_empty() {
                return None;
            }
            Timestamp(local.0.checked_sub(offset)?)
        }
        Some(_) if dialect.rules().input.named_zones_need_zoned_type => {
            local.to_utc(&duckdb_zone(cursor.rest).ok()?)
        }
        Some(_) => local.to_utc(&time_zone(cursor.rest).ok()?),
    };
    Some(ParsedTimestamp {
        local,
        utc,
        needs_zone: is_named && !is_utc && dialect.rules().input.named_zones_need_zoned_type,
    })
}

pub fn needs_zone(text: &str, dialect: Dialect) -> bool {
    timestamp(text, dialect).is_some_and(|written| written.needs_zone)
}

pub fn date(text: &str, dialect: Dialect) -> Option<Date> {
    let mut cursor = TextCursor::new(text);
    if let Some(date) = cursor.iso_date(dialect)
        && cursor.rest.is_empty()
    {
        return Some(date);
    }
    Some(timestamp(text, dialect)?.local.date())
}

pub fn time(text: &str, dialect: Dialect) -> Option<Time> {
    let mut cursor = TextCursor::new(text.trim());
    if let Some(time) = cursor.time(dialect)
        && (cursor.rest.is_empty() || cursor.offset().is_some() || cursor.eat("Z"))
    {
        return Some(time);
    }
    let may_be_timestamp = text.contains(':') || dialect.rules().input.cut_short_times;
    let moment = timestamp(text, dialect)?.without_zone()?;
    if may_be_timestamp && moment.is_finite() {
        Some(moment.time())
    } else {
        None
    }
}

/// The length of one unit, by any of its names.
pub fn interval_unit(name: &str) -> Option<SqlInterval> {
    let (months, days, micros) = match name.to_ascii_lowercase().as_str() {
        "millennium" | "millennia" | "millenniums" | "millenium" | "mil" | "mils" => (12_000, 0, 0),
        "century" | "centuries" | "cent" | "c" => (1200, 0, 0),
        "decade" | "decades" | "dec" | "decs" => (120, 0, 0),
        "year" | "years" | "yr" | "yrs" | "y" => (12, 0, 0),
        "quarter" | "quarters" => (3, 0, 0),
        "month" | "months" | "mon" | "mons" => (1, 0, 0),
        "week" | "weeks" | "w" => (0, 7, 0),
        "day" | "days" | "d" => (0, 1, 0),
        "hour" | "hours" | "hr" | "hrs" | "h" => (0, 0, HOUR),
        "minute" | "minutes" | "min" | "mins" | "m" => (0, 0, MINUTE),
        "second" | "seconds" | "sec" | "secs" | "s" => (0, 0, SECOND),
        "millisecond" | "milliseconds" | "msec" | "msecs" | "ms" => (0, 0, 1000),
        "microsecond" | "microseconds" | "usec" | "usecs" | "us" => (0, 0, 1),
        _ => return None,
    };
    Some(SqlInterval {
        months,
        days,
        micros,
    })
}

/// `whole` and `fraction` units. A fraction of a year is kept to whole months.
fn amount(unit: SqlInterval, whole: i64, fraction: f64, dialect: Dialect) -> Option<SqlInterval> {
    let part = if unit.months >= 12 {
        let months = f64::from(unit.months) * fraction;
        SqlInterval::new(
            if dialect.rules().input.loose_intervals {
                months.round()
            } else {
                months
            } as i128,
            0,
            0,
        )
    } else {
        unit.scaled(|field| field * fraction)
    };
    unit.times(whole).ok()?.plus(part.ok()?).ok()
}

pub fn interval(text: &str, dialect: Dialect) -> Option<SqlInterval> {
    let mut cursor = TextCursor::new(text.trim());
    cursor.eat("@");
    let is_loose = dialect.rules().input.loose_intervals;
    let iso = is_loose && cursor.eat("P");
    let mut total = None::<SqlInterval>;
    let mut in_time = false;
    loop {
        cursor.skip_spaces();
        if cursor.rest.is_empty() {
            return total;
        }
        if cursor.eat("ago") {
            return if cursor.rest.is_empty() {
                total?.times(-1).ok()
            } else {
                None
            };
        }
        in_time |= iso && cursor.eat("T");
        let sign = if cursor.take_while(1, |byte| b"+-".contains(byte)) == "-" {
            -1
        } else {
            1
        };
        let whole = if cursor.rest.starts_with('.') {
            0
        } else {
            cursor.number(18)?
        };
        let part = if cursor.eat(":") {
            cursor.clock_interval(whole, dialect)?
        } else if is_loose && cursor.eat("-") {
            SqlInterval::new(i128::from(whole) * 12 + i128::from(cursor.number(2)?), 0, 0).ok()?
        } else {
            let fraction = if cursor.eat(".") {
                cursor.fraction(dialect.rules().input.rounds_interval_fractions) as f64 / 1e6
            } else {
                0.0
            };
            cursor.skip_spaces();
            let unit = match if iso {
                cursor.take_while(1, u8::is_ascii_alphabetic)
            } else {
                cursor.word()
            } {
                "M" if iso && !in_time => "month",
                "" if cursor.rest.is_empty() && (is_loose || total.is_none()) => "second",
                "" if is_loose && cursor.rest.contains(':') => "day",
                unit => unit,
            };
            amount(interval_unit(unit)?, whole, fraction, dialect)?
        };
        total = Some(
            total
                .unwrap_or_default()
                .plus(part.times(sign).ok()?)
                .ok()?,
        );
    }
}
