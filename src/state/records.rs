//! The tables of the state. Keys are text and values are JSON, but for blobs, so that a later
//! release can add a field.

use redb::{ReadableTable, TableDefinition, TableHandle};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{FORMAT, damaged, redb_error};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::name::{EnvName, ModelName};
use crate::snapshot::OpId;
use crate::time::Timestamp;

/// serde_json reads 128 levels, and history and exports put a few around a record.
const MAX_DEPTH: usize = 120;

pub type RecordTable = TableDefinition<'static, &'static str, &'static [u8]>;

/// `format`; `id`, which tells this state from any other; `commit` and `commits`, the id and the
/// number of the last; the fencing tokens; `gateway`; and `swept_at`.
pub const META: RecordTable = TableDefinition::new("meta");
/// The key in `META` of the fencing tokens that this state has acquired.
pub const FENCING_TOKENS_KEY: &str = "turns";
pub const ENVIRONMENTS: RecordTable = TableDefinition::new("environments");
pub const SNAPSHOTS: RecordTable = TableDefinition::new("snapshots");
/// The current revision of each version.
pub const MANIFESTS: RecordTable = TableDefinition::new("manifests");
pub const OPERATIONS: RecordTable = TableDefinition::new("operations");
pub const PLAIN_TABLES: RecordTable = TableDefinition::new("plain_tables");
/// The time at which each model was paused, by `<environment>/<model>`.
pub const PAUSES: RecordTable = TableDefinition::new("pauses");
/// Seed files, semantic definitions and the keys of joined files, by the digest of their bytes.
pub const BLOBS: RecordTable = TableDefinition::new("blobs");
/// Replaced records, as each operation left them, under `past_key`.
pub const PAST_ENVIRONMENTS: RecordTable = TableDefinition::new("past_environments");
pub const PAST_MANIFESTS: RecordTable = TableDefinition::new("past_manifests");

/// By `<operation>/<model>`.
pub const MODEL_RUNS: RecordTable = TableDefinition::new("model_runs");
pub const INSPECTIONS: RecordTable = TableDefinition::new("inspections");
/// By `<environment>/<model>`.
pub const TRENDS: RecordTable = TableDefinition::new("trends");
/// By `<environment>/<kind of operation>`.
pub const TALLIES: RecordTable = TableDefinition::new("tallies");

pub const ALL: [RecordTable; 14] = [
    MODEL_RUNS,
    INSPECTIONS,
    TRENDS,
    TALLIES,
    META,
    PAUSES,
    ENVIRONMENTS,
    SNAPSHOTS,
    MANIFESTS,
    OPERATIONS,
    PLAIN_TABLES,
    BLOBS,
    PAST_ENVIRONMENTS,
    PAST_MANIFESTS,
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Past<T> {
    /// Retention counts from here.
    pub replaced_at: Timestamp,
    pub record: T,
}

/// Padded, so that text order is number order.
pub fn op_key(op: OpId) -> String {
    format!("{:020}", op.0)
}

pub fn model_key(env: &EnvName, model: &ModelName) -> String {
    format!("{env}/{model}")
}

pub fn past_key(key: impl std::fmt::Display, op: OpId) -> String {
    format!("{key}/{}", op_key(op))
}

/// The JSON, and on a second line its CRC-32. redb checks a page only after a crash.
pub fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(record)
        .map_err(|cause| Error::bug(format!("cannot encode a record: {cause}")))?;
    if nesting_depth(&bytes) > MAX_DEPTH {
        return Err(Error::invalid(
            "a type or a value is nested too deeply to be stored",
        ));
    }
    bytes.extend(checksum_line(&bytes).as_bytes());
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(json_of(bytes)?)
        .map_err(|cause| damaged(format_args!("a record cannot be read: {cause}")))
}

fn nesting_depth(json: &[u8]) -> usize {
    let mut bytes = json.iter();
    let mut in_text = false;
    let mut open = 0;
    let mut deepest = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_text = !in_text,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_text => {
                open += 1;
                deepest = deepest.max(open);
            }
            b']' | b'}' if !in_text => open -= 1,
            _ => {}
        }
    }
    deepest
}

fn checksum_line(json: &[u8]) -> String {
    format!("\n{:08x}", crc32fast::hash(json))
}

/// A record's JSON, once its checksum is verified. The format's number and the semantic definitions
/// have no checksum.
fn json_of(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_last_chunk::<9>() {
        Some((json, line @ [b'\n', ..])) if checksum_line(json).as_bytes() == line => Ok(json),
        Some((_, [b'\n', ..])) => Err(damaged("a record has the wrong checksum")),
        _ => Ok(bytes),
    }
}

/// Fails if the record is damaged.
pub fn check(table: RecordTable, key: &str, bytes: &[u8]) -> Result<()> {
    if table.name() != BLOBS.name() {
        let has_checksum = json_of(bytes)?.len() < bytes.len();
        if !has_checksum {
            decode::<IgnoredAny>(bytes)?;
        }
        return Ok(());
    }
    let is_sound = Digest::from(blake3::hash(bytes)).to_string() == key;
    if is_sound {
        Ok(())
    } else {
        Err(damaged(format_args!(
            "the file {key} has the wrong checksum"
        )))
    }
}

pub fn get<T: DeserializeOwned>(
    table: &impl ReadableTable<&'static str, &'static [u8]>,
    key: &str,
) -> Result<Option<T>> {
    table
        .get(key)
        .map_err(redb_error)?
        .map(|bytes| decode(bytes.value()))
        .transpose()
}

/// The format number of a JSON document, whatever else it holds.
pub fn format_of(json: &[u8]) -> serde_json::Result<u32> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    serde_json::from_slice::<Head>(json).map(|head| head.format)
}

pub fn check_format(format: u32) -> Result<()> {
    if format > FORMAT {
        return Err(Error::invalid(format!(
            "the state has format {format}, and this vulcan reads up to {FORMAT}"
        ))
        .hint("upgrade vulcan; nothing was changed"));
    }
    Ok(())
}
