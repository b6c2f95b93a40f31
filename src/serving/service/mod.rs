//! The query service behind the API: one environment, followed as other processes change it.
//!
//! Every submission looks at the last commit. A cached result counts only if its *inputs digest* is
//! the same: that of the SQL, the revisions of the tables that it read, the stamps of outside
//! files, and the date if it read that.

mod executions;
mod perspectives;
mod upkeep;
mod workers;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use executions::Submission;
use parking_lot::{Condvar, Mutex};
pub use perspectives::PerspectiveEdit;
use tokio_util::sync::CancellationToken;
pub use upkeep::sweep_results;

use self::executions::Executions;
use super::empty_queries::EmptyQueries;
use super::served::ServedEnvironment;
use crate::binder::ClockDependence;
use crate::config::{ApiSettings, Config};
use crate::engine::{Engine, Limits, QueryDependencies};
use crate::error::{Code, Error, Remark, Result};
use crate::functions::QueryDeadline;
use crate::hash::{Digest, Hasher};
use crate::model::Column;
use crate::name::{EnvName, ModelName};
use crate::semantic::Compiled;
use crate::snapshot::serving::{QueryRequest, QueryResult, ResolvedQuery, StatementRecord};
use crate::sql::{Parameters, spell};
use crate::state::{Follower, Leased, RunningOperation, ServeLog, StateReader, serve_path};
use crate::storage::Address;
use crate::time::{Timestamp, Unit};

/// Of the text of the queries that are remembered as prepared.
const PREPARED_BYTES: usize = 4 << 20;
/// A submission waits while a join's key is checked. After this, the key is taken to repeat.
const KEY_CHECK_TIME: Duration = Duration::from_secs(5);

pub struct QueryService {
    pub config: Config,
    pub env: EnvName,
    wall: fn() -> Timestamp,
    remark: Box<dyn Fn(Remark) + Send + Sync>,
    settings: ApiSettings,
    engine: Engine,
    state: Follower,
    log: ServeLog,
    /// As it was last read. It holds no lease, or an idle server would keep the janitor waiting.
    served: Mutex<Option<Arc<ServedEnvironment>>>,
    prepared: Mutex<PreparedCache>,
    empty_queries: EmptyQueries,
    executions: Mutex<Executions>,
    /// Signalled when there is work, and when some has ended.
    work_added: Condvar,
    work_ended: Condvar,
    /// Held while a perspective is read and written back.
    perspective_lock: Mutex<()>,
    is_stopping: AtomicBool,
}

#[derive(Default)]
struct PreparedCache {
    /// By the request, the plan that it was prepared under, and the date.
    queries: HashMap<Digest, Arc<PreparedQuery>>,
    bytes: usize,
}

impl PreparedCache {
    fn insert(&mut self, key: Digest, query: Arc<PreparedQuery>, text_bytes: usize) {
        if self.bytes > PREPARED_BYTES {
            *self = Self::default();
        }
        self.bytes += text_bytes + size_of::<PreparedQuery>() + size_of::<ResolvedQuery>();
        self.queries.insert(key, query);
    }
}

/// A query that is known to be valid.
struct PreparedQuery {
    id: Digest,
    question: Arc<ResolvedQuery>,
    reading: QueryDependencies,
    /// Under the names that the query gives them, which may repeat.
    columns: Vec<Column>,
    /// The queries on which its SQL depends, each with whether it had no rows.
    premises: BTreeMap<String, bool>,
}

/// A statement with all that is known about it.
pub struct StatementDetails {
    pub statement: StatementRecord,
    pub question: Arc<ResolvedQuery>,
    /// `None` too once it is past retention.
    pub answer: Option<QueryResult>,
}

