//! Keeps the stored rows of a table by time range wherever a batch would lose some, warns, and goes
//! on.
//!
//! This is for the builds that the user did not ask for: for lookback, for late rows, or for a
//! parent's change.

use super::RequiredMatch;
use super::explanations::loss_cause;
use super::joined_losses::Suspects;
use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::ReadFrom;
use crate::engine::{Conditions, Rows};
use crate::error::Result;
use crate::model::{Column, Model};
use crate::plan::Task;
use crate::snapshot::{DataFile, Manifest};
use crate::time::{Interval, IntervalSet, Timestamp};

/// The intervals whose stored rows stay.
#[derive(Default)]
pub struct ProtectedIntervals {
    /// Their rows have been shown to be the only copy.
    pub irreplaceable: IntervalSet,
    /// Their late rows were worked into the stored ones.
    pub patched: IntervalSet,
}

impl ProtectedIntervals {
    pub fn all(&self) -> IntervalSet {
        self.irreplaceable.union(&self.patched)
    }
}

impl Work<'_> {
    /// Returns the batch's files, with the stored rows in place of its own wherever it falls short
    /// of them.
    pub(super) fn keep_lost_intervals(
        &self,
        task: &Task,
        batch: Interval,
        table: &Manifest,
        computed: Result<Vec<DataFile>>,
        new_files: &mut NewFiles,
    ) -> Result<(Vec<DataFile>, ProtectedIntervals)> {
        let model = &task.snapshot.model;
        let past = table
            .done
            .union(&table.inputs.irreplaceable())
            .intersect(&batch.into())
            .without(&self.requested_times(task));
        let (Some(time_column), Some(span)) = (model.kind.time_column(), past.span()) else {
            return Ok((computed?, ProtectedIntervals::default()));
        };
        let conditions = self.conditions(&task.snapshot);
        let required = required_of_batch(&conditions, table, &past);
        let files = match computed {
            Err(error) if error.is_missing_file() && required.exact == batch.into() => Vec::new(),
            computed => computed?,
        };
        if required.all().is_empty() {
            return Ok((files, ProtectedIntervals::default()));
        }
        let comparison = BatchComparison {
            work: self,
            task,
            table,
            files: &files,
            span,
        };
        let (kept, in_doubt) = comparison.lost_and_in_doubt(&conditions, &required)?;
        if !kept.is_empty() {
            self.warn_of_kept_rows(task, &kept, &loss_cause(table, &kept));
        }
        let patched = self.patch(&task.snapshot, table, &kept.union(&in_doubt), new_files)?;
        let not_rebuilt = kept.union(&patched.times);
        if not_rebuilt.is_empty() {
            return Ok((files, ProtectedIntervals::default()));
        }
        let untouched = kept.without(&patched.times);
        let rebuilt = IntervalSet::from(batch).without(&not_rebuilt);
        let mut spliced = Vec::new();
        for (times, from) in [
            (&untouched, &table.files),
            (&patched.times, &patched.files),
            (&rebuilt, &files),
        ] {
            for range in times.iter() {
                spliced.extend(new_files.write(
                    table,
                    &comparison.rows(from, range)?,
                    Some((time_column, range)),
                )?);
            }
        }
        Ok((
            spliced,
            ProtectedIntervals {
                irreplaceable: kept,
                patched: patched.times,
            },
        ))
    }
}

/// A batch's new files, beside the table whose rows they would replace.
struct BatchComparison<'c> {
    work: &'c Work<'c>,
    task: &'c Task,
    table: &'c Manifest,
    files: &'c [DataFile],
    /// The part of the batch that is compared.
    span: Interval,
}

