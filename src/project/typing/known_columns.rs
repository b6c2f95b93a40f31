//! As much as can be told of each table's columns, in a project that may not be whole.
//!
//! Unit tests and the linter work where a plan cannot: with sources that have no files, and beside
//! broken models.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sqlparser::ast::{Expr, Query, Select, SelectItem, SetExpr};

use crate::config::{Config, read_text};
use crate::engine::{Engine, TableShape};
use crate::error::{Error, Result};
use crate::model::{Column, Model, Type, Window};
use crate::name::{ModelName, NameIndex};
use crate::project::load::external_entries;
use crate::project::load::external_entries::ExternalEntry;
use crate::project::{Definitions, Project, tables_of};
use crate::sql::output_name;

pub struct KnownColumns<'a> {
    pub config: &'a Config,
    pub definitions: &'a Definitions,
    pub engine: &'a Engine,
    /// The same definitions, if they have been typed already.
    pub project: Option<&'a Project>,
    names: NameIndex,
    listed: OnceLock<(NameIndex, Vec<ExternalEntry>)>,
    found: Mutex<HashMap<ModelName, Option<Vec<Column>>>>,
}

impl<'a> KnownColumns<'a> {
    pub fn new(
        config: &'a Config,
        definitions: &'a Definitions,
        engine: &'a Engine,
        project: Option<&'a Project>,
    ) -> Self {
        let names = NameIndex::new(definitions.models.keys());
        Self {
            config,
            definitions,
            engine,
            project,
            names,
            listed: OnceLock::new(),
            found: Mutex::default(),
        }
    }

    pub fn model(&self, name: &ModelName) -> Option<&'a Model> {
        self.definitions.models.get(self.names.find(name)?)
    }

    /// Why the model's file could not be read, if it could not.
    pub fn faults_of(&self, name: &ModelName) -> Option<Error> {
        let name = NameIndex::new(&self.definitions.unreadable)
            .find(name)?
            .clone();
        let defines = |file: &String| {
            let text = read_text(self.config, &self.config.root.join(file))
                .map(|file| file.text)
                .unwrap_or_default();
            let words: Vec<&str> = text
                .split(|ch: char| ch.is_whitespace() || "(),".contains(ch))
                .filter(|word| !word.is_empty())
                .collect();
            words.windows(2).any(|pair| {
                pair[0].eq_ignore_ascii_case("name") && pair[1].parse() == Ok(name.clone())
            })
        };
        let is_own = |error: &&Error| {
            error
                .problems()
                .iter()
                .filter_map(|problem| problem.place.as_ref()?.file.as_ref())
                .any(defines)
        };
        Error::all(self.definitions.errors.iter().filter(is_own).cloned())
            .and_then(|()| self.definitions.check())
            .err()
    }

    fn is_unreadable(&self, name: &ModelName) -> bool {
        NameIndex::new(&self.definitions.unreadable)
            .find(name)
            .is_some()
    }

    /// Whether the name is a model, however broken, or is listed as an external one.
    pub fn is_declared(&self, name: &ModelName) -> bool {
        self.model(name).is_some() || self.is_unreadable(name) || self.listed(name).is_some()
    }

    /// `None` if not even the names are known. A type that is not known is `Type::Unknown`.
    pub fn columns(&self, name: &ModelName) -> Option<Vec<Column>> {
        self.columns_under(name, &[])
    }

    fn listed(&self, name: &ModelName) -> Option<&ExternalEntry> {
        let (names, all) = self.listed.get_or_init(|| {
            let all: Vec<ExternalEntry> = self
                .config
                .projects()
                .flat_map(external_entries::everywhere)
                .collect();
            (NameIndex::new(all.iter().map(|listed| &listed.name)), all)
        });
        let name = names.find(name)?;
        all.iter().find(|listed| listed.name == *name)
    }

    /// `readers` are the models whose columns wait for these.
    fn columns_under(&self, name: &ModelName, readers: &[&ModelName]) -> Option<Vec<Column>> {
        let Some(model) = self.model(name) else {
            let listed = self.listed(name)?;
            let dialect = self.config.defaults.dialect();
            let typed = |(name, of): &(String, String)| {
                Column::new(
                    name,
                    self.engine
                        .parse_type(of, listed.dialect.unwrap_or(dialect))
                        .unwrap_or(Type::Unknown),
                )
            };
            if listed.columns.is_empty() {
                return None;
            }
            return Some(listed.columns.iter().map(typed).collect());
        };
        if let Some(snapshot) = self
            .project
            .and_then(|project| project.snapshots.get(&model.name))
        {
            return Some(snapshot.columns.clone());
        }
        if readers.contains(&&model.name) {
            return written_columns(model, self.engine);
        }
        if let Some(found) = self.found.lock().get(&model.name) {
            return found.clone();
        }
        let readers = [readers, &[&model.name]].concat();
        let shapes = |parent: &ModelName| {
            // Under a parent of unknown types, the types that come out would be guesses.
            let is_own = self.names.find(parent) == Some(&model.name);
            let columns = self.columns_under(parent, &readers);
            shape(
                parent,
                columns.filter(|columns| {
                    is_own || columns.iter().all(|column| column.of != Type::Unknown)
                }),
            )
        };
        let seed = model
            .kind
            .seed_content()
            .and_then(|content| self.definitions.seeds.get(&content).cloned());
        let informed =
            with_parent_columns(model, &|parent| self.columns_under(parent, &readers)).ok()?;
        let described = self.engine.describe(&informed, &shapes, seed).ok();
        let columns = described
            .map(|described| described.columns)
            .or_else(|| written_columns(&informed, self.engine));
        self.found
            .lock()
            .insert(model.name.clone(), columns.clone());
        columns
    }

    /// The models whose macros ask for their parents' columns, with those filled in.
    pub fn models_with_parent_columns(&self) -> Vec<Model> {
        let filled = |model| {
            with_parent_columns(model, &|parent| self.columns(parent))
                .ok()
                .filter(|model| model.parent_columns.is_some())
        };
        self.definitions
            .models
            .values()
            .filter_map(filled)
            .map(Cow::into_owned)
            .collect()
    }
}

