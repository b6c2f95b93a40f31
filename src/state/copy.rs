//! The copy of the state in its warehouse, from which a lost machine is restored and a CI job is cloned.
//!
//! It is a few parts, each with the records that changed after the one before. A new part takes in the newest of
//! those that are not more than twice its size. So a command writes little more than it changed, and the parts stay few.

use std::collections::BTreeSet;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use redb::{ReadableTable, TableHandle};
use serde::{Deserialize, Serialize};

use super::ownership::{Owner, Ownership};
use super::records::Table;
use super::{Reader, failed, records};
use crate::error::{Error, Result};
use crate::hash::{Digest, random_id};
use crate::storage::{Address, COPIES, Checksummed, Warehouse};

/// In place of a value's length.
const REMOVED: u32 = u32::MAX;

/// A table's name and a key.
pub type Keys = BTreeSet<(String, String)>;
type Visit<'a> = &'a mut dyn FnMut(Table, &str, Option<&[u8]>) -> Result<()>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    id: String,
    bytes: u64,
    checksum: Digest,
}

impl Ownership {
    /// `changed` are the records in which the state differs from the copy, if that is known. `file` is the state's own.
    pub(super) fn update_copy(&mut self, state: &Reader, file: &Path, changed: Option<Keys>) -> Result<()> {
        let before = self.owner.clone().unwrap_or_default();
        let mut copy = before.copy.clone();
        let mut keys = changed;
        while let (Some(known), Some(newest)) = (&mut keys, copy.last())
            && newest.bytes <= 2 * state.size_of(known)?
        {
            // A part that cannot be read is made up for by a whole new copy.
            match (copy.len() > 1).then(|| newest.keys(&self.warehouse).ok()).flatten() {
                Some(earlier) => {
                    known.extend(earlier);
                    copy.pop();
                }
                None => copy.clear(),
            }
        }
        let is_there = |part: &Part| {
            Ok(self.warehouse.root.join(&part.path()).describe()?.is_some_and(|file| file.bytes == part.bytes))
        };
        if keys.is_none() || copy.is_empty() || Error::gather(copy.iter().map(is_there))?.contains(&false) {
            copy = Vec::new();
            keys = None;
        }
        let replaced: Vec<String> = before.copy[copy.len()..].iter().map(Part::path).collect();
        for part in copy.iter() {
            part.take_mode_of(file, &self.warehouse);
        }
        copy.push(Part::write(&self.warehouse, state, file, keys.as_ref())?);
        self.replace(Owner { state: state.id()?.unwrap_or_default(), commits: state.commits()?, copy, ..before })?;
        self.keep_spare()?;
        self.warehouse.discard(replaced.iter().map(String::as_str));
        Ok(())
    }

    /// Each record of the copy. Of several with one key, the last counts. If this fails, none may be used.
    pub(super) fn visit_copy(&self, visit: Visit) -> Result<()> {
        let copy = self.owner.as_ref().map(|owner| &owner.copy).filter(|copy| !copy.is_empty());
        let none = || {
            Error::not_found(format!("{} holds no copy of a state", self.warehouse.root))
                .hint("a warehouse gets one with its first plan")
        };
        copy.ok_or_else(none)?.iter().try_for_each(|part| part.visit(&self.warehouse, visit))
    }

    pub fn check_copy(&self) -> Result<()> {
        let mut parts = self.owner.iter().flat_map(|owner| &owner.copy);
        parts.try_for_each(|part| part.visit(&self.warehouse, &mut |_, _, _| Ok(())))
    }

    /// What interrupted commands left behind.
    pub(super) fn stray_parts(&self) -> Result<Vec<String>> {
        let kept: Vec<String> = self.owner.iter().flat_map(|owner| &owner.copy).map(Part::path).collect();
        Ok(self.warehouse.copy_files()?.into_iter().map(|file| file.path).filter(|path| !kept.contains(path)).collect())
    }
}

impl Part {
    fn path(&self) -> String {
        format!("{COPIES}/{}.records", self.id)
    }

