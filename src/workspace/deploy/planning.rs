//! Making and applying plans.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::late_data;
use super::late_data::{Finding, Late};
use crate::apply::{Context, Report};
use crate::authoring::find_tests;
use crate::engine::{Engine, Models};
use crate::error::{Error, Remark, Result};
use crate::model::{Kind, Model};
use crate::name::{EnvName, ModelName};
use crate::plan::{Backfill, Category, Plan, PlanOptions, Task};
use crate::project::{Definitions, Outlines, Project, Selection, in_order};
use crate::snapshot::{Environment, Snapshot, StateView, VersionId, no_environment};
use crate::state::{Reader, WriterLock};
use crate::time::TimeSpec;
use crate::workspace::{Span, Workspace};
use crate::{apply, plan, secrets};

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
    findings: Vec<Finding>,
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
        self.plan = plan::plan(&self.project, &self.state, &self.options, &self.engine)?;
        Ok(())
    }
}

impl Workspace {
    /// Changes nothing.
    pub fn plan(&self, request: &PlanRequest) -> Result<Planned> {
        let config = &self.config;
        let env = self.env_or_default(request.env.clone());
        let lock = request.hold_lock.then(|| self.lock("plan")).transpose()?;
        if request.hold_lock && !config.state.exists() {
            self.config.check_ownership()?;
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
let mut remarks = Vec::new();
let mut definitions = definitions.map(|read| read.pass_on(&mut remarks));
        let mut state = state?;
        let engine = self.engine(now);
        let create_from = request.create_from.clone().unwrap_or_else(EnvName::prod);
        if request.create_from.is_some() && state.environments.contains_key(&env) {
            self.remark([Remark::Notice(format!("--create-from has no effect: `{env}` exists already"))]);
        }
        let base = state.environments.get(&env).or(state.environments.get(&create_from)).cloned();
        let restates_only = !request.restate.is_empty() && request.select.is_empty();
        let (project, mut only) = if restates_only {
            let base = base.as_ref().ok_or_else(|| no_environment(&env, state.environments.keys()))?;
            (self.applied_project(&state, base, definitions.as_ref().ok())?, None)
        } else {
            let definitions = definitions.as_mut().map_err(|error| error.clone())?;
            let local = Local { state: &state, base: base.as_deref(), env: &env, engine: &engine };
            self.edited_project(request, definitions, remarks, &reader, local)?
        };
        drop(reader);

        let selection = Selection::of_snapshots(&config.root, project.snapshots.values());
        let backfill_only = chosen(&selection, "--backfill-model", &request.backfill_only)?;
        // A model that the plan removes can be named too.
        let deployed = base.as_ref().map(|base| state.snapshots_of(base)).transpose()?.unwrap_or_default();
        let mut allow_destructive = BTreeSet::new();
        if !request.allow_destructive.is_empty() {
            let removed = deployed.values().filter(|old| !project.snapshots.contains_key(old.name()));
            let with_removed = Selection::of_snapshots(&config.root, project.snapshots.values().chain(removed));
            allow_destructive = with_removed.select(&request.allow_destructive)?;
        }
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
            allow_destructive,
            allow_additive: selection.select(&request.allow_additive)?,
            categories: BTreeMap::new(),
            use_finalized_state: config.plan.use_finalized_state,
        };
        let mut plan = plan::plan(&project, &state, &options, &engine)?;
        let mut findings = look_at_sources(&plan, &state, &deployed, &engine)?;
        while super::failed_plans::forget_outdated(&plan, &findings, &mut state, &engine, &|| self.reader())? {
            plan = plan::plan(&project, &state, &options, &engine)?;
            findings = look_at_sources(&plan, &state, &deployed, &engine)?;
        }
        self.remark(findings.iter().flat_map(Finding::warnings));
        self.remark(findings.iter().filter_map(Finding::fault).map(|(_, error)| Remark::Warning(error.to_string())));
        if record(&findings, &mut state)? {
            plan = plan::plan(&project, &state, &options, &engine)?;
        }
        let left_out = super::left_out::warnings(&plan, &project, &state, &options, &engine);
        plan.warnings.extend(left_out);
        let test_files = if request.skip_tests || restates_only { Vec::new() } else { find_tests(config)? };
        if let (Ok(definitions), false) = (&definitions, test_files.is_empty()) {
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
            let outlines = Outlines::new(config, definitions, &engine, Some(&project));
            self.require_passing(&test_files, &outlines, only.as_ref())?;
        }
        let is_planned = |late: &Late| {
            let is_own = |task: &&Task| *task.snapshot.name() == late.model && task.reads.is_some();
            plan.tasks
                .iter()
                .find(is_own)
                .is_some_and(|task| task.create.as_ref().is_none_or(|new| !new.done.is_empty()))
        };
        let mut late_data: Vec<Late> =
            findings.iter().filter_map(|finding| finding.late(&state, &options.env)).collect();
        late_data.retain(|late| is_planned(late) && !late.is_taken_in_by(&plan.tasks));
        for late in late_data.iter_mut() {
            late.name_gateway(self.config.chosen_gateway.as_deref());
        }
        self.remark(late_data.iter().map(Late::remark));
        drop_later(definitions);
        let state = state.release();
        Ok(Planned { plan, late_data, findings, project, options, state, engine, lock })
    }

