//! Makes a state file: an empty one, or one from the copy in a warehouse.

use std::path::{Path, PathBuf};

use redb::TableHandle;

use super::ownership::Ownership;
use super::records::{Past, decode, encode};
use super::transaction::{Transaction, put, put_bytes, put_identity, remove, transact};
use super::{StateReader, builder, in_state, records, redb_error, side_file};
use crate::error::{Error, Result};
use crate::hash::random_id;
use crate::snapshot::Manifest;
use crate::storage::{Warehouse, create_folder, create_private, is_url, sync_folder};

/// The owner may replace parts of the copy while they are read.
const TRIES: usize = 10;

/// A state file that gets its name only when it is whole, so that neither a reader nor a crash
/// meets half of one.
pub struct NewStateFile {
    temporary_path: PathBuf,
    path: PathBuf,
}

impl NewStateFile {
    pub(super) fn empty(path: &Path) -> Result<Self> {
        Self::write(path, |transaction| put_identity(transaction, &random_id()?))
            .map_err(in_state(path))
    }

    pub(super) fn write(
        path: &Path,
        fill: impl FnOnce(&Transaction) -> Result<()>,
    ) -> Result<Self> {
        let new = Self {
            temporary_path: side_file(path, "new"),
            path: path.to_owned(),
        };
        if new.temporary_path.exists() {
            std::fs::remove_file(&new.temporary_path)
                .map_err(|cause| Error::io("remove", &new.temporary_path, cause))?;
        }
        create_private(&new.temporary_path).map_err(|cause| Error::io("create", path, cause))?;
        let database = builder().create(&new.temporary_path).map_err(redb_error)?;
        transact(&database, fill)?;
        database.close().map_err(redb_error)?;
        Ok(new)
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
                records::FENCING_TOKENS_KEY,
                &Vec::from_iter(ownership.owner.as_ref().map(|owner| &owner.token)),
            )
        })
    }

    /// A state that owns nothing yet, and names the warehouse's files by URL.
    pub fn cloned(path: &Path, warehouse: &Warehouse) -> Result<Self> {
        let name_files_by_url = |manifest: &mut Manifest| {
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
                        name_files_by_url(&mut manifest);
                        &encode(&manifest)?
                    }
                    Some(value) if table.name() == records::PAST_MANIFESTS.name() => {
                        let mut past: Past<Manifest> = decode(value)?;
                        name_files_by_url(&mut past.record);
                        &encode(&past)?
                    }
                    Some(value) => value,
                };
                put_bytes(transaction, table, key, value)
            })?;
            remove(transaction, records::META, records::FENCING_TOKENS_KEY)?;
            remove(transaction, records::META, "gateway")?;
            put(transaction, records::META, "id", &random_id()?)
        })
    }

    fn from_copy(
        path: &Path,
        from: &Warehouse,
        fill: impl Fn(&Transaction, &Ownership) -> Result<()>,
    ) -> Result<Self> {
        let mut ownership = Ownership::read(from)?;
        let mut tries = 0;
        loop {
            let error = match Self::write(path, |transaction| fill(transaction, &ownership)) {
                Ok(new) => return Ok(new),
                Err(error) => error,
            };
            tries += 1;
            let before = std::mem::replace(&mut ownership, Ownership::read(from)?);
            if before.owner == ownership.owner || tries == TRIES {
                return Err(error);
            }
        }
    }

    /// Only to look at whose state it is.
    pub fn read(&self) -> Result<StateReader> {
        StateReader::open_records(&self.temporary_path)
    }

    pub fn install(self) -> Result<()> {
        let failed = |cause| Error::io("create", &self.path, cause);
        std::fs::rename(&self.temporary_path, &self.path).map_err(failed)?;
        if let Some(folder) = self.path.parent() {
            sync_folder(folder).map_err(failed)?;
            create_folder(folder).map_err(failed)?;
        }
        Ok(())
    }
}

impl Drop for NewStateFile {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.temporary_path);
    }
}
