//! The JSON functions that give rows.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, TableAlias, TableAliasColumnDef};

use super::table_functions::each_element;
use crate::binder::StatementBinder;
use crate::binder::scope::{NamedExpr, TypedExpr};
use crate::binder::types::value_kind::ValueKind;
use crate::error::{Error, Result};
use crate::functions::registry::RowsFn;
use crate::functions::types::list_of;

impl StatementBinder<'_> {
    /// The columns of the JSON functions that give rows, each as a list.
    pub fn json_row_lists(
        &self,
        function: RowsFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<Vec<NamedExpr>>> {
        if let (RowsFn::JsonEachWithTypes, [json, path @ ..]) = (function, args) {
            let json = if path.is_empty() {
                json.clone()
            } else {
                self.call("->", args.to_vec())?
            };
            let values = self
                .overloaded("json each value", vec![json.clone()])?
                .with_kind(ValueKind::Json);
            let types = self.map_list(values.clone(), |value, _| {
                self.call("json_type", vec![value])
            })?;
            return Ok(Some(vec![
                NamedExpr::new("key", self.overloaded("json each key", vec![json])?),
                NamedExpr::new("value", values),
                NamedExpr::new("type", types),
            ]));
        }
        let [json] = args else { return Ok(None) };
        let parts = |kernel: &str| {
            let json = self.json_argument(name, json)?;
            let kind = if matches!(kernel, "json elements" | "json values") {
                json.kind.clone()
            } else {
                ValueKind::Plain
            };
            let list = self.overloaded(kernel, vec![json])?.with_kind(kind);
            if list.ty.is_null() {
                self.cast(list, &list_of(DataType::Null))
            } else {
                Ok(list)
            }
        };
        Ok(Some(match function {
            RowsFn::JsonElements => vec![NamedExpr::new("value", parts("json elements")?)],
            RowsFn::JsonElementsText => vec![NamedExpr::new("value", parts("json elements_text")?)],
            RowsFn::JsonKeys => vec![NamedExpr::new(name, parts("json keys")?)],
            RowsFn::JsonEach => {
                vec![
                    NamedExpr::new("key", parts("json keys")?),
                    NamedExpr::new("value", parts("json values")?),
                ]
            }
            RowsFn::JsonEachText => vec![
                NamedExpr::new("key", parts("json keys")?),
                NamedExpr::new("value", self.json_as_text(parts("json values")?)?),
            ],
            _ => return Ok(None),
        }))
    }

    /// `json_to_record` or, if `many`, `json_to_recordset`: the alias gives the columns and their
    /// types.
    pub fn json_records(
        &self,
        json: &TypedExpr,
        many: bool,
        alias: &TableAlias,
    ) -> Result<Vec<NamedExpr>> {
        let objects = if many {
            self.overloaded("json elements", vec![json.clone()])?
        } else {
            self.call("list_value", vec![json.clone()])?
        };
        let object = each_element(objects)?;
        let column = |column: &TableAliasColumnDef| {
            let name = self.dialect.syntax().spell(&column.name);
            let ty = column
                .data_type
                .as_ref()
                .ok_or_else(|| Error::invalid(format!("the column `{name}` needs a type")))?;
            let member = self.call("->", vec![object.clone(), TypedExpr::text(&name)])?;
            let is_text = !matches!(
                ty,
                ast::DataType::JSON | ast::DataType::JSONB | ast::DataType::Array(_)
            );
            Ok(NamedExpr::new(
                name,
                self.explicit_cast(
                    if is_text {
                        self.json_as_text(member)?
                    } else {
                        member
                    },
                    ty,
                    true,
                )?,
            ))
        };
        alias.columns.iter().map(column).collect()
    }
}
