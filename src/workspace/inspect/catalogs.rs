//! What names mean to a reader: the applied environments, or the local project on top of them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use crate::engine::{Catalog, Engine, ResolvedTable};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::Window;
use crate::name::{EnvName, ModelName, NameIndex};
use crate::plan::past_retention;
use crate::project::{Definitions, Project};
use crate::serving::{QUERY_TABLES, STATE_TABLES};
use crate::snapshot::{
    Environment, EnvironmentEntry, Manifest, OpId, StateView, VersionId, no_environment,
};
use crate::state::{StateReader, read_serve_log};
use crate::workspace::{Span, Workspace};

/// The environments as of one commit. It reads from the state only what a query names.
pub struct AppliedCatalog<'a> {
    workspace: &'a Workspace,
    engine: &'a Engine,
    pub reader: Arc<StateReader>,
    env: EnvName,
    /// Reads the past, as this operation left it.
    as_of: Option<OpId>,
    environments: RefCell<HashMap<EnvName, Option<Rc<IndexedEnvironment>>>>,
}

pub struct IndexedEnvironment {
    pub environment: Environment,
    pub names: NameIndex,
}

impl<'a> AppliedCatalog<'a> {
    pub fn new(
        workspace: &'a Workspace,
        engine: &'a Engine,
        reader: impl Into<Arc<StateReader>>,
        env: EnvName,
        as_of: Option<OpId>,
    ) -> Self {
        Self {
            workspace,
            engine,
            reader: reader.into(),
            env,
            as_of,
            environments: RefCell::default(),
        }
    }

    fn environment(&self, name: &EnvName) -> Result<Option<Rc<IndexedEnvironment>>> {
        if let Some(known) = self.environments.borrow().get(name) {
            return Ok(known.clone());
        }
        let environment = match self.as_of {
            None => self.reader.environment(name)?,
            Some(op) => self.environment_as_of(name, op)?,
        };
        let indexed = environment.map(|environment| {
            Rc::new(IndexedEnvironment {
                names: NameIndex::new(environment.entries.keys()),
                environment,
            })
        });
        self.environments
            .borrow_mut()
            .insert(name.clone(), indexed.clone());
        Ok(indexed)
    }

    fn environment_as_of(&self, name: &EnvName, op: OpId) -> Result<Option<Environment>> {
        if let Some(environment) = self.reader.environment_as_of(name, op)? {
            return Ok(Some(environment));
        }
        let operations = self.reader.operations()?;
        let existed = operations
            .iter()
            .any(|earlier| earlier.promoted && earlier.environment == *name && earlier.id <= op);
        if existed {
            Err(past_retention(name, op))
        } else {
            Ok(None)
        }
    }

    pub fn require_environment(&self, name: &EnvName) -> Result<Rc<IndexedEnvironment>> {
        match (self.environment(name)?, self.as_of) {
            (Some(found), _) => Ok(found),
            (None, Some(op)) => Err(Error::not_found(format!(
                "there was no environment `{name}` as of operation {op}"
            ))
            .hint("`vulcan history` lists the operations")),
            (None, None) => Err(no_environment(
                name,
                self.reader.environment_names()?.iter(),
            )),
        }
    }

    /// The model that a name means in `env`, or else in the environment that its schema's suffix
    /// names.
    pub fn entry(
        &self,
        name: &ModelName,
        env: &EnvName,
    ) -> Result<Option<(EnvironmentEntry, EnvName)>> {
        for (name, env) in [(name.clone(), env.clone())]
            .into_iter()
            .chain(name.without_env_suffixes())
        {
            if let Some(entry) = self.environment(&env)?.and_then(|found| {
                found
                    .environment
                    .entries
                    .get(found.names.find(&name)?)
                    .cloned()
            }) {
                return Ok(Some((entry, env)));
            }
        }
        Ok(None)
    }

    fn manifest(&self, version: &VersionId, env: &EnvName) -> Result<Arc<Manifest>> {
        let Some(op) = self.as_of else {
            return self.reader.manifest(version);
        };
        self.reader
            .manifest_as_of(version, op)?
            .map(Arc::new)
            .ok_or_else(|| past_retention(env, op))
    }

