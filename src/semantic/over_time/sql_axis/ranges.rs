//! Reads a condition such as `sold >= '2026-02-01'` or `year(sold) IN (2025, 2026)` as ranges of
//! time.

use sqlparser::ast::BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

use super::bucket_tests::with_time;
use super::date_parts::year_of;
use super::rounding::Rounded;
use crate::model::Type;
use crate::semantic::Layer;
use crate::semantic::expression::to_sql;
use crate::semantic::over_time::axis::{MICROSECOND, TIME, TimeSpan};

const MAX_SPANS: usize = 100;

/// The times that pass a condition.
pub enum TimeSet {
    Within(TimeSpan),
    All(Vec<TimeSet>),
    Any(Vec<TimeSet>),
}

impl TimeSet {
    fn since(start: String) -> Self {
        Self::Within(TimeSpan {
            start: Some(start),
            end: None,
        })
    }

    fn before(end: String) -> Self {
        Self::Within(TimeSpan {
            start: None,
            end: Some(end),
        })
    }

    fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { self.negated() } else { self }
    }

    fn negated(self) -> Self {
        match self {
            Self::Within(TimeSpan { start, end }) => Self::Any(
                start
                    .map(Self::before)
                    .into_iter()
                    .chain(end.map(Self::since))
                    .collect(),
            ),
            Self::All(parts) => Self::Any(parts.into_iter().map(Self::negated).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Self::negated).collect()),
        }
    }

    /// Whether the set has a start or an end, and does not merely leave something out.
    pub fn is_bounded(&self) -> bool {
        self.has_edge(|span| span.start.is_some()) || self.has_edge(|span| span.end.is_some())
    }

    fn has_edge(&self, has: fn(&TimeSpan) -> bool) -> bool {
        match self {
            Self::Within(span) => has(span),
            Self::All(parts) => parts.iter().any(|part| part.has_edge(has)),
            Self::Any(parts) => parts.iter().all(|part| part.has_edge(has)),
        }
    }

    /// `None` if the spans would be too many.
    pub fn spans(&self) -> Option<Vec<TimeSpan>> {
        match self {
            Self::Within(span) => Some(vec![span.clone()]),
            Self::All(parts) => parts
                .iter()
                .try_fold(vec![TimeSpan::default()], |all, part| {
                    intersection(&all, &part.spans()?)
                }),
            Self::Any(parts) => {
                let spans = parts
                    .iter()
                    .map(Self::spans)
                    .collect::<Option<Vec<_>>>()?
                    .concat();
                (1..=MAX_SPANS).contains(&spans.len()).then_some(spans)
            }
        }
    }
}

