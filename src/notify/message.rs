//! A notification, and the part of it that each target may see.

use serde::Serialize;

use crate::config::targets::{Target, Topic};
use crate::error::{Error, Problem};
use crate::name::{EnvName, ModelName};
use crate::secrets::hide;
use crate::snapshot::OpId;
use crate::time::Timestamp;

/// Slack and Teams refuse much more.
const MAX_TEXT_CHARS: usize = 3000;

#[derive(Clone, Debug, Serialize)]
pub struct Notification {
    #[serde(rename = "event")]
    pub topic: Topic,
    pub project: String,
    pub environment: EnvName,
    /// None for a command that failed before its operation began.
    pub operation: Option<OpId>,
    pub time: Timestamp,
    /// What is to be done, what was done, or the error.
    pub detail: Text,
    #[serde(rename = "failures")]
    pub faults: Vec<FailedCheck>,
}

/// A text in two forms, since most targets must not get values from rows.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Text {
    pub plain: String,
    /// For a target with `include_values`.
    #[serde(skip)]
    pub with_values: Option<String>,
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        Self {
            plain,
            with_values: None,
        }
    }
}

impl From<&Error> for Text {
    fn from(error: &Error) -> Self {
        let with_detail = |problem: &Problem| {
            format!(
                "{problem}\n{}",
                problem.detail.as_deref().unwrap_or_default()
            )
        };
        let problems = error
            .problems()
            .iter()
            .map(|problem| with_detail(problem).trim_end().to_owned());
        Self {
            plain: error.without_cells(),
            with_values: Some(problems.collect::<Vec<_>>().join("\n")),
        }
    }
}

impl Text {
    fn redact(&mut self, include_values: bool) {
        let chosen = self.with_values.take().filter(|_| include_values);
        self.plain = hide(chosen.as_ref().unwrap_or(&self.plain));
    }
}

/// An audit or a check that failed.
#[derive(Clone, Debug, Serialize)]
pub struct FailedCheck {
    pub model: ModelName,
    pub owner: Option<String>,
    /// `audit` or `check`.
    pub kind: &'static str,
    pub name: String,
    pub message: Text,
}

impl Notification {
    /// One line.
    pub fn title(&self) -> String {
        let what = match self.topic {
            Topic::ApplyStart => "a plan is being applied to",
            Topic::ApplyEnd => "a plan was applied to",
            Topic::ApplyFailure => "a plan failed in",
            Topic::RunStart => "a run has started in",
            Topic::RunEnd => "a run has finished in",
            Topic::RunFailure => "a run failed in",
            Topic::DqStart => "checks have started in",
            Topic::DqEnd => "checks have finished in",
            Topic::DqFailure => "audits or checks failed in",
            Topic::LateData => "finished intervals differ from their input in",
        };
        format!("{}: {what} {}", self.project, self.environment).replace(char::is_control, " ")
    }

    pub fn text(&self) -> String {
        let faults = self.faults.iter().map(
            |FailedCheck {
                 model,
                 kind,
                 name,
                 message,
                 ..
             }| format!("{model}, {kind} {name}: {}", message.plain),
        );
        let lines = [self.title(), self.detail.plain.clone()]
            .into_iter()
            .chain(faults)
            .filter(|line| !line.is_empty());
        let text = lines.collect::<Vec<_>>().join("\n");
        text.char_indices()
            .nth(MAX_TEXT_CHARS)
            .map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
    }

    /// The part that the target may see and that concerns it, if any.
    pub(super) fn for_target(&self, target: &Target) -> Option<Self> {
        let mut message = self.clone();
        message.detail.redact(target.include_values);
        for fault in &mut message.faults {
            fault.message.redact(target.include_values);
        }
        let Some(owner) = target
            .owner
            .as_ref()
            .filter(|_| self.topic == Topic::DqFailure)
        else {
            return Some(message);
        };
        message.faults.retain(|fault| {
            fault
                .owner
                .as_ref()
                .is_some_and(|theirs| theirs.eq_ignore_ascii_case(owner))
        });
        (self.environment.is_prod() && !message.faults.is_empty()).then_some(message)
    }
}
