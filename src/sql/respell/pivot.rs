//! DuckDB's PIVOT and UNPIVOT statements, respelled as the clauses of FROM that the parser knows.
//!
//! The clause has no GROUP BY, so those columns follow the aggregates as `grouped_by(...)`.

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::markers::{PIVOT_ON, PIVOT_TOTAL};
use crate::error::{Code, Error, Result};
use crate::sql::Tokens;
use crate::sql::token_runs::{TokenSlice, is_any, is_word, split};

pub fn respell_pivots(mut tokens: Tokens) -> Result<Tokens> {
    // From the back, so that a statement inside another is done first.
    for start in (0..tokens.len()).rev() {
        let starts_query =
            start == 0 || matches!(tokens[start - 1].token, Token::LParen | Token::RParen);
        if !starts_query || !is_any(&tokens[start], &["pivot", "unpivot"]) {
            continue;
        }
        let (statement, _) = until(&tokens[start..], &["order", "limit"]);
        let length = statement.len();
        if let Some(query) = as_select(statement)? {
            tokens.splice(start..start + length, query);
        }
    }
    Ok(tokens)
}

/// `SELECT * FROM source PIVOT (...)`. `None` if the tokens are no such statement after all.
fn as_select(statement: TokenSlice) -> Result<Option<Tokens>> {
    let keyword = &statement[0];
    let is_pivot = is_word(&keyword.token, "pivot");
    let (source, rest) = until(&statement[1..], &["on", "join", "where", "using", "group"]);
    if !is_source(source) {
        return Ok(None);
    }
    let rest = match after(rest, "on") {
        Some(rest) => rest,
        None if is_pivot && after(rest, "using").or(after(rest, "group")).is_some() => rest,
        None => return Ok(None),
    };
    let (columns, rest) = until(rest, &["using", "group", "into"]);
    let writer = ClauseWriter { span: keyword.span };
    let inside = if is_pivot {
        writer.pivot(columns, rest)?
    } else {
        writer.unpivot(columns, rest)?
    };
    let clause = [vec![keyword.clone()], writer.in_parentheses(&inside)].concat();
    Ok(Some(
        [writer.words("SELECT * FROM"), source.to_vec(), clause].concat(),
    ))
}

/// Whether the tokens start a table's name, a path or a subquery.
fn is_source(tokens: TokenSlice) -> bool {
    matches!(
        tokens.first().map(|first| &first.token),
        Some(Token::Word(_) | Token::SingleQuotedString(_))
    ) || tokens
        .get(1)
        .is_some_and(|second| is_any(second, &["select", "from", "with", "values"]))
}

/// Writes the inside of the clause. The tokens that it adds have the place of the statement's
/// keyword.
struct ClauseWriter {
    span: Span,
}

impl ClauseWriter {
    /// `columns` are those after ON, and `rest` is `USING aggregates GROUP BY keys`, or a part of
    /// that.
    fn pivot(&self, columns: TokenSlice, rest: TokenSlice) -> Result<Tokens> {
        let (using, rest) = until(rest, &["group"]);
        if columns.is_empty() && using.is_empty() {
            return Err(Error::invalid("a PIVOT needs ON or USING").at(self.span));
        }
        let count = self.words("count ( * )");
        let aggregates = split(after(using, "using").unwrap_or(&count), &Token::Comma);
        let mut inside = self.list(aggregates.into_iter().map(|item| self.aggregate(item)));
        if let Some(keys) = after(rest, "group") {
            inside.extend(self.words(", grouped_by"));
            inside.extend(self.in_parentheses(after(keys, "by").unwrap_or(keys)));
        }
        inside.extend(self.pivot_columns(columns));
        Ok(inside)
    }

    /// An item after USING, inside the marker `PIVOT_TOTAL` and before its alias.
    fn aggregate(&self, item: TokenSlice) -> Tokens {
        let (value, alias) = until(item, &["as"]);
        let has_bare_alias = match value {
            [.., close, name] => {
                close.token == Token::RParen && matches!(name.token, Token::Word(_))
            }
            _ => false,
        };
        let (value, alias) = if has_bare_alias {
            item.split_at(value.len() - 1)
        } else {
            (value, alias)
        };
        [
            self.marker(PIVOT_TOTAL),
            self.in_parentheses(value),
            alias.to_vec(),
        ]
        .concat()
    }

