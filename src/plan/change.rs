//! How the project differs from an environment, and whom each difference reaches.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::diff;
use super::versions::Assigned;
use crate::error::Result;
use crate::name::ModelName;
use crate::project::{Project, Succession};
use crate::secrets::hide;
use crate::snapshot::{Environment, Snapshot, StateView};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Direct,
    Indirect,
    Metadata,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Breaking,
    NonBreaking,
    IndirectBreaking,
    IndirectNonBreaking,
    ForwardOnly,
    Metadata,
}

impl ChangeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Direct => "direct",
            Self::Indirect => "indirect",
            Self::Metadata => "metadata",
        }
    }
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Self::Breaking => "breaking",
            Self::NonBreaking => "non-breaking",
            Self::IndirectBreaking => "indirect breaking",
            Self::IndirectNonBreaking => "indirect non-breaking",
            Self::ForwardOnly => "forward-only",
            Self::Metadata => "metadata",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub model: ModelName,
    pub change: ChangeKind,
    pub category: Category,
    pub reasons: Vec<String>,
    /// A unified diff of the definition, if that was edited.
    pub diff: Option<String>,
}

pub fn kind_of(old: Option<&Arc<Snapshot>>, new: &Snapshot) -> Option<ChangeKind> {
    let Some(old) = old else {
        return Some(ChangeKind::Added);
    };
    let files_changed = old.parents_without_files == new.parents_without_files
        && old.fingerprint.parents != new.fingerprint.parents;
    let is_edited = old.fingerprint.data != new.fingerprint.data || old.parents != new.parents;
    if is_edited || files_changed || old.name() != new.name() {
        Some(ChangeKind::Direct)
    } else if old.fingerprint.parents != new.fingerprint.parents {
        Some(ChangeKind::Indirect)
    } else {
        (old.fingerprint.metadata != new.fingerprint.metadata).then_some(ChangeKind::Metadata)
    }
}

/// What a reader of `old` would find different in `new`. Empty means non-breaking.
pub fn breakages(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    if !has_same_rows(old, new) {
        return vec!["its rows can change".to_owned()];
    }
    let mut breakages = Vec::new();
    for name in old.columns.iter().map(|column| &column.name) {
        match new.exported_column(name) {
            None => breakages.push(format!("removes {name}")),
            values if values != old.exported_column(name) => {
                breakages.push(format!("changes {name}"))
            }
            _ => {}
        }
    }
    breakages
}

pub fn additions(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    let added = new
        .columns
        .iter()
        .filter(|column| old.columns.iter().all(|known| known.name != column.name));
    added
        .map(|column| format!("adds {}", column.name))
        .collect()
}

pub fn renames(old: &Snapshot, new: &Snapshot, succession: Option<&Succession>) -> Vec<String> {
    let mut reasons = Vec::new();
    if old.name() != new.name() {
        reasons.push(format!("renamed from {}", old.name()));
    }
    if let Some(succession) = succession {
        reasons.extend(
            succession
                .columns
                .iter()
                .map(|column| format!("renames {} to {}", column.old, column.new)),
        );
    }
    reasons
}

fn has_same_rows(old: &Snapshot, new: &Snapshot) -> bool {
    old.exported(&old.lineage.rows) == new.exported(&new.lineage.rows)
}

/// What a child reads of one parent that is no longer as it was.
pub fn reasons_from(parent: [&Snapshot; 2], child: [&Snapshot; 2]) -> Vec<String> {
    let [old, new] = parent;
    if old.content_id() == new.content_id() {
        return Vec::new();
    }
    if !has_same_rows(old, new) {
        return vec![format!("the rows of {} can change", new.name())];
    }
    if child[1].model.depends_on.contains(new.name()) {
        return vec![format!("depends on {}", new.name())];
    }
    let read: BTreeSet<_> = child
        .iter()
        .flat_map(|child| child.lineage.inputs())
        .filter(|input| input.0 == new.name().as_str())
        .collect();
    let changed = read
        .into_iter()
        .filter(|input| old.exported_column(&input.1) != new.exported_column(&input.1));
    changed.map(|input| format!("reads {input}")).collect()
}

pub fn list(
    project: &Project,
    state: &StateView,
    base: Option<&Environment>,
    assigned: &Assigned,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (name, new) in &project.snapshots {
        let assignment = &assigned.models[name];
        if let Some((change, category)) = assignment.change {
            let diff = match &assignment.old {
                Some(old) => diff::between_definitions(old, new),
                None => diff::added_checks(new),
            };
            let reasons = assignment
                .reasons
                .iter()
                .map(|reason| hide(reason))
                .collect();
            changes.push(Change {
                model: name.clone(),
                change,
                category,
                reasons,
                diff,
            });
        }
    }
    for (name, entry) in base
        .iter()
        .flat_map(|base| &base.entries)
        .filter(|(name, _)| !project.snapshots.contains_key(*name))
    {
        let successor = project
            .snapshots
            .values()
            .find(|new| new.model.renamed_from.as_ref() == Some(name));
        let reasons = vec![match successor {
            Some(new) => format!("renamed to {}", new.name()),
            None => format!("was in {}", state.snapshot(entry)?.model.definition.file),
        }];
        changes.push(Change {
            model: name.clone(),
            change: ChangeKind::Removed,
            category: Category::Breaking,
            reasons,
            diff: None,
        });
    }
    changes.sort_by(|left, right| (left.change, &left.model).cmp(&(right.change, &right.model)));
    Ok(changes)
}
