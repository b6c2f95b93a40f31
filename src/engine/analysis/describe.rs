//! Types a model against its parents, and traces its lineage, without reading a stored row.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, LogicalTableSource};
use sqlparser::ast::{FunctionArg, Query};

use super::declared::apply_header;
use super::{folded_time, lineage};
use crate::binder::{Clock, Table, Tables};
use crate::dialect::Dialect;
use crate::engine::{Engine, Rows};
use crate::error::{Code, Error, Result};
use crate::functions::to_text;
use crate::hash::{Digest, Hasher};
use crate::model::{Bindings, Column, Kind, Model, Source, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::{Fingerprint, Input, Lineage, Snapshot, Trace};
use crate::sources::arrow_schema;

/// A table as its readers see it.
#[derive(Debug)]
pub struct Shape {
    pub name: String,
    pub columns: Vec<Column>,
    pub rows: Digest,
    pub values: Vec<Digest>,
    pub order: Option<Digest>,
}

pub type Shapes<'a> = &'a dyn Fn(&ModelName) -> Result<Arc<Shape>>;

pub struct Described {
    pub columns: Vec<Column>,
    pub lineage: Lineage,
    pub sources: Vec<(Source, Vec<Column>)>,
}

impl Shape {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self {
            name: snapshot.name().to_string(),
            columns: snapshot.columns.clone(),
            rows: snapshot.exported(&snapshot.lineage.rows),
            values: snapshot.lineage.columns.iter().map(|trace| snapshot.exported(trace)).collect(),
            order: snapshot.lineage.order,
        }
    }

    /// A table of which only the columns are known. `identity` tells it from others.
    pub fn outside(name: String, identity: &str, columns: Vec<Column>) -> Self {
        let rows = Self::outside_rows(identity);
        let value = |column: &Column| {
            Hasher::new("column").digest(rows).text(&column.name).text(column.of.to_string()).finish()
        };
        Self { name, rows, values: columns.iter().map(value).collect(), columns, order: None }
    }

    fn outside_rows(identity: &str) -> Digest {
        Hasher::new("outside").text(identity).finish()
    }
}

/// Sources whose columns are known already. One whose path holds a time names no file at a made-up one.
#[derive(Clone, Copy, Default)]
pub struct StandIns<'a> {
    /// At a real time. They give the names and the columns.
    pub real: &'a [(Source, Vec<Column>)],
    /// The query reads no others.
    pub is_complete: bool,
    /// At the first made-up time, once that is known, in the order in which the query reads them. They give the
    /// columns' digests: like a filter, the time in a path chooses rows, and changes no value.
    pub first: &'a [Source],
}

/// One rendering of a query, bound.
pub struct Traced {
    pub described: Described,
    pub reads_clock: bool,
    /// The sources as this rendering names them.
    named: Vec<Source>,
    pub scanned: Vec<Arc<Shape>>,
    plan: LogicalPlan,
    by_scan: HashMap<String, Arc<Shape>>,
}

impl Traced {
    fn own_digests(&self) -> Option<Vec<Digest>> {
        lineage::own_digests(&self.plan, &self.by_scan)
    }
}

/// Gives the binder tables that have columns and no rows, and notes which it asked for.
pub struct Typing<'a> {
    engine: &'a Engine,
    shapes: Shapes<'a>,
    dialect: Dialect,
    expected: &'a [Column],
    stand_ins: StandIns<'a>,
    may_seal: bool,
    scanned: RefCell<HashMap<String, Arc<Shape>>>,
    sources: RefCell<Vec<(Source, Vec<Column>)>>,
    named: RefCell<Vec<Source>>,
}

impl<'a> Typing<'a> {
    pub fn new(engine: &'a Engine, shapes: Shapes<'a>, dialect: Dialect, expected: &'a [Column]) -> Self {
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

    fn scan(&self, shape: Arc<Shape>) -> Result<Table> {
        let source = Arc::new(LogicalTableSource::new(arrow_schema(&shape.columns)));
        let key = format!("{} #{}", shape.name, self.scanned.borrow().len());
        let plan = LogicalPlanBuilder::scan(TableReference::bare(key.as_str()), source, None)?.build()?;
        let table = Table::new(plan, &shape.columns);
        self.scanned.borrow_mut().insert(key, shape);
        Ok(table)
    }
}

impl Tables for Typing<'_> {
    fn may_seal(&self) -> bool {
        self.may_seal
    }

