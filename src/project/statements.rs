//! Hooks and a model's statements, with their macros filled in.

use std::collections::BTreeSet;
use std::path::Path;

use sqlparser::tokenizer::Token;

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Bindings, Model, Statement, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::AppliedSettings;
use crate::sql::{Fragment, macros, split};
use crate::storage::normalized;
use crate::time::Timestamp;

/// A statement, with the text that its errors belong to.
pub type PlacedStatement<'f> = (Statement, &'f Fragment);

#[derive(Clone, Copy)]
pub enum Hook {
    BeforeAll,
    AfterAll,
}

/// What `@runtime_stage` says.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The first batch of a table. It is evaluated as well.
    Creating,
    Evaluating,
    Promoting,
}

/// `models` are those of the environment.
pub fn hook_statements<'f, 'm>(
    settings: &'f AppliedSettings,
    hook: Hook,
    env: &EnvName,
    models: impl Iterator<Item = &'m ModelName>,
    now: Timestamp,
) -> Result<Vec<PlacedStatement<'f>>> {
    let (hooks, stage) = match hook {
        Hook::BeforeAll => (&settings.before_all, "before_all"),
        Hook::AfterAll => (&settings.after_all, "after_all"),
    };
    let models: Vec<&ModelName> = models.take_while(|_| !hooks.is_empty()).collect();
    marking_exports_of_prod(env, |env| {
        let exposed = models.iter().map(|name| {
            (
                name.schema_in(env),
                format!("{}.{}", name.schema_in(env), name.table()),
            )
        });
        let (schemas, views): (BTreeSet<String>, BTreeSet<String>) = exposed.unzip();
        let list = |names: BTreeSet<String>| {
            macros::Value::List(names.into_iter().map(macros::Value::Text).collect())
        };
        let schemas = list(schemas);
        let views = list(views);
        let read = |hook: &'f Fragment| {
            let variables = settings
                .further_variables
                .get(&hook.file)
                .unwrap_or(&settings.variables);
            let bindings = Bindings::new(variables, Window::since(Timestamp::UNIX_EPOCH, now))
                .in_env(env)
                .at_stage(stage);
            let bindings = bindings
                .with("schemas", schemas.clone())
                .with("views", views.clone());
            read_all(std::slice::from_ref(hook), &[bindings], settings.dialect)
        };
        Ok(Error::gather(hooks.iter().map(read))?
            .into_iter()
            .flatten()
            .collect())
    })
}

pub fn model_statements<'f>(
    model: &Model,
    statements: &'f [Fragment],
    window: Window,
    stage: Stage,
    env: &EnvName,
) -> Result<Vec<PlacedStatement<'f>>> {
    let stages: &[&str] = match stage {
        _ if statements.is_empty() => &[],
        Stage::Creating => &["creating", "evaluating"],
        Stage::Evaluating => &["evaluating"],
        Stage::Promoting => &["promoting"],
    };
    marking_exports_of_prod(env, |env| {
        let bindings: Vec<_> = stages
            .iter()
            .map(|stage| Bindings::of(model, window).in_env(env).at_stage(stage))
            .collect();
        read_all(statements, &bindings, model.dialect)
    })
}

/// A file is the environment's own only if the same statements, read for prod, do not name it.
fn marking_exports_of_prod<'f>(
    env: &EnvName,
    read: impl Fn(&EnvName) -> Result<Vec<PlacedStatement<'f>>>,
) -> Result<Vec<PlacedStatement<'f>>> {
    let mut statements = read(env)?;
    if env.is_prod()
        || !statements
            .iter()
            .any(|(statement, _)| matches!(statement, Statement::Export { .. }))
    {
        return Ok(statements);
    }
    let in_prod = read(&EnvName::prod());
    let file = |path: &str| normalized(&Path::new("/").join(path));
    for (statement, _) in &mut statements {
        if let Statement::Export { path, is_prods, .. } = statement {
            let is_same = |(other, _): &PlacedStatement| {
                matches!(
                    other,
                    Statement::Export { path: other, .. } if file(other) == file(path)
                )
            };
            *is_prods = in_prod.as_ref().map_or(true, |all| all.iter().any(is_same));
        }
    }
    Ok(statements)
}

/// A statement that is the same at every stage runs once. A macro may give several statements, or
/// none.
fn read_all<'f>(
    fragments: &'f [Fragment],
    stages: &[Bindings],
    dialect: Dialect,
) -> Result<Vec<PlacedStatement<'f>>> {
    let read = |fragment: &'f Fragment| {
        let mut forms = stages
            .iter()
            .map(|bindings| bindings.expand(fragment, dialect))
            .collect::<Result<Vec<_>>>()?;
        forms.dedup();
        let statements = forms
            .iter()
            .flat_map(|tokens| split(tokens, &Token::SemiColon));
        statements
            .map(|tokens| Ok((Statement::read(tokens, dialect)?, fragment)))
            .collect::<Result<Vec<_>>>()
    };
    let all = Error::gather(
        fragments
            .iter()
            .map(|fragment| read(fragment).map_err(|error| fragment.locate(error))),
    )?;
    Ok(all.into_iter().flatten().collect())
}
