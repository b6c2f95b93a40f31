//! Text to tokens.

use std::any::TypeId;

use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::Syntax;
use super::macros::Block;
use super::parse::limits::check_nesting;
use crate::error::{Error, Result};

/// Tokens without white space or comments.
pub type Tokens = Vec<TokenWithSpan>;

/// The text is read again for each Jinja block or comment: this allows 400 of them in 50 kB.
const MAX_BYTES_REREAD: usize = 20_000_000;

/// A Jinja block, which need not be SQL, becomes one token. A Jinja comment is a comment anywhere.
pub fn tokenize(text: &str, syntax: &'static Syntax) -> Result<Tokens> {
    let mut tokens = Vec::new();
    let mut done = 0;
    let mut bytes_read = 0;
    for (keyword, end) in Block::candidates(text) {
        if keyword.start < done {
            continue;
        }
        bytes_read += text.len();
        if bytes_read > MAX_BYTES_REREAD {
            return Err(Error::invalid(
                "there are too many Jinja blocks and comments for a file of this size",
            ));
        }
        let before = tokenize_sql(&blank_before(&text[..keyword.end], done), syntax).ok();
        // In a comment or a string, the keyword starts nothing.
        let Some([before @ .., begin, _]) = before.as_deref() else {
            continue;
        };
        if begin.span.start != location(&text[..keyword.start]) {
            continue;
        }
        let is_comment = begin.token == Token::LBrace;
        let unclosed = if is_comment {
            "this comment has no #}"
        } else {
            "this block has no JINJA_END"
        };
        done = end.ok_or_else(|| Error::invalid(unclosed).at(begin.span))?;
        tokens.extend_from_slice(before);
        if !is_comment {
            let block = Token::Placeholder(text[keyword.start..done].replace("\r\n", "\n"));
            tokens.push(TokenWithSpan::new(
                block,
                begin.span.start.span_to(location(&text[..done])),
            ));
        }
    }
    if done == 0 {
        return tokenize_sql(text, syntax);
    }
    tokens.extend(tokenize_sql(&blank_before(text, done), syntax)?);
    Ok(tokens)
}

/// The tokens without their places, for SQL that the user did not write as such.
pub fn unplaced(tokens: Tokens) -> Tokens {
    tokens
        .into_iter()
        .map(|token| TokenWithSpan::wrap(token.token))
        .collect()
}

/// `text` with spaces in the place of all before `start`, so that the rest keeps its lines and
/// columns.
pub(super) fn blank_before(text: &str, start: usize) -> String {
    text[..start].replace(|ch| ch != '\n', " ") + &text[start..]
}

/// The place just after `text`.
fn location(text: &str) -> Location {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    Location::new(
        text.matches('\n').count() as u64 + 1,
        last_line.chars().count() as u64 + 1,
    )
}

fn tokenize_sql(text: &str, syntax: &'static Syntax) -> Result<Tokens> {
    let mut tokens = tokenize_with_whitespace(text, syntax)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    check_nesting(&tokens)?;
    Ok(tokens)
}

/// Comments count as white space. The text must have no Jinja.
pub(super) fn tokenize_with_whitespace(
    text: &str,
    syntax: &'static Syntax,
) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(&Lexicon(syntax), text)
        .tokenize_with_location()
        .map_err(|error| {
            Error::invalid(error.message.to_lowercase()).at(error.location.span_to(error.location))
        })
}

/// A dialect's lexical rules, except that `@` never joins a name or an operator: it starts a macro.
#[derive(Debug)]
struct Lexicon(&'static Syntax);

impl sqlparser::dialect::Dialect for Lexicon {
    fn dialect(&self) -> TypeId {
        self.0.parser.type_id()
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
