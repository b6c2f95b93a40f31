//! Clauses that the parser lacks, respelled as the calls and names in `markers`.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::markers::*;
use super::sample::SampleClause;
use crate::sql::token_runs::{TokenSlice, closing, has_words, is_any, is_word, nesting, split};
use crate::sql::{Syntax, Tokens};

const AFTER_FROM: [&str; 5] = ["where", "group", "having", "window", "qualify"];

pub fn respell_clauses(tokens: Tokens, syntax: &'static Syntax) -> Tokens {
    let mut clauses = ClauseRespeller {
        out: Vec::with_capacity(tokens.len()),
        starts: Vec::new(),
        syntax,
    };
    let mut rest = &tokens[..];
    while let Some(first) = rest.first() {
        if let Some(used) = clauses.respell(rest) {
            rest = &rest[used..];
        } else {
            clauses.keep(first);
            rest = &rest[1..];
        }
    }
    clauses.out
}

struct ClauseRespeller {
    out: Tokens,
    /// For each open bracket, where its inside starts in `out`.
    starts: Vec<usize>,
    syntax: &'static Syntax,
}

pub(super) fn placed(tokens: impl IntoIterator<Item = Token>, span: Span) -> Tokens {
    tokens
        .into_iter()
        .map(|token| TokenWithSpan::new(token, span))
        .collect()
}

fn quoted_name(text: &str) -> Token {
    Token::make_word(text, Some('"'))
}

pub(super) fn call(function: &str, args: &[Tokens], span: Span) -> Tokens {
    let args = args.join(&TokenWithSpan::new(Token::Comma, span));
    [
        placed([quoted_name(function), Token::LParen], span),
        args,
        placed([Token::RParen], span),
    ]
    .concat()
}

