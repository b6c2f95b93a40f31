//! The variables that a model's SQL can use, and SQL with them filled in.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use parking_lot::Mutex;
use sqlparser::ast::Query;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::generated::UserSql;
use super::{Column, Kind, Model, find_column};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::sql::macros::{Expansion, MacroTable, Value, Variables};
use crate::sql::{
    Fragment, Tokens, fold_case, macros, name_cast_columns, parse_query, quote_table, tokenize,
};
use crate::time::{Interval, Timestamp, Unit, civil, minus_microsecond};

const STAGE: &str = "runtime_stage";
const PREFIXES: [&str; 3] = ["start", "end", "execution"];
const SUFFIXES: [&str; 9] = [
    "dt", "dtntz", "date", "ds", "ts", "tstz", "hour", "epoch", "millis",
];

/// The time that SQL sees.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub interval: Interval,
    pub now: Timestamp,
}

impl Window {
    /// For SQL that is read but not run. Every field of start, end and now differs, within one and
    /// between two.
    pub fn made_up(which: i64) -> Self {
        let at = |step: i64| {
            Timestamp::from_second(981_173_106 + (which * 3 + step) * 34_304_461)
                .unwrap_or_default()
        };
        Self {
            interval: Interval::new(at(0), at(1)).unwrap_or(Interval::ALL),
            now: at(2),
        }
    }

    /// One interval of `unit`, as a run just after it would see it.
    pub fn of_unit(unit: Unit, within: Timestamp) -> Self {
        let end = unit.add(within, 1);
        Self {
            interval: Interval::ending_at(end, unit),
            now: end,
        }
    }

    /// For SQL about all the rows that a table has. `built` spans its intervals.
    pub fn of_rows(built: Option<Interval>, start: Timestamp, now: Timestamp) -> Self {
        built.map_or(Self::since(start, now), |interval| Self { interval, now })
    }

    /// For a view or a hook, which has no interval of its own: from `start` until now.
    pub fn since(start: Timestamp, now: Timestamp) -> Self {
        Self {
            interval: Interval::new(start, now)
                .unwrap_or_else(|| Interval::ending_at(now, Unit::Day)),
            now,
        }
    }
}

pub struct Bindings<'a> {
    project: &'a BTreeMap<String, Value>,
    own: BTreeMap<String, Value>,
    window: Window,
    model: Option<&'a Model>,
    /// What Python has given, each under its routine's key.
    pub(super) expansions: Option<Mutex<Vec<(String, Expansion)>>>,
}

impl<'a> Bindings<'a> {
    pub fn new(project: &'a BTreeMap<String, Value>, window: Window) -> Self {
        Self {
            project,
            own: BTreeMap::new(),
            window,
            model: None,
            expansions: None,
        }
    }

    pub fn of(model: &'a Model, window: Window) -> Self {
        Self {
            model: Some(model),
            ..Self::new(&model.variables, window)
        }
        .with("this_model", Value::Sql(quote_table(&model.name)))
        .with("model_kind_name", Value::Text(model.kind.to_string()))
    }

    /// Only statements see the environment: rows that depended on it could not be shared between
    /// environments.
    pub fn in_env(self, env: &EnvName) -> Self {
        self.with("this_env", Value::Text(env.to_string()))
    }

    pub fn at_stage(self, stage: &str) -> Self {
        self.with(STAGE, Value::Text(stage.to_owned()))
    }

    pub fn with(mut self, name: &str, value: Value) -> Self {
        self.own.insert(name.to_owned(), value);
        self
    }

    /// Errors are placed, but in no file yet.
    pub fn expand(&self, sql: &Fragment, dialect: Dialect) -> Result<Tokens> {
        let locals = self
            .model
            .iter()
            .flat_map(|model| &model.locals)
            .map(|local| local.tokens(dialect.syntax()));
        let locals = locals.collect::<Result<Vec<_>>>()?.concat();
        let mut tokens = macros::expand(
            &locals,
            &tokenize(&sql.in_place(), dialect.syntax())?,
            self,
            dialect.syntax(),
        )?;
        tokens.drain(
            ..tokens
                .iter()
                .take_while(|token| token.token == Token::SemiColon)
                .count(),
        );
        fold_case(&mut tokens);
        Ok(tokens)
    }

    pub fn query(&self, sql: &Fragment, dialect: Dialect) -> Result<Query> {
        let mut query = parse_query(self.expand(sql, dialect)?, dialect.syntax())?;
        name_cast_columns(&mut query);
        Ok(query)
    }

    /// A query that we wrote. Macros are expanded only in the user's expressions within it.
    pub fn generated_query(&self, sql: &str, dialect: Dialect) -> Result<Query> {
        let expand = |sql: &str| self.expand(&Fragment::whole("", sql), dialect);
        UserSql {
            dialect,
            tokenize: &expand,
        }
        .parse(sql)
    }

    /// `@start_*` or `@end_*`.
    pub fn is_window_variable(name: &str) -> bool {
        Self::is_time_variable(name) && !name.starts_with("execution")
    }

