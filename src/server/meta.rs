//! What there is to query.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::{Reply, Shared, blocking};
use crate::secrets::hide;
use crate::semantic::{About, Grain, Member, MemberRole, Metric};
use crate::serving::ServedEnvironment;
use crate::snapshot::Snapshot;
use crate::time::Timestamp;

/// Describe the product, its models with their members, and its metrics
#[utoipa::path(get, path = "/api/v1/meta", responses((status = 200, body = Object)))]
pub async fn describe(State(app): Shared) -> Reply {
    blocking(app, |app| {
        let served = app.service.served()?;
        let config = &app.service.config;
        let settings = &served.environment.settings;
        let mut product = json!({
            "name": config.audience.project,
            "environment": served.environment.name,
        });
        for (name, text) in &settings.properties {
            let text = &hide(text);
            let nested = serde_json::from_str(text)
                .ok()
                .filter(|value: &Value| value.is_array() || value.is_object());
            product[name] = nested.unwrap_or_else(|| text.as_str().into());
        }
        product["gateway"] = json!({
            "name": config.gateway,
            "connection_type": "datafusion",
            "dialect": settings.dialect,
        });
        let snapshots = || served.snapshots.values();
        let metrics = served
            .semantics
            .metrics
            .iter()
            .map(|(name, each)| metric(&served, name, each));
        Ok(Json(json!({
            "product": product,
            "models": snapshots().flat_map(|snapshot| models(&served, snapshot)).collect::<Value>(),
            "metrics": metrics.collect::<Value>(),
            "graph": graph(&served),
            "status": snapshots().map(|snapshot| status(&served, snapshot)).collect::<Value>(),
        })))
    })
    .await
}

/// One entry, or one for each semantic model that wraps it.
fn models(served: &ServedEnvironment, snapshot: &Snapshot) -> Vec<Value> {
    let model = &snapshot.model;
    let columns = snapshot.columns.iter().map(
        |column| json!({"name": column.name, "dtype": column.of.to_string(), "is_column": true}),
    );
    let parents = snapshot
        .parents
        .iter()
        .map(|parent| json!({"model_name": parent}));
    let plain = json!({
        "name": model.name,
        "fqn": model.name,
        "has_semantic": false,
        "kind": model.kind.to_string(),
        "dialect": model.dialect,
        "cron": model.cron.expression,
        "interval_unit": model.unit.name(),
        "depends_on": parents.collect::<Value>(),
        "fields": columns.collect::<Value>(),
        "grains": model.grain,
        "description": model.labels.get("description").map(|text| hide(text)),
        "owner": model.labels.get("owner").map(|text| hide(text)),
        "tags": model.tags,
        "has_checks": !model.checks.is_empty(),
        "profiles": model.profiles,
        "batch_size": model.batch_size,
        "lookback": model.lookback,
    });
    let wrappers = served
        .semantics
        .models
        .iter()
        .filter(|(_, semantic)| semantic.model == model.name);
    let wrapped = wrappers.map(|(alias, semantic)| {
        let join = |(other, join): (&String, &crate::semantic::Join)| {
            json!({
                "model_name": other,
                "relationship": join.relationship,
                "expression": join.expression,
            })
        };
        let mut entry = described(plain.clone(), &semantic.about);
        entry["has_semantic"] = true.into();
        entry["alias"] = alias.as_str().into();
        entry["fields"] = served
            .layer()
            .members(alias)
            .into_iter()
            .map(|member| field(snapshot, member))
            .collect();
        entry["joins"] = semantic.joins.iter().map(join).collect();
        entry
    });
    let wrapped: Vec<Value> = wrapped.collect();
    if wrapped.is_empty() {
        vec![plain]
    } else {
        wrapped
    }
}

