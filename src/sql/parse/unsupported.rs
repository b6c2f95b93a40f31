//! Syntax of the real databases that the parser does not know, so that the error can name it.

use sqlparser::tokenizer::{Location, TokenWithSpan};

use crate::error::Error;
use crate::sql::token_runs::is_any;

/// Each phrase, with what the error calls it. `_` stands for any one token.
const PHRASES: &[(&str, &str)] = &[
    ("positional join", "POSITIONAL JOIN"),
    ("( describe", "DESCRIBE"),
    ("( summarize", "SUMMARIZE"),
    ("using key", "USING KEY in a recursive CTE"),
    ("search _ first by", "SEARCH in a recursive CTE"),
    (") cycle _ set", "CYCLE in a recursive CTE"),
    ("export_state", "EXPORT_STATE"),
    ("variadic", "VARIADIC"),
    ("rows from (", "ROWS FROM"),
    ("time_ns", "the type TIME_NS"),
    ("bitstring", "the type BITSTRING"),
    ("interval _ to", "an INTERVAL with a range of fields"),
    ("pivot_wider", "the name PIVOT_WIDER for PIVOT"),
    ("pivot_longer", "the name PIVOT_LONGER for UNPIVOT"),
    (", grouping sets", "GROUPING SETS inside another"),
    ("( grouping sets", "GROUPING SETS inside another"),
    ("* as", "an alias for `*`"),
    ("* replace _", "REPLACE without parentheses"),
    (
        "* rename _ .",
        "RENAME of a qualified name without parentheses",
    ),
    ("from _ :", "an alias before its table"),
    ("using sample", "this form of USING SAMPLE"),
    (
        "order by _ ignore nulls",
        "IGNORE NULLS after the ORDER BY of a call",
    ),
    (
        "row_number ( order by",
        "ORDER BY among the arguments of row_number",
    ),
    ("rank ( order by", "ORDER BY among the arguments of rank"),
    (
        "dense_rank ( order by",
        "ORDER BY among the arguments of dense_rank",
    ),
    (
        "percent_rank ( order by",
        "ORDER BY among the arguments of percent_rank",
    ),
    (
        "cume_dist ( order by",
        "ORDER BY among the arguments of cume_dist",
    ),
];

/// The same, after the word PIVOT.
const IN_PIVOT: &[(&str, &str)] = &[
    (") _ in (", "several lists of values inside PIVOT (...)"),
    (") group by", "GROUP BY inside PIVOT (...)"),
];

/// The refusal of such a phrase, if the parser stopped at one.
pub fn refusal(tokens: &[TokenWithSpan], stopped_at: Location) -> Option<Error> {
    const NEAR: usize = 5;
    let end = tokens
        .iter()
        .position(|token| token.span.start == stopped_at)?;
    let is_in_pivot = tokens[..end].iter().any(|token| is_any(token, &["pivot"]));
    let in_pivot = if is_in_pivot { IN_PIVOT } else { &[] };
    for start in end.saturating_sub(NEAR)..=end {
        for (phrase, what) in PHRASES.iter().chain(in_pivot) {
            let reaches_stop = start + phrase.split(' ').count() + 1 >= end;
            if reaches_stop && starts_with_phrase(&tokens[start..], phrase) {
                return Some(
                    Error::invalid(format!("{what} is not supported")).at(tokens[start].span),
                );
            }
        }
    }
    None
}

fn starts_with_phrase(tokens: &[TokenWithSpan], phrase: &str) -> bool {
    phrase.split(' ').enumerate().all(|(index, word)| {
        tokens
            .get(index)
            .is_some_and(|token| word == "_" || token.token.to_string().eq_ignore_ascii_case(word))
    })
}
