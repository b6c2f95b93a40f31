//! Fills in the Jinja of a YAML file, and keeps track of the line that each part of the result
//! comes from.

use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use regex::{Captures, Regex, regex};
use sqlparser::tokenizer::Location;

use super::env_var::{EnvVars, UsedVariables, add_env_var};
use super::unset;
use crate::error::{Error, Result};
use crate::sql::macros::{Places, bounded_jinja, with_marks};

fn tag_pattern() -> &'static Regex {
    regex!(r"(?s)\{\{.*?(\}\}|$)|\{%.*?(%\}|$)")
}

fn none_compared_pattern() -> &'static Regex {
    regex!(r"([=!])= *[Nn]one\b")
}

/// A call of `env_var` that has no default.
fn call_pattern() -> &'static Regex {
    regex!(r#"\benv_var\( *['"]\w+['"] *\)"#)
}

/// YAML that is ready to be parsed.
pub struct RenderedYaml {
    pub text: String,
    pub used: UsedVariables,
    places: Option<Places>,
}

impl RenderedYaml {
    pub fn plain(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            used: UsedVariables::default(),
            places: None,
        }
    }

    /// The line in the file of a place in `text`. All count from 1.
    pub fn line_in_file(&self, line: u64, column: u64) -> usize {
        let written = self
            .places
            .as_ref()
            .and_then(|places| places.line_in_template(Location::new(line, column)));
        written.unwrap_or(line) as usize
    }

    /// For a file whose every value is used.
    pub fn require_set(&self) -> Result<()> {
        let mut lines = (1..).zip(self.text.lines());
        let Some((line, name)) =
            lines.find_map(|(line, text)| Some((line, unset::marked_in(text)?)))
        else {
            return Ok(());
        };
        Err(unset::not_set(name).at_line(self.line_in_file(line, u64::MAX)))
    }
}

pub fn has_jinja(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// `extend` adds functions beside `env_var`.
pub fn fill(
    text: &str,
    env: &EnvVars,
    extend: impl FnOnce(&mut Environment<'static>),
) -> Result<RenderedYaml> {
    let template = tag_pattern().replace_all(text, |tag: &Captures| fit_for_unset(&tag[0]));
    // Jinja drops the last line break.
    let template = format!("{template}\n");
    // Rows of data may be many, so only the tags count towards the template's size.
    let tags: String = tag_pattern()
        .find_iter(text)
        .map(|tag| tag.as_str())
        .collect();
    let mut base = bounded_jinja(&tags)?;
    base.set_undefined_behavior(UndefinedBehavior::Strict);
    extend(&mut base);
    let render = |template: &str| {
        let mut jinja = base.clone();
        let used = add_env_var(&mut jinja, &tags, env);
        let rendered = jinja.render_str(template, ());
        (rendered, std::mem::take(&mut *used.lock()))
    };
    let (result, used) = render(&template);
    let rendered = result.map_err(|cause| template_error(&cause, text, &used))?;
    let marked = render(&with_marks(&template, 1)).0.unwrap_or_default();
    let places = Places::within(rendered.clone(), &marked, Location::new(1, 1));
    Ok(RenderedYaml {
        text: rendered,
        used,
        places: Some(places),
    })
}

/// An unset variable is an object, which Jinja can neither find equal to `none` nor join to a text
/// with `+`.
fn fit_for_unset(tag: &str) -> String {
    let as_test = |found: &Captures| {
        if &found[1] == "=" {
            " is none"
        } else {
            " is not none"
        }
    };
    let tag = none_compared_pattern().replace_all(tag, as_test);
    let as_text = |call: &Captures| {
        let before = &tag[..call.get_match().start()];
        let after = &tag[call.get_match().end()..];
        let is_joined = before.trim_end().ends_with('+') || after.trim_start().starts_with('+');
        if is_joined {
            format!("({} ~ '')", &call[0])
        } else {
            call[0].to_owned()
        }
    };
    call_pattern().replace_all(&tag, as_text).into_owned()
}

fn template_error(cause: &minijinja::Error, text: &str, used: &UsedVariables) -> Error {
    let line = cause.line().unwrap_or(0);
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let unset = used.unset.iter().find(|name| written.contains(*name));
    if let Some(name) = unset.filter(|_| cause.kind() != ErrorKind::UnknownFilter) {
        return unset::not_set(name).at_line(line);
    }
    let why = cause
        .detail()
        .map_or(cause.kind().to_string(), str::to_owned);
    Error::invalid(format!("cannot fill in the template: {why}"))
        .hint("a variable is written {{ env_var('NAME', 'default') }}")
        .at_line(line)
}
