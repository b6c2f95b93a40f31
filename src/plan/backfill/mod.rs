//! What a plan builds: how far each model goes, what a restatement redoes, and what must stay a
//! draft or a preview.

mod bounds;
mod restatement;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::schedule::{Goal, Schedule};
use super::versions::{Assigned, Assignment, Origin, unused_version};
use super::{Analyzer, Backfill, Build, PlanOptions, Task};
use crate::error::{Error, Result};
use crate::model::Kind;
use crate::name::{EnvName, ModelName};
use crate::project::Project;
use crate::snapshot::{
    Environment, EnvironmentEntry, Manifest, Preview, Snapshot, StateView, VersionId,
};
use crate::time::{IntervalSet, Timestamp};

pub struct Scheduled {
    pub tasks: Vec<Task>,
    pub entries: BTreeMap<ModelName, EnvironmentEntry>,
    pub restated: BTreeMap<ModelName, IntervalSet>,
    pub restated_below: BTreeMap<ModelName, IntervalSet>,
    pub warnings: Vec<String>,
}

/// What a model hands down to its children.
#[derive(Clone, Default)]
struct Inheritance {
    /// The start, unless it is only a default of a model that has no intervals.
    start: Option<Timestamp>,
    /// How far it goes, if prod is behind the clock.
    horizon: Option<Timestamp>,
    restated: IntervalSet,
    /// Where a forward-only change takes effect.
    effective: IntervalSet,
    /// Its rows are, or are made from, some that prod must never get.
    diverges: bool,
    /// It has, or is made from, rows that no commit holds until promotion.
    drafted: bool,
}

struct BackfillPlanner<'a> {
    state: &'a StateView,
    base: Option<&'a Environment>,
    prod: Option<&'a Environment>,
    options: &'a PlanOptions,
    served: HashSet<&'a VersionId>,
    prod_versions: HashSet<&'a VersionId>,
    /// Outside prod, the models that something of this environment's own is built from.
    needed: HashSet<&'a ModelName>,
    restated: BTreeMap<ModelName, IntervalSet>,
    schedule: Schedule<'a>,
    inheritances: HashMap<&'a ModelName, Inheritance>,
    warnings: Vec<String>,
}

pub fn schedule<'a>(
    project: &'a Project,
    state: &'a StateView,
    base: Option<&'a Environment>,
    assigned: &Assigned,
    options: &'a PlanOptions,
    analyzer: &'a dyn Analyzer,
) -> Result<Scheduled> {
    let prod_versions = state.prod_versions();
    let mut planner = BackfillPlanner {
        state,
        base,
        prod: state.environments.get(&EnvName::prod()).map(Arc::as_ref),
        options,
        served: state
            .environments
            .values()
            .flat_map(|environment| environment.versions())
            .collect(),
        needed: needed_models(project, assigned, &prod_versions, options),
        prod_versions,
        restated: restatement::named_models(project, options)?,
        schedule: Schedule::new(&state.ledger, options.now, analyzer),
        inheritances: HashMap::new(),
        warnings: Vec::new(),
    };
    for (name, snapshot) in &project.snapshots {
        let inheritance = planner.add_task(snapshot, &assigned.models[name])?;
        planner.inheritances.insert(name, inheritance);
    }
    planner.check_gaps()?;
    Ok(planner.finish())
}

/// The models that are restated or have a table which is not prod's, with all that those are built
/// from.
fn needed_models<'a>(
    project: &'a Project,
    assigned: &Assigned,
    prod_versions: &HashSet<&VersionId>,
    options: &PlanOptions,
) -> HashSet<&'a ModelName> {
    let mut needed = HashSet::new();
    for (name, snapshot) in project.snapshots.iter().rev() {
        let has_own_table = snapshot.model.kind.is_stored()
            && !prod_versions.contains(&assigned.models[name].manifest.version);
        if has_own_table || needed.contains(name) || options.restate.contains(name) {
            needed.insert(name);
            needed.extend(snapshot.waits_for());
        }
    }
    needed
}

