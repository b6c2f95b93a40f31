//! Tokens to syntax trees.

use sqlparser::ast::{DataType, Expr, Query};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token};

use super::from_first::add_select_lists;
use super::grammar::Grammar;
use super::pivot::respell_pivots;
use super::respell::respell;
use super::{Dialect, Tokens};
use crate::error::{Error, Result};

const MAX_NESTING: usize = 200;

pub fn parse_query(tokens: Tokens, dialect: Dialect) -> Result<Query> {
    parse(tokens, dialect, |parser| parser.parse_query().map(|query| *query))
}

pub fn parse_expression(tokens: Tokens, dialect: Dialect) -> Result<Expr> {
    parse(tokens, dialect, |parser| parser.parse_expr())
}

pub fn parse_data_type(tokens: Tokens, dialect: Dialect) -> Result<DataType> {
    parse(tokens, dialect, |parser| parser.parse_data_type())
}

/// Runs `rule`, which must use up the tokens but for closing semicolons.
fn parse<T>(tokens: Tokens, dialect: Dialect, rule: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    let grammar: &dyn sqlparser::dialect::Dialect = match dialect {
        Dialect::DuckDb => &Grammar { duckdb: true },
        Dialect::Postgres => &Grammar { duckdb: false },
        Dialect::DataFusion => &GenericDialect {},
    };
    let tokens = if dialect == Dialect::DuckDb { add_select_lists(respell_pivots(tokens)?) } else { tokens };
    let last = tokens.last().map(|token| token.span);
    let mut parser =
        Parser::new(grammar).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(respell(&tokens, dialect));
    let parsed = rule(&mut parser).and_then(|parsed| {
        while parser.consume_token(&Token::SemiColon) {}
        match parser.peek_token() {
            next if next.token == Token::EOF => Ok(parsed),
            next => parser.expected("the end of the statement", next),
        }
    });
    parsed.map_err(|error| last.into_iter().fold(syntax_error(error), Error::at))
}

/// The parser puts the place into its message; we want it apart.
fn syntax_error(error: ParserError) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return Error::invalid(format!("the SQL is nested more than {MAX_NESTING} levels deep"));
    };
    let placed = message.rsplit_once(" at Line: ").and_then(|(text, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((text, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (text, place) = placed.unwrap_or((&message, Location::empty()));
    let text =
        text.replacen("Expected: ", "expected ", 1).replace("found: EOF", "found nothing").replace("found: ", "found ");
    Error::invalid(format!("syntax error: {text}")).at(place.span_to(place))
}
