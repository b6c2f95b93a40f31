//! Dates, times and intervals.

pub mod calendar;
pub mod date_parts;
pub mod dates;
pub mod nanoseconds;
pub mod series;
pub mod strftime;
pub mod to_char;
pub mod zones;
