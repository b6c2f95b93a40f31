//! What is kept of a source file's keys, to tell later whether the file in its place still has
//! them.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::FileStamp;
use super::row_counts::day_span;
use crate::hash::Digest;
use crate::time::IntervalSet;

/// All the keys by which a file is joined. They may be millions, so the state holds them as a blob.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KeySet {
    pub blob: Digest,
    /// Set by the command that read the file, whose commit stores it.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

/// A few ids for each of a file's last days, which a rolling export is sure to keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdSample {
    /// The smallest checksums of each day's ids, by the number of the day since 1970.
    pub days: BTreeMap<i64, Vec<u32>>,
    /// The same for the file's first day, which a rolling export drops.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_day: Vec<u32>,
    pub has_repeats: bool,
    /// The column that they are from, if it is not the likeliest one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
}

/// How a file relates to the one whose place it took. Each variant holds the digest of that earlier
/// file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileSuccession {
    /// A later export of the same table.
    Continues(Digest),
    /// Such an export that begins later only because its first rows have other dates.
    Redates(Digest),
    /// An extract of other rows, even where it has as many for a day.
    Replaces(Digest),
}

impl KeySet {
    pub fn new(bytes: Bytes) -> Self {
        Self {
            blob: blake3::hash(&bytes).into(),
            bytes: Some(bytes),
        }
    }
}

impl PartialEq for KeySet {
    fn eq(&self, other: &Self) -> bool {
        self.blob == other.blob
    }
}

impl FileSuccession {
    /// The content of the earlier export, if this is a later one.
    pub fn continued(self) -> Option<Digest> {
        match self {
            Self::Continues(content) | Self::Redates(content) => Some(content),
            Self::Replaces(_) => None,
        }
    }
}

/// The days for which the files that are there have rows, but none of the ids that the `gone` ones
/// had.
pub(super) fn days_with_other_ids(gone: &[FileStamp], present: &[FileStamp]) -> IntervalSet {
    let lost = ids_by_day(gone);
    if lost.is_empty() {
        return IntervalSet::default();
    }
    let found = ids_by_day(present);
    let others = lost
        .iter()
        .filter(|(day, ids)| found.get(day).is_some_and(|found| found.is_disjoint(ids)));
    others.filter_map(|((day, _), _)| day_span(*day)).collect()
}

/// Whether the samples show that `file` lacks the rows of the last day of `old`.
pub(super) fn lacks_last_ids(file: &FileStamp, old: &FileStamp) -> bool {
    let Some((last_day, old_ids)) = ids_by_day(std::slice::from_ref(old)).pop_last() else {
        return false;
    };
    let ids_now = ids_by_day(std::slice::from_ref(file));
    let Some(new_ids) = ids_now.get(&last_day) else {
        return false;
    };
    // A sample has the smallest checksums, so it says nothing of greater ones unless it has all.
    let would_be_sampled =
        |id: &u32| new_ids.len() < IdSample::PER_DAY || new_ids.iter().any(|other| id < other);
    new_ids.is_disjoint(&old_ids) && old_ids.iter().any(would_be_sampled)
}

/// The sampled ids, by the day and the column that they are from.
fn ids_by_day(files: &[FileStamp]) -> BTreeMap<(i64, Option<&str>), HashSet<u32>> {
    let mut by_day: BTreeMap<_, HashSet<u32>> = BTreeMap::new();
    for (sample, time) in files
        .iter()
        .filter_map(|file| file.ids.as_ref().zip(file.time))
    {
        let first_day = time.start().as_second().div_euclid(86_400);
        for (day, ids) in sample.days.iter().chain([(&first_day, &sample.first_day)]) {
            by_day
                .entry((*day, sample.column.as_deref()))
                .or_default()
                .extend(ids);
        }
    }
    by_day
}

impl IdSample {
    pub const PER_DAY: usize = 4;

    pub fn all(&self) -> impl Iterator<Item = u32> {
        self.days.values().flatten().chain(&self.first_day).copied()
    }

    /// Whether each id of the first day stands on just one day of `found`.
    pub fn has_first_day_moved(&self, found: &HashSet<(i64, u32)>) -> bool {
        let stands_once = |id: &u32| found.iter().filter(|(_, other)| other == id).count() == 1;
        !self.first_day.is_empty() && self.first_day.iter().all(stands_once)
    }

    /// How a new file relates to the old one, which has this sample and the digest `content`.
    /// `found` has the day and id of each sampled id in the new file, and `fewer` the times for
    /// which that file has fewer rows.
    pub fn succession(
        &self,
        content: Digest,
        found: &HashSet<(i64, u32)>,
        fewer: &IntervalSet,
    ) -> Option<FileSuccession> {
        let all: Vec<(i64, u32)> = self
            .days
            .iter()
            .flat_map(|(day, ids)| ids.iter().map(|id| (*day, *id)))
            .collect();
        let is_whole =
            |day: i64| day_span(day).is_some_and(|day| fewer.intersect(&day.into()).is_empty());
        let expected: Vec<_> = all.iter().filter(|(day, _)| is_whole(*day)).collect();
        let on_any_day: HashSet<u32> = found.iter().map(|(_, id)| *id).collect();
        let missing = expected
            .iter()
            .filter(|(_, id)| !on_any_day.contains(id))
            .count();
        if all.iter().all(|(_, id)| !on_any_day.contains(id))
            || (missing > 0 && 2 * missing >= expected.len())
        {
            return Some(FileSuccession::Replaces(content));
        }
        let has_its_rows = if expected.is_empty() {
            all.iter().all(|(_, id)| on_any_day.contains(id))
        } else {
            expected.iter().all(|row| found.contains(row))
        };
        (has_its_rows && !self.has_repeats).then_some(FileSuccession::Continues(content))
    }
}
