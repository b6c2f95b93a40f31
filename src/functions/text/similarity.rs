//! DuckDB's measures of how alike two texts are. They compare bytes, as DuckDB does.

use crate::functions::kernel::failure;
use crate::functions::query_limits::{allow_comparing, allow_value};
use crate::functions::scalar::{Overload, scalar};

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("levenshtein, editdist3", |one: &str, other: &str| -> i64 {
            allow_comparing(one, other)?;
            strsim::generic_levenshtein(&one.as_bytes().to_vec(), &other.as_bytes().to_vec()) as i64
        })
        .duckdb(),
        scalar!("damerau_levenshtein", |one: &str, other: &str| -> i64 {
            allow_comparing(one, other)?;
            allow_value(
                one.len()
                    .saturating_mul(other.len())
                    .saturating_mul(size_of::<usize>()),
            )?;
            strsim::generic_damerau_levenshtein(one.as_bytes(), other.as_bytes()) as i64
        })
        .duckdb(),
        scalar!("jaccard", |one: &str, other: &str| -> f64 {
            let [one, other] =
                [one, other].map(|text| text.bytes().collect::<std::collections::HashSet<_>>());
            if one.is_empty() || other.is_empty() {
                return Err(failure("jaccard needs texts that are not empty"));
            }
            one.intersection(&other).count() as f64 / one.union(&other).count() as f64
        })
        .duckdb(),
        scalar!("hamming, mismatches", |one: &str, other: &str| -> i64 {
            strsim::generic_hamming(one.bytes(), other.bytes())
                .map_err(|_| failure("hamming needs texts of the same length"))? as i64
        })
        .duckdb(),
        scalar!("jaro_similarity", |one: &str, other: &str| -> f64 {
            if one.is_empty() {
                0.0
            } else {
                allow_comparing(one, other)?;
                strsim::generic_jaro(&one.as_bytes().to_vec(), &other.as_bytes().to_vec())
            }
        })
        .duckdb(),
        scalar!("jaro_winkler_similarity", |one: &str, other: &str| -> f64 {
            if one.is_empty() {
                0.0
            } else {
                allow_comparing(one, other)?;
                strsim::generic_jaro_winkler(&one.as_bytes().to_vec(), &other.as_bytes().to_vec())
            }
        })
        .duckdb(),
    ]
}
