//! The JSON functions that give rows.

use super::table_functions::each_element;
use crate::binder::Planner;
use crate::binder::scope::{Named, Typed};
use crate::binder::types::kind::Kind;
use crate::error::{Error, Result};
use crate::functions::registry::RowsFn;
use crate::functions::types::list_of;
use arrow::datatypes::DataType;
use sqlparser::ast::{self, TableAlias, TableAliasColumnDef};

impl Planner<'_> {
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
}
