//! DuckDB's PIVOT and UNPIVOT statements, respelled as the clauses of FROM that the parser knows.
//!
//! The clause has no GROUP BY, so those columns follow the aggregates as `grouped_by(...)`.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::markers::{PIVOT_ON, PIVOT_TOTAL};
use crate::error::{Code, Error, Result};
use crate::sql::Tokens;
use crate::sql::token_runs::{is_word, split};

type Slice<'t> = &'t [TokenWithSpan];

pub fn respell_pivots(mut tokens: Tokens) -> Result<Tokens> {
    // From the back, so that a statement inside another is done first.
    for start in (0..tokens.len()).rev() {
        let starts_query = start == 0 || matches!(tokens[start - 1].token, Token::LParen | Token::RParen);
        if !starts_query || !["pivot", "unpivot"].iter().any(|word| is_word(&tokens[start].token, word)) {
            continue;
        }
        let (statement, _) = until(&tokens[start..], &["order", "limit"]);
        let (source, rest) = until(&statement[1..], &["on", "join", "where", "using", "group"]);
        let is_source =
            matches!(source.first().map(|first| &first.token), Some(Token::Word(_) | Token::SingleQuotedString(_)))
                || source.get(1).is_some_and(|second| {
                    ["select", "from", "with", "values"].iter().any(|word| is_word(&second.token, word))
                });
        let has_no_keys =
            is_word(&statement[0].token, "pivot") && after(rest, "using").or(after(rest, "group")).is_some();
        if let (Some(rest), true) = (after(rest, "on").or(has_no_keys.then_some(rest)), is_source) {
            let clause = clause(&statement[0], source, rest)?;
            tokens.splice(start..start + statement.len(), clause);
        }
    }
    Ok(tokens)
}

fn clause(keyword: &TokenWithSpan, source: Slice, rest: Slice) -> Result<Tokens> {
    let spell = |text: &str| -> Tokens {
        let token = |word| match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "*" => Token::Mul,
            "," => Token::Comma,
            word => Token::make_word(word, None),
        };
        text.split(' ').map(|word| TokenWithSpan::new(token(word), keyword.span)).collect()
    };
    let or = |given: Option<Slice>, default| given.map_or_else(|| spell(default), <[_]>::to_vec);
    let (columns, rest) = until(rest, &["using", "group", "into"]);
    let inside = if is_word(&keyword.token, "unpivot") {
        let names = after(rest, "into")
            .and_then(|rest| after(rest, "name"))
            .and_then(|rest| Some((rest.get(..1)?, after(&rest[1..], "value").or(after(&rest[1..], "values"))?)));
        if names.is_none() && !rest.is_empty() {
            return Err(
                Error::new(Code::Syntax, "syntax error: expected INTO NAME column VALUE column").at(rest[0].span)
            );
        }
        let (name, value) = names.unzip();
        let value = match value {
            Some(names @ [_, _, ..]) if names[0].token != Token::LParen => {
                [spell("("), names.to_vec(), spell(")")].concat()
            }
            value => or(value, "value"),
        };
        let column = |item: Slice| match item {
            [star, ..] if star.token == Token::Mul => [spell("columns ("), item.to_vec(), spell(")")].concat(),
            [column, alias] if matches!(column.token, Token::Word(_)) => {
                [vec![column.clone()], spell("AS"), vec![alias.clone()]].concat()
            }
            _ => item.to_vec(),
        };
        let columns: Vec<Tokens> = split(columns, &Token::Comma).into_iter().map(column).collect();
        [value, spell("FOR"), or(name, "name"), spell("IN ("), columns.join(&spell(",")[0]), spell(")")].concat()
    } else {
        let (aggregates, rest) = until(rest, &["group"]);
        let groups = after(rest, "group")
            .map(|rest| [spell(", grouped_by ("), after(rest, "by").unwrap_or(rest).to_vec(), spell(")")].concat());
        let total = |item: Slice| {
            let (value, alias) = until(item, &["as"]);
            let has_bare_alias = matches!(value, [.., close, name] if close.token == Token::RParen && matches!(name.token, Token::Word(_)));
            let (value, alias) = if has_bare_alias { item.split_at(value.len() - 1) } else { (value, alias) };
            let marker = TokenWithSpan::new(Token::make_word(PIVOT_TOTAL, Some('"')), keyword.span);
            [vec![marker], spell("("), value.to_vec(), spell(")"), alias.to_vec()].concat()
        };
        let totals: Vec<Tokens> =
            split(&or(after(aggregates, "using"), "count ( * )"), &Token::Comma).into_iter().map(total).collect();
        if columns.is_empty() && aggregates.is_empty() {
            return Err(Error::invalid("a PIVOT needs ON or USING").at(keyword.span));
        }
        let marker = vec![TokenWithSpan::new(Token::make_word(PIVOT_ON, Some('"')), keyword.span)];
        let axes = match split(columns, &Token::Comma)[..] {
            // Only here can the values have aliases.
            [only] if only.iter().any(|token| is_word(&token.token, "as")) && !until(only, &["in"]).1.is_empty() => {
                [spell("FOR"), only.to_vec()].concat()
            }
            ref items => {
                let items = items
                    .iter()
                    .flat_map(|item| [spell(","), marker.clone(), spell("("), item.to_vec(), spell(")")].concat());
                [items.collect(), spell("FOR"), marker.clone(), spell("IN ( NULL )")].concat()
            }
        };
        [totals.join(&spell(",")[0]), groups.unwrap_or_default(), axes].concat()
    };
    Ok([spell("SELECT * FROM"), source.to_vec(), vec![keyword.clone()], spell("("), inside, spell(")")].concat())
}

/// Splits before the first of `words` outside brackets, or else at the end of the enclosing query.
fn until<'t>(tokens: Slice<'t>, words: &[&str]) -> (Slice<'t>, Slice<'t>) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth < 0
            || token.token == Token::SemiColon
            || depth == 0 && words.iter().any(|word| is_word(&token.token, word))
    });
    tokens.split_at(end.unwrap_or(tokens.len()))
}

fn after<'t>(tokens: Slice<'t>, word: &str) -> Option<Slice<'t>> {
    tokens.split_first().filter(|(first, _)| is_word(&first.token, word)).map(|(_, rest)| rest)
}
