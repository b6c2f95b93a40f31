//! Variables, macros and Jinja, expanded token by token.
//!
//! A value enters the query as a token, never as text to be read again, so a quote in it stays a
//! quote. As in SQLMesh, what a macro gives is put in as it is, with no brackets around it, unless
//! it is cast or computed.

mod arguments;
mod clauses;
mod collections;
mod constant;
mod decisions;
mod expander;
mod helpers;
mod jinja;
mod jinja_places;
mod moment;
mod operators;
mod routines;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use decisions::may_decide;
pub use jinja::{Block, bounded_jinja, read_definitions};
pub use jinja_places::{Places, with_marks};
use regex::{Regex, regex};
pub use routines::{
    Expansion, MacroArguments, MacroOutput, MacroRunner, PythonRequest, Routine, RoutineRole,
    RunnerHandle, as_argument,
};
use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Fragment, Syntax, Tokens, number_text, quote_text, word};
use crate::error::Result;

/// `@name` or `@{name}` within a string or a quoted name.
fn placeholder_pattern() -> &'static Regex {
    regex!(r"@\{(\w+)\}|@(\w+)")
}

/// Stands among the mentioned names where a variable's name is itself computed.
const ANY: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Text(String),
    /// A number, a boolean, a name or an expression.
    Sql(String),
    /// Text of a type, such as `DATE`.
    Typed {
        text: String,
        of: String,
    },
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
    /// `{% macro ... %}`, kept under the name that `jinja::key` gives.
    Jinja(Fragment),
    /// Kept under the name that its role gives.
    Python(Arc<Routine>),
}

impl Value {
    pub fn routine(&self) -> Option<&Arc<Routine>> {
        if let Self::Python(routine) = self {
            Some(routine)
        } else {
            None
        }
    }

    /// Fingerprints hash this.
    pub fn sql(&self) -> String {
        match self {
            Self::Text(text) => quote_text(text),
            Self::Sql(sql) => sql.clone(),
            Self::Typed { text, of } => format!("CAST({} AS {of})", quote_text(text)),
            Self::List(items) => format!(
                "({})",
                items.iter().map(Self::sql).collect::<Vec<_>>().join(", ")
            ),
            Self::Map(fields) => {
                let fields = fields
                    .iter()
                    .map(|(name, value)| format!("{}: {}", quote_text(name), value.sql()));
                format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
            Self::Jinja(definition) => definition.text.clone(),
            Self::Python(routine) => routine.identity(),
        }
    }

    pub fn from_json(value: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match value {
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Json::Object(fields) => Self::Map(
                fields
                    .iter()
                    .map(|(name, value)| (name.clone(), Self::from_json(value)))
                    .collect(),
            ),
            Json::Number(number) => Self::Sql(number_text(number)),
            Json::Null | Json::Bool(_) => Self::Sql(value.to_string()),
        }
    }

    /// What the tokens stand for: a lone string is text.
    pub fn of_tokens(tokens: &[TokenWithSpan]) -> Self {
        match tokens {
            [
                TokenWithSpan {
                    token: Token::SingleQuotedString(text),
                    ..
                },
            ] => Self::Text(text.clone()),
            _ => Self::Sql(super::written(tokens)),
        }
    }
}

/// What a macro knows of a table.
pub enum MacroTable {
    /// Its columns' names, each with its type.
    Columns(Vec<(String, String)>),
    /// Nothing is typed yet: the query is wanted only for the tables that it names.
    NotYetKnown,
    /// It is no model, but a CTE for instance.
    Unknown,
}

pub trait Variables {
    /// `name` is in lower case.
    fn get(&self, name: &str) -> Option<Value>;
    fn names(&self) -> Vec<String>;

    fn table(&self, _name: &[String]) -> MacroTable {
        MacroTable::NotYetKnown
    }

