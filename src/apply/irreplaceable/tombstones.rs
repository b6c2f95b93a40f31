//! Keeps a deleted key out when the file with its deletion has gone, and an earlier version of it
//! comes.

use super::explanations::recovery_hint;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Rows, Versions, Winners};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::plan::Task;
use crate::snapshot::{Arrival, DataFile, Manifest, Tombstones};
use crate::time::{Interval, IntervalSet, Timestamp};

#[derive(Default)]
struct WinningVersions<'e> {
    /// One for each branch of a `UNION`.
    winners: Vec<Winners<'e>>,
    /// Set if the table may have a key's versions in different intervals.
    versions: Option<Versions>,
}

impl<'a> Work<'a> {
    /// Takes the versions that lose to a tombstone out of `batch`, and records the new deletions.
    /// `rebuilt` is the part of `interval` that has the query's own rows. Returns the intervals
    /// that lost rows, as far as they are known.
    pub fn follow_deletions(
        &self,
        task: &Task,
        interval: Interval,
        rebuilt: &IntervalSet,
        table: &mut Manifest,
        batch: &mut Vec<DataFile>,
        new_files: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let model = &task.snapshot.model;
        let is_last = task
            .intervals
            .span()
            .is_some_and(|all| all.end() == interval.end());
        let is_given_up =
            self.may_drop_rows(table) && (task.create.is_some() || !task.redo.is_empty());
        if table.done.is_empty() {
            if is_given_up {
                table.inputs.tombstones = Tombstones::default();
            } else if let Some(served) = self.served_in_prod(model) {
                table.inputs.adopt_tombstones(&served.inputs);
            }
        }
        let is_past = table.built_until() > Some(interval.start());
        let until = if is_given_up {
            None
        } else {
            self.deletions_lost_until(task, interval, table)
        };
        let may_be_outranked = !table.inputs.tombstones.is_empty() && (is_past || until.is_some());
        let mut thinned = IntervalSet::default();
        if !(is_last || may_be_outranked || model.kind.replaces_by_key()) {
            return Ok(thinned);
        }
        let found = self.winning_versions(task, interval, table)?;
        for winners in &found.winners {
            if may_be_outranked && (until.is_some() || !winners.are_of_batch) {
                let outranked = winners.outranked(&table.inputs.tombstones.sets, true)?;
                if let Some(sets) = outranked.without_corrected(until)? {
                    table.inputs.tombstones.sets = sets;
                }
                // The versions that win only because the query no longer sees their key's deletion.
                let mut revived = outranked.revived(until)?;
                if let Some(versions) = &found.versions {
                    let times =
                        self.intervals_to_thin(task, versions, &revived, interval, rebuilt, table)?;
                    revived = revived.during(&versions.by_time.kind, &times)?;
                    thinned = thinned.union(&times);
                }
                if !revived.is_empty()? {
                    let left =
                        winners.take_out(revived, self.context.engine.scan(table, batch)?)?;
                    let time = model.kind.time_column().map(|column| (column, interval));
                    *batch = new_files.write(
                        table,
                        &left.padded_to(&table.columns, model.dialect)?,
                        time,
                    )?;
                    self.warn_of_deleted_keys(&model.name, winners);
                }
            }
            if is_last || winners.are_of_batch {
                self.record_tombstones(winners, table);
            }
        }
        Ok(thinned)
    }

    fn record_tombstones(&self, winners: &Winners, table: &mut Manifest) {
        match winners.with_tombstones(&table.inputs.tombstones.sets) {
            Ok(sets) => table.inputs.tombstones.sets = sets,
            // The fault may lie in a row that no batch reads, and the rows are right for as long as
            // their files stay.
            Err(error) => {
                let keys = if winners.all_leave_tombstones {
                    "the versions of its keys"
                } else {
                    "its deleted keys"
                };
                let text = format!(
                    "{} needs its files to stay, as {keys} cannot be noted: {error}",
                    table.model
                );
                self.warn(text);
            }
        }
    }

