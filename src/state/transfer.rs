//! The state as one JSON document, for `state export` and `state import`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::records::{Past, check_format, decode, model_key, op_key, past_key};
use super::transaction::{put, put_bytes, put_identity};
use super::{Commit, FORMAT, StateReader, Writer, activity, records, redb_error};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::name::{EnvName, ModelName};
use crate::snapshot::{
    Activity, Environment, Manifest, Operation, Snapshot, VersionId, no_environment,
};
use crate::time::Timestamp;

#[derive(Default, Serialize, Deserialize)]
pub struct StateExport {
    format: u32,
    /// Absent from an export of local files, which cannot be imported.
    pub id: Option<String>,
    /// How many commits the state had made.
    pub commits: u64,
    pub environments: Vec<Environment>,
    pub snapshots: Vec<Arc<Snapshot>>,
    pub manifests: Vec<Arc<Manifest>>,
    plain_tables: BTreeMap<ModelName, VersionId>,
    /// In base64.
    blobs: BTreeMap<Digest, String>,
    /// The time at which each model was paused.
    pauses: BTreeMap<EnvName, BTreeMap<ModelName, Timestamp>>,
    operations: Vec<Operation>,
    past_environments: Vec<Past<Environment>>,
    past_manifests: Vec<Past<Manifest>>,
    activity: Activity,
}

impl StateExport {
    pub fn of_snapshots(snapshots: Vec<Arc<Snapshot>>) -> Self {
        Self {
            snapshots,
            ..Self::empty(None)
        }
    }

    pub fn read(bytes: &[u8]) -> Result<Self> {
        let malformed = |cause: serde_json::Error| {
            Error::invalid(format!("not a state export: {cause}"))
                .hint("`vulcan state export` writes one")
        };
        check_format(records::format_of(bytes).map_err(malformed)?)?;
        let export: Self = serde_json::from_slice(bytes).map_err(malformed)?;
        export.check()?;
        Ok(export)
    }

    fn check(&self) -> Result<()> {
        if self.id.is_none() {
            return Err(
                Error::invalid("an export made with --local cannot be imported")
                    .hint("export the state again, without --local"),
            );
        }
        let snapshots: BTreeSet<Digest> = self
            .snapshots
            .iter()
            .map(|snapshot| snapshot.id())
            .collect();
        let versions: BTreeSet<&VersionId> = self
            .manifests
            .iter()
            .map(|manifest| &manifest.version)
            .collect();
        let mut entries = self
            .environments
            .iter()
            .flat_map(|environment| &environment.entries);
        if let Some((name, _)) = entries.find(|(_, entry)| {
            !snapshots.contains(&entry.snapshot) || !versions.contains(&entry.version)
        }) {
            return Err(Error::invalid(format!(
                "the export is incomplete: it lacks the snapshot or the version of {name}"
            ))
            .hint("export the state again"));
        }
        let mut paths = self.revisions().flat_map(|manifest| {
            manifest
                .files
                .iter()
                .map(|file| &file.path)
                .chain([&manifest.directory])
        });
        let leaves_warehouse = |part: &str| part.is_empty() || part == ".." || part.contains(':');
        if let Some(path) = paths.find(|path| path.split(['/', '\\']).any(leaves_warehouse)) {
            return Err(Error::invalid(format!(
                "the export names `{path}`, which is outside the warehouse"
            ))
            .hint("export the state again"));
        }
        Ok(())
    }

    pub fn empty(id: Option<String>) -> Self {
        Self {
            format: FORMAT,
            id,
            ..Self::default()
        }
    }

    fn revisions(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests
            .iter()
            .map(Arc::as_ref)
            .chain(self.past_manifests.iter().map(|past| &past.record))
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.revisions()
            .flat_map(|manifest| &manifest.files)
            .map(|file| file.path.as_str())
    }

    pub fn used_versions(&self) -> BTreeSet<VersionId> {
        self.environments
            .iter()
            .flat_map(Environment::versions)
            .chain(self.plain_tables.values())
            .cloned()
            .collect()
    }

    /// Drops the history from the last point at which one of its files is missing.
    pub fn forget_history_without(&mut self, has_file: impl Fn(&str) -> bool) {
        let broken = self
            .past_manifests
            .iter()
            .filter(|past| !past.record.files.iter().all(|file| has_file(&file.path)));
        let last_broken: BTreeMap<VersionId, _> = broken
            .map(|past| (past.record.version.clone(), past.record.op))
            .collect();
        self.past_manifests.retain(|past| {
            last_broken
                .get(&past.record.version)
                .is_none_or(|op| past.record.op > *op)
        });
    }

    /// Keeps only these environments, as they are now.
    fn narrow_to(&mut self, only: &[EnvName]) -> Result<()> {
        let known: Vec<EnvName> = self
            .environments
            .iter()
            .map(|environment| environment.name.clone())
            .collect();
        Error::all(
            only.iter()
                .filter(|name| !known.contains(name))
                .map(|name| no_environment(name, known.iter())),
        )?;
        self.environments
            .retain(|environment| only.contains(&environment.name));
        self.pauses.retain(|env, _| only.contains(env));
        let entries = self
            .environments
            .iter()
            .flat_map(|environment| environment.entries.values());
        let snapshots: BTreeSet<Digest> = entries.map(|entry| entry.snapshot).collect();
        let versions = self.used_versions();
        self.snapshots
            .retain(|snapshot| snapshots.contains(&snapshot.id()));
        self.manifests
            .retain(|manifest| versions.contains(&manifest.version));
        self.past_environments = Vec::new();
        self.past_manifests = Vec::new();
        Ok(())
    }

