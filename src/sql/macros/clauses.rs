//! Taking SQL out of a query: a clause whose condition is false, and the comma beside a macro that
//! gives nothing.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::arguments::MacroCall;
use super::expander::Expander;
use crate::error::Result;
use crate::sql::{Tokens, closing, is_any, starts_with_word};

pub const NAMES: [&str; 7] = [
    "with", "join", "where", "group_by", "having", "order_by", "limit",
];
const LATER_CLAUSES: [&str; 12] = [
    "where",
    "group",
    "having",
    "window",
    "qualify",
    "order",
    "limit",
    "offset",
    "fetch",
    "union",
    "except",
    "intersect",
];
const JOIN_TYPES: [&str; 11] = [
    "left",
    "right",
    "full",
    "inner",
    "outer",
    "cross",
    "natural",
    "semi",
    "anti",
    "asof",
    "positional",
];

pub fn is_clause(name: &str) -> bool {
    NAMES.contains(&name)
}

/// Writes the clause's keyword, or says how many of the tokens `after` the call are to go with it.
pub fn switch(
    expander: &mut Expander,
    call: &MacroCall,
    after: &[TokenWithSpan],
    out: &mut Tokens,
) -> Result<usize> {
    let [condition] = call.arguments[..] else {
        return Err(call.misused("condition"));
    };
    let is_kept = expander.holds(condition)?;
    // Each CTE may have a condition of its own.
    let follows_cte =
        call.name == "with" && out.last().is_some_and(|last| last.token == Token::Comma);
    if is_kept {
        let keywords = call.name.split('_').filter(|_| !follows_cte);
        out.extend(
            keywords.map(|keyword| TokenWithSpan::new(Token::make_word(keyword, None), call.span)),
        );
        return Ok(0);
    }
    if call.name == "with" {
        let length = until(after, |rest| {
            rest[0].token == Token::Comma || is_any(&rest[0], &["select", "from"])
        });
        let has_next = after
            .get(length)
            .is_some_and(|next| next.token == Token::Comma);
        match (has_next, follows_cte) {
            (false, true) => {
                out.pop();
            }
            (true, false) if MacroCall::at(&after[length + 1..]).is_none() => {
                out.push(TokenWithSpan::new(
                    Token::make_word("with", None),
                    call.span,
                ));
            }
            _ => {}
        }
        return Ok(length + usize::from(has_next));
    }
    let is_join = call.name == "join";
    while out
        .pop_if(|last| is_join && is_any(last, &JOIN_TYPES))
        .is_some()
    {}
    // LEFT and RIGHT are functions too.
    let starts_join = |rest: &[TokenWithSpan]| {
        let is_function = rest.get(1).is_some_and(|next| next.token == Token::LParen);
        rest[0].token == Token::Comma
            || starts_with_word(rest, "join")
            || (is_any(&rest[0], &JOIN_TYPES) && !is_function)
    };
    Ok(until(after, |rest| {
        starts_clause(rest) || (is_join && starts_join(rest))
    }))
}

/// Drops the alias and the comma that a macro with no result leaves behind. Returns how many of
/// `after` go.
pub fn close_gap(after: &[TokenWithSpan], out: &mut Tokens) -> usize {
    let opens_list = out.last().is_none_or(|last| {
        matches!(last.token, Token::Comma | Token::LParen | Token::LBracket)
            || is_any(last, &["select", "distinct", "by"])
    });
    let alias = if opens_list && starts_with_word(after, "as") {
        after.len().min(2)
    } else {
        0
    };
    let rest = &after[alias..];
    if opens_list && rest.first().is_some_and(|next| next.token == Token::Comma) {
        return alias + 1;
    }
    if until(rest, |rest| {
        starts_clause(rest) || starts_with_word(rest, "from")
    }) == 0
    {
        out.pop_if(|last| last.token == Token::Comma);
    }
    alias
}

fn starts_clause(tokens: &[TokenWithSpan]) -> bool {
    tokens
        .first()
        .is_some_and(|first| is_any(first, &LATER_CLAUSES))
        || MacroCall::at(tokens).is_some_and(|call| is_clause(&call.name))
}

/// The number of tokens before `ends` holds outside all brackets, or before the query around them
/// ends.
fn until(tokens: &[TokenWithSpan], ends: impl Fn(&[TokenWithSpan]) -> bool) -> usize {
    let mut length = 0;
    while let Some(next) = tokens.get(length) {
        // A word after a dot or an `@` is a name, whatever it spells.
        let is_name =
            length > 0 && matches!(tokens[length - 1].token, Token::Period | Token::AtSign);
        if matches!(
            next.token,
            Token::RParen | Token::RBracket | Token::SemiColon
        ) || (!is_name && ends(&tokens[length..]))
        {
            break;
        }
        length += closing(&tokens[length..]).unwrap_or(0) + 1;
    }
    length
}
