//! Functions on lists, structs and maps.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, BinaryOperator};

use super::aggregates::Aggregation;
use super::calls::Arguments;
use super::scope::{Env, Kind, Named, Typed, not_among};
use super::{Planner, unsupported};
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

    // PENDING
    pub(super) fn list_function(&self, _: &str, _: &[Typed]) -> Result<Option<Typed>> {
        Ok(None)
    }
    pub(super) fn call_with_syntax(
        &mut self,
        _: &str,
        _: Option<&Typed>,
        _: &Arguments,
        _: &Env,
    ) -> Result<Option<Typed>> {
        Ok(None)
    }
    pub(super) fn list_subquery(&mut self, _: &ast::Query, _: &Env) -> Result<Typed> {
        Err(unsupported("ARRAY of a subquery"))
    }
    pub(super) fn quantified_list(&mut self, _: Typed, _: &BinaryOperator, _: Typed, _: bool) -> Result<Expr> {
        Err(unsupported("ANY or ALL of a list"))
    }
    pub(super) fn concatenate_lists(&self, _: Typed, _: Typed) -> Result<Typed> {
        Err(unsupported("|| on lists"))
    }
    pub(super) fn reduce(&self, name: &str, _: Typed, _: &[Typed]) -> Result<Option<Typed>> {
        Err(unsupported(name))
    }
    pub(super) fn json_aggregate(&self, name: &str, _: &[Typed], _: &Aggregation) -> Result<Typed> {
        Err(unsupported(name))
    }
    pub(super) fn json_row_lists(&self, _: &str, _: &[Typed]) -> Result<Option<Vec<Named>>> {
        Ok(None)
    }
    pub(super) fn cast_to_json(&self, _: Typed, _: bool, _: bool) -> Result<Typed> {
        Err(unsupported("JSON"))
    }
    pub(super) fn cast_from_json(&self, _: Typed, _: &DataType, _: bool) -> Result<Typed> {
        Err(unsupported("JSON"))
    }
}
