//! Runs a model's query, or one of its CTEs, on a test's inputs.

use serde_json::Value as Json;
use sqlparser::ast::{Expr, OrderByKind, Query, With};

use super::compare::{Difference, Order, compare};
use super::data::{Data, type_of};
use super::{Status, TestResult, UnitTest};
use crate::engine::{Grid, Rows};
use crate::error::{Code, Error, Result};
use crate::model::{Column, Kind, Model, Type, Window, find_column};
use crate::name::{ModelName, NameIndex};
use crate::project::Outlines;
use crate::project::outlines::informed;
use crate::sql::macros::Value;
use crate::sql::{parse_query, quote_name, tokenize};
use crate::time::{Interval, Timestamp, Unit};

pub(super) struct Trial<'a> {
    test: &'a UnitTest,
    outlines: &'a Outlines<'a>,
    model: &'a Model,
    window: Window,
    /// What `now()` gives.
    clock: Timestamp,
}

impl UnitTest {
    pub fn run(&self, outlines: &Outlines) -> TestResult {
        let checked = match outlines.model(&self.model) {
            Some(model) => Some(Trial::new(self, outlines, model).check()),
            None => outlines.faults_of(&self.model).map(Err),
        };
        let (status, differences, errors) = match checked {
            None => (Status::Skipped, Vec::new(), None),
            Some(Ok(differences)) if differences.is_empty() => (Status::Passed, differences, None),
            Some(Ok(differences)) => (Status::Failed, differences, None),
            Some(Err(error)) => (Status::Failed, Vec::new(), Some(error)),
        };
        let Self { name, file, line, model, description, .. } = self;
        let name = name.clone();
        let file = file.clone();
        let model = model.clone();
        let description = description.clone();
        TestResult { name, file, line: *line, model, description, status, differences, errors }
    }
}

impl<'a> Trial<'a> {
    /// A time variable that the test leaves out is 1970-01-01, so that no result depends on the day.
    pub fn new(test: &'a UnitTest, outlines: &'a Outlines<'a>, model: &'a Model) -> Self {
        let vars = &test.vars;
        let epoch = Timestamp::UNIX_EPOCH;
        let frozen = vars.execution_time.as_ref().map(|time| time.as_start(outlines.engine.now));
        let clock = frozen.unwrap_or(outlines.engine.now);
        let start = vars.start.as_ref().map_or(epoch, |start| start.as_start(clock));
        let given = vars.end.as_ref().and_then(|end| Interval::new(start, end.as_end(clock)));
        let interval = given.or_else(|| Interval::new(start, Unit::Day.add(start, 1))).unwrap_or(Interval::ALL);
        Self { test, outlines, model, window: Window { interval, now: frozen.unwrap_or(epoch) }, clock }
    }

    fn check(&self) -> Result<Vec<Difference>> {
        let whole = self.whole()?;
        let differences = self.test.outputs.iter().map(|(cte, data)| {
            let blame = |error| data.blame(error, &self.test.file);
            let query = match (&whole, cte) {
                (Some(whole), Some(cte)) => Some(self.cte(whole, cte).map_err(blame)?),
                (None, Some(_)) => return Err(blame(Error::invalid("a Python model has no CTEs"))),
                (_, None) => whole.clone(),
            };
            let actual = self.result(query.as_ref())?;
            let expected = data.grid(self.outlines.engine, self.model.dialect, self.clock, &actual.columns);
            let order = query.map_or(Order::Any, |query| order_of(&query, &actual.columns));
            expected.and_then(|expected| compare(cte.clone(), &expected, &actual, data.partial, order)).map_err(blame)
        });
        Ok(Error::gather(differences)?.into_iter().flatten().collect())
    }

    /// The model's query. One whose rows come from Python has none.
    pub fn whole(&self) -> Result<Option<Query>> {
        self.model.routine().is_none().then(|| self.render(self.model)).transpose()
    }

    fn with_vars(&self, model: &Model) -> Model {
        let mut model = model.clone();
        model.variables.extend(self.test.vars.others.clone());
        model.variables.insert("runtime_stage".to_owned(), Value::Text("testing".to_owned()));
        model
    }

    fn render(&self, model: &Model) -> Result<Query> {
        let model = self.with_vars(model);
        let columns = |name: &ModelName| {
            let input = NameIndex::new(self.test.inputs.keys()).find(name).cloned();
            let given = input.and_then(|input| self.input(name, &self.test.inputs[&input], true).ok());
            given.map(|grid| grid.columns).or_else(|| self.outlines.columns(name))
        };
        informed(&model, &columns)?.render(self.window)
    }

    /// A query that gives the rows of one CTE of `whole`.
    pub fn cte(&self, whole: &Query, name: &str) -> Result<Query> {
        let all = whole.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        let position = all.iter().position(|cte| cte.alias.name.value.eq_ignore_ascii_case(name.trim_matches('"')));
        let (Some(with), Some(position)) = (&whole.with, position) else {
            return Err(Error::not_found(format!("{} has no such CTE", self.model.name))
                .suggest(name, all.iter().map(|cte| &cte.alias.name.value)));
        };
        let cte = &all[position];
        let dialect = self.model.dialect;
        // Reading a CTE by its name need not keep its order.
        let stands_alone = cte.query.order_by.is_some() && cte.alias.columns.is_empty() && cte.query.with.is_none();
        let mut query = if stands_alone {
            cte.query.as_ref().clone()
        } else {
            let sql = format!("SELECT * FROM {}", quote_name(&dialect.syntax().spell(&cte.alias.name)));
            parse_query(tokenize(&sql, dialect.syntax())?, dialect.syntax())?
        };
        let visible = if with.recursive { all } else { &all[..position + usize::from(!stands_alone)] };
        query.with = (!visible.is_empty()).then(|| With { cte_tables: visible.to_vec(), ..with.clone() });
        Ok(query)
    }

