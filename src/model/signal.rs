//! Signals: conditions that must hold before a run takes an interval.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use sqlparser::ast::Query;

use super::header::HeaderValue;
use super::{Bindings, Model, Window};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::sql::macros::{Routine, RoutineRole};
use crate::sql::{Fragment, macros, written};
use crate::time::parse_duration;

/// Each with its one argument, and an example of that.
const BUILT_IN: [(&str, &str, &str); 3] = [
    ("file_exists", "path", "'in/@{start_ds}/_SUCCESS'"),
    (
        "sql",
        "query",
        "'SELECT COUNT(*) > 0 FROM raw.loads WHERE day = @start_date'",
    ),
    ("delay", "by", "'2 hours'"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub name: String,
    /// SQL, by name.
    pub arguments: BTreeMap<String, String>,
    /// The line of the model's file that asks for it.
    pub line: usize,
}

/// What a signal asks of one interval.
#[derive(PartialEq)]
pub enum Condition {
    /// A path or a glob.
    FileExists(String),
    /// Its first value must be true.
    Sql(Box<Query>),
    /// This long must have passed since the interval's end.
    Delay(SignedDuration),
}

impl Signal {
    pub(super) fn read(value: HeaderValue) -> Result<Self> {
        let (name, given) = value.call()?;
        let arguments = given
            .into_iter()
            .map(|argument| (argument.name, written(argument.value.0)))
            .collect();
        Ok(Self {
            name,
            arguments,
            line: value.span().start.line as usize,
        })
    }

    /// That it is one of the project's `variables`, or is built in and has its argument.
    pub(super) fn check(&self, variables: &BTreeMap<String, macros::Value>) -> Result<()> {
        let Self {
            name,
            arguments,
            line,
        } = self;
        if variables.contains_key(&RoutineRole::Signal.key(name)) {
            return Ok(());
        }
        let Some((_, parameter, example)) = BUILT_IN.iter().find(|(known, ..)| known == name)
        else {
            let own = variables
                .keys()
                .filter_map(|key| key.strip_prefix(&RoutineRole::Signal.key("")));
            return Err(
                Error::not_found(format!("there is no signal named `{name}`"))
                    .at_line(*line)
                    .suggest(name, own.chain(BUILT_IN.map(|(name, ..)| name)))
                    .hint("use file_exists, sql or delay, or define it in Python under signals/"),
            );
        };
        if !arguments.keys().eq([parameter]) {
            let error =
                Error::invalid(format!("{name} takes one argument, `{parameter}`")).at_line(*line);
            return Err(error.hint(format!("write {name}({parameter} := {example})")));
        }
        Ok(())
    }

    /// `None` if it is built in.
    pub fn routine<'m>(&self, model: &'m Model) -> Option<&'m Routine> {
        model
            .variables
            .get(&RoutineRole::Signal.key(&self.name))?
            .routine()
            .map(AsRef::as_ref)
    }

    /// Its arguments with their macros filled in.
    pub fn values(&self, model: &Model, window: Window) -> Result<macros::MacroArguments> {
        let value = |(name, sql): (&String, &String)| {
            let tokens =
                Bindings::of(model, window).expand(&Fragment::whole("", sql), model.dialect)?;
            Ok((Some(name.clone()), macros::as_argument(&tokens)))
        };
        self.arguments.iter().map(value).collect()
    }

    /// The variables that it may use.
    pub fn mentioned(&self, dialect: Dialect) -> Result<BTreeSet<String>> {
        let tokens = self
            .arguments
            .values()
            .map(|sql| Fragment::whole("", sql).tokens(dialect.syntax()));
        let mut names = macros::mentioned(&tokens.collect::<Result<Vec<_>>>()?.concat());
        names.insert(RoutineRole::Signal.key(&self.name));
        Ok(names)
    }

    pub fn condition(&self, model: &Model, window: Window) -> Result<Condition> {
        let bindings = Bindings::of(model, window);
        let sql = self.arguments.values().next().map_or("", String::as_str);
        let value =
            macros::Value::of_tokens(&bindings.expand(&Fragment::whole("", sql), model.dialect)?);
        match (self.name.as_str(), value) {
            ("sql", macros::Value::Text(query) | macros::Value::Sql(query)) => bindings
                .query(&Fragment::whole("", &query), model.dialect)
                .map(|query| Condition::Sql(query.into())),
            ("file_exists", macros::Value::Text(path))
                if ["@{", "@start_", "@end_", "@execution_"]
                    .iter()
                    .any(|mark| path.contains(mark)) =>
            {
                Err(
                    Error::not_found(format!("`{path}` has a variable that is not filled in"))
                        .hint("write one as @{start_ds}"),
                )
            }
            ("file_exists", macros::Value::Text(path)) => Ok(Condition::FileExists(path)),
            ("delay", macros::Value::Text(length)) => parse_duration(&length).map(Condition::Delay),
            _ => Err(Error::invalid("its argument must be text in quotes")),
        }
    }

    /// Says that the error arose in this signal of `model`.
    pub fn locate(&self, model: &Model, error: Error) -> Error {
        let error = error.context(format_args!("the signal {} of {}", self.name, model.name));
        model.definition.locate(error.unplaced().at_line(self.line))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments: Vec<String> = self
            .arguments
            .iter()
            .map(|(name, sql)| format!("{name} := {sql}"))
            .collect();
        write!(f, "{}({})", self.name, arguments.join(", "))
    }
}
