//! Runs a model on rows that are given, and lets it read nothing else.

use sqlparser::ast::{FunctionArg, Query};

use super::{Engine, Rows};
use crate::binder::{Table, Tables};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::model::{Model, Source, Window};
use crate::name::ModelName;
use crate::sql::macros::Routine;
use crate::time::Timestamp;

type GivenRows<'a, 'e> = &'a dyn Fn(&ModelName) -> Result<Rows<'e>>;

struct Given<'a, 'e> {
    engine: &'e Engine,
    dialect: Dialect,
    inputs: GivenRows<'a, 'e>,
}

impl Tables for Given<'_, '_> {
    fn may_seal(&self) -> bool {
        true
    }

    fn table(&self, name: &[String]) -> Result<Table> {
        (self.inputs)(&ModelName::from_parts(name)?)?.into_table()
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<Table> {
        self.engine.source_rows(&Source::from_call(function, arguments)?, self.dialect, &[])?.into_table()
    }
}

impl Engine {
    /// A query whose tables are `inputs`, and whose clock stands at `now`. Its rows can be an input in turn.
    pub fn query_on<'e>(
        &'e self,
        query: &Query,
        dialect: Dialect,
        now: Timestamp,
        inputs: GivenRows<'_, 'e>,
    ) -> Result<Rows<'e>> {
        let bound = self.binder(dialect, &Given { engine: self, dialect, inputs }, now)?.query(query)?;
        let rows = Rows::bound(self, bound, 0);
        let columns = rows.columns()?;
        rows.conform(&columns, super::rows::Fit::Lossless)
    }

    /// As `query_on`, for a model that is written in Python.
    pub fn python_on<'e>(
        &'e self,
        model: (&Model, &Routine),
        window: Window,
        inputs: GivenRows<'_, 'e>,
    ) -> Result<Rows<'e>> {
        let mut columns = self.declared_columns(model.0)?;
        columns.retain(|column| !model.0.kind.added_columns().contains(&column.name.as_str()));
        self.python_rows(model, &columns, window, &Given { engine: self, dialect: model.0.dialect, inputs })
    }
}
