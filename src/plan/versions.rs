//! Gives each model a version: one that holds its rows already, a clone for a forward-only change, or a new one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::change::{Category, ChangeKind};
use super::{PlanOptions, change, schema};
use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Kind, find_column};
use crate::name::{EnvName, ModelName};
use crate::project::Project;
use crate::snapshot::{Cadence, Environment, Manifest, Preview, Snapshot, StateView, VersionId};
use crate::time::Timestamp;

pub struct Assigned {
    pub models: HashMap<ModelName, Assignment>,
    pub warnings: Vec<String>,
}

pub struct Assignment {
    /// The snapshot that the environment has now.
    pub old: Option<Arc<Snapshot>>,
    pub change: Option<(ChangeKind, Category)>,
    pub reasons: Vec<String>,
    pub manifest: Arc<Manifest>,
    pub origin: Origin,
    /// The user called its change, or one above it, breaking or non-breaking against the analysis.
    overruled: Option<Category>,
    /// Its history, or that of a table above it, is being kept through a change.
    keeps_old_rows: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Existing,
    New,
    /// A clone with the same rows, because `vde` was switched or something was renamed.
    Moved,
    ForwardOnly {
        effective_from: Option<Timestamp>,
    },
}

struct Assigner<'a> {
    project: &'a Project,
    state: &'a StateView,
    base: Option<&'a Environment>,
    options: &'a PlanOptions,
    /// By data id or content id, the newest version that holds it.
    holders: HashMap<Digest, &'a Arc<Manifest>>,
    /// By data id, how some environment previews it as forward-only.
    previewed: HashMap<Digest, Option<Timestamp>>,
    /// The tables that must be built again for the order of their rows alone.
    reordered: HashSet<&'a ModelName>,
    done: Assigned,
}

/// A snapshot with the version that an environment has for it.
type Deployed<'a> = (&'a Arc<Snapshot>, &'a Arc<Manifest>);

pub fn assign(
    project: &Project,
    state: &StateView,
    base: Option<&Environment>,
    options: &PlanOptions,
) -> Result<Assigned> {
    let mut manifests: Vec<_> = state.ledger.iter().filter(|manifest| manifest.preview.is_none()).collect();
    manifests.retain(|manifest| manifest.inputs.ahead_from.is_none() || options.now > options.wall);
    manifests.sort_by_key(|manifest| (manifest.op, &manifest.version));
    let holders =
        manifests.into_iter().flat_map(|manifest| manifest.holds.iter().map(move |id| (*id, manifest))).collect();
    let mut previewed = HashMap::new();
    for version in state.environments.values().flat_map(|environment| environment.versions()) {
        let manifest = state.ledger.get(version)?;
        if let Some(Preview::ForwardOnly { effective_from }) = manifest.preview {
            previewed.extend(manifest.holds.iter().map(|id| (*id, effective_from)));
        }
    }
    let done = Assigned { models: HashMap::new(), warnings: Vec::new() };
    let reordered = reordered(project, state, base);
    let mut assigner = Assigner { project, state, base, options, holders, previewed, reordered, done };
    let mut refusals = Vec::new();
    for (name, snapshot) in &project.snapshots {
        let assignment = assigner.assign(snapshot, &mut refusals)?;
        assigner.done.models.insert(name.clone(), assignment);
    }
    let is_forward_only = |assignment: &Assignment| matches!(assignment.origin, Origin::ForwardOnly { .. });
    if options.effective_from.is_some() && !assigner.done.models.values().any(is_forward_only) {
        assigner.done.warnings.push("--effective-from changes nothing: the plan has no forward-only change".to_owned());
    }
    Error::all(refusals).map(|()| assigner.done)
}

/// The models that hand a new order on to a reader whose values change. They may hang on that order.
fn reordered<'a>(project: &'a Project, state: &StateView, base: Option<&Environment>) -> HashSet<&'a ModelName> {
    let mut wanted = HashSet::new();
    let mut reordered = HashSet::new();
    for (name, new) in project.snapshots.iter().rev() {
        let old = base.and_then(|base| state.snapshot(base.entries.get(name)?).ok());
        if wanted.contains(name) && old.is_some_and(|old| old.lineage.order != new.lineage.order) {
            reordered.insert(name);
        }
        if reordered.contains(name) || old.is_none_or(|old| old.content_id() != new.content_id()) {
            wanted.extend(&new.parents);
        }
    }
    reordered
}

/// An id that no version has. `purpose` tells apart those that one plan makes for one model.
pub fn unused_version(state: &StateView, snapshot: &Snapshot, purpose: &str) -> VersionId {
    let mut hasher = Hasher::new("version");
    hasher.digest(snapshot.content_id()).text(purpose).text(state.next_op.to_string());
    loop {
        match VersionId::from(hasher.text("again").finish()) {
            version if state.ledger.contains(&version) => {}
            version => return version,
        }
    }
}

