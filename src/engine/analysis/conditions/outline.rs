//! An *outline* is a model's plan for one batch, with its views filled in, over tables that have
//! columns and no rows. It is analysed and never run.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, LogicalTableSource};
use sqlparser::ast::FunctionArg;

use super::models::{ModelInput, Models};
use crate::binder::{ClockDependence, TablePlan, TableResolver};
use crate::dialect::Dialect;
use crate::engine::analysis::plans::{is_leaf, nodes_where};
use crate::engine::rows::Fit;
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::model::{Column, Kind, Source, Window};
use crate::name::ModelName;
use crate::snapshot::Snapshot;
use crate::sources::arrow_schema;
use crate::time::Timestamp;

/// Beyond so many scans, FULL models stay tables. Each path to a model binds it again, which is
/// exponential in a graph of many diamonds.
const MAX_SCANS_OPENED: usize = 100;

pub struct Outline {
    pub plan: LogicalPlan,
    /// The input behind each scan, by the scan's name.
    pub inputs: HashMap<String, ModelInput>,
    pub reads_clock: bool,
}

/// Gives the binder an empty table for each input, and notes which input it stands for.
struct EmptyTables<'a> {
    engine: &'a Engine,
    models: &'a Models,
    /// The model or view whose query is being bound.
    reader: &'a Snapshot,
    window: Window,
    opens_full_models: bool,
    inputs: &'a RefCell<HashMap<String, ModelInput>>,
    reads_clock: &'a Cell<bool>,
}

impl Outline {
    pub fn new(
        engine: &Engine,
        models: &Models,
        snapshot: &Snapshot,
        window: Window,
    ) -> Result<Self> {
        Self::bind(engine, models, snapshot, window, false)
    }

    /// With the queries of FULL models in the place of their tables.
    pub fn through_full_models(
        engine: &Engine,
        models: &Models,
        snapshot: &Snapshot,
        window: Window,
    ) -> Result<Self> {
        Self::bind(engine, models, snapshot, window, true)
    }

    /// The input of each leaf below a node of the plan. A leaf that makes its own rows has none.
    pub fn scans_below(&self, node: &LogicalPlan) -> Vec<Option<&ModelInput>> {
        nodes_where(node, is_leaf)
            .iter()
            .map(|leaf| self.scanned_input(leaf))
            .collect()
    }

    /// The input that `node` reads, if it is a scan of one.
    pub fn scanned_input(&self, node: &LogicalPlan) -> Option<&ModelInput> {
        let LogicalPlan::TableScan(scan) = node else {
            return None;
        };
        self.inputs.get(scan.table_name.table())
    }

    fn bind(
        engine: &Engine,
        models: &Models,
        reader: &Snapshot,
        window: Window,
        opens_full_models: bool,
    ) -> Result<Self> {
        let inputs = RefCell::default();
        let reads_clock = Cell::new(false);
        let tables = EmptyTables {
            engine,
            models,
            reader,
            window,
            opens_full_models,
            inputs: &inputs,
            reads_clock: &reads_clock,
        };
        let plan = tables.bind()?;
        Ok(Self {
            plan,
            inputs: inputs.into_inner(),
            reads_clock: reads_clock.get(),
        })
    }
}

/// Finds the source at `paths` in the first of `readers` that has it. Returns it with its planned
/// columns, and that reader's dialect.
pub fn planned_source<'a>(
    readers: &[&'a Snapshot],
    paths: &[String],
) -> Option<(&'a (Source, Vec<Column>), Dialect)> {
    readers.iter().find_map(|reader| {
        Some((
            reader
                .sources
                .iter()
                .find(|(source, _)| source.paths == paths)?,
            reader.model.dialect,
        ))
    })
}

pub fn empty_table(name: &str, columns: &[Column]) -> Result<LogicalPlan> {
    let source = Arc::new(LogicalTableSource::new(arrow_schema(columns)));
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()?)
}

impl EmptyTables<'_> {
    #[recursive::recursive]
    fn bind(&self) -> Result<LogicalPlan> {
        let model = &self.reader.model;
        let bound = self
            .engine
            .binder(model.dialect, self, self.window.now)?
            .query(&model.render(self.window)?)?;
        self.reads_clock
            .update(|reads| reads || bound.clock != ClockDependence::Unread);
        let rows = Rows::bound(self.engine, bound, 0);
        let rows = rows.with_columns_of(self.reader, Fit::Cast(model.dialect))?;
        Ok(rows.within(&model.kind, self.window.interval)?.plan)
    }

    fn scan(&self, input: ModelInput, columns: &[Column]) -> Result<LogicalPlan> {
        let name = format!("input {}", self.inputs.borrow().len());
        self.inputs.borrow_mut().insert(name.clone(), input);
        empty_table(&name, columns)
    }
}

impl TableResolver for EmptyTables<'_> {
    fn table(&self, name: &[String]) -> Result<TablePlan> {
        let name = ModelName::from_parts(name)?;
        let Some(parent) = self.models.get(&name) else {
            let table = self.models.plain_table(&name);
            let table =
                table.ok_or_else(|| Error::not_found(format!("there is no table {name}")))?;
            return Ok(TablePlan::new(
                empty_table("plain", &table.columns)?,
                &table.columns,
            ));
        };
        let is_opened = self.opens_full_models
            && parent.model.kind == Kind::Full
            && parent.model.routine().is_none()
            && self.inputs.borrow().len() < MAX_SCANS_OPENED;
        let plan = match parent.model.kind {
            _ if parent.name() == self.reader.name() => empty_table("own", &parent.columns),
            _ if parent.model.kind.is_stored() && !is_opened => {
                self.scan(ModelInput::Table(parent.name().clone()), &parent.columns)
            }
            Kind::Embedded => EmptyTables {
                reader: parent,
                ..*self
            }
            .bind(),
            _ => EmptyTables {
                reader: parent,
                window: Window::since(Timestamp::UNIX_EPOCH, self.window.now),
                ..*self
            }
            .bind(),
        };
        Ok(TablePlan::new(plan?, &parent.columns))
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<TablePlan> {
        let source = Source::from_call(function, arguments)?;
        let columns = self.reader.planned_columns(&source);
        let columns =
            columns.ok_or_else(|| Error::not_found(format!("{source} was not planned")))?;
        Ok(TablePlan::new(
            self.scan(ModelInput::Files(source.paths.clone()), columns)?,
            columns,
        ))
    }
}
