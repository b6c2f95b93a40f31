//! What users define: models, their kinds and properties, audits and checks. They are read from
//! text, and give the SQL of their queries, merges, audits and checks.
//!
//! - `definition` has `Model`, `kind` its kinds, and `types` its columns.
//! - `file` reads a model's file: `header` splits its `MODEL (...)`, which `properties` and
//!   `kind_options` then read.
//! - `render` gives the query for a window of time. `branches` and `segments` find its changes.
//! - `merge`, `built_in_audits` and `check_sql` write our own SQL, which `generated` parses.

mod audit;
mod audit_file;
mod branches;
mod built_in_audits;
mod check;
mod check_rule;
mod check_sql;
mod csv_settings;
mod definition;
mod file;
mod generated;
mod header;
mod kind;
mod kind_options;
mod merge;
mod periods;
mod properties;
mod python;
mod renaming;
mod render;
mod rendering;
mod segments;
mod short_batch;
mod signal;
mod source;
mod statement;
mod subtype;
mod types;

pub use audit::{Audit, BATCH_SCHEMA};
pub use audit_file::{AuditCall, AuditDefinition, standalone_audit};
pub use check::{Check, CheckBasis, CheckMetric, Comparison, Criterion, Threshold};
pub use check_sql::{CheckSql, Measured, is_number};
pub use definition::{DeclaredColumn, Model, OnChange, RenamedColumn};
pub use file::{Defaults, ReadModels, read_model};
pub use kind::{Kind, MatchAction, Matched, Scd2};
pub use merge::{ColumnFill, Merge, MergeInput};
pub use python::read_python_model;
pub use render::{Bindings, Window};
pub use short_batch::ShortBatch;
pub use signal::{Condition, Signal};
pub use source::{FileFormat, Setting, Source};
pub use statement::{Alteration, Contents, Statement};
pub use subtype::{Collation, Subtype};
pub use types::{Column, Type, find_column, unused_name};

/// Starts the names of the columns that our own SQL adds, as in a merge. No hint offers them to a
/// user.
pub const GENERATED_PREFIX: &str = "vulcan_";
