//! Types a model against its parents, and traces its lineage, without reading a stored row.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, LogicalTableSource};
use sqlparser::ast::{FunctionArg, Query};

use super::binder::Tables;
use super::declared::apply_header;
use super::scan::arrow_schema;
use super::{Engine, Rows, lineage, to_text};
use crate::error::{Error, ErrorKind, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Bindings, Column, Kind, Model, Source, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::{Fingerprint, Input, Lineage, Snapshot, Trace};
use crate::sql::Dialect;
use crate::time::Interval;

/// A table as its readers see it.
#[derive(Debug)]
pub struct Shape {
    pub name: String,
    pub columns: Vec<Column>,
    pub(super) rows: Digest,
    pub(super) values: Vec<Digest>,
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
        }
    }

    /// A table of which only the columns are known. `identity` tells it from others.
    pub fn outside(name: String, identity: &str, columns: Vec<Column>) -> Self {
        let rows = Self::outside_rows(identity);
        let value = |column: &Column| {
            Hasher::new("column").digest(rows).text(&column.name).text(column.of.to_string()).finish()
        };
        Self { name, rows, values: columns.iter().map(value).collect(), columns }
    }

    fn outside_rows(identity: &str) -> Digest {
        Hasher::new("outside").text(identity).finish()
    }
}

/// For the sources whose paths hold a time, and so name no file at a made-up one. Both lists are in the order in
/// which the query reads them.
#[derive(Clone, Copy, Default)]
struct StandIns<'a> {
    /// At a real time. They give the names and the columns.
    real: &'a [(Source, Vec<Column>)],
    /// At the first made-up time, once that is known. They give the columns' digests: like a filter, the time in a
    /// path chooses rows, and changes no value.
    first: &'a [(Source, Vec<Column>)],
}

/// Gives the binder tables that have columns and no rows, and notes which it asked for.
pub(super) struct Typing<'a> {
    engine: &'a Engine,
    shapes: Shapes<'a>,
    dialect: Dialect,
    expected: &'a [Column],
    stand_ins: StandIns<'a>,
    scanned: RefCell<HashMap<String, Arc<Shape>>>,
    sources: RefCell<Vec<(Source, Vec<Column>)>>,
}

impl<'a> Typing<'a> {
    pub(super) fn new(engine: &'a Engine, shapes: Shapes<'a>, dialect: Dialect, expected: &'a [Column]) -> Self {
        Self {
            engine,
            shapes,
            dialect,
            expected,
            stand_ins: StandIns::default(),
            scanned: RefCell::default(),
            sources: RefCell::default(),
        }
    }

    fn scan(&self, shape: Arc<Shape>) -> Result<LogicalPlan> {
        let source = Arc::new(LogicalTableSource::new(arrow_schema(&shape.columns)));
        let key = format!("{} #{}", shape.name, self.scanned.borrow().len());
        let plan = LogicalPlanBuilder::scan(TableReference::bare(key.as_str()), source, None)?.build()?;
        self.scanned.borrow_mut().insert(key, shape);
        Ok(plan)
    }
}

impl Tables for Typing<'_> {
    fn table(&self, name: &[String]) -> Result<LogicalPlan> {
        self.scan((self.shapes)(&ModelName::from_parts(name)?)?)
    }

    fn file(&self, function: &str, arguments: &[FunctionArg]) -> Result<LogicalPlan> {
        let source = Source::from_call(function, arguments)?;
        let (position, identity) = (self.sources.borrow().len(), source.digest().to_string());
        let shape = match self.stand_ins.real.get(position) {
            Some((real, columns)) => {
                let first = self.stand_ins.first.get(position).map_or(&source, |(first, _)| first);
                let shape = Shape::outside(real.to_string(), &first.digest().to_string(), columns.clone());
                Shape { rows: Shape::outside_rows(&identity), ..shape }
            }
            None => {
                let columns = self.engine.source_columns(&source, self.dialect, self.expected)?;
                Shape::outside(source.to_string(), &identity, columns)
            }
        };
        self.sources.borrow_mut().push((source, shape.columns.clone()));
        self.scan(Arc::new(shape))
    }
}

