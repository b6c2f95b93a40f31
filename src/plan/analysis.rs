//! What planning asks about a model's query. Answering takes the engine, so a higher module does
//! that.

use crate::name::ModelName;
use crate::snapshot::{Inputs, Manifest, Snapshot};
use crate::time::{Interval, IntervalSet};

/// Analyses the queries of one environment's models.
pub trait Analyzer {
    /// Cheap: the work is done, and kept, as questions are asked.
    fn analyze<'a>(&'a self, snapshot: &'a Snapshot) -> Box<dyn QueryAnalysis + 'a>;
}

/// Which rows each interval of one model reads. `among` limits the intervals that are looked at.
pub trait QueryAnalysis {
    /// Whether `parent` is read with no condition on the batch's time.
    fn looks_up(&self, parent: &ModelName, among: &IntervalSet) -> bool;

    /// The intervals that read the parent's rows of `span`.
    fn intervals_reading_parent(
        &self,
        parent: &ModelName,
        span: Interval,
        among: &IntervalSet,
    ) -> IntervalSet;

    /// The intervals that read the source files' rows of `times`.
    fn intervals_reading_sources(
        &self,
        inputs: &Inputs,
        times: &IntervalSet,
        among: &IntervalSet,
    ) -> IntervalSet;

    /// Whether a column of `table` tells exactly which interval each row came from.
    fn stores_exact_time(&self, table: &Manifest) -> bool;
}
