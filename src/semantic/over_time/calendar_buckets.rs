//! The buckets of a rolling measure, in a query that reads a date dimension.
//!
//! Keys and conditions on the dimension's columns label and select buckets. Applied to rows, they
//! would split a window or cut it short, so they are moved into the query that lists the buckets.

use super::axis::{BUCKET, BUCKET_END, TimeAxis};
use super::date_dimensions::DateDimension;
use crate::error::{Error, Result};
use crate::semantic::expression::Sql;
use crate::semantic::grouping::{GroupedQuery, RowSelection, select, subquery};
use crate::semantic::{Grain, Period};

/// Starts the name of a key that the query for the buckets gives.
const BUCKET_KEY_PREFIX: &str = "\"#about_";

/// What a query reads of a date dimension, in terms of that model's own rows.
struct DimensionUse {
    table: String,
    /// A TIMESTAMP.
    day: Sql,
    /// The name and the SQL of each key.
    keys: Vec<(String, String)>,
    /// All the conditions as one, which is never NULL.
    passes: String,
    /// The first key or condition that reads the dimension, for an error to name.
    first: Sql,
}

impl GroupedQuery<'_, '_> {
    /// For buckets that only a date dimension's columns make, such as fiscal periods. Returns SQL
    /// for the dimension's day, and a query for the start and the end of each bucket.
    pub fn calendar_periods(&self, selection: &mut RowSelection) -> Result<Option<(Sql, String)>> {
        if self
            .axis
            .as_ref()
            .is_some_and(|axis| axis.buckets.is_some())
        {
            return Ok(None);
        }
        let keys: Vec<&Sql> = self.keys.iter().collect();
        for dimension in self.layer.date_dimensions(selection.owner, &keys) {
            let Some(day) = dimension
                .day
                .as_ref()
                .map(|(model, name)| Sql::column(model, name))
            else {
                continue;
            };
            let is_further = self
                .axis
                .as_ref()
                .is_some_and(|axis| self.distance(&day) > self.distance(&axis.time));
            if is_further
                || !keys
                    .iter()
                    .any(|key| self.reads(&dimension, key, &Sql::default()))
            {
                continue;
            }
            let Some(used) = self.take_use(&dimension, &Sql::default(), selection)? else {
                continue;
            };
            let in_range = match &self.axis {
                Some(TimeAxis {
                    time,
                    range: Some(range),
                    ..
                }) if dimension.is_of(time) && range.is_complete => range
                    .meets_bucket(Grain::Day.into())
                    .replace(BUCKET, &used.day.text),
                Some(TimeAxis {
                    time,
                    range: Some(_),
                    ..
                }) if dimension.may_be_of(time) => {
                    return Err(splits_window(&dimension, time));
                }
                _ => {
                    selection.conditions.extend(self.rows_in_range());
                    "TRUE".to_owned()
                }
            };
            return Ok(Some((
                used.day.clone(),
                self.periods_query(&dimension, &used, &in_range),
            )));
        }
        Ok(None)
    }

    /// A query for the groups of days that the keys make. It fails if a group has gaps.
    fn periods_query(
        &self,
        dimension: &DateDimension,
        used: &DimensionUse,
        in_range: &str,
    ) -> String {
        let DimensionUse {
            table,
            day: Sql { text: day, .. },
            keys,
            passes,
            ..
        } = used;
        let mut columns: Vec<String> = keys
            .iter()
            .map(|(name, key)| format!("{key} AS {name}"))
            .collect();
        columns.push(format!(
            "{day} AS day_start, dense_rank() OVER (ORDER BY {day}) AS day_number"
        ));
        columns.push(format!("{passes} AND {in_range} AS passes"));
        let days = select(
            &columns,
            table,
            &[used.day.map(|day| format!("{day} IS NOT NULL"))],
            0,
        );

        let names: Vec<String> = keys.iter().map(|(name, _)| name.clone()).collect();
        let edges = format!(
            "min(day_start) AS {BUCKET}, max(day_start) + INTERVAL '1 day' AS {BUCKET_END}"
        );
        let missing = "max(day_number) - min(day_number) + 1 - count(DISTINCT day_number)";
        let past_midnight = "count(*) FILTER (WHERE day_start <> date_trunc('day', day_start))";
        let gaps = format!("{missing} + {past_midnight} AS gaps");
        let passing = format!("{} AS days\nWHERE passes", subquery(&days));
        let periods = select(
            &[&names[..], &[edges, gaps]].concat(),
            &passing,
            &[],
            names.len(),
        );
        let message = format!(
            "a group of {} is not a run of whole days, so it is no bucket for a rolling window; \
             group by the year too, or leave out rows with a segment",
            dimension.model
        );
        format!(
            "SELECT {}, {BUCKET}, {BUCKET_END}\nFROM {} AS periods\nWHERE CASE WHEN gaps = 0 THEN \
             TRUE ELSE {} END",
            names.join(", "),
            subquery(&periods),
            self.layer.failing_condition(&message, "gaps")
        )
    }

