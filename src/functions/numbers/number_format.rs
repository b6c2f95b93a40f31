//! PostgreSQL's templates for numbers: `to_char` and `to_number`.

use std::ops::Range;

use datafusion::common::Result;

use crate::functions::cast::cursor::TextCursor;
use crate::functions::cast::from_text;
use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};
use crate::functions::time::to_char::ordinal_suffix;

#[derive(Clone, Copy, PartialEq)]
enum NumberPiece<'f> {
    /// `0`, which shows even a leading zero, or `9`.
    Digit {
        forced: bool,
    },
    Point,
    Group,
    /// What `S`, `MI` or `SG` shows for a positive and for a negative number.
    Sign(&'static str, &'static str),
    /// `PR`
    Brackets,
    Ordinal(&'f str),
    Literal(&'f str),
}

struct NumberTemplate<'f> {
    pieces: Vec<NumberPiece<'f>>,
    compact: bool,
    /// Whether an `S` before the digits moves up to the first one shown.
    leading_sign: bool,
}

impl NumberTemplate<'_> {
    /// What stands for a digit or a sign that is not shown.
    fn blank(&self) -> &'static str {
        if self.compact { "" } else { " " }
    }

    /// The sign before the first digit shown. It is empty if the template has a place for a sign.
    fn floating_sign(&self, is_negative: bool) -> &'static str {
        let is_sign = |piece: &NumberPiece| matches!(piece, NumberPiece::Sign(..));
        if self.pieces.iter().any(is_sign) {
            return "";
        }
        match is_negative {
            true if self.pieces.contains(&NumberPiece::Brackets) => "<",
            true => "-",
            false if self.leading_sign => "+",
            false => self.blank(),
        }
    }
}

fn parse(format: &str) -> Result<NumberTemplate<'_>> {
    if format.len() > 1000 {
        return Err(failure(
            "a number's template can have at most 1000 characters",
        ));
    }
    let mut cursor = TextCursor::new(format);
    let mut parsed = NumberTemplate {
        pieces: Vec::new(),
        compact: false,
        leading_sign: false,
    };
    while let Some(first) = cursor.rest.chars().next() {
        let rest = cursor.rest;
        let codes = [
            "FM", "MI", "PL", "SG", "PR", "TH", "RN", "EEEE", "V", "S", "9", "0", ".", "D", ",",
            "G", "L", "\"",
        ];
        let piece = match codes.into_iter().find(|code| cursor.eat(code)) {
            Some("FM") => {
                parsed.compact = true;
                continue;
            }
            Some("S")
                if !parsed
                    .pieces
                    .iter()
                    .any(|piece| matches!(piece, NumberPiece::Digit { .. })) =>
            {
                parsed.leading_sign = true;
                continue;
            }
            Some(digit @ ("9" | "0")) => NumberPiece::Digit {
                forced: digit == "0",
            },
            Some("." | "D") => NumberPiece::Point,
            Some("," | "G") => NumberPiece::Group,
            Some("S" | "SG") => NumberPiece::Sign("+", "-"),
            Some("MI") => NumberPiece::Sign(" ", "-"),
            Some("PR") => NumberPiece::Brackets,
            Some("TH") => NumberPiece::Ordinal(&rest[..2]),
            Some("L") => NumberPiece::Literal(" "),
            Some("\"") => {
                let (quoted, after) = cursor.rest.split_once('"').unwrap_or((cursor.rest, ""));
                cursor.rest = after;
                NumberPiece::Literal(quoted)
            }
            Some(code) => {
                return Err(failure(format!(
                    "the template pattern {code} is not supported"
                )));
            }
            None => {
                cursor.rest = &rest[first.len_utf8()..];
                NumberPiece::Literal(&rest[..first.len_utf8()])
            }
        };
        parsed.pieces.push(piece);
    }
    Ok(parsed)
}

/// For each digit in `pieces`, whether it is a `0`.
fn forced_digits(pieces: &[NumberPiece]) -> Vec<bool> {
    pieces
        .iter()
        .filter_map(|piece| {
            if let NumberPiece::Digit { forced } = piece {
                Some(*forced)
            } else {
                None
            }
        })
        .collect()
}

