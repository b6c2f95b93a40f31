//! Casts to JSON and from it.

use arrow::datatypes::DataType;
use sqlparser::ast::{self};

use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::expr::records::record;
use crate::binder::scope::TypedExpr;
use crate::binder::types::type_names::{kind_of, resolve};
use crate::binder::types::value_kind::ValueKind;
use crate::error::{Error, Result};
use crate::functions::json::{JsonNode, open};
use crate::functions::types::{TEXT, entry_of, list_of, struct_of};
use crate::sql::{parse_data_type, tokenize};

impl StatementBinder<'_> {
    pub fn cast_to_json(&self, value: TypedExpr, normal: bool, strict: bool) -> Result<TypedExpr> {
        let kind = if normal && self.rules().json.has_jsonb {
            ValueKind::Jsonb
        } else {
            ValueKind::Json
        };
        let json = match value.ty {
            _ if value.is_json() && (value.kind == kind || kind == ValueKind::Json) => value,
            TEXT | DataType::Null if kind == ValueKind::Jsonb => {
                self.overloaded("as jsonb", vec![value])?
            }
            TEXT | DataType::Null => {
                self.overloaded(if strict { "as json" } else { "try as json" }, vec![value])?
            }
            _ if !self.rules().json.casts_any_value => {
                return Err(wrong_arguments("a cast to JSON", &[value]).hint("use to_json"));
            }
            _ => self.to_json(value)?,
        };
        Ok(json.with_kind(kind))
    }

    /// The parts whose `kind` is JSON stay as they are.
    pub fn cast_from_json(
        &self,
        json: TypedExpr,
        to: &DataType,
        kind: &ValueKind,
        strict: bool,
    ) -> Result<TypedExpr> {
        let json = json.with_kind(ValueKind::Json);
        let cast_part =
            |part, to: &DataType, index| self.cast_from_json(part, to, &kind.field(index), strict);
        match (to, entry_of(to)) {
            (DataType::List(element), _) => {
                let items = self.overloaded("json items", vec![json])?;
                self.map_list(items, |item, _| {
                    self.cast_from_json(item, element.data_type(), kind, strict)
                })
            }
            (DataType::Struct(fields), _) => {
                let mut values = Vec::new();
                for (index, field) in fields.iter().enumerate() {
                    let member =
                        self.call("->", vec![json.clone(), TypedExpr::text(field.name())])?;
                    values.push((
                        field.name().clone(),
                        cast_part(member, field.data_type(), index)?,
                    ));
                }
                self.unless_null(&self.json_as_text(json)?, record(values), "a cast")
            }
            (_, Some((key, value))) => {
                let keys = self.overloaded("json each key", vec![json.clone()])?;
                let keys = self.convert(keys, &list_of(key.clone()), strict)?;
                let values = self.overloaded("json each value", vec![json.clone()])?;
                let values = self.map_list(values, |item, _| cast_part(item, value, 1))?;
                let text = self.json_as_text(json)?;
                self.unless_null(&text, self.call("map", vec![keys, values])?, "a cast")
            }
            _ if matches!(kind, ValueKind::Json | ValueKind::Jsonb) => {
                let text = self.json_as_text(json.clone())?;
                self.unless_null(&text, json.with_kind(kind.clone()), "a cast")
            }
            _ if to.is_numeric() && self.rules().json.casts_any_value => {
                let name = if to.is_integer() {
                    "json as integer"
                } else {
                    "json as number"
                };
                self.convert(self.overloaded(name, vec![json])?, to, strict)
            }
            _ if *kind == ValueKind::Uuid => {
                self.explicit_cast(self.json_as_text(json)?, &ast::DataType::Uuid, strict)
            }
            _ => self.convert(self.json_as_text(json)?, to, strict),
        }
    }

    /// The type that DuckDB writes as `{"a": "INTEGER", "b": ["VARCHAR"]}`.
    #[recursive::recursive]
    pub(super) fn json_structure(&self, structure: &str) -> Result<(DataType, ValueKind)> {
        match open(structure)? {
            JsonNode::Text(name) => {
                let ty = parse_data_type(
                    tokenize(&name, self.dialect.syntax())?,
                    self.dialect.syntax(),
                )?;
                Ok((resolve(&ty, self.dialect)?, kind_of(&ty, self.dialect)))
            }
            JsonNode::Array(items) if items.len() == 1 => self
                .json_structure(items[0])
                .map(|(ty, kind)| (list_of(ty), kind)),
            JsonNode::Object(members) if !members.is_empty() => {
                let fields = members.iter().map(|(_, ty)| self.json_structure(ty));
                let (types, kinds): (Vec<_>, Vec<_>) = fields.collect::<Result<_>>()?;
                Ok((
                    struct_of(members.into_iter().map(|(key, _)| key).zip(types)),
                    ValueKind::of_fields(&kinds),
                ))
            }
            _ => Err(Error::invalid(format!("{structure} describes no type"))),
        }
    }
}
