//! Finds in a SELECT what a JSON query says outright: its buckets of time, and its date range.

mod bucket_tests;
mod date_parts;
mod keys;

use sqlparser::ast::BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
use sqlparser::ast::{BinaryOperator, DataType, Expr, UnaryOperator, Value};

use self::bucket_tests::with_time;
use self::date_parts::year_of;
use super::rolling::{Axis, Buckets, MICROSECOND, Range, Span, TIME};
use crate::error::Result;
use crate::model::Type;
use crate::semantic::expression::{Sql, as_call, as_reference, has_segment, spelled};
use crate::semantic::grouping::Grouping;
use crate::semantic::{Grain, Layer, Period};

const MAX_SPANS: usize = 100;

/// An expression that gives a time, or the start of the period that holds it.
pub struct Rounded<'e> {
    pub time: &'e Expr,
    pub period: Option<Period>,
    /// The expression, about `TIME`.
    pub of_time: String,
}

/// The times that pass a condition.
enum Times {
    Within(Span),
    All(Vec<Times>),
    Any(Vec<Times>),
}

impl Times {
    fn since(start: String) -> Self {
        Self::Within(Span { start: Some(start), end: None })
    }

    fn before(end: String) -> Self {
        Self::Within(Span { start: None, end: Some(end) })
    }

    fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { self.negated() } else { self }
    }

    fn negated(self) -> Self {
        match self {
            Self::Within(Span { start, end }) => {
                Self::Any(start.map(Self::before).into_iter().chain(end.map(Self::since)).collect())
            }
            Self::All(parts) => Self::Any(parts.into_iter().map(Self::negated).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Self::negated).collect()),
        }
    }

    /// Whether they have a start or an end, and do not merely leave something out.
    fn is_bounded(&self) -> bool {
        self.has_edge(|span| span.start.is_some()) || self.has_edge(|span| span.end.is_some())
    }

    fn has_edge(&self, has: fn(&Span) -> bool) -> bool {
        match self {
            Self::Within(span) => has(span),
            Self::All(parts) => parts.iter().any(|part| part.has_edge(has)),
            Self::Any(parts) => parts.iter().all(|part| part.has_edge(has)),
        }
    }

    /// `None` if they are too many.
    fn spans(&self) -> Option<Vec<Span>> {
        match self {
            Self::Within(span) => Some(vec![span.clone()]),
            Self::All(parts) => {
                parts.iter().try_fold(vec![Span::default()], |all, part| intersection(&all, &part.spans()?))
            }
            Self::Any(parts) => {
                let spans = parts.iter().map(Self::spans).collect::<Option<Vec<_>>>()?.concat();
                (1..=MAX_SPANS).contains(&spans.len()).then_some(spans)
            }
        }
    }
}

impl Grouping<'_, '_> {
    /// Takes in the condition of WHERE, once the aggregates are known. `keys` are those of GROUP BY, each with its position.
    pub fn add_time_and_conditions(&mut self, keys: &[(&Expr, usize)], filter: Option<&Expr>) -> Result<()> {
        let layer = self.layer;
        let tests = filter.map(separate_conditions).unwrap_or_default();
        let mut ranged: Vec<&Expr> = tests.iter().filter_map(|test| layer.ranged_time(test)).collect();
        ranged.retain(|time| self.can_move_along(time));
        ranged.sort_by_cached_key(|time| self.distance_of(time));
        let (time, buckets) = match self.bucketed_time(keys, &ranged)? {
            Some((time, buckets)) => (Some(time), Some(buckets)),
            None => (ranged.into_iter().find(|time| !self.is_grouped_by(time)), None),
        };

        let mut spans = vec![Span::default()];
        let mut bucket_tests = Vec::new();
        let mut bounds = Vec::new();
        let mut is_complete = true;
        for test in &tests {
            let sql = layer.row(test)?.map(|sql| format!("({sql})"));
            let times = time.and_then(|time| self.times_on_axis(test, time));
            let on_bucket = time.zip(buckets.as_ref()).and_then(|(time, buckets)| {
                match layer.as_test_of_parts(test, time, buckets.period) {
                    None if times.is_none() => layer.as_monotonic_test(test, time, buckets.period),
                    of_parts => of_parts,
                }
            });
            // Each gap doubles the spans, so gaps are left to the buckets where those can tell.
            let narrower = times
                .as_ref()
                .filter(|times| times.is_bounded() || on_bucket.is_none())
                .and_then(|times| intersection(&spans, &times.spans()?));
            if let Some(narrower) = narrower {
                spans = narrower;
            } else if let Some(on_bucket) = on_bucket {
                bucket_tests.push(on_bucket);
            } else if times.is_some() {
                is_complete = false;
            } else {
                self.cut_times.extend(layer.times_cut_by(test));
                if !has_segment(test) {
                    self.bucket_conditions.push(sql.clone());
                }
                self.conditions.push(sql);
                continue;
            }
            bounds.push(sql);
        }
        if let Some(time) = time {
            let range = (!bounds.is_empty()).then(|| Range {
                spans,
                bucket_tests,
                rows_within: Sql::joined(&bounds, "AND"),
                is_complete,
            });
            self.axis = Some(Axis { time: layer.row(time)?.map(as_timestamp), buckets, range });
        }
        Ok(())
    }

