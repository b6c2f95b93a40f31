//! How the config's applied settings differ from those of an environment.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::diff::without_secrets;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::snapshot::AppliedSettings;
use crate::sql::macros::Value;
use crate::sql::{Fragment, canonical};

#[derive(Clone, Debug, Serialize)]
pub struct SettingChange {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

pub fn list(old: Option<&AppliedSettings>, new: &AppliedSettings) -> Result<Vec<SettingChange>> {
    let blank = AppliedSettings {
        vde: true,
        ..AppliedSettings::default()
    };
    let old = old.unwrap_or(&blank);
    let mut changes = Vec::new();
    for name in keys_of_both(&old.properties, &new.properties) {
        changes.extend(compare(
            name,
            old.properties.get(name).cloned(),
            new.properties.get(name).cloned(),
        ));
    }
    changes.extend(compare(
        "vde",
        Some(old.vde.to_string()),
        Some(new.vde.to_string()),
    ));
    for (name, before, after) in [
        ("before_all", &old.before_all, &new.before_all),
        ("after_all", &old.after_all, &new.after_all),
    ] {
        if !mean_the_same(before, old.dialect, after, new.dialect)? {
            changes.extend(compare(name, as_written(before), as_written(after)));
        }
    }
    changes.extend(compare_variables(&old.variables, &new.variables));
    let none = BTreeMap::new();
    for file in keys_of_both(&old.further_variables, &new.further_variables) {
        let [before, after] =
            [old, new].map(|side| side.further_variables.get(file).unwrap_or(&none));
        changes.extend(compare_variables(before, after));
    }
    for name in keys_of_both(&old.requirements, &new.requirements) {
        let [from, to] = [old, new].map(|side| side.requirements.get(name).cloned());
        changes.extend(compare(&format!("requirement {name}"), from, to));
    }
    Ok(changes)
}

fn compare(name: &str, from: Option<String>, to: Option<String>) -> Option<SettingChange> {
    if from == to {
        return None;
    }
    let [from, to] = without_secrets([from, to]);
    Some(SettingChange {
        name: name.to_owned(),
        from,
        to,
    })
}

fn compare_variables(
    old: &BTreeMap<String, Value>,
    new: &BTreeMap<String, Value>,
) -> Vec<SettingChange> {
    let mut changes = Vec::new();
    for name in keys_of_both(old, new) {
        let [from, to] = [old, new].map(|variables| variables.get(name).map(Value::sql));
        changes.extend(compare(
            &format!("@{}", name.trim_start_matches("python:")),
            from,
            to,
        ));
    }
    changes
}

fn keys_of_both<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> BTreeSet<&'a String> {
    old.keys().chain(new.keys()).collect()
}

/// Whether two lists of hooks differ at most in layout.
fn mean_the_same(
    old: &[Fragment],
    old_dialect: Dialect,
    new: &[Fragment],
    new_dialect: Dialect,
) -> Result<bool> {
    let meaning = |hooks: &[Fragment], dialect: Dialect| -> Result<Vec<_>> {
        hooks
            .iter()
            .map(|hook| Ok(canonical(&hook.tokens(dialect.syntax())?)))
            .collect()
    };
    Ok(meaning(old, old_dialect)? == meaning(new, new_dialect)?)
}

fn as_written(hooks: &[Fragment]) -> Option<String> {
    if hooks.is_empty() {
        return None;
    }
    let statements: Vec<String> = hooks
        .iter()
        .map(|hook| format!("{};", hook.text.trim()))
        .collect();
    Some(statements.join("\n"))
}
