//! Writes a table's rows as Parquet files: `sink` divides them among files, and `file` writes each
//! one.

pub mod encoding;
pub mod file;
pub mod sink;
