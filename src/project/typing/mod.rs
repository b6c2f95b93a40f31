//! Types the whole graph, parents first, and so turns models into snapshots.
//!
//! A model whose fingerprint is deployed already takes its types from there. That makes a plan with few changes
//! quick, and keeps a new release of the engine from rebuilding anything.

mod earlier_releases;
pub mod outlines;
pub mod plain_tables;
mod sources;
mod validation;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use self::outlines::written_columns;
use super::graph::{Graph, tables_of};
use super::load::untouched::Untouched;
use super::{Definitions, Hook, Project, hook_statements};
use crate::config::Remarked;
use crate::engine::{Described, Engine, Shape};
use crate::error::{Error, ErrorKind, Remark, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{BATCH_SCHEMA, Column, Kind, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Environment, Fingerprint, Settings, Snapshot, StateView};
use crate::sql::quote_text;

/// What became of a model.
enum Typed {
    Snapshot(Arc<Snapshot>, OnceLock<Arc<Shape>>),
    /// It has a fault, or a parent has. If the names of its columns can be told, its readers are checked against them.
    Broken(Option<Arc<Shape>>),
}

struct Typing<'a> {
    definitions: &'a Definitions,
    graph: &'a Graph,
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
        let graph = Graph::knowing(definitions, &untouched);
        let settings = &definitions.settings.clone();
        let (layers, cycles) = graph.layers(&definitions.models);
        let mut errors = [definitions.errors.clone(), cycles].concat();
        let mut typing = match Typing::new(definitions, &graph, untouched, state, env, engine) {
            Ok(typing) => typing,
            Err(error) => return Remarked { value: Err(error), remarks: Vec::new() },
        };
        let hooks = |hook| hook_statements(settings, hook, env, definitions.models.keys(), engine.now);
        let stored = typing.plain.lock().clone();
        // Models may read the tables that before_all makes. Its faults are found below, once it can see the models.
        let _ = hooks(Hook::BeforeAll).map(|statements| typing.check_statements(&statements, settings.dialect, None));

        let mut snapshots = IndexMap::new();
        for layer in layers {
            let models = layer.into_iter().filter_map(|name| definitions.models.get(name)).collect::<Vec<_>>();
            // Statements take turns, as two models may use one scratch table.
            let in_turn: Vec<_> =
                models.iter().map(|model| model.has_statements().then(|| typing.model(model))).collect();
            let all = in_turn.into_par_iter().zip(&models);
            let results: Vec<_> = all.map(|(typed, model)| typed.unwrap_or_else(|| typing.model(model))).collect();
            for (model, (typed, error)) in models.into_iter().zip(results) {
                if let Typed::Snapshot(snapshot, _) = &typed {
                    snapshots.insert(model.name.clone(), snapshot.clone());
                }
                typing.typed.insert(&model.name, typed);
                errors.extend(error);
            }
        }
        if errors.is_empty() {
            let after_models = std::mem::replace(&mut *typing.plain.lock(), stored);
            let check = |hook| typing.check_statements(&hooks(hook)?, settings.dialect, None);
            errors.extend(check(Hook::BeforeAll).err());
            typing.plain.lock().extend(after_models);
            for model in definitions.models.values() {
                errors.extend(typing.check_own_statements(model, &model.on_virtual_update, None).err());
            }
            errors.extend(check(Hook::AfterAll).err());
            let late = |snapshot: &Arc<Snapshot>| {
                typing.check_audits(snapshot, |position| snapshot.late_audits.contains(&position)).err()
            };
            errors.extend(snapshots.values().filter_map(late));
            errors.extend(snapshots.values().filter_map(|snapshot| typing.check_signals(&snapshot.model).err()));
            let watched: Vec<_> = snapshots.values().filter(|snapshot| snapshot.model.is_watched()).collect();
            errors.par_extend(watched.par_iter().filter_map(|snapshot| typing.check_checks(snapshot).err()));
            errors.extend(typing.check_semantics(&snapshots).err());
        }
        let skipped = Vec::from_iter(typing.skipped.into_inner());
        let mut remarks = Vec::from_iter(typing.warnings.into_inner());
        if !skipped.is_empty() {
            remarks.push(Remark::Notice(format!(
                "these statements mean nothing here, and are skipped: {}",
                skipped.join(", ")
            )));
        }
        if let Err(error) = Error::all(errors) {
            return Remarked { value: Err(error), remarks };
        }
        let project = Self {
            snapshots,
            seeds: definitions.seeds.clone(),
            settings: settings.clone(),
            semantics: definitions.semantics.clone().into(),
            renames: Default::default(),
        };
        Remarked { value: Ok(project), remarks }
    }

    /// For looking at part of a project, where hooks would name models that are left out.
    pub fn without_hooks(mut definitions: Definitions, state: &StateView, engine: &Engine) -> Result<Self> {
        definitions.settings = Settings::default();
        Self::build(&mut definitions, state, &EnvName::prod(), engine).ignore_remarks()
    }
}

