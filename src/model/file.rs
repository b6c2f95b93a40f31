//! A model's file: the header, then pre-statements, one query and post-statements.

use std::collections::BTreeMap;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::header::{Value, block, properties};
use super::properties::{Draft, known};
use super::{AuditDefinition, Kind, Model};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::macros::{self, Variables};
use crate::sql::{Dialect, Fragment, split, starts_with_word};

/// What the project gives to every model.
#[derive(Clone)]
pub struct Defaults {
    draft: Draft,
    pub variables: BTreeMap<String, macros::Value>,
}

pub struct ReadModel {
    /// `None` if the file says `enabled false`.
    pub model: Option<Model>,
    /// The properties that were given and do nothing here.
    pub without_effect: Vec<String>,
}

impl Defaults {
    pub fn new(variables: BTreeMap<String, macros::Value>) -> Result<Self> {
        let blank =
            Model::new(ModelName::from_parts(&["unnamed"])?, Kind::View, Dialect::default(), Fragment::whole("", ""));
        Ok(Self { draft: Draft::new(blank), variables })
    }

    pub fn property_names() -> Vec<&'static str> {
        known()
    }

    /// Sets one default, given as it would stand in a header. Errors have no place.
    pub fn set(&mut self, property: &str) -> Result<()> {
        let tokens = crate::sql::tokenize(property, self.dialect());
        tokens.and_then(|tokens| self.draft.apply_all(&properties(&tokens)?)).map_err(Error::unplaced)?;
        self.draft.audits.iter_mut().for_each(|call| call.span = sqlparser::tokenizer::Span::empty());
        Ok(())
    }

    pub fn dialect(&self) -> Dialect {
        self.draft.model.dialect
    }
}

impl Variables for Defaults {
    fn get(&self, name: &str) -> Option<macros::Value> {
        self.variables.get(name).cloned()
    }

    fn names(&self) -> Vec<String> {
        self.variables.keys().cloned().collect()
    }
}

pub fn read_model(file: &Fragment, defaults: &Defaults, audits: &[AuditDefinition]) -> Result<ReadModel> {
    read(file, defaults, audits).map_err(|error| file.locate(error))
}

fn read(file: &Fragment, defaults: &Defaults, audits: &[AuditDefinition]) -> Result<ReadModel> {
    let tokens = file.tokens(defaults.dialect())?;
    let (header, body) = block(&tokens, "MODEL")?;
    let header = expand_header(header, defaults)?;
    let given = properties(&header)?;
    if !given.iter().any(|property| property.name == "name") {
        return Err(Error::invalid("this model has no name")
            .at(tokens[0].span)
            .hint("add `name schema.table` to MODEL (...)"));
    }
    let mut draft = defaults.draft.clone();
    draft.model.definition = file.clone();
    draft.apply_all(&given)?;
    let Draft { mut model, enabled, audits: calls, without_effect, .. } = draft;
    if !enabled {
        return Ok(ReadModel { model: None, without_effect });
    }

    if let (Some(start), Some(end)) = (&model.start, &model.end)
        && start.is_after(end)
    {
        let at = given
            .iter()
            .rfind(|property| ["start", "end"].contains(&property.name.as_str()))
            .map_or(tokens[0].span, |property| property.value.span());
        return Err(Error::invalid(format!("the model ends ({end}) before it starts ({start})")).at(at));
    }
    let inline = read_body(file, body, &mut model)?;
    let dialect = model.dialect;
    let resolved = Error::gather(calls.into_iter().map(|call| call.resolve(inline.iter().chain(audits), dialect)))?;
    model.audits = resolved.into_iter().flatten().collect();

    let mut used = macros::mentioned(body);
    for audit in &model.audits {
        used.extend(audit.mentioned()?);
    }
    model.variables = used.into_iter().filter_map(|name| Some((name.clone(), defaults.get(&name)?))).collect();
    Ok(ReadModel { model: Some(model), without_effect })
}

/// Fills the project's variables into the header. An audit's arguments wait until it runs, as they may use its window.
fn expand_header(header: &[TokenWithSpan], defaults: &Defaults) -> Result<Vec<TokenWithSpan>> {
    let mut expanded = Vec::with_capacity(header.len() + 1);
    for property in split(header, &Token::Comma) {
        let waits =
            ["audits", "assertions", "signals", "blueprints"].iter().any(|name| starts_with_word(property, name));
        let is_bare_cron = starts_with_word(property, "cron") && property.len() == 3;
        match macros::expand(property, defaults, defaults.dialect()) {
            Ok(tokens) if !waits => expanded.extend(tokens),
            Err(error) if !waits && !is_bare_cron => return Err(error),
            _ => expanded.extend_from_slice(property),
        }
        expanded.push(TokenWithSpan::wrap(Token::Comma));
    }
    Ok(expanded)
}

/// Sorts the statements after the header into the model, and returns the audits defined among them.
fn read_body(file: &Fragment, body: &[TokenWithSpan], model: &mut Model) -> Result<Vec<AuditDefinition>> {
    let is_seed = matches!(model.kind, Kind::Seed { .. });
    let (mut inline, mut past_rows, mut in_virtual_update) = (Vec::new(), false, false);
    let mut statements = split(body, &Token::SemiColon).into_iter();
    while let Some(statement) = statements.next() {
        let starts = |word: &str| starts_with_word(statement, word);
        let refuse = |message: &str| Err(Error::invalid(message).at(Value(&statement[..1]).span()));
        let is_query =
            ["select", "with", "from", "values"].into_iter().any(starts) || statement[0].token == Token::LParen;
        if starts("audit") {
            inline.push(AuditDefinition::read(file, statement, &mut statements, model.dialect)?);
        } else if starts("on_virtual_update_begin") || starts("on_virtual_update_end") {
            in_virtual_update = starts("on_virtual_update_begin");
        } else if starts("jinja_query_begin") || starts("jinja_statement_begin") {
            return refuse("Jinja blocks are not supported");
        } else if in_virtual_update {
            model.on_virtual_update.push(file.part(statement));
        } else if is_seed && statement[0].token == Token::AtSign && starts_with_word(&statement[1..], "insert_seed") {
            past_rows = true;
        } else if is_query && is_seed {
            return refuse("a seed takes its rows from its file, so it cannot have a query");
        } else if is_query && past_rows {
            return refuse("a model has one query, and this is a second");
        } else if is_query {
            (model.query, past_rows) = (Some(file.part(statement)), true);
        } else if past_rows {
            model.post_statements.push(file.part(statement));
        } else {
            model.pre_statements.push(file.part(statement));
        }
    }
    if in_virtual_update {
        return Err(Error::invalid("ON_VIRTUAL_UPDATE_BEGIN has no ON_VIRTUAL_UPDATE_END"));
    }
    if !is_seed && model.query.is_none() {
        let error = Error::invalid(format!("{} has no query", model.name)).hint("write a SELECT after the header");
        return Err(body
            .iter()
            .find(|token| token.token != Token::SemiColon)
            .into_iter()
            .fold(error, |e, token| e.at(token.span)));
    }
    Ok(inline)
}