    /// What `base` has applied. A restatement works on that, so that it deploys no edit which happens to lie around.
    fn applied_project(&self, state: &StateView, base: &Environment, local: Option<&Definitions>) -> Result<Project> {
        let snapshots = in_order(&state.snapshots_of(base)?)?;
        let is_applied = |model: &Model| {
            snapshots.get(&model.name).is_some_and(|applied| applied.model.definition.text == model.definition.text)
        };
        if !local.is_some_and(|local| local.models.len() == snapshots.len() && local.models.values().all(is_applied)) {
            let notice = "the project has edits, which a restatement leaves out; `vulcan plan` applies them";
            self.remark([Remark::Notice(notice.to_owned())]);
        }
        let seeds = Default::default();
        let settings = base.settings.clone();
        Ok(Project {
            snapshots,
            seeds,
            settings,
            semantics: state.semantics_of(Some(base)),
            renames: Default::default(),
        })
    }

    /// The project as its files have it, and the models whose edits are taken, if not all.
    fn edited_project(
        &self,
        request: &PlanRequest,
        definitions: &mut Definitions,
        remarks: Vec<Remark>,
        reader: &Reader,
        Local { state, base, env, engine }: Local,
    ) -> Result<(Project, Option<BTreeSet<ModelName>>)> {
        let config = &self.config;
        let deployed = base.map(|base| state.snapshots_of(base)).transpose()?.unwrap_or_default();
        let mut only = definitions.keep_other_projects(config, &deployed);
        if !request.select.is_empty() {
            definitions.check()?;
            let selection = Selection::of_snapshots(&config.root, deployed.values()).with_definitions(definitions);
            let selected = chosen(&selection, "--select-model", &request.select)?;
            definitions.keep_changes_of(&selected, &deployed);
            only = Some(selected);
        }
        if let Some(only) = &only {
            definitions.semantics.keep_changes_of(|model| only.contains(model), &state.semantics_of(base));
        }
        for content in
            deployed.values().filter(|_| only.is_some()).filter_map(|snapshot| snapshot.model.kind.seed_content())
        {
            definitions.seeds.insert(content, reader.seed(content)?);
        }
        self.remark(remarks);
        let project = self.build(definitions, state, env, engine);
        if !request.skip_linter
            && let Some(linter) = self.linter()?
        {
            let outlines = Outlines::new(config, definitions, engine, project.as_ref().ok());
            self.require_clean(&linter, &outlines, only.as_ref(), project.as_ref().err())?;
        }
        let project = project?;
        let is_new = |snapshot: &&Arc<Snapshot>| !state.snapshots.contains_key(&snapshot.id());
        Error::all(project.snapshots.values().filter(is_new).filter_map(|snapshot| secret_in_column_name(snapshot)))?;
        if project.snapshots.values().all(|snapshot| snapshot.model.kind == Kind::External) {
            self.remark([Remark::Warning(format!("there are no models in {}", config.root.join("models").display()))]);
        }
        Ok((project, only))
    }

    /// `None` if the plan is empty. A failed build is in the report.
    pub fn apply(&self, mut planned: Planned) -> Result<Option<Report>> {
        let report = self.carry_out(&mut planned);
        drop_later((planned.plan, planned.project, planned.state));
        report
    }

