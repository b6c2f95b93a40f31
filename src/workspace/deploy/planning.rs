//! Making and applying plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::late_data::{self, Finding, LateData};
use super::plan_project::{Baseline, LoadedProject};
use super::plan_request::PlanRequest;
use super::{failed_plans, left_out};
use crate::apply::{ApplyContext, EngineAnalyzer, OperationReport, catalog_files};
use crate::engine::{Engine, Models};
use crate::error::{Error, Remark, Result};
use crate::name::{EnvName, ModelName};
use crate::plan::{self, Category, Plan, PlanOptions};
use crate::project::{Definitions, Project};
use crate::secrets::hide;
use crate::snapshot::{Environment, Snapshot, StateView, VersionId};
use crate::state::WriterLock;
use crate::workspace::Workspace;

/// A plan, with all that is needed to apply it.
pub struct Planned {
    pub plan: Plan,
    /// What the plan leaves as it is.
    pub late_data: Vec<LateData>,
    /// Of rows in the sources that the plan does not take in. Finding them reads files, which the
    /// planner cannot.
    left_out: Vec<String>,
    project: Project,
    options: PlanOptions,
    /// It holds no lease, as a plan may wait at a prompt. Applying reads files only under the
    /// writer lock.
    state: StateView,
    engine: Engine,
    lock: Option<WriterLock>,
}

impl Planned {
    pub fn warnings(&self) -> Vec<String> {
        self.plan
            .warnings
            .iter()
            .chain(&self.left_out)
            .map(|warning| hide(warning))
            .collect()
    }

    /// Plans again, with the user's own verdict on some direct changes.
    pub fn categorize(&mut self, categories: BTreeMap<ModelName, Category>) -> Result<()> {
        self.options.categories = categories;
        self.plan = make_plan(&self.project, &self.state, &self.options, &self.engine)?;
        Ok(())
    }
}

impl Workspace {
    /// Changes nothing.
    pub fn plan(&self, request: &PlanRequest) -> Result<Planned> {
        let env = self.env_or_default(request.env.clone());
        let lock = self.lock_for_planning(request)?;
        let engine = self.engine(Self::clock(request.span.execution_time.as_ref()));
        check_flags(request, &env, &engine)?;

        let reader = self.reader()?;
        let (state, files) = rayon::join(|| reader.view(), || Definitions::read(&self.config));
        let mut state = state?;
        let base = self.base_of(request, &env, &state);
        let deployed = snapshots_of(base, &state)?;
        let baseline = Baseline {
            env: &env,
            state: &state,
            base,
            deployed: &deployed,
            engine: &engine,
        };
        let loaded = self.load_project(request, files, reader, &baseline)?;
        let options = self.plan_options(request, &loaded.project, &baseline)?;

        let (plan, findings) =
            self.plan_with_late_data(&loaded.project, &mut state, &deployed, &options, &engine)?;
        let left_out = left_out::warnings(&plan, &loaded.project, &state, &options, &engine);
        self.test_plan(request, &loaded, &plan, &options, &engine)?;
        let late_data = self.late_data_left_by(&plan, &findings, &state);
        self.remark(late_data.iter().map(LateData::remark));

        let LoadedProject {
            project,
            definitions,
            ..
        } = loaded;
        drop_later(definitions);
        Ok(Planned {
            plan,
            late_data,
            left_out,
            project,
            options,
            state: state.release(),
            engine,
            lock,
        })
    }

    fn lock_for_planning(&self, request: &PlanRequest) -> Result<Option<WriterLock>> {
        if !request.hold_lock {
            return Ok(None);
        }
        let lock = self.lock("plan")?;
        if !self.config.state.exists() {
            self.config.check_ownership()?;
        }
        Ok(Some(lock))
    }

