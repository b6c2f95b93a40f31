//! CAST and TRY_CAST between all types.

pub mod cursor;
pub mod from_text;
mod geometry;
pub mod lossless;
pub mod subtypes;
pub mod time_from_text;
pub mod to_text;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::{Cast, Expr};
use serde::{Deserialize, Serialize};

use super::nested;
use super::nested::lists::{compact, gather};
use super::nested::map_from_lists;
use super::scalar::{Blob, Output};
use super::time::calendar::{self, Date, Time};
use super::time::nanoseconds::Nanos;
use super::types::*;
use crate::dialect::Dialect;
use crate::functions::kernel::{Call, Kernel, cannot_convert};

/// How to convert.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caster {
    pub dialect: Dialect,
    /// Whether a value that does not fit is an error, and not NULL.
    pub strict: bool,
}

/// Whether Arrow's own cast gives what both databases give, and cannot fail.
fn arrow_casts_alike(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    if let (Some(from), Some(to)) = (integer_range(from), integer_range(to)) {
        return to.0 <= from.0 && from.1 <= to.1;
    }
    match (from, to) {
        (Null, _) | (Float32, Float64) => true,
        (_, Float32 | Float64) if from.is_integer() => true,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (&HUGEINT, _) => false,
        (_, Decimal128(precision, scale)) => decimal_shape(from).is_some_and(|(from_precision, from_scale)| {
            from_scale <= *scale && from_precision as i8 - from_scale <= *precision as i8 - scale
        }),
        _ => false,
    }
}

/// Whether a cast between two canonical types exists.
pub fn can_cast(from: &DataType, to: &DataType, dialect: Dialect) -> bool {
    use DataType::*;
    match (from, to) {
        (Null | Utf8View, _) | (_, Utf8View) => true,
        (Boolean, other) | (other, Boolean) if other.is_numeric() => {
            !dialect.rules().types.booleans_cast_only_to_integer || *other == Int32
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) | (Timestamp(..), Time64(_)) => true,
        (Time64(_), Interval(_)) | (Interval(_), Time64(_)) => dialect.rules().types.times_cast_to_intervals,
        (List(from), List(to)) => can_cast(from.data_type(), to.data_type(), dialect),
        (Struct(from), Struct(to)) => field_sources(from, to).is_some_and(|sources| {
            let fits = |(source, field): (Option<usize>, &FieldRef)| {
                source.is_none_or(|index| can_cast(from[index].data_type(), field.data_type(), dialect))
            };
            sources.into_iter().zip(to).all(fits)
        }),
        (Struct(fields), Map(..)) => entry_of(to).is_some_and(|(_, value)| {
            !is_row(fields) && fields.iter().all(|field| can_cast(field.data_type(), value, dialect))
        }),
        _ => match (entry_of(from), entry_of(to)) {
            (Some(from), Some(to)) => can_cast(from.0, to.0, dialect) && can_cast(from.1, to.1, dialect),
            _ => from == to || from.is_numeric() && to.is_numeric(),
        },
    }
}

/// For each field of `to`, the field of `from` that fills it: by name, or by position for a ROW.
pub fn field_sources(from: &Fields, to: &Fields) -> Option<Vec<Option<usize>>> {
    if is_row(from) || is_row(to) {
        return (from.len() == to.len()).then(|| (0..to.len()).map(Some).collect());
    }
    let source = |field: &FieldRef| from.iter().position(|source| source.name().eq_ignore_ascii_case(field.name()));
    Some(to.iter().map(source).collect::<Vec<_>>()).filter(|sources| sources.iter().any(Option::is_some))
}

fn arrow_cast(array: &ArrayRef, to: &DataType, safe: bool) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe, ..CastOptions::default() })?)
}

/// Divides, rounding half away from zero.
pub fn divide_rounding(value: i128, divisor: i128) -> i128 {
    // 128-bit division is a library call; most values fit in a register.
    let (quotient, remainder) = match (i64::try_from(value), i64::try_from(divisor)) {
        (Ok(value), Ok(divisor)) if divisor > 0 => ((value / divisor).into(), (value % divisor).into()),
        _ => (value / divisor, value % divisor),
    };
    let rounds_away = i128::unsigned_abs(remainder) * 2 >= divisor.unsigned_abs();
    quotient + if rounds_away { value.signum() * divisor.signum() } else { 0 }
}

