//! What the page reads beyond the API. These routes are the page's own, and may change with it.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::model::{Column, Kind};
use crate::name::NameIndex;
use crate::secrets::hide;
use crate::server::activity::OperationLog;
use crate::server::{App, Reply, Shared, blocking};
use crate::serving::ServedEnvironment;
use crate::snapshot::{Cadence, Environment, Inspection, Manifest, Snapshot};
use crate::state::StateReader;
use crate::time::{Interval, IntervalSet, Timestamp};
use crate::workspace::Graph;

/// Checks are plotted over so many of the last operations.
const OPERATIONS_PLOTTED: usize = 1000;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/product", get(product))
        .route("/graph", get(graph))
        .route("/models/{name}", get(model))
        .route("/operations/{id}", get(operation))
}

async fn product(State(app): Shared) -> Json<Value> {
    Json(json!({"name": app.service.config.audience.project, "environment": app.service.env}))
}

async fn graph(State(app): Shared) -> Reply<Json<Graph>> {
    blocking(app, |app| {
        let served = app.service.served()?;
        let project = &app.service.config.audience.project;
        Ok(Json(Graph::new(
            project,
            served.snapshots.values().map(Arc::as_ref).collect(),
        )))
    })
    .await
}

async fn operation(State(app): Shared, Path(id): Path<String>) -> Reply {
    blocking(app, move |app| {
        Ok(Json(json!(OperationLog::read(app)?.details(&id)?)))
    })
    .await
}

async fn model(State(app): Shared, Path(name): Path<String>) -> Reply {
    blocking(app, move |app| {
        let served = app.service.served()?;
        let history = OperationLog::read(app)?;
        let name = NameIndex::new(served.snapshots.keys())
            .require(&name.parse()?)?
            .clone();
        let snapshot = &served.snapshots[&name];
        let manifest = &served.manifests[&name];
        let model = &snapshot.model;
        let columns = &snapshot.columns;
        let column = |(column, description): (&Column, _)| {
            json!({
                "name": column.name,
                "type": column.of.to_string(),
                "description": description,
            })
        };
        let described = columns.iter().zip(model.column_descriptions(columns));
        let children = served
            .snapshots
            .values()
            .filter(|other| other.parents.contains(&name));
        Ok(Json(json!({
            "name": name,
            "kind": model.kind.to_string(),
            "cron": model.cron.expression,
            "description": model.labels.get("description").map(|text| hide(text)),
            "owner": model.labels.get("owner").map(|text| hide(text)),
            "tags": model.tags,
            "grain": model.grain,
            "audits": model.audits.iter().map(|audit| audit.name.as_str()).collect::<Value>(),
            "parents": snapshot.parents,
            "children": children.map(|child| child.name().as_str()).collect::<Value>(),
            "columns": described.map(column).collect::<Value>(),
            "file": model.definition.file,
            "sql": hide(&model.definition.text),
            "rows": rows(snapshot, manifest),
            "bytes": manifest.files.iter().map(|file| file.bytes).sum::<u64>(),
            "coverage": coverage(&served, snapshot)?,
            "versions": versions(&history.reader, &served, snapshot)?,
            "inspections": inspections(&history, snapshot)?,
        })))
    })
    .await
}

fn rows(snapshot: &Snapshot, manifest: &Manifest) -> Option<u64> {
    snapshot
        .model
        .kind
        .is_stored()
        .then(|| manifest.files.iter().map(|file| file.rows).sum())
}

/// In milliseconds since 1970.
fn coverage(
    served: &ServedEnvironment,
    Snapshot { model, .. }: &Snapshot,
) -> Result<Option<Value>> {
    if !model.kind.is_stored() || matches!(model.kind, Kind::Seed { .. }) {
        return Ok(None);
    }
    let manifest = &served.manifests[&model.name];
    let start = served.environment.entries[&model.name].start;
    let pair = |span: Interval| [span.start(), span.end()].map(|at| at.as_millisecond());
    let pairs = |set: &IntervalSet| set.iter().map(pair).collect::<Vec<_>>();
    let due = Interval::new(start, model.due_until(Timestamp::now())?).map(pair);
    // A table that is built whole is stale in all its rows, or in none.
    let is_all_stale = manifest.cadence == Cadence::Whole && !manifest.stale.is_empty();
    let stale = if is_all_stale {
        &manifest.done
    } else {
        &manifest.stale
    };
    Ok(Some(
        json!({"done": pairs(&manifest.done), "stale": pairs(stale), "due": Vec::from_iter(due)}),
    ))
}

/// Each time that the environment took another definition or table, newest first.
fn versions(
    reader: &StateReader,
    served: &ServedEnvironment,
    snapshot: &Snapshot,
) -> Result<Vec<Value>> {
    let name = snapshot.name();
    let current = reader.environments()?;
    let mut past = reader.past_environments(&served.environment.name)?;
    past.push(served.environment.clone());
    past.dedup_by(|later, earlier| later.entries.get(name) == earlier.entries.get(name));
    let version = |environment: &Environment| {
        let entry = environment.entries.get(name)?;
        let snapshot = reader.snapshot(entry.snapshot).ok();
        let manifest = reader.manifest(&entry.version).ok();
        let users = current
            .iter()
            .filter(|other| other.entries.get(name) == Some(entry));
        let row_count = snapshot
            .as_ref()
            .zip(manifest)
            .and_then(|(snapshot, manifest)| rows(snapshot, &manifest));
        Some(json!({
            "op": environment.op,
            "applied_at": environment.updated_at,
            "version": entry.version,
            "environments": users.map(|other| other.name.as_str()).collect::<Value>(),
            "rows": row_count,
            "sql": snapshot.as_ref().map(|snapshot| hide(&snapshot.model.definition.text)),
        }))
    };
    Ok(past.iter().rev().filter_map(version).collect())
}

/// Oldest first.
fn inspections(
    history: &OperationLog,
    Snapshot { model, .. }: &Snapshot,
) -> Result<Vec<Inspection>> {
    let count = if model.checks.is_empty() && model.profiles.is_empty() {
        0
    } else {
        OPERATIONS_PLOTTED
    };
    let all = history
        .operations
        .iter()
        .take(count)
        .rev()
        .map(|operation| history.reader.inspections(Some(operation.id)));
    Ok(Error::gather(all)?
        .into_iter()
        .flatten()
        .filter(|found| found.model == model.name)
        .collect())
}
