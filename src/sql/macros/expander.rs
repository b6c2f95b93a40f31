//! The walk over tokens: it fills in variables, joins names, and hands each call to its macro.

use regex::Captures;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::arguments::{Lambda, MacroCall};
use super::{
    Block, Value, Variables, braced, clauses, jinja, placeholder_pattern, touches, variable,
};
use crate::error::{Error, Result};
use crate::sql::{
    Syntax, Tokens, bracketed, closing, span_of, split, tokenize, unplaced, word, written,
};

const MAX_DEPTH: usize = 100;
/// Text counts as a token for each `BYTES_PER_TOKEN`.
const MAX_TOKENS: usize = 1_000_000;
const BYTES_PER_TOKEN: usize = 16;

pub struct Expander<'v> {
    pub variables: &'v dyn Variables,
    pub syntax: &'static Syntax,
    /// Made by `@DEF`. A later one hides an earlier one.
    pub definitions: Vec<(String, Definition)>,
    /// The parameters of the lambdas that are being applied. They may be written without `@`.
    pub parameters: Vec<(String, Tokens)>,
    /// What is being expanded will be computed here, so each value keeps together.
    pub is_computing: bool,
    depth: usize,
    produced: usize,
}

#[derive(Clone)]
pub enum Definition {
    Value(Tokens),
    Function(Lambda),
}

enum NamePiece<'t> {
    Literal(String),
    Variable(&'t str),
}

impl<'v> Expander<'v> {
    pub fn new(variables: &'v dyn Variables, syntax: &'static Syntax) -> Self {
        Self {
            variables,
            syntax,
            definitions: Vec::new(),
            parameters: Vec::new(),
            is_computing: false,
            depth: 0,
            produced: 0,
        }
    }

