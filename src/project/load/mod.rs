//! Reads a project's files into models. Nothing is typed yet.

mod check_options;
pub mod checks;
pub mod external_entries;
mod external_model;
mod externals;
mod models;
mod partial;
mod python;
pub mod semantics;
mod stored_secrets;
pub mod untouched;
mod yaml_files;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;

use self::externals::External;
use crate::config::{Config, Remarked, files_in, has_extension, read_text};
use crate::error::{Error, Remark, Result};
use crate::hash::Digest;
use crate::model::{AuditDefinition, Defaults, Kind, Model, standalone_audit};
use crate::name::{ModelName, NameIndex};
use crate::semantic::Semantics;
use crate::snapshot::{AppliedSettings, Snapshot};

#[derive(Default)]
pub struct Definitions {
    pub models: BTreeMap<ModelName, Model>,
    pub seeds: HashMap<Digest, Bytes>,
    /// How many audits are defined in `audits/`.
    pub audits: usize,
    pub semantics: Semantics,
    /// With the hooks of every project.
    pub settings: AppliedSettings,
    /// External models that have no `path`.
    pub unlocated: BTreeSet<ModelName>,
    /// Models whose files could not be read. Their readers are spared a second error.
    pub unreadable: BTreeSet<ModelName>,
    pub disabled: BTreeSet<ModelName>,
    /// The models that are to stay as they are applied, whatever their sources have now.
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
            remarks.push(Remark::Notice(format!(
                "these model properties have no effect here: {names}"
            )));
        }
        definitions.check_renames();
        definitions.note_secrets();
        tracing::debug!(
            models = definitions.models.len(),
            errors = definitions.errors.len(),
            "read the project's files"
        );
        Ok(Remarked {
            value: definitions,
            remarks,
        })
    }

    /// Only the external models, which can be queried before any plan.
    pub fn read_externals(config: &Config) -> Result<Self> {
        let mut definitions = Self::default();
        for project in config.projects() {
            let defaults = &project.defaults;
            definitions.add_externals(
                project,
                defaults,
                &Self::default().read_audits(project, defaults)?,
            )?;
        }
        Ok(definitions)
    }

    /// Adds the standalone audits, and returns the others.
    fn read_audits(
        &mut self,
        config: &Config,
        defaults: &Defaults,
    ) -> Result<Vec<AuditDefinition>> {
        let mut audits: Vec<AuditDefinition> = Vec::new();
        for path in files_in(config, "audits")?
            .iter()
            .filter(|path| has_extension(path, &["sql"]))
        {
            let read = read_text(config, path)
                .and_then(|file| AuditDefinition::read_file(&file, config.defaults.dialect()));
            for audit in self.or_note_error(read) {
                if let Some(first) = audits.iter().find(|first| first.name == audit.name) {
                    let error = Error::invalid(format!(
                        "the audit `{}` is also defined in {}",
                        audit.name, first.query.file
                    ));
                    self.errors.push(audit.query.locate(error));
                }
                self.audits += 1;
                match audit
                    .standalone
                    .as_ref()
                    .map(|header| standalone_audit(&audit, header, defaults))
                {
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
            let read = read_text(config, &path).and_then(|file| {
                externals::read(&file, config, defaults, audits).pass_on(&mut remarks)
            });
            for external in self.or_note_error(read) {
                match external {
                    External::Located(model) => self.add(*model, None),
                    External::Unlocated(name) => {
                        self.unlocated.insert(name);
                    }
                }
            }
        }
        Ok(remarks)
    }

    /// The model that a name means. If there is none, a fault in some file may be why.
    pub fn find(&self, name: &ModelName) -> Result<&Model> {
        let names = NameIndex::new(self.models.keys());
        match names.require(name) {
            Ok(name) => Ok(&self.models[name]),
            Err(unknown) => {
                self.check()?;
                Err(unknown)
            }
        }
    }

    /// Fails with the faults found in the files so far.
    pub fn check(&self) -> Result<()> {
        Error::all(self.errors.clone())
    }

    fn check_renames(&mut self) {
        let mut successors = HashMap::new();
        for model in self.models.values() {
            let Some(former) = &model.renamed_from else {
                continue;
            };
            let fault = match successors.insert(former, &model.name) {
                _ if *former == model.name => format!("{former} cannot be renamed from itself"),
                Some(other) => format!("both {other} and {} are renamed from {former}", model.name),
                None => continue,
            };
            let error = Error::invalid(fault)
                .hint("`renamed_from` gives the name that this one model had before");
            self.errors
                .push(model.locate_property("renamed_from", error));
        }
    }

    /// After an error the rest of the project is still read, so that one command reports every
    /// fault.
    fn or_note_error<T>(&mut self, read: Result<Vec<T>>) -> Vec<T> {
        read.unwrap_or_else(|error| {
            self.errors.push(error);
            Vec::new()
        })
    }

    fn add(&mut self, model: Model, seed: Option<Bytes>) {
        if let Some(first) = self.models.get(&model.name) {
            let error = Error::invalid(format!(
                "{} is also defined in {}",
                model.name, first.definition.file
            ));
            self.errors.push(model.definition.locate(error));
            return;
        }
        if let (Kind::Seed { content, .. }, Some(bytes)) = (&model.kind, seed) {
            self.seeds.insert(*content, bytes);
        }
        self.models.insert(model.name.clone(), model);
    }
}
