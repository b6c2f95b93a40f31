//! Runs a model's statements for prod, on rows that were built without it.
//!
//! Another environment writes neither prod's files nor prod's plain tables. So when prod takes over such a version, the
//! statements run as they would have if this plan had built it. A plan of prod that failed has changed the plain tables for
//! the batches that it left behind, but has put its exports back.

use std::collections::HashSet;
use std::sync::Arc;

use super::Work;
use crate::error::Result;
use crate::model::{Statement, Window};
use crate::name::ModelName;
use crate::plan::Task;
use crate::project::{Stage, model_statements};
use crate::snapshot::{Manifest, OperationKind};
use crate::time::{Interval, Timestamp};

#[derive(Clone, Copy, PartialEq)]
enum Replay {
    All,
    /// With the temporary tables that they may read.
    Exports,
}

impl Work<'_> {
    pub(super) fn replay_statements(&self, task: &Task) -> Result<()> {
        let model = &task.snapshot.model;
        if !model.has_statements() || !model.kind.is_stored() {
            return Ok(());
        }
        let Some(replay) = self.replay_for(task)? else { return Ok(()) };
        let table = self.staging.manifest(&task.version)?;
        let batches: Vec<Interval> = match task.is_whole() {
            true if task.computes_rows() => Vec::new(),
            true => table.done.span().into_iter().collect(),
            false => {
                let built = table.done.without(&table.inherited).without(&task.intervals);
                built.batches(model.unit, model.batch_size).collect()
            }
        };
        let _turn = self.statement_turn.lock();
        let mut view = self.staging.view(Some(&model.name));
        for (position, interval) in batches.into_iter().enumerate() {
            let window = Window { interval, now: self.context.engine.now };
            let stage = if position == 0 { Stage::Creating } else { Stage::Evaluating };
            let name = &model.name;
            let env = &self.environment.name;
            let mut steps = Vec::new();
            for (fragments, rows) in [
                (&model.pre_statements, rows_before(&table, interval.start(), position > 0)),
                (&model.post_statements, rows_before(&table, interval.end(), true)),
            ] {
                let statements = model_statements(model, fragments, window, stage, env)?;
                steps.extend(statements.into_iter().map(|(statement, text)| (statement, text, rows.clone())));
            }
            let temporary: HashSet<_> = steps.iter().filter_map(|(statement, ..)| temporary_table(statement)).collect();
            let changes_table =
                |statement: &Statement| statement.target().is_some_and(|table| !temporary.contains(table));
            steps.retain(|(statement, ..)| replay == Replay::All || !changes_table(statement));
            if !steps
                .iter()
                .any(|(statement, ..)| matches!(statement, Statement::Export { .. }) || changes_table(statement))
            {
                continue;
            }
            for (statement, text, rows) in steps {
                view.candidate = Some([rows.clone(), rows]);
                self.execute(&statement, (model.dialect, window), &view)
                    .map_err(|error| text.locate(error).context(name))?;
            }
        }
        Ok(())
    }

    /// `None` unless prod takes over a version that it has not served.
    fn replay_for(&self, task: &Task) -> Result<Option<Replay>> {
        let state = self.context.state;
        let env = &self.environment.name;
        if !env.is_prod() || task.create.is_some() {
            return Ok(None);
        }
        let served = state.environments.get(env).and_then(|prod| prod.entry_of(&task.snapshot.model));
        if served.is_some_and(|entry| entry.version == task.version) {
            return Ok(None);
        }
        let written_by = state.ledger.get(&task.version)?.op;
        let has_failed = self.context.writer.read()?.operation(written_by)?.is_some_and(|operation| {
            operation.kind == OperationKind::Plan && operation.environment.is_prod() && !operation.promoted
        });
        Ok(Some(if has_failed { Replay::Exports } else { Replay::All }))
    }
}

fn temporary_table(statement: &Statement) -> Option<ModelName> {
    match statement {
        Statement::Create { table, temporary: true, .. } => Some(table.clone()),
        _ => None,
    }
}

/// The table as it stood at that time, as far as its files tell. `untimed` is for those that have no times.
fn rows_before(table: &Manifest, time: Timestamp, untimed: bool) -> Arc<Manifest> {
    let mut earlier = table.clone();
    earlier.files.retain(|file| file.time.map_or(untimed, |times| times.start() < time));
    Arc::new(earlier)
}
