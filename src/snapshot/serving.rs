//! What the query API stores: the questions that it was asked, each request, the results, and saved
//! queries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::Result;
use crate::hash::{Digest, Hasher, random_id};
use crate::model::Column;
use crate::name::{EnvName, ModelName};
use crate::sql::Parameters;
use crate::time::Timestamp;

/// The warehouse's folder of results.
pub const RESULTS: &str = "results";

/// A query as a client gave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryRequest {
    Sql {
        sql: String,
        parameters: Parameters,
    },
    SemanticSql(String),
    Semantic(Value),
    /// SQL in the `postgres` dialect, which may read PostgreSQL's catalog too.
    Postgres {
        sql: String,
        parameters: Parameters,
        client: Client,
    },
    /// Semantic SQL in the `postgres` dialect, whatever that of the definitions is.
    PostgresSemanticSql(String),
}

/// What a query over the Postgres wire knows of its session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Client {
    pub user: String,
    pub database: String,
    pub search_path: Option<Vec<String>>,
    /// Every table counts as visible, so that psql's `\dt` lists one whose bare name means another.
    pub lists_all: bool,
}

/// An `QueryRequest` with the SQL that it meant. All the requests for it share one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResolvedQuery {
    pub environment: EnvName,
    pub ask: QueryRequest,
    pub sql: String,
    pub parameters: Parameters,
    /// A hash of the SQL without its layout, and of the parameters.
    pub fingerprint: Digest,
    /// The models that it reads, through views.
    pub depends_on: Vec<ModelName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// A worker is free for it.
    Accepted,
    Queued,
    InProgress,
    Success,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    Execute,
    FromCache,
    AwaitPrimary,
}

/// One request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatementRecord {
    /// Starts with the time, so that the oldest come first.
    pub id: String,
    pub question: Digest,
    /// A hash of the fingerprint and of all else that decides the rows. `None` if they cannot be
    /// cached.
    pub truth: Option<Digest>,
    pub strategy: Strategy,
    pub status: Status,
    pub submitted_at: Timestamp,
    #[serde(flatten)]
    pub course: ExecutionProgress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_minutes: Option<u32>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub meta: Value,
}

/// How an execution went, as far as it has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExecutionProgress {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// The id of an `QueryResult`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether the error is that of the time limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
}

/// The result of an execution, which is stored as a Parquet file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryResult {
    pub id: String,
    pub rows: u64,
    pub bytes: u64,
    pub columns: Vec<Column>,
    pub sql: String,
    pub created_at: Timestamp,
}

/// The last execution of a fingerprint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheEntry {
    pub environment: EnvName,
    pub fingerprint: Digest,
    pub truth: Digest,
    /// The revision of each model that it read.
    pub revisions: BTreeMap<ModelName, Digest>,
    pub course: ExecutionProgress,
    pub expires_at: Option<Timestamp>,
}

/// A saved query, with its last good result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Perspective {
    pub id: String,
    pub environment: EnvName,
    pub slug: String,
    pub name: String,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub terms: Vec<String>,
    pub auto_refresh: bool,
    pub is_public: bool,
    pub statement: StatementRecord,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// Counts of statements since the server started.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// By `Strategy`.
    pub submitted: [u64; 3],
    pub executed: u64,
    pub failed: u64,
    pub queued: usize,
    pub running: usize,
}

impl QueryRequest {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres { .. } | Self::PostgresSemanticSql(_))
    }

    pub fn client(&self) -> Option<&Client> {
        if let Self::Postgres { client, .. } = self {
            Some(client)
        } else {
            None
        }
    }
}

impl ResolvedQuery {
    pub fn id(&self) -> Digest {
        Hasher::new("question")
            .text(serde_json::json!(self).to_string())
            .finish()
    }

    pub fn kind(&self) -> &'static str {
        match self.ask {
            QueryRequest::Sql { .. } | QueryRequest::Postgres { .. } => "RAW_SQL",
            QueryRequest::SemanticSql(_) | QueryRequest::PostgresSemanticSql(_) => "SEMANTIC_SQL",
            QueryRequest::Semantic(_) => "SEMANTIC_REST",
        }
    }

    pub fn rest_query(&self) -> Option<&Value> {
        if let QueryRequest::Semantic(query) = &self.ask {
            Some(query)
        } else {
            None
        }
    }

    pub fn semantic_sql(&self) -> Option<&String> {
        if let QueryRequest::SemanticSql(sql) | QueryRequest::PostgresSemanticSql(sql) = &self.ask {
            Some(sql)
        } else {
            None
        }
    }
}

impl Status {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Success | Self::Failed | Self::Cancelled)
    }
}

impl StatementRecord {
    pub fn new_id(at: Timestamp) -> Result<String> {
        Ok(Self::id_prefix(at) + &random_id()?[12..])
    }

    pub fn id_prefix(at: Timestamp) -> String {
        format!("{:012x}", at.as_millisecond().max(0))
    }

    /// Copies the progress of an execution, and sets the status to match.
    pub fn follow(&mut self, course: &ExecutionProgress) {
        self.course = course.clone();
        self.status = match course {
            ExecutionProgress {
                answer: Some(_), ..
            } => Status::Success,
            ExecutionProgress { error: Some(_), .. } => Status::Failed,
            ExecutionProgress {
                started_at: Some(_),
                ..
            } => Status::InProgress,
            _ => self.status,
        };
    }
}

impl QueryResult {
    /// Relative to the warehouse.
    pub fn path(id: &str) -> String {
        format!("{RESULTS}/{id}.parquet")
    }
}
