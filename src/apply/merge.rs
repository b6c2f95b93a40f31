//! Works a batch into a table by key. Only the files that hold an affected row are written again.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use sqlparser::ast::Query;

use super::new_files::NewFiles;
use super::staging::View;
use super::{Event, Work};
use crate::engine::{Catalog, Relation};
use crate::error::{Error, Remark, Result};
use crate::hash::Digest;
use crate::model::{Column, ColumnFill, Kind, Merge, MergeInput, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{DataFile, Manifest, Snapshot};
use crate::time::IntervalSet;

const SAMPLE_KEYS: usize = 5;

/// The tables that a merge's queries read, in front of the models.
struct Inputs<'a> {
    models: &'a View<'a, 'a>,
    table: &'a Manifest,
    source: &'a [DataFile],
    target: &'a [DataFile],
    added: &'a [DataFile],
}

impl Work<'_> {
    /// New files with the rows of a query on a batch and the table that it is for.
    pub(super) fn write_from_both(
        &self,
        (model, query): (&Model, &Query),
        table: &Manifest,
        source: &[DataFile],
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let models = self.staging.view(Some(&model.name));
        let inputs = Inputs { models: &models, table, source, target: &table.files, added: &[] };
        let rows = self.context.engine.query(query, model.dialect, &inputs)?;
        new.write(table, &rows.padded_to(&table.columns, model.dialect)?, None)
    }

    /// The files of `table` afterwards.
    pub(super) fn merge(
        &self,
        model: &Model,
        window: Window,
        table: &Manifest,
        source: &[DataFile],
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let models = self.staging.view(Some(&model.name));
        let mut work = || {
            let Some(merge) = Merge::of(model, &table.columns, window, table.done.is_empty())? else {
                return Ok([&table.files, source].concat());
            };
            let may_match =
                |file: &DataFile| merge.matching_columns.iter().all(|column| may_share_value(file, source, column));
            let (candidates, mut files): (Vec<_>, Vec<_>) = table.files.iter().cloned().partition(may_match);
            let inputs = Inputs { models: &models, table, source, target: &candidates, added: &[] };
            let rows = |query: &Query, inputs: &Inputs| self.context.engine.query(query, model.dialect, inputs);

            let repeated =
                merge.repeated_keys.as_ref().map(|query| rows(query, &inputs)?.sample(SAMPLE_KEYS)).transpose()?;
            if let Some(repeated) = repeated.filter(|repeated| repeated.total > 0) {
                let values = repeated.rows[0].iter().map(|value| value.as_deref().unwrap_or("NULL"));
                let key = repeated.columns.iter().zip(values).take(repeated.columns.len() - 1);
                let key: Vec<String> = key.map(|(column, value)| format!("{column} = {value}")).collect();
                return Err(Error::invalid(format!("the batch has more than one row for the key {}", key.join(", ")))
                    .hint(way_to_one_row(&model.kind))
                    .detail(repeated.to_string()));
            }
            let targets = self.fill_columns(model, window, &inputs, new)?;
            let mut write = |query: &Query, inputs: &Inputs| {
                new.write(table, &rows(query, inputs)?.padded_to(&table.columns, model.dialect)?, None)
            };
            let inputs = Inputs { target: &targets, ..inputs };
            let added = merge.additions.as_ref().map_or(Ok(source.to_vec()), |query| write(query, &inputs))?;
            for file in &targets {
                let inputs = Inputs { target: std::slice::from_ref(file), added: &added, ..inputs };
                if rows(&merge.affected, &inputs)?.sample(1)?.total == 0 {
                    files.push(file.clone());
                } else {
                    let lacking = unfilled_columns(model, table, file);
                    files.extend(still_lacking(write(&merge.remaining, &inputs)?, table, &lacking));
                }
            }
            Ok([files, added].concat())
        };
        work().map_err(|error| model.locate_property("kind", error))
    }

    /// The files of the target, where current SCD2 versions have the source's values in columns that they lacked.
    fn fill_columns(
        &self,
        model: &Model,
        window: Window,
        inputs: &Inputs,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let table = inputs.table;
        let mut files = Vec::new();
        for file in inputs.target {
            let lacking = unfilled_columns(model, table, file);
            let (Kind::Scd2(scd2), false) = (&model.kind, lacking.is_empty()) else {
                files.push(file.clone());
                continue;
            };
            let fill = ColumnFill::of(model, scd2, [&table.columns, &lacking], window)?;
            let inputs = Inputs { target: std::slice::from_ref(file), ..*inputs };
            let rows = |query: &Query| self.context.engine.query(query, model.dialect, &inputs);
            let mut write =
                |query: &Query| new.write(table, &rows(query)?.padded_to(&table.columns, model.dialect)?, None);
            if rows(&fill.filled)?.is_empty()? {
                files.push(file.clone());
            } else {
                files.extend(write(&fill.filled)?);
                files.extend(still_lacking(write(&fill.others)?, table, &lacking));
            }
        }
        Ok(files)
    }

    /// A query that gives only each interval's changes never has the other keys again. So the first batch after a column
    /// was added fills those from the finished intervals, latest first, as far as their input is still there.
    pub(super) fn fill_columns_from_past(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        mut files: Vec<DataFile>,
        new: &mut NewFiles,
    ) -> Result<Vec<DataFile>> {
        let model = &snapshot.model;
        let engine = self.context.engine;
        let is_unfilled =
            |files: &[DataFile]| files.iter().any(|file| !unfilled_columns(model, table, file).is_empty());
        let is_first_batch = table.done.without(&table.inherited).is_empty();
        if !is_first_batch || !is_unfilled(&files) || self.conditions(snapshot).keeps_copies(&table.done) {
            return Ok(files);
        }
        let models = self.staging.view(Some(&model.name));
        let mut pending = model.batches(&table.done, engine.now);
        while let Some(interval) = pending.pop().filter(|_| is_unfilled(&files)) {
            let window = Window { interval, now: engine.now };
            let Ok(source) = self.compute(snapshot, window, table, &models, new) else { continue };
            let inputs = Inputs { models: &models, table, source: &source, target: &files, added: &[] };
            let repeated = Merge::of(model, &table.columns, window, false)?.and_then(|merge| merge.repeated_keys);
            let repeated = repeated.map(|query| engine.query(&query, model.dialect, &inputs)?.sample(1)).transpose()?;
            if repeated.is_none_or(|repeated| repeated.total == 0) {
                files = self.fill_columns(model, window, &inputs, new)?;
            } else if model.unit.count(interval) > 1 {
                pending.extend(IntervalSet::from(interval).batches(model.unit, Some(1)));
            }
        }
        let unfilled = files.iter().flat_map(|file| unfilled_columns(model, table, file));
        let unfilled = BTreeSet::from_iter(unfilled.map(|column| format!("`{}`", column.name)));
        if !unfilled.is_empty() {
            let name = &model.name;
            let columns = Vec::from_iter(unfilled).join(", ");
            let text = format!(
                "{name} has NULL in {columns} for the keys that its input no longer has, until they come again"
            );
            self.tell(Event::Remark(Remark::Warning(text)));
        }
        Ok(files)
    }
}

