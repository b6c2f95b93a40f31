//! List functions for any type of element. Each one picks positions, and takes the elements that are there.

use arrow::array::*;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, SortExpr};

use super::kernel::apply;
use super::rows::{elements, into_lists};

/// A list for each row, from the positions in `values` that `choose` adds. It returns false for a NULL list.
pub fn gather(
    values: &ArrayRef,
    rows: usize,
    mut choose: impl FnMut(usize, &mut Vec<usize>) -> Result<bool>,
) -> Result<ArrayRef> {
    let (mut positions, mut lengths) = (Vec::new(), Vec::with_capacity(rows));
    for row in 0..rows {
        let before = positions.len();
        lengths.push(choose(row, &mut positions)?.then_some(positions.len() - before));
    }
    let positions: UInt64Array =
        positions.into_iter().map(|position| (position != ABSENT).then_some(position as u64)).collect();
    into_lists(take(values, &positions, None)?, &lengths)
}

/// A position that gives NULL.
pub const ABSENT: usize = usize::MAX;

/// The same lists over only the values that they use.
pub fn compact(lists: &ListArray) -> Result<ListArray> {
    let compacted = gather(lists.values(), lists.len(), |row, chosen| {
        chosen.extend(elements(lists, row).filter(|_| lists.is_valid(row)));
        Ok(lists.is_valid(row))
    });
    Ok(compacted?.as_list().clone())
}

/// Sorts each list by the lists of keys that run beside it.
pub fn sorted_by(values: Expr, keys: Vec<SortExpr>, ty: DataType) -> Expr {
    let options: Vec<_> =
        keys.iter().map(|key| SortOptions { descending: !key.asc, nulls_first: key.nulls_first }).collect();
    let name = format!("sorted_by[{}]", options.iter().map(SortOptions::to_string).collect::<Vec<_>>().join(","));
    apply(name, std::iter::once(values).chain(keys.into_iter().map(|key| key.expr)).collect(), ty, move |call| {
        let lists = call.arrays()?.iter().map(|lists| compact(lists.as_list())).collect::<Result<Vec<_>>>()?;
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
    })
}
