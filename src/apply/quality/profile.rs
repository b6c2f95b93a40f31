//! Figures that describe a column, with no verdict.

use serde_json::{Value, json};

use super::{AggregateValues, Inspector};
use crate::error::Result;
use crate::model::{Column, Type, is_number};
use crate::snapshot::Statistic;
use crate::sql::quote_name;

const ROW_COUNT: &str = "count(*)";
const FREQUENT_VALUES: usize = 10;
const BUCKETS: usize = 10;

type Figures = Vec<(&'static str, Value)>;

impl Inspector<'_> {
    /// The part of the profiles that shares the scan of the checks.
    pub(super) fn profile_aggregates(&self) -> Vec<String> {
        let columns = self
            .table
            .model
            .profiles
            .iter()
            .filter_map(|name| self.table.column(name).ok());
        let mut aggregates: Vec<String> = columns
            .flat_map(|column| self.aggregates(column))
            .map(|(_, sql)| sql)
            .collect();
        if !self.table.model.profiles.is_empty() {
            aggregates.push(ROW_COUNT.to_owned());
        }
        aggregates
    }

    /// A column that cannot be profiled gets the one figure `error`.
    pub(super) fn profile(&self, scanned: &AggregateValues) -> Vec<Statistic> {
        let profiles = &self.table.model.profiles;
        let mut all = Vec::new();
        if !profiles.is_empty()
            && let Ok(Some(rows)) = scanned.number(ROW_COUNT)
        {
            all.push(Statistic {
                column: None,
                name: "row_count".to_owned(),
                value: rows.into(),
            });
        }
        for name in profiles {
            let column = self.table.column(name);
            let name = column.as_ref().map_or(name, |column| &column.name).clone();
            let figures = column.and_then(|column| self.figures(column, scanned));
            let figures = figures
                .unwrap_or_else(|error| vec![("error", error.unplaced().to_string().into())]);
            let statistic = |(figure, value): (&str, Value)| Statistic {
                column: Some(name.clone()),
                name: figure.to_owned(),
                value,
            };
            all.extend(figures.into_iter().map(statistic));
        }
        all
    }

    fn aggregates(&self, column: &Column) -> Vec<(&'static str, String)> {
        let functions: &[&str] = match &column.of {
            of if is_number(of) => &[
                "count",
                "distinct_count",
                "min",
                "max",
                "avg",
                "sum",
                "stddev",
                "variance",
            ],
            Type::Text => &[
                "count",
                "distinct_count",
                "min_length",
                "max_length",
                "avg_length",
            ],
            Type::List(_) | Type::Struct(_) | Type::Map(..) => &["count"],
            _ => &["count", "distinct_count"],
        };
        let mut aggregates = Vec::new();
        for name in functions {
            if let Ok(sql) = self.table.aggregate(name, &column.name) {
                aggregates.push((*name, sql));
            }
        }
        if column.of.is_temporal() {
            aggregates.extend(
                ["min", "max"].map(|name| (name, format!("{name}({})", quote_name(&column.name)))),
            );
        }
        aggregates
    }

    fn figures(&self, column: &Column, scanned: &AggregateValues) -> Result<Figures> {
        let percent = |part: f64, whole: f64| Value::from(100.0 * part / whole.max(1.0));
        let rows = scanned.number(ROW_COUNT)?.unwrap_or_default();
        let mut present = 0.0;
        let mut figures = Figures::new();
        for (name, sql) in self.aggregates(column) {
            let text = scanned.text(&sql)?;
            let number = scanned.number(&sql).ok().flatten();
            match (name, number) {
                ("count", Some(count)) => {
                    present = count;
                    figures.extend([
                        ("missing_count", (rows - count).into()),
                        ("missing_percent", percent(rows - count, rows)),
                    ]);
                }
                ("distinct_count", Some(count)) => {
                    figures.extend([
                        ("distinct", count.into()),
                        ("unique_percent", percent(count, present)),
                    ]);
                    figures.extend(self.repetitions(column, count < present)?);
                }
                _ => figures.push((name, number.map_or_else(|| text.into(), Value::from))),
            }
        }
        let figure = |wanted: &str| figures.iter().find(|(name, _)| *name == wanted)?.1.as_f64();
        if let Some((least, most)) = figure("min")
            .zip(figure("max"))
            .filter(|(least, most)| least < most)
        {
            figures.push(("histogram", self.histogram(column, least, most)?));
        }
        Ok(figures)
    }

    fn repetitions(&self, column: &Column, has_any: bool) -> Result<Figures> {
        let query = self
            .table
            .repeated(std::slice::from_ref(&column.name), &[])?;
        let repeated = if has_any {
            self.sample(&query, FREQUENT_VALUES)?
        } else {
            Default::default()
        };
        let entry = |row: &Vec<Option<String>>| {
            let frequency = row
                .last()
                .and_then(|count| count.as_ref()?.parse::<u64>().ok());
            json!({"value": row.first(), "frequency": frequency})
        };
        Ok(vec![
            ("duplicate_count", repeated.total.into()),
            ("frequent_values", repeated.rows.iter().map(entry).collect()),
        ])
    }

    /// Buckets of equal width. Each holds its lower edge, and the last its upper one too.
    fn histogram(&self, column: &Column, least: f64, most: f64) -> Result<Value> {
        let width = most / BUCKETS as f64 - least / BUCKETS as f64;
        let edges: Vec<f64> = (0..BUCKETS)
            .map(|step| least + width * step as f64)
            .chain([most])
            .collect();
        let value = format!("CAST({} AS DOUBLE PRECISION)", quote_name(&column.name));
        let below = |edge: &f64| {
            format!("count(*) FILTER (WHERE {value} < CAST('{edge:e}' AS DOUBLE PRECISION))")
        };
        let aggregates: Vec<String> = edges[1..BUCKETS]
            .iter()
            .map(below)
            .chain([format!("count({value})")])
            .collect();
        let scanned = self.scan(aggregates.iter().cloned());
        let mut counts = Vec::new();
        let mut before = 0;
        for sql in &aggregates {
            let so_far = scanned.number(sql)?.unwrap_or_default() as u64;
            counts.push(so_far.saturating_sub(before));
            before = so_far;
        }
        Ok(json!({"boundaries": edges, "frequencies": counts}))
    }
}
