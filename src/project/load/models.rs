//! Reads the models in `models/`, in SQL or Python, with the files of seeds.

use std::path::Path;

use bytes::Bytes;
use rayon::prelude::*;
use regex::{Regex, regex};

use super::Definitions;
use crate::config::{
    Config, MAX_SEED_MIB, files_in, has_extension, read_at_most, read_text, relative,
};
use crate::error::{Error, Result};
use crate::model::{AuditDefinition, Defaults, Kind, Model, ReadModels, read_model};
use crate::name::ModelName;
use crate::python::FoundModel;

/// Finds the name in a header that does not parse.
fn name_pattern() -> &'static Regex {
    regex!(r#"(?is)\bmodel\s*\(.*?\bname\s+([\w."]+)"#)
}

/// What one file defines.
struct ModelFile {
    /// Each with its bytes, if it is a seed.
    models: Vec<(Model, Option<Bytes>)>,
    /// Properties that are set and do nothing here.
    without_effect: Vec<String>,
    disabled: Vec<ModelName>,
}

struct UnreadableFile {
    error: Error,
    /// The model that the file seems to define.
    model: Option<ModelName>,
}

impl Definitions {
    /// Returns the properties that were given and do nothing here.
    pub(super) fn add_models(
        &mut self,
        config: &Config,
        defaults: &Defaults,
        audits: &[AuditDefinition],
        in_python: &[FoundModel],
    ) -> Result<Vec<String>> {
        let mut paths = files_in(config, "models")?;
        paths.retain(|path| has_extension(path, &["sql"]));
        let mut files: Vec<_> = paths
            .par_iter()
            .map(|path| read_sql_file(config, path, defaults, audits))
            .collect();
        for found in in_python {
            let file = super::python::read_model(found, defaults, audits)
                .and_then(|read| with_seeds(read, |_| Ok(None)));
            files.push(file.map_err(|error| UnreadableFile {
                error,
                model: found.routine.name.parse().ok(),
            }));
        }
        let mut without_effect = Vec::new();
        for file in files {
            match file {
                Ok(file) => {
                    self.disabled.extend(file.disabled);
                    without_effect.extend(file.without_effect);
                    for (model, seed) in file.models {
                        self.add(model, seed);
                    }
                }
                Err(UnreadableFile { error, model }) => {
                    self.errors.push(error);
                    self.unreadable.extend(model);
                }
            }
        }
        Ok(without_effect)
    }
}

fn read_sql_file(
    config: &Config,
    path: &Path,
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Result<ModelFile, UnreadableFile> {
    let file = read_text(config, path).map_err(|error| UnreadableFile { error, model: None })?;
    let read = read_model(&file, defaults, audits)
        .and_then(|read| with_seeds(read, |model| read_seed(model, config)));
    read.map_err(|error| {
        let model = name_pattern()
            .captures(&file.text)
            .and_then(|found| found[1].parse().ok());
        UnreadableFile { error, model }
    })
}

fn with_seeds(
    read: ReadModels,
    seed_of: impl Fn(&mut Model) -> Result<Option<Bytes>>,
) -> Result<ModelFile> {
    let mut models = Vec::new();
    for mut model in read.models {
        let seed = seed_of(&mut model)?;
        models.push((model, seed));
    }
    Ok(ModelFile {
        models,
        without_effect: read.without_effect,
        disabled: read.disabled,
    })
}

/// Reads a seed's file, and gives the model its content and its path within the project.
fn read_seed(model: &mut Model, config: &Config) -> Result<Option<Bytes>> {
    let Model {
        kind: Kind::Seed { path, content, .. },
        definition: file,
        ..
    } = model
    else {
        return Ok(None);
    };
    let line = file
        .text
        .lines()
        .position(|line| line.contains(path.as_str()))
        .unwrap_or(0)
        + 1;
    let beside_model = config
        .base()
        .join(Path::new(&file.file).parent().unwrap_or(Path::new("")));
    let absolute = path
        .strip_prefix("$root/")
        .map_or_else(|| beside_model.join(&*path), |path| config.root.join(path));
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
