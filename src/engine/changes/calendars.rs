//! Tells a calendar by its rows, so that facts which are joined to its days by any key are not taken for a look-up.
//!
//! A calendar has one row for each day, month or other even step. Its *keys* are the columns in which each value stands
//! for one unbroken stretch of those.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches, partition, sort, sort_to_indices, take_record_batch};
use arrow::datatypes::TimestampMicrosecondType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;

use super::bounds::{BatchTime, is_moment};
use super::conditions::Conditions;
use super::outline::{Input, Outline, planned_source};
use super::pushdown::{Key, Keys, TimeColumns, may_be_key};
use crate::engine::Rows;
use crate::error::Result;
use crate::model::Type;

/// With fewer, facts may have one row a day by chance.
const LEAST_ROWS: usize = 7;
const MAX_ROWS: usize = 200_000;
const MAX_BYTES: u64 = 32 << 20;
/// Enough to rule out most facts.
const FIRST_ROWS: usize = 1024;
/// Months differ in length.
const LONGEST_EVEN_STEP: f64 = 1.25;

impl Conditions<'_> {
    pub(super) fn time_columns(&self, outline: &Outline, time: &BatchTime) -> TimeColumns {
        if !has_several_tables(&outline.plan) {
            return TimeColumns::default();
        }
        TimeColumns::of(&outline.plan, &|node| match node {
            _ if !may_be_calendar(node) => Keys::new(),
            LogicalPlan::TableScan(scan) => {
                let input = outline.inputs.get(scan.table_name.table());
                input.map(|input| self.keys_of_input(input)).unwrap_or_default()
            }
            _ if reads_no_table(node) && !time.is_in_plan(node) => self.keys_of_series(node),
            _ => Keys::new(),
        })
    }

    /// An input that cannot be read is no calendar. It fails the build, which says why.
    fn keys_of_input(&self, input: &Input) -> Keys {
        self.models
            .calendar_keys(input, || self.rows_if_few(input).and_then(|rows| keys_in(&rows).ok()).unwrap_or_default())
    }

    fn keys_of_series(&self, series: &LogicalPlan) -> Keys {
        let find = || keys_in(&Rows::named_by_schema(self.engine, series.clone(), 0)).unwrap_or_default();
        self.series_keys.borrow_mut().entry(series.clone()).or_insert_with(find).clone()
    }

    fn rows_if_few(&self, input: &Input) -> Option<Rows<'_>> {
        match input {
            Input::Table(name) => {
                let table = self.models.table(name).filter(|table| table.rows() <= MAX_ROWS as u64)?;
                self.engine.scan(table, &table.files).ok()
            }
            Input::Files(paths) if self.engine.source_bytes(paths).ok()? <= MAX_BYTES => {
                let ((source, columns), dialect) = planned_source(&self.models.with_views(self.snapshot), paths)?;
                self.engine.planned_source_rows(source, dialect, columns).ok()
            }
            Input::Files(_) => None,
        }
    }
}

fn has_several_tables(plan: &LogicalPlan) -> bool {
    let mut leaves = 0;
    _ = plan.apply_with_subqueries(|node| {
        leaves += usize::from(node.inputs().is_empty());
        Ok(TreeNodeRecursion::Continue)
    });
    leaves > 1
}

fn reads_no_table(plan: &LogicalPlan) -> bool {
    let is_scan = |node: &LogicalPlan| matches!(node, LogicalPlan::TableScan(_));
    let walk = plan.apply_with_subqueries(|node| {
        Ok(if is_scan(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    walk.is_ok_and(|end| end != TreeNodeRecursion::Stop)
}

fn may_be_calendar(node: &LogicalPlan) -> bool {
    let types = || node.schema().fields().iter().map(|field| field.data_type());
    types().any(is_moment) && types().any(may_be_key)
}

/// None if the rows are no calendar.
fn keys_in(rows: &Rows) -> Result<Keys> {
    let first = |count: usize| -> Result<RecordBatch> {
        let batches = rows.clone().limit(count)?.batches()?;
        Ok(concat_batches(&batches[0].schema(), &batches)?)
    };
    let mut batch = first(FIRST_ROWS)?;
    let has_no_repeats = |times: &ArrayRef| steps_of(times).is_some_and(|steps| !steps.contains(&0));
    if batch.num_rows() == FIRST_ROWS && batch.columns().iter().any(has_no_repeats) {
        batch = first(MAX_ROWS + 1)?;
    }
    let Some(times) = batch.columns().iter().find(|times| batch.num_rows() <= MAX_ROWS && has_even_steps(times)) else {
        return Ok(Keys::new());
    };
    // A row for unknown dates has no time, and sorts first.
    let in_order = take_record_batch(&batch, &sort_to_indices(times, None, None)?)?;
    let in_order = in_order.slice(times.null_count(), times.len() - times.null_count());
    let mut keys = Keys::new();
    for (field, values) in in_order.schema().fields().iter().zip(in_order.columns()) {
        if may_be_key(field.data_type()) {
            keys.extend(kind_of_key(values)?.map(|key| (field.name().clone(), key)));
        }
    }
    Ok(keys)
}

/// From each time to the next, shortest first. `None` if the values are no times.
fn steps_of(times: &ArrayRef) -> Option<Vec<u64>> {
    let times = cast(Some(times).filter(|times| is_moment(times.data_type()))?, &Type::Timestamp.arrow()).ok()?;
    let mut times: Vec<i64> = times.as_primitive::<TimestampMicrosecondType>().iter().flatten().collect();
    times.sort_unstable();
    let mut steps: Vec<u64> = times.windows(2).map(|pair| pair[1].abs_diff(pair[0])).collect();
    steps.sort_unstable();
    Some(steps)
}

/// Most steps are the shortest one, so weekends may be left out.
fn has_even_steps(times: &ArrayRef) -> bool {
    let Some(steps) = steps_of(times).filter(|steps| steps.len() + 1 >= LEAST_ROWS) else { return false };
    steps[0] > 0 && steps[steps.len() / 2] as f64 <= steps[0] as f64 * LONGEST_EVEN_STEP
}

/// `values` are in the order of time.
fn kind_of_key(values: &ArrayRef) -> Result<Option<Key>> {
    let sorted = sort(values, None)?;
    let stretches = partition(std::slice::from_ref(values))?.len();
    let distinct = partition(std::slice::from_ref(&sorted))?.len();
    if stretches != distinct || distinct - usize::from(values.null_count() > 0) < 2 {
        return Ok(None);
    }
    Ok(Some(if &sorted == values { Key::Rising } else { Key::Unordered }))
}
