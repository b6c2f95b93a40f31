//! Makes a version where none can be reused: a forward-only clone of the deployed table, or an
//! empty one.

use super::comparison::ModelComparison;
use super::{Assigner, Origin, VersionChoice, unused_version};
use crate::error::Result;
use crate::model::{Column, Kind, find_column};
use crate::plan::schema;
use crate::snapshot::{Cadence, Manifest, Preview, Snapshot};

impl Assigner<'_> {
    pub(super) fn new_version(&self, comparison: &ModelComparison) -> VersionChoice {
        let new = comparison.new;
        let version = unused_version(self.state, new, "new");
        let mut table = Manifest::empty(
            version,
            new.name().clone(),
            new.columns.clone(),
            self.project.settings.vde,
        );
        table.cadence = Cadence::of(new);
        if let Some(deployed) = comparison.prod.or(comparison.old) {
            table.renames = match self.project.renames.succession(deployed.snapshot, new) {
                Some(succession) => {
                    deployed
                        .table
                        .renamed(new.name(), &succession.columns)
                        .renames
                }
                None => deployed.table.renames.clone(),
            };
        }
        VersionChoice::new(table, Origin::New)
    }

    /// `None` unless the change is forward-only, and there is history that the new definition can
    /// go on from.
    pub(super) fn forward_only_clone(
        &mut self,
        comparison: &ModelComparison,
    ) -> Option<VersionChoice> {
        if !comparison.is_forward_only {
            return None;
        }
        let new = comparison.new;
        let deployed = comparison.prod.or(comparison.old)?;
        let project = self.project;
        let (old, source) = match project.renames.succession(deployed.snapshot, new) {
            Some(succession) => (
                &succession.before,
                deployed.table.renamed(new.name(), &succession.columns),
            ),
            None => (deployed.snapshot, deployed.table.renamed(new.name(), &[])),
        };
        let columns = match self.columns_of_clone(old, &source, new) {
            Ok(columns) => columns?,
            Err(refusal) => {
                self.refusals.push(refusal);
                return None;
            }
        };
        let previewed_from = self.index.previews.get(&new.code_id()).copied().flatten();
        let effective_from = self.options.effective_from.or(previewed_from);
        let mut clone = source.clone_as(
            unused_version(self.state, new, "forward"),
            project.settings.vde,
        );
        clone.evolve(columns);
        clone.inherited = clone.built();
        if !self.options.env.is_prod() {
            clone.preview = Some(Preview::ForwardOnly { effective_from });
        }
        Some(VersionChoice::new(
            clone,
            Origin::ForwardOnly { effective_from },
        ))
    }

    /// `None` if the table cannot go on under the new definition. Fails for a change that needs
    /// permission.
    fn columns_of_clone(
        &mut self,
        old: &Snapshot,
        table: &Manifest,
        new: &Snapshot,
    ) -> Result<Option<Vec<Column>>> {
        let (before, after) = (&old.model.kind, &new.model.kind);
        if let (Kind::Full, Kind::Full) | (Kind::MaterializedView, Kind::MaterializedView) =
            (before, after)
        {
            return Ok(Some(new.columns.clone()));
        }
        if !before.is_incremental() {
            return Ok(None);
        }
        let keeps_intervals = old.model.unit >= new.model.unit && keeps_time_values(table, new);
        if after.continues(before) && (after.is_merged() || keeps_intervals) {
            let evolution = schema::evolve(&new.model, table, &new.columns, self.options)?;
            self.warnings.extend(evolution.warnings);
            return Ok(Some(evolution.columns));
        }
        if !table.files.is_empty() {
            let what = "changes the kind, the key, the time column or the interval unit, so the \
                history is built again";
            self.warnings.extend(schema::judge_destructive(
                &new.model,
                &[what.to_owned()],
                self.options,
            )?);
        }
        Ok(None)
    }
}

/// Whether the stored values of the time column fit its new type.
fn keeps_time_values(table: &Manifest, new: &Snapshot) -> bool {
    let Some(time_column) = new.model.kind.time_column() else {
        return false;
    };
    match (
        find_column(&table.columns, time_column),
        find_column(&new.columns, time_column),
    ) {
        (Some(stored), Some(wanted)) => table.columns[stored].of.fits(&new.columns[wanted].of),
        _ => false,
    }
}
