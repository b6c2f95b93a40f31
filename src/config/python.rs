//! The config's `python:` section, and the refusal of a config.py.

use std::path::Path;
use std::time::Duration;

use super::yaml::{EnvVars, Key, to_yaml};
use crate::config::Remarked;
use crate::error::{Error, Result};
use crate::python::{Python, PythonSetup};
use crate::time::parse_duration;

const TIMEOUT: Duration = Duration::from_secs(6 * 3600);

/// The config's `python`: an interpreter, or a map of settings.
pub fn read_setup(key: &Key, root: &Path, env_vars: &EnvVars) -> Result<Remarked<PythonSetup>> {
    let mut remarks = Vec::new();
    let interpreter = if key.value.is_string() {
        key.text()?
    } else {
        remarks = key.unknown_fields(&["interpreter", "timeout"])?;
        key.get("interpreter").text()?
    };
    let timeout = key
        .get("timeout")
        .read(parse_duration)?
        .map_or(TIMEOUT, |length| length.unsigned_abs());
    let setup = PythonSetup {
        root: root.to_owned(),
        interpreter,
        timeout,
        env_vars: env_vars.clone(),
    };
    Ok(Remarked {
        value: setup,
        remarks,
    })
}

/// The error for a project that has only a config.py.
pub fn refuse_config_py(root: &Path, env_vars: EnvVars) -> Error {
    let python = Python::new(PythonSetup {
        root: root.to_owned(),
        interpreter: None,
        timeout: TIMEOUT,
        env_vars,
    });
    let text = std::fs::read_to_string(root.join("config.py")).unwrap_or_default();
    let settings = python
        .config_settings(&text)
        .ok()
        .filter(serde_json::Value::is_object);
    let error = Error::invalid("config.py is not supported").in_file("config.py", "");
    match settings.as_ref().map(to_yaml) {
        Some(yaml) if yaml.contains("FILL_IN") => error
            .hint("save this as config.yaml, and replace FILL_IN")
            .detail(yaml),
        Some(yaml) => error.hint("save this as config.yaml").detail(yaml),
        None => error
            .hint("write its settings into a config.yaml")
            .detail("model_defaults:\n  dialect: duckdb".into()),
    }
}
