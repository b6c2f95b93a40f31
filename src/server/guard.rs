//! Who is let in.
//!
//! On loopback the danger is a web page in the user's browser: by its own name made to resolve to
//! 127.0.0.1, which shows in Host, or by a request across sites, which shows in Origin.

use std::net::IpAddr;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{App, HttpError, MAX_BODY_BYTES, Reply, Shared, page};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn admit(State(app): Shared, request: Request, next: Next) -> Response {
    let mut response = match read(&app, request).await {
        Ok(request) => in_json(next.run(request).await).await,
        Err(failure) => failure.into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn read(app: &App, request: Request) -> Reply<Request> {
    check(app, &request)?;
    let (head, body) = request.into_parts();
    let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
    let body =
        body.map_err(|_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive"))?;
    let body = body.map_err(|_| {
        HttpError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is larger than 1 MiB",
        )
    })?;
    Ok(Request::from_parts(head, Body::from(body)))
}

fn check(app: &App, request: &Request) -> Reply<()> {
    let text = |name| {
        request
            .headers()
            .get(name)
            .map(|value: &HeaderValue| value.to_str().unwrap_or_default())
    };
    let host = text(header::HOST).unwrap_or_default();
    if app.is_loopback && !is_allowed_host(app, host) {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "the Host is neither loopback nor among `api.allowed_hosts`",
        ));
    }
    let is_same_site = |origin: &str| {
        origin
            .split_once("://")
            .is_some_and(|(_, site)| site.eq_ignore_ascii_case(host))
    };
    if !text(header::ORIGIN).is_none_or(is_same_site) {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "requests from another Origin are refused",
        ));
    }
    if let Some(token) = &app.access.token
        && needs_token(request.uri().path())
        && !text(header::AUTHORIZATION).is_some_and(|value| holds_token(value, token))
    {
        return Err(HttpError::new(
            StatusCode::UNAUTHORIZED,
            "send the token as `Authorization: Bearer ...`",
        ));
    }
    Ok(())
}

fn is_allowed_host(app: &App, host: &str) -> bool {
    if host.contains('@') {
        return false;
    }
    let Ok(authority) = host.parse::<Authority>() else {
        return false;
    };
    let name = authority.host().to_lowercase();
    name == "localhost"
        || name
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
        || app
            .access
            .allowed_hosts
            .iter()
            .any(|allowed| allowed.eq_ignore_ascii_case(&name))
}

fn needs_token(path: &str) -> bool {
    // A result's URL carries its own signature.
    let is_open = ["/livez", "/readyz"].contains(&path)
        || path.starts_with("/api/v1/results/")
        || page::is_file(path);
    !is_open
}

fn holds_token(authorization: &str, token: &str) -> bool {
    let Some((scheme, sent)) = authorization.split_once(' ') else {
        return false;
    };
    // Hashes are compared in constant time.
    scheme.eq_ignore_ascii_case("bearer")
        && blake3::hash(sent.trim().as_bytes()) == blake3::hash(token.as_bytes())
}

/// The router's own refusals are plain text, or empty.
async fn in_json(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error()
        || response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    let text = to_bytes(response.into_body(), MAX_BODY_BYTES)
        .await
        .unwrap_or_default();
    let text = if text.is_empty() {
        format!("{status}; /openapi.json lists the routes")
    } else {
        String::from_utf8_lossy(&text).into_owned()
    };
    HttpError::new(status, text).into_response()
}
