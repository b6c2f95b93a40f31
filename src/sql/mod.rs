//! SQL as text, tokens and syntax trees. Nothing here knows types or tables.
//!
//! Tokens keep their place in the user's file through macro expansion, so every later error can point at it.

mod dialect;
mod grammar;
mod parse;
mod pivot;
mod respell;
mod tokens;

pub use dialect::Dialect;
pub use parse::{parse_data_type, parse_query, parse_statement};
pub use tokens::{Tokens, tokenize};
