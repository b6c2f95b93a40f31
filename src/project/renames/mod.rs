//! What `renamed_from` and `renamed_columns` mean against what is deployed: which table each model
//! goes on from.
//!
//! A rename is pending in an environment until that has a snapshot which declares it. After that it
//! means nothing.

mod sameness;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use self::sameness::Sameness;
use super::Project;
use crate::config::Remarked;
use crate::engine::Engine;
use crate::error::{Error, Remark, Result};
use crate::hash::Digest;
use crate::model::{RenamedColumn, find_column};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Environment, Snapshot, StateView};

#[derive(Default)]
pub struct Renames {
    /// By a model's name, and the id of the deployed snapshot that it follows.
    successions: HashMap<(ModelName, Digest), Succession>,
    /// The deployed snapshots whose rows go to a model of another name.
    taken: HashSet<Digest>,
}

/// How a model follows a deployed one, where a rename reaches it.
pub struct Succession {
    pub columns: Vec<RenamedColumn>,
    /// The deployed snapshot, with those columns renamed in its kind.
    pub before: Arc<Snapshot>,
    /// Nothing but names has changed, so the deployed rows are the model's.
    pub is_same: bool,
}

/// The project against one environment.
struct RenameContext<'a> {
    project: &'a Project,
    state: &'a StateView,
    environment: &'a Environment,
    engine: &'a Engine,
    /// The models that a rename reaches.
    reached: HashMap<&'a ModelName, Sameness<'a>>,
    /// The deployed names whose rows go to a model of another name.
    taken: HashSet<&'a ModelName>,
}

impl Renames {
    pub fn find(
        project: &Project,
        state: &StateView,
        env: &EnvName,
        engine: &Engine,
    ) -> Result<Remarked<Self>> {
        let mut renames = Self::default();
        let declares = |new: &Arc<Snapshot>| {
            new.model.renamed_from.is_some() || !new.model.renamed_columns.is_empty()
        };
        if !project.snapshots.values().any(declares) {
            return Ok(Remarked {
                value: renames,
                remarks: Vec::new(),
            });
        }
        let is_new = !state.environments.contains_key(env);
        let mut compared = Vec::new();
        for environment in state.environments.values() {
            let is_certain = environment.name == *env || environment.name.is_prod();
            // A new environment can be made from any other.
            if is_certain || is_new {
                let added = renames.add(project, state, environment, engine);
                if is_certain {
                    added?;
                    compared.push(environment.as_ref());
                }
            }
        }
        Ok(Remarked {
            value: renames,
            remarks: check_former_names(project, &compared)?,
        })
    }

    pub fn succession(&self, old: &Snapshot, new: &Snapshot) -> Option<&Succession> {
        if self.successions.is_empty() {
            return None;
        }
        self.successions.get(&(new.name().clone(), old.id()))
    }

    pub fn is_taken(&self, old: &Snapshot) -> bool {
        self.taken.contains(&old.id())
    }

    fn add(
        &mut self,
        project: &Project,
        state: &StateView,
        environment: &Environment,
        engine: &Engine,
    ) -> Result<()> {
        let mut context = RenameContext {
            project,
            state,
            environment,
            engine,
            reached: HashMap::new(),
            taken: HashSet::new(),
        };
        let formers = Error::gather(project.snapshots.values().map(|new| context.former(new)))?;
        context.taken = formers
            .iter()
            .flatten()
            .copied()
            .map(|old| old.name())
            .collect();
        self.taken
            .extend(formers.iter().flatten().map(|old| old.id()));
        for (new, former) in project.snapshots.values().zip(formers) {
            let Some(old) = former.or(context.kept(new.name())) else {
                continue;
            };
            let declared = pending_columns(old, new)?;
            let is_below_one = new
                .parents
                .iter()
                .any(|parent| context.reached.contains_key(parent));
            if former.is_none() && declared.is_empty() && !is_below_one {
                continue;
            }
            let sameness = context.compare(old, new, declared)?;
            let before = Snapshot {
                model: old.model.with_renamed_columns(&sameness.renamed)?,
                ..Snapshot::clone(old)
            };
            let succession = Succession {
                columns: sameness.renamed.clone(),
                before: before.into(),
                is_same: sameness.is_whole,
            };
            self.successions
                .insert((new.name().clone(), old.id()), succession);
            context.reached.insert(new.name(), sameness);
        }
        Ok(())
    }
}

