//! The types of values: their names in SQL, casts, and the type in which two of them meet.

mod casts;
pub mod coerce;
pub mod kind;
pub mod type_names;
