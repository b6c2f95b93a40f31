//! What a version's rows were made from, and which of its finished intervals no longer match that
//! input.
//!
//! Most fields of `Inputs` are marks: sets of finished intervals, of two families.
//!
//! - Intervals that lack a change to their input: `late`, `revalued` and `missed`. See
//!   `docs/late-data.md`.
//! - Intervals whose input is no longer what it was: `orphaned`, `untraced`, `overwritten`,
//!   `outdated` and `joined`. See `docs/lost-input.md`.
//!
//! `engine::analysis` sets the marks, `apply::irreplaceable` acts on them, and `Inputs::renew`
//! clears them.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::file_keys::days_with_other_ids;
use super::{
    FileStamp, KeySet, OpId, Revision, RowCounts, SourceRead, Tombstones, UnreadRows, VersionKeys,
};
use crate::hash::Digest;
use crate::name::ModelName;
use crate::time::{Interval, IntervalSet, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// A digest of the SQL of the last build, if running it on the same inputs is sure to give the
    /// same rows.
    pub code: Option<Digest>,
    /// The revision of each table that the last build read, as a digest of its files' checksums.
    pub tables: BTreeMap<ModelName, Digest>,
    pub sources: Vec<SourceRead>,
    /// Finished intervals that lack a change to their input: a correction, or late rows that were
    /// not taken in.
    pub late: IntervalSet,
    /// The part of `late` whose files have lost no rows: they only have other values, or more rows.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub revalued: IntervalSet,
    /// In a table with history, such as SCD2: the intervals whose late rows will never be taken in.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub missed: IntervalSet,
    /// Finished intervals that may hold rows of files which have gone.
    pub orphaned: IntervalSet,
    /// The part of `orphaned` whose lost files are not known by name, so a file that comes back
    /// does not clear it.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub untraced: IntervalSet,
    /// Finished intervals whose input has been overwritten, and no longer holds their rows.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub overwritten: IntervalSet,
    /// Finished intervals that were built before a look-up changed, or whose files are no longer
    /// watched. Format 1 kept no such marks, so any of its intervals may be.
    #[serde(default = "all_time")]
    pub outdated: IntervalSet,
    /// Finished intervals that were built before a joined source lost rows. They may or may not
    /// have read those.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub joined: IntervalSet,
    /// All the input rows behind `orphaned`, `overwritten` and `joined` were earlier than this, as
    /// far as that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Losses::is_none")]
    pub losses: Losses,
    /// For each parent that is built whole: its source files with their row counts, as of when this
    /// table last read it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counted: BTreeMap<ModelName, Vec<SourceRead>>,
    /// The last seen value of each watermark in the query, such as
    /// `(SELECT max(day) FROM payments)`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watermarks: Vec<Option<Timestamp>>,
    /// The finished intervals that have taken in a change since the version was made. An earlier
    /// version may lack it.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub taken_in: IntervalSet,
    /// In a merged table that cannot be rebuilt from empty: the stale intervals whose input may
    /// have lost keys.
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
    /// For a model that stamps its rows with the batch's time, as in `@end_date AS day`: each batch
    /// that had more than one interval, in order. They must be built again in the same batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built_together: Option<Vec<Interval>>,
    /// How far the table was built before a command whose clock was ahead of the real one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead_from: Option<Timestamp>,
}

/// The last operations in which a table that is built whole, or such an ancestor, was built after a
/// loss of input.
///
/// Such a table keeps nothing that its sources lose, so its readers need this to tell lost rows
/// from changed ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Losses {
    pub files_gone: Option<OpId>,
    pub overwritten: Option<OpId>,
}

/// The table that a revert replaced. It is held until `times` are built again, in case their input
/// goes first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reverted {
    pub table: Revision,
    /// The parents' revisions that `table` had last read.
    pub parents: BTreeMap<ModelName, Revision>,
    /// Where `table` has rows from input that the restored table has not read.
    pub times: IntervalSet,
    /// The part of `times` that needs rows which a joined source has lost.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    pub lost_in_joins: IntervalSet,
    /// The first of the plans that were undone.
    #[serde(default)]
    pub since: OpId,
}

impl Losses {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }

    pub fn latest(self, other: Self) -> Self {
        Self {
            files_gone: self.files_gone.max(other.files_gone),
            overwritten: self.overwritten.max(other.overwritten),
        }
    }
}

impl Inputs {
    /// Whether building from the inputs `now` is sure to give the rows that were built from these.
    pub fn prove_unchanged(&self, now: &Self) -> bool {
        self.code.is_some()
            && (self.code, &self.tables, self.sources.len())
                == (now.code, &now.tables, now.sources.len())
            && self
                .sources
                .iter()
                .zip(&now.sources)
                .all(|(own, now)| own.has_same_files(now))
    }

    /// The finished intervals whose rows may be the only copy.
    pub fn irreplaceable(&self) -> IntervalSet {
        self.orphaned.union(&self.overwritten)
    }

    /// The irreplaceable intervals, and those that may need rows which a joined source has lost.
    /// Only a build can tell.
    pub fn possibly_irreplaceable(&self) -> IntervalSet {
        self.irreplaceable().union(&self.joined)
    }

    /// Marks `times` as irreplaceable, because a build has shown that their rows are the only copy.
    pub fn keep(&mut self, times: &IntervalSet) {
        if self.gone().next().is_some() {
            self.orphaned = self
                .orphaned
                .union(&times.intersect(&self.joined).without(&self.overwritten));
        }
        self.overwritten = self.overwritten.union(&times.without(&self.orphaned));
    }

    /// Marks `times` as lacking a change that was not taken in, although none of their files has
    /// lost rows.
    pub fn hold_back(&mut self, times: &IntervalSet) {
        self.revalued = self.revalued.union(&times.without(&self.late));
        self.late = self.late.union(times);
    }

