//! The HTTP API, the web page and the Postgres wire: parse, call the service, render. Whatever
//! blocks runs on threads of its own.

mod activity;
mod connections;
mod failure;
mod guard;
mod http;
mod meta;
mod page;
mod perspectives;
mod postgres;
mod probes;
mod quality;
mod results;
mod statements;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
pub use page::graph_file;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use utoipa::OpenApi;

use self::connections::Connections;
use self::failure::HttpError;
use self::page::data;
use crate::config::Access;
use crate::engine::STACK_BYTES;
use crate::error::{Code, Error, Result};
use crate::functions::apply_server_limits;
use crate::serving::QueryService;

const MAX_BODY_BYTES: usize = 1 << 20;
const BLOCKING_THREADS: usize = 128 + postgres::MAX_CONNECTIONS;
/// For the responses that are on their way when the server is told to stop.
const GRACE: Duration = Duration::from_secs(2);

struct App {
    service: QueryService,
    access: Access,
    is_loopback: bool,
    /// Signs the URLs of results. It is never stored, so they end with the process.
    signing_key: [u8; 32],
    /// Pages are built in memory, so only a few at once.
    page_permits: Semaphore,
}

type Shared = axum::extract::State<Arc<App>>;
type Reply<T = Json<Value>> = Result<T, HttpError>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "vulcan",
        description = "Semantic and SQL queries on the applied models of one environment."
    ),
    paths(
        statements::submit_semantic,
        statements::submit_semantic_sql,
        statements::submit_sql,
        statements::poll,
        statements::cancel,
        results::of_statement,
        results::download,
        perspectives::list,
        perspectives::create,
        perspectives::show,
        perspectives::change,
        perspectives::remove,
        perspectives::result,
        meta::describe,
        activity::timeline,
        activity::plan,
        activity::run,
        activity::model_runs,
        quality::checks,
        quality::check,
        quality::snapshot,
        probes::live,
        probes::ready,
        probes::metrics,
    )
)]
struct Api;

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    postgres: Option<TcpListener>,
}

impl Server {
    pub fn bind(
        service: QueryService,
        access: Access,
        host: &str,
        port: u16,
        pg_port: Option<u16>,
    ) -> Result<Self> {
        let addresses = std::net::ToSocketAddrs::to_socket_addrs(&(host, 0)).map_err(|cause| {
            Error::new(
                Code::Unavailable,
                format!("cannot listen on {host}: {cause}"),
            )
            .hint("give --host an address of this machine")
        });
        let addresses: Vec<SocketAddr> = addresses?.collect();
        let is_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        if !is_loopback && access.token.is_none() {
            return Err(Error::invalid(format!(
                "{host} can be reached from other machines, which needs a token"
            ))
            .hint("add `api: {token: \"{{ env_var('VULCAN_TOKEN') }}\"}` to config.yaml"));
        }
        let listen = |port: u16, flag: &str| {
            let with_port: Vec<_> = addresses
                .iter()
                .map(|address| SocketAddr::new(address.ip(), port))
                .collect();
            let listener = TcpListener::bind(&with_port[..]);
            listener
                .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
                .map_err(|cause| {
                    Error::new(
                        Code::Unavailable,
                        format!("cannot listen on {host}:{port}: {cause}"),
                    )
                    .hint(format!("choose another {flag}; 0 takes any that is free"))
                })
        };
        let mut signing_key = [0; 32];
        getrandom::fill(&mut signing_key)
            .map_err(|cause| Error::bug(format!("no random bytes: {cause}")))?;
        let page_permits = Semaphore::new(service.threads());
        Ok(Self {
            app: Arc::new(App {
                service,
                access,
                is_loopback,
                signing_key,
                page_permits,
            }),
            listener: listen(port, "--port")?,
            postgres: pg_port.map(|port| listen(port, "--pg-port")).transpose()?,
        })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.listener.local_addr().map_err(server_error)
    }

    pub fn postgres_address(&self) -> Result<Option<SocketAddr>> {
        self.postgres
            .as_ref()
            .map(TcpListener::local_addr)
            .transpose()
            .map_err(server_error)
    }

    /// Runs up to `workers` queries at once. Returns once `stop` is set.
    pub fn serve(self, workers: Option<usize>, stop: &'static AtomicBool) -> Result<()> {
        let Self {
            app,
            listener,
            postgres,
        } = self;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(app.service.threads().min(4))
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(apply_server_limits)
            .enable_all()
            .build()
            .map_err(server_error)?;
        let workers = workers.unwrap_or(app.service.threads().max(2));
        std::thread::scope(|scope| {
            let served = start_threads(scope, &app.service, workers)
                .and_then(|()| runtime.block_on(listen(&app, listener, postgres, stop)));
            let stopped = app.service.stop();
            runtime.shutdown_timeout(GRACE);
            served.map_err(server_error)?;
            stopped
        })
    }
}

