//! Runs hooks and a model's statements. Their tables take the same commit path as models.

use super::Work;
use super::new_files::NewFiles;
use super::staging::{ReadFrom, StagedCatalog};
use crate::dialect::Dialect;
use crate::engine::{ExportFormat, Rows};
use crate::error::Result;
use crate::hash::{Hasher, random_id};
use crate::model::{FileFormat, Model, Statement, Window};
use crate::name::{EnvName, ModelName};
use crate::project::{Hook, Stage, columns_after, hook_statements, model_statements};
use crate::snapshot::{DataFile, Environment, Manifest, VersionId, is_plain_table_of};
use crate::sql::Fragment;
use crate::storage::normalized;
use crate::time::Timestamp;

impl Work<'_> {
    pub(super) fn run_hooks(&self, hook: Hook, read_from: ReadFrom) -> Result<()> {
        let Environment {
            name,
            settings,
            entries,
            ..
        } = self.environment;
        let now = self.context.engine.now;
        let mut catalog = self.staging.catalog(None);
        catalog.read_from = read_from;
        let window = Window::since(Timestamp::UNIX_EPOCH, now);
        for (statement, text) in hook_statements(settings, hook, name, entries.keys(), now)? {
            self.execute(&statement, settings.dialect, window, &catalog)
                .map_err(|error| text.locate(error))?;
        }
        Ok(())
    }

    pub(super) fn run_virtual_update(&self, model: &Model) -> Result<()> {
        let window = Window::since(
            self.environment.entries[&model.name].start,
            self.context.engine.now,
        );
        self.run_model_statements(
            model,
            &model.on_virtual_update,
            window,
            Stage::Promoting,
            &self.staging.catalog(Some(&model.name)),
        )
    }

    pub(super) fn run_model_statements(
        &self,
        model: &Model,
        statements: &[Fragment],
        window: Window,
        stage: Stage,
        catalog: &StagedCatalog,
    ) -> Result<()> {
        for (statement, text) in
            model_statements(model, statements, window, stage, &self.environment.name)?
        {
            self.execute(&statement, model.dialect, window, catalog)
                .map_err(|error| text.locate(error).context(&model.name))?;
        }
        Ok(())
    }

    /// Whether this is another environment, and the models or hooks that prod has applied write
    /// that file.
    fn is_exported_by_prod(&self, path: &str, window: Window) -> Result<bool> {
        let state = self.context.state;
        let env = &EnvName::prod();
        let now = self.context.engine.now;
        if self.environment.name.is_prod() {
            return Ok(false);
        }
        let Some(prod) = state.environments.get(env) else {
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
            statements.extend(
                stages.map(|(fragments, stage)| {
                    model_statements(model, fragments, window, stage, env)
                }),
            );
        }
        let file = |path: &str| normalized(&self.context.project.join(path));
        let writes_it = |statement: &Statement| match statement {
            Statement::Export { path: other, .. } => file(other) == file(path),
            _ => false,
        };
        Ok(statements
            .iter()
            .flatten()
            .flatten()
            .any(|(statement, _)| writes_it(statement)))
    }

    pub(super) fn execute(
        &self,
        statement: &Statement,
        dialect: Dialect,
        window: Window,
        catalog: &StagedCatalog,
    ) -> Result<()> {
        if let Statement::Export { path, is_prods, .. } = statement
            && (*is_prods || self.is_exported_by_prod(path, window)?)
        {
            return Ok(());
        }
        let rows = statement
            .query()
            .map(|query| self.context.engine.query(query, dialect, catalog))
            .transpose()?;
        match (statement, statement.target(), rows) {
            (
                Statement::Export {
                    path,
                    format,
                    header,
                    delimiter,
                    ..
                },
                _,
                Some(rows),
            ) => {
                let format = match format {
                    FileFormat::Csv => ExportFormat::Csv {
                        header: *header,
                        delimiter: *delimiter,
                    },
                    FileFormat::Json => ExportFormat::JsonLines,
                    FileFormat::Parquet => ExportFormat::Parquet,
                };
                self.export(&rows, path, format)?;
                self.context.engine.expect_replaced_sources();
                Ok(())
            }
            (_, Some(table), rows) => self.change_table(statement, table, rows, dialect),
            // A query on its own is run for the error that it may raise.
            (_, None, Some(rows)) => rows.for_each(|_| Ok(())),
            (_, None, None) => Ok(()),
        }
    }

    /// Creates, changes or drops a plain table. `rows` are those of the statement's query.
    fn change_table(
        &self,
        statement: &Statement,
        name: &ModelName,
        rows: Option<Rows>,
        dialect: Dialect,
    ) -> Result<()> {
        let before = self.staging.plain_table(name)?;
        let query_columns = rows
            .as_ref()
            .map(Rows::columns)
            .transpose()?
            .unwrap_or_default();
        let old_columns = before.as_ref().map(|table| &table.columns[..]);
        let Some(columns) = columns_after(
            statement,
            old_columns,
            &query_columns,
            dialect,
            self.context.engine,
        )?
        else {
            if before.is_some() {
                self.staging
                    .put_plain_table(name, None, false, &self.committer)?;
            }
            return Ok(());
        };
        let mut table = match (statement, before) {
            (
                Statement::Create {
                    if_absent: true, ..
                },
                Some(_),
            ) => return Ok(()),
            (Statement::Create { .. }, _) | (_, None) => {
                Manifest::empty(new_version()?, name.clone(), Vec::new(), true)
            }
            (_, Some(before)) if self.is_borrowed_from_prod(name, &before) => {
                before.clone_as(new_version()?, true)
            }
            (_, Some(before)) => Manifest::clone(&before),
        };
        table.evolve(columns);
        if let Some(mut rows) = rows {
            rows.names = result_names(statement, &table);
            let kept = if matches!(statement, Statement::Insert { .. }) {
                &table.files[..]
            } else {
                &[]
            };
            table.files =
                self.write_plain(&table, &rows.padded_to(&table.columns, dialect)?, kept)?;
        }
        let is_temporary = matches!(
            statement,
            Statement::Create {
                temporary: true,
                ..
            }
        );
        self.staging
            .put_plain_table(name, Some(table), is_temporary, &self.committer)
    }

    /// Another environment reads prod's plain table until it first changes it.
    fn is_borrowed_from_prod(&self, name: &ModelName, table: &Manifest) -> bool {
        let env = &self.environment.name;
        !env.is_prod()
            && !is_plain_table_of(name, env)
            && self.context.state.plain_tables.get(name) == Some(&table.version)
    }

    /// The files of `table` once `rows` are added to `kept`.
    fn write_plain(
        &self,
        table: &Manifest,
        rows: &Rows,
        kept: &[DataFile],
    ) -> Result<Vec<DataFile>> {
        let mut new_files = NewFiles::new(self);
        let files = [kept, &new_files.write(table, rows, None)?].concat();
        let files = new_files.compact(
            &Manifest {
                files,
                ..table.clone()
            },
            None,
        )?;
        Ok(new_files.keep(files))
    }
}

fn new_version() -> Result<VersionId> {
    Ok(Hasher::new("table").text(random_id()?).finish().into())
}

/// Names for the columns of the statement's query, by which they are matched with those of the
/// table.
fn result_names(statement: &Statement, table: &Manifest) -> Vec<String> {
    let table_names = table.columns.iter().map(|column| column.name.clone());
    match statement {
        Statement::Insert { columns, .. } if !columns.is_empty() => columns.clone(),
        // The query gives each old value, and then the new values of the updated columns.
        Statement::Rewrite { updated, .. } => {
            let is_updated = |name: &String| {
                updated
                    .iter()
                    .any(|updated| updated.eq_ignore_ascii_case(name))
            };
            let old_names = table_names.map(|name| {
                if is_updated(&name) {
                    format!("{name} before")
                } else {
                    name
                }
            });
            old_names.chain(updated.clone()).collect()
        }
        _ => table_names.collect(),
    }
}
