//! The entries of the external models' files as they are written, with or without a `path`.

use super::files::{files_in, has_extension, read_text};
use super::keys::Key;
use super::{Config, yaml};
use crate::error::Result;
use crate::name::ModelName;
use crate::sql::{Dialect, Fragment};

pub const FILES: [&str; 2] = ["external_models.yaml", "external_models.yml"];

pub struct Listed {
    /// Its place among all the entries of its file.
    pub position: usize,
    pub name: ModelName,
    pub has_path: bool,
    pub dialect: Option<Dialect>,
    /// Names and types.
    pub columns: Vec<(String, String)>,
}

/// A file with a fault lists nothing: `Definitions` reports it.
pub fn everywhere(config: &Config) -> Vec<Listed> {
    let named = FILES.map(|name| config.root.join(name));
    let paths = named.into_iter().chain(files_in(config, "external_models").unwrap_or_default());
    let read = |path: std::path::PathBuf| in_file(config, &read_text(config, &path).ok()?).ok();
    paths.filter(|path| has_extension(path, &["yaml", "yml"])).filter_map(read).flatten().collect()
}

/// The entries for the chosen gateway.
pub fn in_file(config: &Config, file: &Fragment) -> Result<Vec<Listed>> {
    let value = yaml::read(&file.file, &file.text, &config.env_vars)?;
    let mut all = Vec::new();
    for (position, entry) in Key::root(&file.file, &file.text, &value).items().iter().enumerate() {
        let is_chosen = |gateway: String| config.gateway.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(&gateway));
        let applies = entry.get("gateway").text()?.is_none_or(is_chosen);
        let Some(name) = entry.get("name").read(str::parse)?.filter(|_| applies) else { continue };
        let column = |key: &Key| Ok((key.name().to_owned(), key.text()?.unwrap_or_default()));
        all.push(Listed {
            position,
            name,
            has_path: entry.get("path").is_given(),
            dialect: entry.get("dialect").read(str::parse).unwrap_or_default(),
            columns: entry.get("columns").fields()?.iter().map(column).collect::<Result<_>>()?,
        });
    }
    Ok(all)
}
