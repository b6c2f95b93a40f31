//! The models of an environment, as the analyses look them up by name.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::pushdown::CalendarKeys;
use crate::name::{EnvName, ModelName, NameIndex};
use crate::snapshot::{Manifest, Snapshot, StateView, VersionId, plain_tables_in};
use crate::time::Timestamp;

/// What a model can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModelInput {
    Table(ModelName),
    /// A source, by its paths or globs.
    Files(Vec<String>),
}

/// The models of one environment, and the plain tables beside them.
pub struct Models {
    names: NameIndex,
    snapshots: HashMap<ModelName, Arc<Snapshot>>,
    plain_tables: HashMap<ModelName, Arc<Manifest>>,
    /// Each model's table and start, in this environment or else in prod.
    applied: HashMap<ModelName, (Arc<Manifest>, Timestamp)>,
    calendar_keys: Mutex<HashMap<ModelInput, Option<CalendarKeys>>>,
    above_incremental: OnceLock<HashSet<ModelName>>,
}

impl Models {
    pub fn new<'a>(
        snapshots: impl Iterator<Item = &'a Arc<Snapshot>>,
        state: &StateView,
        env: &EnvName,
    ) -> Self {
        let snapshots: HashMap<_, _> = snapshots
            .map(|snapshot| (snapshot.name().clone(), snapshot.clone()))
            .collect();
        let table = |version: &VersionId| state.ledger.get(version).ok().cloned();
        let plain = plain_tables_in(&state.plain_tables, env);
        let environment = state
            .environments
            .get(env)
            .or_else(|| state.environments.get(&EnvName::prod()));
        let entries = environment
            .into_iter()
            .flat_map(|environment| &environment.entries);
        Self {
            names: NameIndex::new(snapshots.keys()),
            snapshots,
            plain_tables: plain
                .iter()
                .filter_map(|(name, version)| Some((name.clone(), table(version)?)))
                .collect(),
            applied: entries
                .filter_map(|(name, entry)| {
                    Some((name.clone(), (table(&entry.version)?, entry.start)))
                })
                .collect(),
            calendar_keys: Mutex::default(),
            above_incremental: OnceLock::new(),
        }
    }

    pub fn get(&self, name: &ModelName) -> Option<&Arc<Snapshot>> {
        self.snapshots.get(self.names.find(name)?)
    }

    pub fn table(&self, name: &ModelName) -> Option<&Arc<Manifest>> {
        self.applied
            .get(self.names.find(name)?)
            .map(|(table, _)| table)
    }

    pub fn start(&self, name: &ModelName) -> Option<Timestamp> {
        self.applied
            .get(self.names.find(name)?)
            .map(|(_, start)| *start)
    }

    pub fn plain_table(&self, name: &ModelName) -> Option<&Arc<Manifest>> {
        self.plain_tables.get(name)
    }

    /// The input's calendar keys. `find` runs once for all the input's readers.
    pub fn calendar_keys(
        &self,
        input: &ModelInput,
        find: impl FnOnce() -> Option<CalendarKeys>,
    ) -> Option<CalendarKeys> {
        let known = self.calendar_keys.lock().get(input).cloned();
        let keys = known.unwrap_or_else(find);
        self.calendar_keys
            .lock()
            .entry(input.clone())
            .or_insert(keys)
            .clone()
    }

    /// Whether an incremental model reads the model `name`, directly or through others.
    pub fn is_above_incremental(&self, name: &ModelName) -> bool {
        self.above_incremental
            .get_or_init(|| self.ancestors_of_incremental_models())
            .contains(name)
    }

    fn ancestors_of_incremental_models(&self) -> HashSet<ModelName> {
        let incremental = self
            .snapshots
            .values()
            .filter(|snapshot| snapshot.model.kind.is_incremental());
        let mut pending: Vec<_> = incremental.flat_map(|snapshot| &snapshot.parents).collect();
        let mut found = HashSet::new();
        while let Some(name) = pending.pop() {
            if found.insert(name.clone())
                && let Some(ancestor) = self.snapshots.get(name)
            {
                pending.extend(&ancestor.parents);
            }
        }
        found
    }

    /// The parent of `reader` that its lineage calls `table`.
    pub(in crate::engine) fn parent_named(
        &self,
        reader: &Snapshot,
        table: &str,
    ) -> Option<&Arc<Snapshot>> {
        self.get(
            reader
                .parents
                .iter()
                .find(|parent| parent.as_str() == table)?,
        )
    }

    /// The model, and the views that it reads, directly or through others.
    pub fn with_views<'a>(&'a self, snapshot: &'a Snapshot) -> Vec<&'a Snapshot> {
        let mut found = vec![snapshot];
        let mut next = 0;
        while let Some(reader) = found.get(next).copied() {
            for parent in reader
                .parents
                .iter()
                .filter_map(|name| self.snapshots.get(name))
            {
                if !parent.model.kind.is_stored()
                    && found.iter().all(|known| known.name() != parent.name())
                {
                    found.push(parent);
                }
            }
            next += 1;
        }
        found
    }
}
