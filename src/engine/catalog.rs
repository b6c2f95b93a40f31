//! Turns names into rows: stored tables are scanned, and views are put in the place of their names.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, Union};
use sqlparser::ast::{FunctionArg, Query};

use super::earlier_files::EarlierFiles;
use super::rows::Fit;
use super::{Engine, Grid, Rows};
use crate::binder::{ClockDependence, TablePlan, TableResolver};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Bindings, Column, Kind, Model, Signal, Source, Window, find_column};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Manifest, Snapshot};
use crate::sql::macros::Routine;
use crate::time::{Interval, IntervalSet, Timestamp};

const MAX_VIEW_DEPTH: usize = 1000;

/// What a table's name stands for.
pub enum ResolvedTable {
    Stored(Arc<Manifest>),
    /// The rows whose time column lies in the interval.
    Within(Arc<Manifest>, Kind, Interval),
    /// Computed by whoever reads it. The names in its query are those of the environment `scope`.
    Computed {
        snapshot: Arc<Snapshot>,
        window: Window,
        scope: Option<EnvName>,
    },
    Values(Grid),
}

pub trait Catalog {
    /// `scope` is that of the view in which the name stands, if any.
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<ResolvedTable>;
    fn seed(&self, content: Digest) -> Result<Bytes>;
    fn earlier_files(&self, _paths: &[String]) -> Option<&EarlierFiles> {
        None
    }
}

/// What is shared while one query and the views under it are bound.
struct ViewExpansion<'a> {
    engine: &'a Engine,
    catalog: &'a dyn Catalog,
    resolved: RefCell<HashMap<(ModelName, Option<EnvName>), TablePlan>>,
    input_bytes: Cell<u64>,
    depth: Cell<usize>,
    /// Whether the query is that of an incremental model.
    is_incremental: bool,
    /// Kept for a client's query, which may not name a file itself.
    reading: Option<RefCell<QueryDependencies>>,
}

/// What decides a query's rows, beside the tables that it names.
#[derive(Clone, Debug, Default)]
pub struct QueryDependencies {
    /// How finely it depends on the clock. A random value counts as the instant.
    pub clock: ClockDependence,
    /// The paths or globs of each source that its views read.
    pub sources: BTreeSet<Vec<String>>,
}

/// Gives the binder the tables of one query or view.
struct CatalogTables<'a> {
    expansion: &'a ViewExpansion<'a>,
    scope: Option<&'a EnvName>,
    dialect: Dialect,
    /// The model whose query it is, with its window.
    model: Option<(&'a Snapshot, Window)>,
}

