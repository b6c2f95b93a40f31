//! Tells a joined file that is overwritten with other rows, as a day's payments are, from a new export of a dimension.
//!
//! Dates cannot: both may have only new ones, or none. A dimension still has its keys, so each file's are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, Operator};
use rayon::prelude::*;

use super::key_sets::Keys;
use super::look_ups::beyond;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::bounds::comparison;
use crate::engine::analysis::conditions::outline::{Outline, planned_source};
use crate::engine::analysis::plans::conditions_of;
use crate::error::Result;
use crate::model::{Column, Source, Window, find_column};
use crate::snapshot::{FileStamp, Input, KeySet, Snapshot, SourceRead};

impl Conditions<'_> {
    /// Notes the keys of each file of `now`, and counts it if the new ones lack a key of a file that they replace.
    pub fn note_keys(&self, readers: &[&Snapshot], before: Option<&SourceRead>, now: &mut SourceRead) {
        let engine = self.engine;
        let earlier = before.map_or(&[][..], |before| &before.files);
        now.keys_dropped = before.map_or(0, |before| before.keys_dropped);
        let known: HashMap<_, _> = earlier.iter().filter_map(|file| file.content.zip(file.key_set.as_ref())).collect();
        for file in &mut now.files {
            file.key_set = file.content.and_then(|content| known.get(&content).copied().cloned());
        }
        let accounted: HashSet<_> = now.files.iter().chain(&now.gone).filter_map(|file| file.content).collect();
        let is_replaced = |file: &&FileStamp| file.content.is_some_and(|content| !accounted.contains(&content));
        let replaced: Vec<&KeySet> =
            beyond(earlier, &now.files).into_iter().filter(is_replaced).flat_map(|file| &file.key_set).collect();
        let unread: Vec<_> = now.files.iter_mut().filter(|file| file.key_set.is_none()).collect();
        if unread.is_empty() && replaced.is_empty() {
            return;
        }

        let Some((planned, dialect)) = planned_source(readers, &now.paths) else { return };
        let mut columns = self.join_columns(planned);
        // One row that nothing is joined by holds settings, such as a rate.
        let least_rows = if columns.is_empty() { 2 } else { 1 };
        if columns.is_empty() {
            let Some(first) = planned.1.iter().find(|column| column.of.is_key_like()) else { return };
            columns.push(first.clone());
        }
        let read = |file: &mut FileStamp| {
            let keys = Keys::of(engine.file_rows(planned, file, dialect)?, &columns, least_rows)?;
            file.key_set = Some(keys.to_set()?);
            Ok(if replaced.is_empty() { Keys::default() } else { keys })
        };
        // A file that cannot be read fails the build, which says where.
        let Ok(by_file) = unread.into_par_iter().map(read).collect::<Result<Vec<_>>>() else { return };
        let keys = Keys::union(by_file);
        let are_kept = |before: &&KeySet| engine.load_keys(before).is_ok_and(|before| before.are_among(&keys));
        now.keys_dropped += u32::from(!replaced.iter().all(are_kept));
    }

    /// The source's columns in its widest join, or else the first one that decides which rows the model has.
    fn join_columns(&self, (source, columns): &(Source, Vec<Column>)) -> Vec<Column> {
        let deciding = self.deciding_columns_of(source);
        let candidates: Vec<&Column> = columns
            .iter()
            .filter(|column| column.of.is_key_like() && deciding.contains(column.name.as_str()))
            .collect();
        let mut joins = Vec::new();
        if candidates.len() > 1
            && let Ok(outline) =
                Outline::through_full_models(self.engine, self.models, self.snapshot, Window::made_up(0))
        {
            joins = join_keys(&outline.plan);
        }
        let positions_in = |names: &Vec<String>| -> Vec<usize> {
            let is_named =
                |position: &usize| names.iter().any(|name| name.eq_ignore_ascii_case(&candidates[*position].name));
            (0..candidates.len()).filter(is_named).collect()
        };
        let found = joins.iter().map(positions_in).filter(|positions| !positions.is_empty());
        let widest = found.min_by_key(|positions| (std::cmp::Reverse(positions.len()), positions.clone()));
        widest
            .unwrap_or(vec![0])
            .into_iter()
            .filter_map(|position| candidates.get(position).copied().cloned())
            .collect()
    }

    /// The columns of `source` that decide which rows the model has, also through the models that keep nothing.
    fn deciding_columns_of(&self, source: &Source) -> HashSet<&str> {
        let above = self.snapshot.parents.iter().flat_map(|name| self.keeping_nothing(name));
        let mut pending: Vec<_> = above.chain([self.snapshot]).map(|reader| (reader, &reader.lineage.rows)).collect();
        let label = source.to_string();
        let mut found = HashSet::new();
        let mut seen = BTreeSet::new();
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

/// For each side of each join, the names of the columns that must equal the other side's.
fn join_keys(plan: &LogicalPlan) -> Vec<Vec<String>> {
    let mut joins = Vec::new();
    _ = plan.apply_with_subqueries(|node| {
        let conditions = conditions_of(node);
        let equalities = conditions.iter().filter_map(comparison).filter(|(_, op, _)| *op == Operator::Eq);
        let mut by_tables: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (own, other) in equalities.flat_map(|(left, _, right)| [(left, right), (right, left)]) {
            let other_table = other.column_refs().into_iter().map(|column| &column.relation).min();
            for column in own.column_refs().into_iter().filter(|_| other_table.is_some() || other.contains_outer()) {
                by_tables.entry((&column.relation, other_table)).or_default().push(column.name.clone());
            }
        }
        joins.extend(by_tables.into_values());
        Ok(TreeNodeRecursion::Continue)
    });
    joins
}
