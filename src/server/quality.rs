//! What the environment's checks have found.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query as Params, State};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::IntoParams;

use super::activity::{ActivityFilter, OperationLog, run_link};
use super::failure::ErrorBody;
use super::{Reply, Shared, blocking, link};
use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::model::Check;
use crate::name::ModelName;
use crate::serving::ServedEnvironment;
use crate::snapshot::{CheckOutcome, CheckResult, Inspection, Operation};

#[derive(Deserialize, IntoParams)]
pub struct CheckFilter {
    column_name: Option<String>,
    dimension: Option<String>,
}

/// List the applied checks that have run, each with its last result
#[utoipa::path(
    get,
    path = "/api/v1/quality/checks",
    params(ActivityFilter, CheckFilter),
    responses((status = 200, body = Object))
)]
pub async fn checks(
    State(app): Shared,
    Params(selection): Params<ActivityFilter>,
    Params(filter): Params<CheckFilter>,
) -> Reply {
    blocking(app, move |app| {
        let history = OperationLog::read(app)?;
        let latest = latest(
            &history,
            &history.operations,
            app.service.served()?.as_ref(),
        )?;
        let results = latest
            .iter()
            .filter(|found| selection.takes_model(&found.model));
        let mut checks: Vec<Value> = results
            .flat_map(|found| {
                found
                    .checks
                    .iter()
                    .map(move |check| with_runs(&[(found, check)]))
            })
            .collect();
        for (key, wanted) in [
            ("column_name", filter.column_name),
            ("dimension", filter.dimension),
        ] {
            checks.retain(|check| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| wanted.is_empty() || check[key] == **wanted)
            });
        }
        Ok(Json(json!({
            "total": checks.len(),
            "checks": checks,
            "_links": {"self": link("quality/checks")},
        })))
    })
    .await
}

/// List a check's results, newest first
#[utoipa::path(
    get,
    path = "/api/v1/quality/checks/{identity}",
    params(ActivityFilter),
    responses((status = 200, body = Object), (status = 404, body = ErrorBody))
)]
pub async fn check(
    State(app): Shared,
    Path(wanted): Path<String>,
    Params(selection): Params<ActivityFilter>,
) -> Reply {
    blocking(app, move |app| {
        let history = OperationLog::read(app)?;
        let mut all = Vec::new();
        for operation in history
            .operations
            .iter()
            .filter(|operation| selection.takes_time(operation.started_at))
        {
            for mut found in history.reader.inspections(Some(operation.id))? {
                found
                    .checks
                    .retain(|check| identity(&found.model, check) == wanted);
                if let Some(check) = found.checks.pop() {
                    all.push((found, check));
                }
            }
            if all.len() >= selection.limit.unwrap_or(100) {
                break;
            }
        }
        if all.is_empty() {
            return Err(
                Error::not_found(format!("there is no result of a check `{wanted}`")).into(),
            );
        }
        let links = json!({
            "self": link(format!("quality/checks/{wanted}")),
            "checks": link("quality/checks"),
        });
        let runs: Vec<_> = all.iter().map(|(found, check)| (found, check)).collect();
        Ok(Json(json!({"check": with_runs(&runs), "_links": links})))
    })
    .await
}

/// Count the last results as of a run, or of `latest`
#[utoipa::path(
    get,
    path = "/api/v1/quality/snapshot/{run_id}",
    responses((status = 200, body = Object), (status = 404, body = ErrorBody))
)]
pub async fn snapshot(State(app): Shared, Path(id): Path<String>) -> Reply {
    blocking(app, move |app| {
        let history = OperationLog::read(app)?;
        let run = match history.operations.first() {
            Some(latest) if id == "latest" => latest,
            _ => history.find(&id)?,
        };
        let (later, until) = history.operations.split_at(
            history
                .operations
                .partition_point(|other| other.id > run.id),
        );
        let latest = latest(&history, until, app.service.served()?.as_ref())?;
        let of_model = |found: &Inspection| {
            let counts = by_dimension(std::slice::from_ref(found));
            let summary = json!({
                "run_id": found.op.to_string(),
                "start_ts": found.at.as_millisecond(),
                "quality_by_dimension": counts,
            });
            (found.model.to_string(), summary)
        };
        Ok(Json(json!({
            "run_id": run.id.to_string(),
            "environment": run.environment,
            "start_ts": run.started_at.as_millisecond(),
            "end_ts": run.finished_at.map(|at| at.as_millisecond()),
            "quality_by_dimension": by_dimension(&latest),
            "quality_by_model": latest.iter().map(of_model).collect::<Map<_, _>>(),
            "models_included": latest.iter().map(|found| found.model.as_str()).collect::<Value>(),
            "models_total": latest.len(),
            "prev_run_id": until.get(1).map(|earlier| earlier.id.to_string()),
            "next_run_id": later.last().map(|next| next.id.to_string()),
            "_links": {
                "self": link(format!("quality/snapshot/{}", run.id)),
                "run": run_link(run.id),
            },
        })))
    })
    .await
}

