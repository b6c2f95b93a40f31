//! Rows, structs and maps.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use sqlparser::ast::BinaryOperator;

use super::Planner;
use super::calls::wrong_arguments;
use super::scope::{Kind, Typed, not_among};
use crate::engine::functions::nested;
use crate::engine::functions::types::*;
use crate::error::{Error, Result};

pub fn record(fields: Vec<(String, Typed)>) -> Typed {
    let ty = struct_of(fields.iter().map(|(name, value)| (name.clone(), value.ty.clone())));
    Typed::new(nested::pack(fields.into_iter().map(|(_, value)| value.expr).collect(), ty.clone()), ty)
}

pub fn row(values: Vec<Typed>) -> Typed {
    record(values.into_iter().enumerate().map(|(index, value)| (positional_name(index), value)).collect())
}

/// The values of a row that is written out, as in `(a, b)`.
pub fn row_fields(value: &Typed) -> Option<Vec<Typed>> {
    let DataType::Struct(fields) = &value.ty else { return None };
    let exprs: Vec<Expr> = match &value.expr {
        _ if !is_row(fields) => return None,
        Expr::ScalarFunction(call) if call.name() == nested::PACK => call.args.clone(),
        Expr::Literal(ScalarValue::Struct(row), _) => row
            .columns()
            .iter()
            .map(|field| Some(Expr::Literal(ScalarValue::try_from_array(field, 0).ok()?, None)))
            .collect::<Option<_>>()?,
        _ => return None,
    };
    let typed = exprs.into_iter().zip(fields).map(|(expr, field)| Typed::new(expr, field.data_type().clone()));
    Some(typed.map(|value| if value.as_text().is_some() { value.of_kind(Kind::Untyped) } else { value }).collect())
}

impl Planner<'_> {
    pub(super) fn field(&self, value: Typed, name: &str) -> Result<Typed> {
        match &value.ty {
            DataType::Null => Ok(value),
            DataType::Struct(fields) => {
                match fields.iter().position(|field| self.dialect.same_name(field.name(), name)) {
                    Some(index) => {
                        Ok(Typed::new(nested::get_field(value.expr, fields, index), fields[index].data_type().clone()))
                    }
                    None => Err(not_among(
                        format!("unknown field `{name}`"),
                        name,
                        "fields",
                        fields.iter().map(|field| field.name().as_str()).collect(),
                    )),
                }
            }
            _ if value.is_json() => self.call("->", vec![value, Typed::text(name)]),
            DataType::Map(..) => self.call("array_extract", vec![value, Typed::text(name)]),
            ty => Err(Error::invalid(format!("{} has no field `{name}`", type_name(ty)))),
        }
    }

    /// A struct from arguments with names, added to `base` if there is one.
    pub(super) fn pack(&self, base: Option<Typed>, fields: Vec<(String, Typed)>, replaces: bool) -> Result<Typed> {
        let old = base.map_or(Ok(Vec::new()), |base| self.fields(&base))?;
        let mut all: Vec<(String, Typed)> = old.into_iter().map(|field| (field.name, field.value)).collect();
        for (name, value) in fields {
            match all.iter_mut().find(|(known, _)| self.dialect.same_name(known, &name)) {
                Some(field) if replaces => field.1 = value,
                Some(_) => return Err(Error::invalid(format!("the field `{name}` is given twice"))),
                None => all.push((name, value)),
            }
        }
        if all.is_empty() { Err(Error::invalid("a struct needs a field")) } else { Ok(record(all)) }
    }

    pub(super) fn record_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        Ok(Some(match (name, args) {
            ("row", [_, ..]) => row(args.to_vec()),
            ("struct_extract" | "array_extract", [value @ Typed { ty: DataType::Struct(fields), .. }, key]) => {
                let by_position =
                    key.as_integer().and_then(|position| fields.get(usize::try_from(position).ok()?.checked_sub(1)?));
                let name = by_position
                    .map_or_else(|| self.constant_text(key, "the name of a field"), |field| Ok(field.name().clone()))?;
                self.field(value.clone(), &name)?
            }
            ("map", []) => self.call(name, vec![self.call("list_value", Vec::new())?; 2])?,
            ("map", [keys, values]) => {
                let (key, value) =
                    element_of(&keys.ty).zip(element_of(&values.ty)).ok_or_else(|| wrong_arguments(name, args))?;
                let key = if key.is_null() { &DataType::Int32 } else { key };
                let (keys, ty) = (self.cast(keys.clone(), &list_of(key.clone()))?, map_of(key.clone(), value.clone()));
                Typed::new(nested::make_map(keys.expr, values.expr.clone(), ty.clone()), ty)
            }
            ("map_from_entries", [entries]) => {
                let side = |position| {
                    self.map_list(entries.clone(), |entry, _| {
                        self.call("struct_extract", vec![entry, Typed::literal(position)])
                    })
                };
                self.call("map", vec![side(1)?, side(2)?])?
            }
            (_, [map, rest @ ..]) => return self.map_function(name, map, rest),
            _ => return Ok(None),
        }))
    }

    fn map_function(&self, name: &str, map: &Typed, args: &[Typed]) -> Result<Option<Typed>> {
        let Some((key, value)) = entry_of(&map.ty) else { return Ok(None) };
        let side = |side, ty: &DataType| {
            Typed::new(nested::map_side(map.expr.clone(), side, list_of(ty.clone())), list_of(ty.clone()))
        };
        let (keys, values) = (side(0, key), side(1, value));
        Ok(Some(match (name, args) {
            ("map_keys", []) => keys,
            ("map_values", []) => values,
            ("cardinality", []) => self.call("len", vec![keys])?,
            ("map_entries", []) => self.map_list(keys, |key, position| {
                Ok(record(vec![
                    ("key".to_owned(), key),
                    ("value".to_owned(), self.call("list_extract", vec![values, position])?),
                ]))
            })?,
            ("map_contains" | "contains", [key]) => self.call("list_contains", vec![keys, key.clone()])?,
            ("array_extract" | "map_extract_value", [key]) => {
                self.call("list_extract", vec![values, self.call("list_position", vec![keys, key.clone()])?])?
            }
            ("map_extract" | "element_at", [wanted]) => {
                let mask = self.map_list(keys, |key, _| self.operate(key, &BinaryOperator::Eq, wanted.clone()))?;
                self.call("list_where", vec![values, mask])?
            }
            _ => return Ok(None),
        }))
    }
}
