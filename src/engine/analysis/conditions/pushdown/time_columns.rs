//! Which columns stand for a time: dates and timestamps, the keys of calendars, what is computed from those alone, and
//! whatever has the name of one.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use super::outer_name;
use crate::binder::stem_of;
use crate::engine::analysis::conditions::aggregates::without_extreme;
use crate::engine::analysis::plans::{columns_of, contains, input_schema, is_moment, is_subquery, subquery_of};
use crate::functions::without_casts;

const TIME_WORDS: &str =
    "cal calendar date day ds dt fy holiday hour month mth period qtr quarter week wk year ym ymd yr yyyymm yyyymmdd";
const KEY_WORDS: [&str; 3] = ["id", "key", "sk"];

/// A number or text that stands for a time.
#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    /// So a greater one is later.
    Rising,
    Unordered,
}

/// By the names of their columns.
pub type CalendarKeys = HashMap<String, Key>;

/// The keys anywhere in one plan.
#[derive(Default)]
pub struct TimeColumns(HashMap<Column, Key>);

impl TimeColumns {
    /// `in_rows` gives the keys that a node's own rows show.
    pub fn of(plan: &LogicalPlan, in_rows: &dyn Fn(&LogicalPlan) -> CalendarKeys) -> Self {
        let mut found = Self::default();
        found.add(plan, in_rows);
        found
    }

    /// Returns those among the node's own columns.
    #[recursive::recursive]
    fn add(&mut self, plan: &LogicalPlan, in_rows: &dyn Fn(&LogicalPlan) -> CalendarKeys) -> HashMap<Column, Key> {
        let shown = in_rows(plan);
        let columns = plan.schema().columns();
        let mut keys: HashMap<Column, Key> =
            columns.iter().filter_map(|column| Some((column.clone(), *shown.get(&column.name)?))).collect();
        if keys.is_empty() {
            let mut look = |part: &Expr| {
                _ = subquery_of(part).map(|subquery| self.add(subquery, in_rows));
                Ok(TreeNodeRecursion::Continue)
            };
            // The visitors cannot fail.
            _ = plan.apply_expressions(|expr| expr.apply(&mut look));
            let schema = input_schema(&plan.inputs());
            for input in plan.inputs() {
                let below = self.add(input, in_rows);
                for ((column, field), value) in columns.iter().zip(plan.schema().fields()).zip(values_of(plan, input)) {
                    let key = key_of(&value.unalias(), &below, &schema).filter(|_| may_be_key(field.data_type()));
                    keys.extend(key.map(|key| (column.clone(), key)));
                }
            }
        }
        for (column, key) in &keys {
            self.0.insert(column.clone(), *key);
            self.0.extend(outer_name(column).try_as_col().map(|outer| (outer.clone(), *key)));
        }
        keys
    }

    pub fn key(&self, column: &Column) -> Option<Key> {
        self.0.get(column).copied()
    }

    /// Those that `expr` reads.
    pub fn within(&self, expr: &Expr, schema: &DFSchema) -> Vec<Column> {
        let is_time = |column: &&Column| schema.field_from_column(column).is_ok_and(|field| self.has(column, field));
        expr.column_refs().into_iter().filter(is_time).cloned().collect()
    }

    /// Those of each table in `inputs` that one of `facts` is about.
    pub fn beside(&self, facts: &[Expr], inputs: &[&LogicalPlan]) -> Vec<Column> {
        let known: Vec<&Column> = facts.iter().flat_map(Expr::column_refs).collect();
        let mut times = Vec::new();
        for table in inputs.iter().flat_map(|input| joined_tables(input)).map(LogicalPlan::schema) {
            let own: Vec<_> = known.iter().filter(|known| table.has_column(known)).map(|own| &own.relation).collect();
            let is_time =
                |(column, field): &(Column, &FieldRef)| own.contains(&&column.relation) && self.has(column, field);
            times.extend(table.columns().into_iter().zip(table.fields()).filter(is_time).map(|(column, _)| column));
        }
        times
    }

    /// Whether the table is a calendar with nothing but times and flags, and is `read_by` its keys alone. Facts may have
    /// one row a day too, and would miss their late rows, so in doubt it is none.
    pub fn is_date_dimension_read_by_key(&self, table: &DFSchema, read_by: &HashSet<Column>) -> bool {
        let is_of_calendar = |(column, field): (&Column, &FieldRef)| match field.data_type() {
            DataType::Boolean => true,
            of => read_by.contains(column) || is_moment(of) || (may_be_key(of) && is_name_of_time(field.name())),
        };
        read_by.iter().all(|column| self.key(column).is_some())
            && table.columns().iter().zip(table.fields()).all(is_of_calendar)
    }

    fn has(&self, column: &Column, field: &Field) -> bool {
        is_moment(field.data_type()) || self.key(column).is_some() || is_name_of_time(field.name())
    }
}

pub fn may_be_key(of: &DataType) -> bool {
    of.is_integer() || of.is_string() || matches!(of, DataType::Decimal128(_, 0))
}

/// What the columns of `plan` are made of, as far as they come from `input`.
fn values_of(plan: &LogicalPlan, input: &LogicalPlan) -> Vec<Expr> {
    match plan {
        LogicalPlan::Projection(node) => node.expr.clone(),
        LogicalPlan::Distinct(Distinct::On(node)) => node.select_expr.clone(),
        LogicalPlan::Window(node) => [&columns_of(input)[..], &node.window_expr].concat(),
        LogicalPlan::Aggregate(node) if node.group_expr.len() + node.aggr_expr.len() == node.schema.fields().len() => {
            node.group_expr.iter().chain(&node.aggr_expr).map(without_extreme).collect()
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => columns_of(input),
        _ => columns_of(plan),
    }
}

fn key_of(value: &Expr, keys: &HashMap<Column, Key>, schema: &DFSchema) -> Option<Key> {
    if let Some(column) = without_casts(value).try_as_col().filter(|column| keys.contains_key(column)) {
        return keys.get(column).copied();
    }
    let is_time = |column: &Column| {
        keys.contains_key(column) || schema.field_from_column(column).is_ok_and(|field| is_moment(field.data_type()))
    };
    let reads_other_rows = contains(value, |part| is_subquery(part) || matches!(part, Expr::AggregateFunction(_)));
    (value.any_column_refs() && !reads_other_rows && value.column_refs().into_iter().all(is_time))
        .then_some(Key::Unordered)
}

#[recursive::recursive]
fn joined_tables(plan: &LogicalPlan) -> Vec<&LogicalPlan> {
    match plan {
        LogicalPlan::Join(_) | LogicalPlan::Filter(_) => plan.inputs().into_iter().flat_map(joined_tables).collect(),
        _ => vec![plan],
    }
}

/// As are `d_date_sk`, `OrderDateKey`, `dateid`, `time_id` and `fiscal_year`.
pub fn is_name_of_time(name: &str) -> bool {
    let mut spaced = String::new();
    let mut follows_small = false;
    for letter in stem_of(name).chars() {
        if letter.is_uppercase() && follows_small {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
        follows_small = letter.is_lowercase();
    }
    let is_time_word = |word: &str| TIME_WORDS.split(' ').any(|known| known == word);
    let stem = KEY_WORDS.iter().find_map(|key| spaced.strip_suffix(key));
    let keyed_by = stem.and_then(|stem| stem.trim_end_matches('_').rsplit('_').next());
    spaced.split(['_', ' ']).any(is_time_word)
        || spaced.ends_with("datekey")
        || keyed_by.is_some_and(|word| word == "time" || is_time_word(word))
}
