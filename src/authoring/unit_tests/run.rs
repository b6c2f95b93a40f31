//! Runs a model's query, or one of its CTEs, on a test's inputs.

use serde_json::Value as Json;
use sqlparser::ast::{Expr, OrderByKind, Query, With};

use super::compare::{Difference, RowOrder, compare};
use super::data::{TestData, type_of};
use super::{TestResult, TestStatus, UnitTest};
use crate::dialect::Dialect;
use crate::engine::{Grid, Rows};
use crate::error::{Code, Error, Result};
use crate::model::{Column, Kind, Model, Type, Window, find_column};
use crate::name::{ModelName, NameIndex};
use crate::project::KnownColumns;
use crate::project::known_columns::with_parent_columns;
use crate::sql::macros::Value;
use crate::sql::{parse_query, quote_name, tokenize};
use crate::time::{Interval, Timestamp, Unit};

pub(super) struct TestRun<'a> {
    test: &'a UnitTest,
    known_columns: &'a KnownColumns<'a>,
    model: &'a Model,
    window: Window,
    /// What `now()` gives.
    clock: Timestamp,
}

impl UnitTest {
    pub fn run(&self, known_columns: &KnownColumns) -> TestResult {
        let checked = match known_columns.model(&self.model) {
            Some(model) => Some(TestRun::new(self, known_columns, model).check()),
            None => known_columns.faults_of(&self.model).map(Err),
        };
        let (status, differences, errors) = match checked {
            None => (TestStatus::Skipped, Vec::new(), None),
            Some(Ok(differences)) if differences.is_empty() => {
                (TestStatus::Passed, differences, None)
            }
            Some(Ok(differences)) => (TestStatus::Failed, differences, None),
            Some(Err(error)) => (TestStatus::Failed, Vec::new(), Some(error)),
        };
        TestResult {
            name: self.name.clone(),
            file: self.file.clone(),
            line: self.line,
            model: self.model.clone(),
            description: self.description.clone(),
            status,
            differences,
            errors,
        }
    }
}

impl<'a> TestRun<'a> {
    /// A time variable that the test leaves out is 1970-01-01, so that no result depends on the
    /// day.
    pub fn new(test: &'a UnitTest, known_columns: &'a KnownColumns<'a>, model: &'a Model) -> Self {
        let vars = &test.vars;
        let epoch = Timestamp::UNIX_EPOCH;
        let frozen = vars
            .execution_time
            .as_ref()
            .map(|time| time.as_start(known_columns.engine.now));
        let clock = frozen.unwrap_or(known_columns.engine.now);
        let start = vars
            .start
            .as_ref()
            .map_or(epoch, |start| start.as_start(clock));
        let given = vars
            .end
            .as_ref()
            .and_then(|end| Interval::new(start, end.as_end(clock)));
        let interval = given
            .or_else(|| Interval::new(start, Unit::Day.add(start, 1)))
            .unwrap_or(Interval::ALL);
        Self {
            test,
            known_columns,
            model,
            window: Window {
                interval,
                now: frozen.unwrap_or(epoch),
            },
            clock,
        }
    }

    fn check(&self) -> Result<Vec<Difference>> {
        let whole = self.model_query()?;
        let differences = self.test.outputs.iter().map(|(cte, data)| {
            let blame = |error| data.blame(error, &self.test.file);
            let query = match (&whole, cte) {
                (Some(whole), Some(cte)) => Some(self.cte(whole, cte).map_err(blame)?),
                (None, Some(_)) => return Err(blame(Error::invalid("a Python model has no CTEs"))),
                (_, None) => whole.clone(),
            };
            let actual = self.result(query.as_ref())?;
            let expected = data.grid(
                self.known_columns.engine,
                self.model.dialect,
                self.clock,
                &actual.columns,
            );
            let order = query.map_or(RowOrder::Any, |query| order_of(&query, &actual.columns));
            expected
                .and_then(|expected| compare(cte.clone(), &expected, &actual, data.partial, order))
                .map_err(blame)
        });
        Ok(Error::gather(differences)?.into_iter().flatten().collect())
    }

    /// The model's query. One whose rows come from Python has none.
    pub fn model_query(&self) -> Result<Option<Query>> {
        if self.model.routine().is_some() {
            return Ok(None);
        }
        self.render(self.model).map(Some)
    }

