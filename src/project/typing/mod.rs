//! Types the whole graph, parents first, and so turns models into snapshots.
//!
//! A model whose fingerprint is deployed already takes its types from there. That makes a plan with
//! few changes quick, and keeps a new release of the engine from rebuilding anything.

mod earlier_releases;
pub mod known_columns;
pub mod plain_tables;
mod snapshots;
mod sources;
mod validation;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use self::known_columns::written_columns;
use super::graph::{ModelGraph, tables_of};
use super::load::untouched::Untouched;
use super::{Definitions, Hook, Project};
use crate::config::Remarked;
use crate::engine::{Engine, ModelDescription, TableShape};
use crate::error::{Error, ErrorKind, Remark, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{BATCH_SCHEMA, Column, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{AppliedSettings, Environment, Snapshot, StateView};
use crate::sql::quote_text;

/// What became of a model.
enum Typed {
    Snapshot(Arc<Snapshot>, OnceLock<Arc<TableShape>>),
    /// It has a fault, or a parent has. If the names of its columns can be told, its readers are
    /// checked against them.
    Broken(Option<Arc<TableShape>>),
}

struct Typing<'a> {
    definitions: &'a Definitions,
    graph: &'a ModelGraph,
    untouched: Untouched<'a>,
    engine: &'a Engine,
    env: &'a EnvName,
    state: &'a StateView,
    /// The target first.
    environments: Vec<&'a Environment>,
    /// By name and data hash, those of the target environment first.
    deployed: HashMap<(&'a ModelName, Digest), Vec<&'a Arc<Snapshot>>>,
    typed: HashMap<&'a ModelName, Typed>,
    /// The plain tables as they will be once the statements seen so far have run.
    plain: Mutex<BTreeMap<ModelName, Vec<Column>>>,
    /// The statements that mean nothing here, by their first words.
    skipped: Mutex<BTreeSet<String>>,
    warnings: Mutex<BTreeSet<Remark>>,
}

impl Project {
    /// Fails with every fault in the project.
    pub fn build(
        definitions: &mut Definitions,
        state: &StateView,
        env: &EnvName,
        engine: &Engine,
    ) -> Remarked<Result<Self>> {
        earlier_releases::keep_applied_routines(definitions, state, env);
        let untouched = Untouched::find(definitions, state, env);
        let graph = ModelGraph::reusing_edges(definitions, &untouched);
        let (layers, cycles) = graph.layers(&definitions.models);
        let mut errors = [definitions.errors.clone(), cycles].concat();
        let mut typing = match Typing::new(definitions, &graph, untouched, state, env, engine) {
            Ok(typing) => typing,
            Err(error) => {
                return Remarked {
                    value: Err(error),
                    remarks: Vec::new(),
                };
            }
        };
        let stored_tables = typing.plain.lock().clone();
        // Models may read the tables that before_all makes. Its faults are found below, once it can
        // see the models.
        let _ = typing.check_hook(Hook::BeforeAll);
        let mut snapshots = IndexMap::new();
        for layer in layers {
            errors.extend(typing.type_layer(layer, &mut snapshots));
        }
        if errors.is_empty() {
            errors = typing.check_whole_project(&snapshots, stored_tables);
        }
        let remarks = typing.into_remarks();
        if let Err(error) = Error::all(errors) {
            return Remarked {
                value: Err(error),
                remarks,
            };
        }
        let project = Self {
            snapshots,
            seeds: definitions.seeds.clone(),
            settings: definitions.settings.clone(),
            semantics: definitions.semantics.clone().into(),
            renames: Default::default(),
        };
        Remarked {
            value: Ok(project),
            remarks,
        }
    }

    /// For looking at part of a project, where hooks would name models that are left out.
    pub fn without_hooks(
        mut definitions: Definitions,
        state: &StateView,
        engine: &Engine,
    ) -> Result<Self> {
        definitions.settings = AppliedSettings::default();
        Self::build(&mut definitions, state, &EnvName::prod(), engine).ignore_remarks()
    }
}

impl<'a> Typing<'a> {
    fn new(
        definitions: &'a Definitions,
        graph: &'a ModelGraph,
        untouched: Untouched<'a>,
        state: &'a StateView,
        env: &'a EnvName,
        engine: &'a Engine,
    ) -> Result<Self> {
        let environments = target_first(state, env);
        let mut deployed: HashMap<_, Vec<&Arc<Snapshot>>> = HashMap::new();
        for entry in environments
            .iter()
            .flat_map(|environment| environment.entries.values())
        {
            let snapshot = state.snapshot(entry)?;
            deployed
                .entry((snapshot.name(), snapshot.fingerprint.data))
                .or_default()
                .push(snapshot);
        }
        let plain = crate::snapshot::plain_tables_in(&state.plain_tables, env)
            .into_iter()
            .map(|(name, version)| Ok((name, state.ledger.get(&version)?.columns.clone())));
        let plain = Mutex::new(plain.collect::<Result<_>>()?);
        Ok(Self {
            definitions,
            graph,
            untouched,
            engine,
            env,
            state,
            environments,
            deployed,
            typed: HashMap::new(),
            plain,
            skipped: Mutex::default(),
            warnings: Mutex::default(),
        })
    }

    /// Types models whose parents are typed already, in parallel. Adds them to `snapshots`, and
    /// returns their errors.
    fn type_layer(
        &mut self,
        layer: Vec<&ModelName>,
        snapshots: &mut IndexMap<ModelName, Arc<Snapshot>>,
    ) -> Vec<Error> {
        let definitions = self.definitions;
        let models: Vec<&Model> = layer
            .into_iter()
            .filter_map(|name| definitions.models.get(name))
            .collect();
        // Models with statements go one at a time, as two of them may use one scratch table.
        let sequential: Vec<_> = models
            .iter()
            .map(|model| model.has_statements().then(|| self.type_model(model)))
            .collect();
        let all = sequential.into_par_iter().zip(&models);
        let results: Vec<_> = all
            .map(|(typed, model)| typed.unwrap_or_else(|| self.type_model(model)))
            .collect();
        let mut errors = Vec::new();
        for (model, (typed, error)) in models.into_iter().zip(results) {
            if let Typed::Snapshot(snapshot, _) = &typed {
                snapshots.insert(model.name.clone(), snapshot.clone());
            }
            self.typed.insert(&model.name, typed);
            errors.extend(error);
        }
        errors
    }

    fn into_remarks(self) -> Vec<Remark> {
        let mut remarks = Vec::from_iter(self.warnings.into_inner());
        let skipped = Vec::from_iter(self.skipped.into_inner()).join(", ");
        if !skipped.is_empty() {
            remarks.push(Remark::Notice(format!(
                "these statements mean nothing here, and are skipped: {skipped}"
            )));
        }
        remarks
    }

    fn type_model(&self, model: &Model) -> (Typed, Option<Error>) {
        let _span = tracing::debug_span!("typing", model = %model.name).entered();
        let is_sound = |name| self.snapshot_of(name).is_some();
        let error = if self.graph.waits_for(&model.name).all(is_sound) {
            match self.snapshot(model) {
                Ok(snapshot) => {
                    tracing::debug!(
                        snapshot = %snapshot.id(),
                        columns = snapshot.columns.len(),
                        "typed"
                    );
                    let faults = self.check_attachments(&snapshot).err();
                    return (Typed::Snapshot(snapshot, OnceLock::new()), faults);
                }
                Err(error) => Some(error),
            }
        } else {
            self.wrong_names(model)
        };
        let shape = written_columns(model, self.engine)
            .map(|columns| Arc::new(TableShape::outside(model.name.to_string(), "", columns)));
        (Typed::Broken(shape), error)
    }

    /// Under a broken parent no type is certain, but a name that exists nowhere is wrong all the
    /// same.
    fn wrong_names(&self, model: &Model) -> Option<Error> {
        let query = match model.render(Window::made_up(0)) {
            Ok(query) => query,
            Err(error) => return model.query.as_ref().map(|_| error),
        };
        let has_columns = |name| {
            matches!(
                self.typed.get(name),
                Some(Typed::Snapshot(..) | Typed::Broken(Some(_)))
            )
        };
        let error = if self.graph.edges[&model.name]
            .parents
            .keys()
            .all(has_columns)
            && !self.graph.edges[&model.name].reads_itself
            && !model.needs_parent_columns().ok()?
        {
            self.engine
                .type_query(&query, model.dialect, &|name| self.shape(name))
                .err()
        } else {
            let unknown = tables_of(query, model.dialect)
                .into_iter()
                .filter(|(name, _)| self.graph.names.find(name).is_none());
            Error::all(unknown.filter_map(|(name, span)| Some(self.shape(&name).err()?.at(span))))
                .err()
        };
        error?
            .only(ErrorKind::NotFound)
            .map(|error| model.locate(error))
    }

    fn snapshot_of(&self, name: &ModelName) -> Option<&Arc<Snapshot>> {
        match self.typed.get(name)? {
            Typed::Snapshot(snapshot, _) => Some(snapshot),
            Typed::Broken(_) => None,
        }
    }

    fn shape_seen_by(
        &self,
        model: &Model,
        columns: &[Column],
        name: &ModelName,
    ) -> Result<Arc<TableShape>> {
        if name.schema() == Some(BATCH_SCHEMA) || self.graph.names.find(name) == Some(&model.name) {
            return Ok(Arc::new(TableShape::outside(
                model.name.to_string(),
                "",
                columns.to_vec(),
            )));
        }
        self.shape(name)
    }

    fn shape(&self, reference: &ModelName) -> Result<Arc<TableShape>> {
        let name = match self.graph.names.require(reference) {
            Ok(name) => name,
            Err(unknown) => {
                let plain = self.plain.lock().get(reference).cloned();
                let shape = plain.map(|columns| {
                    Arc::new(TableShape::outside(
                        reference.to_string(),
                        reference.as_str(),
                        columns,
                    ))
                });
                return shape.ok_or_else(|| self.unknown_table(reference, unknown));
            }
        };
        match self.typed.get(name) {
            Some(Typed::Snapshot(snapshot, shape)) => Ok(shape
                .get_or_init(|| Arc::new(TableShape::of(snapshot)))
                .clone()),
            Some(Typed::Broken(Some(shape))) => Ok(shape.clone()),
            _ => Err(Error::invalid(format!("{name} cannot be read here"))),
        }
    }

    fn unknown_table(&self, name: &ModelName, unknown: Error) -> Error {
        let entry = format!(
            "- name: {}\n  path: data/{}/*.parquet",
            quote_text(name.as_str()),
            name.table()
        );
        if crate::name::NameIndex::new(&self.definitions.unlocated)
            .find(name)
            .is_some()
        {
            return Error::not_found(format!(
                "the external model {name} has no `path`, and other databases are not contacted"
            ))
            .hint("export it to Parquet, CSV or JSON, and name the files in external_models.yaml")
            .detail(entry);
        }
        if unknown
            .problems()
            .iter()
            .any(|problem| problem.hint.is_some())
        {
            return unknown;
        }
        unknown
            .hint("if it is a source, name its files in external_models.yaml")
            .detail(entry)
    }
}

fn target_first<'a>(state: &'a StateView, env: &EnvName) -> Vec<&'a Environment> {
    let mut environments: Vec<&Environment> =
        state.environments.values().map(AsRef::as_ref).collect();
    environments.sort_by_key(|other| (other.name != *env, !other.name.is_prod()));
    environments
}

/// Nothing says what a declared parent gives to the rows, so all of it counts.
fn add_declared<'s>(
    described: &mut ModelDescription,
    parents: impl Iterator<Item = &'s Arc<Snapshot>>,
) {
    for parent in parents {
        let rows = &mut described.lineage.rows.digest;
        *rows = Hasher::new("depends_on")
            .digest(*rows)
            .digest(parent.content_id())
            .finish();
    }
}

fn described_by(snapshot: &Snapshot) -> ModelDescription {
    ModelDescription {
        columns: snapshot.columns.clone(),
        lineage: snapshot.lineage.clone(),
        sources: snapshot.sources.clone(),
    }
}
