//! Recognises a calendar by its rows, so that facts which are joined to its days by any key are not
//! taken for a look-up.
//!
//! A calendar has one row for each day, month or other even step. Its *keys* are the columns in
//! which each value covers one unbroken stretch of rows, as `date_key` or `month` does.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches, partition, sort, sort_to_indices, take_record_batch};
use arrow::datatypes::TimestampMicrosecondType;
use datafusion::logical_expr::LogicalPlan;

use super::Conditions;
use super::bounds::BatchTime;
use super::models::ModelInput;
use super::outline::{Outline, planned_source};
use super::pushdown::{CalendarKeys, TimeColumns, TimeKey, is_name_of_time, may_be_key};
use crate::engine::Rows;
use crate::engine::analysis::plans::{is_date_or_timestamp, is_leaf, nodes_where};
use crate::error::{Error, Result};
use crate::functions::to_text;
use crate::model::{Column, Type};

/// With fewer, facts may have one row a day by chance, and their ids would pass for keys.
const FEW_ROWS: usize = 7;
/// Of a longer calendar, only so many rows are read.
const ROWS_READ: usize = 200_000;
/// So many rows are read first, which is enough to rule out most tables of facts.
const FIRST_ROWS: usize = 1024;
/// How much longer than the shortest step the median one may be, since months differ in length.
const LONGEST_EVEN_STEP: f64 = 1.25;

impl Conditions<'_> {
    /// The columns of the plan that stand for a time. They only matter where tables are joined.
    pub fn time_columns(&self, outline: &Outline, time: &BatchTime) -> TimeColumns {
        if nodes_where(&outline.plan, is_leaf).len() < 2 {
            return TimeColumns::default();
        }
        TimeColumns::find(&outline.plan, &|node| match node {
            _ if !may_be_calendar(node) => CalendarKeys::new(),
            LogicalPlan::TableScan(_) => outline
                .scanned_input(node)
                .and_then(|input| self.keys_of_input(input))
                .unwrap_or_default(),
            _ if reads_no_table(node) && !time.is_in_plan(node) => self.keys_of_series(node),
            _ => CalendarKeys::new(),
        })
    }

    /// Whether `input` is a calendar of which the model reads nothing but times and flags.
    pub fn is_plain_calendar(&self, input: &ModelInput) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let named = match input {
            ModelInput::Table(name) => self
                .models
                .get(name)
                .map(|parent| (name.as_str().to_owned(), &parent.columns)),
            ModelInput::Files(paths) => {
                planned_source(&readers, paths).map(|((source, all), _)| (source.to_string(), all))
            }
        };
        let Some((label, columns)) = named else {
            return false;
        };
        let read: Vec<_> = readers
            .iter()
            .flat_map(|reader| reader.lineage.inputs())
            .collect();
        let is_read = |column: &&Column| {
            read.iter()
                .any(|input| input.0 == label && input.1 == column.name)
        };
        let is_of_calendar = |column: &Column| {
            column.of.is_temporal() || column.of == Type::Boolean || is_name_of_time(&column.name)
        };
        columns.iter().filter(is_read).all(is_of_calendar) && self.keys_of_input(input).is_some()
    }

    /// `None` if the input is no calendar, or cannot be read. The build reports the latter.
    fn keys_of_input(&self, input: &ModelInput) -> Option<CalendarKeys> {
        let applied = |name: &_| {
            self.models
                .table(name)
                .cloned()
                .ok_or_else(|| Error::not_found("it is not built"))
        };
        self.models.calendar_keys(input, || {
            calendar_keys_in(&self.rows_of(input, &applied).ok()?).ok()?
        })
    }

    fn keys_of_series(&self, series: &LogicalPlan) -> CalendarKeys {
        let rows = || Rows::named_by_schema(self.engine, series.clone(), 0);
        let find = || calendar_keys_in(&rows()).ok().flatten().unwrap_or_default();
        self.series_keys
            .borrow_mut()
            .entry(series.clone())
            .or_insert_with(find)
            .clone()
    }
}

fn reads_no_table(plan: &LogicalPlan) -> bool {
    nodes_where(plan, |node| matches!(node, LogicalPlan::TableScan(_))).is_empty()
}