impl Engine {
    /// The columns that the query gives.
    pub fn type_query(&self, query: &Query, dialect: Dialect, shapes: Shapes) -> Result<Vec<Column>> {
        let bound = self.binder(dialect, &Typing::new(self, shapes, dialect, &[]), self.now)?.query(query)?;
        Rows::new(self, bound.plan, bound.names, 0).columns()
    }

    pub fn declared_columns(&self, model: &Model) -> Result<Vec<Column>> {
        let typed = model.columns.iter().map(|column| match self.parse_type(&column.of, model.dialect) {
            Ok(of) => Ok(Column::new(&column.name, of)),
            Err(error) => Err(model.definition.locate(error.context(format_args!("column `{}`", column.name)))),
        });
        Error::gather(typed)
    }

    fn added_columns(&self, model: &Model) -> Result<Vec<Column>> {
        let Kind::Scd2(scd2) = &model.kind else { return Ok(Vec::new()) };
        let of = self.parse_type(&scd2.time_type, model.dialect).and_then(|of| match of.is_temporal() {
            true => Ok(of),
            false => Err(Error::invalid(format!("`time_data_type` is {of}, not a date or a timestamp"))),
        });
        let of = of.map_err(|error| model.locate_property("time_data_type", error))?;
        Ok(model.kind.added_columns().into_iter().map(|name| Column::new(name, of.clone())).collect())
    }

    /// `seed` holds the file of a seed.
    pub fn describe(&self, model: &Model, shapes: Shapes, seed: Option<Bytes>) -> Result<Described> {
        let mut declared = self.declared_columns(model)?;
        let added = self.added_columns(model)?;
        declared.retain(|column| find_column(&added, &column.name).is_none());
        let described = match seed {
            Some(bytes) if declared.is_empty() => self.describe_seed(model, bytes, &declared),
            Some(bytes) => self.describe_seed(model, bytes.clone(), &declared).map_err(|error| {
                let placed = self
                    .misfit_in_seed(model, bytes, &declared)
                    .filter(|_| error.problems()[0].message.contains("convert"));
                placed
                    .unwrap_or(error)
                    .hint("correct the value, or if it means NULL, list it: csv_settings (na_values = ('NA', '-'))")
            }),
            None if model.routine().is_some() => describe_python(model, shapes, &declared),
            None => self.describe_query(model, shapes, &declared),
        };
        described
            .and_then(|described| apply_header(model, described, &declared, added))
            .map_err(|error| model.locate(error))
    }

    /// A seed's lineage is its values, so an edit reaches only the readers of the columns that it touches.
    fn describe_seed(&self, model: &Model, bytes: Bytes, declared: &[Column]) -> Result<Described> {
        let rows = self.seed_rows(model, bytes, declared)?;
        let mut columns = rows.columns()?;
        let fit = super::rows::Fit::Cast(model.dialect);
        let rows = if declared.is_empty() { rows } else { rows.conform(declared, fit)? };
        if !declared.is_empty() {
            columns = declared.to_vec();
        }
        let (mut hashers, mut count) = (vec![Hasher::new("values"); columns.len()], 0);
        rows.for_each(|batch| {
            count += batch.num_rows();
            for (array, hasher) in batch.columns().iter().zip(&mut hashers) {
                to_text(array)?.iter().for_each(|value| _ = hasher.text("row").field("value", value));
            }
            Ok(())
        })?;
        let trace = |hasher: &Hasher| Trace { digest: hasher.finish(), ..Trace::default() };
        let rows = trace(Hasher::new("seed").text(count.to_string()));
        Ok(Described {
            columns,
            lineage: Lineage { rows, columns: hashers.iter().map(trace).collect() },
            sources: Vec::new(),
        })
    }

    fn describe_query(&self, model: &Model, shapes: Shapes, declared: &[Column]) -> Result<Described> {
        let mentioned = model.variables_mentioned()?;
        let expected = if model.kind == Kind::External { declared } else { &[] };
        let at_any_time = |real: &[_]| self.describe_at_any_time(model, shapes, expected, &mentioned, real);
        match at_any_time(&[]) {
            // A path that holds a date names no file at a made-up time.
            Err(error) if uses_time(&mentioned) && error.kind() == ErrorKind::NotFound => {
                let bind = |window| self.describe_at(model, shapes, expected, window, StandIns::default());
                let [earliest, latest] = self.real_windows(model)?;
                let (mut real, _) = bind(earliest).or_else(|_| bind(latest))?;
                match at_any_time(&real.sources) {
                    Ok(timeless) if timeless.columns == real.columns => real.lineage = timeless.lineage,
                    // The time decides which sources there are, so no two builds are known to be alike.
                    _ => real
                        .lineage
                        .columns
                        .iter_mut()
                        .chain([&mut real.lineage.rows])
                        .for_each(|trace| trace.volatile = true),
                }
                Ok(real)
            }
            described => described,
        }
    }

