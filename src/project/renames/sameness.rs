//! Proves that a model gives the rows that a deployed one gave, although names have changed in it
//! or above it.
//!
//! Stored digests cannot show that, as a model's name is part of them. So either the two texts are
//! equal once the tables have their new names, or both queries are traced again, over parents that
//! go by their old names.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::RenameContext;
use crate::engine::{ModelDescription, TableShape};
use crate::error::{Error, Result};
use crate::model::{Column, Kind, Model, RenamedColumn};
use crate::name::{ModelName, NameIndex};
use crate::snapshot::{Fingerprint, InputColumn, Snapshot};

/// How much of a deployed model a new one is proved to give again.
#[derive(Clone)]
pub struct Sameness<'a> {
    old: &'a Snapshot,
    /// As declared, and those that only hand on a parent's renamed column.
    pub renamed: Vec<RenamedColumn>,
    has_same_rows: bool,
    /// By their new names.
    same_columns: HashSet<String>,
    /// The rows and all the columns.
    pub is_whole: bool,
}

impl<'a> Sameness<'a> {
    fn none(old: &'a Snapshot, renamed: Vec<RenamedColumn>) -> Self {
        Self {
            old,
            renamed,
            has_same_rows: false,
            same_columns: HashSet::new(),
            is_whole: false,
        }
    }

    fn whole(old: &'a Snapshot, new: &Snapshot, renamed: Vec<RenamedColumn>) -> Self {
        let same_columns = new
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect();
        Self {
            old,
            renamed,
            has_same_rows: true,
            same_columns,
            is_whole: true,
        }
    }

    fn old_name<'n>(&'n self, new: &'n str) -> &'n str {
        self.renamed
            .iter()
            .find(|column| column.new == new)
            .map_or(new, |column| &column.old)
    }

    /// The new table, with the digests that the old one has wherever the two are the same.
    fn shape(&self, new: &Snapshot) -> TableShape {
        let identity = if self.has_same_rows {
            self.old.name().to_string()
        } else {
            format!("new {}", new.name())
        };
        let as_before = |column: &Column| {
            if self.same_columns.contains(&column.name) {
                Column::new(self.old_name(&column.name), column.of.clone())
            } else {
                Column::new(format!("\0new {}", column.name), column.of.clone())
            }
        };
        let mut shape = TableShape::outside(
            new.name().to_string(),
            &identity,
            new.columns.iter().map(as_before).collect(),
        );
        shape.columns = new.columns.clone();
        shape
    }
}

