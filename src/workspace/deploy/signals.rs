//! Asks signals which intervals are ready.

use std::cell::Cell;

use sqlparser::ast::Query;

use crate::engine::{Catalog, Engine};
use crate::error::Result;
use crate::model::{Condition, Model, Signal, Window};
use crate::time::{Interval, IntervalSet, Timestamp};

pub struct Signals<'a> {
    engine: &'a Engine,
    catalog: &'a dyn Catalog,
    /// The earliest time at which a delay that holds something back is over.
    pub delayed_until: Cell<Option<Timestamp>>,
    /// Whether something is held back that only asking again can release.
    pub awaits_outside: Cell<bool>,
    /// Whether a query holds something back, which the run's own work may release.
    pub awaits_query: Cell<bool>,
}

impl<'a> Signals<'a> {
    pub fn new(engine: &'a Engine, catalog: &'a dyn Catalog) -> Self {
        Self {
            engine,
            catalog,
            delayed_until: Cell::default(),
            awaits_outside: Cell::default(),
            awaits_query: Cell::default(),
        }
    }

    /// The part of `asked` that the signal holds back.
    pub fn unready(
        &self,
        model: &Model,
        signal: &Signal,
        asked: &IntervalSet,
    ) -> Result<IntervalSet> {
        self.ask(model, signal, asked)
            .map_err(|error| signal.locate(model, error))
    }

    fn ask(&self, model: &Model, signal: &Signal, asked: &IntervalSet) -> Result<IntervalSet> {
        if let Some(routine) = signal.routine(model) {
            let unready = asked.without(&self.engine.ask_signal(
                (model, signal, routine),
                asked,
                self.catalog,
            )?);
            self.awaits_outside
                .update(|awaits| awaits || !unready.is_empty());
            self.awaits_query
                .update(|awaits| awaits || !unready.is_empty());
            return Ok(unready);
        }
        let now = self.engine.now;
        let mut unready: Vec<Interval> = Vec::new();
        let mut last: Option<(Condition, bool)> = None;
        for interval in asked.batches(model.unit, Some(1)) {
            let condition = signal.condition(model, Window { interval, now })?;
            let is_ready = match (&condition, last) {
                (_, Some((same, is_ready))) if same == condition => is_ready,
                (Condition::FileExists(path), _) => self.engine.has_file(path)?,
                (Condition::Sql(query), _) => self.query_is_true(query, model)?,
                (Condition::Delay(length), _) => {
                    let ready_until = model
                        .unit
                        .floor(now.checked_sub(*length).unwrap_or(Timestamp::MIN));
                    let unready =
                        asked.intersect(&IntervalSet::between(ready_until, Timestamp::MAX));
                    let over = unready
                        .span()
                        .and_then(|span| model.unit.add(span.start(), 1).checked_add(*length).ok());
                    self.delayed_until
                        .update(|known| known.into_iter().chain(over).min());
                    return Ok(unready);
                }
            };
            if !is_ready {
                unready.push(interval);
                self.awaits_outside.set(true);
                self.awaits_query
                    .update(|awaits| awaits || matches!(condition, Condition::Sql(_)));
            }
            last = Some((condition, is_ready));
        }
        Ok(unready.into())
    }

    /// A file that is not there yet is an answer, not a fault.
    fn query_is_true(&self, query: &Query, model: &Model) -> Result<bool> {
        match self
            .engine
            .query(query, model.dialect, self.catalog)
            .and_then(|rows| rows.limit(1)?.sample(1))
        {
            Err(error) if error.is_missing_file() => Ok(false),
            Err(error) => Err(error),
            Ok(first) => {
                let value = first.rows.into_iter().flatten().next().flatten();
                Ok(value.is_some_and(|value| value != "false" && value.parse() != Ok(0.0)))
            }
        }
    }
}
