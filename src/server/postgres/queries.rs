//! The simple and the extended protocol.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{Sink, SinkExt, StreamExt};
use parking_lot::Mutex;
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler, send_query_response};
use pgwire::api::results::{
    DescribePortalResponse, DescribeStatementResponse, FieldInfo, Response, Tag,
};
use pgwire::api::stmt::{QueryParser, StoredStatement};
use pgwire::api::store::PortalStore;
use pgwire::api::{ClientInfo, ClientPortalStore};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::extendedquery::Execute;

use super::command::ClientCommand;
use super::parameters::BoundValue;
use super::{Connection, command, parameters, results, sql_error};
use crate::engine::WireType;
use crate::serving::PgCatalog;
use crate::sql::{quote_name, quote_text};

/// The protocol sets memory aside for as many rows as a client asks for at once.
const MAX_ROWS_AT_ONCE: i32 = 1 << 20;

#[derive(Clone)]
pub struct PreparedStatement {
    command: ClientCommand,
    described: Arc<Mutex<DescribedTypes>>,
}

/// The types that the client was last told.
#[derive(Default)]
struct DescribedTypes {
    parameters: Option<Vec<WireType>>,
    columns: Option<Vec<WireType>>,
}

pub struct StatementParser;

#[async_trait]
impl QueryParser for StatementParser {
    type Statement = PreparedStatement;

    async fn parse_sql<C: ClientInfo + Unpin + Send + Sync>(
        &self,
        _: &C,
        sql: &str,
        _: &[Option<WireType>],
    ) -> PgWireResult<Option<PreparedStatement>> {
        let mut commands = command::parse(sql)?;
        if commands.len() > 1 {
            return Err(sql_error("42601", "a prepared statement holds one command"));
        }
        Ok(commands.pop().map(|command| PreparedStatement {
            command,
            described: Arc::default(),
        }))
    }

    // These two cannot wait for the engine, so `Connection` describes statements itself.
    fn get_parameter_types(&self, _: &PreparedStatement) -> PgWireResult<Vec<WireType>> {
        Err(sql_error("XX000", "not described here"))
    }

    fn get_result_schema(
        &self,
        _: &PreparedStatement,
        _: Option<&Format>,
    ) -> PgWireResult<Vec<FieldInfo>> {
        Err(sql_error("XX000", "not described here"))
    }
}

impl Connection {
    /// The query behind a command that has rows.
    fn sql_of(&self, command: &ClientCommand) -> PgWireResult<Option<String>> {
        self.with_session(|session| {
            Ok(match command {
                ClientCommand::Query(sql) => Some(sql.clone()),
                ClientCommand::Show(name) => {
                    let value = session.show(name).map(|value| quote_text(&value));
                    let value =
                        value.unwrap_or_else(|| format!("current_setting({})", quote_text(name)));
                    Some(format!("SELECT {value} AS {}", quote_name(name)))
                }
                _ => None,
            })
        })
    }

    async fn execute(
        &self,
        command: &ClientCommand,
        values: &[BoundValue],
        format: &Format,
    ) -> PgWireResult<Response> {
        if let Some(sql) = self.sql_of(command)? {
            return self.rows(&sql, values, format).await.map(Response::Query);
        }
        self.with_session(|session| {
            let done = |tag: &str| Response::Execution(Tag::new(tag));
            Ok(match command {
                ClientCommand::Begin => Response::TransactionStart(Tag::new("BEGIN")),
                ClientCommand::End(tag) => {
                    session.end_transaction();
                    Response::TransactionEnd(Tag::new(tag))
                }
                ClientCommand::Set {
                    name,
                    value,
                    is_local,
                } => {
                    session.set(name, value.clone(), *is_local)?;
                    done("SET")
                }
                ClientCommand::ResetAll(tag) => {
                    session.reset();
                    done(tag)
                }
                ClientCommand::NoOp(tag) => done(tag),
                ClientCommand::Deallocate(_) | ClientCommand::Query(_) | ClientCommand::Show(_) => {
                    done("DEALLOCATE")
                }
            })
        })
    }

