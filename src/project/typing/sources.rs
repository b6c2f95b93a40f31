//! When a source's files are a change to the model that reads them: when a column that it reads or
//! gives is another.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Typing, described_by};
use crate::engine::ModelDescription;
use crate::error::{Error, Remark};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Model, Source, Type, find_column};
use crate::snapshot::{Fingerprint, InputColumn, Manifest, Snapshot};

impl Typing<'_> {
    /// A source that cannot be read now is no change: there may be nothing to build from it.
    pub(super) fn has_same_sources(&self, known: &Snapshot) -> bool {
        if known.sources.is_empty() {
            return true;
        }
        if let Some(held) = self.definitions.held.get(known.name()) {
            return known.sources == held.sources;
        }
        let model = &known.model;
        let engine = self.engine;
        if known.has_fixed_sources() && model.varies_with_time() {
            let planned = |source: &Source| known.planned_columns(source).unwrap_or_default();
            let sources = engine
                .dated_sources_due(model, &planned)
                .unwrap_or_default();
            return sources.iter().all(|(source, now)| now == planned(source));
        }
        known.sources.iter().all(|(source, columns)| {
            engine
                .source_columns(source, model.dialect, columns)
                .ok()
                .is_none_or(|now| now == *columns)
        })
    }

    /// The sources with the applied types where those still hold every value, as DOUBLE does once
    /// the only file with a fraction is archived. An edit types text anew while the source is
    /// whole, since a bad value may have been mended. `None` if that changes nothing.
    pub(super) fn with_applied_types(
        &self,
        model: &Model,
        now: &ModelDescription,
    ) -> Option<Vec<(Source, Vec<Column>)>> {
        let applied = self
            .environments
            .first()
            .and_then(|env| self.applied_in(env, &model.name))?;
        let mut sources = now.sources.clone();
        for (source, columns) in &mut sources {
            let Some(planned) = applied
                .planned_columns(source)
                .filter(|planned| planned != columns)
            else {
                continue;
            };
            let Some(settled) = self.columns_expecting(model, source, planned) else {
                continue;
            };
            let has_lost_rows = |table: &Arc<Manifest>| {
                !table.inputs.irreplaceable().is_empty()
                    && table
                        .inputs
                        .all_sources()
                        .any(|read| read.paths == source.paths)
            };
            let keeps_text = applied.model.definition.text == model.definition.text
                || self.state.ledger.iter().any(has_lost_rows);
            for kept in settled
                .into_iter()
                .filter(|kept| (keeps_text || !is_untyped(&kept.of)) && planned.contains(kept))
            {
                // An edit also takes in the nanoseconds that the applied type cut off.
                let position = find_column(columns, &kept.name);
                if let Some(position) =
                    position.filter(|at| keeps_text || columns[*at].of != Type::TimestampNs)
                {
                    columns[position].of = kept.of;
                    if keeps_text {
                        columns[position].subtype = kept.subtype;
                    }
                }
            }
        }
        (sources != now.sources).then_some(sources)
    }

    fn columns_expecting(
        &self,
        model: &Model,
        source: &Source,
        planned: &[Column],
    ) -> Option<Vec<Column>> {
        if !model.varies_with_time() {
            return self
                .engine
                .source_columns(source, model.dialect, planned)
                .ok();
        }
        let expected = |other: &Source| if other == source { planned } else { &[] };
        let of_all_days = self.engine.dated_sources_due(model, &expected).ok()?;
        of_all_days
            .into_iter()
            .find(|(other, _)| other == source)
            .map(|(_, columns)| columns)
    }

    /// A new column that only some of the files have is no change, as `*` could not read it. It
    /// warns of each.
    pub(super) fn only_gains_unreadable_columns(
        &self,
        known: &Snapshot,
        now: &ModelDescription,
    ) -> bool {
        let mut sources = now.sources.clone();
        let mut gained = Vec::new();
        for (source, columns) in &mut sources {
            let mut faults = self
                .engine
                .source_faults(source, known.model.dialect, columns);
            faults.retain(|(name, _)| {
                find_column(known.planned_columns(source).unwrap_or_default(), name).is_none()
            });
            columns.retain(|column| faults.iter().all(|(name, _)| *name != column.name));
            gained.extend(faults);
        }
        if gained.is_empty() || sources != known.sources {
            return false;
        }
        for (column, fault) in gained {
            self.warn_of(
                &fault,
                &format!("{} goes on without the new column `{column}`", known.name()),
            );
        }
        true
    }

    /// A view has no build that would fail.
    pub(super) fn warn_of_unreadable_columns(&self, model: &Model, described: &ModelDescription) {
        for (source, columns) in described.sources.iter().filter(|_| !model.kind.is_stored()) {
            for (column, fault) in self.engine.source_faults(source, model.dialect, columns) {
                if described
                    .lineage
                    .inputs()
                    .contains(&InputColumn(source.to_string(), column.clone()))
                {
                    self.warn_of(
                        &fault,
                        &format!("a query of {} that needs `{column}` will fail", model.name),
                    );
                }
            }
        }
    }

    fn warn_of(&self, fault: &Error, outcome: &str) {
        for problem in fault.problems() {
            let hint = problem
                .hint
                .as_ref()
                .map(|hint| format!("; {hint}"))
                .unwrap_or_default();
            self.warnings.lock().insert(Remark::Warning(format!(
                "{outcome}: {}{hint}",
                problem.message
            )));
        }
    }
}