    fn pivot_columns(&self, columns: TokenSlice) -> Tokens {
        let items = split(columns, &Token::Comma);
        // Only after FOR can the values have aliases.
        if let [only] = items[..]
            && only.iter().any(|token| is_word(&token.token, "as"))
            && !until(only, &["in"]).1.is_empty()
        {
            return [self.words("FOR"), only.to_vec()].concat();
        }
        let mut tokens = Vec::new();
        for item in items {
            tokens.extend(
                [
                    self.words(","),
                    self.marker(PIVOT_ON),
                    self.in_parentheses(item),
                ]
                .concat(),
            );
        }
        [
            tokens,
            self.words("FOR"),
            self.marker(PIVOT_ON),
            self.words("IN ( NULL )"),
        ]
        .concat()
    }

    /// `columns` are those after ON, and `rest` is `INTO NAME name VALUE value`, or nothing.
    fn unpivot(&self, columns: TokenSlice, rest: TokenSlice) -> Result<Tokens> {
        let (name, value) = match name_and_value(rest) {
            Some((name, several @ [first, _, ..])) if first.token != Token::LParen => {
                (name.to_vec(), self.in_parentheses(several))
            }
            Some((name, value)) => (name.to_vec(), value.to_vec()),
            None if rest.is_empty() => (self.words("name"), self.words("value")),
            None => {
                let error = Error::new(
                    Code::Syntax,
                    "syntax error: expected INTO NAME column VALUE column",
                );
                return Err(error.at(rest[0].span));
            }
        };
        let columns = self.list(
            split(columns, &Token::Comma)
                .into_iter()
                .map(|item| self.unpivot_column(item)),
        );
        Ok([
            value,
            self.words("FOR"),
            name,
            self.words("IN"),
            self.in_parentheses(&columns),
        ]
        .concat())
    }

    fn unpivot_column(&self, item: TokenSlice) -> Tokens {
        match item {
            [star, ..] if star.token == Token::Mul => {
                [self.words("columns"), self.in_parentheses(item)].concat()
            }
            [column, alias] if matches!(column.token, Token::Word(_)) => {
                [vec![column.clone()], self.words("AS"), vec![alias.clone()]].concat()
            }
            _ => item.to_vec(),
        }
    }

    /// `text` has a space between any two tokens.
    fn words(&self, text: &str) -> Tokens {
        let token = |word| match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "*" => Token::Mul,
            "," => Token::Comma,
            word => Token::make_word(word, None),
        };
        text.split(' ')
            .map(|word| TokenWithSpan::new(token(word), self.span))
            .collect()
    }

    fn marker(&self, name: &str) -> Tokens {
        vec![TokenWithSpan::new(
            Token::make_word(name, Some('"')),
            self.span,
        )]
    }

    fn in_parentheses(&self, inside: TokenSlice) -> Tokens {
        [self.words("("), inside.to_vec(), self.words(")")].concat()
    }

    fn list(&self, items: impl Iterator<Item = Tokens>) -> Tokens {
        items
            .collect::<Vec<_>>()
            .join(&TokenWithSpan::new(Token::Comma, self.span))
    }
}

/// The two parts of `INTO NAME name VALUE value`.
fn name_and_value(tokens: TokenSlice) -> Option<(TokenSlice, TokenSlice)> {
    let (name, rest) = after(after(tokens, "into")?, "name")?.split_at_checked(1)?;
    Some((name, after(rest, "value").or(after(rest, "values"))?))
}

/// Splits before the first of `words` outside brackets, or else at the end of the enclosing query.
fn until<'t>(tokens: TokenSlice<'t>, words: &[&str]) -> (TokenSlice<'t>, TokenSlice<'t>) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth < 0
            || token.token == Token::SemiColon
            || depth == 0 && words.iter().any(|word| is_word(&token.token, word))
    });
    tokens.split_at(end.unwrap_or(tokens.len()))
}

/// The tokens after `word`, if they start with it.
fn after<'t>(tokens: TokenSlice<'t>, word: &str) -> Option<TokenSlice<'t>> {
    let (first, rest) = tokens.split_first()?;
    is_word(&first.token, word).then_some(rest)
}
