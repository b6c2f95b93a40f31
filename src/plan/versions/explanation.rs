//! What the plan says of a model once it has its version: the category of its change, and the
//! reasons.

use super::comparison::ModelComparison;
use super::{Assigner, VersionChoice};
use crate::plan::change::{self, Category, ChangeKind};
use crate::snapshot::Snapshot;

pub struct Explanation {
    pub change: Option<(ChangeKind, Category)>,
    pub reasons: Vec<String>,
}

impl Assigner<'_> {
    pub(super) fn explain(
        &self,
        comparison: &ModelComparison,
        choice: &VersionChoice,
    ) -> Explanation {
        let new = comparison.new;
        let mut breakages = Vec::new();
        let mut reasons = Vec::new();
        if let Some(old) = comparison.old.map(|old| old.snapshot) {
            reasons = change::renames(old, new, self.project.renames.succession(old, new));
            match comparison.kind {
                Some(ChangeKind::Direct) if choice.is_only_renamed => {
                    reasons.push("keeps its rows".to_owned())
                }
                Some(ChangeKind::Direct) => {
                    breakages = change::breakages(old, new);
                    reasons.extend(changed_sources(old, new));
                    reasons.extend(breakages.clone());
                    reasons.extend(change::additions(old, new));
                    reasons.extend(changed_parents(comparison));
                }
                Some(ChangeKind::Indirect) => reasons.extend(indirect_reasons(comparison, choice)),
                _ => {}
            }
        }
        let change = comparison
            .kind
            .map(|kind| (kind, category(kind, comparison, choice, &breakages)));
        Explanation { change, reasons }
    }
}

fn category(
    kind: ChangeKind,
    comparison: &ModelComparison,
    choice: &VersionChoice,
    breakages: &[String],
) -> Category {
    let keeps_rows = comparison.keeps_rows_with(choice);
    // A view has no rows to clone, but its readers go by its category.
    let is_forward_only_view =
        !comparison.new.model.kind.is_stored() && comparison.is_forward_only && !keeps_rows;
    match kind {
        ChangeKind::Metadata => Category::Metadata,
        ChangeKind::Added | ChangeKind::Removed => Category::Breaking,
        _ if choice.origin.is_forward_only() || is_forward_only_view => Category::ForwardOnly,
        ChangeKind::Indirect if keeps_rows => Category::IndirectNonBreaking,
        ChangeKind::Indirect => Category::IndirectBreaking,
        ChangeKind::Direct => match comparison.verdict {
            Some(verdict) if verdict != Category::ForwardOnly => verdict,
            _ if breakages.is_empty() => Category::NonBreaking,
            _ => Category::Breaking,
        },
    }
}

/// A direct change with the same code and the same parents comes from the files that the model
/// reads.
fn changed_sources(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    if old.fingerprint.data != new.fingerprint.data || old.parents != new.parents {
        return Vec::new();
    }
    new.sources
        .iter()
        .map(|(source, _)| format!("the columns of {source} have changed"))
        .collect()
}

fn changed_parents(comparison: &ModelComparison) -> Vec<String> {
    comparison
        .causes
        .iter()
        .flat_map(|cause| cause.reasons.clone())
        .collect()
}

fn indirect_reasons(comparison: &ModelComparison, choice: &VersionChoice) -> Vec<String> {
    let keeps_rows = comparison.keeps_rows_with(choice);
    let reason = if keeps_rows && comparison.is_declared_non_breaking {
        "the change above it was called non-breaking"
    } else if keeps_rows {
        "reads nothing that changed"
    } else if !comparison.causes.is_empty() {
        return changed_parents(comparison);
    } else if comparison.is_declared_breaking {
        "a change above it was called breaking"
    } else {
        "it cannot be shown to be unaffected"
    };
    vec![reason.to_owned()]
}
