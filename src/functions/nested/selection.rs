//! What the list kernels are built from: reading a list argument, and taking the elements at chosen
//! positions.

use std::ops::Range;

use arrow::array::*;
use arrow::compute::SortOptions;
use datafusion::common::Result;

use super::sort_keys;
use crate::functions::cast::to_text::is_null;
use crate::functions::copy_size::take_within_limit;
use crate::functions::kernel::{KernelCall, Operand};
use crate::functions::query_limits::allow_value;
use crate::functions::scalar::{elements, into_lists};
use crate::model::Subtype;

/// A position that gives NULL.
pub(super) const ABSENT: usize = usize::MAX;

/// A list argument, which may be one list for all rows.
pub struct ListArgument<'a> {
    lists: &'a ListArray,
    operand: &'a Operand,
}

impl<'a> ListArgument<'a> {
    pub fn new(call: &'a KernelCall, position: usize) -> Self {
        Self {
            lists: call.args[position].values.as_list(),
            operand: &call.args[position],
        }
    }

    pub fn values(&self) -> &'a ArrayRef {
        self.lists.values()
    }

    /// The positions of a row's elements; `None` for a NULL list.
    pub fn get(&self, row: usize) -> Option<Range<usize>> {
        let index = self.operand.index(row);
        self.lists
            .is_valid(index)
            .then(|| elements(self.lists, index))
    }

    /// The positions of a row's elements that are not NULL.
    pub fn present(&self, row: usize) -> Option<Vec<usize>> {
        Some(
            self.get(row)?
                .filter(|position| !is_null(self.values(), *position))
                .collect(),
        )
    }

    /// Like `present`, but `None` also where there are no such elements.
    pub fn present_if_any(&self, row: usize) -> Option<Vec<usize>> {
        self.present(row).filter(|present| !present.is_empty())
    }

    /// Compares two of the elements.
    pub fn order(&self) -> Result<DynComparator> {
        let keys = sort_keys::keys(self.values(), &Subtype::Plain)?;
        comparator(&keys, &keys)
    }
}

/// A list for each row, from the positions in `values` that `choose` adds. It returns false for a
/// NULL list.
pub fn gather(
    values: &ArrayRef,
    rows: usize,
    mut choose: impl FnMut(usize, &mut Vec<usize>) -> Result<bool>,
) -> Result<ArrayRef> {
    let mut positions = Vec::new();
    let mut lengths = Vec::with_capacity(rows);
    for row in 0..rows {
        let before = positions.len();
        let is_valid = choose(row, &mut positions)?;
        lengths.push(is_valid.then_some(positions.len() - before));
        allow_value(positions.len() * size_of::<usize>())?;
    }
    let positions: UInt64Array = positions
        .into_iter()
        .map(|position| (position != ABSENT).then_some(position as u64))
        .collect();
    into_lists(take_within_limit(values, &positions)?, &lengths)
}

/// One element for each row, from the position that `choose` gives.
pub fn pick(
    values: &ArrayRef,
    rows: usize,
    choose: impl FnMut(usize) -> Option<usize>,
) -> Result<ArrayRef> {
    let positions: UInt64Array = (0..rows)
        .map(choose)
        .map(|position| position.map(|position| position as u64))
        .collect();
    take_within_limit(values, &positions)
}

/// The same lists over only the values that they use.
pub fn compact(lists: &ListArray) -> Result<ListArray> {
    let compacted = gather(lists.values(), lists.len(), |row, chosen| {
        if lists.is_null(row) {
            return Ok(false);
        }
        chosen.extend(elements(lists, row));
        Ok(true)
    });
    Ok(compacted?.as_list().clone())
}

pub(super) fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(
        left,
        right,
        SortOptions {
            descending: false,
            nulls_first: false,
        },
    )?)
}