    fn times_on_axis(&self, test: &Expr, time: &Expr) -> Option<Times> {
        let same_days = self.same_days(&self.layer.row(time).ok()?, &self.layer.row(test).ok()?);
        [time].into_iter().chain(&same_days).find_map(|time| self.layer.times(test, time))
    }

    fn is_grouped_by(&self, time: &Expr) -> bool {
        self.layer.row(time).is_ok_and(|time| self.keys.iter().any(|key| self.layer.is_about_time(key, &time)))
    }

    /// The time that the keys cut into buckets. It is the nearest, and of those the first that is rounded, or else a plain
    /// date, or else one in parts.
    fn bucketed_time<'e>(&self, keys: &[(&'e Expr, usize)], ranged: &[&Expr]) -> Result<Option<(&'e Expr, Buckets)>> {
        let nearest_range = ranged.first().map(|time| self.distance_of(time));
        let mut rounded = Vec::new();
        let mut plain = Vec::new();
        let mut in_parts = Vec::new();
        for (key, _) in keys {
            let time = self.layer.time_in_key(key);
            if !self.can_move_along(time) {
                continue;
            }
            let is_plain = as_reference(key).is_some();
            if !is_plain && self.layer.rounded(key).period.is_some() {
                rounded.push(time);
            // Beside a range of orders, the day or the year in which a customer joined is about the customer.
            } else if ranged.contains(&time) || nearest_range.is_none_or(|range| self.distance_of(time) <= range) {
                if is_plain { &mut plain } else { &mut in_parts }.push(time);
            }
        }
        let mut times = [rounded, plain, in_parts].concat();
        times.sort_by_cached_key(|time| self.distance_of(time));
        for time in times {
            if let Some(buckets) = self.layer.buckets(keys, time)? {
                return Ok(Some((time, buckets)));
            }
        }
        Ok(None)
    }

    fn can_move_along(&self, time: &Expr) -> bool {
        self.layer.row(time).is_ok_and(|time| !time.columns.is_empty() && !self.is_part_of_a_day(&time))
    }

    fn distance_of(&self, time: &Expr) -> usize {
        self.distance(&self.layer.row(time).unwrap_or_default())
    }
}

