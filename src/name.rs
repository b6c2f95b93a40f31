//! The names of models and environments. Both are lower case, so they cannot collide on a
//! case-insensitive disk.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};

const MAX_MODEL_LENGTH: usize = 1000;
const MAX_ENV_LENGTH: usize = 100;

/// `table`, `schema.table` or `catalog.schema.table`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ModelName(Arc<str>);

impl ModelName {
    pub fn from_parts<S: AsRef<str>>(parts: &[S]) -> Result<Self> {
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let name = parts.join(".").to_lowercase();
        if name.len() > MAX_MODEL_LENGTH {
            return Err(Error::invalid(format!(
                "a model's name may have at most {MAX_MODEL_LENGTH} bytes"
            )));
        }
        let is_part = |part: &&str| {
            !part.is_empty() && !part.contains(|ch: char| ch == '.' || ch.is_control())
        };
        if !(1..=3).contains(&parts.len()) || !parts.iter().all(is_part) {
            return Err(Error::invalid(format!("`{name}` is not a model name"))
                .hint("write it as schema.table"));
        }
        Ok(Self(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn table(&self) -> &str {
        self.0.rsplit('.').next().unwrap_or(&self.0)
    }

    pub fn schema(&self) -> Option<&str> {
        self.0.rsplit('.').nth(1)
    }

    pub fn without_catalog(&self) -> &str {
        match self.0.split_once('.') {
            Some((_, rest)) if rest.contains('.') => rest,
            _ => &self.0,
        }
    }

    /// Each way to read the name as a model in an environment: `shop__dev.orders` as `shop.orders`
    /// in `dev`.
    pub fn without_env_suffixes(&self) -> Vec<(Self, EnvName)> {
        let schema = self.schema().unwrap_or_default();
        let mut readings = Vec::new();
        for (at, _) in schema.match_indices('_') {
            if let Some(suffix) = schema[at..].strip_prefix("__")
                && let Ok(model) = Self::from_parts(&[&schema[..at], self.table()])
                && let Ok(env) = suffix.parse()
            {
                readings.push((model, env));
            }
        }
        readings
    }

    /// The schema under which `env` exposes this model: `shop` in prod, `shop__dev` in dev.
    pub fn schema_in(&self, env: &EnvName) -> String {
        let schema = self.schema().unwrap_or("main");
        if env.is_prod() {
            schema.to_owned()
        } else {
            format!("{schema}__{env}")
        }
    }
}

impl FromStr for ModelName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_parts(
            &text
                .split('.')
                .map(|part| part.trim().trim_matches(['"', '`']))
                .collect::<Vec<_>>(),
        )
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl AsRef<str> for ModelName {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// Finds the model that a reference means, with or without a catalog on either side.
#[derive(Clone, Debug, Default)]
pub struct NameIndex(HashMap<String, BTreeSet<ModelName>>);

impl NameIndex {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a ModelName>) -> Self {
        let mut index = Self::default();
        for name in names {
            index
                .0
                .entry(Self::key(name).to_owned())
                .or_default()
                .insert(name.clone());
        }
        index
    }

    /// `main` is the schema of a name that has none.
    fn key(name: &ModelName) -> &str {
        let short = name.without_catalog();
        short.strip_prefix("main.").unwrap_or(short)
    }

    pub fn find(&self, reference: &ModelName) -> Option<&ModelName> {
        let candidates = self.0.get(Self::key(reference))?;
        if let Some(exact) = candidates.get(reference) {
            return Some(exact);
        }
        let has_catalog = |name: &ModelName| name.without_catalog() != name.as_str();
        let mut fitting = candidates
            .iter()
            .filter(|name| !(has_catalog(name) && has_catalog(reference)));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    }

    /// As `find`, but a miss is an error that suggests the nearest name.
    pub fn require(&self, reference: &ModelName) -> Result<&ModelName> {
        self.find(reference).ok_or_else(|| self.unknown(reference))
    }

    pub fn unknown(&self, reference: &ModelName) -> Error {
        Error::new(
            Code::UnknownTable,
            format!("there is no model or table named `{reference}`"),
        )
        .suggest(reference.as_str(), self.0.values().flatten())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EnvName(String);

impl EnvName {
    pub fn prod() -> Self {
        Self("prod".to_owned())
    }

    pub fn is_prod(&self) -> bool {
        self.0 == "prod"
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for EnvName {
    type Err = Error;

    /// Anything but letters and digits becomes `_`, so that a branch name can name an environment.
    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_ENV_LENGTH || !text.contains(|ch: char| ch.is_ascii_alphanumeric()) {
            return Err(
                Error::invalid(format!("`{text}` cannot name an environment")).hint(format!(
                    "use up to {MAX_ENV_LENGTH} letters, digits and underscores"
                )),
            );
        }
        Ok(Self(
            text.chars()
                .map(|ch| {
                    if ch.is_ascii_alphanumeric() {
                        ch.to_ascii_lowercase()
                    } else {
                        '_'
                    }
                })
                .collect(),
        ))
    }
}

impl fmt::Display for EnvName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalog_is_optional_on_either_side_unless_that_is_ambiguous() {
        let names = ["shop.orders", "lake.raw.events", "a.x.twin", "b.x.twin"]
            .map(|name| name.parse().unwrap());
        let index = NameIndex::new(&names);
        let find = |text: &str| index.find(&text.parse().unwrap()).map(ModelName::as_str);
        assert_eq!(find("db.Shop.ORDERS"), Some("shop.orders"));
        assert_eq!(find("raw.events"), Some("lake.raw.events"));
        assert_eq!(find("other.raw.events"), None);
        assert_eq!(find("b.x.twin"), Some("b.x.twin"));
        assert_eq!(find("x.twin"), None);
    }

    #[test]
    fn an_environment_name_cannot_hold_a_path() {
        assert_eq!(
            "../Feature/X".parse::<EnvName>().unwrap().as_str(),
            "___feature_x"
        );
        assert!("..".parse::<EnvName>().is_err());
    }
}
