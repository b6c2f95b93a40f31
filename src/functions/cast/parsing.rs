//! Casts an array of texts to any other type. `from_text.rs` and `time_from_text.rs` read each
//! value.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use datafusion::common::Result;

use super::{Caster, fit, from_text, no_cast, time_from_text};
use crate::functions::nested::map_from_lists;
use crate::functions::scalar::{Blob, ScalarOutput};
use crate::functions::time::calendar;
use crate::functions::time::nanoseconds::Nanos;
use crate::functions::types::{TEXT, TIMESTAMP_NS};

impl Caster {
    pub(super) fn parse(self, texts: &StringViewArray, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let dialect = self.dialect;
        match to {
            Boolean => parse_each(texts, |text| from_text::boolean(text, dialect)),
            Float64 => parse_each::<f64>(texts, |text| from_text::float(text, dialect)),
            Float32 => Ok(Arc::new(Float32Array::from_iter(
                texts
                    .iter()
                    .map(|text| from_text::float::<f32>(text?, dialect)),
            ))),
            Decimal128(_, scale) => fit(
                texts
                    .iter()
                    .map(|text| from_text::decimal(text?, *scale))
                    .collect(),
                to,
            ),
            _ if to.is_integer() => fit(
                texts
                    .iter()
                    .map(|text| from_text::integer(text?, dialect))
                    .collect(),
                to,
            ),
            BinaryView => parse_each(texts, |text| from_text::blob(text, dialect).map(Blob)),
            Date32 => parse_each(texts, |text| time_from_text::date(text, dialect)),
            Time64(_) => parse_each(texts, |text| time_from_text::time(text, dialect)),
            Interval(_) => parse_each::<calendar::SqlInterval>(texts, |text| {
                time_from_text::interval(text, dialect)
                    .filter(|interval| interval.to_arrow().is_ok())
            }),
            &TIMESTAMP_NS => parse_each(texts, |text| Nanos::read(text, dialect)),
            Timestamp(_, zone) => {
                let keeps_clock = zone.is_none() && dialect.rules().input.timestamps_ignore_offset;
                let read = |text| {
                    let written = time_from_text::timestamp(text, dialect)?;
                    if keeps_clock {
                        written.without_zone()
                    } else {
                        Some(written.utc)
                    }
                };
                let times: TimestampMicrosecondArray =
                    texts.iter().map(|text| Some(read(text?)?.0)).collect();
                Ok(Arc::new(times.with_data_type(to.clone())))
            }
            List(_) => self.array(
                &parse_each(texts, |text| from_text::list(text, dialect))?,
                to,
            ),
            Struct(fields) => self.parse_structs(texts, fields),
            Map(..) => {
                let entries =
                    |text: &str| from_text::entries(text, '=', dialect).map(Vec::into_iter);
                let keys = parse_each::<Vec<_>>(texts, |text| {
                    Some(entries(text)?.map(|entry| entry.0).collect())
                })?;
                let values = parse_each::<Vec<_>>(texts, |text| {
                    Some(entries(text)?.map(|entry| entry.1).collect())
                })?;
                self.array(&map_from_lists(keys.as_list(), values.as_list())?, to)
            }
            _ => Err(no_cast(&TEXT, to)),
        }
    }

    /// From `(1, 2)` or `{a: 1, b: 2}`.
    fn parse_structs(self, texts: &StringViewArray, fields: &Fields) -> Result<ArrayRef> {
        let dialect = self.dialect;
        let is_known = |key: &String| {
            fields
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case(key))
        };
        let read = |text: &str| match from_text::row(text, dialect) {
            Some(values) if values.len() > fields.len() => None,
            Some(values) => Some(
                fields
                    .iter()
                    .map(|field| field.name().clone())
                    .zip(values)
                    .collect(),
            ),
            None => from_text::entries(text, ':', dialect)
                .filter(|entries| entries.iter().all(|(key, _)| is_known(key))),
        };
        let rows: Vec<Option<Vec<_>>> = texts.iter().map(|text| read(text?)).collect();
        let column = |field: &FieldRef| {
            let values = rows.iter().map(|row| {
                row.as_ref()?
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(field.name()))?
                    .1
                    .as_deref()
            });
            self.array(
                &(Arc::new(StringViewArray::from_iter(values)) as ArrayRef),
                field.data_type(),
            )
        };
        let columns = fields.iter().map(column);
        let nulls = rows.iter().map(Option::is_some).collect();
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            columns.collect::<Result<_>>()?,
            Some(nulls),
        )?))
    }
}

fn parse_each<T: ScalarOutput>(
    texts: &StringViewArray,
    read: impl Fn(&str) -> Option<T>,
) -> Result<ArrayRef> {
    T::collect(texts.len(), &mut |row| {
        Ok(if texts.is_valid(row) {
            read(texts.value(row))
        } else {
            None
        })
    })
}
