//! What follows TABLESAMPLE or USING SAMPLE: `10%`, `50 ROWS (reservoir, 42)` or
//! `bernoulli (10%) REPEATABLE (42)`.

use sqlparser::tokenizer::{Span, Token};

use super::clauses::{call, parenthesized, placed, without_percent};
use super::markers::SAMPLE;
use crate::sql::token_runs::{TokenSlice, has_words, is_any, is_word, split, word};
use crate::sql::{SampleUnit, Tokens};

pub struct SampleClause<'t> {
    /// With its unit, if it has one.
    size: TokenSlice<'t>,
    method: Option<&'t str>,
    seed: Option<TokenSlice<'t>>,
}

impl<'t> SampleClause<'t> {
    /// The sample that the tokens start with, and what follows it.
    pub fn split(tokens: TokenSlice<'t>) -> Option<(Self, TokenSlice<'t>)> {
        let method = word(tokens.first()?);
        let (mut sample, mut after) = match parenthesized(&tokens[usize::from(method.is_some())..])
        {
            Some((size, after)) => (
                Self {
                    size,
                    method,
                    seed: None,
                },
                after,
            ),
            None => Self::split_size_first(tokens)?,
        };
        if has_words(after, "repeatable") {
            let (seed, rest) = parenthesized(&after[1..])?;
            sample.seed = Some(seed);
            after = rest;
        }
        Some((sample, after))
    }

    /// `10%` or `50 ROWS (reservoir, 42)`.
    fn split_size_first(tokens: TokenSlice<'t>) -> Option<(Self, TokenSlice<'t>)> {
        let has_unit = tokens
            .get(1)
            .is_some_and(|unit| unit.token == Token::Mod || is_any(unit, &["percent", "rows"]));
        let (size, after) = tokens.split_at(1 + usize::from(has_unit));
        let Some((inside, after)) = parenthesized(after) else {
            return Some((
                Self {
                    size,
                    method: None,
                    seed: None,
                },
                after,
            ));
        };
        let options = split(inside, &Token::Comma);
        let method = word(options.first()?.first()?)?;
        Some((
            Self {
                size,
                method: Some(method),
                seed: options.get(1).copied(),
            },
            after,
        ))
    }

    /// As a call of `SAMPLE`. `None` if the size is empty.
    pub fn as_call(&self, default_unit: SampleUnit, span: Span) -> Option<Tokens> {
        let (last, before_last) = self.size.split_last()?;
        let (size, unit) = match (without_percent(self.size), default_unit) {
            (Some(size), _) => (size, "percent"),
            _ if is_word(&last.token, "rows") => (before_last, "rows"),
            (None, SampleUnit::Rows) => (self.size, "rows"),
            (None, SampleUnit::Percent) => (self.size, "percent"),
        };
        let text = |text: &str| placed([Token::SingleQuotedString(text.to_lowercase())], span);
        let seed = match self.seed {
            Some(seed) => seed.to_vec(),
            None => placed([Token::make_keyword("NULL")], span),
        };
        Some(call(
            SAMPLE,
            &[
                size.to_vec(),
                text(unit),
                text(self.method.unwrap_or_default()),
                seed,
            ],
            span,
        ))
    }
}
