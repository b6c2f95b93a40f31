//! Forgetting: expired environments, and whatever was replaced or last used before a cutoff.

use std::collections::HashSet;

use serde::de::DeserializeOwned;

use super::records::{Past, RecordTable, decode};
use super::transaction::{put, put_past, remove};
use super::{StateReader, Writer, records};
use crate::error::Result;
use crate::hash::Digest;
use crate::name::EnvName;
use crate::snapshot::{Environment, Manifest, OpId, Revision, is_plain_table_of};
use crate::time::Timestamp;

#[derive(Default)]
pub struct Pruned {
    /// How many versions were forgotten.
    pub versions: usize,
    /// Every file that a remaining revision names.
    pub held_files: HashSet<String>,
    /// The operations that made those revisions, and the remaining environments.
    pub held_operations: HashSet<OpId>,
}

impl StateReader {
    pub fn swept_at(&self) -> Result<Option<Timestamp>> {
        self.get(records::META, "swept_at")
    }
}

impl Writer {
    /// Changes when an environment expires, and nothing else about it.
    pub fn set_expiry(&self, environment: &Environment, expires_at: Timestamp) -> Result<()> {
        let changed = Environment {
            expires_at: Some(expires_at),
            ..environment.clone()
        };
        self.transact(|transaction| {
            put(
                transaction,
                records::ENVIRONMENTS,
                changed.name.as_str(),
                &changed,
            )
        })
    }

    /// Moves the chosen environments into history, where they keep their versions until retention
    /// ends.
    pub fn remove_environments(
        &self,
        wall: Timestamp,
        which: impl Fn(&Environment) -> bool,
    ) -> Result<Vec<EnvName>> {
        let removed: Vec<Environment> = self
            .read()?
            .environments()?
            .into_iter()
            .filter(which)
            .collect();
        if removed.is_empty() {
            return Ok(Vec::new());
        }
        let pauses = self.read()?.pauses()?;
        let plain_tables = self.read()?.plain_tables()?;
        self.transact(|transaction| {
            for environment in &removed {
                let env = &environment.name;
                put_past(
                    transaction,
                    records::PAST_ENVIRONMENTS,
                    env.as_str(),
                    environment.op,
                    environment,
                    wall,
                )?;
                for model in pauses.get(env).into_iter().flat_map(|paused| paused.keys()) {
                    remove(
                        transaction,
                        records::PAUSES,
                        &records::model_key(env, model),
                    )?;
                }
                for name in plain_tables
                    .keys()
                    .filter(|name| is_plain_table_of(name, env))
                {
                    remove(transaction, records::PLAIN_TABLES, name.as_str())?;
                }
                remove(transaction, records::ENVIRONMENTS, env.as_str())?;
            }
            Ok(())
        })?;
        Ok(removed
            .into_iter()
            .map(|environment| environment.name)
            .collect())
    }

    /// Forgets the records that were replaced or last used before `cutoff`, unless something that
    /// stays needs them.
    pub fn forget_before(&self, cutoff: Timestamp, wall: Timestamp) -> Result<Pruned> {
        let reader = self.read()?;
        let mut sweep = RecordSweep::new(&reader, cutoff);
        let environments = sweep.sweep_environments()?;
        sweep.sweep_manifests(&environments)?;
        sweep.sweep_snapshots_and_blobs(&environments)?;
        self.transact(|transaction| {
            for (table, key) in &sweep.expired {
                remove(transaction, *table, key)?;
            }
            put(transaction, records::META, "swept_at", &wall)
        })?;
        Ok(sweep.pruned)
    }
}

/// Sorts the state's records into those that stay and those that have expired. It changes nothing.
struct RecordSweep<'r> {
    reader: &'r StateReader,
    cutoff: Timestamp,
    expired: Vec<(RecordTable, String)>,
    /// The blobs of the key sets that the remaining revisions name.
    held_key_sets: Vec<Digest>,
    pruned: Pruned,
}

impl<'r> RecordSweep<'r> {
    fn new(reader: &'r StateReader, cutoff: Timestamp) -> Self {
        Self {
            reader,
            cutoff,
            expired: Vec::new(),
            held_key_sets: Vec::new(),
            pruned: Pruned::default(),
        }
    }

