//! Reads the records of a JSON file whose types are known, into Arrow arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StringArray, StringViewArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use serde_json::value::RawValue;

use super::{JsonFile, Object, WHOLE_RECORD, field, fields, items, moment, unless_null};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::functions::cast_array;
use crate::functions::json::JsonStyle;
use crate::model::{Column, Subtype, Type};
use crate::sources::stream::{BATCH_ROWS, Emit, StreamedFile};

impl StreamedFile for JsonFile {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()> {
        let mut flush = |records: Vec<Box<RawValue>>| {
            let objects: Vec<Object> = if self.is_keyed {
                records
                    .iter()
                    .map(|record| Object::from([(WHOLE_RECORD.to_owned(), &**record)]))
                    .collect()
            } else {
                records.iter().map(|record| fields(record)).collect()
            };
            emit(
                self.arrays(&objects, columns)
                    .map_err(|error| self.file.error_at(0, error))?,
                records.len(),
            )
        };
        let mut records = Vec::new();
        self.each_record(&mut |record| {
            records.push(record.to_owned());
            if records.len() < BATCH_ROWS {
                Ok(true)
            } else {
                flush(std::mem::take(&mut records))
            }
        })?;
        flush(records).map(drop)
    }
}

impl JsonFile {
    fn array(
        &self,
        values: &[Option<&RawValue>],
        of: &Type,
        subtype: &Subtype,
    ) -> Result<ArrayRef> {
        let opening = if matches!(of, Type::List(_)) {
            '['
        } else {
            '{'
        };
        let stray = values
            .iter()
            .flatten()
            .find(|value| !value.get().starts_with(opening));
        match (of, stray) {
            (Type::List(_) | Type::Struct(_) | Type::Map(..), Some(stray)) => {
                Err(Error::invalid(format!("cannot convert {stray} to {of}")))
            }
            (Type::List(item), None) => self.list_array(values, item, subtype),
            (Type::Map(key, value), None) => self.map_array(values, of, [key, value], subtype),
            (Type::Text, _) if *subtype == Subtype::Json => json_array(values),
            (Type::Struct(columns), None) => self.struct_array(values, columns, subtype),
            _ => self.scalar_array(values, of),
        }
    }

    fn list_array(
        &self,
        values: &[Option<&RawValue>],
        item: &Type,
        subtype: &Subtype,
    ) -> Result<ArrayRef> {
        let lists: Vec<Vec<&RawValue>> = values
            .iter()
            .map(|list| list.map(items).unwrap_or_default())
            .collect();
        let flat: Vec<_> = lists.iter().flatten().copied().map(unless_null).collect();
        let field = Arc::new(Field::new_list_field(item.arrow(), true));
        let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
        Ok(Arc::new(ListArray::try_new(
            field,
            offsets,
            self.array(&flat, item, subtype)?,
            Some(nulls(values)),
        )?))
    }

    /// `of` is the type of a map from `key` to `value`.
    fn map_array(
        &self,
        values: &[Option<&RawValue>],
        of: &Type,
        [key, value]: [&Type; 2],
        subtype: &Subtype,
    ) -> Result<ArrayRef> {
        let objects = objects(values);
        let keys: ArrayRef = Arc::new(
            objects
                .iter()
                .flat_map(Object::keys)
                .map(Some)
                .collect::<StringArray>(),
        );
        let flat: Vec<_> = objects
            .iter()
            .flat_map(Object::values)
            .copied()
            .map(unless_null)
            .collect();
        let parts = vec![
            cast_array(&keys, &key.arrow(), Dialect::DuckDb)?,
            self.array(&flat, value, subtype.field(1))?,
        ];
        let not_a_map = || Error::bug("a map has no entries");
        let DataType::Map(entry, _) = of.arrow() else {
            return Err(not_a_map());
        };
        let DataType::Struct(pair) = entry.data_type() else {
            return Err(not_a_map());
        };
        let entries = StructArray::try_new(pair.clone(), parts, None)?;
        let offsets = OffsetBuffer::from_lengths(objects.iter().map(Object::len));
        Ok(Arc::new(MapArray::try_new(
            entry,
            offsets,
            entries,
            Some(nulls(values)),
            false,
        )?))
    }

    fn struct_array(
        &self,
        values: &[Option<&RawValue>],
        columns: &[Column],
        subtype: &Subtype,
    ) -> Result<ArrayRef> {
        let with_subtype = |(index, column): (usize, &Column)| Column {
            subtype: subtype.field(index).clone(),
            ..column.clone()
        };
        let columns: Vec<Column> = columns.iter().enumerate().map(with_subtype).collect();
        let objects = objects(values);
        Ok(Arc::new(StructArray::try_new(
            columns.iter().map(Column::field).collect(),
            self.arrays(&objects, &columns)?,
            Some(nulls(values)),
        )?))
    }

    /// Each value is cast from its text.
    fn scalar_array(&self, values: &[Option<&RawValue>], of: &Type) -> Result<ArrayRef> {
        let is_time = matches!(of, Type::Date | Type::Timestamp | Type::TimestampTz);
        let text = |value: &RawValue| {
            let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
            let moment = moment(&text, &self.options).filter(|_| is_time);
            let instant =
                moment.and_then(|moment| jiff::Timestamp::from_microsecond(moment.micros).ok());
            instant.map_or(text, |instant| {
                instant.strftime("%Y-%m-%d %H:%M:%S%.f").to_string()
            })
        };
        let texts: StringArray = values.iter().map(|value| value.map(text)).collect();
        cast_array(&(Arc::new(texts) as ArrayRef), &of.arrow(), Dialect::DuckDb)
    }

    fn arrays(&self, objects: &[Object], columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let array = |column: &Column| {
            let values: Vec<_> = objects
                .iter()
                .map(|object| field(object, &column.name))
                .collect();
            self.array(&values, &column.of, &column.subtype)
                .map_err(|error| error.context(format_args!("`{}`", column.name)))
        };
        columns.iter().map(array).collect()
    }
}

/// Each value as compact JSON text.
fn json_array(values: &[Option<&RawValue>]) -> Result<ArrayRef> {
    let compact = |value: &Option<&RawValue>| {
        value
            .map(|value| JsonStyle::Compact.write(value.get()))
            .transpose()
    };
    Ok(Arc::new(
        values
            .iter()
            .map(compact)
            .collect::<Result<StringViewArray, _>>()?,
    ))
}

/// A NULL has no fields.
fn objects<'j>(values: &[Option<&'j RawValue>]) -> Vec<Object<'j>> {
    values
        .iter()
        .map(|object| object.map(fields).unwrap_or_default())
        .collect()
}

fn nulls(values: &[Option<&RawValue>]) -> NullBuffer {
    values.iter().map(Option::is_some).collect()
}
