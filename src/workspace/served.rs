//! An environment as clients see it at one commit: its models and its semantic layer, and nothing else.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::Workspace;
use crate::engine::{Catalog, Engine, Reading, Relation, Rows, is_aggregate};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::Window;
use crate::name::{EnvName, ModelName, NameIndex};
use crate::semantic::{Compiled, Layer, Query, Semantics};
use crate::snapshot::serving::Ask;
use crate::snapshot::{Environment, Manifest, Snapshot, no_environment};
use crate::sql::{Dialect, Fragment, Tokens, bind, parse_query, with_values, word};
use crate::state::Reader;
use crate::time::{TimeSpec, Timestamp};

/// Planning takes more than linear time in the size of a query, and cannot be halted.
const MAX_TOKENS: usize = 20_000;

pub struct Served {
    pub commit: Option<String>,
    pub environment: Environment,
    pub semantics: Arc<Semantics>,
    pub snapshots: BTreeMap<ModelName, Arc<Snapshot>>,
    /// With the plain tables, which only views may read.
    pub manifests: BTreeMap<ModelName, Arc<Manifest>>,
    /// Each changes when the rows of its model could, be it through its files or, for a view, its code.
    pub revisions: BTreeMap<ModelName, Digest>,
    names: NameIndex,
}

/// Notes which models a query reads.
struct Confined<'a> {
    served: &'a Served,
    now: Timestamp,
    read: RefCell<BTreeSet<ModelName>>,
}

impl Served {
    /// What `earlier` has is not decoded again.
    pub fn read(reader: &Reader, env: &EnvName, earlier: Option<&Self>) -> Result<Self> {
        let Some(environment) = reader.environment(env)? else {
            return Err(no_environment(env, reader.environment_names()?.iter()));
        };
        let (mut snapshots, mut manifests, mut revisions) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (name, version) in reader.plain_tables()? {
            let manifest = reader.manifest(&version)?;
            revisions.insert(name.clone(), manifest.files_digest());
            manifests.insert(name, manifest);
        }
        for (name, entry) in &environment.entries {
            let known = earlier.filter(|earlier| earlier.environment.entries.get(name) == Some(entry));
            let snapshot =
                known.map_or_else(|| reader.snapshot(entry.snapshot), |known| Ok(known.snapshots[name].clone()))?;
            let manifest = reader.manifest(&entry.version)?;
            let revision = match snapshot.model.kind.is_stored() {
                true => manifest.files_digest(),
                false => Hasher::new("view").digest(snapshot.data_id()).text(entry.start.to_string()).finish(),
            };
            revisions.insert(name.clone(), revision);
            manifests.insert(name.clone(), manifest);
            snapshots.insert(name.clone(), snapshot);
        }
        let semantics = match earlier.filter(|earlier| earlier.environment.semantics == environment.semantics) {
            Some(earlier) => earlier.semantics.clone(),
            None => {
                environment.semantics.map(|fingerprint| reader.semantics(fingerprint)).transpose()?.unwrap_or_default()
            }
        };
        let names = NameIndex::new(snapshots.keys());
        Ok(Self { commit: reader.commit_id()?, environment, semantics, snapshots, manifests, revisions, names })
    }

    pub fn layer(&self) -> Layer<'_> {
        Layer::new(&self.semantics, |name| Some(&self.snapshots.get(name)?.columns[..]), is_aggregate)
    }

    /// As it was applied.
    pub fn dialect(&self) -> Dialect {
        self.environment.settings.dialect
    }

    pub fn compile(&self, ask: &Ask, now: Timestamp) -> Result<Compiled> {
        match ask {
            Ask::Sql { sql, parameters } => {
                Ok(Compiled { sql: sql.clone(), parameters: parameters.clone(), is_relative: false })
            }
            Ask::SemanticSql(sql) => {
                let text = Fragment::whole("query", sql);
                self.layer().compile_sql(self.tokens(sql)?).map_err(|error| match error.problems()[0].place {
                    Some(_) => text.locate(error),
                    None => error,
                })
            }
            Ask::Semantic(query) => self.layer().compile(&Query::of_json(query)?, now),
        }
    }

    pub fn tokens(&self, sql: &str) -> Result<Tokens> {
        let tokens = crate::sql::tokenize(sql, self.dialect())?;
        if tokens.len() > MAX_TOKENS {
            return Err(Error::invalid(format!("the SQL has more than {MAX_TOKENS} tokens")));
        }
        match tokens.first().and_then(word).map(str::to_uppercase) {
            Some(verb) if !["SELECT", "WITH", "FROM", "VALUES", "PIVOT", "UNPIVOT"].contains(&verb.as_str()) => {
                Err(Error::invalid(format!("only queries can be run here, not {verb}"))
                    .hint("tables change by a plan or a run"))
            }
            _ => Ok(tokens),
        }
    }

    /// With the models that the rows come from.
    pub fn rows<'e>(&self, engine: &'e Engine, query: &Compiled) -> Result<(Rows<'e>, Reading, BTreeSet<ModelName>)> {
        let parsed = parse_query(bind(&self.tokens(&query.sql)?, &query.parameters)?, self.dialect())?;
        let catalog = Confined { served: self, now: engine.now, read: RefCell::default() };
        let (rows, reading) = engine.confined_query(&parsed, self.dialect(), &catalog)?;
        Ok((rows, reading, catalog.read.into_inner()))
    }
}

impl Catalog for Confined<'_> {
    fn resolve(&self, reference: &ModelName, scope: Option<&EnvName>) -> Result<Relation> {
        let Served { environment, snapshots, manifests, names, .. } = self.served;
        let mut suffixed = reference.without_env_suffixes().into_iter().filter(|(_, env)| *env == environment.name);
        let plain_table = || manifests.get_key_value(reference).map(|(name, _)| name).filter(|_| scope.is_some());
        let name =
            names.find(reference).or_else(|| suffixed.find_map(|(name, _)| names.find(&name))).or_else(plain_table);
        let name = name.ok_or_else(|| names.unknown(reference))?;
        self.read.borrow_mut().insert(name.clone());
        Ok(match snapshots.get(name).filter(|snapshot| !snapshot.model.kind.is_stored()) {
            Some(view) => Relation::Computed {
                snapshot: view.clone(),
                window: Window::since(environment.entries[name].start, self.now),
                scope: Some(environment.name.clone()),
            },
            None => Relation::Stored(manifests[name].clone()),
        })
    }

    fn seed(&self, _: Digest) -> Result<Bytes> {
        Err(Error::bug("a seed was not read from its table"))
    }
}

impl Workspace {
    /// Hands over the SQL that a semantic query means, with its values as literals, and its rows.
    pub fn semantic_query<T>(
        &self,
        ask: &Ask,
        env: Option<EnvName>,
        time: Option<&TimeSpec>,
        with: impl FnOnce(String, Rows) -> Result<T>,
    ) -> Result<T> {
        let _lease = self.lease();
        let (served, engine) =
            (Served::read(&self.reader()?, &self.env_or_default(env), None)?, self.engine(Self::clock(time)));
        let query = served.compile(ask, engine.now)?;
        let (rows, ..) = served.rows(&engine, &query).map_err(Error::unplaced)?;
        with(with_values(&query.sql, &query.parameters, served.dialect())?, rows)
    }
}
