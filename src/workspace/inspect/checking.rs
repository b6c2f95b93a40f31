//! `vulcan check`: the checks as the files have them, on the rows that an environment has.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::catalogs::AppliedCatalog;
use crate::apply::Inspector;
use crate::error::{Error, Remark, Result};
use crate::model::{Check, Measured, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::project::{Definitions, Selection};
use crate::snapshot::{Inspection, Snapshot};
use crate::time::TimeSpec;
use crate::workspace::Workspace;

impl Workspace {
    /// The results of the checks that a plan has applied go on record. Those of the others are only
    /// returned.
    pub fn check(
        &self,
        selectors: &[String],
        env: Option<EnvName>,
        time: Option<&TimeSpec>,
    ) -> Result<Vec<Inspection>> {
        let definitions = self.checked_definitions()?;
        let env = self.env_or_default(env);
        let chosen = self.chosen_checks(&definitions, selectors)?;
        if chosen.is_empty() {
            return Ok(Vec::new());
        }
        self.reader()?.view()?.environment(&env)?;
        let writer = self.writer(self.lock("check")?)?;
        let reader = Arc::new(writer.read()?);
        let engine = self.engine(Self::clock(time));
        let state = reader.view()?;
        let environment = state.environment(&env)?;
        let snapshots = state.snapshots_of(environment)?;

        require_present(&chosen, &snapshots, &env)?;
        let (applied, edited): (Vec<&Model>, Vec<&Model>) = chosen
            .iter()
            .map(Cow::as_ref)
            .partition(|model| has_only_applied_checks(model, &snapshots[&model.name].model));
        if !edited.is_empty() {
            self.remark([Remark::Notice(format!(
                "not recorded, since no plan has applied them: the checks of {}",
                names(&edited)
            ))]);
        }

        let inspect = |model: &&Model| {
            let entry = &environment.entries[&model.name];
            let manifest = state.ledger.get(&entry.version)?;
            let window = Window::of_rows(manifest.done.span(), entry.start, engine.now);
            let table = Measured {
                model,
                columns: &snapshots[&model.name].columns,
                window,
            };
            let catalog = &AppliedCatalog::new(self, &engine, reader.clone(), env.clone(), None);
            Inspector {
                engine: &engine,
                catalog,
                table,
                manifest,
            }
            .inspect(&reader, &env, state.next_op, Self::wall())
        };
        let inspect_all =
            |models: &[&Model]| models.par_iter().map(inspect).collect::<Result<Vec<_>>>();
        let mut found: Vec<Inspection> = inspect_all(&edited)?
            .into_iter()
            .map(|(found, _)| found)
            .collect();
        if !applied.is_empty() {
            let report = self
                .context(&engine, &writer, &state)
                .check(environment, || inspect_all(&applied))?;
            if let Some(error) = report.error {
                return Err(error);
            }
            found.extend(report.checks);
        }
        found.sort_by(|left, right| left.model.cmp(&right.model));
        Ok(found)
    }

    /// The models with the checks that are chosen. Beside the usual selectors, `MODEL.CHECK`
    /// chooses one check.
    fn chosen_checks<'d>(
        &self,
        definitions: &'d Definitions,
        selectors: &[String],
    ) -> Result<Vec<Cow<'d, Model>>> {
        let watched = || {
            definitions
                .models
                .values()
                .filter(|model| model.is_watched())
        };
        if selectors.is_empty() {
            return Ok(watched().map(Cow::Borrowed).collect());
        }
        let selection =
            Selection::of_snapshots(&self.config.root, []).with_definitions(definitions);
        let mut whole = BTreeSet::new();
        let mut single = BTreeMap::<&ModelName, Vec<Check>>::new();
        for selector in selectors {
            let named = |(dot, _)| {
                Some((
                    definitions.find(&selector[..dot].parse().ok()?).ok()?,
                    &selector[dot + 1..],
                ))
            };
            match (
                selection.select(std::slice::from_ref(selector)),
                selector.match_indices('.').find_map(named),
            ) {
                (Err(_), Some((model, name))) => {
                    let check = model
                        .checks
                        .iter()
                        .find(|check| check.name == name)
                        .ok_or_else(|| {
                            let error =
                                Error::not_found(format!("{} has no check `{name}`", model.name));
                            error.suggest(name, model.checks.iter().map(|check| &check.name))
                        })?;
                    let checks = single.entry(&model.name).or_default();
                    if !checks.contains(check) {
                        checks.push(check.clone());
                    }
                }
                (models, _) => whole.extend(models?),
            }
        }
        let narrowed = |model: &'d Model| match single.remove(&model.name) {
            _ if whole.contains(&model.name) => Some(Cow::Borrowed(model)),
            checks => Some(Cow::Owned(Model {
                checks: checks?,
                profiles: Vec::new(),
                ..model.clone()
            })),
        };
        let chosen: Vec<_> = watched().filter_map(narrowed).collect();
        if chosen.is_empty() {
            let error = Error::not_found(format!(
                "--select {} matches no model that has checks",
                selectors.join(" ")
            ));
            return Err(error.hint("leave out --select to run all checks"));
        }
        Ok(chosen)
    }
}

/// Fails if the environment lacks one of the `chosen` models.
fn require_present(
    chosen: &[Cow<Model>],
    snapshots: &BTreeMap<ModelName, Arc<Snapshot>>,
    env: &EnvName,
) -> Result<()> {
    let absent: Vec<&Model> = chosen
        .iter()
        .map(Cow::as_ref)
        .filter(|model| !snapshots.contains_key(&model.name))
        .collect();
    if absent.is_empty() {
        return Ok(());
    }
    let error = Error::not_found(format!(
        "there are no rows to check in `{env}` for {}",
        names(&absent)
    ));
    Err(error.hint("apply the project with `vulcan plan`, or choose other models with --select"))
}

/// Whether `applied` has each check and each profile of `model`.
fn has_only_applied_checks(model: &Model, applied: &Model) -> bool {
    let has_check = |check: &Check| applied.checks.iter().any(|other| other.is_same(check));
    let has_profile = |column: &String| applied.profiles.contains(column);
    model.checks.iter().all(has_check) && model.profiles.iter().all(has_profile)
}

fn names(models: &[&Model]) -> String {
    let names: Vec<&str> = models.iter().map(|model| model.name.as_str()).collect();
    names.join(", ")
}
