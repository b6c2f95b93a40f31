//! Parses tokens into syntax trees: respells what sqlparser lacks, bounds its work, and words its
//! errors.

mod grammar;
pub mod limits;
mod unsupported;

use sqlparser::ast::{DataType, Expr, Query, Visit};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use self::grammar::Grammar;
use self::limits::{MAX_NESTING, check_chains, check_tree, too_deep, with_bounded_tries};
use self::unsupported::refusal;
use super::respell::clauses::respell_clauses;
use super::respell::expressions::respell;
use super::respell::from_first::add_select_lists;
use super::respell::pivot::respell_pivots;
use super::syntax::OWN_SYNTAX;
use super::token_runs::is_any;
use super::{ParserDialect, Syntax, Tokens};
use crate::error::{Code, Error, Result};

pub fn parse_query(tokens: Tokens, syntax: &'static Syntax) -> Result<Query> {
    parse(tokens, syntax, |parser| {
        parser.parse_query().map(|query| *query)
    })
}

pub fn parse_expression(tokens: Tokens, syntax: &'static Syntax) -> Result<Expr> {
    parse(tokens, syntax, |parser| parser.parse_expr())
}

pub fn parse_data_type(tokens: Tokens, syntax: &'static Syntax) -> Result<DataType> {
    parse(tokens, syntax, |parser| parser.parse_data_type())
}

/// Runs `rule`, which must use up the tokens but for closing semicolons.
fn parse<T: Visit>(
    mut tokens: Tokens,
    syntax: &'static Syntax,
    rule: impl Fn(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    check_chains(&tokens)?;
    if syntax.pivot_statements {
        tokens = respell_pivots(tokens)?;
    }
    if syntax.from_first {
        tokens = add_select_lists(tokens);
    }
    if syntax.standard_clauses {
        tokens = respell_clauses(tokens, syntax);
    } else {
        refuse_frame_exclusion(&tokens)?;
    }
    parse_respelled(&tokens, syntax, rule).map_err(|error| match tokens.last() {
        // For an error that has no place yet.
        Some(last) => error.at(last.span),
        None => error,
    })
}

fn parse_respelled<T: Visit>(
    tokens: &[TokenWithSpan],
    syntax: &'static Syntax,
    rule: impl Fn(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    // The outer error says that the parser had to be stopped.
    let attempt = |grammar: &dyn sqlparser::dialect::Dialect| -> Result<Result<T, ParserError>> {
        let mut parser = Parser::new(grammar)
            .with_recursion_limit(MAX_NESTING)
            .with_tokens_with_locations(respell(tokens, syntax));
        let parsed = with_bounded_tries(tokens.len(), || rule(&mut parser)).ok_or_else(|| {
            Error::new(
                Code::Syntax,
                "syntax error, inside calls that are nested too deeply to tell where",
            )
        })?;
        Ok(parsed.and_then(|parsed| {
            expect_end(&mut parser)?;
            Ok(parsed)
        }))
    };
    let parsed = match syntax.parser {
        ParserDialect::DuckDb | ParserDialect::Postgres => attempt(&Grammar(syntax))?,
        ParserDialect::Generic => {
            // Only our own grammar counts its tries, so it goes first.
            _ = attempt(&Grammar(&OWN_SYNTAX))?;
            attempt(&GenericDialect {})?
        }
    };
    let tree = parsed.map_err(|error| syntax_error(error, tokens))?;
    check_tree(&tree, tokens.len())?;
    Ok(tree)
}

fn expect_end(parser: &mut Parser) -> Result<(), ParserError> {
    while parser.consume_token(&Token::SemiColon) {}
    match parser.peek_token() {
        next if next.token == Token::EOF => Ok(()),
        next => parser.expected("the end of the statement", next),
    }
}

fn refuse_frame_exclusion(tokens: &[TokenWithSpan]) -> Result<()> {
    let is_exclusion = |words: &&[TokenWithSpan]| {
        is_any(&words[0], &["row", "preceding", "following"])
            && is_any(&words[1], &["exclude"])
            && is_any(&words[2], &["current", "group", "ties", "no"])
    };
    match tokens.windows(3).find(is_exclusion) {
        Some(words) => Err(Error::invalid(
            "EXCLUDE in a frame in the datafusion dialect is not supported",
        )
        .at(words[1].span)),
        None => Ok(()),
    }
}

/// Refuses a statement of another kind. A misspelt first word is left to the parser.
pub fn require_query(tokens: &[TokenWithSpan]) -> Result<()> {
    let Some(Token::Word(first)) = tokens.first().map(|first| &first.token) else {
        return Ok(());
    };
    let verb = first.value.to_uppercase();
    if first.keyword == Keyword::NoKeyword && verb != "SUMMARIZE"
        || [
            "SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT",
        ]
        .contains(&&*verb)
    {
        return Ok(());
    }
    let hint = match &*verb {
        "SHOW" | "DESCRIBE" | "DESC" => {
            "`vulcan fetchdf 'SELECT * FROM vulcan._snapshots'` lists the models, and `vulcan dag` \
             their columns"
        }
        "EXPLAIN" | "SET" => "send the query itself",
        _ => "tables change by a plan or a run",
    };
    let message = format!("only queries can be run here, not {verb}");
    Err(Error::new(Code::NotAQuery, message).hint(hint))
}

/// The parser puts the place into its message; we want it apart.
fn syntax_error(error: ParserError, tokens: &[TokenWithSpan]) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return too_deep();
    };
    let placed = message.rsplit_once(" at Line: ").and_then(|(text, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((
            text,
            Location::new(line.parse().ok()?, column.parse().ok()?),
        ))
    });
    let (text, place) = placed.unwrap_or((&message, Location::empty()));
    if let Some(refusal) = refusal(tokens, place) {
        return refusal;
    }
    let text = text
        .replacen("Expected: ", "expected ", 1)
        .replace("found: EOF", "found nothing")
        .replace("found: ", "found ");
    let error = Error::new(Code::Syntax, format!("syntax error: {text}")).at(place.span_to(place));
    if text.ends_with("found {") {
        error.hint("Jinja must stand between JINJA_QUERY_BEGIN; and JINJA_END;")
    } else {
        error
    }
}
