//! Reads YAML files, with their `{{ env_var(...) }}`, into JSON values. The only user of serde_yaml.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use serde_json::Value;

use super::yaml_limits::{check_aliases, check_nesting};
use crate::error::{Error, Result};
use crate::secrets;

/// The process's environment, over the project's `.env`.
pub type EnvVars = Arc<BTreeMap<String, String>>;

const UNSET: &str = "__vulcan_unset_";
const HELD: &str = "__vulcan_held_";

/// A variable that is unset leaves a mark, which `require_set` finds if the value is used.
pub fn read(file: &str, text: &str, env: &EnvVars) -> Result<Value> {
    let held: Arc<Mutex<Vec<String>>> = Arc::default();
    let has_jinja = text.contains("{{") || text.contains("{%");
    let rendered =
        if has_jinja { render(text, env, &held).map_err(|error| error.in_file(file, ""))? } else { text.to_owned() };
    // The line is not quoted in errors, as it may hold a password.
    let mut value = parse(&rendered).map_err(|error| error.in_file(file, ""))?;
    restore(&mut value, &held.lock());
    Ok(value)
}

pub fn parse(text: &str) -> Result<Value> {
    let malformed = |cause: serde_yaml::Error| {
        let message = cause.to_string();
        let error =
            Error::invalid(format!("not valid YAML: {}", message.split(" at line ").next().unwrap_or(&message)));
        let has_tab = text.lines().any(|line| line.trim_start_matches(' ').starts_with('\t'));
        let error = if has_tab { error.hint("indent with spaces, not tabs") } else { error };
        cause.location().map(|at| at.line()).into_iter().fold(error, Error::at_line)
    };
    check_nesting(text)?;
    if text.contains('&') && text.contains('*') {
        check_aliases(serde_yaml::Deserializer::from_str(text)).map_err(malformed)?;
    }
    let mut yaml: serde_yaml::Value = serde_yaml::from_str(text).map_err(malformed)?;
    yaml.apply_merge().map_err(malformed)?;
    serde_json::to_value(yaml).map_err(|cause| Error::invalid(format!("not valid YAML: {cause}")))
}

pub fn to_yaml(value: &impl serde::Serialize) -> String {
    serde_yaml::to_string(value).unwrap_or_else(|cause| format!("# {cause}\n"))
}

fn render(text: &str, env: &EnvVars, held: &Arc<Mutex<Vec<String>>>) -> Result<String> {
    let (env, held) = (env.clone(), held.clone());
    let mut jinja = crate::sql::macros::bounded_jinja(text)?;
    jinja.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    jinja.add_function("env_var", move |name: String, default: Option<minijinja::Value>| match env_var(&env, &name) {
        // What YAML would read as syntax is put in after parsing, so a value stays one value.
        Some(value)
            if value.contains(['"', '\'', '\\', '\n', '#'])
                || value.contains(": ")
                || value.starts_with(['*', '&', '!', '%', '@', '`', '|', '>']) =>
        {
            let mut held = held.lock();
            held.push(value.clone());
            minijinja::Value::from(format!("{HELD}{}_", held.len() - 1))
        }
        Some(value) => value.as_str().into(),
        None => default.unwrap_or_else(|| format!("{UNSET}{name}.").into()),
    });
    // A commented-out line is no template.
    let lines: Vec<&str> = text
        .lines()
        .map(|line| if line.trim_start().starts_with('#') && line.contains('{') { "" } else { line })
        .collect();
    jinja
        .render_str(&(lines.join("\n") + "\n"), ())
        .map_err(|cause| template_error(cause).hint("a variable is written {{ env_var('NAME', 'default') }}"))
}

/// A plain word or a small number becomes a secret only if `remember_secrets` finds that SQL can use it.
pub fn env_var<'e>(env: &'e EnvVars, name: &str) -> Option<&'e String> {
    let value = env.get(name)?;
    if secrets::is_distinctive(value.trim()) {
        secrets::remember(value, name);
    }
    Some(value)
}

pub fn template_error(cause: minijinja::Error) -> Error {
    let why = cause.detail().map_or(cause.kind().to_string(), str::to_owned);
    cause.line().into_iter().fold(Error::invalid(format!("cannot fill in the template: {why}")), Error::at_line)
}

fn restore(value: &mut Value, held: &[String]) {
    match value {
        Value::String(text) if text.contains(HELD) => {
            *text = held
                .iter()
                .enumerate()
                .fold(text.clone(), |text, (index, value)| text.replace(&format!("{HELD}{index}_"), value));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| restore(item, held)),
        Value::Object(fields) => fields.values_mut().for_each(|field| restore(field, held)),
        _ => {}
    }
}

pub fn require_set(value: &Value) -> Result<()> {
    let text = value.to_string();
    let Some(name) = text.split(UNSET).nth(1).and_then(|rest| rest.split('.').next()) else { return Ok(()) };
    Err(Error::invalid(format!("the environment variable {name} is not set"))
        .hint(format!("set it, add it to .env, or give a default: env_var('{name}', '...')")))
}

/// A string, a number or a boolean as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(json_text(value)),
        _ => None,
    }
}

/// Compact JSON, with numbers as fingerprints spell them.
pub fn json_text(value: &Value) -> String {
    match value {
        Value::Number(number) => crate::sql::number_text(number),
        Value::Array(items) => format!("[{}]", items.iter().map(json_text).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(name, value)| format!("{}:{}", Value::from(name.as_str()), json_text(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
        }
        Value::Null | Value::Bool(_) | Value::String(_) => value.to_string(),
    }
}

/// The line of the last key of `path`, found by reading down the text, as the parser keeps no places.
pub fn line_of(text: &str, path: &[String]) -> usize {
    let mut lines = text.lines().enumerate();
    let find = |key: &String| {
        let is_key =
            |line: &str| line.trim_start_matches([' ', '-', '"', '\'']).to_lowercase().starts_with(&key.to_lowercase());
        lines.find(|(_, line)| is_key(line)).map(|(index, _)| index + 1)
    };
    path.iter().map_while(find).last().unwrap_or(0)
}
