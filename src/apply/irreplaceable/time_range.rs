//! Keeps the rows of a table by time range that a build which nobody asked for by name would lose: one for lookback,
//! for late rows, or for a parent's change. It warns, and goes on.

use super::joined_losses::Suspects;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::error::Result;
use crate::model::Model;
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

/// The intervals whose stored rows stay.
#[derive(Default)]
pub struct Kept {
    /// Those that are shown to be the only copy.
    pub irreplaceable: IntervalSet,
    /// Those that have taken in their late rows all the same.
    pub patched: IntervalSet,
}

impl Kept {
    pub fn all(&self) -> IntervalSet {
        self.irreplaceable.union(&self.patched)
    }
}

impl Work<'_> {
    /// The times that a plan builds again because the user said so. It stops, where a run would keep their rows.
    pub fn asked_for(&self, task: &Task) -> IntervalSet {
        if self.plan.is_some() { task.redo.clone() } else { IntervalSet::default() }
    }

    /// The files of a batch by time range, with the stored rows in place of its own wherever it falls short of them.
    /// Also returns those intervals.
    pub fn keep_lost_intervals(
        &self,
        task: &Task,
        batch: Interval,
        table: &Manifest,
        computed: Result<Vec<DataFile>>,
        new: &mut NewFiles,
    ) -> Result<(Vec<DataFile>, Kept)> {
        let engine = self.context.engine;
        let model = &task.snapshot.model;
        let inputs = &table.inputs;
        let past = table.done.union(&inputs.irreplaceable()).intersect(&batch.into()).without(&self.asked_for(task));
        let Some(time_column) = model.kind.time_column().filter(|_| !past.is_empty()) else {
            return Ok((computed?, Kept::default()));
        };
        let conditions = self.conditions(&task.snapshot);
        // The first must come back row for row. In the others values may change, but there may not be fewer rows.
        let exact = past.intersect(&inputs.irreplaceable());
        let counted = if conditions.reads_only_outside() {
            past.clone()
        } else {
            past.intersect(&table.uncorrected().without(&inputs.revalued).union(&inputs.overwritten))
        };
        let files = match computed {
            Err(error) if error.is_missing_file() && exact == batch.into() => Vec::new(),
            computed => computed?,
        };
        let copies = past.intersect(&inputs.outdated);
        let joined = past.intersect(&inputs.joined);
        let Some(span) =
            past.span().filter(|_| [&exact, &counted, &copies, &joined].iter().any(|times| !times.is_empty()))
        else {
            return Ok((files, Kept::default()));
        };
        let rows = |files: &[DataFile], times| engine.scan(table, files)?.within(&model.kind, times);
        let shortfall =
            |compared: &[_]| engine.shortfall(model, rows(&table.files, span)?, Some(rows(&files, span)?), compared);
        let mut kept = IntervalSet::default();
        let mut in_doubt = IntervalSet::default();
        if !exact.is_empty() || !counted.is_empty() || !joined.is_empty() {
            let found = shortfall(&conditions.steady_columns(table))?;
            kept = found.lacking.intersect(&exact);
            let maybe_unrelated = kept.without(&inputs.overwritten);
            let grown = found.gaining.without(&found.lacking).intersect(&exact).intersect(&inputs.orphaned);
            let back = self.without_lost_files(&task.snapshot, table, &maybe_unrelated.union(&grown), false)?;
            kept = kept.without(&back.the_same).union(&back.with_more.intersect(&grown));
            let unexplained = exact.without(&kept);
            kept = kept.union(&self.masked_by_late_rows(&task.snapshot, table, &unexplained, false)?);
            kept = kept.without(&self.only_superseded(task, table, &files, &kept.intersect(&found.lacking))?);
            let joined = joined.without(&kept);
            // What a late row adds may just make up for what is lost.
            let balanced = joined.intersect(&table.stale).without(&found.differing());
            let [lacking, differing] =
                [&found.lacking, &found.differing()].map(|times| times.intersect(&joined).union(&balanced));
            in_doubt = may_hide_a_loss(model, table, &lacking);
            let suspects = Suspects { lacking, differing };
            kept = kept.union(&self.lost_in_joins(&task.snapshot, table, &suspects, false)?);
            // With as many rows in all, they have moved from one interval to another.
            if found.net < 0 {
                kept = kept.union(&found.fewer.intersect(&counted));
            }
        }
        let (copied, _) = self.copied_columns(&task.snapshot, table, &copies, false);
        if !copied.is_empty() {
            kept = kept.union(&shortfall(&copied)?.lacking.intersect(&copies));
        }
        if !kept.is_empty() {
            self.tell_of_kept_rows(task, &kept, &super::cause(table, &kept));
        }
        let patched = self.patch(&task.snapshot, table, &kept.union(&in_doubt), new)?;
        let untouched = kept.without(&patched.times);
        let all = kept.union(&patched.times);
        if all.is_empty() {
            return Ok((files, Kept::default()));
        }
        let rebuilt = IntervalSet::from(batch).without(&all);
        let mut spliced = Vec::new();
        for (times, from) in [(&untouched, &table.files), (&patched.times, &patched.files), (&rebuilt, &files)] {
            for range in times.iter() {
                spliced.extend(new.write(table, &rows(from, range)?, Some((time_column, range)))?);
            }
        }
        Ok((spliced, Kept { irreplaceable: kept, patched: patched.times }))
    }
}

/// A higher price may hide a deleted product, so these are patched where they can be. Not so those that lookback is
/// there to build from today's look-ups.
fn may_hide_a_loss(model: &Model, table: &Manifest, lacking: &IntervalSet) -> IntervalSet {
    let has_dropped_keys = table.inputs.all_sources().any(|source| source.keys_dropped > 0);
    let Some(end) = table.built_until().filter(|_| has_dropped_keys) else { return IntervalSet::default() };
    lacking.intersect(&IntervalSet::between(Timestamp::MIN, model.unit.add(end, -i64::from(model.lookback))))
}
