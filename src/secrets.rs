//! The values that came from the environment, which no plan, error or page may show.
//!
//! An error can quote a value wherever it is raised, so the list is the process's, and it only
//! grows.

use std::collections::{BTreeMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;

/// Each value, with the name that is shown in its place.
pub type Secrets = BTreeMap<String, String>;

static KNOWN: RwLock<Secrets> = RwLock::new(BTreeMap::new());

const NOT_SHOWN: &str = "(not shown)";

#[derive(Clone, Copy, PartialEq)]
enum TextKind {
    /// It may hold a short value by chance.
    Message,
    /// Variables of the environment were filled into it.
    FilledIn,
}

pub fn remember(value: &str, name: &str) {
    let value = value.trim();
    if !value.is_empty() && !KNOWN.read().contains_key(value) {
        KNOWN.write().insert(value.to_owned(), name.to_owned());
    }
}

pub fn are_any_known() -> bool {
    !KNOWN.read().is_empty()
}

/// False for values such as `eu`, `4` or a date, which a message may hold by chance.
pub fn is_distinctive(value: &str) -> bool {
    let letters = value.chars().filter(|ch| ch.is_alphabetic()).count();
    match letters {
        0 => value.len() >= 6 && value.chars().all(|ch| ch.is_ascii_digit()),
        _ if letters == value.chars().count() => letters >= 8,
        _ => value.len() >= 4,
    }
}

/// Hides the secrets in a message. A value that is not distinctive is hidden only between quotes.
pub fn hide(text: &str) -> String {
    replace(text, TextKind::Message, &mut Secrets::new())
}

/// Hides the secrets in text that the environment has filled in, where any match is the value.
pub fn hide_all(text: &str) -> String {
    replace(text, TextKind::FilledIn, &mut Secrets::new())
}

/// The secrets that `hide_all` would hide.
pub fn found_in(text: &str) -> Secrets {
    let mut found = Secrets::new();
    replace(text, TextKind::FilledIn, &mut found);
    found
}

/// Hides the secrets on both sides of a change, so that the sides still differ if they did.
pub fn hide_change(old: &str, new: &str) -> [String; 2] {
    let old_shown = hide_all(old);
    let new_shown = hide_all(new);
    if old != new && old_shown == new_shown {
        return [
            old_shown,
            format!("{} (another value)", new_shown.trim_end()),
        ];
    }
    // The old text may hold the same secret as it once was, or as it was written out.
    if new_shown != new && old_shown == old {
        return [NOT_SHOWN.to_owned(), new_shown];
    }
    [old_shown, new_shown]
}

/// Changes the letters and digits of each distinctive secret in the text. Its length and its
/// punctuation stay, so that a query can still cut it up as before.
pub fn disguise(text: &str) -> String {
    let other = |ch: char| match ch {
        '9' => '1',
        'z' => 'a',
        'Z' => 'A',
        _ if ch.is_alphanumeric() => char::from_u32(u32::from(ch) + 1).unwrap_or(ch),
        _ => ch,
    };
    let mut disguised = text.to_owned();
    for value in found_in(text)
        .into_keys()
        .filter(|value| is_distinctive(value))
    {
        disguised = disguised.replace(&value, &value.chars().map(other).collect::<String>());
    }
    disguised
}

/// Hides each word of `text` that none of the `harmless` texts has, and that names no secret.
pub fn hide_other_words(text: &str, harmless: &[String]) -> String {
    let is_break = |ch: char| !ch.is_alphanumeric();
    let known = KNOWN.read();
    let words = harmless
        .iter()
        .chain(known.values())
        .flat_map(|text| text.split(is_break));
    let words: HashSet<String> = words.map(str::to_lowercase).collect();
    let shown = |piece: &str| match piece.trim_end_matches(is_break) {
        word if word.is_empty() || words.contains(&word.to_lowercase()) => piece.to_owned(),
        word => format!("***{}", &piece[word.len()..]),
    };
    text.split_inclusive(is_break).map(shown).collect()
}

/// Puts `${NAME}` in the place of each secret, and adds those to `found`.
fn replace(text: &str, kind: TextKind, found: &mut Secrets) -> String {
    let known = KNOWN.read();
    if known.is_empty() {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    let mut rest = text;
    let mut quote = None;
    while let Some(next) = rest.chars().next() {
        let follows_word = shown.ends_with(char::is_alphanumeric);
        let matched = |(value, name)| {
            let length = spelling_at(rest, value)?;
            let is_whole_word = !follows_word && !rest[length..].starts_with(char::is_alphanumeric);
            let is_hidden = is_distinctive(value)
                || (is_whole_word && (kind == TextKind::FilledIn || quote.is_some()));
            is_hidden.then_some((length, value, name))
        };
        let length = if let Some(length) = placeholder_at(rest, &known) {
            shown += &rest[..length];
            length
        } else if let Some((length, value, name)) =
            known.iter().map(as_texts).filter_map(matched).max()
        {
            found.insert(value.to_owned(), name.to_owned());
            shown += &format!("${{{name}}}");
            length
        } else if kind == TextKind::Message
            && quote.is_none()
            && let Some((length, name)) = quoted_part_at(rest, &known)
        {
            shown += &format!("'${{{name}}}'");
            length
        } else {
            if quote == Some(next) {
                quote = None;
            } else if quote.is_none() && !follows_word && ['\'', '"', '`'].contains(&next) {
                quote = Some(next);
            }
            shown.push(next);
            next.len_utf8()
        };
        rest = &rest[length..];
    }
    shown
}

fn as_texts<'a>((value, name): (&'a String, &'a String)) -> (&'a str, &'a str) {
    (value, name)
}

/// The length of the value at the start of `text`, in any case, and as SQL or JSON may have escaped
/// it.
fn spelling_at(text: &str, value: &str) -> Option<usize> {
    spelled_at(text, value, true).or_else(|| spelled_at(text, value, false))
}

fn spelled_at(text: &str, value: &str, doubles_backslashes: bool) -> Option<usize> {
    let mut rest = text;
    for wanted in value.chars() {
        rest = match wanted {
            '\\' if doubles_backslashes => rest.strip_prefix(r"\\")?,
            '\'' if rest.starts_with(r"\'") => &rest[2..],
            '\t' if rest.starts_with(r"\t") => &rest[2..],
            '\r' if rest.starts_with(r"\r") => &rest[2..],
            '\'' if rest.starts_with("''") => &rest[2..],
            '"' if rest.starts_with("\\\"") => &rest[2..],
            '\n' if rest.starts_with("\\n") => &rest[2..],
            _ => rest.strip_prefix(|ch: char| ch.eq_ignore_ascii_case(&wanted))?,
        };
    }
    Some(text.len() - rest.len())
}

/// A quoted piece of a value, such as the password that a query has cut from a URL, or a quoted
/// encoding of one.
fn quoted_part_at<'k>(text: &str, known: &'k Secrets) -> Option<(usize, &'k str)> {
    let (part, _) = text.strip_prefix('\'')?.split_once('\'')?;
    if !is_distinctive(part) {
        return None;
    }
    // A whole value may hold a quote, so it is left to be matched as a whole.
    if known
        .keys()
        .any(|value| spelling_at(&text[1..], value).is_some())
    {
        return None;
    }
    let decoded = decodings(part);
    let is_encoded =
        |value: &str| is_distinctive(value) && decoded.iter().any(|text| text.contains(value));
    let (_, name) = known
        .iter()
        .find(|(value, _)| value.contains(part) || is_encoded(value))?;
    Some((part.len() + 2, name))
}

