//! Turns paths and URLs into addresses. A bucket is connected to on first use.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::RemoteObject;
use crate::error::{Error, Result};
use crate::storage::Address;

const SCHEMES: [(&str, Provider); 6] = [
    ("s3", Provider::Aws),
    ("s3a", Provider::Aws),
    ("gs", Provider::Google),
    ("gcs", Provider::Google),
    ("az", Provider::Azure),
    ("azure", Provider::Azure),
];
const MAX_MESSAGE_CHARS: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Aws,
    Google,
    Azure,
}

#[derive(Default)]
pub struct StoreSettings {
    /// From the config, under the names that `object_store` gives them. They win over the
    /// variables.
    pub options: BTreeMap<String, String>,
    pub variables: Arc<BTreeMap<String, String>>,
    /// Whether the machine's metadata service may be asked for credentials.
    pub instance_credentials: bool,
    pub max_retries: Option<usize>,
}

#[derive(Default)]
pub struct Stores {
    settings: Arc<StoreSettings>,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
}

pub struct Bucket {
    pub url: String,
    pub provider: Provider,
    pub settings: Arc<StoreSettings>,
    client: OnceLock<Result<StoreClient>>,
    /// When a request last failed after a long wait.
    pub last_slow_failure: Mutex<Option<Instant>>,
}

/// Makes a signed URL for an object, which lasts for the given time.
pub type SignUrl = Arc<
    dyn Fn(object_store::path::Path, Duration) -> BoxFuture<'static, object_store::Result<String>>
        + Send
        + Sync,
>;

pub struct StoreClient {
    pub store: Arc<dyn ObjectStore>,
    pub sign: Option<SignUrl>,
}

impl Stores {
    pub fn new(settings: StoreSettings) -> Self {
        Self {
            settings: settings.into(),
            buckets: Mutex::default(),
        }
    }

    /// A relative path starts from `folder`.
    pub fn address(&self, folder: &Path, text: &str) -> Result<Address> {
        let text = text.strip_prefix("file://").unwrap_or(text);
        let Some((scheme, rest)) = text.split_once("://") else {
            return Ok(Address::Local(normalized(&folder.join(text))));
        };
        let Some((_, provider)) = SCHEMES.into_iter().find(|(known, _)| *known == scheme) else {
            return Err(Error::invalid(format!("{scheme}:// is not supported"))
                .hint("use a local path, or one that starts with s3://, gs:// or az://"));
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty()
            || !name
                .chars()
                .all(|ch| ch.is_ascii_alphanumeric() || "-._".contains(ch))
        {
            // The name is not quoted, as it may hold a password.
            return Err(Error::invalid(format!(
                "{scheme}:// must be followed by the name of a bucket"
            ))
            .hint("credentials and endpoints go under `storage` in the connection"));
        }
        let url = format!("{scheme}://{name}");
        let new = || Bucket {
            url: url.clone(),
            provider,
            settings: self.settings.clone(),
            client: OnceLock::new(),
            last_slow_failure: Mutex::default(),
        };
        let bucket = self
            .buckets
            .lock()
            .entry(url.clone())
            .or_insert_with(|| new().into())
            .clone();
        Ok(Address::Remote(RemoteObject::new(bucket, key)))
    }
}

impl Bucket {
    pub fn client(&self) -> Result<&StoreClient> {
        self.client
            .get_or_init(|| super::credentials::connect(self))
            .as_ref()
            .map_err(Error::clone)
    }

    /// A store's error message on one line, and without the secrets that it may repeat from the
    /// request.
    pub fn without_secrets(&self, message: &str) -> String {
        let is_secret = |name: &str| {
            ["key", "secret", "token"]
                .iter()
                .any(|word| name.to_lowercase().contains(word))
        };
        let mut message = message.to_owned();
        for (name, value) in self
            .settings
            .options
            .iter()
            .chain(self.settings.variables.iter())
        {
            if is_secret(name) && value.len() >= 6 {
                message = message.replace(value, "***");
            }
        }
        // Of a body in XML, only the reason is kept.
        let inside = |tag: &str| message.split_once(&format!("<{tag}>"))?.1.split('<').next();
        let reason = inside("Message").or(inside("Code")).unwrap_or_default();
        let words = message
            .split('<')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .chain(reason.split_whitespace());
        // A URL's query may be a signature.
        let words: Vec<&str> = words.filter_map(|word| word.split('?').next()).collect();
        words.join(" ").chars().take(MAX_MESSAGE_CHARS).collect()
    }
}

/// The path without `.` and `..`.
pub fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}
