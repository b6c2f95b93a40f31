//! Runs a query through the service, and reads its result back as rows of the wire.

use std::sync::Arc;

use futures::{TryStreamExt, stream};
use pgwire::api::portal::Format;
use pgwire::api::results::{FieldFormat, FieldInfo, QueryResponse};
use pgwire::error::PgWireResult;
use pgwire::messages::data::DataRow;
use tokio::task::spawn_blocking;

use super::parameters::BoundValue;
use super::{App, Connection, fatal, parameters, sql_error};
use crate::engine::{ResultFile, type_modifier, wire_rows, wire_type};
use crate::error::{Error, Result};
use crate::model::Column;
use crate::snapshot::serving::QueryRequest;

/// Cancels the statement if its client stops waiting.
struct CancelOnDrop(Option<(Arc<App>, String)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some((app, statement)) = self.0.take() {
            std::thread::spawn(move || _ = app.service.cancel(&statement));
        }
    }
}

pub fn fields(columns: &[Column], format: &Format) -> PgWireResult<Vec<FieldInfo>> {
    if matches!(format, Format::Individual(all) if all.len() != columns.len())
        || columns.len() > i16::MAX as usize
    {
        return Err(sql_error(
            "08P01",
            format!(
                "the result has {} columns, and cannot be sent as asked",
                columns.len()
            ),
        ));
    }
    let field = |(index, Column { name, of, .. }): (usize, &Column)| {
        FieldInfo::new(
            name.clone(),
            None,
            None,
            wire_type(of),
            format.format_for(index),
        )
        .with_type_size(-1)
        .with_type_modifier(type_modifier(of))
    };
    Ok(columns.iter().enumerate().map(field).collect())
}

impl Connection {
    async fn ask(&self, sql: &str, values: &[BoundValue]) -> PgWireResult<QueryRequest> {
        let client = self.with_session(|session| Ok(session.client()))?;
        let (sql, parameters) = parameters::bind(sql, values)?;
        Ok(self
            .blocking(move |app| {
                app.service
                    .served()?
                    .postgres_request(sql, parameters, client)
            })
            .await?)
    }

    pub(super) async fn columns(
        &self,
        sql: &str,
        values: &[BoundValue],
    ) -> PgWireResult<Vec<Column>> {
        let ask = self.ask(sql, values).await?;
        Ok(self.blocking(move |app| app.service.columns(&ask)).await?)
    }

    pub(super) async fn rows(
        &self,
        sql: &str,
        values: &[BoundValue],
        format: &Format,
    ) -> PgWireResult<QueryResponse> {
        let ask = self.ask(sql, values).await?;
        let time_limit = self.with_session(|session| Ok(session.timeout()))?;
        let shared = self.app.clone();
        let submit = move |app: &App| {
            let (details, columns) = app.service.submit_with_columns(&ask, Default::default())?;
            Ok((
                CancelOnDrop(Some((shared, details.statement.id.clone()))),
                details.statement.id,
                columns,
            ))
        };
        let (mut waiting, id, columns) = self.blocking(submit).await?;
        let ended = self.blocking(move |app| app.service.wait_for(&id));
        let time_limit = time_limit.unwrap_or(std::time::Duration::MAX);
        let details = tokio::select! {
            details = tokio::time::timeout(time_limit, ended) => details,
            () = self.hang_up.happened() => {
                return Err(fatal("08006", "the client has closed the connection"));
            }
        };
        let details = details
            .map_err(|_| sql_error("57014", "the query took longer than `statement_timeout`"))??;
        waiting.0 = None;
        let Some(answer) = details.answer else {
            let course = details.statement.course;
            let why = course
                .error
                .unwrap_or_else(|| "the query was cancelled".to_owned());
            return Err(sql_error(
                if course.timed_out { "57014" } else { "22000" },
                why,
            ));
        };
        let file = self
            .blocking(move |app| ResultFile::open(app.service.answer_file(&answer.id).open()?))
            .await?;
        let fields = fields(&columns, format)?;
        let columns = columns
            .into_iter()
            .zip(
                fields
                    .iter()
                    .map(|field| field.format() == FieldFormat::Binary),
            )
            .collect();
        Ok(QueryResponse::new(
            Arc::new(fields),
            data_rows(file, columns)?.err_into(),
        ))
    }
}

/// One batch is in memory at a time, and a slow client holds no thread.
fn data_rows(
    file: ResultFile,
    columns: Vec<(Column, bool)>,
) -> Result<impl futures::Stream<Item = Result<DataRow>>> {
    let count = columns.len() as i16;
    let batches = file
        .batches()?
        .map(move |batch| wire_rows(&batch?, &columns));
    let batches = stream::try_unfold(batches, move |mut batches| async move {
        let read =
            spawn_blocking(move || Ok(batches.next().transpose()?.map(|rows| (rows, batches))))
                .await;
        read.unwrap_or_else(|_| Err(Error::bug("reading the result panicked")))
    });
    Ok(batches
        .map_ok(move |rows| {
            stream::iter(
                rows.into_iter()
                    .map(move |row| Ok(DataRow::new(row, count))),
            )
        })
        .try_flatten())
}
