//! Making and applying plans.

use std::collections::{BTreeMap, BTreeSet};

use super::late_data::{self, Late};
use super::{Span, Workspace};
use crate::apply::{Report, catalog_files};
use crate::engine::Engine;
use crate::error::{Error, Remark, Result};
use crate::model::Kind;
use crate::name::{EnvName, ModelName};
use crate::plan::{self, Backfill, Category, Plan, PlanOptions};
use crate::project::{Definitions, Outlines, Project, Selection, find_tests};
use crate::snapshot::StateView;
use crate::state::WriterLock;
use crate::time::TimeSpec;

/// A plan's options as the user gives them. Each list holds selectors.
#[derive(Clone, Debug, Default)]
pub struct PlanRequest {
    pub env: Option<EnvName>,
    pub create_from: Option<EnvName>,
    pub span: Span,
    pub select: Vec<String>,
    pub restate: Vec<String>,
    pub backfill_only: Vec<String>,
    pub allow_destructive: Vec<String>,
    pub allow_additive: Vec<String>,
    pub skip_backfill: bool,
    pub empty_backfill: bool,
    pub forward_only: bool,
    pub effective_from: Option<TimeSpec>,
    pub enable_preview: bool,
    pub no_gaps: bool,
    pub min_intervals: u32,
    pub run: bool,
    pub ignore_cron: bool,
    pub skip_tests: bool,
    pub test_changed_only: bool,
    pub skip_linter: bool,
    /// Takes the writer lock before planning, for a plan that is applied unasked. It then cannot go out of date.
    pub hold_lock: bool,
}

pub struct Planned {
    pub plan: Plan,
    /// What the plan leaves as it is.
    pub late_data: Vec<Late>,
    project: Project,
    options: PlanOptions,
    state: StateView,
    engine: Engine,
    lock: Option<WriterLock>,
}

impl Planned {
    /// Plans again, with the user's own verdict on some direct changes.
    pub fn categorize(&mut self, categories: BTreeMap<ModelName, Category>) -> Result<()> {
        self.options.categories = categories;
        self.plan = plan::plan(&self.project, &self.state, &self.options)?;
        Ok(())
    }
}