    /// Hears of the SQL that the routine under `key` gave, if it is such as a plan stores.
    fn note(&self, _key: String, _expansion: Expansion) {}
}

/// `definitions` are `@DEF` statements, which give no tokens of their own.
pub fn expand(
    definitions: &[TokenWithSpan],
    tokens: &[TokenWithSpan],
    variables: &dyn Variables,
    syntax: &'static Syntax,
) -> Result<Tokens> {
    let mut expander = expander::Expander::new(variables, syntax);
    expander.expand(definitions)?;
    expander.expand(tokens)
}

/// The key under which `@BLUEPRINT_VAR` finds a blueprint's variable.
pub fn blueprint_key(name: &str) -> String {
    format!("blueprint:{name}")
}

/// The lower-case name of every variable and macro that the tokens may use.
pub fn mentioned(tokens: &[TokenWithSpan]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (index, token) in tokens.iter().enumerate() {
        let rest = &tokens[index..];
        if let Some(name) = variable(rest)
            .or_else(|| braced(rest))
            .map(str::to_lowercase)
        {
            if ["var", "blueprint_var"].contains(&name.as_str()) {
                names.extend(match rest.get(3).map(|argument| &argument.token) {
                    Some(Token::SingleQuotedString(name)) => {
                        [name.to_lowercase(), blueprint_key(&name.to_lowercase())]
                    }
                    _ => [ANY.to_owned(), name.clone()],
                });
            }
            if rest.get(2).is_some_and(|open| open.token == Token::LParen) {
                names.insert(RoutineRole::Macro.key(&name));
            }
            names.insert(name);
        }
        let text = match &token.token {
            Token::SingleQuotedString(text) => text,
            Token::Word(word) if word.quote_style.is_some() => &word.value,
            other => {
                names.extend(
                    Block::of(other)
                        .into_iter()
                        .flat_map(|block| jinja::mentioned(block.text)),
                );
                continue;
            }
        };
        let found = placeholder_pattern()
            .captures_iter(text)
            .filter_map(|found| found.get(1).or(found.get(2)));
        names.extend(found.map(|name| name.as_str().to_lowercase()));
    }
    names
}

/// Adds what the Jinja and Python macros among `names` mention in their turn, and every name if one
/// is computed.
pub fn reach(mut names: BTreeSet<String>, variables: &BTreeMap<String, Value>) -> BTreeSet<String> {
    let mut pending: Vec<String> = names.iter().cloned().collect();
    while let Some(name) = pending.pop() {
        let further = match variables.get(&name) {
            Some(Value::Jinja(definition)) => jinja::mentioned(&definition.text),
            Some(Value::Python(routine)) => routine.mentions.clone(),
            _ if name == ANY => {
                let plain = variables
                    .iter()
                    .filter(|(_, value)| !matches!(value, Value::Jinja(_) | Value::Python(_)));
                plain.map(|(name, _)| name.clone()).collect()
            }
            _ => continue,
        };
        pending.extend(
            further
                .into_iter()
                .filter(|name| names.insert(name.clone())),
        );
    }
    names
}

/// Those of `variables` that SQL which mentions `names` can use.
pub fn used(
    names: BTreeSet<String>,
    variables: &BTreeMap<String, Value>,
) -> BTreeMap<String, Value> {
    reach(names, variables)
        .into_iter()
        .filter_map(|name| Some((name.clone(), variables.get(&name)?.clone())))
        .collect()
}

/// Whether the tokens start with a call of the macro `name`.
pub fn is_call(tokens: &[TokenWithSpan], name: &str) -> bool {
    variable(tokens).is_some_and(|found| found.eq_ignore_ascii_case(name))
        && tokens
            .get(2)
            .is_some_and(|open| open.token == Token::LParen)
}

/// Whether the tokens start with a macro that gives a whole query.
pub fn gives_query(tokens: &[TokenWithSpan]) -> bool {
    ["union", "deduplicate", "date_spine", "with"]
        .iter()
        .any(|name| is_call(tokens, name))
}

/// Whether a macro among `names` asks for a table's columns.
pub fn needs_columns(names: &BTreeSet<String>) -> bool {
    ["star", "union", "columns_to_types"]
        .iter()
        .any(|name| names.contains(*name))
}

fn touches(left: &TokenWithSpan, right: &TokenWithSpan) -> bool {
    left.span.end == right.span.start
}

/// `@name` at the start of `tokens`.
fn variable(tokens: &[TokenWithSpan]) -> Option<&str> {
    match tokens {
        [at, name, ..] if at.token == Token::AtSign && touches(at, name) => word(name),
        _ => None,
    }
}

/// `@{name}` at the start of `tokens`.
fn braced(tokens: &[TokenWithSpan]) -> Option<&str> {
    match tokens {
        [at, open, name, close, ..]
            if (&at.token, &open.token, &close.token)
                == (&Token::AtSign, &Token::LBrace, &Token::RBrace) =>
        {
            word(name)
        }
        _ => None,
    }
}
