//! Tells which stored rows came from input that has gone since (`docs/lost-input.md`).
//! `apply::irreplaceable` then keeps those rows.
//!
//! A loss is noted as marks on a table's intervals (`snapshot::Inputs`): *orphaned* if a file has
//! gone, *overwritten* if its rows have, and *joined* if a joined source has lost rows that the
//! interval may have read.
//!
//! What is kept of a file, so that its loss can be judged later:
//!
//! - `row_summary`: its times, its row counts by day, and a few ids. `dating` computes the time
//!   where no column has it, and `row_counts` does all this behind a FULL parent.
//! - `key_sets`: all its keys, for a joined file (`extracts`) or a whole export (`moved_rows`).
//!
//! Which intervals a loss affects:
//!
//! - `look_ups`: a joined file has gone or rolled on.
//! - `suspects` and `parents`: a FULL parent has lost rows.
//! - `unread`: a file went before its rows were due.
//!
//! What the query says about the stored rows: `columns` (which ones to compare), `grouping`
//! (whether rows are sums), `merged` (which interval a merged row belongs to) and `daily_copies`.
//!
//! Comparing stored rows with rows that are built again: `shortfall` row by row, `sizes` by counts
//! and sums, `earlier_input` to build from the input as it was, and `patches` to add late rows
//! without a rebuild.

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
