//! Which columns stand for a time: dates and timestamps, the keys of calendars, what is computed
//! from those alone, and whatever has the name of one.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use super::outer_name;
use crate::binder::stem_of;
use crate::engine::analysis::conditions::aggregates::without_extreme;
use crate::engine::analysis::plans::{
    columns_of, contains, for_each_part_in_node, input_schema, is_date_or_timestamp, is_subquery,
    subquery_of,
};
use crate::functions::without_casts;

const TIME_WORDS: &str = "cal calendar date day ds dt fy holiday hour month mth period qtr quarter \
    week wk year ym ymd yr yyyymm yyyymmdd";
const KEY_WORDS: [&str; 3] = ["id", "key", "sk"];

/// A number or text that stands for a time, such as a calendar's `date_key`.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeKey {
    /// A greater value is a later time.
    Rising,
    Unordered,
}

/// A calendar's keys, by the names of their columns.
pub type CalendarKeys = HashMap<String, TimeKey>;

/// The time keys among the columns of all nodes of one plan.
#[derive(Default)]
pub struct TimeColumns(HashMap<Column, TimeKey>);

impl TimeColumns {
    /// `calendar_keys` gives the keys of a node that is itself a calendar.
    pub fn find(plan: &LogicalPlan, calendar_keys: &dyn Fn(&LogicalPlan) -> CalendarKeys) -> Self {
        let mut found = Self::default();
        found.add(plan, calendar_keys);
        found
    }

    /// Adds the keys of `plan` and of all below it. Returns those among its own columns.
    #[recursive::recursive]
    fn add(
        &mut self,
        plan: &LogicalPlan,
        calendar_keys: &dyn Fn(&LogicalPlan) -> CalendarKeys,
    ) -> HashMap<Column, TimeKey> {
        let by_name = calendar_keys(plan);
        let mut keys = HashMap::new();
        for column in plan.schema().columns() {
            if let Some(key) = by_name.get(&column.name) {
                keys.insert(column, *key);
            }
        }
        if keys.is_empty() {
            keys = self.keys_from_below(plan, calendar_keys);
        }
        for (column, key) in &keys {
            self.0.insert(column.clone(), *key);
            if let Expr::Column(outer) = outer_name(column) {
                self.0.insert(outer, *key);
            }
        }
        keys
    }

    /// The columns of `plan` that are computed from the keys and times of its inputs.
    fn keys_from_below(
        &mut self,
        plan: &LogicalPlan,
        calendar_keys: &dyn Fn(&LogicalPlan) -> CalendarKeys,
    ) -> HashMap<Column, TimeKey> {
        for_each_part_in_node(plan, |part| {
            if let Some(subquery) = subquery_of(part) {
                self.add(subquery, calendar_keys);
            }
        });
        let columns = plan.schema().columns();
        let schema = input_schema(&plan.inputs());
        let mut keys = HashMap::new();
        for input in plan.inputs() {
            let below = self.add(input, calendar_keys);
            for ((column, field), value) in columns
                .iter()
                .zip(plan.schema().fields())
                .zip(values_of(plan, input))
            {
                if may_be_key(field.data_type())
                    && let Some(key) = key_of(&value.unalias(), &below, &schema)
                {
                    keys.insert(column.clone(), key);
                }
            }
        }
        keys
    }

    pub fn key(&self, column: &Column) -> Option<TimeKey> {
        self.0.get(column).copied()
    }

    /// The time columns that `expr` reads.
    pub fn within(&self, expr: &Expr, schema: &DFSchema) -> Vec<Column> {
        let is_time = |column: &&Column| {
            schema
                .field_from_column(column)
                .is_ok_and(|field| self.has(column, field))
        };
        expr.column_refs()
            .into_iter()
            .filter(is_time)
            .cloned()
            .collect()
    }

    /// All the time columns of those tables in `inputs` that one of `facts` reads.
    pub fn beside(&self, facts: &[Expr], inputs: &[&LogicalPlan]) -> Vec<Column> {
        let read: Vec<&Column> = facts.iter().flat_map(Expr::column_refs).collect();
        let mut times = Vec::new();
        for table in inputs
            .iter()
            .flat_map(|input| joined_tables(input))
            .map(LogicalPlan::schema)
        {
            let relations: Vec<_> = read
                .iter()
                .filter(|column| table.has_column(column))
                .map(|column| &column.relation)
                .collect();
            for (column, field) in table.columns().into_iter().zip(table.fields()) {
                if relations.contains(&&column.relation) && self.has(&column, field) {
                    times.push(column);
                }
            }
        }
        times
    }

