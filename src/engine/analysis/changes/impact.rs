//! What the difference between two revisions of a parent does to a reader's finished intervals.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::delta::{Comparison, Delta, net_rows};
use super::differing::Differing;
use crate::engine::Engine;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::Input;
use crate::error::{Error, Result};
use crate::model::{Column, Kind, find_column};
use crate::name::ModelName;
use crate::snapshot::{Change, Losses, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet};

/// The intervals that read a row of a delta.
#[derive(Default)]
pub struct Impact {
    pub reached: IntervalSet,
    /// Those that read fewer rows than before.
    pub shrunk: IntervalSet,
    /// How many rows have gone from the values of time that have fewer.
    pub rows_gone: u64,
    /// Where removals were told apart: those that read a new row, and those that read an old one.
    pub added: IntervalSet,
    pub removed: IntervalSet,
    /// Where the query was run to tell: those that get no new row.
    pub gaining_nothing: IntervalSet,
}

/// A delta of one input, with the columns of it that count.
pub struct InputDelta<'a> {
    pub input: &'a Input,
    pub delta: Delta<'a>,
    pub columns: &'a [Column],
}

/// A parent that has other rows than its reader last read.
pub struct ParentChange<'a> {
    /// With none, any row may have changed.
    pub old: Option<&'a Manifest>,
    pub new: &'a Manifest,
    /// Where it is known: the times outside which the two have the same rows.
    pub written: Option<Interval>,
    /// Those of `new`, as `count_sources` gives them.
    pub sources: Option<Vec<SourceRead>>,
}

