//! Audits: queries that must return no row. A model keeps its audits whole, so `run` needs no
//! `audits/` folder.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sqlparser::ast::Query;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::built_in_audits::BuiltIn;
use super::header::HeaderValue;
use super::{Bindings, Model, Window};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::sql::{Fragment, canonical, macros, quote_name, tokenize};

/// The schema under which an audit finds the rows that it is to check: `@this_model`.
pub const BATCH_SCHEMA: &str = "vulcan__batch";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub name: String,
    pub blocking: bool,
    pub dialect: Dialect,
    /// SQL, by name.
    pub arguments: BTreeMap<String, String>,
    /// A built-in audit has none: its query follows from its name and arguments.
    pub query: Option<Fragment>,
    /// The line of the model's file that asks for it.
    pub line: usize,
}

impl Audit {
    /// Rows that passed an audit with this digest need not be checked again.
    pub fn digest(&self, model: &Model) -> Result<Digest> {
        let mut hasher = Hasher::new("audit");
        hasher
            .text(&self.name)
            .text(self.blocking.to_string())
            .text(self.dialect.to_string());
        for (name, sql) in &self.arguments {
            hasher.text(name).text(sql);
        }
        hasher.field(
            "query",
            self.query
                .as_ref()
                .map(|query| query.tokens(self.dialect.syntax()))
                .transpose()?
                .as_deref()
                .map(canonical),
        );
        for local in &model.locals {
            hasher
                .text("local")
                .text(canonical(&local.tokens(model.dialect.syntax())?));
        }
        for name in macros::reach(self.mentioned()?, &model.variables) {
            hasher.field(&name, model.variables.get(&name).map(macros::Value::sql));
        }
        Ok(hasher.finish())
    }

    /// The variables that the query or an argument may use.
    pub fn mentioned(&self) -> Result<BTreeSet<String>> {
        let arguments = self.arguments.values().map(|sql| Fragment::whole("", sql));
        let fragments = self
            .query
            .iter()
            .cloned()
            .chain(arguments)
            .filter(|fragment| fragment.text.contains(['@', '{']));
        let tokens = fragments
            .map(|fragment| fragment.tokens(self.dialect.syntax()))
            .collect::<Result<Vec<_>>>()?;
        Ok(tokens
            .iter()
            .flat_map(|tokens| macros::mentioned(tokens))
            .collect())
    }

    /// Whether it may read a table other than the one that it checks.
    pub fn may_read_others(&self) -> bool {
        self.query.is_some()
            || self
                .arguments
                .values()
                .any(|sql| sql.contains("from") || sql.contains('@'))
    }

    /// The columns of a plain `not_null`, which a file's statistics can pass without a query.
    pub fn not_null_columns(&self) -> Option<Vec<String>> {
        let columns = self
            .arguments
            .get("columns")
            .filter(|_| self.query.is_none() && self.name == "not_null")?;
        let tokens = tokenize(columns, self.dialect.syntax()).ok()?;
        let name = |item: HeaderValue| match item.0 {
            [
                TokenWithSpan {
                    token: Token::Word(name),
                    ..
                },
            ] => Some(name.value.clone()),
            _ => None,
        };
        HeaderValue(&tokens).items().into_iter().map(name).collect()
    }

    /// The query for the failing rows. It reads the rows to check as `BATCH_SCHEMA.<table>`.
    pub fn render(&self, model: &Model, window: Window) -> Result<Query> {
        let this_model = format!("{BATCH_SCHEMA}.{}", quote_name(model.name.table()));
        let mut bindings = Bindings::of(model, window)
            .at_stage("auditing")
            .with("this_model", macros::Value::Sql(this_model));
        let built_in = self
            .query
            .is_none()
            .then(|| BuiltIn::named(&self.name))
            .flatten();
        for (name, sql) in built_in.iter().flat_map(|built_in| built_in.defaults()) {
            bindings = bindings.with(name, macros::Value::Sql(sql.to_owned()));
        }
        let mut arguments = Vec::new();
        for (name, sql) in &self.arguments {
            let tokens = bindings
                .expand(&Fragment::whole("", sql), self.dialect)
                .map_err(Error::unplaced)?;
            bindings = bindings.with(name, macros::Value::of_tokens(&tokens));
            arguments.push((name.as_str(), tokens));
        }
        match (&self.query, built_in) {
            (Some(query), _) => bindings.query(query, self.dialect),
            (None, Some(built_in)) => built_in.query(&arguments, bindings, self.dialect),
            (None, None) => Err(Error::corrupt(format!(
                "there is no built-in audit `{}`",
                self.name
            ))),
        }
    }

    /// Says that the error arose in this audit of `model`.
    pub fn locate(&self, model: &Model, error: Error) -> Error {
        let error = error.context(format_args!("audit {} on {}", self.name, model.name));
        match &self.query {
            Some(query) => query.locate(error),
            None => model.definition.locate(error.unplaced().at_line(self.line)),
        }
    }
}