/// From the header, or else from the names and casts of the outermost SELECT, if it names each
/// column once.
pub fn written_columns(model: &Model, engine: &Engine) -> Option<Vec<Column>> {
    let typed = |sql: &str| {
        engine
            .parse_type(sql, model.dialect)
            .unwrap_or(Type::Unknown)
    };
    if !model.columns.is_empty() {
        return Some(
            model
                .columns
                .iter()
                .map(|column| Column::new(&column.name, typed(&column.of)))
                .collect(),
        );
    }
    let query = model.render(Window::made_up(0)).ok()?;
    let column = |item: &SelectItem| {
        let of = match item {
            SelectItem::UnnamedExpr(Expr::Cast { data_type, .. })
            | SelectItem::ExprWithAlias {
                expr: Expr::Cast { data_type, .. },
                ..
            } => typed(&data_type.to_string()),
            _ => Type::Unknown,
        };
        Some(Column::new(
            model.dialect.syntax().spell(output_name(item)?),
            of,
        ))
    };
    let columns: Vec<Column> = outer_selects(&query)
        .first()?
        .projection
        .iter()
        .map(column)
        .collect::<Option<_>>()?;
    let names: HashSet<_> = columns.iter().map(|column| &column.name).collect();
    (!columns.is_empty() && names.len() == columns.len()).then_some(columns)
}

/// The model with its parents' columns, if a macro such as `@STAR` needs them.
pub fn with_parent_columns<'m>(
    model: &'m Model,
    columns: &dyn Fn(&ModelName) -> Option<Vec<Column>>,
) -> Result<Cow<'m, Model>> {
    let mut informed = Cow::Borrowed(model);
    if model.needs_parent_columns()? {
        let parents = tables_of(model.render(Window::made_up(0))?, model.dialect).into_iter();
        let typed = |name: &ModelName| {
            columns(name).filter(|all| all.iter().all(|column| column.of != Type::Unknown))
        };
        informed.to_mut().parent_columns = Some(
            parents
                .filter_map(|(name, _)| Some((name.clone(), typed(&name)?)))
                .collect(),
        );
    }
    Ok(informed)
}

pub fn shape(name: &ModelName, columns: Option<Vec<Column>>) -> Result<Arc<TableShape>> {
    let columns =
        columns.ok_or_else(|| Error::invalid(format!("the columns of {name} are not known")))?;
    Ok(Arc::new(TableShape::outside(
        name.to_string(),
        name.as_str(),
        columns,
    )))
}

/// The SELECTs that give the query's rows. The first names its columns.
pub fn outer_selects(query: &Query) -> Vec<&Select> {
    let mut selects = Vec::new();
    let mut pending = vec![query.body.as_ref()];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(select) => selects.push(select.as_ref()),
            SetExpr::Query(inner) => pending.push(&inner.body),
            SetExpr::SetOperation { left, right, .. } => pending.extend([right.as_ref(), left]),
            _ => {}
        }
    }
    selects
}
