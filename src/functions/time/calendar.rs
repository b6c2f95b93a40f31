//! Dates, times and intervals as SQL has them: the proleptic Gregorian calendar, in microseconds,
//! with infinities.

use arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::{DataFusionError, Result};
use jiff::tz::{Offset, TimeZone};

use crate::functions::kernel::failure;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

/// Days since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(pub i32);

/// Microseconds since midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub i64);

/// A time of day as a clock shows it.
pub struct ClockFields {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub micros: i64,
}

/// Microseconds since 1970-01-01, in no zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

/// A TIMESTAMP WITH TIME ZONE, as the clock in UTC shows it.
#[derive(Clone, Copy, Debug)]
pub struct Instant(pub Timestamp);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SqlInterval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

pub fn out_of_range(what: &str) -> DataFusionError {
    failure(format!("overflow: the {what} is out of range"))
}

pub fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Days from 0000-03-01 to March 1 of `year`. Years that start in March have their leap day last.
fn days_before_march(year: i64) -> i64 {
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400)
}

const EPOCH_AFTER_MARCH_0: i64 = 719_468;

impl Date {
    pub const INFINITY: Self = Self(i32::MAX);

    pub fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let is_valid = year.unsigned_abs() < 6_000_000
            && (1..=12).contains(&month)
            && (1..=days_in_month(year, month)).contains(&day);
        if !is_valid {
            return None;
        }
        let into_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
        let days = days_before_march(year - i64::from(month < 3)) + into_year - EPOCH_AFTER_MARCH_0;
        i32::try_from(days)
            .ok()
            .map(Self)
            .filter(|date| date.is_finite())
    }

    pub fn is_finite(self) -> bool {
        self.0.unsigned_abs() < i32::MAX as u32
    }

    /// Year, month and day.
    pub fn civil(self) -> (i64, i64, i64) {
        let days = i64::from(self.0) + EPOCH_AFTER_MARCH_0;
        let estimate = (days * 400 + 799).div_euclid(146_097);
        let year = estimate - i64::from(days_before_march(estimate) > days);
        let into_year = days - days_before_march(year);
        let from_march = (5 * into_year + 2) / 153;
        (
            year + i64::from(from_march > 9),
            (from_march + 2) % 12 + 1,
            into_year - (153 * from_march + 2) / 5 + 1,
        )
    }

    pub fn year(self) -> i64 {
        self.civil().0
    }

    pub fn month(self) -> i64 {
        self.civil().1
    }

    pub fn day(self) -> i64 {
        self.civil().2
    }

    /// Sunday is 0.
    pub fn weekday(self) -> i64 {
        (i64::from(self.0) + 4).rem_euclid(7)
    }

    /// Monday is 1.
    pub fn iso_weekday(self) -> i64 {
        (self.weekday() + 6) % 7 + 1
    }

    pub fn day_of_year(self) -> i64 {
        Self::new(self.year(), 1, 1).map_or(1, |first| i64::from(self.0 - first.0) + 1)
    }

    /// The ISO year and week: those of the week's Thursday.
    pub fn iso_week(self) -> (i64, i64) {
        let thursday = Self(self.0.saturating_add(4 - self.iso_weekday() as i32));
        (thursday.year(), (thursday.day_of_year() - 1) / 7 + 1)
    }

    pub fn from_iso_week(year: i64, week: i64, weekday: i64) -> Option<Self> {
        let fourth = Self::new(year, 1, 4)?;
        fourth
            .plus_days(
                week.checked_sub(1)?
                    .checked_mul(7)?
                    .checked_add(weekday - fourth.iso_weekday())?,
            )
            .ok()
    }

    pub fn month_name(self) -> &'static str {
        MONTHS[self.month() as usize - 1]
    }

    pub fn day_name(self) -> &'static str {
        WEEKDAYS[self.weekday() as usize]
    }

    pub fn plus_days(self, days: i64) -> Result<Self> {
        if !self.is_finite() {
            return Ok(self);
        }
        let sum = i32::try_from(days.saturating_add(self.0.into()))
            .ok()
            .map(Self);
        sum.filter(|date| date.is_finite())
            .ok_or_else(|| out_of_range("date"))
    }

    /// The months since January of year 0.
    pub fn month_number(self) -> i64 {
        let (year, month, _) = self.civil();
        year * 12 + month - 1
    }

    /// A day that the new month lacks becomes its last.
    fn plus_months(self, months: i32) -> Option<Self> {
        let total = self.month_number() + i64::from(months);
        let day = self.day();
        let year = total.div_euclid(12);
        let month = total.rem_euclid(12) + 1;
        Self::new(year, month, day.min(days_in_month(year, month)))
    }

    pub fn at(self, micros: i64) -> Option<Timestamp> {
        if !self.is_finite() {
            return Some(Timestamp(i64::MAX * i64::from(self.0.signum())));
        }
        i64::from(self.0)
            .checked_mul(DAY)?
            .checked_add(micros)
            .map(Timestamp)
    }
}

impl Time {
    pub fn new(hour: i64, minute: i64, micros: i64) -> Option<Self> {
        let valid =
            (0..=24).contains(&hour) && (0..60).contains(&minute) && (0..=MINUTE).contains(&micros);
        valid
            .then(|| Self(hour * HOUR + minute * MINUTE + micros))
            .filter(|time| time.0 <= DAY)
    }

    pub fn clock(self) -> ClockFields {
        ClockFields {
            hour: self.0 / HOUR,
            minute: self.0 % HOUR / MINUTE,
            second: self.0 % MINUTE / SECOND,
            micros: self.0 % SECOND,
        }
    }

