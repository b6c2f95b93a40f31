//! The kernels that give each dialect its values: casts, checked arithmetic, and the function library.
//!
//! Kernels take and give the types of `types::canonical`. The binder chooses among them and casts their arguments.

pub mod arithmetic;
pub mod calendar;
mod cast;
mod cursor;
pub mod date_parts;
pub mod dates;
mod encodings;
mod file_names;
pub mod floats;
pub mod frame_lists;
pub mod frames;
pub mod hashing;
pub mod json;
mod json_structure;
mod jsonb;
mod kernel;
pub mod labels;
pub mod lambda;
pub mod lists;
mod math;
pub mod nanoseconds;
pub mod nested;
mod number_format;
pub mod patterns;
pub mod plain_aggregates;
pub mod printf;
pub mod read_text;
pub mod read_time;
pub mod reductions;
pub mod rounding;
mod rows;
mod series;
pub mod sizes;
mod strftime;
pub mod strings;
pub mod subtypes;
pub mod sum;
mod to_char;
pub mod to_json;
pub mod types;

use std::sync::LazyLock;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

pub use self::cast::{
    Caster, can_cast, cast_operand, field_sources, is_cast_kernel, to_canonical, typed_null, without_casts,
};
pub use self::kernel::{Call, Operand, apply, apply_to_any, failure, hidden, unmovable};
pub use self::rows::{Overload, elements};
use crate::error::Result;
use crate::sql::Dialect;

/// The dialect's CAST: a value that does not fit is an error.
pub fn cast(expr: Expr, from: &DataType, to: &DataType, dialect: Dialect) -> Expr {
    Caster { dialect, strict: true }.expr(expr, from, to)
}

/// The dialect's CAST of an array. The error names the first value that does not fit.
pub fn cast_array(array: &ArrayRef, to: &DataType, dialect: Dialect) -> Result<ArrayRef> {
    Ok(Caster { dialect, strict: true }.array(array, to)?)
}

/// Every function of fixed types. A name with a space in it is one that only the binder calls.
pub fn overloads() -> &'static [Overload] {
    static ALL: LazyLock<Vec<Overload>> = LazyLock::new(|| {
        let families = [
            dates::overloads,
            encodings::overloads,
            file_names::overloads,
            json::overloads,
            json_structure::overloads,
            jsonb::overloads,
            math::overloads,
            nanoseconds::overloads,
            patterns::overloads,
            reductions::overloads,
            series::overloads,
            strftime::overloads,
            strings::overloads,
            to_char::overloads,
            number_format::overloads,
        ];
        families.into_iter().flat_map(|family| family()).collect()
    });
    &ALL
}
