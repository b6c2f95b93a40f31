//! Functions written one row at a time. `scalar!` derives the SQL signature from the Rust types.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;
use datafusion::common::Result;

use super::kernel::{KernelCall, Operand};
use super::query_limits::allow_value;
use super::time::calendar::{Date, Instant, SqlInterval, Time, Timestamp};
use super::time::nanoseconds::Nanos;
use super::types::{
    BLOB, INTERVAL, TEXT, TIME, TIMESTAMP, TIMESTAMP_NS, list_of, timestamptz, type_name,
};
use crate::dialect::Library;

/// One signature of a function, and what computes it.
pub struct Overload {
    /// Separated by commas; the first names the kernel.
    pub names: &'static str,
    pub library: Library,
    pub params: Vec<DataType>,
    pub returns: DataType,
    pub run: fn(&KernelCall) -> Result<ArrayRef>,
}

impl Overload {
    /// As plans and stored lineage have it, such as `duckdb sha1[VARCHAR]`.
    pub fn kernel_name(&self) -> String {
        let library = match self.library {
            Library::Shared => "",
            Library::DuckDb => "duckdb ",
            Library::Postgres => "postgres ",
        };
        let name = self.names.split(", ").next().unwrap_or_default();
        let params: Vec<String> = self.params.iter().map(type_name).collect();
        format!("{library}{name}[{}]", params.join(","))
    }

    pub fn duckdb(self) -> Self {
        Self {
            library: Library::DuckDb,
            ..self
        }
    }

    pub fn postgres(self) -> Self {
        Self {
            library: Library::Postgres,
            ..self
        }
    }
}

/// `scalar!("name, alias", |a: &str, b: i64| -> String { ... })`. A NULL argument gives NULL,
/// unless its type is an `Option`. The body may use `?`.
macro_rules! scalar {
    ($names:expr, |$($arg:ident: $ty:ty),*| -> $out:ty $body:block) => {{
        use $crate::functions::scalar::{ScalarInput, ScalarOutput, Overload, SqlType};
        Overload {
            names: $names,
            library: $crate::dialect::Library::Shared,
            params: vec![$(<$ty as SqlType>::data_type()),*],
            returns: <$out as SqlType>::data_type(),
            run: |call| {
                let [$($arg),*] = &call.args[..] else {
                    return datafusion::common::internal_err!("wrong argument count for {}", $names);
                };
                $(let $arg = ($arg, <$ty as ScalarInput>::open(&$arg.values));)*
                <$out as ScalarOutput>::collect(call.rows, &mut |row| {
                    $(let Some($arg) = <$ty as ScalarInput>::read($arg.1, $arg.0.index(row)) else {
                        return Ok(None);
                    };)*
                    let value: $out = $body;
                    Ok(Some(value))
                })
            },
        }
    }};
}
pub(crate) use scalar;

/// A Rust type that stands for an SQL type in `scalar!`.
pub trait SqlType {
    fn data_type() -> DataType;
}

/// A type of argument. `open` downcasts the array once for a batch, and `read` gives `None` for
/// NULL.
pub trait ScalarInput<'a>: Sized {
    type Array: Copy;
    fn open(array: &'a ArrayRef) -> Self::Array;
    fn read(array: Self::Array, index: usize) -> Option<Self>;
}

/// Gives the value for a row number.
pub type RowValues<'a, T> = &'a mut dyn FnMut(usize) -> Result<Option<T>>;

/// A type of result, which builds an array from the value of each row.
pub trait ScalarOutput: Sized {
    fn collect(rows: usize, source: RowValues<Self>) -> Result<ArrayRef>;
}

/// One argument's value in one row.
pub fn read<'a, T: ScalarInput<'a>>(operand: &'a Operand, row: usize) -> Option<T> {
    T::read(T::open(&operand.values), operand.index(row))
}

macro_rules! primitive {
    ($rust:ty, $arrow:ty, $sql:expr, $wrap:expr, $unwrap:expr) => {
        impl SqlType for $rust {
            fn data_type() -> DataType {
                $sql
            }
        }

        impl<'a> ScalarInput<'a> for $rust {
            type Array = &'a PrimitiveArray<$arrow>;

            fn open(array: &'a ArrayRef) -> Self::Array {
                array.as_primitive()
            }

            fn read(array: Self::Array, index: usize) -> Option<Self> {
                array.is_valid(index).then(|| array.value(index)).map($wrap)
            }
        }

        impl ScalarOutput for $rust {
            fn collect(rows: usize, source: RowValues<Self>) -> Result<ArrayRef> {
                let mut builder =
                    PrimitiveBuilder::<$arrow>::with_capacity(rows).with_data_type($sql);
                for row in 0..rows {
                    let value: Option<Result<_>> = source(row)?.map($unwrap);
                    builder.append_option(value.transpose()?);
                }
                Ok(Arc::new(builder.finish()))
            }
        }
    };
}

