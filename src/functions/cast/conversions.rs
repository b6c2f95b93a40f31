//! Converts an array from one canonical type to another. What does not fit becomes NULL.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use datafusion::common::Result;

use super::{
    Caster, arrow_cast, can_cast, divide_rounding, field_sources, fit, from_text, no_cast, to_text,
};
use crate::dialect::Dialect;
use crate::functions::nested::selection::{compact, gather};
use crate::functions::nested::{self, map_from_lists};
use crate::functions::time::calendar::{self, Date, Time};
use crate::functions::time::nanoseconds::Nanos;
use crate::functions::types::*;

impl Caster {
    /// Between different canonical types. What does not fit becomes NULL.
    pub(super) fn convert(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        Ok(match (array.data_type(), to) {
            (_, Utf8View) => Arc::new(to_text::spell(array, self.dialect)),
            (Utf8View, _) => self.parse(array.as_string_view(), to)?,
            (Decimal128(..), Float32 | Float64) => arrow_cast(
                &(Arc::new(decimals_to_doubles(array.as_primitive())) as ArrayRef),
                to,
                true,
            )?,
            (Decimal128(..), Boolean) => Arc::new(BooleanArray::from_unary(
                array.as_primitive::<Decimal128Type>(),
                |value| value != 0,
            )),
            (Float64, Float32) => Arc::new(doubles_to_floats(array.as_primitive())),
            (Boolean, Decimal128(..)) => self.convert(&arrow_cast(array, &Int8, true)?, to)?,
            (from, _) if from.is_integer() && to.is_integer() => arrow_cast(array, to, true)?,
            (from, _) if from.is_numeric() && decimal_shape(to).is_some() => {
                self.to_exact(array, to)?
            }
            (from, _)
                if from.is_temporal()
                    && let Some(times) = self.between_times(array, to)? =>
            {
                times
            }
            (List(_), List(field)) => self.list_to_list(array.as_list(), field)?,
            (Struct(_), Struct(fields)) => self.struct_to_struct(array.as_struct(), fields, to)?,
            (Struct(_), Map(..)) => self.struct_to_map(array.as_struct(), to)?,
            (Map(..), Map(entry, _)) => self.map_to_map(array.as_map(), entry, to)?,
            (from, _) if can_cast(from, to, Dialect::DuckDb) => arrow_cast(array, to, true)?,
            (from, _) => return Err(no_cast(from, to)),
        })
    }

    /// Between dates, times, timestamps and intervals. `None` for the pairs that are left to Arrow.
    fn between_times(self, array: &ArrayRef, to: &DataType) -> Result<Option<ArrayRef>> {
        use DataType::*;
        Ok(Some(match (array.data_type(), to) {
            (&TIMESTAMP_NS, _) if to.is_temporal() => {
                let nanos = array.as_primitive::<TimestampNanosecondType>();
                let rounded =
                    nanos.unary::<_, TimestampMicrosecondType>(|nanos| Nanos(nanos).rounded().0);
                self.array(&(Arc::new(rounded) as ArrayRef), to)?
            }
            (Date32 | Timestamp(..), &TIMESTAMP_NS) => {
                let micros = self.array(array, &TIMESTAMP)?;
                let nanos = |micros| Some(Nanos::from_timestamp(calendar::Timestamp(micros))?.0);
                Arc::new(
                    micros
                        .as_primitive::<TimestampMicrosecondType>()
                        .unary_opt::<_, TimestampNanosecondType>(nanos),
                )
            }
            (Date32, Timestamp(..)) => {
                let midnight = |days| Date(days).at(0).map(|midnight| midnight.0);
                let times = array
                    .as_primitive::<Date32Type>()
                    .unary_opt::<_, TimestampMicrosecondType>(midnight);
                Arc::new(times.with_data_type(to.clone()))
            }
            (Timestamp(..), Timestamp(..) | Date32 | Time64(_)) => {
                let times = array.as_primitive::<TimestampMicrosecondType>();
                match to {
                    Date32 => Arc::new(
                        times.unary::<_, Date32Type>(|micros| calendar::Timestamp(micros).date().0),
                    ),
                    Time64(_) => Arc::new(times.unary::<_, Time64MicrosecondType>(|micros| {
                        calendar::Timestamp(micros).time().0
                    })),
                    _ => Arc::new(times.clone().with_data_type(to.clone())),
                }
            }
            (Time64(_), Interval(_)) => {
                let span =
                    |micros: i64| IntervalMonthDayNano::new(0, 0, micros.saturating_mul(1000));
                Arc::new(
                    array
                        .as_primitive::<Time64MicrosecondType>()
                        .unary::<_, IntervalMonthDayNanoType>(span),
                )
            }
            (Interval(_), Time64(_)) => {
                let time = |span: IntervalMonthDayNano| Time(0).plus(span.nanoseconds / 1000).0;
                Arc::new(
                    array
                        .as_primitive::<IntervalMonthDayNanoType>()
                        .unary::<_, Time64MicrosecondType>(time),
                )
            }
            _ => return Ok(None),
        }))
    }