    /// Notes that the files behind `times` are back. Returns the intervals with a change that was
    /// waiting for them.
    pub fn regain(&mut self, times: &IntervalSet) -> IntervalSet {
        let waiting = times.intersect(&self.orphaned).intersect(&self.late);
        self.late = self.late.without(&waiting.intersect(&self.revalued));
        self.orphaned = self.orphaned.without(times);
        waiting
    }

    /// Widens `times` to all of each batch in `built_together` that it touches.
    pub fn whole_batches(&self, times: &IntervalSet) -> IntervalSet {
        times.with_whole(self.built_together.as_deref().unwrap_or_default())
    }

    /// The days for which a file behind the parents has more rows than it had for `earlier`.
    pub fn days_gained_since(&self, earlier: &Self) -> IntervalSet {
        let no_rows = RowCounts::default();
        let mut gained = Vec::new();
        for now in self.counted.values().flatten() {
            let Some(then) = earlier
                .counted
                .values()
                .flatten()
                .find(|then| then.paths == now.paths)
            else {
                continue;
            };
            let counts_then: HashMap<_, _> = then
                .files
                .iter()
                .map(|file| (&file.path, file.rows.as_ref()))
                .collect();
            for file in &now.files {
                let Some(rows) = &file.rows else { continue };
                let rows_then = counts_then
                    .get(&file.path)
                    .copied()
                    .flatten()
                    .unwrap_or(&no_rows);
                gained.extend(rows.fewer_in(rows_then).iter());
            }
        }
        gained.into()
    }

    /// The orphaned days for which other files have rows with other ids. If those give the stored
    /// result, as they may for a count, it is by chance.
    pub fn orphaned_beside_other_rows(&self) -> IntervalSet {
        let days = self
            .all_sources()
            .map(|source| days_with_other_ids(&source.gone, &source.files));
        days.fold(IntervalSet::default(), |all, days| all.union(&days))
            .intersect(&self.orphaned)
    }

    /// The model's own sources, and those behind its parents that are built whole.
    pub fn all_sources(&self) -> impl Iterator<Item = &SourceRead> {
        self.sources.iter().chain(self.counted.values().flatten())
    }

    pub fn key_sets(&self) -> impl Iterator<Item = &KeySet> {
        let of_files = self
            .all_sources()
            .flat_map(|source| &source.files)
            .flat_map(|file| &file.key_set);
        of_files
            .chain(self.versions.keys.values())
            .chain(&self.tombstones.sets)
    }

    /// The files that have gone from any of the sources.
    pub fn gone(&self) -> impl Iterator<Item = &FileStamp> {
        self.all_sources()
            .flat_map(|source| source.gone.iter().rev())
    }

    pub fn has_lost_a_file(&self) -> bool {
        self.all_sources().any(|source| source.has_lost_a_file)
    }

    /// The end of the rows of the files that have gone. Where a query deduplicates, later intervals
    /// are orphaned too.
    pub fn gone_until(&self) -> Option<Timestamp> {
        let end = |times: &IntervalSet| times.span().map(Interval::end);
        // `None` if the times of any one file are unknown.
        let file_ends: Option<Vec<_>> = self
            .gone()
            .map(|file| file.time.map(Interval::end_of_last_day))
            .collect();
        let last_file_end = file_ends.and_then(|ends| ends.into_iter().max());
        last_file_end
            .or_else(|| end(&self.orphaned))
            .max(end(&self.untraced))
            .max(self.tombstones.gone_until)
    }

    /// Takes over the tombstones of another table of the same model, which may have read input that
    /// is lost.
    pub fn adopt_tombstones(&mut self, other: &Self) {
        let unknown = other
            .tombstones
            .sets
            .iter()
            .filter(|set| !self.tombstones.sets.contains(set));
        self.tombstones
            .sets
            .extend(unknown.cloned().collect::<Vec<_>>());
        self.tombstones.note_gone(
            other
                .gone_until()
                .max(other.overwritten.span().map(Interval::end)),
        );
    }

    /// Takes over the tombstones and unread rows of the table that a revert replaces.
    pub fn adopt_absent_rows(&mut self, other: &Self) {
        self.adopt_tombstones(other);
        let unknown = other
            .unread
            .iter()
            .filter(|rows| !self.unread.contains(rows));
        self.unread.extend(unknown.cloned().collect::<Vec<_>>());
    }

    /// Notes that input rows of `times` are lost.
    pub fn lose(&mut self, times: Option<Interval>) {
        self.lost_until = self.lost_until.max(times.map(Interval::end));
    }

    /// The finished intervals for which the same code may now give other rows.
    pub fn doubtful(&self) -> IntervalSet {
        self.possibly_irreplaceable()
            .union(&self.late)
            .union(&self.outdated)
    }

    /// Clears what was waiting for `batch` to be built, whether or not its rows were replaced.
    pub fn settle(&mut self, batch: &IntervalSet) {
        self.retracted = self.retracted.without(batch);
        if self.retracted.is_empty() {
            self.retracted_from.clear();
        }
        self.narrow_reverted(&IntervalSet::from(Interval::ALL).without(batch));
    }

    /// Holds the table that a revert replaced only for the `pending` times, and lets go of it if
    /// none is left.
    pub fn narrow_reverted(&mut self, pending: &IntervalSet) {
        let Some(reverted) = &mut self.reverted else {
            return;
        };
        reverted.times = reverted.times.intersect(pending);
        if reverted.times.is_empty() {
            self.reverted = None;
        }
    }

    /// Clears every mark on `times`, whose rows now come from the input as it is.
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

fn all_time() -> IntervalSet {
    Interval::ALL.into()
}
