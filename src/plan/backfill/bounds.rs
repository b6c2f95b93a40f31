//! Where a model's intervals start, and how far a plan builds them.

use super::{BackfillPlanner, Inheritance};
use crate::error::Result;
use crate::model::{Kind, Model};
use crate::plan::schedule::Goal;
use crate::plan::versions::Assignment;
use crate::snapshot::Snapshot;
use crate::time::{Timestamp, Unit};

impl BackfillPlanner<'_> {
    /// The model's own `start`, else its parents', else the one that it was applied with, else
    /// yesterday.
    pub(super) fn start(
        &self,
        snapshot: &Snapshot,
        inheritance: &mut Inheritance,
    ) -> Result<Timestamp> {
        let model = &snapshot.model;
        // A start is fixed by its plan, so a slip in `--execution-time` must not put it in the
        // future.
        let now = self.options.now.min(self.options.wall);
        let applied = self.applied_start(model)?;
        let start = match &model.start {
            Some(written) => applied.unwrap_or_else(|| written.as_start(now)),
            None => inheritance
                .start
                .or(applied)
                .unwrap_or_else(|| Unit::Day.add(now, -1)),
        };
        if model.start.is_some() || model.kind.is_incremental() {
            inheritance.start = Some(start);
        }
        Ok(start)
    }

    /// The time that an earlier plan fixed for the same `start`.
    fn applied_start(&self, model: &Model) -> Result<Option<Timestamp>> {
        for environment in [self.base, self.prod].into_iter().flatten() {
            if let Some(entry) = environment.entry_of(model)
                && self.state.snapshot(entry)?.model.start == model.start
            {
                return Ok(Some(entry.start));
            }
        }
        Ok(None)
    }

    /// As far as prod has got; for a model that prod has not built, as far as its parents, else to
    /// the clock.
    pub(super) fn goal(
        &self,
        snapshot: &Snapshot,
        assignment: &Assignment,
        inheritance: &mut Inheritance,
    ) -> Result<Goal<'static>> {
        let options = self.options;
        let model = &snapshot.model;
        let tick = if options.ignore_cron {
            options.now
        } else {
            model.last_tick(options.now)?
        };
        let due = model.last_end(tick, options.now);
        let in_prod = self.built_in_prod_until(model)?;
        if let Some(mark) = in_prod
            && model.kind.is_stored()
        {
            inheritance.horizon = if mark < due { Some(mark) } else { None };
        }
        let mut until =
            in_prod.unwrap_or_else(|| inheritance.horizon.map_or(due, |horizon| horizon.min(due)));
        if let Some(built) = assignment.manifest.built_until() {
            until = until.max(built);
        }
        let is_restating = !options.restate.is_empty();
        // Only `run` asks signals.
        if (options.run && model.signals.is_empty()) || (options.end.is_some() && !is_restating) {
            until = until.max(due);
        }

        // A restatement's window says what to redo. It is no reason to leave a new version half
        // built.
        let is_unchanged = assignment
            .old
            .as_ref()
            .is_some_and(|old| old.code_id() == snapshot.code_id());
        let (mut from, end) = if is_restating && !is_unchanged {
            (None, None)
        } else {
            (options.start, options.end)
        };
        let until = model.last_end(end.map_or(until, |end| end.min(until)), options.now);
        if options.min_intervals > 0 {
            let latest_from = model.unit.add(until, -i64::from(options.min_intervals));
            from = from.map(|from| from.min(latest_from));
        }
        let partial_until = Some(options.end.map_or(tick, |end| end.min(tick)));
        Ok(Goal {
            from,
            until,
            wait_for_parents: true,
            partial_until,
            held: None,
        })
    }

    fn built_in_prod_until(&self, model: &Model) -> Result<Option<Timestamp>> {
        let Some(entry) = self.prod.and_then(|prod| prod.entry_of(model)) else {
            return Ok(None);
        };
        let table = self.state.ledger.get(&entry.version)?;
        Ok(if matches!(model.kind, Kind::Seed { .. }) {
            None
        } else {
            table.built_until()
        })
    }
}
