//! The buckets of a rolling measure in a query that reads a date dimension. Its columns describe and pick buckets. Taken
//! for those of a row, they would split a window or cut it short.

use super::date_dimensions::DateDimension;
use super::rolling::{BUCKET, BUCKET_END};
use crate::error::{Error, Result};
use crate::semantic::expression::Sql;
use crate::semantic::grouping::{Grouping, Selection, nested, select};
use crate::semantic::{Grain, Period};

/// Starts the name of a key that the query for the buckets gives.
const ABOUT: &str = "\"#about_";

/// What a query reads of a date dimension, in terms of that model's own rows.
struct Read {
    table: String,
    /// A TIMESTAMP.
    day: Sql,
    /// Each with its name.
    keys: Vec<(String, String)>,
    passes: String,
    /// For an error to name.
    first: Sql,
}

impl Grouping<'_, '_> {
    /// Where only a date dimension's columns make groups of time, as a fiscal period does: its day, and a query for the
    /// first and the last day of each group.
    pub fn calendar_periods(&self, selection: &mut Selection) -> Result<Option<(Sql, String)>> {
        if self.axis.as_ref().is_some_and(|axis| axis.buckets.is_some()) {
            return Ok(None);
        }
        let keys: Vec<&Sql> = self.keys.iter().collect();
        for dimension in self.layer.date_dimensions(selection.owner, &keys) {
            let Some(day) = dimension.day.as_ref().map(|(model, name)| Sql::column(model, name)) else { continue };
            let is_further = self.axis.as_ref().is_some_and(|axis| self.distance(&day) > self.distance(&axis.time));
            if is_further || !keys.iter().any(|key| self.reads(&dimension, key, &Sql::default())) {
                continue;
            }
            let Some(read) = self.take_read(&dimension, &Sql::default(), selection)? else { continue };
            let in_range = match self.axis.as_ref().and_then(|axis| Some((&axis.time, axis.range.as_ref()?))) {
                Some((time, range)) if dimension.is_of(time) && range.is_complete => {
                    range.meets_bucket(Grain::Day.into()).replace(BUCKET, &read.day.text)
                }
                Some((time, _)) if dimension.may_be_of(time) => return Err(misread(&dimension, time)),
                _ => {
                    selection.conditions.extend(self.rows_in_range());
                    "TRUE".to_owned()
                }
            };
            return Ok(Some((read.day.clone(), self.periods(&dimension, &read, &in_range))));
        }
        Ok(None)
    }

    fn periods(&self, dimension: &DateDimension, read: &Read, in_range: &str) -> String {
        let Read { table, day: Sql { text: day, .. }, keys, passes, .. } = read;
        let mut columns: Vec<String> = keys.iter().map(|(name, key)| format!("{key} AS {name}")).collect();
        columns.push(format!("{day} AS day_start, dense_rank() OVER (ORDER BY {day}) AS day_number"));
        columns.push(format!("{passes} AND {in_range} AS passes"));
        let days = select(&columns, table, &[read.day.map(|day| format!("{day} IS NOT NULL"))], 0);

        let names: Vec<String> = keys.iter().map(|(name, _)| name.clone()).collect();
        let edges = format!("min(day_start) AS {BUCKET}, max(day_start) + INTERVAL '1 day' AS {BUCKET_END}");
        let missing = "max(day_number) - min(day_number) + 1 - count(DISTINCT day_number)";
        let past_midnight = "count(*) FILTER (WHERE day_start <> date_trunc('day', day_start))";
        let gaps = format!("{missing} + {past_midnight} AS gaps");
        let passing = format!("{} AS days\nWHERE passes", nested(&days));
        let periods = select(&[&names[..], &[edges, gaps]].concat(), &passing, &[], names.len());
        let message = format!(
            "a group of {} is not a run of whole days, so it is no bucket for a rolling window; \
             group by the year too, or leave out rows with a segment",
            dimension.model
        );
        format!(
            "SELECT {}, {BUCKET}, {BUCKET_END}\nFROM {} AS periods\nWHERE CASE WHEN gaps = 0 THEN TRUE ELSE {} END",
            names.join(", "),
            nested(&periods),
            self.layer.failure(&message, "gaps")
        )
    }

    /// Moves the keys and conditions that read a date dimension from the rows of `selection` to `starts`, the query for its
    /// buckets.
    pub fn describe_buckets(&self, selection: &mut Selection, starts: &mut String) -> Result<()> {
        let time = self.axis.as_ref().map(|axis| axis.time.clone()).unwrap_or_default();
        let period = self.axis.as_ref().and_then(|axis| Some(axis.buckets.as_ref()?.period));
        let all: Vec<&Sql> = self.keys.iter().chain(&self.conditions).chain([&time]).collect();
        for dimension in self.layer.date_dimensions(selection.owner, &all) {
            if self.axis.is_some() && !dimension.may_be_of(&time) {
                continue;
            }
            let Some(read) = self.take_read(&dimension, &time, selection)? else { continue };
            let Some(period) = period.filter(|_| dimension.is_of(&time)) else {
                return Err(misread(&dimension, &read.first));
            };
            *starts = self.described(&dimension, &read, starts, period);
        }
        Ok(())
    }

