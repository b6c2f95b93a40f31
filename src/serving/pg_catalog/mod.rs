//! An environment as a PostgreSQL client expects to find it: with a search path, and a catalog to
//! look names up in.
//!
//! Every model is a table, whatever its kind, and every semantic model is a view in `public`.

mod fixed_tables;
mod functions;
mod information_schema;
mod shortcuts;
mod tables;

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use sqlparser::ast::{Ident, ObjectName, Query, TableFactor};

use super::served::ServedEnvironment;
use crate::dialect::Dialect;
use crate::engine::Grid;
use crate::error::Result;
use crate::model::{Column, Type};
use crate::name::ModelName;
use crate::semantic::{MeasureType, Member, MemberRole};
use crate::snapshot::serving::Client;
use crate::sql::{Tokens, name_parts, parse_query, visit_tables};

const DIALECT: Dialect = Dialect::Postgres;
const PUBLIC: &str = "public";
const CATALOG: &str = "pg_catalog";
const INFORMATION: &str = "information_schema";
/// Lower ones are PostgreSQL's own.
const FIRST_OID: i32 = 16_384;

/// What every session has. Those up to `search_path` cannot be changed.
pub const PG_SETTINGS: [(&str, &str); 18] = [
    ("server_version", "16.0"),
    ("server_version_num", "160000"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("TimeZone", "UTC"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    ("integer_datetimes", "on"),
    ("is_superuser", "off"),
    ("default_table_access_method", "heap"),
    ("max_identifier_length", "63"),
    ("max_index_keys", "32"),
    ("transaction_isolation", "read committed"),
    ("default_transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
    ("search_path", PUBLIC),
];

pub struct PgCatalog<'a> {
    served: &'a ServedEnvironment,
    client: &'a Client,
    listing: OnceLock<CatalogListing>,
}

struct CatalogListing {
    schemas: BTreeMap<String, i32>,
    relations: Vec<PgRelation>,
}

#[derive(Default)]
struct PgRelation {
    oid: i32,
    schema: String,
    name: String,
    is_semantic: bool,
    description: Option<String>,
    /// Each with its description.
    columns: Vec<(Column, Option<String>)>,
    rows: Option<u64>,
    bytes: u64,
}

impl<'a> PgCatalog<'a> {
    pub fn new(served: &'a ServedEnvironment, client: &'a Client) -> Self {
        Self {
            served,
            client,
            listing: OnceLock::new(),
        }
    }

    /// The query with every table's full name, and in SQL that the engine knows.
    pub fn parse(&self, tokens: Tokens) -> Result<Query> {
        let mut query = parse_query(functions::without_qualifiers(tokens), DIALECT.syntax())?;
        visit_tables(&mut query, DIALECT.syntax(), &mut |table| {
            if let TableFactor::Table { name, args, .. } = table
                && name_parts(name, DIALECT.syntax()) == [tables::KEYWORDS]
            {
                *args = None;
            }
            if let TableFactor::Table {
                name, args: None, ..
            } = table
                && let [table] = &name_parts(name, DIALECT.syntax())[..]
                && let Some(schema) = self.schema_of(table)
            {
                *name = ObjectName::from(
                    [&schema, table]
                        .map(|part| Ident::with_quote('"', part))
                        .to_vec(),
                );
            }
        });
        shortcuts::apply(&mut query);
        self.replace_functions(&mut query)?;
        Ok(query)
    }

    pub fn reads_semantic_models(&self, query: &mut Query) -> bool {
        let mut found = false;
        visit_tables(query, DIALECT.syntax(), &mut |table| {
            let TableFactor::Table {
                name, args: None, ..
            } = table
            else {
                return;
            };
            found |= match &name_parts(name, DIALECT.syntax())[..] {
                [table] => {
                    self.schema_of(table).is_some_and(|schema| schema == PUBLIC)
                        && self.is_semantic(table)
                }
                [schema, table] => schema == PUBLIC && self.is_semantic(table),
                _ => false,
            };
        });
        found
    }

    pub fn table(&self, name: &ModelName) -> Result<Option<Grid>> {
        match name.schema() {
            Some(CATALOG) => self.catalog_table(name.table()),
            Some(INFORMATION) => self.information_table(name.table()),
            _ => Ok(None),
        }
    }

    /// Whether a query has learnt something that any commit may change.
    pub fn was_consulted(&self) -> bool {
        self.listing.get().is_some()
    }

    /// The types of the columns of this name, in all tables.
    pub fn types_of(&self, column: &str) -> Vec<&Type> {
        let all = self
            .listing()
            .relations
            .iter()
            .flat_map(|relation| &relation.columns);
        all.filter(|(own, _)| own.name == column)
            .map(|(own, _)| &own.of)
            .collect()
    }

    fn is_semantic(&self, table: &str) -> bool {
        self.served
            .semantics
            .models
            .keys()
            .any(|name| name.eq_ignore_ascii_case(table))
            && !self.has_model(PUBLIC, table)
    }

    fn has_model(&self, schema: &str, table: &str) -> bool {
        ModelName::from_parts(&[schema, table])
            .is_ok_and(|name| self.served.names.find(&name).is_some())
    }

    /// Unless the client has set one: `public`, then every schema.
    fn search_path(&self) -> Vec<&str> {
        match &self.client.search_path {
            Some(path) => path.iter().map(String::as_str).collect(),
            None => {
                let schemas = self
                    .served
                    .snapshots
                    .keys()
                    .map(|name| name.schema().unwrap_or("main"));
                [PUBLIC]
                    .into_iter()
                    .chain(schemas)
                    .collect::<indexmap::IndexSet<_>>()
                    .into_iter()
                    .collect()
            }
        }
    }

    fn schema_among(&self, path: &[&str], table: &str) -> Option<String> {
        let has_it = |schema: &&&str| {
            self.has_model(schema, table) || (**schema == PUBLIC && self.is_semantic(table))
        };
        path.iter().find(has_it).map(|schema| (*schema).to_owned())
    }

    /// Where a name without a schema is found.
    fn schema_of(&self, table: &str) -> Option<String> {
        self.schema_among(&self.search_path(), table)
            .or_else(|| table.starts_with("pg_").then(|| CATALOG.to_owned()))
    }

    fn listing(&self) -> &CatalogListing {
        self.listing.get_or_init(|| {
            let mut relations = [self.models(), self.semantic_models()];
            let mut taken = HashSet::new();
            // From the name, as a client keeps an oid across queries, and so across commits.
            let mut oid_of = |name: &str| {
                let wanted = (crc32fast::hash(name.as_bytes()) >> 2) as i32 + FIRST_OID;
                (wanted..).find(|oid| taken.insert(*oid)).unwrap_or(wanted)
            };
            let mut schemas = BTreeMap::from(
                [(CATALOG, 11), (PUBLIC, 2200)].map(|(name, oid)| (name.to_owned(), oid)),
            );
            schemas.insert(INFORMATION.to_owned(), oid_of(INFORMATION));
            for relation in relations.iter_mut().flatten() {
                schemas
                    .entry(relation.schema.clone())
                    .or_insert_with(|| oid_of(&relation.schema));
                relation.oid = oid_of(&format!("{}.{}", relation.schema, relation.name));
            }
            CatalogListing {
                schemas,
                relations: relations.into_iter().flatten().collect(),
            }
        })
    }

    fn models(&self) -> Vec<PgRelation> {
        let listed = self.served.snapshots.iter().map(|(name, snapshot)| {
            let model = &snapshot.model;
            let files = &self.served.manifests[name].files;
            PgRelation {
                schema: name.schema().unwrap_or("main").to_owned(),
                name: name.table().to_owned(),
                description: model.labels.get("description").cloned(),
                columns: snapshot
                    .columns
                    .iter()
                    .cloned()
                    .zip(model.column_descriptions(&snapshot.columns))
                    .collect(),
                rows: model
                    .kind
                    .is_stored()
                    .then(|| files.iter().map(|file| file.rows).sum()),
                bytes: files.iter().map(|file| file.bytes).sum(),
                ..PgRelation::default()
            }
        });
        // Two that differ only in their catalog have no name here.
        listed
            .filter(|relation| self.has_model(&relation.schema, &relation.name))
            .collect()
    }

    fn semantic_models(&self) -> Vec<PgRelation> {
        let layer = self.served.layer();
        let described =
            |about: &crate::semantic::About| Some(about.get("description")?.as_str()?.to_owned());
        let column = |Member { name, role, .. }: Member| {
            let (of, about) = match role {
                MemberRole::Dimension(column, dimension) => (
                    column.of.clone(),
                    dimension.map(|dimension| &dimension.about),
                ),
                MemberRole::Segment(segment) => (Type::Boolean, Some(&segment.about)),
                MemberRole::Measure(measure) => {
                    let of = match measure.of {
                        MeasureType::Count
                        | MeasureType::CountDistinct
                        | MeasureType::CountDistinctApprox => Type::Int(64),
                        MeasureType::String => Type::Text,
                        MeasureType::Time => Type::Timestamp,
                        MeasureType::Boolean => Type::Boolean,
                        // A `numeric` of any size.
                        _ => Type::UInt(64),
                    };
                    (of, Some(&measure.about))
                }
            };
            (Column::new(name, of), about.and_then(described))
        };
        let own = self
            .served
            .semantics
            .models
            .iter()
            .filter(|(name, _)| self.is_semantic(name));
        own.map(|(name, semantic)| PgRelation {
            schema: PUBLIC.to_owned(),
            name: name.clone(),
            is_semantic: true,
            description: described(&semantic.about),
            columns: layer.members(name).into_iter().map(column).collect(),
            ..PgRelation::default()
        })
        .collect()
    }
}

impl CatalogListing {
    /// With their positions, from 1.
    fn columns(&self) -> impl Iterator<Item = (&PgRelation, usize, &Column, &Option<String>)> {
        self.relations.iter().flat_map(|relation| {
            relation
                .columns
                .iter()
                .zip(1..)
                .map(move |((column, text), position)| (relation, position, column, text))
        })
    }
}