fn may_be_calendar(node: &LogicalPlan) -> bool {
    let types = || node.schema().fields().iter().map(|field| field.data_type());
    types().any(is_date_or_timestamp) && types().any(may_be_key)
}

/// `None` if the rows are no calendar.
fn calendar_keys_in(rows: &Rows) -> Result<Option<CalendarKeys>> {
    let first = |count: usize| -> Result<RecordBatch> {
        let batches = rows.clone().limit(count)?.batches()?;
        Ok(concat_batches(&batches[0].schema(), &batches)?)
    };
    let mut batch = first(FIRST_ROWS)?;
    let has_no_repeats =
        |times: &ArrayRef| steps_of(times).is_some_and(|steps| !steps.contains(&0));
    if batch.num_rows() == FIRST_ROWS && batch.columns().iter().any(has_no_repeats) {
        batch = first(ROWS_READ)?;
    }
    let Some((position, times)) = batch
        .columns()
        .iter()
        .enumerate()
        .find(|(_, times)| has_even_steps(times))
    else {
        return Ok(None);
    };
    // A row for unknown dates has no time, and sorts first.
    let in_order = take_record_batch(&batch, &sort_to_indices(times, None, None)?)?;
    let in_order = in_order.slice(times.null_count(), times.len() - times.null_count());
    let mut keys = CalendarKeys::new();
    for (field, values) in in_order.schema().fields().iter().zip(in_order.columns()) {
        if !may_be_key(field.data_type()) {
            continue;
        }
        if values.len() < FEW_ROWS && !spells_times(values, in_order.column(position))? {
            continue;
        }
        if let Some(key) = kind_of_key(values)? {
            keys.insert(field.name().clone(), key);
        }
    }
    Ok(Some(keys))
}

/// Whether each value is the start of its time in digits, as 20260131 and 202601 are.
fn spells_times(values: &ArrayRef, times: &ArrayRef) -> Result<bool> {
    let digits = |text: Option<&str>| {
        text.unwrap_or_default()
            .replace(|ch: char| !ch.is_ascii_digit(), "")
    };
    let values = to_text(values)?;
    let times = to_text(times)?;
    let mut pairs = values.iter().map(digits).zip(times.iter().map(digits));
    Ok(pairs.all(|(value, time)| value.len() >= "yyyymm".len() && time.starts_with(&value)))
}

/// The gaps between the sorted times, shortest first. `None` if the values are no times.
fn steps_of(times: &ArrayRef) -> Option<Vec<u64>> {
    if !is_date_or_timestamp(times.data_type()) {
        return None;
    }
    let times = cast(times, &Type::Timestamp.arrow()).ok()?;
    let mut times: Vec<i64> = times
        .as_primitive::<TimestampMicrosecondType>()
        .iter()
        .flatten()
        .collect();
    times.sort_unstable();
    let mut steps: Vec<u64> = times
        .windows(2)
        .map(|pair| pair[1].abs_diff(pair[0]))
        .collect();
    steps.sort_unstable();
    Some(steps)
}

/// Whether most gaps are about as long as the shortest one. So a calendar may leave out weekends.
fn has_even_steps(times: &ArrayRef) -> bool {
    if times.null_count() >= times.len() {
        return false;
    }
    let Some(steps) = steps_of(times) else {
        return false;
    };
    let is_even = |least: &u64| {
        *least > 0 && steps[steps.len() / 2] as f64 <= *least as f64 * LONGEST_EVEN_STEP
    };
    steps.first().is_none_or(is_even)
}

/// `None` if the column is no key. Its `values` must be in the order of time.
fn kind_of_key(values: &ArrayRef) -> Result<Option<TimeKey>> {
    let sorted = sort(values, None)?;
    let stretches = partition(std::slice::from_ref(values))?.len();
    let distinct = partition(std::slice::from_ref(&sorted))?.len();
    if stretches != distinct
        || distinct - usize::from(values.null_count() > 0) < values.len().min(2)
    {
        return Ok(None);
    }
    Ok(Some(if &sorted == values {
        TimeKey::Rising
    } else {
        TimeKey::Unordered
    }))
}
