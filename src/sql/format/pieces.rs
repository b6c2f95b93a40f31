//! Cuts a file into the pieces that are never taken apart, each with its comments.

use sqlparser::tokenizer::{Location, Span, Token, Tokenizer, Whitespace};

use crate::error::{Error, Result};
use crate::sql::macros::Block;
use crate::sql::tokens::Lexicon;
use crate::sql::{Syntax, tokenize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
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
pub struct Piece {
    pub text: String,
    pub kind: Kind,
    pub at: Location,
    /// In the file as read, whether it touches the piece before it.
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

impl Piece {
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &str) -> bool {
        texts.split(' ').any(|text| self.is(text))
    }
}

#[derive(Default)]
struct Reader {
    pieces: Vec<Piece>,
    above: Vec<String>,
    /// The comments since the last piece or line break.
    on_line: Vec<String>,
    /// The piece to which a comment at the end of this line belongs.
    owner: Option<usize>,
    is_line_blank: bool,
    touching: bool,
}

pub fn read(text: &str, syntax: &'static Syntax) -> Result<Vec<Piece>> {
    let mut reader = Reader::default();
    let mut done = 0;
    // Spaces stand in for what has been read, so that places stay those of the file.
    let until = |done: usize, end: usize| text[..done].replace(|ch| ch != '\n', " ") + &text[done..end];
    let offset = |at: Location| {
        let line: usize = text.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
        line + text[line..].chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    for block in tokenize(text, syntax)?.iter().filter(|token| Block::of(&token.token).is_some()) {
        let start = offset(block.span.start);
        let end = offset(block.span.end);
        reader.sql(&until(done, start), syntax)?;
        reader.piece(&text[start..end], Kind::Jinja, block.span.start);
        done = end;
    }
    reader.sql(&until(done, text.len()), syntax)?;
    reader.end_line();
    reader.piece("", Kind::End, Location::empty());
    Ok(reader.pieces)
}

/// All that laying out must keep: the pieces, and the comments, each in their order.
pub fn meaning(pieces: &[Piece]) -> (Vec<String>, Vec<String>) {
    let text =
        |piece: &Piece| if piece.kind == Kind::Word { piece.text.to_ascii_lowercase() } else { piece.text.clone() };
    let comments = pieces.iter().flat_map(|piece| piece.above.iter().chain(&piece.inline).chain(&piece.behind));
    (pieces.iter().map(text).collect(), comments.filter(|comment| !comment.is_empty()).cloned().collect())
}

impl Reader {
    fn sql(&mut self, text: &str, syntax: &'static Syntax) -> Result<()> {
        let tokens = Tokenizer::new(&Lexicon(syntax), text).tokenize_with_location();
        let tokens = tokens
            .map_err(|cause| Error::invalid(cause.message.to_lowercase()).at(cause.location.span_to(cause.location)))?;
        let mut rest = text;
        let mut at = Location::new(1, 1);
        for token in &tokens {
            let Span { start, end } = token.span;
            let mut length = 0;
            for ch in rest.chars() {
                if at >= end {
                    break;
                }
                at = if ch == '\n' { Location::new(at.line + 1, 1) } else { Location::new(at.line, at.column + 1) };
                length += ch.len_utf8();
            }
            let written;
            (written, rest) = rest.split_at(length);
            match &token.token {
                Token::Whitespace(space) => {
                    if matches!(space, Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)) {
                        self.on_line.push(written.trim_end().to_owned());
                    }
                    if written.ends_with('\n') {
                        self.end_line();
                    }
                    self.touching = false;
                }
                Token::Word(word) if word.quote_style.is_none() => self.piece(written, Kind::Word, start),
                Token::AtSign => self.piece(written, Kind::Macro, start),
                _ if written.contains(|ch: char| ch.is_alphanumeric() || "'\"`$".contains(ch)) => {
                    self.piece(written, Kind::Value, start)
                }
                _ => self.piece(written, Kind::Symbol, start),
            }
        }
        Ok(())
    }

    fn end_line(&mut self) {
        let comments = std::mem::take(&mut self.on_line);
        match self.owner.take() {
            Some(owner) => self.pieces[owner].behind.extend(comments),
            None if !comments.is_empty() => self.above.push(comments.join(" ")),
            None if self.is_line_blank && self.above.last().is_some_and(|last| !last.is_empty()) => {
                self.above.push(String::new())
            }
            None => {}
        }
        self.is_line_blank = true;
    }

    fn piece(&mut self, text: &str, kind: Kind, at: Location) {
        let touches = std::mem::replace(&mut self.touching, true);
        self.is_line_blank = false;
        if let Some(last) = self.pieces.last_mut().filter(|last| touches && is_glued(last, text, kind)) {
            last.text += text;
            last.kind = match (last.kind, kind) {
                (Kind::Macro, _) | (_, Kind::Macro) => Kind::Macro,
                (Kind::Symbol, _) => Kind::Symbol,
                _ => Kind::Value,
            };
            return;
        }
        let text = text.to_owned();
        let mut piece = Piece { text, kind, at, touches, spaced: true, above: vec![], inline: vec![], behind: vec![] };
        if piece.is_any(", ;") {
            if let Some(owner) = self.owner {
                self.pieces[owner].behind.append(&mut self.on_line);
            }
            if piece.is(";") {
                piece.above = std::mem::take(&mut self.above);
                piece.inline = std::mem::take(&mut self.on_line);
            }
        } else {
            piece.above = std::mem::take(&mut self.above);
            piece.inline = std::mem::take(&mut self.on_line);
            self.owner = Some(self.pieces.len());
        }
        self.pieces.push(piece);
    }
}

const SPLIT_OPERATORS: [&str; 5] = ["**", "?|", "?&", "<->", "<=>"];

/// Whether a token that touches `last` is one name or one literal with it.
fn is_glued(last: &Piece, text: &str, kind: Kind) -> bool {
    let is_open = last.kind == Kind::Macro && last.text.matches("@{").count() > last.text.matches('}').count();
    match (last.kind, kind) {
        (Kind::Macro, Kind::Symbol) => (text == "{" && last.text.ends_with('@')) || (text == "}" && is_open),
        (Kind::Word | Kind::Value | Kind::Macro, Kind::Macro) | (Kind::Macro, Kind::Word | Kind::Value) => true,
        // The tokenizer gives some operators in two halves.
        (Kind::Symbol, Kind::Symbol) => SPLIT_OPERATORS.contains(&format!("{}{text}", last.text).as_str()),
        // As in `10d` and `U&'a'`, but not `'a'AS`.
        (Kind::Value, Kind::Word | Kind::Value) => last.text.ends_with(|ch: char| ch.is_alphanumeric() || ch == '.'),
        _ => false,
    }
}
