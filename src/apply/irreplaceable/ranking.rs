//! Ranks the stored version of a deduplicated row against the version that a batch brings for the
//! same key.
//!
//! Once a file has gone, the query no longer sees its versions, and may give an older one than the
//! table has.

use super::explanations::loss_cause;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::engine::{Ranking, Rows};
use crate::error::Result;
use crate::model::{Kind, Model};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet};

impl<'a> Work<'a> {
    /// For a model by key: `batch` less the versions that lose to stored ones. It also takes the
    /// rows out of `table` whose keys are deleted.
    pub fn rank_against_stored(
        &self,
        task: &Task,
        interval: Interval,
        table: &mut Manifest,
        mut batch: Vec<DataFile>,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let conditions = self.conditions(&task.snapshot);
        let is_restated = !self
            .requested_times(task)
            .intersect(&interval.into())
            .is_empty();
        let rankings = if table.files.is_empty() {
            Vec::new()
        } else {
            conditions.rankings_by_unique_key(interval)
        };
        if rankings.is_empty() {
            return Ok(batch);
        }
        let reads_all = conditions.is_daily_copy(&table.done);
        // An extract that is overwritten has the last word on the keys that it holds.
        let has_lost_versions = !table.inputs.irreplaceable().is_empty()
            && (!reads_all || table.inputs.has_lost_a_file());
        for ranking in &rankings {
            if has_lost_versions && !is_restated && ranking.has_order() {
                batch =
                    self.without_beaten(ranking, table, &batch, self.scan(table)?, new_files)?;
            }
            // Any other table is rebuilt from empty when a key leaves it.
            if !(has_lost_versions
                || reads_all
                || ranking.is_within_batch
                || keeps_past(task, table))
            {
                continue;
            }
            let left = self.without_deleted(task, ranking, interval, table, new_files)?;
            // A batch that has every live row brings back those that share a deleted key.
            if !ranking.shares_keys || (reads_all && !has_lost_versions) {
                table.files = left;
            } else if left != table.files {
                self.warn_of_late_data(format!(
                    "{} keeps keys that are deleted, as their rows may be those of another branch \
                     or group; gather each source in a model by the whole key that deduplicates \
                     it, and read those in a view",
                    table.model
                ));
            }
        }
        Ok(batch)
    }

    /// `stored`, less the rows that a version in `table` has replaced by right, or that are
    /// deleted.
    pub fn without_replaced_versions(
        &self,
        task: &Task,
        stored: &Manifest,
        replayed: Interval,
        table: &Manifest,
        new_files: &mut NewFiles,
    ) -> Result<Manifest> {
        let mut left = stored.clone();
        let rankings = self
            .conditions(&task.snapshot)
            .rankings_by_unique_key(replayed);
        for ranking in rankings.iter().filter(|ranking| !ranking.shares_keys) {
            if ranking.has_order() {
                let rivals = self.scan(table)?;
                left.files =
                    self.without_beaten(ranking, stored, &left.files, rivals, new_files)?;
            }
            left.files = self.without_deleted(task, ranking, replayed, &left, new_files)?;
        }
        Ok(left)
    }

    /// The model's query, down to where it chooses its versions. `None` if a source has no file.
    pub fn query_with_choice(
        &self,
        task: &Task,
        ranking: &Ranking,
        batch: Interval,
    ) -> Result<Option<Rows<'a>>> {
        if ranking.is_within_batch {
            return self.query_unless_files_are_gone(task, batch, None);
        }
        self.query_down_to_sources(task, batch)
    }

    /// The files of `table`, less the rows whose keys are deleted.
    fn without_deleted(
        &self,
        task: &Task,
        ranking: &Ranking,
        interval: Interval,
        table: &Manifest,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        if !ranking.has_deletions {
            return Ok(table.files.clone());
        }
        let Some(query) = self.query_with_choice(task, ranking, interval)? else {
            return Ok(table.files.clone());
        };
        let is_latest = table
            .inputs
            .irreplaceable()
            .span()
            .is_none_or(|lost| lost.end() <= interval.start());
        // The deletions of finished intervals that are to stay as they are do not count.
        let Some(mut deletions) = ranking.deletions(&query, is_latest, keeps_past(task, table))?
        else {
            return Ok(table.files.clone());
        };
        let until = self.deletions_lost_until(task, interval, table);
        if until.is_some()
            && ranking.all_leave_tombstones
            && let Some(winners) = ranking.winners(&query, interval)
        {
            let outranked = winners.outranked(&table.inputs.tombstones.sets, false)?;
            deletions = ranking.without_keys_of(deletions, outranked.revived(until)?)?;
        }
        self.without_beaten(ranking, table, &table.files, deletions, new_files)
    }

    /// Warns of the days on which two versions have the same `time`, so that nothing tells which
    /// wins. `table` has the replayed version, and `kept` the stored one, which stays.
    pub fn report_tied_versions(
        &self,
        task: &Task,
        time: &str,
        lost: &IntervalSet,
        table: &mut Manifest,
        kept: &[DataFile],
    ) -> Result<()> {
        let engine = self.context.engine;
        let kind = Kind::TimeRange {
            time_column: time.to_owned(),
            format: None,
        };
        let replayed = self.scan(table)?.during(&kind, lost)?;
        let kept = engine.scan(table, kept)?.during(&kind, lost)?;
        let model = Model {
            kind,
            ..task.snapshot.model.clone()
        };
        let compared = self.conditions(&task.snapshot).steady_columns(table);
        let found = engine.shortfall(&model, replayed, Some(kept), &compared)?;
        let tied = found.lacking.intersect(&found.gaining);
        self.warn_of_kept_rows(task, &tied, &loss_cause(table, &tied));
        table.inputs.hold_back(&tied);
        Ok(())
    }

    /// `files` of `table`, less the rows over which one of `rivals` wins.
    fn without_beaten(
        &self,
        ranking: &Ranking,
        table: &Manifest,
        files: &[DataFile],
        rivals: Rows,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let left = ranking.unbeaten(self.context.engine.scan(table, files)?, rivals)?;
        let is_whole =
            left.clone().sample(0)?.total == files.iter().map(|file| file.rows).sum::<u64>();
        if is_whole {
            Ok(files.to_vec())
        } else {
            new_files.write(table, &left, None)
        }
    }

    /// The part of `kept` for which `batch` has just the stored keys, each as it was or in a
    /// version that wins.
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
        let Some(ranking) = kept
            .span()
            .and_then(|span| conditions.ranking(span))
            .filter(Ranking::has_order)
        else {
            return Ok(IntervalSet::default());
        };
        let stored = self.scan(table)?.during(&model.kind, kept)?;
        let new = engine.scan(table, batch)?.during(&model.kind, kept)?;
        // A key that it gains may be one that a lost version had ruled out.
        let other_keys = engine
            .shortfall(model, stored.clone(), Some(new.clone()), &ranking.key())?
            .differing();
        let unbeaten = ranking.unbeaten(stored, new.clone())?;
        let lacking = engine
            .shortfall(
                model,
                unbeaten,
                Some(new),
                &conditions.steady_columns(table),
            )?
            .lacking;
        Ok(kept.without(&table.inputs.whole_batches(&other_keys.union(&lacking))))
    }
}

fn keeps_past(task: &Task, table: &Manifest) -> bool {
    task.snapshot.model.keeps_finished_intervals() || !table.inherited.is_empty()
}
