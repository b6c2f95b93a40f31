//! Typed access to the keys of a YAML file, with errors that name the key and its line.

use serde_json::Value;

use super::Document;
use super::places::ValuePlaces;
use super::unset::require_set;
use crate::config::yaml;
use crate::error::{Error, Remark, Result, nearest};

/// A value in a YAML document, with the path that leads to it. A key that is absent is a `Key` too.
#[derive(Clone)]
pub struct Key<'a> {
    pub file: &'a str,
    path: Vec<String>,
    /// Null if the key is absent.
    pub value: &'a Value,
    /// Of the key or the item. For one that is absent, that of the nearest above it. 0 for the
    /// whole file.
    line: usize,
    places: Option<&'a ValuePlaces>,
    document: &'a Document,
}

impl<'a> Key<'a> {
    pub fn root(document: &'a Document) -> Self {
        let Document {
            file,
            value,
            places,
            ..
        } = document;
        Self {
            file,
            path: Vec::new(),
            value,
            line: 0,
            places: Some(places),
            document,
        }
    }

    pub fn get(&self, name: &str) -> Self {
        let mut fields = self.value.as_object().into_iter().flatten();
        match fields.find(|(key, _)| key.eq_ignore_ascii_case(name)) {
            Some((written, value)) => self.field(written, value).named(self, name),
            None => self.absent(name),
        }
    }

    /// A field that is not there.
    pub fn absent(&self, name: &str) -> Self {
        Self {
            value: &Value::Null,
            places: None,
            ..self.clone()
        }
        .named(self, name)
    }

    /// The same value, which errors call the field `name` of `parent`.
    pub fn named(self, parent: &Self, name: &str) -> Self {
        Self {
            path: [&parent.path[..], &[name.to_owned()]].concat(),
            ..self
        }
    }

    /// The same value, for errors that say in other words whose it is.
    pub fn unnamed(&self) -> Self {
        Self {
            path: Vec::new(),
            ..self.clone()
        }
    }

    fn field(&self, name: &str, value: &'a Value) -> Self {
        self.inner(value, self.places.and_then(|places| places.field(name)))
            .named(self, name)
    }

    fn inner(&self, value: &'a Value, place: Option<(usize, &'a ValuePlaces)>) -> Self {
        let (line, places) = place.unzip();
        Self {
            value,
            line: line.unwrap_or(self.line),
            places,
            ..self.clone()
        }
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
            Value::Object(fields) => Ok(fields
                .iter()
                .map(|(name, value)| self.field(name, value))
                .collect()),
            _ => Err(self.blame(Error::invalid("expected keys with values"))),
        }
    }

    /// The items of a list, or a lone value as the only one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => {
                let place = |position| self.places.and_then(|places| places.item(position));
                items
                    .iter()
                    .enumerate()
                    .map(|(position, value)| self.inner(value, place(position)))
                    .collect()
            }
            _ => vec![self.clone()],
        }
    }

    pub fn text(&self) -> Result<Option<String>> {
        require_set(self.value).map_err(|error| self.blame(error))?;
        let text = yaml::scalar(self.value);
        if text.is_none() && self.is_given() {
            Err(self.blame(Error::invalid("expected a single value")))
        } else {
            Ok(text)
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.items()
            .iter()
            .filter_map(|item| item.text().transpose())
            .collect()
    }

    /// The trimmed text of the value, through `read`. `None` if the key is absent.
    pub fn read<T>(&self, read: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text()?
            .map(|text| read(text.trim()).map_err(|error| self.blame(error)))
            .transpose()
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        self.read(|text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(Error::invalid(format!(
                "expected true or false, found `{text}`"
            ))),
        })
    }

    /// Each item of a list, through `read`.
    pub fn read_each<T>(&self, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        self.items()
            .iter()
            .filter_map(|item| item.read(&read).transpose())
            .collect()
    }

    /// Any value as text. A number keeps its spelling, since version 1.10 is not version 1.1.
    pub fn as_written(&self) -> String {
        if self.value.is_number()
            && let Some(written) = self.places.and_then(|places| places.plain.as_deref())
            && written.parse().ok() == self.value.as_f64()
        {
            return written.to_owned();
        }
        yaml::scalar(self.value).unwrap_or_else(|| yaml::json_text(self.value))
    }

    pub fn line(&self) -> usize {
        if self.overridden_by().is_some() {
            0
        } else {
            self.line
        }
    }

    /// The line on which the value starts, which may be below its key.
    pub fn value_line(&self) -> usize {
        self.places.map_or(self.line, |places| places.line)
    }

    fn overridden_by(&self) -> Option<&str> {
        let covers = |path: &[String]| {
            path.len() <= self.path.len()
                && path
                    .iter()
                    .zip(&self.path)
                    .all(|(its, own)| its.eq_ignore_ascii_case(own))
        };
        self.document
            .overrides
            .iter()
            .rfind(|(_, path)| covers(path))
            .map(|(variable, _)| variable.as_str())
    }

    /// Gives the error this key's path, file and line.
    pub fn blame(&self, error: Error) -> Error {
        let error = match self.overridden_by() {
            Some(variable) => error.context(format!("as {variable} sets it")),
            None => error,
        };
        let error = if self.path.is_empty() {
            error
        } else {
            error.context(self.path.join("."))
        };
        error.at_line(self.line()).in_file(self.file, "")
    }

    /// A warning for each field that is not among `known`.
    pub fn unknown_fields(&self, known: &[&str]) -> Result<Vec<Remark>> {
        let mut warnings = Vec::new();
        for field in self.fields()? {
            let name = field.name().to_lowercase();
            if known.contains(&name.as_str()) {
                continue;
            }
            let path = field.path.join(".");
            let hint = nearest(&name, known)
                .map_or(String::new(), |near| format!("; did you mean `{near}`?"));
            let place = if field.line() > 0 {
                format!("{}:{}", self.file, field.line())
            } else {
                self.file.to_owned()
            };
            warnings.push(Remark::Warning(format!(
                "{place}: unknown key `{path}`{hint}"
            )));
        }
        Ok(warnings)
    }

    /// The paths of the fields that are among `names`.
    pub fn paths_among(&self, names: &[&str]) -> Result<Vec<String>> {
        let mut fields = self.fields()?;
        fields.retain(|field| names.contains(&field.name().to_lowercase().as_str()));
        Ok(fields.iter().map(|field| field.path.join(".")).collect())
    }
}

/// Bytes, from a text such as `2GB` or `512MiB`.
pub fn parse_size(text: &str) -> Result<usize> {
    let (number, unit) = text.split_at(
        text.find(|ch: char| !ch.is_ascii_digit() && ch != '.')
            .unwrap_or(text.len()),
    );
    let unit = unit.trim().to_lowercase();
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes = number
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| (number * base.powi(power as i32)) as usize);
    bytes.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a size")).hint("write it as 2GB or 512MiB")
    })
}
