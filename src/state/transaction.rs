//! One durable change to a redb file.

use std::cell::RefCell;
use std::ops::Deref;

use redb::{Database, TableHandle, WriteTransaction};
use serde::Serialize;

use super::copy::Keys;
use super::records::{Past, Table, encode, get, past_key};
use super::{FORMAT, failed, guarded, records};
use crate::error::Result;
use crate::hash::random_id;
use crate::snapshot::OpId;
use crate::time::Timestamp;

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

/// Keeps a replaced record, as operation `op` left it.
pub fn put_past(
    transaction: &Transaction,
    table: Table,
    key: &str,
    op: OpId,
    record: impl Serialize,
    wall: Timestamp,
) -> Result<()> {
    put(transaction, table, &past_key(key, op), &Past { replaced_at: wall, record })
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
    put_format(transaction)?;
    put(transaction, records::META, "id", &id)
}

pub fn put_format(transaction: &Transaction) -> Result<()> {
    put_bytes(transaction, records::META, "format", FORMAT.to_string().as_bytes())
}