impl Layer<'_> {
    /// The time that `test` keeps within a range, if it does.
    pub fn ranged_time<'e>(&self, test: &'e Expr) -> Option<&'e Expr> {
        let mut first = test;
        while let Expr::Nested(inner)
        | Expr::BinaryOp {
            left: inner,
            op: And | Or,
            ..
        }
        | Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: inner,
        }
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
            if !is_time || self.is_constant(time) {
                return None;
            }
            self.times_passing(test, time)?.is_bounded().then_some(time)
        })
    }

    /// The values of `time` that pass `test`, if that compares it with constants and with nothing
    /// else.
    pub fn times_passing(&self, test: &Expr, time: &Expr) -> Option<TimeSet> {
        Some(match test {
            // A row with no time is in no window, so a test is never NULL where it matters.
            Expr::Nested(inner) | Expr::IsTrue(inner) | Expr::IsNotFalse(inner) => {
                self.times_passing(inner, time)?
            }
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr: inner,
            }
            | Expr::IsFalse(inner)
            | Expr::IsNotTrue(inner) => self.times_passing(inner, time)?.negated(),
            Expr::BinaryOp {
                left,
                op: And,
                right,
            } => TimeSet::All(vec![
                self.times_passing(left, time)?,
                self.times_passing(right, time)?,
            ]),
            Expr::BinaryOp {
                left,
                op: Or,
                right,
            } => TimeSet::Any(vec![
                self.times_passing(left, time)?,
                self.times_passing(right, time)?,
            ]),
            Expr::BinaryOp { left, op, right } => self.compared(left, op, right, time)?,
            Expr::IsDistinctFrom(left, right) => self.compared(left, &NotEq, right, time)?,
            Expr::IsNotDistinctFrom(left, right) => self.compared(left, &Eq, right, time)?,
            Expr::Between {
                expr,
                negated,
                low,
                high,
            } => self.between(expr, low, high, time)?.negated_if(*negated),
            Expr::InList {
                expr,
                negated,
                list,
            } => {
                let each = list
                    .iter()
                    .map(|value| self.between(expr, value, value, time));
                TimeSet::Any(each.collect::<Option<_>>()?).negated_if(*negated)
            }
            _ => return None,
        })
    }

    fn compared(
        &self,
        left: &Expr,
        op: &BinaryOperator,
        right: &Expr,
        time: &Expr,
    ) -> Option<TimeSet> {
        let is_mirrored = self.is_constant(left);
        let [at_least, above] = if is_mirrored {
            self.thresholds(right, left, time)?
        } else {
            self.thresholds(left, right, time)?
        };
        Some(match (op, is_mirrored) {
            (Eq | NotEq, _) => TimeSet::Within(TimeSpan {
                start: Some(at_least),
                end: Some(above),
            })
            .negated_if(*op == NotEq),
            (GtEq, false) | (LtEq, true) => TimeSet::since(at_least),
            (Gt, false) | (Lt, true) => TimeSet::since(above),
            (Lt, false) | (Gt, true) => TimeSet::before(at_least),
            (LtEq, false) | (GtEq, true) => TimeSet::before(above),
            _ => return None,
        })
    }

    fn between(&self, subject: &Expr, low: &Expr, high: &Expr, time: &Expr) -> Option<TimeSet> {
        let [start, _] = self.thresholds(subject, low, time)?;
        let [_, end] = self.thresholds(subject, high, time)?;
        Some(TimeSet::Within(TimeSpan {
            start: Some(start),
            end: Some(end),
        }))
    }

    /// The first values of `time` at which `subject` is at least `constant`, and above it.
    fn thresholds(&self, subject: &Expr, constant: &Expr, time: &Expr) -> Option<[String; 2]> {
        if !self.is_constant(constant) {
            return None;
        }
        let rounded = self.rounded(year_of(subject).unwrap_or(subject));
        let of = self.column_type(rounded.time);
        let written = to_sql(constant.clone());
        let thresholds = if year_of(subject).is_some() {
            let year: u16 = written
                .parse()
                .ok()
                .filter(|year| (1..9999).contains(year))?;
            [year, year + 1].map(|year| as_timestamp(&format!("'{year:04}-01-01'")))
        } else {
            // A text may name its zone.
            let at = if of == Some(&Type::TimestampTz) {
                format!("CAST({written} AS TIMESTAMPTZ)")
            } else {
                written
            };
            let at = as_timestamp(&at);
            match rounded.period {
                None => [at.clone(), format!("({at} + {MICROSECOND})")],
                Some(period) => [format!("({at} - {MICROSECOND})"), at].map(|at| {
                    format!(
                        "({} + {})",
                        as_timestamp(&rounded.of_time.replace(TIME, &at)),
                        period.interval()
                    )
                }),
            }
        };
        if rounded.time == time {
            return Some(thresholds);
        }
        // The buckets may be of the same column in another zone. The thresholds are then shifted as
        // it is.
        let of = of?;
        if !of.is_temporal()
            || self.row_sql(time).ok()?.columns != self.row_sql(rounded.time).ok()?.columns
        {
            return None;
        }
        let shifted =
            |threshold: &str| with_time(time, threshold, of).map(|time| as_timestamp(&time));
        Some([shifted(&thresholds[0])?, shifted(&thresholds[1])?])
    }

    /// NULL does not count as a constant, since `greatest` would pass over it.
    pub fn is_constant(&self, expr: &Expr) -> bool {
        let is_null = matches!(expr, Expr::Value(value) if value.value == Value::Null);
        !is_null && self.row_sql(expr).is_ok_and(|sql| sql.columns.is_empty())
    }
}

/// `None` if that would be too many spans.
pub fn intersection(left: &[TimeSpan], right: &[TimeSpan]) -> Option<Vec<TimeSpan>> {
    let pairs = left
        .iter()
        .flat_map(|one| right.iter().map(|other| one.intersect(other)));
    (left.len() * right.len() <= MAX_SPANS).then(|| pairs.collect())
}

pub fn as_timestamp(time: &str) -> String {
    format!("CAST({time} AS TIMESTAMP)")
}
