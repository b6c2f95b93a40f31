//! The list functions of fixed types: sums, moments and distances, such as `list_stddev` and
//! `list_distance`.

use datafusion::common::Result;

use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};
use crate::functions::time::calendar::SqlInterval;

type Numbers = Vec<Option<f64>>;

/// The sum, and what rounding has left out of it.
fn compensated_sum(numbers: &Numbers) -> Option<(f64, f64)> {
    let mut present = numbers.iter().flatten().peekable();
    present.peek()?;
    let mut sum = 0.0_f64;
    let mut lost = 0.0;
    for &x in present {
        let (larger, smaller) = if sum.abs() >= x.abs() {
            (sum, x)
        } else {
            (x, sum)
        };
        sum += x;
        lost = if sum.is_finite() {
            lost + (larger - sum) + smaller
        } else {
            0.0
        };
    }
    Some((sum, lost))
}

fn cosine_similarity(left: &Numbers, right: &Numbers) -> Result<Option<f64>> {
    let dot = |left, right| paired(left, right, |a, b| a * b);
    let cosine = dot(left, right)? / (dot(left, left)? * dot(right, right)?).sqrt();
    Ok((!left.is_empty()).then(|| {
        if cosine.is_nan() {
            -1.0
        } else {
            cosine.clamp(-1.0, 1.0)
        }
    }))
}

/// The count, and the mean `power` of the distances from the mean; `None` for fewer than `least`
/// numbers.
fn moment(numbers: &Numbers, power: i32, least: usize) -> Option<(f64, f64)> {
    let count = numbers.iter().flatten().count();
    if count < least {
        return None;
    }
    let count = count as f64;
    // Measured from the first, equal numbers have exactly their own value as their mean.
    let first = numbers.iter().flatten().next()?;
    let mean = first + numbers.iter().flatten().map(|x| x - first).sum::<f64>() / count;
    Some((
        count,
        numbers
            .iter()
            .flatten()
            .map(|x| (x - mean).powi(power))
            .sum::<f64>()
            / count,
    ))
}

fn sample_variance(numbers: &Numbers) -> Option<f64> {
    moment(numbers, 2, 2).map(|(n, spread)| spread * n / (n - 1.0))
}

/// The count, and a moment in units of the standard deviation.
fn standardized(numbers: &Numbers, power: i32, least: usize) -> Option<(f64, f64)> {
    let (n, spread) = moment(numbers, 2, least).filter(|(_, spread)| *spread > 0.0)?;
    Some((
        n,
        moment(numbers, power, least)?.1 / spread.powf(f64::from(power) / 2.0),
    ))
}

/// The sum of `term` over the pairs of elements.
fn paired(left: &Numbers, right: &Numbers, term: impl Fn(f64, f64) -> f64) -> Result<f64> {
    let terms = left
        .iter()
        .zip(right)
        .map(|(left, right)| Some(term((*left)?, (*right)?)));
    match terms.sum::<Option<f64>>() {
        Some(sum) if left.len() == right.len() => Ok(sum),
        _ => Err(failure("the lists must have the same length, and no NULL")),
    }
}

