//! The simple and the extended protocol.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{Sink, SinkExt, StreamExt};
use parking_lot::Mutex;
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler, send_query_response};
use pgwire::api::results::{DescribePortalResponse, DescribeStatementResponse, FieldInfo, Response, Tag};
use pgwire::api::stmt::{QueryParser, StoredStatement};
use pgwire::api::store::PortalStore;
use pgwire::api::{ClientInfo, ClientPortalStore};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::extendedquery::Execute;

use super::command::Command;
use super::parameters::Bound;
use super::{Connection, command, parameters, refusal, results};
use crate::engine::WireType;
use crate::serving::PgCatalog;
use crate::sql::{quote_name, quote_text};

/// The protocol sets memory aside for as many rows as a client asks for at once.
const MAX_ROWS_AT_ONCE: i32 = 1 << 20;

#[derive(Clone)]
pub struct Prepared {
    command: Command,
    described: Arc<Mutex<DescribedTypes>>,
}

/// The types that the client was last told.
#[derive(Default)]
struct DescribedTypes {
    parameters: Option<Vec<WireType>>,
    columns: Option<Vec<WireType>>,
}

pub struct Parser;

#[async_trait]
impl QueryParser for Parser {
    type Statement = Prepared;

    async fn parse_sql<C: ClientInfo + Unpin + Send + Sync>(
        &self,
        _: &C,
        sql: &str,
        _: &[Option<WireType>],
    ) -> PgWireResult<Option<Prepared>> {
        let mut commands = command::parse(sql)?;
        if commands.len() > 1 {
            return Err(refusal("42601", "a prepared statement holds one command"));
        }
        Ok(commands.pop().map(|command| Prepared { command, described: Arc::default() }))
    }

    // These two cannot wait for the engine, so `Connection` describes statements itself.
    fn get_parameter_types(&self, _: &Prepared) -> PgWireResult<Vec<WireType>> {
        Err(refusal("XX000", "not described here"))
    }

    fn get_result_schema(&self, _: &Prepared, _: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        Err(refusal("XX000", "not described here"))
    }
}

impl Connection {
    /// The query behind a command that has rows.
    fn sql_of(&self, command: &Command) -> PgWireResult<Option<String>> {
        self.with_session(|session| {
            Ok(match command {
                Command::Query(sql) => Some(sql.clone()),
                Command::Show(name) => {
                    let value = session.show(name).map(|value| quote_text(&value));
                    let value = value.unwrap_or_else(|| format!("current_setting({})", quote_text(name)));
                    Some(format!("SELECT {value} AS {}", quote_name(name)))
                }
                _ => None,
            })
        })
    }

    async fn execute(&self, command: &Command, values: &[Bound], format: &Format) -> PgWireResult<Response> {
        if let Some(sql) = self.sql_of(command)? {
            return self.rows(&sql, values, format).await.map(Response::Query);
        }
        self.with_session(|session| {
            let done = |tag: &str| Response::Execution(Tag::new(tag));
            Ok(match command {
                Command::Begin => Response::TransactionStart(Tag::new("BEGIN")),
                Command::End(tag) => {
                    session.end_transaction();
                    Response::TransactionEnd(Tag::new(tag))
                }
                Command::Set { name, value, is_local } => {
                    session.set(name, value.clone(), *is_local).map(|()| done("SET"))?
                }
                Command::ResetAll(tag) => {
                    session.reset();
                    done(tag)
                }
                Command::Idle(tag) => done(tag),
                Command::Deallocate(_) | Command::Query(_) | Command::Show(_) => done("DEALLOCATE"),
            })
        })
    }

    async fn parameter_types(&self, stored: &StoredStatement<Prepared>) -> PgWireResult<Vec<WireType>> {
        let Prepared { command, described } = &stored.statement;
        let given = stored.parameter_types.clone();
        if let Some(known) = &described.lock().parameters {
            return Ok(known.clone());
        }
        let sql = self.sql_of(command)?.unwrap_or_default();
        let client = self.with_session(|session| Ok(session.client()))?;
        let find = move |app: &super::App| {
            parameters::types(&sql, &given, &PgCatalog::new(app.service.served()?.as_ref(), &client))
        };
        let types = self.blocking(find).await?;
        Ok(described.lock().parameters.insert(types).clone())
    }

