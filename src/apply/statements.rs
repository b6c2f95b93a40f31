//! Runs hooks and a model's statements. Their tables take the same commit path as models.

use super::Work;
use super::staging::View;
use crate::dialect::Dialect;
use crate::engine::{Export, Rows};
use crate::error::{Error, Result};
use crate::hash::{Hasher, random_id};
use crate::model::{Format, Model, Statement, Window};
use crate::name::{EnvName, ModelName};
use crate::project::{Hook, Stage, columns_after, hook_statements, model_statements};
use crate::snapshot::{Manifest, VersionId, is_plain_table_of};
use crate::sql::Fragment;
use crate::storage::normalized;
use crate::time::Timestamp;

impl Work<'_> {
    /// Before a plan, hooks read the models as the environment still serves them.
    pub(super) fn run_hooks(&self, hook: Hook, before_plan: bool) -> Result<()> {
        let settings = &self.environment.settings;
        let mut view = self.staging.view(None);
        view.before_plan = before_plan;
        let statements = hook_statements(
            settings,
            hook,
            &self.environment.name,
            self.environment.entries.keys(),
            self.context.engine.now,
        )?;
        statements.iter().try_for_each(|(statement, text)| {
            let window = Window::since(Timestamp::UNIX_EPOCH, self.context.engine.now);
            self.execute(statement, (settings.dialect, window), &view).map_err(|error| text.locate(error))
        })
    }

    pub(super) fn run_virtual_update(&self, model: &Model) -> Result<()> {
        let window = Window::since(self.environment.entries[&model.name].start, self.context.engine.now);
        self.run_model_statements(
            model,
            &model.on_virtual_update,
            window,
            Stage::Promoting,
            &self.staging.view(Some(&model.name)),
        )
    }

    pub(super) fn run_model_statements(
        &self,
        model: &Model,
        statements: &[Fragment],
        window: Window,
        stage: Stage,
        view: &View,
    ) -> Result<()> {
        model_statements(model, statements, window, stage, &self.environment.name)?.iter().try_for_each(
            |(statement, text)| {
                self.execute(statement, (model.dialect, window), view)
                    .map_err(|error| text.locate(error).context(&model.name))
            },
        )
    }

    /// Whether this is another environment, and the models or hooks that prod has applied write that file.
    fn is_exported_by_prod(&self, path: &str, window: Window) -> Result<bool> {
        let state = self.context.state;
        let env = &EnvName::prod();
        let now = self.context.engine.now;
        let Some(prod) = state.environments.get(env).filter(|_| !self.environment.name.is_prod()) else {
            return Ok(false);
        };
        let hooks = [Hook::BeforeAll, Hook::AfterAll]
            .map(|hook| hook_statements(&prod.settings, hook, env, prod.entries.keys(), now));
        let mut statements = Vec::from(hooks);
        for entry in prod.entries.values() {
            let model = &state.snapshot(entry)?.model;
            let stages = [
                (&model.pre_statements, Stage::Creating),
                (&model.post_statements, Stage::Creating),
                (&model.on_virtual_update, Stage::Promoting),
            ];
            statements.extend(stages.map(|(fragments, stage)| model_statements(model, fragments, window, stage, env)));
        }
        let file = |path: &str| normalized(&self.context.project.join(path));
        let writes_it = |statement: &Statement| matches!(statement, Statement::Export { path: other, .. } if file(other) == file(path));
        Ok(statements.iter().flatten().flatten().any(|(statement, _)| writes_it(statement)))
    }

    pub(super) fn execute(
        &self,
        statement: &Statement,
        (dialect, window): (Dialect, Window),
        view: &View,
    ) -> Result<()> {
        if let Statement::Export { path, is_prods, .. } = statement
            && (*is_prods || self.is_exported_by_prod(path, window)?)
        {
            return Ok(());
        }
        let rows = statement.query().map(|query| self.context.engine.query(query, dialect, view)).transpose()?;
        match (statement, statement.target(), rows) {
            (Statement::Export { path, format, header, delimiter, .. }, _, Some(rows)) => {
                let format = match format {
                    Format::Csv => Export::Csv { header: *header, delimiter: *delimiter },
                    Format::Json => Export::JsonLines,
                    Format::Parquet => Export::Parquet,
                };
                self.export(&rows, path, format).map(|()| self.context.engine.expect_replaced_sources())
            }
            (_, Some(table), rows) => self.change_table(statement, table, rows, dialect),
            // A query on its own is run for the error that it may raise.
            (_, None, Some(rows)) => rows.for_each(|_| Ok(())),
            (_, None, None) => Ok(()),
        }
    }

    fn change_table(
        &self,
        statement: &Statement,
        name: &ModelName,
        rows: Option<Rows>,
        dialect: Dialect,
    ) -> Result<()> {
        let before = self.staging.plain_table(name)?;
        let given = rows.as_ref().map(Rows::columns).transpose()?.unwrap_or_default();
        let columns = columns_after(
            statement,
            before.as_ref().map(|table| &table.columns[..]),
            &given,
            dialect,
            self.context.engine,
        )?;
        let Some(columns) = columns else {
            return before.map_or(Ok(()), |_| self.staging.put_plain_table(name, None, false, &self.committer));
        };
        let new_version = || Ok::<VersionId, Error>(Hasher::new("table").text(random_id()?).finish().into());
        let is_borrowed = |table: &Manifest| {
            let env = &self.environment.name;
            !env.is_prod()
                && !is_plain_table_of(name, env)
                && self.context.state.plain_tables.get(name) == Some(&table.version)
        };
        let mut table = match (statement, before) {
            (Statement::Create { if_absent: true, .. }, Some(_)) => return Ok(()),
            (Statement::Create { .. }, _) | (_, None) => {
                Manifest::empty(new_version()?, name.clone(), Vec::new(), true)
            }
            (_, Some(before)) if is_borrowed(&before) => before.clone_as(new_version()?, true),
            (_, Some(before)) => Manifest::clone(&before),
        };
        table.evolve(columns);
        if let Some(mut rows) = rows {
            let all = || table.columns.iter().map(|column| column.name.clone());
            rows.names = match statement {
                Statement::Insert { columns, .. } if !columns.is_empty() => columns.clone(),
                Statement::Rewrite { updated, .. } => {
                    let is_updated = |name: &String| updated.iter().any(|updated| updated.eq_ignore_ascii_case(name));
                    all()
                        .map(|name| if is_updated(&name) { format!("{name} before") } else { name })
                        .chain(updated.clone())
                        .collect()
                }
                _ => all().collect(),
            };
            let kept = if matches!(statement, Statement::Insert { .. }) { &table.files[..] } else { &[] };
            table.files = self.write_plain(&table, &rows.padded_to(&table.columns, dialect)?, kept)?;
        }
        self.staging.put_plain_table(
            name,
            Some(table),
            matches!(statement, Statement::Create { temporary: true, .. }),
            &self.committer,
        )
    }
}
