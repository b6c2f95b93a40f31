//! Where no condition tells which intervals a change reaches, the query is run on its input before and after.
//!
//! Both runs see today's look-ups, so that those do not go back in time with a change that makes no difference.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::conditions::Conditions;
use super::listing::{FileStatus, Listing};
use super::outline::{Input, Models};
use crate::engine::{Catalog, EarlierFiles, Relation};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::model::Window;
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Cadence, Manifest};
use crate::time::{IntervalSet, Timestamp};

/// The new and grown files of the sources that a table reads with no condition that can be followed.
pub(super) struct LateFiles<'c> {
    conditions: &'c Conditions<'c>,
    table: Arc<Manifest>,
    /// Those sources without them.
    earlier: HashMap<Vec<String>, EarlierFiles>,
    tried: IntervalSet,
    differing: IntervalSet,
}

/// What a table is built from, with some of its sources as they were.
struct TableInput<'a> {
    models: &'a Models,
    table: &'a Arc<Manifest>,
    earlier: &'a HashMap<Vec<String>, EarlierFiles>,
    now: Timestamp,
}

impl Conditions<'_> {
    /// The part of `times` for which the query gives other rows from `then` than from `now`.
    pub fn differing(
        &self,
        table: &Manifest,
        times: &IntervalSet,
        [then, now]: [&dyn Catalog; 2],
    ) -> Result<IntervalSet> {
        let (engine, snapshot, model) = (self.engine, self.snapshot, &self.snapshot.model);
        if !matches!(table.cadence, Cadence::Intervals { .. }) || model.has_statements() {
            return Ok(times.clone());
        }
        let mut differing = IntervalSet::default();
        for interval in model.batches(times, engine.now) {
            let rows = |input| engine.evaluate(snapshot, Window { interval, now: engine.now }, input);
            let found = engine.shortfall(model, rows(then)?, Some(rows(now)?), snapshot.query_columns())?;
            differing = differing.union(&found.differing);
        }
        Ok(model.whole_periods(&differing))
    }
}

impl<'c> LateFiles<'c> {
    /// `listings` are those of the table's sources. `None` if there are no such files, or nothing to compare them with.
    pub fn of(conditions: &'c Conditions<'c>, table: &Manifest, listings: &[Listing]) -> Option<Self> {
        let mut earlier = HashMap::new();
        for (source, listing) in table.inputs.sources.iter().zip(listings) {
            let input = Input::Files(source.paths.clone());
            if source.batch.is_some() || listing.is_unchanged() || conditions.is_look_up(&input, &table.done) {
                continue;
            }
            if conditions.is_vague(&input, &table.done) {
                earlier.insert(source.paths.clone(), without_late_rows(listing.clone())?);
            }
        }
        // Two changes that each make no difference beside the other may make one together.
        let is_looked_up = |name: &ModelName| conditions.is_look_up(&Input::Table(name.clone()), &table.done);
        if earlier.is_empty() || !table.changed_parents().all(|(name, ..)| is_looked_up(name)) {
            return None;
        }
        let (tried, differing) = Default::default();
        Some(Self { conditions, table: Arc::new(table.clone()), earlier, tried, differing })
    }

    /// The part of `reached` to which the late rows of the source at `paths` may make a difference. For the `irreplaceable`
    /// intervals that cannot be tried.
    pub fn narrow(&mut self, paths: &[String], reached: &IntervalSet, irreplaceable: &IntervalSet) -> IntervalSet {
        if !self.earlier.contains_key(paths) {
            return reached.clone();
        }
        let untried = reached.without(&self.tried).without(irreplaceable);
        let (conditions, unchanged) = (self.conditions, HashMap::new());
        let [then, now] = [&self.earlier, &unchanged].map(|earlier| TableInput {
            models: conditions.models,
            table: &self.table,
            earlier,
            now: conditions.engine.now,
        });
        let found = conditions.differing(&self.table, &untried, [&then, &now]).unwrap_or_else(|_| untried.clone());
        (self.tried, self.differing) = (self.tried.union(&untried), self.differing.union(&found));
        reached.intersect(&self.differing.union(irreplaceable))
    }
}

/// `None` if no file is left.
fn without_late_rows(mut listing: Listing) -> Option<EarlierFiles> {
    listing.follow_moves(false);
    listing.files.retain(|(_, status)| !matches!(status, FileStatus::New));
    (!listing.files.is_empty()).then(|| EarlierFiles::of(listing.files))
}

impl Catalog for TableInput<'_> {
    fn resolve(&self, name: &ModelName, _: Option<&EnvName>) -> Result<Relation> {
        let unknown = || Error::not_found(format!("{name} is not as {} has read it", self.table.model));
        let Some(snapshot) = self.models.get(name) else {
            return self.models.plain_table(name).cloned().map(Relation::Stored).ok_or_else(unknown);
        };
        if *snapshot.name() == self.table.model {
            return Ok(Relation::Stored(self.table.clone()));
        }
        let relation = match self.table.reads.get(snapshot.name()).ok_or_else(unknown)? {
            Some(read) => {
                self.models.table(name).filter(|table| table.version == read.version).cloned().map(Relation::Stored)
            }
            None => self.models.start(name).map(|start| Relation::Computed {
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
