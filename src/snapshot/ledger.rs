//! The manifests of all versions, and what a write to one means for its readers.
//!
//! A reader that is built whole becomes stale at once. An incremental one only notes which revision it had read; the
//! difference from that is held against its intervals when its turn comes. Planning runs these rules on a copy, with
//! fills that carry no files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{Cadence, DataFile, Inputs, Manifest, RESTATED, Read, Revision, Snapshot, SourceRead, VersionId};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::name::ModelName;
use crate::time::{Interval, IntervalSet, Timestamp};

/// What a model reads in one environment: its stored ancestors, and with no version the views on the way to them.
pub type Reads = BTreeMap<ModelName, Option<VersionId>>;

/// One built batch.
#[derive(Clone, Debug)]
pub struct Fill {
    pub interval: Interval,
    /// The other finished intervals that it has taken rows out of.
    pub thinned: IntervalSet,
    /// All the live files afterwards. Planning has none to give, and takes it that they change.
    pub files: Option<Vec<DataFile>>,
    /// What all the rows were made from, if they were computed.
    pub inputs: Option<Inputs>,
    pub audits: BTreeSet<Digest>,
    /// As in the manifest.
    pub lacks: IntervalSet,
    /// Nothing was computed.
    pub empty: bool,
    /// The interval is not over: it has rows up to here, and stays missing.
    pub partial_until: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct Ledger {
    manifests: HashMap<VersionId, Arc<Manifest>>,
    /// By the name of a model, every version that lists it in `reads`, now or earlier.
    readers: HashMap<ModelName, BTreeSet<VersionId>>,
    touched: HashSet<VersionId>,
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
        self.manifests.get(version).ok_or_else(|| Error::corrupt(format!("the state lacks version {version}")))
    }

    pub fn contains(&self, version: &VersionId) -> bool {
        self.manifests.contains_key(version)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        self.manifests.values()
    }

    /// The manifests that changed since this was last asked.
    pub fn take_unsaved(&mut self) -> Vec<Arc<Manifest>> {
        std::mem::take(&mut self.unsaved).iter().filter_map(|version| self.manifests.get(version).cloned()).collect()
    }

    /// Adds a version, or puts another revision in the place of its current one.
    pub fn put(&mut self, manifest: Manifest) {
        self.touched.insert(manifest.version.clone());
        self.unsaved.insert(manifest.version.clone());
        self.index(Arc::new(manifest));
    }

    pub fn edit(&mut self, version: &VersionId) -> Result<&mut Manifest> {
        let manifest = self.manifests.get_mut(version).map(Arc::make_mut);
        let manifest = manifest.ok_or_else(|| Error::corrupt(format!("the state lacks version {version}")))?;
        if self.touched.insert(version.clone()) {
            manifest.changed = IntervalSet::default();
        }
        self.unsaved.insert(version.clone());
        Ok(manifest)
    }

    /// Records that the version's rows are those of `snapshot`, so that later plans find them.
    pub fn adopt(&mut self, version: &VersionId, snapshot: &Snapshot) -> Result<()> {
        let ids = [snapshot.data_id(), snapshot.content_id()];
        let held = &self.get(version)?.holds;
        if !ids.iter().all(|id| held.contains(id)) {
            self.edit(version)?.holds.extend(ids);
        }
        Ok(())
    }

