//! JSON functions, operators and casts. A JSON value is text whose `Kind` says so.

use arrow::datatypes::{DataType, FieldRef};
use sqlparser::ast::{self, TableAlias, TableAliasColumnDef};

use super::aggregates::Aggregation;
use super::table_functions::each_element;
use super::wrong_arguments;
use crate::binder::Planner;
use crate::binder::expr::records::record;
use crate::binder::scope::{Named, Typed};
use crate::binder::types::kind::Kind;
use crate::binder::types::type_names::{kind_of, resolve};
use crate::error::{Error, Result};
use crate::functions::json::to_json::{assemble, to_json};
use crate::functions::json::{Node, has_wildcard, open};
use crate::functions::registry::{JsonFn, RowsFn};
use crate::functions::types::{TEXT, element_of, entry_of, list_of, struct_of};
use crate::sql::{parse_data_type, tokenize};

impl Planner<'_> {
    pub fn json_function(&self, function: JsonFn, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        Ok(Some(match (function, args) {
            (JsonFn::ToJson, [value]) => self.stored_as(name, self.to_json(value.clone())?)?,
            (JsonFn::Subscript, [json, _]) if json.is_json() => self.call_registered("->", args.to_vec())?,
            (JsonFn::OfNested, [nested, rest @ ..]) if nested.ty.is_nested() => {
                self.call(name, [&[self.to_json(nested.clone())?], rest].concat())?
            }
            (JsonFn::Extract, [json, path]) => match element_of(&path.ty) {
                Some(_) => {
                    let parts = self.map_list(path.clone(), |path, _| self.call(name, vec![json.clone(), path]))?;
                    self.choose(vec![json.expr.clone().is_not_null()], vec![parts], name)?
                }
                None if path.as_text().is_some_and(has_wildcard) => {
                    self.overloaded("json extract all", args.to_vec())?
                }
                None => self.overloaded("json_extract", args.to_vec())?,
            }
            .of_kind(Kind::Json),
            (JsonFn::ExtractText, [_, _]) => self.json_as_text(self.call("->", args.to_vec())?)?,
            (JsonFn::Value, [_, _]) => self.json_scalar(self.call("->", args.to_vec())?)?,
            (JsonFn::Exists, [json, path]) if path.ty == TEXT && !path.as_text().is_some_and(has_wildcard) => self
                .choose(
                    vec![json.expr.clone().is_not_null()],
                    vec![Typed::boolean(self.call("->", args.to_vec())?.expr.is_not_null())],
                    name,
                )?,
            (JsonFn::AtPath, [_, _]) => match self.call("->", args.to_vec())? {
                part if part.ty == TEXT => self.call(name, vec![part])?,
                parts => self.map_list(parts, |part, _| self.call(name, vec![part]))?,
            },
            (JsonFn::MergeMany, [first, second, rest @ ..]) if !rest.is_empty() => {
                let merged = self.call(name, vec![first.clone(), second.clone()])?;
                self.call(name, [&[merged], rest].concat())?
            }
            (JsonFn::Exists, [json, path]) if element_of(&path.ty).is_some() => {
                self.map_list(path.clone(), |path, _| self.call(name, vec![json.clone(), path]))?
            }
            (JsonFn::Exists, [_, _]) => {
                self.map_list(self.call("->", args.to_vec())?, |_, _| Ok(Typed::literal(true)))?
            }
            (JsonFn::GivesJson, _) => self.overloaded(name, args.to_vec())?.of_kind(Kind::Json),
            (JsonFn::CompactArray, _) => self.build_json(name, None, args, ["[", "", ",", "]"])?,
            (JsonFn::CompactObject, _) => self.build_json_object(name, args, ["{", ":", ",", "}"])?,
            (JsonFn::Transform { strict }, [json, structure]) => {
                let (ty, kind) = self.json_structure(&self.constant_text(structure, "the structure")?)?;
                self.cast_from_json(self.coerce(json.clone(), &TEXT, "the JSON")?, &ty, &kind, strict)?
            }
            (JsonFn::Part, [json, _]) => {
                let kind = if json.kind == Kind::Jsonb { Kind::Jsonb } else { Kind::Json };
                self.overloaded(name, args.to_vec())?.of_kind(kind)
            }
            // `->>` is the text of `->`, and `#>>` that of `#>`.
            (JsonFn::PartText, [_, _]) => self.json_as_text(self.call(&name[..2], args.to_vec())?)?,
            (JsonFn::PartAtKeys | JsonFn::PartTextAtKeys, [json, path @ ..]) => {
                let args = vec![self.json_argument(name, json)?, self.call("list_value", path.to_vec())?];
                self.call(if function == JsonFn::PartAtKeys { "#>" } else { "#>>" }, args)?
            }
            (JsonFn::KeepsType, [json, rest @ ..]) => {
                let json = self.json_argument(name, json)?;
                self.overloaded(name, [std::slice::from_ref(&json), rest].concat())?.of_kind(json.kind.clone())
            }
            (JsonFn::SpacedArray, _) => self.build_json(name, None, args, ["[", "", ", ", "]"])?,
            (JsonFn::SpacedObject, _) => self.build_json_object(name, args, ["{", " : ", ", ", "}"])?,
            _ => return Ok(None),
        }))
    }

    /// The first argument of a PostgreSQL function, as the JSON or JSONB that its name asks for.
    fn json_argument(&self, function: &str, json: &Typed) -> Result<Typed> {
        self.cast_to_json(json.clone(), function.starts_with("jsonb"), true)
    }

    /// A function's JSON result, in normal form if its name says JSONB.
    fn stored_as(&self, function: &str, json: Typed) -> Result<Typed> {
        if function.contains("jsonb") { self.cast_to_json(json, true, true) } else { Ok(json.of_kind(Kind::Json)) }
    }

    fn to_json(&self, value: Typed) -> Result<Typed> {
        let value = match value.kind {
            _ if value.is_json() => {
                return if self.rules().json.keeps_text { Ok(value) } else { self.call("json", vec![value]) };
            }
            Kind::Numeric if value.ty.is_numeric() => return Ok(self.cast(value, &TEXT)?.of_kind(Kind::Json)),
            _ => value,
        };
        Ok(Typed::new(to_json(value.expr, value.kind.subtype(), self.dialect), TEXT).of_kind(Kind::Json))
    }

    fn json_as_text(&self, json: Typed) -> Result<Typed> {
        if element_of(&json.ty).is_some() {
            self.map_list(json, |part, _| self.json_as_text(part))
        } else {
            self.overloaded("json as text", vec![json])
        }
    }

    /// NULL for an object, an array and null.
    fn json_scalar(&self, json: Typed) -> Result<Typed> {
        if element_of(&json.ty).is_some() {
            return self.map_list(json, |part, _| self.json_scalar(part));
        }
        let others = ["OBJECT", "ARRAY", "NULL"].map(Typed::text).to_vec();
        let is_other = self.in_list(self.call("json_type", vec![json.clone()])?, others)?;
        self.choose(vec![is_other], vec![Typed::null(), json], "json_value")
    }

    fn build_json_object(&self, name: &str, args: &[Typed], marks: [&'static str; 4]) -> Result<Typed> {
        if !args.len().is_multiple_of(2) {
            return Err(Error::invalid(format!("{name} needs a value for each key")));
        }
        let keys = args.iter().step_by(2).map(|key| self.cast(key.clone(), &TEXT)).collect::<Result<_>>()?;
        let values: Vec<Typed> = args.iter().skip(1).step_by(2).cloned().collect();
        self.build_json(name, Some(self.cast(self.call("list_value", keys)?, &list_of(TEXT))?), &values, marks)
    }

    fn build_json(&self, name: &str, keys: Option<Typed>, values: &[Typed], marks: [&'static str; 4]) -> Result<Typed> {
        let values =
            self.call("list_value", values.iter().map(|value| self.to_json(value.clone())).collect::<Result<_>>()?)?;
        let values = self.cast(values, &list_of(TEXT))?;
        self.stored_as(name, Typed::new(assemble(keys.map(|keys| keys.expr), values.expr, marks), TEXT))
    }

    pub fn json_aggregate(&self, name: &str, args: &[Typed], call: &Aggregation) -> Result<Typed> {
        let values = |value: &Typed| {
            self.map_list(call.collect(value).of_kind(value.kind.clone()), |value, _| self.to_json(value))
                .map(|list| list.expr)
        };
        let json = match (name, args) {
            ("json_group_array", [value]) => assemble(None, values(value)?, ["[", "", ",", "]"]),
            ("json_agg" | "jsonb_agg", [value]) => {
                assemble(None, values(value)?, ["[", "", if value.ty.is_nested() { ", \n " } else { ", " }, "]"])
            }
            ("json_group_object" | "json_object_agg" | "jsonb_object_agg", [key, value]) => {
                let marks = if name == "json_group_object" { ["{", ":", ",", "}"] } else { ["{ ", " : ", ", ", " }"] };
                assemble(Some(call.collect(&self.cast(key.clone(), &TEXT)?).expr), values(value)?, marks)
            }
            _ => return Err(wrong_arguments(name, args)),
        };
        self.stored_as(name, Typed::new(json, TEXT))
    }

    /// The columns of the JSON functions that give rows, each as a list.
    pub fn json_row_lists(&self, function: RowsFn, name: &str, args: &[Typed]) -> Result<Option<Vec<Named>>> {
        if let (RowsFn::JsonEachWithTypes, [json, path @ ..]) = (function, args) {
            let json = if path.is_empty() { json.clone() } else { self.call("->", args.to_vec())? };
            let values = self.overloaded("json each value", vec![json.clone()])?.of_kind(Kind::Json);
            let types = self.map_list(values.clone(), |value, _| self.call("json_type", vec![value]))?;
            return Ok(Some(vec![
                Named::new("key", self.overloaded("json each key", vec![json])?),
                Named::new("value", values),
                Named::new("type", types),
            ]));
        }
        let [json] = args else { return Ok(None) };
        let parts = |kernel: &str| {
            let json = self.json_argument(name, json)?;
            let kind = if matches!(kernel, "json elements" | "json values") { json.kind.clone() } else { Kind::Plain };
            let list = self.overloaded(kernel, vec![json])?.of_kind(kind);
            if list.ty.is_null() { self.cast(list, &list_of(DataType::Null)) } else { Ok(list) }
        };
        Ok(Some(match function {
            RowsFn::JsonElements => vec![Named::new("value", parts("json elements")?)],
            RowsFn::JsonElementsText => vec![Named::new("value", parts("json elements_text")?)],
            RowsFn::JsonKeys => vec![Named::new(name, parts("json keys")?)],
            RowsFn::JsonEach => {
                vec![Named::new("key", parts("json keys")?), Named::new("value", parts("json values")?)]
            }
            RowsFn::JsonEachText => vec![
                Named::new("key", parts("json keys")?),
                Named::new("value", self.json_as_text(parts("json values")?)?),
            ],
            _ => return Ok(None),
        }))
    }

    /// `json_to_record` or, if `many`, `json_to_recordset`: the alias gives the columns and their types.
    pub fn json_records(&self, json: &Typed, many: bool, alias: &TableAlias) -> Result<Vec<Named>> {
        let objects = if many {
            self.overloaded("json elements", vec![json.clone()])?
        } else {
            self.call("list_value", vec![json.clone()])?
        };
        let object = each_element(objects)?;
        let column = |column: &TableAliasColumnDef| {
            let name = self.dialect.syntax().spell(&column.name);
            let ty =
                column.data_type.as_ref().ok_or_else(|| Error::invalid(format!("the column `{name}` needs a type")))?;
            let member = self.call("->", vec![object.clone(), Typed::text(&name)])?;
            let is_text = !matches!(ty, ast::DataType::JSON | ast::DataType::JSONB | ast::DataType::Array(_));
            Ok(Named::new(
                name,
                self.explicit_cast(if is_text { self.json_as_text(member)? } else { member }, ty, true)?,
            ))
        };
        alias.columns.iter().map(column).collect()
    }

    pub fn cast_to_json(&self, value: Typed, normal: bool, strict: bool) -> Result<Typed> {
        let kind = if normal && self.rules().json.has_jsonb { Kind::Jsonb } else { Kind::Json };
        let json = match value.ty {
            _ if value.is_json() && (value.kind == kind || kind == Kind::Json) => value,
            TEXT | DataType::Null if kind == Kind::Jsonb => self.overloaded("as jsonb", vec![value])?,
            TEXT | DataType::Null => self.overloaded(if strict { "as json" } else { "try as json" }, vec![value])?,
            _ if !self.rules().json.casts_any_value => {
                return Err(wrong_arguments("a cast to JSON", &[value]).hint("use to_json"));
            }
            _ => self.to_json(value)?,
        };
        Ok(json.of_kind(kind))
    }

    /// The parts whose `kind` is JSON stay as they are.
    pub fn cast_from_json(&self, json: Typed, to: &DataType, kind: &Kind, strict: bool) -> Result<Typed> {
        let json = json.of_kind(Kind::Json);
        let part = |json, to: &DataType, index| self.cast_from_json(json, to, &kind.field(index), strict);
        match (to, entry_of(to)) {
            (DataType::List(element), _) => self.map_list(self.overloaded("json items", vec![json])?, |item, _| {
                self.cast_from_json(item, element.data_type(), kind, strict)
            }),
            (DataType::Struct(fields), _) => {
                let field = |(index, field): (usize, &FieldRef)| {
                    let member = self.call("->", vec![json.clone(), Typed::text(field.name())])?;
                    Ok((field.name().clone(), part(member, field.data_type(), index)?))
                };
                let fields = record(fields.iter().enumerate().map(field).collect::<Result<_>>()?);
                self.choose(vec![self.json_as_text(json)?.expr.is_not_null()], vec![fields], "a cast")
            }
            (_, Some((key, value))) => {
                let keys =
                    self.convert(self.overloaded("json each key", vec![json.clone()])?, &list_of(key.clone()), strict)?;
                let values = self.map_list(self.overloaded("json each value", vec![json.clone()])?, |item, _| {
                    part(item, value, 1)
                })?;
                self.choose(
                    vec![self.json_as_text(json)?.expr.is_not_null()],
                    vec![self.call("map", vec![keys, values])?],
                    "a cast",
                )
            }
            _ if matches!(kind, Kind::Json | Kind::Jsonb) => self.choose(
                vec![self.json_as_text(json.clone())?.expr.is_not_null()],
                vec![json.of_kind(kind.clone())],
                "a cast",
            ),
            _ if to.is_numeric() && self.rules().json.casts_any_value => {
                let name = if to.is_integer() { "json as integer" } else { "json as number" };
                self.convert(self.overloaded(name, vec![json])?, to, strict)
            }
            _ if *kind == Kind::Uuid => self.explicit_cast(self.json_as_text(json)?, &ast::DataType::Uuid, strict),
            _ => self.convert(self.json_as_text(json)?, to, strict),
        }
    }

    /// The type that DuckDB writes as `{"a": "INTEGER", "b": ["VARCHAR"]}`.
    #[recursive::recursive]
    fn json_structure(&self, structure: &str) -> Result<(DataType, Kind)> {
        match open(structure)? {
            Node::Text(name) => {
                let ty = parse_data_type(tokenize(&name, self.dialect.syntax())?, self.dialect.syntax())?;
                Ok((resolve(&ty, self.dialect)?, kind_of(&ty, self.dialect)))
            }
            Node::Array(items) if items.len() == 1 => {
                self.json_structure(items[0]).map(|(ty, kind)| (list_of(ty), kind))
            }
            Node::Object(members) if !members.is_empty() => {
                let fields = members.iter().map(|(_, ty)| self.json_structure(ty));
                let (types, kinds): (Vec<_>, Vec<_>) = fields.collect::<Result<_>>()?;
                Ok((struct_of(members.into_iter().map(|(key, _)| key).zip(types)), Kind::of_fields(&kinds)))
            }
            _ => Err(Error::invalid(format!("{structure} describes no type"))),
        }
    }
}
