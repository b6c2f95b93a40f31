//! Finds a version that holds a model's rows already.
//!
//! Equal data ids mean the same code all the way up. Equal content ids mean the same code on the
//! same input values, whatever else has changed above.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::comparison::{Deployed, ModelComparison};
use super::{Assigner, Origin, VersionChoice, unused_version};
use crate::error::Result;
use crate::hash::Digest;
use crate::model::find_column;
use crate::name::ModelName;
use crate::plan::PlanOptions;
use crate::project::Project;
use crate::snapshot::{Environment, Manifest, Preview, Snapshot, StateView};
use crate::time::Timestamp;

pub struct VersionIndex<'a> {
    /// By data id or content id, the newest version that holds it.
    holders: HashMap<Digest, &'a Arc<Manifest>>,
    /// By data id, the `--effective-from` with which some environment previews it as forward-only.
    pub previews: HashMap<Digest, Option<Timestamp>>,
    /// The tables that must be built again for the order of their rows alone.
    reordered: HashSet<&'a ModelName>,
}

impl<'a> VersionIndex<'a> {
    pub fn new(
        project: &'a Project,
        state: &'a StateView,
        base: Option<&Environment>,
        options: &PlanOptions,
    ) -> Result<Self> {
        let mut reusable: Vec<_> = state
            .ledger
            .iter()
            .filter(|table| table.preview.is_none())
            .collect();
        if options.now <= options.wall {
            // These were built by a clock that was ahead.
            reusable.retain(|table| table.inputs.ahead_from.is_none());
        }
        reusable.sort_by_key(|table| (table.op, &table.version));
        let mut holders = HashMap::new();
        for table in reusable {
            holders.extend(table.holds.iter().map(|id| (*id, table)));
        }

        let mut previews = HashMap::new();
        for version in state
            .environments
            .values()
            .flat_map(|environment| environment.versions())
        {
            let table = state.ledger.get(version)?;
            if let Some(Preview::ForwardOnly { effective_from }) = table.preview {
                previews.extend(table.holds.iter().map(|id| (*id, effective_from)));
            }
        }
        Ok(Self {
            holders,
            previews,
            reordered: reordered(project, state, base),
        })
    }
}

/// The models that hand a new order on to a reader whose values change. Those may depend on that
/// order.
fn reordered<'a>(
    project: &'a Project,
    state: &StateView,
    base: Option<&Environment>,
) -> HashSet<&'a ModelName> {
    let mut read_by_changed = HashSet::new();
    let mut reordered = HashSet::new();
    for (name, new) in project.snapshots.iter().rev() {
        let old = base.and_then(|base| state.snapshot(base.entries.get(name)?).ok());
        if read_by_changed.contains(name)
            && old.is_some_and(|old| old.lineage.order != new.lineage.order)
        {
            reordered.insert(name);
        }
        if reordered.contains(name) || old.is_none_or(|old| old.content_id() != new.content_id()) {
            read_by_changed.extend(&new.parents);
        }
    }
    reordered
}