    fn carry_out(&self, planned: &mut Planned) -> Result<Option<Report>> {
        let Planned { plan, late_data, findings, project, state, engine, lock, .. } = planned;
        let is_held = lock.is_some();
        if plan.is_empty() && !catalog_files::are_outdated(state, &engine.warehouse, &self.config.root)? {
            return Ok(None);
        }
        let writer = self.writer(lock.take().map_or_else(|| self.lock("plan"), Ok)?)?;
        if !is_held {
            // Time has passed at a prompt: the state and the sources are looked at again.
            *state = writer.read()?.view()?.release();
            *engine = engine.fork(plan.now, None);
            plan.check_basis(state)?;
            let deployed = plan.compared_with.as_ref().map(|base| state.snapshots_of(state.environment(base)?));
            *findings = look_at_sources(plan, state, &deployed.transpose()?.unwrap_or_default(), engine)?;
            record(findings, state)?;
        }
        if plan.is_empty() {
            return catalog_files::publish(state, engine, &self.config.root).map(|()| None);
        }
        let corrections: Vec<_> =
            late_data.iter().filter(|late| late.is_new_correction()).map(Late::to_string).collect();
        let context = Context { late_data: &corrections, ..self.context(engine, &writer, state) };
        context.apply(plan, &project.seeds).map(Some)
    }
}

/// A column with no alias is named after its expression, and a name goes into every file and listing.
fn secret_in_column_name(snapshot: &Snapshot) -> Option<Error> {
    let is_expression = |name: &&String| name.contains(['(', '\'', '|']);
    let mut names = snapshot.columns.iter().map(|column| &column.name).filter(is_expression);
    let name = names.find(|name| secrets::found_in(name).keys().any(|value| secrets::is_distinctive(value)))?;
    let error = Error::invalid(format!("the name of the column `{name}` holds a value from the environment"));
    Some(snapshot.model.locate(error.hint("give it a name with AS")))
}

/// Where a project's files are planned.
struct Local<'a> {
    state: &'a StateView,
    base: Option<&'a Environment>,
    env: &'a EnvName,
    engine: &'a Engine,
}

/// Looks at the files behind the tables that the plan replaces or goes on with. Outside prod, prod's are left to prod.
fn look_at_sources(
    plan: &Plan,
    state: &StateView,
    deployed: &BTreeMap<ModelName, Arc<Snapshot>>,
    engine: &Engine,
) -> Result<Vec<Finding>> {
    late_data::remember_stamps(state, engine);
    let base = plan.compared_with.as_ref().map(|base| state.environment(base)).transpose()?;
    let prod_versions = state.prod_versions();
    let is_ours = |version: &VersionId| plan.environment.name.is_prod() || !prod_versions.contains(version);
    let mut served = Vec::new();
    let mut taken_up = Vec::new();
    for (name, entry) in base.iter().flat_map(|base| &base.entries).filter(|(_, entry)| is_ours(&entry.version)) {
        let table = state.ledger.get(&entry.version)?;
        served.extend(deployed.get(name).map(|snapshot| (snapshot.as_ref(), table)));
    }
    for task in plan.tasks.iter().filter(|task| task.create.is_none() && is_ours(&task.version)) {
        if base.and_then(|base| base.entries.get(task.snapshot.name())).is_none_or(|old| old.version != task.version) {
            taken_up.push((task.snapshot.as_ref(), state.ledger.get(&task.version)?));
        }
    }
    let mut findings = late_data::find(&served, &Models::new(deployed.values(), state, &plan.environment.name), engine);
    if !taken_up.is_empty() {
        findings.extend(late_data::find(
            &taken_up,
            &Models::new(plan.tasks.iter().map(|task| &task.snapshot), state, &plan.environment.name),
            engine,
        ));
    }
    Ok(findings)
}

/// Returns whether that changes what there is to plan.
fn record(findings: &[Finding], state: &mut StateView) -> Result<bool> {
    findings.iter().try_fold(false, |matters, finding| Ok(finding.record(&mut state.ledger)? || matters))
}

/// Freeing a large project takes a tenth of the time of planning it, and a command that is about to end need not wait.
fn drop_later(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}

/// A flag that chooses nothing is a slip, unless it asks for what a branch touches.
pub fn chosen(selection: &Selection, flag: &str, selectors: &[String]) -> Result<BTreeSet<ModelName>> {
    let names = selection.select(selectors)?;
    if names.is_empty() && !selectors.is_empty() && !selectors.iter().any(|selector| selector.contains("git:")) {
        return Err(Error::not_found(format!("{flag} {} matches no model", selectors.join(" ")))
            .hint("a selector is as in shop.orders, 'shop.*', +shop.orders or tag:daily"));
    }
    Ok(names)
}
