//! Stops a plan before it drops rows of prod that cannot be built again.
//!
//! It costs nothing while a table's input is what it was. Otherwise, where the draft falls short of the stored rows,
//! the applied code is run on today's input. If that does not give them back either, the source has lost them.

mod daily_copies;
mod extracts;
mod joined_losses;
mod last_valid;
mod merged_tables;
mod patching;
mod ranking;
mod recompute;
mod relabelled;
mod retraction;
mod reverted;
mod superseded;
mod time_range;
mod tombstones;
mod unread_rows;

use std::collections::HashSet;
use std::sync::Arc;

use self::joined_losses::Suspects;
use super::new_files::NewFiles;
use super::staging::{Refresh, View};
use super::{Event, Work};
use crate::engine::{Conditions, Differing, Models, Rows};
use crate::error::{Error, Remark, Result};
use crate::model::{Column, Model, OnChange};
use crate::name::EnvName;
use crate::plan::Task;
use crate::snapshot::{Entry, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

const FILES_NAMED: usize = 3;

/// How closely a draft must match the stored rows, by their times.
#[derive(Default)]
struct Doubts {
    /// Row for row.
    exact: IntervalSet,
    /// With no fewer rows, or for a merged table, with every key.
    counted: IntervalSet,
    /// In the columns that are copies of look-ups.
    copied: IntervalSet,
    /// Row for row, unless what a joined source has lost is not the cause.
    joined: IntervalSet,
}

/// A table as prod serves it.
struct Served<'a> {
    snapshot: &'a Arc<Snapshot>,
    table: Manifest,
    /// Those that are built whole must be computed again to see today's input.
    has_stale_parents: bool,
}

impl Doubts {
    fn all(&self) -> IntervalSet {
        self.exact.union(&self.counted).union(&self.copied).union(&self.joined)
    }

    fn within(&self, times: &IntervalSet) -> Self {
        let [exact, counted, copied, joined] =
            [&self.exact, &self.counted, &self.copied, &self.joined].map(|marks| marks.intersect(times));
        Self { exact, counted, copied, joined }
    }
}

/// Why the rows of `times` cannot be built again.
pub(super) fn cause(table: &Manifest, times: &IntervalSet) -> String {
    let inputs = &table.inputs;
    let was_joined = !inputs.joined.intersect(times).is_empty() && inputs.gone().next().is_some();
    if inputs.orphaned.intersect(times).is_empty() && !was_joined {
        let thinned = inputs.all_sources().find(|source| source.keys_dropped > 0);
        return match thinned.filter(|_| !inputs.joined.intersect(times).is_empty()) {
            Some(source) => format!("{} has been overwritten, and lacks keys that it had", source.paths.join(", ")),
            None => "their input has been overwritten, and no longer holds them".to_owned(),
        };
    }
    let (near, far): (Vec<_>, Vec<_>) =
        inputs.gone().partition(|file| file.time.is_none_or(|time| !times.intersect(&time.into()).is_empty()));
    let paths: Vec<&str> = if near.is_empty() { far } else { near }.iter().map(|file| file.path.as_str()).collect();
    match paths.len() {
        0 => "source files have gone".to_owned(),
        1 => format!("{} has gone", paths[0]),
        2..=FILES_NAMED => format!("{} have gone", paths.join(", ")),
        count => format!("{} and {} more have gone", paths[..FILES_NAMED].join(", "), count - FILES_NAMED),
    }
}

/// What to do about files that have gone.
pub(super) fn way_back(table: &Manifest) -> &'static str {
    if table.inputs.counted.values().flatten().all(|source| source.gone.is_empty()) {
        "put the input back"
    } else {
        "put the input back and build the FULL model that reads it with `vulcan run --force`"
    }
}

