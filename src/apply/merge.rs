//! Works a batch into a table by key. Only the files that hold an affected row are written again.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use sqlparser::ast::Query;

use super::Work;
use super::batch::single_intervals;
use super::new_files::NewFiles;
use super::staging::StagedCatalog;
use crate::engine::{Catalog, ResolvedTable, Sample};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Column, ColumnFill, Kind, Merge, MergeInput, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{DataFile, Manifest, Snapshot};

const SAMPLE_KEYS: usize = 5;

/// The tables that a merge's queries read, in front of the models.
struct MergeCatalog<'a> {
    models: &'a StagedCatalog<'a, 'a>,
    table: &'a Manifest,
    source: &'a [DataFile],
    target: &'a [DataFile],
    added: &'a [DataFile],
}

impl Work<'_> {
    /// Writes the rows of one of a merge's queries, in which `table` is the target and `source` is
    /// the batch.
    pub(super) fn write_merge_query(
        &self,
        model: &Model,
        query: &Query,
        table: &Manifest,
        source: &[DataFile],
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let models = self.staging.catalog(Some(&model.name));
        let catalog = MergeCatalog {
            models: &models,
            table,
            source,
            target: &table.files,
            added: &[],
        };
        self.write_query(model, query, &catalog, new_files)
    }

    fn write_query(
        &self,
        model: &Model,
        query: &Query,
        catalog: &MergeCatalog,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let rows = self.context.engine.query(query, model.dialect, catalog)?;
        new_files.write(
            catalog.table,
            &rows.padded_to(&catalog.table.columns, model.dialect)?,
            None,
        )
    }

    /// Returns the files of `table` once the batch in `source` is merged into it.
    pub(super) fn merge(
        &self,
        model: &Model,
        window: Window,
        table: &Manifest,
        source: &[DataFile],
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        self.merge_files(model, window, table, source, new_files)
            .map_err(|error| model.locate_property("kind", error))
    }

    fn merge_files(
        &self,
        model: &Model,
        window: Window,
        table: &Manifest,
        source: &[DataFile],
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let engine = self.context.engine;
        let Some(merge) = Merge::of(model, &table.columns, window, table.done.is_empty())? else {
            return Ok([&table.files, source].concat());
        };
        let may_match = |file: &DataFile| {
            merge
                .matching_columns
                .iter()
                .all(|column| may_share_value(file, source, column))
        };
        let (candidates, mut files): (Vec<_>, Vec<_>) =
            table.files.iter().cloned().partition(may_match);
        let models = self.staging.catalog(Some(&model.name));
        let catalog = MergeCatalog {
            models: &models,
            table,
            source,
            target: &candidates,
            added: &[],
        };
        if let Some(query) = &merge.repeated_keys {
            let repeated = engine
                .query(query, model.dialect, &catalog)?
                .sample(SAMPLE_KEYS)?;
            if repeated.total > 0 {
                return Err(repeated_key_error(&model.kind, &repeated));
            }
        }
        let targets = self.fill_columns(model, window, &catalog, new_files)?;
        let catalog = MergeCatalog {
            target: &targets,
            ..catalog
        };
        let added = match &merge.additions {
            Some(query) => self.write_query(model, query, &catalog, new_files)?,
            None => source.to_vec(),
        };
        for file in &targets {
            let catalog = MergeCatalog {
                target: std::slice::from_ref(file),
                added: &added,
                ..catalog
            };
            if engine
                .query(&merge.affected, model.dialect, &catalog)?
                .sample(1)?
                .total
                == 0
            {
                files.push(file.clone());
            } else {
                let remaining = self.write_query(model, &merge.remaining, &catalog, new_files)?;
                files.extend(still_lacking(
                    remaining,
                    table,
                    &unfilled_columns(model, table, file),
                ));
            }
        }
        Ok([files, added].concat())
    }

    /// Returns the target's files, once current SCD2 versions have the source's values in the
    /// columns that they lacked.
    fn fill_columns(
        &self,
        model: &Model,
        window: Window,
        catalog: &MergeCatalog,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let table = catalog.table;
        let mut files = Vec::new();
        for file in catalog.target {
            let lacking = unfilled_columns(model, table, file);
            let (Kind::Scd2(scd2), false) = (&model.kind, lacking.is_empty()) else {
                files.push(file.clone());
                continue;
            };
            let fill = ColumnFill::of(model, scd2, [&table.columns, &lacking], window)?;
            let catalog = MergeCatalog {
                target: std::slice::from_ref(file),
                ..*catalog
            };
            if self
                .context
                .engine
                .query(&fill.filled, model.dialect, &catalog)?
                .is_empty()?
            {
                files.push(file.clone());
            } else {
                files.extend(self.write_query(model, &fill.filled, &catalog, new_files)?);
                let others = self.write_query(model, &fill.others, &catalog, new_files)?;
                files.extend(still_lacking(others, table, &lacking));
            }
        }
        Ok(files)
    }

    /// A query that gives only each interval's changes never has the other keys again. So the first
    /// batch after a column was added fills those from the finished intervals, latest first, as far
    /// as their input is still there.
    pub(super) fn fill_columns_from_past(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        mut files: Vec<DataFile>,
        new_files: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let model = &snapshot.model;
        let engine = self.context.engine;
        let is_unfilled = |files: &[DataFile]| {
            files
                .iter()
                .any(|file| !unfilled_columns(model, table, file).is_empty())
        };
        let is_first_batch = table.done.without(&table.inherited).is_empty();
        if !is_first_batch
            || !is_unfilled(&files)
            || self.conditions(snapshot).is_daily_copy(&table.done)
        {
            return Ok(files);
        }
        let models = self.staging.catalog(Some(&model.name));
        let mut pending = model.batches(&table.done, engine.now);
        while is_unfilled(&files)
            && let Some(interval) = pending.pop()
        {
            let window = Window {
                interval,
                now: engine.now,
            };
            let Ok(source) = self.compute(snapshot, window, table, &models, new_files) else {
                continue;
            };
            let catalog = MergeCatalog {
                models: &models,
                table,
                source: &source,
                target: &files,
                added: &[],
            };
            if !self.has_repeated_keys(model, window, &catalog)? {
                files = self.fill_columns(model, window, &catalog, new_files)?;
            } else if model.unit.count(interval) > 1 {
                pending.extend(single_intervals(interval, model.unit));
            }
        }
        self.warn_of_unfilled_columns(model, table, &files);
        Ok(files)
    }

    /// Whether the catalog's source has several rows for one key.
    fn has_repeated_keys(
        &self,
        model: &Model,
        window: Window,
        catalog: &MergeCatalog,
    ) -> Result<bool> {
        let merge = Merge::of(model, &catalog.table.columns, window, false)?;
        let Some(query) = merge.and_then(|merge| merge.repeated_keys) else {
            return Ok(false);
        };
        let repeated = self.context.engine.query(&query, model.dialect, catalog)?;
        Ok(repeated.sample(1)?.total > 0)
    }

    fn warn_of_unfilled_columns(&self, model: &Model, table: &Manifest, files: &[DataFile]) {
        let unfilled = files
            .iter()
            .flat_map(|file| unfilled_columns(model, table, file));
        let unfilled = BTreeSet::from_iter(unfilled.map(|column| format!("`{}`", column.name)));
        if !unfilled.is_empty() {
            let name = &model.name;
            let columns = Vec::from_iter(unfilled).join(", ");
            let text = format!(
                "{name} has NULL in {columns} for the keys that its input no longer has, until \
                 they come again"
            );
            self.warn(text);
        }
    }
}

