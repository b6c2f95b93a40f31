//! Semantic models and metrics as a plan stores them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Grain, Period};
use crate::dialect::Dialect;
use crate::error::Error;
use crate::hash::Digest;
use crate::name::ModelName;

/// What is kept as it was written: `description`, `tags`, `format`, `behavior` and the like.
pub type About = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Semantics {
    pub dialect: Dialect,
    pub models: BTreeMap<String, SemanticModel>,
    pub metrics: BTreeMap<String, Metric>,
}

/// Where something is written. It is not stored, so moving a definition is no change.
#[derive(Clone, Debug, Default)]
pub struct DefinitionPlace {
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SemanticModel {
    pub model: ModelName,
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
    /// Only these columns are dimensions, unless it is empty.
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
    /// The settings of single columns, by column name.
    pub dimensions: BTreeMap<String, Dimension>,
    /// With the implicit `count`.
    pub measures: BTreeMap<String, Measure>,
    pub segments: BTreeMap<String, Segment>,
    /// By the name of the joined semantic model.
    pub joins: BTreeMap<String, Join>,
    #[serde(skip)]
    pub origin: DefinitionPlace,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dimension {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub granularities: BTreeMap<String, Period>,
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measure {
    #[serde(rename = "type")]
    pub of: MeasureType,
    /// A count with no expression counts rows.
    pub expression: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolling_window: Option<RollingWindow>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
    #[serde(skip)]
    pub origin: DefinitionPlace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MeasureType {
    #[default]
    Count,
    CountDistinct,
    CountDistinctApprox,
    Sum,
    Avg,
    Min,
    Max,
    Number,
    String,
    Time,
    Boolean,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollingWindow {
    pub trailing: Option<WindowReach>,
    pub leading: Option<WindowReach>,
    /// Counted from a bucket's start, and not from its end.
    pub from_start: bool,
}

/// How far a rolling window extends in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", untagged)]
pub enum WindowReach {
    By(Period),
    Unbounded(Unbounded),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unbounded {
    Unbounded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub expression: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
    #[serde(skip)]
    pub origin: DefinitionPlace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    #[serde(rename = "type")]
    pub relationship: Relationship,
    pub expression: String,
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
    #[serde(skip)]
    pub origin: DefinitionPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relationship {
    OneToOne,
    OneToMany,
    ManyToOne,
}

/// Its members are written `model.member`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub measure: String,
    pub time: Option<String>,
    pub granularity: Option<Grain>,
    /// By the name that queries use.
    pub dimensions: BTreeMap<String, String>,
    pub segments: Vec<String>,
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
    #[serde(skip)]
    pub origin: DefinitionPlace,
}

impl Semantics {
    pub fn is_empty(&self) -> bool {
        self.models.is_empty() && self.metrics.is_empty()
    }

    /// The stored form, with its fingerprint. `None` if nothing is defined.
    pub fn encoded(&self) -> Option<(Digest, Vec<u8>)> {
        if self.is_empty() {
            return None;
        }
        let bytes = serde_json::json!(self).to_string().into_bytes();
        Some((blake3::hash(&bytes).into(), bytes))
    }

    /// Keeps the local definitions that are about the `chosen` models, and takes the others as they
    /// are deployed.
    pub fn keep_changes_of(&mut self, chosen: impl Fn(&ModelName) -> bool, deployed: &Self) {
        self.retain_models(&chosen);
        let mut merged = deployed.clone();
        merged.retain_models(|model| !chosen(model));
        merged.models.append(&mut self.models);
        merged.metrics.append(&mut self.metrics);
        self.models = merged.models;
        self.metrics = merged.metrics;
    }

    /// A metric stays if the model of its measure does.
    fn retain_models(&mut self, keep: impl Fn(&ModelName) -> bool) {
        self.models.retain(|_, semantic| keep(&semantic.model));
        self.metrics.retain(|_, metric| {
            metric
                .models()
                .next()
                .is_some_and(|name| self.models.contains_key(name))
        });
    }
}

impl Metric {
    /// The semantic models that it names, that of its measure first.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let members = [&self.measure]
            .into_iter()
            .chain(&self.time)
            .chain(self.dimensions.values());
        members
            .chain(&self.segments)
            .filter_map(|member| Some(member.split_once('.')?.0))
    }
}

impl Measure {
    /// The keys that say how a measure behaves over time. The first is the current name.
    pub const BEHAVIOR: [&str; 3] = ["behavior", "behaviour", "semantic_config"];

    pub fn behavior(&self) -> Option<&Value> {
        Self::BEHAVIOR.iter().find_map(|name| self.about.get(*name))
    }
}

impl MeasureType {
    /// Whether its expression is made of other measures and of aggregates.
    pub fn is_calculated(self) -> bool {
        matches!(
            self,
            Self::Number | Self::String | Self::Time | Self::Boolean
        )
    }
}

impl WindowReach {
    pub const UNBOUNDED: Self = Self::Unbounded(Unbounded::Unbounded);
}

impl Relationship {
    pub fn reversed(self) -> Self {
        match self {
            Self::OneToOne => Self::OneToOne,
            Self::OneToMany => Self::ManyToOne,
            Self::ManyToOne => Self::OneToMany,
        }
    }
}

impl DefinitionPlace {
    /// Places the error at this definition. A deployed definition is in no file, so its errors have
    /// no place.
    pub fn locate(&self, error: Error) -> Error {
        if self.file.is_empty() {
            error.unplaced()
        } else {
            error.unplaced().at_line(self.line).in_file(&self.file, "")
        }
    }
}
