//! The manifests of all versions, and the rules by which a write to one makes others stale.
//!
//! Planning runs these rules on a copy, with fills that carry no files, so a plan sees the staleness that it will cause.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::manifest::Read;
use super::{Cadence, DataFile, Inputs, Manifest, Snapshot, VersionId};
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
    /// All the live files afterwards, if they changed.
    pub files: Option<Vec<DataFile>>,
    /// What all the rows were made from, if they were computed.
    pub inputs: Option<Inputs>,
    pub audits: BTreeSet<Digest>,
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
        manifests.into_iter().for_each(|manifest| ledger.index(manifest));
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

    /// Puts the version under the given parents. Where a parent's version is a new one, what was built from times at
    /// which the two differ becomes stale.
    pub fn link(&mut self, version: &VersionId, snapshot: &Snapshot, reads: &Reads) -> Result<()> {
        let current = self.get(version)?.clone();
        let (cadence, restatement_disabled) = (Cadence::of(snapshot), snapshot.model.disable_restatement);
        let linked = current.reads.iter().map(|(name, read)| (name, read.as_ref().map(|read| &read.version)));
        let same_parents = linked.eq(reads.iter().map(|(name, version)| (name, version.as_ref())));
        if same_parents && current.cadence == cadence && current.restatement_disabled == restatement_disabled {
            return Ok(());
        }
        let mut now_read = self.as_read(reads)?;
        let mut gaps = IntervalSet::default();
        for (name, new) in &mut now_read {
            let (Some(new), Some(Some(old))) = (new, current.reads.get(name)) else { continue };
            if new.version != old.version {
                let keeps_old_rows = snapshot.model.forward_only || restatement_disabled;
                gaps = gaps.union(&reached(
                    &current,
                    old,
                    &self.drift(old, &new.version, keeps_old_rows, &mut HashMap::new()),
                ));
                // What the old version had and the new one lacks, these rows have seen all the same.
                (new.valid, new.until) = (new.valid.union(&old.valid), new.until.max(old.until));
            } else {
                *new = old.clone();
            }
        }
        let manifest = self.edit(version)?;
        (manifest.cadence, manifest.restatement_disabled, manifest.reads) = (cadence, restatement_disabled, now_read);
        reads.keys().for_each(|name| _ = self.readers.entry(name.clone()).or_default().insert(version.clone()));
        self.mark_stale(version, &gaps)
    }

    /// The times at which `version` has other rows than the one that was read in its place, although their code gives
    /// the same: the old one, or one above it, had a gap there, or rows inherited from earlier code.
    fn drift(
        &self,
        old: &Read,
        version: &VersionId,
        keeps_old_rows: bool,
        known: &mut HashMap<[VersionId; 2], IntervalSet>,
    ) -> IntervalSet {
        let (Some(before), Some(now)) = (self.manifests.get(&old.version), self.manifests.get(version)) else {
            return Interval::ALL.into();
        };
        let pair = [old.version.clone(), version.clone()];
        if !known.contains_key(&pair) {
            let mut within =
                if keeps_old_rows { IntervalSet::default() } else { before.inherited.without(&now.inherited) };
            for (name, read_now) in &now.reads {
                if let (Some(read_now), Some(Some(read_before))) = (read_now, before.reads.get(name))
                    && read_now.version != read_before.version
                {
                    let above = self.drift(read_before, &read_now.version, keeps_old_rows, known);
                    within = within.union(&reached(before, read_before, &above).without(&now.inherited));
                }
            }
            known.insert(pair.clone(), within.intersect(&before.built()));
        }
        now.valid().without(&old.valid).union(&known[&pair])
    }

    /// Records a batch, and marks what was built from the rows or the gap that it replaces.
    pub fn fill(&mut self, version: &VersionId, fill: Fill) -> Result<()> {
        let parents = self
            .get(version)?
            .reads
            .iter()
            .map(|(name, read)| (name.clone(), read.as_ref().map(|read| read.version.clone())));
        let reads = self.as_read(&parents.collect())?;
        let manifest = self.edit(version)?;
        let filled = IntervalSet::from(fill.interval);
        if let Some(inputs) = fill.inputs {
            manifest.inputs =
                Inputs { late: inputs.late.without(&filled), orphaned: inputs.orphaned.without(&filled), ..inputs };
        }
        if let Some(until) = fill.partial_until.filter(|_| manifest.cadence != Cadence::Whole) {
            manifest.audits = if manifest.files.is_empty() { fill.audits } else { &manifest.audits & &fill.audits };
            (manifest.partial_until, manifest.changed) = (Some(until), manifest.changed.union(&filled));
            manifest.files = fill.files.unwrap_or_else(|| manifest.files.clone());
            return Ok(());
        }
        manifest.partial_until = fill.partial_until.or(manifest.partial_until);
        let replaces_all = manifest.cadence == Cadence::Whole || manifest.done.without(&filled).is_empty();
        let changed = match manifest.cadence {
            Cadence::Whole if manifest.done.is_empty() => Interval::ALL.into(),
            // An ordinary refresh has no stale times, and so changes nothing for its readers.
            Cadence::Whole => std::mem::take(&mut manifest.stale),
            _ => filled.clone(),
        };
        let rewritten = match manifest.cadence {
            Cadence::Whole if !manifest.done.is_empty() => changed.clone(),
            _ => changed.intersect(&manifest.done),
        };
        manifest.done = manifest.done.union(&filled);
        manifest.stale = manifest.stale.without(&changed);
        let covered = if manifest.cadence == Cadence::Whole { Interval::ALL.into() } else { filled };
        manifest.inherited =
            if fill.empty { manifest.inherited.union(&covered) } else { manifest.inherited.without(&covered) };
        manifest.changed = manifest.changed.union(&changed);
        manifest.audits = if replaces_all { fill.audits } else { &manifest.audits & &fill.audits };
        manifest.reads = reads;
        if let Some(files) = fill.files {
            manifest.files = files;
        }
        self.mark_readers(version, &changed, &rewritten)
    }

    /// Marks the version's own rows, and through them everything downstream.
    pub fn mark_stale(&mut self, version: &VersionId, times: &IntervalSet) -> Result<()> {
        let mut pending = vec![(version.clone(), times.clone())];
        while let Some((version, times)) = pending.pop() {
            let manifest = self.get(&version)?;
            // What is stale already was passed on when it was marked, and will be again when it is rebuilt.
            let newly = times.intersect(&manifest.valid());
            if !newly.is_empty() {
                let manifest = self.edit(&version)?;
                manifest.stale = manifest.stale.union(&newly);
                manifest.changed = manifest.changed.union(&newly);
                pending.extend(self.reached_readers(&version, &newly, &newly)?);
            }
        }
        Ok(())
    }

    /// `rewritten` is the part of `changed` that had rows before. The rest is news only to a reader that saw a gap there.
    pub fn mark_readers(&mut self, version: &VersionId, changed: &IntervalSet, rewritten: &IntervalSet) -> Result<()> {
        self.reached_readers(version, changed, rewritten)?
            .iter()
            .try_for_each(|(reader, times)| self.mark_stale(reader, times))
    }

    /// As `mark_stale`, for rows that may go. A merge cannot take a key back, so what merges them is marked whole.
    pub fn restate_version(&mut self, version: &VersionId, times: &IntervalSet) -> Result<()> {
        let (mut pending, mut marks) =
            (vec![(version.clone(), times.clone())], HashMap::<VersionId, IntervalSet>::new());
        while let Some((version, times)) = pending.pop() {
            let marked = marks.entry(version.clone()).or_default();
            let times = times.without(marked);
            *marked = marked.union(&times);
            for (reader, reached) in self.reached_readers(&version, &times, &times)? {
                let manifest = self.get(&reader)?;
                if !manifest.restatement_disabled {
                    pending.push((reader, manifest.cadence.own(&reached).intersect(&manifest.built())));
                }
            }
        }
        marks.iter().try_for_each(|(version, times)| self.mark_stale(version, times))
    }

    /// The sources of these models changed: marks every version of them and of their descendants, used or not.
    /// It goes by name, since the version that an old child read may be gone.
    pub fn restate_all_versions(&mut self, restated: &BTreeMap<ModelName, IntervalSet>) -> Result<()> {
        let own = |manifest: &Arc<Manifest>| {
            Some((manifest.version.clone(), manifest.cadence.own(restated.get(&manifest.model)?)))
        };
        let mut marks: Vec<_> = self.iter().filter(|manifest| !manifest.restatement_disabled).filter_map(own).collect();
        let mut pending: Vec<(ModelName, IntervalSet)> = restated.clone().into_iter().collect();
        let mut passed: HashMap<ModelName, IntervalSet> = HashMap::new();
        while let Some((model, times)) = pending.pop() {
            let passed = passed.entry(model.clone()).or_default();
            let times = times.without(passed);
            *passed = passed.union(&times);
            for reader in self.readers_of(&model).filter(|reader| !reader.restatement_disabled && !times.is_empty()) {
                let reached = reader.cadence.restated_with(&times);
                let built = reached.intersect(&reader.built());
                let is_in_order = matches!(reader.cadence, Cadence::InOrder { .. });
                pending.push((reader.model.clone(), if is_in_order { reached } else { built.clone() }));
                marks.push((reader.version.clone(), built));
            }
        }
        marks.iter().try_for_each(|(version, times)| self.mark_stale(version, times))
    }

    fn readers_of<'a>(&'a self, model: &'a ModelName) -> impl Iterator<Item = &'a Arc<Manifest>> {
        let listed = self.readers.get(model).into_iter().flatten().filter_map(|reader| self.manifests.get(reader));
        listed.filter(|reader| reader.reads.contains_key(model))
    }

    fn reached_readers(
        &self,
        version: &VersionId,
        changed: &IntervalSet,
        rewritten: &IntervalSet,
    ) -> Result<Vec<(VersionId, IntervalSet)>> {
        let model = &self.get(version)?.model;
        let reach = |reader: &Arc<Manifest>| {
            let read = reader.reads.get(model)?.as_ref().filter(|read| read.version == *version)?;
            let unseen = changed.without(&read.valid);
            let changed = if reader.restatement_disabled { unseen } else { unseen.union(rewritten) };
            Some((reader.version.clone(), reached(reader, read, &changed)))
        };
        Ok(self.readers_of(model).take_while(|_| !changed.is_empty()).filter_map(reach).collect())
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

/// The times of `reader` that a change at `changed` in one parent reaches.
fn reached(reader: &Manifest, read: &Read, changed: &IntervalSet) -> IntervalSet {
    match reader.cadence {
        // It read all that the parent had, which may have been more than its own schedule asked for.
        Cadence::Whole => {
            let built_until = reader.built_until().max(read.until);
            changed.intersect(&IntervalSet::between(Timestamp::MIN, built_until.unwrap_or(Timestamp::MIN)))
        }
        // Its history could only be thrown away, not put right.
        Cadence::InOrder { replays: false, .. } if reader.restatement_disabled => IntervalSet::default(),
        Cadence::InOrder { .. } => reader.cadence.downstream(&changed.intersect(&reader.done)),
        Cadence::Intervals { .. } => reader.cadence.downstream(changed),
    }
}

impl Cadence {
    /// What must be built again to restate `times`.
    pub fn own(self, times: &IntervalSet) -> IntervalSet {
        match self {
            Self::Intervals { unit, .. } => times.widen(unit),
            Self::InOrder { .. } if !times.is_empty() => Interval::ALL.into(),
            _ => times.clone(),
        }
    }

    /// What must be built again when a parent changes at `times`.
    pub fn downstream(self, times: &IntervalSet) -> IntervalSet {
        match (self, times.span()) {
            (Self::Intervals { unit, lookback }, _) => times.widen(unit).extend(unit, 0, lookback),
            (Self::InOrder { unit, replays: true }, Some(span)) => {
                IntervalSet::between(unit.floor(span.start()), Timestamp::MAX)
            }
            _ => self.own(times),
        }
    }

    /// What must be built again when a parent is restated at `times`.
    pub fn restated_with(self, times: &IntervalSet) -> IntervalSet {
        self.own(&self.downstream(times))
    }
}
