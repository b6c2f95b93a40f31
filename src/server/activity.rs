//! The plans and runs of the environment. Times are milliseconds since 1970.

use axum::Json;
use axum::extract::{Path, Query as Params, State};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::IntoParams;

use super::failure::ErrorBody;
use super::{App, Reply, Shared, blocking, link, paginate, quality};
use crate::error::{Error, Result};
use crate::name::{ModelName, NameIndex};
use crate::snapshot::{
    Inspection, ModelOutcome, ModelRun, OpId, Operation, OperationKind, Outcome,
};
use crate::state::{OperationDetails, RunningOperation, StateReader};

#[derive(Deserialize, IntoParams)]
pub struct ActivityFilter {
    environment: Option<String>,
    /// plan or run
    action: Option<String>,
    /// Names, with commas between them.
    pub model_name: Option<String>,
    #[serde(alias = "after_start_ts")]
    start_ts: Option<i64>,
    end_ts: Option<i64>,
    pub limit: Option<usize>,
    offset: Option<usize>,
}

/// The environment's operations, newest first, and the commit that they were read from.
pub struct OperationLog {
    pub reader: StateReader,
    standing: RunningOperation,
    pub operations: Vec<Operation>,
}

impl ActivityFilter {
    pub fn takes_time(&self, at: crate::time::Timestamp) -> bool {
        (self.start_ts.unwrap_or(i64::MIN)..=self.end_ts.unwrap_or(i64::MAX))
            .contains(&at.as_millisecond())
    }

    pub fn takes_model(&self, model: &ModelName) -> bool {
        let is_it = |name: &str| {
            name.parse()
                .is_ok_and(|name| NameIndex::new([model]).find(&name).is_some())
        };
        self.model_name
            .as_deref()
            .filter(|names| !names.is_empty())
            .is_none_or(|names| names.split(',').any(is_it))
    }
}

impl OperationLog {
    pub fn read(app: &App) -> Result<Self> {
        let (reader, standing) = app.service.state()?;
        let own = reader
            .operations()?
            .into_iter()
            .rev()
            .filter(|operation| operation.environment == app.service.env);
        let operations = own
            .map(|operation| Operation {
                outcome: standing.of(&operation),
                ..operation
            })
            .collect();
        Ok(Self {
            reader,
            standing,
            operations,
        })
    }

    pub fn details(&self, id: &str) -> Result<OperationDetails> {
        OperationDetails::read(&self.reader, &self.standing, self.find(id)?.clone())
    }

    pub fn find(&self, id: &str) -> Result<&Operation> {
        let found = self
            .operations
            .iter()
            .find(|operation| operation.id.to_string() == id);
        found.ok_or_else(|| Error::not_found(format!("there is no operation `{id}`")))
    }

    /// With the page's place in all that is chosen, and the number of those.
    fn select(&self, selection: &ActivityFilter) -> Result<(Vec<&Operation>, Value, usize)> {
        let mut chosen = Vec::new();
        for operation in self
            .operations
            .iter()
            .filter(|operation| selection.takes_time(operation.started_at))
        {
            let is = |wanted: &Option<String>, own: &str| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| wanted.is_empty() || wanted == own)
            };
            let has_model = || {
                Ok::<_, Error>(
                    self.reader
                        .model_runs(Some(operation.id))?
                        .iter()
                        .any(|run| selection.takes_model(&run.model)),
                )
            };
            if is(&selection.action, action(operation))
                && is(&selection.environment, operation.environment.as_str())
                && (selection.model_name.is_none() || has_model()?)
            {
                chosen.push(operation);
            }
        }
        let total = chosen.len();
        let (page, pagination) = paginate(chosen, selection.limit, selection.offset);
        Ok((page, pagination, total))
    }

    fn event(&self, operation: &Operation) -> Result<Value> {
        let runs = self.reader.model_runs(Some(operation.id))?;
        let mut event = head(operation);
        event["models_affected"] = runs.iter().map(|run| run.model.as_str()).collect();
        event["quality_by_dimension"] =
            quality::by_dimension(&self.reader.inspections(Some(operation.id))?);
        Ok(event)
    }

    fn detail(&self, operation: &Operation, takes: impl Fn(&ModelName) -> bool) -> Result<Value> {
        let mut runs = self.reader.model_runs(Some(operation.id))?;
        let mut found = self.reader.inspections(Some(operation.id))?;
        runs.retain(|run| takes(&run.model));
        found.retain(|found| takes(&found.model));
        let by_model = |view: fn(&Inspection) -> Option<Value>| {
            let views: Map<_, _> = found
                .iter()
                .filter_map(|found| Some((found.model.to_string(), view(found)?)))
                .collect();
            json!((!views.is_empty()).then_some(views))
        };
        let mut detail = head(operation);
        detail["models_affected"] = runs.iter().map(|run| model(run, operation)).collect();
        let errors: Vec<Value> = runs.iter().flat_map(errors).collect();
        detail["errors"] = match &operation.error {
            Some(message) if errors.is_empty() => {
                json!([{"message": message, "is_audit_error": false}])
            }
            _ => errors.into(),
        };
        detail["quality"] = by_model(|found| {
            (!found.checks.is_empty()).then(|| {
                found
                    .checks
                    .iter()
                    .map(|check| quality::result(found, check))
                    .collect()
            })
        });
        detail["profile"] = by_model(profile);
        Ok(detail)
    }
}

