//! The functions of regular expressions, and the patterns of LIKE, SIMILAR TO and GLOB.

use datafusion::common::Result;
use regex::Captures;

use super::regex_compiler::regex;
use super::strings::{between, length};
use crate::dialect::RegexSyntax::{self, Postgres, Re2};
use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};

/// Rewrites a LIKE pattern so that its escape is a backslash.
fn like_pattern(pattern: &str, escape: &str) -> Result<String> {
    if length(escape) > 1 {
        return Err(failure("an ESCAPE is one character or none"));
    }
    let mut out = String::new();
    let mut chars = pattern.chars();
    while let Some(ch) = chars.next() {
        match ch {
            _ if escape.starts_with(ch) => out.extend([
                '\\',
                chars
                    .next()
                    .ok_or_else(|| failure("a LIKE pattern cannot end with its escape"))?,
            ]),
            '\\' => out.push_str(r"\\"),
            _ => out.push(ch),
        }
    }
    Ok(out)
}

fn similar_to(text: &str, pattern: &str, escape: &str) -> Result<bool> {
    let mut out = String::new();
    let mut chars = pattern.chars();
    let mut in_class = false;
    while let Some(ch) = chars.next() {
        in_class = ch == '[' || in_class && ch != ']';
        match ch {
            _ if escape.starts_with(ch) => out.extend(['\\'].into_iter().chain(chars.next())),
            '%' if !in_class => out.push_str(".*"),
            '_' if !in_class => out.push('.'),
            '.' | '^' | '$' | '\\' if !in_class => out.extend(['\\', ch]),
            _ => out.push(ch),
        }
    }
    Ok(regex(&out, "=", Postgres)?.is_match(text))
}

fn glob(text: &str, pattern: &str) -> Result<bool> {
    let pattern = glob::Pattern::new(&pattern.replace("**", "*"))
        .map_err(|error| failure(format!("cannot use the pattern '{pattern}': {}", error.msg)))?;
    Ok(pattern.matches(text))
}

fn group<'t>(found: &Captures<'t>, index: i64) -> Option<&'t str> {
    Some(found.get(index.try_into().ok()?)?.as_str())
}

/// `\1` in `replacement` stands for a group.
fn replace(
    text: &str,
    pattern: &str,
    replacement: &str,
    flags: &str,
    syntax: RegexSyntax,
) -> Result<String> {
    let regex = regex(pattern, flags, syntax)?;
    let limit = usize::from(!flags.contains('g'));
    if !replacement.contains('\\') {
        return Ok(regex
            .replacen(text, limit, regex::NoExpand(replacement))
            .into_owned());
    }
    let whole = if syntax == Postgres { '&' } else { '0' };
    let expand = |found: &Captures| {
        let mut out = String::new();
        let mut chars = replacement.chars().peekable();
        while let Some(ch) = chars.next() {
            match chars
                .next_if(|next| ch == '\\' && (matches!(next, '1'..='9' | '\\') || *next == whole))
            {
                None | Some('\\') => out.push(ch),
                Some(digit) => out.push_str(
                    group(found, digit.to_digit(10).unwrap_or(0).into()).unwrap_or_default(),
                ),
            }
        }
        out
    };
    Ok(regex.replacen(text, limit, expand).into_owned())
}

fn extract<'t>(text: &'t str, pattern: &str, index: i64, flags: &str) -> Result<&'t str> {
    Ok(regex(pattern, flags, Re2)?
        .captures(text)
        .and_then(|found| group(&found, index))
        .unwrap_or_default())
}

fn extract_all<'t>(
    text: &'t str,
    pattern: &str,
    index: i64,
    flags: &str,
) -> Result<Vec<Option<&'t str>>> {
    let regex = regex(pattern, flags, Re2)?;
    if !(0..regex.captures_len() as i64).contains(&index) {
        return Err(failure(format!(
            "the regular expression '{pattern}' has no group {index}"
        )));
    }
    // Unlike in the crate's own iterator, an empty match counts also where another has just ended.
    let mut all = Vec::new();
    let mut start = Some(0);
    while let Some(found) = start.and_then(|start| regex.captures_at(text, start)) {
        all.push(group(&found, index));
        let whole = found.get_match();
        let next_character = text[whole.end()..]
            .chars()
            .next()
            .map(|ch| whole.end() + ch.len_utf8());
        start = if whole.is_empty() {
            next_character
        } else {
            Some(whole.end())
        };
    }
    Ok(all)
}

/// For each match, or only the first without the flag `g`: its groups, or the whole match if it has
/// none.
fn matches<'t>(text: &'t str, pattern: &str, flags: &str) -> Result<Vec<Vec<Option<&'t str>>>> {
    let groups = |found: Captures<'t>| {
        found
            .iter()
            .skip(usize::from(found.len() > 1))
            .map(|group| Some(group?.as_str()))
            .collect()
    };
    let limit = if flags.contains('g') { usize::MAX } else { 1 };
    Ok(regex(pattern, flags, Postgres)?
        .captures_iter(text)
        .take(limit)
        .map(groups)
        .collect())
}