    fn table(&self, name: &[String]) -> Result<Table> {
        self.scan((self.shapes)(&ModelName::from_parts(name)?)?)
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<Table> {
        let source = Source::from_call(function, arguments)?;
        let StandIns { real, is_complete, first } = self.stand_ins;
        let (real, columns) = match source.among(real, || is_complete) {
            Some(known) => known.clone(),
            None => (source.clone(), self.engine.source_columns(&source, self.dialect, self.expected)?),
        };
        let first = first.get(self.named.borrow().len()).unwrap_or(&source);
        let shape = Shape::outside(real.to_string(), &first.digest().to_string(), columns.clone());
        let shape = Shape { rows: Shape::outside_rows(&source.digest().to_string()), ..shape };
        self.sources.borrow_mut().push((real, columns));
        self.named.borrow_mut().push(source);
        self.scan(Arc::new(shape))
    }
}

impl Engine {
    /// The columns that the query gives.
    pub fn type_query(&self, query: &Query, dialect: Dialect, shapes: Shapes) -> Result<Vec<Column>> {
        let typing = Typing { may_seal: true, ..Typing::new(self, shapes, dialect, &[]) };
        let bound = self.binder(dialect, &typing, self.now)?.query(query)?;
        Rows::bound(self, bound, 0).columns()
    }

    pub fn declared_columns(&self, model: &Model) -> Result<Vec<Column>> {
        let typed =
            model.columns.iter().map(|column| match self.parse_column(&column.name, &column.of, model.dialect) {
                Ok(column) => Ok(column),
                Err(error) => Err(model.definition.locate(error.context(format_args!("column `{}`", column.name)))),
            });
        Error::gather(typed)
    }

    fn added_columns(&self, model: &Model) -> Result<Vec<Column>> {
        let Kind::Scd2(scd2) = &model.kind else { return Ok(Vec::new()) };
        let of = self.parse_type(&scd2.time_type, model.dialect).and_then(|of| {
            if of.is_temporal() {
                Ok(of)
            } else {
                Err(Error::invalid(format!("`time_data_type` is {of}, not a date or a timestamp")))
            }
        });
        let of = of.map_err(|error| model.locate_property("time_data_type", error))?;
        Ok(model.kind.added_columns().into_iter().map(|name| Column::new(name, of.clone())).collect())
    }

    /// `seed` holds the file of a seed.
    pub fn describe(&self, model: &Model, shapes: Shapes, seed: Option<Bytes>) -> Result<Described> {
        self.describe_with(model, shapes, seed, None)
    }

    /// What this release makes of an applied query, with the columns that its `sources` had then.
    pub fn describe_again(
        &self,
        model: &Model,
        sources: &[(Source, Vec<Column>)],
        shapes: Shapes,
    ) -> Result<Described> {
        self.describe_with(model, shapes, None, Some(sources))
    }

    fn describe_with(
        &self,
        model: &Model,
        shapes: Shapes,
        seed: Option<Bytes>,
        sources: Option<&[(Source, Vec<Column>)]>,
    ) -> Result<Described> {
        let mut declared = self.declared_columns(model)?;
        let added = self.added_columns(model)?;
        declared.retain(|column| find_column(&added, &column.name).is_none());
        let described = match seed {
            Some(bytes) if declared.is_empty() => self.describe_seed(model, bytes, &declared),
            Some(bytes) => self.describe_seed(model, bytes.clone(), &declared).map_err(|error| {
                let placed =
                    self.misfit_in_seed(model, bytes, &declared).filter(|_| error.code() == Code::CannotConvert);
                placed
                    .unwrap_or(error)
                    .hint("correct the value, or if it means NULL, list it: csv_settings (na_values = ('NA', '-'))")
            }),
            None if model.routine().is_some() => describe_python(model, shapes, &declared),
            None => self.describe_query(model, shapes, &declared, sources),
        };
        described
            .and_then(|described| apply_header(model, described, &declared, added))
            .map_err(|error| model.locate(error))
    }

    /// A seed's lineage is its values, so an edit reaches only the readers of the columns that it touches.
    fn describe_seed(&self, model: &Model, bytes: Bytes, declared: &[Column]) -> Result<Described> {
        let rows = self.seed_rows(model, bytes, declared)?;
        let mut columns = rows.columns()?;
        let fit = crate::engine::rows::Fit::Cast(model.dialect);
        let rows = if declared.is_empty() { rows } else { rows.conform(declared, fit)? };
        if !declared.is_empty() {
            columns = declared.to_vec();
        }
        let mut hashers = vec![Hasher::new("values"); columns.len()];
        let mut count = 0;
        rows.for_each(|batch| {
            count += batch.num_rows();
            for (array, hasher) in batch.columns().iter().zip(&mut hashers) {
                for value in to_text(array)?.iter() {
                    hasher.text("row").field("value", value);
                }
            }
            Ok(())
        })?;
        let trace = |hasher: &Hasher| Trace { digest: hasher.finish(), ..Trace::default() };
        let rows = trace(Hasher::new("seed").text(count.to_string()));
        Ok(Described { columns, lineage: Lineage::new(rows, hashers.iter().map(trace).collect()), sources: Vec::new() })
    }

