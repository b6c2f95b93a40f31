//! `catalog/<env>.json` and `catalog/<env>.sql`: the virtual layer for readers outside vulcan.
//!
//! They name each live file, never a glob. They follow from the state alone, and carry a stamp of
//! what they were made from, so any command can tell that they are out of date and make them again.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;
use sqlparser::tokenizer::{Location, Token};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::model::{Bindings, Column, Kind, Type, Window};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::project::{in_order, tables_of};
use crate::secrets::{found_in, is_distinctive};
use crate::snapshot::{DataFile, Environment, Manifest, Snapshot, StateView, VersionId};
use crate::sql::{name_cast_columns, parse_query, quote_name, quote_text, spell, tokenize};
use crate::storage::{CATALOG_MARK, Warehouse, is_url};

/// For each renamed column, the name that it has in a file.
type StoredAs = BTreeMap<String, String>;

pub fn paths(env: &EnvName) -> [String; 2] {
    [format!("catalog/{env}.json"), format!("catalog/{env}.sql")]
}

/// Whether any environment's files differ from what `publish` would write.
pub fn are_outdated(state: &StateView, warehouse: &Warehouse, project: &Path) -> Result<bool> {
    Ok(!outdated(state, warehouse, project)?.is_empty())
}

pub fn publish(state: &StateView, engine: &Engine, project: &Path) -> Result<()> {
    for (environment, stamp) in outdated(state, &engine.warehouse, project)? {
        let [json_path, sql_path] = paths(&environment.name);
        let (json, sql) = Publisher {
            state,
            environment,
            engine,
            project,
            names: NameIndex::new(environment.entries.keys()),
        }
        .render()?;
        engine
            .warehouse
            .root
            .join(&json_path)
            .replace(json.into())?;
        // Last, because its stamp vouches for both.
        engine
            .warehouse
            .root
            .join(&sql_path)
            .replace(format!("{stamp}\n{sql}").into())?;
    }
    Ok(())
}

/// The environments whose files are out of date, each with the stamp that they should have.
fn outdated<'s>(
    state: &'s StateView,
    warehouse: &Warehouse,
    project: &Path,
) -> Result<Vec<(&'s Environment, String)>> {
    let mut found = Vec::new();
    for environment in state.environments.values() {
        let mut hasher = Hasher::new("catalog");
        hasher
            .text(warehouse.root.to_string())
            .text(project.to_string_lossy());
        for entry in environment.entries.values() {
            hasher
                .digest(entry.snapshot)
                .text(entry.version.to_string());
            for file in state.ledger.get(&entry.version)?.files.iter() {
                hasher.text(&file.path);
            }
        }
        let stamp = format!(
            "{CATALOG_MARK}, and replaced as the data changes. Stamp: {}",
            hasher.finish()
        );
        let [json_path, sql_path] = paths(&environment.name);
        if !warehouse.root.join(&json_path).may_exist()
            || !warehouse.root.join(&sql_path).starts_with(&stamp)?
        {
            found.push((environment.as_ref(), stamp));
        }
    }
    Ok(found)
}

#[derive(Serialize)]
struct CatalogDocument<'a> {
    environment: &'a EnvName,
    models: BTreeMap<&'a ModelName, CatalogEntry<'a>>,
}

#[derive(Serialize)]
struct CatalogEntry<'a> {
    kind: String,
    columns: Vec<CatalogColumn>,
    #[serde(flatten)]
    table: Option<CatalogTable<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sql: Option<String>,
    /// The models that `sql` names.
    #[serde(skip)]
    reads: Vec<&'a ModelName>,
}

#[derive(Serialize)]
struct CatalogTable<'a> {
    version: &'a VersionId,
    rows: u64,
    files: Vec<String>,
    file_columns: IndexMap<String, Vec<CatalogColumn>>,
    #[serde(skip)]
    query: String,
}

#[derive(Serialize)]
struct CatalogColumn {
    name: String,
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored_as: Option<String>,
}

struct Publisher<'a> {
    state: &'a StateView,
    environment: &'a Environment,
    engine: &'a Engine,
    project: &'a Path,
    names: NameIndex,
}

