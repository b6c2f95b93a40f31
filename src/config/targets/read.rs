//! `notification_targets`, `users` and `username` in the config. No row depends on them, so a
//! target that is at fault is left out with a warning.

use std::sync::Arc;
use std::time::Duration;

use super::{Channel, Http, Mail, Payload, Security, Target, Topic};
use crate::config::Remarked;
use crate::config::yaml::Key;
use crate::error::{Error, Remark, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT_SECONDS: f64 = 600.0;
const SLACK_API: &str = "https://slack.com/api/chat.postMessage";
/// Each with its own keys.
const TYPES: [(&str, &[&str]); 7] = [
    ("console", &[]),
    ("slack_webhook", &["url"]),
    ("slack_api", &["token", "channel", "url"]),
    ("teams_webhook", &["url"]),
    ("webhook", &["url", "headers"]),
    ("cloudevents", &["url", "headers", "source"]),
    (
        "smtp",
        &[
            "host",
            "port",
            "security",
            "user",
            "password",
            "sender",
            "recipients",
            "subject",
        ],
    ),
];

pub fn read_targets(top: &Key) -> Remarked<Vec<Arc<Target>>> {
    let mut remarks = Vec::new();
    let mut targets = Vec::new();
    for (list, owner) in target_lists(top).pass_on(&mut remarks) {
        for (index, key) in list.items().iter().enumerate() {
            let whose = owner
                .as_ref()
                .map_or(String::new(), |owner| format!(" of {owner}"));
            let kind = key
                .get("type")
                .text()
                .ok()
                .flatten()
                .map_or(String::new(), |kind| format!(" ({kind})"));
            let label = format!("notification target {}{whose}{kind}", index + 1);
            match target(&key.unnamed(), &label, owner.clone()).pass_on(&mut remarks) {
                Ok(target) => targets.push(Arc::new(target)),
                Err(error) => {
                    remarks.push(Remark::Warning(format!("{label} is left out: {error}")))
                }
            }
        }
    }
    Remarked {
        value: targets,
        remarks,
    }
}

/// The project's list and each user's, with its owner. With `username`, only that user's list,
/// which has no owner then.
fn target_lists<'a>(top: &Key<'a>) -> Remarked<Vec<(Key<'a>, Option<String>)>> {
    let mut remarks = Vec::new();
    let only_user = match top.get("username").text() {
        Ok(name) => name.filter(|name| !name.is_empty()),
        Err(error) => {
            remarks.push(Remark::Warning(error.to_string()));
            None
        }
    };
    let mut lists = Vec::new();
    if only_user.is_none() {
        lists.push((top.get("notification_targets"), None));
    }
    for user in top.get("users").items() {
        let name = user
            .get("username")
            .text()
            .ok()
            .flatten()
            .unwrap_or_default();
        match &only_user {
            None => lists.push((user.get("notification_targets"), Some(name))),
            Some(only) if only.eq_ignore_ascii_case(&name) => {
                lists.push((user.get("notification_targets"), None))
            }
            Some(_) => {}
        }
    }
    if let Some(name) = only_user
        && lists.is_empty()
        && top.get("notification_targets").is_given()
    {
        remarks.push(Remark::Warning(format!(
            "nobody is notified: `username` is {name}, who is not among `users`"
        )));
    }
    Remarked {
        value: lists,
        remarks,
    }
}

fn target(key: &Key, label: &str, owner: Option<String>) -> Remarked<Result<Target>> {
    Remarked::collect(|remarks| {
        let kind = required(key, "type")?.to_lowercase();
        let Some((_, own_keys)) = TYPES.iter().find(|(name, _)| *name == kind) else {
            let names = TYPES.map(|(name, _)| name);
            let error = Error::invalid(format!("there is no type `{kind}`"));
            return Err(key.blame(
                error
                    .suggest(&kind, names)
                    .hint(format!("the types are {}", names.join(", "))),
            ));
        };
        remarks.extend(
            key.unknown_fields(
                &[
                    &["type", "notify_on", "timeout", "include_values"],
                    *own_keys,
                ]
                .concat(),
            )?,
        );
        let channel = channel(key, &kind, own_keys)?;
        let events = key.get("notify_on").texts()?;
        if events.is_empty() {
            return Err(missing(key, "notify_on"));
        }
        let mut topics = Vec::new();
        for event in &events {
            match topic(event, label) {
                Ok(topic) => topics.push(topic),
                Err(remark) => remarks.push(remark),
            }
        }
        let timeout = key.get("timeout").read(timeout)?.unwrap_or(TIMEOUT);
        let include_values = key.get("include_values").flag()?.unwrap_or_default();
        Ok(Target {
            label: label.to_owned(),
            channel,
            topics,
            owner,
            timeout,
            include_values,
        })
    })
}

