//! A result as Parquet, behind a signed URL, or a page of it as text.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query as Params, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use super::failure::ErrorBody;
use super::statements::{flag, typed};
use super::{App, HttpError, Reply, Shared, blocking, link};
use crate::engine::{Page, PageFormat, ResultFile};
use crate::error::{Error, ErrorKind};
use crate::model::find_column;
use crate::serving::StatementDetails;
use crate::snapshot::serving::{QueryResult, Status};
use crate::storage::Address;
use crate::time::Timestamp;

const URL_SECONDS: i64 = 15 * 60;
const PARQUET: &str = "application/vnd.apache.parquet";
/// The first type of a format is the one that is sent.
const MEDIA_TYPES: [(&str, ResultFormat); 10] = [
    (PARQUET, ResultFormat::Parquet),
    ("application/json", ResultFormat::Json),
    ("text/csv", ResultFormat::Csv),
    ("application/yaml", ResultFormat::Yaml),
    ("application/x-yaml", ResultFormat::Yaml),
    ("text/yaml", ResultFormat::Yaml),
    ("application/parquet", ResultFormat::Parquet),
    ("application/x-parquet", ResultFormat::Parquet),
    ("application/octet-stream", ResultFormat::Parquet),
    ("*/*", ResultFormat::Parquet),
];

#[derive(Clone, Copy, PartialEq)]
enum ResultFormat {
    Parquet,
    Json,
    Csv,
    Yaml,
}

#[derive(Deserialize, IntoParams)]
pub struct ResultOptions {
    /// parquet, json, csv or yaml. It wins over `Accept`. Parquet is always the whole result.
    format: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
    /// Names, with commas between them.
    columns: Option<String>,
    /// Leaves text in CSV as it is, even if a spreadsheet would run it.
    raw: Option<String>,
}

#[derive(Deserialize, IntoParams)]
pub struct SignedUrl {
    expires: i64,
    signature: String,
}

/// Fetch a statement's result
#[utoipa::path(
    get,
    path = "/api/v1/query/statement/{id}/result",
    params(ResultOptions),
    responses(
        (status = 200, description = "CSV, or JSON or YAML with cols, types, rows and row_count"),
        (status = 307, description = "The URL of the Parquet file"),
        (status = 400, description = "It has not succeeded", body = ErrorBody),
        (status = 404, body = ErrorBody),
        (status = 406, body = ErrorBody),
        (status = 410, description = "It is past retention", body = ErrorBody)
    )
)]
pub async fn of_statement(
    State(app): Shared,
    Path(id): Path<String>,
    Params(options): Params<ResultOptions>,
    headers: HeaderMap,
) -> Reply<Response> {
    let details = blocking(app.clone(), move |app| Ok(app.service.details(&id)?)).await?;
    respond(app, details, options, &headers).await
}

/// Download a Parquet file by the URL that a result gave
#[utoipa::path(
    get,
    path = "/api/v1/results/{file}",
    params(SignedUrl),
    responses(
        (status = 200, content_type = "application/vnd.apache.parquet"),
        (status = 403, body = ErrorBody)
    )
)]
pub async fn download(
    State(app): Shared,
    Path(file): Path<String>,
    Params(signed): Params<SignedUrl>,
) -> Reply<Response> {
    let id = file.trim_end_matches(".parquet");
    let is_signed = blake3::Hash::from_hex(&signed.signature)
        .is_ok_and(|given| given == signature(&app, id, signed.expires));
    if !is_signed || signed.expires < Timestamp::now().as_second() {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "the URL is not valid, or has expired; ask for the result again",
        ));
    }
    let address = app.service.answer_file(id);
    let file = tokio::fs::File::from_std(blocking(app.clone(), move |_| open(&address)).await?);
    let length = file.metadata().await.map_err(|_| gone())?.len().to_string();
    let headers = [
        (header::CONTENT_TYPE, PARQUET.to_owned()),
        (header::CONTENT_LENGTH, length),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(file, 1 << 16)),
    )
        .into_response())
}

pub async fn respond(
    app: Arc<App>,
    StatementDetails {
        statement, answer, ..
    }: StatementDetails,
    options: ResultOptions,
    headers: &HeaderMap,
) -> Reply<Response> {
    let format = format(options.format.as_deref(), headers)?;
    if statement.status != Status::Success {
        let why = statement
            .course
            .error
            .map(|error| format!(": {error}"))
            .unwrap_or_default();
        return Err(Error::invalid(format!(
            "there is no result, as the status is {}{why}",
            json!(statement.status)
        ))
        .into());
    }
    let answer = answer.ok_or_else(gone)?;
    if format == ResultFormat::Parquet {
        return Ok(Redirect::temporary(&download_url(&app, &answer).await?).into_response());
    }
    let _permit = app.page_permits.acquire().await;
    let text = blocking(app.clone(), move |app| {
        page(app, &statement.id, &answer, &options, format)
    })
    .await?;
    let media_type = MEDIA_TYPES
        .iter()
        .find(|(_, known)| *known == format)
        .map_or("", |(name, _)| name);
    let charset = if format == ResultFormat::Csv {
        "; charset=utf-8"
    } else {
        ""
    };
    Ok((
        [(header::CONTENT_TYPE, format!("{media_type}{charset}"))],
        text,
    )
        .into_response())
}

