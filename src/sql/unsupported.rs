//! Syntax of the real databases that the parser does not know, so that the error can name it.

use sqlparser::tokenizer::TokenWithSpan;

use super::token_runs::has_words;
use crate::error::Error;

const PHRASES: [(&str, &str); 12] = [
    ("positional join", "POSITIONAL JOIN"),
    ("using key", "USING KEY in a recursive CTE"),
    ("export_state", "EXPORT_STATE"),
    ("variadic", "VARIADIC"),
    ("search depth first", "SEARCH in a recursive CTE"),
    ("search breadth first", "SEARCH in a recursive CTE"),
    ("rows from", "ROWS FROM"),
    ("timestamp_ns", "the type TIMESTAMP_NS"),
    ("time_ns", "the type TIME_NS"),
    ("bitstring", "the type BITSTRING"),
    ("pivot_wider", "PIVOT_WIDER, which is PIVOT by another name,"),
    ("pivot_longer", "PIVOT_LONGER, which is UNPIVOT by another name,"),
];

/// The refusal of the first such phrase among the tokens.
pub fn refusal(tokens: &[TokenWithSpan]) -> Option<Error> {
    (0..tokens.len()).find_map(|at| {
        let (_, what) = PHRASES.iter().find(|(phrase, _)| has_words(&tokens[at..], phrase))?;
        Some(Error::invalid(format!("{what} is not supported")).at(tokens[at].span))
    })
}
