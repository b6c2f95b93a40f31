//! Lists, structs and maps. This file has the kernels of structs and maps, and compares nested
//! values.
//!
//! `lists.rs` has those of lists, built on `selection.rs`. `lambda.rs` runs lambdas, and
//! `sort_keys.rs` makes keys for values that do not compare by their bytes.

pub mod lambda;
pub mod lists;
pub mod selection;
pub mod sort_keys;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{SortOptions, nullif};
use arrow::datatypes::{DataType, Fields, Int64Type};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{Expr, Operator};

use self::selection::{compact, gather};
use super::scalar::elements;
use super::stable_names;
use super::types::map_of;
use crate::functions::kernel::{Kernel, KernelCall, failure};

pub const PACK: &str = "pack_struct";

pub fn pack(values: Vec<Expr>, ty: DataType) -> Expr {
    Kernel::Pack.apply(values, ty)
}

pub fn run_pack(call: &KernelCall) -> Result<ArrayRef> {
    let DataType::Struct(fields) = call.returns else {
        return internal_err!("{PACK} must give a struct");
    };
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        call.arrays()?,
        None,
        call.rows,
    )?))
}

/// One field of each struct; NULL where the struct is.
pub fn field(records: &StructArray, index: usize) -> Result<ArrayRef> {
    let values = records.column(index);
    if records.null_count() == 0 || values.data_type().is_null() {
        return Ok(values.clone());
    }
    Ok(nullif(values, &arrow::compute::is_null(records)?)?)
}

pub fn get_field(record: Expr, fields: &Fields, index: usize) -> Expr {
    let name = fields[index].name().clone();
    let ty = fields[index].data_type().clone();
    Kernel::Field { name, index }.apply(vec![record], ty)
}

pub fn run_get_field(call: &KernelCall, index: usize) -> Result<ArrayRef> {
    field(call.args[0].values.as_struct(), index)
}

pub fn map_from_lists(keys: &ListArray, values: &ListArray) -> Result<ArrayRef> {
    let either_null = arrow::compute::or(
        &arrow::compute::is_null(keys)?,
        &arrow::compute::is_null(values)?,
    )?;
    let keys = compact(nullif(keys, &either_null)?.as_list())?;
    let values = compact(nullif(values, &either_null)?.as_list())?;
    if keys.offsets() != values.offsets() {
        return Err(failure("a map needs as many keys as values"));
    }
    let order = make_comparator(keys.values(), keys.values(), SortOptions::default())?;
    let repeats = |row| {
        let mut sorted: Vec<usize> = elements(&keys, row).collect();
        sorted.sort_by(|left, right| order(*left, *right));
        sorted
            .windows(2)
            .any(|pair| order(pair[0], pair[1]).is_eq())
    };
    if keys.values().logical_null_count() > 0 || (0..keys.len()).any(repeats) {
        return Err(failure("the keys of a map must differ, and cannot be NULL"));
    }
    let DataType::Map(entry, _) = map_of(keys.value_type(), values.value_type()) else {
        return internal_err!("no map type");
    };
    let DataType::Struct(fields) = entry.data_type() else {
        return internal_err!("no entry type");
    };
    let entries = StructArray::try_new(
        fields.clone(),
        vec![keys.values().clone(), values.values().clone()],
        None,
    )?;
    Ok(Arc::new(MapArray::try_new(
        entry,
        keys.offsets().clone(),
        entries,
        keys.nulls().cloned(),
        false,
    )?))
}

/// Inside a list or a struct, NULL equals NULL and is greater than any other value.
pub fn compare_nested(left: Expr, op: Operator, right: Expr) -> Expr {
    let op = stable_names::operator(op).unwrap_or_default().to_owned();
    Kernel::CompareNested { op }.apply(vec![left, right], DataType::Boolean)
}

const COMPARISONS: [Operator; 8] = [
    Operator::Eq,
    Operator::NotEq,
    Operator::Lt,
    Operator::LtEq,
    Operator::Gt,
    Operator::GtEq,
    Operator::IsDistinctFrom,
    Operator::IsNotDistinctFrom,
];