/// The last result, among `operations`, of each check that is applied.
fn latest(
    history: &OperationLog,
    operations: &[Operation],
    served: &ServedEnvironment,
) -> Result<Vec<Inspection>> {
    let applied = served
        .snapshots
        .values()
        .filter(|snapshot| !snapshot.model.checks.is_empty());
    let mut wanted: BTreeMap<&ModelName, &[Check]> = applied
        .map(|snapshot| (snapshot.name(), &snapshot.model.checks[..]))
        .collect();
    let mut latest: BTreeMap<ModelName, Inspection> = BTreeMap::new();
    for operation in operations {
        for mut found in history.reader.inspections(Some(operation.id))? {
            let Some(applied) = wanted.get(&found.model) else {
                continue;
            };
            let checks = std::mem::take(&mut found.checks);
            let known = latest.entry(found.model.clone()).or_insert(found);
            for check in checks
                .into_iter()
                .filter(|check| applied.iter().any(|applied| applied.name == check.name))
            {
                if known.checks.iter().all(|known| known.name != check.name) {
                    known.checks.push(check);
                }
            }
            if known.checks.len() == applied.len() {
                wanted.remove(&known.model);
            }
        }
        if wanted.is_empty() {
            break;
        }
    }
    Ok(latest.into_values().collect())
}

pub fn by_dimension(all: &[Inspection]) -> Value {
    let mut groups: BTreeMap<&str, Vec<CheckOutcome>> = BTreeMap::new();
    for check in all.iter().flat_map(|found| &found.checks) {
        groups
            .entry(check.dimension.as_deref().unwrap_or("unspecified"))
            .or_default()
            .push(check.outcome);
    }
    let counts = |outcomes: Vec<CheckOutcome>| {
        let [pass, warn, fail, error] = CheckOutcome::ALL.map(|wanted| {
            outcomes
                .iter()
                .filter(|outcome| **outcome == wanted)
                .count()
        });
        let total = outcomes.len();
        let rate = 100.0 * pass as f64 / outcomes.len() as f64;
        json!({
            "pass": pass,
            "warn": warn,
            "fail": fail,
            "error": error,
            "not_evaluated": 0,
            "total": total,
            "pass_rate": rate,
        })
    };
    groups
        .into_iter()
        .map(|(dimension, outcomes)| (dimension, counts(outcomes)))
        .collect()
}

pub fn result(found: &Inspection, check: &CheckResult) -> Value {
    let (kind, rest) = check.rule.split_at(
        check
            .rule
            .find(['(', '<', '>', '=', '!'])
            .unwrap_or(check.rule.len()),
    );
    let column = rest
        .strip_prefix('(')
        .and_then(|rest| rest.split([')', ',']).next());
    json!({
        "check_identity": identity(&found.model, check),
        "check_name": check.name,
        "check_type": kind.trim(),
        "column_name": column.map(str::trim),
        "dimension": check.dimension,
        "definition": check.rule,
        "model_name": found.model,
        "outcome": check.outcome,
        "outcome_reasons": {"message": check.message},
        "diagnostics": {"value": check.value, "samples": check.samples},
    })
}

/// A check as its newest result describes it.
fn with_runs(results: &[(&Inspection, &CheckResult)]) -> Value {
    let run = |(found, check): &(&Inspection, &CheckResult)| {
        let mut result = result(found, check);
        let at = found.at.as_millisecond();
        let reasons = result["outcome_reasons"].take();
        let diagnostics = result["diagnostics"].take();
        json!({
            "run_id": found.op.to_string(),
            "outcome": check.outcome,
            "start_ts": at,
            "end_ts": at,
            "outcome_reasons": reasons,
            "diagnostics": diagnostics,
            "_links": {"run": run_link(found.op)},
        })
    };
    let Some((found, check)) = results.first() else {
        return Value::Null;
    };
    let mut view = result(found, check);
    view["runs"] = results.iter().map(run).collect();
    view["_links"] =
        json!({"self": link(format!("quality/checks/{}", identity(&found.model, check)))});
    view
}

fn identity(model: &ModelName, check: &CheckResult) -> String {
    Hasher::new("check")
        .text(model)
        .text(&check.name)
        .finish()
        .to_string()[..16]
        .to_owned()
}
