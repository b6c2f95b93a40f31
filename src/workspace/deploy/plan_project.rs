//! The project that a plan deploys: the files, a selection of them, or what is applied already.
//! With its linter and tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::plan_request::{PlanRequest, chosen};
use crate::authoring::find_tests;
use crate::config::Remarked;
use crate::engine::Engine;
use crate::error::{Error, Remark, Result};
use crate::model::{Kind, Model};
use crate::name::{EnvName, ModelName};
use crate::plan::{Plan, PlanOptions};
use crate::project::{Definitions, KnownColumns, Project, Selection, in_order};
use crate::secrets;
use crate::snapshot::{Environment, Snapshot, StateView, no_environment};
use crate::state::StateReader;
use crate::workspace::Workspace;

/// What a project is planned against.
pub struct Baseline<'a> {
    pub env: &'a EnvName,
    pub state: &'a StateView,
    /// The environment, or the one that it is to be made from.
    pub base: Option<&'a Environment>,
    /// The models of `base`.
    pub deployed: &'a BTreeMap<ModelName, Arc<Snapshot>>,
    pub engine: &'a Engine,
}

pub struct LoadedProject {
    pub project: Project,
    /// `None` for a restatement, which takes nothing from the files.
    pub definitions: Option<Definitions>,
    /// The models whose edits are taken, if not all.
    selected: Option<BTreeSet<ModelName>>,
}

impl Workspace {
    pub(super) fn load_project(
        &self,
        request: &PlanRequest,
        files: Result<Remarked<Definitions>>,
        reader: StateReader,
        baseline: &Baseline,
    ) -> Result<LoadedProject> {
        if request.only_restates() {
            let project =
                self.applied_project(files.ok().map(Remarked::ignore_remarks), baseline)?;
            return Ok(LoadedProject {
                project,
                definitions: None,
                selected: None,
            });
        }
        let mut files = files?;
        let selected = self.keep_selected_edits(request, &mut files.value, &reader, baseline)?;
        let mut definitions = self.show(files);
        let project = self.build(
            &mut definitions,
            baseline.state,
            baseline.env,
            baseline.engine,
        );
        if !request.skip_linter
            && let Some(linter) = self.linter()?
        {
            let known_columns = KnownColumns::new(
                &self.config,
                &definitions,
                baseline.engine,
                project.as_ref().ok(),
            );
            self.require_clean(
                &linter,
                &known_columns,
                selected.as_ref(),
                project.as_ref().err(),
            )?;
        }
        let project = project?;
        let new = project
            .snapshots
            .values()
            .filter(|snapshot| !baseline.state.snapshots.contains_key(&snapshot.id()));
        Error::all(new.filter_map(|snapshot| secret_in_column_name(snapshot)))?;
        if project
            .snapshots
            .values()
            .all(|snapshot| snapshot.model.kind == Kind::External)
        {
            let folder = self.config.root.join("models");
            self.remark([Remark::Warning(format!(
                "there are no models in {}",
                folder.display()
            ))]);
        }
        Ok(LoadedProject {
            project,
            definitions: Some(definitions),
            selected,
        })
    }

    /// A restatement works on what is applied, so that it deploys no edit which happens to lie
    /// around.
    fn applied_project(&self, local: Option<Definitions>, baseline: &Baseline) -> Result<Project> {
        let state = baseline.state;
        let base = baseline
            .base
            .ok_or_else(|| no_environment(baseline.env, state.environments.keys()))?;
        let snapshots = in_order(baseline.deployed)?;
        let is_applied = |model: &Model| {
            snapshots
                .get(&model.name)
                .is_some_and(|applied| applied.model.definition.text == model.definition.text)
        };
        let is_unedited = |local: Definitions| {
            local.models.len() == snapshots.len() && local.models.values().all(is_applied)
        };
        if !local.is_some_and(is_unedited) {
            let notice =
                "the project has edits, which a restatement leaves out; `vulcan plan` applies them";
            self.remark([Remark::Notice(notice.to_owned())]);
        }
        Ok(Project {
            snapshots,
            seeds: Default::default(),
            settings: base.settings.clone(),
            semantics: state.semantics_of(Some(base)),
            renames: Default::default(),
        })
    }

    /// Takes the models that are not selected, and those of other projects, as they are deployed.
    /// Returns the rest, unless that is all.
    fn keep_selected_edits(
        &self,
        request: &PlanRequest,
        definitions: &mut Definitions,
        reader: &StateReader,
        baseline: &Baseline,
    ) -> Result<Option<BTreeSet<ModelName>>> {
        let deployed = baseline.deployed;
        let mut selected = definitions.keep_other_projects(&self.config, deployed);
        if !request.select.is_empty() {
            definitions.check()?;
            let selection = Selection::of_snapshots(&self.config.root, deployed.values())
                .with_definitions(definitions);
            let named = chosen(&selection, "--select-model", &request.select)?;
            definitions.keep_changes_of(&named, deployed);
            selected = Some(named);
        }
        if let Some(selected) = &selected {
            definitions.semantics.keep_changes_of(
                |model| selected.contains(model),
                &baseline.state.semantics_of(baseline.base),
            );
            for content in deployed
                .values()
                .filter_map(|snapshot| snapshot.model.kind.seed_content())
            {
                definitions.seeds.insert(content, reader.seed(content)?);
            }
        }
        Ok(selected)
    }

    /// Runs the unit tests that concern the plan, and fails if one does.
    pub(super) fn test_plan(
        &self,
        request: &PlanRequest,
        loaded: &LoadedProject,
        plan: &Plan,
        options: &PlanOptions,
        engine: &Engine,
    ) -> Result<()> {
        let Some(definitions) = &loaded.definitions else {
            return Ok(());
        };
        let files = if request.skip_tests {
            Vec::new()
        } else {
            find_tests(&self.config)?
        };
        if files.is_empty() {
            return Ok(());
        }
        let mut tested = loaded.selected.clone();
        if request.test_changed_only {
            let mut changed = options.restate.clone();
            changed.extend(plan.changes.iter().map(|change| change.model.clone()));
            if let Some(selected) = &tested {
                changed.retain(|name| selected.contains(name));
            }
            tested = Some(changed);
        }
        // With nothing to apply, it is not worth starting an interpreter.
        let snapshots = &loaded.project.snapshots;
        let is_python = |name: &ModelName| {
            snapshots
                .get(name)
                .is_some_and(|snapshot| snapshot.model.routine().is_some())
        };
        if plan.is_empty() && snapshots.keys().any(is_python) {
            let mut in_sql = tested.unwrap_or_else(|| snapshots.keys().cloned().collect());
            in_sql.retain(|name| !is_python(name));
            tested = Some(in_sql);
        }
        let known_columns =
            KnownColumns::new(&self.config, definitions, engine, Some(&loaded.project));
        self.require_passing(&files, &known_columns, tested.as_ref())
    }
}

/// A column with no alias is named after its expression, and a name goes into every file and
/// listing.
fn secret_in_column_name(snapshot: &Snapshot) -> Option<Error> {
    let is_expression = |name: &&String| name.contains(['(', '\'', '|']);
    let mut names = snapshot
        .columns
        .iter()
        .map(|column| &column.name)
        .filter(is_expression);
    let name = names.find(|name| {
        secrets::found_in(name)
            .keys()
            .any(|value| secrets::is_distinctive(value))
    })?;
    let error = Error::invalid(format!(
        "the name of the column `{name}` holds a value from the environment"
    ));
    Some(snapshot.model.locate(error.hint("give it a name with AS")))
}
