//! Remembers which queries have no rows, for as long as the tables that they read stay the same.
//!
//! That is how the semantic layer learns whether a join's key is unique, and writes cheaper SQL if
//! it is.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::served::ServedEnvironment;
use crate::binder::ClockDependence;
use crate::engine::Engine;
use crate::error::Result;
use crate::hash::Digest;
use crate::name::ModelName;
use crate::semantic::Compiled;
use crate::snapshot::serving::QueryRequest;

#[derive(Default)]
pub struct EmptyQueries(Mutex<HashMap<String, Emptiness>>);

struct Emptiness {
    is_empty: bool,
    revisions: Vec<(ModelName, Option<Digest>)>,
}

impl EmptyQueries {
    /// False too if the query fails, or if its rows can change without a commit.
    pub fn is_empty(
        &self,
        sql: &str,
        served: &ServedEnvironment,
        engine: impl FnOnce() -> Engine,
    ) -> bool {
        let holds = |emptiness: &&Emptiness| {
            emptiness
                .revisions
                .iter()
                .all(|(name, revision)| served.revisions.get(name) == revision.as_ref())
        };
        if let Some(known) = self.0.lock().get(sql).filter(holds) {
            return known.is_empty;
        }
        let Ok(emptiness) = find(sql, served, &engine()) else {
            return false;
        };
        let is_empty = emptiness.is_empty;
        self.0.lock().insert(sql.to_owned(), emptiness);
        is_empty
    }
}

fn find(sql: &str, served: &ServedEnvironment, engine: &Engine) -> Result<Emptiness> {
    let query = Compiled {
        sql: sql.to_owned(),
        parameters: Default::default(),
        is_relative: false,
    };
    let (rows, reading, models) =
        served.rows(engine, &query, &QueryRequest::SemanticSql(String::new()))?;
    let is_settled = matches!(reading.clock, ClockDependence::Unread) && reading.sources.is_empty();
    let is_empty = is_settled && rows.is_empty().unwrap_or(false);
    let revisions = models
        .into_iter()
        .map(|name| (name.clone(), served.revisions.get(&name).copied()))
        .collect();
    Ok(Emptiness {
        is_empty,
        revisions,
    })
}
