//! The rows that runs have gathered since the plans which a revert undoes, and that no run could build again.

use std::sync::Arc;

use super::versions::unused_version;
use crate::error::{Error, Result};
use crate::model::{Model, OnChange};
use crate::name::ModelName;
use crate::snapshot::{Cadence, Dropped, Manifest, Read, Snapshot, StateView};
use crate::time::IntervalSet;

const REVERTED: &str = "the code that built it was reverted";

/// A new version: an earlier table, with such rows from the current one.
pub struct Carried {
    pub manifest: Manifest,
    pub from: Arc<Manifest>,
    pub times: IntervalSet,
}

/// What a revert does about the rows of a table that it replaces.
pub enum Fate {
    /// They are not missed, or the user has given them up.
    Gone,
    /// A run can build them again, unless their input goes before it.
    Dropped(Dropped),
    Carried(Box<Carried>),
}

/// `is_restored` says that the earlier table is an earlier revision of its version.
pub fn fate(
    state: &StateView,
    (model, current): (&Model, &Arc<Manifest>),
    (snapshot, earlier): (&Snapshot, &Manifest),
    is_restored: bool,
) -> Result<Fate> {
    if let Some(renamed) = rename_back(state, current, snapshot, earlier).filter(|_| !is_restored) {
        return Ok(Fate::Carried(renamed.into()));
    }
    let since = current.done.without(&earlier.done);
    if since.is_empty() || current.rows() == 0 || model.on_destructive_change == OnChange::Allow {
        return Ok(Fate::Gone);
    }
    match carry(state, (model, current), (snapshot, earlier), &since) {
        None => refuse(model, &lost_for_good(model, current, &since)).map(|()| Fate::Gone),
        // Input that has gone before will go again.
        Some(carried) if model.kind.has_history() || !current.inputs.irreplaceable().is_empty() => {
            Ok(Fate::Carried(carried.into()))
        }
        Some(_) => {
            let last_read = |(name, read): (&ModelName, &Option<Read>)| {
                let read = read.as_ref()?;
                let head = state.ledger.get(&read.version).ok()?.as_revision();
                Some((name.clone(), read.behind.clone().unwrap_or(head)))
            };
            let parents = current.reads.iter().filter_map(last_read).collect();
            Ok(Fate::Dropped(Dropped { table: current.as_revision(), parents }))
        }
    }
}

/// `is_as_planned` says that no run has added to the table, which is then no more than its plan built.
pub fn check_removal(model: &Model, table: &Manifest, is_as_planned: bool) -> Result<()> {
    let is_free = is_as_planned && table.inputs.irreplaceable().is_empty();
    if is_free || table.rows() == 0 || model.on_destructive_change == OnChange::Allow {
        return Ok(());
    }
    refuse(model, &lost_for_good(model, table, &table.done))
}

/// The part of `times` that is irreplaceable already.
fn lost_for_good(model: &Model, current: &Manifest, times: &IntervalSet) -> IntervalSet {
    if model.kind.has_history() { times.clone() } else { times.intersect(&current.inputs.irreplaceable()) }
}

/// The current table under its earlier names, if nothing else has changed.
fn rename_back(state: &StateView, current: &Arc<Manifest>, snapshot: &Snapshot, earlier: &Manifest) -> Option<Carried> {
    if current.same_as.as_ref() != Some(&earlier.version) && earlier.same_as.as_ref() != Some(&current.version) {
        return None;
    }
    let version = unused_version(state, snapshot, "renamed back");
    let mut manifest = current.named_as(earlier).clone_as(version, earlier.is_versioned());
    manifest.evolve(earlier.columns.clone());
    manifest.same_as = Some(current.version.clone());
    Some(Carried { manifest, from: current.clone(), times: IntervalSet::default() })
}

/// `None` if the earlier definition cannot hold those rows, or a merged table would lose others by them.
fn carry(
    state: &StateView,
    (model, current): (&Model, &Manifest),
    (snapshot, earlier): (&Snapshot, &Manifest),
    times: &IntervalSet,
) -> Option<Carried> {
    let rename = |model: Model, columns: &Vec<_>| model.with_renamed_columns(columns).ok();
    let model = current.renames_to(earlier).iter().try_fold(model.clone(), rename)?;
    if !snapshot.model.kind.is_incremental() || !snapshot.model.kind.continues(&model.kind) {
        return None;
    }
    let from = Arc::new(current.named_as(earlier));
    let clone = earlier.clone_as(unused_version(state, snapshot, "gathered"), earlier.is_versioned());
    let manifest = with_gathered_rows(&snapshot.model, &clone, &from, times)?;
    Some(Carried { manifest, from, times: times.clone() })
}

/// `earlier`, with the `times` of `current` among its own. The rows of a table by time range remain to be copied.
pub fn with_gathered_rows(
    old: &Model,
    earlier: &Manifest,
    current: &Manifest,
    times: &IntervalSet,
) -> Option<Manifest> {
    let mut manifest = earlier.clone();
    manifest.audits = &earlier.audits & &current.audits;
    if old.kind.is_merged() {
        let has_column = |column: &crate::model::Column| {
            current.columns.iter().any(|own| own.name == column.name && own.of.fits(&column.of))
        };
        let goes_on_from_it = earlier.done.without(&current.inherited).is_empty();
        let has_all = goes_on_from_it || earlier.rows() == 0 || lost_for_good(old, earlier, &earlier.done).is_empty();
        if !has_all || !earlier.columns.iter().all(has_column) {
            return None;
        }
        (manifest.columns, manifest.files) = (current.columns.clone(), current.files.clone());
        manifest.evolve(earlier.columns.clone());
        (manifest.done, manifest.inputs) = (current.done.clone(), current.inputs.clone());
        if let Cadence::InOrder { replays: true, .. } = manifest.cadence {
            let by_later_code = current.done.without(if goes_on_from_it { &earlier.done } else { &earlier.inherited });
            manifest.mark_stale(&by_later_code, REVERTED);
            return Some(manifest);
        }
    } else {
        if !times.widen(old.unit).without(&current.done).is_empty() {
            return None;
        }
        manifest.done = manifest.done.union(times);
        manifest.inputs.orphaned = manifest.inputs.orphaned.union(&times.intersect(&current.inputs.orphaned));
        manifest.inputs.overwritten = manifest.inputs.overwritten.union(&times.intersect(&current.inputs.overwritten));
        watch_files_of(&mut manifest, current, times);
        manifest.mark_stale(&times.without(&lost_for_good(old, current, times)), REVERTED);
    }
    manifest.inherited = manifest.inherited.union(times);
    Some(manifest)
}

/// So that `table` knows it when the files go that its rows of `times` came from.
fn watch_files_of(table: &mut Manifest, current: &Manifest, times: &IntervalSet) {
    for source in &mut table.inputs.sources {
        let same_paths = current.inputs.sources.iter().filter(|other| other.paths == source.paths);
        for file in same_paths.flat_map(|other| &other.files) {
            match source.files.iter_mut().find(|known| known.path == file.path) {
                Some(known) => known.time = known.time.zip(file.time).map(|(then, now)| then.hull(now)),
                None if file.time.is_some_and(|time| IntervalSet::from(time).without(times).is_empty()) => {
                    source.files.push(file.clone())
                }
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
    let error = format!("the revert would drop rows of {name} from {lost} that cannot be built again");
    Err(Error::invalid(error).hint(format!(
        "undo the edit and plan it with --forward-only instead; to drop them, pass `--allow-destructive-model {name}`"
    )))
}