impl<'a> Assigner<'a> {
    /// The environment's version, or else prod's, if it has the same code all the way up.
    pub(super) fn unchanged_version(
        &self,
        comparison: &ModelComparison<'a>,
    ) -> Option<&'a Arc<Manifest>> {
        let mut deployed = self
            .usable_old(comparison)
            .into_iter()
            .chain(comparison.prod);
        let unchanged =
            deployed.find(|deployed| deployed.snapshot.code_id() == comparison.new.code_id())?;
        Some(unchanged.table)
    }

    /// The deployed rows, if only names have changed.
    pub(super) fn renamed_version(&self, comparison: &ModelComparison) -> Option<VersionChoice> {
        if comparison.is_declared_breaking {
            return None;
        }
        let mut deployed = comparison.old.into_iter().chain(comparison.prod);
        let choice =
            deployed.find_map(|deployed| self.under_new_names(deployed, comparison.new))?;
        Some(VersionChoice {
            is_only_renamed: true,
            ..choice
        })
    }

    /// Any version that was built by the same code, or else one that is known to have the same
    /// values.
    pub(super) fn equivalent_version(
        &self,
        comparison: &ModelComparison<'a>,
    ) -> Option<&'a Arc<Manifest>> {
        let new = comparison.new;
        if let Some(table) = self.holder_of(new.code_id(), comparison) {
            return Some(table);
        }
        if comparison.is_declared_breaking {
            return None;
        }
        let old = self.usable_old(comparison);
        if comparison.is_declared_non_breaking
            && let Some(old) = old
        {
            return Some(old.table);
        }
        if self.index.reordered.contains(new.name()) {
            return None;
        }
        let mut deployed = old.into_iter().chain(comparison.prod);
        match deployed.find(|deployed| deployed.snapshot.content_id() == new.content_id()) {
            Some(deployed) => Some(deployed.table),
            None => self.holder_of(new.content_id(), comparison),
        }
    }

    /// The version itself, or a clone in the other layout of folders if `vde` was switched.
    pub(super) fn reuse(&self, table: &Arc<Manifest>, new: &Snapshot) -> VersionChoice {
        let versioned = self.project.settings.vde;
        if table.is_versioned() == versioned {
            return VersionChoice::new(table.clone(), Origin::Existing);
        }
        let moved = table.clone_as(unused_version(self.state, new, "moved"), versioned);
        VersionChoice::new(
            Manifest {
                holds: table.holds.clone(),
                ..moved
            },
            Origin::Moved,
        )
    }

    /// What an environment built before a rename was declared has none of the rows that prod will
    /// carry over.
    fn usable_old(&self, comparison: &ModelComparison<'a>) -> Option<Deployed<'a>> {
        let old = comparison.old?;
        let new = comparison.new;
        let declares_same_renames = old.snapshot.model.renamed_from == new.model.renamed_from
            && old.snapshot.model.renamed_columns == new.model.renamed_columns;
        let is_renamed_in_prod = |prod: Deployed| {
            self.project
                .renames
                .succession(prod.snapshot, new)
                .is_some()
        };
        if !declares_same_renames && comparison.prod.is_some_and(is_renamed_in_prod) {
            return None;
        }
        Some(old)
    }

    /// The newest version that holds `id`, in any environment or in none.
    fn holder_of(&self, id: Digest, comparison: &ModelComparison) -> Option<&'a Arc<Manifest>> {
        // An older version of a table with history lacks what has happened since.
        let has_history_in_prod =
            comparison.new.model.kind.has_history() && comparison.prod.is_some();
        if comparison.must_keep_old_rows || has_history_in_prod || !self.project.settings.vde {
            return None;
        }
        let table = *self.index.holders.get(&id)?;
        // Rows inherited from earlier code will do only where history is to be kept.
        if !table.inherited.is_empty() && !comparison.is_forward_only {
            return None;
        }
        Some(table)
    }

    /// The deployed table if the rename changes no value. It needs a clone where the names are the
    /// table's own.
    fn under_new_names(&self, deployed: Deployed, new: &Snapshot) -> Option<VersionChoice> {
        let Deployed {
            snapshot: old,
            table,
        } = deployed;
        let succession = self.project.renames.succession(old, new)?;
        if !succession.is_same {
            return None;
        }
        let versioned = self.project.settings.vde;
        let has_same_names = old.name() == new.name() && succession.columns.is_empty();
        if has_same_names && old.columns == new.columns && table.is_versioned() == versioned {
            return Some(VersionChoice::new(table.clone(), Origin::Existing));
        }
        let renamed = table.renamed(new.name(), &succession.columns);
        let mut clone = renamed.clone_as(unused_version(self.state, new, "renamed"), versioned);
        let mut columns = clone.columns.clone();
        columns.sort_by_key(|column| find_column(&new.columns, &column.name).unwrap_or(usize::MAX));
        clone.evolve(columns);
        clone.preview = table.preview.clone();
        clone.same_as = Some(table.version.clone());
        Some(VersionChoice::new(clone, Origin::Moved))
    }
}
