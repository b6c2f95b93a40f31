//! Room on the disk that is set aside for the janitor.
//!
//! No file may go before the state and its copy have forgotten it, and forgetting is a write. So on
//! a full disk the janitor first gives up this reserve. Each writer fills it again as it ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::side_file;
use crate::storage::{Address, Warehouse};

const LEAST_BYTES: u64 = 256 << 10;
const MOST_BYTES: u64 = 256 << 20;

pub fn release_reserve(state: &Path, warehouse: &Warehouse) {
    for path in paths(state, warehouse) {
        _ = std::fs::remove_file(path);
    }
}

/// As far as there is room. Nothing else depends on it, so a failure is passed over.
pub(super) fn fill(state: &Path, warehouse: &Warehouse) {
    let Ok(about) = state.metadata() else { return };
    // At worst, a sweep writes each page of the state anew, and then a whole copy.
    let wanted = (LEAST_BYTES + 2 * about.len()).min(MOST_BYTES);
    for path in paths(state, warehouse) {
        _ = grow(&path, wanted);
    }
}

fn grow(path: &Path, wanted: u64) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    let present = file.metadata()?.len();
    // A file system that compresses would set nothing aside for zeros.
    let mut noise = blake3::Hasher::new().finalize_xof();
    noise.set_position(present);
    let mut missing =
        io::BufReader::with_capacity(1 << 20, noise.take(wanted.saturating_sub(present)));
    io::copy(&mut missing, &mut file).map(drop)
}

/// One for each disk.
fn paths(state: &Path, warehouse: &Warehouse) -> Vec<PathBuf> {
    let mut paths = vec![side_file(state, "reserve")];
    if let Address::Local(root) = &warehouse.root
        && state.parent().and_then(disk) != disk(root)
    {
        paths.push(root.join("janitor.reserve"));
    }
    paths
}

#[cfg(unix)]
fn disk(path: &Path) -> Option<u64> {
    path.metadata()
        .ok()
        .as_ref()
        .map(std::os::unix::fs::MetadataExt::dev)
}

#[cfg(not(unix))]
fn disk(path: &Path) -> Option<std::path::Component<'_>> {
    path.components().next()
}
