//! What a column's values say about its type, and about how the file spells numbers and dates.

use super::records::CsvLayout;
use crate::error::{Error, Result};
use crate::model::Type;
use crate::sources::dates::{DateOrder, ParsedTime, names_month, read_time, starts_with_year};
use crate::sources::numbers::{DigitCounts, Number, NumberMarks, is_non_finite};

/// Every reading is possible until a value rules it out.
#[derive(Clone, Debug)]
pub struct ColumnEvidence {
    pub seen: bool,
    boolean: bool,
    time: bool,
    numbers: Vec<(NumberMarks, DigitCounts)>,
    /// A value has a leading zero, so the column is text unless its type is declared.
    padded: bool,
    orders: Vec<DateOrder>,
    has_time: bool,
    has_offset: bool,
    pub names_months: bool,
    /// The first value that the remaining readings disagree on, with its line.
    disputed: Option<(u64, String)>,
}

/// How to read one column of one file.
#[derive(Clone, Copy, Debug)]
pub struct Spelling {
    pub marks: NumberMarks,
    pub order: DateOrder,
}

impl CsvLayout {
    fn possible_marks(&self) -> Vec<NumberMarks> {
        match (self.options.decimal, self.options.thousands) {
            // Spreadsheets that write decimal commas save with semicolons or tabs.
            (None, None) if matches!(self.delimiter, b';' | b'\t') => {
                vec![NumberMarks::POINT, NumberMarks::COMMA]
            }
            (None, None) => vec![NumberMarks::PLAIN],
            (Some(','), None) => vec![NumberMarks::COMMA],
            (decimal, group) => {
                vec![NumberMarks {
                    decimal: decimal.unwrap_or(if group == Some('.') { ',' } else { '.' }),
                    group,
                }]
            }
        }
    }

    pub fn moment(&self, text: &str, order: DateOrder) -> Option<ParsedTime> {
        let formats = [&self.options.timestamp_format, &self.options.date_format];
        let by_format = formats
            .into_iter()
            .flatten()
            .find_map(|format| ParsedTime::read_as(text, format));
        let has_format = formats.iter().any(|format| format.is_some());
        by_format.or_else(|| {
            ParsedTime::read(text, order).filter(|_| !has_format || starts_with_year(text))
        })
    }
}

impl ColumnEvidence {
    pub fn new(layout: &CsvLayout) -> Self {
        Self {
            seen: false,
            boolean: true,
            time: true,
            numbers: layout
                .possible_marks()
                .into_iter()
                .map(|marks| (marks, DigitCounts::default()))
                .collect(),
            padded: false,
            orders: DateOrder::ALL.to_vec(),
            has_time: false,
            has_offset: false,
            names_months: false,
            disputed: None,
        }
    }

    /// `text` is trimmed and not NULL.
    pub fn add(&mut self, text: &str, line: u64, layout: &CsvLayout) {
        self.seen = true;
        self.boolean = self.boolean
            && (text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"));
        self.time = self.time && read_time(text).is_some_and(|(_, offset)| offset.is_none());
        self.numbers.retain_mut(|(marks, digits)| {
            let Some(number) = Number::read(text, *marks) else {
                // In a seed, `NaN` is more likely pandas' word for NULL.
                digits.non_finite = is_non_finite(text) && !layout.options.is_seed;
                return digits.non_finite;
            };
            self.padded |= number.padded;
            digits.add(&number);
            true
        });
        let mut disputed = self.numbers.len() > 1 && text.contains(['.', ',']);
        let mut first: Option<ParsedTime> = None;
        self.orders.retain(|order| {
            let moment = if first.is_some() && starts_with_year(text) {
                first
            } else {
                layout.moment(text, *order)
            };
            disputed |= moment.is_some() && first.is_some() && moment != first;
            first = first.or(moment);
            moment.is_some()
        });
        self.has_time |= first.is_some_and(|moment| moment.has_time);
        self.has_offset |= first.is_some_and(|moment| moment.has_offset);
        self.names_months |= first.is_some() && !starts_with_year(text) && names_month(text);
        if disputed && self.disputed.is_none() {
            self.disputed = Some((line, text.to_owned()));
        }
    }

    pub fn digits(&self) -> Option<DigitCounts> {
        self.numbers
            .iter()
            .map(|(_, digits)| *digits)
            .reduce(DigitCounts::merge)
    }

    pub fn narrowest(&self) -> Type {
        match self.digits() {
            _ if !self.seen => Type::Unknown,
            _ if self.boolean => Type::Boolean,
            _ if !self.orders.is_empty() && self.has_offset => Type::TimestampTz,
            _ if !self.orders.is_empty() && self.has_time => Type::Timestamp,
            _ if !self.orders.is_empty() => Type::Date,
            Some(digits) if !self.padded => digits.narrowest(),
            _ if self.time => Type::Time,
            _ => Type::Text,
        }
    }

    pub fn is_typed(&self) -> bool {
        !matches!(self.narrowest(), Type::Text | Type::Unknown)
    }

    pub fn is_ambiguous(&self) -> bool {
        self.disputed.is_some() && (self.orders.len() > 1 || self.numbers.len() > 1)
    }

    /// Lets a column that can be read only one way decide for this one: a file has one author.
    pub fn learn_from(&mut self, other: &Self) {
        if let [(marks, digits)] = other.numbers[..]
            && digits.is_fractional()
            && self.numbers.iter().any(|(own, _)| *own == marks)
        {
            self.numbers.retain(|(own, _)| *own == marks);
        }
        let shared: Vec<DateOrder> = self
            .orders
            .iter()
            .copied()
            .filter(|order| other.orders.contains(order))
            .collect();
        if !shared.is_empty() {
            self.orders = shared;
        }
    }

    /// Fails where the values could mean two things and nothing says which.
    pub fn spelling(&self, column: &str, of: &Type, layout: &CsvLayout) -> Result<Spelling> {
        let marks = self
            .numbers
            .first()
            .map_or(layout.possible_marks()[0], |(marks, _)| *marks);
        let spelling = Spelling {
            marks,
            order: self.orders.first().copied().unwrap_or(DateOrder::Dmy),
        };
        let Some((line, value)) = self.disputed.as_ref().filter(|_| *of != Type::Text) else {
            return Ok(spelling);
        };
        let (readings, option, choices) = match (&self.orders[..], &self.numbers[..]) {
            ([first, second, ..], _) => (
                "two dates",
                "dateformat",
                [first, second].map(|order| order.format_for(value)),
            ),
            // With semicolons a comma is the decimal mark, and with tabs a point is, unless shown
            // otherwise.
            (_, [_, _]) if value.contains(',') && layout.delimiter == b';' => {
                return Ok(Spelling {
                    marks: NumberMarks::COMMA,
                    ..spelling
                });
            }
            (_, [_, _]) if value.contains('.') && layout.delimiter == b'\t' => return Ok(spelling),
            (_, [_, _]) => (
                "a fraction or thousands",
                "decimal_separator",
                [".".to_owned(), ",".to_owned()],
            ),
            _ => return Ok(spelling),
        };
        let hint = layout.options.spell(option, &format!("'{}'", choices[0]));
        let error = Error::invalid(format!(
            "`{value}` in the column `{column}` is ambiguous: it could be {readings}"
        ));
        Err(layout.file.error_at(
            *line,
            error.hint(format!("{hint}, or the same with '{}'", choices[1])),
        ))
    }
}