    pub fn plus(self, micros: i64) -> Self {
        Self((self.0 + micros % DAY).rem_euclid(DAY))
    }
}

impl Timestamp {
    pub fn is_finite(self) -> bool {
        self.0.unsigned_abs() < i64::MAX as u64
    }

    pub fn date(self) -> Date {
        Date(if self.is_finite() {
            self.0.div_euclid(DAY) as i32
        } else {
            i32::MAX * self.0.signum() as i32
        })
    }

    pub fn time(self) -> Time {
        Time(self.0.rem_euclid(DAY))
    }

    pub fn plus(self, interval: SqlInterval) -> Result<Self> {
        if !self.is_finite() {
            return Ok(self);
        }
        let date = if interval.months == 0 {
            Some(self.date())
        } else {
            self.date().plus_months(interval.months)
        };
        let date = date
            .ok_or_else(|| out_of_range("timestamp"))?
            .plus_days(interval.days.into())?;
        let sum = date
            .at(self.time().0)
            .and_then(|moved| moved.0.checked_add(interval.micros));
        sum.map(Self).ok_or_else(|| out_of_range("timestamp"))
    }

    /// In days and less, never months.
    pub fn since(self, earlier: Self) -> Result<SqlInterval> {
        if !self.is_finite() || !earlier.is_finite() {
            return Err(out_of_range("interval"));
        }
        let micros = self
            .0
            .checked_sub(earlier.0)
            .ok_or_else(|| out_of_range("interval"))?;
        Ok(SqlInterval {
            months: 0,
            days: (micros / DAY) as i32,
            micros: micros % DAY,
        })
    }

    /// What the clocks in `zone` show at this UTC time.
    pub fn to_local(self, zone: &TimeZone) -> Self {
        let offset = zone.to_offset(self.nearest_known());
        if self.is_finite() {
            Self(self.0.saturating_add(i64::from(offset.seconds()) * SECOND))
        } else {
            self
        }
    }

    /// The UTC time at which the clocks in `zone` show this. Of two such times it is the later.
    pub fn to_utc(self, zone: &TimeZone) -> Self {
        use jiff::tz::AmbiguousOffset::*;
        let offset = match zone
            .to_ambiguous_timestamp(Offset::UTC.to_datetime(self.nearest_known()))
            .offset()
        {
            Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. } => {
                offset
            }
        };
        if self.is_finite() {
            Self(self.0.saturating_sub(i64::from(offset.seconds()) * SECOND))
        } else {
            self
        }
    }

    /// Zone rules are known for fewer years than a timestamp can hold.
    fn nearest_known(self) -> jiff::Timestamp {
        let limit = if self.0 < 0 {
            jiff::Timestamp::MIN
        } else {
            jiff::Timestamp::MAX
        };
        jiff::Timestamp::from_microsecond(self.0).unwrap_or(limit)
    }
}

impl SqlInterval {
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Self {
                months,
                days,
                micros,
            }),
            _ => Err(out_of_range("interval")),
        }
    }

    pub fn to_arrow(self) -> Result<IntervalMonthDayNano> {
        let nanos = self
            .micros
            .checked_mul(1000)
            .ok_or_else(|| out_of_range("interval"))?;
        Ok(IntervalMonthDayNano::new(self.months, self.days, nanos))
    }

    /// The length by which intervals compare: a month counts 30 days.
    pub fn length(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(DAY) + i128::from(self.micros)
    }

    pub fn plus(self, other: Self) -> Result<Self> {
        let months = i128::from(self.months) + i128::from(other.months);
        let days = i128::from(self.days) + i128::from(other.days);
        let micros = i128::from(self.micros) + i128::from(other.micros);
        Self::new(months, days, micros)
    }

    pub fn times(self, factor: i64) -> Result<Self> {
        let factor = i128::from(factor);
        Self::new(
            i128::from(self.months) * factor,
            i128::from(self.days) * factor,
            i128::from(self.micros) * factor,
        )
    }

    /// Scales each field, and hands fractions of months and days down to the next.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let settle = |value: f64| (value * 1e6).round() / 1e6;
        let months = scale(self.months.into());
        let days = scale(self.days.into());
        let month_days = settle(months.fract() * 30.0);
        let seconds = settle((days.fract() + month_days.fract()) * 86_400.0);
        let carried = (seconds / 86_400.0).trunc();
        let micros =
            (scale(self.micros as f64) + (seconds - carried * 86_400.0) * 1e6).round_ties_even();
        if !micros.is_finite() {
            return Err(out_of_range("interval"));
        }
        Self::new(
            months as i128,
            (days.trunc() + month_days.trunc() + carried) as i128,
            micros as i128,
        )
    }
}

impl From<IntervalMonthDayNano> for SqlInterval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self {
            months: value.months,
            days: value.days,
            micros: value.nanoseconds / 1000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_of_four_millennia_has_its_calendar_date() {
        let mut expected = jiff::civil::date(-1000, 1, 1);
        let first = Date::new(-1000, 1, 1).unwrap();
        for days in first.0..first.0 + 1_461_000 {
            let civil = (
                expected.year().into(),
                expected.month().into(),
                expected.day().into(),
            );
            assert_eq!(Date(days).civil(), civil);
            assert_eq!(Date::new(civil.0, civil.1, civil.2), Some(Date(days)));
            expected = expected.tomorrow().unwrap();
        }
    }
}
