//! What an operation tells the notification targets, and the metrics file.

use serde_json::{Map, Value};

use super::{ApplyContext, Event, Events, OperationReport, Work};
use crate::config::targets::{Audience, Topic};
use crate::error::Remark;
use crate::model::{CheckMetric, Model};
use crate::name::{EnvName, ModelName};
use crate::notify::{FailedCheck, Notification, Outbox, Text, metrics};
use crate::snapshot::{CheckOutcome, CheckResult, OpId, OperationKind};
use crate::time::Timestamp;

/// Sends one operation's messages to the notification targets.
pub struct Notifier {
    outbox: Outbox,
    project: String,
    environment: EnvName,
    operation: Option<OpId>,
}

impl Notifier {
    pub fn new(
        audience: &Audience,
        events: &Events,
        environment: &EnvName,
        operation: Option<OpId>,
    ) -> Self {
        let events = events.clone();
        let outbox = Outbox::new(&audience.targets, move |remark| {
            events(Event::Remark(remark))
        });
        Self {
            outbox,
            project: audience.project.clone(),
            environment: environment.clone(),
            operation,
        }
    }

    pub fn announce(
        &mut self,
        topic: Topic,
        time: Timestamp,
        detail: impl Into<Text>,
        faults: Vec<FailedCheck>,
    ) {
        let project = self.project.clone();
        let environment = self.environment.clone();
        let detail = detail.into();
        self.outbox.post(&Notification {
            topic,
            project,
            environment,
            operation: self.operation,
            time,
            detail,
            faults,
        });
    }
}

/// The topics under which one kind of operation is announced.
#[derive(Clone, Copy)]
pub(super) struct OperationTopics {
    pub start: Topic,
    pub end: Topic,
    pub failure: Topic,
}

impl OperationTopics {
    pub fn for_kind(kind: OperationKind) -> Option<Self> {
        match kind {
            OperationKind::Plan | OperationKind::Revert => Some(Self {
                start: Topic::ApplyStart,
                end: Topic::ApplyEnd,
                failure: Topic::ApplyFailure,
            }),
            OperationKind::Run => Some(Self {
                start: Topic::RunStart,
                end: Topic::RunEnd,
                failure: Topic::RunFailure,
            }),
            OperationKind::Import | OperationKind::Check | OperationKind::Repair => None,
        }
    }
}

impl Work<'_> {
    pub(super) fn announce(&self, topic: Topic, detail: String, faults: Vec<FailedCheck>) {
        self.notifier
            .lock()
            .announce(topic, (self.context.wall)(), detail, faults);
    }

    /// The audits and checks that failed, in one message.
    pub(super) fn announce_faults(&self, report: &OperationReport) {
        let definition = |model: &ModelName| {
            let deployed = || {
                self.context
                    .state
                    .snapshot(self.environment.entries.get(model)?)
                    .ok()
            };
            let snapshot = self
                .tasks
                .iter()
                .map(|task| &task.snapshot)
                .find(|snapshot| snapshot.name() == model);
            snapshot.or_else(deployed).map(|snapshot| &snapshot.model)
        };
        let fault = |model: &ModelName, kind, name: &String, message| {
            let owner = definition(model)
                .and_then(|model| model.labels.get("owner"))
                .cloned();
            FailedCheck {
                model: model.clone(),
                owner,
                kind,
                name: name.clone(),
                message,
            }
        };
        let mut faults = Vec::new();
        for run in self.journal.lock().values() {
            for audit in run.audits.iter().filter(|audit| audit.failing_rows > 0) {
                let with_values = Some(with_samples(audit.finding(), &audit.samples));
                faults.push(fault(
                    &run.model,
                    "audit",
                    &audit.name,
                    Text {
                        plain: audit.finding(),
                        with_values,
                    },
                ));
            }
        }
        for found in &report.checks {
            for check in found
                .checks
                .iter()
                .filter(|check| check.outcome.is_failure())
            {
                let plain = finding_without_cells(check, definition(&found.model));
                let with_values = Some(with_samples(check.finding(), &check.samples));
                faults.push(fault(
                    &found.model,
                    "check",
                    &check.name,
                    Text { plain, with_values },
                ));
            }
        }
        if !faults.is_empty() {
            self.announce(Topic::DqFailure, String::new(), faults);
        }
    }
}

fn with_samples(finding: String, samples: &[Map<String, Value>]) -> String {
    samples.iter().fold(finding, |text, row| {
        format!("{text}\n{}", Value::Object(row.clone()))
    })
}

/// The finding, worded so that it shows no value from the table. A count is safe to show, but a
/// maximum is a cell's value, a sum may be one, and an error may quote one.
fn finding_without_cells(result: &CheckResult, model: Option<&Model>) -> String {
    let check = model.and_then(|model| model.checks.iter().find(|check| check.name == result.name));
    let is_count = check.is_some_and(|check| match &check.metric {
        CheckMetric::Aggregate { function, .. } => function.ends_with("count"),
        CheckMetric::Percentile { .. } => false,
        _ => true,
    });
    let message = match result.outcome {
        CheckOutcome::Error => "could not be measured",
        _ if is_count => return result.finding(),
        _ => "does not hold",
    };
    CheckResult {
        message: message.to_owned(),
        ..result.clone()
    }
    .finding()
}

impl OperationReport {
    /// For the message that ends an operation.
    pub(super) fn closing_message(&self) -> Text {
        let Some(error) = &self.error else {
            let rows: u64 = self.built.iter().map(|built| built.rows).sum();
            return format!("models built: {}, rows: {rows}", self.built.len()).into();
        };
        let mut text = Text::from(error);
        if !self.failed.is_empty() {
            let names: Vec<&str> = self.failed.iter().map(ModelName::as_str).collect();
            text.plain = format!("failed: {}\n{}", names.join(", "), text.plain);
        }
        text.plain += &format!("\n`vulcan history {}` has the details", self.id);
        text
    }
}

impl ApplyContext<'_> {
    pub(super) fn write_metrics(&self) {
        let Some(path) = &self.audience.metrics_file else {
            return;
        };
        let text = self
            .writer
            .read()
            .and_then(|reader| metrics::render(&self.audience.project, &reader, None));
        if let Err(error) = text.and_then(|text| metrics::write(path, &text)) {
            (self.events)(Event::Remark(Remark::Warning(format!(
                "the metrics file is out of date: {error}"
            ))));
        }
    }
}
