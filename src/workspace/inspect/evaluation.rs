//! A model's rows for a window in which its query changes, as at a branch on the date or in a path that holds the time.
//!
//! A plan cuts such a window into runs, and renders the query for each. Here the runs are joined by UNION ALL.

use std::sync::Arc;

use bytes::Bytes;

use super::catalogs::Local;
use crate::dialect::Dialect;
use crate::engine::{Catalog, Relation, Rows};
use crate::error::Result;
use crate::hash::Digest;
use crate::model::Window;
use crate::name::{EnvName, ModelName};
use crate::snapshot::Snapshot;
use crate::sql::{parse_query, tokenize};
use crate::time::Interval;

const RUNS_SCHEMA: &str = "vulcan__runs";

pub fn evaluate_in_runs<'e>(snapshot: &Arc<Snapshot>, window: Window, local: &Local<'e>) -> Result<Rows<'e>> {
    let runs = snapshot.model.runs(window.interval, window.now)?;
    if runs.len() < 2 {
        return local.engine.evaluate(snapshot, window, local);
    }
    let selects: Vec<String> = (0..runs.len()).map(|run| format!("SELECT * FROM {RUNS_SCHEMA}.run_{run}")).collect();
    let dialect = Dialect::DuckDb;
    let query = parse_query(tokenize(&selects.join(" UNION ALL "), dialect.syntax())?, dialect.syntax())?;
    let rows = local.engine.query(&query, dialect, &Runs { snapshot, runs, local }).map_err(|error| {
        // The user has not written the union, so a place in it would mislead.
        let is_in_a_file =
            error.problems().iter().any(|problem| problem.place.as_ref().is_some_and(|place| place.file.is_some()));
        if is_in_a_file { error } else { error.unplaced().hint("evaluate a shorter window, with --start and --end") }
    })?;
    // As those of a window that is not cut.
    Ok(rows.with_subtypes_of(&[]))
}

/// The local project, with each run as a table: `vulcan__runs.run_0` and so on.
struct Runs<'a> {
    snapshot: &'a Arc<Snapshot>,
    runs: Vec<Interval>,
    local: &'a Local<'a>,
}

impl Runs<'_> {
    fn run_named(&self, name: &ModelName) -> Option<Interval> {
        if name.schema() != Some(RUNS_SCHEMA) {
            return None;
        }
        let position: usize = name.table().strip_prefix("run_")?.parse().ok()?;
        self.runs.get(position).copied()
    }
}

impl Catalog for Runs<'_> {
    fn resolve(&self, name: &ModelName, scope: Option<&EnvName>) -> Result<Relation> {
        let Some(interval) = self.run_named(name) else { return self.local.resolve(name, scope) };
        let window = Window { interval, now: self.local.engine.now };
        Ok(Relation::Computed { snapshot: self.snapshot.clone(), window, scope: None })
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        self.local.seed(content)
    }
}