impl Engine {
    pub fn query<'e>(
        &'e self,
        query: &Query,
        dialect: Dialect,
        catalog: &dyn Catalog,
    ) -> Result<Rows<'e>> {
        self.bind(query, dialect, &ViewExpansion::new(self, catalog))
    }

    /// A query that can read only what the catalog names.
    pub fn confined_query<'e>(
        &'e self,
        query: &Query,
        dialect: Dialect,
        catalog: &dyn Catalog,
    ) -> Result<(Rows<'e>, QueryDependencies)> {
        let expansion = ViewExpansion {
            reading: Some(RefCell::default()),
            ..ViewExpansion::new(self, catalog)
        };
        let rows = self.bind(query, dialect, &expansion)?;
        rows.plan.apply_with_subqueries(|node| {
            if node.expressions().iter().any(Expr::is_volatile) {
                expansion.note_clock(ClockDependence::Instant);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok((rows, expansion.reading.unwrap_or_default().into_inner()))
    }

    fn bind<'e>(
        &'e self,
        query: &Query,
        dialect: Dialect,
        expansion: &ViewExpansion,
    ) -> Result<Rows<'e>> {
        let names = CatalogTables {
            expansion,
            scope: None,
            dialect,
            model: None,
        };
        let bound = self.binder(dialect, &names, self.now)?.query(query)?;
        expansion.note_clock(bound.clock);
        Ok(Rows::bound(self, bound, expansion.input_bytes.get()))
    }

    /// The part of `asked` that a signal in Python lets through.
    pub fn ask_signal(
        &self,
        (model, signal, routine): (&Model, &Signal, &Routine),
        asked: &IntervalSet,
        catalog: &dyn Catalog,
    ) -> Result<IntervalSet> {
        let expansion = &ViewExpansion::new(self, catalog);
        let tables = CatalogTables {
            expansion,
            scope: None,
            dialect: model.dialect,
            model: None,
        };
        self.python_signal(model, signal, routine, asked, &tables)
    }

    /// The rows that the model gives for the window, with the columns of its snapshot.
    pub fn evaluate<'e>(
        &'e self,
        snapshot: &Snapshot,
        window: Window,
        catalog: &dyn Catalog,
    ) -> Result<Rows<'e>> {
        let expansion = ViewExpansion::for_model(self, catalog, &snapshot.model);
        let plan = expansion.compute(snapshot, window, None)?;
        Ok(Rows::named_by_schema(
            self,
            plan,
            expansion.input_bytes.get(),
        ))
    }

    /// The same for a window that has not been cut into batches, so that the query may change
    /// within it.
    pub fn evaluate_unbatched<'e>(
        &'e self,
        snapshot: &Snapshot,
        window: Window,
        catalog: &dyn Catalog,
    ) -> Result<Rows<'e>> {
        let expansion = ViewExpansion::for_model(self, catalog, &snapshot.model);
        let plan = expansion.compute_unbatched(snapshot, window, None)?;
        Ok(Rows::named_by_schema(
            self,
            plan,
            expansion.input_bytes.get(),
        ))
    }
}

impl<'a> ViewExpansion<'a> {
    fn new(engine: &'a Engine, catalog: &'a dyn Catalog) -> Self {
        Self {
            engine,
            catalog,
            resolved: RefCell::default(),
            input_bytes: Cell::new(0),
            depth: Cell::new(0),
            is_incremental: false,
            reading: None,
        }
    }

    fn for_model(engine: &'a Engine, catalog: &'a dyn Catalog, model: &Model) -> Self {
        Self {
            is_incremental: model.kind.is_incremental(),
            ..Self::new(engine, catalog)
        }
    }

    fn note_clock(&self, clock: ClockDependence) {
        if let Some(reading) = &self.reading {
            let mut reading = reading.borrow_mut();
            reading.clock = reading.clock.max(clock);
        }
    }

    /// Notes how a view's macros and variables depend on the clock.
    fn note_clock_in_macros(&self, model: &Model) -> Result<()> {
        if self.reading.is_none() {
            return Ok(());
        }
        if model
            .variables
            .values()
            .filter_map(|value| value.routine())
            .any(|routine| !routine.is_steady)
        {
            self.note_clock(ClockDependence::Instant);
        }
        for name in model.variables_mentioned()? {
            // A view's window ends now, so all but its start follow the clock.
            if Bindings::is_time_variable(&name) && !name.starts_with("start_") {
                let is_date = name.ends_with("_date") || name.ends_with("_ds");
                self.note_clock(if is_date {
                    ClockDependence::Date
                } else {
                    ClockDependence::Instant
                });
            }
        }
        Ok(())
    }

    /// Counts the input of `rows`, and returns their plan.
    fn take(&self, rows: Rows) -> LogicalPlan {
        self.input_bytes
            .set(self.input_bytes.get().saturating_add(rows.input_bytes));
        rows.plan
    }

