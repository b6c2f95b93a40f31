//! Putting an environment back as it was, with no compute.
//!
//! Names go back to their old versions. A version that the reverted plans wrote to goes back to its
//! revision from just before the first of them did; every other one stays as runs have left it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::gathered::{Carried, Disposition, Replacement};
use super::schedule::Schedule;
use super::versions::unused_version;
use super::{Analyzer, Basis, Task, gathered};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::name::{EnvName, ModelName};
use crate::project::in_order;
use crate::snapshot::{
    Environment, EnvironmentEntry, Ledger, Manifest, OpId, Operation, Preview, Reverted, Snapshot,
    StateView, VersionId,
};
use crate::time::{IntervalSet, Timestamp};

const TAKEN_BACK: &str = "a revert took back later work";

/// What the state remembers of the time to go back to.
pub struct RevertTarget {
    pub environment: Environment,
    pub snapshots: BTreeMap<ModelName, Arc<Snapshot>>,
    /// The promotions since then, oldest first.
    pub undone: Vec<Operation>,
    /// Every retained revision of the old versions that those moved.
    pub revisions: HashMap<VersionId, Vec<Manifest>>,
    /// The models that may lose rows which cannot be built again.
    pub allow_destructive: BTreeSet<ModelName>,
}

pub struct Revert {
    pub environment: Environment,
    pub snapshots: BTreeMap<ModelName, Arc<Snapshot>>,
    pub undone: Vec<Operation>,
    pub effects: Vec<Effect>,
    pub carried: Vec<Carried>,
    dropped: Vec<(VersionId, Reverted)>,
    restored: Vec<Restored>,
    /// Put each version under its old parents again.
    links: Vec<Task>,
    basis: Basis,
}

struct Restored {
    manifest: Manifest,
    /// The times at which it differs from the revision that it replaces.
    taken_back: IntervalSet,
    /// The times that operations which are not reverted have written or marked since.
    outdated: IntervalSet,
}

#[derive(Debug, Serialize)]
pub struct Effect {
    pub model: ModelName,
    pub action: Action,
    /// What the table has now and will lack, until a run builds it again.
    pub dropped: IntervalSet,
    /// What it keeps of its present rows, because they cannot be built again.
    pub kept: IntervalSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Remove,
    BringBack,
    RestoreDefinition,
    RestoreRows,
}

pub fn past_retention(env: &EnvName, op: OpId) -> Error {
    Error::not_found(format!(
        "`{env}` as of operation {op} is past retention: the janitor has removed it"
    ))
    .hint("`snapshot_ttl` in config.yaml sets how long the past is kept")
}

pub fn revert(
    state: &StateView,
    target: RevertTarget,
    wall: Timestamp,
    analyzer: &dyn Analyzer,
) -> Result<Revert> {
    let RevertTarget {
        environment,
        snapshots,
        undone,
        revisions,
        allow_destructive,
    } = target;
    let env = environment.name.clone();
    let current = state.environment(&env)?;
    let mut revert = Revert {
        environment: Environment {
            updated_at: wall,
            expires_at: current.expires_at,
            finalized: true,
            ..environment
        },
        snapshots,
        undone,
        effects: Vec::new(),
        carried: Vec::new(),
        dropped: Vec::new(),
        restored: Vec::new(),
        links: Vec::new(),
        basis: Basis::new(state, &env, current.versions()),
    };
    revert.restore_revisions(state, &revisions)?;
    if env.is_prod() {
        let mut refusals = Vec::new();
        for (_, entry) in current
            .entries
            .iter()
            .filter(|(name, _)| !allow_destructive.contains(*name))
        {
            let model = &state.snapshot(entry)?.model;
            let table = state.ledger.get(&entry.version)?;
            refusals.extend(
                revert
                    .protect_gathered_rows(state, model, table, analyzer)
                    .err(),
            );
        }
        Error::all(refusals)?;
    }
    revert.links = revert.link_to_old_parents(state, wall, analyzer)?;
    revert.basis = Basis::new(
        state,
        &env,
        revert.environment.versions().chain(current.versions()),
    );
    revert.effects = revert.effects_on(current, state)?;
    Ok(revert)
}