/// The columns that an SCD2 table gained after the current versions in the file were written.
fn unfilled_columns(model: &Model, table: &Manifest, file: &DataFile) -> Vec<Column> {
    let (Kind::Scd2(scd2), Some(own)) = (&model.kind, &file.columns) else { return Vec::new() };
    if file.stats.get(&scd2.valid_to).is_some_and(|stats| stats.nulls == 0) {
        return Vec::new();
    }
    table.columns.iter().filter(|column| own.iter().all(|known| known.name != column.name)).cloned().collect()
}

/// A key may be missing from many batches. Until one has it, its NULL must not pass for a value that was seen.
fn still_lacking(mut files: Vec<DataFile>, table: &Manifest, lacking: &[Column]) -> Vec<DataFile> {
    for file in files.iter_mut().filter(|_| !lacking.is_empty()) {
        file.columns = Some(table.columns.iter().filter(|column| !lacking.contains(column)).cloned().collect());
        file.stats.retain(|name, _| lacking.iter().all(|column| column.name != *name));
    }
    files
}

fn way_to_one_row(kind: &Kind) -> &'static str {
    match kind {
        Kind::Scd2(scd2) if scd2.compared.is_none() => {
            "versions of one key are ordered by their time, so each needs a time of its own"
        }
        _ => {
            "keep one with QUALIFY ROW_NUMBER() OVER (PARTITION BY key ORDER BY ...) = 1, or set `batch_size 1` if each interval has one"
        }
    }
}

/// False only if the statistics prove that no row of the file equals one of `others` in the column.
fn may_share_value(file: &DataFile, others: &[DataFile], column: &str) -> bool {
    others.iter().any(|other| {
        let (Some(own), Some(other)) = (file.stats.get(column), other.stats.get(column)) else { return true };
        (own.nulls > 0 && other.nulls > 0)
            || own.range.zip(other.range).is_none_or(|(own, other)| own.0 <= other.1 && other.0 <= own.1)
    })
}

impl Catalog for Inputs<'_> {
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<Relation> {
        let files = match MergeInput::named(name) {
            Some(MergeInput::Source) => self.source,
            Some(MergeInput::Target) => self.target,
            Some(MergeInput::Added) => self.added,
            None => return self.models.resolve(name, scope),
        };
        Ok(Relation::Stored(Arc::new(Manifest { files: files.to_vec(), ..self.table.clone() })))
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.models.seed(content)
    }
}
