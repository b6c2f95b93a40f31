//! Text to tokens.

use std::any::TypeId;

use sqlparser::dialect::{DuckDbDialect, GenericDialect, PostgreSqlDialect};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::Dialect;
use crate::error::{Error, Result};

/// Tokens without white space or comments.
pub type Tokens = Vec<TokenWithSpan>;

pub fn tokenize(text: &str, dialect: Dialect) -> Result<Tokens> {
    let mut tokens = Tokenizer::new(&Lexicon(dialect), text)
        .tokenize_with_location()
        .map_err(|error| Error::invalid(error.message.to_lowercase()).at(error.location.span_to(error.location)))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// A dialect's lexical rules, except that `@` never joins a name or an operator: it starts a macro.
#[derive(Debug)]
pub(super) struct Lexicon(pub(super) Dialect);

impl sqlparser::dialect::Dialect for Lexicon {
    fn dialect(&self) -> TypeId {
        match self.0 {
            Dialect::DuckDb => TypeId::of::<DuckDbDialect>(),
            Dialect::Postgres => TypeId::of::<PostgreSqlDialect>(),
            Dialect::DataFusion => TypeId::of::<GenericDialect>(),
        }
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        ch.is_alphanumeric() || ch == '_' || ch == '$'
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }
}
