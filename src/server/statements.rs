//! Submitting, polling and cancelling.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query as Params, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::failure::{ErrorBody, read_body};
use super::{App, HttpError, Reply, Shared, blocking, link};
use crate::error::Error;
use crate::model::Column;
use crate::semantic::Query;
use crate::serving::{StatementDetails, Submission};
use crate::snapshot::serving::{QueryRequest, Status, Strategy};
use crate::sql::Parameters;
use crate::time::Timestamp;

const MAX_TTL_MINUTES: u32 = 43_200;
const MAX_META_BYTES: usize = 4096;

type Accepted = Reply<(StatusCode, Json<StatementView>)>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    /// For a semantic query in JSON.
    #[schema(value_type = Option<Query>)]
    query: Option<Value>,
    /// For the two kinds of SQL.
    sql: Option<String>,
    /// For plain SQL: an object for `$name` and `:name`, or a list for `$1`.
    #[serde(default)]
    params: Value,
    /// How old a cached result may be, and how long this one may be served.
    #[serde(alias = "ttl")]
    ttl_minutes: Option<u32>,
    /// Kept with the request.
    #[serde(default)]
    meta: Value,
}

#[derive(Deserialize, IntoParams)]
pub struct SubmitOptions {
    /// Runs the query even if it failed on the same data in the last five minutes.
    retry_on_recent_failure: Option<String>,
    /// Must be the one that is served.
    gateway: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct StatementView {
    id: String,
    status: Status,
    strategy: Strategy,
    fingerprint: String,
    sql: String,
    #[schema(value_type = Object)]
    params: Parameters,
    query_type: &'static str,
    depends_on: Vec<String>,
    submitted_at: String,
    started_at: Option<String>,
    completed_at: Option<String>,
    queue_wait_ms: Option<i64>,
    execution_duration_ms: Option<i64>,
    row_count: Option<u64>,
    size_bytes: Option<u64>,
    columns: Option<Vec<Value>>,
    error: Option<String>,
    /// The same as `error`.
    error_message: Option<String>,
    meta: Value,
    rest_query: Option<Value>,
    semantic_query: Option<String>,
    /// With `await_primary`.
    primary: Option<Value>,
    /// With `from_cache`.
    cache: Option<Value>,
    _links: Value,
}

/// Submit a semantic query in JSON
#[utoipa::path(
    post,
    path = "/api/v1/query/semantic/rest",
    params(SubmitOptions),
    request_body = Request,
    responses(
        (status = 202, body = StatementView),
        (status = 400, body = ErrorBody),
        (status = 503, body = ErrorBody)
    )
)]
pub async fn submit_semantic(
    State(app): Shared,
    Params(options): Params<SubmitOptions>,
    body: Bytes,
) -> Accepted {
    blocking(app, move |app| {
        submit(app, &options, &body, |request| match request {
            Request {
                query: Some(query),
                sql: None,
                params: Value::Null,
                ..
            } => Ok(QueryRequest::Semantic(query.take())),
            _ => Err("the body needs `query`, and takes no `sql` or `params`"),
        })
    })
    .await
}

/// Submit a query in SQL with MEASURE()
#[utoipa::path(
    post,
    path = "/api/v1/query/semantic/sql",
    params(SubmitOptions),
    request_body = Request,
    responses(
        (status = 202, body = StatementView),
        (status = 400, body = ErrorBody),
        (status = 503, body = ErrorBody)
    )
)]
pub async fn submit_semantic_sql(
    State(app): Shared,
    Params(options): Params<SubmitOptions>,
    body: Bytes,
) -> Accepted {
    blocking(app, move |app| {
        submit(app, &options, &body, |request| match request {
            Request {
                sql: Some(sql),
                query: None,
                params: Value::Null,
                ..
            } => Ok(QueryRequest::SemanticSql(std::mem::take(sql))),
            _ => Err("the body needs `sql`, and takes no `query` or `params`"),
        })
    })
    .await
}

/// Submit a query in plain SQL
#[utoipa::path(
    post,
    path = "/api/v1/query/statement",
    params(SubmitOptions),
    request_body = Request,
    responses(
        (status = 202, body = StatementView),
        (status = 400, body = ErrorBody),
        (status = 503, body = ErrorBody)
    )
)]
pub async fn submit_sql(
    State(app): Shared,
    Params(options): Params<SubmitOptions>,
    body: Bytes,
) -> Accepted {
    blocking(app, move |app| {
        submit(app, &options, &body, |request| {
            let parameters = match request.params.take() {
                Value::Null => Parameters::new(),
                Value::Object(named) => named,
                Value::Array(listed) => (1..)
                    .map(|position: usize| position.to_string())
                    .zip(listed)
                    .collect(),
                _ => return Err("`params` is an object or a list"),
            };
            let sql = request.sql.take().filter(|_| request.query.is_none());
            sql.map(|sql| QueryRequest::Sql { sql, parameters })
                .ok_or("the body needs `sql`, and takes no `query`")
        })
    })
    .await
}

/// See how a statement stands
#[utoipa::path(
    get,
    path = "/api/v1/query/statement/{id}",
    responses((status = 200, body = StatementView), (status = 404, body = ErrorBody))
)]
pub async fn poll(State(app): Shared, Path(id): Path<String>) -> Reply<Json<StatementView>> {
    blocking(app, move |app| Ok(Json(app.service.details(&id)?.into()))).await
}

