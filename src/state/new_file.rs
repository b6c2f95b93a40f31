//! Makes a state file: an empty one, or one from the copy in a warehouse.

use std::path::{Path, PathBuf};

use redb::TableHandle;

use super::ownership::Ownership;
use super::records::{Past, decode, encode};
use super::transaction::{Transaction, put, put_bytes, put_identity, remove, transact};
use super::{Reader, beside, builder, failed, in_state, records};
use crate::error::{Error, Result};
use crate::hash::random_id;
use crate::snapshot::Manifest;
use crate::storage::{Warehouse, create_folder, create_private, is_url, sync_folder};

/// The owner may replace parts of the copy while they are read.
const TRIES: usize = 10;

/// A state file that gets its name only when it is whole, so that neither a reader nor a crash meets half of one.
pub struct NewStateFile {
    unnamed: PathBuf,
    path: PathBuf,
}

impl NewStateFile {
    pub(super) fn empty(path: &Path) -> Result<Self> {
        Self::write(path, |transaction| put_identity(transaction, &random_id()?)).map_err(in_state(path))
    }

    pub(super) fn write(path: &Path, fill: impl FnOnce(&Transaction) -> Result<()>) -> Result<Self> {
        let new = Self { unnamed: beside(path, "new"), path: path.to_owned() };
        if new.unnamed.exists() {
            std::fs::remove_file(&new.unnamed).map_err(|cause| Error::io("remove", &new.unnamed, cause))?;
        }
        create_private(&new.unnamed).map_err(|cause| Error::io("create", path, cause))?;
        let database = builder().create(&new.unnamed).map_err(failed)?;
        transact(&database, fill)?;
        database.close().map(|()| new).map_err(failed)
    }

    /// The state that owns the warehouse.
    pub fn restored(path: &Path, warehouse: &Warehouse) -> Result<Self> {
        Self::from_copy(path, warehouse, |transaction, ownership| {
            ownership.visit_copy(&mut |table, key, value| match value {
                Some(value) => put_bytes(transaction, table, key, value),
                None => remove(transaction, table, key),
            })?;
            put(
                transaction,
                records::META,
                "turns",
                &Vec::from_iter(ownership.owner.as_ref().map(|owner| &owner.token)),
            )
        })
    }

    /// A state that owns nothing yet, and names the warehouse's files by URL.
    pub fn cloned(path: &Path, warehouse: &Warehouse) -> Result<Self> {
        let borrow = |manifest: &mut Manifest| {
            for file in manifest.files.iter_mut().filter(|file| !is_url(&file.path)) {
                file.path = warehouse.root.join(&file.path).url();
            }
        };
        Self::from_copy(path, warehouse, |transaction, ownership| {
            ownership.visit_copy(&mut |table, key, value| {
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
            remove(transaction, records::META, "gateway")?;
            put(transaction, records::META, "id", &random_id()?)
        })
    }

    fn from_copy(path: &Path, from: &Warehouse, fill: impl Fn(&Transaction, &Ownership) -> Result<()>) -> Result<Self> {
        let mut ownership = Ownership::read(from)?;
        let mut tries = 1..TRIES;
        loop {
            let error = match Self::write(path, |transaction| fill(transaction, &ownership)) {
                Ok(new) => return Ok(new),
                Err(error) => error,
            };
            let before = std::mem::replace(&mut ownership, Ownership::read(from)?);
            if before.owner == ownership.owner || tries.next().is_none() {
                return Err(error);
            }
        }
    }

    /// Only to look at whose state it is.
    pub fn read(&self) -> Result<Reader> {
        Reader::open_records(&self.unnamed)
    }

    pub fn install(self) -> Result<()> {
        let renamed = std::fs::rename(&self.unnamed, &self.path);
        let synced = renamed.and_then(|()| {
            self.path.parent().map_or(Ok(()), |folder| sync_folder(folder).and_then(|()| create_folder(folder)))
        });
        synced.map_err(|cause| Error::io("create", &self.path, cause))
    }
}

impl Drop for NewStateFile {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.unnamed);
    }
}
