//! What a version's rows were made from, so that a later command can tell whether that has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hash::Digest;
use crate::model::Source;
use crate::name::ModelName;
use crate::time::{Interval, IntervalSet, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// The SQL of the last build, if running it on the same inputs is sure to give the same rows.
    pub code: Option<Digest>,
    /// The revision of each table that the last build read, as a digest of its files' checksums.
    pub tables: BTreeMap<ModelName, Digest>,
    pub sources: Vec<SourceRead>,
    /// Finished intervals behind which files have changed since.
    pub late: IntervalSet,
    /// Finished intervals that may hold rows of files which have gone. Building them again would lose those.
    pub orphaned: IntervalSet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceRead {
    /// Files or globs.
    pub paths: Vec<String>,
    /// The batch that they were read for, if the paths hold its time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Interval>,
    /// The column whose values become the model's time column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_column: Option<String>,
    /// How the files are read, where that can find the times of their rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reader: Option<Source>,
    pub files: Vec<FileStamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub path: String,
    pub bytes: u64,
    pub modified: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    /// The times of its rows, as far as they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Interval>,
}

impl FileStamp {
    pub fn has_same_content(&self, other: &Self) -> bool {
        self.bytes == other.bytes && self.etag == other.etag && (self.etag.is_some() || self.modified == other.modified)
    }
}

impl Inputs {
    /// Whether building from `now` would give the rows that were built from these.
    pub fn prove_unchanged(&self, now: &Self) -> bool {
        self.code.is_some() && self == now
    }
}
