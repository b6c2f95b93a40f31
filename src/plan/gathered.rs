//! The rows that runs have gathered since the plans which a revert undoes, and that no run could build again.

use std::sync::Arc;

use super::versions::unused_version;
use crate::error::Error;
use crate::model::Model;
use crate::snapshot::{Cadence, Manifest, Snapshot, StateView};
use crate::time::IntervalSet;

const REVERTED: &str = "the code that built it was reverted";

/// A new version: an earlier table, with such rows from the current one.
pub struct Carried {
    pub manifest: Manifest,
    pub from: Arc<Manifest>,
    pub times: IntervalSet,
}

/// The intervals of `current` that `earlier` lacks, and whose rows may be the only copy. Input that has gone before
/// may go again before the next run, so that is all of them or none.
pub fn gathered(model: &Model, current: &Manifest, earlier: Option<&Manifest>) -> IntervalSet {
    let is_at_risk = model.kind.has_history() || !current.inputs.irreplaceable().is_empty();
    let since = earlier.map_or(current.done.clone(), |earlier| current.done.without(&earlier.done));
    if current.rows() > 0 && is_at_risk { since } else { IntervalSet::default() }
}

/// The part of `times` that is irreplaceable already.
pub fn lost_for_good(model: &Model, current: &Manifest, times: &IntervalSet) -> IntervalSet {
    if model.kind.has_history() { times.clone() } else { times.intersect(&current.inputs.irreplaceable()) }
}

/// The current table under its earlier names, if nothing else has changed.
pub fn rename_back(
    state: &StateView,
    current: &Arc<Manifest>,
    snapshot: &Snapshot,
    earlier: &Manifest,
) -> Option<Carried> {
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
pub fn carry(
    state: &StateView,
    (model, current): (&Model, &Arc<Manifest>),
    (snapshot, earlier): (&Snapshot, &Manifest),
    times: &IntervalSet,
) -> Option<Carried> {
    let (old, version) = (&snapshot.model, unused_version(state, snapshot, "gathered"));
    let rename = |model: Model, columns: &Vec<_>| model.with_renamed_columns(columns).ok();
    let model = &current.renames_to(earlier).iter().try_fold(model.clone(), rename)?;
    let current = &Arc::new(current.named_as(earlier));
    if !old.kind.is_incremental() || !old.kind.continues(&model.kind) {
        return None;
    }
    let mut manifest = earlier.clone_as(version, earlier.is_versioned());
    manifest.audits = &earlier.audits & &current.audits;
    if old.kind.is_merged() {
        let has_column = |column: &crate::model::Column| {
            current.columns.iter().any(|own| own.name == column.name && own.of.fits(&column.of))
        };
        let goes_on_from_it = earlier.done.without(&current.inherited).is_empty();
        let has_all = goes_on_from_it || lost_for_good(old, earlier, &gathered(old, earlier, None)).is_empty();
        if !has_all || !earlier.columns.iter().all(has_column) {
            return None;
        }
        (manifest.columns, manifest.files) = (current.columns.clone(), current.files.clone());
        manifest.evolve(earlier.columns.clone());
        (manifest.done, manifest.inputs) = (current.done.clone(), current.inputs.clone());
        if let Cadence::InOrder { replays: true, .. } = manifest.cadence {
            let by_later_code = current.done.without(if goes_on_from_it { &earlier.done } else { &earlier.inherited });
            manifest.mark_stale(&by_later_code, REVERTED);
            return Some(Carried { manifest, from: current.clone(), times: times.clone() });
        }
    } else {
        if !times.widen(old.unit).without(&current.done).is_empty() {
            return None;
        }
        manifest.done = manifest.done.union(times);
        manifest.inputs.orphaned = manifest.inputs.orphaned.union(&times.intersect(&current.inputs.orphaned));
        manifest.inputs.overwritten = manifest.inputs.overwritten.union(&times.intersect(&current.inputs.overwritten));
        watch_files_of(&mut manifest, current, times);
        manifest.mark_stale(&times.without(&lost_for_good(model, current, times)), REVERTED);
    }
    manifest.inherited = manifest.inherited.union(times);
    Some(Carried { manifest, from: current.clone(), times: times.clone() })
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

pub fn refusal(model: &Model, times: &IntervalSet) -> Error {
    let name = &model.name;
    Error::invalid(format!("the revert would drop rows of {name} from {times} that cannot be built again")).hint(
        format!("undo the edit and plan it with --forward-only instead; to drop them, pass `--allow-destructive-model {name}`"),
    )
}
