//! Reads a project's files into models. Nothing is typed yet.

mod check_options;
pub mod checks;
pub mod external_entries;
mod external_model;
mod externals;
mod python;
pub mod semantics;
mod stored_secrets;
pub mod untouched;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use rayon::prelude::*;
use regex::Regex;

use self::checks::Pack;
use self::externals::External;
use crate::config::Remarked;
use crate::config::{Config, MAX_SEED_MIB, files_in, has_extension, read_at_most, read_text, relative};
use crate::error::{Error, Remark, Result};
use crate::hash::Digest;
use crate::model::{AuditDefinition, Defaults, Kind, Model, read_model, standalone_audit};
use crate::name::{ModelName, NameIndex};
use crate::python::FoundModel;
use crate::semantic::Semantics;
use crate::snapshot::{Settings, Snapshot};
use crate::sql::macros;

/// Finds the name in a header that does not parse.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?is)\bmodel\s*\(.*?\bname\s+([\w."]+)"#).expect("a valid pattern"));

#[derive(Default)]
pub struct Definitions {
    pub models: BTreeMap<ModelName, Model>,
    pub seeds: HashMap<Digest, Bytes>,
    pub audits: usize,
    pub semantics: Semantics,
    /// With the hooks of every project.
    pub settings: Settings,
    /// External models that have no `path`.
    pub unlocated: BTreeSet<ModelName>,
    /// Models whose files could not be read. Their readers are spared a second error.
    pub unreadable: BTreeSet<ModelName>,
    pub disabled: BTreeSet<ModelName>,
    /// Those that are to stay as they are applied, whatever their sources have now.
    pub held: BTreeMap<ModelName, Arc<Snapshot>>,
    pub errors: Vec<Error>,
}

impl Definitions {
    /// Faults in the files are kept for `Project::build`, which adds its own.
    pub fn read(config: &Config) -> Result<Remarked<Self>> {
        let _span = tracing::debug_span!("load").entered();
        let mut remarks = Vec::new();
        let mut definitions = Self::default();
        definitions.semantics.dialect = config.defaults.dialect();
        let mut without_effect = BTreeSet::new();
        let mut all_defaults = Vec::new();
        for project in config.projects() {
            let (defaults, in_python) = definitions.read_python(config, project)?;
            let audits = definitions.read_audits(project, &defaults)?;
            remarks.extend(definitions.add_externals(project, &defaults, &audits)?);
            without_effect.extend(definitions.add_models(project, &defaults, &audits, &in_python)?);
            crate::config::add_hooks(&mut definitions.settings, project, &defaults)?;
            all_defaults.push(defaults);
        }
        for (project, defaults) in config.projects().zip(&all_defaults) {
            remarks.extend(definitions.add_yaml_files(project, defaults)?);
        }
        if !without_effect.is_empty() {
            let names = without_effect.into_iter().collect::<Vec<_>>().join(", ");
            remarks.push(Remark::Notice(format!("these model properties have no effect here: {names}")));
        }
        definitions.check_renames();
        definitions.note_secrets();
        tracing::debug!(
            models = definitions.models.len(),
            errors = definitions.errors.len(),
            "read the project's files"
        );
        Ok(Remarked { value: definitions, remarks })
    }

    /// Only the external models, which can be queried before any plan.
    pub fn read_externals(config: &Config) -> Result<Self> {
        let mut definitions = Self::default();
        for project in config.projects() {
            let defaults = &project.defaults;
            definitions.add_externals(project, defaults, &Self::default().read_audits(project, defaults)?)?;
        }
        Ok(definitions)
    }

    /// Adds the standalone audits, and returns the others.
    fn read_audits(&mut self, config: &Config, defaults: &Defaults) -> Result<Vec<AuditDefinition>> {
        let mut audits: Vec<AuditDefinition> = Vec::new();
        for path in files_in(config, "audits")?.iter().filter(|path| has_extension(path, &["sql"])) {
            let read =
                read_text(config, path).and_then(|file| AuditDefinition::read_file(&file, config.defaults.dialect()));
            for audit in read.map_err(|error| self.errors.push(error)).unwrap_or_default() {
                if let Some(first) = audits.iter().find(|first| first.name == audit.name) {
                    let error =
                        Error::invalid(format!("the audit `{}` is also defined in {}", audit.name, first.query.file));
                    self.errors.push(audit.query.locate(error));
                }
                self.audits += 1;
                match audit.standalone.as_ref().map(|header| standalone_audit(&audit, header, defaults)) {
                    Some(Ok(model)) => self.add(model, None),
                    Some(Err(error)) => self.errors.push(error),
                    None => audits.push(audit),
                }
            }
        }
        Ok(audits)
    }

    fn add_externals(
        &mut self,
        config: &Config,
        defaults: &Defaults,
        audits: &[AuditDefinition],
    ) -> Result<Vec<Remark>> {
        let mut remarks = Vec::new();
        for path in self::external_entries::files(config)? {
            match read_text(config, &path)
                .and_then(|file| externals::read(&file, config, defaults, audits).pass_on(&mut remarks))
            {
                Err(error) => self.errors.push(error),
                Ok(externals) => externals.into_iter().for_each(|external| match external {
                    External::Located(model) => self.add(*model, None),
                    External::Unlocated(name) => _ = self.unlocated.insert(name),
                }),
            }
        }
        Ok(remarks)
    }