impl<'a> RenameContext<'a> {
    fn deployed(&self, name: &ModelName) -> Option<&'a Arc<Snapshot>> {
        self.state
            .snapshot(self.environment.entries.get(name)?)
            .ok()
    }

    /// The deployed model of that name, unless it goes on under another.
    fn kept(&self, name: &ModelName) -> Option<&'a Arc<Snapshot>> {
        self.deployed(name).filter(|_| !self.taken.contains(name))
    }

    /// The deployed model of another name whose rows `new` is to take over.
    fn former(&self, new: &Snapshot) -> Result<Option<&'a Arc<Snapshot>>> {
        let model = &new.model;
        let env = &self.environment.name;
        let Some(old) = model
            .renamed_from
            .as_ref()
            .and_then(|name| self.deployed(name))
        else {
            return Ok(None);
        };
        let refuse = |why: String, hint: &str| {
            let error = Error::invalid(format!(
                "{} cannot be renamed from {}: {why}",
                model.name,
                old.name()
            ));
            Err(model.locate_property("renamed_from", error.hint(hint)))
        };
        if let Some(own) = self.deployed(&model.name) {
            if env.is_prod()
                && own.model.renamed_from != model.renamed_from
                && old.model.kind.is_stored()
            {
                return refuse(
                    format!("`{env}` has both"),
                    "remove the one that is to go in a plan of its own first",
                );
            }
            return Ok(None);
        }
        match self.project.snapshots.get(old.name()) {
            Some(staying) if staying.model.kind.is_stored() || !old.model.kind.is_stored() => {
                refuse(
                    "that is still a model".to_owned(),
                    "remove it, or make it a view of the new one; its name is free for another \
                     table after this plan",
                )
            }
            _ => Ok(Some(old)),
        }
    }
}

/// Those of the model's `renamed_columns` that `old` has not been through, spelled as the two
/// snapshots do.
fn pending_columns(old: &Snapshot, new: &Snapshot) -> Result<Vec<RenamedColumn>> {
    let model = &new.model;
    let mut pending = Vec::new();
    let not_applied: Vec<_> = model
        .renamed_columns
        .iter()
        .filter(|each| !old.model.renamed_columns.contains(each))
        .collect();
    let find = |side: &Snapshot, name: &str| {
        find_column(&side.columns, name).map(|at| side.columns[at].name.clone())
    };
    for RenamedColumn { new: to, old: from } in not_applied.iter().copied() {
        let refuse = |error: Error| {
            Err(model.locate_property("renamed_columns", error.context("renamed_columns")))
        };
        let missing = |side: &Snapshot, name: &str, whose: &str| {
            Error::not_found(format!("{whose} {} has no column `{name}`", side.name()))
                .suggest(name, side.columns.iter().map(|column| &column.name))
                .hint("write each as new_name = old_name")
        };
        let Some(to) = find(new, to) else {
            return refuse(missing(new, to, "the model"));
        };
        let Some(from) = find(old, from) else {
            if find(old, &to).is_some() {
                continue;
            }
            return refuse(missing(old, from, "as it is applied,"));
        };
        if find(old, &to).is_some()
            && not_applied
                .iter()
                .all(|other| !other.old.eq_ignore_ascii_case(&to))
        {
            let error = Error::invalid(format!(
                "{} has both `{from}` and `{to}` already",
                old.name()
            ));
            return refuse(error.hint(format!("drop `{to}` in a plan of its own first")));
        }
        if find(new, &from).is_some()
            && not_applied
                .iter()
                .all(|other| !other.new.eq_ignore_ascii_case(&from))
        {
            let error = Error::invalid(format!("`{from}` is still a column of {}", new.name()));
            return refuse(error.hint("its name is free for another column after this plan"));
        }
        pending.push(RenamedColumn { new: to, old: from });
    }
    Ok(pending)
}

/// A name that was never applied is harmless in a new state. Where a model is about to go, it is
/// probably a typo.
fn check_former_names(project: &Project, environments: &[&Environment]) -> Result<Vec<Remark>> {
    let deployed: HashSet<&ModelName> = environments
        .iter()
        .flat_map(|environment| environment.entries.keys())
        .collect();
    let models = || project.snapshots.values().map(|snapshot| &snapshot.model);
    let mut going = deployed.clone();
    for model in models() {
        going.remove(&model.name);
        if let Some(name) = &model.renamed_from {
            going.remove(name);
        }
    }
    let mut errors = Vec::new();
    let mut remarks = Vec::new();
    for model in models().filter(|model| !deployed.is_empty() && !deployed.contains(&model.name)) {
        let Some(former) = model
            .renamed_from
            .as_ref()
            .filter(|name| !deployed.contains(name))
        else {
            continue;
        };
        let message = format!(
            "{} is renamed from {former}, but no model of that name is applied",
            model.name
        );
        if going.is_empty() {
            remarks.push(Remark::Warning(format!(
                "{message}, so it is built from nothing"
            )));
        } else {
            let error = Error::not_found(message).suggest(former.as_str(), &going);
            errors.push(model.locate_property(
                "renamed_from",
                error.hint("correct the name, or remove `renamed_from`"),
            ));
        }
    }
    Error::all(errors)?;
    Ok(remarks)
}