impl Publisher<'_> {
    /// The text of the JSON file and of the SQL file.
    fn render(&self) -> Result<(String, String)> {
        let env = &self.environment.name;
        let schemas: BTreeSet<String> = self
            .environment
            .entries
            .keys()
            .map(|name| name.schema_in(env))
            .collect();
        let mut tables: String = schemas
            .iter()
            .map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {};\n", quote_name(schema)))
            .collect();
        let snapshots = in_order(&self.state.snapshots_of(self.environment)?)?;
        let shown: Vec<&Snapshot> = snapshots
            .values()
            .map(AsRef::as_ref)
            .filter(|each| each.model.kind != Kind::Audit)
            .collect();
        let entries: Vec<CatalogEntry> = shown
            .par_iter()
            .map(|snapshot| self.entry(snapshot))
            .collect::<Result<_>>()?;
        // Views come last: one whose source is missing stops DuckDB from reading further.
        let mut views = String::new();
        let mut models = BTreeMap::new();
        let mut left_out = HashSet::new();
        for (snapshot, mut entry) in shown.into_iter().zip(entries) {
            let name = snapshot.name();
            let create = |query: &str| {
                format!(
                    "CREATE OR REPLACE VIEW {} AS {query};\n",
                    self.view_name(name)
                )
            };
            if let Some(table) = &entry.table {
                tables += &create(&table.query);
            } else if let Some(query) = &entry.sql
                && !entry.reads.iter().any(|read| left_out.contains(read))
            {
                views += &create(query);
            } else {
                entry.sql = None;
                left_out.insert(name);
                views += &format!(
                    "-- {name} is left out: DuckDB could give other values for it, cannot read \
                     what it reads, or would be told a secret.\n"
                );
            }
            models.insert(name, entry);
        }
        let json = serde_json::to_string_pretty(&CatalogDocument {
            environment: env,
            models,
        })
        .map_err(|cause| Error::bug(cause.to_string()))?;
        Ok((json + "\n", tables + &views))
    }

    fn entry(&self, snapshot: &Snapshot) -> Result<CatalogEntry<'_>> {
        let kind = &snapshot.model.kind;
        let manifest = self
            .state
            .ledger
            .get(&self.environment.entries[snapshot.name()].version)?;
        let evolved = |file: &DataFile| {
            let mut columns = catalog_columns(file.columns.as_ref()?);
            for column in columns.iter_mut() {
                column.stored_as = file.stored_as.get(&column.name).cloned();
            }
            Some((self.path(file), columns))
        };
        let table = kind.is_stored().then(|| CatalogTable {
            version: &manifest.version,
            rows: manifest.rows(),
            files: manifest.files.iter().map(|file| self.path(file)).collect(),
            file_columns: manifest.files.iter().filter_map(evolved).collect(),
            query: self.table_query(manifest),
        });
        let view = if kind.is_stored() {
            None
        } else {
            self.view_query(snapshot)?
        };
        let (sql, reads) = view.unzip();
        Ok(CatalogEntry {
            kind: kind.to_string(),
            columns: catalog_columns(&manifest.columns),
            table,
            sql,
            reads: reads.unwrap_or_default(),
        })
    }

    fn view_name(&self, name: &ModelName) -> String {
        format!(
            "{}.{}",
            quote_name(&name.schema_in(&self.environment.name)),
            quote_name(name.table())
        )
    }

    fn path(&self, file: &DataFile) -> String {
        self.engine.warehouse.shown(&file.path)
    }

    /// One `SELECT` for each set of files that have the same columns.
    fn table_query(&self, manifest: &Manifest) -> String {
        if manifest.files.is_empty() {
            return format!(
                "{} WHERE false",
                select_list(manifest, &[], &StoredAs::new())
            );
        }
        let mut paths_by_columns: IndexMap<(&[Column], &StoredAs), Vec<String>> = IndexMap::new();
        for file in &manifest.files {
            let columns = file.columns.as_deref().unwrap_or(&manifest.columns);
            paths_by_columns
                .entry((columns, &file.stored_as))
                .or_default()
                .push(quote_text(&self.path(file)));
        }
        let mut selects = Vec::new();
        for ((columns, stored_as), paths) in paths_by_columns {
            let select = select_list(manifest, columns, stored_as);
            selects.push(format!(
                "{select} FROM read_parquet([{}], hive_partitioning = false)",
                paths.join(", ")
            ));
        }
        selects.join(" UNION ALL ")
    }

    /// The view's own SQL, with this environment's names and absolute paths, and the models that it
    /// names. `None` unless DuckDB reads it as we do, and it holds no secret.
    fn view_query(&self, snapshot: &Snapshot) -> Result<Option<(String, Vec<&ModelName>)>> {
        let model = &snapshot.model;
        let is_duckdb = model.dialect.rules().runs_in_duckdb || model.kind == Kind::External;
        if !is_duckdb {
            return Ok(None);
        }
        let Some(query) = &model.query else {
            return Ok(None);
        };
        let window = Window::since(self.environment.entries[&model.name].start, self.engine.now);
        let mut tokens = Bindings::of(model, window).expand(query, model.dialect)?;
        let mut named = parse_query(tokens.clone(), model.dialect.syntax())?;
        if name_cast_columns(&mut named) {
            tokens = tokenize(&named.to_string(), model.dialect.syntax())?;
        }
        // Tokens from one macro share a place, so each gets a line of its own to be found by.
        for (line, token) in (1..).zip(&mut tokens) {
            token.span = Location::new(line, 1).span_to(Location::new(line, 2));
        }
        let mut references = Vec::new();
        let mut reads = Vec::new();
        for (reference, span) in tables_of(
            parse_query(tokens.clone(), model.dialect.syntax())?,
            model.dialect,
        ) {
            let Some(name) = self.names.find(&reference) else {
                return Ok(None);
            };
            references.push((span, self.view_name(name)));
            reads.push(name);
        }
        let is_path = |text: &String| {
            !is_url(text)
                && snapshot
                    .sources
                    .iter()
                    .any(|(source, _)| source.paths.contains(text))
        };
        let mut sql = Vec::with_capacity(tokens.len());
        for token in &tokens {
            let reference = references
                .iter_mut()
                .find(|(span, _)| span.start <= token.span.start && token.span.end <= span.end);
            sql.push(match (reference, &token.token) {
                (Some((_, name)), _) => std::mem::take(name),
                (None, Token::SingleQuotedString(path)) if is_path(path) => {
                    quote_text(&self.project.join(path).to_string_lossy())
                }
                (None, Token::Word(path)) if is_path(&path.value) => {
                    quote_text(&self.project.join(&path.value).to_string_lossy())
                }
                // Others may read these files. A path is no more secret than those of the tables.
                (None, other)
                    if found_in(&other.to_string())
                        .keys()
                        .any(|value| is_distinctive(value)) =>
                {
                    return Ok(None);
                }
                (None, other) => spell(other),
            });
        }
        Ok(Some((with_planned_types(snapshot, &sql.join(" ")), reads)))
    }
}

