//! Lists the tables and files that a build of a model will read, without reading them.

use std::collections::HashSet;

use sqlparser::ast::TableFactor;

use crate::binder::{quoted_path, reads_files};
use crate::engine::{Catalog, Engine, ResolvedTable};
use crate::error::Result;
use crate::hash::{Digest, Hasher};
use crate::model::{Bindings, Kind, Source, Window};
use crate::name::ModelName;
use crate::snapshot::{Inputs, Snapshot, SourceRead};
use crate::sql::{canonical, name_parts, parse_query, visit_tables};

/// A walk through a query and the views under it.
struct InputFinder<'a> {
    catalog: &'a dyn Catalog,
    seen: HashSet<ModelName>,
    code: Hasher,
    /// Whether the same code and inputs are sure to give the same rows.
    is_repeatable: bool,
    inputs: Inputs,
}

impl Engine {
    /// What building the model for `window` reads. An incremental model's files are left to
    /// `Conditions::record`.
    pub fn inputs(
        &self,
        snapshot: &Snapshot,
        window: Window,
        catalog: &dyn Catalog,
    ) -> Result<Inputs> {
        let model = &snapshot.model;
        let mut finder = InputFinder::through(snapshot, window, catalog)?;
        if !model.kind.is_incremental() {
            for source in &mut finder.inputs.sources {
                source.files = self.sources.stamps(&source.paths)?;
            }
        } else if !finder.inputs.sources.is_empty() {
            let at_any_time = InputFinder::through(snapshot, Window::made_up(0), catalog)?
                .inputs
                .sources;
            let is_fixed =
                |paths: &Vec<String>| at_any_time.iter().any(|other| other.paths == *paths);
            for source in &mut finder.inputs.sources {
                source.batch = (!is_fixed(&source.paths)).then_some(window.interval);
            }
        }
        let code = (finder.is_repeatable && !model.has_statements())
            .then(|| finder.code.digest(snapshot.code_id()).finish());
        Ok(Inputs {
            code,
            ..finder.inputs
        })
    }

    /// Changes when the content of one of the files does. `None` if they cannot be read.
    pub fn sources_digest<'p>(
        &self,
        sources: impl IntoIterator<Item = &'p Vec<String>>,
    ) -> Option<Digest> {
        let mut hasher = Hasher::new("sources");
        for paths in sources {
            for file in self.sources.stamps(paths).ok()? {
                hasher.text(&file.path).digest(file.content?);
            }
        }
        Some(hasher.finish())
    }
}

impl<'a> InputFinder<'a> {
    fn through(snapshot: &Snapshot, window: Window, catalog: &'a dyn Catalog) -> Result<Self> {
        let mut finder = Self {
            catalog,
            seen: HashSet::new(),
            code: Hasher::new("code"),
            is_repeatable: true,
            inputs: Inputs::default(),
        };
        finder.model(snapshot, window)?;
        Ok(finder)
    }

    fn model(&mut self, snapshot: &Snapshot, window: Window) -> Result<()> {
        let model = &snapshot.model;
        let lineage = &snapshot.lineage;
        self.is_repeatable &= lineage
            .columns
            .iter()
            .chain([&lineage.rows])
            .all(|trace| !trace.volatile);
        let Some(sql) = &model.query else {
            return Ok(());
        };
        let tokens = Bindings::of(model, window)
            .expand(sql, model.dialect)
            .map_err(|error| model.locate(error))?;
        self.code.text(canonical(&tokens));
        let mut query =
            parse_query(tokens, model.dialect.syntax()).map_err(|error| model.locate(error))?;
        // Lineage that an earlier release traced may have missed it.
        self.is_repeatable &= !super::folded_time::reads_clock(&query);
        let mut names = model.depends_on.clone();
        let mut sources = Vec::new();
        visit_tables(&mut query, model.dialect.syntax(), &mut |table| {
            let TableFactor::Table { name, args, .. } = table else {
                return;
            };
            let function = name_parts(name, model.dialect.syntax())
                .pop()
                .unwrap_or_default()
                .to_lowercase();
            match (quoted_path(name), args) {
                (Some(path), None) => sources.push(Source::from_call("", &[path])),
                (_, Some(args)) if reads_files(&function) => {
                    sources.push(Source::from_call(&function, &args.args))
                }
                (_, Some(_)) => {}
                (None, None) => names.extend(ModelName::from_parts(&name_parts(
                    name,
                    model.dialect.syntax(),
                ))),
            }
        });
        for source in sources {
            let paths = source?.paths;
            self.inputs.sources.push(SourceRead {
                paths,
                ..SourceRead::default()
            });
        }
        for name in names {
            if self.seen.insert(name.clone()) {
                self.table(&name, window)?;
            }
        }
        Ok(())
    }

    /// Notes a stored table, or goes on into a view.
    fn table(&mut self, name: &ModelName, reader_window: Window) -> Result<()> {
        match self.catalog.resolve(name, None) {
            // Such as a `depends_on` in another database. If the query needs it, running it says
            // so.
            Err(_) | Ok(ResolvedTable::Values(_)) => self.is_repeatable = false,
            Ok(ResolvedTable::Stored(table) | ResolvedTable::Within(table, ..)) => {
                self.inputs
                    .tables
                    .insert(table.model.clone(), table.content_digest());
            }
            Ok(ResolvedTable::Computed {
                snapshot: view,
                window,
                ..
            }) => {
                let window = if view.model.kind == Kind::Embedded {
                    reader_window
                } else {
                    window
                };
                self.model(&view, window)?;
            }
        }
        Ok(())
    }
}
