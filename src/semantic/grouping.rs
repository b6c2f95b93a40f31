//! The heart of every query: groups, with aggregates that no join inflates.
//!
//! Each model that has aggregates gets a part of its own, which starts from that model's rows. If a join on the way gives
//! a row several partners, the rows are numbered first and brought back to one for each group. Parts are put side by side
//! with UNION ALL and GROUP BY, under which NULL keys meet.

use std::collections::BTreeSet;

use super::expression::Sql;
use super::joins::Step;
use super::{Layer, Period, Reach, RollingWindow};
use crate::error::{Error, Result};
use crate::sql::{Dialect, quote_name};

const ROW: &str = "\"#row\"";
const BUCKET: &str = "\"#bucket\"";

#[derive(Clone, PartialEq)]
pub struct Aggregate {
    /// The measure that asked for it. Empty if the query itself did.
    pub member: String,
    /// The model whose rows it takes once each.
    pub owner: String,
    pub call: Sql,
    pub filters: Vec<Sql>,
    pub window: Option<RollingWindow>,
    /// A group that it has no rows for gets 0.
    pub is_count: bool,
}

/// The time that rolling windows move along.
pub struct Axis {
    /// A local TIMESTAMP.
    pub time: Sql,
    /// The key that holds its buckets, and their length.
    pub buckets: Option<(usize, Period)>,
    /// The start and the end that the query asks for as SQL, and the condition that keeps rows within them.
    pub range: Option<([String; 2], Sql)>,
}

pub struct Grouping<'l, 'a> {
    pub layer: &'l Layer<'a>,
    pub keys: Vec<Sql>,
    pub conditions: Vec<Sql>,
    pub aggregates: Vec<Aggregate>,
    pub axis: Option<Axis>,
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

impl<'l, 'a> Grouping<'l, 'a> {
    pub fn new(layer: &'l Layer<'a>) -> Self {
        Self { layer, keys: Vec::new(), conditions: Vec::new(), aggregates: Vec::new(), axis: None }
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
        let kind = |position: usize| (&self.aggregates[position].owner, self.aggregates[position].window);
        for position in 0..self.aggregates.len() {
            match alike.iter_mut().find(|group| kind(group[0]) == kind(position)) {
                Some(group) => group.push(position),
                None => alike.push(vec![position]),
            }
        }
        let parts = alike.into_iter().map(|values| {
            let first = &self.aggregates[values[0]];
            self.part(&first.owner, first.window, values).map_err(|error| error.about_member(&first.member))
        });
        let whole = parts.collect::<Result<Vec<_>>>()?.into_iter().reduce(|left, right| self.side_by_side(left, right));
        let whole = whole.map_or_else(|| self.part(self.layer.finest(models)?, None, Vec::new()), Ok)?;
        Ok(format!("{} AS grouped", nested(&whole.sql)))
    }

    fn part(&self, owner: &str, window: Option<RollingWindow>, values: Vec<usize>) -> Result<Part> {
        let (mut keys, mut conditions) = (self.keys.clone(), self.conditions.clone());
        let buckets = match window {
            Some(window) => self.roll(window, &mut keys, &mut conditions)?,
            None => {
                conditions.extend(self.axis.iter().filter_map(|axis| Some(axis.range.clone()?.1)));
                None
            }
        };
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

        if values.is_empty() || !tree.iter().any(Step::fans_out) {
            columns.extend(aggregates().map(|(position, each)| filtered(position, &each.call.text, filter_of(each))));
            let from = self.layer.joined(&self.layer.table(owner)?, &tree)? + &buckets.unwrap_or_default();
            return Ok(Part { sql: select(&columns, &from, &conditions, keys.len()), values });
        }
        // Numbering keeps the engine from moving a condition down to the scan, so that is done here.
        let is_own =
            |condition: &Sql| !condition.text.contains(BUCKET) && condition.models().all(|model| model == owner);
        let (own, conditions): (Vec<_>, Vec<_>) = conditions.into_iter().partition(is_own);
        let numbered = select(&[format!("*, row_number() OVER () AS {ROW}")], &self.layer.table(owner)?, &own, 0);
        let from = self.layer.joined(&format!("{} AS {}", nested(&numbered), quote_name(owner)), &tree)?;
        let read: BTreeSet<_> = aggregates().flat_map(|(_, aggregate)| &aggregate.call.columns).collect();
        let handed_on = read.into_iter().map(|(model, name)| Sql::column(model, name));
        columns.extend(handed_on.map(|column| format!("{} AS {}", column.text, column.flat)).chain([ROW.to_owned()]));
        let (distinct, mut outer) = (columns.len(), (0..keys.len()).map(key_name).collect::<Vec<_>>());
        for (position, aggregate) in aggregates() {
            let passes = filter_of(aggregate).map(|filter| {
                columns.push(format!("bool_or({}) AS passes_{position}", self.in_own_dialect(position, filter)));
                format!("passes_{position}")
            });
            outer.push(filtered(position, &aggregate.call.flat, passes));
        }
        let once = select(&columns, &(from + &buckets.unwrap_or_default()), &conditions, distinct);
        Ok(Part { sql: select(&outer, &format!("{} AS each_row_once", nested(&once)), &[], keys.len()), values })
    }

