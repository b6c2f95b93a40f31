//! What the difference between two revisions of a parent does to a reader's finished intervals.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::delta::{Delta, DeltaOptions, net_rows};
use super::differing::Differing;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::model::{Column, Kind, find_column};
use crate::name::ModelName;
use crate::snapshot::{InputChange, Losses, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet};

/// The intervals that read a row of a delta.
#[derive(Default)]
pub struct Impact {
    pub reached: IntervalSet,
    /// The part of `reached` that reads fewer rows than before.
    pub shrunk: IntervalSet,
    /// How many rows have gone, summed over the times that have fewer.
    pub rows_gone: u64,
    /// The intervals that read a row which came. This and `removed` need `tells_removals`.
    pub added: IntervalSet,
    pub removed: IntervalSet,
    /// The intervals that a trial has shown to gain no row.
    pub gaining_nothing: IntervalSet,
}

/// A delta of one input, with the columns of it that count.
pub struct InputDelta<'a> {
    pub input: &'a ModelInput,
    pub delta: Delta<'a>,
    pub columns: &'a [Column],
}

/// A parent that has other rows than its reader last read.
pub struct ParentChange<'a> {
    /// `None` if it is past retention, so that any row may have changed.
    pub old: Option<&'a Manifest>,
    pub new: &'a Manifest,
    /// Where it is known: the times outside which the two have the same rows.
    pub written: Option<Interval>,
    /// The sources behind `new`, as `count_sources` gives them.
    pub sources: Option<Vec<SourceRead>>,
}

