//! Series of integers and of moments, as lists.

use datafusion::common::{DataFusionError, Result};

use super::calendar::*;
use crate::functions::kernel::failure;
use crate::functions::query_limits::allow_value;
use crate::functions::scalar::{Overload, scalar};

/// The most elements that one series may have.
const LONGEST_SERIES: usize = 1 << 28;

fn too_long() -> DataFusionError {
    failure(format!(
        "a series cannot have more than {LONGEST_SERIES} elements"
    ))
}

fn numbers(start: i64, end: i64, step: i64, inclusive: bool) -> Result<Vec<i64>> {
    let room =
        (i128::from(end) - i128::from(start)) * i128::from(step.signum()) - i128::from(!inclusive);
    let count = room
        .checked_div_euclid(i128::from(step).abs())
        .ok_or_else(|| failure("the step of a series cannot be 0"))?
        + 1;
    let count = usize::try_from(count.max(0))
        .ok()
        .filter(|count| *count <= LONGEST_SERIES)
        .ok_or_else(too_long)?;
    allow_value(count * size_of::<i64>())?;
    Ok(
        std::iter::successors(Some(start), |number| number.checked_add(step))
            .take(count)
            .collect(),
    )
}

/// Each step is added to the last element, so a series from January 31 stays on the 29th after
/// February.
fn moments(
    start: Timestamp,
    end: Timestamp,
    step: SqlInterval,
    inclusive: bool,
) -> Result<Vec<Timestamp>> {
    let signs = [
        step.months.signum().into(),
        step.days.signum().into(),
        step.micros.signum(),
    ];
    if signs.contains(&1) == signs.contains(&-1) {
        return Err(failure(
            "the step of a series must go either forward or back",
        ));
    }
    let steps = (i128::from(end.0) - i128::from(start.0)) / step.length();
    if steps > LONGEST_SERIES as i128 || !start.is_finite() || !end.is_finite() {
        return Err(too_long());
    }
    allow_value(steps.max(0) as usize * size_of::<i64>())?;
    let goes_forward = signs.contains(&1);
    let is_in_series = |moment: Timestamp| {
        if moment == end {
            inclusive
        } else {
            (moment < end) == goes_forward
        }
    };
    let mut all = Vec::new();
    let mut next = start;
    while is_in_series(next) {
        all.push(next);
        next = next.plus(step)?;
    }
    Ok(all)
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("generate_series", |end: i64| -> Vec<i64> {
            numbers(0, end, 1, true)?
        })
        .duckdb(),
        scalar!("generate_series", |start: i64, end: i64| -> Vec<i64> {
            numbers(start, end, 1, true)?
        }),
        scalar!("generate_series", |start: i64,
                                    end: i64,
                                    step: i64|
         -> Vec<i64> {
            numbers(start, end, step, true)?
        }),
        scalar!("generate_series", |start: Timestamp,
                                    end: Timestamp,
                                    step: SqlInterval|
         -> Vec<Timestamp> {
            moments(start, end, step, true)?
        }),
        scalar!("generate_series", |start: Instant,
                                    end: Instant,
                                    step: SqlInterval|
         -> Vec<Instant> {
            moments(start.0, end.0, step, true)?
                .into_iter()
                .map(Instant)
                .collect()
        }),
        scalar!("range", |end: i64| -> Vec<i64> {
            numbers(0, end, 1, false)?
        })
        .duckdb(),
        scalar!("range", |start: i64, end: i64| -> Vec<i64> {
            numbers(start, end, 1, false)?
        })
        .duckdb(),
        scalar!("range", |start: i64, end: i64, step: i64| -> Vec<i64> {
            numbers(start, end, step, false)?
        })
        .duckdb(),
        scalar!("range", |start: Timestamp,
                          end: Timestamp,
                          step: SqlInterval|
         -> Vec<Timestamp> {
            moments(start, end, step, false)?
        })
        .duckdb(),
        scalar!("range", |start: Instant,
                          end: Instant,
                          step: SqlInterval|
         -> Vec<Instant> {
            moments(start.0, end.0, step, false)?
                .into_iter()
                .map(Instant)
                .collect()
        })
        .duckdb(),
    ]
}
