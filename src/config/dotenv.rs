//! Reads `.env` in the format of python-dotenv, with which Vulcan and SQLMesh projects are written.
//!
//! The crates for this read it as a shell would, and so drop the `$word` of a password and refuse
//! spaces.

use std::collections::BTreeMap;

use regex::{Captures, Regex, regex};

use crate::error::{Error, Result};

/// Values that each use the one before twice would double at every line.
const MAX_BYTES: usize = 16 << 20;

fn reference_pattern() -> &'static Regex {
    regex!(r"\$\{([^}:]*)(?::-([^}]*))?\}")
}

pub struct Dotenv {
    pub values: BTreeMap<String, String>,
    /// The lines that are no entry, and were passed over.
    pub malformed: Vec<usize>,
}

/// In `${NAME}`, the `process`'s variables win over the file's earlier lines.
pub fn read(text: &str, process: &BTreeMap<String, String>) -> Result<Dotenv> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut cursor = DotenvCursor(&text);
    // A name that stands alone has no value.
    let mut entries: BTreeMap<String, Option<String>> = BTreeMap::new();
    let mut malformed = Vec::new();
    let mut bytes = 0;
    let mut line = 1;
    while !cursor.0.is_empty() {
        let before = cursor.0;
        cursor.skip_blanks();
        if !cursor.is_at_line_end() {
            match cursor.entry() {
                Some((name, value)) => {
                    let lookup = |name: &str| match process.get(name) {
                        Some(value) => Some(value.as_str()),
                        None => entries
                            .get(name)
                            .map(|value| value.as_deref().unwrap_or_default()),
                    };
                    let value = value
                        .map(|value| expand(&value, lookup, &mut bytes))
                        .transpose();
                    entries.insert(name.to_owned(), value.map_err(|error| error.at_line(line))?);
                }
                None => malformed.push(line),
            }
        }
        cursor.0 = cursor.0.split_once('\n').map_or("", |(_, next)| next);
        line += before[..before.len() - cursor.0.len()]
            .matches('\n')
            .count();
    }
    let values = entries
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect();
    Ok(Dotenv { values, malformed })
}

/// `bytes` counts what all references have brought in.
fn expand<'v>(
    value: &str,
    lookup: impl Fn(&str) -> Option<&'v str>,
    bytes: &mut usize,
) -> Result<String> {
    let expanded = reference_pattern().replace_all(value, |reference: &Captures| {
        let found = lookup(&reference[1])
            .unwrap_or(reference.get(2).map_or("", |default| default.as_str()));
        *bytes += found.len();
        if *bytes > MAX_BYTES {
            String::new()
        } else {
            found.to_owned()
        }
    });
    if *bytes > MAX_BYTES {
        return Err(Error::invalid(format!(
            "with its variables filled in, it takes more than {} MiB",
            MAX_BYTES >> 20
        )));
    }
    Ok(expanded.into_owned())
}

/// The text that is still to be read.
struct DotenvCursor<'t>(&'t str);

impl<'t> DotenvCursor<'t> {
    fn entry(&mut self) -> Option<(&'t str, Option<String>)> {
        if let Some(rest) = self
            .0
            .strip_prefix("export")
            .filter(|rest| rest.starts_with(is_blank))
        {
            self.0 = rest.trim_start_matches(is_blank);
        }
        let name = self.name()?;
        self.skip_blanks();
        let value = match self.0.strip_prefix('=') {
            Some(rest) => {
                self.0 = rest;
                Some(self.value()?)
            }
            None => None,
        };
        self.skip_blanks();
        self.is_at_line_end().then_some((name, value))
    }

    fn name(&mut self) -> Option<&'t str> {
        let (name, rest) = match self.0.strip_prefix('\'') {
            Some(quoted) => quoted.split_once('\'')?,
            None => {
                let end = self
                    .0
                    .find(|ch: char| ch == '=' || ch == '#' || ch.is_whitespace());
                self.0.split_at(end.unwrap_or(self.0.len()))
            }
        };
        if name.is_empty() {
            return None;
        }
        self.0 = rest;
        Some(name)
    }

    fn value(&mut self) -> Option<String> {
        let line = self.0.lines().next().unwrap_or_default();
        if let Some(quote @ ('\'' | '"')) = line.trim_start().chars().next() {
            self.skip_blanks();
            return self.quoted(quote);
        }
        self.0 = &self.0[line.len()..];
        let comment = line
            .match_indices('#')
            .map(|(at, _)| at)
            .find(|at| line[..*at].ends_with(is_blank));
        Some(line[..comment.unwrap_or(line.len())].trim().to_owned())
    }

    /// It may go on over several lines.
    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut value = String::new();
        let mut chars = self.0[1..].chars();
        loop {
            match chars.next()? {
                '\\' => {
                    let next = chars.next()?;
                    match escaped(next, quote) {
                        Some(unescaped) => value.push(unescaped),
                        None => value.extend(['\\', next]),
                    }
                }
                ch if ch == quote => break,
                ch => value.push(ch),
            }
        }
        self.0 = chars.as_str();
        Some(value)
    }

    fn skip_blanks(&mut self) {
        self.0 = self.0.trim_start_matches(is_blank);
    }

    fn is_at_line_end(&self) -> bool {
        self.0.is_empty() || self.0.starts_with(['\n', '#'])
    }
}

fn is_blank(ch: char) -> bool {
    ch.is_whitespace() && ch != '\n'
}

/// What a backslash and `ch` stand for between these quotes.
fn escaped(ch: char, quote: char) -> Option<char> {
    match (quote, ch) {
        (_, '\\' | '\'') | ('"', '"') => Some(ch),
        ('"', 'n') => Some('\n'),
        ('"', 'r') => Some('\r'),
        ('"', 't') => Some('\t'),
        ('"', 'a') => Some('\x07'),
        ('"', 'b') => Some('\x08'),
        ('"', 'v') => Some('\x0b'),
        ('"', 'f') => Some('\x0c'),
        _ => None,
    }
}
