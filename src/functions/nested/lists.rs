//! List functions for any type of element. Each one picks positions, and takes the elements that
//! are there.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, SortExpr};

use super::selection::{ABSENT, ListArgument, compact, comparator, gather, pick};
use crate::functions::cast::to_text::is_null;
use crate::functions::kernel::{Kernel, KernelCall, failure};
use crate::functions::numbers::floats::normalized;
use crate::functions::scalar::{ScalarOutput, elements, into_lists, read};
use crate::functions::stable_names::Direction;

/// Sorts each list by the lists of keys that run beside it.
pub fn sorted_by(values: Expr, keys: Vec<SortExpr>, ty: DataType) -> Expr {
    let directions = keys.iter().map(Direction::from_sort).collect();
    Kernel::SortedBy { directions }.apply(
        std::iter::once(values)
            .chain(keys.into_iter().map(|key| key.expr))
            .collect(),
        ty,
    )
}

pub fn run_sorted_by(call: &KernelCall, directions: Vec<Direction>) -> Result<ArrayRef> {
    let options: Vec<_> = directions
        .iter()
        .map(|key| SortOptions {
            descending: !key.ascending,
            nulls_first: key.nulls_first,
        })
        .collect();
    let lists = call
        .arrays()?
        .iter()
        .map(|lists| compact(lists.as_list()))
        .collect::<Result<Vec<_>>>()?;
    let orders = lists[1..]
        .iter()
        .zip(&options)
        .map(|(keys, options)| make_comparator(keys.values(), keys.values(), *options));
    let orders = orders.collect::<Result<Vec<_>, _>>()?;
    gather(lists[0].values(), call.rows, |row, chosen| {
        let start = chosen.len();
        chosen.extend(elements(&lists[0], row));
        chosen[start..].sort_by(|left, right| {
            orders
                .iter()
                .map(|order| order(*left, *right))
                .find(|order| order.is_ne())
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        Ok(lists[0].is_valid(row))
    })
}

/// A function that makes each list from positions in the first argument's.
fn rearrange(
    call: &KernelCall,
    choose: impl Fn(usize, Range<usize>) -> Result<Option<Vec<usize>>>,
) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    gather(lists.values(), call.rows, |row, chosen| {
        let Some(range) = lists.get(row) else {
            return Ok(false);
        };
        let Some(positions) = choose(row, range)? else {
            return Ok(false);
        };
        chosen.extend(positions);
        Ok(true)
    })
}

/// The values of several arrays in one, and where each array starts in it.
fn pooled<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Result<(ArrayRef, Vec<usize>)> {
    let arrays: Vec<&dyn Array> = arrays.map(AsRef::as_ref).collect();
    let starts = arrays.iter().scan(0, |next, array| {
        Some(std::mem::replace(next, *next + array.len()))
    });
    Ok((concat(&arrays)?, starts.collect()))
}

pub fn make(values: Vec<Expr>, ty: DataType) -> Expr {
    Kernel::MakeList.apply(values, ty)
}

pub fn run_make(call: &KernelCall) -> Result<ArrayRef> {
    if call.args.is_empty()
        && let DataType::List(element) = call.returns
    {
        return into_lists(new_empty_array(element.data_type()), &[Some(0)]);
    }
    let (values, starts) = pooled(call.args.iter().map(|arg| &arg.values))?;
    gather(&values, call.rows, |row, chosen| {
        chosen.extend(
            call.args
                .iter()
                .zip(&starts)
                .map(|(arg, start)| start + arg.index(row)),
        );
        Ok(true)
    })
}

/// A NULL list counts as empty, unless all are NULL.
pub fn concatenate(lists: Vec<Expr>, ty: DataType) -> Expr {
    Kernel::ConcatenateLists.apply(lists, ty)
}

pub fn run_concatenate(call: &KernelCall) -> Result<ArrayRef> {
    let lists: Vec<ListArgument> = (0..call.args.len())
        .map(|position| ListArgument::new(call, position))
        .collect();
    let (values, starts) = pooled(lists.iter().map(ListArgument::values))?;
    gather(&values, call.rows, |row, chosen| {
        for (list, start) in lists.iter().zip(&starts) {
            let range = list.get(row).unwrap_or_default();
            chosen.extend(start + range.start..start + range.end);
        }
        Ok(lists.iter().any(|list| list.get(row).is_some()))
    })
}

pub fn length(list: Expr) -> Expr {
    Kernel::ListLength.apply(vec![list], DataType::Int64)
}

pub fn run_length(call: &KernelCall) -> Result<ArrayRef> {
    i64::collect(call.rows, &mut |row| {
        Ok(ListArgument::new(call, 0)
            .get(row)
            .map(|range| range.len() as i64))
    })
}

/// Positions count from 1, and negative ones from the end if `wraps`.
fn offset(position: i64, length: usize, wraps: bool) -> i64 {
    if position < 0 && wraps {
        length as i64 + position
    } else {
        position.saturating_sub(1)
    }
}

pub fn element(list: Expr, position: Expr, ty: DataType, wraps: bool) -> Expr {
    Kernel::ListElement { wraps }.apply(vec![list, position], ty)
}

pub fn run_element(call: &KernelCall, wraps: bool) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    pick(lists.values(), call.rows, |row| {
        let mut range = lists.get(row)?;
        range.nth(
            offset(read(&call.args[1], row)?, range.len(), wraps)
                .try_into()
                .ok()?,
        )
    })
}

