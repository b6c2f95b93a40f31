//! What the user asks of a plan, and the planner's options that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use super::plan_project::Baseline;
use crate::error::{Error, Result};
use crate::name::{EnvName, ModelName};
use crate::plan::{Backfill, PlanOptions};
use crate::project::{Project, Selection};
use crate::time::TimeSpec;
use crate::workspace::{Span, Workspace};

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
    /// Takes the writer lock before planning, for a plan that is applied unasked. It then cannot go
    /// out of date.
    pub hold_lock: bool,
}

impl PlanRequest {
    /// Such a plan works on what is applied, and not on the files.
    pub(super) fn only_restates(&self) -> bool {
        !self.restate.is_empty() && self.select.is_empty()
    }

    pub(super) fn created_from(&self) -> EnvName {
        self.create_from.clone().unwrap_or_else(EnvName::prod)
    }

    fn backfill(&self) -> Backfill {
        if self.skip_backfill {
            Backfill::Skip
        } else if self.empty_backfill {
            Backfill::Empty
        } else {
            Backfill::Compute
        }
    }
}

impl Workspace {
    /// Resolves the request's selectors and times, and adds the config's defaults.
    pub(super) fn plan_options(
        &self,
        request: &PlanRequest,
        project: &Project,
        baseline: &Baseline,
    ) -> Result<PlanOptions> {
        let config = &self.config;
        let env = baseline.env.clone();
        let now = baseline.engine.now;
        let (start, end) = request.span.bounds(now)?;
        let selection = Selection::of_snapshots(&config.root, project.snapshots.values());
        let mut backfill_only = None;
        if !request.backfill_only.is_empty() {
            let named = chosen(&selection, "--backfill-model", &request.backfill_only)?;
            backfill_only = Some(selection.with_ancestors(&named));
        }
        let mut allow_destructive = BTreeSet::new();
        if !request.allow_destructive.is_empty() {
            // A model that the plan removes can be named too.
            let removed = baseline
                .deployed
                .values()
                .filter(|old| !project.snapshots.contains_key(old.name()));
            let with_removed =
                Selection::of_snapshots(&config.root, project.snapshots.values().chain(removed));
            allow_destructive = with_removed.select(&request.allow_destructive)?;
        }
        let expires = !env.is_prod() && !config.pinned_environments.contains(&env);
        Ok(PlanOptions {
            ttl: expires.then_some(config.environment_ttl),
            env,
            create_from: request.created_from(),
            now,
            wall: Self::wall(),
            start,
            end,
            min_intervals: request.min_intervals,
            restate: chosen(&selection, "--restate-model", &request.restate)?,
            backfill_only,
            backfill: request.backfill(),
            run: request.run,
            ignore_cron: request.ignore_cron,
            no_gaps: request.no_gaps,
            forward_only: request.forward_only || config.plan.forward_only,
            effective_from: request
                .effective_from
                .as_ref()
                .map(|from| from.as_start(now)),
            preview: request.enable_preview || request.forward_only || config.plan.enable_preview,
            allow_destructive,
            allow_additive: selection.select(&request.allow_additive)?,
            categories: BTreeMap::new(),
            use_finalized_state: config.plan.use_finalized_state,
        })
    }
}

/// A flag that chooses nothing is a slip, unless it asks for what a branch touches.
pub fn chosen(
    selection: &Selection,
    flag: &str,
    selectors: &[String],
) -> Result<BTreeSet<ModelName>> {
    let names = selection.select(selectors)?;
    if names.is_empty()
        && !selectors.is_empty()
        && !selectors.iter().any(|selector| selector.contains("git:"))
    {
        return Err(
            Error::not_found(format!("{flag} {} matches no model", selectors.join(" ")))
                .hint("a selector is as in shop.orders, 'shop.*', +shop.orders or tag:daily"),
        );
    }
    Ok(names)
}
