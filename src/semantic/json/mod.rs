//! A query in JSON.

pub mod filter;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use self::filter::{Values, require_time};
use super::calendar::Calendar;
use super::expression::{Sql, conjuncts};
use super::grouping::{Grouping, key_name, select};
use super::layer::{DIMENSION, MEASURE, Member, Role, SEGMENT, named};
use super::over_time::json_axis::NamedTimes;
use super::over_time::rolling::{Axis, Buckets, Range, Span, TIME};
use super::{Compiled, Grain, Layer, Period};
use crate::error::{Error, Result};
use crate::model::Type;
use crate::sql::quote_name;
use crate::time::Timestamp;

const DEFAULT_LIMIT: u64 = 10_000;
const MAX_LIMIT: u64 = 50_000;
const MAX_MEMBERS: usize = 500;
const MAX_FILTER_DEPTH: usize = 20;

/// Members are written `model.member`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Query {
    /// Brings its measure, its segments and its time dimension.
    pub metric: Option<String>,
    pub measures: Vec<String>,
    pub dimensions: Vec<String>,
    pub time_dimensions: Vec<TimeDimension>,
    pub filters: Vec<Filter>,
    pub segments: Vec<String>,
    /// `{"member": "asc"}` or `[["member", "desc"]]`.
    pub order: Value,
    pub limit: Option<u64>,
    pub offset: Option<u32>,
    pub timezone: Option<String>,
    /// Passes over the cache.
    pub renew_query: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TimeDimension {
    /// Beside a metric it may be left out.
    pub dimension: String,
    pub granularity: Option<String>,
    /// The first and the last date, or words such as "last month".
    pub date_range: Value,
}

/// Either `member` and `operator`, or one of `and` and `or`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    #[serde(alias = "dimension")]
    member: Option<String>,
    operator: Option<String>,
    values: Option<Vec<Value>>,
    #[schema(no_recursion)]
    and: Option<Vec<Filter>>,
    #[schema(no_recursion)]
    or: Option<Vec<Filter>>,
}

struct Output<'a> {
    member: Member<'a>,
    granularity: Option<String>,
    sql: String,
}

struct Compiler<'l, 'a> {
    grouping: Grouping<'l, 'a>,
    values: Values,
    outputs: Vec<Output<'a>>,
    /// The conditions on measures.
    having: Vec<Sql>,
    times: NamedTimes,
}

impl Query {
    /// Takes the body of a request too, which has the query under `query`.
    pub fn of_json(value: &Value) -> Result<Self> {
        let mut value = value.get("query").unwrap_or(value).clone();
        let fields = value.as_object_mut().ok_or_else(|| Error::invalid("a query is a JSON object"))?;
        fields.retain(|_, field| !field.is_null());
        serde_path_to_error::deserialize(value).map_err(|cause| Error::invalid(format!("not a valid query: {cause}")))
    }
}

