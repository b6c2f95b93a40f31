//! `env_var` in the template of a YAML file.
//!
//! Conditions and filters get a variable's real value. If YAML would read that as syntax, a mark is
//! printed in its place, and the value is put back after parsing. So a password with a quote or a
//! `#` stays one value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, Output, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;
use parking_lot::Mutex;
use regex::{Captures, Regex, regex};

use super::unset;
use super::unset::Unset;
use crate::secrets;

/// The process's environment, over the project's `.env`.
pub type EnvVars = Arc<BTreeMap<String, String>>;

fn filter_pattern() -> &'static Regex {
    regex!(r"\|\s*(\w+)")
}

fn mask_pattern() -> &'static Regex {
    regex!(r"__vulcan_held_(\d+)_")
}

/// What one rendering has taken from the environment.
#[derive(Default)]
pub struct UsedVariables {
    /// The values that YAML would read as syntax, with what filters have made of them. A mark holds
    /// a position here.
    masked: Vec<String>,
    pub unset: BTreeSet<String>,
    /// The unset variable that a filter has just made the number 0, which may be compared but not
    /// printed.
    as_zero: Option<String>,
}

/// `tags` are those of the template. Each filter in them is wrapped, to follow unset and masked
/// values.
pub fn add_env_var(
    jinja: &mut Environment<'static>,
    tags: &str,
    env: &EnvVars,
) -> Arc<Mutex<UsedVariables>> {
    let shared = Arc::new(Mutex::new(UsedVariables::default()));
    unset::add_tests(jinja);
    let plain = Arc::new(jinja.clone());
    for name in filter_pattern()
        .captures_iter(tags)
        .map(|found| found[1].to_owned())
        .collect::<BTreeSet<_>>()
    {
        let used = shared.clone();
        let plain = plain.clone();
        jinja.add_filter(name.clone(), move |arguments: Rest<ValueOrKwargs>| {
            used.lock().filter(&plain, &name, &arguments.into_values())
        });
    }
    let used = shared.clone();
    jinja.set_unknown_method_callback(move |state, value, method, arguments| {
        if has_unset_part(value) {
            return Ok(value.clone());
        }
        let result = unknown_method_callback(state, value, method, arguments)?;
        used.lock()
            .mask_derived(std::slice::from_ref(value), &result);
        Ok(result)
    });
    let used = shared.clone();
    jinja.set_formatter(move |out, state, value| used.lock().print(out, state, value));
    let used = shared.clone();
    let env = env.clone();
    jinja.add_function(
        "env_var",
        move |name: String, default: Option<Value>, named: Kwargs| {
            let default = default.or(named.get("default")?);
            named.assert_all_used()?;
            let mut used = used.lock();
            used.as_zero = None;
            Ok(match (env.get(&name), default) {
                (Some(value), _) => used.take(&name, value),
                (None, Some(default)) => default,
                (None, None) => {
                    used.unset.insert(name.clone());
                    Value::from_object(Unset(name))
                }
            })
        },
    );
    shared
}

impl UsedVariables {
    /// Puts the values back for their marks.
    pub fn restore(&self, value: &mut serde_json::Value) {
        use serde_json::Value as Json;
        match value {
            _ if self.masked.is_empty() => {}
            Json::String(text) => *text = self.restored(text),
            Json::Array(items) => {
                for item in items {
                    self.restore(item);
                }
            }
            Json::Object(fields) => {
                for field in fields.values_mut() {
                    self.restore(field);
                }
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(name, field)| (self.restored(&name), field))
                    .collect();
            }
            _ => {}
        }
    }

    fn restored(&self, text: &str) -> String {
        let value = |mark: &Captures| {
            let masked = mark[1]
                .parse()
                .ok()
                .and_then(|position: usize| self.masked.get(position));
            masked.map_or(&mark[0], String::as_str).to_owned()
        };
        mask_pattern().replace_all(text, value).into_owned()
    }

    fn take(&mut self, name: &str, value: &str) -> Value {
        // A plain word or a small number becomes a secret only if `remember_secrets` finds that SQL
        // can use it.
        if secrets::is_distinctive(value.trim()) {
            secrets::remember(value, name);
        }
        self.mask(value);
        value.into()
    }

    fn mask(&mut self, text: &str) {
        let is_syntax = text.contains(['"', '\'', '\\', '\n', '\r', '#'])
            || text.contains(": ")
            || text.ends_with(':')
            || text.starts_with(['*', '&', '!', '%', '@', '`', '|', '>']);
        if is_syntax && !self.masked.iter().any(|known| known == text) {
            self.masked.push(text.to_owned());
        }
    }

    fn filter(
        &mut self,
        plain: &Environment,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let subject = arguments.first().cloned().unwrap_or_default();
        if let Some(Unset(variable)) = Unset::downcast(&subject) {
            return Ok(match name {
                "default" | "d" => arguments.get(1).cloned().unwrap_or_else(|| "".into()),
                "int" | "float" | "length" | "count" => {
                    self.as_zero = Some(variable.clone());
                    Value::from(0)
                }
                _ => subject.clone(),
            });
        }
        if has_unset_part(&subject) {
            return Ok(subject);
        }
        let result =
            plain
                .empty_state()
                .apply_filter(name, arguments)
                .map_err(|cause| match cause.kind() {
                    ErrorKind::UnknownFilter => Error::new(
                        ErrorKind::UnknownFilter,
                        format!("there is no filter `{name}`"),
                    ),
                    _ => cause,
                })?;
        self.mask_derived(arguments, &result);
        Ok(result)
    }

    /// What a filter or a method makes from a masked value is masked too.
    fn mask_derived(&mut self, inputs: &[Value], result: &Value) {
        let is_masked = |text: &String| self.masked.iter().any(|masked| text.contains(masked));
        if inputs.iter().flat_map(texts).any(|text| is_masked(&text)) {
            for text in texts(result).iter() {
                self.mask(text);
            }
        }
    }

    fn print(&mut self, out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
        let printed = match self.as_zero.take() {
            Some(variable) if value.is_number() && !value.is_true() => {
                unset::mark(&variable).into()
            }
            _ if self.masked.is_empty() => value.clone(),
            _ if value.kind() == ValueKind::Seq => value
                .try_iter()?
                .map(|item| self.with_marks(&item))
                .collect::<Vec<_>>()
                .into(),
            _ => self.with_marks(value),
        };
        minijinja::escape_formatter(out, state, &printed)
    }

    /// What `tojson` and `safe` give is meant as YAML.
    fn with_marks(&mut self, value: &Value) -> Value {
        let Some(text) = value.as_str().filter(|_| !value.is_safe()) else {
            return value.clone();
        };
        if self.masked.iter().any(|masked| masked.contains(text)) {
            self.mask(text);
        }
        let mut longest_first: Vec<(usize, &String)> = self.masked.iter().enumerate().collect();
        longest_first.sort_by_key(|(_, masked)| std::cmp::Reverse(masked.len()));
        let mut marked = text.to_owned();
        for (position, value) in longest_first {
            marked = marked.replace(value, &format!("__vulcan_held_{position}_"));
        }
        marked.into()
    }
}

/// A filter could make the mark in such a text unrecognizable.
fn has_unset_part(value: &Value) -> bool {
    value.as_str().and_then(unset::marked_in).is_some()
}

/// A text, or those in a list.
fn texts(value: &Value) -> Vec<String> {
    let items: Vec<Value> = match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => value.try_iter().into_iter().flatten().collect(),
        _ => vec![value.clone()],
    };
    items
        .iter()
        .filter_map(|item| item.as_str().map(str::to_owned))
        .collect()
}
