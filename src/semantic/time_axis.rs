//! Finds in a SELECT what a JSON query says outright: its buckets of time, and its date range.

use sqlparser::ast::BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, Or};
use sqlparser::ast::{DataType, Expr, Value};

use super::date_parts::{date_part, year_of};
use super::expression::{Sql, as_call, as_reference, raw, rewrite, spelled};
use super::grouping::Grouping;
use super::rolling::{Axis, BUCKET, Buckets, MICROSECOND, Range, Span, TIME};
use super::{Grain, Layer, Period};
use crate::error::Result;
use crate::model::Type;

const MAX_SPANS: usize = 100;

/// An expression that gives a time, or the start of the period that holds it.
struct Rounded<'e> {
    time: &'e Expr,
    period: Option<Period>,
    /// The expression, about `TIME`.
    of_time: String,
}

impl Grouping<'_, '_> {
    /// Takes in the conditions of WHERE. `keys` are those of GROUP BY, each with its position.
    pub(super) fn add_time_and_conditions(&mut self, keys: &[(&Expr, usize)], tests: &[&Expr]) -> Result<()> {
        let layer = self.layer;
        let ranged: Vec<&Expr> = tests.iter().filter_map(|test| layer.ranged_time(test)).collect();
        let mut rounded = Vec::new();
        for (key, position) in keys {
            let Rounded { time, period: Some(period), of_time } = layer.rounded(key) else { continue };
            // A plain date counts as days, unless another time is meant.
            let is_plain = as_reference(key).is_some();
            let is_meant = !is_plain || ranged.is_empty() || ranged.contains(&time);
            if is_meant && !layer.row(time)?.columns.is_empty() {
                rounded.push((is_plain, time, Buckets { key: *position, period, key_of_time: of_time }));
            }
        }
        let (time, buckets) = match rounded.into_iter().min_by_key(|(is_plain, ..)| *is_plain) {
            Some((_, time, buckets)) => (Some(time), Some(buckets)),
            None => (ranged.into_iter().find(|time| !self.is_grouped_by(time)), None),
        };

        let (mut spans, mut bucket_tests, mut bounds) = (vec![Span::default()], Vec::new(), Vec::new());
        for test in tests {
            let sql = layer.row(test)?.map(|sql| format!("({sql})"));
            if let Some(narrower) = time.and_then(|time| intersection(&spans, &layer.spans(test, time)?)) {
                spans = narrower;
            } else if let Some((time, buckets)) = time.zip(buckets.as_ref())
                && let Some(on_bucket) = layer.as_bucket_test(test, time, buckets.period)
            {
                bucket_tests.push(on_bucket);
            } else {
                self.conditions.push(sql);
                continue;
            }
            bounds.push(sql);
        }
        if let Some(time) = time {
            let range =
                (!bounds.is_empty()).then(|| Range { spans, bucket_tests, rows_within: Sql::joined(&bounds, "AND") });
            self.axis = Some(Axis { time: layer.row(time)?.map(as_timestamp), buckets, range });
        }
        Ok(())
    }

    fn is_grouped_by(&self, time: &Expr) -> bool {
        self.layer.row(time).is_ok_and(|time| self.keys.iter().any(|key| !key.columns.is_disjoint(&time.columns)))
    }
}

