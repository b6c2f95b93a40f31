//! Conditions on a time that are no plain range, such as `month(sold) = 2`.
//!
//! Such a condition either selects the buckets of a rolling measure, or filters rows by their place
//! in the day, week or month. Any other could cut a window short.

use sqlparser::ast::BinaryOperator::{
    And, Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Multiply, NotEq, Or, Plus,
};
use sqlparser::ast::{DataType, Expr, UnaryOperator};

use super::date_parts::{date_part, named_part};
use crate::model::Type;
use crate::semantic::expression::{
    ColumnRef, as_call, as_reference, is_segment, raw, rewrite, to_sql,
};
use crate::semantic::over_time::axis::{BUCKET, MICROSECOND};
use crate::semantic::{Layer, Period};

impl Layer<'_> {
    /// `test` as SQL about `BUCKET`, if it reads only parts of `time` that last as long as a
    /// bucket, as a month does.
    pub fn as_test_of_parts(&self, test: &Expr, time: &Expr, bucket: Period) -> Option<String> {
        let mut rest = test.clone();
        // Blanks out each such part. The test reads nothing else if it is then a constant.
        let blank_lasting_part = |expr: &Expr| {
            if is_segment(expr) {
                return Ok(Some(time.clone()));
            }
            let (inner, fields) = date_part(expr).unwrap_or((expr, Vec::new()));
            let part = fields.iter().map(|field| field.grain()).min();
            let rounded = self.rounded(inner);
            let grain = part.max(rounded.period.map(|period| period.grain));
            Ok((rounded.time == time && grain >= Some(bucket.grain)).then(|| raw("NULL")))
        };
        rewrite(&mut rest, blank_lasting_part).ok()?;
        if self.is_constant(test) || !self.is_constant(&rest) {
            return None;
        }
        // A week may begin in one month and end in another.
        self.at_either_end(test, time, bucket)
    }

    /// `test` as SQL about `BUCKET`, if it compares a constant with what only grows or only falls
    /// with `time`, as an age does.
    pub fn as_monotonic_test(&self, test: &Expr, time: &Expr, bucket: Period) -> Option<String> {
        let between = |subject: &Expr, low: &Expr, high: &Expr| {
            let [above, below] = [(GtEq, low), (LtEq, high)].map(|(op, edge)| {
                let half = Expr::BinaryOp {
                    left: subject.clone().into(),
                    op,
                    right: edge.clone().into(),
                };
                self.as_monotonic_test(&half, time, bucket)
            });
            Some(format!("({} AND {})", above?, below?))
        };
        match test {
            Expr::Nested(inner) => self.as_monotonic_test(inner, time, bucket),
            Expr::BinaryOp {
                left,
                op: op @ (And | Or),
                right,
            } => {
                let [left, right] =
                    [left, right].map(|side| self.as_monotonic_test(side, time, bucket));
                Some(format!("({} {op} {})", left?, right?))
            }
            Expr::BinaryOp {
                left,
                op: Eq,
                right,
            } => between(left, right, right),
            Expr::Between {
                expr,
                negated: false,
                low,
                high,
            } => between(expr, low, high),
            Expr::InList {
                expr,
                negated: false,
                list,
            } => {
                let each = list
                    .iter()
                    .map(|value| between(expr, value, value))
                    .collect::<Option<Vec<_>>>()?;
                Some(format!("({})", each.join(" OR ")))
            }
            _ if self.holds_at_an_end(test, time) => self.at_either_end(test, time, bucket),
            _ => None,
        }
    }

    /// Whether `test` holds at one end of any period in which it holds at all.
    fn holds_at_an_end(&self, test: &Expr, time: &Expr) -> bool {
        match test {
            Expr::BinaryOp {
                left,
                op: Lt | LtEq | Gt | GtEq | NotEq,
                right,
            } => self.one_moves(&[left, right], time),
            Expr::Between {
                expr,
                negated: true,
                low,
                high,
            } => self.one_moves(&[expr, low, high], time),
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => match unnested(expr) {
                Expr::BinaryOp {
                    left,
                    op: Lt | LtEq | Gt | GtEq | Eq,
                    right,
                } => self.one_moves(&[left, right], time),
                Expr::Between {
                    expr,
                    negated: false,
                    low,
                    high,
                } => self.one_moves(&[expr, low, high], time),
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether one of `operands` is monotonic in `time`, and the others are constants.
    fn one_moves(&self, operands: &[&Expr], time: &Expr) -> bool {
        let moving: Vec<&&Expr> = operands
            .iter()
            .filter(|operand| !self.is_constant(operand))
            .collect();
        matches!(moving[..], [only] if self.is_monotonic(only, time))
    }

    fn is_monotonic(&self, expr: &Expr, time: &Expr) -> bool {
        let inner = self.rounded(expr).time;
        if inner == time {
            return true;
        }
        match (inner, named_part(inner)) {
            (
                Expr::BinaryOp {
                    left,
                    op: Plus | Minus | Multiply,
                    right,
                },
                _,
            ) => self.one_moves(&[left, right], time),
            (
                Expr::BinaryOp {
                    left,
                    op: Divide,
                    right,
                },
                _,
            ) => self.is_constant(right) && self.is_monotonic(left, time),
            (_, Some((part, of))) if ["epoch", "epoch_ms", "year"].contains(&&*part) => {
                self.is_monotonic(of, time)
            }
            _ => as_call(inner).is_some_and(|(name, arguments)| {
                let differences = [
                    "date_diff",
                    "datediff",
                    "date_sub",
                    "datesub",
                    "date_add",
                    "age",
                ];
                differences.contains(&&*name) && self.one_moves(&arguments, time)
            }),
        }
    }

    /// SQL for whether `test` holds at the first or the last instant of the bucket.
    fn at_either_end(&self, test: &Expr, time: &Expr, bucket: Period) -> Option<String> {
        let of = self.column_type(time).filter(|of| of.is_temporal())?;
        let first = with_time(test, BUCKET, of)?;
        let last = with_time(
            test,
            &format!("{BUCKET} + {} - {MICROSECOND}", bucket.interval()),
            of,
        )?;
        Some(format!("(({first}) OR ({last}))"))
    }

    /// The times that `test` may keep within a range, if it is taken for a condition on rows.
    pub fn times_cut_by(&self, test: &Expr) -> Vec<ColumnRef> {
        let mut cut = Vec::new();
        let mut pending = vec![test];
        while let Some(next) = pending.pop() {
            match next {
                Expr::Nested(inner)
                | Expr::UnaryOp {
                    op: UnaryOperator::Not,
                    expr: inner,
                }
                | Expr::IsTrue(inner)
                | Expr::IsNotTrue(inner)
                | Expr::IsFalse(inner)
                | Expr::IsNotFalse(inner) => pending.push(inner),
                Expr::BinaryOp {
                    left,
                    op: And | Or,
                    right,
                } => pending.extend([&**left, &**right]),
                single => cut.extend(self.time_cut_by(single)),
            }
        }
        cut
    }

    /// For a test with no AND or OR. One that reads several columns is about the row, as
    /// `sold > joined` is.
    fn time_cut_by(&self, test: &Expr) -> Option<ColumnRef> {
        let column = self.only_column(test)?;
        if !self.holds_times(&column) {
            return None;
        }
        let mut rest = test.clone();
        rewrite(&mut rest, |expr| Ok(picks_rows(expr).then(|| raw("NULL")))).ok()?;
        let leaves_gaps = matches!(
            test,
            Expr::BinaryOp { op: NotEq, .. }
                | Expr::InList { negated: true, .. }
                | Expr::IsDistinctFrom(..)
        );
        (!leaves_gaps && !self.is_constant(&rest)).then_some(column)
    }
}

/// Whether a test of `expr` is known to filter rows and to mean no range, as one of the weekday is.
fn picks_rows(expr: &Expr) -> bool {
    let recurs = date_part(expr)
        .is_some_and(|(_, fields)| fields.iter().all(|field| field.recurs_within_a_month()));
    recurs
        || is_segment(expr)
        || matches!(
            expr,
            Expr::IsNull(_)
                | Expr::IsNotNull(_)
                | Expr::Cast {
                    data_type: DataType::Time(..),
                    ..
                }
        )
}

fn unnested(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// `expr` with `time` in the place of its one column, which has the type `of`.
pub fn with_time(expr: &Expr, time: &str, of: &Type) -> Option<String> {
    let mut expr = expr.clone();
    let value = raw(format!("CAST({time} AS {of})"));
    rewrite(&mut expr, |expr| {
        Ok(as_reference(expr).map(|_| value.clone()))
    })
    .ok()?;
    Some(to_sql(expr))
}
