//! Measures that are not a plain aggregate of the rows in a period: rolling windows, and stocks
//! such as a balance.
//!
//! A rolling window moves along a time axis. `json_axis` and `sql_axis` find that axis in the two
//! kinds of query.

pub mod axis;
mod calendar_buckets;
pub mod date_dimensions;
pub mod json_axis;
mod rolling;
mod sql_axis;
pub mod stock;
