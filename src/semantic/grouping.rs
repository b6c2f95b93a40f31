//! Writes the SQL for groups with aggregates that no join inflates. Every semantic query ends up
//! here.
//!
//! Each model that has aggregates gets a part of its own: a subquery that starts from that model's
//! rows. The parts are put side by side with UNION ALL and GROUP BY, under which NULL keys meet.

use std::collections::BTreeSet;

use super::calendar::Calendar;
use super::expression::{ColumnRef, Sql, in_duckdb};
use super::over_time::axis::TimeAxis;
use super::over_time::stock::Stock;
use super::{Layer, RollingWindow};
use crate::dialect::Failure;
use crate::error::Result;
use crate::model::{Column, Type};
use crate::sql::quote_text;

/// One call of an aggregate function, such as `sum(amount)`.
#[derive(Clone, PartialEq)]
pub struct Aggregate {
    /// The measure that asked for it. Empty if the query itself did.
    pub member: String,
    /// The model whose rows it takes once each.
    pub owner: String,
    pub call: Sql,
    pub filters: Vec<Sql>,
    pub window: Option<RollingWindow>,
    pub stock: Option<Stock>,
}

/// A query that is being put together: its group keys, its conditions on rows, and its aggregates.
pub struct GroupedQuery<'l, 'a> {
    pub layer: &'l Layer<'a>,
    /// For the query's time zone.
    pub calendar: Calendar,
    pub keys: Vec<Sql>,
    pub conditions: Vec<Sql>,
    pub aggregates: Vec<Aggregate>,
    pub axis: Option<TimeAxis>,
    /// Those of `conditions` that select buckets if they read a date dimension. Segments and JSON
    /// filters never do.
    pub bucket_conditions: Vec<Sql>,
    /// The time columns that one of `conditions` may keep within a range.
    pub cut_times: BTreeSet<ColumnRef>,
}

/// The rows of one model that a part takes, and their groups.
pub struct RowSelection<'s> {
    pub owner: &'s str,
    pub keys: Vec<Sql>,
    pub conditions: Vec<Sql>,
    /// For a rolling window, the join to its buckets. It follows the joins of the models.
    pub bucket_join: String,
    /// The names of the keys that stand for conditions. A group in which one is false will not be
    /// shown.
    pub passes: Vec<String>,
}

/// A query with a column for each key, and one for each aggregate whose position is in `values`.
struct QueryPart {
    sql: String,
    values: Vec<usize>,
}

pub fn key_name(position: usize) -> String {
    format!("key_{}", position + 1)
}

pub fn value_name(position: usize) -> String {
    format!("value_{}", position + 1)
}

impl Aggregate {
    /// Whether the call starts with `prefix`, such as `sum(`.
    pub fn calls(&self, prefix: &str) -> bool {
        self.call
            .text
            .get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    }

    /// All its filters as one condition.
    pub fn filter(&self) -> Option<String> {
        (!self.filters.is_empty()).then(|| Sql::joined(&self.filters, "AND").text)
    }

    /// A count is 0, not NULL, in a group that it has no rows for.
    pub fn is_count(&self) -> bool {
        self.calls("count(")
    }
}

impl RowSelection<'_> {
    /// The keys as items of a select list.
    pub fn key_columns(&self) -> Vec<String> {
        self.keys
            .iter()
            .enumerate()
            .map(|(position, key)| format!("{} AS {}", key.text, key_name(position)))
            .collect()
    }
}

impl<'l, 'a> GroupedQuery<'l, 'a> {
    pub fn new(layer: &'l Layer<'a>) -> Self {
        let calendar = Calendar::utc();
        Self {
            layer,
            calendar,
            keys: Vec::new(),
            conditions: Vec::new(),
            aggregates: Vec::new(),
            axis: None,
            bucket_conditions: Vec::new(),
            cut_times: BTreeSet::new(),
        }
    }