fn decimals_to_doubles(decimals: &Decimal128Array) -> Float64Array {
    let scale = decimals.scale();
    let unit = power_of_ten(decimals.scale()) as f64;
    decimals.unary(|value| match i64::try_from(value) {
        Ok(small) if small.unsigned_abs() < 1 << 53 => small as f64 / unit,
        // Parsing rounds once, where converting and then dividing would round twice.
        _ => format!("{value}e-{scale}").parse().unwrap_or(f64::NAN),
    })
}

/// A NULL of type `ty`, whatever `args` are.
pub fn typed_null(args: Vec<Expr>, ty: DataType) -> Expr {
    Kernel::TypedNull.apply(args, ty)
}

pub fn run_typed_null(call: &Call) -> Result<ArrayRef> {
    Ok(new_null_array(call.returns, call.rows))
}

/// Whether `Caster::expr` gave the name. Those of other kernels may hold a user's words.
pub fn is_cast_kernel(name: &str) -> bool {
    name.split_once("_cast_to_").is_some_and(|(start, _)| start.chars().all(|ch| ch.is_ascii_lowercase() || ch == '_'))
}

/// What `expr` is a cast of, by DataFusion or by one of our kernels.
pub fn cast_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast(cast) => Some(&cast.expr),
        Expr::ScalarFunction(call) if is_cast_kernel(call.name()) => call.args.first(),
        _ => None,
    }
}

pub fn without_casts(mut expr: &Expr) -> &Expr {
    while let Some(operand) = cast_operand(expr) {
        expr = operand;
    }
    expr
}

impl Caster {
    pub fn kernel_name(self, to: &DataType) -> String {
        format!("{}_{}cast_to_{}", self.dialect, if self.strict { "" } else { "try_" }, type_name(to))
    }

    pub fn expr(self, expr: Expr, from: &DataType, to: &DataType) -> Expr {
        if from == to {
            return expr;
        }
        if let (DataType::Null, Ok(null)) = (from, ScalarValue::try_from(to)) {
            // Arrow cannot cast its NULL type to every other. The column stays an argument, for lineage.
            return match expr {
                Expr::Literal(..) => Expr::Literal(null, None),
                _ => typed_null(vec![expr], to.clone()),
            };
        }
        if arrow_casts_alike(from, to) && expr.as_literal().is_none() {
            return Expr::Cast(Cast::new(Box::new(expr), to.clone()));
        }
        Kernel::Cast { caster: self }.apply(vec![expr], to.clone())
    }

    pub fn array(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = array.data_type();
        if from == to {
            return Ok(array.clone());
        }
        if array.logical_null_count() == array.len() {
            return Ok(new_null_array(to, array.len()));
        }
        if arrow_casts_alike(from, to) {
            return arrow_cast(array, to, false);
        }
        let source = to_canonical(array)?;
        let target = canonical(to);
        let result = if *source.data_type() == target { source.clone() } else { self.convert(&source, &target)? };
        if self.strict && result.null_count() > source.null_count() {
            let row = (0..source.len()).find(|row| result.is_null(*row) && source.is_valid(*row)).unwrap_or(0);
            let value = to_text::value(&source, row, self.dialect);
            let ty = type_name(to);
            return Err(cannot_convert(match from.is_numeric() {
                true => format!("overflow: cannot convert {value} to {ty}"),
                false
                    if matches!(target, TIMESTAMP | TIMESTAMP_NS)
                        && time_from_text::needs_zone(&value, self.dialect) =>
                {
                    format!("cannot convert '{value}' to {ty}, which has no zone; cast it to TIMESTAMPTZ")
                }
                false => format!("cannot convert '{value}' to {ty}"),
            }));
        }
        if target == *to { Ok(result) } else { arrow_cast(&result, to, false) }
    }