impl Conditions<'_> {
    /// Marks in `table` what follows from the change. Returns the intervals that keep rows which the parent has lost.
    /// Where the conditions say little, `differing` is asked which of some intervals the query gives other rows for.
    pub fn follow_parent(
        &self,
        table: &mut Manifest,
        parent: &ParentChange,
        differing: &dyn Fn(&IntervalSet) -> Differing,
    ) -> IntervalSet {
        let ParentChange { old, new, written, .. } = *parent;
        let model = &self.snapshot.model;
        let input = Input::Table(new.model.clone());
        let done = table.done.clone();
        let has_intervals = self.models.get(&new.model).is_some_and(|parent| parent.model.kind.time_column().is_some());
        if self.keeps_history_from(&new.model) {
            return IntervalSet::default();
        }
        if self.is_look_up(&input, &done) {
            self.note_look_up(table);
            return self.follow_looked_up_parent(table, parent);
        }
        self.follow_latest_row_of(table, parent);
        self.note_returned_files(table, parent);
        // So it is with a new day, and with a restatement, which has marked the readers too.
        let open = if model.kind.is_merged() { &done } else { &table.valid() };
        if written.is_some_and(|written| self.reads_none_of(&new.model, written, open)) {
            return IntervalSet::default();
        }
        let why = match old {
            Some(old) if old.version != new.version => format!("{} was rebuilt from other input", new.model),
            _ => format!("rows of {} changed", new.model),
        };
        let gap = old.filter(|_| has_intervals).map(|old| new.done.without(&old.done).widen(model.unit));
        let mut change = Change { why, gap: gap.unwrap_or_default(), ..Change::default() };
        let old = old.ok_or_else(|| Error::not_found("its earlier rows are past retention"));
        let kept =
            old.and_then(|old| self.compare(table, &mut change, old, parent, differing)).unwrap_or_else(|error| {
                change.why = format!("{}, and cannot be compared: {error}", change.why);
                change.reached = done.clone();
                change.takes_keys = model.kind.is_merged();
                if new.inputs.losses != Losses::default() {
                    table.inputs.overwritten = done;
                }
                IntervalSet::default()
            });
        table.take_in(&change, model);
        kept
    }

    fn follow_latest_row_of(&self, table: &mut Manifest, parent: &ParentChange) {
        let input = Input::Table(parent.new.model.clone());
        let Some(time) = self.time_column(&input, &parent.new.columns, &table.done) else { return };
        let span = |table: &Manifest| self.engine.scan(table, &table.files).ok()?.span_in(time).ok()?;
        self.follow_latest_row(table, (&input, time), || Some([span(parent.old?)?, span(parent.new)?]));
    }

    /// The finished intervals of a table with history that would have read a new row of the parent, and never will.
    pub fn missed_rows(&self, table: &Manifest, parent: &ParentChange) -> Result<IntervalSet> {
        let new = parent.new;
        let input = Input::Table(parent.new.model.clone());
        let old = parent.old.filter(|old| old.version == new.version && self.keeps_history_from(&new.model));
        let Some(old) = old.filter(|_| self.has_exact_condition(&input, &table.done)) else {
            return Ok(IntervalSet::default());
        };
        Ok(self.row_changes([old, new], parent.written, &table.done)?.added)
    }

    /// The part of `among` that has read a row of `old` which has gone or changed in `new`.
    pub fn with_rows_removed(&self, old: &Manifest, new: &Manifest, among: &IntervalSet) -> Result<IntervalSet> {
        Ok(self.row_changes([old, new], None, among)?.removed)
    }

    fn row_changes(
        &self,
        [old, new]: [&Manifest; 2],
        written: Option<Interval>,
        among: &IntervalSet,
    ) -> Result<Impact> {
        let input = Input::Table(new.model.clone());
        let columns = self.columns_read(&new.model, &new.columns);
        self.impact(
            &InputDelta { input: &input, delta: self.delta(old, new, written)?, columns: &columns },
            among,
            true,
        )
    }

    /// A parent that has no intervals overwrites its rows, and a table with history is there to keep them.
    fn keeps_history_from(&self, parent: &ModelName) -> bool {
        let model = &self.snapshot.model;
        let has_intervals = self.models.get(parent).is_some_and(|parent| parent.model.kind.time_column().is_some());
        model.kind.has_history() && (model.disable_restatement || !(has_intervals || model.restates_late_data))
    }

    /// The part of `among` that may read a parent's rows of the times in `span`.
    pub fn reach_in_parent(&self, parent: &ModelName, span: Interval, among: &IntervalSet) -> IntervalSet {
        let (input, Some(parent)) = (Input::Table(parent.clone()), self.models.get(parent)) else {
            return among.clone();
        };
        let time =
            parent.model.kind.time_column().map(str::to_owned).or_else(|| self.columns(&input, among).pop_first());
        match time.and_then(|name| find_column(&parent.columns, &name)) {
            Some(index) => self.reach_of_span(&input, &parent.columns[index], span, among),
            None => among.clone(),
        }
    }

    /// For a time that is held as text, `reach_in_parent` only guesses.
    fn reads_none_of(&self, name: &ModelName, span: Interval, among: &IntervalSet) -> bool {
        let has_date = |parent: &Arc<Snapshot>| {
            let time = parent.model.kind.time_column().and_then(|time| find_column(&parent.columns, time));
            time.is_some_and(|position| parent.columns[position].of.is_temporal())
        };
        self.models.get(name).is_some_and(has_date) && self.reach_in_parent(name, span, among).is_empty()
    }

    /// A look-up's changes do not go back in time, but they may keep the past from being built again.
    pub fn note_look_up(&self, table: &mut Manifest) {
        let inputs = &mut table.inputs;
        let marks = if self.keeps_copies(&table.done) { &mut inputs.overwritten } else { &mut inputs.outdated };
        *marks = table.done.clone();
    }

    fn compare(
        &self,
        table: &mut Manifest,
        change: &mut Change,
        old: &Manifest,
        parent: &ParentChange,
        differing: &dyn Fn(&IntervalSet) -> Differing,
    ) -> Result<IntervalSet> {
        let new = parent.new;
        let input = Input::Table(new.model.clone());
        let columns = self.columns_read(&new.model, &new.columns);
        let changed = InputDelta { input: &input, delta: self.delta(old, new, parent.written)?, columns: &columns };
        let timed = self.columns(&input, &table.done);
        if let Some(name) = timed.iter().find(|name| find_column(&old.columns, name).is_none())
            && changed.delta.old.is_some()
        {
            return Err(Error::not_found(format!("it had no column `{name}`")));
        }
        let mut impact = self.impact(&changed, &table.done, false)?;
        if !impact.reached.is_empty() && self.is_vague(&input, &table.done) {
            let tried = impact.reached.without(&table.stale);
            let found = differing(&tried);
            impact.gaining_nothing = tried.without(&found.gaining);
            let differing = found.all.union(&table.stale);
            impact.reached = impact.reached.intersect(&differing);
            impact.shrunk = impact.shrunk.intersect(&differing);
        }
        let kept = self.note_losses(table, (&changed, &impact), old, parent)?;
        change.reached = impact.reached.without(&kept.unbuilt);
        change.takes_keys = self.takes_keys(&changed, &change.reached)?;
        Ok(kept.all)
    }

    fn delta<'e>(&'e self, old: &Manifest, new: &Manifest, written: Option<Interval>) -> Result<Delta<'e>> {
        let mut delta = self.engine.delta(old, new)?;
        if let (Some(parent), Some(written)) = (self.models.get(&new.model), written) {
            let [old, new] =
                [delta.old, delta.new].map(|rows| rows.map(|rows| rows.within(&parent.model.kind, written)));
            delta = Delta { old: old.transpose()?, new: new.transpose()? };
        }
        // A version that is not built as far yet has lost nothing: its rows are compared when they come.
        if let (Some(parent), Some(built)) = (self.models.get(&new.model), new.done.span())
            && old.version != new.version
            && !old.done.without(&new.done).is_empty()
        {
            delta.old = delta.old.map(|rows| rows.within(&parent.model.kind, built)).transpose()?;
        }
        Ok(delta)
    }

    pub fn takes_keys(&self, changed: &InputDelta, reached: &IntervalSet) -> Result<bool> {
        let Some(span) = reached.span().filter(|_| self.snapshot.model.kind.is_merged()) else { return Ok(false) };
        let Some(mut deciding) = self.deciding(changed.input, self.last_of(span)) else {
            // Of Python nothing is known. Rows that only came are taken to bring keys, as they mostly do.
            return Ok(self.snapshot.model.routine().is_none() || changed.delta.old.is_some());
        };
        if changed.delta.old.is_none() {
            return Ok(false);
        }
        deciding.extend(self.columns(changed.input, reached));
        let columns: Vec<Column> =
            changed.columns.iter().filter(|column| deciding.contains(&column.name)).cloned().collect();
        let of_keys = InputDelta { input: changed.input, delta: changed.delta.clone(), columns: &columns };
        Ok(!self.impact(&of_keys, reached, true)?.removed.is_empty())
    }

    pub fn impact(&self, changed: &InputDelta, among: &IntervalSet, tells_removals: bool) -> Result<Impact> {
        let timed = self.columns(changed.input, among);
        let by: Vec<Column> = changed.columns.iter().filter(|column| timed.contains(&column.name)).cloned().collect();
        let differences = |filter| {
            let comparison = Comparison { by: &by, compared: changed.columns, tells_removals, filter };
            changed.delta.differences(self.engine, &comparison)
        };
        // The filter only saves work, and may fail on a row that the model leaves out.
        let differences = differences(self.hull(changed.input, among)).or_else(|_| differences(None))?;
        let [mut reached, mut shrunk, mut added, mut removed] = <[Vec<Interval>; 4]>::default();
        let mut note = |interval: Interval, rows: &RecordBatch| {
            let net = net_rows(rows);
            reached.push(interval);
            shrunk.extend((net.iter().sum::<i64>() < 0).then_some(interval));
            added.extend(net.iter().any(|net| *net > 0).then_some(interval));
            removed.extend(net.iter().any(|net| *net < 0).then_some(interval));
        };
        self.search(changed.input, &differences, among, &mut note);
        let rows_gone = net_rows(&differences).iter().map(|net| net.min(&0).unsigned_abs()).sum();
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
        let comparison = Comparison { by: &[], compared: &compared, tells_removals: false, filter: None };
        Ok(self.delta(old, new, None)?.differences(self.engine, &comparison)?.num_rows() > 0)
    }

    /// Those of a parent's columns that the model, or a view on the way, reads.
    fn columns_read(&self, parent: &ModelName, columns: &[Column]) -> Vec<Column> {
        let readers = self.models.with_views(self.snapshot);
        let may_read_any =
            readers.iter().any(|reader| !reader.model.depends_on.is_empty() || reader.model.has_statements());
        let read: Vec<_> = readers.iter().flat_map(|reader| reader.lineage.inputs()).collect();
        let time = self.models.get(parent).map(|parent| &parent.model.kind).and_then(Kind::time_column);
        let is_read = |column: &&Column| {
            may_read_any
                || time.is_some_and(|time| time.eq_ignore_ascii_case(&column.name))
                || read.iter().any(|input| input.0 == parent.as_str() && input.1 == column.name)
        };
        columns.iter().filter(is_read).cloned().collect()
    }
}

impl Engine {
    /// Files never change, so those that both have are left out.
    fn delta<'e>(&'e self, old: &Manifest, new: &Manifest) -> Result<Delta<'e>> {
        let side = |table: &Manifest, other: &Manifest| {
            let files = table.files_beyond(other);
            (!files.is_empty()).then(|| self.scan(table, &files)).transpose()
        };
        Ok(Delta { old: side(old, new)?, new: side(new, old)? })
    }
}