/// What is inside the parentheses that the tokens start with, and what follows them.
pub(super) fn parenthesized(tokens: TokenSlice) -> Option<(TokenSlice, TokenSlice)> {
    if tokens.first()?.token != Token::LParen {
        return None;
    }
    let end = closing(tokens)?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

/// The tokens before a closing `%` or PERCENT.
pub(super) fn without_percent(tokens: TokenSlice) -> Option<TokenSlice> {
    let (last, size) = tokens.split_last()?;
    (last.token == Token::Mod || is_word(&last.token, "percent")).then_some(size)
}

impl ClauseRespeller {
    fn keep(&mut self, token: &TokenWithSpan) {
        self.out.push(token.clone());
        match nesting(&token.token) {
            1 => self.starts.push(self.out.len()),
            -1 => _ = self.starts.pop(),
            _ => {}
        }
    }

    /// Writes `tokens` in the place of the first `count` of `rest`, and returns that count.
    fn replace(
        &mut self,
        rest: TokenSlice,
        count: usize,
        tokens: impl IntoIterator<Item = Token>,
    ) -> Option<usize> {
        self.out.extend(placed(tokens, rest[0].span));
        Some(count)
    }

    /// Respells the clause that `rest` starts with, if there is one. Returns how many tokens it has
    /// taken, as the methods for the single clauses do.
    fn respell(&mut self, rest: TokenSlice) -> Option<usize> {
        let Syntax {
            column_selectors,
            nested_values,
            from_first,
            query_samples,
            ..
        } = *self.syntax;
        let second = rest.get(1).map_or(&Token::EOF, |token| &token.token);
        let before = self.out.last().map_or(&Token::EOF, |token| &token.token);
        let follows = |words: &[&str]| words.iter().any(|word| is_word(before, word));
        let starts_item = matches!(before, Token::LParen | Token::LBracket | Token::Comma);
        match (&rest[0].token, second) {
            (Token::Mul, _) if column_selectors && *before == Token::Period => {
                self.star_with_test(rest)
            }
            // Here any word is a name.
            _ if *before == Token::Period || follows(&["as"]) => None,
            (table, Token::Word(_)) if is_word(table, "table") => {
                let starts_query = matches!(before, Token::EOF | Token::LParen | Token::RParen)
                    || follows(&["union", "intersect", "except", "all", "distinct", "name"]);
                if !starts_query {
                    return None;
                }
                self.replace(
                    rest,
                    1,
                    [
                        Token::make_keyword("SELECT"),
                        Token::Mul,
                        Token::make_keyword("FROM"),
                    ],
                )
            }
            (exclude, _) if is_word(exclude, "exclude") => self.frame_exclusion(rest),
            (sample, _) if is_word(sample, "tablesample") => self.table_sample(rest),
            (Token::Sharp, Token::Number(position, _)) if column_selectors => {
                self.replace(rest, 2, [quoted_name(&format!("{POSITION}{position}"))])
            }
            (Token::Mul, columns)
                if column_selectors && is_word(columns, "columns") && starts_item =>
            {
                self.replace(rest, 2, [quoted_name(UNPACKED_COLUMNS)])
            }
            (Token::Minus, Token::Colon) if nested_values && *before == Token::Colon => self
                .replace(
                    rest,
                    2,
                    [Token::Number(i32::MAX.to_string(), false), Token::Colon],
                ),
            (Token::Mul, _)
                if column_selectors && (starts_item || follows(&["select", "distinct", "by"])) =>
            {
                self.star_with_test(rest)
                    .or_else(|| self.star_as_key(&rest[0]))
            }
            (values, Token::LParen)
                if from_first && is_word(values, "values") && follows(&["from", "join"]) =>
            {
                self.bare_values(rest)
            }
            _ if query_samples && has_words(rest, "using sample") => self.using_sample(rest),
            (limit, _) if query_samples && is_word(limit, "limit") => self.percent_limit(rest),
            (rename, Token::LParen) if column_selectors && is_word(rename, "rename") => {
                self.renames(rest)
            }
            _ => None,
        }
    }

    /// `EXCLUDE TIES` and the like at the end of a frame, as a marker at the start of its window.
    fn frame_exclusion(&mut self, rest: TokenSlice) -> Option<usize> {
        let what = ["current row", "group", "ties", "no others"]
            .into_iter()
            .find(|words| has_words(&rest[1..], words))?;
        let length = 1 + what.split(' ').count();
        let start = *self.starts.last()?;
        let ends_frame = is_any(self.out.last()?, &["row", "preceding", "following"]);
        if !ends_frame || rest.get(length)?.token != Token::RParen {
            return None;
        }
        let base = match &self.out[start].token {
            Token::Word(base) if base.keyword == Keyword::NoKeyword => Some(base.value.clone()),
            _ => None,
        };
        let marker = TokenWithSpan::new(
            quoted_name(&with_exclusion(what, base.as_deref().unwrap_or_default())),
            self.out[start].span,
        );
        self.out
            .splice(start..start + usize::from(base.is_some()), [marker]);
        Some(length)
    }

    fn table_sample(&mut self, rest: TokenSlice) -> Option<usize> {
        let span = rest[0].span;
        let (sample, after) = SampleClause::split(&rest[1..])?;
        let sample = sample.as_call(self.syntax.sample_unit, span)?;
        self.out.push(rest[0].clone());
        self.out.extend(
            [
                placed([Token::LParen], span),
                sample,
                placed([Token::RParen], span),
            ]
            .concat(),
        );
        Some(rest.len() - after.len())
    }

    /// USING SAMPLE is written last, but applies to the rows of FROM, so it becomes the last item
    /// there.
    fn using_sample(&mut self, rest: TokenSlice) -> Option<usize> {
        let (sample, after) = SampleClause::split(&rest[2..])?;
        let sample = sample.as_call(self.syntax.sample_unit, rest[0].span)?;
        let mut depth = 0;
        let mut end_of_from = self.out.len();
        for position in (self.starts.last().copied().unwrap_or(0)..self.out.len()).rev() {
            let token = &self.out[position];
            let before = &self.out[position.saturating_sub(1)];
            depth += nesting(&token.token);
            if depth != 0 || is_any(before, &["distinct", "within"]) {
                continue;
            }
            if is_word(&token.token, "from") {
                self.out.splice(
                    end_of_from..end_of_from,
                    placed([Token::Comma], rest[0].span)
                        .into_iter()
                        .chain(sample),
                );
                return Some(rest.len() - after.len());
            }
            if is_any(token, &AFTER_FROM) || is_word(&token.token, "select") {
                end_of_from = position;
            }
        }
        None
    }

    /// `LIMIT 10%`.
    fn percent_limit(&mut self, rest: TokenSlice) -> Option<usize> {
        let mut depth = 0;
        let end = rest.iter().position(|token| {
            depth += nesting(&token.token);
            depth < 0
                || depth == 0
                    && (token.token == Token::SemiColon
                        || is_any(token, &["offset", "union", "except", "intersect"]))
        });
        let end = end.unwrap_or(rest.len());
        let share = without_percent(&rest[1..end])?;
        if share.is_empty() {
            return None;
        }
        self.out.push(rest[0].clone());
        self.out
            .extend(call(PERCENT, &[share.to_vec()], rest[0].span));
        Some(end)
    }

    /// `* LIKE 'a%'`, also after `t.` or `EXCLUDE (...)`, as the COLUMNS that it stands for.
    fn star_with_test(&mut self, rest: TokenSlice) -> Option<usize> {
        let span = rest[0].span;
        let after_star = if has_words(&rest[1..], "exclude") {
            parenthesized(&rest[2..])?.1
        } else {
            &rest[1..]
        };
        let tests = [
            "like",
            "ilike",
            "glob",
            "similar to",
            "not like",
            "not ilike",
            "not similar to",
        ];
        let operator = tests
            .into_iter()
            .find(|words| has_words(after_star, words))?;
        let end = 1 + operator.split(' ').count();
        let escape = if has_words(after_star.get(end..)?, "escape") {
            2
        } else {
            0
        };
        let test = after_star.get(..end + escape)?;

        let qualifiers = self
            .out
            .rchunks_exact(2)
            .take_while(|pair| pair[1].token == Token::Period)
            .count();
        let qualifier = self.out.split_off(self.out.len() - 2 * qualifiers);
        let star = &rest[..rest.len() - after_star.len()];
        let lambda = placed(
            [
                Token::make_word("lambda", None),
                quoted_name("column"),
                Token::Colon,
                quoted_name("column"),
            ],
            span,
        );
        self.out.extend(call(
            "columns",
            &[[&qualifier, star].concat(), [&lambda, test].concat()],
            span,
        ));
        Some(star.len() + test.len())
    }

    /// `ORDER BY *`.
    fn star_as_key(&mut self, star: &TokenWithSpan) -> Option<usize> {
        if !is_word(&self.out.last()?.token, "by") {
            return None;
        }
        self.out
            .extend(call("columns", &[vec![star.clone()]], star.span));
        Some(1)
    }

    /// `FROM VALUES (1), (2)`, with the brackets that the parser needs.
    #[recursive::recursive]
    fn bare_values(&mut self, rest: TokenSlice) -> Option<usize> {
        let mut after = parenthesized(&rest[1..])?.1;
        while let [comma, next @ ..] = after
            && comma.token == Token::Comma
            && let Some((_, after_row)) = parenthesized(next)
        {
            after = after_row;
        }
        let values = &rest[..rest.len() - after.len()];
        self.out.extend(placed([Token::LParen], rest[0].span));
        self.out
            .extend(respell_clauses(values.to_vec(), self.syntax));
        self.out.extend(placed([Token::RParen], rest[0].span));
        Some(values.len())
    }

    /// In `RENAME (t.old AS new)`, the qualified names as one word each.
    fn renames(&mut self, rest: TokenSlice) -> Option<usize> {
        let (inside, after) = parenthesized(&rest[1..])?;
        let mut items = Vec::new();
        for item in split(inside, &Token::Comma) {
            let (old, new) = item.split_at_checked(item.len().checked_sub(2)?)?;
            if !is_word(&new[0].token, "as") {
                return None;
            }
            let mut parts = Vec::new();
            for token in old {
                if let Token::Word(part) = &token.token {
                    parts.push(part.value.as_str());
                }
            }
            let old = quoted_name(&parts.join(&QUALIFIER.to_string()));
            items.push([placed([old], item[0].span), new.to_vec()].concat());
        }
        self.out.push(rest[0].clone());
        self.out
            .extend(call("", &items, rest[0].span).into_iter().skip(1));
        Some(rest.len() - after.len())
    }
}