    fn compute(
        &self,
        snapshot: &Snapshot,
        window: Window,
        scope: Option<&EnvName>,
    ) -> Result<LogicalPlan> {
        let engine = self.engine;
        let model = &snapshot.model;
        if self.depth.replace(self.depth.get() + 1) >= MAX_VIEW_DEPTH {
            return Err(Error::invalid(format!(
                "views are nested more than {MAX_VIEW_DEPTH} deep"
            ))
            .hint("make one of them FULL"));
        }
        let rows = if let Kind::Seed { content, .. } = &model.kind {
            engine.seed_rows(model, self.catalog.seed(*content)?, &snapshot.columns)
        } else if let Some(routine) = model.routine() {
            let names = CatalogTables {
                expansion: self,
                scope,
                dialect: model.dialect,
                model: Some((snapshot, window)),
            };
            engine.python_rows(model, routine, snapshot.query_columns(), window, &names)
        } else {
            let names = CatalogTables {
                expansion: self,
                scope,
                dialect: model.dialect,
                model: Some((snapshot, window)),
            };
            let bound = model.render(window).and_then(|query| {
                engine
                    .binder(model.dialect, &names, window.now)?
                    .query(&query)
            });
            self.note_clock_in_macros(model)?;
            bound
                .inspect(|bound| self.note_clock(bound.clock))
                .map(|bound| Rows::bound(engine, bound, 0))
        };
        self.depth.set(self.depth.get() - 1);
        let fit = if model.columns.is_empty() {
            Fit::Lossless
        } else {
            Fit::Cast(model.dialect)
        };
        let rows = rows.and_then(|rows| rows.with_columns_of(snapshot, fit));
        // A query that forgets to filter must not write into other intervals.
        let rows = rows.and_then(|rows| rows.within(&model.kind, window.interval));
        rows.map(|rows| self.take(rows))
            .map_err(|error| model.locate(error))
    }

    /// Renders the query anew wherever it changes within the window, as at a branch on the date,
    /// just as a build does.
    fn compute_unbatched(
        &self,
        snapshot: &Snapshot,
        window: Window,
        scope: Option<&EnvName>,
    ) -> Result<LogicalPlan> {
        let segments = snapshot.model.segments(window.interval, window.now)?;
        if segments.len() < 2 {
            return self.compute(snapshot, window, scope);
        }
        let mut plans = Vec::new();
        for interval in segments {
            plans.push(Arc::new(self.compute(
                snapshot,
                Window { interval, ..window },
                scope,
            )?));
        }
        Ok(LogicalPlan::Union(Union::try_new_with_loose_types(plans)?))
    }
}

impl CatalogTables<'_> {
    /// The table, if its rows depend on the model that reads it: it is that model, or EMBEDDED.
    fn table_for_reader(&self, resolved: &ResolvedTable) -> Result<Option<TablePlan>> {
        let Some((reader, window)) = self.model else {
            return Ok(None);
        };
        let expansion = self.expansion;
        let engine = expansion.engine;
        let (plan, columns) = match resolved {
            ResolvedTable::Stored(itself) if itself.model == *reader.name() => {
                // Later rows are there only when it builds an interval again, and must make no
                // difference then.
                let earlier =
                    Interval::new(Timestamp::MIN, window.interval.start()).unwrap_or(Interval::ALL);
                let rows = engine
                    .scan(itself, &itself.files)?
                    .within(&reader.model.kind, earlier)?;
                (expansion.take(rows), &itself.columns)
            }
            ResolvedTable::Computed { snapshot, .. } if snapshot.name() == reader.name() => {
                let empty = Manifest::empty(
                    Digest::default().into(),
                    snapshot.name().clone(),
                    snapshot.columns.clone(),
                    true,
                );
                (expansion.take(engine.scan(&empty, &[])?), &snapshot.columns)
            }
            ResolvedTable::Computed {
                snapshot, scope, ..
            } if snapshot.model.kind == Kind::Embedded => {
                let plan = expansion.compute(snapshot, window, scope.as_ref())?;
                (plan, &snapshot.columns)
            }
            _ => return Ok(None),
        };
        Ok(Some(TablePlan::new(plan, columns)))
    }
}

