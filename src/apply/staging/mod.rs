//! An operation's picture of the tables, which runs ahead of the state.
//!
//! There are two ledgers. `committed` is what the state will hold once the committer has caught up; `staged` has the
//! drafts as well, and is what queries read. Promotion commits the difference.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::committer::{Committer, Order};
use super::{Context, Event};
use crate::engine::{Catalog, EarlierFiles, Relation};
use crate::error::Result;
use crate::hash::Digest;
use crate::model::{BATCH_SCHEMA, Kind, Window};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::plan::Task;
use crate::snapshot::{DataFile, Environment, Fill, Ledger, Manifest, ModelRun, Revision, VersionId};
use crate::state::Commit;
use crate::time::IntervalSet;

pub struct Staging<'a> {
    context: &'a Context<'a>,
    environment: &'a Environment,
    tasks: HashMap<&'a ModelName, &'a Task>,
    names: NameIndex,
    seeds: &'a HashMap<Digest, Bytes>,
    tables: Mutex<Tables>,
}

struct Tables {
    committed: Ledger,
    staged: Ledger,
    plain: BTreeMap<ModelName, VersionId>,
    temporary: BTreeMap<ModelName, Arc<Manifest>>,
    temporary_files: Vec<String>,
    /// Files of drafts, which this operation wrote and has not handed to the committer.
    uncommitted: HashSet<String>,
    /// Files that this operation wrote into versions that no environment serves. No reader can have them open.
    private: HashSet<String>,
    /// The versions with rows that only `staged` has, and those that are built from such.
    drafts: HashSet<VersionId>,
}

impl Tables {
    fn is_draft(&self, task: &Task) -> bool {
        task.draft || self.drafts.contains(&task.version)
    }
}

/// What is told and recorded with a batch.
#[derive(Default)]
pub struct Progress {
    pub events: Vec<Event>,
    pub run: Option<ModelRun>,
}

/// The names that one query sees.
pub struct View<'b, 'a> {
    staging: &'b Staging<'a>,
    /// A model's rows as they would be, and the batch among them that is being checked.
    pub candidate: Option<[Arc<Manifest>; 2]>,
    /// The model that `@this_model` means.
    pub subject: Option<&'b ModelName>,
    /// Reads what the environment serves now, where it has the model.
    pub before_plan: bool,
    /// With that, computes again some tables that are built whole, so as to see today's input.
    pub refresh: Option<Refresh>,
    /// Read in the place of their models' tables.
    pub earlier: Vec<Arc<Manifest>>,
    /// Read in the place of the sources with these paths.
    pub earlier_files: HashMap<Vec<String>, EarlierFiles>,
}

/// Which of the tables that are built whole a `View` computes again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refresh {
    ReplacedByPlan,
    /// The FULL models that are written in SQL.
    FullQueries,
    All,
}

impl<'a> Staging<'a> {
    pub fn new(
        context: &'a Context<'a>,
        environment: &'a Environment,
        tasks: &'a [Task],
        seeds: &'a HashMap<Digest, Bytes>,
    ) -> Self {
        let state = context.state;
        let tables = Tables {
            committed: state.ledger.clone(),
            staged: state.ledger.clone(),
            plain: crate::snapshot::plain_tables_in(&state.plain_tables, &environment.name),
            temporary: BTreeMap::new(),
            temporary_files: Vec::new(),
            uncommitted: HashSet::new(),
            private: HashSet::new(),
            drafts: HashSet::new(),
        };
        let tasks = tasks.iter().map(|task| (task.snapshot.name(), task)).collect();
        Self {
            context,
            environment,
            tasks,
            names: NameIndex::new(environment.entries.keys()),
            seeds,
            tables: Mutex::new(tables),
        }
    }

    pub fn view<'b>(&'b self, subject: Option<&'b ModelName>) -> View<'b, 'a> {
        View {
            staging: self,
            candidate: None,
            subject,
            before_plan: false,
            refresh: None,
            earlier: Vec::new(),
            earlier_files: HashMap::new(),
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
        let (added, _) = difference(&before, tables.staged.get(version)?);
        tables.uncommitted.extend(added);
        Ok(())
    }

    pub fn prepare(&self, task: &Task) -> Result<()> {
        let mut tables = self.tables.lock();
        task.prepare(&mut tables.staged)?;
        // A parent may have had more to build than the plan foresaw.
        if task
            .reads
            .iter()
            .flatten()
            .filter_map(|(_, parent)| parent.as_ref())
            .any(|parent| tables.drafts.contains(parent))
        {
            tables.drafts.insert(task.version.clone());
        }
        if tables.is_draft(task) { Ok(()) } else { task.prepare(&mut tables.committed) }
    }