    fn in_own_dialect(&self, aggregate: usize, sql: String) -> String {
        if self.aggregates[aggregate].member.is_empty() { sql } else { self.layer.defined(&sql) }
    }

    /// Puts each row into every bucket whose window holds it. Returns the join that brings in the buckets.
    fn roll(&self, window: RollingWindow, keys: &mut [Sql], conditions: &mut Vec<Sql>) -> Result<Option<String>> {
        let dialect = self.layer.dialect;
        let (axis, [start, end], join) = match &self.axis {
            Some(axis @ Axis { buckets: Some((key, period)), time, range }) => {
                let (first, last, from) = match (range, time.models().next()) {
                    (Some(([start, end], _)), _) => {
                        (start.clone(), format!("{end} - INTERVAL '1 microsecond'"), String::new())
                    }
                    (None, model) => {
                        let from = format!(" FROM {}", self.layer.table(model.unwrap_or_default())?);
                        (format!("min({})", time.text), format!("max({})", time.text), from)
                    }
                };
                let series = format!("generate_series(earliest, latest, {})", period.interval());
                let series = if dialect == Dialect::Postgres { series } else { format!("unnest({series})") };
                let ends = format!("SELECT {} AS earliest, {last} AS latest{from}", period.bucket(&first, dialect));
                let buckets = format!("SELECT {series} AS bucket FROM ({ends}) AS ends");
                let buckets = format!("SELECT CAST(bucket AS TIMESTAMP) AS {BUCKET} FROM ({buckets}) AS series");
                keys[*key] = time.map(|_| BUCKET.to_owned());
                let bucket = [BUCKET.to_owned(), format!("{BUCKET} + {}", period.interval())];
                (axis, bucket, Some(format!("\nCROSS JOIN {} AS \"#buckets\"", nested(&buckets))))
            }
            Some(axis @ Axis { range: Some((ends, _)), .. }) => (axis, ends.clone(), None),
            _ if window.trailing == Some(Reach::UNBOUNDED) && !window.from_start => return Ok(None),
            _ => {
                return Err(Error::invalid("a measure with a rolling window needs a time to move along").hint(
                    "add a time dimension with a granularity or a date range; in SQL, group by date_trunc(...)",
                ));
            }
        };
        let anchor = if window.from_start { start } else { end };
        for (reach, comparison, sign) in [(window.trailing, ">=", '-'), (window.leading, "<", '+')] {
            let edge = match reach {
                Some(Reach::Unbounded(_)) => continue,
                Some(Reach::By(period)) => format!("{anchor} {sign} {}", period.interval()),
                None => anchor.clone(),
            };
            conditions.push(axis.time.map(|time| format!("{time} {comparison} {edge}")));
        }
        Ok(join)
    }

    /// Two at a time, so that each NULL gets its type from the other side.
    fn side_by_side(&self, left: Part, right: Part) -> Part {
        let (values, keys) = ([&left.values[..], &right.values].concat(), (0..self.keys.len()).map(key_name));
        let padded = |part: &Part| {
            let value = |position: &usize| match part.values.contains(position) {
                true => value_name(*position),
                false => format!("NULL AS {}", value_name(*position)),
            };
            let columns: Vec<String> = keys.clone().chain(values.iter().map(value)).collect();
            select(&columns, &format!("{} AS part", nested(&part.sql)), &[], 0)
        };
        let merged = |position: &usize| match (value_name(*position), self.aggregates[*position].is_count) {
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
fn nested(sql: &str) -> String {
    format!("(\n{sql}\n)")
}
