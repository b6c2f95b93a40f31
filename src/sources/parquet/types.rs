//! The type of a column in one Parquet file, and in several together.

use arrow::datatypes::{DataType, Field};
use indexmap::IndexMap;

use super::wide_numbers::{NumberWidth, is_wide};
use crate::error::Result;
use crate::functions::types::TIMESTAMP_NS;
use crate::model::{Column, Subtype, Type, find_column};
use crate::storage::ColumnMeaning;

pub struct ParquetTyping {
    /// Of the column's wide numbers, unless a plan has fixed their type.
    pub width: Option<NumberWidth>,
    pub needs_nanoseconds: bool,
}

impl ParquetTyping {
    /// Where a value could have more than one type, it keeps the one that is `applied`.
    pub fn type_of(&self, field: &Field, applied: Option<&Type>) -> Result<Type> {
        Ok(match (field.data_type(), ColumnMeaning::of(field)) {
            (DataType::List(item), _) => {
                let applied = if let Some(Type::List(item)) = applied {
                    Some(item.as_ref())
                } else {
                    None
                };
                Type::List(self.type_of(item, applied)?.into())
            }
            (DataType::Struct(fields), _) => {
                let applied = if let Some(Type::Struct(fields)) = applied {
                    fields.as_slice()
                } else {
                    &[]
                };
                let column = |field: &Field| {
                    let applied =
                        find_column(applied, field.name()).map(|index| &applied[index].of);
                    Ok(Column::new(field.name(), self.type_of(field, applied)?))
                };
                Type::Struct(
                    fields
                        .iter()
                        .map(|field| column(field))
                        .collect::<Result<_>>()?,
                )
            }
            (DataType::Map(entry, _), _)
                if let DataType::Struct(entry) = entry.data_type()
                    && let [key, value] = &entry[..] =>
            {
                let applied = if let Some(Type::Map(key, value)) = applied {
                    Some((&**key, &**value))
                } else {
                    None
                };
                let (applied_key, applied_value) = applied.unzip();
                Type::Map(
                    self.type_of(key, applied_key)?.into(),
                    self.type_of(value, applied_value)?.into(),
                )
            }
            (_, Some(ColumnMeaning::Uuid | ColumnMeaning::Text))
                if applied == Some(&Type::Blob) =>
            {
                Type::Blob
            }
            (_, Some(ColumnMeaning::Uuid | ColumnMeaning::Text)) => Type::Text,
            (_, Some(ColumnMeaning::Interval | ColumnMeaning::SignedInterval)) => Type::Interval,
            (&TIMESTAMP_NS, _)
                if !self.needs_nanoseconds && applied != Some(&Type::TimestampNs) =>
            {
                Type::Timestamp
            }
            _ if is_wide(field) => match (self.width, applied) {
                (Some(width), _) => width.type_for(applied),
                (None, Some(planned @ (Type::Decimal(38, _) | Type::Double))) => planned.clone(),
                (None, _) => Type::Text,
            },
            (plain, _) => match (Type::of(plain)?, applied) {
                (found, Some(applied @ Type::Decimal(38, _))) if found.fits(applied) => {
                    applied.clone()
                }
                (found, _) => found,
            },
        })
    }
}

pub fn subtype_of(field: &Field) -> Subtype {
    match (field.data_type(), ColumnMeaning::of(field)) {
        (DataType::List(item) | DataType::Map(item, _), _) => subtype_of(item),
        (DataType::Struct(fields), _) => {
            Subtype::of_fields(fields.iter().map(|field| subtype_of(field)))
        }
        (_, Some(ColumnMeaning::Json)) => Subtype::Json,
        (_, Some(ColumnMeaning::Uuid)) => Subtype::Uuid,
        (_, Some(ColumnMeaning::InUtc)) => Subtype::InUtc,
        (_, Some(ColumnMeaning::Geometry)) => Subtype::Geometry,
        (DataType::Decimal128(38, 0), None) => Subtype::Decimal,
        _ => Subtype::Plain,
    }
}

