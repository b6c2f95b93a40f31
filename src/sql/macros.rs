//! `@name` and `@{name}`: variables, replaced token by token.
//!
//! A value enters the query as a token, never as text to be read again, so a quote in it stays a quote.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{Dialect, Tokens, quote_text, tokenize, word};
use crate::error::{Error, Result};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"@\{(\w+)\}").expect("a valid pattern"));

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Text(String),
    /// A number, a boolean, a name or an expression.
    Sql(String),
    /// Text of a type, such as `DATE`.
    Typed {
        text: String,
        of: String,
    },
}

impl Value {
    pub fn sql(&self) -> String {
        match self {
            Self::Text(text) => quote_text(text),
            Self::Sql(sql) => sql.clone(),
            Self::Typed { text, of } => format!("CAST({} AS {of})", quote_text(text)),
        }
    }

    /// What `@{name}` puts into a name or a string.
    fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Sql(text) | Self::Typed { text, .. } => text,
        }
    }
}

pub trait Variables {
    /// `name` is in lower case.
    fn get(&self, name: &str) -> Option<Value>;
    fn names(&self) -> Vec<String>;
}

pub fn expand(tokens: &[TokenWithSpan], variables: &dyn Variables, dialect: Dialect) -> Result<Tokens> {
    let mut expanded = Vec::with_capacity(tokens.len());
    let mut errors = Vec::new();
    let mut rest = tokens;
    while let Some(first) = rest.first() {
        let (used, replacement) = match (glued_name(rest), variable(rest)) {
            (Some(pieces), _) => (pieces.iter().map(Piece::length).sum(), join(&pieces, variables)),
            (None, Some(name)) => (2, substitute(name, rest.get(2), variables, dialect)),
            (None, None) => (1, Ok(vec![interpolate(&first.token, variables)])),
        };
        let (taken, left) = rest.split_at(used);
        let span = Span::union_iter(taken.iter().map(|token| token.span));
        match replacement {
            Ok(replacement) => expanded.extend(replacement.into_iter().map(|token| TokenWithSpan::new(token, span))),
            Err(error) => errors.push(error.at(span)),
        }
        rest = left;
    }
    Error::all(errors).map(|()| expanded)
}

/// The lower-case name of every variable that the tokens may use.
pub fn mentioned(tokens: &[TokenWithSpan]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (index, token) in tokens.iter().enumerate() {
        names.extend(variable(&tokens[index..]).or_else(|| braced(&tokens[index..])).map(str::to_lowercase));
        if let Some(text) = quoted_text(&token.token) {
            names.extend(PLACEHOLDER.captures_iter(text).map(|found| found[1].to_lowercase()));
        }
    }
    names
}

fn touches(left: &TokenWithSpan, right: &TokenWithSpan) -> bool {
    left.span.end == right.span.start
}

/// `@name` at the start of `tokens`.
fn variable(tokens: &[TokenWithSpan]) -> Option<&str> {
    match tokens {
        [at, name, ..] if at.token == Token::AtSign && touches(at, name) => word(name),
        _ => None,
    }
}

/// `@{name}` at the start of `tokens`.
fn braced(tokens: &[TokenWithSpan]) -> Option<&str> {
    match tokens {
        [at, open, name, close, ..]
            if (&at.token, &open.token, &close.token) == (&Token::AtSign, &Token::LBrace, &Token::RBrace) =>
        {
            word(name)
        }
        _ => None,
    }
}

enum Piece<'t> {
    Literal(&'t str),
    Variable(&'t str),
}

impl Piece<'_> {
    fn length(&self) -> usize {
        if matches!(self, Self::Literal(_)) { 1 } else { 4 }
    }
}