    fn described(&self, dimension: &DateDimension, read: &Read, starts: &str, period: Period) -> String {
        let Read { table, day: Sql { text: day, .. }, keys, passes, .. } = read;
        let columns: String = keys.iter().map(|(name, key)| format!(", {key} AS {name}")).collect();
        let overlaps = format!("{day} + INTERVAL '1 day' > {BUCKET} AND {day} < {BUCKET} + {}", period.interval());
        let described = format!(
            "SELECT DISTINCT starts.*{columns}, {passes} AS passes\nFROM {} AS starts\nLEFT JOIN {table} ON {overlaps}",
            nested(starts)
        );
        let kinds = format!("count(*) OVER (PARTITION BY {BUCKET}) AS kinds");
        let counted = format!("SELECT *, {kinds}\nFROM {} AS described", nested(&described));
        let message = format!(
            "what the query reads of {} changes within a bucket, which would split a rolling window; \
             group by shorter buckets, or leave out rows with a segment",
            dimension.model
        );
        let names: String = keys.iter().map(|(name, _)| format!(", {name}")).collect();
        format!(
            "SELECT {BUCKET}{names}\nFROM {} AS counted\nWHERE CASE WHEN kinds = 1 THEN passes ELSE {} END",
            nested(&counted),
            self.layer.failure(&message, "kinds")
        )
    }

    /// Whether `sql` reads more of the dimension than `time`. With another time beside it, it is about the row.
    fn reads(&self, dimension: &DateDimension, sql: &Sql, time: &Sql) -> bool {
        let (own, others): (Vec<_>, Vec<_>) =
            sql.columns.difference(&time.columns).partition(|column| dimension.holds(column));
        !own.is_empty() && !others.into_iter().any(|column| self.layer.holds_times(column))
    }

    /// Refuses groups and ranges of a time that the dimension's key may stand for.
    fn check_other_times(&self, dimension: &DateDimension, time: &Sql) -> Result<()> {
        let of_one_column = self.keys.iter().filter(|key| key.columns.len() == 1).flat_map(|key| &key.columns);
        let grouped = of_one_column.filter(|column| self.layer.holds_times(column) && !time.columns.contains(column));
        let mut others = grouped.chain(&self.cut_times).map(|(model, name)| Sql::column(model, name));
        let unclear = others.find(|other| dimension.may_be_of(other) && !dimension.is_of(other));
        unclear.map_or(Ok(()), |other| Err(misread(dimension, &other)))
    }

    /// Takes out of `selection` what reads the dimension, if anything does.
    fn take_read(&self, dimension: &DateDimension, time: &Sql, selection: &mut Selection) -> Result<Option<Read>> {
        let own = |sql: &Sql| dimension.own(sql).ok_or_else(|| misread(dimension, sql));
        let mut keys = Vec::new();
        let mut conditions = Vec::new();
        let mut first = None;
        for (position, key) in self.keys.iter().enumerate().filter(|(_, key)| self.reads(dimension, key, time)) {
            let name = format!("{ABOUT}{position}\"");
            // The buckets have the columns of one dimension.
            if selection.keys.iter().any(|other| other.text.starts_with(ABOUT)) && keys.is_empty() {
                return Err(misread(dimension, key));
            }
            selection.keys[position] = key.map(|_| name.clone());
            keys.push((name, own(key)?.text));
            first.get_or_insert(key);
        }
        for test in self.bucket_conditions.iter().filter(|test| self.reads(dimension, test, time)) {
            selection.conditions.retain(|condition| condition != test);
            conditions.push(own(test)?);
            first.get_or_insert(test);
        }
        if dimension.is_of(time) || first.is_some() {
            self.check_other_times(dimension, time)?;
        }
        let Some(first) = first else { return Ok(None) };
        let (model, day) = dimension.day.as_ref().ok_or_else(|| misread(dimension, first))?;
        let day = Sql::column(model, day).map(|day| format!("CAST({day} AS TIMESTAMP)"));
        let passes = if conditions.is_empty() { "TRUE".to_owned() } else { Sql::joined(&conditions, "AND").text };
        let passes = format!("coalesce({passes}, FALSE)");
        Ok(Some(Read { table: self.layer.table(model)?, day, keys, passes, first: first.clone() }))
    }
}

fn misread(dimension: &DateDimension, sql: &Sql) -> Error {
    let model = dimension.model;
    let names: Vec<String> = sql.columns.iter().map(|(model, name)| format!("{model}.{name}")).collect();
    Error::invalid(format!("{} would split a rolling window or cut it short", names.join(" with "))).hint(format!(
        "group by a period of {model}, and take every date of the query from there; to leave out rows, use a \
         segment or the measure's `filters`"
    ))
}
