//! What a plan builds: how far each model goes, what a restatement redoes, and what must stay a draft or a preview.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::schedule::{Goal, Schedule};
use super::versions::{Assigned, Assignment, Origin, unused_version};
use super::{Backfill, PlanOptions, Task};
use crate::error::{Error, Result};
use crate::model::{Bindings, Kind, Model};
use crate::name::{EnvName, ModelName};
use crate::project::Project;
use crate::snapshot::{Cadence, Entry, Environment, Manifest, Preview, Snapshot, StateView, VersionId};
use crate::time::{IntervalSet, Timestamp, Unit};

pub struct Built {
    pub tasks: Vec<Task>,
    pub entries: BTreeMap<ModelName, Entry>,
    pub restated: BTreeMap<ModelName, IntervalSet>,
    pub restated_below: BTreeMap<ModelName, IntervalSet>,
    pub warnings: Vec<String>,
}

/// What a model hands down to its children.
#[derive(Clone, Default)]
struct Trail {
    /// The start, unless it is only a default of a model that has no intervals.
    start: Option<Timestamp>,
    /// How far it goes, if prod is behind the clock.
    horizon: Option<Timestamp>,
    restated: IntervalSet,
    /// Where a forward-only change takes effect.
    effective: IntervalSet,
    diverges: bool,
    /// It has, or is made from, rows that no commit holds until promotion.
    drafted: bool,
}

struct Planner<'a> {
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
    trails: HashMap<&'a ModelName, Trail>,
    warnings: Vec<String>,
}

pub fn schedule<'a>(
    project: &'a Project,
    state: &'a StateView,
    base: Option<&'a Environment>,
    assigned: &Assigned,
    options: &'a PlanOptions,
    schedule: Schedule<'a>,
) -> Result<Built> {
    let mut planner = Planner {
        state,
        base,
        prod: state.environments.get(&EnvName::prod()).map(Arc::as_ref),
        options,
        served: state.environments.values().flat_map(|environment| environment.versions()).collect(),
        prod_versions: state.prod_versions(),
        needed: HashSet::new(),
        restated: BTreeMap::new(),
        schedule,
        trails: HashMap::new(),
        warnings: Vec::new(),
    };
    for (name, snapshot) in project.snapshots.iter().rev() {
        let is_own =
            !planner.prod_versions.contains(&assigned.models[name].manifest.version) && snapshot.model.kind.is_stored();
        if is_own || planner.needed.contains(name) || options.restate.contains(name) {
            planner.needed.extend(snapshot.waits_for().chain([name]));
        }
    }
    let window = IntervalSet::between(options.start.unwrap_or(Timestamp::MIN), options.end.unwrap_or(Timestamp::MAX));
    if !options.restate.is_empty() && options.start.is_some_and(|start| start >= options.now) {
        return Err(Error::invalid("there is nothing to restate: --start is not before the execution time")
            .hint("give an earlier --start"));
    }
    let restatable = options
        .restate
        .iter()
        .filter(|name| project.snapshots.get(*name).is_some_and(|snapshot| !planner.is_protected(snapshot)));
    planner.restated = restatable.map(|name| (name.clone(), window.clone())).collect();
    for (name, snapshot) in &project.snapshots {
        let trail = planner.add(snapshot, &assigned.models[name])?;
        planner.trails.insert(name, trail);
    }
    planner.check_gaps()?;
    let Planner { schedule: Schedule { tasks, .. }, restated, warnings, trails, .. } = planner;
    let reached = trails.into_iter().filter(|(_, trail)| !restated.is_empty() && !trail.restated.is_empty());
    let restated_below = reached.map(|(name, trail)| (name.clone(), trail.restated)).collect();
    let entry = |task: &Task| Entry { snapshot: task.snapshot.id(), version: task.version.clone(), start: task.start };
    let entries = tasks.iter().map(|task| (task.snapshot.name().clone(), entry(task))).collect();
    Ok(Built { tasks, entries, restated, restated_below, warnings })
}