    pub fn is_time_variable(name: &str) -> bool {
        name.split_once('_').is_some_and(|(prefix, suffix)| {
            PREFIXES.contains(&prefix) && SUFFIXES.contains(&suffix)
        })
    }

    fn time(&self, name: &str) -> Option<Value> {
        let (prefix, suffix) = name.split_once('_')?;
        let at = match prefix {
            "start" => self.window.interval.start(),
            // Models compare with BETWEEN, so they are given the last instant inside the interval.
            "end" => minus_microsecond(self.window.interval.end()),
            "execution" => self.window.now,
            _ => return None,
        };
        let date = at.strftime("%Y-%m-%d").to_string();
        let fraction = if at.subsec_microsecond() == 0 {
            ""
        } else {
            "%.6f"
        };
        let time = at
            .strftime(&format!("%Y-%m-%d %H:%M:%S{fraction}"))
            .to_string();
        let typed = |text: String, of: &str| Value::Typed {
            text,
            of: of.to_owned(),
        };
        Some(match suffix {
            "dt" => typed(time + "+00:00", "TIMESTAMPTZ"),
            "dtntz" => typed(time, "TIMESTAMP"),
            "date" => typed(date, "DATE"),
            "ds" => Value::Text(date),
            "ts" => Value::Text(time),
            "tstz" => Value::Text(time + "+00:00"),
            "hour" => Value::Sql(civil(at).hour().to_string()),
            "epoch" => typed(
                format!("{:?}", at.as_microsecond() as f64 / 1e6),
                "DOUBLE PRECISION",
            ),
            "millis" => Value::Sql(at.as_millisecond().to_string()),
            _ => return None,
        })
    }
}

impl Variables for Bindings<'_> {
    fn get(&self, name: &str) -> Option<Value> {
        self.own
            .get(name)
            .cloned()
            .or_else(|| self.time(name))
            .or_else(|| self.project.get(name).cloned())
            .or_else(|| (name == STAGE).then(|| Value::Text("evaluating".to_owned())))
    }

    fn names(&self) -> Vec<String> {
        let times = PREFIXES.iter().flat_map(|prefix| {
            SUFFIXES
                .iter()
                .map(move |suffix| format!("{prefix}_{suffix}"))
        });
        self.own
            .keys()
            .chain(self.project.keys())
            .cloned()
            .chain(times)
            .chain([STAGE.to_owned()])
            .collect()
    }

    fn note(&self, key: String, expansion: Expansion) {
        if let Some(expansions) = &self.expansions {
            expansions.lock().push((key, expansion));
        }
    }

    fn table(&self, name: &[String]) -> MacroTable {
        let Some(parents) = self.model.and_then(|model| model.parent_columns.as_ref()) else {
            return MacroTable::NotYetKnown;
        };
        let found = ModelName::from_parts(name)
            .ok()
            .and_then(|name| parents.get(NameIndex::new(parents.keys()).find(&name)?));
        found.map_or(MacroTable::Unknown, |columns| {
            MacroTable::Columns(
                columns
                    .iter()
                    .map(|column| (column.name.clone(), column.of.to_string()))
                    .collect(),
            )
        })
    }
}

impl Model {
    /// The variables and macros that the query may use.
    pub fn variables_mentioned(&self) -> Result<BTreeSet<String>> {
        let tokens = self
            .query
            .iter()
            .chain(&self.locals)
            .map(|sql| sql.tokens(self.dialect.syntax()))
            .collect::<Result<Vec<_>>>()?;
        Ok(macros::reach(
            macros::mentioned(&tokens.concat()),
            &self.variables,
        ))
    }

    /// Whether the query can be rendered in full only once `parent_columns` are known.
    pub fn needs_parent_columns(&self) -> Result<bool> {
        let may = |sql: &Fragment| {
            sql.text
                .split('@')
                .skip(1)
                .any(|rest| rest.starts_with(['s', 'S', 'u', 'U']) && !rest.starts_with("start_"))
        };
        let has_python = self
            .variables
            .values()
            .any(|value| value.routine().is_some());
        Ok(
            (has_python || self.query.iter().chain(&self.locals).any(may))
                && macros::needs_columns(&self.variables_mentioned()?),
        )
    }

    /// The positions of the columns that some expressions of the header name.
    pub fn columns_in(&self, expressions: &[String], columns: &[Column]) -> Result<Vec<usize>> {
        let column = |token: TokenWithSpan| {
            if let Token::Word(name) = token.token {
                find_column(columns, &name.value)
            } else {
                None
            }
        };
        let positions: IndexSet<usize> = tokenize(&expressions.join(" "), self.dialect.syntax())?
            .into_iter()
            .filter_map(column)
            .collect();
        Ok(positions.into_iter().collect())
    }

    /// The model's query for one window.
    pub fn render(&self, window: Window) -> Result<Query> {
        let Some(query) = &self.query else {
            let from = if let Kind::Seed { path, .. } = &self.kind {
                path
            } else {
                &self.definition.file
            };
            return Err(Error::invalid(format!(
                "{} has no query: its rows are in {from}",
                self.name
            )));
        };
        Bindings::of(self, window)
            .query(query, self.dialect)
            .map_err(|error| self.locate(error))
    }
}
