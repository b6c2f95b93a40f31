//! Tells a joined file that is overwritten with other rows, as a day's payments are, from a new
//! export of a dimension.
//!
//! Dates cannot tell: both may have only new ones, or none. But a dimension still has its old keys,
//! so each file's keys are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use datafusion::logical_expr::{LogicalPlan, Operator};
use rayon::prelude::*;

use super::key_sets::SortedKeys;
use super::look_ups::files_not_in;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::bounds::comparison;
use crate::engine::analysis::conditions::outline::planned_source;
use crate::engine::analysis::plans::{conditions_of, for_each_node};
use crate::error::Result;
use crate::model::{Column, Source, find_column};
use crate::snapshot::{FileStamp, InputColumn, KeySet, Snapshot, SourceRead};

impl Conditions<'_> {
    /// Records the keys of each file of `now`. If the new files lack a key of a file that they
    /// replace, it adds one to `keys_dropped`.
    pub fn note_keys(
        &self,
        readers: &[&Snapshot],
        before: Option<&SourceRead>,
        now: &mut SourceRead,
    ) {
        let engine = self.engine;
        let earlier = before.map_or(&[][..], |before| &before.files);
        now.keys_dropped = before.map_or(0, |before| before.keys_dropped);
        reuse_key_sets(earlier, &mut now.files);
        let replaced = replaced_key_sets(earlier, now);
        let unread: Vec<_> = now
            .files
            .iter_mut()
            .filter(|file| file.key_set.is_none())
            .collect();
        if unread.is_empty() && replaced.is_empty() {
            return;
        }

        let Some((planned, dialect)) = planned_source(readers, &now.paths) else {
            return;
        };
        let mut columns = self.join_columns(planned);
        // A single row with no join key holds settings, such as a rate, and has no keys to lose.
        let least_rows = if columns.is_empty() { 2 } else { 1 };
        if columns.is_empty() {
            let Some(first) = planned.1.iter().find(|column| column.of.is_key_like()) else {
                return;
            };
            columns.push(first.clone());
        }
        let read = |file: &mut FileStamp| {
            let keys = SortedKeys::read(
                engine.file_rows(planned, file, dialect)?,
                &columns,
                least_rows,
            )?;
            file.key_set = Some(keys.to_set()?);
            Ok(if replaced.is_empty() {
                SortedKeys::default()
            } else {
                keys
            })
        };
        // A file that cannot be read fails the build, which says where.
        let Ok(by_file) = unread.into_par_iter().map(read).collect::<Result<Vec<_>>>() else {
            return;
        };
        let keys = SortedKeys::union(by_file);
        let are_kept = |before: &&KeySet| {
            engine
                .load_keys(before)
                .is_ok_and(|before| before.are_among(&keys))
        };
        if !replaced.iter().all(are_kept) {
            now.keys_dropped += 1;
        }
    }

    /// The source's columns in its widest join, or else the first one that decides which rows the
    /// model has.
    fn join_columns(&self, (source, columns): &(Source, Vec<Column>)) -> Vec<Column> {
        let deciding = self.deciding_columns_of(source);
        let candidates: Vec<&Column> = columns
            .iter()
            .filter(|column| column.of.is_key_like() && deciding.contains(column.name.as_str()))
            .collect();
        let mut joins = Vec::new();
        if candidates.len() > 1
            && let Ok(outline) = self.made_up_outline_through_full_models()
        {
            joins = join_keys(&outline.plan);
        }
        let positions_in = |names: &Vec<String>| -> Vec<usize> {
            let is_named = |position: &usize| {
                names
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(&candidates[*position].name))
            };
            (0..candidates.len()).filter(is_named).collect()
        };
        let found = joins
            .iter()
            .map(positions_in)
            .filter(|positions| !positions.is_empty());
        let widest =
            found.min_by_key(|positions| (std::cmp::Reverse(positions.len()), positions.clone()));
        let positions = widest.unwrap_or(vec![0]);
        positions
            .into_iter()
            .filter_map(|position| candidates.get(position).copied().cloned())
            .collect()
    }

    /// The columns of `source` that decide which rows the model has, also through its
    /// `non_incremental_ancestors`.
    fn deciding_columns_of(&self, source: &Source) -> HashSet<&str> {
        let above = self.non_incremental_ancestors();
        let mut pending: Vec<_> = above
            .chain([self.snapshot])
            .map(|reader| (reader, &reader.lineage.rows))
            .collect();
        let label = source.to_string();
        let mut found = HashSet::new();
        let mut seen = BTreeSet::new();
        while let Some((reader, trace)) = pending.pop() {
            for InputColumn(table, column) in
                trace.inputs.iter().filter(|input| seen.insert(*input))
            {
                if *table == label {
                    found.insert(column.as_str());
                }
                if let Some(parent) = self.models.parent_named(reader, table)
                    && !parent.model.kind.is_incremental()
                    && let Some(position) = find_column(&parent.columns, column)
                {
                    pending.extend(
                        parent
                            .lineage
                            .columns
                            .get(position)
                            .map(|trace| (parent.as_ref(), trace)),
                    );
                }
            }
        }
        found
    }
}

/// Gives each of `files` the keys of the earlier file with the same content, if there is one.
fn reuse_key_sets(earlier: &[FileStamp], files: &mut [FileStamp]) {
    let known: HashMap<_, _> = earlier
        .iter()
        .filter_map(|file| file.content.zip(file.key_set.as_ref()))
        .collect();
    for file in files {
        file.key_set = file
            .content
            .and_then(|content| known.get(&content).copied().cloned());
    }
}

/// The keys of the `earlier` files whose content `now` has neither among its files nor as gone.
fn replaced_key_sets<'f>(earlier: &'f [FileStamp], now: &SourceRead) -> Vec<&'f KeySet> {
    let accounted: HashSet<_> = now
        .files
        .iter()
        .chain(&now.gone)
        .filter_map(|file| file.content)
        .collect();
    let is_replaced = |file: &&FileStamp| {
        file.content
            .is_some_and(|content| !accounted.contains(&content))
    };
    files_not_in(earlier, &now.files)
        .into_iter()
        .filter(is_replaced)
        .flat_map(|file| &file.key_set)
        .collect()
}

/// For each side of each join, the names of the columns that must equal the other side's.
fn join_keys(plan: &LogicalPlan) -> Vec<Vec<String>> {
    let mut joins = Vec::new();
    for_each_node(plan, |node| {
        let conditions = conditions_of(node);
        let equalities = conditions
            .iter()
            .filter_map(comparison)
            .filter(|(_, op, _)| *op == Operator::Eq);
        let mut by_tables: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (side, other) in equalities.flat_map(|(left, _, right)| [(left, right), (right, left)])
        {
            let other_table = other
                .column_refs()
                .into_iter()
                .map(|column| &column.relation)
                .min();
            if other_table.is_none() && !other.contains_outer() {
                continue;
            }
            for column in side.column_refs() {
                by_tables
                    .entry((&column.relation, other_table))
                    .or_default()
                    .push(column.name.clone());
            }
        }
        joins.extend(by_tables.into_values());
    });
    joins
}
