//! What is remembered of the source files that a table has read: enough to tell later whether a
//! file has changed, and whether the file that took its place still has its rows.

use serde::{Deserialize, Serialize};

use super::file_keys::lacks_last_ids;
use super::{FileSuccession, IdSample, KeySet, RowCounts};
use crate::hash::Digest;
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

/// One source of a model, such as `read_csv('in/*.csv')`, with the files that it had when it was
/// last read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceRead {
    /// Files or globs.
    pub paths: Vec<String>,
    /// The batch that they were read for, if the paths hold its time, as `in/@{start_ds}/*.csv`
    /// does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Interval>,
    pub files: Vec<FileStamp>,
    /// The files behind `Inputs::orphaned`, kept so that they are recognised if they come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<FileStamp>,
    /// For a joined source: how often files were replaced by ones that lack some of their keys.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub keys_dropped: u32,
    /// For a look-up: a file has gone at some time, even if a later export may have taken its
    /// place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_a_file: bool,
}

/// One source file: what identifies its content, and a summary of its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub path: String,
    pub bytes: u64,
    pub modified: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    /// The status change time, which no program can set. Left out while it is too recent to vouch
    /// for the content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// The span of its rows in the column by which a batch selects them, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Interval>,
    /// How many rows it has at each time in that column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ids: Option<IdSample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succession: Option<FileSuccession>,
    /// For a joined source: the values in its join columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_set: Option<KeySet>,
}

impl FileStamp {
    /// Takes over the summary of rows from `same`, a file with the same content.
    pub fn with_contents_of(self, same: &Self) -> Self {
        let Self {
            time,
            rows,
            ids,
            succession,
            key_set,
            ..
        } = same.clone();
        Self {
            time,
            rows,
            ids,
            succession,
            key_set,
            ..self
        }
    }

    /// The times for which this file has fewer rows than `old`, or other rows altogether. `None` if
    /// either was not counted.
    pub fn fewer_than(&self, old: &Self) -> Option<IntervalSet> {
        let before = old.rows.as_ref()?;
        let now = self.rows.as_ref()?;
        Some(if self.replaces(old) {
            before.days()
        } else {
            before.fewer_in(now)
        })
    }

    /// Whether this file is an extract of other rows than those of `old`.
    pub fn replaces(&self, old: &Self) -> bool {
        old.content
            .is_some_and(|content| self.succession == Some(FileSuccession::Replaces(content)))
    }

    /// Whether this file is a later export of the same table as `old`.
    pub fn continues(&self, old: &Self) -> bool {
        old.content.is_some() && self.succession.and_then(FileSuccession::continued) == old.content
    }

    /// Whether this file begins later than `old` only because dates were corrected.
    pub fn redates(&self, old: &Self) -> bool {
        old.content
            .is_some_and(|content| self.succession == Some(FileSuccession::Redates(content)))
    }

    /// Rows are counted up to the end of the last day of `old`.
    pub fn begins_later_with_as_many_rows_as(&self, old: &Self) -> bool {
        let (Some(before), Some(now)) = (old.time, self.time) else {
            return false;
        };
        let count = |file: &Self| {
            file.rows
                .as_ref()
                .map(|rows| rows.before(before.end_of_last_day()))
        };
        before.start() < now.start() && count(self) >= count(old)
    }

    pub fn may_have_last_rows_of(&self, old: &Self) -> bool {
        // A file whose rows were not counted may hold any.
        let (Some(before), Some(now)) = (old.time, self.time) else {
            return self.rows.is_none();
        };
        let may_have_them = if self.path == old.path {
            !self.replaces(old)
        } else {
            before.end() <= now.end() && !lacks_last_ids(self, old)
        };
        self.continues(old) || (now.start() < before.end() && may_have_them)
    }

    /// Whether this file begins or ends later than `old`, as a rolling export does.
    pub fn has_moved_on_from(&self, old: &Self) -> bool {
        let (Some(before), Some(now)) = (old.time, self.time) else {
            return false;
        };
        before.start() < now.start() || before.end() < now.end()
    }

    /// Its first day and all before it, or all of time if it has no rows.
    pub fn up_to_first_day(&self) -> IntervalSet {
        IntervalSet::between(
            Timestamp::MIN,
            self.time
                .map_or(Timestamp::MAX, |time| Unit::Day.add(time.start(), 1)),
        )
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
        let is_same = |(own, other): (&FileStamp, &FileStamp)| {
            own.path == other.path && own.has_same_content(other)
        };
        self.paths == other.paths
            && self.files.len() == other.files.len()
            && self.files.iter().zip(&other.files).all(is_same)
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
