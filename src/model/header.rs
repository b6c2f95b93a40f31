//! The syntax of `MODEL (...)` and `AUDIT (...)`: a list of properties, each a name and some
//! tokens.

use std::str::FromStr;

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::{
    bracketed, canonical, closing, quote_name, span_of, split, starts_with_word, word, written,
};

/// The tokens of one value. Never empty.
#[derive(Clone, Copy)]
pub struct HeaderValue<'t>(pub &'t [TokenWithSpan]);

pub struct Property<'t> {
    /// In lower case.
    pub name: String,
    pub name_as_written: &'t TokenWithSpan,
    pub value: HeaderValue<'t>,
}

impl Property<'_> {
    pub fn refuse(&self, message: impl Into<String>) -> Error {
        Error::invalid(message).at(self.name_as_written.span)
    }

    pub fn unknown(&self, owner: &str, known: &[&str]) -> Error {
        self.refuse(format!("`{}` is not a property of {owner}", self.name))
            .suggest(&self.name, known)
    }
}

/// Splits `KEYWORD (...) rest` into the tokens inside the brackets and the rest.
pub fn block<'t>(
    tokens: &'t [TokenWithSpan],
    keyword: &str,
) -> Result<(&'t [TokenWithSpan], &'t [TokenWithSpan])> {
    let start = tokens.first().map_or(Span::empty(), |token| token.span);
    if !starts_with_word(tokens, keyword)
        || tokens.get(1).is_none_or(|open| open.token != Token::LParen)
    {
        return Err(Error::invalid(format!("expected `{keyword} (` here"))
            .at(start)
            .hint(format!("a definition starts with {keyword} (name ...);")));
    }
    let close = closing(&tokens[1..]).ok_or_else(|| {
        Error::invalid(format!("the bracket after {keyword} is never closed")).at(start)
    })?;
    Ok((&tokens[2..=close], &tokens[close + 2..]))
}

/// Reads `name value, name := value, name = value`.
pub fn properties(tokens: &[TokenWithSpan]) -> Result<Vec<Property<'_>>> {
    let mut found: Vec<Property> = Vec::new();
    for part in with_assignments_joined(tokens) {
        let first = &part[0];
        let name = HeaderValue(&part[..1])
            .text()
            .map_err(|_| HeaderValue(part).expected("the name of a property"))?
            .to_lowercase();
        let has_sign = part.get(1).is_some_and(|sign| {
            matches!(sign.token, Token::Assignment | Token::Eq | Token::RArrow)
        });
        let property = Property {
            name,
            name_as_written: first,
            value: HeaderValue(&part[1 + usize::from(has_sign)..]),
        };
        if property.value.0.is_empty() {
            return Err(property.refuse(format!("`{}` has no value", property.name)));
        }
        if found.iter().any(|earlier| earlier.name == property.name) {
            return Err(property.refuse(format!("`{}` is given twice", property.name)));
        }
        found.push(property);
    }
    Ok(found)
}

/// Splits at commas, except before `target.column = ...`, which goes on with a `when_matched` that
/// has no brackets.
fn with_assignments_joined(tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for part in split(tokens, &Token::Comma) {
        let at = end
            + tokens[end..]
                .iter()
                .take_while(|token| token.token == Token::Comma)
                .count();
        let goes_on = starts_with_word(part, "target")
            && part.get(1).is_some_and(|dot| dot.token == Token::Period);
        if !goes_on || parts.pop().is_none() {
            start = at;
        }
        end = at + part.len();
        parts.push(&tokens[start..end]);
    }
    parts
}

impl<'t> HeaderValue<'t> {
    pub fn span(self) -> Span {
        span_of(self.0)
    }

    pub fn expected(self, what: &str) -> Error {
        let error = Error::invalid(format!("expected {what}, found `{}`", canonical(self.0)))
            .at(self.span());
        let runs_on = self
            .0
            .windows(2)
            .any(|pair| pair[0].span.end.line < pair[1].span.start.line);
        if runs_on {
            error.hint("is a comma missing at the end of the line?")
        } else {
            error
        }
    }

    /// A string, a word, a number, or words and numbers joined by signs as in `2026-01-31` or
    /// `shop.orders`.
    pub fn text(self) -> Result<String> {
        let piece = |token: &TokenWithSpan| match &token.token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
                Some(text.clone())
            }
            Token::Word(word) => Some(word.value.clone()),
            Token::Number(..) | Token::Minus | Token::Period | Token::Div | Token::AtSign => {
                Some(token.token.to_string())
            }
            _ => None,
        };
        let is_joined = |pair: &[TokenWithSpan]| {
            pair[0].span.end == pair[1].span.start
                || pair[0].span == pair[1].span
                || pair.iter().any(|token| token.token == Token::Period)
        };
        let joined = self.0.windows(2).all(is_joined);
        let text: Option<String> = self.0.iter().map(piece).collect();
        text.filter(|_| joined).ok_or_else(|| {
            self.expected("a single value")
                .hint("is a comma missing, or are quotes?")
        })
    }

    /// A column's name, in lower case unless it is quoted.
    pub fn column(self) -> Result<String> {
        self.text().map(|name| {
            if self.0.iter().all(|token| word(token).is_some()) {
                name.to_lowercase()
            } else {
                name
            }
        })
    }

    /// One or more pieces of SQL. A string among them is a column's name.
    pub fn expressions(self) -> Result<Vec<String>> {
        let sql = |item: HeaderValue| match item.0 {
            [
                TokenWithSpan {
                    token: Token::SingleQuotedString(name),
                    ..
                },
            ] => quote_name(name),
            tokens => written(tokens),
        };
        let items = self.items();
        if items.is_empty() {
            return Err(self.expected("one or more columns"));
        }
        Ok(items.into_iter().map(sql).collect())
    }

    pub fn parse<T: FromStr<Err = Error>>(self) -> Result<T> {
        self.text()?
            .parse()
            .map_err(|error: Error| error.at(self.span()))
    }

    pub fn name(self) -> Result<ModelName> {
        self.parse()
    }

    pub fn flag(self) -> Result<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn number(self, least: u32) -> Result<u32> {
        let number = self.text()?.parse().ok().filter(|number| *number >= least);
        number.ok_or_else(|| self.expected(&format!("a whole number of {least} or more")))
    }

    /// What stands inside `(...)`, `[...]` or `ARRAY[...]`, or else the value itself.
    pub fn inside(self) -> &'t [TokenWithSpan] {
        bracketed(self.0).unwrap_or(self.0)
    }

    pub fn items(self) -> Vec<HeaderValue<'t>> {
        split(self.inside(), &Token::Comma)
            .into_iter()
            .map(HeaderValue)
            .collect()
    }

    /// `name` or `name (properties)`, with the name in lower case.
    pub fn call(self) -> Result<(String, Vec<Property<'t>>)> {
        if let [_] = self.0 {
            return Ok((self.text()?.to_lowercase(), Vec::new()));
        }
        let name = word(&self.0[0]).filter(|_| self.0[1].token == Token::LParen);
        let name = name.ok_or_else(|| self.expected("a name with its arguments in brackets"))?;
        match block(self.0, name)? {
            (arguments, []) => Ok((name.to_lowercase(), properties(arguments)?)),
            _ => Err(self.expected("a name with its arguments in brackets")),
        }
    }
}
