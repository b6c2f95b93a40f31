//! Facts about the project, its environments and its tables. These commands take no writer lock.

mod activity;
pub mod auditing;
pub mod catalogs;
mod checking;

pub mod graph;
pub mod lineage;
mod querying;
pub mod rendering;
mod semantic_queries;
pub mod table_diff;
pub mod testing;

use std::path::PathBuf;

use serde::Serialize;

use self::catalogs::AppliedCatalog;
use super::Workspace;
use crate::dialect::Dialect;
use crate::engine::Limits;
use crate::error::{Error, Result};
use crate::model::Kind;
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Environment, OpId, VersionId};
use crate::storage::is_url;
use crate::time::Timestamp;

#[derive(Serialize)]
pub struct EnvironmentInfo {
    pub name: EnvName,
    pub models: usize,
    pub operation: OpId,
    pub updated_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub finalized: bool,
}

#[derive(Serialize)]
pub struct TableLocation {
    pub model: ModelName,
    pub environment: EnvName,
    pub version: VersionId,
    pub directory: String,
    /// Only these are live: the directory also holds replaced files, and a cloned version's older
    /// files lie elsewhere.
    pub files: Vec<String>,
}

#[derive(Serialize)]
pub struct Info {
    pub project: PathBuf,
    pub gateway: Option<String>,
    pub dialect: Dialect,
    pub models: usize,
    pub external_models: usize,
    pub audits: usize,
    pub warehouse: String,
    pub state: PathBuf,
    /// `None` before the first plan, or if the state was not looked at.
    pub environments: Option<Vec<EnvName>>,
    pub memory_limit: usize,
    pub threads: usize,
}

impl Workspace {
    pub fn environments(&self) -> Result<Vec<EnvironmentInfo>> {
        let describe = |environment: Environment| EnvironmentInfo {
            models: environment.entries.len(),
            operation: environment.op,
            updated_at: environment.updated_at,
            expires_at: environment.expires_at,
            finalized: environment.finalized,
            name: environment.name,
        };
        let mut all: Vec<_> = self
            .reader()?
            .environments()?
            .into_iter()
            .map(describe)
            .collect();
        all.sort_by_key(|environment| !environment.name.is_prod());
        Ok(all)
    }

    /// With `in_prod`, a preview is refused: prod would never use its directory.
    pub fn table(
        &self,
        name: &ModelName,
        env: Option<EnvName>,
        in_prod: bool,
    ) -> Result<TableLocation> {
        let env = self.env_or_default(env);
        let engine = self.engine(Self::wall());
        let catalog = AppliedCatalog::new(self, &engine, self.reader()?, env.clone(), None);
        let Some((entry, env)) = catalog.entry(name, &env)? else {
            return Err(catalog.require_environment(&env)?.names.unknown(name));
        };
        let kind = catalog.reader.snapshot(entry.snapshot)?.model.kind.clone();
        let manifest = catalog.reader.manifest(&entry.version)?;
        let model = manifest.model.clone();
        if !kind.is_stored() {
            return Err(Error::invalid(format!(
                "{model} is of kind {kind}, so it has no files of its own"
            ))
            .hint("`vulcan render` shows its query"));
        }
        if in_prod && manifest.preview.is_some() {
            return Err(Error::invalid(format!(
                "{model} is a preview in `{env}`; its table in prod is made when the change is \
                 applied there"
            ))
            .hint("leave out --prod for the preview's table"));
        }
        let files = manifest
            .files
            .iter()
            .map(|file| engine.warehouse.shown(&file.path))
            .collect();
        // In a cloned state, a table that has had no build lies in the origin.
        let borrowed = manifest
            .files
            .last()
            .filter(|_| manifest.files.iter().all(|file| is_url(&file.path)));
        let directory = borrowed
            .and_then(|file| file.path.rsplit_once('/'))
            .map_or(&*manifest.directory, |(folder, _)| folder);
        Ok(TableLocation {
            model,
            environment: env,
            version: entry.version,
            directory: engine.warehouse.shown(directory),
            files,
        })
    }

    /// With `check_state`, also opens the state and sees that the warehouse is its own.
    pub fn info(&self, check_state: bool) -> Result<Info> {
        let config = &self.config;
        let definitions = self.checked_definitions()?;
        let reader = if check_state {
            self.reader()?
        } else {
            Default::default()
        };
        if check_state {
            self.config.check_ownership()?;
        }
        let count = |kind| {
            definitions
                .models
                .values()
                .filter(|model| model.kind == kind)
                .count()
        };
        let external_models = count(Kind::External);
        let limits = Limits::new(config.memory_limit, config.threads);
        Ok(Info {
            project: config.root.clone(),
            gateway: config.gateway.clone(),
            dialect: config.defaults.dialect(),
            models: definitions.models.len() - external_models - count(Kind::Audit),
            external_models,
            audits: definitions.audits,
            warehouse: config.warehouse.root.to_string(),
            state: config.state.clone(),
            environments: reader
                .exists()
                .then(|| reader.environment_names())
                .transpose()?,
            memory_limit: limits.memory,
            threads: limits.threads,
        })
    }
}
