//! Measures of a level, such as a balance. They add up over all but time, where one snapshot or the average counts.
//!
//! A snapshot is all the rows of one period. Which of them is the last is settled before rows are told apart by anything
//! but time, so a customer who has left does not live on with an old balance, and groups add up to the whole.

use serde_json::Value;

use super::rolling::reads_bucket;
use crate::error::{Error, Result};
use crate::model::Type;
use crate::semantic::expression::Sql;
use crate::semantic::grouping::{Grouping, Selection, key_name, nested, select, value_name};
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

impl Grouping<'_, '_> {
    /// `None` unless the measure is a stock.
    pub fn stock(&self, member: Member, measure: &Measure) -> Result<Option<Stock>> {
        let Some(behavior) = measure.behavior().and_then(Value::as_object) else { return Ok(None) };
        let text = |name: &str| {
            let (_, value) = behavior.iter().find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())?;
            Some(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase()))
        };
        if text("type").as_deref() != Some("stock") {
            return Ok(None);
        }
        let treatment = match text("period_treatment").as_deref() {
            Some("last") | None => Treatment::Last,
            Some("first") => Treatment::First,
            Some("avg" | "average") => Treatment::Average,
            Some(other) => {
                return Err(Error::invalid(format!("`period_treatment` is last, first or avg, not `{other}`")));
            }
        };
        let time = self.snapshot_time(member.model, text("time_dimension").as_deref())?;
        let grain = text("period_grain").map(|name| name.parse::<Grain>()).transpose();
        let period = match grain.map_err(|error| error.context("`period_grain`"))? {
            Some(grain) => time.map(|time| format!("date_trunc('{}', {time})", grain.name())),
            None => time,
        };
        Ok(Some(Stock { period, treatment }))
    }

    fn snapshot_time(&self, model: &str, written: Option<&str>) -> Result<Sql> {
        let Some(written) = written else {
            let times = self.layer.columns_of(model).iter().filter(|column| column.of.is_temporal());
            let [only] = times.collect::<Vec<_>>()[..] else {
                return Err(Error::invalid("a stock measure needs a `time_dimension`")
                    .hint("name the column that dates its snapshots, or give it the type `simple`"));
            };
            return Ok(self.local(model, only));
        };
        let name = written.replace(['{', '}'], "");
        let name = name.strip_prefix(&format!("{}.", model.to_lowercase())).unwrap_or(&name);
        let column = self.layer.column(model, name).map_err(|error| error.context("`time_dimension`"))?;
        if !column.of.is_temporal() && column.of != Type::Text {
            return Err(Error::invalid(format!("its `time_dimension` is {}, not a date or a timestamp", column.of)));
        }
        Ok(self.local(model, column))
    }

    /// Whether `condition` reads `time`, or its date dimension beside something else.
    fn is_partly_about(&self, time: &Sql, condition: &Sql, owner: &str) -> bool {
        if !condition.columns.is_disjoint(&time.columns) {
            return true;
        }
        let dimensions = self.layer.date_dimensions(owner, &[condition]);
        dimensions.iter().any(|dimension| dimension.may_be_of(time) && dimension.own(condition).is_none())
    }

    /// The groups of `selection`, with the aggregates at `values` taken over their snapshots.
    pub fn over_snapshots(&self, stock: &Stock, mut selection: Selection, values: &[usize]) -> Result<String> {
        let is_of_bucket =
            |sql: &Sql| reads_bucket(sql) && sql.columns.iter().all(|column| self.layer.holds_times(column));
        let is_of_time = |sql: &Sql| is_of_bucket(sql) || sql.columns.is_subset(&stock.period.columns);
        let shown = selection.keys.len();
        let period = key_name(shown);
        // DataFusion's planner names a key after its expression, and another key may be this one but for a cast.
        selection.keys.push(stock.period.map(|period| format!("{period} + INTERVAL '0 seconds'")));
        // Other conditions become keys, so that a snapshot is seen even if none of its rows passes.
        let (of_time, others): (Vec<_>, Vec<_>) = selection.conditions.into_iter().partition(is_of_time);
        selection.conditions = of_time;
        selection.conditions.push(stock.period.map(|period| format!("{period} IS NOT NULL")));
        let mut dated = Vec::new();
        for condition in others {
            if self.is_partly_about(&stock.period, &condition, selection.owner) {
                dated.push(key_name(selection.keys.len()));
            }
            selection.passes.push(key_name(selection.keys.len()));
            selection.keys.push(condition.map(|test| format!("coalesce({test}, FALSE)")));
        }

        // A key that is the same throughout each snapshot, such as a fiscal quarter, is about time too.
        let mut splits = Vec::new();
        let mut verdicts = Vec::new();
        let mut scope = Vec::new();
        for (position, key) in selection.keys.iter().enumerate().filter(|(position, _)| *position != shown) {
            let name = key_name(position);
            if is_of_time(key) {
                scope.push(name);
                continue;
            }
            let groups = |by: &str| format!("count(*) OVER (PARTITION BY {by})");
            splits.push(format!("{} - {} AS others_{position}", groups(&period), groups(&format!("{period}, {name}"))));
            verdicts.push(format!("CASE WHEN max(others_{position}) OVER () = 0 THEN {name} END AS time_{position}"));
            scope.push(format!("time_{position}"));
        }
        let scope = if scope.is_empty() { String::new() } else { format!("PARTITION BY {} ", scope.join(", ")) };
        let ranks = [("ASC", "from_first"), ("DESC", "from_last")]
            .map(|(way, name)| format!("dense_rank() OVER ({scope}ORDER BY {period} {way}) AS {name}"));
        let passes: Vec<Sql> = selection.passes.iter().map(|name| Sql::default().map(|_| name.clone())).collect();
        let mut snapshots = self.aggregated(selection, values)?;
        // A condition on both the time and something else picks the snapshots in which a row passes it.
        if !dated.is_empty() {
            let is_picked = format!("max(CASE WHEN {} THEN 1 END) OVER (PARTITION BY {period})", dated.join(" AND "));
            snapshots = format!("SELECT *, {is_picked} AS picked\nFROM {} AS snapshots", nested(&snapshots));
            snapshots = format!("SELECT *\nFROM {} AS snapshots\nWHERE picked = 1", nested(&snapshots));
        }
        for added in [splits, verdicts, ranks.into()].into_iter().filter(|added| !added.is_empty()) {
            snapshots = format!("SELECT *, {}\nFROM {} AS snapshots", added.join(", "), nested(&snapshots));
        }

        let mut columns: Vec<String> = (0..shown).map(key_name).collect();
        for position in values {
            let name = value_name(*position);
            let aggregate = &self.aggregates[*position];
            let number = format!("CAST({name} AS DOUBLE PRECISION)");
            let value = match stock.treatment {
                Treatment::First => format!("max({name}) FILTER (WHERE from_first = 1)"),
                Treatment::Last => format!("max({name}) FILTER (WHERE from_last = 1)"),
                // A snapshot in which the group has no rows counts as 0.
                Treatment::Average if aggregate.is_count() || aggregate.calls("sum(") => {
                    format!("sum({number}) / max(from_first + from_last - 1)")
                }
                Treatment::Average => format!("avg({number})"),
            };
            let value = if aggregate.is_count() { format!("coalesce({value}, 0)") } else { value };
            columns.push(format!("{value} AS {name}"));
        }
        Ok(select(&columns, &format!("{} AS ranked", nested(&snapshots)), &passes, shown))
    }
}