/// The workers that execute queries, and one thread for the service's upkeep. They end when the
/// service stops.
fn start_threads<'s>(
    scope: &'s std::thread::Scope<'s, '_>,
    service: &'s QueryService,
    workers: usize,
) -> std::io::Result<()> {
    let start = |body: fn(&QueryService)| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, move || {
                apply_server_limits();
                body(service);
            })
    };
    for _ in 0..workers {
        start(QueryService::work)?;
    }
    start(QueryService::run_upkeep)?;
    Ok(())
}

/// Serves both protocols until `stop` is set.
async fn listen(
    app: &Arc<App>,
    http: TcpListener,
    postgres: Option<TcpListener>,
    stop: &'static AtomicBool,
) -> std::io::Result<()> {
    let stopped = async move || {
        while !stop.load(Ordering::Relaxed) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let out_of_time = async {
        stopped().await;
        tokio::time::sleep(GRACE).await;
    };
    let listener = tokio::net::TcpListener::from_std(http)?;
    let connections = Connections::new();
    if let Some(listener) = postgres {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tokio::spawn(postgres::serve(app.clone(), listener, connections.clone()));
    }
    tokio::select! {
        () = http::serve(listener, routes(app.clone()), connections, stopped()) => {}
        () = out_of_time => {}
    }
    Ok(())
}

fn routes(app: Arc<App>) -> Router {
    let saved = || get(perspectives::list).post(perspectives::create);
    let versioned = Router::new()
        .route("/query/semantic/rest", post(statements::submit_semantic))
        .route("/query/semantic/sql", post(statements::submit_semantic_sql))
        .route("/query/semantic/graphql", post(no_graphql))
        .route("/query/statement", post(statements::submit_sql))
        .route(
            "/query/statement/{id}",
            get(statements::poll).delete(statements::cancel),
        )
        .route("/query/statement/{id}/result", get(results::of_statement))
        .route("/results/{file}", get(results::download))
        .route("/perspectives", saved())
        .route("/perspectives/", saved())
        .route(
            "/perspectives/{slug}",
            get(perspectives::show)
                .put(perspectives::change)
                .delete(perspectives::remove),
        )
        .route("/perspectives/{slug}/result", get(perspectives::result))
        .route("/meta", get(meta::describe))
        .route("/activity/timeline", get(activity::timeline))
        .route("/activity/timeline/plans/{id}", get(activity::plan))
        .route("/activity/timeline/runs/{id}", get(activity::run))
        .route(
            "/activity/timeline/models/{model}/runs",
            get(activity::model_runs),
        )
        .route("/quality/checks", get(quality::checks))
        .route("/quality/checks/{identity}", get(quality::check))
        .route("/quality/snapshot/{run_id}", get(quality::snapshot));
    Router::new()
        .nest("/api/v1", versioned)
        .nest("/page", data::routes())
        .merge(page::files())
        .route("/livez", get(probes::live))
        .route("/readyz", get(probes::ready))
        .route("/metrics", get(probes::metrics))
        .route("/openapi.json", get(async || Json(Api::openapi())))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), guard::admit))
        .with_state(app)
}

async fn no_graphql() -> HttpError {
    Error::not_found("GraphQL is not supported")
        .hint("use /api/v1/query/semantic/rest or /semantic/sql")
        .into()
}

async fn blocking<T: Send + 'static>(
    app: Arc<App>,
    work: impl FnOnce(&App) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let ended = tokio::task::spawn_blocking(move || work(&app)).await;
    ended.unwrap_or_else(|_| Err(Error::bug("the request's thread panicked").into()))
}

fn link(path: impl std::fmt::Display) -> Value {
    json!({"href": format!("/api/v1/{path}"), "method": "GET"})
}

/// The part of `all` that `limit` and `offset` ask for, and how it lies in the whole.
fn paginate<T>(all: Vec<T>, limit: Option<usize>, offset: Option<usize>) -> (Vec<T>, Value) {
    let limit = limit.unwrap_or(50).min(1000);
    let offset = offset.unwrap_or(0);
    let total = all.len();
    let position =
        json!({"limit": limit, "offset": offset, "has_more": total > offset.saturating_add(limit)});
    (all.into_iter().skip(offset).take(limit).collect(), position)
}

fn server_error(cause: std::io::Error) -> Error {
    Error::new(Code::Unavailable, format!("the server failed: {cause}"))
}