/// An empty match at the start, at the end or just after another splits nothing.
fn split<'t>(
    text: &'t str,
    pattern: &str,
    flags: &str,
    syntax: RegexSyntax,
) -> Result<Vec<&'t str>> {
    let mut parts = Vec::new();
    let mut start = 0;
    for found in regex(pattern, flags, syntax)?.find_iter(text) {
        if !found.is_empty() || found.start() > start && found.start() < text.len() {
            parts.push(&text[start..found.start()]);
            start = found.end();
        }
    }
    parts.push(&text[start..]);
    Ok(parts)
}

/// The position and the text of a group of the `nth` match from `start` on.
fn locate<'t>(
    text: &'t str,
    pattern: &str,
    (start, nth): (i64, i64),
    flags: &str,
    index: i64,
) -> Result<Option<(i64, &'t str)>> {
    if start < 1 || nth < 1 || index < 0 {
        return Err(failure("a start and an occurrence count from 1"));
    }
    let rest = between(text, start - 1, i64::MAX);
    let found = regex(pattern, flags, Postgres)?
        .captures_iter(rest)
        .nth(nth as usize - 1)
        .and_then(|found| found.get(index as usize));
    match found {
        Some(found) if start <= length(text) + 1 => Ok(Some((
            start + length(&rest[..found.start()]),
            found.as_str(),
        ))),
        _ => Ok(None),
    }
}

fn count(text: &str, pattern: &str, start: i64, flags: &str) -> Result<i64> {
    Ok(regex(pattern, flags, Postgres)?
        .find_iter(between(text, start.saturating_sub(1), i64::MAX))
        .count() as i64)
}

/// Puts a backslash before each ASCII character that is no letter, digit or underscore.
fn escape_regex(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for ch in text.chars() {
        if ch.is_ascii() && !ch.is_alphanumeric() && ch != '_' {
            out.push('\\');
        }
        out.push(ch);
    }
    out
}

pub fn overloads() -> Vec<Overload> {
    let like = scalar!("like pattern", |pattern: &str, escape: &str| -> String {
        like_pattern(pattern, escape)?
    });
    duckdb()
        .into_iter()
        .map(Overload::duckdb)
        .chain(postgres().into_iter().map(Overload::postgres))
        .chain([like])
        .collect()
}

fn duckdb() -> Vec<Overload> {
    vec![
        scalar!("regexp_matches", |text: &str, pattern: &str| -> bool {
            regex(pattern, "", Re2)?.is_match(text)
        }),
        scalar!("regexp_matches", |text: &str,
                                   pattern: &str,
                                   flags: &str|
         -> bool {
            regex(pattern, flags, Re2)?.is_match(text)
        }),
        scalar!("regexp_full_match, similar to", |text: &str,
                                                  pattern: &str|
         -> bool {
            regex(pattern, "=", Re2)?.is_match(text)
        }),
        scalar!("regexp_full_match", |text: &str,
                                      pattern: &str,
                                      flags: &str|
         -> bool {
            regex(pattern, &format!("={flags}"), Re2)?.is_match(text)
        }),
        scalar!("regexp_replace", |text: &str,
                                   pattern: &str,
                                   with: &str|
         -> String {
            replace(text, pattern, with, "", Re2)?
        }),
        scalar!("regexp_replace", |text: &str,
                                   pattern: &str,
                                   with: &str,
                                   flags: &str|
         -> String {
            replace(text, pattern, with, flags, Re2)?
        }),
        scalar!("regexp_extract", |text: &str, pattern: &str| -> &str {
            extract(text, pattern, 0, "")?
        }),
        scalar!("regexp_extract", |text: &str,
                                   pattern: &str,
                                   index: Option<i64>|
         -> &str {
            extract(text, pattern, index.unwrap_or(-1), "")?
        }),
        scalar!("regexp_extract", |text: &str,
                                   pattern: &str,
                                   index: i64,
                                   flags: &str|
         -> &str {
            extract(text, pattern, index, flags)?
        }),
        scalar!("regexp_extract_all", |text: &str,
                                       pattern: &str|
         -> Vec<Option<&str>> {
            extract_all(text, pattern, 0, "")?
        }),
        scalar!("regexp_extract_all", |text: &str,
                                       pattern: &str,
                                       index: i64|
         -> Vec<Option<&str>> {
            extract_all(text, pattern, index, "")?
        }),
        scalar!("regexp_extract_all", |text: &str,
                                       pattern: &str,
                                       index: i64,
                                       flags: &str|
         -> Vec<Option<&str>> {
            extract_all(text, pattern, index, flags)?
        }),
        scalar!(
            "regexp_split_to_array, string_split_regex, str_split_regex",
            |text: &str, pattern: Option<&str>| -> Vec<&str> {
                pattern.map_or(Ok(vec![text]), |pattern| split(text, pattern, "", Re2))?
            }
        ),
        scalar!("regexp_escape", |text: &str| -> String {
            escape_regex(text)
        }),
        scalar!("glob", |text: &str, pattern: &str| -> bool {
            glob(text, pattern)?
        }),
    ]
}

