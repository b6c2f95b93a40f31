//! Finds what a model reads without reading it, and what has happened to those files since an earlier build.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::SignedDuration;
use serde::Serialize;
use sqlparser::ast::TableFactor;

use super::binder::{quoted_path, reads_files};
use super::{Catalog, Engine, Relation};
use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::model::{Bindings, Kind, Source, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::{FileStamp, Input, Inputs, Snapshot, SourceRead, Trace};
use crate::sql::{Dialect, canonical, name_parts, parse_query, visit_tables};
use crate::time::{Interval, IntervalSet, Timestamp};

/// Some file systems keep times to two seconds, so a younger file could change again and keep its stamp.
const TOO_RECENT: SignedDuration = SignedDuration::from_secs(2);
/// Of the batches whose paths hold their time. It bounds the manifest, and what an idle run has to list.
const BATCHES_WATCHED: usize = 500;

/// How the source files differ from those that finished intervals were built from.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LateData {
    /// Added or changed.
    pub files: Vec<String>,
    pub removed: Vec<String>,
    pub intervals: IntervalSet,
    /// Some of `files` have rows whose times are not known.
    pub unplaced: bool,
    /// Intervals whose files have gone, so that building them again would lose rows.
    pub orphaned: IntervalSet,
}

/// A walk through a query and the views under it.
struct Walk<'a> {
    catalog: &'a dyn Catalog,
    seen: HashSet<ModelName>,
    code: Hasher,
    is_repeatable: bool,
    inputs: Inputs,
}

impl Engine {
    /// What building the model for `window` reads.
    pub fn inputs(&self, snapshot: &Snapshot, window: Window, catalog: &dyn Catalog) -> Result<Inputs> {
        let model = &snapshot.model;
        let mut walk = Walk::through(snapshot, window, catalog)?;
        if model.kind.is_incremental() && !walk.inputs.sources.is_empty() {
            let at_any_time = Walk::through(snapshot, Window::made_up(0), catalog)?.inputs.sources;
            for source in &mut walk.inputs.sources {
                source.batch = at_any_time.iter().all(|other| other.paths != source.paths).then_some(window.interval);
            }
        }

        for source in &mut walk.inputs.sources {
            source.files = self.stamps(&source.paths)?;
            walk.is_repeatable &= source.files.iter().all(|file| self.is_settled(file));
        }
        let code =
            (walk.is_repeatable && !model.has_statements()).then(|| walk.code.digest(snapshot.data_id()).finish());
        Ok(Inputs { code, ..walk.inputs })
    }

    fn is_settled(&self, file: &FileStamp) -> bool {
        file.etag.is_some() || file.modified.duration_until(self.sources.opened_at) > TOO_RECENT
    }

    /// Changes when one of the files does. `None` if that cannot be told yet.
    pub fn sources_digest<'p>(&self, sources: impl IntoIterator<Item = &'p Vec<String>>) -> Option<Digest> {
        let mut hasher = Hasher::new("sources");
        for paths in sources {
            for file in self.stamps(paths).ok()? {
                self.is_settled(&file).then_some(())?;
                hasher
                    .text(&file.path)
                    .text(file.bytes.to_string())
                    .text(file.modified.to_string())
                    .field("etag", file.etag);
            }
        }
        Some(hasher.finish())
    }

    /// The record of an incremental model once a batch that reads `now` is added to `before`.
    pub fn add_inputs(&self, mut before: Inputs, now: Inputs) -> Inputs {
        for mut source in now.sources {
            let is_same =
                |known: &SourceRead| known.paths == source.paths && known.batch.is_some() == source.batch.is_some();
            match before.sources.iter_mut().find(|known| is_same(known)) {
                Some(known) => known.batch = known.batch.zip(source.batch).map(|(earlier, batch)| earlier.hull(batch)),
                None => {
                    source.files = source.files.iter().map(|file| self.with_time(file, &source)).collect();
                    before.sources.push(source);
                }
            }
        }
        before
            .sources
            .sort_by_key(|source| std::cmp::Reverse(source.batch.map_or(Timestamp::MAX, |batch| batch.end())));
        before.sources.truncate(BATCHES_WATCHED);
        Inputs { code: None, tables: now.tables, ..before }
    }

    /// Brings the record up to the files as they are now. `done` are the model's finished intervals.
    pub fn catch_up(&self, inputs: &mut Inputs, snapshot: &Snapshot, done: &IntervalSet) -> Result<LateData> {
        let (model, mut late) = (&snapshot.model, LateData::default());
        for source in &mut inputs.sources {
            let listed =
                self.stamps(&source.paths).or_else(|error| error.is_missing_file().then(Vec::new).ok_or(error))?;
            let mut known: HashMap<&str, &FileStamp> =
                source.files.iter().map(|file| (file.path.as_str(), file)).collect();
            let mut files = Vec::with_capacity(listed.len());
            for file in listed {
                let old = known.remove(file.path.as_str());
                if let Some(same) = old.filter(|old| old.has_same_content(&file)) {
                    files.push(same.clone());
                    continue;
                }
                let file = self.with_time_of_rows(&file, source, model.dialect);
                match [Some(&file), old].into_iter().flatten().map(|file| file.time).collect::<Option<IntervalSet>>() {
                    Some(times) => {
                        let behind = times.widen(model.unit).intersect(done);
                        late.files.extend((!behind.is_empty()).then(|| file.path.clone()));
                        inputs.late = inputs.late.union(&behind);
                    }
                    // Taking in whatever a file holds now is what a merge is for.
                    None if model.kind.is_merged() => {}
                    None => {
                        late.files.push(file.path.clone());
                        (late.unplaced, inputs.late) = (true, done.clone());
                    }
                }
                files.push(file);
            }
            let gone: IntervalSet = known.values().map(|file| file.time.unwrap_or(Interval::ALL)).collect();
            inputs.orphaned = inputs.orphaned.union(&gone.widen(model.unit).intersect(done));
            late.removed.extend(known.into_keys().map(str::to_owned).collect::<BTreeSet<_>>());
            source.files = files;
        }
        late.intervals = inputs.late.clone();
        if late != LateData::default() {
            late.orphaned = inputs.orphaned.clone();
        }
        Ok(if model.kind.has_history() || done.is_empty() { LateData::default() } else { late })
    }

    /// A name may give the day of delivery, so a file that is new or has changed is read.
    fn with_time_of_rows(&self, file: &FileStamp, source: &SourceRead, dialect: Dialect) -> FileStamp {
        let read = source.reader.as_ref().zip(source.time_column.as_ref()).filter(|_| source.batch.is_none());
        let time = read.and_then(|(reader, column)| self.span_of_rows(&file.path, reader, column, dialect));
        time.map_or_else(|| self.with_time(file, source), |time| FileStamp { time: Some(time), ..file.clone() })
    }

    fn with_time(&self, file: &FileStamp, source: &SourceRead) -> FileStamp {
        FileStamp {
            time: source.batch.or_else(|| self.time_of(&file.path, source.time_column.as_deref())),
            ..file.clone()
        }
    }
}