/// List the plans and runs, newest first
#[utoipa::path(
    get,
    path = "/api/v1/activity/timeline",
    params(ActivityFilter),
    responses((status = 200, body = Object))
)]
pub async fn timeline(State(app): Shared, Params(selection): Params<ActivityFilter>) -> Reply {
    blocking(app, move |app| {
        let history = OperationLog::read(app)?;
        let (page, pagination, total) = history.select(&selection)?;
        let events = page
            .into_iter()
            .map(|operation| history.event(operation))
            .collect::<Result<Value>>()?;
        Ok(Json(json!({
            "events": events,
            "total": total,
            "pagination": pagination,
            "_links": {"self": link("activity/timeline")},
        })))
    })
    .await
}

/// Describe a plan
#[utoipa::path(
    get,
    path = "/api/v1/activity/timeline/plans/{id}",
    responses((status = 200, body = Object), (status = 404, body = ErrorBody))
)]
pub async fn plan(app: Shared, id: Path<String>) -> Reply {
    let missing = Error::not_found(format!("operation {} is no plan", id.0));
    run(app, id).await.and_then(|detail| {
        if detail["action"] == "plan" {
            Ok(detail)
        } else {
            Err(missing.into())
        }
    })
}

/// Describe a run, or what a plan built
#[utoipa::path(
    get,
    path = "/api/v1/activity/timeline/runs/{id}",
    responses((status = 200, body = Object), (status = 404, body = ErrorBody))
)]
pub async fn run(State(app): Shared, Path(id): Path<String>) -> Reply {
    blocking(app, move |app| {
        Ok(Json(OperationLog::read(app).and_then(|history| {
            history.detail(history.find(&id)?, |_| true)
        })?))
    })
    .await
}

/// List the runs that had work for a model
#[utoipa::path(
    get,
    path = "/api/v1/activity/timeline/models/{model}/runs",
    params(ActivityFilter),
    responses((status = 200, body = Object))
)]
pub async fn model_runs(
    State(app): Shared,
    Path(model): Path<String>,
    Params(selection): Params<ActivityFilter>,
) -> Reply {
    blocking(app, move |app| {
        let history = OperationLog::read(app)?;
        let selection = ActivityFilter {
            model_name: Some(model),
            ..selection
        };
        let (page, pagination, total) = history.select(&selection)?;
        let runs = page
            .into_iter()
            .map(|run| history.detail(run, |model| selection.takes_model(model)))
            .collect::<Result<Value>>()?;
        Ok(Json(json!({
            "model_name": selection.model_name,
            "environment": app.service.env,
            "runs": runs,
            "total": total,
            "pagination": pagination,
        })))
    })
    .await
}

pub fn run_link(id: OpId) -> Value {
    link(format!("activity/timeline/runs/{id}"))
}

fn action(operation: &Operation) -> &'static str {
    if matches!(operation.kind, OperationKind::Run | OperationKind::Check) {
        "run"
    } else {
        "plan"
    }
}

fn head(operation: &Operation) -> Value {
    let id = operation.id.to_string();
    let action = action(operation);
    json!({
        "action": action,
        "kind": operation.kind,
        "run_id": id,
        "plan_id": (action == "plan").then_some(&id),
        "environment": operation.environment,
        "start_ts": operation.started_at.as_millisecond(),
        "end_ts": operation.finished_at.map(|at| at.as_millisecond()),
        "success": matches!(operation.outcome, Outcome::Success | Outcome::NothingToDo),
        "outcome": operation.outcome,
        "summary": operation.summary,
        "rows_affected": operation.totals.rows,
        "evaluation_ms": (operation.totals.seconds * 1000.0) as u64,
        "_links": {"self": link(format!("activity/timeline/{action}s/{id}"))},
    })
}

fn model(run: &ModelRun, operation: &Operation) -> Value {
    let start = run.started_at.as_millisecond();
    let millis = (run.seconds * 1000.0) as i64;
    let is_cut_off = run.outcome == ModelOutcome::Running && operation.outcome != Outcome::Running;
    let intervals = run.intervals.iter().map(|span| {
        json!({
            "start_ts": span.start().as_millisecond(),
            "end_ts": span.end().as_millisecond(),
        })
    });
    json!({
        "name": run.model,
        "fqn": run.model,
        "outcome": if is_cut_off { ModelOutcome::Interrupted } else { run.outcome },
        "start_ts": start,
        "end_ts": start + millis,
        "evaluation_ms": millis,
        "rows_affected": run.rows,
        "bytes_processed": run.bytes,
        "intervals": intervals.collect::<Value>(),
    })
}

fn errors(run: &ModelRun) -> Option<Value> {
    let audit = run
        .audits
        .iter()
        .find(|audit| audit.blocking && audit.failing_rows > 0);
    Some(json!({
        "message": run.error.as_ref()?,
        "model_name": run.model,
        "model_fqn": run.model,
        "is_audit_error": audit.is_some(),
        "audit_name": audit.map(|audit| &audit.name),
        "audit_failed_rows": audit.map(|audit| audit.failing_rows),
    }))
}

fn profile(found: &Inspection) -> Option<Value> {
    let mut profile = json!({"columns": {}});
    for figure in &found.profiles {
        let name = match figure.name.as_str() {
            "distinct" => "distinct_count",
            "missing_count" => "null_count",
            other => other,
        };
        match &figure.column {
            Some(column) => profile["columns"][column][name] = figure.value.clone(),
            None => profile[name] = figure.value.clone(),
        }
    }
    (!found.profiles.is_empty()).then_some(profile)
}
