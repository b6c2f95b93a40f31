//! Builds one batch: runs the model's statements and query, works the rows into the table, and
//! audits the result.

use std::sync::Arc;

use super::Work;
use super::new_files::NewFiles;
use super::staging::{Candidate, StagedCatalog};
use crate::error::{Error, Result};
use crate::model::{Model, Window};
use crate::plan::Task;
use crate::project::Stage;
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Unit};

pub(super) struct BuiltBatch {
    pub rows: u64,
    /// The irreplaceable intervals that lost a row to a later version of it.
    pub thinned: IntervalSet,
}

impl Work<'_> {
    /// Computes and audits one batch, and works it into `table`.
    pub(super) fn build_batch(
        &self,
        task: &Task,
        window: Window,
        table: &mut Manifest,
        new_files: &mut NewFiles,
    ) -> Result<BuiltBatch> {
        let model = &task.snapshot.model;
        let failed = |error| in_batch(task, window.interval, error);
        self.require_unread_rows(task, window.interval, table)
            .map_err(failed)?;
        let _statements = if model.has_statements() {
            Some(self.statement_lock.lock())
        } else {
            None
        };
        let stage = if table.done.is_empty() {
            Stage::Creating
        } else {
            Stage::Evaluating
        };
        let mut catalog = self.staging.catalog(Some(&model.name));
        if model.has_statements() || model.reads_itself {
            catalog.candidate = Some(Candidate::whole(Arc::new(table.clone())));
        }
        self.run_model_statements(model, &model.pre_statements, window, stage, &catalog)?;

        let computed = self.compute(&task.snapshot, window, table, &catalog, new_files);
        let (batch, protection) = self
            .protect_stored_rows(task, window, table, computed, new_files)
            .map_err(failed)?;
        let files = self
            .combine(model, window, table, &batch, new_files)
            .map_err(failed)?;
        let files = self
            .fill_columns_from_past(&task.snapshot, table, files, new_files)
            .map_err(failed)?;
        let batch = Arc::new(Manifest {
            files: batch,
            ..table.clone()
        });
        let whole = Arc::new(Manifest {
            files,
            ..table.clone()
        });

        catalog.candidate = Some(self.audit_batch(task, window, &whole, &batch)?);
        self.run_model_statements(model, &model.post_statements, window, stage, &catalog)?;

        table.files = if task.is_whole() {
            whole.files.clone()
        } else {
            new_files
                .compact(&whole, model.kind.time_column())
                .map_err(failed)?
        };
        self.update_marks(task, table, &protection);
        Ok(BuiltBatch {
            rows: batch.rows(),
            thinned: protection.thinned,
        })
    }

    /// Runs the model's audits. Returns the table as they saw it.
    fn audit_batch(
        &self,
        task: &Task,
        window: Window,
        whole: &Arc<Manifest>,
        batch: &Arc<Manifest>,
    ) -> Result<Candidate> {
        let model = &task.snapshot.model;
        // A merge changes rows of any time, so its audits see them all.
        let audited = if model.kind.time_column().is_some() {
            batch
        } else {
            whole
        };
        let candidate = Candidate {
            table: whole.clone(),
            batch: audited.clone(),
        };
        self.audit(task, 0..model.audits.len(), window, Some(candidate.clone()))?;
        Ok(candidate)
    }

    /// Runs the model's query for one batch, and writes the rows to new files.
    pub(super) fn compute(
        &self,
        snapshot: &Snapshot,
        window: Window,
        table: &Manifest,
        catalog: &StagedCatalog,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let model = &snapshot.model;
        let time_column = snapshot.model.kind.time_column();
        let mut order = model.columns_in(
            &[&model.partitioned_by[..], &model.clustered_by].concat(),
            &table.columns,
        )?;
        order.retain(|position| {
            time_column.is_none_or(|time| !table.columns[*position].name.eq_ignore_ascii_case(time))
        });
        let rows = self.context.engine.evaluate(snapshot, window, catalog)?;
        let rows = rows
            .padded_to(&table.columns, model.dialect)?
            .sorted_by(&order)?;
        let files = new_files.write(
            table,
            &rows,
            time_column.map(|column| (column, window.interval)),
        );
        if model.routine().is_some() {
            self.context.engine.expect_replaced_sources();
        }
        files
    }

    /// The files of `table` with the batch in it.
    pub(super) fn combine(
        &self,
        model: &Model,
        window: Window,
        table: &Manifest,
        batch: &[DataFile],
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        match model.kind.time_column() {
            Some(_) => Ok([
                &new_files.outside(table, &model.kind, window.interval)?,
                batch,
            ]
            .concat()),
            None if model.kind.is_merged() => self.merge(model, window, table, batch, new_files),
            None => Ok(batch.to_vec()),
        }
    }
}

/// Says in which model and batch the error arose.
pub(super) fn in_batch(task: &Task, batch: Interval, error: Error) -> Error {
    let model = &task.snapshot.model;
    model
        .locate(error)
        .context(format_args!("{}{}", model.name, task.batch_suffix(batch)))
}

/// The batch, cut into batches of one interval each.
pub(super) fn single_intervals(batch: Interval, unit: Unit) -> Vec<Interval> {
    IntervalSet::from(batch).batches(unit, Some(1)).collect()
}