fn field(snapshot: &Snapshot, Member { name, role, .. }: Member) -> Value {
    let is = |wanted: &str| role.name() == wanted;
    let mut field = json!({
        "name": name,
        "is_column": is("dimension"),
        "is_dimension": is("dimension"),
        "is_measure": is("measure"),
        "is_segment": is("segment"),
    });
    match role {
        MemberRole::Dimension(column, dimension) => {
            let own = dimension
                .iter()
                .flat_map(|dimension| dimension.granularities.keys())
                .map(String::as_str);
            let standard = Grain::ALL
                .map(Grain::name)
                .into_iter()
                .filter(|_| column.of.is_temporal());
            field["dtype"] = column.of.to_string().into();
            field["is_time_column"] = column.of.is_temporal().into();
            field["is_primary_key"] = snapshot
                .model
                .grain
                .iter()
                .any(|key| key.eq_ignore_ascii_case(name))
                .into();
            field["time_granularities"] = standard
                .chain(own)
                .collect::<indexmap::IndexSet<&str>>()
                .into_iter()
                .collect();
            match dimension {
                Some(dimension) => described(field, &dimension.about),
                None => field,
            }
        }
        MemberRole::Measure(measure) => {
            field["measure_type"] = json!(measure.of);
            field["expression"] = json!(measure.expression);
            field["filters"] = json!(measure.filters);
            field["rolling_window"] = json!(measure.rolling_window);
            described(field, &measure.about)
        }
        MemberRole::Segment(segment) => {
            field["expression"] = json!(segment.expression);
            described(field, &segment.about)
        }
    }
}

fn metric(served: &ServedEnvironment, name: &str, metric: &Metric) -> Value {
    let member = |written: &String| {
        let (alias, field) = written.split_once('.').unwrap_or(("", written));
        let model = served
            .semantics
            .models
            .get(alias)
            .map(|semantic| &semantic.model);
        json!({"model_name": model, "field_name": field, "member": written})
    };
    let slice = |(name, written): (&String, &String)| {
        let mut slice = member(written);
        slice["name"] = name.as_str().into();
        slice
    };
    let entry = json!({
        "name": name,
        "fqn": name,
        "measure": member(&metric.measure),
        "time": metric.time.as_ref().map(member),
        "granularity": metric.granularity,
        "dimensions": metric.dimensions.iter().map(slice).collect::<Value>(),
        "segments": metric.segments,
    });
    described(entry, &metric.about)
}

fn graph(served: &ServedEnvironment) -> Value {
    let semantics = &served.semantics;
    let edge =
        |from: &str, to: &str, kind: &str| json!({"from_name": from, "to_name": to, "type": kind});
    let models = served
        .snapshots
        .keys()
        .map(|name| json!({"name": name, "type": "model"}));
    let nodes = models.chain(
        semantics
            .metrics
            .keys()
            .map(|name| json!({"name": name, "type": "metric"})),
    );
    let table = |alias: &str| {
        semantics
            .models
            .get(alias)
            .map_or("", |semantic| semantic.model.as_str())
    };
    let mut edges = Vec::new();
    for (name, snapshot) in &served.snapshots {
        edges.extend(
            snapshot
                .parents
                .iter()
                .map(|parent| edge(name.as_str(), parent.as_str(), "depends_on")),
        );
    }
    for semantic in semantics.models.values() {
        edges.extend(
            semantic
                .joins
                .keys()
                .map(|other| edge(semantic.model.as_str(), table(other), "joins")),
        );
    }
    for (name, metric) in &semantics.metrics {
        edges.extend(
            metric
                .models()
                .take(1)
                .map(|alias| edge(name, table(alias), "depends_on")),
        );
    }
    json!({"nodes": nodes.collect::<Value>(), "edges": edges})
}

fn status(served: &ServedEnvironment, Snapshot { model, .. }: &Snapshot) -> Value {
    let now = Timestamp::now();
    let manifest = &served.manifests[&model.name];
    let is_behind =
        manifest.built_until() < model.due_until(now).ok() && model.kind.seed_content().is_none();
    json!({
        "model_name": model.name,
        "calculated_at": now,
        "nominal_prev": model.last_tick(now).ok(),
        "nominal_next": model.cron.next_tick(now),
        "most_recent_run": manifest.built_until().map(|_| manifest.written_at),
        "built_until": manifest.built_until(),
        "is_pending": model.kind.is_stored() && (is_behind || !manifest.stale.is_empty()),
    })
}

fn described(mut entry: Value, about: &About) -> Value {
    for (name, value) in about.iter() {
        entry[name] = value.clone();
    }
    entry
}
