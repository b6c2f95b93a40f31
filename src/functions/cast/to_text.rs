//! Values as text, spelled as each database casts them to VARCHAR.

use std::fmt::{LowerExp, Write};
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use datafusion::logical_expr::Expr;

use super::geometry::well_known_text;
use crate::dialect::{Dialect, TextOutput};
use crate::error::Result;
use crate::functions::kernel::{Kernel, KernelCall};
use crate::functions::time::calendar::{ClockFields, Date, SqlInterval, Time, Timestamp};
use crate::functions::time::nanoseconds::Nanos;
use crate::functions::types::{TEXT, is_row, power_of_ten};
use crate::functions::{elements, to_canonical};
use crate::model::{Column, Subtype};

/// DuckDB's spelling of every value. NULL stays NULL.
pub fn to_text(array: &ArrayRef) -> Result<StringArray> {
    Ok(spell(&to_canonical(array)?, Dialect::DuckDb)
        .iter()
        .collect())
}

/// `to_text`, for a column of which more is known than its type.
pub fn column_text(array: &ArrayRef, column: &Column) -> Result<StringViewArray> {
    Ok(spell_as(
        &to_canonical(array)?,
        &column.subtype,
        Dialect::DuckDb,
    ))
}

/// The dialect's spelling of every value of an array of a canonical type.
pub fn spell(array: &ArrayRef, dialect: Dialect) -> StringViewArray {
    spell_as(array, &Subtype::Plain, dialect)
}

pub fn spell_as(array: &ArrayRef, subtype: &Subtype, dialect: Dialect) -> StringViewArray {
    if let Some(texts) = array.as_string_view_opt() {
        return texts.clone();
    }
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let mut writer = TextWriter {
        out: String::new(),
        format: &dialect.rules().output,
    };
    for row in 0..array.len() {
        if is_null(array, row) {
            builder.append_null();
        } else {
            writer.out.clear();
            writer.value(array, row, subtype);
            builder.append_value(&writer.out);
        }
    }
    builder.finish()
}

/// The text of a value whose subtype decides how it is written, such as JSON inside a list.
pub fn text_of(value: Expr, subtype: Subtype) -> Expr {
    Kernel::TextOf { subtype }.apply(vec![value], TEXT)
}

pub fn run_text_of(call: &KernelCall, subtype: Subtype) -> datafusion::common::Result<ArrayRef> {
    Ok(Arc::new(spell_as(
        &call.args[0].values,
        &subtype,
        Dialect::DuckDb,
    )))
}

/// The dialect's spelling of one value that is not NULL.
pub fn value(array: &ArrayRef, row: usize, dialect: Dialect) -> String {
    let mut writer = TextWriter {
        out: String::new(),
        format: &dialect.rules().output,
    };
    writer.value(array, row, &Subtype::Plain);
    writer.out
}

pub fn decimal(value: i128, scale: i8) -> String {
    let mut writer = TextWriter {
        out: String::new(),
        format: &Dialect::DuckDb.rules().output,
    };
    writer.decimal(value, scale, true);
    writer.out
}

pub fn is_null(array: &ArrayRef, row: usize) -> bool {
    array.is_null(row) || array.data_type().is_null()
}

struct TextWriter {
    out: String,
    format: &'static TextOutput,
}

/// Writing to a `String` cannot fail.
macro_rules! put {
    ($writer:expr, $($format:tt)*) => { _ = write!($writer.out, $($format)*) };
}

impl TextWriter {
    fn value(&mut self, array: &ArrayRef, row: usize, subtype: &Subtype) {
        macro_rules! get {
            ($ty:ty) => {
                array.as_primitive::<$ty>().value(row)
            };
        }
        macro_rules! integer {
            ($ty:ty) => {
                put!(self, "{}", get!($ty))
            };
        }
        downcast_integer! {
            array.data_type() => (integer),
            DataType::Utf8View => self.out.push_str(array.as_string_view().value(row)),
            DataType::Boolean => put!(self, "{}", array.as_boolean().value(row)),
            DataType::Float32 => self.float(get!(Float32Type), 6),
            DataType::Float64 => self.float(get!(Float64Type), 15),
            DataType::Decimal128(precision, scale) => {
                let has_whole = self.format.always_leading_zero || *precision as i8 > *scale;
                self.decimal(get!(Decimal128Type), *scale, has_whole);
            }
            DataType::BinaryView => {
                let bytes = array.as_binary_view().value(row);
                if *subtype == Subtype::Geometry && let Some(text) = well_known_text(bytes) {
                    self.out.push_str(&text);
                } else {
                    self.blob(bytes);
                }
            }
            DataType::Date32 => self.moment(Date(get!(Date32Type)), None, false),
            DataType::Time64(_) => {
                self.time(Time(get!(Time64MicrosecondType)));
                if *subtype == Subtype::InUtc {
                    self.out.push_str("+00");
                }
            }
            DataType::Timestamp(TimeUnit::Nanosecond, None) => {
                self.nanoseconds(Nanos(get!(TimestampNanosecondType)));
            }
            DataType::Timestamp(_, zone) => {
                let timestamp = Timestamp(get!(TimestampMicrosecondType));
                self.moment(timestamp.date(), Some(timestamp.time()), zone.is_some());
            }
            DataType::Interval(_) => self.interval(get!(IntervalMonthDayNanoType).into()),
            DataType::List(_) => self.list(array.as_list(), row, subtype),
            DataType::Struct(_) => self.record(array.as_struct(), row, subtype),
            DataType::Map(..) => self.map(array.as_map(), row, subtype),
            _ => {
                let text = arrow::util::display::array_value_to_string(array, row);
                self.out.push_str(&text.unwrap_or_default());
            }
        }
    }