    /// Puts the version under the given parents.
    pub fn link(&mut self, version: &VersionId, snapshot: &Snapshot, reads: &Reads) -> Result<()> {
        let current = self.get(version)?.clone();
        let cadence = Cadence::of(snapshot);
        let restatement_disabled = snapshot.model.disable_restatement;
        let linked = current.reads.iter().map(|(name, read)| (name, read.as_ref().map(|read| &read.version)));
        let same_parents = linked.eq(reads.iter().map(|(name, version)| (name, version.as_ref())));
        if same_parents && current.cadence == cadence && current.restatement_disabled == restatement_disabled {
            return Ok(());
        }
        let mut now_read = self.as_read(reads)?;
        for (name, new) in now_read.iter_mut().filter(|_| !current.done.is_empty()) {
            let Some(new) = new else { continue };
            let parent = self.get(&new.version)?;
            let by_former_name = || {
                let is_former = |(former, read): &(&ModelName, &Option<Read>)| {
                    parent.renames.last().is_some_and(|rename| rename.former_name == **former)
                        || read.as_ref().is_some_and(|read| parent.same_as.as_ref() == Some(&read.version))
                };
                current.reads.iter().find(is_former).map(|(_, read)| read)
            };
            let Some(Some(old)) = current.reads.get(name).or_else(by_former_name) else { continue };
            new.until = new.until.max(old.until);
            new.behind = old.behind.clone();
            if new.behind.is_none() && !self.are_in_step(&old.version, &new.version) {
                let op = self.manifests.get(&old.version).map(|old| old.op).unwrap_or_default();
                new.behind = Some(Revision { version: old.version.clone(), op });
            }
        }
        let manifest = self.edit(version)?;
        manifest.cadence = cadence;
        manifest.restatement_disabled = restatement_disabled;
        manifest.reads = now_read;
        for name in reads.keys() {
            self.readers.entry(name.clone()).or_default().insert(version.clone());
        }
        Ok(())
    }

