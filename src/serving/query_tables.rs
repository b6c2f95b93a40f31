//! The records of the query API as tables. Times are milliseconds since 1970, as Vulcan's are.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::served::ServedEnvironment;
use super::state_tables::{BIGINT, BOOLEAN, TEXT, grid, texts};
use crate::engine::Grid;
use crate::error::Result;
use crate::model::Column;
use crate::snapshot::serving::{CacheEntry, QueryResult, StatementRecord, Strategy};
use crate::state::{Leased, StateReader};
use crate::time::Timestamp;

/// From a reader of the log, and one of the state.
type QueryTableBuilder = fn(&StateReader, &StateReader) -> Result<Grid>;

pub const QUERY_TABLES: [(&str, QueryTableBuilder); 4] = [
    ("_query_requests", requests),
    ("_query_results", results),
    ("_query_fingerprints", fingerprints),
    ("_query_perspective", perspectives),
];

fn millis(at: impl Into<Option<Timestamp>>) -> Option<i64> {
    at.into().map(|at| at.as_millisecond())
}

fn requests(log: &StateReader, _: &StateReader) -> Result<Grid> {
    let questions = log.questions()?;
    let statements = log.statements()?;
    let all = statements
        .iter()
        .filter_map(|statement| Some((statement, questions.get(&statement.question.to_string())?)));
    let is_cached = |statement: &StatementRecord| statement.strategy == Strategy::FromCache;
    grid!((statement, question) in all;
        request_id: TEXT = statement.id,
        environment: TEXT = question.environment,
        strategy: TEXT = statement.strategy,
        execution_status: TEXT = statement.status,
        fingerprint: TEXT = question.fingerprint,
        result_id: TEXT = statement.course.answer,
        primary_request_id: TEXT = statement.primary,
        depends_on: texts() = question.depends_on,
        sql_query: TEXT = question.sql,
        rest_query: TEXT = question.rest_query().map(ToString::to_string),
        query_type: TEXT = question.kind(),
        ttl: BIGINT = statement.ttl_minutes,
        meta: TEXT = statement.meta,
        submitted_ts: BIGINT = millis(statement.submitted_at),
        execution_start_ts: BIGINT =
            millis(statement.course.started_at.filter(|_| !is_cached(statement))),
        execution_end_ts: BIGINT =
            millis(statement.course.ended_at.filter(|_| !is_cached(statement))),
        cached_at_ts: BIGINT = millis(statement.course.ended_at.filter(|_| is_cached(statement))),
        error_message: TEXT = statement.course.error,
    )
}

fn results(log: &StateReader, _: &StateReader) -> Result<Grid> {
    let described = |column: &Column| json!({"name": column.name, "type": column.of.to_string()});
    grid!(answer in log.answers()?.into_iter();
        result_id: TEXT = answer.id,
        object_store_path: TEXT = QueryResult::path(&answer.id),
        row_count: BIGINT = answer.rows,
        size_bytes: BIGINT = answer.bytes,
        columns: TEXT = answer.columns.iter().map(described).collect::<Vec<_>>(),
        sql: TEXT = answer.sql,
        created_ts: BIGINT = millis(answer.created_at),
    )
}

/// Nobody marks an entry when its tables change: that is found here, as it is at each submission.
fn fingerprints(log: &StateReader, state: &StateReader) -> Result<Grid> {
    let served = state
        .environment_names()?
        .into_iter()
        .map(|env| Ok((env.clone(), ServedEnvironment::read(state, &env, None)?)));
    let served: HashMap<_, Leased<Arc<ServedEnvironment>>> = served.collect::<Result<_>>()?;
    let invalidated = |entry: &CacheEntry| {
        let served = served.get(&entry.environment)?;
        let changed = entry
            .revisions
            .iter()
            .filter(|(name, revision)| served.revisions.get(*name) != Some(revision));
        let applied = (served.environment.op, served.environment.updated_at);
        changed
            .map(|(name, _)| {
                served
                    .manifests
                    .get(name)
                    .map_or(applied, |table| applied.max((table.op, table.written_at)))
            })
            .min()
    };
    let entries = log
        .cache_entries()?
        .into_iter()
        .filter(|entry| entry.course.answer.is_some());
    grid!((invalidated, entry) in entries.map(|entry| (invalidated(&entry), entry));
        fingerprint: TEXT = entry.fingerprint,
        environment: TEXT = entry.environment,
        result_id: TEXT = entry.course.answer,
        depends_on: texts() = entry.revisions.keys().collect::<Vec<_>>(),
        created_ts: BIGINT = millis(entry.course.ended_at),
        expires_ts: BIGINT = millis(entry.expires_at),
        invalidated_by_run_id: BIGINT = invalidated.map(|(op, _)| op),
        invalidated_ts: BIGINT = millis(invalidated.map(|(_, at)| at)),
    )
}

fn perspectives(log: &StateReader, _: &StateReader) -> Result<Grid> {
    let all = log
        .perspectives()?
        .into_iter()
        .map(|saved| Ok((log.question(saved.statement.question)?, saved)));
    grid!((question, saved) in all.collect::<Result<Vec<_>>>()?.into_iter();
        perspective_id: TEXT = saved.id,
        environment: TEXT = saved.environment,
        slug: TEXT = saved.slug,
        name: TEXT = saved.name,
        description: TEXT = saved.description,
        request_id: TEXT = saved.statement.id,
        fingerprint: TEXT = question.fingerprint,
        rest_query: TEXT = question.rest_query(),
        depends_on: texts() = question.depends_on,
        auto_refresh: BOOLEAN = saved.auto_refresh,
        tags: texts() = saved.tags,
        is_public: BOOLEAN = saved.is_public,
    )
}