    fn list_to_list(self, lists: &ListArray, field: &FieldRef) -> Result<ArrayRef> {
        let lists = compact(lists)?;
        let values = self.array(lists.values(), field.data_type())?;
        Ok(Arc::new(ListArray::try_new(
            field.clone(),
            lists.offsets().clone(),
            values,
            lists.nulls().cloned(),
        )?))
    }

    fn struct_to_struct(
        self,
        records: &StructArray,
        fields: &Fields,
        to: &DataType,
    ) -> Result<ArrayRef> {
        let sources = field_sources(records.fields(), fields)
            .ok_or_else(|| no_cast(records.data_type(), to))?;
        let column = |(source, field): (Option<usize>, &FieldRef)| match source {
            Some(index) => self.array(&nested::field(records, index)?, field.data_type()),
            None => Ok(new_null_array(field.data_type(), records.len())),
        };
        let columns = sources
            .into_iter()
            .zip(fields)
            .map(column)
            .collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            columns,
            records.nulls().cloned(),
        )?))
    }

    /// The names of the fields become the keys.
    fn struct_to_map(self, records: &StructArray, to: &DataType) -> Result<ArrayRef> {
        let fields = records.fields();
        let (key_type, value_type) = entry_of(to).ok_or_else(|| no_cast(to, to))?;
        let names: ArrayRef = Arc::new(StringViewArray::from_iter_values(
            fields.iter().map(|field| field.name()),
        ));
        let columns =
            (0..fields.len()).map(|index| self.array(&nested::field(records, index)?, value_type));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let values =
            arrow::compute::concat(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let list_per_row = |source: &ArrayRef, position: &dyn Fn(usize, usize) -> usize| {
            gather(source, records.len(), |row, chosen| {
                if records.is_null(row) {
                    return Ok(false);
                }
                chosen.extend((0..fields.len()).map(|field| position(field, row)));
                Ok(true)
            })
        };
        let keys = list_per_row(&self.array(&names, key_type)?, &|field, _| field)?;
        let values = list_per_row(&values, &|field, row| field * records.len() + row)?;
        map_from_lists(keys.as_list(), values.as_list())
    }

    fn map_to_map(self, maps: &MapArray, entry: &FieldRef, to: &DataType) -> Result<ArrayRef> {
        let (key_type, value_type) = entry_of(to).ok_or_else(|| no_cast(to, to))?;
        let DataType::Struct(fields) = entry.data_type() else {
            return Err(no_cast(maps.data_type(), to));
        };
        let columns = vec![
            self.array(maps.keys(), key_type)?,
            self.array(maps.values(), value_type)?,
        ];
        let entries = StructArray::try_new(fields.clone(), columns, None)?;
        let nulls = maps.nulls().cloned();
        Ok(Arc::new(MapArray::try_new(
            entry.clone(),
            maps.offsets().clone(),
            entries,
            nulls,
            false,
        )?))
    }

    /// From any number to an integer or a decimal.
    fn to_exact(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let scale = decimal_shape(to).map_or(0, |(_, scale)| scale);
        let units: Decimal128Array = match decimal_shape(array.data_type()) {
            Some((_, from_scale)) => {
                let exact = if array.data_type().is_integer() {
                    arrow_cast(array, &HUGEINT, false)?
                } else {
                    array.clone()
                };
                let exact = exact.as_primitive::<Decimal128Type>();
                let factor = power_of_ten((scale - from_scale).abs());
                match scale.cmp(&from_scale) {
                    std::cmp::Ordering::Equal => exact.clone(),
                    std::cmp::Ordering::Less => exact.unary(|value| divide_rounding(value, factor)),
                    std::cmp::Ordering::Greater => {
                        exact.unary_opt(|value| value.checked_mul(factor))
                    }
                }
            }
            None => {
                let doubles = arrow_cast(array, &DataType::Float64, false)?;
                let unit = power_of_ten(scale) as f64;
                let sure_decimals = if *array.data_type() == DataType::Float32 {
                    5
                } else {
                    14
                };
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

/// A number that is too large becomes NULL, not infinity.
fn doubles_to_floats(doubles: &Float64Array) -> Float32Array {
    doubles.unary_opt(|value| {
        let narrow = value as f32;
        let overflowed = value.is_finite() && !narrow.is_finite();
        if overflowed { None } else { Some(narrow) }
    })
}