pub fn first_present(list: Expr, ty: DataType) -> Expr {
    Kernel::ListFirstPresent.apply(vec![list], ty)
}

pub fn run_first_present(call: &KernelCall) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    pick(lists.values(), call.rows, |row| {
        lists
            .get(row)?
            .find(|position| !is_null(lists.values(), *position))
    })
}

/// The bounds of a slice that are left out. With a negative step, it starts at the list's end.
pub const FROM_START: i64 = i64::MIN;
pub const TO_END: i64 = i32::MAX as i64;

/// The arguments are the list, the first and the last position, and the step.
pub fn slice(args: Vec<Expr>, ty: DataType, wraps: bool) -> Expr {
    Kernel::ListSlice { wraps }.apply(args, ty)
}

pub fn run_slice(call: &KernelCall, wraps: bool) -> Result<ArrayRef> {
    rearrange(call, |row, range| {
        let [Some(first), Some(last), Some(step)] =
            [1, 2, 3].map(|position| read::<i64>(&call.args[position], row))
        else {
            return Ok(None);
        };
        let (first, last) = match step {
            ..0 => (
                if last == TO_END { 1 } else { last },
                if first == FROM_START { TO_END } else { first },
            ),
            _ => (if first == FROM_START { 1 } else { first }, last),
        };
        let bound = |offset: i64| range.start + offset.clamp(0, range.len() as i64) as usize;
        let kept = bound(offset(first, range.len(), wraps))
            ..bound(offset(last, range.len(), wraps).saturating_add(1));
        match step.unsigned_abs() as usize {
            0 => Err(failure("the step of a slice cannot be 0")),
            stride if step < 0 => Ok(Some(kept.rev().step_by(stride).collect())),
            stride => Ok(Some(kept.step_by(stride).collect())),
        }
    })
}

pub fn reverse(list: Expr, ty: DataType) -> Expr {
    Kernel::ListReverse.apply(vec![list], ty)
}

pub fn run_reverse(call: &KernelCall) -> Result<ArrayRef> {
    rearrange(call, |_, range| Ok(Some(range.rev().collect())))
}

/// The elements where the list of booleans beside them is true.
pub fn keep_where(list: Expr, mask: Expr, ty: DataType) -> Expr {
    Kernel::ListWhere.apply(vec![list, mask], ty)
}

pub fn run_keep_where(call: &KernelCall) -> Result<ArrayRef> {
    rearrange(call, |row, range| {
        let Some(mask) = read::<Vec<Option<bool>>>(&call.args[1], row) else {
            return Ok(None);
        };
        let positions = range.chain(std::iter::repeat(ABSENT));
        let kept = positions.zip(mask).filter(|(_, keep)| *keep == Some(true));
        Ok(Some(kept.map(|(position, _)| position).collect()))
    })
}

/// Without NULLs and repeats.
pub fn distinct(list: Expr, ty: DataType) -> Expr {
    Kernel::ListDistinct.apply(vec![list], ty)
}

