//! DuckDB's `strftime` and `strptime`.

use std::fmt::Write;

use datafusion::common::{DataFusionError, Result};

use super::calendar::*;
use super::nanoseconds::Nanos;
use super::zones::duckdb_zone;
use crate::functions::cast::cursor::TextCursor;
use crate::functions::cast::time_from_text;
use crate::functions::kernel::failure;
use crate::functions::scalar::{Overload, scalar};

enum FormatPiece {
    Literal(char),
    /// The letter after `%`, and whether it is padded.
    Code(char, bool),
}

fn pieces(format: &str) -> impl Iterator<Item = FormatPiece> {
    let mut chars = format.chars().peekable();
    std::iter::from_fn(move || {
        let ch = chars.next()?;
        if ch != '%' {
            return Some(FormatPiece::Literal(ch));
        }
        let padded = chars.next_if_eq(&'-').is_none();
        Some(match chars.next().unwrap_or(' ') {
            '%' => FormatPiece::Literal('%'),
            code => FormatPiece::Code(code, padded),
        })
    })
}

/// What a code that stands for several is short for.
fn expansion(code: char) -> Option<&'static str> {
    match code {
        'c' => Some("%Y-%m-%d %H:%M:%S"),
        'x' | 'F' => Some("%Y-%m-%d"),
        'X' | 'T' => Some("%H:%M:%S"),
        _ => None,
    }
}

fn unknown_code(code: char) -> DataFusionError {
    failure(format!(
        "the date format %{code} is unknown or not supported"
    ))
}

/// `nanos` are those beyond the microseconds of `moment`.
fn strftime(moment: Timestamp, nanos: i64, format: &str, zone: &str) -> Result<String> {
    if !moment.is_finite() {
        return Ok(if moment.0 > 0 {
            "infinity"
        } else {
            "-infinity"
        }
        .to_owned());
    }
    let date = moment.date();
    let mut out = String::new();
    let (year, month, day) = date.civil();
    let ClockFields {
        hour,
        minute,
        second,
        micros,
    } = moment.time().clock();
    for piece in pieces(format) {
        let (code, padded) = match piece {
            FormatPiece::Literal(ch) => {
                out.push(ch);
                continue;
            }
            FormatPiece::Code(code, padded) => (code, padded),
        };
        let (number, width) = match code {
            'Y' => (year, if year < 0 { 1 } else { 4 }),
            'y' => (year.rem_euclid(100), 2),
            'G' => (date.iso_week().0, 4),
            'm' => (month, 2),
            'd' => (day, 2),
            'j' => (date.day_of_year(), 3),
            'H' => (hour, 2),
            'I' => ((hour + 11) % 12 + 1, 2),
            'M' => (minute, 2),
            'S' => (second, 2),
            'g' => (micros / 1000, 3),
            'f' => (micros, 6),
            'n' => (micros * 1000 + nanos, 9),
            'u' => (date.iso_weekday(), 1),
            'w' => (date.weekday(), 1),
            'V' => (date.iso_week().1, 2),
            'U' => ((date.day_of_year() + 6 - date.weekday()) / 7, 2),
            'W' => ((date.day_of_year() + 7 - date.iso_weekday()) / 7, 2),
            _ => {
                match code {
                    'a' => out.push_str(&date.day_name()[..3]),
                    'A' => out.push_str(date.day_name()),
                    'b' | 'h' => out.push_str(&date.month_name()[..3]),
                    'B' => out.push_str(date.month_name()),
                    'p' => out.push_str(if hour < 12 { "AM" } else { "PM" }),
                    'z' => out.push_str("+00"),
                    'Z' => out.push_str(zone),
                    _ => {
                        let expanded = expansion(code).ok_or_else(|| unknown_code(code))?;
                        out.push_str(&strftime(moment, nanos, expanded, zone)?);
                    }
                }
                continue;
            }
        };
        _ = write!(out, "{number:00$}", if padded { width } else { 1 });
    }
    Ok(out)
}

/// The fields of a time, as a format finds them in a text.
#[derive(Default)]
pub struct TimeFields {
    pub year: Option<i64>,
    pub month: Option<i64>,
    pub day: Option<i64>,
    pub day_of_year: Option<i64>,
    pub has_iso_year: bool,
    pub iso_week: Option<i64>,
    pub iso_weekday: Option<i64>,
    /// The number of the week, and the day on which weeks start, with 0 for Sunday. Week 1 starts
    /// on the first such day.
    pub week: Option<(i64, i64)>,
    pub hour: i64,
    pub afternoon: Option<bool>,
    pub minute: i64,
    pub micros: i64,
    pub offset: i64,
    pub zone: Option<jiff::tz::TimeZone>,
}