impl Layer<'_> {
    pub fn compile(&self, query: &Query, now: Timestamp) -> Result<Compiled> {
        let query = &self.with_metric(query)?;
        let limit = query.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::invalid(format!("`limit` must be from 1 to {MAX_LIMIT}")));
        }
        if query.measures.len() + query.dimensions.len() + query.time_dimensions.len() > MAX_MEMBERS {
            return Err(Error::invalid(format!("a query can have at most {MAX_MEMBERS} members")));
        }
        let calendar = Calendar::new(query.timezone.as_deref(), now)?;
        let grouping = Grouping { calendar: calendar.clone(), ..Grouping::new(self) };
        let values = Values { parameters: Default::default(), calendar, dialect: self.semantics.dialect };
        let mut compiler =
            Compiler { grouping, values, outputs: Vec::new(), having: Vec::new(), times: NamedTimes::default() };
        compiler.add_members(query)?;
        if compiler.outputs.is_empty() {
            return Err(Error::invalid("the query has no measure and no dimension"));
        }
        for filter in &query.filters {
            compiler.add_filter(filter, 0)?;
        }
        let order = compiler.order(&query.order)?;

        let Compiler { mut grouping, values, outputs, having, times } = compiler;
        times.choose_axis(&mut grouping);
        let models: Vec<&str> = outputs.iter().map(|output| output.member.model).collect();
        let column = |output: &Output| {
            let Output { member: Member { model, name, .. }, granularity, sql } = output;
            let is_twin = |other: &Output| {
                other.granularity.is_none() && other.member.name == *name && other.member.model != *model
            };
            let name = match granularity {
                Some(granularity) => format!("{model}_{name}_{granularity}"),
                None if outputs.iter().any(is_twin) => format!("{model}_{name}"),
                None => (*name).to_owned(),
            };
            format!("{sql} AS {}", quote_name(&name))
        };
        let sql = select(&outputs.iter().map(column).collect::<Vec<_>>(), &grouping.table(&models)?, &having, 0);
        let offset = query.offset.filter(|offset| *offset > 0).map(|offset| format!(" OFFSET {offset}"));
        let sql = format!("{sql}\nORDER BY {order}\nLIMIT {limit}{}", offset.unwrap_or_default());
        Ok(Compiled { sql, parameters: values.parameters, is_relative: values.calendar.is_relative })
    }

    fn with_metric(&self, query: &Query) -> Result<Query> {
        let mut query = query.clone();
        let metrics = &self.semantics.metrics;
        let Some(name) = query.metric.take() else { return Ok(query) };
        let (_, metric) = named(metrics, &name).ok_or_else(|| {
            Error::not_found(format!("there is no metric `{name}`")).suggest(&name, metrics.keys()).about_member(&name)
        })?;
        query.measures.insert(0, metric.measure.clone());
        query.segments.extend(metric.segments.iter().cloned());
        let mut filters: Vec<&mut Filter> = query.filters.iter_mut().collect();
        let mut members: Vec<&mut String> = query.dimensions.iter_mut().collect();
        while let Some(Filter { member, and, or, .. }) = filters.pop() {
            members.extend(member);
            filters.extend([and, or].into_iter().flatten().flatten());
        }
        for member in members {
            for meant in metric.dimensions.get(member) {
                member.clone_from(meant);
            }
        }
        if let Some(time) = &metric.time {
            query.time_dimensions.resize_with(query.time_dimensions.len().max(1), Default::default);
            for own in query.time_dimensions.iter_mut().filter(|given| given.dimension.is_empty()) {
                own.dimension.clone_from(time);
                own.granularity.get_or_insert(metric.granularity.unwrap_or(Grain::Day).name().to_owned());
            }
        }
        Ok(query)
    }
}

