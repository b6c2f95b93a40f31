//! Tells which stored rows came from input that has gone since. `apply::irreplaceable` keeps those rows.

mod columns;
mod daily_copies;
pub mod dating;
pub mod earlier_input;
mod extracts;
pub mod grouping;
pub mod key_sets;
pub mod look_ups;
pub mod merged;
mod moved_rows;
mod parents;
pub mod patches;
mod row_counts;
mod row_summary;
pub mod shortfall;
pub mod sizes;
mod suspects;
mod unread;
