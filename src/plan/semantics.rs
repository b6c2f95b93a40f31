//! How semantic models and metrics differ from those of an environment.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Change, ChangeKind, diff};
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
    let is_changed = |name| {
        models
            .iter()
            .any(|change| change.model == name && change.change != ChangeKind::Metadata)
    };
    let mut changes = compare("semantic_model", &old.models, &new.models, |semantic| {
        let mut reasons = Vec::new();
        if is_changed(semantic.model.clone()) {
            reasons.push(format!("reads {}", semantic.model));
        }
        if old.dialect != new.dialect {
            reasons.push("its dialect changes".to_owned());
        }
        reasons
    });
    let changed: BTreeSet<String> = changes.iter().map(|change| change.name.clone()).collect();
    for (name, semantic) in new
        .models
        .iter()
        .filter(|(name, _)| !changed.contains(*name))
    {
        let joined = semantic
            .joins
            .keys()
            .filter(|other| changed.contains(*other));
        let reasons: Vec<String> = joined.map(|other| format!("joins {other}")).collect();
        if !reasons.is_empty() {
            changes.push(SemanticChange {
                kind: "semantic_model",
                name: name.clone(),
                change: ChangeKind::Indirect,
                reasons,
                diff: None,
            });
        }
    }
    let changed: BTreeSet<String> = changes.iter().map(|change| change.name.clone()).collect();
    changes.extend(compare("metric", &old.metrics, &new.metrics, |metric| {
        let used: BTreeSet<&str> = metric
            .models()
            .filter(|name| changed.contains(*name))
            .collect();
        used.into_iter()
            .map(|name| format!("uses {name}"))
            .collect()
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
    let mut changes = Vec::new();
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    for name in names {
        let plain = |change| SemanticChange {
            kind,
            name: name.clone(),
            change,
            reasons: Vec::new(),
            diff: None,
        };
        match (old.get(name), new.get(name)) {
            (None, _) => changes.push(plain(ChangeKind::Added)),
            (_, None) => changes.push(plain(ChangeKind::Removed)),
            (Some(old), Some(new)) => {
                let diff = diff::unified(&to_yaml(old), &to_yaml(new));
                if diff.is_some() {
                    changes.push(SemanticChange {
                        diff,
                        ..plain(ChangeKind::Direct)
                    });
                    continue;
                }
                let reasons = reached(new);
                if !reasons.is_empty() {
                    changes.push(SemanticChange {
                        reasons,
                        ..plain(ChangeKind::Indirect)
                    });
                }
            }
        }
    }
    changes
}
