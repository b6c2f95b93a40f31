//! What clients see of an environment: semantic queries, and the service behind the API.

use crate::apply::Event;
use crate::engine::Rows;
use crate::error::{Error, Result};
use crate::name::EnvName;
use crate::serving::{EmptyQueries, QueryService, ServedEnvironment};
use crate::snapshot::serving::QueryRequest;
use crate::sql::with_values;
use crate::time::TimeSpec;
use crate::workspace::Workspace;

impl Workspace {
    pub fn service(&self, env: Option<EnvName>) -> Result<QueryService> {
        let events = self.events.clone();
        let remark = move |remark| events(Event::Remark(remark));
        QueryService::open(
            self.config.clone(),
            self.env_or_default(env),
            Self::wall,
            Box::new(remark),
        )
    }

    /// Hands over the rows of a semantic query.
    pub fn semantic_query<T>(
        &self,
        ask: &QueryRequest,
        env: Option<EnvName>,
        time: Option<&TimeSpec>,
        with: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        let served = ServedEnvironment::read(&self.reader()?, &self.env_or_default(env), None)?;
        let engine = self.engine(Self::clock(time));
        let empty_queries = EmptyQueries::default();
        let has_no_rows =
            |sql: &str| empty_queries.is_empty(sql, &served, || engine.fork(engine.now, None));
        let query = served.compile(ask, engine.now, &has_no_rows)?;
        let (rows, ..) = served.rows(&engine, &query, ask).map_err(Error::unplaced)?;
        with(rows)
    }

    /// The SQL that a semantic query means, with its values as literals. It is right whatever rows
    /// come later.
    pub fn transpile(
        &self,
        ask: &QueryRequest,
        env: Option<EnvName>,
        time: Option<&TimeSpec>,
    ) -> Result<String> {
        let served = ServedEnvironment::read(&self.reader()?, &self.env_or_default(env), None)?;
        let engine = self.engine(Self::clock(time));
        let query = served.compile(ask, engine.now, &|_| false)?;
        served.rows(&engine, &query, ask).map_err(Error::unplaced)?;
        with_values(&query.sql, &query.parameters, served.dialect().syntax())
    }
}
