//! Values for `$1`, `$name` and `:name`. Each becomes a token of its own, so none is ever read as
//! SQL.

use serde_json::Value;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::{Syntax, Tokens, spell, tokenize};
use crate::error::{Error, Result};

pub type Parameters = serde_json::Map<String, Value>;

pub fn bind(tokens: &[TokenWithSpan], parameters: &Parameters) -> Result<Tokens> {
    let mut bound = Vec::with_capacity(tokens.len());
    let mut rest = tokens;
    while let [first, after @ ..] = rest {
        if let Some((name, after_name)) = split_parameter(rest)
            && let Some(value) = parameters.get(name)
        {
            bound.extend(
                literal(value)?
                    .into_iter()
                    .map(|token| TokenWithSpan::new(token, first.span)),
            );
            rest = after_name;
        } else {
            bound.push(first.clone());
            rest = after;
        }
    }
    Ok(bound)
}

/// The name of the parameter that the tokens start with, and the tokens after it.
fn split_parameter(tokens: &[TokenWithSpan]) -> Option<(&str, &[TokenWithSpan])> {
    let (first, after) = tokens.split_first()?;
    match (&first.token, after.first()) {
        (Token::Placeholder(name), _) => Some((name.strip_prefix('$')?, after)),
        (
            Token::Colon,
            Some(TokenWithSpan {
                token: Token::Word(name),
                span,
            }),
        ) if span.start == first.span.end => Some((&name.value, &after[1..])),
        _ => None,
    }
}

/// For showing: the SQL as it is laid out, with each `$name` as a literal.
pub fn with_values(sql: &str, parameters: &Parameters, syntax: &'static Syntax) -> Result<String> {
    let spelled = |value| Ok(literal(value)?.iter().map(spell).collect());
    replace_placeholders(sql, syntax, |name| {
        parameters.get(name).map(spelled).transpose()
    })
}

/// Puts what `replace` gives, if anything, in the place of each `$name`.
pub fn replace_placeholders(
    sql: &str,
    syntax: &'static Syntax,
    replace: impl Fn(&str) -> Result<Option<String>>,
) -> Result<String> {
    let mut lines: Vec<String> = sql.split('\n').map(str::to_owned).collect();
    for TokenWithSpan { token, span } in tokenize(sql, syntax)?.into_iter().rev() {
        let Token::Placeholder(placeholder) = token else {
            continue;
        };
        let Some(name) = placeholder.strip_prefix('$') else {
            continue;
        };
        let Some(text) = replace(name)? else { continue };
        let Location { line, column } = span.start;
        let Some(line) = lines.get_mut(line as usize - 1) else {
            continue;
        };
        let start = line
            .char_indices()
            .nth(column as usize - 1)
            .map_or(line.len(), |(at, _)| at);
        line.replace_range(start..start + placeholder.len(), &text);
    }
    Ok(lines.join("\n"))
}

fn literal(value: &Value) -> Result<Vec<Token>> {
    Ok(match value {
        Value::String(text) => vec![Token::SingleQuotedString(text.clone())],
        Value::Null | Value::Bool(_) => vec![Token::make_keyword(&value.to_string())],
        Value::Number(number) => match number.to_string().strip_prefix('-') {
            Some(digits) => vec![
                Token::LParen,
                Token::Minus,
                Token::Number(digits.to_owned(), false),
                Token::RParen,
            ],
            None => vec![Token::Number(number.to_string(), false)],
        },
        _ => {
            return Err(Error::invalid(
                "a parameter is a text, a number, true, false or null",
            ));
        }
    })
}
