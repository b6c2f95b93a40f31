//! The rows that runs have gathered since the plans which a revert undoes, and that no run could
//! build again.

use std::sync::Arc;

use super::QueryAnalysis;
use super::versions::unused_version;
use crate::error::{Error, Result};
use crate::model::{Column, Model, OnChange};
use crate::snapshot::{Manifest, OpId, Reverted, Snapshot, StateView};
use crate::time::{Interval, IntervalSet};

const REVERTED: &str = "the code that built it was reverted";

/// A new version: an earlier table, with such rows from the current one.
pub struct Carried {
    pub manifest: Manifest,
    pub from: Arc<Manifest>,
    pub times: IntervalSet,
}

/// What a revert does about the rows of a table that it replaces.
pub enum Disposition {
    /// They are not missed, or the user has given them up.
    Gone,
    /// A run can build them again, unless their input goes before it.
    Dropped(Reverted),
    Carried(Box<Carried>),
}

/// A current table, and the earlier one that a revert puts in its place.
pub struct Replacement<'a> {
    pub state: &'a StateView,
    pub model: &'a Model,
    pub current: &'a Arc<Manifest>,
    pub old: &'a Snapshot,
    pub earlier: &'a Manifest,
    /// The operation that put the earlier table out of use.
    pub first_undone: OpId,
    /// If that table is an earlier revision of the current one: the times that later runs have
    /// written or marked.
    pub touched: Option<&'a IntervalSet>,
}

impl Replacement<'_> {
    /// `query` is that of the old definition.
    pub fn disposition(&self, query: &dyn QueryAnalysis) -> Result<Disposition> {
        let Self {
            model,
            current,
            earlier,
            ..
        } = *self;
        if self.touched.is_none() {
            if let Some(renamed) = self.rename_back() {
                return Ok(Disposition::Carried(renamed.into()));
            }
            if current.version == earlier.version {
                return Ok(Disposition::Gone);
            }
        }
        let built_since = current.done.without(&earlier.done);
        let unread = built_since.union(&self.late_rows_since());
        // No run has followed the last revert yet, so the table that it replaced has read the most.
        let still_held = current
            .inputs
            .reverted
            .as_ref()
            .filter(|held| held.table.version != earlier.version);
        if (unread.is_empty() && still_held.is_none())
            || model.on_destructive_change == OnChange::Allow
        {
            return Ok(Disposition::Gone);
        }
        let lost = lost_for_good(model, current, &unread);
        let Some(mut carried) = self.carry(&built_since.union(&lost), query) else {
            if current.rows() > 0 {
                refuse(
                    model,
                    &lost.union(&unread.intersect(&current.inputs.joined)),
                )?;
            }
            return Ok(Disposition::Gone);
        };
        let replaceable = unread.without(&lost);
        let held = match still_held {
            Some(held) => Reverted {
                times: held.times.union(&replaceable),
                ..held.clone()
            },
            None => self.hold_current_table(replaceable),
        };
        // Input that has gone before will go again.
        let is_at_risk = model.kind.has_history() || !current.inputs.irreplaceable().is_empty();
        if !is_at_risk || carried.times.is_empty() {
            return Ok(Disposition::Dropped(held));
        }
        carried.manifest.inputs.reverted = if held.times.is_empty() {
            None
        } else {
            Some(held)
        };
        Ok(Disposition::Carried(carried.into()))
    }

    /// The times for which later tables have taken in late rows that the earlier one has not seen.
    fn late_rows_since(&self) -> IntervalSet {
        let is_later = |table: &&Arc<Manifest>| {
            table.model == self.current.model
                && table.version != self.earlier.version
                && table.op >= self.first_undone
        };
        let tables = self
            .state
            .ledger
            .iter()
            .filter(is_later)
            .chain([self.current]);
        let taken_in: IntervalSet = tables
            .flat_map(|table| table.inputs.taken_in.iter())
            .collect();
        taken_in.intersect(self.touched.unwrap_or(&self.current.done))
    }

    /// Keeps the current table, and its parents as it read them, until a run has built `times`
    /// again.
    fn hold_current_table(&self, times: IntervalSet) -> Reverted {
        let mut parents = Vec::new();
        for (name, read) in &self.current.reads {
            if let Some(read) = read
                && let Ok(parent) = self.state.ledger.get(&read.version)
            {
                parents.push((
                    name.clone(),
                    read.behind.clone().unwrap_or_else(|| parent.as_revision()),
                ));
            }
        }
        Reverted {
            table: self.current.as_revision(),
            parents: parents.into_iter().collect(),
            times,
            lost_in_joins: IntervalSet::default(),
            since: self.first_undone,
        }
    }

    /// The current table under its earlier names, if nothing else has changed.
    fn rename_back(&self) -> Option<Carried> {
        let Self {
            current, earlier, ..
        } = *self;
        if current.same_as.as_ref() != Some(&earlier.version)
            && earlier.same_as.as_ref() != Some(&current.version)
        {
            return None;
        }
        let version = unused_version(self.state, self.old, "renamed back");
        let mut manifest = current
            .named_as(earlier)
            .clone_as(version, earlier.is_versioned());
        manifest.evolve(earlier.columns.clone());
        manifest.same_as = Some(current.version.clone());
        Some(Carried {
            manifest,
            from: current.clone(),
            times: IntervalSet::default(),
        })
    }

    /// `None` if the earlier definition cannot hold the rows of `times`, or a merged table would
    /// lose others by them.
    fn carry(&self, times: &IntervalSet, query: &dyn QueryAnalysis) -> Option<Carried> {
        let Self {
            current,
            old,
            earlier,
            ..
        } = *self;
        let mut model = self.model.clone();
        for columns in current.renames_to(earlier).iter() {
            model = model.with_renamed_columns(columns).ok()?;
        }
        if !old.model.kind.is_incremental() || !old.model.kind.continues(&model.kind) {
            return None;
        }
        let from = Arc::new(current.named_as(earlier));
        let clone = earlier.clone_as(
            unused_version(self.state, old, "gathered"),
            earlier.is_versioned(),
        );
        let manifest = with_gathered_rows(&old.model, &clone, &from, times, query)?;
        Some(Carried {
            manifest,
            from,
            times: times.clone(),
        })
    }
}