impl Workspace {
    /// Changes nothing.
    pub fn plan(&self, request: &PlanRequest) -> Result<Planned> {
        let (config, env) = (&self.config, self.env_or_default(request.env.clone()));
        let lock = request.hold_lock.then(|| self.lock("plan")).transpose()?;
        if request.hold_lock && !config.state.exists() {
            self.custody()?;
        }
        let now = Self::clock(request.span.execution_time.as_ref());
        let (start, end) = request.span.bounds(now)?;
        if request.run && !env.is_prod() {
            return Err(
                Error::invalid("--run works only in prod").hint(format!("apply the plan, then `vulcan run {env}`"))
            );
        }
        let reader = self.reader()?;
        let (state, definitions) = rayon::join(|| reader.view(), || Definitions::read(config));
        let (state, mut definitions) = (state?, definitions?);
        let create_from = request.create_from.clone().unwrap_or_else(EnvName::prod);
        if request.create_from.is_some() && state.environments.contains_key(&env) {
            self.remark([Remark::Notice(format!("--create-from has no effect: `{env}` exists already"))]);
        }
        let base = state.environments.get(&env).or(state.environments.get(&create_from));
        let deployed = base.map(|base| state.snapshots_of(base)).transpose()?.unwrap_or_default();
        let mut only = definitions.keep_other_projects(config, &deployed);
        if !request.select.is_empty() {
            definitions.check()?;
            let selection = Selection::of_snapshots(&config.root, deployed.values()).with_definitions(&definitions);
            let selected = chosen(&selection, "--select-model", &request.select)?;
            definitions.keep_changes_of(&selected, &deployed);
            only = Some(selected);
        }
        if let Some(only) = &only {
            definitions
                .semantics
                .keep_changes_of(|model| only.contains(model), &state.semantics_of(base.map(AsRef::as_ref)));
        }
        for content in
            deployed.values().filter(|_| only.is_some()).filter_map(|snapshot| snapshot.model.kind.seed_content())
        {
            definitions.seeds.insert(content, reader.seed(content)?);
        }
        drop(reader);
        let engine = self.engine(now);
        let project = self.build(&mut definitions, &state, &env, &engine);
        if !request.skip_linter
            && let Some(linter) = self.linter()?
        {
            let outlines = Outlines::new(config, &definitions, &engine, project.as_ref().ok());
            self.require_clean(&linter, &outlines, only.as_ref(), project.as_ref().err())?;
        }
        let project = project?;
        if project.snapshots.values().all(|snapshot| snapshot.model.kind == Kind::External) {
            self.remark([Remark::Warning(format!("there are no models in {}", config.root.join("models").display()))]);
        }

        let selection = Selection::of_snapshots(&config.root, project.snapshots.values());
        let backfill_only = chosen(&selection, "--backfill-model", &request.backfill_only)?;
        let options = PlanOptions {
            ttl: (!env.is_prod() && !config.pinned_environments.contains(&env)).then_some(config.environment_ttl),
            env,
            create_from,
            now,
            wall: Self::wall(),
            start,
            end,
            min_intervals: request.min_intervals,
            restate: chosen(&selection, "--restate-model", &request.restate)?,
            backfill_only: (!request.backfill_only.is_empty()).then(|| selection.with_ancestors(&backfill_only)),
            backfill: match (request.skip_backfill, request.empty_backfill) {
                (true, _) => Backfill::Skip,
                (_, true) => Backfill::Empty,
                _ => Backfill::Compute,
            },
            run: request.run,
            ignore_cron: request.ignore_cron,
            no_gaps: request.no_gaps,
            forward_only: request.forward_only || config.plan.forward_only,
            effective_from: request.effective_from.as_ref().map(|from| from.as_start(now)),
            preview: request.enable_preview || request.forward_only || config.plan.enable_preview,
            allow_destructive: selection.select(&request.allow_destructive)?,
            allow_additive: selection.select(&request.allow_additive)?,
            categories: BTreeMap::new(),
            use_finalized_state: config.plan.use_finalized_state,
        };
        let mut plan = plan::plan(&project, &state, &options)?;
        let left_out = super::left_out::warnings(&plan, &project, &state, &options, &engine);
        plan.warnings.extend(left_out);
        let test_files = if request.skip_tests { Vec::new() } else { find_tests(config)? };
        if !test_files.is_empty() {
            if request.test_changed_only {
                let changed = plan.changes.iter().map(|change| change.model.clone()).chain(options.restate.clone());
                only = Some(changed.filter(|name| only.as_ref().is_none_or(|only| only.contains(name))).collect());
            }
            // With nothing to apply, it is not worth starting an interpreter.
            if plan.is_empty() && project.snapshots.values().any(|snapshot| snapshot.model.routine().is_some()) {
                let mut in_sql = only.unwrap_or_else(|| project.snapshots.keys().cloned().collect());
                in_sql.retain(|name| project.snapshots.get(name).is_none_or(|each| each.model.routine().is_none()));
                only = Some(in_sql);
            }
            let outlines = Outlines::new(config, &definitions, &engine, Some(&project));
            self.require_passing(&test_files, &outlines, only.as_ref())?;
        }
        let tables = plan.tasks.iter().filter(|task| task.reads.is_some());
        let tables = tables.filter_map(|task| {
            Some((task.snapshot.as_ref(), task.create.as_ref().or(state.ledger.get(&task.version).ok())?.as_ref()))
        });
        let mut late_data = late_data::find(&tables.collect::<Vec<_>>(), &options.env, &engine);
        late_data.retain(|late| !late.is_taken_in_by(&plan.tasks));
        self.remark(late_data.iter().map(|late| late.remark(false)));
        drop_later(definitions);
        Ok(Planned { plan, late_data, project, options, state, engine, lock })
    }

    /// `None` if the plan is empty. A failed build is in the report.
    pub fn apply(&self, planned: Planned) -> Result<Option<Report>> {
        let Planned { plan, project, mut state, engine, lock, .. } = planned;
        let report = self.carry_out(&plan, &project, &mut state, engine, lock);
        drop_later((plan, project, state));
        report
    }

    fn carry_out(
        &self,
        plan: &Plan,
        project: &Project,
        state: &mut StateView,
        mut engine: Engine,
        lock: Option<WriterLock>,
    ) -> Result<Option<Report>> {
        let is_held = lock.is_some();
        if plan.is_empty() && !catalog_files::are_outdated(state, &engine.warehouse, &self.config.root)? {
            return Ok(None);
        }
        let writer = self.writer(lock.map_or_else(|| self.lock("plan"), Ok)?)?;
        if !is_held {
            // Time has passed at a prompt: the state and the sources are looked at again.
            (*state, engine) = (writer.read()?.view()?, self.engine(plan.now));
        }
        if plan.is_empty() {
            return catalog_files::publish(state, &engine, &self.config.root).map(|()| None);
        }
        self.context(&engine, &writer, state).apply(plan, &project.seeds).map(Some)
    }
}

/// Freeing a large project takes a tenth of the time of planning it, and a command that is about to end need not wait.
fn drop_later(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}

/// A flag that chooses nothing is a slip, unless it asks for what a branch touches.
fn chosen(selection: &Selection, flag: &str, selectors: &[String]) -> Result<BTreeSet<ModelName>> {
    let names = selection.select(selectors)?;
    if names.is_empty() && !selectors.is_empty() && !selectors.iter().any(|selector| selector.contains("git:")) {
        return Err(Error::not_found(format!("{flag} {} matches no model", selectors.join(" ")))
            .hint("a selector is as in shop.orders, 'shop.*', +shop.orders or tag:daily"));
    }
    Ok(names)
}
