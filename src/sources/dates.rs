//! Dates and times as files spell them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

const MICROS_PER_DAY: i64 = 86_400_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// How to take a date of three numbers that does not start with a four-digit year.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// The `dateformat` that reads `example` in this order.
    pub fn format_for(self, example: &str) -> String {
        let date = example.split([' ', 'T']).next().unwrap_or(example);
        let year = if date
            .rsplit(['/', '-', '.'])
            .next()
            .is_some_and(|last| last.len() == 4)
        {
            "%Y"
        } else {
            "%y"
        };
        let parts = match self {
            Self::Dmy => ["%d", "%m", year],
            Self::Mdy => ["%m", "%d", year],
            Self::Ymd => [year, "%m", "%d"],
        };
        parts.join(date.matches(['/', '-', '.']).next().unwrap_or("/"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParsedTime {
    /// Since 1970, in UTC if an offset was given.
    pub micros: i64,
    pub has_time: bool,
    pub has_offset: bool,
}

impl ParsedTime {
    pub fn days(self) -> i32 {
        self.micros.div_euclid(MICROS_PER_DAY) as i32
    }

    fn new(date: Date, time: Option<(i64, Option<i64>)>) -> Self {
        let midnight = DateTime::from(date)
            .duration_since(jiff::civil::date(1970, 1, 1).into())
            .as_secs()
            * 1_000_000;
        let (micros, offset) = time.unwrap_or_default();
        Self {
            micros: midnight + micros - offset.unwrap_or(0) * 1_000_000,
            has_time: time.is_some(),
            has_offset: offset.is_some(),
        }
    }

    pub fn read(text: &str, order: DateOrder) -> Option<Self> {
        let (date, time) = split_time(text);
        let date = read_date(date, order)?;
        let time = match time {
            Some(time) => Some(read_time(time)?),
            None => None,
        };
        Some(Self::new(date, time))
    }

    /// Reads by a `strptime` format. One that covers only the date may be followed by a time.
    pub fn read_as(text: &str, format: &str) -> Option<Self> {
        let format = format.replace("%-", "%");
        let Ok(parsed) = BrokenDownTime::parse(&format, text) else {
            let (date, time) = split_time(text);
            return Some(Self::new(
                Date::strptime(&format, date).ok()?,
                Some(read_time(time?)?),
            ));
        };
        let micros = |time: Time| time.duration_since(Time::midnight()).as_micros() as i64;
        let time = parsed.hour().and(parsed.to_time().ok()).map(micros);
        Some(Self::new(
            parsed.to_date().ok()?,
            time.map(|time| (time, parsed.offset().map(|offset| offset.seconds().into()))),
        ))
    }
}

/// Whether the order can matter to this text at all.
pub fn starts_with_year(text: &str) -> bool {
    text.as_bytes()
        .get(..4)
        .is_some_and(|start| start.iter().all(u8::is_ascii_digit))
}

/// Whether a text that is a date has a word for its month.
pub fn names_month(text: &str) -> bool {
    split_time(text)
        .0
        .bytes()
        .any(|byte| byte.is_ascii_alphabetic())
}

fn split_time(text: &str) -> (&str, Option<&str>) {
    let before_time = text
        .find(':')
        .and_then(|colon| text[..colon].rfind([' ', 'T']));
    before_time.map_or((text, None), |gap| {
        (
            text[..gap].trim_end_matches([' ', ',']),
            Some(&text[gap + 1..]),
        )
    })
}

fn number(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    if !lengths.contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

fn read_date(text: &str, order: DateOrder) -> Option<Date> {
    let mut parts = text
        .split(['-', '/', '.', ' ', ','])
        .filter(|part| !part.is_empty());
    let (Some(a), Some(b), Some(c), None) =
        (parts.next(), parts.next(), parts.next(), parts.next())
    else {
        return None;
    };
    let named = |part: &str| {
        let lower = part.to_ascii_lowercase();
        MONTHS
            .iter()
            .position(|month| lower.len() >= 3 && month.starts_with(&lower))
            .map(|index| index as i64 + 1)
    };
    let small = |part: &str| number(part, 1..=2);
    let year = |part: &str| {
        number(part, 4..=4)
            .or_else(|| number(part, 2..=2).map(|year| year + if year < 69 { 2000 } else { 1900 }))
    };
    let (year, month, day) = if b.starts_with(char::is_alphabetic) {
        let (year_part, day) = if a.len() == 4 { (a, c) } else { (c, a) };
        (year(year_part)?, named(b)?, small(day)?)
    } else if a.starts_with(char::is_alphabetic) {
        (number(c, 4..=4)?, named(a)?, small(b)?)
    } else {
        let mark = text
            .get(a.len()..)?
            .chars()
            .next()
            .filter(|mark| ['-', '/', '.'].contains(mark))?;
        let is_short = a.len() != 4 && c.len() != 4;
        // Without a full year, only slashes or padded parts set a date apart from a version number
        // or a code.
        let plausible = !is_short || mark == '/' || [a, b, c].iter().all(|part| part.len() == 2);
        let alike =
            text.len() == a.len() + b.len() + c.len() + 2 && text.matches(mark).count() == 2;
        match order {
            _ if !plausible || !alike => return None,
            _ if a.len() == 4 => (year(a)?, small(b)?, small(c)?),
            DateOrder::Dmy => (year(c)?, small(b)?, small(a)?),
            // Where dots are used, the day comes first.
            DateOrder::Mdy if mark != '.' => (year(c)?, small(a)?, small(b)?),
            DateOrder::Ymd if is_short && mark != '.' => (year(a)?, small(b)?, number(c, 2..=2)?),
            _ => return None,
        }
    };
    Date::new(year as i16, month as i8, day as i8).ok()
}

/// Microseconds since midnight, and the offset from UTC in seconds if one is given.
pub fn read_time(text: &str) -> Option<(i64, Option<i64>)> {
    let clock_end = text
        .find(|ch: char| !ch.is_ascii_digit() && ch != ':' && ch != '.')
        .unwrap_or(text.len());
    let clock = &text[..clock_end];
    let suffix = text[clock_end..].trim_start();
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let mut parts = clock.split(':');
    let hour = number(parts.next()?, 1..=2)?;
    let minute = number(parts.next()?, 2..=2)?;
    let second = parts
        .next()
        .map_or(Some(0), |second| number(second, 2..=2))?;
    let micros = number(fraction, 1..=9)? * 10_i64.pow(9 - fraction.len() as u32) / 1000;
    let (hour, offset) = match suffix.to_ascii_uppercase().as_str() {
        "" => (hour, None),
        half @ ("AM" | "PM") if (1..=12).contains(&hour) => {
            (hour % 12 + if half == "PM" { 12 } else { 0 }, None)
        }
        "Z" | "UTC" => (hour, Some(0)),
        offset => {
            let digits = offset.strip_prefix(['+', '-'])?.replace(':', "");
            let (hours, minutes) = digits.split_at_checked(2)?;
            let seconds = number(hours, 2..=2)? * 3600
                + if minutes.is_empty() {
                    0
                } else {
                    number(minutes, 2..=2)? * 60
                };
            (
                hour,
                Some(if offset.starts_with('-') {
                    -seconds
                } else {
                    seconds
                }),
            )
        }
    };
    let valid = hour < 24 && minute < 60 && second < 60 && parts.next().is_none();
    valid.then_some((
        ((hour * 60 + minute) * 60 + second) * 1_000_000 + micros,
        offset,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(text: &str) -> Vec<String> {
        let mut found: Vec<String> = DateOrder::ALL
            .iter()
            .filter_map(|order| ParsedTime::read(text, *order))
            .map(|moment| {
                jiff::Timestamp::from_microsecond(moment.micros)
                    .unwrap()
                    .to_string()
            })
            .collect();
        found.dedup();
        found
    }

    #[test]
    fn common_spellings_have_one_reading() {
        for text in [
            "2026-03-04",
            "2026/3/4",
            "04.03.2026",
            "4 Mar 2026",
            "04-Mar-26",
            "March 4, 2026",
            "2026-03-04T01:00:00+01",
        ] {
            assert_eq!(readings(text), ["2026-03-04T00:00:00Z"], "{text}");
        }
        assert_eq!(readings("3/24/2026 1:05 PM"), ["2026-03-24T13:05:00Z"]);
        assert_eq!(
            readings("2026-03-04 10:11:12.5Z"),
            ["2026-03-04T10:11:12.5Z"]
        );
    }

    #[test]
    fn what_could_be_two_days_has_two_and_what_is_no_date_has_none() {
        assert_eq!(
            readings("03/04/2026"),
            ["2026-04-03T00:00:00Z", "2026-03-04T00:00:00Z"]
        );
        for text in [
            "1.2.10",
            "2026-02-30",
            "10 11 2026",
            "1-2/2026",
            "2026-03-04 25:00",
            "é:é",
            "-é-1-2",
            "Mayor 4, 2026",
        ] {
            assert!(readings(text).is_empty(), "{text}");
        }
    }
}
