//! Cuts a file into lexemes: the pieces of text that are never taken apart, each with its comments.

use sqlparser::tokenizer::{Location, Span, Token, Whitespace};

use crate::error::Result;
use crate::sql::macros::Block;
use crate::sql::tokens::{blank_before, tokenize_with_whitespace};
use crate::sql::{Syntax, tokenize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LexemeKind {
    /// Unquoted, so its case means nothing to SQL.
    Word,
    /// A literal or a quoted name.
    Value,
    /// `@name`, with all that is glued to it.
    Macro,
    Symbol,
    /// From `JINJA_..._BEGIN` to `JINJA_END`.
    Jinja,
    /// Holds the comments at the end of the file.
    End,
}

#[derive(Clone)]
pub struct Lexeme {
    pub text: String,
    pub kind: LexemeKind,
    pub at: Location,
    /// In the file as read, whether it touches the lexeme before it.
    pub touches: bool,
    /// Whether a space comes before it on one line.
    pub spaced: bool,
    /// Comments on lines of their own. An empty one is a blank line after another.
    pub above: Vec<String>,
    /// Comments in front of it on its line.
    pub inline: Vec<String>,
    /// Comments that end its line. A comma has none: they are its item's.
    pub behind: Vec<String>,
}

impl Lexeme {
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, LexemeKind::Word | LexemeKind::Symbol)
            && self.text.eq_ignore_ascii_case(text)
    }

    /// `texts` has spaces between them.
    pub fn is_any(&self, texts: &str) -> bool {
        texts.split(' ').any(|text| self.is(text))
    }
}

#[derive(Default)]
struct Lexer {
    lexemes: Vec<Lexeme>,
    above: Vec<String>,
    /// The comments since the last lexeme or line break.
    on_line: Vec<String>,
    /// The lexeme to which a comment at the end of this line belongs.
    owner: Option<usize>,
    is_line_blank: bool,
    touching: bool,
}

pub fn read(text: &str, syntax: &'static Syntax) -> Result<Vec<Lexeme>> {
    let mut lexer = Lexer::default();
    let mut done = 0;
    let offset = |at: Location| {
        let line: usize = text
            .split_inclusive('\n')
            .take(at.line as usize - 1)
            .map(str::len)
            .sum();
        line + text[line..]
            .chars()
            .take(at.column as usize - 1)
            .map(char::len_utf8)
            .sum::<usize>()
    };
    for block in tokenize(text, syntax)?
        .iter()
        .filter(|token| Block::of(&token.token).is_some())
    {
        let start = offset(block.span.start);
        let end = offset(block.span.end);
        lexer.sql(&blank_before(&text[..start], done), syntax)?;
        lexer.lexeme(&text[start..end], LexemeKind::Jinja, block.span.start);
        done = end;
    }
    lexer.sql(&blank_before(text, done), syntax)?;
    lexer.end_line();
    lexer.lexeme("", LexemeKind::End, Location::empty());
    Ok(lexer.lexemes)
}

/// All that laying out must keep: the lexemes, and the comments, each in their order.
pub fn meaning(lexemes: &[Lexeme]) -> (Vec<String>, Vec<String>) {
    let text = |lexeme: &Lexeme| {
        if lexeme.kind == LexemeKind::Word {
            lexeme.text.to_ascii_lowercase()
        } else {
            lexeme.text.clone()
        }
    };
    let comments = lexemes.iter().flat_map(|lexeme| {
        lexeme
            .above
            .iter()
            .chain(&lexeme.inline)
            .chain(&lexeme.behind)
    });
    (
        lexemes.iter().map(text).collect(),
        comments
            .filter(|comment| !comment.is_empty())
            .cloned()
            .collect(),
    )
}