impl TableResolver for CatalogTables<'_> {
    fn may_seal(&self) -> bool {
        !self.expansion.is_incremental
    }

    fn table(&self, name: &[String]) -> Result<TablePlan> {
        let expansion = self.expansion;
        let key = (ModelName::from_parts(name)?, self.scope.cloned());
        if let Some(table) = expansion.resolved.borrow().get(&key) {
            return Ok(table.clone());
        }
        let engine = expansion.engine;
        let table = |rows: Rows, columns: &[Column]| TablePlan::new(expansion.take(rows), columns);
        let resolved = expansion.catalog.resolve(&key.0, self.scope)?;
        // What depends on the reader is not shared with other readers.
        if let Some(table) = self.table_for_reader(&resolved)? {
            return Ok(table);
        }
        let found = match resolved {
            ResolvedTable::Stored(stored) => {
                table(engine.scan(&stored, &stored.files)?, &stored.columns)
            }
            ResolvedTable::Values(grid) => {
                table(engine.rows_of(key.0.table(), &grid)?, &grid.columns)
            }
            ResolvedTable::Within(stored, kind, times) => table(
                engine.scan(&stored, &stored.files)?.within(&kind, times)?,
                &stored.columns,
            ),
            ResolvedTable::Computed {
                snapshot,
                window,
                scope,
            } => TablePlan::new(
                expansion.compute_unbatched(&snapshot, window, scope.as_ref())?,
                &snapshot.columns,
            ),
        };
        expansion.resolved.borrow_mut().insert(key, found.clone());
        Ok(found)
    }

    fn rows_now(&self, plan: &LogicalPlan) -> Option<Result<Vec<RecordBatch>>> {
        let rows = Rows::named_by_schema(
            self.expansion.engine,
            plan.clone(),
            self.expansion.input_bytes.get(),
        );
        self.model.is_none().then(|| rows.batches())
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<TablePlan> {
        if self.expansion.reading.is_some() && self.model.is_none() {
            return Err(
                Error::invalid("files cannot be read here").hint("query the applied models")
            );
        }
        let source = Source::from_call(function, arguments)?;
        if let Some(reading) = &self.expansion.reading {
            reading.borrow_mut().sources.insert(source.paths.clone());
        }
        let recorded = self
            .model
            .map_or(&[][..], |(snapshot, _)| &snapshot.sources);
        let engine = self.expansion.engine;
        let reader = self.model.map(|(snapshot, _)| snapshot);
        let reader = reader.filter(|snapshot| snapshot.has_fixed_sources());
        engine.sources.notice_replacements(&source.paths);
        let rows = match reader.and_then(|snapshot| snapshot.planned_columns(&source)) {
            Some(planned) => match self.expansion.catalog.earlier_files(&source.paths) {
                Some(earlier) => earlier.rows(engine, &source, self.dialect, planned)?,
                None => engine.planned_source_rows(&source, self.dialect, planned)?,
            },
            // No plan has seen these files. They are expected to look like the others.
            None => {
                let expected: Vec<Column> = recorded
                    .iter()
                    .flat_map(|(_, columns)| columns.clone())
                    .collect();
                engine.source_rows(&source, self.dialect, &expected)?
            }
        };
        let columns = rows.columns()?;
        Ok(TablePlan::new(self.expansion.take(rows), &columns))
    }
}

impl Rows<'_> {
    /// Casts to the snapshot's columns. One that only another branch of the model gives is NULL.
    pub(super) fn with_columns_of(self, snapshot: &Snapshot, fit: Fit) -> Result<Self> {
        let wanted = snapshot.query_columns();
        let actual = self.columns()?;
        let mut present = wanted.to_vec();
        present.retain(|column| find_column(&actual, &column.name).is_some());
        if present.len() < wanted.len() && snapshot.model.branches_on_time() {
            return self
                .conform(&present, fit)?
                .padded_to(wanted, snapshot.model.dialect);
        }
        self.conform(wanted, fit)
    }
}