/// What a text stands for if it is part of a URL, or if one of its words is in Base64 or hex.
fn decodings(text: &str) -> Vec<String> {
    let from_hex = |word: &str| -> Option<Vec<u8>> {
        (0..word.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(word.get(at..at + 2)?, 16).ok())
            .collect()
    };
    let from_base64 = |word: &str| {
        STANDARD_NO_PAD
            .decode(word.replace('-', "+").replace('_', "/"))
            .ok()
    };
    let words = text.split(|ch: char| !ch.is_ascii_alphanumeric() && !"+/-_".contains(ch));
    let from_url =
        [text, &text.replace('+', " ")].map(|text| percent_decode_str(text).collect::<Vec<u8>>());
    let all = words
        .flat_map(|word| [from_hex(word), from_base64(word)])
        .flatten()
        .chain(from_url);
    all.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .filter(|decoded| decoded != text)
        .collect()
}

/// The length of a `${NAME}` at the start of `text`. It must stay as it is: text may be hidden
/// twice, and a name may hold its own value.
fn placeholder_at(text: &str, known: &Secrets) -> Option<usize> {
    let (name, _) = text.strip_prefix("${")?.split_once('}')?;
    known
        .values()
        .any(|known| known == name)
        .then_some(name.len() + 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_word_is_hidden_only_where_it_is_quoted() {
        remember("it's-0-secret", "KEY");
        remember("zq", "ZQ");
        assert_eq!(
            hide("xIT''S-0-SECRETx in zq, 'zq/a', 'zqa'"),
            "x${KEY}x in zq, '${ZQ}/a', 'zqa'"
        );
        assert_eq!(hide_all(&hide_all("zq")), "${ZQ}");
        remember(r#"a1\b"c'd"#, "PW");
        assert_eq!(
            hide(r#"a1\b"c'd a1\\b\"c'd a1\\b"c\'d"#),
            "${PW} ${PW} ${PW}"
        );
        remember("svc:Pa55w0rd@db", "URL");
        assert_eq!(
            hide("cannot convert 'Pa55w0rd' or 'svc'"),
            "cannot convert '${URL}' or 'svc'"
        );
        remember("ab12'cd", "QUOTED");
        assert_eq!(hide("'ab12''cd'"), "'${QUOTED}'");
        assert_eq!(hide_change("'older'", "'zq'"), [NOT_SHOWN, "'${ZQ}'"]);
    }

    #[test]
    fn an_encoded_value_is_hidden() {
        remember("k3y/w0rd", "WORD");
        for encoded in [
            "azN5L3cwcmQ=",
            "Basic YW5uOmszeS93MHJk",
            "6B33792F77307264",
            "to=k3y%2Fw0rd",
        ] {
            assert_eq!(
                hide(&format!("cannot convert '{encoded}'")),
                "cannot convert '${WORD}'"
            );
        }
        assert_eq!(
            hide("'in/k3y/w0rd.csv' or 'b3RoZXI='"),
            "'in/${WORD}.csv' or 'b3RoZXI='"
        );
    }
}
