//! Counts the rows of the sources that an incremental model gets through tables which are built
//! whole.
//!
//! Such a table may filter or group, so its own rows cannot tell a refund from a day that has left
//! an export.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::dating::RowDating;
use crate::dialect::Dialect;
use crate::engine::analysis::changes::listing::still_gone;
use crate::engine::analysis::changes::source_readers::SourceReader;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::error::Result;
use crate::model::{Column, Source, find_column};
use crate::name::ModelName;
use crate::snapshot::{Cadence, FileStamp, Manifest, Snapshot, SourceRead, VersionId};
use crate::time::{Interval, IntervalSet};

pub type Manifests<'m> = &'m dyn Fn(&VersionId) -> Result<Arc<Manifest>>;

/// What a source's rows are counted by.
pub enum RowCounter<'a> {
    Column(TimeOrigin<'a>),
    /// Where their time is text, a number, or made of several columns.
    Dates(Box<RowDating<'a>>),
}

/// A column of a source that the reader's time is made from, or that stands in for it.
pub struct TimeOrigin<'a> {
    planned: &'a (Source, Vec<Column>),
    dialect: Dialect,
    column: &'a Column,
    relation: TimeRelation,
}

/// How a source's counted time relates to the time by which the reader chooses its parent's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeRelation {
    /// The time is that column, or a cast of it.
    Copied,
    /// The rows are counted by just the value that the reader's conditions test.
    Dated,
    /// The time is computed from that column.
    Computed,
    /// The time comes from another source, and this is the first date or timestamp of this one.
    Unrelated,
}

impl TimeOrigin<'_> {
    /// The planned source and its columns, with `paths` in the place of its own.
    fn planned_at(&self, paths: &[String]) -> (Source, Vec<Column>) {
        let (source, columns) = self.planned;
        let source = Source {
            paths: paths.to_vec(),
            ..source.clone()
        };
        (source, columns.clone())
    }
}

impl RowCounter<'_> {
    pub fn relation(&self) -> TimeRelation {
        match self {
            Self::Column(origin) => origin.relation,
            Self::Dates(dating) if dating.is_exact => TimeRelation::Dated,
            Self::Dates(_) => TimeRelation::Computed,
        }
    }
}

impl<'a> Conditions<'a> {
    /// The sources that `parent` was built from, with their rows counted for the reader `table`.
    /// `None` if the files have changed since.
    ///
    /// A look-up's files get only their times and keys. What `table` has counted already is not
    /// counted again.
    pub fn count_sources(
        &self,
        table: &Manifest,
        parent: &Manifest,
        manifests: Manifests,
    ) -> Option<Vec<SourceRead>> {
        let mut sources = sources_behind(parent, manifests)?;
        let counted = table.inputs.counted.get(&parent.model);
        let before =
            |source: &SourceRead| counted?.iter().find(|known| known.paths == source.paths);
        if !sources.is_empty()
            && self.is_look_up(&ModelInput::Table(parent.model.clone()), &table.done)
        {
            if table.done.is_empty() {
                return None;
            }
            let readers = self.non_incremental_from(&parent.model);
            for source in &mut sources {
                self.date_look_up(&readers, before(source), source);
                self.note_keys(&readers, before(source), source);
            }
            return Some(sources);
        }
        for source in &mut sources {
            let before = before(source);
            if let Some(counter) = self.counter(&parent.model, &source.paths, &table.done) {
                self.count_rows(&counter, before, source)?;
            }
            let continued: HashSet<_> = source
                .files
                .iter()
                .filter_map(|file| file.succession?.continued())
                .collect();
            let is_continued =
                |old: &FileStamp| old.content.is_some_and(|old| continued.contains(&old));
            let uncounted = |file: &FileStamp| FileStamp {
                rows: None,
                key_set: None,
                ..file.clone()
            };
            source.gone = before
                .map(|before| still_gone(before, source, is_continued, uncounted))
                .unwrap_or_default();
            if self.is_joined_behind(&parent.model, &source.paths, &table.done) {
                self.note_keys(&self.non_incremental_from(&parent.model), before, source);
            }
        }
        Some(sources)
    }