/// `SELECT` with the table's columns, from files that have the columns `in_file`.
fn select_list(table: &Manifest, in_file: &[Column], stored_as: &StoredAs) -> String {
    let value = |column: &Column| {
        let name = quote_name(&column.name);
        let source = quote_name(stored_as.get(&column.name).unwrap_or(&column.name));
        match in_file.iter().find(|stored| stored.name == column.name) {
            None => format!("CAST(NULL AS {}) AS {name}", column.of),
            Some(_) if column.of == Type::Interval => {
                format!(
                    "to_months({source}.months) + to_days({source}.days) + \
                     to_microseconds({source}.micros) AS {name}"
                )
            }
            Some(stored) if stored == column && source == name => name,
            Some(_) => format!("CAST({source} AS {}) AS {name}", column.of),
        }
    };
    format!(
        "SELECT {}",
        table
            .columns
            .iter()
            .map(value)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// Wraps a view's query so that its columns have the names and types that the snapshot has.
fn with_planned_types(snapshot: &Snapshot, query: &str) -> String {
    let mut names = Vec::new();
    let mut casts = Vec::new();
    for column in &snapshot.columns {
        let name = quote_name(&column.name);
        casts.push(format!("CAST({name} AS {}) AS {name}", column.of));
        names.push(name);
    }
    // Declared columns are picked by name; the query's own are in order, whatever DuckDB would call
    // them.
    let renamed = if snapshot.model.columns.is_empty() {
        format!("({})", names.join(", "))
    } else {
        String::new()
    };
    format!(
        "SELECT {} FROM ({query}) AS model{renamed}",
        casts.join(", ")
    )
}

fn catalog_columns(columns: &[Column]) -> Vec<CatalogColumn> {
    columns
        .iter()
        .map(|column| CatalogColumn {
            name: column.name.clone(),
            r#type: column.of.to_string(),
            stored_as: None,
        })
        .collect()
}
