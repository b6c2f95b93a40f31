//! Keeps the rows that runs gathered after a plan which is reverted, where nothing could build them
//! again.
//!
//! Rows that are irreplaceable already are copied at once. For the rest, the replaced table is held
//! (`Inputs::reverted`) until a run has built them again, and they are taken from there if their
//! input goes first.

use super::explanations::loss_cause;
use super::joined_losses::Suspects;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::ReadFrom;
use crate::engine::{Conditions, Differing, Models};
use crate::error::Result;
use crate::model::Model;
use crate::name::ModelName;
use crate::plan::{Revert, Task, with_gathered_rows};
use crate::snapshot::{
    Cadence, DataFile, Inputs, Manifest, OpId, Operation, Reverted, Revision, Snapshot,
};
use crate::time::{IntervalSet, Timestamp};

impl Work<'_> {
    pub fn stage_revert(&self, revert: &Revert) -> Result<()> {
        let mut lost = Vec::new();
        for (version, held) in revert.held_tables() {
            lost.push((version, self.held_rows_lost_in_joins(held)?));
        }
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

    /// The held intervals that need rows which a joined source has lost. Only the code that built
    /// them can tell, so this runs before the revert replaces that code.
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
        self.lost_in_joins(snapshot, &table, &Suspects::all(times), ReadFrom::Served)
    }

    /// Gives each table that a revert brings back the rows which it is to keep of the present one.
    fn copy_gathered_rows(&self, revert: &Revert) -> Result<()> {
        let models = Models::new(
            revert.snapshots.values(),
            self.context.state,
            &self.environment.name,
        );
        for carried in revert
            .carried
            .iter()
            .filter(|carried| !carried.times.is_empty())
        {
            let table = &carried.manifest;
            let snapshot = &revert.snapshots[&carried.manifest.model];
            let conditions = Conditions::new(self.context.engine, &models, snapshot);
            let since = revert
                .undone
                .first()
                .map(|plan| plan.id)
                .unwrap_or_default();
            let files = self.copy_rows(
                &snapshot.model,
                &conditions,
                &carried.from,
                since,
                table,
                &carried.times,
            )?;
            self.staging.stage_files(&table.version, files)?;
        }
        Ok(())
    }

    /// Takes back the rows of the table that a revert replaced, where their input has gone before
    /// they were built again.
    pub fn take_back_reverted_rows(&self, task: &Task) -> Result<()> {
        let table = self.staging.manifest(&task.version)?;
        let model = &task.snapshot.model;
        if task.reads.is_none() {
            return Ok(());
        }
        let Some((replaced, lost)) = self.reverted_table(&task.snapshot, &table)? else {
            return Ok(());
        };
        let mut table = Manifest::clone(&table);
        let conditions = self.conditions(&task.snapshot);
        // In a day that was refunded whole, the replaced table has no rows to lose, but this one
        // has.
        let mut followed = table.clone();
        self.follow_since(
            &conditions,
            &mut followed,
            table.changed_parents().map(|(name, _, read)| (name, read)),
        )?;
        let pending = table
            .inputs
            .reverted
            .as_ref()
            .map(|held| held.times.clone())
            .unwrap_or_default();
        let lost = lost.union(
            &followed
                .inputs
                .irreplaceable()
                .without(&table.inputs.irreplaceable())
                .intersect(&pending),
        );
        table.inputs.adopt_absent_rows(&replaced.inputs);
        // This revert may be reverted in turn.
        table.inputs.taken_in = table.inputs.taken_in.union(&replaced.inputs.taken_in);
        // A merged table takes its intervals in order.
        let times = if model.kind.is_merged() {
            replaced.done.without(&table.done).union(&lost)
        } else {
            lost.clone()
        };
        let gathered = if lost.is_empty() {
            None
        } else {
            with_gathered_rows(model, &table, &replaced, &times, &conditions)
        };
        let Some(mut kept) = gathered else {
            return self.staging.replace(task, table, &self.committer);
        };
        let since = table
            .inputs
            .reverted
            .as_ref()
            .map(|held| held.since)
            .unwrap_or_default();
        kept.files = self.copy_rows(model, &conditions, &replaced, since, &kept, &times)?;
        kept.changed = kept.changed.union(&times);
        kept.inputs.reverted = table.inputs.reverted.clone();
        kept.inputs.narrow_reverted(&replaced.done.without(&lost));
        self.warn_of_kept_rows(task, &lost, &loss_cause(&replaced, &lost));
        self.staging.replace(task, kept, &self.committer)
    }

    /// The table that a revert replaced, and the times for which it has the only copy of some rows.
    /// Its `taken_in` is set to the intervals whose input has changed since the revert.
    pub fn reverted_table(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
    ) -> Result<Option<(Manifest, IntervalSet)>> {
        let Some(held) = &table.inputs.reverted else {
            return Ok(None);
        };
        let Some(mut replaced) = self
            .revision(&held.table)?
            .map(|replaced| replaced.named_as(table))
        else {
            return Ok(None);
        };
        let conditions = self.conditions(snapshot);
        // What only the reverted code read may go.
        let is_read = |paths: &Vec<String>| {
            table
                .inputs
                .sources
                .iter()
                .any(|source| source.paths == *paths)
        };
        replaced
            .inputs
            .sources
            .retain(|source| source.batch.is_some() || is_read(&source.paths));
        replaced.inputs.taken_in = IntervalSet::default();
        replaced.inputs.keep(&held.lost_in_joins);
        let at_revert = replaced.inputs.clone();
        conditions.follow_sources(&mut replaced)?;
        self.follow_since(
            &conditions,
            &mut replaced,
            held.parents
                .iter()
                .filter(|(name, _)| table.reads.contains_key(*name)),
        )?;
        self.keep_dropped_since(snapshot, &mut replaced, &at_revert, &held.times)?;
        let lost = held.times.intersect(&replaced.inputs.irreplaceable());
        Ok(Some((replaced, lost)))
    }

    /// Marks the `times` that may need what a joined export has dropped since the revert. Their
    /// code is no longer there to try, so the dropped days count as they are. Where no dates tell,
    /// the code that is back stands in.
    fn keep_dropped_since(
        &self,
        snapshot: &Snapshot,
        replaced: &mut Manifest,
        at_revert: &Inputs,
        times: &IntervalSet,
    ) -> Result<()> {
        let dropped = |inputs: &Inputs| {
            inputs
                .all_sources()
                .map(|source| source.keys_dropped)
                .sum::<u32>()
        };
        let mut lost = IntervalSet::default();
        if let Some(until) = replaced
            .inputs
            .lost_until
            .filter(|until| Some(*until) > at_revert.lost_until)
        {
            lost = IntervalSet::between(at_revert.lost_until.unwrap_or(Timestamp::MIN), until);
        } else if dropped(&replaced.inputs) != dropped(at_revert) {
            let times = times.intersect(&replaced.inputs.joined);
            lost =
                self.lost_in_joins(snapshot, replaced, &Suspects::all(times), ReadFrom::Staged)?;
        }
        replaced
            .inputs
            .keep(&lost.intersect(&replaced.inputs.joined));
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
            let new = self
                .environment
                .entries
                .get(name)
                .and_then(|entry| self.staging.manifest(&entry.version).ok());
            let (Some(old), Some(new)) = (self.revision(revision)?, new) else {
                continue;
            };
            // A parent by time range takes back its own rows.
            if !matches!(new.cadence, Cadence::Intervals { .. })
                && old.content_digest() != new.content_digest()
            {
                let change = self.parent_change(conditions, table, Some(&old), &new);
                conditions.follow_parent(table, &change, &Differing::throughout);
            }
        }
        Ok(())
    }

    /// Notes where a new version has read rows that the served one lacks, in case a revert brings
    /// that one back.
    pub fn note_newer_input(&self, task: &Task, table: &mut Manifest) {
        let model = &task.snapshot.model;
        if let Some(served) = self.served_in_prod(model) {
            let gained = table
                .inputs
                .days_gained_since(&served.inputs)
                .widen(model.unit);
            table.inputs.taken_in = gained.intersect(&served.done).union(&served.stale);
        }
    }

    /// The files of `table`, with the rows that `from` has for `times`. The plans from `since` on
    /// are undone.
    fn copy_rows(
        &self,
        model: &Model,
        conditions: &Conditions,
        from: &Manifest,
        since: OpId,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Result<Vec<DataFile>> {
        let mut table = table.clone();
        let mut new_files = NewFiles::new(self);
        if let Some(time_column) = model.kind.time_column() {
            for range in times.iter() {
                let rows = self.scan(from)?.within(&model.kind, range)?;
                let rows = rows.padded_to(&table.columns, model.dialect)?;
                let copied = new_files.write(&table, &rows, Some((time_column, range)))?;
                table.files = [new_files.outside(&table, &model.kind, range)?, copied].concat();
            }
        } else if let Some(interval) = times.span()
            && table.cadence.replays()
        {
            let kind = conditions
                .time_copy(&table)
                .and_then(|time| time.as_time_range());
            if let Some(kind) = &kind {
                let others = self
                    .context
                    .engine
                    .scan(&table, &table.files)?
                    .outside(kind, times)?;
                table.files = new_files.write(&table, &others, None)?;
            }
            let rows = self.copy_to_new_files(
                from,
                kind.as_ref().map(|kind| (kind, times)),
                &table,
                &mut new_files,
            )?;
            let window = self.window(interval);
            if kind.is_none() {
                let present = Manifest {
                    files: rows.clone(),
                    ..table.clone()
                };
                for planned in self.tables_left_by_plans(from, since)? {
                    table.files = self.without_keys_gone(
                        model,
                        window,
                        &table,
                        &planned,
                        &present,
                        &mut new_files,
                    )?;
                }
            }
            table.files = self.merge(model, window, &table, &rows, &mut new_files)?;
        }
        new_files.discard_all_but(&table.files);
        Ok(new_files.keep(table.files))
    }

    /// The model's table as each plan from `since` on left it, up to its revision `last`.
    fn tables_left_by_plans(&self, last: &Manifest, since: OpId) -> Result<Vec<Manifest>> {
        let reader = self.context.writer.read()?;
        let mut tables = Vec::new();
        let is_undone = |plan: &Operation| {
            plan.promoted && plan.environment.is_prod() && (since..=last.op).contains(&plan.id)
        };
        for plan in reader.operations()?.into_iter().filter(is_undone) {
            let environment = reader.environment_as_of(&plan.environment, plan.id)?;
            let Some(entry) = environment.and_then(|mut served| served.entries.remove(&last.model))
            else {
                continue;
            };
            tables.extend(
                reader
                    .manifest_as_of(&entry.version, plan.id)?
                    .filter(|table| table.cadence.replays()),
            );
        }
        Ok(tables)
    }
}
