//! Builds, versions, refreshes and serves data products from SQL models, with no warehouse.
//!
//! The library does what `vulcan plan`, `run` and `fetchdf` do, on the same files. Start with
//! [`Project`].
//!
//! ```
//! use vulcan::arrow::array::AsArray;
//! use vulcan::arrow::datatypes::Int64Type;
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! std::fs::create_dir(folder.join("models"))?;
//! std::fs::write(folder.join("config.yaml"), "model_defaults: {start: 2026-01-01}")?;
//! std::fs::write(
//!     folder.join("models/days.sql"),
//!     "MODEL (name app.days, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
//!      SELECT day FROM generate_series(@start_date, @end_date, INTERVAL 1 DAY) AS days(day)",
//! )?;
//!
//! let mut project = vulcan::Project::open(folder)?;
//! project.set_execution_time("2026-01-04")?;
//! let plan = project.plan("prod")?;
//! assert_eq!(plan.models_to_build(), ["app.days"]);
//! plan.apply()?;
//!
//! project.set_execution_time("2026-01-06")?;
//! assert_eq!(project.run("prod")?.built, ["app.days"]);
//!
//! let batches = project.query("prod", "SELECT count(*) FROM app.days")?;
//! assert_eq!(batches[0].column(0).as_primitive::<Int64Type>().value(0), 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

// A module imports only from those declared above it; `tests/layers.rs` holds that order.

mod secrets;

mod error;

mod hash;
mod name;
mod time;

mod sql;

mod dialect;

mod model;

mod semantic;

mod snapshot;

mod storage;

mod state;

mod python;

mod functions;

mod binder;

mod sources;

mod engine;

mod config;

mod project;

mod plan;

mod notify;

mod apply;

mod authoring;

mod serving;

mod workspace;

mod server;

mod cli;
mod library;

/// The version of Arrow that [`Project::query`] gives its rows in. It moves with the engine's, so
/// name it from here.
pub use arrow;
#[doc(hidden)]
pub use cli::main;
pub use library::{Error, ErrorKind, Plan, Project, Report};
