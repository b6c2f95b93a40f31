//! The state in Prometheus's text format. Counters come from the state, so they go on across
//! processes.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use crate::error::{Error, Result};
use crate::model::Model;
use crate::name::EnvName;
use crate::snapshot::serving::Counts;
use crate::snapshot::{CheckOutcome, Manifest, OperationCounters, OperationKind, Outcome, Trend};
use crate::state::StateReader;
use crate::storage::replace_file;
use crate::time::{IntervalSet, Timestamp};

/// A name and what it means. One that ends in `_total` is a counter, and the others are gauges.
type Family = (&'static str, &'static str);

const OPERATIONS: Family = (
    "operations_total",
    "Operations that have ended, such as plans and runs.",
);
const LAST_OPERATION: Family = (
    "last_operation_timestamp_seconds",
    "When the last one ended.",
);
const LAST_FAILED: Family = (
    "last_operation_failed",
    "1 if the last one that had work failed.",
);
const AFFECTED: Family = (
    "models_affected_total",
    "Models that plans added, changed or removed.",
);
const VIRTUAL_UPDATES: Family = (
    "virtual_updates_total",
    "Names that plans pointed at another snapshot or version.",
);
const MODELS: Family = ("backfill_models_total", "Builds of a model.");
const ROWS: Family = ("backfill_rows_total", "Rows built.");
const BYTES: Family = ("backfill_bytes_total", "Bytes written.");
const SECONDS: Family = ("backfill_seconds_total", "Time spent building models.");
const FRESH_UNTIL: Family = (
    "model_fresh_until_timestamp_seconds",
    "The end of the model's last built interval.",
);
const MODEL_ROWS: Family = ("model_rows", "Rows that the model has.");
const LATE_INTERVALS: Family = (
    "model_late_intervals",
    "Finished intervals that lack a correction, or late rows that were not taken in.",
);
const IRREPLACEABLE_INTERVALS: Family = (
    "model_irreplaceable_intervals",
    "Finished intervals whose input has gone or was overwritten.",
);
const CHECKS: Family = ("checks", "The model's checks, by their last outcome.");
const CHECK_FAILING: Family = (
    "check_failing",
    "1 if the check's last outcome is fail or error.",
);
const CHECK_VALUE: Family = ("check_value", "The number that the check last measured.");

const QUERY_REQUESTS: Family = ("query_requests_total", "Queries that were submitted.");
const QUERY_EXECUTIONS: Family = ("query_executions_total", "Executions that have ended.");
const QUERY_FAILURES: Family = ("query_failures_total", "Executions that failed.");
const QUERIES_QUEUED: Family = ("queries_queued", "Executions that wait for a worker.");
const QUERIES_RUNNING: Family = ("queries_running", "Executions under way.");

#[derive(Default)]
struct Samples(BTreeMap<Family, String>);

impl Samples {
    fn add(&mut self, family: Family, labels: &[(&str, &str)], value: f64) {
        let escaped = |text: &str| {
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
        };
        let labels: Vec<String> = labels
            .iter()
            .map(|(name, text)| format!("{name}=\"{}\"", escaped(text)))
            .collect();
        *self.0.entry(family).or_default() +=
            &format!("vulcan_{}{{{}}} {value}\n", family.0, labels.join(","));
    }

    fn add_tally(
        &mut self,
        project: &str,
        OperationCounters {
            environment,
            kind,
            outcomes,
            totals,
            last_at,
            last_failed,
        }: &OperationCounters,
    ) {
        let labels = [
            ("project", project),
            ("environment", environment.as_str()),
            ("operation", kind.name()),
        ];
        let with_outcome = |outcome| [&labels[..], &[("outcome", outcome)]].concat();
        // A counter that is there from 0 lets an alert see its first step.
        for outcome in [Outcome::Success, Outcome::Failure, Outcome::NothingToDo] {
            self.add(
                OPERATIONS,
                &with_outcome(outcome.name()),
                outcomes.get(&outcome).map_or(0.0, |count| *count as f64),
            );
        }
        self.add(LAST_OPERATION, &labels, seconds(*last_at));
        self.add(LAST_FAILED, &labels, (*last_failed).into());
        if *kind == OperationKind::Plan {
            self.add(AFFECTED, &labels[..2], totals.affected as f64);
            self.add(VIRTUAL_UPDATES, &labels[..2], totals.virtual_updates as f64);
        }
        if matches!(kind, OperationKind::Plan | OperationKind::Run) {
            for (outcome, count) in [
                ("built", totals.built),
                ("failed", totals.failed),
                ("skipped", totals.skipped),
            ] {
                self.add(MODELS, &with_outcome(outcome), count as f64);
            }
            self.add(ROWS, &labels, totals.rows as f64);
            self.add(BYTES, &labels, totals.bytes as f64);
            self.add(SECONDS, &labels, totals.seconds);
        }
    }