    /// Counts the files of `source` that `before` does not have. `None` if that fails, or if they
    /// have changed since the parent read them.
    fn count_rows(
        &self,
        counter: &RowCounter,
        before: Option<&SourceRead>,
        source: &mut SourceRead,
    ) -> Option<()> {
        let engine = self.engine;
        let earlier = before.map_or(&[][..], |before| &before.files);
        let known: HashMap<&str, &FileStamp> = earlier
            .iter()
            .map(|file| (file.path.as_str(), file))
            .collect();
        for file in &mut source.files {
            if let Some(known) = known
                .get(file.path.as_str())
                .filter(|known| known.has_same_content(file))
            {
                *file = FileStamp::clone(known);
            }
        }
        if source.files.iter().all(|file| file.rows.is_some()) {
            return Some(());
        }
        if !source.has_same_files(&SourceRead {
            files: engine.sources.stamps(&source.paths).ok()?,
            ..source.clone()
        }) {
            return None;
        }
        // A source's only file may be a later export of the one before, whatever its name.
        let only_file = match earlier {
            [only] if source.files.len() == 1 && !self.gathers_versions() => Some(only),
            _ => None,
        };
        let paths = &source.paths;
        let unit = self.snapshot.model.unit;
        let count = |file: &mut FileStamp| -> Result<()> {
            let old = known.get(file.path.as_str()).copied().or(only_file);
            match counter {
                RowCounter::Column(origin) => {
                    let rows = engine.file_rows(&origin.planned_at(paths), file, origin.dialect)?;
                    engine.summarize_rows(&rows, origin.column, unit, file, old)?;
                }
                RowCounter::Dates(dating) => dating.count(file, old),
            }
            Ok(())
        };
        source
            .files
            .par_iter_mut()
            .filter(|file| file.rows.is_none())
            .try_for_each(count)
            .ok()
    }