impl TimeFields {
    pub fn timestamp(&self, default_year: i64) -> Option<Timestamp> {
        if self.week.is_some() && (self.has_iso_year || self.day_of_year.is_some()) {
            return None;
        }
        let date = self.date(self.year.unwrap_or(default_year))?;
        let hour = match self.afternoon {
            Some(_) if !(1..=12).contains(&self.hour) => return None,
            Some(afternoon) => self.hour % 12 + if afternoon { 12 } else { 0 },
            None => self.hour,
        };
        if hour >= 24 || self.micros >= MINUTE {
            return None;
        }
        let time = Time::new(hour, self.minute, self.micros)?;
        let moment = date.at(time.0 - self.offset)?;
        Some(
            self.zone
                .as_ref()
                .map_or(moment, |zone| moment.to_utc(zone)),
        )
    }

    fn date(&self, year: i64) -> Option<Date> {
        // A day of the month overrules a week.
        let goes_by_week = self.day.is_none();
        if goes_by_week && let Some(week) = self.iso_week {
            if !(1..=53).contains(&week) {
                return None;
            }
            return Date::from_iso_week(year, week, self.iso_weekday.unwrap_or(1));
        }
        if let Some(day) = self.day_of_year {
            return Date::new(year, 1, 1)?
                .plus_days(day - 1)
                .ok()
                .filter(|date| date.year() == year);
        }
        if goes_by_week && let Some((week, first_day)) = self.week {
            let new_year = Date::new(year, 1, 1)?;
            let to_first_week = (first_day - new_year.weekday()).rem_euclid(7);
            let into_week = self
                .iso_weekday
                .map_or(0, |day| (day - first_day).rem_euclid(7));
            return new_year
                .plus_days(to_first_week + (week - 1) * 7 + into_week)
                .ok();
        }
        Date::new(year, self.month.unwrap_or(1), self.day.unwrap_or(1))
    }

    /// `None` if the text does not fit the format.
    fn read(&mut self, cursor: &mut TextCursor, format: &str) -> Option<Result<()>> {
        for piece in pieces(format) {
            match piece {
                FormatPiece::Literal(ch) if ch.is_whitespace() => cursor.skip_spaces(),
                FormatPiece::Literal(ch) => cursor.rest = cursor.rest.strip_prefix(ch)?,
                FormatPiece::Code('Y', _) => self.year = Some(cursor.number(4)?),
                FormatPiece::Code('G', _) => {
                    self.has_iso_year = true;
                    self.year = self.year.or(Some(cursor.number(4)?));
                }
                FormatPiece::Code('y', _) => {
                    let year = cursor.number(2)?;
                    self.year = Some(year + if year < 69 { 2000 } else { 1900 });
                }
                FormatPiece::Code('m', _) => self.month = Some(cursor.number(2)?),
                FormatPiece::Code('b' | 'h', _) => self.month = Some(cursor.month(true)?),
                FormatPiece::Code('B', _) => self.month = Some(cursor.month(false)?),
                FormatPiece::Code('d', _) => self.day = Some(cursor.number(2)?),
                FormatPiece::Code('j', _) => self.day_of_year = Some(cursor.number(3)?),
                FormatPiece::Code('U' | 'V' | 'W', _)
                    if self.week.is_some() || self.iso_week.is_some() =>
                {
                    return None;
                }
                FormatPiece::Code('V', _) => self.iso_week = Some(cursor.number(2)?),
                FormatPiece::Code(code @ ('U' | 'W'), _) => {
                    let week = cursor.number(2).filter(|week| *week <= 53)?;
                    self.week = Some((week, i64::from(code == 'W')));
                }
                FormatPiece::Code('w', _) => {
                    self.iso_weekday = Some((cursor.number(1).filter(|day| *day < 7)? + 6) % 7 + 1)
                }
                FormatPiece::Code('u', _) => self.iso_weekday = Some(cursor.number(1)?),
                FormatPiece::Code('a' | 'A', _) => _ = cursor.name(&WEEKDAYS)?,
                FormatPiece::Code('H', _) => self.hour = cursor.number(2)?,
                FormatPiece::Code('I', _) => {
                    self.hour = cursor.number(2).filter(|hour| (1..=12).contains(hour))?
                }
                FormatPiece::Code('p', _) if cursor.eat("pm") => self.afternoon = Some(true),
                FormatPiece::Code('p', _) if cursor.eat("am") => self.afternoon = Some(false),
                FormatPiece::Code('p', _) => return None,
                FormatPiece::Code('M', _) => self.minute = cursor.number(2)?,
                FormatPiece::Code('S', _) => self.micros += cursor.number(2)? * SECOND,
                FormatPiece::Code('g', _) => self.micros += read_fraction(cursor, 3)?,
                FormatPiece::Code('f', _) => self.micros += read_fraction(cursor, 6)?,
                FormatPiece::Code('n', _) => self.micros += read_fraction(cursor, 9)?,
                FormatPiece::Code('z', _) => self.offset = read_offset(cursor)?,
                FormatPiece::Code('Z', _) => self.read_zone(cursor)?,
                FormatPiece::Code(code, _) => match expansion(code) {
                    Some(format) => _ = self.read(cursor, format)?,
                    None => return Some(Err(unknown_code(code))),
                },
            }
        }
        Some(Ok(()))
    }

