//! What a version's rows were made from, so that a later command can tell whether that has changed.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::file_keys::{days_with_other_ids, lacks_last_ids};
use super::{IdSample, KeySet, OpId, Revision, RowCounts, Succession, Tombstones, UnreadRows, VersionKeys};
use crate::hash::Digest;
use crate::name::ModelName;
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// The SQL of the last build, if running it on the same inputs is sure to give the same rows.
    pub code: Option<Digest>,
    /// The revision of each table that the last build read, as a digest of its files' checksums.
    pub tables: BTreeMap<ModelName, Digest>,
    pub sources: Vec<SourceRead>,
    /// Finished intervals that lack a change to their input: a correction, or late rows that were not taken in.
    pub late: IntervalSet,
    /// The part of `late` whose files have only other values, or more rows.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub revalued: IntervalSet,
    /// In a table with history: those that lack late rows for good.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub missed: IntervalSet,
    /// Finished intervals that may hold rows of files which have gone.
    pub orphaned: IntervalSet,
    /// The part of `orphaned` whose files are not known, so that none which comes back shows it to be whole.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub untraced: IntervalSet,
    /// Finished intervals whose input has been overwritten, and no longer holds their rows.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub overwritten: IntervalSet,
    /// Finished intervals that were built before a look-up changed, or whose files are no longer watched. Format 1
    /// kept no such marks, so any of its intervals may be.
    #[serde(default = "all_time")]
    pub outdated: IntervalSet,
    /// Finished intervals that were built before a joined source lost rows. They may or may not have read those.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub joined: IntervalSet,
    /// All the input rows behind `orphaned`, `overwritten` and `joined` were earlier than this, as far as that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Losses::is_none")]
    pub losses: Losses,
    /// For each parent that is built whole, its sources as they were when its rows were last read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counted: BTreeMap<ModelName, Vec<SourceRead>>,
    /// The times that the query reads from tables and may bound its rows by, as they stood when last looked at.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watermarks: Vec<Option<Timestamp>>,
    /// The finished intervals that have taken in a change since the version was made. An earlier version may lack it.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub taken_in: IntervalSet,
    /// In a merged table that cannot start again: the stale intervals that keys may have left.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub retracted: IntervalSet,
    /// The parents as they were while those intervals still had the keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub retracted_from: BTreeMap<ModelName, Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted: Option<Reverted>,
    #[serde(default, skip_serializing_if = "VersionKeys::is_empty")]
    pub versions: VersionKeys,
    #[serde(default, skip_serializing_if = "Tombstones::is_empty")]
    pub tombstones: Tombstones,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<UnreadRows>,
    /// Where a batch's rows get its time, as with `@end_date AS day`: the batches of more than one interval, in order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built_together: Option<Vec<Interval>>,
    /// How far the table was built before a command whose clock was ahead of the real one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_from: Option<Timestamp>,
}

/// A table that is built whole keeps nothing that its sources lose. These are the last operations in which it, or
/// such a table above it, was built after a loss. They let a reader tell rows that were lost from rows that changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Losses {
    pub files_gone: Option<OpId>,
    pub overwritten: Option<OpId>,
}

/// The table that a revert replaced. It is held until `times` are built again, in case their input goes first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reverted {
    pub table: Revision,
    /// As that table had last read them.
    pub parents: BTreeMap<ModelName, Revision>,
    /// Where it has rows from input that this table has not read.
    pub times: IntervalSet,
    /// Those that were found to need rows which a joined source has lost.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub lost_in_joins: IntervalSet,
    /// The first of the plans that were undone.
    #[serde(default)]
    pub since: OpId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceRead {
    /// Files or globs.
    pub paths: Vec<String>,
    /// The batch that they were read for, if the paths hold its time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Interval>,
    pub files: Vec<FileStamp>,
    /// Those behind `orphaned`, so that they are known if they come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<FileStamp>,
    /// Of a joined source: how often files were replaced by ones that lack some of their keys.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub keys_dropped: u32,
    /// Of a look-up: a file has gone at some time, even if a later export may have taken its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_a_file: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub path: String,
    pub bytes: u64,
    pub modified: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    /// The status change time, which no program can set. Left out while it is too recent to vouch for the content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// The times of its rows in the column by which they are chosen, as far as they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Interval>,
    /// How many rows it has at each time in that column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ids: Option<IdSample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succession: Option<Succession>,
    /// Of a joined source: the values in the columns by which it is joined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_set: Option<KeySet>,
}

impl FileStamp {
    /// With what is known of the rows in `same`, which has the same content.
    pub fn with_contents_of(self, same: &Self) -> Self {
        let Self { time, rows, ids, succession, key_set, .. } = same.clone();
        Self { time, rows, ids, succession, key_set, ..self }
    }

