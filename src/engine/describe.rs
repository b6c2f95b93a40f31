//! Types a model against its parents, and traces its lineage, without reading a stored row.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, LogicalTableSource};
use sqlparser::ast::{FunctionArg, Query};

use super::binder::Tables;
use super::scan::arrow_schema;
use super::{Engine, Rows, lineage, to_text};
use crate::error::{Error, ErrorKind, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Bindings, Column, Kind, Model, Source, Type, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::{Fingerprint, Input, Lineage, Snapshot, Trace};
use crate::sql::Dialect;
use crate::time::{Interval, TimeFormat, Unit};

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
        let rows = Hasher::new("outside").text(identity).finish();
        let value = |column: &Column| {
            Hasher::new("column").digest(rows).text(&column.name).text(column.of.to_string()).finish()
        };
        Self { name, rows, values: columns.iter().map(value).collect(), columns }
    }
}

/// Gives the binder tables that have columns and no rows, and notes which it asked for.
pub(super) struct Typing<'a> {
    engine: &'a Engine,
    shapes: Shapes<'a>,
    dialect: Dialect,
    expected: &'a [Column],
    scanned: RefCell<HashMap<String, Arc<Shape>>>,
    sources: RefCell<Vec<(Source, Vec<Column>)>>,
}

impl<'a> Typing<'a> {
    pub(super) fn new(engine: &'a Engine, shapes: Shapes<'a>, dialect: Dialect, expected: &'a [Column]) -> Self {
        Self { engine, shapes, dialect, expected, scanned: RefCell::default(), sources: RefCell::default() }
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
        let columns = self.engine.source_columns(&source, self.dialect, self.expected)?;
        let identity = serde_json::to_string(&source).map_err(|cause| Error::bug(cause.to_string()))?;
        let shape = Shape::outside(source.to_string(), &identity, columns.clone());
        self.sources.borrow_mut().push((source, columns));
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
            Some(bytes) => self.describe_seed(model, bytes, &declared).map_err(|error| match declared.is_empty() {
                true => error,
                false => {
                    error.hint("if the seed's file spells NULL so, list it: csv_settings (na_values = ('NA', '-'))")
                }
            }),
            None if model.routine().is_some() => describe_python(model, shapes, &declared),
            None => self.describe_query(model, shapes, &declared),
        };
        described.and_then(|described| finish(model, described, &declared, added)).map_err(|error| model.locate(error))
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

