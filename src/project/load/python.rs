//! Takes a project's Python files into its definitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex::{Regex, regex};

use crate::config::{Config, files_in, has_extension, read_text, relative};
use crate::error::{Error, Result};
use crate::model::{Defaults, ReadModels, read_python_model};
use crate::name::ModelName;
use crate::project::Definitions;
use crate::python::{Discovered, FoundModel, PythonError};
use crate::sql::Fragment;
use crate::sql::macros::{Routine, Value};

/// Finds the names in a file that cannot be imported.
fn names_pattern() -> &'static Regex {
    regex!(r#"@model\s*\(\s*(?:name\s*=\s*)?["']([\w.]+)"#)
}

impl Definitions {
    /// Imports the files of `project`. Returns its defaults with the macros and signals among them,
    /// and its models.
    pub fn read_python(
        &mut self,
        first: &Config,
        project: &Config,
    ) -> Result<(Defaults, Vec<FoundModel>)> {
        let mut root = relative(project, &project.root);
        if !root.is_empty() {
            root = format!("{}/", root.trim_end_matches('/'));
        }
        let files = python_files(project, &root)?;
        if files.is_empty() {
            return Ok((project.defaults.clone(), Vec::new()));
        }
        let Discovered {
            macros,
            models,
            faults,
            requirements,
            ..
        } = first
            .python
            .discover(&root, &files, project.defaults.dialect())?;
        self.settings.requirements.extend(requirements);
        for fault in faults {
            self.note_import_fault(first, fault);
        }
        let mut defined: BTreeMap<String, Arc<Routine>> = BTreeMap::new();
        for found in macros {
            let routine = found.routine;
            if let Some(other) = defined.insert(routine.role.key(&routine.name), routine.clone()) {
                let error = Error::invalid(format!(
                    "`{}` is also defined in {}",
                    routine.name,
                    source(&other).file
                ));
                self.errors
                    .push(source(&routine).locate(error.at_line(found.line)));
            }
        }
        let mut defaults = project.defaults.clone();
        defaults.variables.extend(
            defined
                .into_iter()
                .map(|(key, routine)| (key, Value::Python(routine))),
        );
        Ok((defaults, models))
    }

    /// Records the error, and the models that the file would have defined.
    fn note_import_fault(&mut self, first: &Config, fault: PythonError) {
        if let Some(file) = &fault.entry
            && let Ok(file) = read_text(first, &first.root.join(file))
        {
            let names = names_pattern().captures_iter(&file.text);
            self.unreadable
                .extend(names.filter_map(|found| found[1].parse::<ModelName>().ok()));
        }
        self.errors.push(fault.into());
    }
}

/// The Python files that have any code, each relative to `root`.
fn python_files(project: &Config, root: &str) -> Result<Vec<String>> {
    let is_code = |line: &str| !line.is_empty() && !line.starts_with('#');
    let mut files = Vec::new();
    for folder in ["macros", "signals", "models"] {
        for path in &files_in(project, folder)? {
            if !has_extension(path, &["py"]) {
                continue;
            }
            let file = read_text(project, path)?;
            if file.text.lines().map(str::trim).any(is_code) {
                let name = file.file.strip_prefix(root).unwrap_or(&file.file);
                files.push(name.to_owned());
            }
        }
    }
    Ok(files)
}

pub fn read_model(
    found: &FoundModel,
    defaults: &Defaults,
    audits: &[crate::model::AuditDefinition],
) -> Result<ReadModels> {
    let [before, after, on_update] = found
        .statements
        .each_ref()
        .map(|statements| statements.join("\n;"));
    let around = [
        format!("{};{before}\n;", found.header),
        format!(";{after}\n;ON_VIRTUAL_UPDATE_BEGIN;{on_update}\n;ON_VIRTUAL_UPDATE_END;"),
    ];
    read_python_model(
        &source(&found.routine),
        around,
        (&found.routine, found.is_sql),
        defaults,
        audits,
    )
}

fn source(routine: &Routine) -> Fragment {
    routine.source().map_or_else(
        || Fragment::whole("", ""),
        |module| Fragment::whole(&module.file, &module.text),
    )
}
