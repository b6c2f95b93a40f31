//! One durable change to a redb file.

use std::cell::RefCell;
use std::ops::Deref;

use redb::{Database, TableHandle, WriteTransaction};
use serde::Serialize;

use super::copy::RecordKeys;
use super::records::{Past, RecordTable, encode, get, past_key};
use super::{FORMAT, catch_damaged_page, records, redb_error};
use crate::error::Result;
use crate::hash::random_id;
use crate::snapshot::OpId;
use crate::time::Timestamp;

/// It notes what `put` and `remove` change, for the copy in the warehouse.
pub struct Transaction {
    inner: WriteTransaction,
    changed: RefCell<RecordKeys>,
}

impl Deref for Transaction {
    type Target = WriteTransaction;

    fn deref(&self) -> &WriteTransaction {
        &self.inner
    }
}

/// Commits `change`, and returns the records that it wrote or removed.
pub fn transact(
    database: &Database,
    change: impl FnOnce(&Transaction) -> Result<()>,
) -> Result<RecordKeys> {
    catch_damaged_page(|| {
        let transaction = Transaction {
            inner: database.begin_write().map_err(redb_error)?,
            changed: RefCell::default(),
        };
        change(&transaction)?;
        let commits: Option<u64> = get(
            &transaction.open_table(records::META).map_err(redb_error)?,
            "commits",
        )?;
        put(
            &transaction,
            records::META,
            "commits",
            &(commits.unwrap_or(0) + 1),
        )?;
        put(&transaction, records::META, "commit", &random_id()?)?;
        transaction.inner.commit().map_err(redb_error)?;
        Ok(transaction.changed.into_inner())
    })
}

pub fn put(
    transaction: &Transaction,
    table: RecordTable,
    key: &str,
    record: &impl Serialize,
) -> Result<()> {
    put_bytes(transaction, table, key, &encode(record)?)
}

/// Keeps a replaced record, as operation `op` left it.
pub fn put_past(
    transaction: &Transaction,
    table: RecordTable,
    key: &str,
    op: OpId,
    record: impl Serialize,
    wall: Timestamp,
) -> Result<()> {
    put(
        transaction,
        table,
        &past_key(key, op),
        &Past {
            replaced_at: wall,
            record,
        },
    )
}

pub fn put_bytes(
    transaction: &Transaction,
    table: RecordTable,
    key: &str,
    bytes: &[u8],
) -> Result<()> {
    transaction
        .changed
        .borrow_mut()
        .insert((table.name().to_owned(), key.to_owned()));
    transaction
        .open_table(table)
        .map_err(redb_error)?
        .insert(key, bytes)
        .map(drop)
        .map_err(redb_error)
}

pub fn remove(transaction: &Transaction, table: RecordTable, key: &str) -> Result<()> {
    transaction
        .changed
        .borrow_mut()
        .insert((table.name().to_owned(), key.to_owned()));
    transaction
        .open_table(table)
        .map_err(redb_error)?
        .remove(key)
        .map(drop)
        .map_err(redb_error)
}

pub fn put_identity(transaction: &Transaction, id: &str) -> Result<()> {
    put_format(transaction)?;
    put(transaction, records::META, "id", &id)
}

pub fn put_format(transaction: &Transaction) -> Result<()> {
    put_bytes(
        transaction,
        records::META,
        "format",
        FORMAT.to_string().as_bytes(),
    )
}