    /// The query is bound at two made-up times. What differs between them depends on the time, and the pair of
    /// digests tells a time variable from a literal that happens to equal it.
    fn describe_at_any_time(
        &self,
        model: &Model,
        shapes: Shapes,
        expected: &[Column],
        mentioned: &BTreeSet<String>,
        real: &[(Source, Vec<Column>)],
    ) -> Result<Described> {
        let bind =
            |which, stand_ins: StandIns| self.describe_at(model, shapes, expected, Window::made_up(which), stand_ins);
        let (mut first, reads_clock) = bind(0, StandIns { real, first: &[] })?;
        if uses_time(mentioned) || reads_clock {
            let rows_follow_clock = reads_clock || mentioned.iter().any(|name| name.starts_with("execution_"));
            let (second, _) = bind(1, StandIns { real, first: &first.sources })?;
            let merge = |trace: &mut Trace, other: &Trace, volatile: bool| {
                if trace.digest != other.digest {
                    trace.digest = Hasher::new("timed").digest(trace.digest).digest(other.digest).finish();
                    trace.volatile |= volatile;
                }
            };
            merge(&mut first.lineage.rows, &second.lineage.rows, rows_follow_clock);
            first
                .lineage
                .columns
                .iter_mut()
                .zip(&second.lineage.columns)
                .for_each(|(trace, other)| merge(trace, other, true));
        }
        Ok(first)
    }

    fn describe_at(
        &self,
        model: &Model,
        shapes: Shapes,
        expected: &[Column],
        window: Window,
        stand_ins: StandIns,
    ) -> Result<(Described, bool)> {
        let typing = Typing { stand_ins, ..Typing::new(self, shapes, model.dialect, expected) };
        let bound = self.binder(model.dialect, &typing, window.now)?.query(&model.render(window)?)?;
        let lineage = lineage::trace(&bound.plan, &typing.scanned.borrow(), Fingerprint::data_hash(model)?);
        let columns = Rows::new(self, bound.plan, bound.names, 0).columns()?;
        Ok((Described { columns, lineage, sources: typing.sources.take() }, bound.clock != super::Clock::Unread))
    }

    fn real_windows(&self, model: &Model) -> Result<[Window; 2]> {
        let latest = model.due_until(self.now)?;
        let earliest = model.start.as_ref().map_or(latest, |start| model.unit.add(start.as_start(self.now), 1));
        Ok([earliest, latest].map(|end| Window { interval: Interval::ending_at(end, model.unit), now: self.now }))
    }
}

fn uses_time(mentioned: &BTreeSet<String>) -> bool {
    mentioned.iter().any(|name| Bindings::is_time_variable(name))
}

/// Nothing is known of how its rows come about, so each column is made of all that it can read, and of chance.
fn describe_python(model: &Model, shapes: Shapes, declared: &[Column]) -> Result<Described> {
    let parents = model.depends_on.iter().filter_map(|name| shapes(name).ok());
    let inputs = parents.filter(|parent| parent.name != model.name.as_str()).flat_map(|parent| {
        parent.columns.iter().map(|column| Input(parent.name.clone(), column.name.clone())).collect::<Vec<_>>()
    });
    let rows =
        Trace { digest: Fingerprint::data_hash(model)?, inputs: inputs.collect(), volatile: true, is_copy: false };
    let trace = |column: &Column| Trace {
        digest: Hasher::new("python").digest(rows.digest).text(&column.name).finish(),
        ..rows.clone()
    };
    let columns = declared.iter().map(trace).collect();
    Ok(Described { columns: declared.to_vec(), lineage: Lineage { rows, columns }, sources: Vec::new() })
}
