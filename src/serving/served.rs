//! An environment as clients see it at one commit: its models and its semantic layer, and nothing
//! else.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::pg_catalog::PgCatalog;
use crate::binder::ClockDependence;
use crate::dialect::{Dialect, WireDialect};
use crate::engine::{Catalog, Engine, QueryDependencies, ResolvedTable, Rows};
use crate::error::{Error, Result};
use crate::functions::registry::is_aggregate;
use crate::hash::{Digest, Hasher};
use crate::model::Window;
use crate::name::{EnvName, ModelName, NameIndex};
use crate::semantic::{Compiled, Layer, Query, Semantics};
use crate::snapshot::serving::{Client, QueryRequest};
use crate::snapshot::{Environment, Manifest, Snapshot, no_environment};
use crate::sql::{
    Fragment, IN_DUCKDB, Parameters, Tokens, bind, parse_query, require_query, with_values,
};
use crate::state::{Leased, StateReader};
use crate::time::Timestamp;

/// Planning takes more than linear time in the size of a query, and cannot be halted.
const MAX_TOKENS: usize = 20_000;

pub struct ServedEnvironment {
    pub commit: Option<String>,
    pub environment: Environment,
    pub semantics: Arc<Semantics>,
    pub snapshots: BTreeMap<ModelName, Arc<Snapshot>>,
    /// With the plain tables, which only views may read.
    pub manifests: BTreeMap<ModelName, Arc<Manifest>>,
    /// Each changes when the rows of its model could, be it through its files or, for a view, its
    /// code.
    pub revisions: BTreeMap<ModelName, Digest>,
    pub names: NameIndex,
}

/// Notes which models a query reads.
struct ServedCatalog<'a> {
    served: &'a ServedEnvironment,
    now: Timestamp,
    read: RefCell<BTreeSet<ModelName>>,
    pg_catalog: Option<PgCatalog<'a>>,
}

impl ServedEnvironment {
    /// What `earlier` has is not decoded again.
    pub fn read(
        reader: &StateReader,
        env: &EnvName,
        earlier: Option<&Self>,
    ) -> Result<Leased<Arc<Self>>> {
        let Some(environment) = reader.environment(env)? else {
            return Err(no_environment(env, reader.environment_names()?.iter()));
        };
        let mut snapshots = BTreeMap::new();
        let mut manifests = BTreeMap::new();
        let mut revisions = BTreeMap::new();
        for (name, version) in crate::snapshot::plain_tables_in(&reader.plain_tables()?, env) {
            let manifest = reader.manifest(&version)?;
            revisions.insert(name.clone(), manifest.files_digest());
            manifests.insert(name, manifest);
        }
        for (name, entry) in &environment.entries {
            let known =
                earlier.filter(|earlier| earlier.environment.entries.get(name) == Some(entry));
            let snapshot = known.map_or_else(
                || reader.snapshot(entry.snapshot),
                |known| Ok(known.snapshots[name].clone()),
            )?;
            let manifest = reader.manifest(&entry.version)?;
            let revision = if snapshot.model.kind.is_stored() {
                manifest.files_digest()
            } else {
                Hasher::new("view")
                    .digest(snapshot.code_id())
                    .text(entry.start.to_string())
                    .finish()
            };
            revisions.insert(name.clone(), revision);
            manifests.insert(name.clone(), manifest);
            snapshots.insert(name.clone(), snapshot);
        }
        let semantics = match earlier
            .filter(|earlier| earlier.environment.semantics == environment.semantics)
        {
            Some(earlier) => earlier.semantics.clone(),
            None => environment
                .semantics
                .map(|fingerprint| reader.semantics(fingerprint))
                .transpose()?
                .unwrap_or_default(),
        };
        let names = NameIndex::new(snapshots.keys());
        let served = Self {
            commit: reader.commit_id()?,
            environment,
            semantics,
            snapshots,
            manifests,
            revisions,
            names,
        };
        Ok(reader.leased(Arc::new(served)))
    }