    /// The query is bound at two made-up times. What differs between them depends on the time, and the pair of
    /// digests tells a time variable from a literal that happens to equal it.
    fn describe_query(&self, model: &Model, shapes: Shapes, declared: &[Column]) -> Result<Described> {
        let mentioned = model.variables_mentioned()?;
        let uses_time = mentioned.iter().any(|name| Bindings::is_time_variable(name));
        let expected = if model.kind == Kind::External { declared } else { &[] };
        let bind = |window| self.describe_at(model, shapes, expected, window);
        let (mut first, reads_clock) = match bind(Window::made_up(0)) {
            Err(error) if uses_time && error.kind() == ErrorKind::NotFound => {
                // A path that holds a date names no file at a made-up time.
                let [earliest, latest] = self.real_windows(model)?;
                return bind(earliest).or_else(|_| bind(latest)).map(|(described, _)| described);
            }
            bound => bound?,
        };
        if uses_time || reads_clock {
            let rows_follow_clock = reads_clock || mentioned.iter().any(|name| name.starts_with("execution_"));
            let (second, _) = bind(Window::made_up(1))?;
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
    ) -> Result<(Described, bool)> {
        let typing = Typing::new(self, shapes, model.dialect, expected);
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

/// Applies what the header says to what the query gives.
fn finish(model: &Model, mut described: Described, declared: &[Column], added: Vec<Column>) -> Result<Described> {
    let Described { columns, lineage, .. } = &mut described;
    if !declared.is_empty() {
        let position = |column: &Column| {
            find_column(columns, &column.name).ok_or_else(|| {
                Error::not_found(format!(
                    "{} declares the column `{}`, which its rows do not have",
                    model.name, column.name
                ))
                .suggest(&column.name, columns.iter().map(|column| &column.name))
            })
        };
        let positions = Error::gather(declared.iter().map(position))?;
        lineage.columns = positions.into_iter().filter_map(|index| lineage.columns.get(index).cloned()).collect();
        *columns = declared.to_vec();
    }
    let bare_null = if model.dialect == Dialect::DuckDb { Type::Int(32) } else { Type::Text };
    for (column, trace) in columns.iter_mut().zip(&mut lineage.columns) {
        column.of = column.of.clone().or_known(&bare_null);
        trace.digest = Hasher::new("stored").digest(trace.digest).text(column.of.to_string()).finish();
    }
    let mut rows = Hasher::new("model rows");
    // Two models with one query can still differ, by their start or by what was restated.
    rows.text(&model.name).digest(lineage.rows.digest).digest(Fingerprint::frame_hash(model)?);
    for position in deciding_columns(model, columns)? {
        let deciding = &lineage.columns[position];
        rows.digest(deciding.digest);
        lineage.rows.inputs.extend(deciding.inputs.iter().cloned());
        lineage.rows.volatile |= deciding.volatile && (model.kind.is_merged() || model.reads_itself);
    }
    lineage.rows.digest = rows.finish();
    for column in added {
        if find_column(columns, &column.name).is_some() {
            let error =
                Error::invalid(format!("the query has a column `{}`, which {} adds itself", column.name, model.kind));
            return Err(
                model.locate_property("kind", error.hint("leave it out, or set `valid_from_name` and `valid_to_name`"))
            );
        }
        let digest = Hasher::new("added").digest(lineage.rows.digest).text(&column.name).finish();
        lineage.columns.push(Trace { digest, ..lineage.rows.clone() });
        columns.push(column);
    }
    Ok(described)
}

/// The positions of the columns whose values decide which rows the table has.
fn deciding_columns(model: &Model, columns: &[Column]) -> Result<Vec<usize>> {
    let time = model.kind.time_column().map(|name| check_time_column(model, columns, name)).transpose();
    let time = time.map_err(|error| model.locate_property("time_column", error))?;
    Ok(match &model.kind {
        // What it reads of itself, or what a merge computes, may carry any column into any other.
        _ if model.reads_itself => (0..columns.len()).collect(),
        Kind::UniqueKey { key, when_matched, merge_filter: None } if when_matched.is_empty() => {
            model.columns_in(key, columns)?
        }
        Kind::UniqueKey { .. } | Kind::Scd2(_) => (0..columns.len()).collect(),
        Kind::Partition => model.columns_in(&model.partitioned_by, columns)?,
        _ => time.into_iter().collect(),
    })
}

fn check_time_column(model: &Model, columns: &[Column], name: &str) -> Result<usize> {
    let Some(index) = find_column(columns, name) else {
        let error = Error::not_found(format!("the time column `{name}` is not among the columns of {}", model.name));
        return Err(error.suggest(name, columns.iter().map(|column| &column.name)).hint("select it in the query"));
    };
    let format = if let Kind::TimeRange { format, .. } = &model.kind { format.as_deref() } else { None };
    let finest = match &columns[index].of {
        Type::Timestamp | Type::TimestampTz => Unit::FiveMinute,
        Type::Date => Unit::Day,
        Type::Text | Type::Int(_) | Type::UInt(_) => TimeFormat::new(format, false).finest_unit().unwrap_or(Unit::Day),
        other => {
            return Err(Error::invalid(format!(
                "the time column `{name}` is {other}, not a date, a timestamp or text"
            ))
            .hint(format!("select CAST({name} AS DATE) AS {name}")));
        }
    };
    if model.unit < finest {
        return Err(Error::invalid(format!(
            "the time column `{name}` holds a {finest}, but the interval unit is {}",
            model.unit
        ))
        .hint(format!("use a TIMESTAMP column, or set `interval_unit {finest}`")));
    }
    Ok(index)
}
