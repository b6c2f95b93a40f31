//! The tables as an operation sees them, ahead of what the state holds.
//!
//! There are two ledgers. `committed` is what the state will hold once the committer has caught up;
//! `staged` has the drafts as well, and is what queries read. Promotion commits the difference.

mod catalog;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

pub use self::catalog::{Candidate, ReadFrom, RefreshScope, StagedCatalog};
use super::committer::{CommitRequest, Committer};
use super::{ApplyContext, Event};
use crate::error::Result;
use crate::hash::Digest;
use crate::name::{ModelName, NameIndex};
use crate::plan::Task;
use crate::snapshot::{
    BatchRecord, DataFile, Environment, Ledger, Manifest, ModelRun, Revision, VersionId,
};
use crate::state::Commit;
use crate::time::IntervalSet;

pub struct Staging<'a> {
    context: &'a ApplyContext<'a>,
    environment: &'a Environment,
    tasks: HashMap<&'a ModelName, &'a Task>,
    names: NameIndex,
    seeds: &'a HashMap<Digest, Bytes>,
    tables: Mutex<StagedTables>,
}

struct StagedTables {
    committed: Ledger,
    staged: Ledger,
    plain: BTreeMap<ModelName, VersionId>,
    temporary: BTreeMap<ModelName, Arc<Manifest>>,
    temporary_files: Vec<String>,
    /// Files of drafts, which this operation wrote and has not handed to the committer.
    uncommitted: HashSet<String>,
    /// Files that this operation wrote into versions that no environment serves. No reader can have
    /// them open.
    private: HashSet<String>,
    /// The versions with rows that only `staged` has, and those that are built from such.
    drafts: HashSet<VersionId>,
}

impl StagedTables {
    fn is_draft(&self, task: &Task) -> bool {
        task.draft || self.drafts.contains(&task.version)
    }
}

/// What is emitted and logged once a batch is committed.
#[derive(Default)]
pub struct BatchOutcome {
    pub events: Vec<Event>,
    pub run: Option<ModelRun>,
}

impl<'a> Staging<'a> {
    pub fn new(
        context: &'a ApplyContext<'a>,
        environment: &'a Environment,
        tasks: &'a [Task],
        seeds: &'a HashMap<Digest, Bytes>,
    ) -> Self {
        let state = context.state;
        let tables = StagedTables {
            committed: state.ledger.clone(),
            staged: state.ledger.clone(),
            plain: crate::snapshot::plain_tables_in(&state.plain_tables, &environment.name),
            temporary: BTreeMap::new(),
            temporary_files: Vec::new(),
            uncommitted: HashSet::new(),
            private: HashSet::new(),
            drafts: HashSet::new(),
        };
        let tasks = tasks
            .iter()
            .map(|task| (task.snapshot.name(), task))
            .collect();
        Self {
            context,
            environment,
            tasks,
            names: NameIndex::new(environment.entries.keys()),
            seeds,
            tables: Mutex::new(tables),
        }
    }

    pub fn manifest(&self, version: &VersionId) -> Result<Arc<Manifest>> {
        self.tables.lock().staged.get(version).cloned()
    }

    /// A change that waits for promotion.
    pub fn stage(&self, change: impl FnOnce(&mut Ledger) -> Result<()>) -> Result<()> {
        change(&mut self.tables.lock().staged)
    }

    /// Gives a draft other files.
    pub fn stage_files(&self, version: &VersionId, files: Vec<DataFile>) -> Result<()> {
        let mut tables = self.tables.lock();
        let before = tables.staged.get(version)?.clone();
        tables.staged.edit(version)?.files = files;
        let (added, _) = changed_paths(&before, tables.staged.get(version)?);
        tables.uncommitted.extend(added);
        Ok(())
    }

    /// Creates or links the task's version, and marks what it is to build again.
    pub fn prepare(&self, task: &Task) -> Result<()> {
        let mut tables = self.tables.lock();
        task.prepare(&mut tables.staged)?;
        // A parent may have had more to build than the plan foresaw.
        let mut parents = task.reads.iter().flat_map(|reads| reads.values().flatten());
        if parents.any(|parent| tables.drafts.contains(parent)) {
            tables.drafts.insert(task.version.clone());
        }
        if tables.is_draft(task) {
            Ok(())
        } else {
            task.prepare(&mut tables.committed)
        }
    }

