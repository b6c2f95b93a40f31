//! Makes a bucket's client from the config and the usual variables.
//!
//! With no credentials, `object_store` asks the machine's metadata service, whatever the endpoint.
//! Each provider's test below follows its builder, so that this happens only by opt-in.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::signer::Signer;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};

use super::stores::{Bucket, Provider, SignUrl, StoreClient};
use crate::error::{Error, Result};

const MAX_RETRIES: usize = 5;
const RETRY_FOR: Duration = Duration::from_secs(50);
const GOOGLE_DEFAULT: &str = ".config/gcloud/application_default_credentials.json";

/// Whether any store takes an option of this name.
pub fn is_store_option(name: &str) -> bool {
    name.parse::<AmazonS3ConfigKey>().is_ok()
        || name.parse::<GoogleConfigKey>().is_ok()
        || name.parse::<AzureConfigKey>().is_ok()
}

pub fn connect(bucket: &Bucket) -> Result<StoreClient> {
    let retry = RetryConfig {
        backoff: BackoffConfig {
            max_backoff: Duration::from_secs(5),
            ..BackoffConfig::default()
        },
        max_retries: bucket.settings.max_retries.unwrap_or(MAX_RETRIES),
        retry_timeout: RETRY_FOR,
    };
    let name = bucket.url.rsplit('/').next().unwrap_or_default();
    match bucket.provider {
        Provider::Aws => connect_aws(bucket, name, retry),
        Provider::Google => connect_google(bucket, name, retry),
        Provider::Azure => connect_azure(bucket, name, retry),
    }
}

fn connect_aws(bucket: &Bucket, name: &str, retry: RetryConfig) -> Result<StoreClient> {
    use AmazonS3ConfigKey::*;
    let mut options = ProviderOptions::read(bucket, "AWS_");
    options.keep_configured_login(&[&[AccessKeyId, SecretAccessKey], &[WebIdentityTokenFile]]);
    // A session token belongs to the keys that it came with.
    if options.configured.contains(&AccessKeyId) || options.configured.contains(&SecretAccessKey) {
        options.drop_unless_configured(&Token);
    }
    if options.configured.contains(&Endpoint) {
        options.values.remove(&S3Endpoint);
    }
    let has_keys = options.has_one_of(&[
        &[AccessKeyId],
        &[SecretAccessKey],
        &[WebIdentityTokenFile, RoleArn],
    ]);
    let signs = options.require_login(
        has_keys,
        &SkipSignature,
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    )?;
    let builder =
        AmazonS3Builder::new().with_client_options(options.transport(&[Endpoint, S3Endpoint]));
    let builder = options
        .values
        .into_iter()
        .fold(builder, |all, (key, value)| all.with_config(key, value));
    client(
        bucket,
        builder.with_bucket_name(name).with_retry(retry).build(),
        signs,
    )
}

fn connect_google(bucket: &Bucket, name: &str, retry: RetryConfig) -> Result<StoreClient> {
    use GoogleConfigKey::*;
    let mut options = ProviderOptions::read(bucket, "GOOGLE_");
    options.keep_configured_login(&[
        &[ServiceAccount],
        &[ServiceAccountKey],
        &[ApplicationCredentials],
    ]);
    let default = std::env::home_dir()
        .map(|home| home.join(GOOGLE_DEFAULT))
        .filter(|path| path.is_file());
    if let Some(default) = default {
        options
            .values
            .entry(ApplicationCredentials)
            .or_insert(default.to_string_lossy().into_owned());
    }
    let has_keys = options.has_one_of(&[
        &[ServiceAccount],
        &[ServiceAccountKey],
        &[ApplicationCredentials],
    ]);
    let signs =
        options.require_login(has_keys, &SkipSignature, "GOOGLE_APPLICATION_CREDENTIALS")?;
    let builder =
        GoogleCloudStorageBuilder::new().with_client_options(options.transport(&[BaseUrl]));
    let builder = options
        .values
        .into_iter()
        .fold(builder, |all, (key, value)| all.with_config(key, value));
    client(
        bucket,
        builder.with_bucket_name(name).with_retry(retry).build(),
        signs,
    )
}

