//! `JINJA_QUERY_BEGIN; ... JINJA_END;` and the macros in `macros/*.sql`.
//!
//! A block is one token until it is expanded. The tokens that it gives are placed on the lines of
//! the template that wrote them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use minijinja::{Environment, UndefinedBehavior, Value as Jinja};
use regex::{Regex, regex};
use sqlparser::tokenizer::{Location, Token};

use super::collections::with_changeable_variables;
use super::jinja_places::{Places, with_marks};
use super::moment::moment;
use super::{ANY, Value, Variables, blueprint_key, collections};
use crate::error::{Error, Result};
use crate::sql::{Fragment, Syntax, Tokens, tokenize};

/// One step, or 64 bytes that are made, costs one.
const FUEL: u64 = 1_000_000;
const MAX_TEMPLATE_BYTES: usize = 256 << 10;

fn begin_pattern() -> &'static Regex {
    regex!(r"(?i)\bjinja_(query|statement)_begin\s*;")
}

/// The start of a block or of a comment.
fn opening_pattern() -> &'static Regex {
    regex!(r"(?i)\bjinja_(query|statement)_begin\s*;|\{#")
}

fn end_pattern() -> &'static Regex {
    regex!(r"(?i)\bjinja_end\b")
}

fn word_pattern() -> &'static Regex {
    regex!(r"\w+")
}

fn computed_name_pattern() -> &'static Regex {
    regex!(r#"var\s*\(\s*([^'"\s]|('[^']*'|"[^"]*")\s*[^\s,)])"#)
}

fn quoted_name_pattern() -> &'static Regex {
    regex!(r#"var\s*\(\s*(?:'([^']*)'|"([^"]*)")"#)
}

fn definition_pattern() -> &'static Regex {
    regex!(r"(?s)\{#.*?#\}|\{%[-+]?\s*(?:macro\s+(\w+).*?|(endmacro)\s*[-+]?)%\}")
}

#[derive(Clone, Copy)]
pub struct Block<'t> {
    pub is_query: bool,
    /// From its first keyword to its last.
    pub text: &'t str,
}

impl<'t> Block<'t> {
    pub fn of(token: &'t Token) -> Option<Self> {
        let Token::Placeholder(text) = token else {
            return None;
        };
        Some(Self {
            is_query: begin_pattern().captures(text)?[1].eq_ignore_ascii_case("query"),
            text,
        })
    }

    /// Where each possible block or `{# comment #}` opens in `text`, with its end if it has one.
    pub fn candidates(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, Option<usize>)> {
        // Most files have neither, and need not wait for a pattern to be compiled.
        let may_have = text.contains("{#")
            || text
                .as_bytes()
                .windows(6)
                .any(|six| six.eq_ignore_ascii_case(b"jinja_"));
        may_have
            .then(|| opening_pattern().find_iter(text))
            .into_iter()
            .flatten()
            .map(|opening| {
                let end = match opening.as_str() {
                    "{#" => text[opening.end()..]
                        .find("#}")
                        .map(|at| opening.end() + at + 2),
                    _ => end_pattern()
                        .find_at(text, opening.end())
                        .map(|end| end.end()),
                };
                (opening.range(), end)
            })
    }
}

pub(super) fn key(name: &str) -> String {
    format!("jinja:{}", name.to_lowercase())
}

/// Any word of a template may be a variable or a macro. `var` takes names that are no word, too.
pub(super) fn mentioned(template: &str) -> BTreeSet<String> {
    let quoted = quoted_name_pattern()
        .captures_iter(template)
        .filter_map(|call| call.get(1).or(call.get(2)));
    let words = word_pattern()
        .find_iter(template)
        .chain(quoted)
        .map(|word| word.as_str().to_lowercase());
    let computed = computed_name_pattern()
        .is_match(template)
        .then(|| ANY.to_owned());
    words
        .flat_map(|word| [key(&word), blueprint_key(&word), word])
        .chain(computed)
        .collect()
}

/// The macros of one file, under their keys.
pub fn read_definitions(file: &Fragment) -> Result<Vec<(String, Value)>> {
    let text = file.text.replace("\r\n", "\n");
    if let Err(cause) = environment(&text)
        .map_err(|error| file.locate(error))?
        .template_from_str(&text)
    {
        return Err(file.locate(refused(&cause).at_line(cause.line().unwrap_or(1))));
    }
    let mut definitions = Vec::new();
    let mut open = Vec::new();
    for tag in definition_pattern().captures_iter(&text) {
        let whole = tag.get_match();
        if let Some(name) = tag.get(1) {
            open.push((name.as_str(), whole.start()));
        }
        let is_end = tag.get(2).is_some();
        if is_end
            && let Some((name, start)) = open.pop()
            && open.is_empty()
        {
            let line = text[..start].matches('\n').count() + 1;
            let text = text[start..whole.end()].to_owned();
            definitions.push((
                key(name),
                Value::Jinja(Fragment {
                    file: file.file.clone(),
                    line,
                    text,
                }),
            ));
        }
    }
    Ok(definitions)
}

