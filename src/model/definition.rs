//! A model as the user defined it, with the defaults filled in. It holds all that is needed to run it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Audit, Setting};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::name::ModelName;
use crate::sql::macros::Value;
use crate::sql::{Dialect, Fragment};
use crate::time::{Cron, TimeSpec, Timestamp, Unit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub name: ModelName,
    pub kind: Kind,
    pub dialect: Dialect,
    /// The whole definition as written, for diffs.
    pub definition: Fragment,
    /// A seed has none.
    pub query: Option<Fragment>,
    pub pre_statements: Vec<Fragment>,
    pub post_statements: Vec<Fragment>,
    pub on_virtual_update: Vec<Fragment>,
    /// The project's variables that the SQL or the audits use.
    pub variables: BTreeMap<String, Value>,
    pub columns: Vec<DeclaredColumn>,
    pub depends_on: Vec<ModelName>,
    pub stamp: Option<String>,
    pub cron: Cron,
    pub unit: Unit,
    pub start: Option<TimeSpec>,
    pub end: Option<TimeSpec>,
    pub batch_size: Option<u32>,
    pub lookback: u32,
    pub forward_only: bool,
    pub disable_restatement: bool,
    pub on_destructive_change: OnChange,
    pub on_additive_change: OnChange,
    pub audits: Vec<Audit>,
    pub tags: Vec<String>,
    pub grain: Vec<String>,
    /// The linter's rules that do not apply, in lower case. `all` stands for every rule.
    pub ignored_rules: Vec<String>,
    /// False keeps `vulcan format` away from the file.
    pub formatting: bool,
    /// Properties that only describe: the owner, descriptions, terms and the like.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Full,
    View,
    /// Files under a name. Like a view, it stores nothing.
    External,
    Seed {
        path: String,
        content: Digest,
        options: BTreeMap<String, Setting>,
    },
    TimeRange {
        time_column: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredColumn {
    pub name: String,
    /// SQL in the model's dialect.
    pub of: String,
}

/// What to do when a forward-only change alters the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnChange {
    Error,
    Warn,
    Allow,
    /// Accept the change, but leave the table's columns as they are.
    Ignore,
}

impl OnChange {
    pub const ALL: [Self; 4] = [Self::Error, Self::Warn, Self::Allow, Self::Ignore];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Allow => "allow",
            Self::Ignore => "ignore",
        }
    }
}

impl Kind {
    /// Whether the model has rows of its own, rather than a query that readers run.
    pub fn is_stored(&self) -> bool {
        !matches!(self, Self::View | Self::External)
    }

    pub fn seed_content(&self) -> Option<Digest> {
        match self {
            Self::Seed { content, .. } => Some(*content),
            _ => None,
        }
    }

    pub fn time_column(&self) -> Option<&str> {
        match self {
            Self::TimeRange { time_column } => Some(time_column),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "FULL",
            Self::View => "VIEW",
            Self::External => "EXTERNAL",
            Self::Seed { .. } => "SEED",
            Self::TimeRange { .. } => "INCREMENTAL_BY_TIME_RANGE",
        })
    }
}

impl Model {
    /// A model with every property at its built-in default.
    pub fn new(name: ModelName, kind: Kind, dialect: Dialect, definition: Fragment) -> Self {
        Self {
            name,
            kind,
            dialect,
            definition,
            query: None,
            pre_statements: Vec::new(),
            post_statements: Vec::new(),
            on_virtual_update: Vec::new(),
            variables: BTreeMap::new(),
            columns: Vec::new(),
            depends_on: Vec::new(),
            stamp: None,
            cron: Cron { expression: "@daily".to_owned(), zone: None },
            unit: Unit::Day,
            start: None,
            end: None,
            batch_size: None,
            lookback: 0,
            forward_only: false,
            disable_restatement: false,
            on_destructive_change: OnChange::Error,
            on_additive_change: OnChange::Allow,
            audits: Vec::new(),
            tags: Vec::new(),
            grain: Vec::new(),
            ignored_rules: Vec::new(),
            formatting: true,
            labels: BTreeMap::new(),
        }
    }

    /// The end of the last whole interval before `limit` and within the model's own `end`.
    pub fn last_end(&self, limit: Timestamp, now: Timestamp) -> Timestamp {
        self.unit.floor(self.end.as_ref().map_or(limit, |end| end.as_end(now).min(limit)))
    }

    /// The end of the last interval that is due: a cron tick at or after it has passed.
    pub fn due_until(&self, now: Timestamp) -> Result<Timestamp> {
        Ok(self.last_end(self.cron.last_tick(now).map_err(|error| self.locate(error))?, now))
    }

    /// Says that the error arose in this model's query, or else in its definition.
    pub fn locate(&self, error: Error) -> Error {
        match &self.query {
            Some(query) if self.kind != Kind::External => query.locate(error),
            _ => self.definition.locate(error.unplaced()),
        }
    }
}
