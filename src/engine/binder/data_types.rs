//! Type names, and the explicit casts that use them.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, TimezoneInfo};

use super::kind::collation_among;
use super::literal::exact_number;
use super::scope::{Kind, Typed};
use super::{Planner, unsupported};
use crate::engine::functions::labels;
use crate::engine::functions::types::*;
use crate::error::{Error, Result};
use crate::sql::Dialect;

pub fn resolve(ty: &ast::DataType, dialect: Dialect) -> Result<DataType> {
    use ast::DataType as Sql;
    let postgres = dialect == Dialect::Postgres;
    Ok(match ty {
        Sql::Bool | Sql::Boolean => DataType::Boolean,
        Sql::TinyInt(_) => DataType::Int8,
        Sql::SmallInt(_) | Sql::Int2(_) | Sql::Int16 => DataType::Int16,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) | Sql::Int32 | Sql::Signed => DataType::Int32,
        Sql::BigInt(_) | Sql::Int8(_) | Sql::Int64 => DataType::Int64,
        Sql::UTinyInt | Sql::UInt8 | Sql::TinyIntUnsigned(_) => DataType::UInt8,
        Sql::USmallInt | Sql::UInt16 | Sql::SmallIntUnsigned(_) => DataType::UInt16,
        Sql::UInt32 | Sql::IntUnsigned(_) | Sql::IntegerUnsigned(_) => DataType::UInt32,
        Sql::UBigInt | Sql::UInt64 | Sql::BigIntUnsigned(_) => DataType::UInt64,
        Sql::HugeInt | Sql::Int128 | Sql::UHugeInt | Sql::UInt128 => HUGEINT,
        Sql::Enum(..) => TEXT,
        Sql::Float(ExactNumberInfo::None) if postgres => DataType::Float64,
        Sql::Float(ExactNumberInfo::Precision(25..)) => DataType::Float64,
        Sql::Float(_) | Sql::Float4 | Sql::Real => DataType::Float32,
        Sql::Double(_) | Sql::DoublePrecision | Sql::Float8 => DataType::Float64,
        Sql::Decimal(size) | Sql::Numeric(size) | Sql::Dec(size) => match (*size, dialect) {
            (ExactNumberInfo::None, Dialect::DuckDb) => DataType::Decimal128(18, 3),
            (ExactNumberInfo::None, Dialect::Postgres) => NUMERIC,
            (ExactNumberInfo::None, Dialect::DataFusion) => DataType::Decimal128(38, 10),
            (ExactNumberInfo::Precision(precision), _) => decimal(precision, 0)?,
            (ExactNumberInfo::PrecisionAndScale(precision, scale), _) => decimal(precision, scale)?,
        },
        Sql::Text | Sql::String(_) | Sql::Varchar(_) | Sql::Nvarchar(_) | Sql::Char(_) | Sql::Character(_) => TEXT,
        Sql::CharacterVarying(_) | Sql::CharVarying(_) | Sql::Uuid | Sql::JSON | Sql::JSONB => TEXT,
        Sql::Blob(_) | Sql::Bytea | Sql::Binary(_) | Sql::Varbinary(_) => BLOB,
        Sql::Date => DataType::Date32,
        Sql::Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
        Sql::Timestamp(Some(7..), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) if !postgres => TIMESTAMP_NS,
        Sql::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => timestamptz(),
        Sql::Timestamp(..) | Sql::Datetime(_) => TIMESTAMP,
        Sql::Interval { fields: None, precision: None } => INTERVAL,
        Sql::Array(ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element)) => {
            list_of(resolve(element, dialect)?)
        }
        Sql::Map(key, value) => map_of(resolve(key, dialect)?, resolve(value, dialect)?),
        Sql::Struct(fields, _) if !fields.is_empty() => {
            let field = |(index, field): (usize, &ast::StructField)| {
                let name = field.field_name.as_ref().map_or_else(|| positional_name(index), |name| dialect.spell(name));
                Ok((name, resolve(&field.field_type, dialect)?))
            };
            struct_of(fields.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?)
        }
        Sql::Custom(name, modifiers) if modifiers.is_empty() => match name.to_string().to_lowercase().as_str() {
            "int1" => DataType::Int8,
            "short" | "smallserial" => DataType::Int16,
            "serial" => DataType::Int32,
            "long" | "bigserial" => DataType::Int64,
            "uinteger" => DataType::UInt32,
            "bignum" | "varint" => HUGEINT,
            "logical" => DataType::Boolean,
            "bpchar" | "name" => TEXT,
            "timestamp_us" | "timestamp_s" | "timestamp_ms" => TIMESTAMP,
            "timestamp_ns" => TIMESTAMP_NS,
            _ => return Err(unsupported(format!("the type {name}")).at(ast::Spanned::span(name))),
        },
        _ => return Err(unsupported(format!("the type {ty}"))),
    })
}

