//! Filling templates: DuckDB's `printf` and `format`, and PostgreSQL's `format`.

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use super::encodings::{quote_identifier, quote_literal};
use crate::dialect::Dialect;
use crate::functions::cast::cursor::TextCursor;
use crate::functions::cast::to_text;
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::scalar::{ScalarOutput, read};
use crate::functions::types::{TEXT, type_name};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TemplateSyntax {
    /// `%5.2f`
    Percent,
    /// `{:5.2f}`
    Braces,
    /// `%s`, `%I` and `%L`, of texts.
    Postgres,
}

/// How to show one value.
#[derive(Default)]
struct Placeholder {
    position: Option<usize>,
    fill: Option<char>,
    align: Option<char>,
    sign: &'static str,
    zeros: bool,
    width: usize,
    thousands: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

impl TemplateSyntax {
    pub fn expr(self, template: Expr, values: Vec<Expr>) -> Expr {
        Kernel::Fill { template: self }.apply([vec![template], values].concat(), TEXT)
    }

    pub fn run(self, call: &KernelCall) -> Result<ArrayRef> {
        String::collect(call.rows, &mut |row| {
            let values: Vec<_> = call.args[1..]
                .iter()
                .map(|arg| (&arg.values, arg.index(row)))
                .collect();
            let has_null = self != Self::Postgres
                && values
                    .iter()
                    .any(|(array, row)| to_text::is_null(array, *row));
            match read::<&str>(&call.args[0], row) {
                Some(template) if !has_null => self.fill(template, &values).map(Some),
                _ => Ok(None),
            }
        })
    }

    fn fill(self, template: &str, values: &[(&ArrayRef, usize)]) -> Result<String> {
        let mut out = String::new();
        let mut cursor = TextCursor::new(template);
        let mut next = 0;
        let marks: &[char] = if self == Self::Braces {
            &['{', '}']
        } else {
            &['%']
        };
        while let Some(at) = cursor.rest.find(marks) {
            let mark = &cursor.rest[at..=at];
            out.push_str(&cursor.rest[..at]);
            cursor.rest = &cursor.rest[at + 1..];
            if cursor.eat(mark) {
                out.push_str(mark);
                continue;
            }
            let placeholder = match self.read_placeholder(&mut cursor) {
                Some(placeholder) if mark != "}" => placeholder,
                _ => return Err(failure(format!("cannot read the format '{template}'"))),
            };
            let position = placeholder.position.unwrap_or(next);
            let (array, row) = values
                .get(position)
                .ok_or_else(|| failure(format!("too few values for the format '{template}'")))?;
            out.push_str(&self.show(&placeholder, array, *row)?);
            next = position + 1;
        }
        Ok(out + cursor.rest)
    }

    fn read_placeholder(self, cursor: &mut TextCursor) -> Option<Placeholder> {
        let mut placeholder = Placeholder::default();
        self.read_position_and_alignment(cursor, &mut placeholder)?;
        for flag in cursor
            .take_while(8, |byte| b"-+ 0,_'".contains(byte))
            .chars()
        {
            match flag {
                '-' if self != Self::Braces => placeholder.align = Some('<'),
                '+' => placeholder.sign = "+",
                ' ' => placeholder.sign = " ",
                '0' => placeholder.zeros = true,
                '-' => {}
                separator => placeholder.thousands = Some(separator),
            }
        }
        placeholder.width = cursor.number(6).unwrap_or(0) as usize;
        if cursor.eat(",") {
            placeholder.thousands = Some(',');
        }
        if self == Self::Percent && cursor.rest.starts_with(".d") {
            placeholder.thousands = Some('.');
        }
        if cursor.eat(".") {
            placeholder.precision = Some(cursor.number(3).unwrap_or(0) as usize);
        }
        cursor.take_while(2, |byte| *byte == b'l');
        placeholder.kind = cursor.take_while(1, u8::is_ascii_alphabetic).chars().next();
        let is_complete = if self == Self::Braces {
            cursor.eat("}")
        } else {
            placeholder.kind.is_some()
        };
        is_complete.then_some(placeholder)
    }

    fn read_position_and_alignment(
        self,
        cursor: &mut TextCursor,
        placeholder: &mut Placeholder,
    ) -> Option<()> {
        if self == Self::Braces {
            placeholder.position = cursor.number(4).map(|position| position as usize);
            cursor.eat(":");
            let mut ahead = cursor.rest.chars();
            match (ahead.next()?, ahead.clone().next()) {
                (fill, Some(align @ ('<' | '>' | '^'))) if fill != '}' => {
                    placeholder.fill = Some(fill);
                    placeholder.align = Some(align);
                    cursor.rest = &ahead.as_str()[1..];
                }
                (align @ ('<' | '>' | '^'), _) => {
                    placeholder.align = Some(align);
                    cursor.rest = ahead.as_str();
                }
                _ => {}
            }
        } else {
            let mut ahead = *cursor;
            if let Some(position) = ahead.number(4)
                && ahead.eat("$")
            {
                placeholder.position = Some(usize::try_from(position - 1).ok()?);
                *cursor = ahead;
            }
            placeholder.align = Some('>');
        }
        Some(())
    }