    /// Returns the properties that were given and do nothing here.
    fn add_models(
        &mut self,
        config: &Config,
        defaults: &Defaults,
        audits: &[AuditDefinition],
        in_python: &[FoundModel],
    ) -> Result<Vec<String>> {
        let paths = files_in(config, "models")?;
        let read = |path: &PathBuf| {
            let file = read_text(config, path).map_err(|error| (error, None))?;
            let with_seeds = read_model(&file, defaults, audits).and_then(|read| {
                let models =
                    read.models.into_iter().map(|mut model| read_seed(&mut model, config).map(|seed| (model, seed)));
                Ok((models.collect::<Result<Vec<_>>>()?, read.without_effect, read.disabled))
            });
            with_seeds.map_err(|error| (error, NAME.captures(&file.text).and_then(|found| found[1].parse().ok())))
        };
        let mut files: Vec<_> = paths.par_iter().filter(|path| has_extension(path, &["sql"])).map(read).collect();
        files.extend(in_python.iter().map(|found| {
            let read = self::python::read_model(found, defaults, audits);
            let read = read.map_err(|error| (error, found.routine.name.parse().ok()))?;
            Ok((read.models.into_iter().map(|model| (model, None)).collect(), read.without_effect, read.disabled))
        }));
        let mut all_without_effect = Vec::new();
        for file in files {
            match file {
                Ok((models, without_effect, disabled)) => {
                    self.disabled.extend(disabled);
                    all_without_effect.extend(without_effect);
                    for (model, seed) in models {
                        self.add(model, seed);
                    }
                }
                Err((error, name)) => {
                    self.errors.push(error);
                    self.unreadable.extend::<Option<ModelName>>(name);
                }
            }
        }
        Ok(all_without_effect)
    }

    /// The files that say more about the models.
    fn add_yaml_files(&mut self, config: &Config, defaults: &Defaults) -> Result<Vec<Remark>> {
        let mut remarks = Vec::new();
        let names = NameIndex::new(self.models.keys().chain(&self.unreadable).chain(&self.disabled));
        let mut unread = Vec::new();
        for folder in ["checks", "dq", "models", "semantics", "metrics"] {
            for path in files_in(config, folder)?.iter().filter(|path| has_extension(path, &["yaml", "yml"])) {
                let file = read_text(config, path)?;
                if ["checks", "dq"].contains(&folder) || checks::is_dq(&file) {
                    let packs = checks::read(&file).pass_on(&mut remarks).map_err(|error| self.errors.push(error));
                    for pack in packs.unwrap_or_default() {
                        let added = self.add_checks(pack, &names, defaults);
                        self.errors.extend(added.err());
                    }
                    continue;
                }
                match semantics::read(&file, &mut self.semantics).pass_on(&mut remarks) {
                    Ok(is_ours) => unread.extend((!is_ours).then_some(file.file)),
                    Err(error) => self.errors.push(error),
                }
            }
        }
        for semantic in self.semantics.models.values_mut() {
            if let Some(name) = names.find(&semantic.model) {
                semantic.model = name.clone();
            }
        }
        // SQLMesh's own metrics are SQL.
        let others = files_in(config, "metrics")?.into_iter().filter(|path| has_extension(path, &["sql"]));
        unread.extend(others.map(|path| relative(config, &path)));
        if !unread.is_empty() {
            let what = "not read, as they are no YAML of `kind` dq, semantic or metric";
            remarks.push(Remark::Notice(format!("these files are {what}: {}", unread.join(", "))));
        }
        Ok(remarks)
    }

    fn add_checks(&mut self, pack: Pack, names: &NameIndex, defaults: &Defaults) -> Result<()> {
        let name = names.require(&pack.model).map_err(|error| error.at_line(pack.line).in_file(&pack.file, ""))?;
        let Some(model) = self.models.get_mut(name) else { return Ok(()) };
        for mut check in pack.checks {
            for sql in check.sql() {
                let tokens = sql.tokens(model.dialect.syntax()).map_err(|error| check.locate(error))?;
                for (name, value) in macros::used(macros::mentioned(&tokens), &defaults.variables) {
                    model.variables.entry(name).or_insert(value);
                }
            }
            let mut candidates = [check.name.clone()].into_iter().chain((2..).map(|n| format!("{} ({n})", check.name)));
            let unused = candidates.find(|name| model.checks.iter().all(|known| known.name != *name));
            check.name = unused.unwrap_or_default();
            model.checks.push(check);
        }
        for column in pack.profiles {
            model.profiles.retain(|known| !known.eq_ignore_ascii_case(&column));
            model.profiles.push(column);
        }
        Ok(())
    }

