//! The targets that take a POST of JSON.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ureq::http::Response;
use ureq::tls::TlsConfig;

use super::{DeliveryFailure, Notification};
use crate::config::targets::{Http, Payload};
use crate::error::Result;
use crate::hash::random_id;
use crate::time::Timestamp;

const MAX_RESPONSE_BYTES: u64 = 1 << 20;

impl Http {
    pub(super) fn send(
        &self,
        message: &Notification,
        timeout: Duration,
    ) -> Result<(), DeliveryFailure> {
        #[allow(
            deprecated,
            reason = "it lacks only post-quantum key exchange, and mail uses it too"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ureq::Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .unversioned_rustls_crypto_provider(provider)
                    .build(),
            )
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            // A redirect would carry the message, and any token, to a host that the config does not
            // name.
            .max_redirects(0)
            .user_agent(concat!("vulcan/", env!("CARGO_PKG_VERSION")));
        let mut request = config.build().new_agent().post(&self.url);
        if self.headers.iter().all(|(name, _)| name != "content-type") {
            let kind = if let Payload::CloudEvent { .. } = self.payload {
                "cloudevents+json"
            } else {
                "json"
            };
            request = request.content_type(format!("application/{kind}; charset=utf-8"));
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let mut response = request
            .send(self.payload.body(message)?.to_string())
            .map_err(cause)?;
        if !response.status().is_success() {
            return Err(DeliveryFailure {
                cause: format!("it answered {}", response.status()),
                retry_after: retry_after(&response),
            });
        }
        if let Payload::SlackApi { .. } = self.payload {
            // Slack refuses with status 200.
            let body = response
                .body_mut()
                .with_config()
                .limit(MAX_RESPONSE_BYTES)
                .read_to_vec()
                .map_err(cause)?;
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let is_code = |code: &&str| code.chars().all(|ch| ch.is_ascii_lowercase() || ch == '_');
            if body["ok"] != true {
                let cause = format!(
                    "it answered {}",
                    body["error"].as_str().filter(is_code).unwrap_or("no `ok`")
                );
                return Err(DeliveryFailure {
                    cause,
                    retry_after: retry_after(&response),
                });
            }
        }
        Ok(())
    }
}

impl Payload {
    fn body(&self, message: &Notification) -> Result<Value, String> {
        let mut plain = json!(message);
        plain["text"] = message.text().into();
        // Slack reads these three as markup even with `mrkdwn` off; `<!channel>` would wake
        // everyone.
        let slack = message
            .text()
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        Ok(match self {
            Self::Plain => plain,
            Self::CloudEvent { source } => json!({
                "specversion": "1.0",
                "id": random_id().map_err(|error| error.to_string())?,
                "source": source.clone().unwrap_or_else(|| {
                    format!("/vulcan/{}", utf8_percent_encode(&message.project, NON_ALPHANUMERIC))
                }),
                "type": format!("vulcan.{}", message.topic.name()),
                "subject": message.environment,
                "time": message.time,
                "datacontenttype": "application/json",
                "data": plain,
            }),
            Self::SlackWebhook => json!({"text": slack, "mrkdwn": false}),
            Self::SlackApi { channel } => {
                json!({"channel": channel, "text": slack, "mrkdwn": false})
            }
            Self::Teams => {
                // A TextRun is the one element of a card that is not read as Markdown.
                let line = |text| {
                    json!({
                        "type": "RichTextBlock",
                        "inlines": [{"type": "TextRun", "text": text}],
                    })
                };
                let body: Value = message.text().lines().map(line).collect();
                let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": body});
                let attachment = json!({
                    "contentType": "application/vnd.microsoft.card.adaptive",
                    "content": card,
                });
                json!({"type": "message", "attachments": [attachment]})
            }
        })
    }
}

/// The header holds seconds or a date.
fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let at = jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(text)
        .ok()?;
    Some(
        Timestamp::now()
            .duration_until(at)
            .try_into()
            .unwrap_or_default(),
    )
}

/// In our own words, since the library's may quote the URL.
fn cause(error: ureq::Error) -> String {
    match error {
        ureq::Error::Io(cause) if cause.raw_os_error().is_some() => cause.kind().to_string(),
        ureq::Error::Io(cause)
            if cause
                .get_ref()
                .is_some_and(|inner| inner.is::<rustls::Error>()) =>
        {
            format!("TLS failed: {cause}")
        }
        ureq::Error::Rustls(cause) => format!("TLS failed: {cause}"),
        ureq::Error::HostNotFound => "its host was not found".to_owned(),
        ureq::Error::Protocol(_) => "its answer is not HTTP".to_owned(),
        _ => "the connection failed".to_owned(),
    }
}
