//! Changing the state. Every change to rows or environments is one `Commit`, in one durable
//! transaction.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use redb::{Database, ReadableTable};

use super::fencing::FencingToken;
use super::records::{get, op_key};
use super::transaction::{Transaction, put, put_bytes, put_past, remove};
use super::{
    NewStateFile, Ownership, StateReader, WriterLock, activity, builder, catch_damaged_page,
    in_state, records, redb_error,
};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::name::ModelName;
use crate::snapshot::{Activity, Environment, Manifest, OpId, Operation, Snapshot, VersionId};
use crate::sql::macros::RunnerHandle;
use crate::time::Timestamp;

/// Every file that it names must be synced already.
#[derive(Default)]
pub struct Commit {
    /// Each still carries the number of the revision that it was read at.
    pub manifests: Vec<Arc<Manifest>>,
    pub snapshots: Vec<Arc<Snapshot>>,
    pub blobs: Vec<(Digest, Bytes)>,
    pub environment: Option<Environment>,
    /// A table with no version is dropped.
    pub plain_tables: Vec<(ModelName, Option<VersionId>)>,
    pub activity: Activity,
}

/// Dropping it brings the copy in the warehouse up to date.
pub struct Writer {
    pub(super) database: Database,
    /// The revisions that this writer made, which are newer than those that its caller read.
    written: Mutex<HashMap<VersionId, u64>>,
    pub(super) token: Mutex<FencingToken>,
    pub(super) warn: Box<dyn Fn(Error) + Send + Sync>,
    /// The state is this gateway's from the first change on.
    pub(super) gateway: Option<String>,
    runner: RunnerHandle,
    pub(super) lock: WriterLock,
}

impl Writer {
    /// Creates the state if there is none. `ownership` must have been read under the lock, and
    /// checked unless the state is to take the warehouse over. `warn` is told if the copy cannot be
    /// written.
    pub fn open(
        lock: WriterLock,
        ownership: Ownership,
        gateway: Option<String>,
        runner: RunnerHandle,
        warn: impl Fn(Error) + Send + Sync + 'static,
    ) -> Result<Self> {
        let path = &lock.state;
        if !path.exists() {
            NewStateFile::empty(path)?.install()?;
        }
        // A newer format is refused before a writable handle can touch the file.
        let token = FencingToken::new(ownership, &StateReader::open_records(path)?)?;
        crate::storage::keep_from_others(path);
        let database = catch_damaged_page(|| builder().open(path).map_err(redb_error))
            .map_err(in_state(path))?;

        Ok(Self {
            database,
            written: Mutex::default(),
            token: token.into(),
            warn: Box::new(warn),
            gateway,
            runner,
            lock,
        })
    }

    pub fn read(&self) -> Result<StateReader> {
        StateReader::begin(&self.database, self.runner.clone())
    }

    /// Applies the commits in order and logs `operation`, all or nothing.
    pub fn commit(
        &self,
        commits: &[&Commit],
        operation: &Operation,
        wall: Timestamp,
    ) -> Result<()> {
        let mut written = self.written.lock();
        let latest: HashMap<&VersionId, &Arc<Manifest>> = commits
            .iter()
            .flat_map(|commit| &commit.manifests)
            .map(|manifest| (&manifest.version, manifest))
            .collect();
        let revision_read = |manifest: &Manifest| {
            written
                .get(&manifest.version)
                .copied()
                .unwrap_or(manifest.revision)
        };
        let revisions: Vec<_> = latest
            .values()
            .map(|manifest| (manifest.version.clone(), revision_read(manifest) + 1))
            .collect();
        self.transact(|transaction| {
            for manifest in latest.values() {
                write_manifest(
                    transaction,
                    manifest,
                    revision_read(manifest),
                    operation.id,
                    wall,
                )?;
                write_key_sets(transaction, manifest)?;
            }
            for commit in commits.iter() {
                write_definitions(transaction, commit, wall)?;
            }
            activity::write(
                transaction,
                &commits
                    .iter()
                    .map(|commit| &commit.activity)
                    .collect::<Vec<_>>(),
            )?;
            if operation.finished_at.is_some() {
                activity::add_to_tally(transaction, operation)?;
            }
            put(
                transaction,
                records::OPERATIONS,
                &op_key(operation.id),
                operation,
            )
        })?;
        written.extend(revisions);
        Ok(())
    }
}

/// Stores the next revision, and keeps the one that it replaces. Fails unless `revision` is still
/// the stored one.
fn write_manifest(
    transaction: &Transaction,
    manifest: &Manifest,
    revision: u64,
    op: OpId,
    wall: Timestamp,
) -> Result<()> {
    let key = manifest.version.to_string();
    let stored: Option<Manifest> = get(
        &transaction
            .open_table(records::MANIFESTS)
            .map_err(redb_error)?,
        &key,
    )?;
    if stored.as_ref().map_or(0, |stored| stored.revision) != revision {
        return Err(
            Error::conflict(format!("{} was changed by another command", manifest.model))
                .hint("try again"),
        );
    }
    if let Some(record) = stored.filter(|stored| stored.op != op) {
        put_past(
            transaction,
            records::PAST_MANIFESTS,
            &key,
            record.op,
            &record,
            wall,
        )?;
    }
    let next = Manifest {
        revision: revision + 1,
        op,
        written_at: wall,
        ..Manifest::clone(manifest)
    };
    put(transaction, records::MANIFESTS, &key, &next)
}

fn write_key_sets(transaction: &Transaction, manifest: &Manifest) -> Result<()> {
    for keys in manifest.inputs.key_sets() {
        let Some(bytes) = &keys.bytes else { continue };
        let key = keys.blob.to_string();
        if transaction
            .open_table(records::BLOBS)
            .map_err(redb_error)?
            .get(key.as_str())
            .map_err(redb_error)?
            .is_none()
        {
            put_bytes(transaction, records::BLOBS, &key, bytes)?;
        }
    }
    Ok(())
}

fn write_definitions(transaction: &Transaction, commit: &Commit, wall: Timestamp) -> Result<()> {
    for snapshot in &commit.snapshots {
        put(
            transaction,
            records::SNAPSHOTS,
            &snapshot.id().to_string(),
            snapshot,
        )?;
    }
    for (digest, bytes) in &commit.blobs {
        put_bytes(transaction, records::BLOBS, &digest.to_string(), bytes)?;
    }
    for (name, version) in &commit.plain_tables {
        match version {
            Some(version) => put(transaction, records::PLAIN_TABLES, name.as_str(), version)?,
            None => remove(transaction, records::PLAIN_TABLES, name.as_str())?,
        }
    }
    if let Some(environment) = &commit.environment {
        let key = environment.name.as_str();
        let stored: Option<Environment> = get(
            &transaction
                .open_table(records::ENVIRONMENTS)
                .map_err(redb_error)?,
            key,
        )?;
        if let Some(record) = stored.filter(|stored| stored.op != environment.op) {
            put_past(
                transaction,
                records::PAST_ENVIRONMENTS,
                key,
                record.op,
                &record,
                wall,
            )?;
        }
        put(transaction, records::ENVIRONMENTS, key, environment)?;
    }
    Ok(())
}