impl BackfillPlanner<'_> {
    /// Makes the model's task. Returns what its children inherit.
    fn add_task(
        &mut self,
        snapshot: &Arc<Snapshot>,
        assignment: &Assignment,
    ) -> Result<Inheritance> {
        let mut inheritance = self.inherit(snapshot);
        let start = self.start(snapshot, &mut inheritance)?;
        let goal = self.goal(snapshot, assignment, &mut inheritance)?;

        let mut task = self
            .schedule
            .blank(snapshot, assignment.manifest.version.clone(), start);
        if assignment.origin != Origin::Existing {
            task.create = Some(assignment.manifest.clone());
        }
        // A seed is never due again, so marking it done would leave it empty for good.
        if self.options.backfill == Backfill::Empty
            && !matches!(snapshot.model.kind, Kind::Seed { .. })
        {
            task.build = Build::MarkDone { afresh: false };
        }
        self.mark_redo(&mut task, assignment, goal, &mut inheritance)?;
        self.isolate_from_prod(&mut task, assignment, goal, &mut inheritance)?;
        self.choose_intervals(&mut task, goal)?;
        self.decide_draft(&mut task, &mut inheritance);
        self.schedule.simulate(&mut task)?;

        let table = self.schedule.ledger.get(&task.version)?;
        task.preview = table.preview.is_some();
        task.audits = self.audits_to_catch_up(&task, table)?;
        inheritance.diverges =
            table.diverges() || (inheritance.diverges && !snapshot.model.kind.is_stored());
        self.schedule.push(task);
        Ok(inheritance)
    }

    fn inherit(&self, snapshot: &Snapshot) -> Inheritance {
        let earlier =
            |left: Option<Timestamp>, right: Option<Timestamp>| left.into_iter().chain(right).min();
        let mut all = Inheritance::default();
        for parent in snapshot
            .parents
            .iter()
            .filter_map(|parent| self.inheritances.get(parent))
        {
            all.start = earlier(all.start, parent.start);
            all.horizon = earlier(all.horizon, parent.horizon);
            all.restated = all.restated.union(&parent.restated);
            all.effective = all.effective.union(&parent.effective);
            all.diverges |= parent.diverges;
        }
        all.drafted = snapshot
            .waits_for()
            .filter_map(|name| self.inheritances.get(name))
            .any(|other| other.drafted);
        all
    }

    /// Whether the user lets the plan build the model.
    fn is_chosen(&self, name: &ModelName) -> bool {
        let options = self.options;
        options.backfill != Backfill::Skip
            && options
                .backfill_only
                .as_ref()
                .is_none_or(|only| only.contains(name))
    }

    /// Whether the plan is for another environment, which may only read this version.
    fn is_borrowed_from_prod(&self, version: &VersionId) -> bool {
        !self.options.env.is_prod() && self.prod_versions.contains(version)
    }

    /// Outside prod, gives the task a preview if it would write to prod's table, or write rows that
    /// prod must never get.
    fn isolate_from_prod(
        &self,
        task: &mut Task,
        assignment: &Assignment,
        goal: Goal,
        inheritance: &mut Inheritance,
    ) -> Result<()> {
        if self.options.env.is_prod() {
            return Ok(());
        }
        let snapshot = &task.snapshot;
        inheritance.diverges |= self.reads_plain_table(snapshot);
        let is_borrowed = self.is_borrowed_from_prod(&task.version);
        let lacks_rows = self.is_chosen(snapshot.name())
            && self.needed.contains(snapshot.name())
            && snapshot.model.kind.is_stored()
            && (task.create.is_some() || !self.schedule.missing(task, goal)?.is_empty());
        let diverges = !inheritance.restated.is_empty()
            || (inheritance.diverges && !is_borrowed)
            || (task.marks_done() && lacks_rows);
        let preview =
            if diverges && Task::is_ever_built(snapshot) && !assignment.manifest.diverges() {
                Preview::Diverged
            } else if is_borrowed && lacks_rows {
                Preview::Filled
            } else {
                return Ok(());
            };
        let clone = assignment
            .manifest
            .clone_as(unused_version(self.state, snapshot, "preview"), true);
        task.version = clone.version.clone();
        task.create = Some(Arc::new(Manifest {
            preview: Some(preview),
            ..clone
        }));
        Ok(())
    }

    /// Links the version to its parents, and finds what it lacks.
    fn choose_intervals(&mut self, task: &mut Task, goal: Goal) -> Result<()> {
        let may_write = task.create.is_some() || !self.is_borrowed_from_prod(&task.version);
        if !may_write || !Task::is_ever_built(&task.snapshot) {
            return task.prepare(&mut self.schedule.ledger);
        }
        task.reads = Some(self.schedule.reads(&task.snapshot));
        task.prepare(&mut self.schedule.ledger)?;
        if self.is_chosen(task.snapshot.name()) {
            // A plan with no changes leaves the interval that is under way to `run`.
            let is_rebuilt = task.create.is_some() || !task.redo.is_empty() || self.options.run;
            let partial_until = if is_rebuilt { goal.partial_until } else { None };
            self.schedule.aim(
                task,
                Goal {
                    partial_until,
                    ..goal
                },
            )?;
        }
        task.may_redo = self.schedule.may_redo(task)?;
        Ok(())
    }

    /// What changes rows that readers may see, and all that is built from it, waits for promotion.
    fn decide_draft(&self, task: &mut Task, inheritance: &mut Inheritance) {
        let is_clone = task
            .create
            .as_ref()
            .is_some_and(|created| !created.done.is_empty());
        task.draft = inheritance.drafted
            || is_clone
            || self.served.contains(&task.version)
            || !task.redo.is_empty();
        let may_change_rows = task.has_work() || !task.may_redo.is_empty() || is_clone;
        inheritance.drafted |= task.draft && may_change_rows;
    }

    /// The positions of the audits that the rows of `table` have not been through.
    fn audits_to_catch_up(&self, task: &Task, table: &Manifest) -> Result<Vec<usize>> {
        let digests = task.audit_digests()?;
        // A view that prod has never audited has rows all the same.
        let is_chosen_view =
            !task.snapshot.model.kind.is_stored() && self.is_chosen(task.snapshot.name());
        if table.done.is_empty() && !is_chosen_view {
            return Ok(Vec::new());
        }
        Ok((0..digests.len())
            .filter(|position| !table.audits.contains(&digests[*position]))
            .collect())
    }

    /// Each environment may have its own plain tables, so rows that are made from one are no
    /// other's.
    fn reads_plain_table(&self, snapshot: &Snapshot) -> bool {
        let is_known = |table: &str| {
            snapshot
                .parents
                .iter()
                .chain([snapshot.name()])
                .any(|model| model.as_str() == table)
                || snapshot
                    .sources
                    .iter()
                    .any(|(source, _)| source.to_string() == table)
        };
        let is_stored = |table: &str| {
            self.state
                .plain_tables
                .keys()
                .any(|name| name.as_str() == table)
        };
        // A model's own statements make temporary tables.
        let is_plain = |table: &str| {
            !is_known(table) && (snapshot.model.pre_statements.is_empty() || is_stored(table))
        };
        snapshot
            .lineage
            .inputs()
            .into_iter()
            .any(|input| is_plain(&input.0))
    }

    /// A table must not lose intervals unnoticed: that is a warning in prod, and an error with
    /// `--no-gaps`.
    fn check_gaps(&mut self) -> Result<()> {
        let mut gaps = Vec::new();
        for task in self
            .schedule
            .tasks
            .iter()
            .filter(|task| task.snapshot.model.kind.is_stored())
        {
            let model = &task.snapshot.model;
            let will_have = &self.schedule.ledger.get(&task.version)?.done;
            let Some(entry) = self.base.and_then(|base| base.entry_of(model)) else {
                continue;
            };
            let has = self
                .state
                .ledger
                .get(&entry.version)?
                .done
                .narrow(model.unit);
            let lost = has
                .intersect(&self.schedule.model_span(task))
                .without(will_have);
            if !lost.is_empty() && (!task.is_whole() || will_have.is_empty()) {
                gaps.push(format!("{} will lack {lost}, which it has now", model.name));
            }
        }
        if self.options.no_gaps {
            let refuse =
                |gap| Error::invalid(gap).hint("build those intervals too, or leave out --no-gaps");
            return Error::all(gaps.into_iter().map(refuse));
        }
        if self.options.env.is_prod() {
            self.warnings.extend(gaps);
        }
        Ok(())
    }

    fn finish(self) -> Scheduled {
        let mut restated_below = BTreeMap::new();
        for (name, inheritance) in self.inheritances {
            if !self.restated.is_empty() && !inheritance.restated.is_empty() {
                restated_below.insert(name.clone(), inheritance.restated);
            }
        }
        let tasks = self.schedule.tasks;
        let entry = |task: &Task| EnvironmentEntry {
            snapshot: task.snapshot.id(),
            version: task.version.clone(),
            start: task.start,
        };
        let entries = tasks
            .iter()
            .map(|task| (task.snapshot.name().clone(), entry(task)))
            .collect();
        Scheduled {
            tasks,
            entries,
            restated: self.restated,
            restated_below,
            warnings: self.warnings,
        }
    }
}
