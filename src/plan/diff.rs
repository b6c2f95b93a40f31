//! The diffs that a plan shows, with secrets hidden.

use std::collections::BTreeSet;

use crate::model::{Kind, Model};
use crate::secrets::{hide_all, hide_change};
use crate::snapshot::Snapshot;

/// Checks are in files of their own, which the name of an added model does not stand for.
pub fn added_checks(new: &Snapshot) -> Option<String> {
    if new.model.checks.is_empty() {
        return None;
    }
    Some(
        new.model
            .checks
            .iter()
            .map(|check| format!("+{}\n", check.heading()))
            .collect(),
    )
}

/// `None` unless the definition was edited.
pub fn between_definitions(old: &Snapshot, new: &Snapshot) -> Option<String> {
    if old.fingerprint.data == new.fingerprint.data
        && old.fingerprint.metadata == new.fingerprint.metadata
    {
        return None;
    }
    let models = [&old.model, &new.model];
    let mut files = models.map(|model| model.definition.text.clone());
    // Only an external model's text is filled in from the environment.
    if models.iter().any(|model| model.kind == Kind::External) {
        files = hide_change(&files[0], &files[1]);
    }
    let mut texts = files.map(|file| format!("{}\n", file.trim_end()));
    let names: BTreeSet<&String> = old
        .model
        .variables
        .keys()
        .chain(new.model.variables.keys())
        .collect();
    for name in names {
        let values = without_secrets(models.map(|model| variable_sql(model, name)));
        for (text, value) in texts.iter_mut().zip(values) {
            if let Some(value) = value {
                *text += &format!("@{name} = {value}\n");
            }
        }
    }
    for (text, model) in texts.iter_mut().zip(models) {
        *text += &parts_in_other_files(model);
    }
    unified(&texts[0], &texts[1])
}

/// `None` for a Python routine, whose code is shown instead.
fn variable_sql(model: &Model, name: &str) -> Option<String> {
    let value = model.variables.get(name)?;
    if value.routine().is_some() {
        None
    } else {
        Some(value.sql())
    }
}

/// The model's Python modules, audits and checks, so that a change made there still has a diff.
fn parts_in_other_files(model: &Model) -> String {
    let own_file = &model.definition.file;
    let routines = model.variables.values().filter_map(|value| value.routine());
    let mut modules = BTreeSet::new();
    for module in routines.flat_map(|routine| routine.modules.values()) {
        if module.file != *own_file {
            modules.insert(format!("# {}\n{}\n", module.file, module.text.trim_end()));
        }
    }
    let mut text: String = modules.into_iter().collect();
    for query in model.audits.iter().filter_map(|audit| audit.query.as_ref()) {
        if query.file != *own_file {
            text += &format!("-- {}\n{}\n", query.file, query.text.trim_end());
        }
    }
    text.extend(model.checks.iter().map(ToString::to_string));
    text.extend(
        model
            .profiles
            .iter()
            .map(|column| format!("profile {column}\n")),
    );
    text
}

/// Takes and gives the old and the new value.
pub fn without_secrets(sides: [Option<String>; 2]) -> [Option<String>; 2] {
    match sides {
        [Some(old), Some(new)] => hide_change(&old, &new).map(Some),
        _ => sides.map(|side| side.as_deref().map(hide_all)),
    }
}

pub fn unified(old: &str, new: &str) -> Option<String> {
    if old == new {
        return None;
    }
    Some(
        similar::TextDiff::from_lines(old, new)
            .unified_diff()
            .context_radius(2)
            .to_string(),
    )
}
