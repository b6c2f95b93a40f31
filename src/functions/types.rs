//! The Arrow type that stands for each SQL type, and its name in messages.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};

pub const TEXT: DataType = DataType::Utf8View;
pub const BLOB: DataType = DataType::BinaryView;
pub const HUGEINT: DataType = DataType::Decimal128(38, 0);
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const TIMESTAMP_NS: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// PostgreSQL's NUMERIC has a scale for each value. Where no fixed scale follows from the inputs,
/// we keep this many decimals, which leaves room for any BIGINT.
pub const NUMERIC_SCALE: i8 = 18;
pub const NUMERIC: DataType = DataType::Decimal128(38, NUMERIC_SCALE);

pub fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

pub fn struct_of(fields: impl IntoIterator<Item = (String, DataType)>) -> DataType {
    DataType::Struct(
        fields
            .into_iter()
            .map(|(name, ty)| Field::new(name, ty, true))
            .collect(),
    )
}

/// The name of a field of `ROW(...)`, which has none in SQL.
pub fn positional_name(index: usize) -> String {
    format!("#{}", index + 1)
}

pub fn is_row(fields: &Fields) -> bool {
    fields.first().is_some_and(|field| field.name() == "#1")
}

pub fn map_of(key: DataType, value: DataType) -> DataType {
    let entry = DataType::Struct(
        vec![
            Field::new("key", key, false),
            Field::new("value", value, true),
        ]
        .into(),
    );
    DataType::Map(Arc::new(Field::new("entries", entry, false)), false)
}

pub fn element_of(ty: &DataType) -> Option<&DataType> {
    if let DataType::List(field) = ty {
        Some(field.data_type())
    } else {
        None
    }
}

/// The types of a map's keys and values.
pub fn entry_of(ty: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = ty else {
        return None;
    };
    let DataType::Struct(fields) = entries.data_type() else {
        return None;
    };
    Some((fields.first()?.data_type(), fields.get(1)?.data_type()))
}

/// The type that we compute in for values that arrive as `ty`.
pub fn canonical(ty: &DataType) -> DataType {
    use DataType::*;
    match ty {
        Utf8 | LargeUtf8 => TEXT,
        Binary | LargeBinary | FixedSizeBinary(_) => BLOB,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Decimal256(precision, scale) if *precision <= 38 => Decimal128(*precision, *scale),
        Decimal256(..) => Float64,
        Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        &TIMESTAMP_NS => TIMESTAMP_NS,
        Timestamp(_, None) => TIMESTAMP,
        Timestamp(_, Some(_)) => timestamptz(),
        Interval(_) | Duration(_) => INTERVAL,
        Dictionary(_, values) => canonical(values),
        List(field)
        | LargeList(field)
        | FixedSizeList(field, _)
        | ListView(field)
        | LargeListView(field) => list_of(canonical(field.data_type())),
        Struct(fields) => struct_of(
            fields
                .iter()
                .map(|field| (field.name().clone(), canonical(field.data_type()))),
        ),
        _ => entry_of(ty).map_or_else(
            || ty.clone(),
            |(key, value)| map_of(canonical(key), canonical(value)),
        ),
    }
}

/// A canonical type with TIMESTAMP for each TIMESTAMP_NS in it.
pub fn in_microseconds(ty: &DataType) -> DataType {
    match ty {
        &TIMESTAMP_NS => TIMESTAMP,
        DataType::List(field) => list_of(in_microseconds(field.data_type())),
        DataType::Struct(fields) => struct_of(
            fields
                .iter()
                .map(|field| (field.name().clone(), in_microseconds(field.data_type()))),
        ),
        _ => entry_of(ty).map_or_else(
            || ty.clone(),
            |(key, value)| map_of(in_microseconds(key), in_microseconds(value)),
        ),
    }
}

/// The least and the greatest value of an integer type.
pub fn integer_range(ty: &DataType) -> Option<(i128, i128)> {
    if !ty.is_integer() {
        return None;
    }
    let bits = ty.primitive_width()? * 8;
    Some(if ty.is_signed_integer() {
        (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    } else {
        (0, (1 << bits) - 1)
    })
}

/// The precision and scale of the smallest decimal that holds every value of an exact type.
pub fn decimal_shape(ty: &DataType) -> Option<(u8, i8)> {
    match ty {
        DataType::Decimal128(precision, scale) => Some((*precision, *scale)),
        _ => integer_range(ty).map(|(_, greatest)| (greatest.ilog10() as u8 + 1, 0)),
    }
}

/// 10 to the power of `exponent`, which is held within 0 to 38.
pub fn power_of_ten(exponent: impl Into<i64>) -> i128 {
    10_i128.pow(exponent.into().clamp(0, 38) as u32)
}

/// The bound that a decimal's unscaled values stay below. HUGEINT takes all 128 bits.
pub fn decimal_limit(precision: u8, scale: i8) -> u128 {
    if (precision, scale) == (38, 0) {
        u128::MAX
    } else {
        power_of_ten(precision).unsigned_abs()
    }
}

pub fn type_name(ty: &DataType) -> String {
    use DataType::*;
    let name = match canonical(ty) {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Decimal128(38, 0) => "HUGEINT",
        Decimal128(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        Utf8View => "VARCHAR",
        BinaryView => "BLOB",
        Date32 => "DATE",
        Time64(_) => "TIME",
        TIMESTAMP_NS => "TIMESTAMP_NS",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        Interval(_) => "INTERVAL",
        List(field) => return format!("{}[]", type_name(field.data_type())),
        Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| format!("{} {}", field.name(), type_name(field.data_type())));
            return format!("STRUCT({})", fields.collect::<Vec<_>>().join(", "));
        }
        other => match entry_of(&other) {
            Some((key, value)) => return format!("MAP({}, {})", type_name(key), type_name(value)),
            None => return other.to_string(),
        },
    };
    name.to_owned()
}
