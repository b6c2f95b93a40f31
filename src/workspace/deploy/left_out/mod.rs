//! Warns of rows that a plan leaves out although the user may expect them. Whatever cannot be
//! looked at cheaply, or at all, gives no warning.

mod end_date;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::engine::{Catalog, Engine, LeftOut, ResolvedTable};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Column, Model, find_column};
use crate::name::{EnvName, ModelName};
use crate::plan::{ChangeKind, Plan, PlanOptions, Task};
use crate::project::Project;
use crate::snapshot::{InputColumn, Snapshot, StateView, Trace};
use crate::time::{Timestamp, show};
use crate::workspace::inspect::catalogs::LocalCatalog;

const MODELS_NAMED: usize = 3;
/// For one plan.
const QUERIES_RUN: usize = 20;
/// For one such query.
const TABLES_READ: usize = 12;

struct Search<'a> {
    local: LocalCatalog<'a>,
    /// For a column of a model or a source, and a start.
    known: Mutex<BTreeMap<(&'a InputColumn, Timestamp), Option<LeftOut>>>,
}

pub fn warnings(
    plan: &Plan,
    project: &Project,
    state: &StateView,
    options: &PlanOptions,
    engine: &Engine,
) -> Vec<String> {
    let mut warnings = Vec::from_iter(window_before_start(plan, options));
    let changes: HashMap<&ModelName, ChangeKind> = plan
        .changes
        .iter()
        .map(|each| (&each.model, each.change))
        .collect();
    let base = plan
        .compared_with
        .as_ref()
        .and_then(|base| state.environments.get(base));
    let search = Search {
        local: LocalCatalog {
            project,
            state,
            engine,
        },
        known: Mutex::default(),
    };
    let is_edited = |task: &&Task| {
        matches!(
            changes.get(task.snapshot.name()),
            Some(ChangeKind::Added | ChangeKind::Direct)
        )
    };
    let has_moved = |task: &&Task| {
        base.and_then(|base| base.entry_of(&task.snapshot.model))
            .is_some_and(|entry| entry.start != task.start)
    };
    let edited: Vec<&Task> = plan.tasks.iter().filter(is_edited).collect();
    warnings.par_extend(
        edited
            .into_par_iter()
            .filter_map(|task| search.end_date_warning(task)),
    );

    let incremental = plan
        .tasks
        .iter()
        .filter(|task| task.snapshot.model.kind.is_incremental());
    let searched: Vec<&Task> = incremental
        .filter(|task| is_edited(task) || has_moved(task))
        .collect();
    warnings.extend(search.early_and_undated_warnings(searched));
    warnings
}

fn early_warning(start: Timestamp, tasks: &[&Task]) -> String {
    format!(
        "`start` leaves out rows of {}: the source has rows from before {}; set an earlier `start` \
         to take them in",
        listed(tasks),
        show(start)
    )
}

fn undated_warning(model: &Model) -> String {
    let time = model
        .kind
        .time_column()
        .map_or("time".to_owned(), |name| format!("time column `{name}`"));
    format!(
        "{} drops the rows whose {time} is NULL, as they are in no interval; \
         give them a time with COALESCE, or leave them out with IS NOT NULL",
        model.name
    )
}

fn window_before_start(plan: &Plan, options: &PlanOptions) -> Option<String> {
    let asked = options.start?;
    let is_cut = |task: &&Task| {
        let model = &task.snapshot.model;
        let is_meant = options.restate.is_empty() || options.restate.contains(&model.name);
        is_meant && model.kind.is_incremental() && asked < first_interval_start(task)
    };
    let tasks: Vec<&Task> = plan.tasks.iter().filter(is_cut).collect();
    let earliest = tasks.iter().map(|task| first_interval_start(task)).min()?;
    Some(format!(
        "--start {} is before the `start` of {}, so nothing before {} is built there; set an \
         earlier `start` for that",
        show(asked),
        listed(&tasks),
        show(earliest)
    ))
}

fn first_interval_start(task: &Task) -> Timestamp {
    task.snapshot.model.unit.floor(task.start)
}

