//! PostgreSQL's templates for dates and times: `to_char`, `to_date` and `to_timestamp`.

use std::fmt::Write;

use datafusion::common::{DataFusionError, Result};

use super::calendar::*;
use super::strftime::TimeFields;
use crate::functions::cast::cursor::TextCursor;
use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};

/// The template's codes. Each comes before any shorter one that it starts with.
const CODES: [&str; 51] = [
    "A.M.", "P.M.", "AM", "PM", "AD", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY", "IY", "I",
    "J", "MI", "MM", "MONTH", "MON", "MS", "OF", "Q", "RM", "SSSSS", "SSSS", "SS", "TZH", "TZM",
    "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY", "Y",
];

enum TemplatePiece<'f> {
    Literal(&'f str),
    Code {
        code: &'static str,
        /// As the format has it, which decides the case of a name.
        written: &'f str,
        padded: bool,
        ordinal: Option<&'f str>,
    },
}

fn pieces(format: &str) -> Vec<TemplatePiece<'_>> {
    let mut cursor = TextCursor::new(format);
    let mut pieces = Vec::new();
    while let Some(first) = cursor.rest.chars().next() {
        if cursor.eat("\"") {
            let (quoted, rest) = cursor.rest.split_once('"').unwrap_or((cursor.rest, ""));
            pieces.push(TemplatePiece::Literal(quoted));
            cursor.rest = rest;
            continue;
        }
        let padded = !(cursor.eat("FM") | cursor.eat("TM"));
        let is_next = |code: &&str| {
            let written = cursor
                .rest
                .get(..code.len())
                .filter(|written| written.eq_ignore_ascii_case(code));
            written.is_some_and(|written| {
                written == *code
                    || written == code.to_lowercase()
                    || matches!(written, "Month" | "Mon" | "Day" | "Dy")
            })
        };
        let Some(code) = CODES.into_iter().find(is_next) else {
            if padded && !cursor.eat("FX") {
                pieces.push(TemplatePiece::Literal(&cursor.rest[..first.len_utf8()]));
                cursor.rest = &cursor.rest[first.len_utf8()..];
            }
            continue;
        };
        let (written, rest) = cursor.rest.split_at(code.len());
        let ordinal = rest
            .get(..2)
            .filter(|suffix| matches!(*suffix, "TH" | "th"));
        cursor.rest = &rest[ordinal.map_or(0, str::len)..];
        pieces.push(TemplatePiece::Code {
            code,
            written,
            padded,
            ordinal,
        });
    }
    pieces
}

pub fn ordinal_suffix(number: i64, written: &str) -> String {
    let suffix = match (number.unsigned_abs() % 100 / 10, number.unsigned_abs() % 10) {
        (1, _) | (_, 0 | 4..) => "th",
        (_, last) => ["st", "nd", "rd"][last as usize - 1],
    };
    in_case_of(written, suffix)
}

fn in_case_of(written: &str, name: &str) -> String {
    match (
        written.contains(char::is_uppercase),
        written.contains(char::is_lowercase),
    ) {
        (true, false) => name.to_uppercase(),
        (false, _) => name.to_lowercase(),
        (true, true) => name.to_owned(),
    }
}

/// What a template can show. An interval has no date.
struct TemplateValue {
    civil: (i64, i64, i64),
    time: Time,
    date: Option<Date>,
    zone: &'static str,
}

impl TemplateValue {
    fn from_timestamp(moment: Timestamp, zone: &'static str) -> Option<Self> {
        moment.is_finite().then(|| Self {
            civil: moment.date().civil(),
            time: moment.time(),
            date: Some(moment.date()),
            zone,
        })
    }

