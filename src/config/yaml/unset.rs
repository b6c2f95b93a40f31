//! An environment variable that is not set. In a condition it is false. Printed, it leaves a mark,
//! which is an error only where the value is used, so that a gateway which is not chosen needs none
//! of its variables.

use std::fmt;
use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{Environment, State, Value};

use crate::error::{Error, Result};

const MARK: &str = "__vulcan_unset_";

/// With its name.
#[derive(Debug)]
pub struct Unset(pub String);

impl Unset {
    pub fn downcast(value: &Value) -> Option<&Self> {
        value.downcast_object_ref()
    }
}

impl Object for Unset {
    fn is_true(self: &Arc<Self>) -> bool {
        false
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State,
        _: &str,
        _: &[Value],
    ) -> Result<Value, minijinja::Error> {
        Ok(Value::from_dyn_object(self.clone()))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&mark(&self.0))
    }
}

/// People ask for a missing value in each of these ways.
pub fn add_tests(jinja: &mut Environment) {
    jinja.add_test("none", |value: &Value| {
        value.is_none() || Unset::downcast(value).is_some()
    });
    jinja.add_test("undefined", |value: &Value| {
        value.is_undefined() || Unset::downcast(value).is_some()
    });
    jinja.add_test("defined", |value: &Value| {
        !value.is_undefined() && Unset::downcast(value).is_none()
    });
}

pub fn mark(name: &str) -> String {
    format!("{MARK}{name}.")
}

/// The first variable that has left its mark in `text`.
pub fn marked_in(text: &str) -> Option<&str> {
    text.split(MARK).nth(1)?.split('.').next()
}

pub fn require_set(value: &serde_json::Value) -> Result<()> {
    marked_in(&value.to_string()).map_or(Ok(()), |name| Err(not_set(name)))
}

pub fn not_set(name: &str) -> Error {
    Error::invalid(format!("the environment variable {name} is not set")).hint(format!(
        "set it, add it to .env, or give a default: env_var('{name}', '...')"
    ))
}
