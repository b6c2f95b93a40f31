//! How a model differs from what is deployed, and how the user and its parents want that change
//! treated.

use std::sync::Arc;

use super::{Assigner, Origin, VersionChoice};
use crate::error::Result;
use crate::name::EnvName;
use crate::plan::change::{self, Category, ChangeKind};
use crate::snapshot::{Environment, Manifest, Snapshot};

/// A model as an environment has it.
#[derive(Clone, Copy)]
pub struct Deployed<'a> {
    pub snapshot: &'a Arc<Snapshot>,
    pub table: &'a Arc<Manifest>,
}

pub struct ModelComparison<'a> {
    pub new: &'a Snapshot,
    /// In the environment that the plan starts from.
    pub old: Option<Deployed<'a>>,
    pub prod: Option<Deployed<'a>>,
    pub kind: Option<ChangeKind>,
    /// The parents whose changes reach it.
    pub causes: Vec<Cause>,
    /// What the user called its direct change.
    pub verdict: Option<Category>,
    /// The user called its change, or one above it, breaking. It is built again even if its values
    /// seem the same.
    pub is_declared_breaking: bool,
    /// The user called every change that reaches it non-breaking. It keeps its version.
    pub is_declared_non_breaking: bool,
    /// A change keeps the rows that are built.
    pub is_forward_only: bool,
    /// A parent keeps rows that earlier code built.
    pub is_below_old_rows: bool,
    /// A version built elsewhere has the new logic in all its history, so none of those will do.
    pub must_keep_old_rows: bool,
}

pub struct Cause {
    /// What the model reads of that parent that has changed.
    pub reasons: Vec<String>,
    is_forward_only: bool,
    is_called_non_breaking: bool,
}

impl ModelComparison<'_> {
    /// The user's verdict, as the model's children take it over.
    pub fn declared_category(&self) -> Option<Category> {
        if self.is_declared_breaking {
            Some(Category::Breaking)
        } else if self.is_declared_non_breaking {
            Some(Category::NonBreaking)
        } else {
            self.verdict
        }
    }

    /// Whether the environment goes on with the rows that it has.
    pub(super) fn keeps_rows_with(&self, choice: &VersionChoice) -> bool {
        choice.origin == Origin::Moved
            || self
                .old
                .is_some_and(|old| old.table.version == choice.manifest.version)
    }
}

impl<'a> Assigner<'a> {
    pub(super) fn compare(&self, new: &'a Snapshot) -> Result<ModelComparison<'a>> {
        let old = self.deployed(self.base, new)?;
        let prod = self.deployed(
            self.state
                .environments
                .get(&EnvName::prod())
                .map(Arc::as_ref),
            new,
        )?;
        let kind = change::kind_of(old.map(|old| old.snapshot), new);
        let is_direct = kind == Some(ChangeKind::Direct);
        let is_indirect = kind == Some(ChangeKind::Indirect);
        let causes = match old {
            Some(old) if is_direct || is_indirect => self.causes(old.snapshot, new),
            _ => Vec::new(),
        };
        let parents = || {
            new.parents
                .iter()
                .filter_map(|parent| self.assignments.get(parent))
        };
        let comes_only_from =
            |test: fn(&Cause) -> bool| is_indirect && !causes.is_empty() && causes.iter().all(test);

        let verdict = if is_direct {
            self.options.categories.get(new.name()).copied()
        } else {
            None
        };
        let breaking = Some(Category::Breaking);
        let is_declared_breaking =
            verdict == breaking || parents().any(|parent| parent.declared_category == breaking);
        let is_declared_non_breaking = comes_only_from(|cause| cause.is_called_non_breaking)
            && old.is_some_and(|old| old.snapshot.columns == new.columns);

        let forward_only_is_demanded = self.options.forward_only
            || !self.project.settings.vde
            || verdict == Some(Category::ForwardOnly);
        let is_forward_only = forward_only_is_demanded
            || new.model.forward_only
            || self.index.previews.contains_key(&new.code_id())
            || comes_only_from(|cause| cause.is_forward_only);
        let is_below_old_rows = parents().any(|parent| parent.keeps_old_rows);
        let must_keep_old_rows =
            is_below_old_rows || (forward_only_is_demanded && (is_direct || is_indirect));

        Ok(ModelComparison {
            new,
            old,
            prod,
            kind,
            causes,
            verdict,
            is_declared_breaking,
            is_declared_non_breaking,
            is_forward_only,
            is_below_old_rows,
            must_keep_old_rows,
        })
    }

    /// What the model goes on from in the environment, which has its former name while a rename is
    /// pending.
    fn deployed(
        &self,
        environment: Option<&Environment>,
        new: &Snapshot,
    ) -> Result<Option<Deployed<'a>>> {
        let Some(entry) = environment.and_then(|environment| environment.entry_of(&new.model))
        else {
            return Ok(None);
        };
        let snapshot = self.state.snapshot(entry)?;
        let table = self.state.ledger.get(&entry.version)?;
        let renames = &self.project.renames;
        let is_same_model = if snapshot.name() == new.name() {
            !renames.is_taken(snapshot)
        } else {
            renames.succession(snapshot, new).is_some()
        };
        Ok(is_same_model.then_some(Deployed { snapshot, table }))
    }

    fn causes(&self, old: &Snapshot, new: &Snapshot) -> Vec<Cause> {
        let mut causes = Vec::new();
        for name in &new.parents {
            let Some(parent) = self.assignments.get(name) else {
                continue;
            };
            let (Some(before), Some(after)) = (&parent.old, self.project.snapshots.get(name))
            else {
                continue;
            };
            let is_only_renamed = self
                .project
                .renames
                .succession(before, after)
                .is_some_and(|rename| rename.is_same);
            if is_only_renamed {
                continue;
            }
            let reasons = change::reasons_from([before, after], [old, new]);
            if !reasons.is_empty() {
                causes.push(Cause {
                    reasons,
                    is_forward_only: matches!(parent.change, Some((_, Category::ForwardOnly))),
                    is_called_non_breaking: parent.declared_category == Some(Category::NonBreaking),
                });
            }
        }
        causes
    }
}