    /// Takes in new marks on the task's table. Other files must have been audited before.
    pub fn replace(&self, task: &Task, table: Manifest, committer: &Committer) -> Result<()> {
        let mut tables = self.tables.lock();
        let before = tables.staged.get(&task.version)?.clone();
        let changed = table.changed.without(&before.changed);
        let replace = |ledger: &mut Ledger| -> Result<()> {
            if table.files != before.files {
                ledger.note_revision_read(&task.version)?;
                ledger.mark_whole_readers(&task.version, &table.changed, &IntervalSet::default())?;
            }
            let manifest = ledger.edit(&task.version)?;
            *manifest = Manifest { changed: manifest.changed.union(&changed), ..table.clone() };
            Ok(())
        };
        replace(&mut tables.staged)?;
        let (added, _) = difference(&before, &table);
        if tables.is_draft(task) {
            // Files that it takes over from another version must outlive a draft that fails.
            let takes_over = task.snapshot.model.kind.is_merged() && !table.cadence.replays();
            tables.uncommitted.extend(added.into_iter().filter(|_| !takes_over));
            return Ok(());
        }
        replace(&mut tables.committed)?;
        let commit = Commit { manifests: tables.committed.take_unsaved(), ..Commit::default() };
        committer.send(Order { sync: added, ..commit.into() })
    }

    /// Commits the marks that no batch has taken along.
    pub fn save(&self, committer: &Committer) -> Result<()> {
        let mut tables = self.tables.lock();
        let manifests = tables.committed.take_unsaved();
        if manifests.is_empty() { Ok(()) } else { committer.send(Commit { manifests, ..Commit::default() }.into()) }
    }

    /// Whether another version, as it was read, is sure to have the rows that `version` has.
    pub fn is_in_step(&self, read: &Revision, version: &VersionId) -> bool {
        let ledger = &self.tables.lock().staged;
        let is_as_read = ledger.get(&read.version).is_ok_and(|old| old.op == read.op);
        read.version != *version && is_as_read && ledger.are_in_step(&read.version, version)
    }

    /// Takes in an audited batch. Unless it is a draft it goes to the committer, which tells of it when it is durable.
    pub fn record(
        &self,
        task: &Task,
        fill: Fill,
        Progress { events, run }: Progress,
        committer: &Committer,
    ) -> Result<()> {
        let mut tables = self.tables.lock();
        let before = tables.staged.get(&task.version)?.clone();
        tables.staged.fill(&task.version, fill.clone())?;
        let (added, dropped) = difference(&before, tables.staged.get(&task.version)?);
        if tables.is_draft(task) {
            tables.drafts.insert(task.version.clone());
            tables.uncommitted.extend(added);
            self.context
                .engine
                .warehouse
                .discard(dropped.iter().filter(|path| tables.uncommitted.remove(*path)).map(String::as_str));
            for event in events {
                (self.context.events)(event);
            }
            return Ok(());
        }
        tables.committed.fill(&task.version, fill)?;
        if task.create.is_some() {
            tables.private.extend(added.iter().cloned());
        }
        let discard = dropped.into_iter().filter(|path| tables.private.remove(path)).collect();
        let commit = Commit { manifests: tables.committed.take_unsaved(), ..run.map(Commit::from).unwrap_or_default() };
        // Sent under the lock, so that commits reach the state in the order in which they were made.
        committer.send(Order { commit, sync: added, discard, events, moved: None })
    }

    /// Sends every draft together with `commit`.
    pub fn promote(&self, mut commit: Commit, committer: &Committer) -> Result<()> {
        let mut tables = self.tables.lock();
        let state = self.context.state;
        commit.manifests = tables.staged.take_unsaved();
        let pending: HashSet<VersionId> =
            tables.committed.take_unsaved().iter().map(|manifest| manifest.version.clone()).collect();
        commit.manifests.retain(|staged| {
            pending.contains(&staged.version) || tables.committed.get(&staged.version).ok() != Some(staged)
        });
        let served: HashSet<_> =
            state.environments.get(&self.environment.name).into_iter().flat_map(|served| served.versions()).collect();
        let has_moved = |staged: &&Arc<Manifest>| {
            served.contains(&staged.version)
                && state.ledger.get(&staged.version).is_ok_and(|before| !before.same_rows(staged))
        };
        let moved: BTreeSet<VersionId> =
            commit.manifests.iter().filter(has_moved).map(|manifest| manifest.version.clone()).collect();
        tables.committed = tables.staged.clone();
        committer.send(Order {
            commit,
            sync: tables.uncommitted.drain().collect(),
            discard: Vec::new(),
            events: Vec::new(),
            moved: Some(moved),
        })
    }

