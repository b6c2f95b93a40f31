//! A query's rows as files, text, plain values and messages of the Postgres wire.

pub mod export;
pub mod grid;
pub mod results;
pub mod sample;
pub mod wire;