    /// Counts one level of macros within macros.
    pub fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH || self.produced > MAX_TOKENS {
            return Err(endless());
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub fn expand(&mut self, tokens: &[TokenWithSpan]) -> Result<Tokens> {
        self.nested(|expander| expander.walk(tokens))
    }

    fn walk(&mut self, tokens: &[TokenWithSpan]) -> Result<Tokens> {
        let mut out = Vec::with_capacity(tokens.len());
        let mut errors = Vec::new();
        let mut rest = tokens;
        while !rest.is_empty() {
            let before = out.len();
            let (used, stepped) = self.step(rest, &mut out);
            self.produced += out.iter().skip(before).map(weight).sum::<usize>();
            if self.produced > MAX_TOKENS {
                return Err(endless().at(span_of(&rest[..used])));
            }
            if let Err(error) = stepped {
                errors.push(error.at(span_of(&rest[..used])));
            }
            rest = &rest[used..];
            if self.depth > 1 && !errors.is_empty() {
                break;
            }
        }

        Error::all(errors)?;
        Ok(out)
    }

    /// Expands what `rest` starts with onto `out`, and says how many tokens that took.
    fn step(&mut self, rest: &[TokenWithSpan], out: &mut Tokens) -> (usize, Result<()>) {
        if let Some((pieces, used)) = glued_name(rest) {
            return (
                used,
                self.join(&pieces)
                    .map(|name| out.push(name_token(&name, span_of(&rest[..used])))),
            );
        }
        if let Some(call) = MacroCall::at(rest) {
            return self.place_call(&call, rest, out);
        }
        if let Some(name) = variable(rest) {
            return (2, self.place_variable(name, rest, out));
        }
        let first = &rest[0];
        if let Some(block) = Block::of(&first.token) {
            let rendered = jinja::render(block, first.span.start, self.variables, self.syntax);
            return (
                1,
                rendered
                    .and_then(|tokens| self.expand(&tokens))
                    .map(|tokens| out.extend(tokens)),
            );
        }
        let is_function = rest.get(1).is_some_and(|next| next.token == Token::LParen);
        if let Some(value) = word(first)
            .filter(|_| !is_function)
            .and_then(|name| self.parameter(name))
        {
            let value = as_placed(value.clone(), first.span, out.last(), rest.get(1));
            self.put(value, rest.get(1), out);
            return (1, Ok(()));
        }
        let (used, token) = match (
            &first.token,
            rest.get(1).filter(|next| touches(first, next)),
        ) {
            (
                Token::AtSign,
                Some(TokenWithSpan {
                    token: Token::SingleQuotedString(text),
                    ..
                }),
            ) => (2, Token::SingleQuotedString(self.interpolate(text, true))),
            (
                Token::AtSign,
                Some(TokenWithSpan {
                    token: Token::Word(name),
                    ..
                }),
            ) => (
                2,
                Token::make_word(&self.interpolate(&name.value, true), Some('"')),
            ),
            (Token::SingleQuotedString(text), _) => {
                (1, Token::SingleQuotedString(self.interpolate(text, false)))
            }
            (Token::Word(name), _) if name.value.contains('@') => (
                1,
                Token::make_word(&self.interpolate(&name.value, true), Some('"')),
            ),
            (other, _) => (1, other.clone()),
        };
        out.push(TokenWithSpan::new(token, span_of(&rest[..used])));
        (used, Ok(()))
    }

    fn place_variable(&self, name: &str, rest: &[TokenWithSpan], out: &mut Tokens) -> Result<()> {
        if rest
            .get(2)
            .is_some_and(|open| open.token == Token::LParen && closing(&rest[2..]).is_none())
        {
            return Err(Error::invalid(format!(
                "the bracket after @{name} is never closed"
            )));
        }
        let value = as_placed(
            self.require(name)?,
            span_of(&rest[..2]),
            out.last(),
            rest.get(2),
        );
        self.put(value, rest.get(2), out);
        Ok(())
    }

    fn place_call(
        &mut self,
        call: &MacroCall,
        rest: &[TokenWithSpan],
        out: &mut Tokens,
    ) -> (usize, Result<()>) {
        let after = &rest[call.length..];
        if clauses::is_clause(&call.name) {
            return match clauses::switch(self, call, after, out) {
                Ok(skipped) => (call.length + skipped, Ok(())),
                Err(error) => (call.length, Err(error)),
            };
        }
        // `@this_model (a, b)` is a variable and a list.
        if !self.is_macro(&call.name) && matches!(self.lookup(&call.name), Ok(Some(_))) {
            return (2, self.place_variable(&call.name, rest, out));
        }
        match self.call(call) {
            Err(error) => (call.length, Err(error.at(call.span))),
            Ok(results) if results.is_empty() => {
                (call.length + clauses::close_gap(after, out), Ok(()))
            }
            Ok(results) => {
                self.put(
                    results.join(&TokenWithSpan::new(Token::Comma, call.span)),
                    after.first(),
                    out,
                );
                (call.length, Ok(()))
            }
        }
    }

    /// A cast takes all of a value, and IN takes a list in any brackets.
    fn put(&self, value: Tokens, after: Option<&TokenWithSpan>, out: &mut Tokens) {
        let list = bracketed(&value).filter(|_| {
            out.last()
                .and_then(word)
                .is_some_and(|word| word.eq_ignore_ascii_case("in"))
        });
        let is_cast = after.is_some_and(|next| next.token == Token::DoubleColon);
        let is_several = value.len() > 1
            && split(&value, &Token::Comma).len() == 1
            && bracketed(&value).is_none();
        match list.or((is_several && (is_cast || self.is_computing)).then_some(&value)) {
            Some(inside) => {
                let bracket = |token| TokenWithSpan::new(token, span_of(inside));
                out.extend([&[bracket(Token::LParen)], inside, &[bracket(Token::RParen)]].concat());
            }
            None => out.extend(value),
        }
    }

    fn parameter(&self, name: &str) -> Option<&Tokens> {
        self.parameters
            .iter()
            .rfind(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    pub fn defined(&self, name: &str) -> Option<&Definition> {
        self.definitions
            .iter()
            .rfind(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, defined)| defined)
    }

    /// The most local variable of that name.
    pub fn lookup(&self, name: &str) -> Result<Option<Tokens>> {
        match (self.parameter(name), self.defined(name)) {
            (Some(value), _) | (_, Some(Definition::Value(value))) => Ok(Some(value.clone())),
            _ => self
                .variables
                .get(&name.to_lowercase())
                .map(|value| self.tokens(&value.sql()))
                .transpose(),
        }
    }

    fn require(&self, name: &str) -> Result<Tokens> {
        self.lookup(name)?.ok_or_else(|| {
            let local = self
                .definitions
                .iter()
                .map(|(name, _)| name)
                .chain(self.parameters.iter().map(|(name, _)| name));
            Error::not_found(format!("there is no variable `@{name}` here"))
                .suggest(
                    name,
                    local
                        .cloned()
                        .chain(self.variables.names())
                        .filter(|name| !name.contains(':')),
                )
                .hint("define it with @DEF, or under `variables` in config.yaml")
        })
    }

    /// SQL that the user did not write as such, so it has no place yet.
    pub fn tokens(&self, sql: &str) -> Result<Tokens> {
        let tokens = tokenize(sql, self.syntax).map_err(Error::unplaced)?;
        Ok(unplaced(tokens))
    }

    /// What `@{name}` puts into a name or a string.
    fn text(&self, name: &str) -> Result<String> {
        let is_local = self.parameter(name).is_some() || self.defined(name).is_some();
        match self
            .variables
            .get(&name.to_lowercase())
            .filter(|_| !is_local)
        {
            Some(Value::Typed { text, .. }) => Ok(text),
            _ => self.require(name).map(|value| text_of(&value)),
        }
    }

    fn join(&self, pieces: &[NamePiece]) -> Result<String> {
        let text = |piece: &NamePiece| match piece {
            NamePiece::Literal(text) => Ok(text.clone()),
            NamePiece::Variable(name) => self.text(name),
        };
        let mut name = String::new();
        for piece in pieces {
            if name.len() > MAX_TOKENS {
                return Err(endless());
            }
            name += &text(piece)?;
        }
        Ok(name)
    }

    /// Fills `@{name}`, and with `unbraced` also `@name`. What is no variable stays, as it may be
    /// plain text.
    pub fn interpolate(&self, text: &str, unbraced: bool) -> String {
        let mut room = MAX_TOKENS * BYTES_PER_TOKEN;
        let fill = |found: &Captures| {
            let name = found.get(1).or(found.get(2).filter(|_| unbraced));
            // Once the room is used up, the result is refused anyway.
            let filled = name
                .filter(|_| room > 0)
                .and_then(|name| self.text(name.as_str()).ok());
            let Some(filled) = filled else {
                return found[0].to_owned();
            };
            room = room.saturating_sub(filled.len());
            filled
        };
        if text.contains('@') {
            placeholder_pattern().replace_all(text, fill).into_owned()
        } else {
            text.to_owned()
        }
    }
}

fn endless() -> Error {
    Error::invalid("the macros do not come to an end").hint(format!(
        "does one of them call itself? They may nest {MAX_DEPTH} deep, and make {MAX_TOKENS} tokens"
    ))
}

fn weight(token: &TokenWithSpan) -> usize {
    1 + match &token.token {
        Token::SingleQuotedString(text) => text.len() / BYTES_PER_TOKEN,
        Token::Word(word) => word.value.len() / BYTES_PER_TOKEN,
        _ => 0,
    }
}

/// A string's content, a name without its quotes, or else the SQL.
pub fn text_of(tokens: &[TokenWithSpan]) -> String {
    let piece = |token: &TokenWithSpan| match &token.token {
        Token::SingleQuotedString(text) => Some(text.clone()),
        Token::Word(word) => Some(word.value.clone()),
        Token::Number(..) | Token::Period | Token::Minus => Some(token.token.to_string()),
        _ => None,
    };
    let is_phrase = tokens.windows(2).any(|pair| {
        pair.iter()
            .all(|token| matches!(token.token, Token::Word(_)))
    });
    tokens
        .iter()
        .map(piece)
        .collect::<Option<String>>()
        .filter(|_| !is_phrase)
        .unwrap_or_else(|| written(tokens))
}

pub fn name_token(name: &str, span: Span) -> TokenWithSpan {
    let plain = name.chars().all(|ch| ch.is_alphanumeric() || ch == '_')
        && !name.starts_with(char::is_numeric);
    TokenWithSpan::new(Token::make_word(name, (!plain).then_some('"')), span)
}

/// A value takes the place of its variable. Text is a name where only a name can stand.
fn as_placed(
    value: Tokens,
    span: Span,
    before: Option<&TokenWithSpan>,
    after: Option<&TokenWithSpan>,
) -> Tokens {
    let wants_name = [before, after]
        .into_iter()
        .flatten()
        .any(|token| token.token == Token::Period)
        || before
            .and_then(word)
            .is_some_and(|word| word.eq_ignore_ascii_case("as"));
    match &value[..] {
        [
            TokenWithSpan {
                token: Token::SingleQuotedString(name),
                ..
            },
        ] if wants_name => vec![name_token(name, span)],
        _ => value
            .into_iter()
            .map(|token| TokenWithSpan::new(token.token, span))
            .collect(),
    }
}

/// A name such as `total_@year` or `@{year}_usd` at the start of `tokens`, with the number of its
/// tokens.
fn glued_name(tokens: &[TokenWithSpan]) -> Option<(Vec<NamePiece<'_>>, usize)> {
    if !tokens
        .iter()
        .take(2)
        .any(|token| token.token == Token::AtSign)
    {
        return None;
    }
    let mut pieces = Vec::new();
    let mut used = 0;
    while let Some(next) = tokens
        .get(used)
        .filter(|next| used == 0 || touches(&tokens[used - 1], next))
    {
        let rest = &tokens[used..];
        let (piece, length) = match (braced(rest), variable(rest), &next.token) {
            (Some(name), ..) => (NamePiece::Variable(name), 4),
            (_, Some(name), _) if MacroCall::at(rest).is_none() => (NamePiece::Variable(name), 2),
            (.., Token::Number(digits, _)) if used > 0 => (NamePiece::Literal(digits.clone()), 1),
            _ => match word(next) {
                Some(text) => (NamePiece::Literal(text.to_owned()), 1),
                None => break,
            },
        };
        used += length;
        pieces.push(piece);
    }
    // On its own, `@name` is a value and not a name.
    (used > 2
        && pieces
            .iter()
            .any(|piece| matches!(piece, NamePiece::Variable(_))))
    .then_some((pieces, used))
}
