//! Runs a model's statements for prod, on rows that were built without it.
//!
//! Another environment writes neither prod's files nor prod's plain tables. So when prod takes over such a version, the
//! statements run as they would have if this plan had built it.

use std::collections::HashSet;
use std::sync::Arc;

use super::Work;
use crate::error::Result;
use crate::model::{Model, Statement, Window};
use crate::plan::Task;
use crate::project::{Stage, model_statements};
use crate::snapshot::{Manifest, OperationKind};
use crate::time::{Interval, Timestamp};

impl Work<'_> {
    pub(super) fn replay_statements(&self, task: &Task) -> Result<()> {
        let model = &task.snapshot.model;
        if !model.has_statements() || !model.kind.is_stored() || !self.takes_over(task)? {
            return Ok(());
        }
        let table = self.books.manifest(&task.version)?;
        let batches: Vec<Interval> = match task.is_whole() {
            true if task.computes_rows() => Vec::new(),
            true => table.done.span().into_iter().collect(),
            false => {
                let built = table.done.without(&table.inherited).without(&task.intervals);
                built.batches(model.unit, model.batch_size).collect()
            }
        };
        let _turn = self.statement_turn.lock();
        let mut view = self.books.view(Some(&model.name));
        for (position, interval) in batches.into_iter().enumerate() {
            let window = Window { interval, now: self.context.engine.now };
            let stage = if position == 0 { Stage::Creating } else { Stage::Evaluating };
            if !self.leaves_something(model, window, stage)? {
                continue;
            }
            let before = rows_before(&table, interval.start(), position > 0);
            view.candidate = Some([before.clone(), before]);
            self.run_model_statements(model, &model.pre_statements, window, stage, &view)?;
            let after = rows_before(&table, interval.end(), true);
            view.candidate = Some([after.clone(), after]);
            self.run_model_statements(model, &model.post_statements, window, stage, &view)?;
        }
        Ok(())
    }

    fn takes_over(&self, task: &Task) -> Result<bool> {
        let (state, env) = (self.context.state, &self.environment.name);
        if !env.is_prod() || task.create.is_some() {
            return Ok(false);
        }
        let served = state.environments.get(env).and_then(|prod| prod.entry_of(&task.snapshot.model));
        if served.is_some_and(|entry| entry.version == task.version) {
            return Ok(false);
        }
        // A plan of prod that failed has run the statements for the batches that it left behind.
        let written_by = state.ledger.get(&task.version)?.op;
        let operation = self.context.writer.read()?.operation(written_by)?;
        Ok(!operation.is_some_and(|operation| {
            operation.kind == OperationKind::Plan && operation.environment.is_prod() && !operation.promoted
        }))
    }

    /// Whether the statements write a file, or a table that is not temporary.
    fn leaves_something(&self, model: &Model, window: Window, stage: Stage) -> Result<bool> {
        let mut temporary = HashSet::new();
        for fragments in [&model.pre_statements, &model.post_statements] {
            for (statement, _) in model_statements(model, fragments, window, stage, &self.environment.name)? {
                match &statement {
                    Statement::Create { table, temporary: true, .. } => _ = temporary.insert(table.clone()),
                    Statement::Export { .. } => return Ok(true),
                    other if other.target().is_some_and(|table| !temporary.contains(table)) => return Ok(true),
                    _ => {}
                }
            }
        }
        Ok(false)
    }
}

/// The table as it stood at that time, as far as its files tell. `untimed` is for those that have no times.
fn rows_before(table: &Manifest, time: Timestamp, untimed: bool) -> Arc<Manifest> {
    let mut earlier = table.clone();
    earlier.files.retain(|file| file.time.map_or(untimed, |times| times.start() < time));
    Arc::new(earlier)
}
