//! The plain tables of each environment.
//!
//! An environment reads prod's until it changes one. From then on it has its own, which the state
//! keeps under the name that a model would have there: `ops__dev.log`.

use std::collections::BTreeMap;

use super::VersionId;
use crate::error::Result;
use crate::name::{EnvName, ModelName};

/// The name under which the state keeps `env`'s own table.
pub fn plain_table_key(name: &ModelName, env: &EnvName) -> Result<ModelName> {
    if env.is_prod() || is_plain_table_of(name, env) {
        return Ok(name.clone());
    }
    with_schema(name, Some(&name.schema_in(env)))
}

/// Whether the table goes when the environment does.
pub fn is_plain_table_of(key: &ModelName, env: &EnvName) -> bool {
    shared_schema(key, env).is_some()
}

/// All the stored tables, with the environment's own in the place of prod's.
pub fn plain_tables_in(
    stored: &BTreeMap<ModelName, VersionId>,
    env: &EnvName,
) -> BTreeMap<ModelName, VersionId> {
    let mut seen = stored.clone();
    for (key, version) in stored {
        let Some(schema) = shared_schema(key, env) else {
            continue;
        };
        seen.extend(with_schema(key, Some(schema)).map(|name| (name, version.clone())));
        if schema == "main" {
            seen.extend(with_schema(key, None).map(|name| (name, version.clone())));
        }
    }
    seen
}

/// `ops` for `ops__dev.log` in `dev`. `None` if the table is not the environment's own.
fn shared_schema<'k>(key: &'k ModelName, env: &EnvName) -> Option<&'k str> {
    if env.is_prod() {
        return None;
    }
    key.schema()?.strip_suffix(env.as_str())?.strip_suffix("__")
}

fn with_schema(name: &ModelName, schema: Option<&str>) -> Result<ModelName> {
    let catalog = name.as_str().rsplit('.').nth(2);
    match (catalog, schema) {
        (Some(catalog), Some(schema)) => ModelName::from_parts(&[catalog, schema, name.table()]),
        (None, Some(schema)) => ModelName::from_parts(&[schema, name.table()]),
        (_, None) => ModelName::from_parts(&[name.table()]),
    }
}
