//! The models that are, to the letter, as an environment has them. Their SQL need not be parsed or
//! hashed again.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::model::Model;
use crate::name::{EnvName, ModelName};
use crate::project::Definitions;
use crate::snapshot::{Environment, Snapshot, StateView};

#[derive(Default)]
pub struct Untouched<'a> {
    snapshots: HashMap<&'a ModelName, &'a Snapshot>,
    /// Another set of models could give a name in a query another meaning.
    same_names: bool,
}

impl<'a> Untouched<'a> {
    pub fn find(definitions: &Definitions, state: &'a StateView, env: &EnvName) -> Self {
        let environments: Vec<&Environment> =
            state.environments.values().map(AsRef::as_ref).collect();
        let has_same_names =
            |other: &&Environment| other.entries.keys().eq(definitions.models.keys());
        let (mut likely, others): (Vec<_>, Vec<_>) =
            environments.into_iter().partition(has_same_names);
        let same_names = !likely.is_empty() && definitions.unreadable.is_empty();
        if likely.is_empty() {
            likely = others;
        }
        likely.sort_by_key(|other| other.name != *env);
        let applied = |model: &Model| {
            let mut snapshots = likely
                .iter()
                .filter_map(|env| state.snapshot(env.entries.get(&model.name)?).ok());
            snapshots
                .find(|snapshot| snapshot.model == *model)
                .map(|snapshot| (snapshot.name(), snapshot.as_ref()))
        };
        // Python may answer differently each time.
        let is_sql = |model: &&Model| !model.calls_python();
        Self {
            snapshots: definitions
                .models
                .par_iter()
                .map(|(_, model)| model)
                .filter(is_sql)
                .filter_map(applied)
                .collect(),
            same_names,
        }
    }

    pub fn get(&self, name: &ModelName) -> Option<&'a Snapshot> {
        self.snapshots.get(name).copied()
    }

    /// A snapshot does not say which of its parents are only declared, so one that may have such is
    /// left out.
    pub fn with_edges(&self, name: &ModelName) -> Option<&'a Snapshot> {
        let declares_none =
            |model: &Model| model.depends_on.is_empty() && model.pre_statements.is_empty();
        // The first release looked for parents in one branch only.
        let has_all_parents =
            |snapshot: &Snapshot| snapshot.lineage.is_current || !snapshot.model.branches_on_time();
        self.get(name).filter(|snapshot| {
            self.same_names && declares_none(&snapshot.model) && has_all_parents(snapshot)
        })
    }
}
