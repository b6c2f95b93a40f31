//! Explicit casts, whose type names may ask for more than an Arrow type.

use std::mem::discriminant;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo};

use super::type_names::{kind_of, parts, resolve};
use super::value_kind::{ValueKind, collation_among};
use crate::binder::StatementBinder;
use crate::binder::expr::literal::exact_number;
use crate::binder::expr::records::record;
use crate::binder::scope::TypedExpr;
use crate::dialect::BareDecimal;
use crate::error::{Error, Result};
use crate::functions::nested::sort_keys;
use crate::functions::types::*;
use crate::functions::{can_cast, field_sources};

impl StatementBinder<'_> {
    /// `CAST`, or `TRY_CAST` if not `strict`.
    pub fn explicit_cast(
        &self,
        value: TypedExpr,
        ty: &ast::DataType,
        strict: bool,
    ) -> Result<TypedExpr> {
        use ast::DataType as Sql;
        let to = resolve(ty, self.dialect)?;
        match ty {
            Sql::JSON | Sql::JSONB => return self.cast_to_json(value, *ty == Sql::JSONB, strict),
            Sql::Decimal(ExactNumberInfo::None) | Sql::Numeric(ExactNumberInfo::None)
                if let BareDecimal::AnyScale = self.rules().types.bare_decimal =>
            {
                return self.numeric(value);
            }
            _ => {}
        }
        let kind = kind_of(ty, self.dialect);
        let result_kind = match collation_among([&value]) {
            Some(collated) if to == TEXT && kind == ValueKind::Plain => collated,
            _ => kind.clone(),
        };
        let value = self
            .convert_to_named_type(value, ty, &to, &kind, strict)?
            .with_kind(result_kind);
        self.apply_type_limits(value, ty, kind, strict)
    }

    /// Converts the value to `to`, which is the Arrow type of `ty`.
    fn convert_to_named_type(
        &self,
        value: TypedExpr,
        ty: &ast::DataType,
        to: &DataType,
        kind: &ValueKind,
        strict: bool,
    ) -> Result<TypedExpr> {
        use ast::DataType as Sql;
        let rules = &self.rules().types;
        match ty {
            Sql::Custom(name, _)
                if ["bignum", "varint"].contains(&&*name.to_string().to_lowercase()) =>
            {
                let whole = match &value.ty {
                    &TEXT => self.call(
                        "regexp_replace",
                        vec![value, TypedExpr::text(r"\.\d+$"), TypedExpr::text(".0")],
                    )?,
                    ty if ty.is_numeric() => self.call("trunc", vec![value])?,
                    _ => value,
                };
                // DuckDB holds numbers that are too large for us, so those must fail and not become
                // NULL.
                let is_number = self
                    .convert(whole.clone(), &DataType::Float64, strict)?
                    .expr
                    .is_not_null();
                self.choose(vec![is_number], vec![self.cast(whole, to)?], "a cast")
            }
            _ if value.kind == ValueKind::Uuid
                && value.ty == TEXT
                && *to == BLOB
                && rules.uuids_cast_to_blobs =>
            {
                let digits = self.call(
                    "replace",
                    vec![value, TypedExpr::text("-"), TypedExpr::text("")],
                )?;
                self.call("unhex", vec![digits])
            }
            // A float rounds to even, as for every integer type and unlike for a DECIMAL(38,0).
            Sql::HugeInt | Sql::Int128 | Sql::UHugeInt | Sql::UInt128 if value.ty.is_floating() => {
                self.convert(
                    self.call("round_even", vec![value, TypedExpr::literal(0)])?,
                    to,
                    strict,
                )
            }
            Sql::Uuid if value.ty == BLOB && rules.uuids_cast_to_blobs => {
                self.call("hex", vec![value])
            }
            _ if value.is_json() && *to != TEXT => self.cast_from_json(value, to, kind, strict),
            _ if parts(ty).into_iter().any(|part| self.has_type_limits(part)) => {
                self.cast_parts(value, ty, to, strict)
            }
            _ => self.convert(value, to, strict),
        }
    }

    /// Checks, cuts or rounds a converted value as the type's name asks, as for `VARCHAR(3)` or
    /// `TIMESTAMP(0)`.
    fn apply_type_limits(
        &self,
        value: TypedExpr,
        ty: &ast::DataType,
        kind: ValueKind,
        strict: bool,
    ) -> Result<TypedExpr> {
        use ast::DataType as Sql;
        let rules = &self.rules().types;
        let size = |size: u64| TypedExpr::literal(size.min(i32::MAX as u64) as i64);
        match ty {
            Sql::Enum(..) if let ValueKind::Enum(labels) = &kind => {
                Ok(value.with_expr(sort_keys::checked(value.expr.clone(), labels, strict)))
            }
            Sql::Array(ArrayElemTypeDef::SquareBracket(_, Some(length)))
                if rules.list_lengths_are_checked =>
            {
                let has_length =
                    |list| Ok(self.call("len", vec![list])?.expr.eq(size(*length).expr));
                let message = format!("cannot convert a list of another length to {ty}");
                self.checked(value, has_length, message, strict)
            }
            Sql::UHugeInt | Sql::UInt128 => {
                let is_not_negative =
                    |number| self.compare(number, Operator::GtEq, TypedExpr::literal(0));
                let message = format!("cannot convert a negative number to {ty}");
                self.checked(value, is_not_negative, message, strict)
            }
            Sql::Uuid => Ok(self
                .overloaded(if strict { "as uuid" } else { "try as uuid" }, vec![value])?
                .with_kind(kind)),
            Sql::Varchar(Some(CharacterLength::IntegerLength { length, .. }))
            | Sql::CharacterVarying(Some(CharacterLength::IntegerLength { length, .. }))
                if rules.text_lengths_cut =>
            {
                self.overloaded("left", vec![value, size(*length)])
            }
            // The padding of CHAR(n) is ignored by nearly everything, so it is not kept.
            Sql::Char(length) | Sql::Character(length) if rules.text_lengths_cut => {
                let length = match length {
                    Some(CharacterLength::IntegerLength { length, .. }) => *length,
                    _ => 1,
                };
                let cut = self.overloaded("left", vec![value, size(length)])?;
                self.overloaded("rtrim", vec![cut])
            }
            Sql::Timestamp(Some(digits @ ..6), _) | Sql::Time(Some(digits @ ..6), _) => {
                let digits = if rules.exact_second_digits || *digits == 0 {
                    *digits
                } else {
                    (*digits).next_multiple_of(3)
                };
                self.overloaded("round seconds", vec![value, size(digits)])
            }
            Sql::Custom(name, _) => match name.to_string().to_lowercase().as_str() {
                "timestamp_s" => self.overloaded("round seconds", vec![value, size(0)]),
                "timestamp_ms" => self.overloaded("round seconds", vec![value, size(3)]),
                _ => Ok(value),
            },
            _ => Ok(value),
        }
    }

    /// Whether a cast to the type checks or rounds values that its Arrow type would hold.
    fn has_type_limits(&self, ty: &ast::DataType) -> bool {
        use ast::DataType as Sql;
        match ty {
            Sql::JSON | Sql::JSONB | Sql::Enum(..) | Sql::Uuid | Sql::UHugeInt | Sql::UInt128 => {
                true
            }
            Sql::Timestamp(Some(..6), _) | Sql::Time(Some(..6), _) => true,
            Sql::Custom(name, _) => {
                ["timestamp_s", "timestamp_ms"].contains(&&*name.to_string().to_lowercase())
            }
            Sql::Varchar(Some(_))
            | Sql::CharacterVarying(Some(_))
            | Sql::Char(_)
            | Sql::Character(_) => self.rules().types.text_lengths_cut,
            Sql::Array(ArrayElemTypeDef::SquareBracket(_, Some(_)))
                if self.rules().types.list_lengths_are_checked =>
            {
                true
            }
            _ => parts(ty).into_iter().any(|part| self.has_type_limits(part)),
        }
    }

    /// Casts the elements of a list, the fields of a struct, or the keys and values of a map.
    fn cast_parts(
        &self,
        value: TypedExpr,
        ty: &ast::DataType,
        to: &DataType,
        strict: bool,
    ) -> Result<TypedExpr> {
        let has_same_shape =
            discriminant(&value.ty) == discriminant(to) && can_cast(&value.ty, to, self.dialect);
        let value = if has_same_shape {
            value
        } else {
            self.convert(value, to, strict)?
        };
        let cast_elements =
            |list, part| self.map_list(list, |item, _| self.explicit_cast(item, part, strict));
        let parts = parts(ty);
        self.without_repeats(vec![value], |value| match (&value[0].ty, to) {
            (DataType::Struct(from), DataType::Struct(fields)) => {
                let source_fields = self.fields(&value[0])?;
                let mut cast = Vec::new();
                for ((source, field), part) in field_sources(from, fields)
                    .into_iter()
                    .flatten()
                    .zip(fields)
                    .zip(parts)
                {
                    let source = source
                        .map_or_else(TypedExpr::null, |index| source_fields[index].value.clone());
                    cast.push((
                        field.name().clone(),
                        self.explicit_cast(source, part, strict)?,
                    ));
                }
                self.choose(
                    vec![value[0].expr.clone().is_not_null()],
                    vec![record(cast)],
                    "a cast",
                )
            }
            (DataType::Map(..), _) => {
                let keys = cast_elements(self.call("map_keys", value.clone())?, parts[0])?;
                let values = cast_elements(self.call("map_values", value.clone())?, parts[1])?;
                self.call("map", vec![keys, values])
            }
            _ => cast_elements(value[0].clone(), parts[0]),
        })
    }

    /// The value where it passes the test. Elsewhere an error with the message, or NULL if not
    /// `strict`.
    fn checked(
        &self,
        value: TypedExpr,
        test: impl FnOnce(TypedExpr) -> Result<Expr>,
        message: String,
        strict: bool,
    ) -> Result<TypedExpr> {
        let otherwise = if strict {
            self.raise(TypedExpr::text(message))?
        } else {
            TypedExpr::null()
        };
        self.without_repeats(vec![value], |value| {
            let passes = test(value[0].clone())?.is_not_false();
            self.choose(vec![passes], vec![value[0].clone(), otherwise], "a cast")
        })
    }

    /// A value as PostgreSQL's NUMERIC, with the scale that it has if that is known.
    pub fn numeric(&self, value: TypedExpr) -> Result<TypedExpr> {
        if let Some((precision, scale)) = decimal_shape(&value.ty) {
            return self.cast(value, &DataType::Decimal128(precision, scale));
        }
        if let Some(exact) = value.as_text().and_then(|text| exact_number(text.trim())) {
            return Ok(exact);
        }
        if value.ty == DataType::Boolean {
            return Err(Error::invalid("cannot cast BOOLEAN to NUMERIC"));
        }
        let number = if value.is_json() {
            self.cast_from_json(value, &NUMERIC, &ValueKind::Plain, true)
        } else {
            self.cast(value, &NUMERIC)
        };
        Ok(number?.with_kind(ValueKind::Numeric))
    }
}
