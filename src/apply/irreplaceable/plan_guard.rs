//! Stops a plan before it drops rows of prod that cannot be built again. A plan of another
//! environment only warns.

use std::collections::HashSet;

use super::draft_comparison::ServedTable;
use super::explanations::{loss_cause, recovery_hint};
use crate::apply::Work;
use crate::engine::{Conditions, Differing, Models};
use crate::error::{Error, Result};
use crate::model::OnChange;
use crate::plan::Task;
use crate::snapshot::{EnvironmentEntry, Manifest};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    pub(in crate::apply) fn guard_removed_models(&self) -> Result<()> {
        let Some(prod) = self.context.state.environments.get(&self.environment.name) else {
            return Ok(());
        };
        let renamed: Vec<_> = self
            .tasks
            .iter()
            .filter_map(|task| task.snapshot.model.renamed_from.as_ref())
            .collect();
        let mut errors = Vec::new();
        for (name, entry) in &prod.entries {
            if !self.environment.entries.contains_key(name) && !renamed.contains(&name) {
                errors.extend(self.guard_removed_model(entry).err());
            }
        }
        Error::all(errors)
    }

    fn guard_removed_model(&self, entry: &EnvironmentEntry) -> Result<()> {
        let Some(mut served) = self.guarded_table(entry)? else {
            return Ok(());
        };
        self.note_changed_files_behind_parents(&mut served);
        self.guard_reverted_rows(&served, None)?;
        self.conditions(served.snapshot)
            .follow_batches(&mut served.table)?;
        let lost = if served.snapshot.model.kind.has_history() {
            served.table.done.clone()
        } else {
            self.lost_by_draft(&served, self.required_match(&served, None), None)?
        };
        self.refuse_loss(&served, None, &lost)
    }

    /// Compares what the task has built with what prod serves. `before` is the task's own version
    /// before its batches.
    pub(in crate::apply) fn guard_rows(&self, task: &Task, before: &Manifest) -> Result<()> {
        if !self.environment.name.is_prod() {
            return self.warn_of_rows_only_in_prod(task);
        }
        let model = &task.snapshot.model;
        let prod = self.context.state.environments.get(&self.environment.name);
        let Some(entry) = prod.and_then(|prod| prod.entry_of(model)) else {
            return Ok(());
        };
        if entry.version == task.version && task.redo.is_empty() {
            return Ok(());
        }
        let Some(mut served) = self.guarded_table(entry)? else {
            return Ok(());
        };
        // Planning has asked about a table with history already.
        if served.snapshot.model.kind.has_history() {
            return Ok(());
        }
        let starts_from_served = entry.version == task.version
            || task
                .create
                .as_ref()
                .is_some_and(|clone| !clone.done.is_empty());
        let replaced = if starts_from_served {
            served.table.inputs = before.inputs.clone();
            task.redo.intersect(&task.intervals)
        } else {
            self.guard_reverted_rows(&served, Some(task))?;
            self.follow_replaced_parents(&mut served)?;
            // A new version also lacks the rows that a narrowed span has left in the old one.
            Interval::ALL.into()
        };
        if !served.table.inputs.doubtful().is_empty() {
            self.conditions(served.snapshot)
                .follow_batches(&mut served.table)?;
        }
        let draft = self.staging.manifest(&task.version)?;
        let mut required = self.required_match(&served, Some(task)).within(&replaced);
        if !starts_from_served {
            let same_input = built_before_loss(&served.table, &draft);
            required.counted = required
                .counted
                .union(&required.exact.intersect(&same_input));
            required.exact = required.exact.without(&same_input);
            required.joined = required.joined.without(&same_input);
        }
        let lost =
            self.lost_by_draft(&served, required, model.kind.is_stored().then_some(&draft))?;
        self.refuse_loss(&served, Some(task), &lost)
    }

    /// Another environment drops nothing, but what it builds may lack the rows that only prod has.
    fn warn_of_rows_only_in_prod(&self, task: &Task) -> Result<()> {
        let model = &task.snapshot.model;
        let Some(served) = self.served_in_prod(model) else {
            return Ok(());
        };
        if self.plan.is_none() || served.version == task.version {
            return Ok(());
        }
        let before = self.context.state.environments.get(&self.environment.name);
        let is_switched = before
            .and_then(|before| before.entry_of(model))
            .is_none_or(|old| old.version != task.version);
        if !is_switched && task.redo.is_empty() {
            return Ok(());
        }
        let table = self.staging.manifest(&task.version)?;
        let lost = served
            .inputs
            .irreplaceable()
            .intersect(&table.done)
            .without(&table.inputs.irreplaceable());
        if !lost.is_empty() {
            let name = &model.name;
            let cause = loss_cause(served, &lost);
            let back = recovery_hint(served);
            self.warn(format!(
                "{name} may lack rows of {lost} that only prod has kept: {cause}; to build them, \
                 {back}"
            ));
        }
        Ok(())
    }

    /// `None` unless this is a plan of prod, and the table has rows to lose that the user has not
    /// given up.
    fn guarded_table(&self, entry: &EnvironmentEntry) -> Result<Option<ServedTable<'_>>> {
        let Some(plan) = self.plan else {
            return Ok(None);
        };
        if !self.environment.name.is_prod() {
            return Ok(None);
        }
        let snapshot = self.context.state.snapshot(entry)?;
        let table = self.context.state.ledger.get(&entry.version)?;
        let is_guarded = snapshot.model.kind.is_incremental()
            && table.rows() > 0
            && !plan.allow_destructive.contains(snapshot.name());
        Ok(is_guarded.then(|| ServedTable {
            snapshot,
            table: Manifest::clone(table),
            has_stale_parents: false,
        }))
    }

    /// A parent that is built whole still has the rows of files that have changed, but only until
    /// its next build.
    fn note_changed_files_behind_parents(&self, served: &mut ServedTable) {
        let sources = served.table.inputs.counted.values().flatten();
        let Ok(changes) = self.context.engine.changed_files(sources) else {
            return;
        };
        let done = &served.table.done;
        let inputs = &mut served.table.inputs;
        served.has_stale_parents = !changes.is_empty();
        if !changes.removed.is_empty() {
            inputs.orphaned = done.clone();
        } else if served.has_stale_parents {
            inputs.outdated = done.clone();
        }
    }

    /// Guards the rows that a revert dropped, and whose input has gone before a run could build
    /// them again.
    fn guard_reverted_rows(&self, served: &ServedTable, task: Option<&Task>) -> Result<()> {
        let Some((table, lost)) = self.reverted_table(served.snapshot, &served.table)? else {
            return Ok(());
        };
        self.refuse_loss(&ServedTable { table, ..*served }, task, &lost)
    }

    /// A parent that this plan has built whole may lack what its sources have lost since the served
    /// one was built.
    fn follow_replaced_parents(&self, served: &mut ServedTable) -> Result<()> {
        let state = self.context.state;
        for (name, read) in served.table.reads.clone() {
            let (Some(read), Some(entry)) = (read, self.environment.entries.get(&name)) else {
                continue;
            };
            let (Ok(old), Ok(new)) = (
                state.ledger.get(&read.version),
                self.staging.manifest(&entry.version),
            ) else {
                continue;
            };
            if old.inputs.losses != new.inputs.losses || read.behind.is_some() {
                let env = &self.environment.name;
                let models = Models::new(
                    state.snapshots_of(state.environment(env)?)?.values(),
                    state,
                    env,
                );
                let old = match &read.behind {
                    Some(last_read) => self.revision(last_read)?,
                    None => Some(old.clone()),
                };
                let mut marked = served.table.clone();
                let conditions = Conditions::new(self.context.engine, &models, served.snapshot);
                let change = self.parent_change(&conditions, &marked, old.as_deref(), &new);
                conditions.follow_parent(&mut marked, &change, &Differing::throughout);
                served.table.inputs = marked.inputs;
            }
        }
        Ok(())
    }

    /// Fails, or warns if the model's `on_destructive_change` says so. With no `task`, the model is
    /// being removed.
    fn refuse_loss(
        &self,
        served: &ServedTable,
        task: Option<&Task>,
        lost: &IntervalSet,
    ) -> Result<()> {
        if lost.is_empty() {
            return Ok(());
        }
        let old = &served.snapshot.model;
        let name = served.snapshot.name();
        let why = if old.kind.has_history() {
            "they are the history that it has gathered".to_owned()
        } else {
            loss_cause(&served.table, lost)
        };
        let what = if task.is_some() {
            "the plan"
        } else {
            "removing the model"
        };
        let message = format!(
            "{what} would drop rows of {name} from {lost} that cannot be built again: {why}"
        );
        let is_restated = self.plan.is_some_and(|plan| !plan.restated.is_empty());
        let back = recovery_hint(&served.table);
        let way_out = match task {
            None => "if it has another name now, give that model `renamed_from`",
            Some(_) if is_restated && old.kind.is_merged() => {
                &format!("{back}, or restate only later intervals with --start")
            }
            Some(_) if is_restated => {
                &format!("{back}, or restate only other intervals with --start and --end")
            }
            Some(_) => {
                "pass --forward-only to keep those rows and apply the change from now on, after \
                 which finished intervals take no late rows"
            }
        };
        let model = task.map_or(old, |task| &task.snapshot.model);
        match model.on_destructive_change {
            OnChange::Allow => {}
            OnChange::Warn => self.warn(message),
            OnChange::Error | OnChange::Ignore => {
                let hint =
                    format!("{way_out}; to drop them, pass `--allow-destructive-model {name}`");
                return Err(model.definition.locate(Error::invalid(message).hint(hint)));
            }
        }
        Ok(())
    }
}

/// The intervals that another environment built while all the files that `served` lacks were still
/// there.
fn built_before_loss(served: &Manifest, draft: &Manifest) -> IntervalSet {
    let also_lost: HashSet<_> = draft
        .inputs
        .gone()
        .filter_map(|file| file.content)
        .collect();
    let has_read_all = served.inputs.gone().all(|file| {
        file.content
            .is_some_and(|content| also_lost.contains(&content))
    });
    if !has_read_all
        || served
            .inputs
            .all_sources()
            .any(|source| source.keys_dropped > 0)
    {
        return IntervalSet::default();
    }
    draft
        .inputs
        .orphaned
        .without(&draft.inputs.late)
        .without(&draft.stale)
        .without(&served.inputs.overwritten)
}