    /// The shortest digits that read back the same. PostgreSQL turns to an exponent at
    /// `sure_digits`.
    fn float<T: Copy + Into<f64> + LowerExp + std::fmt::Display>(
        &mut self,
        value: T,
        sure_digits: i32,
    ) {
        let wide: f64 = value.into();
        if !wide.is_finite() {
            let [nan, infinity, negative_infinity] = self.format.non_finite;
            return self.out.push_str(if wide.is_nan() {
                nan
            } else if wide > 0.0 {
                infinity
            } else {
                negative_infinity
            });
        }
        let scientific = format!("{value:e}");
        let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        let exponent: i32 = exponent.parse().unwrap_or(0);
        let exponent_from = if self.format.exponent_past_sure_digits {
            sure_digits
        } else {
            16
        };
        if (-4..exponent_from).contains(&exponent) {
            put!(
                self,
                "{value}{}",
                if wide.fract() == 0.0 {
                    self.format.whole_float_suffix
                } else {
                    ""
                }
            );
        } else {
            put!(self, "{digits}e{exponent:+03}");
        }
    }

    /// DuckDB writes no zero before the point if the type has no digit there.
    fn decimal(&mut self, value: i128, scale: i8, has_whole: bool) {
        let sign = if value < 0 { "-" } else { "" };
        let size = value.unsigned_abs();
        let unit = power_of_ten(scale) as u128;
        match usize::try_from(scale) {
            Ok(width @ 1..) if !has_whole => put!(self, "{sign}.{size:0width$}"),
            Ok(width @ 1..) => put!(self, "{sign}{}.{:0width$}", size / unit, size % unit),
            _ => put!(self, "{value}{}", "0".repeat(scale.unsigned_abs().into())),
        }
    }

    fn blob(&mut self, bytes: &[u8]) {
        if self.format.hex_blobs {
            self.out.push_str("\\x");
        }
        for byte in bytes {
            match byte {
                _ if self.format.hex_blobs => put!(self, "{byte:02x}"),
                b' '..=b'~' if !b"\\'\"".contains(byte) => self.out.push(char::from(*byte)),
                _ => put!(self, "\\x{byte:02X}"),
            }
        }
    }

    fn moment(&mut self, date: Date, time: Option<Time>, zoned: bool) {
        if !date.is_finite() {
            return self
                .out
                .push_str(if date.0 > 0 { "infinity" } else { "-infinity" });
        }
        let (year, month, day) = date.civil();
        put!(
            self,
            "{:04}-{month:02}-{day:02}",
            if year > 0 { year } else { 1 - year }
        );
        if year <= 0 {
            self.out.push_str(self.format.era_after_date);
        }
        if let Some(time) = time {
            self.out.push(' ');
            self.time(time);
        }
        if zoned {
            self.out.push_str("+00");
        }
        if year <= 0 {
            self.out.push_str(self.format.era_at_end);
        }
    }

    fn nanoseconds(&mut self, nanos: Nanos) {
        let date = nanos.rounded().date();
        let time = nanos.rounded().time();
        if nanos.rest() == 0 {
            return self.moment(date, Some(time), false);
        }
        let micros = time.clock().micros;
        self.moment(date, Some(Time(time.0 - micros)), false);
        put!(self, ".{micros:06}{:03}", nanos.rest());
        self.out.truncate(self.out.trim_end_matches('0').len());
    }

    fn time(&mut self, time: Time) {
        let ClockFields {
            hour,
            minute,
            second,
            micros,
        } = time.clock();
        put!(self, "{hour:02}:{minute:02}:{second:02}");
        if micros != 0 {
            put!(self, ".{micros:06}");
            self.out.truncate(self.out.trim_end_matches('0').len());
        }
    }

