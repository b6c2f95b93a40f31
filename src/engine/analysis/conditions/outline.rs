//! A model's plan for one batch, through its views, over tables that have columns and no rows.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, LogicalTableSource};
use parking_lot::Mutex;
use sqlparser::ast::FunctionArg;

use super::pushdown::CalendarKeys;
use crate::binder::{Clock, Table, Tables};
use crate::dialect::Dialect;
use crate::engine::rows::Fit;
use crate::engine::{Engine, Rows};
use crate::error::{Error, Result};
use crate::model::{Column, Kind, Source, Window};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::snapshot::{Manifest, Snapshot, StateView, VersionId, plain_tables_in};
use crate::sources::arrow_schema;
use crate::time::Timestamp;

const MAX_SCANS_OPENED: usize = 100;

/// What a model can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Table(ModelName),
    /// A source, by its paths or globs.
    Files(Vec<String>),
}

/// The models of one environment, and the plain tables beside them.
pub struct Models {
    names: NameIndex,
    snapshots: HashMap<ModelName, Arc<Snapshot>>,
    plain_tables: HashMap<ModelName, Arc<Manifest>>,
    /// As the environment has them, or else prod: each model's table, and its start.
    applied: HashMap<ModelName, (Arc<Manifest>, Timestamp)>,
    calendar_keys: Mutex<HashMap<Input, Option<CalendarKeys>>>,
    above_incremental: OnceLock<HashSet<ModelName>>,
}

impl Models {
    pub fn new<'a>(snapshots: impl Iterator<Item = &'a Arc<Snapshot>>, state: &StateView, env: &EnvName) -> Self {
        let snapshots: HashMap<_, _> = snapshots.map(|snapshot| (snapshot.name().clone(), snapshot.clone())).collect();
        let table = |version: &VersionId| state.ledger.get(version).ok().cloned();
        let plain = plain_tables_in(&state.plain_tables, env);
        let environment = state.environments.get(env).or_else(|| state.environments.get(&EnvName::prod()));
        let entries = environment.into_iter().flat_map(|environment| &environment.entries);
        Self {
            names: NameIndex::new(snapshots.keys()),
            snapshots,
            plain_tables: plain.iter().filter_map(|(name, version)| Some((name.clone(), table(version)?))).collect(),
            applied: entries
                .filter_map(|(name, entry)| Some((name.clone(), (table(&entry.version)?, entry.start))))
                .collect(),
            calendar_keys: Mutex::default(),
            above_incremental: OnceLock::new(),
        }
    }

    pub fn get(&self, name: &ModelName) -> Option<&Arc<Snapshot>> {
        self.snapshots.get(self.names.find(name)?)
    }

    pub fn table(&self, name: &ModelName) -> Option<&Arc<Manifest>> {
        self.applied.get(self.names.find(name)?).map(|(table, _)| table)
    }

    pub fn start(&self, name: &ModelName) -> Option<Timestamp> {
        self.applied.get(self.names.find(name)?).map(|(_, start)| *start)
    }

    pub fn plain_table(&self, name: &ModelName) -> Option<&Arc<Manifest>> {
        self.plain_tables.get(name)
    }

    /// What was first found for an input holds for all its readers.
    pub fn calendar_keys(&self, input: &Input, find: impl FnOnce() -> Option<CalendarKeys>) -> Option<CalendarKeys> {
        let known = self.calendar_keys.lock().get(input).cloned();
        let keys = known.unwrap_or_else(find);
        self.calendar_keys.lock().entry(input.clone()).or_insert(keys).clone()
    }

    /// Whether an incremental model reads it, directly or through others.
    pub fn is_above_incremental(&self, name: &ModelName) -> bool {
        let ancestors = || {
            let incremental = self.snapshots.values().filter(|snapshot| snapshot.model.kind.is_incremental());
            let mut pending: Vec<_> = incremental.flat_map(|snapshot| &snapshot.parents).collect();
            let mut found = HashSet::new();
            while let Some(name) = pending.pop() {
                if found.insert(name.clone()) {
                    pending.extend(self.snapshots.get(name).into_iter().flat_map(|parent| &parent.parents));
                }
            }
            found
        };
        self.above_incremental.get_or_init(ancestors).contains(name)
    }

    /// The model, and the views that it reads, directly or through others.
    pub fn with_views<'a>(&'a self, snapshot: &'a Snapshot) -> Vec<&'a Snapshot> {
        let mut found = vec![snapshot];
        let mut next = 0;
        while let Some(reader) = found.get(next).copied() {
            for parent in reader.parents.iter().filter_map(|name| self.snapshots.get(name)) {
                if !parent.model.kind.is_stored() && found.iter().all(|known| known.name() != parent.name()) {
                    found.push(parent);
                }
            }
            next += 1;
        }
        found
    }
}

pub struct Outline {
    pub plan: LogicalPlan,
    /// By the name of each scan.
    pub inputs: HashMap<String, Input>,
    pub reads_clock: bool,
}

