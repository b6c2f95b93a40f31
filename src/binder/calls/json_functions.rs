//! JSON functions and operators. A JSON value is text whose `ValueKind` says so.

use super::aggregation::Aggregation;
use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::ValueKind;
use crate::error::{Error, Result};
use crate::functions::json::path::has_wildcard;
use crate::functions::json::to_json::{assemble, to_json};
use crate::functions::registry::JsonFn;
use crate::functions::types::{TEXT, element_of, list_of};

impl StatementBinder<'_> {
    pub fn json_function(
        &self,
        function: JsonFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        Ok(Some(match (function, args) {
            (JsonFn::ToJson, [value]) => self.stored_as(name, self.to_json(value.clone())?)?,
            (JsonFn::Subscript, [json, _]) if json.is_json() => {
                self.call_registered("->", args.to_vec())?
            }
            (JsonFn::OfNested, [nested, rest @ ..]) if nested.ty.is_nested() => {
                self.call(name, [&[self.to_json(nested.clone())?], rest].concat())?
            }
            (JsonFn::Extract, [json, path]) => self
                .json_extract(name, json, path)?
                .with_kind(ValueKind::Json),
            (JsonFn::ExtractText, [_, _]) => self.json_as_text(self.call("->", args.to_vec())?)?,
            (JsonFn::Value, [_, _]) => self.json_scalar(self.call("->", args.to_vec())?)?,
            (JsonFn::Exists, [json, path]) => self.json_exists(name, json, path)?,
            (JsonFn::AtPath, [_, _]) => match self.call("->", args.to_vec())? {
                part if part.ty == TEXT => self.call(name, vec![part])?,
                parts => self.map_list(parts, |part, _| self.call(name, vec![part]))?,
            },
            (JsonFn::MergeMany, [first, second, rest @ ..]) if !rest.is_empty() => {
                let merged = self.call(name, vec![first.clone(), second.clone()])?;
                self.call(name, [&[merged], rest].concat())?
            }
            (JsonFn::GivesJson, _) => self
                .overloaded(name, args.to_vec())?
                .with_kind(ValueKind::Json),
            (JsonFn::CompactArray, _) => self.build_json(name, None, args, ["[", "", ",", "]"])?,
            (JsonFn::CompactObject, _) => {
                self.build_json_object(name, args, ["{", ":", ",", "}"])?
            }
            (JsonFn::Transform { strict }, [json, structure]) => {
                self.json_transform(json, structure, strict)?
            }
            (JsonFn::Part, [json, _]) => self.json_part(name, json, args)?,
            // `->>` is the text of `->`, and `#>>` that of `#>`.
            (JsonFn::PartText, [_, _]) => {
                self.json_as_text(self.call(&name[..2], args.to_vec())?)?
            }
            (JsonFn::PartAtKeys, [json, keys @ ..]) => self.json_at_keys(name, "#>", json, keys)?,
            (JsonFn::PartTextAtKeys, [json, keys @ ..]) => {
                self.json_at_keys(name, "#>>", json, keys)?
            }
            (JsonFn::KeepsType, [json, rest @ ..]) => {
                let json = self.json_argument(name, json)?;
                self.overloaded(name, [std::slice::from_ref(&json), rest].concat())?
                    .with_kind(json.kind.clone())
            }
            (JsonFn::SpacedArray, _) => self.build_json(name, None, args, ["[", "", ", ", "]"])?,
            (JsonFn::SpacedObject, _) => {
                self.build_json_object(name, args, ["{", " : ", ", ", "}"])?
            }
            _ => return Ok(None),
        }))
    }

    /// A list of paths, or a path with a wildcard, gives a list of parts.
    fn json_extract(&self, name: &str, json: &TypedExpr, path: &TypedExpr) -> Result<TypedExpr> {
        if element_of(&path.ty).is_some() {
            let parts = self.map_list(path.clone(), |path, _| {
                self.call(name, vec![json.clone(), path])
            })?;
            return self.unless_null(json, parts, name);
        }
        let kernel = if path.as_text().is_some_and(has_wildcard) {
            "json extract all"
        } else {
            "json_extract"
        };
        self.overloaded(kernel, vec![json.clone(), path.clone()])
    }

    /// A list of paths, or a path with a wildcard, gives a list of answers.
    fn json_exists(&self, name: &str, json: &TypedExpr, path: &TypedExpr) -> Result<TypedExpr> {
        if element_of(&path.ty).is_some() {
            return self.map_list(path.clone(), |path, _| {
                self.call(name, vec![json.clone(), path])
            });
        }
        let found = self.call("->", vec![json.clone(), path.clone()])?;
        if path.ty == TEXT && !path.as_text().is_some_and(has_wildcard) {
            self.unless_null(json, TypedExpr::boolean(found.expr.is_not_null()), name)
        } else {
            self.map_list(found, |_, _| Ok(TypedExpr::literal(true)))
        }
    }

    fn json_transform(
        &self,
        json: &TypedExpr,
        structure: &TypedExpr,
        strict: bool,
    ) -> Result<TypedExpr> {
        let (ty, kind) = self.json_structure(&self.constant_text(structure, "the structure")?)?;
        let json = self.coerce(json.clone(), &TEXT, "the JSON")?;
        self.cast_from_json(json, &ty, &kind, strict)
    }

    /// A part of JSONB is JSONB, and any other is JSON.
    fn json_part(&self, name: &str, json: &TypedExpr, args: &[TypedExpr]) -> Result<TypedExpr> {
        let kind = if json.kind == ValueKind::Jsonb {
            ValueKind::Jsonb
        } else {
            ValueKind::Json
        };
        Ok(self.overloaded(name, args.to_vec())?.with_kind(kind))
    }

    /// `json_extract_path(json, 'a', 'b')` is `json #> ARRAY['a', 'b']`.
    fn json_at_keys(
        &self,
        name: &str,
        operator: &str,
        json: &TypedExpr,
        keys: &[TypedExpr],
    ) -> Result<TypedExpr> {
        let json = self.json_argument(name, json)?;
        let path = self.call("list_value", keys.to_vec())?;
        self.call(operator, vec![json, path])
    }

    /// The first argument of a PostgreSQL function, as the JSON or JSONB that its name asks for.
    pub(super) fn json_argument(&self, function: &str, json: &TypedExpr) -> Result<TypedExpr> {
        self.cast_to_json(json.clone(), function.starts_with("jsonb"), true)
    }

    /// A function's JSON result, in normal form if its name says JSONB.
    fn stored_as(&self, function: &str, json: TypedExpr) -> Result<TypedExpr> {
        if function.contains("jsonb") {
            self.cast_to_json(json, true, true)
        } else {
            Ok(json.with_kind(ValueKind::Json))
        }
    }

    pub(super) fn to_json(&self, value: TypedExpr) -> Result<TypedExpr> {
        let value = match value.kind {
            _ if value.is_json() => {
                return if self.rules().json.keeps_text {
                    Ok(value)
                } else {
                    self.call("json", vec![value])
                };
            }
            ValueKind::Numeric if value.ty.is_numeric() => {
                return Ok(self.cast(value, &TEXT)?.with_kind(ValueKind::Json));
            }
            _ => value,
        };
        Ok(TypedExpr::new(
            to_json(value.expr, value.kind.subtype(), self.dialect),
            TEXT,
        )
        .with_kind(ValueKind::Json))
    }

    pub(super) fn json_as_text(&self, json: TypedExpr) -> Result<TypedExpr> {
        if element_of(&json.ty).is_some() {
            self.map_list(json, |part, _| self.json_as_text(part))
        } else {
            self.overloaded("json as text", vec![json])
        }
    }

    /// NULL for an object, an array and null.
    fn json_scalar(&self, json: TypedExpr) -> Result<TypedExpr> {
        if element_of(&json.ty).is_some() {
            return self.map_list(json, |part, _| self.json_scalar(part));
        }
        let others = ["OBJECT", "ARRAY", "NULL"].map(TypedExpr::text).to_vec();
        let is_other = self.in_list(self.call("json_type", vec![json.clone()])?, others)?;
        self.choose(vec![is_other], vec![TypedExpr::null(), json], "json_value")
    }

    fn build_json_object(
        &self,
        name: &str,
        args: &[TypedExpr],
        marks: [&'static str; 4],
    ) -> Result<TypedExpr> {
        if !args.len().is_multiple_of(2) {
            return Err(Error::invalid(format!("{name} needs a value for each key")));
        }
        let keys = args
            .iter()
            .step_by(2)
            .map(|key| self.cast(key.clone(), &TEXT))
            .collect::<Result<_>>()?;
        let values: Vec<TypedExpr> = args.iter().skip(1).step_by(2).cloned().collect();
        self.build_json(
            name,
            Some(self.cast(self.call("list_value", keys)?, &list_of(TEXT))?),
            &values,
            marks,
        )
    }

    fn build_json(
        &self,
        name: &str,
        keys: Option<TypedExpr>,
        values: &[TypedExpr],
        marks: [&'static str; 4],
    ) -> Result<TypedExpr> {
        let values = self.call(
            "list_value",
            values
                .iter()
                .map(|value| self.to_json(value.clone()))
                .collect::<Result<_>>()?,
        )?;
        let values = self.cast(values, &list_of(TEXT))?;
        self.stored_as(
            name,
            TypedExpr::new(
                assemble(keys.map(|keys| keys.expr), values.expr, marks),
                TEXT,
            ),
        )
    }

    pub fn json_aggregate(
        &self,
        name: &str,
        args: &[TypedExpr],
        call: &Aggregation,
    ) -> Result<TypedExpr> {
        let values = |value: &TypedExpr| {
            self.map_list(
                call.collect(value).with_kind(value.kind.clone()),
                |value, _| self.to_json(value),
            )
            .map(|list| list.expr)
        };
        let json = match (name, args) {
            ("json_group_array", [value]) => assemble(None, values(value)?, ["[", "", ",", "]"]),
            ("json_agg" | "jsonb_agg", [value]) => assemble(
                None,
                values(value)?,
                [
                    "[",
                    "",
                    if value.ty.is_nested() { ", \n " } else { ", " },
                    "]",
                ],
            ),
            ("json_group_object" | "json_object_agg" | "jsonb_object_agg", [key, value]) => {
                let marks = if name == "json_group_object" {
                    ["{", ":", ",", "}"]
                } else {
                    ["{ ", " : ", ", ", " }"]
                };
                assemble(
                    Some(call.collect(&self.cast(key.clone(), &TEXT)?).expr),
                    values(value)?,
                    marks,
                )
            }
            _ => return Err(wrong_arguments(name, args)),
        };
        self.stored_as(name, TypedExpr::new(json, TEXT))
    }
}
