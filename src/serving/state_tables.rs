//! The state as tables that a query can read. Each is made when it is named, from the query's own
//! commit.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::engine::Grid;
use crate::error::Result;
use crate::model::{Column, Type};
use crate::snapshot::{CheckResult, Inspection, ModelRun, Operation, OperationKind, Statistic};
use crate::state::{RunningOperation, StateReader};
use crate::time::IntervalSet;

pub const TEXT: Type = Type::Text;
pub const BIGINT: Type = Type::Int(64);
pub const DOUBLE: Type = Type::Double;
const TIMESTAMP: Type = Type::Timestamp;
pub const BOOLEAN: Type = Type::Boolean;

pub fn texts() -> Type {
    Type::List(Box::new(TEXT))
}

type TableBuilder = fn(&StateReader, &RunningOperation) -> Result<Grid>;

pub const STATE_TABLES: [(&str, TableBuilder); 8] = [
    ("_runs", runs),
    ("_plans", plans),
    ("_model_runs", model_runs),
    ("_intervals", intervals),
    ("_snapshots", snapshots),
    ("_environments", environments),
    ("_check_results", check_results),
    ("_check_profiles", check_profiles),
];

/// A row for each item, with each column's name, type and value side by side.
macro_rules! grid {
    (
        $item:pat in $items:expr;
        $($name:ident: $of:ident $(($($none:tt)*))? = $value:expr),+ $(,)?
    ) => {
        Ok(Grid {
            columns: vec![$(Column::new(stringify!($name), $of $(($($none)*))?)),+],
            rows: $items.map(|$item| vec![$(json!($value)),+]).collect(),
        })
    };
}

pub(super) use grid;

fn runs(reader: &StateReader, standing: &RunningOperation) -> Result<Grid> {
    let is_plan = |op: &Operation| op.kind == OperationKind::Plan;
    let is_run =
        |op: &Operation| op.kind == OperationKind::Run || (is_plan(op) && op.totals.due > 0);
    grid!(op in reader.operations()?.into_iter().filter(is_run);
        run_id: BIGINT = op.id,
        plan_id: BIGINT = is_plan(&op).then_some(op.id),
        environment: TEXT = op.environment,
        started_at: TIMESTAMP = op.started_at,
        finished_at: TIMESTAMP = op.finished_at,
        execution_time: TIMESTAMP = op.execution_time,
        outcome: TEXT = standing.of(&op),
        models_built: BIGINT = op.totals.built,
        models_failed: BIGINT = op.totals.failed,
        models_skipped: BIGINT = op.totals.skipped,
        row_count: BIGINT = op.totals.rows,
        bytes: BIGINT = op.totals.bytes,
        summary: TEXT = op.summary,
        error: TEXT = op.error,
    )
}

fn plans(reader: &StateReader, standing: &RunningOperation) -> Result<Grid> {
    let is_plan = |op: &Operation| matches!(op.kind, OperationKind::Plan | OperationKind::Revert);
    grid!(op in reader.operations()?.into_iter().filter(is_plan);
        plan_id: BIGINT = op.id,
        kind: TEXT = op.kind,
        environment: TEXT = op.environment,
        started_at: TIMESTAMP = op.started_at,
        finished_at: TIMESTAMP = op.finished_at,
        execution_time: TIMESTAMP = op.execution_time,
        outcome: TEXT = standing.of(&op),
        promoted: BOOLEAN = op.promoted,
        models_affected: BIGINT = op.totals.affected,
        virtual_updates: BIGINT = op.totals.virtual_updates,
        summary: TEXT = op.summary,
        error: TEXT = op.error,
    )
}

fn model_runs(reader: &StateReader, standing: &RunningOperation) -> Result<Grid> {
    let environments: HashMap<_, _> = reader
        .operations()?
        .into_iter()
        .map(|op| (op.id, op.environment))
        .collect();
    let audits = |run: &ModelRun, passed| {
        run.audits
            .iter()
            .filter(|audit| (audit.failing_rows == 0) == passed)
            .count()
    };
    grid!(run in reader.model_runs(None)?.into_iter();
        run_id: BIGINT = run.op,
        environment: TEXT = environments.get(&run.op),
        model: TEXT = run.model,
        outcome: TEXT = standing.of_model(&run),
        started_at: TIMESTAMP = run.started_at,
        interval_start: TIMESTAMP = run.intervals.span().map(|span| span.start()),
        interval_end: TIMESTAMP = run.intervals.span().map(|span| span.end()),
        intervals: TEXT = run.intervals,
        row_count: BIGINT = run.rows,
        bytes: BIGINT = run.bytes,
        seconds: DOUBLE = run.seconds,
        audits_passed: BIGINT = audits(&run, true),
        audits_failed: BIGINT = audits(&run, false),
        audits: TEXT = run.audits,
        error: TEXT = run.error,
    )
}