    /// A deletion from before this time may be in input that is lost.
    pub fn deletions_lost_until(
        &self,
        task: &Task,
        batch: Interval,
        table: &Manifest,
    ) -> Option<Timestamp> {
        let inputs = &table.inputs;
        if inputs.tombstones.is_empty() {
            return None;
        }
        // What is overwritten may have been corrected, and a restatement says so.
        let is_restated = !self
            .requested_times(task)
            .intersect(&batch.into())
            .is_empty();
        let overwritten = if is_restated {
            None
        } else {
            inputs.overwritten.span().map(Interval::end)
        };
        let until = inputs.gone_until().max(overwritten)?;
        if !self
            .conditions(&task.snapshot)
            .is_daily_copy(&table.done.union(&batch.into()))
        {
            return Some(until);
        }
        // An extract that is overwritten has the last word on the keys that it holds.
        inputs.has_lost_a_file().then_some(Timestamp::MAX)
    }

    /// There are none unless the model reads files, and has versions that leave tombstones.
    fn winning_versions(
        &self,
        task: &Task,
        interval: Interval,
        table: &mut Manifest,
    ) -> Result<WinningVersions<'a>> {
        let conditions = self.conditions(&task.snapshot);
        let mut found = WinningVersions::default();
        if task.is_whole() || !conditions.reads_files() {
            return Ok(found);
        }
        let rankings = conditions.rankings_with_tombstones(interval);
        for ranking in &rankings {
            let query = self.query_with_choice(task, ranking, interval)?;
            if let Some(query) = query {
                found.winners.extend(ranking.winners(&query, interval));
            }
        }
        if rankings.is_empty()
            && let Some(versions) = self.deduplicated_versions(task, table, interval)
            && versions.has_deletions()
            && let Some(query) = self.query_down_to_sources(task, interval)?
        {
            found = WinningVersions {
                winners: versions.winners(&query, interval),
                versions: Some(versions),
            };
        }
        Ok(found)
    }

    /// The intervals from which the `revived` versions are to be taken out. It is an error if the
    /// table lacks their key.
    fn intervals_to_thin(
        &self,
        task: &Task,
        versions: &Versions,
        revived: &Rows,
        batch: Interval,
        rebuilt: &IntervalSet,
        table: &Manifest,
    ) -> Result<IntervalSet> {
        let model = &task.snapshot.model;
        let lost = table.inputs.irreplaceable();
        let times = self
            .context
            .engine
            .intervals_of(&versions.by_time, revived.clone())?
            .intersect(rebuilt);
        let is_unknown = table.inputs.versions.arrival == Arrival::Unknown;
        if times.is_empty()
            || (is_unknown && self.are_extracts(model, versions, None, &lost, batch, table)?)
        {
            return Ok(IntervalSet::default());
        }
        if versions.has_key() {
            return Ok(times);
        }
        // A merged table takes back the stored rows of its lost days afterwards.
        let times = if model.kind.is_merged() {
            times.without(&lost)
        } else {
            times
        };
        let is_preview = self.plan.is_some() && !self.environment.name.is_prod();
        if times.is_empty() || model.keeps_finished_intervals() || is_preview {
            return Ok(IntervalSet::default());
        }
        let message = format!(
            "a row of {times} would count, though a version whose input has gone rules it out"
        );
        Err(Error::invalid(message).hint(format!(
            "{}; gather the rows in a model by their key before you archive them, or set \
             `on_late_data warn` to count it",
            recovery_hint(table)
        )))
    }

    fn warn_of_deleted_keys(&self, name: &ModelName, winners: &Winners) {
        let fate = if winners.all_leave_tombstones {
            "changed or deleted"
        } else {
            "deleted"
        };
        if winners.has_order {
            let text = format!(
                "{name} leaves out earlier versions of keys that were {fate} in input which has \
                 gone"
            );
            return self.notice(text);
        }
        self.warn_of_late_data(format!(
            "{name} leaves out late rows of keys that were {fate} in input which has gone, as \
             nothing tells which came first"
        ));
    }
}