fn channel(key: &Key, kind: &str, own_keys: &[&str]) -> Result<Channel> {
    let post = |payload| {
        let given = if own_keys.contains(&"headers") {
            key.get("headers").fields()?
        } else {
            Vec::new()
        };
        let headers = given
            .iter()
            .map(|header| Ok((header.name().to_owned(), header.text()?.unwrap_or_default())));
        Http::new(
            &required(key, "url")?,
            headers.collect::<Result<_>>()?,
            payload,
        )
        .map(Channel::Http)
    };
    let channel = match kind {
        "console" => Channel::Console,
        "slack_webhook" => post(Payload::SlackWebhook)?,
        "teams_webhook" => post(Payload::Teams)?,
        "webhook" => post(Payload::Plain)?,
        "cloudevents" => post(Payload::CloudEvent {
            source: key.get("source").text()?,
        })?,
        "slack_api" => Channel::Http(Http::new(
            key.get("url").text()?.as_deref().unwrap_or(SLACK_API),
            vec![(
                "authorization".to_owned(),
                format!("Bearer {}", required(key, "token")?),
            )],
            Payload::SlackApi {
                channel: required(key, "channel")?,
            },
        )?),
        _ => Channel::Mail(Box::new(mail(key)?)),
    };
    Ok(channel)
}

fn mail(key: &Key) -> Result<Mail> {
    let recipients = key.get("recipients").read_each(Mail::address)?;
    let user = key.get("user").text()?.filter(|user| !user.is_empty());
    let host = required(key, "host")?;
    let port = key.get("port").read(|text| {
        text.parse()
            .map_err(|_| Error::invalid("expected a port number"))
    })?;
    let security = key.get("security").read(security)?;
    let login = match user {
        Some(user) => Some((user, required(key, "password")?)),
        None => None,
    };
    let sender = key
        .get("sender")
        .read(Mail::address)?
        .ok_or_else(|| missing(key, "sender"))?;
    if recipients.is_empty() {
        return Err(missing(key, "recipients"));
    }
    Ok(Mail {
        host,
        port,
        security,
        login,
        sender,
        recipients,
        subject: key.get("subject").text()?,
    })
}

fn required(key: &Key, name: &str) -> Result<String> {
    key.get(name)
        .text()?
        .filter(|text| !text.is_empty())
        .ok_or_else(|| missing(key, name))
}

fn missing(key: &Key, name: &str) -> Error {
    key.blame(Error::invalid(format!("it has no `{name}`")))
}

fn topic(event: &str, label: &str) -> Result<Topic, Remark> {
    match Topic::SPELLINGS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(event))
    {
        Some((_, topic)) => Ok(*topic),
        None if event.starts_with("migration_") => Err(Remark::Notice(format!(
            "{label}: {event} never happens here"
        ))),
        None => {
            let error = Error::invalid(format!("{label}: there is no event `{event}`"));
            Err(Remark::Warning(
                error
                    .suggest(event, Topic::SPELLINGS.map(|(name, _)| name))
                    .to_string(),
            ))
        }
    }
}

fn security(text: &str) -> Result<Security> {
    match text.to_lowercase().as_str() {
        "tls" | "ssl" => Ok(Security::Tls),
        "starttls" => Ok(Security::StartTls),
        "none" => Ok(Security::None),
        _ => Err(Error::invalid(format!(
            "expected tls, starttls or none, found `{text}`"
        ))),
    }
}

fn timeout(text: &str) -> Result<Duration> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| *seconds > 0.0 && *seconds <= MAX_TIMEOUT_SECONDS);
    let invalid = || {
        Error::invalid(format!(
            "expected seconds, up to {MAX_TIMEOUT_SECONDS}, found `{text}`"
        ))
    };
    seconds.map(Duration::from_secs_f64).ok_or_else(invalid)
}