impl<'a> Typing<'a> {
    fn new(
        definitions: &'a Definitions,
        graph: &'a Graph,
        untouched: Untouched<'a>,
        state: &'a StateView,
        env: &'a EnvName,
        engine: &'a Engine,
    ) -> Result<Self> {
        let environments = target_first(state, env);
        let mut deployed: HashMap<_, Vec<&Arc<Snapshot>>> = HashMap::new();
        for entry in environments.iter().flat_map(|environment| environment.entries.values()) {
            let snapshot = state.snapshot(entry)?;
            deployed.entry((snapshot.name(), snapshot.fingerprint.data)).or_default().push(snapshot);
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

    fn model(&self, model: &Model) -> (Typed, Option<Error>) {
        let _span = tracing::debug_span!("typing", model = %model.name).entered();
        let is_sound = |name| matches!(self.typed.get(name), Some(Typed::Snapshot(..)));
        let error = if self.graph.waits_for(&model.name).all(is_sound) {
            match self.snapshot(model) {
                Ok(snapshot) => {
                    tracing::debug!(snapshot = %snapshot.id(), columns = snapshot.columns.len(), "typed");
                    let faults = self.check_attachments(&snapshot).err();
                    return (Typed::Snapshot(snapshot, OnceLock::new()), faults);
                }
                Err(error) => Some(error),
            }
        } else {
            self.wrong_names(model)
        };
        let shape = written_columns(model, self.engine)
            .map(|columns| Arc::new(Shape::outside(model.name.to_string(), "", columns)));
        (Typed::Broken(shape), error)
    }

    /// Under a broken parent no type is certain, but a name that exists nowhere is wrong all the same.
    fn wrong_names(&self, model: &Model) -> Option<Error> {
        let query = match model.render(Window::made_up(0)) {
            Ok(query) => query,
            Err(error) => return model.query.as_ref().map(|_| error),
        };
        let has_columns = |name| matches!(self.typed.get(name), Some(Typed::Snapshot(..) | Typed::Broken(Some(_))));
        let error = if self.graph.edges[&model.name].parents.keys().all(has_columns)
            && !self.graph.edges[&model.name].reads_itself
            && !model.needs_parent_columns().ok()?
        {
            self.engine.type_query(&query, model.dialect, &|name| self.shape(name)).err()
        } else {
            let unknown =
                tables_of(query, model.dialect).into_iter().filter(|(name, _)| self.graph.names.find(name).is_none());
            Error::all(unknown.filter_map(|(name, span)| Some(self.shape(&name).err()?.at(span)))).err()
        };
        error?.only(ErrorKind::NotFound).map(|error| model.locate(error))
    }

    fn snapshot(&self, model: &Model) -> Result<Arc<Snapshot>> {
        let edges = &self.graph.edges[&model.name];
        let snapshot_of = |name| match self.typed.get(name) {
            Some(Typed::Snapshot(parent, _)) => Some(parent),
            _ => None,
        };
        let model = &*self.informed(model)?;
        let (data, metadata) = match self.untouched.get(&model.name) {
            Some(applied) => (applied.fingerprint.data, applied.fingerprint.metadata),
            None => (Fingerprint::data_hash(model)?, Fingerprint::metadata_hash(model)?),
        };
        let upstream =
            Fingerprint::upstream_hash(edges.parents.keys().filter_map(snapshot_of).map(|parent| parent.data_id()));
        self.check_depends_on(model)?;
        model.check_dated_paths()?;
        self.check_own_statements(model, &model.pre_statements, Some(&[]))?;

        if let Some(applied) = self.applied_with_fewer_parents(model, data, metadata) {
            return Ok(applied);
        }

        let deployed = self.deployed.get(&(&model.name, data)).into_iter().flatten();
        let deployed = deployed.copied().filter(|known| known.parents_without_files == upstream);
        let (described, parents) = match deployed.clone().find(|known| self.has_same_sources(known)) {
            Some(known) => {
                let is_same = |other: &&Arc<Snapshot>| {
                    other.fingerprint == Fingerprint { metadata, ..known.fingerprint }
                        && other.prerequisites == edges.prerequisites
                };
                if let Some(same) = deployed.clone().find(is_same) {
                    return Ok(Arc::clone(same));
                }
                (described_by(known), known.fingerprint.parents)
            }
            None => {
                let mut described = self.describe(model)?;
                add_declared(&mut described, edges.declared.iter().filter_map(snapshot_of));
                // Files that changed without changing what the model reads or gives change nothing.
                let alike = deployed.clone().find(|known| sources::reads_alike(known, &described));
                match alike
                    .or_else(|| deployed.clone().find(|known| self.only_gains_unreadable_columns(known, &described)))
                {
                    Some(known) => (described_by(known), known.fingerprint.parents),
                    None => {
                        let taken: Vec<Digest> = deployed.map(|known| known.fingerprint.parents).collect();
                        let parents = sources::parents_hash(model, &described, upstream, &taken);
                        self.warn_of_unreadable_columns(model, &described);
                        self.keep_applied_digests(model, &mut described);
                        (described, parents)
                    }
                }
            }
        };
        let Described { columns, lineage, sources } = described;
        Ok(Arc::new(Snapshot {
            model: model.clone(),
            fingerprint: Fingerprint { data, metadata, parents },
            parents_without_files: upstream,
            parents: edges.parents.keys().cloned().collect(),
            prerequisites: edges.prerequisites.clone(),
            late_audits: edges.late_audits.clone(),
            columns,
            lineage,
            sources,
            ids: Default::default(),
        }))
    }

    /// The model with what only its place in the graph can tell.
    fn informed<'m>(&self, model: &'m Model) -> Result<Cow<'m, Model>> {
        let edges = &self.graph.edges[&model.name];
        let mut informed = Cow::Borrowed(model);
        if edges.reads_itself != model.reads_itself {
            informed.to_mut().reads_itself = edges.reads_itself;
        }
        if model.needs_parent_columns()? {
            let columns = edges.parents.keys().map(|name| Ok((name.clone(), self.shape(name)?.columns.clone())));
            informed.to_mut().parent_columns = Some(columns.collect::<Result<_>>()?);
        }
        let embedded = self.varying_embedded_parents(model);
        if embedded != model.embedded {
            informed.to_mut().embedded = embedded;
        }
        if model.calls_python() {
            informed.to_mut().store_python_sql();
        }
        Ok(informed)
    }