fn page(
    app: &App,
    statement: &str,
    answer: &QueryResult,
    options: &ResultOptions,
    format: ResultFormat,
) -> Reply<String> {
    let position = |name: &str| column_position(answer, name);
    let columns = match options.columns.as_deref().filter(|names| !names.is_empty()) {
        Some(names) => Error::gather(names.split(',').map(position))?,
        None => (0..answer.columns.len()).collect(),
    };
    let page = Page {
        columns,
        offset: options.offset.unwrap_or(0),
        limit: options.limit,
    };
    let file = ResultFile::open(open(&app.service.answer_file(&answer.id))?)?;
    if format == ResultFormat::Csv {
        return Ok(file
            .lines(
                &page,
                PageFormat::Csv {
                    inert: flag("raw", &options.raw)? != Some(true),
                },
            )?
            .concat());
    }
    let rows = file.lines(&page, PageFormat::Json)?;
    let columns = page
        .columns
        .iter()
        .map(|position| &answer.columns[*position]);
    let fields: [(&str, Value); 6] = [
        (
            "cols",
            columns.clone().map(|column| column.name.as_str()).collect(),
        ),
        ("types", columns.map(typed).collect()),
        ("row_count", rows.len().into()),
        ("total_row_count", answer.rows.into()),
        ("size_bytes", answer.bytes.into()),
        (
            "_links",
            json!({"self": link(format!("query/statement/{statement}/result"))}),
        ),
    ];
    // The rows are text already, so that no number goes through a float.
    Ok(if format == ResultFormat::Json {
        json_page(&fields, &rows)
    } else {
        yaml_page(&fields, &rows)
    })
}

fn column_position(answer: &QueryResult, name: &str) -> Result<usize, Error> {
    // A member's full name will do too.
    let spellings = [
        name.to_owned(),
        name.replace('.', "_"),
        name.rsplit('.').next().unwrap_or(name).to_owned(),
    ];
    spellings
        .iter()
        .find_map(|name| find_column(&answer.columns, name.trim()))
        .ok_or_else(|| {
            Error::invalid(format!("the result has no column `{name}`"))
                .suggest(name, answer.columns.iter().map(|column| &column.name))
        })
}

fn json_page(fields: &[(&str, Value)], rows: &[String]) -> String {
    let fields: String = fields
        .iter()
        .map(|(name, value)| format!("\"{name}\": {value}, "))
        .collect();
    format!("{{{fields}\"rows\": [\n{}\n]}}\n", rows.join(",\n"))
}

fn yaml_page(fields: &[(&str, Value)], rows: &[String]) -> String {
    let fields: String = fields
        .iter()
        .map(|(name, value)| format!("{name}: {value}\n"))
        .collect();
    let rows = if rows.is_empty() {
        " []".to_owned()
    } else {
        rows.iter().map(|row| format!("\n- {row}")).collect()
    };
    // JSON is YAML, but for these characters, which it has only inside texts.
    let escaped = |ch: char| match ch {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", ch as u32)
        }
        _ => ch.into(),
    };
    format!("{fields}rows:{rows}\n")
        .chars()
        .map(escaped)
        .collect()
}

fn format(named: Option<&str>, headers: &HeaderMap) -> Reply<ResultFormat> {
    let refused = |status| HttpError::new(status, "the formats are parquet, json, csv and yaml");
    if let Some(name) = named {
        let formats = [
            ("parquet", ResultFormat::Parquet),
            ("json", ResultFormat::Json),
            ("csv", ResultFormat::Csv),
            ("yaml", ResultFormat::Yaml),
        ];
        let found = formats
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        return found
            .map(|(_, format)| format)
            .ok_or_else(|| refused(StatusCode::BAD_REQUEST));
    }
    let accepted = headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .unwrap_or("*/*");
    let weighed = accepted.rsplit(',').filter_map(|item| {
        let mut parts = item.split(';').map(str::trim);
        let name = parts.next()?;
        let weight: f32 = parts
            .find_map(|part| part.strip_prefix("q=")?.parse().ok())
            .unwrap_or(1.0);
        let (_, format) = MEDIA_TYPES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name) && weight > 0.0)?;
        Some(((weight * 1000.0) as u32, name != "*/*", *format))
    });
    let best = weighed.max_by_key(|(weight, is_named, _)| (*weight, *is_named));
    best.map(|(.., format)| format)
        .ok_or_else(|| refused(StatusCode::NOT_ACCEPTABLE))
}

fn signature(app: &App, id: &str, expires: i64) -> blake3::Hash {
    blake3::keyed_hash(&app.signing_key, format!("{expires}/{id}").as_bytes())
}

fn open(result: &Address) -> Reply<std::fs::File> {
    result.open().map_err(|error| {
        if error.kind() == ErrorKind::NotFound {
            gone()
        } else {
            error.into()
        }
    })
}

fn gone() -> HttpError {
    HttpError::new(
        StatusCode::GONE,
        "the result is past retention; submit the query again",
    )
}

/// Signed by the object store if the file lies in one, and otherwise by this server.
async fn download_url(app: &Arc<App>, answer: &QueryResult) -> Reply<String> {
    let address = app.service.answer_file(&answer.id);
    let lifetime = Duration::from_secs(URL_SECONDS as u64);
    let sign = move |_: &App| {
        address
            .exists()?
            .then(|| address.signed_url(lifetime))
            .ok_or_else(gone)
    };
    if let Some(url) = blocking(app.clone(), sign).await? {
        return Ok(url);
    }
    let expires = Timestamp::now().as_second() + URL_SECONDS;
    let signature = signature(app, &answer.id, expires);
    Ok(format!(
        "/api/v1/results/{}.parquet?expires={expires}&signature={signature}",
        answer.id
    ))
}
