//! Text files whose last line may still be being written.

use std::path::Path;
use std::time::Duration;

use jiff::SignedDuration;

use super::files::is_compressed;
use crate::error::Result;
use crate::model::FileFormat;
use crate::storage::{Address, PinnedFile};
use crate::time::Timestamp;

/// A last line with no line break is whole once the file has rested this long.
const REST: SignedDuration = SignedDuration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const BLOCK_BYTES: u64 = 64 << 10;

/// The file as it is now, and how many of its bytes are whole lines.
pub fn pin(path: &Path) -> Result<Option<(PinnedFile, u64)>> {
    let Some(file) = PinnedFile::at(path)? else {
        return Ok(None);
    };
    let address = Address::Local(path.to_owned());
    let listed = file.listed();
    let is_fresh = || listed.modified.duration_until(Timestamp::now()).abs() < REST;
    if !is_fresh() || !ends_within_a_line(path, listed.bytes) {
        return Ok(Some((file, listed.bytes)));
    }
    while is_fresh()
        && address
            .describe()?
            .is_some_and(|now| now.bytes == listed.bytes)
    {
        std::thread::sleep(POLL_INTERVAL);
    }
    let Some(later) = PinnedFile::at(path)? else {
        return Ok(Some((file, listed.bytes)));
    };
    let mut bytes = later.listed().bytes;
    if bytes != listed.bytes && ends_within_a_line(path, bytes) {
        bytes = end_of_last_line(&address, bytes)?;
    }
    Ok(Some((later, bytes)))
}

/// Parquet, JSON and compressed files show by themselves whether they are complete.
fn ends_within_a_line(path: &Path, bytes: u64) -> bool {
    let address = Address::Local(path.to_owned());
    let format = FileFormat::of_path(&path.to_string_lossy());
    let (Ok(start), Ok(end)) = (
        address.read_range(0..4),
        address.read_range(bytes.saturating_sub(1)..bytes),
    ) else {
        return false;
    };
    let is_binary =
        format == Some(FileFormat::Parquet) || start.starts_with(b"PAR1") || is_compressed(&start);
    match end.first() {
        // In UTF-16 a line break ends in a zero.
        None | Some(b'\n' | b'\r' | 0) => false,
        Some(b'}' | b']') if format == Some(FileFormat::Json) => false,
        Some(_) => !is_binary,
    }
}

fn end_of_last_line(address: &Address, mut end: u64) -> Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(BLOCK_BYTES);
        if let Some(at) = address
            .read_range(start..end)?
            .iter()
            .rposition(|byte| matches!(byte, b'\n' | b'\r'))
        {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