    fn interval(&mut self, interval: SqlInterval) {
        let start = self.out.len();
        let month = self.format.month_unit;
        // After a negative field, PostgreSQL marks a positive one.
        let mut plus = "";
        for (count, unit) in [
            (interval.months / 12, "year"),
            (interval.months % 12, month),
            (interval.days, "day"),
        ] {
            if count != 0 {
                let plural = if count == 1 || count == -1 && !self.format.signed_interval_fields {
                    ""
                } else {
                    "s"
                };
                put!(
                    self,
                    "{}{count} {unit}{plural} ",
                    if count > 0 { plus } else { "" }
                );
                plus = if count < 0 && self.format.signed_interval_fields {
                    "+"
                } else {
                    ""
                };
            }
        }
        if interval.micros == 0 && self.out.len() > start {
            self.out.pop();
        } else {
            self.out
                .push_str(if interval.micros < 0 { "-" } else { plus });
            self.time(Time(interval.micros.saturating_abs()));
        }
    }

    fn list(&mut self, lists: &ListArray, row: usize, subtype: &Subtype) {
        let (open, separator, close) = if self.format.lists_in_braces {
            ('{', ",", '}')
        } else {
            ('[', ", ", ']')
        };
        let holds_json = *subtype == Subtype::Json && self.format.shows_subtypes;
        self.out.push(open);
        for (position, index) in elements(lists, row).enumerate() {
            if position > 0 {
                self.out.push_str(separator);
            }
            match lists.values().as_string_view_opt() {
                Some(documents) if holds_json && documents.is_valid(index) => {
                    self.out.push_str(documents.value(index))
                }
                _ => self.member(lists.values(), index, subtype, "{},\"\\"),
            }
        }
        self.out.push(close);
    }

    fn record(&mut self, records: &StructArray, row: usize, subtype: &Subtype) {
        let is_unnamed = records
            .fields()
            .first()
            .is_some_and(|field| field.name().is_empty());
        let named = !self.format.lists_in_braces && !is_unnamed && !is_row(records.fields());
        self.out.push(if named { '{' } else { '(' });
        for (position, (field, column)) in
            records.fields().iter().zip(records.columns()).enumerate()
        {
            if position > 0 {
                self.out.push_str(if self.format.lists_in_braces {
                    ","
                } else {
                    ", "
                });
            }
            if named {
                self.quoted(field.name(), '\'');
                self.out.push_str(": ");
            }
            if !(self.format.lists_in_braces && is_null(column, row)) {
                self.member(column, row, subtype.field(position), "(),\"\\");
            }
        }

        self.out.push(if named { '}' } else { ')' });
    }

    fn map(&mut self, maps: &MapArray, row: usize, subtype: &Subtype) {
        self.out.push('{');
        for (position, index) in
            (maps.value_offsets()[row]..maps.value_offsets()[row + 1]).enumerate()
        {
            if position > 0 {
                self.out.push_str(", ");
            }
            self.member(maps.keys(), index as usize, subtype.field(0), "{},\"\\");
            self.out.push('=');
            self.member(maps.values(), index as usize, subtype.field(1), "{},\"\\");
        }
        self.out.push('}');
    }

    /// A value inside another, in quotes where it would not read back without. `special` has the
    /// characters that need quotes in PostgreSQL.
    fn member(&mut self, array: &ArrayRef, row: usize, subtype: &Subtype, special: &str) {
        if is_null(array, row) {
            return self.out.push_str("NULL");
        }
        if self.format.short_booleans
            && let Some(flags) = array.as_boolean_opt()
        {
            return self.out.push(if flags.value(row) { 't' } else { 'f' });
        }
        let start = self.out.len();
        self.value(array, row, subtype);
        let text = &self.out[start..];
        let needs_quotes = if self.format.lists_in_braces {
            text.contains(|ch: char| ch.is_whitespace() || special.contains(ch))
                && array.as_list_opt::<i32>().is_none()
        } else {
            !array.data_type().is_nested()
                && (text.trim() != text || text.contains(|ch| "\"'(),:=[]{}".contains(ch)))
        };
        if needs_quotes || text.is_empty() || text.eq_ignore_ascii_case("null") {
            let text = self.out.split_off(start);
            self.quoted(
                &text,
                if self.format.lists_in_braces {
                    '"'
                } else {
                    '\''
                },
            );
        }
    }

    fn quoted(&mut self, text: &str, quote: char) {
        self.out.push(quote);
        for ch in text.chars() {
            if ch == quote || ch == '\\' {
                self.out.push('\\');
            }
            self.out.push(ch);
        }
        self.out.push(quote);
    }
}
