//! Reads the statements that the config lists.

use sqlparser::tokenizer::Token;

use super::Config;
use super::project_files::relative;
use super::yaml::Key;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::model::{Defaults, Statement};
use crate::snapshot::AppliedSettings;
use crate::sql::{Fragment, macros, split};

pub fn read_hooks(top: &Key, defaults: &Defaults) -> Result<AppliedSettings> {
    let dialect = defaults.dialect();
    let before_all = read_listed(&top.get("before_all"), dialect)?;
    let after_all = read_listed(&top.get("after_all"), dialect)?;
    Ok(AppliedSettings {
        dialect,
        before_all,
        after_all,
        ..AppliedSettings::default()
    })
}

/// Adds a project's hooks to `settings`, with those of its variables and macros that they use.
pub fn add_hooks(
    settings: &mut AppliedSettings,
    project: &Config,
    defaults: &Defaults,
) -> Result<()> {
    let own = &project.settings;
    let hooks = || own.before_all.iter().chain(&own.after_all);
    let tokens = hooks()
        .map(|hook| hook.tokens(own.dialect.syntax()))
        .collect::<Result<Vec<_>>>()?;
    let variables = macros::used(macros::mentioned(&tokens.concat()), &defaults.variables);
    if project.base() == project.root {
        *settings = AppliedSettings {
            variables,
            requirements: std::mem::take(&mut settings.requirements),
            ..own.clone()
        };
        return Ok(());
    }
    let placed = |hook: &Fragment| Fragment {
        file: relative(project, &project.root.join(&hook.file)),
        ..hook.clone()
    };
    settings
        .before_all
        .extend(own.before_all.iter().map(placed));
    settings.after_all.extend(own.after_all.iter().map(placed));
    if let Some(hook) = hooks().next() {
        settings
            .further_variables
            .insert(placed(hook).file, variables);
    }
    Ok(())
}

/// The statements in a list of the config.
pub fn read_listed(key: &Key, dialect: Dialect) -> Result<Vec<Fragment>> {
    let mut statements = Vec::new();
    for item in key.items() {
        let Some(text) = item.text()? else { continue };
        let whole = Fragment {
            file: key.file.to_owned(),
            line: item.value_line().max(1),
            text,
        };
        for statement in split(&whole.tokens(dialect.syntax())?, &Token::SemiColon) {
            statements.push(match Statement::read(statement, dialect) {
                // These are skipped anyway, and are where keys and passwords stand.
                Ok(Statement::Skipped(words))
                    if words.ends_with("SECRET")
                        || ["SET", "CREATE ROLE"].contains(&words.as_str()) =>
                {
                    Fragment {
                        text: words,
                        ..whole.clone()
                    }
                }
                _ => whole.part(statement),
            });
        }
    }
    Ok(statements)
}
