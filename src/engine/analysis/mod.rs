//! What vulcan can tell about a model from its logical plan, mostly without running it.
//!
//! When a project is loaded, `describe` finds each model's columns and lineage. It binds the query
//! in `query_tracing` (with `time_branches`, `dated_sources` and `folded_time` for queries that
//! depend on the time), traces it in `lineage`, and applies the header in `declared`. `inputs`
//! lists what a build will read, and `left_out` looks for rows that no interval will take.
//!
//! The four large folders keep finished intervals right when their input changes. Most of their
//! code is methods of one type, `Conditions`. Read `docs/late-data.md` and `docs/lost-input.md`
//! first, and then the folders in this order:
//!
//! - `conditions`: which input rows an interval reads.
//! - `changes`: which intervals a changed file or parent makes stale.
//! - `lost_input`: which stored rows cannot be built again, because their input has gone.
//! - `deduplication`: which version of a row wins, when one of them is only left in the table.
//!
//! `plans` has the small helpers that they all share. Two words recur. A *made-up* time
//! (`Window::made_up`) is an odd instant in the past, so the literals that differ between two
//! bindings are those that come from the batch's time. A *merged* model is one whose batches are
//! worked into all its earlier rows, as by key or by partition (`Kind::is_merged`).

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
mod time_branches;