/// Text and bytes hold any value, so holding the values is no reason to keep them.
fn is_untyped(of: &Type) -> bool {
    *of == Type::Text || has_bytes(of)
}

fn has_bytes(of: &Type) -> bool {
    match of {
        Type::List(item) => has_bytes(item),
        Type::Map(key, value) => has_bytes(key) || has_bytes(value),
        Type::Struct(fields) => fields.iter().any(|field| has_bytes(&field.of)),
        other => *other == Type::Blob,
    }
}

/// Whether `known`, which has the same code and parents, reads and gives the same columns.
pub fn reads_alike(known: &Snapshot, now: &ModelDescription) -> bool {
    known.columns == now.columns
        && columns_read(&known.model, &described_by(known)) == columns_read(&known.model, now)
}

/// The parents' part of the fingerprint. `taken` are those of applied snapshots that read other
/// columns.
pub fn parents_hash(
    model: &Model,
    described: &ModelDescription,
    upstream: Digest,
    taken: &[Digest],
) -> Digest {
    if described.sources.is_empty() {
        return upstream;
    }
    let mut hash = Fingerprint::with_columns_from_files(upstream, &described.columns);
    let given: BTreeSet<_> = described.columns.iter().map(spelled).collect();
    for (name, of) in columns_read(model, described).difference(&given) {
        hash = Hasher::new("read")
            .digest(hash)
            .text(name)
            .text(of)
            .finish();
    }
    // The first release hashed only the columns that are given.
    while taken.contains(&hash) {
        hash = Hasher::new("read otherwise").digest(hash).finish();
    }
    hash
}

/// Lineage does not list a column that only sorts, so one that the query names counts too.
fn columns_read(model: &Model, described: &ModelDescription) -> BTreeSet<(String, String)> {
    let inputs = described.lineage.inputs();
    let mentions = model.mentions();
    let mut read = BTreeSet::new();
    for (source, columns) in &described.sources {
        let is_read = |column: &&Column| {
            mentions(&column.name)
                || inputs.contains(&InputColumn(source.to_string(), column.name.clone()))
        };
        read.extend(columns.iter().filter(is_read).map(spelled));
    }
    read
}

fn spelled(column: &Column) -> (String, String) {
    (column.name.to_lowercase(), column.of.to_string())
}
