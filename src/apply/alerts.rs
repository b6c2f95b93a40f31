//! What an operation tells the notification targets, and the metrics file.

use super::{Context, Event, Events, Report, Work};
use crate::error::{Error, Remark};
use crate::name::{EnvName, ModelName};
use crate::notify::{Audience, Fault, Message, Outbox, Topic, metrics};
use crate::snapshot::{OpId, OperationKind};
use crate::time::Timestamp;

/// One operation's line to the targets.
pub struct Herald {
    outbox: Outbox,
    project: String,
    environment: EnvName,
    operation: Option<OpId>,
}

impl Herald {
    pub fn new(audience: &Audience, events: &Events, environment: &EnvName, operation: Option<OpId>) -> Self {
        let events = events.clone();
        let outbox = Outbox::new(&audience.targets, move |remark| events(Event::Remark(remark)));
        Self { outbox, project: audience.project.clone(), environment: environment.clone(), operation }
    }

    pub fn announce(&mut self, topic: Topic, time: Timestamp, detail: String, faults: Vec<Fault>) {
        let (project, environment) = (self.project.clone(), self.environment.clone());
        self.outbox.post(&Message { topic, project, environment, operation: self.operation, time, detail, faults });
    }
}

/// For its start, its end and its failure.
pub(super) fn topics(kind: OperationKind) -> Option<[Topic; 3]> {
    match kind {
        OperationKind::Plan | OperationKind::Revert => Some([Topic::ApplyStart, Topic::ApplyEnd, Topic::ApplyFailure]),
        OperationKind::Run => Some([Topic::RunStart, Topic::RunEnd, Topic::RunFailure]),
        OperationKind::Import | OperationKind::Check | OperationKind::Repair => None,
    }
}

impl Work<'_> {
    pub(super) fn announce(&self, topic: Topic, detail: String, faults: Vec<Fault>) {
        self.herald.lock().announce(topic, (self.context.wall)(), detail, faults);
    }

    /// The audits and checks that failed, in one message.
    pub(super) fn announce_faults(&self, report: &Report) {
        let fault = |model: &ModelName, kind, name: &String, message| {
            let deployed = || self.context.state.snapshot(self.environment.entries.get(model)?).ok();
            let snapshot = self.tasks.iter().map(|task| &task.snapshot).find(|snapshot| snapshot.name() == model);
            let owner = snapshot.or_else(deployed).and_then(|snapshot| snapshot.model.labels.get("owner")).cloned();
            Fault { model: model.clone(), owner, kind, name: name.clone(), message }
        };
        let mut faults = Vec::new();
        for run in self.journal.lock().values() {
            let failed = run.audits.iter().filter(|audit| audit.failing_rows > 0);
            faults.extend(failed.map(|audit| fault(&run.model, "audit", &audit.name, audit.finding())));
        }
        for found in &report.checks {
            let failed = found.checks.iter().filter(|check| check.outcome.is_failure());
            faults.extend(failed.map(|check| fault(&found.model, "check", &check.name, check.finding())));
        }
        if !faults.is_empty() {
            self.announce(Topic::DqFailure, String::new(), faults);
        }
    }
}

impl Report {
    /// For the message that ends an operation.
    pub(super) fn account(&self) -> String {
        let rows: u64 = self.built.iter().map(|built| built.rows).sum();
        self.error
            .as_ref()
            .map_or_else(|| format!("models built: {}, rows: {rows}", self.built.len()), Error::to_string)
    }
}

impl Context<'_> {
    pub(super) fn write_metrics(&self) {
        let Some(path) = &self.audience.metrics_file else { return };
        let text = self.writer.read().and_then(|reader| metrics::render(&self.audience.project, &reader, None));
        if let Err(error) = text.and_then(|text| metrics::write(path, &text)) {
            (self.events)(Event::Remark(Remark::Warning(format!("the metrics file is out of date: {error}"))));
        }
    }
}
