//! Finding and reading the files of a project.

use std::path::{Path, PathBuf};

use super::Config;
use crate::engine::decode_text;
use crate::error::{Error, Result};
use crate::sql::Fragment;

/// The files below a folder of the project, in order, without hidden or ignored ones.
pub fn files_in(config: &Config, folder: &str) -> Result<Vec<PathBuf>> {
    let folder = config.root.join(folder);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let is_ignored = |path: &Path| {
        // As in a .gitignore, a pattern may match from any depth.
        let relative = relative(config, path);
        let mut tails =
            std::iter::successors(Some(relative.as_str()), |tail| tail.split_once('/').map(|(_, rest)| rest));
        tails.any(|tail| config.ignore_patterns.iter().any(|pattern| pattern.matches(tail)))
    };
    let walk = walkdir::WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter();
    let visible = walk.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let entries = visible.collect::<Result<Vec<_>, _>>().map_err(|cause| Error::io("list", &folder, cause.into()))?;
    let files = entries.into_iter().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    Ok(files.filter(|path| config.ignore_patterns.is_empty() || !is_ignored(path)).collect())
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

pub fn relative(config: &Config, path: &Path) -> String {
    path.strip_prefix(&config.root).unwrap_or(path).to_string_lossy().replace('\\', "/")
}

pub fn read_text(config: &Config, path: &Path) -> Result<Fragment> {
    let file = relative(config, path);
    let bytes = std::fs::read(path).map_err(|cause| Error::io("read", file.as_ref(), cause))?;
    Ok(Fragment::whole(&file, &decode_text(&bytes)))
}
