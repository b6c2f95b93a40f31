//! Runs Python models and signals: answers their queries, and takes in a model's rows.
//!
//! The rows wait in a scratch file until the function has ended. So a failure halfway gives none,
//! and memory stays flat.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::scan::scan_of;
use super::{Engine, Rows};
use crate::binder::{TablePlan, TableResolver};
use crate::error::{Error, Result};
use crate::functions::convert;
use crate::model::{Bindings, Column, DeclaredColumn, Model, Signal, Window, find_column};
use crate::name::{ModelName, NameIndex};
use crate::python;
use crate::python::Python;
use crate::sources::{Emit, StreamedFile, arrow_schema, table_of};
use crate::sql::macros::{PythonRequest, Routine, Variables};
use crate::sql::{Fragment, parse_query, quote_table, tokenize};
use crate::time::{Interval, IntervalSet, Timestamp, minus_microsecond};

/// Answers the questions of a Python function, and holds it to the tables that it may read.
struct PythonAccess<'a> {
    engine: &'a Engine,
    model: &'a Model,
    window: Window,
    tables: &'a dyn TableResolver,
    /// The model's dependencies. A signal has none, and may read any table.
    declared: Option<NameIndex>,
}

/// The scratch file with a model's rows.
#[derive(Debug)]
struct Spool(Mutex<File>);

impl Engine {
    pub fn with_python(self, python: Arc<Python>) -> Self {
        Self {
            python: Some(python),
            ..self
        }
    }

    fn python(&self) -> Result<&Python> {
        self.python
            .as_deref()
            .ok_or_else(|| Error::bug("this engine cannot run Python"))
    }

    pub(super) fn python_rows<'e>(
        &'e self,
        model: &Model,
        routine: &Routine,
        columns: &[Column],
        window: Window,
        tables: &dyn TableResolver,
    ) -> Result<Rows<'e>> {
        let python = self.python()?;
        let schema = arrow_schema(columns);
        let declared = Some(NameIndex::new(model.depends_on.iter().chain([&model.name])));
        let access = PythonAccess {
            engine: self,
            model,
            window,
            tables,
            declared,
        };
        let times = BTreeMap::from([
            ("start", window.interval.start()),
            ("end", minus_microsecond(window.interval.end())),
            ("execution_time", window.now),
        ]);
        let is_passed = |name: &&String| !name.contains(':') && model.variables.contains_key(*name);
        let declared_type =
            |column: &DeclaredColumn| (column.name.to_lowercase(), column.of.to_lowercase());
        let times: BTreeMap<_, _> = times
            .into_iter()
            .map(|(name, at)| (name, python_timestamp(at)))
            .collect();
        let request = json!({
            "do": "model",
            "routine": routine,
            "dialect": model.dialect.syntax().sqlglot_name,
            "times": times,
            "columns": model.columns.iter().map(declared_type).collect::<BTreeMap<_, _>>(),
            "variables": model.variables.keys().filter(is_passed).collect::<Vec<_>>(),
        });
        let mut spool = StreamWriter::try_new(BufWriter::new(python.scratch_file()?), &schema)?;
        let mut bytes = 0;
        python.call::<()>(
            &request,
            &mut |question, rows| access.answer(question, rows),
            &mut |batch| {
                let batch =
                    RecordBatch::try_new(schema.clone(), declared_arrays(&batch, columns)?)?;
                bytes += batch.get_array_memory_size() as u64;
                Ok(spool.write(&batch)?)
            },
        )?;
        let file = spool
            .into_inner()?
            .into_inner()
            .map_err(|cause| spool_error(cause.into_error()))?;
        let table = table_of(columns.to_vec(), Box::new(Spool(file.into())));
        Ok(Rows::named_by_schema(
            self,
            scan_of(model.name.table(), table)?,
            bytes,
        ))
    }

    /// The part of `asked` that the signal lets through.
    pub(super) fn python_signal(
        &self,
        model: &Model,
        signal: &Signal,
        routine: &Routine,
        asked: &IntervalSet,
        tables: &dyn TableResolver,
    ) -> Result<IntervalSet> {
        let Some(interval) = asked.span() else {
            return Ok(IntervalSet::default());
        };
        let access = PythonAccess {
            engine: self,
            model,
            window: Window {
                interval,
                now: self.now,
            },
            tables,
            declared: None,
        };
        let batch = asked
            .batches(model.unit, Some(1))
            .map(|each| [each.start(), each.end()].map(python_timestamp));
        let request = json!({
            "do": "signal",
            "routine": routine,
            "dialect": model.dialect.syntax().sqlglot_name,
            "batch": batch.collect::<Vec<_>>(),
            "arguments": signal.values(model, access.window)?,
        });
        let answer =
            &mut |question: &PythonRequest, rows: python::RowSink| access.answer(question, rows);
        let ready = self
            .python()?
            .call::<Vec<[Timestamp; 2]>>(&request, answer, &mut |_| Ok(()))?
            .value;
        let ready: IntervalSet = ready
            .into_iter()
            .filter_map(|[start, end]| Interval::new(start, end))
            .collect();
        Ok(ready.narrow(model.unit).intersect(asked))
    }
}

