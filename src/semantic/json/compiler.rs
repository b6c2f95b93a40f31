//! Turns the members, the filters and the order of a JSON query into SQL.

use serde::Deserialize;
use serde_json::Value;

use super::filter::{ValueBinder, require_time};
use super::{Filter, Query, TimeDimension};
use crate::error::{Error, Result};
use crate::model::Type;
use crate::semantic::calendar::Calendar;
use crate::semantic::expression::{Sql, conjuncts};
use crate::semantic::grouping::{GroupedQuery, key_name, select};
use crate::semantic::layer::{
    DIMENSION, DIMENSION_OR_MEASURE, MEASURE, Member, MemberRole, SEGMENT, find_by_name,
};
use crate::semantic::over_time::axis::{AxisRange, Buckets, TIME, TimeAxis, TimeSpan};
use crate::semantic::over_time::json_axis::NamedTimes;
use crate::semantic::{Compiled, Grain, Layer, Period};
use crate::sql::quote_name;

const MAX_FILTER_DEPTH: usize = 20;

struct OutputColumn<'a> {
    member: Member<'a>,
    granularity: Option<String>,
    sql: String,
}

pub struct JsonCompiler<'l, 'a> {
    grouping: GroupedQuery<'l, 'a>,
    values: ValueBinder,
    outputs: Vec<OutputColumn<'a>>,
    /// The conditions on measures.
    having: Vec<Sql>,
    times: NamedTimes,
}

impl OutputColumn<'_> {
    /// The member's name, with that of its model where it would be unclear among `all`.
    fn name(&self, all: &[OutputColumn]) -> String {
        let Member { model, name, .. } = self.member;
        let is_namesake = |other: &OutputColumn| {
            other.granularity.is_none() && other.member.name == name && other.member.model != model
        };
        match &self.granularity {
            Some(granularity) => format!("{model}_{name}_{granularity}"),
            None if all.iter().any(is_namesake) => format!("{model}_{name}"),
            None => name.to_owned(),
        }
    }
}

impl<'l, 'a> JsonCompiler<'l, 'a> {
    pub fn new(layer: &'l Layer<'a>, calendar: Calendar) -> Self {
        let grouping = GroupedQuery {
            calendar: calendar.clone(),
            ..GroupedQuery::new(layer)
        };
        let values = ValueBinder {
            parameters: Default::default(),
            calendar,
            dialect: layer.semantics.dialect,
        };
        Self {
            grouping,
            values,
            outputs: Vec::new(),
            having: Vec::new(),
            times: NamedTimes::default(),
        }
    }

    /// All of the SQL but its LIMIT and OFFSET.
    pub fn compile(mut self, query: &Query) -> Result<Compiled> {
        self.add_members(query)?;
        if self.outputs.is_empty() {
            return Err(Error::invalid("the query has no measure and no dimension"));
        }
        for filter in &query.filters {
            self.add_filter(filter, 0)?;
        }
        let order = self.order(&query.order)?;

        let Self {
            mut grouping,
            values,
            outputs,
            having,
            times,
        } = self;
        times.choose_axis(&mut grouping);
        let models: Vec<&str> = outputs.iter().map(|output| output.member.model).collect();
        let column = |output: &OutputColumn| {
            format!("{} AS {}", output.sql, quote_name(&output.name(&outputs)))
        };
        let columns: Vec<String> = outputs.iter().map(column).collect();
        let sql = format!(
            "{}\nORDER BY {order}",
            select(&columns, &grouping.table(&models)?, &having, 0)
        );
        Ok(Compiled {
            sql,
            parameters: values.parameters,
            is_relative: values.calendar.is_relative,
        })
    }

