//! Builds, versions, refreshes and serves data products from SQL models, with no warehouse.
//!
//! A module imports only from those declared above it; `tests/layers.rs` holds that order.

mod error;

mod hash;
mod name;
mod time;

mod sql;

mod model;

mod semantic;

mod snapshot;

mod storage;

mod state;

mod python;

mod engine;
mod notify;

mod project;

mod plan;

mod apply;

mod workspace;

mod server;

mod cli;

/// Runs the command line. Not a stable interface.
#[doc(hidden)]
pub use cli::main;