/// `is_as_planned` says that no run has added to the table, which is then no more than its plan
/// built.
pub fn check_removal(model: &Model, table: &Manifest, is_as_planned: bool) -> Result<()> {
    let is_free = is_as_planned && table.inputs.possibly_irreplaceable().is_empty();
    if is_free || table.rows() == 0 || model.on_destructive_change == OnChange::Allow {
        return Ok(());
    }
    refuse(
        model,
        &lost_for_good(model, table, &table.done).union(&table.inputs.joined),
    )
}

/// The part of `times` that is irreplaceable already.
fn lost_for_good(model: &Model, current: &Manifest, times: &IntervalSet) -> IntervalSet {
    if model.kind.has_history() {
        times.clone()
    } else {
        times.intersect(&current.inputs.irreplaceable())
    }
}

/// `earlier`, with the `times` of `current` among its own. Their rows remain to be copied, but for
/// a merged table that cannot take an interval twice: that goes on from the files of `current`.
pub fn with_gathered_rows(
    old: &Model,
    earlier: &Manifest,
    current: &Manifest,
    times: &IntervalSet,
    query: &dyn QueryAnalysis,
) -> Option<Manifest> {
    let mut manifest = earlier.clone();
    manifest.audits = &earlier.audits & &current.audits;
    let has_column = |column: &Column| {
        current
            .columns
            .iter()
            .any(|own| own.name == column.name && own.of.fits(&column.of))
    };
    if old.kind.is_merged() && !earlier.columns.iter().all(has_column) {
        return None;
    }
    let goes_on_from_it = earlier.done.without(&current.inherited).is_empty();
    if old.kind.is_merged() && !earlier.cadence.replays() {
        if !goes_on_from_it
            && earlier.rows() > 0
            && !lost_for_good(old, earlier, &earlier.done).is_empty()
        {
            return None;
        }
        manifest.columns = current.columns.clone();
        manifest.files = current.files.clone();
        manifest.evolve(earlier.columns.clone());
        manifest.done = current.done.clone();
        manifest.inputs = current.inputs.clone();
    } else if old.kind.is_merged() && !query.stores_exact_time(earlier) {
        // All its rows are merged in, so the later code may have written any.
        manifest.done = current.done.clone();
        manifest.inputs = current.inputs.clone();
        manifest.inputs.orphaned = current.inputs.orphaned.union(&earlier.inputs.orphaned);
        manifest.inputs.overwritten = current
            .inputs
            .overwritten
            .union(&earlier.inputs.overwritten);
        let by_later_code = current.done.without(if goes_on_from_it {
            &earlier.done
        } else {
            &earlier.inherited
        });
        manifest.mark_stale(&by_later_code, REVERTED);
    } else {
        if !times.widen(old.unit).without(&current.done).is_empty() {
            return None;
        }
        add_intervals(&mut manifest, old, current, times);
    }
    manifest.inputs.adopt_absent_rows(&current.inputs);
    if !old.kind.is_merged() || !earlier.cadence.replays() {
        let stays = if old.kind.is_merged() {
            times.clone()
        } else {
            times.without(&manifest.stale)
        };
        manifest.inherited = manifest.inherited.union(&stays);
    }
    Some(manifest)
}

