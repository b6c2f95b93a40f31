//! Saved queries. Each holds on to its last good result.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{QueryService, StatementDetails, Submission};
use crate::error::{Error, Result};
use crate::hash::{Digest, random_id};
use crate::snapshot::serving::{Perspective, StatementRecord};
use crate::state::ServeLogChange;

const MAX_SLUG: usize = 100;
const MAX_PERSPECTIVES: usize = 10_000;

/// A new one needs `name` and `statement_id`. In a change, what is left out stays.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Saving)]
pub struct PerspectiveEdit {
    name: Option<String>,
    /// By default it is made from the name.
    slug: Option<String>,
    statement_id: Option<String>,
    description: Option<String>,
    tags: Option<Vec<String>>,
    terms: Option<Vec<String>>,
    auto_refresh: Option<bool>,
    /// Only describes: whoever may use the API sees every perspective.
    is_public: Option<bool>,
    /// Must be empty, as there are no users to tell apart.
    allowed_user_ids: Option<Vec<String>>,
}

impl QueryService {
    pub fn perspectives(&self) -> Result<Vec<Perspective>> {
        Ok(self
            .log
            .read()?
            .perspectives()?
            .into_iter()
            .filter(|saved| saved.environment == self.env)
            .collect())
    }

    pub fn perspective(&self, slug: &str) -> Result<Perspective> {
        self.log
            .read()?
            .perspective(&self.env, slug)?
            .ok_or_else(|| Error::not_found(format!("there is no perspective `{slug}`")))
    }

    /// Changes the one that is called `existing`, or else makes one. A statement that has not ended
    /// is waited for.
    pub fn save_perspective(
        &self,
        existing: Option<&str>,
        edit: PerspectiveEdit,
    ) -> Result<Perspective> {
        if edit.allowed_user_ids.is_some_and(|users| !users.is_empty()) {
            return Err(Error::invalid(
                "`allowed_user_ids` cannot be honoured: this server does not tell users apart",
            ));
        }
        let mut statement = None;
        if let Some(id) = &edit.statement_id {
            let details = self
                .wait_for(id)
                .map_err(|error| Error::invalid(error.to_string()))?;
            statement = Some(succeeded(details)?);
        }
        let _guard = self.perspective_lock.lock();
        let now = self.now();
        let mut saved = match (existing, &edit.name, &statement) {
            (Some(slug), ..) if edit.slug.as_ref().is_some_and(|other| other != slug) => {
                return Err(Error::invalid("a slug cannot be changed"));
            }
            (Some(slug), ..) => self.perspective(slug)?,
            (None, Some(name), Some(statement)) => Perspective {
                id: random_id()?,
                environment: self.env.clone(),
                slug: self.free_slug(edit.slug, name)?,
                name: name.clone(),
                description: None,
                tags: Vec::new(),
                terms: Vec::new(),
                auto_refresh: true,
                is_public: false,
                statement: statement.clone(),
                created_at: now,
                updated_at: now,
            },
            _ => {
                return Err(Error::invalid(
                    "a perspective needs `name` and `statement_id`",
                ));
            }
        };
        saved = Perspective {
            name: edit.name.unwrap_or(saved.name),
            description: edit.description.or(saved.description),
            tags: edit.tags.unwrap_or(saved.tags),
            terms: edit.terms.unwrap_or(saved.terms),
            auto_refresh: edit.auto_refresh.unwrap_or(saved.auto_refresh),
            is_public: edit.is_public.unwrap_or(saved.is_public),
            statement: statement.unwrap_or(saved.statement),
            updated_at: now,
            ..saved
        };
        self.log
            .send(vec![ServeLogChange::Perspective(saved.clone().into())])
            .wait()?;
        Ok(saved)
    }

    pub fn remove_perspective(&self, slug: &str) -> Result<()> {
        let _guard = self.perspective_lock.lock();
        self.log
            .send(vec![ServeLogChange::NoPerspective(
                self.env.clone(),
                self.perspective(slug)?.slug,
            )])
            .wait()
    }

    /// The inputs digest that its query would have if it ran now.
    pub(super) fn inputs_digest_now(&self, saved: &Perspective) -> Option<Digest> {
        let served = self.served().ok()?;
        let now = self.now();
        let question = self
            .log
            .read()
            .and_then(|log| log.question(saved.statement.question))
            .ok()?;
        self.inputs_digest(
            self.prepare(&served, &question.ask, now).ok()?.as_ref(),
            &served,
            now,
        )
    }

    pub fn is_stale(&self, saved: &Perspective) -> bool {
        let has_rows = saved
            .statement
            .course
            .answer
            .as_ref()
            .is_some_and(|id| self.answer_file(id).may_exist());
        !has_rows
            || saved.statement.truth.is_none()
            || self.inputs_digest_now(saved) != saved.statement.truth
    }

    /// Runs its query again if it is stale, and waits for that.
    pub fn refresh_perspective(&self, saved: Perspective) -> Result<Perspective> {
        if !self.is_stale(&saved) {
            return Ok(saved);
        }
        let submitted = self.submit(
            &self.log.read()?.question(saved.statement.question)?.ask,
            Submission::default(),
        )?;
        let statement = succeeded(self.wait_for(&submitted.statement.id)?)?;
        let _guard = self.perspective_lock.lock();
        // If it was given another query or refreshed meanwhile, that stands.
        if let Some(current) = self
            .perspective(&saved.slug)
            .ok()
            .filter(|current| current.statement.id == saved.statement.id)
        {
            self.log
                .send(vec![ServeLogChange::Perspective(
                    Perspective {
                        statement: statement.clone(),
                        ..current
                    }
                    .into(),
                )])
                .wait()?;
        }
        Ok(Perspective { statement, ..saved })
    }

    fn free_slug(&self, wanted: Option<String>, name: &str) -> Result<String> {
        let words = name
            .split(|ch: char| !ch.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let slug = wanted.unwrap_or_else(|| words.collect::<Vec<_>>().join("-").to_lowercase());
        if !(1..=MAX_SLUG).contains(&slug.len())
            || !slug
                .chars()
                .all(|ch| ch.is_ascii_alphanumeric() || "-_".contains(ch))
        {
            return Err(Error::invalid(format!(
                "a slug is up to {MAX_SLUG} letters, digits, `-` and `_`"
            )));
        }
        let all = self.perspectives()?;
        if all.iter().any(|saved| saved.slug == slug) {
            return Err(Error::conflict(format!("the slug `{slug}` is taken")));
        }
        if all.len() >= MAX_PERSPECTIVES {
            return Err(Error::conflict(format!(
                "there are {MAX_PERSPECTIVES} perspectives already"
            )));
        }
        Ok(slug)
    }
}

fn succeeded(
    StatementDetails {
        statement, answer, ..
    }: StatementDetails,
) -> Result<StatementRecord> {
    match (&statement.course.error, answer) {
        (Some(error), _) => Err(Error::invalid(format!("the query failed: {error}"))),
        (None, None) => {
            Err(Error::invalid("the statement has no result").hint("submit the query again"))
        }
        (None, Some(_)) => Ok(statement),
    }
}
