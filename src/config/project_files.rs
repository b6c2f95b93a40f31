//! Finding and reading the files of a project.

use std::io::Read;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::Config;
use crate::error::{Error, Result};
use crate::sources::decode_text;
use crate::sql::{Fragment, macros};

const MAX_SQL_MIB: u64 = 2;
const MAX_YAML_MIB: u64 = 16;
pub const MAX_SEED_MIB: u64 = 256;

/// The files below a folder of the project, in order, without hidden or ignored ones.
pub fn files_in(config: &Config, folder: &str) -> Result<Vec<PathBuf>> {
    list(&config.root, folder, &config.ignore_patterns)
}

/// The macros in `macros/*.sql`, as variables.
pub fn jinja_macros(root: &Path, ignored: &[Pattern]) -> Result<Vec<(String, macros::Value)>> {
    let files = list(root, "macros", ignored)?
        .into_iter()
        .filter(|path| has_extension(path, &["sql"]));
    Ok(
        Error::gather(files.map(|path| macros::read_definitions(&read_from(root, &path)?)))?
            .concat(),
    )
}

fn list(root: &Path, folder: &str, ignored: &[Pattern]) -> Result<Vec<PathBuf>> {
    let folder = root.join(folder);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let is_ignored = |path: &Path| {
        // As in a .gitignore, a pattern may match from any depth.
        let relative = relative_to(root, path);
        let mut tails = std::iter::successors(Some(relative.as_str()), |tail| {
            tail.split_once('/').map(|(_, rest)| rest)
        });
        tails.any(|tail| ignored.iter().any(|pattern| pattern.matches(tail)))
    };
    let walk = walkdir::WalkDir::new(&folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let visible = walk.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let entries = visible
        .collect::<Result<Vec<_>, _>>()
        .map_err(|cause| Error::io("list", &folder, cause.into()))?;
    let files = entries
        .into_iter()
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path);
    Ok(files
        .filter(|path| ignored.is_empty() || !is_ignored(path))
        .collect())
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| {
        extensions
            .iter()
            .any(|extension| found.eq_ignore_ascii_case(extension))
    })
}

pub fn relative(config: &Config, path: &Path) -> String {
    relative_to(config.base(), path)
}

/// With `..` where it lies outside, so that the two can be moved together.
fn relative_to(base: &Path, path: &Path) -> String {
    let mut routes = base
        .ancestors()
        .enumerate()
        .filter_map(|(up, common)| Some((up, path.strip_prefix(common).ok()?)));
    let (up, rest) = routes.next().unwrap_or((0, path));
    "../".repeat(up) + &rest.to_string_lossy().replace('\\', "/")
}

pub fn read_text(config: &Config, path: &Path) -> Result<Fragment> {
    read_from(config.base(), path)
}

pub fn read_from(base: &Path, path: &Path) -> Result<Fragment> {
    let file = relative_to(base, path);
    let max_mib = if has_extension(path, &["sql"]) {
        MAX_SQL_MIB
    } else {
        MAX_YAML_MIB
    };
    let text = read_at_most(path, max_mib).and_then(|bytes| decode_text(&bytes));
    let text = text.map_err(|cause| Error::io("read", file.as_ref(), cause))?;
    Ok(Fragment::whole(&file, &text))
}

/// Refuses a file of more than `mib` MiB, and also a device that never ends, whose size reads as 0.
pub fn read_at_most(path: &Path, mib: u64) -> std::io::Result<Vec<u8>> {
    let limit = mib << 20;
    let too_large = || std::io::Error::other(format!("it is larger than {mib} MiB"));
    let file = std::fs::File::open(path)?;
    let size = file.metadata()?.len();
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}
