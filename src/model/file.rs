//! A model's file: the header, then pre-statements, one query and post-statements.

use std::collections::BTreeMap;

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::header::{HeaderValue, block, properties};
use super::properties::{ModelBuilder, WITHOUT_EFFECT, known};
use super::{AuditDefinition, Bindings, Kind, Model};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::sql::macros::{Block, Variables};
use crate::sql::{Fragment, Tokens, macros, split, starts_query, starts_with_word};

/// What the project gives to every model.
#[derive(Clone)]
pub struct Defaults {
    builder: ModelBuilder,
    /// With the Jinja macros.
    pub variables: BTreeMap<String, macros::Value>,
    /// A model with no `name` is named after its path.
    pub infer_names: bool,
}

#[derive(Default)]
pub struct ReadModels {
    /// One for each blueprint, and none where the file says `enabled false`.
    pub models: Vec<Model>,
    pub disabled: Vec<ModelName>,
    /// The properties that were given and do nothing here.
    pub without_effect: Vec<String>,
}

impl Defaults {
    pub fn new(variables: BTreeMap<String, macros::Value>) -> Result<Self> {
        let blank = Model::new(
            ModelName::from_parts(&["unnamed"])?,
            Kind::View,
            Dialect::default(),
            Fragment::whole("", ""),
        );
        Ok(Self {
            builder: ModelBuilder::new(blank),
            variables,
            infer_names: false,
        })
    }

    pub fn property_names() -> Vec<&'static str> {
        known()
    }

    /// Sets one default, given as it would stand in a header. Errors have no place.
    pub fn set(&mut self, property: &str) -> Result<()> {
        let tokens =
            crate::sql::tokenize(property, self.dialect().syntax()).map_err(Error::unplaced)?;
        let properties = properties(&tokens).map_err(Error::unplaced)?;
        self.builder
            .apply_all(&properties)
            .map_err(Error::unplaced)?;
        for call in &mut self.builder.audits {
            call.span = Span::empty();
        }
        Ok(())
    }

    pub fn set_time_format(&mut self, format: Option<String>) {
        self.builder.time_format = format;
    }

    /// These come before each model's own.
    pub fn set_statements(&mut self, [pre, post, on_virtual_update]: [Vec<Fragment>; 3]) {
        let model = &mut self.builder.model;
        model.pre_statements = pre;
        model.post_statements = post;
        model.on_virtual_update = on_virtual_update;
    }

    pub fn project(&self) -> Option<&String> {
        self.builder.model.labels.get("project")
    }

    pub(super) fn kind(&self) -> &Kind {
        &self.builder.model.kind
    }

    pub fn dialect(&self) -> Dialect {
        self.builder.model.dialect
    }
}

/// The variables of a header. Those of time are left standing, for the SQL of a merge to fill in
/// when it runs.
struct InHeader<'a>(&'a BTreeMap<String, macros::Value>);

impl Variables for InHeader<'_> {
    fn get(&self, name: &str) -> Option<macros::Value> {
        self.0.get(name).cloned().or_else(|| {
            Bindings::is_time_variable(name).then(|| macros::Value::Sql(format!("@{name}")))
        })
    }

    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }
}

