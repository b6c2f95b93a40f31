//! Saved queries.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query as Params, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::failure::{ErrorBody, read_body};
use super::results::{ResultOptions, respond};
use super::statements::flag;
use super::{App, HttpError, Reply, Shared, blocking, link, paginate};
use crate::serving::PerspectiveEdit;
use crate::snapshot::serving::Perspective;

#[derive(Deserialize, IntoParams)]
pub struct ListOptions {
    is_public: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
pub struct Refresh {
    /// Brings a stale result up to date first, even without `auto_refresh`.
    refresh: Option<String>,
}

/// List the perspectives
#[utoipa::path(
    get,
    path = "/api/v1/perspectives",
    params(ListOptions),
    responses((status = 200, body = Object))
)]
pub async fn list(State(app): Shared, Params(listing): Params<ListOptions>) -> Reply {
    blocking(app, move |app| {
        let mut all = app.service.perspectives()?;
        let is_public = flag("is_public", &listing.is_public)?;
        all.retain(|saved| is_public.is_none_or(|is_public| saved.is_public == is_public));
        let (page, pagination) = paginate(all, listing.limit, listing.offset);
        let items = page
            .into_iter()
            .map(|saved| view(app, saved))
            .collect::<Reply<Vec<_>>>()?;
        Ok(Json(json!({"items": items, "pagination": pagination})))
    })
    .await
}

/// Save a statement's query
#[utoipa::path(
    post,
    path = "/api/v1/perspectives",
    request_body = PerspectiveEdit,
    responses(
        (status = 201, body = Object),
        (status = 400, body = ErrorBody),
        (status = 409, body = ErrorBody)
    )
)]
pub async fn create(State(app): Shared, body: Bytes) -> Reply<(StatusCode, Json<Value>)> {
    blocking(app, move |app| {
        Ok((
            StatusCode::CREATED,
            Json(view(
                app,
                app.service.save_perspective(None, read_body(&body)?)?,
            )?),
        ))
    })
    .await
}

/// Describe a perspective; HEAD tells whether its slug is taken
#[utoipa::path(
    get,
    path = "/api/v1/perspectives/{slug}",
    params(Refresh),
    responses((status = 200, body = Object), (status = 404, body = ErrorBody))
)]
pub async fn show(
    State(app): Shared,
    Path(slug): Path<String>,
    Params(asked): Params<Refresh>,
) -> Reply {
    blocking(app, move |app| {
        view(app, refreshed(app, &slug, &asked, |_| false)?).map(Json)
    })
    .await
}

/// Change a perspective
#[utoipa::path(
    put,
    path = "/api/v1/perspectives/{slug}",
    request_body = PerspectiveEdit,
    responses(
        (status = 201, body = Object),
        (status = 400, body = ErrorBody),
        (status = 404, body = ErrorBody)
    )
)]
pub async fn change(
    State(app): Shared,
    Path(slug): Path<String>,
    body: Bytes,
) -> Reply<(StatusCode, Json<Value>)> {
    blocking(app, move |app| {
        Ok((
            StatusCode::CREATED,
            Json(view(
                app,
                app.service
                    .save_perspective(Some(&slug), read_body(&body)?)?,
            )?),
        ))
    })
    .await
}

/// Remove a perspective
#[utoipa::path(
    delete,
    path = "/api/v1/perspectives/{slug}",
    responses((status = 204), (status = 404, body = ErrorBody))
)]
pub async fn remove(State(app): Shared, Path(slug): Path<String>) -> Reply<StatusCode> {
    blocking(app, move |app| {
        app.service.remove_perspective(&slug)?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

/// Fetch a perspective's result, as that of a statement
#[utoipa::path(
    get,
    path = "/api/v1/perspectives/{slug}/result",
    params(Refresh, ResultOptions),
    responses(
        (status = 200),
        (status = 307),
        (status = 400, body = ErrorBody),
        (status = 404, body = ErrorBody)
    )
)]
pub async fn result(
    State(app): Shared,
    Path(slug): Path<String>,
    Params(asked): Params<Refresh>,
    Params(wanted): Params<ResultOptions>,
    headers: HeaderMap,
) -> Reply<Response> {
    let latest = move |app: &App| {
        Ok(app
            .service
            .details_of(refreshed(app, &slug, &asked, |saved| saved.auto_refresh)?.statement)?)
    };
    respond(app.clone(), blocking(app, latest).await?, wanted, &headers).await
}

fn refreshed(
    app: &App,
    slug: &str,
    asked: &Refresh,
    unasked: fn(&Perspective) -> bool,
) -> Reply<Perspective> {
    let saved = app.service.perspective(slug)?;
    let is_wanted = flag("refresh", &asked.refresh)? == Some(true) || unasked(&saved);
    if is_wanted {
        app.service
            .refresh_perspective(saved)
            .map_err(HttpError::for_query)
    } else {
        Ok(saved)
    }
}

fn view(app: &App, saved: Perspective) -> Reply<Value> {
    let question = app.service.details_of(saved.statement.clone())?.question;
    let path = format!("perspectives/{}", saved.slug);
    Ok(json!({
        "id": saved.id,
        "perspective_id": saved.id,
        "slug": saved.slug,
        "name": saved.name,
        "description": saved.description,
        "tags": saved.tags,
        "terms": saved.terms,
        "auto_refresh": saved.auto_refresh,
        "is_public": saved.is_public,
        "is_stale": app.service.is_stale(&saved),
        "request_id": saved.statement.id,
        "created_at": saved.created_at,
        "updated_at": saved.updated_at,
        "refreshed_at": saved.statement.course.ended_at,
        "sql_query": question.sql,
        "params": question.parameters,
        "depends_on": question.depends_on,
        "query_type": question.kind(),
        "rest_query": question.rest_query(),
        "semantic_query": question.semantic_sql(),
        "_links": {
            "self": link(&path),
            "result": link(format!("{path}/result")),
            "refresh_statement": link(format!("{path}?refresh=true")),
            "statement_detail": link(format!("query/statement/{}", saved.statement.id)),
        },
    }))
}