    fn member(&self, written: &str, roles: &[&str]) -> Result<Member<'a>> {
        self.grouping
            .layer
            .member(written, roles, &self.grouping.layer.model_names())
    }

    fn add_members(&mut self, query: &Query) -> Result<()> {
        for time in &query.time_dimensions {
            self.add_time(time)
                .map_err(|error| error.about_member(&time.dimension))?;
        }
        for written in &query.dimensions {
            self.add_dimension(written, query.timezone.is_some())?;
        }
        for written in &query.measures {
            let member = self.member(written, MEASURE)?;
            let sql = self
                .grouping
                .measure(member)
                .map_err(|error| error.about_member(written))?;
            self.add_output(OutputColumn {
                member,
                granularity: None,
                sql,
            });
        }
        let mut models: Vec<&str> = self
            .outputs
            .iter()
            .map(|output| output.member.model)
            .collect();
        models.dedup();
        for written in &query.segments {
            self.add_segment(written, &models)?;
        }
        Ok(())
    }

    fn add_dimension(&mut self, written: &str, has_time_zone: bool) -> Result<()> {
        let member = self.member(written, DIMENSION)?;
        let of = self.grouping.layer.type_of(member);
        let key = if of.is_timestamp() && has_time_zone {
            self.local(member)?
        } else {
            Sql::column(member.model, member.name)
        };
        let key = self.grouping.add_key(key);
        self.add_output(OutputColumn {
            member,
            granularity: None,
            sql: key_name(key),
        });
        if of == Type::Date {
            self.times.add_date(self.local(member)?, key);
        }
        Ok(())
    }

    /// A bare name is looked for in `query_models` first.
    fn add_segment(&mut self, written: &str, query_models: &[&str]) -> Result<()> {
        let layer = self.grouping.layer;
        let member = layer
            .member(written, SEGMENT, query_models)
            .or_else(|_| self.member(written, SEGMENT))?;
        if let MemberRole::Segment(segment) = member.role {
            for test in conjuncts(&layer.parse_definition(member.model, &segment.expression)?) {
                self.grouping
                    .conditions
                    .push(layer.row_sql(test)?.map(|sql| format!("({sql})")));
            }
        }
        Ok(())
    }

    fn add_output(&mut self, new: OutputColumn<'a>) {
        let is_same = |known: &OutputColumn| {
            known.member.has_name_of(&new.member)
                && known.granularity == new.granularity
                && known.sql == new.sql
        };
        if !self.outputs.iter().any(is_same) {
            self.outputs.push(new);
        }
    }

    fn local(&self, member: Member) -> Result<Sql> {
        Ok(self.grouping.local(
            member.model,
            self.grouping.layer.column(member.model, member.name)?,
        ))
    }

    fn add_time(&mut self, requested: &TimeDimension) -> Result<()> {
        let member = self.member(&requested.dimension, DIMENSION)?;
        let of = self.grouping.layer.type_of(member);
        let time = self.local(member)?;
        require_time(&of)?;
        let mut axis = TimeAxis {
            time: time.clone(),
            buckets: None,
            range: None,
        };
        if let Some(name) = &requested.granularity {
            let period = granularity_period(member, name)?;
            let key_of_time = period.bucket(TIME, self.grouping.layer.dialect);
            let key = self
                .grouping
                .add_key(time.map(|time| key_of_time.replace(TIME, time)));
            self.add_output(OutputColumn {
                member,
                granularity: Some(name.to_lowercase()),
                sql: key_name(key),
            });
            axis.buckets = Some(Buckets::of_key(key, &time, period, key_of_time));
        }
        if !requested.date_range.is_null() {
            let ends = requested
                .date_range
                .as_array()
                .map_or(std::slice::from_ref(&requested.date_range), Vec::as_slice);
            let (start, end) = self.values.range(ends)?;
            let rows_within =
                self.values
                    .within(&Sql::column(member.model, member.name), &of, (start, end))?;
            let [start, end] = [start, end].map(|edge| Some(self.values.timestamp(edge)));
            axis.range = Some(AxisRange {
                spans: vec![TimeSpan { start, end }],
                bucket_tests: Vec::new(),
                rows_within,
                is_complete: true,
            });
        }
        self.times.add(axis);
        Ok(())
    }

    fn add_filter(&mut self, filter: &Filter, depth: usize) -> Result<()> {
        if let Filter {
            and: Some(all),
            or: None,
            member: None,
            ..
        } = filter
            && depth < MAX_FILTER_DEPTH
        {
            return all
                .iter()
                .try_for_each(|part| self.add_filter(part, depth + 1));
        }
        let (condition, is_on_measures) = self.filter(filter, depth)?;
        if is_on_measures {
            self.having.push(condition);
        } else {
            self.grouping.conditions.push(condition);
        }
        Ok(())
    }

    /// The filter's condition, and whether it is on measures, and so on groups instead of rows.
    fn filter(&mut self, filter: &Filter, depth: usize) -> Result<(Sql, bool)> {
        let (parts, connective) = match filter {
            _ if depth >= MAX_FILTER_DEPTH => {
                return Err(Error::invalid(format!(
                    "filters are nested more than {MAX_FILTER_DEPTH} deep"
                )));
            }
            Filter {
                member: Some(written),
                operator: Some(operator),
                values,
                and: None,
                or: None,
            } => {
                let (member, subject) = self.subject(written)?;
                let of = self.grouping.layer.type_of(member);
                let values = values.as_deref().unwrap_or_default();
                let condition = self.values.condition(&subject, &of, operator, values);
                return Ok((
                    condition.map_err(|error| error.about_member(written))?,
                    member.is_measure(),
                ));
            }
            Filter {
                member: None,
                and: Some(parts),
                or: None,
                ..
            } if !parts.is_empty() => (parts, "AND"),
            Filter {
                member: None,
                and: None,
                or: Some(parts),
                ..
            } if !parts.is_empty() => (parts, "OR"),
            _ => {
                let error = Error::invalid(
                    "a filter has `member` and `operator`, or a list of filters under `and` or \
                     `or`",
                );
                return Err(match &filter.member {
                    Some(member) => error.about_member(member),
                    None => error,
                });
            }
        };
        let parts = parts
            .iter()
            .map(|part| self.filter(part, depth + 1))
            .collect::<Result<Vec<_>>>()?;
        let (parts, on_measures): (Vec<Sql>, Vec<bool>) = parts.into_iter().unzip();
        if on_measures.contains(&true) && on_measures.contains(&false) {
            return Err(Error::invalid(
                "an `or` cannot mix filters on measures with filters on dimensions",
            ));
        }
        Ok((Sql::joined(&parts, connective), on_measures[0]))
    }

    /// The member that a filter or the order names, with SQL for its value. Where a column and a
    /// measure share a name, the measure is meant if the query shows it.
    fn subject(&mut self, written: &str) -> Result<(Member<'a>, Sql)> {
        let member = match self.member(written, MEASURE) {
            Ok(measure) if self.shows_measure(&measure) => measure,
            _ => self.member(written, DIMENSION_OR_MEASURE)?,
        };
        if !member.is_measure() {
            return Ok((member, Sql::column(member.model, member.name)));
        }
        let sql = self
            .grouping
            .measure(member)
            .map_err(|error| error.about_member(written))?;
        Ok((member, Sql::without_columns(&sql)))
    }

    fn shows_measure(&self, measure: &Member) -> bool {
        self.outputs
            .iter()
            .any(|output| output.member.is_measure() && output.member.has_name_of(measure))
    }

    /// The items of ORDER BY. The keys settle ties, so that pages are stable.
    fn order(&mut self, requested: &Value) -> Result<String> {
        let mut order: Vec<(String, &str)> = Vec::new();
        for (written, direction) in order_pairs(requested)? {
            let sql = self.sort_key(&written)?;
            let Some(direction) = ["ASC", "DESC"]
                .into_iter()
                .find(|known| known.eq_ignore_ascii_case(&direction))
            else {
                return Err(malformed_order().about_member(&written));
            };
            order.push((sql, direction));
        }
        if order.is_empty() {
            order.extend(self.default_order());
        }
        for key in (0..self.grouping.keys.len()).map(key_name) {
            if order.iter().all(|(sql, _)| *sql != key) {
                order.push((key, "ASC"));
            }
        }
        let items: Vec<String> = order
            .iter()
            .map(|(sql, direction)| format!("{sql} {direction} NULLS LAST"))
            .collect();
        Ok(items.join(", "))
    }

    fn sort_key(&mut self, written: &str) -> Result<String> {
        let (member, subject) = self.subject(written)?;
        if member.is_measure() {
            return Ok(subject.text);
        }
        match self
            .outputs
            .iter()
            .find(|output| output.member.has_name_of(&member))
        {
            Some(output) => Ok(output.sql.clone()),
            None => {
                Err(Error::invalid("to order by it, add it to `dimensions`").about_member(written))
            }
        }
    }

    /// By time, or else by the first measure, greatest first.
    fn default_order(&self) -> Option<(String, &'static str)> {
        if let Some(time) = self
            .outputs
            .iter()
            .find(|output| output.granularity.is_some())
        {
            return Some((time.sql.clone(), "ASC"));
        }
        let measure = self
            .outputs
            .iter()
            .find(|output| output.member.is_measure())?;
        Some((measure.sql.clone(), "DESC"))
    }
}

/// A granularity that the dimension defines wins over a standard one, such as `month`.
fn granularity_period(dimension: Member, name: &str) -> Result<Period> {
    if let MemberRole::Dimension(_, Some(settings)) = dimension.role
        && let Some((_, period)) = find_by_name(&settings.granularities, name)
    {
        return Ok(*period);
    }
    Ok(name.parse::<Grain>()?.into())
}

/// Each member of a query's `order` with its direction, as they are written.
fn order_pairs(order: &Value) -> Result<Vec<(String, String)>> {
    match order {
        Value::Null => Ok(Vec::new()),
        Value::Object(fields) => {
            let text = |direction: &Value| direction.as_str().unwrap_or_default().to_owned();
            Ok(fields
                .iter()
                .map(|(name, direction)| (name.clone(), text(direction)))
                .collect())
        }
        pairs => Deserialize::deserialize(pairs).map_err(|_| malformed_order()),
    }
}

fn malformed_order() -> Error {
    Error::invalid("`order` is {\"member\": \"asc\"} or [[\"member\", \"desc\"]]")
}
