//! The manifests of all versions, and what a write to one means for the models that read it.
//!
//! A reader that is built whole becomes stale at once. An incremental reader only notes which
//! revision it had read (`ParentRead::behind`), and its next task works out from the difference
//! which intervals are stale. Planning runs the same rules on a copy of the ledger, with fills that
//! carry no files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{
    Cadence, DataFile, Inputs, Manifest, ParentRead, RESTATED, Revision, Snapshot, SourceRead,
    VersionId,
};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::name::ModelName;
use crate::time::{Interval, IntervalSet, Timestamp};

/// What a model reads in one environment: the nearest stored ancestors, and the views between,
/// which have no version.
pub type Reads = BTreeMap<ModelName, Option<VersionId>>;

/// One built batch.
#[derive(Clone, Debug)]
pub struct BatchRecord {
    pub interval: Interval,
    /// The other finished intervals that it has taken rows out of.
    pub thinned: IntervalSet,
    /// All the live files afterwards. Planning gives `None`, which counts as a change of rows.
    pub files: Option<Vec<DataFile>>,
    /// What all the rows were made from, if they were computed.
    pub inputs: Option<Inputs>,
    pub audits: BTreeSet<Digest>,
    /// See `Manifest::lacks`.
    pub lacks: IntervalSet,
    /// The interval only counts as done: no rows were computed for it.
    pub empty: bool,
    /// The interval is not over: it has rows up to here, and stays missing.
    pub partial_until: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct Ledger {
    manifests: HashMap<VersionId, Arc<Manifest>>,
    /// By the name of a model, every version that lists it in `reads`, now or earlier.
    readers: HashMap<ModelName, BTreeSet<VersionId>>,
    /// The versions edited through this ledger. The first edit resets `Manifest::changed`.
    touched: HashSet<VersionId>,
    /// The versions edited since the last `take_unsaved`.
    unsaved: BTreeSet<VersionId>,
}

impl FromIterator<Arc<Manifest>> for Ledger {
    fn from_iter<I: IntoIterator<Item = Arc<Manifest>>>(manifests: I) -> Self {
        let mut ledger = Self::default();
        for manifest in manifests {
            ledger.index(manifest);
        }
        ledger
    }
}

impl Ledger {
    pub fn get(&self, version: &VersionId) -> Result<&Arc<Manifest>> {
        self.manifests
            .get(version)
            .ok_or_else(|| missing_version(version))
    }

    pub fn contains(&self, version: &VersionId) -> bool {
        self.manifests.contains_key(version)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        self.manifests.values()
    }

    /// The manifests that changed since this was last asked.
    pub fn take_unsaved(&mut self) -> Vec<Arc<Manifest>> {
        std::mem::take(&mut self.unsaved)
            .iter()
            .filter_map(|version| self.manifests.get(version).cloned())
            .collect()
    }

    /// Adds a version, or puts another revision in the place of its current one.
    pub fn put(&mut self, manifest: Manifest) {
        self.touched.insert(manifest.version.clone());
        self.unsaved.insert(manifest.version.clone());
        self.index(Arc::new(manifest));
    }

    pub fn edit(&mut self, version: &VersionId) -> Result<&mut Manifest> {
        let manifest = Arc::make_mut(
            self.manifests
                .get_mut(version)
                .ok_or_else(|| missing_version(version))?,
        );
        if self.touched.insert(version.clone()) {
            manifest.changed = IntervalSet::default();
        }
        self.unsaved.insert(version.clone());
        Ok(manifest)
    }

    /// Records that the version's rows are those of `snapshot`, so that later plans find them.
    pub fn adopt(&mut self, version: &VersionId, snapshot: &Snapshot) -> Result<()> {
        let ids = [snapshot.code_id(), snapshot.content_id()];
        let held = &self.get(version)?.holds;
        if !ids.iter().all(|id| held.contains(id)) {
            self.edit(version)?.holds.extend(ids);
        }
        Ok(())
    }

    /// Makes `reads` the version's parents. Where a parent is now another version, the table falls
    /// behind it.
    pub fn link(&mut self, version: &VersionId, snapshot: &Snapshot, reads: &Reads) -> Result<()> {
        let current = self.get(version)?.clone();
        let cadence = Cadence::of(snapshot);
        let restatement_disabled = snapshot.model.disable_restatement;
        let linked = current
            .reads
            .iter()
            .map(|(name, read)| (name, read.as_ref().map(|read| &read.version)));
        let same_parents = linked.eq(reads.iter().map(|(name, version)| (name, version.as_ref())));
        if same_parents
            && current.cadence == cadence
            && current.restatement_disabled == restatement_disabled
        {
            return Ok(());
        }
        let mut new_reads = self.as_read(reads)?;
        if !current.done.is_empty() {
            for (name, new) in &mut new_reads {
                let Some(new) = new else { continue };
                let Some(old) = earlier_read(&current, name, self.get(&new.version)?) else {
                    continue;
                };
                new.until = new.until.max(old.until);
                new.behind = old.behind.clone();
                if new.behind.is_none() && !self.are_in_step(&old.version, &new.version) {
                    let op = self
                        .manifests
                        .get(&old.version)
                        .map(|old| old.op)
                        .unwrap_or_default();
                    new.behind = Some(Revision {
                        version: old.version.clone(),
                        op,
                    });
                }
            }
        }
        let manifest = self.edit(version)?;
        manifest.cadence = cadence;
        manifest.restatement_disabled = restatement_disabled;
        manifest.reads = new_reads;
        for name in reads.keys() {
            self.readers
                .entry(name.clone())
                .or_default()
                .insert(version.clone());
        }
        Ok(())
    }