/// The columns that an SCD2 table gained after the current versions in the file were written.
fn unfilled_columns(model: &Model, table: &Manifest, file: &DataFile) -> Vec<Column> {
    let (Kind::Scd2(scd2), Some(own)) = (&model.kind, &file.columns) else {
        return Vec::new();
    };
    if file
        .stats
        .get(&scd2.valid_to)
        .is_some_and(|stats| stats.nulls == 0)
    {
        return Vec::new();
    }
    table
        .columns
        .iter()
        .filter(|column| own.iter().all(|known| known.name != column.name))
        .cloned()
        .collect()
}

/// A key may be missing from many batches. Until one has it, its NULL must not pass for a value
/// that was seen.
fn still_lacking(mut files: Vec<DataFile>, table: &Manifest, lacking: &[Column]) -> Vec<DataFile> {
    if lacking.is_empty() {
        return files;
    }
    for file in &mut files {
        file.columns = Some(
            table
                .columns
                .iter()
                .filter(|column| !lacking.contains(column))
                .cloned()
                .collect(),
        );
        file.stats
            .retain(|name, _| lacking.iter().all(|column| column.name != *name));
    }
    files
}

/// `repeated` has the columns of the key, and then a count.
fn repeated_key_error(kind: &Kind, repeated: &Sample) -> Error {
    let values = repeated.rows[0]
        .iter()
        .map(|value| value.as_deref().unwrap_or("NULL"));
    let key = repeated
        .columns
        .iter()
        .zip(values)
        .take(repeated.columns.len() - 1);
    let key: Vec<String> = key
        .map(|(column, value)| format!("{column} = {value}"))
        .collect();
    Error::invalid(format!(
        "the batch has more than one row for the key {}",
        key.join(", ")
    ))
    .hint(repeated_key_hint(kind))
    .detail(repeated.to_string())
}

fn repeated_key_hint(kind: &Kind) -> &'static str {
    match kind {
        Kind::Scd2(scd2) if scd2.compared.is_none() => {
            "versions of one key are ordered by their time, so each needs a time of its own"
        }
        _ => {
            "keep one with QUALIFY ROW_NUMBER() OVER (PARTITION BY key ORDER BY ...) = 1, or set \
             `batch_size 1` if each interval has one"
        }
    }
}

/// False only if the statistics prove that no row of the file equals one of `others` in the column.
fn may_share_value(file: &DataFile, others: &[DataFile], column: &str) -> bool {
    others.iter().any(|other| {
        let (Some(own), Some(other)) = (file.stats.get(column), other.stats.get(column)) else {
            return true;
        };
        (own.nulls > 0 && other.nulls > 0)
            || own
                .range
                .zip(other.range)
                .is_none_or(|(own, other)| own.0 <= other.1 && other.0 <= own.1)
    })
}

impl Catalog for MergeCatalog<'_> {
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<ResolvedTable> {
        let files = match MergeInput::named(name) {
            Some(MergeInput::Source) => self.source,
            Some(MergeInput::Target) => self.target,
            Some(MergeInput::Added) => self.added,
            None => return self.models.resolve(name, scope),
        };
        Ok(ResolvedTable::Stored(Arc::new(Manifest {
            files: files.to_vec(),
            ..self.table.clone()
        })))
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.models.seed(content)
    }
}