    /// Moves the keys and conditions that read a date dimension from the rows of `selection` to its
    /// buckets. `starts` is the query for the buckets of `time`, and is returned with those keys
    /// and conditions.
    pub fn describe_buckets(
        &self,
        selection: &mut RowSelection,
        time: &Sql,
        period: Period,
        mut starts: String,
    ) -> Result<String> {
        for dimension in self.dimensions_of_axis(selection.owner, time) {
            let Some(used) = self.take_use(&dimension, time, selection)? else {
                continue;
            };
            if !dimension.is_of(time) {
                return Err(splits_window(&dimension, &used.first));
            }
            starts = self.described_buckets_query(&dimension, &used, &starts, period);
        }
        Ok(starts)
    }

    /// In a query with no buckets, nothing may read a date dimension but its day.
    pub fn refuse_date_dimensions(&self, selection: &mut RowSelection) -> Result<()> {
        let time = self
            .axis
            .as_ref()
            .map(|axis| axis.time.clone())
            .unwrap_or_default();
        for dimension in self.dimensions_of_axis(selection.owner, &time) {
            if let Some(used) = self.take_use(&dimension, &time, selection)? {
                return Err(splits_window(&dimension, &used.first));
            }
        }
        Ok(())
    }

    /// The date dimensions that the query reads and that may be about the axis's `time`. With no
    /// axis, any may be.
    fn dimensions_of_axis(&self, owner: &str, time: &Sql) -> Vec<DateDimension> {
        let all: Vec<&Sql> = self
            .keys
            .iter()
            .chain(&self.conditions)
            .chain([time])
            .collect();
        let mut dimensions = self.layer.date_dimensions(owner, &all);
        dimensions.retain(|dimension| self.axis.is_none() || dimension.may_be_of(time));
        dimensions
    }

    /// The query `starts` with the keys of `used`, and only the buckets that pass. It fails if
    /// those differ within a bucket.
    fn described_buckets_query(
        &self,
        dimension: &DateDimension,
        used: &DimensionUse,
        starts: &str,
        period: Period,
    ) -> String {
        let DimensionUse {
            table,
            day: Sql { text: day, .. },
            keys,
            passes,
            ..
        } = used;
        let columns: String = keys
            .iter()
            .map(|(name, key)| format!(", {key} AS {name}"))
            .collect();
        let overlaps = format!(
            "{day} + INTERVAL '1 day' > {BUCKET} AND {day} < {BUCKET} + {}",
            period.interval()
        );
        let described = format!(
            "SELECT DISTINCT starts.*{columns}, {passes} AS passes\nFROM {} AS starts\nLEFT JOIN \
             {table} ON {overlaps}",
            subquery(starts)
        );
        let kinds = format!("count(*) OVER (PARTITION BY {BUCKET}) AS kinds");
        let counted = format!(
            "SELECT *, {kinds}\nFROM {} AS described",
            subquery(&described)
        );
        let message = format!(
            "what the query reads of {} changes within a bucket, which would split a rolling \
             window; group by shorter buckets, or leave out rows with a segment",
            dimension.model
        );
        let names: String = keys.iter().map(|(name, _)| format!(", {name}")).collect();
        format!(
            "SELECT {BUCKET}{names}\nFROM {} AS counted\nWHERE CASE WHEN kinds = 1 THEN passes \
             ELSE {} END",
            subquery(&counted),
            self.layer.failing_condition(&message, "kinds")
        )
    }