    /// Whether two versions of a model were built from the same input, so that their rows need not
    /// be compared.
    pub fn are_in_step(&self, old: &VersionId, new: &VersionId) -> bool {
        let mut pending = vec![(old, new)];
        let mut seen = HashSet::new();
        while let Some((old, new)) = pending.pop() {
            if old == new || !seen.insert((old, new)) {
                continue;
            }
            let (Some(old), Some(new)) = (self.manifests.get(old), self.manifests.get(new)) else {
                return false;
            };
            if !old.files.is_empty()
                && old.files_beyond(new).is_empty()
                && new.files_beyond(old).is_empty()
            {
                continue;
            }
            let has_same_files = |source: &SourceRead| {
                let mut same_paths = new
                    .inputs
                    .sources
                    .iter()
                    .filter(|other| other.paths == source.paths);
                same_paths.all(|other| other.has_same_files(source))
            };
            let is_alike = old.done == new.done
                && old.partial_until == new.partial_until
                && old.inputs.sources.iter().all(has_same_files);
            if !is_alike || !self.is_current(old) || !self.is_current(new) {
                return false;
            }
            for (name, read) in &old.reads {
                if let (Some(before), Some(Some(now))) = (read, new.reads.get(name)) {
                    pending.push((&before.version, &now.version));
                }
            }
        }
        true
    }

    /// Whether the version has the rows that its code gives from its parents as they are.
    fn is_current(&self, manifest: &Manifest) -> bool {
        let has_seen = |(name, digest): (&ModelName, &Digest)| {
            let parent = manifest
                .reads
                .get(name)
                .and_then(|read| self.manifests.get(&read.as_ref()?.version));
            parent.is_some_and(|parent| parent.content_digest() == *digest)
        };
        manifest.stale.is_empty()
            && manifest.inherited.is_empty()
            && manifest.inputs.doubtful().is_empty()
            && manifest.changed_parents().next().is_none()
            && (manifest.cadence != Cadence::Whole || manifest.inputs.tables.iter().all(has_seen))
    }

    /// Records a batch, and marks the tables that read this one.
    pub fn fill(&mut self, version: &VersionId, fill: BatchRecord) -> Result<()> {
        let before = self.get(version)?.clone();
        let mut after = Manifest::clone(&before);
        let is_whole = before.cadence == Cadence::Whole;
        let filled = IntervalSet::from(fill.interval);
        let is_computed = fill.files.is_some();
        after.files = fill.files.unwrap_or(after.files);
        after.inputs = fill.inputs.unwrap_or(after.inputs);
        let has_same_rows = is_computed && after.content_digest() == before.content_digest();
        if !has_same_rows && !fill.empty {
            self.note_revision_read(version)?;
        }
        after.changed = self.edit(version)?.changed.union(&fill.thinned);
        after.partial_until = fill.partial_until.or(after.partial_until);
        // An interval that is not over gets its rows, but does not count as done.
        if fill.partial_until.is_some() && !is_whole {
            after.audits = if before.files.is_empty() {
                fill.audits
            } else {
                &before.audits & &fill.audits
            };
            after.changed = after.changed.union(&filled);
            *self.edit(version)? = after;
            return Ok(());
        }

        let covered = if is_whole {
            Interval::ALL.into()
        } else {
            filled.clone()
        };
        let added = covered.without(&before.built());
        let rewritten = if is_whole {
            // An ordinary refresh has no stale times, and so changes nothing for the readers that
            // are not due.
            before.stale.clone()
        } else {
            filled.intersect(&before.done).union(&fill.thinned)
        };
        let replaces_all = is_whole || before.done.without(&filled).is_empty();
        after.audits = if replaces_all {
            fill.audits
        } else {
            &before.audits & &fill.audits
        };
        after.done = before.done.union(&filled);
        after.stale = before.stale.without(&covered);
        after.inherited = if fill.empty {
            before.inherited.union(&covered)
        } else {
            before.inherited.without(&covered)
        };
        after.changed = after.changed.union(&added).union(&rewritten);
        after.lacks = fill.lacks;
        after.forget_settled_reasons();
        after.reads = self.as_read(&parent_versions(&before))?;
        let caught_up = before.lacks.without(&after.lacks);
        *self.edit(version)? = after;
        let changed = if has_same_rows {
            added
        } else {
            added.union(&rewritten)
        };
        self.mark_whole_readers(version, &changed, &caught_up)
    }

