//! Finds the buckets that the keys of GROUP BY make of one time, as `year(sold), month(sold)` make
//! months.

use sqlparser::ast::{DataType, Expr};

use super::date_parts::{DateField, date_part, singled_out};
use crate::error::Result;
use crate::semantic::expression::{Sql, raw, rewrite};
use crate::semantic::over_time::axis::{Buckets, TIME};
use crate::semantic::{Layer, Period};

impl Layer<'_> {
    /// The finest buckets of `time` that the keys single out. Each key comes with its position.
    pub fn buckets(&self, keys: &[(&Expr, usize)], time: &Expr) -> Result<Option<Buckets>> {
        let Some((period, start_of_time)) = self.finest_period(keys, time) else {
            return Ok(None);
        };
        let mut buckets = Buckets {
            period,
            start_of_time,
            keys: Vec::new(),
            periods: Vec::new(),
        };
        let whole = self.row_sql(time)?;
        let stand_in = raw(self.rounded(time).of_time);
        for (key, position) in keys {
            if !self.is_about_time(&self.row_sql(key)?, &whole) {
                continue;
            }
            // A key that changes within a bucket says nothing of it. A rolling measure refuses
            // those.
            let Some(periods) = self.lasting_periods(key, time, &whole) else {
                continue;
            };
            if periods
                .iter()
                .any(|lasting| lasting.seconds() < period.seconds())
            {
                continue;
            }
            let mut of_time = (*key).clone();
            rewrite(&mut of_time, |expr| {
                Ok((expr == time).then(|| stand_in.clone()))
            })?;
            let mut of_time = self.row_sql(&of_time)?;
            of_time.columns.extend(whole.columns.iter().cloned());
            buckets.keys.push((*position, of_time));
            buckets.periods.extend(periods);
        }
        Ok(Some(buckets))
    }

    /// The time that `key` rounds, or gives a part of.
    pub fn time_in_key<'e>(&self, key: &'e Expr) -> &'e Expr {
        let key = uncast(key);
        self.rounded(date_part(key).map_or(key, |(inner, _)| inner))
            .time
    }

    /// The finest period that the keys single out, and SQL about `TIME` for its start. Only whole
    /// keys count, since a formula may give two periods one value.
    fn finest_period(&self, keys: &[(&Expr, usize)], time: &Expr) -> Option<(Period, String)> {
        let mut found: Vec<(Period, String)> = Vec::new();
        let mut fields: Vec<DateField> = Vec::new();
        for (key, _) in keys {
            let key = uncast(key);
            let (inner, part) = date_part(key).unwrap_or((key, Vec::new()));
            let rounded = self.rounded(inner);
            if rounded.time != time {
                continue;
            }
            match rounded.period {
                Some(period) if part.is_empty() => found.push((period, rounded.of_time)),
                // These are fields of the period's start. They may still spell all of it.
                Some(period) if !survives(&part, period) => {
                    if singled_out(&part, Vec::new())
                        .is_some_and(|grain| Period::from(grain).nests_in(period))
                    {
                        found.push((period, rounded.of_time));
                    }
                }
                _ => fields.extend(part),
            }
        }
        let known = found
            .iter()
            .filter(|(period, _)| period.count == 1)
            .map(|(period, _)| period.grain)
            .collect();
        if let Some(period) = singled_out(&fields, known).map(Period::from) {
            found.push((period, period.bucket(TIME, self.dialect)));
        }
        found.into_iter().min_by_key(|(period, _)| period.seconds())
    }

    /// How long each use of `time` in `key` stays the same. `None` if one may change at any
    /// instant.
    fn lasting_periods(&self, key: &Expr, time: &Expr, whole: &Sql) -> Option<Vec<Period>> {
        let mut rest = key.clone();
        let mut periods = Vec::new();
        let take_out = |expr: &Expr| {
            let (inner, part) = date_part(expr).unwrap_or((expr, Vec::new()));
            let rounded = self.rounded(inner);
            if rounded.time != time {
                return Ok(None);
            }
            match rounded.period {
                None if part.is_empty() => return Ok(None),
                Some(period) if part.is_empty() || !survives(&part, period) => periods.push(period),
                _ => periods.extend(part.iter().map(|field| Period::from(field.grain()))),
            }
            Ok(Some(raw("NULL")))
        };
        rewrite(&mut rest, take_out).ok()?;
        self.row_sql(&rest)
            .ok()?
            .columns
            .is_disjoint(&whole.columns)
            .then_some(periods)
    }

    /// Whether `key` reads `time` and no other. One that does, such as the days from order to
    /// delivery, is about the row.
    pub fn is_about_time(&self, key: &Sql, time: &Sql) -> bool {
        !key.columns.is_disjoint(&time.columns)
            && !key
                .columns
                .difference(&time.columns)
                .any(|column| self.holds_times(column))
    }
}

/// Whether rounding a time to `period` leaves these fields as they are.
fn survives(fields: &[DateField], period: Period) -> bool {
    fields
        .iter()
        .all(|field| period.nests_in(field.grain().into()))
}

/// Without the casts that keep dates and their parts distinct.
fn uncast(mut key: &Expr) -> &Expr {
    use DataType::{BigInt, Int, Integer, Text, Varchar};
    while let Expr::Nested(inner)
    | Expr::Cast {
        expr: inner,
        data_type: Int(_) | Integer(_) | BigInt(_) | Text | Varchar(None),
        ..
    } = key
    {
        key = inner;
    }
    key
}