impl<'c> BatchComparison<'c> {
    fn rows(&self, files: &[DataFile], times: Interval) -> Result<Rows<'c>> {
        self.work
            .context
            .engine
            .scan(self.table, files)?
            .within(&self.task.snapshot.model.kind, times)
    }

    /// The intervals whose rows the batch would lose, and those in which a change to a look-up may
    /// hide such a loss.
    fn lost_and_in_doubt(
        &self,
        conditions: &Conditions,
        required: &RequiredMatch,
    ) -> Result<(IntervalSet, IntervalSet)> {
        let Self {
            work,
            task,
            table,
            files,
            span,
        } = *self;
        let model = &task.snapshot.model;
        let shortfall = |compared: &[Column]| {
            work.context.engine.shortfall(
                model,
                self.rows(&table.files, span)?,
                Some(self.rows(files, span)?),
                compared,
            )
        };
        let mut lost = IntervalSet::default();
        let mut in_doubt = IntervalSet::default();
        if !required.exact.is_empty() || !required.counted.is_empty() || !required.joined.is_empty()
        {
            let found = shortfall(&conditions.steady_columns(table))?;
            lost = self.lost_row_for_row(&required.exact, &found.lacking, &found.gaining)?;

            let joined = required.joined.without(&lost);
            // What a late row adds may just make up for what is lost.
            let balanced = joined.intersect(&table.stale).without(&found.differing());
            let suspects = Suspects {
                lacking: found.lacking.intersect(&joined).union(&balanced),
                differing: found.differing().intersect(&joined).union(&balanced),
            };
            in_doubt = may_hide_a_loss(model, table, &suspects.lacking);
            lost = lost.union(&work.lost_in_joins(
                &task.snapshot,
                table,
                &suspects,
                ReadFrom::Staged,
            )?);

            // With as many rows in all, they have only moved from one interval to another.
            if found.net < 0 {
                lost = lost.union(&found.fewer.intersect(&required.counted));
            }
        }
        let copied = work
            .copied_columns(&task.snapshot, table, &required.copied, ReadFrom::Staged)
            .columns;
        if !copied.is_empty() {
            lost = lost.union(&shortfall(&copied)?.lacking.intersect(&required.copied));
        }
        Ok((lost, in_doubt))
    }

    /// The part of `exact` that needs the lost input. The batch lacks stored rows in `lacking`, and
    /// adds some in `gaining`.
    fn lost_row_for_row(
        &self,
        exact: &IntervalSet,
        lacking: &IntervalSet,
        gaining: &IntervalSet,
    ) -> Result<IntervalSet> {
        let Self {
            work,
            task,
            table,
            files,
            ..
        } = *self;
        let short = lacking.intersect(exact);
        // The difference may have another cause than the files that have gone, such as a refund.
        let maybe_unrelated = short.without(&table.inputs.overwritten);
        let grown = gaining
            .without(lacking)
            .intersect(exact)
            .intersect(&table.inputs.orphaned);
        let back = work.rows_back_without_lost_files(
            &task.snapshot,
            table,
            &maybe_unrelated.union(&grown),
            ReadFrom::Staged,
        )?;
        let lost = short
            .without(&back.unchanged)
            .union(&back.with_extra_rows.intersect(&grown));

        let masked = work.masked_by_late_rows(
            &task.snapshot,
            table,
            &exact.without(&lost),
            ReadFrom::Staged,
        )?;
        let lost = lost.union(&masked);
        Ok(lost.without(&work.only_superseded(task, table, files, &lost.intersect(lacking))?))
    }
}

/// What the table's marks ask of a batch that builds `past` again.
fn required_of_batch(
    conditions: &Conditions,
    table: &Manifest,
    past: &IntervalSet,
) -> RequiredMatch {
    let inputs = &table.inputs;
    let counted = if conditions.reads_only_outside() {
        past.clone()
    } else {
        past.intersect(
            &table
                .uncorrected()
                .without(&inputs.revalued)
                .union(&inputs.overwritten),
        )
    };
    RequiredMatch {
        exact: past.intersect(&inputs.irreplaceable()),
        counted,
        copied: past.intersect(&inputs.outdated),
        joined: past.intersect(&inputs.joined),
    }
}

/// Once a look-up has dropped keys, a higher price may hide a deleted product, so `lacking` is
/// patched where it can be. That leaves out the lookback, which is meant to be built from today's
/// look-ups.
fn may_hide_a_loss(model: &Model, table: &Manifest, lacking: &IntervalSet) -> IntervalSet {
    let has_dropped_keys = table
        .inputs
        .all_sources()
        .any(|source| source.keys_dropped > 0);
    if !has_dropped_keys {
        return IntervalSet::default();
    }
    let Some(end) = table.built_until() else {
        return IntervalSet::default();
    };
    lacking.intersect(&IntervalSet::between(
        Timestamp::MIN,
        model.unit.add(end, -i64::from(model.lookback)),
    ))
}
