//! Makes a state file from the copy in a warehouse.

use std::path::Path;

use redb::TableHandle;

use super::custody::Custody;
use super::records::{self, Past, decode, encode};
use super::transaction::{Draft, Transaction, put, put_bytes, remove};
use crate::error::Result;
use crate::hash::random_id;
use crate::snapshot::Manifest;
use crate::storage::{Warehouse, is_url};

/// The owner may replace parts of the copy while they are read.
const TRIES: usize = 10;

impl Draft {
    /// The state that owns the warehouse.
    pub fn restored(path: &Path, warehouse: &Warehouse) -> Result<Self> {
        Self::from_copy(path, warehouse, |transaction, custody| {
            custody.visit_copy(&mut |table, key, value| match value {
                Some(value) => put_bytes(transaction, table, key, value),
                None => remove(transaction, table, key),
            })?;
            put(transaction, records::META, "turns", &Vec::from_iter(custody.owner.as_ref().map(|owner| &owner.turn)))
        })
    }

    /// A state that owns nothing yet, and names the warehouse's files by URL.
    pub fn cloned(path: &Path, warehouse: &Warehouse) -> Result<Self> {
        let borrow = |manifest: &mut Manifest| {
            for file in manifest.files.iter_mut().filter(|file| !is_url(&file.path)) {
                file.path = warehouse.root.join(&file.path).url();
            }
        };
        Self::from_copy(path, warehouse, |transaction, custody| {
            custody.visit_copy(&mut |table, key, value| {
                let value = match value {
                    None => return remove(transaction, table, key),
                    Some(value) if table.name() == records::MANIFESTS.name() => {
                        let mut manifest = decode(value)?;
                        borrow(&mut manifest);
                        &encode(&manifest)?
                    }
                    Some(value) if table.name() == records::PAST_MANIFESTS.name() => {
                        let mut past: Past<Manifest> = decode(value)?;
                        borrow(&mut past.record);
                        &encode(&past)?
                    }
                    Some(value) => value,
                };
                put_bytes(transaction, table, key, value)
            })?;
            remove(transaction, records::META, "turns")?;
            put(transaction, records::META, "id", &random_id()?)
        })
    }

    fn from_copy(path: &Path, from: &Warehouse, fill: impl Fn(&Transaction, &Custody) -> Result<()>) -> Result<Self> {
        let (mut custody, mut tries) = (Custody::read(from)?, 1..TRIES);
        loop {
            let error = match Self::write(path, |transaction| fill(transaction, &custody)) {
                Ok(draft) => return Ok(draft),
                Err(error) => error,
            };
            let before = std::mem::replace(&mut custody, Custody::read(from)?);
            if before.owner == custody.owner || tries.next().is_none() {
                return Err(error);
            }
        }
    }
}