pub fn read_model(
    file: &Fragment,
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Result<ReadModels> {
    read_all(file, defaults, audits).map_err(|error| file.locate(error))
}

/// Each model keeps the text of its file.
const MAX_BLUEPRINT_BYTES: usize = 128 << 20;

fn read_all(
    file: &Fragment,
    defaults: &Defaults,
    audits: &[AuditDefinition],
) -> Result<ReadModels> {
    let tokens = file.tokens(defaults.dialect().syntax())?;
    let dialect = defaults.dialect();
    let mut read = ReadModels::default();
    if tokens.is_empty() {
        return Ok(read);
    }
    let (header, body) = block(&tokens, "MODEL")?;
    let (blueprints, header): (Vec<_>, Vec<_>) = split(header, &Token::Comma)
        .into_iter()
        .partition(|property| starts_with_word(property, "blueprints"));
    let mut add = |variables: &BTreeMap<String, macros::Value>| {
        let mut builder = read_header(
            file,
            &expand_header(&header, variables, dialect)?,
            tokens[0].span,
            defaults,
        )?;
        read.without_effect.append(&mut builder.without_effect);
        if builder.enabled {
            read.models
                .push(read_rest(file, body, builder, variables, audits)?);
        } else {
            read.disabled.push(builder.model.name);
        }
        Ok::<_, Error>(())
    };
    let Some(property) = blueprints.first() else {
        add(&defaults.variables)?;
        return Ok(read);
    };
    let expanded = macros::expand(
        &[],
        property,
        &InHeader(&defaults.variables),
        dialect.syntax(),
    )?;
    let blueprints = read_blueprints(&expanded)?;
    let most = MAX_BLUEPRINT_BYTES / file.text.len();
    if blueprints.len() > most {
        let message = format!("a file of this size can have at most {most} blueprints");
        return Err(Error::invalid(message).at(property[0].span));
    }
    for blueprint in blueprints {
        let mut variables = defaults.variables.clone();
        variables.extend(blueprint);
        add(&variables)?;
    }
    Ok(read)
}

/// `blueprints ((a := 1, b := 2), (a := 3, b := 4))`, or the same from a macro.
fn read_blueprints(property: &[TokenWithSpan]) -> Result<Vec<Vec<(String, macros::Value)>>> {
    let has_sign = property
        .get(1)
        .is_some_and(|sign| matches!(sign.token, Token::Assignment | Token::Eq));
    let list = &property[1 + usize::from(has_sign)..];
    let opens = |tokens: &[TokenWithSpan]| {
        tokens
            .first()
            .is_some_and(|first| first.token == Token::LParen)
    };
    let inside = crate::sql::bracketed(list)
        .filter(|inside| inside.is_empty() || opens(inside))
        .unwrap_or(list);
    let blueprint = |tokens| {
        let variables = properties(HeaderValue(tokens).inside())?
            .into_iter()
            .flat_map(|variable| {
                let value = macros::Value::of_tokens(variable.value.0);
                [
                    (macros::blueprint_key(&variable.name), value.clone()),
                    (variable.name, value),
                ]
            });
        Ok(variables.collect())
    };
    split(inside, &Token::Comma)
        .into_iter()
        .map(blueprint)
        .collect()
}

/// Fills in the macros. The arguments of an audit or a signal wait until it runs, as they may use
/// its window.
pub(super) fn expand_header(
    header: &[&[TokenWithSpan]],
    variables: &BTreeMap<String, macros::Value>,
    dialect: Dialect,
) -> Result<Tokens> {
    let expand = |tokens| macros::expand(&[], tokens, &InHeader(variables), dialect.syntax());
    let mut expanded = Vec::new();
    let comma = TokenWithSpan::wrap(Token::Comma);
    for property in header {
        let is_any = |names: &[&str]| names.iter().any(|name| starts_with_word(property, name));
        if is_any(&["audits", "assertions", "signals"]) && property.len() > 1 {
            let item = |HeaderValue(call)| {
                if call[0].token == Token::AtSign {
                    expand(call)
                } else {
                    Ok(call.to_vec())
                }
            };
            let items = properties(property)?[0]
                .value
                .items()
                .into_iter()
                .map(item)
                .collect::<Result<Vec<_>>>()?;
            let [open, close] = [Token::LParen, Token::RParen].map(TokenWithSpan::wrap);
            expanded.extend(
                [
                    vec![property[0].clone(), open],
                    items.join(&comma),
                    vec![close],
                ]
                .concat(),
            );
        } else if is_any(&WITHOUT_EFFECT) {
            expanded.extend_from_slice(property);
        } else {
            let is_bare_cron = is_any(&["cron"]) && property.len() == 3;
            let tokens = match expand(property) {
                Ok(tokens) => tokens,
                // `cron @daily` is no macro.
                Err(_) if is_bare_cron => property.to_vec(),
                Err(error) => return Err(error),
            };
            // A macro that gives nothing takes its property away.
            if tokens.len() > 1 || property.len() == 1 {
                expanded.extend(tokens);
            }
        }
        expanded.push(comma.clone());
    }
    Ok(expanded)
}

pub(super) fn read_header(
    file: &Fragment,
    header: &[TokenWithSpan],
    start: Span,
    defaults: &Defaults,
) -> Result<ModelBuilder> {
    let given = properties(header)?;
    let mut builder = defaults.builder.clone();
    builder.model.definition = file.clone();
    if !given.iter().any(|property| property.name == "name") {
        let unnamed = || {
            Error::invalid("this model has no name").at(start).hint(
                "add `name schema.table` to MODEL (...), or set `infer_names: true` in the config",
            )
        };
        if !defaults.infer_names {
            return Err(unnamed());
        }
        builder.model.name = name_from_path(&file.file).ok_or_else(unnamed)?;
    }
    builder.apply_all(&given)?;
    if builder.enabled {
        let named = |names: &[&str]| {
            given
                .iter()
                .rfind(|property| names.contains(&property.name.as_str()))
        };
        builder.finish(|names| named(names).map_or(start, |property| property.value.span()))?;
    }
    Ok(builder)
}

/// `models/shop/orders.sql` holds `shop.orders`.
fn name_from_path(path: &str) -> Option<ModelName> {
    let parts: Vec<&str> = path
        .rsplit_once('.')?
        .0
        .split('/')
        .skip_while(|part| *part != "models")
        .skip(1)
        .collect();
    ModelName::from_parts(&parts[parts.len().saturating_sub(3)..]).ok()
}

fn read_rest(
    file: &Fragment,
    body: &[TokenWithSpan],
    ModelBuilder {
        mut model,
        audits: calls,
        ..
    }: ModelBuilder,
    variables: &BTreeMap<String, macros::Value>,
    audits: &[AuditDefinition],
) -> Result<Model> {
    let mut mentioned = macros::mentioned(body);
    for default in [
        &model.pre_statements,
        &model.post_statements,
        &model.on_virtual_update,
    ]
    .into_iter()
    .flatten()
    {
        mentioned.extend(macros::mentioned(&default.tokens(model.dialect.syntax())?));
    }
    let inline = read_body(file, body, &mut model)?;
    let dialect = model.dialect;
    let resolved = Error::gather(
        calls
            .into_iter()
            .map(|call| call.resolve(inline.iter().chain(audits), dialect)),
    )?;
    model.audits = resolved.into_iter().flatten().collect();
    for audit in &model.audits {
        mentioned.extend(audit.mentioned()?);
    }
    for signal in &model.signals {
        signal.check(variables)?;
        mentioned.extend(signal.mentioned(dialect)?);
    }
    model.variables = macros::used(mentioned, variables);
    Ok(model)
}

/// Sorts the statements after the header into the model, and returns the audits defined among them.
fn read_body(
    file: &Fragment,
    body: &[TokenWithSpan],
    model: &mut Model,
) -> Result<Vec<AuditDefinition>> {
    let is_seed = matches!(model.kind, Kind::Seed { .. });
    let mut inline = Vec::new();
    let mut is_after_query = false;
    let mut in_virtual_update = false;
    let mut statements = split(body, &Token::SemiColon).into_iter();
    while let Some(statement) = statements.next() {
        let starts = |word: &str| starts_with_word(statement, word);
        let refuse =
            |message: &str| Err(Error::invalid(message).at(HeaderValue(&statement[..1]).span()));
        let is_query = starts_query(statement)
            || statement[0].token == Token::LParen
            || macros::gives_query(statement)
            || Block::of(&statement[0].token).is_some_and(|block| block.is_query);
        if starts("audit") {
            inline.push(AuditDefinition::read(
                file,
                statement,
                &mut statements,
                model.dialect,
            )?);
        } else if starts("on_virtual_update_begin") || starts("on_virtual_update_end") {
            in_virtual_update = starts("on_virtual_update_begin");
        } else if macros::is_call(statement, "def") {
            model.locals.push(file.part(statement));
        } else if in_virtual_update {
            model.on_virtual_update.push(file.part(statement));
        } else if is_seed
            && statement[0].token == Token::AtSign
            && starts_with_word(&statement[1..], "insert_seed")
        {
            is_after_query = true;
        } else if is_query && is_seed {
            return refuse("a seed takes its rows from its file, so it cannot have a query");
        } else if is_query && is_after_query {
            return refuse("a model has one query, and this is a second");
        } else if is_query {
            model.query = Some(file.part(statement));
            is_after_query = true;
        } else if is_after_query {
            model.post_statements.push(file.part(statement));
        } else {
            model.pre_statements.push(file.part(statement));
        }
    }
    if in_virtual_update {
        return Err(Error::invalid(
            "ON_VIRTUAL_UPDATE_BEGIN has no ON_VIRTUAL_UPDATE_END",
        ));
    }
    if !is_seed && model.query.is_none() {
        // Only a macro is left that could give it.
        model.query = model
            .pre_statements
            .pop_if(|last| last.file == file.file && last.text.trim_start().starts_with('@'));
    }
    if !is_seed && model.query.is_none() {
        let error = Error::invalid(format!("{} has no query", model.name))
            .hint("write a SELECT after the header");
        let first = body.iter().find(|token| token.token != Token::SemiColon);
        return Err(error.at(first.map_or(Span::empty(), |token| token.span)));
    }
    Ok(inline)
}
