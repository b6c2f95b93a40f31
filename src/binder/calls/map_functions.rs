//! Functions on maps, in terms of the list of their keys and that of their values.

use arrow::datatypes::DataType;
use sqlparser::ast::BinaryOperator;

use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::expr::records::record;
use crate::binder::scope::TypedExpr;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::ValueKind;
use crate::error::Result;
use crate::functions::nested;
use crate::functions::registry::MapFn;
use crate::functions::types::*;

impl StatementBinder<'_> {
    pub fn map_function(
        &self,
        function: MapFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let is_of_null = args.iter().any(|arg| arg.ty.is_null());
        Ok(Some(match (function, args) {
            (MapFn::Make, []) => self.call(name, vec![self.call("list_value", Vec::new())?; 2])?,
            (MapFn::Make, [_, _]) | (MapFn::FromEntries, [_]) if is_of_null => self.cast(
                self.unknown(args.to_vec()),
                &map_of(DataType::Int32, DataType::Int32),
            )?,
            (MapFn::Make, [keys, values]) => {
                let (key, value) = element_of(&keys.ty)
                    .zip(element_of(&values.ty))
                    .ok_or_else(|| wrong_arguments(name, args))?;
                let key = if key.is_null() { &DataType::Int32 } else { key };
                let keys = self.cast(keys.clone(), &list_of(key.clone()))?;
                let ty = map_of(key.clone(), value.clone());
                let kind = ValueKind::of_fields([&keys.kind, &values.kind]);
                TypedExpr {
                    expr: nested::make_map(keys.expr, values.expr.clone(), ty.clone()),
                    ty,
                    kind,
                }
            }
            (MapFn::FromEntries, [entries]) => {
                let side = |position| {
                    self.map_list(entries.clone(), |entry, _| {
                        self.call("struct_extract", vec![entry, TypedExpr::literal(position)])
                    })
                };
                self.call("map", vec![side(1)?, side(2)?])?
            }
            (MapFn::Concat, [_, _, ..]) if args.iter().any(|arg| !arg.ty.is_null()) => {
                let maps = self.unify(args.to_vec(), CoercionContext::Choice, name)?;
                let sides = maps
                    .iter()
                    .map(|map| sides(map).ok_or_else(|| wrong_arguments(name, args)));
                let (keys, values) = sides.collect::<Result<(Vec<_>, Vec<_>)>>()?;
                let keys = self.joined_lists(keys)?;
                let values = self.joined_lists(values)?;
                maps[0].with_expr(nested::map_of_last_values(
                    keys.expr,
                    values.expr,
                    maps[0].ty.clone(),
                ))
            }
            (MapFn::Keys | MapFn::Values | MapFn::ListOf, [null, ..]) if null.ty.is_null() => {
                self.cast(null.clone(), &list_of(DataType::Null))?
            }
            (_, [null, ..]) if null.ty.is_null() && name.starts_with("map_") => {
                self.unknown(args.to_vec())
            }
            (_, [map, rest @ ..]) => match sides(map) {
                Some((keys, values)) => return self.function_of_map(function, keys, values, rest),
                None => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }

    fn function_of_map(
        &self,
        function: MapFn,
        keys: TypedExpr,
        values: TypedExpr,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        Ok(Some(match (function, args) {
            (MapFn::Keys, []) => keys,
            (MapFn::Values, []) => values,
            (MapFn::Cardinality, []) => self.call("len", vec![keys])?,
            (MapFn::Entries, []) => self.map_list(keys, |key, position| {
                Ok(record(vec![
                    ("key".to_owned(), key),
                    ("value".to_owned(), self.element_at(values, position)?),
                ]))
            })?,
            (MapFn::ContainsKey, [key]) => self.call("list_contains", vec![keys, key.clone()])?,
            (MapFn::ContainsValue, [value]) => {
                self.call("list_contains", vec![values, value.clone()])?
            }
            (MapFn::ContainsEntry, [key, value]) => {
                let found =
                    self.function_of_map(MapFn::ListOf, keys, values, std::slice::from_ref(key))?;
                self.call(
                    "list_contains",
                    found.into_iter().chain([value.clone()]).collect(),
                )?
            }
            (MapFn::ValueOf, [key]) => self.call(
                "list_extract",
                vec![values, self.call("list_position", vec![keys, key.clone()])?],
            )?,
            (MapFn::ListOf, [wanted]) => {
                let mask = self.map_list(keys, |key, _| {
                    self.operate(key, &BinaryOperator::Eq, wanted.clone())
                })?;
                self.call("list_where", vec![values, mask])?
            }
            _ => return Ok(None),
        }))
    }
}

/// The keys and the values.
fn sides(map: &TypedExpr) -> Option<(TypedExpr, TypedExpr)> {
    let (key, value) = entry_of(&map.ty)?;
    let side = |side, ty: &DataType| {
        let ty = list_of(ty.clone());
        TypedExpr {
            expr: nested::map_side(map.expr.clone(), side, ty.clone()),
            ty,
            kind: map.kind.field(side),
        }
    };
    Some((side(0, key), side(1, value)))
}
