//! What can be told about a model from its plan: its columns, its lineage, and what a change of its input means for it.

mod branches;
pub mod changes;
pub mod conditions;
mod dated_sources;
mod declared;
pub mod deduplication;
pub mod describe;
mod folded_time;
mod inputs;
pub mod left_out;
mod lineage;
pub mod lost_input;
mod plans;
pub mod query_tracing;
