//! Rows that were seen in a file, which then went before their interval was due. The model waits
//! for them to come again.

use serde::{Deserialize, Serialize};

use super::{FileStamp, SourceRead};
use crate::time::Interval;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnreadRows {
    /// The paths of the file's source.
    pub paths: Vec<String>,
    pub file: FileStamp,
    /// The time of the last such row.
    pub time: Interval,
    /// The first interval that would read that row.
    pub interval: Interval,
}

impl UnreadRows {
    pub fn may_be_in(&self, source: &SourceRead) -> bool {
        let may_have_them = |file: &FileStamp| {
            let begins_in_time = file.time.is_some_and(|time| time.start() < self.time.end());
            file.has_same_content(&self.file)
                || (begins_in_time && file.may_have_last_rows_of(&self.file))
        };
        source.paths == self.paths && source.files.iter().any(may_have_them)
    }
}