    /// Returns the environments that stay, present and past.
    fn sweep_environments(&mut self) -> Result<Vec<Environment>> {
        let mut environments = self.reader.environments()?;
        let mut unfinalized: HashSet<EnvName> = environments
            .iter()
            .filter(|env| !env.finalized)
            .map(|env| env.name.clone())
            .collect();
        for (key, past) in self
            .past_records::<Environment>(records::PAST_ENVIRONMENTS)?
            .into_iter()
            .rev()
        {
            // A plan may still be compared with the last finalized state.
            let is_needed = unfinalized.contains(&past.record.name);
            if past.record.finalized {
                unfinalized.remove(&past.record.name);
            }
            if is_needed || past.replaced_at > self.cutoff {
                environments.push(past.record);
            } else {
                self.expired.push((records::PAST_ENVIRONMENTS, key));
            }
        }
        self.pruned
            .held_operations
            .extend(environments.iter().map(|env| env.op));
        Ok(environments)
    }

    fn sweep_manifests(&mut self, environments: &[Environment]) -> Result<()> {
        let cutoff = self.cutoff;
        let plain_tables = self.reader.plain_tables()?;
        let used: HashSet<_> = environments
            .iter()
            .flat_map(Environment::versions)
            .chain(plain_tables.values())
            .collect();
        let is_wanted = |head: &Manifest| used.contains(&head.version) || head.written_at > cutoff;
        let heads: Vec<Manifest> = self.reader.all(records::MANIFESTS)?;

        // A table that is behind needs the rows that it last read, to tell what has changed.
        let mut needed: HashSet<&Revision> = HashSet::new();
        for head in heads.iter().filter(|head| is_wanted(head)) {
            needed.extend(head.changed_parents().map(|(_, _, revision)| revision));
            needed.extend(head.inputs.retracted_from.values());
            if used.contains(&head.version)
                && let Some(reverted) = &head.inputs.reverted
            {
                needed.extend(reverted.parents.values());
                needed.insert(&reverted.table);
            }
        }
        let needed_versions: HashSet<_> = needed.iter().map(|revision| &revision.version).collect();

        let mut kept_versions = HashSet::new();
        for head in &heads {
            if is_wanted(head) || needed_versions.contains(&head.version) {
                kept_versions.insert(&head.version);
                self.hold(head);
            } else {
                self.pruned.versions += 1;
                self.expired
                    .push((records::MANIFESTS, head.version.to_string()));
            }
        }
        for (key, past) in self.past_records::<Manifest>(records::PAST_MANIFESTS)? {
            let is_retained =
                past.replaced_at > cutoff && kept_versions.contains(&past.record.version);
            if is_retained || needed.contains(&past.record.as_revision()) {
                self.hold(&past.record);
            } else {
                self.expired.push((records::PAST_MANIFESTS, key));
            }
        }
        Ok(())
    }

    /// Keeps all that a remaining revision names.
    fn hold(&mut self, manifest: &Manifest) {
        self.pruned.held_operations.insert(manifest.op);
        self.pruned
            .held_files
            .extend(manifest.files.iter().map(|file| file.path.clone()));
        self.held_key_sets
            .extend(manifest.inputs.key_sets().map(|keys| keys.blob));
    }

    fn sweep_snapshots_and_blobs(&mut self, environments: &[Environment]) -> Result<()> {
        let entries = environments.iter().flat_map(|env| env.entries.values());
        let snapshots: HashSet<Digest> = entries.map(|entry| entry.snapshot).collect();
        let unused_snapshots = self.records_other_than(records::SNAPSHOTS, &snapshots)?;
        if unused_snapshots.is_empty() && self.expired.is_empty() {
            return Ok(());
        }
        let mut blobs: HashSet<Digest> = environments
            .iter()
            .filter_map(|env| env.semantics)
            .collect();
        blobs.extend(&self.held_key_sets);
        for id in &snapshots {
            blobs.extend(self.reader.snapshot(*id)?.model.kind.seed_content());
        }
        let unused_blobs = self.records_other_than(records::BLOBS, &blobs)?;
        self.expired.extend(unused_blobs);
        self.expired.extend(unused_snapshots);
        Ok(())
    }

    /// Each with its key.
    fn past_records<T: DeserializeOwned>(
        &self,
        table: RecordTable,
    ) -> Result<Vec<(String, Past<T>)>> {
        self.reader
            .entries(table, .., |key, bytes| Ok((key.to_owned(), decode(bytes)?)))
    }

    /// For a table whose keys are digests.
    fn records_other_than(
        &self,
        table: RecordTable,
        used: &HashSet<Digest>,
    ) -> Result<Vec<(RecordTable, String)>> {
        let used: HashSet<String> = used.iter().map(ToString::to_string).collect();
        let keys = self
            .reader
            .entries(table, .., |key, _| Ok(key.to_owned()))?;
        Ok(keys
            .into_iter()
            .filter(|key| !used.contains(key))
            .map(|key| (table, key))
            .collect())
    }
}