/// Cancel a statement, and its work unless others wait for that too
#[utoipa::path(
    delete,
    path = "/api/v1/query/statement/{id}",
    responses(
        (status = 200, body = StatementView),
        (status = 404, body = ErrorBody),
        (status = 409, body = ErrorBody)
    )
)]
pub async fn cancel(State(app): Shared, Path(id): Path<String>) -> Reply<Json<StatementView>> {
    blocking(app, move |app| Ok(Json(app.service.cancel(&id)?.into()))).await
}

fn submit(
    app: &App,
    options: &SubmitOptions,
    body: &[u8],
    ask: fn(&mut Request) -> Result<QueryRequest, &'static str>,
) -> Accepted {
    let mut request: Request = read_body(body)?;
    let mut ask = ask(&mut request).map_err(Error::invalid)?;
    let served = app.service.config.gateway.as_deref().unwrap_or_default();
    if let Some(other) = options
        .gateway
        .as_ref()
        .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case(served))
    {
        return Err(Error::invalid(format!("the gateway `{other}` is not served here")).into());
    }
    if request
        .ttl_minutes
        .is_some_and(|ttl| !(1..=MAX_TTL_MINUTES).contains(&ttl))
    {
        return Err(
            Error::invalid(format!("`ttl_minutes` must be from 1 to {MAX_TTL_MINUTES}")).into(),
        );
    }
    if request.meta.to_string().len() > MAX_META_BYTES {
        return Err(Error::invalid(format!("`meta` is larger than {MAX_META_BYTES} bytes")).into());
    }
    // It is no part of what is asked, or a perspective would never be served from the cache.
    let renew = match &mut ask {
        QueryRequest::Semantic(Value::Object(query))
            if query.get("renewQuery").is_some_and(Value::is_boolean) =>
        {
            query.shift_remove("renewQuery")
        }
        _ => None,
    };
    let submission = Submission {
        renew: renew == Some(Value::Bool(true)),
        retry_on_recent_failure: flag("retry_on_recent_failure", &options.retry_on_recent_failure)?
            .unwrap_or_default(),
        ttl_minutes: request.ttl_minutes,
        meta: request.meta,
    };
    Ok((
        StatusCode::ACCEPTED,
        Json(
            app.service
                .submit(&ask, submission)
                .map_err(HttpError::for_query)?
                .into(),
        ),
    ))
}

/// A query parameter as a boolean, in any letter case, since Python's clients send `True`.
pub fn flag(name: &str, text: &Option<String>) -> Reply<Option<bool>> {
    match text.as_deref().map(str::to_lowercase).as_deref() {
        None => Ok(None),
        Some("true" | "1" | "yes") => Ok(Some(true)),
        Some("false" | "0" | "no") => Ok(Some(false)),
        Some(_) => Err(Error::invalid(format!("`{name}` is true or false")).into()),
    }
}

pub fn typed(column: &Column) -> Value {
    json!({"name": column.name, "type": column.of.to_string()})
}

impl From<StatementDetails> for StatementView {
    fn from(
        StatementDetails {
            statement,
            question,
            answer,
        }: StatementDetails,
    ) -> Self {
        let course = statement.course;
        let at = statement.submitted_at;
        let path = format!("query/statement/{}", statement.id);
        let cached_at = course
            .ended_at
            .filter(|_| statement.strategy == Strategy::FromCache);
        let (started, ended) =
            cached_at.map_or((course.started_at, course.ended_at), |_| (None, Some(at)));
        let millis = |from: Option<Timestamp>, to: Option<Timestamp>| {
            Some(from?.duration_until(to?).as_millis().max(0) as i64)
        };
        let mut links = json!({"self": link(&path), "result": link(format!("{path}/result"))});
        if let Some(id) = &statement.primary {
            links["primary"] = link(format!("query/statement/{id}"));
        }
        Self {
            id: statement.id,
            status: statement.status,
            strategy: statement.strategy,
            fingerprint: question.fingerprint.to_string(),
            sql: question.sql.clone(),
            params: question.parameters.clone(),
            query_type: question.kind(),
            depends_on: question
                .depends_on
                .iter()
                .map(ToString::to_string)
                .collect(),
            submitted_at: at.to_string(),
            started_at: started.map(|at| at.to_string()),
            completed_at: ended.map(|at| at.to_string()),
            queue_wait_ms: millis(Some(at), started),
            execution_duration_ms: millis(started, ended),
            row_count: answer.as_ref().map(|answer| answer.rows),
            size_bytes: answer.as_ref().map(|answer| answer.bytes),
            columns: answer.map(|answer| answer.columns.iter().map(typed).collect()),
            error_message: course.error.clone(),
            error: course.error,
            meta: statement.meta,
            rest_query: question.rest_query().cloned(),
            semantic_query: question.semantic_sql().cloned(),
            primary: statement.primary.map(|id| json!({"request_id": id})),
            cache: cached_at.map(|cached| {
                json!({
                    "cached_at": cached,
                    "age_seconds": cached.duration_until(at).as_secs().max(0),
                })
            }),
            _links: links,
        }
    }
}
