//! Holds what the parents' commits changed against a table's finished intervals, before its task builds anything.

use std::sync::Arc;

use super::{Event, Work};
use crate::engine::{Conditions, Differing, Input, ParentChange};
use crate::error::{Error, Remark, Result};
use crate::name::ModelName;
use crate::plan::Task;
use crate::snapshot::{Cadence, Manifest, Revision, Snapshot};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    pub(super) fn conditions<'s>(&'s self, snapshot: &'s Snapshot) -> Conditions<'s> {
        Conditions::new(self.context.engine, &self.models, snapshot)
    }

    /// The task, with the intervals that the real changes call for.
    pub(super) fn follow_parents(&self, task: &Task) -> Result<Task> {
        self.take_back_reverted_rows(task)?;
        let before = self.staging.manifest(&task.version)?;
        let conditions = self.conditions(&task.snapshot);
        let mut table = Manifest::clone(&before);
        let differing =
            |times: &IntervalSet| self.differing(task, &before, times).unwrap_or_else(|| Differing::throughout(times));
        for (name, version, read) in before.changed_parents().filter(|_| task.reads.is_some()) {
            let old = self.revision(read)?;
            let new = self.staging.manifest(version)?;
            let is_due_anyway = task.is_whole() && !table.stale.is_empty();
            if is_due_anyway || self.staging.is_in_step(read, version) {
                continue;
            }
            if task.is_whole() {
                let is_stored = task.snapshot.model.kind.is_stored();
                let differs = |old: Arc<Manifest>| conditions.reads_other_rows(&old, &new).unwrap_or(true);
                if old.filter(|_| is_stored).is_none_or(differs) {
                    table.mark_stale(&Interval::ALL.into(), &format!("{name} was rebuilt from other input"));
                }
                continue;
            }
            let change = self.parent_change(&conditions, &table, old.as_deref(), &new);
            let missed = conditions.missed_rows(&table, &change).unwrap_or_default();
            self.tell_of_missed_rows(task, &missed, &format!("rows of {name} changed"));
            table.inputs.missed = table.inputs.missed.union(&missed);
            let kept = conditions.follow_parent(&mut table, &change, &differing).without(&table.stale);
            self.note_unread_rows(&conditions, &mut table, &change);
            let was_counted = table.inputs.counted.remove(name).is_some();
            if new.inputs.losses.files_gone.is_some() && !(was_counted && change.sources.is_some()) {
                table.inputs.untraced = table.inputs.orphaned.clone();
            }
            let counted = change.sources.filter(|sources| !sources.is_empty());
            table.inputs.counted.extend(counted.map(|sources| (name.clone(), sources)));
            self.tell_of_kept_rows(task, &kept, &format!("{name} no longer has them"));
        }
        if task.reads.is_some() {
            for read in table.reads.values_mut().flatten() {
                read.behind = None;
            }
            table.inputs.narrow_reverted(&IntervalSet::from(Interval::ALL).without(&table.valid()));
            if !task.is_whole() {
                self.follow_watermarks(task, &conditions, &mut table);
            }
            if !task.is_whole() && !table.done.is_empty() {
                self.record_source_counts(&conditions, &mut table);
                if !task.intervals.without(&table.done).is_empty() {
                    self.tell_of_missed_rows(
                        task,
                        &conditions.follow_clock(&mut table),
                        "its query held rows back by the clock",
                    );
                }
            }
        }
        if task.computes_rows() || !table.stale.is_empty() {
            conditions.follow_batches(&mut table)?;
        }
        let task = task.replanned_for(&table);
        self.note_joined_losses(&task, &mut table)?;
        self.note_outdated_copies(&task, &mut table)?;
        if task.reads.is_some() && !table.inputs.retracted.is_empty() {
            for (name, _, read) in before.changed_parents() {
                table.inputs.retracted_from.entry(name.clone()).or_insert_with(|| read.clone());
            }
        }
        let task = self.keep_merged_rows(task, &mut table);
        self.tell_of_withheld_changes(&task, &before, &table);
        if table != *before {
            self.staging.replace(&task, table, &self.committer)?;
        }
        Ok(task)
    }

    fn follow_watermarks(&self, task: &Task, conditions: &Conditions, table: &mut Manifest) {
        let table_of = |name: &ModelName| {
            let version = task.reads.as_ref().and_then(|reads| reads.get(name)?.as_ref());
            self.staging.manifest(version.ok_or_else(|| Error::not_found(format!("{name} is not stored")))?)
        };
        let missed = conditions.follow_watermarks(table, &table_of);
        self.tell_of_missed_rows(task, &missed, "its query held rows back until later ones came");
    }

    pub(super) fn parent_change<'m>(
        &self,
        conditions: &Conditions,
        reader: &Manifest,
        old: Option<&'m Manifest>,
        new: &'m Manifest,
    ) -> ParentChange<'m> {
        // Only this operation has written to the parent since, and it has noted where.
        let at_start = self.context.state.ledger.get(&new.version).ok().map(|table| table.as_revision());
        let is_one_step = old.is_some_and(|old| Some(old.as_revision()) == at_start);
        let written = new.changed.span().filter(|_| is_one_step && matches!(new.cadence, Cadence::Intervals { .. }));
        let sources = conditions.count_sources(reader, new, &|version| self.staging.manifest(version));
        ParentChange { old, new, written, sources }
    }

    /// Notes the sources behind the parents that are built whole, whose present rows the table has read.
    pub(super) fn record_source_counts(&self, conditions: &Conditions, table: &mut Manifest) {
        let manifests = |version: &_| self.staging.manifest(version);
        for (name, read) in &table.reads {
            let Some(parent) = read.as_ref().and_then(|read| manifests(&read.version).ok()) else { continue };
            let counted = conditions.count_sources(table, &parent, &manifests).filter(|sources| !sources.is_empty());
            if let Some(sources) = counted {
                table.inputs.counted.insert(name.clone(), sources);
            }
        }
    }

    /// Compares with the parents as they were read. `None` if those rows are no longer kept.
    fn differing(&self, task: &Task, table: &Manifest, times: &IntervalSet) -> Option<Differing> {
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let mut then = self.staging.view(Some(&model.name));
        let now = self.staging.view(Some(&model.name));
        for (name, _, read) in table.changed_parents() {
            if !conditions.is_look_up(&Input::Table(name.clone()), &table.done) {
                then.earlier.push(self.revision(read).ok()?.filter(|old| old.model == *name)?);
            }
        }
        Some(conditions.differing(table, times, [&then, &now]))
    }

    /// `None` if it is past retention.
    pub(super) fn revision(&self, revision: &Revision) -> Result<Option<Arc<Manifest>>> {
        match self.context.state.ledger.get(&revision.version) {
            Ok(at_start) if at_start.op == revision.op => Ok(Some(at_start.clone())),
            _ => Ok(self.context.writer.read()?.revision(revision)?.map(Arc::new)),
        }
    }

    pub(super) fn tell_of_kept_rows(&self, task: &Task, kept: &IntervalSet, cause: &str) {
        if !kept.is_empty() {
            let name = task.snapshot.name();
            self.warn_of_late_data(format!("{name} keeps its rows of {kept}, which cannot be built again: {cause}"));
        }
    }

    fn tell_of_missed_rows(&self, task: &Task, missed: &IntervalSet, why: &str) {
        if !missed.is_empty() {
            let name = task.snapshot.name();
            self.warn_of_late_data(format!("late data for {name}: {why}, and {missed} is kept as it was built"));
        }
    }

    fn tell_of_withheld_changes(&self, task: &Task, before: &Manifest, table: &Manifest) {
        for reason in table.reasons_for(&table.inputs.late.without(&before.inputs.late).without(&table.stale)) {
            self.tell_of_missed_rows(task, &reason.intervals, &reason.why);
        }
    }

    pub(super) fn warn_of_late_data(&self, text: String) {
        self.late_data.lock().push(text.clone());
        self.tell(Event::Remark(Remark::Warning(text)));
    }
}
