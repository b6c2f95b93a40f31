//! Where no condition tells which intervals a change reaches, the query is run on its input before
//! and after the change. That is a *trial*.
//!
//! Both runs see today's look-ups. Otherwise a change that makes no difference would rebuild the
//! past with them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::listing::{FileStatus, SourceListing};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::{ModelInput, Models};
use crate::engine::{Catalog, EarlierFiles, ResolvedTable};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::{Kind, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Cadence, Manifest};
use crate::time::{IntervalSet, Timestamp};

/// The intervals whose rows differ between the two runs.
pub struct Differing {
    pub all: IntervalSet,
    /// The part of `all` that gains a row.
    pub gaining: IntervalSet,
}

/// The trials for the files that have come and gone in those sources of a table which no condition
/// reaches.
pub struct FileTrial<'c> {
    conditions: &'c Conditions<'c>,
    table: Arc<Manifest>,
    /// Each of these sources without its new files and rows, by its paths.
    earlier: HashMap<Vec<String>, EarlierFiles>,
    /// Whether some other input has changed, which may be a look-up.
    has_other_changes: bool,
    kind_by_time: OnceCell<Kind>,
    /// Caches `Conditions::shows_each_row_of`, by the paths of a source.
    shows_each_row: HashMap<Vec<String>, bool>,
    for_late_rows: TriedIntervals,
    for_losses: TriedIntervals,
}

/// The intervals that have been tried, so that many files cost no more than one.
#[derive(Default)]
struct TriedIntervals {
    all: IntervalSet,
    differing: IntervalSet,
}

/// A catalog of what a table is built from, with some of its sources as they were earlier.
struct TableInput<'a> {
    models: &'a Models,
    table: &'a Arc<Manifest>,
    earlier: &'a HashMap<Vec<String>, EarlierFiles>,
    now: Timestamp,
}

impl Differing {
    /// All of `times`, for when no trial is possible.
    pub fn throughout(times: &IntervalSet) -> Self {
        Self {
            all: times.clone(),
            gaining: times.clone(),
        }
    }
}

impl Conditions<'_> {
    /// The part of `times` for which the query gives other rows from the catalog `now` than from
    /// `then`.
    pub fn differing(
        &self,
        table: &Manifest,
        times: &IntervalSet,
        [then, now]: [&dyn Catalog; 2],
    ) -> Differing {
        if times.is_empty() || !self.can_be_tried(table) {
            return Differing::throughout(times);
        }
        let engine = self.engine;
        let snapshot = self.snapshot;
        let model = self.by_time(table);
        let mut all = IntervalSet::default();
        let mut gaining = IntervalSet::default();
        for interval in self.past_batches(table, times) {
            let rows = |input| {
                engine.evaluate(
                    snapshot,
                    Window {
                        interval,
                        now: engine.now,
                    },
                    input,
                )
            };
            let compare = || {
                engine.shortfall(
                    &model,
                    rows(then)?,
                    Some(rows(now)?),
                    snapshot.query_columns(),
                )
            };
            let Ok(found) = compare() else {
                return Differing::throughout(times);
            };
            all = all.union(&found.differing().intersect(&interval.into()));
            gaining = gaining.union(&found.gaining.intersect(&interval.into()));
        }
        Differing {
            all: snapshot.model.whole_periods(&all),
            gaining: snapshot.model.whole_periods(&gaining),
        }
    }

    /// Whether a batch's rows depend on its input alone.
    pub fn can_be_tried(&self, table: &Manifest) -> bool {
        let model = &self.snapshot.model;
        let is_apart = matches!(table.cadence, Cadence::Intervals { .. })
            || table.cadence.replays_merges(&model.kind);
        is_apart && !model.has_statements()
    }
}

impl<'c> FileTrial<'c> {
    /// `listings` are those of the table's sources. `None` if there is nothing to try, or nothing
    /// to compare with.
    pub fn new(
        conditions: &'c Conditions<'c>,
        table: &Manifest,
        listings: &[SourceListing],
    ) -> Option<Self> {
        let mut earlier = HashMap::new();
        let mut has_other_changes = table.changed_parents().next().is_some();
        for (source, listing) in table
            .inputs
            .sources
            .iter()
            .zip(listings)
            .filter(|(_, now)| !now.is_unchanged())
        {
            let input = ModelInput::Files(source.paths.clone());
            let is_timed = source.batch.is_none() && !conditions.is_look_up(&input, &table.done);
            if is_timed && conditions.has_untested_scan(&input, &table.done) {
                earlier.insert(source.paths.clone(), without_late_rows(listing.clone())?);
            } else {
                has_other_changes = true;
            }
        }
        // Two changes that each make no difference beside the other may make one together.
        let is_looked_up =
            |name: &ModelName| conditions.is_look_up(&ModelInput::Table(name.clone()), &table.done);
        if earlier.is_empty() || !table.changed_parents().all(|(name, ..)| is_looked_up(name)) {
            return None;
        }
        Some(Self {
            conditions,
            table: Arc::new(table.clone()),
            earlier,
            has_other_changes,
            kind_by_time: OnceCell::new(),
            shows_each_row: HashMap::new(),
            for_late_rows: TriedIntervals::default(),
            for_losses: TriedIntervals::default(),
        })
    }