impl Lexer {
    fn sql(&mut self, text: &str, syntax: &'static Syntax) -> Result<()> {
        let tokens = tokenize_with_whitespace(text, syntax)?;
        let mut rest = text;
        let mut at = Location::new(1, 1);
        for token in &tokens {
            let Span { start, end } = token.span;
            let mut length = 0;
            for ch in rest.chars() {
                if at >= end {
                    break;
                }
                at = if ch == '\n' {
                    Location::new(at.line + 1, 1)
                } else {
                    Location::new(at.line, at.column + 1)
                };
                length += ch.len_utf8();
            }
            let written;
            (written, rest) = rest.split_at(length);
            match &token.token {
                Token::Whitespace(space) => {
                    if matches!(
                        space,
                        Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)
                    ) {
                        self.on_line.push(written.trim_end().to_owned());
                    }
                    if written.ends_with('\n') {
                        self.end_line();
                    }
                    self.touching = false;
                }
                Token::Word(word) if word.quote_style.is_none() => {
                    self.lexeme(written, LexemeKind::Word, start)
                }
                Token::AtSign => self.lexeme(written, LexemeKind::Macro, start),
                _ if written.contains(|ch: char| ch.is_alphanumeric() || "'\"`$".contains(ch)) => {
                    self.lexeme(written, LexemeKind::Value, start)
                }
                _ => self.lexeme(written, LexemeKind::Symbol, start),
            }
        }
        Ok(())
    }

    fn end_line(&mut self) {
        let comments = std::mem::take(&mut self.on_line);
        match self.owner.take() {
            Some(owner) => self.lexemes[owner].behind.extend(comments),
            None if !comments.is_empty() => self.above.push(comments.join(" ")),
            None if self.is_line_blank
                && self.above.last().is_some_and(|last| !last.is_empty()) =>
            {
                self.above.push(String::new())
            }
            None => {}
        }
        self.is_line_blank = true;
    }

    fn lexeme(&mut self, text: &str, kind: LexemeKind, at: Location) {
        let touches = std::mem::replace(&mut self.touching, true);
        self.is_line_blank = false;
        if touches
            && let Some(last) = self.lexemes.last_mut()
            && is_glued(last, text, kind)
        {
            last.text += text;
            last.kind = match (last.kind, kind) {
                (LexemeKind::Macro, _) | (_, LexemeKind::Macro) => LexemeKind::Macro,
                (LexemeKind::Symbol, _) => LexemeKind::Symbol,
                _ => LexemeKind::Value,
            };
            return;
        }
        let text = text.to_owned();
        let mut lexeme = Lexeme {
            text,
            kind,
            at,
            touches,
            spaced: true,
            above: vec![],
            inline: vec![],
            behind: vec![],
        };
        if lexeme.is_any(", ;") {
            if let Some(owner) = self.owner {
                self.lexemes[owner].behind.append(&mut self.on_line);
            }
            if lexeme.is(";") {
                lexeme.above = std::mem::take(&mut self.above);
                lexeme.inline = std::mem::take(&mut self.on_line);
            }
        } else {
            lexeme.above = std::mem::take(&mut self.above);
            lexeme.inline = std::mem::take(&mut self.on_line);
            self.owner = Some(self.lexemes.len());
        }
        self.lexemes.push(lexeme);
    }
}

const SPLIT_OPERATORS: [&str; 5] = ["**", "?|", "?&", "<->", "<=>"];

/// Whether a token that touches `last` is one name or one literal with it.
fn is_glued(last: &Lexeme, text: &str, kind: LexemeKind) -> bool {
    let is_open = last.kind == LexemeKind::Macro
        && last.text.matches("@{").count() > last.text.matches('}').count();
    match (last.kind, kind) {
        (LexemeKind::Macro, LexemeKind::Symbol) => {
            (text == "{" && last.text.ends_with('@')) || (text == "}" && is_open)
        }
        (LexemeKind::Word | LexemeKind::Value | LexemeKind::Macro, LexemeKind::Macro)
        | (LexemeKind::Macro, LexemeKind::Word | LexemeKind::Value) => true,
        // The tokenizer gives some operators in two halves.
        (LexemeKind::Symbol, LexemeKind::Symbol) => {
            SPLIT_OPERATORS.contains(&format!("{}{text}", last.text).as_str())
        }
        // As in `10d` and `U&'a'`, but not `'a'AS`.
        (LexemeKind::Value, LexemeKind::Word | LexemeKind::Value) => last
            .text
            .ends_with(|ch: char| ch.is_alphanumeric() || ch == '.'),
        _ => false,
    }
}
