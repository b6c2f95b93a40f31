//! Text to tokens.

use std::any::TypeId;

use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::Syntax;
use super::macros::Block;
use crate::error::{Error, Result};

/// Tokens without white space or comments.
pub type Tokens = Vec<TokenWithSpan>;

/// The text is read again for each Jinja block or comment: this allows 400 of them in 50 kB.
const MAX_BYTES_REREAD: usize = 20_000_000;

/// A Jinja block, which need not be SQL, becomes one token. A Jinja comment is a comment anywhere.
pub fn tokenize(text: &str, syntax: &'static Syntax) -> Result<Tokens> {
    let mut tokens = Vec::new();
    let mut done = 0;
    // What is done is blanked, so that the rest keeps its place.
    let after = |done: usize, until: usize| {
        let blank = text[..done].chars().map(|ch| if ch == '\n' { ch } else { ' ' });
        blank.collect::<String>() + &text[done..until]
    };
    let mut bytes_read = 0;
    for (keyword, end) in Block::candidates(text) {
        bytes_read += if keyword.start >= done { text.len() } else { 0 };
        if bytes_read > MAX_BYTES_REREAD {
            return Err(Error::invalid("there are too many Jinja blocks and comments for a file of this size"));
        }
        let before = (keyword.start >= done).then(|| tokenize_sql(&after(done, keyword.end), syntax).ok()).flatten();
        // In a comment or a string, the keyword starts nothing.
        let Some([before @ .., begin, _]) = before.as_deref() else { continue };
        if begin.span.start != location(&text[..keyword.start]) {
            continue;
        }
        let is_comment = begin.token == Token::LBrace;
        let unclosed = if is_comment { "this comment has no #}" } else { "this block has no JINJA_END" };
        done = end.ok_or_else(|| Error::invalid(unclosed).at(begin.span))?;
        let block = Token::Placeholder(text[keyword.start..done].replace("\r\n", "\n"));
        tokens.extend_from_slice(before);
        tokens.extend(
            (!is_comment).then(|| TokenWithSpan::new(block, begin.span.start.span_to(location(&text[..done])))),
        );
    }
    if done == 0 {
        return tokenize_sql(text, syntax);
    }
    tokens.extend(tokenize_sql(&after(done, text.len()), syntax)?);
    Ok(tokens)
}

/// For SQL that the user did not write as such.
pub fn unplaced(tokens: Tokens) -> Tokens {
    tokens.into_iter().map(|token| TokenWithSpan::wrap(token.token)).collect()
}

/// The place just after `text`.
fn location(text: &str) -> Location {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    Location::new(text.matches('\n').count() as u64 + 1, last_line.chars().count() as u64 + 1)
}

fn tokenize_sql(text: &str, syntax: &'static Syntax) -> Result<Tokens> {
    let mut tokens = Tokenizer::new(&Lexicon(syntax), text)
        .tokenize_with_location()
        .map_err(|error| Error::invalid(error.message.to_lowercase()).at(error.location.span_to(error.location)))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    super::parse::limits::check_nesting(&tokens).map(|()| tokens)
}

/// A dialect's lexical rules, except that `@` never joins a name or an operator: it starts a macro.
#[derive(Debug)]
pub(super) struct Lexicon(pub(super) &'static Syntax);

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