    /// The times for which it has fewer of the rows that `old` had. `None` if either was not counted.
    pub fn fewer_than(&self, old: &Self) -> Option<IntervalSet> {
        let before = old.rows.as_ref()?;
        let now = self.rows.as_ref()?;
        Some(if self.replaces(old) { before.days() } else { before.fewer_in(now) })
    }

    pub fn replaces(&self, old: &Self) -> bool {
        old.content.is_some_and(|content| self.succession == Some(Succession::Replaces(content)))
    }

    pub fn continues(&self, old: &Self) -> bool {
        old.content.is_some() && self.succession.and_then(Succession::continued) == old.content
    }

    pub fn redates(&self, old: &Self) -> bool {
        old.content.is_some_and(|content| self.succession == Some(Succession::Redates(content)))
    }

    /// The rows count up to the end of the last day of `old`.
    pub fn begins_later_with_as_many_rows_as(&self, old: &Self) -> bool {
        let (Some(before), Some(now)) = (old.time, self.time) else { return false };
        let count = |file: &Self| file.rows.as_ref().map(|rows| rows.before(before.end_of_last_day()));
        before.start() < now.start() && count(self) >= count(old)
    }

    pub fn may_have_last_rows_of(&self, old: &Self) -> bool {
        // A file whose rows were not counted may hold any.
        let (Some(before), Some(now)) = (old.time, self.time) else { return self.rows.is_none() };
        let may_have_them = if self.path == old.path {
            !self.replaces(old)
        } else {
            before.end() <= now.end() && !lacks_last_ids(self, old)
        };
        self.continues(old) || (now.start() < before.end() && may_have_them)
    }

    /// Whether it begins or ends later.
    pub fn has_moved_on_from(&self, old: &Self) -> bool {
        old.time.zip(self.time).is_some_and(|(old, new)| old.start() < new.start() || old.end() < new.end())
    }

    /// Its first day and all before it, or all of time if it has no rows.
    pub fn up_to_first_day(&self) -> IntervalSet {
        IntervalSet::between(Timestamp::MIN, self.time.map_or(Timestamp::MAX, |time| Unit::Day.add(time.start(), 1)))
    }

    pub fn has_same_content(&self, other: &Self) -> bool {
        match (self.content, other.content) {
            (Some(own), Some(other)) => own == other,
            _ if self.etag.is_some() => (self.bytes, &self.etag) == (other.bytes, &other.etag),
            _ => (self.bytes, self.modified) == (other.bytes, other.modified),
        }
    }
}

impl SourceRead {
    pub fn has_dropped_keys(&self, before: &Self) -> bool {
        self.keys_dropped != before.keys_dropped
    }

    pub fn has_same_files(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&FileStamp, &FileStamp)| own.path == other.path && own.has_same_content(other);
        self.paths == other.paths
            && self.files.len() == other.files.len()
            && self.files.iter().zip(&other.files).all(is_same)
    }
}

impl Losses {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }

    pub fn latest(self, other: Self) -> Self {
        Self { files_gone: self.files_gone.max(other.files_gone), overwritten: self.overwritten.max(other.overwritten) }
    }
}

impl Inputs {
    /// Whether building from `now` would give the rows that were built from these.
    pub fn prove_unchanged(&self, now: &Self) -> bool {
        self.code.is_some()
            && (self.code, &self.tables, self.sources.len()) == (now.code, &now.tables, now.sources.len())
            && self.sources.iter().zip(&now.sources).all(|(own, now)| own.has_same_files(now))
    }

    /// The finished intervals whose rows may be the only copy.
    pub fn irreplaceable(&self) -> IntervalSet {
        self.orphaned.union(&self.overwritten)
    }

    /// Those too whose rows may need what a joined source has lost, which only a build can tell.
    pub fn possibly_irreplaceable(&self) -> IntervalSet {
        self.irreplaceable().union(&self.joined)
    }

    /// A build has shown that the rows of `times` are the only copy.
    pub fn keep(&mut self, times: &IntervalSet) {
        if self.gone().next().is_some() {
            self.orphaned = self.orphaned.union(&times.intersect(&self.joined).without(&self.overwritten));
        }
        self.overwritten = self.overwritten.union(&times.without(&self.orphaned));
    }

    /// The intervals lack a change, though none of their files was rewritten for it.
    pub fn hold_back(&mut self, times: &IntervalSet) {
        self.revalued = self.revalued.union(&times.without(&self.late));
        self.late = self.late.union(times);
    }

    /// The files behind `times` are back. Returns the intervals that have waited for them with a change.
    pub fn regain(&mut self, times: &IntervalSet) -> IntervalSet {
        let waiting = times.intersect(&self.orphaned).intersect(&self.late);
        self.late = self.late.without(&waiting.intersect(&self.revalued));
        self.orphaned = self.orphaned.without(times);
        waiting
    }

    /// `times`, with all of each batch in `built_together` that it touches.
    pub fn whole_batches(&self, times: &IntervalSet) -> IntervalSet {
        times.with_whole(self.built_together.as_deref().unwrap_or_default())
    }

