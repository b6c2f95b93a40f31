//! How semantic models and metrics differ from those of an environment.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::change::unified_diff;
use super::{Change, ChangeKind};
use crate::config::yaml::to_yaml;
use crate::semantic::Semantics;

#[derive(Clone, Debug, Serialize)]
pub struct SemanticChange {
    /// `semantic_model` or `metric`.
    pub kind: &'static str,
    pub name: String,
    pub change: ChangeKind,
    pub reasons: Vec<String>,
    pub diff: Option<String>,
}

pub fn list(old: &Semantics, new: &Semantics, models: &[Change]) -> Vec<SemanticChange> {
    let is_changed = |name| models.iter().any(|change| change.model == name && change.change != ChangeKind::Metadata);
    let mut changes = compare("semantic_model", &old.models, &new.models, |semantic| {
        let mut reasons =
            Vec::from_iter(is_changed(semantic.model.clone()).then(|| format!("reads {}", semantic.model)));
        reasons.extend((old.dialect != new.dialect).then(|| "its dialect changes".to_owned()));
        reasons
    });
    let changed: BTreeSet<String> = changes.iter().map(|change| change.name.clone()).collect();
    for (name, semantic) in new.models.iter().filter(|(name, _)| !changed.contains(*name)) {
        let reasons: Vec<String> = semantic
            .joins
            .keys()
            .filter(|other| changed.contains(*other))
            .map(|other| format!("joins {other}"))
            .collect();
        let kind = "semantic_model";
        let change = ChangeKind::Indirect;
        changes.extend((!reasons.is_empty()).then(|| SemanticChange {
            kind,
            name: name.clone(),
            change,
            reasons,
            diff: None,
        }));
    }
    let changed: BTreeSet<String> = changes.iter().map(|change| change.name.clone()).collect();
    changes.extend(compare("metric", &old.metrics, &new.metrics, |metric| {
        let used: BTreeSet<&str> = metric.models().filter(|name| changed.contains(*name)).collect();
        used.into_iter().map(|name| format!("uses {name}")).collect()
    }));
    changes.sort_by_key(|change| (change.kind == "metric", change.change));
    changes
}

/// `reached` says why a definition that is itself the same may give other values.
fn compare<T: Serialize>(
    kind: &'static str,
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
    reached: impl Fn(&T) -> Vec<String>,
) -> Vec<SemanticChange> {
    let change = |name: &String| {
        let (change, reasons, diff) = match (old.get(name), new.get(name)) {
            (None, _) => (ChangeKind::Added, Vec::new(), None),
            (_, None) => (ChangeKind::Removed, Vec::new(), None),
            (Some(old), Some(new)) => match unified_diff(&to_yaml(old), &to_yaml(new)) {
                None => (ChangeKind::Indirect, Some(reached(new)).filter(|reasons| !reasons.is_empty())?, None),
                diff => (ChangeKind::Direct, Vec::new(), diff),
            },
        };
        Some(SemanticChange { kind, name: name.clone(), change, reasons, diff })
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}
