//! Dates, times and intervals.
//!
//! `calendar.rs` has the types and their arithmetic, and `dates.rs` most functions. Formats are in
//! `strftime.rs` for DuckDB and in `to_char.rs` for PostgreSQL.

pub mod calendar;
pub mod date_parts;
pub mod dates;
pub mod nanoseconds;
pub mod series;
pub mod strftime;
pub mod to_char;
pub mod zones;