fn connect_azure(bucket: &Bucket, name: &str, retry: RetryConfig) -> Result<StoreClient> {
    use AzureConfigKey::*;
    let mut options = ProviderOptions::read(bucket, "AZURE_");
    options.keep_configured_login(&[
        &[AccessKey],
        &[Token],
        &[SasKey],
        &[ClientSecret],
        &[FederatedTokenFile],
    ]);
    let principals = [ClientSecret, FederatedTokenFile].map(|proof| [ClientId, AuthorityId, proof]);
    let has_keys = options.has_one_of(&[
        &[AccessKey],
        &[Token],
        &[SasKey],
        &principals[0],
        &principals[1],
    ]) || options.is_on(&UseAzureCli)
        || options.is_on(&UseEmulator);
    let usual = "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY";
    let signs = options.require_login(has_keys, &SkipSignature, usual)?;
    let builder = MicrosoftAzureBuilder::new().with_client_options(options.transport(&[Endpoint]));
    let builder = options
        .values
        .into_iter()
        .fold(builder, |all, (key, value)| all.with_config(key, value));
    client(
        bucket,
        builder.with_container_name(name).with_retry(retry).build(),
        signs,
    )
}

/// The options for one provider's builder, from the environment and the config. `K` is its type of
/// key.
struct ProviderOptions<'a, K> {
    bucket: &'a Bucket,
    values: HashMap<K, String>,
    /// The keys that come from the config, and not from the environment.
    configured: HashSet<K>,
}

impl<'a, K: FromStr + Eq + Hash> ProviderOptions<'a, K> {
    fn read(bucket: &'a Bucket, prefix: &str) -> Self {
        let variables = bucket
            .settings
            .variables
            .iter()
            .filter(|(name, _)| name.starts_with(prefix));
        let all = variables
            .chain(&bucket.settings.options)
            .filter(|(_, value)| !value.is_empty());
        let values = all
            .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.clone())));
        let options = bucket
            .settings
            .options
            .iter()
            .filter(|(_, value)| !value.is_empty());
        let configured = options.filter_map(|(name, _)| name.parse().ok()).collect();
        Self {
            bucket,
            values: values.collect(),
            configured,
        }
    }

    /// If the config takes one of these `ways` to log in, the environment's others must not win
    /// over it.
    fn keep_configured_login(&mut self, ways: &[&[K]]) {
        let (taken, others): (Vec<&[K]>, Vec<_>) = ways
            .iter()
            .copied()
            .partition(|way| way.iter().any(|key| self.configured.contains(key)));
        if !taken.is_empty() {
            for key in others.into_iter().flatten() {
                self.values.remove(key);
            }
        }
    }

    fn drop_unless_configured(&mut self, key: &K) {
        if !self.configured.contains(key) {
            self.values.remove(key);
        }
    }

    fn has_one_of(&self, sets: &[&[K]]) -> bool {
        sets.iter()
            .any(|set| set.iter().all(|key| self.values.contains_key(key)))
    }

    fn is_on(&self, key: &K) -> bool {
        self.values
            .get(key)
            .is_some_and(|value| ["true", "1", "yes", "on", "y"].contains(&&*value.to_lowercase()))
    }

    /// Fails if there is no way to log in. Returns whether requests are signed.
    fn require_login(&self, has_keys: bool, anonymous: &K, usual: &str) -> Result<bool> {
        if has_keys || self.is_on(anonymous) || self.bucket.settings.instance_credentials {
            return Ok(!self.is_on(anonymous));
        }
        let message = format!("there are no credentials for {}", self.bucket.url);
        Err(Error::invalid(message).hint(format!(
            "set {usual}; or in the connection, give `storage` keys, \
             `storage: {{skip_signature: true}}` for a public bucket, or `credentials: instance` \
             for the machine's own role"
        )))
    }

    /// Plain HTTP is allowed where an endpoint is written with http://.
    fn transport(&self, endpoints: &[K]) -> ClientOptions {
        let is_plain = |key| {
            self.values
                .get(key)
                .is_some_and(|url| url.starts_with("http://"))
        };
        ClientOptions::new().with_allow_http(endpoints.iter().any(is_plain))
    }
}

fn client(
    bucket: &Bucket,
    built: object_store::Result<impl ObjectStore + Signer>,
    signs: bool,
) -> Result<StoreClient> {
    let refused = |cause: object_store::Error| {
        Error::invalid(format!(
            "cannot use {}: {}",
            bucket.url,
            bucket.without_secrets(&cause.to_string())
        ))
    };
    let store = Arc::new(built.map_err(refused)?);
    let signer = store.clone();
    let sign: SignUrl = Arc::new(move |path, lifetime| {
        let signer = signer.clone();
        Box::pin(async move {
            Ok(signer
                .signed_url(http::Method::GET, &path, lifetime)
                .await?
                .into())
        })
    });
    Ok(StoreClient {
        store,
        sign: signs.then_some(sign),
    })
}