impl PythonAccess<'_> {
    fn answer(&self, question: &PythonRequest, send: python::RowSink) -> Result<Json> {
        let bindings = Bindings::of(self.model, self.window);
        let dialect = self.model.dialect;
        match question {
            PythonRequest::Variable(name) => Ok(json!(bindings.get(name).map(|value| value.sql()))),
            PythonRequest::Variables(_) => Ok(json!(bindings.names())),
            PythonRequest::Columns(_) => Err(Error::bug("only a macro can ask for columns")),
            PythonRequest::Table(written) => {
                let name = if written.contains('@') {
                    crate::sql::canonical(&bindings.expand(&Fragment::whole("", written), dialect)?)
                } else {
                    written.clone()
                };
                let name: ModelName = name.replace(" . ", ".").parse()?;
                self.check_dependency(&name)?;
                Ok(json!(quote_table(&name)))
            }
            PythonRequest::Query(sql) => {
                self.send_rows(sql, send)?;
                Ok(Json::Null)
            }
        }
    }

    /// Runs a query, and sends its schema as an empty batch, then its rows.
    fn send_rows(&self, sql: &str, send: python::RowSink) -> Result<()> {
        let dialect = self.model.dialect;
        let mut tokens = tokenize(sql, dialect.syntax())?;
        crate::sql::fold_case(&mut tokens);
        let binder = self.engine.binder(dialect, self, self.window.now)?;
        let bound = binder.query(&parse_query(tokens, dialect.syntax())?)?;
        let rows = Rows::new(self.engine, bound.plan, bound.names, 0);
        let fields = rows
            .columns()?
            .into_iter()
            .map(|column| without_views(&column.field()));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        send(RecordBatch::new_empty(schema.clone()))?;
        rows.for_each(|batch| {
            let arrays = batch.columns().iter().zip(schema.fields());
            let arrays =
                arrays.map(|(array, field)| arrow::compute::cast(array, field.data_type()));
            send(RecordBatch::try_new(
                schema.clone(),
                arrays.collect::<Result<_, _>>()?,
            )?)
        })
    }

    fn check_dependency(&self, name: &ModelName) -> Result<()> {
        if self
            .declared
            .as_ref()
            .is_none_or(|declared| declared.find(name).is_some())
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} reads {name}, which is not among its dependencies",
            self.model.name
        ))
        .hint(format!(
            "add it to `depends_on`, or call context.resolve_table(\"{name}\")"
        )))
    }
}

impl TableResolver for PythonAccess<'_> {
    fn table(&self, name: &[String]) -> Result<TablePlan> {
        self.check_dependency(&ModelName::from_parts(name)?)?;
        self.tables.table(name)
    }

    fn file(&self, function: &str, arguments: &[sqlparser::ast::FunctionArg]) -> Result<TablePlan> {
        self.tables.file(function, arguments)
    }
}

impl StreamedFile for Spool {
    fn read(&self, columns: &[Column], emit: Emit) -> Result<()> {
        let mut file = self.0.lock();
        file.rewind().map_err(spool_error)?;
        for batch in StreamReader::try_new(BufReader::new(&*file), None)? {
            let batch = batch?;
            let arrays = columns
                .iter()
                .filter_map(|column| batch.column_by_name(&column.name).cloned());
            if !emit(arrays.collect(), batch.num_rows())? {
                break;
            }
        }
        Ok(())
    }
}

/// The declared columns by name, each in its type. Others are left out.
fn declared_arrays(batch: &RecordBatch, columns: &[Column]) -> Result<Vec<arrow::array::ArrayRef>> {
    let actual = batch
        .schema_ref()
        .fields()
        .iter()
        .map(|field| Column::new(field.name(), crate::model::Type::Unknown));
    let actual: Vec<Column> = actual.collect();
    Error::gather(columns.iter().map(|column| {
        let names = || actual.iter().map(|column| column.name.as_str());
        let index = find_column(&actual, &column.name).ok_or_else(|| {
            Error::not_found(format!(
                "the rows lack the declared column `{}`",
                column.name
            ))
            .suggest(&column.name, names())
            .hint(format!(
                "they have: {}",
                names().collect::<Vec<_>>().join(", ")
            ))
        })?;
        if names().filter(|name| *name == actual[index].name).count() > 1 {
            return Err(Error::invalid(format!(
                "the rows have two columns named `{}`",
                column.name
            )));
        }
        convert(batch.column(index), &column.of)
            .map_err(|error| error.context(format_args!("column `{}`", column.name)))
    }))
}

/// Older releases of pyarrow cannot read views.
fn without_views(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::List(without_views(item).into()),
        DataType::Map(entries, sorted) => DataType::Map(without_views(entries).into(), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| without_views(field)).collect())
        }
        other => other.clone(),
    };
    field.clone().with_data_type(data_type)
}

/// A time in the form that every release of Python parses.
fn python_timestamp(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string()
}

fn spool_error(cause: std::io::Error) -> Error {
    Error::io("keep", "the rows of a Python model".as_ref(), cause)
}
