//! Text functions. Positions and lengths count characters, from 1.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use unicode_segmentation::UnicodeSegmentation;

use super::letter_case::initcap;
use super::regex_compiler::regex;
use super::similarity;
use crate::dialect::RegexSyntax;
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::query_limits::allow_value;
use crate::functions::scalar::{Blob, Overload, ScalarOutput, read, scalar};
use crate::functions::types::TEXT;

/// The longest text that a function may build, in bytes.
const LONGEST: usize = 1 << 30;

/// The texts that are not NULL, with `separator` between them.
pub fn join(separator: Expr, texts: Vec<Expr>) -> Expr {
    Kernel::JoinTexts.apply([vec![separator], texts].concat(), TEXT)
}

pub fn run_join(call: &KernelCall) -> Result<ArrayRef> {
    String::collect(call.rows, &mut |row| {
        let texts = call.args[1..]
            .iter()
            .filter_map(|text| read::<&str>(text, row));
        Ok(read::<&str>(&call.args[0], row)
            .map(|separator| texts.collect::<Vec<_>>().join(separator)))
    })
}

/// `||`, which checks the size of its result against the memory limit first.
pub fn concatenate(left: Expr, right: Expr) -> Expr {
    Kernel::ConcatenateTexts.apply(vec![left, right], TEXT)
}

pub fn run_concatenate(call: &KernelCall) -> Result<ArrayRef> {
    let sides = call.arrays()?;
    allow_value(
        sides
            .iter()
            .flat_map(|side| side.as_string_view().lengths())
            .map(|length| length as usize)
            .sum(),
    )?;
    Ok(concat_elements_dyn(&sides[0], &sides[1])?)
}

pub fn strip_accents(text: &str) -> Result<String> {
    let decomposed = DecomposingNormalizer::new_nfd().normalize(text);
    let bare = regex(r"\p{M}", "", RegexSyntax::Re2)?.replace_all(&decomposed, "");
    Ok(ComposingNormalizer::new_nfc().normalize(&bare).into_owned())
}

pub fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The characters from offset `start` up to `end`, as far as there are any.
pub fn between(text: &str, start: i64, end: i64) -> &str {
    let offset = |text: &str, count: i64| {
        let count = usize::try_from(count).unwrap_or(0).min(text.len());
        if text.as_bytes()[..count].is_ascii() {
            count
        } else {
            text.char_indices()
                .nth(count)
                .map_or(text.len(), |(at, _)| at)
        }
    };
    let rest = &text[offset(text, start)..];
    &rest[..offset(rest, end.saturating_sub(start.max(0)))]
}

/// A negative start counts from the end, and a negative count goes backward.
fn duckdb_substring(text: &str, start: i64, count: i64) -> &str {
    let start = if start < 0 {
        length(text) + start
    } else {
        start - 1
    };
    let end = start.saturating_add(count);
    between(text, start.min(end), start.max(end))
}

fn postgres_substring(text: &str, start: i64, count: i64) -> Result<&str> {
    if count < 0 {
        return Err(failure("a substring cannot have a negative length"));
    }
    Ok(between(
        text,
        start.saturating_sub(1),
        start.saturating_sub(1).saturating_add(count),
    ))
}

fn checked_size(count: i64, each: usize) -> Result<usize> {
    let count = usize::try_from(count).unwrap_or(0);
    if count.saturating_mul(each) > LONGEST {
        return Err(failure("the text would be longer than 1 GB"));
    }
    allow_value(count * each)?;
    Ok(count)
}

fn pad(text: &str, width: i64, fill: &str, left: bool) -> Result<String> {
    let text = between(text, 0, width);
    let padding: String = fill
        .chars()
        .cycle()
        .take(checked_size(width.saturating_sub(length(text)), 4)?)
        .collect();
    Ok(if left {
        padding + text
    } else {
        text.to_owned() + &padding
    })
}

/// An empty separator splits into characters.
fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    if separator.is_empty() && !text.is_empty() {
        return text.split_inclusive(|_| true).collect();
    }
    if text.is_empty() {
        vec![text]
    } else {
        text.split(separator).collect()
    }
}