fn postgres() -> Vec<Overload> {
    type MatchGroups<'t> = Vec<Option<&'t str>>;
    vec![
        scalar!("regexp_like", |text: &str, pattern: &str| -> bool {
            regex(pattern, "", Postgres)?.is_match(text)
        }),
        scalar!("regexp_like", |text: &str,
                                pattern: &str,
                                flags: &str|
         -> bool {
            regex(pattern, flags, Postgres)?.is_match(text)
        }),
        scalar!("similar to", |text: &str, pattern: &str| -> bool {
            similar_to(text, pattern, "\\")?
        }),
        scalar!("similar to", |text: &str,
                               pattern: &str,
                               escape: &str|
         -> bool {
            similar_to(text, pattern, escape)?
        }),
        scalar!("regexp_replace", |text: &str,
                                   pattern: &str,
                                   with: &str|
         -> String {
            replace(text, pattern, with, "", Postgres)?
        }),
        scalar!("regexp_replace", |text: &str,
                                   pattern: &str,
                                   with: &str,
                                   flags: &str|
         -> String {
            replace(text, pattern, with, flags, Postgres)?
        }),
        scalar!("substring", |text: &str, pattern: &str| -> Option<&str> {
            matches(text, pattern, "")?
                .pop()
                .and_then(|groups| *groups.first()?)
        }),
        scalar!("regexp_match", |text: &str,
                                 pattern: &str|
         -> Option<MatchGroups> {
            matches(text, pattern, "")?.pop()
        }),
        scalar!("regexp_match", |text: &str,
                                 pattern: &str,
                                 flags: &str|
         -> Option<MatchGroups> {
            matches(text, pattern, flags)?.into_iter().next()
        }),
        scalar!("regexp_matches", |text: &str,
                                   pattern: &str|
         -> Vec<MatchGroups> {
            matches(text, pattern, "")?
        }),
        scalar!("regexp_matches", |text: &str,
                                   pattern: &str,
                                   flags: &str|
         -> Vec<MatchGroups> {
            matches(text, pattern, flags)?
        }),
        scalar!("regexp_split_to_array", |text: &str,
                                          pattern: &str|
         -> Vec<&str> {
            split(text, pattern, "", Postgres)?
        }),
        scalar!("regexp_split_to_array", |text: &str,
                                          pattern: &str,
                                          flags: &str|
         -> Vec<&str> {
            split(text, pattern, flags, Postgres)?
        }),
        scalar!("regexp_count", |text: &str, pattern: &str| -> i64 {
            count(text, pattern, 1, "")?
        }),
        scalar!("regexp_count", |text: &str,
                                 pattern: &str,
                                 start: i64|
         -> i64 {
            count(text, pattern, start, "")?
        }),
        scalar!("regexp_count", |text: &str,
                                 pattern: &str,
                                 start: i64,
                                 flags: &str|
         -> i64 {
            count(text, pattern, start, flags)?
        }),
        scalar!("regexp_instr", |text: &str, pattern: &str| -> i64 {
            locate(text, pattern, (1, 1), "", 0)?.map_or(0, |found| found.0)
        }),
        scalar!("regexp_instr", |text: &str,
                                 pattern: &str,
                                 start: i64,
                                 nth: i64|
         -> i64 {
            locate(text, pattern, (start, nth), "", 0)?.map_or(0, |found| found.0)
        }),
        scalar!("regexp_substr", |text: &str,
                                  pattern: &str|
         -> Option<&str> {
            locate(text, pattern, (1, 1), "", 0)?.map(|found| found.1)
        }),
        scalar!("regexp_substr", |text: &str,
                                  pattern: &str,
                                  start: i64|
         -> Option<&str> {
            locate(text, pattern, (start, 1), "", 0)?.map(|found| found.1)
        }),
        scalar!("regexp_substr", |text: &str,
                                  pattern: &str,
                                  start: i64,
                                  nth: i64|
         -> Option<&str> {
            locate(text, pattern, (start, nth), "", 0)?.map(|found| found.1)
        }),
        scalar!("regexp_substr", |text: &str,
                                  pattern: &str,
                                  start: i64,
                                  nth: i64,
                                  flags: &str,
                                  index: i64|
         -> Option<&str> {
            locate(text, pattern, (start, nth), flags, index)?.map(|found| found.1)
        }),
    ]
}
