//! What happens to a bound plan before it runs. Nothing here changes a value.
//!
//! - `rewrites`: our own steps around DataFusion's planner, such as computing a shared CTE once.
//! - `guards`: workarounds for cases in which DataFusion gives wrong rows.
//! - `tuning`: faster operators for large queries.
//! - `rules`: how all three add their rules to DataFusion's.

pub mod guards;
pub mod rewrites;
pub mod rules;
pub mod tuning;