impl<'a> Walk<'a> {
    fn through(snapshot: &Snapshot, window: Window, catalog: &'a dyn Catalog) -> Result<Self> {
        let mut walk = Self {
            catalog,
            seen: HashSet::new(),
            code: Hasher::new("code"),
            is_repeatable: true,
            inputs: Inputs::default(),
        };
        let time = snapshot.model.kind.time_column().and_then(|name| find_column(&snapshot.columns, name));
        walk.model(snapshot, window, time.and_then(|index| snapshot.lineage.columns.get(index))).map(|()| walk)
    }

    /// `time` is the column of this model that becomes the time column of the one being built.
    fn model(&mut self, snapshot: &Snapshot, window: Window, time: Option<&Trace>) -> Result<()> {
        let (model, lineage) = (&snapshot.model, &snapshot.lineage);
        self.is_repeatable &= lineage.columns.iter().chain([&lineage.rows]).all(|trace| !trace.volatile);
        let Some(sql) = &model.query else { return Ok(()) };
        let tokens = Bindings::of(model, window).expand(sql, model.dialect).map_err(|error| model.locate(error))?;
        self.code.text(canonical(&tokens));
        let mut query = parse_query(tokens, model.dialect).map_err(|error| model.locate(error))?;
        let (mut names, mut sources) = (model.depends_on.clone(), Vec::new());
        visit_tables(&mut query, model.dialect, &mut |table| {
            let TableFactor::Table { name, args, .. } = table else { return };
            let function = name_parts(name, model.dialect).pop().unwrap_or_default().to_lowercase();
            match (quoted_path(name), args) {
                (Some(path), None) => sources.push(Source::from_call("", &[path])),
                (_, Some(args)) => {
                    sources.extend(reads_files(&function).then(|| Source::from_call(&function, &args.args)))
                }
                (None, None) => names.extend(ModelName::from_parts(&name_parts(name, model.dialect))),
            }
        });
        let time_from = |table: &str| {
            let mut columns = time.filter(|trace| trace.is_copy).into_iter().flat_map(|trace| &trace.inputs);
            columns.find(|Input(from, _)| from == table).map(|Input(_, column)| column.clone())
        };
        for source in sources {
            let source = source?;
            let time_column = time_from(&source.to_string());
            let reader = time_column.as_ref().map(|_| Source { paths: Vec::new(), ..source.clone() });
            self.inputs.sources.push(SourceRead {
                paths: source.paths,
                batch: None,
                time_column,
                reader,
                files: Vec::new(),
            });
        }
        for name in names {
            match self.seen.insert(name.clone()).then(|| self.catalog.resolve(&name, None)) {
                None => {}
                // Such as a `depends_on` in another database. If the query needs it, running it says so.
                Some(Err(_) | Ok(Relation::Values(_))) => self.is_repeatable = false,
                Some(Ok(Relation::Stored(table) | Relation::Within(table, ..))) => {
                    let mut revision = Hasher::new("revision");
                    table.columns.iter().for_each(|column| _ = revision.text(&column.name).text(column.of.to_string()));
                    table.files.iter().for_each(|file| _ = revision.digest(file.checksum));
                    self.inputs.tables.insert(table.model.clone(), revision.finish());
                }
                Some(Ok(Relation::Computed { snapshot: view, window: own, .. })) => {
                    let column = time_from(view.name().as_str()).and_then(|column| find_column(&view.columns, &column));
                    let window = if view.model.kind == Kind::Embedded { window } else { own };
                    self.model(&view, window, column.and_then(|index| view.lineage.columns.get(index)))?;
                }
            }
        }
        Ok(())
    }
}