/// A name such as `total_@{year}_usd` at the start of `tokens`.
fn glued_name(tokens: &[TokenWithSpan]) -> Option<Vec<Piece<'_>>> {
    if !tokens.iter().take(2).any(|token| token.token == Token::AtSign) {
        return None;
    }
    let (mut pieces, mut used) = (Vec::new(), 0);
    while let Some(next) = tokens.get(used).filter(|next| used == 0 || touches(&tokens[used - 1], next)) {
        let Some(piece) = braced(&tokens[used..]).map(Piece::Variable).or_else(|| word(next).map(Piece::Literal))
        else {
            break;
        };
        used += piece.length();
        pieces.push(piece);
    }
    pieces.iter().any(|piece| matches!(piece, Piece::Variable(_))).then_some(pieces)
}

fn join(pieces: &[Piece], variables: &dyn Variables) -> Result<Vec<Token>> {
    let mut name = String::new();
    for piece in pieces {
        match piece {
            Piece::Literal(text) => name += text,
            Piece::Variable(variable) => name += lookup(variable, variables)?.text(),
        }
    }
    let plain = name.chars().all(|ch| ch.is_alphanumeric() || ch == '_');
    Ok(vec![Token::make_word(&name, (!plain).then_some('"'))])
}

fn substitute(
    name: &str,
    next: Option<&TokenWithSpan>,
    variables: &dyn Variables,
    dialect: Dialect,
) -> Result<Vec<Token>> {
    let is_call = next.is_some_and(|next| next.token == Token::LParen);
    let value = match lookup(name, variables) {
        Err(_) if is_call => Err(Error::invalid(format!("the macro `@{name}(...)` is not supported"))),
        found => found,
    }?;
    Ok(tokenize(&value.sql(), dialect)?.into_iter().map(|token| token.token).collect())
}

fn lookup(name: &str, variables: &dyn Variables) -> Result<Value> {
    variables.get(&name.to_lowercase()).ok_or_else(|| {
        Error::not_found(format!("there is no variable `@{name}` here"))
            .suggest(name, variables.names())
            .hint("define it under `variables` in config.yaml")
    })
}

fn quoted_text(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text) if text.contains("@{") => Some(text),
        Token::Word(word) if word.value.contains("@{") => Some(&word.value),
        _ => None,
    }
}

/// Fills `@{name}` inside a string or a quoted name. What is no variable stays, as it may be plain text.
fn interpolate(token: &Token, variables: &dyn Variables) -> Token {
    let Some(text) = quoted_text(token) else { return token.clone() };
    let filled = PLACEHOLDER.replace_all(text, |found: &Captures| {
        variables.get(&found[1].to_lowercase()).map_or_else(|| found[0].to_owned(), |value| value.text().to_owned())
    });
    match token {
        Token::Word(_) => Token::make_word(&filled, Some('"')),
        _ => Token::SingleQuotedString(filled.into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::canonical;

    struct Fixed;

    impl Variables for Fixed {
        fn get(&self, name: &str) -> Option<Value> {
            match name {
                "who" => Some(Value::Text("o'neil".into())),
                "year" => Some(Value::Sql("2026".into())),
                _ => None,
            }
        }

        fn names(&self) -> Vec<String> {
            vec!["who".into(), "year".into()]
        }
    }

    fn expanded(sql: &str) -> Result<String> {
        expand(&tokenize(sql, Dialect::Postgres)?, &Fixed, Dialect::Postgres).map(|tokens| canonical(&tokens))
    }

    #[test]
    fn values_stay_values_wherever_they_are_put() {
        assert_eq!(expanded("a>=@YEAR AND b=@who").unwrap(), "a >= 2026 and b = 'o''neil'");
        assert_eq!(expanded("sum_@{year}_usd, x.@{who}").unwrap(), "sum_2026_usd , x . \"o'neil\"");
        assert_eq!(expanded("'in/@{year}/@{who} a@who @{not}'").unwrap(), "'in/2026/o''neil a@who @{not}'");
    }

    #[test]
    fn an_unknown_variable_is_placed_and_the_nearest_suggested() {
        let error = expanded("SELECT\n  @yaer").unwrap_err();
        assert_eq!(error.to_string(), "there is no variable `@yaer` here (query:2:3); did you mean `year`?");
    }
}
