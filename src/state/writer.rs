//! Changing the state. Every change to rows or environments is one `Commit`, in one durable transaction.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use redb::{Database, WriteTransaction};
use serde::Serialize;

use super::records::{self, Past, Table, encode, get, op_key, past_key};
use super::{FORMAT, Reader, WriterLock, activity, builder, failed, in_state};
use crate::error::{Error, Result};
use crate::hash::{Digest, random_id};
use crate::name::ModelName;
use crate::snapshot::{Activity, Environment, Manifest, Operation, Snapshot, VersionId};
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

pub struct Writer {
    database: Database,
    /// The revisions that this writer made, which are newer than those that its caller read.
    written: Mutex<HashMap<VersionId, u64>>,
    _lock: WriterLock,
}

impl Writer {
    /// Creates the state if there is none.
    pub fn open(lock: WriterLock) -> Result<Self> {
        let path = lock.state.clone();
        if path.exists() {
            // A newer format is refused before a writable handle can touch the file.
            Reader::open(&path)?;
        } else {
            create(&path).map_err(in_state(&path))?;
        }
        let database = builder().open(&path).map_err(failed).map_err(in_state(&path))?;
        Ok(Self { database, written: Mutex::default(), _lock: lock })
    }

    pub fn read(&self) -> Result<Reader> {
        Reader::of(&self.database)
    }

    /// Applies the commits in order and logs `operation`, all or nothing.
    pub fn commit(&self, commits: &[&Commit], operation: &Operation, wall: Timestamp) -> Result<()> {
        let mut written = self.written.lock();
        let latest: HashMap<&VersionId, &Arc<Manifest>> =
            commits.iter().flat_map(|commit| &commit.manifests).map(|manifest| (&manifest.version, manifest)).collect();
        let revision_read = |manifest: &Manifest| written.get(&manifest.version).copied().unwrap_or(manifest.revision);
        let revisions: Vec<_> =
            latest.values().map(|manifest| (manifest.version.clone(), revision_read(manifest) + 1)).collect();
        self.transact(|transaction| {
            let mut heads = transaction.open_table(records::MANIFESTS).map_err(failed)?;
            for manifest in latest.values() {
                let key = manifest.version.to_string();
                let stored: Option<Manifest> = get(&heads, &key)?;
                let revision = revision_read(manifest);
                if stored.as_ref().map_or(0, |stored| stored.revision) != revision {
                    return Err(
                        Error::conflict(format!("{} was changed by another command", manifest.model)).hint("try again")
                    );
                }
                if let Some(record) = stored.filter(|stored| stored.op != operation.id) {
                    put(
                        transaction,
                        records::PAST_MANIFESTS,
                        &past_key(&key, record.op),
                        &Past { replaced_at: wall, record },
                    )?;
                }
                let next = Manifest {
                    revision: revision + 1,
                    op: operation.id,
                    written_at: wall,
                    ..Manifest::clone(manifest)
                };
                heads.insert(key.as_str(), encode(&next)?.as_slice()).map_err(failed)?;
            }
            commits.iter().try_for_each(|commit| write_definitions(transaction, commit, wall))?;
            activity::write(transaction, &commits.iter().map(|commit| &commit.activity).collect::<Vec<_>>())?;
            if operation.finished_at.is_some() {
                activity::count(transaction, operation)?;
            }
            put(transaction, records::OPERATIONS, &op_key(operation.id), operation)
        })?;
        written.extend(revisions);
        Ok(())
    }

    pub(super) fn transact(&self, change: impl FnOnce(&WriteTransaction) -> Result<()>) -> Result<()> {
        transact(&self.database, change)
    }
}

fn write_definitions(transaction: &WriteTransaction, commit: &Commit, wall: Timestamp) -> Result<()> {
    for snapshot in &commit.snapshots {
        put(transaction, records::SNAPSHOTS, &snapshot.id().to_string(), snapshot)?;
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
        let stored: Option<Environment> = get(&transaction.open_table(records::ENVIRONMENTS).map_err(failed)?, key)?;
        if let Some(record) = stored.filter(|stored| stored.op != environment.op) {
            put(
                transaction,
                records::PAST_ENVIRONMENTS,
                &past_key(key, record.op),
                &Past { replaced_at: wall, record },
            )?;
        }
        put(transaction, records::ENVIRONMENTS, key, environment)?;
    }
    Ok(())
}

/// The file gets its name only when it is whole, so that neither a reader nor a crash meets half a state.
pub(super) fn create(path: &Path) -> Result<()> {
    let draft = path.with_extension("new");
    if draft.exists() {
        std::fs::remove_file(&draft).map_err(|cause| Error::io("remove", &draft, cause))?;
    }
    let database = builder().create(&draft).map_err(failed)?;
    transact(&database, |transaction| {
        put(transaction, records::META, "format", &FORMAT)?;
        put(transaction, records::META, "id", &random_id()?)
    })?;
    database.close().map_err(failed)?;
    let synced = std::fs::rename(&draft, path).and_then(|()| match path.parent() {
        Some(folder) if cfg!(unix) => std::fs::File::open(folder)?.sync_all(),
        _ => Ok(()),
    });
    synced.map_err(|cause| Error::io("create", path, cause))
}

pub(super) fn transact(database: &Database, change: impl FnOnce(&WriteTransaction) -> Result<()>) -> Result<()> {
    let transaction = database.begin_write().map_err(failed)?;
    change(&transaction)?;
    put(&transaction, records::META, "commit", &random_id()?)?;
    transaction.commit().map_err(failed)
}

pub(super) fn put(transaction: &WriteTransaction, table: Table, key: &str, record: &impl Serialize) -> Result<()> {
    put_bytes(transaction, table, key, &encode(record)?)
}

pub(super) fn put_bytes(transaction: &WriteTransaction, table: Table, key: &str, bytes: &[u8]) -> Result<()> {
    transaction.open_table(table).map_err(failed)?.insert(key, bytes).map(drop).map_err(failed)
}

pub(super) fn remove(transaction: &WriteTransaction, table: Table, key: &str) -> Result<()> {
    transaction.open_table(table).map_err(failed)?.remove(key).map(drop).map_err(failed)
}
