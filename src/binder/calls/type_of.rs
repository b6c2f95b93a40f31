//! The names of types as `typeof` and `pg_typeof` give them.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::FieldRef;
use datafusion::logical_expr::Expr;

use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::ValueKind;
use crate::functions::types::*;
use crate::model::Subtype;

pub fn duckdb_typeof(ty: &DataType, subtype: &Subtype) -> String {
    match (ty, subtype) {
        (Null, _) => "\"NULL\"".to_owned(),
        (Utf8View, Subtype::Json | Subtype::Enum(_) | Subtype::Uuid)
        | (Time64(_), Subtype::InUtc)
        | (BinaryView, Subtype::Geometry)
        | (Decimal128(38, 0), Subtype::Decimal) => subtype.to_string(),
        (List(element), _) => format!("{}[]", duckdb_typeof(element.data_type(), subtype)),
        (Struct(fields), _) => {
            let field = |(index, field): (usize, &FieldRef)| {
                let ty = duckdb_typeof(field.data_type(), subtype.field(index));
                if is_row(fields) {
                    ty
                } else {
                    format!("{} {ty}", field.name())
                }
            };
            format!(
                "STRUCT({})",
                fields
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => match entry_of(ty) {
            Some((key, value)) => {
                format!(
                    "MAP({}, {})",
                    duckdb_typeof(key, subtype.field(0)),
                    duckdb_typeof(value, subtype.field(1))
                )
            }
            None => type_name(ty),
        },
    }
}

pub fn pg_typeof(value: &TypedExpr) -> String {
    let name = match (&value.ty, &value.kind) {
        (List(element), _) => {
            return format!(
                "{}[]",
                pg_typeof(&TypedExpr::new(
                    Expr::default(),
                    element.data_type().clone()
                ))
            );
        }
        (Null, _) | (_, ValueKind::Untyped) => "unknown",
        (_, ValueKind::Uuid) => "uuid",
        (_, ValueKind::Json) => "json",
        (_, ValueKind::Jsonb) => "jsonb",
        (Float32, _) => "real",
        (Float64, _) => "double precision",
        (Decimal128(..), _) => "numeric",
        (Utf8View, _) => "text",
        (BinaryView, _) => "bytea",
        (Time64(_), _) => "time without time zone",
        (Timestamp(_, None), _) => "timestamp without time zone",
        (Struct(_), _) => "record",
        (other, _) => return type_name(other).to_lowercase(),
    };
    name.to_owned()
}
