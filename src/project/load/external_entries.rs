//! The entries of the external models' files as they are written, with or without a `path`.

use std::path::PathBuf;

use crate::config::yaml::Key;
use crate::config::{Config, files_in, has_extension, read_text, yaml};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::name::ModelName;
use crate::sql::Fragment;

/// Only the first that exists counts. `schema.yaml` is the older name.
const NAMES: [&str; 3] = ["external_models.yaml", "external_models.yml", "schema.yaml"];

pub struct ExternalEntry {
    /// Its place among all the entries of its file.
    pub position: usize,
    pub name: ModelName,
    pub has_path: bool,
    pub dialect: Option<Dialect>,
    /// Names and types.
    pub columns: Vec<(String, String)>,
}

/// The file in the project's root, which need not exist.
pub fn main_file(config: &Config) -> &'static str {
    NAMES
        .into_iter()
        .find(|name| config.root.join(name).is_file())
        .unwrap_or(NAMES[0])
}

pub fn files(config: &Config) -> Result<Vec<PathBuf>> {
    let main = Some(config.root.join(main_file(config))).filter(|path| path.is_file());
    let all = main.into_iter().chain(files_in(config, "external_models")?);
    Ok(all
        .filter(|path| has_extension(path, &["yaml", "yml"]))
        .collect())
}

/// A file with a fault lists nothing: `Definitions` reports it.
pub fn everywhere(config: &Config) -> Vec<ExternalEntry> {
    let read = |path: PathBuf| in_file(config, &read_text(config, &path).ok()?).ok();
    files(config)
        .unwrap_or_default()
        .into_iter()
        .filter_map(read)
        .flatten()
        .collect()
}

/// An entry that names no gateway is for all.
pub(super) fn is_for_chosen_gateway(entry: &Key, config: &Config) -> Result<bool> {
    let Some(gateway) = entry.get("gateway").text()? else {
        return Ok(true);
    };
    Ok(config
        .gateway
        .as_ref()
        .is_some_and(|chosen| chosen.eq_ignore_ascii_case(&gateway)))
}

/// The entries for the chosen gateway.
pub fn in_file(config: &Config, file: &Fragment) -> Result<Vec<ExternalEntry>> {
    let document = yaml::read(&file.file, &file.text, &config.env_vars)?;
    let mut all = Vec::new();
    for (position, entry) in document.root().items().iter().enumerate() {
        let applies = is_for_chosen_gateway(entry, config)?;
        let Some(name) = entry.get("name").read(str::parse)?.filter(|_| applies) else {
            continue;
        };
        let column = |key: &Key| Ok((key.name().to_owned(), key.text()?.unwrap_or_default()));
        all.push(ExternalEntry {
            position,
            name,
            has_path: entry.get("path").is_given(),
            dialect: entry.get("dialect").read(str::parse).unwrap_or_default(),
            columns: entry
                .get("columns")
                .fields()?
                .iter()
                .map(column)
                .collect::<Result<_>>()?,
        });
    }
    Ok(all)
}
