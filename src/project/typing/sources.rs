//! When a source's files are a change to the model that reads them: when a column that it reads or gives is another.

use std::collections::BTreeSet;

use super::{Typing, described_by};
use crate::engine::Described;
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Model, Source};
use crate::snapshot::{Fingerprint, Input, Snapshot};

impl Typing<'_> {
    /// A source that cannot be read now is no change: there may be nothing to build from it.
    pub(super) fn has_same_sources(&self, known: &Snapshot) -> bool {
        if known.sources.is_empty() {
            return true;
        }
        let (model, engine) = (&known.model, self.engine);
        if known.has_fixed_sources() && model.varies_with_time() {
            let planned = |source: &Source| known.planned_columns(source).unwrap_or_default();
            let sources = engine.dated_sources_due(model, &planned).unwrap_or_default();
            return sources.iter().all(|(source, now)| now == planned(source));
        }
        known.sources.iter().all(|(source, columns)| {
            engine.source_columns(source, model.dialect, columns).ok().is_none_or(|now| now == *columns)
        })
    }
}

/// Whether `known`, which has the same code and parents, reads and gives the same columns.
pub fn reads_alike(known: &Snapshot, now: &Described) -> bool {
    known.columns == now.columns && columns_read(&known.model, &described_by(known)) == columns_read(&known.model, now)
}

/// The parents' part of the fingerprint. `taken` are those of applied snapshots that read other columns.
pub fn parents_hash(model: &Model, described: &Described, upstream: Digest, taken: &[Digest]) -> Digest {
    if described.sources.is_empty() {
        return upstream;
    }
    let mut hash = Fingerprint::with_columns_from_files(upstream, &described.columns);
    let given: BTreeSet<_> = described.columns.iter().map(spelled).collect();
    for (name, of) in columns_read(model, described).difference(&given) {
        hash = Hasher::new("read").digest(hash).text(name).text(of).finish();
    }
    // The first release hashed only the columns that are given.
    while taken.contains(&hash) {
        hash = Hasher::new("read otherwise").digest(hash).finish();
    }
    hash
}

/// Lineage does not list a column that only sorts, so one that the query names counts too.
fn columns_read(model: &Model, described: &Described) -> BTreeSet<(String, String)> {
    let (inputs, mentions) = (described.lineage.inputs(), model.mentions());
    let mut read = BTreeSet::new();
    for (source, columns) in &described.sources {
        let is_read = |column: &&Column| {
            mentions(&column.name) || inputs.contains(&Input(source.to_string(), column.name.clone()))
        };
        read.extend(columns.iter().filter(is_read).map(spelled));
    }
    read
}

fn spelled(column: &Column) -> (String, String) {
    (column.name.to_lowercase(), column.of.to_string())
}
