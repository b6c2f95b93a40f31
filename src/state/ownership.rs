//! Ties a warehouse to one state. To any other, the first one's files would be orphans to clean up.
//!
//! Before its first change, each writer acquires a fencing token: it notes a random id in the
//! state, and then puts it into the warehouse's owner file, if that has not changed. A state is the
//! owner if it knows the file's token and has no fewer commits than the file. That refuses an
//! unrelated state, an old copy, and a twin once the other has written.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::copy::CopyPart;
use super::records::check_format;
use super::{FORMAT, StateReader, records};
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::Manifest;
use crate::storage::{FileVersion, OWNER_FILE, SPARE_OWNER_FILE, Warehouse, is_url};

const FILES_SAMPLED: usize = 16;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub(super) format: u32,
    pub state: String,
    #[serde(rename = "turn")]
    pub(super) token: String,
    /// The number of the state's commit that `copy` holds.
    pub commits: u64,
    /// Oldest first.
    pub(super) copy: Vec<CopyPart>,
}

/// The owner file, as it was last read or written.
#[derive(Clone)]
pub struct Ownership {
    pub(super) warehouse: Warehouse,
    pub owner: Option<Owner>,
    seen: Option<FileVersion>,
}

impl Ownership {
    pub fn read(warehouse: &Warehouse) -> Result<Self> {
        let address = warehouse.root.join(OWNER_FILE);
        let damaged = |cause| {
            Error::corrupt(format!(
                "{address} is damaged, and so is its spare: {cause}"
            ))
            .hint("put it back from a backup; or, on the machine that has the state, delete both")
        };
        let decode = |seen: &FileVersion| {
            check_format(super::records::format_of(&seen.content).map_err(damaged)?)?;
            serde_json::from_slice(&seen.content).map_err(damaged)
        };
        let seen = address.read_small()?;
        let owner = match seen.as_ref().map(decode).transpose() {
            Ok(Some(owner)) => Some(owner),
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            missing_or_damaged => match warehouse.root.join(SPARE_OWNER_FILE).read_small()? {
                Some(spare) => Some(decode(&spare)?),
                None => missing_or_damaged?,
            },
        };
        Ok(Self {
            warehouse: warehouse.clone(),
            owner,
            seen,
        })
    }

    /// For a command that does not hold the writer lock, and so may look between the two steps of
    /// acquiring a token.
    pub fn read_checked(
        warehouse: &Warehouse,
        state: impl Fn() -> Result<StateReader>,
    ) -> Result<Self> {
        loop {
            let ownership = Self::read(warehouse)?;
            let checked = ownership.check(&state()?);
            if checked.is_ok() || Self::read(warehouse)?.owner == ownership.owner {
                checked?;
                return Ok(ownership);
            }
        }
    }

    /// Fails if the warehouse has another owner.
    pub fn check(&self, state: &StateReader) -> Result<()> {
        let Some(owner) = &self.owner else {
            return self.check_unowned(state);
        };
        let tokens: Vec<String> = state
            .get(records::META, records::FENCING_TOKENS_KEY)?
            .unwrap_or_default();
        if tokens.contains(&owner.token) && state.commits()? >= owner.commits {
            return Ok(());
        }
        Err(if state.id()?.as_ref() == Some(&owner.state) {
            self.outdated_error()
        } else {
            self.foreign_error()
        })
    }

    /// An empty folder may be a disk that is not mounted, or a slip in the config.
    fn check_unowned(&self, state: &StateReader) -> Result<()> {
        let manifests: Vec<Manifest> = state.all(records::MANIFESTS)?;
        let files = manifests
            .iter()
            .filter_map(|manifest| manifest.files.last())
            .map(|file| file.path.as_str());
        let sample: BTreeSet<&str> = files
            .filter(|path| !is_url(path))
            .take(FILES_SAMPLED)
            .collect();
        if sample.is_empty() || self.warehouse.missing(sample.iter().copied())?.len() < sample.len()
        {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "{} is not this state's warehouse: it has no owner, and lacks the state's files",
            self.warehouse.root
        ))
        .hint(
            "mount it, or mend `warehouse` in the config; to start afresh, delete the state's file",
        ))
    }

    fn foreign_error(&self) -> Error {
        Error::conflict(format!(
            "the warehouse {} belongs to another state",
            self.warehouse.root
        ))
        .hint(format!(
            "`vulcan state restore` moves that state here, `vulcan state clone {}` works on a copy \
             of it, and another `warehouse` starts afresh",
            self.warehouse.root
        ))
    }

    fn outdated_error(&self) -> Error {
        let root = &self.warehouse.root;
        Error::conflict(format!(
            "this state is outdated: another copy of it has written to the warehouse {root}"
        ))
        .hint("`vulcan state restore` brings the newer one here")
    }

    /// Fails if another state has acquired a token since.
    pub(super) fn confirm(&self) -> Result<()> {
        if Self::read(&self.warehouse)?.owner == self.owner {
            Ok(())
        } else {
            Err(self.outdated_error())
        }
    }

    /// The spare stands in if the owner file is lost, which would leave the warehouse to anyone.
    pub(super) fn keep_spare(&self) -> Result<()> {
        let Some(seen) = &self.seen else {
            return Ok(());
        };
        self.warehouse
            .root
            .join(SPARE_OWNER_FILE)
            .replace(seen.content.clone())
    }

    /// Writes the owner file, unless another state has changed it since it was read.
    pub(super) fn replace(&mut self, owner: Owner) -> Result<()> {
        let owner = Owner {
            format: FORMAT,
            ..owner
        };
        let content = serde_json::to_vec(&owner).map_err(|cause| Error::bug(cause.to_string()))?;
        let seen = self
            .warehouse
            .root
            .join(OWNER_FILE)
            .swap(self.seen.as_ref(), content.into())?;
        if seen.is_none() {
            return Err(if self.owner.is_some() {
                self.outdated_error()
            } else {
                self.foreign_error()
            });
        }
        self.seen = seen;
        self.owner = Some(owner);
        Ok(())
    }
}
