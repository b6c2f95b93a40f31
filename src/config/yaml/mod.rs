//! Reads YAML files, with their `{{ env_var(...) }}`, into JSON values. The only user of
//! serde_yaml.

mod env_values;
mod env_var;
mod keys;
mod limits;
mod places;
mod template;
mod unset;

use std::sync::Arc;

use serde_json::Value;

pub use self::env_values::remember_secrets;
pub use self::env_var::EnvVars;
pub use self::keys::{Key, parse_size};
use self::limits::{check_aliases, check_nesting};
use self::places::{ValuePlaces, first_unsupported_line};
pub use self::template::{RenderedYaml, fill, has_jinja};
pub use self::unset::require_set;
use crate::error::{Error, Result};

/// A file's values, and where they stand in it.
#[derive(Clone)]
pub struct Document {
    pub file: String,
    pub value: Value,
    pub places: Arc<ValuePlaces>,
    /// The variables that have overridden keys, each with the key's path.
    pub overrides: Vec<(String, Vec<String>)>,
}

impl Document {
    /// `rendered` is the text of `file` with its Jinja filled in.
    pub fn new(file: &str, rendered: &RenderedYaml) -> Result<Self> {
        let mut value = parse_rendered(rendered)?;
        rendered.used.restore(&mut value);
        Ok(Self {
            file: file.to_owned(),
            value,
            places: ValuePlaces::find(rendered),
            overrides: Vec::new(),
        })
    }

    /// For a file that is no template.
    pub fn plain(file: &str, text: &str) -> Result<Self> {
        Self::new(file, &RenderedYaml::plain(text))
    }

    pub fn root(&self) -> Key<'_> {
        Key::root(self)
    }
}

/// A variable that is unset leaves a mark, which `require_set` finds if the value is used.
pub fn read(file: &str, text: &str, env: &EnvVars) -> Result<Document> {
    let rendered = if has_jinja(text) {
        fill(&without_comments(text), env, |_| {})
    } else {
        Ok(RenderedYaml::plain(text))
    };
    // The line is not quoted in errors, as it may hold a password.
    rendered
        .and_then(|rendered| Document::new(file, &rendered))
        .map_err(|error| error.in_file(file, ""))
}

/// A commented-out line is no template.
fn without_comments(text: &str) -> String {
    let is_comment = |line: &str| line.trim_start().starts_with('#') && line.contains('{');
    text.lines()
        .map(|line| if is_comment(line) { "" } else { line })
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn parse(text: &str) -> Result<Value> {
    parse_rendered(&RenderedYaml::plain(text))
}

fn parse_rendered(rendered: &RenderedYaml) -> Result<Value> {
    let text = rendered.text.as_str();
    let malformed = |cause| malformed(&cause, rendered);
    check_nesting(text)?;
    if text.contains('&') && text.contains('*') {
        check_aliases(serde_yaml::Deserializer::from_str(text)).map_err(malformed)?;
    }
    let mut yaml: serde_yaml::Value = serde_yaml::from_str(text).map_err(malformed)?;
    yaml.apply_merge().map_err(malformed)?;
    serde_json::to_value(yaml).map_err(|cause| {
        Error::invalid(format!("not valid YAML: {cause}"))
            .at_line(first_unsupported_line(rendered).unwrap_or(0))
    })
}

/// serde_yaml says where it gave up, which is not always where the fault is.
fn malformed(cause: &serde_yaml::Error, rendered: &RenderedYaml) -> Error {
    let message = cause.to_string();
    let text = &rendered.text;
    let problem = message.split(" at line ").next().unwrap_or(&message);
    let (problem, offset) = problem.split_once(" at position ").unwrap_or((problem, ""));
    let line_at = |line: usize, column: usize| rendered.line_in_file(line as u64, column as u64);
    // As in ", while scanning a simple key at line 2 column 1".
    let begun = message.rsplit_once(", while ").and_then(|(_, context)| {
        let (line, column) = context.split_once(" at line ")?.1.split_once(" column ")?;
        Some(line_at(line.parse().ok()?, column.parse().ok()?))
    });
    let stopped = cause.location().map(|at| line_at(at.line(), at.column()));
    let line = if let Some(before) = offset.parse().ok().and_then(|offset| text.get(..offset)) {
        Some(line_at(before.matches('\n').count() + 1, usize::MAX))
    } else if stopped.is_none() || problem.contains("duplicate entry") {
        first_unsupported_line(rendered).or(stopped)
    } else if problem.contains("expected ':'") || problem.contains("end of stream") {
        begun.or(stopped)
    } else {
        stopped
    };
    let error = Error::invalid(format!("not valid YAML: {problem}")).at_line(line.unwrap_or(0));
    if text
        .lines()
        .any(|line| line.trim_start_matches(' ').starts_with('\t'))
    {
        return error.hint("indent with spaces, not tabs");
    }
    match begun.filter(|begun| Some(*begun) != line && problem.contains("expected ','")) {
        Some(begun) => error.hint(format!("the bracket that is still open is on line {begun}")),
        None => error,
    }
}

pub fn to_yaml(value: &impl serde::Serialize) -> String {
    serde_yaml::to_string(value).unwrap_or_else(|cause| format!("# {cause}\n"))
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
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(json_text).collect::<Vec<_>>().join(",")
        ),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| {
                format!("{}:{}", Value::from(name.as_str()), json_text(value))
            });
            format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
        }
        Value::Null | Value::Bool(_) | Value::String(_) => value.to_string(),
    }
}
