//! Reads a project's files into models. Nothing is typed yet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use rayon::prelude::*;
use regex::Regex;

use super::Config;
use super::externals::{self, External};
use super::files::{files_in, has_extension, read_text, relative};

use crate::error::{Error, Remark, Result};
use crate::hash::Digest;
use crate::model::{AuditDefinition, Kind, Model, read_model};
use crate::name::{ModelName, NameIndex};
use crate::snapshot::Snapshot;
use crate::sql::Fragment;

/// Folders of Vulcan and SQLMesh projects that hold nothing that changes a row.
const UNREAD_FOLDERS: [&str; 3] = ["checks", "semantics", "metrics"];

/// Finds the name in a header that does not parse.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?is)\bmodel\s*\(.*?\bname\s+([\w."]+)"#).expect("a valid pattern"));

#[derive(Default)]
pub struct Definitions {
    pub models: BTreeMap<ModelName, Model>,
    pub seeds: HashMap<Digest, Bytes>,
    pub audits: usize,
    /// External models that have no `path`.
    pub(super) unlocated: BTreeSet<ModelName>,
    /// Models whose files could not be read. Their readers are spared a second error.
    pub(super) unreadable: BTreeSet<ModelName>,
    pub(super) errors: Vec<Error>,
    pub remarks: Vec<Remark>,
}

struct ModelFile {
    model: Option<Model>,
    seed: Option<Bytes>,
    without_effect: Vec<String>,
}

impl Definitions {
    /// Faults in the files are kept for `Project::build`, which adds its own.
    pub fn read(config: &Config) -> Result<Self> {
        let mut definitions = Self::read_externals(config)?;
        let mut audits: Vec<AuditDefinition> = Vec::new();
        for path in files_in(config, "audits")?.iter().filter(|path| has_extension(path, &["sql"])) {
            let read =
                read_text(config, path).and_then(|file| AuditDefinition::read_file(&file, config.defaults.dialect()));
            for audit in read.map_err(|error| definitions.errors.push(error)).unwrap_or_default() {
                if let Some(first) = audits.iter().find(|first| first.name == audit.name) {
                    let error =
                        Error::invalid(format!("the audit `{}` is also defined in {}", audit.name, first.query.file));
                    definitions.errors.push(audit.query.locate(error));
                }
                audits.push(audit);
            }
        }
        definitions.audits = audits.len();

        let paths = files_in(config, "models")?;
        let read = |path: &PathBuf| {
            let file = read_text(config, path).map_err(|error| (error, None))?;
            read_model_file(&file, config, &audits)
                .map_err(|error| (error, NAME.captures(&file.text).and_then(|found| found[1].parse().ok())))
        };
        let files: Vec<_> = paths.par_iter().filter(|path| has_extension(path, &["sql"])).map(read).collect();
        let mut without_effect = BTreeSet::new();
        for file in files {
            match file {
                Ok(file) => {
                    without_effect.extend(file.without_effect);
                    file.model.into_iter().for_each(|model| definitions.add(model, file.seed.clone()));
                }
                Err((error, name)) => {
                    definitions.errors.push(error);
                    definitions.unreadable.extend::<Option<ModelName>>(name);
                }
            }
        }
        if !without_effect.is_empty() {
            let names = without_effect.into_iter().collect::<Vec<_>>().join(", ");
            definitions.remarks.push(Remark::Notice(format!("these model properties have no effect here: {names}")));
        }
        definitions.note_other_files(config, &paths)?;
        Ok(definitions)
    }

    /// Only the external models, which can be queried before any plan.
    pub fn read_externals(config: &Config) -> Result<Self> {
        let mut definitions = Self::default();
        let named = ["external_models.yaml", "external_models.yml"].map(|name| config.root.join(name));
        let paths = named.into_iter().filter(|path| path.is_file()).chain(files_in(config, "external_models")?);
        for path in paths.filter(|path| has_extension(path, &["yaml", "yml"])) {
            match read_text(config, &path).and_then(|file| externals::read(&file, config, &mut definitions.remarks)) {
                Err(error) => definitions.errors.push(error),
                Ok(externals) => externals.into_iter().for_each(|external| match external {
                    External::Located(model) => definitions.add(*model, None),
                    External::Unlocated(name) => _ = definitions.unlocated.insert(name),
                }),
            }
        }
        Ok(definitions)
    }