    fn read_zone(&mut self, cursor: &mut TextCursor) -> Option<()> {
        let name = cursor.take_while(64, |byte| {
            byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte)
        });
        let zone = duckdb_zone(name).ok()?;
        // An offset before the name overrules it.
        self.zone = if self.offset == 0 { Some(zone) } else { None };
        Some(())
    }
}

/// A fraction of a second of at most `width` digits, in microseconds.
fn read_fraction(cursor: &mut TextCursor, width: usize) -> Option<i64> {
    let digits = cursor.digits(width);
    if digits.is_empty() {
        return None;
    }
    Some(TextCursor::new(digits).fraction(true))
}

/// `Z`, or an offset whose digits come in pairs, such as `+01` or `-03:30`.
fn read_offset(cursor: &mut TextCursor) -> Option<i64> {
    if cursor.eat("Z") {
        return Some(0);
    }
    let ends_offset = |ch: char| !ch.is_ascii_digit() && ch != ':';
    let unsigned = cursor.rest.get(1..)?.split(ends_offset).next()?;
    if !unsigned.split(':').all(|digits| digits.len() % 2 == 0) {
        return None;
    }
    cursor.offset()
}

/// The time by the first format that fits.
fn try_strptime<'f>(
    text: &str,
    formats: impl IntoIterator<Item = &'f str>,
) -> Result<Option<Timestamp>> {
    for format in formats {
        let has_zone = || format.contains("%z") || format.contains("%Z");
        if let Some(moment) = time_from_text::special(text)
            && has_zone()
        {
            return Ok(moment.at(0));
        }
        let mut fields = TimeFields::default();
        let mut cursor = TextCursor::new(text.trim());
        let fits =
            fields.read(&mut cursor, format).transpose()?.is_some() && cursor.rest.is_empty();
        // Around New Year, `%V` counts in another year than `%Y`.
        let mixes_years = fields.iso_week.is_some()
            && fields.year.is_some()
            && !fields.has_iso_year
            && fields.day.is_none();
        if fits
            && !mixes_years
            && let Some(moment) = fields.timestamp(1900)
        {
            return Ok(Some(moment));
        }
    }
    Ok(None)
}

fn strptime(text: &str, formats: &[&str]) -> Result<Timestamp> {
    let moment = try_strptime(text, formats.iter().copied())?;
    moment.ok_or_else(|| {
        failure(format!(
            "cannot read '{text}' with the format '{}'",
            formats.join("' or '")
        ))
    })
}

pub fn overloads() -> Vec<Overload> {
    let all = [
        scalar!("strftime", |moment: Timestamp, format: &str| -> String {
            strftime(moment, 0, format, "")?
        }),
        scalar!("strftime", |moment: Instant, format: &str| -> String {
            strftime(moment.0, 0, format, "UTC")?
        }),
        scalar!("strftime", |moment: Nanos, format: &str| -> String {
            strftime(moment.rounded(), moment.rest(), format, "")?
        }),
        scalar!("strptime", |text: &str, format: &str| -> Timestamp {
            strptime(text, &[format])?
        }),
        scalar!("strptime", |text: &str,
                             formats: Vec<Option<&str>>|
         -> Timestamp {
            strptime(text, &formats.into_iter().flatten().collect::<Vec<_>>())?
        }),
        scalar!("try_strptime", |text: &str,
                                 format: &str|
         -> Option<Timestamp> {
            try_strptime(text, [format])?
        }),
        scalar!("try_strptime", |text: &str,
                                 formats: Vec<Option<&str>>|
         -> Option<Timestamp> {
            try_strptime(text, formats.into_iter().flatten())?
        }),
    ];
    all.map(Overload::duckdb).into()
}
