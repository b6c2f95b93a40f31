//! Quantiles, modes and histograms of the elements of a list, of any type. NULLs are skipped.
//!
//! They also finish the aggregates that collect a list, such as `median`.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::functions::cast::fit;
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::nested::map_from_lists;
use crate::functions::nested::selection::{ListArgument, gather, pick};
use crate::functions::scalar::{ScalarOutput, read};
use crate::functions::time::calendar::SqlInterval;
use crate::functions::types::decimal_limit;

/// The exact sum of a list of decimals.
pub fn exact_sum(list: Expr, ty: DataType) -> Expr {
    Kernel::ExactSum.apply(vec![list], ty)
}

pub fn run_exact_sum(call: &KernelCall) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let values = lists.values().as_primitive::<Decimal128Type>();
    let total = |positions: Vec<usize>| {
        let sum = positions.iter().try_fold(0_i128, |sum, position| {
            sum.checked_add(values.value(*position))
        });
        sum.filter(|sum| sum.unsigned_abs() < decimal_limit(38, values.scale()))
            .ok_or_else(|| failure("overflow in the sum of a list"))
    };
    let sums = (0..call.rows).map(|row| lists.present_if_any(row).map(total).transpose());
    fit(sums.collect::<Result<_>>()?, call.returns)
}

/// The value a `fraction` of the way through the sorted elements: one of them, or if `continuous`,
/// between two.
pub fn quantile(
    list: Expr,
    fraction: Expr,
    ty: DataType,
    continuous: bool,
    descending: bool,
) -> Expr {
    Kernel::Quantile {
        continuous,
        descending,
    }
    .apply(vec![list, fraction], ty)
}

pub fn quantile_name(continuous: bool, descending: bool) -> String {
    let kind = if continuous { "continuous" } else { "discrete" };
    format!(
        "{kind}_quantile{}",
        if descending { "_descending" } else { "" }
    )
}

pub fn run_quantile(call: &KernelCall, continuous: bool, descending: bool) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let compare = lists.order()?;
    let order = |left: &usize, right: &usize| {
        if descending {
            compare(*right, *left)
        } else {
            compare(*left, *right)
        }
    };
    let mut found = Vec::with_capacity(call.rows);
    for row in 0..call.rows {
        let present = lists.present_if_any(row);
        let Some((mut present, fraction)) = present.zip(read::<f64>(&call.args[1], row)) else {
            found.push(None);
            continue;
        };
        if !(0.0..=1.0).contains(&fraction) {
            return Err(failure(format!(
                "a quantile must be between 0 and 1, not {fraction}"
            )));
        }
        let count = present.len() as f64;
        // The allowance keeps 0.07 * 100, which is a little over 7 in binary, at the 7th value.
        let rank = if continuous {
            fraction * (count - 1.0)
        } else {
            ((fraction * count - 1e-9).ceil() - 1.0).max(0.0)
        };
        let (_, low, above) = present.select_nth_unstable_by(rank as usize, order);
        let high = if rank.fract() > 0.0 {
            above.iter().copied().min_by(order).unwrap_or(*low)
        } else {
            *low
        };
        found.push(Some(QuantilePosition {
            low: *low,
            high,
            part: rank.fract(),
        }));
    }
    if continuous {
        interpolate(lists.values(), &found)
    } else {
        pick(lists.values(), call.rows, |row| Some(found[row]?.low))
    }
}

/// A quantile lies `part` of the way from the element at `low` to that at `high`.
#[derive(Clone, Copy)]
struct QuantilePosition {
    low: usize,
    high: usize,
    part: f64,
}

/// The value at each row's position.
fn interpolate(values: &ArrayRef, found: &[Option<QuantilePosition>]) -> Result<ArrayRef> {
    fn each<T: ArrowPrimitiveType>(
        values: &ArrayRef,
        found: &[Option<QuantilePosition>],
        between: impl Fn(T::Native, T::Native, f64) -> T::Native,
    ) -> ArrayRef {
        let typed = values.as_primitive::<T>();
        let value = |QuantilePosition { low, high, part }| {
            if low == high {
                typed.value(low)
            } else {
                between(typed.value(low), typed.value(high), part)
            }
        };
        Arc::new(
            found
                .iter()
                .map(|row| row.map(value))
                .collect::<PrimitiveArray<T>>()
                .with_data_type(values.data_type().clone()),
        )
    }
    let micros = |low: i64, high: i64, part: f64| {
        low.saturating_add((high.saturating_sub(low) as f64 * part).round() as i64)
    };
    Ok(match values.data_type() {
        DataType::Decimal128(..) => each::<Decimal128Type>(values, found, |low, high, part| {
            (low as f64 + (high as f64 - low as f64) * part) as i128
        }),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            each::<TimestampNanosecondType>(values, found, micros)
        }
        DataType::Timestamp(..) => each::<TimestampMicrosecondType>(values, found, micros),
        DataType::Time64(_) => each::<Time64MicrosecondType>(values, found, micros),
        DataType::Interval(_) => {
            let spans = values.as_primitive::<IntervalMonthDayNanoType>();
            let between = |QuantilePosition { low, high, part }| {
                let low = SqlInterval::from(spans.value(low));
                let high = SqlInterval::from(spans.value(high));
                low.plus(high.plus(low.times(-1)?)?.scaled(|field| field * part)?)
            };
            SqlInterval::collect(found.len(), &mut |row| found[row].map(between).transpose())?
        }
        _ => each::<Float64Type>(values, found, |low, high, part| match high - low {
            span if span.is_finite() => low + span * part,
            _ => low * (1.0 - part) + high * part,
        }),
    })
}