    /// The environment itself, or the one that it is to be made from.
    fn base_of<'a>(
        &self,
        request: &PlanRequest,
        env: &EnvName,
        state: &'a StateView,
    ) -> Option<&'a Environment> {
        let existing = state.environments.get(env);
        if existing.is_some() && request.create_from.is_some() {
            self.remark([Remark::Notice(format!(
                "--create-from has no effect: `{env}` exists already"
            ))]);
        }
        existing
            .or_else(|| state.environments.get(&request.created_from()))
            .map(Arc::as_ref)
    }

    /// Which sources matter is known only from a plan, and what they hold can change it. So it may
    /// be made again.
    fn plan_with_late_data(
        &self,
        project: &Project,
        state: &mut StateView,
        deployed: &BTreeMap<ModelName, Arc<Snapshot>>,
        options: &PlanOptions,
        engine: &Engine,
    ) -> Result<(Plan, Vec<Finding>)> {
        let (mut plan, findings) = loop {
            let plan = make_plan(project, state, options, engine)?;
            let findings = look_at_sources(&plan, state, deployed, engine)?;
            if !failed_plans::forget_outdated(&plan, &findings, state, engine, &|| self.reader())? {
                break (plan, findings);
            }
        };
        self.remark(findings.iter().flat_map(Finding::warnings));
        self.remark(
            findings
                .iter()
                .filter_map(Finding::fault)
                .map(|(_, error)| Remark::Warning(error.to_string())),
        );
        if late_data::record(&findings, &mut state.ledger)? {
            plan = make_plan(project, state, options, engine)?;
        }
        Ok((plan, findings))
    }

    /// The late data behind tables that the plan goes on with, and that it does not take in.
    fn late_data_left_by(
        &self,
        plan: &Plan,
        findings: &[Finding],
        state: &StateView,
    ) -> Vec<LateData> {
        let mut left = Vec::new();
        for mut late in findings
            .iter()
            .filter_map(|finding| finding.late_data(state, &plan.environment.name))
        {
            let Some(task) = plan
                .tasks
                .iter()
                .find(|task| *task.snapshot.name() == late.model)
            else {
                continue;
            };
            let keeps_rows = task
                .create
                .as_ref()
                .is_none_or(|clone| !clone.done.is_empty());
            if task.reads.is_some() && keeps_rows && !late.is_taken_in_by(&plan.tasks) {
                late.name_gateway(self.config.chosen_gateway.as_deref());
                left.push(late);
            }
        }
        left
    }

    /// `None` if the plan is empty. A failed build is in the report.
    pub fn apply(&self, mut planned: Planned) -> Result<Option<OperationReport>> {
        let report = self.carry_out(&mut planned);
        drop_later((planned.plan, planned.project, planned.state));
        report
    }

    fn carry_out(&self, planned: &mut Planned) -> Result<Option<OperationReport>> {
        let Planned {
            plan,
            late_data,
            project,
            state,
            engine,
            lock,
            ..
        } = planned;
        if plan.is_empty()
            && !catalog_files::are_outdated(state, &engine.warehouse, &self.config.root)?
        {
            return Ok(None);
        }
        let was_locked = lock.is_some();
        let writer = self.writer(match lock.take() {
            Some(lock) => lock,
            None => self.lock("plan")?,
        })?;
        if !was_locked {
            // Time has passed at a prompt: the state and the sources are looked at again.
            *state = writer.read()?.view()?.release();
            *engine = engine.fork(plan.now, None);
            plan.check_basis(state)?;
            let deployed = snapshots_of(compared_environment(plan, state)?, state)?;
            let findings = look_at_sources(plan, state, &deployed, engine)?;
            late_data::record(&findings, &mut state.ledger)?;
        }
        if plan.is_empty() {
            catalog_files::publish(state, engine, &self.config.root)?;
            return Ok(None);
        }
        let corrections = late_data::new_corrections(late_data);
        let context = ApplyContext {
            late_data: &corrections,
            ..self.context(engine, &writer, state)
        };
        context.apply(plan, &project.seeds).map(Some)
    }
}

/// Fails early for flags that no project could satisfy.
fn check_flags(request: &PlanRequest, env: &EnvName, engine: &Engine) -> Result<()> {
    request.span.bounds(engine.now)?;
    if request.run && !env.is_prod() {
        return Err(Error::invalid("--run works only in prod")
            .hint(format!("apply the plan, then `vulcan run {env}`")));
    }
    Ok(())
}

fn make_plan(
    project: &Project,
    state: &StateView,
    options: &PlanOptions,
    engine: &Engine,
) -> Result<Plan> {
    let models = Models::new(project.snapshots.values(), state, &options.env);
    plan::plan(
        project,
        state,
        options,
        &EngineAnalyzer {
            engine,
            models: &models,
        },
    )
}

fn compared_environment<'a>(plan: &Plan, state: &'a StateView) -> Result<Option<&'a Environment>> {
    let Some(name) = &plan.compared_with else {
        return Ok(None);
    };
    Ok(Some(state.environment(name)?))
}

fn snapshots_of(
    environment: Option<&Environment>,
    state: &StateView,
) -> Result<BTreeMap<ModelName, Arc<Snapshot>>> {
    match environment {
        Some(environment) => state.snapshots_of(environment),
        None => Ok(BTreeMap::new()),
    }
}

/// Looks at the files behind the tables that the plan replaces or goes on with. Outside prod,
/// prod's are left to prod.
fn look_at_sources(
    plan: &Plan,
    state: &StateView,
    deployed: &BTreeMap<ModelName, Arc<Snapshot>>,
    engine: &Engine,
) -> Result<Vec<Finding>> {
    late_data::remember_stamps(state, engine);
    let env = &plan.environment.name;
    let base = compared_environment(plan, state)?;
    let prod_versions = state.prod_versions();
    let may_write = |version: &VersionId| env.is_prod() || !prod_versions.contains(version);

    let mut served = Vec::new();
    for (name, entry) in base.iter().flat_map(|base| &base.entries) {
        if may_write(&entry.version)
            && let Some(snapshot) = deployed.get(name)
        {
            served.push((snapshot.as_ref(), state.ledger.get(&entry.version)?));
        }
    }
    let mut findings =
        late_data::find(&served, &Models::new(deployed.values(), state, env), engine);

    let mut reused = Vec::new();
    for task in plan
        .tasks
        .iter()
        .filter(|task| task.create.is_none() && may_write(&task.version))
    {
        let old = base.and_then(|base| base.entries.get(task.snapshot.name()));
        if old.is_none_or(|old| old.version != task.version) {
            reused.push((task.snapshot.as_ref(), state.ledger.get(&task.version)?));
        }
    }
    if !reused.is_empty() {
        let models = Models::new(plan.tasks.iter().map(|task| &task.snapshot), state, env);
        findings.extend(late_data::find(&reused, &models, engine));
    }
    Ok(findings)
}

/// Freeing a large project takes a tenth of the time of planning it, and a command that is about to
/// end need not wait.
fn drop_later(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}