    fn state_table(&self, name: &ModelName) -> Result<Option<ResolvedTable>> {
        let in_schema = name
            .schema()
            .map(|schema| schema == self.workspace.config.state_schema);
        if let Some((_, table)) = QUERY_TABLES
            .iter()
            .find(|(known, _)| *known == name.table() && in_schema != Some(false))
        {
            return table(&read_serve_log(&self.workspace.config.state)?, &self.reader)
                .map(ResolvedTable::Values)
                .map(Some);
        }
        let found = STATE_TABLES
            .iter()
            .find(|(known, _)| *known == name.table());
        match (found, in_schema) {
            (Some((_, table)), None | Some(true)) => {
                table(&self.reader, &self.workspace.standing(&self.reader)?)
                    .map(ResolvedTable::Values)
                    .map(Some)
            }
            (None, Some(true)) if name.table().starts_with('_') => {
                let error = Error::not_found(format!("the state has no table {name}"));
                let names = [
                    &STATE_TABLES.map(|(name, _)| name)[..],
                    &QUERY_TABLES.map(|(name, _)| name),
                ]
                .concat();
                Err(error
                    .suggest(name.table(), &names)
                    .hint(format!("it has {}", names.join(", "))))
            }
            _ => Ok(None),
        }
    }

    /// An external model that no plan has applied yet.
    fn local_external(&self, name: &ModelName) -> Result<Option<ResolvedTable>> {
        let mut externals = Definitions::read_externals(&self.workspace.config)?;
        let Some(name) = NameIndex::new(externals.models.keys()).find(name).cloned() else {
            return Ok(None);
        };
        externals.keep_ancestry_of(&name);
        let project = Project::without_hooks(externals, &StateView::default(), self.engine)?;
        let window = Window::since(self.engine.now, self.engine.now);
        Ok(project
            .snapshots
            .get(&name)
            .map(|snapshot| ResolvedTable::Computed {
                snapshot: snapshot.clone(),
                window,
                scope: None,
            }))
    }
}

impl Catalog for AppliedCatalog<'_> {
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<ResolvedTable> {
        let env = scope.unwrap_or(&self.env);
        if let Some((entry, env)) = self.entry(name, env)? {
            let snapshot = self.reader.snapshot(entry.snapshot)?;
            return Ok(if snapshot.model.kind.is_stored() {
                ResolvedTable::Stored(self.manifest(&entry.version, &env)?)
            } else {
                ResolvedTable::Computed {
                    snapshot,
                    window: Window::since(entry.start, self.engine.now),
                    scope: Some(env),
                }
            });
        }
        if let Some(version) =
            crate::snapshot::plain_tables_in(&self.reader.plain_tables()?, env).get(name)
        {
            return self.manifest(version, env).map(ResolvedTable::Stored);
        }
        if let Some(relation) = self.state_table(name)? {
            return Ok(relation);
        }
        if let Some(relation) = self.local_external(name)? {
            return Ok(relation);
        }
        let (missing, env) = name
            .without_env_suffixes()
            .pop()
            .unwrap_or_else(|| (name.clone(), env.clone()));
        let found = self
            .require_environment(&env)
            .map_err(|error| error.context(format_args!("cannot read {name}")))?;
        Err(found
            .names
            .unknown(&missing)
            .hint(format!("`{env}` has the models of its last plan")))
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.reader.seed(content)
    }
}

/// The local project. A model whose rows are built is read from its files; any other is computed on
/// the spot.
pub struct LocalCatalog<'a> {
    pub project: &'a Project,
    pub state: &'a StateView,
    pub engine: &'a Engine,
}

impl Catalog for LocalCatalog<'_> {
    fn resolve(&self, reference: &ModelName, _: Option<&EnvName>) -> Result<ResolvedTable> {
        if let Some(version) = self.state.plain_tables.get(reference) {
            return self
                .state
                .ledger
                .get(version)
                .cloned()
                .map(ResolvedTable::Stored);
        }
        let snapshot = &self.project.snapshots
            [NameIndex::new(self.project.snapshots.keys()).require(reference)?];
        let content = snapshot.content_id();
        let prod_versions = self.state.prod_versions();
        let built = self
            .state
            .ledger
            .iter()
            .filter(|manifest| manifest.holds.contains(&content) && !manifest.done.is_empty());
        let best = built
            .filter(|_| snapshot.model.kind.is_stored())
            .max_by_key(|manifest| {
                (
                    prod_versions.contains(&manifest.version),
                    manifest.built_until(),
                )
            });
        if let Some(manifest) = best {
            return Ok(ResolvedTable::Stored(manifest.clone()));
        }
        let window = Span::default().window(&snapshot.model, self.engine.now)?;
        Ok(ResolvedTable::Computed {
            snapshot: snapshot.clone(),
            window,
            scope: None,
        })
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.project
            .seeds
            .get(&content)
            .cloned()
            .ok_or_else(|| Error::bug("a seed's file was not read"))
    }
}