    async fn parameter_types(
        &self,
        stored: &StoredStatement<PreparedStatement>,
    ) -> PgWireResult<Vec<WireType>> {
        let PreparedStatement { command, described } = &stored.statement;
        let declared = stored.parameter_types.clone();
        if let Some(known) = &described.lock().parameters {
            return Ok(known.clone());
        }
        let sql = self.sql_of(command)?.unwrap_or_default();
        let client = self.with_session(|session| Ok(session.client()))?;
        let find = move |app: &super::App| {
            parameters::types(
                &sql,
                &declared,
                &PgCatalog::new(app.service.served()?.as_ref(), &client),
            )
        };
        let types = self.blocking(find).await?;
        Ok(described.lock().parameters.insert(types).clone())
    }

    async fn describe(
        &self,
        prepared: &PreparedStatement,
        values: &[BoundValue],
        format: &Format,
    ) -> PgWireResult<Vec<FieldInfo>> {
        let Some(sql) = self.sql_of(&prepared.command)? else {
            return Ok(Vec::new());
        };
        let fields = results::fields(&self.columns(&sql, values).await?, format)?;
        prepared.described.lock().columns = Some(types_of(&fields));
        Ok(fields)
    }
}

fn types_of(fields: &[FieldInfo]) -> Vec<WireType> {
    fields
        .iter()
        .map(|field| field.datatype().clone())
        .collect()
}

fn deallocate(command: &ClientCommand, store: &impl PortalStore) {
    if let ClientCommand::Deallocate(name) = command {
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
                Ok(Response::Query(rows)) if responses.is_empty() => {
                    send_query_response(client, rows, true).await?
                }
                Ok(response) => responses.push(response),
                Err(error) => {
                    responses.push(Response::Error(Box::new(error.into())));
                    break;
                }
            }
        }
        Ok(responses)
    }
}

#[async_trait]
impl ExtendedQueryHandler for Connection {
    type Statement = PreparedStatement;
    type QueryParser = StatementParser;

    fn query_parser(&self) -> Arc<StatementParser> {
        Arc::new(StatementParser)
    }

    async fn do_describe_statement<C>(
        &self,
        _: &mut C,
        stored: &StoredStatement<PreparedStatement>,
    ) -> PgWireResult<DescribeStatementResponse>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = PreparedStatement>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let types = self.parameter_types(stored).await?;
        let nulls: Vec<BoundValue> = types
            .iter()
            .map(|wire| (None, Some(wire.clone())))
            .collect();
        Ok(DescribeStatementResponse::new(
            types,
            self.describe(&stored.statement, &nulls, &Format::UnifiedText)
                .await?,
        ))
    }

    async fn do_describe_portal<C>(
        &self,
        _: &mut C,
        portal: &Portal<PreparedStatement>,
    ) -> PgWireResult<DescribePortalResponse>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = PreparedStatement>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let values = parameters::values(portal, &self.parameter_types(&portal.statement).await?)?;
        self.describe(
            &portal.statement.statement,
            &values,
            &portal.result_column_format,
        )
        .await
        .map(DescribePortalResponse::new)
    }

    async fn on_execute<C>(&self, client: &mut C, mut message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = PreparedStatement>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        message.max_rows = message.max_rows.clamp(0, MAX_ROWS_AT_ONCE);
        self._on_execute(client, message).await
    }

    async fn do_query<C>(
        &self,
        client: &mut C,
        portal: &Portal<PreparedStatement>,
        max_rows: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = PreparedStatement>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let PreparedStatement { command, described } = &portal.statement.statement;
        let values = parameters::values(portal, &self.parameter_types(&portal.statement).await?)?;
        deallocate(command, client.portal_store());
        let mut rows = match self
            .execute(command, &values, &portal.result_column_format)
            .await?
        {
            Response::Query(rows) => rows,
            other => return Ok(other),
        };
        // In PostgreSQL's words, which drivers look for to prepare the statement again.
        if described
            .lock()
            .columns
            .as_ref()
            .is_some_and(|described| *described != types_of(&rows.row_schema()))
        {
            return Err(sql_error(
                "0A000",
                "cached plan must not change result type",
            ));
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
