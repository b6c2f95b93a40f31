//! Forgetting: expired environments, and whatever was replaced or last used before a cutoff.

use std::collections::HashSet;

use super::records::{Past, Table, decode};
use super::transaction::{put, put_past, remove};
use super::{Reader, Writer, records};
use crate::error::Result;
use crate::name::EnvName;
use crate::snapshot::{Environment, Manifest, OpId, Revision};
use crate::time::Timestamp;

pub struct Pruned {
    pub versions: usize,
    /// Every file that a remaining revision names.
    pub held_files: HashSet<String>,
    /// The operations that made those revisions, and the remaining environments.
    pub held_operations: HashSet<OpId>,
}

impl Reader {
    pub fn swept_at(&self) -> Result<Option<Timestamp>> {
        self.get(records::META, "swept_at")
    }
}

impl Writer {
    /// Changes when an environment expires, and nothing else about it.
    pub fn set_expiry(&self, environment: &Environment, expires_at: Timestamp) -> Result<()> {
        let changed = Environment { expires_at: Some(expires_at), ..environment.clone() };
        self.transact(|transaction| put(transaction, records::ENVIRONMENTS, changed.name.as_str(), &changed))
    }

    /// They pass into history, where they keep their versions until retention ends.
    pub fn remove_environments(&self, wall: Timestamp, which: impl Fn(&Environment) -> bool) -> Result<Vec<EnvName>> {
        let removed: Vec<Environment> = self.read()?.environments()?.into_iter().filter(which).collect();
        if !removed.is_empty() {
            let pauses = self.read()?.pauses()?;
            let plain_tables = self.read()?.plain_tables()?;
            self.transact(|transaction| {
                removed.iter().try_for_each(|record| {
                    put_past(transaction, records::PAST_ENVIRONMENTS, record.name.as_str(), record.op, record, wall)?;
                    for model in pauses.get(&record.name).into_iter().flat_map(|paused| paused.keys()) {
                        remove(transaction, records::PAUSES, &records::model_key(&record.name, model))?;
                    }
                    for name in
                        plain_tables.keys().filter(|name| crate::snapshot::is_plain_table_of(name, &record.name))
                    {
                        remove(transaction, records::PLAIN_TABLES, name.as_str())?;
                    }
                    remove(transaction, records::ENVIRONMENTS, record.name.as_str())
                })
            })?;
        }
        Ok(removed.into_iter().map(|environment| environment.name).collect())
    }

    pub fn forget_before(&self, cutoff: Timestamp, wall: Timestamp) -> Result<Pruned> {
        let reader = self.read()?;
        let mut gone: Vec<(Table, String)> = Vec::new();

        let mut environments = reader.environments()?;
        let mut unfinalized: HashSet<EnvName> =
            environments.iter().filter(|env| !env.finalized).map(|env| env.name.clone()).collect();
        let past = reader.entries(records::PAST_ENVIRONMENTS, .., |key, bytes| {
            Ok((key.to_owned(), decode::<Past<Environment>>(bytes)?))
        })?;
        for (key, past) in past.into_iter().rev() {
            // A plan may still be compared with the last finalized state.
            let is_needed = unfinalized.contains(&past.record.name);
            if past.record.finalized {
                unfinalized.remove(&past.record.name);
            }
            if is_needed || past.replaced_at > cutoff {
                environments.push(past.record)
            } else {
                gone.push((records::PAST_ENVIRONMENTS, key))
            }
        }

        let plain_tables = reader.plain_tables()?;
        let used: HashSet<_> =
            environments.iter().flat_map(Environment::versions).chain(plain_tables.values()).collect();
        let is_wanted = |head: &Manifest| used.contains(&head.version) || head.written_at > cutoff;
        let all: Vec<Manifest> = reader.all(records::MANIFESTS)?;
        // A reader that is behind needs the rows that it last read, to tell what has changed.
        let behind = all.iter().filter(|head| is_wanted(head)).flat_map(Manifest::changed_parents);
        let mut last_read: HashSet<Revision> = behind.map(|(_, _, revision)| revision.clone()).collect();
        for held in all.iter().filter(|head| used.contains(&head.version)).flat_map(|head| &head.inputs.reverted) {
            last_read.extend(held.parents.values().chain([&held.table]).cloned());
        }
        last_read.extend(
            all.iter().filter(|head| is_wanted(head)).flat_map(|head| head.inputs.retracted_from.values()).cloned(),
        );
        let read: HashSet<_> = last_read.iter().map(|revision| &revision.version).collect();
        let (heads, unused): (Vec<Manifest>, _) =
            all.into_iter().partition(|head| is_wanted(head) || read.contains(&head.version));
        gone.extend(unused.iter().map(|head| (records::MANIFESTS, head.version.to_string())));
        let kept: HashSet<_> = heads.iter().map(|head| &head.version).collect();
        let mut held_files: HashSet<String> =
            heads.iter().flat_map(|head| &head.files).map(|file| file.path.clone()).collect();
        let mut held_operations: HashSet<OpId> =
            environments.iter().map(|env| env.op).chain(heads.iter().map(|head| head.op)).collect();
        let mut key_sets: Vec<_> = heads.iter().flat_map(|head| head.inputs.key_sets()).map(|keys| keys.blob).collect();
        for (key, past) in reader
            .entries(records::PAST_MANIFESTS, .., |key, bytes| Ok((key.to_owned(), decode::<Past<Manifest>>(bytes)?)))?
        {
            let is_retained = past.replaced_at > cutoff && kept.contains(&past.record.version);
            if is_retained || last_read.contains(&past.record.as_revision()) {
                held_operations.insert(past.record.op);
                key_sets.extend(past.record.inputs.key_sets().map(|keys| keys.blob));
                held_files.extend(past.record.files.into_iter().map(|file| file.path));
            } else {
                gone.push((records::PAST_MANIFESTS, key));
            }
        }

        let snapshots: HashSet<_> =
            environments.iter().flat_map(|env| env.entries.values()).map(|entry| entry.snapshot).collect();
        let unused_keys = |table: Table, used: HashSet<String>| -> Result<Vec<(Table, String)>> {
            let keys = reader.entries(table, .., |key, _| Ok(key.to_owned()))?;
            Ok(keys.into_iter().filter(|key| !used.contains(key)).map(|key| (table, key)).collect())
        };
        let unused_snapshots = unused_keys(records::SNAPSHOTS, snapshots.iter().map(ToString::to_string).collect())?;
        if !unused_snapshots.is_empty() || !gone.is_empty() {
            let seeds = snapshots
                .iter()
                .map(|id| Ok(reader.snapshot(*id)?.model.kind.seed_content()))
                .collect::<Result<Vec<_>>>()?;
            let blobs = seeds.into_iter().chain(environments.iter().map(|env| env.semantics)).flatten().chain(key_sets);
            gone.extend(unused_keys(records::BLOBS, blobs.map(|digest| digest.to_string()).collect())?);
            gone.extend(unused_snapshots);
        }
        self.transact(|transaction| {
            for (table, key) in gone.iter() {
                remove(transaction, *table, key)?;
            }
            put(transaction, records::META, "swept_at", &wall)
        })?;
        Ok(Pruned { versions: unused.len(), held_files, held_operations })
    }
}