impl Layer<'_> {
    pub fn rounded<'e>(&self, expr: &'e Expr) -> Rounded<'e> {
        let wrapped = |inner: &'e Expr, period: Option<Period>, wrap: &dyn Fn(&str) -> String| {
            let inner = self.rounded(inner);
            let coarser = inner.period.into_iter().chain(period).max_by_key(|period| period.seconds());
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
        while let Expr::Nested(inner)
        | Expr::BinaryOp { left: inner, op: And | Or, .. }
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: inner }
        | Expr::IsTrue(inner)
        | Expr::IsNotTrue(inner)
        | Expr::IsFalse(inner)
        | Expr::IsNotFalse(inner) = first
        {
            first = inner;
        }
        let subjects = match first {
            Expr::BinaryOp { left, right, .. }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right) => vec![&**left, &**right],
            Expr::Between { expr, .. } | Expr::InList { expr, .. } => vec![&**expr],
            _ => return None,
        };
        subjects.into_iter().find_map(|subject| {
            let Rounded { time, period, .. } = self.rounded(year_of(subject).unwrap_or(subject));
            let is_time = period.is_some() || self.column_type(time).is_some_and(Type::is_temporal);
            (is_time && !self.is_constant(time) && self.times(test, time).is_some_and(|times| times.is_bounded()))
                .then_some(time)
        })
    }

    /// The values of `time` that pass `test`, if that compares it with constants and with nothing else.
    fn times(&self, test: &Expr, time: &Expr) -> Option<Times> {
        Some(match test {
            // A row with no time is in no window, so a test is never NULL where it matters.
            Expr::Nested(inner) | Expr::IsTrue(inner) | Expr::IsNotFalse(inner) => self.times(inner, time)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } | Expr::IsFalse(inner) | Expr::IsNotTrue(inner) => {
                self.times(inner, time)?.negated()
            }
            Expr::BinaryOp { left, op: And, right } => {
                Times::All(vec![self.times(left, time)?, self.times(right, time)?])
            }
            Expr::BinaryOp { left, op: Or, right } => {
                Times::Any(vec![self.times(left, time)?, self.times(right, time)?])
            }
            Expr::BinaryOp { left, op, right } => self.compared(left, op, right, time)?,
            Expr::IsDistinctFrom(left, right) => self.compared(left, &NotEq, right, time)?,
            Expr::IsNotDistinctFrom(left, right) => self.compared(left, &Eq, right, time)?,
            Expr::Between { expr, negated, low, high } => self.between(expr, low, high, time)?.negated_if(*negated),
            Expr::InList { expr, negated, list } => {
                let each = list.iter().map(|value| self.between(expr, value, value, time));
                Times::Any(each.collect::<Option<_>>()?).negated_if(*negated)
            }
            _ => return None,
        })
    }

    fn compared(&self, left: &Expr, op: &BinaryOperator, right: &Expr, time: &Expr) -> Option<Times> {
        let is_mirrored = self.is_constant(left);
        let [at_least, above] =
            if is_mirrored { self.thresholds(right, left, time)? } else { self.thresholds(left, right, time)? };
        Some(match (op, is_mirrored) {
            (Eq | NotEq, _) => Times::Within(Span { start: Some(at_least), end: Some(above) }).negated_if(*op == NotEq),
            (GtEq, false) | (LtEq, true) => Times::since(at_least),
            (Gt, false) | (Lt, true) => Times::since(above),
            (Lt, false) | (Gt, true) => Times::before(at_least),
            (LtEq, false) | (GtEq, true) => Times::before(above),
            _ => return None,
        })
    }

    fn between(&self, subject: &Expr, low: &Expr, high: &Expr, time: &Expr) -> Option<Times> {
        let [start, _] = self.thresholds(subject, low, time)?;
        let [_, end] = self.thresholds(subject, high, time)?;
        Some(Times::Within(Span { start: Some(start), end: Some(end) }))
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
    pub fn is_constant(&self, expr: &Expr) -> bool {
        let is_null = matches!(expr, Expr::Value(value) if value.value == Value::Null);
        !is_null && self.row(expr).is_ok_and(|sql| sql.columns.is_empty())
    }
}

/// The conditions that must all hold. `NOT (a OR b)` is two, of which one may be about time.
fn separate_conditions(filter: &Expr) -> Vec<Expr> {
    let mut found = Vec::new();
    let mut pending = vec![(filter, false)];
    while let Some(next) = pending.pop() {
        match next {
            (Expr::Nested(inner), is_negated) => pending.push((&**inner, is_negated)),
            (Expr::UnaryOp { op: UnaryOperator::Not, expr }, is_negated) => pending.push((&**expr, !is_negated)),
            (Expr::BinaryOp { left, op: And, right }, is_negated @ false)
            | (Expr::BinaryOp { left, op: Or, right }, is_negated @ true) => {
                pending.extend([(&**right, is_negated), (&**left, is_negated)]);
            }
            (test, false) => found.push(test.clone()),
            (test, true) => {
                found.push(Expr::UnaryOp { op: UnaryOperator::Not, expr: Expr::Nested(test.clone().into()).into() });
            }
        }
    }
    found
}

fn intersection(left: &[Span], right: &[Span]) -> Option<Vec<Span>> {
    let pairs = left.iter().flat_map(|one| right.iter().map(|other| one.intersect(other)));
    (left.len() * right.len() <= MAX_SPANS).then(|| pairs.collect())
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