    /// The value of a numeric code, and the width that it is padded to.
    fn number(&self, code: &str) -> Option<(i64, usize)> {
        let (year, month, day) = self.civil;
        let ClockFields {
            hour,
            minute,
            second,
            micros,
        } = self.time.clock();
        let last_digits = |year: i64| {
            (
                if code.len() == 4 {
                    year
                } else {
                    year % 10_i64.pow(code.len() as u32)
                },
                code.len(),
            )
        };
        Some(match code {
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(year),
            "IYYY" | "IYY" | "IY" | "I" => last_digits(self.date?.iso_week().0),
            "CC" => ((year + 99) / 100, 2),
            "Q" => ((month + 2) / 3, 1),
            "MM" => (month, 2),
            "WW" => ((self.date?.day_of_year() + 6) / 7, 2),
            "IW" => (self.date?.iso_week().1, 2),
            "W" => ((day + 6) / 7, 1),
            "DDD" => (self.date?.day_of_year(), 3),
            "IDDD" => (
                (self.date?.iso_week().1 - 1) * 7 + self.date?.iso_weekday(),
                3,
            ),
            "DD" => (day, 2),
            "D" => (self.date?.weekday() + 1, 1),
            "ID" => (self.date?.iso_weekday(), 1),
            "J" => (i64::from(self.date?.0) + 2_440_588, 1),
            "HH24" => (hour, 2),
            "HH12" | "HH" => ((hour + 11) % 12 + 1, 2),
            "MI" => (minute, 2),
            "SS" => (second, 2),
            "SSSS" | "SSSSS" => (self.time.0 / SECOND, 1),
            "MS" => (micros / 1000, 3),
            "US" => (micros, 6),
            _ => {
                let digits: u32 = code.strip_prefix("FF")?.parse().ok()?;
                (micros / 10_i64.pow(6 - digits), digits as usize)
            }
        })
    }

    /// The value of a code that shows a word, and the width that it is padded to.
    fn name(&self, code: &str) -> Option<(&str, usize)> {
        const ROMAN: [&str; 12] = [
            "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII",
        ];
        let morning = self.time.0 % DAY < 12 * HOUR;
        Some(match code {
            "MONTH" => (self.date?.month_name(), 9),
            "MON" => (&self.date?.month_name()[..3], 0),
            "DAY" => (self.date?.day_name(), 9),
            "DY" => (&self.date?.day_name()[..3], 0),
            "RM" => (ROMAN[self.date?.month() as usize - 1], 4),
            "AM" | "PM" => (if morning { "AM" } else { "PM" }, 0),
            "A.M." | "P.M." => (if morning { "A.M." } else { "P.M." }, 0),
            "AD" | "BC" => (if self.civil.0 > 0 { "AD" } else { "BC" }, 0),
            "TZ" => (self.zone, 0),
            "OF" | "TZH" => ("+00", 0),
            "TZM" => ("00", 0),
            _ => return None,
        })
    }

    fn show(&self, format: &str) -> Result<String> {
        let mut out = String::new();
        for piece in pieces(format) {
            match piece {
                TemplatePiece::Literal(text) => out.push_str(text),
                TemplatePiece::Code {
                    code,
                    written,
                    padded,
                    ordinal,
                } => {
                    if let Some((number, width)) = self.number(code) {
                        let is_fraction = matches!(code, "MS" | "US") || code.starts_with("FF");
                        _ = write!(
                            out,
                            "{number:00$}",
                            if padded || is_fraction {
                                width + usize::from(number < 0)
                            } else {
                                1
                            }
                        );
                        out.extend(ordinal.map(|written| ordinal_suffix(number, written)));
                    } else {
                        let (name, width) = self.name(code).ok_or_else(|| unsupported(written))?;
                        _ = write!(
                            out,
                            "{:1$}",
                            in_case_of(written, name),
                            if padded { width } else { 0 }
                        );
                    }
                }
            }
        }
        Ok(out)
    }
}

fn unsupported(code: &str) -> DataFusionError {
    failure(format!(
        "the template pattern {code} is not supported for this value"
    ))
}

