//! The clock, and the date functions whose type depends on a constant argument or on the dialect.

use arrow::datatypes::DataType::{self, Date32, Float64, Int64, Timestamp};
use datafusion::common::ScalarValue;

use super::Planner;
use super::calls::wrong_arguments;
use super::literal::interval_literal;
use super::scope::{Kind, Typed};
use crate::engine::functions::arithmetic::Arithmetic;
use crate::engine::functions::calendar;
use crate::engine::functions::date_parts::Part;
use crate::engine::functions::read_time::interval_unit;
use crate::engine::functions::types::{INTERVAL, TIME, TIMESTAMP, element_of, timestamptz, type_name};
use crate::error::{Error, Result};

/// DuckDB's functions that are named after the part they give.
const PART_FUNCTIONS: &str = "year month day dayofmonth hour minute second millisecond microsecond quarter week \
    weekofyear dayofweek weekday isodow dayofyear isoyear yearweek decade century millennium era epoch julian \
    timezone_hour timezone_minute";

impl Planner<'_> {
    pub(super) fn clock(&mut self, name: &str) -> Option<Typed> {
        let now = calendar::Timestamp(self.binder.now.as_microsecond());
        let value = match name {
            "now"
            | "current_timestamp"
            | "get_current_timestamp"
            | "transaction_timestamp"
            | "statement_timestamp"
            | "clock_timestamp" => ScalarValue::TimestampMicrosecond(Some(now.0), Some("UTC".into())),
            "localtimestamp" | "current_localtimestamp" => ScalarValue::TimestampMicrosecond(Some(now.0), None),
            "current_date" | "today" => ScalarValue::Date32(Some(now.date().0)),
            "current_time" | "get_current_time" | "localtime" | "current_localtime" => {
                ScalarValue::Time64Microsecond(Some(now.time().0))
            }
            _ => return None,
        };
        let read = if matches!(value, ScalarValue::Date32(_)) { super::Clock::Date } else { super::Clock::Instant };
        self.clock_read = self.clock_read.max(read);
        Some(Typed::literal(value))
    }

    pub(super) fn time_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let duckdb = !self.is_postgres();
        Ok(Some(match (name, args) {
            ("date_part" | "datepart", [parts, value]) if element_of(&parts.ty).is_some() => {
                let field = |part: Typed| {
                    Ok((self.constant_text(&part, "a date part")?, self.call(name, vec![part, value.clone()])?))
                };
                self.pack(
                    None,
                    self.constant_list(parts, "the date parts")?.into_iter().map(field).collect::<Result<_>>()?,
                    false,
                )?
            }
            ("days_in_month", [_]) if duckdb => self.call("day", vec![self.call("last_day", args.to_vec())?])?,
            ("extract" | "date_part" | "datepart", [part, value]) => {
                self.extract(self.part(part, name)?, value, name == "extract")?
            }
            (_, [value]) if duckdb && PART_FUNCTIONS.split_ascii_whitespace().any(|known| known == name) => {
                self.extract(self.part(&Typed::text(name), name)?, value, false)?
            }
            ("date_trunc" | "datetrunc", [part, value]) => {
                let value = match &value.ty {
                    Timestamp(..) | &INTERVAL => value.clone(),
                    _ => self.coerce(
                        value.clone(),
                        &if duckdb { TIMESTAMP } else { timestamptz() },
                        "the value given to date_trunc",
                    )?,
                };
                value.like(self.part(part, name)?.truncate(value.expr.clone(), value.ty.clone(), self.dialect)?)
            }
            ("date_trunc", [part, value, zone]) if !duckdb => {
                let local = self.call(
                    "timezone",
                    vec![zone.clone(), self.coerce(value.clone(), &timestamptz(), "the value given to date_trunc")?],
                )?;
                self.call("timezone", vec![zone.clone(), self.call(name, vec![part.clone(), local])?])?
            }
            ("date_diff" | "datediff" | "date_sub" | "datesub", [part, start, end]) if duckdb => {
                let moment = |value: &Typed| match value.ty {
                    TIME => self.overloaded("+", vec![Typed::literal(ScalarValue::Date32(Some(0))), value.clone()]),
                    _ => self.coerce(value.clone(), &TIMESTAMP, &format!("each end of {name}")),
                };
                let (start, end) = (moment(start)?.expr, moment(end)?.expr);
                Typed::new(self.part(part, name)?.difference(start, end, name.ends_with("sub"))?, Int64)
            }
            ("date_add", [start, step]) if duckdb => self.arithmetic(Arithmetic::Add, start.clone(), step.clone())?,
            ("date", [value]) => self.cast(value.clone(), &Date32)?,
            ("strftime", [format, value]) if value.ty.is_temporal() && !format.ty.is_temporal() => {
                self.call(name, vec![value.clone(), format.clone()])?
            }
            ("strptime" | "try_strptime", [_, format])
                if format.as_text().is_some_and(|format| format.contains("%z") || format.contains("%Z")) =>
            {
                self.cast(self.overloaded(name, args.to_vec())?, &timestamptz())?
            }
            (_, [count]) if duckdb && name.ends_with('s') && name.starts_with("to_") => {
                let Some(unit) = interval_unit(&name[3..]) else { return Ok(None) };
                let ty = if matches!(name, "to_seconds" | "to_milliseconds") { Float64 } else { Int64 };
                self.overloaded(
                    "*",
                    vec![interval_literal(unit)?, self.coerce(count.clone(), &ty, &format!("the argument of {name}"))?],
                )?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn make_interval(&self, args: Vec<(Option<String>, Typed)>) -> Result<Typed> {
        const UNITS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
        args.into_iter().enumerate().try_fold(
            interval_literal(Default::default())?,
            |sum, (position, (name, count))| {
                let name = name.as_deref().or(UNITS.get(position).copied()).filter(|name| UNITS.contains(name));
                let unit = name
                    .and_then(interval_unit)
                    .ok_or_else(|| Error::invalid(format!("make_interval takes {}", UNITS.join(", "))))?;
                let count = self.coerce(
                    count,
                    if name == Some("secs") { &Float64 } else { &Int64 },
                    "an argument of make_interval",
                )?;
                self.overloaded("+", vec![sum, self.overloaded("*", vec![interval_literal(unit)?, count])?])
            },
        )
    }

    fn part(&self, part: &Typed, function: &str) -> Result<Part> {
        let name = self.constant_text(part, &format!("the date part given to {function}"))?;
        Part::named(&name).ok_or_else(|| Error::invalid(format!("unknown date part '{name}'")))
    }

    /// PostgreSQL's EXTRACT gives an exact number and its date_part a DOUBLE; DuckDB gives a BIGINT where it can.
    fn extract(&self, part: Part, value: &Typed, exact: bool) -> Result<Typed> {
        let value = match &value.ty {
            _ if value.kind == Kind::Untyped || value.ty.is_null() => self.cast(value.clone(), &TIMESTAMP)?,
            ty if ty.is_temporal() => value.clone(),
            _ => return Err(wrong_arguments("date_part", &[Typed::text(""), value.clone()])),
        };
        let clockless = self.is_postgres() && exact && value.ty == Date32 && part.is_of_clock();
        if clockless || !part.exists_in(&value.ty) {
            return Err(Error::invalid(format!("{} has no part '{}'", type_name(&value.ty), part.name())));
        }
        let (expr, ty): (_, DataType) = part.extract(value.expr, &value.ty, self.dialect);
        match Typed::new(expr, ty) {
            number if self.is_postgres() && exact => self.numeric(number),
            number if self.is_postgres() || matches!(part, Part::Epoch | Part::Julian) => self.cast(number, &Float64),
            number => Ok(number),
        }
    }
}
