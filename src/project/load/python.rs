//! Takes a project's Python files into its definitions.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;

use crate::config::{Config, EnvVars, Key, files_in, has_extension, read_text, relative, to_yaml};
use crate::error::{Error, Remark, Result};
use crate::model::{Defaults, ReadModels, read_python_model};
use crate::project::Definitions;
use crate::python::{Discovered, FoundModel, Python, Setup};
use crate::sql::Fragment;
use crate::sql::macros::{Routine, Value};
use crate::time::parse_duration;

const TIMEOUT: Duration = Duration::from_secs(6 * 3600);
/// Finds the names in a file that cannot be imported.
static NAMES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"@model\s*\(\s*(?:name\s*=\s*)?["']([\w.]+)"#).expect("a valid pattern"));

/// The config's `python`: an interpreter, or a map of settings.
pub fn read_setup(key: &Key, root: &Path, env_vars: &EnvVars, remarks: &mut Vec<Remark>) -> Result<Setup> {
    let interpreter = if key.value.is_string() {
        key.text()?
    } else {
        key.survey(&["interpreter", "timeout"], &[], remarks)?;
        key.get("interpreter").text()?
    };
    let timeout = key.get("timeout").read(parse_duration)?.map_or(TIMEOUT, |length| length.unsigned_abs());
    Ok(Setup { root: root.to_owned(), interpreter, timeout, env_vars: env_vars.clone() })
}

/// The error for a project that has only a config.py.
pub fn refuse_config(root: &Path, env_vars: EnvVars) -> Error {
    let python = Python::new(Setup { root: root.to_owned(), interpreter: None, timeout: TIMEOUT, env_vars });
    let text = std::fs::read_to_string(root.join("config.py")).unwrap_or_default();
    let settings = python.config_settings(&text).ok().filter(serde_json::Value::is_object);
    let error = Error::invalid("config.py is not supported").in_file("config.py", "");
    match settings.as_ref().map(to_yaml) {
        Some(yaml) if yaml.contains("FILL_IN") => {
            error.hint("save this as config.yaml, and replace FILL_IN").detail(yaml)
        }
        Some(yaml) => error.hint("save this as config.yaml").detail(yaml),
        None => error.hint("write its settings into a config.yaml").detail("model_defaults:\n  dialect: duckdb".into()),
    }
}

impl Definitions {
    /// Imports the files of `project`. Returns its defaults with the macros and signals among them, and its models.
    pub fn read_python(&mut self, first: &Config, project: &Config) -> Result<(Defaults, Vec<FoundModel>)> {
        let mut files = Vec::new();
        let root = Some(relative(project, &project.root)).filter(|root| !root.is_empty());
        let root = root.map(|root| root.trim_end_matches('/').to_owned() + "/").unwrap_or_default();
        for folder in ["macros", "signals", "models"] {
            for path in files_in(project, folder)?.iter().filter(|path| has_extension(path, &["py"])) {
                let file = read_text(project, path)?;
                if file.text.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with('#')) {
                    files.push(file.file.strip_prefix(&root).unwrap_or(&file.file).to_owned());
                }
            }
        }
        if files.is_empty() {
            return Ok((project.defaults.clone(), Vec::new()));
        }
        let Discovered { macros, models, faults, requirements, .. } =
            first.python.discover(&root, &files, project.defaults.dialect())?;
        self.settings.requirements.extend(requirements);
        for fault in faults {
            let text = fault.entry.as_ref().and_then(|file| read_text(first, &first.root.join(file)).ok());
            let names = text.iter().flat_map(|file| NAMES.captures_iter(&file.text));
            self.unreadable.extend(names.filter_map(|found| found[1].parse::<crate::name::ModelName>().ok()));
            self.errors.push(fault.into());
        }
        let mut defined: BTreeMap<String, Arc<Routine>> = BTreeMap::new();
        for found in macros {
            let routine = found.routine;
            if let Some(other) = defined.insert(routine.role.key(&routine.name), routine.clone()) {
                let error = Error::invalid(format!("`{}` is also defined in {}", routine.name, source(&other).file));
                self.errors.push(source(&routine).locate(error.at_line(found.line)));
            }
        }
        let mut defaults = project.defaults.clone();
        defaults.variables.extend(defined.into_iter().map(|(key, routine)| (key, Value::Python(routine))));
        Ok((defaults, models))
    }
}

pub fn read_model(
    found: &FoundModel,
    defaults: &Defaults,
    audits: &[crate::model::AuditDefinition],
) -> Result<ReadModels> {
    let [before, after, on_update] = found.statements.each_ref().map(|statements| statements.join("\n;"));
    let around = [
        format!("{};{before}\n;", found.header),
        format!(";{after}\n;ON_VIRTUAL_UPDATE_BEGIN;{on_update}\n;ON_VIRTUAL_UPDATE_END;"),
    ];
    read_python_model(&source(&found.routine), around, (&found.routine, found.is_sql), defaults, audits)
}

fn source(routine: &Routine) -> Fragment {
    routine.source().map_or_else(|| Fragment::whole("", ""), |module| Fragment::whole(&module.file, &module.text))
}
