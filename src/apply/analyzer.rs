//! Answers the planner's questions about queries, by binding them with the engine.

use crate::engine::{Conditions, Engine, ModelInput, Models};
use crate::name::ModelName;
use crate::plan::{Analyzer, QueryAnalysis};
use crate::snapshot::{Inputs, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

pub struct EngineAnalyzer<'a> {
    pub engine: &'a Engine,
    pub models: &'a Models,
}

impl Analyzer for EngineAnalyzer<'_> {
    fn analyze<'a>(&'a self, snapshot: &'a Snapshot) -> Box<dyn QueryAnalysis + 'a> {
        Box::new(Conditions::new(self.engine, self.models, snapshot))
    }
}

impl QueryAnalysis for Conditions<'_> {
    fn looks_up(&self, parent: &ModelName, among: &IntervalSet) -> bool {
        self.is_look_up(&ModelInput::Table(parent.clone()), among)
    }

    fn intervals_reading_parent(
        &self,
        parent: &ModelName,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet {
        self.reach_in_parent(parent, span, among)
    }

    fn intervals_reading_sources(
        &self,
        inputs: &Inputs,
        times: &IntervalSet,
        among: &IntervalSet,
    ) -> IntervalSet {
        self.reach_in_sources(inputs, times, among)
    }

    fn stores_exact_time(&self, table: &Manifest) -> bool {
        self.time_copy(table).is_some_and(|time| time.is_exact)
    }
}