    /// Replaces the task's manifest with one that has new marks. If it has other files too, they
    /// must be audited already.
    pub fn replace(&self, task: &Task, table: Manifest, committer: &Committer) -> Result<()> {
        let mut tables = self.tables.lock();
        let before = tables.staged.get(&task.version)?.clone();
        let changed = table.changed.without(&before.changed);
        let replace = |ledger: &mut Ledger| -> Result<()> {
            if table.files != before.files {
                ledger.note_revision_read(&task.version)?;
                ledger.mark_whole_readers(
                    &task.version,
                    &table.changed,
                    &IntervalSet::default(),
                )?;
            }
            let manifest = ledger.edit(&task.version)?;
            *manifest = Manifest {
                changed: manifest.changed.union(&changed),
                ..table.clone()
            };
            Ok(())
        };
        replace(&mut tables.staged)?;
        let (added, _) = changed_paths(&before, &table);
        if tables.is_draft(task) {
            // Files that it takes over from another version must outlive a draft that fails.
            let takes_over = task.snapshot.model.kind.is_merged() && !table.cadence.replays();
            if !takes_over {
                tables.uncommitted.extend(added);
            }
            return Ok(());
        }
        replace(&mut tables.committed)?;
        let commit = Commit {
            manifests: tables.committed.take_unsaved(),
            ..Commit::default()
        };
        committer.send(CommitRequest {
            sync: added,
            ..commit.into()
        })
    }

    /// Commits the marks that no batch has committed.
    pub fn save(&self, committer: &Committer) -> Result<()> {
        let mut tables = self.tables.lock();
        let manifests = tables.committed.take_unsaved();
        if manifests.is_empty() {
            Ok(())
        } else {
            committer.send(
                Commit {
                    manifests,
                    ..Commit::default()
                }
                .into(),
            )
        }
    }

    /// Whether another version, as it was read, is sure to have the rows that `version` has.
    pub fn is_in_step(&self, read: &Revision, version: &VersionId) -> bool {
        let ledger = &self.tables.lock().staged;
        let is_as_read = ledger.get(&read.version).is_ok_and(|old| old.op == read.op);
        read.version != *version && is_as_read && ledger.are_in_step(&read.version, version)
    }

    /// Takes in an audited batch. Unless it is a draft it goes to the committer, which emits its
    /// events once it is durable.
    pub fn record(
        &self,
        task: &Task,
        fill: BatchRecord,
        BatchOutcome { events, run }: BatchOutcome,
        committer: &Committer,
    ) -> Result<()> {
        let mut tables = self.tables.lock();
        let before = tables.staged.get(&task.version)?.clone();
        tables.staged.fill(&task.version, fill.clone())?;
        let (added, dropped) = changed_paths(&before, tables.staged.get(&task.version)?);
        if tables.is_draft(task) {
            tables.drafts.insert(task.version.clone());
            tables.uncommitted.extend(added);
            let replaced = dropped
                .iter()
                .filter(|path| tables.uncommitted.remove(*path));
            self.context
                .engine
                .warehouse
                .discard(replaced.map(String::as_str));
            for event in events {
                (self.context.events)(event);
            }
            return Ok(());
        }
        tables.committed.fill(&task.version, fill)?;
        if task.create.is_some() {
            tables.private.extend(added.iter().cloned());
        }
        let discard = dropped
            .into_iter()
            .filter(|path| tables.private.remove(path))
            .collect();
        let commit = Commit {
            manifests: tables.committed.take_unsaved(),
            ..run.map(Commit::from).unwrap_or_default()
        };
        // Sent under the lock, so that commits reach the state in the order in which they were
        // made.
        committer.send(CommitRequest {
            commit,
            sync: added,
            discard,
            events,
            moved: None,
        })
    }

