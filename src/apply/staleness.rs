//! Holds what the parents' commits changed against a table's finished intervals, before its task builds anything.

use std::sync::Arc;

use super::{Event, Work};
use crate::engine::Conditions;
use crate::error::{Remark, Result};
use crate::plan::Task;
use crate::snapshot::{Manifest, Revision, Snapshot};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    pub(super) fn conditions<'s>(&'s self, snapshot: &'s Snapshot) -> Conditions<'s> {
        Conditions::new(self.context.engine, &self.models, snapshot)
    }

    /// The task, with the intervals that the real changes call for.
    pub(super) fn follow_parents(&self, task: &Task) -> Result<Task> {
        let (before, conditions) = (self.books.manifest(&task.version)?, self.conditions(&task.snapshot));
        let mut table = Manifest::clone(&before);
        for (name, version, read) in before.changed_parents().filter(|_| task.reads.is_some()) {
            let (old, new) = (self.revision(read)?, self.books.manifest(version)?);
            let is_due_anyway = task.is_whole() && !table.stale.is_empty();
            if is_due_anyway || self.books.is_in_step(read, version) {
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
            let kept = conditions.follow_parent(&mut table, old.as_deref(), &new).without(&table.stale);
            self.tell_of_kept_rows(task, &kept, &format!("{name} no longer has them"));
        }
        if task.reads.is_some() {
            table.reads.values_mut().flatten().for_each(|read| read.behind = None);
        }
        let mut task = task.clone();
        task.take_aim(&table);
        self.keep_merged_rows(&mut task, &mut table);
        self.tell_of_withheld_changes(&task, &before, &table);
        if table != *before {
            self.books.replace(&task, table, &self.committer)?;
        }
        Ok(task)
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

    fn tell_of_withheld_changes(&self, task: &Task, before: &Manifest, table: &Manifest) {
        for reason in table.reasons_for(&table.inputs.late.without(&before.inputs.late).without(&table.stale)) {
            let (name, intervals, why) = (task.snapshot.name(), reason.intervals, reason.why);
            self.warn_of_late_data(format!("late data for {name}: {why}, and {intervals} is kept as it was built"));
        }
    }

    fn warn_of_late_data(&self, text: String) {
        self.late_data.lock().push(text.clone());
        self.tell(Event::Remark(Remark::Warning(text)));
    }
}
