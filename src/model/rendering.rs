//! Compares the renderings of one query at different times, leaving aside the times that stand in
//! them as values.

use jiff::civil::{Date, DateTime};
use sqlparser::tokenizer::Token;

use super::{Bindings, Model, Source, Window};
use crate::hash::{Digest, Hasher};
use crate::sql::parse_query;
use crate::time::{civil, minus_microsecond};

/// So many digits before any point are seconds or milliseconds since 1970.
const EPOCH_DIGITS: std::ops::RangeInclusive<usize> = 9..=16;

#[derive(Clone, Copy, PartialEq)]
pub struct Rendering {
    /// Of the tokens without their times, and of the sources.
    pub shape: Digest,
    /// Of how far each of those times is from the window's start. It compares only windows of one
    /// length.
    pub distances: Digest,
}

pub struct Renderer<'a> {
    model: &'a Model,
    written: String,
    may_read_files: bool,
}

impl<'a> Renderer<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self {
            model,
            written: model.written_text(),
            may_read_files: model.may_read_files(),
        }
    }

    /// A rendering that fails is one more branch. Building it says what is wrong.
    pub fn render(&self, window: Window) -> Rendering {
        let model = self.model;
        let mut shape = Hasher::new("shape");
        let mut distances = Hasher::new("distances");
        let tokens = model
            .query
            .as_ref()
            .and_then(|sql| Bindings::of(model, window).expand(sql, model.dialect).ok());
        for token in tokens.iter().flatten() {
            let distance = match &token.token {
                Token::SingleQuotedString(text) | Token::Number(text, _) => {
                    self.distance(text, window)
                }
                _ => None,
            };
            match distance {
                Some(distance) => _ = distances.text(distance.to_string()),
                None => _ = shape.text(token.token.to_string()),
            }
        }
        if self.may_read_files
            && let Some(tokens) = tokens
            && let Ok(mut query) = parse_query(tokens, model.dialect.syntax())
        {
            for source in Source::all_in(&mut query, model.dialect) {
                shape.digest(source.digest());
            }
        }
        Rendering {
            shape: shape.finish(),
            distances: distances.finish(),
        }
    }

    /// In seconds, if the literal is a time that moves with the window. The window's own times are
    /// at no distance.
    fn distance(&self, literal: &str, window: Window) -> Option<i64> {
        if !literal.starts_with(|ch: char| ch.is_ascii_digit()) {
            return None;
        }
        let digits = literal.split('.').next().unwrap_or_default();
        if EPOCH_DIGITS.contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            return (!self.written.contains(literal)).then_some(0);
        }
        let mut window_times = [
            window.interval.start(),
            minus_microsecond(window.interval.end()),
            window.now,
        ]
        .map(civil);
        let time = match literal.parse::<Date>() {
            Ok(date) if literal.len() <= 10 => {
                window_times = window_times.map(|time| time.date().into());
                DateTime::from(date)
            }
            _ => literal.parse::<DateTime>().ok()?,
        };
        if window_times.contains(&time) {
            return Some(0);
        }
        (!self.written.contains(literal)).then(|| time.duration_since(window_times[0]).as_secs())
    }
}
