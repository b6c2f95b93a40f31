//! What a plan or a revert was made from. If any of it has moved by the time of applying, the plan
//! is void.

use crate::error::{Error, Result};
use crate::name::EnvName;
use crate::snapshot::{OpId, StateView, VersionId};

pub struct Basis {
    /// Each with the operation that last promoted to it, if it exists.
    environments: [(EnvName, Option<OpId>); 2],
    /// Each with its revision, if it exists.
    versions: Vec<(VersionId, Option<u64>)>,
}

impl Basis {
    /// Prod counts for every environment: it sets how far to build, and which versions are off
    /// limits.
    pub fn new<'a>(
        state: &'a StateView,
        env: &EnvName,
        versions: impl Iterator<Item = &'a VersionId>,
    ) -> Self {
        let environments =
            [env.clone(), EnvName::prod()].map(|name| (name.clone(), last_promotion(state, &name)));
        let versions = versions.chain(state.prod_versions());
        Self {
            environments,
            versions: versions
                .map(|version| (version.clone(), revision(state, version)))
                .collect(),
        }
    }

    /// `command` is `plan` or `revert`.
    pub fn check(&self, state: &StateView, command: &str) -> Result<()> {
        let outdated = |why: &str| {
            Error::conflict(format!(
                "the {command} is out of date: {why} since it was made"
            ))
            .hint(format!("nothing was changed; {command} again"))
        };
        for (name, promotion) in &self.environments {
            if last_promotion(state, name) != *promotion {
                return Err(outdated(&format!("the environment `{name}` has changed")));
            }
        }
        if self
            .versions
            .iter()
            .any(|(version, read)| revision(state, version) != *read)
        {
            return Err(outdated("its tables have been written to"));
        }
        Ok(())
    }
}

fn last_promotion(state: &StateView, name: &EnvName) -> Option<OpId> {
    state
        .environments
        .get(name)
        .map(|environment| environment.op)
}

fn revision(state: &StateView, version: &VersionId) -> Option<u64> {
    state
        .ledger
        .get(version)
        .ok()
        .map(|manifest| manifest.revision)
}
