//! The keys of the connection that say where the warehouse is, and how to reach object stores.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::yaml::{EnvVars, Key};
use crate::error::{Error, Result};
use crate::state::side_file;
use crate::storage::{Address, StoreSettings, Stores, Warehouse, is_store_option};

const MAX_RETRIES: usize = 100;

/// Where this exists, it is the warehouse, whatever the config says. So production's own config
/// cannot make a clone write to production.
pub fn clone_folder(state: &Path) -> PathBuf {
    side_file(state, "clone")
}

/// `clone` is the `clone_folder`, if the state is a clone.
pub fn read_warehouse(
    connection: &Key,
    root: &Path,
    home: &Path,
    clone: Option<PathBuf>,
    variables: &EnvVars,
) -> Result<Warehouse> {
    let stores = Arc::new(Stores::new(read_settings(connection, variables)?));
    let address = match clone {
        Some(folder) => Address::Local(folder),
        None => {
            let configured = connection
                .get("warehouse")
                .read(|text| stores.address(root, text))?;
            configured.unwrap_or_else(|| Address::Local(home.join("warehouse")))
        }
    };
    Ok(Warehouse::new(address, stores))
}

fn read_settings(connection: &Key, variables: &EnvVars) -> Result<StoreSettings> {
    let instance = connection.get("credentials").read(|text| match text {
        "instance" => Ok(()),
        _ => Err(Error::invalid("the only value is `instance`").hint("keys go under `storage`")),
    })?;
    let mut settings = StoreSettings {
        variables: variables.clone(),
        instance_credentials: instance.is_some(),
        ..StoreSettings::default()
    };
    for option in connection.get("storage").fields()? {
        let name = option.name().to_lowercase();
        if name == "max_retries" {
            let refused = || Error::invalid(format!("expected a number from 0 to {MAX_RETRIES}"));
            settings.max_retries = option.read(|text| {
                text.parse()
                    .ok()
                    .filter(|count| *count <= MAX_RETRIES)
                    .ok_or_else(refused)
            })?;
        } else if is_store_option(&name) {
            settings
                .options
                .extend(option.text()?.map(|value| (name, value)));
        } else {
            // Passed over, a mistyped endpoint would send the keys to the provider's own.
            let usual = [
                "endpoint",
                "region",
                "access_key_id",
                "secret_access_key",
                "session_token",
                "timeout",
                "max_retries",
            ];
            return Err(
                option.blame(Error::invalid("no store has this option").suggest(&name, usual))
            );
        }
    }
    Ok(settings)
}
