//! A model's query as the engine gets it.

use sqlparser::ast::{Ident, Query, TableAlias, TableFactor};

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Model, Window};
use crate::name::ModelName;
use crate::project::{Definitions, KnownColumns};
use crate::secrets::{disguise, hide, hide_other_words};
use crate::sql::macros::Value;
use crate::sql::{file_path, name_parts, visit_tables};
use crate::workspace::{Span, Workspace};

const MAX_EXPANSIONS: usize = 1000;

/// Which models `render` writes out in the place of their names.
pub enum Expand {
    All,
    Only(Vec<ModelName>),
}

impl Workspace {
    /// The local definition's query, with its variables filled in and its secrets hidden.
    pub fn render(
        &self,
        name: &ModelName,
        span: &Span,
        expand: &Expand,
        is_formatted: bool,
    ) -> Result<(String, Dialect)> {
        let mut definitions = Definitions::read(&self.config)?.ignore_remarks();
        let engine = self.engine(Self::wall());
        let informed = KnownColumns::new(&self.config, &definitions, &engine, None)
            .models_with_parent_columns();
        definitions.models.extend(
            informed
                .into_iter()
                .map(|model| (model.name.clone(), model)),
        );
        let model = definitions.find(name)?;
        let window = span.window(model, Self::clock(span.execution_time.as_ref()))?;
        let expanded: Option<Vec<&ModelName>> = match expand {
            Expand::All => None,
            Expand::Only(names) => Some(
                names
                    .iter()
                    .map(|name| Ok(&definitions.find(name)?.name))
                    .collect::<Result<_>>()?,
            ),
        };
        let wanted = |parent: &Model| {
            parent.query.is_some()
                && expanded
                    .as_ref()
                    .is_none_or(|names| names.contains(&&parent.name))
        };
        let written = |models: &Definitions| -> Result<String> {
            let query = inlined(models.find(name)?, window, models, &wanted, &mut 0)?;
            Ok(if is_formatted {
                format!("{query:#}")
            } else {
                query.to_string()
            })
        };
        let sql = hide(&written(&definitions)?);

        // A macro may cut or encode a secret. Whatever comes out otherwise with other secrets was
        // made from them.
        let mut disguised = Definitions {
            models: definitions.models.clone(),
            ..Definitions::default()
        };
        disguised
            .models
            .values_mut()
            .flat_map(|model| model.variables.values_mut())
            .for_each(disguise_value);
        if disguised.models == definitions.models {
            return Ok((sql, model.dialect));
        }
        let mut harmless = vec![written(&disguised).unwrap_or_default()];
        for model in disguised.models.values() {
            harmless.push(model.definition.text.clone());
            harmless.extend(model.variables.values().map(Value::sql));
        }
        Ok((hide_other_words(&sql, &harmless), model.dialect))
    }
}

fn disguise_value(value: &mut Value) {
    match value {
        Value::Text(text) | Value::Sql(text) | Value::Typed { text, .. } => *text = disguise(text),
        Value::List(items) => items.iter_mut().for_each(disguise_value),
        Value::Map(fields) => fields
            .iter_mut()
            .for_each(|(_, field)| disguise_value(field)),
        Value::Jinja(_) | Value::Python(_) => {}
    }
}

fn inlined(
    model: &Model,
    window: Window,
    definitions: &Definitions,
    wanted: &dyn Fn(&Model) -> bool,
    count: &mut usize,
) -> Result<Query> {
    *count += 1;
    if *count > MAX_EXPANSIONS {
        return Err(Error::invalid(format!(
            "expanding takes more than {MAX_EXPANSIONS} queries"
        ))
        .hint("name the models to expand"));
    }
    let mut query = model.render(window)?;
    let mut failure = None;
    visit_tables(&mut query, model.dialect.syntax(), &mut |table| {
        let TableFactor::Table {
            name,
            alias,
            args: None,
            ..
        } = table
        else {
            return;
        };
        let name = ModelName::from_parts(&name_parts(name, model.dialect.syntax()))
            .ok()
            .filter(|_| file_path(name).is_none());
        let Some(parent) = name
            .and_then(|name| definitions.find(&name).ok())
            .filter(|parent| failure.is_none() && wanted(parent))
        else {
            return;
        };
        let own_name = TableAlias {
            explicit: true,
            name: Ident::new(parent.name.table()),
            columns: Vec::new(),
            at: None,
        };
        match inlined(parent, window, definitions, wanted, count) {
            Ok(inner) => {
                *table = TableFactor::Derived {
                    lateral: false,
                    subquery: Box::new(inner),
                    alias: alias.take().or(Some(own_name)),
                    sample: None,
                }
            }
            Err(error) => failure = Some(error),
        }
    });
    failure.map_or(Ok(query), Err)
}
