//! Tells a joined file that is overwritten with other rows, as a day's payments are, from a new export of a dimension.
//!
//! Dates cannot: both may have only new ones, or none. A dimension still has its keys, so some of each file's are kept.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use rayon::prelude::*;

use super::conditions::Conditions;
use super::look_ups::beyond;
use super::outline::planned_source;
use crate::engine::Rows;
use crate::error::Result;
use crate::model::{Column, Source, Type, find_column};
use crate::snapshot::{FileStamp, Input, KeyQuantiles, Snapshot, SourceRead};
use crate::sql::Dialect;

/// For all the files of a source together. It bounds the manifest.
const KEYS_KEPT: usize = 256;

impl Conditions<'_> {
    /// Notes the keys of each file of `now`, and counts it if the new ones lack a key of a file that they replace.
    pub(super) fn note_keys(&self, readers: &[&Snapshot], before: Option<&SourceRead>, now: &mut SourceRead) {
        let earlier = before.map_or(&[][..], |before| &before.files);
        now.keys_dropped = before.map_or(0, |before| before.keys_dropped);
        let Some((planned, dialect)) = planned_source(readers, &now.paths) else { return };
        let deciding = self.deciding_columns_of(&planned.0);
        let candidates = || planned.1.iter().filter(|column| column.of.is_key_like());
        let joined_by = candidates().find(|column| deciding.contains(column.name.as_str()));
        let Some(column) = joined_by.or_else(|| candidates().next()) else { return };

        let known: HashMap<_, _> = earlier.iter().filter_map(|file| Some((file.content?, &file.keys))).collect();
        let accounted: HashSet<_> = now.files.iter().chain(&now.gone).filter_map(|file| file.content).collect();
        let is_replaced = |file: &&FileStamp| file.content.is_some_and(|content| !accounted.contains(&content));
        let replaced: Vec<&KeyQuantiles> =
            beyond(earlier, &now.files).into_iter().filter(is_replaced).filter_map(|file| file.keys.as_ref()).collect();
        let at_most = KEYS_KEPT / now.files.len().max(1);
        let look = |file: &mut FileStamp| {
            if let Some(keys) = file.content.and_then(|content| known.get(&content)) {
                file.keys = Option::clone(keys);
                return Some(Vec::new());
            }
            let (keys, rows) =
                self.engine.file_rows(planned, file, dialect).and_then(|rows| keys_in(rows, column)).ok()?;
            // One row that nothing is joined by holds settings, such as a rate.
            file.keys = KeyQuantiles::of(&keys, at_most).filter(|_| joined_by.is_some() || rows > 1);
            Some(if replaced.is_empty() { Vec::new() } else { keys })
        };
        let by_file: Vec<Option<Vec<i64>>> = now.files.par_iter_mut().map(look).collect();
        // A file that cannot be read fails the build, which says where.
        let Some(by_file) = by_file.into_iter().collect::<Option<Vec<_>>>() else { return };
        let keys = sorted_and_distinct(by_file.concat());
        now.keys_dropped += u32::from(!replaced.iter().all(|before| before.fit_in(&keys)));
    }

    /// The columns of `source` that decide which rows the model has, also through the models that keep nothing.
    fn deciding_columns_of(&self, source: &Source) -> HashSet<&str> {
        let above = self.snapshot.parents.iter().flat_map(|name| self.keeping_nothing(name));
        let mut pending: Vec<_> = above.chain([self.snapshot]).map(|reader| (reader, &reader.lineage.rows)).collect();
        let (label, mut found, mut seen) = (source.to_string(), HashSet::new(), BTreeSet::new());
        while let Some((reader, trace)) = pending.pop() {
            for Input(table, column) in trace.inputs.iter().filter(|input| seen.insert(*input)) {
                found.extend((*table == label).then_some(column.as_str()));
                let parent = reader.parents.iter().find(|parent| parent.as_str() == table);
                if let Some(parent) = parent.and_then(|name| self.models.get(name))
                    && !parent.model.kind.is_incremental()
                    && let Some(position) = find_column(&parent.columns, column)
                {
                    pending.extend(parent.lineage.columns.get(position).map(|trace| (parent.as_ref(), trace)));
                }
            }
        }
        found
    }
}

/// Sorted and distinct, with the number of rows.
fn keys_in(rows: Rows, column: &Column) -> Result<(Vec<i64>, usize)> {
    let (mut keys, mut count) = (Vec::new(), 0);
    let add = |batch: RecordBatch| {
        count += batch.num_rows();
        let mut more: Vec<i64> = if column.of == Type::Text {
            let values = arrow::compute::cast(batch.column(0), &DataType::Utf8View)?;
            values.as_string_view().iter().flatten().map(text_as_number).collect()
        } else {
            let values = arrow::compute::cast(batch.column(0), &DataType::Int64)?;
            values.as_primitive::<Int64Type>().iter().flatten().collect()
        };
        more.dedup();
        keys.append(&mut more);
        Ok(())
    };
    rows.padded_to(std::slice::from_ref(column), Dialect::DuckDb)?.for_each(add)?;
    Ok((sorted_and_distinct(keys), count))
}

fn sorted_and_distinct(mut keys: Vec<i64>) -> Vec<i64> {
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// A series keeps its order, so that `C10` comes after `C9` and new keys fall between no old ones. It is stored.
fn text_as_number(text: &str) -> i64 {
    let (prefix, digits) = text.split_at(text.trim_end_matches(|letter: char| letter.is_ascii_digit()).len());
    let number = digits.bytes().fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')) % (1 << 31));
    i64::from(crc32fast::hash(prefix.as_bytes())) << 31 | number
}
