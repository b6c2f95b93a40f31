//! Numbers, strings and intervals as they are written.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use sqlparser::ast::{self, Value};

use crate::binder::scope::{NameScope, TypedExpr};
use crate::binder::types::value_kind::ValueKind;
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::cast::{from_text, time_from_text};
use crate::functions::time::calendar::SqlInterval;
use crate::functions::types::{INTERVAL, TEXT, power_of_ten};

/// The decimal with exactly the digits of `text`, if they are at most 38.
pub fn exact_number(text: &str) -> Option<TypedExpr> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = digits.trim_start_matches(['-', '+']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let scale = (fraction.len() as i64 - exponent).max(0);
    let precision = ((whole.len() as i64 + exponent).max(0) + scale).clamp(1, 38);
    if scale > 38 {
        return None;
    }
    let value = from_text::decimal(text, scale.try_into().ok()?)?;
    if value.abs() >= power_of_ten(38) {
        return None;
    }
    Some(TypedExpr::literal(ScalarValue::Decimal128(
        Some(value),
        precision as u8,
        scale as i8,
    )))
}

pub fn interval_literal(interval: SqlInterval) -> Result<TypedExpr> {
    Ok(TypedExpr::literal(ScalarValue::IntervalMonthDayNano(Some(
        interval.to_arrow()?,
    ))))
}

impl StatementBinder<'_> {
    pub fn literal(&self, value: &Value) -> Result<TypedExpr> {
        match value {
            Value::Null => Ok(TypedExpr::null()),
            Value::Boolean(flag) => Ok(TypedExpr::literal(*flag)),
            Value::Number(digits, _) => self.number(digits),
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::UnicodeStringLiteral(text)
            | Value::NationalStringLiteral(text)
            | Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                Ok(TypedExpr::text(text).with_kind(ValueKind::Untyped))
            }
            Value::Placeholder(name) => {
                Err(Error::invalid(format!("the parameter {name} has no value")))
            }
            other => Err(unsupported(format!("the literal {other}"))),
        }
    }

    pub fn number(&self, written: &str) -> Result<TypedExpr> {
        let digits = written.replace('_', "");
        if let Ok(value) = digits.parse::<i64>() {
            let literal = match i32::try_from(value) {
                Ok(narrow)
                    if narrow != i32::MIN || self.rules().numbers.least_integer_is_integer =>
                {
                    TypedExpr::literal(narrow)
                }
                _ => TypedExpr::literal(value),
            };
            return Ok(literal.with_kind(ValueKind::Integer));
        }
        if let Ok(value) = digits.parse::<i128>()
            && !self.has_numeric()
        {
            return Ok(TypedExpr::literal(ScalarValue::Decimal128(
                Some(value),
                38,
                0,
            )));
        }
        match exact_number(&digits) {
            Some(exact) if self.has_numeric() => Ok(exact),
            None if !digits.contains(['.', 'e', 'E']) => Err(unsupported(format!(
                "the integer {digits}, which needs more than 128 bits,"
            ))
            .hint("end it with e0 for a DOUBLE")),
            Some(exact) if !digits.contains(['e', 'E']) => Ok(exact),
            _ => digits
                .parse::<f64>()
                .map(TypedExpr::literal)
                .map_err(|_| Error::invalid(format!("`{written}` is not a number"))),
        }
    }

    pub fn interval(&mut self, interval: &ast::Interval, scope: &NameScope) -> Result<TypedExpr> {
        if interval.last_field.is_some() || interval.leading_precision.is_some() {
            return Err(
                unsupported("an INTERVAL with a precision or a range of fields")
                    .hint("write INTERVAL '1 day 2 hours'"),
            );
        }
        let value = self.expr(&interval.value, scope)?;
        let has_unit = value
            .as_text()
            .is_some_and(|text| text.contains(char::is_alphabetic));
        let Some(field) = &interval.leading_field else {
            let text = self.cast(value, &TEXT)?.with_kind(ValueKind::Untyped);
            return self.cast(text, &INTERVAL);
        };
        let name = field.to_string().to_lowercase();
        if has_unit && self.rules().times.interval_field_truncates {
            return self.call(
                "date_trunc",
                vec![TypedExpr::text(name), self.cast(value, &INTERVAL)?],
            );
        }
        let unit = time_from_text::interval_unit(&name)
            .ok_or_else(|| unsupported(format!("the interval unit {field}")))?;
        let count = match self.cast(value, &DataType::Float64)? {
            seconds if name.starts_with("second") || name.starts_with("millisecond") => seconds,
            count => self.cast(self.call("trunc", vec![count])?, &DataType::Int64)?,
        };
        self.overloaded("*", vec![interval_literal(unit)?, count])
    }
}
