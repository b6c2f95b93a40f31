//! Finds the intervals that were joined to rows which a source has lost since, as payments are to
//! earlier orders.
//!
//! A refund changes an interval too. So the query is run on the input as it was before that, less
//! what has been lost: only the loss can make that smaller than the stored rows. It may be larger,
//! or have other labels, as payments have come in. So that counts only where a run with no rows of
//! the source shows that it is the cause.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::{ReadFrom, RefreshScope, StagedCatalog};
use crate::engine::{EarlierInput, Sizes};
use crate::error::Result;
use crate::snapshot::{Cadence, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet, Timestamp};

/// The intervals that may need rows which a joined source has lost.
pub struct Suspects {
    /// Those that would lose or change a stored row.
    pub lacking: IntervalSet,
    /// Those, and the ones that would only gain rows.
    pub differing: IntervalSet,
}

impl Suspects {
    pub fn all(times: IntervalSet) -> Self {
        Self {
            lacking: times.clone(),
            differing: times,
        }
    }
}

/// The intervals whose stored rows all come back without the files that have gone.
#[derive(Default)]
pub struct StoredRowsBack {
    /// Exactly the stored rows come back. The files only seemed to matter, as when a view picks
    /// each key's latest row.
    pub unchanged: IntervalSet,
    /// More rows come back, so the files had ruled some out, as refunds do.
    pub with_extra_rows: IntervalSet,
}

/// Runs a model's query on its input as it was before a change, less what has been lost.
struct JoinTrial<'t> {
    work: &'t Work<'t>,
    snapshot: &'t Snapshot,
    table: &'t Manifest,
    /// The table as it was before the intervals went stale.
    saved: &'t Manifest,
    read_from: ReadFrom,
}

impl Work<'_> {
    /// The suspects whose stored rows need what is lost.
    pub fn lost_in_joins(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        suspects: &Suspects,
        read_from: ReadFrom,
    ) -> Result<IntervalSet> {
        let mut all = IntervalSet::default();
        let Some(span) = suspects.differing.span() else {
            return Ok(all);
        };
        let mut revisions = self.last_valid_revisions(snapshot, table, &suspects.differing)?;
        if revisions.is_empty() {
            revisions.push((table.clone(), suspects.differing.clone()));
        }
        for (saved, times) in &revisions {
            let trial = JoinTrial {
                work: self,
                snapshot,
                table,
                saved,
                read_from,
            };
            let input = self.conditions(snapshot).earlier_input(saved);
            let stored = trial.sizes(table, span)?;
            // An export's latest days may hold a refund, or a dimension's updated rows. A loss
            // shows with and without them.
            let mut lost =
                trial.lost(&stored, &input.with_latest_days(), times, &suspects.lacking)?;
            if input.leaves_out_days() {
                lost = trial.lost(&stored, &input, &lost, &suspects.lacking)?;
            }
            all = all.union(&lost);
        }
        Ok(all)
    }

    /// Runs the query for `times` on the input as it was before this command, less the files that
    /// have gone.
    pub fn rows_back_without_lost_files(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        read_from: ReadFrom,
    ) -> Result<StoredRowsBack> {
        let Some(span) = times.span() else {
            return Ok(StoredRowsBack::default());
        };
        let saved = self.manifest_before_command(table)?;
        let trial = JoinTrial {
            work: self,
            snapshot,
            table,
            saved: saved.as_ref().unwrap_or(table),
            read_from,
        };
        let model = &snapshot.model;
        let conditions = self.conditions(snapshot);
        let mut input = conditions.earlier_input(trial.saved);
        // A parent that is built whole may have held the lost rows when it was last read.
        input.to_compute.extend(table.reads.keys().cloned());
        let mut scratch = NewFiles::new(self);
        let again = trial.recompute(&input, times, &mut scratch)?;
        let stored = self.scan(table)?.within(&model.kind, span)?;
        let left = self.scan(&again)?.within(&model.kind, span)?;
        // Where a look-up has lost rows, that may be why its labels differ.
        let outdated = table.inputs.outdated.without(&table.inputs.joined);
        let found = conditions.shortfall_apart_from_labels(table, [stored, left], &outdated)?;
        let back = times.intersect(&again.done).without(&found.lacking);
        let with_extra_rows = back.intersect(&found.gaining);
        Ok(StoredRowsBack {
            unchanged: back.without(&with_extra_rows),
            with_extra_rows,
        })
    }

    /// The part of `times` in which late rows may pass for the lost ones, and whose stored rows
    /// need those.
    pub fn masked_by_late_rows(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        read_from: ReadFrom,
    ) -> Result<IntervalSet> {
        let suspects = table
            .inputs
            .orphaned_beside_other_rows()
            .widen(snapshot.model.unit)
            .intersect(times);
        // Rows that were held back by an earlier command are part of the trial's input.
        let back = self.rows_back_without_lost_files(
            snapshot,
            table,
            &suspects.without(&table.inputs.late),
            read_from,
        )?;
        Ok(suspects
            .without(&back.unchanged)
            .without(&back.with_extra_rows))
    }
}