    pub fn layer(&self) -> Layer<'_> {
        Layer::new(
            &self.semantics,
            |name| Some(&self.snapshots.get(name)?.columns[..]),
            is_aggregate,
        )
    }

    /// As it was applied.
    pub fn dialect(&self) -> Dialect {
        self.environment.settings.dialect
    }

    /// The SQL is right for as long as `has_no_rows` gives the same answers.
    pub fn compile(
        &self,
        ask: &QueryRequest,
        now: Timestamp,
        has_no_rows: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Compiled> {
        let layer = || self.layer().looking_at_rows(has_no_rows);
        let checked = |sql: &str| {
            // SQL inside it would pass by the limit on tokens.
            if sql.contains(IN_DUCKDB) {
                return Err(Error::invalid(format!("the name {IN_DUCKDB} is reserved")));
            }
            self.tokens(sql, ask)
        };
        match ask {
            QueryRequest::Sql { sql, parameters }
            | QueryRequest::Postgres {
                sql, parameters, ..
            } => {
                checked(sql)?;
                Ok(Compiled {
                    sql: sql.clone(),
                    parameters: parameters.clone(),
                    is_relative: false,
                })
            }
            QueryRequest::SemanticSql(sql) | QueryRequest::PostgresSemanticSql(sql) => {
                let layer = if ask.is_postgres() {
                    layer().for_postgres()
                } else {
                    layer()
                };
                layer
                    .compile_sql(checked(sql)?)
                    .map_err(|error| match error.problems()[0].place {
                        Some(_) => Fragment::whole("query", sql).locate(error),
                        None => error,
                    })
            }
            QueryRequest::Semantic(query) => layer().compile(&Query::from_json(query)?, now),
        }
    }

    /// Semantic SQL if it reads a semantic model.
    pub fn postgres_request(
        &self,
        sql: String,
        parameters: Parameters,
        client: Client,
    ) -> Result<QueryRequest> {
        let parsed = parse_query(
            query_tokens(&sql, Dialect::Postgres)?,
            Dialect::Postgres.syntax(),
        );
        if !parsed
            .is_ok_and(|mut query| PgCatalog::new(self, &client).reads_semantic_models(&mut query))
        {
            return Ok(QueryRequest::Postgres {
                sql,
                parameters,
                client,
            });
        }
        let sql = with_values(&sql, &parameters, Dialect::Postgres.syntax())?;
        Ok(match self.dialect().rules().semantic_sql_on_wire {
            WireDialect::Postgres => QueryRequest::PostgresSemanticSql(sql),
            WireDialect::Own => QueryRequest::SemanticSql(sql),
        })
    }

    fn dialect_of(&self, ask: &QueryRequest) -> Dialect {
        if ask.is_postgres() {
            Dialect::Postgres
        } else {
            self.dialect()
        }
    }

    /// `sql` is that of `ask`, or what it was compiled to.
    pub fn tokens(&self, sql: &str, ask: &QueryRequest) -> Result<Tokens> {
        query_tokens(sql, self.dialect_of(ask))
    }

    /// With the models that the rows come from.
    pub fn rows<'e>(
        &self,
        engine: &'e Engine,
        query: &Compiled,
        ask: &QueryRequest,
    ) -> Result<(Rows<'e>, QueryDependencies, BTreeSet<ModelName>)> {
        let tokens = bind(&self.tokens(&query.sql, ask)?, &query.parameters)?;
        let dialect = self.dialect_of(ask);
        let pg_catalog = ask.client().map(|client| PgCatalog::new(self, client));
        let parsed = match &pg_catalog {
            Some(pg_catalog) => pg_catalog.parse(tokens)?,
            None => parse_query(tokens, dialect.syntax())?,
        };
        let catalog = ServedCatalog {
            served: self,
            now: engine.now,
            read: RefCell::default(),
            pg_catalog,
        };
        let (rows, mut reading) = engine.confined_query(&parsed, dialect, &catalog)?;
        if catalog
            .pg_catalog
            .as_ref()
            .is_some_and(PgCatalog::was_consulted)
        {
            reading.clock = ClockDependence::Instant;
        }
        Ok((rows, reading, catalog.read.into_inner()))
    }
}

fn query_tokens(sql: &str, dialect: Dialect) -> Result<Tokens> {
    let tokens = crate::sql::tokenize(sql, dialect.syntax())?;
    if tokens.len() > MAX_TOKENS {
        return Err(Error::invalid(format!(
            "the SQL has more than {MAX_TOKENS} tokens"
        )));
    }
    require_query(&tokens)?;
    Ok(tokens)
}

impl Catalog for ServedCatalog<'_> {
    fn resolve(&self, reference: &ModelName, scope: Option<&EnvName>) -> Result<ResolvedTable> {
        if let Some(catalog) = &self.pg_catalog
            && let Some(grid) = catalog.table(reference)?
        {
            return Ok(ResolvedTable::Values(grid));
        }
        let ServedEnvironment {
            environment,
            snapshots,
            manifests,
            names,
            ..
        } = self.served;
        let mut suffixed = reference
            .without_env_suffixes()
            .into_iter()
            .filter(|(_, env)| *env == environment.name);
        let plain_table = || {
            manifests
                .get_key_value(reference)
                .map(|(name, _)| name)
                .filter(|_| scope.is_some())
        };
        let name = names
            .find(reference)
            .or_else(|| suffixed.find_map(|(name, _)| names.find(&name)))
            .or_else(plain_table);
        let name = name.ok_or_else(|| names.unknown(reference))?;
        self.read.borrow_mut().insert(name.clone());
        Ok(
            match snapshots
                .get(name)
                .filter(|snapshot| !snapshot.model.kind.is_stored())
            {
                Some(view) => ResolvedTable::Computed {
                    snapshot: view.clone(),
                    window: Window::since(environment.entries[name].start, self.now),
                    scope: Some(environment.name.clone()),
                },
                None => ResolvedTable::Stored(manifests[name].clone()),
            },
        )
    }

    fn seed(&self, _: Digest) -> Result<Bytes> {
        Err(Error::bug("a seed was not read from its table"))
    }
}