    /// An EMBEDDED model is rendered for its reader's batch, so its branches and dated paths are the reader's too.
    fn varying_embedded_parents(&self, model: &Model) -> Vec<Model> {
        let mut varying = BTreeMap::new();
        for name in self.graph.edges[&model.name].parents.keys() {
            let Some(Typed::Snapshot(parent, _)) = self.typed.get(name) else { continue };
            if parent.model.kind != Kind::Embedded {
                continue;
            }
            varying.extend(parent.model.embedded.iter().map(|above| (&above.name, above.clone())));
            if parent.model.varies_with_time() {
                varying.insert(name, Model { embedded: Vec::new(), ..parent.model.clone() });
            }
        }
        varying.into_values().collect()
    }

    /// The columns of a model that reads itself are guessed, and the guess is put right until the query agrees with it.
    fn describe(&self, model: &Model) -> Result<Described> {
        const GUESSES: usize = 5;
        if !model.reads_itself {
            let held = self.definitions.held.get(&model.name).filter(|held| held.has_fixed_sources());
            if let Some(held) = held.filter(|held| !held.sources.is_empty()) {
                return self.engine.describe_again(model, &held.sources, &|name| self.shape(name));
            }
            let described = self.engine.describe(model, &|name| self.shape(name), self.seed(model)?)?;
            return match self.with_applied_types(model, &described) {
                Some(sources) => {
                    self.engine.describe_again(model, &sources, &|name| self.shape(name)).or(Ok(described))
                }
                None => Ok(described),
            };
        }
        let unknown = || {
            let error =
                Error::invalid(format!("{} reads itself, so its types cannot be told from its query", model.name));
            model.definition.locate(error.hint("list them in the header, as in columns (id INT, day DATE)"))
        };
        let mut own = written_columns(model, self.engine).ok_or_else(unknown)?;
        for _ in 0..GUESSES {
            let described = self.engine.describe(model, &|name| self.shape_seen_by(model, &own, name), None)?;
            if described.columns == own {
                return Ok(described);
            }
            own = described.columns;
        }
        Err(unknown())
    }

