//! Numbers as files spell them, and the narrowest type that keeps every whole digit of a column of
//! them.

use std::borrow::Cow;

use crate::model::Type;

/// A DOUBLE keeps any number of this many digits.
pub const DOUBLE_DIGITS: usize = 15;
pub const DECIMAL_DIGITS: usize = 38;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NumberMarks {
    pub decimal: char,
    /// What may stand between groups of three digits.
    pub group: Option<char>,
}

impl NumberMarks {
    pub const PLAIN: Self = Self {
        decimal: '.',
        group: None,
    };
    pub const POINT: Self = Self {
        decimal: '.',
        group: Some(','),
    };
    pub const COMMA: Self = Self {
        decimal: ',',
        group: Some('.'),
    };
}

pub struct Number<'t> {
    /// With a point and no groups.
    pub plain: Cow<'t, str>,
    whole_digits: usize,
    /// `None` if there is no decimal mark.
    scale: Option<usize>,
    exponent: bool,
    /// A leading zero or plus sign, as codes and phone numbers have, would be lost in a number.
    pub padded: bool,
}

impl<'t> Number<'t> {
    pub fn read(text: &'t str, marks: NumberMarks) -> Option<Self> {
        let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned
            .split_once(['e', 'E'])
            .map_or((unsigned, None), |(m, e)| (m, Some(e)));
        let exponent =
            exponent.map(|exponent| exponent.strip_prefix(['-', '+']).unwrap_or(exponent));
        let (whole, fraction) = mantissa
            .split_once(marks.decimal)
            .map_or((mantissa, None), |(w, f)| (w, Some(f)));
        let is_group_mark = |ch: char| {
            marks
                .group
                .is_some_and(|group| ch == group || ['\u{a0}', '\u{202f}'].contains(&ch))
        };
        let grouped = !digits(whole);
        let well_grouped = || {
            let mut groups = whole.split(is_group_mark);
            let leads = groups.next().is_some_and(|first| {
                (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0')
            });
            leads && groups.all(|group| group.len() == 3 && digits(group))
        };
        let has_digits = !whole.is_empty() || fraction.is_some_and(|fraction| !fraction.is_empty());
        let valid = has_digits
            && (!grouped || well_grouped())
            && fraction.is_none_or(digits)
            && exponent
                .is_none_or(|exponent| (1..=3).contains(&exponent.len()) && digits(exponent));
        if !valid {
            return None;
        }
        let plain = if grouped || (fraction.is_some() && marks.decimal != '.') {
            Cow::Owned(text.replace(is_group_mark, "").replace(marks.decimal, "."))
        } else {
            Cow::Borrowed(text)
        };
        Some(Self {
            plain,
            whole_digits: if grouped {
                whole.bytes().filter(u8::is_ascii_digit).count()
            } else {
                whole.len()
            },
            scale: fraction.map(str::len),
            exponent: exponent.is_some(),
            padded: (whole.len() > 1 && whole.starts_with('0'))
                || (text.starts_with('+') && fraction.is_none()),
        })
    }

    pub fn fits_bigint(&self) -> bool {
        self.scale.is_none()
            && !self.exponent
            && (self.whole_digits < 19 || self.plain.parse::<i64>().is_ok())
    }
}

/// As programs write the floats that have no digits.
pub fn is_non_finite(text: &str) -> bool {
    matches!(
        text.strip_prefix(['-', '+']).unwrap_or(text),
        "nan" | "NaN" | "inf" | "Inf" | "infinity" | "Infinity"
    )
}

/// What has been seen of a column in which every value is a number.
#[derive(Clone, Copy, Debug, Default)]
pub struct DigitCounts {
    whole: usize,
    scale: usize,
    fractional: bool,
    exponent: bool,
    beyond_bigint: bool,
    pub non_finite: bool,
}

impl DigitCounts {
    pub fn add(&mut self, number: &Number) {
        self.whole = self.whole.max(number.whole_digits);
        self.scale = self.scale.max(number.scale.unwrap_or(0));
        self.fractional |= number.scale.is_some() || number.exponent;
        self.exponent |= number.exponent;
        self.beyond_bigint |= !number.fits_bigint();
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            fractional: self.fractional || other.fractional,
            exponent: self.exponent || other.exponent,
            beyond_bigint: self.beyond_bigint || other.beyond_bigint,
            non_finite: self.non_finite || other.non_finite,
        }
    }

    pub fn is_fractional(self) -> bool {
        self.fractional
    }

    pub fn narrowest(self) -> Type {
        match self {
            Self {
                non_finite: true,
                whole: ..=DOUBLE_DIGITS,
                ..
            } => Type::Double,
            Self {
                non_finite: true, ..
            } => Type::Text,
            Self {
                beyond_bigint: false,
                ..
            } => Type::Int(64),
            Self {
                fractional: true,
                whole: ..=DOUBLE_DIGITS,
                ..
            } => Type::Double,
            Self {
                exponent: false,
                whole,
                scale,
                ..
            } if whole + scale <= DECIMAL_DIGITS => Type::Decimal(38, scale as i8),
            _ => Type::Text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_of(values: &[&str]) -> Type {
        let mut digits = DigitCounts::default();
        for value in values.iter() {
            digits.add(&Number::read(value, NumberMarks::PLAIN).unwrap());
        }
        digits.narrowest()
    }

    #[test]
    fn the_type_keeps_every_digit_of_a_big_integer() {
        assert_eq!(type_of(&["1", "-9223372036854775808"]), Type::Int(64));
        assert_eq!(type_of(&["1", "9223372036854775808"]), Type::Decimal(38, 0));
        assert_eq!(type_of(&["1", "2.5", "1e-7"]), Type::Double);
        assert_eq!(type_of(&["9007199254740993", "2.5"]), Type::Decimal(38, 1));
        assert_eq!(type_of(&[&"9".repeat(39)]), Type::Text);
    }

    #[test]
    fn groups_must_be_whole() {
        let read =
            |text| Number::read(text, NumberMarks::COMMA).map(|number| number.plain.into_owned());
        assert_eq!(read("-1.234.567,5").as_deref(), Some("-1234567.5"));
        for text in ["1.5", "0.123", "1.23,4", "", "-", ",", "1e", "1,2,3"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