    /// What to count the rows of the source at `paths` by. `None` if it has no time.
    pub fn counter(
        &self,
        parent: &ModelName,
        paths: &[String],
        among: &IntervalSet,
    ) -> Option<RowCounter<'a>> {
        let mut origins = self.time_origins(parent, among);
        let is_traced = !origins.is_empty();
        origins.retain(|(reader, origin)| is_source_at(reader, &origin.planned.0, paths));
        let by_dates = || {
            let behind = self.down_to_sources();
            let reader = SourceReader {
                time: None,
                ..behind.reader_in(&self.non_incremental_from(parent), paths, among)?
            };
            Some(RowCounter::Dates(behind.dating(&reader, among)?.into()))
        };
        if let Some((_, last)) = origins.pop() {
            let is_one_time = origins.is_empty() && last.column.of.is_temporal();
            return if is_one_time {
                Some(RowCounter::Column(last))
            } else {
                by_dates()
            };
        }
        let by_first_time = |reader: &'a Snapshot| {
            let planned = reader
                .sources
                .iter()
                .find(|(source, _)| is_source_at(reader, source, paths))?;
            let column = planned.1.iter().find(|column| column.of.is_temporal())?;
            Some(RowCounter::Column(TimeOrigin {
                planned,
                dialect: reader.model.dialect,
                column,
                relation: TimeRelation::Unrelated,
            }))
        };
        let dated = if is_traced { None } else { by_dates() };
        dated.or_else(|| {
            self.non_incremental_from(parent)
                .into_iter()
                .find_map(by_first_time)
        })
    }

    /// Whether the time that chooses the rows of `parent` comes from another source.
    pub fn is_joined_behind(
        &self,
        parent: &ModelName,
        paths: &[String],
        among: &IntervalSet,
    ) -> bool {
        !self
            .time_origins(parent, among)
            .iter()
            .any(|(reader, origin)| is_source_at(reader, &origin.planned.0, paths))
    }

    /// The part of `among` that reads the rows of `span` in a source behind `parent`. `self` must
    /// come from `down_to_sources`. It is empty if no condition reaches the source.
    pub fn reach_behind(
        &self,
        parent: &ModelName,
        paths: &[String],
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        let reader = self.reader_in(&self.non_incremental_from(parent), paths, among);
        reader
            .map(|reader| self.reach_of_rows(&reader, span, among))
            .unwrap_or_default()
    }

    /// The source columns behind the time by which the rows of `parent` are chosen, each with the
    /// model that reads its source.
    fn time_origins(
        &self,
        parent: &ModelName,
        among: &IntervalSet,
    ) -> Vec<(&'a Snapshot, TimeOrigin<'a>)> {
        let Some(parent) = self.models.get(parent) else {
            return Vec::new();
        };
        let Some(time) = self.time_column(
            &ModelInput::Table(parent.name().clone()),
            &parent.columns,
            among,
        ) else {
            return Vec::new();
        };
        let mut pending: Vec<(&'a Snapshot, &str, bool)> =
            vec![(parent.as_ref(), time.name.as_str(), true)];
        let mut origins = Vec::new();
        let mut seen = HashSet::new();
        while let Some((reader, name, is_copy)) = pending.pop() {
            if !seen.insert((reader.name(), name, is_copy)) {
                continue;
            }
            let trace = find_column(&reader.columns, name)
                .and_then(|position| reader.lineage.columns.get(position));
            let Some(trace) = trace else { continue };
            let is_copy = is_copy && trace.is_copy;
            for crate::snapshot::InputColumn(table, name) in &trace.inputs {
                if let Some(planned) = reader
                    .sources
                    .iter()
                    .find(|(source, _)| source.to_string() == *table)
                    && let Some(position) = find_column(&planned.1, name)
                {
                    let dialect = reader.model.dialect;
                    let relation = if is_copy {
                        TimeRelation::Copied
                    } else {
                        TimeRelation::Computed
                    };
                    origins.push((
                        reader,
                        TimeOrigin {
                            planned,
                            dialect,
                            column: &planned.1[position],
                            relation,
                        },
                    ));
                }
                if let Some(above) = self.models.parent_named(reader, table)
                    && !above.model.kind.is_incremental()
                {
                    pending.push((above, name, is_copy));
                }
            }
        }
        origins
    }

    /// Whether the model or one of its `non_incremental_ancestors` reads source files.
    pub fn reads_files(&self) -> bool {
        let above = self.non_incremental_ancestors();
        std::iter::once(self.snapshot)
            .chain(above)
            .any(|model| !model.sources.is_empty())
    }

    /// The model `name` and its ancestors, up to the first incremental ones. These models keep no
    /// rows whose input has gone, so a loss passes through them.
    pub fn non_incremental_from(&self, name: &ModelName) -> Vec<&'a Snapshot> {
        let mut found = Vec::new();
        let mut pending = vec![name];
        let mut seen = HashSet::new();
        while let Some(name) = pending.pop() {
            let Some(snapshot) = self.models.get(name) else {
                continue;
            };
            if !snapshot.model.kind.is_incremental() && seen.insert(name) {
                pending.extend(&snapshot.parents);
                found.push(snapshot.as_ref());
            }
        }
        found
    }

    /// `non_incremental_from` for each parent of this model.
    pub(super) fn non_incremental_ancestors(&self) -> impl Iterator<Item = &'a Snapshot> {
        self.snapshot
            .parents
            .iter()
            .flat_map(move |parent| self.non_incremental_from(parent))
    }
}

/// Whether `source` of `reader` is the one at `paths`, perhaps on another day.
fn is_source_at(reader: &Snapshot, source: &Source, paths: &[String]) -> bool {
    source.paths == paths
        || (Source::are_like(&source.paths, paths) && reader.model.has_dated_paths())
}

/// The sources of `parent` and of the whole tables above it. `None` if one of those was built again
/// after its reader.
fn sources_behind(parent: &Manifest, manifests: Manifests) -> Option<Vec<SourceRead>> {
    let mut sources = Vec::<SourceRead>::new();
    let mut seen = HashSet::new();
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
            if above.cadence == Cadence::Whole
                && let Some(as_read) = table.inputs.tables.get(&above.model)
                && *as_read != above.content_digest()
            {
                return None;
            }
            if seen.insert(read.version.clone()) {
                pending.push(above);
            }
        }
    }
    Some(sources)
}
