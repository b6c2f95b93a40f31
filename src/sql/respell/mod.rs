//! Rewrites the tokens of syntax that sqlparser lacks into forms that it can parse.
//!
//! For example, `LIMIT 10%` becomes `LIMIT "#percent"(10)`. Each token keeps its place in the
//! user's text.

pub mod clauses;
pub mod expressions;
pub mod from_first;
pub mod markers;
pub mod pivot;
mod sample;
