//! An environment maps names to snapshots, and so to directories.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::{OpId, VersionId};
use crate::dialect::Dialect;
use crate::hash::Digest;
use crate::model::Model;
use crate::name::{EnvName, ModelName};
use crate::secrets;
use crate::secrets::Secrets;
use crate::sql::Fragment;
use crate::sql::macros::Value;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub name: EnvName,
    /// The plan or revert that made it so.
    pub op: OpId,
    pub updated_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// False between promotion and the end of `after_all`.
    pub finalized: bool,
    pub settings: AppliedSettings,
    pub entries: BTreeMap<ModelName, EnvironmentEntry>,
    /// The fingerprint of its semantic models and metrics, under which the state keeps them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub semantics: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvironmentEntry {
    pub snapshot: Digest,
    pub version: VersionId,
    /// Fixed when planned, so that a default or relative `start` does not drift with the clock.
    pub start: Timestamp,
}

/// The part of the config that is applied by a plan, as models are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppliedSettings {
    /// The data product's name, domain and version, and the virtual layer's settings.
    pub properties: BTreeMap<String, String>,
    /// Virtual data environments. Without them there is only prod, and each change is made in
    /// place.
    pub vde: bool,
    pub before_all: Vec<Fragment>,
    pub after_all: Vec<Fragment>,
    /// The hooks' dialect, and the variables that they use.
    pub dialect: Dialect,
    pub variables: BTreeMap<String, Value>,
    /// The variables of further projects' hooks, by the file that holds those.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub further_variables: BTreeMap<String, BTreeMap<String, Value>>,
    /// The versions of the Python packages that the project imports.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requirements: BTreeMap<String, String>,
    /// The stored values, here or in a snapshot, that came from environment variables.
    #[serde(
        default,
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "deserialize_secrets"
    )]
    pub secrets: Secrets,
}

/// Registers the secrets as they are read, from the state or from an export, so that no output can
/// show them.
fn deserialize_secrets<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Secrets, D::Error> {
    let stored = Secrets::deserialize(deserializer)?;
    for (value, name) in stored.iter() {
        secrets::remember(value, name);
    }
    Ok(stored)
}

impl Environment {
    /// The model's entry, which is under its former name if the rename is not applied here yet.
    pub fn entry_of(&self, model: &Model) -> Option<&EnvironmentEntry> {
        self.entries
            .get(&model.name)
            .or_else(|| self.entries.get(model.renamed_from.as_ref()?))
    }

    pub fn versions(&self) -> impl Iterator<Item = &VersionId> {
        self.entries.values().map(|entry| &entry.version)
    }
}
