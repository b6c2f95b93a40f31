//! A model that is written in Python. Its function stands among its variables, as a macro's does.

use std::sync::Arc;

use super::file::read_model;
use super::{AuditDefinition, Defaults, Model, ReadModels};
use crate::error::{Error, Result};
use crate::sql::Fragment;
use crate::sql::macros::{Role, Routine, Value};

const OWN_FUNCTION: &str = "python_model";

/// `around` is the SQL that would stand before and after the query in a model's file.
pub fn read_python_model(
    source: &Fragment,
    [before, after]: [String; 2],
    (routine, is_sql): (&Arc<Routine>, bool),
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Result<ReadModels> {
    let mut defaults = defaults.clone();
    defaults.variables.insert(Role::Model.key(OWN_FUNCTION), Value::Python(routine.clone()));
    if !is_sql && !defaults.kind().is_stored() {
        defaults.set("kind FULL")?;
    }
    let file = Fragment::whole(&source.file, &format!("{before}SELECT @{OWN_FUNCTION}(){after}"));
    let mut read =
        read_model(&file, &defaults, audits).map_err(|error| error.on_lines_of(&source.file, &source.text))?;
    let line = before.lines().take_while(|line| line.is_empty()).count() + 1;
    for model in &mut read.models {
        model.definition = source.clone();
        model.query = is_sql.then(|| Fragment { line, ..Model::own_call(&source.file) });
        let refuse = |error: Error| Err(source.locate(error.at_line(line)));
        if !is_sql && !model.kind.is_stored() {
            let error = Error::invalid(format!("a model that gives rows cannot be of the kind {}", model.kind));
            return refuse(error.hint("use FULL, or return a query with `is_sql=True`"));
        }
        if !is_sql && model.columns.is_empty() {
            let error = Error::invalid(format!("{} has no `columns`", model.name));
            return refuse(error.hint("list them, as in columns={\"id\": \"int\"}"));
        }
    }
    Ok(read)
}

impl Model {
    /// The function that gives its rows, if one does.
    pub fn routine(&self) -> Option<&Arc<Routine>> {
        self.query.is_none().then(|| self.variables.get(&Role::Model.key(OWN_FUNCTION))?.routine()).flatten()
    }

    /// SQL that stands for a model's function and for the variables that it uses.
    pub fn own_call(file: &str) -> Fragment {
        Fragment::whole(file, &format!("@{OWN_FUNCTION}()"))
    }
}
