//! Lists and dictionaries that a template can add to, as templates written for Python do.
//! MiniJinja's own never change.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};
use parking_lot::Mutex;
use regex::{Captures, Regex, regex};

pub const FUNCTION: &str = "vulcan_changeable";

fn assignment_pattern() -> &'static Regex {
    regex!(r"(?s)(\{%[-+]?\s*set\s+(\w+)\s*=)(.*?)([-+]?%\})")
}

#[derive(Debug)]
struct Collection {
    is_list: bool,
    /// A list's keys are its positions.
    entries: Mutex<IndexMap<Value, Value>>,
}

/// Passes the value of each variable that the template adds to through `FUNCTION`. Every line stays
/// where it is.
pub fn with_changeable_variables(template: &str) -> Cow<'_, str> {
    assignment_pattern().replace_all(template, |set: &Captures| {
        let is_changed = ["append", "extend", "update"]
            .iter()
            .any(|method| template.contains(&format!("{}.{method}(", &set[2])));
        if is_changed {
            format!("{}{FUNCTION}({}){}", &set[1], &set[3], &set[4])
        } else {
            set[0].to_owned()
        }
    })
}

pub fn changeable(value: Value) -> Result<Value, Error> {
    if !matches!(
        value.kind(),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map
    ) {
        return Ok(value);
    }
    let collection = Collection {
        is_list: value.kind() != ValueKind::Map,
        entries: Mutex::default(),
    };
    collection.add_all(&value)?;
    Ok(Value::from_object(collection))
}

impl Collection {
    fn add_all(&self, other: &Value) -> Result<(), Error> {
        for item in other.try_iter()?.collect::<Vec<_>>() {
            let position = Value::from(self.entries.lock().len());
            let (key, value) = if self.is_list {
                (position, item)
            } else {
                (item.clone(), other.get_item(&item)?)
            };
            self.entries.lock().insert(key, value);
        }
        Ok(())
    }
}

impl Object for Collection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.is_list {
            ObjectRepr::Seq
        } else {
            ObjectRepr::Map
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.entries.lock().get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let entries = self.entries.lock();
        if self.is_list {
            Enumerator::Seq(entries.len())
        } else {
            Enumerator::Values(entries.keys().cloned().collect())
        }
    }

    /// Python gives None, which `{{ items.append(x) }}` would write into the SQL.
    fn call_method(
        self: &Arc<Self>,
        _: &mut State,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        match (self.is_list, method, arguments) {
            (true, "append", [item]) => self.add_all(&vec![item.clone()].into())?,
            (true, "extend", [items]) | (false, "update", [items]) => self.add_all(items)?,
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok("".into())
    }
}
