//! The Postgres wire, on the protocol of the pgwire crate. Its queries go through the same service
//! as those over HTTP, and so have the same queue, limits, cache and log.

mod command;
mod hang_up;
mod login;
mod parameters;
mod queries;
mod results;
mod session;

use std::sync::Arc;

use parking_lot::Mutex;
use pgwire::api::auth::StartupHandler;
use pgwire::api::cancel::{CancelHandler, DefaultCancelHandler};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use pgwire::api::{ConnectionManager, PgWireServerHandlers};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::tokio::process_socket;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::hang_up::HangUp;
use self::login::Login;
use self::session::ClientSession;
use super::App;
use super::connections::{Connections, Slot};
use crate::error::{Code, Error};

/// Each may hold a blocking thread while its query runs.
pub const MAX_CONNECTIONS: usize = 100;

struct Connection {
    app: Arc<App>,
    /// Finds the connection whose query is to be cancelled.
    manager: Arc<ConnectionManager>,
    /// One permit for each client that is logged in.
    permits: Arc<Semaphore>,
    /// Its place among the open connections, until it has logged in.
    slot: Slot,
    hang_up: HangUp,
    login: Option<Login>,
    /// `None` until the client is let in.
    session: Mutex<Option<ClientSession>>,
}

struct Handlers(Arc<Connection>);

pub async fn serve(app: Arc<App>, listener: TcpListener, connections: Arc<Connections>) {
    let manager = Arc::new(ConnectionManager::new());
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let secret = login::Secret::from_token(&app);
    loop {
        let (socket, slot) = connections.accept(&listener).await;
        let Ok((socket, hang_up)) = HangUp::watch(socket) else {
            continue;
        };
        let app = app.clone();
        let manager = manager.clone();
        let permits = permits.clone();
        let login = secret.clone().map(login::scram);
        let connection = Arc::new(Connection {
            app,
            manager,
            permits,
            slot,
            hang_up,
            login,
            session: Mutex::default(),
        });
        tokio::spawn(async move {
            tokio::select! {
                _ = process_socket(socket, None, Handlers(connection.clone())) => {}
                () = connection.slot.evicted() => {}
            }
        });
    }
}

impl PgWireServerHandlers for Handlers {
    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        self.0.clone()
    }

    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        self.0.clone()
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        self.0.clone()
    }

    fn cancel_handler(&self) -> Arc<impl CancelHandler> {
        Arc::new(DefaultCancelHandler::new(self.0.manager.clone()))
    }
}

impl Connection {
    /// The protocol would go on after a failed login, so everything that a client can ask for comes
    /// through here.
    fn with_session<T>(
        &self,
        work: impl FnOnce(&mut ClientSession) -> PgWireResult<T>,
    ) -> PgWireResult<T> {
        work(
            self.session
                .lock()
                .as_mut()
                .ok_or_else(|| fatal("28000", "not logged in"))?,
        )
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&App) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let app = self.app.clone();
        let ended = tokio::task::spawn_blocking(move || work(&app)).await;
        ended.unwrap_or_else(|_| Err(Error::bug("the query's thread panicked")))
    }
}

/// `code` is the SQLSTATE.
fn sql_error(code: &str, message: impl Into<String>) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "ERROR".to_owned(),
        code.to_owned(),
        message.into(),
    )))
}

fn fatal(code: &str, message: impl Into<String>) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "FATAL".to_owned(),
        code.to_owned(),
        message.into(),
    )))
}

impl From<Error> for PgWireError {
    fn from(error: Error) -> Self {
        let Some(problem) = error.problems().first() else {
            return sql_error("XX000", "");
        };
        let code = match problem.code {
            Code::NotAQuery => "25006",
            Code::Syntax => "42601",
            Code::AmbiguousColumn => "42702",
            Code::UnknownColumn => "42703",
            Code::UnknownSetting => "42704",
            Code::UnknownFunction => "42883",
            Code::NotFound | Code::UnknownTable | Code::UnknownQualifier | Code::MissingFile => {
                "42P01"
            }
            Code::Invalid | Code::CannotConvert | Code::MissingTestInput => "42000",
            Code::Conflict => "40001",
            Code::Unavailable | Code::Exhausted => "53000",
            Code::TimedOut => "57014",
            Code::Corrupt => "XX001",
            Code::Bug => "XX000",
        };
        let mut info = ErrorInfo::new(
            "ERROR".to_owned(),
            code.to_owned(),
            problem.message.replace('\0', ""),
        );
        info.hint = problem.hint.as_ref().map(|hint| hint.replace('\0', ""));
        Self::UserError(Box::new(info))
    }
}