impl<'a> RenameContext<'a> {
    pub(super) fn compare(
        &self,
        old: &'a Snapshot,
        new: &Snapshot,
        declared: Vec<RenamedColumn>,
    ) -> Result<Sameness<'a>> {
        let parents: Option<Vec<Sameness>> =
            new.parents.iter().map(|name| self.parent(name)).collect();
        let whole_parents = parents.filter(|parents| {
            let before: BTreeSet<&ModelName> =
                parents.iter().map(|parent| parent.old.name()).collect();
            parents.iter().all(|parent| parent.is_whole) && before.into_iter().eq(&old.parents)
        });
        if let Some(parents) = &whole_parents
            && declared.is_empty()
            && parents.iter().all(|parent| parent.renamed.is_empty())
            && old.columns == new.columns
            && has_same_text(old, new, parents)?
        {
            return Ok(Sameness::whole(old, new, declared));
        }
        // What statements and `depends_on` take from a parent cannot be traced.
        let reads_untraced = [old, new]
            .iter()
            .any(|side| side.model.has_statements() || !side.model.depends_on.is_empty());
        if (reads_untraced && whole_parents.is_none())
            || [old, new].iter().any(|side| side.model.routine().is_some())
        {
            return Ok(Sameness::none(old, declared));
        }
        match self.trace(old, new, &declared) {
            Ok(traced) => self.compare_lineage(old, new, declared, traced),
            Err(_) => Ok(Sameness::none(old, declared)),
        }
    }

    /// `None` for a model that is not deployed.
    fn parent(&self, name: &ModelName) -> Option<Sameness<'a>> {
        if let Some(reached) = self.reached.get(name) {
            return Some(reached.clone());
        }
        let old = self.kept(name)?;
        let new = self.project.snapshots.get(name)?;
        let names = new.columns.iter().map(|column| column.name.clone());
        Some(Sameness {
            old,
            renamed: Vec::new(),
            has_same_rows: old.exported(&old.lineage.rows) == new.exported(&new.lineage.rows),
            same_columns: names
                .filter(|name| old.exported_column(name) == new.exported_column(name))
                .collect(),
            is_whole: old.content_id() == new.content_id(),
        })
    }

    /// What the two queries give, with no regard to their kinds.
    fn trace(
        &self,
        old: &'a Snapshot,
        new: &Snapshot,
        declared: &[RenamedColumn],
    ) -> Result<[ModelDescription; 2]> {
        if [old, new]
            .iter()
            .all(|side| side.model.kind.seed_content().is_some())
        {
            // A seed's digests are of its values. Its columns tell how many rows there are.
            return Ok([old, new].map(|side| {
                let mut lineage = side.lineage.clone();
                lineage.rows = Default::default();
                ModelDescription {
                    columns: side.columns.clone(),
                    lineage,
                    sources: Vec::new(),
                }
            }));
        }
        let unknown = |name: &ModelName| Error::not_found(format!("{name} is no model"));
        let find = |side: &Snapshot, name: &ModelName| {
            NameIndex::new(side.parents.iter().chain([side.name(), old.name()]))
                .require(name)
                .cloned()
        };
        let old_shapes = |name: &ModelName| {
            let table = self
                .deployed(&find(old, name)?)
                .ok_or_else(|| unknown(name))?;
            Ok(Arc::new(TableShape::outside(
                table.name().to_string(),
                table.name().as_str(),
                table.columns.clone(),
            )))
        };
        let new_shapes = |name: &ModelName| {
            let name = find(new, name)?;
            if !new.parents.contains(&name) {
                return Ok(Arc::new(
                    Sameness::whole(old, new, declared.to_vec()).shape(new),
                ));
            }
            let table = self
                .project
                .snapshots
                .get(&name)
                .ok_or_else(|| unknown(&name))?;
            Ok(Arc::new(
                self.parent(&name)
                    .ok_or_else(|| unknown(&name))?
                    .shape(table),
            ))
        };
        Ok([
            self.engine
                .describe(&query_alone(&old.model, old.name()), &old_shapes, None)?,
            self.engine
                .describe(&query_alone(&new.model, old.name()), &new_shapes, None)?,
        ])
    }

    fn compare_lineage(
        &self,
        old: &'a Snapshot,
        new: &Snapshot,
        declared: Vec<RenamedColumn>,
        [before, after]: [ModelDescription; 2],
    ) -> Result<Sameness<'a>> {
        let has =
            |side: &Snapshot, name: &str| side.columns.iter().any(|column| column.name == name);
        let is_renamed_above = |InputColumn(table, column): &InputColumn| {
            let parent = table
                .parse::<ModelName>()
                .ok()
                .and_then(|name| self.reached.get(&name));
            parent.is_some_and(|parent| parent.renamed.iter().any(|renamed| renamed.new == *column))
        };
        let mut found = Sameness::none(old, declared);
        let mut is_volatile = after.lineage.rows.volatile;
        for (column, trace) in after.columns.iter().zip(&after.lineage.columns) {
            let pairs = before.columns.iter().zip(&before.lineage.columns);
            let mut equal = pairs
                .filter(|(_, other)| other.digest == trace.digest)
                .map(|(other, _)| &other.name);
            let name_before = found.old_name(&column.name).to_owned();
            if !has(old, &name_before) && trace.inputs.iter().any(is_renamed_above) {
                let is_free = |name: &&String| {
                    !has(new, name) && found.renamed.iter().all(|each| each.old != **name)
                };
                let Some(name) = equal.find(is_free) else {
                    continue;
                };
                found.renamed.push(RenamedColumn {
                    new: column.name.clone(),
                    old: name.clone(),
                });
            } else if !equal.any(|name| *name == name_before) {
                continue;
            }
            is_volatile |= trace.volatile;
            found.same_columns.insert(column.name.clone());
        }
        let renamed = old.model.with_renamed_columns(&found.renamed)?;
        let model = &new.model;
        let is_seed = model.kind.seed_content().is_some() && renamed.kind.seed_content().is_some();
        let has_same_kind = (is_seed
            && Fingerprint::frame_hash(&renamed)? == Fingerprint::frame_hash(model)?)
            || (renamed.kind == model.kind
                && (renamed.unit == model.unit || !model.kind.is_incremental())
                && (renamed.partitioned_by == model.partitioned_by
                    || model.kind != Kind::Partition));
        if !has_same_kind || before.lineage.rows.digest != after.lineage.rows.digest {
            return Ok(found);
        }
        if found.same_columns.len() == after.columns.len() && old.columns.len() == new.columns.len()
        {
            return Ok(Sameness::whole(old, new, found.renamed));
        }
        // It is built again, which gives the same rows only if they depend on no changed column and
        // no volatile function.
        let has_same_times = model
            .kind
            .time_column()
            .is_none_or(|time| found.same_columns.contains(time));
        found.has_same_rows = has_same_times
            && !(is_volatile || is_seed || model.kind.is_merged() || model.reads_itself);
        Ok(found)
    }
}

fn has_same_text(old: &Snapshot, new: &Snapshot, parents: &[Sameness]) -> Result<bool> {
    if old.fingerprint.data == new.fingerprint.data && old.parents == new.parents {
        return Ok(true);
    }
    let pairs = parents
        .iter()
        .map(|parent| parent.old.name())
        .zip(&new.parents)
        .chain([(old.name(), new.name())]);
    let to_new: Vec<(&ModelName, &ModelName)> = pairs.filter(|(old, new)| old != new).collect();
    let unchanged: Vec<(&ModelName, &ModelName)> =
        to_new.iter().map(|(_, new)| (*new, *new)).collect();
    let [before, after] = [
        old.model.with_renamed_tables(&to_new)?,
        new.model.with_renamed_tables(&unchanged)?,
    ];
    let values = |model: &Model| {
        Vec::from_iter(
            model
                .variables
                .iter()
                .map(|(name, value)| (name.clone(), value.sql())),
        )
    };
    Ok(values(&before) == values(&after)
        && Fingerprint::data_hash(&before)? == Fingerprint::data_hash(&after)?)
}

fn query_alone(model: &Model, name: &ModelName) -> Model {
    let mut alone = Model {
        name: name.clone(),
        reads_itself: false,
        ..model.clone()
    };
    alone
        .columns
        .retain(|column| !model.kind.added_columns().contains(&column.name.as_str()));
    if model.kind != Kind::External {
        alone.kind = Kind::Full;
    }
    alone
}