    async fn describe(&self, prepared: &Prepared, values: &[Bound], format: &Format) -> PgWireResult<Vec<FieldInfo>> {
        let Some(sql) = self.sql_of(&prepared.command)? else { return Ok(Vec::new()) };
        let fields = results::fields(&self.columns(&sql, values).await?, format)?;
        prepared.described.lock().columns = Some(types_of(&fields));
        Ok(fields)
    }
}

fn types_of(fields: &[FieldInfo]) -> Vec<WireType> {
    fields.iter().map(|field| field.datatype().clone()).collect()
}

fn deallocate(command: &Command, store: &impl PortalStore) {
    if let Command::Deallocate(name) = command {
        store.rm_statement(name);
    }
}

#[async_trait]
impl SimpleQueryHandler for Connection {
    async fn do_query<C>(&self, client: &mut C, sql: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let mut responses = Vec::new();
        for command in command::parse(sql)? {
            deallocate(&command, client.portal_store());
            match self.execute(&command, &[], &Format::UnifiedText).await {
                // Sent at once if it is next, so that a script holds one result open and not all.
                Ok(Response::Query(rows)) if responses.is_empty() => send_query_response(client, rows, true).await?,
                Ok(response) => responses.push(response),
                Err(error) => {
                    return Ok(responses.into_iter().chain([Response::Error(Box::new(error.into()))]).collect());
                }
            }
        }
        Ok(responses)
    }
}

#[async_trait]
impl ExtendedQueryHandler for Connection {
    type Statement = Prepared;
    type QueryParser = Parser;

    fn query_parser(&self) -> Arc<Parser> {
        Arc::new(Parser)
    }

    async fn do_describe_statement<C>(
        &self,
        _: &mut C,
        stored: &StoredStatement<Prepared>,
    ) -> PgWireResult<DescribeStatementResponse>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let types = self.parameter_types(stored).await?;
        let nulls: Vec<Bound> = types.iter().map(|wire| (None, Some(wire.clone()))).collect();
        Ok(DescribeStatementResponse::new(types, self.describe(&stored.statement, &nulls, &Format::UnifiedText).await?))
    }

    async fn do_describe_portal<C>(&self, _: &mut C, portal: &Portal<Prepared>) -> PgWireResult<DescribePortalResponse>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let values = parameters::values(portal, &self.parameter_types(&portal.statement).await?)?;
        self.describe(&portal.statement.statement, &values, &portal.result_column_format)
            .await
            .map(DescribePortalResponse::new)
    }

    async fn on_execute<C>(&self, client: &mut C, mut message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        message.max_rows = message.max_rows.clamp(0, MAX_ROWS_AT_ONCE);
        self._on_execute(client, message).await
    }

    async fn do_query<C>(&self, client: &mut C, portal: &Portal<Prepared>, max_rows: usize) -> PgWireResult<Response>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let Prepared { command, described } = &portal.statement.statement;
        let values = parameters::values(portal, &self.parameter_types(&portal.statement).await?)?;
        deallocate(command, client.portal_store());
        let mut rows = match self.execute(command, &values, &portal.result_column_format).await? {
            Response::Query(rows) => rows,
            other => return Ok(other),
        };
        // In PostgreSQL's words, which drivers look for to prepare the statement again.
        if described.lock().columns.as_ref().is_some_and(|described| *described != types_of(&rows.row_schema())) {
            return Err(refusal("0A000", "cached plan must not change result type"));
        }
        if max_rows > 0 {
            return Ok(Response::Query(rows));
        }
        // Left to the protocol, all rows would be gathered first.
        let mut count = 0;
        while let Some(row) = rows.data_rows().next().await {
            client.feed(PgWireBackendMessage::DataRow(row?)).await?;
            count += 1;
        }
        Ok(Response::Execution(Tag::new("SELECT").with_rows(count)))
    }
}
