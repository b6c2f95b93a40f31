//! Making rows and structs, and reading their fields.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use crate::binder::StatementBinder;
use crate::binder::name_resolution::unknown_name_error;
use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::ValueKind;
use crate::error::{Code, Error, Result};
use crate::functions::nested;
use crate::functions::types::*;

/// A struct with these fields.
pub fn record(fields: Vec<(String, TypedExpr)>) -> TypedExpr {
    let ty = struct_of(
        fields
            .iter()
            .map(|(name, value)| (name.clone(), value.ty.clone())),
    );
    let kind = ValueKind::of_fields(fields.iter().map(|(_, value)| &value.kind));
    TypedExpr {
        expr: nested::pack(
            fields.into_iter().map(|(_, value)| value.expr).collect(),
            ty.clone(),
        ),
        ty,
        kind,
    }
}

/// A struct whose fields have no names, as `(a, b)` is.
pub fn row(values: Vec<TypedExpr>) -> TypedExpr {
    record(
        values
            .into_iter()
            .enumerate()
            .map(|(index, value)| (positional_name(index), value))
            .collect(),
    )
}

/// The values of a row that is written out, as in `(a, b)`.
pub fn row_fields(value: &TypedExpr) -> Option<Vec<TypedExpr>> {
    let DataType::Struct(fields) = &value.ty else {
        return None;
    };
    let exprs: Vec<Expr> = match &value.expr {
        _ if !is_row(fields) => return None,
        Expr::ScalarFunction(call) if call.name() == nested::PACK => call.args.clone(),
        Expr::Literal(ScalarValue::Struct(row), _) => row
            .columns()
            .iter()
            .map(|field| {
                Some(Expr::Literal(
                    ScalarValue::try_from_array(field, 0).ok()?,
                    None,
                ))
            })
            .collect::<Option<_>>()?,
        _ => return None,
    };
    let typed = exprs
        .into_iter()
        .zip(fields)
        .map(|(expr, field)| TypedExpr::new(expr, field.data_type().clone()));
    Some(
        typed
            .map(|value| {
                if value.as_text().is_some() {
                    value.with_kind(ValueKind::Untyped)
                } else {
                    value
                }
            })
            .collect(),
    )
}

impl StatementBinder<'_> {
    pub fn field(&self, value: TypedExpr, name: &str) -> Result<TypedExpr> {
        match &value.ty {
            DataType::Null => Ok(value),
            DataType::Struct(fields) => {
                let is_named =
                    |field: &FieldRef| self.dialect.syntax().same_name(field.name(), name);
                let Some(index) = fields.iter().position(is_named) else {
                    let known = fields.iter().map(|field| field.name().as_str()).collect();
                    return Err(unknown_name_error(
                        Code::NotFound,
                        format!("unknown field `{name}`"),
                        name,
                        "fields",
                        known,
                    ));
                };
                let field = nested::get_field(value.expr, fields, index);
                Ok(TypedExpr::new(field, fields[index].data_type().clone())
                    .with_kind(value.kind.field(index)))
            }
            _ if value.is_json() => self.call("->", vec![value, TypedExpr::text(name)]),
            DataType::Map(..) => self.call("array_extract", vec![value, TypedExpr::text(name)]),
            ty => Err(Error::invalid(format!(
                "{} has no field `{name}`",
                type_name(ty)
            ))),
        }
    }

    /// A struct from arguments with names, added to `base` if there is one.
    pub fn pack(
        &self,
        base: Option<TypedExpr>,
        fields: Vec<(String, TypedExpr)>,
        replaces: bool,
    ) -> Result<TypedExpr> {
        let old = match base {
            Some(base) => self.fields(&base)?,
            None => Vec::new(),
        };
        let mut all: Vec<(String, TypedExpr)> = old
            .into_iter()
            .map(|field| (field.name, field.value))
            .collect();
        for (name, value) in fields {
            match all
                .iter_mut()
                .find(|(known, _)| self.dialect.syntax().same_name(known, &name))
            {
                Some(field) if replaces => field.1 = value,
                Some(_) => {
                    return Err(Error::invalid(format!("the field `{name}` is given twice")));
                }
                None => all.push((name, value)),
            }
        }
        if all.is_empty() {
            Err(Error::invalid("a struct needs a field"))
        } else {
            Ok(record(all))
        }
    }
}