/// Counts `times` as built, and marks stale the part that the old code can build again.
fn add_intervals(manifest: &mut Manifest, old: &Model, current: &Manifest, times: &IntervalSet) {
    manifest.done = manifest.done.union(times);
    manifest.inputs.orphaned = manifest
        .inputs
        .orphaned
        .union(&times.intersect(&current.inputs.orphaned));
    manifest.inputs.overwritten = manifest
        .inputs
        .overwritten
        .union(&times.intersect(&current.inputs.overwritten));
    manifest.inputs.lost_until = manifest.inputs.lost_until.max(current.inputs.lost_until);
    watch_files_of(manifest, current, times);
    let replaceable = times.without(&lost_for_good(old, current, times));
    manifest.mark_stale(&replaceable, REVERTED);
    if old.kind.is_merged() {
        manifest.mark_stale(&manifest.cadence.downstream(&replaceable), REVERTED);
        manifest.inputs.retracted = manifest.inputs.retracted.union(&replaceable);
    }
}

/// So that `table` knows it when the files go that its rows of `times` came from.
fn watch_files_of(table: &mut Manifest, current: &Manifest, times: &IntervalSet) {
    // A file with rows for another finished interval is still to be found as late.
    let others = table.done.without(times);
    let is_read = |time: Interval| {
        !times.intersect(&time.into()).is_empty() && others.intersect(&time.into()).is_empty()
    };
    for source in &mut table.inputs.sources {
        let same_paths = current
            .inputs
            .sources
            .iter()
            .filter(|other| other.paths == source.paths);
        for file in same_paths.flat_map(|other| &other.files) {
            match source
                .files
                .iter_mut()
                .find(|known| known.path == file.path)
            {
                Some(known) => {
                    known.time = known.time.zip(file.time).map(|(then, now)| then.hull(now))
                }
                None if file.time.is_some_and(is_read) => source.files.push(file.clone()),
                None => {}
            }
        }
    }
}

fn refuse(model: &Model, lost: &IntervalSet) -> Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    let name = &model.name;
    let error =
        format!("the revert would drop rows of {name} from {lost} that cannot be built again");
    Err(Error::invalid(error).hint(format!(
        "undo the edit and plan it with --forward-only instead; to drop them, pass \
         `--allow-destructive-model {name}`"
    )))
}
