//! Functions of text and bytes.

pub mod encodings;
pub mod file_names;
pub mod hashing;
pub mod letter_case;
pub mod patterns;
pub mod printf;
pub mod regex_compiler;
mod similarity;
pub mod strings;