impl Conditions<'_> {
    /// Marks in `table` what follows from a parent's change. Returns the intervals that keep rows
    /// which the parent has lost.
    ///
    /// Where no condition reaches the parent, `differing` runs a trial on some intervals.
    pub fn follow_parent(
        &self,
        table: &mut Manifest,
        parent: &ParentChange,
        differing: &dyn Fn(&IntervalSet) -> Differing,
    ) -> IntervalSet {
        let ParentChange {
            old, new, written, ..
        } = *parent;
        let model = &self.snapshot.model;
        let input = ModelInput::Table(new.model.clone());
        let done = table.done.clone();
        if self.keeps_history_from(&new.model) {
            return IntervalSet::default();
        }
        if self.is_look_up(&input, &done) {
            self.note_look_up(table);
            return self.follow_looked_up_parent(table, parent);
        }
        self.follow_latest_row_of(table, parent);
        self.note_returned_files(table, parent);
        // Most changes end here: a new day, or a restatement that has marked the readers too.
        let open = if model.kind.is_merged() {
            &done
        } else {
            &table.valid()
        };
        if written.is_some_and(|written| self.reads_none_of(&new.model, written, open)) {
            return IntervalSet::default();
        }
        let mut change = self.unplaced_change(parent);
        let compared = match old {
            Some(old) => self.compare(table, &mut change, old, parent, differing),
            None => Err(Error::not_found("its earlier rows are past retention")),
        };
        let kept = match compared {
            Ok(kept) => kept,
            Err(error) => {
                change.why = format!("{}, and cannot be compared: {error}", change.why);
                change.reached = done.clone();
                change.takes_keys = model.kind.is_merged();
                if new.inputs.losses != Losses::default() {
                    table.inputs.overwritten = done;
                }
                IntervalSet::default()
            }
        };
        table.take_in(&change, model);
        kept
    }

    /// The parent's change with its reason and its gap, but not yet the intervals that it reaches.
    fn unplaced_change(&self, parent: &ParentChange) -> InputChange {
        let ParentChange { old, new, .. } = *parent;
        let why = match old {
            Some(old) if old.version != new.version => {
                format!("{} was rebuilt from other input", new.model)
            }
            _ => format!("rows of {} changed", new.model),
        };
        let mut change = InputChange {
            why,
            ..InputChange::default()
        };
        if let Some(old) = old
            && self.has_time_column(&new.model)
        {
            change.gap = new.done.without(&old.done).widen(self.snapshot.model.unit);
        }
        change
    }

    fn follow_latest_row_of(&self, table: &mut Manifest, parent: &ParentChange) {
        let input = ModelInput::Table(parent.new.model.clone());
        let Some(time) = self.time_column(&input, &parent.new.columns, &table.done) else {
            return;
        };
        let span = |table: &Manifest| {
            self.engine
                .scan(table, &table.files)
                .ok()?
                .span_in(time)
                .ok()?
        };
        self.follow_latest_row(table, &input, time, || {
            Some([span(parent.old?)?, span(parent.new)?])
        });
    }

    /// The finished intervals of a table with history that would have read a new row of the parent,
    /// and never will.
    pub fn missed_rows(&self, table: &Manifest, parent: &ParentChange) -> Result<IntervalSet> {
        let new = parent.new;
        let input = ModelInput::Table(parent.new.model.clone());
        let Some(old) = parent.old else {
            return Ok(IntervalSet::default());
        };
        let can_tell = old.version == new.version
            && self.keeps_history_from(&new.model)
            && self.has_exact_condition(&input, &table.done);
        if !can_tell {
            return Ok(IntervalSet::default());
        }
        Ok(self
            .row_changes([old, new], parent.written, &table.done)?
            .added)
    }

    /// The part of `among` that has read a row of `old` which has gone or changed in `new`.
    pub fn with_rows_removed(
        &self,
        old: &Manifest,
        new: &Manifest,
        among: &IntervalSet,
    ) -> Result<IntervalSet> {
        Ok(self.row_changes([old, new], None, among)?.removed)
    }

    fn row_changes(
        &self,
        [old, new]: [&Manifest; 2],
        written: Option<Interval>,
        among: &IntervalSet,
    ) -> Result<Impact> {
        let input = ModelInput::Table(new.model.clone());
        let columns = self.columns_read(&new.model, &new.columns);
        let changed = InputDelta {
            input: &input,
            delta: self.delta(old, new, written)?,
            columns: &columns,
        };
        self.impact(&changed, among, true)
    }

    /// Whether this is a table with history that does not follow the parent's changes. A parent
    /// with no time column overwrites its rows, and such a table is there to keep them.
    fn keeps_history_from(&self, parent: &ModelName) -> bool {
        let model = &self.snapshot.model;
        let follows_changes = self.has_time_column(parent) || model.restates_late_data;
        model.kind.has_history() && (model.disable_restatement || !follows_changes)
    }

    fn has_time_column(&self, parent: &ModelName) -> bool {
        self.models
            .get(parent)
            .is_some_and(|parent| parent.model.kind.time_column().is_some())
    }

    /// The part of `among` that may read a parent's rows of the times in `span`.
    pub fn reach_in_parent(
        &self,
        parent: &ModelName,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        let input = ModelInput::Table(parent.clone());
        let Some(parent) = self.models.get(parent) else {
            return among.clone();
        };
        let time = parent
            .model
            .kind
            .time_column()
            .map(str::to_owned)
            .or_else(|| self.columns(&input, among).pop_first());
        match time.and_then(|name| find_column(&parent.columns, &name)) {
            Some(index) => self.reach_of_span(&input, &parent.columns[index], span, among),
            None => among.clone(),
        }
    }

    /// Whether `among` is sure to read no row of the parent in `span`. That takes a date or a
    /// timestamp, since `reach_in_parent` only guesses for text.
    fn reads_none_of(&self, name: &ModelName, span: Interval, among: &IntervalSet) -> bool {
        let has_date = |parent: &Arc<Snapshot>| {
            let time = parent
                .model
                .kind
                .time_column()
                .and_then(|time| find_column(&parent.columns, time));
            time.is_some_and(|position| parent.columns[position].of.is_temporal())
        };
        self.models.get(name).is_some_and(has_date)
            && self.reach_in_parent(name, span, among).is_empty()
    }

    /// Marks that a look-up has changed. That makes nothing stale, but a rebuild would no longer
    /// give the same rows.
    pub fn note_look_up(&self, table: &mut Manifest) {
        let inputs = &mut table.inputs;
        let marks = if self.is_daily_copy(&table.done) {
            &mut inputs.overwritten
        } else {
            &mut inputs.outdated
        };
        *marks = table.done.clone();
    }

    /// Fills in `change` from the rows in which the parent's revisions differ. Returns the
    /// intervals that keep lost rows.
    fn compare(
        &self,
        table: &mut Manifest,
        change: &mut InputChange,
        old: &Manifest,
        parent: &ParentChange,
        differing: &dyn Fn(&IntervalSet) -> Differing,
    ) -> Result<IntervalSet> {
        let new = parent.new;
        let input = ModelInput::Table(new.model.clone());
        let columns = self.columns_read(&new.model, &new.columns);
        let changed = InputDelta {
            input: &input,
            delta: self.delta(old, new, parent.written)?,
            columns: &columns,
        };
        let timed = self.columns(&input, &table.done);
        if let Some(name) = timed
            .iter()
            .find(|name| find_column(&old.columns, name).is_none())
            && changed.delta.old.is_some()
        {
            return Err(Error::not_found(format!("it had no column `{name}`")));
        }
        let mut impact = self.impact(&changed, &table.done, false)?;
        if !impact.reached.is_empty() && self.has_untested_scan(&input, &table.done) {
            let tried = impact.reached.without(&table.stale);
            let found = differing(&tried);
            impact.gaining_nothing = tried.without(&found.gaining);
            let differing = found.all.union(&table.stale);
            impact.reached = impact.reached.intersect(&differing);
            impact.shrunk = impact.shrunk.intersect(&differing);
        }
        let kept = self.note_losses(table, &changed, &impact, old, parent)?;
        change.reached = impact.reached.without(&kept.unbuilt);
        change.takes_keys = self.takes_keys(&changed, &change.reached)?;
        Ok(kept.all)
    }

    fn delta<'e>(
        &'e self,
        old: &Manifest,
        new: &Manifest,
        written: Option<Interval>,
    ) -> Result<Delta<'e>> {
        let mut delta = self.engine.delta(old, new)?;
        let Some(parent) = self.models.get(&new.model) else {
            return Ok(delta);
        };
        let within = |rows: Option<Rows<'e>>, span: Interval| {
            rows.map(|rows| rows.within(&parent.model.kind, span))
                .transpose()
        };
        if let Some(written) = written {
            delta = Delta {
                old: within(delta.old, written)?,
                new: within(delta.new, written)?,
            };
        }
        // A version that is not built as far yet has lost nothing: its rows are compared when they
        // come.
        if let Some(built) = new.done.span()
            && old.version != new.version
            && !old.done.without(&new.done).is_empty()
        {
            delta.old = within(delta.old, built)?;
        }
        Ok(delta)
    }

    /// Whether the change may take a key out of the `reached` intervals of a merged table.
    pub fn takes_keys(&self, changed: &InputDelta, reached: &IntervalSet) -> Result<bool> {
        if !self.snapshot.model.kind.is_merged() {
            return Ok(false);
        }
        let Some(span) = reached.span() else {
            return Ok(false);
        };
        let Some(mut deciding) = self.deciding(changed.input, self.last_of(span)) else {
            // Of Python nothing is known. Rows that only came are taken to bring keys, as they
            // mostly do.
            return Ok(self.snapshot.model.routine().is_none() || changed.delta.old.is_some());
        };
        if changed.delta.old.is_none() {
            return Ok(false);
        }
        deciding.extend(self.columns(changed.input, reached));
        let columns: Vec<Column> = changed
            .columns
            .iter()
            .filter(|column| deciding.contains(&column.name))
            .cloned()
            .collect();
        let of_keys = InputDelta {
            input: changed.input,
            delta: changed.delta.clone(),
            columns: &columns,
        };
        Ok(!self.impact(&of_keys, reached, true)?.removed.is_empty())
    }

    /// Which of `among` read the rows of a delta. See `DeltaOptions` for `tells_removals`.
    pub fn impact(
        &self,
        changed: &InputDelta,
        among: &IntervalSet,
        tells_removals: bool,
    ) -> Result<Impact> {
        let timed = self.columns(changed.input, among);
        let by: Vec<Column> = changed
            .columns
            .iter()
            .filter(|column| timed.contains(&column.name))
            .cloned()
            .collect();
        let differences = |filter| {
            let comparison = DeltaOptions {
                by: &by,
                compared: changed.columns,
                tells_removals,
                filter,
            };
            changed.delta.differences(self.engine, &comparison)
        };
        // The filter only saves work, and may fail on a row that the model leaves out.
        let differences =
            differences(self.hull(changed.input, among)).or_else(|_| differences(None))?;
        let [mut reached, mut shrunk, mut added, mut removed] = <[Vec<Interval>; 4]>::default();
        let mut note = |interval: Interval, rows: &RecordBatch| {
            let net = net_rows(rows);
            reached.push(interval);
            if net.iter().sum::<i64>() < 0 {
                shrunk.push(interval);
            }
            if net.iter().any(|net| *net > 0) {
                added.push(interval);
            }
            if net.iter().any(|net| *net < 0) {
                removed.push(interval);
            }
        };
        self.search(changed.input, &differences, among, &mut note);
        let rows_gone = net_rows(&differences)
            .iter()
            .map(|net| net.min(&0).unsigned_abs())
            .sum();
        Ok(Impact {
            rows_gone,
            reached: reached.into(),
            shrunk: shrunk.into(),
            added: added.into(),
            removed: removed.into(),
            gaining_nothing: IntervalSet::default(),
        })
    }

    /// Whether a table that is built whole reads other values in `new` than it did in `old`.
    pub fn reads_other_rows(&self, old: &Manifest, new: &Manifest) -> Result<bool> {
        let compared = self.columns_read(&new.model, &new.columns);
        let comparison = DeltaOptions {
            by: &[],
            compared: &compared,
            tells_removals: false,
            filter: None,
        };
        Ok(self
            .delta(old, new, None)?
            .differences(self.engine, &comparison)?
            .num_rows()
            > 0)
    }

    /// The parent's `columns` that the model, or a view on the way, reads.
    fn columns_read(&self, parent: &ModelName, columns: &[Column]) -> Vec<Column> {
        let readers = self.models.with_views(self.snapshot);
        let may_read_any = readers
            .iter()
            .any(|reader| !reader.model.depends_on.is_empty() || reader.model.has_statements());
        let read: Vec<_> = readers
            .iter()
            .flat_map(|reader| reader.lineage.inputs())
            .collect();
        let time = self
            .models
            .get(parent)
            .map(|parent| &parent.model.kind)
            .and_then(Kind::time_column);
        let is_read = |column: &&Column| {
            may_read_any
                || time.is_some_and(|time| time.eq_ignore_ascii_case(&column.name))
                || read
                    .iter()
                    .any(|input| input.0 == parent.as_str() && input.1 == column.name)
        };
        columns.iter().filter(is_read).cloned().collect()
    }
}

impl Engine {
    /// The rows of the files that only one of the revisions has. Files never change, so the others
    /// are the same.
    fn delta<'e>(&'e self, old: &Manifest, new: &Manifest) -> Result<Delta<'e>> {
        let side = |table: &Manifest, other: &Manifest| {
            let files = table.files_beyond(other);
            (!files.is_empty())
                .then(|| self.scan(table, &files))
                .transpose()
        };
        Ok(Delta {
            old: side(old, new)?,
            new: side(new, old)?,
        })
    }
}
