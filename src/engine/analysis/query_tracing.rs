//! Binds a model's query against tables that have columns and no rows, to find its columns and
//! lineage.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, LogicalTableSource};
use sqlparser::ast::{FunctionArg, Query};

use super::describe::{ModelDescription, Shapes, TableShape};
use super::{folded_time, lineage};
use crate::binder::{ClockDependence, TablePlan, TableResolver};
use crate::dialect::Dialect;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::model::{Bindings, Column, Model, Source, Window};
use crate::name::ModelName;
use crate::snapshot::{Fingerprint, Lineage, Trace};
use crate::sources::arrow_schema;

/// Sources whose columns are known already. They stand in for a source whose path holds the time,
/// since at a made-up time that names no file.
#[derive(Clone, Copy, Default)]
pub struct StandIns<'a> {
    /// The sources at a real time, which give the names and the columns.
    pub real: &'a [(Source, Vec<Column>)],
    /// The query reads no others.
    pub is_complete: bool,
    /// The sources at the first made-up time, in the order in which the query reads them. They give
    /// the columns' digests at the second time too: like a filter, the time in a path chooses rows,
    /// and changes no value.
    pub first: &'a [Source],
}

/// One rendering of a query, bound.
pub struct TracedQuery {
    pub described: ModelDescription,
    pub reads_clock: bool,
    /// The sources as this rendering names them.
    named: Vec<Source>,
    pub scanned: Vec<Arc<TableShape>>,
    plan: LogicalPlan,
    by_scan: HashMap<String, Arc<TableShape>>,
}

impl TracedQuery {
    /// Merges into this lineage that of the same query at another time.
    fn merge_with_later(&mut self, later: &Self, rows_follow_clock: bool) {
        let merge = |trace: &mut Trace, other: &Trace, volatile: bool| {
            if trace.digest != other.digest {
                trace.digest = Hasher::new("timed")
                    .digest(trace.digest)
                    .digest(other.digest)
                    .finish();
                trace.volatile |= volatile;
            }
        };
        let digests = self.own_digests().zip(later.own_digests());
        let lineage = &mut self.described.lineage;
        let other = &later.described.lineage;
        merge(&mut lineage.rows, &other.rows, rows_follow_clock);
        for (index, (trace, other)) in lineage.columns.iter_mut().zip(&other.columns).enumerate() {
            let holds_time = digests
                .as_ref()
                .is_none_or(|(first, second)| first.get(index) != second.get(index));
            merge(trace, other, holds_time);
        }
    }

    fn own_digests(&self) -> Option<Vec<Digest>> {
        lineage::own_digests(&self.plan, &self.by_scan)
    }
}

/// Gives the binder tables that have columns and no rows, and notes which it asked for.
pub struct TypingTables<'a> {
    engine: &'a Engine,
    shapes: Shapes<'a>,
    dialect: Dialect,
    expected: &'a [Column],
    stand_ins: StandIns<'a>,
    may_seal: bool,
    scanned: RefCell<HashMap<String, Arc<TableShape>>>,
    sources: RefCell<Vec<(Source, Vec<Column>)>>,
    named: RefCell<Vec<Source>>,
}

impl<'a> TypingTables<'a> {
    pub fn new(
        engine: &'a Engine,
        shapes: Shapes<'a>,
        dialect: Dialect,
        expected: &'a [Column],
    ) -> Self {
        Self {
            engine,
            shapes,
            dialect,
            expected,
            stand_ins: StandIns::default(),
            may_seal: false,
            scanned: RefCell::default(),
            sources: RefCell::default(),
            named: RefCell::default(),
        }
    }

    /// Lets the binder seal the parts that a query repeats.
    pub fn sealing(self) -> Self {
        Self {
            may_seal: true,
            ..self
        }
    }

    fn scan(&self, shape: Arc<TableShape>) -> Result<TablePlan> {
        let source = Arc::new(LogicalTableSource::new(arrow_schema(&shape.columns)));
        let key = format!("{} #{}", shape.name, self.scanned.borrow().len());
        let plan =
            LogicalPlanBuilder::scan(TableReference::bare(key.as_str()), source, None)?.build()?;
        let table = TablePlan::new(plan, &shape.columns);
        self.scanned.borrow_mut().insert(key, shape);
        Ok(table)
    }
}

