//! The semantic layer: measures, dimensions and joins by name, and the SQL that a question about
//! them means.
//!
//! A query comes as JSON (`json`) or as SQL (`select`). Either fills in a `GroupedQuery`, which
//! writes the SQL. A measure is computed over the rows of its own model, each counted once in a
//! group, so no join can inflate it. Nothing here does I/O.

mod calendar;
mod definition;
mod expression;
mod fan_out;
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
    About, DefinitionPlace, Dimension, Join, Measure, MeasureType, Metric, Relationship,
    RollingWindow, Segment, SemanticModel, Semantics, WindowReach,
};
pub use json::Query;
pub use layer::{Layer, Member, MemberRole};
pub use probes::Probe;

use crate::sql::Parameters;

/// A semantic query as plain SQL.
pub struct Compiled {
    pub sql: String,
    pub parameters: Parameters,
    /// Whether a parameter comes from a date such as "last week".
    pub is_relative: bool,
}
