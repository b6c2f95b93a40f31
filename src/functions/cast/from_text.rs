//! Numbers, booleans, blobs and nested values from the spellings that a cast accepts.

use super::cursor::TextCursor;
use crate::dialect::{BlobInput, Dialect};
use crate::functions::types::power_of_ten;

/// A number in units of 10^-`scale`, rounded half away from zero.
pub fn decimal(text: &str, scale: i8) -> Option<i128> {
    if scale == 0
        && let Ok(whole) = text.parse()
    {
        return Some(whole);
    }
    let mut cursor = TextCursor::new(text.trim());
    let negative = cursor.take_while(1, |byte| b"+-".contains(byte)) == "-";
    let whole = cursor.digits(usize::MAX);
    let fraction = if cursor.eat(".") {
        cursor.digits(usize::MAX)
    } else {
        ""
    };
    let exponent = if cursor.eat("e") {
        std::mem::take(&mut cursor.rest).parse::<i32>().ok()?
    } else {
        0
    };
    if !cursor.rest.is_empty() || whole.len() + fraction.len() == 0 {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut digits = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|digit| i128::from(digit - b'0'));
    let mut value = 0_i128;
    for digit in digits.by_ref().take(kept.max(0) as usize) {
        value = value.checked_mul(10)?.checked_add(digit)?;
    }
    let padding = kept - (whole.len() + fraction.len()) as i64;
    if padding > 38 && value != 0 {
        return None;
    }
    let rounds_up = kept >= 0 && digits.next().is_some_and(|digit| digit >= 5);
    let value = value
        .checked_mul(power_of_ten(padding))?
        .checked_add(rounds_up.into())?;
    Some(if negative { -value } else { value })
}

pub fn integer(text: &str, dialect: Dialect) -> Option<i128> {
    let text = text.trim();
    if let Ok(value) = text.parse::<i64>() {
        return Some(value.into());
    }
    match text.split_at_checked(2) {
        _ if !dialect.rules().input.loose_numbers => text.parse().ok(),
        Some(("0x" | "0X", digits)) => u64::from_str_radix(&digits.replace('_', ""), 16)
            .ok()
            .map(i128::from),
        Some(("0b" | "0B", digits)) => u64::from_str_radix(&digits.replace('_', ""), 2)
            .ok()
            .map(i128::from),
        _ => decimal(&without_separators(text)?, 0),
    }
}

/// DuckDB allows an underscore between two digits.
fn without_separators(text: &str) -> Option<String> {
    let digit_at = |index: Option<usize>| {
        index
            .and_then(|index| text.as_bytes().get(index))
            .is_some_and(u8::is_ascii_digit)
    };
    let placed = text
        .match_indices('_')
        .all(|(at, _)| digit_at(at.checked_sub(1)) && digit_at(Some(at + 1)));
    placed.then(|| text.replace('_', ""))
}

pub fn float<T: std::str::FromStr + Copy + Into<f64>>(text: &str, dialect: Dialect) -> Option<T> {
    let text = text.trim();
    let is_loose = dialect.rules().input.loose_numbers;
    let value: T = match text.parse() {
        Ok(value) => value,
        Err(_) if is_loose => without_separators(text)?.parse().ok()?,
        Err(_) => return None,
    };
    let overflowed = value.into().is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
    if overflowed && !is_loose {
        None
    } else {
        Some(value)
    }
}

pub fn boolean(text: &str, dialect: Dialect) -> Option<bool> {
    let abbreviated = dialect.rules().input.boolean_abbreviations;
    let text = if abbreviated { text.trim() } else { text };
    let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(&["true", "t", "1", "yes", "y"]) || abbreviated && among(&["on", "tr", "tru", "ye"]) {
        return Some(true);
    }
    if among(&["false", "f", "0", "no", "n"])
        || abbreviated && among(&["off", "of", "fa", "fal", "fals"])
    {
        return Some(false);
    }
    None
}

pub fn hexadecimal(digits: &str) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| {
        pair.iter().try_fold(0, |sum, digit| {
            Some(sum * 16 + char::from(*digit).to_digit(16)? as u8)
        })
    };
    digits.as_bytes().rchunks(2).rev().map(byte).collect()
}