    /// The part of `reached` to which the late rows of the source at `paths` may make a difference.
    /// `marked` is the table with the losses that are known by now.
    pub fn reached_by_late_rows(
        &mut self,
        paths: &[String],
        reached: &IntervalSet,
        marked: &Manifest,
    ) -> IntervalSet {
        if !self.earlier.contains_key(paths) {
            return reached.clone();
        }
        // A late row that only takes the place of a lost one shows in neither run.
        let conditions = self.conditions;
        let inputs = &marked.inputs;
        let mut in_doubt = reached.intersect(&inputs.irreplaceable());
        let has_lost_others = inputs
            .all_sources()
            .any(|source| source.paths != paths && !source.gone.is_empty());
        let is_only_loss = inputs.joined.is_empty() && !has_lost_others;
        let find = || conditions.shows_each_row_of(&ModelInput::Files(paths.to_vec()));
        if !in_doubt.is_empty()
            && is_only_loss
            && *self
                .shows_each_row
                .entry(paths.to_vec())
                .or_insert_with(find)
        {
            in_doubt = IntervalSet::default();
        }
        let unchanged = HashMap::new();
        let [then, now] = [&self.earlier, &unchanged]
            .map(|files| TableInput::new(conditions, &self.table, files));
        let differing =
            |times: &IntervalSet| Ok(conditions.differing(&self.table, times, [&then, &now]).all);
        self.for_late_rows
            .differing(&reached.without(&in_doubt), differing)
            .union(&in_doubt)
    }

    /// The part of `reached` whose stored rows do not come back without the files that have gone
    /// from `paths`.
    pub fn reached_by_loss(&mut self, paths: &[String], reached: &IntervalSet) -> IntervalSet {
        let conditions = self.conditions;
        let table = &self.table;
        let engine = conditions.engine;
        let snapshot = conditions.snapshot;
        let kind = self
            .kind_by_time
            .get_or_init(|| conditions.by_time(table).kind);
        if !self.earlier.contains_key(paths)
            || !conditions.can_be_tried(table)
            || kind.time_column().is_none()
        {
            return reached.clone();
        }
        let remaining_input = TableInput::new(conditions, table, &self.earlier);
        let outdated = if self.has_other_changes {
            &table.done
        } else {
            &table.inputs.outdated
        };
        self.for_losses.differing(reached, |times| {
            let mut differing = IntervalSet::default();
            for interval in conditions.past_batches(table, times) {
                let stored = engine.scan(table, &table.files)?.within(kind, interval)?;
                let again = engine.evaluate(
                    snapshot,
                    Window {
                        interval,
                        now: engine.now,
                    },
                    &remaining_input,
                )?;
                let found =
                    conditions.shortfall_apart_from_labels(table, [stored, again], outdated)?;
                differing = differing.union(&found.differing());
            }
            Ok(snapshot.model.whole_periods(&differing))
        })
    }
}

impl TriedIntervals {
    /// The part of `times` that differs. `attempt` is run on what has not been tried yet, all of
    /// which counts as differing if it fails.
    fn differing(
        &mut self,
        times: &IntervalSet,
        attempt: impl FnOnce(&IntervalSet) -> Result<IntervalSet>,
    ) -> IntervalSet {
        let untried = times.without(&self.all);
        self.differing = self
            .differing
            .union(&attempt(&untried).unwrap_or_else(|_| untried.clone()));
        self.all = self.all.union(&untried);
        times.intersect(&self.differing)
    }
}

/// The listed files without the new ones, and without what the others have gained by growing.
/// `None` if no file is left.
pub fn without_late_rows(mut listing: SourceListing) -> Option<EarlierFiles> {
    listing.follow_moves(false);
    listing
        .files
        .retain(|(_, status)| !matches!(status, FileStatus::New));
    if listing.files.is_empty() {
        return None;
    }
    Some(EarlierFiles::of(listing.files))
}

impl<'a> TableInput<'a> {
    fn new(
        conditions: &Conditions<'a>,
        table: &'a Arc<Manifest>,
        earlier: &'a HashMap<Vec<String>, EarlierFiles>,
    ) -> Self {
        Self {
            models: conditions.models,
            table,
            earlier,
            now: conditions.engine.now,
        }
    }
}

impl Catalog for TableInput<'_> {
    fn resolve(&self, name: &ModelName, _: Option<&EnvName>) -> Result<ResolvedTable> {
        let unknown =
            || Error::not_found(format!("{name} is not as {} has read it", self.table.model));
        let Some(snapshot) = self.models.get(name) else {
            return self
                .models
                .plain_table(name)
                .cloned()
                .map(ResolvedTable::Stored)
                .ok_or_else(unknown);
        };
        let relation = match self.table.reads.get(snapshot.name()).ok_or_else(unknown)? {
            Some(read) => self
                .models
                .table(name)
                .filter(|table| table.version == read.version)
                .cloned()
                .map(ResolvedTable::Stored),
            None => self
                .models
                .start(name)
                .map(|start| ResolvedTable::Computed {
                    snapshot: snapshot.clone(),
                    window: Window::since(start, self.now),
                    scope: None,
                }),
        };
        relation.ok_or_else(unknown)
    }

    fn seed(&self, _: Digest) -> Result<Bytes> {
        Err(Error::bug("a seed is read from its table"))
    }

    fn earlier_files(&self, paths: &[String]) -> Option<&EarlierFiles> {
        self.earlier.get(paths)
    }
}