    /// Whether `sql` reads columns of the dimension other than `time`. If it also reads another
    /// time, it is about the row.
    fn reads(&self, dimension: &DateDimension, sql: &Sql, time: &Sql) -> bool {
        let (of_dimension, others): (Vec<_>, Vec<_>) = sql
            .columns
            .difference(&time.columns)
            .partition(|column| dimension.holds(column));
        !of_dimension.is_empty()
            && !others
                .into_iter()
                .any(|column| self.layer.holds_times(column))
    }

    /// Refuses groups and ranges of a time that the dimension's key may stand for.
    fn check_other_times(&self, dimension: &DateDimension, time: &Sql) -> Result<()> {
        let of_one_column = self
            .keys
            .iter()
            .filter(|key| key.columns.len() == 1)
            .flat_map(|key| &key.columns);
        let grouped = of_one_column
            .filter(|column| self.layer.holds_times(column) && !time.columns.contains(column));
        let mut others = grouped
            .chain(&self.cut_times)
            .map(|(model, name)| Sql::column(model, name));
        let unclear = others.find(|other| dimension.may_be_of(other) && !dimension.is_of(other));
        match unclear {
            Some(other) => Err(splits_window(dimension, &other)),
            None => Ok(()),
        }
    }

    /// Takes the keys and conditions that read the dimension out of `selection`. `None` if there
    /// are none.
    fn take_use(
        &self,
        dimension: &DateDimension,
        time: &Sql,
        selection: &mut RowSelection,
    ) -> Result<Option<DimensionUse>> {
        let on_own_rows = |sql: &Sql| {
            dimension
                .on_own_rows(sql)
                .ok_or_else(|| splits_window(dimension, sql))
        };
        let mut keys = Vec::new();
        let mut conditions = Vec::new();
        let mut first = None;
        for (position, key) in self
            .keys
            .iter()
            .enumerate()
            .filter(|(_, key)| self.reads(dimension, key, time))
        {
            let name = format!("{BUCKET_KEY_PREFIX}{position}\"");
            // The buckets have the columns of one dimension.
            if selection
                .keys
                .iter()
                .any(|other| other.text.starts_with(BUCKET_KEY_PREFIX))
                && keys.is_empty()
            {
                return Err(splits_window(dimension, key));
            }
            selection.keys[position] = key.map(|_| name.clone());
            keys.push((name, on_own_rows(key)?.text));
            first.get_or_insert(key);
        }
        for test in self
            .bucket_conditions
            .iter()
            .filter(|test| self.reads(dimension, test, time))
        {
            selection.conditions.retain(|condition| condition != test);
            conditions.push(on_own_rows(test)?);
            first.get_or_insert(test);
        }
        if dimension.is_of(time) || first.is_some() {
            self.check_other_times(dimension, time)?;
        }
        let Some(first) = first else { return Ok(None) };
        let (model, day) = dimension
            .day
            .as_ref()
            .ok_or_else(|| splits_window(dimension, first))?;
        let day = Sql::column(model, day).map(|day| format!("CAST({day} AS TIMESTAMP)"));
        let passes = if conditions.is_empty() {
            "TRUE".to_owned()
        } else {
            Sql::joined(&conditions, "AND").text
        };
        let passes = format!("coalesce({passes}, FALSE)");
        Ok(Some(DimensionUse {
            table: self.layer.table(model)?,
            day,
            keys,
            passes,
            first: first.clone(),
        }))
    }
}

fn splits_window(dimension: &DateDimension, sql: &Sql) -> Error {
    let model = &dimension.model;
    let names: Vec<String> = sql
        .columns
        .iter()
        .map(|(model, name)| format!("{model}.{name}"))
        .collect();
    Error::invalid(format!(
        "{} would split a rolling window or cut it short",
        names.join(" with ")
    ))
    .hint(format!(
        "group by a period of {model}, and take every date of the query from there; to leave out \
         rows, use a segment or the measure's `filters`"
    ))
}
