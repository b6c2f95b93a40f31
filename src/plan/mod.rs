//! Decides what to do. Pure: a typed project and a view of the state go in, and a value comes out.
//!
//! Showing a plan and applying it read the same tasks, so the preview cannot drift from the work.
//!
//! - `versions` gives each model a version, and `change` words what that means. `diff`, `schema`,
//!   `semantics` and `settings` compare the rest.
//! - `backfill` makes a plan's tasks and `run` a run's, both on a `schedule`. `revert` needs none.
//! - A `task` is one model's work. Its `aim` finds the intervals, once the parents are built.
//! - `basis` is what the plan was made from, and must still hold when it is applied.
//! - `analysis` has the questions that planning asks about a query.

mod aim;
mod analysis;
mod backfill;
mod basis;
mod change;
mod diff;
mod gathered;
mod outlook;
mod revert;
mod run;
mod schedule;
mod schema;
mod semantics;
mod settings;
mod task;
#[cfg(test)]
mod tests;
mod versions;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use analysis::{Analyzer, QueryAnalysis};
pub use change::{Category, Change, ChangeKind};
pub use gathered::with_gathered_rows;
use jiff::SignedDuration;
pub use outlook::{Missing, Outlook, Wait};
pub use revert::{Action, Revert, RevertTarget, past_retention, revert};
pub use run::{RunOptions, RunPlan, schedule_run};
pub use semantics::SemanticChange;
pub use settings::SettingChange;
pub use task::{Build, Task};

use self::basis::Basis;
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName};
use crate::project::Project;
use crate::semantic::Semantics;
use crate::snapshot::{Environment, OpId, StateView};
use crate::time::{IntervalSet, Timestamp};

#[derive(Clone, Debug)]
pub struct PlanOptions {
    pub env: EnvName,
    pub create_from: EnvName,
    /// The time that models see.
    pub now: Timestamp,
    pub wall: Timestamp,
    /// How long the environment is to live. Prod and pinned ones have no limit.
    pub ttl: Option<SignedDuration>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub min_intervals: u32,
    pub restate: BTreeSet<ModelName>,
    /// If given, only these are built.
    pub backfill_only: Option<BTreeSet<ModelName>>,
    pub backfill: Backfill,
    /// Builds what is due as well, as `run` would.
    pub run: bool,
    pub ignore_cron: bool,
    pub no_gaps: bool,
    pub forward_only: bool,
    pub effective_from: Option<Timestamp>,
    pub preview: bool,
    pub allow_destructive: BTreeSet<ModelName>,
    pub allow_additive: BTreeSet<ModelName>,
    /// The user's own verdict on direct changes, which overrules the analysis.
    pub categories: BTreeMap<ModelName, Category>,
    pub use_finalized_state: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    Compute,
    /// The intervals stay missing.
    Skip,
    /// The intervals count as done, with no rows.
    Empty,
}

pub struct Plan {
    /// As it will be once promoted.
    pub environment: Environment,
    pub is_new: bool,
    /// The environment that the changes are relative to.
    pub compared_with: Option<EnvName>,
    /// The last plan promoted, but its `after_all` did not finish.
    pub was_unfinalized: bool,
    pub changes: Vec<Change>,
    pub setting_changes: Vec<SettingChange>,
    pub semantic_changes: Vec<SemanticChange>,
    pub semantics: Arc<Semantics>,
    /// The models that the user restates, with the times.
    pub restated: BTreeMap<ModelName, IntervalSet>,
    /// Those, and the models that the restatement reaches.
    pub restated_below: BTreeMap<ModelName, IntervalSet>,
    /// The models that may lose rows which cannot be built again.
    pub allow_destructive: BTreeSet<ModelName>,
    /// One for each model, parents first.
    pub tasks: Vec<Task>,
    pub warnings: Vec<String>,
    pub now: Timestamp,
    basis: Basis,
}