    /// Keeps the local definitions of the selected models, and takes the others as they are deployed.
    pub fn keep_changes_of(&mut self, selected: &BTreeSet<ModelName>, deployed: &BTreeMap<ModelName, Arc<Snapshot>>) {
        self.models.retain(|name, model| {
            selected.contains(name) || (model.kind == Kind::External && !deployed.contains_key(name))
        });
        let others = deployed.iter().filter(|(name, _)| !selected.contains(*name));
        self.models.extend(others.map(|(name, snapshot)| (name.clone(), snapshot.model.clone())));
    }

    /// The model that a name means. If there is none, a fault in some file may be why.
    pub fn find(&self, name: &ModelName) -> Result<&Model> {
        let names = NameIndex::new(self.models.keys());
        names.require(name).map(|name| &self.models[name]).or_else(|unknown| self.check().and(Err(unknown)))
    }

    /// Keeps one model and what it is built from, so that a fault elsewhere does not stand in its way.
    pub fn keep_ancestry_of(&mut self, name: &ModelName) {
        let graph = super::graph::Graph::of(self);
        let (mut kept, mut pending) = (BTreeSet::new(), vec![name]);
        while let Some(name) = pending.pop() {
            if kept.insert(name.clone()) {
                pending.extend(graph.waits_for(name));
            }
        }
        self.models.retain(|name, _| kept.contains(name));
        if kept.is_disjoint(&self.unreadable) {
            self.errors.clear();
        }
    }

    /// Fails with the faults found in the files so far.
    pub fn check(&self) -> Result<()> {
        Error::all(self.errors.clone())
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

    fn note_other_files(&mut self, config: &Config, in_models: &[PathBuf]) -> Result<()> {
        for path in in_models.iter().filter(|path| has_extension(path, &["py"])) {
            let file = read_text(config, path)?;
            if file.text.contains("@model") {
                self.errors.push(Error::invalid("Python models are not supported").in_file(&file.file, ""));
            }
        }
        let mut unread = Vec::new();
        for folder in UNREAD_FOLDERS {
            unread.extend((!files_in(config, folder)?.is_empty()).then(|| format!("{folder}/")));
        }
        unread.extend(
            in_models
                .iter()
                .any(|path| has_extension(path, &["yaml", "yml"]))
                .then(|| "YAML files in models/".to_owned()),
        );
        if !unread.is_empty() {
            self.remarks.push(Remark::Notice(format!("not supported, and so not read: {}", unread.join(", "))));
        }
        Ok(())
    }
}

fn read_model_file(file: &Fragment, config: &Config, audits: &[AuditDefinition]) -> Result<ModelFile> {
    if file.tokens(config.defaults.dialect())?.is_empty() {
        return Ok(ModelFile { model: None, seed: None, without_effect: Vec::new() });
    }
    let mut read = read_model(file, &config.defaults, audits)?;
    let mut seed = None;
    if let Some(Model { kind: Kind::Seed { path, content, .. }, .. }) = &mut read.model {
        let line = file.text.lines().position(|line| line.contains(path.as_str())).unwrap_or(0) + 1;
        let beside_model = Path::new(&file.file).parent().unwrap_or(Path::new(""));
        let absolute =
            config.root.join(path.strip_prefix("$root/").map_or_else(|| beside_model.join(&*path), PathBuf::from));
        let bytes = std::fs::read(&absolute).map_err(|cause| {
            file.locate(
                Error::io("read the seed", path.as_ref(), cause)
                    .at_line(line)
                    .hint("the path is relative to the model's file"),
            )
        })?;
        *path = relative(config, &absolute.canonicalize().unwrap_or(absolute));
        *content = blake3::hash(&bytes).into();
        seed = Some(bytes.into());
    }
    Ok(ModelFile { model: read.model, seed, without_effect: read.without_effect })
}