fn intervals(reader: &StateReader, _: &RunningOperation) -> Result<Grid> {
    let state = reader.view()?;
    let mut ranges = Vec::new();
    for environment in state.environments.values() {
        for (name, entry) in &environment.entries {
            let manifest = state.ledger.get(&entry.version)?;
            let sets: [(_, IntervalSet); 2] = [
                ("done", manifest.done.without(&manifest.stale)),
                ("stale", manifest.done.intersect(&manifest.stale)),
            ];
            for (status, set) in sets {
                ranges.extend(
                    set.iter()
                        .map(|range| (&environment.name, name, &entry.version, range, status)),
                );
            }
        }
    }
    grid!((environment, model, version, range, status) in ranges.into_iter();
        environment: TEXT = environment,
        model: TEXT = model,
        version: TEXT = version,
        interval_start: TIMESTAMP = range.start(),
        interval_end: TIMESTAMP = range.end(),
        status: TEXT = status,
    )
}

fn snapshots(reader: &StateReader, _: &RunningOperation) -> Result<Grid> {
    let state = reader.view()?;
    let mut served = Vec::new();
    for environment in state.environments.values() {
        for entry in environment.entries.values() {
            served.push((
                &environment.name,
                entry,
                state.snapshot(entry)?,
                state.ledger.get(&entry.version)?,
            ));
        }
    }
    grid!((environment, entry, snapshot, manifest) in served.into_iter();
        environment: TEXT = environment,
        model: TEXT = snapshot.name(),
        snapshot_id: TEXT = entry.snapshot,
        version: TEXT = entry.version,
        kind: TEXT = snapshot.model.kind.to_string(),
        cron: TEXT = snapshot.model.cron.expression,
        owner: TEXT = snapshot.model.labels.get("owner"),
        data_hash: TEXT = snapshot.fingerprint.data,
        metadata_hash: TEXT = snapshot.fingerprint.metadata,
        parents_hash: TEXT = snapshot.fingerprint.parents,
        row_count: BIGINT = snapshot.model.kind.is_stored().then(|| manifest.rows()),
        bytes: BIGINT = manifest.files.iter().map(|file| file.bytes).sum::<u64>(),
        updated_at: TIMESTAMP = manifest.written_at,
    )
}

fn environments(reader: &StateReader, _: &RunningOperation) -> Result<Grid> {
    grid!(environment in reader.environments()?.into_iter();
        name: TEXT = environment.name,
        plan_id: BIGINT = environment.op,
        models: BIGINT = environment.entries.len(),
        finalized: BOOLEAN = environment.finalized,
        updated_at: TIMESTAMP = environment.updated_at,
        expires_at: TIMESTAMP = environment.expires_at,
    )
}

fn check_results(reader: &StateReader, _: &RunningOperation) -> Result<Grid> {
    let all = reader.inspections(None)?;
    let results = all
        .iter()
        .flat_map(|found| found.checks.iter().map(move |check| (found, check)));
    grid!((found, CheckResult { name, rule, dimension, outcome, value, message, samples })
        in results;
        run_id: BIGINT = found.op,
        environment: TEXT = found.environment,
        model: TEXT = found.model,
        name: TEXT = name,
        rule: TEXT = rule,
        dimension: TEXT = dimension,
        outcome: TEXT = outcome,
        value: DOUBLE = value,
        message: TEXT = message,
        samples: TEXT = (!samples.is_empty()).then_some(samples),
        executed_at: TIMESTAMP = found.at,
    )
}

/// With the columns that Vulcan's has.
fn check_profiles(reader: &StateReader, _: &RunningOperation) -> Result<Grid> {
    let all = reader.inspections(None)?;
    let figures = all.iter().flat_map(|found| {
        found
            .profiles
            .iter()
            .enumerate()
            .map(move |figure| (found, figure))
    });
    let kind = |value: &Value| match value {
        Value::Null | Value::Number(_) => "number",
        Value::String(_) => "text",
        _ => "json",
    };
    grid!((
        Inspection { op, environment, model, at, .. },
        (index, Statistic { column, name, value }),
    ) in figures;
        id: TEXT = format!("{op}/{model}/{index}"),
        run_id: BIGINT = op,
        environment: TEXT = environment,
        table_name: TEXT = model,
        column_name: TEXT = column,
        profile_type: TEXT = name,
        value_number: DOUBLE = value.as_f64(),
        value_text: TEXT = value.as_str(),
        value_json: TEXT = (kind(value) == "json").then_some(value),
        value_type: TEXT = kind(value),
        profiled_at: BIGINT = at.as_millisecond(),
        created_ts: TIMESTAMP = at,
    )
}