    /// Adds the deployed models of the projects that are not being read, so that a plan of one leaves the rest alone.
    /// Returns the names of those that were there before, if it added any.
    pub fn keep_other_projects(
        &mut self,
        config: &Config,
        deployed: &BTreeMap<ModelName, Arc<Snapshot>>,
    ) -> Option<BTreeSet<ModelName>> {
        let own: BTreeSet<ModelName> = self.models.keys().cloned().collect();
        let local: Vec<&String> = config.projects().filter_map(|project| project.defaults.project()).collect();
        let is_foreign = |model: &Model| {
            !local.is_empty() && model.labels.get("project").is_some_and(|project| !local.contains(&project))
        };
        for snapshot in deployed.values().filter(|snapshot| is_foreign(&snapshot.model)) {
            self.models.entry(snapshot.name().clone()).or_insert_with(|| snapshot.model.clone());
            self.held.extend((!own.contains(snapshot.name())).then(|| (snapshot.name().clone(), snapshot.clone())));
        }
        if own.len() == self.models.len() {
            return None;
        }
        self.note_secrets();
        Some(own)
    }

    /// Keeps the local definitions of the selected models, and takes the others as they are deployed.
    pub fn keep_changes_of(&mut self, selected: &BTreeSet<ModelName>, deployed: &BTreeMap<ModelName, Arc<Snapshot>>) {
        // A rename is one change, although it has two names.
        let former = selected.iter().filter_map(|name| self.models.get(name)?.renamed_from.clone());
        let gone: BTreeSet<ModelName> = former.filter(|name| !self.models.contains_key(name)).collect();
        self.models.retain(|name, model| {
            selected.contains(name) || (model.kind == Kind::External && !deployed.contains_key(name))
        });
        let others = deployed.iter().filter(|(name, _)| !selected.contains(*name) && !gone.contains(*name));
        self.held = others.map(|(name, snapshot)| (name.clone(), snapshot.clone())).collect();
        self.models.extend(self.held.iter().map(|(name, snapshot)| (name.clone(), snapshot.model.clone())));
        self.note_secrets();
    }

    /// The model that a name means. If there is none, a fault in some file may be why.
    pub fn find(&self, name: &ModelName) -> Result<&Model> {
        let names = NameIndex::new(self.models.keys());
        names.require(name).map(|name| &self.models[name]).or_else(|unknown| self.check().and(Err(unknown)))
    }

    /// Keeps one model and what it is built from, so that a fault elsewhere does not stand in its way.
    pub fn keep_ancestry_of(&mut self, name: &ModelName) {
        let graph = super::graph::Graph::of(self);
        let mut kept = BTreeSet::new();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            if kept.insert(name.clone()) {
                pending.extend(graph.waits_for(name));
            }
        }
        self.models.retain(|name, _| kept.contains(name));
        self.semantics = Semantics::default();
        for model in self.models.values_mut() {
            model.audits.retain(|audit| audit.blocking);
            (model.checks, model.signals) = Default::default();
        }
        if kept.is_disjoint(&self.unreadable) {
            self.errors.clear();
        }
    }

    /// Fails with the faults found in the files so far.
    pub fn check(&self) -> Result<()> {
        Error::all(self.errors.clone())
    }

    fn check_renames(&mut self) {
        let mut successors = HashMap::new();
        for model in self.models.values() {
            let Some(former) = &model.renamed_from else { continue };
            let fault = match successors.insert(former, &model.name) {
                _ if *former == model.name => format!("{former} cannot be renamed from itself"),
                Some(other) => format!("both {other} and {} are renamed from {former}", model.name),
                None => continue,
            };
            let error = Error::invalid(fault).hint("`renamed_from` gives the name that this one model had before");
            self.errors.push(model.locate_property("renamed_from", error));
        }
    }

    fn add(&mut self, model: Model, seed: Option<Bytes>) {
        if let Some(first) = self.models.get(&model.name) {
            let error = Error::invalid(format!("{} is also defined in {}", model.name, first.definition.file));
            return self.errors.push(model.definition.locate(error));
        }
        if let (Kind::Seed { content, .. }, Some(bytes)) = (&model.kind, seed) {
            self.seeds.insert(*content, bytes);
        }
        self.models.insert(model.name.clone(), model);
    }
}

/// Reads a seed's file, and gives the model its content and its path within the project.
fn read_seed(model: &mut Model, config: &Config) -> Result<Option<Bytes>> {
    let Model { kind: Kind::Seed { path, content, .. }, definition: file, .. } = model else { return Ok(None) };
    let line = file.text.lines().position(|line| line.contains(path.as_str())).unwrap_or(0) + 1;
    let beside_model = config.base().join(Path::new(&file.file).parent().unwrap_or(Path::new("")));
    let absolute = path.strip_prefix("$root/").map_or_else(|| beside_model.join(&*path), |path| config.root.join(path));
    let bytes = read_at_most(&absolute, MAX_SEED_MIB).map_err(|cause| {
        file.locate(
            Error::io("read the seed", path.as_ref(), cause)
                .at_line(line)
                .hint("the path is relative to the model's file"),
        )
    })?;
    *path = relative(config, &absolute.canonicalize().unwrap_or(absolute));
    *content = blake3::hash(&bytes).into();
    Ok(Some(bytes.into()))
}
