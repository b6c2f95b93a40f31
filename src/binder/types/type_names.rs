//! From a type's name in SQL, such as `NUMERIC(10, 2)[]`, to an Arrow type and a `ValueKind`.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, TimezoneInfo};

use super::value_kind::ValueKind;
use crate::binder::unsupported;
use crate::dialect::{BareDecimal, Dialect};
use crate::error::Result;
use crate::functions::types::*;

pub fn resolve(ty: &ast::DataType, dialect: Dialect) -> Result<DataType> {
    use ast::DataType as Sql;
    let rules = &dialect.rules().types;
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
        Sql::Float(ExactNumberInfo::None) if rules.bare_float_is_double => DataType::Float64,
        Sql::Float(ExactNumberInfo::Precision(25..)) => DataType::Float64,
        Sql::Float(_) | Sql::Float4 | Sql::Real => DataType::Float32,
        Sql::Double(_) | Sql::DoublePrecision | Sql::Float8 => DataType::Float64,
        Sql::Decimal(size) | Sql::Numeric(size) | Sql::Dec(size) => {
            decimal_type(*size, rules.bare_decimal)?
        }
        Sql::Text
        | Sql::String(_)
        | Sql::Varchar(_)
        | Sql::Nvarchar(_)
        | Sql::Char(_)
        | Sql::Character(_) => TEXT,
        Sql::CharacterVarying(_) | Sql::CharVarying(_) | Sql::Uuid | Sql::JSON | Sql::JSONB => TEXT,
        Sql::Blob(_) | Sql::Bytea | Sql::Binary(_) | Sql::Varbinary(_) => BLOB,
        Sql::Date => DataType::Date32,
        Sql::Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
        Sql::Timestamp(Some(7..), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
            if rules.nanosecond_timestamps =>
        {
            TIMESTAMP_NS
        }
        Sql::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => timestamptz(),
        Sql::Timestamp(..) | Sql::Datetime(_) => TIMESTAMP,
        Sql::Interval {
            fields: None,
            precision: None,
        } => INTERVAL,
        Sql::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
        ) => list_of(resolve(element, dialect)?),
        Sql::Map(key, value) => map_of(resolve(key, dialect)?, resolve(value, dialect)?),
        Sql::Struct(fields, _) if !fields.is_empty() => struct_type(fields, dialect)?,
        Sql::Custom(name, modifiers) if modifiers.is_empty() => custom_type(name)?,
        _ => return Err(unsupported(format!("the type {ty}"))),
    })
}

fn decimal_type(size: ExactNumberInfo, bare: BareDecimal) -> Result<DataType> {
    match size {
        ExactNumberInfo::None => Ok(match bare {
            BareDecimal::Fixed(precision, scale) => DataType::Decimal128(precision, scale),
            BareDecimal::AnyScale => NUMERIC,
        }),
        ExactNumberInfo::Precision(precision) => decimal(precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(precision, scale),
    }
}

fn struct_type(fields: &[ast::StructField], dialect: Dialect) -> Result<DataType> {
    let mut resolved = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let name = match &field.field_name {
            Some(name) => dialect.syntax().spell(name),
            None => positional_name(index),
        };
        resolved.push((name, resolve(&field.field_type, dialect)?));
    }
    Ok(struct_of(resolved))
}

/// A type whose name the parser does not know.
fn custom_type(name: &ast::ObjectName) -> Result<DataType> {
    Ok(match name.to_string().to_lowercase().as_str() {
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
    })
}

/// What the type's name says beyond its Arrow type.
pub fn kind_of(ty: &ast::DataType, dialect: Dialect) -> ValueKind {
    use ast::DataType as Sql;
    match ty {
        Sql::JSONB if dialect.rules().json.has_jsonb => ValueKind::Jsonb,
        Sql::JSON | Sql::JSONB => ValueKind::Json,
        Sql::Uuid => ValueKind::Uuid,
        Sql::Decimal(_) | Sql::Numeric(_) | Sql::Dec(_)
            if resolve(ty, dialect).is_ok_and(|ty| ty == HUGEINT) =>
        {
            ValueKind::Decimal
        }
        Sql::Enum(members, _) => {
            let label = |member: &ast::EnumMember| match member {
                ast::EnumMember::Name(label) | ast::EnumMember::NamedValue(label, _) => {
                    label.clone()
                }
            };
            ValueKind::Enum(members.iter().map(label).collect())
        }
        Sql::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
        ) => kind_of(element, dialect),
        Sql::Map(key, value) => {
            ValueKind::of_fields(&[kind_of(key, dialect), kind_of(value, dialect)])
        }
        Sql::Struct(fields, _) => ValueKind::of_fields(
            &fields
                .iter()
                .map(|field| kind_of(&field.field_type, dialect))
                .collect::<Vec<_>>(),
        ),
        _ => ValueKind::Plain,
    }
}

/// The types within a list, a struct or a map.
pub fn parts(ty: &ast::DataType) -> Vec<&ast::DataType> {
    match ty {
        ast::DataType::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
        ) => {
            vec![element]
        }
        ast::DataType::Map(key, value) => vec![key, value],
        ast::DataType::Struct(fields, _) => fields.iter().map(|field| &field.field_type).collect(),
        _ => Vec::new(),
    }
}

fn decimal(precision: u64, scale: i64) -> Result<DataType> {
    if (1..=38).contains(&precision) && (0..=precision as i64).contains(&scale) {
        return Ok(DataType::Decimal128(precision as u8, scale as i8));
    }
    Err(unsupported(format!("DECIMAL({precision},{scale})"))
        .hint("the precision is 1 to 38, and the scale 0 to the precision"))
}