impl<'a> Compiler<'_, 'a> {
    fn member(&self, written: &str, roles: &[&str]) -> Result<Member<'a>> {
        self.grouping.layer.member(written, roles, &self.grouping.layer.model_names())
    }

    fn add_members(&mut self, query: &Query) -> Result<()> {
        for time in &query.time_dimensions {
            self.add_time(time).map_err(|error| error.about_member(&time.dimension))?;
        }
        for written in &query.dimensions {
            let member = self.member(written, DIMENSION)?;
            let is_instant = self.grouping.layer.type_of(member).is_timestamp();
            let key = if is_instant && query.timezone.is_some() {
                self.local(member)?
            } else {
                Sql::column(member.model, member.name)
            };
            let key = self.grouping.add_key(key);
            self.add_output(Output { member, granularity: None, sql: key_name(key) });
            if self.grouping.layer.type_of(member) == Type::Date {
                self.times.add_date(self.local(member)?, key);
            }
        }
        for written in &query.measures {
            let member = self.member(written, MEASURE)?;
            let sql = self.grouping.measure(member).map_err(|error| error.about_member(written))?;
            self.add_output(Output { member, granularity: None, sql });
        }
        // A segment's bare name is looked for in the models of the query first.
        let mut models: Vec<&str> = self.outputs.iter().map(|output| output.member.model).collect();
        models.dedup();
        for written in &query.segments {
            let member =
                self.grouping.layer.member(written, SEGMENT, &models).or_else(|_| self.member(written, SEGMENT))?;
            if let Role::Segment(segment) = member.role {
                let layer = self.grouping.layer;
                for test in conjuncts(&layer.read(member.model, &segment.expression)?) {
                    self.grouping.conditions.push(layer.row(test)?.map(|sql| format!("({sql})")));
                }
            }
        }
        Ok(())
    }

    fn add_output(&mut self, new: Output<'a>) {
        let is_same = |known: &Output| {
            (known.member.to_string(), &known.granularity, &known.sql)
                == (new.member.to_string(), &new.granularity, &new.sql)
        };
        if !self.outputs.iter().any(is_same) {
            self.outputs.push(new);
        }
    }

    fn local(&self, member: Member) -> Result<Sql> {
        Ok(self.grouping.local(member.model, self.grouping.layer.column(member.model, member.name)?))
    }

    fn add_time(&mut self, given: &TimeDimension) -> Result<()> {
        let member = self.member(&given.dimension, DIMENSION)?;
        let of = self.grouping.layer.type_of(member);
        let time = self.local(member)?;
        require_time(&of)?;
        let mut axis = Axis { time: time.clone(), buckets: None, range: None };
        if let Some(name) = &given.granularity {
            let own =
                if let Role::Dimension(_, Some(said)) = member.role { named(&said.granularities, name) } else { None };
            let period: Period =
                own.map_or_else(|| name.parse::<Grain>().map(Period::from), |(_, period)| Ok(*period))?;
            let key_of_time = period.bucket(TIME, self.grouping.layer.dialect);
            let key = self.grouping.add_key(time.map(|time| key_of_time.replace(TIME, time)));
            self.add_output(Output { member, granularity: Some(name.to_lowercase()), sql: key_name(key) });
            axis.buckets = Some(Buckets::of_key(key, &time, period, key_of_time));
        }
        if !given.date_range.is_null() {
            let ends = given.date_range.as_array().map_or(std::slice::from_ref(&given.date_range), Vec::as_slice);
            let (start, end) = self.values.range(ends)?;
            let rows_within = self.values.within(&Sql::column(member.model, member.name), &of, (start, end))?;
            let [start, end] = [start, end].map(|edge| Some(self.values.timestamp(edge)));
            axis.range = Some(Range {
                spans: vec![Span { start, end }],
                bucket_tests: Vec::new(),
                rows_within,
                is_complete: true,
            });
        }
        self.times.add(axis);
        Ok(())
    }

    fn add_filter(&mut self, filter: &Filter, depth: usize) -> Result<()> {
        if let Filter { and: Some(all), or: None, member: None, .. } = filter
            && depth < MAX_FILTER_DEPTH
        {
            return all.iter().try_for_each(|each| self.add_filter(each, depth + 1));
        }
        let (condition, is_on_measures) = self.filter(filter, depth)?;
        if is_on_measures { &mut self.having } else { &mut self.grouping.conditions }.push(condition);
        Ok(())
    }

    /// With whether it is about measures, and so about groups.
    fn filter(&mut self, filter: &Filter, depth: usize) -> Result<(Sql, bool)> {
        let (parts, joint) = match filter {
            _ if depth >= MAX_FILTER_DEPTH => {
                return Err(Error::invalid(format!("filters are nested more than {MAX_FILTER_DEPTH} deep")));
            }
            Filter { member: Some(written), operator: Some(operator), values, and: None, or: None } => {
                let (member, subject) = self.subject(written)?;
                let of = self.grouping.layer.type_of(member);
                let values = values.as_deref().unwrap_or_default();
                let condition = self.values.condition(&subject, &of, operator, values);
                return Ok((
                    condition.map_err(|error| error.about_member(written))?,
                    matches!(member.role, Role::Measure(_)),
                ));
            }
            Filter { member: None, and: Some(parts), or: None, .. } if !parts.is_empty() => (parts, "AND"),
            Filter { member: None, and: None, or: Some(parts), .. } if !parts.is_empty() => (parts, "OR"),
            _ => {
                let error =
                    Error::invalid("a filter has `member` and `operator`, or a list of filters under `and` or `or`");
                return Err(filter.member.iter().fold(error, |error, member| error.about_member(member)));
            }
        };
        let parts = parts.iter().map(|part| self.filter(part, depth + 1)).collect::<Result<Vec<_>>>()?;
        let (parts, on_measures): (Vec<Sql>, Vec<bool>) = parts.into_iter().unzip();
        if on_measures.contains(&!on_measures[0]) {
            return Err(Error::invalid("an `or` cannot mix filters on measures with filters on dimensions"));
        }
        Ok((Sql::joined(&parts, joint), on_measures[0]))
    }

    /// Where a column and a measure share a name, the measure is meant if the query shows it.
    fn subject(&mut self, written: &str) -> Result<(Member<'a>, Sql)> {
        let is_shown = |member: &Member| {
            self.outputs.iter().any(|output| {
                matches!(output.member.role, Role::Measure(_)) && output.member.to_string() == member.to_string()
            })
        };
        let shown = self.member(written, MEASURE).ok().filter(is_shown);
        let member = shown.map_or_else(|| self.member(written, &["dimension", "measure"]), Ok)?;
        let Role::Measure(_) = member.role else { return Ok((member, Sql::column(member.model, member.name))) };
        let sql = self.grouping.measure(member).map_err(|error| error.about_member(written))?;
        Ok((member, Sql::default().map(|_| sql.clone())))
    }

    /// By default by time, or else by the first measure, greatest first. The keys settle ties, so that pages are stable.
    fn order(&mut self, given: &Value) -> Result<String> {
        let malformed = || Error::invalid("`order` is {\"member\": \"asc\"} or [[\"member\", \"desc\"]]");
        let pairs: Vec<(String, String)> = match given {
            Value::Null => Vec::new(),
            Value::Object(fields) => {
                fields.iter().map(|(name, way)| (name.clone(), way.as_str().unwrap_or_default().to_owned())).collect()
            }
            other => Deserialize::deserialize(other).map_err(|_| malformed())?,
        };
        let mut order: Vec<(String, &str)> = Vec::new();
        for (written, way) in &pairs {
            let way = ["ASC", "DESC"].into_iter().find(|known| known.eq_ignore_ascii_case(way));
            let (member, subject) = self.subject(written)?;
            let sql = match self.outputs.iter().find(|output| output.member.to_string() == member.to_string()) {
                _ if matches!(member.role, Role::Measure(_)) => subject.text,
                Some(output) => output.sql.clone(),
                None => return Err(Error::invalid("to order by it, add it to `dimensions`").about_member(written)),
            };
            order.push((sql, way.ok_or_else(|| malformed().about_member(written))?));
        }
        let by_time = self.outputs.iter().find(|output| output.granularity.is_some()).map(|time| (time, "ASC"));
        let by_measure = self.outputs.iter().find(|output| matches!(output.member.role, Role::Measure(_)));
        let default = by_time.or(by_measure.map(|measure| (measure, "DESC"))).filter(|_| order.is_empty());
        order.extend(default.map(|(output, way)| (output.sql.clone(), way)));
        let ties = (0..self.grouping.keys.len()).map(key_name).filter(|key| order.iter().all(|(sql, _)| sql != key));
        let all = order.iter().cloned().chain(ties.map(|key| (key, "ASC")));
        Ok(all.map(|(sql, way)| format!("{sql} {way} NULLS LAST")).collect::<Vec<_>>().join(", "))
    }
}