impl QueryService {
    /// `wall` is the wall clock. `remark` hears of what fails in the background.
    pub fn open(
        config: Config,
        env: EnvName,
        wall: fn() -> Timestamp,
        remark: Box<dyn Fn(Remark) + Send + Sync>,
    ) -> Result<Self> {
        config.check_ownership()?;
        let limits = Limits {
            restrained: true,
            ..Limits::new(config.memory_limit, config.threads)
        };
        let service = Self {
            settings: config.api_settings()?,
            engine: Engine::new(
                config.root.clone(),
                config.warehouse.clone(),
                limits,
                wall(),
            ),
            state: Follower::new(config.state.clone(), config.macro_runner()),
            log: ServeLog::open(&serve_path(&config.state), Some(&env))?,
            served: Mutex::default(),
            prepared: Mutex::default(),
            empty_queries: EmptyQueries::default(),
            executions: Mutex::default(),
            work_added: Condvar::new(),
            work_ended: Condvar::new(),
            perspective_lock: Mutex::default(),
            is_stopping: AtomicBool::new(false),
            config,
            wall,
            remark,
            env,
        };
        service.fail_pending()?;
        Ok(service)
    }

    pub fn threads(&self) -> usize {
        self.engine.limits.threads
    }

    /// The environment at the last commit of any process.
    pub fn served(&self) -> Result<Leased<Arc<ServedEnvironment>>> {
        let reader = self.state.read()?;
        let known = self.served.lock().clone();
        let commit = reader.commit_id()?;
        if let Some(known) = known
            .as_ref()
            .filter(|known| commit.is_some() && known.commit == commit)
        {
            return Ok(reader.leased(known.clone()));
        }
        let served = ServedEnvironment::read(&reader, &self.env, known.as_deref());
        let served = served.map_err(|error| Error::new(Code::Unavailable, error.to_string()))?;
        *self.served.lock() = Some(Arc::clone(&served));
        Ok(served)
    }

    /// For activity and checks.
    pub fn state(&self) -> Result<(StateReader, RunningOperation)> {
        let reader = self.state.read()?;
        let standing = RunningOperation::find(&reader, &self.config.state, || self.state.read())?;
        Ok((reader, standing))
    }

    pub fn details(&self, id: &str) -> Result<StatementDetails> {
        let statement = self.log.read()?.statement(id)?;
        let details = statement
            .map(|statement| self.details_of(statement))
            .transpose()?;
        details
            .filter(|details| details.question.environment == self.env)
            .ok_or_else(|| Error::not_found(format!("there is no statement `{id}`")))
    }

    pub fn details_of(&self, statement: StatementRecord) -> Result<StatementDetails> {
        let log = self.log.read()?;
        let answer = statement
            .course
            .answer
            .as_ref()
            .map(|id| log.answer(id))
            .transpose()?
            .flatten();
        Ok(StatementDetails {
            question: log.question(statement.question)?.into(),
            statement,
            answer,
        })
    }

    pub fn answer_file(&self, id: &str) -> Address {
        self.engine.warehouse.root.join(&QueryResult::path(id))
    }

    pub fn columns(&self, ask: &QueryRequest) -> Result<Vec<Column>> {
        Ok(self
            .prepare(self.served()?.as_ref(), ask, self.now())?
            .columns
            .clone())
    }

    fn prepare(
        &self,
        served: &ServedEnvironment,
        ask: &QueryRequest,
        now: Timestamp,
    ) -> Result<Arc<PreparedQuery>> {
        let text = serde_json::json!(ask).to_string();
        let applied = served.environment.updated_at.to_string();
        let key = Hasher::new("ask")
            .text(&text)
            .text(&applied)
            .text(Unit::Day.floor(now).to_string())
            .finish();
        let has_no_rows = |sql: &str| {
            let halt = QueryDeadline::new(CancellationToken::new(), KEY_CHECK_TIME);
            self.empty_queries
                .is_empty(sql, served, || self.engine.fork(now, Some(halt)))
        };
        let known = self.prepared.lock().queries.get(&key).cloned();
        if let Some(known) = known.filter(|known| {
            known
                .premises
                .iter()
                .all(|(sql, was)| has_no_rows(sql) == *was)
        }) {
            return Ok(known);
        }
        let premises = Mutex::new(BTreeMap::new());
        let noted = |sql: &str| {
            *premises
                .lock()
                .entry(sql.to_owned())
                .or_insert_with(|| has_no_rows(sql))
        };
        let query = served.compile(ask, now, &noted)?;
        let size = text.len() + query.sql.len();
        let is_relative = query.is_relative;
        let prepared = Arc::new(self.bind(served, ask, query, premises.into_inner(), now)?);
        if !is_relative {
            self.prepared.lock().insert(key, prepared.clone(), size);
        }
        Ok(prepared)
    }

