//! The kernels that compute each dialect's values: casts, checked arithmetic, and the function
//! library.
//!
//! A kernel takes and gives Arrow arrays of the types of `types::canonical`. The binder chooses it
//! and casts its arguments.
//!
//! - `registry/` maps a dialect and a name to a function. Start there to find or to add one.
//! - `scalar.rs` has `scalar!`, which defines a function of fixed types, one row at a time. Most
//!   functions are such.
//! - `kernel/` lists the other scalar kernels in one table, and runs them all as one DataFusion
//!   UDF. Each comes as a pair: `reverse` builds the expression, and `run_reverse` computes a
//!   batch.
//! - `cast/`, `numbers/`, `text/`, `time/`, `json/`, `nested/` and `aggregates/` hold the
//!   functions, by topic.
//! - `key_numbers.rs` and `row_digest.rs` serve the queries that find what changed.
//! - `types.rs` has the Arrow type of each SQL type. `stable_names.rs` has the words for plans that
//!   stored lineage hashes.
//! - `query_limits.rs` and `copy_size.rs` bound a query's time and memory. `safe_expressions.rs`
//!   avoids DataFusion's wrong rewrites, and `error.rs` turns its errors into ours.

pub mod aggregates;
pub mod cast;
pub mod copy_size;
mod error;
pub mod json;
mod kernel;
pub mod key_numbers;
pub mod nested;
pub mod numbers;
mod query_limits;
pub mod registry;
mod row_digest;
pub mod safe_expressions;
mod scalar;
mod stable_names;
pub mod text;
pub mod time;
pub mod types;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
pub use cast::lossless::convert;
pub use cast::to_text::{column_text, is_null, spell, to_text, value};
pub use cast::{
    Caster, can_cast, cast_operand, field_sources, is_cast_kernel, to_canonical, typed_null,
    without_casts,
};
use datafusion::logical_expr::Expr;
pub use error::external;
#[cfg(test)]
pub use kernel::KernelUdf;
pub use kernel::{Kernel, KernelCall, Operand, failure, hidden, unmovable};
pub use query_limits::{
    QueryDeadline, allow_batch, apply_server_limits, limit_thread, unless_halted, with_yield_points,
};
pub use row_digest::row_digest;
pub use scalar::{Overload, elements};
pub use stable_names::{data_type, directions, join, node, unnesting};

use crate::dialect::Dialect;
use crate::error::Result;

/// The dialect's CAST: a value that does not fit is an error.
pub fn cast(expr: Expr, from: &DataType, to: &DataType, dialect: Dialect) -> Expr {
    Caster {
        dialect,
        strict: true,
    }
    .expr(expr, from, to)
}

/// The dialect's CAST of an array. The error names the first value that does not fit.
pub fn cast_array(array: &ArrayRef, to: &DataType, dialect: Dialect) -> Result<ArrayRef> {
    Ok(Caster {
        dialect,
        strict: true,
    }
    .array(array, to)?)
}
