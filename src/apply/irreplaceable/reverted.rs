//! Keeps the rows that runs gathered after a plan which is reverted, where nothing could build them again.

use super::joined_losses::Suspects;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Conditions, Differing, Models};
use crate::error::Result;
use crate::model::{Model, Window};
use crate::name::ModelName;
use crate::plan::{Revert, Task, with_gathered_rows};
use crate::snapshot::{Cadence, DataFile, Inputs, Manifest, OpId, Operation, Reverted, Revision, Snapshot};
use crate::time::{IntervalSet, Timestamp};

impl Work<'_> {
    pub fn stage_revert(&self, revert: &Revert) -> Result<()> {
        let lost = revert.held_tables().map(|(version, held)| Ok((version, self.held_rows_lost_in_joins(held)?)));
        let lost = lost.collect::<Result<Vec<_>>>()?;
        self.staging.stage(|ledger| {
            revert.play(ledger)?;
            for (version, times) in lost {
                if let Some(held) = &mut ledger.edit(version)?.inputs.reverted {
                    held.lost_in_joins = held.lost_in_joins.union(&times);
                }
            }
            Ok(())
        })?;
        self.copy_gathered_rows(revert)
    }

    /// Only the code that built them can tell, so it is tried before it is replaced.
    fn held_rows_lost_in_joins(&self, held: &Reverted) -> Result<IntervalSet> {
        let state = self.context.state;
        let mut served = state.environment(&self.environment.name)?.entries.values();
        let Some(entry) = served.find(|entry| entry.version == held.table.version) else {
            return Ok(IntervalSet::default());
        };
        let snapshot = state.snapshot(entry)?;
        let mut table = Manifest::clone(state.ledger.get(&entry.version)?);
        // A source that cannot be read must not stop a revert. The next run looks at it again.
        _ = self.conditions(snapshot).follow_sources(&mut table);
        let times = held.times.intersect(&table.inputs.joined);
        self.lost_in_joins(snapshot, &table, &Suspects { lacking: times.clone(), differing: times }, true)
    }

    /// Gives each table that a revert brings back the rows which it is to keep of the present one.
    fn copy_gathered_rows(&self, revert: &Revert) -> Result<()> {
        let models = Models::new(revert.snapshots.values(), self.context.state, &self.environment.name);
        for carried in revert.carried.iter().filter(|carried| !carried.times.is_empty()) {
            let table = &carried.manifest;
            let snapshot = &revert.snapshots[&carried.manifest.model];
            let conditions = Conditions::new(self.context.engine, &models, snapshot);
            let since = revert.undone.first().map(|plan| plan.id).unwrap_or_default();
            let files =
                self.copy_rows((&snapshot.model, &conditions), (&carried.from, since), table, &carried.times)?;
            self.staging.stage_files(&table.version, files)?;
        }
        Ok(())
    }

    /// Takes back the rows of the table that a revert replaced, where their input has gone before they were built again.
    pub fn take_back_reverted_rows(&self, task: &Task) -> Result<()> {
        let table = self.staging.manifest(&task.version)?;
        let model = &task.snapshot.model;
        let reverted = if task.reads.is_some() { self.reverted_table(&task.snapshot, &table)? } else { None };
        let Some((later, lost)) = reverted else { return Ok(()) };
        let mut table = Manifest::clone(&table);
        let conditions = self.conditions(&task.snapshot);
        // The other table has no rows to lose in a day that was refunded whole, but this one has.
        let mut followed = table.clone();
        self.follow_since(&conditions, &mut followed, table.changed_parents().map(|(name, _, read)| (name, read)))?;
        let pending = table.inputs.reverted.as_ref().map(|held| held.times.clone()).unwrap_or_default();
        let lost =
            lost.union(&followed.inputs.irreplaceable().without(&table.inputs.irreplaceable()).intersect(&pending));
        table.inputs.adopt_absent_rows(&later.inputs);
        // This revert may be reverted in turn.
        table.inputs.taken_in = table.inputs.taken_in.union(&later.inputs.taken_in);
        // A merged table takes its intervals in order.
        let times = if model.kind.is_merged() { later.done.without(&table.done).union(&lost) } else { lost.clone() };
        let gathered = (!lost.is_empty()).then(|| with_gathered_rows(model, &table, &later, &times, &conditions));
        let Some(mut kept) = gathered.flatten() else { return self.staging.replace(task, table, &self.committer) };
        let since = table.inputs.reverted.as_ref().map(|held| held.since).unwrap_or_default();
        kept.files = self.copy_rows((model, &conditions), (&later, since), &kept, &times)?;
        kept.changed = kept.changed.union(&times);
        kept.inputs.reverted = table.inputs.reverted.clone();
        kept.inputs.narrow_reverted(&later.done.without(&lost));
        self.tell_of_kept_rows(task, &lost, &super::cause(&later, &lost));
        self.staging.replace(task, kept, &self.committer)
    }

    /// The table that a revert replaced, with the changes that it lacks as its `taken_in`, and the times for which it has
    /// the only copy of some rows.
    pub fn reverted_table(&self, snapshot: &Snapshot, table: &Manifest) -> Result<Option<(Manifest, IntervalSet)>> {
        let Some(held) = &table.inputs.reverted else { return Ok(None) };
        let Some(mut later) = self.revision(&held.table)?.map(|later| later.named_as(table)) else { return Ok(None) };
        let conditions = self.conditions(snapshot);
        // What only the reverted code read may go.
        let is_read = |paths: &Vec<String>| table.inputs.sources.iter().any(|source| source.paths == *paths);
        later.inputs.sources.retain(|source| source.batch.is_some() || is_read(&source.paths));
        later.inputs.taken_in = IntervalSet::default();
        later.inputs.keep(&held.lost_in_joins);
        let at_revert = later.inputs.clone();
        conditions.follow_sources(&mut later)?;
        self.follow_since(
            &conditions,
            &mut later,
            held.parents.iter().filter(|(name, _)| table.reads.contains_key(*name)),
        )?;
        self.keep_dropped_since(snapshot, &mut later, &at_revert, &held.times)?;
        let lost = held.times.intersect(&later.inputs.irreplaceable());
        Ok(Some((later, lost)))
    }

    /// Marks the `times` that may need what a joined export has dropped since the revert. Their code is no longer there to
    /// try, so the dropped days count as they are. Where no dates tell, the code that is back stands in.
    fn keep_dropped_since(
        &self,
        snapshot: &Snapshot,
        later: &mut Manifest,
        at_revert: &Inputs,
        times: &IntervalSet,
    ) -> Result<()> {
        let dropped = |inputs: &Inputs| inputs.all_sources().map(|source| source.keys_dropped).sum::<u32>();
        let mut lost = IntervalSet::default();
        if let Some(until) = later.inputs.lost_until.filter(|until| Some(*until) > at_revert.lost_until) {
            lost = IntervalSet::between(at_revert.lost_until.unwrap_or(Timestamp::MIN), until);
        } else if dropped(&later.inputs) != dropped(at_revert) {
            let times = times.intersect(&later.inputs.joined);
            lost =
                self.lost_in_joins(snapshot, later, &Suspects { lacking: times.clone(), differing: times }, false)?;
        }
        later.inputs.keep(&lost.intersect(&later.inputs.joined));
        Ok(())
    }

    /// Marks in `table` what its parents' changes since those revisions do to it.
    fn follow_since<'r>(
        &self,
        conditions: &Conditions,
        table: &mut Manifest,
        parents: impl Iterator<Item = (&'r ModelName, &'r Revision)>,
    ) -> Result<()> {
        for (name, revision) in parents {
            let new = self.environment.entries.get(name).and_then(|entry| self.staging.manifest(&entry.version).ok());
            let (Some(old), Some(new)) = (self.revision(revision)?, new) else { continue };
            // A parent by time range takes back its own rows.
            if !matches!(new.cadence, Cadence::Intervals { .. }) && old.content_digest() != new.content_digest() {
                let change = self.parent_change(conditions, table, Some(&old), &new);
                conditions.follow_parent(table, &change, &Differing::throughout);
            }
        }
        Ok(())
    }

    /// A new version has read the rows that came too late for the served one, which a revert may bring back.
    pub fn note_newer_input(&self, task: &Task, table: &mut Manifest) {
        let model = &task.snapshot.model;
        if let Some(served) = self.served_in_prod(model) {
            let gained = table.inputs.days_gained_since(&served.inputs).widen(model.unit);
            table.inputs.taken_in = gained.intersect(&served.done).union(&served.stale);
        }
    }

    /// The files of `table`, with the rows that `from` has for `times`. The plans from `since` on are undone.
    fn copy_rows(
        &self,
        (model, conditions): (&Model, &Conditions),
        (from, since): (&Manifest, OpId),
        table: &Manifest,
        times: &IntervalSet,
    ) -> Result<Vec<DataFile>> {
        let mut table = table.clone();
        let mut new = NewFiles::new(self);
        if let Some(time_column) = model.kind.time_column() {
            for range in times.iter() {
                let rows = self.context.engine.scan(from, &from.files)?.within(&model.kind, range)?;
                let rows = rows.padded_to(&table.columns, model.dialect)?;
                let copied = new.write(&table, &rows, Some((time_column, range)))?;
                table.files = [new.outside(&table, &model.kind, range)?, copied].concat();
            }
        } else if let Some(interval) = times.span().filter(|_| table.cadence.replays()) {
            let kind = conditions.time_copy(&table).and_then(|time| time.as_time_range());
            if let Some(kind) = &kind {
                let others = self.context.engine.scan(&table, &table.files)?.outside(kind, times)?;
                table.files = new.write(&table, &others, None)?;
            }
            let rows = self.rows_of(from, kind.as_ref().map(|kind| (kind, times)), &table, &mut new)?;
            let window = Window { interval, now: self.context.engine.now };
            if kind.is_none() {
                let present = Manifest { files: rows.clone(), ..table.clone() };
                for planned in self.as_plans_left(from, since)? {
                    table.files = self.without_keys_gone((model, window), &table, [&planned, &present], &mut new)?;
                }
            }
            table.files = self.merge(model, window, &table, &rows, &mut new)?;
        }
        new.discard_all_but(&table.files);
        Ok(new.keep(table.files))
    }

    /// The model's table as each plan from `since` on left it, up to its revision `last`.
    fn as_plans_left(&self, last: &Manifest, since: OpId) -> Result<Vec<Manifest>> {
        let reader = self.context.writer.read()?;
        let mut tables = Vec::new();
        let is_undone =
            |plan: &Operation| plan.promoted && plan.environment.is_prod() && (since..=last.op).contains(&plan.id);
        for plan in reader.operations()?.into_iter().filter(is_undone) {
            let environment = reader.environment_as_of(&plan.environment, plan.id)?;
            let Some(entry) = environment.and_then(|mut served| served.entries.remove(&last.model)) else { continue };
            tables.extend(reader.manifest_as_of(&entry.version, plan.id)?.filter(|table| table.cadence.replays()));
        }
        Ok(tables)
    }
}
