//! The web page: its files, which hold no data and need no token, and the graph as a single file.

pub mod data;

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::workspace::Graph;

const SHELL: &str = include_str!("index.html");
const STYLE: &str = include_str!("style.css");
const GRAPH_SCRIPTS: &str = concat!(
    include_str!("dom.js"),
    include_str!("lineage.js"),
    include_str!("canvas.js"),
    include_str!("dag.js")
);
const PAGE_SCRIPTS: &str = concat!(
    include_str!("parts.js"),
    include_str!("calendar.js"),
    include_str!("model.js"),
    include_str!("timeline.js"),
    include_str!("explorer.js"),
    include_str!("app.js"),
);
/// The browser itself refuses any outside request. Plotly writes styles into the page.
const POLICY: &str = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; \
    base-uri 'none'; form-action 'none'";
/// The "basic" bundle of Plotly.js 3.0.1, as its makers publish it. Its licence lies beside it.
const PLOTLY: &str = include_str!("plotly/plotly-basic.min.js");

pub fn is_file(path: &str) -> bool {
    path == "/" || path.starts_with("/static/")
}

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let typed = |kind: &str| [(CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))];
    let index = move || {
        let policy =
            format!("{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'");
        let page = shell(
            r#"<link rel="stylesheet" href="static/style.css">"#,
            r#"<script src="static/app.js"></script>"#,
        );
        (typed("html"), [(CONTENT_SECURITY_POLICY, policy)], page).into_response()
    };
    Router::new()
        .route("/", get(async move || index()))
        .route(
            "/static/style.css",
            get(async move || (typed("css"), STYLE)),
        )
        .route(
            "/static/app.js",
            get(async move || (typed("javascript"), script(PAGE_SCRIPTS))),
        )
        .route(
            "/static/plotly.js",
            get(async move || (typed("javascript"), PLOTLY)),
        )
}

pub fn graph_file(graph: &Graph) -> String {
    // No text of the user's can end the element.
    let data = serde_json::json!(graph).to_string().replace('<', "\\u003c");
    let script = script(include_str!("file.js"));
    let digest = BASE64_STANDARD.encode(Sha256::digest(&script));
    let policy = format!("{POLICY}; script-src 'sha256-{digest}'");
    let meta = format!(r#"<meta http-equiv="Content-Security-Policy" content="{policy}">"#);
    shell(
        &format!("{meta}<style>{STYLE}</style>"),
        &format!(
            r#"<script type="application/json" id="graph">{data}</script><script>{script}</script>"#
        ),
    )
}

/// A browser hashes a script with plain line ends, however it was checked out.
fn script(own: &str) -> String {
    format!("\"use strict\";\n{GRAPH_SCRIPTS}{own}").replace('\r', "")
}

fn shell(head: &str, scripts: &str) -> String {
    SHELL
        .replacen("<!--head-->", head, 1)
        .replacen("<!--scripts-->", scripts, 1)
}