    fn with_vars(&self, model: &Model) -> Model {
        let mut model = model.clone();
        model.variables.extend(self.test.vars.others.clone());
        model.variables.insert(
            "runtime_stage".to_owned(),
            Value::Text("testing".to_owned()),
        );
        model
    }

    fn render(&self, model: &Model) -> Result<Query> {
        let model = self.with_vars(model);
        let columns = |name: &ModelName| {
            let input = NameIndex::new(self.test.inputs.keys()).find(name).cloned();
            let given =
                input.and_then(|input| self.input(name, &self.test.inputs[&input], true).ok());
            given
                .map(|grid| grid.columns)
                .or_else(|| self.known_columns.columns(name))
        };
        with_parent_columns(&model, &columns)?.render(self.window)
    }

    /// A query that gives the rows of one CTE of `whole`.
    pub fn cte(&self, whole: &Query, name: &str) -> Result<Query> {
        let all = whole.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        let position = all.iter().position(|cte| {
            cte.alias
                .name
                .value
                .eq_ignore_ascii_case(name.trim_matches('"'))
        });
        let (Some(with), Some(position)) = (&whole.with, position) else {
            return Err(
                Error::not_found(format!("{} has no such CTE", self.model.name))
                    .suggest(name, all.iter().map(|cte| &cte.alias.name.value)),
            );
        };
        let cte = &all[position];
        let dialect = self.model.dialect;
        // Reading a CTE by its name need not keep its order.
        let stands_alone = cte.query.order_by.is_some()
            && cte.alias.columns.is_empty()
            && cte.query.with.is_none();
        let mut query = if stands_alone {
            cte.query.as_ref().clone()
        } else {
            let sql = format!(
                "SELECT * FROM {}",
                quote_name(&dialect.syntax().spell(&cte.alias.name))
            );
            parse_query(tokenize(&sql, dialect.syntax())?, dialect.syntax())?
        };
        let visible = if with.recursive {
            all
        } else {
            &all[..position + usize::from(!stands_alone)]
        };
        query.with = (!visible.is_empty()).then(|| With {
            cte_tables: visible.to_vec(),
            ..with.clone()
        });
        Ok(query)
    }

    /// YAML does not say whether `2026-01-01` is a date or text. Where nothing else does, it is
    /// what the query needs.
    pub fn result(&self, query: Option<&Query>) -> Result<Grid> {
        let bind = |dates| self.bind(self.model, query, dates, &[]);
        let rows = bind(true).or_else(|error| bind(false).map_err(|_| error))?;
        rows.grid().map_err(|error| self.model.locate(error))
    }