    /// Sends every draft together with `commit`.
    pub fn promote(&self, mut commit: Commit, committer: &Committer) -> Result<()> {
        let mut tables = self.tables.lock();
        let state = self.context.state;
        commit.manifests = tables.staged.take_unsaved();
        let pending: HashSet<VersionId> = tables
            .committed
            .take_unsaved()
            .iter()
            .map(|manifest| manifest.version.clone())
            .collect();
        commit.manifests.retain(|staged| {
            pending.contains(&staged.version)
                || tables.committed.get(&staged.version).ok() != Some(staged)
        });
        let served: HashSet<_> = state
            .environments
            .get(&self.environment.name)
            .into_iter()
            .flat_map(|served| served.versions())
            .collect();
        let has_moved = |staged: &&Arc<Manifest>| {
            served.contains(&staged.version)
                && state
                    .ledger
                    .get(&staged.version)
                    .is_ok_and(|before| !before.same_rows(staged))
        };
        let moved: BTreeSet<VersionId> = commit
            .manifests
            .iter()
            .filter(has_moved)
            .map(|manifest| manifest.version.clone())
            .collect();
        tables.committed = tables.staged.clone();
        committer.send(CommitRequest {
            commit,
            sync: tables.uncommitted.drain().collect(),
            discard: Vec::new(),
            events: Vec::new(),
            moved: Some(moved),
        })
    }

    pub fn plain_table(&self, name: &ModelName) -> Result<Option<Arc<Manifest>>> {
        let tables = self.tables.lock();
        if let Some(temporary) = tables.temporary.get(name) {
            return Ok(Some(temporary.clone()));
        }
        tables
            .plain
            .get(name)
            .map(|version| tables.staged.get(version).cloned())
            .transpose()
    }

    /// Replaces or drops a plain table. One that is `temporary`, or was made so, never reaches the
    /// state.
    pub fn put_plain_table(
        &self,
        name: &ModelName,
        table: Option<Manifest>,
        temporary: bool,
        committer: &Committer,
    ) -> Result<()> {
        let before = self.plain_table(name)?;
        let added = table.iter().flat_map(|table| &table.files).filter(|file| {
            before
                .as_ref()
                .is_none_or(|before| !before.files.contains(file))
        });
        let added: Vec<String> = added.map(|file| file.path.clone()).collect();
        let mut tables = self.tables.lock();
        if tables.temporary.remove(name).is_some() || temporary {
            if let Some(table) = table {
                tables.temporary.insert(name.clone(), Arc::new(table));
            }
            tables.temporary_files.extend(added);
            return Ok(());
        }
        let version = table.as_ref().map(|table| table.version.clone());
        match table {
            Some(table) => {
                tables.plain.insert(name.clone(), table.version.clone());
                tables.staged.put(table.clone());
                tables.committed.put(table);
            }
            None => {
                tables.plain.remove(name);
            }
        }
        let commit = Commit {
            manifests: tables.committed.take_unsaved(),
            plain_tables: vec![(
                crate::snapshot::plain_table_key(name, &self.environment.name)?,
                version,
            )],
            ..Commit::default()
        };
        committer.send(CommitRequest {
            sync: added,
            ..commit.into()
        })
    }

    /// Removes the files of drafts that were never promoted, and of temporary tables.
    pub fn discard_uncommitted(&self) {
        let tables = self.tables.lock();
        self.context.engine.warehouse.discard(
            tables
                .uncommitted
                .iter()
                .chain(&tables.temporary_files)
                .map(String::as_str),
        );
    }
}

/// The paths of the files that were added, and of those that were dropped.
fn changed_paths(before: &Manifest, after: &Manifest) -> (Vec<String>, Vec<String>) {
    let [before, after] = [before, after].map(|manifest| {
        manifest
            .files
            .iter()
            .map(|file| &file.path)
            .collect::<HashSet<_>>()
    });
    let only = |left: &HashSet<&String>, right| {
        left.difference(right).map(|path| (*path).clone()).collect()
    };
    (only(&after, &before), only(&before, &after))
}
