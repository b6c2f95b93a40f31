//! For whatever watches the server.

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, HeaderName};
use serde_json::{Value, json};

use super::failure::ErrorBody;
use super::{Reply, Shared, blocking};
use crate::notify::metrics::{Queries, render};

/// Whether the server answers
#[utoipa::path(get, path = "/livez", responses((status = 200, body = Object)))]
pub async fn live() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

/// Whether the environment can be read
#[utoipa::path(
    get,
    path = "/readyz",
    responses((status = 200, body = Object), (status = 503, body = ErrorBody))
)]
pub async fn ready(State(app): Shared) -> Reply {
    blocking(app, |app| {
        Ok(app
            .service
            .served()
            .map(|_| Json(json!({"status": "ok"})))?)
    })
    .await
}

/// Metrics in Prometheus's text format
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain")))]
pub async fn metrics(State(app): Shared) -> Reply<([(HeaderName, &'static str); 1], String)> {
    blocking(app, |app| {
        let service = &app.service;
        let (reader, _) = app.service.state()?;
        let queries = Queries {
            environment: &service.env,
            counts: service.counts(),
        };
        let text = render(&service.config.audience.project, &reader, Some(queries))?;
        Ok((
            [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
            text,
        ))
    })
    .await
}
