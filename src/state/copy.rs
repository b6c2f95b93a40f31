//! The copy of the state in its warehouse, from which a lost machine is restored and a CI job is
//! cloned.
//!
//! It is a few parts, each with the records that changed after the one before. A new part takes in
//! the newest of those that are not more than twice its size. So a command writes little more than
//! it changed, and the parts stay few.

use std::collections::BTreeSet;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use redb::{ReadableTable, TableHandle};
use serde::{Deserialize, Serialize};

use super::ownership::{Owner, Ownership};
use super::records::RecordTable;
use super::{StateReader, records, redb_error};
use crate::error::{Error, Result};
use crate::hash::{Digest, random_id};
use crate::storage::{Address, COPIES, Checksummed, Warehouse};

/// Written in place of a value's length, for a record that was removed.
const REMOVED: u32 = u32::MAX;

/// Records, each by its table's name and its key.
pub type RecordKeys = BTreeSet<(String, String)>;
/// Is given each record's table, key and value. A record that was removed has no value.
type RecordVisitor<'a> = &'a mut dyn FnMut(RecordTable, &str, Option<&[u8]>) -> Result<()>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CopyPart {
    id: String,
    bytes: u64,
    checksum: Digest,
}

impl Ownership {
    /// `changed` are the records in which the state differs from the copy, if that is known.
    pub(super) fn update_copy(
        &mut self,
        state: &StateReader,
        state_file: &Path,
        changed: Option<RecordKeys>,
    ) -> Result<()> {
        let before = self.owner.clone().unwrap_or_default();
        let mut copy = before.copy.clone();
        let mut keys = changed;
        if let Some(keys) = &mut keys {
            self.absorb_small_parts(state, &mut copy, keys)?;
        }
        if keys.is_none() || copy.is_empty() || !self.has_all_parts(&copy)? {
            // The new part is a whole copy.
            copy = Vec::new();
            keys = None;
        }
        let replaced: Vec<String> = before.copy[copy.len()..]
            .iter()
            .map(CopyPart::path)
            .collect();
        for part in &copy {
            part.copy_permissions(state_file, &self.warehouse);
        }
        copy.push(CopyPart::write(
            &self.warehouse,
            state,
            state_file,
            keys.as_ref(),
        )?);
        self.replace(Owner {
            state: state.id()?.unwrap_or_default(),
            commits: state.commits()?,
            copy,
            ..before
        })?;
        self.keep_spare()?;
        self.warehouse.discard(replaced.iter().map(String::as_str));
        Ok(())
    }

    /// Takes off `copy` the newest parts that are at most twice the size of the next one, and adds
    /// their keys to `keys`.
    fn absorb_small_parts(
        &self,
        state: &StateReader,
        copy: &mut Vec<CopyPart>,
        keys: &mut RecordKeys,
    ) -> Result<()> {
        while let Some(newest) = copy.last()
            && newest.bytes <= 2 * state.size_of(keys)?
        {
            if copy.len() > 1
                && let Ok(earlier) = newest.keys(&self.warehouse)
            {
                keys.extend(earlier);
                copy.pop();
            } else {
                // The first part, or one that cannot be read, gives way to a whole new copy.
                copy.clear();
            }
        }
        Ok(())
    }

    fn has_all_parts(&self, copy: &[CopyPart]) -> Result<bool> {
        let is_there = |part: &CopyPart| {
            let file = self.warehouse.root.join(&part.path()).describe()?;
            Ok(file.is_some_and(|file| file.bytes == part.bytes))
        };
        Ok(!Error::gather(copy.iter().map(is_there))?.contains(&false))
    }

    fn parts(&self) -> &[CopyPart] {
        self.owner.as_ref().map_or(&[], |owner| &owner.copy)
    }

    /// Visits each record of the copy. Of several with one key, the last counts. If this fails,
    /// none may be used.
    pub(super) fn visit_copy(&self, visit: RecordVisitor) -> Result<()> {
        if self.parts().is_empty() {
            return Err(Error::not_found(format!(
                "{} holds no copy of a state",
                self.warehouse.root
            ))
            .hint("a warehouse gets one with its first plan"));
        }
        self.parts()
            .iter()
            .try_for_each(|part| part.visit(&self.warehouse, visit))
    }

    pub fn check_copy(&self) -> Result<()> {
        self.parts()
            .iter()
            .try_for_each(|part| part.visit(&self.warehouse, &mut |_, _, _| Ok(())))
    }

    /// The parts that interrupted commands left behind.
    pub(super) fn stray_parts(&self) -> Result<Vec<String>> {
        let kept: Vec<String> = self.parts().iter().map(CopyPart::path).collect();
        Ok(self
            .warehouse
            .copy_files()?
            .into_iter()
            .map(|file| file.path)
            .filter(|path| !kept.contains(path))
            .collect())
    }
}

impl CopyPart {
    fn path(&self) -> String {
        format!("{COPIES}/{}.records", self.id)
    }

    /// Whoever may read the state may read its copy, and no one else. Not every file system has
    /// modes.
    fn copy_permissions(&self, state_file: &Path, warehouse: &Warehouse) {
        if let (Address::Local(path), Ok(about)) =
            (warehouse.root.join(&self.path()), state_file.metadata())
        {
            _ = std::fs::set_permissions(path, about.permissions());
        }
    }

