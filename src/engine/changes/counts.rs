//! Counts the rows of the sources that an incremental model gets through tables which are built whole.
//!
//! Such a table may filter or group, so its own rows cannot tell a refund from a day that has left an export.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;

use super::conditions::Conditions;
use super::outline::Input;
use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Model, Source, Type, find_column};
use crate::name::ModelName;
use crate::snapshot::{Cadence, CountedSource, FileStamp, Manifest, RowCounts, Snapshot, SourceRead, VersionId};
use crate::sql::Dialect;
use crate::time::{IntervalSet, Unit};

const MICROS_PER_HOUR: i64 = 3_600_000_000;

pub type Manifests<'m> = &'m dyn Fn(&VersionId) -> Result<Arc<Manifest>>;

/// A column of a source that a parent's time is made from.
pub(super) struct Origin<'a> {
    planned: &'a (Source, Vec<Column>),
    reader: &'a Model,
    column: &'a Column,
    /// The parent has its values as they are, or cast.
    pub is_copy: bool,
}

impl Origin<'_> {
    fn has_paths(&self, paths: &[String]) -> bool {
        let planned = &self.planned.0.paths;
        planned == paths || (Source::are_like(planned, paths) && self.reader.has_dated_paths())
    }
}

impl<'a> Conditions<'a> {
    /// The sources from which `parent` was built, with their rows by the time of the reader `table`. `None` for a
    /// look-up, and once the files have moved on. What `table` has counted already is not counted again.
    pub fn count_sources(
        &self,
        table: &Manifest,
        parent: &Manifest,
        manifests: Manifests,
    ) -> Option<Vec<CountedSource>> {
        let among = &table.done;
        let sources = sources_behind(parent, manifests).filter(|_| !self.snapshot.model.kind.has_history())?;
        if sources.is_empty() {
            return Some(Vec::new());
        }
        if self.is_look_up(&Input::Table(parent.model.clone()), among) {
            return None;
        }
        let origins = self.origins(&parent.model, among);
        let known = table.inputs.counted.get(&parent.model).map_or(&[][..], Vec::as_slice);
        let count = |source: SourceRead| {
            let files = digest_of(&source.files);
            if let Some(known) = known.iter().find(|known| known.paths == source.paths && known.files == files) {
                return Some(known.clone());
            }
            let own: Vec<&Origin> = origins.iter().filter(|origin| origin.has_paths(&source.paths)).collect();
            let rows = match own[..] {
                [origin] if origin.column.of.is_temporal() => Some(self.count(origin, &source.paths, files)?),
                _ => None,
            };
            Some(CountedSource { paths: source.paths, files, rows })
        };
        sources.into_iter().map(count).collect()
    }

    /// `None` unless the files are still those of the digest.
    fn count(&self, origin: &Origin, paths: &[String], files: Digest) -> Option<RowCounts> {
        let source = Source { paths: paths.to_vec(), ..origin.planned.0.clone() };
        let rows = self.engine.planned_source_rows(&source, origin.reader.dialect, &origin.planned.1).ok()?;
        let mut hours = BTreeMap::<i64, u64>::new();
        let add = |batch: RecordBatch| {
            let times = arrow::compute::cast(batch.column(0), &Type::Timestamp.arrow())?;
            for micros in times.as_primitive::<TimestampMicrosecondType>().iter().flatten() {
                *hours.entry(micros.div_euclid(MICROS_PER_HOUR)).or_default() += 1;
            }
            Ok(())
        };
        rows.padded_to(std::slice::from_ref(origin.column), Dialect::DuckDb).ok()?.for_each(add).ok()?;
        let mut days = BTreeMap::<i64, u64>::new();
        for (hour, rows) in &hours {
            *days.entry(hour.div_euclid(24)).or_default() += rows;
        }
        let kept = if self.snapshot.model.unit < Unit::Day { RowCounts::HOURS } else { 0 };
        let until_now = hours.range(..=self.engine.now.as_microsecond() / MICROS_PER_HOUR);
        let hours = until_now.rev().take(kept).map(|(hour, rows)| (*hour, *rows)).collect();
        (digest_of(&self.engine.stamps(&source.paths).ok()?) == files).then_some(RowCounts { days, hours })
    }

    /// Of the one column by which the rows of `parent` are chosen, through the models above it that keep nothing.
    pub(super) fn origins(&self, parent: &ModelName, among: &IntervalSet) -> Vec<Origin<'a>> {
        let Some(parent) = self.models.get(parent) else { return Vec::new() };
        let time = self.time_column(&Input::Table(parent.name().clone()), &parent.columns, among);
        let mut pending: Vec<(&'a Snapshot, &str, bool)> =
            time.into_iter().map(|time| (parent.as_ref(), time.name.as_str(), true)).collect();
        let (mut origins, mut seen) = (Vec::new(), HashSet::new());
        while let Some((model, name, is_copy)) = pending.pop() {
            let trace = find_column(&model.columns, name).and_then(|position| model.lineage.columns.get(position));
            let Some(trace) = trace.filter(|_| seen.insert((model.name(), name, is_copy))) else { continue };
            let is_copy = is_copy && trace.is_copy;
            for crate::snapshot::Input(table, name) in &trace.inputs {
                if let Some(planned) = model.sources.iter().find(|(source, _)| source.to_string() == *table) {
                    let column = find_column(&planned.1, name).map(|position| &planned.1[position]);
                    origins.extend(column.map(|column| Origin { planned, reader: &model.model, column, is_copy }));
                }
                let above = model.parents.iter().find(|above| above.as_str() == table);
                let above = above.and_then(|above| self.models.get(above));
                if let Some(above) = above.filter(|above| !above.model.kind.is_incremental()) {
                    pending.push((above, name, is_copy));
                }
            }
        }
        origins
    }
}

/// `None` if a table on the way was built again after the one below it.
fn sources_behind(parent: &Manifest, manifests: Manifests) -> Option<Vec<SourceRead>> {
    let (mut sources, mut seen) = (Vec::<SourceRead>::new(), HashSet::new());
    let mut pending = vec![manifests(&parent.version).ok()?];
    while let Some(table) = pending.pop() {
        if table.cadence != Cadence::Whole {
            continue;
        }
        for source in &table.inputs.sources {
            match sources.iter().find(|known| known.paths == source.paths) {
                Some(known) if known.has_same_files(source) => {}
                Some(_) => return None,
                None => sources.push(source.clone()),
            }
        }
        for read in table.reads.values().flatten() {
            let above = manifests(&read.version).ok()?;
            let as_read = table.inputs.tables.get(&above.model).filter(|_| above.cadence == Cadence::Whole);
            if as_read.is_some_and(|digest| *digest != above.content_digest()) {
                return None;
            }
            pending.extend(seen.insert(read.version.clone()).then_some(above));
        }
    }
    Some(sources)
}

fn digest_of(files: &[FileStamp]) -> Digest {
    let mut hasher = Hasher::new("counted");
    for file in files {
        match file.content {
            Some(content) => hasher.digest(content),
            None => hasher.text(&file.path).text(file.modified.to_string()),
        };
    }
    hasher.finish()
}
