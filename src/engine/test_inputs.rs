//! Runs a model on the input rows of a unit test, and lets it read no other model.

use sqlparser::ast::{FunctionArg, Query};

use super::{Engine, Rows};
use crate::binder::{TablePlan, TableResolver};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::model::{Model, Source, Window};
use crate::name::ModelName;
use crate::sql::macros::Routine;
use crate::time::Timestamp;

type TestRows<'a, 'e> = &'a dyn Fn(&ModelName) -> Result<Rows<'e>>;

struct TestTables<'a, 'e> {
    engine: &'e Engine,
    dialect: Dialect,
    inputs: TestRows<'a, 'e>,
}

impl TableResolver for TestTables<'_, '_> {
    fn may_seal(&self) -> bool {
        true
    }

    fn table(&self, name: &[String]) -> Result<TablePlan> {
        (self.inputs)(&ModelName::from_parts(name)?)?.into_table()
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<TablePlan> {
        self.engine
            .source_rows(&Source::from_call(function, arguments)?, self.dialect, &[])?
            .into_table()
    }
}

impl Engine {
    /// A query whose tables are `inputs`, and whose clock stands at `now`. Its rows can be an input
    /// in turn.
    pub fn query_on<'e>(
        &'e self,
        query: &Query,
        dialect: Dialect,
        now: Timestamp,
        inputs: TestRows<'_, 'e>,
    ) -> Result<Rows<'e>> {
        let bound = self
            .binder(
                dialect,
                &TestTables {
                    engine: self,
                    dialect,
                    inputs,
                },
                now,
            )?
            .query(query)?;
        let rows = Rows::bound(self, bound, 0);
        let columns = rows.columns()?;
        rows.conform(&columns, super::rows::Fit::Lossless)
    }

    /// As `query_on`, for a model that is written in Python.
    pub fn python_on<'e>(
        &'e self,
        (model, routine): (&Model, &Routine),
        window: Window,
        inputs: TestRows<'_, 'e>,
    ) -> Result<Rows<'e>> {
        let mut columns = self.declared_columns(model)?;
        columns.retain(|column| !model.kind.added_columns().contains(&column.name.as_str()));
        self.python_rows(
            model,
            routine,
            &columns,
            window,
            &TestTables {
                engine: self,
                dialect: model.dialect,
                inputs,
            },
        )
    }
}
