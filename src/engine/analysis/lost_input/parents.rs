//! A parent that is built whole has fewer rows than before. This tells the rows that it has lost
//! with its input from those that its query now leaves out, as after a refund.
//!
//! The old input is gone, and only the counts of its rows are left. In doubt a row counts as lost,
//! and its readers keep it.

use datafusion::logical_expr::{Expr, LogicalPlanBuilder};

use super::grouping::RowGrouping;
use super::suspects::SuspectedLosses;
use crate::dialect::Dialect;
use crate::engine::Rows;
use crate::engine::analysis::changes::delta::{Delta, DeltaOptions, net_rows};
use crate::engine::analysis::changes::impact::{Impact, InputDelta, ParentChange};
use crate::engine::analysis::changes::listing::is_among;
use crate::engine::analysis::conditions::Conditions;
use crate::error::Result;
use crate::model::Column;
use crate::snapshot::{FileStamp, InputChange, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp};

/// So many ranges of time are checked for moved rows. Each takes a pass over the delta.
const RANGES_SEARCHED: usize = 20;

/// The intervals whose rows stay.
#[derive(Default)]
pub struct KeptIntervals {
    pub all: IntervalSet,
    /// The part of `all` that is not built again, as it has no new rows to take in.
    pub unbuilt: IntervalSet,
}

