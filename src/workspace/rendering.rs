//! A model's query as the engine gets it.

use sqlparser::ast::{Ident, Query, TableAlias, TableFactor};

use super::{Span, Workspace};
use crate::error::{Error, Result};
use crate::model::{Model, Window};
use crate::name::ModelName;
use crate::project::{Definitions, Outlines};
use crate::sql::{Dialect, file_path, name_parts, visit_tables};

const MAX_EXPANSIONS: usize = 1000;

/// Which models `render` writes out in the place of their names.
pub enum Expand {
    All,
    Only(Vec<ModelName>),
}

impl Workspace {
    /// The local definition's query, with its variables filled in.
    pub fn render(&self, name: &ModelName, span: &Span, expand: &Expand) -> Result<(Query, Dialect)> {
        let mut definitions = Definitions::read(&self.config)?;
        let engine = self.engine(Self::wall());
        let informed = Outlines::new(&self.config, &definitions, &engine, None).informed_models();
        definitions.models.extend(informed.into_iter().map(|model| (model.name.clone(), model)));
        let model = definitions.find(name)?;
        let window = span.window(model, Self::clock(span.execution_time.as_ref()))?;
        let expanded: Option<Vec<&ModelName>> = match expand {
            Expand::All => None,
            Expand::Only(names) => {
                Some(names.iter().map(|name| Ok(&definitions.find(name)?.name)).collect::<Result<_>>()?)
            }
        };
        let wanted = |parent: &Model| {
            parent.query.is_some() && expanded.as_ref().is_none_or(|names| names.contains(&&parent.name))
        };
        Ok((inlined(model, window, &definitions, &wanted, &mut 0)?, model.dialect))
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
        return Err(Error::invalid(format!("expanding takes more than {MAX_EXPANSIONS} queries"))
            .hint("name the models to expand"));
    }
    let (mut query, mut failure) = (model.render(window)?, None);
    visit_tables(&mut query, model.dialect, &mut |table| {
        let TableFactor::Table { name, alias, args: None, .. } = table else { return };
        let name = ModelName::from_parts(&name_parts(name, model.dialect)).ok().filter(|_| file_path(name).is_none());
        let Some(parent) =
            name.and_then(|name| definitions.find(&name).ok()).filter(|parent| failure.is_none() && wanted(parent))
        else {
            return;
        };
        let own_name =
            TableAlias { explicit: true, name: Ident::new(parent.name.table()), columns: Vec::new(), at: None };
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
