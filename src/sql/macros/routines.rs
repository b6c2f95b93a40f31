//! Macros that are written in Python. Here they are data, each with a handle to the `MacroRunner`
//! of its project.
//!
//! SQL is rendered in many places that know no project, so the handle travels with the routine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::arguments::{MacroCall, keyword};
use super::expander::Expander;
use super::{MacroTable, Value};
use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::sql::{Syntax, Tokens, unplaced, written};

/// A Python function, with all the project's code that it imports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routine {
    pub role: RoutineRole,
    pub name: String,
    /// The one of `modules` that defines it.
    pub module: String,
    pub modules: BTreeMap<String, Module>,
    /// Of the code that it reaches, without comments or layout.
    pub digest: String,
    /// The variables and macros that it may use.
    pub mentions: BTreeSet<String>,
    /// Whether that code leaves the clock, chance and the environment alone.
    pub is_steady: bool,
    /// Whether it leaves the clock and chance alone, so that a plan can store what it gives. The
    /// first release stored none, and what that applied does not say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_storable: Option<bool>,
    /// What it gave to one model's query when that was planned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub planned: Vec<Expansion>,
    /// Given by whoever decodes the routine: Python's discovery, or the reader of the state.
    #[serde(skip)]
    runner: RunnerHandle,
}

/// One call of a macro. It holds wherever the arguments are the same, and the questions get the
/// same answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expansion {
    pub arguments: MacroArguments,
    pub asked: Vec<(PythonRequest, Option<Json>)>,
    pub pieces: Vec<String>,
}

pub struct MacroOutput {
    pub expansion: Expansion,
    /// It may have come from a file, a service, the environment or the clock.
    pub is_from_outside: bool,
}

impl Expansion {
    pub fn holds(&self, answer: &dyn Fn(&PythonRequest) -> Result<Json>) -> bool {
        self.asked
            .iter()
            .all(|(question, reply)| answer(question).ok() == *reply)
    }

