//! The config's text, `.env`, and the overrides in the environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::project_files::read_from;
use super::yaml::{Document, EnvVars};
use super::{dotenv, yaml};
use crate::config::Remarked;
use crate::error::{Error, Remark, Result};
use crate::sources::decode_text;

const NAMES: [&str; 2] = ["config.yaml", "config.yml"];

pub fn config_file(root: &Path, env_vars: &EnvVars) -> Result<(&'static str, String)> {
    let found: Vec<&str> = NAMES
        .into_iter()
        .filter(|name| root.join(name).exists())
        .collect();
    match found[..] {
        [name] => Ok((name, read_from(root, &root.join(name))?.text)),
        [_, _] => Err(
            Error::invalid("there is both a config.yaml and a config.yml")
                .hint("remove one of them"),
        ),
        _ if root.join("config.py").exists() => {
            Err(super::python::refuse_config_py(root, env_vars.clone()))
        }
        _ => {
            let is_project = |folder: &&Path| NAMES.iter().any(|name| folder.join(name).exists());
            let hint = match std::path::absolute(root)
                .unwrap_or_default()
                .ancestors()
                .find(is_project)
            {
                Some(above) => format!("there is a project above it: add `-p {}`", above.display()),
                None => {
                    "start a project with `vulcan init`, or point at one with `-p PATH`".to_owned()
                }
            };
            Err(
                Error::not_found(format!("there is no config.yaml in {}", root.display()))
                    .hint(hint),
            )
        }
    }
}

pub fn env_vars(root: &Path, named: Option<&Path>) -> Result<Remarked<EnvVars>> {
    let as_text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let process: BTreeMap<String, String> = std::env::vars_os().filter_map(as_text).collect();
    let path = named.map_or(root.join(".env"), Path::to_owned);
    if named.is_none() && !path.is_file() {
        return Ok(Remarked {
            value: Arc::new(process),
            remarks: Vec::new(),
        });
    }
    let text = std::fs::read(&path).and_then(|bytes| decode_text(&bytes));
    let text = text.map_err(|cause| Error::io("read", &path, cause))?;
    let shown = named.unwrap_or(Path::new(".env")).display().to_string();
    // No line is quoted, as it may hold a password.
    let mut file = dotenv::read(&text, &process).map_err(|error| error.in_file(&shown, ""))?;
    let mut remarks = Vec::new();
    for line in file.malformed {
        remarks.push(Remark::Warning(format!(
            "{shown}:{line}: this is not NAME=value, and is passed over"
        )));
    }
    file.values.extend(process);
    Ok(Remarked {
        value: Arc::new(file.values),
        remarks,
    })
}

/// `VULCAN__A__B=x` sets the key `b` under `a`, and wins over `SQLMESH__A__B`.
pub fn apply_overrides(config: &mut Document, env_vars: &EnvVars) {
    for prefix in ["SQLMESH__", "VULCAN__"] {
        for (variable, text) in env_vars.iter() {
            let Some(path) = variable.strip_prefix(prefix) else {
                continue;
            };
            let path: Vec<String> = path.split("__").map(str::to_owned).collect();
            let mut slot = &mut config.value;
            for key in &path {
                slot = field_or_insert(slot, key);
            }
            *slot = override_value(text);
            config.overrides.push((variable.clone(), path));
        }
    }
}

/// The field `key`, in any letter case. A `parent` that is no map becomes one.
fn field_or_insert<'v>(parent: &'v mut Value, key: &str) -> &'v mut Value {
    if !parent.is_object() {
        *parent = Value::Object(serde_json::Map::new());
    }
    let mut names = parent
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let existing = names.find(|name| name.eq_ignore_ascii_case(key)).cloned();
    &mut parent[existing.unwrap_or_else(|| key.to_lowercase())]
}

/// The text as JSON, unless that would change its spelling, as from `1.10` to `1.1`.
fn override_value(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) if yaml::scalar(&value).is_none_or(|spelled| spelled == text) => value,
        _ => Value::String(text.to_owned()),
    }
}
