//! Who is notified of what, and by which channel. `notify` does the sending.
//!
//! Targets hold secrets, so none of them can be printed or stored.

mod read;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};
use lettre::message::Mailbox;
pub(super) use read::read_targets;
use serde::Serialize;

use crate::error::{Error, Result};

/// Where notifications and metrics go.
#[derive(Clone)]
pub struct Audience {
    /// What messages and metrics call the project.
    pub project: String,
    pub targets: Vec<Arc<Target>>,
    pub metrics_file: Option<PathBuf>,
}

pub struct Target {
    /// Its type and its place in the config, for warnings.
    pub label: String,
    pub channel: Channel,
    pub topics: Vec<Topic>,
    /// If set, failed audits and checks are sent only for this owner's models, and only in prod.
    pub owner: Option<String>,
    pub timeout: Duration,
    /// Whether messages may quote values from rows.
    pub include_values: bool,
}

pub enum Channel {
    Console,
    Http(Http),
    Mail(Box<Mail>),
}

pub struct Http {
    pub url: Uri,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub payload: Payload,
}

pub enum Payload {
    Plain,
    CloudEvent { source: Option<String> },
    SlackWebhook,
    SlackApi { channel: String },
    Teams,
}

impl Http {
    /// No error repeats the URL or a header's value.
    pub fn new(url: &str, headers: Vec<(String, String)>, payload: Payload) -> Result<Self> {
        let url = url
            .trim()
            .parse()
            .ok()
            .filter(|url: &Uri| matches!(url.scheme_str(), Some("http" | "https")));
        let header = |(name, value): (String, String)| {
            let parsed = name.parse().ok().zip(value.trim().parse().ok());
            parsed.ok_or_else(|| {
                Error::invalid(format!(
                    "the header `{name}` has a character that HTTP forbids"
                ))
            })
        };
        Ok(Self {
            url: url.ok_or_else(|| Error::invalid("`url` is not an http or https address"))?,
            headers: headers.into_iter().map(header).collect::<Result<_>>()?,
            payload,
        })
    }
}

pub struct Mail {
    pub host: String,
    pub port: Option<u16>,
    pub security: Option<Security>,
    /// The user and the password.
    pub login: Option<(String, String)>,
    pub sender: Mailbox,
    pub recipients: Vec<Mailbox>,
    pub subject: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Security {
    Tls,
    StartTls,
    None,
}

impl Mail {
    pub fn address(text: &str) -> Result<Mailbox> {
        let address = text
            .parse()
            .ok()
            .filter(|_| !text.contains(char::is_control));
        address.ok_or_else(|| Error::invalid("expected a mail address"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    ApplyStart,
    ApplyEnd,
    ApplyFailure,
    RunStart,
    RunEnd,
    RunFailure,
    DqStart,
    DqEnd,
    DqFailure,
    LateData,
}

impl Topic {
    /// Today's spelling of each comes first.
    pub const SPELLINGS: [(&str, Self); 14] = [
        ("apply_start", Self::ApplyStart),
        ("apply_end", Self::ApplyEnd),
        ("apply_failure", Self::ApplyFailure),
        ("run_start", Self::RunStart),
        ("run_end", Self::RunEnd),
        ("run_failure", Self::RunFailure),
        ("dq_start", Self::DqStart),
        ("dq_end", Self::DqEnd),
        ("dq_failure", Self::DqFailure),
        ("late_data", Self::LateData),
        ("audit_failure", Self::DqFailure),
        ("check_start", Self::DqStart),
        ("check_end", Self::DqEnd),
        ("check_failure", Self::DqFailure),
    ];

    pub fn name(self) -> &'static str {
        Self::SPELLINGS
            .iter()
            .find(|(_, topic)| *topic == self)
            .map_or("", |(name, _)| name)
    }

    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::ApplyFailure | Self::RunFailure | Self::DqFailure
        )
    }
}