primitive!(i32, Int32Type, DataType::Int32, i32::from, Ok);
primitive!(i64, Int64Type, DataType::Int64, i64::from, Ok);
primitive!(
    f64,
    Float64Type,
    DataType::Float64,
    f64::from,
    |value: f64| Ok(if value.is_nan() { f64::NAN } else { value })
);
primitive!(f32, Float32Type, DataType::Float32, f32::from, Ok);
primitive!(Date, Date32Type, DataType::Date32, Date, |date| Ok(date.0));
primitive!(Time, Time64MicrosecondType, TIME, Time, |time| Ok(time.0));
primitive!(
    Timestamp,
    TimestampMicrosecondType,
    TIMESTAMP,
    Timestamp,
    |time| Ok(time.0)
);
primitive!(
    Instant,
    TimestampMicrosecondType,
    timestamptz(),
    |micros| Instant(Timestamp(micros)),
    |time| Ok(time.0.0)
);
primitive!(
    Nanos,
    TimestampNanosecondType,
    TIMESTAMP_NS,
    Nanos,
    |time| Ok(time.0)
);
primitive!(
    SqlInterval,
    IntervalMonthDayNanoType,
    INTERVAL,
    SqlInterval::from,
    SqlInterval::to_arrow
);

macro_rules! input {
    ($rust:ty, $array:ty, $open:ident) => {
        impl<'a> ScalarInput<'a> for $rust {
            type Array = &'a $array;

            fn open(array: &'a ArrayRef) -> Self::Array {
                array.$open()
            }

            fn read(array: Self::Array, index: usize) -> Option<Self> {
                array.is_valid(index).then(|| array.value(index))
            }
        }
    };
}

input!(bool, BooleanArray, as_boolean);
input!(&'a str, StringViewArray, as_string_view);
input!(&'a [u8], BinaryViewArray, as_binary_view);

/// Bytes as a result. A `Vec` would be a list.
pub struct Blob(pub Vec<u8>);

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

macro_rules! output {
    ($rust:ty, $builder:ty, $sql:expr, $bytes:expr) => {
        impl SqlType for $rust {
            fn data_type() -> DataType {
                $sql
            }
        }

        impl ScalarOutput for $rust {
            fn collect(rows: usize, source: RowValues<Self>) -> Result<ArrayRef> {
                let mut builder = <$builder>::with_capacity(rows);
                let mut bytes = 0;
                for row in 0..rows {
                    let value = source(row)?;
                    bytes += value.as_ref().map_or(0, $bytes);
                    allow_value(bytes)?;
                    builder.append_option(value);
                }
                Ok(Arc::new(builder.finish()))
            }
        }
    };
}

output!(bool, BooleanBuilder, DataType::Boolean, |_| 0);
output!(&str, StringViewBuilder, TEXT, |text| text.len());
output!(String, StringViewBuilder, TEXT, String::len);
output!(&[u8], BinaryViewBuilder, BLOB, |bytes| bytes.len());
output!(Blob, BinaryViewBuilder, BLOB, |blob| blob.0.len());

impl<T: SqlType> SqlType for Option<T> {
    fn data_type() -> DataType {
        T::data_type()
    }
}

impl<'a, T: ScalarInput<'a>> ScalarInput<'a> for Option<T> {
    type Array = T::Array;

    fn open(array: &'a ArrayRef) -> Self::Array {
        T::open(array)
    }

    fn read(array: Self::Array, index: usize) -> Option<Self> {
        Some(T::read(array, index))
    }
}

impl<T: ScalarOutput> ScalarOutput for Option<T> {
    fn collect(rows: usize, source: RowValues<Self>) -> Result<ArrayRef> {
        T::collect(rows, &mut |row| Ok(source(row)?.flatten()))
    }
}

impl<T: SqlType> SqlType for Vec<T> {
    fn data_type() -> DataType {
        list_of(T::data_type())
    }
}

impl<'a, T: ScalarInput<'a>> ScalarInput<'a> for Vec<Option<T>> {
    type Array = &'a ListArray;

    fn open(array: &'a ArrayRef) -> Self::Array {
        array.as_list()
    }

    fn read(array: Self::Array, index: usize) -> Option<Self> {
        let values = T::open(array.values());
        array.is_valid(index).then(|| {
            elements(array, index)
                .map(|element| T::read(values, element))
                .collect()
        })
    }
}

impl<T: ScalarOutput> ScalarOutput for Vec<T> {
    fn collect(rows: usize, source: RowValues<Self>) -> Result<ArrayRef> {
        let mut items = Vec::new();
        let mut lengths = Vec::with_capacity(rows);
        for row in 0..rows {
            let list = source(row)?;
            lengths.push(list.as_ref().map(Vec::len));
            items.extend(list.into_iter().flatten());
            allow_value(items.len() * size_of::<T>())?;
        }
        let count = items.len();
        let mut items = items.into_iter();
        into_lists(T::collect(count, &mut |_| Ok(items.next()))?, &lengths)
    }
}

/// Where a row's elements are in `lists.values()`.
pub fn elements(lists: &ListArray, index: usize) -> std::ops::Range<usize> {
    let offsets = lists.value_offsets();
    offsets[index] as usize..offsets[index + 1] as usize
}

/// Cuts `values` into lists of the given lengths; `None` makes a NULL list.
pub fn into_lists(values: ArrayRef, lengths: &[Option<usize>]) -> Result<ArrayRef> {
    if i32::try_from(values.len()).is_err() {
        return Err(super::kernel::failure(
            "the lists of one batch have more than 2 billion elements",
        ));
    }
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let nulls = lengths.iter().map(Option::is_some).collect();
    Ok(Arc::new(ListArray::try_new(
        field,
        offsets,
        values,
        Some(nulls),
    )?))
}