fn interval_sum(spans: &[Option<SqlInterval>]) -> Result<Option<SqlInterval>> {
    spans
        .iter()
        .flatten()
        .try_fold(None, |sum: Option<SqlInterval>, span| {
            sum.unwrap_or_default().plus(*span).map(Some)
        })
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("list_sum", |numbers: Numbers| -> Option<f64> {
            numbers.into_iter().flatten().reduce(|sum, x| sum + x)
        }),
        scalar!(
            "list_sum",
            |spans: Vec<Option<SqlInterval>>| -> Option<SqlInterval> { interval_sum(&spans)? }
        ),
        scalar!(
            "list_avg",
            |spans: Vec<Option<SqlInterval>>| -> Option<SqlInterval> {
                interval_sum(&spans)?
                    .map(|sum| sum.scaled(|field| field / spans.iter().flatten().count() as f64))
                    .transpose()?
            }
        ),
        scalar!("list_product", |numbers: Numbers| -> Option<f64> {
            numbers
                .into_iter()
                .flatten()
                .reduce(|product, x| product * x)
        }),
        scalar!("list_bit_and", |numbers: Vec<Option<i64>>| -> Option<i64> {
            numbers.into_iter().flatten().reduce(|bits, x| bits & x)
        }),
        scalar!("list_bit_or", |numbers: Vec<Option<i64>>| -> Option<i64> {
            numbers.into_iter().flatten().reduce(|bits, x| bits | x)
        }),
        scalar!(
            "list_var_samp, list_variance",
            |numbers: Numbers| -> Option<f64> { sample_variance(&numbers) }
        ),
        scalar!(
            "list_stddev_samp, list_stddev",
            |numbers: Numbers| -> Option<f64> { sample_variance(&numbers).map(f64::sqrt) }
        ),
        scalar!("list_var_pop", |numbers: Numbers| -> Option<f64> {
            moment(&numbers, 2, 1).map(|(_, spread)| spread)
        }),
        scalar!("list_stddev_pop", |numbers: Numbers| -> Option<f64> {
            moment(&numbers, 2, 1).map(|(_, spread)| spread.sqrt())
        }),
        scalar!("list_sem", |numbers: Numbers| -> Option<f64> {
            moment(&numbers, 2, 1).map(|(n, spread)| (spread / n).sqrt())
        }),
        scalar!("list_skewness", |numbers: Numbers| -> Option<f64> {
            let skewness = standardized(&numbers, 3, 3)
                .map(|(n, skew)| skew * (n * (n - 1.0)).sqrt() / (n - 2.0));
            skewness.or(moment(&numbers, 2, 3).map(|_| f64::NAN))
        }),
        scalar!("list_kurtosis", |numbers: Numbers| -> Option<f64> {
            standardized(&numbers, 4, 4).map(|(n, tails)| {
                (n - 1.0) * ((n + 1.0) * tails - 3.0 * (n - 1.0)) / ((n - 2.0) * (n - 3.0))
            })
        }),
        scalar!("list_kurtosis_pop", |numbers: Numbers| -> Option<f64> {
            standardized(&numbers, 4, 2).map(|(_, tails)| tails - 3.0)
        }),
        scalar!(
            "list_dot_product, list_inner_product, array_dot_product, array_inner_product",
            |left: Numbers, right: Numbers| -> f64 { paired(&left, &right, |a, b| a * b)? }
        )
        .duckdb(),
        scalar!("list_distance, array_distance", |left: Numbers,
                                                  right: Numbers|
         -> f64 {
            paired(&left, &right, |a, b| (a - b).powi(2))?.sqrt()
        })
        .duckdb(),
        scalar!(
            "list_cosine_similarity, array_cosine_similarity",
            |left: Numbers, right: Numbers| -> Option<f64> { cosine_similarity(&left, &right)? }
        )
        .duckdb(),
        scalar!(
            "list_cosine_distance, array_cosine_distance",
            |left: Numbers, right: Numbers| -> Option<f64> {
                cosine_similarity(&left, &right)?.map(|similarity| 1.0 - similarity)
            }
        )
        .duckdb(),
        scalar!(
            "list_negative_inner_product, list_negative_dot_product, array_negative_inner_product, \
             array_negative_dot_product",
            |left: Numbers, right: Numbers| -> f64 { -paired(&left, &right, |a, b| a * b)? }
        )
        .duckdb(),
        scalar!("array_cross_product", |left: Numbers,
                                        right: Numbers|
         -> Vec<f64> {
            let (&[Some(a), Some(b), Some(c)], &[Some(x), Some(y), Some(z)]) =
                (&left[..], &right[..])
            else {
                return Err(failure("a cross product needs two lists of three numbers"));
            };
            vec![b * z - c * y, c * x - a * z, a * y - b * x]
        })
        .duckdb(),
        scalar!("list_fsum", |numbers: Numbers| -> Option<f64> {
            compensated_sum(&numbers).map(|(sum, lost)| sum + lost)
        }),
        scalar!("list_favg", |numbers: Numbers| -> Option<f64> {
            let count = numbers.iter().flatten().count() as f64;
            compensated_sum(&numbers).map(|(sum, lost)| sum / count + lost / count)
        }),
        scalar!("list_bit_xor", |numbers: Vec<Option<i64>>| -> Option<i64> {
            numbers.into_iter().flatten().reduce(|bits, x| bits ^ x)
        }),
        scalar!("join list", |texts: Vec<Option<&str>>,
                              separator: &str,
                              null: Option<&str>|
         -> String {
            texts
                .into_iter()
                .filter_map(|text| text.or(null))
                .collect::<Vec<_>>()
                .join(separator)
        }),
    ]
}
