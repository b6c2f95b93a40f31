//! Counts the rows of the sources that an incremental model gets through tables which are built whole.
//!
//! Such a table may filter or group, so its own rows cannot tell a refund from a day that has left an export.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::dating::Dating;
use crate::dialect::Dialect;
use crate::engine::analysis::changes::listing::still_gone;
use crate::engine::analysis::changes::source_readers::Reader;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::Input;
use crate::error::Result;
use crate::model::{Column, Source, find_column};
use crate::name::ModelName;
use crate::snapshot::{Cadence, FileStamp, Manifest, Snapshot, SourceRead, VersionId};
use crate::time::{Interval, IntervalSet};

pub type Manifests<'m> = &'m dyn Fn(&VersionId) -> Result<Arc<Manifest>>;

/// What a source's rows are counted by.
pub enum Counter<'a> {
    Column(Origin<'a>),
    /// Where their time is text, a number, or made of several columns.
    Dates(Box<Dating<'a>>),
}

pub struct Origin<'a> {
    planned: &'a (Source, Vec<Column>),
    dialect: Dialect,
    column: &'a Column,
    tie: Tie,
}

/// What that column has to do with the time by which the reader chooses its parent's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    /// The time is that column, or a cast of it.
    Copied,
    /// The rows are counted by just the value that the reader's conditions test.
    Dated,
    Computed,
    /// The time comes from another source, and this is the first date or timestamp of this one.
    Unrelated,
}

impl Counter<'_> {
    pub fn tie(&self) -> Tie {
        match self {
            Self::Column(origin) => origin.tie,
            Self::Dates(dating) if dating.is_exact => Tie::Dated,
            Self::Dates(_) => Tie::Computed,
        }
    }
}

impl<'a> Conditions<'a> {
    /// The sources from which `parent` was built, with their rows counted for the reader `table`. `None` once the
    /// files have moved on. Of a look-up only the files' times are kept. What `table` has counted already is not counted again.
    pub fn count_sources(&self, table: &Manifest, parent: &Manifest, manifests: Manifests) -> Option<Vec<SourceRead>> {
        let mut sources = sources_behind(parent, manifests)?;
        let counted = table.inputs.counted.get(&parent.model);
        let before = |source: &SourceRead| counted?.iter().find(|known| known.paths == source.paths);
        if !sources.is_empty() && self.is_look_up(&Input::Table(parent.model.clone()), &table.done) {
            if table.done.is_empty() {
                return None;
            }
            let readers = self.keeping_nothing(&parent.model);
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
            let continued: HashSet<_> = source.files.iter().filter_map(|file| file.succession?.continued()).collect();
            let is_continued = |old: &FileStamp| old.content.is_some_and(|old| continued.contains(&old));
            let uncounted = |file: &FileStamp| FileStamp { rows: None, key_set: None, ..file.clone() };
            source.gone = before.map(|before| still_gone(before, source, is_continued, uncounted)).unwrap_or_default();
            if self.is_joined_behind(&parent.model, &source.paths, &table.done) {
                self.note_keys(&self.keeping_nothing(&parent.model), before, source);
            }
        }
        Some(sources)
    }

    fn count_rows(&self, counter: &Counter, before: Option<&SourceRead>, source: &mut SourceRead) -> Option<()> {
        let engine = self.engine;
        let earlier = before.map_or(&[][..], |before| &before.files);
        let known: HashMap<&str, &FileStamp> = earlier.iter().map(|file| (file.path.as_str(), file)).collect();
        for file in &mut source.files {
            if let Some(known) = known.get(file.path.as_str()).filter(|known| known.has_same_content(file)) {
                *file = FileStamp::clone(known);
            }
        }
        if source.files.iter().all(|file| file.rows.is_some()) {
            return Some(());
        }
        if !source.has_same_files(&SourceRead { files: engine.sources.stamps(&source.paths).ok()?, ..source.clone() }) {
            return None;
        }
        let only_file =
            earlier.first().filter(|_| earlier.len() == 1 && source.files.len() == 1 && !self.gathers_versions());
        let paths = &source.paths;
        let unit = self.snapshot.model.unit;
        let count = |file: &mut FileStamp| -> Result<()> {
            let old = known.get(file.path.as_str()).copied().or(only_file);
            match counter {
                Counter::Column(Origin { planned: (planned, columns), dialect, column, .. }) => {
                    let planned = (Source { paths: paths.clone(), ..planned.clone() }, columns.clone());
                    engine.take_census(&engine.file_rows(&planned, file, *dialect)?, (column, unit), file, old)?;
                }
                Counter::Dates(dating) => dating.count(file, old),
            }
            Ok(())
        };
        source.files.par_iter_mut().filter(|file| file.rows.is_none()).try_for_each(count).ok()
    }

