//! The rows that runs have gathered since the plans which a revert undoes, and that no run could build again.

use std::sync::Arc;

use super::versions::unused_version;
use crate::error::Error;
use crate::model::Model;
use crate::snapshot::{Cadence, Manifest, Snapshot, StateView};
use crate::time::IntervalSet;

/// A new version: an earlier table, with such rows from the current one.
pub struct Carried {
    pub manifest: Manifest,
    pub from: Arc<Manifest>,
    pub times: IntervalSet,
}

/// The intervals of `current` that `earlier` lacks, and whose rows may be the only copy.
pub fn gathered(model: &Model, current: &Manifest, earlier: Option<&Manifest>) -> IntervalSet {
    let irreplaceable = if model.kind.has_history() { current.done.clone() } else { current.inputs.irreplaceable() };
    let since = earlier.map_or(current.done.clone(), |earlier| current.done.without(&earlier.done));
    if current.rows() == 0 { IntervalSet::default() } else { irreplaceable.intersect(&since) }
}

/// `None` if the earlier definition cannot hold those rows, or a merged table would lose others by them.
pub fn carry(
    state: &StateView,
    (model, current): (&Model, &Arc<Manifest>),
    (snapshot, earlier): (&Snapshot, &Manifest),
    times: &IntervalSet,
) -> Option<Carried> {
    let (old, version) = (&snapshot.model, unused_version(state, snapshot, "gathered"));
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
        let has_all = goes_on_from_it || gathered(old, earlier, None).is_empty();
        if !has_all || !earlier.columns.iter().all(has_column) {
            return None;
        }
        (manifest.columns, manifest.files) = (current.columns.clone(), current.files.clone());
        manifest.evolve(earlier.columns.clone());
        (manifest.done, manifest.inputs) = (current.done.clone(), current.inputs.clone());
        if let Cadence::InOrder { replays: true, .. } = manifest.cadence {
            let by_later_code = current.done.without(if goes_on_from_it { &earlier.done } else { &earlier.inherited });
            manifest.mark_stale(&by_later_code, "the code that built it was reverted");
            return Some(Carried { manifest, from: current.clone(), times: times.clone() });
        }
    } else {
        if !times.widen(old.unit).without(&current.done).is_empty() {
            return None;
        }
        manifest.done = manifest.done.union(times);
        manifest.inputs.orphaned = manifest.inputs.orphaned.union(&times.intersect(&current.inputs.orphaned));
        manifest.inputs.overwritten = manifest.inputs.overwritten.union(&times.intersect(&current.inputs.overwritten));
    }
    manifest.inherited = manifest.inherited.union(times);
    Some(Carried { manifest, from: current.clone(), times: times.clone() })
}

pub fn refusal(model: &Model, times: &IntervalSet) -> Error {
    let name = &model.name;
    Error::invalid(format!("the revert would drop rows of {name} from {times} that cannot be built again")).hint(
        format!("undo the edit and plan it with --forward-only instead; to drop them, pass `--allow-destructive-model {name}`"),
    )
}