pub fn run_compare_nested(call: &KernelCall, op: String) -> Result<ArrayRef> {
    let is_named = |known: &Operator| stable_names::operator(*known) == Some(op.as_str());
    let Some(op) = COMPARISONS.into_iter().find(is_named) else {
        return internal_err!("`{op}` is no comparison");
    };
    let left = call.array(0)?;
    let right = call.array(1)?;
    let order = make_comparator(
        &left,
        &right,
        SortOptions {
            descending: false,
            nulls_first: false,
        },
    )?;
    let test = |row| match (op, order(row, row)) {
        (Operator::IsDistinctFrom, order) => Some(order.is_ne()),
        (Operator::IsNotDistinctFrom, order) => Some(order.is_eq()),
        _ if left.is_null(row) || right.is_null(row) => None,
        (Operator::Lt, order) => Some(order.is_lt()),
        (Operator::LtEq, order) => Some(order.is_le()),
        (Operator::Gt, order) => Some(order.is_gt()),
        (Operator::GtEq, order) => Some(order.is_ge()),
        (_, order) => Some(order.is_eq() == (op == Operator::Eq)),
    };
    Ok(Arc::new((0..call.rows).map(test).collect::<BooleanArray>()))
}

/// The value of a scalar subquery that had `count` rows.
pub fn only_row(value: Expr, count: Expr, ty: DataType) -> Expr {
    Kernel::OnlyRow.apply(vec![value, count], ty)
}

pub fn run_only_row(call: &KernelCall) -> Result<ArrayRef> {
    if call.args[1]
        .values
        .as_primitive::<Int64Type>()
        .iter()
        .any(|count| count > Some(1))
    {
        return Err(failure(
            "a subquery that is used as a value returned more than one row",
        ));
    }
    call.array(0)
}

/// The keys (0) or the values (1) of each map, as a list.
pub fn map_side(map: Expr, side: usize, ty: DataType) -> Expr {
    Kernel::MapSide { side }.apply(vec![map], ty)
}

pub fn run_map_side(call: &KernelCall, side: usize) -> Result<ArrayRef> {
    let (maps, DataType::List(field)) = (call.args[0].values.as_map(), call.returns) else {
        return internal_err!("no list type");
    };
    Ok(Arc::new(ListArray::try_new(
        field.clone(),
        maps.offsets().clone(),
        maps.entries().column(side).clone(),
        maps.nulls().cloned(),
    )?))
}

pub fn make_map(keys: Expr, values: Expr, ty: DataType) -> Expr {
    Kernel::MakeMap.apply(vec![keys, values], ty)
}

pub fn run_make_map(call: &KernelCall) -> Result<ArrayRef> {
    map_from_lists(call.array(0)?.as_list(), call.array(1)?.as_list())
}

/// A key that repeats keeps its first place and gets its last value.
pub fn map_of_last_values(keys: Expr, values: Expr, ty: DataType) -> Expr {
    Kernel::MapOfLastValues.apply(vec![keys, values], ty)
}

pub fn run_map_of_last_values(call: &KernelCall) -> Result<ArrayRef> {
    let keys = compact(call.array(0)?.as_list())?;
    let values = compact(call.array(1)?.as_list())?;
    let order = make_comparator(keys.values(), keys.values(), SortOptions::default())?;
    let ends_of_runs = |row| {
        let mut sorted: Vec<usize> = elements(&keys, row).collect();
        sorted.sort_by(|left, right| order(*left, *right));
        let runs = sorted.chunk_by(|left, right| order(*left, *right).is_eq());
        let mut ends: Vec<[usize; 2]> = runs.map(|run| [run[0], run[run.len() - 1]]).collect();
        ends.sort_unstable();
        ends
    };
    let ends: Vec<_> = (0..call.rows).map(ends_of_runs).collect();
    let side = |lists: &ListArray, end: usize| {
        gather(lists.values(), call.rows, |row, chosen| {
            chosen.extend(ends[row].iter().map(|ends| ends[end]));
            Ok(lists.is_valid(row))
        })
    };
    map_from_lists(side(&keys, 0)?.as_list(), side(&values, 1)?.as_list())
}
