//! What happens to a bound plan before it runs. Nothing here changes a value.

pub mod guards;
pub mod rewrites;
pub mod rules;
pub mod tuning;
