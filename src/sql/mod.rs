//! SQL as text, tokens and syntax trees. Nothing here knows types or tables.
//!
//! Tokens keep their place in the user's file through macro expansion, so every later error can
//! point at it.
//!
//! Text goes through `tokens`, `macros`, `respell` (for syntax that the parser lacks) and `parse`,
//! each by the rules of a `syntax`. `canonical` writes tokens for hashing, and `format` for people.

mod aliases;
mod canonical;
mod format;
mod fragment;
pub mod macros;
mod parameters;
mod parse;
mod references;
mod respell;
mod syntax;
mod token_runs;
mod tokens;

pub use aliases::{name_cast_columns, output_name};
pub use canonical::{
    canonical, fold_case, number_text, quote_name, quote_table, quote_text, spell, written,
};
pub use format::{FormatStyle, LetterCase, format};
pub use fragment::Fragment;
pub use parameters::{Parameters, bind, replace_placeholders, with_values};
pub use parse::{parse_data_type, parse_expression, parse_query, require_query};
pub use references::{file_path, name_parts, visit_tables};
pub use respell::markers::{
    IN_DUCKDB, PERCENT, PIVOT_ON, PIVOT_TOTAL, POSITION, QUALIFIER, SAMPLE, UNPACKED_COLUMNS,
    split_exclusion,
};
pub use syntax::{NameCase, OWN_SYNTAX, ParserDialect, SampleUnit, Syntax};
pub use token_runs::{
    bracketed, closing, has_words, is_any, nesting, span_of, split, starts_query, starts_with_word,
    word,
};
pub use tokens::{Tokens, tokenize, unplaced};
