//! The heart of every query: groups, with aggregates that no join inflates.
//!
//! Each model that has aggregates gets a part of its own, which starts from that model's rows. If a join on the way may give
//! a row several partners, the rows are numbered first and brought back to one for each group. Parts are put side by side
//! with UNION ALL and GROUP BY, under which NULL keys meet.

use std::collections::BTreeSet;

use super::calendar::Calendar;
use super::expression::{Sql, in_duckdb};
use super::joins::Step;
use super::over_time::rolling::{Axis, reads_bucket};
use super::over_time::stock::Stock;
use super::{Layer, RollingWindow};
use crate::dialect::Failure;
use crate::error::{Error, Result};
use crate::model::{Column, Type};
use crate::sql::{quote_name, quote_text};

const ROW: &str = "\"#row\"";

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

pub struct Grouping<'l, 'a> {
    pub layer: &'l Layer<'a>,
    /// For the query's time zone.
    pub calendar: Calendar,
    pub keys: Vec<Sql>,
    pub conditions: Vec<Sql>,
    pub aggregates: Vec<Aggregate>,
    pub axis: Option<Axis>,
    /// Those of `conditions` that pick buckets if they read a date dimension. Segments and a JSON query's filters never do.
    pub bucket_conditions: Vec<Sql>,
    /// The columns of time that one of `conditions` may keep within a range.
    pub cut_times: BTreeSet<(String, String)>,
}

/// The rows of one model that a part takes, and their groups.
pub struct Selection<'s> {
    pub owner: &'s str,
    pub keys: Vec<Sql>,
    pub conditions: Vec<Sql>,
    /// Follows the joins of the models.
    pub further_join: String,
    /// The names of the keys that stand for conditions. A group in which one is false will not be shown.
    pub passes: Vec<String>,
}

/// A query with the columns of all the keys, and of the aggregates at `values`.
struct Part {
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
    pub fn calls(&self, start: &str) -> bool {
        self.call.text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
    }

    /// A group that it has no rows for gets 0.
    pub fn is_count(&self) -> bool {
        self.calls("count(")
    }
}