    pub fn mark_stale(
        &mut self,
        version: &VersionId,
        times: &IntervalSet,
        why: &str,
    ) -> Result<()> {
        if !times.intersect(&self.get(version)?.built()).is_empty() {
            self.edit(version)?.mark_stale(times, why);
        }
        Ok(())
    }

    /// Marks every version of these models, used or not, so that rows from before a restatement
    /// cannot be promoted.
    pub fn restate(&mut self, restated: &BTreeMap<ModelName, IntervalSet>) -> Result<()> {
        let mut marks = Vec::new();
        for manifest in self
            .iter()
            .filter(|manifest| !manifest.restatement_disabled)
        {
            if let Some(times) = restated.get(&manifest.model) {
                marks.push((manifest.version.clone(), manifest.to_restate(times)));
            }
        }
        for (version, times) in &marks {
            self.mark_stale(version, times, RESTATED)?;
        }
        Ok(())
    }

    /// Makes each incremental reader that is up to date remember the present revision. Call it
    /// before the rows change.
    pub fn note_revision_read(&mut self, version: &VersionId) -> Result<()> {
        let parent = self.get(version)?.clone();
        let mut up_to_date = Vec::new();
        for (reader, read) in self.readers_of(&parent) {
            if reader.cadence != Cadence::Whole && !reader.done.is_empty() && read.behind.is_none()
            {
                up_to_date.push(reader.version.clone());
            }
        }
        for reader in up_to_date {
            if let Some(Some(read)) = self.edit(&reader)?.reads.get_mut(&parent.model) {
                read.behind = Some(parent.as_revision());
            }
        }
        Ok(())
    }

    /// Marks as stale the readers that are built whole, if they read the version's rows at the
    /// `changed` times, or were built while it still lacked the times in `caught_up`.
    pub fn mark_whole_readers(
        &mut self,
        version: &VersionId,
        changed: &IntervalSet,
        caught_up: &IntervalSet,
    ) -> Result<()> {
        let parent = self.get(version)?.clone();
        let up_to = |end: Option<Timestamp>| {
            IntervalSet::between(Timestamp::MIN, end.unwrap_or(Timestamp::MIN))
        };
        let mut marks = Vec::new();
        for (reader, read) in self
            .readers_of(&parent)
            .filter(|(reader, _)| reader.cadence == Cadence::Whole)
        {
            // It read all that the parent had, which may have been more than its own schedule asked
            // for.
            let rewritten = changed.intersect(&up_to(reader.built_until().max(read.until)));
            let lacked = caught_up.intersect(&up_to(reader.built_until()));
            marks.push((reader.version.clone(), rewritten.union(&lacked)));
        }
        let why = format!("{} changed", parent.model);
        for (reader, times) in &marks {
            self.mark_stale(reader, times, &why)?;
        }
        Ok(())
    }

    fn readers_of<'a>(
        &'a self,
        parent: &'a Manifest,
    ) -> impl Iterator<Item = (&'a Arc<Manifest>, &'a ParentRead)> {
        let listed = self.readers.get(&parent.model).into_iter().flatten();
        let reads = listed.filter_map(|reader| {
            let reader = self.manifests.get(reader)?;
            Some((reader, reader.reads.get(&parent.model)?.as_ref()?))
        });
        reads.filter(|(_, read)| read.version == parent.version)
    }

    /// The records of reading these parents as they are now.
    fn as_read(&self, parents: &Reads) -> Result<BTreeMap<ModelName, Option<ParentRead>>> {
        let mut reads = BTreeMap::new();
        for (name, version) in parents {
            let read = match version {
                Some(version) => Some(self.get(version)?.as_read()),
                None => None,
            };
            reads.insert(name.clone(), read);
        }
        Ok(reads)
    }

    /// Adds a manifest that is saved already.
    pub fn index(&mut self, manifest: Arc<Manifest>) {
        for parent in manifest.reads.keys() {
            self.readers
                .entry(parent.clone())
                .or_default()
                .insert(manifest.version.clone());
        }
        self.manifests.insert(manifest.version.clone(), manifest);
    }
}

/// How `child` last read the model that is now `parent`, under `name` or under the name that it had
/// before.
fn earlier_read<'m>(
    child: &'m Manifest,
    name: &ModelName,
    parent: &Manifest,
) -> Option<&'m ParentRead> {
    if let Some(read) = child.reads.get(name) {
        return read.as_ref();
    }
    let former_name = parent.renames.last().map(|rename| &rename.former_name);
    for (name, read) in &child.reads {
        let is_former_version = read
            .as_ref()
            .is_some_and(|read| parent.same_as.as_ref() == Some(&read.version));
        if former_name == Some(name) || is_former_version {
            return read.as_ref();
        }
    }
    None
}

fn parent_versions(manifest: &Manifest) -> Reads {
    let version = |read: &Option<ParentRead>| read.as_ref().map(|read| read.version.clone());
    manifest
        .reads
        .iter()
        .map(|(name, read)| (name.clone(), version(read)))
        .collect()
}

fn missing_version(version: &VersionId) -> Error {
    Error::corrupt(format!("the state lacks version {version}"))
}
