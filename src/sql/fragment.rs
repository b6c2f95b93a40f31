//! A piece of SQL together with the place where the user wrote it.

use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::{Location, TokenWithSpan};

use super::{Syntax, Tokens, tokenize};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fragment {
    /// Relative to the project.
    pub file: String,
    /// The line of the file on which `text` starts.
    pub line: usize,
    /// Padded with spaces to its column in the file.
    pub text: String,
}

impl Fragment {
    pub fn whole(file: &str, text: &str) -> Self {
        Self {
            file: file.to_owned(),
            line: 1,
            text: text.to_owned(),
        }
    }

    /// The tokens, with their places in the file.
    pub fn tokens(&self, syntax: &'static Syntax) -> Result<Tokens> {
        tokenize(&self.in_place(), syntax).map_err(|error| self.locate(error))
    }

    /// Says that the error arose in this fragment.
    pub fn locate(&self, error: Error) -> Error {
        self.start_at(error).in_file(&self.file, &self.in_place())
    }

    /// Gives an error that has no place the fragment's first line.
    pub fn start_at(&self, error: Error) -> Error {
        if self.text.contains(|ch: char| !ch.is_whitespace()) {
            error.at_line(self.line)
        } else {
            error
        }
    }

    /// The part from the first of `tokens` to the last, which must be this fragment's own.
    pub fn part(&self, tokens: &[TokenWithSpan]) -> Self {
        let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else {
            return Self::whole(&self.file, "");
        };
        let start = first.span.start;
        let end = last.span.end;
        let padding = " ".repeat((start.column as usize).saturating_sub(1));
        let text = self
            .text
            .get(self.offset(start)..self.offset(end))
            .unwrap_or_default();
        Self {
            file: self.file.clone(),
            line: start.line as usize,
            text: padding + text,
        }
    }

    /// The text, on the lines that it has in the file.
    pub fn in_place(&self) -> String {
        "\n".repeat(self.line.saturating_sub(1)) + &self.text
    }

    fn offset(&self, at: Location) -> usize {
        let lines_before = (at.line as usize).saturating_sub(self.line);
        let line: usize = self
            .text
            .split_inclusive('\n')
            .take(lines_before)
            .map(str::len)
            .sum();
        let columns = self.text[line..]
            .chars()
            .take((at.column as usize).saturating_sub(1));
        line + columns.map(char::len_utf8).sum::<usize>()
    }
}
