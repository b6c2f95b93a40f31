//! The semantic layer: measures, dimensions and joins by name, and the SQL that a question about them means.
//!
//! Pure. A measure is computed over the rows of its own model, each counted once in a group, so no join can inflate it.

mod calendar;
mod calendar_buckets;
mod date_dimensions;
mod date_parts;
mod definition;
mod expression;
mod filter;
mod grouping;
mod joins;
mod layer;
mod measures;
mod named_times;
mod probes;
mod query;
mod repeats;
mod rolling;
mod select;
mod stock;
mod time_axis;
mod time_conditions;
mod time_keys;

pub use calendar::{Grain, Period};
pub use definition::{
    About, Dimension, Join, Measure, MeasureType, Metric, Origin, Reach, Relationship, RollingWindow, Segment,
    SemanticModel, Semantics,
};
pub use layer::{Layer, Member, Role};
pub use probes::Probe;
pub use query::Query;

use crate::sql::Parameters;

pub struct Compiled {
    pub sql: String,
    pub parameters: Parameters,
    /// Whether a parameter comes from a date such as "last week".
    pub is_relative: bool,
}
