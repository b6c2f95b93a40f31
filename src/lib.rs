//! Builds, versions, refreshes and serves data products from SQL models, with no warehouse.

mod engine;
mod error;
mod sql;