/// A list's distinct elements in order: the first position of each, and how often it occurs.
type ValueCounts = Vec<(usize, usize)>;

fn tally(lists: &ListArgument, rows: usize) -> Result<Vec<Option<ValueCounts>>> {
    let order = lists.order()?;
    let runs = |mut present: Vec<usize>| {
        present.sort_by(|left, right| order(*left, *right));
        present
            .chunk_by(|left, right| order(*left, *right).is_eq())
            .map(|run| (run[0], run.len()))
            .collect()
    };
    Ok((0..rows)
        .map(|row| lists.present_if_any(row).map(runs))
        .collect())
}

/// Which of equally frequent values `mode` gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tie {
    First,
    Least,
    Greatest,
}

pub fn mode(list: Expr, ty: DataType, tie: Tie) -> Expr {
    Kernel::Mode { tie }.apply(vec![list], ty)
}

pub fn run_mode(call: &KernelCall, tie: Tie) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let tallies = tally(&lists, call.rows)?;
    pick(lists.values(), call.rows, |row| {
        let rank = |(index, (position, count)): &(usize, &(usize, usize))| {
            let preference = match tie {
                Tie::First => usize::MAX - position,
                Tie::Least => usize::MAX - index,
                Tie::Greatest => *index,
            };
            (*count, preference)
        };
        tallies[row]
            .as_ref()?
            .iter()
            .enumerate()
            .max_by_key(rank)
            .map(|(_, run)| run.0)
    })
}

pub fn histogram(list: Expr, ty: DataType) -> Expr {
    Kernel::Histogram.apply(vec![list], ty)
}

pub fn run_histogram(call: &KernelCall) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let tallies = tally(&lists, call.rows)?;
    let keys = gather(lists.values(), call.rows, |row, chosen| {
        let Some(runs) = &tallies[row] else {
            return Ok(false);
        };
        chosen.extend(runs.iter().map(|(position, _)| *position));
        Ok(true)
    })?;
    let counts = Vec::<i64>::collect(call.rows, &mut |row| {
        Ok(tallies[row]
            .as_ref()
            .map(|runs| runs.iter().map(|run| run.1 as i64).collect()))
    })?;
    let counts = arrow::compute::cast(&counts, &DataType::new_list(DataType::UInt64, true))?;
    map_from_lists(keys.as_list(), counts.as_list())
}

/// The `count` most frequent elements, the most frequent first.
pub fn most_frequent(list: Expr, count: Expr, ty: DataType) -> Expr {
    Kernel::MostFrequent.apply(vec![list, count], ty)
}

pub fn run_most_frequent(call: &KernelCall) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let mut tallies = tally(&lists, call.rows)?;
    gather(lists.values(), call.rows, |row, chosen| {
        let (Some(runs), Some(count)) = (&mut tallies[row], read::<i64>(&call.args[1], row)) else {
            return Ok(false);
        };
        runs.sort_by_key(|(first, times)| (std::cmp::Reverse(*times), *first));
        chosen.extend(runs.iter().take(count.max(0) as usize).map(|run| run.0));
        Ok(true)
    })
}

/// A histogram in bins. The arguments are the list, the sorted upper ends of the bins (their
/// values, if `exact`), and the key under which the rest is counted.
pub fn binned(args: Vec<Expr>, exact: bool, ty: DataType) -> Expr {
    Kernel::Binned { exact }.apply(args, ty)
}

pub fn run_binned(call: &KernelCall, exact: bool) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let bins = ListArgument::new(call, 1);
    let keys = arrow::compute::concat(&[bins.values(), &call.args[2].values])?;
    let order = make_comparator(bins.values(), lists.values(), Default::default())?;
    let mut counts = Vec::with_capacity(call.rows);
    let keys = gather(&keys, call.rows, |row, chosen| {
        let Some((values, ends)) = lists.present_if_any(row).zip(bins.present(row)) else {
            counts.push(None);
            return Ok(false);
        };
        let mut counted = vec![0_i64; ends.len() + 1];
        for value in values {
            let bin = ends.partition_point(|end| order(*end, value).is_lt());
            let fits = !exact || ends.get(bin).is_some_and(|end| order(*end, value).is_eq());
            counted[if fits { bin } else { ends.len() }] += 1;
        }
        counted.pop_if(|others| *others == 0);
        chosen.extend(
            ends.into_iter()
                .chain([bins.values().len()])
                .take(counted.len()),
        );
        counts.push(Some(counted));
        Ok(true)
    })?;
    let counts = Vec::<i64>::collect(call.rows, &mut |row| Ok(counts[row].take()))?;
    map_from_lists(
        keys.as_list(),
        arrow::compute::cast(&counts, &DataType::new_list(DataType::UInt64, true))?.as_list(),
    )
}

pub fn entropy(list: Expr) -> Expr {
    Kernel::Entropy.apply(vec![list], DataType::Float64)
}

pub fn run_entropy(call: &KernelCall) -> Result<ArrayRef> {
    let tallies = tally(&ListArgument::new(call, 0), call.rows)?;
    f64::collect(call.rows, &mut |row| {
        let counts = || tallies[row].iter().flatten().map(|run| run.1 as f64);
        let total: f64 = counts().sum();
        Ok(Some(counts().fold(0.0, |sum, count| {
            sum + count / total * (total / count).log2()
        })))
    })
}
