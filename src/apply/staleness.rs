//! Before a task builds anything, finds the finished intervals that its parents' changes have made
//! stale.

use std::sync::Arc;

use super::Work;
use crate::engine::{Conditions, Differing, ModelInput, ParentChange};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::plan::Task;
use crate::snapshot::{Cadence, Manifest, Revision};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// Marks the table, and returns the task with the intervals that the real changes call for.
    /// Planning only foresaw them.
    pub(super) fn follow_parents(&self, task: &Task) -> Result<Task> {
        self.take_back_reverted_rows(task)?;
        let before = self.staging.manifest(&task.version)?;
        let conditions = self.conditions(&task.snapshot);
        let mut table = Manifest::clone(&before);
        // Without `reads` the version is prod's, which another environment leaves as it is.
        if task.reads.is_some() {
            self.follow_changed_parents(task, &conditions, &before, &mut table)?;
            if !task.is_whole() {
                self.follow_moving_bounds(task, &conditions, &mut table);
            }
        }
        if task.computes_rows() || !table.stale.is_empty() {
            conditions.follow_batches(&mut table)?;
        }
        let task = task.replanned_for(&table);
        self.note_joined_losses(&task, &mut table)?;
        self.note_outdated_copies(&task, &mut table)?;
        if task.reads.is_some() && !table.inputs.retracted.is_empty() {
            for (name, _, last_read) in before.changed_parents() {
                table
                    .inputs
                    .retracted_from
                    .entry(name.clone())
                    .or_insert_with(|| last_read.clone());
            }
        }
        let task = self.prevent_rebuild_from_empty(task, &mut table);
        self.warn_of_withheld_changes(&task, &before, &table);
        if table != *before {
            self.staging.replace(&task, table, &self.committer)?;
        }
        Ok(task)
    }

    /// Marks in `table` what each parent has changed since `before` read it. The table is then
    /// behind none of them.
    fn follow_changed_parents(
        &self,
        task: &Task,
        conditions: &Conditions,
        before: &Manifest,
        table: &mut Manifest,
    ) -> Result<()> {
        for (name, version, last_read) in before.changed_parents() {
            let old = self.revision(last_read)?;
            let new = self.staging.manifest(version)?;
            let is_due_anyway = task.is_whole() && !table.stale.is_empty();
            if is_due_anyway || self.staging.is_in_step(last_read, version) {
                continue;
            }
            if task.is_whole() {
                let reads_other_rows = match &old {
                    Some(old) if task.snapshot.model.kind.is_stored() => {
                        conditions.reads_other_rows(old, &new).unwrap_or(true)
                    }
                    _ => true,
                };
                if reads_other_rows {
                    table.mark_stale(
                        &Interval::ALL.into(),
                        &format!("{name} was rebuilt from other input"),
                    );
                }
            } else {
                let change = self.parent_change(conditions, table, old.as_deref(), &new);
                self.follow_parent(task, conditions, before, table, name, change);
            }
        }
        for read in table.reads.values_mut().flatten() {
            read.behind = None;
        }
        table
            .inputs
            .narrow_reverted(&IntervalSet::from(Interval::ALL).without(&table.valid()));
        Ok(())
    }

    /// Marks in an incremental table what the change to the parent `name` does to it.
    fn follow_parent(
        &self,
        task: &Task,
        conditions: &Conditions,
        before: &Manifest,
        table: &mut Manifest,
        name: &ModelName,
        change: ParentChange,
    ) {
        let missed = conditions.missed_rows(table, &change).unwrap_or_default();
        self.warn_of_missed_rows(task, &missed, &format!("rows of {name} changed"));
        table.inputs.missed = table.inputs.missed.union(&missed);

        let differing = |times: &IntervalSet| {
            self.differing(task, before, times)
                .unwrap_or_else(|| Differing::throughout(times))
        };
        let kept = conditions
            .follow_parent(table, &change, &differing)
            .without(&table.stale);
        self.note_unread_rows(conditions, table, &change);

        let was_counted = table.inputs.counted.remove(name).is_some();
        let knows_lost_files = was_counted && change.sources.is_some();
        if change.new.inputs.losses.files_gone.is_some() && !knows_lost_files {
            table.inputs.untraced = table.inputs.orphaned.clone();
        }
        if let Some(sources) = change.sources
            && !sources.is_empty()
        {
            table.inputs.counted.insert(name.clone(), sources);
        }
        self.warn_of_kept_rows(task, &kept, &format!("{name} no longer has them"));
    }

    /// Marks the intervals for which a watermark or the clock now lets through other rows.
    fn follow_moving_bounds(&self, task: &Task, conditions: &Conditions, table: &mut Manifest) {
        self.follow_watermarks(task, conditions, table);
        if table.done.is_empty() {
            return;
        }
        self.record_source_counts(conditions, table);
        let builds_new_intervals = !task.intervals.without(&table.done).is_empty();
        if builds_new_intervals {
            let missed = conditions.follow_clock(table);
            self.warn_of_missed_rows(task, &missed, "its query held rows back by the clock");
        }
    }

    fn follow_watermarks(&self, task: &Task, conditions: &Conditions, table: &mut Manifest) {
        let table_of = |name: &ModelName| {
            let version = task
                .reads
                .as_ref()
                .and_then(|reads| reads.get(name)?.as_ref());
            self.staging
                .manifest(version.ok_or_else(|| Error::not_found(format!("{name} is not stored")))?)
        };
        let missed = conditions.follow_watermarks(table, &table_of);
        self.warn_of_missed_rows(
            task,
            &missed,
            "its query held rows back until later ones came",
        );
    }

    pub(super) fn parent_change<'m>(
        &self,
        conditions: &Conditions,
        reader: &Manifest,
        old: Option<&'m Manifest>,
        new: &'m Manifest,
    ) -> ParentChange<'m> {
        // If only this operation has written to the parent since, `changed` says where.
        let at_start = self
            .context
            .state
            .ledger
            .get(&new.version)
            .ok()
            .map(|table| table.as_revision());
        let is_one_step = old.is_some_and(|old| Some(old.as_revision()) == at_start);
        let written = if is_one_step && matches!(new.cadence, Cadence::Intervals { .. }) {
            new.changed.span()
        } else {
            None
        };
        let sources =
            conditions.count_sources(reader, new, &|version| self.staging.manifest(version));
        ParentChange {
            old,
            new,
            written,
            sources,
        }
    }

    /// Notes the sources behind the parents that are built whole, whose present rows the table has
    /// read.
    pub(super) fn record_source_counts(&self, conditions: &Conditions, table: &mut Manifest) {
        let manifests = |version: &_| self.staging.manifest(version);
        for (name, read) in &table.reads {
            let Some(parent) = read.as_ref().and_then(|read| manifests(&read.version).ok()) else {
                continue;
            };
            let counted = conditions
                .count_sources(table, &parent, &manifests)
                .filter(|sources| !sources.is_empty());
            if let Some(sources) = counted {
                table.inputs.counted.insert(name.clone(), sources);
            }
        }
    }

    /// Runs the query on the parents as they were read and as they are, and compares. `None` if the
    /// old rows are past retention.
    fn differing(&self, task: &Task, table: &Manifest, times: &IntervalSet) -> Option<Differing> {
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let mut then = self.staging.catalog(Some(&model.name));
        let now = self.staging.catalog(Some(&model.name));
        for (name, _, read) in table.changed_parents() {
            if !conditions.is_look_up(&ModelInput::Table(name.clone()), &table.done) {
                then.earlier
                    .push(self.revision(read).ok()?.filter(|old| old.model == *name)?);
            }
        }
        Some(conditions.differing(table, times, [&then, &now]))
    }

    /// `None` if it is past retention.
    pub(super) fn revision(&self, revision: &Revision) -> Result<Option<Arc<Manifest>>> {
        match self.context.state.ledger.get(&revision.version) {
            Ok(at_start) if at_start.op == revision.op => Ok(Some(at_start.clone())),
            _ => Ok(self
                .context
                .writer
                .read()?
                .revision(revision)?
                .map(Arc::new)),
        }
    }

    pub(super) fn warn_of_kept_rows(&self, task: &Task, kept: &IntervalSet, cause: &str) {
        if !kept.is_empty() {
            let name = task.snapshot.name();
            self.warn_of_late_data(format!(
                "{name} keeps its rows of {kept}, which cannot be built again: {cause}"
            ));
        }
    }

    fn warn_of_missed_rows(&self, task: &Task, missed: &IntervalSet, why: &str) {
        if !missed.is_empty() {
            let name = task.snapshot.name();
            self.warn_of_late_data(format!(
                "late data for {name}: {why}, and {missed} is kept as it was built"
            ));
        }
    }

    fn warn_of_withheld_changes(&self, task: &Task, before: &Manifest, table: &Manifest) {
        for reason in table.reasons_for(
            &table
                .inputs
                .late
                .without(&before.inputs.late)
                .without(&table.stale),
        ) {
            self.warn_of_missed_rows(task, &reason.intervals, &reason.why);
        }
    }

    /// Also adds the warning to the `late_data` notification.
    pub(super) fn warn_of_late_data(&self, text: String) {
        self.late_data.lock().push(text.clone());
        self.warn(text);
    }
}
