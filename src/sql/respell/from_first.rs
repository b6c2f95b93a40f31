//! DuckDB's `FROM t WHERE ...`, given the `SELECT *` that the parser needs before any further
//! clause.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::sql::Tokens;
use crate::sql::token_runs::{is_word, nesting};

const CLAUSES: [&str; 5] = ["where", "group", "having", "qualify", "window"];
const SET_OPERATORS: [&str; 3] = ["union", "intersect", "except"];

/// How far the query in one pair of brackets has got.
#[derive(Clone, Copy, PartialEq)]
enum QueryProgress {
    Start,
    From,
    Selected,
}

pub fn add_select_lists(tokens: Tokens) -> Tokens {
    let mut out: Tokens = Vec::with_capacity(tokens.len());
    let mut progress = QueryProgress::Start;
    let mut outer = Vec::new();
    for token in tokens {
        let is_one_of = |words: &[&str]| words.iter().any(|word| is_word(&token.token, word));
        let is_field = out.last().is_some_and(|last| last.token == Token::Period);
        match nesting(&token.token) {
            1 => outer.push(std::mem::replace(&mut progress, QueryProgress::Start)),
            -1 => progress = outer.pop().unwrap_or(progress),
            _ if is_field => {}
            _ if is_one_of(&["select"]) => progress = QueryProgress::Selected,
            _ if is_one_of(&SET_OPERATORS) => progress = QueryProgress::Start,
            _ if progress == QueryProgress::Start
                && is_one_of(&["from"])
                && !ends_a_comparison(&out) =>
            {
                progress = QueryProgress::From
            }
            _ if progress == QueryProgress::From
                && is_one_of(&CLAUSES)
                && !follows_within(&out) =>
            {
                out.extend(
                    [Token::make_keyword("SELECT"), Token::Mul]
                        .map(|new| TokenWithSpan::new(new, token.span)),
                );
                progress = QueryProgress::Selected;
            }
            _ => {}
        }
        out.push(token);
    }
    out
}

/// As in `IS [NOT] DISTINCT FROM`.
fn ends_a_comparison(before: &[TokenWithSpan]) -> bool {
    match before {
        [.., is, distinct] => is_word(&distinct.token, "distinct") && !is_word(&is.token, "union"),
        _ => false,
    }
}

/// As in `WITHIN GROUP`.
fn follows_within(before: &[TokenWithSpan]) -> bool {
    before
        .last()
        .is_some_and(|last| is_word(&last.token, "within"))
}