struct Stubs<'a> {
    engine: &'a Engine,
    models: &'a Models,
    /// The model or view whose query is being bound.
    reader: &'a Snapshot,
    window: Window,
    opens_full_models: bool,
    inputs: &'a RefCell<HashMap<String, Input>>,
    reads_clock: &'a Cell<bool>,
}

impl Outline {
    pub fn of(engine: &Engine, models: &Models, snapshot: &Snapshot, window: Window) -> Result<Self> {
        Self::bind(engine, models, snapshot, window, false)
    }

    /// With the queries of FULL models in the place of their tables.
    pub fn through_full_models(engine: &Engine, models: &Models, snapshot: &Snapshot, window: Window) -> Result<Self> {
        Self::bind(engine, models, snapshot, window, true)
    }

    /// The input of each leaf below a node of the plan. A leaf that makes its own rows has none.
    pub fn scans_below(&self, node: &LogicalPlan) -> Vec<Option<&Input>> {
        let input = |leaf: LogicalPlan| match leaf {
            LogicalPlan::TableScan(scan) => self.inputs.get(scan.table_name.table()),
            _ => None,
        };
        nodes_where(node, is_leaf).into_iter().map(input).collect()
    }

    fn bind(
        engine: &Engine,
        models: &Models,
        reader: &Snapshot,
        window: Window,
        opens_full_models: bool,
    ) -> Result<Self> {
        let (inputs, reads_clock) = Default::default();
        let plan =
            Stubs { engine, models, reader, window, opens_full_models, inputs: &inputs, reads_clock: &reads_clock }
                .bind()?;
        Ok(Self { plan, inputs: inputs.into_inner(), reads_clock: reads_clock.get() })
    }
}

/// Those in subqueries too.
pub fn nodes_where(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Vec<LogicalPlan> {
    let mut found = Vec::new();
    // The visitor cannot fail.
    _ = plan.apply_with_subqueries(|node| {
        found.extend(test(node).then(|| node.clone()));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

pub fn is_leaf(node: &LogicalPlan) -> bool {
    node.inputs().is_empty()
}

/// The source with those paths and its columns, as the first of `readers` that has it planned them, and that one's dialect.
pub fn planned_source<'a>(readers: &[&'a Snapshot], paths: &[String]) -> Option<(&'a (Source, Vec<Column>), Dialect)> {
    readers.iter().find_map(|reader| {
        Some((reader.sources.iter().find(|(source, _)| source.paths == paths)?, reader.model.dialect))
    })
}

pub fn empty_table(name: &str, columns: &[Column]) -> Result<LogicalPlan> {
    let source = Arc::new(LogicalTableSource::new(arrow_schema(columns)));
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()?)
}

impl Stubs<'_> {
    #[recursive::recursive]
    fn bind(&self) -> Result<LogicalPlan> {
        let model = &self.reader.model;
        let bound = self.engine.binder(model.dialect, self, self.window.now)?.query(&model.render(self.window)?)?;
        self.reads_clock.update(|reads| reads || bound.clock != Clock::Unread);
        let rows = Rows::bound(self.engine, bound, 0);
        let rows = rows.with_columns_of(self.reader, Fit::Cast(model.dialect))?;
        Ok(rows.within(&model.kind, self.window.interval)?.plan)
    }

    fn scan(&self, input: Input, columns: &[Column]) -> Result<LogicalPlan> {
        let name = format!("input {}", self.inputs.borrow().len());
        self.inputs.borrow_mut().insert(name.clone(), input);
        empty_table(&name, columns)
    }
}

impl Tables for Stubs<'_> {
    fn table(&self, name: &[String]) -> Result<Table> {
        let name = ModelName::from_parts(name)?;
        let Some(parent) = self.models.get(&name) else {
            let table = self.models.plain_table(&name);
            let table = table.ok_or_else(|| Error::not_found(format!("there is no table {name}")))?;
            return Ok(Table::new(empty_table("plain", &table.columns)?, &table.columns));
        };
        // Each way to a model binds it again, so a graph of many diamonds is cut short.
        let is_opened = self.opens_full_models
            && parent.model.kind == Kind::Full
            && parent.model.routine().is_none()
            && self.inputs.borrow().len() < MAX_SCANS_OPENED;
        let plan = match parent.model.kind {
            _ if parent.name() == self.reader.name() => empty_table("own", &parent.columns),
            _ if parent.model.kind.is_stored() && !is_opened => {
                self.scan(Input::Table(parent.name().clone()), &parent.columns)
            }
            Kind::Embedded => Stubs { reader: parent, ..*self }.bind(),
            _ => {
                Stubs { reader: parent, window: Window::since(Timestamp::UNIX_EPOCH, self.window.now), ..*self }.bind()
            }
        };
        Ok(Table::new(plan?, &parent.columns))
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<Table> {
        let source = Source::from_call(function, arguments)?;
        let columns = self.reader.planned_columns(&source);
        let columns = columns.ok_or_else(|| Error::not_found(format!("{source} was not planned")))?;
        Ok(Table::new(self.scan(Input::Files(source.paths.clone()), columns)?, columns))
    }
}
