//! Keeps a deleted key out when the file with its deletion has gone, and an earlier version of it comes.

use super::files::NewFiles;
use super::{Event, Work};
use crate::engine::{Rows, Versions, Winners};
use crate::error::{Error, Remark, Result};
use crate::plan::Task;
use crate::snapshot::{Arrival, DataFile, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

struct Found<'e> {
    winners: Winners<'e>,
    /// Where the table has a key's versions in different intervals.
    versions: Option<Versions>,
}

impl<'a> Work<'a> {
    /// Takes the versions that lose to a tombstone out of `batch`, in which `rebuilt` has the query's own rows, and notes
    /// the new deletions. Returns the intervals that it took rows from, as far as they are known.
    pub(super) fn follow_deletions(
        &self,
        task: &Task,
        (interval, rebuilt): (Interval, &IntervalSet),
        table: &mut Manifest,
        batch: &mut Vec<DataFile>,
        new: &mut NewFiles,
    ) -> Result<IntervalSet> {
        let model = &task.snapshot.model;
        let is_last = task.intervals.span().is_some_and(|all| all.end() == interval.end());
        let is_past = table.built_until() > Some(interval.start());
        let until = self.deletions_lost_until(task, interval, table);
        let may_be_outranked = !table.inputs.tombstones.is_empty() && (is_past || until > Timestamp::MIN);
        let is_needed = is_last || may_be_outranked || model.kind.replaces_by_key();
        let found = if is_needed { self.winners(task, interval, table)? } else { None };
        let Some(Found { winners, versions }) = found else { return Ok(IntervalSet::default()) };

        let (mut tombstones, mut thinned) = (table.inputs.tombstones.clone(), IntervalSet::default());
        // Among one batch's rows a deletion of another is not to be seen, so its absence says nothing.
        if may_be_outranked && (until > Timestamp::MIN || !winners.are_of_batch) {
            let outranked = winners.outranked(&tombstones)?;
            if !winners.are_of_batch {
                tombstones = outranked.without_corrected(until)?.unwrap_or(tombstones);
            }
            let mut revived = outranked.revived(until)?;
            if let Some(versions) = &versions {
                thinned = self.intervals_to_thin(task, (versions, &revived), (interval, rebuilt), table)?;
                revived = revived.during(&versions.by_time.kind, &thinned)?;
            }
            if !revived.is_empty()? {
                let left = outranked.take_out(revived, self.context.engine.scan(table, batch)?)?;
                let time = model.kind.time_column().map(|column| (column, interval));
                *batch = new.write(table, &left.padded_to(&table.columns, model.dialect)?, time)?;
                self.tell_of_deleted_keys(table, winners.has_order);
            }
        }
        if is_last || winners.are_of_batch {
            match winners.with_tombstones(&tombstones) {
                Ok(more) => tombstones = more,
                // The fault may lie in a row that no batch reads, and the rows are right for as long as their files stay.
                Err(error) => self.tell(Event::Remark(Remark::Warning(format!(
                    "{} needs its files to stay, as its deleted keys cannot be noted: {error}",
                    model.name
                )))),
            }
        }
        table.inputs.tombstones = tombstones;
        Ok(thinned)
    }

    /// A deletion from before this time may be in input that is lost. A restatement goes by the input as it is.
    fn deletions_lost_until(&self, task: &Task, batch: Interval, table: &Manifest) -> Timestamp {
        let is_restated = !self.asked_for(task).intersect(&batch.into()).is_empty();
        if table.inputs.tombstones.is_empty() || is_restated {
            return Timestamp::MIN;
        }
        if !self.conditions(&task.snapshot).keeps_copies(&table.done) {
            return table.inputs.end_of_lost_rows();
        }
        // An extract that is overwritten has the last word on the keys that it holds.
        if table.inputs.has_lost_a_file() { Timestamp::MAX } else { Timestamp::MIN }
    }

    /// `None` unless the model reads files, and has deletions that leave no row.
    fn winners(&self, task: &Task, interval: Interval, table: &mut Manifest) -> Result<Option<Found<'a>>> {
        if task.is_whole() || table.inputs.all_sources().next().is_none() {
            return Ok(None);
        }
        let conditions = self.conditions(&task.snapshot);
        if let Some(ranking) = conditions.ranking_by_unique_key(interval) {
            let query = if ranking.has_deletions { self.query_with_choice(task, &ranking, interval)? } else { None };
            let winners = query.and_then(|query| ranking.winners(&query, interval));
            return Ok(winners.map(|winners| Found { winners, versions: None }));
        }
        let Some(versions) = self.versions(task, table, interval).filter(Versions::has_deletions) else {
            return Ok(None);
        };
        let winners = self.query_down_to_sources(task, interval)?.and_then(|query| versions.winners(&query, interval));
        Ok(winners.map(|winners| Found { winners, versions: Some(versions) }))
    }

    /// It is an error if the table lacks the key by which their rows are found.
    fn intervals_to_thin(
        &self,
        task: &Task,
        (versions, revived): (&Versions, &Rows),
        (batch, rebuilt): (Interval, &IntervalSet),
        table: &Manifest,
    ) -> Result<IntervalSet> {
        let (model, lost) = (&task.snapshot.model, table.inputs.irreplaceable());
        let times = self.context.engine.intervals_of(&versions.by_time, revived.clone())?.intersect(rebuilt);
        let is_unknown = table.inputs.versions.arrival == Arrival::Unknown;
        if times.is_empty()
            || (is_unknown && self.are_extracts(model, (versions, None), [&lost, &batch.into()], table)?)
        {
            return Ok(IntervalSet::default());
        }
        if versions.has_key() {
            return Ok(times);
        }
        // A merged table takes back the stored rows of its lost days afterwards.
        let times = if model.kind.is_merged() { times.without(&lost) } else { times };
        if times.is_empty() || model.keeps_finished_intervals() {
            return Ok(IntervalSet::default());
        }
        let cause = super::irreplaceable::cause(table, &lost);
        let message = format!("a row of {times} would count, though another version has ruled it out: {cause}");
        Err(Error::invalid(message).hint(format!(
            "{}; gather the rows in a model by their key before you archive them, or set `on_late_data warn` to count it",
            super::irreplaceable::way_back(table)
        )))
    }

    fn tell_of_deleted_keys(&self, table: &Manifest, has_order: bool) {
        let cause = super::irreplaceable::cause(table, &table.inputs.irreplaceable());
        if has_order {
            let text = format!("{} leaves out earlier versions of keys that were deleted: {cause}", table.model);
            return self.tell(Event::Remark(Remark::Notice(text)));
        }
        self.warn_of_late_data(format!(
            "{} leaves out late rows of keys that were deleted, as it selects no time that tells which came first: {cause}",
            table.model
        ));
    }
}
