//! Keeps the identities that an earlier release applied, so that a mended digest rebuilds nothing
//! by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Typed, Typing, add_declared, target_first};
use crate::engine::{ModelDescription, TableShape};
use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::model::{Model, Subtype, find_column};
use crate::name::{EnvName, ModelName};
use crate::project::Definitions;
use crate::snapshot::{Environment, Fingerprint, Snapshot, StateView, Trace};
use crate::sql::macros::Value;

type VariableMap = BTreeMap<String, Value>;

/// The first release hashed less of a Python routine. It stays as it was applied until it or its
/// model is edited.
pub fn keep_applied_routines(definitions: &mut Definitions, state: &StateView, env: &EnvName) {
    let environments = target_first(state, env);
    for model in definitions
        .models
        .values_mut()
        .filter(|model| model.calls_python())
    {
        let applied = environments
            .iter()
            .filter_map(|env| state.snapshot(env.entries.get(&model.name)?).ok());
        for applied in
            applied.filter(|applied| applied.model.variables.values().any(is_of_first_release))
        {
            let mut kept = model.clone();
            keep_routines(&mut kept.variables, &applied.model.variables);
            if Fingerprint::data_hash(&kept).is_ok_and(|data| data == applied.fingerprint.data) {
                *model = kept;
                break;
            }
        }
    }
    for environment in environments {
        keep_routines(
            &mut definitions.settings.variables,
            &environment.settings.variables,
        );
    }
}

fn is_of_first_release(value: &Value) -> bool {
    value
        .routine()
        .is_some_and(|routine| routine.is_storable.is_none())
}

fn keep_routines(variables: &mut VariableMap, applied: &VariableMap) {
    for (key, value) in variables {
        let old = applied
            .get(key)
            .filter(|old| is_of_first_release(old))
            .and_then(Value::routine);
        let (Value::Python(routine), Some(old)) = (value, old) else {
            continue;
        };
        if (&old.name, &old.modules) == (&routine.name, &routine.modules) {
            *routine = old.clone();
        } else if old.digest == routine.digest {
            Arc::make_mut(routine).is_storable = None;
        }
    }
}

impl<'a> Typing<'a> {
    pub(super) fn applied_in(
        &self,
        environment: &Environment,
        name: &ModelName,
    ) -> Option<&'a Arc<Snapshot>> {
        self.state.snapshot(environment.entries.get(name)?).ok()
    }

    /// The first release missed the parents of some branches. Such a snapshot stays until it or any
    /// parent changes.
    pub(super) fn applied_with_fewer_parents(
        &self,
        model: &Model,
        data: Digest,
        metadata: Digest,
    ) -> Option<Arc<Snapshot>> {
        let parents = &self.graph.edges[&model.name].parents;
        self.environments.iter().find_map(|environment| {
            let applied = self.applied_in(environment, &model.name)?;
            let is_unchanged =
                |name: &ModelName| match (self.typed.get(name), self.applied_in(environment, name))
                {
                    (Some(Typed::Snapshot(now, _)), Some(then)) => now.code_id() == then.code_id(),
                    _ => false,
                };
            let stays = !applied.lineage.is_current
                && applied.parents.len() < parents.len()
                && (applied.fingerprint.data, applied.fingerprint.metadata) == (data, metadata)
                && parents.keys().all(is_unchanged)
                && self.has_same_sources(applied);
            stays.then(|| applied.clone())
        })
    }

    /// Traces the applied query again, by today's rules. Whatever that shows to be unchanged keeps
    /// its applied digest, and whatever it shows to have changed gets another.
    pub(super) fn keep_applied_digests(&self, model: &Model, described: &mut ModelDescription) {
        let applied = self
            .environments
            .iter()
            .find_map(|env| Some((*env, self.applied_in(env, &model.name)?)));
        let Some((environment, applied)) = applied else {
            return;
        };
        if applied.lineage.is_current || applied.model.query.is_none() {
            return;
        }
        let Ok(again) = self.describe_again(applied, environment) else {
            return;
        };
        let stored = &applied.lineage;
        let traced = described.lineage.clone();
        let is_same = again.columns == described.columns
            && again.lineage == traced
            && applied.columns == again.columns;
        if is_same && applied.model.query == model.query {
            described.lineage = stored.clone();
            return;
        }
        let keep = |now: &mut Trace, again: &Trace, stored: &Trace| {
            now.digest = kept(now.digest, again.digest, stored.digest)
        };
        let lineage = &mut described.lineage;
        keep(&mut lineage.rows, &again.lineage.rows, &stored.rows);
        for (column, trace) in described.columns.iter_mut().zip(&mut lineage.columns) {
            let then = find_column(&again.columns, &column.name)
                .and_then(|index| again.lineage.columns.get(index));
            let kept = find_column(&applied.columns, &column.name)
                .and_then(|index| stored.columns.get(index));
            if let Some((then, stored)) = then.zip(kept) {
                keep(trace, then, stored);
                if trace.digest == stored.digest {
                    // The stored table stays, and its readers must be typed as they will read it.
                    column.subtype = Subtype::Plain;
                }
            }
        }
        if lineage.order == again.lineage.order {
            lineage.order = stored.order;
        } else if lineage.order == stored.order {
            lineage.order = Some(Hasher::new("changed").field("order", stored.order).finish());
        }
        lineage.is_current = *lineage == traced;
    }

    fn describe_again(
        &self,
        applied: &Snapshot,
        environment: &Environment,
    ) -> Result<ModelDescription> {
        let shape = |name: &ModelName| {
            let parent = self
                .graph
                .names
                .find(name)
                .filter(|found| *found != applied.name());
            match parent.and_then(|parent| self.applied_in(environment, parent)) {
                Some(parent) => Ok(Arc::new(TableShape::of(parent))),
                None => self.shape_seen_by(&applied.model, &applied.columns, name),
            }
        };
        let mut described = self
            .engine
            .describe_again(&applied.model, &applied.sources, &shape)?;
        let declared = self.graph.edges[applied.name()]
            .declared
            .iter()
            .filter(|name| applied.parents.contains(*name));
        add_declared(
            &mut described,
            declared.filter_map(|name| self.applied_in(environment, name)),
        );
        Ok(described)
    }
}

/// `now` is a digest of the new query, `again` that of the applied query by today's rules, and
/// `stored` the applied one.
fn kept(now: Digest, again: Digest, stored: Digest) -> Digest {
    if now == again {
        stored
    } else if now == stored {
        Hasher::new("changed").digest(now).finish()
    } else {
        now
    }
}
