//! Bounds on the size and shape of SQL, so that no text can hold up a command or exhaust its
//! memory.

use std::cell::Cell;
use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, Select, Visit, Visitor};
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result};
use crate::sql::token_runs::{is_any, is_word};

pub const MAX_NESTING: usize = 200;
const MAX_EXPRESSION_DEPTH: usize = 2000;
const MAX_SET_OPERATIONS: usize = 5000;
const MAX_JOINS: usize = 1000;
const MAX_CTES: usize = 1000;
const MAX_COLUMNS: usize = 10_000;
/// No text with fewer tokens can pass a limit on its syntax tree.
const FEW_TOKENS: usize = 1000;
const TRIES_PER_TOKEN: usize = 50;

thread_local! {
    static TRIES_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

pub fn too_deep() -> Error {
    Error::invalid(format!(
        "the SQL is nested more than {MAX_NESTING} levels deep"
    ))
}

/// Checks the depth of brackets, and of the forms of a type that nest without them.
pub fn check_nesting(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut open = 0usize;
    let mut in_type = 0;
    for (at, token) in tokens.iter().enumerate() {
        let before = &tokens[at.saturating_sub(1)].token;
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => open += 1,
            Token::RParen | Token::RBracket | Token::RBrace => open = open.saturating_sub(1),
            Token::Gt | Token::ShiftRight | Token::Comma | Token::DoubleColon => in_type = 0,
            _ => {}
        }
        in_type += usize::from(match token.token {
            Token::LBracket => *before == Token::RBracket,
            Token::Lt => ["struct", "array", "map"]
                .iter()
                .any(|name| is_word(before, name)),
            _ => false,
        });
        if open.max(in_type) > MAX_NESTING {
            return Err(too_deep().at(token.span));
        }
    }
    Ok(())
}

/// Checks what makes a syntax tree deep, with or without brackets, before the tree is built.
pub fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    if tokens.len() > FEW_TOKENS {
        check_word_count(
            tokens,
            &["union", "except", "intersect"],
            MAX_SET_OPERATIONS,
            "set operations",
        )?;
        check_word_count(tokens, &["join"], MAX_JOINS, "joins")?;
    }
    check_nesting(tokens)
}

fn check_word_count(
    tokens: &[TokenWithSpan],
    words: &[&str],
    most: usize,
    what: &str,
) -> Result<()> {
    match tokens.iter().filter(|token| is_any(token, words)).nth(most) {
        Some(excess) => Err(too_many(most, what).at(excess.span)),
        None => Ok(()),
    }
}

pub fn check_tree(tree: &impl Visit, token_count: usize) -> Result<()> {
    if token_count > FEW_TOKENS
        && let ControlFlow::Break((most, what)) = tree.visit(&mut TreeLimits { depth: 0 })
    {
        return Err(too_many(most, what));
    }
    Ok(())
}

fn too_many(most: usize, what: &str) -> Error {
    Error::invalid(format!("the SQL has more than {most} {what}"))
}

struct TreeLimits {
    /// The number of expressions around the visitor.
    depth: usize,
}

/// Breaks with the limit that was passed, and what it counts.
type Excess = ControlFlow<(usize, &'static str)>;

fn at_most(found: usize, most: usize, what: &'static str) -> Excess {
    if found > most {
        ControlFlow::Break((most, what))
    } else {
        ControlFlow::Continue(())
    }
}

impl Visitor for TreeLimits {
    type Break = (usize, &'static str);

    fn pre_visit_expr(&mut self, _: &Expr) -> Excess {
        self.depth += 1;
        at_most(self.depth, MAX_EXPRESSION_DEPTH, "operators in a chain")
    }

    fn post_visit_expr(&mut self, _: &Expr) -> Excess {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> Excess {
        at_most(
            query.with.as_ref().map_or(0, |with| with.cte_tables.len()),
            MAX_CTES,
            "CTEs in one WITH",
        )
    }

    fn pre_visit_select(&mut self, select: &Select) -> Excess {
        at_most(select.from.len(), MAX_JOINS, "joins")?;
        at_most(
            select.projection.len(),
            MAX_COLUMNS,
            "columns in one SELECT",
        )
    }
}

/// The parser tries each form of a call in turn, so a fault inside nested calls doubles its work
/// with each level. `None` if it had to be stopped.
pub fn with_bounded_tries<T>(tokens: usize, parse: impl FnOnce() -> T) -> Option<T> {
    TRIES_LEFT.set((tokens + FEW_TOKENS).saturating_mul(TRIES_PER_TOKEN));
    let parsed = parse();
    let tries_left = TRIES_LEFT.replace(usize::MAX);
    (tries_left > 0).then_some(parsed)
}

pub fn count_try() -> Result<(), ParserError> {
    let left = TRIES_LEFT
        .get()
        .checked_sub(1)
        .ok_or(ParserError::RecursionLimitExceeded)?;
    TRIES_LEFT.set(left);
    Ok(())
}