/// A negative position counts from the end.
fn nth<'t>(parts: &[&'t str], position: i64) -> &'t str {
    let index = if position < 0 {
        parts.len() as i64 + position
    } else {
        position - 1
    };
    usize::try_from(index)
        .ok()
        .and_then(|index| parts.get(index))
        .copied()
        .unwrap_or_default()
}

fn postgres_split<'t>(text: &'t str, separator: Option<&str>) -> Vec<&'t str> {
    match separator {
        _ if text.is_empty() => Vec::new(),
        Some("") => vec![text],
        _ => split(text, separator.unwrap_or_default()),
    }
}

fn translate(text: &str, from: &str, to: &str) -> String {
    text.chars()
        .filter_map(|ch| {
            from.chars()
                .position(|known| known == ch)
                .map_or(Some(ch), |index| to.chars().nth(index))
        })
        .collect()
}

fn overlay(text: &str, with: &str, start: i64, count: i64) -> Result<String> {
    let before = postgres_substring(text, 1, start.saturating_sub(1))?;
    Ok([
        before,
        with,
        between(text, (start - 1).saturating_add(count), i64::MAX),
    ]
    .concat())
}

/// As `substring`, but counted in what a reader sees as one character.
fn graphemes(text: &str, start: i64, count: i64) -> String {
    let all: Vec<&str> = text.graphemes(true).collect();
    let start = if start < 0 {
        (all.len() as i64 + start).max(0)
    } else {
        start - 1
    };
    let end = start.saturating_add(count);
    let [start, end] =
        [start.min(end), start.max(end)].map(|at| at.clamp(0, all.len() as i64) as usize);
    all[start..end].concat()
}

/// A negative count says how many to leave out.
fn graphemes_kept(text: &str, count: i64) -> i64 {
    let length = text.graphemes(true).count() as i64;
    if count < 0 {
        (length + count).max(0)
    } else {
        count.min(length)
    }
}

/// A bar of blocks, to an eighth of a character, padded to the width.
fn bar(value: f64, least: f64, most: f64, width: f64) -> Result<String> {
    if !(1.0..=1000.0).contains(&width) {
        return Err(failure("the width of a bar must be from 1 to 1000"));
    }
    let filled = if value <= least {
        0.0
    } else if value >= most {
        width
    } else {
        width * (value - least) / (most - least)
    };
    let eighths = (filled * 8.0) as usize;
    let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    Ok(format!("{bar:0$}", width as usize))
}

/// DuckDB trims every kind of space, but no tab or line break.
fn is_space(ch: char) -> bool {
    ch.is_whitespace() && !ch.is_control() && !matches!(ch, '\u{2028}' | '\u{2029}')
}

pub fn overloads() -> Vec<Overload> {
    [measuring(), similarity::overloads(), cutting(), building()]
        .into_iter()
        .flatten()
        .collect()
}

fn measuring() -> Vec<Overload> {
    vec![
        scalar!(
            "length, len, char_length, character_length",
            |text: &str| -> i64 { length(text) }
        ),
        scalar!("octet_length, strlen", |text: &str| -> i64 {
            text.len() as i64
        }),
        scalar!("octet_length, length", |bytes: &[u8]| -> i64 {
            bytes.len() as i64
        }),
        scalar!("bit_length", |text: &str| -> i64 { text.len() as i64 * 8 }),
        scalar!("strpos, instr, position", |text: &str, part: &str| -> i64 {
            text.find(part).map_or(0, |at| length(&text[..at]) + 1)
        }),
        scalar!("contains", |text: &str, part: &str| -> bool {
            text.contains(part)
        })
        .duckdb(),
        scalar!("starts_with, prefix", |text: &str, part: &str| -> bool {
            text.starts_with(part)
        }),
        scalar!("ends_with, suffix", |text: &str, part: &str| -> bool {
            text.ends_with(part)
        })
        .duckdb(),
        scalar!("ascii", |text: &str| -> i32 {
            text.chars().next().map_or(0, |ch| ch as i32)
        }),
        scalar!("unicode, ord", |text: &str| -> i32 {
            text.chars().next().map_or(-1, |ch| ch as i32)
        })
        .duckdb(),
    ]
}

