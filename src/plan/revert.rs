//! Putting an environment back as it was, with no compute.
//!
//! Names go back to their old versions. A version that the reverted plans wrote to goes back to its revision from just
//! before the first of them did; every other one stays as runs have left it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::gathered::{Carried, Disposition};
use super::schedule::Schedule;
use super::versions::unused_version;
use super::{Basis, Task, gathered};
use crate::engine::{Conditions, Engine, Models};
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName};
use crate::project::in_order;
use crate::snapshot::{
    Environment, Ledger, Manifest, OpId, Operation, Preview, Reverted, Snapshot, StateView, VersionId,
};
use crate::time::IntervalSet;

const TAKEN_BACK: &str = "a revert took back later work";

/// What the state remembers of the time to go back to.
pub struct Past {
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
    Error::not_found(format!("`{env}` as of operation {op} is past retention: the janitor has removed it"))
        .hint("`snapshot_ttl` in config.yaml sets how long the past is kept")
}

pub fn revert(state: &StateView, past: Past, engine: &Engine) -> Result<Revert> {
    let wall = engine.now;
    let Past { mut environment, snapshots, undone, revisions, allow_destructive } = past;
    let env = environment.name.clone();
    let target = environment.op;
    let current = state.environment(&env)?;
    let prod_versions = state.prod_versions();
    let undone_ids: BTreeSet<OpId> = undone.iter().map(|operation| operation.id).collect();
    let mut restored = Vec::new();
    for (name, entry) in &mut environment.entries {
        let head = state.ledger.get(&entry.version).map_err(|_| past_retention(&env, target))?;
        let Some(first) = undone.iter().find(|operation| operation.moved.contains(&entry.version)) else { continue };
        let all = revisions.get(&entry.version).map_or(&[][..], Vec::as_slice);
        let (before, since) = all.split_at(all.partition_point(|revision| revision.op < first.id));
        let old = before.last().ok_or_else(|| past_retention(&env, first.id.previous()))?;
        let changed = |undone_too: bool| {
            let counted = since.iter().filter(|revision| undone_too || !undone_ids.contains(&revision.op));
            counted.flat_map(|revision| revision.changed.iter()).collect::<IntervalSet>()
        };
        let taken_back = changed(true);
        let outdated = changed(false);
        let manifest =
            Manifest { revision: head.revision, holds: head.holds.clone(), changed: taken_back.clone(), ..old.clone() };
        restored.push(if env.is_prod() || !prod_versions.contains(&entry.version) {
            Restored { manifest, taken_back, outdated }
        } else {
            // Prod has come to use the version, so this environment gets its old rows as a clone.
            entry.version = unused_version(state, &snapshots[name], "revert");
            let manifest =
                Manifest { preview: Some(Preview::Filled), ..manifest.clone_as(entry.version.clone(), true) };
            Restored { manifest, taken_back: IntervalSet::default(), outdated }
        });
    }

    let models = Models::new(snapshots.values(), state, &env);
    let mut carried = Vec::new();
    let mut dropped = Vec::new();
    let mut refusals = Vec::new();
    for (name, entry) in current.entries.iter().filter(|(name, _)| env.is_prod() && !allow_destructive.contains(*name))
    {
        let model = &state.snapshot(entry)?.model;
        let rows = state.ledger.get(&entry.version)?;
        if !model.kind.is_stored() {
            continue;
        }
        let is_other_name = |old: &&Arc<Snapshot>| {
            model.renamed_from.as_ref() == Some(old.name()) || old.model.renamed_from.as_ref() == Some(name)
        };
        let Some(old) = snapshots.get(name).or_else(|| snapshots.values().find(is_other_name)) else {
            refusals.extend(gathered::check_removal(model, rows, undone_ids.contains(&rows.op)).err());
            continue;
        };
        let Some(target) = environment.entries.get_mut(old.name()) else { continue };
        let position = restored.iter().position(|restored| restored.manifest.version == target.version);
        let earlier =
            position.map_or(state.ledger.get(&target.version)?.as_ref(), |position| &restored[position].manifest);
        let since =
            (undone_ids.first().copied().unwrap_or_default(), position.map(|position| &restored[position].outdated));
        match gathered::disposition(state, (model, rows), (old, earlier), since, &Conditions::new(engine, &models, old))
        {
            Err(refusal) => refusals.push(refusal),
            Ok(Disposition::Gone) => {}
            Ok(Disposition::Dropped(rows)) => dropped.push((target.version.clone(), rows)),
            Ok(Disposition::Carried(mut new)) => {
                if let Some(position) = position {
                    new.manifest.mark_stale(&restored.remove(position).outdated.without(&new.times), TAKEN_BACK);
                }
                target.version = new.manifest.version.clone();
                carried.push(*new);
            }
        }
    }
    Error::all(refusals)?;

    let mut schedule = Schedule::new(&state.ledger, engine, &models);
    for (name, snapshot) in &in_order(&snapshots)? {
        let entry = &environment.entries[name];
        let mut task = schedule.blank(snapshot, entry.version.clone(), entry.start);
        let is_ours = env.is_prod() || !prod_versions.contains(&entry.version);
        task.reads = (is_ours && Task::is_ever_built(snapshot)).then(|| schedule.reads(snapshot));
        schedule.add(task)?;
    }
    environment = Environment { updated_at: wall, expires_at: current.expires_at, finalized: true, ..environment };
    let basis = Basis::new(state, &env, environment.versions().chain(current.versions()));
    let mut revert = Revert {
        environment,
        snapshots,
        undone,
        effects: Vec::new(),
        carried,
        dropped,
        restored,
        links: schedule.tasks,
        basis,
    };
    let mut after = state.ledger.clone();
    revert.play(&mut after)?;
    revert.effects = effects(state, current, &revert.environment, &after)?;
    for effect in &mut revert.effects {
        let carried = revert.carried.iter().find(|carried| carried.manifest.model == effect.model);
        effect.kept = carried.map(|carried| carried.times.clone()).unwrap_or_default();
    }
    Ok(revert)
}