    /// The days for which a file behind the parents has more rows than it had for `earlier`.
    pub fn days_gained_since(&self, earlier: &Self) -> IntervalSet {
        let mut gained = Vec::new();
        for now in self.counted.values().flatten() {
            let Some(then) = earlier.counted.values().flatten().find(|then| then.paths == now.paths) else { continue };
            let known: HashMap<_, _> = then.files.iter().map(|file| (&file.path, file.rows.as_ref())).collect();
            for (path, rows) in now.files.iter().filter_map(|file| Some((&file.path, file.rows.as_ref()?))) {
                gained
                    .extend(rows.fewer_in(known.get(path).copied().flatten().unwrap_or(&RowCounts::default())).iter());
            }
        }
        gained.into()
    }

    /// The orphaned days that have got other rows. If those give what is stored, as a count may, it is by chance.
    pub fn orphaned_beside_other_rows(&self) -> IntervalSet {
        let days = self.all_sources().map(|source| days_with_other_ids(&source.gone, &source.files));
        days.fold(IntervalSet::default(), |all, days| all.union(&days)).intersect(&self.orphaned)
    }

    /// Its own, and those behind its parents.
    pub fn all_sources(&self) -> impl Iterator<Item = &SourceRead> {
        self.sources.iter().chain(self.counted.values().flatten())
    }

    pub fn key_sets(&self) -> impl Iterator<Item = &KeySet> {
        let of_files = self.all_sources().flat_map(|source| &source.files).flat_map(|file| &file.key_set);
        of_files.chain(self.versions.keys.values()).chain(&self.tombstones.sets)
    }

    /// The files that have gone from those.
    pub fn gone(&self) -> impl Iterator<Item = &FileStamp> {
        self.all_sources().flat_map(|source| source.gone.iter().rev())
    }

    pub fn has_lost_a_file(&self) -> bool {
        self.all_sources().any(|source| source.has_lost_a_file)
    }

    /// The end of the rows of the files that have gone. Where a query deduplicates, later intervals are orphaned too.
    pub fn gone_until(&self) -> Option<Timestamp> {
        let end = |times: &IntervalSet| times.span().map(Interval::end);
        let of_files: Option<Vec<_>> = self.gone().map(|file| file.time.map(Interval::end_of_last_day)).collect();
        let of_files = of_files.and_then(|ends| ends.into_iter().max()).or_else(|| end(&self.orphaned));
        of_files.max(end(&self.untraced)).max(self.tombstones.gone_until)
    }

    /// Takes over the tombstones of another table of the same model, which may have read input that is lost.
    pub fn adopt_tombstones(&mut self, other: &Self) {
        let unknown = other.tombstones.sets.iter().filter(|set| !self.tombstones.sets.contains(set));
        self.tombstones.sets.extend(unknown.cloned().collect::<Vec<_>>());
        self.tombstones.note_gone(other.gone_until().max(other.overwritten.span().map(Interval::end)));
    }

    /// Takes over what a table that a revert replaces knows of rows which it does not hold.
    pub fn adopt_absent_rows(&mut self, other: &Self) {
        self.adopt_tombstones(other);
        let unknown = other.unread.iter().filter(|rows| !self.unread.contains(rows));
        self.unread.extend(unknown.cloned().collect::<Vec<_>>());
    }

    /// Notes that input rows of `times` are lost.
    pub fn lose(&mut self, times: Option<Interval>) {
        self.lost_until = self.lost_until.max(times.map(Interval::end));
    }

    /// The finished intervals for which the same code may now give other rows.
    pub fn doubtful(&self) -> IntervalSet {
        self.possibly_irreplaceable().union(&self.late).union(&self.outdated)
    }

    /// The batch has been built, whatever that did to its rows.
    pub fn settle(&mut self, batch: &IntervalSet) {
        self.retracted = self.retracted.without(batch);
        if self.retracted.is_empty() {
            self.retracted_from.clear();
        }
        self.narrow_reverted(&IntervalSet::from(Interval::ALL).without(batch));
    }

    pub fn narrow_reverted(&mut self, pending: &IntervalSet) {
        let narrowed = self.reverted.take().map(|held| Reverted { times: held.times.intersect(pending), ..held });
        self.reverted = narrowed.filter(|held| !held.times.is_empty());
    }

    /// The rows of `times` now come from the input as it is.
    pub fn renew(&mut self, times: &IntervalSet) {
        for marks in [
            &mut self.late,
            &mut self.revalued,
            &mut self.missed,
            &mut self.orphaned,
            &mut self.untraced,
            &mut self.overwritten,
            &mut self.outdated,
            &mut self.joined,
        ] {
            *marks = marks.without(times);
        }
        if self.possibly_irreplaceable().is_empty() {
            self.lost_until = None;
        }
        if self.orphaned.is_empty() && self.joined.is_empty() {
            for source in &mut self.sources {
                source.gone.clear();
            }
        }
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

fn all_time() -> IntervalSet {
    Interval::ALL.into()
}