    pub fn plain_table(&self, name: &ModelName) -> Result<Option<Arc<Manifest>>> {
        let tables = self.tables.lock();
        let lasting = || tables.plain.get(name).map(|version| tables.staged.get(version).cloned()).transpose();
        tables.temporary.get(name).map_or_else(lasting, |temporary| Ok(Some(temporary.clone())))
    }

    /// Replaces or drops a plain table. One that is `temporary`, or was made so, never reaches the state.
    pub fn put_plain_table(
        &self,
        name: &ModelName,
        table: Option<Manifest>,
        temporary: bool,
        committer: &Committer,
    ) -> Result<()> {
        let before = self.plain_table(name)?;
        let added = table
            .iter()
            .flat_map(|table| &table.files)
            .filter(|file| before.as_ref().is_none_or(|before| !before.files.contains(file)));
        let added: Vec<String> = added.map(|file| file.path.clone()).collect();
        let mut tables = self.tables.lock();
        if tables.temporary.remove(name).is_some() || temporary {
            tables.temporary.extend(table.map(|table| (name.clone(), Arc::new(table))));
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
            None => _ = tables.plain.remove(name),
        }
        let commit = Commit {
            manifests: tables.committed.take_unsaved(),
            plain_tables: vec![(crate::snapshot::plain_table_key(name, &self.environment.name)?, version)],
            ..Commit::default()
        };
        committer.send(Order { sync: added, ..commit.into() })
    }

    /// Removes the files of drafts that were never promoted, and of temporary tables.
    pub fn discard_uncommitted(&self) {
        let tables = self.tables.lock();
        self.context
            .engine
            .warehouse
            .discard(tables.uncommitted.iter().chain(&tables.temporary_files).map(String::as_str));
    }
}

/// The paths of the files that were added, and of those that were dropped.
fn difference(before: &Manifest, after: &Manifest) -> (Vec<String>, Vec<String>) {
    let [before, after] =
        [before, after].map(|manifest| manifest.files.iter().map(|file| &file.path).collect::<HashSet<_>>());
    let only = |left: &HashSet<&String>, right| left.difference(right).map(|path| (*path).clone()).collect();
    (only(&after, &before), only(&before, &after))
}

impl Catalog for View<'_, '_> {
    fn resolve(&self, reference: &ModelName, _: Option<&EnvName>) -> Result<Relation> {
        let Staging { context, environment, tasks, names, .. } = self.staging;
        let is_batch = reference.schema() == Some(BATCH_SCHEMA);
        let applied = context.state.environments.get(&environment.name).filter(|_| self.refresh.is_some());
        let removed = || applied?.entries.get_key_value(reference).map(|(name, _)| name);
        let name = match (names.require(self.subject.filter(|_| is_batch).unwrap_or(reference)), removed()) {
            (_, Some(name)) | (Ok(name), _) => name,
            (Err(unknown), _) => return self.staging.plain_table(reference)?.map(Relation::Stored).ok_or(unknown),
        };
        if let Some([whole, batch]) = self.candidate.as_ref().filter(|_| self.subject == Some(name)) {
            return Ok(Relation::Stored(if is_batch { batch } else { whole }.clone()));
        }
        if let Some(table) = self.earlier.iter().find(|table| table.model == *name) {
            return Ok(Relation::Stored(table.clone()));
        }
        let served = context
            .state
            .environments
            .get(&environment.name)
            .filter(|_| self.before_plan)
            .and_then(|served| served.entries.get(name));
        let (snapshot, entry) = match served {
            Some(entry) => (context.state.snapshot(entry)?, entry),
            None => (&tasks[name].snapshot, &environment.entries[name]),
        };
        let is_replaced = environment.entries.get(name).is_none_or(|new| new.version != entry.version);
        let is_refreshed = self.refresh.is_some_and(|refresh| match refresh {
            Refresh::FullQueries => snapshot.model.kind == Kind::Full && snapshot.model.routine().is_none(),
            _ => !snapshot.model.kind.is_incremental() && (is_replaced || refresh == Refresh::All),
        });
        if !snapshot.model.kind.is_stored() || is_refreshed {
            return Ok(Relation::Computed {
                snapshot: snapshot.clone(),
                window: Window::since(entry.start, context.engine.now),
                scope: None,
            });
        }
        // Before its task has begun, a new version is not in the ledger.
        self.staging
            .manifest(&entry.version)
            .or_else(|error| tasks[name].create.clone().ok_or(error))
            .map(Relation::Stored)
    }

    fn earlier_files(&self, paths: &[String]) -> Option<&EarlierFiles> {
        self.earlier_files.get(paths)
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.staging.seeds.get(&content).cloned().map_or_else(|| self.staging.context.writer.read()?.seed(content), Ok)
    }
}