impl<'l, 'a> Grouping<'l, 'a> {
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
            Type::Text | Type::Unknown => value.map(|text| self.calendar.local_of_text(text, dialect)),
            _ => time,
        }
    }

    /// Returns its position.
    pub fn add_key(&mut self, key: Sql) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    /// One row for each group, as it stands in FROM. Without aggregates, the groups are those in the rows of whichever
    /// of `models` has the finest ones.
    pub fn table(&self, models: &[&str]) -> Result<String> {
        let mut alike: Vec<Vec<usize>> = Vec::new();
        let kind = |position: usize| {
            let aggregate = &self.aggregates[position];
            // Its values would tell apart the copies of a row, which the other aggregates must take once.
            let alone = self.repeating_source(aggregate).map(|_| position);
            (&aggregate.owner, aggregate.window, &aggregate.stock, alone)
        };
        let kinds: Vec<_> = (0..self.aggregates.len()).map(kind).collect();
        for position in 0..self.aggregates.len() {
            match alike.iter_mut().find(|group| kinds[group[0]] == kinds[position]) {
                Some(group) => group.push(position),
                None => alike.push(vec![position]),
            }
        }
        let parts = alike.into_iter().map(|values| {
            let first = &self.aggregates[values[0]];
            self.part(&first.owner, values).map_err(|error| error.about_member(&first.member))
        });
        let whole = parts.collect::<Result<Vec<_>>>()?.into_iter().reduce(|left, right| self.side_by_side(left, right));
        let whole = whole.map_or_else(|| self.part(self.layer.finest(models)?, Vec::new()), Ok)?;
        Ok(format!("{} AS grouped", nested(&whole.sql)))
    }

    fn part(&self, owner: &str, values: Vec<usize>) -> Result<Part> {
        let keys = self.keys.clone();
        let conditions = self.conditions.clone();
        let mut selection = Selection { owner, keys, conditions, further_join: String::new(), passes: Vec::new() };
        let first = values.first().map(|position| &self.aggregates[*position]);
        match first.and_then(|first| first.window) {
            Some(window) => self.roll(window, &mut selection)?,
            None => selection.conditions.extend(self.rows_in_range()),
        }
        let sql = match first.and_then(|first| first.stock.as_ref()) {
            Some(stock) => self.over_snapshots(stock, selection, &values)?,
            None => self.aggregated(selection, &values)?,
        };
        Ok(Part { sql, values })
    }

    pub(super) fn rows_in_range(&self) -> Option<Sql> {
        Some(self.axis.as_ref()?.range.as_ref()?.rows_within.clone())
    }

    /// A query with the keys of `selection`, and the aggregates at `values`.
    pub(super) fn aggregated(&self, selection: Selection, values: &[usize]) -> Result<String> {
        let Selection { owner, keys, conditions, further_join, passes: shown_if } = selection;
        let aggregates = || values.iter().map(|position| (*position, &self.aggregates[*position]));
        let in_aggregates = aggregates().flat_map(|(_, aggregate)| aggregate.filters.iter().chain([&aggregate.call]));
        let named = keys.iter().chain(&conditions).chain(in_aggregates).flat_map(Sql::models);
        let tree = self.layer.tree(owner, named)?;
        let mut columns: Vec<String> =
            keys.iter().enumerate().map(|(position, key)| format!("{} AS {}", key.text, key_name(position))).collect();
        let filtered = |position: usize, call: &str, filter: Option<String>| {
            let filter = filter.map(|filter| format!(" FILTER (WHERE {filter})")).unwrap_or_default();
            format!("{} AS {}", self.in_own_dialect(position, format!("{call}{filter}")), value_name(position))
        };
        let filter_of = |aggregate: &Aggregate| {
            (!aggregate.filters.is_empty()).then(|| Sql::joined(&aggregate.filters, "AND").text)
        };

        if values.is_empty() || !tree.iter().any(|step| self.layer.may_repeat(step)) {
            columns.extend(aggregates().map(|(position, each)| filtered(position, &each.call.text, filter_of(each))));
            let from = self.layer.joined(&self.layer.table(owner)?, &tree)? + &further_join;
            return Ok(select(&columns, &from, &conditions, keys.len()));
        }
        // Numbering keeps the engine from moving a condition down to the scan, so that is done here.
        let is_own = |condition: &Sql| !reads_bucket(condition) && condition.models().all(|model| model == owner);
        let (own, conditions): (Vec<_>, Vec<_>) = conditions.into_iter().partition(is_own);
        let numbered = select(&[format!("*, row_number() OVER () AS {ROW}")], &self.layer.table(owner)?, &own, 0);
        let from = self.layer.joined(&format!("{} AS {}", nested(&numbered), quote_name(owner)), &tree)?;
        let read: BTreeSet<_> = aggregates().flat_map(|(_, aggregate)| &aggregate.call.columns).collect();
        let mut names: Vec<String> = (0..keys.len()).map(key_name).chain([ROW.to_owned()]).collect();
        columns.push(ROW.to_owned());
        for column in read.into_iter().map(|(model, name)| Sql::column(model, name)) {
            columns.push(format!("{} AS {}", column.text, column.flat));
            names.push(column.flat);
        }
        let mut outer: Vec<String> = (0..keys.len()).map(key_name).collect();
        let distinct = names.len();
        let mut having = String::new();
        for (position, aggregate) in aggregates() {
            let passes = filter_of(aggregate).map(|filter| {
                columns.push(format!("{} AS meets_{position}", self.in_own_dialect(position, filter)));
                names.push(format!("bool_or(meets_{position}) AS passes_{position}"));
                format!("passes_{position}")
            });
            having += &self.one_value_for_each_row(aggregate, shown_if.iter().chain(&passes));
            outer.push(filtered(position, &aggregate.call.flat, passes));
        }
        let joined = select(&columns, &(from + &further_join), &conditions, 0);
        let once = select(&names, &format!("{} AS joined", nested(&joined)), &[], distinct);
        Ok(select(&outer, &format!("{} AS each_row_once", nested(&once)), &[], keys.len()) + &having)
    }

    /// A model whose columns the aggregate reads, and of which a row may have several.
    fn repeating_source(&self, aggregate: &Aggregate) -> Option<&'a str> {
        let tree = self.layer.tree(&aggregate.owner, aggregate.call.models()).ok()?;
        tree.iter().find(|step| self.layer.may_repeat(step)).map(|step| step.to)
    }

    /// A HAVING that fails the query if a row has several values to add, since none of them is the right one.
    fn one_value_for_each_row<'t>(&self, aggregate: &Aggregate, counts_if: impl Iterator<Item = &'t String>) -> String {
        let ignores_repeats = ["min(", "max(", "count(DISTINCT "].iter().any(|start| aggregate.calls(start));
        let Some(source) = self.repeating_source(aggregate).filter(|_| !ignores_repeats) else { return String::new() };
        let counted = counts_if.fold("TRUE".to_owned(), |all, test| format!("{all} AND {test}"));
        let row = format!("CASE WHEN {counted} THEN {ROW} END");
        let message = format!(
            "{} reads {source}, where a row of {} has several partners with different values; \
             narrow the join or the query to one of them",
            if aggregate.member.is_empty() { "an aggregate" } else { &aggregate.member },
            aggregate.owner
        );
        let failure = self.layer.failure(&message, "count(*)");
        format!("\nHAVING CASE WHEN count({row}) = count(DISTINCT {row}) THEN TRUE ELSE {failure} END")
    }

    fn in_own_dialect(&self, aggregate: usize, sql: String) -> String {
        if self.aggregates[aggregate].member.is_empty() { sql } else { self.layer.defined(&sql) }
    }

    /// Two at a time, so that each NULL gets its type from the other side.
    fn side_by_side(&self, left: Part, right: Part) -> Part {
        let values = [&left.values[..], &right.values].concat();
        let keys = (0..self.keys.len()).map(key_name);
        let padded = |part: &Part| {
            let value = |position: &usize| {
                if part.values.contains(position) {
                    value_name(*position)
                } else {
                    format!("NULL AS {}", value_name(*position))
                }
            };
            let columns: Vec<String> = keys.clone().chain(values.iter().map(value)).collect();
            select(&columns, &format!("{} AS part", nested(&part.sql)), &[], 0)
        };
        let merged = |position: &usize| match (value_name(*position), self.aggregates[*position].is_count()) {
            (name, true) => format!("coalesce(max({name}), 0) AS {name}"),
            (name, false) => format!("max({name}) AS {name}"),
        };
        let both = nested(&format!("{}\nUNION ALL\n{}", padded(&left), padded(&right)));
        let columns: Vec<String> = keys.clone().chain(values.iter().map(merged)).collect();
        Part { sql: select(&columns, &format!("{both} AS parts"), &[], self.keys.len()), values }
    }
}