    /// Between different canonical types. What does not fit becomes NULL.
    fn convert(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        Ok(match (array.data_type(), to) {
            (_, Utf8View) => Arc::new(to_text::spell(array, self.dialect)),
            (Utf8View, _) => self.parse(array.as_string_view(), to)?,
            (Decimal128(..), Float32 | Float64) => {
                arrow_cast(&(Arc::new(decimals_to_doubles(array.as_primitive())) as ArrayRef), to, true)?
            }
            (Decimal128(..), Boolean) => {
                Arc::new(BooleanArray::from_unary(array.as_primitive::<Decimal128Type>(), |value| value != 0))
            }
            (Float64, Float32) => Arc::new(array.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(|value| {
                Some(value as f32).filter(|narrow| narrow.is_finite() || !value.is_finite())
            })),
            (Boolean, Decimal128(..)) => self.convert(&arrow_cast(array, &Int8, true)?, to)?,
            (from, _) if from.is_integer() && to.is_integer() => arrow_cast(array, to, true)?,
            (from, _) if from.is_numeric() && decimal_shape(to).is_some() => self.to_exact(array, to)?,
            (&TIMESTAMP_NS, _) if to.is_temporal() => {
                let nanos = array.as_primitive::<TimestampNanosecondType>();
                let rounded = nanos.unary::<_, TimestampMicrosecondType>(|nanos| Nanos(nanos).rounded().0);
                self.array(&(Arc::new(rounded) as ArrayRef), to)?
            }
            (Date32 | Timestamp(..), &TIMESTAMP_NS) => {
                let micros = self.array(array, &TIMESTAMP)?;
                let nanos = |micros| Some(Nanos::of(calendar::Timestamp(micros))?.0);
                Arc::new(
                    micros.as_primitive::<TimestampMicrosecondType>().unary_opt::<_, TimestampNanosecondType>(nanos),
                )
            }
            (Date32, Timestamp(..)) => {
                let midnight = |days| Date(days).at(0).map(|midnight| midnight.0);
                let times = array.as_primitive::<Date32Type>().unary_opt::<_, TimestampMicrosecondType>(midnight);
                Arc::new(times.with_data_type(to.clone()))
            }
            (Timestamp(..), Timestamp(..) | Date32 | Time64(_)) => {
                let times = array.as_primitive::<TimestampMicrosecondType>();
                match to {
                    Date32 => Arc::new(times.unary::<_, Date32Type>(|micros| calendar::Timestamp(micros).date().0)),
                    Time64(_) => {
                        Arc::new(times.unary::<_, Time64MicrosecondType>(|micros| calendar::Timestamp(micros).time().0))
                    }
                    _ => Arc::new(times.clone().with_data_type(to.clone())),
                }
            }
            (Time64(_), Interval(_)) => {
                let span = |micros: i64| IntervalMonthDayNano::new(0, 0, micros.saturating_mul(1000));
                Arc::new(array.as_primitive::<Time64MicrosecondType>().unary::<_, IntervalMonthDayNanoType>(span))
            }
            (Interval(_), Time64(_)) => {
                let time = |span: IntervalMonthDayNano| Time(0).plus(span.nanoseconds / 1000).0;
                Arc::new(array.as_primitive::<IntervalMonthDayNanoType>().unary::<_, Time64MicrosecondType>(time))
            }
            (List(_), List(field)) => {
                let lists = compact(array.as_list())?;
                let values = self.array(lists.values(), field.data_type())?;
                Arc::new(ListArray::try_new(field.clone(), lists.offsets().clone(), values, lists.nulls().cloned())?)
            }
            (Struct(from), Struct(fields)) => {
                let sources = field_sources(from, fields).ok_or_else(|| no_cast(array.data_type(), to))?;
                let column = |(source, field): (Option<usize>, &FieldRef)| match source {
                    Some(index) => self.array(&nested::field(array.as_struct(), index)?, field.data_type()),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                };
                let columns = sources.into_iter().zip(fields).map(column).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(fields.clone(), columns, array.nulls().cloned())?)
            }
            (Struct(fields), Map(..)) => {
                let (key, value) = entry_of(to).ok_or_else(|| no_cast(to, to))?;
                let names: ArrayRef =
                    Arc::new(StringViewArray::from_iter_values(fields.iter().map(|field| field.name())));
                let values =
                    (0..fields.len()).map(|index| self.array(&nested::field(array.as_struct(), index)?, value));
                let values = values.collect::<Result<Vec<_>>>()?;
                let values = arrow::compute::concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
                let side = |source: &ArrayRef, position: &dyn Fn(usize, usize) -> usize| {
                    gather(source, array.len(), |row, chosen| {
                        chosen.extend(
                            (0..fields.len()).filter(|_| array.is_valid(row)).map(|field| position(field, row)),
                        );
                        Ok(array.is_valid(row))
                    })
                };
                let keys = side(&self.array(&names, key)?, &|field, _| field)?;
                map_from_lists(keys.as_list(), side(&values, &|field, row| field * array.len() + row)?.as_list())?
            }
            (Map(..), Map(entry, _)) => {
                let maps = array.as_map();
                let (key, value) = entry_of(to).ok_or_else(|| no_cast(to, to))?;
                let Struct(fields) = entry.data_type() else { return Err(no_cast(array.data_type(), to)) };
                let columns = vec![self.array(maps.keys(), key)?, self.array(maps.values(), value)?];
                let entries = StructArray::try_new(fields.clone(), columns, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    maps.offsets().clone(),
                    entries,
                    maps.nulls().cloned(),
                    false,
                )?)
            }
            (from, _) if can_cast(from, to, Dialect::DuckDb) => arrow_cast(array, to, true)?,
            (from, _) => return Err(no_cast(from, to)),
        })
    }

    /// From any number to an integer or a decimal.
    fn to_exact(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let scale = decimal_shape(to).map_or(0, |(_, scale)| scale);
        let units: Decimal128Array = match decimal_shape(array.data_type()) {
            Some((_, from_scale)) => {
                let exact =
                    if array.data_type().is_integer() { arrow_cast(array, &HUGEINT, false)? } else { array.clone() };
                let exact = exact.as_primitive::<Decimal128Type>();
                let factor = power_of_ten((scale - from_scale).abs());
                match scale.cmp(&from_scale) {
                    std::cmp::Ordering::Equal => exact.clone(),
                    std::cmp::Ordering::Less => exact.unary(|value| divide_rounding(value, factor)),
                    std::cmp::Ordering::Greater => exact.unary_opt(|value| value.checked_mul(factor)),
                }
            }
            None => {
                let doubles = arrow_cast(array, &DataType::Float64, false)?;
                let unit = power_of_ten(scale) as f64;
                let sure_decimals = if *array.data_type() == DataType::Float32 { 5 } else { 14 };
                let by_sure_digits = self.dialect.rules().types.floats_cast_by_sure_digits;
                doubles.as_primitive::<Float64Type>().unary_opt(|value| {
                    if !value.is_finite() {
                        None
                    } else if to.is_integer() {
                        Some(value.round_ties_even() as i128)
                    } else if by_sure_digits {
                        from_text::decimal(&format!("{value:.sure_decimals$e}"), scale)
                    } else {
                        let units = (value * unit).round();
                        (units.abs() < i128::MAX as f64).then_some(units as i128)
                    }
                })
            }
        };
        fit(units, to)
    }

    fn parse(self, texts: &StringViewArray, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        fn each<T: Output>(texts: &StringViewArray, read: impl Fn(&str) -> Option<T>) -> Result<ArrayRef> {
            T::collect(texts.len(), &mut |row| Ok(if texts.is_valid(row) { read(texts.value(row)) } else { None }))
        }
        let dialect = self.dialect;
        match to {
            Boolean => each(texts, |text| from_text::boolean(text, dialect)),
            Float64 => each::<f64>(texts, |text| from_text::float(text, dialect)),
            Float32 => {
                Ok(Arc::new(Float32Array::from_iter(texts.iter().map(|text| from_text::float::<f32>(text?, dialect)))))
            }
            Decimal128(_, scale) => fit(texts.iter().map(|text| from_text::decimal(text?, *scale)).collect(), to),
            _ if to.is_integer() => fit(texts.iter().map(|text| from_text::integer(text?, dialect)).collect(), to),
            BinaryView => each(texts, |text| from_text::blob(text, dialect).map(Blob)),
            Date32 => each(texts, |text| time_from_text::date(text, dialect)),
            Time64(_) => each(texts, |text| time_from_text::time(text, dialect)),
            Interval(_) => each::<calendar::Interval>(texts, |text| {
                time_from_text::interval(text, dialect).filter(|interval| interval.to_arrow().is_ok())
            }),
            &TIMESTAMP_NS => each(texts, |text| Nanos::read(text, dialect)),
            Timestamp(_, zone) => {
                let keeps_clock = zone.is_none() && dialect.rules().input.timestamps_ignore_offset;
                let read = |text| {
                    let written = time_from_text::timestamp(text, dialect)?;
                    if keeps_clock { written.without_zone() } else { Some(written.utc) }
                };
                let times: TimestampMicrosecondArray = texts.iter().map(|text| Some(read(text?)?.0)).collect();
                Ok(Arc::new(times.with_data_type(to.clone())))
            }
            List(_) => self.array(&each(texts, |text| from_text::list(text, dialect))?, to),
            Struct(fields) => {
                let is_known = |key: &String| fields.iter().any(|field| field.name().eq_ignore_ascii_case(key));
                let read = |text: &str| match from_text::row(text, dialect) {
                    Some(values) if values.len() > fields.len() => None,
                    Some(values) => Some(fields.iter().map(|field| field.name().clone()).zip(values).collect()),
                    None => from_text::entries(text, ':', dialect)
                        .filter(|entries| entries.iter().all(|(key, _)| is_known(key))),
                };
                let rows: Vec<Option<Vec<_>>> = texts.iter().map(|text| read(text?)).collect();
                let column = |field: &FieldRef| {
                    let values = rows.iter().map(|row| {
                        row.as_ref()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(field.name()))?.1.as_deref()
                    });
                    self.array(&(Arc::new(StringViewArray::from_iter(values)) as ArrayRef), field.data_type())
                };
                let columns = fields.iter().map(column);
                let nulls = rows.iter().map(Option::is_some).collect();
                Ok(Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, Some(nulls))?))
            }
            Map(..) => {
                let entries = |text: &str| from_text::entries(text, '=', dialect).map(Vec::into_iter);
                let keys = each::<Vec<_>>(texts, |text| Some(entries(text)?.map(|entry| entry.0).collect()))?;
                let values = each::<Vec<_>>(texts, |text| Some(entries(text)?.map(|entry| entry.1).collect()))?;
                self.array(&map_from_lists(keys.as_list(), values.as_list())?, to)
            }
            _ => Err(no_cast(&TEXT, to)),
        }
    }
}

