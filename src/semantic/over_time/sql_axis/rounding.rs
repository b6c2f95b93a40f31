//! Recognizes a time that is rounded down, as in `date_trunc('month', sold)` or
//! `CAST(sold AS DATE)`.

use sqlparser::ast::{DataType, Expr};

use crate::model::Type;
use crate::semantic::expression::{as_call, to_sql};
use crate::semantic::over_time::axis::TIME;
use crate::semantic::{Grain, Layer, Period};

/// An expression that gives a time, or the start of the period that holds it.
pub struct Rounded<'e> {
    pub time: &'e Expr,
    /// `None` if the time is not rounded.
    pub period: Option<Period>,
    /// The expression, with `TIME` in the place of the time.
    pub of_time: String,
}

impl Rounded<'_> {
    /// Inside one more cast or call, which rounds to `period` if there is one. The coarser rounding
    /// counts.
    fn wrapped(self, period: Option<Period>, wrap: impl Fn(&str) -> String) -> Self {
        let period = match (self.period, period) {
            (Some(inner), Some(outer)) if inner.seconds() > outer.seconds() => Some(inner),
            (inner, outer) => outer.or(inner),
        };
        Self {
            time: self.time,
            period,
            of_time: wrap(&self.of_time),
        }
    }

    fn cast_to_date(self) -> Self {
        self.wrapped(Some(Grain::Day.into()), |time| {
            format!("CAST({time} AS DATE)")
        })
    }
}

impl Layer<'_> {
    /// Takes `expr` apart into a time and its rounding. Any other expression is itself the time.
    pub fn rounded<'e>(&self, expr: &'e Expr) -> Rounded<'e> {
        match expr {
            Expr::Nested(inner) => return self.rounded(inner),
            Expr::Cast {
                expr: inner,
                data_type: DataType::Date,
                ..
            } => return self.rounded(inner).cast_to_date(),
            Expr::Cast {
                expr: inner,
                data_type: to @ (DataType::Timestamp(..) | DataType::Datetime(_)),
                ..
            } => {
                return self
                    .rounded(inner)
                    .wrapped(None, |time| format!("CAST({time} AS {to})"));
            }
            _ => {}
        }
        let (function, arguments) = as_call(expr).unwrap_or_default();
        match (function.as_str(), &arguments[..]) {
            ("date", [inner]) => self.rounded(inner).cast_to_date(),
            (
                "date_trunc" | "datetrunc" | "time_bucket" | "date_bin",
                [length, inner, rest @ ..],
            ) if let Some(period) = period_of(length) => {
                let length = to_sql((*length).clone());
                let rest: String = rest
                    .iter()
                    .map(|origin| format!(", {}", to_sql((*origin).clone())))
                    .collect();
                self.rounded(inner).wrapped(Some(period), |time| {
                    format!("{function}({length}, {time}{rest})")
                })
            }
            _ => {
                let bare = Rounded {
                    time: expr,
                    period: None,
                    of_time: TIME.to_owned(),
                };
                match self.column_type(expr) {
                    Some(Type::Date) => bare.cast_to_date(),
                    Some(Type::TimestampTz) => {
                        bare.wrapped(None, |time| format!("CAST({time} AS TIMESTAMPTZ)"))
                    }
                    _ => bare,
                }
            }
        }
    }
}

/// `'month'`, `'2 weeks'` or `INTERVAL 2 WEEK`.
fn period_of(length: &Expr) -> Option<Period> {
    let text = length
        .to_string()
        .to_lowercase()
        .replace("interval", "")
        .replace(['\'', '(', ')', ':'], "");
    let period = text
        .trim()
        .parse::<Grain>()
        .map(Period::from)
        .or_else(|_| text.parse());
    period.ok().filter(|period| period.count > 0)
}