    /// The column as a TIMESTAMP in the query's zone. A date is the same in every zone.
    pub fn local(&self, model: &str, column: &Column) -> Sql {
        let value = Sql::column(model, &column.name);
        let dialect = self.layer.dialect;
        let time = value.map(|value| format!("CAST({value} AS TIMESTAMP)"));
        match column.of {
            Type::Timestamp | Type::TimestampTz | Type::TimestampNs => {
                time.map(|time| self.calendar.local(time, dialect))
            }
            Type::Text | Type::Unknown => {
                value.map(|text| self.calendar.local_of_text(text, dialect))
            }
            _ => time,
        }
    }

    /// Returns the key's position.
    pub fn add_key(&mut self, key: Sql) -> usize {
        if let Some(position) = self.keys.iter().position(|known| *known == key) {
            return position;
        }
        self.keys.push(key);
        self.keys.len() - 1
    }

    /// A subquery with one row for each group, as it stands in FROM. Without aggregates, the groups
    /// are those in the rows of whichever of `models` has the finest ones.
    pub fn table(&self, models: &[&str]) -> Result<String> {
        let mut parts = Vec::new();
        for values in self.aggregates_by_part() {
            let first = &self.aggregates[values[0]];
            parts.push(
                self.part(&first.owner, values)
                    .map_err(|error| error.about_member(&first.member))?,
            );
        }
        let whole = match parts
            .into_iter()
            .reduce(|left, right| self.side_by_side(left, right))
        {
            Some(whole) => whole,
            None => self.part(self.layer.finest_model(models)?, Vec::new())?,
        };
        Ok(format!("{} AS grouped", subquery(&whole.sql)))
    }

    /// The positions of the aggregates, in lists of those that can be computed from the same rows.
    fn aggregates_by_part(&self) -> Vec<Vec<usize>> {
        let mut kinds = Vec::new();
        let mut parts: Vec<Vec<usize>> = Vec::new();
        for (position, aggregate) in self.aggregates.iter().enumerate() {
            // Its values would tell apart the copies of a row, which the other aggregates must take
            // once.
            let alone = self.repeating_source(aggregate).map(|_| position);
            let kind = (&aggregate.owner, aggregate.window, &aggregate.stock, alone);
            match kinds.iter().position(|known| *known == kind) {
                Some(part) => parts[part].push(position),
                None => {
                    kinds.push(kind);
                    parts.push(vec![position]);
                }
            }
        }
        parts
    }

    fn part(&self, owner: &str, values: Vec<usize>) -> Result<QueryPart> {
        let keys = self.keys.clone();
        let conditions = self.conditions.clone();
        let mut selection = RowSelection {
            owner,
            keys,
            conditions,
            bucket_join: String::new(),
            passes: Vec::new(),
        };
        let first = values.first().map(|position| &self.aggregates[*position]);
        match first.and_then(|first| first.window) {
            Some(window) => self.apply_window(window, &mut selection)?,
            None => selection.conditions.extend(self.rows_in_range()),
        }
        let sql = match first.and_then(|first| first.stock.as_ref()) {
            Some(stock) => self.over_snapshots(stock, selection, &values)?,
            None => self.aggregated(selection, &values)?,
        };
        Ok(QueryPart { sql, values })
    }

    pub(super) fn rows_in_range(&self) -> Option<Sql> {
        Some(self.axis.as_ref()?.range.as_ref()?.rows_within.clone())
    }

    /// A query with the keys of `selection`, and the aggregates at `values`.
    pub(super) fn aggregated(&self, selection: RowSelection, values: &[usize]) -> Result<String> {
        let mut read: Vec<&Sql> = selection.keys.iter().chain(&selection.conditions).collect();
        for position in values {
            let aggregate = &self.aggregates[*position];
            read.extend(&aggregate.filters);
            read.push(&aggregate.call);
        }
        let tree = self
            .layer
            .join_tree(selection.owner, read.into_iter().flat_map(Sql::models))?;
        if !values.is_empty() && tree.iter().any(|step| self.layer.may_repeat(step)) {
            return self.aggregated_once_per_row(selection, values, &tree);
        }
        let mut columns = selection.key_columns();
        for position in values {
            let aggregate = &self.aggregates[*position];
            columns.push(self.value_column(*position, &aggregate.call.text, aggregate.filter()));
        }
        let from = self
            .layer
            .with_joins(&self.layer.table(selection.owner)?, &tree)?
            + &selection.bucket_join;
        Ok(select(
            &columns,
            &from,
            &selection.conditions,
            selection.keys.len(),
        ))
    }