fn effects(state: &StateView, current: &Environment, target: &Environment, after: &Ledger) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    for name in current.entries.keys().chain(target.entries.keys()).collect::<BTreeSet<_>>() {
        let (action, dropped) = match (current.entries.get(name), target.entries.get(name)) {
            (Some(now), Some(then)) => {
                let rows_now = state.ledger.get(&now.version)?;
                let rows_then = after.get(&then.version)?;
                let is_stored = state.snapshot(now)?.model.kind.is_stored();
                let dropped = if is_stored { rows_now.done.without(&rows_then.done) } else { IntervalSet::default() };
                match () {
                    () if now.snapshot != then.snapshot => (Action::RestoreDefinition, dropped),
                    () if rows_now.files != rows_then.files || !dropped.is_empty() => (Action::RestoreRows, dropped),
                    () => continue,
                }
            }
            (Some(_), None) => (Action::Remove, IntervalSet::default()),
            (None, then) => {
                let renamed = current.versions().filter_map(|version| state.ledger.get(version).ok());
                let mut renamed =
                    renamed.filter(|now| now.renames.last().is_some_and(|last| last.former_name == *name));
                let rows_then = then.map(|then| after.get(&then.version)).transpose()?;
                let dropped = renamed.next().zip(rows_then).map(|(now, then)| now.done.without(&then.done));
                (Action::BringBack, dropped.unwrap_or_default())
            }
        };
        effects.push(Effect { model: name.clone(), action, dropped, kept: IntervalSet::default() });
    }
    Ok(effects)
}

impl Revert {
    pub fn play(&self, ledger: &mut Ledger) -> Result<()> {
        // Readers are marked first, so that those which are restored too lose the marks again.
        for restored in self.restored.iter().filter(|restored| !restored.taken_back.is_empty()) {
            ledger.note_revision_read(&restored.manifest.version)?;
            ledger.mark_whole_readers(&restored.manifest.version, &restored.taken_back, &IntervalSet::default())?;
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
        self.restored
            .iter()
            .try_for_each(|restored| ledger.mark_stale(&restored.manifest.version, &restored.outdated, TAKEN_BACK))
    }

    /// Each version that is to hold the table which it replaces.
    pub fn held_tables(&self) -> impl Iterator<Item = (&VersionId, &Reverted)> {
        let carried = self.carried.iter().map(|carried| &carried.manifest);
        let carried = carried.filter_map(|table| Some((&table.version, table.inputs.reverted.as_ref()?)));
        self.dropped.iter().map(|(version, held)| (version, held)).chain(carried)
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
        let ids: Vec<String> = self.undone.iter().map(|operation| operation.id.to_string()).collect();
        format!("undid {}", ids.join(", "))
    }
}