    /// YAML does not say whether `2026-01-01` is a date or text. Where nothing else does, it is what the query needs.
    pub fn result(&self, query: Option<&Query>) -> Result<Grid> {
        let bind = |dates| self.bind(self.model, query, dates, &[]);
        let rows = bind(true).or_else(|error| bind(false).map_err(|_| error))?;
        rows.grid().map_err(|error| self.model.locate(error))
    }

    /// `within` are the models into which this one is being inlined.
    fn bind(&self, model: &Model, query: Option<&Query>, dates: bool, within: &[&ModelName]) -> Result<Rows<'a>> {
        let engine = self.outlines.engine;
        let given = NameIndex::new(self.test.inputs.keys());
        let within = [within, &[&model.name]].concat();
        let table = |name: &ModelName| match (given.find(name), self.outlines.model(name)) {
            (Some(input), _) => {
                let data = &self.test.inputs[input];
                let rows = self.input(name, data, dates).and_then(|grid| engine.rows_of(name.as_str(), &grid));
                rows.map_err(|error| data.blame(error, &self.test.file))
            }
            (None, Some(own)) if own.name == self.model.name => {
                let columns = self.outlines.columns(name).unwrap_or_default();
                engine.rows_of(name.as_str(), &Grid { columns, rows: Vec::new() })
            }
            (None, Some(parent)) if parent.kind == Kind::Embedded && !within.contains(&&parent.name) => {
                self.bind(parent, Some(&self.render(parent)?), dates, &within)
            }
            _ => Err(Error::new(Code::MissingTestInput, format!("it gives no rows for {name}"))
                .hint(format!("add `{name}` under `inputs`; `[]` stands for no rows"))),
        };
        let rows = match (query, model.routine()) {
            (Some(query), _) => engine.query_on(query, model.dialect, self.clock, &table),
            (None, Some(routine)) => engine.python_on((&self.with_vars(model), routine), self.window, &table),
            (None, None) => Err(Error::bug("a model with neither a query nor a function")),
        };
        rows.map_err(|error| model.locate(error))
    }

    /// The rows with all the columns of the table that they stand for.
    fn input(&self, name: &ModelName, data: &Data, dates: bool) -> Result<Grid> {
        let engine = self.outlines.engine;
        let dialect = self.model.dialect;
        let mut columns = self.outlines.columns(name).unwrap_or_default();
        let is_typed = !columns.is_empty() && columns.iter().all(|column| column.of != Type::Unknown);
        let new = |name: &str, of| match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => Column::new(quoted, of),
            None if name.contains(' ') => Column::new(name, of),
            None => Column::new(dialect.syntax().spell(&name.into()), of),
        };
        for (name, sql) in &data.columns {
            let of = engine.parse_type(sql, dialect).or_else(|_| engine.parse_type(sql, Default::default()));
            let column = new(name, of.map_err(|error| error.context(format_args!("column `{name}`")))?);
            match find_column(&columns, &column.name) {
                Some(index) => columns[index].of = column.of,
                None => columns.push(column),
            }
        }
        let typed: Vec<Column> = columns.iter().filter(|column| column.of != Type::Unknown).cloned().collect();
        let given = data.grid(engine, dialect, self.clock, &typed)?;
        let mut rows = vec![vec![Json::Null; columns.len()]; given.rows.len()];
        for (from, column) in given.columns.iter().enumerate() {
            let index = match find_column(&columns, column.name.trim_matches('"')) {
                Some(index) => index,
                None if is_typed => {
                    return Err(Error::not_found(format!("the table has no column `{}`", column.name))
                        .suggest(&column.name, columns.iter().map(|column| &column.name)));
                }
                None => {
                    columns.push(new(&column.name, Type::Unknown));
                    for row in rows.iter_mut() {
                        row.push(Json::Null);
                    }
                    columns.len() - 1
                }
            };
            if columns[index].of == Type::Unknown {
                columns[index].of = column.of.clone();
            }
            let cells = rows.iter_mut().zip(&given.rows).filter(|(_, given)| !given[from].is_null());
            for (row, given) in cells {
                row[index] = given[from].clone();
            }
        }
        for (index, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.of == Type::Unknown) {
            column.of = type_of(&rows.iter().map(|row| &row[index]).collect::<Vec<_>>(), dialect, dates);
        }
        if columns.is_empty() {
            return Err(Error::invalid("the table's columns are not known").hint("give them under `columns`"));
        }
        Ok(Grid { columns, rows })
    }
}

fn order_of(query: &Query, columns: &[Column]) -> Order {
    let Some(order_by) = &query.order_by else { return Order::Any };
    let OrderByKind::Expressions(keys) = &order_by.kind else { return Order::Exact };
    let column = |key: &Expr| match key {
        Expr::Identifier(name) => find_column(columns, &name.value),
        Expr::Value(position) => position.to_string().parse::<usize>().ok()?.checked_sub(1),
        _ => None,
    };
    keys.iter().map(|key| column(&key.expr)).collect::<Option<_>>().map_or(Order::Exact, Order::By)
}
