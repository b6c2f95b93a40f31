//! Tells a whole export whose rows have moved to other days from one that has lost rows.
//!
//! Counts by day cannot tell. So where the model is to have each row just once, all the ids of a
//! source's only file are kept.

use super::dating::RowDating;
use super::key_sets::SortedKeys;
use crate::engine::analysis::changes::source_readers::SourceReader;
use crate::engine::analysis::conditions::Conditions;
use crate::model::Column;
use crate::snapshot::{FileStamp, FileSuccession};
use crate::time::{Timestamp, Unit};

/// The ids are held in memory, and in the state for each export that is retained.
const MAX_IDS_KEPT: u64 = 10_000_000;

impl<'a> Conditions<'a> {
    /// Notes the ids of `file`, which has been counted. Returns whether it has every row of the
    /// `earlier` one.
    pub fn follow_ids(
        &self,
        reader: &SourceReader<'a>,
        dating: Option<&RowDating>,
        file: &mut FileStamp,
        earlier: Option<&FileStamp>,
    ) -> bool {
        // The time is tested only once the rows are deduplicated, or in some other way that reaches
        // no scan.
        let has_untested_scan = dating.is_some_and(|dating| !dating.is_exact);
        let model = &self.snapshot.model;
        let follows_corrections =
            model.restates_late_data && model.grain.is_empty() && !model.kind.is_merged();
        let mut id = self.grain_in(reader);
        if id.is_none() && (has_untested_scan || follows_corrections) {
            id = file
                .ids
                .as_ref()
                .and_then(|sample| sample.column_in(&reader.planned.1));
        }
        let Some(ids) = id.and_then(|id| self.unique_ids(reader, file, id)) else {
            return false;
        };
        file.key_set = ids.to_set().ok();

        let Some(old) = earlier else { return false };
        let (Some(before), Some(now)) = (old.time, file.time) else {
            return false;
        };
        // Each day's extract has the same ids too. The first rows of a deduplicated export may have
        // later versions.
        let is_whole = if has_untested_scan {
            now.start() < before.end()
        } else {
            Unit::Day.floor(now.start()) <= before.start()
        };
        let are_back = |old_ids| {
            self.engine
                .load_keys(old_ids)
                .is_ok_and(|old_ids| old_ids.are_among(&ids))
        };
        let has_all_rows = is_whole && old.key_set.as_ref().is_some_and(are_back);
        if has_all_rows {
            file.succession = old.content.map(FileSuccession::Redates);
        }
        has_all_rows
    }

    /// The source's column that is the whole grain of a model by time range.
    fn grain_in(&self, reader: &SourceReader<'a>) -> Option<&'a Column> {
        let model = &self.snapshot.model;
        let columns = &reader.planned.1;
        let ([_], &[at]) = (
            &model.grain[..],
            &model.columns_in(&model.grain, columns).ok()?[..],
        ) else {
            return None;
        };
        let column = &columns[at];
        (column.of.is_key_like() && !model.kind.is_merged()).then_some(column)
    }

    /// The file's values in the column `id`. `None` if one repeats, or if there are too many.
    fn unique_ids(
        &self,
        reader: &SourceReader,
        file: &FileStamp,
        id: &Column,
    ) -> Option<SortedKeys> {
        let count = file.rows.as_ref()?.before(Timestamp::MAX);
        if count > MAX_IDS_KEPT {
            return None;
        }
        let rows = self
            .engine
            .file_rows(reader.planned, file, reader.dialect)
            .ok()?;
        SortedKeys::read(rows, std::slice::from_ref(id), 0)
            .ok()
            .filter(|ids| ids.iter().count() as u64 >= count)
    }
}