impl TableResolver for TypingTables<'_> {
    fn may_seal(&self) -> bool {
        self.may_seal
    }

    fn table(&self, name: &[String]) -> Result<TablePlan> {
        self.scan((self.shapes)(&ModelName::from_parts(name)?)?)
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<TablePlan> {
        let source = Source::from_call(function, arguments)?;
        let StandIns {
            real,
            is_complete,
            first,
        } = self.stand_ins;
        let (real, columns) = match source.among(real, || is_complete) {
            Some(known) => known.clone(),
            None => (
                source.clone(),
                self.engine
                    .source_columns(&source, self.dialect, self.expected)?,
            ),
        };
        let first = first.get(self.named.borrow().len()).unwrap_or(&source);
        let shape = TableShape::outside(
            real.to_string(),
            &first.digest().to_string(),
            columns.clone(),
        );
        let shape = TableShape {
            rows: TableShape::outside_rows(&source.digest().to_string()),
            ..shape
        };
        self.sources.borrow_mut().push((real, columns));
        self.named.borrow_mut().push(source);
        self.scan(Arc::new(shape))
    }
}

/// Binds and traces one model's query, at any time.
#[derive(Clone, Copy)]
pub struct QueryTracer<'a> {
    pub engine: &'a Engine,
    pub model: &'a Model,
    pub shapes: Shapes<'a>,
    pub expected: &'a [Column],
    pub stand_ins: StandIns<'a>,
}

impl QueryTracer<'_> {
    pub fn trace(&self, query: &Query, window: Window) -> Result<TracedQuery> {
        let Self {
            engine,
            model,
            shapes,
            expected,
            stand_ins,
        } = *self;
        let may_seal = !model.kind.is_incremental();
        let typing = TypingTables {
            stand_ins,
            may_seal,
            ..TypingTables::new(engine, shapes, model.dialect, expected)
        };
        let bound = engine
            .binder(model.dialect, &typing, window.now)?
            .query(query)?;
        let lineage = lineage::trace(
            &bound.plan,
            &typing.scanned.borrow(),
            Fingerprint::data_hash(model)?,
        );
        let columns = Rows::bound(engine, bound.clone(), 0).columns()?;
        let by_scan = typing.scanned.take();
        Ok(TracedQuery {
            described: ModelDescription {
                columns,
                lineage,
                sources: typing.sources.take(),
            },
            reads_clock: bound.clock != ClockDependence::Unread,
            named: typing.named.take(),
            scanned: by_scan.values().cloned().collect(),
            plan: bound.plan,
            by_scan,
        })
    }

    /// Describes a query that has the same shape at all times.
    ///
    /// It is bound at two made-up times. What differs between them depends on the time, and the
    /// pair of digests tells a time variable from a literal that equals it.
    pub fn at_any_time(&self) -> Result<ModelDescription> {
        let model = self.model;
        let windows = [0, 1].map(Window::made_up);
        let mentioned = model.variables_mentioned()?;
        let query = model.render(windows[0])?;
        let mut first = self.trace(&query, windows[0])?;
        let reads_clock = first.reads_clock;
        let named = first.named.clone();
        if !reads_clock
            && !mentioned
                .iter()
                .any(|name| Bindings::is_time_variable(name))
        {
            return Ok(first.described);
        }
        let later = QueryTracer {
            stand_ins: StandIns {
                first: &named,
                ..self.stand_ins
            },
            ..*self
        };
        let mut queries = [query, model.render(windows[1])?];
        let is_marked = folded_time::mark(&mut queries);
        let second = later.trace(&queries[1], windows[1]);
        if is_marked {
            let (Ok(mut marked), Ok(_)) = (self.trace(&queries[0], windows[0]), &second) else {
                // A mark stands where only a constant can, so it is not known what the time
                // reaches.
                make_all_timed(&mut first.described.lineage, Fingerprint::data_hash(model)?);
                return Ok(first.described);
            };
            marked.described = ModelDescription {
                lineage: marked.described.lineage,
                ..first.described
            };
            first = marked;
        }
        let second = second?;
        let rows_follow_clock =
            reads_clock || mentioned.iter().any(|name| name.starts_with("execution_"));
        first.merge_with_later(&second, rows_follow_clock);
        Ok(first.described)
    }
}

/// Makes every trace volatile, and dependent on the model's whole `code`.
fn make_all_timed(lineage: &mut Lineage, code: Digest) {
    for trace in lineage.traces_mut() {
        trace.digest = Hasher::new("timed")
            .digest(trace.digest)
            .digest(code)
            .finish();
        trace.volatile = true;
    }
}