/// What the type's name says beyond its Arrow type.
pub fn kind_of(ty: &ast::DataType, dialect: Dialect) -> Kind {
    use ast::DataType as Sql;
    match ty {
        Sql::JSONB if dialect == Dialect::Postgres => Kind::Jsonb,
        Sql::JSON | Sql::JSONB => Kind::Json,
        Sql::Uuid => Kind::Uuid,
        Sql::Decimal(_) | Sql::Numeric(_) | Sql::Dec(_) if resolve(ty, dialect).is_ok_and(|ty| ty == HUGEINT) => {
            Kind::Decimal
        }
        Sql::Enum(members, _) => {
            let label = |(ast::EnumMember::Name(label) | ast::EnumMember::NamedValue(label, _)): &ast::EnumMember| {
                label.clone()
            };
            Kind::Enum(members.iter().map(label).collect())
        }
        Sql::Array(ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element)) => {
            kind_of(element, dialect)
        }
        Sql::Map(key, value) => Kind::of_fields(&[kind_of(key, dialect), kind_of(value, dialect)]),
        Sql::Struct(fields, _) => {
            Kind::of_fields(&fields.iter().map(|field| kind_of(&field.field_type, dialect)).collect::<Vec<_>>())
        }
        _ => Kind::Plain,
    }
}

fn decimal(precision: u64, scale: i64) -> Result<DataType> {
    if (1..=38).contains(&precision) && (0..=precision as i64).contains(&scale) {
        return Ok(DataType::Decimal128(precision as u8, scale as i8));
    }
    Err(unsupported(format!("DECIMAL({precision},{scale})"))
        .hint("the precision is 1 to 38, and the scale 0 to the precision"))
}