    /// Whether the table is a calendar with nothing but times and flags, and the columns in
    /// `read_by` are all keys. In doubt it is not: facts may have one row a day too, and would miss
    /// their late rows.
    pub fn is_date_dimension_read_by_key(
        &self,
        table: &DFSchema,
        read_by: &HashSet<Column>,
    ) -> bool {
        let is_of_calendar = |(column, field): (&Column, &FieldRef)| match field.data_type() {
            DataType::Boolean => true,
            data_type => {
                read_by.contains(column)
                    || is_date_or_timestamp(data_type)
                    || (may_be_key(data_type) && is_name_of_time(field.name()))
            }
        };
        read_by.iter().all(|column| self.key(column).is_some())
            && table
                .columns()
                .iter()
                .zip(table.fields())
                .all(is_of_calendar)
    }

    fn has(&self, column: &Column, field: &Field) -> bool {
        is_date_or_timestamp(field.data_type())
            || self.key(column).is_some()
            || is_name_of_time(field.name())
    }
}

pub fn may_be_key(data_type: &DataType) -> bool {
    data_type.is_integer()
        || data_type.is_string()
        || matches!(data_type, DataType::Decimal128(_, 0))
}

/// What the columns of `plan` are made of, as far as they come from `input`.
fn values_of(plan: &LogicalPlan, input: &LogicalPlan) -> Vec<Expr> {
    match plan {
        LogicalPlan::Projection(node) => node.expr.clone(),
        LogicalPlan::Distinct(Distinct::On(node)) => node.select_expr.clone(),
        LogicalPlan::Window(node) => [&columns_of(input)[..], &node.window_expr].concat(),
        LogicalPlan::Aggregate(node)
            if node.group_expr.len() + node.aggr_expr.len() == node.schema.fields().len() =>
        {
            node.group_expr
                .iter()
                .chain(&node.aggr_expr)
                .map(without_extreme)
                .collect()
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => columns_of(input),
        _ => columns_of(plan),
    }
}

fn key_of(value: &Expr, keys: &HashMap<Column, TimeKey>, schema: &DFSchema) -> Option<TimeKey> {
    if let Some(column) = without_casts(value).try_as_col()
        && let Some(key) = keys.get(column)
    {
        return Some(*key);
    }
    let is_time = |column: &Column| {
        keys.contains_key(column)
            || schema
                .field_from_column(column)
                .is_ok_and(|field| is_date_or_timestamp(field.data_type()))
    };
    let reads_other_rows = contains(value, |part| {
        is_subquery(part) || matches!(part, Expr::AggregateFunction(_))
    });
    (value.any_column_refs() && !reads_other_rows && value.column_refs().into_iter().all(is_time))
        .then_some(TimeKey::Unordered)
}

#[recursive::recursive]
fn joined_tables(plan: &LogicalPlan) -> Vec<&LogicalPlan> {
    match plan {
        LogicalPlan::Join(_) | LogicalPlan::Filter(_) => {
            plan.inputs().into_iter().flat_map(joined_tables).collect()
        }
        _ => vec![plan],
    }
}

/// Whether a column is named like a time, as `d_date_sk`, `OrderDateKey`, `dateid`, `time_id` and
/// `fiscal_year` are.
pub fn is_name_of_time(name: &str) -> bool {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for letter in stem_of(name).chars() {
        if letter.is_uppercase() && follows_lowercase {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
        follows_lowercase = letter.is_lowercase();
    }
    let is_time_word = |word: &str| TIME_WORDS.split(' ').any(|known| known == word);
    let stem = KEY_WORDS.iter().find_map(|key| spaced.strip_suffix(key));
    let keyed_by = stem.and_then(|stem| stem.trim_end_matches('_').rsplit('_').next());
    spaced.split(['_', ' ']).any(is_time_word)
        || spaced.ends_with("datekey")
        || keyed_by.is_some_and(|word| word == "time" || is_time_word(word))
}