impl Layer<'_> {
    /// The first of `models` whose rows determine those of the others, or else the first.
    pub(super) fn finest<'m>(&self, models: &[&'m str]) -> Result<&'m str> {
        let finest = models.iter().find(|model| self.determines(model, models.iter().copied())).or(models.first());
        finest.copied().ok_or_else(|| Error::invalid("the query has no measure and no dimension"))
    }

    /// A boolean that fails the query. `number` is any that is not constant.
    pub(super) fn failure(&self, message: &str, number: &str) -> String {
        let message = quote_text(message);
        match self.dialect.rules().generated.failure {
            Failure::ErrorFunction => format!("error({message})"),
            Failure::DuckDbErrorFunction => in_duckdb(&format!("CAST(error({message}) AS BOOLEAN)")),
            // The number keeps the cast from being tried while planning.
            Failure::FailingCast => {
                format!("CAST(concat({message}, repeat(' ', CAST({number} AS BIGINT) % 2)) AS BOOLEAN)")
            }
        }
    }

    pub(super) fn joined(&self, root: &str, tree: &[Step]) -> Result<String> {
        tree.iter().try_fold(root.to_owned(), |from, Step { to, defined: (side, condition), .. }| {
            Ok(format!(
                "{from}\nLEFT JOIN {} ON {}",
                self.table(to)?,
                self.defined(&self.condition(side, condition)?.text)
            ))
        })
    }
}

/// The first `keys` columns are grouped by.
pub fn select(columns: &[String], from: &str, conditions: &[Sql], keys: usize) -> String {
    let conditions: Vec<&str> = conditions.iter().map(|condition| condition.text.as_str()).collect();
    let keys: Vec<String> = (1..=keys).map(|position| position.to_string()).collect();
    let clauses = [("WHERE", conditions.join(" AND ")), ("GROUP BY", keys.join(", "))];
    let clauses = clauses.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("\n{name} {text}"));
    format!("SELECT {}\nFROM {from}{}", columns.join(", "), clauses.collect::<String>())
}

/// Not indented, since a line may break inside a text.
pub fn nested(sql: &str) -> String {
    format!("(\n{sql}\n)")
}