    /// Whoever may read the state may read its copy, and no one else. Not every file system has modes.
    fn take_mode_of(&self, state_file: &Path, warehouse: &Warehouse) {
        if let (Address::Local(path), Ok(about)) = (warehouse.root.join(&self.path()), state_file.metadata()) {
            _ = std::fs::set_permissions(path, about.permissions());
        }
    }

    fn write(warehouse: &Warehouse, state: &Reader, state_file: &Path, keys: Option<&Keys>) -> Result<Self> {
        let part = Self { id: random_id()?, bytes: 0, checksum: Digest::default() };
        let path = part.path();
        let address = warehouse.root.join(&part.path());
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 18, Checksummed::new(address.create()?));
            part.take_mode_of(state_file, warehouse);
            state.visit(keys, &mut |table, key, value| {
                let fields = [Some(table.name().as_bytes()), Some(key.as_bytes()), value];
                let write_field = |field: Option<&[u8]>| {
                    file.write_all(&field.map_or(REMOVED, |bytes| bytes.len() as u32).to_le_bytes())?;
                    file.write_all(field.unwrap_or_default())
                };
                fields.into_iter().try_for_each(write_field).map_err(|cause| address.failed("write", cause))
            })?;
            let mut file = file.into_inner().map_err(|cause| address.failed("write", cause.into_error()))?;
            file.inner.finish().and_then(|()| warehouse.sync([path.as_str()]))?;
            Ok(Self { bytes: file.bytes(), checksum: file.checksum(), ..part.clone() })
        };
        write().inspect_err(|_| warehouse.discard([path.as_str()]))
    }

    fn keys(&self, warehouse: &Warehouse) -> Result<Keys> {
        let mut keys = Keys::new();
        self.visit(warehouse, &mut |table, key, _| {
            keys.insert((table.name().to_owned(), key.to_owned()));
            Ok(())
        })?;
        Ok(keys)
    }

    fn visit(&self, warehouse: &Warehouse, visit: Visit) -> Result<()> {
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
            let table = records::ALL.into_iter().find(|known| known.name().as_bytes() == table).ok_or_else(damaged)?;
            visit(table, str::from_utf8(&key).map_err(|_| damaged())?, value.as_deref())?;
        }
        if self.checksum == hasher.finalize().into() { Ok(()) } else { Err(damaged()) }
    }
}

fn read_field(file: &mut impl Read, hasher: &mut blake3::Hasher) -> io::Result<Option<Vec<u8>>> {
    let mut head = [0; 4];
    let mut bytes = Vec::new();
    file.read_exact(&mut head)?;
    let length = Some(u32::from_le_bytes(head)).filter(|length| *length != REMOVED);
    file.take(length.unwrap_or(0).into()).read_to_end(&mut bytes)?;
    hasher.update(&head).update(&bytes);
    Ok(length.map(|_| bytes))
}

impl Reader {
    /// The records under `keys`, or all. One that is damaged fails it, so that a good copy is not replaced by a bad one.
    fn visit(&self, keys: Option<&Keys>, visit: Visit) -> Result<()> {
        for definition in records::ALL {
            let name = definition.name();
            let table = self.table(definition)?;
            let mut sound = |key: &str, value: Option<&[u8]>| {
                value.map_or(Ok(()), |value| records::check(definition, key, value))?;
                visit(definition, key, value)
            };
            super::guarded(|| match keys.filter(|_| name != records::META.name()) {
                Some(keys) => keys.iter().filter(|(table, _)| table == name).try_for_each(|(_, key)| {
                    let found = table.as_ref().map(|table| table.get(key.as_str())).transpose().map_err(failed)?;
                    sound(key, found.flatten().as_ref().map(|value| value.value()))
                }),
                None => table.iter().try_for_each(|table| {
                    table.iter().map_err(failed)?.try_for_each(|entry| {
                        entry.map_err(failed).and_then(|(key, value)| sound(key.value(), Some(value.value())))
                    })
                }),
            })?;
        }
        Ok(())
    }

    /// About what a part with these records takes.
    fn size_of(&self, keys: &Keys) -> Result<u64> {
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
