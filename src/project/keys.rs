//! Typed access to the keys of a YAML file, with errors that name the key and its line.

use serde_json::Value;

use super::yaml;
use crate::error::{Error, Remark, Result, nearest};

#[derive(Clone)]
pub struct Key<'a> {
    pub file: &'a str,
    pub source: &'a str,
    path: Vec<String>,
    /// Null if the key is absent.
    pub value: &'a Value,
}

impl<'a> Key<'a> {
    pub fn root(file: &'a str, source: &'a str, value: &'a Value) -> Self {
        Self { file, source, path: Vec::new(), value }
    }

    pub fn get(&self, name: &str) -> Self {
        let fields = self.value.as_object().into_iter().flatten();
        let found = fields.into_iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        self.child(name, found.unwrap_or(&Value::Null))
    }

    pub fn child(&self, name: &str, value: &'a Value) -> Self {
        Self { path: [&self.path[..], &[name.to_owned()]].concat(), value, ..*self }
    }

    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn path(&self) -> &[String] {
        &self.path
    }

    pub fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_given() { self } else { other }
    }

    pub fn fields(&self) -> Result<Vec<Self>> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(fields) => Ok(fields.iter().map(|(name, value)| self.child(name, value)).collect()),
            _ => Err(self.blame(Error::invalid("expected keys with values"))),
        }
    }

    /// The items of a list, or a lone value as the only one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().map(|value| Self { value, ..self.clone() }).collect(),
            _ => vec![self.clone()],
        }
    }

    pub fn text(&self) -> Result<Option<String>> {
        yaml::require_set(self.value).map_err(|error| self.blame(error))?;
        let text = yaml::scalar(self.value);
        if text.is_none() && self.is_given() {
            Err(self.blame(Error::invalid("expected a single value")))
        } else {
            Ok(text)
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.items().iter().filter_map(|item| item.text().transpose()).collect()
    }

    pub fn read<T>(&self, read: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text()?.map(|text| read(text.trim()).map_err(|error| self.blame(error))).transpose()
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        self.read(|text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(Error::invalid(format!("expected true or false, found `{text}`"))),
        })
    }

    /// Each item of a list, through `read`.
    pub fn read_each<T>(&self, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        self.items().iter().filter_map(|item| item.read(&read).transpose()).collect()
    }

    /// Any value as text. A number keeps its spelling, since version 1.10 is not version 1.1.
    pub fn as_written(&self) -> String {
        let line = self.line().checked_sub(1).and_then(|index| self.source.lines().nth(index));
        let written = line.and_then(|line| line.split_once(':')?.1.split_whitespace().next());
        let same_number =
            written.filter(|written| self.value.is_number() && written.parse().ok() == self.value.as_f64());
        same_number
            .map(str::to_owned)
            .or_else(|| yaml::scalar(self.value))
            .unwrap_or_else(|| yaml::json_text(self.value))
    }

    pub fn line(&self) -> usize {
        yaml::line_of(self.source, &self.path)
    }

    pub fn blame(&self, error: Error) -> Error {
        let error = if self.path.is_empty() { error } else { error.context(self.path.join(".")) };
        error.at_line(self.line()).in_file(self.file, "")
    }

    /// Warns of each field that is unknown, and returns the paths of those that are known and do nothing here.
    pub fn survey(&self, honoured: &[&str], without_effect: &[&str], remarks: &mut Vec<Remark>) -> Result<Vec<String>> {
        let mut idle = Vec::new();
        for field in self.fields()? {
            let (name, path) = (field.name().to_lowercase(), field.path.join("."));
            if without_effect.contains(&name.as_str()) {
                idle.push(path);
            } else if !honoured.contains(&name.as_str()) {
                let near = nearest(&name, honoured.iter().chain(without_effect));
                let hint = near.map_or(String::new(), |near| format!("; did you mean `{near}`?"));
                let place =
                    if field.line() > 0 { format!("{}:{}", self.file, field.line()) } else { self.file.to_owned() };
                remarks.push(Remark::Warning(format!("{place}: unknown key `{path}`{hint}")));
            }
        }
        Ok(idle)
    }
}

pub(super) fn size(text: &str) -> Result<usize> {
    let (number, unit) = text.split_at(text.find(|ch: char| !ch.is_ascii_digit() && ch != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_lowercase();
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes =
        number.parse::<f64>().ok().zip(power).map(|(number, power)| (number * base.powi(power as i32)) as usize);
    bytes.ok_or_else(|| Error::invalid(format!("`{text}` is not a size")).hint("write it as 2GB or 512MiB"))
}
