//! Runs audits on rows that no reader can see yet.

use super::Work;
use super::staging::{Candidate, StagedCatalog};
use crate::engine::{Catalog, Engine, Sample};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Audit, Model, Window};
use crate::plan::Task;
use crate::secrets::hide;
use crate::snapshot::Manifest;

const FAILING_ROWS_SHOWN: usize = 5;

pub fn failing_rows(
    engine: &Engine,
    audit: &Audit,
    model: &Model,
    window: Window,
    catalog: &dyn Catalog,
) -> Result<Sample> {
    let rows = audit
        .render(model, window)
        .and_then(|query| engine.query(&query, audit.dialect, catalog));
    let mut sample = rows
        .and_then(|rows| rows.sample(FAILING_ROWS_SHOWN))
        .map_err(|error| audit.locate(model, error))?;
    for cell in sample.rows.iter_mut().flatten().flatten() {
        *cell = hide(cell);
    }
    Ok(sample)
}

impl Work<'_> {
    /// Runs the model's audits at `positions`, except the late ones. With no `candidate` they see
    /// the table as it stands.
    pub(super) fn audit(
        &self,
        task: &Task,
        positions: impl Iterator<Item = usize>,
        window: Window,
        candidate: Option<Candidate>,
    ) -> Result<()> {
        let positions = positions.filter(|position| !task.snapshot.late_audits.contains(position));
        self.run_audits(task, positions, window, candidate)
    }

    /// Runs the audits that wait until everything is built, on all the rows of each completed
    /// model.
    pub(super) fn run_late_audits(&self, completed: Vec<&Task>) -> Result<()> {
        let mut errors = Vec::new();
        for task in completed {
            if task.marks_done() || task.snapshot.late_audits.is_empty() {
                continue;
            }
            let positions = task.snapshot.late_audits.iter().copied();
            let ran = self
                .stored_window(task)
                .and_then(|window| self.run_audits(task, positions, window, None));
            let logged = self.log_run(task, |run| {
                run.error = ran.as_ref().err().map(Error::to_string)
            });
            errors.extend(ran.and(logged).err());
        }
        Error::all(errors)
    }

    pub(super) fn stored_window(&self, task: &Task) -> Result<Window> {
        Ok(Window::of_rows(
            self.staging.manifest(&task.version)?.done.span(),
            task.start,
            self.context.engine.now,
        ))
    }

    /// Runs them all, even after one has failed, so that the error names every fault.
    fn run_audits(
        &self,
        task: &Task,
        positions: impl Iterator<Item = usize>,
        window: Window,
        candidate: Option<Candidate>,
    ) -> Result<()> {
        let mut catalog = self.staging.catalog(Some(task.snapshot.name()));
        catalog.candidate = candidate;
        Error::all(
            positions.filter_map(|position| self.run_audit(task, position, window, &catalog).err()),
        )
    }

    fn run_audit(
        &self,
        task: &Task,
        position: usize,
        window: Window,
        catalog: &StagedCatalog,
    ) -> Result<()> {
        let model = &task.snapshot.model;
        let Some(audit) = model.audits.get(position) else {
            return Ok(());
        };
        if catalog
            .candidate
            .as_ref()
            .is_some_and(|candidate| passes_by_statistics(audit, &candidate.batch))
        {
            self.note_audit(task, position, audit, &Sample::default());
            return Ok(());
        }
        let failing = failing_rows(self.context.engine, audit, model, window, catalog)?;
        self.note_audit(task, position, audit, &failing);
        if failing.total == 0 {
            return Ok(());
        }
        let batch = task.batch_suffix(window.interval);
        let rows = if failing.total == 1 { "row" } else { "rows" };
        let message = format!(
            "the audit {} failed on {}{batch}: it found {} {rows}",
            audit.name, model.name, failing.total
        );
        if audit.blocking {
            let error = Error::invalid(message)
                .quoting_no_cell()
                .at_line(audit.line)
                .detail(failing.to_string());
            return Err(model
                .definition
                .locate(error)
                .hint("mend these rows at their source, or change the query or the audit"));
        }
        self.warn(format!(
            "{message}, and does not block\n{}",
            failing.to_string().trim_end()
        ));
        Ok(())
    }

    /// A new or edited audit runs on the rows that are there, before promotion.
    pub(super) fn audit_stored_rows(&self, task: &Task, audit_digests: &[Digest]) -> Result<()> {
        if task.audits.is_empty() {
            return Ok(());
        }
        let table = self.staging.manifest(&task.version)?;
        let window = self.stored_window(task)?;
        let stored = task
            .snapshot
            .model
            .kind
            .is_stored()
            .then(|| Candidate::whole(table));
        self.audit(task, task.audits.iter().copied(), window, stored)?;
        let passed = task
            .audits
            .iter()
            .filter_map(|position| audit_digests.get(*position));
        self.staging.stage(|ledger| {
            ledger.edit(&task.version)?.audits.extend(passed);
            Ok(())
        })
    }
}

/// The writer counted each column's NULLs, so a `not_null` that holds needs no query.
fn passes_by_statistics(audit: &Audit, batch: &Manifest) -> bool {
    let has_no_null = |column: &String| {
        batch
            .files
            .iter()
            .all(|file| file.stats.get(column).is_some_and(|stats| stats.nulls == 0))
    };
    audit
        .not_null_columns()
        .is_some_and(|columns| columns.iter().all(has_no_null))
}
