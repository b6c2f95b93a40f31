//! An external model as data, and the one place that writes it as SQL.
//!
//! The text is hashed and stored, so its spelling must never change.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::config::as_sql;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::model::{Audit, DeclaredColumn, FileFormat, Kind, Model};
use crate::name::ModelName;
use crate::sql::{Fragment, macros, quote_name};

pub struct ExternalModel {
    pub name: ModelName,
    pub files: ExternalFiles,
    pub columns: Vec<DeclaredColumn>,
    pub dialect: Dialect,
    pub audits: Vec<Audit>,
    pub description: Option<String>,
    /// Where it is defined.
    pub file: String,
    pub line: usize,
}

pub struct ExternalFiles {
    pub format: FileFormat,
    /// Paths or globs.
    pub paths: Vec<String>,
    /// For the format's reader, in the order in which they are written.
    pub options: Vec<(String, Json)>,
}

impl ExternalFiles {
    /// DuckDB's where an option has a `{...}`, which DataFusion's grammar lacks. The dialect is
    /// hashed, so this must stay as it is.
    pub fn dialect(&self, default: Dialect) -> Dialect {
        if self.query().contains(" = {") {
            Dialect::DuckDb
        } else {
            default
        }
    }

    /// As in `SELECT * FROM read_csv('in/*.csv', "delim" = ';')`. Each name and value is quoted.
    fn query(&self) -> String {
        let paths = match &self.paths[..] {
            [only] => Json::from(only.as_str()),
            all => Json::from(all),
        };
        let mut arguments = vec![as_sql(&paths)];
        for (name, value) in &self.options {
            arguments.push(format!("{} = {}", quote_name(name), as_sql(value)));
        }
        format!(
            "SELECT * FROM {}({})",
            self.format.function(),
            arguments.join(", ")
        )
    }
}

impl ExternalModel {
    /// A view of the files, with those of the project's `variables` that its paths and audits use.
    pub fn into_model(self, variables: &BTreeMap<String, macros::Value>) -> Result<Model> {
        let query = Fragment {
            file: self.file.clone(),
            line: self.line,
            text: self.files.query(),
        };
        let definition = Fragment {
            text: self.text_for_diffs(&query.text),
            ..query.clone()
        };
        let mut mentioned = macros::mentioned(&query.tokens(self.dialect.syntax())?);
        let mut model = Model::new(self.name, Kind::External, self.dialect, definition);
        for audit in self.audits {
            mentioned.extend(audit.mentioned()?);
            model.audits.push(Audit {
                line: self.line,
                ..audit
            });
        }
        if let Some(description) = self.description {
            model.labels.insert("description".to_owned(), description);
        }
        model.variables = macros::used(mentioned, variables);
        model.query = Some(query);
        model.columns = self.columns;
        Ok(model)
    }

    /// It is only shown, and never parsed.
    fn text_for_diffs(&self, query: &str) -> String {
        let mut text = format!("{}: {query}\n", self.name);
        for column in &self.columns {
            text += &format!("  {}: {}\n", column.name, column.of);
        }
        text
    }
}
