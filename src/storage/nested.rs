//! Converts what lies inside lists, structs and maps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};

use crate::error::Result;

/// Is given some values, the field that holds them, and the type that they are to have.
pub type Convert<'a> = &'a dyn Fn(&ArrayRef, &Field, &DataType) -> Result<ArrayRef>;

/// The array with each of its parts converted. `None` unless it and `to` are the same kind of
/// nested type. A struct's fields are matched by name, and one that it lacks is NULL.
pub fn convert_parts(
    array: &ArrayRef,
    to: &DataType,
    convert: Convert,
) -> Result<Option<ArrayRef>> {
    let nulls = array.nulls().cloned();
    Ok(Some(match (array.data_type(), to) {
        (DataType::List(from), DataType::List(item)) => {
            let lists = array.as_list::<i32>();
            let values = convert(lists.values(), from, item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                lists.offsets().clone(),
                values,
                nulls,
            )?)
        }
        (DataType::Struct(from), DataType::Struct(fields)) => {
            let mut columns = Vec::with_capacity(fields.len());
            for (position, field) in fields.iter().enumerate() {
                columns.push(match find_field(from, field.name(), position) {
                    Some(index) => convert(
                        array.as_struct().column(index),
                        &from[index],
                        field.data_type(),
                    )?,
                    None => new_null_array(field.data_type(), array.len()),
                });
            }
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls,
                array.len(),
            )?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let DataType::Struct(fields) = entry.data_type() else {
                return Ok(None);
            };
            let maps = array.as_map();
            let parts = maps
                .entries()
                .columns()
                .iter()
                .zip(maps.entries().fields())
                .zip(fields);
            let columns =
                parts.map(|((values, from), field)| convert(values, from, field.data_type()));
            let entries =
                StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                maps.offsets().clone(),
                entries,
                nulls,
                false,
            )?)
        }
        _ => return Ok(None),
    }))
}

/// The position of the field `name`, which is looked for at `expected` first.
fn find_field(fields: &Fields, name: &str, expected: usize) -> Option<usize> {
    if fields
        .get(expected)
        .is_some_and(|field| field.name() == name)
    {
        return Some(expected);
    }
    fields
        .iter()
        .position(|field| field.name().eq_ignore_ascii_case(name))
}

/// Whether the field passes the test, or one at any depth inside it does.
pub fn has_leaf(field: &Field, test: &dyn Fn(&Field) -> bool) -> bool {
    match field.data_type() {
        DataType::List(inner) | DataType::Map(inner, _) => has_leaf(inner, test),
        DataType::Struct(fields) => fields.iter().any(|field| has_leaf(field, test)),
        _ => test(field),
    }
}
