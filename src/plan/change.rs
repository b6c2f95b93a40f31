//! How the project differs from an environment, and whom each difference reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::versions::Assigned;
use crate::error::Result;
use crate::model::Kind;
use crate::name::ModelName;
use crate::project::{Project, Succession};
use crate::secrets::{hide, hide_all, hide_change};
use crate::snapshot::{Environment, Settings, Snapshot, StateView};
use crate::sql::{Fragment, canonical};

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

#[derive(Clone, Debug, Serialize)]
pub struct SettingChange {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

pub fn kind_of(old: Option<&Arc<Snapshot>>, new: &Snapshot) -> Option<ChangeKind> {
    let Some(old) = old else { return Some(ChangeKind::Added) };
    let files_changed =
        old.parents_without_files == new.parents_without_files && old.fingerprint.parents != new.fingerprint.parents;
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
    let fate = |name: &String| match new.exported_column(name) {
        None => Some(format!("removes {name}")),
        now => (now != old.exported_column(name)).then(|| format!("changes {name}")),
    };
    old.columns.iter().filter_map(|column| fate(&column.name)).collect()
}

pub fn additions(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    let added = new.columns.iter().filter(|column| old.columns.iter().all(|known| known.name != column.name));
    added.map(|column| format!("adds {}", column.name)).collect()
}

pub fn renames(old: &Snapshot, new: &Snapshot, succession: Option<&Succession>) -> Vec<String> {
    let columns = succession.into_iter().flat_map(|succession| &succession.columns);
    let columns = columns.map(|column| format!("renames {} to {}", column.old, column.new));
    (old.name() != new.name()).then(|| format!("renamed from {}", old.name())).into_iter().chain(columns).collect()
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
    let read: BTreeSet<_> =
        child.iter().flat_map(|child| child.lineage.inputs()).filter(|input| input.0 == new.name().as_str()).collect();
    let changed = read.into_iter().filter(|input| old.exported_column(&input.1) != new.exported_column(&input.1));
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
            let diff = assignment.old.as_ref().map_or_else(|| added_checks(new), |old| diff(old, new));
            let reasons = assignment.reasons.iter().map(|reason| hide(reason)).collect();
            changes.push(Change { model: name.clone(), change, category, reasons, diff });
        }
    }
    for (name, entry) in
        base.iter().flat_map(|base| &base.entries).filter(|(name, _)| !project.snapshots.contains_key(*name))
    {
        let successor = project.snapshots.values().find(|new| new.model.renamed_from.as_ref() == Some(name));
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

/// They are in files of their own, which the name of an added model does not stand for.
fn added_checks(new: &Snapshot) -> Option<String> {
    let lines = new.model.checks.iter().map(|check| format!("+{}\n", check.heading()));
    lines.reduce(|all, next| all + &next)
}

fn diff(old: &Snapshot, new: &Snapshot) -> Option<String> {
    let edited = (old.fingerprint.data, old.fingerprint.metadata) != (new.fingerprint.data, new.fingerprint.metadata);
    let definitions = [old, new].map(|snapshot| snapshot.model.definition.text.clone());
    // Only an external model's text is filled in from the environment.
    let is_external = [old, new].iter().any(|snapshot| snapshot.model.kind == Kind::External);
    let definitions = if is_external { hide_change(&definitions[0], &definitions[1]) } else { definitions };
    let names: BTreeSet<&String> = old.model.variables.keys().chain(new.model.variables.keys()).collect();
    let values = |name: &String| {
        let values = [old, new].map(|side| side.model.variables.get(name).filter(|value| value.routine().is_none()));
        shown(values.map(|value| value.map(|value| value.sql())))
    };
    let [old_text, new_text] = [(0, old), (1, new)].map(|(side, snapshot)| {
        let model = &snapshot.model;
        // What the file does not show, so that a change made elsewhere still has a diff.
        let variables = names.iter().filter_map(|name| Some(format!("@{name} = {}\n", values(name)[side].as_ref()?)));
        let routines = model.variables.values().filter_map(|value| value.routine());
        let modules = routines.flat_map(|routine| routine.modules.values());
        let modules = modules.filter(|module| module.file != model.definition.file);
        let modules: BTreeSet<_> =
            modules.map(|module| format!("# {}\n{}\n", module.file, module.text.trim_end())).collect();
        let audits = model
            .audits
            .iter()
            .filter_map(|audit| audit.query.as_ref().filter(|query| query.file != model.definition.file));
        let audits = audits.map(|query| format!("-- {}\n{}\n", query.file, query.text.trim_end()));
        [format!("{}\n", definitions[side].trim_end())]
            .into_iter()
            .chain(variables)
            .chain(modules)
            .chain(audits)
            .chain(model.checks.iter().map(ToString::to_string))
            .chain(model.profiles.iter().map(|column| format!("profile {column}\n")))
            .collect::<String>()
    });
    unified_diff(&old_text, &new_text).filter(|_| edited)
}

/// The old and the new value, without secrets.
fn shown(sides: [Option<String>; 2]) -> [Option<String>; 2] {
    match sides {
        [Some(old), Some(new)] => hide_change(&old, &new).map(Some),
        _ => sides.map(|side| side.as_deref().map(hide_all)),
    }
}

pub fn unified_diff(old: &str, new: &str) -> Option<String> {
    (old != new).then(|| similar::TextDiff::from_lines(old, new).unified_diff().context_radius(2).to_string())
}

pub fn in_settings(old: Option<&Settings>, new: &Settings) -> Result<Vec<SettingChange>> {
    let blank = Settings { vde: true, ..Settings::default() };
    let old = old.unwrap_or(&blank);
    let mut changes = Vec::new();
    let mut compare = |name: &str, from: Option<String>, to: Option<String>| {
        if from != to {
            let [from, to] = shown([from, to]);
            changes.push(SettingChange { name: name.to_owned(), from, to });
        }
    };
    for name in old.properties.keys().chain(new.properties.keys()).collect::<BTreeSet<_>>() {
        compare(name, old.properties.get(name).cloned(), new.properties.get(name).cloned());
    }
    compare("vde", Some(old.vde.to_string()), Some(new.vde.to_string()));
    for (name, before, after) in
        [("before_all", &old.before_all, &new.before_all), ("after_all", &old.after_all, &new.after_all)]
    {
        let meaning = |hooks: &[Fragment], dialect| {
            hooks.iter().map(|hook| Ok(canonical(&hook.tokens(dialect)?))).collect::<Result<Vec<_>>>()
        };
        let written = |hooks: &[Fragment]| {
            hooks.iter().map(|hook| format!("{};", hook.text.trim())).reduce(|all, next| all + "\n" + &next)
        };
        if meaning(before, old.dialect.syntax())? != meaning(after, new.dialect.syntax())? {
            compare(name, written(before), written(after));
        }
    }
    let none = BTreeMap::new();
    let files = old.further_variables.keys().chain(new.further_variables.keys());
    let further = BTreeSet::from_iter(files)
        .into_iter()
        .map(|file| [old, new].map(|side| side.further_variables.get(file).unwrap_or(&none)));
    for [old, new] in [[&old.variables, &new.variables]].into_iter().chain(further) {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [from, to] = [old, new].map(|variables| variables.get(name).map(|value| value.sql()));
            compare(&format!("@{}", name.trim_start_matches("python:")), from, to);
        }
    }
    for name in old.requirements.keys().chain(new.requirements.keys()).collect::<BTreeSet<_>>() {
        let [from, to] = [old, new].map(|settings| settings.requirements.get(name).cloned());
        compare(&format!("requirement {name}"), from, to);
    }
    Ok(changes)
}
