//! Tells a joined file that is overwritten with other rows, as a day's payments are, from a new export of a dimension.
//!
//! Dates cannot: both may have only new ones, or none. A dimension still has its keys, so one key of each file is kept.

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
use crate::snapshot::{FileStamp, Input, Snapshot, SourceRead};
use crate::sql::Dialect;

/// What one pass over a file's keys has found. A text stands as its checksum.
#[derive(Default)]
struct Keys {
    least: Option<i64>,
    rows: usize,
    /// Those of the wanted ones that it has.
    found: HashSet<i64>,
}

impl Conditions<'_> {
    /// Gives each file of `now` its least key, and counts it if that of a file which they replace is in none of the new ones.
    pub(super) fn note_keys(&self, readers: &[&Snapshot], before: Option<&SourceRead>, now: &mut SourceRead) {
        let earlier = before.map_or(&[][..], |before| &before.files);
        now.keys_dropped = before.map_or(0, |before| before.keys_dropped);
        let Some((planned, dialect)) = planned_source(readers, &now.paths) else { return };
        let deciding = self.deciding_columns_of(&planned.0);
        let candidates =
            || planned.1.iter().filter(|column| matches!(column.of, Type::Int(_) | Type::UInt(_) | Type::Text));
        let joined_by = candidates().find(|column| deciding.contains(column.name.as_str()));
        let Some(column) = joined_by.or_else(|| candidates().next()) else { return };

        let known: HashMap<_, _> = earlier.iter().filter_map(|file| Some((file.content?, file.least_key))).collect();
        let accounted: HashSet<_> = now.files.iter().chain(&now.gone).filter_map(|file| file.content).collect();
        let is_replaced = |file: &&FileStamp| file.content.is_some_and(|content| !accounted.contains(&content));
        let wanted: HashSet<i64> =
            beyond(earlier, &now.files).into_iter().filter(is_replaced).filter_map(|file| file.least_key).collect();
        let look = |file: &mut FileStamp| {
            if let Some(least) = file.content.and_then(|content| known.get(&content)) {
                file.least_key = *least;
                return HashSet::new();
            }
            // A file that cannot be read fails the build, which says where.
            let keys = self.engine.file_rows(planned, file, dialect).and_then(|rows| keys_in(rows, column, &wanted));
            let Ok(keys) = keys else { return wanted.clone() };
            // One row that nothing is joined by holds settings, such as a rate.
            file.least_key = keys.least.filter(|_| joined_by.is_some() || keys.rows > 1);
            keys.found
        };
        let found: HashSet<i64> = now.files.par_iter_mut().flat_map_iter(look).collect();
        now.keys_dropped += u32::from(found != wanted);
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

/// A shorter text is the lesser, so that `P9` comes before `P10`.
fn keys_in(rows: Rows, column: &Column, wanted: &HashSet<i64>) -> Result<Keys> {
    let (mut keys, mut least_text) = (Keys::default(), None::<String>);
    let checksum = |text: &str| i64::from(crc32fast::hash(text.as_bytes()));
    let add = |batch: RecordBatch| {
        keys.rows += batch.num_rows();
        if column.of == Type::Text {
            let values = arrow::compute::cast(batch.column(0), &DataType::Utf8View)?;
            let texts = || values.as_string_view().iter().flatten();
            let least = texts().min_by_key(|text| (text.len(), *text)).map(str::to_owned);
            least_text = least.into_iter().chain(least_text.take()).min_by_key(|text| (text.len(), text.clone()));
            keys.least = least_text.as_deref().map(checksum);
            keys.found.extend(texts().map(checksum).filter(|key| wanted.contains(key)));
        } else {
            let values = arrow::compute::cast(batch.column(0), &DataType::Int64)?;
            let numbers = || values.as_primitive::<Int64Type>().iter().flatten();
            keys.least = numbers().chain(keys.least).min();
            keys.found.extend(numbers().filter(|key| wanted.contains(key)));
        }
        Ok(())
    };
    rows.padded_to(std::slice::from_ref(column), Dialect::DuckDb)?.for_each(add)?;
    Ok(keys)
}