    fn add_queries(
        &mut self,
        project: &str,
        Queries {
            environment,
            counts,
        }: Queries,
    ) {
        let labels = [("project", project), ("environment", environment.as_str())];
        for (strategy, count) in ["execute", "from_cache", "await_primary"]
            .into_iter()
            .zip(counts.submitted)
        {
            self.add(
                QUERY_REQUESTS,
                &[&labels[..], &[("strategy", strategy)]].concat(),
                count as f64,
            );
        }
        self.add(QUERY_EXECUTIONS, &labels, counts.executed as f64);
        self.add(QUERY_FAILURES, &labels, counts.failed as f64);
        self.add(QUERIES_QUEUED, &labels, counts.queued as f64);
        self.add(QUERIES_RUNNING, &labels, counts.running as f64);
    }

    fn add_table(&mut self, labels: &[(&str, &str)], model: &Model, manifest: &Manifest) {
        if model.kind.is_stored() {
            self.add(MODEL_ROWS, labels, manifest.rows() as f64);
            if let Some(mark) = manifest.built_until() {
                self.add(FRESH_UNTIL, labels, seconds(mark));
            }
        }
        if model.kind.is_incremental() {
            let count = |times: &IntervalSet| times.batch_count(model.unit, Some(1)) as f64;
            self.add(
                LATE_INTERVALS,
                labels,
                count(&manifest.inputs.late.union(&manifest.inputs.missed)),
            );
            self.add(
                IRREPLACEABLE_INTERVALS,
                labels,
                count(&manifest.inputs.irreplaceable()),
            );
        }
    }

    /// `trends` has the last outcome of each check, by its name.
    fn add_checks(
        &mut self,
        labels: &[(&str, &str)],
        model: &Model,
        trends: &BTreeMap<String, Trend>,
    ) {
        if model.checks.is_empty() {
            return;
        }
        let with = |label| [labels, &[label]].concat();
        let measured = || {
            model
                .checks
                .iter()
                .filter_map(|check| trends.get_key_value(&check.name))
        };
        for outcome in CheckOutcome::ALL {
            let count = measured()
                .filter(|(_, trend)| trend.outcome == outcome)
                .count();
            self.add(CHECKS, &with(("outcome", outcome.name())), count as f64);
        }
        for (check, trend) in measured() {
            self.add(
                CHECK_FAILING,
                &with(("check", check)),
                trend.outcome.is_failure().into(),
            );
            if let Some(value) = trend.value {
                self.add(CHECK_VALUE, &with(("check", check)), value);
            }
        }
    }
}

/// What a server adds.
pub struct Queries<'a> {
    pub environment: &'a EnvName,
    pub counts: Counts,
}

pub fn render(project: &str, reader: &StateReader, queries: Option<Queries>) -> Result<String> {
    let mut samples = Samples::default();
    let state = reader.view()?;
    let tallies = reader.tallies()?;
    let trends = reader.trends()?;
    if let Some(queries) = queries {
        samples.add_queries(project, queries);
    }
    let current = tallies.iter().filter(|tally| {
        tally.environment.is_prod() || state.environments.contains_key(&tally.environment)
    });
    for tally in current {
        samples.add_tally(project, tally);
    }
    let trends: BTreeMap<_, _> = trends
        .iter()
        .map(|of| ((&of.environment, &of.model), &of.checks))
        .collect();
    for environment in state.environments.values() {
        for (name, entry) in &environment.entries {
            let model = &state.snapshot(entry)?.model;
            let manifest = state.ledger.get(&entry.version)?;
            let labels = [
                ("project", project),
                ("environment", environment.name.as_str()),
                ("model", name.as_str()),
            ];
            samples.add_table(&labels, model, manifest);
            if let Some(trends) = trends.get(&(&environment.name, name)) {
                samples.add_checks(&labels, model, trends);
            }
        }
    }
    let family = |((name, help), lines): (Family, String)| {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        format!("# HELP vulcan_{name} {help}\n# TYPE vulcan_{name} {kind}\n{lines}")
    };
    Ok(samples.0.into_iter().map(family).collect())
}

/// The file gets its name only when it is whole, since a collector may read it at any time.
pub fn write(path: &Path, text: &str) -> Result<()> {
    replace_file(path, path, |file| {
        file.write_all(text.as_bytes())
            .map_err(|cause| Error::io("write", path, cause))
    })
}

fn seconds(at: Timestamp) -> f64 {
    at.as_second() as f64
}
