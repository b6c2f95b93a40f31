//! From a folder to a `Project`: the config, the definitions, their graph, and each model typed against its parents.
//!
//! Faults are gathered on the way, so that one command reports them all.

mod api_settings;
mod check_options;
mod checks;
mod config;
mod config_file;
mod definitions;
mod dotenv;
mod env_values;
mod env_var;
mod externals;
mod files;
mod formatting;
#[cfg(test)]
mod fuzz;
mod gateways;
mod graph;
mod homes;
mod hooks;
mod keys;
mod lint;
mod list_externals;
mod listed;
mod model_defaults;
mod outlines;
#[cfg(test)]
mod pinned;
mod plain_tables;
mod python;
mod renames;
mod rewrite;
mod selector;
mod semantics;
mod statements;
mod targets;
mod testing;
mod typing;
mod unset;
mod untouched;
mod warehouse;
mod yaml;
mod yaml_limits;
mod yaml_places;
mod yaml_template;

use std::collections::HashMap;
use std::sync::Arc;

pub use api_settings::{Access, ApiSettings};
use bytes::Bytes;
pub use config::{Config, Location, Retention};
pub use definitions::Definitions;
pub use formatting::{FormatRequest, Formatted, format_files};
pub use graph::{in_order, tables_of};
use indexmap::IndexMap;
pub use lint::{Linter, Severity, Violation};
pub use list_externals::{Listing, list_externals};
pub use outlines::Outlines;
pub use plain_tables::columns_after;
pub use renames::{Renames, Succession};
pub use selector::Selection;
pub use statements::{Hook, Stage, hook_statements, model_statements};
pub use testing::{NewTest, Status, TestResult, UnitTest, find_tests, read_tests, write_test};

pub use warehouse::clone_folder;
pub use yaml::{json_text, to_yaml};

use crate::hash::Digest;
use crate::name::ModelName;
use crate::semantic::Semantics;
use crate::snapshot::{Settings, Snapshot};

pub struct Project {
    /// Parents first.
    pub snapshots: IndexMap<ModelName, Arc<Snapshot>>,
    pub seeds: HashMap<Digest, Bytes>,
    pub settings: Settings,
    pub semantics: Arc<Semantics>,
    pub renames: Renames,
}