    fn blob_bytes(&self) -> Result<Vec<(Digest, bytes::Bytes)>> {
        let decoded = |text| {
            STANDARD.decode(text).map_err(|cause| {
                Error::invalid(format!("a file in the export is damaged: {cause}"))
                    .hint("export the state again")
            })
        };
        self.blobs
            .iter()
            .map(|(digest, text)| Ok((*digest, decoded(text)?.into())))
            .collect()
    }
}

impl StateReader {
    /// With `only`, those environments as they are now, with no history.
    pub fn export(&self, only: &[EnvName]) -> Result<StateExport> {
        let blobs = self.entries(records::BLOBS, .., |key, bytes| {
            Ok((
                decode(format!("\"{key}\"").as_bytes())?,
                STANDARD.encode(bytes),
            ))
        })?;
        let mut export = StateExport {
            format: FORMAT,
            id: self.id()?,
            commits: self.commits()?,
            environments: self.environments()?,
            snapshots: self.all(records::SNAPSHOTS)?,
            manifests: self.all(records::MANIFESTS)?,
            plain_tables: self.plain_tables()?,
            blobs: blobs.into_iter().collect(),
            pauses: self.pauses()?,
            operations: self.operations()?,
            past_environments: self.all(records::PAST_ENVIRONMENTS)?,
            past_manifests: self.all(records::PAST_MANIFESTS)?,
            activity: if only.is_empty() {
                self.activity()?
            } else {
                Activity::default()
            },
        };
        if !only.is_empty() {
            export.narrow_to(only)?;
        }
        Ok(export)
    }
}

impl Writer {
    /// Becomes the exported state, in one transaction.
    pub fn replace_with(&self, export: &StateExport) -> Result<()> {
        let blobs = export.blob_bytes()?;
        self.require_full_copy();
        self.acquire_token_as(|transaction| {
            for table in records::ALL.iter() {
                transaction
                    .delete_table(*table)
                    .map(drop)
                    .map_err(redb_error)?;
            }
            put_identity(transaction, export.id.as_deref().unwrap_or_default())?;

            for env in export.environments.iter() {
                put(transaction, records::ENVIRONMENTS, env.name.as_str(), env)?;
            }
            for snapshot in export.snapshots.iter() {
                put(
                    transaction,
                    records::SNAPSHOTS,
                    &snapshot.id().to_string(),
                    snapshot,
                )?;
            }
            for head in export.manifests.iter() {
                put(
                    transaction,
                    records::MANIFESTS,
                    &head.version.to_string(),
                    head,
                )?;
            }
            for (name, version) in export.plain_tables.iter() {
                put(transaction, records::PLAIN_TABLES, name.as_str(), version)?;
            }
            for (digest, bytes) in blobs.iter() {
                put_bytes(transaction, records::BLOBS, &digest.to_string(), bytes)?;
            }
            for operation in export.operations.iter() {
                put(
                    transaction,
                    records::OPERATIONS,
                    &op_key(operation.id),
                    operation,
                )?;
            }
            for (env, paused) in &export.pauses {
                for (model, since) in paused.iter() {
                    put(transaction, records::PAUSES, &model_key(env, model), since)?;
                }
            }
            activity::write(transaction, &[&export.activity])?;
            for past in &export.past_environments {
                put(
                    transaction,
                    records::PAST_ENVIRONMENTS,
                    &past_key(&past.record.name, past.record.op),
                    past,
                )?;
            }
            for past in &export.past_manifests {
                put(
                    transaction,
                    records::PAST_MANIFESTS,
                    &past_key(&past.record.version, past.record.op),
                    past,
                )?;
            }
            Ok(())
        })
    }

    /// Takes one exported environment in place of that of the same name. A version or a plain table
    /// that the state has already is kept as it is, since other environments may use it.
    pub fn merge(
        &self,
        export: &StateExport,
        environment: &Environment,
        operation: &Operation,
        wall: Timestamp,
    ) -> Result<()> {
        let state = self.read()?.view()?;
        let new = export
            .manifests
            .iter()
            .filter(|manifest| !state.ledger.contains(&manifest.version));
        let new_tables = export
            .plain_tables
            .iter()
            .filter(|(name, _)| !state.plain_tables.contains_key(*name));
        let commit = Commit {
            manifests: new
                .map(|manifest| {
                    Arc::new(Manifest {
                        revision: 0,
                        ..Manifest::clone(manifest)
                    })
                })
                .collect(),
            snapshots: export.snapshots.clone(),
            blobs: export.blob_bytes()?,
            plain_tables: new_tables
                .map(|(name, version)| (name.clone(), Some(version.clone())))
                .collect(),
            environment: Some(Environment {
                op: operation.id,
                ..environment.clone()
            }),
            ..Commit::default()
        };
        self.commit(&[&commit], operation, wall)
    }
}