    /// The item of a select list that computes the aggregate at `position`.
    pub(super) fn value_column(
        &self,
        position: usize,
        call: &str,
        filter: Option<String>,
    ) -> String {
        let value = match filter {
            Some(filter) => format!("{call} FILTER (WHERE {filter})"),
            None => call.to_owned(),
        };
        format!(
            "{} AS {}",
            self.in_aggregate_dialect(position, value),
            value_name(position)
        )
    }

    /// A measure's aggregate is in the dialect of the definitions, and any other in that of the
    /// query.
    pub(super) fn in_aggregate_dialect(&self, position: usize, sql: String) -> String {
        if self.aggregates[position].member.is_empty() {
            sql
        } else {
            self.layer.in_definition_dialect(&sql)
        }
    }

    /// Merges two parts into one. Only two at a time, so that each NULL gets its type from the
    /// other side.
    fn side_by_side(&self, left: QueryPart, right: QueryPart) -> QueryPart {
        let values = [&left.values[..], &right.values].concat();
        let keys = (0..self.keys.len()).map(key_name);
        let padded = |part: &QueryPart| {
            let value = |position: &usize| {
                if part.values.contains(position) {
                    value_name(*position)
                } else {
                    format!("NULL AS {}", value_name(*position))
                }
            };
            let columns: Vec<String> = keys.clone().chain(values.iter().map(value)).collect();
            select(
                &columns,
                &format!("{} AS part", subquery(&part.sql)),
                &[],
                0,
            )
        };
        let merged =
            |position: &usize| match (value_name(*position), self.aggregates[*position].is_count())
            {
                (name, true) => format!("coalesce(max({name}), 0) AS {name}"),
                (name, false) => format!("max({name}) AS {name}"),
            };
        let both = subquery(&format!("{}\nUNION ALL\n{}", padded(&left), padded(&right)));
        let columns: Vec<String> = keys.clone().chain(values.iter().map(merged)).collect();
        QueryPart {
            sql: select(&columns, &format!("{both} AS parts"), &[], self.keys.len()),
            values,
        }
    }
}

impl Layer<'_> {
    /// SQL for a boolean that fails the query with `message`. `number` is SQL for any number that
    /// is not constant.
    pub(super) fn failing_condition(&self, message: &str, number: &str) -> String {
        let message = quote_text(message);
        match self.dialect.rules().generated.failure {
            Failure::ErrorFunction => format!("error({message})"),
            Failure::DuckDbErrorFunction => {
                in_duckdb(&format!("CAST(error({message}) AS BOOLEAN)"))
            }
            // The number keeps the cast from being tried while planning.
            Failure::FailingCast => {
                format!(
                    "CAST(concat({message}, repeat(' ', CAST({number} AS BIGINT) % 2)) AS BOOLEAN)"
                )
            }
        }
    }
}

/// A SELECT that is grouped by its first `key_count` columns.
pub fn select(columns: &[String], from: &str, conditions: &[Sql], key_count: usize) -> String {
    let mut sql = format!("SELECT {}\nFROM {from}", columns.join(", "));
    if !conditions.is_empty() {
        let conditions: Vec<&str> = conditions
            .iter()
            .map(|condition| condition.text.as_str())
            .collect();
        sql += &format!("\nWHERE {}", conditions.join(" AND "));
    }
    if key_count > 0 {
        let positions: Vec<String> = (1..=key_count)
            .map(|position| position.to_string())
            .collect();
        sql += &format!("\nGROUP BY {}", positions.join(", "));
    }
    sql
}

/// Puts a query in brackets. It is not indented, since a line may break inside a string.
pub fn subquery(sql: &str) -> String {
    format!("(\n{sql}\n)")
}