impl Planner<'_> {
    fn add(&mut self, snapshot: &Arc<Snapshot>, assignment: &Assignment) -> Result<Trail> {
        let options = self.options;
        let model = &snapshot.model;
        let name = snapshot.name();
        let mut trail = self.inherit(snapshot);
        let start = self.start(snapshot, &mut trail)?;
        let goal = self.goal(snapshot, assignment, &mut trail)?;
        let mut task = self.schedule.blank(snapshot, assignment.manifest.version.clone(), start);
        task.create = (assignment.origin != Origin::Existing).then(|| assignment.manifest.clone());
        trail.restated = trail.restated.union(&self.moved_span(snapshot, assignment, start)?);
        task.redo = self.redo(snapshot, assignment, goal, &mut trail);
        if options.restate.is_empty() {
            task.redo_reason = "the change takes effect";
        }

        trail.diverges |= !options.env.is_prod() && self.reads_plain_table(snapshot);
        let is_built = Task::is_ever_built(snapshot);
        let is_prods = !options.env.is_prod() && self.prod_versions.contains(&task.version);
        let is_chosen =
            options.backfill != Backfill::Skip && options.backfill_only.as_ref().is_none_or(|only| only.contains(name));
        // A seed is never due again, so marking it done would leave it empty for good.
        task.empty = options.backfill == Backfill::Empty && !matches!(model.kind, Kind::Seed { .. });
        let lacks_rows = is_chosen
            && self.needed.contains(name)
            && model.kind.is_stored()
            && (task.create.is_some() || !self.schedule.missing(&task, goal)?.is_empty());
        let diverges = !options.env.is_prod()
            && is_built
            && (!trail.restated.is_empty() || (trail.diverges && !is_prods) || (task.empty && lacks_rows));
        if diverges && !assignment.manifest.diverges() {
            self.make_preview(&mut task, assignment, Preview::Diverged);
        } else if is_prods && lacks_rows {
            self.make_preview(&mut task, assignment, Preview::Filled);
        }
        if is_built && (!is_prods || task.create.is_some()) {
            task.reads = Some(self.schedule.reads(snapshot));
        }
        task.prepare(&mut self.schedule.ledger)?;
        if task.reads.is_some() && is_chosen {
            // A plan with no changes leaves the interval that is under way to `run`.
            let is_rebuilt = task.create.is_some() || !task.redo.is_empty() || options.run;
            self.schedule.aim(&mut task, Goal { partial_until: goal.partial_until.filter(|_| is_rebuilt), ..goal })?;
        }
        if task.reads.is_some() {
            task.may_redo = self.schedule.may_redo(&task)?;
        }
        let is_clone = task.create.as_ref().is_some_and(|created| !created.done.is_empty());
        task.draft = trail.drafted || is_clone || self.served.contains(&task.version) || !task.redo.is_empty();
        trail.drafted |= task.draft && (task.has_work() || !task.may_redo.is_empty() || is_clone);

        let digests = task.audit_digests()?;
        let version = self.schedule.add(task)?.version.clone();
        let manifest = self.schedule.ledger.get(&version)?.clone();
        trail.diverges = manifest.diverges() || (trail.diverges && !model.kind.is_stored());
        if let Some(task) = self.schedule.tasks.last_mut() {
            task.preview = manifest.preview.is_some();
            let unpassed = digests.iter().enumerate().filter(|(_, digest)| !manifest.audits.contains(digest));
            // A view that prod has never audited has rows all the same.
            let has_rows = !manifest.done.is_empty() || (!model.kind.is_stored() && is_chosen);
            task.audits = unpassed.filter(|_| has_rows).map(|(position, _)| position).collect();
        }
        Ok(trail)
    }

    fn inherit(&self, snapshot: &Snapshot) -> Trail {
        let earlier = |left: Option<Timestamp>, right: Option<Timestamp>| left.into_iter().chain(right).min();
        let mut trail = snapshot.parents.iter().filter_map(|parent| self.trails.get(parent)).fold(
            Trail::default(),
            |all, parent| Trail {
                start: earlier(all.start, parent.start),
                horizon: earlier(all.horizon, parent.horizon),
                restated: all.restated.union(&parent.restated),
                effective: all.effective.union(&parent.effective),
                diverges: all.diverges || parent.diverges,
                drafted: all.drafted || parent.drafted,
            },
        );
        trail.drafted |=
            snapshot.prerequisites.iter().filter_map(|other| self.trails.get(other)).any(|other| other.drafted);
        trail
    }

    fn start(&self, snapshot: &Snapshot, trail: &mut Trail) -> Result<Timestamp> {
        // A start is fixed by its plan, so a slip in `--execution-time` must not put it in the future.
        let model = &snapshot.model;
        let now = self.options.now.min(self.options.wall);
        let mut applied = None;
        for entry in [self.base, self.prod].into_iter().flatten().filter_map(|environment| environment.entry_of(model))
        {
            applied = applied.or((self.state.snapshot(entry)?.model.start == model.start).then_some(entry.start));
        }
        let own = model.start.as_ref().map(|start| applied.unwrap_or_else(|| start.as_start(now)));
        let start = own.or(trail.start).or(applied).unwrap_or_else(|| Unit::Day.add(now, -1));
        if own.is_some() || model.kind.is_incremental() {
            trail.start = Some(start);
        }
        Ok(start)
    }

    /// As far as prod has got; for a model that prod has not built, as far as its parents, else to the clock.
    fn goal(&self, snapshot: &Snapshot, assignment: &Assignment, trail: &mut Trail) -> Result<Goal<'static>> {
        let options = self.options;
        let model = &snapshot.model;
        let now = self.options.now;
        let tick = if options.ignore_cron { now } else { model.last_tick(now)? };
        let due = model.last_end(tick, now);
        let in_prod =
            self.prod.and_then(|prod| prod.entry_of(model)).map(|entry| self.state.ledger.get(&entry.version));
        let prod_mark = in_prod
            .transpose()?
            .and_then(|manifest| manifest.built_until())
            .filter(|_| !matches!(model.kind, Kind::Seed { .. }));
        if prod_mark.is_some() && model.kind.is_stored() {
            trail.horizon = prod_mark.filter(|mark| *mark < due);
        }
        let reached = prod_mark.unwrap_or_else(|| trail.horizon.map_or(due, |horizon| horizon.min(due)));
        let usual = reached.max(assignment.manifest.built_until().unwrap_or(reached));
        let furthest = usual.max(due);
        // A restatement's window says what to redo. It is no reason to leave a new version half built.
        let is_restating = !options.restate.is_empty();
        let is_bounded =
            !is_restating || assignment.old.as_ref().is_some_and(|old| old.data_id() == snapshot.data_id());
        // Only `run` asks signals.
        let until = if (options.run && model.signals.is_empty()) || (options.end.is_some() && !is_restating) {
            furthest
        } else {
            usual
        };
        let until = model.last_end(options.end.filter(|_| is_bounded).map_or(until, |end| end.min(until)), now);
        let latest_from = model.unit.add(until, -i64::from(options.min_intervals));
        let from = options
            .start
            .filter(|_| is_bounded)
            .map(|start| if options.min_intervals > 0 { start.min(latest_from) } else { start });
        let partial_until = Some(options.end.map_or(tick, |end| end.min(tick)));
        Ok(Goal { from, until, wait_for_parents: true, partial_until, held: None })
    }

    /// The times at which an edit of `start` or `end` changes rows that no stale mark would reach: those of a query that
    /// has the span as its window, and, outside prod, those that prod's table lacks.
    fn moved_span(&self, snapshot: &Snapshot, assignment: &Assignment, start: Timestamp) -> Result<IntervalSet> {
        let model = &snapshot.model;
        let entry = self.base.and_then(|base| base.entry_of(&snapshot.model));
        let (Some(entry), Some(old)) = (entry, &assignment.old) else { return Ok(IntervalSet::default()) };
        let end = |model: &Model| model.last_end(Timestamp::MAX, self.options.now);
        let before = IntervalSet::between(entry.start, end(&old.model));
        let now = IntervalSet::between(start, end(model));
        Ok(match model.kind.is_incremental() {
            _ if before == now || model.kind.has_history() => IntervalSet::default(),
            true if !self.options.env.is_prod() && self.prod_versions.contains(&assignment.manifest.version) => {
                IntervalSet::between(start, entry.start)
            }
            false if model.variables_mentioned()?.iter().any(|name| Bindings::is_window_variable(name)) => {
                before.without(&now).union(&now.without(&before))
            }
            _ => IntervalSet::default(),
        })
    }

    /// Each environment may have its own, so rows that are made from one are no other's.
    fn reads_plain_table(&self, snapshot: &Snapshot) -> bool {
        let is_known = |table: &str| {
            snapshot.parents.iter().chain([snapshot.name()]).any(|model| model.as_str() == table)
                || snapshot.sources.iter().any(|(source, _)| source.to_string() == table)
        };
        let is_stored = |table: &str| self.state.plain_tables.keys().any(|name| name.as_str() == table);
        // A model's own statements make temporary tables.
        let is_plain = |table: &str| !is_known(table) && (snapshot.model.pre_statements.is_empty() || is_stored(table));
        snapshot.lineage.inputs().into_iter().any(|input| is_plain(&input.0))
    }

    fn is_protected(&self, snapshot: &Snapshot) -> bool {
        snapshot.model.disable_restatement && self.options.env.is_prod()
    }

    /// The times that the model must build again although it has them.
    fn redo(&mut self, snapshot: &Snapshot, assignment: &Assignment, goal: Goal, trail: &mut Trail) -> IntervalSet {
        let options = self.options;
        let name = snapshot.name();
        let cadence = Cadence::of(snapshot);
        let own = self.restated.get(name).cloned().unwrap_or_default();
        // Files under a restated view make no commit whose changes could be followed, so the window stands for them.
        let table = &assignment.manifest;
        let is_view = |name: &ModelName| assignment.manifest.reads.get(name) == Some(&None);
        let in_files = if self.restated.keys().any(is_view) && snapshot.model.kind.is_incremental() {
            self.schedule.conditions(snapshot).reach_in_sources(&table.inputs, &trail.restated, &table.done)
        } else {
            IntervalSet::default()
        };
        let asked = snapshot.model.whole_periods(&cadence.downstream(&trail.restated).union(&in_files).union(&own));
        trail.restated = if table.done.is_empty() || table.cadence != cadence {
            cadence.own(&asked)
        } else {
            table.to_restate(&asked)
        };
        if self.is_protected(snapshot) && (!trail.restated.is_empty() || options.restate.contains(name)) {
            self.warnings.push(format!("{name} is not restated, because it has `disable_restatement true`"));
            trail.restated = IntervalSet::default();
        }
        trail.effective = match assignment.origin {
            Origin::ForwardOnly { effective_from } => {
                let last_day = Unit::Day.add(goal.until, -1);
                let previewed = (options.preview && !options.env.is_prod())
                    .then(|| goal.from.or(effective_from).unwrap_or(last_day));
                let own = previewed.map(|from| IntervalSet::between(from, goal.until));
                let own =
                    own.or(effective_from.map(|from| IntervalSet::between(from, Timestamp::MAX))).unwrap_or_default();
                match cadence {
                    Cadence::InOrder { replays: true, .. } => cadence.downstream(&own.union(&trail.effective)),
                    // An interval that is taken twice would count twice, so the change waits for the next one.
                    Cadence::InOrder { .. } => IntervalSet::default(),
                    _ => cadence.own(&own).union(&cadence.downstream(&trail.effective)),
                }
            }
            _ if snapshot.model.kind.is_stored() => IntervalSet::default(),
            _ => trail.effective.clone(),
        };
        trail.restated.union(&trail.effective).intersect(&assignment.manifest.built())
    }

    fn make_preview(&self, task: &mut Task, assignment: &Assignment, preview: Preview) {
        let clone = assignment.manifest.clone_as(unused_version(self.state, &task.snapshot, "preview"), true);
        task.version = clone.version.clone();
        task.create = Some(Arc::new(Manifest { preview: Some(preview), ..clone }));
    }

    /// A table must not lose intervals unnoticed: that is a warning in prod, and an error with `--no-gaps`.
    fn check_gaps(&mut self) -> Result<()> {
        let mut gaps = Vec::new();
        for task in self.schedule.tasks.iter().filter(|task| task.snapshot.model.kind.is_stored()) {
            let model = &task.snapshot.model;
            let now = &self.schedule.ledger.get(&task.version)?.done;
            let Some(entry) = self.base.and_then(|base| base.entry_of(model)) else { continue };
            let own =
                IntervalSet::between(model.unit.floor(task.start), model.last_end(Timestamp::MAX, self.options.now));
            let lost = self.state.ledger.get(&entry.version)?.done.narrow(model.unit).intersect(&own).without(now);
            if !lost.is_empty() && (!task.is_whole() || now.is_empty()) {
                gaps.push(format!("{} will lack {lost}, which it has now", model.name));
            }
        }
        if self.options.no_gaps {
            return Error::all(
                gaps.into_iter()
                    .map(|gap| Error::invalid(gap).hint("build those intervals too, or leave out --no-gaps")),
            );
        }
        self.warnings.extend(gaps.into_iter().filter(|_| self.options.env.is_prod()));
        Ok(())
    }
}
