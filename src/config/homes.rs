//! Which folder holds a gateway's state and warehouse, and whose a state is.
//!
//! `.vulcan/` itself belongs to the first gateway that uses it, whose name is kept in a file there.
//! Any other has `.vulcan/gateways/<name>/`. The state holds the name too, which guards the paths
//! that the config gives.

use std::path::{Path, PathBuf};

use super::Config;
use super::yaml::Key;
use crate::config::Remarked;
use crate::error::{Error, Remark, Result};
use crate::name::EnvName;
use crate::state::{Ownership, StateReader, read_gateway};
use crate::storage::{Address, replace_file};

const ROOT_HOME: &str = ".vulcan";
/// Holds the name of the gateway that `.vulcan/` belongs to.
const OWNER_FILE: &str = ".vulcan/gateway";
const ROOT_STATE: &str = ".vulcan/state.redb";

/// The gateway whose state this one uses. `None` in a config that names no gateways.
pub fn state_owner(top: &Key, gateway: &Key) -> Result<Option<String>> {
    if gateway.path() == top.get("gateways").path() {
        return Ok(None);
    }
    let named = gateway.get("state_of").text()?;
    Ok(Some(
        named
            .as_deref()
            .unwrap_or(gateway.name())
            .trim()
            .to_lowercase(),
    ))
}

/// The folder for the gateway's state and warehouse.
pub fn home(
    root: &Path,
    top: &Key,
    gateway: &Key,
    default_gateway: &Key,
) -> Result<Remarked<PathBuf>> {
    let mut remarks = Vec::new();
    let Some(name) = state_owner(top, gateway)? else {
        return Ok(Remarked {
            value: root.join(ROOT_HOME),
            remarks,
        });
    };
    let own = name
        .parse::<EnvName>()
        .map(|name| root.join(ROOT_HOME).join("gateways").join(name.as_str()));
    let has_own_folder = own.as_ref().is_ok_and(|folder| folder.is_dir());
    let folder = match root_home_owner(root) {
        Some(owner) if owner == name => root.join(ROOT_HOME),
        Some(owner) => {
            let gateways = top.get("gateways").fields()?;
            let is_owner = |other: &Key| {
                state_owner(top, other).is_ok_and(|used| used.as_ref() == Some(&owner))
            };
            if !has_own_folder && root.join(ROOT_STATE).exists() && !gateways.iter().any(is_owner) {
                remarks.push(Remark::Warning(format!(
                    "the state in {ROOT_HOME}/ is that of the gateway `{owner}`, which the config \
                     no longer has; if `{name}` is its new name, give it `state_of: {owner}`"
                )));
            }
            own?
        }
        None if !has_own_folder && state_owner(top, default_gateway)?.as_ref() == Some(&name) => {
            root.join(ROOT_HOME)
        }
        None => own?,
    };
    Ok(Remarked {
        value: folder,
        remarks,
    })
}

/// The gateway that `.vulcan/` belongs to. A state that cannot be read is left to the command that
/// needs it.
fn root_home_owner(root: &Path) -> Option<String> {
    let noted = std::fs::read_to_string(root.join(OWNER_FILE))
        .ok()
        .map(|name| name.trim().to_owned());
    noted
        .filter(|name| !name.is_empty())
        .or_else(|| read_gateway(&root.join(ROOT_STATE)).ok()?)
}

impl Config {
    /// Makes `.vulcan/` this gateway's, if it uses that folder and no other has it.
    pub fn claim_home(&self) -> Result<()> {
        let Some(name) = &self.state_owner else {
            return Ok(());
        };
        let warehouse = self.root.join(ROOT_HOME).join("warehouse");
        let uses_root_home = self.state == self.root.join(ROOT_STATE)
            || matches!(&self.warehouse.root, Address::Local(own) if *own == warehouse);
        let path = self.root.join(OWNER_FILE);
        if !uses_root_home
            || path.exists()
            || root_home_owner(&self.root).is_some_and(|owner| owner != *name)
        {
            return Ok(());
        }
        replace_file(&path, &path, |file| {
            std::io::Write::write_all(file, format!("{name}\n").as_bytes())
                .map_err(|cause| Error::io("write", &path, cause))
        })
    }

    /// The state at its last commit, unless it is another gateway's.
    pub fn read_state(&self) -> Result<StateReader> {
        let reader = StateReader::open(&self.state, self.macro_runner())?;
        self.check_gateway(&reader, self.state.display())?;
        Ok(reader)
    }

    /// Fails if the warehouse is another state's. For commands that do not hold the writer lock.
    pub fn check_ownership(&self) -> Result<Ownership> {
        Ownership::read_checked(&self.warehouse, || self.read_state())
    }

    /// Fails if the state is another gateway's. `place` says where it lies.
    pub fn check_gateway(&self, state: &StateReader, place: impl std::fmt::Display) -> Result<()> {
        match (state.gateway()?, &self.state_owner) {
            (Some(owner), Some(own)) if owner != *own => {
                let error = Error::conflict(format!(
                    "the state in {place} belongs to the gateway `{owner}`, not `{own}`"
                ));
                Err(error.hint(format!(
                    "give `{own}` a state and a warehouse of its own, or `state_of: {owner}` if it \
                     is meant to use these"
                )))
            }
            _ => Ok(()),
        }
    }
}