impl Layer<'_> {
    fn rounded<'e>(&self, expr: &'e Expr) -> Rounded<'e> {
        let wrapped = |inner: &'e Expr, period: Option<Period>, wrap: &dyn Fn(&str) -> String| {
            let inner = self.rounded(inner);
            let coarser = inner.period.into_iter().chain(period).max_by_key(|period| period.grain);
            Rounded { time: inner.time, period: coarser, of_time: wrap(&inner.of_time) }
        };
        let as_date = |inner| wrapped(inner, Some(Grain::Day.into()), &|time| format!("CAST({time} AS DATE)"));
        match expr {
            Expr::Nested(inner) => return self.rounded(inner),
            Expr::Cast { expr: inner, data_type: DataType::Date, .. } => return as_date(inner),
            Expr::Cast { expr: inner, data_type: to @ (DataType::Timestamp(..) | DataType::Datetime(_)), .. } => {
                return wrapped(inner, None, &|time| format!("CAST({time} AS {to})"));
            }
            _ => {}
        }
        let (function, arguments) = as_call(expr).unwrap_or_default();
        match (function.as_str(), &arguments[..]) {
            ("date", [inner]) => as_date(inner),
            ("date_trunc" | "datetrunc" | "time_bucket" | "date_bin", [length, inner, rest @ ..])
                if let Some(period) = period_of(length) =>
            {
                let length = spelled((*length).clone());
                let rest: String = rest.iter().map(|origin| format!(", {}", spelled((*origin).clone()))).collect();
                wrapped(inner, Some(period), &|time| format!("{function}({length}, {time}{rest})"))
            }
            _ => match self.column_type(expr) {
                Some(Type::Date) => {
                    Rounded { time: expr, period: Some(Grain::Day.into()), of_time: format!("CAST({TIME} AS DATE)") }
                }
                Some(Type::TimestampTz) => {
                    Rounded { time: expr, period: None, of_time: format!("CAST({TIME} AS TIMESTAMPTZ)") }
                }
                _ => Rounded { time: expr, period: None, of_time: TIME.to_owned() },
            },
        }
    }

    /// The time that `test` keeps within a range, if it does.
    fn ranged_time<'e>(&self, test: &'e Expr) -> Option<&'e Expr> {
        let mut first = test;
        while let Expr::Nested(inner) | Expr::BinaryOp { left: inner, op: And | Or, .. } = first {
            first = inner;
        }
        let subjects = match first {
            Expr::BinaryOp { left, right, .. } => vec![&**left, &**right],
            Expr::Between { expr, .. } | Expr::InList { expr, .. } => vec![&**expr],
            _ => return None,
        };
        subjects.into_iter().find_map(|subject| {
            let Rounded { time, period, .. } = self.rounded(year_of(subject).unwrap_or(subject));
            let is_time = period.is_some() || self.column_type(time).is_some_and(Type::is_temporal);
            (is_time && !self.is_constant(time) && self.spans(test, time).is_some()).then_some(time)
        })
    }

    /// The values of `time` that pass `test`, if that compares it with constants and with nothing else.
    fn spans(&self, test: &Expr, time: &Expr) -> Option<Vec<Span>> {
        let spans = match test {
            Expr::Nested(inner) => self.spans(inner, time)?,
            Expr::BinaryOp { left, op: And, right } => {
                intersection(&self.spans(left, time)?, &self.spans(right, time)?)?
            }
            Expr::BinaryOp { left, op: Or, right } => [self.spans(left, time)?, self.spans(right, time)?].concat(),
            Expr::BinaryOp { left, op, right } => {
                let is_mirrored = self.is_constant(left);
                let [at_least, above] =
                    if is_mirrored { self.thresholds(right, left, time)? } else { self.thresholds(left, right, time)? };
                vec![match (op, is_mirrored) {
                    (Eq, _) => Span { start: Some(at_least), end: Some(above) },
                    (GtEq, false) | (LtEq, true) => Span { start: Some(at_least), end: None },
                    (Gt, false) | (Lt, true) => Span { start: Some(above), end: None },
                    (Lt, false) | (Gt, true) => Span { start: None, end: Some(at_least) },
                    (LtEq, false) | (GtEq, true) => Span { start: None, end: Some(above) },
                    _ => return None,
                }]
            }
            Expr::Between { expr, negated: false, low, high } => vec![self.between(expr, low, high, time)?],
            Expr::InList { expr, negated: false, list } => {
                list.iter().map(|value| self.between(expr, value, value, time)).collect::<Option<_>>()?
            }
            _ => return None,
        };
        (1..=MAX_SPANS).contains(&spans.len()).then_some(spans)
    }

    /// `test` as SQL about `BUCKET`, if it reads only parts of `time` that last as long as a bucket, as a month does.
    fn as_bucket_test(&self, test: &Expr, time: &Expr, bucket: Period) -> Option<String> {
        let of = self.column_type(time).filter(|of| of.is_temporal())?;
        let mut rest = test.clone();
        let lasting = |expr: &Expr| {
            let (inner, part) = date_part(expr).map_or((expr, None), |(inner, grain)| (inner, Some(grain)));
            let rounded = self.rounded(inner);
            let grain = part.max(rounded.period.map(|period| period.grain));
            Ok((rounded.time == time && grain >= Some(bucket.grain)).then(|| raw("NULL")))
        };
        rewrite(&mut rest, lasting).ok()?;
        if self.is_constant(test) || !self.is_constant(&rest) {
            return None;
        }
        // A week may begin in one month and end in another.
        let first = with_time(test, BUCKET, of)?;
        let last = with_time(test, &format!("{BUCKET} + {} - {MICROSECOND}", bucket.interval()), of)?;
        Some(format!("(({first}) OR ({last}))"))
    }

    fn between(&self, subject: &Expr, low: &Expr, high: &Expr, time: &Expr) -> Option<Span> {
        let [start, _] = self.thresholds(subject, low, time)?;
        let [_, end] = self.thresholds(subject, high, time)?;
        Some(Span { start: Some(start), end: Some(end) })
    }

    /// The first values of `time` at which `subject` is at least `constant`, and above it.
    fn thresholds(&self, subject: &Expr, constant: &Expr, time: &Expr) -> Option<[String; 2]> {
        if !self.is_constant(constant) {
            return None;
        }
        let rounded = self.rounded(year_of(subject).unwrap_or(subject));
        let of = self.column_type(rounded.time);
        let written = spelled(constant.clone());
        let thresholds = if year_of(subject).is_some() {
            let year: u16 = written.parse().ok().filter(|year| (1..9999).contains(year))?;
            [year, year + 1].map(|year| as_timestamp(&format!("'{year:04}-01-01'")))
        } else {
            // A text may name its zone.
            let at = if of == Some(&Type::TimestampTz) { format!("CAST({written} AS TIMESTAMPTZ)") } else { written };
            let at = as_timestamp(&at);
            match rounded.period {
                None => [at.clone(), format!("({at} + {MICROSECOND})")],
                Some(period) => [format!("({at} - {MICROSECOND})"), at].map(|at| {
                    format!("({} + {})", as_timestamp(&rounded.of_time.replace(TIME, &at)), period.interval())
                }),
            }
        };
        if rounded.time == time {
            return Some(thresholds);
        }
        // The buckets may be of the same column in another zone. The thresholds are then shifted as it is.
        let of = of.filter(|of| of.is_temporal())?;
        if self.row(time).ok()?.columns != self.row(rounded.time).ok()?.columns {
            return None;
        }
        let shifted = |threshold: &str| with_time(time, threshold, of).map(|time| as_timestamp(&time));
        Some([shifted(&thresholds[0])?, shifted(&thresholds[1])?])
    }

    /// NULL is left out, since `greatest` would pass over it.
    fn is_constant(&self, expr: &Expr) -> bool {
        let is_null = matches!(expr, Expr::Value(value) if value.value == Value::Null);
        !is_null && self.row(expr).is_ok_and(|sql| sql.columns.is_empty())
    }
}

fn intersection(left: &[Span], right: &[Span]) -> Option<Vec<Span>> {
    let pairs = left.iter().flat_map(|one| right.iter().map(|other| one.intersect(other)));
    (left.len() * right.len() <= MAX_SPANS).then(|| pairs.collect())
}

/// `expr` with `time` in the place of its one column, which has the type `of`.
fn with_time(expr: &Expr, time: &str, of: &Type) -> Option<String> {
    let (mut expr, value) = (expr.clone(), raw(format!("CAST({time} AS {of})")));
    rewrite(&mut expr, |expr| Ok(as_reference(expr).map(|_| value.clone()))).ok()?;
    Some(spelled(expr))
}

fn as_timestamp(time: &str) -> String {
    format!("CAST({time} AS TIMESTAMP)")
}

/// `'month'`, `'2 weeks'` or `INTERVAL 2 WEEK`.
fn period_of(length: &Expr) -> Option<Period> {
    let text = length.to_string().to_lowercase().replace("interval", "").replace(['\'', '(', ')', ':'], "");
    let period = text.trim().parse::<Grain>().map(Period::from).or_else(|_| text.parse());
    period.ok().filter(|period| period.count > 0)
}