/// `start` is where the block stands in its file.
pub(super) fn render(
    block: Block,
    start: Location,
    variables: &dyn Variables,
    syntax: &'static Syntax,
) -> Result<Tokens> {
    let values: BTreeMap<String, Value> = variables
        .names()
        .into_iter()
        .filter_map(|name| Some((name.clone(), variables.get(&name)?)))
        .collect();
    let definitions = super::used(mentioned(block.text), &values).into_values();
    let definitions: Vec<Fragment> = definitions
        .filter_map(|value| {
            if let Value::Jinja(definition) = value {
                Some(definition)
            } else {
                None
            }
        })
        .collect();
    let preamble: String = definitions
        .iter()
        .map(|definition| definition.text.clone() + "\n")
        .collect();
    let body_start = begin_pattern()
        .find(block.text)
        .map_or(0, |begin| begin.end());
    let body = &block.text[body_start..block.text.len() - "jinja_end".len()];
    let first_line = start.line as usize + block.text[..body_start].matches('\n').count();

    let jinja = with_variables(environment(body)?, values);
    let render =
        |body: &str| jinja.render_str(&with_changeable_variables(&format!("{preamble}{body}")), ());
    let plain = render(body).map_err(|cause| {
        let mut line = cause.line().unwrap_or(1);
        for definition in &definitions {
            match line
                .checked_sub(definition.text.matches('\n').count() + 1)
                .filter(|further| *further > 0)
            {
                Some(further) => line = further,
                None => {
                    return definition.locate(refused(&cause).at_line(definition.line + line - 1));
                }
            }
        }
        refused(&cause).at_line(first_line + line - 1)
    })?;
    // A filter on captured text can see the marks. Then every token is placed at the start of the
    // block.
    let marked = render(&with_marks(body, first_line)).unwrap_or_default();
    let places = Places::within(plain, &marked, start);
    match tokenize(&places.text, syntax) {
        Ok(tokens) => Ok(places.move_to_template(tokens)),
        Err(error) => Err(error.unplaced().context("in what the template gives")),
    }
}

/// For rendering `template` within bounds of time and memory.
pub fn bounded_jinja(template: &str) -> Result<Environment<'static>> {
    if template.len() > MAX_TEMPLATE_BYTES {
        return Err(Error::invalid(format!(
            "the Jinja template is larger than {} KiB",
            MAX_TEMPLATE_BYTES >> 10
        )));
    }
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(FUEL));
    Ok(jinja)
}

fn environment(template: &str) -> Result<Environment<'static>> {
    let mut jinja = bounded_jinja(template)?;
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.set_debug(true);
    minijinja_contrib::add_to_environment(&mut jinja);
    jinja.add_function(collections::FUNCTION, collections::changeable);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    Ok(jinja)
}

fn with_variables(
    mut jinja: Environment<'static>,
    values: BTreeMap<String, Value>,
) -> Environment<'static> {
    let values: Arc<BTreeMap<String, Jinja>> = Arc::new(
        values
            .iter()
            .map(|(name, value)| (name.clone(), to_jinja(value)))
            .collect(),
    );
    for (name, value) in values.iter() {
        jinja.add_global(name.clone(), value.clone());
    }
    let gateway = values.get("gateway").cloned().unwrap_or_default();
    jinja.add_function("gateway", move || gateway.clone());
    let keys: [fn(&str) -> String; 2] = [str::to_owned, blueprint_key];
    for (function, key) in ["var", "blueprint_var"].into_iter().zip(keys) {
        let values = values.clone();
        jinja.add_function(function, move |name: &str, default: Option<Jinja>| {
            values
                .get(&key(&name.to_lowercase()))
                .cloned()
                .or(default)
                .unwrap_or(Jinja::from(()))
        });
    }
    jinja
}

fn to_jinja(value: &Value) -> Jinja {
    match value {
        Value::Text(text) => text.as_str().into(),
        Value::Typed { text, .. } => text
            .parse::<f64>()
            .map_or_else(|_| moment(text), Jinja::from),
        Value::Sql(sql) if sql.eq_ignore_ascii_case("null") => ().into(),
        Value::Sql(sql) => (sql.parse::<i64>().map(Jinja::from).ok())
            .or_else(|| {
                sql.parse::<f64>()
                    .ok()
                    .filter(|number| number.is_finite())
                    .map(Jinja::from)
            })
            .or_else(|| sql.parse::<bool>().map(Jinja::from).ok())
            .unwrap_or_else(|| sql.as_str().into()),
        Value::List(items) => items.iter().map(to_jinja).collect::<Vec<_>>().into(),
        Value::Map(fields) => Jinja::from_pairs(
            fields
                .iter()
                .map(|(name, value)| (name.as_str(), to_jinja(value))),
        ),
        Value::Jinja(_) | Value::Python(_) => Jinja::UNDEFINED,
    }
}

fn refused(cause: &minijinja::Error) -> Error {
    if cause.kind() == minijinja::ErrorKind::OutOfFuel {
        return Error::invalid(format!(
            "Jinja: the template takes more than {FUEL} steps, or makes more than 64 MB"
        ));
    }
    Error::invalid(format!(
        "Jinja: {}",
        cause
            .detail()
            .map_or(cause.kind().to_string(), str::to_owned)
    ))
}
