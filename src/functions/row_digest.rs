//! A digest of each row, by which two tables are compared. Digests are compared within one query
//! and never stored, so the standard library's hasher will do.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::DataType;
use arrow::row::{Row, RowConverter, SortField};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, cast, lit};

use super::{Kernel, KernelCall, external, to_text};

/// Wide enough that no sum of 64-bit digests overflows.
const DIGEST_TYPE: DataType = DataType::Decimal128(28, 0);

pub fn row_digest(values: Vec<Expr>) -> Expr {
    if values.is_empty() {
        return cast(lit(0), DIGEST_TYPE);
    }
    Kernel::RowDigest.apply(values, DIGEST_TYPE)
}

pub fn run_row_digest(call: &KernelCall) -> Result<ArrayRef> {
    let field = |column: &ArrayRef| SortField::new(column.data_type().clone());
    let mut columns = call.arrays()?;
    for column in &mut columns {
        if !RowConverter::supports_fields(&[field(column)]) {
            *column = Arc::new(to_text(column).map_err(external)?);
        }
    }
    let rows = RowConverter::new(columns.iter().map(field).collect())?.convert_columns(&columns)?;
    let digest = |row: Row| {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        i128::from(hasher.finish())
    };
    let digests = Decimal128Array::from_iter_values(rows.iter().map(digest));
    Ok(Arc::new(digests.with_data_type(DIGEST_TYPE)))
}