/// The type for the values of all, in whichever order they come. A struct has the fields of each.
/// Where exact numbers meet floats it is DOUBLE, and the scan refuses a value that would lose
/// digits in it.
pub fn common(types: &[&Type], may_become_text: bool) -> Option<Type> {
    let known: Vec<&Type> = types
        .iter()
        .copied()
        .filter(|of| **of != Type::Unknown)
        .collect();
    let inner = |types: &[&Type]| common(types, may_become_text);
    match known.first() {
        None => Some(Type::Unknown),
        Some(Type::List(_)) => {
            let items = known.iter().map(|of| {
                if let Type::List(item) = of {
                    Some(&**item)
                } else {
                    None
                }
            });
            Some(Type::List(
                inner(&items.collect::<Option<Vec<_>>>()?)?.into(),
            ))
        }
        Some(Type::Map(..)) => {
            let entries = known.iter().map(|of| {
                if let Type::Map(k, v) = of {
                    Some((&**k, &**v))
                } else {
                    None
                }
            });
            let (keys, values) = entries.collect::<Option<(Vec<_>, Vec<_>)>>()?;
            Some(Type::Map(inner(&keys)?.into(), inner(&values)?.into()))
        }
        Some(Type::Struct(_)) => {
            let mut all: IndexMap<String, (&str, Vec<&Type>)> = IndexMap::new();
            for of in known {
                let Type::Struct(fields) = of else {
                    return None;
                };
                for Column { name, of, .. } in fields {
                    all.entry(name.to_ascii_lowercase())
                        .or_insert((name, Vec::new()))
                        .1
                        .push(of);
                }
            }
            let fields = all
                .values()
                .map(|(name, types)| Some(Column::new(*name, inner(types)?)));
            fields.collect::<Option<_>>().map(Type::Struct)
        }
        Some(_) => common_scalar(&known, may_become_text),
    }
}

fn common_scalar(types: &[&Type], may_become_text: bool) -> Option<Type> {
    if let Some(widest) = types
        .iter()
        .find(|wide| types.iter().all(|of| of.fits(wide)))
    {
        return Some((*widest).clone());
    }
    if types.iter().all(|of| of.arrow().is_numeric()) {
        let scale = types
            .iter()
            .map(|of| {
                if let Type::Decimal(_, scale) = of {
                    *scale
                } else {
                    0
                }
            })
            .max()?;
        let has_floats = types
            .iter()
            .any(|of| matches!(of, Type::Float | Type::Double));
        return Some(if has_floats {
            Type::Double
        } else {
            Type::Decimal(38, scale)
        });
    }
    let can_be_text = |of: &&Type| **of != Type::Blob && !of.arrow().is_nested();
    (may_become_text && types.contains(&&Type::Text) && types.iter().all(can_be_text))
        .then_some(Type::Text)
}

/// A struct may gain fields or lack some. One that does both may have renamed a field, whose values
/// would be lost.
pub fn holds(planned: &Type, found: &Type, may_become_text: bool) -> bool {
    let inner = |planned: &Type, found: &Type| holds(planned, found, may_become_text);
    match (planned, found) {
        (Type::List(planned), Type::List(found)) => inner(planned, found),
        (Type::Map(key, value), Type::Map(found_key, found_value)) => {
            inner(key, found_key) && inner(value, found_value)
        }
        (Type::Struct(planned), Type::Struct(found)) => {
            let shared: Vec<(&Type, &Type)> = planned
                .iter()
                .filter_map(|field| Some((&field.of, &found[find_column(found, &field.name)?].of)))
                .collect();
            shared.len() == planned.len().min(found.len())
                && shared.iter().all(|(planned, found)| inner(planned, found))
        }
        _ => common(&[planned, found], may_become_text).as_ref() == Some(planned),
    }
}