pub fn plan(
    project: &Project,
    state: &StateView,
    options: &PlanOptions,
    analyzer: &dyn Analyzer,
) -> Result<Plan> {
    let env = &options.env;
    if !project.settings.vde && !env.is_prod() {
        return Err(Error::invalid(format!(
            "there can be no environment `{env}` with `vde: false`"
        ))
        .hint("without the virtual layer there is only prod; set `vde: true` to use others"));
    }
    let is_live = |environment: &&Arc<Environment>| {
        environment
            .expires_at
            .is_none_or(|expiry| expiry > options.wall)
    };
    let current = state.environments.get(env).filter(is_live);
    let base = base_environment(state, current, options)?;

    let assigned = versions::assign(project, state, base, options)?;
    let changes = change::list(project, state, base, &assigned)?;
    let scheduled = backfill::schedule(project, state, base, &assigned, options, analyzer)?;

    let new_versions = scheduled.entries.values().map(|entry| &entry.version);
    let basis = Basis::new(
        state,
        env,
        new_versions.chain(base.into_iter().flat_map(Environment::versions)),
    );
    Ok(Plan {
        environment: Environment {
            name: env.clone(),
            op: OpId::default(),
            updated_at: options.wall,
            expires_at: options
                .ttl
                .and_then(|ttl| options.wall.checked_add(ttl).ok()),
            finalized: false,
            settings: project.settings.clone(),
            entries: scheduled.entries,
            semantics: project
                .semantics
                .encoded()
                .map(|(fingerprint, _)| fingerprint),
        },
        is_new: current.is_none(),
        compared_with: base.map(|base| base.name.clone()),
        was_unfinalized: current.is_some_and(|current| !current.finalized),
        semantic_changes: semantics::list(&state.semantics_of(base), &project.semantics, &changes),
        semantics: project.semantics.clone(),
        changes,
        setting_changes: settings::list(base.map(|base| &base.settings), &project.settings)?,
        restated: scheduled.restated,
        restated_below: scheduled.restated_below,
        allow_destructive: options.allow_destructive.clone(),
        tasks: scheduled.tasks,
        warnings: [assigned.warnings, scheduled.warnings].concat(),
        now: options.now,
        basis,
    })
}

/// The environment that the project is compared with.
fn base_environment<'a>(
    state: &'a StateView,
    current: Option<&'a Arc<Environment>>,
    options: &PlanOptions,
) -> Result<Option<&'a Environment>> {
    let base = match current {
        Some(current) if options.use_finalized_state && !current.finalized => {
            state.last_finalized.get(&options.env)
        }
        Some(current) => Some(current),
        None if options.create_from.is_prod() => state.environments.get(&options.create_from),
        None => Some(state.environment(&options.create_from)?),
    };
    Ok(base.map(Arc::as_ref))
}

impl Plan {
    pub fn has_differences(&self) -> bool {
        !self.changes.is_empty()
            || !self.setting_changes.is_empty()
            || !self.semantic_changes.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        let has_work = |task: &Task| task.has_work() || !task.may_redo.is_empty();
        let nothing_differs = !self.has_differences() && self.restated.is_empty();
        nothing_differs && !self.is_new && !self.was_unfinalized && !self.tasks.iter().any(has_work)
    }

    /// The tasks that compute rows.
    pub fn backfills(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.computes_rows())
    }

    pub fn check_basis(&self, state: &StateView) -> Result<()> {
        self.basis.check(state, "plan")
    }

    /// For the history: "2 added, 1 direct, restated shop.orders".
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        for group in self
            .changes
            .chunk_by(|left, right| left.change == right.change)
        {
            parts.push(format!("{} {}", group.len(), group[0].change.name()));
        }
        if !self.semantic_changes.is_empty() {
            parts.push(format!("{} semantic", self.semantic_changes.len()));
        }
        parts.extend(
            self.setting_changes
                .iter()
                .map(|setting| format!("set {}", setting.name)),
        );
        parts.extend(self.restated.keys().map(|name| format!("restated {name}")));
        let to_build = self.backfills().count();
        if to_build > 0 {
            parts.push(format!("{to_build} to build"));
        }
        parts.join(", ")
    }
}