    /// Binds the compiled query, which shows that it is valid and what it reads.
    fn bind(
        &self,
        served: &ServedEnvironment,
        ask: &QueryRequest,
        query: Compiled,
        premises: BTreeMap<String, bool>,
        now: Timestamp,
    ) -> Result<PreparedQuery> {
        let engine = self.engine.fork(now, None);
        let bound = served.rows(&engine, &query, ask);
        let (rows, reading, models) = bound.map_err(|error| {
            if let QueryRequest::Sql { .. } = ask {
                error
            } else {
                error.unplaced()
            }
        })?;
        let columns = rows
            .columns()?
            .into_iter()
            .zip(rows.names)
            .map(|(column, name)| Column { name, ..column })
            .collect();
        let Compiled {
            sql, parameters, ..
        } = query;
        let fingerprint = fingerprint(served, ask, &sql, &parameters)?;
        let environment = self.env.clone();
        let depends_on = models.into_iter().collect();
        let question = ResolvedQuery {
            environment,
            ask: ask.clone(),
            sql,
            parameters,
            fingerprint,
            depends_on,
        };
        Ok(PreparedQuery {
            id: question.id(),
            question: question.into(),
            reading,
            columns,
            premises,
        })
    }

    /// A digest of all that decides the rows. `None` if they cannot be cached, as when the query
    /// reads the time.
    fn inputs_digest(
        &self,
        prepared: &PreparedQuery,
        served: &ServedEnvironment,
        now: Timestamp,
    ) -> Option<Digest> {
        let mut hasher = Hasher::new("truth");
        hasher
            .text(env!("CARGO_PKG_VERSION"))
            .text(served.dialect().to_string())
            .digest(prepared.question.fingerprint);
        for name in &prepared.question.depends_on {
            hasher.text(name).digest(*served.revisions.get(name)?);
        }
        match prepared.reading.clock {
            ClockDependence::Unread => {}
            ClockDependence::Date => {
                hasher.text(Unit::Day.floor(now).to_string());
            }
            ClockDependence::Instant => return None,
        }
        if !prepared.reading.sources.is_empty() {
            hasher.digest(
                self.engine
                    .fork(now, None)
                    .sources_digest(&prepared.reading.sources)?,
            );
        }
        Some(hasher.finish())
    }

    fn now(&self) -> Timestamp {
        (self.wall)()
    }

    fn warn(&self, warning: String) {
        (self.remark)(Remark::Warning(warning));
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}

impl PreparedQuery {
    fn revisions(&self, served: &ServedEnvironment) -> BTreeMap<ModelName, Digest> {
        let revision = |name: &ModelName| Some((name.clone(), *served.revisions.get(name)?));
        self.question
            .depends_on
            .iter()
            .filter_map(revision)
            .collect()
    }
}

/// The same for queries that differ only in layout. Case counts, as it can show in a column's name.
fn fingerprint(
    served: &ServedEnvironment,
    ask: &QueryRequest,
    sql: &str,
    parameters: &Parameters,
) -> Result<Digest> {
    let mut hasher = Hasher::new("fingerprint");
    if ask.is_postgres() {
        // What its names mean can change with any plan.
        hasher
            .text(serde_json::json!(ask.client()).to_string())
            .text(served.environment.updated_at.to_string());
    }
    for token in served.tokens(sql, ask)? {
        hasher.text(spell(&token.token)).field(
            "word",
            crate::sql::word(&token).filter(|word| !is_keyword(word)),
        );
    }
    Ok(hasher
        .text(serde_json::json!(parameters).to_string())
        .finish())
}

/// The words of a clause, which cannot end up in a name.
fn is_keyword(word: &str) -> bool {
    let clauses = "select from where group by order having limit offset as join on and or with \
        union all desc asc";
    clauses
        .split(' ')
        .any(|keyword| keyword.eq_ignore_ascii_case(word))
}