    /// `None` if nothing in the source would do.
    pub fn counter(&self, parent: &ModelName, paths: &[String], among: &IntervalSet) -> Option<Counter<'a>> {
        let mut origins = self.origins(parent, among);
        let is_traced = !origins.is_empty();
        origins.retain(|(reader, origin)| names(reader, &origin.planned.0, paths));
        let by_dates = || {
            let behind = self.down_to_sources();
            let reader = Reader { time: None, ..behind.reader_in(&self.keeping_nothing(parent), paths, among)? };
            Some(Counter::Dates(behind.dating(&reader, among)?.into()))
        };
        if let Some((_, last)) = origins.pop() {
            let is_one_time = origins.is_empty() && last.column.of.is_temporal();
            return if is_one_time { Some(Counter::Column(last)) } else { by_dates() };
        }
        let by_first_time = |reader: &'a Snapshot| {
            let planned = reader.sources.iter().find(|(source, _)| names(reader, source, paths))?;
            let column = planned.1.iter().find(|column| column.of.is_temporal())?;
            Some(Counter::Column(Origin { planned, dialect: reader.model.dialect, column, tie: Tie::Unrelated }))
        };
        let dated = if is_traced { None } else { by_dates() };
        dated.or_else(|| self.keeping_nothing(parent).into_iter().find_map(by_first_time))
    }

    /// Whether the time that chooses the rows of `parent` comes from another source.
    pub fn is_joined_behind(&self, parent: &ModelName, paths: &[String], among: &IntervalSet) -> bool {
        !self.origins(parent, among).iter().any(|(reader, origin)| names(reader, &origin.planned.0, paths))
    }

    /// The part of `among` that reads the rows of `span` in a source behind `parent`, by the conditions of
    /// `down_to_sources`. Nothing if none of them reaches it.
    pub fn reach_behind(
        &self,
        parent: &ModelName,
        paths: &[String],
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        let reader = self.reader_in(&self.keeping_nothing(parent), paths, among);
        reader.map(|reader| self.reach_of_rows(&reader, span, among)).unwrap_or_default()
    }

    /// The columns of sources from which the time is made that chooses the rows of `parent`, each with its reader.
    fn origins(&self, parent: &ModelName, among: &IntervalSet) -> Vec<(&'a Snapshot, Origin<'a>)> {
        let Some(parent) = self.models.get(parent) else { return Vec::new() };
        let time = self.time_column(&Input::Table(parent.name().clone()), &parent.columns, among);
        let mut pending: Vec<(&'a Snapshot, &str, bool)> =
            time.into_iter().map(|time| (parent.as_ref(), time.name.as_str(), true)).collect();
        let mut origins = Vec::new();
        let mut seen = HashSet::new();
        while let Some((reader, name, is_copy)) = pending.pop() {
            let trace = find_column(&reader.columns, name).and_then(|position| reader.lineage.columns.get(position));
            let Some(trace) = trace.filter(|_| seen.insert((reader.name(), name, is_copy))) else { continue };
            let is_copy = is_copy && trace.is_copy;
            for crate::snapshot::Input(table, name) in &trace.inputs {
                if let Some(planned) = reader.sources.iter().find(|(source, _)| source.to_string() == *table)
                    && let Some(position) = find_column(&planned.1, name)
                {
                    let dialect = reader.model.dialect;
                    let tie = if is_copy { Tie::Copied } else { Tie::Computed };
                    origins.push((reader, Origin { planned, dialect, column: &planned.1[position], tie }));
                }
                let above = reader.parents.iter().find(|above| above.as_str() == table);
                let above = above.and_then(|above| self.models.get(above));
                if let Some(above) = above.filter(|above| !above.model.kind.is_incremental()) {
                    pending.push((above, name, is_copy));
                }
            }
        }
        origins
    }

    /// Whether it reads source files, itself or through models that keep nothing.
    pub fn reads_files(&self) -> bool {
        let above = self.snapshot.parents.iter().flat_map(|name| self.keeping_nothing(name));
        std::iter::once(self.snapshot).chain(above).any(|model| !model.sources.is_empty())
    }

    /// The model and those above it, as far as they are not incremental.
    pub fn keeping_nothing(&self, name: &ModelName) -> Vec<&'a Snapshot> {
        let mut found = Vec::new();
        let mut pending = vec![name];
        let mut seen = HashSet::new();
        while let Some(name) = pending.pop() {
            let model = self.models.get(name).filter(|each| !each.model.kind.is_incremental() && seen.insert(name));
            pending.extend(model.iter().flat_map(|model| &model.parents));
            found.extend(model.map(Arc::as_ref));
        }
        found
    }
}

fn names(reader: &Snapshot, source: &Source, paths: &[String]) -> bool {
    source.paths == paths || (Source::are_like(&source.paths, paths) && reader.model.has_dated_paths())
}

/// `None` if a table on the way was built again after the one below it.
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
            let as_read = table.inputs.tables.get(&above.model).filter(|_| above.cadence == Cadence::Whole);
            if as_read.is_some_and(|digest| *digest != above.content_digest()) {
                return None;
            }
            pending.extend(seen.insert(read.version.clone()).then_some(above));
        }
    }
    Some(sources)
}