pub fn blob(text: &str, dialect: Dialect) -> Option<Vec<u8>> {
    match (dialect.rules().input.blobs, text.strip_prefix("\\x")) {
        (BlobInput::HexOrPlain, Some(digits)) if digits.len() % 2 != 0 => None,
        (BlobInput::HexOrPlain, Some(digits)) => hexadecimal(digits),
        (BlobInput::Escapes, _) if text.is_ascii() => {
            let mut pieces = text.split('\\');
            let mut bytes = pieces.next()?.as_bytes().to_vec();
            for piece in pieces {
                let (digits, rest) = piece.strip_prefix('x')?.split_at_checked(2)?;
                bytes.extend(hexadecimal(digits)?.into_iter().chain(rest.bytes()));
            }
            Some(bytes)
        }
        (BlobInput::Escapes, _) => None,
        (BlobInput::HexOrPlain | BlobInput::Plain, _) => {
            Some(text.replace("\\\\", "\\").into_bytes())
        }
    }
}

/// Splits at each `separator` that is outside quotes and brackets.
fn split_outside(text: &str, separator: char, dialect: Dialect) -> Option<Vec<&str>> {
    let (opening, closing, quotes) = if dialect.rules().input.lists_in_braces {
        ("{", "}", "\"")
    } else {
        ("[{(", "]})", "\"'")
    };
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut depth = 0_usize;
    let mut quote = None;
    let mut escaped = false;
    for (at, ch) in text.char_indices() {
        match quote {
            _ if escaped => escaped = false,
            // Outside quotes, DuckDB escapes only a quote.
            _ if ch == '\\' => {
                escaped = quote.is_some()
                    || dialect.rules().input.lists_in_braces
                    || text[at + 1..].starts_with(['"', '\''])
            }
            Some(open) if ch == open => quote = None,
            Some(_) => {}
            None if quotes.contains(ch) => quote = Some(ch),
            None if opening.contains(ch) => depth += 1,
            None if closing.contains(ch) => depth = depth.checked_sub(1)?,
            None if ch == separator && depth == 0 => {
                pieces.push(text[start..at].trim());
                start = at + 1;
            }
            None => {}
        }
    }
    if !text.trim().is_empty() {
        pieces.push(text[start..].trim());
    }
    (depth == 0 && quote.is_none()).then_some(pieces)
}

/// An item without its quotes, which may stand around any part of it. `None` for NULL.
fn unquote(item: &str, dialect: Dialect) -> Option<String> {
    if item.starts_with(['[', '{', '(']) {
        return Some(item.to_owned());
    }
    let is_quote = |ch: char| ch == '"' || ch == '\'' && !dialect.rules().input.lists_in_braces;
    let mut text = String::new();
    let mut open = None;
    let mut chars = item.chars().peekable();
    while let Some(ch) = chars.next() {
        match open {
            _ if ch == '\\' => text.push(
                chars
                    .next_if(|next| open.is_some() || "\"'".contains(*next))
                    .unwrap_or(ch),
            ),
            Some(quote) if ch == quote => open = None,
            None if is_quote(ch) => open = Some(ch),
            _ => text.push(ch),
        }
    }
    (!item.eq_ignore_ascii_case("null")).then_some(text)
}

/// The elements of `[a, b]`, or of `{a,b}` in PostgreSQL.
pub fn list(text: &str, dialect: Dialect) -> Option<Vec<Option<String>>> {
    let (open, close) = if dialect.rules().input.lists_in_braces {
        ('{', '}')
    } else {
        ('[', ']')
    };
    let items = split_outside(
        text.trim().strip_prefix(open)?.strip_suffix(close)?,
        ',',
        dialect,
    )?;
    Some(
        items
            .into_iter()
            .map(|item| unquote(item, dialect))
            .collect(),
    )
}

/// The values of `(a, b)`.
pub fn row(text: &str, dialect: Dialect) -> Option<Vec<Option<String>>> {
    let items = split_outside(
        text.trim().strip_prefix('(')?.strip_suffix(')')?,
        ',',
        dialect,
    )?;
    // In PostgreSQL, a field that is left empty is NULL.
    let empty_is_null = dialect.rules().input.lists_in_braces;
    let value = |item: &str| {
        if item.is_empty() && empty_is_null {
            None
        } else {
            unquote(item, dialect)
        }
    };
    Some(items.into_iter().map(value).collect())
}

/// The entries of `{a: 1}` or `{a=1}`.
pub fn entries(
    text: &str,
    separator: char,
    dialect: Dialect,
) -> Option<Vec<(String, Option<String>)>> {
    let entry = |item: &str| {
        let key = *split_outside(item, separator, dialect)?.first()?;
        let value = item
            .get(key.len()..)?
            .trim_start()
            .strip_prefix(separator)?;
        Some((unquote(key, dialect)?, unquote(value.trim(), dialect)))
    };
    split_outside(
        text.trim().strip_prefix('{')?.strip_suffix('}')?,
        ',',
        dialect,
    )?
    .into_iter()
    .map(entry)
    .collect()
}
