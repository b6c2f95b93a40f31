//! The semantic layer: measures, dimensions and joins by name, and the SQL that a question about them means.
//!
//! Pure. A measure is computed over the rows of its own model, each counted once in a group, so no join can inflate it.

mod calendar;
mod definition;
mod expression;
mod grouping;
mod joins;
mod json;
mod layer;
mod measures;
mod over_time;
mod probes;
mod select;
mod unique_keys;

pub use calendar::{Grain, Period};
pub use definition::{
    About, Dimension, Join, Measure, MeasureType, Metric, Origin, Reach, Relationship, RollingWindow, Segment,
    SemanticModel, Semantics,
};
pub use json::Query;
pub use layer::{Layer, Member, Role};
pub use probes::Probe;

use crate::sql::Parameters;

pub struct Compiled {
    pub sql: String,
    pub parameters: Parameters,
    /// Whether a parameter comes from a date such as "last week".
    pub is_relative: bool,
}
