//! The one map from a dialect and a name to a function. Binding, hints and `docs/functions.md` all
//! come from it.

mod forms;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use arrow::array::ArrayRef;
use datafusion::common::{Result, internal_err};
pub use forms::*;
use indexmap::IndexMap;

use super::kernel::KernelCall;
use super::scalar::Overload;
use crate::dialect::Dialect;

/// By the name of their kernel.
static OVERLOADS: LazyLock<IndexMap<String, (FunctionTopic, Overload)>> = LazyLock::new(|| {
    let mut all = IndexMap::new();
    for (topic, overloads) in table::overloads() {
        for overload in overloads {
            all.insert(overload.kernel_name(), (topic, overload));
        }
    }
    all
});

/// The heading under which the manual lists a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FunctionTopic {
    General,
    Numbers,
    Text,
    Patterns,
    Encodings,
    Times,
    Lists,
    Structs,
    Json,
    Rows,
    Aggregates,
    Windows,
}

/// All that one name means in one dialect.
#[derive(Default)]
pub struct Function {
    /// The binder tries these in turn, and then the overloads.
    pub forms: Vec<Form>,
    /// Each with the name of its kernel.
    pub overloads: Vec<(&'static str, &'static Overload)>,
    topics: Vec<FunctionTopic>,
}

/// The functions of one dialect, by their lower-case names.
pub struct Registry(HashMap<String, Function>);

impl Registry {
    pub fn of(dialect: Dialect) -> &'static Self {
        static ALL: [OnceLock<Registry>; Dialect::ALL.len()] = [const { OnceLock::new() }; _];
        ALL[dialect as usize].get_or_init(|| Self::new(dialect))
    }

    fn new(dialect: Dialect) -> Self {
        let libraries = dialect.rules().libraries;
        let mut functions: HashMap<String, Function> = HashMap::new();
        for entry in table::entries().filter(|entry| libraries.contains(&entry.library)) {
            for name in entry.names.split(' ').flat_map(expand_braces) {
                let function = functions.entry(name).or_default();
                function.forms.push(entry.form);
                function.topics.push(entry.topic);
            }
        }
        for (kernel, (topic, overload)) in OVERLOADS.iter() {
            if !libraries.contains(&overload.library) {
                continue;
            }
            for name in overload.names.split(", ") {
                let function = functions.entry(name.to_owned()).or_default();
                function.overloads.push((kernel, overload));
                function.topics.push(*topic);
            }
        }
        Self(functions)
    }

    pub fn get(&self, name: &str) -> Option<&Function> {
        self.0.get(name)
    }

    /// None for an unknown name.
    pub fn forms(&self, name: &str) -> &[Form] {
        self.get(name).map_or(&[], |function| &function.forms)
    }

    /// The names that users call. Operators are left out, as are names with a space, which only the
    /// binder calls.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let is_callable = |name: &&str| {
            name.chars()
                .all(|ch| ch.is_ascii_alphanumeric() || ch == '_')
        };
        self.0.keys().map(String::as_str).filter(is_callable)
    }
}

/// Whether the name is that of an aggregate in any dialect.
pub fn is_aggregate(name: &str) -> bool {
    Dialect::ALL
        .into_iter()
        .any(|dialect| Registry::of(dialect).forms(name).contains(&Form::Aggregate))
}

pub(super) fn run_overload(call: &KernelCall, kernel: &str) -> Result<ArrayRef> {
    match OVERLOADS.get(kernel) {
        Some((_, overload)) => (overload.run)(call),
        None => internal_err!("there is no kernel `{kernel}`"),
    }
}

/// `a{b,c}` gives `ab` and `ac`.
fn expand_braces(pattern: &str) -> Vec<String> {
    let Some((start, rest)) = pattern.split_once('{') else {
        return vec![pattern.to_owned()];
    };
    let (choices, end) = rest.split_once('}').unwrap_or((rest, ""));
    choices
        .split(',')
        .flat_map(|choice| expand_braces(&format!("{start}{choice}{end}")))
        .collect()
}