    fn answer(&self, question: &PythonRequest) -> Result<Json> {
        let reply = self
            .asked
            .iter()
            .find(|(asked, _)| asked == question)
            .and_then(|(_, reply)| reply.clone());
        reply.ok_or_else(|| Error::invalid("the plan has no answer to that"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutineRole {
    Model,
    Macro,
    Signal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// Relative to the project.
    pub file: String,
    pub text: String,
}

/// What Python asks while it runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PythonRequest {
    Variable(String),
    Variables(String),
    Columns(String),
    Table(String),
    Query(String),
}

/// Each as SQL, and with its name if it is given by name.
pub type MacroArguments = Vec<(Option<String>, String)>;

/// Runs a project's Python macros.
pub trait MacroRunner: Send + Sync {
    /// The pieces of SQL that the macro gives.
    fn expand(
        &self,
        routine: &Routine,
        arguments: &MacroArguments,
        syntax: &'static Syntax,
        answer: &dyn Fn(&PythonRequest) -> Result<Json>,
    ) -> Result<MacroOutput>;
}

/// Leads to a project's `MacroRunner` while that project is open. It is no part of a routine's
/// value, so all are equal.
#[derive(Clone, Debug, Default)]
pub struct RunnerHandle(Option<Weak<dyn MacroRunner>>);

impl PartialEq for RunnerHandle {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for RunnerHandle {}

impl RunnerHandle {
    pub fn new(runner: &Arc<impl MacroRunner + 'static>) -> Self {
        let runner: Arc<dyn MacroRunner> = runner.clone();
        Self(Some(Arc::downgrade(&runner)))
    }

    pub fn attach_to(&self, routine: &mut Arc<Routine>) {
        Arc::make_mut(routine).runner = self.clone();
    }

    pub fn attach_to_variables(&self, variables: &mut BTreeMap<String, Value>) {
        for value in variables.values_mut() {
            if let Value::Python(routine) = value {
                self.attach_to(routine);
            }
        }
    }

    fn get(&self) -> Result<Arc<dyn MacroRunner>> {
        let runner = self.0.as_ref().and_then(Weak::upgrade);
        runner.ok_or_else(|| Error::bug("a Python macro is called with no project open"))
    }
}

impl RoutineRole {
    /// Where a routine stands among the variables. A model's own function is called as a macro is.
    pub fn key(self, name: &str) -> String {
        format!(
            "{}:{}",
            if self == Self::Signal {
                "signal"
            } else {
                "python"
            },
            name.to_lowercase()
        )
    }
}

impl Routine {
    pub fn source(&self) -> Option<&Module> {
        self.modules.get(&self.module)
    }

    /// Fingerprints hash this.
    pub fn identity(&self) -> String {
        let code = format!("{} in Python, {}", self.name, self.digest);
        if self.planned.is_empty() {
            return code;
        }
        let mut hasher = Hasher::new("python sql");
        for expansion in &self.planned {
            hasher.text("call");
            for piece in &expansion.pieces {
                hasher.text(piece);
            }
        }
        format!("{code}, giving {}", hasher.finish())
    }
}

/// As people write it, with no spaces around a dot.
pub fn as_argument(tokens: &[TokenWithSpan]) -> String {
    tokens
        .split(|token| token.token == Token::Period)
        .map(written)
        .collect::<Vec<_>>()
        .join(".")
}

impl Expander<'_> {
    pub fn routine(&self, name: &str) -> Option<Arc<Routine>> {
        self.variables
            .get(&RoutineRole::Macro.key(name))
            .as_ref()
            .and_then(Value::routine)
            .cloned()
    }

    pub fn call_routine(&mut self, routine: &Routine, call: &MacroCall) -> Result<Vec<Tokens>> {
        let mut arguments = MacroArguments::new();
        for argument in &call.arguments {
            let name = keyword(argument);
            let values = self.results(&argument[if name.is_some() { 2 } else { 0 }..])?;
            let values: Vec<String> = values.iter().map(|value| as_argument(value)).collect();
            arguments.push(match &values[..] {
                [only] => (name, only.clone()),
                _ => (name, format!("[{}]", values.join(", "))),
            });
        }
        let pieces = self.pieces(routine, &call.name, &arguments)?;
        let pieces = pieces.iter().map(|sql| {
            let tokens =
                crate::sql::tokenize(sql, self.syntax).and_then(|tokens| self.expand(&tokens));
            let tokens = tokens.map_err(|error| {
                error
                    .unplaced()
                    .context(format_args!("what @{} gave", call.name))
            })?;
            Ok(unplaced(tokens))
        });
        let mut pieces = pieces.collect::<Result<Vec<Tokens>>>()?;
        pieces.retain(|piece| !piece.is_empty());
        Ok(pieces)
    }

    /// The SQL that the plan stored for this call, or else what Python gives now.
    fn pieces(
        &self,
        routine: &Routine,
        name: &str,
        arguments: &MacroArguments,
    ) -> Result<Vec<String>> {
        let answer = |question: &PythonRequest| self.answer(question);
        let is_this_call =
            |planned: &&Expansion| planned.arguments == *arguments && planned.holds(&answer);
        if let Some(planned) = routine.planned.iter().find(is_this_call) {
            return Ok(planned.pieces.clone());
        }
        let runner = routine.runner.get()?;
        let MacroOutput {
            expansion,
            is_from_outside,
        } = runner.expand(routine, arguments, self.syntax, &answer)?;
        // SQL that depends on the time cannot be stored for every interval, but what is stored
        // shows if it is still so.
        for planned in routine.planned.iter().filter(|_| is_from_outside) {
            let again = runner.expand(routine, &planned.arguments, self.syntax, &|question| {
                planned.answer(question)
            });
            if !again.is_ok_and(|again| again.expansion.pieces == planned.pieces) {
                let error = Error::invalid(format!(
                    "{} gives other SQL than when it was planned",
                    routine.name
                ));
                return Err(error.hint(
                    "a file or a variable that it reads has changed; `vulcan plan` takes that in",
                ));
            }
        }
        // What follows from a parent's columns is the parent's change, not the model's own.
        let follows_parent = expansion
            .asked
            .iter()
            .any(|(question, _)| matches!(question, PythonRequest::Columns(_)));
        if routine.is_storable == Some(true) && (is_from_outside || !follows_parent) {
            self.variables
                .note(RoutineRole::Macro.key(name), expansion.clone());
        }
        Ok(expansion.pieces)
    }

    fn answer(&self, question: &PythonRequest) -> Result<Json> {
        match question {
            PythonRequest::Variable(name) => {
                Ok(json!(self.lookup(name)?.map(|tokens| as_argument(&tokens))))
            }
            PythonRequest::Variables(_) => Ok(json!(self.variables.names())),
            PythonRequest::Columns(table) => {
                let parts: Vec<String> = table
                    .split('.')
                    .map(|part| part.trim_matches('"').to_owned())
                    .collect();
                match self.variables.table(&parts) {
                    MacroTable::Columns(columns) => Ok(json!(columns)),
                    MacroTable::NotYetKnown => Ok(Json::Null),
                    MacroTable::Unknown => Err(Error::not_found(format!(
                        "{table} is no model that this query reads"
                    ))
                    .hint("select from it, or name it in `depends_on`")),
                }
            }
            PythonRequest::Table(_) | PythonRequest::Query(_) => {
                Err(Error::invalid("a macro cannot run queries"))
            }
        }
    }
}