fn cutting() -> Vec<Overload> {
    vec![
        scalar!("substring, substr", |text: &str, start: i64| -> &str {
            duckdb_substring(text, start, u32::MAX.into())
        })
        .duckdb(),
        scalar!("substring, substr", |text: &str,
                                      start: i64,
                                      count: i64|
         -> &str {
            duckdb_substring(text, start, count)
        })
        .duckdb(),
        scalar!("substring, substr", |text: &str, start: i64| -> &str {
            between(text, start.saturating_sub(1), i64::MAX)
        })
        .postgres(),
        scalar!("substring, substr", |text: &str,
                                      start: i64,
                                      count: i64|
         -> &str {
            postgres_substring(text, start, count)?
        })
        .postgres(),
        scalar!(
            "array_extract, list_extract, list_element",
            |text: &str, position: i64| -> &str { duckdb_substring(text, position, 1) }
        )
        .duckdb(),
        scalar!("array_slice, list_slice", |text: &str,
                                            first: i64,
                                            last: i64|
         -> &str {
            between(
                text,
                if first < 0 {
                    length(text) + first
                } else {
                    first - 1
                },
                if last < 0 {
                    length(text) + last + 1
                } else {
                    last
                },
            )
        })
        .duckdb(),
        scalar!("left", |text: &str, count: i64| -> &str {
            between(
                text,
                0,
                if count < 0 {
                    length(text) + count
                } else {
                    count
                },
            )
        }),
        scalar!("right", |text: &str, count: i64| -> &str {
            between(
                text,
                if count < 0 {
                    count.saturating_neg()
                } else {
                    length(text) - count
                },
                i64::MAX,
            )
        }),
        scalar!("trim", |text: &str| -> &str { text.trim_matches(is_space) }).duckdb(),
        scalar!("ltrim", |text: &str| -> &str {
            text.trim_start_matches(is_space)
        })
        .duckdb(),
        scalar!("rtrim", |text: &str| -> &str {
            text.trim_end_matches(is_space)
        })
        .duckdb(),
        scalar!("trim, btrim", |text: &str| -> &str {
            text.trim_matches(' ')
        })
        .postgres(),
        scalar!("ltrim", |text: &str| -> &str {
            text.trim_start_matches(' ')
        })
        .postgres(),
        scalar!("rtrim", |text: &str| -> &str { text.trim_end_matches(' ') }).postgres(),
        scalar!("trim, btrim", |text: &str, set: &str| -> &str {
            text.trim_matches(|ch| set.contains(ch))
        }),
        scalar!("ltrim", |text: &str, set: &str| -> &str {
            text.trim_start_matches(|ch| set.contains(ch))
        }),
        scalar!("rtrim", |text: &str, set: &str| -> &str {
            text.trim_end_matches(|ch| set.contains(ch))
        }),
        scalar!("split_part", |text: &str,
                               separator: &str,
                               position: i64|
         -> &str {
            nth(&split(text, separator), position)
        })
        .duckdb(),
        scalar!("split_part", |text: &str,
                               separator: &str,
                               position: i64|
         -> &str {
            if position == 0 {
                return Err(failure("the position given to split_part cannot be 0"));
            }
            nth(&postgres_split(text, Some(separator)), position)
        })
        .postgres(),
        scalar!(
            "string_split, str_split, split, string_to_array",
            |text: &str, separator: Option<&str>| -> Vec<&str> {
                separator.map_or_else(|| vec![text], |separator| split(text, separator))
            }
        )
        .duckdb(),
        scalar!("string_to_array", |text: &str,
                                    separator: Option<&str>|
         -> Vec<&str> {
            postgres_split(text, separator)
        })
        .postgres(),
        scalar!("string_to_array", |text: &str,
                                    separator: Option<&str>,
                                    null: Option<&str>|
         -> Vec<Option<&str>> {
            postgres_split(text, separator)
                .into_iter()
                .map(|part| (Some(part) != null).then_some(part))
                .collect()
        })
        .postgres(),
        scalar!("without trailing zeros", |text: &str| -> &str {
            if text.contains('.') {
                text.trim_end_matches('0').trim_end_matches('.')
            } else {
                text
            }
        }),
    ]
}