pub fn run_distinct(call: &KernelCall) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let order = lists.order()?;
    gather(lists.values(), call.rows, |row, chosen| {
        let Some(mut positions) = lists.present(row) else {
            return Ok(false);
        };
        positions.sort_by(|left, right| order(*left, *right));
        positions.dedup_by(|left, right| order(*left, *right).is_eq());
        positions.sort_unstable();
        chosen.extend(positions);
        Ok(true)
    })
}

/// The first of the values for each of the keys that run beside them.
pub fn first_of_each(values: Expr, keys: Expr, ty: DataType) -> Expr {
    Kernel::ListFirstOfEach.apply(vec![values, keys], ty)
}

pub fn run_first_of_each(call: &KernelCall) -> Result<ArrayRef> {
    let values = ListArgument::new(call, 0);
    let keys = ListArgument::new(call, 1);
    let order = keys.order()?;
    gather(values.values(), call.rows, |row, chosen| {
        let (Some(keys), Some(values)) = (keys.get(row), values.get(row)) else {
            return Ok(false);
        };
        let mut pairs: Vec<_> = keys.zip(values).collect();
        pairs.sort_by(|left, right| order(left.0, right.0));
        pairs.dedup_by(|left, right| order(left.0, right.0).is_eq());
        pairs.sort_unstable();
        chosen.extend(pairs.into_iter().map(|pair| pair.1));
        Ok(true)
    })
}

pub fn flatten(lists: Expr, ty: DataType) -> Expr {
    Kernel::ListFlatten.apply(vec![lists], ty)
}

pub fn run_flatten(call: &KernelCall) -> Result<ArrayRef> {
    let outer = ListArgument::new(call, 0);
    let inner = outer.values().as_list::<i32>();
    gather(inner.values(), call.rows, |row, chosen| {
        let Some(lists) = outer.present(row) else {
            return Ok(false);
        };
        chosen.extend(lists.into_iter().flat_map(|list| elements(inner, list)));
        Ok(true)
    })
}

/// Up to here, scanning a list for each row is quicker than sorting the rows.
const FEW_ROWS: usize = 32;

/// Where a value first is in a list, from 1. NULL finds NULL.
pub fn position(list: Expr, value: Expr) -> Expr {
    Kernel::ListPosition.apply(vec![list, value], DataType::Int32)
}

pub fn run_position(call: &KernelCall) -> Result<ArrayRef> {
    let lists = ListArgument::new(call, 0);
    let value = &call.args[1];
    let wanted = normalized(&value.values);
    let order = comparator(lists.values(), &wanted)?;
    if call.args[0].constant
        && call.rows > FEW_ROWS
        && let Some(range) = lists.get(0)
    {
        // The rows' values are sorted and not the list, which may be far longer than a batch.
        let among_rows = comparator(&wanted, &wanted)?;
        let mut rows: Vec<usize> = (0..call.rows).collect();
        rows.sort_unstable_by(|left, right| among_rows(*left, *right));
        let mut found = vec![None; call.rows];
        for (position, number) in range.zip(1..) {
            let equal = rows[rows.partition_point(|row| order(position, *row).is_gt())..].iter();
            for row in equal.take_while(|row| order(position, **row).is_eq()) {
                if found[*row].is_some() {
                    break;
                }
                found[*row] = Some(number);
            }
        }
        return Ok(Arc::new(Int32Array::from(found)));
    }
    i32::collect(call.rows, &mut |row| {
        let Some(mut range) = lists.get(row) else {
            return Ok(None);
        };
        let index = range.position(|position| order(position, value.index(row)).is_eq());
        Ok(index.map(|index| index as i32 + 1))
    })
}

/// Whether any of a list's booleans is true, by the rules of OR.
pub fn any(tests: Expr) -> Expr {
    Kernel::ListAny.apply(vec![tests], DataType::Boolean)
}

pub fn run_any(call: &KernelCall) -> Result<ArrayRef> {
    bool::collect(call.rows, &mut |row| {
        let Some(tests) = read::<Vec<Option<bool>>>(&call.args[0], row) else {
            return Ok(None);
        };
        Ok(if tests.contains(&Some(true)) {
            Some(true)
        } else if tests.contains(&None) {
            None
        } else {
            Some(false)
        })
    })
}