impl JoinTrial<'_> {
    /// The part of `times` that fails one of the four tests under "Joined files" in
    /// `docs/lost-input.md`.
    fn lost(
        &self,
        stored: &Sizes,
        input: &EarlierInput,
        times: &IntervalSet,
        lacking: &IntervalSet,
    ) -> Result<IntervalSet> {
        let Some(left) = self.run(input, times)? else {
            return Ok(IntervalSet::default());
        };
        // On the lost days themselves, more counts too.
        let larger = stored.less_than(&left).intersect(&self.lost_days());
        let short = left
            .less_than(stored)
            .union(&left.with_more_nulls_than(stored))
            .union(&larger);
        let short = short.intersect(lacking).intersect(times);

        let inputs = &self.saved.inputs;
        let lacks_changes = inputs
            .late
            .union(&self.saved.stale)
            .without(&inputs.irreplaceable());
        let changed = left
            .differing_from(stored)
            .intersect(times)
            .without(&short)
            .without(&lacks_changes);
        let may_have_other_cause = if input.has_one_look_up() {
            IntervalSet::default()
        } else {
            inputs.outdated.without(&self.lost_days())
        };
        let mut by_loss = IntervalSet::default();
        for emptied in input.with_each_emptied() {
            let Some(with_none) = self.run(&emptied, &changed)? else {
                break;
            };
            // As when an order is back whose refund has gone.
            let grown = left.between(stored, &with_none);
            let has_none_left = changed.without(&left.differing_from(&with_none));
            by_loss = by_loss
                .union(&grown)
                .union(&has_none_left.without(&may_have_other_cause));
        }
        Ok(short.union(&by_loss.intersect(&changed)))
    }

    fn lost_days(&self) -> IntervalSet {
        let model = &self.snapshot.model;
        let until = if model.kind.time_column().is_some() {
            self.table.inputs.lost_until
        } else {
            None
        };
        IntervalSet::between(Timestamp::UNIX_EPOCH, until.unwrap_or(Timestamp::MIN))
            .widen(model.unit)
    }

    /// What the query gives for `times` from `input`. `None` if there are no times.
    fn run(&self, input: &EarlierInput, times: &IntervalSet) -> Result<Option<Sizes>> {
        let Some(span) = times.span() else {
            return Ok(None);
        };
        let mut scratch = NewFiles::new(self.work);
        self.sizes(&self.recompute(input, times, &mut scratch)?, span)
            .map(Some)
    }

    fn recompute(
        &self,
        input: &EarlierInput,
        times: &IntervalSet,
        scratch: &mut NewFiles,
    ) -> Result<Manifest> {
        let tables = self.earlier_tables(input)?;
        let as_it_was = |catalog: &mut StagedCatalog| {
            catalog.read_from = self.read_from;
            catalog.refresh = Some(RefreshScope::All);
            catalog.earlier = tables.clone();
            catalog.earlier_files = input.files.clone();
        };
        let replayed = if self.snapshot.model.kind.is_merged() {
            &self.table.done
        } else {
            times
        };
        Ok(self
            .work
            .recompute_from(self.snapshot, self.table, replayed, &as_it_was, scratch))
    }

    fn sizes(&self, table: &Manifest, span: Interval) -> Result<Sizes> {
        let engine = self.work.context.engine;
        let conditions = self.work.conditions(self.snapshot);
        let model = conditions.by_time(self.table);
        let columns = conditions.steady_columns(self.table);
        engine.sizes(
            &model,
            engine
                .scan(table, &table.files)?
                .within(&model.kind, span)?,
            &columns,
        )
    }

    /// The parents as the table last read them, or else as the command found them. Those left out
    /// are computed again.
    fn earlier_tables(&self, input: &EarlierInput) -> Result<Vec<Arc<Manifest>>> {
        let state = self.work.context.state;
        let mut tables = Vec::new();
        for (_, _, read) in self.saved.changed_parents() {
            tables.extend(self.work.revision(read)?);
        }
        let served = state.environments.get(&self.work.environment.name);
        let versions = served.into_iter().flat_map(|served| served.versions());
        tables.extend(
            versions
                .filter_map(|version| state.ledger.get(version).ok())
                .cloned(),
        );
        tables.retain(|table| {
            let is_read = self
                .saved
                .reads
                .get(&table.model)
                .is_some_and(Option::is_some);
            table.cadence != Cadence::Whole || (is_read && !input.to_compute.contains(&table.model))
        });
        Ok(tables)
    }
}