impl<'a> Assigner<'a> {
    fn assign(&mut self, new: &Arc<Snapshot>, refusals: &mut Vec<Error>) -> Result<Assignment> {
        let options = self.options;
        let model = &new.model;
        let old = self.deployed(self.base, new)?;
        let prod = self.deployed(self.state.environments.get(&EnvName::prod()).map(Arc::as_ref), new)?;
        let kind = change::kind_of(old.map(|(snapshot, _)| snapshot), new);
        let data_changed = matches!(kind, Some(ChangeKind::Direct | ChangeKind::Indirect));
        let causes = old.filter(|_| data_changed).map(|(old, _)| self.causes(old, new)).unwrap_or_default();
        let parents = || new.parents.iter().filter_map(|parent| self.done.models.get(parent));

        let is_indirect = kind == Some(ChangeKind::Indirect);
        let verdict = options.categories.get(new.name()).copied().filter(|_| kind == Some(ChangeKind::Direct));
        let forced =
            verdict == Some(Category::Breaking) || parents().any(|parent| parent.overruled == Some(Category::Breaking));
        let excused = is_indirect
            && !causes.is_empty()
            && causes.iter().all(|(parent, _)| parent.overruled == Some(Category::NonBreaking))
            && old.is_some_and(|(old, _)| old.columns == new.columns);
        let is_forward_only =
            |parent: &Assignment| parent.change.is_some_and(|(_, category)| category == Category::ForwardOnly);
        let always_forward =
            options.forward_only || !self.project.settings.vde || verdict == Some(Category::ForwardOnly);
        let previewed = self.previewed.get(&new.data_id());
        let forward_only = always_forward
            || model.forward_only
            || previewed.is_some()
            || (is_indirect && !causes.is_empty() && causes.iter().all(|(parent, _)| is_forward_only(parent)));
        // A version built elsewhere has the new logic in all its history, which is not what keeping history means.
        let under_old_rows = parents().any(|parent| parent.keeps_old_rows);
        let must_keep_old_rows = under_old_rows || (always_forward && data_changed);
        // An older version of a table with history lacks what has happened since.
        let may_reuse =
            !must_keep_old_rows && self.project.settings.vde && !(model.kind.has_history() && prod.is_some());
        // Rows inherited from earlier code will do only where history is to be kept.
        let holder = |id| {
            self.holders
                .get(&id)
                .copied()
                .filter(|manifest| may_reuse && (forward_only || manifest.inherited.is_empty()))
        };
        let may_be_spared = !forced && !self.reordered.contains(new.name());
        let same_content = |(snapshot, _): &Deployed| snapshot.content_id() == new.content_id() && may_be_spared;

        // What an environment built before the rename was declared has none of the rows that prod will carry over.
        let lacks_rename = |(old, _): &Deployed| {
            let declared = [&old.model, model].map(|side| (&side.renamed_from, &side.renamed_columns));
            declared[0] != declared[1]
                && prod.is_some_and(|(prod, _)| self.project.renames.succession(prod, new).is_some())
        };
        let unchanged = (old.filter(|old| old.0.data_id() == new.data_id() && !lacks_rename(old)))
            .or(prod.filter(|(prod, _)| prod.data_id() == new.data_id()))
            .map(|(_, manifest)| manifest);
        let only_renamed = [old, prod].into_iter().flatten().find_map(|deployed| self.only_renamed(deployed, new));
        let only_renamed = only_renamed.filter(|_| unchanged.is_none() && !forced);
        let existing = unchanged
            .or(holder(new.data_id()))
            .or(old
                .filter(|old| !lacks_rename(old) && (same_content(old) || (excused && !forced)))
                .or(prod.filter(same_content))
                .map(|(_, manifest)| manifest))
            .or(holder(new.content_id()).filter(|_| may_be_spared));

        let mut reasons: Vec<String> = causes.into_iter().flat_map(|(_, reasons)| reasons).collect();
        let versioned = self.project.settings.vde;
        let is_only_renamed = only_renamed.is_some();
        let (manifest, origin) = match (only_renamed, existing, prod.or(old).filter(|_| forward_only)) {
            (Some(carried), ..) => carried,
            (_, Some(manifest), _) if manifest.is_versioned() == versioned => (manifest.clone(), Origin::Existing),
            (_, Some(manifest), _) => {
                let moved = manifest.clone_as(unused_version(self.state, new, "moved"), versioned);
                (Arc::new(Manifest { holds: manifest.holds.clone(), ..moved }), Origin::Moved)
            }
            (_, None, Some(source)) => {
                let effective_from = options.effective_from.or(previewed.copied().flatten());
                // A refusal is kept for the end, so that one plan names all the models that need permission.
                let cloned = self
                    .clone_forward(source, new, effective_from)
                    .map_err(|error| refusals.push(error))
                    .ok()
                    .flatten();
                cloned.map_or_else(
                    || self.new_version(new, prod.or(old)),
                    |clone| (Arc::new(clone), Origin::ForwardOnly { effective_from }),
                )
            }
            (_, None, None) => self.new_version(new, prod.or(old)),
        };

        let history = prod.filter(|(prod, rows)| prod.model.kind.has_history() && !rows.files.is_empty());
        let loses_history = |(_, rows): Deployed| origin != Origin::Moved && rows.version != manifest.version;
        if !forward_only
            && history.is_some_and(loses_history)
            && old.is_none_or(|(_, old)| old.version != manifest.version)
        {
            let what = ["discards the history that the table has gathered".to_owned()];
            refusals.extend(schema::judge_destructive(model, &what, options, &mut self.done.warnings).err());
        }
        if origin == Origin::New
            && model.kind.is_incremental()
            && let Some((_, old)) = old.filter(|(_, old)| !old.inherited.is_empty())
        {
            self.done.warnings.push(format!("{} has kept {} through an earlier change; this plan computes those intervals with the code as it is now", model.name, old.inherited));
        }
        let kept = old.is_some_and(|(_, old)| old.version == manifest.version) || origin == Origin::Moved;
        let breakages = old
            .filter(|_| kind == Some(ChangeKind::Direct) && !is_only_renamed)
            .map(|(old, _)| change::breakages(old, new))
            .unwrap_or_default();
        let is_forward_change =
            matches!(origin, Origin::ForwardOnly { .. }) || (!model.kind.is_stored() && forward_only && !kept);
        let category = kind.map(|kind| match kind {
            ChangeKind::Metadata => Category::Metadata,
            ChangeKind::Added | ChangeKind::Removed => Category::Breaking,
            _ if is_forward_change => Category::ForwardOnly,
            ChangeKind::Indirect if kept => Category::IndirectNonBreaking,
            ChangeKind::Indirect => Category::IndirectBreaking,
            ChangeKind::Direct => verdict
                .filter(|verdict| *verdict != Category::ForwardOnly)
                .unwrap_or(if breakages.is_empty() { Category::NonBreaking } else { Category::Breaking }),
        });
        match (kind, old) {
            (Some(ChangeKind::Direct), Some(_)) if is_only_renamed => reasons = vec!["keeps its rows".to_owned()],
            (Some(ChangeKind::Direct), Some((old, _))) => {
                let files_changed = old.fingerprint.data == new.fingerprint.data && old.parents == new.parents;
                let files = new
                    .sources
                    .iter()
                    .filter(|_| files_changed)
                    .map(|(source, _)| format!("the columns of {source} have changed"));
                reasons = files.chain(breakages).chain(change::additions(old, new)).chain(reasons).collect();
            }
            (Some(ChangeKind::Indirect), _) if kept => {
                reasons = vec![
                    if excused { "the change above it was called non-breaking" } else { "reads nothing that changed" }
                        .to_owned(),
                ];
            }
            (Some(ChangeKind::Indirect), _) if reasons.is_empty() => {
                reasons.push(
                    if forced {
                        "a change above it was called breaking"
                    } else {
                        "it cannot be shown to be unaffected"
                    }
                    .to_owned(),
                );
            }
            _ => {}
        }
        if let Some((old, _)) = old {
            reasons.splice(..0, change::renames(old, new, self.project.renames.succession(old, new)));
        }
        let overruled =
            if forced { Some(Category::Breaking) } else { verdict.or(excused.then_some(Category::NonBreaking)) };
        let keeps_old_rows = matches!(origin, Origin::ForwardOnly { .. }) || (under_old_rows && !kept);
        Ok(Assignment {
            old: old.map(|(old, _)| old.clone()),
            change: kind.zip(category),
            reasons,
            manifest,
            origin,
            overruled,
            keeps_old_rows,
        })
    }

