//! Types what comes with the models: audits, signals, checks, semantic definitions, keys and
//! statements.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::Typing;
use crate::dialect::Dialect;
use crate::error::{Error, ErrorKind, Remark, Result};
use crate::functions::registry::is_aggregate;
use crate::model::{Check, Column, Condition, Measured, Merge, Model, Signal, Statement, Window};
use crate::name::ModelName;
use crate::project::statements::PlacedStatement;
use crate::project::{Hook, Stage, columns_after, hook_statements, model_statements, tables_of};
use crate::semantic::{Layer, Probe};
use crate::snapshot::Snapshot;
use crate::sql::{Fragment, bind, parse_query, tokenize};

impl Typing<'_> {
    /// What can be checked only once every model is typed. `stored_tables` are the plain tables
    /// that the state has.
    pub(super) fn check_whole_project(
        &self,
        snapshots: &IndexMap<ModelName, Arc<Snapshot>>,
        stored_tables: BTreeMap<ModelName, Vec<Column>>,
    ) -> Vec<Error> {
        let mut errors = Vec::new();
        // before_all must not see the tables that the models' statements make.
        let after_models = std::mem::replace(&mut *self.plain.lock(), stored_tables);
        errors.extend(self.check_hook(Hook::BeforeAll).err());
        self.plain.lock().extend(after_models);
        for model in self.definitions.models.values() {
            errors.extend(
                self.check_own_statements(model, &model.on_virtual_update, None)
                    .err(),
            );
        }
        errors.extend(self.check_hook(Hook::AfterAll).err());
        for snapshot in snapshots.values() {
            errors.extend(
                self.check_audits(snapshot, |position| {
                    snapshot.late_audits.contains(&position)
                })
                .err(),
            );
        }
        errors.extend(
            snapshots
                .values()
                .filter_map(|snapshot| self.check_signals(&snapshot.model).err()),
        );
        let watched: Vec<_> = snapshots
            .values()
            .filter(|snapshot| snapshot.model.is_watched())
            .collect();
        errors.par_extend(
            watched
                .par_iter()
                .filter_map(|snapshot| self.check_checks(snapshot).err()),
        );
        errors.extend(self.check_semantics(snapshots).err());
        errors
    }

    pub(super) fn check_hook(&self, hook: Hook) -> Result<()> {
        let settings = &self.definitions.settings;
        let statements = hook_statements(
            settings,
            hook,
            self.env,
            self.definitions.models.keys(),
            self.engine.now,
        )?;
        self.check_statements(&statements, settings.dialect, None)
    }

    pub(super) fn check_depends_on(&self, model: &Model) -> Result<()> {
        let unknown = model
            .depends_on
            .iter()
            .filter(|name| !self.definitions.unlocated.contains(*name))
            .filter(|name| !model.reads_itself || self.graph.names.find(name) != Some(&model.name))
            .filter_map(|name| self.shape(name).err());
        Error::all(unknown).map_err(|error| model.definition.locate(error.context("depends_on")))
    }

    /// Audits and post-statements, which see the model's own columns.
    pub(super) fn check_attachments(&self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let model = &snapshot.model;
        let is_deployed = self
            .deployed
            .get(&(&model.name, snapshot.fingerprint.data))
            .is_some_and(|known| known.iter().any(|known| Arc::ptr_eq(known, snapshot)));
        let is_unchecked = !is_deployed || !snapshot.prerequisites.is_empty();
        let mut results = vec![
            self.check_audits(snapshot, |position| {
                is_unchecked && !snapshot.late_audits.contains(&position)
            }),
            self.check_own_statements(model, &model.post_statements, Some(&snapshot.columns)),
        ];
        if !is_deployed {
            results.push(self.check_header(snapshot));
        }
        Error::all(results.into_iter().filter_map(Result::err))
    }

    fn check_audits(&self, snapshot: &Snapshot, which: impl Fn(usize) -> bool) -> Result<()> {
        let model = &snapshot.model;
        let shapes = |name: &ModelName| self.shape_seen_by(model, &snapshot.columns, name);
        let mut errors = Vec::new();
        for (_, audit) in model
            .audits
            .iter()
            .enumerate()
            .filter(|(position, _)| which(*position))
        {
            let query = audit.render(model, Window::made_up(0));
            if let Err(error) =
                query.and_then(|query| self.engine.type_query(&query, audit.dialect, &shapes))
            {
                errors.push(audit.locate(model, error));
            }
        }
        Error::all(errors)
    }

    fn check_signals(&self, model: &Model) -> Result<()> {
        let check = |signal: &Signal| match signal.condition(model, Window::made_up(0))? {
            Condition::Sql(query) => self
                .engine
                .type_query(&query, model.dialect, &|name| self.shape(name))
                .map(drop),
            Condition::FileExists(_) | Condition::Delay(_) => Ok(()),
        };
        // The file that a query reads may be what it waits for.
        let fault = |signal| check(signal).err().filter(|error| !error.is_missing_file());
        let built_in = model
            .signals
            .iter()
            .filter(|signal| signal.routine(model).is_none());
        Error::all(built_in.filter_map(|signal| Some(signal.locate(model, fault(signal)?))))
    }

    /// A name that is gone refuses the plan. SQL whose types do not fit only warns, since a check
    /// never blocks.
    fn check_checks(&self, Snapshot { model, columns, .. }: &Snapshot) -> Result<()> {
        let table = Measured {
            model,
            columns,
            window: Window::made_up(0),
        };
        let typed = |check: &Check| {
            let measure = table.measure(check)?;
            let scan = measure
                .aggregate
                .map(|aggregate| table.scan(&[&aggregate]))
                .transpose()?;
            let mut queries = scan.iter().chain(&measure.offenders);
            match queries.find_map(|query| {
                self.engine
                    .type_query(query, model.dialect, &|name| self.shape(name))
                    .err()
            }) {
                Some(error) if error.kind() == ErrorKind::NotFound => return Err(error),
                Some(error) => {
                    self.warnings
                        .lock()
                        .insert(Remark::Warning(check.locate(error).to_string()));
                }
                None => {}
            }
            Ok(())
        };
        let in_checks = model
            .checks
            .iter()
            .filter_map(|check| Some(check.locate(typed(check).err()?)));
        let unknown = model
            .profiles
            .iter()
            .filter_map(|name| table.column(name).err());
        Error::all(in_checks.chain(
            unknown.map(|error| model.locate_property("profiles", error.context("profiles"))),
        ))
    }

    /// Each stage builds on the one before, whose faults it would only repeat.
    fn check_semantics(&self, snapshots: &IndexMap<ModelName, Arc<Snapshot>>) -> Result<()> {
        let semantics = &self.definitions.semantics;
        let dialect = self.definitions.semantics.dialect;
        Error::all(semantics.models.iter().filter_map(|(name, semantic)| {
            let missing = self.graph.names.require(&semantic.model).err()?;
            Some(
                semantic
                    .origin
                    .locate(missing.context(format_args!("semantic model {name}"))),
            )
        }))?;
        let fault = |Probe {
                         subject,
                         origin,
                         query,
                     }: Probe| {
            let query = query.and_then(|query| {
                parse_query(
                    bind(&tokenize(&query.sql, dialect.syntax())?, &query.parameters)?,
                    dialect.syntax(),
                )
            });
            let error = query
                .and_then(|query| {
                    self.engine
                        .type_query(&query, dialect, &|name| self.shape(name))
                })
                .err()?;
            Some(origin.locate(error.context(subject)))
        };
        let check = |probes: Vec<Probe>| {
            Error::all(probes.into_par_iter().filter_map(fault).collect::<Vec<_>>())
        };
        let layer = Layer::new(
            semantics,
            |name| Some(&snapshots.get(name)?.columns[..]),
            is_aggregate,
        );
        check(layer.model_probes())?;
        check(layer.metric_probes())
    }

    /// The keys, conditions and columns that the header names.
    fn check_header(&self, snapshot: &Snapshot) -> Result<()> {
        let Snapshot { model, columns, .. } = snapshot;
        for (property, expressions) in [
            ("partitioned_by", &model.partitioned_by),
            ("clustered_by", &model.clustered_by),
        ] {
            for sql in expressions
                .iter()
                .filter(|sql| !["auto", "none"].contains(&sql.as_str()))
            {
                if model
                    .columns_in(std::slice::from_ref(sql), columns)?
                    .is_empty()
                {
                    let error = Error::not_found(format!(
                        "{property}: `{sql}` is no column of {}",
                        model.name
                    ));
                    return Err(model.locate_property(
                        property,
                        error.suggest(sql, columns.iter().map(|column| &column.name)),
                    ));
                }
            }
        }
        let shapes = |name: &ModelName| self.shape_seen_by(model, columns, name);
        let typed = Merge::of(model, columns, Window::made_up(0), false).and_then(|merge| {
            merge.iter().flat_map(Merge::queries).try_for_each(|query| {
                self.engine
                    .type_query(query, model.dialect, &shapes)
                    .map(drop)
            })
        });
        let hint = format!(
            "keys and conditions are {} SQL on the model's columns",
            model.dialect
        );
        typed.map_err(|error| model.locate_property("kind", error.hint(hint).context(&model.kind)))
    }

    /// `own` are the model's columns, where it is not among the typed ones yet.
    pub(super) fn check_own_statements(
        &self,
        model: &Model,
        fragments: &[Fragment],
        own: Option<&[Column]>,
    ) -> Result<()> {
        let stage = if own.is_some() {
            Stage::Creating
        } else {
            Stage::Promoting
        };
        let statements = model_statements(model, fragments, Window::made_up(0), stage, self.env)?;
        self.check_statements(
            &statements,
            model.dialect,
            own.map(|columns| (model, columns)),
        )
    }

    fn check_statements(
        &self,
        statements: &[PlacedStatement],
        dialect: Dialect,
        own: Option<(&Model, &[Column])>,
    ) -> Result<()> {
        let mut errors = Vec::new();
        for (statement, fragment) in statements {
            if matches!(statement, Statement::Export { is_prods: true, .. }) {
                let Fragment { file, line, .. } = fragment;
                self.warnings.lock().insert(Remark::Notice(format!(
                    "the COPY at {file}:{line} is skipped in `{}`, as the file is prod's; \
                     a path with @{{this_env}} gives each environment its own",
                    self.env
                )));
            }
            if let Err(error) = self.check_statement(statement, dialect, own) {
                errors.push(fragment.locate(error));
            }
        }
        Error::all(errors)
    }

    /// Types the statement, and notes what it does to the plain tables. `own` is the model that it
    /// belongs to.
    fn check_statement(
        &self,
        statement: &Statement,
        dialect: Dialect,
        own: Option<(&Model, &[Column])>,
    ) -> Result<()> {
        if let Statement::Skipped(words) = statement {
            self.skipped.lock().insert(words.clone());
        }
        if let Some(model) = statement
            .target()
            .and_then(|table| self.graph.names.find(table))
        {
            return Err(
                Error::invalid(format!("a statement cannot change the model {model}"))
                    .hint("a model's rows come from its query alone"),
            );
        }
        let mut query_columns = Vec::new();
        if let Some(query) = statement.query() {
            // A pre-statement comes before the model is typed, so one that reads the model can only
            // be checked as it runs.
            if let Some((model, [])) = own
                && tables_of(query.clone(), dialect)
                    .iter()
                    .any(|(name, _)| self.graph.names.find(name) == Some(&model.name))
            {
                return Ok(());
            }
            let shapes = |name: &ModelName| match own {
                Some((model, columns)) => self.shape_seen_by(model, columns, name),
                None => self.shape(name),
            };
            query_columns = self.engine.type_query(query, dialect, &shapes)?;
        }
        let Some(table) = statement.target() else {
            return Ok(());
        };
        let mut plain = self.plain.lock();
        // Whether a plain CREATE finds its table there depends on when it runs, which is not known
        // here.
        let before = match statement {
            Statement::Create {
                if_absent: false, ..
            } => None,
            _ => plain.get(table).map(Vec::as_slice),
        };
        match columns_after(statement, before, &query_columns, dialect, self.engine)? {
            Some(columns) => plain.insert(table.clone(), columns),
            None => plain.remove(table),
        };
        Ok(())
    }
}