    /// Whether two versions of a model were built from the same input, so that their rows need not be compared.
    pub fn are_in_step(&self, old: &VersionId, new: &VersionId) -> bool {
        let mut pending = vec![(old, new)];
        let mut seen = HashSet::new();
        while let Some((old, new)) = pending.pop() {
            if old == new || !seen.insert((old, new)) {
                continue;
            }
            let (Some(old), Some(new)) = (self.manifests.get(old), self.manifests.get(new)) else { return false };
            if !old.files.is_empty() && old.files_beyond(new).is_empty() && new.files_beyond(old).is_empty() {
                continue;
            }
            let has_same_files = |source: &SourceRead| {
                let mut same_paths = new.inputs.sources.iter().filter(|other| other.paths == source.paths);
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
            let parent = manifest.reads.get(name).and_then(|read| self.manifests.get(&read.as_ref()?.version));
            parent.is_some_and(|parent| parent.content_digest() == *digest)
        };
        manifest.stale.is_empty()
            && manifest.inherited.is_empty()
            && manifest.inputs.doubtful().is_empty()
            && manifest.changed_parents().next().is_none()
            && (manifest.cadence != Cadence::Whole || manifest.inputs.tables.iter().all(has_seen))
    }

    /// Records a batch, and tells the readers.
    pub fn fill(&mut self, version: &VersionId, fill: Fill) -> Result<()> {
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
        if fill.partial_until.is_some() && !is_whole {
            after.audits = if before.files.is_empty() { fill.audits } else { &before.audits & &fill.audits };
            after.changed = after.changed.union(&filled);
            *self.edit(version)? = after;
            return Ok(());
        }

        let covered = if is_whole { Interval::ALL.into() } else { filled.clone() };
        let new = covered.without(&before.built());
        let rewritten = match is_whole {
            // An ordinary refresh has no stale times, and so changes nothing for the readers that are not due.
            true => before.stale.clone(),
            false => filled.intersect(&before.done).union(&fill.thinned),
        };
        let replaces_all = is_whole || before.done.without(&filled).is_empty();
        after.audits = if replaces_all { fill.audits } else { &before.audits & &fill.audits };
        after.done = before.done.union(&filled);
        after.stale = before.stale.without(&covered);
        after.inherited =
            if fill.empty { before.inherited.union(&covered) } else { before.inherited.without(&covered) };
        after.changed = after.changed.union(&new).union(&rewritten);
        after.lacks = fill.lacks;
        after.forget_settled_reasons();
        let parents =
            before.reads.iter().map(|(name, read)| (name.clone(), read.as_ref().map(|read| read.version.clone())));
        after.reads = self.as_read(&parents.collect())?;
        let caught_up = before.lacks.without(&after.lacks);
        *self.edit(version)? = after;
        self.mark_whole_readers(version, &if has_same_rows { new } else { new.union(&rewritten) }, &caught_up)
    }

    pub fn mark_stale(&mut self, version: &VersionId, times: &IntervalSet, why: &str) -> Result<()> {
        if !times.intersect(&self.get(version)?.built()).is_empty() {
            self.edit(version)?.mark_stale(times, why);
        }
        Ok(())
    }

    /// Marks every version of these models, used or not, so that rows from before a restatement cannot be promoted.
    pub fn restate(&mut self, restated: &BTreeMap<ModelName, IntervalSet>) -> Result<()> {
        let own = |manifest: &Arc<Manifest>| {
            Some((manifest.version.clone(), manifest.to_restate(restated.get(&manifest.model)?)))
        };
        let marks: Vec<_> = self.iter().filter(|manifest| !manifest.restatement_disabled).filter_map(own).collect();
        marks.iter().try_for_each(|(version, times)| self.mark_stale(version, times, RESTATED))
    }

    /// Call it before the version's rows change.
    pub fn note_revision_read(&mut self, version: &VersionId) -> Result<()> {
        let parent = self.get(version)?.clone();
        let is_up_to_date = |(reader, read): &(&Arc<Manifest>, &Read)| {
            reader.cadence != Cadence::Whole && !reader.done.is_empty() && read.behind.is_none()
        };
        let readers = self.readers_of(&parent).filter(is_up_to_date);
        for reader in readers.map(|(reader, _)| reader.version.clone()).collect::<Vec<_>>() {
            if let Some(Some(read)) = self.edit(&reader)?.reads.get_mut(&parent.model) {
                read.behind = Some(parent.as_revision());
            }
        }
        Ok(())
    }

    /// Marks the tables that were built whole from the version's rows at `changed`, or before it had `caught_up`.
    pub fn mark_whole_readers(
        &mut self,
        version: &VersionId,
        changed: &IntervalSet,
        caught_up: &IntervalSet,
    ) -> Result<()> {
        let parent = self.get(version)?.clone();
        let before = |mark: Option<Timestamp>| IntervalSet::between(Timestamp::MIN, mark.unwrap_or(Timestamp::MIN));
        let reach = |(reader, read): (&Arc<Manifest>, &Read)| {
            // It read all that the parent had, which may have been more than its own schedule asked for.
            let rewritten = changed.intersect(&before(reader.built_until().max(read.until)));
            (reader.version.clone(), rewritten.union(&caught_up.intersect(&before(reader.built_until()))))
        };
        let readers = self.readers_of(&parent).filter(|(reader, _)| reader.cadence == Cadence::Whole);
        let marks: Vec<_> = readers.map(reach).collect();
        let why = format!("{} changed", parent.model);
        marks.iter().try_for_each(|(reader, times)| self.mark_stale(reader, times, &why))
    }

    fn readers_of<'a>(&'a self, parent: &'a Manifest) -> impl Iterator<Item = (&'a Arc<Manifest>, &'a Read)> {
        let listed = self.readers.get(&parent.model).into_iter().flatten();
        let reads = listed.filter_map(|reader| {
            let reader = self.manifests.get(reader)?;
            Some((reader, reader.reads.get(&parent.model)?.as_ref()?))
        });
        reads.filter(|(_, read)| read.version == parent.version)
    }

    fn as_read(&self, reads: &Reads) -> Result<BTreeMap<ModelName, Option<Read>>> {
        let read = |version: &VersionId| self.get(version).map(|parent| parent.as_read());
        reads.iter().map(|(name, version)| Ok((name.clone(), version.as_ref().map(read).transpose()?))).collect()
    }

    /// Takes in a manifest that is saved already.
    pub fn index(&mut self, manifest: Arc<Manifest>) {
        for parent in manifest.reads.keys() {
            self.readers.entry(parent.clone()).or_default().insert(manifest.version.clone());
        }
        self.manifests.insert(manifest.version.clone(), manifest);
    }
}
