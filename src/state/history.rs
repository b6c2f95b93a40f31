//! The past: operations, and environments and versions as an earlier operation left them.
//!
//! A record is kept as each operation left it, and the oldest go first. So the latest one at or
//! before an operation is the right one, and if there is none, that operation is past retention.

use super::records::{Past, op_key, past_key};
use super::{StateReader, records};
use crate::error::Result;
use crate::name::EnvName;
use crate::snapshot::{Environment, Manifest, OpId, Operation, Revision, VersionId};

impl StateReader {
    /// Oldest first.
    pub fn operations(&self) -> Result<Vec<Operation>> {
        self.all(records::OPERATIONS)
    }

    pub fn operation(&self, id: OpId) -> Result<Option<Operation>> {
        self.get(records::OPERATIONS, &op_key(id))
    }

    pub fn environment_as_of(&self, name: &EnvName, op: OpId) -> Result<Option<Environment>> {
        let all = self
            .past_environments(name)?
            .into_iter()
            .chain(self.environment(name)?);
        Ok(all.rev().find(|environment| environment.op <= op))
    }

    /// Every retained revision, oldest first. Empty if the version is gone.
    pub fn revisions(&self, version: &VersionId) -> Result<Vec<Manifest>> {
        let key = version.to_string();
        Ok(self
            .past(records::PAST_MANIFESTS, &key)?
            .into_iter()
            .chain(self.get(records::MANIFESTS, &key)?)
            .collect())
    }

    /// `None` if it is past retention.
    pub fn revision(&self, Revision { version, op }: &Revision) -> Result<Option<Manifest>> {
        let key = version.to_string();
        match self.get::<Past<Manifest>>(records::PAST_MANIFESTS, &past_key(&key, *op))? {
            Some(past) => Ok(Some(past.record)),
            None => Ok(self
                .get(records::MANIFESTS, &key)?
                .filter(|head: &Manifest| head.op == *op)),
        }
    }

    pub fn manifest_as_of(&self, version: &VersionId, op: OpId) -> Result<Option<Manifest>> {
        Ok(self
            .revisions(version)?
            .into_iter()
            .rfind(|manifest| manifest.op <= op))
    }
}