    fn write(
        warehouse: &Warehouse,
        state: &StateReader,
        state_file: &Path,
        keys: Option<&RecordKeys>,
    ) -> Result<Self> {
        let part = Self {
            id: random_id()?,
            bytes: 0,
            checksum: Digest::default(),
        };
        let path = part.path();
        let address = warehouse.root.join(&part.path());
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 18, Checksummed::new(address.create()?));
            part.copy_permissions(state_file, warehouse);
            state.visit(keys, &mut |table, key, value| {
                for field in [Some(table.name().as_bytes()), Some(key.as_bytes()), value] {
                    write_field(&mut file, field)
                        .map_err(|cause| address.failed("write", cause))?;
                }
                Ok(())
            })?;
            let mut file = file
                .into_inner()
                .map_err(|cause| address.failed("write", cause.into_error()))?;
            file.inner.finish()?;
            warehouse.sync([path.as_str()])?;
            Ok(Self {
                bytes: file.bytes(),
                checksum: file.checksum(),
                ..part.clone()
            })
        };
        write().inspect_err(|_| warehouse.discard([path.as_str()]))
    }

    fn keys(&self, warehouse: &Warehouse) -> Result<RecordKeys> {
        let mut keys = RecordKeys::new();
        self.visit(warehouse, &mut |table, key, _| {
            keys.insert((table.name().to_owned(), key.to_owned()));
            Ok(())
        })?;
        Ok(keys)
    }

    fn visit(&self, warehouse: &Warehouse, visit: RecordVisitor) -> Result<()> {
        let address = warehouse.root.join(&self.path());
        let damaged = || {
            Error::corrupt(format!("the state's copy is damaged: {address}"))
                .hint("where the state itself is sound, `vulcan verify --repair` copies it again")
        };
        if !address.may_exist() {
            return Err(damaged());
        }
        let mut file = BufReader::new(address.stream(self.bytes)?);
        let mut hasher = blake3::Hasher::new();
        while hasher.count() < self.bytes {
            let mut field = || {
                read_field(&mut file, &mut hasher).map_err(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof => damaged(),
                    _ => address.failed("read", cause),
                })
            };
            let table = field()?.unwrap_or_default();
            let key = field()?.unwrap_or_default();
            let value = field()?;
            let table = records::ALL
                .into_iter()
                .find(|known| known.name().as_bytes() == table)
                .ok_or_else(damaged)?;
            visit(
                table,
                str::from_utf8(&key).map_err(|_| damaged())?,
                value.as_deref(),
            )?;
        }
        if self.checksum == hasher.finalize().into() {
            Ok(())
        } else {
            Err(damaged())
        }
    }
}

/// A field is its length in four bytes, and then its bytes.
fn write_field(file: &mut impl Write, field: Option<&[u8]>) -> io::Result<()> {
    let length = field.map_or(REMOVED, |bytes| bytes.len() as u32);
    file.write_all(&length.to_le_bytes())?;
    file.write_all(field.unwrap_or_default())
}

fn read_field(file: &mut impl Read, hasher: &mut blake3::Hasher) -> io::Result<Option<Vec<u8>>> {
    let mut head = [0; 4];
    file.read_exact(&mut head)?;
    hasher.update(&head);
    let length = u32::from_le_bytes(head);
    if length == REMOVED {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take(length.into()).read_to_end(&mut bytes)?;
    hasher.update(&bytes);
    Ok(Some(bytes))
}

impl StateReader {
    /// Visits the records under `keys`, or all. A damaged one is an error, so that no bad copy
    /// replaces a good one.
    fn visit(&self, keys: Option<&RecordKeys>, visit: RecordVisitor) -> Result<()> {
        for definition in records::ALL {
            let name = definition.name();
            let table = self.table(definition)?;
            let mut check_and_visit = |key: &str, value: Option<&[u8]>| {
                if let Some(value) = value {
                    records::check(definition, key, value)?;
                }
                visit(definition, key, value)
            };
            super::catch_damaged_page(|| {
                // Every part has all of `META`.
                if let Some(keys) = keys
                    && name != records::META.name()
                {
                    for (_, key) in keys.iter().filter(|(table, _)| table == name) {
                        let found = match &table {
                            Some(table) => table.get(key.as_str()).map_err(redb_error)?,
                            None => None,
                        };
                        check_and_visit(key, found.as_ref().map(|value| value.value()))?;
                    }
                } else if let Some(table) = &table {
                    for entry in table.iter().map_err(redb_error)? {
                        let (key, value) = entry.map_err(redb_error)?;
                        check_and_visit(key.value(), Some(value.value()))?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// About what a part with these records takes.
    fn size_of(&self, keys: &RecordKeys) -> Result<u64> {
        let mut bytes = 0;
        self.visit(Some(keys), &mut |_, key, value| {
            bytes += key.len() + value.map_or(0, <[u8]>::len);
            Ok(())
        })?;
        Ok(bytes as u64)
    }

    pub fn check_records(&self) -> Result<()> {
        self.visit(None, &mut |_, _, _| Ok(()))
    }
}