impl Planner<'_> {
    /// `CAST`, or `TRY_CAST` if not `strict`. Some type names ask for more than their Arrow type.
    pub(super) fn explicit_cast(&self, value: Typed, ty: &ast::DataType, strict: bool) -> Result<Typed> {
        use ast::DataType as Sql;
        let (to, postgres) = (resolve(ty, self.dialect)?, self.is_postgres());
        let size = |size: u64| Typed::literal(size.min(i32::MAX as u64) as i64);
        match ty {
            Sql::JSON | Sql::JSONB => return self.cast_to_json(value, *ty == Sql::JSONB, strict),
            Sql::Decimal(ExactNumberInfo::None) | Sql::Numeric(ExactNumberInfo::None) if postgres => {
                return self.numeric(value);
            }
            _ => {}
        }
        let kind = kind_of(ty, self.dialect);
        let collation = collation_among([&value]).filter(|_| to == TEXT).unwrap_or(Kind::Plain);
        let value = match ty {
            Sql::Custom(name, _) if ["bignum", "varint"].contains(&&*name.to_string().to_lowercase()) => {
                let whole = match &value.ty {
                    &TEXT => self.call("regexp_replace", vec![value, Typed::text(r"\.\d+$"), Typed::text(".0")])?,
                    ty if ty.is_numeric() => self.call("trunc", vec![value])?,
                    _ => value,
                };
                // A number that is too large here is not one for DuckDB, so it may not become NULL.
                let is_number = self.convert(whole.clone(), &DataType::Float64, strict)?.expr.is_not_null();
                self.choose(vec![is_number], vec![self.cast(whole, &to)?], "a cast")?
            }
            _ if value.kind == Kind::Uuid && value.ty == TEXT && to == BLOB && !postgres => {
                self.call("unhex", vec![self.call("replace", vec![value, Typed::text("-"), Typed::text("")])?])?
            }
            // As for every integer, and unlike for a DECIMAL(38,0).
            Sql::HugeInt | Sql::Int128 | Sql::UHugeInt | Sql::UInt128 if value.ty.is_floating() => {
                self.convert(self.call("round_even", vec![value, Typed::literal(0)])?, &to, strict)?
            }
            Sql::Uuid if value.ty == BLOB && !postgres => self.call("hex", vec![value])?,
            _ if value.is_json() && to != TEXT => self.cast_from_json(value, &to, &kind, strict)?,
            Sql::Array(ArrayElemTypeDef::SquareBracket(element, _))
                if matches!(kind, Kind::Json | Kind::Jsonb | Kind::Enum(_) | Kind::Uuid)
                    || matches!(**element, Sql::Array(ArrayElemTypeDef::SquareBracket(_, Some(_)))) && !postgres =>
            {
                let list = if element_of(&value.ty).is_some() { value } else { self.convert(value, &to, strict)? };
                self.map_list(list, |item, _| self.explicit_cast(item, element, strict))?
            }
            _ => self.convert(value, &to, strict)?,
        };
        let value = value.of_kind(if kind == Kind::Plain { collation } else { kind.clone() });
        match ty {
            Sql::Enum(..) => match &kind {
                Kind::Enum(labels) => Ok(value.like(labels::checked(value.expr.clone(), labels, strict))),
                _ => Ok(value),
            },
            Sql::Array(ArrayElemTypeDef::SquareBracket(_, Some(length))) if !postgres => {
                let message = format!("cannot convert a list of another length to {ty}");
                self.required(
                    value,
                    |list| Ok(self.call("len", vec![list])?.expr.eq(size(*length).expr)),
                    strict.then_some(message),
                )
            }
            Sql::UHugeInt | Sql::UInt128 => {
                let message = format!("cannot convert a negative number to {ty}");
                self.required(
                    value,
                    |number| self.compare(number, Operator::GtEq, Typed::literal(0)),
                    strict.then_some(message),
                )
            }
            Sql::Uuid => {
                Ok(self.overloaded(if strict { "as uuid" } else { "try as uuid" }, vec![value])?.of_kind(kind))
            }
            Sql::Varchar(Some(CharacterLength::IntegerLength { length, .. }))
            | Sql::CharacterVarying(Some(CharacterLength::IntegerLength { length, .. }))
                if postgres =>
            {
                self.overloaded("left", vec![value, size(*length)])
            }
            // The padding of CHAR(n) is ignored by nearly everything, so it is not kept.
            Sql::Char(length) | Sql::Character(length) if postgres => {
                let length = if let Some(CharacterLength::IntegerLength { length, .. }) = length { *length } else { 1 };
                self.overloaded("rtrim", vec![self.overloaded("left", vec![value, size(length)])?])
            }
            Sql::Timestamp(Some(digits @ ..6), _) | Sql::Time(Some(digits @ ..6), _) => {
                let digits = if postgres || *digits == 0 { *digits } else { (*digits).next_multiple_of(3) };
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

    /// The value where it passes the test. Elsewhere an error with the message, or without one NULL.
    fn required(
        &self,
        value: Typed,
        test: impl FnOnce(Typed) -> Result<Expr>,
        message: Option<String>,
    ) -> Result<Typed> {
        let otherwise = message.map_or(Ok(Typed::null()), |message| self.raise(Typed::text(message)))?;
        self.without_repeats(vec![value], |value| {
            self.choose(vec![test(value[0].clone())?.is_not_false()], vec![value[0].clone(), otherwise], "a cast")
        })
    }

    /// A value as PostgreSQL's NUMERIC, with the scale that it has if that is known.
    pub(super) fn numeric(&self, value: Typed) -> Result<Typed> {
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
            self.cast_from_json(value, &NUMERIC, &Kind::Plain, true)
        } else {
            self.cast(value, &NUMERIC)
        };
        Ok(number?.of_kind(Kind::Numeric))
    }
}