    /// `within` are the models into which this one is being inlined.
    fn bind(
        &self,
        model: &Model,
        query: Option<&Query>,
        dates: bool,
        within: &[&ModelName],
    ) -> Result<Rows<'a>> {
        let engine = self.known_columns.engine;
        let given = NameIndex::new(self.test.inputs.keys());
        let within = [within, &[&model.name]].concat();
        let table = |name: &ModelName| match (given.find(name), self.known_columns.model(name)) {
            (Some(input), _) => {
                let data = &self.test.inputs[input];
                let rows = self
                    .input(name, data, dates)
                    .and_then(|grid| engine.rows_of(name.as_str(), &grid));
                rows.map_err(|error| data.blame(error, &self.test.file))
            }
            (None, Some(own)) if own.name == self.model.name => {
                let columns = self.known_columns.columns(name).unwrap_or_default();
                engine.rows_of(
                    name.as_str(),
                    &Grid {
                        columns,
                        rows: Vec::new(),
                    },
                )
            }
            (None, Some(parent))
                if parent.kind == Kind::Embedded && !within.contains(&&parent.name) =>
            {
                self.bind(parent, Some(&self.render(parent)?), dates, &within)
            }
            _ => Err(Error::new(
                Code::MissingTestInput,
                format!("it gives no rows for {name}"),
            )
            .hint(format!(
                "add `{name}` under `inputs`; `[]` stands for no rows"
            ))),
        };
        let rows = match (query, model.routine()) {
            (Some(query), _) => engine.query_on(query, model.dialect, self.clock, &table),
            (None, Some(routine)) => {
                engine.python_on((&self.with_vars(model), routine), self.window, &table)
            }
            (None, None) => Err(Error::bug("a model with neither a query nor a function")),
        };
        rows.map_err(|error| model.locate(error))
    }

    /// The rows with all the columns of the table that they stand for.
    fn input(&self, name: &ModelName, data: &TestData, dates: bool) -> Result<Grid> {
        let engine = self.known_columns.engine;
        let dialect = self.model.dialect;
        let mut columns = self.known_columns.columns(name).unwrap_or_default();
        let is_typed =
            !columns.is_empty() && columns.iter().all(|column| column.of != Type::Unknown);
        self.apply_declared_types(data, &mut columns)?;
        let typed: Vec<Column> = columns
            .iter()
            .filter(|column| column.of != Type::Unknown)
            .cloned()
            .collect();
        let given = data.grid(engine, dialect, self.clock, &typed)?;
        let mut rows = vec![vec![Json::Null; columns.len()]; given.rows.len()];
        for (from, column) in given.columns.iter().enumerate() {
            let index = match find_column(&columns, column.name.trim_matches('"')) {
                Some(index) => index,
                None if is_typed => {
                    return Err(Error::not_found(format!(
                        "the table has no column `{}`",
                        column.name
                    ))
                    .suggest(&column.name, columns.iter().map(|column| &column.name)));
                }
                None => {
                    let name = column_name(&column.name, dialect);
                    columns.push(Column::new(name, Type::Unknown));
                    for row in rows.iter_mut() {
                        row.push(Json::Null);
                    }
                    columns.len() - 1
                }
            };
            if columns[index].of == Type::Unknown {
                columns[index].of = column.of.clone();
            }
            let cells = rows
                .iter_mut()
                .zip(&given.rows)
                .filter(|(_, given)| !given[from].is_null());
            for (row, given) in cells {
                row[index] = given[from].clone();
            }
        }
        infer_unknown_types(&mut columns, &rows, dialect, dates);
        if columns.is_empty() {
            return Err(Error::invalid("the table's columns are not known")
                .hint("give them under `columns`"));
        }
        Ok(Grid { columns, rows })
    }

    /// Gives `columns` the types that the test declares, and adds the columns that it lacks.
    fn apply_declared_types(&self, data: &TestData, columns: &mut Vec<Column>) -> Result<()> {
        let engine = self.known_columns.engine;
        let dialect = self.model.dialect;
        for (name, sql) in &data.columns {
            let of = engine
                .parse_type(sql, dialect)
                .or_else(|_| engine.parse_type(sql, Default::default()))
                .map_err(|error| error.context(format_args!("column `{name}`")))?;
            let column = Column::new(column_name(name, dialect), of);
            match find_column(columns, &column.name) {
                Some(index) => columns[index].of = column.of,
                None => columns.push(column),
            }
        }
        Ok(())
    }
}

fn infer_unknown_types(columns: &mut [Column], rows: &[Vec<Json>], dialect: Dialect, dates: bool) {
    for (index, column) in columns.iter_mut().enumerate() {
        if column.of == Type::Unknown {
            let values: Vec<&Json> = rows.iter().map(|row| &row[index]).collect();
            column.of = type_of(&values, dialect, dates);
        }
    }
}

/// The name of a column as a test writes it. Unless it is quoted or has a space, it is folded as
/// SQL would fold it.
fn column_name(written: &str, dialect: Dialect) -> String {
    match written
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(quoted) => quoted.to_owned(),
        None if written.contains(' ') => written.to_owned(),
        None => dialect.syntax().spell(&written.into()),
    }
}

fn order_of(query: &Query, columns: &[Column]) -> RowOrder {
    let Some(order_by) = &query.order_by else {
        return RowOrder::Any;
    };
    let OrderByKind::Expressions(keys) = &order_by.kind else {
        return RowOrder::Exact;
    };
    let column = |key: &Expr| match key {
        Expr::Identifier(name) => find_column(columns, &name.value),
        Expr::Value(position) => position.to_string().parse::<usize>().ok()?.checked_sub(1),
        _ => None,
    };
    keys.iter()
        .map(|key| column(&key.expr))
        .collect::<Option<_>>()
        .map_or(RowOrder::Exact, RowOrder::By)
}