/// The intervals that another environment built while all the files that `served` lacks were still there.
fn built_before_loss(served: &Manifest, draft: &Manifest) -> IntervalSet {
    let also_lost: HashSet<_> = draft.inputs.gone().filter_map(|file| file.content).collect();
    let has_read_all =
        served.inputs.gone().all(|file| file.content.is_some_and(|content| also_lost.contains(&content)));
    if !has_read_all || served.inputs.all_sources().any(|source| source.keys_dropped > 0) {
        return IntervalSet::default();
    }
    draft.inputs.orphaned.without(&draft.inputs.late).without(&draft.stale).without(&served.inputs.overwritten)
}

impl Work<'_> {
    pub(super) fn guard_removed_models(&self) -> Result<()> {
        let Some(prod) = self.context.state.environments.get(&self.environment.name) else { return Ok(()) };
        let renamed: Vec<_> = self.tasks.iter().filter_map(|task| task.snapshot.model.renamed_from.as_ref()).collect();
        let removed = prod.entries.iter().filter(|(name, _)| !self.environment.entries.contains_key(*name));
        let guard = |entry: &Entry| {
            let Some(mut served) = self.served(entry)? else { return Ok(()) };
            self.note_changed_files_behind_parents(&mut served);
            self.guard_reverted_rows(&served, None)?;
            self.conditions(served.snapshot).follow_batches(&mut served.table)?;
            let lost = if served.snapshot.model.kind.has_history() {
                served.table.done.clone()
            } else {
                self.lost(&served, self.doubts(&served, None), None)?
            };
            self.refuse(&served, None, &lost)
        };
        Error::all(removed.filter(|(name, _)| !renamed.contains(name)).filter_map(|(_, entry)| guard(entry).err()))
    }

    /// `before` is the task's own version before its batches.
    pub(super) fn guard_rows(&self, task: &Task, before: &Manifest) -> Result<()> {
        if !self.environment.name.is_prod() {
            return self.tell_of_rows_only_in_prod(task);
        }
        let model = &task.snapshot.model;
        let prod = self.context.state.environments.get(&self.environment.name);
        let entry = prod.and_then(|prod| prod.entry_of(model));
        let Some(entry) = entry.filter(|entry| entry.version != task.version || !task.redo.is_empty()) else {
            return Ok(());
        };
        // Planning has asked about a table with history already.
        let Some(mut served) = self.served(entry)?.filter(|served| !served.snapshot.model.kind.has_history()) else {
            return Ok(());
        };
        let is_continued =
            entry.version == task.version || task.create.as_ref().is_some_and(|clone| !clone.done.is_empty());
        // A new version also lacks the rows that a narrowed span has left in the old one.
        let mut replaced = IntervalSet::from(Interval::ALL);
        if is_continued {
            replaced = task.redo.intersect(&task.intervals);
            served.table.inputs = before.inputs.clone();
        } else {
            self.guard_reverted_rows(&served, Some(task))?;
            self.follow_replaced_parents(&mut served)?;
        }
        if !served.table.inputs.doubtful().is_empty() {
            self.conditions(served.snapshot).follow_batches(&mut served.table)?;
        }
        let draft = self.staging.manifest(&task.version)?;
        let mut doubts = self.doubts(&served, Some(task)).within(&replaced);
        if !is_continued {
            let same_input = built_before_loss(&served.table, &draft);
            doubts.counted = doubts.counted.union(&doubts.exact.intersect(&same_input));
            doubts.exact = doubts.exact.without(&same_input);
            doubts.joined = doubts.joined.without(&same_input);
        }
        let lost = self.lost(&served, doubts, model.kind.is_stored().then_some(&draft))?;
        self.refuse(&served, Some(task), &lost)
    }

    /// The model's table in prod, as it was when this operation began.
    pub(super) fn served_in_prod(&self, model: &Model) -> Option<&Manifest> {
        let state = self.context.state;
        let entry = state.environments.get(&EnvName::prod())?.entry_of(model)?;
        state.ledger.get(&entry.version).ok().map(Arc::as_ref)
    }

    /// Another environment drops nothing, but what it builds may lack those rows.
    fn tell_of_rows_only_in_prod(&self, task: &Task) -> Result<()> {
        let model = &task.snapshot.model;
        let before = self.context.state.environments.get(&self.environment.name);
        let is_switched =
            before.and_then(|before| before.entry_of(model)).is_none_or(|old| old.version != task.version);
        let is_new = |served: &&Manifest| served.version != task.version && (is_switched || !task.redo.is_empty());
        let Some(served) = self.served_in_prod(model).filter(|_| self.plan.is_some()).filter(is_new) else {
            return Ok(());
        };
        let own = self.staging.manifest(&task.version)?;
        let lost = served.inputs.irreplaceable().intersect(&own.done).without(&own.inputs.irreplaceable());
        if !lost.is_empty() {
            let name = &model.name;
            let cause = cause(served, &lost);
            let back = way_back(served);
            let text =
                format!("{name} may lack rows of {lost} that only prod has kept: {cause}; to build them, {back}");
            self.tell(Event::Remark(Remark::Warning(text)));
        }
        Ok(())
    }

    /// A parent that is built whole still has the rows of files that have changed, but only until its next build.
    fn note_changed_files_behind_parents(&self, served: &mut Served) {
        let sources = served.table.inputs.counted.values().flatten();
        let Ok(changes) = self.context.engine.changed_files(sources) else { return };
        let done = &served.table.done;
        let inputs = &mut served.table.inputs;
        served.has_stale_parents = !changes.is_empty();
        if !changes.removed.is_empty() {
            inputs.orphaned = done.clone();
        } else if served.has_stale_parents {
            inputs.outdated = done.clone();
        }
    }

    /// Those that a revert dropped, and whose input has gone before a run could build them again.
    fn guard_reverted_rows(&self, served: &Served, task: Option<&Task>) -> Result<()> {
        let Some((table, lost)) = self.reverted_table(served.snapshot, &served.table)? else { return Ok(()) };
        self.refuse(&Served { table, ..*served }, task, &lost)
    }

    /// `None` unless this is a plan of prod, and the table has rows to lose that the user has not given up.
    fn served(&self, entry: &Entry) -> Result<Option<Served<'_>>> {
        let Some(plan) = self.plan.filter(|_| self.environment.name.is_prod()) else { return Ok(None) };
        let snapshot = self.context.state.snapshot(entry)?;
        let table = self.context.state.ledger.get(&entry.version)?;
        let is_guarded = snapshot.model.kind.is_incremental()
            && table.rows() > 0
            && !plan.allow_destructive.contains(snapshot.name());
        Ok(is_guarded.then(|| Served { snapshot, table: Manifest::clone(table), has_stale_parents: false }))
    }

    /// A parent that this plan has built whole may lack what its sources have lost since the served one was built.
    fn follow_replaced_parents(&self, served: &mut Served) -> Result<()> {
        let state = self.context.state;
        for (name, read) in served.table.reads.clone() {
            let (Some(read), Some(entry)) = (read, self.environment.entries.get(&name)) else { continue };
            let (Ok(old), Ok(new)) = (state.ledger.get(&read.version), self.staging.manifest(&entry.version)) else {
                continue;
            };
            if old.inputs.losses != new.inputs.losses || read.behind.is_some() {
                let env = &self.environment.name;
                let models = Models::new(state.snapshots_of(state.environment(env)?)?.values(), state, env);
                let last_read = read.behind.map(|read| self.revision(&read)).transpose()?;
                let mut marked = served.table.clone();
                let old = last_read.unwrap_or(Some(old.clone()));
                let conditions = Conditions::new(self.context.engine, &models, served.snapshot);
                let change = self.parent_change(&conditions, &marked, old.as_deref(), &new);
                conditions.follow_parent(&mut marked, &change, &Differing::throughout);
                served.table.inputs = marked.inputs;
            }
        }
        Ok(())
    }

    fn doubts(&self, Served { snapshot, table, .. }: &Served, task: Option<&Task>) -> Doubts {
        let model = &snapshot.model;
        let inputs = &table.inputs;
        let restated = self.plan.filter(|plan| plan.restated_below.contains_key(&model.name));
        let mut doubts = Doubts { exact: inputs.orphaned.clone(), ..Doubts::default() };
        // A key's values are meant to be overwritten, unless each day has its own keys.
        let changed = inputs.overwritten.union(&inputs.outdated);
        let overwrites = model.kind.is_merged() && !self.copied_columns(snapshot, table, &changed, true).1;
        if let (Some(plan), Some(task)) = (restated, task) {
            let names_window = plan.restated.values().all(|window| *window != Interval::ALL.into());
            if overwrites || (model.kind.is_merged() && names_window) {
                doubts.counted = inputs.overwritten.without(&self.named_window(task));
            } else if !names_window {
                doubts.exact = inputs.irreplaceable();
                doubts.copied = inputs.outdated.clone();
                doubts.joined = inputs.joined.clone();
            }
            return doubts;
        }
        doubts.copied = inputs.outdated.clone();
        doubts.joined = inputs.joined.clone();
        let is_opaque = model.routine().is_some() || model.has_statements() || snapshot.lineage.rows.volatile;
        let changed =
            if is_opaque { &table.done } else { &inputs.late.without(&inputs.revalued).union(&inputs.outdated) };
        doubts.counted = changed.without(&table.stale).without(&table.inherited).union(&inputs.overwritten);
        if !overwrites || !table.cadence.replays() {
            doubts.exact = inputs.irreplaceable();
        }
        doubts
    }

    fn lost(&self, served: &Served, doubts: Doubts, draft: Option<&Manifest>) -> Result<IntervalSet> {
        let mut doubts = doubts.within(&served.table.done);
        let (copied, _) = self.copied_columns(served.snapshot, &served.table, &doubts.copied, true);
        if copied.is_empty() {
            doubts.copied = IntervalSet::default();
        }
        if doubts.all().is_empty() {
            return Ok(IntervalSet::default());
        }
        // A draft that cannot be compared, as with another key, is as good as none.
        let (short, differing) = self
            .falls_short(served, (&doubts, &copied), draft)
            .unwrap_or_else(|_| (doubts.all(), doubts.joined.clone()));
        let exact = doubts.exact.clone();
        let grown = differing.intersect(&exact).without(&short);
        let differing = differing.intersect(&doubts.joined);
        let mut doubts = doubts.within(&short);
        let mut scratch = NewFiles::new(self);
        let lacking = std::mem::take(&mut doubts.joined);
        let mut lost = IntervalSet::default();
        if !doubts.all().is_empty() {
            let rebuilt = self.rebuild(served, &doubts.all(), &mut scratch);
            (lost, _) = self.falls_short(served, (&doubts, &copied), Some(&rebuilt))?;
        }
        if served.snapshot.model.kind.time_column().is_some() {
            let orphaned = grown.intersect(&served.table.inputs.orphaned);
            lost = lost.union(&self.without_lost_files(served.snapshot, &served.table, &orphaned, true)?.with_more);
            lost =
                lost.union(&self.masked_by_late_rows(served.snapshot, &served.table, &exact.without(&lost), true)?);
        }
        let suspects =
            Suspects { lacking: lacking.without(&lost), differing: differing.union(&lacking).without(&lost) };
        Ok(lost.union(&self.lost_in_joins(served.snapshot, &served.table, &suspects, true)?))
    }

    /// The times in which `other` does, and those to be matched row for row in which it differs at all.
    fn falls_short(
        &self,
        served: &Served,
        (doubts, copied): (&Doubts, &[Column]),
        other: Option<&Manifest>,
    ) -> Result<(IntervalSet, IntervalSet)> {
        let engine = self.context.engine;
        let model = &served.snapshot.model;
        let table = &served.table;
        let Some(span) = doubts.all().span() else { return Ok(Default::default()) };
        let rows = |table: &Manifest| -> Result<Rows> { engine.scan(table, &table.files)?.within(&model.kind, span) };
        let has_columns = |other: &&Manifest| {
            model.kind.time_column().is_none_or(|time| crate::model::find_column(&other.columns, time).is_some())
        };
        let other = other.filter(has_columns);
        let shortfall =
            |compared: &[Column]| engine.shortfall(model, rows(table)?, other.map(rows).transpose()?, compared);

        let mut short = IntervalSet::default();
        let mut differing = IntervalSet::default();
        let conditions = self.conditions(served.snapshot);
        let row_for_row = doubts.exact.union(&doubts.joined);
        if !row_for_row.is_empty() {
            let found = shortfall(&conditions.steady_columns(table))?;
            short = found.lacking.intersect(&row_for_row);
            differing = found.differing().intersect(&row_for_row);
        }
        if !doubts.copied.is_empty() {
            short = short.union(&shortfall(copied)?.lacking.intersect(&doubts.copied));
        }
        if !doubts.counted.is_empty() {
            let key = if model.kind.is_merged() { model.kind.key().unwrap_or(&model.partitioned_by) } else { &[] };
            let key: Vec<Column> =
                model.columns_in(key, &table.columns)?.into_iter().map(|index| table.columns[index].clone()).collect();
            short = short.union(&shortfall(&key)?.lacking.intersect(&doubts.counted));
        }
        Ok((short, differing))
    }

    /// The rows that the applied code gives for `times` from today's input. A batch that fails gives none.
    fn rebuild(&self, served: &Served, times: &IntervalSet, scratch: &mut NewFiles) -> Manifest {
        let Served { snapshot, table, has_stale_parents } = served;
        let times = if snapshot.model.kind.is_merged() { &table.done } else { times };
        let refresh = if *has_stale_parents { Refresh::All } else { Refresh::ReplacedByPlan };
        let as_applied = |view: &mut View| (view.before_plan, view.refresh) = (true, Some(refresh));
        self.recompute(snapshot, table, times, &as_applied, scratch)
    }

    fn refuse(&self, served: &Served, task: Option<&Task>, lost: &IntervalSet) -> Result<()> {
        if lost.is_empty() {
            return Ok(());
        }
        let old = &served.snapshot.model;
        let name = served.snapshot.name();
        let why = if old.kind.has_history() {
            "they are the history that it has gathered".to_owned()
        } else {
            cause(&served.table, lost)
        };
        let what = if task.is_some() { "the plan" } else { "removing the model" };
        let message = format!("{what} would drop rows of {name} from {lost} that cannot be built again: {why}");
        let is_restated = self.plan.is_some_and(|plan| !plan.restated.is_empty());
        let back = way_back(&served.table);
        let way_out = match task {
            None => "if it has another name now, give that model `renamed_from`",
            Some(_) if is_restated && old.kind.is_merged() => {
                &format!("{back}, or restate only later intervals with --start")
            }
            Some(_) if is_restated => &format!("{back}, or restate only other intervals with --start and --end"),
            Some(_) => {
                "pass --forward-only to keep those rows and apply the change from now on, after which finished intervals take no late rows"
            }
        };
        let model = task.map_or(old, |task| &task.snapshot.model);
        match model.on_destructive_change {
            OnChange::Allow => {}
            OnChange::Warn => self.tell(Event::Remark(Remark::Warning(message))),
            OnChange::Error | OnChange::Ignore => {
                let hint = format!("{way_out}; to drop them, pass `--allow-destructive-model {name}`");
                return Err(model.definition.locate(Error::invalid(message).hint(hint)));
            }
        }
        Ok(())
    }
}
