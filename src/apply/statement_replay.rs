//! Runs a model's statements for prod, on rows that were built without it.
//!
//! Another environment writes neither prod's files nor prod's plain tables. So when prod takes over
//! such a version, the statements run as they would have if this plan had built it. A plan of prod
//! that failed has changed the plain tables for the batches that it left behind, but has put its
//! exports back.

use std::collections::HashSet;
use std::sync::Arc;

use super::Work;
use super::staging::Candidate;
use crate::error::Result;
use crate::model::Statement;
use crate::name::ModelName;
use crate::plan::Task;
use crate::project::{Stage, model_statements};
use crate::snapshot::{Manifest, OperationKind};
use crate::sql::Fragment;
use crate::time::{Interval, Timestamp};

#[derive(Clone, Copy, PartialEq)]
enum ReplayScope {
    All,
    /// Only the exports, and the temporary tables that they may read.
    Exports,
}

struct ReplayStep<'m> {
    statement: Statement,
    text: &'m Fragment,
    /// The model's table as the statement would have seen it.
    rows: Arc<Manifest>,
}

impl Work<'_> {
    pub(super) fn replay_statements(&self, task: &Task) -> Result<()> {
        let model = &task.snapshot.model;
        if !model.has_statements() || !model.kind.is_stored() {
            return Ok(());
        }
        let Some(scope) = self.replay_scope(task)? else {
            return Ok(());
        };
        let table = self.staging.manifest(&task.version)?;
        let _statements = self.statement_lock.lock();
        let mut catalog = self.staging.catalog(Some(&model.name));
        for (position, interval) in batches_built_elsewhere(task, &table)
            .into_iter()
            .enumerate()
        {
            let window = self.window(interval);
            let stage = if position == 0 {
                Stage::Creating
            } else {
                Stage::Evaluating
            };
            let mut steps = Vec::new();
            for (fragments, rows) in [
                (
                    &model.pre_statements,
                    rows_before(&table, interval.start(), position > 0),
                ),
                (
                    &model.post_statements,
                    rows_before(&table, interval.end(), true),
                ),
            ] {
                for (statement, text) in
                    model_statements(model, fragments, window, stage, &self.environment.name)?
                {
                    steps.push(ReplayStep {
                        statement,
                        text,
                        rows: rows.clone(),
                    });
                }
            }
            for ReplayStep {
                statement,
                text,
                rows,
            } in steps_to_run(steps, scope)
            {
                catalog.candidate = Some(Candidate::whole(rows));
                self.execute(&statement, model.dialect, window, &catalog)
                    .map_err(|error| text.locate(error).context(&model.name))?;
            }
        }
        Ok(())
    }

    /// `None` unless prod takes over a version that it has not served.
    fn replay_scope(&self, task: &Task) -> Result<Option<ReplayScope>> {
        let state = self.context.state;
        let env = &self.environment.name;
        if !env.is_prod() || task.create.is_some() {
            return Ok(None);
        }
        let served = state
            .environments
            .get(env)
            .and_then(|prod| prod.entry_of(&task.snapshot.model));
        if served.is_some_and(|entry| entry.version == task.version) {
            return Ok(None);
        }
        let written_by = state.ledger.get(&task.version)?.op;
        let has_failed = self
            .context
            .writer
            .read()?
            .operation(written_by)?
            .is_some_and(|operation| {
                operation.kind == OperationKind::Plan
                    && operation.environment.is_prod()
                    && !operation.promoted
            });
        Ok(Some(if has_failed {
            ReplayScope::Exports
        } else {
            ReplayScope::All
        }))
    }
}

/// The finished batches that the task does not build again.
fn batches_built_elsewhere(task: &Task, table: &Manifest) -> Vec<Interval> {
    let model = &task.snapshot.model;
    if !task.is_whole() {
        let built = table
            .done
            .without(&table.inherited)
            .without(&task.intervals);
        return built.batches(model.unit, model.batch_size).collect();
    }
    if task.computes_rows() {
        Vec::new()
    } else {
        table.done.span().into_iter().collect()
    }
}

/// The steps of one batch that are in scope. There are none if they would leave nothing behind.
fn steps_to_run(mut steps: Vec<ReplayStep>, scope: ReplayScope) -> Vec<ReplayStep> {
    let temporary: HashSet<_> = steps
        .iter()
        .filter_map(|step| temporary_table(&step.statement))
        .collect();
    let changes_table = |step: &ReplayStep| {
        step.statement
            .target()
            .is_some_and(|table| !temporary.contains(table))
    };
    if scope == ReplayScope::Exports {
        steps.retain(|step| !changes_table(step));
    }
    let has_effect = steps
        .iter()
        .any(|step| matches!(step.statement, Statement::Export { .. }) || changes_table(step));
    if has_effect { steps } else { Vec::new() }
}

fn temporary_table(statement: &Statement) -> Option<ModelName> {
    match statement {
        Statement::Create {
            table,
            temporary: true,
            ..
        } => Some(table.clone()),
        _ => None,
    }
}

/// The table as it stood at that time, as far as its files tell. `keep_untimed` is for files with
/// no times.
fn rows_before(table: &Manifest, time: Timestamp, keep_untimed: bool) -> Arc<Manifest> {
    let mut earlier = table.clone();
    earlier
        .files
        .retain(|file| file.time.map_or(keep_untimed, |times| times.start() < time));
    Arc::new(earlier)
}