fn listed(tasks: &[&Task]) -> String {
    let names: Vec<&str> = tasks
        .iter()
        .take(MODELS_NAMED)
        .map(|task| task.snapshot.name().as_str())
        .collect();
    match tasks.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

pub fn expects_nulls(model: &Model) -> bool {
    mentions(model, &["coalesce", "null"])
}

fn mentions(model: &Model, words: &[&str]) -> bool {
    let text = model
        .query
        .as_ref()
        .map(|query| query.text.to_lowercase())
        .unwrap_or_default();
    words.iter().any(|word| text.contains(word))
}

/// Such a query may be long at work on no input at all.
fn makes_up_rows(model: &Model) -> bool {
    model.routine().is_some()
        || mentions(
            model,
            &[
                "range(",
                "range (",
                "generate_series",
                "date_spine",
                "recursive",
            ],
        )
}

impl<'a> Search<'a> {
    /// Warns of rows from before a model's `start`, and of rows with no time.
    fn early_and_undated_warnings(&self, tasks: Vec<&'a Task>) -> Vec<String> {
        let mut suspects: Vec<_> = tasks
            .into_par_iter()
            .map(|task| (task, self.suspected(task)))
            .collect();
        suspects.retain(|(_, suspected)| *suspected != Some(LeftOut::default()));
        let mut early = BTreeMap::<Timestamp, Vec<&Task>>::new();
        let mut undated = Vec::new();
        for (position, (task, suspected)) in suspects.into_iter().enumerate() {
            let confirmed = if position < QUERIES_RUN {
                self.by_own_query(task)
            } else {
                None
            };
            let found = confirmed.or(suspected).unwrap_or_default();
            if found.early {
                early
                    .entry(first_interval_start(task))
                    .or_default()
                    .push(task);
            }
            if found.undated && (confirmed.is_some() || !expects_nulls(&task.snapshot.model)) {
                undated.push(undated_warning(&task.snapshot.model));
            }
        }
        early
            .iter()
            .map(|(start, tasks)| early_warning(*start, tasks))
            .chain(undated)
            .collect()
    }

    /// By the column that the time comes from, which rules most models out. `None` if there is no
    /// such column.
    fn suspected(&self, task: &'a Task) -> Option<LeftOut> {
        let snapshot = &*task.snapshot;
        let start = first_interval_start(task);
        match snapshot
            .model
            .kind
            .time_column()
            .and_then(|name| find_column(&snapshot.columns, name))
        {
            Some(time) => self.in_trace(snapshot, snapshot.lineage.columns.get(time)?, start),
            None => Some(self.in_filter(snapshot, start).unwrap_or_default()),
        }
    }

    fn by_own_query(&self, task: &Task) -> Option<LeftOut> {
        let model = &task.snapshot.model;
        if model.kind.time_column().is_none() || makes_up_rows(model) {
            return None;
        }
        let catalog = CheapCatalog {
            local: &self.local,
            reader: &model.name,
            tables_read: Cell::new(0),
        };
        self.local
            .engine
            .left_out_of_model(model, first_interval_start(task), &catalog)
            .ok()?
    }

    /// A kind with no time column takes its interval by the only time that decides its rows, if
    /// there is one.
    fn in_filter(&self, snapshot: &'a Snapshot, start: Timestamp) -> Option<LeftOut> {
        let is_time = |input: &&InputColumn| {
            self.column(snapshot, input)
                .is_some_and(|column| column.of.is_temporal())
        };
        match snapshot
            .lineage
            .rows
            .inputs
            .iter()
            .filter(is_time)
            .collect::<Vec<_>>()[..]
        {
            [time] if mentions(&snapshot.model, &["@start_"]) => {
                self.in_input(snapshot, time, start)
            }
            _ => None,
        }
    }

    /// `None` if the times do not plainly come from a source.
    fn in_trace(
        &self,
        snapshot: &'a Snapshot,
        trace: &'a Trace,
        start: Timestamp,
    ) -> Option<LeftOut> {
        if trace.inputs.is_empty() || (trace.inputs.len() > 1 && !trace.is_copy) {
            return None;
        }
        let mut all = LeftOut::default();
        for input in &trace.inputs {
            let found = self.in_input(snapshot, input, start)?;
            all = LeftOut {
                undated: all.undated || found.undated,
                early: all.early || found.early,
            };
        }
        Some(all)
    }

    fn in_input(
        &self,
        reader: &'a Snapshot,
        input: &'a InputColumn,
        start: Timestamp,
    ) -> Option<LeftOut> {
        if let Some(known) = self.known.lock().get(&(input, start)) {
            return *known;
        }
        let InputColumn(table, name) = input;
        let found = match self.parent(reader, input) {
            // It has its own warnings.
            Some((parent, _))
                if parent
                    .model
                    .kind
                    .time_column()
                    .is_some_and(|time| time.eq_ignore_ascii_case(name)) =>
            {
                Some(LeftOut::default())
            }
            Some((parent, trace)) => self.in_trace(parent, trace, start),
            None => {
                if !self.column(reader, input)?.of.is_temporal() {
                    return None;
                }
                let (source, columns) = reader
                    .sources
                    .iter()
                    .find(|(source, _)| source.to_string() == *table)?;
                self.local
                    .engine
                    .left_out_of_source((source, columns), name, reader.model.dialect, start)
                    .ok()
            }
        };
        self.known.lock().insert((input, start), found);
        found
    }

    fn parent(
        &self,
        reader: &Snapshot,
        InputColumn(table, name): &InputColumn,
    ) -> Option<(&'a Snapshot, &'a Trace)> {
        let parent = self.local.project.snapshots.get(
            reader
                .parents
                .iter()
                .find(|parent| parent.as_str() == table)?,
        )?;
        Some((
            parent,
            parent
                .lineage
                .columns
                .get(find_column(&parent.columns, name)?)?,
        ))
    }

    fn column(&self, reader: &'a Snapshot, input: &InputColumn) -> Option<&'a Column> {
        let of_source = || {
            reader
                .sources
                .iter()
                .find(|(source, _)| source.to_string() == input.0)
                .map(|(_, all)| all)
        };
        let columns = self
            .parent(reader, input)
            .map(|(parent, _)| &parent.columns)
            .or_else(of_source)?;
        columns.get(find_column(columns, &input.1)?)
    }
}

/// The local project, as far as it is quick to compute.
struct CheapCatalog<'a> {
    local: &'a LocalCatalog<'a>,
    reader: &'a ModelName,
    tables_read: Cell<usize>,
}

impl Catalog for CheapCatalog<'_> {
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<ResolvedTable> {
        let count = self.tables_read.replace(self.tables_read.get() + 1);
        match self.local.resolve(name, scope)? {
            ResolvedTable::Computed { snapshot, .. }
                if count >= TABLES_READ
                    || makes_up_rows(&snapshot.model)
                    || snapshot.name() == self.reader =>
            {
                Err(Error::invalid(format!("{name} is not built yet")))
            }
            relation => Ok(relation),
        }
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.local.seed(content)
    }
}