/// Which of `digits` are shown: all but leading zeros and, if `compact`, trailing ones. `whole` and
/// `fraction` say which places show even a zero.
fn shown_digits(digits: &[u8], whole: &[bool], fraction: &[bool], compact: bool) -> Range<usize> {
    let shows = |index: &usize| {
        digits[*index] != b'0' || *whole.iter().chain(fraction).nth(*index).unwrap_or(&false)
    };
    let point = whole.len();
    let width = point + fraction.len();
    let end = if compact {
        (point..width).rfind(shows).map_or(point, |last| last + 1)
    } else {
        width
    };
    let start = (0..point)
        .find(shows)
        .unwrap_or(point.saturating_sub(usize::from(end == point)));
    start..end
}

fn to_char(number: &str, format: &str) -> Result<String> {
    let template = parse(format)?;
    let pieces = &template.pieces;
    let point = pieces
        .iter()
        .position(|piece| *piece == NumberPiece::Point)
        .unwrap_or(pieces.len());
    let whole = forced_digits(&pieces[..point]);
    let fraction = forced_digits(&pieces[point..]);
    let value = i8::try_from(fraction.len())
        .ok()
        .and_then(|scale| from_text::decimal(number, scale));
    let value =
        value.ok_or_else(|| failure(format!("cannot show {number} with the format '{format}'")))?;

    let width = whole.len() + fraction.len();
    let mut digits = format!("{:0width$}", value.unsigned_abs()).into_bytes();
    if digits.len() > width {
        digits = vec![b'#'; width];
    }
    let shown = shown_digits(&digits, &whole, &fraction, template.compact);

    let blank = template.blank();
    let mut sign = Some(template.floating_sign(value < 0));
    let mut out = String::new();
    let mut index = 0;
    for &piece in pieces {
        match piece {
            NumberPiece::Digit { .. } | NumberPiece::Group
                if index < shown.start || piece == NumberPiece::Group && sign.is_some() =>
            {
                out.push_str(blank)
            }
            NumberPiece::Digit { .. } if index >= shown.end => {}
            NumberPiece::Digit { .. } => {
                out.push_str(sign.take().unwrap_or_default());
                out.push(char::from(digits[index]));
            }
            NumberPiece::Point => out.extend([sign.take().unwrap_or_default(), "."]),
            NumberPiece::Group => out.push(','),
            NumberPiece::Sign(_, negative) if value < 0 => out.push_str(negative),
            NumberPiece::Sign(positive, _) => {
                out.push_str(if positive == " " { blank } else { positive })
            }
            NumberPiece::Brackets => out.push_str(if value < 0 { ">" } else { blank }),
            NumberPiece::Ordinal(written) if value >= 0 && fraction.is_empty() => {
                out.push_str(&ordinal_suffix((value % 100) as i64, written))
            }
            NumberPiece::Ordinal(_) => {}
            NumberPiece::Literal(text) => out.push_str(text),
        }
        index += usize::from(matches!(piece, NumberPiece::Digit { .. }));
    }
    Ok(out)
}

/// The number in `text`, as a cast reads it. Each digit of the template takes one character.
fn to_number(text: &str, format: &str) -> Result<String> {
    let mut chars = text.trim_start().chars().peekable();
    let mut digits = String::new();
    for piece in parse(format)?.pieces {
        match piece {
            NumberPiece::Digit { .. } => {
                while chars.next_if(|ch| "+-< ".contains(*ch)).is_some() {}
                if chars.peek() != Some(&'.') {
                    digits.extend(chars.next().filter(char::is_ascii_digit));
                }
            }
            NumberPiece::Point => digits.extend(chars.next_if_eq(&'.')),
            NumberPiece::Group => _ = chars.next_if_eq(&','),
            _ => _ = chars.next_if(|ch| !ch.is_ascii_digit() && *ch != '.'),
        }
    }
    Ok(if text.contains(['-', '<']) {
        format!("-{digits}")
    } else {
        digits
    })
}

pub fn overloads() -> Vec<Overload> {
    vec![
        scalar!("number to_char", |number: &str, format: &str| -> String {
            to_char(number, format)?
        })
        .postgres(),
        scalar!("to_number", |text: &str, format: &str| -> String {
            to_number(text, format)?
        })
        .postgres(),
    ]
}
