//! A semantic query in JSON, such as `{"measures": ["orders.total"], "dimensions":
//! ["customers.region"]}`.

mod compiler;
pub mod filter;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use self::compiler::JsonCompiler;
use super::calendar::Calendar;
use super::layer::find_by_name;
use super::{Compiled, Grain, Layer, Metric};
use crate::error::{Error, Result};
use crate::time::Timestamp;

const DEFAULT_LIMIT: u64 = 10_000;
const MAX_LIMIT: u64 = 50_000;
const MAX_MEMBERS: usize = 500;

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

impl Query {
    /// Takes the body of a request too, which has the query under `query`.
    pub fn from_json(value: &Value) -> Result<Self> {
        let mut value = value.get("query").unwrap_or(value).clone();
        let fields = value
            .as_object_mut()
            .ok_or_else(|| Error::invalid("a query is a JSON object"))?;
        fields.retain(|_, field| !field.is_null());
        serde_path_to_error::deserialize(value)
            .map_err(|cause| Error::invalid(format!("not a valid query: {cause}")))
    }

    fn add_metric(&mut self, metric: &Metric) {
        self.measures.insert(0, metric.measure.clone());
        self.segments.extend(metric.segments.iter().cloned());

        // Dimensions and filters may use the metric's own names for members.
        let mut filters: Vec<&mut Filter> = self.filters.iter_mut().collect();
        let mut names: Vec<&mut String> = self.dimensions.iter_mut().collect();
        while let Some(Filter {
            member, and, or, ..
        }) = filters.pop()
        {
            names.extend(member);
            filters.extend([and, or].into_iter().flatten().flatten());
        }
        for name in names {
            if let Some(member) = metric.dimensions.get(name) {
                name.clone_from(member);
            }
        }

        let Some(time) = &metric.time else { return };
        if self.time_dimensions.is_empty() {
            self.time_dimensions.push(TimeDimension::default());
        }
        for unnamed in self
            .time_dimensions
            .iter_mut()
            .filter(|entry| entry.dimension.is_empty())
        {
            unnamed.dimension.clone_from(time);
            unnamed
                .granularity
                .get_or_insert(metric.granularity.unwrap_or(Grain::Day).name().to_owned());
        }
    }
}

impl Layer<'_> {
    pub fn compile(&self, query: &Query, now: Timestamp) -> Result<Compiled> {
        let query = &self.with_metric(query)?;
        let limit = query.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::invalid(format!(
                "`limit` must be from 1 to {MAX_LIMIT}"
            )));
        }
        if query.measures.len() + query.dimensions.len() + query.time_dimensions.len() > MAX_MEMBERS
        {
            return Err(Error::invalid(format!(
                "a query can have at most {MAX_MEMBERS} members"
            )));
        }
        let calendar = Calendar::new(query.timezone.as_deref(), now)?;
        let mut compiled = JsonCompiler::new(self, calendar).compile(query)?;
        compiled.sql += &format!("\nLIMIT {limit}");
        if let Some(offset @ 1..) = query.offset {
            compiled.sql += &format!(" OFFSET {offset}");
        }
        Ok(compiled)
    }

    /// The query with its metric, if it names one, written out as members.
    fn with_metric(&self, query: &Query) -> Result<Query> {
        let mut query = query.clone();
        let metrics = &self.semantics.metrics;
        let Some(name) = query.metric.take() else {
            return Ok(query);
        };
        let (_, metric) = find_by_name(metrics, &name).ok_or_else(|| {
            Error::not_found(format!("there is no metric `{name}`"))
                .suggest(&name, metrics.keys())
                .about_member(&name)
        })?;
        query.add_metric(metric);
        Ok(query)
    }
}
