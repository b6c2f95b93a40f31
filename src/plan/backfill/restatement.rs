//! The finished intervals that a plan builds again: those that are restated, and those where a
//! forward-only change takes effect.

use std::collections::BTreeMap;

use super::{BackfillPlanner, Inheritance};
use crate::error::{Error, Result};
use crate::model::{Bindings, Model};
use crate::name::ModelName;
use crate::plan::schedule::Goal;
use crate::plan::versions::{Assignment, Origin};
use crate::plan::{PlanOptions, Task};
use crate::project::Project;
use crate::snapshot::{Cadence, Manifest, Snapshot};
use crate::time::{IntervalSet, Timestamp, Unit};

/// The models that the user restates, each with the window.
pub fn named_models(
    project: &Project,
    options: &PlanOptions,
) -> Result<BTreeMap<ModelName, IntervalSet>> {
    if !options.restate.is_empty() && options.start.is_some_and(|start| start >= options.now) {
        return Err(Error::invalid(
            "there is nothing to restate: --start is not before the execution time",
        )
        .hint("give an earlier --start"));
    }
    let window = IntervalSet::between(
        options.start.unwrap_or(Timestamp::MIN),
        options.end.unwrap_or(Timestamp::MAX),
    );
    let mut restated = BTreeMap::new();
    for name in &options.restate {
        if project
            .snapshots
            .get(name)
            .is_some_and(|snapshot| !is_protected(snapshot, options))
        {
            restated.insert(name.clone(), window.clone());
        }
    }
    Ok(restated)
}

fn is_protected(snapshot: &Snapshot, options: &PlanOptions) -> bool {
    snapshot.model.disable_restatement && options.env.is_prod()
}

impl BackfillPlanner<'_> {
    /// Gives the task the times that it must build again although it has them.
    pub(super) fn mark_redo(
        &mut self,
        task: &mut Task,
        assignment: &Assignment,
        goal: Goal,
        inheritance: &mut Inheritance,
    ) -> Result<()> {
        let snapshot = &task.snapshot;
        let name = snapshot.name();
        let table = &assignment.manifest;
        let from_above = inheritance
            .restated
            .union(&self.moved_span(snapshot, assignment, task.start)?);
        let mut restated = self.restated_times(snapshot, table, &from_above);
        if is_protected(snapshot, self.options)
            && (!restated.is_empty() || self.options.restate.contains(name))
        {
            self.warnings.push(format!(
                "{name} is not restated, because it has `disable_restatement true`"
            ));
            restated = IntervalSet::default();
        }
        inheritance.restated = restated;
        inheritance.effective =
            self.effective_times(snapshot, assignment.origin, goal, &inheritance.effective);
        task.redo = inheritance
            .restated
            .union(&inheritance.effective)
            .intersect(&table.built());
        if self.options.restate.is_empty() {
            task.redo_reason = "the change takes effect";
        }
        Ok(())
    }

    /// The times at which an edit of `start` or `end` changes rows that no stale mark would reach:
    /// those of a query that has the span as its window, and, outside prod, those that prod's table
    /// lacks.
    fn moved_span(
        &self,
        snapshot: &Snapshot,
        assignment: &Assignment,
        start: Timestamp,
    ) -> Result<IntervalSet> {
        let model = &snapshot.model;
        let entry = self.base.and_then(|base| base.entry_of(model));
        let (Some(entry), Some(old)) = (entry, &assignment.old) else {
            return Ok(IntervalSet::default());
        };
        let end = |model: &Model| model.last_end(Timestamp::MAX, self.options.now);
        let before = IntervalSet::between(entry.start, end(&old.model));
        let after = IntervalSet::between(start, end(model));
        if before == after || model.kind.has_history() {
            return Ok(IntervalSet::default());
        }
        if model.kind.is_incremental() {
            if self.is_borrowed_from_prod(&assignment.manifest.version) {
                return Ok(IntervalSet::between(start, entry.start));
            }
        } else if model
            .variables_mentioned()?
            .iter()
            .any(|name| Bindings::is_window_variable(name))
        {
            return Ok(before.without(&after).union(&after.without(&before)));
        }
        Ok(IntervalSet::default())
    }

    /// What the user restates of the model itself, and what the restatement of its parents reaches.
    fn restated_times(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        from_above: &IntervalSet,
    ) -> IntervalSet {
        let cadence = Cadence::of(snapshot);
        let mut asked = cadence.downstream(from_above);
        // Files under a restated view make no commit whose changes could be followed, so the window
        // stands for them.
        let reads_restated_view = self
            .restated
            .keys()
            .any(|name| table.reads.get(name) == Some(&None));
        if reads_restated_view && snapshot.model.kind.is_incremental() {
            let query = self.schedule.analyzer.analyze(snapshot);
            asked = asked.union(&query.intervals_reading_sources(
                &table.inputs,
                from_above,
                &table.done,
            ));
        }
        if let Some(window) = self.restated.get(snapshot.name()) {
            asked = asked.union(window);
        }
        let asked = snapshot.model.whole_periods(&asked);
        if table.done.is_empty() || table.cadence != cadence {
            cadence.own(&asked)
        } else {
            table.to_restate(&asked)
        }
    }

    /// Where a forward-only change, of the model or above it, takes effect.
    fn effective_times(
        &self,
        snapshot: &Snapshot,
        origin: Origin,
        goal: Goal,
        from_above: &IntervalSet,
    ) -> IntervalSet {
        let Origin::ForwardOnly { effective_from } = origin else {
            return if snapshot.model.kind.is_stored() {
                IntervalSet::default()
            } else {
                from_above.clone()
            };
        };
        let asked = if self.options.preview && !self.options.env.is_prod() {
            let last_day = Unit::Day.add(goal.until, -1);
            IntervalSet::between(goal.from.or(effective_from).unwrap_or(last_day), goal.until)
        } else if let Some(from) = effective_from {
            IntervalSet::between(from, Timestamp::MAX)
        } else {
            IntervalSet::default()
        };
        let cadence = Cadence::of(snapshot);
        match cadence {
            Cadence::InOrder { replays: true, .. } => cadence.downstream(&asked.union(from_above)),
            // An interval that is taken twice would count twice, so the change waits for the next
            // one.
            Cadence::InOrder { .. } => IntervalSet::default(),
            _ => cadence.own(&asked).union(&cadence.downstream(from_above)),
        }
    }
}