/// The steps of planning.
impl Revert {
    /// Takes each version that the undone plans wrote to back to its revision from before the first
    /// of them.
    fn restore_revisions(
        &mut self,
        state: &StateView,
        revisions: &HashMap<VersionId, Vec<Manifest>>,
    ) -> Result<()> {
        let env = &self.environment.name;
        let prod_versions = state.prod_versions();
        for (name, entry) in &mut self.environment.entries {
            let head = state
                .ledger
                .get(&entry.version)
                .map_err(|_| past_retention(env, self.environment.op))?;
            let Some(first) = self
                .undone
                .iter()
                .find(|operation| operation.moved.contains(&entry.version))
            else {
                continue;
            };
            let all = revisions.get(&entry.version).map_or(&[][..], Vec::as_slice);
            let (before, since) =
                all.split_at(all.partition_point(|revision| revision.op < first.id));
            let old = before
                .last()
                .ok_or_else(|| past_retention(env, first.id.previous()))?;
            let mut taken_back: IntervalSet = since
                .iter()
                .flat_map(|revision| revision.changed.iter())
                .collect();
            let not_undone = since
                .iter()
                .filter(|revision| !is_among(&self.undone, revision.op));
            let outdated = not_undone
                .flat_map(|revision| revision.changed.iter())
                .collect();
            let mut manifest = Manifest {
                revision: head.revision,
                holds: head.holds.clone(),
                changed: taken_back.clone(),
                ..old.clone()
            };
            if !env.is_prod() && prod_versions.contains(&entry.version) {
                // Prod has come to use the version, so this environment gets its old rows as a
                // clone.
                entry.version = unused_version(state, &self.snapshots[name], "revert");
                manifest = Manifest {
                    preview: Some(Preview::Filled),
                    ..manifest.clone_as(entry.version.clone(), true)
                };
                taken_back = IntervalSet::default();
            }
            self.restored.push(Restored {
                manifest,
                taken_back,
                outdated,
            });
        }
        Ok(())
    }

    /// Carries over the rows of one current table that no run could build again, or refuses to drop
    /// them.
    fn protect_gathered_rows(
        &mut self,
        state: &StateView,
        model: &Model,
        table: &Arc<Manifest>,
        analyzer: &dyn Analyzer,
    ) -> Result<()> {
        if !model.kind.is_stored() {
            return Ok(());
        }
        let is_other_name = |old: &&Arc<Snapshot>| {
            model.renamed_from.as_ref() == Some(old.name())
                || old.model.renamed_from.as_ref() == Some(&model.name)
        };
        let Some(old) = self
            .snapshots
            .get(&model.name)
            .or_else(|| self.snapshots.values().find(is_other_name))
        else {
            return gathered::check_removal(model, table, is_among(&self.undone, table.op));
        };
        let Some(entry) = self.environment.entries.get_mut(old.name()) else {
            return Ok(());
        };
        let position = self
            .restored
            .iter()
            .position(|restored| restored.manifest.version == entry.version);
        let restored = position.map(|position| &self.restored[position]);
        let replacement = Replacement {
            state,
            model,
            current: table,
            old,
            earlier: match restored {
                Some(restored) => &restored.manifest,
                None => state.ledger.get(&entry.version)?,
            },
            first_undone: self
                .undone
                .iter()
                .map(|operation| operation.id)
                .min()
                .unwrap_or_default(),
            touched: restored.map(|restored| &restored.outdated),
        };
        match replacement.disposition(&*analyzer.analyze(old))? {
            Disposition::Gone => {}
            Disposition::Dropped(rows) => self.dropped.push((entry.version.clone(), rows)),
            Disposition::Carried(mut carried) => {
                if let Some(position) = position {
                    let outdated = self.restored.remove(position).outdated;
                    carried
                        .manifest
                        .mark_stale(&outdated.without(&carried.times), TAKEN_BACK);
                }
                entry.version = carried.manifest.version.clone();
                self.carried.push(*carried);
            }
        }
        Ok(())
    }

    fn link_to_old_parents(
        &self,
        state: &StateView,
        wall: Timestamp,
        analyzer: &dyn Analyzer,
    ) -> Result<Vec<Task>> {
        let prod_versions = state.prod_versions();
        let mut schedule = Schedule::new(&state.ledger, wall, analyzer);
        for (name, snapshot) in &in_order(&self.snapshots)? {
            let entry = &self.environment.entries[name];
            let mut task = schedule.blank(snapshot, entry.version.clone(), entry.start);
            let may_write =
                self.environment.name.is_prod() || !prod_versions.contains(&entry.version);
            if may_write && Task::is_ever_built(snapshot) {
                task.reads = Some(schedule.reads(snapshot));
            }
            schedule.push(task);
        }
        Ok(schedule.tasks)
    }

