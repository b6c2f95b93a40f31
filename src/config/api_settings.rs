//! The config's `api:` section. Only the commands that need it read it, so an unset token stops no
//! plan.

use jiff::SignedDuration;

use super::Config;
use super::yaml::parse_size;
use crate::config::Remarked;
use crate::error::{Error, Result};
use crate::time::parse_duration;

const KEYS: [&str; 9] = [
    "token",
    "allowed_hosts",
    "timeout",
    "max_rows",
    "max_queue",
    "request_ttl",
    "max_requests",
    "result_ttl",
    "max_result_storage",
];
const SHORTEST_TOKEN: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct ApiSettings {
    pub timeout: SignedDuration,
    pub max_rows: u64,
    pub max_queue: u64,
    pub request_ttl: SignedDuration,
    pub max_requests: u64,
    pub result_ttl: SignedDuration,
    pub max_result_storage: u64,
}

/// Who may send requests.
pub struct Access {
    pub token: Option<String>,
    /// Host names that are accepted in addition to the loopback names.
    pub allowed_hosts: Vec<String>,
}

impl Config {
    pub fn api_settings(&self) -> Result<ApiSettings> {
        let api = self.section("api");
        let duration = |name: &str, default| {
            Ok::<_, Error>(api.get(name).read(parse_duration)?.unwrap_or(default))
        };
        let whole_number = |text: &str| {
            text.parse()
                .map_err(|_| Error::invalid(format!("expected a whole number, found `{text}`")))
        };
        let count = |name: &str, default| {
            Ok::<_, Error>(api.get(name).read(whole_number)?.unwrap_or(default))
        };
        Ok(ApiSettings {
            timeout: duration("timeout", SignedDuration::from_mins(5))?,
            max_rows: count("max_rows", 1_000_000)?,
            max_queue: count("max_queue", 1000)?,
            request_ttl: duration("request_ttl", SignedDuration::from_hours(7 * 24))?,
            max_requests: count("max_requests", 250_000)?,
            result_ttl: duration("result_ttl", SignedDuration::from_hours(24))?,
            max_result_storage: api
                .get("max_result_storage")
                .read(parse_size)?
                .map_or(10 << 30, |bytes| bytes as u64),
        })
    }

    pub fn api_access(&self) -> Result<Remarked<Access>> {
        let api = self.section("api");
        let remarks = api.unknown_fields(&KEYS)?;
        let token = api.get("token").read(|token| {
            if token.len() < SHORTEST_TOKEN {
                Err(Error::invalid(format!(
                    "expected at least {SHORTEST_TOKEN} characters"
                )))
            } else {
                Ok(token.to_owned())
            }
        })?;
        let access = Access {
            token,
            allowed_hosts: api.get("allowed_hosts").texts()?,
        };
        Ok(Remarked {
            value: access,
            remarks,
        })
    }
}
