//! A model as the user defined it, with the defaults filled in. It holds all that is needed to run
//! it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::{Token, Word};

use super::{Audit, Check, Column, Kind, Signal, find_column};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::macros::Value;
use crate::sql::{Fragment, tokenize};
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
    /// Its `@DEF` statements.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locals: Vec<Fragment>,
    pub pre_statements: Vec<Fragment>,
    pub post_statements: Vec<Fragment>,
    pub on_virtual_update: Vec<Fragment>,
    /// The project's variables that the SQL or the audits use.
    pub variables: BTreeMap<String, Value>,
    pub columns: Vec<DeclaredColumn>,
    pub depends_on: Vec<ModelName>,
    pub stamp: Option<String>,
    /// The name that it had before. Its rows are carried over from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<ModelName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renamed_columns: Vec<RenamedColumn>,
    /// Rows are stored in the order of the columns in these two.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitioned_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clustered_by: Vec<String>,
    pub cron: Cron,
    pub unit: Unit,
    pub start: Option<TimeSpec>,
    pub end: Option<TimeSpec>,
    pub batch_size: Option<u32>,
    pub lookback: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_partials: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto_restatement_cron: Option<Cron>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto_restatement_intervals: Option<u32>,
    pub forward_only: bool,
    pub disable_restatement: bool,
    pub on_destructive_change: OnChange,
    pub on_additive_change: OnChange,
    pub audits: Vec<Audit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// The columns to profile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<String>,
    /// `on_late_data restate`
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restates_late_data: bool,
    /// `on_late_data warn`
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_warns_of_late_data: bool,
    pub tags: Vec<String>,
    pub grain: Vec<String>,
    /// The linter's rules that do not apply, in lower case. `all` stands for every rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_rules: Vec<String>,
    /// False keeps `vulcan format` away from the file.
    pub formatting: bool,
    /// Properties that only describe: the owner, descriptions, terms and the like.
    pub labels: BTreeMap<String, String>,
    /// Found by typing: whether the query names the model itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_itself: bool,
    /// Found by typing, if a macro asks for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_columns: Option<BTreeMap<ModelName, Vec<Column>>>,
    /// Found by typing: the EMBEDDED models under it whose query varies with the time, and so cuts
    /// its batches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub embedded: Vec<Model>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredColumn {
    pub name: String,
    /// SQL in the model's dialect.
    pub of: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenamedColumn {
    pub new: String,
    pub old: String,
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

impl Model {
    /// A model with every property at its built-in default.
    pub fn new(name: ModelName, kind: Kind, dialect: Dialect, definition: Fragment) -> Self {
        Self {
            name,
            kind,
            dialect,
            definition,
            query: None,
            locals: Vec::new(),
            pre_statements: Vec::new(),
            post_statements: Vec::new(),
            on_virtual_update: Vec::new(),
            variables: BTreeMap::new(),
            columns: Vec::new(),
            depends_on: Vec::new(),
            stamp: None,
            renamed_from: None,
            renamed_columns: Vec::new(),
            partitioned_by: Vec::new(),
            clustered_by: Vec::new(),
            cron: Cron {
                expression: "@daily".to_owned(),
                zone: None,
            },
            unit: Unit::Day,
            start: None,
            end: None,
            batch_size: None,
            lookback: 0,
            allow_partials: false,
            auto_restatement_cron: None,
            auto_restatement_intervals: None,
            forward_only: false,
            disable_restatement: false,
            on_destructive_change: OnChange::Error,
            on_additive_change: OnChange::Allow,
            audits: Vec::new(),
            signals: Vec::new(),
            checks: Vec::new(),
            profiles: Vec::new(),
            restates_late_data: false,
            only_warns_of_late_data: false,
            tags: Vec::new(),
            grain: Vec::new(),
            ignored_rules: Vec::new(),
            formatting: true,
            labels: BTreeMap::new(),
            reads_itself: false,
            parent_columns: None,
            embedded: Vec::new(),
        }
    }

    /// Whether late and changed input leaves its finished intervals alone.
    pub fn keeps_finished_intervals(&self) -> bool {
        self.only_warns_of_late_data || self.disable_restatement
    }

    pub fn has_statements(&self) -> bool {
        !self.pre_statements.is_empty() || !self.post_statements.is_empty()
    }

    /// Whether it has checks or profiles.
    pub fn is_watched(&self) -> bool {
        !self.checks.is_empty() || !self.profiles.is_empty()
    }

    /// The end of the last whole interval before `limit` and within the model's own `end`.
    pub fn last_end(&self, limit: Timestamp, now: Timestamp) -> Timestamp {
        self.unit.floor(
            self.end
                .as_ref()
                .map_or(limit, |end| end.as_end(now).min(limit)),
        )
    }

    /// The end of the last interval that is due: a cron tick at or after it has passed.
    pub fn due_until(&self, now: Timestamp) -> Result<Timestamp> {
        Ok(self.last_end(self.last_tick(now)?, now))
    }

    pub fn last_tick(&self, now: Timestamp) -> Result<Timestamp> {
        self.cron.last_tick(now).map_err(|error| self.locate(error))
    }

    /// Says that the error arose from the header's `property`, or from SQL that we made of it.
    pub fn locate_property(&self, property: &str, error: Error) -> Error {
        let is_there = |line: &str| {
            line.split("--")
                .next()
                .is_some_and(|code| code.to_lowercase().contains(property))
        };
        let line =
            self.definition.text.lines().position(is_there).unwrap_or(0) + self.definition.line;
        self.definition.locate(error.unplaced().at_line(line))
    }

    /// Says that the error arose in this model's query, or else in its definition.
    pub fn locate(&self, error: Error) -> Error {
        match &self.query {
            Some(query) if self.kind != Kind::External => {
                self.definition.locate(query.start_at(error))
            }
            _ => self.definition.locate(error.unplaced()),
        }
    }

    /// One for each of `columns`.
    pub fn column_descriptions(&self, columns: &[Column]) -> Vec<Option<String>> {
        let tokens = self
            .labels
            .get("column_descriptions")
            .and_then(|label| tokenize(label, self.dialect.syntax()).ok());
        let text = |token: &Token| match token {
            Token::Word(Word { value, .. }) | Token::SingleQuotedString(value) => {
                Some(value.clone())
            }
            _ => None,
        };
        let mut descriptions = vec![None; columns.len()];
        for entry in tokens
            .unwrap_or_default()
            .windows(3)
            .filter(|entry| entry[1].token == Token::Eq)
        {
            if let Some(position) =
                text(&entry[0].token).and_then(|name| find_column(columns, &name))
            {
                descriptions[position] = text(&entry[2].token);
            }
        }
        descriptions
    }
}