/// Separators need not match, and a number is as long as its digits run, unless another number
/// follows at once.
fn read(text: &str, format: &str) -> Option<Result<TimeFields>> {
    let mut fields = TimeFields::default();
    let mut cursor = TextCursor::new(text);
    let pieces = pieces(format);
    for (index, piece) in pieces.iter().enumerate() {
        if cursor.rest.is_empty() {
            break;
        }
        let next_code = match pieces.get(index + 1) {
            Some(TemplatePiece::Code { code, .. }) => Some(*code),
            _ => None,
        };
        let (code, ordinal) = match piece {
            TemplatePiece::Code { code, ordinal, .. } => (*code, ordinal),
            TemplatePiece::Literal(literal) => {
                skip_literal(&mut cursor, literal, next_code == Some("TZH"));
                continue;
            }
        };
        cursor.skip_spaces();
        let packed = next_code.is_some_and(|code| !code.starts_with("MON"));
        let mut number = |width: usize| cursor.number(if packed { width } else { 9 });
        match code {
            "YYYY" | "IYYY" => fields.year = Some(number(4)?),
            "YY" | "IY" => fields.year = Some(full_year(number(2)?)),
            "MM" => fields.month = Some(number(2)?),
            "DD" => fields.day = Some(number(2)?),
            "DDD" => fields.day_of_year = Some(number(3)?),
            "WW" => fields.day_of_year = Some(number(2)? * 7 - 6),
            "IW" => fields.iso_week = Some(number(2)?),
            "ID" => fields.iso_weekday = Some(number(1)?),
            "Q" | "D" => _ = number(1)?,
            "HH24" => fields.hour = number(2)?,
            "HH12" | "HH" => {
                fields.hour = number(2)?;
                fields.afternoon.get_or_insert(false);
            }
            "MI" => fields.minute = number(2)?,
            "SS" => fields.micros += number(2)? * SECOND,
            "MS" | "US" | "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                fields.micros += cursor.fraction(true)
            }
            "MONTH" => fields.month = Some(cursor.month(false)?),
            "MON" => fields.month = Some(cursor.month(true)?),
            "DAY" | "DY" => _ = cursor.name(&WEEKDAYS)?,
            "AM" | "PM" | "A.M." | "P.M." => {
                let halves = ["am", "a.m.", "pm", "p.m."];
                fields.afternoon = Some(halves.iter().position(|half| cursor.eat(half))? > 1);
            }
            "TZH" => fields.offset = cursor.offset()?,
            // TZH has read the minutes too.
            "TZM" => {}
            _ => return Some(Err(unsupported(code))),
        }
        cursor.take_while(ordinal.map_or(0, str::len), u8::is_ascii_alphabetic);
    }
    Some(Ok(fields))
}

/// Skips at most one character for each of `literal`. A separator skips no letter or digit, and
/// nothing skips the sign of an offset.
fn skip_literal(cursor: &mut TextCursor, literal: &str, before_offset: bool) {
    for ch in literal.chars() {
        cursor.take_while(1, |byte| {
            (ch.is_alphanumeric() || !byte.is_ascii_alphanumeric())
                && !(before_offset && b"+-".contains(byte))
        });
    }
}

/// A year of two digits is one from 1970 to 2069.
fn full_year(year: i64) -> i64 {
    match year {
        ..70 => year + 2000,
        70..100 => year + 1900,
        _ => year,
    }
}

fn to_timestamp(text: &str, format: &str) -> Result<Timestamp> {
    let moment = read(text, format)
        .transpose()?
        .and_then(|fields| fields.timestamp(0));
    moment.ok_or_else(|| failure(format!("cannot read '{text}' with the format '{format}'")))
}

fn to_char(shown: Option<TemplateValue>, format: &str) -> Result<Option<String>> {
    match shown {
        Some(shown) if !format.is_empty() => shown.show(format).map(Some),
        _ => Ok(None),
    }
}

pub fn overloads() -> Vec<Overload> {
    let all = [
        scalar!("to_char", |moment: Timestamp,
                            format: &str|
         -> Option<String> {
            to_char(TemplateValue::from_timestamp(moment, ""), format)?
        }),
        scalar!("to_char", |moment: Instant,
                            format: &str|
         -> Option<String> {
            to_char(TemplateValue::from_timestamp(moment.0, "UTC"), format)?
        }),
        scalar!("to_char", |time: Time, format: &str| -> Option<String> {
            to_char(
                Some(TemplateValue {
                    civil: (0, 0, 0),
                    time,
                    date: None,
                    zone: "",
                }),
                format,
            )?
        }),
        scalar!("to_char", |span: SqlInterval,
                            format: &str|
         -> Option<String> {
            let civil = (
                i64::from(span.months) / 12,
                i64::from(span.months) % 12,
                span.days.into(),
            );
            to_char(
                Some(TemplateValue {
                    civil,
                    time: Time(span.micros),
                    date: None,
                    zone: "",
                }),
                format,
            )?
        }),
        scalar!("to_timestamp", |text: &str, format: &str| -> Instant {
            Instant(to_timestamp(text, format)?)
        }),
        scalar!("to_date", |text: &str, format: &str| -> Date {
            to_timestamp(text, format)?.date()
        }),
    ];
    all.map(Overload::postgres).into()
}
