//! One durable change to a redb file, and the making of a new file.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use redb::{Database, TableHandle, WriteTransaction};
use serde::Serialize;

use super::copy::Keys;
use super::records::{self, Table, encode, get};
use super::{FORMAT, builder, failed, guarded, in_state};
use crate::error::{Error, Result};
use crate::hash::random_id;
use crate::storage::{create_folder, sync_folder};

/// It notes what `put` and `remove` change, for the copy in the warehouse.
pub struct Transaction {
    inner: WriteTransaction,
    changed: RefCell<Keys>,
}

impl Deref for Transaction {
    type Target = WriteTransaction;

    fn deref(&self) -> &WriteTransaction {
        &self.inner
    }
}

pub fn transact(database: &Database, change: impl FnOnce(&Transaction) -> Result<()>) -> Result<Keys> {
    guarded(|| {
        let transaction = Transaction { inner: database.begin_write().map_err(failed)?, changed: RefCell::default() };
        change(&transaction)?;
        let commits: Option<u64> = get(&transaction.open_table(records::META).map_err(failed)?, "commits")?;
        put(&transaction, records::META, "commits", &(commits.unwrap_or(0) + 1))?;
        put(&transaction, records::META, "commit", &random_id()?)?;
        transaction.inner.commit().map(|()| transaction.changed.into_inner()).map_err(failed)
    })
}

pub fn put(transaction: &Transaction, table: Table, key: &str, record: &impl Serialize) -> Result<()> {
    put_bytes(transaction, table, key, &encode(record)?)
}

pub fn put_bytes(transaction: &Transaction, table: Table, key: &str, bytes: &[u8]) -> Result<()> {
    transaction.changed.borrow_mut().insert((table.name().to_owned(), key.to_owned()));
    transaction.open_table(table).map_err(failed)?.insert(key, bytes).map(drop).map_err(failed)
}

pub fn remove(transaction: &Transaction, table: Table, key: &str) -> Result<()> {
    transaction.changed.borrow_mut().insert((table.name().to_owned(), key.to_owned()));
    transaction.open_table(table).map_err(failed)?.remove(key).map(drop).map_err(failed)
}

pub fn put_identity(transaction: &Transaction, id: &str) -> Result<()> {
    put_bytes(transaction, records::META, "format", FORMAT.to_string().as_bytes())?;
    put(transaction, records::META, "id", &id)
}

/// A state file that gets its name only when it is whole, so that neither a reader nor a crash meets half of one.
pub struct Draft {
    draft: PathBuf,
    path: PathBuf,
}

impl Draft {
    pub(super) fn empty(path: &Path) -> Result<Self> {
        Self::write(path, |transaction| put_identity(transaction, &random_id()?)).map_err(in_state(path))
    }

    pub(super) fn write(path: &Path, fill: impl FnOnce(&Transaction) -> Result<()>) -> Result<Self> {
        let new = Self { draft: path.with_extension("new"), path: path.to_owned() };
        if new.draft.exists() {
            std::fs::remove_file(&new.draft).map_err(|cause| Error::io("remove", &new.draft, cause))?;
        }
        let database = builder().create(&new.draft).map_err(failed)?;
        transact(&database, fill)?;
        database.close().map(|()| new).map_err(failed)
    }

    pub fn install(self) -> Result<()> {
        let renamed = std::fs::rename(&self.draft, &self.path);
        let synced = renamed.and_then(|()| {
            self.path.parent().map_or(Ok(()), |folder| sync_folder(folder).and_then(|()| create_folder(folder)))
        });
        synced.map_err(|cause| Error::io("create", &self.path, cause))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.draft);
    }
}
