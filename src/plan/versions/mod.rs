//! Gives each model a version: one that holds its rows already, a clone for a forward-only change,
//! or a new one.
//!
//! Models are taken parents first. `Assigner::assign` has the steps for one model, and each has a
//! file: `comparison` finds what has changed, `reuse` looks for a version that will do, `creation`
//! makes one otherwise, and `explanation` words the outcome.

mod comparison;
mod creation;
mod explanation;
mod reuse;

use std::collections::HashMap;
use std::sync::Arc;

use self::comparison::ModelComparison;
use self::reuse::VersionIndex;
use super::change::{Category, ChangeKind};
use super::{PlanOptions, schema};
use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::name::ModelName;
use crate::project::Project;
use crate::snapshot::{Environment, Manifest, Snapshot, StateView, VersionId};
use crate::time::Timestamp;

pub struct Assigned {
    pub models: HashMap<ModelName, Assignment>,
    pub warnings: Vec<String>,
}

pub struct Assignment {
    /// The snapshot that the environment has now.
    pub old: Option<Arc<Snapshot>>,
    pub change: Option<(ChangeKind, Category)>,
    pub reasons: Vec<String>,
    pub manifest: Arc<Manifest>,
    pub origin: Origin,
    /// What the user called its change, or one above it: breaking or non-breaking.
    declared_category: Option<Category>,
    /// Its history, or that of a table above it, is being kept through a change.
    keeps_old_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Existing,
    New,
    /// A clone with the same rows, because `vde` was switched or something was renamed.
    Moved,
    ForwardOnly {
        effective_from: Option<Timestamp>,
    },
}

/// The version that a model gets.
struct VersionChoice {
    manifest: Arc<Manifest>,
    origin: Origin,
    /// Nothing but names has changed, so it has the deployed rows.
    is_only_renamed: bool,
}

struct Assigner<'a> {
    project: &'a Project,
    state: &'a StateView,
    base: Option<&'a Environment>,
    options: &'a PlanOptions,
    index: VersionIndex<'a>,
    /// Those of the models so far, and so of all parents of the next.
    assignments: HashMap<ModelName, Assignment>,
    warnings: Vec<String>,
    /// Kept for the end, so that one plan names all the models that need permission.
    refusals: Vec<Error>,
}

pub fn assign(
    project: &Project,
    state: &StateView,
    base: Option<&Environment>,
    options: &PlanOptions,
) -> Result<Assigned> {
    let mut assigner = Assigner {
        project,
        state,
        base,
        options,
        index: VersionIndex::new(project, state, base, options)?,
        assignments: HashMap::new(),
        warnings: Vec::new(),
        refusals: Vec::new(),
    };
    for (name, snapshot) in &project.snapshots {
        let assignment = assigner.assign(snapshot)?;
        assigner.assignments.insert(name.clone(), assignment);
    }
    let Assigner {
        assignments,
        mut warnings,
        refusals,
        ..
    } = assigner;
    Error::all(refusals)?;
    let has_forward_only = assignments
        .values()
        .any(|assignment| assignment.origin.is_forward_only());
    if options.effective_from.is_some() && !has_forward_only {
        warnings.push(
            "--effective-from changes nothing: the plan has no forward-only change".to_owned(),
        );
    }
    Ok(Assigned {
        models: assignments,
        warnings,
    })
}

impl<'a> Assigner<'a> {
    fn assign(&mut self, new: &'a Snapshot) -> Result<Assignment> {
        let comparison = self.compare(new)?;
        let choice = self.choose_version(&comparison);
        self.guard_history(&comparison, &choice);
        self.warn_of_lost_forward_only_rows(&comparison, &choice);
        let explanation = self.explain(&comparison, &choice);
        tracing::debug!(
            model = %new.name(),
            change = ?explanation.change,
            origin = ?choice.origin,
            version = %choice.manifest.version,
            "chose a version"
        );

        let rebuilt_from_old_rows =
            comparison.is_below_old_rows && !comparison.keeps_rows_with(&choice);
        Ok(Assignment {
            old: comparison.old.map(|old| old.snapshot.clone()),
            change: explanation.change,
            reasons: explanation.reasons,
            declared_category: comparison.declared_category(),
            keeps_old_rows: choice.origin.is_forward_only() || rebuilt_from_old_rows,
            manifest: choice.manifest,
            origin: choice.origin,
        })
    }

    /// The first that applies, from the least work to the most.
    fn choose_version(&mut self, comparison: &ModelComparison<'a>) -> VersionChoice {
        if let Some(unchanged) = self.unchanged_version(comparison) {
            return self.reuse(unchanged, comparison.new);
        }
        if let Some(renamed) = self.renamed_version(comparison) {
            return renamed;
        }
        if let Some(equivalent) = self.equivalent_version(comparison) {
            return self.reuse(equivalent, comparison.new);
        }
        if let Some(clone) = self.forward_only_clone(comparison) {
            return clone;
        }
        self.new_version(comparison)
    }

    /// Leaving a table with history, such as SCD2, for another version is a destructive change.
    fn guard_history(&mut self, comparison: &ModelComparison, choice: &VersionChoice) {
        let Some(prod) = comparison.prod else { return };
        let has_history = prod.snapshot.model.kind.has_history() && !prod.table.files.is_empty();
        let leaves_it =
            prod.table.version != choice.manifest.version && !comparison.keeps_rows_with(choice);
        if !has_history || !leaves_it || comparison.is_forward_only {
            return;
        }
        let what = ["discards the history that the table has gathered".to_owned()];
        match schema::judge_destructive(&comparison.new.model, &what, self.options) {
            Ok(warning) => self.warnings.extend(warning),
            Err(refusal) => self.refusals.push(refusal),
        }
    }

    fn warn_of_lost_forward_only_rows(
        &mut self,
        comparison: &ModelComparison,
        choice: &VersionChoice,
    ) {
        let model = &comparison.new.model;
        let Some(old) = comparison.old else { return };
        if choice.origin == Origin::New
            && model.kind.is_incremental()
            && !old.table.inherited.is_empty()
        {
            self.warnings.push(format!(
                "{} has kept {} through an earlier change; this plan computes those intervals with \
                 the code as it is now",
                model.name, old.table.inherited
            ));
        }
    }
}

impl Origin {
    fn is_forward_only(self) -> bool {
        matches!(self, Self::ForwardOnly { .. })
    }
}

impl VersionChoice {
    fn new(manifest: impl Into<Arc<Manifest>>, origin: Origin) -> Self {
        Self {
            manifest: manifest.into(),
            origin,
            is_only_renamed: false,
        }
    }
}

/// An id that no version has. `purpose` tells apart those that one plan makes for one model.
pub fn unused_version(state: &StateView, snapshot: &Snapshot, purpose: &str) -> VersionId {
    let mut hasher = Hasher::new("version");
    hasher
        .digest(snapshot.content_id())
        .text(purpose)
        .text(state.next_op.to_string());
    loop {
        let version = VersionId::from(hasher.text("again").finish());
        if !state.ledger.contains(&version) {
            return version;
        }
    }
}
