//! Functions of text and bytes.

pub mod encodings;
pub mod file_names;
pub mod hashing;
pub mod patterns;
pub mod printf;
pub mod strings;
