//! Finds which values of a YAML file came from the environment, so that no output shows them.

use serde_json::Value;

use super::Document;
use super::env_var::EnvVars;
use crate::config::yaml;
use crate::secrets;

/// The keys whose values reach SQL.
const IN_SQL: [&str; 7] = [
    "variables",
    "before_all",
    "after_all",
    "pre_statements",
    "post_statements",
    "on_virtual_update",
    "path",
];

/// A template may change a value on its way, so the file is compared with what it gives in an empty
/// environment.
pub fn remember_secrets(document: &Document, text: &str, env: &EnvVars) {
    if !text.contains("env_var") {
        return;
    }
    let without = yaml::read(&document.file, text, &EnvVars::default())
        .map_or(Value::Null, |without| without.value);
    let is_named = |name: &str| {
        ["'", "\""]
            .iter()
            .any(|quote| text.contains(&format!("{quote}{name}{quote}")))
    };
    let variables: Vec<(&String, &String)> = env
        .iter()
        .filter(|(name, value)| is_named(name) && !value.trim().is_empty())
        .collect();
    visit(&document.value, &without, None, &mut |key, leaf| {
        let contained: Vec<_> = variables
            .iter()
            .filter(|(_, value)| leaf.contains(value.trim()))
            .collect();
        for (name, value) in contained.iter() {
            secrets::remember(value, name);
        }
        // What the file spells out is no secret, even if a variable has chosen it.
        if contained.is_empty() && !text.contains(leaf) {
            secrets::remember(leaf, key);
        }
    });
}

/// Calls `differs` with each value that SQL can use and that `without` lacks. `key` is given below
/// such a key.
fn visit(value: &Value, without: &Value, key: Option<&str>, differs: &mut dyn FnMut(&str, &str)) {
    match value {
        _ if value == without => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                let is_in_sql = key.is_some() || IN_SQL.contains(&name.to_lowercase().as_str());
                visit(
                    field,
                    &without[name],
                    is_in_sql.then_some(name.as_str()),
                    differs,
                );
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit(item, &without[index], key, differs);
            }
        }
        _ => {
            if let (Some(key), Some(leaf)) = (key, yaml::scalar(value)) {
                differs(key, &leaf);
            }
        }
    }
}
