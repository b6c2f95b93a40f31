//! The clock, and the date functions whose type depends on a constant argument or on the dialect.

use arrow::datatypes::DataType::{self, Date32, Float64, Int64, Timestamp};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use indexmap::IndexSet;

use super::wrong_arguments;
use crate::binder::expr::literal::interval_literal;
use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::ValueKind;
use crate::binder::{ClockDependence, StatementBinder};
use crate::error::{Error, Result};
use crate::functions::cast::time_from_text::interval_unit;
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::registry::{ClockFn, Form, TimeFn};
use crate::functions::time::calendar;
use crate::functions::time::date_parts::DatePart;
use crate::functions::types::{
    INTERVAL, TEXT, TIME, TIMESTAMP, TIMESTAMP_NS, element_of, timestamptz, type_name,
};

/// The parts that a function takes where the part differs from row to row.
const PARTS: &str = "year month day dayofmonth hour minute second millisecond microsecond quarter \
    week weekofyear dayofweek weekday isodow dayofyear isoyear yearweek decade century millennium \
    era epoch julian timezone_hour timezone_minute";

impl StatementBinder<'_> {
    /// `None` unless `name` reads the clock.
    pub fn clock(&mut self, name: &str) -> Option<TypedExpr> {
        let [Form::Clock(function)] = *self.functions().forms(name) else {
            return None;
        };
        let now = calendar::Timestamp(self.binder.now.as_microsecond());
        let value = match function {
            ClockFn::Instant => ScalarValue::TimestampMicrosecond(Some(now.0), Some("UTC".into())),
            ClockFn::Timestamp => ScalarValue::TimestampMicrosecond(Some(now.0), None),
            ClockFn::Date => ScalarValue::Date32(Some(now.date().0)),
            ClockFn::Time | ClockFn::ZonedTime => {
                ScalarValue::Time64Microsecond(Some(now.time().0))
            }
        };
        let read = if function == ClockFn::Date {
            ClockDependence::Date
        } else {
            ClockDependence::Instant
        };
        self.clock_read = self.clock_read.max(read);
        let is_in_utc = function == ClockFn::ZonedTime && self.rules().times.times_keep_zone;
        Some(TypedExpr::literal(value).with_kind(if is_in_utc {
            ValueKind::InUtc
        } else {
            ValueKind::Plain
        }))
    }

    pub fn time_function(
        &self,
        function: TimeFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        Ok(Some(match (function, args) {
            (TimeFn::DatePart, [parts, value]) if element_of(&parts.ty).is_some() => {
                self.several_parts(name, parts, value)?
            }
            (
                TimeFn::DatePart | TimeFn::Trunc | TimeFn::CrossedParts | TimeFn::WholeParts,
                [part, rest @ ..],
            ) if self.is_variable(part)
                || part.expr.as_literal().is_some_and(ScalarValue::is_null) =>
            {
                self.for_each_part(name, part, rest)?
            }
            (TimeFn::Bucket, [width, moment, zone])
                if moment.ty == timestamptz() && zone.ty == TEXT && !self.is_a_moment(zone) =>
            {
                self.bucket_in_zone(width, moment, zone)?
            }
            (TimeFn::DaysInMonth, [_]) => {
                self.call("day", vec![self.call("last_day", args.to_vec())?])?
            }
            (TimeFn::Extract | TimeFn::DatePart, [part, value]) => {
                self.extract(self.part(part, name)?, value, function == TimeFn::Extract)?
            }
            (TimeFn::OwnPart, [value]) => {
                self.extract(self.part(&TypedExpr::text(name), name)?, value, false)?
            }
            (TimeFn::Trunc, [part, value]) => self.date_trunc(name, part, value)?,
            (TimeFn::TruncInZone, [part, value, zone]) => {
                self.trunc_in_zone(name, part, value, zone)?
            }
            (TimeFn::CrossedParts | TimeFn::WholeParts, [part, start, end]) => {
                let start = self.end_of_difference(name, start)?.expr;
                let end = self.end_of_difference(name, end)?.expr;
                let whole = function == TimeFn::WholeParts;
                TypedExpr::new(self.part(part, name)?.difference(start, end, whole)?, Int64)
            }
            (TimeFn::Add, [start, step]) => {
                self.arithmetic(Arithmetic::Add, start.clone(), step.clone())?
            }
            (TimeFn::Date, [value]) => self.cast(value.clone(), &Date32)?,
            (TimeFn::Strftime, [format, value])
                if value.ty.is_temporal() && !format.ty.is_temporal() =>
            {
                self.call(name, vec![value.clone(), format.clone()])?
            }
            (TimeFn::Strptime, [_, format]) if self.reads_zone(format) => {
                self.cast(self.overloaded(name, args.to_vec())?, &timestamptz())?
            }
            (TimeFn::WholeUnits | TimeFn::FractionalUnits, [count]) => {
                let Some(unit) = interval_unit(name.trim_start_matches("to_")) else {
                    return Ok(None);
                };
                let is_fractional = function == TimeFn::FractionalUnits;
                let ty = if is_fractional { Float64 } else { Int64 };
                let count = self.coerce(count.clone(), &ty, &format!("the argument of {name}"))?;
                self.overloaded("*", vec![interval_literal(unit)?, count])?
            }
            _ => return Ok(None),
        }))
    }

    /// `date_part(['year', 'month'], t)` is a struct.
    fn several_parts(&self, name: &str, parts: &TypedExpr, value: &TypedExpr) -> Result<TypedExpr> {
        let mut fields = Vec::new();
        for part in self.constant_list(parts, "the date parts")? {
            let field = self.constant_text(&part, "a date part")?;
            fields.push((field, self.call(name, vec![part, value.clone()])?));
        }
        self.unless_null(value, self.pack(None, fields, false)?, name)
    }

    fn at_zone(&self, zone: &TypedExpr, moment: TypedExpr) -> Result<TypedExpr> {
        self.call("timezone", vec![zone.clone(), moment])
    }

    fn bucket_in_zone(
        &self,
        width: &TypedExpr,
        moment: &TypedExpr,
        zone: &TypedExpr,
    ) -> Result<TypedExpr> {
        let local = self.at_zone(zone, moment.clone())?;
        let on_the_clock =
            self.at_zone(zone, self.call("time_bucket", vec![width.clone(), local])?)?;
        // Hours and less are counted from an origin in the zone, whatever its clocks have done
        // since.
        let origin = self.at_zone(zone, self.cast(TypedExpr::text("2000-01-03"), &TIMESTAMP)?)?;
        let from_origin =
            self.overloaded("time_bucket", vec![width.clone(), moment.clone(), origin])?;
        let width = self.coerce(width.clone(), &INTERVAL, "the width")?;
        let days = self.call("date_trunc", vec![TypedExpr::text("day"), width])?;
        let is_short = self.compare(days, Operator::Eq, interval_literal(Default::default())?)?;
        self.choose(
            vec![is_short],
            vec![from_origin, on_the_clock],
            "time_bucket",
        )
    }

    fn date_trunc(&self, name: &str, part: &TypedExpr, value: &TypedExpr) -> Result<TypedExpr> {
        let value = match &value.ty {
            &TIMESTAMP_NS => self.cast(value.clone(), &TIMESTAMP)?,
            Timestamp(..) | &INTERVAL => value.clone(),
            _ => {
                let ty = if self.rules().coercion.dates_prefer_zone {
                    timestamptz()
                } else {
                    TIMESTAMP
                };
                self.coerce(value.clone(), &ty, "the value given to date_trunc")?
            }
        };
        let start =
            self.part(part, name)?
                .truncate(value.expr.clone(), value.ty.clone(), self.dialect)?;
        Ok(value.with_expr(start))
    }

    /// Truncates an instant by the calendar of `zone`.
    fn trunc_in_zone(
        &self,
        name: &str,
        part: &TypedExpr,
        value: &TypedExpr,
        zone: &TypedExpr,
    ) -> Result<TypedExpr> {
        let what = "the value given to date_trunc";
        let instant = self.coerce(value.clone(), &timestamptz(), what)?;
        let start = self.call(name, vec![part.clone(), self.at_zone(zone, instant)?])?;
        self.at_zone(zone, start)
    }

    /// As a TIMESTAMP. A time of day is put on one fixed date.
    fn end_of_difference(&self, name: &str, value: &TypedExpr) -> Result<TypedExpr> {
        if value.ty == TIME {
            let date = TypedExpr::literal(ScalarValue::Date32(Some(0)));
            return self.overloaded("+", vec![date, value.clone()]);
        }
        self.coerce(value.clone(), &TIMESTAMP, &format!("each end of {name}"))
    }

    fn is_a_moment(&self, value: &TypedExpr) -> bool {
        value.kind == ValueKind::Untyped && self.cast(value.clone(), &timestamptz()).is_ok()
    }

    /// Whether the format, or one in a list of formats, has a time zone.
    fn reads_zone(&self, format: &TypedExpr) -> bool {
        let formats = self
            .constant_list(format, "the formats")
            .unwrap_or_else(|_| vec![format.clone()]);
        formats
            .iter()
            .filter_map(TypedExpr::as_text)
            .any(|format| format.contains("%z") || format.contains("%Z"))
    }

    /// For a part that differs from row to row: a CASE over the parts that the function takes.
    fn for_each_part(&self, name: &str, part: &TypedExpr, rest: &[TypedExpr]) -> Result<TypedExpr> {
        let part = self.overloaded(
            "date part name",
            vec![self.coerce(part.clone(), &TEXT, "a date part")?],
        )?;
        self.computed_once(part, |part| {
            let mut tests = vec![part.expr.clone().is_null()];
            let mut results = vec![TypedExpr::null()];
            let known: IndexSet<&str> = PARTS
                .split_ascii_whitespace()
                .filter_map(DatePart::named)
                .map(DatePart::name)
                .collect();
            for known in known {
                let Ok(result) = self.call(name, [&[TypedExpr::text(known)], rest].concat()) else {
                    continue;
                };
                tests.push(part.expr.clone().eq(TypedExpr::text(known).expr));
                results.push(
                    if result.ty == Float64 && !self.rules().times.parts_are_fractional {
                        self.cast(self.call("trunc", vec![result])?, &Int64)?
                    } else {
                        result
                    },
                );
            }
            if tests.len() == 1 {
                return Err(wrong_arguments(name, &[&[part], rest].concat()));
            }
            let complaint = TypedExpr::text(format!("{name} cannot take the part "));
            results.push(self.raise(self.call("concat", vec![complaint, part])?)?);
            self.choose(tests, results, name)
        })
    }

    pub fn make_interval(&self, args: Vec<(Option<String>, TypedExpr)>) -> Result<TypedExpr> {
        const UNITS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
        let mut sum = interval_literal(Default::default())?;
        for (position, (name, count)) in args.into_iter().enumerate() {
            let name = name.as_deref().or(UNITS.get(position).copied());
            let Some(unit) = name
                .filter(|name| UNITS.contains(name))
                .and_then(interval_unit)
            else {
                return Err(Error::invalid(format!(
                    "make_interval takes {}",
                    UNITS.join(", ")
                )));
            };
            let ty = if name == Some("secs") { Float64 } else { Int64 };
            let count = self.coerce(count, &ty, "an argument of make_interval")?;
            let span = self.overloaded("*", vec![interval_literal(unit)?, count])?;
            sum = self.overloaded("+", vec![sum, span])?;
        }
        Ok(sum)
    }

    fn part(&self, part: &TypedExpr, function: &str) -> Result<DatePart> {
        let name = self.constant_text(part, &format!("the date part given to {function}"))?;
        DatePart::named(&name).ok_or_else(|| Error::invalid(format!("unknown date part '{name}'")))
    }

    /// PostgreSQL's EXTRACT gives an exact number and its date_part a DOUBLE; DuckDB gives a BIGINT
    /// where it can.
    fn extract(&self, part: DatePart, value: &TypedExpr, exact: bool) -> Result<TypedExpr> {
        let value = match &value.ty {
            _ if value.kind == ValueKind::Untyped
                || value.ty.is_null()
                || value.ty == TIMESTAMP_NS =>
            {
                self.cast(value.clone(), &TIMESTAMP)?
            }
            ty if ty.is_temporal() => value.clone(),
            _ => {
                return Err(wrong_arguments(
                    "date_part",
                    &[TypedExpr::text(""), value.clone()],
                ));
            }
        };
        let rules = &self.rules().times;
        let clockless =
            rules.dates_have_no_clock && exact && value.ty == Date32 && part.is_of_clock();
        if clockless || !part.exists_in(&value.ty) {
            return Err(Error::invalid(format!(
                "{} has no part '{}'",
                type_name(&value.ty),
                part.name()
            )));
        }
        let (expr, ty): (_, DataType) = part.extract(value.expr, &value.ty, self.dialect);
        match TypedExpr::new(expr, ty) {
            number if rules.parts_are_fractional && exact => self.numeric(number),
            number
                if rules.parts_are_fractional
                    || matches!(part, DatePart::Epoch | DatePart::Julian) =>
            {
                self.cast(number, &Float64)
            }
            number => Ok(number),
        }
    }
}
