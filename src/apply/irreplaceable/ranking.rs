//! A table with one row for each key of a deduplicating query has the versions that the query no longer sees. They are
//! ranked against those that it gives.

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Ranking, Rows};
use crate::error::Result;
use crate::model::{Kind, Model};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet};

impl<'a> Work<'a> {
    /// For a model by key: `batch` less the versions that lose to stored ones. It also takes the rows out of `table`
    /// whose keys are deleted.
    pub fn rank_against_stored(
        &self,
        task: &Task,
        interval: Interval,
        table: &mut Manifest,
        mut batch: Vec<DataFile>,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let engine = self.context.engine;
        let conditions = self.conditions(&task.snapshot);
        let is_restated = !self.asked_for(task).intersect(&interval.into()).is_empty();
        let rankings = if table.files.is_empty() { Vec::new() } else { conditions.rankings_by_unique_key(interval) };
        if rankings.is_empty() {
            return Ok(batch);
        }
        let reads_all = conditions.keeps_copies(&table.done);
        // An extract that is overwritten has the last word on the keys that it holds.
        let has_lost_versions =
            !table.inputs.irreplaceable().is_empty() && (!reads_all || table.inputs.has_lost_a_file());
        for ranking in &rankings {
            if has_lost_versions && !is_restated && ranking.has_order() {
                batch = self.unbeaten(ranking, (table, &batch), engine.scan(table, &table.files)?, new)?;
            }
            // Otherwise the table starts again when a key leaves it.
            if !(has_lost_versions || reads_all || ranking.is_within_batch || keeps_past(task, table)) {
                continue;
            }
            let left = self.without_deleted(task, (ranking, interval), table, new)?;
            // A batch that has every live row brings back those that share a deleted key.
            if !ranking.shares_keys || (reads_all && !has_lost_versions) {
                table.files = left;
            } else if left != table.files {
                self.warn_of_late_data(format!(
                    "{} keeps keys that are deleted, as their rows may be those of another branch or group; gather \
                     each source in a model by the whole key that deduplicates it, and read those in a view",
                    table.model
                ));
            }
        }
        Ok(batch)
    }

    /// `stored`, less the rows that a version in `table` has replaced by right, or that are deleted.
    pub fn without_replaced_versions(
        &self,
        task: &Task,
        stored: &Manifest,
        replayed: Interval,
        table: &Manifest,
        new: &mut NewFiles,
    ) -> Result<Manifest> {
        let mut left = stored.clone();
        let rankings = self.conditions(&task.snapshot).rankings_by_unique_key(replayed);
        for ranking in rankings.iter().filter(|ranking| !ranking.shares_keys) {
            if ranking.has_order() {
                let rivals = self.context.engine.scan(table, &table.files)?;
                left.files = self.unbeaten(ranking, (stored, &left.files), rivals, new)?;
            }
            left.files = self.without_deleted(task, (ranking, replayed), &left, new)?;
        }
        Ok(left)
    }

    /// The model's query, down to where it chooses its versions. `None` if a source has no file.
    pub fn query_with_choice(&self, task: &Task, ranking: &Ranking, batch: Interval) -> Result<Option<Rows<'a>>> {
        if ranking.is_within_batch {
            return self.query_unless_files_are_gone(task, batch, None);
        }
        self.query_down_to_sources(task, batch)
    }

    /// The files of `table`, less the rows whose keys are deleted.
    fn without_deleted(
        &self,
        task: &Task,
        (ranking, interval): (&Ranking, Interval),
        table: &Manifest,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let query = if ranking.has_deletions { self.query_with_choice(task, ranking, interval)? } else { None };
        let Some(query) = query else { return Ok(table.files.clone()) };
        let is_latest = table.inputs.irreplaceable().span().is_none_or(|lost| lost.end() <= interval.start());
        // The deletions of finished intervals that are to stay as they are do not count.
        let Some(mut deletions) = ranking.deletions(&query, is_latest, keeps_past(task, table))? else {
            return Ok(table.files.clone());
        };
        let until = self.deletions_lost_until(task, interval, table).filter(|_| ranking.needs_all_noted);
        if let Some(winners) = until.and_then(|_| ranking.winners(&query, interval)) {
            let outranked = winners.outranked(&table.inputs.tombstones.sets, false)?;
            deletions = ranking.without_keys_of(deletions, outranked.revived(until)?)?;
        }
        self.unbeaten(ranking, (table, &table.files), deletions, new)
    }

    /// Where nothing tells which of two versions with the same `time` wins, `kept` has the stored one and not that of `table`.
    pub fn report_tied_versions(
        &self,
        task: &Task,
        (time, lost): (&str, &IntervalSet),
        table: &mut Manifest,
        kept: &[DataFile],
    ) -> Result<()> {
        let engine = self.context.engine;
        let kind = Kind::TimeRange { time_column: time.to_owned(), format: None };
        let [given, kept] = [&table.files[..], kept].map(|files| engine.scan(table, files)?.during(&kind, lost));
        let model = Model { kind, ..task.snapshot.model.clone() };
        let compared = self.conditions(&task.snapshot).steady_columns(table);
        let found = engine.shortfall(&model, given?, Some(kept?), &compared)?;
        let tied = found.lacking.intersect(&found.gaining);
        self.tell_of_kept_rows(task, &tied, &super::cause(table, &tied));
        table.inputs.hold_back(&tied);
        Ok(())
    }

    /// `files` of `table`, less the rows over which one of `rivals` wins.
    fn unbeaten(
        &self,
        ranking: &Ranking,
        (table, files): (&Manifest, &[DataFile]),
        rivals: Rows,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let left = ranking.unbeaten(self.context.engine.scan(table, files)?, rivals)?;
        let is_whole = left.clone().sample(0)?.total == files.iter().map(|file| file.rows).sum::<u64>();
        if is_whole { Ok(files.to_vec()) } else { new.write(table, &left, None) }
    }

    /// The part of `kept` for which `batch` has just the stored keys, each as it was or in a version that wins.
    pub fn only_superseded(
        &self,
        task: &Task,
        table: &Manifest,
        batch: &[DataFile],
        kept: &IntervalSet,
    ) -> Result<IntervalSet> {
        let engine = self.context.engine;
        let model = &task.snapshot.model;
        let conditions = self.conditions(&task.snapshot);
        let Some(ranking) = kept.span().and_then(|span| conditions.ranking(span)).filter(Ranking::has_order) else {
            return Ok(IntervalSet::default());
        };
        let [stored, new] = [&table.files[..], batch].map(|files| engine.scan(table, files)?.during(&model.kind, kept));
        let stored = stored?;
        let new = new?;
        // A key that it gains may be one that a lost version had ruled out.
        let other_keys = engine.shortfall(model, stored.clone(), Some(new.clone()), &ranking.key())?.differing();
        let unbeaten = ranking.unbeaten(stored, new.clone())?;
        let lacking = engine.shortfall(model, unbeaten, Some(new), &conditions.steady_columns(table))?.lacking;
        Ok(kept.without(&table.inputs.whole_batches(&other_keys.union(&lacking))))
    }
}

fn keeps_past(task: &Task, table: &Manifest) -> bool {
    task.snapshot.model.keeps_finished_intervals() || !table.inherited.is_empty()
}