fn no_cast(from: &DataType, to: &DataType) -> DataFusionError {
    cannot_convert(format!("cannot convert {} to {}", type_name(from), type_name(to)))
}

/// Gives unscaled values their integer or decimal type. What is out of its range becomes NULL.
pub fn fit(units: Decimal128Array, to: &DataType) -> Result<ArrayRef> {
    macro_rules! narrow {
        ($integer:ty) => {
            Arc::new(units.unary_opt::<_, $integer>(|value| value.try_into().ok()))
        };
    }
    Ok(downcast_integer! {
        to => (narrow),
        _ => {
            let (precision, scale) = decimal_shape(to).unwrap_or((38, 0));
            let limit = decimal_limit(precision, scale);
            let fits = |value: &i128| value.unsigned_abs() < limit;
            let all_fit = units.values().iter().all(fits);
            let fitted = if all_fit { units } else { units.unary_opt(|value| Some(value).filter(fits)) };
            Arc::new(fitted.with_data_type(to.clone()))
        }
    })
}

/// The same values in their canonical type.
pub fn to_canonical(array: &ArrayRef) -> Result<ArrayRef> {
    let to = canonical(array.data_type());
    match array.data_type() {
        from if *from == to => Ok(array.clone()),
        DataType::FixedSizeBinary(_) => arrow_cast(&arrow_cast(array, &DataType::Binary, false)?, &to, false),
        _ => arrow_cast(array, &to, false),
    }
}