    /// What the model goes on from in the environment, which has its former name while a rename is pending.
    fn deployed(&self, environment: Option<&Environment>, new: &Snapshot) -> Result<Option<Deployed<'a>>> {
        let Some(entry) = environment.and_then(|environment| environment.entry_of(&new.model)) else { return Ok(None) };
        let old = self.state.snapshot(entry)?;
        let renames = &self.project.renames;
        let is_own =
            if old.name() == new.name() { !renames.is_taken(old) } else { renames.succession(old, new).is_some() };
        Ok(is_own.then_some((old, self.state.ledger.get(&entry.version)?)))
    }

    /// The deployed rows, if only names have changed. They need a clone where those names are the table's own.
    fn only_renamed(&self, (old, source): Deployed, new: &Snapshot) -> Option<(Arc<Manifest>, Origin)> {
        let succession = self.project.renames.succession(old, new).filter(|succession| succession.is_same)?;
        let versioned = self.project.settings.vde;
        let has_same_names = old.name() == new.name() && succession.columns.is_empty();
        if has_same_names && old.columns == new.columns && source.is_versioned() == versioned {
            return Some((source.clone(), Origin::Existing));
        }
        let renamed = source.renamed(new.name(), &succession.columns);
        let mut clone = renamed.clone_as(unused_version(self.state, new, "renamed"), versioned);
        let mut columns = clone.columns.clone();
        columns.sort_by_key(|column| find_column(&new.columns, &column.name).unwrap_or(usize::MAX));
        clone.evolve(columns);
        clone.preview = source.preview.clone();
        clone.same_as = Some(source.version.clone());
        Some((Arc::new(clone), Origin::Moved))
    }

    /// The parents whose changes reach the model, each with what of it is read.
    fn causes(&self, old: &Snapshot, new: &Snapshot) -> Vec<(&Assignment, Vec<String>)> {
        let cause = |name: &ModelName| {
            let parent = self.done.models.get(name)?;
            let before = parent.old.as_ref()?;
            let after = self.project.snapshots.get(name)?;
            if self.project.renames.succession(before, after).is_some_and(|succession| succession.is_same) {
                return None;
            }
            let reasons = change::reasons_from([before, after], [old, new]);
            (!reasons.is_empty()).then_some((parent, reasons))
        };
        new.parents.iter().filter_map(cause).collect()
    }

    fn new_version(&self, snapshot: &Snapshot, deployed: Option<Deployed>) -> (Arc<Manifest>, Origin) {
        let version = unused_version(self.state, snapshot, "new");
        let empty =
            Manifest::empty(version, snapshot.name().clone(), snapshot.columns.clone(), self.project.settings.vde);
        let renames = deployed.map(|(old, table)| match self.project.renames.succession(old, snapshot) {
            Some(succession) => table.renamed(snapshot.name(), &succession.columns).renames,
            None => table.renames.clone(),
        });
        (
            Arc::new(Manifest { cadence: Cadence::of(snapshot), renames: renames.unwrap_or_default(), ..empty }),
            Origin::New,
        )
    }

    /// `None` where there is no history that the new definition could go on from.
    fn clone_forward(
        &mut self,
        (old, source): Deployed,
        new: &Snapshot,
        effective_from: Option<Timestamp>,
    ) -> Result<Option<Manifest>> {
        let model = &new.model;
        let options = self.options;
        let succession = self.project.renames.succession(old, new);
        let old = succession.map_or(old, |succession| &succession.before);
        let source = &source.renamed(new.name(), succession.map_or(&[], |succession| &succession.columns));
        let is_incremental = |snapshot: &Snapshot| snapshot.model.kind.is_incremental();
        let columns = match (&old.model.kind, &model.kind) {
            (Kind::Full, Kind::Full) | (Kind::MaterializedView, Kind::MaterializedView) => new.columns.clone(),
            (before, after)
                if is_incremental(old)
                    && after.continues(before)
                    && (after.is_merged() || (old.model.unit >= model.unit && keeps_time_values(source, new))) =>
            {
                schema::evolve(model, source, &new.columns, options, &mut self.done.warnings)?
            }
            _ if is_incremental(old) && !source.files.is_empty() => {
                let what =
                    ["changes the kind, the key, the time column or the interval unit, so the history is built again"
                        .to_owned()];
                return schema::judge_destructive(model, &what, options, &mut self.done.warnings).map(|()| None);
            }
            _ => return Ok(None),
        };
        let mut clone = source.clone_as(unused_version(self.state, new, "forward"), self.project.settings.vde);
        clone.evolve(columns);
        clone.inherited = clone.built();
        clone.preview = (!options.env.is_prod()).then_some(Preview::ForwardOnly { effective_from });
        Ok(Some(clone))
    }
}

fn keeps_time_values(source: &Manifest, new: &Snapshot) -> bool {
    let type_in = |columns: &[Column]| Some(columns[find_column(columns, new.model.kind.time_column()?)?].of.clone());
    type_in(&source.columns).zip(type_in(&new.columns)).is_some_and(|(old, new)| old.fits(&new))
}
