//! A model that is written in Python. Its function stands among its variables, as a macro's does.

use std::sync::Arc;

use super::file::read_model;
use super::{AuditDefinition, Bindings, Defaults, Model, ReadModels, Window};
use crate::error::{Error, Result};
use crate::sql::Fragment;
use crate::sql::macros::{Routine, RoutineRole, Value};
use crate::time::Timestamp;

const OWN_FUNCTION: &str = "python_model";
/// In the year 2100, which is after whatever date the code switches on.
const FAR_AHEAD: Timestamp = Timestamp::constant(4_118_083_200, 0);

/// `around` is the SQL that would stand before and after the query in a model's file.
pub fn read_python_model(
    source: &Fragment,
    [before, after]: [String; 2],
    (routine, is_sql): (&Arc<Routine>, bool),
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Result<ReadModels> {
    let mut defaults = defaults.clone();
    defaults.variables.insert(
        RoutineRole::Model.key(OWN_FUNCTION),
        Value::Python(routine.clone()),
    );
    if !is_sql && !defaults.kind().is_stored() {
        defaults.set("kind FULL")?;
    }
    let file = Fragment::whole(
        &source.file,
        &format!("{before}SELECT @{OWN_FUNCTION}(){after}"),
    );
    let mut read = read_model(&file, &defaults, audits)
        .map_err(|error| error.on_lines_of(&source.file, &source.text))?;
    let line = before.lines().take_while(|line| line.is_empty()).count() + 1;
    for model in &mut read.models {
        model.definition = source.clone();
        model.query = is_sql.then(|| Fragment {
            line,
            ..Model::own_call(&source.file)
        });
        let refuse = |error: Error| Err(source.locate(error.at_line(line)));
        if !is_sql && !model.kind.is_stored() {
            let error = Error::invalid(format!(
                "a model that gives rows cannot be of the kind {}",
                model.kind
            ));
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
        if self.query.is_some() {
            return None;
        }
        self.variables
            .get(&RoutineRole::Model.key(OWN_FUNCTION))?
            .routine()
    }

    pub fn calls_python(&self) -> bool {
        self.variables
            .values()
            .any(|value| value.routine().is_some())
    }

    /// Keeps with each routine the SQL that it gives to the query, so that it is hashed, and is
    /// what a run uses. A fault is left for typing to report.
    pub fn store_python_sql(&mut self) {
        let Some(query) = &self.query else { return };
        let mut expansions = Vec::new();
        for window in [Window::made_up(0), Window::of_unit(self.unit, FAR_AHEAD)] {
            let mut bindings = Bindings::of(self, window);
            bindings.expansions = Some(Default::default());
            _ = bindings.expand(query, self.dialect);
            expansions.extend(bindings.expansions.unwrap_or_default().into_inner());
        }
        for (key, expansion) in expansions {
            if let Some(Value::Python(routine)) = self.variables.get_mut(&key)
                && !routine.planned.contains(&expansion)
            {
                Arc::make_mut(routine).planned.push(expansion);
            }
        }
    }

    /// SQL that stands for a model's function and for the variables that it uses.
    pub fn own_call(file: &str) -> Fragment {
        Fragment::whole(file, &format!("@{OWN_FUNCTION}()"))
    }
}