    /// What becomes of each model, found by playing the revert on a copy of the ledger.
    fn effects_on(&self, current: &Environment, state: &StateView) -> Result<Vec<Effect>> {
        let mut after = state.ledger.clone();
        self.play(&mut after)?;
        let mut effects = Vec::new();
        let names: BTreeSet<_> = current
            .entries
            .keys()
            .chain(self.environment.entries.keys())
            .collect();
        for name in names {
            let effect = match (
                current.entries.get(name),
                self.environment.entries.get(name),
            ) {
                (Some(now), Some(then)) => restoration(state, now, then, &after)?,
                (None, Some(then)) => {
                    let dropped =
                        dropped_by_renaming_back(state, current, name, after.get(&then.version)?);
                    Some((Action::BringBack, dropped))
                }
                (_, None) => Some((Action::Remove, IntervalSet::default())),
            };
            let Some((action, dropped)) = effect else {
                continue;
            };
            let carried = self
                .carried
                .iter()
                .find(|carried| carried.manifest.model == *name);
            let kept = carried
                .map(|carried| carried.times.clone())
                .unwrap_or_default();
            effects.push(Effect {
                model: name.clone(),
                action,
                dropped,
                kept,
            });
        }
        Ok(effects)
    }
}

fn is_among(operations: &[Operation], id: OpId) -> bool {
    operations.iter().any(|operation| operation.id == id)
}

/// For a model that stays: what is restored, if anything, and the times that it loses.
fn restoration(
    state: &StateView,
    now: &EnvironmentEntry,
    then: &EnvironmentEntry,
    after: &Ledger,
) -> Result<Option<(Action, IntervalSet)>> {
    let table_now = state.ledger.get(&now.version)?;
    let table_then = after.get(&then.version)?;
    let is_stored = state.snapshot(now)?.model.kind.is_stored();
    let dropped = if is_stored {
        table_now.done.without(&table_then.done)
    } else {
        IntervalSet::default()
    };
    if now.snapshot != then.snapshot {
        Ok(Some((Action::RestoreDefinition, dropped)))
    } else if table_now.files != table_then.files || !dropped.is_empty() {
        Ok(Some((Action::RestoreRows, dropped)))
    } else {
        Ok(None)
    }
}

/// A model that comes back may have gone on under another name, and gained intervals there.
fn dropped_by_renaming_back(
    state: &StateView,
    current: &Environment,
    name: &ModelName,
    restored: &Manifest,
) -> IntervalSet {
    let mut tables = current
        .versions()
        .filter_map(|version| state.ledger.get(version).ok());
    match tables.find(|table| {
        table
            .renames
            .last()
            .is_some_and(|last| last.former_name == *name)
    }) {
        Some(renamed) => renamed.done.without(&restored.done),
        None => IntervalSet::default(),
    }
}

/// For applying.
impl Revert {
    pub fn play(&self, ledger: &mut Ledger) -> Result<()> {
        // Readers are marked first, so that those which are restored too lose the marks again.
        for restored in self
            .restored
            .iter()
            .filter(|restored| !restored.taken_back.is_empty())
        {
            ledger.note_revision_read(&restored.manifest.version)?;
            ledger.mark_whole_readers(
                &restored.manifest.version,
                &restored.taken_back,
                &IntervalSet::default(),
            )?;
        }
        for restored in &self.restored {
            ledger.put(restored.manifest.clone());
        }
        for carried in &self.carried {
            ledger.put(carried.manifest.clone());
        }
        for task in &self.links {
            task.prepare(ledger)?;
        }
        for (version, dropped) in &self.dropped {
            ledger.edit(version)?.inputs.reverted = Some(dropped.clone());
        }
        for restored in &self.restored {
            ledger.mark_stale(&restored.manifest.version, &restored.outdated, TAKEN_BACK)?;
        }
        Ok(())
    }

    /// Each version that is to hold the table which it replaces.
    pub fn held_tables(&self) -> impl Iterator<Item = (&VersionId, &Reverted)> {
        let carried = self.carried.iter().map(|carried| &carried.manifest);
        let carried =
            carried.filter_map(|table| Some((&table.version, table.inputs.reverted.as_ref()?)));
        self.dropped
            .iter()
            .map(|(version, held)| (version, held))
            .chain(carried)
    }

    pub fn restored_files(&self) -> impl Iterator<Item = &str> {
        let tables = self.restored.iter().map(|restored| &restored.manifest);
        tables
            .chain(self.carried.iter().map(|carried| &carried.manifest))
            .flat_map(|table| &table.files)
            .map(|file| file.path.as_str())
    }

    pub fn check_basis(&self, state: &StateView) -> Result<()> {
        self.basis.check(state, "revert")
    }

    pub fn summary(&self) -> String {
        let ids: Vec<String> = self
            .undone
            .iter()
            .map(|operation| operation.id.to_string())
            .collect();
        format!("undid {}", ids.join(", "))
    }
}