    fn show(self, placeholder: &Placeholder, array: &ArrayRef, row: usize) -> Result<String> {
        let plain =
            (!to_text::is_null(array, row)).then(|| to_text::value(array, row, Dialect::DuckDb));
        let ty = array.data_type();
        let (whole, number) = match &plain {
            Some(text) if ty.is_numeric() => (text.parse::<i128>().ok(), text.parse::<f64>().ok()),
            _ => (None, None),
        };
        let shown = match (placeholder.kind, whole, number, plain) {
            (Some('L'), .., text) if self == Self::Postgres => {
                text.map_or_else(|| "NULL".to_owned(), |text| quote_literal(&text))
            }
            (Some('I'), .., Some(name)) if self == Self::Postgres => quote_identifier(&name),
            (None | Some('d' | 'i' | 'u' | 's'), Some(whole), ..) => whole.to_string(),
            (Some(kind @ ('x' | 'X' | 'o' | 'b')), Some(whole), ..) => {
                self.in_radix(whole, kind, ty)
            }
            (Some('f' | 'F'), _, Some(number), _) => {
                format!("{number:.*}", placeholder.precision.unwrap_or(6))
            }
            (Some(kind @ ('e' | 'E')), _, Some(number), _) => {
                let scientific = format!("{number:.*e}", placeholder.precision.unwrap_or(6));
                let parts = scientific
                    .split_once('e')
                    .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
                parts.map_or(scientific.clone(), |(digits, exponent)| {
                    format!("{digits}{kind}{exponent:+03}")
                })
            }
            (None | Some('s'), _, Some(number), _) if placeholder.precision.is_none() => {
                to_text::value(
                    &(std::sync::Arc::new(Float64Array::from(vec![number])) as ArrayRef),
                    0,
                    Dialect::DuckDb,
                )
            }
            (None | Some('s'), _, None, text) => text
                .unwrap_or_default()
                .chars()
                .take(placeholder.precision.unwrap_or(usize::MAX))
                .collect(),
            (kind, ..) => {
                return Err(failure(format!(
                    "the format '{}' is not supported for {}",
                    kind.unwrap_or('.'),
                    type_name(ty)
                )));
            }
        };
        Ok(if number.is_some() {
            placeholder.pad_number(&shown)
        } else {
            placeholder.pad(&shown, '<')
        })
    }

    /// An integer in hexadecimal, octal or binary.
    fn in_radix(self, whole: i128, kind: char, ty: &DataType) -> String {
        // `printf` shows the bits of a negative number, and `format` its sign.
        let (sign, bits) = match self {
            Self::Braces => (if whole < 0 { "-" } else { "" }, whole.unsigned_abs()),
            _ if ty.is_integer() => ("", u128::from(whole as u64)),
            _ => ("", whole as u128),
        };
        match kind {
            'x' => format!("{sign}{bits:x}"),
            'X' => format!("{sign}{bits:X}"),
            'o' => format!("{sign}{bits:o}"),
            _ => format!("{sign}{bits:b}"),
        }
    }
}

impl Placeholder {
    fn pad_number(&self, shown: &str) -> String {
        let (sign, digits) = shown
            .strip_prefix('-')
            .map_or((self.sign, shown), |digits| ("-", digits));
        let mut digits = digits.to_owned();
        if let Some(separator) = self.thousands {
            let whole = digits
                .find(|ch: char| !ch.is_ascii_digit())
                .unwrap_or(digits.len());
            for at in (1..whole).rev().filter(|at| (whole - at) % 3 == 0) {
                digits.insert(at, separator);
            }
        }
        let zeros = if self.zeros && self.align != Some('<') {
            self.width.saturating_sub(sign.len() + digits.len())
        } else {
            0
        };
        self.pad(&format!("{sign}{}{digits}", "0".repeat(zeros)), '>')
    }

    fn pad(&self, shown: &str, usual: char) -> String {
        let room = self.width.saturating_sub(shown.chars().count());
        let before = match self.align.unwrap_or(usual) {
            '<' => 0,
            '^' => room / 2,
            _ => room,
        };
        let fill = |count| std::iter::repeat_n(self.fill.unwrap_or(' '), count);
        fill(before)
            .chain(shown.chars())
            .chain(fill(room - before))
            .collect()
    }
}
