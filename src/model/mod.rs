//! What users define: models, their kinds and properties, and audits. Plain data, read from text.

mod audit;
mod definition;
mod file;
mod header;
mod properties;
mod render;
mod source;
mod statement;
mod types;

pub use audit::{Audit, AuditDefinition, BATCH_SCHEMA};
pub use definition::{DeclaredColumn, Kind, Model, OnChange};
pub use file::{Defaults, read_model};
pub use render::{Bindings, Window};
pub use source::{Format, Setting, Source};
pub use statement::{Alteration, Contents, Statement};
pub use types::{Column, Type, find_column};
