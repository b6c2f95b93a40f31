//! The types of values.
//!
//! - `type_names.rs`: from a type's name in SQL to an Arrow type.
//! - `value_kind.rs`: what SQL knows about a value and Arrow does not, such as that a text is JSON.
//! - `coerce.rs`: conversions between Arrow types, implicit casts, and the common type of several
//!   values.
//! - `casts.rs`: `CAST(x AS type)`, with the checks and the rounding that the type's name asks for.

mod casts;
pub mod coerce;
pub mod type_names;
pub mod value_kind;
