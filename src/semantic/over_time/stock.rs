//! Measures of a level, such as a balance. They add up over all but time, where one snapshot or the
//! average counts.
//!
//! A snapshot is all the rows of one period. Which of them is the last is settled before rows are
//! told apart by anything but time, so a customer who has left does not live on with an old
//! balance, and groups add up to the whole.

use serde_json::Value;

use super::axis::reads_bucket;
use crate::error::{Error, Result};
use crate::model::Type;
use crate::semantic::expression::Sql;
use crate::semantic::grouping::{
    GroupedQuery, RowSelection, key_name, select, subquery, value_name,
};
use crate::semantic::layer::Member;
use crate::semantic::{Grain, Measure};

#[derive(Clone, PartialEq)]
pub struct Stock {
    /// Tells one snapshot from another.
    period: Sql,
    treatment: Treatment,
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    First,
    Last,
    Average,
}

impl GroupedQuery<'_, '_> {
    /// `None` unless the measure is a stock.
    pub fn stock(&self, member: Member, measure: &Measure) -> Result<Option<Stock>> {
        let Some(behavior) = measure.behavior().and_then(Value::as_object) else {
            return Ok(None);
        };
        let text = |name: &str| {
            let (_, value) = behavior
                .iter()
                .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())?;
            Some(
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), |text| text.trim().to_lowercase()),
            )
        };
        if text("type").as_deref() != Some("stock") {
            return Ok(None);
        }
        let treatment = match text("period_treatment").as_deref() {
            Some("last") | None => Treatment::Last,
            Some("first") => Treatment::First,
            Some("avg" | "average") => Treatment::Average,
            Some(other) => {
                return Err(Error::invalid(format!(
                    "`period_treatment` is last, first or avg, not `{other}`"
                )));
            }
        };
        let time = self.snapshot_time(member.model, text("time_dimension").as_deref())?;
        let grain = text("period_grain")
            .map(|name| name.parse::<Grain>())
            .transpose();
        let period = match grain.map_err(|error| error.context("`period_grain`"))? {
            Some(grain) => time.map(|time| format!("date_trunc('{}', {time})", grain.name())),
            None => time,
        };
        Ok(Some(Stock { period, treatment }))
    }

    fn snapshot_time(&self, model: &str, written: Option<&str>) -> Result<Sql> {
        let Some(written) = written else {
            let times = self
                .layer
                .columns_of(model)
                .iter()
                .filter(|column| column.of.is_temporal());
            let [only] = times.collect::<Vec<_>>()[..] else {
                return Err(
                    Error::invalid("a stock measure needs a `time_dimension`").hint(
                        "name the column that dates its snapshots, or give it the type `simple`",
                    ),
                );
            };
            return Ok(self.local(model, only));
        };
        let name = written.replace(['{', '}'], "");
        let name = name
            .strip_prefix(&format!("{}.", model.to_lowercase()))
            .unwrap_or(&name);
        let column = self
            .layer
            .column(model, name)
            .map_err(|error| error.context("`time_dimension`"))?;
        if !column.of.is_temporal() && column.of != Type::Text {
            return Err(Error::invalid(format!(
                "its `time_dimension` is {}, not a date or a timestamp",
                column.of
            )));
        }
        Ok(self.local(model, column))
    }

    /// Whether `condition` reads `time`, or its date dimension beside something else.
    fn is_partly_about(&self, time: &Sql, condition: &Sql, owner: &str) -> bool {
        if !condition.columns.is_disjoint(&time.columns) {
            return true;
        }
        let dimensions = self.layer.date_dimensions(owner, &[condition]);
        dimensions.iter().any(|dimension| {
            dimension.may_be_of(time) && dimension.on_own_rows(condition).is_none()
        })
    }

    /// Whether `sql` reads nothing but the time of the snapshots, or the bucket of a rolling
    /// window.
    fn is_of_time(&self, stock: &Stock, sql: &Sql) -> bool {
        let is_of_bucket = reads_bucket(sql)
            && sql
                .columns
                .iter()
                .all(|column| self.layer.holds_times(column));
        is_of_bucket || sql.columns.is_subset(&stock.period.columns)
    }

    /// A query for the groups of `selection`, with the aggregates at `values` taken over their
    /// snapshots.
    pub fn over_snapshots(
        &self,
        stock: &Stock,
        mut selection: RowSelection,
        values: &[usize],
    ) -> Result<String> {
        // The snapshot's period is one more key, after those that are shown.
        let shown_keys = selection.keys.len();
        let period = key_name(shown_keys);
        // DataFusion's planner names a key after its expression, and another key may be this one
        // but for a cast.
        selection.keys.push(
            stock
                .period
                .map(|period| format!("{period} + INTERVAL '0 seconds'")),
        );
        let partly_of_time = self.turn_conditions_into_keys(stock, &mut selection);
        let ranking_steps = self.ranking_steps(stock, &selection.keys, shown_keys);
        let passes: Vec<Sql> = selection
            .passes
            .iter()
            .map(|name| Sql::without_columns(name))
            .collect();

        let mut snapshots = self.aggregated(selection, values)?;
        // A condition on both the time and something else picks the snapshots in which a row passes
        // it.
        if !partly_of_time.is_empty() {
            let all_pass = partly_of_time.join(" AND ");
            let is_picked =
                format!("max(CASE WHEN {all_pass} THEN 1 END) OVER (PARTITION BY {period})");
            snapshots = format!(
                "SELECT *, {is_picked} AS picked\nFROM {} AS snapshots",
                subquery(&snapshots)
            );
            snapshots = format!(
                "SELECT *\nFROM {} AS snapshots\nWHERE picked = 1",
                subquery(&snapshots)
            );
        }
        for added in ranking_steps.iter().filter(|added| !added.is_empty()) {
            snapshots = format!(
                "SELECT *, {}\nFROM {} AS snapshots",
                added.join(", "),
                subquery(&snapshots)
            );
        }

        let mut columns: Vec<String> = (0..shown_keys).map(key_name).collect();
        columns.extend(
            values
                .iter()
                .map(|position| self.stock_column(stock.treatment, *position)),
        );
        Ok(select(
            &columns,
            &format!("{} AS ranked", subquery(&snapshots)),
            &passes,
            shown_keys,
        ))
    }

    /// Conditions on anything but time become keys, so that a snapshot is seen even if none of its
    /// rows passes. Returns the names of the new keys that are partly about the time.
    fn turn_conditions_into_keys(
        &self,
        stock: &Stock,
        selection: &mut RowSelection,
    ) -> Vec<String> {
        let mut partly_of_time = Vec::new();
        for condition in std::mem::take(&mut selection.conditions) {
            if self.is_of_time(stock, &condition) {
                selection.conditions.push(condition);
                continue;
            }
            let name = key_name(selection.keys.len());
            if self.is_partly_about(&stock.period, &condition, selection.owner) {
                partly_of_time.push(name.clone());
            }
            selection.passes.push(name);
            selection
                .keys
                .push(condition.map(|test| format!("coalesce({test}, FALSE)")));
        }
        selection
            .conditions
            .push(stock.period.map(|period| format!("{period} IS NOT NULL")));
        partly_of_time
    }

    /// The columns that three nested queries add, to rank the snapshots among those with the same
    /// keys of time.
    ///
    /// A key that is the same throughout each snapshot, such as a fiscal quarter, is about time
    /// too. Only the rows can tell, so the first step counts a key's other values in each snapshot,
    /// and the second keeps it if none has any.
    fn ranking_steps(
        &self,
        stock: &Stock,
        keys: &[Sql],
        period_position: usize,
    ) -> [Vec<String>; 3] {
        let period = key_name(period_position);
        let mut counts = Vec::new();
        let mut time_keys = Vec::new();
        let mut partition = Vec::new();
        for (position, key) in keys
            .iter()
            .enumerate()
            .filter(|(position, _)| *position != period_position)
        {
            let name = key_name(position);
            if self.is_of_time(stock, key) {
                partition.push(name);
                continue;
            }
            let groups = |by: &str| format!("count(*) OVER (PARTITION BY {by})");
            counts.push(format!(
                "{} - {} AS others_{position}",
                groups(&period),
                groups(&format!("{period}, {name}"))
            ));
            time_keys.push(format!(
                "CASE WHEN max(others_{position}) OVER () = 0 THEN {name} END AS time_{position}"
            ));
            partition.push(format!("time_{position}"));
        }
        let partition = if partition.is_empty() {
            String::new()
        } else {
            format!("PARTITION BY {} ", partition.join(", "))
        };
        let ranks = [("ASC", "from_first"), ("DESC", "from_last")].map(|(direction, name)| {
            format!("dense_rank() OVER ({partition}ORDER BY {period} {direction}) AS {name}")
        });
        [counts, time_keys, ranks.into()]
    }

    /// The item of a select list that makes one value of the ranked snapshots, for the aggregate at
    /// `position`.
    fn stock_column(&self, treatment: Treatment, position: usize) -> String {
        let name = value_name(position);
        let aggregate = &self.aggregates[position];
        let number = format!("CAST({name} AS DOUBLE PRECISION)");
        let value = match treatment {
            Treatment::First => format!("max({name}) FILTER (WHERE from_first = 1)"),
            Treatment::Last => format!("max({name}) FILTER (WHERE from_last = 1)"),
            // A snapshot in which the group has no rows counts as 0.
            Treatment::Average if aggregate.is_count() || aggregate.calls("sum(") => {
                format!("sum({number}) / max(from_first + from_last - 1)")
            }
            Treatment::Average => format!("avg({number})"),
        };
        if aggregate.is_count() {
            format!("coalesce({value}, 0) AS {name}")
        } else {
            format!("{value} AS {name}")
        }
    }
}