    fn describe_query(
        &self,
        model: &Model,
        shapes: Shapes,
        declared: &[Column],
        sources: Option<&[(Source, Vec<Column>)]>,
    ) -> Result<Described> {
        let expected = if model.kind == Kind::External { declared } else { &[] };
        let real = match sources {
            Some(sources) => sources.to_vec(),
            None => self.dated_sources(model, &|_| expected)?,
        };
        let is_branching = model.branches_on_time();
        let stand_ins = StandIns { real: &real, is_complete: !is_branching, first: &[] };
        let binding = Binding { engine: self, model, shapes, expected, stand_ins };
        if is_branching { binding.every_branch() } else { binding.at_any_time() }
    }
}

/// What a model's query is bound against.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub engine: &'a Engine,
    pub model: &'a Model,
    shapes: Shapes<'a>,
    expected: &'a [Column],
    pub stand_ins: StandIns<'a>,
}

impl Binding<'_> {
    pub fn trace(&self, query: &Query, window: Window) -> Result<Traced> {
        let Self { engine, model, shapes, expected, stand_ins } = *self;
        let may_seal = !model.kind.is_incremental();
        let typing = Typing { stand_ins, may_seal, ..Typing::new(engine, shapes, model.dialect, expected) };
        let bound = engine.binder(model.dialect, &typing, window.now)?.query(query)?;
        let lineage = lineage::trace(&bound.plan, &typing.scanned.borrow(), Fingerprint::data_hash(model)?);
        let columns = Rows::bound(engine, bound.clone(), 0).columns()?;
        let by_scan = typing.scanned.take();
        Ok(Traced {
            described: Described { columns, lineage, sources: typing.sources.take() },
            reads_clock: bound.clock != Clock::Unread,
            named: typing.named.take(),
            scanned: by_scan.values().cloned().collect(),
            plan: bound.plan,
            by_scan,
        })
    }

    /// For a query that is the same at all times but for their values. It is bound at two made-up times. What differs
    /// between them depends on the time, and the pair of digests tells a time variable from a literal that equals it.
    fn at_any_time(&self) -> Result<Described> {
        let model = self.model;
        let windows = [0, 1].map(Window::made_up);
        let mentioned = model.variables_mentioned()?;
        let query = model.render(windows[0])?;
        let mut first = self.trace(&query, windows[0])?;
        let reads_clock = first.reads_clock;
        let named = first.named.clone();
        if !reads_clock && !mentioned.iter().any(|name| Bindings::is_time_variable(name)) {
            return Ok(first.described);
        }
        let later = Binding { stand_ins: StandIns { first: &named, ..self.stand_ins }, ..*self };
        let mut queries = [query, model.render(windows[1])?];
        let is_marked = folded_time::mark(&mut queries);
        let second = later.trace(&queries[1], windows[1]);
        if is_marked {
            let (Ok(mut marked), Ok(_)) = (self.trace(&queries[0], windows[0]), &second) else {
                // A mark stands where only a constant can, so it is not known what the time reaches.
                let code = Fingerprint::data_hash(model)?;
                for trace in first.described.lineage.traces_mut() {
                    trace.digest = Hasher::new("timed").digest(trace.digest).digest(code).finish();
                    trace.volatile = true;
                }
                return Ok(first.described);
            };
            marked.described = Described { lineage: marked.described.lineage, ..first.described };
            first = marked;
        }
        let second = second?;
        let own = first.own_digests().zip(second.own_digests());
        let lineage = &mut first.described.lineage;
        let other = second.described.lineage;
        let merge = |trace: &mut Trace, other: &Trace, volatile: bool| {
            if trace.digest != other.digest {
                trace.digest = Hasher::new("timed").digest(trace.digest).digest(other.digest).finish();
                trace.volatile |= volatile;
            }
        };
        let rows_follow_clock = reads_clock || mentioned.iter().any(|name| name.starts_with("execution_"));
        merge(&mut lineage.rows, &other.rows, rows_follow_clock);
        for (index, (trace, other)) in lineage.columns.iter_mut().zip(&other.columns).enumerate() {
            merge(trace, other, own.as_ref().is_none_or(|(first, second)| first.get(index) != second.get(index)));
        }
        Ok(first.described)
    }
}

/// Nothing is known of how its rows come about, so each column is made of all that it can read, and of chance.
fn describe_python(model: &Model, shapes: Shapes, declared: &[Column]) -> Result<Described> {
    let parents = model.depends_on.iter().filter_map(|name| shapes(name).ok());
    let inputs = parents.filter(|parent| parent.name != model.name.as_str()).flat_map(|parent| {
        parent.columns.iter().map(|column| Input(parent.name.clone(), column.name.clone())).collect::<Vec<_>>()
    });
    let rows =
        Trace { digest: Fingerprint::data_hash(model)?, inputs: inputs.collect(), volatile: true, ..Trace::default() };
    let trace = |column: &Column| Trace {
        digest: Hasher::new("python").digest(rows.digest).text(&column.name).finish(),
        ..rows.clone()
    };
    let columns = declared.iter().map(trace).collect();
    Ok(Described { columns: declared.to_vec(), lineage: Lineage::new(rows, columns), sources: Vec::new() })
}