fn building() -> Vec<Overload> {
    vec![
        scalar!("replace", |text: &str, from: &str, to: &str| -> String {
            if from.is_empty() {
                text.to_owned()
            } else {
                text.replace(from, to)
            }
        }),
        scalar!("translate", |text: &str, from: &str, to: &str| -> String {
            translate(text, from, to)
        }),
        scalar!("nfc_normalize", |text: &str| -> String {
            ComposingNormalizer::new_nfc().normalize(text).into_owned()
        })
        .duckdb(),
        scalar!("strip_accents", |text: &str| -> String {
            strip_accents(text)?
        })
        .duckdb(),
        scalar!("reverse", |text: &str| -> String {
            text.chars().rev().collect()
        })
        .postgres(),
        scalar!("reverse", |text: &str| -> String {
            text.graphemes(true).rev().collect()
        })
        .duckdb(),
        scalar!("length_grapheme", |text: &str| -> i64 {
            text.graphemes(true).count() as i64
        })
        .duckdb(),
        scalar!("substring_grapheme", |text: &str, start: i64| -> String {
            graphemes(text, start, i32::MAX.into())
        })
        .duckdb(),
        scalar!("substring_grapheme", |text: &str,
                                       start: i64,
                                       count: i64|
         -> String {
            graphemes(text, start, count)
        })
        .duckdb(),
        scalar!("left_grapheme", |text: &str, count: i64| -> String {
            graphemes(text, 1, graphemes_kept(text, count))
        })
        .duckdb(),
        scalar!("right_grapheme", |text: &str, count: i64| -> String {
            graphemes(
                text,
                -graphemes_kept(text, count),
                graphemes_kept(text, count),
            )
        })
        .duckdb(),
        scalar!("bar", |x: f64, least: f64, most: f64| -> String {
            bar(x, least, most, 80.0)?
        })
        .duckdb(),
        scalar!("bar", |x: f64,
                        least: f64,
                        most: f64,
                        width: f64|
         -> String { bar(x, least, most, width)? })
        .duckdb(),
        scalar!("array_slice, list_slice", |bytes: &[u8],
                                            first: i64,
                                            last: i64|
         -> &[u8] {
            let from_start = |at: i64| {
                if at < 0 {
                    bytes.len() as i64 + at + 1
                } else {
                    at
                }
            };
            let [start, end] = [from_start(first) - 1, from_start(last)]
                .map(|at| at.clamp(0, bytes.len() as i64) as usize);
            bytes.get(start..end).unwrap_or_default()
        })
        .duckdb(),
        scalar!("repeat", |text: &str, count: i64| -> String {
            text.repeat(checked_size(count, text.len())?)
        }),
        scalar!("lpad", |text: &str, width: i64, fill: &str| -> String {
            pad(text, width, fill, true)?
        }),
        scalar!("rpad", |text: &str, width: i64, fill: &str| -> String {
            pad(text, width, fill, false)?
        }),
        scalar!("lpad", |text: &str, width: i64| -> String {
            pad(text, width, " ", true)?
        })
        .postgres(),
        scalar!("rpad", |text: &str, width: i64| -> String {
            pad(text, width, " ", false)?
        })
        .postgres(),
        scalar!("initcap", |text: &str| -> String { initcap(text) }).postgres(),
        scalar!("overlay", |text: &str, with: &str, start: i64| -> String {
            overlay(text, with, start, length(with))?
        })
        .postgres(),
        scalar!("overlay", |text: &str,
                            with: &str,
                            start: i64,
                            count: i64|
         -> String {
            overlay(text, with, start, count)?
        })
        .postgres(),
        scalar!("chr", |code: i64| -> String {
            u32::try_from(code)
                .ok()
                .and_then(char::from_u32)
                .ok_or_else(|| failure(format!("{code} is no character")))?
                .to_string()
        }),
        scalar!("||", |left: &[u8], right: &[u8]| -> Blob {
            Blob([left, right].concat())
        }),
    ]
}