    fn seed(&self, model: &Model) -> Result<Option<bytes::Bytes>> {
        let Kind::Seed { content, .. } = &model.kind else { return Ok(None) };
        self.definitions
            .seeds
            .get(content)
            .cloned()
            .map(Some)
            .ok_or_else(|| Error::bug(format!("the file of {} was not read", model.name)))
    }

    fn shape_seen_by(&self, model: &Model, columns: &[Column], name: &ModelName) -> Result<Arc<Shape>> {
        if name.schema() == Some(BATCH_SCHEMA) || self.graph.names.find(name) == Some(&model.name) {
            return Ok(Arc::new(Shape::outside(model.name.to_string(), "", columns.to_vec())));
        }
        self.shape(name)
    }

    fn shape(&self, reference: &ModelName) -> Result<Arc<Shape>> {
        let name = match self.graph.names.require(reference) {
            Ok(name) => name,
            Err(unknown) => {
                let plain = self.plain.lock().get(reference).cloned();
                let shape =
                    plain.map(|columns| Arc::new(Shape::outside(reference.to_string(), reference.as_str(), columns)));
                return shape.ok_or_else(|| self.unknown_table(reference, unknown));
            }
        };
        match self.typed.get(name) {
            Some(Typed::Snapshot(snapshot, shape)) => Ok(shape.get_or_init(|| Arc::new(Shape::of(snapshot))).clone()),
            Some(Typed::Broken(Some(shape))) => Ok(shape.clone()),
            _ => Err(Error::invalid(format!("{name} cannot be read here"))),
        }
    }

    fn unknown_table(&self, name: &ModelName, unknown: Error) -> Error {
        let entry = format!("- name: {}\n  path: data/{}/*.parquet", quote_text(name.as_str()), name.table());
        if crate::name::NameIndex::new(&self.definitions.unlocated).find(name).is_some() {
            return Error::not_found(format!(
                "the external model {name} has no `path`, and other databases are not contacted"
            ))
            .hint("export it to Parquet, CSV or JSON, and name the files in external_models.yaml")
            .detail(entry);
        }
        if unknown.problems().iter().any(|problem| problem.hint.is_some()) {
            return unknown;
        }
        unknown.hint("if it is a source, name its files in external_models.yaml").detail(entry)
    }
}

fn target_first<'a>(state: &'a StateView, env: &EnvName) -> Vec<&'a Environment> {
    let mut environments: Vec<&Environment> = state.environments.values().map(AsRef::as_ref).collect();
    environments.sort_by_key(|other| (other.name != *env, !other.name.is_prod()));
    environments
}

/// Nothing says what a declared parent gives to the rows, so all of it counts.
fn add_declared<'s>(described: &mut Described, parents: impl Iterator<Item = &'s Arc<Snapshot>>) {
    for parent in parents {
        let rows = &mut described.lineage.rows.digest;
        *rows = Hasher::new("depends_on").digest(*rows).digest(parent.content_id()).finish();
    }
}

fn described_by(snapshot: &Snapshot) -> Described {
    Described {
        columns: snapshot.columns.clone(),
        lineage: snapshot.lineage.clone(),
        sources: snapshot.sources.clone(),
    }
}
