//! The parts of dates and intervals: taking one out, truncating to one, and counting them between
//! two times.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use super::calendar::*;
use crate::dialect::{Dialect, TimeRules};
use crate::functions::cast::time_from_text::interval_unit;
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::scalar::{ScalarOutput, read};
use crate::functions::types::{INTERVAL, TIME};

/// From the longest to the shortest, and then those that are no length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DatePart {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Epoch,
    Dow,
    IsoDow,
    Doy,
    IsoYear,
    YearWeek,
    Era,
    Julian,
    Timezone,
}

use DatePart::*;

const LENGTHS: [DatePart; 13] = [
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
];

impl DatePart {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "dayofmonth" => Day,
            "weekofyear" | "isoweek" => Week,
            "epoch" => Epoch,
            "dow" | "dayofweek" | "weekday" => Dow,
            "isodow" => IsoDow,
            "doy" | "dayofyear" => Doy,
            "isoyear" => IsoYear,
            "yearweek" => YearWeek,
            "era" => Era,
            "julian" => Julian,
            "timezone" | "timezone_hour" | "timezone_minute" => Timezone,
            unit => {
                return interval_unit(unit)
                    .and_then(|unit| LENGTHS.into_iter().find(|part| part.unit() == unit));
            }
        })
    }

    pub fn name(self) -> &'static str {
        const NAMES: &str = "millennium century decade year quarter month week day hour minute \
            second millisecond microsecond epoch dow isodow doy isoyear yearweek era julian \
            timezone";
        NAMES
            .split_ascii_whitespace()
            .nth(self as usize)
            .unwrap_or_default()
    }

    /// The step by which the part changes.
    fn unit(self) -> SqlInterval {
        let part = match self {
            Dow | IsoDow | Doy | Julian => Day,
            YearWeek => Week,
            IsoYear => Year,
            Epoch => Second,
            other => other,
        };
        interval_unit(part.name()).unwrap_or_default()
    }

    pub fn is_of_clock(self) -> bool {
        (Hour..=Microsecond).contains(&self)
    }

    pub fn exists_in(self, ty: &DataType) -> bool {
        match *ty {
            TIME => self.is_of_clock() || self == Epoch,
            INTERVAL => self <= Epoch && self != Week,
            _ => true,
        }
    }

    /// The part of a value of type `from`, and the type that holds it exactly.
    pub fn extract(self, value: Expr, from: &DataType, dialect: Dialect) -> (Expr, DataType) {
        let with_fraction = dialect.rules().times.seconds_have_fraction;
        let scale = match self {
            Epoch if *from == DataType::Date32 => 0,
            Epoch => 6,
            Second if with_fraction => 6,
            Millisecond if with_fraction => 3,
            Julian if *from != DataType::Date32 => 11,
            _ => 0,
        };
        let ty = if scale == 0 {
            DataType::Int64
        } else {
            DataType::Decimal128(24, scale)
        };
        (
            Kernel::DatePart {
                part: self,
                dialect,
            }
            .apply(vec![value], ty.clone()),
            ty,
        )
    }

    pub fn run_extract(self, call: &KernelCall, dialect: Dialect) -> Result<ArrayRef> {
        let rules = &dialect.rules().times;
        let DataType::Decimal128(_, scale) = call.returns else {
            return self.extract_all(call, 0, rules);
        };
        let parts = self.extract_all(call, *scale, rules)?;
        let decimals = parts
            .as_primitive::<Int64Type>()
            .unary::<_, Decimal128Type>(i128::from);
        Ok(Arc::new(decimals.with_data_type(call.returns.clone())))
    }

    fn extract_all(self, call: &KernelCall, scale: i8, rules: &TimeRules) -> Result<ArrayRef> {
        let operand = &call.args[0];
        let part_at = |date: Date, time: Time| {
            date.is_finite()
                .then(|| self.in_timestamp(date, time, scale, rules))
        };
        let parts: Int64Array = match operand.values.data_type() {
            DataType::Date32 => operand
                .values
                .as_primitive::<Date32Type>()
                .unary_opt(|days| part_at(Date(days), Time(0))),
            // With a zone, DuckDB counts the years before 1 as those of their era.
            DataType::Timestamp(_, Some(_))
                if matches!(self, Year | Decade) && rules.zoned_years_count_in_era =>
            {
                let times = operand.values.as_primitive::<TimestampMicrosecondType>();
                let years = if self == Year { 1 } else { 10 };
                let in_era = |date: Date| {
                    let year = date.year();
                    year.max(1 - year) / years
                };
                times.unary_opt(|micros| {
                    let date = Timestamp(micros).date();
                    date.is_finite().then(|| in_era(date))
                })
            }
            DataType::Timestamp(..) => operand
                .values
                .as_primitive::<TimestampMicrosecondType>()
                .unary_opt(|micros| part_at(Timestamp(micros).date(), Timestamp(micros).time())),
            DataType::Time64(_) => (0..call.rows)
                .map(|row| part_at(Date(0), read(operand, row)?))
                .collect(),
            _ => {
                return i64::collect(call.rows, &mut |row| {
                    read(operand, row)
                        .map(|span| self.in_interval(span, scale, rules))
                        .transpose()
                });
            }
        };
        Ok(Arc::new(parts))
    }

    /// The part's value, in units of 10^-`scale`.
    fn in_timestamp(self, date: Date, time: Time, scale: i8, rules: &TimeRules) -> i64 {
        let year = || date.year();
        // The first century is the years 1 to 100, and the one before it is -1.
        let ordinal = |length: i64| {
            if year() > 0 {
                (year() + length - 1) / length
            } else {
                year() / length - 1
            }
        };
        match self {
            Millennium => ordinal(1000),
            Century => ordinal(100),
            Decade => year() / 10,
            Year if rules.has_no_year_zero => ordinal(1),
            Year => year(),
            Quarter => (date.month() + 2) / 3,
            Month => date.month(),
            Week => date.iso_week().1,
            Day => date.day(),
            Hour => time.0 / HOUR,
            Minute => time.0 % HOUR / MINUTE,
            Second | Millisecond | Microsecond => {
                time.0 % MINUTE / if scale == 0 { self.unit().micros } else { 1 }
            }
            Epoch if scale == 0 => i64::from(date.0) * 86_400,
            Epoch => date.at(time.0).map_or(0, |moment| moment.0),
            Dow => date.weekday(),
            IsoDow => date.iso_weekday(),
            Doy => date.day_of_year(),
            IsoYear => date.iso_week().0,
            YearWeek => {
                let (year, week) = date.iso_week();
                year * 100 + if year > 0 { week } else { -week }
            }
            Era => i64::from(year() > 0),
            Julian => (i64::from(date.0) + 2_440_588)
                .saturating_mul(10_i64.pow(scale as u32))
                .saturating_add(time.0 * 125 / 108),
            Timezone => 0,
        }
    }

    fn in_interval(self, span: SqlInterval, scale: i8, rules: &TimeRules) -> Result<i64> {
        let months = i64::from(span.months);
        Ok(match self {
            Quarter => months % 12 / 3 + 1,
            Month => months % 12,
            Millennium | Century | Decade | Year => months / i64::from(self.unit().months),
            Day => span.days.into(),
            // A whole year counts 365.25 days.
            Epoch => (span.length() + i128::from(months / 12) * i128::from(DAY * 21 / 4))
                .try_into()
                .map_err(|_| out_of_range("interval"))?,
            _ => self.in_timestamp(Date(0), Time(span.micros), scale, rules),
        })
    }

    pub fn truncate(self, value: Expr, ty: DataType, dialect: Dialect) -> Result<Expr> {
        if matches!(self, Era | Timezone) {
            return Err(failure(format!("cannot truncate to '{}'", self.name())));
        }
        Ok(Kernel::DateTrunc {
            part: self,
            dialect,
        }
        .apply(vec![value], ty))
    }

    pub fn run_truncate(self, call: &KernelCall, dialect: Dialect) -> Result<ArrayRef> {
        let unit = self.unit();
        let rules = &dialect.rules().times;
        let operand = &call.args[0];
        let Some(times) = operand
            .values
            .as_primitive_opt::<TimestampMicrosecondType>()
        else {
            return SqlInterval::collect(call.rows, &mut |row| {
                Ok(read(operand, row).map(|span| truncate_interval(span, unit)))
            });
        };
        let start = |micros| {
            self.start(Timestamp(micros), unit, rules)
                .map(|start| start.0)
                .ok_or_else(|| out_of_range("timestamp"))
        };
        Ok(Arc::new(
            times
                .try_unary::<_, TimestampMicrosecondType, _>(start)?
                .with_data_type(call.returns.clone()),
        ))
    }

    fn start(self, moment: Timestamp, unit: SqlInterval, rules: &TimeRules) -> Option<Timestamp> {
        let date = moment.date();
        let first = match self {
            _ if !moment.is_finite() => return Some(moment),
            _ if unit.micros > 0 => {
                return moment
                    .0
                    .checked_sub(moment.0.rem_euclid(unit.micros))
                    .map(Timestamp);
            }
            Week | YearWeek => date.plus_days(1 - date.iso_weekday()).ok()?,
            IsoYear => Date::from_iso_week(date.iso_week().0, 1, 1)?,
            _ if unit.days > 0 => date,
            _ => {
                let months = date.month_number();
                let origin = if rules.centuries_start_at_one && self <= Century {
                    12
                } else {
                    0
                };
                let months = months - (months - origin).rem_euclid(unit.months.into());
                Date::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1)?
            }
        };
        first.at(0)
    }

    /// How many boundaries of this part lie between two timestamps, or how many `whole` parts.
    pub fn difference(self, start: Expr, end: Expr, whole: bool) -> Result<Expr> {
        if matches!(self, Era | Timezone) {
            return Err(failure(format!("cannot count in '{}'", self.name())));
        }
        Ok(Kernel::DateDiff { part: self, whole }.apply(vec![start, end], DataType::Int64))
    }

    pub fn run_difference(self, call: &KernelCall, whole: bool) -> Result<ArrayRef> {
        let unit = self.unit();
        i64::collect(call.rows, &mut |row| match (
            read::<Timestamp>(&call.args[0], row),
            read::<Timestamp>(&call.args[1], row),
        ) {
            (Some(start), Some(end)) if start.is_finite() && end.is_finite() => {
                self.count(start, end, unit, whole).map(Some)
            }
            _ => Ok(None),
        })
    }

    fn count(
        self,
        start: Timestamp,
        end: Timestamp,
        unit: SqlInterval,
        whole: bool,
    ) -> Result<i64> {
        let month = |moment: Timestamp| moment.date().month_number();
        let months = i64::from(unit.months);
        let micros = i64::from(unit.days) * DAY + unit.micros;
        let span = end
            .0
            .checked_sub(start.0)
            .ok_or_else(|| out_of_range("difference"))?;
        Ok(match (whole, months) {
            (true, 0) => span / micros,
            (true, _) if span < 0 => -self.count(end, start, unit, whole)?,
            (true, _) => {
                let crossed = month(end) - month(start);
                let reached = start.plus(SqlInterval::new(crossed.into(), 0, 0)?)? <= end;
                (crossed - i64::from(!reached)) / months
            }
            (false, 0) if unit.days == 7 => i64::from(end.date().0 - start.date().0) / 7,
            (false, 0) => end.0.div_euclid(micros) - start.0.div_euclid(micros),
            (false, _) if self == IsoYear => end.date().iso_week().0 - start.date().iso_week().0,
            (false, _) => month(end).div_euclid(months) - month(start).div_euclid(months),
        })
    }
}

fn truncate_interval(span: SqlInterval, unit: SqlInterval) -> SqlInterval {
    match unit {
        SqlInterval {
            months: step @ 1.., ..
        } => SqlInterval {
            months: span.months / step * step,
            days: 0,
            micros: 0,
        },
        SqlInterval {
            days: step @ 1.., ..
        } => SqlInterval {
            days: span.days / step * step,
            micros: 0,
            ..span
        },
        _ => SqlInterval {
            micros: span.micros / unit.micros.max(1) * unit.micros,
            ..span
        },
    }
}
