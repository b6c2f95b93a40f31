//! Which gateway is used, and its connections.

use super::yaml;
use super::yaml::{Key, parse_size, require_set};
use crate::config::Remarked;
use crate::error::{Error, Remark, Result};

const MIN_MEMORY: usize = 16 << 20;
const MAX_THREADS: usize = 1024;
const CONNECTION_KEYS: [&str; 6] = [
    "type",
    "warehouse",
    "memory_limit",
    "threads",
    "storage",
    "credentials",
];

/// The gateway, and the one that is used when none is named.
pub fn pick_gateway<'a>(top: &Key<'a>, chosen: Option<&str>) -> Result<(Key<'a>, Key<'a>)> {
    let gateways = top.get("gateways");
    if gateways.get("connection").is_given() && chosen.is_none() {
        return Ok((gateways.clone(), gateways));
    }
    let all = gateways.fields()?;
    let find = |name: &str| {
        let names: Vec<&str> = all.iter().map(Key::name).collect();
        all.iter()
            .find(|gateway| gateway.name().eq_ignore_ascii_case(name))
            .cloned()
            .ok_or_else(|| {
                let listed = if names.is_empty() {
                    "none".to_owned()
                } else {
                    names.join(", ")
                };
                Error::not_found(format!("there is no gateway `{name}`"))
                    .suggest(name, &names)
                    .hint(format!("the config has: {listed}"))
            })
    };
    let named_default = top.get("default_gateway").read(|name| {
        if name.is_empty() {
            Ok(None)
        } else {
            find(name).map(Some)
        }
    })?;
    let default = named_default
        .flatten()
        .or_else(|| all.first().cloned())
        .unwrap_or(gateways);
    let gateway = chosen
        .map(find)
        .transpose()?
        .unwrap_or_else(|| default.clone());
    Ok((gateway, default))
}

/// The connection and the state connection. One of another type is never contacted, so none of its
/// keys is read.
pub fn embedded_connections<'a>(
    top: &Key<'a>,
    gateway: &Key<'a>,
) -> Result<Remarked<[Key<'a>; 2]>> {
    let mut remarks = Vec::new();
    let mut foreign = Vec::new();
    let mut if_embedded = |key: Key<'a>, embedded_type: &str, keys: &[&str]| -> Result<Key<'a>> {
        let written_type = key.get("type").value;
        match yaml::scalar(written_type) {
            Some(other) if !other.eq_ignore_ascii_case(embedded_type) => {
                let other = if require_set(written_type).is_ok() {
                    &other
                } else {
                    "configured"
                };
                foreign.push(format!("the {other} {}", key.name().replace('_', " ")));
                Ok(key.absent(""))
            }
            _ => {
                remarks.extend(key.unknown_fields(keys)?);
                Ok(key)
            }
        }
    };
    let connection = gateway.get("connection").or(top.get("default_connection"));
    let connection = if_embedded(connection, "datafusion", &CONNECTION_KEYS)?;
    let state = if_embedded(gateway.get("state_connection"), "redb", &["type", "path"])?;
    if !foreign.is_empty() {
        let verb = if foreign.len() == 1 { "is" } else { "are" };
        let foreign = foreign.join(" and ");
        remarks.push(Remark::Notice(format!(
            "{foreign} {verb} not contacted: the project runs on the embedded engine, with its \
             state in redb"
        )));
    }
    Ok(Remarked {
        value: [connection, state],
        remarks,
    })
}

pub fn parse_memory_limit(text: &str) -> Result<usize> {
    let bytes = parse_size(text).ok().filter(|bytes| *bytes >= MIN_MEMORY);
    bytes.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a size of at least 16 MiB"))
            .hint("write it as 2GB or 512MiB")
    })
}

pub fn parse_threads(text: &str) -> Result<usize> {
    let count = text
        .parse()
        .ok()
        .filter(|count| (1..=MAX_THREADS).contains(count));
    count.ok_or_else(|| {
        Error::invalid(format!(
            "expected a number from 1 to {MAX_THREADS}, found `{text}`"
        ))
    })
}