impl Conditions<'_> {
    /// Marks the intervals that keep their rows because it is a loss of input that has changed the
    /// parent there.
    pub fn note_losses(
        &self,
        table: &mut Manifest,
        changed: &InputDelta,
        impact: &Impact,
        old: &Manifest,
        parent: &ParentChange,
    ) -> Result<KeptIntervals> {
        let SuspectedLosses {
            orphaned,
            mut overwritten,
            left_behind,
            frozen,
            has_lost_joined_rows,
            times,
        } = self.suspect(table, changed, impact, old, parent);
        let new = parent.new;
        let model = &self.snapshot.model;
        if has_lost_joined_rows {
            table.inputs.joined = table.inputs.joined.union(&impact.reached);
        }
        let has_moved_on = !impact.shrunk.is_empty() && self.has_moved_on(old, new);
        if orphaned.union(&overwritten).union(&frozen).is_empty() && !has_moved_on {
            return Ok(KeptIntervals::default());
        }
        let is_replaced = impact.rows_gone > old.rows() / 2;
        let rolled_off = self.rolled_off(changed, &table.done, [old, new])?;
        // If most rows have gone, the parent was replaced and has not just dropped its first days.
        let rolled_off = if is_replaced { None } else { rolled_off };
        // A filter on the clock or on a watermark drops rows that no source has lost.
        if has_moved_on {
            let by_clock = rolled_off.as_ref().unwrap_or(&table.done);
            overwritten = overwritten.union(&by_clock.intersect(&impact.shrunk));
        }
        if !overwritten.is_empty() {
            let moved =
                self.only_moved_from(changed, impact, &table.done, &overwritten, [old, new])?;
            overwritten = overwritten.without(&moved);
        }
        overwritten = overwritten.union(&frozen);
        if model.restates_late_data {
            let has_rows = self.intervals_with_rows(changed, new, &overwritten)?;
            overwritten = overwritten.without(&has_rows.without(&left_behind));
        }
        let Impact { added, removed, .. } = self.impact(changed, &impact.reached, true)?;
        let changed_rows = if self.may_revive_versions(&orphaned) {
            removed.union(&added)
        } else {
            removed
        };
        let orphaned = orphaned.intersect(&changed_rows);
        table.inputs.orphaned = table.inputs.orphaned.union(&orphaned);
        table.inputs.overwritten = table.inputs.overwritten.union(&overwritten);
        if let Some(rolled_off) = rolled_off {
            let reported = overwritten.without(&rolled_off).without(&frozen);
            table.mark_late(&reported, &format!("rows have gone from {}", new.model));
        }
        let all = orphaned.union(&overwritten);
        table
            .inputs
            .lose(all.span().map(|all| times.span().unwrap_or(all)));
        let takes_no_rows = model.kind.is_merged() && self.grouping() == RowGrouping::Sums;
        let unbuilt = if takes_no_rows {
            all.clone()
        } else {
            all.without(&added.without(&impact.gaining_nothing).without(&frozen))
        };
        Ok(KeptIntervals { all, unbuilt })
    }

    /// The part of `among` that reads a row of the parent's table `new`.
    fn intervals_with_rows(
        &self,
        changed: &InputDelta,
        new: &Manifest,
        among: &IntervalSet,
    ) -> Result<IntervalSet> {
        let delta = Delta {
            old: None,
            new: Some(self.engine.scan(new, &new.files)?),
        };
        let all_rows = InputDelta { delta, ..*changed };
        Ok(self.impact(&all_rows, among, false)?.reached)
    }

    /// Whether the parent, or a model above it, has dropped rows by the clock or by a watermark.
    fn has_moved_on(&self, old: &Manifest, new: &Manifest) -> bool {
        let moves_on = |above: &Snapshot| {
            above.lineage.rows.volatile
                || Conditions::new(self.engine, self.models, above).shuts_out_old_rows()
        };
        old.inputs.losses.overwritten != new.inputs.losses.overwritten
            && self
                .non_incremental_from(&new.model)
                .into_iter()
                .any(moves_on)
    }

    /// Whether a version that had lost to one in the `orphaned` intervals may come back on its own
    /// day.
    fn may_revive_versions(&self, orphaned: &IntervalSet) -> bool {
        let Some(span) = orphaned.span() else {
            return false;
        };
        self.versions(self.last_of(span))
            .is_some_and(|versions| !versions.keeps_first())
    }

    /// Frees the intervals that only lacked files behind the parent which are now back.
    pub fn note_returned_files(&self, table: &mut Manifest, parent: &ParentChange) {
        let name = &parent.new.model;
        let inputs = &table.inputs;
        let (Some(before), Some(now)) = (inputs.counted.get(name), &parent.sources) else {
            return;
        };
        let gone = |sources: &[SourceRead]| -> Vec<FileStamp> {
            sources
                .iter()
                .flat_map(|source| &source.gone)
                .cloned()
                .collect()
        };
        let is_back = is_among(now.iter().flat_map(|source| &source.files));
        let (back, still_gone): (Vec<_>, Vec<_>) = gone(before).into_iter().partition(is_back);
        let now = [still_gone, gone(now)].concat();
        let elsewhere = inputs
            .counted
            .iter()
            .filter(|(other, _)| *other != name)
            .flat_map(|(_, sources)| sources);
        if back.is_empty()
            || elsewhere
                .chain(&inputs.sources)
                .any(|source| !source.gone.is_empty())
        {
            return;
        }
        let reach = |files: &[FileStamp]| {
            let times: Option<IntervalSet> = files.iter().map(|file| file.time).collect();
            match times.map(|times| times.span()) {
                Some(Some(span)) => self.reach_in_parent(name, span, &table.done),
                Some(None) => IntervalSet::default(),
                None => table.done.clone(),
            }
        };
        // A row that has gone may have ruled out one of any other day.
        let picks_versions = || {
            table
                .done
                .span()
                .is_some_and(|done| self.versions(self.last_of(done)).is_some())
        };
        let [back, away] = [&back, &now].map(|files| inputs.whole_batches(&reach(files)));
        let freed = if now.is_empty() {
            inputs.orphaned.without(&inputs.untraced.without(&back))
        } else if picks_versions() {
            return;
        } else {
            inputs.orphaned.intersect(&back.without(&away))
        };
        if now.is_empty() && inputs.all_sources().all(|source| source.keys_dropped == 0) {
            table.inputs.joined = inputs.joined.without(&freed);
        }
        table.inputs.regain(&freed);
        // No delta shows a change to a row that the parent lacked.
        let why = "its files are back".to_owned();
        let model = &self.snapshot.model;
        table.take_in(
            &InputChange {
                why,
                reached: freed,
                takes_keys: model.kind.is_merged(),
                ..InputChange::default()
            },
            model,
        );
    }

    /// The part of `suspected` from which rows have only gone to other intervals, as after a date
    /// was put right.
    fn only_moved_from(
        &self,
        changed: &InputDelta,
        impact: &Impact,
        done: &IntervalSet,
        suspected: &IntervalSet,
        [old, new]: [&Manifest; 2],
    ) -> Result<IntervalSet> {
        let timed = self.columns(changed.input, done);
        let untimed = |columns: &[Column]| -> Vec<Column> {
            columns
                .iter()
                .filter(|column| !timed.contains(&column.name) && old.columns.contains(column))
                .cloned()
                .collect()
        };

        let columns = untimed(&new.columns);
        if columns.is_empty() {
            return Ok(IntervalSet::default());
        }
        // A row is known by its first column, which is most often its id, or else by all.
        let has_id = self.are_unique(old, &columns[..1])?;
        let key = if has_id { &columns[..1] } else { &columns[..] };
        // The columns that the model reads do not tell a row that has moved from another with the
        // same amount.
        let mut compared = untimed(changed.columns);
        compared.extend(Vec::from_iter(
            key.iter()
                .filter(|column| !compared.contains(column))
                .cloned(),
        ));
        if self.are_all_back(&changed.delta, &compared, self.hull(changed.input, done))? {
            return Ok(suspected.clone());
        }
        let Some(time) = self.time_column(changed.input, changed.columns, done) else {
            return Ok(IntervalSet::default());
        };
        let span = self.engine.scan(new, &new.files)?.span_in(time)?;
        let (Some(span), Some(old_rows)) = (span, &changed.delta.old) else {
            return Ok(IntervalSet::default());
        };
        if !has_id && !self.are_unique(old, key)? {
            return Ok(IntervalSet::default());
        }
        let covered = self.reach_of_span(
            changed.input,
            time,
            span,
            &suspected.intersect(&impact.shrunk),
        );
        self.ranges_with_all_keys_back(changed, old_rows, key, &covered)
    }

    /// The ranges of `among` in which each of the `old_rows` still has its `key` among the new
    /// rows.
    fn ranges_with_all_keys_back(
        &self,
        changed: &InputDelta,
        old_rows: &Rows,
        key: &[Column],
        among: &IntervalSet,
    ) -> Result<IntervalSet> {
        let mut found = Vec::new();
        for range in among.iter().take(RANGES_SEARCHED) {
            let Some(filter) = self.hull(changed.input, &range.into()) else {
                continue;
            };
            let plan = LogicalPlanBuilder::from(old_rows.plan.clone())
                .filter(filter)?
                .build()?;
            let old = Some(Rows::named_by_schema(
                self.engine,
                plan,
                old_rows.input_bytes,
            ));
            if self.are_all_back(
                &Delta {
                    old,
                    new: changed.delta.new.clone(),
                },
                key,
                None,
            )? {
                found.push(range);
            }
        }
        Ok(found.into())
    }

    /// Whether each old row of `delta` has a new one that equals it in the `compared` columns.
    fn are_all_back(
        &self,
        delta: &Delta,
        compared: &[Column],
        filter: Option<Expr>,
    ) -> Result<bool> {
        let comparison = DeltaOptions {
            by: &[],
            compared,
            tells_removals: true,
            filter,
        };
        Ok(net_rows(&delta.differences(self.engine, &comparison)?)
            .iter()
            .all(|net| *net > 0))
    }

    fn are_unique(&self, table: &Manifest, columns: &[Column]) -> Result<bool> {
        let rows = self
            .engine
            .scan(table, &table.files)?
            .padded_to(columns, Dialect::DuckDb)?;
        let distinct = LogicalPlanBuilder::from(rows.plan).distinct()?.build()?;
        Ok(
            Rows::named_by_schema(self.engine, distinct, rows.input_bytes)
                .sample(0)?
                .total
                == table.rows(),
        )
    }

    /// The part of `among` that read the times before the parent's first row. `None` if no one
    /// column gives its times.
    fn rolled_off(
        &self,
        changed: &InputDelta,
        among: &IntervalSet,
        [old, new]: [&Manifest; 2],
    ) -> Result<Option<IntervalSet>> {
        let Some(time) = self.time_column(changed.input, changed.columns, among) else {
            return Ok(None);
        };
        let first = |table: &Manifest| -> Result<Timestamp> {
            Ok(self
                .engine
                .scan(table, &table.files)?
                .span_in(time)?
                .map_or(Timestamp::MAX, Interval::start))
        };
        let Some(before) = Interval::new(first(old)?, first(new)?) else {
            return Ok(Some(IntervalSet::default()));
        };
        // The day that it now begins with may have been cut in two.
        let edge = before
            .end()
            .checked_add(jiff::SignedDuration::from_micros(1))
            .unwrap_or(Timestamp::MAX);
        Ok(Interval::new(before.start(), edge)
            .map(|span| self.reach_of_span(changed.input, time, span, among)))
    }
}
